"""Access chains, and the loads and stores that dispatch on a pointer's space."""

from typing import Final

from irlower.ir.module import Value
from irlower.ir.spirv import buffers, descriptors, grammar as spv, variables
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.data_types import get_literal
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.inputs import load_input
from irlower.ir.spirv.pointers import (
    BUFFER,
    COHERENT,
    DESCRIPTOR,
    GLOBAL,
    INPUT,
    PRIVATE,
    PUSH_CONSTANT,
    TEXEL,
    VOLATILE,
    DynamicIndex,
    Pointer,
)
from irlower.ir.types import I32, I64
from irlower.support.integers import to_signed


def _add_scaled_index(context: Context, pointer: Pointer, index: Value, stride: int) -> None:
    builder = context.builder
    if index.op == "constant":
        pointer.offset += to_signed(index.bits, index.type.bits) * stride
        return
    resized = builder.resize_integer(index, I64 if pointer.space == GLOBAL else I32, True)
    offset = builder.create_immediate("mul", resized, stride)
    if pointer.dynamic_offset is not None:
        was_non_uniform = pointer.dynamic_offset in context.non_uniform_values
        offset = builder.create_binary("add", pointer.dynamic_offset, offset)
        if was_non_uniform:
            context.non_uniform_values.add(offset)
    if index in context.non_uniform_values:
        context.non_uniform_values.add(offset)
    pointer.dynamic_offset = offset
    pointer.dynamic_alignment = min(pointer.dynamic_alignment, stride & -stride or 4)


def _index_struct(pointer: Pointer, index: Value) -> None:
    layout = pointer.layout
    if index.op != "constant":
        raise SpirvError(f"the index into struct %{layout.type.id} is not a constant")
    pointer.layout = layout.get_member(index.bits)
    if pointer.space == PRIVATE or pointer.space == INPUT:
        pointer.offset += layout.type.get_member_start(index.bits)
    else:
        pointer.offset += layout.get_member_offset(index.bits)
        pointer.access |= descriptors.get_access_flags(layout.type.get_member_decorations(index.bits))


def _index_pointer(context: Context, pointer: Pointer, index: Value) -> None:
    layout = pointer.layout
    type = layout.type
    is_logical = pointer.space == PRIVATE or pointer.space == INPUT
    if not type.depth or pointer.space == TEXEL or (is_logical and not type.count):
        raise SpirvError(f"type %{type.id} cannot be indexed")
    if type.opcode == spv.OpTypeStruct:
        _index_struct(pointer, index)
        return
    pointer.layout = layout.get_member(0)
    if pointer.space == DESCRIPTOR:
        stride = pointer.descriptor_stride * descriptors.count_descriptors(type.element)
        _add_scaled_index(context, pointer, index, stride)
        descriptors.enter_buffer(context, pointer)
    elif not is_logical:
        _add_scaled_index(context, pointer, index, layout.get_stride())
    elif index.op == "constant":  # it may be out of bounds in code that never runs
        pointer.offset += type.get_member_start(min(index.bits, type.count - 1))
    else:
        value = context.builder.resize_integer(index, I32)
        pointer.indices = [*pointer.indices, DynamicIndex(value, type.element.scalar_count, type.count)]


def _lower_access_chain(context: Context, words: list[int]) -> None:
    pointer = context.get_pointer(words[3]).clone()
    index_ids = words[4:]
    if words[0] == spv.OpPtrAccessChain or words[0] == spv.OpInBoundsPtrAccessChain:
        if pointer.space != BUFFER and pointer.space != GLOBAL:
            raise SpirvError(f"%{words[3]} does not point into a storage buffer")
        element = context.get_integers(index_ids.pop(0))[0]
        _add_scaled_index(context, pointer, element, _get_pointer_stride(context, words[3]))
    for id in index_ids:
        _index_pointer(context, pointer, context.get_integers(id)[0])
    context.define_pointer(words, pointer)


def _get_pointer_stride(context: Context, id: int) -> int:
    decorations = context.get_definition(id).type.get_decorations()
    return get_literal(decorations, spv.DecorationArrayStride, 0)


def add_access_flags(pointer: Pointer, flags: int) -> Pointer:
    if flags:
        pointer = pointer.clone()
        pointer.access |= flags
    return pointer


