"""Spilling, where register pressure exceeds the limit.

The value with the furthest next use is spilled (Belady's algorithm). It is stored once, after its
definition, and reloaded before its uses. VGPRs spill to scratch memory, and SGPRs to VGPR lanes.
"""

import heapq
from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.mir.function import Block, ExecMode, Function, Inst
from irlower.mir.operands import CONSTANT, OFF, UNDEFINED, VIRTUAL, Operand, Temp, make_constant, make_virtual
from irlower.mir.scratch import reserve_scratch_descriptor
from irlower.passes.dead_code import eliminate_dead_code
from irlower.passes.liveness import BlockLiveness, Liveness
from irlower.target import instructions as isa
from irlower.target.offsets import is_legal_offset

_MIN_SPILL_DISTANCE: Final = 3  # instructions until the next use
_MAX_SPILLED_SGPRS: Final = 7168  # in wave32 they take 224 of the 256 VGPRs
_INFINITY: Final = 1 << 40


def spill_registers(function: Function, liveness: Liveness, in_vgprs: bool, margin: int) -> None:
    """Reduce the pressure of the VGPR or SGPR file, per `in_vgprs`, to `margin` registers below its limit."""
    limit = function.vgpr_limit if in_vgprs else function.sgpr_limit
    reserved = 0 if in_vgprs else sum([operand.dwords for operand in function.get_reserved_sgprs()])
    spilled = _choose_spill_temps(function, liveness, in_vgprs, 2 * (limit - reserved - margin))
    rewriter = _SpillRewriter(function, in_vgprs)
    phis = {phi.result.temp for block in function.blocks for phi in block.get_phis()}
    rewriter.rewrite_function(spilled, phis & spilled)
    eliminate_dead_code(function)


@final
class _SpillCandidate:
    """The state of one temp while spills are chosen."""

    def __init__(self, temp: Temp) -> None:
        self.temp = temp
        self.use_positions: list[int] = []
        self.past_use_count = 0  # of `use_positions`
        self.next_use = 0  # valid while it is in registers
        self.is_spilled = False
        # Indices of the last block in which it was seen to be in registers, and to be live-out.
        self.resident_block = -1
        self.live_out_block = -1


def _choose_spill_temps(function: Function, liveness: Liveness, in_vgprs: bool, max_units: int) -> set[Temp]:
    candidates = [_SpillCandidate(temp) for temp in function.temps]
    position = 0
    for block in function.blocks:
        for inst in block.insts:
            for source in inst.srcs:
                if source.kind == VIRTUAL and source.in_vgprs == in_vgprs and not inst.op.traits & isa.PHI:
                    candidates[source.temp.number].use_positions.append(position)
            position += 1
    for temp in liveness.excess_temps:
        candidates[temp.number].is_spilled = temp.in_vgprs == in_vgprs
    position = 0
    for block_liveness in liveness.blocks:
        _PressureTracker(candidates, block_liveness, position, in_vgprs).limit_pressure(max_units)
        position += len(block_liveness.block.insts)
    return {candidate.temp for candidate in candidates if candidate.is_spilled}


