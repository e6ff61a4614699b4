"""Sinks arithmetic into the side of a uniform branch that uses it, so that the other side skips it.

A node moves only between blocks with the same active lanes. Under a divergent branch it would save
little, and derivatives need values in lanes that are inactive there. Loads stay, to hide their latency.
"""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.node_tables import NodeMap
from irlower.graph.nodes import Block, Graph, Node
from irlower.lowering.value_map import LoweringContext

_MAX_DOMINATOR_STEPS: Final = 16  # keeps the pass linear
_NOT_SINKABLE: Final = opcodes.NOT_MOVABLE | opcodes.LOAD | opcodes.DIVERGENT


def sink_nodes(context: LoweringContext) -> None:
    graph = context.graph
    if not any(
        block.condition is not None and not graph.exec_infos[block.index].has_divergent_branch for block in graph.blocks
    ):
        return
    use_blocks: NodeMap[Block] = NodeMap(graph.node_count)  # a common dominator of each node's uses
    for block in graph.blocks:
        for phi in block.phis:
            for index, arg in enumerate(phi.args):
                _record_use(use_blocks, arg, block.preds[index])
    sunk_nodes: dict[Block, list[Node]] = {}
    for block in reversed(graph.blocks):  # users before their operands
        if block.condition is not None:
            _record_use(use_blocks, block.condition, block)
        for node in reversed(block.nodes):
            if not node.traits & _NOT_SINKABLE:
                node.block = _find_destination(graph, block, use_blocks.get(node) or block)
            if node.block is not block:
                sunk_nodes.setdefault(node.block, []).append(node)
            for arg in node.args:
                _record_use(use_blocks, arg, node.block)
    for block in graph.blocks if sunk_nodes else []:
        block.nodes = sunk_nodes.get(block, [])[::-1] + [node for node in block.nodes if node.block is block]


def _record_use(use_blocks: NodeMap[Block], node: Node, block: Block) -> None:
    if not node.args:
        return
    dominator = use_blocks.get(node) or block
    for _ in range(_MAX_DOMINATOR_STEPS):
        if dominator.dominates(block) or dominator.dominator is None:
            use_blocks[node] = dominator
            return
        dominator = dominator.dominator
    use_blocks[node] = node.block


def _find_destination(graph: Graph, source: Block, use_block: Block) -> Block:
    """Return the deepest branch side that dominates `use_block` and has the loop and lanes of `source`."""
    lane_set = graph.exec_infos[source.index].lane_set
    block = use_block
    for _ in range(_MAX_DOMINATOR_STEPS if lane_set >= 0 else 0):
        if block is source or block.dominator is None:
            break
        is_branch_side = block.dominator.condition is not None and len(block.preds) == 1
        if is_branch_side and block.loop is source.loop and graph.exec_infos[block.index].lane_set == lane_set:
            return block
        block = block.dominator
    return source
