"""Assembly text and encodings of single instructions, and instructions that must be rejected.

test_tables.py checks that text and bytes agree. These tests check both against expected
values.
"""

import pytest
from llvm_tools import assemble_with_encodings
from mc_tools import encode_instruction, format_instruction, list_encoding_fields

from irlower.errors import InternalError
from irlower.mc.inst import DPP8, Dpp
from irlower.mir.function import Function
from irlower.mir.operands import ABS, FIRST_VGPR, HIGH, NEG, NEG_HIGH, OFF, SWAP, VCC, get_physical, make_constant
from irlower.target.subtarget import make_target


def make_vgpr(index, size=2, mods=0):
    return get_physical(FIRST_VGPR + index, size, mods)


def make_sgpr(index, size=2, mods=0):
    return get_physical(index, size, mods)


def make_lo16(index):
    return make_vgpr(index, 1)


def make_hi16(index, mods=0):
    return make_vgpr(index, 1, HIGH | mods)


def make_case(gpu, name, dsts, srcs, is_e32=False, clamp=False, dpp=None, **fields):
    function = Function("main", make_target(gpu))
    inst = function.create_instruction(name, dsts, srcs, -1, "")
    inst.is_e32, inst.clamp, inst.dpp = is_e32, clamp, dpp
    for field, value in fields.items():
        inst.set_field(field, value)
    return inst, function


CASES_BY_ASSEMBLY = {
    "v_interp_p10_f16_f32 v0, v1, -v2, v1 op_sel:[1,0,1,0] wait_exp:7": make_case(
        "gfx1100",
        "v_interp_p10_f16_f32",
        [make_vgpr(0)],
        [make_hi16(1), make_vgpr(2, 2, NEG), make_hi16(1)],
    ),
    "v_interp_p2_f16_f32 v0, v1, v2, v3 clamp op_sel:[0,0,0,1] wait_exp:0": make_case(
        "gfx1200",
        "v_interp_p2_f16_f32",
        [make_hi16(0)],
        [make_lo16(1), make_vgpr(2), make_vgpr(3)],
        clamp=True,
        wait_exp=0,
    ),
    "lds_param_load v4, attr3.y wait_vdst:15": make_case(
        "gfx1100", "lds_param_load", [make_vgpr(4)], [], attr=3, chan=1
    ),
    "ds_direct_load v4 wait_va_vdst:15 wait_vm_vsrc:1": make_case("gfx1200", "lds_direct_load", [make_vgpr(4)], []),
    "v_interp_mov_f32_e32 v0, p0, attr0.x": make_case("gfx900", "v_interp_mov_f32", [make_vgpr(0)], [], param=2),
    "v_interp_p2_f32 v0, v1, attr0.x": make_case(
        "gfx700", "v_interp_p2_lds_f32", [make_vgpr(0)], [make_vgpr(1), make_vgpr(0)]
    ),
    "v_add_f16_e32 v0, v1, v2": make_case(
        "gfx1100", "v_add_f16", [make_vgpr(0)], [make_lo16(1), make_lo16(2)], is_e32=True
    ),
    "v_add_f16_e64 v0.l, -|v1.h|, 1.0": make_case(
        "gfx1100", "v_add_f16", [make_lo16(0)], [make_hi16(1, NEG | ABS), make_constant(0x3C00, 1)]
    ),
    "v_fma_f16 v0, v1, v2, v3 op_sel:[0,1,0,1]": make_case(
        "gfx1100", "v_fma_f16", [make_hi16(0)], [make_lo16(1), make_hi16(2), make_lo16(3)]
    ),
    "v_cndmask_b32_e32 v0, 0x3c00, v1, vcc_lo": make_case(
        "gfx1030",
        "v_cndmask_b32",
        [make_vgpr(0)],
        [make_constant(0x3C00, 1), make_vgpr(1), make_sgpr(VCC)],
        is_e32=True,
    ),
    "v_pk_fma_f16 v0, v1, v2, 1.0 op_sel:[1,1,0] op_sel_hi:[0,1,0] neg_hi:[1,0,0]": make_case(
        "gfx900",
        "v_pk_fma_f16",
        [make_vgpr(0)],
        [make_vgpr(1, 2, SWAP | NEG_HIGH), make_hi16(2), make_constant(0x3C00, 1)],
    ),
    "v_fma_mix_f32 v0, -v1, v2, |v3| op_sel:[1,0,0] op_sel_hi:[1,1,0]": make_case(
        "gfx1030",
        "v_fma_mix_f32",
        [make_vgpr(0)],
        [make_hi16(1, NEG), make_lo16(2), make_vgpr(3, 2, ABS)],
    ),
    "v_dot4_i32_iu8 v0, v1, v2, v3 neg_lo:[0,1,0]": make_case(
        "gfx1100",
        "v_dot4_i32_iu8",
        [make_vgpr(0)],
        [make_vgpr(1), make_vgpr(2, 2, NEG), make_vgpr(3)],
    ),
    "v_mov_b32_dpp v0, v1 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0x3 fi:1": make_case(
        "gfx1030",
        "v_mov_b32",
        [make_vgpr(0)],
        [make_vgpr(1), make_vgpr(0)],
        True,
        dpp=Dpp(0xB1, 15, 3, False, True),
    ),
    "v_permlane16_b32 v0, v1, s0, s1 op_sel:[1,0]": make_case(
        "gfx1030",
        "v_permlane16_b32",
        [make_vgpr(0)],
        [make_vgpr(1), make_sgpr(0), make_sgpr(1), make_vgpr(0)],
        fi=1,
    ),
    "s_load_dword s0, s[2:3], 0x4": make_case(
        "gfx600", "s_load_b32", [make_sgpr(0)], [make_sgpr(2, 4), OFF], offset=16
    ),
    "buffer_atomic_add v1, off, s[4:7], 0 glc": make_case(
        "gfx900",
        "buffer_atomic_add_u32",
        [make_vgpr(1)],
        [OFF, make_sgpr(4, 8), make_constant(0, 2), make_vgpr(1)],
    ),
    "buffer_load_b32 v1, off, s[4:7], null th:TH_LOAD_NT scope:SCOPE_DEV": make_case(
        "gfx1200",
        "buffer_load_b32",
        [make_vgpr(1)],
        [OFF, make_sgpr(4, 8), make_constant(0, 2), OFF],
        cache=1 | 2 << 3,
    ),
    "image_load v0, v[1:3], s[0:7] dmask:0x1 da": make_case(
        "gfx900",
        "image_load",
        [make_vgpr(0)],
        [make_sgpr(0, 16), OFF, OFF, make_vgpr(1, 6)],
        dmask=1,
        dim=5,
    ),
    "s_waitcnt vmcnt(1) lgkmcnt(0)": make_case("gfx900", "s_waitcnt", [], [], vmcnt=1, lgkmcnt=0),
    "s_wait_alu depctr_sa_sdst(0) depctr_va_vcc(0)": make_case(
        "gfx1200", "s_waitcnt_depctr", [], [], sa_sdst=0, va_vcc=0
    ),
    "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 2), 3": make_case(
        "gfx900", "s_setreg_imm32_b32", [], [make_constant(3, 2)], imm=0x881
    ),
    "ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,16)": make_case(
        "gfx900", "ds_swizzle_b32", [make_vgpr(0)], [make_vgpr(1)], offset=0x401F
    ),
}


