"""Assigns each node to a register bank: SGPRs, with one value for the wave, or VGPRs.

A node is scalar if it is uniform, its operands are scalar, and the GPU has a scalar instruction for
it. The rules say which instructions there are. The bank is fixed before tiles are chosen. If an
operand turns out to be in the other bank, the emitter copies it.
"""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.node_tables import NodeSet
from irlower.graph.nodes import Node, resolve_replacement
from irlower.isel.match import RESULT_IN_SGPRS, RESULT_IN_VGPRS, Match

_BACK_EDGE_DEPTH: Final = 3


def assign_bank_from_operands(node: Node, vector_nodes: NodeSet) -> None:
    """Assign the bank that the predicates `scalar` and `vector` see while `node` is the root."""
    if node.divergent or node.traits & opcodes.OPERAND_GROUP:
        vector_nodes.add(node)
        return
    for arg in node.args:
        if arg in vector_nodes:
            vector_nodes.add(node)
            return


def assign_bank_from_tile(node: Node, tile: Match, vector_nodes: NodeSet) -> None:
    """Assign the final bank of the uniform `node`, whose tile of the highest priority is `tile`."""
    is_lane_mask = node.bits == 1
    if is_lane_mask or node.traits & opcodes.UNIFORM or tile.traits & RESULT_IN_SGPRS:
        vector_nodes.discard(node)
    elif tile.traits & RESULT_IN_VGPRS:
        vector_nodes.add(node)


def assign_phi_bank(phi: Node, vector_nodes: NodeSet) -> None:
    if phi.divergent or (
        phi.bits > 1 and any(_predict_vector(arg, phi, vector_nodes, _BACK_EDGE_DEPTH) for arg in phi.args)
    ):
        vector_nodes.add(phi)


def _predict_vector(node: Node, phi: Node, vector_nodes: NodeSet, depth: int) -> bool:
    """Whether `node` is in VGPRs. A node that comes after `phi` has no bank yet; a misprediction costs a copy."""
    node = resolve_replacement(node)
    if not node.args or node.block.index < phi.block.index or node in vector_nodes:
        return node in vector_nodes
    operation = opcodes.get_operation(node.op)
    if operation.traits & opcodes.READS_MEMORY or operation.result_type in ("f16", "f32", "f64", "v2f16"):
        return True
    return depth > 0 and any(_predict_vector(arg, phi, vector_nodes, depth - 1) for arg in node.args if arg.bits > 1)
