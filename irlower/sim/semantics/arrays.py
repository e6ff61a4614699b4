"""Bit operations on numpy arrays of shape (waves, lanes).

A uniform value has shape (waves, 1) and a constant has shape (1, 1); both rely on broadcasting.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irlower.sim.semantics.algebra import LANE, Value, read_lane
from irlower.sim.semantics.terms import Term

type Array = NDArray[Any]

MASK_32 = 0xFFFFFFFF
# numpy converts a Python integer on every use, which costs as much as the operation on a small array.
_GOLDEN_RATIO = np.array([[0x9E3779B97F4A7C15]], np.uint64)
_ODD_MULTIPLIER, _SHIFT_29, _SHIFT_32 = (np.array(number, np.uint64) for number in (0xD6E8FEB86659FD93, 29, 32))
_FOUR_TRUE_BYTES = np.array(0x01010101, np.uint32)


def get_bit_mask(width: int) -> int:
    return (1 << width) - 1


def get_storage_dtype(width: int) -> Any:
    """Return the smallest unsigned dtype of at least `width` bits, or `object` above 64 bits."""
    if width <= 16:
        return np.uint8 if width <= 8 else np.uint16
    return np.uint32 if width <= 32 else np.uint64 if width <= 64 else object


@lru_cache(maxsize=4096)
def make_constant(bits: int, width: int = 32) -> Array:
    constant = np.array([[bits & get_bit_mask(width)]], get_storage_dtype(width))
    constant.flags.writeable = False
    return constant


def truncate_bits(value: Array, width: int) -> Array:
    """Return the low `width` bits of `value`, in the storage dtype for `width`."""
    dtype = get_storage_dtype(width)
    if value.dtype == object or dtype is object:
        return np.asarray((value.astype(object) & get_bit_mask(width)).astype(dtype))
    wrapped = value.astype(dtype, copy=False)
    return wrapped if width == wrapped.itemsize * 8 else wrapped & get_bit_mask(width)


def sign_extend(value: Array, width: int) -> Array:
    """Interpret the low `width` bits of `value` as a two's complement integer."""
    if width > 64:
        return (value ^ (1 << width - 1)) - (1 << width) // 2
    return (value.astype(np.int64) << 64 - width) >> 64 - width


def repack_bits(parts: Sequence[Array], width: int, new_width: int, count: int) -> list[Array]:
    """Concatenate `parts`, least significant first, and split into `count` `new_width`-bit pieces."""
    if width == new_width:
        return list(parts[:count])
    dtype = get_storage_dtype(max(width, new_width))
    pieces = []
    for start in range(0, count * new_width, new_width):
        piece = None
        for index in range(start // width, min(-(-(start + new_width) // width), len(parts))):
            part, shift = parts[index].astype(dtype, copy=False), index * width - start
            if shift:
                part = part << shift if shift > 0 else part >> -shift
            piece = part if piece is None else piece | part
        pieces.append(make_constant(0, new_width) if piece is None else truncate_bits(piece, new_width))
    return pieces


def join_dwords(low: Array, high: Array) -> Array:
    """Return the 64-bit value `high << 32 | low`."""
    return low.astype(np.uint64) | high.astype(np.uint64) << 32


def hash_integers(*parts: Array | int) -> Array:
    """Return a 64-bit hash of the unsigned integers `parts`."""
    state: Array = _GOLDEN_RATIO
    for part in parts:
        state = state ^ part
        state *= _ODD_MULTIPLIER
        state ^= state >> _SHIFT_32
    state = state * _ODD_MULTIPLIER
    state ^= state >> _SHIFT_29
    return state


@cache
def get_lane_ids(wave_size: int) -> Array:
    lane_ids = np.arange(wave_size, dtype=np.uint32)[None, :]
    lane_ids.flags.writeable = False
    return lane_ids


def to_mask(lanes: Array) -> Array:
    """Pack the per-lane Booleans `lanes` into one lane mask per wave."""
    masks: Array = np.packbits(lanes, bitorder="little").view(get_storage_dtype(lanes.shape[1]))
    return masks[:, None]


def to_lanes(mask: Array) -> Array:
    return np.unpackbits(mask.ravel().view(np.uint8), bitorder="little").view(np.bool_).reshape(len(mask), -1)


def expand_to_quads(lanes: Array) -> Array:
    """Return all four lanes of every quad that has a lane set in `lanes`."""
    quads: Array = np.sign(np.ascontiguousarray(lanes).view(np.uint32)) * _FOUR_TRUE_BYTES
    return quads.view(np.bool_)


def has_any_lane(lanes: Array) -> Array:
    """Return whether each wave has a lane set in `lanes`. Packing is faster than a reduction along short rows."""
    return np.asarray(lanes.any(axis=1, keepdims=True) if lanes.shape[1] % 32 else to_mask(lanes).astype(np.bool_))


def select_lanes(lanes: Array, a: Array, b: Array) -> Array:
    """Return `np.where(lanes, a, b)`, without its branch for each lane, which random data mispredicts."""
    is_array = type(lanes) is type(a) is type(b) is np.ndarray
    if not is_array or lanes.shape[-1] == 1 or a.dtype != b.dtype or a.dtype.kind not in "uf":
        return np.where(lanes, a, b)
    dtype = get_storage_dtype(8 * a.itemsize)
    b_bits = b.view(dtype)
    selected: Array = (a.view(dtype) ^ b_bits) * lanes ^ b_bits
    return selected.view(a.dtype)


def gather_lanes(value: Array, source: Array) -> Array:
    """Return `value` at lane index `source`, within each wave."""
    if value.shape[1] == 1:
        return value
    if source.shape[0] == 1:
        return np.asarray(value.take(source[0], axis=1))
    return np.take_along_axis(value, source.astype(np.intp), axis=1)


def broadcast_quad_lane(value: Value, lane: int) -> Value:
    """Copy `value` from `lane` (0 to 3) of each quad to all four lanes of that quad."""
    if type(value) is Term:
        return read_lane(value, LANE & 0xFC | lane)
    return value if value.shape[1] == 1 else value[:, lane::4].repeat(4, axis=1)


def find_first_lane(lanes: Array) -> Array:
    """Return the lowest lane index set in `lanes` for each wave, or 0 if none is set."""
    return np.asarray(lanes.argmax(axis=1, keepdims=True))


def count_ones(value: Array) -> Array:
    if value.dtype == object:
        return np.asarray(np.frompyfunc(int.bit_count, 1, 1)(value), np.int64)
    counts: Array = np.bitwise_count(value).astype(np.int64)
    return counts


def count_leading_zeros(value: Array, width: int) -> Array:
    for step in range((width - 1).bit_length()):
        value = value | value >> (1 << step)
    return width - count_ones(value)


def count_trailing_zeros(value: Array, width: int) -> Array:
    return count_ones(truncate_bits(~value & (value - 1), width))


def reverse_bits(value: Array, width: int, unit: int = 1) -> Array:
    """Reverse the order of the `unit`-bit groups of `value`; `unit=8` is a byte swap."""
    if width.bit_count() == 1:  # swap neighboring groups, then pairs of groups, and so on
        for size in (1 << step for step in range(unit.bit_length() - 1, width.bit_length() - 1)):
            low_groups = get_bit_mask(width) // ((1 << size) + 1)
            value = (value & low_groups) << size | value >> size & low_groups
        return value
    result = np.zeros_like(value)
    for start in range(0, width, unit):
        result |= (value >> start & get_bit_mask(unit)) << width - unit - start
    return result
