"""Operand and field conventions that the printer and the encoder share."""

from typing import Final

from irlower.mc.inst import McInst
from irlower.mc.operands import (
    ABS,
    ABSENT,
    CONSTANT,
    HIGH,
    NEG,
    NEG_HIGH,
    NULL,
    PHYSICAL,
    SWAP,
    SYMBOL,
    McOperand,
    make_register,
)
from irlower.target import instructions as isa, processors
from irlower.target.constants import NOT_INLINE, can_encode_literal, encode_inline_constant
from irlower.target.instructions import OperandSlot
from irlower.target.subtarget import Target

OP_SEL_RESULT_BIT: Final = 8
# Cache policy bits before gfx12. From gfx12, `GLC` is the lowest bit of `th`.
GLC: Final = 1
SLC: Final = 2
DLC: Final = 4
BYPASS: Final = 0b11011  # on gfx12, temporal hint 3 at system scope
FIRST_ADDRESS_INDEX: Final = 3  # in the sources of an image instruction
_LAYERED_DIMENSIONS: Final = ("cube", "1darray", "2darray", "2darraymsaa")


def _is_literal(operand: McOperand, slot: OperandSlot, target: Target) -> bool:
    if operand.kind != CONSTANT:
        return operand.kind == SYMBOL
    if slot.allowed_kinds == isa.LITERAL:
        return True
    return encode_inline_constant(operand.value, operand.size, slot, target) == NOT_INLINE


def _has_literal(inst: McInst) -> bool:
    index = 0
    for source in inst.srcs:
        if source.kind != PHYSICAL and _is_literal(source, inst.op.sources[index], inst.target):
            return True
        index += 1
    return False


def get_encoded_size(inst: McInst) -> int:
    """Return the size of `inst` in bytes, without encoding it."""
    info = inst.info
    if info.allows_literal:  # most instructions
        size = 4 if inst.is_e32 else info.base_size
        return size + 4 if inst.dpp is not None or inst.sdwa is not None or _has_literal(inst) else size
    if inst.components:
        has_extra_dword = _has_literal(inst.components[0]) or _has_literal(inst.components[1])
    else:
        has_extra_dword = inst.op.unit == isa.SMEM and has_literal_offset(inst)
    address_count = len(inst.srcs) - FIRST_ADDRESS_INDEX
    return info.compute_size(is_e32=False, has_extra_dword=has_extra_dword, address_count=address_count)


def encode_literal(inst: McInst, operand: McOperand, slot: OperandSlot) -> int:
    """Return the literal dword for the non-inline constant `operand`."""
    if not can_encode_literal(operand.value, operand.size, slot):
        inst.raise_error(f"no literal gives {operand.value:#x} to an operand of type {slot.type}")
    return operand.value >> 32 if operand.size > 2 else operand.value


def check_modifiers(inst: McInst, index: int) -> None:
    """Reject unsupported modifiers on source `index`, since the assembler silently ignores some."""
    if inst.srcs[index].mods & ~inst.info.allowed_mods[index] and not inst.is_decoded:
        inst.raise_error(f"source {index} has a modifier that the instruction lacks")


def get_modifier_mask(inst: McInst, count: int, modifier: int) -> int:
    """Return a bit mask of those of the first `count` sources that have `modifier`."""
    bits = 0
    for index, source in enumerate(inst.srcs):
        if source.mods & modifier and index < count:
            bits |= 1 << index
    return bits


def get_op_sel(inst: McInst) -> int:
    """Return the op_sel bits of a VOP3 or VINTERP instruction: one per operand that is a high half."""
    op = inst.op
    # v_permlane16 stores fi and bound_ctrl there.
    if inst.info.is_valu and op.field_names:
        return inst.get_field("fi") | inst.get_field("bound_ctrl") << 1
    bits = get_modifier_mask(inst, inst.info.explicit_source_count, HIGH)
    if inst.dsts and inst.dsts[0].mods:
        if op.results[0].size != 1 or not op.traits & (isa.OP_SEL | isa.TRUE16):
            inst.raise_error("the result cannot be a high half")
        bits |= OP_SEL_RESULT_BIT
    return bits


def get_packed_selectors(inst: McInst) -> tuple[int, int, int, int]:
    """Return op_sel, op_sel_hi, neg_lo and neg_hi of a VOP3P instruction.

    The first two select the source half for each packed element. In a mixed-precision instruction,
    op_sel_hi marks the f16 sources and neg_hi means abs.
    """
    op_sel_low = 0
    op_sel_high = 0b111
    count = inst.info.explicit_source_count
    for index in range(count):
        source = inst.srcs[index]
        slot = inst.op.sources[index]
        if source.mods & (HIGH | SWAP):
            op_sel_low |= 1 << index
        if slot.is_packed:
            is_clear = not source.mods & HIGH if source.size == 1 else bool(source.mods & SWAP)
        else:
            is_clear = slot.type == "mix" and source.size != 1
        if is_clear:
            op_sel_high &= ~(1 << index)
    return (
        op_sel_low,
        op_sel_high,
        get_modifier_mask(inst, count, NEG),
        get_modifier_mask(inst, count, NEG_HIGH | ABS),
    )


