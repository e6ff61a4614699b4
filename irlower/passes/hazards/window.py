"""Tracks recent instructions by the registers that they accessed."""

from typing import Final, final

from irlower.mir.function import Inst
from irlower.mir.operands import Operand
from irlower.passes.hazards.table import UNBOUNDED, HazardInfo

NO_KEY: Final = -1


@final
class HazardClock:
    """Counts ticks (wait states, VALU instructions or depctr waits) from the start of the block."""

    def __init__(self) -> None:
        self.now = 0


@final
class HazardWindow:
    """A sliding window of the keys, usually register numbers, recorded fewer than `length` ticks ago.

    If `hazard` is set, an instruction that conflicts with an active key needs its workaround;
    otherwise the window only tracks state. A window of `length` 0 is disabled.
    """

    def __init__(self, hazard: HazardInfo | None, length: int, clock: HazardClock) -> None:
        self.hazard = hazard
        self.length = length
        self.clock = clock
        self.timestamps: dict[int, int] = {}  # may contain expired keys
        self.causes: dict[int, Inst] = {}
        self.max_timestamp = -UNBOUNDED  # an upper bound, which saves most lookups

    def may_be_active(self) -> bool:
        return self.clock.now - self.max_timestamp < self.length

    def record_key(self, key: int, cause: Inst) -> None:
        if self.length:
            self.timestamps[key] = self.clock.now
            self.causes[key] = cause
            self.max_timestamp = max(self.max_timestamp, self.clock.now)

    def record_registers(self, operand: Operand, cause: Inst) -> None:
        for register in range(operand.register, operand.register + operand.dwords):
            self.record_key(register, cause)

    def record_vgprs(self, operands: list[Operand], cause: Inst, time: int) -> None:
        self.max_timestamp = max(self.max_timestamp, time)
        for operand in operands:
            if operand.in_vgprs:
                self.timestamps[operand.register] = time
                self.causes[operand.register] = cause
                if operand.dwords > 1:
                    for register in range(operand.register + 1, operand.register + operand.dwords):
                        self.timestamps[register] = time
                        self.causes[register] = cause

    def copy_keys(self, other: HazardWindow) -> None:
        """Copy the keys of `other`, with their timestamps. Both windows must share a clock."""
        if other.timestamps:
            self.timestamps.update(other.timestamps)
            self.causes.update(other.causes)
            self.max_timestamp = max(self.max_timestamp, other.max_timestamp)

    def clear(self) -> None:
        if self.max_timestamp != -UNBOUNDED:
            self.timestamps.clear()
            self.max_timestamp = -UNBOUNDED

    def remove_registers(self, operand: Operand) -> None:
        for register in range(operand.register, operand.register + operand.dwords):
            if register in self.timestamps:
                del self.timestamps[register]

    def get_age(self, key: int) -> int:
        time = self.timestamps.get(key)
        return UNBOUNDED if time is None else self.clock.now - time

    def is_active(self, key: int) -> bool:
        return self.may_be_active() and self.get_age(key) < self.length

    def find_active_register(self, operand: Operand) -> int:
        """Return the most recently recorded active register of `operand`, or `NO_KEY`."""
        newest_key = NO_KEY
        for register in range(operand.register, operand.register + operand.dwords):
            if self.is_active(register) and (newest_key == NO_KEY or self.get_age(register) < self.get_age(newest_key)):
                newest_key = register
        return newest_key

    def find_newest_key(self) -> int:
        """Return the most recently recorded key. If all have expired, clear the window and return `NO_KEY`."""
        newest_key = NO_KEY
        newest_time = self.clock.now - self.length
        for key, time in self.timestamps.items():
            if time > newest_time:
                newest_key, newest_time = key, time
        if newest_key == NO_KEY:
            self.clear()
        return newest_key

    def join_window(self, other: HazardWindow) -> bool:
        """Join a predecessor's exit state `other` into this entry state. Return True if it changed."""
        changed = False
        for key, time in other.timestamps.items():
            age = 0 if self.length == UNBOUNDED else other.clock.now - time
            if age < self.length and age < self.get_age(key):
                self.timestamps[key] = -age
                self.causes[key] = other.causes[key]
                self.max_timestamp = max(self.max_timestamp, -age)
                changed = True
        return changed


DISABLED_WINDOW: Final = HazardWindow(None, 0, HazardClock())
