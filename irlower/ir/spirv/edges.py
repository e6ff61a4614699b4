"""Pending control-flow edges to an untranslated block, and the phis at their join.

An edge carries the current value of every SSA variable, so a phi is created only for a scalar
that differs between the edges.
"""

from typing import final

from irlower.ir.builder import BlockState, find_common_dominator
from irlower.ir.module import InstructionAttributes, Value
from irlower.ir.spirv.context import Context


@final
class Edge:
    """Without a `branch`, the source block is still open, and a single successor continues it."""

    def __init__(self, source: BlockState, variable_values: list[list[Value]], operands: list[list[Value]]) -> None:
        self.source = source
        self.variable_values = variable_values
        self.operands = operands  # for each OpPhi of the target, or the returned value
        self.branch: Value | None = None
        self.target_index = 0  # among the targets of `branch`


def connect_edge(context: Context, edge: Edge, target: BlockState) -> None:
    if edge.branch is None:
        context.builder.terminate_block(edge.source, "br", [], [target.block])
    else:
        edge.branch.details.blocks[edge.target_index] = target.block


def _merge_scalars(context: Context, incoming: list[list[Value]], sources: InstructionAttributes) -> list[Value]:
    context.count_copies(len(incoming[0]) * len(incoming))
    merged = []
    for index in range(len(incoming[0])):
        args = [scalars[index] for scalars in incoming]
        is_same_value = args.count(args[0]) == len(args)
        merged.append(args[0] if is_same_value else context.builder.create_phi(args, sources))
    return merged


def _merge_lists(
    context: Context, incoming: list[list[list[Value]]], sources: InstructionAttributes
) -> list[list[Value]]:
    """A store replaces a variable's list, so comparing identities finds the variables that differ."""
    merged = incoming[0].copy()
    changed_indices = {
        index for lists in incoming[1:] for index in range(len(merged)) if lists[index] is not merged[index]
    }
    for index in sorted(changed_indices):
        merged[index] = _merge_scalars(context, [lists[index] for lists in incoming], sources)
    return merged


def enter_edges(context: Context, edges: list[Edge]) -> list[list[Value]]:
    """Continue at the join of `edges`. Returns their merged operands."""
    builder, first = context.builder, edges[0]
    if len(edges) == 1 and first.branch is None:
        builder.enter_block(first.source)
    else:
        dominator = first.source
        for edge in edges:
            dominator = find_common_dominator(dominator, edge.source)
            context.count_copies(edge.source.depth - dominator.depth)
        target = builder.create_block(dominator)
        for edge in edges:
            connect_edge(context, edge, target)
    if len(edges) == 1:
        context.variable_values = first.variable_values.copy()
        return first.operands
    sources = InstructionAttributes()
    sources.blocks = [edge.source.block for edge in edges]
    context.variable_values = _merge_lists(context, [edge.variable_values for edge in edges], sources)
    return _merge_lists(context, [edge.operands for edge in edges], sources)
