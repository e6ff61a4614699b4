"""The extended instruction set GLSL.std.450. Operands begin at `words[5]`."""

from typing import Final

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.spirv import elementary_functions as elementary, grammar as spv
from irlower.ir.spirv.composites import get_columns
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.float_builder import FloatBuilder
from irlower.ir.spirv.inputs import lower_interpolation_function
from irlower.ir.spirv.integer_ops import find_set_bit
from irlower.ir.spirv.memory import store_value
from irlower.ir.types import F16, F32, F64, I8, I16, I32

_MIN_MAX_STEPS: Final = {
    spv.GLSLUMin: ["umin"],
    spv.GLSLSMin: ["smin"],
    spv.GLSLUMax: ["umax"],
    spv.GLSLSMax: ["smax"],
    spv.GLSLUClamp: ["umax", "umin"],
    spv.GLSLSClamp: ["smax", "smin"],
}
# The type of a field, and whether it is signed.
_NORMALIZED_PACKS: Final = {
    spv.GLSLPackSnorm4x8: (I8, True),
    spv.GLSLPackUnorm4x8: (I8, False),
    spv.GLSLPackSnorm2x16: (I16, True),
    spv.GLSLPackUnorm2x16: (I16, False),
}
_NORMALIZED_UNPACKS: Final = {
    spv.GLSLUnpackSnorm4x8: (I8, True),
    spv.GLSLUnpackUnorm4x8: (I8, False),
    spv.GLSLUnpackSnorm2x16: (I16, True),
    spv.GLSLUnpackUnorm2x16: (I16, False),
}


def _lower_basic_function(context: Context, words: list[int]) -> None:
    name = elementary.BASIC_FUNCTIONS[words[4]]
    results = [context.floats.apply_function(name, x) for x in context.get_floats(words[5])]
    context.define_result(words, results)


def _lower_float_function(context: Context, words: list[int]) -> None:
    floats, number = context.floats, words[4]
    operands = [context.get_floats(id) for id in words[5:]]
    type = operands[0][0].type
    is_widened = type is not F32 and number in elementary.COMPUTED_IN_F32
    if is_widened:
        operands = [[floats.convert(x, F32) for x in operand] for operand in operands]
    if number in elementary.UNARY_FUNCTIONS:
        unary = elementary.UNARY_FUNCTIONS[number]
        results = [unary(floats, x) for x in operands[0]]
    elif number in elementary.BINARY_FUNCTIONS:
        binary = elementary.BINARY_FUNCTIONS[number]
        results = [binary(floats, x, y) for x, y in zip(operands[0], operands[1], strict=True)]
    else:
        ternary = elementary.TERNARY_FUNCTIONS[number]
        triples = zip(operands[0], operands[1], operands[2], strict=True)
        results = [ternary(floats, x, y, z) for x, y, z in triples]
    context.define_result(words, [floats.convert(x, type) for x in results] if is_widened else results)


def _lower_integer_min_max(context: Context, words: list[int]) -> None:
    results = context.get_integers(words[5])
    for index, name in enumerate(_MIN_MAX_STEPS[words[4]]):
        pairs = zip(results, context.get_integers(words[6 + index]), strict=True)
        results = [context.builder.create_min_max(name, a, b) for a, b in pairs]
    context.define_result(words, results)


def _lower_integer_function(context: Context, words: list[int]) -> None:
    builder = context.builder
    number, type = words[4], context.get_result_scalar(words)
    results = []
    for x in context.get_integers(words[5]):
        if number == spv.GLSLSAbs:
            negated = builder.create_binary("sub", builder.get_constant(x.type, 0), x)
            results.append(builder.create_min_max("smax", x, negated))
        elif number == spv.GLSLSSign:
            raised = builder.create_min_max("smax", x, builder.get_constant(x.type, -1))
            results.append(builder.create_min_max("smin", raised, builder.get_constant(x.type, 1)))
        else:
            if number == spv.GLSLFindSMsb:  # the highest bit that differs from the sign
                x = builder.create_binary("xor", x, builder.create_immediate("ashr", x, x.type.bits - 1))
            results.append(find_set_bit(builder, x, number != spv.GLSLFindILsb, type))
    context.define_result(words, results)


def _define_two_results(context: Context, words: list[int], first: list[Value], second: list[Value]) -> None:
    """Modf and Frexp store their second result; their Struct forms return both."""
    if len(words) > 6:
        store_value(context, context.get_pointer(words[6]), second)
    context.define_result(words, first if len(words) > 6 else first + second)


def _lower_modf(context: Context, words: list[int]) -> None:
    floats, operand = context.floats, context.get_floats(words[5])
    integer_parts = [floats.apply_function("trunc", x) for x in operand]
    fractions = []
    for x, whole in zip(operand, integer_parts, strict=True):
        is_integer = floats.compare("fcmp.oeq", x, whole)  # true for an infinity too
        zero = floats.get_constant(x.type, 0.0)
        fraction = context.builder.create_select(is_integer, zero, floats.subtract(x, whole))
        fractions.append(floats.copy_sign(fraction, x))
    _define_two_results(context, words, fractions, integer_parts)


