"""IEEE 754 arithmetic that numpy lacks: fused multiply-add, directed rounding, ordered zeros."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from irlower.sim.semantics.algebra import Value, apply_if, define_primitive
from irlower.sim.semantics.arrays import Array, get_bit_mask, get_storage_dtype, select_lanes
from irlower.sim.semantics.terms import COMMUTATIVE_OPERATORS

# The rounding modes, numbered as in the MODE register.
NEAREST = 0
UPWARD = 1
DOWNWARD = 2
TOWARD_ZERO = 3


class FloatFormat:
    def __init__(self, float_dtype: Any) -> None:
        info = np.finfo(float_dtype)
        self.float_dtype = float_dtype
        self.bits: int = info.bits
        self.bits_dtype = get_storage_dtype(self.bits)
        self.mantissa_bits: int = info.nmant
        self.bias: int = info.maxexp - 1
        self.smallest_normal = info.smallest_normal
        self.max_finite = info.max
        self.sign_mask = 1 << self.bits - 1
        self.infinity_bits = get_bit_mask(self.bits - 1) & ~get_bit_mask(self.mantissa_bits)
        self.quiet_bit = 1 << self.mantissa_bits - 1
        # The bits in which quiet NaNs differ.
        self.payload_mask = self.sign_mask | self.quiet_bit - 1


F16 = FloatFormat(np.float16)
F32 = FloatFormat(np.float32)
F64 = FloatFormat(np.float64)
FORMATS = {16: F16, 32: F32, 64: F64}
_FORMATS_BY_SIZE = {width // 8: float_format for width, float_format in FORMATS.items()}
_MAX_F16_AS_F32_BITS = 0x477FE000
# numpy converts a scalar operand on every use, unless it is an array of no dimensions.
_SMALLEST_NORMALS = {size: np.array(each.smallest_normal) for size, each in _FORMATS_BY_SIZE.items()}
_ONE, _THREE, _HALFWAY_BITS, _SMALLEST_NORMAL_BITS = (np.array(bits, np.uint32) for bits in (1, 3, 1 << 31, 1 << 23))


def get_float_format(value: Array) -> FloatFormat:
    return _FORMATS_BY_SIZE[value.itemsize]


def bitcast_to_float(bits: Array) -> Array:
    value: Array = bits.view(_FORMATS_BY_SIZE[bits.itemsize].float_dtype)
    return value


def bitcast_to_bits(float_value: Array) -> Array:
    bits: Array = float_value.view(_FORMATS_BY_SIZE[float_value.itemsize].bits_dtype)
    return bits


def to_f64(value: Array) -> Array:
    return value.astype(np.float64)


@define_primitive
def flush_denormals(value: Array) -> Array:
    """Replace denormals in `value` with zeros of the same sign."""
    flushed: Array = value * (np.abs(value) >= _SMALLEST_NORMALS[value.itemsize])
    return flushed


def flush_if(condition: Value, value: Value) -> Value:
    return apply_if(condition, flush_denormals, value)


def is_denormal(value: Array) -> Value:
    return (np.abs(value) < get_float_format(value).smallest_normal) & (value != 0)


def has_denormals(value: Array) -> bool:
    magnitudes = bitcast_to_bits(np.abs(value))
    return bool((magnitudes - 1).min() < get_bit_mask(get_float_format(value).mantissa_bits))  # zero wraps around


def is_signaling_nan(value: Array) -> Value:
    return np.isnan(value) & (bitcast_to_bits(value) & get_float_format(value).quiet_bit == 0)


def quiet_nans(value: Array) -> Array:
    return np.where(
        np.isnan(value), bitcast_to_float(bitcast_to_bits(value) | get_float_format(value).quiet_bit), value
    )


def is_in_fp_classes(value: Array, classes: Array) -> Value:
    """Test `value` against the mask `classes`: bit 0 is signaling NaN, bit 1 quiet NaN, and bits 2
    to 9 run from -infinity to +infinity.
    """
    magnitude_class = np.select([np.isinf(value), is_denormal(value), value != 0], [3, 1, 2], 0)
    number = np.where(np.signbit(value), 5 - magnitude_class, 6 + magnitude_class)
    class_index = np.where(np.isnan(value), ~is_signaling_nan(value), number)
    return classes.astype(np.int64) >> class_index & 1 != 0


def get_ulp(value: Array, float_format: FloatFormat) -> Array:
    """Return an upper bound on the ULP of `value` in `float_format`."""
    return to_f64(np.maximum(np.abs(value), float_format.smallest_normal)) * 2.0**-float_format.mantissa_bits


@define_primitive
def round_to_format(value: Array, float_format: FloatFormat, rounding: int = NEAREST) -> Array:
    """Round the floats or 32-bit integers `value` to `float_format`, with a single rounding."""
    if rounding == TOWARD_ZERO and float_format is F16 and value.dtype == np.float32:
        return _truncate_f32_to_f16(value)
    exact = value.astype(np.float64, copy=False)
    nearest = exact.astype(float_format.float_dtype)
    if rounding == NEAREST:
        return nearest
    if rounding == TOWARD_ZERO:
        needs_correction, direction = np.abs(nearest) > np.abs(exact), 0.0
    elif rounding == UPWARD:
        needs_correction, direction = nearest < exact, math.inf
    else:
        needs_correction, direction = nearest > exact, -math.inf
    return np.where(needs_correction, np.nextafter(nearest, float_format.float_dtype(direction)), nearest)


def _truncate_f32_to_f16(value: Array) -> Array:
    """Most exports take this conversion, and numpy emulates f16 slowly. Scaling by 2**-112 gives an f32 the exponent
    field of the f16, denormals included. The f32 exponent field of infinities and NaNs is greater by 224.
    """
    magnitude = (np.abs(value) * 1).view(np.int32)  # the multiplication quiets NaNs
    finite = np.minimum(magnitude & -0x2000, _MAX_F16_AS_F32_BITS).view(np.float32) * 2.0**-112
    bits = np.maximum(finite.view(np.int32), magnitude - (224 << 23)) >> 13 | value.view(np.int32) >> 16 & 0x8000
    return bitcast_to_float(bits.astype(np.uint16))


@define_primitive
def add_floats(a: Array, b: Array, rounding: int = NEAREST) -> Array:
    return a + b if rounding == NEAREST else compute_fma(a, np.ones_like(a), b, rounding)


@define_primitive
def multiply_floats(a: Array, b: Array, rounding: int = NEAREST) -> Array:
    product: Array = a * b
    if rounding == NEAREST:
        return product
    return compute_fma(a, b, np.copysign(np.zeros_like(product), product), rounding)


@define_primitive
def compute_fma(a: Array, b: Array, c: Array, rounding: int = NEAREST, scale: Array | None = None) -> Array:
    """Return `(a * b + c) * 2**scale`, rounded once."""
    float_format = get_float_format(c)
    if float_format is F64:
        result = _compute_fma_f64(a, b, c, rounding, 0 if scale is None else scale)
    elif float_format is F32 and rounding == NEAREST and scale is None:
        return _compute_fma_f32(a, b, c)
    else:
        total = _add_round_to_odd(to_f64(a) * to_f64(b), to_f64(c))  # the product is exact
        result = round_to_format(total if scale is None else np.ldexp(total, scale), float_format, rounding)
    if rounding == DOWNWARD:  # the one mode in which x - x is -0
        cancels = to_f64(a) * to_f64(b) == -to_f64(c)
        return np.where(cancels & (result == 0), -compute_fma(-a, b, -c), result)
    return result


COMMUTATIVE_OPERATORS.update([add_floats, multiply_floats, compute_fma])


def _compute_two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded `a + b` and its exact rounding error."""
    total = a + b
    b_rounded = total - a
    return total, (a - (total - b_rounded)) + (b - b_rounded)


