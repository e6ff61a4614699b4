"""Liveness analysis: the live-in and live-out temps of each block."""

from typing import Final, final

from irlower.mir.function import Block, Function
from irlower.mir.loops import LoopInfo
from irlower.mir.operands import VIRTUAL, Temp
from irlower.target import instructions as isa

# Bounds on a live-in list, which exceed what the register files hold. A tuple counts as one register, since
# it may share registers with its elements.
_MAX_LIVE_SGPRS: Final = 128
_MAX_LIVE_VGPR_UNITS: Final = 2 * 320


@final
class BlockLiveness:
    """A phi source is live-out of its predecessor; neither it nor the phi's result is live-in of the phi's block."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.live_in: list[Temp] = []
        self.live_out: list[Temp] = []
        # The number of the last temp in each list. Temps are propagated one at a time.
        self.last_live_in = -1
        self.last_live_out = -1
        self.live_in_sgprs = 0
        self.live_in_vgpr_units = 0


@final
class Liveness:
    """The live temps of each block, by block index.

    A whole-wave temp is live in every block from its definition to its last use, and to the end of
    any loop that uses but does not define it. Other temps follow the logical CFG.

    The lists are bounded, which keeps the cost linear in the number of blocks. A temp that a full list
    omits is in `excess_temps`, and must be spilled before registers are assigned.
    """

    def __init__(self, function: Function) -> None:
        self.blocks = [BlockLiveness(block) for block in function.blocks]
        self.excess_temps: set[Temp] = set()
        self._use_points: dict[Temp, list[int]] = {}
        if len(function.blocks) == 1:
            return
        for temp in function.temps:
            temp.defining_block, temp.is_nonlocal = -1, False
        for block in function.blocks:
            self._collect_nonlocal_uses(block)
        loop_info = LoopInfo(function)
        for temp, use_points in self._use_points.items():
            if temp.whole_wave:
                self._propagate_linear(temp, _find_linear_end(temp, use_points, loop_info))
            else:
                self._propagate_logical(temp, use_points)

    def _collect_nonlocal_uses(self, block: Block) -> None:
        index = block.index
        for inst in block.insts:
            if inst.op.traits & isa.PHI:
                for source_index, source in enumerate(inst.srcs):
                    if source.kind == VIRTUAL:
                        self._add_use_point(source.temp, 2 * block.logical_preds[source_index].index + 1)
            else:
                for source in inst.srcs:
                    if source.kind == VIRTUAL and source.temp.defining_block != index:
                        self._add_use_point(source.temp, 2 * index)
            for result in inst.dsts:
                if result.kind == VIRTUAL and result.temp.defining_block < 0:
                    result.temp.defining_block = index
                elif result.kind == VIRTUAL and result.temp.defining_block != index:
                    self._add_use_point(result.temp, 2 * index)

    def _add_use_point(self, temp: Temp, use_point: int) -> None:
        """`use_point` is 2 * block index for a use within a block, plus 1 for a use at its end."""
        if not temp.is_nonlocal:
            temp.is_nonlocal = True
            self._use_points[temp] = [use_point]
            return
        use_points = self._use_points[temp]
        if use_points[-1] != use_point:
            use_points.append(use_point)

    def _try_add_live_in(self, temp: Temp, liveness: BlockLiveness) -> bool:
        if temp.in_vgprs:
            liveness.live_in_vgpr_units += min(temp.size, 2)
            # A non-SSA VGPR holds spilled SGPRs, and cannot be spilled itself.
            is_full = liveness.live_in_vgpr_units > _MAX_LIVE_VGPR_UNITS and not temp.is_non_ssa
        else:
            liveness.live_in_sgprs += 1
            is_full = liveness.live_in_sgprs > _MAX_LIVE_SGPRS
        if is_full:
            self.excess_temps.add(temp)
            return False
        liveness.live_in.append(temp)
        liveness.last_live_in = temp.number
        return True

    def _propagate_linear(self, temp: Temp, end: int) -> None:
        for index in range(temp.defining_block, (end >> 1) + 1):
            liveness = self.blocks[index]
            if index > temp.defining_block and not self._try_add_live_in(temp, liveness):
                return
            if 2 * index < end:
                liveness.live_out.append(temp)

    def _propagate_logical(self, temp: Temp, use_points: list[int]) -> None:
        worklist = []  # the blocks in which `temp` is live at some point
        for use_point in use_points:
            liveness = self.blocks[use_point >> 1]
            if use_point & 1 and liveness.last_live_out != temp.number:
                liveness.last_live_out = temp.number
                liveness.live_out.append(temp)
            worklist.append(liveness)
        for liveness in worklist:
            if liveness.block.index == temp.defining_block or liveness.last_live_in == temp.number:
                continue
            if not self._try_add_live_in(temp, liveness):
                return
            for pred in liveness.block.logical_preds:
                pred_liveness = self.blocks[pred.index]
                if pred_liveness.last_live_out != temp.number:
                    pred_liveness.last_live_out = temp.number
                    pred_liveness.live_out.append(temp)
                    worklist.append(pred_liveness)


def _find_linear_end(temp: Temp, use_points: list[int], loop_info: LoopInfo) -> int:
    """Return the last use point of `temp`. A use in a loop that does not define it extends to the loop's end."""
    end = 0
    for use_point in reversed(use_points):
        if use_point < end:  # a loop that reaches past `end` also contains the use that set it
            continue
        loop = loop_info.innermost_loops[use_point >> 1]
        while loop is not None and loop.header.index > temp.defining_block:
            use_point = 2 * loop.last_index + 1
            loop = loop.parent
        end = max(end, use_point)
    return end
