"""The register allocator: one traversal in block order, assigning a free register to each definition.

In SSA form, two values interfere only if one is live at the definition of the other. So it suffices
to check the occupied registers at each definition, and no live range is split.
"""

from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.mir.function import Block, Function, Inst, Stage
from irlower.mir.legality import get_two_pass_sources
from irlower.mir.operands import VIRTUAL, Temp
from irlower.passes.liveness import Liveness
from irlower.passes.regalloc.hints import NO_HINT, AllocationHints
from irlower.passes.regalloc.load_sinking import sink_scalar_loads
from irlower.passes.regalloc.registers import OutOfRegistersError, RegisterFile
from irlower.passes.regalloc.spill import spill_registers
from irlower.target import instructions as isa

_LIVE_OUT_POSITION: Final = 1 << 40
_SPILL_MARGINS: Final = (4, 12, 24, 48, 72, 128, 200)  # registers kept free, per attempt


def allocate_registers(function: Function) -> None:
    """Assign a physical register to every temp, spilling until allocation succeeds.

    Requires: virtual registers, with use counts.
    Ensures:  assigned registers; a tied source shares its result's register.
    Cost:     a few traversals, repeated for each round of spilling.
    """
    attempts = {True: 0, False: 0}
    may_sink_loads = function.optimize
    while True:
        liveness = Liveness(function)
        try:
            RegisterAllocator(function, liveness).run()
            function.stage = Stage.ASSIGNED
            return
        except OutOfRegistersError as error:
            in_vgprs = error.in_vgprs
        if attempts[in_vgprs] == len(_SPILL_MARGINS):
            bank = "VGPRs" if in_vgprs else "SGPRs"
            raise UnsupportedError(f"ran out of {bank} on {function.target.processor.name}, even with spills")
        for temp in function.temps:
            temp.physical_register = temp.physical_register if temp.is_precolored else -1
        if may_sink_loads and not in_vgprs and sink_scalar_loads(function):
            may_sink_loads = False
        else:
            spill_registers(function, liveness, in_vgprs, _SPILL_MARGINS[attempts[in_vgprs]])
            attempts[in_vgprs] += 1


