"""Lowering of loads and stores, split into the access sizes that each address space supports."""

from collections.abc import Callable
from typing import Final, final

from irlower.graph import opcodes
from irlower.graph.encodings import FENCE_ACQUIRE, FENCE_RELEASE
from irlower.graph.nodes import Node
from irlower.graph.opcodes import get_operation
from irlower.ir import module, types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.lowering import pointers
from irlower.lowering.loop_expansion import build_if_else
from irlower.lowering.value_map import LoweringContext
from irlower.target import memory_model, processors

_SUBDWORD_TYPE_NAMES: Final = {1: "u8", 2: "u16"}
_ACQUIRING: Final = ("acquire", "acq_rel", "seq_cst")


@final
class AddressMode:
    """The address operands of one kind of memory instruction.

    `kind` follows `load.` in the operation name. A buffer also has `descriptor`, `scalar_offset`
    and an optional `index`; `address_op` names the node that wraps its address.
    """

    def __init__(self, kind: str, address: Node) -> None:
        self.kind = kind
        self.address = address
        self.cache_policy = 0
        self.descriptor = address
        self.scalar_offset = address
        self.index: Node | None = None
        self.address_op = ""
        self.is_ordered = False  # volatile or atomic: never removed, merged or moved

    def build_address_operands(self, context: LoweringContext, offset: int) -> list[Node]:
        builder = context.builder
        address = builder.build_imm_op("add", self.address, offset, module.NUW) if offset else self.address
        if self.kind == "constant.buffer":
            return [self.descriptor, address]
        if self.kind != "buffer":
            return [address]
        if self.address_op:
            address = builder.build_op(self.address_op, [address] if self.index is None else [self.index, address])
        return [self.descriptor, address, self.scalar_offset]

    def build_policy_operands(self, context: LoweringContext) -> list[Node]:
        return [] if self.kind == "lds" else [context.builder.get_constant(self.cache_policy)]


def make_buffer_address_mode(
    context: LoweringContext, descriptor: Node, address: Node, address_op: str = ""
) -> AddressMode:
    address_mode = AddressMode("buffer", address)
    address_mode.descriptor = descriptor
    address_mode.scalar_offset = context.builder.get_constant(0)
    address_mode.address_op = address_op
    return address_mode


def make_global_address_mode(context: LoweringContext, address: Node) -> AddressMode:
    """Use global instructions from gfx9, flat from gfx7, and a 64-bit buffer address on gfx6."""
    if context.target.has_feature("flat_memory"):
        return AddressMode("global" if context.target.has_feature("global_memory") else "flat", address)
    descriptor = context.builder.build_tuple([context.builder.get_constant(dword) for dword in (0, 0, 0, 0xF000)])
    return make_buffer_address_mode(context, descriptor, address, "buffer.pointer")


def get_address_mode(context: LoweringContext, pointer: Value) -> AddressMode:
    address = context.get_packed_value(pointer)
    address_space = pointer.type.address_space
    if address_space == types.CONSTANT_32BIT:
        return make_global_address_mode(context, pointers.widen_32_bit_pointer(context, address))
    if address_space == types.GLOBAL or address_space == types.CONSTANT:
        return make_global_address_mode(context, address)
    if address_space == types.LDS:
        return AddressMode("lds", address)
    if address_space == types.FLAT and context.target.has_feature("flat_memory"):
        return AddressMode("flat", address)
    if address_space == types.SCRATCH and context.target.has_feature("scratch_instructions"):
        return AddressMode("scratch", address)
    if address_space == types.SCRATCH:
        descriptor = context.builder.create_with_width("scratch.descriptor", [], 128)
        return make_buffer_address_mode(context, descriptor, address, "buffer.swizzled")
    if address_space == types.BUFFER_POINTER:
        offset, *descriptor_dwords = context.builder.split_dwords(address)
        return make_buffer_address_mode(context, context.builder.build_tuple(descriptor_dwords), offset)
    raise context.make_unsupported_error(f"a memory access through {pointer.type.text}")


def _choose_access_size(
    context: LoweringContext, address_mode: AddressMode, remaining_bytes: int, alignment: int
) -> int:
    if alignment < 4 or remaining_bytes < 4:
        return min(alignment, 2, remaining_bytes)
    sizes = [16, 12, 8, 4]
    if address_mode.kind.startswith("constant"):
        sizes = [64, 32, *sizes] if context.target.generation >= processors.GFX12 else [64, 32, 16, 8, 4]
    elif address_mode.address_op == "buffer.swizzled":  # lanes are interleaved per dword
        sizes = [4]
    elif context.target.generation == processors.GFX6:
        sizes = [8, 4] if address_mode.kind == "lds" else [16, 8, 4]
    # gfx10.1 in WGP mode needs natural alignment in LDS, which a generic pointer may address.
    has_lds_bug = context.target.generation == processors.GFX10 and not context.target.has_feature("cu_mode")
    if address_mode.kind == "lds" or (address_mode.kind == "flat" and has_lds_bug):
        sizes = [size for size in sizes if size <= alignment]
    return next(size for size in sizes if size <= remaining_bytes)


