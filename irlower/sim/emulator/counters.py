"""Wait counter checks: a register must not be accessed while a pending load or export uses it.

All CFG paths are checked, including those that no trial executes.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from irlower.mc.operands import EXEC, format_register
from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit
from irlower.sim.emulator.program import DecodedProgram
from irlower.target import processors
from irlower.target.subtarget import Target

# Maps an event to its counter before gfx10, on gfx10 and gfx11, and on gfx12.
_COUNTERS = {
    "load": ("vmcnt", "vmcnt", "loadcnt"),
    "sample": ("vmcnt", "vmcnt", "samplecnt"),
    "store": ("vmcnt", "vscnt", "storecnt"),
    "ds": ("lgkmcnt", "lgkmcnt", "dscnt"),
    "scalar": ("lgkmcnt", "lgkmcnt", "kmcnt"),
    "message": ("lgkmcnt", "lgkmcnt", "kmcnt"),
}
_VECTOR_MEMORY = ("load", "sample", "store")
_UNORDERED_STREAMS = {"scalar", "flat"}
_STORE_COUNTERS = ("vscnt", "storecnt")


def _get_counter_limit(counter: str, target: Target) -> int:
    if counter == "vmcnt" and target.generation < processors.GFX9:
        return 15
    return {"expcnt": 7, "kmcnt": 31, "lgkmcnt": 63 if target.generation >= processors.GFX10 else 15}.get(counter, 63)


def _format_wait(counter: str, count: int, target: Target) -> str:
    return f"s_wait_{counter} {count}" if target.generation >= processors.GFX12 else f"s_waitcnt {counter}({count})"


class _CounterEvent(NamedTuple):
    counter: str
    stream: str  # a stream completes in order, unless in `_UNORDERED_STREAMS`
    writes: set[int]
    late_reads: set[int]  # sources read after issue


def _get_counter_events(inst: DecodedInstruction, target: Target) -> list[_CounterEvent]:
    column = (target.generation >= processors.GFX10) + (target.generation >= processors.GFX12)
    events = []
    for name in inst.events:
        counter = _COUNTERS[name][column] if name in _COUNTERS else "expcnt"
        stream = "memory" if name in _VECTOR_MEMORY else name
        if "flat" in inst.traits:  # may also access LDS; completes out of order before gfx10
            stream, lds_stream = ("flat", "flat") if column == 0 else (stream, "ds")
            events.append(_CounterEvent(_COUNTERS["ds"][column], lds_stream, inst.writes, set()))
        events.append(_CounterEvent(counter, stream, inst.writes, inst.get_role_registers("held")))
        if target.generation == processors.GFX6 and inst.unit is ExecutionUnit.VMEM and inst.get_role_registers("data"):
            events.append(_CounterEvent("expcnt", "store data", set(), inst.get_role_registers("data")))
    return events


class _PendingAccess(NamedTuple):
    """A pending event's read or write of one register."""

    later_event_count: int  # later events on the same counter
    inst_index: int
    is_write: bool


@dataclass
class _Scoreboard:
    # By counter and register.
    pending: dict[str, dict[int, _PendingAccess]] = field(default_factory=dict)
    streams: dict[str, frozenset[str]] = field(default_factory=dict)  # by counter

    def copy(self) -> _Scoreboard:
        return _Scoreboard({name: dict(accesses) for name, accesses in self.pending.items()}, dict(self.streams))

    def join_state(self, other: _Scoreboard) -> bool:
        """Join `other` into this state conservatively. Return True if this state changed."""
        old_state = self.copy()
        for counter, streams in other.streams.items():
            self.streams[counter] = streams | self.streams.get(counter, streams)
            accesses = self.pending.setdefault(counter, {})
            for register, access in other.pending[counter].items():
                existing = accesses.setdefault(register, access)
                accesses[register] = min(existing, access)._replace(is_write=existing.is_write or access.is_write)
        return self != old_state

    def is_ordered(self, counter: str) -> bool:
        return len(self.streams[counter]) == 1 and not self.streams[counter] & _UNORDERED_STREAMS

    def apply_wait(self, counter: str, count: int) -> None:
        if counter not in self.streams:
            return
        if count == 0:
            del self.pending[counter], self.streams[counter]
        elif self.is_ordered(counter):
            self.pending[counter] = {
                register: access
                for register, access in self.pending[counter].items()
                if access.later_event_count < count
            }

    def record_event(self, event: _CounterEvent, index: int, maximum: int) -> None:
        counter = event.counter
        self.streams[counter] = self.streams.get(counter, frozenset()) | {event.stream}
        # A saturated counter stalls the next event until the oldest completes.
        saturates = counter == "expcnt" or self.is_ordered(counter)
        self.pending[counter] = {
            register: _PendingAccess(min(access.later_event_count + 1, maximum), access.inst_index, access.is_write)
            for register, access in self.pending.get(counter, {}).items()
            if access.later_event_count + 1 < maximum or not saturates
        }
        for registers, is_write in ((event.late_reads, False), (event.writes, True)):
            self.pending[counter].update(dict.fromkeys(registers, _PendingAccess(0, index, is_write)))


