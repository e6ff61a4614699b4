"""Global value numbering: replaces a node with an equal one that dominates it.

The builder's CSE finds identical nodes as it creates them. This pass finds the duplicates that
other passes made, as if-conversion does when both sides compute one value. It also merges equal
phis, commuted operands, and products that differ only in sign, such as `dot(n, l)` and `dot(n, -l)`.
"""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.nodes import Node, resolve_replacement
from irlower.ir.module import NSZ
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.node_inserter import mutate_node
from irlower.support.integers import combine_hash

_NEGATE: Final = "fneg.f32"


def number_values(context: LoweringContext) -> None:
    """The blocks are in preorder of the dominator tree, so a leader that does not dominate is obsolete."""
    graph = context.graph
    leaders: dict[int, Node] = {}
    for block in graph.blocks:
        for node in block.phis + block.nodes:
            is_product = node.op == "fmul.f32" or (node.op == "fmuladd.f32" and bool(node.flags & NSZ))
            if node.traits & opcodes.NOT_MOVABLE or not (is_product or graph.has_moved_nodes):
                continue
            key = _hash_node(node)
            leader = leaders.get(key)
            sign = _compare_nodes(node, leader, is_product) if leader and leader.block.dominates(block) else 0
            if leader is None or not sign:
                leaders[key] = node
                continue
            leader.flags &= node.flags
            graph.has_stale_use_counts = True
            if sign > 0:
                node.replacement = leader
            else:
                mutate_node(node, _NEGATE, [leader], 0)
    graph.has_moved_nodes = False


def _strip_negations(node: Node) -> Node:
    node = resolve_replacement(node)
    while node.op == _NEGATE:
        node = resolve_replacement(node.args[0])
    return node


def _get_sign(node: Node) -> int:
    node, sign = resolve_replacement(node), 1
    while node.op == _NEGATE:
        node, sign = resolve_replacement(node.args[0]), -sign
    return sign


def _hash_node(node: Node) -> int:
    """The hash ignores the signs of float operands where they can be factored out, and commutation."""
    key = combine_hash(node.opcode, node.value)
    is_product = node.op == "fmul.f32" or node.op == "fmuladd.f32"
    for index, arg in enumerate(node.args):
        number = (_strip_negations(arg) if is_product else resolve_replacement(arg)).number
        if index < 2 and node.traits & opcodes.COMMUTATIVE:
            key += combine_hash(number * number & 0xFFFF_FFFF, number)
        else:
            key = combine_hash(key, number)
    return key


def _compare_nodes(node: Node, leader: Node, is_product: bool) -> int:
    """Return 1 if `node` equals `leader`, -1 if it equals its negation, and otherwise 0."""
    if (node.op, node.bits, node.value, node.traits) != (leader.op, leader.bits, leader.value, leader.traits):
        return 0
    if node.op == "phi" and node.block is not leader.block:
        return 0
    args = [_strip_negations(arg) if is_product else resolve_replacement(arg) for arg in node.args]
    leader_args = [_strip_negations(arg) if is_product else resolve_replacement(arg) for arg in leader.args]
    if args != leader_args and not (node.traits & opcodes.COMMUTATIVE and [*args[1::-1], *args[2:]] == leader_args):
        return 0
    if not is_product:
        return 1
    signs = [_get_sign(arg) * _get_sign(other) for arg, other in zip(node.args, leader.args, strict=True)]
    return signs[0] * signs[1] if len(signs) == 2 or signs[2] == signs[0] * signs[1] else 0
