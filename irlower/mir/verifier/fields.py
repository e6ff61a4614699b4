"""The legal range of each immediate field."""

from typing import Final

from irlower.mir.function import Inst
from irlower.mir.verifier.errors import VerifierError
from irlower.target import buffer_formats, counters, processors
from irlower.target.instructions import IMAGE_DIMENSIONS, NO_WAIT, READS_DESCRIPTOR, OpcodeInfo
from irlower.target.subtarget import Target

_FLAG_FIELDS: Final = (
    "offen idxen addr64 tfe lwe unorm a16 d16 done vm compr high fi bound_ctrl inverted got wait_vm_vsrc"
)
_FIELD_RANGES: Final = {
    **dict.fromkeys(_FLAG_FIELDS.split(), (0, 1)),
    "imm": (-0x8000, 0xFFFF),
    "attr": (0, 32),
    "chan": (0, 3),
    "param": (0, 2),
    "wait_exp": (0, 7),
    "wait_vdst": (0, 15),
    "cache": (0, 31),
    "format": (0, buffer_formats.MAX_FORMAT),
    "dmask": (0, 15),
    "dim": (0, len(IMAGE_DIMENSIONS) - 1),
    "target": (0, 63),
    "id0": (0, 11),
    "skip": (0, 5),
    "id1": (0, 11),
    "va_vdst": (NO_WAIT, 15),
    "va_sdst": (NO_WAIT, 7),
    "va_ssrc": (NO_WAIT, 1),
    "vm_vsrc": (NO_WAIT, 7),
    "va_vcc": (NO_WAIT, 1),
    "sa_sdst": (NO_WAIT, 1),
}
# Format: (first GFX level, minimum byte offset, maximum byte offset).
_SEGMENT_OFFSETS: Final = (
    (processors.GFX12, -0x800000, 0x7FFFFF),
    (processors.GFX11, -4096, 4095),
    (processors.GFX10, -2048, 2047),
    (processors.GFX9, -4096, 4095),
)
_OFFSET_RANGES: Final[dict[str, tuple[tuple[int, int, int], ...]]] = {
    "SMEM": (
        (processors.GFX12, -0x800000, 0x7FFFFF),
        (processors.GFX9, -0x100000, 0xFFFFF),
        (processors.GFX8, 0, 0xFFFFF),
        (processors.GFX7, 0, 0xFFFFFFFF),
        (processors.GFX6, 0, 1020),
    ),
    "MUBUF": ((processors.GFX12, 0, 0x7FFFFF), (processors.GFX6, 0, 4095)),
    "FLAT": (
        (processors.GFX12, -0x800000, 0x7FFFFF),
        (processors.GFX11, 0, 4095),
        (processors.GFX10, 0, 2047),
        (processors.GFX9, 0, 4095),
        (processors.GFX7, 0, 0),
    ),
    "GLOBAL": _SEGMENT_OFFSETS,
    "SCRATCH": _SEGMENT_OFFSETS,
    "DS": ((processors.GFX6, 0, 0xFFFF),),
}


def check_fields(inst: Inst, target: Target) -> None:
    op = inst.op
    if len(inst.fields) != len(op.field_names):
        raise VerifierError(f"{op.name} has {len(op.field_names)} fields, not {len(inst.fields)}")
    for index, name in enumerate(op.field_names):
        limits = _get_field_range(op, index, target)
        if limits is not None and not limits[0] <= inst.fields[index] <= limits[1]:
            raise VerifierError(f"the field {name} must be from {limits[0]} to {limits[1]}")


def _get_field_range(op: OpcodeInfo, index: int, target: Target) -> tuple[int, int] | None:
    name = op.field_names[index]
    if op.name == "s_waitcnt":
        return NO_WAIT, counters.get_wait_counters(target).max_values[counters.WAITCNT_FIELDS[index]]
    if op.name in counters.COUNTER_BY_WAIT_OP:
        return 0, counters.get_wait_counters(target).max_values[counters.COUNTER_BY_WAIT_OP[op.name]]
    if name == "offset":
        entries = [entry for entry in _OFFSET_RANGES[op.format] if target.generation >= entry[0]]
        return 0 if op.traits & READS_DESCRIPTOR else entries[0][1], entries[0][2]
    return _FIELD_RANGES.get(name)
