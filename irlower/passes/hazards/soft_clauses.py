"""With XNACK, adjacent memory instructions form a soft clause, which is replayed after a page fault."""

from typing import final

from irlower.mir.function import Inst
from irlower.mir.operands import Operand
from irlower.passes.hazards import table
from irlower.passes.hazards.recognizer import HazardRecognizer
from irlower.passes.hazards.window import NO_KEY, HazardClock, HazardWindow
from irlower.target import instructions as isa


@final
class SoftClauseRecognizer:
    """No clause member may write a register that any member reads, and no store may follow a load."""

    def __init__(self, recognizer: HazardRecognizer, *, replays_vmem: bool) -> None:
        constant_clock = HazardClock()
        self.replays_vmem = replays_vmem
        # Keyed by execution unit.
        self.clause = recognizer.create_hazard_window(table.SOFT_CLAUSE, constant_clock)
        self.reads = recognizer.create_tracking_window(1, constant_clock)
        self.writes = recognizer.create_tracking_window(1, constant_clock)
        # The only member overwrote its own source.
        self.self_clobbers = recognizer.create_tracking_window(1, constant_clock)

    def check_inst(self, inst: Inst, recognizer: HazardRecognizer) -> None:
        unit = inst.op.unit
        if not self.clause.is_active(unit):
            return
        if (
            self.self_clobbers.timestamps
            or (inst.op.traits & isa.STORES and self.writes.timestamps)
            or _is_self_clobbering(inst)
            or _has_active_register(self.reads, inst.dsts)
            or _has_active_register(self.writes, inst.srcs)
        ):
            recognizer.insert_workaround(self.clause, unit, inst)

    def record_inst(self, inst: Inst) -> None:
        unit = inst.op.unit
        if not self.clause.is_active(unit):
            self.end_clause()
        if self.clause.length and (unit == isa.SMEM or (unit == isa.VMEM and self.replays_vmem)):
            self.clause.clear()
            self.clause.record_key(unit, inst)
            for source in inst.srcs:
                self.reads.record_registers(source, inst)
            for result in inst.dsts:
                self.writes.record_registers(result, inst)
            if _is_self_clobbering(inst):
                self.self_clobbers.record_key(unit, inst)

    def end_clause(self) -> None:
        if self.clause.timestamps:
            self.clause.clear()
            self.reads.clear()
            self.writes.clear()
            self.self_clobbers.clear()


def _has_active_register(window: HazardWindow, operands: list[Operand]) -> bool:
    return any(window.find_active_register(operand) != NO_KEY for operand in operands)


def _is_self_clobbering(inst: Inst) -> bool:
    return bool(inst.dsts) and any(source.has_overlap(inst.dsts[0]) for source in inst.srcs)
