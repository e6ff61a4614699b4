"""The checks that need no IR and no execution: wait counters, hazards and the end of the program."""

from collections.abc import Iterable
from dataclasses import replace

from irlower.errors import Error
from irlower.mc.listing import load_machine_code
from irlower.mc.target_inference import infer_target
from irlower.options import Options
from irlower.sim.check.report import FunctionReport, Report, Verdict, format_violation
from irlower.sim.emulator import DecodedProgram
from irlower.sim.emulator.counters import check_counters
from irlower.sim.emulator.hazard_names import find_rules
from irlower.sim.emulator.hazards import check_hazards
from irlower.sim.emulator.termination_checks import check_termination
from irlower.sim.errors import NotModeledError

_MAX_LISTED_VIOLATIONS = 3


def run_static_checks(program: DecodedProgram, report: FunctionReport, *, strict: bool) -> None:
    """Add every violation of `program` to `report`. With `strict`, a warning is an error."""
    check_counters(program)
    check_termination(program)
    check_hazards(program)
    violations = sorted(program.violations.values(), key=lambda violation: violation.lines[-1])
    if strict:
        violations = [replace(violation, is_warning=False) for violation in violations]
    report.violations = [violation for violation in violations if not violation.is_warning]
    report.warnings = [format_violation(violation, program.listing) for violation in violations if violation.is_warning]
    messages = [
        format_violation(violation, program.listing) for violation in report.violations[:_MAX_LISTED_VIOLATIONS]
    ]
    if len(report.violations) > len(messages):
        messages.append(f"and {len(report.violations) - len(messages)} more violations")
    if report.violations or report.mismatch:
        report.verdict = Verdict.WRONG
        report.message = "\n".join(filter(None, [*messages, report.message]))


def check_machine_code(
    data: str | bytes, name: str, options: Options, *, strict: bool = False, ignored_hazards: Iterable[str] = ()
) -> Report:
    """Run the static checks on each function in `data`. Raises `Error` if it cannot be read."""
    ignored = find_rules(ignored_hazards)
    listing = load_machine_code(data, name, options)
    reports = []
    for function in [code.name for code in listing.functions.values() if code.statements]:
        target = infer_target(listing, function, options)
        report = FunctionReport(function, gpu=target.processor.name, wave_size=target.wave_size)
        reports.append(report)
        try:
            run_static_checks(
                DecodedProgram(listing, function, target, ignored_rules=ignored).decode(), report, strict=strict
            )
        except NotModeledError as error:
            report.verdict, report.inconclusive_reason = Verdict.COULD_NOT_TELL, error.message
            report.message = listing.make_error(error.message, error.line).format_diagnostic(report.verdict.value)
    if not reports:
        raise Error("the file contains no instructions", name)
    return Report(reports)
