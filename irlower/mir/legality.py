"""Operand legality of ALU instructions, per encoding.

The selector, the folding passes and the verifier share these checks.
"""

from typing import Final

from irlower.mc.inst import DPP8, Dpp
from irlower.mir.function import Inst
from irlower.mir.operands import ABS, CONSTANT, FIRST_VGPR, HIGH, M0, NEG, PHYSICAL, SYMBOL, VCC, VIRTUAL, Operand
from irlower.target import instructions as isa
from irlower.target.constants import NOT_INLINE, can_encode_literal, encode_inline_constant
from irlower.target.instructions import OpcodeInfo, OperandSlot
from irlower.target.subtarget import Target

ALL_LEGAL: Final = -1


def classify_operand(operand: Operand, slot: OperandSlot, target: Target) -> int:
    """Return `VGPR`, `SGPR`, `INLINE` or `LITERAL` for `operand` in `slot`, or 0 if it is not encodable."""
    if operand.in_vgprs:
        return isa.VGPR
    if operand.kind == CONSTANT:
        if slot.allowed_kinds == isa.LITERAL:
            return isa.LITERAL
        if slot.size == 1 and not target.has_feature("alu_16_bit"):  # no 16-bit constants
            return 0
        is_inline = encode_inline_constant(operand.value, operand.size, slot, target) != NOT_INLINE
        if slot.is_packed or slot.type == "mix":
            # GFX levels differ in how a constant expands to the two packed elements; these cases are portable.
            has_native_size = operand.size == (1 if slot.is_packed else 2)
            if is_inline:
                return isa.INLINE if has_native_size else 0
            # The assembler rejects a 32-bit literal for a mixed-precision source.
            fills_both_lanes = slot.is_packed and operand.size == 2 and operand.value > 0xFFFF
            return isa.LITERAL if fills_both_lanes else 0
        if is_inline:
            return isa.INLINE
        return isa.LITERAL if can_encode_literal(operand.value, operand.size, slot) else 0
    if operand.kind == SYMBOL:
        return isa.LITERAL
    return isa.SGPR if operand.kind == VIRTUAL or operand.kind == PHYSICAL else 0


def find_illegal_operand(op: OpcodeInfo, srcs: list[Operand], has_result_modifier: bool, target: Target) -> int:
    """Return the index of a source in `srcs` that is illegal for `op`, or `ALL_LEGAL`.

    A source is illegal if it has the wrong kind, is a second literal, or exceeds the constant bus limit.
    """
    scalar_count = 0
    first_scalar_index = -1
    literal_index = -1
    illegal_index = ALL_LEGAL
    for index in range(len(op.sources)):
        source = srcs[index]
        slot = op.sources[index]
        if source.in_vgprs:
            if not slot.allowed_kinds & isa.VGPR:
                return index
            continue
        kind = classify_operand(source, slot, target)
        if not kind & slot.allowed_kinds:
            return index
        if kind == isa.INLINE:
            continue
        if kind == isa.LITERAL:
            if literal_index >= 0 and not is_same_value(srcs[literal_index], source):
                return literal_index if slot.allowed_kinds == isa.LITERAL else index
            literal_index = index
        if first_scalar_index < 0:
            first_scalar_index = index
        if not _is_duplicate_source(srcs, first_scalar_index, index):
            scalar_count += 1
        if slot.allowed_kinds & isa.VGPR:
            illegal_index = index
    if op.unit != isa.VALU or not scalar_count:
        return ALL_LEGAL
    if literal_index >= 0 and not target.has_feature("vop3_literal"):
        if not _is_legal_e32_literal(op, srcs, has_result_modifier, literal_index):
            return literal_index
    if scalar_count <= get_constant_bus_limit(op, target):
        return ALL_LEGAL
    # No source of v_writelane can move to a VGPR, but a lane index in M0 does not use the constant bus.
    return 1 if illegal_index == ALL_LEGAL and srcs[1].register != M0 else illegal_index


def get_constant_bus_limit(op: OpcodeInfo, target: Target) -> int:
    """Return the number of distinct SGPRs and literals that the VALU instruction `op` may read."""
    return 2 if target.has_feature("vop3_literal") and not op.traits & isa.ONE_SCALAR else 1


def is_same_value(a: Operand, b: Operand) -> bool:
    """Return True if `a` and `b` are the same register or constant, ignoring modifiers."""
    return (
        a.kind == b.kind
        and a.temp is b.temp
        and a.offset >> 1 == b.offset >> 1
        and a.register == b.register
        and a.value == b.value
        and (a.size + 1) >> 1 == (b.size + 1) >> 1
        and (a.kind != SYMBOL or a.name == b.name)
    )