@final
class _PressureTracker:
    """The temps of one register file that are in registers at one point of a block."""

    def __init__(self, candidates: list[_SpillCandidate], liveness: BlockLiveness, start: int, in_vgprs: bool) -> None:
        self.candidates = candidates
        self.block = liveness.block
        self.in_vgprs = in_vgprs
        self.position = start
        self.end = start + len(self.block.insts)
        self.live_units = 0
        self._next_use_heap: list[tuple[int, int]] = []
        self._unqueued: list[_SpillCandidate] = []  # most blocks spill nothing, so the heap is filled on demand
        for temp in liveness.live_out:
            candidates[temp.number].live_out_block = self.block.index
        for temp in liveness.live_in:
            self._update_next_use(temp)

    def limit_pressure(self, max_units: int) -> None:
        for inst in self.block.insts:
            is_phi = inst.op.traits & isa.PHI != 0
            # A spilled operand still needs a register at this instruction.
            transient_units = 0 if is_phi else self._count_absent_units(inst.dsts) + self._count_absent_units(inst.srcs)
            self._reduce_pressure(max_units - transient_units)
            self.position += 1
            self._update_operands(inst.dsts)
            if not is_phi:
                self._update_operands(inst.srcs)
        self._reduce_pressure(max_units)

    def _count_absent_units(self, operands: list[Operand]) -> int:
        units = 0
        for operand in operands:
            if operand.kind == VIRTUAL and operand.in_vgprs == self.in_vgprs:
                is_resident = self.candidates[operand.temp.number].resident_block == self.block.index
                units += 0 if is_resident else operand.temp.size
        return units

    def _update_operands(self, operands: list[Operand]) -> None:
        for operand in operands:
            if operand.kind == VIRTUAL:
                self._update_next_use(operand.temp)

    def _update_next_use(self, temp: Temp) -> None:
        if temp.in_vgprs != self.in_vgprs:
            return
        candidate = self.candidates[temp.number]
        if candidate.resident_block == self.block.index:
            candidate.resident_block = -1
            self.live_units -= _get_pressure_weight(temp)
        if candidate.is_spilled:
            return
        use_positions, index = candidate.use_positions, candidate.past_use_count
        while index < len(use_positions) and use_positions[index] < self.position:
            index += 1
        candidate.past_use_count = index
        candidate.next_use = use_positions[index] if index < len(use_positions) else self.end + _INFINITY // 2
        if candidate.next_use < self.end or candidate.live_out_block == self.block.index:
            candidate.resident_block = self.block.index
            self.live_units += _get_pressure_weight(temp)
            if not (temp.is_non_ssa and temp.in_vgprs):  # a non-SSA VGPR holds spilled SGPRs
                self._unqueued.append(candidate)

    def _reduce_pressure(self, max_units: int) -> None:
        if self.live_units <= max_units:
            return
        for candidate in self._unqueued:
            if candidate.resident_block == self.block.index:
                heapq.heappush(self._next_use_heap, (-candidate.next_use, candidate.temp.number))
        self._unqueued.clear()
        while self.live_units > max_units and self._next_use_heap:
            if -self._next_use_heap[0][0] < self.position + _MIN_SPILL_DISTANCE:
                return
            next_use, number = heapq.heappop(self._next_use_heap)
            candidate = self.candidates[number]
            if candidate.resident_block == self.block.index and candidate.next_use == -next_use:
                candidate.is_spilled = True
                self._update_next_use(candidate.temp)


def _get_pressure_weight(temp: Temp) -> int:
    """A 16-bit temp counts as a full register, since the other half may be unusable."""
    return max(temp.size, 2)


