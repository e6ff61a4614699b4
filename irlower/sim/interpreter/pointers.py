"""Pointers: variable addresses, address arithmetic, and undefined accesses."""

import numpy as np

from irlower.ir import module as ir, types
from irlower.ir.module import Value
from irlower.lowering import abi
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter.registry import get_base_name, register_elementwise, register_operation
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime import environment
from irlower.sim.runtime.environment import Address
from irlower.sim.runtime.values import (
    LaneMask,
    ScalarValue,
    ValueElements,
    bitcast_elements,
    make_integer_result,
    resize_integer,
    union_masks,
)
from irlower.sim.semantics.arrays import MASK_32, Array, join_dwords, make_constant, repack_bits

_APERTURES = {types.LDS: environment.SHARED_APERTURE, types.SCRATCH: environment.PRIVATE_APERTURE}
_SEGMENT_BYTES = 1 << 16
# A compiler may put allocas and LDS variables at any address. Here they are widely spaced and
# offset from any power of two, so that an out-of-bounds index does not hit another object.
_OBJECT_SHIFT = 22
_OBJECT_START = 0x1A3700


def _get_object_sizes(state: InterpreterState, space: int) -> list[int]:
    if space == types.LDS:
        return [variable.type.size or _SEGMENT_BYTES // 2 for variable in state.analysis.lds_variables]
    return [
        alloca.details.element_type.size * (alloca.args[0].bits if alloca.args else 1)
        for alloca in state.analysis.allocas
    ]


def _get_object_address(number: int) -> ValueElements:
    return [ScalarValue.from_constant((number << _OBJECT_SHIFT) + _OBJECT_START, 32)]


def get_variable_address(name: str) -> int:
    symbol = name[1:].strip('"')
    return environment.get_symbol_address(f"__unnamed_{int(symbol) + 1}" if symbol.isdigit() else symbol)


@register_operation("alloca")
def _evaluate_alloca(state: InterpreterState, value: Value) -> ValueElements:
    if value.type.address_space != types.SCRATCH or any(argument.op != "constant" for argument in value.args):
        raise NotModeledError("only allocas of fixed size, in address space 5, are modelled")
    return _get_object_address(state.analysis.allocas.index(value))


@register_operation("global")
def _evaluate_global(state: InterpreterState, value: Value) -> ValueElements:
    names = [variable.name for variable in state.analysis.lds_variables]
    if value.name in names:
        return _get_object_address(names.index(value.name))
    if value.type.bits != 64:
        raise NotModeledError(f"variables in address space {value.type.address_space} are not modelled")
    return [ScalarValue.from_constant(get_variable_address(value.name), 64)]


@register_operation("amdgcn.implicit.buffer.ptr")
def _evaluate_implicit_buffer_ptr(state: InterpreterState, value: Value) -> ValueElements:
    return [ScalarValue.from_constant(environment.get_implicit_buffer_pointer(state.analysis.function), 64)]


def offset_pointer(pointer: ScalarValue, offset: Array) -> ScalarValue:
    """Add `offset` bytes to `pointer`. A buffer pointer wraps within its low dword."""
    sum_bits = pointer.bits + offset.astype(pointer.bits.dtype)
    if pointer.width > 64:
        sum_bits = pointer.bits >> 32 << 32 | sum_bits & MASK_32
    return make_integer_result(sum_bits, pointer.width, [pointer])


@register_elementwise("getelementptr")
def _evaluate_getelementptr(
    state: InterpreterState, value: Value, base: ScalarValue, *indices: ScalarValue
) -> ScalarValue:
    width = 64 if base.width == 64 else 32
    indexed_type = types.get_array_type(1, value.details.element_type)
    pointer = base
    for index in indices:
        if indexed_type.kind == types.STRUCT:
            field = index.bits.item()
            element_count, stride, indexed_type = (
                make_constant(indexed_type.offsets[field]).astype(np.int64),
                1,
                indexed_type.get_member_type(field),
            )
        else:
            indexed_type = indexed_type.get_member_type(0)
            element_count, stride = (resize_integer(index, width, is_signed=True).signed_value, indexed_type.size)
        wraps = _find_wrapping_lanes(value.flags, pointer, element_count * float(stride), width)
        pointer = offset_pointer(pointer, element_count * stride).add_poison(union_masks(index.poison, wraps))
    return pointer


def _find_wrapping_lanes(flags: int, pointer: ScalarValue, offset: Array, width: int) -> LaneMask:
    """Return the lanes where adding `offset` violates `inbounds`, `nusw` or `nuw`."""
    if not flags & (ir.NSW | ir.NUW):
        return None
    end = resize_integer(pointer, width).bits.astype(np.float64) + offset
    wraps = (end < 0) | (end >= 2.0**width) | (np.abs(offset) >= 2.0 ** (width - 1))
    return np.asarray(wraps | (offset < 0) if flags & ir.NUW else wraps)


@register_elementwise("ptrtoint ptrtoaddr")
def _evaluate_ptrtoint(state: InterpreterState, value: Value, pointer: ScalarValue) -> ScalarValue:
    """The address of an alloca or an LDS variable is unknown, because the compiler chooses it."""
    space = value.args[0].type.scalar_type.address_space
    for segment, aperture in _APERTURES.items():
        if space in (segment, types.FLAT) and _get_object_sizes(state, segment):
            pointer = pointer.add_poison((pointer.bits.astype(np.uint64) >> 32 == aperture) | (space == segment))
    return resize_integer(pointer, value.type.scalar_type.bits)


@register_elementwise("inttoptr")
def _evaluate_inttoptr(state: InterpreterState, value: Value, address: ScalarValue) -> ScalarValue:
    return resize_integer(address, value.type.scalar_type.bits)


@register_elementwise("ptrmask")
def _evaluate_ptrmask(state: InterpreterState, value: Value, pointer: ScalarValue, mask: ScalarValue) -> ScalarValue:
    return make_integer_result(
        pointer.bits & resize_integer(mask, pointer.width, is_signed=True).bits, pointer.width, (pointer, mask)
    )


def _extend_32bit_pointer(state: InterpreterState, pointer: Array) -> Array:
    high = abi.get_integer_attribute(state.analysis.function, "amdgpu-32bit-address-high-bits")
    return join_dwords(pointer, make_constant(high))


@register_elementwise("addrspacecast")
def _evaluate_addrspacecast(state: InterpreterState, value: Value, pointer: ScalarValue) -> ScalarValue:
    """Null is 0 in a generic pointer, and all ones in LDS and scratch."""
    source_space, destination_space = (
        value.args[0].type.scalar_type.address_space,
        value.type.scalar_type.address_space,
    )
    bits = pointer.bits
    if source_space in _APERTURES and destination_space == types.FLAT:
        bits = np.where(bits == MASK_32, 0, join_dwords(bits, make_constant(_APERTURES[source_space])))
    elif source_space == types.FLAT and destination_space in _APERTURES:
        bits = np.where(bits == 0, MASK_32, bits)
    elif source_space == types.CONSTANT_32BIT:
        bits = _extend_32bit_pointer(state, bits)
    elif source_space == types.BUFFER_RESOURCE:
        bits = bits << 32
    elif source_space in _APERTURES or destination_space in _APERTURES:
        return ScalarValue.create_undefined(value.type.scalar_type.bits)
    return make_integer_result(bits, value.type.scalar_type.bits, [pointer])


@register_elementwise("amdgcn.is.shared amdgcn.is.private")
def _evaluate_is_in_segment(state: InterpreterState, value: Value, pointer: ScalarValue) -> ScalarValue:
    space = types.LDS if get_base_name(value.op).endswith("shared") else types.SCRATCH
    return make_integer_result(pointer.bits >> 32 == _APERTURES[space], 1, [pointer])


@register_operation("amdgcn.make.buffer.rsrc")
def _evaluate_make_descriptor(state: InterpreterState, value: Value) -> ValueElements:
    pointer, stride, size, flags = [state.get_scalar(arg) for arg in value.args]
    fields = [
        *bitcast_elements([pointer], 16, 3),
        stride,
        *bitcast_elements([size], 16, 2),
        *bitcast_elements([flags], 16),
    ]
    offset = [ScalarValue.from_constant(0, 16)] * 2 * (value.type.address_space == types.BUFFER_POINTER)
    return bitcast_elements(offset + fields, value.type.bits)


def _is_out_of_bounds(state: InterpreterState, space: int, address: Array, size: int) -> Array:
    sizes = _get_object_sizes(state, space)
    if not sizes:
        return np.asarray(address > _SEGMENT_BYTES - size)
    object_size = np.array([*sizes, 0])[np.minimum(address >> _OBJECT_SHIFT, len(sizes))]
    start = address.astype(np.int64) % (1 << _OBJECT_SHIFT) - _OBJECT_START
    return np.asarray((start < 0) | (start + size > object_size))


def resolve_pointer(state: InterpreterState, pointer: ScalarValue, space: int, size: int, alignment: int) -> Address:
    """Return the `Address` of a `size`-byte access. Mark undefined behavior in lanes where
    `pointer` is poison, misaligned or out of bounds.
    """
    bits = pointer.bits
    state.mark_undefined_behavior(union_masks(pointer.poison, bits & alignment - 1 != 0))
    if space in _APERTURES:
        state.mark_undefined_behavior(_is_out_of_bounds(state, space, bits, size))
        return (state.environment.get_lds_address if space == types.LDS else state.environment.get_scratch_address)(
            bits
        )
    if space == types.FLAT:
        low, high = repack_bits([bits], 64, 32, 2)
        for segment, aperture in _APERTURES.items():
            state.mark_undefined_behavior((high == aperture) & _is_out_of_bounds(state, segment, low, size))
        return state.environment.get_flat_address(bits)
    if space == types.BUFFER_POINTER:
        offset, *descriptor = repack_bits([bits], pointer.width, 32, 5)
        return state.environment.get_buffer_address(descriptor, make_constant(0), offset)
    if space not in (types.GLOBAL, types.CONSTANT, types.CONSTANT_32BIT):
        raise NotModeledError(f"address space {space} is not modelled")
    for variable in state.analysis.variables:
        start = (bits.astype(np.uint64) - get_variable_address(variable.name)).view(np.int64)
        if variable.type.size:  # an external array may have any length
            is_outside = (start < 0) | (start + size > variable.type.size)
            state.mark_undefined_behavior(is_outside & (np.abs(start) < environment.SYMBOL_SPACING // 2))
    return state.environment.get_global_address(
        _extend_32bit_pointer(state, bits) if space == types.CONSTANT_32BIT else bits
    )
