"""Field encoding of scalar and vector ALU, program control and interpolation instructions."""

from typing import Final

from irlower.mc import operand_encoding as rules
from irlower.mc.fields import FieldBuilder
from irlower.mc.inst import DPP8, Dpp, McInst, Sdwa
from irlower.mc.operands import ABS, EXEC, FIRST_VGPR, HIGH, NEG, PHYSICAL, SEXT, VCC, McOperand
from irlower.target import instructions as isa, processors
from irlower.target.instructions import OperandSlot

# In the src0 field, these values indicate that a DPP or SDWA dword follows with the actual register.
SDWA_CODE: Final = 249
DPP16_CODE: Final = 250
DPP8_CODE: Final = 233
DPP8_FETCH_INACTIVE_CODE: Final = 234
HIGH_HALF_BIT: Final = 128  # in an e32 field for a 16-bit VGPR
SOURCE_FIELDS: Final[tuple[str, ...]] = ("src0", "src1", "src2")
SCALAR_SOURCE_FIELDS: Final[tuple[str, ...]] = ("ssrc0", "ssrc1")
_NO_FIELD: Final = -1


def _encode_source(builder: FieldBuilder, inst: McInst, index: int) -> int:
    source = inst.srcs[index]
    if source.mods:
        rules.check_modifiers(inst, index)
    elif source.in_vgprs and source.kind == PHYSICAL:  # most operands
        return source.register
    return builder.encode_source(source, inst.op.sources[index])


def _encode_sources(builder: FieldBuilder, inst: McInst) -> list[int]:
    return [_encode_source(builder, inst, index) for index in range(inst.info.explicit_source_count)]


def _set_immediates(builder: FieldBuilder, inst: McInst) -> None:
    for index in range(len(inst.fields)):
        builder.set_field(inst.op.field_names[index], inst.fields[index])


def encode_scalar_fields(builder: FieldBuilder, inst: McInst) -> None:
    builder.begin_fragment(inst.op.format)
    field_count = 0
    for index in range(inst.info.explicit_source_count):
        code = _encode_source(builder, inst, index)
        if inst.op.sources[index].allowed_kinds != isa.LITERAL and field_count < len(SCALAR_SOURCE_FIELDS):
            builder.set_field(SCALAR_SOURCE_FIELDS[field_count], code)
            field_count += 1
    builder.pack_field(builder.layout.op, inst.op.opcode)
    builder.set_field("sdst", builder.encode_register(inst.dsts[0]) if inst.dsts else 0)


def encode_sopk_fields(builder: FieldBuilder, inst: McInst) -> None:
    sources = _encode_sources(builder, inst)
    if sources:  # the source of s_setreg_imm32_b32 is the literal
        register = sources[0] if builder.literal is None else 0
    else:
        register = builder.encode_register(inst.dsts[0]) if inst.dsts else builder.encode_null()
    builder.begin_fragment("SOPK")
    builder.set_field("simm16", rules.encode_simm16(inst))
    builder.set_field("sdst", register)
    builder.pack_field(builder.layout.op, inst.op.opcode)


def encode_sopp_fields(builder: FieldBuilder, inst: McInst) -> None:
    """A branch, and an instruction with several immediates, has a layout of its own."""
    op = inst.op
    if op.traits & isa.BRANCH:
        builder.begin_fragment("BRANCH")
        builder.set_field("offset", inst.srcs[0].value)
    elif len(op.field_names) <= 1:
        builder.begin_fragment("SOPP")
        builder.set_field("simm16", rules.encode_simm16(inst) if inst.fields else 0)
    else:
        builder.begin_fragment(op.name)
        for index in range(len(inst.fields)):
            name, value = op.field_names[index], inst.fields[index]
            builder.set_field(name, builder.layout.fields[name].maximum if value == isa.NO_WAIT else value)
    builder.pack_field(builder.layout.op, op.opcode)


