"""Lowering of scalar, raw, struct and typed buffer intrinsics. A descriptor is a vector or a pointer."""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.nodes import Node
from irlower.graph.opcodes import find_operation
from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.lowering import memory
from irlower.lowering.memory import AddressMode
from irlower.lowering.value_map import LoweringContext
from irlower.target import buffer_formats, memory_model

_COMPONENTS: Final = ("x", "xy", "xyz", "xyzw")


def lower_scalar_buffer_load(context: LoweringContext, value: Value) -> None:
    descriptor, offset, policy = value.args
    size = memory.get_store_size(value.type)
    if not size:
        raise context.make_unsupported_error(f"a scalar buffer load of {value.type.text[:80]}")
    address_mode = memory.make_buffer_address_mode(
        context, context.get_packed_value(descriptor), context.get_packed_value(offset)
    )
    address_mode.cache_policy = memory_model.get_intrinsic_policy(
        context.target, context.get_immediate(policy) & ~memory_model.VOLATILE, "load"
    )
    if size >= 4:  # scalar loads read whole dwords
        address_mode.kind = "constant.buffer"
        size += -size % 4
    context.define_value(
        value, context.truncate_integer(memory.build_load(context, address_mode, 0, size, 4), value.type.bits)
    )


def lower_buffer_intrinsic(context: LoweringContext, value: Value, family: str) -> None:
    """Lower a buffer intrinsic; `family` is, for example, `amdgcn.struct.ptr.buffer.load.format`."""
    access_kind = family.partition("buffer.")[2]
    is_indexed, is_typed = ".struct." in family, ".tbuffer." in family
    args = value.args[:-2] + value.args[-1:] if is_typed else value.args
    data = args[: -5 if is_indexed else -4]
    address_mode = memory.make_buffer_address_mode(
        context, context.get_packed_value(args[len(data)]), context.get_packed_value(args[-3])
    )
    address_mode.scalar_offset = context.get_packed_value(args[-2])
    if is_indexed:
        address_mode.address_op, address_mode.index = ("buffer.indexed", context.get_packed_value(args[-4]))
    policy = context.get_immediate(args[-1])
    address_mode.cache_policy = memory_model.get_intrinsic_policy(context.target, policy, access_kind)
    address_mode.is_ordered = bool(policy & memory_model.VOLATILE) or ".atomic.buffer." in family
    if not address_mode.cache_policy and access_kind.startswith(("load", "store")):
        is_load = access_kind.startswith("load")
        address_mode.cache_policy = memory.get_nontemporal_bits(context, value, is_load, address_mode.is_ordered)
    if is_typed:
        _lower_typed_access(context, value, address_mode, access_kind == "store")
    elif access_kind == "load" or access_kind == "load.format":
        _lower_load(context, value, address_mode, access_kind == "load.format")
    elif access_kind == "store":
        memory.build_store(
            context, address_mode, 0, memory.get_store_size(data[0].type), 4, context.get_packed_value(data[0])
        )
    elif access_kind == "store.format":
        name = _get_format_operation_name(context, "store", data[0].type, False)
        context.builder.build_op(
            name,
            [
                *address_mode.build_address_operands(context, 0),
                pack_texel(context, data[0]),
                *address_mode.build_policy_operands(context),
            ],
        )
    else:
        is_float = access_kind.startswith("atomic.f")
        variant = value.type.suffix if is_float else f"i{value.type.bits}"
        name = f"atomic.buffer.{access_kind.removeprefix('atomic.')}.{variant}"
        if find_operation(name) is None:
            raise context.make_unsupported_error(value.op)
        operands = (
            address_mode.build_address_operands(context, 0)
            + [context.get_packed_value(arg) for arg in data]
            + address_mode.build_policy_operands(context)
        )
        context.define_value(value, context.builder.build_op(name, operands))
    if policy & memory_model.VOLATILE:
        memory.insert_volatile_wait(context)


