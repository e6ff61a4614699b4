"""Fully unrolls loops that have one exit and a small constant trip count.

All iterations but the last are copied in front of the loop. The loop itself becomes the last one,
with a constant exit condition, so the uses after the loop need no change.
"""

from typing import Final, final

from irlower.graph import cfg, opcodes
from irlower.graph.builder import GraphBuilder
from irlower.graph.constant_folding import evaluate_operation
from irlower.graph.nodes import Block, Node, resolve_replacement
from irlower.graph.opcodes import get_operation
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.constant_propagation import propagate_constants
from irlower.optimize.dce import run_dce
from irlower.optimize.simplify_cfg import simplify_cfg

_MAX_TRIP_COUNT: Final = 32
_MAX_UNROLLED_NODES: Final = 600  # of one loop
_MAX_ADDED_NODES: Final = 10_000  # to one function
_MAX_NEST_DEPTH: Final = 3
_MAX_EVALUATION_DEPTH: Final = 8  # of the expressions for the counter and the exit condition


@final
class _SingleExitLoop:
    def __init__(self, blocks: list[Block], exiting_block: Block, exit_index: int, latch_index: int) -> None:
        self.blocks = blocks  # in reverse postorder
        self.header = blocks[0]
        self.exiting_block = exiting_block
        self.exit_index = exit_index  # in `exiting_block.succs`
        self.latch_index = latch_index  # in `header.preds`
        self.entry_index = 1 - latch_index


def unroll_loops(context: LoweringContext) -> None:
    """Unroll the innermost loops, and then those that have become innermost."""
    graph = context.graph
    node_limit = graph.node_count + _MAX_ADDED_NODES
    for _ in range(_MAX_NEST_DEPTH):
        if not cfg.has_cycle(graph.blocks):
            return
        changed = False
        for blocks in cfg.find_innermost_loops(graph):
            loop = _match_single_exit_loop(blocks)
            if loop is None or any(block.branch_origin in context.rolled_branches for block in blocks):
                continue
            size = sum([1 + len(block.phis) + len(block.nodes) for block in blocks])
            trip_count = _compute_trip_count(loop, min(_MAX_TRIP_COUNT, _MAX_UNROLLED_NODES // size))
            if trip_count and graph.node_count < node_limit:
                _unroll_loop(context.builder, loop, trip_count)
                changed = True
        if not changed:
            return
        simplify_cfg(context)
        graph.has_new_constants = graph.has_moved_nodes = True
        propagate_constants(context)
        run_dce(context)


def _match_single_exit_loop(blocks: list[Block]) -> _SingleExitLoop | None:
    members, header = set(blocks), blocks[0]
    exits = [(block, index) for block in blocks for index, target in enumerate(block.succs) if target not in members]
    if len(exits) != 1 or len(header.preds) != 2:
        return None
    latch_index = 0 if header.preds[0] in members else 1
    exiting_block, exit_index = exits[0]
    if not exiting_block.dominates(header.preds[latch_index]):
        return None
    return _SingleExitLoop(blocks, exiting_block, exit_index, latch_index)


def _compute_trip_count(loop: _SingleExitLoop, limit: int) -> int:
    """Interpret the loop's constant part. Return how often the header runs, or 0 if unknown or above `limit`."""
    assert loop.exiting_block.condition is not None
    values: dict[Node, int | None] = {}
    edge_index = loop.entry_index
    for trip_count in range(1, limit + 1):
        values = {phi: _evaluate_node(phi.args[edge_index], values, 0) for phi in loop.header.phis}
        condition = _evaluate_node(loop.exiting_block.condition, values, 0)
        if condition is None:
            break
        if condition != loop.exit_index:  # true selects successor 0
            return trip_count
        edge_index = loop.latch_index
    return 0


def _evaluate_node(node: Node, values: dict[Node, int | None], depth: int) -> int | None:
    node = resolve_replacement(node)
    if node.op == "const":
        return node.value
    if node in values:
        return values[node]
    values[node] = None
    if not node.args or node.traits & opcodes.BUILTIN or depth == _MAX_EVALUATION_DEPTH:
        return None
    operands: list[int] = []
    for arg in node.args:
        operand = _evaluate_node(arg, values, depth + 1)
        if operand is None:
            return None
        operands.append(operand)
    values[node] = evaluate_operation(get_operation(node.op), operands)
    return values[node]


def _unroll_loop(builder: GraphBuilder, loop: _SingleExitLoop, trip_count: int) -> None:
    for _ in range(trip_count - 1):
        _peel_iteration(builder, loop)
    loop.exiting_block.condition = builder.get_constant(1 - loop.exit_index, 1)
    for block in loop.blocks:
        for origin in [block.branch_origin] + [node.origin for node in block.phis + block.nodes]:
            builder.graph.unrolled_origins.setdefault(origin, trip_count)


def _peel_iteration(builder: GraphBuilder, loop: _SingleExitLoop) -> None:
    """Insert a copy of the loop body, without its exit, on the edge that enters the loop."""
    header = loop.header
    block_copies = {block: Block(block.name) for block in loop.blocks}
    copies = {phi: phi.args[loop.entry_index] for phi in header.phis}

    def get_copy(node: Node) -> Node:
        node = resolve_replacement(node)
        return copies.get(node, node)

    for block, block_copy in block_copies.items():
        builder.set_block(block_copy)
        for phi in block.phis if block is not header else []:
            copies[phi] = _copy_node(builder, phi, [get_copy(arg) for arg in phi.args])
            block_copy.phis.append(copies[phi])
        for node in block.nodes:
            copies[node] = _copy_node(builder, node, [get_copy(arg) for arg in node.args])
            block_copy.nodes.append(copies[node])
        block_copy.branch_origin = block.branch_origin
        block_copy.preds = [block_copies[pred] for pred in block.preds if block is not header]
        block_copy.succs = [
            header if target is header else block_copies[target] for target in block.succs if target in block_copies
        ]
        if block.condition is not None and block is not loop.exiting_block:
            block_copy.condition = get_copy(block.condition)
    for phi in header.phis:
        phi.args[loop.entry_index] = get_copy(phi.args[loop.latch_index])
    preheader = header.preds[loop.entry_index]
    preheader.succs[preheader.succs.index(header)] = block_copies[header]
    block_copies[header].preds = [preheader]
    header.preds[loop.entry_index] = block_copies[header.preds[loop.latch_index]]
    builder.graph.blocks += block_copies.values()


def _copy_node(builder: GraphBuilder, node: Node, args: list[Node]) -> Node:
    builder.origin = node.origin
    copy = builder.create_uninserted(get_operation(node.op), args, node.bits)
    copy.value, copy.flags, copy.traits = node.value, node.flags, node.traits
    return copy