def _add_round_to_odd(a: Array, b: Array) -> Array:
    """Return `a + b` rounded to odd, which avoids double-rounding errors in a later rounding."""
    total, error = _compute_two_sum(a, b)
    inexact = np.abs(error) > 0
    too_large = inexact & (np.signbit(error) != np.signbit(total))
    return bitcast_to_float((bitcast_to_bits(total) - too_large) | inexact)


def _compute_fma_f32(a: Array, b: Array, c: Array) -> Array:
    """Round to f64 and then to f32. That can differ from one rounding only if the f64 sum lies halfway between two
    normal f32 values, or among the denormals, so only those elements are rounded to odd first.
    """
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = product + addend
    result: Array = total.astype(np.float32)
    is_at_risk = total.view(np.uint64).astype(np.uint32) << _THREE == _HALFWAY_BITS
    is_at_risk |= np.abs(result).view(np.uint32) - _ONE < _SMALLEST_NORMAL_BITS
    if len(indices := is_at_risk.ravel().nonzero()[0]):
        sums, x, y = (
            total.take(indices),
            _take_broadcast(product, total, indices),
            _take_broadcast(addend, total, indices),
        )
        if np.count_nonzero((sums - x != y) | (sums - y != x)):  # one difference is exact, and shows any error
            result.put(indices, _add_round_to_odd(x, y))
    return result


def _take_broadcast(value: Array, reference: Array, indices: Array) -> Array:
    """Return the elements at the flat `indices` of `value`, broadcast to the shape of `reference`."""
    if value.size == 1:
        return value.ravel()
    return (value if value.shape == reference.shape else np.broadcast_to(value, reference.shape)).take(indices)


def _compute_two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded `a * b` and its exact error, by Dekker's split into 26-bit parts."""

    def split_mantissa(value: Array) -> tuple[Array, Array]:
        scaled = value * (2.0**27 + 1)
        high = scaled - (scaled - value)
        return high, value - high

    (a_high, a_low), (b_high, b_low) = split_mantissa(a), split_mantissa(b)
    product = a * b
    error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    return product, error


