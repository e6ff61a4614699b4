"""Reads a color from what a pixel shader exports or returns."""

from dataclasses import replace

import numpy as np

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.spirv.interface import ColorExport
from irlower.sim.interpreter import FunctionAnalysis
from irlower.sim.interpreter.function_body import find_transitive_operands
from irlower.sim.runtime.execution_result import COMPRESSED, FLAGS_CHANNEL, ExecutionResult, ShaderOutput
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array, repack_bits

_MOVES = "bitcast phi select freeze extractelement insertelement shufflevector".split()
_FORMATS_BY_INTRINSIC = {"llvm.amdgcn.cvt.pknorm.u16": "unorm16", "llvm.amdgcn.cvt.pknorm.i16": "snorm16"}
_PACKED_EXPORT_FORMATS = {
    "FP16_ABGR": "f16",
    "UNORM16_ABGR": "unorm16",
    "SNORM16_ABGR": "snorm16",
    "UINT16_ABGR": "u16",
    "SINT16_ABGR": "i16",
}
_HALF_ONE = 0x3C00


def get_color_exports(analysis: FunctionAnalysis) -> list[Value]:
    """The exports to mrt0."""
    return [v for v in analysis.block_index_by_value if v.op.startswith("llvm.amdgcn.exp.") and not v.args[0].bits]


def infer_color_format(analysis: FunctionAnalysis) -> str:
    """The format of mrt0. The driver puts it in a register, so the IR only gives evidence.

    A packed color has two dwords. Before gfx11 its export says so; from gfx11 it only enables
    the first two channels, as an export of red and green as f32 does.
    """
    exports = [export for export in get_color_exports(analysis) if export.args[1].bits]
    is_compressed = any(".compr" in export.op for export in exports)
    if not exports or (not is_compressed and any(export.args[1].bits > 3 for export in exports)):
        return "f32"
    dwords = [dword for export in exports for dword in export.args[2:4]]
    sources = find_transitive_operands(dwords, lambda value: value.args if value.op in _MOVES else [])
    for intrinsic, color_format in _FORMATS_BY_INTRINSIC.items():
        if any(source.op == intrinsic for source in sources):
            return color_format
    if is_compressed or any(source.type.scalar_type is types.F16 for source in sources):
        return "f16"
    return "f32" if analysis.target.has_feature("compressed_exports") or any(map(_is_f32, sources)) else "f16"


def get_export_color_format(export: ColorExport) -> str:
    """Return the format for `read_colors` of an export that the SPIR-V reader built."""
    if export.export_format in _PACKED_EXPORT_FORMATS:
        return _PACKED_EXPORT_FORMATS[export.export_format]
    return "u32" if export.color_format.endswith("ui") else "i32" if export.color_format.endswith("i") else "f32"


def _is_f32(source: Value) -> bool:
    """Read as two halves, every f32 constant from 2**-7 up has a high half of more than 1."""
    if source.op == "constant":
        return source.type.bits == 32 and source.bits >> 16 & 0x7FFF > _HALF_ONE
    return source.type.scalar_type is types.F32 and source.op not in (*_MOVES, "undef", "poison")


def _unpack_channels(dword: Array, color_format: str) -> list[Array]:
    halves = repack_bits([dword], 32, 16, 2)
    if color_format == "unorm16":
        return [half / 0xFFFF for half in halves]
    if color_format == "snorm16":
        return [half.view(np.int16) / 0x7FFF for half in halves]
    if color_format in ("u16", "i16"):
        return [half.view(f"{color_format[0]}2") / 255 for half in halves]
    return [floats.bitcast_to_float(half) for half in halves]


def _get_dual_source_outputs(result: ExecutionResult) -> list[ShaderOutput]:
    """From gfx11, an odd lane's first source is in its even neighbor's second export."""
    outputs = []
    for channel in "xyzw":
        first, second = [result.get_output(f"dual_src_blend{index}.{channel}") for index in (0, 1)]
        bits = np.stack([first.bits[:, ::2], second.bits[:, ::2]], axis=-1).reshape(first.bits.shape)
        outputs.append(replace(first, bits=bits))
    return outputs


def _get_color_outputs(result: ExecutionResult) -> list[ShaderOutput]:
    if f"dual_src_blend0.{FLAGS_CHANNEL}" in result.outputs:
        return _get_dual_source_outputs(result)
    is_exported = f"mrt0.{FLAGS_CHANNEL}" in result.outputs
    names = [f"mrt0.{channel}" for channel in "xyzw"] if is_exported else [f"return v{n}" for n in range(4)]
    return [result.get_output(name) for name in names]


def read_colors(result: ExecutionResult, color_format: str) -> tuple[Array, Array]:
    """Return each lane's unclamped RGBA color, and the lanes that have one. An integer is divided by 255."""
    outputs = _get_color_outputs(result)
    has_alpha = outputs[3].present
    if color_format == "f32":
        channels = [floats.bitcast_to_float(output.bits) for output in outputs]
    elif color_format in ("u32", "i32"):
        channels = [output.bits.view(f"{color_format[0]}4") / 255 for output in outputs]
    else:
        is_compressed = (result.get_output(f"mrt0.{FLAGS_CHANNEL}").bits & COMPRESSED).any()
        packed = outputs[0], outputs[2 if is_compressed else 1]
        channels = [channel for output in packed for channel in _unpack_channels(output.bits, color_format)]
        has_alpha = packed[1].present
    channels[3] = np.where(has_alpha, channels[3], 1)
    return np.stack(channels, axis=-1).astype(np.float32), np.logical_or.reduce([output.present for output in outputs])
