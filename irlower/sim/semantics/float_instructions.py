"""Semantics of the floating-point instructions."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from irlower.sim.semantics import floats, transcendental
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.arrays import Array, broadcast_quad_lane, repack_bits, sign_extend
from irlower.sim.semantics.definitions import ModeRegister, define_instruction
from irlower.sim.semantics.floats import (
    F16,
    F32,
    F64,
    TOWARD_ZERO,
    add_floats,
    bitcast_to_bits,
    bitcast_to_float,
    compute_fma,
    compute_maximum,
    compute_maxnum,
    compute_minimum,
    compute_minnum,
    flush_denormals,
    multiply_floats,
    round_to_format,
    to_f64,
    to_integer,
)
from irlower.target import processors

UNARY = "{f} <- {f}"
BINARY = "{f} <- {f} {f}"
TERNARY = "{f} <- {f} {f} {f}"
TERNARY_F32 = "f32 <- f32 f32 f32"


def _compute_mad(a: Array, b: Array, c: Array, rounding: int) -> Array:
    """Compute an unfused `a * b + c`, flushing denormals regardless of MODE."""
    product = flush_denormals(multiply_floats(flush_denormals(a), flush_denormals(b), rounding))
    return flush_denormals(add_floats(product, flush_denormals(c), rounding))


def _make_legacy_multiply(function: Callable[..., Array]) -> Callable[..., Array]:
    """Wrap `function` with Direct3D 9 multiplication: zero times any value is +0."""

    def apply_absorbing_zero(a: Array, b: Array, *rest: Any) -> Array:
        zero = (a == 0) | (b == 0)
        return function(np.where(zero, 0, a), np.where(zero, 0, b), *rest)

    return apply_absorbing_zero


def _compute_fract(value: Array) -> Value:
    below_one = np.nextafter(value.dtype.type(1), value.dtype.type(0))
    return np.minimum(value - np.floor(value), below_one)


define_instruction("v_add_{f} s_add_{f}", BINARY, add_floats, rounds=True)
define_instruction("v_sub_{f} s_sub_{f}", BINARY, lambda a, b, rounding: add_floats(a, -b, rounding), rounds=True)
define_instruction("v_subrev_{f}", BINARY, lambda a, b, rounding: add_floats(b, -a, rounding), rounds=True)
define_instruction("v_mul_{f} s_mul_{f}", BINARY, multiply_floats, rounds=True)
define_instruction(
    "v_mul_legacy_f32 v_mul_dx9_zero_f32", "f32 <- f32 f32", _make_legacy_multiply(multiply_floats), rounds=True
)
define_instruction("v_ldexp_f16", "f16 <- f16 i16", floats.compute_ldexp, rounds=True)
define_instruction("v_ldexp_f{w}", "f{w} <- f{w} i32", floats.compute_ldexp, rounds=True)

# The K forms list their literal in operand order: `v_fmamk d, a, K, c`.
_define_multiply_add = partial(define_instruction, rounds=True, keeps_half_on_gfx9=True)
_define_multiply_add("v_fma_{f} v_fmaak_{f} v_fmamk_{f} s_fmaak_{f} s_fmamk_{f}", TERNARY, compute_fma)
_define_multiply_add("v_fmac_{f} s_fmac_{f}", TERNARY, compute_fma, accumulates=True)
_define_multiply_add("v_mad_{f} v_madak_{f} v_madmk_{f}", TERNARY, _compute_mad)
_define_multiply_add("v_mac_{f}", TERNARY, _compute_mad, accumulates=True)
_define_multiply_add("v_fma_legacy_f32 v_fma_dx9_zero_f32", TERNARY_F32, _make_legacy_multiply(compute_fma))
_define_multiply_add(
    "v_fmac_legacy_f32 v_fmac_dx9_zero_f32", TERNARY_F32, _make_legacy_multiply(compute_fma), accumulates=True
)
_define_multiply_add("v_mad_legacy_f32", TERNARY_F32, _make_legacy_multiply(_compute_mad))
_define_multiply_add("v_mac_legacy_f32", TERNARY_F32, _make_legacy_multiply(_compute_mad), accumulates=True)
define_instruction("v_fma_legacy_f16", "f16 <- f16 f16 f16", compute_fma, rounds=True)
define_instruction("v_mad_legacy_f16", "f16 <- f16 f16 f16", _compute_mad, rounds=True)

define_instruction("v_floor_{f} s_floor_{f}", UNARY, np.floor)
define_instruction("v_ceil_{f} s_ceil_{f}", UNARY, np.ceil)
define_instruction("v_trunc_{f} s_trunc_{f}", UNARY, np.trunc)
define_instruction("v_rndne_{f} s_rndne_{f}", UNARY, np.rint)
define_instruction("v_fract_{f}", UNARY, _compute_fract)
define_instruction("v_frexp_mant_{f}", UNARY, floats.get_frexp_mantissa)
define_instruction("v_frexp_exp_i32_f{w}", "i32 <- f{w}", floats.get_frexp_exponent)
define_instruction("v_frexp_exp_i16_f16", "i16 <- f16", floats.get_frexp_exponent)


# Minimum and maximum.


def _compute_median(a: Array, b: Array, c: Array) -> Array:
    smallest = compute_minnum(compute_minnum(a, b), c)
    middle = compute_maxnum(compute_minnum(a, b), compute_minnum(compute_maxnum(a, b), c))
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), smallest, middle)


def chain_operations(first: Callable[..., Array], second: Callable[..., Array]) -> Callable[..., Array]:
    return lambda a, b, c: second(first(a, b), c)


_define_min_max = partial(define_instruction, selects=True)
_define_min_max("v_min_{f} v_min_num_{f} s_min_{f} s_min_num_{f}", BINARY, compute_minnum)
_define_min_max("v_max_{f} v_max_num_{f} s_max_{f} s_max_num_{f}", BINARY, compute_maxnum)
_define_min_max("v_minimum_{f} s_minimum_{f}", BINARY, compute_minimum)
_define_min_max("v_maximum_{f} s_maximum_{f}", BINARY, compute_maximum)
_define_min_max("v_min_legacy_f32", "f32 <- f32 f32", lambda a, b: np.where(a < b, a, b))
_define_min_max("v_max_legacy_f32", "f32 <- f32 f32", lambda a, b: np.where(a >= b, a, b))
_define_ternary_min_max = partial(define_instruction, signature=TERNARY, selects=True, keeps_half_on_gfx9=True)
_define_ternary_min_max("v_min3_{f} v_min3_num_{f}", function=chain_operations(compute_minnum, compute_minnum))
_define_ternary_min_max("v_max3_{f} v_max3_num_{f}", function=chain_operations(compute_maxnum, compute_maxnum))
_define_ternary_min_max("v_minmax_{f} v_minmax_num_{f}", function=chain_operations(compute_minnum, compute_maxnum))
_define_ternary_min_max("v_maxmin_{f} v_maxmin_num_{f}", function=chain_operations(compute_maxnum, compute_minnum))
_define_ternary_min_max("v_minimum3_{f}", function=chain_operations(compute_minimum, compute_minimum))
_define_ternary_min_max("v_maximum3_{f}", function=chain_operations(compute_maximum, compute_maximum))
_define_ternary_min_max("v_minimummaximum_{f}", function=chain_operations(compute_minimum, compute_maximum))
_define_ternary_min_max("v_maximumminimum_{f}", function=chain_operations(compute_maximum, compute_minimum))
_define_ternary_min_max("v_med3_{f} v_med3_num_{f}", function=_compute_median)


# Comparisons. The decoder derives v_cmpx from these.


def _negate_predicate(predicate: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda a, b: ~predicate(a, b)


_FLOAT_PREDICATES: list[tuple[str, str, Callable[[Array, Array], Array]]] = [
    ("lt", "nlt", operator.lt),
    ("eq", "neq", operator.eq),
    ("le", "nle", operator.le),
    ("gt", "ngt", operator.gt),
    ("ge", "nge", operator.ge),
    ("lg", "nlg", lambda a, b: (a < b) | (a > b)),
    ("u", "o", lambda a, b: np.isnan(a) | np.isnan(b)),
    ("f", "t", lambda a, b: (a < b) & (a > b)),
    ("f", "tru", lambda a, b: (a < b) & (a > b)),
]
for _name, _opposite, _test in _FLOAT_PREDICATES:
    for _prefix, _result in (("v_cmp_", "mask"), ("s_cmp_", "scc")):
        define_instruction(_prefix + _name + "_{f}", _result + " <- {f} {f}", _test)
        define_instruction(_prefix + _opposite + "_{f}", _result + " <- {f} {f}", _negate_predicate(_test))
define_instruction("v_cmp_class_f16", "mask <- b16 u16", lambda x, c: floats.is_in_fp_classes(bitcast_to_float(x), c))
define_instruction("v_cmp_class_f{w}", "mask <- b{w} u32", lambda x, c: floats.is_in_fp_classes(bitcast_to_float(x), c))


# The transcendental unit.


def _compute_sin_cos(name: str, value: Array, mode: ModeRegister) -> Array:
    if not mode.is_at_least(processors.GFX9):  # beyond 256 turns the angle counts as zero
        value = np.where(np.isfinite(value) & (np.abs(value) > 256), 0, value)
    return transcendental.approximate_function(name, value)


def _approximate_finite(name: str, value: Array, infinity_replacement: float) -> Array:
    result = transcendental.approximate_function(name, value)
    return np.where(np.isinf(result), np.copysign(infinity_replacement, result), result)


_define_transcendental = partial(define_instruction, transcendental=True)
for _name in ("rcp", "rsq", "sqrt", "exp", "log"):
    _names = f"v_{_name}_{{f}} v_s_{_name}_{{f}}"
    _define_transcendental(_names, UNARY, partial(transcendental.approximate_function, _name))
_define_transcendental("v_rcp_iflag_f32", "f32 <- f32", partial(transcendental.approximate_function, "rcp"))
_define_transcendental("v_sin_{f}", UNARY, partial(_compute_sin_cos, "sin"), takes_mode=True)
_define_transcendental("v_cos_{f}", UNARY, partial(_compute_sin_cos, "cos"), takes_mode=True)
_define_transcendental("v_rcp_legacy_f32", "f32 <- f32", lambda x: _approximate_finite("rcp", x, 0.0))
_define_transcendental("v_rsq_legacy_f32", "f32 <- f32", lambda x: _approximate_finite("rsq", x, 0.0))
_define_transcendental(
    "v_rsq_clamp_{f}", UNARY, lambda x: _approximate_finite("rsq", x, floats.get_float_format(x).max_finite)
)
define_instruction("v_div_scale_{f}", "{f} mask <- {f} {f} {f}", transcendental.compute_div_scale)
define_instruction("v_div_fmas_{f}", "{f} <- {f} {f} {f} mask", transcendental.compute_div_fmas, rounds=True)
define_instruction("v_div_fixup_{f}", TERNARY, transcendental.compute_div_fixup, keeps_half_on_gfx9=True)
define_instruction("v_div_fixup_legacy_f16", "f16 <- f16 f16 f16", transcendental.compute_div_fixup)


# Conversions.


def _make_converter(float_format: floats.FloatFormat) -> Callable[[Array, int], Array]:
    return lambda value, rounding: round_to_format(value, float_format, rounding)


def pack_halves(low: Array, high: Array) -> Array:
    return low.astype(np.uint16).astype(np.uint32) | high.astype(np.uint32) << 16


def unpack_f16_pair(word: Array) -> list[Array]:
    return [bitcast_to_float(half) for half in repack_bits([word], 32, 16, 2)]


def _pack_toward_zero(a: Array, b: Array, mode: ModeRegister) -> Array:
    pair = [round_to_format(value, F16, TOWARD_ZERO) for value in (a, b)]
    return pack_halves(*[bitcast_to_bits(floats.flush_if(mode.is_flushing_results(16), half)) for half in pair])


def _to_normalized(value: Array, is_signed: bool) -> Array:
    scaled = np.clip(to_f64(value), -is_signed, 1) * (32767 if is_signed else 65535)
    return to_integer(np.rint(scaled), 16, is_signed)


def _insert_byte(value: Array, byte_index: Array, destination: Array) -> Value:
    shift = (byte_index & 3) * 8
    return destination & ~(0xFF << shift) | to_integer(np.rint(value), 8, False) << shift


def _convert_byte_to_float(byte_index: int, word: Array) -> Array:
    return (word >> 8 * byte_index & 0xFF).astype(np.float32)


define_instruction("v_cvt_f16_f32 s_cvt_f16_f32", "f16 <- f32", _make_converter(F16), rounds=True)
define_instruction("v_cvt_f32_f16 s_cvt_f32_f16", "f32 <- f16", _make_converter(F32), rounds=True)
define_instruction("s_cvt_hi_f32_f16", "f32 <- u32", lambda word: unpack_f16_pair(word)[1])
define_instruction("v_cvt_f32_f64", "f32 <- f64", _make_converter(F32), rounds=True)
define_instruction("v_cvt_f64_f32", "f64 <- f32", _make_converter(F64), rounds=True)
for _sign, _is_signed in (("i", True), ("u", False)):
    _short, _int = f"{_sign}16", f"{_sign}32"
    define_instruction(f"v_cvt_f16_{_short}", f"f16 <- {_short}", _make_converter(F16), rounds=True)
    define_instruction(f"v_cvt_f32_{_int} s_cvt_f32_{_int}", f"f32 <- {_int}", _make_converter(F32), rounds=True)
    define_instruction(f"v_cvt_f64_{_int}", f"f64 <- {_int}", _make_converter(F64), rounds=True)
    _to_short = partial(to_integer, width=16, is_signed=_is_signed)
    _to_int = partial(to_integer, width=32, is_signed=_is_signed)
    _to_norm = partial(_to_normalized, is_signed=_is_signed)
    define_instruction(f"v_cvt_{_short}_f16", f"{_short} <- f16", _to_short)
    define_instruction(f"v_cvt_{_int}_{{f}} s_cvt_{_int}_{{f}}", f"{_int} <- {{f}}", _to_int)
    define_instruction(f"v_cvt_norm_{_short}_f16", f"{_short} <- f16", _to_norm)
    define_instruction(
        f"v_cvt_pk_{_short}_f32", "u32 <- f32 f32", lambda a, b, convert=_to_short: pack_halves(convert(a), convert(b))
    )
    _names = f"v_cvt_pknorm_{_short}_{{f}} v_cvt_pk_norm_{_short}_{{f}}"
    define_instruction(_names, "u32 <- {f} {f}", lambda a, b, convert=_to_norm: pack_halves(convert(a), convert(b)))
for _byte in range(4):
    define_instruction(f"v_cvt_f32_ubyte{_byte}", "f32 <- u32", partial(_convert_byte_to_float, _byte))
define_instruction("v_cvt_flr_i32_f32 v_cvt_floor_i32_f32", "i32 <- f32", lambda x: to_integer(np.floor(x), 32, True))
define_instruction(
    "v_cvt_rpi_i32_f32 v_cvt_nearest_i32_f32", "i32 <- f32", lambda x: to_integer(np.floor(x + 0.5), 32, True)
)
define_instruction("v_cvt_off_f32_i4", "f32 <- u32", lambda x: sign_extend(x, 4) / 16)
define_instruction("v_cvt_pk_u8_f32", "u32 <- f32 u32 u32", _insert_byte)
define_instruction(
    "v_cvt_pkrtz_f16_f32 v_cvt_pk_rtz_f16_f32 s_cvt_pk_rtz_f16_f32",
    "u32 <- f32 f32",
    _pack_toward_zero,
    takes_mode=True,
)
define_instruction("v_pack_b32_f16", "u32 <- f16 f16", lambda a, b: pack_halves(bitcast_to_bits(a), bitcast_to_bits(b)))


# Dot products and cube maps.


def _compute_dot2(a: Array, b: Array, addend: Array) -> Value:
    (a_low, a_high), (b_low, b_high) = unpack_f16_pair(a), unpack_f16_pair(b)
    return to_f64(a_low) * b_low + to_f64(a_high) * b_high + addend


def _make_cube_operation(get_candidates: Callable[..., tuple[Any, Any, Any]]) -> Callable[..., Array]:
    """`get_candidates` returns the results for the major axis being x, y and z."""

    def select_by_major_axis(x: Array, y: Array, z: Array) -> Value:
        if_x, if_y, if_z = get_candidates(x, y, z)
        z_is_major = (np.abs(z) >= np.abs(x)) & (np.abs(z) >= np.abs(y))
        return np.where(z_is_major, if_z, np.where(np.abs(y) >= np.abs(x), if_y, if_x))

    return select_by_major_axis


def _negate_if_negative(value: Array, axis: Array) -> Array:
    return np.where(axis < 0, -value, value)


define_instruction("v_dot2_f32_f16", "f32 <- u32 u32 f32", _compute_dot2)
define_instruction("v_dot2_f16_f16", "f16 <- u32 u32 f16", _compute_dot2)
define_instruction("v_dot2c_f32_f16 v_dot2acc_f32_f16", "f32 <- u32 u32 f32", _compute_dot2, accumulates=True)
define_instruction("v_cubeid_f32", TERNARY_F32, _make_cube_operation(lambda x, y, z: (x < 0, 2 + (y < 0), 4 + (z < 0))))
define_instruction(
    "v_cubesc_f32",
    TERNARY_F32,
    _make_cube_operation(lambda x, y, z: (_negate_if_negative(-z, x), x, _negate_if_negative(x, z))),
)
define_instruction(
    "v_cubetc_f32", TERNARY_F32, _make_cube_operation(lambda x, y, z: (-y, _negate_if_negative(z, y), -y))
)
define_instruction("v_cubema_f32", TERNARY_F32, _make_cube_operation(lambda x, y, z: (2 * x, 2 * y, 2 * z)))


# Interpolation. Lanes 0, 1 and 2 of a quad hold P0, P10 and P20.


def _interpolate_step(slope: Array, weight: Array, base: Array, rounding: int) -> Array:
    """Return `slope * weight + base` in f32; f16 operands are extended first."""
    return compute_fma(slope.astype(np.float32), weight, base.astype(np.float32), rounding)


def _interpolate_p10(parameter: Array, i: Array, p0: Array, rounding: int) -> Array:
    return _interpolate_step(broadcast_quad_lane(parameter, 1), i, broadcast_quad_lane(p0, 0), rounding)


def _interpolate_p2(parameter: Array, j: Array, partial_sum: Array, rounding: int) -> Array:
    return _interpolate_step(broadcast_quad_lane(parameter, 2), j, partial_sum, rounding)


def _make_f32_step(interpolate: Callable[..., Array]) -> Callable[..., Array]:
    return lambda parameter, weight, base, mode: interpolate(parameter, weight, base, mode.get_rounding_mode(32))


def _make_f16_step(interpolate: Callable[..., Array]) -> Callable[..., Array]:
    """The last step of an f16 interpolation rounds twice: to f32, then to f16."""
    return lambda parameter, j, c, mode: round_to_format(
        interpolate(parameter, j, c, mode.get_rounding_mode(32)), F16, mode.get_rounding_mode(16)
    )


def _interpolate_p2_rtz(parameter: Array, j: Array, partial_sum: Array) -> Array:
    return round_to_format(_interpolate_p2(parameter, j, partial_sum, TOWARD_ZERO), F16, TOWARD_ZERO)


_FIRST_F16_STEP, _LAST_F16_STEP = "f32 <- f16 f32 f16", "f16 <- f16 f32 f32"
define_instruction("v_interp_p10_f32", TERNARY_F32, _interpolate_p10, rounds=True)
define_instruction("v_interp_p2_f32", TERNARY_F32, _interpolate_p2, rounds=True)
define_instruction("v_interp_p10_f16_f32", _FIRST_F16_STEP, _make_f32_step(_interpolate_p10), takes_mode=True)
define_instruction("v_interp_p2_f16_f32", _LAST_F16_STEP, _make_f16_step(_interpolate_p2), takes_mode=True)
define_instruction("v_interp_p10_rtz_f16_f32", _FIRST_F16_STEP, partial(_interpolate_p10, rounding=TOWARD_ZERO))
define_instruction("v_interp_p2_rtz_f16_f32", _LAST_F16_STEP, _interpolate_p2_rtz)

# The arithmetic of the VINTRP instructions, which read their parameters from LDS.
define_instruction("vintrp_f32", TERNARY_F32, _interpolate_step, rounds=True)
define_instruction("vintrp_p1_f16", _FIRST_F16_STEP, _make_f32_step(_interpolate_step), takes_mode=True)
define_instruction("vintrp_p2_f16", _LAST_F16_STEP, _make_f16_step(_interpolate_step), takes_mode=True)
