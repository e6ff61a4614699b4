"""Allocation hints: a cost model for choosing among free registers. Correctness does not depend on it.

A good assignment coalesces a copy (tuple elements, phi operands), allows an fma to become an fmac
or two instructions to form a VOPD pair, or avoids a wait.
"""

from typing import Final, final

from irlower.mir.function import Function, Inst
from irlower.mir.operands import FIRST_VGPR, REGISTER_COUNT, UNDEFINED, VCC, VIRTUAL, Temp
from irlower.passes.liveness import Liveness
from irlower.passes.parity import UNKNOWN
from irlower.passes.regalloc.preferences import AffinityGroup, AllocationPreference, PreferenceAnalysis
from irlower.passes.regalloc.registers import RegisterFile, RegisterState, get_alignment
from irlower.target import instructions as isa

NO_HINT: Final = -1

# Assignment costs, in approximate tenths of an instruction.
_GROUP_CONFLICT_COST: Final = 9
_PARITY_CONFLICT_COST: Final = 12  # worth one more register
_BANK_CONFLICT_COST: Final = 5  # commuting the sources often resolves it
_WAIT_COST: Final = 11
_SHARED_REGISTER_COST: Final = 2  # the two halves have a false dependency
_NEW_REGISTER_COST: Final = 10
_SPARE_REGISTER_COST: Final = 1  # a new register that does not lower the occupancy
_BANK_COST_BITS: Final = 8  # enough for a parity conflict and `_MAX_BANK_CONFLICTS` others
_REUSE_DISTANCE: Final = 5  # instructions until a VALU has read all its operands
_MAX_RESERVATIONS: Final = 16
_MAX_COUNTED_PHI_SOURCES: Final = 8  # counting their frequencies is quadratic
_TUPLE_MARGIN: Final = 4  # VGPRs above the peak pressure, for fragmentation


