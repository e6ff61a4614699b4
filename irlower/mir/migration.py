"""Rewrites instructions that release 0.1.0 wrote as machine IR, but that are unsafe on the hardware."""

from typing import final

from irlower.mir import legality, vopd
from irlower.mir.function import Function, Inst, Stage
from irlower.mir.operands import FIRST_VGPR, HIGH, PHYSICAL, VIRTUAL, Operand, get_physical, make_virtual
from irlower.target import instructions as isa

_REASON = "the instruction as written is unsafe on the hardware"


def migrate_function(function: Function) -> dict[Inst, list[Inst]]:
    """Replace each unsafe instruction, and return its replacements. Malformed ones are left to the verifier."""
    migrator = _Migrator(function)
    replacements = {}
    for block in function.blocks:
        for index, inst in enumerate(block.insts):
            if inst.op.unit == isa.VALU and all(map(_is_well_formed, inst.components or [inst])):
                replacements[inst] = migrator.migrate_inst(block.insts, index)
        block.insts = [new_inst for inst in block.insts for new_inst in replacements.get(inst, [inst])]
    return replacements


def _is_well_formed(inst: Inst) -> bool:
    has_register_results = all(result.kind in (VIRTUAL, PHYSICAL) for result in inst.dsts)
    return has_register_results and len(inst.dsts) == len(inst.op.results) and len(inst.srcs) == len(inst.op.sources)


def _get_registers(operand: Operand) -> set[int]:
    """Return the registers that `operand` occupies, which are none for a constant or an unassigned temp."""
    physical = operand.to_physical() if operand.temp.physical_register >= 0 else operand
    return set(range(physical.register, physical.register + physical.dwords))


def _is_in_high_half(operand: Operand) -> bool:
    return bool(operand.mods & HIGH or (max(operand.temp.physical_register, 0) + operand.offset) & 1)


