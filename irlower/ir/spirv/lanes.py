"""Moving values between lanes, with the cheapest instruction that each GPU has."""

from typing import Final

from irlower.ir import types
from irlower.ir.builder import IrBuilder
from irlower.ir.module import Value
from irlower.ir.spirv.context import Context
from irlower.ir.types import F16, F32, I1, I32, Type
from irlower.target import processors

_DPP_ROW_MIRROR: Final = 0x140
_DPP_ROW_HALF_MIRROR: Final = 0x141
_SWIZZLE_QUAD_MODE: Final = 0x8000


def split_into_dwords(builder: IrBuilder, value: Value) -> list[Value]:
    if value.type.bits >= 32:
        return builder.reinterpret_scalars([value], I32)
    bits = builder.create_bitcast(value, types.get_integer_type(value.type.bits))
    return [builder.resize_integer(bits, I32)]


def join_dwords(builder: IrBuilder, dwords: list[Value], type: Type) -> Value:
    if type.bits >= 32:
        return builder.reinterpret_scalars(dwords, type)[0]
    return builder.create_bitcast(builder.resize_integer(dwords[0], types.get_integer_type(type.bits)), type)


def apply_to_dwords(builder: IrBuilder, name: str, value: Value, operands: list[Value]) -> Value:
    """Call the i32 intrinsic `name` on each dword of `value`, with `operands` after the dword."""
    dwords = split_into_dwords(builder, value)
    results = [builder.append_value(name, I32, [dword, *operands]) for dword in dwords]
    return join_dwords(builder, results, value.type)


def require_wqm(builder: IrBuilder, value: Value) -> Value:
    """Require that `value` and its operands are computed in helper lanes too."""
    if value.type is F32:
        return builder.append_value("llvm.amdgcn.wqm.f32", F32, [value])
    return apply_to_dwords(builder, "llvm.amdgcn.wqm.i32", value, [])


def get_mask_type(context: Context) -> Type:
    return types.get_integer_type(context.target.wave_size)


def create_ballot(context: Context, condition: Value) -> Value:
    type = get_mask_type(context)
    return context.builder.append_value("llvm.amdgcn.ballot." + type.suffix, type, [condition])


def count_lower_lanes(context: Context, mask: Value) -> Value:
    """How many bits of `mask` are set below this lane's."""
    builder = context.builder
    dwords = split_into_dwords(builder, mask)
    count = builder.create_value("llvm.amdgcn.mbcnt.lo", I32, [dwords[0], builder.get_i32(0)])
    if context.target.wave_size == 64 and len(dwords) == 2:
        count = builder.create_value("llvm.amdgcn.mbcnt.hi", I32, [dwords[1], count])
    return count


def get_lane_index(context: Context) -> Value:
    return count_lower_lanes(context, context.builder.get_constant(get_mask_type(context), -1))


def has_lane_index_bit(context: Context, bit: int) -> Value:
    """True in the lanes whose index has the power of two `bit` set."""
    type = get_mask_type(context)
    mask = sum([1 << lane for lane in range(type.bits) if lane & bit])
    name = "llvm.amdgcn.inverse.ballot." + type.suffix
    return context.builder.append_value(name, I1, [context.builder.get_constant(type, mask)])


def read_first_lane(builder: IrBuilder, value: Value) -> Value:
    return apply_to_dwords(builder, "llvm.amdgcn.readfirstlane.i32", value, [])


def read_lane(builder: IrBuilder, value: Value, lane: Value) -> Value:
    return apply_to_dwords(builder, "llvm.amdgcn.readlane.i32", value, [lane])


def _move_with_dpp(builder: IrBuilder, value: Value, control: int) -> Value:
    all_rows = builder.get_i32(0xF)
    operands = [builder.get_i32(control), all_rows, all_rows, builder.get_bool(True)]
    return apply_to_dwords(builder, "llvm.amdgcn.mov.dpp.i32", value, operands)


