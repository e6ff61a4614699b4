"""The dataflow pass that computes the waits that each instruction requires, and their insertion points."""

from typing import Final, final

from irlower.mir.function import Block, Function, Inst
from irlower.mir.loops import LoopInfo
from irlower.mir.operands import EXEC, Operand
from irlower.mir.waits import append_wait, can_wait_on, get_wait_count, lower_wait_count
from irlower.passes.dataflow import ForwardDataflow
from irlower.passes.instruction_queries import EXEC_OPERANDS, get_store_data, is_vgpr_release
from irlower.passes.waitcnt import events
from irlower.passes.waitcnt.events import WaitEvent, WaitEventType
from irlower.passes.waitcnt.scoreboard import CounterQueue, Scoreboard
from irlower.target import instructions as isa, memory_model
from irlower.target.counters import EXPORT_COUNTER, LDS_COUNTER, LOAD_COUNTER, STORE_COUNTER, get_wait_counters

_MAX_MERGE_STALL_SLOTS: Final = 2  # extra stall, in issue slots, accepted to save one wait
# Checked regardless of operands.
_ALWAYS_CHECKED_TRAITS: Final = isa.WRITES_EXEC | isa.NO_FALLTHROUGH | isa.STORES

_RETURN_REASON: Final = "the epilog does not know what is still in flight"
_SYSTEM_STORE_REASON: Final = "a store with system scope must not overtake an earlier access"
_RELEASE_REASON: Final = "the message also releases scratch, which a pending store may write"
_EXEC_WRITE_REASON: Final = "an export may not yet have read EXEC, which is written next"
_MERGED_WAIT_REASON: Final = "results are needed soon, and one wait for all of them stalls hardly longer"
_HOISTED_WAIT_REASON: Final = "the loop needs this to be complete, and here the wait runs only once"


@final
class RequiredWait:
    """The newest event on one counter that must complete before an instruction issues."""

    def __init__(self, queue: CounterQueue, event: WaitEvent, reason: str) -> None:
        self.queue = queue
        self.event = event
        self.reason = reason
        self.block_index = event.block_index  # the last block that issues a conflicting event