def encode_cache_policy(inst: McInst) -> int:
    """Return the `cache` field of `inst`, plus the return bit for an atomic with a result."""
    policy = inst.get_field("cache")
    is_scalar = inst.op.unit == isa.SMEM
    if inst.target.generation >= processors.GFX12:
        allowed_bits = 0b11011 if is_scalar else 0b11111
    elif inst.target.generation >= processors.GFX10:
        allowed_bits = GLC | DLC if is_scalar else GLC | SLC | DLC
    else:
        policy &= ~DLC  # before gfx10 there is no cache for dlc to control
        allowed_bits = GLC | SLC if not is_scalar else GLC if inst.target.generation >= processors.GFX8 else 0
    is_atomic = inst.op.traits & isa.ATOMIC
    if policy & ~allowed_bits or (is_atomic and policy & GLC and not inst.dsts):
        inst.raise_error(f"it cannot have cache policy {policy}")
    if not is_atomic or not inst.dsts:
        return policy
    # The assembler parses non-temporal plus return as BYPASS, so drop the non-temporal hint.
    return BYPASS & ~SLC if policy | GLC == BYPASS else policy | GLC


def encode_smem_offset(inst: McInst) -> int:
    """Return the encoded immediate offset: in dwords before gfx8, and in bytes from gfx8."""
    offset = inst.get_field("offset")
    if offset and inst.srcs[1].kind != ABSENT and inst.target.generation < processors.GFX9:
        inst.raise_error("an SGPR offset and an immediate offset can be combined only from gfx9")
    if offset < 0 and inst.srcs[0].dwords == 4:
        inst.raise_error("an offset into a buffer cannot be negative")
    if inst.target.generation >= processors.GFX8:
        return offset
    if offset & 3:
        inst.raise_error("the offset is not a whole number of dwords")
    return offset >> 2


def has_literal_offset(inst: McInst) -> bool:
    """Only gfx7 allows a literal dword for a scalar load offset that exceeds the 8-bit field."""
    return inst.target.generation == processors.GFX7 and inst.get_field("offset") >> 2 > 0xFF


def get_buffer_soffset(inst: McInst) -> McOperand:
    """Return the scalar offset of a buffer access. On gfx12 it must be a register, so 0 becomes null."""
    offset = inst.srcs[2]
    if inst.target.generation < processors.GFX12 or offset.kind != CONSTANT:
        return offset
    if offset.value:
        inst.raise_error("the scalar offset must be a register or 0")
    return make_register(NULL, 2)


def get_data_register(inst: McInst, data: McOperand) -> McOperand:
    """Return the vdata operand. Buffer and image instructions use one field for both `data` and the result."""
    if not inst.dsts:
        return data
    if data.kind != ABSENT and data.register != inst.dsts[0].register:
        inst.raise_error("the result must be in the registers of the data")
    return data if inst.op.traits & isa.ATOMIC else inst.dsts[0]


def get_image_addresses(inst: McInst) -> list[McOperand]:
    """Return one operand per address field. gfx12 has no contiguous form, so a range is split."""
    addresses = inst.srcs[FIRST_ADDRESS_INDEX:]
    if inst.target.generation < processors.GFX12 or len(addresses) > 1:
        return addresses
    address_range = addresses[0]
    single_count = min(address_range.dwords, 4 if inst.op.traits & isa.SAMPLES else 5) - 1
    fields = [make_register(address_range.register + index, 2) for index in range(single_count)]
    fields.append(make_register(address_range.register + single_count, 2 * (address_range.dwords - single_count)))
    return fields


def is_layered(inst: McInst) -> bool:
    """Return the `da` bit, the only dimension information that is encoded before gfx10."""
    return isa.IMAGE_DIMENSIONS[inst.get_field("dim")] in _LAYERED_DIMENSIONS


def is_unnormalized(inst: McInst) -> bool:
    """Return the `unorm` bit. gfx12 omits it without a sampler, where coordinates are always in texels."""
    has_bit = inst.target.generation < processors.GFX12 or bool(inst.op.traits & isa.SAMPLES)
    return has_bit and inst.get_field("unorm") != 0


def has_valid_mask_bit(inst: McInst) -> bool:
    """Return the `vm` bit. From gfx11, every export uses EXEC as the valid pixel mask."""
    return inst.get_field("vm") != 0 and inst.target.has_feature("compressed_exports")


def encode_simm16(inst: McInst) -> int:
    """Return the signed or unsigned `imm` of a SOPK or SOPP instruction as 16 bits."""
    value = inst.get_field("imm")
    if not -0x8000 <= value <= 0xFFFF:
        inst.raise_error(f"{value} does not fit in 16 bits")
    return value & 0xFFFF


def is_compressed(inst: McInst) -> bool:
    """Return the `compr` bit, after checking that the sources are (a, a, b, b)."""
    if not inst.get_field("compr"):
        return False
    srcs = inst.srcs
    if (srcs[0].register != srcs[1].register or srcs[2].register != srcs[3].register) and not inst.is_decoded:
        inst.raise_error("the sources of a compressed export must be (a, a, b, b)")
    return True


def get_lds_results(inst: McInst) -> list[McOperand]:
    """Return `inst.dsts`, which must be complete: an LDS atomic without a result is a separate opcode."""
    if len(inst.dsts) != len(inst.op.results):
        inst.raise_error("it always writes a result")
    return inst.dsts
