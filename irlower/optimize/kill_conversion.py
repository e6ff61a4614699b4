"""Turns a branch to a block that kills all its lanes into a conditional kill.

`if (c) discard;` then needs no branch, no EXEC mask to restore, and no phis for the killed lanes.
"""

from irlower.graph import opcodes
from irlower.graph.nodes import Block, Node, resolve_replacement
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.cfg_utils import remove_edge
from irlower.optimize.simplify_cfg import simplify_cfg
from irlower.support.cfg import find_reachable


def convert_kill_branches(context: LoweringContext) -> None:
    graph, builder = context.graph, context.builder
    kills = {block: kill for block in graph.blocks if len(block.preds) == 1 and (kill := _find_only_kill(block))}
    if not kills:
        return
    returning_blocks = _find_returning_blocks(graph.blocks, kills)
    changed = False
    for side, kill in kills.items():
        block = side.preds[0]
        if block.condition is None:
            continue
        other = block.succs[1 if side is block.succs[0] else 0]
        # Demoted lanes continue as helpers, so both sides must continue at one block, with the same values.
        if other not in returning_blocks if kill.op == "amdgcn.kill" else not _rejoins_at(side, other):
            continue
        builder.clear_cse_map()
        builder.set_block(block)
        condition = resolve_replacement(block.condition)
        builder.origin = condition.origin if condition.origin >= 0 else block.branch_origin
        survives = builder.build_not(condition) if side is block.succs[0] else condition
        builder.origin = kill.origin
        builder.build_op(kill.op, [survives])
        remove_edge(block, side)
        block.condition = None
        graph.branch_notes[block.branch_origin] = "no branch: a successor only kills, so the kill is conditional"
        changed = True
    if changed:
        simplify_cfg(context)


def _find_only_kill(block: Block) -> Node | None:
    """Return the unconditional kill or demote that is the only side effect of `block`."""
    kill = None
    for node in block.nodes:
        if node.traits & opcodes.SIDE_EFFECTS:
            if kill is not None or not node.traits & opcodes.KILLS_LANES:
                return None
            kill = node
    if kill is None:
        return None
    survives = resolve_replacement(kill.args[0])
    return kill if survives.op == "const" and not survives.value else None


def _find_returning_blocks(blocks: list[Block], kills: dict[Block, Node]) -> set[Block]:
    """Return the blocks with a path to the return that avoids `kills`. Every loop must keep an exit."""
    indices = {block: index for index, block in enumerate(blocks)}
    predecessors = [[indices[pred] for pred in block.preds if pred not in kills] for block in blocks]
    exits = [indices[block] for block in blocks if not block.succs]
    return {blocks[index] for index in find_reachable(predecessors, exits)}


def _rejoins_at(side: Block, join: Block) -> bool:
    if side.succs != [join]:
        return False
    side_index, other_index = join.preds.index(side), join.preds.index(side.preds[0])
    return all(
        resolve_replacement(phi.args[side_index]) is resolve_replacement(phi.args[other_index]) for phi in join.phis
    )
