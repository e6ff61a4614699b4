"""Sets the MODE register for instructions that need a non-default rounding or denormal mode."""

from typing import Final

from irlower.mir.function import Function, Inst
from irlower.mir.operands import make_constant
from irlower.target import instructions as isa

# MODE has rounding in bits 3:0 and denormals in 7:4, each with f32 below f16 and f64.
_F32_FIELDS: Final = 0x33
_F16_F64_FIELDS: Final = 0xCC
_MODE_REGISTER: Final = 1


def switch_float_modes(function: Function) -> None:
    """Write a MODE field only when an instruction depends on it, and restore it at the end of the block.

    Requires: physical registers, with all branches inserted.
    Ensures:  MODE has its entry value on every edge and at a return.
    Cost:     one traversal.
    """
    default = function.info.float_mode
    for block in function.blocks:
        if not any(inst.float_mode for inst in block.insts):
            continue
        output: list[Inst] = []
        current = default
        for inst in block.insts:
            traits = inst.op.traits
            override_mask = inst.float_mode >> 8
            required = default & ~override_mask | inst.float_mode & override_mask
            used_fields = override_mask | (_F32_FIELDS if traits & isa.READS_MODE_F32 else 0)
            used_fields |= _F16_F64_FIELDS if traits & isa.READS_MODE_F16_F64 else 0
            if traits & isa.BRANCH or inst.op.name == "p_return":
                used_fields = 0xFF
            if (current ^ required) & used_fields:
                output += _build_mode_switch(function, current, required, inst.origin)
                current = required
            output.append(inst)
        if not output[-1].op.traits & isa.NO_FALLTHROUGH:
            output += _build_mode_switch(function, current, default, output[-1].origin)
        block.insts = output


def _build_mode_switch(function: Function, current: int, required: int, origin: int) -> list[Inst]:
    changed = current ^ required
    is_default = required == function.info.float_mode
    reason = "restores the default float mode" if is_default else "it needs its own float mode"
    if function.target.has_feature("mode_instructions"):
        insts = []
        for name, shift in (("s_round_mode", 0), ("s_denorm_mode", 4)):
            if changed >> shift & 0xF:
                insts.append(function.create_instruction(name, [], [], origin, reason))
                insts[-1].set_field("imm", required >> shift & 0xF)
        return insts
    if not changed:
        return []
    first_bit = ((changed & -changed).bit_length() - 1) & ~1
    width = (changed.bit_length() + 1 & ~1) - first_bit
    value = make_constant(required >> first_bit & (1 << width) - 1, 2)
    setreg = function.create_instruction("s_setreg_imm32_b32", [], [value], origin, reason)
    setreg.set_field("imm", _MODE_REGISTER | first_bit << 6 | (width - 1) << 11)
    return [setreg]
