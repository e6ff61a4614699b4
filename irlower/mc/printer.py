"""The instruction printer: `McInst` to assembly text."""

from typing import Final

from irlower.mc import syntax_alu, syntax_memory, syntax_scalar
from irlower.mc.inst import McInst
from irlower.target import instructions as isa

RETURN_COMMENT: Final = "; return to shader part epilog"


def format_inst(inst: McInst) -> str:
    """Return the unindented text of `inst`. Raises `EncodingError` if the text cannot represent `inst`."""
    op = inst.op
    if op.unit != isa.VALU:
        return _format_non_valu(inst)
    if inst.info.is_valu:
        return syntax_alu.format_valu(inst)
    if op.traits & isa.VINTERP:
        return syntax_alu.format_vinterp(inst)
    if op.format == "VOPD":
        return syntax_alu.format_vopd(inst)
    return syntax_alu.format_vop3p(inst) if op.format == "VOP3P" else syntax_alu.format_vintrp(inst)


def _format_non_valu(inst: McInst) -> str:
    op = inst.op
    if op.unit == isa.CONTROL:
        return syntax_scalar.format_sopp(inst)
    if op.unit == isa.LDSDIR:
        return syntax_alu.format_ldsdir(inst)
    if op.unit == isa.SALU:
        return syntax_scalar.format_sopk(inst) if op.format == "SOPK" else syntax_scalar.format_salu(inst)
    if op.unit == isa.SMEM:
        return syntax_memory.format_smem(inst)
    if op.unit == isa.EXPORT:
        return syntax_memory.format_export(inst)
    if op.unit == isa.DS:
        return syntax_memory.format_ds(inst)
    if op.unit == isa.PSEUDO:
        return RETURN_COMMENT
    if op.traits & isa.IMAGE:
        return syntax_memory.format_image(inst)
    return syntax_memory.format_buffer(inst) if op.format == "MUBUF" else syntax_memory.format_flat(inst)
