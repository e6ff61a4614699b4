"""Loop rotation: changes the layout of a loop so that its exit test is also its back edge.

    header: test                      s_branch header
            s_cbranch_scc0 exit   body:   ...
    body:   ...                   header: test
            s_branch header               s_cbranch_scc1 body
    exit:                         exit:

The code size is the same, and the s_branch executes once instead of in every iteration.
"""

from irlower.mir.function import Block, Function
from irlower.mir.loops import Loop, LoopInfo
from irlower.target.instructions import NO_FALLTHROUGH


def rotate_loops(function: Function) -> None:
    """Rotate each loop that ends with an unconditional branch.

    Requires: physical registers and an up-to-date linear CFG. Waits are inserted, since hoisting
              them needs the original layout, and hazard workarounds are not.
    Ensures:  an up-to-date linear CFG, in which a loop may be entered after its first block.
    Cost:     one traversal of the blocks for each loop nesting level.
    """
    if len(function.blocks) < 4:
        return
    for loop in reversed(dict.fromkeys(LoopInfo(function).innermost_loops)):  # inner loops first
        if loop is not None:
            _rotate_loop(function, loop)
    function.compute_linear_cfg()


def _rotate_loop(function: Function, loop: Loop) -> None:
    blocks = function.blocks
    start, end = loop.header.index, loop.last_index + 1
    latch = blocks[end - 1]
    if not start or end == len(blocks) or not latch.insts:
        return
    back_edge = latch.insts[-1]
    if back_edge.op.name != "s_branch" or back_edge.target is not blocks[start]:
        return
    for index in range(end - 2, start - 1, -1):
        if _has_invertible_branch(blocks[index], blocks[end]):
            exit_branch = blocks[index].insts[-1]
            exit_branch.op, exit_branch.target = function.ops.get_op(exit_branch.op.inverse_name), blocks[index + 1]
            latch.insts.pop()
            previous_insts = blocks[start - 1].insts
            if not previous_insts or not previous_insts[-1].op.traits & NO_FALLTHROUGH:
                back_edge.reason = "the loop is rotated, so that its exit test is also its back edge"
                previous_insts.append(back_edge)
            blocks[start:end] = blocks[index + 1 : end] + blocks[start : index + 1]
            return


def _has_invertible_branch(block: Block, target: Block) -> bool:
    return bool(block.insts) and block.insts[-1].target is target and bool(block.insts[-1].op.inverse_name)
