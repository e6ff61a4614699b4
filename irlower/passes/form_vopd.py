"""VOPD formation: combines two VALU instructions into one `v_dual` if their registers allow it."""

from irlower.mir.function import Function, Inst
from irlower.mir.operands import make_constant
from irlower.mir.vopd import is_legal_vopd_pair, reads_result, supports_vopd


def form_vopd(function: Function) -> None:
    """Pair adjacent instructions. The scheduler's candidates take precedence over other pairs.

    Requires: physical registers, shrunk to e32, before waits and hazards.
    Ensures:  the same.
    Cost:     one traversal.
    """
    if not supports_vopd(function.target):
        return
    for block in function.blocks:
        output: list[Inst] = []
        first: Inst | None = None  # the previous instruction, if it has a VOPD form
        for inst in block.insts:
            has_dual_form = inst.is_e32 and inst.op.vopd_opcode >= 0 and inst.dpp is None
            dual = None
            if first is not None and has_dual_form and (first.is_vopd_candidate or not inst.is_vopd_candidate):
                dual = _try_build_vopd(function, first, inst)
            if dual is None:
                output.append(inst)
            else:
                output[-1] = dual
            first = inst if has_dual_form and dual is None else None
        block.insts = output


def _try_build_vopd(function: Function, first: Inst, second: Inst) -> Inst | None:
    """`second` may overwrite a source of `first`, where `is_legal_vopd_pair` allows it."""
    if not (first.result.register ^ second.result.register) & 1 or reads_result(second, first):
        return None
    x_inst, y_inst = (first, second) if first.op.vopd_opcode <= second.op.vopd_opcode else (second, first)
    # Try all four source orders, ending at the original.
    for attempt in range(4):
        if is_legal_vopd_pair(x_inst, y_inst, function.target):
            return _create_dual(function, x_inst, y_inst)
        if is_legal_vopd_pair(y_inst, x_inst, function.target):
            return _create_dual(function, y_inst, x_inst)
        inst = y_inst if attempt & 1 else x_inst
        if inst.op.commuted_name and inst.srcs[0].in_vgprs:
            inst.op = function.ops.get_op(inst.op.commuted_name)
            inst.srcs[0], inst.srcs[1] = inst.srcs[1], inst.srcs[0]
    return _try_pair_move_as_addition(function, x_inst, y_inst)


def _try_pair_move_as_addition(function: Function, x_inst: Inst, move: Inst) -> Inst | None:
    """As an addition of 0, a move reads its VGPR through source 1, which avoids a conflict in source 0."""
    if move.op.name != "v_mov_b32" or not move.srcs[0].in_vgprs:
        return None
    move_op, move_srcs = move.op, move.srcs
    move.op, move.srcs = function.ops.get_op("v_add_nc_u32"), [make_constant(0, 2), move_srcs[0]]
    if is_legal_vopd_pair(x_inst, move, function.target):
        return _create_dual(function, x_inst, move)
    move.op, move.srcs = move_op, move_srcs
    return None


def _create_dual(function: Function, x_inst: Inst, y_inst: Inst) -> Inst:
    dual = function.create_instruction(
        "v_dual", x_inst.dsts + y_inst.dsts, x_inst.srcs + y_inst.srcs, x_inst.origin, "two issue as one"
    )
    dual.components = [x_inst, y_inst]
    return dual
