"""Graph operations on floats, with the choices that the IR leaves to a compiler."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from irlower.sim.semantics import floats
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.floats import FORMATS, flush_if
from irlower.sim.semantics.graph.values import DEFINITIONS, Context, GraphValue, define_operation, select_value

type Function = Callable[..., Value]

# The IR gives these no exact result, so no rule for them has a proof.
APPROXIMATE_FAMILIES = frozenset("exp2 log2 exp exp10 log log10 pow sin cos exp.scaled log.scaled".split())
# With one of these, an operation may give more results than its definition here does.
APPROXIMATION_FLAGS = frozenset(["afn", "arcp", "reassoc", "within_1_ulp", "within_2_5_ulp"])
# The kind of choice between one rounding and two for a product and a sum.
FUSION_CHOICE = "fusion"


def apply_flags(context: Context, value: GraphValue) -> GraphValue:
    """Apply `nsz`, `nnan` and `ninf` to an operand or a result."""
    if "nsz" in context.flags:
        flips = (value.as_float == 0) & context.choose("sign of zero")
        sign = FORMATS[value.width].sign_mask
        value = replace(value, bits=np.where(flips, value.bits ^ sign, value.bits))
    tests: dict[str, Function] = {"nnan": np.isnan, "ninf": np.isinf}
    return value.add_poison(*[tests[flag](value.as_float) for flag in tests.keys() & context.flags])


def is_invalid_operand(source: GraphValue) -> Value:
    """Arithmetic may or may not quiet a signaling NaN, so that counts as poison."""
    return source.is_poison | floats.is_signaling_nan(source.as_float)


def make_float_result(result: Value, *sources: GraphValue) -> GraphValue:
    value = GraphValue.from_bits(result)
    zero = np.zeros_like(value.bits)
    unspecified_mask = np.where(np.isnan(result), zero | FORMATS[value.width].payload_mask, zero)
    return replace(value, unspecified_mask=unspecified_mask).add_poison(*map(is_invalid_operand, sources))


def read_float(context: Context, source: GraphValue) -> Value:
    return flush_if(context.mode.is_flushing_inputs(source.width), source.as_float)


def evaluate_arithmetic(context: Context, compute: Function, *sources: GraphValue) -> GraphValue:
    """Where denormals are flushed, a compiler need not flush a result, nor an operand that the
    operation only forwards, as in `x * 1.0`."""
    sources = tuple(apply_flags(context, source) for source in sources)
    result = compute(*[read_float(context, source) for source in sources])
    unflushed = compute(*[source.as_float for source in sources])
    matches = [np.abs(unflushed) == np.abs(source.as_float) for source in sources]
    is_flushing = context.mode.is_flushing_results(result.itemsize * 8)
    skips_flush = context.choose(f"{compute.__name__} result")
    forwards = context.choose(f"{compute.__name__} operand") & reduce(np.bitwise_or, matches)
    chosen = np.where(forwards, unflushed, flush_if(is_flushing & ~skips_flush, result))
    return apply_flags(context, make_float_result(chosen, *sources))


def define_float(family: str, compute: Function) -> None:
    DEFINITIONS[family] = lambda context, *sources: evaluate_arithmetic(context, compute, *sources)


# Sign operations, which change no other bit.


def _negate_value(value: GraphValue) -> GraphValue:
    factors = tuple((_negate_value(a), b) for a, b in value.factors)
    return replace(value, bits=value.bits ^ FORMATS[value.width].sign_mask, factors=factors)


@define_operation("fneg")
def _evaluate_fneg(context: Context, source: GraphValue) -> GraphValue:
    return apply_flags(context, _negate_value(source))


@define_operation("fabs copysign")
def _evaluate_copysign(context: Context, source: GraphValue, *sign_source: GraphValue) -> GraphValue:
    sign_mask = FORMATS[source.width].sign_mask
    sign = sign_source[0] if sign_source else GraphValue.from_bits(np.zeros_like(source.bits))
    result = GraphValue(
        source.bits & sign_mask - 1 | sign.bits & sign_mask,
        source.poison_mask & sign_mask - 1 | sign.poison_mask & sign_mask,
        source.unspecified_mask & sign_mask - 1,
    )
    return apply_flags(context, result)


# Sums, products and contraction.


def _add_floats(a: Value, b: Value) -> Value:
    return floats.add_floats(a, b, floats.NEAREST)


def _multiply_floats(a: Value, b: Value) -> Value:
    return floats.multiply_floats(a, b, floats.NEAREST)


def _compute_fma(a: Value, b: Value, c: Value) -> Value:
    return floats.compute_fma(a, b, c, floats.NEAREST)


@define_operation("fmul")
def _evaluate_fmul(context: Context, a: GraphValue, b: GraphValue) -> GraphValue:
    product = evaluate_arithmetic(context, _multiply_floats, a, b)
    return replace(product, factors=((a, b),)) if "contract" in context.flags else product


@define_operation("fadd fsub")
def _evaluate_fadd(context: Context, a: GraphValue, b: GraphValue) -> GraphValue:
    b = _negate_value(b) if context.op.family == "fsub" else b
    result = evaluate_arithmetic(context, _add_floats, a, b)
    for product, addend in [(a, b), (b, a)] if "contract" in context.flags else []:
        for factors in product.factors:
            fused = evaluate_arithmetic(context, _compute_fma, *factors, addend)
            result = select_value(context.choose(FUSION_CHOICE), fused, result)
    return result


@define_operation("fmuladd")
def _evaluate_fmuladd(context: Context, a: GraphValue, b: GraphValue, c: GraphValue) -> GraphValue:
    unfused = evaluate_arithmetic(context, _add_floats, evaluate_arithmetic(context, _multiply_floats, a, b), c)
    fused = evaluate_arithmetic(context, _compute_fma, a, b, c)
    return select_value(context.choose(FUSION_CHOICE), unfused, fused)


def _round_half_away(value: Value) -> Value:
    whole = np.trunc(value)
    is_rounded_up = np.abs(_add_floats(value, -whole)) >= 0.5
    return np.where(is_rounded_up, _add_floats(whole, np.copysign(np.ones_like(value), value)), whole)


define_float("fma", _compute_fma)
define_float("fdiv", np.divide)
define_float("sqrt", np.sqrt)
define_float("floor", np.floor)
define_float("ceil", np.ceil)
define_float("trunc", np.trunc)
define_float("roundeven", np.rint)
define_float("round", _round_half_away)
define_float("minimum", floats.compute_minimum)
define_float("maximum", floats.compute_maximum)
define_float("frexp.fraction", floats.get_frexp_mantissa)


@define_operation("sqrt.normal")
def _evaluate_normal_sqrt(context: Context, source: GraphValue) -> GraphValue:
    is_denormal = floats.is_denormal(read_float(context, source))
    return evaluate_arithmetic(context, np.sqrt, source).add_poison(is_denormal)


@define_operation("canonicalize")
def _evaluate_canonicalize(context: Context, source: GraphValue) -> GraphValue:
    is_flushing = context.mode.is_flushing_results(source.width)
    result = flush_if(is_flushing, read_float(context, source))
    return apply_flags(context, make_float_result(result, source))


# LLVM may return either of two zeros from minnum. The graph orders them as the instructions do, and its rules for
# `minimum` and `minimumnum` rely on that.
for _name, _extremum in (("min", floats.compute_minnum), ("max", floats.compute_maxnum)):
    define_float(f"{_name}num", _extremum)
    define_float(f"{_name}imumnum", _extremum)


def _compute_median(a: Value, b: Value, c: Value) -> Value:
    """With a NaN among the operands, the result is the least of them."""
    minimum, maximum = floats.compute_minnum, floats.compute_maxnum
    median = maximum(minimum(a, b), minimum(maximum(a, b), c))
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), minimum(minimum(a, b), c), median)


define_float("amdgcn.fmed3", _compute_median)


@define_operation("clamp")
def _evaluate_clamp(context: Context, source: GraphValue) -> GraphValue:
    """The operation exists only in functions whose clamp bit turns a NaN into 0."""
    is_undefined = np.isnan(source.as_float) & context.mode.is_clamp_keeping_nan()
    return evaluate_arithmetic(context, floats.clamp_to_unit, source).add_poison(is_undefined)


@define_operation("ldexp")
def _evaluate_ldexp(context: Context, source: GraphValue, exponent: GraphValue) -> GraphValue:
    def scale(value: Value) -> Value:
        return floats.compute_ldexp(value, exponent.signed, floats.NEAREST)

    return evaluate_arithmetic(context, scale, source).add_poison(exponent.is_poison)


@define_operation("frexp.exponent")
def _evaluate_exponent(context: Context, source: GraphValue) -> GraphValue:
    exponent = GraphValue.from_bits(floats.get_frexp_exponent(read_float(context, source)))
    return exponent.add_poison(source.is_poison, ~np.isfinite(source.as_float))


# Comparisons.

# The bits of a predicate's index select equal, greater, less and unordered.
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true".split()


def _evaluate_fcmp(predicate: int, context: Context, *sources: GraphValue) -> GraphValue:
    a, b = [apply_flags(context, source) for source in sources]
    x, y = read_float(context, a), read_float(context, b)
    relations = [x == y, x > y, x < y, np.isnan(x) | np.isnan(y)]
    selected = [relation for bit, relation in enumerate(relations) if predicate >> bit & 1]
    return GraphValue.from_bits(reduce(np.bitwise_or, selected)).add_poison(a.is_poison, b.is_poison)


for _index, _name in enumerate(FLOAT_PREDICATES[1:-1], 1):
    DEFINITIONS[f"fcmp.{_name}"] = partial(_evaluate_fcmp, _index)


@define_operation("is.fpclass amdgcn.class")
def _evaluate_class(context: Context, source: GraphValue, classes: GraphValue) -> GraphValue:
    result = GraphValue.from_bits(floats.is_in_fp_classes(source.as_float, classes.bits))
    return result.add_poison(source.is_poison, classes.is_poison)


# Conversions.


@define_operation("fpext fptrunc fptrunc.round")
def _evaluate_float_conversion(context: Context, source: GraphValue, *rounding: GraphValue) -> GraphValue:
    def round_value(value: Value) -> Value:
        results = [floats.round_to_format(value, FORMATS[context.op.bits], n) for n in range(4)]
        if not rounding:
            return results[floats.NEAREST]
        return np.select([rounding[0].bits == n for n in range(3)], results[:3], results[3])

    result = evaluate_arithmetic(context, round_value, source)
    return result.add_poison(*[mode.bits > floats.TOWARD_ZERO for mode in rounding])


@define_operation("sitofp uitofp")
def _evaluate_integer_to_float(context: Context, source: GraphValue) -> GraphValue:
    number = source.signed if context.op.family == "sitofp" else source.bits
    result = number.astype(FORMATS[context.op.bits].float_dtype)
    return GraphValue.from_bits(result).add_poison(source.is_poison)


def _evaluate_float_to_integer(is_signed: bool, saturates: bool, context: Context, source: GraphValue) -> GraphValue:
    width, value = context.op.bits, source.as_float
    bits = floats.to_integer(value, width, is_signed).astype(f"u{width // 8}")
    result = GraphValue.from_bits(bits).add_poison(source.is_poison)
    if saturates:
        return result
    limit, wide = 2.0 ** (width - is_signed), value.astype(np.float64)
    low = -limit if is_signed else 0.0
    # For 64 bits, `low - 1` rounds to `low`.
    return result.add_poison(~(((wide > low - 1) | (wide == low)) & (wide < limit)))


for _name, _is_signed in (("fptosi", True), ("fptoui", False)):
    DEFINITIONS[_name] = partial(_evaluate_float_to_integer, _is_signed, False)
    DEFINITIONS[f"{_name}.sat"] = partial(_evaluate_float_to_integer, _is_signed, True)
