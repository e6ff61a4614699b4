"""Running a compiler on IR, and classifying the outcome so that two failures can be compared."""

import re
import shlex
import subprocess
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from irlower.errors import Error
from irlower.ir.source import Source
from irlower.options import Options
from irlower.sim import Report, Verdict, check_source
from irlower.sim.check.driver import NOTHING_COMPARED

PASS = "pass"
NOTHING_TO_COMPARE = "nothing compared"
COMPILER_TIMEOUT = 10  # seconds

type Compiler = Callable[[Source], str | bytes]  # returns assembly or an object file


class CompilerFailedError(Exception):
    """An external compiler crashed, reported an error or did not finish."""

    def __init__(self, summary: str, output: str = "") -> None:
        super().__init__(summary)
        self.summary = summary
        self.output = output


@dataclass(frozen=True)
class CompileCheckResult:
    kind: str  # equal for two outcomes that are the same failure
    message: str = ""
    report: Report | None = None  # None unless the IR compiled


def run_external_compiler(command: list[str], source: Source) -> bytes:
    """Run `command` with the IR on its standard input, and return its standard output."""
    try:
        process = subprocess.run(command, input=source.llvm_ir.encode(), capture_output=True, timeout=COMPILER_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise CompilerFailedError(f"no result after {COMPILER_TIMEOUT} seconds") from None
    except OSError as error:
        raise Error(f"cannot run {shlex.quote(command[0])}: {error.strerror}") from None
    if process.returncode:
        output = process.stderr.decode(errors="replace")
        first_error = next((line for line in output.splitlines() if re.search("(?i)error|assert", line)), "")
        raise CompilerFailedError(f"exit code {process.returncode}: {first_error}", output)
    return process.stdout


def _normalize_message(message: str) -> str:
    """Replace the parts of `message` that change while the input shrinks: names, numbers and operand lists."""
    return re.sub(r"'[^']*'|[%@][\w.]+|\b(?:0x)?[0-9a-f]*\d[0-9a-f]*\b|(?<=Cannot select: ).*", "_", message)


def _get_report_kind(report: Report) -> str:
    for function in report.functions:
        if function.violations:
            return f"wrong: {function.violations[0].rule}"
        if function.mismatch:
            return "wrong: store by a helper lane" if function.mismatch.is_helper_store else "wrong: value"
    if report.inconclusive_reason.startswith(NOTHING_COMPARED):
        return NOTHING_TO_COMPARE
    # With the reason in the kind, machine code that never ends cannot reduce to IR that never ends.
    reason = _normalize_message(report.inconclusive_reason)
    return PASS if report.verdict is Verdict.PASS else f"{report.verdict.value}: {reason}"


def classify_outcome(
    source: Source, options: Options, compiler: Compiler | None, **check_arguments: Any
) -> CompileCheckResult:
    """Compile `source` with `compiler`, or with irlower if that is None, and check the code."""
    try:
        assembly = compiler(source) if compiler else None
    except CompilerFailedError as error:
        return CompileCheckResult(
            f"compiler failed: {_normalize_message(error.summary)}", error.output or error.summary
        )
    try:
        report = check_source(source, options, assembly, **check_arguments)
    except Error as error:
        return CompileCheckResult(f"error: {_normalize_message(error.message)}", str(error))
    except Exception as exception:
        function_name = traceback.extract_tb(exception.__traceback__)[-1].name
        return CompileCheckResult(f"crash: {type(exception).__name__} in {function_name}", traceback.format_exc())
    return CompileCheckResult(_get_report_kind(report), report.message, report)
