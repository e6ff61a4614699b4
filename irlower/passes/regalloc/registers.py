"""The occupancy of the register file at the allocator's current program point."""

from typing import Final, final

from irlower.mir.function import Function
from irlower.mir.operands import FIRST_VGPR, REGISTER_COUNT, Temp
from irlower.passes.instruction_queries import get_miscounted_data
from irlower.target import instructions as isa

_LONG_BRANCH_INST_THRESHOLD: Final = 2000  # smaller functions never need branch relaxation


class OutOfRegistersError(Exception):
    def __init__(self, in_vgprs: bool) -> None:
        super().__init__()
        self.in_vgprs = in_vgprs


@final
class RegisterState:
    """What the allocator knows about one register."""

    def __init__(self) -> None:
        # A count can exceed 1, since a tuple may overlap the values that it was collected from.
        self.occupant_count = 0
        self.low_half_count = 0  # the occupants that are 16-bit temps
        self.high_half_count = 0
        # The last `RegisterFile.region` in which it held a value of inactive lanes, or a whole-wave temp.
        self.inactive_lane_region = -1
        self.whole_wave_region = -1
        # The remaining attributes belong to `AllocationHints`.
        self.reserved_from = 0  # live start of the group member that reserves it
        self.occupied_until = 0  # live end of its occupant
        self.last_read_position = -(1 << 20)  # last use of its previous occupant
        self.vmem_read_epoch = -1
        self.is_exported = False
        self.is_read_by_valu = False  # this SGPR or the other one of its pair


_UNUSED_REGISTER: Final = RegisterState()


