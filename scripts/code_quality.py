#!/usr/bin/env python3
"""Measure irlower's code against LLVM's on the driver shaders in tests/corpus.

Prints Markdown tables of ratios to LLVM. LLVM is llc-22 if that is installed, and otherwise the
back end inside llvmlite. Cycles come from a model, and executed paths from the emulator:
nothing runs on a GPU. Exits with 1 if irlower fails on a shader.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from irlower.api import compile_source
from irlower.emit.metrics import Stats, compute_metrics
from irlower.errors import Error
from irlower.ir.source import Source, load
from irlower.mc.asm_parser import FunctionAssembly, parse_assembly
from irlower.options import Options
from irlower.reference import DEFAULT_TIMEOUT, Reference, ReferenceCompileError
from irlower.sim.check.executed_cycles import WAVE_COUNT, measure_executed_cycles

CORPUS = Path(__file__).resolve().parent.parent / "tests" / "corpus" / "shaders"
# Maps a target name to its GPU and shader directory. The IR sets the wave size.
TARGETS = {
    "gfx1100-w32": ("gfx1100", "gfx1100-w32"),
    "gfx1100-w64": ("gfx1100", "gfx1100-w64"),
    "gfx1150": ("gfx1150", "gfx1100-w32"),
    "gfx1200": ("gfx1200", "gfx1100-w32"),
    "gfx1030": ("gfx1030", "gfx1030"),
    "gfx1010": ("gfx1010", "gfx1030"),
    "gfx900": ("gfx900", "gfx900"),
    "gfx810": ("gfx810", "gfx810"),
    "gfx703": ("gfx703", "gfx703"),
    "gfx600": ("gfx600", "gfx600"),
}
RATIO_METRICS = ("instructions", "overhead", "bytes", "vgprs", "cycles", "waves")
WORST_CASE_METRICS = ("instructions", "cycles")
HINT_SIZE = 4

Compiler = Callable[[Source, Options], str]


@dataclass(frozen=True)
class ShaderComparison:
    """The metrics of one shader under both compilers. Both include `executed` if it has a loop."""

    name: str
    irlower_stats: Stats
    llvm_stats: Stats

    def compute_ratio(self, key: str) -> float:
        return max(self.irlower_stats[key], 1) / max(self.llvm_stats[key], 1)


def run_llc(source: Source, options: Options) -> str:
    command = ["llc-22", f"-mcpu={options.mcpu}"]
    try:
        process = subprocess.run(command, input=source.text, capture_output=True, text=True, timeout=DEFAULT_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise ReferenceCompileError("llc-22 timed out", source.name) from None
    if process.returncode:
        raise ReferenceCompileError("llc-22 failed", source.name, notes=process.stderr.splitlines()[:1])
    return process.stdout


def has_loop(code: FunctionAssembly) -> bool:
    labels = set()
    for line in code.format_lines():
        if line.endswith(":"):
            labels.add(line[:-1])
        elif line.split()[-1] in labels:
            return True
    return False


def measure_shader(path: Path, options: Options, llvm_compiler: Compiler) -> ShaderComparison:
    source = load(path.read_bytes(), path.name)
    result = compile_source(source, options)
    assemblies = [result.assembly, llvm_compiler(source, options)]
    codes = [next(iter(parse_assembly(assembly, skips_data=True).functions.values())) for assembly in assemblies]
    stats_pair = [compute_metrics(code, result.functions[0].machine_function.target) for code in codes]
    for stats, assembly in zip(stats_pair, assemblies, strict=True):
        stats["bytes"] = stats["code_size"] - HINT_SIZE * stats["hints"]
        if any(map(has_loop, codes)):
            stats["executed"] = sum(measure_executed_cycles(source, options, assembly).values())
    return ShaderComparison(path.stem, *stats_pair)


def measure_target(name: str, llvm_compiler: Compiler) -> list[ShaderComparison]:
    processor, directory = TARGETS[name]
    comparisons = []
    for path in sorted((CORPUS / directory).glob("*.ll")):
        try:
            comparisons.append(measure_shader(path, Options(processor), llvm_compiler))
        except ReferenceCompileError as failure:
            print(f"{name}: {path.stem} is skipped: {failure.message}", file=sys.stderr)
    return comparisons


def format_mean_ratio(comparisons: list[ShaderComparison], key: str) -> str:
    """Format the geometric mean of `key`. Overhead is often near zero, so it is a ratio of sums."""
    if key == "overhead":
        irlower_total = sum(comparison.irlower_stats[key] for comparison in comparisons)
        llvm_total = sum(comparison.llvm_stats[key] for comparison in comparisons)
        return f"{irlower_total / llvm_total:.2f}"
    return f"{geometric_mean(comparison.compute_ratio(key) for comparison in comparisons):.2f}"


def format_worst_ratio(comparisons: list[ShaderComparison], key: str) -> str:
    worst = max(comparisons, key=lambda comparison: comparison.compute_ratio(key))
    return f"{worst.compute_ratio(key):.2f} ({worst.name})"


def print_table(title: str, header: Sequence[str], body: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for cells in [header, ["---"] * len(header), *body]:
        print("| " + " | ".join(map(str, cells)) + " |")


def print_report(results: dict[str, list[ShaderComparison]]) -> None:
    print_table(
        "Ratios to LLVM: geometric means, and for overhead a ratio of totals. Hints are left out.",
        ["target", "shaders", *RATIO_METRICS],
        [
            [name, len(comparisons), *(format_mean_ratio(comparisons, key) for key in RATIO_METRICS)]
            for name, comparisons in results.items()
        ],
    )
    print_table(
        "The worst shader:",
        ["target", *WORST_CASE_METRICS],
        [
            [name, *(format_worst_ratio(comparisons, key) for key in WORST_CASE_METRICS)]
            for name, comparisons in results.items()
        ],
    )
    loop_results = {
        name: [comparison for comparison in comparisons if comparison.llvm_stats.get("executed")]
        for name, comparisons in results.items()
    }
    print_table(
        f"Shaders with loops: cycles executed by up to {WAVE_COUNT} simulated waves, as ratios.",
        ["target", "shaders", "geometric mean", "worst"],
        [
            [
                name,
                len(comparisons),
                format_mean_ratio(comparisons, "executed"),
                format_worst_ratio(comparisons, "executed"),
            ]
            for name, comparisons in loop_results.items()
            if comparisons
        ],
    )
    name, comparisons = next(iter(loop_results.items()))
    print_table(
        f"Each of those on {name}:",
        ["shader", "irlower", "LLVM", "ratio"],
        [
            [
                comparison.name,
                comparison.irlower_stats["executed"],
                comparison.llvm_stats["executed"],
                f"{comparison.compute_ratio('executed'):.2f}",
            ]
            for comparison in comparisons
        ],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", choices=list(TARGETS), help="default: all")
    arguments = parser.parse_args()
    has_llc = shutil.which("llc-22") is not None
    with Reference() as reference:
        llvm_compiler = run_llc if has_llc else reference.compile
        try:
            results = {name: measure_target(name, llvm_compiler) for name in arguments.target or TARGETS}
        except Error as error:
            print(error, file=sys.stderr)
            return 1
    if not all(results.values()):
        print("LLVM failed on every shader of a target", file=sys.stderr)
        return 1
    print(f"LLVM is {'llc-22' if has_llc else 'the back end inside llvmlite'}.")
    print_report(results)
    return 0


if __name__ == "__main__":
    sys.exit(main())
