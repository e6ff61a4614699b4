"""The data model of an explanation. All text uses the source's value names and is printable."""

from dataclasses import dataclass, field
from typing import NamedTuple

from irlower.isel.trace import NodeSelection
from irlower.mir.function import Inst


@dataclass(eq=False)
class RuleMatch:
    """The rule that matched one node."""

    selection: NodeSelection
    depth: int  # number of rewrites between the IR and this node
    location: str  # patterns/FILE.rules:LINE
    text: str
    notes: list[str]  # what the pattern and its operand matchers did
    drop_reason: str  # why all its instructions were removed; empty otherwise

    @property
    def rule(self) -> str:
        return self.selection.rule


class CompetingTile(NamedTuple):
    rule: str
    cost: int  # of the tile and the subtrees at its inputs
    covered: list[str]  # the operations below the root
    is_chosen: bool

    def __str__(self) -> str:
        covered = f", covering {' and '.join(self.covered)}" if self.covered else ""
        return f"{self.rule}: cost {self.cost}{covered}{' (chosen)' * self.is_chosen}"


class MatchAttempt(NamedTuple):
    """A rule that was tried for a node's operation."""

    rule: str
    location: str
    failure_reason: str  # the first failed test; empty if the rule matched


@dataclass(eq=False)
class AssemblyLine:
    """One instruction of the output."""

    number: int  # 1-based
    inst: Inst
    text: str
    attributions: list[Attribution] = field(default_factory=list)  # two for a v_dual, otherwise one


@dataclass(eq=False)
class Attribution:
    """The link between an output instruction and the IR instruction that it implements."""

    line: AssemblyLine
    entry: IrEntry
    rule: str  # empty if no rule emitted it
    reason: str  # why it was emitted, if `rule` is empty
    notes: list[str] = field(default_factory=list)  # changes by later passes
    # Lines it waits for or has a hazard with.
    causes: list[AssemblyLine] = field(default_factory=list)


@dataclass(eq=False)
class IrEntry:
    """One IR instruction, or at position -1 the function's header."""

    position: int
    line: int  # in the user's file
    label: str  # `%name`, or `line 12` for an instruction with no result
    text: str
    notes: list[str] = field(default_factory=list)  # explanations that involve no rule
    rule_matches: list[RuleMatch] = field(default_factory=list)
    attributions: list[Attribution] = field(default_factory=list)
    related_positions: set[int] = field(default_factory=set)  # folded or merged with this one

    def get_primary_matches(self) -> list[RuleMatch]:
        """Return `rule_matches`, except those for nodes that a dropped rewrite created."""
        primary: list[RuleMatch] = []
        for rule_match in self.rule_matches:
            if not (primary and primary[-1].drop_reason and rule_match.depth > primary[-1].depth):
                primary.append(rule_match)
        return primary

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


class IrEntryMap(dict[int, IrEntry]):
    """Maps an IR position to its entry."""

    def add_relation(self, position: int, other_position: int) -> None:
        if position != other_position and min(position, other_position) >= 0:
            self[position].related_positions.add(other_position)
            self[other_position].related_positions.add(position)