def _lower_frexp(context: Context, words: list[int]) -> None:
    builder = context.builder
    if len(words) > 6:
        exponent_type = context.get_pointer(words[6]).layout.type.scalar
    else:
        exponent_type = context.get_type(words[1]).get_member(1).scalar
    fractions, exponents = [], []
    for x in context.get_floats(words[5]):
        pair_type = types.get_struct_type([x.type, I32])
        pair = builder.create_value(f"llvm.frexp.{x.type.suffix}.i32", pair_type, [x])
        fractions.append(builder.extract_member(pair, 0))
        exponents.append(builder.resize_integer(builder.extract_member(pair, 1), exponent_type, True))
    _define_two_results(context, words, fractions, exponents)


def _lower_ldexp(context: Context, words: list[int]) -> None:
    pairs = zip(context.get_floats(words[5]), context.get_integers(words[6]), strict=True)
    context.define_result(words, [elementary.create_ldexp(context.floats, x, n) for x, n in pairs])


def _lower_normalized_pack(context: Context, words: list[int]) -> None:
    builder, floats = context.builder, context.floats
    field_type, is_signed = _NORMALIZED_PACKS[words[4]]
    largest = float((1 << field_type.bits - int(is_signed)) - 1)
    packed = builder.get_i32(0)
    for index, x in enumerate(context.get_floats(words[5])[: 32 // field_type.bits]):
        scaled = floats.scale(floats.clamp(floats.convert(x, F32), -1.0 if is_signed else 0.0, 1.0), largest)
        field = floats.convert_to_integer(floats.apply_function("roundeven", scaled), I32, is_signed)
        if is_signed:
            field = builder.create_immediate("and", field, (1 << field_type.bits) - 1)
        shifted = builder.create_immediate("shl", field, index * field_type.bits)
        packed = builder.create_binary("or", shifted, packed)
    context.define_result(words, [packed])


def _lower_normalized_unpack(context: Context, words: list[int]) -> None:
    builder, floats = context.builder, context.floats
    field_type, is_signed = _NORMALIZED_UNPACKS[words[4]]
    largest = float((1 << field_type.bits - int(is_signed)) - 1)
    results = []
    for field in builder.reinterpret_scalars([context.get_i32(words[5])], field_type):
        whole = floats.convert_from_integer(builder.resize_integer(field, I32, is_signed), F32, is_signed)
        x = floats.scale(whole, 1 / largest)
        results.append(floats.create_max(x, floats.get_constant(F32, -1.0)) if is_signed else x)
    context.define_result(words, results)


def _lower_bit_pack(context: Context, words: list[int]) -> None:
    builder, floats, number = context.builder, context.floats, words[4]
    operand = context.get_scalars(words[5])
    if number == spv.GLSLPackHalf2x16:
        results = builder.reinterpret_scalars([floats.convert(x, F16) for x in operand], I32)
    elif number == spv.GLSLUnpackHalf2x16:
        results = [floats.convert(x, F32) for x in builder.reinterpret_scalars(operand, F16)]
    else:
        results = builder.reinterpret_scalars(operand, F64 if number == spv.GLSLPackDouble2x32 else I32)
    context.define_result(words, results)


def _lower_length(context: Context, words: list[int]) -> None:
    floats, vector = context.floats, context.get_floats(words[5])
    if words[4] == spv.GLSLDistance:
        pairs = zip(vector, context.get_floats(words[6]), strict=True)
        vector = [floats.subtract(a, b) for a, b in pairs]
    if len(vector) == 1:
        context.define_result(words, [floats.create_abs(vector[0])])
    else:
        context.define_result(words, [floats.apply_function("sqrt", floats.create_dot(vector, vector))])


def _lower_normalize(context: Context, words: list[int]) -> None:
    floats, vector = context.floats, context.get_floats(words[5])
    if len(vector) == 1:
        context.define_result(words, [elementary.create_sign(floats, vector[0])])
        return
    factor = floats.apply_function("rsq", floats.create_dot(vector, vector))
    context.define_result(words, [floats.multiply(x, factor) for x in vector])


def _lower_cross(context: Context, words: list[int]) -> None:
    a, b = context.get_floats(words[5]), context.get_floats(words[6])
    minors = [[[a[i], a[j]], [b[i], b[j]]] for i, j in ((1, 2), (2, 0), (0, 1))]
    context.define_result(words, [_create_determinant(context.floats, minor) for minor in minors])


def _lower_face_forward(context: Context, words: list[int]) -> None:
    floats = context.floats
    dot = floats.create_dot(context.get_floats(words[7]), context.get_floats(words[6]))
    is_facing = floats.compare_constant("fcmp.olt", dot, 0.0)
    normal = context.get_floats(words[5])
    results = [context.builder.create_select(is_facing, n, floats.negate(n)) for n in normal]
    context.define_result(words, results)


def _lower_reflect(context: Context, words: list[int]) -> None:
    floats = context.floats
    incident, normal = context.get_floats(words[5]), context.get_floats(words[6])
    factor = floats.negate(floats.scale(floats.create_dot(normal, incident), 2.0))
    pairs = zip(incident, normal, strict=True)
    context.define_result(words, [floats.multiply_add(factor, n, i) for i, n in pairs])


def _lower_refract(context: Context, words: list[int]) -> None:
    floats = context.floats
    incident, normal = context.get_floats(words[5]), context.get_floats(words[6])
    cosine = floats.create_dot(normal, incident)
    eta = floats.convert(context.get_floats(words[7])[0], cosine.type)
    zero, one = floats.get_constant(eta.type, 0.0), floats.get_constant(eta.type, 1.0)
    sine_squared = floats.multiply_add(floats.negate(cosine), cosine, one)
    k = floats.multiply_add(floats.negate(floats.multiply(eta, eta)), sine_squared, one)
    factor = floats.negate(floats.multiply_add(eta, cosine, floats.apply_function("sqrt", k)))
    is_reflected = floats.compare("fcmp.olt", k, zero)
    results = [
        context.builder.create_select(is_reflected, zero, floats.multiply_add(factor, n, floats.multiply(eta, i)))
        for i, n in zip(incident, normal, strict=True)
    ]
    context.define_result(words, results)


def _create_cofactor(floats: FloatBuilder, columns: list[list[Value]], column: int, row: int) -> Value:
    others = columns[:column] + columns[column + 1 :]
    minor = _create_determinant(floats, [other[:row] + other[row + 1 :] for other in others])
    return floats.negate(minor) if (column + row) % 2 else minor


def _create_determinant(floats: FloatBuilder, columns: list[list[Value]]) -> Value:
    """Laplace expansion. Value numbering shares the minors that recur."""
    if len(columns) == 1:
        return columns[0][0]
    cofactors = [_create_cofactor(floats, columns, 0, row) for row in range(len(columns))]
    return floats.create_dot(columns[0], cofactors)


def _lower_matrix_function(context: Context, words: list[int]) -> None:
    floats, columns = context.floats, get_columns(context, words[5])
    if len(columns) != len(columns[0]):
        raise SpirvError(f"%{words[5]} is not a square matrix")
    determinant = _create_determinant(floats, columns)
    if words[4] == spv.GLSLDeterminant:
        context.define_result(words, [determinant])
        return
    factor = floats.apply_function("rcp", determinant)
    indices = range(len(columns))
    adjugate = [_create_cofactor(floats, columns, row, column) for column in indices for row in indices]
    context.define_result(words, [floats.multiply(x, factor) for x in adjugate])


HANDLERS: Final[dict[int, Handler]] = {
    **dict.fromkeys(elementary.BASIC_FUNCTIONS, _lower_basic_function),
    **dict.fromkeys(elementary.UNARY_FUNCTIONS, _lower_float_function),
    **dict.fromkeys(elementary.BINARY_FUNCTIONS, _lower_float_function),
    **dict.fromkeys(elementary.TERNARY_FUNCTIONS, _lower_float_function),
    **dict.fromkeys(_MIN_MAX_STEPS, _lower_integer_min_max),
    **dict.fromkeys(_NORMALIZED_PACKS, _lower_normalized_pack),
    **dict.fromkeys(_NORMALIZED_UNPACKS, _lower_normalized_unpack),
    spv.GLSLSAbs: _lower_integer_function,
    spv.GLSLSSign: _lower_integer_function,
    spv.GLSLFindILsb: _lower_integer_function,
    spv.GLSLFindSMsb: _lower_integer_function,
    spv.GLSLFindUMsb: _lower_integer_function,
    spv.GLSLModf: _lower_modf,
    spv.GLSLModfStruct: _lower_modf,
    spv.GLSLFrexp: _lower_frexp,
    spv.GLSLFrexpStruct: _lower_frexp,
    spv.GLSLLdexp: _lower_ldexp,
    spv.GLSLPackHalf2x16: _lower_bit_pack,
    spv.GLSLUnpackHalf2x16: _lower_bit_pack,
    spv.GLSLPackDouble2x32: _lower_bit_pack,
    spv.GLSLUnpackDouble2x32: _lower_bit_pack,
    spv.GLSLLength: _lower_length,
    spv.GLSLDistance: _lower_length,
    spv.GLSLNormalize: _lower_normalize,
    spv.GLSLCross: _lower_cross,
    spv.GLSLFaceForward: _lower_face_forward,
    spv.GLSLReflect: _lower_reflect,
    spv.GLSLRefract: _lower_refract,
    spv.GLSLDeterminant: _lower_matrix_function,
    spv.GLSLMatrixInverse: _lower_matrix_function,
    spv.GLSLInterpolateAtCentroid: lower_interpolation_function,
    spv.GLSLInterpolateAtSample: lower_interpolation_function,
    spv.GLSLInterpolateAtOffset: lower_interpolation_function,
}
