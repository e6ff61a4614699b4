"""Floating-point instructions and intrinsics, including the results that the IR leaves unspecified.

`state.choices` is None in the default interpretation. docs/checking.md lists every tolerance.
"""

import math
from collections.abc import Callable, Sequence
from operator import eq, gt, lt

import numpy as np

from irlower.ir import module as ir
from irlower.ir.module import Value
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter.registry import get_base_name, register_elementwise
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime.values import FloatResult, LaneMask, ScalarValue, make_integer_result, union_masks
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array, get_bit_mask
from irlower.sim.semantics.floats import F32, F64, FORMATS, flush_denormals, get_ulp, round_to_format, to_f64
from irlower.sim.semantics.transcendental import EXACT_FUNCTIONS, round_with_hardware_error

type FloatOperation = Callable[..., Array]
_VALUE_FLAGS = ir.NNAN | ir.NINF | ir.NSZ
_SUMS_AND_PRODUCTS = ("fadd", "fsub", "fmul", "fma", "fmuladd")
_ROUNDING_MODES = {
    "round.tonearest": floats.NEAREST,
    "round.upward": floats.UPWARD,
    "round.downward": floats.DOWNWARD,
    "round.towardzero": floats.TOWARD_ZERO,
}


def get_fast_math_flags(state: InterpreterState, value: Value) -> int:
    return value.flags | state.analysis.flags


def _read_operand(state: InterpreterState, scalar: ScalarValue) -> Array:
    return scalar.flushed_value if state.analysis.mode.is_flushing_inputs(scalar.width) else scalar.float_value


def apply_flags(state: InterpreterState, flags: int, scalar: ScalarValue) -> ScalarValue:
    """Apply the nnan, ninf and nsz bits of `flags` to the operand or result `scalar`."""
    if not flags & _VALUE_FLAGS:
        return scalar
    float_value = scalar.float_value
    if flags & ir.NSZ and state.choices and np.count_nonzero(is_zero := float_value == 0):
        either_zero = state.choices.choose_zero_signs(float_value, is_zero)
        if isinstance(scalar, FloatResult):
            scalar = FloatResult(either_zero, scalar.float_poison, scalar.is_flushed)
        else:
            scalar = ScalarValue(floats.bitcast_to_bits(either_zero), scalar.width, scalar.unknown)
    is_nan = np.isnan(float_value) if flags & ir.NNAN else None
    return scalar.add_poison(union_masks(is_nan, np.isinf(float_value) if flags & ir.NINF else None))


def evaluate_arithmetic(
    state: InterpreterState,
    value: Value,
    compute_result: FloatOperation,
    *sources: ScalarValue,
    poison: LaneMask = None,
) -> ScalarValue:
    """Apply `compute_result` to `sources`. A signaling NaN counts as poison, because quieting is optional."""
    flags = get_fast_math_flags(state, value)
    if flags & _VALUE_FLAGS:
        # The sign of a zero term or factor can change only the sign of a zero result, which is chosen below.
        source_flags = flags & ~ir.NSZ if get_base_name(value.op) in _SUMS_AND_PRODUCTS else flags
        sources = tuple([apply_flags(state, source_flags, source) for source in sources])
    result = compute_result(*[_read_operand(state, source) for source in sources])
    poison = union_masks(poison, *[source.arithmetic_poison for source in sources])
    flushes = state.analysis.mode.is_flushing_results(result.itemsize * 8)
    if not state.choices:
        return apply_flags(state, flags, FloatResult(flush_denormals(result) if flushes else result, poison, flushes))
    is_normal = not any(source.has_denormals for source in sources) and not floats.has_denormals(result)
    if not is_normal and (flushes or any(state.analysis.mode.is_flushing_inputs(source.width) for source in sources)):
        result = _choose_flushing(state, value, result, compute_result, sources)
    if flags & ir.REASSOC:
        result, out_of_range = _add_reassociation_error(state, result, sources)
        poison, is_normal = union_masks(poison, out_of_range), False
    return apply_flags(state, flags, FloatResult(result, poison, is_normal))


