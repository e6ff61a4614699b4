"""The assembly syntax of operands, and of VALU and interpolation instructions."""

from typing import Final

from irlower.mc.inst import DPP8, Dpp, McInst, Sdwa
from irlower.mc.operand_encoding import (
    OP_SEL_RESULT_BIT,
    check_modifiers,
    encode_literal,
    get_op_sel,
    get_packed_selectors,
)
from irlower.mc.operands import ABS, CONSTANT, HIGH, NEG, PHYSICAL, SEXT, SYMBOL, McOperand
from irlower.mc.symbols import is_pc_relative
from irlower.target import instructions as isa, processors
from irlower.target.constants import INLINE_FLOATS, NOT_INLINE, encode_inline_constant
from irlower.target.instructions import OperandSlot

INLINE_TEXTS: Final = (
    {128 + index: str(index) for index in range(65)}
    | {192 + index: str(-index) for index in range(1, 17)}
    | {code: entry[0] for code, entry in INLINE_FLOATS.items()}
)
_INLINE_F16: Final = frozenset([entry[1] for entry in INLINE_FLOATS.values()])
_INVERSE_TWO_PI: Final = "0.15915494"
_INVERSE_TWO_PI_F64: Final = "0.15915494309189532"
_CHANNELS: Final = [".x", ".y", ".z", ".w"]
_OUTPUT_MODIFIERS: Final = ["", " mul:2", " mul:4", " div:2"]
_SDWA_SELECTORS: Final = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")
_SDWA_UNUSED: Final = ("UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE")
_PARAMETERS: Final = ("p10", "p20", "p0")
# `Dpp.control` values with an amount in bits 3:0, and those without one.
_DPP_BY_AMOUNT: Final = {0x100: "row_shl", 0x110: "row_shr", 0x120: "row_ror", 0x150: "row_share", 0x160: "row_xmask"}
_DPP_FIXED: Final = {
    0x130: "wave_shl:1",
    0x134: "wave_rol:1",
    0x138: "wave_shr:1",
    0x13C: "wave_ror:1",
    0x140: "row_mirror",
    0x141: "row_half_mirror",
    0x142: "row_bcast:15",
    0x143: "row_bcast:31",
}


def format_inline_constant(code: int, slot: OperandSlot) -> str:
    text = INLINE_TEXTS[code]
    return _INVERSE_TWO_PI_F64 if slot.size == 4 and text == _INVERSE_TWO_PI else text


def format_constant(inst: McInst, operand: McOperand, slot: OperandSlot) -> str:
    if operand.kind != CONSTANT:
        inst.raise_error(f"{operand!r} is neither a register nor a constant")
    if slot.allowed_kinds != isa.LITERAL:
        code = encode_inline_constant(operand.value, operand.size, slot, inst.target)
        if code != NOT_INLINE:
            return format_inline_constant(code, slot)
    text = hex(encode_literal(inst, operand, slot))
    # The assembler treats the integer operand of v_ldexp_f16 and v_cmp_class_f16 as an f16, and
    # could encode it as an inline constant.
    if slot.type == "i16" and inst.op.sources[0].type == "f16" and operand.value in _INLINE_F16:
        return f"lit({text})"
    return text


def format_bit_fields(bits: int, count: int, width: int) -> str:
    """Format `bits` as `count` comma-separated fields of `width` bits, least significant first."""
    return ",".join([str(bits >> (index * width) & ((1 << width) - 1)) for index in range(count)])


def format_source(inst: McInst, index: int) -> str:
    source = inst.srcs[index]
    return source.name if source.kind == PHYSICAL and not source.mods else _format_source_general(inst, index, "")


def _format_source_general(inst: McInst, index: int, half_suffix: str) -> str:
    source = inst.srcs[index]
    is_expression = source.kind == SYMBOL and not is_pc_relative(source.name)  # the latter lacks its addend
    if source.kind != PHYSICAL and not is_expression:
        return format_constant(inst, source, inst.op.sources[index])
    if not source.mods:
        return source.name + half_suffix
    check_modifiers(inst, index)
    text = f"|{source.name}{half_suffix}|" if source.mods & ABS else source.name + half_suffix
    if source.mods & NEG:  # on a constant, a minus sign would be part of the number
        text = "-" + text if source.dwords or source.mods & ABS else f"neg({text})"
    return f"sext({text})" if source.mods & SEXT else text


def _format_simple_inst(prefix: str, inst: McInst, source_count: int) -> str:
    """Format the one result of `inst` and its first `source_count` sources, without intermediate strings."""
    result = inst.dsts[0].name
    if source_count == 3:
        return f"{prefix}{result}, {format_source(inst, 0)}, {format_source(inst, 1)}, {format_source(inst, 2)}"
    if source_count == 2:
        return f"{prefix}{result}, {format_source(inst, 0)}, {format_source(inst, 1)}"
    return f"{prefix}{result}, {format_source(inst, 0)}" if source_count else prefix + result