@final
class WaitcntInserter(ForwardDataflow[Scoreboard]):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.target = function.target
        self.counters = get_wait_counters(function.target)
        self.max_merge_stall = _MAX_MERGE_STALL_SLOTS * function.ops.get_op("s_nop").issue_cycles
        self.loop_info = LoopInfo(function)

    def create_initial_state(self) -> Scoreboard:
        return Scoreboard(self.counters)

    def join_states(self, state: Scoreboard, other: Scoreboard) -> bool:
        return state.join_state(other)

    def transfer_block(self, block: Block, state: Scoreboard) -> None:
        output: list[Inst] = []
        for index, inst in enumerate(block.insts):
            op = inst.op
            if op.traits & isa.VINTERP:
                self.record_wait_exp(inst, state)
            may_need_wait = (
                op.traits & _ALWAYS_CHECKED_TRAITS != 0 or op.unit == isa.CONTROL or state.may_conflict(inst)
            )
            if may_need_wait and not self.insert_required_waits(inst, block, state, output):
                return
            if op.unit == isa.EXPORT and not self.insert_export_sequence_waits(index, block, state, output):
                return
            output.append(inst)
            state.cycle += op.issue_cycles
            if op.unit != isa.VALU:
                self.record_inst(inst, block, index, state)
        block.insts = output

    # Computing the required waits.

    def find_required_waits(self, inst: Inst, scoreboard: Scoreboard) -> list[RequiredWait]:
        requirements: list[RequiredWait] = []
        if inst.op.name == "p_return":
            for queue in scoreboard.queues:
                if queue.newest_event is not None and queue.counter != STORE_COUNTER:
                    requirements.append(RequiredWait(queue, queue.newest_event, _RETURN_REASON))
            return requirements
        if is_vgpr_release(inst, self.function.target) and _may_store_to_scratch(self.function):
            queue = scoreboard.queues[STORE_COUNTER]
            return [] if queue.newest_event is None else [RequiredWait(queue, queue.newest_event, _RELEASE_REASON)]
        is_system_store = self.is_system_store(inst)
        for queue in scoreboard.queues if is_system_store else scoreboard.active_queues:
            if is_system_store and queue.newest_event is not None and queue.counter != EXPORT_COUNTER:
                requirements.append(RequiredWait(queue, queue.newest_event, _SYSTEM_STORE_REASON))
                continue
            requirement = self.add_operand_conflicts(None, queue, inst.srcs, inst, is_write=False)
            requirement = self.add_operand_conflicts(requirement, queue, inst.dsts, inst, is_write=True)
            if inst.op.traits & isa.WRITES_EXEC:
                requirement = self.add_operand_conflicts(requirement, queue, EXEC_OPERANDS, inst, is_write=True)
            if requirement is not None:
                requirements.append(requirement)
        return requirements

    def is_system_store(self, inst: Inst) -> bool:
        op = inst.op
        if op.unit != isa.VMEM or op.traits & (isa.STORES | isa.ATOMIC) != isa.STORES:
            return False
        return (
            self.target.has_feature("system_store_waits") and inst.get_field("cache") >> 3 == memory_model.SCOPE_SYSTEM
        )

    def add_operand_conflicts(
        self,
        requirement: RequiredWait | None,
        queue: CounterQueue,
        operands: list[Operand],
        inst: Inst,
        *,
        is_write: bool,
    ) -> RequiredWait | None:
        """Extend `requirement` to cover the pending events in `queue` that conflict with `operands`."""
        for operand in operands:
            if not operand.register_hash & queue.register_hash:
                continue
            for register in range(operand.register, operand.register + operand.dwords):
                event = queue.find_pending_event(register)
                if event is None:
                    continue
                event_type = event.event_type
                if self.is_ordered_after(inst, event_type) if is_write else event_type.is_source_read:
                    continue
                reason = event_type.write_reason if is_write else event_type.read_reason
                reason = _EXEC_WRITE_REASON if register >> 1 == EXEC >> 1 else reason
                if requirement is None:
                    requirement = RequiredWait(queue, event, reason)
                if event.sequence_number > requirement.event.sequence_number:
                    requirement.event, requirement.reason = event, reason
                requirement.block_index = max(requirement.block_index, event.block_index)
        return requirement

    def is_ordered_after(self, inst: Inst, earlier_type: WaitEventType) -> bool:
        """Return True if `inst` is a load whose result is written after that of an `earlier_type` event."""
        if inst.op.unit != isa.VMEM or inst.op.traits & isa.FLAT or self.counters.has_split_counters:
            return False
        if inst.op.traits & isa.SAMPLES:
            return earlier_type is events.SAMPLE and not self.target.has_feature("point_sample_shortcut")
        return earlier_type is events.LOAD

    # Inserting the waits.

    def insert_required_waits(self, inst: Inst, block: Block, scoreboard: Scoreboard, output: list[Inst]) -> bool:
        """Insert the waits that `inst` requires. Return False if they were hoisted, which restarts the loop."""
        requirements = self.find_required_waits(inst, scoreboard)
        if not requirements:
            return True
        if inst.op.traits & isa.VINTERP:
            requirements = self.fold_into_vinterp(inst, requirements, scoreboard)
        if requirements and self.try_hoist_waits(inst, requirements, block):
            return False
        self.emit_waits(inst, requirements, scoreboard, output)
        return True

    def insert_export_sequence_waits(
        self, index: int, block: Block, scoreboard: Scoreboard, output: list[Inst]
    ) -> bool:
        """Insert the waits for an entire export sequence before it, so that dual-source exports stay adjacent."""
        if index and _is_export(block, index - 1):
            return True
        while _is_export(block, index + 1):
            index += 1
            if not self.insert_required_waits(block.insts[index], block, scoreboard, output):
                return False
        return True

    def fold_into_vinterp(
        self, inst: Inst, requirements: list[RequiredWait], scoreboard: Scoreboard
    ) -> list[RequiredWait]:
        remaining = []
        for requirement in requirements:
            if requirement.queue.counter == EXPORT_COUNTER:
                self.merge_into_last_wait(inst, requirement, scoreboard)
                inst.cause = requirement.event.inst
            else:
                remaining.append(requirement)
        return remaining

    def emit_waits(
        self, inst: Inst, requirements: list[RequiredWait], scoreboard: Scoreboard, output: list[Inst]
    ) -> None:
        # A new wait covers all counters at no extra cost, so merging only some requirements gains nothing.
        can_merge_all = True
        for requirement in requirements:
            can_merge_all = can_merge_all and self.can_merge_into_last_wait(requirement)
        for requirement in requirements:
            queue = requirement.queue
            wait = queue.last_wait_point
            if wait is not None and (
                can_merge_all or (self.counters.has_split_counters and self.can_merge_into_last_wait(requirement))
            ):
                self.merge_into_last_wait(wait, requirement, scoreboard)
                _set_wait_provenance(wait, inst, requirement, _MERGED_WAIT_REASON)
            else:
                count = queue.compute_wait_count(requirement.event, queue.last_issued, queue.last_unordered)
                wait = append_wait(output, queue.counter, count, self.function)
                scoreboard.cycle = max(scoreboard.cycle, requirement.event.ready_cycle if count else queue.ready_cycle)
                self.record_wait(wait, scoreboard)
                _set_wait_provenance(wait, inst, requirement, wait.reason if wait.cause else requirement.reason)
        scoreboard.update_active_queues()

    def can_merge_into_last_wait(self, requirement: RequiredWait) -> bool:
        queue = requirement.queue
        if queue.last_wait_point is None or requirement.event.sequence_number > queue.issued_at_wait:
            return False
        return _get_merged_ready_cycle(requirement) <= queue.cycle_at_wait + self.max_merge_stall

    def merge_into_last_wait(self, last_wait_point: Inst, requirement: RequiredWait, scoreboard: Scoreboard) -> None:
        queue = requirement.queue
        count = queue.compute_wait_count(requirement.event, queue.issued_at_wait, queue.unordered_at_wait)
        lower_wait_count(last_wait_point, queue.counter, count, self.function)
        queue.cycle_at_wait = max(queue.cycle_at_wait, _get_merged_ready_cycle(requirement))
        scoreboard.cycle = max(scoreboard.cycle, queue.cycle_at_wait)
        queue.apply_wait(count, queue.issued_at_wait, queue.unordered_at_wait)

    def try_hoist_waits(self, inst: Inst, requirements: list[RequiredWait], block: Block) -> bool:
        if not self.header_states or inst.op.name == "p_return":
            return False
        last_block_index = max([requirement.block_index for requirement in requirements])
        for loop in self.loop_info.get_enclosing_loops(block.index, last_block_index + 1):
            preheader = loop.find_preheader()
            if preheader is not None:
                return self.insert_preheader_waits(inst, preheader, loop.header, block)
        return False

    def insert_preheader_waits(self, inst: Inst, preheader: Block, header: Block, block: Block) -> bool:
        scoreboard = self.exit_states[preheader]
        requirements = self.find_required_waits(inst, scoreboard)
        if not requirements:
            return False
        insts = preheader.insts
        branches: list[Inst] = []
        while insts and insts[-1].op.traits & isa.BRANCH:
            branches.insert(0, insts.pop())
        for requirement in requirements:
            requirement.reason = _HOISTED_WAIT_REASON
        self.emit_waits(inst, requirements, scoreboard, insts)
        insts.extend(branches)
        self.restart_loop(header, block)
        return True

    # Recording the events that an instruction issues or completes.

    def record_inst(self, inst: Inst, block: Block, index: int, scoreboard: Scoreboard) -> None:
        op = inst.op
        if op.unit == isa.VMEM:
            self.record_vmem(inst, block, scoreboard)
        elif op.unit == isa.SMEM:
            _record_event(inst, events.SCALAR_LOAD, self.counters.smem_counter, inst.dsts, block, scoreboard)
        elif op.unit == isa.LDSDIR:
            _record_event(inst, events.PARAMETER_LOAD, EXPORT_COUNTER, inst.dsts, block, scoreboard)
        elif op.unit == isa.DS:
            _record_event(inst, events.LDS, LDS_COUNTER, inst.dsts, block, scoreboard)
        elif op.unit == isa.EXPORT:
            self.record_export(inst, block, index, scoreboard)
        elif op.traits & isa.WAIT:
            self.record_wait(inst, scoreboard)
            scoreboard.update_active_queues()
        elif op.name == "s_sendmsg":
            _record_event(inst, events.MESSAGE, self.counters.smem_counter, inst.dsts, block, scoreboard)

    def record_vmem(self, inst: Inst, block: Block, scoreboard: Scoreboard) -> None:
        op = inst.op
        if not inst.srcs:  # a cache invalidation; not counting it is conservative
            return
        event_type, counter = events.LOAD, LOAD_COUNTER
        if not inst.dsts:
            event_type, counter = events.STORE, self.counters.store_counter
        elif op.traits & isa.SAMPLES:
            event_type, counter = events.SAMPLE, self.counters.sample_counter
        if op.traits & isa.FLAT:
            event_type = events.FLAT if self.target.has_feature("store_counter") else events.UNORDERED_FLAT
            _record_event(inst, event_type, LDS_COUNTER, inst.dsts, block, scoreboard)
        _record_event(inst, event_type, counter, inst.dsts, block, scoreboard)
        if op.traits & isa.STORES and self.target.has_feature("late_store_data"):
            _record_event(inst, events.STORE_DATA, EXPORT_COUNTER, [get_store_data(inst)], block, scoreboard)

    def record_export(self, inst: Inst, block: Block, index: int, scoreboard: Scoreboard) -> None:
        event_type = events.get_export_event_type(inst.get_field("target"))
        _record_event(inst, event_type, EXPORT_COUNTER, inst.srcs + EXEC_OPERANDS, block, scoreboard)
        if self.target.has_feature("export_priority") and not _is_export(block, index + 1):
            queue = scoreboard.queues[EXPORT_COUNTER]
            queue.apply_wait(0, queue.last_issued, queue.last_unordered)
            scoreboard.update_active_queues()

    def record_wait(self, wait: Inst, scoreboard: Scoreboard) -> None:
        for queue in scoreboard.queues:
            count = isa.NO_WAIT if queue.newest_event is None else get_wait_count(wait, queue.counter)
            if count == 0:
                scoreboard.cycle = max(scoreboard.cycle, queue.ready_cycle)
            if count != isa.NO_WAIT:
                queue.apply_wait(count, queue.last_issued, queue.last_unordered)
        for queue in scoreboard.queues:
            if queue.newest_event is not None and can_wait_on(wait, queue.counter):
                queue.set_wait_point(wait, scoreboard.cycle)

    def record_wait_exp(self, vinterp: Inst, scoreboard: Scoreboard) -> None:
        queue = scoreboard.queues[EXPORT_COUNTER]
        if queue.newest_event is not None:
            queue.apply_wait(vinterp.fields[0], queue.last_issued, queue.last_unordered)
            queue.set_wait_point(vinterp, scoreboard.cycle)


