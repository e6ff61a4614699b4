"""Semantics of the inexact transcendental instructions and the division helper instructions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from irlower.sim.semantics import floats
from irlower.sim.semantics.algebra import define_primitive
from irlower.sim.semantics.arrays import Array, get_bit_mask, hash_integers
from irlower.sim.semantics.floats import F16, F32, F64, FloatFormat, bitcast_to_bits, bitcast_to_float, to_f64

_DROPPED_BITS = F64.mantissa_bits - F32.mantissa_bits
_KEPT_BITS_MASK = np.array(get_bit_mask(64) - get_bit_mask(_DROPPED_BITS), np.uint64)
_HASH_MULTIPLIER = np.array(0x9E3779B1, np.uint32)
_F64_ERROR_BITS = 26


def _evaluate_in_turns(function: Callable[[Array], Array], first_zero: float, x: Array) -> Array:
    """The GPU takes angles in turns, so the zeros of sin and cos are exact."""
    fraction = np.abs(x - np.trunc(x))  # `np.fmod` takes time in proportion to the exponent
    is_zero = ((fraction == first_zero) | (fraction == first_zero + 0.5)) & (x != 0)
    return np.where(is_zero, 0.0, function(np.copysign(fraction, x) * (2 * np.pi)))


EXACT_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "rcp": lambda x: 1 / x,
    "rsq": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
    "exp": np.exp2,
    "log": np.log2,
    "sin": lambda x: _evaluate_in_turns(np.sin, 0.0, x),
    "cos": lambda x: _evaluate_in_turns(np.cos, 0.25, x),
}


def round_with_hardware_error(exact: Array, float_format: FloatFormat) -> Array:
    """Round `exact` to `float_format` with the hardware's accuracy.

    An f32 result is either neighbor (up to 1 ULP), an f64 result has about 26 correct bits, and an
    f16 result is correctly rounded. The error depends only on the mantissa.
    """
    if float_format is F16:
        return floats.round_to_format(exact, F16)
    bits = bitcast_to_bits(exact)
    if float_format is F32:
        noise = (bits >> 20).astype(np.uint32) * _HASH_MULTIPLIER >> 32 - _DROPPED_BITS
        return bitcast_to_float(bits + noise & _KEPT_BITS_MASK).astype(np.float32)
    mantissa = bits & get_bit_mask(F64.mantissa_bits)
    noisy = bitcast_to_float(bits ^ hash_integers(mantissa >> 20) >> 64 - _F64_ERROR_BITS)
    return np.where((mantissa != 0) & (np.abs(exact) >= F64.smallest_normal), noisy, exact)


@define_primitive
def approximate_function(name: str, value: Array) -> Array:
    """Evaluate the TRANS function `name`. The f32 forms other than sin and cos flush denormals."""
    float_format = floats.get_float_format(value)
    flushes = float_format is F32 and name not in ("sin", "cos")
    exact = EXACT_FUNCTIONS[name](to_f64(floats.flush_denormals(value) if flushes else value))
    result = round_with_hardware_error(exact, float_format)
    if name == "rcp":  # Newton-Raphson cannot correct an all-ones mantissa, so round it correctly
        is_all_ones = ~bitcast_to_bits(value) & get_bit_mask(float_format.mantissa_bits) == 0
        np.copyto(result, exact, "same_kind", is_all_ones)
    return floats.flush_denormals(result) if flushes else result


def _get_biased_exponent(value: Array) -> Array:
    float_format = floats.get_float_format(value)
    return ((bitcast_to_bits(value) & float_format.infinity_bits) >> float_format.mantissa_bits).astype(np.int64)


def _get_division_scale(float_format: FloatFormat) -> int:
    return 128 if float_format is F64 else 64


def compute_div_scale(value: Array, denominator: Array, numerator: Array) -> tuple[Array, Array]:
    """Scale `value`, the numerator or denominator, so that Newton-Raphson iteration avoids
    denormals.

    The returned flag is set if the two are scaled differently, which `compute_div_fmas` must undo.
    """
    float_format = floats.get_float_format(value)
    scale_exponent = _get_division_scale(float_format)
    is_denominator, is_numerator = value == denominator, value == numerator
    huge_quotient = _get_biased_exponent(numerator) - _get_biased_exponent(denominator) >= (
        768 if float_format is F64 else 96
    )
    huge_denominator = np.abs(denominator) > 1 / float_format.smallest_normal
    tiny_quotient = np.abs(to_f64(numerator) / to_f64(denominator)) < float_format.smallest_normal
    cases: list[tuple[Array, Any, bool]] = [
        (huge_quotient, scale_exponent * is_denominator, True),
        (floats.is_denormal(denominator), scale_exponent, False),
        (huge_denominator & tiny_quotient, -scale_exponent * is_denominator, True),
        (huge_denominator, -scale_exponent, False),
        (tiny_quotient, scale_exponent * is_numerator, True),
        (_get_biased_exponent(numerator) <= float_format.mantissa_bits + 1, scale_exponent, False),
    ]
    conditions = [condition for condition, _, _ in cases]
    exponent = np.select(conditions, [exponent for _, exponent, _ in cases], 0)
    needs_rescale = np.select(conditions, [flag for _, _, flag in cases], False)
    has_zero = (numerator == 0) | (denominator == 0)
    return np.where(has_zero, np.nan, floats.compute_ldexp(value, exponent)), needs_rescale & ~has_zero


def compute_div_fmas(a: Array, b: Array, quotient: Array, needs_rescale: Array, rounding: int) -> Array:
    scale_exponent = _get_division_scale(floats.get_float_format(quotient))
    exponent = np.where(np.abs(quotient) >= 2, scale_exponent, -scale_exponent) * needs_rescale
    return floats.compute_fma(a, b, quotient, rounding, exponent)


def compute_div_fixup(quotient: Array, denominator: Array, numerator: Array) -> Array:
    """Apply the sign to `quotient`, and handle zero, infinite and NaN operands and underflow."""
    float_format = floats.get_float_format(quotient)
    ieee_quotient = numerator / denominator
    special = ~np.isfinite(numerator) | ~np.isfinite(denominator)
    special = special | (numerator == 0) | (denominator == 0)
    underflows = (
        _get_biased_exponent(numerator) - _get_biased_exponent(denominator)
        < -float_format.bias - float_format.mantissa_bits
    )
    magnitude = np.where(underflows, 0, np.where(np.isnan(quotient), np.inf, np.abs(quotient)))
    return np.where(special, ieee_quotient, np.copysign(magnitude, ieee_quotient))
