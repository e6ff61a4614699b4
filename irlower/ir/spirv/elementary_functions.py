"""GLSL.std.450's functions of float scalars, by the formulas that define their precision."""

import math
from collections.abc import Callable
from typing import Final

from irlower.ir.module import AFN, Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.float_builder import FloatBuilder
from irlower.ir.types import F32, I32

# Abramowitz and Stegun, formulas 4.4.47 and 4.4.45, from the highest power down. Their relative
# errors are below 2 ** -12; Vulkan allows 4096 ULP.
_ARCTANGENT_COEFFICIENTS: Final = [0.0208351, -0.0851330, 0.1801410, -0.3302995, 0.9998660]
_ARCCOSINE_COEFFICIENTS: Final = [-0.0187293, 0.0742610, -0.2121144, 1.5707288]
_MULTIPLIED_EXPONENTS: Final = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0)  # three multiplications at most
_TANH_SATURATION: Final = 10.0  # beyond it the result rounds to 1, and the formula would overflow


def _evaluate_polynomial(floats: FloatBuilder, x: Value, coefficients: list[float]) -> Value:
    total = floats.get_constant(x.type, coefficients[0])
    for coefficient in coefficients[1:]:
        total = floats.multiply_add(total, x, floats.get_constant(x.type, coefficient))
    return total


def _reflect_angle(floats: FloatBuilder, condition: Value, total: float, angle: Value) -> Value:
    """`total - angle` where `condition` holds."""
    reflected = floats.subtract(floats.get_constant(angle.type, total), angle)
    return floats.builder.create_select(condition, reflected, angle)


def _create_atan2(floats: FloatBuilder, y: Value, x: Value) -> Value:
    abs_x, abs_y = floats.create_abs(x), floats.create_abs(y)
    larger = floats.create_max(abs_x, abs_y)
    if x.op != "constant":  # gives 0 at the origin, not NaN
        larger = floats.create_max(larger, floats.get_constant(x.type, 2.0**-126))
    ratio = floats.divide(floats.create_min(abs_x, abs_y), larger)
    series = _evaluate_polynomial(floats, floats.multiply(ratio, ratio), _ARCTANGENT_COEFFICIENTS)
    angle = floats.multiply(series, ratio)
    angle = _reflect_angle(floats, floats.compare("fcmp.ogt", abs_y, abs_x), math.pi / 2, angle)
    angle = _reflect_angle(floats, floats.compare_constant("fcmp.olt", x, 0.0), math.pi, angle)
    return floats.copy_sign(angle, y)


def _create_atan(floats: FloatBuilder, x: Value) -> Value:
    return _create_atan2(floats, x, floats.get_constant(x.type, 1.0))


def _create_asin(floats: FloatBuilder, x: Value) -> Value:
    square = floats.multiply_add(floats.negate(x), x, floats.get_constant(x.type, 1.0))
    return _create_atan2(floats, x, floats.apply_function("sqrt", square))


def _create_acos(floats: FloatBuilder, x: Value) -> Value:
    magnitude = floats.create_abs(x)
    root = floats.apply_function("sqrt", floats.add_constant(floats.negate(magnitude), 1.0))
    angle = floats.multiply(_evaluate_polynomial(floats, magnitude, _ARCCOSINE_COEFFICIENTS), root)
    return _reflect_angle(floats, floats.compare_constant("fcmp.olt", x, 0.0), math.pi, angle)


def _create_tan(floats: FloatBuilder, x: Value) -> Value:
    return floats.divide(floats.apply_function("sin", x), floats.apply_function("cos", x))


def _create_exp(floats: FloatBuilder, x: Value) -> Value:
    return floats.apply_function("exp2", floats.scale(x, math.log2(math.e)))


def _create_log(floats: FloatBuilder, x: Value) -> Value:
    return floats.scale(floats.apply_function("log2", x), math.log(2.0))


def _create_sinh(floats: FloatBuilder, x: Value) -> Value:
    difference = floats.subtract(_create_exp(floats, x), _create_exp(floats, floats.negate(x)))
    return floats.scale(difference, 0.5)


