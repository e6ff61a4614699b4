"""Branch relaxation: rewrites the branches whose offsets are not encodable.

A branch offset is a signed 16-bit dword count, for a range of 128 KiB in each direction. A longer
branch computes its target address:

        s_cbranch_scc0 next          ; only for a conditional branch, with the inverse condition
        s_getpc_b64 s[8:9]
        s_add_u32 s8, s8, low dword of the offset
        s_addc_u32 s9, s9, high dword of the offset
        s_setpc_b64 s[8:9]
    next:

This sequence needs no wait or nop on any GPU. Every hazard on a numbered SGPR involves a vector or
memory instruction that accesses it, and no other instruction uses this pair.
"""

from typing import Final

from irlower.errors import UnsupportedError
from irlower.mir.function import Block, Function, Inst
from irlower.mir.mc_lowering import TARGET_HIGH, TARGET_LOW, McInstBuffer
from irlower.mir.operands import get_physical, make_symbol
from irlower.target.instructions import BRANCH, CONTROL

_MAX_BRANCH_DISTANCE: Final = 4 << 15  # bytes, from the end of the branch
_MAX_INSTRUCTION_SIZE: Final = 20  # an image sample with 13 NSA addresses
_BRANCH_SIZE: Final = 4
_NOP_SIZE: Final = 4
_LONG_JUMP_SIZE: Final = 24
_OFFSET_BUG_DISTANCE: Final = 4 * 0x3F
_EXACT_ITERATIONS: Final = 3
_LONG_JUMP_REASON: Final = "the branch's target is more than 128 KiB away"
_NOP_REASON: Final = "this GPU mishandles a branch whose offset is 0x3f"


def relax_branches(function: Function) -> None:
    """Make every branch offset encodable.

    Requires: the final instructions; branches only at block ends; SCC dead at their targets.
    Ensures:  more blocks and a higher `sgpr_count`, if a branch was out of range.
    Cost:     one traversal if some branch may be out of range, and one with `branch_offset_bug`.
    """
    has_offset_bug = function.target.has_feature("branch_offset_bug")
    inst_count = sum([len(block.insts) for block in function.blocks])
    if inst_count * _MAX_INSTRUCTION_SIZE >= _MAX_BRANCH_DISTANCE:
        _expand_long_branches(function, _NOP_SIZE if has_offset_bug else 0)
    if has_offset_bug and len(function.blocks) > 1:
        _fix_branch_offset_bug(function)


def _is_relative_branch(inst: Inst) -> bool:
    return inst.op.unit == CONTROL and inst.op.traits & BRANCH != 0


def _expand_long_branches(function: Function, nop_padding: int) -> None:
    """Expand out-of-range branches to long jumps, which may push other branches out of range.

    To bound the iteration count, the last iteration computes distances as if every branch were expanded.
    """
    sgpr_pair = function.info.sgpr_count + function.info.sgpr_count % 2
    size_bounds = {block: _MAX_INSTRUCTION_SIZE * len(block.insts) for block in function.blocks}
    if not _find_out_of_range_branches(function, size_bounds, nop_padding):
        return
    body_sizes: dict[Block, int] = {}  # splitting a block leaves its body as it is
    for iteration in range(_EXACT_ITERATIONS + 1):
        growth = nop_padding + (_LONG_JUMP_SIZE if iteration == _EXACT_ITERATIONS else 0)
        out_of_range = _find_out_of_range_branches(function, body_sizes, growth)
        if not out_of_range:
            return
        if sgpr_pair + 2 > function.sgpr_limit:
            raise UnsupportedError("an out-of-range branch needs two more SGPRs than are available")
        function.info.sgpr_count = sgpr_pair + 2
        blocks = []
        for index, block in enumerate(function.blocks):
            next_block = function.blocks[index + 1] if index + 1 < len(function.blocks) else None
            blocks += _split_at_jumps(function, block, next_block, out_of_range, sgpr_pair)
        function.blocks = blocks
        function.compute_linear_cfg()


def _get_body_length(block: Block) -> int:
    """Return the number of instructions before the relative branches that end `block`."""
    length = len(block.insts)
    while length and _is_relative_branch(block.insts[length - 1]):
        length -= 1
    return length


