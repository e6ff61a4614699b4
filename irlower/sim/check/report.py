"""Check results and their diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from irlower.errors import format_source_excerpt
from irlower.sim.emulator import AssemblyListing
from irlower.sim.emulator.hazard_names import HAZARD_NAMES
from irlower.sim.errors import Violation


class Verdict(Enum):
    PASS = "pass"
    COULD_NOT_TELL = "could not tell"
    NOT_CHECKED = "not checked"  # the function did not compile
    WRONG = "wrong"


@dataclass(frozen=True)
class FirstWrongResult:
    """The earliest instruction found to compute a wrong value on the way to a mismatch."""

    line: int  # of the assembly
    value_name: str  # the IR value that its result should equal
    position: int  # of that value's instruction
    width: int
    expected: int
    actual: int
    is_rounding_error: bool  # the result is within a few ULP of the value in most lanes


@dataclass(frozen=True)
class Mismatch:
    """A counterexample. `expected` or `actual` is None if that side did not write the output."""

    output: str  # "mrt0.x", "return v1", "memory"...
    trial: int
    lane: int
    live: int  # the mask of covered lanes
    arguments: dict[str, list[int]]  # argument name to element bits in `lane`
    expected: int | None
    actual: int | None
    unspecified_bits: int  # bits of `expected` that the IR leaves undefined
    undefined_bits: int  # bits of `actual` that depend on uninitialized registers or memory
    position: int  # IR instruction that wrote the output; -1 for a return value or a store
    line: int  # assembly line that wrote the value; 0 if none
    is_helper_store: bool  # the lane is not live, so it must not write memory
    first_wrong_result: FirstWrongResult | None = None


@dataclass
class FunctionReport:
    name: str
    verdict: Verdict = Verdict.PASS
    gpu: str = ""  # that was simulated
    wave_size: int = 0
    message: str = ""  # diagnostic, unless the verdict is PASS
    inconclusive_reason: str = ""  # with COULD_NOT_TELL: the cause, without a location
    compared: int = 0  # dword count
    within_tolerance: int = 0  # compared dwords that need a non-default nondeterministic choice
    trials: int = 0  # completed trial count
    trials_abandoned: int = 0  # trials in which the IR hit the step limit
    executed: list[int] = field(default_factory=list)  # machine instruction count per trial
    mismatch: Mismatch | None = None
    violations: list[Violation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Report:
    functions: list[FunctionReport]

    @property
    def verdict(self) -> Verdict:
        """The most severe verdict in `functions`."""
        return max((function.verdict for function in self.functions), key=list(Verdict).index)

    @property
    def compared(self) -> int:
        return sum(function.compared for function in self.functions)

    @property
    def inconclusive_reason(self) -> str:
        return next(filter(None, [function.inconclusive_reason for function in self.functions]), "")

    @property
    def message(self) -> str:
        return "\n".join(function.message for function in self.functions if function.message)


def quote_lines(listing: AssemblyListing, lines: Sequence[int]) -> list[str]:
    return [format_source_excerpt(listing.lines[line - 1].strip(), line, 0)[0] for line in lines if line]


def format_violation(violation: Violation, listing: AssemblyListing) -> str:
    severity = "warning" if violation.is_warning else "error"
    heading = f"{listing.name}:{violation.lines[-1]}: {severity}: {violation.rule}: {violation.message}"
    heading += f" [{HAZARD_NAMES[violation.rule]}]" if violation.rule in HAZARD_NAMES else ""
    return "\n".join(
        [heading, *quote_lines(listing, violation.lines), *([f"  fix: {violation.fix}"] if violation.fix else [])]
    )
