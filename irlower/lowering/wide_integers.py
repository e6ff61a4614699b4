"""Expansion of integers wider than 64 bits into dwords. LLVM creates them from vectors."""

from irlower.graph.nodes import Node
from irlower.ir.types import Type
from irlower.lowering.value_map import LoweringContext, get_register_width

_MAX_MULTIPLY_BITS = 256  # code size is quadratic in the width
_MAX_SHIFT_BITS = 1024
_MIN_MAX_PREDICATES = {"umin": "ult", "umax": "ugt", "smin": "slt", "smax": "sgt"}


def expand_wide_operation(context: LoweringContext, family: str, type: Type, args: list[Node]) -> Node:
    builder = context.builder
    if family in ("shl", "lshr", "ashr") and builder.extract_dword(args[1], 0).op == "const":
        return _expand_shift(context, family, type, args[0], builder.extract_dword(args[1], 0).value)
    if family in ("shl", "lshr", "ashr") and type.bits <= _MAX_SHIFT_BITS:
        return _expand_variable_shift(context, family, type, args[0], builder.extract_dword(args[1], 0))
    if family in ("fshl", "fshr") and type.bits <= _MAX_SHIFT_BITS and type.bits.bit_count() == 1:
        high, low = builder.split_dwords(args[0]), builder.split_dwords(args[1])
        return _expand_funnel_shift(context, family, high, low, builder.extract_dword(args[2], 0))
    if family in ("uadd.sat", "usub.sat", "sadd.sat", "ssub.sat"):
        return _expand_saturating(context, family, type, args)
    if family in _MIN_MAX_PREDICATES:
        return select_dwords(
            context, _expand_compare(context, _MIN_MAX_PREDICATES[family], type, args), args[0], args[1]
        )
    if family.startswith("icmp."):
        return _expand_compare(context, family[len("icmp.") :], type, args)
    if family == "add" or family == "sub":
        return builder.build_tuple(
            _expand_add_sub(context, family, builder.split_dwords(args[0]), builder.split_dwords(args[1]))
        )
    if family == "mul" and type.bits <= _MAX_MULTIPLY_BITS:
        return builder.build_tuple(
            _expand_multiply(context, builder.split_dwords(args[0]), builder.split_dwords(args[1]))
        )
    notes = [
        "above 64 bits, only logic, add, sub, their saturating forms, mul, icmp, min, max and shifts are supported"
    ]
    raise context.make_unsupported_error(f"{family} on {type.text}", notes)


