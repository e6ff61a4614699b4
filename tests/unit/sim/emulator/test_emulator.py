"""The emulator: assembly parsing, and instruction results compared with values derived from the ISA manuals."""

# ruff: noqa: E501

import math
import re

import pytest
from paths import CORPUS
from sim_tools import FLUSH_DENORMALS_ATTRIBUTE, check_assembly, encode_float_bits, load_pixel_shader

import irlower
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim import Verdict, check_source, simulate_cases

ALL_ONES = 0xFFFFFFFF
THREE_INPUTS = "i32 %a, i32 %b, i32 %c"
SUM_OF_INPUTS = "%s = add i32 %a, %b | %t = add i32 %s, %c | %r = bitcast i32 %t to float"


def simulate_v0(assembly, gpu, a=0, b=0, c=0, attributes=""):
    """Run `assembly` with `a`, `b` and `c` in v0, v1 and v2, and return the final v0."""
    source = load_pixel_shader(THREE_INPUTS, SUM_OF_INPUTS, attributes=attributes)
    arguments = {"a": a, "b": b, "c": c}
    return simulate_cases(source, Options(mcpu=gpu), arguments, assembly.replace(" | ", "\n"))["return v0"]


@pytest.mark.parametrize(
    ("gpu", "assembly", "inputs", "expected"),
    [
        ("gfx1100", "v_perm_b32 v0, v0, v1, v2", (0x80332211, 0x77665544, 0x0D0C0B04), 0xFF00FF11),
        ("gfx1100", "v_bfe_i32 v0, v0, 4, 8", (0xF80,), -8 & ALL_ONES),
        ("gfx1100", "v_mad_i32_i24 v0, v0, v1, v2", (0x55FFFFFE, 3, 1), -5 & ALL_ONES),
        ("gfx1100", "v_sub_nc_u32 v0, v0, v1 clamp", (1, 2), 0),
        ("gfx1100", "v_add_nc_i16 v0.h, v1.l, v2.h clamp", (0x1234, 0x7FFF, 0x10000), 0x7FFF1234),
        ("gfx1200", "v_add_nc_u16 v0, v1, v2 op_sel:[0,1,1]", (0x1234, 2, 0x10000), 0x31234),
        ("gfx900", "v_add_u16 v0, v1, v2", (0x12340000, 2, 3), 5),
        ("gfx900", "v_mad_u16 v0, v1, v2, 1", (0x12340000, 2, 3), 0x12340007),
        ("gfx803", "v_add_u32 v0, vcc, v0, v1 | v_addc_u32 v0, vcc, 0, v2, vcc", (ALL_ONES, 1, 5), 6),
        ("gfx1100", "v_pk_sub_i16 v0, v0, v1 op_sel:[1,0] op_sel_hi:[0,0]", (0x00090005, 1), 0x00040008),
        ("gfx1100", "v_pk_mul_f16 v0, v0, 2.0 op_sel_hi:[1,0] neg_hi:[1,0]", (0x3C003C00,), 0xC0004000),
        ("gfx1100", "v_fma_mixhi_f16 v0, v1, -v2, 1.0 op_sel:[1,0,0] op_sel_hi:[1,0,0]", (7, 0x40000000, 2.0), 0xC2000007),
        ("gfx900", "v_mov_b32_sdwa v0, sext(v1) dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_1", (7, 0x8000), 0xFF800007),
        ("gfx1100", "v_dual_mov_b32 v1, v0 :: v_dual_add_nc_u32 v0, v1, v2", (1, 20, 300), 320),
        ("gfx1100", "v_fmamk_f32 v0, v0, 0x40400000, v1", (2.0, 1.0), encode_float_bits(7.0)),
        ("gfx1100", "v_mul_dx9_zero_f32 v0, v0, v1", (-0.0, math.inf), 0),
        ("gfx1100", "v_add_f32 v0, v0, v0 clamp", (math.nan,), 0),
        ("gfx1100", "v_add_f32 v0, v0, v0 mul:4", (1.0,), encode_float_bits(2.0)),
        ("gfx1200", "v_add_f32 v0, v0, v0 mul:4", (1.0,), encode_float_bits(8.0)),
        ("gfx1100", "v_rcp_f32 v0, v0", (1,), 0x7F800000),
        ("gfx900", "v_mad_f32 v0, v0, 1.0, 0", (1,), 0),
        ("gfx1100", "s_round_mode 1 | v_add_f32 v0, v0, v1", (1.0, 1e-30), 0x3F800001),
        ("gfx1100", "v_cvt_pk_rtz_f16_f32 v0, v0, v1", (1.9999, 1e9), 0x7BFF3FFF),
        ("gfx1100", "v_dot4_i32_iu8 v0, v0, v1, v2 neg_lo:[1,0,0]", (0xFF02, 0xFF03, 1), -248 & ALL_ONES),
        ("gfx1100", "s_movk_i32 s0, 0x8000 | s_bfe_i32 s0, s0, 0x40010 | v_mov_b32 v0, s0", (), ALL_ONES),
        ("gfx1100", "s_mov_b32 s0, 0x10 | s_wqm_b32 s0, s0 | s_addc_u32 s0, s0, 0 | v_mov_b32 v0, s0", (), 0xF1),
        ("gfx1100", "s_mov_b32 m0, 2 | v_movrels_b32 v0, v0", (1, 2, 3), 3),
        ("gfx1100", "v_lshlrev_b64 v[1:2], 33, v[0:1] | v_mov_b32 v0, v2", (3, 9), 6),
    ],
)  # fmt: skip
def test_instruction_semantics(gpu, assembly, inputs, expected):
    result = simulate_v0(assembly, gpu, *inputs)
    assert (hex(result.bits[0]), result.undefined[0]) == (hex(expected), 0)


