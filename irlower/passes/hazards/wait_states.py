"""The hazards of gfx6 to gfx9, where certain instruction pairs must be separated by wait states."""

from typing import Final, final

from irlower.mir.function import Function, Inst
from irlower.mir.operands import M0, PHYSICAL, VCC
from irlower.passes.hazards import table
from irlower.passes.hazards.recognizer import GLOBAL_KEY, HazardRecognizer, count_wait_states
from irlower.passes.hazards.soft_clauses import SoftClauseRecognizer
from irlower.passes.instruction_queries import EXEC_OPERANDS, get_store_data, has_scalar_result, is_exec_write
from irlower.target import instructions as isa

_HARDWARE_REGISTER_MASK: Final = 0x3F  # of s_setreg's immediate
_SOFFSET_SOURCE_INDEX: Final = 2


@final
class Gfx6HazardRecognizer(HazardRecognizer):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        clock = self.wait_state_clock
        self.m0_for_interpolation = self.create_hazard_window(table.M0_THEN_INTERPOLATION, clock)
        self.m0_for_message = self.create_hazard_window(table.M0_THEN_MESSAGE, clock)
        self.sgprs_for_vmem = self.create_hazard_window(table.VALU_SGPR_THEN_VMEM, clock)
        self.sgprs_for_smem = self.create_hazard_window(table.VALU_SGPR_THEN_SMEM, clock)
        self.descriptors = self.create_hazard_window(table.SALU_THEN_BUFFER_LOAD, clock)
        self.lane_selects = self.create_hazard_window(table.VALU_SGPR_THEN_LANE_SELECT, clock)
        self.vcc_for_div_fmas = self.create_hazard_window(table.VALU_VCC_THEN_DIV_FMAS, clock)
        self.vgprs_for_dpp = self.create_hazard_window(table.VALU_VGPR_THEN_DPP, clock)
        self.exec_for_dpp = self.create_hazard_window(table.VALU_EXEC_THEN_DPP, clock)
        self.store_data = self.create_hazard_window(table.WIDE_STORE_THEN_OVERWRITE, clock)
        needs_two_wait_states = table.SETREG_THEN_SETREG_2.is_applicable(function.target)
        setreg = table.SETREG_THEN_SETREG_2 if needs_two_wait_states else table.SETREG_THEN_SETREG_1
        self.hardware_registers = self.create_hazard_window(setreg, clock)
        self.interpolation_results = self.create_hazard_window(table.INTERPOLATION_THEN_LANE_READ, clock)
        self.soft_clauses = SoftClauseRecognizer(self, replays_vmem=True)

    def process_inst(self, inst: Inst) -> None:
        unit = inst.op.unit
        if unit == isa.VALU:
            self.check_valu(inst)
            self.output.append(inst)
            self.wait_state_clock.now += 1
            self.record_valu(inst)
            self.soft_clauses.end_clause()
        else:
            self.check_non_valu(inst)
            self.output.append(inst)
            self.wait_state_clock.now += count_wait_states(inst)
            self.record_non_valu(inst)
            self.soft_clauses.record_inst(inst)

    def check_valu(self, inst: Inst) -> None:
        op = inst.op
        self.check_operands(self.store_data, inst.dsts, inst)
        if inst.dpp is not None:
            self.check_operands(self.vgprs_for_dpp, inst.srcs, inst)
            self.check_key(self.exec_for_dpp, GLOBAL_KEY, inst)
        if op.traits & isa.READS_M0:
            self.check_key(self.m0_for_interpolation, M0, inst)
        elif op.traits & isa.CROSS_LANE:
            self.check_operands(self.lane_selects, inst.srcs[1:2], inst)
            if not inst.dsts[0].in_vgprs:
                self.check_operands(self.interpolation_results, inst.srcs, inst)
        elif op.traits & isa.READS_VCC:
            self.check_key(self.vcc_for_div_fmas, GLOBAL_KEY, inst)

    def record_valu(self, inst: Inst) -> None:
        if self.vgprs_for_dpp.length:
            self.vgprs_for_dpp.record_vgprs(inst.dsts, inst, self.wait_state_clock.now)
        elif inst.op.traits & isa.READS_M0:
            self.interpolation_results.record_registers(inst.dsts[0], inst)
        if not has_scalar_result(inst):
            return
        if is_exec_write(inst):
            self.sgprs_for_vmem.record_registers(EXEC_OPERANDS[0], inst)
            self.exec_for_dpp.record_key(GLOBAL_KEY, inst)
        for result in inst.dsts:
            if not result.in_vgprs:
                self.sgprs_for_vmem.record_registers(result, inst)
                self.sgprs_for_smem.record_registers(result, inst)
                self.lane_selects.record_registers(result, inst)
            if result.register >> 1 == VCC >> 1:
                self.vcc_for_div_fmas.record_key(GLOBAL_KEY, inst)

    def check_non_valu(self, inst: Inst) -> None:
        op = inst.op
        if op.unit == isa.VMEM:
            self.check_operands(self.sgprs_for_vmem, EXEC_OPERANDS + inst.srcs, inst)
            self.soft_clauses.check_inst(inst, self)
        elif op.unit == isa.SMEM:
            self.check_operands(self.sgprs_for_smem, inst.srcs, inst)
            if op.traits & isa.READS_DESCRIPTOR:
                self.check_operands(self.descriptors, inst.srcs, inst)
            self.soft_clauses.check_inst(inst, self)
        elif op.unit == isa.PSEUDO:
            self.resolve_pending_hazards(inst)
        elif op.name == "s_sendmsg":
            self.check_key(self.m0_for_message, M0, inst)
        elif op.name == "s_setreg_imm32_b32":
            self.check_key(self.hardware_registers, inst.fields[0] & _HARDWARE_REGISTER_MASK, inst)

    def record_non_valu(self, inst: Inst) -> None:
        op = inst.op
        if op.unit == isa.SALU:
            for result in inst.dsts:
                if result.register == M0:
                    self.m0_for_interpolation.record_key(M0, inst)
                    self.m0_for_message.record_key(M0, inst)
                elif result.register < VCC and self.descriptors.length:
                    self.descriptors.record_registers(result, inst)
            if op.name == "s_setreg_imm32_b32":
                self.hardware_registers.record_key(inst.fields[0] & _HARDWARE_REGISTER_MASK, inst)
        elif op.unit == isa.VMEM and op.traits & isa.STORES and get_store_data(inst).dwords > 2:
            if op.format != "MUBUF" or inst.srcs[_SOFFSET_SOURCE_INDEX].kind != PHYSICAL:
                self.store_data.record_registers(get_store_data(inst), inst)