def _may_store_to_scratch(function: Function) -> bool:
    return any(
        inst.op.traits & isa.STORES and inst.op.format in ("SCRATCH", "FLAT")
        for block in function.blocks
        for inst in block.insts
    )


def _is_export(block: Block, index: int) -> bool:
    return index < len(block.insts) and block.insts[index].op.unit == isa.EXPORT


def _record_event(
    inst: Inst, event_type: WaitEventType, counter: int, operands: list[Operand], block: Block, scoreboard: Scoreboard
) -> None:
    queue = scoreboard.queues[counter]
    event = queue.issue_event(inst, event_type, scoreboard.cycle + inst.op.latency, block.index)
    for operand in operands:
        queue.assign_event(operand, event)
    if operands and not any(other is queue for other in scoreboard.active_queues):
        scoreboard.active_queues.append(queue)


def _get_merged_ready_cycle(requirement: RequiredWait) -> int:
    """Return the cycle at which the wait for `requirement` would end if merged into `last_wait_point`."""
    queue = requirement.queue
    return (
        queue.ready_cycle_at_wait if queue.unordered_at_wait > queue.last_completed else requirement.event.ready_cycle
    )


def _set_wait_provenance(wait: Inst, consumer: Inst, requirement: RequiredWait, reason: str) -> None:
    """Set the `reason` of `wait`. Its `origin` and `cause` remain those of the first consumer."""
    is_standalone_wait = wait.op.unit != isa.VALU
    if is_standalone_wait:
        wait.reason = reason
        wait.origin = consumer.origin if wait.cause is None else wait.origin
    wait.cause = wait.cause or requirement.event.inst
