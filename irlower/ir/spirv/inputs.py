"""Fragment inputs: barycentric coordinates, attribute interpolation and attribute numbering.

An attribute channel is P0 + i * P10 + j * P20. Inputs are read in `Context.uniform_block`, where
whole quads are active, as parameter loads and derivatives require.
"""

from typing import Final

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.spirv import arguments, grammar as spv, lanes
from irlower.ir.spirv.built_ins import is_helper_invocation, read_built_in
from irlower.ir.spirv.context import Context
from irlower.ir.spirv.errors import SpirvError, get_name
from irlower.ir.spirv.interface import AttributeSlot, get_scalar_type_name
from irlower.ir.spirv.pointers import INPUT, AttributeUse, Pointer, Variable, Varying
from irlower.ir.spirv.variables import select_scalars
from irlower.ir.types import F16, F32, I16

_MAX_ATTRIBUTES: Final = 32
_BUILT_IN_LOCATIONS: Final = 1 << 40  # after every location that a decoration can give
_ATTRIBUTE_BUILT_INS: Final = (
    spv.BuiltInPointCoord,
    spv.BuiltInPrimitiveId,
    spv.BuiltInViewportIndex,
    spv.BuiltInClipDistance,
    spv.BuiltInCullDistance,
)
# Vulkan's standard sample locations in sixteenths of a pixel: x and y, a nibble for each sample.
_SAMPLE_LOCATIONS: Final = {1: (0x8, 0x8), 2: (0x4C, 0x4C), 4: (0xA2E6, 0xEA62), 8: (0xFB135D79, 0x1F7D39B5)}
SAMPLE_COUNTS: Final = (1, 2, 4, 8)


