"""Loads and stores with an explicit layout: buffers, push constants and buffer device addresses."""

from typing import Final

from irlower.ir import types
from irlower.ir.module import INVARIANT, VOLATILE as VOLATILE_INSTRUCTION, InstructionAttributes, Value
from irlower.ir.spirv.context import Context
from irlower.ir.spirv.descriptors import BUFFER_DESCRIPTOR, load_descriptor
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.pointers import ALIASED, BUFFER, COHERENT, GLOBAL, PUSH_CONSTANT, READ_ONLY, VOLATILE, Pointer
from irlower.ir.types import I32, I64, VOID_TYPE, Type
from irlower.target import memory_model

_MAX_DWORDS_PER_ACCESS: Final = 4


def get_cache_policy(context: Context, access: int, is_load: bool) -> Value:
    """The last operand of a buffer or image intrinsic."""
    policy = (
        memory_model.get_cache_policy(context.target, memory_model.SCOPE_DEVICE, is_load) if access & COHERENT else 0
    )
    return context.builder.get_i32(policy | (memory_model.VOLATILE if access & VOLATILE else 0))


def create_buffer_operands(context: Context, pointer: Pointer, displacement: int) -> list[Value]:
    """The descriptor and the byte offset."""
    assert pointer.address is not None
    descriptor = load_descriptor(context, pointer.address, BUFFER_DESCRIPTOR)
    return [descriptor, pointer.create_offset(context.builder, I32, displacement)]


def create_global_address(context: Context, pointer: Pointer, displacement: int) -> Value:
    builder, address = context.builder, pointer.address
    assert address is not None
    if pointer.dynamic_offset is not None:
        address = builder.create_binary("add", address, pointer.dynamic_offset)
    offset = pointer.offset + displacement
    if offset < 0:
        address, offset = builder.create_immediate("add", address, offset), 0
    base = builder.create_value("inttoptr", types.get_pointer_type(types.GLOBAL), [address])
    return builder.offset_pointer(base, builder.get_constant(I64, offset))


