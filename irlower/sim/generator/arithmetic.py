"""Arithmetic statements: single operations, and the idioms that instruction selectors match."""

from irlower.ir import types
from irlower.ir.types import F16, F32, F64, I1, I16, I32, I64, Type
from irlower.sim.generator.builder import (
    GeneratedValue,
    ShaderBuilder,
    make_literal,
    register_statement,
    replace_element_type,
)
from irlower.target import processors

_INTEGER_PREDICATES = "eq ne ult ule ugt uge slt sle sgt sge"
_FLOAT_PREDICATES = "oeq one olt ole ogt oge ord uno ueq une ult ule ugt uge"


def _choose_integer_type(builder: ShaderBuilder) -> Type:
    return builder.choose_scalar_or_vector(builder.choose_integer_type())


def _choose_float_type(builder: ShaderBuilder) -> Type:
    return builder.choose_scalar_or_vector(builder.choose_float_type())


def _generate_shift_count(builder: ShaderBuilder, type: Type) -> GeneratedValue:
    width = type.scalar_type.bits
    if builder.draw_boolean(0.5):
        return make_literal(builder.random.randrange(width), type)
    return builder.emit_binary("and", builder.generate_value(type), (1 << width.bit_length() - 1) - 1)


def add_random_modifiers(builder: ShaderBuilder, value: GeneratedValue) -> GeneratedValue:
    """Return the float `value`, randomly wrapped in `fabs` and `fneg`."""
    if builder.draw_boolean(0.12):
        value = builder.emit_intrinsic("fabs", value.type, value)
    return builder.emit_instruction(value.type, f"fneg {value}", value) if builder.draw_boolean(0.15) else value


def _generate_float_operands(builder: ShaderBuilder, type: Type, count: int) -> list[GeneratedValue]:
    return [
        add_random_modifiers(builder, builder.generate_value(type)),
        *[add_random_modifiers(builder, builder.generate_operand(type)) for _ in range(count - 1)],
    ]


@register_statement("", 10)
def _generate_integer_binary(builder: ShaderBuilder) -> None:
    type = _choose_integer_type(builder)
    operands = builder.random.sample([builder.generate_value(type), builder.generate_operand(type)], 2)
    builder.add_to_pool(builder.emit_binary(builder.choose_word("add add sub mul and or xor"), *operands))


@register_statement("", 4)
def _generate_shift(builder: ShaderBuilder) -> None:
    type = _choose_integer_type(builder)
    builder.add_to_pool(
        builder.emit_binary(
            builder.choose_word("shl lshr ashr"), builder.generate_value(type), _generate_shift_count(builder, type)
        )
    )


@register_statement("", 5)
def _generate_integer_intrinsic(builder: ShaderBuilder) -> None:
    type = _choose_integer_type(builder)
    x, y = builder.generate_value(type), builder.generate_operand(type)
    name = builder.choose_word(
        "smin smax umin umax sadd.sat uadd.sat ssub.sat usub.sat "
        "ctpop bitreverse bswap abs ctlz cttz fshl fshr scmp ucmp"
    )
    extras: dict[str, list[GeneratedValue | int]] = {
        **{intrinsic: [] for intrinsic in ("ctpop", "bitreverse", "bswap")},
        **{intrinsic: [False] for intrinsic in ("abs", "ctlz", "cttz")},
        **{
            intrinsic: [builder.choose_item(x, y), builder.generate_operand(type)]
            for intrinsic in ("fshl", "fshr")
            if intrinsic == name
        },
    }
    if name != "bswap" or type.scalar_type.bits % 16 == 0:
        builder.add_to_pool(builder.emit_intrinsic(name, type, x, *extras.get(name, [y])))


