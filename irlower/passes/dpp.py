"""Folds a DPP move into its user, before and after register allocation."""

from typing import Final

from irlower.mc.inst import DPP8
from irlower.mir.function import Block, ExecMode, Function, Inst
from irlower.mir.legality import can_use_dpp, is_high_half, restrict_to_low_halves
from irlower.mir.operands import ABS, NEG, PHYSICAL, VIRTUAL, Operand, make_constant
from irlower.passes.instruction_queries import is_exec_write
from irlower.target import instructions as isa

_LOOKAHEAD: Final = 16


def try_fold_move(function: Function, move: Inst, user: Inst, index: int) -> bool:
    """Fold the DPP `move` into source `index` of `user`. Return False if no encoding allows it.

    The caller must ensure that EXEC and the source of `move` are the same at both instructions.
    """
    dpp = move.dpp
    op = user.op
    if dpp is None or user.dpp is not None or user.tied == index or index > (1 if op.commuted_name else 0):
        return False
    if index:  # DPP applies only to source 0
        op = function.ops.get_op(op.commuted_name)
    used_operand, permuted = user.srcs[index], move.srcs[0]
    if used_operand.offset or (user.tied >= 0 and user.tied < 2):
        return False
    # With DPP, op_sel must not mix low and high halves, so all 16-bit operands stay in low ones.
    if any(is_high_half(operand) for operand in user.dsts + user.srcs):
        return False
    # The modifiers of `move` act on bit 31, so they can merge only with those of an f32 operand.
    if permuted.mods and (op.sources[0].type != "f32" or dpp.control & DPP8):
        return False
    mods = used_operand.mods if used_operand.mods & ABS else used_operand.mods ^ permuted.mods
    srcs = user.srcs.copy()
    srcs[index] = srcs[0]
    srcs[0] = permuted.replace_mods(0).get_subregister(0, used_operand.size).replace_mods(mods)
    if not can_use_dpp(op, srcs, user.has_result_modifier, dpp, function.target):
        return False
    user.op, user.srcs, user.dpp = op, srcs, dpp
    restrict_to_low_halves(user)
    user.is_convergent = user.is_convergent or move.is_convergent
    user.cause = move
    return True


def _is_foldable_move(inst: Inst) -> bool:
    """A foldable move writes every active lane, independently of the old value."""
    dpp = inst.dpp
    if dpp is None or inst.op.name != "v_mov_b32" or inst.tied >= 0:
        return False
    return dpp.row_mask == 0xF == dpp.bank_mask and (dpp.bound_ctrl or bool(dpp.control & DPP8))


def fold_dpp(function: Function) -> None:
    """Fold each DPP move that has one use.

    Requires: virtual registers, with use counts.
    Ensures:  the same.
    Cost:     one traversal.
    """
    for block in function.blocks:
        if not any(inst.dpp is not None for inst in block.insts):
            continue
        moves: set[Inst] = set()
        folded: set[Inst] = set()
        for inst in block.insts:
            if moves and inst.is_convergent and inst.mode != ExecMode.WQM and inst.op.unit != isa.VMEM:
                # `inst` must run without helper lanes, but folding a WQM move would extend WQM past it.
                moves = {move for move in moves if move.mode != ExecMode.WQM}
            if moves and inst.op.unit == isa.VALU and inst.dpp is None:
                _fold_any_source(function, inst, moves, folded)
            elif moves and inst.op.unit == isa.PSEUDO and inst.op.traits & isa.SIDE_EFFECTS:
                moves.clear()  # a kill changes EXEC
            if inst.dpp is not None and _is_foldable_move(inst) and inst.result.temp.use_count == 1:
                moves.add(inst)
        if folded:
            block.insts = [inst for inst in block.insts if inst not in folded]


def _fold_any_source(function: Function, user: Inst, moves: set[Inst], folded: set[Inst]) -> None:
    for index in range(min(2, len(user.srcs))):
        move = function.definitions.get(user.srcs[index].temp)
        if move is None or move not in moves or user.srcs[index].kind != VIRTUAL:
            continue
        is_same_mode = move.mode == user.mode or max(move.mode, user.mode) == ExecMode.WQM
        if is_same_mode and try_fold_move(function, move, user, index):
            user.mode = max(move.mode, user.mode)
            move.result.temp.use_count = 0
            folded.add(move)
            return


def fold_dpp_late(function: Function) -> None:
    """Fold the DPP moves that have one use after allocation, and expand the modifiers of the others.

    Requires: physical registers, with all EXEC writes inserted.
    Ensures:  no v_mov_b32 with neg or abs, which the assembler rejects.
    Cost:     one traversal, plus up to `_LOOKAHEAD` instructions per move.
    """
    for block in function.blocks:
        if not any(inst.dpp is not None for inst in block.insts):
            continue
        output: list[Inst] = []
        for inst_index, inst in enumerate(block.insts):
            if function.optimize and _is_foldable_move(inst) and _try_fold_into_next_user(function, block, inst_index):
                continue
            output.append(inst)
            if inst.dpp is not None and inst.op.name == "v_mov_b32" and inst.srcs[0].mods:
                output.append(_split_off_modifiers(function, inst))
        block.insts = output


def _try_fold_into_next_user(function: Function, block: Block, inst_index: int) -> bool:
    move = block.insts[inst_index]
    result, source = move.result, move.srcs[0]
    next_insts = block.insts[inst_index + 1 : inst_index + _LOOKAHEAD]
    for distance, inst in enumerate(next_insts):
        use_indices = [index for index in range(len(inst.srcs)) if _is_overlapping(inst.srcs[index], result)]
        if use_indices:
            is_last_use = len(use_indices) == 1 and _is_dead_after(result, next_insts[distance:])
            return is_last_use and inst.op.unit == isa.VALU and try_fold_move(function, move, inst, use_indices[0])
        if is_exec_write(inst) or any(
            _is_overlapping(destination, source) or _is_overlapping(destination, result) for destination in inst.dsts
        ):
            return False
    return False


def _is_overlapping(operand: Operand, register: Operand) -> bool:
    return operand.kind == PHYSICAL and operand.has_overlap(register)


def _is_dead_after(register: Operand, insts: list[Inst]) -> bool:
    """Return True if the value in `register` is provably dead after `insts[0]`."""
    for inst_index, inst in enumerate(insts):
        if inst_index and any(_is_overlapping(source, register) for source in inst.srcs):
            return False
        if inst.op.name == "s_endpgm":
            return True
        if is_exec_write(inst) or inst.op.traits & isa.BRANCH:
            return False
        if any(_is_overlapping(result, register) and result.size > 1 for result in inst.dsts):
            return inst.dpp is None or inst.tied < 0
    return False


def _split_off_modifiers(function: Function, move: Inst) -> Inst:
    mods = move.srcs[0].mods
    move.srcs[0] = move.srcs[0].replace_mods(0)
    name = "v_xor_b32" if mods == NEG else "v_and_b32" if mods == ABS else "v_or_b32"
    srcs = [make_constant(0x7FFFFFFF if mods == ABS else 0x80000000, 2), move.result]
    return function.create_instruction(name, [move.result], srcs, move.origin, "a move takes no modifiers")
