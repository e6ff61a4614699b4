"""Loop-closed SSA form, for loops with divergent exits.

An SGPR holds the value from the wave's last iteration, but each lane needs the value from its own.
So a use outside such a loop reads a `leave.loop` node, whose `value` is the header index of the
outermost such loop.
"""

from irlower.graph import opcodes
from irlower.graph.builder import GraphBuilder
from irlower.graph.cfg import find_exited_divergent_loop
from irlower.graph.nodes import Block, Node, resolve_replacement
from irlower.graph.opcodes import get_operation
from irlower.lowering.value_map import LoweringContext


def insert_loop_exit_nodes(context: LoweringContext) -> None:
    builder = context.builder
    if not any(block.loop is not None and block.loop.divergent_exit_mask for block in builder.graph.blocks):
        return
    exit_nodes: dict[Node, Node] = {}
    for block in builder.graph.blocks:
        for phi in block.phis if block.preds else []:
            phi.args = [
                _get_loop_exit_value(builder, arg, pred, exit_nodes)
                for arg, pred in zip(phi.args, block.preds, strict=True)
            ]
        for node in block.nodes.copy():
            node.args = [_get_loop_exit_value(builder, arg, block, exit_nodes) for arg in node.args]
        if block.condition is not None:
            block.condition = _get_loop_exit_value(builder, resolve_replacement(block.condition), block, exit_nodes)
    for value, exit_node in exit_nodes.items():
        value.block.nodes.append(exit_node)


def _get_loop_exit_value(builder: GraphBuilder, value: Node, user: Block, exit_nodes: dict[Node, Node]) -> Node:
    loop = find_exited_divergent_loop(value, user)
    if loop is None:
        return value
    if value.traits & opcodes.OPERAND_GROUP:  # only its operands have registers
        builder.set_block(user)
        copy = builder.create_uninserted(
            get_operation(value.op),
            [_get_loop_exit_value(builder, arg, user, exit_nodes) for arg in value.args],
            value.bits,
        )
        copy.value, copy.divergent, copy.use_count = value.value, True, 1
        user.nodes.insert(0, copy)
        return copy
    if value not in exit_nodes:
        builder.set_block(value.block)
        builder.origin = value.origin
        exit_nodes[value] = builder.create_uninserted(get_operation("leave.loop"), [value], value.bits)
        exit_nodes[value].value = loop.header.index
    exit_node = exit_nodes[value]
    exit_node.value = min(exit_node.value, loop.header.index)
    exit_node.use_count += 1
    return exit_node
