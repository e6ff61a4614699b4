#!/usr/bin/env python3
"""Compile random shaders and check the machine code against the IR.

Each failing shader is saved as SEED.ll, with a reduced SEED.small.ll and the message in SEED.txt.
The files specify their GPU and wave size, so `irlower check SEED.small.ll` reproduces the failure.
Exits with 1 if any shader fails.
"""

import argparse
import faulthandler
import sys
import textwrap
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache, partial
from pathlib import Path
from random import Random

from irlower.errors import Error
from irlower.ir.source import Source, load
from irlower.options import Options
from irlower.reduce.failures import NOTHING_TO_COMPARE, PASS, CompileCheckResult, CompilerFailedError, classify_outcome
from irlower.reduce.reducer import reduce_shader
from irlower.reference import Reference, ReferenceCompileError
from irlower.sim.check.contract import Contract
from irlower.sim.emulator.hazard_names import LLVM_22_HAZARDS
from irlower.sim.generator import FEATURES, generate_shader
from irlower.sim.generator.shader import DEFAULT_SIZE
from irlower.sim.generator.sparse import generate_sparse_shader
from irlower.target.subtarget import make_target

NON_FAILURE_KINDS = (PASS, NOTHING_TO_COMPARE, "compiler failed: LLVM")


@cache
def get_reference() -> Reference:
    return Reference()


def compile_with_llvm(options: Options, source: Source) -> str:
    try:
        return get_reference().compile(source, options)
    except ReferenceCompileError as error:
        raise CompilerFailedError("LLVM", str(error)) from None


def check_shader(text: str, seed: int, args: argparse.Namespace) -> CompileCheckResult:
    isel = args.isel or Random(seed).choice(["optimal", "greedy"])
    options = Options(opt_level=args.opt_level, fp_contract=args.fp_contract, isel=isel, verify=args.verify)
    is_llvm = args.compiler == "llvm"
    return classify_outcome(
        load(text, f"{seed}.ll"),
        options,
        partial(compile_with_llvm, options) if is_llvm else None,
        trials=args.trials,
        step_limit=args.step_limit,
        ignored_hazards=LLVM_22_HAZARDS if is_llvm else (),
        contract=Contract.LLVM if is_llvm else Contract.IRLOWER,
    )


def run_seed(seed: int, args: argparse.Namespace) -> tuple[int, CompileCheckResult]:
    processor = args.mcpu[seed % len(args.mcpu)]
    wave_sizes = [args.wave] if args.wave else [32, 64] if make_target(processor).has_feature("wave32") else [64]
    target = make_target(processor, f"+wavefrontsize{wave_sizes[seed // len(args.mcpu) % len(wave_sizes)]}")
    features = set(args.features) - set(args.without)
    text = generate_sparse_shader(seed, target) if args.sparse else generate_shader(seed, target, args.size, features)
    result = check_shader(text, seed, args)
    if result.kind not in NON_FAILURE_KINDS:
        args.save.mkdir(parents=True, exist_ok=True)
        (args.save / f"{seed}.ll").write_text(text)
        message = result.message
        if args.shrink:
            reduced = reduce_shader(text, lambda candidate: check_shader(candidate, seed, args).kind == result.kind)
            (args.save / f"{seed}.small.ll").write_text(reduced)
            message = check_shader(reduced, seed, args).message
        (args.save / f"{seed}.txt").write_text(message + "\n")
    return seed, result


def parse_feature_list(text: str) -> list[str]:
    for name in set(text.split(",")) - set(FEATURES):
        raise argparse.ArgumentTypeError(f"no feature '{name}'; there are: {', '.join(FEATURES)}")
    return text.split(",")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_argument = parser.add_argument
    add_argument("--mcpu", type=lambda text: text.split(","), default=["gfx1100"], help="GPUs, used round-robin")
    add_argument("--wave", type=int, choices=[32, 64], help="default: alternate between both")
    add_argument("--isel", choices=["optimal", "greedy"], help="default: chosen by the seed")
    add_argument("--step-limit", type=int, default=10_000, help="as for irlower check")
    add_argument("-O", dest="opt_level", type=int, choices=range(4), default=2)
    add_argument("--fp-contract", choices=["fast", "on", "off"], default="on")
    add_argument("--verify", action="store_true", help="verify irlower's machine IR after every pass")
    add_argument("--compiler", choices=["irlower", "llvm"], default="irlower")
    add_argument("--count", type=int, default=200)
    add_argument("--first-seed", type=int, default=0)
    add_argument("--size", type=int, default=DEFAULT_SIZE, help="statements in a shader")
    add_argument("--sparse", action="store_true", help="generate arbitrary CFGs of nearly empty blocks")
    add_argument("--trials", type=int, default=40, help="waves for each shader")
    add_argument(
        "--features",
        type=parse_feature_list,
        default=FEATURES,
        help=textwrap.fill(f"comma-separated subset of: {', '.join(FEATURES)}", 56),
    )
    add_argument("--without", type=parse_feature_list, default=[], help="features to exclude")
    add_argument("-j", "--jobs", type=int, default=1)
    add_argument("--save", type=Path, default=Path("fuzz-failures"), help="directory for failing shaders")
    add_argument("--no-shrink", dest="shrink", action="store_false")
    args = parser.parse_args()
    try:
        for processor in args.mcpu:
            make_target(processor, f"+wavefrontsize{args.wave or 64}")
    except Error as error:
        parser.error(error.message)
    return args


def main() -> int:
    args = parse_arguments()
    outcome_counts: Counter[str] = Counter()
    compared_count = 0
    seeds = range(args.first_seed, args.first_seed + args.count)
    with ProcessPoolExecutor(args.jobs, initializer=faulthandler.enable) as pool:
        try:
            for seed, result in pool.map(partial(run_seed, args=args), seeds):
                outcome_counts[result.kind] += 1
                compared_count += result.report.compared if result.kind == PASS else 0
                if result.kind not in NON_FAILURE_KINDS:
                    print(f"\rseed {seed}: {result.kind}", flush=True)
                if sys.stderr.isatty():
                    print(f"\r{outcome_counts.total()}/{args.count}", end="", file=sys.stderr)
        except BrokenProcessPool:
            outcome_counts[f"a worker crashed at seed {seeds[outcome_counts.total()]} or soon after"] += 1
    print(f"\r{outcome_counts.total()} shaders, {compared_count} values compared in those that pass")
    for kind, count in outcome_counts.most_common():
        print(f"{count:7}  {kind}")
    return int(bool(set(outcome_counts) - set(NON_FAILURE_KINDS)))


if __name__ == "__main__":
    sys.exit(main())
