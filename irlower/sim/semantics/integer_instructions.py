"""Semantics of the vector integer instructions, and of their scalar equivalents."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from irlower.sim.semantics import arrays
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.arrays import Array, count_ones, get_bit_mask, join_dwords, sign_extend
from irlower.sim.semantics.definitions import ModeRegister, define_instruction
from irlower.sim.semantics.float_instructions import chain_operations, pack_halves

UNARY_U32 = "u32 <- u32"
BINARY_U32 = "u32 <- u32 u32"
TERNARY_U32 = "u32 <- u32 u32 u32"
BINARY_U16 = "u16 <- u16 u16"


def to_int64(value: Array) -> Array:
    return value.astype(np.int64)


def get_bit_width(value: Array) -> int:
    return value.itemsize * 8


def shift_left(value: Array, count: Array) -> Array:
    shifted: Array = value << (count & get_bit_width(value) - 1).astype(value.dtype)
    return shifted


def shift_right(value: Array, count: Array) -> Array:
    """Shift `value` right by `count` modulo its width; arithmetic if `value` has a signed dtype."""
    shifted: Array = value >> (count & get_bit_width(value) - 1).astype(value.dtype)
    return shifted


def swap_operands(function: Callable[..., object]) -> Callable[..., object]:
    return lambda a, b, *rest: function(b, a, *rest)


# Moves and logic.

define_instruction("v_mov_b32 s_mov_b32", UNARY_U32, lambda a: a)
define_instruction("v_mov_b16", "b16 <- b16", lambda a: a)
define_instruction("v_cndmask_b32", "b32 <- b32 b32 mask", lambda a, b, take_b: np.where(take_b, b, a))
define_instruction("v_cndmask_b16", "b16 <- b16 b16 mask", lambda a, b, take_b: np.where(take_b, b, a))
for _bits in ("16", "32"):
    _unary, _binary = f"u{_bits} <- u{_bits}", f"u{_bits} <- u{_bits} u{_bits}"
    define_instruction(f"v_not_b{_bits}", _unary, operator.invert)
    define_instruction(f"v_and_b{_bits}", _binary, operator.and_)
    define_instruction(f"v_or_b{_bits}", _binary, operator.or_)
    define_instruction(f"v_xor_b{_bits}", _binary, operator.xor)
define_instruction("v_xnor_b32", BINARY_U32, lambda a, b: ~(a ^ b))
define_instruction("v_or3_b32", TERNARY_U32, lambda a, b, c: a | b | c)
define_instruction("v_xor3_b32", TERNARY_U32, lambda a, b, c: a ^ b ^ c)
define_instruction("v_and_or_b32", TERNARY_U32, lambda a, b, c: a & b | c)
define_instruction("v_bfi_b32", TERNARY_U32, lambda mask, a, b: mask & a | ~mask & b)


# Shifts and bit fields.


def extract_field(value: Array, offset: Array, width: Array) -> Array:
    """Return `width` bits of `value` from `offset`, sign-extended if `value` has a signed dtype."""
    unused_bits = (get_bit_width(value) - np.minimum(width, get_bit_width(value))).astype(value.dtype)
    return np.where(width == 0, 0, shift_right(value, offset) << unused_bits >> unused_bits)


def _permute_bytes(high: Array, low: Array, selectors: Array) -> Array:
    source_bytes = join_dwords(low, high)
    result = arrays.make_constant(0, 64)
    for start in range(0, 32, 8):
        selector = (selectors >> start & 0xFF).astype(np.uint64)
        sign = (source_bytes >> (selector & 3) * 16 + 15 & 1) * 0xFF
        constant_byte = (selector > 12).astype(np.uint64) * 0xFF
        byte = np.where(
            selector < 8, source_bytes >> (selector & 7) * 8 & 0xFF, np.where(selector < 12, sign, constant_byte)
        )
        result = result | byte << start
    return result


def find_first_bit_high(value: Array) -> Array:
    return np.where(value == 0, -1, arrays.count_leading_zeros(value, get_bit_width(value)))


def find_first_bit_low(value: Array) -> Array:
    return np.where(value == 0, -1, arrays.count_trailing_zeros(value, get_bit_width(value)))


def count_leading_sign_bits(value: Array) -> Array:
    return find_first_bit_high(np.where(value >> get_bit_width(value) - 1, ~value, value))


def _count_lower_lanes(half: int, mask: Array, addend: Array, mode: ModeRegister) -> Value:
    lanes = mode.get_lane_ids().astype(np.uint64)
    lower = (((1 << lanes) - 1) >> 32 * half).astype(np.uint32)
    return count_ones(mask & lower) + addend


for _bits in ("16", "32", "64"):
    _count = "u16" if _bits == "16" else "u32"
    for _name, _type, _shift in (
        ("lshl{}_b", "u", shift_left),
        ("lshr{}_b", "u", shift_right),
        ("ashr{}_i", "i", shift_right),
    ):
        _type += _bits
        define_instruction(f"v_{_name.format('')}{_bits}", f"{_type} <- {_type} {_count}", _shift)
        define_instruction(f"v_{_name.format('rev')}{_bits}", f"{_type} <- {_count} {_type}", swap_operands(_shift))
define_instruction("v_lshl_or_b32", TERNARY_U32, lambda a, count, c: shift_left(a, count) | c)
define_instruction("v_bfe_u32", TERNARY_U32, lambda a, offset, width: extract_field(a, offset, width & 31))
define_instruction("v_bfe_i32", "i32 <- i32 u32 u32", lambda a, offset, width: extract_field(a, offset, width & 31))
define_instruction("v_bfm_b32 s_bfm_b32", BINARY_U32, lambda width, offset: ((1 << (width & 31)) - 1) << (offset & 31))
define_instruction("v_alignbit_b32", TERNARY_U32, lambda high, low, count: join_dwords(low, high) >> (count & 31))
define_instruction("v_alignbyte_b32", TERNARY_U32, lambda high, low, count: join_dwords(low, high) >> (count & 3) * 8)
define_instruction("v_perm_b32", TERNARY_U32, _permute_bytes)
define_instruction("v_bfrev_b32 s_brev_b32", UNARY_U32, lambda a: arrays.reverse_bits(a, 32))
define_instruction("v_bcnt_u32_b32", BINARY_U32, lambda a, addend: count_ones(a) + addend)
define_instruction("v_ffbh_u32 v_clz_i32_u32", UNARY_U32, find_first_bit_high)
define_instruction("v_ffbl_b32 v_ctz_i32_b32", UNARY_U32, find_first_bit_low)
define_instruction("v_ffbh_i32 v_cls_i32", UNARY_U32, count_leading_sign_bits)
define_instruction("v_mbcnt_lo_u32_b32", BINARY_U32, partial(_count_lower_lanes, 0), takes_mode=True)
define_instruction("v_mbcnt_hi_u32_b32", BINARY_U32, partial(_count_lower_lanes, 1), takes_mode=True)


# Addition and subtraction. The decoder maps mnemonics whose meaning varies by GFX level to their gfx10 form.


def add_with_carry(a: Array, b: Array, carry: Array | int = 0) -> tuple[Array, Array]:
    total = to_int64(a) + b + carry
    return total, total > arrays.MASK_32


def subtract_with_borrow(a: Array, b: Array, borrow: Array | int = 0) -> tuple[Array, Array]:
    difference = to_int64(a) - b - borrow
    return difference, difference < 0


define_instruction("v_add_nc_{i}", "{i} <- {i} {i}", operator.add)
define_instruction("v_sub_nc_{i}", "{i} <- {i} {i}", operator.sub)
define_instruction("v_subrev_nc_{i}", "{i} <- {i} {i}", swap_operands(operator.sub))
define_instruction("v_add_u16", BINARY_U16, operator.add)
define_instruction("v_sub_u16", BINARY_U16, operator.sub)
define_instruction("v_subrev_u16", BINARY_U16, swap_operands(operator.sub))
define_instruction("v_add_i16", "i16 <- i16 i16", operator.add, keeps_half_on_gfx9=True)
define_instruction("v_sub_i16", "i16 <- i16 i16", operator.sub, keeps_half_on_gfx9=True)
CARRY_OUT, CARRY_IN_OUT = "u32 mask <- u32 u32", "u32 mask <- u32 u32 mask"
define_instruction("v_add_co_u32", CARRY_OUT, add_with_carry)
define_instruction("v_sub_co_u32", CARRY_OUT, subtract_with_borrow)
define_instruction("v_subrev_co_u32", CARRY_OUT, swap_operands(subtract_with_borrow))
define_instruction("v_add_co_ci_u32 v_addc_co_u32 v_addc_u32", CARRY_IN_OUT, add_with_carry)
define_instruction("v_sub_co_ci_u32 v_subb_co_u32 v_subb_u32", CARRY_IN_OUT, subtract_with_borrow)
define_instruction(
    "v_subrev_co_ci_u32 v_subbrev_co_u32 v_subbrev_u32", CARRY_IN_OUT, swap_operands(subtract_with_borrow)
)
define_instruction("v_add3_u32", TERNARY_U32, lambda a, b, c: a + b + c)
define_instruction("v_xad_u32", TERNARY_U32, lambda a, b, c: (a ^ b) + c)
define_instruction("v_lshl_add_u32", TERNARY_U32, lambda a, count, c: shift_left(a, count) + c)
define_instruction("v_add_lshl_u32", TERNARY_U32, lambda a, b, count: shift_left(a + b, count))


# Multiplication.


def _multiply_24(a: Array, b: Array, is_signed: bool) -> Value:
    if is_signed:
        return sign_extend(a, 24) * sign_extend(b, 24)
    return to_int64(a & get_bit_mask(24)) * (b & get_bit_mask(24))


def _multiply_add_64(a: Array, b: Array, addend: Array) -> tuple[Array, Array]:
    """Return `a * b + addend`, and bit 64 of the exact result as the carry."""
    product = a.astype(addend.dtype) * b.astype(addend.dtype)
    total = product + addend
    if addend.dtype == np.uint64:
        return total, total < product
    return total, np.where((product < 0) == (addend < 0), addend < 0, total < 0)


define_instruction("v_mul_lo_u16", BINARY_U16, operator.mul)
define_instruction("v_mul_lo_u32 v_mul_lo_i32 s_mul_i32", BINARY_U32, operator.mul)
define_instruction("v_mul_hi_u32 s_mul_hi_u32", BINARY_U32, lambda a, b: to_int64(a) * b >> 32)
define_instruction("v_mul_hi_i32 s_mul_hi_i32", "i32 <- i32 i32", lambda a, b: to_int64(a) * b >> 32)
for _sign, _is_signed in (("u", False), ("i", True)):
    _short, _int, _long = f"{_sign}16", f"{_sign}32", f"{_sign}64"
    _times = partial(_multiply_24, is_signed=_is_signed)
    _two = f"{_int} <- {_int} {_int}"
    define_instruction(f"v_mul_{_int}_{_sign}24", _two, _times)
    define_instruction(f"v_mul_hi_{_int}_{_sign}24", _two, lambda a, b, multiply=_times: multiply(a, b) >> 32)
    define_instruction(f"v_mad_{_int}_{_sign}24", f"{_two} {_int}", lambda a, b, c, multiply=_times: multiply(a, b) + c)
    _shorts = f"{_short} <- {_short} {_short} {_short}"
    define_instruction(f"v_mad_{_short}", _shorts, lambda a, b, c: a * b + c, keeps_half_on_gfx9=True)
    define_instruction(f"v_mad_legacy_{_short}", _shorts, lambda a, b, c: a * b + c)
    _widening = f"{_int} <- {_short} {_short} {_int}"
    define_instruction(f"v_mad_{_int}_{_short}", _widening, lambda a, b, c: to_int64(a) * b + c)
    _names = f"v_mad_{_long}_{_int} v_mad_co_{_long}_{_int}"
    define_instruction(_names, f"{_long} mask <- {_int} {_int} {_long}", _multiply_add_64)


# Comparisons, minimum and maximum.

INTEGER_PREDICATES: dict[str, Callable[[Array, Array], Array]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lg": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "f": lambda a, b: (a < b) & (a > b),
    "t": lambda a, b: (a <= b) | (a > b),
}
for _name, _test in INTEGER_PREDICATES.items():
    define_instruction(f"v_cmp_{_name}_{{i}}", "mask <- {i} {i}", _test)
define_instruction("v_min_{i}", "{i} <- {i} {i}", np.minimum)
define_instruction("v_max_{i}", "{i} <- {i} {i}", np.maximum)
_define_ternary = partial(define_instruction, signature="{i} <- {i} {i} {i}", keeps_half_on_gfx9=True)
_define_ternary("v_min3_{i}", function=chain_operations(np.minimum, np.minimum))
_define_ternary("v_max3_{i}", function=chain_operations(np.maximum, np.maximum))
_define_ternary("v_minmax_{i}", function=chain_operations(np.minimum, np.maximum))
_define_ternary("v_maxmin_{i}", function=chain_operations(np.maximum, np.minimum))
_define_ternary("v_med3_{i}", function=lambda a, b, c: np.clip(c, np.minimum(a, b), np.maximum(a, b)))


# Packed integers.


def unpack_fields(word: Array, width: int, is_signed: bool = False) -> list[Array]:
    parts = [to_int64(word) >> start & get_bit_mask(width) for start in range(0, 32, width)]
    return [sign_extend(part, width) for part in parts] if is_signed else parts


def compute_dot_product(width: int, a_is_signed: bool, b_is_signed: bool, a: Array, b: Array, c: Array) -> Value:
    pairs = zip(unpack_fields(a, width, a_is_signed), unpack_fields(b, width, b_is_signed), strict=True)
    return sum(x * y for x, y in pairs) + c


def _sum_absolute_differences(width: int, a: Array, b: Array, skips_zeros: bool = False) -> Value:
    pairs = zip(unpack_fields(a, width), unpack_fields(b, width), strict=True)
    return sum(np.abs(x - y) * ((y != 0) | (not skips_zeros)) for x, y in pairs)


def _average_bytes(a: Array, b: Array, round_up: Array) -> Value:
    triples = enumerate(zip(unpack_fields(a, 8), unpack_fields(b, 8), unpack_fields(round_up, 8), strict=True))
    return sum((x + y + (rounding_bit & 1)) >> 1 << 8 * byte_index for byte_index, (x, y, rounding_bit) in triples)


def _saturate_to_bytes(word: Array) -> Value:
    low, high = [np.clip(half, 0, 255) for half in unpack_fields(word, 16, is_signed=True)]
    return low | high << 8


for _width in (4, 8, 16):
    _dot = f"v_dot{32 // _width}"
    define_instruction(f"{_dot}_u32_u{_width}", TERNARY_U32, partial(compute_dot_product, _width, False, False))
    _signed_dot = partial(compute_dot_product, _width, True, True)
    define_instruction(f"{_dot}_i32_i{_width}", "i32 <- u32 u32 i32", _signed_dot)
    define_instruction(f"{_dot}c_i32_i{_width}", "i32 <- u32 u32 i32", _signed_dot, accumulates=True)
    for _a, _b in ((False, False), (False, True), (True, False), (True, True)):
        # The decoder derives the name suffix of an `iu` form from its neg_lo bits.
        _name = f"{_dot}_i32_iu{_width}:{_a:d}{_b:d}"
        define_instruction(_name, "i32 <- u32 u32 i32", partial(compute_dot_product, _width, _a, _b))
define_instruction("v_sad_u8", TERNARY_U32, lambda a, b, c: _sum_absolute_differences(8, a, b) + c)
define_instruction("v_sad_hi_u8", TERNARY_U32, lambda a, b, c: (_sum_absolute_differences(8, a, b) << 16) + c)
define_instruction("v_sad_u16", TERNARY_U32, lambda a, b, c: _sum_absolute_differences(16, a, b) + c)
define_instruction("v_sad_u32", TERNARY_U32, lambda a, b, c: _sum_absolute_differences(32, a, b) + c)
define_instruction("v_msad_u8", TERNARY_U32, lambda a, b, c: _sum_absolute_differences(8, a, b, skips_zeros=True) + c)
define_instruction("v_lerp_u8", TERNARY_U32, _average_bytes)
define_instruction("v_sat_pk_u8_i16", "u16 <- u32", _saturate_to_bytes)
define_instruction("v_cvt_u32_u16", "u32 <- u16", lambda a: a)
define_instruction("v_cvt_i32_i16 s_sext_i32_i16 s_movk_i32", "i32 <- i16", lambda a: a)
define_instruction(
    "v_cvt_pk_u16_u32", BINARY_U32, lambda a, b: pack_halves(np.minimum(a, 0xFFFF), np.minimum(b, 0xFFFF))
)
define_instruction(
    "v_cvt_pk_i16_i32",
    "u32 <- i32 i32",
    lambda a, b: pack_halves(np.clip(a, -0x8000, 0x7FFF), np.clip(b, -0x8000, 0x7FFF)),
)