@register_statement("", 1)
def _generate_with_overflow(builder: ShaderBuilder) -> None:
    type = builder.choose_integer_type()
    name = builder.choose_word("uadd sadd usub ssub umul smul") + ".with.overflow"
    pair = builder.emit_intrinsic(
        name, types.get_struct_type([type, I1]), builder.generate_value(type), builder.generate_operand(type)
    )
    builder.add_to_pool(builder.emit_extract(pair, 0))
    builder.add_to_pool(builder.emit_extract(pair, 1))


@register_statement("", 4)
def _generate_operation_pair(builder: ShaderBuilder) -> None:
    type = builder.choose_item(I32, _choose_integer_type(builder))
    first, second = builder.choose_word(
        "add,add mul,add shl,add add,shl shl,or and,or or,or xor,xor xor,add lshr,and shl,ashr"
    ).split(",")
    result = builder.generate_value(type)
    for op in (first, second):
        result = builder.emit_binary(
            op, result, _generate_shift_count(builder, type) if "sh" in op else builder.generate_operand(type)
        )
    builder.add_to_pool(result)


@register_statement("", 3)
def _generate_integer_idiom(builder: ShaderBuilder) -> None:
    x, y, z = (builder.generate_value(I32), builder.generate_value(I32), builder.generate_operand(I32))
    sign, extension = builder.choose_item(("u", "zext"), ("s", "sext"))
    idiom = builder.choose_word("select-bits clamp mul24 widen high halve pack no-wrap")
    if idiom == "select-bits":
        builder.add_to_pool(
            builder.emit_binary(
                "or", builder.emit_binary("and", z, x), builder.emit_binary("and", builder.emit_binary("xor", z, -1), y)
            )
        )
    elif idiom == "clamp":
        builder.add_to_pool(
            builder.emit_intrinsic(
                sign + builder.choose_word("min max"),
                I32,
                builder.emit_intrinsic(f"{sign}max", I32, x, builder.generate_operand(I32)),
                z,
            )
        )
    elif idiom == "mul24":
        factors = [
            builder.emit_binary("lshr" if sign == "u" else "ashr", operand, builder.choose_item(8, 8, 7, 16))
            for operand in (x, y)
        ]
        builder.add_to_pool(builder.emit_binary("add", builder.emit_binary("mul", *factors), z))
    elif idiom == "pack":
        builder.add_to_pool(
            builder.emit_binary("or", builder.emit_binary("and", x, 0xFFFF), builder.emit_binary("shl", y, 16))
        )
    elif idiom == "no-wrap":
        builder.add_to_pool(
            builder.emit_binary(
                builder.choose_word("add mul") + " nuw nsw",
                builder.emit_binary("and", x, 0xFFF),
                builder.emit_binary("lshr", y, 20),
            )
        )
    else:
        wide = builder.emit_binary(
            "add" if idiom == "halve" else "mul",
            builder.emit_cast(extension, x, I64),
            builder.emit_cast(extension, y, I64),
        )
        shift = {"widen": 0, "high": 32, "halve": 1}[idiom]
        builder.add_to_pool(
            builder.emit_resize(builder.emit_binary("lshr", wide, shift), I32)
            if shift
            else builder.emit_binary("add", wide, builder.generate_operand(I64))
        )


@register_statement("division", 2)
def _generate_integer_division(builder: ShaderBuilder) -> None:
    type = builder.choose_integer_type()
    x, y = builder.generate_exact_value(type), builder.generate_operand(type)
    is_zero_or_minus_one = builder.emit_binary("icmp ult", builder.emit_binary("add", y, 1), 2)
    divisor = make_literal(builder.choose_item(3, 4, 7, 10, -5, 100) % (1 << type.bits) or 2, type)
    if builder.draw_boolean(0.6) or type.bits < 8:
        divisor = builder.emit_select(is_zero_or_minus_one, make_literal(3, type), y)
    builder.add_to_pool(builder.emit_binary(builder.choose_word("udiv sdiv urem srem"), x, divisor))


