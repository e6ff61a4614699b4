"""The exports at the end of the shader: depth first, then the colors, the last one with `done`."""

import re
from typing import Final, final

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.spirv import grammar as spv, lanes
from irlower.ir.spirv.context import Context
from irlower.ir.spirv.data_types import get_literal
from irlower.ir.spirv.errors import SpirvError, get_name
from irlower.ir.spirv.interface import ColorExport, get_scalar_kind
from irlower.ir.types import F16, F32, I16, I32, VOID_TYPE

_MAX_COLOR_TARGETS: Final = 8
_DEPTH_TARGET: Final = 8
_NULL_TARGET: Final = 9
_DUAL_SOURCE_TARGET: Final = 21  # and 22, from gfx11
_READ_ONLY_THE_X_ENABLE_BIT: Final = ("gfx600", "gfx601")
_DEPTH_OUTPUTS: Final = {  # in the order of their channels
    spv.BuiltInFragDepth: "depth",
    spv.BuiltInFragStencilRefEXT: "stencil",
    spv.BuiltInSampleMask: "sample_mask",
}
_DEFAULT_FORMATS: Final = {"float": "rgba8", "int": "rgba32i", "uint": "rgba32ui"}
_FORMAT_NAME: Final = re.compile(r"(r|rg|rgba)(8|16|32)(f|i|ui|_snorm|)")
_PACKED_FORMATS: Final = {"rgb10_a2": "rgba8", "r11f_g11f_b10f": "rgba16f"}  # exported alike
_NARROW_EXPORT_FORMATS: Final = {
    "8": "FP16_ABGR",
    "8_snorm": "FP16_ABGR",
    "16f": "FP16_ABGR",
    "16": "UNORM16_ABGR",
    "16_snorm": "SNORM16_ABGR",
    "8i": "SINT16_ABGR",
    "16i": "SINT16_ABGR",
    "8ui": "UINT16_ABGR",
    "16ui": "UINT16_ABGR",
}
_WIDE_EXPORT_FORMATS: Final = {"r": "32_R", "rg": "32_GR", "rgba": "32_ABGR"}
_PACKING_INTRINSICS: Final = {
    "FP16_ABGR": "llvm.amdgcn.cvt.pkrtz",
    "UNORM16_ABGR": "llvm.amdgcn.cvt.pknorm.u16",
    "SNORM16_ABGR": "llvm.amdgcn.cvt.pknorm.i16",
    "UINT16_ABGR": "llvm.amdgcn.cvt.pk.u16",
    "SINT16_ABGR": "llvm.amdgcn.cvt.pk.i16",
}


@final
class ColorFormat:
    """A render target's format, named as in a GLSL image's layout qualifier."""

    def __init__(self, name: str) -> None:
        match = _FORMAT_NAME.fullmatch(_PACKED_FORMATS.get(name, name))
        channels, width, suffix = (match[1], match[2], match[3]) if match else ("", "", "")
        self.name = name
        self.channel_count = len(channels)
        self.width = int(width or "0")
        self.scalar_kind = {"i": "int", "ui": "uint"}.get(suffix, "float")
        self.export_format = _NARROW_EXPORT_FORMATS.get(width + suffix, "")
        if self.width == 32 and suffix in ("f", "i", "ui"):
            self.export_format = _WIDE_EXPORT_FORMATS[channels]
        if not self.export_format:
            raise SpirvError(f"unknown color format {name!r}; examples are rgba8, rgba16f, rg32f and r32ui")


@final
class _Export:
    def __init__(self, target: int, dwords: dict[int, Value], is_packed: bool) -> None:
        self.target = target
        self.dwords = dwords  # by source operand
        self.is_packed = is_packed


@final
class Outputs:
    """The final values of the written outputs, and the description of their exports."""

    def __init__(self) -> None:
        self.colors: dict[tuple[int, int], dict[int, Value]] = {}  # by location and blend index
        self.scalar_kinds: dict[tuple[int, int], str] = {}
        self.depth_values: dict[str, Value] = {}
        self.color_exports: list[ColorExport] = []
        self.depth_export_format = "ZERO"


def _collect_outputs(context: Context) -> Outputs:
    outputs = Outputs()
    for variable in context.outputs:
        values = context.variable_values[variable.index]
        for varying, value in zip(variable.varyings, values, strict=True):
            if not varying.is_written:
                continue
            if varying.built_in in _DEPTH_OUTPUTS and value.type.bits == 32:
                outputs.depth_values.setdefault(_DEPTH_OUTPUTS[varying.built_in], value)
                continue
            if varying.built_in >= 0:
                name = get_name("BuiltIn", varying.built_in)
                raise SpirvError(f"the built-in output {name} (%{variable.id}) is not supported")
            key = (varying.location, get_literal(varying.decorations, spv.DecorationIndex, 0))
            if not 0 <= key[0] < _MAX_COLOR_TARGETS or key[1] > 1 or value.type.bits == 64:
                raise SpirvError(
                    f"output %{variable.id} must have at most 32 bits, a Location below "
                    f"{_MAX_COLOR_TARGETS} and an Index below 2"
                )
            outputs.colors.setdefault(key, {})[varying.component] = value
            outputs.scalar_kinds[key] = get_scalar_kind(varying.type)
    return outputs


def _choose_format(context: Context, location: int, scalar_kind: str) -> ColorFormat:
    names = context.options.color_formats
    if names:
        format = ColorFormat(names[min(location, len(names) - 1)])
        if (format.scalar_kind == "float") == (scalar_kind == "float"):
            return format
        if location < len(names):
            raise SpirvError(
                f"the color format {format.name} does not suit the {scalar_kind} output at location {location}"
            )
    return ColorFormat(_DEFAULT_FORMATS[scalar_kind])