def _format_operands(inst: McInst, *, with_half_suffixes: bool = False) -> str:
    """Format the explicit operands. If one 16-bit VGPR operand has a .l or .h suffix, all must have one."""
    op = inst.op
    texts = []
    for index, result in enumerate(inst.dsts):
        texts.append(result.name + _get_half_suffix(result, op.results[index]) if with_half_suffixes else result.name)
    for index in range(inst.info.explicit_source_count):
        suffix = _get_half_suffix(inst.srcs[index], op.sources[index]) if with_half_suffixes else ""
        texts.append(_format_source_general(inst, index, suffix))
    return ", ".join(texts)


def format_valu(inst: McInst) -> str:
    """Format a VALU instruction, with a fast path for one result and no trailing modifiers."""
    info, dsts = inst.info, inst.dsts
    has_modifiers = inst.clamp or inst.omod != 0 or inst.dpp is not None or inst.sdwa is not None
    if len(dsts) != 1 or dsts[0].mods or has_modifiers or info.needs_half_suffix or inst.fields:
        return _format_valu_general(inst)
    for source in inst.srcs:
        if source.mods & HIGH:
            return _format_valu_general(inst)
    return _format_simple_inst(info.e32_prefix if inst.is_e32 else info.prefix, inst, info.explicit_source_count)


def _format_valu_general(inst: McInst) -> str:
    op_sel_bits = get_op_sel(inst)
    if inst.op.traits & isa.TRUE16 and (op_sel_bits or inst.info.needs_half_suffix):
        text = _format_operands(inst, with_half_suffixes=True)
        if _has_scalar_high_half(inst):  # an SGPR has no .h
            text += _format_op_sel(inst, op_sel_bits)
    else:
        text = _format_operands(inst)
        if op_sel_bits:
            text += _format_op_sel(inst, op_sel_bits)
    text += _format_output_modifiers(inst)
    dpp, sdwa = inst.dpp, inst.sdwa
    if sdwa is not None:
        return f"{inst.op.mnemonic}_sdwa {text}{_format_sdwa(inst, sdwa)}"
    if not text:
        return inst.op.mnemonic + ("" if inst.is_e32 else "_e64")
    if dpp is None:
        return (inst.info.e32_prefix if inst.is_e32 else inst.info.prefix) + text
    suffix = "_e64_dpp" if not inst.is_e32 else "" if inst.op.e32_format == "VOPC" else "_dpp"
    return f"{inst.op.mnemonic}{suffix} {text} {_format_dpp(inst, dpp)}"


def _format_output_modifiers(inst: McInst) -> str:
    return (" clamp" if inst.clamp else "") + _OUTPUT_MODIFIERS[inst.omod]


def _format_sdwa(inst: McInst, sdwa: Sdwa) -> str:
    if max([sdwa.result_selector, *sdwa.source_selectors]) >= len(_SDWA_SELECTORS) or sdwa.unused_bits_mode > 2:
        inst.raise_error("an SDWA selector is reserved")
    text = ""
    if inst.op.e32_format != "VOPC":
        text = f" dst_sel:{_SDWA_SELECTORS[sdwa.result_selector]} dst_unused:{_SDWA_UNUSED[sdwa.unused_bits_mode]}"
    for index, selector in enumerate(sdwa.source_selectors):
        text += f" src{index}_sel:{_SDWA_SELECTORS[selector]}"
    return text


def _get_half_suffix(operand: McOperand, slot: OperandSlot) -> str:
    if slot.size != 1 or not operand.in_vgprs:
        return ""
    return ".h" if operand.mods & HIGH else ".l"


def _has_scalar_high_half(inst: McInst) -> bool:
    for index in range(inst.info.explicit_source_count):
        if inst.srcs[index].mods & HIGH and not inst.srcs[index].in_vgprs:
            return True
    return False


def _format_op_sel(inst: McInst, op_sel_bits: int) -> str:
    """Format `op_sel_bits` with one digit per source, followed by the result's."""
    if inst.op.field_names and inst.op.format == "VALU":
        return f" op_sel:[{format_bit_fields(op_sel_bits, len(inst.op.field_names), 1)}]"
    if inst.op.tied >= 0 and op_sel_bits & OP_SEL_RESULT_BIT:
        op_sel_bits |= 1 << inst.op.tied
    sources = format_bit_fields(op_sel_bits, len(inst.op.sources), 1)
    return f" op_sel:[{sources},{1 if op_sel_bits & OP_SEL_RESULT_BIT else 0}]"


