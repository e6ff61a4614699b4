"""Integer and Boolean instructions, a component at a time."""

from typing import Final

from irlower.ir import types
from irlower.ir.builder import IrBuilder, check_same_type
from irlower.ir.module import NSW, NUW, Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.types import I1, I8, I32, I64, Type
from irlower.target import processors

_BINARY: Final = {
    spv.OpIAdd: "add",
    spv.OpISub: "sub",
    spv.OpIMul: "mul",
    spv.OpUDiv: "udiv",
    spv.OpSDiv: "sdiv",
    spv.OpUMod: "urem",
    spv.OpSRem: "srem",
    spv.OpBitwiseAnd: "and",
    spv.OpBitwiseOr: "or",
    spv.OpBitwiseXor: "xor",
    spv.OpLogicalAnd: "and",
    spv.OpLogicalOr: "or",
    spv.OpLogicalNotEqual: "xor",
}
_SHIFTS: Final = {spv.OpShiftLeftLogical: "shl", spv.OpShiftRightLogical: "lshr", spv.OpShiftRightArithmetic: "ashr"}
_COMPARISONS: Final = {
    spv.OpIEqual: "icmp.eq",
    spv.OpINotEqual: "icmp.ne",
    spv.OpULessThan: "icmp.ult",
    spv.OpULessThanEqual: "icmp.ule",
    spv.OpUGreaterThan: "icmp.ugt",
    spv.OpUGreaterThanEqual: "icmp.uge",
    spv.OpSLessThan: "icmp.slt",
    spv.OpSLessThanEqual: "icmp.sle",
    spv.OpSGreaterThan: "icmp.sgt",
    spv.OpSGreaterThanEqual: "icmp.sge",
}
# Whether each factor is signed, and whether there is a saturating accumulation.
_DOT_PRODUCTS: Final = {
    spv.OpSDot: (True, True, False),
    spv.OpUDot: (False, False, False),
    spv.OpSUDot: (True, False, False),
    spv.OpSDotAccSat: (True, True, True),
    spv.OpUDotAccSat: (False, False, True),
    spv.OpSUDotAccSat: (True, False, True),
}


def _get_operand_pairs(context: Context, words: list[int]) -> list[tuple[Value, Value]]:
    return list(zip(context.get_integers(words[3]), context.get_integers(words[4]), strict=True))


def _get_wrap_flags(context: Context, op: str) -> int:
    if not context.decorations or op not in ("add", "sub", "mul", "shl"):
        return 0
    flags = NSW if spv.DecorationNoSignedWrap in context.decorations else 0
    return flags | (NUW if spv.DecorationNoUnsignedWrap in context.decorations else 0)


def create_shift(builder: IrBuilder, op: str, base: Value, count: Value, flags: int = 0) -> Value:
    """`count` may have any width. It is masked, as by the hardware, so no result is poison."""
    count = builder.resize_integer(count, base.type)
    count = builder.create_immediate("and", count, base.type.bits - 1)
    return builder.create_binary(op, base, count, flags)


def extract_bits(builder: IrBuilder, base: Value, offset: int, count: int) -> Value:
    shifted = builder.create_immediate("lshr", base, offset)
    if offset + count == base.type.bits:
        return shifted
    return builder.create_immediate("and", shifted, (1 << count) - 1)


def count_bits(builder: IrBuilder, a: Value) -> Value:
    if a.op == "constant":
        return builder.get_constant(a.type, a.bits.bit_count())
    return builder.create_value("llvm.ctpop." + a.type.suffix, a.type, [a])


def find_set_bit(builder: IrBuilder, a: Value, is_highest: bool, type: Type) -> Value:
    """The index of the lowest or highest set bit as a `type`, or -1 if `a` is zero."""
    name = "llvm.ctlz." if is_highest else "llvm.cttz."
    zero_count = builder.create_value(name + a.type.suffix, a.type, [a, builder.get_bool(True)])
    index = builder.resize_integer(zero_count, type)
    if is_highest:
        index = builder.create_binary("sub", builder.get_constant(type, a.type.bits - 1), index)
    return builder.create_select(builder.create_equals(a, 0), builder.get_constant(type, -1), index)


