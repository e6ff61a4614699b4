"""Field encoding of memory instructions and exports."""

from typing import Final

from irlower.mc import operand_encoding as rules
from irlower.mc.fields import LITERAL_CODE, FieldBuilder
from irlower.mc.inst import McInst
from irlower.mc.operands import ABSENT
from irlower.target import instructions as isa, processors

FLAT_SEGMENTS: Final = {"FLAT": 0, "SCRATCH": 1, "GLOBAL": 2}
DS_SOURCE_FIELDS: Final[tuple[str, ...]] = ("addr", "data0", "data1")
NO_SCALAR_ADDRESS: Final = 0x7F  # the saddr value for `off` where null is not used
ADDRESSES_PER_DWORD: Final = 4
_BUFFER_IMMEDIATES: Final = ["offset", "offen", "idxen", "addr64", "tfe"]
_IMAGE_IMMEDIATES: Final = ["dmask", "tfe", "lwe", "a16", "d16"]


def _begin_access(builder: FieldBuilder, inst: McInst, layout_name: str) -> None:
    """Open the first fragment of `inst`, with its opcode and cache policy."""
    builder.begin_fragment(layout_name)
    builder.set_field("op", inst.op.opcode)
    policy = rules.encode_cache_policy(inst)
    if inst.target.generation >= processors.GFX12:
        builder.set_field("th", policy & 7)
        builder.set_field("scope", policy >> 3)
    else:
        builder.set_field("glc", policy & 1)
        builder.set_field("slc", policy >> 1 & 1)
        builder.set_field("dlc", policy >> 2)


def _copy_immediates(builder: FieldBuilder, inst: McInst, names: list[str]) -> None:
    for name in names:
        builder.set_field(name, inst.get_field(name))


def encode_smem_fields(builder: FieldBuilder, inst: McInst) -> None:
    generation = inst.target.generation
    _begin_access(builder, inst, "SMEM")
    builder.set_field("sdata", builder.encode_register(inst.dsts[0]) if inst.dsts else 0)
    if not inst.srcs:  # a cache invalidation or a clock read
        builder.clear_field("imm")
        return
    builder.set_field("sbase", builder.encode_aligned_sgprs(inst.srcs[0], 2))
    offset = offset_field = rules.encode_smem_offset(inst)
    has_literal = rules.has_literal_offset(inst)
    if inst.srcs[1].kind != ABSENT and (generation < processors.GFX9 or inst.omits_offset):
        offset_field = builder.encode_register(inst.srcs[1])
        builder.clear_field("imm")
    elif inst.srcs[1].kind != ABSENT:
        builder.set_field("soffset", builder.encode_register(inst.srcs[1]))
        builder.set_field("soffset_en", int(generation == processors.GFX9))
    elif has_literal:
        offset_field = LITERAL_CODE
    elif generation < processors.GFX9:
        builder.set_field("imm", 1)
    elif generation >= processors.GFX10:
        builder.set_field("soffset", builder.encode_null())
    builder.set_field("offset", offset_field)
    if has_literal:
        builder.add_literal(offset)


def encode_buffer_fields(builder: FieldBuilder, inst: McInst) -> None:
    is_typed = "format" in inst.op.field_indices
    _begin_access(builder, inst, "MTBUF" if is_typed else "MUBUF")
    _copy_immediates(builder, inst, _BUFFER_IMMEDIATES)
    builder.set_field("format", inst.get_field("format") if is_typed else 0)
    if inst.op.sources:
        builder.set_field("vaddr", builder.encode_vgpr(inst.srcs[0]))
        builder.set_field("srsrc", builder.encode_aligned_sgprs(inst.srcs[1], 4))
        soffset = builder.encode_source(rules.get_buffer_soffset(inst), inst.op.sources[2])
        if builder.literal is not None:
            inst.raise_error("its scalar offset cannot be a literal")
        builder.set_field("soffset", soffset)
        builder.set_field("vdata", builder.encode_vgpr(rules.get_data_register(inst, inst.srcs[3])))