def _is_duplicate_source(srcs: list[Operand], start: int, index: int) -> bool:
    for earlier_index in range(start, index):
        if is_same_value(srcs[earlier_index], srcs[index]):
            return True
    return False


def _is_legal_e32_literal(op: OpcodeInfo, srcs: list[Operand], has_result_modifier: bool, literal_index: int) -> bool:
    """Before gfx10 only the e32 encodings allow a literal, and only as source 0.

    Their only lane mask operand is VCC, which cannot be guaranteed before register allocation.
    """
    if op.sources[literal_index].allowed_kinds == isa.LITERAL:  # the K of v_madak and v_madmk
        return True
    if not op.e32_format or has_result_modifier or literal_index > (1 if op.commuted_name else 0):
        return False
    if any(slot.type == "mask" for slot in op.results + op.sources):
        return False
    return all(
        not srcs[index].mods and (index == literal_index or srcs[index].in_vgprs) for index in range(len(op.sources))
    )


def can_access_high_half(op: OpcodeInfo) -> bool:
    """Return True if the 16-bit operands of `op` may be in the high half of a register."""
    return op.format == "VOP3P" or bool(op.traits & (isa.OP_SEL | isa.TRUE16))


def can_encode_e32(inst: Inst, op: OpcodeInfo, srcs: list[Operand]) -> bool:
    """Return True if `inst`, with opcode `op` and physical `srcs`, is encodable as VOP1, VOP2 or VOPC."""
    if not op.e32_format or inst.has_result_modifier:
        return False
    # The DPP16 dword provides the neg and abs bits that the e32 encodings lack.
    dpp = inst.dpp
    allowed_mods = NEG | ABS if dpp is not None and not dpp.control & DPP8 else 0
    for index in range(len(op.sources)):
        source = srcs[index]
        if source.mods & ~(allowed_mods | HIGH) or not _is_legal_e32_operand(source, op.sources[index], op):
            return False
        if index == 1 and not source.in_vgprs and op.sources[1].allowed_kinds & isa.VGPR:
            return False
    for index in range(len(inst.dsts)):
        if not _is_legal_e32_operand(inst.dsts[index], op.results[index], op):
            return False
    return True


def _is_legal_e32_operand(operand: Operand, slot: OperandSlot, op: OpcodeInfo) -> bool:
    if slot.is_mask:
        return operand.register == VCC
    if slot.size == 1 and op.has_true16_e32 and operand.in_vgprs:  # bit 7 selects the half
        is_encodable = operand.register < FIRST_VGPR + 128
        return is_encodable and (not operand.mods & HIGH or bool(op.traits & isa.TRUE16))
    return not operand.mods & HIGH


def can_use_dpp(op: OpcodeInfo, srcs: list[Operand], has_result_modifier: bool, dpp: Dpp, target: Target) -> bool:
    """Return True if some encoding of `op` supports `dpp` on source 0 together with the other `srcs`."""
    if op.format not in ("VALU", "VOP3P") or op.traits & isa.NO_DPP or not srcs[0].in_vgprs:
        return False
    needs_vop3 = has_result_modifier or not op.e32_format
    for index in range(len(op.sources)):
        source = srcs[index]
        slot = op.sources[index]
        kind = classify_operand(source, slot, target)
        if kind == isa.LITERAL or not kind:
            return False
        if index == 1 and kind != isa.VGPR and not target.has_feature("dpp_scalar_src1"):
            return False
        if kind != isa.VGPR or (source.mods & (NEG | ABS) and dpp.control & DPP8):
            needs_vop3 = True
    needs_vop3 = needs_vop3 or any(slot.type == "mask" for slot in op.results)
    return not needs_vop3 or target.has_feature("dpp_vop3")


def is_high_half(operand: Operand) -> bool:
    return bool(operand.mods & HIGH or operand.offset & 1)


def restrict_to_low_halves(inst: Inst) -> None:
    for operand in inst.dsts + inst.srcs:
        if operand.kind == VIRTUAL and operand.temp.size == 1:
            operand.temp.is_low_half_only = True


def get_two_pass_sources(inst: Inst, target: Target) -> int:
    """A bit for each SGPR source that the instruction's lane mask result must not overlap.

    From gfx10 a wave64 VALU instruction runs as two passes of 32 lanes, and the first writes its half of the mask
    before the second reads the sources. A carry-in is exempt, because each pass reads only its own half.
    """
    op = inst.op
    if target.wave_size != 64 or op.unit != isa.VALU or not op.results or not op.results[-1].is_mask:
        return 0
    if not target.has_feature("wave32"):
        return 0
    bits = 0
    for index in range(len(op.sources)):
        if not inst.srcs[index].in_vgprs and not op.sources[index].is_mask:
            bits |= 1 << index
    return bits