def _lower_load(context: LoweringContext, value: Value, address_mode: AddressMode, is_formatted: bool) -> None:
    builder = context.builder
    has_status = value.type.kind == types.STRUCT
    type = value.type.members[0] if has_status else value.type
    if not is_formatted and not has_status:
        context.define_value(
            value,
            context.truncate_integer(
                memory.build_load(context, address_mode, 0, memory.get_store_size(type), 4), type.bits
            ),
        )
        return
    operands = address_mode.build_address_operands(context, 0) + address_mode.build_policy_operands(context)
    name = f"load.buffer.status.{'u' if type.bits < 32 else 'b'}{type.bits}"
    if is_formatted:
        name = _get_format_operation_name(context, "load", type, False)
        name = name.replace(".d16.", ".d16.status.") if has_status else name
    if find_operation(name) is None:
        raise context.make_unsupported_error(value.op)
    if ".format." in name:
        operands.append(builder.get_constant(has_status, 1))
    dword_count = count_texel_dwords(context, type.scalar_type, type.count) if is_formatted else (type.bits + 31) // 32
    result = builder.create_with_width(name, operands, 32 * (dword_count + has_status))
    result.traits |= opcodes.SIDE_EFFECTS if address_mode.is_ordered else 0
    texel = (
        unpack_texel(context, result, type, type.count) if is_formatted else context.truncate_integer(result, type.bits)
    )
    context.define_leaves(value, [texel, builder.extract_dword(result, dword_count)] if has_status else [texel])


def _lower_typed_access(context: LoweringContext, value: Value, address_mode: AddressMode, is_store: bool) -> None:
    format = context.get_immediate(value.args[-2])
    if format > buffer_formats.MAX_FORMAT:
        raise context.make_unsupported_error(value.op, [f"its format must be from 0 to {buffer_formats.MAX_FORMAT}"])
    type = value.args[0].type if is_store else value.type
    name = _get_format_operation_name(context, "store" if is_store else "load", type, True)
    data = [pack_texel(context, value.args[0])] if is_store else []
    operands = [
        *address_mode.build_address_operands(context, 0),
        *data,
        *address_mode.build_policy_operands(context),
        context.builder.get_constant(format),
    ]
    if is_store:
        context.builder.build_op(name, operands)
        return
    result = context.builder.create_with_width(
        name, operands, 32 * count_texel_dwords(context, type.scalar_type, type.count)
    )
    result.traits |= opcodes.SIDE_EFFECTS if address_mode.is_ordered else 0
    context.define_value(value, unpack_texel(context, result, type, type.count))


def _get_format_operation_name(context: LoweringContext, access_kind: str, type: Type, is_typed: bool) -> str:
    if type.kind == types.STRUCT or type.count > 4 or type.scalar_type.bits not in (16, 32):
        raise context.make_unsupported_error(f"a formatted buffer {access_kind} of {type.text}")
    dword_kind, d16_kind = ("typed", "typed.d16") if is_typed else ("format", "d16")
    kind = d16_kind if type.scalar_type.bits == 16 else dword_kind
    return f"{access_kind}.buffer.{kind}.{_COMPONENTS[type.count - 1]}"


def _is_packed(context: LoweringContext, element: Type) -> bool:
    if element.bits == 16 and not context.target.has_feature("d16_memory"):
        raise context.make_unsupported_error("16-bit texels", ["they require gfx8 or later"])
    return element.bits == 16 and not context.target.has_feature("unpacked_d16")


def count_texel_dwords(context: LoweringContext, element: Type, component_count: int) -> int:
    return (component_count + 1) // 2 if _is_packed(context, element) else component_count


def pack_texel(context: LoweringContext, data: Value) -> Node:
    """Return `data` in the register layout that a format store expects."""
    if data.type.scalar_type.bits == 16 and not _is_packed(context, data.type.scalar_type):
        return context.builder.build_tuple(
            [context.builder.extract_dword(half, 0) for half in context.get_elements(data)]
        )
    return context.builder.build_tuple(context.builder.split_dwords(context.get_packed_value(data)))


def unpack_texel(context: LoweringContext, registers: Node, type: Type, component_count: int) -> Node:
    """Convert the loaded `registers` to `type`. Elements from `component_count` on are undefined."""
    width = type.scalar_type.bits
    stride = 16 if _is_packed(context, type.scalar_type) else 32
    if stride == width and component_count == type.count and registers.bits == type.bits:
        return registers
    elements = [
        context.extract_bits(registers, index * stride, width)
        if index < component_count
        else context.builder.create_undef(width)
        for index in range(type.count)
    ]
    return context.pack_elements(elements, type)


def lower_make_buffer_rsrc(context: LoweringContext, value: Value) -> None:
    """Lower llvm.amdgcn.make.buffer.rsrc. Dword 1 holds address bits 32-47 and the stride."""
    builder = context.builder
    address, stride, record_count, flags = (context.get_packed_value(arg) for arg in value.args)
    high_dword = builder.build_op("pack.i32.i16", [context.extract_bits(address, 32, 16), stride])
    dwords = [builder.extract_dword(address, 0), high_dword, builder.extract_dword(record_count, 0), flags]
    is_pointer = value.type.address_space == types.BUFFER_POINTER
    context.define_value(value, builder.build_tuple([builder.get_constant(0), *dwords] if is_pointer else dwords))