@final
class RegisterAllocator:
    def __init__(self, function: Function, liveness: Liveness) -> None:
        self.function = function
        self.liveness = liveness
        if self.liveness.excess_temps:
            raise OutOfRegistersError(all(temp.in_vgprs for temp in self.liveness.excess_temps))
        self.register_file = RegisterFile(function)
        self.hints = AllocationHints(function, self.liveness, self.register_file) if function.optimize else None
        self.position = 0  # the index of the current instruction in the function, as in `Temp.last_use`

    def run(self) -> None:
        for block in self.function.blocks:
            self._allocate_block(block)

    def _allocate_block(self, block: Block) -> None:
        register_file = self.register_file
        live_in, live_out = self.liveness.blocks[block.index].live_in, self.liveness.blocks[block.index].live_out
        self._mark_last_uses(block, live_in, live_out)
        register_file.is_divergent = block.is_divergent
        for temp in live_in:
            register_file.occupy_registers(temp)
        phis = block.get_phis()
        for phi in phis:
            phi.result.temp.is_nonlocal = True  # written at the end of each predecessor
            self._assign_result(phi, 0, phi.result.temp)
            self.position += 1
        if block.is_top_level:
            register_file.region += 1
        for temp in live_in + [phi.result.temp for phi in phis] if phis else live_in:
            if temp.last_use < 0:
                register_file.release_registers(temp)
        insts = block.insts
        block.insts = phis
        try:
            for inst in insts[len(phis) :]:
                self._allocate_instruction(inst, block.insts)
                self.position += 1
        except OutOfRegistersError:
            block.insts += insts[insts.index(inst) :]
            raise
        for temp in live_out:
            register_file.release_live_out(temp)

    def _mark_last_uses(self, block: Block, live_in: list[Temp], live_out: list[Temp]) -> None:
        for temp in live_in:
            temp.last_use = -1
        position = self.position
        for inst in block.insts:
            if not inst.op.traits & isa.PHI:
                for source in inst.srcs:
                    if source.kind == VIRTUAL:
                        source.temp.last_use = position
            for result in inst.dsts:
                if result.kind == VIRTUAL:
                    result.temp.last_use = position if result.temp.is_non_ssa else -1
            position += 1
        for temp in live_out:
            temp.last_use = _LIVE_OUT_POSITION

    def _allocate_instruction(self, inst: Inst, output: list[Inst]) -> None:
        """Release the killed sources first, so that a result can reuse their registers. Late-kill
        sources are released after the results are assigned.
        """
        late_kill = inst.late_kill | get_two_pass_sources(inst, self.function.target)
        is_tied = inst.tied >= 0 and inst.result.temp.physical_register < 0
        if is_tied and not self._can_reuse_tied_source(inst):
            self._copy_tied_source(inst, output)
        self._release_sources(inst, ~late_kill)
        for index, result in enumerate(inst.dsts):
            if is_tied and not index:
                result.temp.physical_register = inst.srcs[inst.tied].get_first_unit()
                self.register_file.occupy_registers(result.temp)
            elif result.kind == VIRTUAL and (result.temp.physical_register < 0 or result.temp.is_precolored):
                self._assign_result(inst, index, result.temp)
        if late_kill:
            self._release_sources(inst, late_kill)
        for result in inst.dsts:
            if result.kind == VIRTUAL and result.temp.last_use <= self.position:
                self.register_file.release_registers(result.temp)
        output.append(inst)

    def _release_sources(self, inst: Inst, source_mask: int) -> None:
        for index, source in enumerate(inst.srcs):
            if source.temp.last_use != self.position or not source_mask >> index & 1:
                continue
            temp = source.temp
            if source_mask < -1 and _is_killed_late(inst, ~source_mask, temp):
                continue
            if not temp.is_non_ssa or not any(result.temp is temp for result in inst.dsts):
                temp.last_use = -1
                self.register_file.release_registers(temp)
                if self.hints is not None:
                    self.hints.record_release(temp, inst, self.position)

    def _assign_result(self, inst: Inst, index: int, temp: Temp) -> None:
        hints = self.hints
        if not temp.is_precolored:
            first_unit = NO_HINT if hints is None else hints.suggest_register(inst, index, temp, self.position)
            temp.physical_register = self.register_file.find_first_fit(temp) if first_unit == NO_HINT else first_unit
        self.register_file.occupy_registers(temp)
        if hints is not None:
            hints.record_assignment(temp, self.position)

    def _can_reuse_tied_source(self, inst: Inst) -> bool:
        source = inst.srcs[inst.tied]
        temp = source.temp
        if source.kind != VIRTUAL or temp.last_use != self.position or _is_killed_late(inst, inst.late_kill, temp):
            return False
        self.register_file.release_registers(temp)
        can_assign = self.register_file.can_assign(inst.result.temp, source.get_first_unit())
        self.register_file.occupy_registers(temp)
        return can_assign

    def _copy_tied_source(self, inst: Inst, output: list[Inst]) -> None:
        source = inst.srcs[inst.tied]
        result = inst.result.temp
        first_unit = self.register_file.find_first_fit(result)
        copy = self.function.create_temp(source.size, in_vgprs=source.in_vgprs)
        temp = copy.temp
        temp.physical_register, temp.use_count, temp.whole_wave = first_unit, 1, result.whole_wave
        temp.last_use = self.position
        reason = "the result overwrites this operand, which is still needed"
        self.function.definitions[temp] = move = self.function.create_instruction(
            "p_copy", [copy], [source], inst.origin, reason
        )
        move.mode, move.is_glued = inst.mode, inst.is_glued
        output.append(move)
        self.register_file.occupy_registers(temp)
        inst.srcs[inst.tied] = copy
        is_killed = source.kind == VIRTUAL and source.temp.last_use == self.position
        if is_killed and all(operand.temp is not source.temp for operand in inst.srcs):
            self.register_file.release_registers(source.temp)


def _is_killed_late(inst: Inst, late_kill: int, temp: Temp) -> bool:
    return any(operand.temp is temp and late_kill >> index & 1 for index, operand in enumerate(inst.srcs))
