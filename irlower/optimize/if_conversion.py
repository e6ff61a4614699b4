"""If-conversion: replaces short branches with selects, so the scheduler gets longer blocks."""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.nodes import Block, Node, resolve_replacement
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.cfg_utils import merge_with_successor
from irlower.optimize.simplify_cfg import simplify_cfg

# Speculation budgets, in instructions. A divergent branch costs about this much and usually
# executes both sides anyway. A uniform branch skips one side, so its budget is smaller.
_DIVERGENT_BUDGET: Final = 12
_UNIFORM_BUDGET: Final = 4
_UNSPECULATABLE_COST: Final = 1000


def convert_ifs_to_selects(context: LoweringContext) -> None:
    """Requires the blocks in reverse postorder."""
    changed = False
    for block in reversed(context.graph.blocks):  # inner branches first
        while block.condition is not None and _try_convert_branch(context, block, resolve_replacement(block.condition)):
            changed = True
    if changed:
        context.graph.has_moved_nodes = True
        simplify_cfg(context)


def _try_convert_branch(context: LoweringContext, block: Block, condition: Node) -> bool:
    builder = context.builder
    sides = [
        successor if len(successor.preds) == 1 and len(successor.succs) == 1 else block for successor in block.succs
    ]
    joins = [successor if side is block else side.succs[0] for side, successor in zip(sides, block.succs, strict=True)]
    join = joins[0]
    if join is not joins[1] or join.index <= block.index:
        return False
    true_index, false_index = join.preds.index(sides[0]), join.preds.index(sides[1])
    select_phis = [phi for phi in join.phis if _needs_select(phi, true_index, false_index)]
    select_count = len(select_phis)
    # The mask takes the constant bus, so uniform operands need copies.
    if not context.target.has_feature("vop3_literal"):
        select_count += (
            sum([not phi.args[index].divergent for phi in select_phis for index in (true_index, false_index)]) // 2
        )
    cost = sum([_get_speculation_cost(side) for side in sides if side is not block])
    if cost + 2 * max(select_count - 2, 0) > (_DIVERGENT_BUDGET if condition.divergent else _UNIFORM_BUDGET):
        return False
    for side in sides:
        if side is not block:
            for node in side.nodes:
                node.block = block
            block.nodes += side.nodes
            side.nodes, side.preds, side.succs = [], [], []
    builder.clear_cse_map()
    builder.set_block(block)
    for phi in join.phis:
        builder.origin = phi.origin
        if_true, if_false = resolve_replacement(phi.args[true_index]), resolve_replacement(phi.args[false_index])
        if _needs_select(phi, true_index, false_index):
            phi.args[true_index] = builder.build_select(condition, if_true, if_false)
        elif if_true.op == "undef":
            phi.args[true_index] = if_false
        del phi.args[false_index]
    join.preds[true_index] = block
    del join.preds[false_index]
    block.succs, block.condition = [join], None
    if len(join.preds) == 1 and len(join.nodes) <= 4 * _DIVERGENT_BUDGET:
        merge_with_successor(block)  # the merged block may be a side of an outer branch
    return True


def _needs_select(phi: Node, true_index: int, false_index: int) -> bool:
    if_true, if_false = (resolve_replacement(phi.args[true_index]), resolve_replacement(phi.args[false_index]))
    return if_true is not if_false and if_true.op != "undef" and if_false.op != "undef"


def _get_speculation_cost(side: Block) -> int:
    cost = 0
    for node in side.nodes:
        if node.traits & (opcodes.NOT_MOVABLE | opcodes.EXPENSIVE | opcodes.MAY_FAULT):
            return _UNSPECULATABLE_COST
        cost += 0 if node.traits & opcodes.ZERO_COST else 1
    return cost
