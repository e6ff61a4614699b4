"""Makes unused values observable by accumulating them into exported checksum variables."""

from irlower.ir import types
from irlower.ir.types import F32, I1, I32
from irlower.sim.generator.builder import GeneratedValue, ShaderBuilder, make_literal

# The first four variables are accumulators. The others have any type.
CHECKSUM, UNIFORM_CHECKSUM, INEXACT_SUM, INEXACT_CHECKSUM, FIRST_VARIABLE = range(5)


def extract_elements(builder: ShaderBuilder, value: GeneratedValue) -> list[GeneratedValue]:
    if value.type.kind != types.VECTOR:
        return [value]
    return [builder.emit_extract(value, index) for index in range(value.type.count)]


def split_into_dwords(builder: ShaderBuilder, value: GeneratedValue, replace_nans: bool) -> list[GeneratedValue]:
    """Return the bits of `value` as dwords. `replace_nans` substitutes 7.0 for a NaN, whose
    unspecified bits would make a checksum unknown.
    """
    words = []
    for scalar in extract_elements(builder, value):
        if scalar.type.kind == types.FLOAT:
            if replace_nans:
                is_nan = builder.emit_binary("fcmp uno", scalar, 0.0)
                scalar = builder.emit_select(is_nan, make_literal(7.0, scalar.type), scalar)
            scalar = builder.emit_cast("bitcast", scalar, types.get_integer_type(scalar.type.bits))
        words.append(builder.emit_resize(scalar, I32, builder.choose_word("zext sext")))
        if scalar.type.bits > 32:
            words.append(builder.emit_resize(builder.emit_binary("lshr", scalar, 32), I32))
    return words


def accumulate_value(builder: ShaderBuilder, value: GeneratedValue) -> None:
    variables = builder.variables
    if value.is_inexact and value.type.scalar_type.kind == types.FLOAT:
        for scalar in extract_elements(builder, value):
            f32_value = builder.emit_cast("fpext" if scalar.type.bits < 32 else "fptrunc", scalar, F32)
            variables[INEXACT_SUM] = builder.emit_binary("fadd", variables[INEXACT_SUM], f32_value)
        return
    index = INEXACT_CHECKSUM if value.is_inexact else UNIFORM_CHECKSUM if value.is_uniform else CHECKSUM
    for dword in split_into_dwords(builder, value, replace_nans=True):
        scaled = builder.emit_binary("mul", variables[index], 3) if value.type.scalar_type is I1 else variables[index]
        variables[index] = builder.emit_binary(builder.choose_word("add xor sub"), scaled, dword)


def accumulate_unused(builder: ShaderBuilder, outer_values: list[GeneratedValue]) -> None:
    """Accumulate the unused pool values that are not in `outer_values`."""
    for value in list(builder.pool):
        if not value.is_used and value not in outer_values:
            accumulate_value(builder, value)