def _lower_binary(context: Context, words: list[int]) -> None:
    op = _BINARY[words[0]]
    flags = _get_wrap_flags(context, op)
    pairs = _get_operand_pairs(context, words)
    context.define_result(words, [context.builder.create_binary(op, a, b, flags) for a, b in pairs])


def _lower_shift(context: Context, words: list[int]) -> None:
    op = _SHIFTS[words[0]]
    flags = _get_wrap_flags(context, op)
    pairs = _get_operand_pairs(context, words)
    context.define_result(words, [create_shift(context.builder, op, a, b, flags) for a, b in pairs])


def _lower_comparison(context: Context, words: list[int]) -> None:
    op, pairs = _COMPARISONS[words[0]], _get_operand_pairs(context, words)
    context.last_integer_comparison = [pairs[0][0], pairs[0][1]]
    context.define_result(words, [context.builder.create_icmp(op, a, b) for a, b in pairs])


def _lower_logical_equal(context: Context, words: list[int]) -> None:
    builder = context.builder
    differences = [builder.create_binary("xor", a, b) for a, b in _get_operand_pairs(context, words)]
    context.define_result(words, [builder.create_not(difference) for difference in differences])


def _lower_signed_modulo(context: Context, words: list[int]) -> None:
    """The result has the divisor's sign, where `srem` gives the dividend's."""
    builder = context.builder
    results = []
    for a, b in _get_operand_pairs(context, words):
        zero = builder.get_constant(a.type, 0)
        is_positive = b.op == "constant" and not b.bits >> b.type.bits - 1
        if is_positive and b.bits.bit_count() == 1:
            results.append(builder.create_immediate("and", a, b.bits - 1))
            continue
        remainder = builder.create_binary("srem", a, b)
        has_wrong_sign = builder.create_select(
            builder.create_icmp("icmp.slt", b, zero),
            builder.create_icmp("icmp.sgt", remainder, zero),
            builder.create_icmp("icmp.slt", remainder, zero),
        )
        correction = builder.create_select(has_wrong_sign, b, zero)
        results.append(builder.create_binary("add", remainder, correction))
    context.define_result(words, results)


def _lower_unary(context: Context, words: list[int]) -> None:
    builder = context.builder
    opcode, type = words[0], context.get_result_scalar(words)
    results = []
    for a in context.get_integers(words[3]):
        if opcode == spv.OpSNegate:
            zero, flags = builder.get_constant(a.type, 0), _get_wrap_flags(context, "sub") & NSW
            results.append(builder.create_binary("sub", zero, a, flags))
        elif opcode == spv.OpSConvert or opcode == spv.OpUConvert:
            results.append(builder.resize_integer(a, type, opcode == spv.OpSConvert))
        elif opcode == spv.OpBitCount:
            results.append(builder.resize_integer(count_bits(builder, a), type))
        elif opcode == spv.OpBitReverse:
            results.append(builder.create_value("llvm.bitreverse." + a.type.suffix, a.type, [a]))
        else:
            results.append(builder.create_not(a))
    context.define_result(words, results)


def _lower_any_or_all(context: Context, words: list[int]) -> None:
    result, *others = context.get_integers(words[3])
    for other in others:
        result = context.builder.create_binary("or" if words[0] == spv.OpAny else "and", result, other)
    context.define_result(words, [result])


