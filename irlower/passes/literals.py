"""Removes 32-bit literals from instructions, to reduce code size."""

from typing import Final

from irlower.mir.function import Function, Inst
from irlower.mir.legality import classify_operand
from irlower.mir.operands import CONSTANT, M0, Operand, get_physical, make_constant
from irlower.target import instructions as isa

_MIN_USE_COUNT: Final = 3  # each saves 4 bytes, and the s_mov_b32 takes 8
_RESERVED_SGPR_COUNT: Final = 4  # for the aligned pair that a long branch may need
_BIT_REVERSE_OPCODES: Final = {"v_mov_b32": "v_bfrev_b32", "s_mov_b32": "s_brev_b32"}
# The inline integers, by their bit reversal. 0 and -1 are their own.
_INLINE_BY_REVERSED_BITS: Final = {
    int(f"{value & 0xFFFFFFFF:032b}"[::-1], 2): value & 0xFFFFFFFF for value in range(-16, 65) if value not in (0, -1)
}


def share_literals(function: Function) -> None:
    """Replace the move of a literal with a bit reversal where that needs none, and move repeated
    literals to SGPRs from gfx10, where SGPRs do not limit occupancy. The SGPR replaces the literal
    on the constant bus, so every instruction stays legal.

    Requires: physical registers and `sgpr_count`, after VOPD pairing and before waits and hazards.
    Ensures:  the same, with a higher `sgpr_count`.
    Cost:     one traversal.
    """
    can_share = function.target.has_feature("vop3_literal") and not function.blocks[0].linear_preds
    users: dict[int, list[Inst]] = {}
    for block in function.blocks:
        for inst in block.insts:
            if len(inst.srcs) == 1 and inst.srcs[0].kind == CONSTANT:
                _try_convert_to_bit_reverse(function, inst)
            if can_share and inst.op.unit == isa.VALU and any(source.kind == CONSTANT for source in inst.srcs):
                literal = _find_replaceable_literal(function, inst)
                if literal is not None:
                    users.setdefault(literal.value, []).append(inst)
    moves = []
    sgpr_limit = function.sgpr_limit - _RESERVED_SGPR_COUNT
    for value, insts in users.items():
        if len(insts) >= _MIN_USE_COUNT and function.info.sgpr_count < sgpr_limit:
            sgpr = get_physical(function.info.sgpr_count, 2)
            function.info.sgpr_count += 1
            reason = f"{len(insts)} instructions are shorter with this constant in an SGPR"
            moves.append(
                function.create_instruction("s_mov_b32", [sgpr], [make_constant(value, 2)], insts[0].origin, reason)
            )
            for inst in insts:
                for component in [inst, *inst.components]:
                    component.srcs = [_replace_literal(source, value, sgpr) for source in component.srcs]
    entry = function.blocks[0].insts
    insertion_index = _find_insertion_point(entry, moves)
    entry[insertion_index:insertion_index] = moves


def _try_convert_to_bit_reverse(function: Function, inst: Inst) -> None:
    source = inst.srcs[0]
    name = _BIT_REVERSE_OPCODES.get(inst.op.name)
    value = _INLINE_BY_REVERSED_BITS.get(source.value)
    if name is None or value is None or inst.components or source.mods or inst.result.register == M0:
        return
    if classify_operand(source, inst.op.sources[0], function.target) == isa.LITERAL:
        inst.op, inst.srcs = function.ops.get_op(name), [make_constant(value, 2)]


def _find_replaceable_literal(function: Function, inst: Inst) -> Operand | None:
    literal: Operand | None = None
    for component in inst.components or [inst]:
        slots = component.op.sources
        for index in range(len(slots)):
            source, slot = component.srcs[index], slots[index]
            if source.kind == CONSTANT and classify_operand(source, slot, function.target) == isa.LITERAL:
                if slot.size != 2 or slot.is_packed or not slot.allowed_kinds & isa.SGPR:
                    return None
                literal = source
    return literal


def _replace_literal(source: Operand, value: int, sgpr: Operand) -> Operand:
    is_literal = source.kind == CONSTANT and source.value == value and source.size == 2
    return sgpr.replace_mods(source.mods) if is_literal else source


def _find_insertion_point(insts: list[Inst], moves: list[Inst]) -> int:
    """Return the index after the initial loads of `insts`, whose latency hides the `moves`."""
    insertion_index = 0
    for index in range(len(insts)):
        inst = insts[index]
        if inst.op.unit == isa.VALU:
            reads_literal = any(source.has_overlap(move.result) for source in inst.srcs for move in moves)
            if reads_literal or inst.op.traits & isa.VINTERP:
                break
        elif inst.is_terminator:
            break
        elif inst.op.unit == isa.LDSDIR or inst.op.unit == isa.SMEM:
            insertion_index = index + 1
    return insertion_index
