"""The scoreboard: the events that may be pending on each counter at one program point."""

from typing import Final, final

from irlower.mir.function import Inst
from irlower.mir.operands import Operand
from irlower.passes.waitcnt.events import MIXED, UNORDERED, WaitEvent, WaitEventType
from irlower.target.counters import WaitCounterInfo

_MIN_SEQUENCE_NUMBER: Final = -1000  # below that of any inherited event


@final
class CounterQueue:
    """The pending events of one counter. A block numbers its events from 1, and inherited ones from 0 down."""

    def __init__(self, counter: int, maximum: int) -> None:
        self.counter = counter
        self.maximum = maximum
        self.last_issued = 0
        self.last_completed = 0  # all events up to this number have completed
        # While this event is pending, events may complete out of order, so only a wait for 0 is valid.
        self.last_unordered = 0
        self.stream = UNORDERED  # of `newest_event`
        self.newest_event: WaitEvent | None = None  # None when nothing is pending
        self.ready_cycle = 0  # estimated completion of all pending events
        # The newest event per register. Completed events remain until all have completed.
        self.events_by_register: dict[int, WaitEvent] = {}
        self.last_register_event = _MIN_SEQUENCE_NUMBER  # the highest sequence number among them
        self.register_hash = 0  # the union of `Operand.register_hash` over them
        # The block's last instruction that can wait on this counter, and the queue state at that point.
        self.last_wait_point: Inst | None = None
        self.issued_at_wait = 0
        self.unordered_at_wait = 0
        self.ready_cycle_at_wait = 0
        self.cycle_at_wait = 0

    def issue_event(self, inst: Inst, event_type: WaitEventType, ready_cycle: int, block_index: int) -> WaitEvent:
        self.last_issued += 1
        if event_type.stream == UNORDERED:
            self.last_unordered = self.last_issued
        elif event_type.stream != self.stream:
            self.last_unordered = self.last_issued - 1
        self.stream = event_type.stream
        self.ready_cycle = max(self.ready_cycle, ready_cycle)
        event = WaitEvent(inst, event_type, self.last_issued, ready_cycle, block_index)
        self.newest_event = event
        return event

    def assign_event(self, operand: Operand, event: WaitEvent) -> None:
        for register in range(operand.register, operand.register + operand.dwords):
            self.events_by_register[register] = event
            self.last_register_event = event.sequence_number
        self.register_hash |= operand.register_hash

    def find_pending_event(self, register: int) -> WaitEvent | None:
        event = self.events_by_register.get(register)
        return event if event is not None and event.sequence_number > self.last_completed else None

    def compute_wait_count(self, event: WaitEvent, last_issued: int, last_unordered: int) -> int:
        """Return the largest count that guarantees completion of `event`. A count of `maximum` never blocks."""
        return 0 if last_unordered > self.last_completed else min(last_issued - event.sequence_number, self.maximum - 1)

    def apply_wait(self, count: int, last_issued: int, last_unordered: int) -> None:
        """Retire the events that a wait for `count` completes, given `last_issued` and `last_unordered` at the wait."""
        if (
            count >= self.maximum
            or (count and last_unordered > self.last_completed)
            or last_issued - count <= self.last_completed
        ):
            return
        last_completed = self.last_completed = last_issued - count
        if last_completed == self.last_issued:
            self.newest_event = None
        if last_completed >= self.last_register_event:
            self.events_by_register.clear()
            self.register_hash = 0

    def set_wait_point(self, wait: Inst, cycle: int) -> None:
        self.last_wait_point = wait
        self.issued_at_wait = self.last_issued
        self.unordered_at_wait = self.last_unordered
        self.ready_cycle_at_wait = self.ready_cycle
        self.cycle_at_wait = cycle

    def join_queue(self, other: CounterQueue, other_cycle: int) -> bool:
        """Join a predecessor's exit state `other` into this entry state. Return True if it changed."""
        newest_event = other.newest_event
        if newest_event is None:
            return False
        changed = self.newest_event is None
        if changed:
            self.last_completed = self.last_unordered = _MIN_SEQUENCE_NUMBER
            self.stream = other.stream
        is_unordered = other.last_unordered > other.last_completed or other.stream != self.stream
        if is_unordered and self.last_unordered == _MIN_SEQUENCE_NUMBER:
            self.last_unordered = 0
            changed = True
        self.ready_cycle = max(self.ready_cycle, other.ready_cycle - other_cycle)
        self.newest_event = WaitEvent(
            newest_event.inst, newest_event.event_type, 0, self.ready_cycle, newest_event.block_index
        )
        self.register_hash |= other.register_hash
        for register, event in other.events_by_register.items():
            if event.sequence_number <= other.last_completed:
                continue
            sequence_number = max(event.sequence_number - other.last_issued, -self.maximum)
            self.last_register_event = max(self.last_register_event, sequence_number)
            if self._join_event(register, event, sequence_number, event.ready_cycle - other_cycle):
                changed = True
        return changed

    def _join_event(self, register: int, event: WaitEvent, sequence_number: int, ready_cycle: int) -> bool:
        existing = self.events_by_register.get(register)
        if existing is None:
            self.events_by_register[register] = WaitEvent(
                event.inst, event.event_type, sequence_number, ready_cycle, event.block_index
            )
            return True
        event_type = existing.event_type
        if event_type is not event.event_type and not (event_type.is_source_read and event.event_type.is_source_read):
            event_type = MIXED
        changed = sequence_number > existing.sequence_number or event_type is not existing.event_type
        changed = changed or event.block_index > existing.block_index
        existing.event_type = event_type
        existing.sequence_number = max(existing.sequence_number, sequence_number)
        existing.ready_cycle = max(existing.ready_cycle, ready_cycle)
        existing.block_index = max(existing.block_index, event.block_index)
        return changed


@final
class Scoreboard:
    def __init__(self, counters: WaitCounterInfo) -> None:
        self.queues = [CounterQueue(counter, maximum) for counter, maximum in enumerate(counters.max_values) if maximum]
        self.active_queues: list[CounterQueue] = []  # queues with a pending register
        self.cycle = 0  # estimated cycles since the start of the block

    def may_conflict(self, inst: Inst) -> bool:
        """Return False if no operand of `inst` has a pending event."""
        pending_hash = 0
        for queue in self.active_queues:
            pending_hash |= queue.register_hash
        return pending_hash != 0 and (_has_hash(inst.srcs, pending_hash) or _has_hash(inst.dsts, pending_hash))

    def update_active_queues(self) -> None:
        self.active_queues.clear()
        for queue in self.queues:
            if queue.register_hash:
                self.active_queues.append(queue)

    def join_state(self, other: Scoreboard) -> bool:
        changed = False
        for queue in other.queues:
            if self.queues[queue.counter].join_queue(queue, other.cycle):
                changed = True
        self.update_active_queues()
        return changed


def _has_hash(operands: list[Operand], register_hash: int) -> bool:
    return any(operand.register_hash & register_hash for operand in operands)
