"""Reduces the dmask of image loads to the used channels, which saves registers and bandwidth."""

from irlower.graph import opcodes
from irlower.graph.encodings import DMASK, HAS_STATUS
from irlower.graph.nodes import Node
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.node_inserter import NodeInserter, mutate_node


def eliminate_dead_channels(context: LoweringContext) -> None:
    inserter = NodeInserter(context.builder)
    for block in context.graph.blocks:
        for node in block.nodes:
            if node.used_dwords > 0 and _has_dead_channels(node):
                _shrink_dmask(inserter, node)
    inserter.apply_insertions()


def _has_dead_channels(node: Node) -> bool:
    if node.traits & (opcodes.IMAGE | opcodes.GATHER | opcodes.SIDE_EFFECTS) != opcodes.IMAGE:
        return False
    return node.used_dwords != (1 << node.bits // 32) - 1 and not node.args[-1].value & HAS_STATUS


def _shrink_dmask(inserter: NodeInserter, node: Node) -> None:
    builder = inserter.builder
    address = node.args[-1]
    count = node.bits // 32
    channels = [bit for bit in (1, 2, 4, 8) if address.value & bit]
    channels_per_dword = -(-len(channels) // count)
    used_indices = [index for index in range(count) if node.used_dwords >> index & 1]
    dmask = sum([sum(channels[index * channels_per_dword :][:channels_per_dword]) for index in used_indices])
    inserter.begin_insertion(node)
    builder.origin = node.origin
    address = builder.create_with_width("image.address", address.args, 0, address.value & ~DMASK | dmask)
    narrow_load = builder.create_with_width(node.op, [*node.args[:-1], address], 32 * len(used_indices))
    narrow_load.used_dwords = (1 << len(used_indices)) - 1
    parts = [
        builder.extract_dword(narrow_load, used_indices.index(index))
        if index in used_indices
        else builder.create_undef(32)
        for index in range(count)
    ]
    inserter.finish_insertion()
    mutate_node(node, "tuple", parts, 0)
