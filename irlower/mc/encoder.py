"""The instruction encoder: `McInst` to machine code, following `layouts.py`."""

from irlower.mc import fields_alu, fields_memory
from irlower.mc.fields import FieldBuilder
from irlower.mc.inst import McInst
from irlower.mc.layouts import FormatLayout
from irlower.mc.operands import McOperand
from irlower.target import instructions as isa


def append_encoding(builder: FieldBuilder, inst: McInst) -> None:
    """Append the dwords of `inst` to `builder`. Raises `EncodingError` if no encoding can represent `inst`."""
    builder.begin_inst(inst)
    if inst.op.unit == isa.VALU:
        _encode_valu(builder, inst)
    elif inst.op.unit != isa.PSEUDO:
        _reject_modifiers(inst, inst.dsts)
        _reject_modifiers(inst, inst.srcs)
        _encode_non_valu(builder, inst)
    builder.end_inst()


def _reject_modifiers(inst: McInst, operands: list[McOperand]) -> None:
    for operand in operands:
        if operand.mods:
            inst.raise_error("its operands must not have modifiers or be high halves")


def _encode_valu(builder: FieldBuilder, inst: McInst) -> None:
    if inst.info.is_valu:
        fields_alu.encode_valu_fields(builder, inst)
    elif inst.op.traits & isa.VINTERP:
        fields_alu.encode_vinterp_fields(builder, inst)
    elif inst.op.format == "VOPD":
        fields_alu.encode_vopd_fields(builder, inst)
    elif inst.op.format == "VOP3P":
        fields_alu.encode_vop3p_fields(builder, inst)
    elif inst.op.format == "VINTRP":
        fields_alu.encode_vintrp_fields(builder, inst)
    else:
        fields_alu.encode_vintrp16_fields(builder, inst)


def _encode_non_valu(builder: FieldBuilder, inst: McInst) -> None:
    op = inst.op
    if op.unit == isa.CONTROL:
        fields_alu.encode_sopp_fields(builder, inst)
    elif op.unit == isa.LDSDIR:
        fields_alu.encode_ldsdir_fields(builder, inst)
    elif op.format == "SOPK":
        fields_alu.encode_sopk_fields(builder, inst)
    elif op.unit == isa.SALU:
        fields_alu.encode_scalar_fields(builder, inst)
    elif op.unit == isa.SMEM:
        fields_memory.encode_smem_fields(builder, inst)
    elif op.unit == isa.EXPORT:
        fields_memory.encode_export_fields(builder, inst)
    elif op.unit == isa.DS:
        fields_memory.encode_ds_fields(builder, inst)
    elif op.traits & isa.IMAGE:
        fields_memory.encode_image_fields(builder, inst)
    elif op.format == "MUBUF":
        fields_memory.encode_buffer_fields(builder, inst)
    else:
        fields_memory.encode_flat_fields(builder, inst)


def _build_fields(inst: McInst) -> FieldBuilder:
    builder = FieldBuilder(inst.target)
    append_encoding(builder, inst)
    return builder


def encode_inst(inst: McInst) -> bytes:
    code = _build_fields(inst).to_bytes()
    if inst.unused_bits:
        return (int.from_bytes(code, "little") ^ inst.unused_bits).to_bytes(len(code), "little")
    return code


def list_fragment_layouts(inst: McInst) -> list[FormatLayout]:
    return _build_fields(inst).layouts


def list_encoding_fields(inst: McInst) -> list[tuple[str, str, int]]:
    """Return (name, bit range, value) for each field from bit 0 up, such as `("vdst", "24:17", 3)`."""
    builder = _build_fields(inst)
    bits = int.from_bytes(builder.to_bytes(), "little")
    entries = []
    start = 0
    for layout in builder.layouts:
        for name, field in layout.fields.items():
            entries.append((name, field.format_bit_ranges(start), field.unpack_value(bits >> start)))
        start += 8 * layout.size
    return entries
