"""Data race detection between lanes. The results of a trial with a race are undefined."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from irlower.sim.runtime.environment import Address
from irlower.sim.runtime.memory import Memory
from irlower.sim.semantics.arrays import Array, hash_integers, make_constant, repack_bits


class AccessKind(IntEnum):
    READ = 0
    READ_CONSTANT = 1  # the IR guarantees that this memory is never written
    WRITE = 2
    FIRST_ATOMIC = 3  # atomics have this and higher values, and share a value if they commute


@dataclass(frozen=True)
class MemoryAccess:
    kind: int
    address: Address
    size: int
    lanes: Array
    epoch: Array  # how many barriers each wave has passed
    words: Sequence[Array] = ()

    def to_table(self) -> Array:
        """Return one column per accessed dword and lane, or per byte if unaligned. The array rows
        are key, size, data, kind, epoch, wave and lane.
        """
        unit = self.address.get_access_unit(self.size, self.lanes)
        count = self.size // unit
        data = repack_bits(self.words or [make_constant(0)] * count, 32, 8 * unit, count)
        waves, lanes = np.nonzero(self.lanes)
        table = np.empty((7, count, len(waves)), np.uint64)
        for row, planes in ((0, self.address.get_keys(count, unit)), (2, data)):
            table[row] = [np.broadcast_to(plane, self.lanes.shape)[self.lanes] for plane in planes]
        table[1], table[3], table[4] = unit, self.kind, self.epoch[waves, 0]
        table[5], table[6] = waves, lanes
        return table.reshape(7, -1)


class _GroupBy:
    """Groups table columns by their values in `rows`."""

    def __init__(self, *rows: Array) -> None:
        group_hash = hash_integers(*rows)[0]
        order = np.argsort(group_hash)
        is_first = np.diff(group_hash[order], prepend=np.uint64(0)) != 0
        self._representative = np.empty_like(order)
        self._representative[order] = order[is_first][np.cumsum(is_first) - 1]

    def has_any(self, condition: Array) -> Array:
        """Return for each entry whether `condition` is true for any entry of its group."""
        group_result = np.zeros_like(condition)
        group_result[self._representative[condition]] = True
        return np.asarray(group_result[self._representative])

    def has_distinct_values(self, row: Array) -> Array:
        return self.has_any(row != row[self._representative])


def _find_contended_bytes(accesses: Sequence[MemoryAccess]) -> Array:
    """Return the table of the written dwords that may have a race, split into bytes."""
    table = np.hstack([access.to_table() for access in accesses])
    key, _, _, kind, _, wave, lane = table
    dwords = _GroupBy(key >> 2, wave)
    is_shared = dwords.has_distinct_values(lane) | dwords.has_any(kind == AccessKind.READ_CONSTANT)
    table = table[:, is_shared & dwords.has_any(kind >= AccessKind.WRITE)]
    parts = [table[:, table[1] > byte] for byte in range(4)]
    for byte, part in enumerate(parts):
        part[0], part[2] = part[0] + byte, part[2] >> 8 * byte & 0xFF
    return np.hstack(parts)


def find_racing_waves(accesses: Sequence[MemoryAccess], memory: Memory) -> Array:
    """Return the waves in which a race may affect a result. Bytes with only write-write races are
    marked unknown in `memory` instead.
    """
    key, _, data, kind, epoch, wave, lane = _find_contended_bytes(accesses)
    whole_run, between_barriers = _GroupBy(key, wave), _GroupBy(key, wave, epoch)
    contended = between_barriers.has_distinct_values(lane) & between_barriers.has_any(kind >= AccessKind.WRITE)
    unordered = contended & between_barriers.has_distinct_values(kind)
    overwritten = contended & (kind == AccessKind.WRITE) & between_barriers.has_distinct_values(data)
    constant_is_written = (kind == AccessKind.READ_CONSTANT) & whole_run.has_any(kind >= AccessKind.WRITE)
    memory.mark_unknown(wave[overwritten], key[overwritten])
    return np.asarray(
        wave[unordered | (overwritten & whole_run.has_any(kind != AccessKind.WRITE)) | constant_is_written]
    )