def _find_out_of_range_branches(function: Function, body_sizes: dict[Block, int], growth: int) -> set[Inst]:
    """Return the branches that are out of range if every branch grows by `growth` bytes.

    `body_sizes` has the bytes of each block before its branches. Missing entries are added.
    """
    buffer = McInstBuffer(function.target)
    starts: dict[Block | None, int] = {}
    ends: dict[Inst, int] = {}
    address = 0
    for block in function.blocks:
        starts[block] = address
        body_length = _get_body_length(block)
        if block not in body_sizes:
            body_sizes[block] = sum(buffer.get_size(inst) for inst in block.insts[:body_length])
        address += body_sizes[block]
        for index in range(body_length, len(block.insts)):
            ends[block.insts[index]] = address + _BRANCH_SIZE
            address += _BRANCH_SIZE + growth
    # The growth of a branch lies between it and a forward target, and may precede it otherwise.
    return {
        branch
        for branch, end in ends.items()
        if not growth - _MAX_BRANCH_DISTANCE <= starts[branch.target] - end < _MAX_BRANCH_DISTANCE
    }


def _split_at_jumps(
    function: Function, block: Block, next_block: Block | None, out_of_range: set[Inst], sgpr_pair: int
) -> list[Block]:
    """Split `block` so that each branch in `out_of_range` becomes a long jump in its own block."""
    split_blocks = [block]
    body_length = _get_body_length(block)
    insts = block.insts[body_length:]
    del block.insts[body_length:]
    for index, inst in enumerate(insts):
        if inst not in out_of_range:
            split_blocks[-1].insts.append(inst)
            continue
        previous_block, jump = split_blocks[-1], _create_split_block(block)
        jump.insts = _build_long_jump(function, inst, sgpr_pair)
        split_blocks.append(jump)
        is_conditional = bool(inst.op.inverse_name)
        continuation = next_block
        if index + 1 < len(insts) or (is_conditional and next_block is None):
            continuation = _create_split_block(block)
            split_blocks.append(continuation)
        if is_conditional:
            skip = function.create_instruction(inst.op.inverse_name, [], [], inst.origin, _LONG_JUMP_REASON)
            skip.target = continuation
            previous_block.insts.append(skip)
    return split_blocks


def _create_split_block(original: Block) -> Block:
    block = Block()
    block.loop_depth = original.loop_depth
    block.is_divergent = original.is_divergent
    block.is_top_level = False
    return block


def _build_long_jump(function: Function, branch: Inst, sgpr_pair: int) -> list[Inst]:
    address, low, high = get_physical(sgpr_pair, 4), get_physical(sgpr_pair, 2), get_physical(sgpr_pair + 1, 2)
    origin = branch.origin
    insts = [
        function.create_instruction("s_getpc_b64", [address], [], origin, _LONG_JUMP_REASON),
        function.create_instruction("s_add_u32", [low], [low, make_symbol(TARGET_LOW)], origin, _LONG_JUMP_REASON),
        function.create_instruction("s_addc_u32", [high], [high, make_symbol(TARGET_HIGH)], origin, _LONG_JUMP_REASON),
        function.create_instruction("s_setpc_b64", [], [address], origin, _LONG_JUMP_REASON),
    ]
    for inst in insts[1:]:
        inst.target = branch.target
    return insts


def _fix_branch_offset_bug(function: Function) -> None:
    """Insert a nop at the start of the block after each branch whose offset is 0x3f.

    That changes only the offsets of earlier branches, so one backward traversal suffices.
    """
    distances_to_end: dict[Block | None, int] = {}  # bytes from the start of each block to the end of the function
    blocks = function.blocks
    buffer = McInstBuffer(function.target)
    trailing_bytes = 0
    for index in range(len(blocks) - 1, -1, -1):
        block = blocks[index]
        branch = _find_offset_bug_branch(block, trailing_bytes, distances_to_end)
        while branch is not None:
            nop = function.create_instruction("s_nop", [], [], branch.origin, _NOP_REASON)
            nop.cause = branch
            blocks[index + 1].insts.insert(0, nop)
            trailing_bytes += _NOP_SIZE
            distances_to_end[blocks[index + 1]] = trailing_bytes
            branch = _find_offset_bug_branch(block, trailing_bytes, distances_to_end)
        trailing_bytes += sum(buffer.get_size(inst) for inst in block.insts)
        distances_to_end[block] = trailing_bytes


def _find_offset_bug_branch(
    block: Block, trailing_bytes: int, distances_to_end: dict[Block | None, int]
) -> Inst | None:
    """`trailing_bytes` is the code size after `block`; `distances_to_end` covers only later blocks."""
    for inst in reversed(block.insts):
        if not _is_relative_branch(inst):
            break
        if inst.target in distances_to_end and trailing_bytes - distances_to_end[inst.target] == _OFFSET_BUG_DISTANCE:
            return inst
        trailing_bytes += _BRANCH_SIZE
    return None