def encode_valu_fields(builder: FieldBuilder, inst: McInst) -> None:
    sdwa = inst.sdwa
    if sdwa is not None:
        _encode_sdwa_fields(builder, inst, sdwa)
    elif inst.is_e32 or inst.info.is_e32_only:
        vdst, src0, vsrc1 = _encode_e32_operands(builder, inst)
        builder.begin_fragment(inst.op.e32_format)
        builder.pack_field(builder.layout.op, inst.op.e32_opcode)
        builder.pack_field(builder.layout.vdst, vdst)
        builder.pack_field(builder.layout.vsrc1, vsrc1)
        _set_first_source(builder, inst, src0, is_e32=True)
    else:
        builder.begin_fragment("VOP3SD" if inst.info.has_scalar_result else "VOP3")
        src0 = _set_e64_fields(builder, inst, 0)
        _set_abs_and_op_sel(builder, inst)
        _set_first_source(builder, inst, src0, is_e32=False)


def _set_first_source(builder: FieldBuilder, inst: McInst, code: int, *, is_e32: bool) -> None:
    """Complete the open fragment. With DPP, the `code` of source 0 goes into a dword that follows."""
    if builder.literal is not None and not is_e32 and not inst.target.has_feature("vop3_literal"):
        inst.raise_error(f"{builder.layout.name} takes no literal on this GPU")
    dpp = inst.dpp
    if dpp is None:
        builder.pack_field(builder.layout.src0, code)
        return
    if builder.literal is not None or not (is_e32 or inst.target.has_feature("dpp_vop3")):
        inst.raise_error("this form of it takes no DPP")
    if dpp.control & DPP8:
        builder.pack_field(builder.layout.src0, DPP8_FETCH_INACTIVE_CODE if dpp.fetch_inactive else DPP8_CODE)
        builder.begin_fragment("DPP8")
        builder.set_field("lanes", dpp.control & ~DPP8)
    else:
        builder.pack_field(builder.layout.src0, DPP16_CODE)
        _add_dpp16_fragment(builder, inst, dpp, inst.info.explicit_source_count if is_e32 else 0)
    builder.set_field("dpp_src0", code - FIRST_VGPR)


def get_sdwa_layout_name(inst: McInst) -> str:
    return "SDWAB" if inst.op.e32_format == "VOPC" else "SDWA"


def _encode_sdwa_fields(builder: FieldBuilder, inst: McInst, sdwa: Sdwa) -> None:
    """The SDWA dword holds source 0, and for each source a flag that makes its 8-bit field a scalar."""
    op = inst.op
    codes = _encode_sources(builder, inst)
    if not op.e32_format or inst.info.is_e32_only or not codes or builder.literal is not None:
        inst.raise_error("this form of it takes no SDWA")
    builder.begin_fragment(op.e32_format)
    builder.pack_field(builder.layout.op, op.e32_opcode)
    builder.pack_field(builder.layout.src0, SDWA_CODE)
    builder.pack_field(builder.layout.vsrc1, codes[1] & 0xFF if len(sdwa.source_selectors) > 1 else 0)
    builder.pack_field(builder.layout.vdst, 0 if op.e32_format == "VOPC" else builder.encode_vgpr(inst.dsts[0]))
    builder.begin_fragment(get_sdwa_layout_name(inst))
    builder.set_field("sdwa_src0", codes[0] & 0xFF)
    _set_output_modifiers(builder, inst)
    if op.e32_format != "VOPC":
        builder.set_field("dst_sel", sdwa.result_selector)
        builder.set_field("dst_unused", sdwa.unused_bits_mode)
    elif inst.dsts and inst.dsts[0].register != VCC:
        builder.set_field("sdst", builder.encode_register(inst.dsts[0]))
        builder.set_field("sd", 1)
    for index, selector in enumerate(sdwa.source_selectors):
        builder.set_field(f"src{index}_sel", selector)
        builder.set_field(f"s{index}", int(codes[index] < FIRST_VGPR))
        for name, modifier in (("neg", NEG), ("abs", ABS), ("sext", SEXT)):
            builder.set_field(f"src{index}_{name}", 1 if inst.srcs[index].mods & modifier else 0)


def _add_dpp16_fragment(builder: FieldBuilder, inst: McInst, dpp: Dpp, source_count: int) -> None:
    """The DPP16 dword holds the modifiers of the first `source_count` sources, which is 0 for VOP3."""
    neg_mask = rules.get_modifier_mask(inst, source_count, NEG)
    abs_mask = rules.get_modifier_mask(inst, source_count, ABS)
    builder.begin_fragment("DPP16")
    builder.set_field("dpp_ctrl", dpp.control)
    builder.set_field("fi", int(dpp.fetch_inactive))
    builder.set_field("bound_ctrl", int(dpp.bound_ctrl))
    builder.set_field("src0_neg", neg_mask & 1)
    builder.set_field("src0_abs", abs_mask & 1)
    builder.set_field("src1_neg", neg_mask >> 1)
    builder.set_field("src1_abs", abs_mask >> 1)
    builder.set_field("bank_mask", dpp.bank_mask)
    builder.set_field("row_mask", dpp.row_mask)