def _split_access(
    context: LoweringContext, address_mode: AddressMode, size: int, alignment: int
) -> list[tuple[int, int]]:
    """Return (offset, size in bytes) for each hardware access."""
    parts = []
    offset = 0
    while offset < size:
        parts.append(
            (
                offset,
                _choose_access_size(
                    context, address_mode, size - offset, min(alignment, offset & -offset or alignment)
                ),
            )
        )
        offset += parts[-1][1]
    return parts


def _get_operation_name(access_kind: str, address_mode: AddressMode, size: int) -> str:
    return f"{access_kind}.{address_mode.kind}.{_SUBDWORD_TYPE_NAMES.get(size) or f'b{8 * size}'}"


def build_load(
    context: LoweringContext, address_mode: AddressMode, base_offset: int, size: int, alignment: int
) -> Node:
    """Load `size` bytes at `base_offset` from `address_mode`, and return them as whole dwords."""
    builder = context.builder
    dwords: list[Node] = []
    for offset, length in _split_access(context, address_mode, size, alignment):
        op = get_operation(_get_operation_name("load", address_mode, length))
        operands = address_mode.build_address_operands(
            context, base_offset + offset
        ) + address_mode.build_policy_operands(context)
        part = (
            builder.append_node(op, operands, op.bits)
            if address_mode.is_ordered
            else builder.build_operation(op, operands, 0)
        )
        part.traits |= opcodes.SIDE_EFFECTS if address_mode.is_ordered else 0
        if address_mode.kind == "constant" and _is_dereferenceable(context, operands[0], length):
            part.traits &= ~opcodes.MAY_FAULT
        if length == size:
            return part
        if offset % 4:
            dwords[-1] = builder.build_int_op("or", builder.build_imm_op("shl", part, 8 * (offset % 4)), dwords[-1])
        else:
            dwords += builder.split_dwords(part)
    return builder.build_tuple(dwords)


def _is_dereferenceable(context: LoweringContext, address: Node, size: int) -> bool:
    """Whether `size` bytes at `address` lie in a `dereferenceable` argument: a descriptor table."""
    if address.op == "add.i64" and address.args[1].op == "const":
        address, size = address.args[0], size + address.args[1].value
    if address.op == "pack.i64.i32" and address.args[1] is pointers.get_high_address_bits(context):
        address = address.args[0]
    return size <= module.MIN_DEREFERENCEABLE_BYTES and address in context.dereferenceable_pointers


def dispatch_on_aperture(
    context: LoweringContext, address_mode: AddressMode, build_access: Callable[[AddressMode], list[Node]]
) -> list[Node]:
    """Call `build_access`, branching at run time if a flat pointer may point to scratch. A flat
    write is wrong there: helper lanes must skip it, and not all flat atomics work on scratch.
    """
    if address_mode.kind != "flat" or not context.has_flat_scratch_pointer:
        return build_access(address_mode)
    offset, high_dword = context.builder.split_dwords(address_mode.address)
    is_private = context.builder.build_int_op(
        "icmp.eq", high_dword, pointers.get_aperture(context, types.SCRATCH, is_accessed=True)
    )
    scratch_mode = AddressMode("scratch", offset)
    scratch_mode.is_ordered = address_mode.is_ordered
    return build_if_else(context, is_private, lambda: build_access(scratch_mode), lambda: build_access(address_mode))


def build_store(
    context: LoweringContext, address_mode: AddressMode, base_offset: int, size: int, alignment: int, data: Node
) -> None:
    dispatch_on_aperture(
        context,
        address_mode,
        lambda resolved_mode: build_direct_store(context, resolved_mode, base_offset, size, alignment, data),
    )


def build_direct_store(
    context: LoweringContext, address_mode: AddressMode, base_offset: int, size: int, alignment: int, data: Node
) -> list[Node]:
    builder = context.builder
    data = context.extend_integer(data, 1, 32, is_signed=False) if data.bits == 1 else data
    for offset, length in _split_access(context, address_mode, size, alignment):
        part = data if 8 * length == data.bits else context.extract_bits(data, 8 * offset, 8 * length)
        part = builder.extract_dword(part, 0) if part.bits == 16 else part
        operands = [
            *address_mode.build_address_operands(context, base_offset + offset),
            part,
            *address_mode.build_policy_operands(context),
        ]
        builder.build_op(_get_operation_name("store", address_mode, length), operands)
    return []


