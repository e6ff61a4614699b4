"""Operand constraints of loads, stores and exports that the instruction tables do not express."""

from typing import Final

from irlower.mir.function import Inst
from irlower.mir.operands import ABSENT, HIGH, PHYSICAL, Operand
from irlower.mir.verifier.errors import VerifierError
from irlower.target import instructions as isa, processors
from irlower.target.subtarget import Target

# Format: (indices of the sources that may be `off`, index of the data source).
_OPTIONAL_SOURCES: Final[dict[str, tuple[tuple[int, ...], int]]] = {
    "SMEM": ((1,), -1),
    "MUBUF": ((0, 3), 3),
    "FLAT": ((1, 2), 2),
    "GLOBAL": ((1, 2), 2),
    "SCRATCH": ((0, 1, 2), 2),
    "MIMG": ((1, 2), 2),
    "EXP": ((0, 1, 2, 3), -1),
}
_FIRST_IMAGE_ADDRESS: Final = 3


def check_memory_operands(inst: Inst, target: Target) -> None:
    op = inst.op
    optional_indices, data_index = _OPTIONAL_SOURCES.get(op.format, ((), -1))
    for index, source in enumerate(inst.srcs):
        is_required = index not in optional_indices or (index == data_index and op.traits & isa.STORES)
        if source.kind == ABSENT and is_required:
            raise VerifierError(f"source {index} may not be off")
    if not inst.srcs:
        return
    if op.format == "SMEM":
        if inst.get_field("offset") and inst.srcs[1].size and target.generation < processors.GFX9:
            raise VerifierError("an SGPR offset and an immediate offset can be combined only from gfx9")
    elif op.format == "MUBUF":
        expected = 2 * inst.get_field("addr64") + inst.get_field("offen") + inst.get_field("idxen")
        _check_dword_count(inst.srcs[0], expected, "the address")
        if inst.srcs[2].value and target.generation >= processors.GFX12:
            raise VerifierError("from gfx12 the scalar offset is a register or 0")
    elif op.format == "GLOBAL":
        _check_dword_count(inst.srcs[0], 2 if inst.srcs[1].kind == ABSENT else 1, "the address")
    elif op.format == "FLAT":
        _check_dword_count(inst.srcs[1], 0, "the SGPR base")
    elif op.format == "MIMG":
        _check_image_addresses(inst, target)
        _check_image_data(inst, target)
    if op.format in ("MUBUF", "MIMG") and op.traits & isa.ATOMIC and inst.dsts:
        result, source = inst.dsts[0], inst.srcs[data_index]
        if result.kind == PHYSICAL and result.register != source.register:
            raise VerifierError("this atomic returns its result in the registers of its data")


def _get_dword_count(operand: Operand) -> int:
    return (operand.size + 1) // 2


def _check_dword_count(operand: Operand, expected: int, operand_name: str) -> None:
    if _get_dword_count(operand) != expected:
        raise VerifierError(f"{operand_name} takes {expected} registers here, not {_get_dword_count(operand)}")


def _check_image_addresses(inst: Inst, target: Target) -> None:
    addresses = inst.srcs[_FIRST_IMAGE_ADDRESS:]
    max_count = 5 if target.has_feature("image_nsa") else 1
    if target.generation == processors.GFX10_3:
        max_count = 13
    elif target.generation >= processors.GFX12 and inst.op.traits & isa.SAMPLES:
        max_count = 4
    if not 1 <= len(addresses) <= max_count:
        raise VerifierError(f"expected 1 to {max_count} address fields, not {len(addresses)}")
    if any(not address.in_vgprs or address.mods & HIGH or address.offset & 1 for address in addresses):
        raise VerifierError("image addresses are whole VGPRs")
    ends_in_range = target.generation >= processors.GFX11 and len(addresses) == max_count
    single_dword_addresses = addresses[:-1] if ends_in_range or len(addresses) == 1 else addresses
    if any(_get_dword_count(address) > 1 for address in single_dword_addresses):
        raise VerifierError("only a sole address field, or from gfx11 the last one, may be a register range")


def _check_image_data(inst: Inst, target: Target) -> None:
    count = 4 if inst.op.traits & isa.GATHER else max(inst.get_field("dmask").bit_count(), 1)
    if inst.get_field("d16") and not target.has_feature("unpacked_d16"):
        count = (count + 1) // 2
    if inst.op.traits & isa.STORES:
        _check_dword_count(inst.srcs[2], count, "the data")
    else:
        _check_dword_count(inst.dsts[0], count + (inst.get_field("tfe") | inst.get_field("lwe")), "the result")
