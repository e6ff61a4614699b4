"""Graph operations on integers, and those that move bits."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from irlower.sim.semantics import arrays
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.graph.values import (
    DEFINITIONS,
    Context,
    GraphValue,
    define_operation,
    extract_half,
    get_half,
    join_halves,
    move_bits,
    select_value,
)

type Function = Callable[..., Value]


def define_integer(
    family: str, compute: Function, is_signed: bool = False, poison: Function | None = None, **poison_by_flag: Function
) -> None:
    """Define an operation that is poison if an operand is, or where `poison` holds of the
    operands. `poison_by_flag` gives the further poison conditions of flags such as `nuw`."""

    def evaluate(context: Context, *sources: GraphValue) -> GraphValue:
        operands = [x.signed if is_signed and x.width > 1 else x.bits for x in sources]
        tests = [test for flag, test in poison_by_flag.items() if flag in context.flags]
        conditions = [test(*operands) for test in [*tests, poison] if test is not None]
        conditions += [source.is_poison for source in sources]
        return GraphValue.from_bits(compute(*operands)).add_poison(*conditions)

    DEFINITIONS[family] = evaluate


def _to_signed(value: Value) -> Value:
    return value.view(f"i{value.itemsize}")


def _to_unsigned(value: Value) -> Value:
    return value.view(f"u{value.itemsize}")


def _get_width(value: Value) -> int:
    return int(value.itemsize) * 8


def _extend_integer(value: Value) -> Value:
    return value.astype(f"{value.dtype.kind}{2 * value.itemsize}")


def _multiply_high(a: Value, b: Value) -> Value:
    """Return the upper half of the full product, which is signed if the operands are."""
    if a.itemsize < 8:
        return (_extend_integer(a) * _extend_integer(b) >> _get_width(a)).astype(a.dtype)
    if a.dtype.kind == "i":
        return _to_signed(_multiply_high(_to_unsigned(a), _to_unsigned(b))) - ((a >> 63 & b) + (b >> 63 & a))
    (a_low, a_high), (b_low, b_high) = [(x & arrays.MASK_32, x >> 32) for x in (a, b)]
    products = [a_low * b_low >> 32, a_high * b_low, a_low * b_high]
    carry = sum(product & arrays.MASK_32 for product in products) >> 32
    return a_high * b_high + (products[1] >> 32) + (products[2] >> 32) + carry


# By operation: whether it overflows as unsigned, and as signed. The operands are unsigned.
_OVERFLOW_TESTS: dict[str, tuple[Function, Function]] = {
    "add": (lambda a, b: b > ~a, lambda a, b: _to_signed(~(a ^ b) & (a ^ a + b)) < 0),
    "sub": (operator.lt, lambda a, b: _to_signed((a ^ b) & (a ^ a - b)) < 0),
    "mul": (
        lambda a, b: _multiply_high(a, b) != 0,
        lambda a, b: _multiply_high(_to_signed(a), _to_signed(b)) != _to_signed(a * b) >> _get_width(a) - 1,
    ),
}


def _saturate_unsigned(name: str, a: Value, b: Value) -> Value:
    limit = ~np.zeros_like(a) if name == "add" else np.zeros_like(a)
    return np.where(_OVERFLOW_TESTS[name][0](a, b), limit, getattr(operator, name)(a, b))


def _saturate_signed(name: str, a: Value, b: Value) -> Value:
    maximum = ~np.zeros_like(a) >> 1
    limit = np.where(_to_signed(a) < 0, ~maximum, maximum)
    return np.where(_OVERFLOW_TESTS[name][1](a, b), limit, getattr(operator, name)(a, b))


for _name, (_unsigned_test, _signed_test) in _OVERFLOW_TESTS.items():
    define_integer(_name, getattr(operator, _name), nuw=_unsigned_test, nsw=_signed_test)
    define_integer(f"u{_name}.overflow", _unsigned_test)
    define_integer(f"s{_name}.overflow", _signed_test)
for _name in ("add", "sub"):
    define_integer(f"u{_name}.sat", partial(_saturate_unsigned, _name))
    define_integer(f"s{_name}.sat", partial(_saturate_signed, _name))
define_integer("and", operator.and_)
define_integer("or", operator.or_, disjoint=lambda a, b: a & b != 0)
define_integer("xor", operator.xor)
define_integer("icmp.eq", operator.eq)
define_integer("icmp.ne", operator.ne)
for _sign, _is_signed in (("u", False), ("s", True)):
    define_integer(f"{_sign}min", np.minimum, _is_signed)
    define_integer(f"{_sign}max", np.maximum, _is_signed)
    define_integer(f"{_sign}mulh", _multiply_high, _is_signed)
    define_integer(f"{_sign}mul.wide", lambda a, b: _extend_integer(a) * _extend_integer(b), _is_signed)
    define_integer("sext" if _is_signed else "zext", _extend_integer, _is_signed)
    for _name in ("lt", "le", "gt", "ge"):
        define_integer(f"icmp.{_sign}{_name}", getattr(operator, _name), _is_signed)


def _is_shift_too_far(value: Value, count: Value) -> Value:
    return _to_unsigned(count) >= _get_width(value)


def _shift_funnel_right(high: Value, low: Value, count: Value) -> Value:
    return extract_half(join_halves(low, high) >> count % 32, False)


def _shift_funnel_left(high: Value, low: Value, count: Value) -> Value:
    return extract_half(join_halves(low, high) << count % 32, True)


define_integer("shl", operator.lshift, poison=_is_shift_too_far, nuw=lambda a, n: a << n >> n != a)
define_integer("lshr", operator.rshift, poison=_is_shift_too_far)
define_integer("ashr", operator.rshift, is_signed=True, poison=_is_shift_too_far)
define_integer("fshr", _shift_funnel_right)
define_integer("fshl", _shift_funnel_left)


# Division by zero, and a quotient that overflows, are undefined behaviour. A rule sees one value,
# so both are modeled as poison.


def _get_magnitude(value: Value) -> Value:
    return _to_unsigned(np.abs(value))


def _is_minimum(value: Value) -> Value:
    return _to_unsigned(value) == 1 << _get_width(value) - 1


def _divide_signed(a: Value, b: Value) -> Value:
    quotient = _get_magnitude(a) // _get_magnitude(b)
    return np.where((a < 0) != (b < 0), -quotient, quotient)


def _is_signed_division_undefined(a: Value, b: Value) -> Value:
    return (b == 0) | _is_minimum(a) & (b == -1)


# The LangRef relates each remainder to its quotient by a == a / b * b + a % b.
define_integer("udiv", operator.floordiv, poison=lambda a, b: b == 0)
define_integer("urem", lambda a, b: a - a // b * b, poison=lambda a, b: b == 0)
define_integer("sdiv", _divide_signed, True, _is_signed_division_undefined)
define_integer(
    "srem", lambda a, b: _to_unsigned(a) - _divide_signed(a, b) * _to_unsigned(b), True, _is_signed_division_undefined
)
define_integer("abs", lambda a, flag: np.abs(a), True, lambda a, flag: flag & _is_minimum(a))


def _define_zero_count(family: str, count_zeros: Function) -> None:
    """With its flag set, a count of zero is poison in LLVM. The graph defines the 32-bit one as
    -1, which is what the instructions return, and its rules rely on that."""

    def compute(value: Value, flag: Value) -> Value:
        count = count_zeros(value, _get_width(value)).astype(value.dtype)
        return np.where(flag & (value == 0), ~np.zeros_like(value), count)

    define_integer(family, compute, poison=lambda a, flag: flag & (a == 0) & (a.itemsize == 8))


_define_zero_count("ctlz", arrays.count_leading_zeros)
_define_zero_count("cttz", arrays.count_trailing_zeros)
define_integer("ctpop", lambda a: np.bitwise_count(a).astype(a.dtype))
define_integer("bitreverse", lambda a: arrays.reverse_bits(a, _get_width(a)))
define_integer("bswap", lambda a: arrays.reverse_bits(a, _get_width(a), 8))


@define_operation("select")
def _evaluate_select(context: Context, condition: GraphValue, if_true: GraphValue, if_false: GraphValue) -> GraphValue:
    return select_value(condition.bits, if_true, if_false).add_poison(condition.is_poison)


@define_operation("low high")
def _evaluate_half(context: Context, whole: GraphValue) -> GraphValue:
    return get_half(whole, context.op.family == "high")


@define_operation("pack")
def _evaluate_pack(context: Context, low: GraphValue, high: GraphValue) -> GraphValue:
    return move_bits(join_halves, low, high)


@define_operation("widen")
def _evaluate_widen(context: Context, low: GraphValue) -> GraphValue:
    return move_bits(join_halves, low, GraphValue.make_undef(low.bits))