@final
class RegisterFile:
    def __init__(self, function: Function) -> None:
        # A shader uses few of the registers, so modify a state only through `get_mutable_state`.
        self.states = [_UNUSED_REGISTER] * REGISTER_COUNT
        self.sgpr_end = function.sgpr_limit
        if sum(len(block.insts) for block in function.blocks) > _LONG_BRANCH_INST_THRESHOLD:
            self.sgpr_end = (self.sgpr_end - 2) & ~1
        self.vgpr_end = FIRST_VGPR + function.vgpr_limit - _get_d16_padding(function)
        self.vgprs_used = 0  # high-water mark
        self._occupied_vgprs_end = FIRST_VGPR  # every VGPR below it has an occupant
        # The values of inactive lanes occupy registers that appear free in a divergent block. So a
        # whole-wave temp must avoid the registers of live-out values, and a value that may be live in
        # inactive lanes must avoid those of whole-wave temps, until the next top-level block.
        self.region = 0  # the number of top-level blocks so far
        self._whole_wave_region = -1  # the maximum over all registers
        self.is_divergent = False
        for operand in function.get_reserved_sgprs():
            for register in range(operand.register, operand.register + operand.dwords):
                self.get_mutable_state(register).occupant_count = 1
        for register in function.pinned_registers:
            self.get_mutable_state(register).occupant_count = 1

    def get_mutable_state(self, register: int) -> RegisterState:
        state = self.states[register]
        if state is _UNUSED_REGISTER:
            state = self.states[register] = RegisterState()
        return state

    def occupy_registers(self, temp: Temp) -> None:
        self._update_occupants(temp, 1)
        if temp.in_vgprs:
            end = (temp.physical_register + temp.size + 1) >> 1
            self.vgprs_used = max(self.vgprs_used, end - FIRST_VGPR)
            if self.is_divergent and temp.whole_wave:
                self._whole_wave_region = self.region
                for register in range(temp.physical_register >> 1, end):
                    self.get_mutable_state(register).whole_wave_region = self.region

    def release_registers(self, temp: Temp) -> None:
        self._update_occupants(temp, -1)
        if temp.in_vgprs:
            self._occupied_vgprs_end = max(min(self._occupied_vgprs_end, temp.physical_register >> 1), FIRST_VGPR)

    def release_live_out(self, temp: Temp) -> None:
        self.release_registers(temp)
        if temp.in_vgprs:
            for register in range(temp.physical_register >> 1, (temp.physical_register + temp.size + 1) >> 1):
                self.get_mutable_state(register).inactive_lane_region = self.region

    def _update_occupants(self, temp: Temp, delta: int) -> None:
        unit = temp.physical_register
        state = self.get_mutable_state(unit >> 1)
        state.occupant_count += delta
        if temp.size > 3:
            for register in range((unit >> 1) + 1, (unit + temp.size) >> 1):
                self.get_mutable_state(register).occupant_count += delta
        elif temp.size == 1 and unit & 1:
            state.high_half_count += delta
        elif temp.size == 1:
            state.low_half_count += delta

    def find_lowest_free_vgpr(self) -> int:
        register = self._occupied_vgprs_end
        while register < self.vgpr_end and self.states[register].occupant_count:
            register += 1
        self._occupied_vgprs_end = register
        return register

    def is_unit_free(self, unit: int) -> bool:
        state = self.states[unit >> 1]
        return state.occupant_count == (state.low_half_count if unit & 1 else state.high_half_count)

    def is_legal_assignment(self, temp: Temp, first_unit: int) -> bool:
        """Return True if `temp` may start at `first_unit`, ignoring the current occupants."""
        first, end = first_unit >> 1, (first_unit + temp.size + 1) >> 1
        if not temp.in_vgprs:
            return not first_unit & (get_alignment(temp) - 1) and first >= 0 and end <= self.sgpr_end
        if first < FIRST_VGPR or end > self.vgpr_end or (first_unit & 1 and (temp.size > 1 or temp.is_low_half_only)):
            return False
        avoids_inactive_lanes = self.is_divergent and temp.whole_wave
        avoids_whole_wave = temp.is_nonlocal and self._whole_wave_region == self.region
        if avoids_inactive_lanes or avoids_whole_wave:
            for register in range(first, end):
                state = self.states[register]
                if avoids_inactive_lanes and state.inactive_lane_region == self.region:
                    return False
                if avoids_whole_wave and state.whole_wave_region == self.region:
                    return False
        return True

    def is_range_free(self, first_unit: int, size: int) -> bool:
        if size == 1:
            return self.is_unit_free(first_unit)
        for register in range(first_unit >> 1, (first_unit + size) >> 1):
            if self.states[register].occupant_count:
                return False
        return True

    def can_assign(self, temp: Temp, first_unit: int) -> bool:
        return self.is_legal_assignment(temp, first_unit) and self.is_range_free(first_unit, temp.size)

    def find_first_fit(self, temp: Temp) -> int:
        first_unit, end_unit = (2 * FIRST_VGPR, 2 * self.vgpr_end) if temp.in_vgprs else (0, 2 * self.sgpr_end)
        step = 1 if temp.size == 1 else get_alignment(temp)
        while first_unit < end_unit:  # mypyc compiles `range` with a variable step to an object
            if self.is_unit_free(first_unit) and self.can_assign(temp, first_unit):
                return first_unit
            first_unit += step
        raise OutOfRegistersError(temp.in_vgprs)


def _get_d16_padding(function: Function) -> int:
    """How many VGPRs must stay unallocated at the top, for the GPU's miscount of packed data."""
    target = function.target
    padding = 0
    if target.has_feature("d16_count_bug") or target.has_feature("d16_gather_bug"):
        for block in function.blocks:
            for inst in block.insts:
                if inst.op.unit == isa.VMEM:
                    padding = max(padding, (get_miscounted_data(inst, target).size + 1) >> 1)
    return padding


def get_alignment(temp: Temp) -> int:
    """Return the alignment in 16-bit units. SGPR pairs are aligned to 2 registers, and larger tuples to 4."""
    return 2 if temp.in_vgprs or temp.size <= 2 else 4 if temp.size == 4 else 8
