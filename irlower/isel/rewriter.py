"""Matches rules against graph nodes, and applies the rewrite rules.

Matching has no side effects: a generated matcher only reports each rule that matches to
`add_match`. The combine pass uses this class as it is, and `Selector` adds the lowering rules.
"""

from collections.abc import Callable
from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.graph import opcodes
from irlower.graph.builder import GraphBuilder
from irlower.graph.node_tables import NodeMap, NodeSet
from irlower.graph.nodes import Block, Node, resolve_replacement
from irlower.isel.match import CANONICALIZES, FROM_USER, NO_NODES, REWRITES, Match
from irlower.isel.trace import SelectionTrace
from irlower.lowering.value_map import LoweringContext
from irlower.options import Options
from irlower.target.attributes import F16_ROUND_TO_ZERO

# Limits on the rewrites that start from one node.
MAX_REWRITE_DEPTH: Final = 60
_MAX_NEW_NODES: Final = 10_000
_NONTERMINATION_HINT: Final = "a rewrite must lead to something that other rules lower; add a condition that stops it"

type MatchFunction = Callable[[Rewriter, Node], bool]


@final
class RuleTables:
    """The generated functions of a rule set, by root operation."""

    def __init__(self) -> None:
        self.combine_matchers: dict[str, MatchFunction] = {}
        self.lowering_matchers: dict[str, MatchFunction] = {}
        # These tell whether a user's lowering rule may match, and add what it covers to `reserved_nodes`.
        self.user_matchers: dict[str, MatchFunction] = {}
        self.rewriters: dict[str, Callable[[Rewriter, Node, int], Node]] = {}
        self.user_rule_locations: dict[str, str] = {}  # by rule name