def _lower_carry(context: Context, words: list[int]) -> None:
    builder = context.builder
    name = "llvm.uadd" if words[0] == spv.OpIAddCarry else "llvm.usub"
    results, carries = [], []
    for a, b in _get_operand_pairs(context, words):
        check_same_type(a, b, types.INTEGER)
        pair_type = types.get_struct_type([a.type, I1])
        pair = builder.create_value(f"{name}.with.overflow.{a.type.suffix}", pair_type, [a, b])
        results.append(builder.extract_member(pair, 0))
        carries.append(builder.resize_integer(builder.extract_member(pair, 1), a.type))
    context.define_result(words, results + carries)


def _multiply_high_64(builder: IrBuilder, a: Value, b: Value, is_signed: bool) -> Value:
    """The upper half of a 128-bit product, from four 32-bit ones."""
    a_low, a_high = extract_bits(builder, a, 0, 32), extract_bits(builder, a, 32, 32)
    b_low, b_high = extract_bits(builder, b, 0, 32), extract_bits(builder, b, 32, 32)
    carry = extract_bits(builder, builder.create_binary("mul", a_low, b_low), 32, 32)
    first = builder.create_binary("add", builder.create_binary("mul", a_high, b_low), carry)
    second = builder.create_binary(
        "add", builder.create_binary("mul", a_low, b_high), extract_bits(builder, first, 0, 32)
    )
    high = builder.create_binary("mul", a_high, b_high)
    for middle in (first, second):
        high = builder.create_binary("add", high, extract_bits(builder, middle, 32, 32))
    if is_signed:
        for factor, other in ((a, b), (b, a)):
            sign = builder.create_immediate("ashr", factor, 63)
            high = builder.create_binary("sub", high, builder.create_binary("and", sign, other))
    return high


def _lower_extended_multiply(context: Context, words: list[int]) -> None:
    builder = context.builder
    is_signed = words[0] == spv.OpSMulExtended
    lows, highs = [], []
    for a, b in _get_operand_pairs(context, words):
        lows.append(builder.create_binary("mul", a, b))
        if a.type is I64:
            highs.append(_multiply_high_64(builder, a, b, is_signed))
            continue
        wide = I64 if a.type is I32 else I32
        product = builder.create_binary(
            "mul", builder.resize_integer(a, wide, is_signed), builder.resize_integer(b, wide, is_signed)
        )
        high = builder.create_immediate("lshr", product, a.type.bits)
        highs.append(builder.resize_integer(high, a.type))
    context.define_result(words, lows + highs)


def _extract_bit_field(builder: IrBuilder, base: Value, offset: Value, count: Value, is_signed: bool) -> Value:
    width = base.type.bits
    if base.type is I32 and base.op != "constant":
        name = "llvm.amdgcn.sbfe.i32" if is_signed else "llvm.amdgcn.ubfe.i32"
        field = builder.create_value(name, I32, [base, offset, count])
        return builder.create_select(builder.create_equals(count, 32), base, field)  # count wraps
    unused_count = builder.create_binary("sub", builder.get_i32(width), count)
    raised = create_shift(builder, "shl", base, builder.create_binary("sub", unused_count, offset))
    field = create_shift(builder, "ashr" if is_signed else "lshr", raised, unused_count)
    zero = builder.get_constant(base.type, 0)
    return builder.create_select(builder.create_equals(count, 0), zero, field)


def _lower_bit_field_extract(context: Context, words: list[int]) -> None:
    offset, count = context.get_i32(words[4]), context.get_i32(words[5])
    is_signed = words[0] == spv.OpBitFieldSExtract
    results = [
        _extract_bit_field(context.builder, base, offset, count, is_signed) for base in context.get_integers(words[3])
    ]
    context.define_result(words, results)


def _lower_bit_field_insert(context: Context, words: list[int]) -> None:
    builder = context.builder
    offset, count = context.get_i32(words[5]), context.get_i32(words[6])
    results = []
    for base, inserted in _get_operand_pairs(context, words):
        type = base.type
        power = create_shift(builder, "shl", builder.get_constant(type, 1), count)
        mask = create_shift(builder, "shl", builder.create_immediate("add", power, -1), offset)
        field = builder.create_binary("and", create_shift(builder, "shl", inserted, offset), mask)
        kept = builder.create_binary("and", base, builder.create_not(mask))
        merged = builder.create_binary("or", field, kept)
        results.append(builder.create_select(builder.create_equals(count, type.bits), inserted, merged))
    context.define_result(words, results)


