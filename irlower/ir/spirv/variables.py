"""OpVariable, and the loads and stores of variables that only one invocation sees.

Such a variable lives in SSA form. A dynamic index becomes a chain of selects, or a load from a
table if every candidate is a constant. Only a large array with a dynamic index goes to scratch.
"""

from typing import Final

from irlower.ir import types
from irlower.ir.module import INVARIANT, GlobalVariable, InstructionAttributes, Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.context import Context
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.layout import Layout
from irlower.ir.spirv.pointers import INPUT, PRIVATE, PUSH_CONSTANT, DynamicIndex, Pointer, Variable
from irlower.ir.spirv.varyings import list_varyings
from irlower.ir.types import I1, I32, Type

_MAX_SELECTED_SCALARS: Final = 64  # in a variable with a dynamic index
_MAX_SELECTED_CONSTANTS: Final = 16  # more candidates than this are loaded from a table
_MAX_UPDATED_SCALARS: Final = 1024  # a partial store in SSA form copies the variable's list
_RESOURCE_CLASSES: Final = (spv.StorageClassUniformConstant, spv.StorageClassUniform, spv.StorageClassStorageBuffer)
_PRIVATE_CLASSES: Final = (spv.StorageClassFunction, spv.StorageClassPrivate, spv.StorageClassOutput)


def declare_variable(context: Context, words: list[int]) -> None:
    """Resources are defined once all are known. Other stages' storage classes stay undefined."""
    pointer_type = context.get_type(words[1])
    if pointer_type.opcode != spv.OpTypePointer:
        raise SpirvError("the result type is not a pointer")
    variable = Variable(words, pointer_type.element)
    storage_class = variable.storage_class
    pointer = Pointer(PRIVATE, Layout(variable.type))
    pointer.variable = variable
    if storage_class == spv.StorageClassInput or storage_class == spv.StorageClassOutput:
        variable.varyings = list_varyings(variable.type, context.decorations)
    if storage_class in _PRIVATE_CLASSES:
        _allocate_variable(context, variable, pointer)
    elif storage_class == spv.StorageClassInput:
        pointer.space = INPUT
    elif storage_class == spv.StorageClassPushConstant:
        pointer.space = PUSH_CONSTANT
    else:
        if storage_class in _RESOURCE_CLASSES:
            context.resources.append(variable)
        return
    context.define_pointer(words, pointer)


def is_private_storage(storage_class: int) -> bool:
    return storage_class in _PRIVATE_CLASSES


def _allocate_variable(context: Context, variable: Variable, pointer: Pointer) -> None:
    if variable.id in context.placement.scratch_variable_ids:
        variable.scratch_address = _create_alloca(context, variable)
    else:
        variable.index = len(context.variables)
        context.variables.append(variable)
        context.variable_values.append(context.create_zeros(variable.type))
    if variable.storage_class == spv.StorageClassOutput:
        context.outputs.append(variable)
    if len(variable.words) > 4:
        initializer = context.get_scalars(variable.words[4])
        context.check_scalars(variable.type, initializer)
        store_private(context, pointer, initializer)


def _get_slot_size(variable: Variable) -> int:
    """In memory every scalar of a variable takes the same number of bytes."""
    scalar_types = variable.type.get_scalar_types()
    return 8 if types.I64 in scalar_types or types.F64 in scalar_types else 4


def _create_alloca(context: Context, variable: Variable) -> Value:
    if variable.id not in context.scratch_addresses:
        builder = context.builder
        current, builder.current = builder.current, builder.blocks[0]
        address = builder.append_value("alloca", types.get_pointer_type(types.SCRATCH), [])
        builder.current = current
        address.details = InstructionAttributes()
        address.details.alignment = _get_slot_size(variable)
        slot_type = types.get_integer_type(8 * address.details.alignment)
        address.details.element_type = types.get_array_type(variable.type.scalar_count, slot_type)
        context.scratch_addresses[variable.id] = address
    return context.scratch_addresses[variable.id]


def _request_scratch(context: Context, variable: Variable) -> bool:
    """Returns whether the variable moves to scratch, which makes this translation obsolete."""
    if variable.storage_class == spv.StorageClassOutput:
        return False
    context.placement.scratch_variable_ids.add(variable.id)
    context.placement.has_changed = True
    return True


def _create_addresses(context: Context, pointer: Pointer, base: Value, slot_size: int) -> list[Value]:
    """The address of each scalar. Indices are clamped, so that no access faults."""
    builder = context.builder
    for index in pointer.indices:
        bounded = builder.create_min_max("umin", index.value, builder.get_i32(index.count - 1))
        offset = builder.create_immediate("mul", bounded, index.stride * slot_size)
        base = builder.offset_pointer(base, builder.resize_integer(offset, types.get_integer_type(base.type.bits)))
    slots = range(pointer.offset, pointer.offset + len(pointer.layout.type.get_scalar_types()))
    return [builder.offset_pointer(base, builder.get_i32(slot * slot_size)) for slot in slots]


