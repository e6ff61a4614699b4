"""Rejects shaders that read a value in inactive lanes after it crosses control flow.

VINTERP reads a parameter from other lanes of the quad, active or not, and whole-wave code reads
what `set.inactive` wrote to inactive lanes. A phi or loop exit copies only the active lanes, so the
others would be stale.
"""

from typing import Final

from irlower.errors import UnsupportedError
from irlower.graph import opcodes
from irlower.graph.exec_info import NO_BLOCK_INDEX, BlockExecInfo
from irlower.graph.nodes import Graph, Node, resolve_replacement

# For each intrinsic, the operands that it reads from other lanes.
_QUAD_OPERANDS: Final = {
    "amdgcn.interp.inreg.p10": (0, 2),
    "amdgcn.interp.inreg.p10.f16": (0, 2),
    "amdgcn.interp.p10.rtz.f16": (0, 2),
    "amdgcn.interp.inreg.p2": (0,),
    "amdgcn.interp.inreg.p2.f16": (0,),
    "amdgcn.interp.p2.rtz.f16": (0,),
}
_PARAMETER_LOAD: Final = "amdgcn.lds.param.load"
_SET_INACTIVE: Final = "amdgcn.set.inactive.i32"
_STRICT_WWM: Final = "amdgcn.strict.wwm.i32"
_BOUNDARY_OPS: Final = (_PARAMETER_LOAD, _SET_INACTIVE, _STRICT_WWM, *_QUAD_OPERANDS)
_LANE_READS: Final = ("amdgcn.readlane.i32", "amdgcn.readfirstlane.i32")


def check_inactive_lane_reads(graph: Graph, exec_infos: list[BlockExecInfo], processor_name: str) -> None:
    parameters: list[Node] = []
    divergent_parameters: list[Node] = []  # the subset read under divergent control flow
    wwm_operands: list[Node] = []
    for block in graph.blocks:
        for node in block.nodes:
            if node.op in _QUAD_OPERANDS:
                quad_operands = [node.args[index] for index in _QUAD_OPERANDS[node.op]]
                parameters += quad_operands
                divergent_parameters += quad_operands if exec_infos[block.index].skip_target != NO_BLOCK_INDEX else []
            elif node.op == _STRICT_WWM:
                wwm_operands.append(node.args[0])
    sources = _collect_transitive_operands(parameters, _BOUNDARY_OPS)
    for node in sources:
        if node.op == "leave.loop" and node.args[0].divergent:
            raise _make_parameter_error("a parameter that is carried out of a divergent loop", node, processor_name)
    phis = [phi for phi in _filter_phis(sources) if _may_have_partial_quads(phi, exec_infos)]
    invalid_phi = _find_dependent_phi(
        phis + _filter_phis(_collect_transitive_operands(divergent_parameters, _BOUNDARY_OPS)), _PARAMETER_LOAD
    )
    if invalid_phi is not None:
        raise _make_parameter_error("a phi of parameters where quads may be partial", invalid_phi, processor_name)
    invalid_phi = _find_dependent_phi(
        _filter_phis(_collect_transitive_operands(wwm_operands, _BOUNDARY_OPS)), _SET_INACTIVE
    )
    if invalid_phi is not None:
        message = f"cannot compile a phi between set.inactive and strict.wwm for {processor_name}"
        raise UnsupportedError(message, invalid_phi.origin, ["disabled lanes cannot follow a branch"])


def _make_parameter_error(construct: str, node: Node, processor_name: str) -> UnsupportedError:
    notes = [
        "interpolation reads it from lanes that a branch or kill may have disabled",
        "interpolate next to the load, and pass on the result instead",
    ]
    return UnsupportedError(f"cannot compile {construct} for {processor_name}", node.origin, notes)


def _filter_phis(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if node.op == "phi"]


def _collect_transitive_operands(values: list[Node], stop_ops: tuple[str, ...]) -> list[Node]:
    """Return `values` and their transitive operands, stopping at memory reads and `stop_ops`."""
    visited = dict.fromkeys([resolve_replacement(value) for value in values])
    worklist = list(visited)
    while worklist:
        node = worklist.pop()
        if node.op not in stop_ops and not node.traits & opcodes.READS_MEMORY:
            new_nodes = [resolve_replacement(arg) for arg in node.args if resolve_replacement(arg) not in visited]
            visited.update(dict.fromkeys(new_nodes))
            worklist += new_nodes
    return list(visited)


def _find_dependent_phi(phis: list[Node], op: str) -> Node | None:
    if not _depends_on_op(phis, op):  # one traversal covers the common case
        return None
    return next(phi for phi in phis if _depends_on_op([phi], op))


def _depends_on_op(phis: list[Node], op: str) -> bool:
    return any(node.op == op for node in _collect_transitive_operands(phis, _BOUNDARY_OPS + _LANE_READS))


def _may_have_partial_quads(phi: Node, exec_infos: list[BlockExecInfo]) -> bool:
    index = phi.block.index
    earlier_infos = exec_infos[:index] if phi.block.loop is None else exec_infos
    return exec_infos[index].skip_target != NO_BLOCK_INDEX or any(exec_info.has_kill for exec_info in earlier_infos)
