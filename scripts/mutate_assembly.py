#!/usr/bin/env python3
"""Mutation-test `irlower check`: change one instruction of LLVM's assembly, and check the result.

A mutant counts only if llvm-mc-22 assembles it to different bytes. Surviving mutants are classified
by an extended check with many more trials:


  missed          the extended check detects it
  never reached   no lane of any trial executes the instruction
  harmless        it executes, but every defined result is unchanged
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from irlower.errors import Error
from irlower.ir.source import Source, load
from irlower.options import Options
from irlower.reference import Reference, ReferenceCompileError
from irlower.sim import Verdict, check_source
from irlower.sim.check.harness import DEFAULT_STEP_LIMIT, DifferentialHarness, enter_execution_context, find_shader
from irlower.sim.check.listing import load_listing
from irlower.sim.check.test_inputs import generate_random_batch
from irlower.sim.emulator.decoder import ExecutionUnit
from irlower.sim.emulator.hazard_names import LLVM_22_HAZARDS
from irlower.sim.emulator.waves import WaveState
from irlower.support.file_io import find_shaders
from irlower.target.subtarget import Target, get_function_target

EXTENDED_TRIAL_COUNT = 1600
check_llvm_code = partial(check_source, ignored_hazards=LLVM_22_HAZARDS)
# Opcodes whose first two sources commute: swapping them gives an equivalent mutant.
COMMUTATIVE_PATTERN = re.compile(
    r"_(add|mul|fma|mad|mac|and|or|xor|min|max|med3|cmpx?_(eq|ne|lg|nlg|o|u)_)(?!.*(not1|n2|dpp))"
)
OPCODE_SUBSTITUTIONS = [
    "add sub", "mul add", "sub subrev", "min max", "min3 max3", "minmax maxmin", "and or", "xor or",
    "lshlrev lshrrev", "lshl lshr", "ashrrev lshrrev", "lt gt", "le ge", "eq ne", "eq lg", "lt nlt",
    "gt ngt", "ge nge", "le nle", "rcp rsq", "sqrt rsq", "exp log", "sin cos", "floor fract",
    "p10 p2", "fmaak fmamk", "fmac mul", "fma med3", "i32 u32", "scc0 scc1", "vccz vccnz",
    "execz execnz", "cubesc cubetc", "mixlo mixhi",
]  # fmt: skip
REGISTER_PATTERN = re.compile(r"\b([sv])(?:(\d+)\b|\[(\d+):(\d+)\])")
SOURCE_OPERAND_PATTERN = re.compile(r"(?<=, )-?\|?(?:[sv]\d+(?:\.[lh])?|[sv]\[\d+:\d+\]|[\d.]+|0x\w+)\|?(?=,|$| )")
Mutation = Callable[[str, Random], str]  # returns the line unchanged if not applicable


def replace_match(line: str, match: re.Match[str], text: str) -> str:
    return line[: match.start()] + text + line[match.end() :]


def swap_operands(line: str, random: Random) -> str:
    sources = list(SOURCE_OPERAND_PATTERN.finditer(line.partition("::")[0]))
    if len(sources) < 2:
        return line
    first, second = sorted(random.sample(range(len(sources)), 2))
    is_symmetric = second == 1 or re.search("(min|max|med|add|or)3", line)
    if COMMUTATIVE_PATTERN.search(line.split()[0]) and is_symmetric:
        return line
    return replace_match(replace_match(line, sources[second], sources[first][0]), sources[first], sources[second][0])


def change_register(line: str, random: Random) -> str:
    match = random.choice(list(REGISTER_PATTERN.finditer(line)) or [None])
    if match is None:
        return line
    delta = random.choice([-2, -1, 1, 2]) * (1 if match[2] or match[1] == "v" else 4)
    if match[2]:
        return replace_match(line, match, f"{match[1]}{abs(int(match[2]) + delta)}")
    return replace_match(line, match, f"{match[1]}[{int(match[3]) + delta}:{int(match[4]) + delta}]")


def change_opcode(line: str, random: Random) -> str:
    mnemonic = line.split()[0]
    words = mnemonic.split("_")
    pairs = [pair for text in OPCODE_SUBSTITUTIONS for pair in (text.split(), text.split()[::-1])]
    old, new = random.choice([pair for pair in pairs if pair[0] in words] or [["", ""]])
    return line.replace(mnemonic, "_".join(new if word == old else word for word in words), 1)


def flip_neg(line: str, random: Random) -> str:
    match = random.choice(list(SOURCE_OPERAND_PATTERN.finditer(line)) or [None])
    if match is None or not re.search(r"_f(16|32|64)", line):
        return line
    flipped = match[0][1:] if match[0].startswith("-") else "-" + match[0]
    return replace_match(line, match, flipped).replace("_e32", "_e64")


def flip_op_sel(line: str, random: Random) -> str:
    selectors = [*re.finditer(r"(?<=\d\.)[lh]\b|(?<=WORD_)[01]", line)]
    for list_match in re.finditer(r"op_sel\w*:\[[01,]*\]", line):
        selectors += re.compile("[01]").finditer(line, list_match.start(), list_match.end())
    match = random.choice(selectors or [None])
    return line if match is None else replace_match(line, match, "hl10"["lh01".index(match[0])])


def drop_wait(line: str, random: Random) -> str:
    if re.match(r"\s*s_wait", line):
        return "\ts_nop 0"
    return re.sub(r"(wait_vdst|wait_va_vdst):\d+", r"\1:15", re.sub(r"wait_exp:\d", "wait_exp:7", line))


MUTATIONS: list[Mutation] = [swap_operands, change_register, change_opcode, flip_neg, flip_op_sel, drop_wait]


def encode_lines(lines: list[str], target: Target) -> list[str | None]:
    """Return llvm-mc's encoding of each of `lines`, or None if it rejects the line."""
    text = "".join(f"case{index}:\n{line}\n" for index, line in enumerate(lines))
    features = f"-mattr=+wavefrontsize{target.wave_size}"
    command = ["llvm-mc-22", "-triple=amdgcn", f"-mcpu={target.processor.name}", features, "-show-encoding"]
    output = subprocess.run(command, input=text, capture_output=True, text=True).stdout
    matches = [re.search(r"encoding: (.*)", part) for part in re.split(r"case\d+:", output)[1:]]
    return [match and match[1] for match in matches]