def _set_output_modifiers(builder: FieldBuilder, inst: McInst) -> None:
    builder.set_field("clamp", int(inst.clamp))
    builder.set_field("omod", inst.omod)


def _set_e64_fields(builder: FieldBuilder, inst: McInst, source_shift: int) -> int:
    """Set the fields common to VOP3, VOP3P and VINTERP, except that of source 0. Return the code of that source.

    Source 1 goes into the field src1, or into src2 if `source_shift` is 1.
    """
    source_count = inst.info.explicit_source_count
    first_code = _encode_source(builder, inst, 0) if source_count else 0
    for index in range(1, source_count):
        field = builder.layout.src2 if index + source_shift > 1 else builder.layout.src1
        builder.pack_field(field, _encode_source(builder, inst, index))
    if inst.dsts:
        result = inst.dsts[0]
        builder.pack_field(
            builder.layout.vdst, builder.encode_vgpr(result) if result.in_vgprs else builder.encode_register(result)
        )
    elif inst.op.traits & isa.WRITES_EXEC:  # v_cmpx, from gfx10
        builder.pack_field(builder.layout.vdst, EXEC)
    if inst.info.has_scalar_result:
        builder.set_field("sdst", builder.encode_register(inst.dsts[1]))
    builder.pack_field(builder.layout.op, inst.op.opcode)
    builder.set_field("neg", rules.get_modifier_mask(inst, source_count, NEG))
    _set_output_modifiers(builder, inst)
    return first_code


def _set_abs_and_op_sel(builder: FieldBuilder, inst: McInst) -> None:
    builder.set_field("abs", rules.get_modifier_mask(inst, inst.info.explicit_source_count, ABS))
    builder.set_field("op_sel", rules.get_op_sel(inst))


def _encode_e32_operands(builder: FieldBuilder, inst: McInst) -> tuple[int, int, int]:
    """Return the values of vdst, src0 and vsrc1."""
    op, dpp = inst.op, inst.dpp
    has_dpp16 = dpp is not None and not dpp.control & DPP8
    has_modifiers = rules.get_modifier_mask(inst, inst.info.explicit_source_count, NEG | ABS)
    if not op.e32_format or inst.clamp or inst.omod or (has_modifiers and not has_dpp16):
        inst.raise_error("it does not fit a 32-bit encoding")
    vdst = vsrc1 = 0
    src0 = _NO_FIELD
    for index in range(len(inst.dsts)):
        result, slot = inst.dsts[index], op.results[index]
        code = _get_e32_field_code(inst, builder.encode_register(result), result, slot)
        if index:  # v_swap_b32
            src0 = code
        elif code != _NO_FIELD:
            vdst = _encode_8_bit_field(inst, code, slot)
    for index in range(inst.info.explicit_source_count):
        slot = op.sources[index]
        code = _get_e32_field_code(inst, _encode_source(builder, inst, index), inst.srcs[index], slot)
        if src0 == _NO_FIELD:
            src0 = code
        elif code != _NO_FIELD:
            vsrc1 = _encode_8_bit_field(inst, code, slot)
    return vdst, max(src0, 0), vsrc1


def _get_e32_field_code(inst: McInst, code: int, operand: McOperand, slot: OperandSlot) -> int:
    """Return `_NO_FIELD` for a mask, which is implicitly VCC, and for a `k` operand, which is the literal."""
    if slot.is_mask:
        if code != VCC:
            inst.raise_error("a 32-bit encoding names no mask but VCC")
        return _NO_FIELD
    if slot.size == 1 and inst.op.has_true16_e32 and operand.in_vgprs:
        if code >= FIRST_VGPR + HIGH_HALF_BIT:
            inst.raise_error("the 16-bit operands of a 32-bit encoding end at v127")
        return code + HIGH_HALF_BIT if operand.mods & HIGH else code
    if operand.mods & HIGH:
        inst.raise_error(f"a 32-bit encoding cannot access the high half of {operand!r}")
    return _NO_FIELD if slot.allowed_kinds == isa.LITERAL else code