@register_statement("", 4)
def _generate_compare_and_select(builder: ShaderBuilder) -> None:
    type = builder.choose_any_type()
    x, y = builder.generate_value(type), builder.generate_operand(type)
    is_float = type.scalar_type.kind == types.FLOAT
    condition = builder.emit_binary(
        "fcmp " + builder.choose_word(_FLOAT_PREDICATES)
        if is_float
        else "icmp " + builder.choose_word(_INTEGER_PREDICATES),
        x,
        y,
    )
    builder.add_to_pool(
        builder.emit_select(condition, *builder.random.sample([x, y], 2))
        if builder.draw_boolean(0.3) or type.kind == types.VECTOR
        else condition
    )


@register_statement("", 3)
def _generate_select(builder: ShaderBuilder) -> None:
    type = builder.choose_item(builder.choose_any_type(), builder.choose_any_type(), I1)
    builder.add_to_pool(
        builder.emit_select(builder.generate_value(I1), builder.generate_operand(type), builder.generate_operand(type))
    )


@register_statement("", 2)
def _generate_boolean_operation(builder: ShaderBuilder) -> None:
    other = make_literal(1, I1) if builder.draw_boolean(0.15) else builder.generate_value(I1)
    builder.add_to_pool(
        builder.emit_binary(
            "xor" if other.name == "true" else builder.choose_item("and", "or", "xor", "icmp eq", "add"),
            builder.generate_value(I1),
            other,
        )
    )


@register_statement("", 3)
def _generate_resize(builder: ShaderBuilder) -> None:
    source, result = (
        builder.choose_item(_choose_integer_type(builder), _choose_integer_type(builder), I1),
        builder.choose_item(builder.choose_integer_type(), builder.choose_integer_type(), I1),
    )
    if source.scalar_type is not result:
        builder.add_to_pool(
            builder.emit_resize(
                builder.generate_value(source), replace_element_type(source, result), builder.choose_word("zext sext")
            )
        )


@register_statement("floats", 10)
def _generate_float_binary(builder: ShaderBuilder) -> None:
    builder.add_to_pool(
        builder.emit_binary(
            builder.choose_word("fadd fadd fsub fmul fmul"),
            *builder.random.sample(_generate_float_operands(builder, _choose_float_type(builder), 2), 2),
        )
    )


@register_statement("floats", 7)
def _generate_float_intrinsic(builder: ShaderBuilder) -> None:
    type = _choose_float_type(builder)
    count, names = builder.choose_item(
        (1, "floor ceil trunc rint round roundeven canonicalize fabs"),
        (2, "minnum maxnum minnum maxnum minimum maximum minimumnum maximumnum"),
        (3, "fma"),
    )
    builder.add_to_pool(
        builder.emit_intrinsic(builder.choose_word(names), type, *_generate_float_operands(builder, type, count))
    )


@register_statement("floats", 1.5)
def _generate_float_parts(builder: ShaderBuilder) -> None:
    type = builder.choose_float_type()
    x, y = _generate_float_operands(builder, type, 2)
    kind = builder.choose_word("ldexp frexp class copysign")
    if kind == "ldexp":
        builder.add_to_pool(
            builder.emit_intrinsic(
                "ldexp",
                type,
                x,
                builder.emit_binary("ashr", builder.generate_value(I32), builder.choose_item(0, 24, 28)),
            )
        )
    elif kind == "frexp":
        pair = builder.emit_intrinsic("frexp", types.get_struct_type([type, I32]), x)
        builder.add_to_pool(builder.emit_extract(pair, 0))
        builder.add_to_pool(builder.emit_extract(pair, 1), is_inexact=True)
    elif kind == "class":
        builder.add_to_pool(
            builder.emit_intrinsic("is.fpclass", I1, x, builder.random.getrandbits(8) << 2 | builder.choose_item(0, 3))
        )
    else:
        builder.add_to_pool(builder.emit_intrinsic("copysign", type, x, y), is_inexact=True)


