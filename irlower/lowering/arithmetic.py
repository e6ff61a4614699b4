"""Type legalization of element-wise operations.

Vectors are scalarized, or split into pairs where the target has packed math. Narrow integers, and
f16 operations that the target lacks, are promoted to a wider type.
"""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.nodes import Node
from irlower.graph.opcodes import Operation, find_operation
from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.lowering import loop_expansion, wide_integers
from irlower.lowering.value_map import LoweringContext, get_register_width
from irlower.target.subtarget import Target

_SIGNED_OPERATIONS: Final = frozenset("ashr sdiv srem smin smax abs icmp.slt icmp.sle icmp.sgt icmp.sge".split())
_ANY_EXTEND_OPERATIONS: Final = frozenset("add sub mul and or xor shl".split())
_BITWISE_OPERATIONS: Final = frozenset("and or xor".split())
_OPERATION_ALIASES: Final = {"rint": "roundeven", "nearbyint": "roundeven"}
ROUND_TO_INTEGER_OPERATIONS: Final[dict[str, str]] = {
    "lround": "round",
    "llround": "round",
    "lrint": "roundeven",
    "llrint": "roundeven",
}
_LEGAL_WITHOUT_16_BIT_ALU: Final = frozenset(
    "fneg fabs copysign fpext fptrunc fptrunc.round zext sext and or xor".split()
)


def find_legal_operation(name: str, target: Target) -> Operation | None:
    """Return the operation `name` if it is legal on `target`, or else None."""
    op = find_operation(name)
    if op is None or op.traits & opcodes.BUILTIN:
        return None
    if op.variant.startswith("v2"):
        return op if target.has_feature("packed_math") else None
    needs_16_bit_alu = "16" in op.variant and op.family not in _LEGAL_WITHOUT_16_BIT_ALU
    return None if needs_16_bit_alu and not target.has_feature("alu_16_bit") else op


def lower_elementwise(context: LoweringContext, value: Value, family: str) -> None:
    args = value.args
    type = value.type
    family = _OPERATION_ALIASES.get(family, family)
    if family in _BITWISE_OPERATIONS and type.scalar_type.bits != 1 and (type.scalar_type.bits < 32 or type.bits > 64):
        left, right = context.get_packed_value(args[0]), context.get_packed_value(args[1])
        if left.bits > 16:
            pairs = zip(context.builder.split_dwords(left), context.builder.split_dwords(right), strict=True)
            context.define_value(
                value,
                context.builder.build_tuple(
                    [context.builder.build_int_op(family, operand, other_operand) for operand, other_operand in pairs]
                ),
            )
            return
    operand_elements = [
        context.get_elements(operand)
        if operand.type.count == type.count
        else [context.get_packed_value(operand)] * type.count
        for operand in args
    ]
    results: list[Node] = []
    packed_op = find_legal_operation(f"{family}.v2{type.scalar_type.suffix}", context.target)
    while packed_op is not None and len(results) + 2 <= type.count:
        index = len(results)
        packed_operands = [
            context.builder.build_op("pack.i32.i16", elements[index : index + 2]) for elements in operand_elements
        ]
        pair = context.builder.build_operation(packed_op, packed_operands, value.flags)
        results += [context.extract_bits(pair, 0, 16), context.extract_bits(pair, 16, 16)]
    operand_types = [arg.type.scalar_type for arg in args]
    for index in range(len(results), type.count):
        operands = [elements[index] for elements in operand_elements]
        results.append(lower_scalar_operation(context, family, type.scalar_type, operand_types, operands, value.flags))
    # The intrinsic is overloaded on its result.
    if results[-1].bits != get_register_width(type.scalar_type.bits):
        raise context.make_unsupported_error(f"{value.op} with a result of type {type.text}")
    context.define_parts(value, results)


def lower_scalar_operation(
    context: LoweringContext, family: str, result: Type, operand_types: list[Type], args: list[Node], flags: int
) -> Node:
    """Lower the operation `family` on scalar `args` of `operand_types`."""
    source = operand_types[0]
    if family in _CAST_OPERATIONS:
        return _lower_cast(context, family, result, source, args, flags)
    if family in ROUND_TO_INTEGER_OPERATIONS:
        rounded = _lower_float_operation(
            context, ROUND_TO_INTEGER_OPERATIONS[family], source, operand_types, args, flags
        )
        return _lower_cast(context, "fptosi", result, source, [rounded], 0)
    if source.kind == types.FLOAT:
        return _lower_float_operation(context, family, result, operand_types, args, flags)
    op = find_legal_operation(f"{family}.i{source.bits}", context.target)
    if op is not None:
        return context.builder.build_operation(op, args, flags)
    if source.bits > 64:
        return wide_integers.expand_wide_operation(context, family, source, args)
    if family == "ushl.sat" or family == "sshl.sat":
        return _lower_saturating_shift(context, family == "sshl.sat", source, args)
    if family.startswith("amdgcn."):
        raise context.make_unsupported_error(f"{family} on {source.text}")
    return _promote_integer_operation(context, family, source, result.bits, args)