def _compute_fma_f64(a: Array, b: Array, c: Array, rounding: int, scale: Array | int) -> Array:
    """Compute an f64 FMA by Boldo and Melquiond's algorithm, on mantissas to avoid overflow."""
    a, b, c, scale = np.broadcast_arrays(a, b, c, scale)
    (a_mantissa, a_exponent), (b_mantissa, b_exponent), (c_mantissa, c_exponent) = (
        np.frexp(a),
        np.frexp(b),
        np.frexp(c),
    )
    exponent_gap = np.where(c == 0, 0, c_exponent - a_exponent - b_exponent)
    max_gap = 200  # a term this many bits smaller only breaks rounding ties
    product, product_error = _compute_two_product(a_mantissa, b_mantissa)
    total, total_error = _compute_two_sum(np.ldexp(c_mantissa, np.clip(exponent_gap, -max_gap, max_gap)), product)
    rounded = total + _add_round_to_odd(total_error, product_error)
    result = np.ldexp(rounded, a_exponent + b_exponent + np.maximum(exponent_gap - max_gap, 0) + scale)

    finite_factors = np.isfinite(a) & np.isfinite(b)
    is_finite_nonzero = finite_factors & np.isfinite(c) & (a != 0) & (b != 0)
    special = np.ldexp(np.where(finite_factors & np.isinf(c), c, a * b + c), scale)
    result = np.where(is_finite_nonzero, result, special)
    rounded_twice = (np.abs(result) <= F64.smallest_normal) & (rounded != 0)
    for index in zip(*np.nonzero(is_finite_nonzero & (rounded_twice | (rounding != NEAREST))), strict=True):
        exact = Fraction(a[index]) * Fraction(b[index]) + Fraction(c[index])
        result[index] = _round_fraction(exact * Fraction(2) ** int(scale[index]), rounding)
    return result


def _round_fraction(exact: Fraction, rounding: int) -> float:
    try:
        nearest = float(exact)
    except OverflowError:
        nearest = math.inf if exact > 0 else -math.inf
    if rounding == TOWARD_ZERO:
        rounding = DOWNWARD if exact > 0 else UPWARD
    if rounding == UPWARD and nearest < exact:
        return math.nextafter(nearest, math.inf)
    if rounding == DOWNWARD and nearest > exact:
        return math.nextafter(nearest, -math.inf)
    return nearest


def compute_minnum(a: Array, b: Array) -> Array:
    """Return the minimum, with -0 < +0. If one operand is NaN, return the other."""
    return select_lanes((a < b) | np.isnan(b) | ((a == b) & np.signbit(a)), a, b)


def compute_maxnum(a: Array, b: Array) -> Array:
    return select_lanes((a > b) | np.isnan(b) | ((a == b) & np.signbit(b)), a, b)


def compute_minimum(a: Array, b: Array) -> Array:
    """Return the minimum, with -0 < +0. If either operand is NaN, return NaN."""
    return np.where(np.isnan(a) | np.isnan(b), a + b, compute_minnum(a, b))


def compute_maximum(a: Array, b: Array) -> Array:
    return np.where(np.isnan(a) | np.isnan(b), a + b, compute_maxnum(a, b))


def clamp_to_unit(value: Array) -> Array:
    """Clamp `value` to [0, 1]; NaN and -0 become +0."""
    return np.where(value > 0, np.minimum(value, 1), 0)


@define_primitive
def compute_ldexp(value: Array, exponent: Array, rounding: int = NEAREST) -> Array:
    float_format = get_float_format(value)
    max_exponent = 3 * float_format.bias  # larger exponents also give zero or infinity
    return round_to_format(
        np.ldexp(to_f64(value), np.clip(exponent.astype(np.int64), -max_exponent, max_exponent)), float_format, rounding
    )


@define_primitive
def get_frexp_mantissa(value: Array) -> Value:
    return np.frexp(value)[0]


@define_primitive
def get_frexp_exponent(value: Array) -> Value:
    """Return the exponent of `frexp`, or 0 for an infinity or a NaN."""
    return np.frexp(value)[1] * np.isfinite(value)


@define_primitive
def to_integer(value: Array, width: int, is_signed: bool) -> Array:
    """Truncate `value` to a `width`-bit integer, with saturation. NaN gives 0."""
    upper_bound = 1 << width - is_signed
    lower_bound = -upper_bound if is_signed else 0
    truncated = np.trunc(to_f64(value))
    in_range = np.where((truncated >= lower_bound) & (truncated < float(upper_bound)), truncated, 0)
    if width > 64:
        result = np.asarray(np.frompyfunc(int, 1, 1)(in_range))
    else:
        result = in_range.astype(np.int64 if is_signed else np.uint64)
    result[truncated >= float(upper_bound)] = upper_bound - 1
    result[truncated < lower_bound] = lower_bound
    return result
