"""The core float instructions: arithmetic, comparisons, conversions and matrix products."""

import math
from typing import Final

from irlower.ir import types
from irlower.ir.module import InstructionAttributes, Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.composites import get_columns, transpose_matrix
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.data_types import get_literal
from irlower.ir.spirv.float_builder import FloatBuilder
from irlower.ir.types import F16, F32, Type

_COMPARISONS: Final = {
    spv.OpFOrdEqual: "fcmp.oeq",
    spv.OpFUnordEqual: "fcmp.ueq",
    spv.OpFOrdNotEqual: "fcmp.one",
    spv.OpFUnordNotEqual: "fcmp.une",
    spv.OpFOrdLessThan: "fcmp.olt",
    spv.OpFUnordLessThan: "fcmp.ult",
    spv.OpFOrdGreaterThan: "fcmp.ogt",
    spv.OpFUnordGreaterThan: "fcmp.ugt",
    spv.OpFOrdLessThanEqual: "fcmp.ole",
    spv.OpFUnordLessThanEqual: "fcmp.ule",
    spv.OpFOrdGreaterThanEqual: "fcmp.oge",
    spv.OpFUnordGreaterThanEqual: "fcmp.uge",
}
_DIRECTED_ROUNDINGS: Final = {
    spv.FPRoundingModeRTZ: "round.towardzero",
    spv.FPRoundingModeRTP: "round.upward",
    spv.FPRoundingModeRTN: "round.downward",
}


def _apply_binary(floats: FloatBuilder, opcode: int, a: Value, b: Value) -> Value:
    if opcode == spv.OpFMul:
        return floats.multiply(a, b)
    if opcode == spv.OpFAdd:
        return floats.add(a, b)
    if opcode == spv.OpFSub:
        return floats.subtract(a, b)
    if opcode in _COMPARISONS:
        return floats.compare(_COMPARISONS[opcode], a, b)
    quotient = floats.divide(a, b)
    if opcode == spv.OpFDiv:
        return quotient
    whole = floats.apply_function("floor" if opcode == spv.OpFMod else "trunc", quotient)
    return floats.multiply_add(floats.negate(b), whole, a)


def _lower_binary(context: Context, words: list[int]) -> None:
    left, right = context.get_floats(words[3]), context.get_floats(words[4])
    count = max(len(left), len(right))
    context.define_result(words, [_apply_binary(context.floats, words[0], left[i], right[i]) for i in range(count)])


def _quantize_to_f16(floats: FloatBuilder, a: Value) -> Value:
    """A result that would be an f16 denormal becomes zero."""
    rounded = floats.convert(floats.convert(a, F16), F32)
    is_tiny = floats.compare_constant("fcmp.olt", floats.create_abs(a), 2.0**-14)
    zero = floats.copy_sign(floats.get_constant(F32, 0.0), a)
    return floats.builder.create_select(is_tiny, zero, rounded)


def _apply_unary(floats: FloatBuilder, opcode: int, a: Value, type: Type) -> Value:
    if opcode == spv.OpFNegate:
        return floats.negate(a)
    if opcode == spv.OpIsNan:
        return floats.compare("fcmp.uno", a, a)
    if opcode == spv.OpIsInf:
        return floats.compare_constant("fcmp.oeq", floats.create_abs(a), math.inf)
    if opcode == spv.OpQuantizeToF16:
        return _quantize_to_f16(floats, a)
    return floats.convert_to_integer(a, type, opcode == spv.OpConvertFToS)


def _lower_unary(context: Context, words: list[int]) -> None:
    type = context.get_result_scalar(words)
    results = [_apply_unary(context.floats, words[0], a, type) for a in context.get_floats(words[3])]
    context.define_result(words, results)


def _lower_integer_conversion(context: Context, words: list[int]) -> None:
    type, is_signed = context.get_result_scalar(words), words[0] == spv.OpConvertSToF
    integers = context.get_integers(words[3])
    results = [context.floats.convert_from_integer(a, type, is_signed) for a in integers]
    context.define_result(words, results)


def _lower_float_conversion(context: Context, words: list[int]) -> None:
    type = context.get_result_scalar(words)
    mode = get_literal(context.decorations, spv.DecorationFPRoundingMode, spv.FPRoundingModeRTE)
    results = []
    for a in context.get_floats(words[3]):
        if mode in _DIRECTED_ROUNDINGS and type.kind == types.FLOAT and type.bits < a.type.bits:
            rounding = Value("metadata", types.get_named_type("metadata"), [])
            rounding.details = InstructionAttributes()
            rounding.details.text = _DIRECTED_ROUNDINGS[mode]
            name = f"llvm.fptrunc.round.{type.suffix}.{a.type.suffix}"
            results.append(context.builder.append_value(name, type, [a, rounding]))
        else:
            results.append(context.floats.convert(a, type))
    context.define_result(words, results)


def _lower_fma(context: Context, words: list[int]) -> None:
    a, b, c = [context.get_floats(id) for id in words[3:6]]
    triples = zip(a, b, c, strict=True)
    context.define_result(words, [context.floats.create_fma(x, y, z) for x, y, z in triples])


def _lower_outer_product(context: Context, words: list[int]) -> None:
    """A product with a scalar is an outer product with a vector of one component."""
    column, factors = context.get_floats(words[3]), context.get_floats(words[4])
    products = [context.floats.multiply(a, factor) for factor in factors for a in column]
    context.define_result(words, products)


def _lower_matrix_product(context: Context, words: list[int]) -> None:
    """A vector is one row on the left and one column on the right."""
    opcode = words[0]
    if opcode == spv.OpDot or opcode == spv.OpVectorTimesMatrix:
        rows = [context.get_floats(words[3])]
    else:
        rows = transpose_matrix(get_columns(context, words[3]))
    if opcode == spv.OpDot or opcode == spv.OpMatrixTimesVector:
        columns = [context.get_floats(words[4])]
    else:
        columns = get_columns(context, words[4])
    products = [context.floats.create_dot(row, column) for column in columns for row in rows]
    context.define_result(words, products)


HANDLERS: Final[dict[int, Handler]] = {
    **dict.fromkeys(_COMPARISONS, _lower_binary),
    spv.OpFAdd: _lower_binary,
    spv.OpFSub: _lower_binary,
    spv.OpFMul: _lower_binary,
    spv.OpFDiv: _lower_binary,
    spv.OpFMod: _lower_binary,
    spv.OpFRem: _lower_binary,
    spv.OpFNegate: _lower_unary,
    spv.OpIsNan: _lower_unary,
    spv.OpIsInf: _lower_unary,
    spv.OpQuantizeToF16: _lower_unary,
    spv.OpConvertFToS: _lower_unary,
    spv.OpConvertFToU: _lower_unary,
    spv.OpConvertSToF: _lower_integer_conversion,
    spv.OpConvertUToF: _lower_integer_conversion,
    spv.OpFConvert: _lower_float_conversion,
    spv.OpFmaKHR: _lower_fma,
    spv.OpVectorTimesScalar: _lower_outer_product,
    spv.OpMatrixTimesScalar: _lower_outer_product,
    spv.OpOuterProduct: _lower_outer_product,
    spv.OpDot: _lower_matrix_product,
    spv.OpVectorTimesMatrix: _lower_matrix_product,
    spv.OpMatrixTimesVector: _lower_matrix_product,
    spv.OpMatrixTimesMatrix: _lower_matrix_product,
}