@dataclass(frozen=True)
class Mutant:
    mutation: str
    line_index: int
    line: str


def make_mutants(lines: list[str], target: Target, count: int, random: Random) -> list[Mutant]:
    """Return up to `count` mutants, taking the mutation kinds round-robin at random applicable lines."""
    instruction_indices = [index for index, line in enumerate(lines) if re.match(r"\t(?!s_delay_alu)[a-z]", line)]
    candidates = [
        Mutant(mutation.__name__, index, mutation(lines[index], random))
        for mutation in MUTATIONS
        for index in instruction_indices
    ]
    candidates = [mutant for mutant in candidates if mutant.line != lines[mutant.line_index]]
    old_encodings = encode_lines([lines[mutant.line_index] for mutant in candidates], target)
    new_encodings = encode_lines([mutant.line for mutant in candidates], target)
    valid = [
        mutant for mutant, old, new in zip(candidates, old_encodings, new_encodings, strict=True) if new and new != old
    ]
    random.shuffle(valid)
    mutation_counts: Counter[str] = Counter()
    ranked = []
    for mutant in valid:
        mutation_counts[mutant.mutation] += 1
        ranked.append((mutation_counts[mutant.mutation], len(ranked), mutant))
    return [mutant for _, _, mutant in sorted(ranked)[:count]]


def is_reached(source: Source, options: Options, assembly: str, line: int) -> bool:
    shader = find_shader(source, None)
    with enter_execution_context(source, shader):
        harness = DifferentialHarness(source, shader, options, load_listing(source, options, assembly))
        instruction = next(instruction for instruction in harness.program.insts if instruction.line == line)
        execute, visits = instruction.execute, []

        def execute_and_record(waves: WaveState) -> None:
            visits.append(instruction.unit is not ExecutionUnit.VALU or waves.exec.any())
            execute(waves)

        instruction.execute = execute_and_record
        inputs = generate_random_batch(harness.analysis, 1, range(EXTENDED_TRIAL_COUNT))
        harness.interpret_ir(inputs, DEFAULT_STEP_LIMIT)
        harness.emulate_assembly(inputs, DEFAULT_STEP_LIMIT)
    return any(visits)


def classify_mutant(source: Source, options: Options, lines: list[str], mutant: Mutant) -> str:
    assembly = "\n".join([*lines[: mutant.line_index], mutant.line, *lines[mutant.line_index + 1 :]])
    try:
        verdict = check_llvm_code(source, options, assembly).verdict
    except Error:
        return "rejected"
    if verdict is not Verdict.PASS:
        return "caught" if verdict is Verdict.WRONG else "could not tell"
    if check_llvm_code(source, options, assembly, seed=1, trials=EXTENDED_TRIAL_COUNT).verdict is not Verdict.PASS:
        return "missed"
    return "harmless" if is_reached(source, options, assembly, mutant.line_index + 1) else "never reached"


def mutate_file(path: str, reference: Reference, args: argparse.Namespace) -> list[tuple[str, str]]:
    """Return each mutant's kind and outcome, or [] if the unmutated code fails the check."""
    source, options = load(Path(path).read_bytes(), path), Options(mcpu=args.mcpu)
    try:
        assembly = reference.compile(source, options)
    except ReferenceCompileError:
        assembly = None
    if assembly is None or check_llvm_code(source, options, assembly).verdict is not Verdict.PASS:
        print(f"{path}: skipped: LLVM's unmutated code fails the check")
        return []
    lines = [line.partition(";")[0].rstrip() for line in assembly.split("\n")]
    attributes = find_shader(source, None).attributes
    target = get_function_target(attributes, source.module.triple, args.mcpu, "", "")
    results = []
    random = Random(f"{args.seed} {Path(path).name} {target.wave_size}")
    for mutant in make_mutants(lines, target, args.per_file, random):
        results.append((mutant.mutation, classify_mutant(source, options, lines, mutant)))
        if results[-1][1] != "caught":
            print(f"{path}:{mutant.line_index + 1}: {results[-1][1]}")
            print(f"  -{lines[mutant.line_index]}\n  +{mutant.line}", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="IR files or directories")
    parser.add_argument("--mcpu", default="gfx1100")
    parser.add_argument("--per-file", type=int, default=12, help="mutants of each file")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not shutil.which("llvm-mc-22"):
        sys.exit("llvm-mc-22 is required to validate mutants")
    try:
        with Reference() as reference:
            paths = [path for path, _ in find_shaders(args.paths)]
            results = [result for path in paths for result in mutate_file(path, reference, args)]
    except (Error, OSError) as failure:
        sys.exit(str(failure))
    for kind in [*(mutation.__name__ for mutation in MUTATIONS), "all"]:
        outcome_counts = Counter(outcome for mutation, outcome in results if kind in (mutation, "all"))
        percentage = f"{100 * outcome_counts['caught'] / max(outcome_counts.total(), 1):.1f}%"
        summary = ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.most_common())
        print(f"{kind:16}{outcome_counts.total():6} mutants, {percentage:>6} caught: {summary}")


if __name__ == "__main__":
    main()
