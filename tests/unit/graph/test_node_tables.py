"""The side tables, integer opcodes and hashes of graph nodes."""

from irlower.graph.node_tables import NodeMap, NodeSet
from irlower.graph.nodes import Node
from irlower.graph.opcodes import LEAF_OPCODES, get_opcode, list_operations
from irlower.support.integers import combine_hash


def test_tables_grow_for_nodes_created_later():
    old_node, new_node = Node("undef", [], 32, 1), Node("undef", [], 32, 10_000)
    members, names = NodeSet(2), NodeMap(2)
    members.discard(new_node)
    assert new_node not in members and names.get(new_node) is None
    members.add(new_node)
    names[new_node] = "new"
    assert new_node in members and names[new_node] == "new"
    assert old_node not in members and names.get(old_node) is None


def test_opcodes_are_unique_and_nonzero():
    names = [*LEAF_OPCODES, *list_operations()]
    assert len({0, *map(get_opcode, names)}) == len(names) + 1


def test_hash_accepts_value_wider_than_64_bits():
    assert combine_hash(7, (1 << 70) + 5) == combine_hash(7, 5) != combine_hash(7, 6)