def _widen_component(context: Context, value: Value, format: ColorFormat) -> Value:
    builder = context.builder
    if format.scalar_kind == "float":
        return context.floats.convert(value, F32)
    value = builder.resize_integer(value, I32, format.scalar_kind == "int")
    if format.width != 8:
        return value
    if format.scalar_kind == "uint":  # the packing instructions saturate only to 16 bits
        return builder.create_min_max("umin", value, builder.get_i32(255))
    value = builder.create_min_max("smax", value, builder.get_i32(-128))
    return builder.create_min_max("smin", value, builder.get_i32(127))


def _pack_pair(context: Context, pair: list[Value], format: ColorFormat) -> Value:
    builder = context.builder
    is_half = format.export_format == "FP16_ABGR"
    if is_half and pair[0].type is F16 and pair[1].type is F16:
        return builder.create_vector(pair)
    args = [_widen_component(context, value, format) for value in pair]
    type = types.get_vector_type(2, F16 if is_half else I16)
    return builder.create_value(_PACKING_INTRINSICS[format.export_format], type, args)


def _create_color_export(context: Context, target: int, components: dict[int, Value], format: ColorFormat) -> _Export:
    components = {n: value for n, value in components.items() if n < format.channel_count}
    if format.width == 32:
        dwords = {n: _widen_component(context, value, format) for n, value in components.items()}
        return _Export(target, dwords, False)
    dwords = {}
    for n, value in components.items():
        if n // 2 not in dwords:
            zero = context.builder.get_constant(value.type, 0)
            pair = [components.get(n & 2, zero), components.get(n | 1, zero)]
            dwords[n // 2] = _pack_pair(context, pair, format)
    return _Export(target, dwords, True)


def _create_depth_export(context: Context, outputs: Outputs) -> _Export:
    values = outputs.depth_values
    if "sample_mask" in values and "depth" not in values:  # the two need only 16 bits each
        outputs.depth_export_format = "UINT16_ABGR"
        dwords = {1: values["sample_mask"]}
        if "stencil" in values:
            dwords[0] = context.builder.create_immediate("shl", values["stencil"], 16)
        return _Export(_DEPTH_TARGET, dwords, True)
    dwords = {n: values[name] for n, name in enumerate(_DEPTH_OUTPUTS.values()) if name in values}
    outputs.depth_export_format = ["32_R", "32_GR", "32_ABGR"][max(dwords)]
    return _Export(_DEPTH_TARGET, dwords, False)


def _interleave_dual_sources(context: Context, first: _Export, second: _Export) -> None:
    """From gfx11, an even lane exports source 0 of two pixels, and its neighbor source 1."""
    builder = context.builder
    first.target, second.target = _DUAL_SOURCE_TARGET, _DUAL_SOURCE_TARGET + 1
    is_odd = lanes.has_lane_index_bit(context, 1)
    for n in sorted(first.dwords | second.dwords):
        a, b = [builder.create_bitcast(e.dwords.get(n, builder.get_i32(0)), I32) for e in (first, second)]
        for export, value in (
            (first, builder.create_select(is_odd, lanes.shuffle_xor(context, b, 1), a)),
            (second, builder.create_select(is_odd, b, lanes.shuffle_xor(context, a, 1))),
        ):
            export.dwords[n] = builder.append_value("llvm.amdgcn.strict.wqm.i32", I32, [value])


def _emit_export(context: Context, export: _Export, is_last: bool) -> None:
    builder = context.builder
    if export.dwords and context.target.processor.name in _READ_ONLY_THE_X_ENABLE_BIT:
        export.dwords.setdefault(0, builder.get_i32(0))
    is_compressed = export.is_packed and context.target.has_feature("compressed_exports")
    type = types.get_vector_type(2, F16) if is_compressed else F32
    sources = [
        builder.create_bitcast(export.dwords[n], type) if n in export.dwords else Value("poison", type, [])
        for n in range(2 if is_compressed else 4)
    ]
    mask = sum([3 << 2 * n if is_compressed else 1 << n for n in export.dwords])
    done = builder.get_bool(is_last)
    name = "llvm.amdgcn.exp.compr.v2f16" if is_compressed else "llvm.amdgcn.exp.f32"
    args = [builder.get_i32(export.target), builder.get_i32(mask), *sources, done, done]
    builder.append_effect(name, VOID_TYPE, args)


def emit_exports(context: Context) -> Outputs:
    """Color targets are numbered without gaps, as the hardware requires."""
    outputs = _collect_outputs(context)
    is_dual_source = any(index for _, index in outputs.colors)
    keys = [(0, 0), (0, 1)] if is_dual_source else sorted(outputs.colors)
    if not set(outputs.colors) <= set(keys):
        raise SpirvError("with dual-source blending, every output must have Location 0")
    exports, formats = [], []
    for target, key in enumerate(keys):
        scalar_kind = outputs.scalar_kinds.get(key, "float")
        formats.append(_choose_format(context, key[0], scalar_kind))
        exports.append(_create_color_export(context, target, outputs.colors.get(key, {}), formats[-1]))
    has_null_target = context.target.has_feature("compressed_exports")
    if is_dual_source and not has_null_target:
        _interleave_dual_sources(context, exports[0], exports[1])
    for key, export, format in zip(keys, exports, formats, strict=True):
        mask = sum([1 << component for component in outputs.colors.get(key, {})])
        description = ColorExport(key[0], key[1], export.target, format.name, format.export_format, mask)
        outputs.color_exports.append(description)
    if outputs.depth_values:
        exports.insert(0, _create_depth_export(context, outputs))
    if not exports:
        exports.append(_Export(_NULL_TARGET if has_null_target else 0, {}, False))
    for export in exports:
        _emit_export(context, export, export is exports[-1])
    return outputs
