"""Integer instructions and intrinsics, for any width, as the LangRef defines them."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from irlower.ir import module as ir
from irlower.ir.module import Value
from irlower.sim.interpreter.registry import HANDLERS, get_base_name, register_elementwise, register_operation
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime.values import (
    LaneMask,
    ScalarValue,
    ValueElements,
    make_integer_result,
    resize_integer,
    union_masks,
)
from irlower.sim.semantics import arrays
from irlower.sim.semantics.arrays import Array, get_bit_mask, truncate_bits

type BinaryOperation = Callable[[Array, Array], Array]
_ARITHMETIC_OPERATIONS: dict[str, BinaryOperation] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_BITWISE_OPERATIONS: dict[str, BinaryOperation] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_COMPARISONS: dict[str, BinaryOperation] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def _get_integer(scalar: ScalarValue, is_signed: bool) -> Array:
    return scalar.signed_value if is_signed else scalar.bits


def _widen_integer(scalar: ScalarValue, is_signed: bool) -> Array:
    """Return `scalar` in a dtype wide enough to detect overflow of a sum or product."""
    return _get_integer(scalar, is_signed).astype(np.int64 if scalar.width <= 32 else object)


def _get_range(width: int, is_signed: bool) -> tuple[int, int]:
    return (-(1 << width - 1), get_bit_mask(width - 1)) if is_signed else (0, get_bit_mask(width))


def _has_overflow(compute: BinaryOperation, a: ScalarValue, b: ScalarValue, is_signed: bool) -> Array:
    minimum, maximum = _get_range(a.width, is_signed)
    exact = compute(_widen_integer(a, is_signed), _widen_integer(b, is_signed))
    return np.asarray((exact < minimum) | (exact > maximum))


@register_elementwise("add sub mul")
def _evaluate_add_sub_mul(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    compute = _ARITHMETIC_OPERATIONS[value.op]
    poison_flags = [(ir.NUW, False), (ir.NSW, True)]
    violations = [_has_overflow(compute, a, b, sign) for flag, sign in poison_flags if value.flags & flag]
    return make_integer_result(compute(a.bits, b.bits), a.width, (a, b), *violations)


@register_elementwise(" ".join(f"{sign}{name}.with.overflow" for sign in "su" for name in _ARITHMETIC_OPERATIONS))
def _evaluate_with_overflow(
    state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue
) -> tuple[ScalarValue, ScalarValue]:
    name = get_base_name(value.op)
    compute = _ARITHMETIC_OPERATIONS[name[1:4]]
    overflow = _has_overflow(compute, a, b, name[0] == "s")
    return make_integer_result(compute(a.bits, b.bits), a.width, (a, b)), make_integer_result(overflow, 1, (a, b))


@register_elementwise("sadd.sat uadd.sat ssub.sat usub.sat")
def _evaluate_saturating_add_sub(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    name = get_base_name(value.op)
    is_signed = name[0] == "s"
    exact = _ARITHMETIC_OPERATIONS[name[1:4]](_widen_integer(a, is_signed), _widen_integer(b, is_signed))
    return make_integer_result(np.clip(exact, *_get_range(a.width, is_signed)), a.width, (a, b))


@register_elementwise("and or xor")
def _evaluate_bitwise(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    overlap = a.bits & b.bits != 0 if value.flags & ir.DISJOINT else None
    return make_integer_result(_BITWISE_OPERATIONS[value.op](a.bits, b.bits), a.width, (a, b), overlap)


@register_elementwise("udiv urem sdiv srem")
def _evaluate_div_rem(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    is_signed = value.op[0] == "s"
    undefined = union_masks(b.bits == 0, b.poison)
    if is_signed:
        may_be_int_min = union_masks(a.bits == 1 << a.width - 1, a.poison)
        undefined = union_masks(undefined, may_be_int_min & (b.bits == get_bit_mask(a.width)))
    state.mark_undefined_behavior(undefined)
    x, y = [truncate_bits(np.abs(_get_integer(scalar, is_signed)), a.width) for scalar in (a, b)]
    y = np.maximum(y, 1)
    if value.op.endswith("rem"):
        return make_integer_result(np.where(_get_integer(a, is_signed) < 0, -(x % y), x % y), a.width, (a, b))
    is_negative = (_get_integer(a, is_signed) < 0) != (_get_integer(b, is_signed) < 0)
    inexact = x % y != 0 if value.flags & ir.EXACT else None
    return make_integer_result(np.where(is_negative, -(x // y), x // y), a.width, (a, b), inexact)


def _apply_shift(name: str, scalar: ScalarValue, count: Array) -> ScalarValue:
    number = _get_integer(scalar, name == "ashr")
    count = count.astype(number.dtype)
    return ScalarValue(truncate_bits(number << count if name == "shl" else number >> count, scalar.width), scalar.width)


def _is_lossy_shift(a: ScalarValue, shifted: ScalarValue, count: Array, inverse_shift: str) -> Array:
    return np.asarray(_apply_shift(inverse_shift, shifted, count).bits != a.bits)


@register_elementwise("shl lshr ashr")
def _evaluate_shift(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    count = b.bits % a.width
    result = _apply_shift(value.op, a, count)
    poison_flags = [(ir.NUW, "lshr"), (ir.NSW, "ashr"), (ir.EXACT, "shl")]
    violations = [
        _is_lossy_shift(a, result, count, inverse_shift) for flag, inverse_shift in poison_flags if value.flags & flag
    ]
    return make_integer_result(result.bits, a.width, (a, b), b.bits >= a.width, *violations)


@register_elementwise("ushl.sat sshl.sat")
def _evaluate_saturating_shift(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    is_signed = get_base_name(value.op)[0] == "s"
    exact = _get_integer(a, is_signed).astype(object) << (b.bits % a.width).astype(object)
    clipped = np.clip(exact, *_get_range(a.width, is_signed))
    return make_integer_result(clipped, a.width, (a, b), b.bits >= a.width)


@register_elementwise("fshl fshr")
def _evaluate_funnel_shift(
    state: InterpreterState, value: Value, high: ScalarValue, low: ScalarValue, amount: ScalarValue
) -> ScalarValue:
    count = amount.bits % high.width
    left = count if get_base_name(value.op) == "fshl" else high.width - count
    bits = high.bits << left | low.bits >> high.width - left  # a full-width shift gives 0 in numpy
    return make_integer_result(bits, high.width, (high, low, amount))


def compare_integers(predicate: str, a: ScalarValue, b: ScalarValue, *poison: LaneMask) -> ScalarValue:
    is_signed = predicate[0] == "s"
    satisfied = _COMPARISONS[predicate[-2:]](_get_integer(a, is_signed), _get_integer(b, is_signed))
    return make_integer_result(satisfied, 1, (a, b), *poison)


@register_elementwise("icmp.*")
def _evaluate_icmp(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    signs_differ = (a.signed_value < 0) != (b.signed_value < 0) if value.flags & ir.SAMESIGN else None
    return compare_integers(value.op.removeprefix("icmp."), a, b, signs_differ)


@register_elementwise("scmp ucmp")
def _evaluate_three_way_compare(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    x, y = [_get_integer(scalar, get_base_name(value.op) == "scmp") for scalar in (a, b)]
    return make_integer_result((x > y).astype(np.int64) - (x < y), value.type.scalar_type.bits, (a, b))


@register_elementwise("smin smax umin umax")
def _evaluate_min_max(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    name = get_base_name(value.op)
    select_extreme = np.minimum if name.endswith("min") else np.maximum
    return make_integer_result(
        select_extreme(_get_integer(a, name[0] == "s"), _get_integer(b, name[0] == "s")), a.width, (a, b)
    )


@register_elementwise("abs")
def _evaluate_abs(state: InterpreterState, value: Value, a: ScalarValue, int_min_is_poison: ScalarValue) -> ScalarValue:
    poison = a.bits == 1 << a.width - 1 if int_min_is_poison.bits.item() else None
    return make_integer_result(np.abs(a.signed_value), a.width, [a], poison)


@register_elementwise("ctlz cttz")
def _evaluate_ctlz_cttz(
    state: InterpreterState, value: Value, a: ScalarValue, zero_is_poison: ScalarValue
) -> ScalarValue:
    count = arrays.count_leading_zeros if get_base_name(value.op) == "ctlz" else arrays.count_trailing_zeros
    poison = a.bits == 0 if zero_is_poison.bits.item() else None
    return make_integer_result(count(a.bits, a.width), a.width, [a], poison)


@register_elementwise("ctpop")
def _evaluate_ctpop(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    return make_integer_result(arrays.count_ones(a.bits), a.width, [a])


@register_elementwise("bswap bitreverse")
def _evaluate_reverse(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    unit = 8 if get_base_name(value.op) == "bswap" else 1
    return make_integer_result(arrays.reverse_bits(a.bits, a.width, unit), a.width, [a])


@register_elementwise("trunc")
def _evaluate_trunc(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    result = resize_integer(a, value.type.scalar_type.bits)
    for flag, is_signed in ((ir.NUW, False), (ir.NSW, True)):
        if value.flags & flag:
            result = result.add_poison(
                union_masks(resize_integer(result, a.width, is_signed=is_signed).bits != a.bits, a.poison)
            )
    return result


@register_elementwise("zext sext")
def _evaluate_extension(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    negative = a.signed_value < 0 if value.flags & ir.NNEG else None
    return resize_integer(a, value.type.scalar_type.bits, is_signed=value.op == "sext").add_poison(negative)


@register_operation("vector.reduce.*")
def _evaluate_vector_reduce(state: InterpreterState, value: Value) -> ValueElements:
    """Reduce the elements in order with the scalar operation."""
    name = get_base_name(value.op).removeprefix("vector.reduce.")
    name = {"fmin": "minnum", "fmax": "maxnum", "fminimum": "minimum", "fmaximum": "maximum"}.get(name, name)

    def combine_elements(a: ScalarValue, b: ScalarValue) -> ScalarValue:
        instruction = Value(name, value.type, [Value("", value.type, []) for _ in range(2)])
        instruction.flags = value.flags
        state.values.update(zip(instruction.args, ([a], [b]), strict=True))
        return HANDLERS[name](state, instruction)[0]

    return [reduce(combine_elements, [scalar for arg in value.args for scalar in state.get_elements(arg)])]
