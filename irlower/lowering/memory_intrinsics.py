"""llvm.memcpy, llvm.memmove and llvm.memset: unrolled if short, and otherwise a loop."""

from typing import Final

from irlower.graph.nodes import Node
from irlower.ir.module import Value
from irlower.lowering.loop_expansion import LoopBuilder
from irlower.lowering.memory import AddressMode, build_load, build_store, get_address_mode
from irlower.lowering.value_map import LoweringContext

_MAX_UNROLLED_ACCESSES: Final = 128
_MAX_UNROLLED_BYTES: Final = 256
_MAX_ACCESS_SIZE: Final = 16  # bytes


def lower_memory_intrinsic(context: LoweringContext, value: Value, family: str) -> None:
    builder = context.builder
    destination, source, count = value.args[:3]
    destination_mode = get_address_mode(context, destination)
    length = context.resize_integer(context.get_packed_value(count), count.type.bits, 32, is_signed=False)
    source_mode = None if family.startswith("memset") else get_address_mode(context, source)
    alignment = value.details.alignment
    access_size = 1
    if length.op == "const" and length.value and alignment >= 4:
        access_size = min(length.value & -length.value, _MAX_ACCESS_SIZE)
    fill_value = _splat_byte(context, context.get_packed_value(source), access_size) if source_mode is None else length

    def load_chunk(address_mode: AddressMode | None, offset: int) -> Node:
        return (
            fill_value
            if address_mode is None
            else build_load(context, address_mode, offset, access_size, min(alignment, access_size))
        )

    if length.op == "const" and length.value <= min(_MAX_UNROLLED_ACCESSES * access_size, _MAX_UNROLLED_BYTES):
        chunks = [(offset, load_chunk(source_mode, offset)) for offset in range(0, length.value, access_size)]
        for offset, chunk in chunks:
            build_store(context, destination_mode, offset, access_size, min(alignment, access_size), chunk)
        return
    loop = LoopBuilder(context, [builder.get_constant(0)])
    copied_bytes = loop.variables[0]
    loop.continue_if(builder.build_int_op("icmp.ult", copied_bytes, length))
    chunk_offset = copied_bytes
    if source_mode is not None and family == "memmove" and destination.type is source.type:
        is_backward = builder.build_int_op("icmp.ugt", destination_mode.address, source_mode.address)
        backward_offset = builder.build_int_op("sub", builder.build_imm_op("sub", length, access_size), copied_bytes)
        chunk_offset = builder.build_select(is_backward, backward_offset, copied_bytes)
    for address_mode in (destination_mode, source_mode):
        if address_mode is not None:
            extended_offset = context.extend_integer(chunk_offset, 32, address_mode.address.bits, is_signed=False)
            address_mode.address = builder.build_int_op("add", address_mode.address, extended_offset)
    build_store(context, destination_mode, 0, access_size, min(alignment, access_size), load_chunk(source_mode, 0))
    loop.add_back_edge([builder.build_imm_op("add", copied_bytes, access_size)])


def _splat_byte(context: LoweringContext, byte: Node, size: int) -> Node:
    if size == 1:
        return byte
    dword = context.builder.build_imm_op("mul", context.extend_integer(byte, 8, 32, is_signed=False), 0x01010101)
    return context.builder.build_tuple([dword] * max(1, size // 4))
