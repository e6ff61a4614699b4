"""Assigns a location and component, or a built-in, to each scalar of an interface variable."""

from typing import Final

from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.binary import Decorations
from irlower.ir.spirv.data_types import SpirvType, get_literal
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.pointers import Varying

_MAX_VARYING_SCALARS: Final = 1024


def list_varyings(type: SpirvType, decorations: Decorations) -> list[Varying]:
    if type.scalar_count > _MAX_VARYING_SCALARS:
        raise SpirvError(f"an input or output has more than {_MAX_VARYING_SCALARS} scalars")
    varyings: list[Varying] = []
    location = get_literal(decorations, spv.DecorationLocation, -1)
    _append_varyings(varyings, type, decorations, location, -1)
    return varyings


def _append_varyings(
    varyings: list[Varying], type: SpirvType, decorations: Decorations, location: int, vertex: int
) -> int:
    """Returns the first location after those of `type`; a location of -1 stays -1."""
    if not type.scalar_count:
        return location
    if spv.DecorationBuiltIn in decorations:
        for index in range(type.scalar_count):
            varyings.append(Varying(type.strip_arrays(), decorations))
            varyings[-1].built_in = decorations[spv.DecorationBuiltIn][0]
            varyings[-1].component = index
        return location
    if type.depth == 0 or type.opcode == spv.OpTypeVector:
        return _append_components(varyings, type, decorations, location, vertex)
    is_per_vertex = type.is_array and vertex < 0 and spv.DecorationPerVertexKHR in decorations
    next_location = location
    for index in range(type.count):
        member, own = type.get_member(index), type.get_member_decorations(index)
        if is_per_vertex:
            next_location = _append_varyings(varyings, member, decorations, location, index)
        else:
            start = get_literal(own, spv.DecorationLocation, next_location)
            next_location = _append_varyings(varyings, member, decorations | own, start, vertex)
    return next_location


def _append_components(
    varyings: list[Varying], type: SpirvType, decorations: Decorations, location: int, vertex: int
) -> int:
    if type.scalar.bits < 8:
        raise SpirvError(f"type %{type.id} cannot be an input or output")
    component = get_literal(decorations, spv.DecorationComponent, 0) % 4
    for _ in range(type.scalar_count):
        varying = Varying(type, decorations)
        varying.location = location + component // 4 if location >= 0 else -1
        varying.component, varying.vertex = component % 4, vertex
        varyings.append(varying)
        component += 2 if type.scalar.bits == 64 else 1
    return location + (component + 3) // 4 if location >= 0 else -1
