"""Describes each node's selection: the matched rule, the nodes it folded, and the rules that failed."""

from collections.abc import Iterator
from textwrap import dedent

from irlower.explain.compilation_trace import CompilationTrace
from irlower.explain.matchers import build_matcher_notes, get_matcher_calls
from irlower.explain.model import CompetingTile, IrEntryMap, MatchAttempt, RuleMatch
from irlower.explain.names import SourceNames, format_list, get_base_opcode, sanitize_text
from irlower.graph.nodes import Node
from irlower.isel.covering import can_compete
from irlower.isel.match import Match
from irlower.isel.rule_set import CompiledRuleSet
from irlower.isel.trace import MatchFailure, NodeSelection
from irlower.rules.ast import Phase


def iter_selections(selections: list[NodeSelection], depth: int = 0) -> Iterator[tuple[NodeSelection, int]]:
    for selection in selections:
        yield selection, depth
        yield from iter_selections(selection.children, depth + 1)


class RuleMatchAnalysis:
    def __init__(self, trace: CompilationTrace, names: SourceNames, rule_set: CompiledRuleSet) -> None:
        self.trace = trace
        self.names = names
        self.rule_set = rule_set
        selections = [selection for selection, _ in iter_selections(trace.selection_trace.selections)]
        self._top_level_combines = [selection for selection in trace.selection_trace.combines if selection.rule]
        # The innermost selection.
        self._selection_by_inst = {inst: selection for selection in selections for inst in selection.insts}
        self.folding_users: dict[Node, list[NodeSelection]] = {}
        for selection in selections:
            for node in self.get_folded_nodes(selection):
                self.folding_users.setdefault(node, []).append(selection)
        self._compare_positions: dict[object, list[int]] = {}  # IR positions of each scalar compare
        for inst, history in trace.histories.items():
            if history.initial.op.format == "SOPC" and not trace.is_dead(inst):
                self._compare_positions.setdefault((history.initial.op, history.initial.srcs), []).append(
                    history.origin
                )

    def get_covered_nodes(self, selection: NodeSelection) -> list[Node]:
        """Return the non-root nodes that the pattern matched, except those that its instructions still read."""
        if not selection.folded:
            return []
        histories = self.trace.histories
        sources = [source for inst in selection.insts for source in histories[inst].initial.srcs]
        definitions = [self.trace.definitions.get(operand.temp) for operand in sources]
        producers = [self._selection_by_inst.get(inst) for inst in definitions if inst is not None]
        read_nodes = {producer.node for producer in producers if producer is not None}
        return [node for node in selection.folded if node not in read_nodes]

    def _get_rematerialized_nodes(self, selection: NodeSelection) -> list[Node]:
        """Return the operands whose instruction `selection` emits again, as a rule that adds a clamp does."""
        histories = self.trace.histories
        return [
            self._selection_by_inst[first].node
            for inst in selection.insts
            if (first := inst.cause) in self._selection_by_inst and self._selection_by_inst[inst] is selection
            if first is not None and histories[first].initial.op is histories[inst].initial.op
        ]

    def get_folded_nodes(self, selection: NodeSelection) -> list[Node]:
        by_matchers = [node for match in selection.operands for node in match.folded]
        return self.get_covered_nodes(selection) + by_matchers + self._get_rematerialized_nodes(selection)

    def _get_repeated_compare_positions(self, selection: NodeSelection) -> list[int]:
        """Return the other IR positions that repeat the scalar compare of `selection` to set SCC."""
        states = [self.trace.histories[inst].initial for inst in selection.insts]
        positions = [
            position for state in states for position in self._compare_positions.get((state.op, state.srcs), [])
        ]
        return [position for position in positions if position != selection.node.origin]

    def has_code(self, selection: NodeSelection) -> bool:
        """Return True if an instruction of `selection` survives dead-code. Shared copies do not count."""
        by_rules = [inst for inst in selection.insts if inst.rule]
        return not all(map(self.trace.is_dead, by_rules or selection.insts))

    def is_dropped(self, selection: NodeSelection) -> bool:
        if selection.is_combine or self.has_code(selection):
            return False
        is_covered = selection.node.replacement is None and not selection.is_emitted
        return is_covered or bool(selection.insts) or selection.node in self.folding_users

    def get_folding_users(self, node: Node) -> list[NodeSelection]:
        """Return the selections that folded `node`, excluding dropped ones unless all are dropped."""
        selections = self.folding_users.get(node, [])
        return [selection for selection in selections if not self.is_dropped(selection)] or selections

    def add_to_entries(self, entries: IrEntryMap) -> None:
        for selection, depth in iter_selections(self._top_level_combines + self.trace.selection_trace.selections):
            origin = selection.node.origin
            for user in self.get_folding_users(selection.node):
                entries.add_relation(origin, user.node.origin)
            for position in self._get_repeated_compare_positions(selection):
                entries.add_relation(origin, position)
            if selection.rule:
                entries[origin].rule_matches.append(self._build_rule_match(selection, depth))

    def _build_rule_match(self, selection: NodeSelection, depth: int) -> RuleMatch:
        rules = self.rule_set.rules
        notes = []
        if covered := self.get_covered_nodes(selection):
            notes.append(f"the pattern folded {format_list(map(self.names.format_operation, covered))}")
        notes += build_matcher_notes(selection, rules, self.trace, self.names)
        drop_reason = self._describe_drop_reason(selection) if self.is_dropped(selection) else ""
        if not drop_reason:
            notes += self._build_notes(selection)
        location, text = (
            sanitize_text(self.rule_set.get_rule_location(selection.rule)),
            _format_rule_body(rules.rules[selection.rule].text),
        )
        return RuleMatch(selection, depth, location, text, notes, drop_reason)

    def _describe_drop_reason(self, selection: NodeSelection) -> str:
        node = selection.node
        if node in self.folding_users:
            return f"the {get_base_opcode(node)} is folded into {self._describe_folding_users(node)}"
        if compare_positions := self._get_repeated_compare_positions(selection):
            return f"SCC is never kept, so the compare is done for {self.names.format_labels(compare_positions)}"
        value = self.names.value_by_position.get(node.origin)
        is_result = value is not None and node in self.trace.nodes_by_value[value]
        users = self.names.format_users(value) if value is not None and is_result else ""
        readers = f"the code for {users} does not read it" if users else "nothing reads it"
        return f"the {get_base_opcode(node)} is dropped: {readers}"

    def _describe_folding_users(self, node: Node) -> str:
        return format_list(
            f"rule {user.rule}"
            if user.node.origin == node.origin
            else f"{self.names.get_label(user.node.origin)} (rule {user.rule})"
            for user in self.get_folding_users(node)
        )

    def _build_notes(self, selection: NodeSelection) -> list[str]:
        node = selection.node
        notes = [
            f"it rematerializes the instruction of {self.names.format_node(folded_node)}"
            for folded_node in self._get_rematerialized_nodes(selection)
        ]
        notes += self._describe_competition(selection)
        if node.replacement is not None:
            notes.append(f"rewritten as {self._describe_rewrite(selection, node.replacement)}")
        elif not selection.insts:
            notes.append("no instruction: the bits are used where they already are")
        elif all(inst.op.name == "p_collect" for inst in selection.insts):
            notes.append("the parts need moves only if they are not allocated contiguously")
        if any(not self.is_dropped(user) for user in self.get_folding_users(node)):
            notes.append(f"also folded into {self._describe_folding_users(node)}, but others still read it")
        return notes

    def _describe_competition(self, selection: NodeSelection) -> list[str]:
        """Describe the costs, if they overruled the priority order."""
        first = selection.matches[0]
        chosen = self._get_chosen_match(selection)
        if chosen.rule == first.rule:
            return []
        return [f"its tree costs {chosen.cost}; with rule {first.rule}, which has priority, it would cost {first.cost}"]

    def _get_chosen_match(self, selection: NodeSelection) -> Match:
        return min((match for match in selection.matches if match.rule == selection.rule), key=lambda match: match.cost)

    def list_competing_tiles(self, selection: NodeSelection) -> list[CompetingTile]:
        """Return the cheapest variant of each tile that matched, in order of priority, if there are several."""
        tiles: dict[str, CompetingTile] = {}
        for match in selection.matches:
            is_comparable = match is selection.matches[0] or can_compete(match, selection.matches[0])
            if is_comparable and (match.rule not in tiles or match.cost < tiles[match.rule].cost):
                covered = [self.names.format_operation(node) for node in match.folded]
                tiles[match.rule] = CompetingTile(match.rule, match.cost, covered, match.rule == selection.rule)
        return list(tiles.values()) if len(tiles) > 1 else []

    def _describe_rewrite(self, selection: NodeSelection, result: Node) -> str:
        if not selection.children:
            return f"{self.names.format_node(result)}, which needs no new code"
        new_ops = format_list(inner.node.op for inner in selection.children)
        return f"{new_ops}, by the combine pass" if selection.is_combine else f"{new_ops}, selected in turn"

    def get_attempts(self, selection: NodeSelection) -> tuple[list[MatchAttempt], str]:
        """Return the rules tried, in order and ending with the match, and a list of the untried rules as text."""
        failures = {match_failure.rule: match_failure for match_failure in selection.get_closest_failures()}
        rule_set = self.rule_set.rules
        is_lowering = rule_set.rules[selection.rule].phase is Phase.LOWERING
        rules = [
            lhs.name for lhs in rule_set.by_root[selection.node.op] if (lhs.rule.phase is Phase.LOWERING) == is_lowering
        ]
        matched_rules = {match.rule for match in selection.matches}
        end = rules.index(selection.rule) + 1
        attempts = []
        for rule in rules[:end]:
            failure_reason = "it is disabled" if rule in self.rule_set.disabled else ""
            if rule in matched_rules and rule != selection.rule:
                failure_reason = "it matches, but its tree costs more"
            elif rule in failures:
                failure_reason = self._describe_failure(failures[rule], selection.node)
            attempts.append(MatchAttempt(rule, sanitize_text(self.rule_set.get_rule_location(rule)), failure_reason))
        return attempts, format_list([rule for rule in rules[end:] if rule not in matched_rules])

    def _describe_failure(self, match_failure: MatchFailure, root: Node) -> str:
        node = match_failure.subject
        name = self.names.format_node(node) + (f" ({node.op})" if self.names.has_name(node) else "")
        return f"{match_failure.describe_subject(root, name)} must {match_failure.requirement}"

    def describe_alternatives(self, selection: NodeSelection) -> list[str]:
        """Describe the alternative that each operand matcher of `selection` matched."""
        lines = []
        for variable, matches in get_matcher_calls(selection, self.rule_set.rules):
            for match in matches:
                case = self.rule_set.rules.matchers[match.matcher].alternatives[match.alternative]
                text = " ".join(case.text.split())
                lines.append(sanitize_text(f"{variable}: {match.matcher} {text}  ({case.name.location})"))
        return lines


def _format_rule_body(text: str) -> str:
    """Return the rule `text` without its `rule NAME:` prefix."""
    first, *other_lines = [sanitize_text(line) for line in text.partition(":")[2].strip().split("\n")]
    return "\n".join([first, *(f"  {line}" for line in dedent("\n".join(other_lines)).splitlines())])