def encode_flat_fields(builder: FieldBuilder, inst: McInst) -> None:
    """Encode a FLAT, GLOBAL or SCRATCH instruction."""
    generation = inst.target.generation
    format = inst.op.format
    _begin_access(builder, inst, "FLAT")
    offset = inst.get_field("offset")
    if format == "FLAT" and generation < processors.GFX12 and offset < 0:
        inst.raise_error("a flat offset can be negative only from gfx12")
    builder.set_field("offset", offset)
    builder.set_field("segment", FLAT_SEGMENTS[format])
    builder.set_field("saddr", _encode_saddr(builder, inst))
    if inst.op.sources:
        builder.set_field("vaddr", builder.encode_vgpr(inst.srcs[0]))
        builder.set_field("vdata", builder.encode_vgpr(inst.srcs[2]) if inst.op.traits & isa.STORES else 0)
        builder.set_field("vdst", builder.encode_vgpr(inst.dsts[0]) if inst.dsts else 0)
    if format == "SCRATCH" and generation >= processors.GFX11:
        builder.set_field("sve", int(inst.srcs[0].kind != ABSENT))  # "scratch VGPR enable"


def _encode_saddr(builder: FieldBuilder, inst: McInst) -> int:
    generation = inst.target.generation
    if inst.op.sources and inst.srcs[1].kind != ABSENT:
        return builder.encode_register(inst.srcs[1])
    if generation < processors.GFX10:
        return 0 if inst.op.format == "FLAT" else NO_SCALAR_ADDRESS
    # gfx10.3 has no `sve` bit; this value marks a scratch access with neither address register.
    if generation < processors.GFX11 and inst.srcs and inst.srcs[0].kind == ABSENT:
        return NO_SCALAR_ADDRESS
    return builder.encode_null()


def encode_image_fields(builder: FieldBuilder, inst: McInst) -> None:
    has_nsa_dwords = inst.info.has_nsa_dwords
    _begin_access(builder, inst, "MIMG" if has_nsa_dwords else "VSAMPLE" if inst.op.traits & isa.SAMPLES else "VIMAGE")
    _copy_immediates(builder, inst, _IMAGE_IMMEDIATES)
    builder.set_field("unorm", int(rules.is_unnormalized(inst)))
    if inst.target.generation >= processors.GFX10:
        builder.set_field("dim", inst.get_field("dim"))
    else:
        builder.set_field("da", int(rules.is_layered(inst)))
    builder.set_field("srsrc", builder.encode_aligned_sgprs(inst.srcs[0], 4))
    builder.set_field("ssamp", builder.encode_aligned_sgprs(inst.srcs[1], 4))
    builder.set_field("vdata", builder.encode_vgpr(rules.get_data_register(inst, inst.srcs[2])))
    addresses = rules.get_image_addresses(inst)
    if has_nsa_dwords:
        builder.set_field("nsa", (len(addresses) + ADDRESSES_PER_DWORD - 2) // ADDRESSES_PER_DWORD)
    for index, address in enumerate(addresses):
        if has_nsa_dwords and index % ADDRESSES_PER_DWORD == 1:
            builder.begin_fragment(f"NSA{index // ADDRESSES_PER_DWORD + 1}")
        builder.set_field(f"vaddr{index}", builder.encode_vgpr(address))


def encode_ds_fields(builder: FieldBuilder, inst: McInst) -> None:
    builder.begin_fragment("DS")
    builder.set_field("op", inst.op.opcode)
    # With two addresses, each has an 8-bit offset.
    builder.set_field("offset", inst.fields[0] | (inst.fields[1] << 8 if len(inst.fields) == 2 else 0))
    for index in range(inst.info.explicit_source_count):
        builder.set_field(DS_SOURCE_FIELDS[index], builder.encode_vgpr(inst.srcs[index]))
    for result in rules.get_lds_results(inst):
        builder.set_field("vdst", builder.encode_vgpr(result))


def encode_export_fields(builder: FieldBuilder, inst: McInst) -> None:
    is_compressed = rules.is_compressed(inst)
    builder.begin_fragment("EXP")
    builder.set_field("target", inst.get_field("target"))
    builder.set_field("compr", int(is_compressed))
    builder.set_field("done", inst.get_field("done"))
    builder.set_field("vm", int(rules.has_valid_mask_bit(inst)))
    enabled_mask = 0
    for index in range(4):
        if inst.srcs[index].kind != ABSENT:
            enabled_mask |= 1 << index
            builder.set_field(f"vsrc{index // 2 if is_compressed else index}", builder.encode_vgpr(inst.srcs[index]))
    builder.set_field("en", enabled_mask)
