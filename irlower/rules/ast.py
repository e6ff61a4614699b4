"""The abstract syntax tree of the rule language; see docs/rule-language.md."""

from dataclasses import dataclass, field
from enum import Enum

from irlower.errors import Error


@dataclass(frozen=True)
class Token:
    text: str
    file: str
    line: int
    column: int
    source_line: str

    def make_error(self, message: str, *notes: str) -> Error:
        return Error(message, self.file, self.line, self.column, self.source_line, notes)

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_name(self) -> bool:
        return self.text.isascii() and self.text.replace(".", "_").isidentifier()

    @property
    def is_number(self) -> bool:
        first = self.text.removeprefix("-")[:1]
        return (first.isascii() and first.isdigit()) or self.text in ("true", "false")


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@dataclass
class Condition:
    """A predicate or target requirement. Without `subjects` it applies to the rule's root, or to
    the pattern that it precedes.
    """

    name: Token
    is_negated: bool = False
    subjects: list[Token] = field(default_factory=list)

    def __str__(self) -> str:
        subjects = f"({', '.join(subject.text for subject in self.subjects)})" if self.subjects else ""
        return ("not " if self.is_negated else "") + self.name.text + subjects


@dataclass
class Term:
    """A name, a number or a call, on either side of a rule."""

    head: Token
    args: list[Term] | None = None  # None unless it is a call
    # Only in patterns.
    conditions: list[Condition] = field(default_factory=list)
    matcher: Token | None = None
    label: Token | None = None  # `label @ pattern`

    @property
    def is_number(self) -> bool:
        return self.head.is_number

    def list_subterms(self) -> list[Term]:
        """Return this term and its descendants, in preorder."""
        return [self, *[subterm for arg in self.args or [] for subterm in arg.list_subterms()]]

    def __str__(self) -> str:
        args = "" if self.args is None else f"({', '.join([str(arg) for arg in self.args])})"
        return self.head.text + args


@dataclass
class Modifier:
    name: Token
    value: Term | None


@dataclass
class Statement:
    """An instruction with its operands, or only values if `instruction` is None."""

    results: list[Token]
    instruction: Token | None
    operands: list[Term]
    modifiers: list[Modifier]

    def list_terms(self) -> list[Term]:
        values = [modifier.value for modifier in self.modifiers if modifier.value is not None]
        return [subterm for term in self.operands + values for subterm in term.list_subterms()]


class Phase(Enum):
    """When a rule applies. Rules of the first two phases only rewrite, and run in the combine pass."""

    CANONICALIZE = "canonicalize"
    COMBINE = "combine"  # a built-in rule of this phase yields to a user's lowering rule
    LOWERING = "lowering"


@dataclass
class Rule:
    """A rule, or one alternative of an operand matcher, which then has the matcher's name."""

    name: Token
    pattern: Term
    conditions: list[Condition]  # the file's `target` line, then the rule's own `if`
    statements: list[Statement]
    beats: list[Token]
    text: str
    phase: Phase = Phase.LOWERING


@dataclass
class OperandMatcher:
    name: Token
    alternatives: list[Rule]


@dataclass
class RuleFile:
    rules: list[Rule] = field(default_factory=list)
    matchers: list[OperandMatcher] = field(default_factory=list)
