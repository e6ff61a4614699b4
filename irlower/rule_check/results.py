"""The results of checking rules. They are plain data, so worker processes can return them."""

import enum
import html
from dataclasses import dataclass, field


class Verdict(enum.StrEnum):
    PROVED = "proved"  # for all inputs, and it also passed in generated shaders
    TESTED = "tested"  # it passed in generated shaders, but has no proof
    WRONG = "wrong"
    NOT_EXERCISED = "not exercised"  # it cannot fire, or no shader was found in which it does
    INVALID = "invalid"  # the rule compiler rejects it


class Obstacle(enum.StrEnum):
    """Why a rule has no proof."""

    MEMORY_EFFECT = "memory effect"
    APPROXIMATE_OPERATION = "approximate operation"
    TIMEOUT = "timeout"
    NOT_MODELLED = "not modelled"
    UNCONFIRMED_COUNTEREXAMPLE = "unconfirmed counterexample"
    UNSATISFIABLE_CONDITIONS = "unsatisfiable conditions"


@dataclass(frozen=True)
class Counterexample:
    """A failure that the emulator has reproduced. Values are in the syntax of rules."""

    configuration: str  # the GPU, and the options and attributes that are not the default
    ir: str  # the shader
    alternative: str = ""  # the operand matcher's alternative that the failure depends on
    inputs: dict[str, str] = field(default_factory=dict)  # by the pattern's variable
    lane: int | None = None  # the lane that has `inputs`, or None if all lanes do
    output: str = ""  # the part that differs, or "" for the whole result
    expected: str = ""  # empty if the code is invalid, rather than wrong
    actual: str = ""


@dataclass
class RuleResult:
    name: str
    file: str
    line: int
    verdict: Verdict
    reason: Obstacle | None = None  # why there is no proof, unless the rule is wrong or invalid
    detail: str = ""  # of the verdict or the reason
    diagnostic: str = ""  # the complete error message of a wrong or invalid rule
    counterexample: Counterexample | None = None
    generations: str = ""  # that the verdict covers
    probe_count: int = 0  # shaders in which the rule fired and passed
    value_count: int = 0  # simulated values compared in them
    alternative_count: int = 0  # of the operand matchers
    missed_alternatives: list[str] = field(default_factory=list)  # that no shader reached
    is_shadowed: bool = False  # it fired only with higher-priority rules disabled
    trace: str = ""  # if requested: one shader, the rules that fired in it, and its code
    seconds: float = 0.0  # of CPU time

    @property
    def description(self) -> str:
        """The error message, or else why there is no proof."""
        return self.diagnostic or ": ".join(filter(None, [self.reason, self.detail]))

    def __repr__(self) -> str:
        return self.diagnostic or f"{self.name}: {self.verdict}" + (f" ({self.description})" * bool(self.description))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