def test_omod_applies_when_denormals_are_flushed():
    result = simulate_v0("v_add_f32 v0, v0, v0 div:2", "gfx1100", 3.0, attributes=FLUSH_DENORMALS_ATTRIBUTE)
    assert result.floats[0] == 3.0


@pytest.mark.parametrize(
    ("modifiers", "expected"),
    [
        ("row_shr:1", [7, 7, 7, 2]),
        ("row_shr:1 bound_ctrl:1", [0, 7, 0, 2]),
        ("row_shr:1 fi:1", [7, 7, 1, 2]),
        ("row_shr:1 bank_mask:0xe bound_ctrl:1", [7, 7, 7, 7]),
        ("dpp8:[3,3,1,0,0,0,0,0]", [3, 7, 0, 0]),
    ],
)
def test_dpp_with_lane_1_disabled(modifiers, expected):
    code = f"s_mov_b32 exec_lo, -3 | v_mov_b32_dpp v0, v1 {modifiers} | s_mov_b32 exec_lo, -1"
    assert simulate_v0(code, "gfx1100", 7, list(range(32))).bits[:4].tolist() == expected


def test_parameter_load_writes_quads_with_active_lane():
    code = "s_mov_b32 m0, 0 | s_mov_b32 exec_lo, 2 | lds_param_load v0, attr0.x | s_mov_b32 exec_lo, -1"
    bits = simulate_v0(code, "gfx1100", [7] * 32).bits
    assert 7 not in bits[:3] and bits[3] == 0 and (bits[4:] == 7).all()


@pytest.mark.parametrize(
    ("assembly", "undefined"),
    [
        ("v_mov_b32 v0, v9", ALL_ONES),
        ("v_mov_b16 v9.l, v0.l | v_mov_b32 v0, v9", 0xFFFF0000),
        ("v_and_b32 v9, 0xf0, v9 | v_lshl_or_b32 v0, v9, 4, 1", 0xF00),
        (
            "v_xor_b32 v0, v0, v9 | v_xor_b32 v9, v0, v9 | v_xor_b32 v0, v0, v9 | v_mov_b32 v0, v9",
            0,
        ),
        ("scratch_store_b8 off, v1, off | scratch_load_b32 v0, off, off", 0xFFFFFF00),
    ],
)
def test_undefined_bits_propagate_exactly(assembly, undefined):
    assert hex(simulate_v0(assembly, "gfx1100").undefined[0]) == hex(undefined)


