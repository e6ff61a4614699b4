"""`irlower reduce`: shrinks IR that a compiler fails on, and writes it as a lit test."""

import shlex
import sys
from functools import partial

import click

from irlower.cli.check import add_check_options, to_command_line
from irlower.cli.common import LlcStyleCommand, add_target_options
from irlower.errors import Error, OptionError
from irlower.ir.source import load
from irlower.options import Options
from irlower.reduce.failures import (
    NOTHING_TO_COMPARE,
    PASS,
    CompileCheckResult,
    classify_outcome,
    run_external_compiler,
)
from irlower.reduce.reducer import MAX_INSTRUCTION_COUNT, count_instructions, reduce_shader
from irlower.sim.check.contract import Contract
from irlower.sim.check.harness import DEFAULT_STEP_LIMIT
from irlower.sim.check.report import Verdict
from irlower.support import file_io

# Most failures occur in the first few trials, and each candidate that passes costs all of them.
_QUICK_TRIAL_COUNT = 24
# Many candidates have an infinite loop, which runs until the step limit. These are per instruction of the input.
_QUICK_STEP_LIMITS = (1, 8)


def _split_command(compiler: str | None) -> list[str]:
    try:
        return shlex.split(compiler or "")
    except ValueError as error:
        raise OptionError(f"cannot split the --compiler command: {str(error).lower()}") from None


def _copy_target_options(command: list[str], options: Options) -> Options:
    """Give the simulator the target that llc-style flags in `command` select, unless `options` has its own."""
    flags = dict(argument.lstrip("-").partition("=")[::2] for argument in command[1:])
    return options._replace(
        mcpu=options.mcpu or flags.get("mcpu", ""), mtriple=options.mtriple or flags.get("mtriple", "")
    )


def _format_lit_test(text: str, outcome: CompileCheckResult, command: list[str], check_flags: list[str]) -> str:
    """Return a test that fails for as long as the compiler does."""
    compile_line = shlex.join(command).replace("%", "%%")
    check_line = shlex.join(["irlower", "check", *check_flags]).replace("%", "%%") + " %s"
    if not command:
        run_lines = [check_line]
    elif outcome.report is None:
        run_lines = [f"{compile_line} < %s > %t.s"]
    else:
        run_lines = [f"{compile_line} < %s > %t.s", f"{check_line} --asm %t.s"]
    header = [f"Reduced by irlower. The failure: {outcome.kind}", *[f"RUN: {line}" for line in run_lines]]
    return "".join(f"; {' '.join(line.splitlines())}\n" for line in header) + f"\n{text.strip()}\n"


@click.command("reduce", cls=LlcStyleCommand, short_help="Shrink IR that a compiler fails on into a lit test.")
@click.argument("path", metavar="FILE")
@click.option(
    "--compiler",
    metavar="COMMAND",
    help="A command that reads IR on standard input and writes assembly, such as 'llc -mcpu=gfx1030'. "
    "Default: irlower itself.",
)
@click.option("-o", "output", default=file_io.STANDARD_STREAM, metavar="FILE", help="The lit test to write.")
@add_check_options
@add_target_options
def run_command(
    path: str,
    compiler: str | None,
    output: str,
    contract: Contract,
    ignored_hazards: tuple[str, ...],
    seed: int,
    options: Options,
) -> None:
    """Shrink FILE while the same kind of failure remains: wrong code, a broken hardware rule, an error or a crash."""
    file_io.check_outputs([path], [output])
    command, name = _split_command(compiler), file_io.get_display_name(path)
    options = _copy_target_options(command, options)
    source = load(file_io.read_input(path), name, options)
    text, ir_name = source.llvm_ir, name if source.interface is None else f"{name}.ll"
    if (instruction_count := count_instructions(text)) > MAX_INSTRUCTION_COUNT:
        raise Error(f"there are {instruction_count} instructions; the limit is {MAX_INSTRUCTION_COUNT}", name)

    def classify_candidate(
        candidate: str, trials: int | None, step_limit: int = DEFAULT_STEP_LIMIT
    ) -> CompileCheckResult:
        return classify_outcome(
            load(candidate, ir_name),
            options,
            partial(run_external_compiler, command) if command else None,
            seed=seed,
            trials=trials,
            step_limit=step_limit,
            localizes=False,
            contract=contract,
            ignored_hazards=ignored_hazards,
        )

    original = classify_candidate(text, None)
    if original.kind in (PASS, NOTHING_TO_COMPARE):
        raise Error(f"there is no failure to reduce: the outcome of `check` is '{original.kind}'", name)
    trials = _QUICK_TRIAL_COUNT if classify_candidate(text, _QUICK_TRIAL_COUNT).kind == original.kind else None
    # With "could not tell", a lower step limit would itself cause the failure.
    is_inconclusive = original.report is not None and original.report.verdict is Verdict.COULD_NOT_TELL
    step_limits = [] if is_inconclusive else [factor * instruction_count for factor in _QUICK_STEP_LIMITS]
    step_limit = next(
        (limit for limit in step_limits if classify_candidate(text, trials, limit).kind == original.kind),
        DEFAULT_STEP_LIMIT,
    )
    click.echo(f"{name}: {original.kind}", err=True)
    with click.progressbar(
        length=instruction_count, label="Instructions removed", file=sys.stderr, show_pos=True, show_eta=False
    ) as progress_bar:

        def is_failing(candidate: str) -> bool:
            try:
                if classify_candidate(candidate, trials, step_limit).kind != original.kind:
                    return False
            except Error:  # the edit made IR that irlower cannot read
                return False
            progress_bar.update(instruction_count - count_instructions(candidate) - progress_bar.pos)
            return True

        text = reduce_shader(text, is_failing)
    outcome = classify_candidate(text, trials)
    flags = [*to_command_line(options), f"--seed={seed}", *[f"--trials={trials}"] * (trials is not None)]
    flags += [f"--ignore-hazard={hazard}" for hazard in ignored_hazards]
    flags += [f"--contract={contract}"] * (contract is Contract.LLVM)
    file_io.write_output(output, _format_lit_test(text, outcome, command, flags).encode())
    click.echo(f"{name}: reduced from {instruction_count} to {count_instructions(text)} instructions", err=True)
