"""Loop-invariant code motion."""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.nodes import Block, Loop, Node
from irlower.lowering.value_map import LoweringContext

_MAX_HOISTED_DWORDS_PER_LOOP: Final = 40  # each may occupy a register throughout the loop


def hoist_loop_invariants(context: LoweringContext) -> None:
    """Hoist each invariant node out of as many loops as possible."""
    graph = context.graph
    hoisted_dwords: dict[Loop, int] = {}
    for block in graph.blocks:
        if block.loop is None:
            continue
        remaining_nodes = []
        for node in block.nodes:
            loop = _find_outermost_invariant_loop(node, block, hoisted_dwords)
            if loop is None:
                remaining_nodes.append(node)
                continue
            assert loop.header.dominator is not None
            node.block = loop.header.dominator
            node.block.nodes.append(node)
            graph.hoisted_nodes.append(node)
            hoisted_dwords[loop] = hoisted_dwords.get(loop, 0) + (
                0 if node.traits & opcodes.ZERO_COST else node.bits // 32
            )
        block.nodes = remaining_nodes


def _find_outermost_invariant_loop(node: Node, block: Block, hoisted_dwords: dict[Loop, int]) -> Loop | None:
    if node.traits & opcodes.NOT_MOVABLE or node.bits == 1:  # lane masks are cheap to recompute
        return None
    outermost = None
    loop = block.loop
    while loop is not None and hoisted_dwords.get(loop, 0) < _MAX_HOISTED_DWORDS_PER_LOOP:
        if any(loop.contains(arg.block) for arg in node.args):
            break
        if node.traits & opcodes.MAY_FAULT and not _is_guaranteed_to_execute(block, loop):
            break
        outermost, loop = loop, loop.parent
    return outermost


def _is_guaranteed_to_execute(block: Block, loop: Loop) -> bool:
    return block is loop.header and not any(node.traits & opcodes.KILLS_LANES for node in block.nodes)
