"""The two rules about scalar loads that depend on the path and the addresses of a wave."""

from dataclasses import dataclass

import numpy as np

from irlower.mc.operands import M0
from irlower.sim.errors import Violation
from irlower.sim.runtime.environment import Address
from irlower.sim.semantics.arrays import Array, has_any_lane


@dataclass
class _PendingLoad:
    start: Array  # the memory key of its first byte, in each wave
    size: int
    waves: Array  # in which no wait has followed it


class ScalarLoadMonitor:
    """Methods that find a violation return it with the waves in which it happens."""

    def __init__(self) -> None:
        self._pending: dict[int, _PendingLoad] = {}  # by line
        # For an SGPR whose value comes from a v_readfirstlane_b32 that ran with EXEC = 0: the
        # line of that instruction in each wave, or 0.
        self.taint: dict[int, Array] = {}

    def record_load(self, line: int, start: Array, size: int, running: Array) -> None:
        if earlier := self._pending.get(line):
            start, running = np.where(running, start, earlier.start), running | earlier.waves
        self._pending[line] = _PendingLoad(start, size, running)

    def record_wait(self, running: Array) -> None:
        for load in self._pending.values():
            load.waves = load.waves & ~running
        self._pending = {line: load for line, load in self._pending.items() if load.waves.any()}

    def check_store(self, line: int, address: Address, size: int, lanes: Array) -> list[tuple[Violation, Array]]:
        """Scalar and vector memory are not ordered, so the load could return the stored bytes."""
        message = "this store overwrites memory that an unfinished scalar load reads"
        fix = "wait for the scalar load before the store, or use a vector load"
        violations = []
        for load_line, load in self._pending.items():
            overlaps = (address.start < load.start + load.size) & (load.start < address.start + size)
            violation = Violation("scalar load, then store", message, (load_line, line), fix)
            violations.append((violation, load.waves & has_any_lane(overlaps & lanes)))
        return violations

    def get_taint(self, registers: set[int]) -> Array:
        origin: Array = np.zeros((1, 1), np.int64)
        for register in self.taint.keys() & registers:
            origin = np.maximum(origin, self.taint[register])
        return origin

    def set_taint(self, registers: set[int], origin: Array, running: Array) -> None:
        for register in registers:
            lines = np.where(running, origin, self.taint.pop(register, 0))
            if register < M0 and lines.any():
                self.taint[register] = lines

    def check_address(self, line: int, registers: set[int], running: Array) -> list[tuple[Violation, Array]]:
        """Scalar instructions ignore EXEC, so the load runs with whatever lane 0 held."""
        message = (
            "the address comes from a v_readfirstlane_b32 that ran with EXEC = 0, "
            "which reads lane 0 whatever it holds, so this load can fault"
        )
        fix = "s_cbranch_execz around both, after the instruction that empties EXEC"
        origin = self.get_taint(registers) * running
        return [
            (Violation("scalar load with empty EXEC", message, (first, line), fix), origin == first)
            for first in np.unique(origin[origin != 0]).tolist()
        ]