@register_statement("floats", 3)
def _generate_float_idiom(builder: ShaderBuilder) -> None:
    type = _choose_float_type(builder)
    x, y, z = _generate_float_operands(builder, type, 3)
    idiom = builder.choose_word("saturate median mad scale mixed")
    if idiom in ("saturate", "median"):
        low, high = (0.0, 1.0) if idiom == "saturate" else sorted(builder.random.sample([-2.0, 0.25, 0.5, 3.0], 2))
        bounds = builder.random.sample([("maxnum", low), ("minnum", high)], 2)
        result = builder.emit_binary("fmul", x, y)
        for name, bound in bounds:
            result = builder.emit_intrinsic(name, type, result, make_literal(bound, type))
        builder.add_to_pool(result)
    elif idiom == "mad":
        builder.add_to_pool(builder.emit_binary(builder.choose_word("fadd fsub"), builder.emit_binary("fmul", x, y), z))
    elif idiom == "scale":
        builder.add_to_pool(
            builder.emit_binary("fmul", builder.emit_binary("fadd", x, y), builder.choose_item(0.5, 2.0, 4.0))
        )
    elif "halves" in builder.features:
        sources = [
            builder.emit_cast(
                "fpext", add_random_modifiers(builder, builder.generate_value(builder.choose_item(F16, F16, F32))), F32
            )
            for _ in range(3)
        ]
        builder.add_to_pool(
            builder.emit_cast("fptrunc", builder.emit_intrinsic("fma", F32, *sources), builder.choose_item(F16, F32))
        )


@register_statement("floats", 4)
def _generate_conversion(builder: ShaderBuilder) -> None:
    float_type = _choose_float_type(builder)
    integer_type, sign = (replace_element_type(float_type, builder.choose_integer_type()), builder.choose_word("s u"))
    kind = builder.choose_word("from-integer from-byte saturate truncate width bits")
    if kind == "from-integer":
        builder.add_to_pool(
            builder.emit_cast(
                f"{sign}itofp",
                builder.generate_value(
                    builder.choose_item(integer_type, integer_type, replace_element_type(float_type, I1))
                ),
                float_type,
            )
        )
    elif kind == "from-byte":
        builder.add_to_pool(
            builder.emit_cast(
                "uitofp",
                builder.emit_binary(
                    "and",
                    builder.emit_binary("lshr", builder.generate_value(I32), builder.choose_item(0, 8, 16, 24)),
                    255,
                ),
                F32,
            )
        )
    elif kind == "saturate":
        builder.add_to_pool(
            builder.emit_intrinsic(
                f"fpto{sign}i.sat", integer_type, add_random_modifiers(builder, builder.generate_value(float_type))
            )
        )
    elif kind == "truncate":
        limit = min(2.0 ** (integer_type.scalar_type.bits - 2), 1e4 if float_type.scalar_type is F16 else 1e18)
        bounded = builder.emit_intrinsic(
            "maxnum",
            float_type,
            builder.emit_binary("fmul", builder.generate_value(float_type), 255.0),
            make_literal(-limit * (sign == "s"), float_type),
        )
        builder.add_to_pool(
            builder.emit_cast(
                f"fpto{sign}i",
                builder.emit_intrinsic("minnum", float_type, bounded, make_literal(limit, float_type)),
                integer_type,
            )
        )
    elif kind == "width" and (other := replace_element_type(float_type, builder.choose_float_type())) is not float_type:
        builder.add_to_pool(
            builder.emit_cast(
                "fpext" if other.bits > float_type.bits else "fptrunc",
                add_random_modifiers(builder, builder.generate_value(float_type)),
                other,
            )
        )
    elif kind == "bits":  # clearing the top exponent bit excludes NaNs
        bits = replace_element_type(float_type, types.get_integer_type(float_type.scalar_type.bits))
        builder.add_to_pool(
            builder.emit_cast(
                "bitcast",
                builder.emit_binary("and", builder.generate_value(bits), ~(1 << float_type.scalar_type.bits - 2)),
                float_type,
            )
        )


