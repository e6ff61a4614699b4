"""The simulator's floating-point primitives, compared with exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

from irlower.sim.semantics import floats
from irlower.sim.semantics.floats import DOWNWARD, F16, F32, F64, NEAREST, TOWARD_ZERO, UPWARD
from irlower.sim.semantics.transcendental import EXACT_FUNCTIONS, approximate_function

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def round_fraction(exact, float_format, rounding):
    """Round the nonzero fraction `exact` to `float_format` using only integer arithmetic."""
    magnitude = abs(exact)
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > magnitude
    ulp = Fraction(2) ** (max(exponent, 1 - float_format.bias) - float_format.mantissa_bits)
    rounding_functions = {NEAREST: round, UPWARD: math.ceil, DOWNWARD: math.floor, TOWARD_ZERO: math.trunc}
    result = rounding_functions[rounding](exact / ulp) * ulp
    sign = -1.0 if exact < 0 else 1.0
    if abs(result) > Fraction(float(float_format.max_finite)):
        rounds_to_infinity = rounding in (NEAREST, UPWARD if exact > 0 else DOWNWARD)
        return sign * (math.inf if rounds_to_infinity else float(float_format.max_finite))
    return sign * float(abs(result))


def generate_edge_case_operands(float_format, count):
    """Return FMA operands with arbitrary exponents. In half of the cases the addend cancels the
    product or produces a near tie.
    """
    random = np.random.default_rng(1)
    a, b, c = random.integers(0, float_format.infinity_bits, (3, count), dtype=float_format.bits_dtype).view(
        float_format.float_dtype
    )
    a[::2], b[::2] = random.uniform(-2, 2, (2, count // 2))
    c[::4] = -a[::4] * b[::4]
    c[2::4] = np.ldexp(c[2::4] * 0 + 1, -random.integers(0, 2 * float_format.mantissa_bits + 4, count // 4))
    b[1::8] = float_format.smallest_normal * random.uniform(0, 4, count // 8) / a[1::8]
    c[1::8] = float_format.smallest_normal * random.uniform(-2, 2, count // 8)
    is_finite = np.isfinite(b)
    return a[is_finite], b[is_finite], c[is_finite]


@pytest.mark.parametrize("float_format", [F16, F32, F64], ids=["f16", "f32", "f64"])
@pytest.mark.parametrize("rounding", [NEAREST, UPWARD, DOWNWARD, TOWARD_ZERO])
def test_fma_rounds_once(float_format, rounding):
    a, b, c = generate_edge_case_operands(float_format, 1600)
    results = floats.compute_fma(a, b, c, rounding)
    for x, y, z, result in zip(*[array.tolist() for array in (a, b, c, results)], strict=True):
        if exact := Fraction(x) * Fraction(y) + Fraction(z):
            assert result.hex() == round_fraction(exact, float_format, rounding).hex(), (x, y, z)


def test_fma_avoids_double_rounding():
    a, b, c = np.float32([[1 + 2**-12], [1 + 2**-12], [2**-60]])
    assert np.float32(np.float64(a) * b + c)[0] == 1 + 2**-11
    assert floats.compute_fma(a, b, c)[0] == 1 + 2**-11 + 2**-23


@pytest.mark.parametrize("float_format", [F16, F32, F64], ids=["f16", "f32", "f64"])
def test_exact_zero_sum_is_negative_only_when_rounding_down(float_format):
    one = np.ones(1, float_format.float_dtype)
    signs = [bool(np.signbit(floats.add_floats(one, -one, mode))[0]) for mode in range(4)]
    assert signs == [False, False, True, False]


@pytest.mark.parametrize("name", ["rcp", "rsq", "sqrt", "exp", "log", "sin", "cos"])
def test_transcendental_is_within_one_ulp_and_not_correctly_rounded(name):
    x = np.random.default_rng(2).uniform(0.01, 20, (1, 4000)).astype(np.float32)
    exact, result = EXACT_FUNCTIONS[name](x.astype(np.float64)), approximate_function(name, x)
    assert (np.abs(result - exact) <= np.spacing(np.abs(result))).all()
    assert 0.1 < (result != exact.astype(np.float32)).mean() < 0.4


def test_float_class_bits_match_llvm():
    bits = [0x7F800001, 0x7FC00000, 0xFF800000, 0xBF800000, 0x80000001, 0x80000000, 0, 1]
    values = np.array([*bits, 0x3F800000, 0x7F800000], np.uint32).view(np.float32)
    masks = (1 << np.arange(10))[:, None]
    assert (floats.is_in_fp_classes(values[None, :], masks) == np.eye(10, dtype=bool)).all()


@pytest.mark.parametrize(
    ("a", "b", "c"),
    [
        (1 + 2.0**-12, 1 + 2.0**-12, 2.0**-60),
        (2.0**-75 * (1 + 2.0**-23), 2.0**-75 * (1 - 2.0**-23), 2.0**-127 + 2.0**-149),
    ],
    ids=["normal", "denormal"],
)
def test_f32_fma_avoids_double_rounding_through_f64(a, b, c):
    expected = round_fraction(Fraction(a) * Fraction(b) + Fraction(c), F32, NEAREST)
    assert float(np.float32(a * b + c)) != expected
    assert floats.compute_fma(*[np.full((1, 1), value, np.float32) for value in (a, b, c)]).item() == expected


def test_truncation_to_f16_matches_conversion_through_f64():
    """Every sign, exponent and f16 mantissa, with the discarded bits all clear, all set, and only the last set."""
    bits = np.arange(1 << 19, dtype=np.uint32)[:, None] << 13 | np.uint32([0, 0x1FFF, 1])
    value = bits.view(np.float32)
    expected = floats.round_to_format(value.astype(np.float64), F16, TOWARD_ZERO)
    assert (floats.round_to_format(value, F16, TOWARD_ZERO).view(np.uint16) == expected.view(np.uint16)).all()
