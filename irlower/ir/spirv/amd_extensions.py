"""AMD's four extended instruction sets, and the shader clock. Operands begin at `words[5]`."""

from typing import Final

from irlower.ir.module import Value
from irlower.ir.spirv import grammar as spv, lanes
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.cube_maps import CubeProjection
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.inputs import lower_interpolate_at_vertex
from irlower.ir.types import I64

# The prefix of the minimum and maximum, and the function of three operands.
_TRINARY_FUNCTIONS: Final = {
    spv.AmdFMin3AMD: ("f", "min"),
    spv.AmdUMin3AMD: ("u", "min"),
    spv.AmdSMin3AMD: ("s", "min"),
    spv.AmdFMax3AMD: ("f", "max"),
    spv.AmdUMax3AMD: ("u", "max"),
    spv.AmdSMax3AMD: ("s", "max"),
    spv.AmdFMid3AMD: ("f", "mid"),
    spv.AmdUMid3AMD: ("u", "mid"),
    spv.AmdSMid3AMD: ("s", "mid"),
}


def _create_extremum(context: Context, prefix: str, name: str, a: Value, b: Value) -> Value:
    if prefix != "f":
        return context.builder.create_min_max(prefix + name, a, b)
    return context.floats.create_min(a, b) if name == "min" else context.floats.create_max(a, b)


def _lower_trinary(context: Context, words: list[int]) -> None:
    prefix, name = _TRINARY_FUNCTIONS[words[4]]
    first, second, third = [context.get_scalars(id) for id in words[5:]]
    results = []
    for a, b, c in zip(first, second, third, strict=True):
        if name == "mid":
            upper = _create_extremum(context, prefix, "min", _create_extremum(context, prefix, "max", a, b), c)
            results.append(
                _create_extremum(context, prefix, "max", _create_extremum(context, prefix, "min", a, b), upper)
            )
        else:
            results.append(_create_extremum(context, prefix, name, _create_extremum(context, prefix, name, a, b), c))
    context.define_result(words, results)


def _lower_cube_face(context: Context, words: list[int]) -> None:
    projection = CubeProjection(context.floats, context.get_floats(words[5]))
    is_index = words[4] == spv.AmdCubeFaceIndexAMD
    context.define_result(words, [projection.face] if is_index else projection.get_face_coordinates(0.5))


def lower_clock(context: Context, words: list[int]) -> None:
    """OpReadClockKHR and TimeAMD."""
    builder = context.builder
    is_device = words[0] == spv.OpReadClockKHR and context.get_constant_bits(words[3]) == spv.ScopeDevice
    name = "llvm.readsteadycounter" if is_device else "llvm.readcyclecounter"
    clock = builder.append_effect(name, I64, [])
    context.define_result(words, builder.reinterpret_scalars([clock], context.get_result_scalar(words)))


def _lower_swizzle(context: Context, words: list[int]) -> None:
    """An inactive source lane gives 0, as it does in the hardware."""
    pattern = context.get_integers(words[6])
    if any(entry.op != "constant" for entry in pattern):
        raise SpirvError(f"%{words[6]} is not a constant")
    bits = [entry.bits for entry in pattern]
    values = context.get_scalars(words[5])
    if words[4] == spv.AmdSwizzleInvocationsAMD:
        results = [lanes.swizzle_quad(context, value, bits) for value in values]
    else:
        results = [lanes.swizzle_masked(context.builder, v, bits[0], bits[1], bits[2]) for v in values]
    context.define_result(words, results)


def _lower_write_invocation(context: Context, words: list[int]) -> None:
    builder = context.builder
    is_written = builder.create_icmp("icmp.eq", lanes.get_lane_index(context), context.get_i32(words[7]))
    pairs = zip(context.get_scalars(words[5]), context.get_scalars(words[6]), strict=True)
    context.define_result(words, [builder.create_select(is_written, new, old) for old, new in pairs])


def _lower_mbcnt(context: Context, words: list[int]) -> None:
    mask = context.get_integers(words[5])[0]
    count = lanes.count_lower_lanes(context, mask)
    context.define_result(words, [count])


INSTRUCTION_SETS: Final[dict[str, dict[int, Handler]]] = {
    "SPV_AMD_shader_trinary_minmax": dict.fromkeys(_TRINARY_FUNCTIONS, _lower_trinary),
    "SPV_AMD_shader_explicit_vertex_parameter": {spv.AmdInterpolateAtVertexAMD: lower_interpolate_at_vertex},
    "SPV_AMD_gcn_shader": {
        spv.AmdCubeFaceIndexAMD: _lower_cube_face,
        spv.AmdCubeFaceCoordAMD: _lower_cube_face,
        spv.AmdTimeAMD: lower_clock,
    },
    "SPV_AMD_shader_ballot": {
        spv.AmdSwizzleInvocationsAMD: _lower_swizzle,
        spv.AmdSwizzleInvocationsMaskedAMD: _lower_swizzle,
        spv.AmdWriteInvocationAMD: _lower_write_invocation,
        spv.AmdMbcntAMD: _lower_mbcnt,
    },
}
