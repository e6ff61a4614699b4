"""Hazards: instruction sequences that the hardware does not interlock. `table` lists them."""

from typing import final

from irlower.mir.function import Block, Function
from irlower.passes.dataflow import ForwardDataflow
from irlower.passes.hazards.export_priority import set_export_priority
from irlower.passes.hazards.gfx10 import Gfx10HazardRecognizer, has_gfx10_3_hazard_candidate
from irlower.passes.hazards.gfx11_valu import Gfx11HazardRecognizer, count_tracked_blocks
from irlower.passes.hazards.recognizer import HazardRecognizer
from irlower.passes.hazards.wait_states import Gfx6HazardRecognizer
from irlower.target import processors


def fix_hazards(function: Function) -> None:
    """Insert wait states or a workaround for every hazard of the target.

    Requires: physical registers, no pseudo instruction except p_return, an up-to-date linear
              CFG, and memory waits inserted.
    Ensures:  the same, with no hazard pending at a return. Later passes may insert hints, but
              must not move, remove or pair instructions.
    Cost:     one traversal; a loop is revisited if a hazard is pending on its back edge.
    """
    if function.target.has_feature("export_priority"):
        set_export_priority(function)
    if function.target.generation != processors.GFX10_3 or has_gfx10_3_hazard_candidate(function):
        _HazardDataflow(function).run()


@final
class _HazardDataflow(ForwardDataflow[HazardRecognizer]):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.tracked_block_count = count_tracked_blocks(function)

    def create_initial_state(self) -> HazardRecognizer:
        generation = self.function.target.generation
        if generation >= processors.GFX11:
            return Gfx11HazardRecognizer(self.function)
        if generation >= processors.GFX10:
            return Gfx10HazardRecognizer(self.function)
        return Gfx6HazardRecognizer(self.function)

    def join_states(self, state: HazardRecognizer, other: HazardRecognizer) -> bool:
        return state.join_state(other)

    def transfer_block(self, block: Block, state: HazardRecognizer) -> None:
        for inst in block.insts:
            state.process_inst(inst)
        block.insts = state.output
        if block.linear_succs and block.index < self.tracked_block_count:
            state.flush_pending_updates()
