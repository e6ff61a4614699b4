"""Moves scalar loads down to their first use, which is cheaper than spilling their results.

The scheduler issues scalar loads early and bounds only the number of live SGPRs. Tuples of up to 16
registers fragment the file, so the allocation can still fail.
"""

from irlower.mir.function import Block, Function, Inst
from irlower.mir.operands import PHYSICAL, VIRTUAL, Temp
from irlower.target import instructions as isa


def sink_scalar_loads(function: Function) -> bool:
    """Return False if `function` has nothing that could move."""
    blocks = [block for block in function.blocks if any(_is_movable(inst) for inst in block.insts)]
    for block in blocks:
        positions = _compute_latest_positions(block)
        block.insts.sort(key=positions.__getitem__)  # stable, so a load stays ahead of the user whose position it has
    return bool(blocks)


def _compute_latest_positions(block: Block) -> dict[Inst, int]:
    """Map each load of `block` to the position of its first user or the next side effect, whichever is
    earlier. Any other instruction keeps its position, which a glued sequence shares.
    """
    insts = block.insts
    positions: dict[Inst, int] = {}
    for index, inst in enumerate(insts):
        positions[inst] = positions[insts[index - 1]] if inst.is_glued else index
    first_uses: dict[Temp, int] = {}
    barrier = len(insts)
    is_next_glued = False
    for inst in reversed(insts):
        if _is_movable(inst) and not is_next_glued:
            positions[inst] = min([barrier, *[first_uses.get(result.temp, barrier) for result in inst.dsts]])
        elif inst.is_terminator or inst.is_volatile or inst.op.traits & isa.SIDE_EFFECTS:
            barrier = positions[inst]
        for source in inst.srcs:
            if source.kind == VIRTUAL:
                first_uses[source.temp] = min(first_uses.get(source.temp, len(insts)), positions[inst])
        is_next_glued = inst.is_glued
    return positions


def _is_movable(inst: Inst) -> bool:
    """Return True for a scalar load, and for the split of an SGPR tuple, which would otherwise pin its load."""
    if inst.op.unit != isa.SMEM and (inst.op.name != "p_split" or inst.result.in_vgprs):
        return False
    if inst.is_glued or inst.is_volatile or inst.op.traits & isa.SIDE_EFFECTS:
        return False
    return not any(operand.kind == PHYSICAL or operand.temp.is_non_ssa for operand in inst.srcs + inst.dsts)