def _lower_float_operation(
    context: LoweringContext, family: str, result: Type, operand_types: list[Type], args: list[Node], flags: int
) -> Node:
    builder = context.builder
    source = operand_types[0]
    if family == "fcmp.true" or family == "fcmp.false":
        return builder.get_constant(family == "fcmp.true", 1)
    variant = source.suffix
    if family == "ldexp":
        args, variant = ([args[0], _legalize_exponent(context, args[1], operand_types[1].bits)], variant + ".i32")
        operand_types = [source, types.I32]
    elif family == "amdgcn.frexp.exp":
        variant = f"{result.suffix}.{variant}"
    op = find_legal_operation(f"{family}.{variant}", context.target)
    if op is not None:
        return builder.build_operation(op, args, flags)
    if family == "is.fpclass" and source is types.F16:
        return _lower_f16_fpclass(context, args[0], args[1].value)
    if source is types.F16 and not family.startswith("amdgcn."):
        # Double rounding through f32 gives the correct f16 result, except for fma.
        wide_type = types.F64 if family == "fma" else types.F32
        widened = [
            builder.build_op(f"fpext.{wide_type.suffix}.f16", [arg]) if type is types.F16 else arg
            for arg, type in zip(args, operand_types, strict=True)
        ]
        operand_types = [wide_type if type is types.F16 else type for type in operand_types]
        wide_result = _lower_float_operation(
            context, family, wide_type if result is types.F16 else result, operand_types, widened, flags
        )
        return (
            builder.build_op(f"fptrunc.f16.{wide_type.suffix}", [wide_result]) if result is types.F16 else wide_result
        )
    if family == "frem" and (source is types.F32 or source is types.F64):
        return loop_expansion.expand_frem(context, args[0], args[1], source.suffix)
    if family == "powi" and (source is types.F32 or source is types.F64):
        return loop_expansion.expand_powi(
            context, args[0], context.resize_integer(args[1], operand_types[1].bits, 32, is_signed=True), variant
        )
    raise context.make_unsupported_error(f"{family} on {source.text}")


def _legalize_exponent(context: LoweringContext, node: Node, width: int) -> Node:
    if width > 32:
        extended = context.extend_integer(node, width, 64, is_signed=True)
        return context.builder.extract_dword(
            context.builder.build_imm_op("smin", context.builder.build_imm_op("smax", extended, -9999), 9999), 0
        )
    return context.extend_integer(node, width, 32, is_signed=True)


def _lower_f16_fpclass(context: LoweringContext, half: Node, classes: int) -> Node:
    """Classify `half` through an f32 of the same class. fpext would normalize denormals and quiet NaNs."""
    builder = context.builder
    bits = builder.build_imm_op("shl", builder.extract_dword(half, 0), 16)
    magnitude = builder.build_imm_op("lshr", builder.build_imm_op("and", bits, 0x7FFF0000), 3)
    is_special = builder.build_imm_op("icmp.uge", magnitude, 0x0F800000)
    adjusted_magnitude = builder.build_select(is_special, builder.build_imm_op("or", magnitude, 0x7F800000), magnitude)
    f32_bits = builder.build_int_op("or", adjusted_magnitude, builder.build_imm_op("and", bits, 0x80000000))
    return builder.build_op("is.fpclass.f32", [f32_bits, builder.get_constant(classes)])


