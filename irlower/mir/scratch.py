"""Scratch memory before gfx11, which is a buffer whose descriptor the shader builds."""

from typing import Final

from irlower.errors import UnsupportedError
from irlower.mir.function import Function, Inst
from irlower.mir.operands import OFF, Operand, get_physical, make_constant, make_symbol
from irlower.mir.program_info import HIGH_BITS_FROM_PC
from irlower.target import processors

_DESCRIPTOR_REASON: Final = "scratch memory needs a buffer descriptor"
_ADD_THREAD_ID: Final = 1 << 23  # swizzles addresses: consecutive lanes get consecutive dwords


def reserve_scratch_descriptor(function: Function) -> Operand:
    if function.target.has_feature("flat_scratch"):
        processor_name = function.target.processor.name
        raise UnsupportedError(f"cannot compile scratch accesses with +enable-flat-scratch for {processor_name}")
    if function.frame.scratch_descriptor is None:
        function.frame.scratch_descriptor = function.reserve_sgprs(8)
    return function.frame.scratch_descriptor


def build_descriptor_prologue(function: Function) -> list[Inst]:
    """Return the physical instructions that initialize `scratch_descriptor` at function entry."""
    descriptor = function.frame.scratch_descriptor
    if descriptor is None:
        return []
    target = function.target
    dwords = [descriptor.get_subregister(2 * index, 2) for index in range(4)]
    base = descriptor.get_subregister(0, 4)
    insts: list[Inst] = []

    def append_inst(name: str, dsts: list[Operand], *srcs: Operand) -> Inst:
        insts.append(function.create_instruction(name, dsts, list(srcs), -1, _DESCRIPTOR_REASON))
        return insts[-1]

    is_compute = function.convention == "amdgpu_cs"
    if target.os == "amdpal":  # s0 is the low dword of the address of PAL's global table
        is_merged = target.is_merged_stage(function.convention)
        # s8 may overlap the descriptor, so read it first.
        table = get_physical(8 if is_merged else 0, 2)
        append_inst("s_mov_b32", dwords[:1], table)
        if function.frame.table_high_bits == HIGH_BITS_FROM_PC:
            append_inst("s_getpc_b64", [descriptor.get_subregister(4, 4)])
            append_inst("s_mov_b32", dwords[1:2], dwords[3])
        else:
            append_inst("s_mov_b32", dwords[1:2], make_constant(function.frame.table_high_bits, 2))
        append_inst("s_load_b128", [descriptor], base, OFF).set_field("offset", 16 if is_compute else 0)
        if target.wave_size == 32:  # the driver sets an index stride of 64
            append_inst("s_and_b32", dwords[3:], dwords[3], make_constant(~(1 << 21), 2))
    else:
        if target.os != "mesa3d":
            append_inst("s_mov_b32", dwords[0:1], make_symbol("SCRATCH_RSRC_DWORD0"))
            append_inst("s_mov_b32", dwords[1:2], make_symbol("SCRATCH_RSRC_DWORD1"))
        elif is_compute:
            append_inst("s_mov_b64", [base], get_physical(0, 4))
        else:
            append_inst("s_load_b64", [base], get_physical(0, 4), OFF)
        append_inst("s_mov_b32", dwords[2:3], make_constant(-1, 2))
        append_inst("s_mov_b32", dwords[3:], make_constant(_get_descriptor_dword3(function), 2))
    append_inst("s_add_u32", dwords[0:1], dwords[0], get_physical(function.frame.scratch_offset_sgpr, 2))
    append_inst("s_addc_u32", dwords[1:2], dwords[1], make_constant(0, 2))
    return insts


def _get_descriptor_dword3(function: Function) -> int:
    """Return dword 3 of the descriptor: an index stride of the wave size, and 4-byte elements."""
    target = function.target
    dword = _ADD_THREAD_ID | (3 if target.wave_size == 64 else 2) << 21
    if target.generation >= processors.GFX10:
        return dword | 0x31016000  # a 32-bit format, with raw-buffer bounds checking
    element_size = 1 << 19 if target.generation <= processors.GFX8 else 0
    return dword | element_size | (0xF000 if target.generation <= processors.GFX7 else 0)
