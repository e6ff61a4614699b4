"""Scalar integer instructions. `scc` operands are implicit."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from irlower.sim.semantics import arrays, integer_instructions
from irlower.sim.semantics.arrays import Array, count_ones, sign_extend, to_lanes, to_mask
from irlower.sim.semantics.definitions import define_instruction
from irlower.sim.semantics.float_instructions import pack_halves
from irlower.sim.semantics.integer_instructions import (
    add_with_carry,
    extract_field,
    get_bit_width,
    shift_left,
    shift_right,
    subtract_with_borrow,
    to_int64,
)

type SccOperation = Callable[..., tuple[Array, Array]]


def add_nonzero_scc(function: Callable[..., Array]) -> SccOperation:
    """Wrap `function` to also return SCC, which is set if the result is nonzero."""

    def compute_with_scc(*sources: Array) -> tuple[Array, Array]:
        result = function(*sources)
        return result, result != 0

    return compute_with_scc


def _add_overflow_scc(function: Callable[..., Array]) -> SccOperation:
    def compute_with_scc(a: Array, b: Array) -> tuple[Array, Array]:
        exact = function(to_int64(a), to_int64(b))
        return exact, exact != sign_extend(exact, 32)

    return compute_with_scc


def _make_bit_mask(value: Array, index: Array) -> Array:
    return shift_left(np.ones_like(value), index)


def _expand_mask_to_quads(mask: Array) -> Array:
    return arrays.expand_to_quads(to_lanes(mask))


def _compute_quad_mask(mask: Array) -> Array:
    quads = _expand_mask_to_quads(mask)[:, ::4]
    return to_mask(np.pad(quads, ((0, 0), (0, 3 * quads.shape[1]))))


def _extract_packed_field(value: Array, control: Array) -> Array:
    return extract_field(value, control, control >> 16 & 0x7F)


def _shift_and_add(shift: int, a: Array, b: Array) -> tuple[Array, Array]:
    return add_with_carry(to_int64(a) << shift, b)


# The decoder derives the saveexec and wrexec forms from these.
BITWISE_OPERATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    **dict.fromkeys(("andn2", "and_not1"), lambda a, b: a & ~b),
    **dict.fromkeys(("orn2", "or_not1"), lambda a, b: a | ~b),
    **dict.fromkeys(("andn1", "and_not0"), lambda a, b: ~a & b),
    **dict.fromkeys(("orn1", "or_not0"), lambda a, b: ~a | b),
}
for _name, _logic in BITWISE_OPERATIONS.items():
    define_instruction(f"s_{_name}_b{{w}}", "u{w} scc <- u{w} u{w}", add_nonzero_scc(_logic))
define_instruction("s_not_b{w}", "u{w} scc <- u{w}", add_nonzero_scc(operator.invert))
define_instruction("s_wqm_b{w}", "u{w} scc <- u{w}", add_nonzero_scc(lambda mask: to_mask(_expand_mask_to_quads(mask))))
define_instruction("s_quadmask_b{w}", "u{w} scc <- u{w}", add_nonzero_scc(_compute_quad_mask))

define_instruction("s_mov_b64", "u64 <- u64", lambda a: a)
define_instruction("s_cselect_b{w}", "u{w} <- u{w} u{w} scc", lambda a, b, scc: np.where(scc, a, b))
_define_accumulating = partial(define_instruction, accumulates=True)
_define_accumulating("s_cmov_b{w}", "u{w} <- u{w} scc u{w}", lambda a, scc, old: np.where(scc, a, old))
_define_accumulating("s_cmovk_i32", "i32 <- i16 scc i32", lambda a, scc, old: np.where(scc, a, old))

define_instruction("s_add_u32 s_add_co_u32", "u32 scc <- u32 u32", add_with_carry)
define_instruction("s_sub_u32 s_sub_co_u32", "u32 scc <- u32 u32", subtract_with_borrow)
define_instruction("s_addc_u32 s_add_co_ci_u32", "u32 scc <- u32 u32 scc", add_with_carry)
define_instruction("s_subb_u32 s_sub_co_ci_u32", "u32 scc <- u32 u32 scc", subtract_with_borrow)
define_instruction("s_add_i32 s_add_co_i32", "i32 scc <- i32 i32", _add_overflow_scc(operator.add))
define_instruction("s_sub_i32 s_sub_co_i32", "i32 scc <- i32 i32", _add_overflow_scc(operator.sub))
_define_accumulating("s_addk_i32 s_addk_co_i32", "i32 scc <- i16 i32", _add_overflow_scc(operator.add))
_define_accumulating("s_mulk_i32", "i32 <- i16 i32", operator.mul)
define_instruction("s_add_nc_u64", "u64 <- u64 u64", operator.add)
define_instruction("s_sub_nc_u64", "u64 <- u64 u64", operator.sub)
define_instruction("s_mul_u64", "u64 <- u64 u64", operator.mul)
for _shift in range(1, 5):
    define_instruction(f"s_lshl{_shift}_add_u32", "u32 scc <- u32 u32", partial(_shift_and_add, _shift))
define_instruction("s_abs_i32", "i32 scc <- i32", add_nonzero_scc(np.abs))
define_instruction("s_absdiff_i32", "i32 scc <- i32 i32", add_nonzero_scc(lambda a, b: np.abs(a - b)))
define_instruction("s_min_{i}", "{i} scc <- {i} {i}", lambda a, b: (np.minimum(a, b), a < b))
define_instruction("s_max_{i}", "{i} scc <- {i} {i}", lambda a, b: (np.maximum(a, b), a >= b))

define_instruction("s_lshl_b{w}", "u{w} scc <- u{w} u32", add_nonzero_scc(shift_left))
define_instruction("s_lshr_b{w}", "u{w} scc <- u{w} u32", add_nonzero_scc(shift_right))
define_instruction("s_ashr_i{w}", "i{w} scc <- i{w} u32", add_nonzero_scc(shift_right))
define_instruction("s_bfe_{i}", "{i} scc <- {i} u32", add_nonzero_scc(_extract_packed_field))
define_instruction(
    "s_bfm_b64",
    "u64 <- u32 u32",
    lambda width, offset: shift_left(_make_bit_mask(width.astype(np.uint64), width) - 1, offset),
)
define_instruction("s_brev_b64", "u64 <- u64", lambda a: arrays.reverse_bits(a, 64))
define_instruction("s_sext_i32_i8", "i32 <- u32", lambda a: sign_extend(a, 8))
define_instruction("s_bcnt1_i32_b{w}", "u32 scc <- u{w}", add_nonzero_scc(count_ones))
define_instruction("s_bcnt0_i32_b{w}", "u32 scc <- u{w}", add_nonzero_scc(lambda a: get_bit_width(a) - count_ones(a)))
define_instruction("s_ff1_i32_b{w} s_ctz_i32_b{w}", "u32 <- u{w}", integer_instructions.find_first_bit_low)
define_instruction("s_ff0_i32_b{w}", "u32 <- u{w}", lambda a: integer_instructions.find_first_bit_low(~a))
define_instruction("s_flbit_i32_b{w} s_clz_i32_u{w}", "u32 <- u{w}", integer_instructions.find_first_bit_high)
define_instruction("s_flbit_i32 s_cls_i32", "u32 <- u32", integer_instructions.count_leading_sign_bits)
define_instruction("s_flbit_i32_i64 s_cls_i32_i64", "u32 <- u64", integer_instructions.count_leading_sign_bits)
define_instruction("s_bitreplicate_b64_b32", "u64 <- u32", lambda a: to_mask(np.repeat(to_lanes(a), 2, axis=1)))
_define_accumulating("s_bitset0_b{w}", "u{w} <- u32 u{w}", lambda index, old: old & ~_make_bit_mask(old, index))
_define_accumulating("s_bitset1_b{w}", "u{w} <- u32 u{w}", lambda index, old: old | _make_bit_mask(old, index))
define_instruction("s_pack_ll_b32_b16", "u32 <- u32 u32", pack_halves)
define_instruction("s_pack_lh_b32_b16", "u32 <- u32 u32", lambda a, b: pack_halves(a, b >> 16))
define_instruction("s_pack_hl_b32_b16", "u32 <- u32 u32", lambda a, b: pack_halves(a >> 16, b))
define_instruction("s_pack_hh_b32_b16", "u32 <- u32 u32", lambda a, b: pack_halves(a >> 16, b >> 16))

define_instruction("s_bitcmp0_b{w}", "scc <- u{w} u32", lambda a, index: a & _make_bit_mask(a, index) == 0)
define_instruction("s_bitcmp1_b{w}", "scc <- u{w} u32", lambda a, index: a & _make_bit_mask(a, index) != 0)
for _name, _test in integer_instructions.INTEGER_PREDICATES.items():
    define_instruction(f"s_cmp_{_name}_{{i}}", "scc <- {i} {i}", _test)
    define_instruction(f"s_cmpk_{_name}_i32", "scc <- i32 i16", _test)
    define_instruction(f"s_cmpk_{_name}_u32", "scc <- u32 u16", _test)
