"""Loads, stores and atomics, through pointers and through buffer descriptors."""

from collections.abc import Sequence

import numpy as np

from irlower.ir import module as ir, types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter import races
from irlower.sim.interpreter.integer import compare_integers
from irlower.sim.interpreter.pointers import get_variable_address, resolve_pointer
from irlower.sim.interpreter.races import AccessKind
from irlower.sim.interpreter.registry import get_base_name, register_operation
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime import textures
from irlower.sim.runtime.environment import IMAGE_DESCRIPTOR, Address
from irlower.sim.runtime.memory import ATOMIC_ALIASES, ATOMICS
from irlower.sim.runtime.value_pools import InputKind
from irlower.sim.runtime.values import (
    ScalarValue,
    ValueElements,
    bitcast_elements,
    get_poison_lanes,
    get_scalar_types,
    make_integer_result,
    union_masks,
)
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array, has_any_lane, make_constant
from irlower.target import buffer_formats

_COMMUTATIVE_ATOMICS = ("add", "sub", "and", "or", "xor", "min", "max", "umin", "umax")
_MAX_COPY_BYTES = 1 << 12


def _get_store_size(stored: Type) -> int:
    return -(-stored.bits // 8)


def _record_access(
    state: InterpreterState, kind: int, address: Address, size: int, lanes: Array, words: Sequence[Array] = ()
) -> None:
    if state.analysis.writes_shared_memory:
        state.memory.record_usage(lanes.size * size // address.get_access_unit(size, lanes))
        state.accesses.append(races.MemoryAccess(kind, address, size, lanes, state.epoch, words))


def read_memory(
    state: InterpreterState,
    value: Value,
    address: Address,
    size: int,
    input_kinds: Sequence[InputKind],
    kind: AccessKind = AccessKind.READ,
) -> ValueElements:
    """Return the dwords that `value` loads from `address`, and record the access."""
    _record_access(state, kind, address, size, state.get_enabled_lanes(value)[0])
    bits, unknown = state.memory.load_bytes(address, size, input_kinds)
    if "amdgpu.noclobber" in value.metadata:  # it rules out earlier stores, but not later ones
        is_clobbered = bits != state.memory.load_bytes(address, size, input_kinds, includes_stores=False)[0]
        unknown = np.where(is_clobbered, ~np.uint32(0), unknown)
    return [ScalarValue(word, 32, mask) for word, mask in zip(bits, unknown, strict=True)]


def write_memory(state: InterpreterState, value: Value, address: Address, size: int, data: ValueElements) -> None:
    """Store `data` at `address`. Helper lanes write only scratch memory."""
    dwords = bitcast_elements(data, 32)
    words = [dword.bits for dword in dwords]
    is_scratch = state.environment.is_scratch(address)
    lanes = state.active & (state.live | is_scratch)
    if not is_scratch.all():
        _record_access(state, AccessKind.WRITE, address, size, lanes, words)
    unknown = [dword.unknown_bits for dword in dwords]
    state.memory.store_bytes(address, size, words, lanes, value.position, unknown)


def execute_atomic(
    state: InterpreterState, value: Value, address: Address, name: str, operands: Sequence[ValueElements]
) -> ValueElements:
    """Execute the atomic `name` in ascending lane order, excluding helper lanes."""
    name = ATOMIC_ALIASES.get(name, name)
    if name not in ATOMICS or len(operands[0]) != 1 or operands[0][0].width not in (8, 16, 32, 64):
        raise NotModeledError("this atomic operation is not modelled")
    sources = [data[0] for data in operands]
    width, lanes = sources[0].width, state.exact_lanes
    is_float = name.startswith("f")
    input_kind = (
        {32: InputKind.FLOAT, 64: InputKind.DOUBLE}.get(width, InputKind.PACKED_F16) if is_float else InputKind.INTEGER
    )
    bits, unknown = state.memory.load_bytes(address, width // 8, [input_kind])
    old = bitcast_elements(
        [ScalarValue(dword_bits, 32, unknown_mask) for dword_bits, unknown_mask in zip(bits, unknown, strict=True)],
        width,
        1,
    )[0]
    old_value, new_value = state.memory.serialize_atomics(
        address, old.bits, name, [source.bits for source in sources], lanes
    )
    unknown_lanes = union_masks(np.zeros_like(lanes), get_poison_lanes([old, *sources]))
    if is_float:  # memory units differ on NaNs, denormals and zeros
        for float_value in map(floats.bitcast_to_float, (old_value, new_value, sources[0].bits)):
            unknown_lanes = union_masks(
                unknown_lanes, ~(np.abs(float_value) >= floats.get_float_format(float_value).smallest_normal)
            )
    unknown_waves = has_any_lane(unknown_lanes & lanes)

    if name in _COMMUTATIVE_ATOMICS and value not in state.analysis.used_values:
        kind = AccessKind.FIRST_ATOMIC + _COMMUTATIVE_ATOMICS.index(name)
    else:
        kind = AccessKind.FIRST_ATOMIC + len(_COMMUTATIVE_ATOMICS) + len(state.accesses)
    _record_access(state, kind, address, width // 8, lanes)
    if name in ("fadd", "fsub"):  # a compiler may sum the lanes in another order
        _record_access(state, AccessKind.READ, address, width // 8, lanes)
    stored = bitcast_elements([ScalarValue(new_value, width).add_poison(unknown_waves)], 32)
    words, unknowns = [dword.bits for dword in stored], [dword.unknown_bits for dword in stored]
    state.memory.store_bytes(address, width // 8, words, lanes, value.position, unknowns)
    return [ScalarValue(old_value, width).add_poison(unknown_waves | ~lanes)]


def _bitcast_to_type(dwords: ValueElements, result_type: Type) -> ValueElements:
    elements = get_scalar_types(result_type)
    return bitcast_elements(dwords, elements[0].bits, len(elements))


def _get_access_address(state: InterpreterState, value: Value, pointer: Value, access_type: Type) -> Address:
    size = _get_store_size(access_type) if access_type.bits else access_type.size
    return resolve_pointer(state, state.get_scalar(pointer), pointer.type.address_space, size, value.details.alignment)


@register_operation("load")
def _evaluate_load(state: InterpreterState, value: Value) -> ValueElements:
    address = _get_access_address(state, value, value.args[0], value.type)
    is_constant = value.args[0].type.address_space in (types.CONSTANT, types.CONSTANT_32BIT)
    kind = AccessKind.READ_CONSTANT if is_constant or value.flags & ir.INVARIANT else AccessKind.READ
    if is_constant and value.type is IMAGE_DESCRIPTOR:
        state.environment.record_image_descriptor(address, state.active)
    input_kinds = state.analysis.input_kinds.get_dword_kinds(value)
    data = []
    for leaf, offset in types.get_leaf_offsets(value.type):
        dwords = read_memory(
            state, value, address.add_offset(offset), _get_store_size(leaf), input_kinds[offset // 4 :], kind
        )
        loaded = _bitcast_to_type(dwords, leaf)
        if leaf.bits % 8:  # poison unless the padding bits match a store of this type
            padding = bitcast_elements(dwords, 1, 8 * _get_store_size(leaf))[leaf.bits :]
            is_set = union_masks(*[(bit.bits != 0) & (bit.unknown_bits == 0) for bit in padding])
            loaded = [scalar.add_poison(is_set) for scalar in loaded]
        data += loaded
    return data


@register_operation("store")
def _evaluate_store(state: InterpreterState, value: Value) -> ValueElements:
    stored, pointer = value.args
    address = _get_access_address(state, value, pointer, stored.type)
    scalars = iter(state.get_elements(stored))
    for leaf, offset in types.get_leaf_offsets(stored.type):
        write_memory(
            state, value, address.add_offset(offset), _get_store_size(leaf), [next(scalars) for _ in range(leaf.count)]
        )
    return []


@register_operation("atomicrmw.*")
def _evaluate_atomicrmw(state: InterpreterState, value: Value) -> ValueElements:
    address = _get_access_address(state, value, value.args[0], value.type)
    return execute_atomic(state, value, address, value.op.partition(".")[2], [state.get_elements(value.args[1])])


@register_operation("cmpxchg")
def _evaluate_cmpxchg(state: InterpreterState, value: Value) -> ValueElements:
    pointer, expected, new = value.args
    address = _get_access_address(state, value, pointer, new.type)
    (old_value,) = execute_atomic(
        state, value, address, "cmpxchg", [state.get_elements(new), state.get_elements(expected)]
    )
    return [old_value, compare_integers("eq", old_value, state.get_scalar(expected))]


@register_operation("fence amdgcn.s.barrier amdgcn.s.barrier.wait amdgcn.s.barrier.signal amdgcn.wave.barrier")
def _evaluate_barrier(state: InterpreterState, value: Value) -> ValueElements:
    """A workgroup is modeled as one wave, so a barrier only starts a new race-detection epoch."""
    state.epoch = state.epoch + has_any_lane(state.active)
    return []


@register_operation("memcpy memcpy.inline memmove memset memset.inline")
def _evaluate_memory_intrinsic(state: InterpreterState, value: Value) -> ValueElements:
    destination, source, length = value.args[:3]
    sizes = state.get_scalar(length)
    state.mark_undefined_behavior(union_masks(sizes.poison, sizes.bits > _MAX_COPY_BYTES))
    initial_active, remaining_active = state.active, np.zeros_like(state.active)
    for size in np.unique(np.broadcast_to(sizes.bits, initial_active.shape)[initial_active]).tolist():
        state.active = initial_active & (sizes.bits == size)
        if size and source.type.kind == types.POINTER:
            source_address = resolve_pointer(state, state.get_scalar(source), source.type.address_space, size, 1)
            data = read_memory(state, value, source_address, size, [InputKind.FLOAT])
        else:
            data = state.get_elements(source) * size
        if size:
            address = resolve_pointer(state, state.get_scalar(destination), destination.type.address_space, size, 1)
            write_memory(state, value, address, size, data)
        remaining_active |= state.active
    state.active = remaining_active
    return []


def load_initializers(state: InterpreterState) -> None:
    for variable in state.analysis.variables:
        if variable.initializer is not None and variable.address_space != types.LDS:
            content = bytearray(variable.type.size)
            scalars = iter(state.get_elements(variable.initializer))
            for leaf, offset in types.get_leaf_offsets(variable.type):
                octets = bitcast_elements([next(scalars) for _ in range(leaf.count)], 8)
                content[offset : offset + len(octets)] = [octet.bits.item() for octet in octets]
            state.memory.preload_bytes(get_variable_address(variable.name), bytes(content))


# Buffers.


def load_components(state: InterpreterState, value: Value, address: Address, channels: Sequence[int]) -> ValueElements:
    """Load `channels` of an image texel or a formatted buffer element, as dwords."""
    is_d16 = get_scalar_types(value.type)[0].bits == 16
    input_kinds = dict(zip(channels, [] if is_d16 else state.analysis.input_kinds.get_dword_kinds(value), strict=False))
    return [
        read_memory(state, value, address.add_offset(4 * channel), 4, [input_kinds.get(channel, InputKind.FLOAT)])[0]
        for channel in channels
    ]


def get_tfe_status(state: InterpreterState, descriptor: Sequence[Array]) -> ScalarValue:
    return make_integer_result(~state.environment.is_resident(descriptor), 32, [])


def to_element(component: ScalarValue, width: int) -> ScalarValue:
    if width != 16:
        return component
    half = ScalarValue(textures.to_d16(component.bits), 16)
    is_nan = component.unknown_bits == floats.F16.payload_mask  # a computed NaN from a d16 store
    return ScalarValue(half.bits, 16, is_nan * make_constant(floats.F16.payload_mask, 16)).add_poison(
        (component.unknown_bits != 0) & ~is_nan
    )


def store_components(state: InterpreterState, value: Value, address: Address, channels: Sequence[int]) -> None:
    elements = state.get_elements(value.args[0])
    if elements[0].width == 16:
        components = [bitcast_elements([half, ScalarValue.from_constant(0, 16)], 32)[0] for half in elements]
    else:
        components = bitcast_elements(elements, 32)
    components += [ScalarValue.create_undefined(32)] * len(channels)
    for channel, component in zip(channels, components, strict=False):
        write_memory(state, value, address.add_offset(4 * channel), 4, [component])


@register_operation("amdgcn.s.buffer.load")
def _evaluate_scalar_buffer_load(state: InterpreterState, value: Value) -> ValueElements:
    descriptor, offset = bitcast_elements(state.get_elements(value.args[0]), 32), state.get_scalar(value.args[1])
    address = state.environment.get_buffer_address([dword.bits for dword in descriptor], make_constant(0), offset.bits)
    size = _get_store_size(value.type)
    dwords = read_memory(
        state, value, address, size, state.analysis.input_kinds.get_dword_kinds(value), AccessKind.READ_CONSTANT
    )
    misaligned = offset.bits % min(size, 4) != 0  # a scalar load ignores these bits
    poison = union_masks(get_poison_lanes([*descriptor, offset]), misaligned if misaligned.any() else None)
    return [scalar.add_poison(poison) for scalar in _bitcast_to_type(dwords, value.type)]


_BUFFER_FORMS = ("raw", "raw.ptr", "struct", "struct.ptr")


@register_operation(" ".join(f"amdgcn.{form}.{t}buffer.*" for form in _BUFFER_FORMS for t in ("", "t")))
def _evaluate_buffer(state: InterpreterState, value: Value) -> ValueElements:
    form, _, action = get_base_name(value.op).partition("buffer.")
    access_kind, _, detail = action.partition(".")
    if access_kind != "atomic" and detail not in ("", "format"):
        raise NotModeledError("this buffer operation is not modelled")
    args, is_typed = value.args[:-1], form.endswith(".t")
    if is_typed:
        detail, format = "format", args.pop().bits
        if format > buffer_formats.MAX_FORMAT:
            raise NotModeledError("no typed buffer has this format")
    *leading, offset, soffset = [state.get_elements(arg) for arg in args]
    index = leading.pop()[0] if "struct" in form else ScalarValue.from_constant(0, 32)
    descriptor = bitcast_elements(leading.pop(), 32)
    dwords, total_offset = [dword.bits for dword in descriptor], offset[0].bits + soffset[0].bits
    if is_typed:
        count = (value if access_kind == "load" else args[0]).type.count
        address = state.environment.get_typed_buffer_address(dwords, index.bits, total_offset, format, count)
    elif detail == "format":
        address = state.environment.get_texel_address(dwords, [index.bits, total_offset])
    else:
        address = state.environment.get_buffer_address(dwords, index.bits, total_offset)
    poison = get_poison_lanes([*descriptor, index, *offset, *soffset])

    if access_kind == "load":
        loaded = value.type.get_member_type(0) if value.type.kind == types.STRUCT else value.type
        if detail == "format":
            components = load_components(state, value, address, range(loaded.count))
            data = [to_element(component, loaded.scalar_type.bits) for component in components]
        else:
            words = read_memory(
                state, value, address, _get_store_size(loaded), state.analysis.input_kinds.get_dword_kinds(value)
            )
            data = _bitcast_to_type(words, loaded)
        if loaded is not value.type:
            data.append(get_tfe_status(state, dwords))
        return [scalar.add_poison(poison) for scalar in data]
    state.mark_undefined_behavior(None if poison is None else poison & state.live)
    if access_kind == "atomic":
        state.mark_undefined_behavior((total_offset % _get_store_size(value.type) != 0) & state.live)
        return execute_atomic(state, value, address, detail, leading)
    if detail == "format":
        store_components(state, value, address, range(value.args[0].type.count))
    else:
        write_memory(state, value, address, _get_store_size(value.args[0].type), leading[0])
    return []