@final
class AllocationHints:
    def __init__(self, function: Function, liveness: Liveness, register_file: RegisterFile) -> None:
        target = function.target
        self.register_file = register_file
        self.preferences = PreferenceAnalysis(function, liveness)
        self.states = register_file.states
        # It advances at each VALU result. A parameter load must wait for a register that VMEM read in this epoch.
        self.vmem_read_epoch = 0
        occupancy = target.get_occupancy(min(self.preferences.peak_vgprs + _TUPLE_MARGIN, function.vgpr_limit))
        self.spare_end = FIRST_VGPR + target.get_max_vgprs(occupancy) - _TUPLE_MARGIN
        self.may_use_vcc = not function.info.uses_vcc
        self.has_xnack = target.has_feature("xnack")
        # With these hazards, writing an SGPR that a VALU has read requires a wait, so unread SGPRs are preferred.
        self.avoid_mask_reuse = target.has_feature("sgpr_rewrite_hazard") or (
            target.has_feature("mask_write_hazard") and target.wave_size == 64
        )
        self.avoid_sgpr_reuse = target.has_feature("sgpr_rewrite_hazard")

    def suggest_register(self, inst: Inst, index: int, temp: Temp, position: int) -> int:
        """Return the first unit for `temp`, which is result `index` of `inst`, or `NO_HINT`."""
        preference = self.preferences.get_preference(temp)
        if inst.op.unit == isa.VALU:
            self.vmem_read_epoch += 1
        elif inst.op.unit == isa.PSEUDO:
            candidate = self._find_coalesced_register(inst, index, temp)
            if candidate != NO_HINT:
                return candidate
        group = preference.group
        if group is not None and group.base_unit != NO_HINT:
            if self.register_file.can_assign(temp, group.base_unit + preference.offset):
                return group.base_unit + preference.offset
        if preference.reused_input is not None:
            candidate = preference.reused_input.physical_register
            if self.register_file.can_assign(temp, candidate):
                if inst.op.unit == isa.PSEUDO or not self._breaks_pair(temp, candidate):
                    return candidate
        if group is not None and group.base_unit == NO_HINT and group.size > temp.size:
            candidate = self._find_group_register(temp, preference, group, inst, position)
            if candidate != NO_HINT:
                return candidate
        if temp.in_vgprs:
            return self._choose_vgpr(temp, preference, inst, position)
        return self._choose_sgpr(temp, preference, inst, position)

    def _find_coalesced_register(self, inst: Inst, index: int, temp: Temp) -> int:
        """Return the register that coalesces result `index` of a copy, split, collect or phi, or `NO_HINT`."""
        name = inst.op.name
        if name == "p_collect":
            return self._find_tuple_register(inst, temp)
        if name == "p_phi":
            return self._find_phi_register(inst, temp)
        is_split = name == "p_split"
        if not is_split and name != "p_copy":
            return NO_HINT
        source = inst.srcs[0 if is_split else index]
        if source.kind != VIRTUAL or source.temp.is_non_ssa or temp.is_non_ssa:
            return NO_HINT
        candidate = source.get_first_unit()
        for earlier_index in range(index if is_split else 0):
            candidate += inst.dsts[earlier_index].size
        for earlier_index in range(index):  # an earlier result may have been assigned here
            other = inst.dsts[earlier_index]
            if candidate - other.size < other.temp.physical_register < candidate + temp.size:
                return NO_HINT
        return candidate if self.register_file.is_legal_assignment(temp, candidate) else NO_HINT

    def _find_phi_register(self, phi: Inst, temp: Temp) -> int:
        """Return the first of the most frequent registers among the sources that is free for `temp`."""
        candidates = [source.get_first_unit() for source in phi.srcs if source.temp.physical_register >= 0]
        best_candidate, max_count = NO_HINT, 0
        for candidate in candidates:
            count = candidates.count(candidate) if len(candidates) <= _MAX_COUNTED_PHI_SOURCES else 1
            if count > max_count and self.register_file.can_assign(temp, candidate):
                best_candidate, max_count = candidate, count
        return best_candidate

    def _find_tuple_register(self, collect: Inst, temp: Temp) -> int:
        best_candidate, min_moves = NO_HINT, temp.size
        offset = 0
        for source in collect.srcs:
            candidate = source.get_first_unit() - offset
            offset += source.size
            if (
                source.kind == VIRTUAL
                and candidate != best_candidate
                and self.register_file.is_legal_assignment(temp, candidate)
            ):
                moves = self._count_moved_units(collect, candidate)
                if moves < min_moves:
                    best_candidate, min_moves = candidate, moves
        return best_candidate

    def _count_moved_units(self, collect: Inst, candidate: int) -> int:
        moves = 0
        for source in collect.srcs:
            if source.kind != VIRTUAL or source.get_first_unit() != candidate:
                if not self.register_file.is_range_free(candidate, source.size):
                    return REGISTER_COUNT
                moves += 0 if source.kind == UNDEFINED else source.size
            candidate += source.size
        return moves

    def _find_group_register(
        self, temp: Temp, preference: AllocationPreference, group: AffinityGroup, inst: Inst, position: int
    ) -> int:
        """Return the register of `temp` at the lowest base where each member of `group` is free at its definition."""
        register_file = self.register_file
        start, end = (FIRST_VGPR, register_file.vgpr_end) if temp.in_vgprs else (0, register_file.sgpr_end)
        step = 2 if temp.in_vgprs else 4 if group.size == 4 else 8
        end_unit = 2 * min(end, start + (register_file.vgprs_used if temp.in_vgprs else end) + group.size)
        base = 2 * start
        while base + group.size <= end_unit:
            candidate = base + preference.offset
            if register_file.is_unit_free(candidate) and self._can_assign_group(group, base, inst, position):
                if register_file.can_assign(temp, candidate) and not self._breaks_pair(temp, candidate):
                    return candidate
            base += step
        return NO_HINT

    def _can_assign_group(self, group: AffinityGroup, base: int, inst: Inst, position: int) -> bool:
        for index in range(max(len(group.members) - _MAX_RESERVATIONS, 0), len(group.members)):
            member = group.members[index]
            first = base + member.offset
            for register in range(first >> 1, (first + member.size + 1) >> 1):
                state = self.states[register]
                if state.occupant_count and state.occupied_until > member.live_start and not member.is_group_tuple:
                    return False
                if position < state.reserved_from < member.live_end:
                    return False
                if inst.op.unit == isa.VMEM and self._is_live_in_other_branch(state, position):
                    return False
        return True

    def _choose_vgpr(self, temp: Temp, preference: AllocationPreference, inst: Inst, position: int) -> int:
        register_file = self.register_file
        unit = inst.op.unit
        bank_costs = self._compute_bank_costs(temp, preference)
        allocated_end = FIRST_VGPR + max(register_file.vgprs_used, self.preferences.peak_vgprs)
        count = (temp.size + 1) >> 1
        best_candidate, min_cost = NO_HINT, 1 << 20
        start = register_file.find_lowest_free_vgpr() if temp.size > 1 else FIRST_VGPR
        for register in range(start, register_file.vgpr_end - count + 1):
            state = self.states[register]
            if state.occupant_count and temp.size > 1:
                continue
            end = register + count
            cost = 0
            if end > allocated_end:
                cost = (end - allocated_end) * (_SPARE_REGISTER_COST if end <= self.spare_end else _NEW_REGISTER_COST)
            if cost >= min_cost:
                break
            cost += bank_costs >> (register & 3) * _BANK_COST_BITS & (1 << _BANK_COST_BITS) - 1
            if cost >= min_cost:
                continue
            candidate = 2 * register
            if state.occupant_count:
                candidate += not register_file.is_unit_free(candidate)
                cost += _SHARED_REGISTER_COST
            if state.is_exported or (unit == isa.LDSDIR and state.vmem_read_epoch == self.vmem_read_epoch):
                cost += _WAIT_COST
            cost += self._get_overlap_cost(state, preference, unit, position)
            for covered_register in range(register + 1, end):
                cost += self._get_overlap_cost(self.states[covered_register], preference, unit, position)
            if cost < min_cost and register_file.can_assign(temp, candidate):
                if not cost:
                    return candidate
                best_candidate, min_cost = candidate, cost
        return best_candidate

    def _get_overlap_cost(
        self, state: RegisterState, preference: AllocationPreference, unit: int, position: int
    ) -> int:
        """Return the cost of one of the VGPRs that a result of execution unit `unit` would cover."""
        cost = _GROUP_CONFLICT_COST if position < state.reserved_from < preference.live_end else 0
        if unit == isa.LDSDIR or (preference.is_in_clause and self.has_xnack):
            cost += _WAIT_COST if position - state.last_read_position < _REUSE_DISTANCE else 0
        if unit == isa.VMEM and self._is_live_in_other_branch(state, position):
            cost += _WAIT_COST
        return cost

    def _is_live_in_other_branch(self, state: RegisterState, position: int) -> bool:
        """The other side of a divergent branch would have to wait for a load into this register."""
        return self.register_file.is_divergent and state.occupied_until > position

    def _get_required_parity(self, temp: Temp) -> int:
        parities = self.preferences.parities
        return UNKNOWN if parities is None else parities.get_required_parity(temp)

    def _breaks_pair(self, temp: Temp, candidate: int) -> bool:
        return self._get_required_parity(temp) == ~candidate >> 1 & 1

    def _compute_bank_costs(self, temp: Temp, preference: AllocationPreference) -> int:
        """Return the costs of the four banks, `_BANK_COST_BITS` each, with bank 0 lowest."""
        parity = self._get_required_parity(temp)
        costs = 0
        if parity != UNKNOWN:
            costs = _PARITY_CONFLICT_COST << (parity ^ 1) * _BANK_COST_BITS
            costs += _PARITY_CONFLICT_COST << (parity ^ 3) * _BANK_COST_BITS
        for conflict in preference.bank_conflicts:
            if conflict.temp.physical_register >= 0:
                bank = (conflict.temp.physical_register + conflict.offset) >> 1 & 3
                costs += _BANK_CONFLICT_COST << bank * _BANK_COST_BITS
        return costs

    def _choose_sgpr(self, temp: Temp, preference: AllocationPreference, inst: Inst, position: int) -> int:
        register_file = self.register_file
        avoids_read = inst.op.unit != isa.SMEM and (self.avoid_mask_reuse if temp.is_mask else self.avoid_sgpr_reuse)
        prefers_vcc = preference.prefers_vcc and self.may_use_vcc and register_file.is_range_free(2 * VCC, temp.size)
        # With several uses, one wait for VCC costs less than a VOP3 encoding for each use.
        causes_wait = avoids_read and self.states[VCC].is_read_by_valu and temp.use_count < 2
        if prefers_vcc and not causes_wait:
            return 2 * VCC
        avoid_recent_reuse = preference.is_in_clause and self.has_xnack
        alignment_mask = (get_alignment(temp) >> 1) - 1
        for register in range(register_file.sgpr_end):
            if register & alignment_mask or self.states[register].occupant_count:
                continue
            if not register_file.can_assign(temp, 2 * register):
                continue
            for covered_register in range(register, register + (temp.size >> 1)):
                state = self.states[covered_register]
                if position < state.reserved_from < preference.live_end or (avoids_read and state.is_read_by_valu):
                    break
                if avoid_recent_reuse and position - state.last_read_position < _REUSE_DISTANCE:
                    break
            else:
                return 2 * register
        return 2 * VCC if prefers_vcc else NO_HINT

    def record_assignment(self, temp: Temp, position: int) -> None:
        register_file = self.register_file
        preference = self.preferences.get_preference(temp)
        first, end = temp.physical_register >> 1, (temp.physical_register + temp.size + 1) >> 1
        for register in range(first, end):
            register_file.get_mutable_state(register).occupied_until = preference.live_end
        if self.preferences.parities is not None:
            self.preferences.parities.assign(temp, temp.physical_register)
        if preference.is_read_by_valu and self.avoid_mask_reuse:
            for register in range(first & ~1, (end + 1) & ~1):
                register_file.get_mutable_state(register).is_read_by_valu = True
        group = preference.group
        if group is not None:
            if group.base_unit == NO_HINT:
                group.base_unit = temp.physical_register - preference.offset
            self._reserve_registers(group, position)

    def _reserve_registers(self, group: AffinityGroup, position: int) -> None:
        """Reserve the registers of the next members of `group` that are defined after `position`."""
        members = group.members
        while members and members[-1].live_start <= position:
            members.pop()
        for index in range(max(len(members) - _MAX_RESERVATIONS, 0), len(members)):
            member = members[index]
            first = group.base_unit + member.offset
            for register in range(max(first >> 1, 0), min((first + member.size + 1) >> 1, REGISTER_COUNT)):
                state = self.register_file.get_mutable_state(register)
                if not position < state.reserved_from < member.live_start:
                    state.reserved_from = member.live_start

    def record_release(self, temp: Temp, user: Inst, position: int) -> None:
        first = temp.physical_register >> 1
        for register in range(first, first + max(temp.size >> 1, 1)):
            state = self.register_file.get_mutable_state(register)
            state.last_read_position = position
            if user.op.unit == isa.VMEM and temp.size > 1:
                state.vmem_read_epoch = self.vmem_read_epoch
        if user.op.unit == isa.EXPORT:
            self.register_file.get_mutable_state(first).is_exported = True
