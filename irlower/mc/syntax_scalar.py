"""The assembly syntax of scalar instructions: arithmetic, branches, waits, hints and mode writes."""

from typing import Final

from irlower.mc.inst import McInst
from irlower.mc.operand_encoding import encode_simm16
from irlower.mc.syntax_alu import format_source
from irlower.target import processors
from irlower.target.instructions import NO_WAIT
from irlower.target.subtarget import Target

_DEPCTR_ORDER: Final[tuple[str, ...]] = ("sa_sdst", "va_vdst", "va_sdst", "va_ssrc", "va_vcc", "vm_vsrc")
_DELAY_ID_NAMES: Final = [
    "NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4",
    "TRANS32_DEP_1", "TRANS32_DEP_2", "TRANS32_DEP_3", "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
]  # fmt: skip
_DELAY_SKIPS: Final = ["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"]
# The text of each field value. A zero is omitted.
_FIRST_ID_TEXTS: Final = ["", *[f"instid0({name})" for name in _DELAY_ID_NAMES[1:]]]
_SKIP_TEXTS: Final = ["", *[f" | instskip({name})" for name in _DELAY_SKIPS[1:]]]
_SECOND_ID_TEXTS: Final = ["", *[f" | instid1({name})" for name in _DELAY_ID_NAMES[1:]]]
_DECIMAL_IMMEDIATE_OPS: Final = frozenset(["s_nop", "s_setprio", "s_sleep", "s_denorm_mode", "s_barrier_wait"])
# Immediate: (message name, first GFX level, last GFX level).
_MESSAGES: Final = {
    1: ("MSG_INTERRUPT", processors.GFX6, processors.GFX12),
    3: ("MSG_DEALLOC_VGPRS", processors.GFX11, processors.GFX12),
    9: ("MSG_GS_ALLOC_REQ", processors.GFX9, processors.GFX12),
}
_GEOMETRY_MESSAGES: Final = {2: "MSG_GS", 3: "MSG_GS_DONE"}
_GEOMETRY_OPERATIONS: Final = ("GS_OP_NOP", "GS_OP_CUT", "GS_OP_EMIT", "GS_OP_EMIT_CUT")
_GPR_INDEX_MODES: Final = ("SRC0", "SRC1", "SRC2", "DST")
_MODE_REGISTER: Final = 1


def format_salu(inst: McInst) -> str:
    text = inst.dsts[0].name if inst.dsts else ""
    for index in range(inst.info.explicit_source_count):
        text = f"{text}, {format_source(inst, index)}" if text else format_source(inst, index)
    if inst.op.name == "s_set_gpr_idx_on":  # its second source is a bit mask of operands
        modes = [name for bit, name in enumerate(_GPR_INDEX_MODES) if inst.srcs[1].register >> bit & 1]
        text = f"{inst.srcs[0].name}, gpr_idx({','.join(modes)})"
    return inst.info.prefix + text


def format_sopp(inst: McInst) -> str:
    if inst.srcs:  # a branch target, or an immediate with reserved bits
        return inst.info.prefix + inst.srcs[0].name
    name = inst.op.name
    if name == "s_delay_alu":
        return inst.info.prefix + _format_delay(inst)
    if name == "s_waitcnt":  # the assembler requires a counter even for an empty wait
        return inst.info.prefix + (_format_counters(inst, inst.op.field_names, "") or "expcnt(7)")
    if name == "s_waitcnt_depctr":
        counters = _format_counters(inst, _DEPCTR_ORDER, "depctr_")
        return inst.info.prefix + (counters or "depctr_va_vdst(15)")
    if not inst.fields:
        return inst.op.mnemonic
    bits = encode_simm16(inst)
    if name == "s_sendmsg":
        return inst.info.prefix + _format_message(bits, inst.target)
    if name in _DECIMAL_IMMEDIATE_OPS and (bits <= 64 or bits == 0xFFFF):
        return inst.info.prefix + ("-1" if bits == 0xFFFF else str(bits))
    return inst.info.prefix + hex(bits)


def _format_counters(inst: McInst, names: tuple[str, ...], prefix: str) -> str:
    text = ""
    for name in names:
        count = inst.get_field(name)
        if count != NO_WAIT:
            text = f"{text} {prefix}{name}({count})"
    return text[1:]


def _format_delay(inst: McInst) -> str:
    first_id, skip, second_id = inst.fields
    id_count = len(_DELAY_ID_NAMES)
    if not (0 <= first_id < id_count and 0 <= skip < len(_DELAY_SKIPS) and 0 <= second_id < id_count):
        inst.raise_error(f"{inst.fields} is not a valid delay")
    text = f"{_FIRST_ID_TEXTS[first_id]}{_SKIP_TEXTS[skip]}{_SECOND_ID_TEXTS[second_id]}"
    return text if first_id else text.removeprefix(" | ") or "0"


def _format_message(bits: int, target: Target) -> str:
    if bits in _MESSAGES:
        name, first, last = _MESSAGES[bits]
        if first <= target.generation <= last:
            return f"sendmsg({name})"
    # Before gfx11 a geometry message has an operation in bits 5:4 and a stream in bits 9:8.
    if target.generation < processors.GFX11 and bits & ~0x330 in _GEOMETRY_MESSAGES:
        name, operation = _GEOMETRY_MESSAGES[bits & 0xF], bits >> 4 & 3
        if operation:
            return f"sendmsg({name}, {_GEOMETRY_OPERATIONS[operation]}, {bits >> 8})"
        if bits == 3:
            return f"sendmsg({name}, {_GEOMETRY_OPERATIONS[0]})"
    return str(bits)


def format_sopk(inst: McInst) -> str:
    """Format a SOPK instruction. The register operand of a SOPK wait, which adds to the count, is always `null`."""
    bits = encode_simm16(inst)
    operands = inst.dsts + inst.srcs
    register = operands[0].name if operands else "null"
    if inst.op.name == "s_setreg_imm32_b32":
        value = inst.srcs[0].value
        return (
            f"{inst.info.prefix}{_format_hardware_register(bits, inst.target)}, {value if value <= 64 else hex(value)}"
        )
    if inst.op.name == "s_setreg_b32":
        return f"{inst.info.prefix}{_format_hardware_register(bits, inst.target)}, {register}"
    immediate = _format_hardware_register(bits, inst.target) if inst.op.name == "s_getreg_b32" else hex(bits)
    return f"{inst.info.prefix}{register}, {immediate}"


def _format_hardware_register(bits: int, target: Target) -> str:
    register, first_bit, width = bits & 0x3F, bits >> 6 & 0x1F, (bits >> 11) + 1
    name = str(register)
    if register == _MODE_REGISTER:
        name = "HW_REG_WAVE_MODE" if target.generation >= processors.GFX12 else "HW_REG_MODE"
    is_full_register = first_bit == 0 and width == 32
    return f"hwreg({name})" if is_full_register else f"hwreg({name}, {first_bit}, {width})"
