"""The hazard table: the affected GPUs, the duration and the workaround of each hazard.

The conditions that start, trigger and end a hazard are in the recognizer that its section names.
"""

from typing import Final, final

from irlower.target import processors
from irlower.target.subtarget import Target

UNBOUNDED: Final = 1 << 30  # the `length` of a hazard that never expires
NOP_WORKAROUND: Final = "s_nop"  # a `workaround`: insert the missing wait states


@final
class HazardInfo:
    """One hazard. `conditions` lists GFX level ranges, features or `wave64`, all of which must hold.

    `workaround` is `NOP_WORKAROUND`, an s_waitcnt_depctr field to set to 0, or an instruction name.
    `reason` becomes the `Inst.reason` of the workaround.
    """

    def __init__(self, conditions: str, length: int, workaround: str, reason: str) -> None:
        self.conditions = conditions
        self.length = length
        self.workaround = workaround
        self.reason = reason
        self._applicability_cache: dict[Target, bool] = {}

    def is_applicable(self, target: Target) -> bool:
        is_applicable = self._applicability_cache.get(target)
        if is_applicable is None:
            is_applicable = all(_is_condition_met(condition, target) for condition in self.conditions.split())
            self._applicability_cache[target] = is_applicable
        return is_applicable


def _is_condition_met(condition: str, target: Target) -> bool:
    if condition.startswith("gfx"):
        return processors.is_generation_in_range(target.generation, condition)
    return target.wave_size == 64 if condition == "wave64" else target.has_feature(condition)


# fmt: off

# wait_states.py. Lengths count wait states: one for each instruction, and N+1 for `s_nop N`.
M0_THEN_INTERPOLATION: Final = HazardInfo("gfx9", 1, NOP_WORKAROUND,
    "M0 was just written, and an interpolation would still see the old value")
M0_THEN_MESSAGE: Final = HazardInfo("gfx6-gfx9", 1, NOP_WORKAROUND,
    "M0 was just written, and a message would still see the old value")
VALU_SGPR_THEN_VMEM: Final = HazardInfo("gfx6-gfx9", 5, NOP_WORKAROUND,
    "a vector memory instruction does not wait for an SGPR that a VALU instruction wrote")
VALU_SGPR_THEN_SMEM: Final = HazardInfo("gfx6", 4, NOP_WORKAROUND,
    "a scalar load does not wait for an SGPR that a VALU instruction wrote")
SALU_THEN_BUFFER_LOAD: Final = HazardInfo("gfx6", 4, NOP_WORKAROUND,
    "s_buffer_load does not wait for a descriptor that an SALU instruction wrote")
VALU_SGPR_THEN_LANE_SELECT: Final = HazardInfo("gfx6-gfx9", 4, NOP_WORKAROUND,
    "a lane select does not wait for an SGPR that a VALU instruction wrote")
VALU_VCC_THEN_DIV_FMAS: Final = HazardInfo("gfx6-gfx9", 4, NOP_WORKAROUND,
    "v_div_fmas does not wait for the VCC that a VALU instruction wrote")
VALU_VGPR_THEN_DPP: Final = HazardInfo("gfx8-gfx9", 2, NOP_WORKAROUND,
    "DPP does not wait for a VGPR that was just written")
VALU_EXEC_THEN_DPP: Final = HazardInfo("gfx8-gfx9", 5, NOP_WORKAROUND,
    "DPP does not wait for the EXEC that a VALU instruction wrote")
WIDE_STORE_THEN_OVERWRITE: Final = HazardInfo("gfx7-gfx9", 1, NOP_WORKAROUND,
    "a store of more than 64 bits is still reading the data that is overwritten next")
SETREG_THEN_SETREG_1: Final = HazardInfo("gfx6-gfx7", 1, NOP_WORKAROUND,
    "two writes to one hardware register must not be adjacent")
SETREG_THEN_SETREG_2: Final = HazardInfo("gfx8-gfx9", 2, NOP_WORKAROUND,
    "two writes to one hardware register must be two wait states apart")
INTERPOLATION_THEN_LANE_READ: Final = HazardInfo("gfx6", 1, NOP_WORKAROUND,
    "reading a lane directly after an interpolation wrote it can hang the GPU")