def _create_cosh(floats: FloatBuilder, x: Value) -> Value:
    total = floats.add(_create_exp(floats, x), _create_exp(floats, floats.negate(x)))
    return floats.scale(total, 0.5)


def _create_tanh(floats: FloatBuilder, x: Value) -> Value:
    bounded = floats.clamp(x, -_TANH_SATURATION, _TANH_SATURATION)
    power = _create_exp(floats, floats.scale(bounded, 2.0))
    return floats.divide(floats.add_constant(power, -1.0), floats.add_constant(power, 1.0))


def _create_inverse_hyperbolic(floats: FloatBuilder, x: Value, addend: float) -> Value:
    """log(x + sqrt(x * x + addend))"""
    square = floats.multiply_add(x, x, floats.get_constant(x.type, addend))
    return _create_log(floats, floats.add(x, floats.apply_function("sqrt", square)))


def _create_asinh(floats: FloatBuilder, x: Value) -> Value:
    return floats.copy_sign(_create_inverse_hyperbolic(floats, floats.create_abs(x), 1.0), x)


def _create_atanh(floats: FloatBuilder, x: Value) -> Value:
    ratio = floats.divide(floats.add_constant(x, 1.0), floats.add_constant(floats.negate(x), 1.0))
    return floats.scale(_create_log(floats, ratio), 0.5)


def _create_pow(floats: FloatBuilder, x: Value, y: Value) -> Value:
    exponent = floats.get_number(y)
    if exponent in _MULTIPLIED_EXPONENTS:
        power = x
        for bit in bin(int(exponent))[3:]:
            power = floats.multiply(power, power)
            power = floats.multiply(power, x) if bit == "1" else power
        return power
    if exponent == 0.5:
        return floats.apply_function("sqrt", x)
    logarithm = floats.apply_function("log2", x)
    if y.op == "constant" or logarithm.op == "constant" or y.type is not F32 or x.type is not F32:
        return floats.apply_function("exp2", floats.multiply(logarithm, y))
    # With this multiplication 0 * infinity is 0, so pow(0, 0) is 1, as shaders assume.
    product = floats.builder.create_value("llvm.amdgcn.fmul.legacy", F32, [logarithm, y])
    return floats.apply_function("exp2", product)


def create_sign(floats: FloatBuilder, x: Value) -> Value:
    builder = floats.builder
    is_positive = floats.compare_constant("fcmp.ogt", x, 0.0)
    is_negative = floats.compare_constant("fcmp.olt", x, 0.0)
    result = builder.create_select(is_positive, floats.get_constant(x.type, 1.0), x)
    return builder.create_select(is_negative, floats.get_constant(x.type, -1.0), result)


def _create_step(floats: FloatBuilder, edge: Value, x: Value) -> Value:
    zero, one = floats.get_constant(x.type, 0.0), floats.get_constant(x.type, 1.0)
    return floats.builder.create_select(floats.compare("fcmp.olt", x, edge), zero, one)


def _create_mix(floats: FloatBuilder, x: Value, y: Value, a: Value) -> Value:
    """Exact at both ends, unless a constant `x` and `y` allow a single operation."""
    if x.op == "constant" and y.op == "constant":
        return floats.multiply_add(floats.subtract(y, x), a, x)
    if a.op == "constant" or not floats.is_permitted(x.type, AFN):
        return floats.multiply_add(y, a, floats.multiply(x, floats.add_constant(floats.negate(a), 1.0)))
    return floats.multiply_add(y, a, floats.multiply_add(floats.negate(a), x, x))


def _create_smooth_step(floats: FloatBuilder, low: Value, high: Value, x: Value) -> Value:
    t = floats.clamp(floats.divide(floats.subtract(x, low), floats.subtract(high, low)), 0.0, 1.0)
    return floats.multiply(floats.multiply(t, t), _evaluate_polynomial(floats, t, [-2.0, 3.0]))