def _get_attribute_location(varying: Varying) -> int:
    if varying.built_in < 0:
        return varying.location
    return _BUILT_IN_LOCATIONS + 2 * varying.built_in + min(varying.component // 4, 1)


def _get_mode(varying: Varying) -> str:
    decorations = varying.decorations
    if varying.vertex >= 0 or spv.DecorationExplicitInterpAMD in decorations:
        return "per_vertex"
    is_flat = spv.DecorationFlat in decorations or spv.DecorationPerPrimitiveEXT in decorations
    scalar = varying.type.scalar
    return "flat" if is_flat or scalar.kind != types.FLOAT or scalar.bits == 64 else "interpolated"


def _is_packed(context: Context, varying: Varying) -> bool:
    return varying.type.scalar.bits == 16 and context.floats.has_16_bit_alu


def _is_linear(varying: Varying) -> bool:
    is_linear_built_in = varying.built_in == spv.BuiltInBaryCoordNoPerspKHR
    return is_linear_built_in or spv.DecorationNoPerspective in varying.decorations


def _get_barycentrics(context: Context, varying: Varying, perspective_slot: int) -> list[Value]:
    slot = perspective_slot + (arguments.LINEAR_SAMPLE if _is_linear(varying) else 0)
    return context.builder.split_vector(context.arguments.input_slots[slot])


def _get_declared_barycentrics(context: Context, varying: Varying) -> list[Value]:
    slot = arguments.PERSPECTIVE_CENTER
    if spv.DecorationSample in varying.decorations:
        slot = arguments.PERSPECTIVE_SAMPLE
    elif spv.DecorationCentroid in varying.decorations:
        slot = arguments.PERSPECTIVE_CENTROID
    return _get_barycentrics(context, varying, slot)


def _create_barycentrics_at(context: Context, varying: Varying, offset: list[Value]) -> list[Value]:
    """At `offset` from the pixel's center. i / w, j / w and 1 / w are linear on the screen."""
    builder, floats = context.builder, context.floats
    if floats.get_number(offset[0]) == 0.0 and floats.get_number(offset[1]) == 0.0:
        return _get_barycentrics(context, varying, arguments.PERSPECTIVE_CENTER)
    slot = arguments.LINEAR_CENTER if _is_linear(varying) else arguments.PULL_MODEL
    current, builder.current = builder.current, context.uniform_block
    planes = context.barycentric_planes.get(slot)
    if planes is None or not builder.is_available(planes[-1][-1]):
        planes = context.barycentric_planes[slot] = [
            [center, *[lanes.create_derivative(context, center, axis, True) for axis in (0, 1)]]
            for center in builder.split_vector(context.arguments.input_slots[slot])
        ]
    builder.current = current
    moved = [
        floats.multiply_add(y_slope, offset[1], floats.multiply_add(x_slope, offset[0], center))
        for center, x_slope, y_slope in planes
    ]
    return moved if len(moved) == 2 else [floats.divide(part, moved[2]) for part in moved[:2]]


def _get_sample_offset(context: Context, sample: Value) -> list[Value]:
    builder, floats = context.builder, context.floats
    sample_count = context.options.sample_count
    shift = builder.create_immediate("shl", builder.create_immediate("and", sample, sample_count - 1), 2)
    offset = []
    for nibbles in _SAMPLE_LOCATIONS[sample_count]:
        shifted = builder.create_binary("lshr", builder.get_i32(nibbles), shift)
        location = floats.convert_from_integer(builder.create_immediate("and", shifted, 15), F32, False)
        offset.append(floats.add_constant(floats.scale(location, 1 / 16), -0.5))
    return offset


def _read_parameter(context: Context, variable: Variable, varying: Varying, name: str, args: list[Value]) -> Value:
    """Call an intrinsic whose `args` end in a channel; the attribute and the rest are added."""
    builder = context.builder
    location = _get_attribute_location(varying)
    if location < 0:
        raise SpirvError(f"input %{variable.id} has no Location")
    if location not in context.attribute_numbers:
        context.attribute_numbers[location] = Value("constant", types.I32, [])
    number = context.attribute_numbers[location]
    half = [builder.get_bool(varying.component % 2 == 1)] if name.endswith("f16") else []
    args = [*args, number, *half, context.arguments.primitive_mask]
    current = builder.current
    if name == "llvm.amdgcn.lds.param.load":
        builder.current = context.uniform_block
    value = builder.create_value(name, F16 if name.endswith("p2.f16") else F32, args)
    builder.current = current
    context.attribute_uses.append(AttributeUse(variable, varying, value))
    return value


def _get_channel(context: Context, varying: Varying, dword: int = 0) -> Value:
    component = varying.component // 2 if _is_packed(context, varying) else varying.component
    return context.builder.get_i32((component + dword) % 4)


def _interpolate_varying(context: Context, variable: Variable, varying: Varying, ij: list[Value]) -> Value:
    builder, type = context.builder, varying.type.scalar
    if varying.built_in in (spv.BuiltInBaryCoordKHR, spv.BuiltInBaryCoordNoPerspKHR):
        first = context.floats.subtract(context.floats.add_constant(context.floats.negate(ij[0]), 1.0), ij[1])
        return [first, *ij][varying.component]
    channel, is_packed = _get_channel(context, varying), _is_packed(context, varying)
    suffix = ".f16" if is_packed else ""
    if context.target.has_feature("vintrp"):
        partial = _read_parameter(context, variable, varying, "llvm.amdgcn.interp.p1" + suffix, [ij[0], channel])
        result = _read_parameter(
            context, variable, varying, "llvm.amdgcn.interp.p2" + suffix, [partial, ij[1], channel]
        )
        return context.floats.convert(result, type)
    parameters = _read_parameter(context, variable, varying, "llvm.amdgcn.lds.param.load", [channel])
    half = [builder.get_bool(varying.component % 2 == 1)] if is_packed else []
    name = "llvm.amdgcn.interp.inreg.p10" + suffix
    partial = builder.create_value(name, F32, [parameters, ij[0], parameters, *half])
    name = "llvm.amdgcn.interp.inreg.p2" + suffix
    return builder.create_value(name, type, [parameters, ij[1], partial, *half])


def _read_vertex(context: Context, variable: Variable, varying: Varying, vertex: int) -> Value:
    """The attribute's value at one vertex. Vertex 0 of a flat attribute is the provoking one."""
    builder, type = context.builder, varying.type.scalar
    current, builder.current = builder.current, context.uniform_block
    dwords = []
    for dword in range(2 if type.bits == 64 else 1):
        channel = _get_channel(context, varying, dword)
        if context.target.has_feature("vintrp"):
            selector = builder.get_i32((vertex + 2) % 3)  # in the order P10, P20, P0
            dwords.append(_read_parameter(context, variable, varying, "llvm.amdgcn.interp.mov", [selector, channel]))
        else:
            parameters = _read_parameter(context, variable, varying, "llvm.amdgcn.lds.param.load", [channel])
            dwords.append(lanes.require_wqm(builder, lanes.swizzle_quad(context, parameters, [vertex % 3] * 4)))
    if type is F16 and not _is_packed(context, varying):
        value = context.floats.convert(dwords[0], F16)
    else:
        is_high = _is_packed(context, varying) and varying.component % 2 == 1
        value = builder.reinterpret_scalars(dwords, I16 if type.bits == 16 else type)[int(is_high)]
    value = builder.create_bitcast(value, type)
    builder.current = current
    return value


def _is_interpolable(varying: Varying) -> bool:
    if varying.built_in in (spv.BuiltInBaryCoordKHR, spv.BuiltInBaryCoordNoPerspKHR):
        return True
    is_attribute = varying.built_in < 0 or varying.built_in in _ATTRIBUTE_BUILT_INS
    return is_attribute and _get_mode(varying) == "interpolated"


def _load_varying(context: Context, variable: Variable, varying: Varying) -> Value:
    builder = context.builder
    if varying.built_in == spv.BuiltInHelperInvocation:
        return is_helper_invocation(context)
    if varying.value is not None and builder.is_available(varying.value):
        return varying.value
    current, builder.current = builder.current, context.uniform_block
    if _is_interpolable(varying):
        value = _interpolate_varying(context, variable, varying, _get_declared_barycentrics(context, varying))
    elif varying.built_in < 0 or varying.built_in in _ATTRIBUTE_BUILT_INS:
        value = _read_vertex(context, variable, varying, max(varying.vertex, 0))
    else:
        value = read_built_in(context, varying)
    builder.current = current
    varying.value = value
    return value


def _get_candidates(pointer: Pointer) -> tuple[Variable, list[Varying]]:
    """The scalars that `pointer` may refer to, from its constant offset on."""
    variable = pointer.variable
    if variable is None or pointer.space != INPUT:
        raise SpirvError("the interpolant is not a pointer to an input")
    end = pointer.offset + pointer.layout.type.scalar_count
    for index in pointer.indices:
        end += index.stride * (index.count - 1)
    return variable, variable.varyings[pointer.offset : end]


def _select_candidates(context: Context, pointer: Pointer, scalars: list[Value]) -> list[Value]:
    return select_scalars(context, scalars, 0, pointer.layout.type.scalar_count, pointer.indices)


def load_input(context: Context, pointer: Pointer) -> list[Value]:
    variable, varyings = _get_candidates(pointer)
    scalars = [_load_varying(context, variable, varying) for varying in varyings]
    return _select_candidates(context, pointer, scalars)


def lower_interpolation_function(context: Context, words: list[int]) -> None:
    """InterpolateAtCentroid, InterpolateAtSample and InterpolateAtOffset."""
    pointer = context.get_pointer(words[5])
    variable, varyings = _get_candidates(pointer)
    offset: list[Value] = []
    if words[4] == spv.GLSLInterpolateAtSample:
        offset = _get_sample_offset(context, context.get_i32(words[6]))
    elif words[4] == spv.GLSLInterpolateAtOffset:
        offset = [context.floats.convert(part, F32) for part in context.get_floats(words[6])]
    scalars = []
    for varying in varyings:
        if not _is_interpolable(varying):
            scalars.append(_load_varying(context, variable, varying))
            continue
        if offset:
            ij = _create_barycentrics_at(context, varying, offset)
        else:
            ij = _get_barycentrics(context, varying, arguments.PERSPECTIVE_CENTROID)
        scalars.append(_interpolate_varying(context, variable, varying, ij))
    context.define_result(words, _select_candidates(context, pointer, scalars))


def lower_interpolate_at_vertex(context: Context, words: list[int]) -> None:
    pointer, vertex = context.get_pointer(words[5]), context.get_constant_bits(words[6])
    variable, varyings = _get_candidates(pointer)
    scalars = [_read_vertex(context, variable, varying, vertex) for varying in varyings]
    context.define_result(words, _select_candidates(context, pointer, scalars))


def _describe_attribute(context: Context, index: int, uses: list[AttributeUse]) -> AttributeSlot:
    first = uses[0].varying
    component_types = [""] * 4
    for use in uses:
        component_types[use.varying.component % 4] = get_scalar_type_name(use.varying.type)
    built_in = ""
    if first.built_in >= 0:
        built_in = get_name("BuiltIn", first.built_in) + ("1" if first.component >= 4 else "")
    names = [context.module.get_debug_name(id) for id in dict.fromkeys([u.variable.id for u in uses])]
    return AttributeSlot(
        number=index,
        location=first.location,
        built_in=built_in,
        names=tuple([name for name in names if name]),
        mode=_get_mode(first),
        component_types=tuple(component_types),
        is_packed=_is_packed(context, first),
    )


def assign_attribute_numbers(context: Context) -> list[AttributeSlot]:
    """Number the locations that live instructions read, in ascending order."""
    by_location: dict[int, list[AttributeUse]] = {}
    for use in context.attribute_uses:
        if context.builder.is_live(use.value):
            by_location.setdefault(_get_attribute_location(use.varying), []).append(use)
    if len(by_location) > _MAX_ATTRIBUTES:
        raise SpirvError(f"the shader reads {len(by_location)} attributes; the limit is {_MAX_ATTRIBUTES}")
    slots = []
    for index, location in enumerate(sorted(by_location)):
        context.attribute_numbers[location].bits = index
        slots.append(_describe_attribute(context, index, by_location[location]))
    return slots
