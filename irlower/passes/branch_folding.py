"""Branch folding on the linear CFG, once the final size of each block is known."""

from typing import Final

from irlower.mir.function import Block, Function, Inst
from irlower.mir.operands import EXEC
from irlower.target import instructions as isa

_MAX_UNSKIPPED_INSTS: Final = 12  # executing this many is cheaper than a branch


def fold_branches(function: Function) -> None:
    """Thread jumps, remove empty blocks, and remove the s_cbranch_execz around short regions.

    Requires: physical registers.
    Ensures:  an up-to-date linear CFG. The logical CFG is invalid afterwards.
    Cost:     a few traversals of the blocks.
    """
    if len(function.blocks) == 1:
        return
    for block in function.blocks:
        block.logical_preds, block.logical_succs = [], []
    _thread_jumps(function)
    _merge_blocks(function)
    for block in reversed(function.blocks):
        _simplify_terminator(function, block)
    _merge_blocks(function)
    for block in function.blocks:
        block.insts = [inst for index, inst in enumerate(block.insts) if not _is_dead_exec_write(block.insts, index)]


def _get_last_branch(block: Block) -> Inst | None:
    return block.insts[-1] if block.insts and block.insts[-1].op.traits & isa.BRANCH else None


def _thread_jumps(function: Function) -> None:
    """Retarget each branch past empty blocks and forward unconditional branches."""
    blocks = function.blocks
    final_targets = blocks.copy()
    for block in reversed(blocks):
        if not block.insts and block.index + 1 < len(blocks):
            final_targets[block.index] = final_targets[block.index + 1]
        elif len(block.insts) == 1 and block.insts[0].op.name == "s_branch":
            target = block.insts[0].target
            if target is not None and target.index > block.index:
                final_targets[block.index] = final_targets[target.index]
    for block in blocks:
        branch = _get_last_branch(block)
        if branch is not None and branch.target is not None:
            branch.target = final_targets[branch.target.index]


def _merge_blocks(function: Function) -> None:
    """Remove unreachable blocks, and merge each block that no branch targets into its predecessor."""
    branches = [_get_last_branch(block) for block in function.blocks]
    targets = {branch.target for branch in branches if branch is not None}
    merged_blocks = function.blocks[:1]
    for block in function.blocks[1:]:
        previous = merged_blocks[-1]
        traits = previous.insts[-1].op.traits if previous.insts else 0
        if block in targets or (traits & isa.BRANCH and not traits & isa.NO_FALLTHROUGH):
            merged_blocks.append(block)
            continue
        block.remove_edges()
        if not traits & isa.NO_FALLTHROUGH:
            previous.insts += block.insts
            previous.name = previous.name or block.name
    function.blocks = merged_blocks
    function.compute_linear_cfg()


def _simplify_terminator(function: Function, block: Block) -> None:
    branch = _get_last_branch(block)
    if branch is None or branch.target is None:
        return
    target = branch.target
    skipped_blocks = function.blocks[block.index + 1 : min(target.index, block.index + 9)]
    if target.index <= block.index or len(skipped_blocks) < target.index - block.index - 1:
        return
    skipped = [inst for other in skipped_blocks for inst in other.insts[: _MAX_UNSKIPPED_INSTS + 1]]
    if not skipped or (branch.op.name == "s_cbranch_execz" and _is_safe_with_zero_exec(skipped)):
        block.insts.pop()
    elif len(skipped) == 1 and skipped[0].op.name == "s_branch" and branch.op.inverse_name:
        if all(len(other.linear_preds) == 1 for other in skipped_blocks):
            branch.op, branch.target = function.ops.get_op(branch.op.inverse_name), skipped[0].target
            for other in skipped_blocks:
                other.insts = []
    if branch.op.name == "s_branch" and skipped and target.insts[:1] and target.insts[0].op.name == "s_endpgm":
        block.insts[-1] = function.create_instruction("s_endpgm", [], [], branch.origin, "the shader ends")


def _is_safe_with_zero_exec(insts: list[Inst]) -> bool:
    """ALU instructions are no-ops when EXEC is 0; memory accesses, lane reads and branches are not."""
    if len(insts) > _MAX_UNSKIPPED_INSTS:
        return False
    return all(
        inst.op.unit in (isa.SALU, isa.VALU)
        and not inst.op.traits & (isa.CROSS_LANE | isa.SIDE_EFFECTS)
        and not inst.mode
        and not (inst.result.register == EXEC and inst.op.traits & isa.MOVE)
        for inst in insts
    )


def _is_dead_exec_write(insts: list[Inst], index: int) -> bool:
    """Return True if the next instruction subsumes the EXEC write at `index`. This occurs after an
    empty branch side, and where an outer join directly follows an inner one.
    """
    inst = insts[index]
    if index + 1 == len(insts) or not inst.is_terminator or inst.result.register != EXEC:
        return False
    next_inst = insts[index + 1]
    is_overwritten = next_inst.result.register == EXEC and next_inst.op.traits & isa.MOVE != 0
    if is_overwritten or not _is_exec_restore(next_inst):
        return is_overwritten
    # `inst` enables a subset of the lanes that `next_inst` restores.
    return _is_exec_restore(inst) or (len(inst.srcs) == 2 and inst.srcs[0] is next_inst.srcs[1] and _is_else(inst))


def _is_else(inst: Inst) -> bool:
    return inst.op.name in ("s_and_not1_b32", "s_and_not1_b64") and inst.srcs[1].register == EXEC


def _is_exec_restore(inst: Inst) -> bool:
    return inst.is_terminator and inst.result.register == EXEC and inst.op.name in ("s_or_b32", "s_or_b64")
