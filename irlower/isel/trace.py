"""The records of the tracing matcher, used by `explain` and by "cannot select" diagnostics."""

from typing import final

from irlower.graph.node_tables import NodeMap
from irlower.graph.nodes import Node
from irlower.isel.match import Match
from irlower.lowering.function_lowering import LoweredFunction
from irlower.mir.function import Inst
from irlower.mir.operands import Operand


@final
class MatchFailure:
    """The first check that `rule` failed. Each commuted variant has its own failure."""

    def __init__(self, rule: str, passed_check_count: int, subject: Node, requirement: str) -> None:
        self.rule = rule
        self.passed_check_count = passed_check_count
        self.subject = subject
        self.requirement = requirement  # completes "the subject must ..."

    def describe_subject(self, root: Node, name: str) -> str:
        if self.subject is root:
            return "it"
        is_operand = root.args.count(self.subject) == 1
        return f"operand {root.args.index(self.subject) + 1}, {name}," if is_operand else name


@final
class OperandMatch:
    def __init__(self, matcher: str, alternative: int, node: Node, folded: list[Node], result: object) -> None:
        self.matcher = matcher
        self.alternative = alternative
        self.node = node
        self.folded = folded
        self.result = result  # an Operand, or a list of them


@final
class NodeSelection:
    """The selection of `node`. `children` are the selections of the nodes that its rule built."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.rule = ""  # none for a builtin node
        self.matches: list[Match] = []  # in order of priority; the rule's match is among them
        self.parent: NodeSelection | None = None
        self.is_combine = False  # the combine pass visited the node
        self.is_emitted = False  # not if other tiles cover the node
        self.folded: list[Node] = []  # the operations below the root that the pattern matched
        self.failures: list[MatchFailure] = []
        self.operands: list[OperandMatch] = []
        self.children: list[NodeSelection] = []
        self.insts: list[Inst] = []  # including those of `children`

    def get_closest_failures(self) -> list[MatchFailure]:
        """Return each unmatched rule's failure with the most passed checks, in descending order."""
        best_by_rule: dict[str, MatchFailure] = {}
        matched_rules = {match.rule for match in self.matches}
        for failure in self.failures:
            best = best_by_rule.get(failure.rule)
            if failure.rule not in matched_rules and (
                best is None or failure.passed_check_count > best.passed_check_count
            ):
                best_by_rule[failure.rule] = failure
        return sorted(best_by_rule.values(), key=lambda failure: -failure.passed_check_count)


@final
class SelectionTrace:
    def __init__(self) -> None:
        self.selections: list[NodeSelection] = []
        self.combines: list[NodeSelection] = []  # of the combine pass, whether or not a rule matched
        self.lowered: LoweredFunction | None = None  # the selector's input
        self.results: NodeMap[Operand] = NodeMap(0)
        self._selection_by_node: dict[Node, NodeSelection] = {}
        self.stack: list[NodeSelection] = []  # the selections in progress, outermost first
        self._start_indices: list[int] = []

    def begin_node(self, node: Node) -> None:
        selection = self._selection_by_node[node] = NodeSelection(node)
        selection.parent = self.stack[-1] if self.stack else None
        (self.stack[-1].children if self.stack else self.selections).append(selection)
        self.stack.append(selection)

    def end_node(self) -> None:
        self.stack.pop()

    def end_combine_pass(self) -> None:
        for selection in self._selection_by_node.values():
            selection.is_combine = True
        self.combines += self.selections
        self.selections = []

    def record_cover(self, tiles: NodeMap[Match]) -> None:
        for node, selection in self._selection_by_node.items():
            tile = tiles.get(node)
            if tile is not None:
                selection.rule, selection.folded = tile.rule, tile.folded

    def begin_emission(self, node: Node, inst_count: int) -> None:
        self.stack.append(self._selection_by_node[node])
        self._start_indices.append(inst_count)

    def end_emission(self, insts: list[Inst]) -> None:
        new_insts = insts[self._start_indices.pop() :]
        selection: NodeSelection | None = self.stack.pop()
        while selection is not None and selection not in self.stack:  # an enclosing tile collects its own
            selection.insts = selection.insts + new_insts
            selection.is_emitted = True
            selection = selection.parent

    def record_failure(self, rules: list[str], passed_check_count: int, subject: Node, requirement: str) -> None:
        self.stack[-1].failures += [MatchFailure(rule, passed_check_count, subject, requirement) for rule in rules]

    def record_match(self, match: Match) -> None:
        selection = self.stack[-1]
        selection.rule, selection.folded = match.rule, match.folded
        selection.matches = [match, *match.competitors]

    def record_operand[Result](
        self, matcher: str, alternative: int, node: Node, folded: list[Node], result: Result
    ) -> Result:
        self.stack[-1].operands.append(OperandMatch(matcher, alternative, node, folded, result))
        return result