def _promote_integer_operation(
    context: LoweringContext, family: str, type: Type, result_width: int, args: list[Node]
) -> Node:
    """Promote an operation on the illegal integer `type` to 32 or 64 bits."""
    builder = context.builder
    width = type.bits
    bits = 32 if width <= 32 else 64
    padding_bits = bits - width
    if family == "fshl" or family == "fshr":
        return _lower_funnel_shift(context, family, width, bits, args)
    if family == "scmp" or family == "ucmp":
        is_greater, is_less = (
            lower_scalar_operation(context, f"icmp.{family[0]}{relation}", types.I1, [type, type], args.copy(), 0)
            for relation in ("gt", "lt")
        )
        sign = builder.build_select(
            is_less,
            builder.get_constant(-1),
            builder.build_select(is_greater, builder.get_constant(1), builder.get_constant(0)),
        )
        return context.resize_integer(sign, 32, result_width, is_signed=True)
    op = find_operation(f"{family}.i{bits}")
    if op is None:
        raise context.make_unsupported_error(f"{family} on {type.text}")
    if family.endswith(".sat"):  # shift into the high bits so that it saturates at `width`
        shifted_args = [
            builder.build_imm_op("shl", _build_any_extend(context, arg, width), padding_bits) for arg in args
        ]
        return context.truncate_integer(
            builder.build_imm_op("lshr", builder.build_operation(op, shifted_args, 0), padding_bits), width
        )
    if family in _ANY_EXTEND_OPERATIONS:
        extended_args = [_build_any_extend(context, arg, width) for arg in args]
    elif family in ("abs", "ctlz", "cttz"):
        extended_args = [
            context.extend_integer(args[0], width, bits, is_signed=family == "abs"),
            builder.get_constant(0, 1),
        ]
    else:
        extended_args = [
            context.extend_integer(arg, width, bits, is_signed=family in _SIGNED_OPERATIONS) for arg in args
        ]
    if family in ("shl", "lshr", "ashr"):
        extended_args[1] = context.extend_integer(args[1], width, bits, is_signed=False)
    elif family == "cttz":
        extended_args = [builder.build_imm_op("or", extended_args[0], 1 << width), builder.get_constant(1, 1)]
    node = builder.build_operation(op, extended_args, 0)
    if family == "ctlz":
        node = builder.build_imm_op("sub", node, padding_bits)
    elif family == "bitreverse" or family == "bswap":
        node = builder.build_imm_op("lshr", node, padding_bits)
    return context.truncate_integer(node, result_width)


def _build_any_extend(context: LoweringContext, node: Node, width: int) -> Node:
    """Extend `node` from `width` to 32 or 64 bits, leaving the upper bits undefined."""
    if width == 1:
        return context.extend_integer(node, 1, 32, is_signed=False)
    return context.builder.extract_dword(node, 0) if width == 16 else node


def _lower_funnel_shift(context: LoweringContext, family: str, width: int, bits: int, args: list[Node]) -> Node:
    builder = context.builder
    high, low = (
        _build_any_extend(context, args[0], width),
        context.extend_integer(args[1], width, bits, is_signed=False),
    )
    amount = builder.build_imm_op("urem", context.extend_integer(args[2], width, bits, is_signed=False), width)
    # A shift by the full width is undefined, so shift by 1 and then by `inverse_amount`.
    inverse_amount = builder.build_int_op("sub", builder.get_constant(width - 1, bits), amount)
    if family == "fshl":
        high, low = (
            builder.build_int_op("shl", high, amount),
            builder.build_int_op("lshr", builder.build_imm_op("lshr", low, 1), inverse_amount),
        )
    else:
        high, low = (
            builder.build_int_op("shl", builder.build_imm_op("shl", high, 1), inverse_amount),
            builder.build_int_op("lshr", low, amount),
        )
    return context.truncate_integer(builder.build_int_op("or", high, low), width)


def _lower_saturating_shift(context: LoweringContext, is_signed: bool, type: Type, args: list[Node]) -> Node:
    """Lower shl.sat, which overflows if the inverse shift does not restore the operand."""

    def build_op(family: str, result: Type, x: Node, y: Node) -> Node:
        return lower_scalar_operation(context, family, result, [type, type], [x, y], 0)

    builder = context.builder
    value, amount = args
    shifted = build_op("shl", type, value, amount)
    restored = build_op("ashr" if is_signed else "lshr", type, shifted, amount)
    limit = builder.get_constant(-1, value.bits)
    if is_signed:
        sign = build_op("ashr", type, value, builder.get_constant(type.bits - 1, value.bits))
        limit = build_op("xor", type, sign, builder.get_constant((1 << type.bits - 1) - 1, value.bits))
    return builder.build_select(build_op("icmp.eq", types.I1, restored, value), shifted, limit)


