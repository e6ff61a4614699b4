"""Benchmark irlower beside its peers in one run. docs/performance.md describes the method.

\b
python scripts/benchmark.py                              every row, on the test corpus
python scripts/benchmark.py DIRECTORY...                 on other .ll, .spv and .frag files
python scripts/benchmark.py --rows scaling --match loop  some of the shapes
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import click
from benchmark_commands import benchmark_check, benchmark_commands
from benchmark_scaling import benchmark_scaling
from benchmark_timing import COMMAND, MCPU, measure_rounds, run_command
lazy import llvmlite.binding as llvm
lazy from benchmark_spirv import benchmark_spirv

import irlower
lazy from irlower.ir.source import load

_CORPUS = Path(__file__).parent.parent / "tests/corpus/shaders"
_DIRECTORY_SIZE = 140  # files


@dataclass
class Settings:
    directories: tuple[Path, ...]
    rounds: int | None
    match: str
    baseline: str

    @property
    def has_directories(self):
        return bool(self.directories)

    @property
    def ir_files(self):
        return self._find_files(".ll") or self._find_files(".ll", directories=sorted(_CORPUS.glob(f"{MCPU}*")))

    @property
    def spirv_files(self):
        return self._find_files(".spv", ".frag") or self._find_files(".frag", directories=[_CORPUS / "glsl"])

    def _find_files(self, *suffixes, directories=()):
        paths = [path for directory in directories or self.directories for path in sorted(directory.iterdir())]
        return [path for path in paths if path.suffix in suffixes]

    def get_rounds(self, default):
        return self.rounds or default

    def is_selected(self, name):
        return self.match in name


def benchmark_api(settings):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machines = {}

    def compile_with_llvm(text):
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            if module.triple not in machines:
                target = llvm.Target.from_triple(module.triple)
                machines[module.triple] = target.create_target_machine(MCPU, opt=2)
            machines[module.triple].emit_assembly(module)

    irlower_seconds = llvm_seconds = instruction_count = 0
    for file in settings.ir_files:
        text = file.read_text()
        instruction_count += sum(len(b.values) for function in load(text).module.functions for b in function.blocks)
        workloads = (lambda text=text: irlower.compile(text, MCPU).assembly, partial(compile_with_llvm, text))
        irlower_times, llvm_times = measure_rounds(settings.get_rounds(3), *workloads, clock=time.process_time)
        irlower_seconds += min(irlower_times)
        llvm_seconds += min(llvm_times)
    click.echo(
        f"API, {len(settings.ir_files)} files: {1e6 * irlower_seconds / instruction_count:.1f} µs per IR instruction, "
        f"LLVM {1e6 * llvm_seconds / instruction_count:.1f}: {llvm_seconds / irlower_seconds:.2f}x its speed (goal: 5x)"
    )


def benchmark_directory(settings):
    """Time a directory of `_DIRECTORY_SIZE` files. If there are fewer, some are repeated."""
    llc = shutil.which("llc-22")
    if llc is None:
        click.echo("directory: skipped, because llc-22 is not installed")
        return
    core_count = os.process_cpu_count()
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(core_count) as pool:
        files = islice(cycle(settings.ir_files), _DIRECTORY_SIZE)
        inputs = [shutil.copy(file, Path(directory, f"{index}.ll")) for index, file in enumerate(files)]
        times = measure_rounds(
            settings.get_rounds(3),
            lambda: run_command(COMMAND, directory, f"-mcpu={MCPU}", "-o", f"{directory}/out/"),
            lambda: list(pool.map(lambda file: run_command(llc, f"-mcpu={MCPU}", file, "-o", f"{file}.s"), inputs)),
        )
    irlower_seconds, llc_seconds = map(min, times)
    click.echo(
        f"directory of {len(inputs)} files, {core_count} cores: {irlower_seconds:.3f} s, llc-22 {llc_seconds:.2f} s: "
        f"{llc_seconds / irlower_seconds:.1f}x its speed (goal: 7x)"
    )


def benchmark_startup(settings):
    """Time one small shader as SPIR-V and as the LLVM IR that `-emit-llvm` prints for it."""
    file = sorted(settings.spirv_files, key=os.path.getsize)[len(settings.spirv_files) // 10]
    source = load(file.read_bytes(), str(file))
    with tempfile.TemporaryDirectory() as directory:
        spirv_path, ir_path = Path(directory, "shader.spv"), Path(directory, "shader.ll")
        spirv_path.write_bytes(source.binary)
        ir_path.write_text(source.llvm_ir)
        times = measure_rounds(
            6 * settings.get_rounds(3),
            partial(run_command, COMMAND, spirv_path, f"-mcpu={MCPU}"),
            partial(run_command, COMMAND, ir_path, f"-mcpu={MCPU}"),
            partial(run_command, sys.executable, "-c", "import llvmlite.binding, click"),
        )
    spirv_seconds, ir_seconds, import_seconds = map(statistics.median, times)
    click.echo(
        f"one small .spv: {1e3 * spirv_seconds:.0f} ms, the same shader as .ll {1e3 * ir_seconds:.0f} ms: "
        f"{spirv_seconds / ir_seconds:.2f}x its time (goal: at most 0.7x)\n"
        f"one small .ll: {1e3 * ir_seconds:.0f} ms, importing llvmlite and click {1e3 * import_seconds:.0f} ms: "
        f"{ir_seconds / import_seconds:.2f}x its time (goal: at most 1.25x)"
    )


BENCHMARKS = {
    "spirv": lambda settings: benchmark_spirv(settings.spirv_files, settings.get_rounds(5)),
    "api": benchmark_api,
    "directory": benchmark_directory,
    "start-up": benchmark_startup,
    "check": benchmark_check,
    "scaling": benchmark_scaling,
    "commands": benchmark_commands,
}


def parse_rows(_context, _parameter, text):
    return [click.Choice(BENCHMARKS).convert(name, None, None) for name in text.split(",")]


@click.command(help=__doc__)
@click.argument("directories", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rows", default=",".join(BENCHMARKS), show_default=True, callback=parse_rows)
@click.option("--rounds", type=click.IntRange(1), help="Repetitions of each measurement. Default: 1 to 5, by row.")
@click.option("--match", default="", metavar="TEXT", help="Only the shapes and commands with TEXT in their name.")
@click.option("--baseline", default="", metavar="COMMAND", help="Another irlower, whose `check` is timed too.")
def main(rows, **settings):
    subprocess.run([COMMAND, "--version"], check=True)
    for name in rows:
        BENCHMARKS[name](Settings(**settings))


if __name__ == "__main__":
    main()
