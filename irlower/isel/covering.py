"""Covers the graph with tiles.

Greedy selection (maximal munch) gives each node the tile of the highest priority, which is the most
specific pattern. Optimal selection gives it the tile that minimizes the cost of its tree, by dynamic
programming. In both, `find_needed_nodes` then traverses from the roots to the tiles' inputs.

Covering a DAG optimally is NP-hard, so the graph is cut into trees. A node that has several users
is the root of its own tree, and costs its users nothing. A tile may still
reach into another tree, which duplicates the operations that it covers there.
"""

from typing import Final, final

from irlower.graph import opcodes
from irlower.graph.node_tables import NodeMap, NodeSet
from irlower.graph.nodes import Graph, Node, resolve_replacement
from irlower.isel.match import BUILDS_NODES, RESULT_IN_SGPRS, RESULT_IN_VGPRS, Match
from irlower.mir.legality import get_constant_bus_limit
from irlower.target import instructions as isa
from irlower.target.constants import NOT_INLINE, encode_inline_constant
from irlower.target.instructions import InstructionSet, OpcodeInfo
from irlower.target.subtarget import Target

# An instruction costs this much for each issue slot, plus 1 for each dword of its shortest encoding.
_ISSUE_SLOT_COST: Final = 4
_MAX_TILE_DEPTH: Final = 6
_RESULT_BANK: Final = RESULT_IN_SGPRS | RESULT_IN_VGPRS


@final
class CostModel:
    def __init__(self, target: Target, tiles: NodeMap[Match], vector_nodes: NodeSet) -> None:
        self.target = target
        self.ops: InstructionSet = isa.get_instruction_set(target)
        self.tiles = tiles
        self.vector_nodes = vector_nodes

    def compute_costs(self, node: Node, *, chooses_cheapest: bool) -> None:
        """Set the cost of each tile of `node`, whose operands must have theirs. A tie goes to the higher priority."""
        first = best = self.tiles[node]
        first.cost = self.compute_tree_cost(node, first)
        for tile in first.competitors:
            if can_compete(tile, first):
                tile.cost = self.compute_tree_cost(node, tile)
                if chooses_cheapest and tile.cost < best.cost:
                    best = self.tiles[node] = tile

    def compute_tree_cost(self, node: Node, tile: Match) -> int:
        """Return the cost of `tile`, plus the costs of its inputs that are in the tree of `node`."""
        cost = 0
        has_scalar_input = False
        for input in tile.inputs:
            if input not in self.vector_nodes:
                has_scalar_input = True
            if input.use_count == 1 and _is_in_tree(input, node, _MAX_TILE_DEPTH):
                input_tile = self.tiles.get(input)
                cost += 0 if input_tile is None else input_tile.cost
        names = tile.opcodes.split()
        for name in names:
            op = self.ops.get_op(name)
            cost += _get_instruction_cost(op)
            if has_scalar_input and op.unit == isa.VALU and op.sources and len(names) == 1:
                cost += self._compute_scalar_cost(op, tile.inputs)
        return cost

    def _compute_scalar_cost(self, op: OpcodeInfo, inputs: list[Node]) -> int:
        """Return the cost of the copies that `op` needs because `inputs` has too many SGPRs and literals."""
        scalars: list[Node] = []
        literal_count = 0
        for input in inputs:
            if input in self.vector_nodes or input in scalars or input.op == "undef":
                continue
            if input.op == "const":
                if encode_inline_constant(input.value, input.bits >> 4, op.sources[0], self.target) != NOT_INLINE:
                    continue
                literal_count += 1
            scalars.append(input)
        if len(scalars) + literal_count <= 1:
            return 0
        takes_literal = _has_short_encoding(op) or "vop3_literal" in self.target.features
        copy_count = max(0, len(scalars) - get_constant_bus_limit(op, self.target), literal_count - takes_literal)
        user_count = max([1, *[scalar.use_count for scalar in scalars]]) if copy_count else 1  # they share a copy
        return _ISSUE_SLOT_COST * copy_count // user_count


def can_compete(tile: Match, first: Match) -> bool:
    """Whether `tile` may replace `first` on cost. Both costs must be known, and the bank must not change."""
    return not (tile.traits | first.traits) & BUILDS_NODES and not (tile.traits ^ first.traits) & _RESULT_BANK


def _has_short_encoding(op: OpcodeInfo) -> bool:
    """The 32-bit encoding of an instruction with a lane mask needs VCC, which only the allocator can guarantee."""
    if (
        op.unit == isa.VALU
        and op.sources
        and op.results
        and (op.sources[-1].type == "mask" or op.results[-1].type == "mask")
    ):
        return False
    return bool(op.e32_format) or op.unit == isa.SALU or bool(op.traits & isa.E32_ONLY)


def _get_instruction_cost(op: OpcodeInfo) -> int:
    issue_slots = 4 if op.traits & (isa.TRANS | isa.QUARTER_RATE) else 1
    return _ISSUE_SLOT_COST * issue_slots + (1 if _has_short_encoding(op) else 2)


def _is_in_tree(node: Node, root: Node, depth: int) -> bool:
    """Whether `root` reaches `node` through operations that have one use."""
    for arg in root.args:
        if arg is node:
            return True
    for arg in root.args:
        if depth > 1 and arg.use_count == 1 and _is_in_tree(node, arg, depth - 1):
            return True
    return False


def find_single_use_operands(roots: list[Node]) -> set[Node]:
    """Return `roots` and the rest of their subtrees. Only these costs can affect which tiles `roots` get."""
    visited = set(roots)
    worklist = roots.copy()
    while worklist:
        for arg in worklist.pop().args:
            if arg.use_count == 1 and arg.op != "phi" and arg not in visited:
                visited.add(arg)
                worklist.append(arg)
    return visited


def find_needed_nodes(graph: Graph, block_nodes: list[list[Node]], tiles: NodeMap[Match]) -> NodeSet:
    """Return the nodes whose tiles are in the cover. `block_nodes` lists each block's nodes in order.

    A node that cannot be moved is always among them, so that `Selector.get_operand` may emit any other later.
    """
    needed = NodeSet(graph.node_count)
    for block in graph.blocks:
        if block.condition is not None:
            needed.add(resolve_replacement(block.condition))
        for phi in block.phis:
            for arg in phi.args:
                needed.add(resolve_replacement(arg))
    for nodes in reversed(block_nodes):
        for node in reversed(nodes):
            if node.traits & opcodes.NOT_MOVABLE:
                needed.add(node)
            elif node not in needed:
                continue
            for input in tiles[node].inputs:
                needed.add(input)
    return needed
