"""Dead code elimination after instruction selection."""

from irlower.mir.function import Function, Inst
from irlower.mir.operands import VIRTUAL
from irlower.target import instructions as isa


def eliminate_dead_code(function: Function) -> None:
    """Delete instructions whose results are unused, and count the uses of each temp.

    Requires: virtual registers.
    Ensures:  exact `Temp.use_count`. Phis and definitions of non-SSA temps are kept.
    Cost:     one backward traversal, which removes an entire dead chain.
    """
    for temp in function.temps:
        temp.use_count = 0
    for block in function.blocks:
        for inst in block.get_phis():
            for source in inst.srcs:
                source.temp.use_count += source.kind == VIRTUAL
    for block in reversed(function.blocks):
        live_insts = []
        has_glued_successor = False
        for inst in reversed(block.insts):
            if inst.op.traits & isa.PHI:
                live_insts.append(inst)
            elif has_glued_successor or _is_live(inst):
                live_insts.append(inst)
                has_glued_successor = inst.is_glued
                for source in inst.srcs:
                    if source.kind == VIRTUAL:
                        source.temp.use_count += 1
        live_insts.reverse()
        block.insts = live_insts


def _is_live(inst: Inst) -> bool:
    for result in inst.dsts:
        if result.temp.use_count or result.kind != VIRTUAL or result.temp.is_non_ssa:
            return True
    return inst.op.traits & isa.SIDE_EFFECTS != 0 or inst.is_volatile