def _get_accessed_pointer(context: Context, id: int, memory_operands: list[int]) -> Pointer:
    pointer = context.get_pointer(id)
    if not memory_operands:
        return pointer
    mask = memory_operands[0]
    is_coherent = mask & (spv.MemoryAccessMakePointerAvailable | spv.MemoryAccessMakePointerVisible)
    flags = (COHERENT if is_coherent else 0) | (VOLATILE if mask & spv.MemoryAccessVolatile else 0)
    return add_access_flags(pointer, flags)


def load_value(context: Context, pointer: Pointer) -> list[Value]:
    if pointer.space == PRIVATE:
        return variables.load_private(context, pointer)
    if pointer.space == INPUT:
        return load_input(context, pointer)
    if pointer.space == DESCRIPTOR:
        return descriptors.load_handles(context, pointer)
    if pointer.space == TEXEL:
        raise SpirvError("only an atomic instruction can use a texel pointer")
    if pointer.space == PUSH_CONSTANT and pointer.variable is not None:
        context.push_constant_type = pointer.variable.type
    return buffers.load_buffer(context, pointer)


def store_value(context: Context, pointer: Pointer, scalars: list[Value]) -> None:
    context.check_scalars(pointer.layout.type, scalars)
    if pointer.space == PRIVATE:
        variables.store_private(context, pointer, scalars)
    elif pointer.space == BUFFER or pointer.space == GLOBAL:
        buffers.store_buffer(context, pointer, scalars)
    else:
        raise SpirvError("the pointer's storage class cannot be written")


def _lower_load(context: Context, words: list[int]) -> None:
    pointer = _get_accessed_pointer(context, words[3], words[4:])
    context.define_result(words, load_value(context, pointer))


def _lower_store(context: Context, words: list[int]) -> None:
    pointer = _get_accessed_pointer(context, words[1], words[3:])
    store_value(context, pointer, context.get_scalars(words[2]))


def _lower_copy_memory(context: Context, words: list[int]) -> None:
    scalars = load_value(context, _get_accessed_pointer(context, words[2], words[3:]))
    store_value(context, _get_accessed_pointer(context, words[1], words[3:]), scalars)


def _lower_array_length(context: Context, words: list[int]) -> None:
    """Dword 2 of a raw buffer's descriptor is its size in bytes."""
    builder, pointer = context.builder, context.get_pointer(words[3])
    if pointer.space != BUFFER:
        raise SpirvError(f"%{words[3]} does not point into a storage buffer")
    layout = pointer.layout
    descriptor, start = buffers.create_buffer_operands(context, pointer, layout.get_member_offset(words[4]))
    size = builder.create_min_max("umax", builder.extract_element(descriptor, 2), start)
    byte_count = builder.create_binary("sub", size, start)
    length = builder.create_immediate("udiv", byte_count, layout.get_member(words[4]).get_stride())
    context.define_result(words, [builder.resize_integer(length, context.get_result_scalar(words))])


def _lower_pointer_comparison(context: Context, words: list[int]) -> None:
    builder = context.builder
    a, b = context.get_scalars(words[3]), context.get_scalars(words[4])
    if words[0] == spv.OpPtrDiff:
        distance = builder.create_binary("sub", a[-1], b[-1])
        count = builder.create_immediate("sdiv", distance, _get_pointer_stride(context, words[3]) or 1)
        context.define_result(words, [builder.resize_integer(count, context.get_result_scalar(words), True)])
        return
    is_equal = builder.create_icmp("icmp.eq", a[-1], b[-1])
    if len(a) == 2:
        tables = [builder.create_value("ptrtoint", I32, [scalars[0]]) for scalars in (a, b)]
        is_same_buffer = builder.create_icmp("icmp.eq", tables[0], tables[1])
        is_equal = builder.create_binary("and", is_equal, is_same_buffer)
    context.define_result(words, [is_equal if words[0] == spv.OpPtrEqual else builder.create_not(is_equal)])


HANDLERS: Final[dict[int, Handler]] = {
    spv.OpVariable: variables.declare_variable,
    spv.OpAccessChain: _lower_access_chain,
    spv.OpInBoundsAccessChain: _lower_access_chain,
    spv.OpPtrAccessChain: _lower_access_chain,
    spv.OpInBoundsPtrAccessChain: _lower_access_chain,
    spv.OpLoad: _lower_load,
    spv.OpStore: _lower_store,
    spv.OpCopyMemory: _lower_copy_memory,
    spv.OpArrayLength: _lower_array_length,
    spv.OpPtrEqual: _lower_pointer_comparison,
    spv.OpPtrNotEqual: _lower_pointer_comparison,
    spv.OpPtrDiff: _lower_pointer_comparison,
}