def _encode_8_bit_field(inst: McInst, code: int, slot: OperandSlot) -> int:
    """An 8-bit field encodes a VGPR, except in the lane instructions, where it encodes a scalar."""
    if not slot.allowed_kinds & isa.VGPR:
        return code
    if code < FIRST_VGPR:
        inst.raise_error("only the first source of a 32-bit encoding may be a scalar")
    return code - FIRST_VGPR


def encode_vop3p_fields(builder: FieldBuilder, inst: McInst) -> None:
    builder.begin_fragment("VOP3P")
    src0 = _set_e64_fields(builder, inst, 0)
    if inst.dsts[0].mods:
        inst.raise_error("VOP3P writes a whole register")
    op_sel_low, op_sel_high, _, neg_high = rules.get_packed_selectors(inst)
    builder.set_field("op_sel", op_sel_low)
    builder.set_field("op_sel_hi", op_sel_high)
    builder.set_field("neg_hi", neg_high)
    _set_first_source(builder, inst, src0, is_e32=False)


def encode_vopd_fields(builder: FieldBuilder, inst: McInst) -> None:
    x_inst, y_inst = inst.components
    vdstx, srcx0, vsrcx1 = _encode_e32_operands(builder, x_inst)
    vdsty, srcy0, vsrcy1 = _encode_e32_operands(builder, y_inst)
    if not (vdstx ^ vdsty) & 1:
        inst.raise_error("one result must be in an even register and the other in an odd one")
    builder.begin_fragment("VOPD")
    builder.set_field("opx", x_inst.op.vopd_opcode)
    builder.set_field("vdstx", vdstx)
    builder.set_field("srcx0", srcx0)
    builder.set_field("vsrcx1", vsrcx1)
    builder.set_field("opy", y_inst.op.vopd_opcode)
    builder.set_field("vdsty", vdsty >> 1)  # bit 0 is implied as the inverse of X's
    builder.set_field("srcy0", srcy0)
    builder.set_field("vsrcy1", vsrcy1)


def encode_vinterp_fields(builder: FieldBuilder, inst: McInst) -> None:
    builder.begin_fragment("VINTERP")
    builder.pack_field(builder.layout.src0, _set_e64_fields(builder, inst, 0))
    _set_abs_and_op_sel(builder, inst)
    _set_immediates(builder, inst)


def encode_vintrp_fields(builder: FieldBuilder, inst: McInst) -> None:
    builder.begin_fragment("VINTRP")
    builder.set_field("attr", inst.get_field("attr"))
    builder.set_field("chan", inst.get_field("chan"))
    has_source = bool(_encode_sources(builder, inst))
    builder.set_field("vsrc", builder.encode_vgpr(inst.srcs[0]) if has_source else inst.get_field("param"))
    builder.pack_field(builder.layout.vdst, builder.encode_vgpr(inst.dsts[0]))
    builder.pack_field(builder.layout.op, inst.op.opcode)
    builder.set_field("op_sel", rules.get_op_sel(inst))
    _set_output_modifiers(builder, inst)


def encode_vintrp16_fields(builder: FieldBuilder, inst: McInst) -> None:
    """Encode as VOP3 with the attribute in src0, so the sources shift to src1 and src2."""
    builder.begin_fragment("VINTRP16")
    builder.set_field("src1", _set_e64_fields(builder, inst, 1))
    _set_abs_and_op_sel(builder, inst)
    _set_immediates(builder, inst)


def encode_ldsdir_fields(builder: FieldBuilder, inst: McInst) -> None:
    builder.begin_fragment("LDSDIR")
    attribute, channel, valu_wait, memory_wait = inst.fields
    builder.set_field("attr", attribute)
    builder.set_field("chan", channel)
    builder.set_field("wait_vdst", valu_wait)
    # Before gfx12 there is no such field, so only 1, which does not wait, is encodable.
    builder.set_field("wait_vm_vsrc", memory_wait ^ (inst.target.generation < processors.GFX12))
    builder.pack_field(builder.layout.vdst, builder.encode_vgpr(inst.dsts[0]))
    builder.pack_field(builder.layout.op, inst.op.opcode)
