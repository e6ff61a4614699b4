"""`irlower stats`: reports code quality metrics and compares them with a baseline."""

import json
import os
import shutil
import sys
from dataclasses import asdict, replace
from functools import lru_cache, partial

import click
lazy from llvmlite.binding import llvm_version_info

from irlower.cli.common import EXIT_BAD_INPUT, LlcStyleCommand, add_target_options, try_process_file
from irlower.errors import Error
from irlower.ir.source import Source, load
from irlower.options import Options
from irlower.reference import Reference, ReferenceCompileError
from irlower.stats import formatting
from irlower.stats.collect import (
    CompiledShader,
    assign_report_names,
    compile_with_irlower,
    is_machine_code,
    load_shaders,
    match_llvm_functions,
)
from irlower.stats.compare import ReportComparison
from irlower.stats.report import FileFailure, ShaderStats, StatsReport, parse_report
from irlower.support import file_io
from irlower.target.processors import PROCESSORS
from irlower.version import VERSION
lazy from irlower.explain.explanation import explain_module
lazy from irlower.explain.line_profile import LineCost, compute_line_costs, format_line_costs
lazy from irlower.sim.check.executed_cycles import measure_executed_cycles  # loads numpy

_LLVM = "llvm"
_IRLOWER = f"irlower {VERSION}"
_MACHINE_CODE = "machine code"


class _StatsCollector:
    """Collects the metrics of each file. A failure is recorded and does not stop the other files.

    The baseline is measured too if it is LLVM (`reference`), another GPU or another file.
    """

    def __init__(self, options: Options, *, show_diff: bool, executes: bool) -> None:
        self.options = options
        self.show_diff = show_diff
        self.executes = executes
        self.reference: Reference | None = None
        self.baseline_gpu = ""
        self.baseline_path = ""
        self.report = StatsReport(_IRLOWER)
        self.baseline = StatsReport(_IRLOWER)
        self.diff: list[str] = []
        self.profiles: dict[str, list[LineCost]] | None = None  # by function, if requested
        self.profile_text: list[str] = []
        self.exit_code = 0
        self._read_input = lru_cache(maxsize=1)(file_io.read_input)  # standard input can be read only once

    def measure_files(self, names: dict[str, str]) -> None:
        is_hidden = not sys.stderr.isatty() or len(names) == 1
        with click.progressbar(names, file=sys.stderr, hidden=is_hidden, show_pos=True) as paths:
            for path in paths:
                if error := try_process_file(partial(self._measure_file, name=names[path]), path):
                    self.report.failures.append(FileFailure(names[path], error.message))
                    self.exit_code = max(self.exit_code, error.exit_code)
        for failure in self.report.failures + self.baseline.failures:
            click.echo(failure.message, err=True)

    def _load_shaders(
        self, path: str, options: Options, report: StatsReport
    ) -> tuple[list[CompiledShader], Source | None]:
        """Return the shaders of the file at `path`, and their source unless it is machine code."""
        data, name = self._read_input(path), file_io.get_display_name(path)
        if not is_machine_code(data, path):
            source = load(data, name, options)
            report.compiler = _IRLOWER
            errors: dict[str, Error] = {}
            shaders = compile_with_irlower(source, options, errors)
            if errors:
                report.failures.append(FileFailure(name, "\n".join(map(str, errors.values()))))
                self.exit_code = max(self.exit_code, EXIT_BAD_INPUT)
            return shaders, source
        if self.executes:
            raise Error("--executed needs the IR, which machine code does not have", name)
        if self.reference or self.baseline_gpu:
            raise Error("machine code cannot be compiled again; to compare two files, use --diff A B", name)
        report.compiler = report.compiler if report.shaders else _MACHINE_CODE
        return load_shaders(data, name, options), None

    def _measure_file(self, path: str, name: str) -> None:
        shaders, source = self._load_shaders(path, self.options, self.report)
        self.report.shaders += self._collect_stats(shaders, name, source, self.options)
        if self.profiles is not None:
            self._profile_lines(source, name, self.profiles)
        options, assembly = self.options._replace(mcpu=self.baseline_gpu or self.options.mcpu), None
        if self.reference and source:
            try:
                assembly = self.reference.compile(source, options)
                baseline = match_llvm_functions(shaders, source, assembly)
            except ReferenceCompileError as error:
                self.baseline.failures.append(FileFailure(name, error.format_diagnostic("not compared")))
                return
            self._add_diff(shaders, baseline, self.report.compiler, self.baseline.compiler)
        elif self.baseline_gpu:
            baseline, source = self._load_shaders(path, options, self.baseline)
            self._add_diff(baseline, shaders, baseline[0].target.processor.name, shaders[0].target.processor.name)
        elif self.baseline_path:
            baseline, source = self._load_shaders(self.baseline_path, options, self.baseline)
            if len(baseline) == len(shaders) == 1:  # the names need not match, as raw code has none
                baseline = [replace(baseline[0], function=shaders[0].function)]
            self._add_diff(baseline, shaders, *map(file_io.get_display_name, (self.baseline_path, path)))
        else:
            return
        self.baseline.shaders += self._collect_stats(baseline, name, source, options, assembly)

    def _profile_lines(self, source: Source | None, name: str, profiles: dict[str, list[LineCost]]) -> None:
        if source is None:
            raise Error("--lines needs the source, which machine code does not have", name)
        for explanation in explain_module(source, self.options):
            costs = profiles[explanation.function.name] = compute_line_costs(explanation)
            self.profile_text += format_line_costs(costs, source)

    def _collect_stats(
        self,
        shaders: list[CompiledShader],
        name: str,
        source: Source | None,
        options: Options,
        assembly: str | None = None,
    ) -> list[ShaderStats]:
        entries = [shader.collect_stats(name) for shader in shaders]
        cycles = measure_executed_cycles(source, options, assembly) if self.executes and source else {}
        for entry in entries:
            if entry.function in cycles:
                entry.stats["executed_cycles"] = cycles[entry.function]
        return entries

    def _add_diff(
        self, left: list[CompiledShader], right: list[CompiledShader], left_title: str, right_title: str
    ) -> None:
        right_by_name = {shader.function: shader for shader in right}
        for shader in left:
            if self.show_diff and shader.function in right_by_name:
                self.diff += formatting.format_side_by_side(
                    [f"@{shader.function}: {left_title}", *shader.code.format_lines()],
                    [f"@{shader.function}: {right_title}", *right_by_name[shader.function].code.format_lines()],
                    shutil.get_terminal_size((160, 24)).columns,
                )
                self.diff.append("")


