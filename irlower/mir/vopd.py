"""Which two VALU instructions may issue as one `v_dual`.

The scheduler and the allocator apply the parts of these rules that concern them before registers
are physical. The pass that forms pairs and the verifier apply all of them.
"""

from typing import Final

from irlower.mir.function import Inst
from irlower.mir.legality import classify_operand, is_same_value
from irlower.mir.operands import Operand
from irlower.target import instructions as isa
from irlower.target.instructions import OpcodeInfo
from irlower.target.subtarget import Target

FIRST_Y_ONLY_OPCODE: Final = 16
# Bits of a VGPR number in which the two components' operands must differ.
PARITY_MASK: Final = 1
BANK_MASK: Final = 3
_MOV_OPCODE: Final = 8
_MAX_SCALAR_OPERANDS: Final = 2


def supports_vopd(target: Target) -> bool:
    return target.wave_size == 32 and target.has_vopd


def is_legal_vopd_pair(x_inst: Inst, y_inst: Inst, target: Target) -> bool:
    """Return True if the physical e32 instructions `x_inst` and `y_inst` can form a pair.

    The caller must ensure that the later one in program order does not read the earlier one's result.
    """
    return is_encodable_pair(x_inst, y_inst, target) and not _has_hazard(x_inst, y_inst, target)


def is_encodable_pair(x_inst: Inst, y_inst: Inst, target: Target) -> bool:
    if not 0 <= x_inst.op.vopd_opcode < FIRST_Y_ONLY_OPCODE or y_inst.op.vopd_opcode < 0:
        return False
    if _has_bank_conflict(x_inst.result, y_inst.result, PARITY_MASK) or not supports_vopd(target):
        return False
    if not x_inst.is_e32 or not y_inst.is_e32 or x_inst.dpp is not None or y_inst.dpp is not None:
        return False
    # The constant of v_fmamk_f32 is source 1, so its addend is checked as source 2.
    for index in range(min(len(x_inst.srcs), len(y_inst.srcs))):
        if _has_bank_conflict(
            x_inst.srcs[index], y_inst.srcs[index], _get_port_mask(x_inst.op, y_inst.op, index, target)
        ):
            return False
    return fits_scalar_limits(x_inst.op, x_inst.srcs, y_inst.op, y_inst.srcs, target)


def _has_hazard(x_inst: Inst, y_inst: Inst, target: Target) -> bool:
    if target.has_vopd_interlock_hazard:
        for index in range(min(len(x_inst.srcs), len(y_inst.srcs))):
            if _has_bank_conflict(x_inst.srcs[index], y_inst.srcs[index], PARITY_MASK):
                return True
    return reads_result(y_inst, x_inst) and target.has_feature("vopd_overwrite_hazard")


def reads_result(reader: Inst, writer: Inst) -> bool:
    result = writer.result
    for source in reader.srcs:
        if result.has_overlap(source):
            return True
    return False


def get_bank_mask(x_op: OpcodeInfo, y_op: OpcodeInfo, index: int, target: Target) -> int:
    """Return the bits in which the VGPRs at source `index` of both components must differ, or 0 for none."""
    if target.has_vopd_interlock_hazard:
        return PARITY_MASK
    return _get_port_mask(x_op, y_op, index, target)


def _get_port_mask(x_op: OpcodeInfo, y_op: OpcodeInfo, index: int, target: Target) -> int:
    """Each source position reads one VGPR per bank. The third position has only two banks."""
    if x_op.vopd_opcode == _MOV_OPCODE and y_op.vopd_opcode == _MOV_OPCODE:
        return 0 if target.has_feature("vopd_moves_share_banks") else BANK_MASK
    return PARITY_MASK if index == 2 else BANK_MASK


def _has_bank_conflict(a: Operand, b: Operand, mask: int) -> bool:
    return mask != 0 and a.in_vgprs and b.in_vgprs and not (a.register ^ b.register) & mask


def fits_scalar_limits(
    x_op: OpcodeInfo, x_sources: list[Operand], y_op: OpcodeInfo, y_sources: list[Operand], target: Target
) -> bool:
    """Return True for at most one literal, one lane mask and two scalars. The mask counts once per v_cndmask."""
    scalar_count = 0
    literal: Operand | None = None
    sgpr: Operand | None = None
    mask: Operand | None = None
    for component_index in range(2):
        op, sources = (y_op, y_sources) if component_index else (x_op, x_sources)
        for index in range(len(sources)):
            source = sources[index]
            if source.in_vgprs:
                continue
            kind = classify_operand(source, op.sources[index], target)
            if kind == isa.LITERAL:
                if literal is not None and not is_same_value(literal, source):
                    return False
                scalar_count += literal is None
                literal = source
            elif kind == isa.SGPR and index == 2:
                if mask is not None and not is_same_value(mask, source):
                    return False
                scalar_count += 1
                mask = source
            elif kind == isa.SGPR:
                scalar_count += sgpr is None or not is_same_value(sgpr, source)
                sgpr = source
    return scalar_count <= _MAX_SCALAR_OPERANDS
