"""Test helpers that build shaders from one-line snippets, compile them and verify the code.

A target is a GPU name followed by command-line options: `gfx1100 -O0 +wavefrontsize64`.
"""

import itertools
import os
import re
import shutil
import zlib
from collections import defaultdict
from string import Template
from typing import NamedTuple

import llvm_tools
import pytest

from irlower.api import compile_source
from irlower.ir.llvm.text_builder import TextBuilder
from irlower.ir.source import load
from irlower.mc.asm_parser import parse_assembly
from irlower.options import Options
from irlower.sim import Verdict, check_source, simulate_cases
from irlower.target import processors

# Maps each directory of driver shaders to the GPUs that it is compiled for.
CORPUS_DIRECTORIES = {
    "gfx600": ["gfx600"],
    "gfx703": ["gfx703"],
    "gfx810": ["gfx810"],
    "gfx900": ["gfx900"],
    "gfx1030": ["gfx1030", "gfx1010"],
    "gfx1100-w32": ["gfx1100", "gfx1150", "gfx1200"],
    "gfx1100-w64": ["gfx1100", "gfx1150", "gfx1200"],
}
MAIN_TARGET = "gfx1100"
REPRESENTATIVE_PROCESSORS = "gfx600 gfx703 gfx810 gfx900 gfx1010 gfx1030 gfx1100 gfx1150 gfx1200".split()
OTHER_TARGETS = [
    *(processor for processor in REPRESENTATIVE_PROCESSORS if processor != MAIN_TARGET),
    "gfx1030 +wavefrontsize64",
    "gfx1100 +wavefrontsize64",
    "gfx1100 -O0",
    "gfx1100 -real-true16",
    "gfx1200 +real-true16",
]
IS_THOROUGH = bool(os.environ.get("IRLOWER_THOROUGH"))
TRIAL_COUNT = 80 if IS_THOROUGH else 16
HAS_ASSEMBLER = bool(shutil.which("llvm-mc-22") or os.environ.get("IRLOWER_REQUIRE_LLVM"))


def make_options(target, **overrides):
    processor, *flags = target.split()
    mattr = ",".join(flag for flag in flags if flag != "-O0")
    level = 0 if "-O0" in flags else 2
    return Options(processor, mattr=mattr, opt_level=level, verify=True)._replace(**overrides)


def compile_ir(ir, target=MAIN_TARGET, **options):
    return compile_source(load(ir, "test.ll"), make_options(target, **options))


def compile_to_instructions(ir, target=MAIN_TARGET, **options):
    """Return the first shader's instructions as text, with VOPD pairs split and hints removed."""
    code, *_ = parse_assembly(compile_ir(ir, target, **options).assembly, skips_data=True).functions.values()
    lines = [statement.text for statement in code.statements if not statement.is_hint]
    return [component.replace("v_dual_", "v_") for line in lines for component in line.split(" :: ")]


def filter_lines(pattern, lines):
    return [line for line in lines if re.match(pattern, line)]


def simulate_ir(ir, target=MAIN_TARGET, **arguments):
    """Compile `ir`, simulate it with the argument values `arguments`, and return the outputs."""
    return simulate_cases(load(ir, "test.ll"), make_options(target), arguments)


def assert_compiles_correctly(ir, target=MAIN_TARGET, **options):
    """Assert that `ir` passes the verifier and `check`, and queue it for comparison with llvm-mc."""
    source, options = load(ir, "test.ll"), make_options(target, **options)
    result = compile_source(source, options)
    report = check_source(source, options, result.assembly, strict=True, trials=TRIAL_COUNT)
    assert report.verdict is Verdict.PASS, report.message
    assert not [warning for function in report.functions for warning in function.warnings]
    if HAS_ASSEMBLER:
        code = llvm_tools.parse_elf_sections(result.object_file())[".text"].data
        output = _CompiledOutput(os.environ.get("PYTEST_CURRENT_TEST"), result.assembly, code)
        _pending_outputs[result.functions[0].machine_function.target].append(output)
    return result


class _CompiledOutput(NamedTuple):
    test_id: str
    assembly: str
    code: bytes


_pending_outputs = defaultdict(list)  # by target
_SYMBOL_LINE_PATTERN = re.compile(r"^(\t\.(globl|protected|type|size)\b|[^.\s;].*:( |$)).*", re.MULTILINE)


def assert_encodings_match_llvm():
    """Assert that llvm-mc encodes each entry of `_pending_outputs` as irlower does.

    Starting llvm-mc takes longer than most tests, so outputs are batched. Each gets its own section
    and label prefix, and its global symbols are removed to avoid collisions.
    """
    mismatches = []
    while _pending_outputs:
        target, outputs = _pending_outputs.popitem()
        text = "".join(
            _SYMBOL_LINE_PATTERN.sub("", output.assembly)
            .replace(".L", f".L{index}_")
            .replace("\t.text\n", f'\t.section .text.{index},"ax"\n')
            for index, output in enumerate(outputs)
        )
        is_default = target.has_feature("real_true16") == ("real_true16" in target.processor.features)
        mattr = "" if is_default else "-+"[target.has_feature("real_true16")] + "real-true16"
        elf_bytes = llvm_tools.assemble_object(text, target.processor.name, target.wave_size, target.triple, mattr)
        sections = llvm_tools.parse_elf_sections(elf_bytes)
        mismatches += [
            output.test_id for index, output in enumerate(outputs) if sections[f".text.{index}"].data != output.code
        ]
    assert not mismatches, "encodings differ from llvm-mc's in " + ", ".join(mismatches)