def _load_slots(context: Context, pointer: Pointer, base: Value, slot_size: int) -> list[Value]:
    builder = context.builder
    details = InstructionAttributes()
    details.alignment = slot_size
    scalars = []
    addresses = _create_addresses(context, pointer, base, slot_size)
    for address, type in zip(addresses, pointer.layout.type.get_scalar_types(), strict=True):
        load = builder.append_value("load", _get_stored_type(type), [address])
        load.details, load.flags = details, INVARIANT if base.op == "global" else 0
        scalars.append(builder.resize_integer(load, I1) if type is I1 else load)
    return scalars


def _get_stored_type(type: Type) -> Type:
    return I32 if type is I1 else type


def _store_scratch(context: Context, pointer: Pointer, base: Value, scalars: list[Value]) -> None:
    builder = context.builder
    details = InstructionAttributes()
    details.alignment = base.details.alignment
    addresses = _create_addresses(context, pointer, base, details.alignment)
    for address, scalar in zip(addresses, scalars, strict=True):
        stored = builder.resize_integer(scalar, I32) if scalar.type is I1 else scalar
        builder.append_effect("store", types.VOID_TYPE, [stored, address]).details = details


def _get_constant_table(context: Context, scalars: list[Value], slot_size: int) -> Value:
    key = (slot_size, *[scalar.bits for scalar in scalars])
    table = context.constant_tables.get(key)
    if table is None:
        slot_type = types.get_integer_type(8 * slot_size)
        table_type = types.get_array_type(len(scalars), slot_type)
        table = GlobalVariable(f"@table.{len(context.constant_tables)}", table_type, types.CONSTANT)
        table.is_constant = True
        entries = [context.builder.get_constant(slot_type, scalar.bits) for scalar in scalars]
        table.initializer = Value("aggregate", table_type, entries)
        context.constant_tables[key] = table
    address = Value("global", types.get_pointer_type(types.CONSTANT), [])
    address.name = table.name
    return address


def select_scalars(
    context: Context, scalars: list[Value], start: int, count: int, indices: list[DynamicIndex]
) -> list[Value]:
    """`count` scalars from `start` plus the dynamic indices."""
    if not indices or not count:
        return scalars[start : start + count]
    builder, index = context.builder, indices[0]
    selected = select_scalars(context, scalars, start, count, indices[1:])
    for element in range(1, index.count):
        is_selected = builder.create_equals(index.value, element)
        candidate = select_scalars(context, scalars, start + element * index.stride, count, indices[1:])
        pairs = zip(candidate, selected, strict=True)
        selected = [builder.create_select(is_selected, new, old) for new, old in pairs]
    return selected


def _get_variable(context: Context, pointer: Pointer) -> Variable:
    variable = pointer.variable
    assert variable is not None
    if variable.index >= 0 and context.variables[variable.index : variable.index + 1] != [variable]:
        raise SpirvError(f"variable %{variable.id} belongs to another function")
    return variable


def load_private(context: Context, pointer: Pointer) -> list[Value]:
    variable, count = _get_variable(context, pointer), pointer.layout.type.scalar_count
    scratch = variable.scratch_address
    if scratch is not None:
        return _load_slots(context, pointer, scratch, scratch.details.alignment)
    scalars = context.variable_values[variable.index]
    if not pointer.indices:
        return scalars[pointer.offset : pointer.offset + count]
    context.count_copies(len(scalars))
    if len(scalars) > _MAX_SELECTED_CONSTANTS and all(s.op == "constant" for s in scalars):
        slot_size = _get_slot_size(variable)
        return _load_slots(context, pointer, _get_constant_table(context, scalars, slot_size), slot_size)
    if len(scalars) > _MAX_SELECTED_SCALARS and _request_scratch(context, variable):
        return scalars[pointer.offset : pointer.offset + count]
    return select_scalars(context, scalars, pointer.offset, count, pointer.indices)


def store_private(context: Context, pointer: Pointer, scalars: list[Value]) -> None:
    variable = _get_variable(context, pointer)
    if variable.scratch_address is not None:
        _store_scratch(context, pointer, variable.scratch_address, scalars)
        return
    builder = context.builder
    old = context.variable_values[variable.index]
    if len(scalars) == len(old) and not variable.varyings:
        context.variable_values[variable.index] = scalars
        return
    limit = _MAX_SELECTED_SCALARS if pointer.indices else _MAX_UPDATED_SCALARS
    if not scalars or (len(old) > limit and _request_scratch(context, variable)):
        return
    context.count_copies(len(old))
    candidates = [(pointer.offset, builder.get_bool(True))]
    for index in pointer.indices:
        candidates = [
            (
                start + element * index.stride,
                builder.create_binary("and", condition, builder.create_equals(index.value, element)),
            )
            for start, condition in candidates
            for element in range(index.count)
        ]
    new = context.variable_values[variable.index] = old.copy()
    for start, condition in candidates:
        for offset, scalar in enumerate(scalars):
            new[start + offset] = builder.create_select(condition, scalar, old[start + offset])
        for varying in variable.varyings[start : start + len(scalars)]:
            varying.is_written = True
