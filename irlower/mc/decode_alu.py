"""Decodes scalar and vector ALU, program control and interpolation instructions: the inverse of `fields_alu.py`."""

from irlower.mc import fields_alu as codes
from irlower.mc.field_reader import DecodeError, FieldReader
from irlower.mc.fields import LITERAL_CODE
from irlower.mc.inst import DPP8, Dpp, McInst, Sdwa
from irlower.mc.layouts import get_format_layout
from irlower.mc.operand_encoding import OP_SEL_RESULT_BIT
from irlower.mc.operands import ABS, FIRST_VGPR, HIGH, NEG, NEG_HIGH, SEXT, SWAP, VCC, McOperand, make_expression
from irlower.target import instructions as isa, processors
from irlower.target.instructions import OperandSlot

_SOPP_IMMEDIATE_MASK = 0xFFFF
_GPR_INDEX_MODE_MASK = 0xF


def _get_explicit_slots(inst: McInst) -> list[OperandSlot]:
    return inst.op.sources[: inst.info.explicit_source_count]


def _read_immediates(reader: FieldReader, inst: McInst) -> None:
    inst.fields = [reader.read_field(name) for name in inst.op.field_names]


def decode_salu(reader: FieldReader, inst: McInst) -> None:
    """Decode SOP1, SOP2, SOPC or SOPK. The one register field of SOPK may be a source."""
    inst.dsts = [reader.read_sgprs("sdst", slot.size // 2) for slot in inst.op.results]
    names = iter(["sdst"] if inst.op.format == "SOPK" else codes.SCALAR_SOURCE_FIELDS)
    for slot in _get_explicit_slots(inst):
        code = LITERAL_CODE if slot.allowed_kinds == isa.LITERAL else reader.read_field(next(names))
        inst.srcs.append(reader.decode_source(code, slot))
    if inst.op.name == "s_set_gpr_idx_on" and reader.read_field(codes.SCALAR_SOURCE_FIELDS[1]) > _GPR_INDEX_MODE_MASK:
        raise DecodeError  # the field is a mask of four operands, not a source code
    if inst.op.format == "SOPK":
        inst.fields = [reader.read_field("simm16")]
        reader.read_field("sdst")  # a wait that adds a register to its count must not decode as one with null


def decode_sopp(reader: FieldReader, inst: McInst) -> None:
    op = inst.op
    if op.traits & isa.BRANCH:
        reader.replace_fragment("BRANCH")
        offset = reader.read_field("offset")
        inst.srcs = [make_expression(str(offset), offset)]
    elif len(op.field_names) == 1:
        inst.fields = [reader.read_field("simm16")]
    elif op.field_names:
        reader.replace_fragment(op.name)
        reader.unused_mask |= _SOPP_IMMEDIATE_MASK  # compilers fill the reserved bits differently
        _read_immediates(reader, inst)
        fields = get_format_layout(op.name, inst.target.generation).fields
        for index, name in enumerate(op.field_names):
            if op.default_fields[index] == isa.NO_WAIT and inst.fields[index] == (1 << fields[name].width) - 1:
                inst.fields[index] = isa.NO_WAIT


def _read_source_0(reader: FieldReader, inst: McInst) -> int:
    """Return the code of source 0, which is in the DPP or SDWA dword if there is one."""
    code, generation = reader.read_field("src0"), inst.target.generation
    if code == codes.DPP16_CODE and generation >= processors.GFX8:
        reader.add_fragment("DPP16")
        control, row_mask, bank_mask, bound_ctrl, fetch_inactive = map(
            reader.read_field, ("dpp_ctrl", "row_mask", "bank_mask", "bound_ctrl", "fi")
        )
        inst.dpp = Dpp(control, row_mask, bank_mask, bool(bound_ctrl), bool(fetch_inactive))
    elif code in (codes.DPP8_CODE, codes.DPP8_FETCH_INACTIVE_CODE) and generation >= processors.GFX10:
        reader.add_fragment("DPP8")
        inst.dpp = Dpp(DPP8 | reader.read_field("lanes"), 15, 15, False, code != codes.DPP8_CODE)
    elif code == codes.SDWA_CODE and inst.is_e32 and processors.GFX8 <= generation < processors.GFX11:
        reader.add_fragment(codes.get_sdwa_layout_name(inst))
        count = len([slot for slot in _get_explicit_slots(inst) if slot.type != "mask"])
        selectors = [reader.read_field(name) for name in ("src0_sel", "src1_sel")[:count]]
        inst.sdwa = Sdwa(selectors, reader.read_field("dst_sel"), reader.read_field("dst_unused"))
        inst.clamp, inst.omod = bool(reader.read_field("clamp")), reader.read_field("omod")
        return reader.read_field("sdwa_src0") + (0 if reader.read_field("s0") else FIRST_VGPR)
    else:
        return code
    return FIRST_VGPR + reader.read_field("dpp_src0")


def _decode_e32_operand(reader: FieldReader, inst: McInst, code: int, slot: OperandSlot, mods: int = 0) -> McOperand:
    if slot.size == 1 and inst.op.has_true16_e32 and code >= FIRST_VGPR + codes.HIGH_HALF_BIT:
        code, mods = code - codes.HIGH_HALF_BIT, mods | HIGH
    return reader.decode_source(code, slot, mods)


def decode_e32_operands(reader: FieldReader, inst: McInst, result: int, source_0: int, source_1_field: str) -> None:
    """Decode the operands of VOP1, VOP2, VOPC or a VOPD component, given the values of its first two fields."""
    for slot in inst.op.results:
        if slot.type == "mask":
            inst.dsts.append(
                reader.decode_register(reader.read_field("sdst") if reader.read_field("sd") else VCC, slot.size)
            )
        elif slot.allowed_kinds & isa.VGPR:  # the second result of v_swap_b32 is in the source field
            inst.dsts.append(_decode_e32_operand(reader, inst, source_0 if inst.dsts else FIRST_VGPR + result, slot))
        else:
            inst.dsts.append(reader.decode_register(result, slot.size))
    for index, slot in enumerate(_get_explicit_slots(inst)):
        if slot.type == "mask" or slot.allowed_kinds == isa.LITERAL:
            inst.srcs.append(reader.decode_source(VCC if slot.type == "mask" else LITERAL_CODE, slot))
            continue
        code = source_0
        if index:
            is_vgpr = slot.allowed_kinds & isa.VGPR and not reader.read_field("s1")
            code = reader.read_field(source_1_field) + (FIRST_VGPR if is_vgpr else 0)
        modifier_fields = {NEG: f"src{index}_neg", ABS: f"src{index}_abs", SEXT: f"src{index}_sext"}
        mods = sum(modifier for modifier, name in modifier_fields.items() if reader.read_field(name))
        inst.srcs.append(_decode_e32_operand(reader, inst, code, slot, mods))


def decode_valu(reader: FieldReader, inst: McInst) -> None:
    if inst.is_e32:
        decode_e32_operands(reader, inst, reader.read_field("vdst"), _read_source_0(reader, inst), "vsrc1")
        return
    if inst.info.has_scalar_result:
        reader.replace_fragment("VOP3SD")
    op_sel = reader.read_field("op_sel")
    if inst.op.field_names:  # v_permlane16 stores fi and bound_ctrl there
        inst.fields, op_sel = [op_sel & 1, op_sel >> 1 & 1], 0
    _decode_e64_operands(reader, inst, op_sel)


def _read_e64_source_codes(reader: FieldReader, inst: McInst) -> list[int]:
    count = inst.info.explicit_source_count
    if inst.op.format == "VINTRP16":  # the attribute takes the bits of src0
        return [reader.read_field(name) for name in codes.SOURCE_FIELDS[1 : count + 1]]
    return [_read_source_0(reader, inst), *map(reader.read_field, codes.SOURCE_FIELDS[1:count])] if count else []


def _decode_e64_operands(reader: FieldReader, inst: McInst, op_sel: int) -> None:
    op = inst.op
    for slot, name in zip(op.results, ("vdst", "sdst"), strict=False):
        first = FIRST_VGPR if slot.allowed_kinds & isa.VGPR else 0
        mods = HIGH if op_sel & OP_SEL_RESULT_BIT else 0
        inst.dsts.append(reader.decode_register(first + reader.read_field(name), slot.size, mods))
    masks = {NEG: reader.read_field("neg"), ABS: reader.read_field("abs"), HIGH: op_sel}
    for index, (code, slot) in enumerate(zip(_read_e64_source_codes(reader, inst), op.sources, strict=False)):
        mods = sum(modifier for modifier, mask in masks.items() if mask >> index & 1)
        if mods & HIGH and slot.size != 1 and op.traits & isa.TRUE16:  # the syntax has no such half
            raise DecodeError
        inst.srcs.append(reader.decode_source(code, slot, mods))
    inst.clamp, inst.omod = bool(reader.read_field("clamp")), reader.read_field("omod")


def decode_vop3p(reader: FieldReader, inst: McInst) -> None:
    """The inverse of `get_packed_selectors`: op_sel and op_sel_hi become the size and the half of each source."""
    inst.dsts = [reader.read_vgprs("vdst", 1)]
    masks = [reader.read_field(name) for name in ("op_sel", "op_sel_hi", "neg", "neg_hi")]
    for index, (code, slot) in enumerate(zip(_read_e64_source_codes(reader, inst), inst.op.sources, strict=False)):
        op_sel, op_sel_hi, neg, neg_hi = [mask >> index & 1 for mask in masks]
        is_half = op_sel == op_sel_hi if slot.is_packed else slot.type == "mix" and op_sel_hi
        mods = op_sel * (HIGH if is_half else SWAP) | neg * NEG | neg_hi * (ABS if slot.type == "mix" else NEG_HIGH)
        inst.srcs.append(reader.decode_source(code, slot, mods, 1 if is_half else 2))
    reader.ignore_bits("op_sel_hi", 7 << len(inst.srcs))
    inst.clamp = bool(reader.read_field("clamp"))


def decode_vinterp(reader: FieldReader, inst: McInst) -> None:
    """Decode VINTERP or VINTRP16, which are VOP3 with further immediates."""
    if inst.op.format == "VINTRP16":
        reader.replace_fragment("VINTRP16")
    _decode_e64_operands(reader, inst, reader.read_field("op_sel"))
    _read_immediates(reader, inst)
    if reader.size != inst.info.base_size:  # neither takes DPP or a literal
        raise DecodeError


def decode_vintrp(reader: FieldReader, inst: McInst) -> None:
    inst.dsts = [reader.read_vgprs("vdst", 1)]
    inst.srcs = [reader.read_vgprs("vsrc", 1) for _ in _get_explicit_slots(inst)]
    inst.fields = [reader.read_field("attr"), reader.read_field("chan"), 0 if inst.srcs else reader.read_field("vsrc")]


def decode_ldsdir(reader: FieldReader, inst: McInst) -> None:
    inst.dsts = [reader.read_vgprs("vdst", 1)]
    _read_immediates(reader, inst)
    if inst.target.generation < processors.GFX12:
        inst.fields[inst.op.field_names.index("wait_vm_vsrc")] = 1  # no wait
