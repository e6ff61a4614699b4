"""Coherent byte-addressed memory per wave: the environment's initial contents, overlaid with stores."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from irlower.sim.errors import MemoryLimitError
from irlower.sim.runtime.environment import PRIVATE_KEY_BIT, Address, ShaderEnvironment
from irlower.sim.runtime.key_table import KeyTable
from irlower.sim.runtime.value_pools import InputKind
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import MASK_32, Array, join_dwords, repack_bits
from irlower.sim.semantics.floats import bitcast_to_bits, bitcast_to_float

_WAVE_STRIDE = 0x9E3779B97F4A7C14  # separates the key ranges of different waves
_SLOT_DTYPE = np.dtype(
    [(name, np.uint32) for name in ("bits", "unknown", "wave", "lane")] + [("key", np.uint64), ("writer", np.int64)]
)


def _make_float_atomic(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda old, data: bitcast_to_bits(function(bitcast_to_float(old), bitcast_to_float(data)))


def _make_signed_atomic(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda old, data: function(*[operand.view(f"i{operand.itemsize}") for operand in (old, data)]).view(
        old.dtype
    )


# Maps an `atomicrmw` operation name to a function of the old value and the operands.
ATOMICS: dict[str, Callable[..., Any]] = {
    "xchg": lambda old, data: data,
    "cmpxchg": lambda old, data, expected: np.where(old == expected, data, old),
    "add": np.add,
    "sub": np.subtract,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "nand": lambda old, data: ~(old & data),
    "umin": np.minimum,
    "umax": np.maximum,
    "min": _make_signed_atomic(np.minimum),
    "max": _make_signed_atomic(np.maximum),
    "uinc_wrap": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "udec_wrap": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "usub_cond": lambda old, data: np.where(old >= data, old - data, old),
    "usub_sat": lambda old, data: old - np.minimum(old, data),
    "fadd": _make_float_atomic(np.add),
    "fsub": _make_float_atomic(np.subtract),
    "fmin": _make_float_atomic(floats.compute_minnum),
    "fmax": _make_float_atomic(floats.compute_maxnum),
    "fminimum": _make_float_atomic(floats.compute_minimum),
    "fmaximum": _make_float_atomic(floats.compute_maximum),
}
# Alternative operation names used by intrinsics and older instructions.
ATOMIC_ALIASES = {
    "swap": "xchg",
    "cmpswap": "cmpxchg",
    "smin": "min",
    "smax": "max",
    "inc": "uinc_wrap",
    "dec": "udec_wrap",
    "csub": "usub_sat",
}


class Memory:
    """Loads and stores use arrays of shape (dwords, waves, lanes), with a mask of unknown bits.

    Only the interpreter tracks unknown bits; the emulator ignores the masks.
    """

    def __init__(self, environment: ShaderEnvironment) -> None:
        self.environment = environment
        self._wave_offsets = np.arange(environment.shape[0], dtype=np.uint64)[:, None] * _WAVE_STRIDE
        self._recorded_dword_count = 0
        self._slot_table = KeyTable()  # slot 0 means never written
        self._slots = np.zeros(256, _SLOT_DTYPE)
        self._preloaded = list(environment.contents)
        self._cache_tag = object()  # each side preloads its own data, so they share no loads

    def preload_bytes(self, address: int, content: bytes) -> None:
        padded = content + bytes(-len(content) % 4)
        self._preloaded.append((address, np.frombuffer(padded, "<u4")))

    def _get_initial_dwords(self, keys: Array, input_kind: Array | InputKind) -> Array:
        words = self.environment.get_initial_dwords(keys, input_kind)
        for address, content in self._preloaded:
            offsets = keys - address
            in_range = offsets < 4 * len(content)
            if np.count_nonzero(in_range):
                words = np.where(in_range, content[(offsets >> 2) * in_range], words)
        return words

    def record_usage(self, dword_count: int) -> None:
        """Count `dword_count` stored, logged or exported dwords against the environment's limit."""
        self._recorded_dword_count += dword_count
        if self._recorded_dword_count > (limit := self.environment.dword_limit):
            raise MemoryLimitError(f"one wave exceeds the limit of {limit} dwords accessed or exported")

    def read_dwords(
        self,
        keys: Array,
        input_kind: Array | InputKind = InputKind.FLOAT,
        *,
        includes_stores: bool = True,
        lanes: Array | None = None,
    ) -> tuple[Array, Array]:
        """Return the bits and the unknown-bit masks at the dword-aligned `keys`. Outside `lanes` they are arbitrary."""
        unknown = (keys >= PRIVATE_KEY_BIT) * np.uint32(MASK_32)
        if not self._slot_table.count or not includes_stores:
            return self._get_initial_dwords(keys, input_kind), unknown
        stored_keys = keys + self._wave_offsets
        if lanes is None or stored_keys.shape[1:] != lanes.shape:
            slots = read_slots = self._slot_table.find_indices(stored_keys)
        else:
            slots, read_slots = (
                np.zeros(stored_keys.shape, np.intp),
                self._slot_table.find_indices(stored_keys[:, lanes]),
            )
            slots[:, lanes] = read_slots
        bits = self._slots["bits"][slots]
        if not read_slots.all():
            bits = np.where(slots, bits, self._get_initial_dwords(keys, input_kind))
        return bits, np.where(slots, self._slots["unknown"][slots], unknown)

    def load_bytes(
        self,
        address: Address,
        size: int,
        input_kinds: Sequence[InputKind] = (),
        *,
        includes_stores: bool = True,
        lanes: Array | None = None,
    ) -> tuple[Array, Array]:
        """Load `size` bytes at any alignment. The last dword is padded with the following bytes."""
        load = partial(self._load_bytes, address, size, input_kinds, includes_stores)
        if (includes_stores and self._slot_table.count) or address.base.shape[1] + address.offset.shape[1] > 2:
            return load(lanes)
        key = self._cache_tag, size
        return self.environment.value_cache.get_result(key, [address.base, address.offset], lambda: load(None))

    def _load_bytes(
        self, address: Address, size: int, input_kinds: Sequence[InputKind], includes_stores: bool, lanes: Array | None
    ) -> tuple[Array, Array]:
        count = -(-size // 4)
        input_kinds = input_kinds or [self.environment.default_input_kind]
        input_kind = np.fromiter(cycle(input_kinds), np.uint8, count + 1)[:, None, None]
        keys = address.get_keys(count + 1, 4)
        misalignment = keys[0] & 3
        if not np.count_nonzero(misalignment if lanes is None else (misalignment != 0) & lanes):
            return self.read_dwords(keys[:-1], input_kind[:-1], includes_stores=includes_stores, lanes=lanes)
        bits, unknown = [
            (join_dwords(words[:-1], words[1:]) >> misalignment * 8).astype(np.uint32)
            for words in self.read_dwords(keys - misalignment, input_kind, includes_stores=includes_stores, lanes=lanes)
        ]
        return bits, unknown

    def store_bytes(
        self,
        address: Address,
        size: int,
        words: Sequence[Array],
        lanes: Array,
        writer: int,
        unknown: Sequence[Array] = (),
    ) -> None:
        """Store `size` bytes in `lanes`. If several lanes write one byte, the highest lane's value remains."""
        if not lanes.any():
            return
        unit = address.get_access_unit(size, lanes)
        count = size // unit
        keys = np.broadcast_to(address.get_keys(count, unit), (count, *lanes.shape))
        slots = self._allocate_slots(keys - (keys & 3), lanes, writer, is_partial=unit == 1)
        byte = (keys[:, lanes] & 3).astype(np.intp)
        for field, dwords in (("bits", words), ("unknown", unknown or [word & 0 for word in words])):
            parts = repack_bits(dwords, 32, 8 * unit, count)
            data = np.stack([np.broadcast_to(part, lanes.shape)[lanes] for part in parts])
            if unit == 4:
                self._slots[field][slots.T] = data.T
            else:
                octets = self._slots.view(np.uint8).reshape(len(self._slots), -1)
                octets[slots.T, (byte + (4 if field == "unknown" else 0)).T] = data.T

    def _allocate_slots(self, keys: Array, lanes: Array, writer: int, is_partial: bool) -> Array:
        """Return the slots for `keys` in `lanes`. If `is_partial`, new slots get the initial contents."""
        stored_keys = (keys + self._wave_offsets)[:, lanes]
        slots = self._slot_table.find_indices(stored_keys)
        is_new = slots == 0
        if is_new.any():
            new_keys, first, inverse = np.unique(stored_keys[is_new], return_index=True, return_inverse=True)
            self.record_usage(len(new_keys))
            start = self._slot_table.count + 1
            self._slot_table.insert_keys(new_keys)
            if start + len(new_keys) > len(self._slots):
                self._slots = np.resize(self._slots, 2 * (start + len(new_keys)))
            slots[is_new] = start + inverse
            added = self._slots[start : start + len(new_keys)]
            fields = {"key": keys}
            if is_partial:
                fields["bits"], fields["unknown"] = self.read_dwords(keys, includes_stores=False)
            for field, planes in fields.items():
                added[field] = planes[:, lanes][is_new][first]
        self._slots["wave"][slots], self._slots["lane"][slots] = np.nonzero(lanes)
        self._slots["writer"][slots] = writer
        return slots

    def get_visible_stores(self) -> Array:
        """Return the slot of each stored dword outside private memory."""
        slots = self._slots[1 : self._slot_table.count + 1]
        return np.asarray(slots[slots["key"] < PRIVATE_KEY_BIT])

    def mark_unknown(self, waves: Array, keys: Array) -> None:
        """Mark the stored dwords at `keys` in `waves` as unknown."""
        self._slots["unknown"][self._slot_table.find_indices(keys - (keys & 3) + self._wave_offsets[waves, 0])] = (
            MASK_32
        )

    def serialize_atomics(
        self, address: Address, old: Array, operation: str, operands: Sequence[Array], lanes: Array
    ) -> tuple[Array, Array]:
        """Apply `operation` in ascending lane order. Return each lane's old and new memory value."""

        def select_lanes(value: Array) -> Array:
            return np.asarray(np.broadcast_to(value, lanes.shape)[lanes])

        keys = select_lanes(address.start + self._wave_offsets)
        order = np.argsort(keys, kind="stable")
        sequence_number = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        old_values, new_values = select_lanes(old), select_lanes(old)
        data = [select_lanes(operand) for operand in operands]
        for number in range(sequence_number.max(initial=-1) + 1):
            index = np.flatnonzero(sequence_number == number)
            current = order[index]
            if number:
                old_values[current] = new_values[order[index - 1]]
            new_values[current] = ATOMICS[operation](old_values[current], *[operand[current] for operand in data])
        results = np.zeros((2, *lanes.shape), old.dtype)
        results[:, lanes] = old_values, new_values
        return results[0], results[1]
