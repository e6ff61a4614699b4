"""Types and constants, specialization constants included."""

import struct
from typing import Final

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.data_types import DESCRIPTOR_POINTER, SpirvType, get_literal
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.interface import SpecConstant, get_scalar_type_name
from irlower.support.floats import decode_float, encode_float
from irlower.support.integers import to_signed

_BOOLEAN_WORDS: Final = {"true": 1, "false": 0, "1": 1, "0": 0}


def _add_type(context: Context, words: list[int]) -> SpirvType:
    if words[1] in context.types:
        raise SpirvError(f"type %{words[1]} is defined twice")
    type = context.types[words[1]] = SpirvType(context.module, words)
    return type


def _declare_empty_type(context: Context, words: list[int]) -> None:
    _add_type(context, words)


def _declare_scalar_type(context: Context, words: list[int]) -> None:
    _add_type(context, words).set_scalar()


def _declare_vector_or_matrix(context: Context, words: list[int]) -> None:
    element = context.get_type(words[2])
    expected_depth = 0 if words[0] == spv.OpTypeVector else 1
    if element.scalar is types.VOID_TYPE or element.depth != expected_depth:
        raise SpirvError(f"%{words[2]} is not a valid component or column type")
    if not 2 <= words[3] <= 4:
        raise SpirvError(f"the count is {words[3]}; it must be 2, 3 or 4")
    type = _add_type(context, words)
    type.set_members([element], words[3])
    type.scalar, type.is_signed = element.scalar, element.is_signed


def _declare_array(context: Context, words: list[int]) -> None:
    element = context.get_type(words[2])
    length = context.get_constant_bits(words[3]) if words[0] == spv.OpTypeArray else 0
    if words[0] == spv.OpTypeArray and not 0 < length < 1 << 32:
        raise SpirvError(f"the array length {length} is out of range")
    _add_type(context, words).set_members([element], length)


def _declare_struct(context: Context, words: list[int]) -> None:
    members = [context.get_type(id) for id in words[2:]]
    _add_type(context, words).set_members(members, len(members))


def _declare_forward_pointer(context: Context, words: list[int]) -> None:
    _add_type(context, [spv.OpTypePointer, *words[1:]]).set_storage_class(words[2])


def _declare_pointer(context: Context, words: list[int]) -> None:
    pointee = context.get_type(words[3])
    type = context.types.get(words[1])
    if type is None or type.storage_class != words[2] or type.members:
        type = _add_type(context, words)
        type.set_storage_class(words[2])
    type.members = [pointee]


def _declare_opaque_type(context: Context, words: list[int]) -> None:
    members = [] if words[0] == spv.OpTypeSampler else [context.get_type(words[2])]
    is_sampled_image = words[0] == spv.OpTypeSampledImage
    if is_sampled_image and members[0].opcode != spv.OpTypeImage:
        raise SpirvError(f"%{words[2]} is not an image type")
    if words[0] == spv.OpTypeImage and len(words) < 9:
        raise SpirvError("an image type needs 7 operands")
    type = _add_type(context, words)
    type.members = members
    type.set_scalar_types([DESCRIPTOR_POINTER] * (2 if is_sampled_image else 1))


def _parse_spec_constant(type: SpirvType, spec_id: int, text: str) -> int:
    width = type.scalar.bits
    try:
        if width == 1:
            return _BOOLEAN_WORDS[text.strip().lower()]
        if type.scalar.kind == types.FLOAT:
            return encode_float(float(text), width)
        number = int(text, 0)
        if -(1 << width - 1) <= number < 1 << width:
            return number
    except KeyError, ValueError, OverflowError, struct.error:
        pass
    type_name = get_scalar_type_name(type)
    raise SpirvError(f"{text!r} is not a valid {type_name} for specialization constant {spec_id}")


def _specialize_constant(context: Context, id: int, type: SpirvType, default: Value) -> Value:
    spec_id = get_literal(context.decorations, spv.DecorationSpecId, -1)
    if spec_id < 0:
        return default
    value = default
    for given_id, text in context.options.spec_constants:
        if given_id == spec_id:
            bits = _parse_spec_constant(type, spec_id, text)
            value = context.builder.get_constant(type.scalar, bits)
    number: int | float = to_signed(value.bits, type.scalar.bits) if type.is_signed else value.bits
    if type.scalar.kind == types.FLOAT:
        number = decode_float(value.bits, value.type.bits)
    name = context.module.get_debug_name(id)
    context.spec_constants.append(SpecConstant(spec_id, name, get_scalar_type_name(type), number))
    return value


def _declare_scalar_constant(context: Context, words: list[int]) -> None:
    scalar = context.get_result_scalar(words)
    if words[0] == spv.OpConstant or words[0] == spv.OpSpecConstant:
        bits = words[3] | words[4] << 32 if scalar.bits == 64 else words[3]
    else:
        bits = int(words[0] == spv.OpConstantTrue or words[0] == spv.OpSpecConstantTrue)
    value = context.builder.get_constant(scalar, bits)
    if context.decorations:
        value = _specialize_constant(context, words[2], context.get_type(words[1]), value)
    context.define_result(words, [value])


def _declare_zero(context: Context, words: list[int]) -> None:
    """Zero also stands for an undefined value, so that no instruction's result is poison."""
    context.define_result(words, context.create_zeros(context.get_type(words[1])))


HANDLERS: Final[dict[int, Handler]] = {
    spv.OpTypeVoid: _declare_empty_type,
    spv.OpTypeFunction: _declare_empty_type,
    spv.OpTypeBool: _declare_scalar_type,
    spv.OpTypeInt: _declare_scalar_type,
    spv.OpTypeFloat: _declare_scalar_type,
    spv.OpTypeVector: _declare_vector_or_matrix,
    spv.OpTypeMatrix: _declare_vector_or_matrix,
    spv.OpTypeArray: _declare_array,
    spv.OpTypeRuntimeArray: _declare_array,
    spv.OpTypeStruct: _declare_struct,
    spv.OpTypeForwardPointer: _declare_forward_pointer,
    spv.OpTypePointer: _declare_pointer,
    spv.OpTypeImage: _declare_opaque_type,
    spv.OpTypeSampler: _declare_opaque_type,
    spv.OpTypeSampledImage: _declare_opaque_type,
    spv.OpConstant: _declare_scalar_constant,
    spv.OpConstantTrue: _declare_scalar_constant,
    spv.OpConstantFalse: _declare_scalar_constant,
    spv.OpSpecConstant: _declare_scalar_constant,
    spv.OpSpecConstantTrue: _declare_scalar_constant,
    spv.OpSpecConstantFalse: _declare_scalar_constant,
    spv.OpConstantNull: _declare_zero,
    spv.OpUndef: _declare_zero,
    spv.OpPoisonKHR: _declare_zero,
}