def _create_clamp(floats: FloatBuilder, x: Value, low: Value, high: Value) -> Value:
    return floats.create_min(floats.create_max(x, low), high)


def _create_fma(floats: FloatBuilder, a: Value, b: Value, c: Value) -> Value:
    """Under NoContraction it is one operation, which must always give the same result."""
    if floats.is_permitted(a.type, AFN):
        return floats.multiply_add(a, b, c)
    return floats.create_fma(a, b, c)


def create_ldexp(floats: FloatBuilder, x: Value, exponent: Value) -> Value:
    builder = floats.builder
    if exponent.type.bits > 32:
        exponent = builder.create_min_max("smax", exponent, builder.get_constant(exponent.type, -4096))
        exponent = builder.create_min_max("smin", exponent, builder.get_constant(exponent.type, 4096))
    args = [x, builder.resize_integer(exponent, I32, True)]
    return builder.create_value(f"llvm.ldexp.{x.type.suffix}.i32", x.type, args)


# Those that `FloatBuilder.apply_function` has.
BASIC_FUNCTIONS: Final = {
    spv.GLSLRound: "roundeven",
    spv.GLSLRoundEven: "roundeven",
    spv.GLSLTrunc: "trunc",
    spv.GLSLFloor: "floor",
    spv.GLSLCeil: "ceil",
    spv.GLSLFract: "fract",
    spv.GLSLSin: "sin",
    spv.GLSLCos: "cos",
    spv.GLSLExp2: "exp2",
    spv.GLSLLog2: "log2",
    spv.GLSLSqrt: "sqrt",
    spv.GLSLInverseSqrt: "rsq",
}
UNARY_FUNCTIONS: Final[dict[int, Callable[[FloatBuilder, Value], Value]]] = {
    spv.GLSLFAbs: lambda floats, x: floats.create_abs(x),
    spv.GLSLFSign: create_sign,
    spv.GLSLRadians: lambda floats, x: floats.scale(x, math.pi / 180),
    spv.GLSLDegrees: lambda floats, x: floats.scale(x, 180 / math.pi),
    spv.GLSLTan: _create_tan,
    spv.GLSLAsin: _create_asin,
    spv.GLSLAcos: _create_acos,
    spv.GLSLAtan: _create_atan,
    spv.GLSLSinh: _create_sinh,
    spv.GLSLCosh: _create_cosh,
    spv.GLSLTanh: _create_tanh,
    spv.GLSLAsinh: _create_asinh,
    spv.GLSLAcosh: lambda floats, x: _create_inverse_hyperbolic(floats, x, -1.0),
    spv.GLSLAtanh: _create_atanh,
    spv.GLSLExp: _create_exp,
    spv.GLSLLog: _create_log,
}
BINARY_FUNCTIONS: Final[dict[int, Callable[[FloatBuilder, Value, Value], Value]]] = {
    spv.GLSLAtan2: _create_atan2,
    spv.GLSLPow: _create_pow,
    spv.GLSLFMin: lambda floats, x, y: floats.create_min(x, y),
    spv.GLSLNMin: lambda floats, x, y: floats.create_min(x, y),
    spv.GLSLFMax: lambda floats, x, y: floats.create_max(x, y),
    spv.GLSLNMax: lambda floats, x, y: floats.create_max(x, y),
    spv.GLSLStep: _create_step,
}
TERNARY_FUNCTIONS: Final[dict[int, Callable[[FloatBuilder, Value, Value, Value], Value]]] = {
    spv.GLSLFClamp: _create_clamp,
    spv.GLSLNClamp: _create_clamp,
    spv.GLSLFMix: _create_mix,
    spv.GLSLSmoothStep: _create_smooth_step,
    spv.GLSLFma: _create_fma,
}
# Their intermediate results need more range or precision than f16 has.
COMPUTED_IN_F32: Final = frozenset([*range(spv.GLSLAsin, spv.GLSLAtan2 + 1), spv.GLSLPow])