class ShaderCase(NamedTuple):
    name: str
    text: str
    generations: str = "gfx6-gfx12"

    def can_run_on(self, target):
        return processors.is_generation_in_range(
            processors.get_processor(target.split()[0]).generation, self.generations
        )


def expand_template(template, generations="gfx6-gfx12", **choices):
    """Return a case per combination of `$NAME` values. Each choice is a list or a space-separated string."""
    value_lists = [values.split() if isinstance(values, str) else values for values in choices.values()]
    snippets = [
        Template(template).substitute(dict(zip(choices, combination, strict=True)))
        for combination in itertools.product(*value_lists)
    ]
    return [ShaderCase(" ".join(snippet.replace("@llvm.", "").split()), snippet, generations) for snippet in snippets]


def parametrize_targets(cases, extra_target_count=1):
    """Parametrize `text` and `target`: run each case on gfx1100 and on `extra_target_count` targets
    chosen by a hash of its name, so that a table covers them all. IRLOWER_THOROUGH runs every pair.
    """
    pairs = []
    for case in cases:
        extra_targets = [target for target in OTHER_TARGETS if case.can_run_on(target)]
        if not IS_THOROUGH:
            extra_targets.sort(key=lambda target: zlib.crc32((target + case.name).encode()) % 1009)
            extra_targets = extra_targets[: max(extra_target_count, not case.can_run_on(MAIN_TARGET))]
        for target in [MAIN_TARGET] * case.can_run_on(MAIN_TARGET) + extra_targets:
            pairs.append(pytest.param(case.text, target, id=f"{target}: {case.name[:150]}"))
    return pytest.mark.parametrize(("text", "target"), pairs)


# Arguments that a snippet can use without declaring them.
_IMPLICIT_ARGUMENTS = {
    "prim": "i32 inreg",
    "uniform": "i32 inreg",
    "global": "ptr addrspace(1) inreg",
    "constant": "ptr addrspace(4) inreg",
    "buffer": "<4 x i32> inreg",
    "bufferptr": "ptr addrspace(8) inreg",
    "image": "<8 x i32> inreg",
    "sampler": "<4 x i32> inreg",
}
_LANE_ID_IR = (
    "%lane.low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)\n"
    "  %lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %lane.low)"
)
_SNIPPET_PATTERN = re.compile(r"\s*([^(]+)\(((?:[^()]|\(\d\))*)\)(.*)", re.DOTALL)
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


def make_shader(snippet, also_uniform=False, attributes=""):
    """Return the IR for a `snippet` such as `float(half, half) %s = fadd half %a, %b; fpext ...`.

    The types in parentheses are those of %a, %b and so on. Semicolons separate instructions, and
    the last value is returned. `also_uniform` repeats the instructions on `inreg` arguments, since
    scalar code has separate selection rules.
    """
    result_type, argument_types, body = _SNIPPET_PATTERN.fullmatch(snippet).groups()
    types = [text.strip() for text in argument_types.split(",") if text.strip()]
    arguments = [f"{type} %{name}" for type, name in zip(types, "abcdefghijkl", strict=False)]
    *lines, last = [line.strip() for line in body.split(";")]
    dwords, packing = _cast_to_dwords(result_type.strip())
    lines += [f"%result = {last}", *packing]
    results = ["%dwords"]
    if also_uniform:
        arguments += [re.sub(r"%\w+", r"inreg \g<0>.s", argument) for argument in arguments]
        lines += [re.sub(r"%[\w.]+", r"\g<0>.s", line) for line in lines]
        results.append("%dwords.s")
    used_names = set(re.findall(r"%(\w+)", body))
    arguments += [f"{type} %{name}" for name, type in _IMPLICIT_ARGUMENTS.items() if name in used_names]
    return_type = "{" + ", ".join([dwords] * len(results)) + "}"
    previous = "poison"
    for index, value in enumerate(results):
        lines.append(f"%ret{index} = insertvalue {return_type} {previous}, {dwords} {value}, {index}")
        previous = f"%ret{index}"
    builder = TextBuilder()
    builder.parameters = arguments
    for line in [*[_LANE_ID_IR] * ("lane" in used_names), *lines, f"ret {return_type} {previous}"]:
        builder.append_instruction(line)
    return builder.format_definition(return_type, "main", suffix=attributes)


def _cast_to_dwords(type):
    """Return a VGPR return type for %result, and the instructions that cast it to %dwords."""
    vector = re.fullmatch(r"<(\d+) x (\w+)>", type)
    count, element = (int(vector[1]), vector[2]) if vector else (1, type)
    bits = count * (_FLOAT_BITS.get(element) or int(element[1:]))
    dwords = "float" if bits <= 32 else f"<{-(-bits // 32)} x float>"
    if bits % 32 == 0:
        return dwords, [f"%dwords = bitcast {type} %result to {dwords}"]
    padded = f"i{bits + -bits % 32}"
    return dwords, [
        f"%result.bits = bitcast {type} %result to i{bits}",
        f"%result.padded = zext i{bits} %result.bits to {padded}",
        f"%dwords = bitcast {padded} %result.padded to {dwords}",
    ]
