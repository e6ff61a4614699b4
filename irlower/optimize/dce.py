"""Dead code elimination, by marking from the side effects, which also removes dead phi cycles."""

from irlower.graph.nodes import ALL_DWORDS, Graph, Node, resolve_replacement
from irlower.graph.opcodes import SIDE_EFFECTS
from irlower.lowering.value_map import LoweringContext


def run_dce(context: LoweringContext) -> None:
    if context.graph.has_stale_use_counts:
        eliminate_dead_nodes(context.graph)


def eliminate_dead_nodes(graph: Graph) -> None:
    """Apply pending replacements, remove dead nodes and recompute use counts."""
    graph.has_stale_use_counts = graph.is_combined = False
    for constant in graph.constants.values():
        constant.use_count = 0
    worklist: list[Node] = []
    for block in graph.blocks:
        for phi in block.phis:
            phi.use_count = phi.used_dwords = 0
        for node in block.nodes:
            node.use_count = node.used_dwords = 0
            if node.traits & SIDE_EFFECTS and node.replacement is None:
                worklist.append(node)
    for block in graph.blocks:
        if block.condition is not None:
            block.condition = resolve_replacement(block.condition)
            block.condition.use_count += 1
            if block.condition.use_count == 1:
                worklist.append(block.condition)
    while worklist:
        user = worklist.pop()
        for index, arg in enumerate(user.args):
            if arg.replacement is not None:
                arg = user.args[index] = resolve_replacement(arg)
            if not arg.use_count and not arg.traits & SIDE_EFFECTS:
                worklist.append(arg)
            arg.use_count += 1
            if arg.bits > 32:
                arg.used_dwords |= _get_used_dword_mask(user)
    for block in graph.blocks:
        block.phis = [phi for phi in block.phis if phi.use_count]
        block.nodes = [
            node for node in block.nodes if node.use_count or (node.traits & SIDE_EFFECTS and node.replacement is None)
        ]


def _get_used_dword_mask(user: Node) -> int:
    if user.op == "extract" and user.bits == 32:
        return 1 << user.value
    return 1 if user.op == "low.i32.i64" else 2 if user.op == "high.i32.i64" else ALL_DWORDS