def _is_write_ordered(earlier: DecodedInstruction, later: DecodedInstruction, counter: str) -> bool:
    """Before gfx12, two loads of the same class write their registers in order."""
    return counter == "vmcnt" and later.unit is ExecutionUnit.VMEM and earlier.events == later.events


def _describe_conflict(
    inst: DecodedInstruction, earlier: DecodedInstruction, counter: str, register: int, is_loaded: bool
) -> str:
    name = "EXEC" if register >> 1 == EXEC >> 1 else format_register(register)
    if inst.name == "return":
        # A gfx6 store's data is not checked: llc lets a following `unreachable` fall through to the end.
        is_conflict = is_loaded or earlier.unit is ExecutionUnit.EXPORT
        return f"the epilog may use {name} while this is still in flight" if is_conflict else ""
    if not is_loaded:
        is_changed = register in inst.writes
        return f"{name} is overwritten before it is known to have been read" if is_changed else ""
    if register in inst.reads:
        return f"{name} is read before its load is known to have finished"
    is_safe = _is_write_ordered(earlier, inst, counter)
    return "" if is_safe else f"{name} is overwritten while its load may be in flight"


def _check_instruction(program: DecodedProgram, inst: DecodedInstruction, state: _Scoreboard) -> None:
    for counter, accesses in state.pending.items():
        accessed = accesses if inst.name == "return" else accesses.keys() & (inst.reads | inst.writes)
        for register in sorted(accessed):
            later_event_count, index, is_loaded = accesses[register]
            earlier = program.insts[index]
            if message := _describe_conflict(inst, earlier, counter, register, is_loaded):
                fix = _format_wait(counter, later_event_count if state.is_ordered(counter) else 0, program.target)
                program.add_violation("missing wait", message, (earlier.line, inst.line), fix)
            elif is_loaded and "point sample" in earlier.traits | inst.traits:
                message = (
                    f"{format_register(register)} is the destination of two samples, "
                    "and on gfx11.5 a point sample can return out of order"
                )
                fix = _format_wait(counter, later_event_count, program.target)
                program.add_violation("point sample order", message, (earlier.line, inst.line), fix)


def _transfer_block(program: DecodedProgram, block: int, state: _Scoreboard, report_violations: bool) -> _Scoreboard:
    for index in program.blocks[block]:
        inst = program.insts[index]
        for counter, count in inst.waits.items():
            state.apply_wait(counter, count)
        if report_violations:
            _check_instruction(program, inst, state)
        for event in _get_counter_events(inst, program.target) if inst.events else ():
            if event.counter not in _STORE_COUNTERS:
                state.record_event(event, index, _get_counter_limit(event.counter, program.target))
    return state


def check_counters(program: DecodedProgram) -> None:
    entry_states = {0: _Scoreboard()}
    worklist = {0}
    while worklist:
        block = min(worklist, key=program.block_order.rank.__getitem__)
        worklist.remove(block)
        state = _transfer_block(program, block, entry_states[block].copy(), report_violations=False)
        for successor in program.block_order.successors[block]:
            is_new = successor not in entry_states
            if entry_states.setdefault(successor, _Scoreboard()).join_state(state) or is_new:
                worklist.add(successor)
    for block in sorted(entry_states):
        _transfer_block(program, block, entry_states[block], report_violations=True)