def swizzle_quad(context: Context, value: Value, sources: list[int]) -> Value:
    """Lane n of each quad reads lane `sources[n]`."""
    builder = context.builder
    pattern = sum([(source & 3) << 2 * lane for lane, source in enumerate(sources[:4])])
    if context.target.has_feature("dpp"):
        return _move_with_dpp(builder, value, pattern)
    operands = [builder.get_i32(_SWIZZLE_QUAD_MODE | pattern)]
    return apply_to_dwords(builder, "llvm.amdgcn.ds.swizzle", value, operands)


def swizzle_masked(builder: IrBuilder, value: Value, and_mask: int, or_mask: int, xor_mask: int) -> Value:
    """Within each 32 lanes, read lane `(index & and_mask | or_mask) ^ xor_mask`."""
    pattern = and_mask & 31 | (or_mask & 31) << 5 | (xor_mask & 31) << 10
    return apply_to_dwords(builder, "llvm.amdgcn.ds.swizzle", value, [builder.get_i32(pattern)])


def shuffle_xor(context: Context, value: Value, mask: int) -> Value:
    """Read lane `index ^ mask`, for a `mask` below 32."""
    if mask < 4:
        return swizzle_quad(context, value, [lane ^ mask for lane in range(4)])
    return swizzle_masked(context.builder, value, 31, 0, mask)


def read_adjacent_cluster(context: Context, value: Value, size: int) -> Value:
    """Exchange values between pairs of clusters. `value` is equal within each `size` lanes."""
    builder = context.builder
    if size == 32:
        low, high = [read_lane(builder, value, builder.get_i32(lane)) for lane in (0, 32)]
        return builder.create_select(has_lane_index_bit(context, 32), low, high)
    if size == 16 and context.target.generation >= processors.GFX10:
        zero, false = builder.get_i32(0), builder.get_bool(False)
        dwords = [
            builder.append_value("llvm.amdgcn.permlanex16.i32", I32, [dword, dword, zero, zero, false, false])
            for dword in split_into_dwords(builder, value)
        ]
        return join_dwords(builder, dwords, value.type)
    if size in (4, 8) and context.target.has_feature("dpp"):
        return _move_with_dpp(builder, value, _DPP_ROW_HALF_MIRROR if size == 4 else _DPP_ROW_MIRROR)
    return shuffle_xor(context, value, size)


def shuffle_value(context: Context, value: Value, lane: Value) -> Value:
    builder, target = context.builder, context.target
    if lane.op == "constant":
        return read_lane(builder, value, builder.get_i32(lane.bits % target.wave_size))
    # ds_bpermute_b32 came with gfx8, and from gfx10 it reaches only 32 lanes.
    if target.generation >= processors.GFX8 and (target.generation < processors.GFX10 or target.wave_size == 32):
        address = builder.create_immediate("shl", lane, 2)
        dwords = [
            builder.append_value("llvm.amdgcn.ds.bpermute", I32, [address, dword])
            for dword in split_into_dwords(builder, value)
        ]
        return join_dwords(builder, dwords, value.type)
    result = value
    for source in range(target.wave_size):
        candidate = read_lane(builder, value, builder.get_i32(source))
        result = builder.create_select(builder.create_equals(lane, source), candidate, result)
    return result


def create_derivative(context: Context, value: Value, axis: int, is_coarse: bool) -> Value:
    """`axis` is 0 for x and 1 for y, which is also the bit that it sets in a lane's index."""
    floats = context.floats
    if value.op == "constant":
        return floats.get_constant(value.type, 0.0)
    wide = floats.convert(value, F32) if value.type is F16 else value
    firsts = [0 if is_coarse else lane & ~(1 << axis) for lane in range(4)]
    first = swizzle_quad(context, wide, firsts)
    second = swizzle_quad(context, wide, [lane | 1 << axis for lane in firsts])
    return floats.convert(require_wqm(context.builder, floats.subtract(second, first)), value.type)
