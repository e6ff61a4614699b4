"""Decodes memory instructions and exports: the inverse of `fields_memory.py`.

The encoding holds only the first register of an operand, so the opcode and the modifiers give its size.
"""

import re

from irlower.mc.field_reader import OFF, DecodeError, FieldReader
from irlower.mc.fields import LITERAL_CODE
from irlower.mc.fields_memory import ADDRESSES_PER_DWORD, DS_SOURCE_FIELDS, NO_SCALAR_ADDRESS
from irlower.mc.inst import McInst
from irlower.mc.operand_encoding import GLC
from irlower.mc.operands import NULL, McOperand
from irlower.target import instructions as isa, processors

# By `dim`: the number of coordinates, and the number of those that have derivatives.
_COORDINATE_COUNTS = ((1, 1), (2, 2), (3, 3), (3, 2), (2, 1), (3, 2), (3, 2), (4, 2))
_LAYERED_1D = isa.IMAGE_DIMENSIONS.index("1darray")


def _read_immediates(reader: FieldReader, inst: McInst) -> bool:
    """Set `inst.fields`, and return True if `inst` writes a result: an atomic does so only with its return bit."""
    policy = reader.read_field("th") | reader.read_field("scope") << 3
    policy |= reader.read_field("glc") | reader.read_field("slc") << 1 | reader.read_field("dlc") << 2
    is_atomic = inst.op.traits & isa.ATOMIC
    cache = policy & ~GLC if is_atomic else policy
    inst.fields = [cache if name == "cache" else reader.read_field(name) for name in inst.op.field_names]
    return bool(policy & GLC if is_atomic else inst.op.results)