class Rewriter:
    """The state that predicates and rewrite rules need. Generated code calls it `s`."""

    def __init__(
        self, context: LoweringContext, options: Options, tables: RuleTables, trace: SelectionTrace | None
    ) -> None:
        self.graph = context.graph
        self.target = context.target
        self.tables = tables
        self.is_tracing = trace is not None
        self.trace = trace if trace is not None else SelectionTrace()
        self.generation_bit = 1 << context.target.generation
        self.optimize = context.optimize
        self.fp_contract = options.fp_contract
        self.flushes_f32 = all(context.function.get_denormal_mode(32))
        # For f16 and f64, and then for f32.
        self.flushes_only_inputs = [context.function.get_denormal_mode(width) == (False, True) for width in (64, 32)]
        self.keeps_f16 = not any(context.function.get_denormal_mode(64))
        self.clamp_drops_nan = context.function.attributes.get("amdgpu-dx10-clamp") != "false"
        self.ieee_mode = context.function.attributes.get("amdgpu-ieee") == "true"
        self.rounds_f16_to_zero = context.function.attributes.get(F16_ROUND_TO_ZERO) == "true"
        self.builder = GraphBuilder(self.graph, Block(""), enable_cse=context.optimize)
        self.root = self.builder.create_undef(32)  # the node being matched or replaced
        self.rule = ""  # the rule being applied
        self.user_rule = ""  # the innermost of the user's rules being applied
        self.rewrite_depth = 0
        self.rewrite_count = 0
        self.has_new_single_use = False  # a rewrite has made `once` true of a node
        self.reserved_nodes: set[Node] = set()  # a user's pattern covers these, so they are not combined
        self.is_optimal = options.isel == "optimal"
        self.finds_all_tiles = False
        self._first_match: Match | None = None
        self._new_nodes: list[Node] = []
        self._unvisited_nodes: set[Node] = set()
        self._open_rewrites: list[Node] = []  # replaced nodes whose replacements are still being rewritten
        self._node_count_limit = 0
        # Only selection fills these, so a combine rule cannot use the predicates that read them.
        self.vector_nodes = NodeSet(self.graph.node_count)  # the VGPR bank; all other nodes are in the SGPR bank
        self.tiles: NodeMap[Match] = NodeMap(self.graph.node_count)
        self.has_full_quads = False  # no branch or kill has disabled part of a quad
        self.first_block_after_vote = -1  # computed on demand
        self.transitive_operands: dict[tuple[str, ...], set[Node]] = {}  # computed on demand

    def find_match(self, matchers: dict[str, MatchFunction], node: Node) -> Match | None:
        """Return the match of the highest priority for `node`, with any others as its `competitors`."""
        matcher = matchers.get(node.op)
        if matcher is None:
            return None
        self.root = node
        matcher(self, node)
        match, self._first_match = self._first_match, None
        return match

    def add_match(self, match: Match) -> bool:
        """Record `match`. Return True if the rules of lower priority need not be tried."""
        if self._first_match is None:
            self._first_match = match
        elif match.traits & REWRITES:
            return False
        elif self._first_match.competitors:
            self._first_match.competitors.append(match)
        else:
            self._first_match.competitors = [match]
        return not self.finds_all_tiles or bool(match.traits & (REWRITES | FROM_USER))

    def reserve_user_patterns(self) -> None:
        if self.tables.user_matchers:
            for block in self.graph.blocks:
                for node in block.nodes:
                    self._may_match_user_rule(node)

    def is_matched_by_user(self, node: Node) -> bool:
        return self._may_match_user_rule(node)

    def _may_match_user_rule(self, node: Node) -> bool:
        """Match the user's lowering rules, assuming the predicates that need register banks or tiles."""
        matcher = self.tables.user_matchers.get(node.op)
        self.root = node
        return matcher is not None and matcher(self, node)

    def find_rewrite(self, node: Node, is_changed: bool) -> Match | None:
        """Return the rewrite to apply to `node`, whose operands are new if `is_changed`."""
        match = self.find_match(self.tables.combine_matchers, node)
        if match is None or match.traits & (CANONICALIZES | FROM_USER):
            return match
        return None if node in self.reserved_nodes or self.is_matched_by_user(node) else match

    def rewrite_node(self, node: Node, output: list[Node], *, is_new: bool = False) -> None:
        """Rewrite `node` until no rewrite applies, and append the resulting nodes to `output`."""
        args = node.args
        is_changed = is_new
        for arg in args:
            if arg.replacement is not None:
                args = node.args = [resolve_replacement(each) for each in args]
                is_changed = True
                break
        if is_changed and node.traits & opcodes.COMMUTATIVE and args[0].opcode == opcodes.CONST:
            args[0], args[1] = args[1], args[0]
        if self.is_tracing:
            self.trace.begin_node(node)
        if not (is_changed and node.traits & opcodes.FOLDABLE and self._fold_node(node, output)):
            match = self.find_rewrite(node, is_changed)
            if match is None:
                output.append(node)
            else:
                self._apply_rewrite(node, match, output)
        if self.is_tracing:
            self.trace.end_node()

    def _fold_node(self, node: Node, output: list[Node]) -> bool:
        """Apply the builder's constant folding to `node`, whose operands have changed."""
        self.root = node
        replacement = self._run_builder(opcodes.get_operation(node.op), node.args, is_fold_only=True)
        if replacement is not None:
            self._replace_node(node, replacement, output)
        return replacement is not None

    def _apply_rewrite(self, node: Node, match: Match, output: list[Node]) -> None:
        outer_rule, outer_user_rule = self.rule, self.user_rule
        self.begin_rule(node, match)
        if self.is_tracing:
            self.trace.record_match(match)
        self._replace_node(node, self.tables.rewriters[node.op](self, node, match.case), output)
        self.rule, self.user_rule = outer_rule, outer_user_rule

    def begin_rule(self, node: Node, match: Match) -> None:
        self.root, self.rule = node, match.rule
        if match.traits & FROM_USER:
            self.user_rule = match.rule
        if not self.rewrite_depth:
            self._node_count_limit = self.graph.node_count + _MAX_NEW_NODES
        elif self.rewrite_depth > MAX_REWRITE_DEPTH or self.graph.node_count > self._node_count_limit:
            raise self._make_nontermination_error(node)

    def _make_nontermination_error(self, node: Node) -> UnsupportedError:
        location = self.tables.user_rule_locations.get(self.user_rule)
        notes = [f"while applying rule {self.user_rule} ({location})", _NONTERMINATION_HINT] if location else []
        return UnsupportedError(f"rule {self.rule} rewrites {node.op} without end", node.origin, notes)

    def _replace_node(self, node: Node, replacement: Node, output: list[Node]) -> None:
        """Redirect the uses of `node`, keeping all use counts exact, then rewrite the new nodes."""
        if replacement is node:
            raise self._make_nontermination_error(node)
        new_nodes = self.take_new_nodes()
        node.replacement = replacement
        self.rewrite_count += 1
        if len(new_nodes) == 1 and new_nodes[0] is replacement and replacement.args == node.args and node.use_count:
            replacement.use_count, node.use_count = node.use_count, 0
        else:
            self._transfer_uses(node, replacement, new_nodes)
        self._open_rewrites.append(node)
        self.rewrite_new_nodes(new_nodes, output)
        self._open_rewrites.pop()

    def _transfer_uses(self, node: Node, replacement: Node, new_nodes: list[Node]) -> None:
        acquired: list[Node] = []
        for new_node in new_nodes:
            if new_node.traits & opcodes.SIDE_EFFECTS:
                for arg in new_node.args:
                    add_uses(arg, 1, acquired)
        if node.use_count or node.traits & opcodes.SIDE_EFFECTS:
            add_uses(replacement, node.use_count, acquired)
            node.use_count = 0
            self._release_operands(node, acquired)

    def rewrite_new_nodes(self, new_nodes: list[Node], output: list[Node]) -> None:
        self.rewrite_depth += 1
        if len(new_nodes) == 1 and not self._unvisited_nodes:
            self.rewrite_node(new_nodes[0], output, is_new=True)
        else:
            self._unvisited_nodes.update(new_nodes)
            for new_node in new_nodes:
                self._visit_new_node(new_node, output)
        self.rewrite_depth -= 1

    def _visit_new_node(self, node: Node, output: list[Node]) -> None:
        """CSE can give a node an operand that an enclosing rule has built but not visited, so visit those first."""
        while node in self._unvisited_nodes:
            self._unvisited_nodes.remove(node)
            for arg in node.args if self._unvisited_nodes else NO_NODES:
                self._visit_new_node(resolve_replacement(arg), output)
            self.rewrite_node(node, output, is_new=True)
            node = resolve_replacement(node)

    def _release_operands(self, dead_node: Node, acquired: list[Node]) -> None:
        worklist = dead_node.args.copy()
        while worklist:
            node = resolve_replacement(worklist.pop())
            node.use_count -= 1
            if not node.use_count and not node.traits & opcodes.SIDE_EFFECTS:
                worklist += node.args
            elif node.use_count == 1 and node.args and node not in acquired:
                self.has_new_single_use = True

    def take_new_nodes(self) -> list[Node]:
        new_nodes, self._new_nodes = self._new_nodes, []
        return new_nodes

    def _run_builder(
        self, op: opcodes.Operation, args: list[Node], flags: int = 0, *, is_fold_only: bool = False
    ) -> Node | None:
        """Build `op` in the root's block, but move the new nodes from that block to `_new_nodes`."""
        builder = self.builder
        builder.origin = self.root.origin
        block = builder.block = self.root.block
        old_node_count = len(block.nodes)
        node = builder.fold_operation(op, args) if is_fold_only else builder.build_operation(op, args, flags)
        if len(block.nodes) > old_node_count:
            self._new_nodes += block.nodes[old_node_count:]
            del block.nodes[old_node_count:]
        while node is not None and node.replacement is not None:  # CSE has found a node that was rewritten
            if node in self._open_rewrites:
                raise self._make_nontermination_error(self.root)
            node = node.replacement
        return node

    def get_constant(self, value: int, bits: int) -> Node:
        return self.builder.get_constant(value, bits)

    def build_node(self, name: str, args: list[Node], inherited_flags: int = 0) -> Node:
        """Build the operation `name` for a rule's right side, with the root's `inherited_flags`."""
        node = self._run_builder(opcodes.get_operation(name), args, self.root.flags & inherited_flags)
        assert node is not None
        return node


def add_uses(node: Node, count: int, acquired: list[Node]) -> None:
    """Add `count` uses of `node`. If it was dead, its operands regain a use. Append each to `acquired`."""
    node = resolve_replacement(node)
    was_dead = not node.use_count and not node.traits & opcodes.SIDE_EFFECTS
    node.use_count += count
    acquired.append(node)
    for arg in node.args if was_dead and count else NO_NODES:
        if arg.use_count:
            arg.use_count += 1
            acquired.append(arg)
        else:
            add_uses(arg, 1, acquired)
