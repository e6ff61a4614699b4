"""gfx10, where one unit can overwrite a scalar register before another has read it.

gfx10.3 has only the hazards of float atomics and of long image instructions.
"""

from typing import Final, final

from irlower.mir.function import Function, Inst
from irlower.mir.operands import EXEC, M0, NULL, Operand, get_physical
from irlower.mir.waits import get_wait_count
from irlower.passes.hazards import table
from irlower.passes.hazards.recognizer import (
    GLOBAL_KEY,
    HazardRecognizer,
    count_wait_states,
    is_memory_source_wait,
)
from irlower.passes.hazards.soft_clauses import SoftClauseRecognizer
from irlower.passes.hazards.window import HazardWindow
from irlower.passes.instruction_queries import (
    EXEC_OPERANDS,
    count_image_addresses,
    has_scalar_result,
    is_depctr,
    is_exec_write,
)
from irlower.target import instructions as isa
from irlower.target.counters import LDS_COUNTER, STORE_COUNTER

_IMPLICIT_MEMORY_SOURCES: Final = [*EXEC_OPERANDS, get_physical(M0, 2)]
_ADDRESSES_IN_THREE_DWORDS: Final = 5


@final
class Gfx10HazardRecognizer(HazardRecognizer):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        clock = self.wait_state_clock
        self.read_by_vmem = self.create_hazard_window(table.VMEM_READ_THEN_SCALAR_WRITE, clock)
        self.read_by_smem = self.create_hazard_window(table.SMEM_READ_THEN_VALU_WRITE, clock)
        self.exec_read = self.create_hazard_window(table.EXEC_READ_THEN_VALU_WRITE, clock)
        # The key of these two windows is the unit of the last VMEM or DS instruction.
        self.last_memory_access = self.create_hazard_window(table.LDS_BRANCH_VMEM, clock)
        self.access_before_branch = self.create_tracking_window(table.UNBOUNDED, clock)
        self.float_atomic = self.create_hazard_window(table.FLOAT_ATOMIC_THEN_DENORM_MODE, clock)
        self.cmpx = self.create_hazard_window(table.CMPX_THEN_PERMLANE_10, clock)
        self.writelane = self.create_hazard_window(table.WRITELANE_THEN_NSA, clock)
        # It stays open at a return, because the next shader part assumes it at entry.
        self.exec_write = self.create_tracking_window(table.EXEC_WRITE_THEN_LONG_NSA.length, clock)
        self.soft_clauses = SoftClauseRecognizer(self, replays_vmem=False)

    def process_inst(self, inst: Inst) -> None:
        if inst.op.unit == isa.VALU:
            self.process_valu(inst)
            return
        self.check_non_valu(inst)
        self.output.append(inst)
        self.wait_state_clock.now += count_wait_states(inst)
        self.record_non_valu(inst)
        self.soft_clauses.record_inst(inst)

    def process_valu(self, inst: Inst) -> None:
        writes_sgpr = has_scalar_result(inst)
        is_cmpx = writes_sgpr and is_exec_write(inst)
        if self.cmpx.timestamps and inst.op.traits & isa.PERMLANE:
            self.insert_workaround(self.cmpx, GLOBAL_KEY, inst)
        if writes_sgpr:
            self.check_operands(self.read_by_smem, inst.dsts, inst)
            if is_cmpx:
                self.check_key(self.exec_read, GLOBAL_KEY, inst)
            self.exec_read.clear()
        self.output.append(inst)
        self.wait_state_clock.now += 1
        self.read_by_vmem.clear()
        self.float_atomic.clear()
        self.cmpx.clear()
        self.soft_clauses.end_clause()
        if is_cmpx:
            self.cmpx.record_key(GLOBAL_KEY, inst)
        elif inst.op.name == "v_writelane_b32":
            self.writelane.record_key(GLOBAL_KEY, inst)

    def check_non_valu(self, inst: Inst) -> None:
        op = inst.op
        if op.unit == isa.SALU or op.unit == isa.SMEM:
            self.check_operands(self.read_by_vmem, inst.dsts, inst)
            if op.traits & isa.WRITES_EXEC:
                self.check_operands(self.read_by_vmem, EXEC_OPERANDS, inst)
            self.soft_clauses.check_inst(inst, self)
        elif op.unit == isa.VMEM or op.unit == isa.DS:
            other_unit = isa.DS if op.unit == isa.VMEM else isa.VMEM
            if self.access_before_branch.is_active(other_unit):
                self.insert_workaround(self.last_memory_access, other_unit, inst)
            if count_image_addresses(inst) > 1:
                self.check_key(self.writelane, GLOBAL_KEY, inst)
            if _is_long_image(inst) and (self.exec_write.is_active(GLOBAL_KEY) or self.is_first(inst)):
                cause = self.exec_write.causes.get(GLOBAL_KEY)
                self.emit_workaround(table.EXEC_WRITE_THEN_LONG_NSA, 1, cause, inst)
        elif op.unit == isa.PSEUDO:
            self.resolve_pending_hazards(inst)
        elif op.name == "s_denorm_mode":
            self.check_key(self.float_atomic, GLOBAL_KEY, inst)

    def is_first(self, inst: Inst) -> bool:
        """Whether `inst` would begin the shader, where a prolog may have just written EXEC."""
        return not self.output and inst in self.function.blocks[0].insts[:1]

    def record_non_valu(self, inst: Inst) -> None:
        op = inst.op
        if _is_exec_reader(inst):
            self.exec_read.record_key(GLOBAL_KEY, inst)
        if op.unit == isa.VMEM or op.unit == isa.DS:
            self.record_memory_access(inst)
        elif op.unit == isa.SMEM:
            _record_sgprs(self.read_by_smem, inst.srcs, inst)
        elif op.traits & isa.BRANCH:
            self.access_before_branch.copy_keys(self.last_memory_access)
        elif op.traits & isa.WAIT or is_depctr(op):
            self.record_wait(inst)
        elif op.unit == isa.SALU:
            self.read_by_smem.clear()
            if is_exec_write(inst):
                self.exec_write.record_key(GLOBAL_KEY, inst)

    def record_memory_access(self, inst: Inst) -> None:
        op = inst.op
        _record_sgprs(self.read_by_vmem, inst.srcs + _IMPLICIT_MEMORY_SOURCES, inst)
        if not op.traits & isa.FLAT:  # FLAT may access either LDS or VMEM, so it resolves neither
            self.access_before_branch.clear()
            self.last_memory_access.clear()
        self.last_memory_access.record_key(op.unit, inst)
        if inst.op.traits & isa.FLOAT_ATOMIC:
            self.float_atomic.record_key(GLOBAL_KEY, inst)

    def record_wait(self, inst: Inst) -> None:
        if is_memory_source_wait(inst):
            self.read_by_vmem.clear()
        if is_depctr(inst.op):
            if inst.get_field("sa_sdst") == 0:
                self.exec_read.clear()
            return
        self.float_atomic.clear()
        if get_wait_count(inst, LDS_COUNTER) == 0:
            self.read_by_smem.clear()
        if get_wait_count(inst, STORE_COUNTER) == 0:
            self.last_memory_access.clear()
            self.access_before_branch.clear()


def has_gfx10_3_hazard_candidate(function: Function) -> bool:
    for block in function.blocks:
        for inst in block.insts:
            if inst.op.unit == isa.VMEM and (_is_long_image(inst) or inst.op.traits & isa.FLOAT_ATOMIC):
                return True
    return False


def _is_long_image(inst: Inst) -> bool:
    return count_image_addresses(inst) > _ADDRESSES_IN_THREE_DWORDS


def _record_sgprs(window: HazardWindow, operands: list[Operand], inst: Inst) -> None:
    for operand in operands:
        if not operand.in_vgprs and operand.register != NULL:
            window.record_registers(operand, inst)


def _is_exec_reader(inst: Inst) -> bool:
    op = inst.op
    if op.unit == isa.VMEM or op.unit == isa.DS or op.unit == isa.EXPORT:
        return True
    if op.traits & (isa.WRITES_EXEC | isa.READS_EXEC):
        return True
    return any(source.register >> 1 == EXEC >> 1 for source in inst.srcs)
