"""CFG simplification."""

from typing import Final

from irlower.graph import cfg
from irlower.graph.constant_folding import get_inverse_compare
from irlower.graph.nodes import Block, resolve_replacement
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.cfg_utils import merge_with_successor, remove_edge, replace_trivial_phi

_MAX_IMPLYING_BRANCHES: Final = 4


def simplify_cfg(context: LoweringContext) -> None:
    """Fold constant branches, remove unreachable blocks and trivial phis, and merge block chains.

    The blocks are left in reverse postorder.
    """
    graph = context.graph
    if len(graph.blocks) == 1:
        return
    graph.has_stale_use_counts, graph.has_canonical_cfg = True, False
    for block in graph.blocks:
        outcome = _find_branch_outcome(block, _MAX_IMPLYING_BRANCHES if context.optimize else 0)
        if outcome is not None:
            graph.branch_notes[block.branch_origin] = "the condition is known here, so only one successor is compiled"
            remove_edge(block, block.succs[1 if outcome else 0])
            block.condition = None
    reachable = cfg.compute_reverse_postorder(graph.blocks)
    reachable_set = set(reachable)
    for block in graph.blocks:
        if block not in reachable_set:
            for successor in block.succs.copy():
                remove_edge(block, successor)
    for block in reachable[1:]:
        phi_count = len(block.phis)
        block.phis = [phi for phi in block.phis if phi.replacement is None and not replace_trivial_phi(phi)]
        if len(block.phis) < phi_count:
            graph.has_new_constants = graph.has_moved_nodes = True
    graph.blocks = []
    for block in reachable:
        if block.preds or block is reachable[0]:
            graph.blocks.append(block)
            while len(block.succs) == 1 and len(block.succs[0].preds) == 1:
                merge_with_successor(block)


def _find_branch_outcome(block: Block, max_distance: int) -> bool | None:
    """Return the value of the branch condition, if it is constant or a branch that leads to `block` implies it."""
    if block.condition is None:
        return None
    condition = resolve_replacement(block.condition)
    if condition.op == "const" or condition.op == "undef":
        return bool(condition.value)
    for _ in range(max_distance):
        if len(block.preds) != 1:
            break
        side, block = block, block.preds[0]
        if block.condition is not None:
            earlier = resolve_replacement(block.condition)
            if earlier is condition:
                return side is block.succs[0]
            if earlier.args == condition.args and get_inverse_compare(earlier.op) == condition.op:
                return side is block.succs[1]
    return None