def _choose_flushing(
    state: InterpreterState, value: Value, result: Array, compute_result: FloatOperation, sources: Sequence[ScalarValue]
) -> Array:
    """Flushing `result` is optional, except for `canonicalize`. An operation that returns its
    operand, such as `x * 1.0`, may be folded away without flushing.
    """
    assert state.choices
    flushed: Array = floats.flush_if(state.analysis.mode.is_flushing_results(result.itemsize * 8), result)
    if get_base_name(value.op) == "canonicalize":
        return flushed
    passed_through = result
    if denormal_sources := [source.float_value for source in sources if source.has_denormals]:
        unflushed = compute_result(*[source.float_value for source in sources])
        for source in denormal_sources:
            passed_through = np.where(np.abs(unflushed) == np.abs(source), unflushed, passed_through)
    return state.choices.choose_result(flushed, result, passed_through, kind=get_base_name(value.op))


def _add_reassociation_error(
    state: InterpreterState, result: Array, sources: Sequence[ScalarValue]
) -> tuple[Array, LaneMask]:
    """Add the rounding error of reassociation to `result`. Also return the lanes where another
    order could overflow or underflow.
    """
    assert state.choices
    float_format = floats.get_float_format(result)
    magnitudes = [np.abs(float_value) for float_value in [result, *[source.float_value for source in sources]]]
    safe_limit = 2.0 ** (float_format.bias // 2)
    out_of_range = union_masks(
        *[~(magnitude < safe_limit) | ((magnitude < 1 / safe_limit) & (magnitude != 0)) for magnitude in magnitudes]
    )
    return state.choices.add_rounding_error(result, 2 * get_ulp(result, float_format)), out_of_range


# Addition, multiplication and contraction.


def _get_factors(scalar: ScalarValue) -> tuple[Array, Array] | None:
    return scalar.factors if isinstance(scalar, FloatResult) else None


def _attach_factors(scalar: ScalarValue, factors: tuple[Array, Array] | None) -> ScalarValue:
    if factors is None:
        return scalar
    product = FloatResult(scalar.float_value, scalar.float_poison, scalar.is_flushed)
    product.factors = factors
    return product


@register_elementwise("fmul")
def _evaluate_fmul(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    product = evaluate_arithmetic(state, value, np.multiply, a, b)
    if get_fast_math_flags(state, value) & ir.CONTRACT:
        assert isinstance(product, FloatResult)
        product.factors = _read_operand(state, a), _read_operand(state, b)
    return product


def _choose_fusion(state: InterpreterState, fused: Sequence[Array], unfused: Array, product_ulp: Array) -> Array:
    assert state.choices
    error = product_ulp + get_ulp(unfused, floats.get_float_format(unfused))
    return state.choices.add_rounding_error(state.choices.choose_result(unfused, *fused), error)


@register_elementwise("fadd fsub")
def _evaluate_fadd_fsub(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    flags = get_fast_math_flags(state, value)
    if not flags & (ir.CONTRACT | ir.REASSOC):
        return evaluate_arithmetic(state, value, np.add if value.op == "fadd" else np.subtract, a, b)
    b = _flip_sign(b) if value.op == "fsub" else b
    products = [_get_factors(term) if flags & ir.CONTRACT else None for term in (a, b)]

    def compute_result(x: Array, y: Array) -> Array:
        fused, error = [], np.zeros((1, 1))
        for factors, term, other in zip(products, (x, y), (y, x), strict=True):
            if factors is not None:
                first, second = [factor.astype(x.dtype, copy=False) for factor in factors]
                fused.append(floats.compute_fma(first, second, other))
                if not state.choices:
                    return fused[0]
            if state.choices and (factors is not None or flags & ir.REASSOC):
                error = error + get_ulp(term, floats.get_float_format(term if factors is None else factors[0]))
        if not state.choices or (not fused and not flags & ir.REASSOC):
            return np.asarray(x + y)
        return _choose_fusion(state, fused or [x + y], x + y, error)

    total = evaluate_arithmetic(state, value, compute_result, a, b)
    if value.op == "fadd" and value.args[0] is value.args[1] and flags & ir.CONTRACT:
        return _attach_factors(total, (_read_operand(state, a), np.full((1, 1), 2, a.float_value.dtype)))
    return total


@register_elementwise("fma fmuladd")
def _evaluate_fma(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue, c: ScalarValue) -> ScalarValue:
    def compute_fmuladd(x: Array, y: Array, z: Array) -> Array:
        if not state.choices:
            return floats.compute_fma(x, y, z)
        product = flush_denormals(x * y) if state.analysis.mode.is_flushing_results(a.width) else x * y
        return _choose_fusion(state, [floats.compute_fma(x, y, z)], product + z, get_ulp(product, FORMATS[a.width]))

    may_be_unfused = get_base_name(value.op) == "fmuladd" or get_fast_math_flags(state, value) & ir.REASSOC
    return evaluate_arithmetic(state, value, compute_fmuladd if may_be_unfused else floats.compute_fma, a, b, c)


# Sign operations, which are bitwise.


def _flip_sign(a: ScalarValue) -> ScalarValue:
    if not isinstance(a, FloatResult):
        return ScalarValue(a.bits ^ FORMATS[a.width].sign_mask, a.width, a.unknown)
    negated = FloatResult(-a.float_value, a.float_poison, a.is_flushed)
    return _attach_factors(negated, None if a.factors is None else (-a.factors[0], a.factors[1]))


@register_elementwise("fneg")
def _evaluate_fneg(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    return apply_flags(state, get_fast_math_flags(state, value), _flip_sign(a))


@register_elementwise("fabs copysign")
def _evaluate_copy_sign(
    state: InterpreterState, value: Value, a: ScalarValue, *sign_source: ScalarValue
) -> ScalarValue:
    flags, magnitude = get_fast_math_flags(state, value), get_bit_mask(a.width - 1)
    sign = apply_flags(state, flags, sign_source[0]) if sign_source else ScalarValue.from_constant(0, a.width)
    bits = a.bits & magnitude | sign.bits & magnitude + 1
    unknown = a.unknown_bits & magnitude | sign.unknown_bits & magnitude + 1
    poison = union_masks(a.float_poison, sign.float_poison)
    return apply_flags(state, flags, ScalarValue(bits, a.width, unknown).add_poison(poison))


# Exact functions.


def _round_half_away(x: Array) -> Array:
    integral = np.trunc(x)
    return np.asarray(np.copysign(np.abs(integral) + (np.abs(x - integral) >= 0.5), x))


_EXACT_OPERATIONS: dict[str, FloatOperation] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "llvm.trunc": np.trunc,
    "round": _round_half_away,
    **dict.fromkeys(("rint", "nearbyint", "roundeven"), np.rint),
    "canonicalize": lambda x: x,
    "minimum": floats.compute_minimum,
    "maximum": floats.compute_maximum,
    "minimumnum": floats.compute_minnum,
    "maximumnum": floats.compute_maxnum,
}


@register_elementwise(" ".join(_EXACT_OPERATIONS))
def _evaluate_exact_operation(state: InterpreterState, value: Value, *sources: ScalarValue) -> ScalarValue:
    return evaluate_arithmetic(state, value, _EXACT_OPERATIONS[get_base_name(value.op)], *sources)


@register_elementwise("minnum maxnum")
def _evaluate_minnum_maxnum(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    def compute_result(x: Array, y: Array) -> Array:
        default_result = (floats.compute_minnum if get_base_name(value.op) == "minnum" else floats.compute_maxnum)(x, y)
        if not state.choices:
            return default_result
        return state.choices.choose_result(
            default_result, np.where(x == y, x, default_result), np.where(x == y, y, default_result)
        )

    return evaluate_arithmetic(state, value, compute_result, a, b)


@register_elementwise("ldexp")
def _evaluate_ldexp(state: InterpreterState, value: Value, a: ScalarValue, exponent: ScalarValue) -> ScalarValue:
    return evaluate_arithmetic(
        state, value, lambda x: floats.compute_ldexp(x, exponent.signed_value), a, poison=exponent.poison
    )


@register_elementwise("frexp")
def _evaluate_frexp(state: InterpreterState, value: Value, a: ScalarValue) -> tuple[ScalarValue, ScalarValue]:
    fraction = evaluate_arithmetic(state, value, lambda x: np.frexp(x)[0], a)
    exponent = np.frexp(_read_operand(state, a))[1]
    return fraction, make_integer_result(
        exponent, value.type.get_member_type(1).scalar_type.bits, [a], ~np.isfinite(a.float_value)
    )


@register_elementwise("modf")
def _evaluate_modf(state: InterpreterState, value: Value, a: ScalarValue) -> tuple[ScalarValue, ScalarValue]:
    return evaluate_arithmetic(state, value, lambda x: np.modf(x)[0], a), evaluate_arithmetic(state, value, np.trunc, a)


@register_elementwise("frem")
def _evaluate_frem(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    def compute_result(x: Array, y: Array) -> Array:
        exact: Array = np.fmod(x, y)
        if not state.choices or not get_fast_math_flags(state, value) & ir.AFN:
            return exact
        quotient = _choose_approximation(state, x / y, x / y, 2.5)
        return state.choices.choose_result(exact, floats.compute_fma(-np.trunc(quotient), y, x))

    return evaluate_arithmetic(state, value, compute_result, a, b)


# Functions that are, or may be, approximate.


def _compute_hardware_result(name: str, x: Array) -> Array:
    """Compute `name` with the transcendental unit's error, as if denormals were scaled into range."""
    return round_with_hardware_error(EXACT_FUNCTIONS[name](to_f64(x)), floats.get_float_format(x))


def _choose_approximation(
    state: InterpreterState, default_result: Array, exact: Array, ulps: float | Array, absolute: float | Array = 0.0
) -> Array:
    """Return `default_result`, that of the standard instruction sequence, or with `state.choices`
    any value within the `ulps` plus `absolute` tolerance of `exact`.
    """
    if not state.choices:
        return default_result
    float_format = floats.get_float_format(default_result)
    error = ulps * get_ulp(exact, float_format) + absolute
    chosen = state.choices.choose_result(default_result, round_to_format(exact, float_format), kind="approximation")
    return state.choices.add_rounding_error(chosen, error)


def _allow_denormal_flush(state: InterpreterState, value: Value, compute_result: FloatOperation) -> FloatOperation:
    """For `pow`, or with `afn`, let `compute_result` flush denormals as a single instruction does."""

    def compute_with_flush(*sources: Array) -> Array:
        assert state.choices
        choose, name = state.choices.choose_result, get_base_name(value.op)
        operands = [choose(x, flush_denormals(x), kind=f"{name} source {index}") for index, x in enumerate(sources)]
        result = compute_result(*operands)
        return choose(result, flush_denormals(result), kind=f"{name} result")

    may_flush = get_fast_math_flags(state, value) & ir.AFN or get_base_name(value.op) == "pow"
    return compute_with_flush if state.choices and may_flush else compute_result


@register_elementwise("fdiv")
def _evaluate_fdiv(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    def multiply_by_reciprocal(x: Array, y: Array) -> Array:
        reciprocal = _compute_hardware_result("rcp", y) if a.width < 64 else 1 / y
        if state.choices:
            reciprocal = state.choices.choose_result(reciprocal, flush_denormals(reciprocal))
        if state.choices and flags & ir.AFN and a.width == 64:  # Newton-Raphson without div_fixup
            fails = ~np.isfinite(x * reciprocal) | np.isinf(y)
            reciprocal = state.choices.choose_result(reciprocal, np.where(fails, np.nan, reciprocal))
        return _choose_approximation(state, x * reciprocal, to_f64(x) / y, 2.5)

    flags = get_fast_math_flags(state, value)
    divisor = value.args[1]
    may_be_rsq = flags & get_fast_math_flags(state, divisor) & ir.CONTRACT and get_base_name(divisor.op) == "sqrt"
    if not flags & (ir.AFN | ir.ARCP | ir.WITHIN_1_ULP) and not may_be_rsq:
        return evaluate_arithmetic(state, value, np.divide, a, b)
    if not flags & (ir.AFN | ir.ARCP):
        ulps = 2.5 if flags & ir.WITHIN_2_5_ULP or may_be_rsq else 1.0
        return evaluate_arithmetic(
            state, value, lambda x, y: _choose_approximation(state, x / y, to_f64(x) / y, ulps), a, b
        )
    return evaluate_arithmetic(state, value, _allow_denormal_flush(state, value, multiply_by_reciprocal), a, b)


@register_elementwise("sqrt")
def _evaluate_sqrt(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    def approximate_sqrt(x: Array) -> Array:
        default_result = _compute_hardware_result("sqrt", x) if a.width < 64 else np.sqrt(x)
        return _choose_approximation(state, default_result, np.sqrt(to_f64(x)), 2.0)

    if not get_fast_math_flags(state, value) & (ir.AFN | ir.WITHIN_1_ULP):
        return evaluate_arithmetic(state, value, np.sqrt, a)
    return evaluate_arithmetic(state, value, _allow_denormal_flush(state, value, approximate_sqrt), a)


_BASES = {"exp2": 2.0, "exp": math.e, "exp10": 10.0, "log2": 2.0, "log": math.e, "log10": 10.0}


@register_elementwise(" ".join(_BASES))
def _evaluate_exp_log(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    name, float_format = get_base_name(value.op), FORMATS[a.width]
    scale = math.log2(_BASES[name])

    def compute_exp(x: Array) -> Array:
        exponent = to_f64(x) * scale
        ulps = 3 + (2 * np.abs(exponent) if name != "exp2" else 0)
        return _choose_approximation(
            state, _compute_hardware_result("exp", exponent.astype(float_format.float_dtype)), np.exp2(exponent), ulps
        )

    def compute_log(x: Array) -> Array:
        return _choose_approximation(
            state, _compute_hardware_result("log", x) * (1 / scale), np.log2(to_f64(x)) / scale, 3.0
        )

    compute_result = compute_exp if name.startswith("exp") else compute_log
    return evaluate_arithmetic(state, value, _allow_denormal_flush(state, value, compute_result), a)


@register_elementwise("pow powi")
def _evaluate_pow(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    def compute_result(x: Array, y: Array) -> Array:
        logarithm = _compute_hardware_result("log", x)
        exponent = np.where((logarithm == 0) | (y == 0), 0, logarithm * y)
        exact = np.power(to_f64(x), to_f64(y) if integer is None else integer)
        default_result = (
            _compute_hardware_result("exp", exponent) if integer is None else round_to_format(exact, FORMATS[a.width])
        )
        return _choose_approximation(state, default_result, exact, 3 + 4 * np.abs(np.log2(np.abs(exact))) + np.abs(y))

    # Keep the integer exponent: rounding a large one to a float loses its parity.
    integer = b.signed_value if get_base_name(value.op) == "powi" else None
    if integer is not None:
        b = FloatResult(round_to_format(b.signed_value, FORMATS[a.width]), b.poison)
    return evaluate_arithmetic(state, value, _allow_denormal_flush(state, value, compute_result), a, b)


@register_elementwise("sin cos")
def _evaluate_sin_cos(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    name, float_format = get_base_name(value.op), FORMATS[a.width]

    def compute_result(x: Array) -> Array:
        turns = x * float_format.float_dtype(1 / (2 * np.pi))
        if state.choices:  # zero is within tolerance, but random error never produces it
            turns = state.choices.choose_result(turns, flush_denormals(turns))
        default_result = _compute_hardware_result(name, turns)
        # Converting the angle to turns adds a rounding error.
        error = 2 * get_ulp(np.abs(to_f64(x)) + 2 * np.pi, float_format)
        return _choose_approximation(state, default_result, getattr(np, name)(to_f64(x)), 2.0, np.minimum(error, 2))

    return evaluate_arithmetic(state, value, compute_result, a)


# Comparisons and conversions.

# Bits 0 to 3 of a predicate's index select equal, greater, less and unordered.
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true".split()


def compare_floats(
    state: InterpreterState, value: Value, predicate: int, a: ScalarValue, b: ScalarValue
) -> ScalarValue:
    a, b = [apply_flags(state, get_fast_math_flags(state, value) & ~ir.NSZ, source) for source in (a, b)]
    x, y = _read_operand(state, a), _read_operand(state, b)
    ordered = ~predicate if predicate & 8 else predicate  # an unordered test negates an ordered one
    tests = [test(x, y) for bit, test in enumerate((eq, gt, lt)) if ordered >> bit & 1]
    satisfied = union_masks(np.zeros((1, 1), bool), *tests)
    assert satisfied is not None
    return make_integer_result(~satisfied if predicate & 8 else satisfied, 1, [], a.float_poison, b.float_poison)


@register_elementwise("fcmp.*")
def _evaluate_fcmp(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    return compare_floats(state, value, FLOAT_PREDICATES.index(value.op.removeprefix("fcmp.")), a, b)


@register_elementwise("is.fpclass amdgcn.class")
def _evaluate_fpclass(state: InterpreterState, value: Value, a: ScalarValue, classes: ScalarValue) -> ScalarValue:
    return make_integer_result(floats.is_in_fp_classes(a.float_value, classes.bits), 1, [classes], a.float_poison)


@register_elementwise("fpext fptrunc fptrunc.round")
def _evaluate_float_cast(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    rounding_name = value.args[1].details.text if len(value.args) > 1 else "round.tonearest"
    if rounding_name not in _ROUNDING_MODES:
        raise NotModeledError(f"the rounding mode '{rounding_name}' is not modelled")
    float_format = FORMATS[value.type.scalar_type.bits]

    def compute_result(x: Array) -> Array:
        rounded = round_to_format(x, float_format, _ROUNDING_MODES[rounding_name])
        if state.choices and a.width == 64 and get_fast_math_flags(state, value) & ir.AFN:
            return state.choices.choose_result(rounded, round_to_format(round_to_format(x, F32), float_format))
        return rounded

    return _attach_factors(
        evaluate_arithmetic(state, value, compute_result, a), _get_factors(a) if value.op == "fpext" else None
    )


@register_elementwise("sitofp uitofp")
def _evaluate_int_to_float(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    if a.width > 64:
        raise NotModeledError("conversions from integers of more than 64 bits are not modelled")
    number = a.signed_value if value.op == "sitofp" else a.bits
    float_format = FORMATS[value.type.scalar_type.bits]
    negative = a.signed_value < 0 if value.flags & ir.NNEG else None
    # Converting a 64-bit integer through f64 would round twice.
    return FloatResult(
        number.astype(F32.float_dtype if float_format is not F64 else F64.float_dtype).astype(float_format.float_dtype),
        union_masks(a.poison, negative),
    )


@register_elementwise("fptosi fptoui fptosi.sat fptoui.sat lrint llrint lround llround")
def _evaluate_float_to_int(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    name, width = get_base_name(value.op), value.type.scalar_type.bits
    is_signed = not name.startswith("fptoui")
    rounding = np.rint if "rint" in name else _round_half_away if "round" in name else np.trunc
    integral = rounding(to_f64(a.float_value))
    upper_bound = 2.0 ** (width - is_signed)
    out_of_range = (
        None if name.endswith(".sat") else ~((integral >= -upper_bound * is_signed) & (integral < upper_bound))
    )
    return make_integer_result(floats.to_integer(integral, width, is_signed), width, [], a.float_poison, out_of_range)
