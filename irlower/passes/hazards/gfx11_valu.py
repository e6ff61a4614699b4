"""The hazards of gfx11 and gfx12, where VGPRs are not interlocked against all in-flight VALU instructions."""

from typing import Final, final

from irlower.mir.function import Function, Inst
from irlower.mir.operands import REGISTER_COUNT, Operand
from irlower.passes.hazards import table
from irlower.passes.hazards.recognizer import GLOBAL_KEY, HazardRecognizer, is_memory_source_wait
from irlower.passes.hazards.sgpr_rewrites import SgprWriteHazardRecognizer
from irlower.passes.hazards.window import HazardClock
from irlower.passes.instruction_queries import has_scalar_result, is_exec_write, is_valu_barrier, is_vgpr_release
from irlower.target import instructions as isa

# VALU instructions between two writes that prevent partial forwarding.
_SAFE_VALU_DISTANCE: Final = 3
_MAX_WINDOW_LENGTH: Final = table.VALU_THEN_PARAMETER_LOAD.length


@final
class Gfx11HazardRecognizer(HazardRecognizer):
    """Defers tracking: most VALU instructions are only appended to `recent_valus`.

    When a check needs the windows, the last 15 entries are recorded by register.
    """

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        target = function.target
        self.valu_clock = valu_clock = HazardClock()
        self.recent_valus: list[Inst] = []  # VALU instructions of this block that may be in flight
        self.recorded_access_count = 0  # entries already recorded in `valu_accesses`
        self.recorded_write_count = 0  # entries already recorded in `valu_writes`
        self.valu_accesses = self.create_hazard_window(table.VALU_THEN_PARAMETER_LOAD, valu_clock)
        # TRANS completes out of order, so a VALU count covers neither it nor earlier instructions.
        self.accesses_up_to_trans = self.create_tracking_window(_MAX_WINDOW_LENGTH, valu_clock)
        self.memory_accesses = self.create_hazard_window(table.VMEM_THEN_PARAMETER_LOAD, valu_clock)
        self.valu_writes = self.create_hazard_window(table.VALU_THEN_VINTERP, valu_clock)
        self.trans_results = self.create_hazard_window(table.TRANS_THEN_USE, valu_clock)
        self.last_trans_result = self.create_tracking_window(self.trans_results.length, valu_clock)
        # Keyed by pairs of VGPRs.
        self.forwarding_pairs = self.create_hazard_window(table.PARTIAL_FORWARDING, valu_clock)
        self.written_before_exec = self.create_tracking_window(_SAFE_VALU_DISTANCE, valu_clock)
        self.cmpx = self.create_hazard_window(table.CMPX_THEN_PERMLANE, valu_clock)
        self.sgpr_recognizer: SgprWriteHazardRecognizer | None = None
        if target.has_feature("sgpr_rewrite_hazard"):
            self.sgpr_recognizer = SgprWriteHazardRecognizer(self, masks_only=False)
        elif target.has_feature("mask_write_hazard") and target.wave_size == 64:
            self.sgpr_recognizer = SgprWriteHazardRecognizer(self, masks_only=True)

    def process_inst(self, inst: Inst) -> None:
        op = inst.op
        if op.unit != isa.VALU:
            self.process_non_valu(inst)
            return
        if op.traits & isa.PERMLANE:
            self.check_key(self.cmpx, GLOBAL_KEY, inst)
        self.check_operands(self.trans_results, inst.srcs, inst)
        if op.traits & isa.VINTERP:
            self.check_vinterp(inst)
        if self.forwarding_pairs.length and self.forwarding_pairs.timestamps:
            self.check_partial_forwarding(inst)
        if self.sgpr_recognizer is not None:
            self.sgpr_recognizer.process_inst(inst, self)
        self.output.append(inst)
        self.recent_valus.append(inst)
        self.valu_clock.now += 1
        if op.traits & isa.TRANS and self.trans_results.length:
            self.record_trans(inst)
        if self.forwarding_pairs.length and (self.written_before_exec.timestamps or self.forwarding_pairs.timestamps):
            self.record_forwarding_pairs(inst)
        if has_scalar_result(inst) and is_exec_write(inst):
            self.cmpx.record_key(GLOBAL_KEY, inst)

    def process_non_valu(self, inst: Inst) -> None:
        op = inst.op
        if op.unit == isa.LDSDIR:
            self.set_parameter_load_waits(inst)
        elif op.unit == isa.PSEUDO:
            self.resolve_pending_hazards(inst)
        elif is_vgpr_release(inst, self.function.target):
            if not self.output or self.output[-1].op.name != table.NOP_WORKAROUND:
                self.emit_workaround(table.VGPR_RELEASE, table.VGPR_RELEASE.length, None, inst)
        if self.sgpr_recognizer is not None:
            self.sgpr_recognizer.process_inst(inst, self)
        self.output.append(inst)
        if op.unit == isa.SALU:
            if self.forwarding_pairs.length and is_exec_write(inst):
                self.record_exec_write()
            return
        if is_valu_barrier(inst):
            self.clear_valu_state()
        if op.unit == isa.VMEM or op.unit == isa.DS:
            self.memory_accesses.record_vgprs(inst.srcs, inst, self.valu_clock.now)
            self.memory_accesses.record_vgprs(inst.dsts, inst, self.valu_clock.now)
        elif op.unit == isa.EXPORT or is_memory_source_wait(inst):
            self.memory_accesses.clear()

    def clear_valu_state(self) -> None:
        self.recent_valus.clear()
        self.recorded_access_count = self.recorded_write_count = 0
        self.valu_accesses.clear()
        self.accesses_up_to_trans.clear()
        self.valu_writes.clear()
        self.trans_results.clear()
        self.last_trans_result.clear()
        self.forwarding_pairs.clear()
        self.written_before_exec.clear()

    def flush_pending_updates(self) -> None:
        self.record_writes()
        count = len(self.recent_valus)
        for index in range(max(self.recorded_access_count, count - _MAX_WINDOW_LENGTH), count):
            inst = self.recent_valus[index]
            time = self.valu_clock.now - (count - 1 - index)
            self.valu_accesses.record_vgprs(inst.srcs, inst, time)
            self.valu_accesses.record_vgprs(inst.dsts, inst, time)
            if inst.op.traits & isa.TRANS:
                self.accesses_up_to_trans.copy_keys(self.valu_accesses)
        self.recorded_access_count = count

    def record_writes(self) -> None:
        count = len(self.recent_valus)
        for index in range(max(self.recorded_write_count, count - _MAX_WINDOW_LENGTH), count):
            inst = self.recent_valus[index]
            self.valu_writes.record_vgprs(inst.dsts, inst, self.valu_clock.now - (count - 1 - index))
        self.recorded_write_count = count

    def set_parameter_load_waits(self, inst: Inst) -> None:
        """Resolve both hazards of the parameter load `inst` in its fields. Before gfx12 it has only `wait_vdst`."""
        self.flush_pending_updates()
        register = inst.dsts[0].register
        if self.valu_accesses.is_active(register):
            count = 0 if self.accesses_up_to_trans.is_active(register) else self.valu_accesses.get_age(register)
            if count < inst.get_field("wait_vdst"):
                inst.set_field("wait_vdst", count)
                inst.cause = self.valu_accesses.causes[register]
        self.valu_writes.remove_registers(inst.dsts[0])
        if not self.function.target.has_feature("split_counters"):
            self.check_key(self.memory_accesses, register, inst)
            return
        if self.memory_accesses.is_active(register):
            inst.set_field("wait_vm_vsrc", 0)
            inst.cause = self.memory_accesses.causes[register]
        if inst.get_field("wait_vm_vsrc") == 0:
            self.memory_accesses.clear()

    def check_vinterp(self, inst: Inst) -> None:
        """Check the sources that are read from another lane: source 0, and source 2 of a p10."""
        self.record_writes()
        for index in inst.op.quad_sources:
            self.check_key(self.valu_writes, inst.srcs[index].register, inst)

    def record_trans(self, inst: Inst) -> None:
        """A TRANS result is safe after two more TRANS instructions, so only the last two are tracked."""
        self.trans_results.clear()
        self.trans_results.copy_keys(self.last_trans_result)
        self.trans_results.record_registers(inst.dsts[0], inst)
        self.last_trans_result.clear()
        self.last_trans_result.record_registers(inst.dsts[0], inst)

    def record_exec_write(self) -> None:
        self.record_writes()
        self.written_before_exec.copy_keys(self.valu_writes)

    def record_forwarding_pairs(self, inst: Inst) -> None:
        """Pair each VGPR that `inst` writes with each one written shortly before the EXEC write.

        Only the latest value of a register is forwarded, so existing pairs with these results are removed.
        """
        results = _list_vgprs(inst.dsts)
        pairs, written_before_exec = self.forwarding_pairs, self.written_before_exec
        for key in list(pairs.timestamps):
            is_stale = key // REGISTER_COUNT in results or key % REGISTER_COUNT in results
            if is_stale or not pairs.is_active(key):
                del pairs.timestamps[key]
        for register in list(written_before_exec.timestamps):
            if register in results or written_before_exec.get_age(register) - 1 >= _SAFE_VALU_DISTANCE:
                del written_before_exec.timestamps[register]
                continue
            for result in results:
                pairs.record_key(register * REGISTER_COUNT + result, written_before_exec.causes[register])

    def check_partial_forwarding(self, inst: Inst) -> None:
        sources = _list_vgprs(inst.srcs)
        for first_register in sources:
            for second_register in sources:
                self.check_key(self.forwarding_pairs, first_register * REGISTER_COUNT + second_register, inst)


def count_tracked_blocks(function: Function) -> int:
    """Return how many of the first blocks must flush their deferred updates, since a later check may need them."""
    blocks = function.blocks
    if not table.VALU_THEN_PARAMETER_LOAD.is_applicable(function.target):
        return 0
    if table.PARTIAL_FORWARDING.is_applicable(function.target):
        return len(blocks)
    last_index = len(blocks) - 1
    while last_index and not any(_needs_deferred_updates(inst) for inst in blocks[last_index].insts):
        last_index -= 1
    for index in range(last_index + 1):
        if any(predecessor.index >= index for predecessor in blocks[index].linear_preds):
            return len(blocks)
    return last_index


def _needs_deferred_updates(inst: Inst) -> bool:
    return inst.op.unit == isa.LDSDIR or inst.op.unit == isa.PSEUDO or inst.op.traits & isa.VINTERP != 0


def _list_vgprs(operands: list[Operand]) -> list[int]:
    return [
        register
        for operand in operands
        if operand.in_vgprs
        for register in range(operand.register, operand.register + operand.dwords)
    ]