# Recognized in soft_clauses.py.
SOFT_CLAUSE: Final = HazardInfo("gfx8-gfx10 xnack", 1, NOP_WORKAROUND,
    "adjacent memory instructions are replayed together after a page fault, "
    "and these would not give the same result twice")

# Recognized by `Gfx10HazardRecognizer`.
VMEM_READ_THEN_SCALAR_WRITE: Final = HazardInfo("gfx10", UNBOUNDED, "vm_vsrc",
    "a memory instruction may not yet have read an SGPR that is written next")
SMEM_READ_THEN_VALU_WRITE: Final = HazardInfo("gfx10", UNBOUNDED, "s_mov_b32",
    "a scalar load may not yet have read an SGPR that a VALU instruction writes next")
EXEC_READ_THEN_VALU_WRITE: Final = HazardInfo("gfx10", UNBOUNDED, "sa_sdst",
    "an earlier instruction may not yet have read EXEC, which a VALU instruction writes next")
LDS_BRANCH_VMEM: Final = HazardInfo("gfx10", UNBOUNDED, "s_waitcnt_vscnt",
    "a branch between an LDS and a vector memory instruction can change their order")
FLOAT_ATOMIC_THEN_DENORM_MODE: Final = HazardInfo("gfx10-gfx10.3", 3, NOP_WORKAROUND,
    "a float atomic may not yet have read the denormal mode that is changed next")
WRITELANE_THEN_NSA: Final = HazardInfo("gfx10", 1, NOP_WORKAROUND,
    "an image instruction with non-contiguous addresses must not directly follow v_writelane")
EXEC_WRITE_THEN_LONG_NSA: Final = HazardInfo("gfx10.3", 1, NOP_WORKAROUND,
    "an image instruction of four or more dwords can hang directly after an SALU writes EXEC")

# Recognized by `Gfx10HazardRecognizer` and `Gfx11HazardRecognizer`.
CMPX_THEN_PERMLANE_10: Final = HazardInfo("gfx10", UNBOUNDED, "v_mov_b32",
    "v_permlane must not be the first VALU instruction after one that writes EXEC")
CMPX_THEN_PERMLANE: Final = HazardInfo("gfx11-gfx12", 1, "v_mov_b32", CMPX_THEN_PERMLANE_10.reason)

# Recognized by `Gfx11HazardRecognizer`. `length` counts VALU instructions.
VALU_THEN_PARAMETER_LOAD: Final = HazardInfo("vinterp", 15, "va_vdst",
    "a parameter load could overwrite a VGPR that a VALU instruction is still using")
VMEM_THEN_PARAMETER_LOAD: Final = HazardInfo("vinterp", 1, "vm_vsrc",
    "a parameter load could overwrite a VGPR that a memory instruction is still using")
# The required distance is undocumented. 15, the maximum of va_vdst, is conservative.
VALU_THEN_VINTERP: Final = HazardInfo("vinterp", 15, "va_vdst",
    "the parameter that an interpolation reads across the quad gets no VALU forwarding")
TRANS_THEN_USE: Final = HazardInfo("trans_use_hazard", 6, "va_vdst",
    "the result of a transcendental instruction is not forwarded reliably")
PARTIAL_FORWARDING: Final = HazardInfo("gfx11-gfx11.5 wave64", 5, "va_vdst",
    "two sources were written on either side of an EXEC change, which breaks forwarding")
VGPR_RELEASE: Final = HazardInfo("gfx11-gfx12", 1, NOP_WORKAROUND,
    "the message that releases the VGPRs needs a wait state ahead of it")

# Recognized in sgpr_rewrites.py, which `sgpr_rewrite_hazard` or `mask_write_hazard` enables.
SALU_REWRITE: Final = HazardInfo("gfx11-gfx12", UNBOUNDED, "sa_sdst",
    "a VALU instruction read this SGPR earlier, so a read could miss the SALU's new value")
VALU_REWRITE: Final = HazardInfo("gfx11-gfx12", UNBOUNDED, "va_sdst",
    "a VALU instruction read this SGPR earlier, so a read could miss the VALU's new value")
VALU_VCC_REWRITE: Final = HazardInfo("gfx11-gfx12", UNBOUNDED, "va_vcc",
    "a VALU instruction read VCC earlier, so a read could miss the VALU's new value")

# fmt: on