@final
class _Migrator:
    def __init__(self, function: Function) -> None:
        self.function = function
        operands = [operand for block in function.blocks for inst in block.insts for operand in inst.dsts + inst.srcs]
        self.used_registers = set().union(*map(_get_registers, operands + function.get_reserved_sgprs()))
        self.used_registers.update(range(function.info.user_sgprs))

    def migrate_inst(self, insts: list[Inst], index: int) -> list[Inst]:
        inst = insts[index]
        if inst.components:
            return self._split_hazardous_pair(inst)
        moves = self._unfold_dpp(inst) if inst.dpp is not None and inst.op.format == "VALU" and inst.srcs else []
        if self.function.stage != Stage.VIRTUAL:
            moves += self._copy_overlapping_sources(insts, index)
        for move in moves:
            move.mode, move.is_glued, move.is_terminator = inst.mode, inst.is_glued, inst.is_terminator
        return [*moves, inst]

    def _split_hazardous_pair(self, inst: Inst) -> list[Inst]:
        x_inst, y_inst = inst.components
        target = self.function.target
        if x_inst.op.vopd_opcode >= 0 and x_inst.result.kind == PHYSICAL == y_inst.result.kind:
            if vopd.is_encodable_pair(x_inst, y_inst, target) and not vopd.is_legal_vopd_pair(x_inst, y_inst, target):
                for first, second in ((x_inst, y_inst), (y_inst, x_inst)):
                    if not vopd.reads_result(second, first):
                        return [first, second]
        return [inst]

    def _unfold_dpp(self, inst: Inst) -> list[Inst]:
        """Move the DPP of a reversed shift, or of an instruction that mixes register halves, to a v_mov_b32."""
        source, dpp = inst.srcs[0], inst.dpp
        halves = [operand for operand in inst.dsts + inst.srcs if operand.size == 1 and operand.in_vgprs]
        high_count = sum(map(_is_in_high_half, halves))
        is_virtual = self.function.stage == Stage.VIRTUAL
        if is_virtual:
            legality.restrict_to_low_halves(inst)
        mixes_halves = not inst.is_e32 and 0 < high_count < len(halves)
        if dpp is None or not source.in_vgprs or not (mixes_halves or inst.op.traits & isa.PERMUTES_SOURCE_1):
            return []
        candidates = [*range(FIRST_VGPR, FIRST_VGPR + self.function.vgpr_limit)]
        candidates = [register for register in candidates if register not in self.used_registers]
        if inst.result.in_vgprs and inst.result.size > 1 and not is_virtual:
            candidates[:0] = _get_registers(inst.result).difference(*map(_get_registers, inst.srcs[1:]))
        if not candidates:
            return []
        is_high = _is_in_high_half(source)
        permuted = self._create_scratch_operand(candidates[0], 2)
        move = self.function.create_instruction("v_mov_b32", [permuted], [self._get_dword(source)], -1, _REASON)
        move.dpp, move.is_convergent, move.is_e32 = dpp, inst.is_convergent, inst.is_e32
        half = permuted.get_subregister(int(is_high), source.size)
        inst.srcs[0], inst.dpp = half.replace_mods(half.mods | source.mods & ~HIGH), None
        inst.is_e32 = inst.is_e32 and legality.can_encode_e32(inst, inst.op, inst.srcs)
        return [move]

    def _get_dword(self, source: Operand) -> Operand:
        """Return the register that holds `source`, without modifiers."""
        if source.kind == PHYSICAL:
            return get_physical(source.register, 2)
        return make_virtual(source.temp, source.offset & ~1, min(source.temp.size, 2), 0)

    def _copy_overlapping_sources(self, insts: list[Inst], index: int) -> list[Inst]:
        """Copy each SGPR source that the first pass of a wave64 instruction would overwrite."""
        function, inst = self.function, insts[index]
        source_bits = legality.get_two_pass_sources(inst, function.target)
        moves: list[Inst] = []
        for source_index, source in enumerate(inst.srcs):
            if not source_bits >> source_index & 1 or not _get_registers(source) & _get_registers(inst.dsts[-1]):
                continue
            size = max(source.size, 2)
            free = self._find_dead_sgprs(insts[index:])
            candidates = [first for first in free if not first % (size // 2) and first + size // 2 - 1 in free]
            if not candidates:
                break
            copy = self._create_scratch_operand(candidates[0], size)
            value = self._get_dword(source) if size == 2 else source.replace_mods(0)
            moves.append(function.create_instruction(f"s_mov_b{16 * size}", [copy], [value], -1, _REASON))
            for other_index, other in enumerate(inst.srcs):
                if legality.is_same_value(other, source):
                    part = copy.get_subregister(int(_is_in_high_half(other)), other.size)
                    inst.srcs[other_index] = part.replace_mods(part.mods | other.mods & ~HIGH)
        if moves and function.stage == Stage.PHYSICAL and function.target.has_feature("sgpr_rewrite_hazard"):
            moves.append(function.create_instruction("s_waitcnt_depctr", [], [], -1, _REASON))
            moves[-1].set_field("sa_sdst", 0)
        return moves

    def _find_dead_sgprs(self, insts: list[Inst]) -> list[int]:
        """Return the SGPRs that the function never uses, then those that `insts` write before reading."""
        dead = [register for register in range(self.function.sgpr_limit) if register not in self.used_registers]
        accessed = set().union(*map(_get_registers, insts[0].dsts + insts[0].srcs))
        for inst in insts[1:] if len(dead) < 8 else ():
            accessed.update(*map(_get_registers, inst.srcs))
            written = set().union(*map(_get_registers, inst.dsts if inst.op.unit != isa.PSEUDO else ()))
            dead += sorted(register for register in written - accessed if register < self.function.sgpr_limit)
            accessed.update(*map(_get_registers, inst.dsts))
        operand_registers = set().union(*map(_get_registers, insts[0].srcs))
        return [register for register in dead if register not in operand_registers]

    def _create_scratch_operand(self, register: int, size: int) -> Operand:
        function, info = self.function, self.function.info
        if function.stage != Stage.PHYSICAL:
            operand = function.create_temp(size, in_vgprs=register >= FIRST_VGPR)
            operand.temp.use_count = 1
            operand.temp.physical_register = 2 * register if function.stage == Stage.ASSIGNED else -1
            return operand
        if register >= FIRST_VGPR and info.vgpr_count:
            info.vgpr_count = max(info.vgpr_count, register + 1 - FIRST_VGPR)
        elif register < FIRST_VGPR and info.sgpr_count:
            info.sgpr_count = max(info.sgpr_count, register + size // 2)
        return get_physical(register, size)
