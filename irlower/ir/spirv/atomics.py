"""Atomic operations on buffers, images and buffer device addresses, and memory barriers."""

from typing import Final

from irlower.ir import types
from irlower.ir.module import COARSE_GRAINED, InstructionAttributes, Value
from irlower.ir.spirv import buffers, grammar as spv, images
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.memory import add_access_flags, load_value, store_value
from irlower.ir.spirv.pointers import BUFFER, COHERENT, GLOBAL, TEXEL, VOLATILE, Pointer
from irlower.ir.types import I1, VOID_TYPE

# The operation's name in the buffer and image intrinsics, and in `atomicrmw`.
_OPERATIONS: Final = {
    spv.OpAtomicExchange: ("swap", "xchg"),
    spv.OpAtomicCompareExchange: ("cmpswap", ""),
    spv.OpAtomicIIncrement: ("add", "add"),
    spv.OpAtomicIDecrement: ("sub", "sub"),
    spv.OpAtomicIAdd: ("add", "add"),
    spv.OpAtomicISub: ("sub", "sub"),
    spv.OpAtomicSMin: ("smin", "min"),
    spv.OpAtomicUMin: ("umin", "umin"),
    spv.OpAtomicSMax: ("smax", "max"),
    spv.OpAtomicUMax: ("umax", "umax"),
    spv.OpAtomicAnd: ("and", "and"),
    spv.OpAtomicOr: ("or", "or"),
    spv.OpAtomicXor: ("xor", "xor"),
    spv.OpAtomicFAddEXT: ("fadd", "fadd"),
    spv.OpAtomicFMinEXT: ("fmin", "fmin"),
    spv.OpAtomicFMaxEXT: ("fmax", "fmax"),
}
_BOTH_WAYS: Final = spv.MemorySemanticsAcquireRelease | spv.MemorySemanticsSequentiallyConsistent
_ORDERED_MEMORY: Final = spv.MemorySemanticsUniformMemory | spv.MemorySemanticsImageMemory
_ATOMIC_ACCESS: Final = COHERENT | VOLATILE


def _emit_fence(context: Context, scope_id: int, semantics_id: int, ordering: str) -> None:
    """Emit the acquire or the release half of some memory semantics, if they have it."""
    semantics = context.get_constant_bits(semantics_id)
    one_way = spv.MemorySemanticsAcquire if ordering == "acquire" else spv.MemorySemanticsRelease
    is_within_wave = context.get_constant_bits(scope_id) in (spv.ScopeSubgroup, spv.ScopeInvocation)
    if semantics & (one_way | _BOTH_WAYS) and semantics & _ORDERED_MEMORY:
        fence = context.builder.append_effect("fence", VOID_TYPE, [])
        fence.details = InstructionAttributes()
        fence.details.ordering = ordering
        fence.details.scope = "wavefront" if is_within_wave else "agent"


def _lower_barrier(context: Context, words: list[int]) -> None:
    """A fragment shader's only execution barrier is within a wave, where it needs no code."""
    for ordering in ("release", "acquire"):
        _emit_fence(context, words[-2], words[-1], ordering)


def _get_texel_image(context: Context, pointer: Pointer) -> images.Image:
    assert pointer.address is not None
    return images.Image(context, pointer.layout.type, pointer.address)


def _emit_global_atomic(context: Context, pointer: Pointer, name: str, data: list[Value]) -> Value:
    builder, type = context.builder, data[0].type
    args = [buffers.create_global_address(context, pointer, 0), *reversed(data)]
    if name:
        atomic = builder.append_effect("atomicrmw." + name, type, args)
        atomic.flags = COARSE_GRAINED
    else:
        atomic = builder.append_effect("cmpxchg", types.get_struct_type([type, I1]), args)
    details = atomic.details = InstructionAttributes()
    details.alignment, details.scope, details.ordering = type.bits // 8, "agent", "monotonic"
    details.failure_ordering = "" if name else "monotonic"
    return atomic if name else builder.extract_member(atomic, 0)


