"""The properties of a machine function that the driver needs in order to launch it."""

from typing import Final, final

from irlower.mir.operands import Operand

HIGH_BITS_FROM_PC: Final = 0xFFFFFFFF  # a value of `FrameInfo.table_high_bits`


@final
class ProgramInfo:
    def __init__(self) -> None:
        self.float_mode = 0xF0  # MODE bits 7:0 at entry
        self.ieee_mode = False
        self.clamp_preserves_nan = False  # MODE.DX10_CLAMP is off
        self.enables_all_lanes = False  # EXEC is set to all ones at entry
        self.initial_exec = -1  # or to this mask
        self.lane_count_sgpr = -1  # or to as many lanes as the 7 bits at `lane_count_shift` of this SGPR say
        self.lane_count_shift = 0
        self.input_ena = 0
        self.input_addr = 0
        self.user_sgprs = 0  # SGPRs occupied by arguments, including reserved ones
        self.input_vgprs = 0
        self.lds_size = 0  # bytes per workgroup
        self.vgpr_count = 0  # highest used VGPR index plus 1
        self.sgpr_count = 0  # highest used SGPR index plus 1, excluding VCC
        self.uses_vcc = False
        self.exports_color = True  # selects the export that a fully killed wave performs
        self.exports_depth = False


@final
class FrameInfo:
    """The stack frame in scratch memory, which holds allocas and spill slots."""

    def __init__(self) -> None:
        self.scratch_size = 0  # bytes per lane
        self.spilled_vgprs = 0
        self.spilled_sgprs = 0
        # Before gfx11, scratch memory is a buffer whose descriptor the shader builds.
        self.scratch_descriptor: Operand | None = None
        self.scratch_offset_sgpr = 0  # holds the wave's offset into that buffer at entry
        self.table_high_bits = HIGH_BITS_FROM_PC  # high dword of the address of PAL's global table
