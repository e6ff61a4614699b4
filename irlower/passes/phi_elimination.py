"""Phi elimination: each uncoalesced phi source becomes a copy at the end of its predecessor."""

from irlower.mir.function import Block, Function, Inst
from irlower.mir.operands import UNDEFINED, VIRTUAL, Operand, Temp
from irlower.target.instructions import BRANCH, SIDE_EFFECTS


def build_phi_copies(function: Function) -> dict[Block, Inst]:
    """Return the parallel copy to insert before the branch of each predecessor that needs one."""
    copies: dict[Block, Inst] = {}
    for block in function.blocks:
        for phi in block.get_phis():
            for pred, source in zip(block.logical_preds, phi.srcs, strict=True):
                if source.kind != UNDEFINED and not is_coalesced(phi.result, source):
                    if pred not in copies:
                        copies[pred] = function.create_instruction("p_copy", [], [], phi.origin, "a phi's value")
                    copies[pred].dsts.append(phi.result)
                    copies[pred].srcs.append(source)
    return copies


def is_coalesced(result: Operand, source: Operand) -> bool:
    return source.kind == VIRTUAL and source.temp.physical_register + source.offset == result.temp.physical_register


def remove_empty_branch_sides(function: Function, copies: dict[Block, Inst]) -> None:
    """Remove the flow block and mask of each branch side that exists only for phi copies and has none."""
    blocks = function.blocks
    and_not = function.ops.get_op("s_and_not1_mask")
    for block in blocks[1:]:
        flow_block = blocks[block.index - 1]
        if not _is_flow_block(flow_block) or block in copies or len(block.linear_succs) != 1:
            continue
        successor = block.linear_succs[0]
        if any(not inst.op.traits & BRANCH for inst in block.insts) or not _is_flow_block(successor):
            continue
        if successor.insts[0].op is and_not:
            continue  # that flow block derives its EXEC from this one's
        if all(inst.target is None or inst.target is successor for inst in flow_block.insts):
            for source in flow_block.insts[0].srcs:
                source.temp.use_count -= 1
            flow_block.insts = []
    _remove_unused_masks(function)


def _remove_unused_masks(function: Function) -> None:
    """Remove the terminators that compute a lane mask which only its own updates read."""
    use_counts: dict[Temp, int] = {}  # of the masks that terminators define, excluding their own updates
    for block in function.blocks:
        for inst in block.insts[_find_first_terminator(block) :]:
            if inst.result.kind == VIRTUAL:
                temp = inst.result.temp
                update_count = sum([source.temp is temp for source in inst.srcs])
                use_counts[temp] = use_counts.get(temp, temp.use_count) - update_count
    for block in reversed(function.blocks):
        insts = block.insts
        for index in range(len(insts) - 1, _find_first_terminator(block) - 1, -1):
            inst = insts[index]
            has_scc_reader = index + 1 < len(insts) and insts[index + 1].is_glued
            if use_counts.get(inst.result.temp, 1) or inst.op.traits & SIDE_EFFECTS or has_scc_reader:
                continue
            del insts[index]
            for source in inst.srcs:
                if source.temp in use_counts and source.temp is not inst.result.temp:
                    use_counts[source.temp] -= 1


def _find_first_terminator(block: Block) -> int:
    index = len(block.insts)
    while index and block.insts[index - 1].is_terminator:
        index -= 1
    return index


def _is_flow_block(block: Block) -> bool:
    return block.index > 0 and not block.logical_preds and bool(block.insts)