IDENTITY_SHADER = load_pixel_shader("float %a", "ret float %a")


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(", ", " ,\t").replace("\t", "   "),
        lambda text: text.replace(", ", ",").replace("\n", " // note\n"),
        lambda text: re.sub(r"([\[(]|(?<=\d):)(?=\d)", r"\1 ", text),
    ],
)
def test_whitespace_and_line_endings_are_ignored(reformat):
    source = load((CORPUS / "shaders/gfx1100-w32/sprite-tinted.ll").read_bytes())
    assembly = irlower.compile(source.text).assembly
    original_report, reformatted_report = [
        check_source(source, Options(), text.encode()) for text in (assembly, reformat(assembly))
    ]
    assert reformatted_report == original_report and original_report.verdict is Verdict.PASS


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("v_add_f32 v0, v1", "takes 3 operands"),
        ("v_add_f32 v0, v1, v256", "no register v256"),
        ("v_add_f32 s0, v1, v2", "needs 1 VGPR"),
        ("v_add_f64 v[0:1], v1, v2", "needs 2 registers"),
        ("s_add_u32 s0, v1, s2", "needs 1 SGPR"),
        ("v_cndmask_b32 v0, v1, v2, s[0:3]", "needs 1 SGPR"),
        ("v_add_nc_u32_dpp v0, -v1, v2 quad_perm:[0,0,0,0]", "only to floats"),
        ("v_interp_p2_f32 v0, v1, |v2|, v3", "no abs bit"),
        ("v_interp_p2_f32 v0, v1, s0, v3", "needs 1 VGPR"),
        ("lds_param_load v0, attr33.x", "attr0.x to attr32.w"),
        ("s_branch nowhere", "no label 'nowhere'"),
        ("v_mov_b32 v0, 1 ::", "between two instructions"),
        ("v_mov_b32 v0, [v1", "cannot read the operand"),
        ("\0", "expected an instruction"),
    ],
)
def test_invalid_assembly_reports_line(line, expected_message):
    with pytest.raises(irlower.Error, match=re.escape(expected_message)) as raised:
        check_assembly(IDENTITY_SHADER, f"f: | s_nop 0 | {line}", assembly_name="bad.s")
    assert (raised.value.file, raised.value.line) == ("bad.s", 3)


@pytest.mark.parametrize("line", ["v_wmma_f32_16x16x16_f16 v0, v1", "v_mov_b32 v1, v2 sideways:1"])
def test_unmodeled_instruction_is_inconclusive(line):
    report = check_assembly(IDENTITY_SHADER, f"s_endpgm | {line}")
    assert report.verdict is Verdict.COULD_NOT_TELL
    assert "<assembly>:2: could not tell" in report.message


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ("v_mov_b32 v0, 7 | s_mov_b32 exec_lo, 1 | v_mov_b32 v0, 8", [8, 7, 7]),
        ("s_mov_b32 exec_lo, 1 | v_mov_b32 v0, 7 | s_mov_b32 exec_lo, 3 | v_add_nc_u32 v0, 1, v0", [8, 3, 3]),
        ("s_mov_b32 exec_lo, 3 | v_mov_b32 v0, 7 | s_mov_b32 exec_lo, 6 | v_mov_b32 v0, 8", [7, 8, 8]),
        ("s_mov_b32 exec_lo, 1 | v_mov_b32 v0, 7 | v_readlane_b32 s0, v0, 1 | v_mov_b32 v0, s0", [2, 2, 3]),
    ],
)
def test_disabled_lanes_keep_their_values(writes, expected):
    assert simulate_v0(writes + " | s_mov_b32 exec_lo, -1", "gfx1030", [1, 2, 3]).bits.tolist() == expected


def test_denormal_beside_flushed_lanes_is_flushed_on_read():
    assembly = "s_mov_b32 exec_lo, 1 | v_add_f32 v0, v0, v0 | s_mov_b32 exec_lo, -1 | v_mul_f32 v0, 0x7f000000, v0"
    assert simulate_v0(assembly, "gfx1030", [1, 1], attributes=FLUSH_DENORMALS_ATTRIBUTE).bits.tolist() == [0, 0]


@pytest.mark.parametrize(("dword_3", "rules"), [(0xE00000, []), (0, ["missing cache invalidation"])])
def test_only_a_scratch_load_may_precede_the_invalidation_of_an_acquire(dword_3, rules):
    body = "%old = atomicrmw add ptr addrspace(1) %p, i32 %x acquire | %r = bitcast i32 %old to float"
    assembly = (
        f"s_mov_b32 s8, SCRATCH_RSRC_DWORD0 | s_mov_b32 s9, SCRATCH_RSRC_DWORD1 | s_mov_b32 s11, {dword_3} | "
        "global_atomic_add v0, v[0:1], v2, off glc | s_nop 0 | buffer_load_dword v3, off, s[8:11], 0 | "
        "s_waitcnt vmcnt(0) | buffer_wbinvl1_vol"
    )
    report = check_assembly(load_pixel_shader("ptr addrspace(1) %p, i32 %x", body), assembly, "gfx900", trials=5)
    assert [violation.rule for violation in report.violations] == rules