def lower_overflow_intrinsic(context: LoweringContext, value: Value, family: str) -> None:
    """Lower llvm.*.with.overflow. `family` is `sadd`, `umul` and so on."""
    builder = context.builder
    type = value.args[0].type
    element = type.scalar_type
    width = element.bits
    if width > 64:
        raise context.make_unsupported_error(
            f"{family}.with.overflow on {type.text}", ["at most 64 bits are supported"]
        )
    bits = 32 if width <= 32 else 64
    results, overflow_flags = [], []
    for x, y in zip(context.get_elements(value.args[0]), context.get_elements(value.args[1]), strict=True):
        results.append(lower_scalar_operation(context, family[1:], element, [element, element], [x, y], 0))
        # Shifted into the high bits, a narrow operation overflows when the full-width one does.
        x = builder.build_imm_op("shl", _build_any_extend(context, x, width), bits - width)
        if family.endswith("mul"):
            y = context.extend_integer(y, width, bits, is_signed=family[0] == "s")
        else:
            y = builder.build_imm_op("shl", _build_any_extend(context, y, width), bits - width)
        overflow_flags.append(builder.build_int_op(f"{family}.overflow", x, y))
    context.define_parts(
        value, [context.pack_elements(results, type), context.pack_elements(overflow_flags, value.type.members[1])]
    )


def lower_frexp(context: LoweringContext, value: Value) -> None:
    builder = context.builder
    type, exponent_type = value.type.members
    fractions, exponents = [], []
    for element in context.get_elements(value.args[0]):
        suffix = "f32" if type.scalar_type is types.F16 else type.scalar_type.suffix
        if find_operation(f"frexp.fraction.{suffix}") is None:
            raise context.make_unsupported_error(f"frexp on {type.text}")
        element = builder.build_op("fpext.f32.f16", [element]) if type.scalar_type is types.F16 else element
        fraction = builder.build_op(f"frexp.fraction.{suffix}", [element])
        is_half = type.scalar_type is types.F16
        fractions.append(builder.build_op("fptrunc.f16.f32", [fraction]) if is_half else fraction)
        exponent = builder.build_op(f"frexp.exponent.{suffix}", [element])
        exponents.append(context.resize_integer(exponent, 32, exponent_type.scalar_type.bits, is_signed=True))
    context.define_parts(
        value, [context.pack_elements(fractions, type), context.pack_elements(exponents, exponent_type)]
    )


_REDUCTION_OPERATIONS: Final = {"fmin": "minnum", "fmax": "maxnum", "fminimum": "minimum", "fmaximum": "maximum"}


def lower_vector_reduction(context: LoweringContext, value: Value, family: str) -> None:
    """Lower llvm.vector.reduce.* in element order. fadd and fmul have a start operand."""
    elements = [element for arg in value.args for element in context.get_elements(arg)]
    accumulator = elements[0]
    reduction_op = _REDUCTION_OPERATIONS.get(family, family)
    for element in elements[1:]:
        accumulator = lower_scalar_operation(
            context, reduction_op, value.type, [value.type] * 2, [accumulator, element], value.flags
        )
    context.define_value(value, accumulator)


_CAST_OPERATIONS: Final = frozenset(
    "zext sext int.trunc ptrtoint ptrtoaddr inttoptr fpext fptrunc sitofp uitofp fptosi fptoui "
    "fptosi.sat fptoui.sat".split()
)


def _lower_cast(
    context: LoweringContext, family: str, result: Type, source: Type, args: list[Node], flags: int
) -> Node:
    builder = context.builder
    op = find_legal_operation(f"{family}.{result.suffix}.{source.suffix}", context.target)
    if op is not None:
        return builder.build_operation(op, args, flags)
    operand = args[0]
    if source.kind != types.FLOAT and result.kind != types.FLOAT:
        return context.resize_integer(operand, source.bits, result.bits, is_signed=family == "sext")
    if source is types.F16 and result.kind != types.FLOAT:
        return _lower_cast(context, family, result, types.F32, [builder.build_op("fpext.f32.f16", args)], flags)
    if result is types.F16 and source.kind != types.FLOAT:
        # Double rounding is safe: an integer that is inexact in f32 overflows f16.
        return builder.build_op("fptrunc.f16.f32", [_lower_cast(context, family, types.F32, source, args, flags)])
    integer_type = source if source.kind != types.FLOAT else result
    if integer_type.kind == types.FLOAT or integer_type.bits >= 64 or integer_type.bits == 32:
        raise context.make_unsupported_error(f"{family} from {source.text} to {result.text}")
    wide_type = types.I32 if integer_type.bits < 32 else types.I64
    if integer_type is source:
        extended = context.extend_integer(operand, source.bits, wide_type.bits, is_signed=family == "sitofp")
        return _lower_cast(context, family, result, wide_type, [extended], flags)
    node = _lower_cast(context, family, wide_type, source, args, flags)
    if family == "fptoui.sat":
        node = builder.build_imm_op("umin", node, (1 << result.bits) - 1)
    elif family == "fptosi.sat":
        limit = 1 << (result.bits - 1)
        node = builder.build_imm_op("smin", builder.build_imm_op("smax", node, -limit), limit - 1)
    return context.truncate_integer(node, result.bits)
