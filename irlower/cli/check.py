"""`irlower check`: differential testing of the machine code against the IR."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, NoReturn

import click

from irlower.cli.common import (
    EXIT_BAD_INPUT,
    EXIT_COULD_NOT_TELL,
    EXIT_INTERNAL,
    EXIT_WRONG_CODE,
    MAX_JOB_COUNT,
    FileError,
    LlcStyleCommand,
    add_target_options,
    try_process_file,
)
from irlower.cli.parallel import clear_progress_bar, get_cpu_count, map_with_progress
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim import FunctionReport, Report, Verdict, check_source
from irlower.sim.check.contract import Contract
from irlower.sim.check.harness import DEFAULT_STEP_LIMIT
from irlower.sim.check.static_checks import check_machine_code
from irlower.sim.check.test_inputs import DEFAULT_TRIALS
from irlower.support import file_io

_FILES_PER_PROCESS = 4
_NOT_CHECKED = Verdict.NOT_CHECKED.value
_CRASHED = "crashed"
# In order of severity; the first verdict that occurs determines the exit code.
_EXIT_CODES = {
    _CRASHED: EXIT_INTERNAL,
    Verdict.WRONG.value: EXIT_WRONG_CODE,
    _NOT_CHECKED: EXIT_BAD_INPUT,
    Verdict.COULD_NOT_TELL.value: EXIT_COULD_NOT_TELL,
}


def _format_summary(file: str, report: FunctionReport, *, shows_target: bool) -> str:
    target = f" for {report.gpu} wave{report.wave_size}" if shows_target and report.gpu else ""
    text = f"{file}: @{report.name}{target}: {report.verdict.value}"
    if report.verdict is not Verdict.PASS:
        return text
    if not report.trials:
        return text + ", static checks only"
    text += f", {report.compared} values in {report.trials} trials"
    if report.within_tolerance:
        text += f"; {report.within_tolerance} differ only as far as the IR allows"
    if report.trials_abandoned:
        text += f"; {report.trials_abandoned} more trials were left out, as the IR did not finish"
    return text


def to_command_line(options: Options) -> list[str]:
    """Return the command-line arguments for the `options` that differ from their defaults."""
    arguments = [f"-O{options.opt_level}"] * (options.opt_level != Options().opt_level)
    for name in ("mcpu", "mtriple", "mattr", "fp_contract"):
        if getattr(options, name) != getattr(Options(), name):
            arguments.append(f"-{name.replace('_', '-')}={getattr(options, name)}")
    arguments += [f"--entry-point={options.entry_point}"] * bool(options.entry_point)
    arguments += [f"--spec-constant={constant_id}={value}" for constant_id, value in options.spec_constants]
    arguments += [f"--color-format={name}" for name in options.color_formats]
    arguments += [f"--samples={options.samples}"] * (options.samples != 1)
    arguments += [f"-D{define}" for define in options.defines]
    arguments += [f"-I{directory}" for directory in options.include_directories]
    arguments += [f"-{option}" for option in options.llc_options]
    arguments += [f"--rules={path}" for path in options.rules]
    return arguments + [f"--disable-rule={name}" for name in options.disable_rules]


def _check_file(path: str, **arguments: Any) -> Report:
    return check_source(
        load(file_io.read_input(path), file_io.get_display_name(path), arguments["options"]), **arguments
    )


def _print_report(
    path: str, report: Report | FileError, flags: list[str], *, quiet: bool, shows_target: bool
) -> list[str]:
    """Print the diagnostics for the file at `path`, and return the verdict of each function."""
    clear_progress_bar()
    if isinstance(report, FileError):
        click.echo(report.message, err=True)
        return [_CRASHED if report.exit_code == EXIT_INTERNAL else _NOT_CHECKED]
    for function in report.functions:
        for text in filter(None, [*function.warnings, function.message]):
            click.echo(text, err=True)
        if function.mismatch:
            click.echo(f"  to repeat: irlower check {shlex.join([path, *flags])}", err=True)
        if function.verdict is not Verdict.PASS or not quiet:
            click.echo(_format_summary(file_io.get_display_name(path), function, shows_target=shows_target))
    return [function.verdict.value for function in report.functions]


def _exit_with_summary(verdict_counts: Counter[str]) -> NoReturn:
    if verdict_counts.total() > 1:
        click.echo(", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.most_common()))
    sys.exit(next((code for verdict, code in _EXIT_CODES.items() if verdict_counts[verdict]), 0))


def add_check_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `check` and `reduce` share."""
    options = (
        click.option(
            "--ignore-hazard",
            "ignored_hazards",
            multiple=True,
            metavar="NAME",
            help="Leave out the hardware rule that messages show as [NAME]. May be repeated.",
        ),
        click.option("--seed", type=click.IntRange(0, 2**63), default=0, metavar="N", help="Random seed."),
        click.option(
            "--contract",
            type=click.Choice(Contract, case_sensitive=False),
            default=Contract.IRLOWER,
            help="Whose guarantees the code must keep. 'llvm' leaves out those that only irlower gives.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command("check", cls=LlcStyleCommand, short_help="Simulate the code, and compare it with the IR.")
@click.argument("inputs", nargs=-1, metavar="FILE...")
@click.option("--asm", metavar="FILE", help="Check this assembly, object, raw code or listing instead of compiling.")
@click.option(
    "--strict", is_flag=True, help="With --asm: as for irlower's own code, allow no warning and no needless WQM."
)
@add_check_options
@click.option(
    "--trials",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help=f"How many waves to run. Default: {DEFAULT_TRIALS}, or fewer for very wide vectors.",
)
@click.option(
    "--step-limit",
    type=click.IntRange(1, 10**12),
    default=DEFAULT_STEP_LIMIT,
    metavar="N",
    help=f"Abandon a trial after this many IR instructions. Default: {DEFAULT_STEP_LIMIT}.",
)
@click.option(
    "-j",
    "jobs",
    type=click.IntRange(1, MAX_JOB_COUNT),
    metavar="N",
    help="Processes for several inputs. Default: by their count.",
)
@click.option("-q", "--quiet", is_flag=True, help="Say nothing about the functions that pass.")
@add_target_options
def run_command(
    inputs: tuple[str, ...],
    asm: str | None,
    strict: bool,
    ignored_hazards: tuple[str, ...],
    seed: int,
    contract: Contract,
    trials: int | None,
    step_limit: int,
    jobs: int | None,
    quiet: bool,
    options: Options,
) -> None:
    """Run the IR and its machine code on the same simulated waves, and compare the results.

    FILE is LLVM IR, or a directory of IR files. Exit code 3 means wrong code, and 4 that the check
    could not tell. With --asm and no FILE, only the waits and hazards are checked.
    """
    if asm is not None and not inputs:
        name = file_io.get_display_name(asm)
        static_report = check_machine_code(
            file_io.read_input(asm), name, options, strict=strict, ignored_hazards=ignored_hazards
        )
        _exit_with_summary(Counter(_print_report(asm, static_report, [], quiet=quiet, shows_target=True)))
    paths = [path for path, _ in file_io.find_shaders(list(inputs) or [file_io.STANDARD_STREAM])]
    if asm is not None and (len(paths) > 1 or asm == paths[0]):
        raise click.UsageError("--asm requires exactly one other file, the IR")
    check = partial(
        _check_file,
        options=options,
        assembly=None if asm is None else file_io.read_input(asm),
        assembly_name=file_io.get_display_name(asm or ""),
        strict=strict,
        ignored_hazards=ignored_hazards,
        seed=seed,
        contract=contract,
        trials=trials,
        step_limit=step_limit,
    )
    flags = [*to_command_line(options), *[f"--asm={asm}"] * bool(asm), f"--seed={seed}"]
    flags += [f"--trials={trials}"] * (trials is not None)
    flags += [f"--contract={contract}"] * (contract is Contract.LLVM)
    flags += ["--strict"] * strict + [f"--ignore-hazard={name}" for name in ignored_hazards]
    verdict_counts: Counter[str] = Counter()
    process_count = (
        1 if file_io.STANDARD_STREAM in paths else jobs or min(get_cpu_count(), len(paths) // _FILES_PER_PROCESS)
    )
    with closing(map_with_progress(partial(try_process_file, check), paths, process_count)) as reports:
        for report, path in zip(reports, paths, strict=True):
            verdict_counts.update(_print_report(path, report, flags, quiet=quiet, shows_target=asm is not None))
    _exit_with_summary(verdict_counts)