def _emit_atomic(context: Context, pointer: Pointer, opcode: int, data: list[Value]) -> Value:
    builder, type = context.builder, data[0].type
    name, global_name = _OPERATIONS[opcode]
    zero = builder.get_i32(0)
    if pointer.space == GLOBAL:
        return _emit_global_atomic(context, pointer, global_name, data)
    if pointer.space == BUFFER:
        name = f"llvm.amdgcn.raw.buffer.atomic.{name}.{type.suffix}"
        address = [*buffers.create_buffer_operands(context, pointer, 0), zero]
    elif pointer.space == TEXEL:
        image = _get_texel_image(context, pointer)
        address = image.get_address_operands(pointer.coordinates)
        if image.is_buffer:
            name = f"llvm.amdgcn.struct.buffer.atomic.{name}.{type.suffix}"
        else:
            dimension = image.get_dimension(False)
            name = f"llvm.amdgcn.image.atomic.{name}.{dimension}.{type.suffix}.i32.v8i32"
    else:
        raise SpirvError("an atomic operation needs a storage buffer or an image")
    return builder.append_effect(name, type, [*data, *address, zero])


def _lower_read_modify_write(context: Context, words: list[int]) -> None:
    builder, opcode, type = context.builder, words[0], context.get_result_scalar(words)
    if type.bits < 32:
        raise SpirvError(f"an atomic operation on {type.bits} bits is not supported")
    if opcode == spv.OpAtomicIIncrement or opcode == spv.OpAtomicIDecrement:
        data = [builder.get_constant(type, 1)]
    else:
        ids = [words[7], words[8]] if opcode == spv.OpAtomicCompareExchange else [words[6]]
        data = [context.get_scalars(id)[0] for id in ids]
    if _OPERATIONS[opcode][0].startswith("f"):
        data = [context.floats.convert(value, type) for value in data]
    else:
        data = [builder.create_bitcast(value, types.get_integer_type(type.bits)) for value in data]
    _emit_fence(context, words[4], words[5], "release")
    old = _emit_atomic(context, context.get_pointer(words[3]), opcode, data)
    _emit_fence(context, words[4], words[5], "acquire")
    context.define_result(words, [builder.create_bitcast(old, type)])


def _lower_atomic_load(context: Context, words: list[int]) -> None:
    pointer = add_access_flags(context.get_pointer(words[3]), _ATOMIC_ACCESS)
    if pointer.space == TEXEL:
        image = _get_texel_image(context, pointer)
        form, type = image.get_dimension(False), images.TEXEL_TYPE
        call = images.load_texel(context, image, form, pointer.coordinates, type, _ATOMIC_ACCESS)
        images.define_texel(context, words, [], context.builder.split_vector(call))
    else:
        context.define_result(words, load_value(context, pointer))
    _emit_fence(context, words[4], words[5], "acquire")


def _lower_atomic_store(context: Context, words: list[int]) -> None:
    pointer = add_access_flags(context.get_pointer(words[1]), _ATOMIC_ACCESS)
    scalars = context.get_scalars(words[4])
    _emit_fence(context, words[2], words[3], "release")
    if pointer.space == TEXEL:
        image = _get_texel_image(context, pointer)
        form = image.get_dimension(False)
        images.store_texel(context, image, form, pointer.coordinates, scalars, _ATOMIC_ACCESS)
    else:
        store_value(context, pointer, scalars)


HANDLERS: Final[dict[int, Handler]] = {
    **dict.fromkeys(_OPERATIONS, _lower_read_modify_write),
    spv.OpAtomicLoad: _lower_atomic_load,
    spv.OpAtomicStore: _lower_atomic_store,
    spv.OpMemoryBarrier: _lower_barrier,
    spv.OpControlBarrier: _lower_barrier,
}
