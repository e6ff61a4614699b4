"""Shrinks instructions to their smallest encoding, and removes redundant writes of SCC and M0."""

from irlower.mir.function import Function, Inst
from irlower.mir.legality import ALL_LEGAL, can_encode_e32, classify_operand, find_illegal_operand, is_same_value
from irlower.mir.operands import CONSTANT, M0, Operand, get_physical
from irlower.target import instructions as isa
from irlower.target.processors import GFX12


def shrink_instructions(function: Function) -> None:
    """Shrink encodings and remove redundant writes. Some opcodes are e32-only, so this also runs at -O0.

    Requires: physical registers.
    Ensures:  the same, with `is_e32` set.
    Cost:     one traversal.
    """
    for block in function.blocks:
        output = []
        available_writes: list[Inst] = []  # SCC and M0 definitions that are still available
        for inst in block.insts:
            unit = inst.op.unit
            if unit == isa.VALU:
                shrink_to_e32(function, inst)
            elif unit == isa.SALU and function.optimize:
                if any(_is_duplicate(inst, earlier) for earlier in available_writes):
                    continue
                _shrink_to_sopk(function, inst)
            elif inst.op.traits & isa.IMAGE:
                _merge_contiguous_addresses(function, inst)
            if available_writes and (unit != isa.VALU or not inst.dsts[-1].in_vgprs):
                available_writes = [earlier for earlier in available_writes if not _may_clobber(inst, earlier)]
            if unit == isa.SALU and (inst.op.traits & isa.SCALAR_COMPARE or inst.result.register == M0):
                available_writes.append(inst)
            output.append(inst)
        block.insts = output


def _is_duplicate(inst: Inst, earlier: Inst) -> bool:
    is_same = inst.op is earlier.op and inst.result is earlier.result
    return is_same and all(is_same_value(a, b) for a, b in zip(inst.srcs, earlier.srcs, strict=True))


def _may_clobber(inst: Inst, earlier: Inst) -> bool:
    if earlier.op.traits & isa.SCALAR_COMPARE and inst.op.traits & isa.WRITES_SCC:
        return True
    return any(result.has_overlap(other) for result in inst.dsts for other in earlier.srcs + earlier.dsts)


def shrink_to_e32(function: Function, inst: Inst) -> None:
    op = inst.op
    srcs = inst.srcs
    if op.format == "VINTRP" or inst.is_e32:
        return
    if op.e32_format:
        if can_encode_e32(inst, op, srcs):
            inst.is_e32 = True
        elif op.commuted_name and inst.dpp is None:
            _try_convert_to_e32(function, inst, op.commuted_name, [srcs[1], srcs[0], *srcs[2:]])
    elif op.multiply_add_names and (function.optimize or inst.dpp is not None):
        _shrink_multiply_add(function, inst)


def _shrink_multiply_add(function: Function, inst: Inst) -> None:
    accumulator_name, literal_addend_name, literal_factor_name = inst.op.multiply_add_names
    a, b, addend = inst.srcs
    if not b.in_vgprs and inst.dpp is None:
        a, b = b, a
    if addend is inst.result and _try_convert_to_e32(function, inst, accumulator_name, [a, b, addend]):
        return
    if inst.dpp is not None or any(source.mods for source in inst.srcs) or inst.result.mods:
        return
    slot = inst.op.sources[0]
    if addend.kind == CONSTANT:
        if classify_operand(a, slot, function.target) != isa.LITERAL or a.value == addend.value:
            _try_convert_to_e32(function, inst, literal_addend_name, [a, b, addend])
    elif a.kind == CONSTANT and addend.in_vgprs and b.kind != CONSTANT:
        _try_convert_to_e32(function, inst, literal_factor_name, [b, a, addend])


def _try_convert_to_e32(function: Function, inst: Inst, name: str, srcs: list[Operand]) -> bool:
    op = function.ops.find_op(name)
    if op is None or not can_encode_e32(inst, op, srcs):
        return False
    if op.traits & isa.E32_ONLY and find_illegal_operand(op, srcs, False, function.target) != ALL_LEGAL:
        return False
    inst.op, inst.srcs, inst.tied, inst.is_e32 = op, srcs, op.tied, True
    return True


def _shrink_to_sopk(function: Function, inst: Inst) -> None:
    name = inst.op.sopk_name
    if not name or inst.srcs[-1].kind != CONSTANT or inst.result.register == M0:
        return
    literal = inst.srcs[-1]
    if classify_operand(literal, inst.op.sources[0], function.target) != isa.LITERAL:
        return
    if (literal.value + 0x8000) & 0xFFFFFFFF < 0x10000 and inst.srcs[:-1] in ([], [inst.result]):
        inst.op = function.ops.get_op(name)
        inst.srcs, inst.tied, inst.fields = inst.srcs[:-1], inst.op.tied, [literal.value & 0xFFFF]


def _merge_contiguous_addresses(function: Function, inst: Inst) -> None:
    """Replace contiguous NSA addresses with one register range, which saves the extra encoding dwords."""
    addresses = inst.srcs[3:]
    first = addresses[0].register
    # gfx12 has a field for each address.
    if len(addresses) < 2 or function.target.generation >= GFX12:
        return
    end = first
    for address in addresses:
        if address.register != end:
            return
        end += address.dwords
    inst.srcs[3:] = [get_physical(first, 2 * (end - first))]
