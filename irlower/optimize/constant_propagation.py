"""Conditional constant propagation, in one pass over the blocks in reverse postorder.

The builder has folded what was constant in the IR. This pass folds what became constant since, as
the counter of an unrolled loop does. A constant branch makes an edge infeasible, so a later phi may
be constant too. Back edges are assumed to be feasible.
"""

from irlower.graph.builder import GraphBuilder
from irlower.graph.constant_folding import evaluate_operation
from irlower.graph.nodes import Block, Node, resolve_replacement
from irlower.graph.opcodes import get_operation
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.simplify_cfg import simplify_cfg


def propagate_constants(context: LoweringContext) -> None:
    graph = context.graph
    if not graph.has_new_constants:
        return
    graph.has_stale_use_counts = True
    feasible_blocks: set[Block] = set()
    has_constant_branch = False
    for block in graph.blocks:
        feasible_edges = [
            index
            for index, pred in enumerate(block.preds)
            if pred.index >= block.index or (pred in feasible_blocks and _may_branch_to(pred, block))
        ]
        if block.preds and not feasible_edges:
            continue
        feasible_blocks.add(block)
        for phi in block.phis if block.preds else []:
            _fold_phi(phi, feasible_edges)
        for node in block.nodes:
            if node.replacement is None:
                node.replacement = _fold_node(context.builder, node)
        if block.condition is not None and resolve_replacement(block.condition).op == "const":
            has_constant_branch = True
    if has_constant_branch:
        simplify_cfg(context)
    graph.has_new_constants = False


def _may_branch_to(source: Block, target: Block) -> bool:
    if source.condition is None:
        return True
    condition = resolve_replacement(source.condition)
    return condition.op != "const" or source.succs[0 if condition.value else 1] is target


def _fold_phi(phi: Node, feasible_edges: list[int]) -> None:
    values = {resolve_replacement(phi.args[index]) for index in feasible_edges} - {phi}
    if len(values) == 1 and phi.replacement is None:
        value = values.pop()
        phi.replacement = value if value.op == "const" else None


def _fold_node(builder: GraphBuilder, node: Node) -> Node | None:
    if not node.args or resolve_replacement(node.args[0]).op != "const":
        return None
    op = get_operation(node.op)
    args = [resolve_replacement(arg) for arg in node.args]
    if op.family == "select":
        return args[1 if args[0].value else 2]
    if any(arg.op != "const" for arg in args):
        return None
    result = evaluate_operation(op, [arg.value for arg in args])
    return None if result is None else builder.get_constant(result, node.bits)
