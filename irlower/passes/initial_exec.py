"""Builds the EXEC initialization that llvm.amdgcn.init.exec and init.exec.from.input request."""

from irlower.mir.function import Function, Inst
from irlower.mir.operands import EXEC, Operand, get_physical, make_constant


def build_initial_exec(function: Function) -> list[Inst]:
    """Return the first instructions of `function`. They write only EXEC and SCC, so they need no free SGPR."""
    info = function.info
    halves = [get_physical(EXEC + index, 2) for index in range(function.target.wave_size // 32)]
    insts: list[Inst] = []

    def append_inst(name: str, dsts: list[Operand], *srcs: Operand) -> None:
        insts.append(function.create_instruction(name, dsts, list(srcs), -1, "the IR has init.exec"))

    if info.enables_all_lanes:
        append_inst("s_mov_mask", [function.exec], make_constant(-1, function.mask_size))
    elif info.initial_exec >= 0:
        for index, half in enumerate(halves):
            append_inst("s_mov_b32", [half], make_constant(info.initial_exec >> 32 * index & 0xFFFFFFFF, 2))
    elif info.lane_count_sgpr >= 0:
        field = make_constant(7 << 16 | info.lane_count_shift, 2)  # the width and the offset
        for index, half in enumerate(halves):
            append_inst("s_bfe_u32", [half], get_physical(info.lane_count_sgpr, 2), field)
            if index:
                append_inst("s_max_u32", [half], half, make_constant(32, 2))
            # s_bfm_b32 takes its width modulo 32.
            append_inst("s_cmp_lt_u32", [], half, make_constant(32 * (index + 1), 2))
            append_inst("s_bfm_b32", [half], half, make_constant(0, 2))
            append_inst("s_cselect_b32", [half], half, make_constant(-1, 2))
    return insts