def _describe_access(instruction: Value, type: Type, access: int) -> Value:
    instruction.details = InstructionAttributes()
    instruction.details.alignment = min(type.bits // 8, 4)
    if access & (COHERENT | VOLATILE):
        instruction.flags |= VOLATILE_INSTRUCTION
    return instruction


def _is_constant_memory(context: Context, pointer: Pointer) -> bool:
    """Whether the scalar cache, which sees no stores, may serve `pointer`."""
    if pointer.space != BUFFER:
        return pointer.space == PUSH_CONSTANT
    if pointer.access & (COHERENT | VOLATILE):
        return False
    return pointer.access & (READ_ONLY | ALIASED) == READ_ONLY or not context.writes_memory


def _load_push_constant(context: Context, pointer: Pointer, offset: int, type: Type) -> Value:
    builder, start = context.builder, pointer.offset + offset
    if pointer.dynamic_offset is None and start < context.placement.max_inline_push_offset:
        return builder.create_bitcast(context.arguments.get_push_constant(start), type)
    address = context.arguments.push_constant_pointer
    if pointer.dynamic_offset is not None:  # llc has only scalar loads for a 32-bit pointer
        address = builder.create_value("addrspacecast", types.get_pointer_type(types.CONSTANT), [address])
        address = builder.offset_pointer(address, builder.resize_integer(pointer.dynamic_offset, I64))
    address = builder.offset_pointer(address, builder.get_i32(start))
    return _describe_access(builder.create_value("load", type, [address], INVARIANT), type, 0)


def _load_constant(context: Context, pointer: Pointer, offset: int, type: Type) -> Value:
    """One scalar. The back end merges adjacent dwords, once it knows which are used."""
    builder = context.builder
    if type.bits == 64:
        dwords = [_load_constant(context, pointer, offset + part, I32) for part in (0, 4)]
        return builder.reinterpret_scalars(dwords, type)[0]
    if type.bits < 32 and pointer.dynamic_alignment == 4:
        byte = (pointer.offset + offset) % 4
        dword = _load_constant(context, pointer, offset - byte, I32)
        return builder.reinterpret_scalars([dword], type)[byte * 8 // type.bits]
    if pointer.space == PUSH_CONSTANT:
        return _load_push_constant(context, pointer, offset, type)
    if type.bits < 32:
        return builder.create_bitcast(_load_piece(context, pointer, offset, types.get_integer_type(type.bits)), type)
    args = [*create_buffer_operands(context, pointer, offset), builder.get_i32(0)]
    return builder.create_value("llvm.amdgcn.s.buffer.load." + type.suffix, type, args)


def _load_piece(context: Context, pointer: Pointer, offset: int, type: Type) -> Value:
    builder = context.builder
    if pointer.space == GLOBAL:
        load = builder.append_value("load", type, [create_global_address(context, pointer, offset)])
        return _describe_access(load, type, pointer.access)
    policy = get_cache_policy(context, pointer.access, True)
    args = [*create_buffer_operands(context, pointer, offset), builder.get_i32(0), policy]
    return builder.append_value("llvm.amdgcn.raw.buffer.load." + type.suffix, type, args)


def _store_piece(context: Context, pointer: Pointer, offset: int, data: Value) -> None:
    builder = context.builder
    if pointer.space == GLOBAL:
        address = create_global_address(context, pointer, offset)
        store = builder.append_effect("store", VOID_TYPE, [data, address])
        _describe_access(store, data.type, pointer.access)
        return
    policy = get_cache_policy(context, pointer.access, False)
    args = [data, *create_buffer_operands(context, pointer, offset), builder.get_i32(0), policy]
    builder.append_effect("llvm.amdgcn.raw.buffer.store." + data.type.suffix, VOID_TYPE, args)


def _get_scalar_layout(pointer: Pointer) -> tuple[list[Type], list[int]]:
    scalar_types = pointer.layout.type.get_scalar_types()
    for type in scalar_types:
        if type.bits < 8 or type.kind == types.POINTER:
            raise SpirvError(f"type %{pointer.layout.type.id} cannot be in a buffer")
    offsets = pointer.layout.get_scalar_offsets(0)
    if len(offsets) != len(scalar_types):
        raise SpirvError(f"type %{pointer.layout.type.id} cannot be in a buffer")
    return scalar_types, offsets


def _group_scalars(scalar_types: list[Type], offsets: list[int]) -> list[tuple[int, int]]:
    """The index ranges of adjacent scalars of one type that one instruction can move."""
    groups = []
    start = 0
    for end in range(1, len(offsets) + 1):
        type = scalar_types[start]
        byte_count = (end - start) * type.bits // 8
        is_adjacent = end < len(offsets) and offsets[end] == offsets[start] + byte_count
        can_grow = type.bits >= 32 and byte_count < 4 * _MAX_DWORDS_PER_ACCESS
        if not (is_adjacent and can_grow and scalar_types[end] is type):
            groups.append((start, end))
            start = end
    return groups


def _get_unit_type(type: Type) -> Type:
    return type if type.bits == 32 else types.get_integer_type(min(type.bits, 32))


def load_buffer(context: Context, pointer: Pointer) -> list[Value]:
    builder = context.builder
    scalar_types, offsets = _get_scalar_layout(pointer)
    if _is_constant_memory(context, pointer):
        pairs = zip(offsets, scalar_types, strict=True)
        return [_load_constant(context, pointer, offset, type) for offset, type in pairs]
    scalars = []
    for start, end in _group_scalars(scalar_types, offsets):
        type = scalar_types[start]
        unit = _get_unit_type(type)
        unit_count = (end - start) * type.bits // unit.bits
        piece_type = types.get_vector_type(unit_count, unit) if unit_count > 1 else unit
        piece = _load_piece(context, pointer, offsets[start], piece_type)
        scalars += builder.reinterpret_scalars(builder.split_vector(piece), type)
    return scalars


def store_buffer(context: Context, pointer: Pointer, scalars: list[Value]) -> None:
    builder = context.builder
    scalar_types, offsets = _get_scalar_layout(pointer)
    for start, end in _group_scalars(scalar_types, offsets):
        units = builder.reinterpret_scalars(scalars[start:end], _get_unit_type(scalar_types[start]))
        _store_piece(context, pointer, offsets[start], builder.create_vector(units))
