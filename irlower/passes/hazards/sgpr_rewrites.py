"""From gfx11, a write to an SGPR that a VALU instruction has read is not interlocked.

On gfx11 in wave64 this affects lane masks, until their next write. On gfx12 it affects the aligned
pair of every SGPR that a VALU instruction reads, for the rest of the shader.
"""

from typing import final

from irlower.mir.function import Inst
from irlower.mir.operands import M0, VCC
from irlower.passes.hazards import table
from irlower.passes.hazards.recognizer import HazardRecognizer
from irlower.passes.hazards.window import NO_KEY, HazardClock, HazardWindow
from irlower.passes.instruction_queries import is_depctr
from irlower.target import instructions as isa


@final
class SgprWriteHazardRecognizer:
    def __init__(self, recognizer: HazardRecognizer, *, masks_only: bool) -> None:
        self.masks_only = masks_only
        self.depctr_clock = HazardClock()
        self.last_depctr: Inst | None = None
        self.read_by_valu = recognizer.create_tracking_window(table.UNBOUNDED, self.depctr_clock)
        self.salu_writes = recognizer.create_hazard_window(table.SALU_REWRITE, self.depctr_clock)
        self.valu_writes = recognizer.create_hazard_window(table.VALU_REWRITE, self.depctr_clock)
        self.valu_vcc_writes = recognizer.create_hazard_window(table.VALU_VCC_REWRITE, self.depctr_clock)

    def process_inst(self, inst: Inst, recognizer: HazardRecognizer) -> None:
        """Call this directly before `inst` is appended, so that no other workaround is inserted in between."""
        if self.salu_writes.timestamps or self.valu_writes.timestamps or self.valu_vcc_writes.timestamps:
            self._check_sources(inst, recognizer)
        self._record_inst(inst)

    def _check_sources(self, inst: Inst, recognizer: HazardRecognizer) -> None:
        unit = inst.op.unit
        if self.masks_only or unit == isa.VALU or unit == isa.SALU:
            self._check_window(self.salu_writes, inst, recognizer)
        if self.masks_only or unit == isa.VALU:
            self._check_window(self.valu_writes, inst, recognizer)
            self._check_window(self.valu_vcc_writes, inst, recognizer)

    def _check_window(self, window: HazardWindow, inst: Inst, recognizer: HazardRecognizer) -> None:
        for source in inst.srcs:
            key = NO_KEY if source.in_vgprs or not window.timestamps else window.find_active_register(source)
            if key == NO_KEY:
                continue
            if self.last_depctr is not None and window.get_age(key) and window.hazard is not None:
                # An s_waitcnt_depctr already follows the write, so set the field there at no cost.
                self.last_depctr.set_field(window.hazard.workaround, 0)
                self.last_depctr.cause = self.last_depctr.cause or window.causes[key]
                now = self.depctr_clock.now
                window.timestamps = {key: time for key, time in window.timestamps.items() if time == now}
            else:
                recognizer.insert_workaround(window, key, inst)

    def _record_inst(self, inst: Inst) -> None:
        op = inst.op
        if op.unit == isa.VALU and self.masks_only:
            self._record_writes(inst)
            self._record_mask_read(inst)
        elif op.unit == isa.VALU:
            self._record_valu_reads(inst)
            self._record_writes(inst)
        elif op.unit == isa.SALU:
            if not self.masks_only:
                self._record_salu_reads(inst)
            self._record_writes(inst)
        elif is_depctr(op):
            self._record_depctr(inst)
        elif op.format in ("SMEM", "MUBUF", "MIMG") and not self.masks_only:
            self.salu_writes.clear()
            self.valu_writes.clear()
            self.valu_vcc_writes.clear()

    def _record_mask_read(self, inst: Inst) -> None:
        slots = inst.op.sources
        if len(slots) > 2 and slots[-1].type == "mask":
            mask = inst.srcs[len(slots) - 1]
            if mask.register < M0:
                self.read_by_valu.record_registers(mask, inst)

    def _record_valu_reads(self, inst: Inst) -> None:
        for source in inst.srcs:
            if 0 <= source.register < M0 and source.register not in self.read_by_valu.timestamps:
                self.read_by_valu.record_key(source.register, inst)
                self.read_by_valu.record_key(source.register ^ 1, inst)

    def _record_writes(self, inst: Inst) -> None:
        for result in inst.dsts:
            if result.register >= M0:
                continue
            window = self.valu_vcc_writes if result.register >= VCC else self.valu_writes
            window = self.salu_writes if inst.op.unit == isa.SALU else window
            for register in range(result.register, result.register + result.dwords):
                if register in self.read_by_valu.timestamps or self._has_pending_write(register):
                    window.record_key(register, inst)
            if self.masks_only:
                self.read_by_valu.remove_registers(result)

    def _has_pending_write(self, register: int) -> bool:
        return (
            register in self.salu_writes.timestamps
            or register in self.valu_writes.timestamps
            or register in self.valu_vcc_writes.timestamps
        )

    def _record_salu_reads(self, inst: Inst) -> None:
        """An SALU read is interlocked, and waits for all pending VALU writes."""
        for source in inst.srcs:
            if source.register in self.read_by_valu.timestamps:
                (self.valu_vcc_writes if source.register >= VCC else self.valu_writes).clear()

    def _record_depctr(self, inst: Inst) -> None:
        self.last_depctr = inst
        self.depctr_clock.now += 1
        for window in (self.salu_writes, self.valu_writes, self.valu_vcc_writes):
            if window.hazard is not None and inst.get_field(window.hazard.workaround) == 0:
                window.clear()
