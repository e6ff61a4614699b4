"""Instructions that only rearrange scalars, so that most of them emit no IR."""

from typing import Final

from irlower.ir.module import Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.data_types import SpirvType
from irlower.ir.spirv.errors import SpirvError

_UNDEFINED_COMPONENT: Final = 0xFFFFFFFF


def split_columns(scalars: list[Value], column_count: int) -> list[list[Value]]:
    row_count = len(scalars) // column_count
    return [scalars[index * row_count : (index + 1) * row_count] for index in range(column_count)]


def get_columns(context: Context, id: int) -> list[list[Value]]:
    type = context.get_definition(id).type
    if type.opcode != spv.OpTypeMatrix:
        raise SpirvError(f"%{id} is not a matrix")
    return split_columns(context.get_floats(id), type.count)


def transpose_matrix(columns: list[list[Value]]) -> list[list[Value]]:
    return [[column[row] for column in columns] for row in range(len(columns[0]))]


def _find_member_range(type: SpirvType, indices: list[int]) -> tuple[int, int]:
    start = 0
    for index in indices:
        member = type.get_member(index)
        start += type.get_member_start(index)
        type = member
    return start, start + type.scalar_count


def _lower_construct(context: Context, words: list[int]) -> None:
    scalars: list[Value] = []
    for id in words[3:]:
        part = context.get_scalars(id)
        context.count_copies(len(part))
        scalars += part
    context.define_result(words, scalars)


def _lower_replicate(context: Context, words: list[int]) -> None:
    type, part = context.get_type(words[1]), context.get_scalars(words[3])
    context.count_copies(len(part) * type.count)
    context.define_result(words, part * type.count)


def _lower_extract(context: Context, words: list[int]) -> None:
    composite = context.get_definition(words[3])
    start, end = _find_member_range(composite.type, words[4:])
    context.define_result(words, composite.scalars[start:end])


def _lower_insert(context: Context, words: list[int]) -> None:
    composite = context.get_definition(words[4])
    start, end = _find_member_range(composite.type, words[5:])
    scalars = composite.scalars
    context.define_result(words, scalars[:start] + context.get_scalars(words[3]) + scalars[end:])


def _lower_shuffle(context: Context, words: list[int]) -> None:
    scalars = context.get_scalars(words[3]) + context.get_scalars(words[4])
    zero = context.builder.get_constant(context.get_result_scalar(words), 0)
    picked = [zero if index == _UNDEFINED_COMPONENT else scalars[index] for index in words[5:]]
    context.define_result(words, picked)


def _lower_extract_dynamic(context: Context, words: list[int]) -> None:
    builder = context.builder
    scalars, index = context.get_scalars(words[3]), context.get_i32(words[4])
    result = scalars[0]
    for component in range(1, len(scalars)):
        is_selected = builder.create_equals(index, component)
        result = builder.create_select(is_selected, scalars[component], result)
    context.define_result(words, [result])


def _lower_insert_dynamic(context: Context, words: list[int]) -> None:
    builder = context.builder
    inserted, index = context.get_scalars(words[4])[0], context.get_i32(words[5])
    scalars = [
        builder.create_select(builder.create_equals(index, component), inserted, old)
        for component, old in enumerate(context.get_scalars(words[3]))
    ]
    context.define_result(words, scalars)


def _lower_copy(context: Context, words: list[int]) -> None:
    source = context.get_definition(words[3])
    if source.pointer is not None:
        context.define_pointer(words, source.pointer)
    else:
        context.define_result(words, source.scalars)


def _lower_transpose(context: Context, words: list[int]) -> None:
    rows = transpose_matrix(get_columns(context, words[3]))
    context.define_result(words, [scalar for row in rows for scalar in row])


def _lower_select(context: Context, words: list[int]) -> None:
    conditions = context.get_integers(words[3])
    if_true, if_false = context.get_scalars(words[4]), context.get_scalars(words[5])
    if len(conditions) == 1:
        conditions = conditions * len(if_true)
    triples = zip(conditions, if_true, if_false, strict=True)
    context.define_result(words, [context.builder.create_select(c, a, b) for c, a, b in triples])


def _lower_bitcast(context: Context, words: list[int]) -> None:
    """A buffer device address is an i64 already, so the pointer conversions belong here."""
    builder = context.builder
    scalars = context.get_scalars(words[3])
    scalar_type = context.get_type(words[1]).get_scalar_types()[0]
    if words[0] == spv.OpBitcast:
        context.define_result(words, builder.reinterpret_scalars(scalars, scalar_type))
    else:
        context.define_result(words, [builder.resize_integer(scalars[0], scalar_type)])


CONSTANT_HANDLERS: Final[dict[int, Handler]] = {
    spv.OpConstantComposite: _lower_construct,
    spv.OpSpecConstantComposite: _lower_construct,
    spv.OpConstantCompositeReplicateEXT: _lower_replicate,
    spv.OpSpecConstantCompositeReplicateEXT: _lower_replicate,
}
HANDLERS: Final[dict[int, Handler]] = {
    spv.OpCompositeConstruct: _lower_construct,
    spv.OpCompositeConstructReplicateEXT: _lower_replicate,
    spv.OpCompositeExtract: _lower_extract,
    spv.OpCompositeInsert: _lower_insert,
    spv.OpVectorShuffle: _lower_shuffle,
    spv.OpVectorExtractDynamic: _lower_extract_dynamic,
    spv.OpVectorInsertDynamic: _lower_insert_dynamic,
    spv.OpCopyObject: _lower_copy,
    spv.OpCopyLogical: _lower_copy,
    spv.OpExpectKHR: _lower_copy,
    spv.OpFreezeKHR: _lower_copy,
    spv.OpTranspose: _lower_transpose,
    spv.OpSelect: _lower_select,
    spv.OpBitcast: _lower_bitcast,
    spv.OpConvertPtrToU: _lower_bitcast,
    spv.OpConvertUToPtr: _lower_bitcast,
}