@final
class _SpillRewriter:
    def __init__(self, function: Function, in_vgprs: bool) -> None:
        self.function = function
        self.in_vgprs = in_vgprs
        self.slots: dict[Temp, int] = {}  # dword index in scratch, or lane index
        self.modes: dict[Temp, ExecMode] = {}
        self.lanes_used = 0
        # A block-local value frees its spill slot after its last use.
        self.remaining_uses: dict[Temp, int] = {}
        self.free_slots: dict[int, list[int]] = {}  # by the size of the value
        self.spill_vgprs: list[Operand] = []  # the VGPRs whose lanes hold SGPRs
        self.reloaded_parts: dict[tuple[int, int], Operand] = {}  # by slot and size, for the current glued group
        self.output: list[Inst] = []

    def rewrite_function(self, spilled: set[Temp], phis: set[Temp]) -> None:
        function = self.function
        coordinates = {
            source.temp
            for block in function.blocks
            for inst in block.insts
            if inst.op.traits & isa.DERIVATIVES
            for source in inst.srcs
            if source.in_vgprs
        }
        for temp in sorted(spilled, key=lambda temp: temp.number):
            has_local_slot = not temp.is_nonlocal and not temp.is_non_ssa and temp not in phis
            self.slots[temp] = -1 if has_local_slot else self._allocate_slot(temp)
            if has_local_slot:
                self.remaining_uses[temp] = 0
            function.frame.spilled_vgprs += (temp.size + 1) // 2 if self.in_vgprs else 0
            function.frame.spilled_sgprs += 0 if self.in_vgprs else (temp.size + 1) // 2
            definition = self.function.definitions.get(temp)
            self.modes[temp] = ExecMode.ANY if definition is None else definition.mode
            is_param = definition is not None and definition.op.unit == isa.LDSDIR
            # These are defined in whole quads.
            if is_param or (temp.is_precolored and temp in coordinates):
                self.modes[temp] = ExecMode.STRICT_WQM
        phi_inputs_by_pred: dict[Block, list[tuple[Inst, int, int]]] = {}
        incoming_slots: dict[Temp, int] = {}
        for block in function.blocks:
            for phi in block.get_phis():
                # A phi's incoming value must not overwrite its current value, which another phi may
                # read. So the predecessors store it in a separate slot.
                incoming_slot = incoming_slots[phi.result.temp] = (
                    self._allocate_slot(phi.result.temp) if phi.result.temp in phis else -1
                )
                for index, pred in enumerate(block.logical_preds):
                    phi_inputs_by_pred.setdefault(pred, []).append((phi, index, incoming_slot))
        for block in function.blocks:
            self._rewrite_block(block, incoming_slots, phi_inputs_by_pred.get(block, []))
        for spill_vgpr in self.spill_vgprs:
            start = function.create_instruction("p_undef", [spill_vgpr], [], -1, "its lanes hold spilled SGPRs")
            function.blocks[0].insts.insert(1, start)

    def _allocate_slot(self, temp: Temp) -> int:
        function = self.function
        dwords = (temp.size + 1) // 2
        if self.in_vgprs:
            function.frame.scratch_size += -function.frame.scratch_size % 4 + 4 * dwords
            return function.frame.scratch_size // 4 - dwords
        self.lanes_used += dwords
        if self.lanes_used > _MAX_SPILLED_SGPRS:
            name = function.target.processor.name
            raise UnsupportedError(f"cannot spill more than {_MAX_SPILLED_SGPRS:,} SGPRs to VGPR lanes on {name}")
        while len(self.spill_vgprs) * function.target.wave_size < self.lanes_used:
            self.spill_vgprs.append(function.create_temp(2, in_vgprs=True))
            self.spill_vgprs[-1].temp.whole_wave = self.spill_vgprs[-1].temp.is_non_ssa = True
        return self.lanes_used - dwords

    def _rewrite_block(
        self, block: Block, incoming_slots: dict[Temp, int], phi_inputs: list[tuple[Inst, int, int]]
    ) -> None:
        phis = block.get_phis()
        self.output = [phi for phi in phis if phi.result.temp not in self.slots]
        for phi in phis:
            temp = phi.result.temp
            if temp in self.slots:
                self._emit_spill(
                    self._emit_reload(temp, incoming_slots[temp], temp.size, phi), self.slots[temp], phi, ExecMode.ANY
                )
        insts = block.insts[len(phis) :]
        self._update_use_counts(insts, 1)
        start = 0
        while start < len(insts):
            end = start + 1
            while end < len(insts) and insts[end].is_glued:
                end += 1
            if insts[start].is_terminator:
                self._store_phi_inputs(phi_inputs)
                phi_inputs = []
            self._rewrite_group(insts[start:end])
            start = end
        self._store_phi_inputs(phi_inputs)
        block.insts = self.output

    def _update_use_counts(self, insts: list[Inst], delta: int) -> None:
        for inst in insts:
            for source in inst.srcs:
                temp = source.temp
                if temp in self.remaining_uses:
                    self.remaining_uses[temp] += delta
                    if not self.remaining_uses[temp] and self.slots[temp] >= 0:
                        self.free_slots.setdefault(temp.size, []).append(self.slots[temp])

    def _store_phi_inputs(self, phi_inputs: list[tuple[Inst, int, int]]) -> None:
        for phi, index, incoming_slot in sorted(phi_inputs, key=lambda entry: entry[2] < 0):
            self.reloaded_parts.clear()
            source = phi.srcs[index] = self._reload_source(phi.srcs[index], phi, {})
            if incoming_slot >= 0 and source.kind != UNDEFINED:
                if source.in_vgprs != self.in_vgprs or source.kind == CONSTANT or source.size == 1:
                    copy = self._clone_temp(phi.result.temp, source.size)
                    self._emit_inst("p_copy", [copy], [source], phi, ExecMode.ANY)
                    source = copy
                self._emit_spill(source, incoming_slot, phi, ExecMode.ANY)

    def _rewrite_group(self, group: list[Inst]) -> None:
        """Glued instructions must stay adjacent, so reloads precede `group` and spills follow it."""
        replacements: dict[Temp, Operand] = {}
        stores = []
        self._update_use_counts(group, -1)
        self.reloaded_parts.clear()
        for inst in group:
            inst.srcs = [self._reload_source(source, inst, replacements) for source in inst.srcs]
            for index, result in enumerate(inst.dsts):
                temp = result.temp
                if temp in self.slots:
                    replacement = inst.dsts[index] = replacements[temp] = self._clone_temp(temp, temp.size)
                    self.function.definitions[replacement.temp] = inst
                    replacement.temp.is_precolored = temp.is_precolored
                    replacement.temp.physical_register = temp.physical_register
                    stores.append((replacement, temp, inst))
        self.output += group
        for replacement, temp, inst in stores:
            if self.slots[temp] < 0:
                free_slots = self.free_slots.get(temp.size)
                self.slots[temp] = free_slots.pop() if free_slots else self._allocate_slot(temp)
            if inst.op.name != "p_undef":
                self._emit_spill(replacement, self.slots[temp], inst, self.modes[temp])

    def _reload_source(self, source: Operand, user: Inst, replacements: dict[Temp, Operand]) -> Operand:
        temp = source.temp
        if temp not in self.slots:
            return source
        # Reload only the dword that is read, or one descriptor of a merged scalar load.
        size = max(source.size, 2)
        if temp not in replacements and size < temp.size and (size == 2 or not self.in_vgprs):
            slot = self.slots[temp] + source.offset // 2
            # Two reloads would count twice on the constant bus.
            if (slot, size) not in self.reloaded_parts:
                self.reloaded_parts[slot, size] = self._emit_reload(temp, slot, size, user)
            return make_virtual(self.reloaded_parts[slot, size].temp, source.offset & 1, source.size, source.mods)
        if temp not in replacements:
            replacements[temp] = self._emit_reload(temp, self.slots[temp], temp.size, user)
        return make_virtual(replacements[temp].temp, source.offset, source.size, source.mods)

    def _clone_temp(self, temp: Temp, size: int) -> Operand:
        replacement = self.function.create_temp(size, in_vgprs=temp.in_vgprs)
        replacement.temp.whole_wave = temp.whole_wave
        replacement.temp.is_mask = temp.is_mask
        replacement.temp.is_low_half_only = size == 1
        return replacement

    def _emit_inst(
        self, name: str, dsts: list[Operand], srcs: list[Operand], origin_inst: Inst, mode: ExecMode
    ) -> Inst:
        function = self.function
        inst = function.create_instruction(name, dsts, srcs, origin_inst.origin, "there are too few registers")
        inst.mode = ExecMode.ANY if mode == ExecMode.EXACT else mode
        if mode > ExecMode.EXACT and function.saved_exec is None:
            function.saved_exec = function.reserve_sgprs(function.mask_size)
        for result in dsts:
            self.function.definitions[result.temp] = inst
        self.output.append(inst)
        return inst

    def _emit_spill(self, value: Operand, slot: int, origin_inst: Inst, mode: ExecMode) -> None:
        for index in range(0, value.size, 2):
            dword = value.get_subregister(index, min(2, value.size))
            if self.in_vgprs:
                self._emit_scratch_access([], dword, slot + index // 2, origin_inst, mode)
            else:
                spill_vgpr, lane = self._get_spill_lane(slot + index // 2)
                self._emit_inst("v_writelane_b32", [spill_vgpr], [dword, lane, spill_vgpr], origin_inst, ExecMode.ANY)

    def _emit_reload(self, temp: Temp, slot: int, size: int, user: Inst) -> Operand:
        mode = max(self.modes.get(temp, ExecMode.ANY), ExecMode.ANY if user.mode == ExecMode.EXACT else user.mode)
        if user.op.traits & isa.DERIVATIVES and self.in_vgprs:
            mode = max(mode, ExecMode.STRICT_WQM)  # the helper lanes may be inactive here
        elif mode == ExecMode.WQM and user.mode != ExecMode.WQM:
            mode = ExecMode.ANY
        dwords = [self._clone_temp(temp, 2) for _ in range(0, size, 2)]
        for index, dword in enumerate(dwords):
            if self.in_vgprs:
                dword.temp.whole_wave = mode > ExecMode.EXACT
                self._emit_scratch_access([dword], OFF, slot + index, user, mode)
            else:
                self._emit_inst("v_readlane_b32", [dword], list(self._get_spill_lane(slot + index)), user, ExecMode.ANY)
        if len(dwords) == 1:
            return dwords[0].get_subregister(0, size)
        vector = self._clone_temp(temp, size)
        vector.temp.whole_wave = dwords[0].temp.whole_wave
        return self._emit_inst("p_collect", [vector], dwords, user, mode).result

    def _get_spill_lane(self, slot: int) -> tuple[Operand, Operand]:
        index, lane = divmod(slot, self.function.target.wave_size)
        return self.spill_vgprs[index], make_constant(lane, 2)

    def _emit_scratch_access(
        self, dsts: list[Operand], data: Operand, slot: int, origin_inst: Inst, mode: ExecMode
    ) -> None:
        function = self.function
        target = function.target
        operation = "load" if dsts else "store"
        is_flat = target.has_feature("scratch_instructions")
        offset = 4 * slot
        base = OFF if is_flat else make_constant(0, 2)
        if not is_legal_offset(target, "SCRATCH" if is_flat else "MUBUF", offset):
            base = function.create_temp(2, in_vgprs=False)
            # A buffer's scalar offset is not swizzled, so it is scaled by the wave size.
            scalar_offset = make_constant(offset if is_flat else offset * target.wave_size, 2)
            self._emit_inst("s_mov_b32", [base], [scalar_offset], origin_inst, ExecMode.ANY)
            offset = 0
        srcs = [OFF, base, data] if is_flat else [OFF, reserve_scratch_descriptor(function), base, data]
        name = f"{'scratch' if is_flat else 'buffer'}_{operation}_b32"
        self._emit_inst(name, dsts, srcs, origin_inst, mode).set_field("offset", offset)