@register_statement("halves", 0.7)
def _generate_directed_rounding(builder: ShaderBuilder) -> None:
    if builder.draw_boolean(0.5):
        builder.add_to_pool(
            builder.emit_intrinsic(
                "amdgcn.cvt.pkrtz", types.get_vector_type(2, F16), *_generate_float_operands(builder, F32, 2)
            )
        )
    elif builder.target.has_feature("alu_16_bit"):
        mode = GeneratedValue(
            f'!"round.{builder.choose_word("upward downward towardzero")}"', types.get_named_type("metadata")
        )
        builder.add_to_pool(builder.emit_intrinsic("fptrunc.round", F16, builder.generate_value(F32), mode))


@register_statement("division", 2)
def _generate_float_division(builder: ShaderBuilder) -> None:
    type = builder.choose_float_type()
    x, y = _generate_float_operands(builder, type, 2)
    builder.add_to_pool(
        builder.emit_intrinsic("sqrt", type, x)
        if builder.draw_boolean(0.35)
        else builder.emit_binary(builder.choose_item(*["fdiv"] * 7, "frem"), *builder.random.sample([x, y], 2))
    )


def _generate_scaled_products(builder: ShaderBuilder, *operands: GeneratedValue) -> GeneratedValue:
    """A sum of products whose terms share a factor, some of them negated."""
    flags = "reassoc nsz contract "
    scale, total = builder.choose_item(*operands), None
    for operand in operands:
        term = builder.emit_binary("fmul " + flags, operand, scale)
        if builder.draw_boolean(0.3):
            term = builder.emit_instruction(term.type, f"fneg {term}", term)
        weight = builder.choose_item(*operands)
        if total is None:
            total = builder.emit_binary("fmul " + flags, term, weight)
        else:
            total = builder.emit_intrinsic("fmuladd", term.type, term, weight, total, flags=flags)
    assert total is not None
    return total


@register_statement("approximate", 3)
def _generate_approximation(builder: ShaderBuilder) -> None:
    type = builder.choose_item(F32, F32, F16 if "halves" in builder.features else F32)
    x, y, z = _generate_float_operands(builder, type, 3)
    name = builder.choose_word("exp2 log2 exp log log10 sin cos pow sqrt fdiv fmuladd contract nsz reassoc")
    if name in ("contract", "nsz"):
        result = builder.emit_binary(
            f"{builder.choose_word('fadd fsub')} {name}", builder.emit_binary(f"fmul {name}", x, y), z
        )
    elif name == "reassoc":
        result = _generate_scaled_products(builder, x, y, z)
    elif name == "fdiv":
        result = builder.emit_binary(builder.choose_item("fdiv afn", "fdiv arcp", "fdiv afn arcp"), y, x)
    else:
        sources = {"pow": [builder.emit_intrinsic("fabs", type, x), y], "fmuladd": [x, y, z]}.get(name, [x])
        result = builder.emit_intrinsic(
            name, type, *sources, flags="afn " if name == "sqrt" or builder.draw_boolean(0.3) else ""
        )
    builder.add_to_pool(result, is_inexact=True)


_FLOAT_INSTRUCTIONS = {
    1: "rcp rsq sqrt log exp2 sin cos fract frexp.mant",
    2: "fmul.legacy",
    3: "fmed3 cubeid cubesc cubetc cubema",
}
_INTEGER_INSTRUCTIONS = {
    1: "sffbh",
    2: "mul.u24 mul.i24 mulhi.u24 mulhi.i24",
    3: "alignbyte lerp sad.u8 sad.u16 msad.u8",
}


@register_statement("intrinsics", 2.5)
def _generate_instruction_intrinsic(builder: ShaderBuilder) -> None:
    count = builder.choose_item(1, 1, 2, 3, 3)
    if builder.draw_boolean(0.75):
        name, operands = (
            builder.choose_word(_FLOAT_INSTRUCTIONS[count]),
            _generate_float_operands(builder, F32, count),
        )
    else:
        name, operands = (
            builder.choose_word(_INTEGER_INSTRUCTIONS[count]),
            [builder.generate_value(I32) for _ in range(count)],
        )
    builder.add_to_pool(builder.emit_intrinsic(f"amdgcn.{name}", operands[0].type, *operands))