@pytest.mark.parametrize("expected", CASES_BY_ASSEMBLY)
def test_assembly_text(expected):
    assert format_instruction(*CASES_BY_ASSEMBLY[expected]) == expected


def test_vinterp_encoding_fields():
    sources = [make_hi16(1), make_vgpr(2, 2, NEG), make_hi16(1)]
    assert list_encoding_fields(*make_case("gfx1100", "v_interp_p10_f16_f32", [make_vgpr(5)], sources)) == [
        ("vdst", "7:0", 5),
        ("wait_exp", "10:8", 7),
        ("op_sel", "14:11", 0b0101),
        ("clamp", "15", 0),
        ("op", "22:16", 2),
        ("encoding", "31:24", 0xCD),
        ("src0", "40:32", 257),
        ("src1", "49:41", 258),
        ("src2", "58:50", 257),
        ("neg", "63:61", 0b010),
    ]


# Assembly text would omit or alter part of these instructions, with no assembler error.
UNPRINTABLE = {
    "abs in VINTERP": make_case(
        "gfx1100",
        "v_interp_p2_f32",
        [make_vgpr(0)],
        [make_vgpr(1), make_vgpr(2, 2, ABS), make_vgpr(3)],
    ),
    "abs beside a mask": make_case(
        "gfx1100",
        "v_div_scale_f32",
        [make_vgpr(0), make_sgpr(0)],
        [make_vgpr(1, 2, ABS), make_vgpr(2), make_vgpr(3)],
    ),
    "high source on gfx12": make_case("gfx1200", "v_add_f16", [make_lo16(0)], [make_hi16(1), make_lo16(2)]),
    "high result on gfx10": make_case("gfx1030", "v_add_f16", [make_hi16(0)], [make_lo16(1), make_lo16(2)]),
    "high half of a 32-bit source": make_case("gfx1100", "v_mov_b32", [make_vgpr(0)], [make_hi16(1)]),
    "store from a high half": make_case("gfx1100", "ds_store_b16", [], [make_vgpr(0), make_hi16(1)]),
    "scalar neg": make_case("gfx1200", "s_add_f32", [make_sgpr(0)], [make_sgpr(1, 2, NEG), make_sgpr(2)]),
    "64-bit literal": make_case("gfx1100", "s_mov_b64", [make_sgpr(0, 4)], [make_constant(1 << 40, 4)]),
    "wide constant in an f16": make_case(
        "gfx1100", "v_add_f16", [make_vgpr(0)], [make_constant(0x3F800000, 2), make_vgpr(1)]
    ),
    "wide immediate": make_case("gfx1100", "s_movk_i32", [make_sgpr(0)], [], imm=0x10000),
    "odd offset": make_case("gfx600", "s_load_b32", [make_sgpr(0)], [make_sgpr(2, 4), OFF], offset=6),
    "two offsets": make_case("gfx803", "s_load_b32", [make_sgpr(0)], [make_sgpr(2, 4), make_sgpr(4)], offset=4),
    "atomic result apart": make_case(
        "gfx900",
        "buffer_atomic_add_u32",
        [make_vgpr(0)],
        [OFF, make_sgpr(4, 8), make_sgpr(0), make_vgpr(1)],
    ),
    "LDS atomic with no result": make_case("gfx900", "ds_add_rtn_u32", [], [make_vgpr(0), make_vgpr(1)]),
    "memory wait on gfx11": make_case("gfx1100", "lds_direct_load", [make_vgpr(0)], [], wait_vm_vsrc=0),
    "pseudo": make_case("gfx1100", "p_copy", [make_vgpr(0)], [make_vgpr(1)]),
}
UNENCODABLE = UNPRINTABLE | {
    "attribute": make_case("gfx1100", "lds_param_load", [make_vgpr(0)], [], attr=64),
    "counter": make_case("gfx803", "s_waitcnt", [], [], vmcnt=16),
    "offset": make_case("gfx1030", "global_load_b32", [make_vgpr(0)], [make_vgpr(2, 4), OFF, OFF], offset=2048),
    "missing field": make_case("gfx803", "flat_load_b32", [make_vgpr(0)], [make_vgpr(2, 4), OFF, OFF], offset=4),
    "unaligned base": make_case("gfx1100", "s_load_b32", [make_sgpr(0)], [make_sgpr(1, 4), OFF]),
    "two literals": make_case("gfx1100", "v_add_f32", [make_vgpr(0)], [make_constant(100, 2), make_constant(101, 2)]),
    "literal in VOP3": make_case("gfx900", "v_add_f32", [make_vgpr(0)], [make_constant(100, 2), make_vgpr(1)]),
    "short with neg": make_case(
        "gfx900", "v_add_f32", [make_vgpr(0)], [make_vgpr(1, 2, NEG), make_vgpr(2)], is_e32=True
    ),
    "short with scalar": make_case("gfx900", "v_add_f32", [make_vgpr(0)], [make_vgpr(1), make_sgpr(2)], is_e32=True),
    "short past v127": make_case("gfx1100", "v_add_f16", [make_lo16(128)], [make_lo16(1), make_lo16(2)], is_e32=True),
    "short mask": make_case("gfx1100", "v_cmp_lt_f32", [make_sgpr(0)], [make_vgpr(1), make_vgpr(2)], is_e32=True),
    "DPP8": make_case(
        "gfx900",
        "v_mov_b32",
        [make_vgpr(0)],
        [make_vgpr(1)],
        True,
        dpp=Dpp(DPP8, 15, 15, False, False),
    ),
}


@pytest.mark.parametrize("name", UNPRINTABLE)
def test_printer_rejects_illegal_instruction(name):
    with pytest.raises(InternalError):
        format_instruction(*UNPRINTABLE[name])


@pytest.mark.parametrize("name", UNENCODABLE)
def test_encoder_rejects_illegal_instruction(name):
    with pytest.raises(InternalError):
        encode_instruction(*UNENCODABLE[name])


@pytest.mark.parametrize("gpu", ["gfx600", "gfx900", "gfx1030", "gfx1100", "gfx1200"])
def test_buffer_format_names_and_encodings_match_llvm_mc(gpu):
    sources = [OFF, make_sgpr(4, 8), make_sgpr(0), OFF]
    loads = [make_case(gpu, "tbuffer_load_format_x", [make_vgpr(1)], sources, format=i) for i in range(128)]
    actual = [(format_instruction(*load), encode_instruction(*load)) for load in loads]
    assert assemble_with_encodings("\n".join(text for text, _ in actual), gpu) == actual