def _format_dpp(inst: McInst, dpp: Dpp) -> str:
    control = dpp.control
    fetch_inactive = " fi:1" if dpp.fetch_inactive else ""
    if control & DPP8:
        return f"dpp8:[{format_bit_fields(control, 8, 3)}]{fetch_inactive}"
    if control <= 0xFF:
        text = f"quad_perm:[{format_bit_fields(control, 4, 2)}]"
    elif control in _DPP_FIXED:
        text = _DPP_FIXED[control]
    elif control & ~0xF in _DPP_BY_AMOUNT:
        text = f"{_DPP_BY_AMOUNT[control & ~0xF]}:{control & 0xF}"
    else:
        inst.raise_error(f"{control:#x} is not a valid DPP control")
    bound_ctrl = " bound_ctrl:1" if dpp.bound_ctrl else ""
    masks = f"row_mask:{hex(dpp.row_mask)} bank_mask:{hex(dpp.bank_mask)}"
    return f"{text} {masks}{bound_ctrl}{fetch_inactive}"


def format_vop3p(inst: McInst) -> str:
    count = inst.info.explicit_source_count
    is_mixed = inst.op.sources[0].type == "mix"
    if inst.dsts[0].mods:
        inst.raise_error("VOP3P writes a whole register")
    dpp = inst.dpp
    text = (inst.info.prefix if dpp is None else inst.op.mnemonic + "_e64_dpp ") + inst.dsts[0].name
    for index in range(count):
        source = inst.srcs[index]
        if is_mixed or not source.name:
            text = f"{text}, {format_source(inst, index)}"
        else:
            check_modifiers(inst, index)
            text = f"{text}, {source.name}"
    op_sel_low, op_sel_high, neg_low, neg_high = get_packed_selectors(inst)
    if op_sel_low:
        text += f" op_sel:[{format_bit_fields(op_sel_low, count, 1)}]"
    if op_sel_high != (0 if is_mixed else 0b111):
        text += f" op_sel_hi:[{format_bit_fields(op_sel_high, count, 1)}]"
    if neg_low and not is_mixed:
        text += f" neg_lo:[{format_bit_fields(neg_low, count, 1)}]"
    if neg_high and not is_mixed:
        text += f" neg_hi:[{format_bit_fields(neg_high, count, 1)}]"
    text += _format_output_modifiers(inst)
    return text if dpp is None else f"{text} {_format_dpp(inst, dpp)}"


def format_vopd(inst: McInst) -> str:
    return f"{_format_vopd_component(inst.components[0])} :: {_format_vopd_component(inst.components[1])}"


def _format_vopd_component(inst: McInst) -> str:
    source_count = inst.info.explicit_source_count
    if inst.op.traits & isa.SELECT:  # the mask is always VCC
        source_count -= 1
    return _format_simple_inst(inst.info.dual_prefix, inst, source_count)


def format_vinterp(inst: McInst) -> str:
    text = _format_simple_inst(inst.info.prefix, inst, inst.info.explicit_source_count)
    if inst.clamp:
        text += " clamp"
    op_sel_bits = get_op_sel(inst)
    if op_sel_bits:
        text += _format_op_sel(inst, op_sel_bits)
    (wait_exp,) = inst.fields
    return f"{text} wait_exp:{wait_exp}"


def _format_attribute(inst: McInst, attribute: int, channel: int) -> str:
    if not 0 <= channel < len(_CHANNELS):
        inst.raise_error(f"there is no channel {channel}")
    return f"attr{attribute}{_CHANNELS[channel]}"


def format_vintrp(inst: McInst) -> str:
    """The attribute follows the first source, in both the 32-bit and the 64-bit encoding."""
    if get_op_sel(inst):
        inst.raise_error("its registers cannot be high halves")
    if inst.info.explicit_source_count:
        first = format_source(inst, 0)
    elif inst.get_field("param") < len(_PARAMETERS):
        first = _PARAMETERS[inst.get_field("param")]
    else:
        inst.raise_error("there is no such parameter")
    attribute = _format_attribute(inst, inst.get_field("attr"), inst.get_field("chan"))
    text = f"{inst.info.prefix}{inst.dsts[0].name}, {first}, {attribute}"
    if inst.info.explicit_source_count > 1:
        text = f"{text}, {format_source(inst, 1)}"
    if inst.op.format == "VINTRP16" and inst.get_field("high"):
        text += " high"
    return text + _format_output_modifiers(inst)


def format_ldsdir(inst: McInst) -> str:
    """The wait fields are always printed, since an omitted one assembles as a full wait."""
    attribute, channel, valu_wait, memory_wait = inst.fields
    operands = inst.dsts[0].name
    if inst.op.name == "lds_param_load":
        operands = f"{operands}, {_format_attribute(inst, attribute, channel)}"
    if inst.target.generation >= processors.GFX12:
        return f"{inst.info.prefix}{operands} wait_va_vdst:{valu_wait} wait_vm_vsrc:{memory_wait}"
    if not memory_wait:
        inst.raise_error("wait_vm_vsrc requires gfx12")
    return f"{inst.info.prefix}{operands} wait_vdst:{valu_wait}"