def _is_gpu_name(against: str) -> bool:
    """A file of the same name has priority."""
    return not os.path.exists(against) and any(against in (gpu.name, *gpu.aliases) for gpu in PROCESSORS)


@click.command("stats", cls=LlcStyleCommand, short_help="Report code size, registers and estimated cycles.")
@click.argument("inputs", nargs=-1, type=click.Path(), metavar="[FILE or DIRECTORY]...")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which --against can read later.")
@click.option(
    "--against", metavar="OLD.json|llvm|GPU", help="Compare with a stored report, LLVM's code or another GPU's."
)
@click.option("--lines", is_flag=True, help="Print the source with each line's instructions, cycles and live VGPRs.")
@click.option("--executed", is_flag=True, help="Also emulate each shader, and report the cycles of its paths.")
@click.option("--diff", is_flag=True, help="Show one file's assembly beside LLVM's or another GPU's, or two files'.")
@click.option(
    "--worst",
    type=click.IntRange(0),
    default=3,
    metavar="N",
    help="How many regressions to list for each metric. Default: 3.",
)
@add_target_options
def run_command(
    inputs: tuple[str, ...],
    as_json: bool,
    against: str | None,
    lines: bool,
    executed: bool,
    diff: bool,
    worst: int,
    options: Options,
) -> None:
    """Report instructions, code size, registers, waves, spills and estimated cycles.

    \b
    irlower stats shaders/ --json > old.json    store the metrics
    irlower stats shaders/ --against old.json   what has changed since?
    irlower stats shaders/ --against llvm       how does LLVM's back end do?
    irlower stats --diff old.o new.s            two objects or listings, side by side
    """
    if not inputs and sys.stdin.isatty():
        raise click.UsageError("no input; name a file or a directory, or pipe IR in")
    collector = _StatsCollector(options, show_diff=diff, executes=executed)
    if diff and len(inputs) == 2 and against is None:
        collector.baseline_path, inputs = inputs[0], inputs[1:]
    elif against is not None and _is_gpu_name(against):
        collector.baseline_gpu = against
    names = assign_report_names(list(inputs) or [file_io.STANDARD_STREAM])
    if lines:
        if len(names) > 1 or against or diff:
            raise click.UsageError("--lines takes one file, and cannot be combined with --against or --diff")
        collector.profiles = {}
    is_measured = bool(collector.baseline_path or collector.baseline_gpu)
    is_stored = against not in (None, _LLVM) and not is_measured
    if diff and (len(names) > 1 or as_json or is_stored):
        raise click.UsageError("--diff takes one file or two, and cannot be combined with --json or a stored report")
    baseline = collector.baseline if diff or against else None
    if against is not None and is_stored:
        baseline = parse_report(file_io.read_input(against), file_io.get_display_name(against))
    with Reference() as reference:
        if baseline is collector.baseline and not is_measured:
            collector.reference, baseline.compiler = reference, "LLVM " + ".".join(map(str, llvm_version_info))
        collector.measure_files(names)
    comparison = None if baseline is None else ReportComparison(baseline, collector.report)
    if as_json:
        extra = {} if comparison is None else {"comparison": comparison.to_json()}
        if collector.profiles is not None:
            extra["lines"] = {name: [asdict(cost) for cost in costs] for name, costs in collector.profiles.items()}
        click.echo(json.dumps(collector.report.to_json() | extra, indent=1))
    elif comparison is not None and comparison.pairs:
        click.echo("\n".join(collector.diff + formatting.format_comparison(comparison, 0 if diff else worst)))
    elif comparison is None and collector.report.shaders:
        click.echo("\n".join(collector.profile_text + formatting.format_report(collector.report)))
    if collector.report.failures and len(names) > 1:
        click.echo(f"{len(collector.report.failures)} of {len(names)} files failed", err=True)
    if comparison is not None and collector.report.shaders and not comparison.pairs:
        raise Error("nothing to compare: no shader was measured on both sides")
    sys.exit(collector.exit_code)