def _expand_shift(context: LoweringContext, family: str, type: Type, value: Node, amount: int) -> Node:
    bits = get_register_width(type.bits)
    shift = amount % bits
    if family == "shl":
        padded = context.builder.build_tuple(
            [context.builder.get_constant(0)] * (bits // 32) + context.builder.split_dwords(value)
        )
        return context.extract_bits(padded, bits - shift, bits)
    return context.extract_bits(
        context.extend_integer(value, type.bits, 2 * bits, is_signed=family == "ashr"), shift, bits
    )


def _expand_variable_shift(context: LoweringContext, family: str, type: Type, value: Node, amount: Node) -> Node:
    builder = context.builder
    dwords = builder.split_dwords(
        context.extend_integer(value, type.bits, get_register_width(type.bits), is_signed=family == "ashr")
    )
    fill = [builder.build_imm_op("ashr", dwords[-1], 31) if family == "ashr" else builder.get_constant(0)] * len(dwords)
    if family == "shl":
        return _expand_funnel_shift(context, "fshl", dwords, fill, amount)
    return _expand_funnel_shift(context, "fshr", fill, dwords, amount)


def _expand_funnel_shift(
    context: LoweringContext, family: str, high: list[Node], low: list[Node], amount: Node
) -> Node:
    """A barrel shifter: each bit of `amount` from bit 5 moves whole dwords, and the low five bits shift across them."""
    builder = context.builder
    is_left = family == "fshl"
    dwords = (low + high)[::-1] if is_left else low + high  # the shift moves data toward index 0
    step = 1
    while step < len(low):
        is_set = builder.build_imm_op("icmp.ne", builder.build_imm_op("and", amount, 32 * step), 0)
        shifted = [builder.build_select(is_set, x, y) for x, y in zip(dwords[step:], dwords, strict=False)]
        dwords = shifted + dwords[len(shifted) :]
        step *= 2
    results = []
    for index in range(len(low)):
        pair = dwords[index : index + 2]
        results.append(builder.build_op(f"{family}.i32", [*(pair if is_left else pair[::-1]), amount]))
    return builder.build_tuple(results[::-1] if is_left else results)


def select_dwords(context: LoweringContext, condition: Node, if_true: Node, if_false: Node) -> Node:
    builder = context.builder
    pairs = zip(builder.split_dwords(if_true), builder.split_dwords(if_false), strict=True)
    return builder.build_tuple([builder.build_select(condition, x, y) for x, y in pairs])


def _build_wide_constant(context: LoweringContext, value: int, type: Type) -> Node:
    builder = context.builder
    return builder.build_tuple([builder.get_constant(value >> bit & 0xFFFFFFFF) for bit in range(0, type.bits, 32)])


def _expand_saturating(context: LoweringContext, family: str, type: Type, args: list[Node]) -> Node:
    """The result has wrapped if it is on the wrong side of the first operand."""
    is_add = family[1:4] == "add"
    result = expand_wide_operation(context, family[1:4], type, args)
    has_wrapped = _expand_compare(context, family[0] + ("lt" if is_add else "gt"), type, [result, args[0]])
    if family[0] == "u":
        return select_dwords(context, has_wrapped, _build_wide_constant(context, -1 if is_add else 0, type), result)
    is_negative = _expand_compare(context, "slt", type, [args[1], _build_wide_constant(context, 0, type)])
    has_wrapped = context.builder.build_int_op("xor", has_wrapped, is_negative)
    minimum = _build_wide_constant(context, 1 << type.bits - 1, type)
    maximum = _build_wide_constant(context, (1 << type.bits - 1) - 1, type)
    limit = select_dwords(context, is_negative, minimum if is_add else maximum, maximum if is_add else minimum)
    return select_dwords(context, has_wrapped, limit, result)


def _expand_compare(context: LoweringContext, predicate: str, type: Type, args: list[Node]) -> Node:
    """Compare `args` by their highest differing dword. Only the top dword is signed."""
    builder = context.builder
    is_signed = predicate.startswith("s")
    left, right = [
        builder.split_dwords(context.extend_integer(arg, type.bits, get_register_width(type.bits), is_signed=is_signed))
        for arg in args
    ]
    unsigned_predicate = "u" + predicate[1:] if is_signed else predicate
    result = builder.build_int_op("icmp." + unsigned_predicate, left[0], right[0])
    for index in range(1, len(left)):
        dword_result = builder.build_int_op(
            "icmp." + (predicate if index == len(left) - 1 else unsigned_predicate), left[index], right[index]
        )
        result = builder.build_select(builder.build_int_op("icmp.eq", left[index], right[index]), result, dword_result)
    return result


def _expand_add_sub(context: LoweringContext, family: str, left: list[Node], right: list[Node]) -> list[Node]:
    builder = context.builder
    carry = builder.get_constant(0)
    dwords = []
    for x, y in zip(left, right, strict=True):
        partial = builder.build_int_op(family, x, y)
        dwords.append(builder.build_int_op(family, partial, carry))
        first_carry = builder.build_int_op(f"u{family}.overflow", x, y)
        second_carry = builder.build_int_op(f"u{family}.overflow", partial, carry)
        carry = context.extend_integer(builder.build_int_op("or", first_carry, second_carry), 1, 32, is_signed=False)
    return dwords


def _expand_multiply(context: LoweringContext, left: list[Node], right: list[Node]) -> list[Node]:
    builder = context.builder
    zero = builder.get_constant(0)
    total = [zero] * len(left)
    for index, factor in enumerate(right):
        for multiply_op, shift in (("mul", index), ("umulh", index + 1)):
            partial_product = [builder.build_int_op(multiply_op, dword, factor) for dword in left[: len(left) - shift]]
            total = _expand_add_sub(context, "add", total, [zero] * shift + partial_product)
    return total