@register_statement("intrinsics", 1.5)
def _generate_bit_field_intrinsic(builder: ShaderBuilder) -> None:
    kind, x, y = (builder.choose_word("field pack perm dot"), builder.generate_value(I32), builder.generate_value(I32))
    if kind == "field":
        offset, width = _generate_shift_count(builder, I32), _generate_shift_count(builder, I32)
        builder.add_to_pool(
            builder.emit_intrinsic(builder.choose_word("amdgcn.ubfe amdgcn.sbfe"), I32, x, offset, width)
        )
    elif kind == "pack":
        name, operands = builder.choose_item(("pknorm", _generate_float_operands(builder, F32, 2)), ("pk", [x, y]))
        builder.add_to_pool(
            builder.emit_intrinsic(
                f"amdgcn.cvt.{name}.{builder.choose_word('i16 u16')}", types.get_vector_type(2, I16), *operands
            )
        )
    elif kind == "perm" and builder.target.generation >= processors.GFX8:
        builder.add_to_pool(
            builder.emit_intrinsic(
                "amdgcn.perm", I32, x, y, builder.emit_binary("and", builder.generate_operand(I32), 0x0F0F0F0F)
            )
        )
    elif kind == "dot" and builder.target.has_feature("dot_products"):
        name = "amdgcn." + builder.choose_word("udot4 sdot4 udot8")
        builder.add_to_pool(
            builder.emit_intrinsic(name, I32, x, y, builder.generate_operand(I32), builder.draw_boolean(0.3))
        )


@register_statement("vectors", 4)
def _generate_vector_operation(builder: ShaderBuilder) -> None:
    element = builder.choose_item(builder.choose_any_type().scalar_type, I32)
    element = element if element.bits % 8 == 0 and element.bits != 48 and element.bits != 24 else I32
    type = types.get_vector_type(builder.choose_item(2, 2, 4, 4, 8, 16 if element is not F64 else 2), element)
    vector = builder.generate_value(type)
    index = (
        builder.generate_bounded_index(type.count)
        if builder.draw_boolean(0.5)
        else make_literal(builder.random.randrange(type.count))
    )
    kind = builder.choose_word("extract extract insert shuffle bitcast reduce")
    if kind == "extract":
        builder.add_to_pool(builder.emit_extract(vector, index))
    elif kind == "insert":
        builder.add_to_pool(builder.emit_insert(vector, builder.generate_value(element), index))
    elif kind == "shuffle":
        other, count = builder.generate_operand(type), builder.choose_item(2, 3, 4)
        mask = ", ".join(f"i32 {builder.random.randrange(2 * type.count)}" for _ in range(count))
        builder.add_to_pool(
            builder.emit_instruction(
                types.get_vector_type(count, element),
                f"shufflevector {vector}, {other}, <{count} x i32> <{mask}>",
                vector,
                other,
            )
        )
    elif element.kind == types.FLOAT:
        builder.add_to_pool(
            builder.emit_intrinsic(builder.choose_word("vector.reduce.fmin vector.reduce.fmax"), element, vector)
        )
    elif kind == "reduce":
        builder.add_to_pool(
            builder.emit_intrinsic("vector.reduce." + builder.choose_word("add mul xor or umax smin"), element, vector)
        )
    else:
        width = builder.choose_item(*[bits for bits in (8, 16, 32, 64) if type.bits // 16 <= bits <= type.bits])
        element_type = types.get_integer_type(width)
        builder.add_to_pool(
            builder.emit_cast(
                "bitcast",
                vector,
                element_type if width == type.bits else types.get_vector_type(type.bits // width, element_type),
            )
        )
