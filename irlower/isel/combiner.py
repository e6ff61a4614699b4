"""The combine pass: applies the algebraic rules of patterns/combine/ until none applies."""

from typing import Final

from irlower.graph.nodes import Node
from irlower.graph.opcodes import SIDE_EFFECTS
from irlower.isel.rewriter import Rewriter, RuleTables
from irlower.isel.trace import SelectionTrace
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.dce import run_dce
from irlower.options import Options

_MAX_ITERATIONS: Final = 16  # keeps the time linear; the graph is valid after any iteration


def combine_nodes(context: LoweringContext, options: Options, tables: RuleTables, trace: SelectionTrace | None) -> None:
    """A pass visits operands before their users, and rewrites new nodes at once. So only a change
    in a use count, which `once` tests, can make a rule apply to a node that was already visited.
    """
    graph = context.graph
    if graph.is_combined and graph.combined_node_count == graph.node_count:
        return
    rewriter = Rewriter(context, options, tables, trace)
    rewriter.reserve_user_patterns()
    for _ in range(_MAX_ITERATIONS):
        rewriter.has_new_single_use = False
        for block in graph.blocks:
            rewriter.builder.clear_cse_map()
            output: list[Node] = []
            for node in block.nodes:
                if node.op in tables.combine_matchers or _has_replaced_operand(node):
                    rewriter.rewrite_node(node, output)
                else:
                    output.append(node)
                if node.traits & SIDE_EFFECTS:
                    rewriter.builder.clear_cse_map()
            block.nodes = output
        if not rewriter.has_new_single_use:
            break
    if trace is not None:
        trace.end_combine_pass()
    if rewriter.rewrite_count:
        graph.has_stale_use_counts = True
        run_dce(context)
    graph.is_combined, graph.combined_node_count = True, graph.node_count


def _has_replaced_operand(node: Node) -> bool:
    for arg in node.args:
        if arg.replacement is not None:
            return True
    return False
