"""Queries on instructions with physical registers, shared by the post-allocation passes."""

from typing import Final

from irlower.mir.function import Inst
from irlower.mir.operands import EXEC, OFF, Operand, get_physical
from irlower.target import instructions as isa
from irlower.target.instructions import OpcodeInfo
from irlower.target.processors import GFX11
from irlower.target.subtarget import Target

EXEC_OPERANDS: Final = [get_physical(EXEC, 4)]  # an operand list for implicit EXEC reads and writes
_DEALLOC_VGPRS: Final = 3


def is_exec_write(inst: Inst) -> bool:
    for result in inst.dsts:
        if result.register >> 1 == EXEC >> 1:
            return True
    return inst.op.traits & isa.WRITES_EXEC != 0


def has_scalar_result(inst: Inst) -> bool:
    """Return True if the VALU `inst` writes an SGPR, VCC or EXEC. A scalar result is always last in `dsts`."""
    return inst.op.traits & isa.WRITES_EXEC != 0 or not inst.dsts[-1].in_vgprs


def get_store_data(inst: Inst) -> Operand:
    """Return the data operand of a VMEM store or atomic."""
    return inst.srcs[len(inst.op.sources) - 1]


def count_image_addresses(inst: Inst) -> int:
    """The address fields of an image instruction, or 0. More than one needs the NSA encoding."""
    return len(inst.srcs) - len(inst.op.sources) if inst.op.traits & isa.IMAGE else 0


def get_miscounted_data(inst: Inst, target: Target) -> Operand:
    """The packed 16-bit data that the GPU range-checks as one VGPR per component, or OFF.

    The GPU skips the instruction if that range ends beyond the shader's VGPR count.
    """
    op = inst.op
    is_d16_image = op.traits & isa.IMAGE != 0 and inst.get_field("d16") != 0
    if (is_d16_image or op.traits & isa.PACKED_D16) and target.has_feature("d16_count_bug"):
        return inst.result if inst.dsts else get_store_data(inst)
    if is_d16_image and op.traits & isa.GATHER and target.has_feature("d16_gather_bug"):
        return inst.result
    return OFF


def is_valu_barrier(inst: Inst) -> bool:
    """Return True if `inst` issues only after all earlier VALU instructions have completed."""
    op = inst.op
    if op.unit == isa.LDSDIR:
        return inst.get_field("wait_vdst") == 0
    if op.unit == isa.CONTROL:
        return is_depctr(op) and inst.get_field("va_vdst") == 0
    return op.unit == isa.VMEM or op.unit == isa.DS or op.unit == isa.EXPORT


def is_vgpr_release(inst: Inst, target: Target) -> bool:
    """Whether this is MSG_DEALLOC_VGPRS. Before gfx11 its number means another message."""
    is_message = inst.op.name == "s_sendmsg" and inst.fields[0] == _DEALLOC_VGPRS
    return is_message and target.generation >= GFX11


def is_depctr(op: OpcodeInfo) -> bool:
    return op.name == "s_waitcnt_depctr"
