"""Inserts M0 writes for the instructions that read it. Only inline assembly can clobber it."""

from irlower.mir.function import Function, Inst
from irlower.mir.legality import is_same_value
from irlower.mir.operands import M0, Operand, get_physical


def insert_m0_writes(function: Function, users: list[tuple[Inst, Operand]]) -> None:
    """If all `users` need one value, usually the primitive mask, write it once after its
    definition. Otherwise write it before each user; `shrink_instructions` removes redundant writes.
    """
    if not users:
        return
    value = users[0][1]
    if M0 not in function.pinned_registers and all(is_same_value(value, other) for _, other in users):
        _insert_after_definition(
            function, _create_m0_write(function, users[0][0], value), function.definitions.get(value.temp)
        )
        return
    values = dict(users)
    for block in function.blocks:
        insts = []
        for inst in block.insts:
            if inst in values:
                insts.append(_create_m0_write(function, inst, values[inst]))
                inst.is_glued = True
            insts.append(inst)
        block.insts = insts


def _create_m0_write(function: Function, user: Inst, value: Operand) -> Inst:
    reason = f"{user.op.mnemonic} reads M0"
    return function.create_instruction("s_mov_b32", [get_physical(M0, 2)], [value], user.origin, reason)


def _insert_after_definition(function: Function, move: Inst, definition: Inst | None) -> None:
    previous_inst = definition if definition is not None else function.blocks[0].insts[0]
    for block in function.blocks:
        if previous_inst in block.insts:
            insts = block.insts
            index = insts.index(previous_inst) + 1
            while index < len(insts) and (insts[index].is_glued or insts[index].op.name == "p_phi"):
                index += 1
            insts.insert(index, move)
            return
