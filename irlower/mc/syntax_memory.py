"""The assembly syntax of memory instructions and exports."""

from typing import Final

from irlower.mc import operand_encoding as rules
from irlower.mc.inst import McInst
from irlower.mc.operands import ABSENT, CONSTANT, PHYSICAL, McOperand
from irlower.mc.syntax_alu import format_bit_fields, format_constant
from irlower.target import buffer_formats, instructions as isa, processors
from irlower.target.subtarget import Target

_DIMENSIONS: Final = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"]
_CACHE_BITS: Final = ((rules.GLC, " glc"), (rules.SLC, " slc"), (rules.DLC, " dlc"))
# gfx12 temporal hints, indexed by value. The default and reserved values have no name.
_LOAD_HINTS: Final = ("", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "")
_STORE_HINTS: Final = ("", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB")
_ATOMIC_HINTS: Final = ("", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "", "CASCADE_NT", "")
_SCOPES: Final = ("", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS")
# (name pattern, first target number, target count, first GFX level, last GFX level).
_EXPORT_TARGETS: Final = [
    ("mrt{}", 0, 8, processors.GFX6, processors.GFX12),
    ("mrtz", 8, 1, processors.GFX6, processors.GFX12),
    ("null", 9, 1, processors.GFX6, processors.GFX10_3),
    ("pos{}", 12, 4, processors.GFX6, processors.GFX12),
    ("pos4", 16, 1, processors.GFX10, processors.GFX12),
    ("prim", 20, 1, processors.GFX10, processors.GFX12),
    ("dual_src_blend{}", 21, 2, processors.GFX11, processors.GFX12),
    ("param{}", 32, 32, processors.GFX6, processors.GFX10_3),
]


def _format_register(inst: McInst, operand: McOperand) -> str:
    if operand.kind == ABSENT:
        return "off"
    if operand.kind != PHYSICAL or operand.mods:
        inst.raise_error(f"{operand!r} must be a register or its low half")
    return operand.name


def _format_flag(inst: McInst, name: str) -> str:
    return " " + name if inst.get_field(name) else ""


def _format_offset(inst: McInst) -> str:
    offset = inst.get_field("offset")
    return f" offset:{offset}" if offset else ""


def _format_cache_policy(inst: McInst) -> str:
    policy = rules.encode_cache_policy(inst)
    if not policy:
        return ""
    if inst.target.generation < processors.GFX12:
        return "".join([modifier for bit, modifier in _CACHE_BITS if policy & bit])
    scope = _SCOPES[policy >> 3]
    if not policy & 7:
        return scope
    if inst.op.traits & isa.ATOMIC:
        access, hint = "ATOMIC", _ATOMIC_HINTS[policy & 7]
    elif inst.op.traits & isa.STORES:
        access, hint = "STORE", "BYPASS" if policy == rules.BYPASS else _STORE_HINTS[policy & 7]
    else:
        access, hint = "LOAD", "BYPASS" if policy == rules.BYPASS else _LOAD_HINTS[policy & 7]
    if not hint:
        inst.raise_error(f"temporal hint {policy & 7} is reserved")
    return f" th:TH_{access}_{hint}{scope}"


def format_smem(inst: McInst) -> str:
    if not inst.srcs:
        return inst.info.prefix + inst.dsts[0].name if inst.dsts else inst.op.mnemonic
    offset = hex(rules.encode_smem_offset(inst))
    if inst.srcs[1].kind != ABSENT:
        register = _format_register(inst, inst.srcs[1])
        has_both = inst.target.generation >= processors.GFX9 and not inst.omits_offset
        offset = f"{register} offset:{offset}" if has_both else register
    return f"{inst.info.prefix}{inst.dsts[0].name}, {inst.srcs[0].name}, {offset}{_format_cache_policy(inst)}"


def _format_element_type(inst: McInst) -> str:
    if "format" not in inst.op.field_indices:
        return ""
    number = inst.get_field("format")
    if not 0 <= number <= buffer_formats.MAX_FORMAT or inst.get_field("tfe"):
        inst.raise_error(f"it takes a format from 0 to {buffer_formats.MAX_FORMAT}, and no tfe")
    if number == buffer_formats.DEFAULT_FORMAT:
        return ""
    return f" format:{buffer_formats.get_buffer_formats(inst.target.generation)[number].text}"


def format_buffer(inst: McInst) -> str:
    if not inst.op.sources:
        return inst.op.mnemonic
    data = _format_register(inst, rules.get_data_register(inst, inst.srcs[3]))
    offset = rules.get_buffer_soffset(inst)
    if offset.kind == CONSTANT:
        soffset = format_constant(inst, offset, inst.op.sources[2])
    else:
        soffset = _format_register(inst, offset)
    return (
        f"{inst.info.prefix}{data}, {_format_register(inst, inst.srcs[0])}, {inst.srcs[1].name}, "
        f"{soffset}"
        f"{_format_element_type(inst)}"
        f"{_format_flag(inst, 'idxen')}{_format_flag(inst, 'offen')}{_format_flag(inst, 'addr64')}"
        f"{_format_offset(inst)}{_format_cache_policy(inst)}{_format_flag(inst, 'tfe')}"
    )


def format_flat(inst: McInst) -> str:
    """Format a FLAT, GLOBAL or SCRATCH instruction."""
    if not inst.op.sources:
        return inst.op.mnemonic + _format_cache_policy(inst)
    text = _format_register(inst, inst.srcs[0])
    if inst.dsts:
        text = f"{_format_register(inst, inst.dsts[0])}, {text}"
    if inst.op.traits & isa.STORES:
        text = f"{text}, {_format_register(inst, inst.srcs[2])}"
    if inst.op.format != "FLAT" or inst.srcs[1].kind != ABSENT:
        text = f"{text}, {_format_register(inst, inst.srcs[1])}"
    return f"{inst.info.prefix}{text}{_format_offset(inst)}{_format_cache_policy(inst)}"


def format_image(inst: McInst) -> str:
    data = _format_register(inst, rules.get_data_register(inst, inst.srcs[2]))
    names = [_format_register(inst, field) for field in rules.get_image_addresses(inst)]
    address = names[0] if len(names) == 1 else f"[{', '.join(names)}]"
    sampler = "" if inst.srcs[1].kind == ABSENT else ", " + inst.srcs[1].name
    if inst.target.generation >= processors.GFX10:
        dimension, layered = " dim:SQ_RSRC_IMG_" + _DIMENSIONS[inst.get_field("dim")], ""
    else:
        dimension, layered = "", " da" if rules.is_layered(inst) else ""
    return (
        f"{inst.info.prefix}{data}, {address}, {inst.srcs[0].name}{sampler}"
        f" dmask:{hex(inst.get_field('dmask'))}{dimension}"
        f"{' unorm' if rules.is_unnormalized(inst) else ''}"
        f"{_format_cache_policy(inst)}{_format_flag(inst, 'a16')}"
        f"{_format_flag(inst, 'tfe')}"
        f"{_format_flag(inst, 'lwe')}{layered}{_format_flag(inst, 'd16')}"
    )


def format_ds(inst: McInst) -> str:
    operands = rules.get_lds_results(inst) + inst.srcs[: inst.info.explicit_source_count]
    text = inst.info.prefix + ", ".join([_format_register(inst, operand) for operand in operands])
    if inst.op.name == "ds_swizzle_b32":
        pattern = _format_swizzle_pattern(inst.get_field("offset"))
        if pattern:
            return f"{text} offset:swizzle({pattern})"
    for name, offset in zip(inst.op.field_names, inst.fields, strict=True):
        text += f" {name}:{offset}" if offset else ""
    return text


def _format_swizzle_pattern(offset: int) -> str:
    """Return the symbolic ds_swizzle_b32 pattern for `offset`, or an empty string to print it as a number."""
    if offset >> 8 == 0x80:
        return "QUAD_PERM," + format_bit_fields(offset, 4, 2)
    # Otherwise each lane reads lane ((lane_id & and_mask) | or_mask) ^ xor_mask.
    and_mask, or_mask, xor_mask = offset & 0x1F, offset >> 5 & 0x1F, offset >> 10
    if and_mask == 0x1F and not or_mask and 0 < xor_mask <= 0x1F:
        if not xor_mask & (xor_mask - 1):
            return f"SWAP,{xor_mask}"
        if not xor_mask & (xor_mask + 1):
            return f"REVERSE,{xor_mask + 1}"
    group_size = 32 - and_mask
    if offset and not xor_mask and group_size > 1 and not group_size & (group_size - 1) and or_mask < group_size:
        return f"BROADCAST,{group_size},{or_mask}"
    return ""


def get_export_target_name(number: int, target: Target) -> str:
    """Return the assembly name of export target `number`, or an empty string if `target` lacks it."""
    for name, first, count, first_generation, last_generation in _EXPORT_TARGETS:
        if first <= number < first + count and first_generation <= target.generation <= last_generation:
            return name.replace("{}", str(number - first))
    return ""


def format_export(inst: McInst) -> str:
    name = get_export_target_name(inst.get_field("target"), inst.target)
    if not name:
        inst.raise_error(f"there is no export target {inst.get_field('target')}")
    sources = ", ".join([_format_register(inst, source) for source in inst.srcs[:4]])
    compressed = " compr" if rules.is_compressed(inst) else ""
    valid_mask = " vm" if rules.has_valid_mask_bit(inst) else ""
    return f"{inst.info.prefix}{name} {sources}{_format_flag(inst, 'done')}{compressed}{valid_mask}"