def decode_smem(reader: FieldReader, inst: McInst) -> None:
    op, generation = inst.op, inst.target.generation
    _read_immediates(reader, inst)
    inst.dsts = [reader.read_sgprs("sdata", slot.size // 2) for slot in op.results]
    if not op.sources:
        return
    offset, register = reader.read_field("offset"), OFF
    if generation >= processors.GFX10:
        register = reader.read_sgprs("soffset", 1)
        register = OFF if register.register == NULL else register
    elif reader.read_field("imm"):
        register = reader.read_sgprs("soffset", 1) if reader.read_field("soffset_en") else OFF
    elif offset == LITERAL_CODE and generation == processors.GFX7:
        offset = reader.read_literal()
    else:
        reader.read_field("soffset_en")
        offset, register, inst.omits_offset = 0, reader.decode_register(offset & 0x7F, 2), True
    inst.fields[0] = offset if generation >= processors.GFX8 else 4 * offset
    inst.srcs = [reader.read_sgprs("sbase", op.sources[0].size // 2, 2), register]


def _count_data_dwords(inst: McInst, component_count: int, is_d16: bool) -> int:
    is_packed = is_d16 and not inst.target.has_feature("unpacked_d16")
    return ((component_count + 1) // 2 if is_packed else component_count) + inst.get_field("tfe")


def decode_buffer(reader: FieldReader, inst: McInst) -> None:
    op = inst.op
    has_result = _read_immediates(reader, inst)
    if not op.sources:
        return
    if channels := re.search("format(?:_d16)?(?:_hi)?_([xyzw]+)", op.name):
        data_dwords = _count_data_dwords(inst, len(channels[1]), "d16" in op.name)
    else:
        size = op.sources[3].size or op.results[0].size or int(re.findall(r"\d+", op.name)[-1]) // 16
        data_dwords = _count_data_dwords(inst, max(size // 2, 1), is_d16=False)
    data = reader.read_vgprs("vdata", data_dwords)
    address_dwords = inst.get_field("offen") + inst.get_field("idxen") + 2 * inst.get_field("addr64")
    soffset = reader.decode_source(reader.read_field("soffset"), op.sources[2])
    inst.srcs = [reader.read_vgprs("vaddr", address_dwords), reader.read_sgprs("srsrc", 4, 4), soffset, data]
    inst.dsts = [data] * has_result


def decode_flat(reader: FieldReader, inst: McInst) -> None:
    op, generation = inst.op, inst.target.generation
    has_result = _read_immediates(reader, inst)
    if not op.sources:
        return
    base, address_dwords = OFF, 2
    if op.format != "FLAT":
        is_off = reader.read_field("saddr") == NO_SCALAR_ADDRESS
        base = OFF if is_off else reader.read_sgprs("saddr", op.sources[1].size // 2)
        base = OFF if base.register == NULL else base
        if op.format == "GLOBAL":
            address_dwords = 2 if base is OFF else 1
        elif generation >= processors.GFX11:
            address_dwords = reader.read_field("sve")
        else:
            address_dwords = int(base is OFF and not (is_off and generation >= processors.GFX10))
    inst.srcs = [reader.read_vgprs("vaddr", address_dwords), base, reader.read_vgprs("vdata", op.sources[2].size // 2)]
    inst.dsts = [reader.read_vgprs("vdst", op.results[0].size // 2)] if has_result else []


def _count_address_dwords(inst: McInst) -> int:
    variants = set(inst.op.name.split("_"))
    if "resinfo" in variants:
        return 1
    is_a16 = inst.get_field("a16")
    coordinates, gradients = _COORDINATE_COUNTS[inst.get_field("dim")]
    coordinates += bool({"l", "cl", "mip"} & variants)
    dwords = len({"o", "b", "c"} & variants) + ((coordinates + 1) // 2 if is_a16 else coordinates)
    if {"d", "cd"} & variants:
        is_g16 = "g16" in variants or (is_a16 and not inst.target.has_feature("image_g16"))
        dwords += 2 * ((gradients + 1) // 2 if is_g16 else gradients)
    return dwords


def _read_image_addresses(reader: FieldReader, inst: McInst) -> list[McOperand]:
    """Each address field holds one dword, and the last one also the remaining dwords."""
    nsa_dwords, generation = reader.read_field("nsa"), inst.target.generation
    for number in range(nsa_dwords):
        reader.add_fragment(f"NSA{number + 1}")
    dwords = _count_address_dwords(inst)
    field_count = 1 + ADDRESSES_PER_DWORD * nsa_dwords
    if generation >= processors.GFX12:
        field_count = 4 if inst.op.traits & isa.SAMPLES else 5
    elif generation < processors.GFX11 and nsa_dwords and dwords > field_count:
        raise DecodeError
    last = min(dwords, field_count) - 1
    return [reader.read_vgprs(f"vaddr{index}", 1 if index < last else dwords - last) for index in range(last + 1)]


def decode_image(reader: FieldReader, inst: McInst) -> None:
    """Before gfx10 the descriptor holds the dimension, so the address gets the size of a 1D image's."""
    op = inst.op
    has_result = _read_immediates(reader, inst)
    if reader.read_field("da"):
        inst.fields[op.field_names.index("dim")] = _LAYERED_1D
    is_msaa_load = op.name == "image_msaa_load"
    count = 4 if op.traits & isa.GATHER or "gather4" in op.name or is_msaa_load else inst.get_field("dmask").bit_count()
    dwords = _count_data_dwords(inst, max(count, 1), bool(inst.get_field("d16")))
    data = reader.read_vgprs("vdata", dwords + (inst.get_field("lwe") and not inst.get_field("tfe")))
    sampler = reader.read_sgprs("ssamp", 4, 4) if op.traits & isa.SAMPLES and not is_msaa_load else OFF
    inst.srcs = [reader.read_sgprs("srsrc", 8, 4), sampler, data, *_read_image_addresses(reader, inst)]
    inst.dsts = [data] * has_result


def decode_ds(reader: FieldReader, inst: McInst) -> None:
    offset = reader.read_field("offset")
    inst.fields = [offset & 0xFF, offset >> 8] if len(inst.op.field_names) == 2 else [offset]
    inst.dsts = [reader.read_vgprs("vdst", (slot.size + 1) // 2) for slot in inst.op.results]
    fields = zip(DS_SOURCE_FIELDS, inst.op.sources, strict=False)
    inst.srcs = [reader.read_vgprs(name, (slot.size + 1) // 2) for name, slot in fields]


def decode_export(reader: FieldReader, inst: McInst) -> None:
    inst.fields = [reader.read_field(name) for name in inst.op.field_names]
    enabled, shift = reader.read_field("en"), inst.get_field("compr")
    inst.srcs = [reader.read_vgprs(f"vsrc{index >> shift}", enabled >> index & 1) for index in range(4)]
