"""The built-in inputs that come from input VGPRs or from the wave itself."""

from typing import Final

from irlower.ir.module import Value
from irlower.ir.spirv import arguments, grammar as spv, lanes
from irlower.ir.spirv.context import Context
from irlower.ir.spirv.errors import SpirvError, get_name
from irlower.ir.spirv.integer_ops import extract_bits
from irlower.ir.spirv.pointers import Varying
from irlower.ir.types import F32, I1, I32, I64
from irlower.target import processors

_AMD_BARYCENTRIC_SLOTS: Final = {
    spv.BuiltInBaryCoordNoPerspAMD: arguments.LINEAR_CENTER,
    spv.BuiltInBaryCoordNoPerspCentroidAMD: arguments.LINEAR_CENTROID,
    spv.BuiltInBaryCoordNoPerspSampleAMD: arguments.LINEAR_SAMPLE,
    spv.BuiltInBaryCoordSmoothAMD: arguments.PERSPECTIVE_CENTER,
    spv.BuiltInBaryCoordSmoothCentroidAMD: arguments.PERSPECTIVE_CENTROID,
    spv.BuiltInBaryCoordSmoothSampleAMD: arguments.PERSPECTIVE_SAMPLE,
    spv.BuiltInBaryCoordPullModelAMD: arguments.PULL_MODEL,
}
# The ShadingRate flags for a fragment that is two pixels wide or high.
_HORIZONTAL_2_PIXELS: Final = 4
_VERTICAL_2_PIXELS: Final = 1


def _read_ancillary(context: Context, offset: int, count: int) -> Value:
    return extract_bits(context.builder, context.arguments.input_slots[arguments.ANCILLARY], offset, count)


def get_layer(context: Context) -> Value:
    return _read_ancillary(context, 16, 14 if context.target.generation >= processors.GFX12 else 13)


def is_helper_invocation(context: Context) -> Value:
    return context.builder.create_not(context.builder.append_value("llvm.amdgcn.live.mask", I1, []))


def _get_shading_rate(context: Context) -> Value:
    builder = context.builder
    rate = builder.get_i32(0)
    if context.target.generation < processors.GFX10_3:
        return rate
    for offset, flag in ((2, _HORIZONTAL_2_PIXELS), (4, _VERTICAL_2_PIXELS)):
        is_coarse = builder.create_equals(_read_ancillary(context, offset, 2), 1)
        bit = builder.create_select(is_coarse, builder.get_i32(flag), builder.get_i32(0))
        rate = builder.create_binary("or", rate, bit)
    return rate


def _get_sample_mask(context: Context) -> Value:
    """With sample shading, the hardware still gives the coverage of the whole pixel."""
    builder = context.builder
    coverage = context.arguments.input_slots[arguments.SAMPLE_COVERAGE]
    if not context.uses_sample_shading:
        return coverage
    own_sample = builder.create_binary("shl", builder.get_i32(1), _read_ancillary(context, 8, 4))
    return builder.create_binary("and", coverage, own_sample)


def _get_subgroup_mask(context: Context, built_in: int) -> Value:
    builder, type = context.builder, lanes.get_mask_type(context)
    lane = builder.resize_integer(lanes.get_lane_index(context), type)
    first_lane_mask = 1 if built_in == spv.BuiltInSubgroupEqMask else -1
    if built_in == spv.BuiltInSubgroupGtMask or built_in == spv.BuiltInSubgroupLeMask:
        first_lane_mask = -2
    mask = builder.create_binary("shl", builder.get_constant(type, first_lane_mask), lane)
    if built_in == spv.BuiltInSubgroupLtMask or built_in == spv.BuiltInSubgroupLeMask:
        return builder.create_not(mask)
    return mask


def _read_vector_built_in(context: Context, varying: Varying) -> Value | None:
    builder, floats, slots = context.builder, context.floats, context.arguments.input_slots
    built_in, component = varying.built_in, varying.component
    if built_in == spv.BuiltInFragCoord and component < 4:
        position = slots[arguments.POSITION_X + component]
        return floats.apply_function("rcp", position) if component == 3 else position
    if built_in == spv.BuiltInSamplePosition and component < 2:
        return floats.apply_function("fract", slots[arguments.POSITION_X + component])
    if built_in in _AMD_BARYCENTRIC_SLOTS:
        return builder.split_vector(slots[_AMD_BARYCENTRIC_SLOTS[built_in]])[component]
    if spv.BuiltInSubgroupEqMask <= built_in <= spv.BuiltInSubgroupLtMask:
        mask = _get_subgroup_mask(context, built_in)
        if varying.type.scalar is I64:
            return builder.resize_integer(mask, I64)
        dwords = builder.reinterpret_scalars([mask], I32)
        return dwords[component] if component < len(dwords) else builder.get_i32(0)
    return None


def read_built_in(context: Context, varying: Varying) -> Value:
    builder, slots, built_in = context.builder, context.arguments.input_slots, varying.built_in
    if built_in == spv.BuiltInFrontFacing:
        return builder.create_icmp("icmp.sgt", slots[arguments.FRONT_FACE], builder.get_i32(0))
    if built_in == spv.BuiltInSampleId:
        return _read_ancillary(context, 8, 4)
    if built_in == spv.BuiltInSampleMask:
        return builder.get_i32(0) if varying.component else _get_sample_mask(context)
    if built_in == spv.BuiltInLayer or built_in == spv.BuiltInViewIndex:  # a view is a layer
        return get_layer(context)
    if built_in == spv.BuiltInShadingRateKHR:
        return _get_shading_rate(context)
    if built_in == spv.BuiltInSubgroupSize:
        return builder.get_i32(context.target.wave_size)
    if built_in == spv.BuiltInSubgroupLocalInvocationId:
        return lanes.get_lane_index(context)
    if built_in == spv.BuiltInDeviceIndex:
        return builder.get_i32(0)
    value = _read_vector_built_in(context, varying)
    if value is None:
        raise SpirvError(f"the built-in input {get_name('BuiltIn', built_in)} is not supported")
    if value.type is F32:
        return context.floats.convert(value, varying.type.scalar)
    return value