def _create_packed_dot(
    context: Context, a: Value, b: Value, signs: tuple[bool, bool], addend: Value, clamps: bool
) -> Value | None:
    """The dot product of four bytes in one instruction, if the GPU has one for these signs."""
    builder = context.builder
    tail = [addend, builder.get_bool(clamps)]
    if not context.target.has_feature("dot_products"):
        return None
    if signs[0] and context.target.generation >= processors.GFX11:
        args = [builder.get_bool(True), a, builder.get_bool(signs[1]), b, *tail]
        return builder.create_value("llvm.amdgcn.sudot4", I32, args)
    if signs[0] != signs[1]:
        return None
    name = "llvm.amdgcn.sdot4" if signs[0] else "llvm.amdgcn.udot4"
    return builder.create_value(name, I32, [a, b, *tail])


def _lower_dot_product(context: Context, words: list[int]) -> None:
    builder = context.builder
    is_a_signed, is_b_signed, accumulates = _DOT_PRODUCTS[words[0]]
    type = context.get_result_scalar(words)
    a, b = context.get_integers(words[3]), context.get_integers(words[4])
    total = builder.get_constant(type, 0)
    addend = context.get_integers(words[5])[0] if accumulates else total
    check_same_type(addend, total, types.INTEGER)
    if len(a) == 1:
        a, b = builder.reinterpret_scalars(a, I8), builder.reinterpret_scalars(b, I8)
    if type is I32 and len(a) == 4 and a[0].type is I8:
        packed = [builder.reinterpret_scalars(vector, I32)[0] for vector in (a, b)]
        signs = (is_a_signed, is_b_signed)
        dot = _create_packed_dot(context, packed[0], packed[1], signs, addend, accumulates)
        if dot is not None:
            context.define_result(words, [dot])
            return
    for x, y in zip(a, b, strict=True):
        x, y = (builder.resize_integer(x, type, is_a_signed), builder.resize_integer(y, type, is_b_signed))
        total = builder.create_binary("add", builder.create_binary("mul", x, y), total)
    if accumulates:
        name = "llvm.sadd.sat." if is_a_signed else "llvm.uadd.sat."
        total = builder.create_value(name + type.suffix, type, [total, addend])
    context.define_result(words, [total])


HANDLERS: Final[dict[int, Handler]] = {
    **dict.fromkeys(_BINARY, _lower_binary),
    **dict.fromkeys(_SHIFTS, _lower_shift),
    **dict.fromkeys(_COMPARISONS, _lower_comparison),
    **dict.fromkeys(_DOT_PRODUCTS, _lower_dot_product),
    spv.OpLogicalEqual: _lower_logical_equal,
    spv.OpSMod: _lower_signed_modulo,
    spv.OpSNegate: _lower_unary,
    spv.OpNot: _lower_unary,
    spv.OpLogicalNot: _lower_unary,
    spv.OpSConvert: _lower_unary,
    spv.OpUConvert: _lower_unary,
    spv.OpBitCount: _lower_unary,
    spv.OpBitReverse: _lower_unary,
    spv.OpAny: _lower_any_or_all,
    spv.OpAll: _lower_any_or_all,
    spv.OpIAddCarry: _lower_carry,
    spv.OpISubBorrow: _lower_carry,
    spv.OpUMulExtended: _lower_extended_multiply,
    spv.OpSMulExtended: _lower_extended_multiply,
    spv.OpBitFieldSExtract: _lower_bit_field_extract,
    spv.OpBitFieldUExtract: _lower_bit_field_extract,
    spv.OpBitFieldInsert: _lower_bit_field_insert,
}