def get_store_size(type: Type) -> int:
    return (type.bits + 7) // 8


def lower_load(context: LoweringContext, value: Value) -> None:
    pointer = value.args[0]
    address_mode = _get_access_address_mode(context, value, pointer)
    address_space = pointer.type.address_space
    is_constant = address_space == types.CONSTANT or address_space == types.CONSTANT_32BIT
    is_unclobbered = not context.may_clobber_global_memory or bool(value.flags & module.INVARIANT)
    is_invariant = is_constant or (address_space == types.GLOBAL and is_unclobbered)
    leaves = []
    insert_leading_fence(context, value)
    for type, offset in types.get_leaf_offsets(value.type):
        size, alignment = get_store_size(type), _get_offset_alignment(value, offset)
        if is_invariant and alignment >= 4 and not address_mode.is_ordered:
            # Scalar loads read whole dwords; the rest of an aligned dword is always readable.
            constant = AddressMode("constant", address_mode.address)
            constant.cache_policy = memory_model.NONTEMPORAL if value.flags & module.NONTEMPORAL else 0
            bits = build_load(context, constant, offset, size + -size % 4, alignment)
        else:
            bits = build_load(context, address_mode, offset, size, alignment)
        leaves.append(context.truncate_integer(bits, type.bits))
    context.define_leaves(value, leaves)
    insert_trailing_fence(context, value)


def lower_store(context: LoweringContext, value: Value) -> None:
    data, pointer = value.args
    address_mode = _get_access_address_mode(context, value, pointer)
    insert_leading_fence(context, value)
    for leaf, (type, offset) in zip(context.get_leaves(data), types.get_leaf_offsets(data.type), strict=True):
        if type.bits % 8 and type.bits > 1:
            leaf = context.extend_integer(leaf, type.bits, leaf.bits, is_signed=False)
        build_store(context, address_mode, offset, get_store_size(type), _get_offset_alignment(value, offset), leaf)
    if value.flags & module.VOLATILE:
        insert_trailing_fence(context, value)


def _get_offset_alignment(access: Value, offset: int) -> int:
    return min(access.details.alignment, offset & -offset or access.details.alignment)


def _get_access_address_mode(context: LoweringContext, access: Value, pointer: Value) -> AddressMode:
    address_mode = get_address_mode(context, pointer)
    if access.flags & (module.VOLATILE | module.ATOMIC):
        address_mode.is_ordered = True
        if pointer.type.address_space != types.SCRATCH:
            is_load = access.op == "load"
            address_mode.cache_policy = memory_model.get_cache_policy(context.target, _get_sync_scope(access), is_load)
            if access.flags & module.VOLATILE:
                address_mode.cache_policy |= memory_model.get_volatile_policy(context.target, is_load)
    address_mode.cache_policy |= get_nontemporal_bits(context, access, access.op == "load", address_mode.is_ordered)
    return address_mode


def get_nontemporal_bits(context: LoweringContext, access: Value, is_load: bool, is_volatile: bool) -> int:
    """Before gfx12, the same bits also make an access volatile or coherent, which has priority."""
    if not access.flags & module.NONTEMPORAL or access.flags & module.ATOMIC:
        return 0
    if is_volatile and context.target.generation < processors.GFX12:
        return 0
    return memory_model.get_nontemporal_policy(context.target, is_load)


def _get_sync_scope(access: Value) -> int:
    return memory_model.parse_sync_scope(access.details.scope)


def insert_leading_fence(context: LoweringContext, access: Value) -> None:
    releases = access.details.ordering in ("release", "acq_rel", "seq_cst")
    if (releases or access.details.failure_ordering == "seq_cst") and _get_sync_scope(access):
        context.builder.create_with_width("fence", [], 0, _get_sync_scope(access) | FENCE_RELEASE)


def insert_trailing_fence(context: LoweringContext, access: Value) -> None:
    acquires = access.details.ordering in _ACQUIRING or access.details.failure_ordering in _ACQUIRING
    if acquires and _get_sync_scope(access):
        context.builder.create_with_width("fence", [], 0, _get_sync_scope(access) | FENCE_ACQUIRE)
    elif access.flags & module.VOLATILE:
        insert_volatile_wait(context)


def insert_volatile_wait(context: LoweringContext) -> None:
    """Insert a wait-only fence, so that volatile accesses complete in order."""
    context.builder.create_with_width("fence", [], 0, memory_model.SCOPE_WAVE)


def lower_fence(context: LoweringContext, value: Value) -> None:
    insert_leading_fence(context, value)
    insert_trailing_fence(context, value)
