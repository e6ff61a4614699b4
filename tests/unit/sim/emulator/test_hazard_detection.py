"""Detection of missing waits and hazards. Each `?` is replaced by an insufficient workaround, then by a correct one."""

# ruff: noqa: E501

import pytest
from sim_tools import find_static_violations

from irlower.sim.emulator.hazard_names import HAZARD_NAMES
from irlower.sim.emulator.hazards.search import HAZARDS

LOAD = "global_load_b32 v1, v0, s[0:1]"
BUFFER_LOAD = "buffer_load_dword v1, off, s[0:3], 0"
PARAM_LOAD = "lds_param_load v1, attr0.x wait_vdst:15"
SAMPLE = "image_sample v1, v0, s[0:7], s[8:11] dmask:1 dim:SQ_RSRC_IMG_1D"
EXPORT = "exp mrt0 v1, v1, v1, v1"
USE = "v_mov_b32 v2, v1"
UNRELATED_VALU = "v_mov_b32 v9, 0"
DPP = "v_mov_b32_dpp v2, v1 quad_perm:[0,0,0,0]"
LONG_NSA = "image_sample_d v0, [v1, v3, v5, v7, v9, v11], s[0:7], s[8:11] dmask:1 dim:2d"
SHORT_NSA = "image_sample v0, [v1, v3], s[0:7], s[8:11] dmask:1 dim:2d"
RELEASE = "s_nop 0 | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
WAIT_VALU = "s_waitcnt_depctr depctr_va_vdst(0)"


def repeat_line(count, line):
    return " | ".join([line] * count)


# Each case: the GPU, the code, an insufficient workaround and a correct workaround.
WAIT_CASES = [
    ("gfx1100", f"{LOAD} | ? | {USE}", "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)"),
    ("gfx1100", f"{LOAD} | ? | v_mov_b32 v1, 0", "s_waitcnt vmcnt(1)", "s_waitcnt 0x3f7"),
    ("gfx1100", f"{LOAD} | global_load_b32 v3, v0, s[0:1] | ? | {USE}", "s_waitcnt vmcnt(2)", "s_waitcnt vmcnt(1)"),
    ("gfx1100", f"{LOAD} | global_store_b32 v0, v0, s[0:1] | ? | {USE}", "s_waitcnt vmcnt(1)", "s_waitcnt vmcnt(0)"),
    ("gfx803", f"{BUFFER_LOAD} | buffer_store_dword v0, off, s[0:3], 0 | ? | {USE}", "s_waitcnt vmcnt(2)", "s_waitcnt vmcnt(1)"),
    ("gfx1100", f"{SAMPLE} | ? | {LOAD}", "s_nop 0", "s_waitcnt vmcnt(0)"),
    ("gfx1200", f"{LOAD} | ? | {LOAD}", "s_nop 0", "s_wait_loadcnt 0x0"),
    ("gfx1200", f"{SAMPLE} | ? | {USE}", "s_wait_loadcnt_dscnt 0x0", "s_wait_samplecnt 0x0"),
    ("gfx1100", "s_load_b32 s4, s[0:1], 0 | s_load_b32 s5, s[0:1], 4 | ? | s_mov_b32 s6, s4", "s_waitcnt lgkmcnt(1)", "s_waitcnt lgkmcnt(0)"),
    ("gfx1100", f"ds_load_b32 v1, v0 | ds_load_b32 v3, v0 | ? | {USE}", "s_waitcnt lgkmcnt(2)", "s_waitcnt lgkmcnt(1)"),
    ("gfx1100", f"flat_load_b32 v1, v[4:5] | ? | {USE}", "s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(0) lgkmcnt(0)"),
    ("gfx1100", f"{PARAM_LOAD} | v_interp_p10_f32 v2, v1, v0, v1 ?", "wait_exp:7", ""),
    ("gfx1100", f"{PARAM_LOAD} | exp mrt0 v0, off, off, off | ? | {USE}", "s_waitcnt expcnt(1)", "s_waitcnt expcnt(0)"),
    ("gfx1100", f"{PARAM_LOAD} | {' | '.join(PARAM_LOAD.replace('v1', f'v{n}') for n in range(3, 9))} | ? | {USE}", "s_nop 0", PARAM_LOAD.replace("v1", "v9")),
    ("gfx1100", f"{EXPORT} | {USE} | ? | v_mov_b32 v1, 0", "s_waitcnt expcnt(1)", "s_waitcnt expcnt(0)"),
    ("gfx1100", f"{EXPORT} | ? | s_mov_b64 exec, 0", "s_nop 0", "s_waitcnt expcnt(0)"),
    ("gfx600", "buffer_store_dword v1, off, s[0:3], 0 | ? | v_mov_b32 v1, 0", "s_waitcnt vmcnt(0)", "s_waitcnt expcnt(0)"),
    ("gfx1100", f"{LOAD} | ? | s_cbranch_scc0 skip | s_waitcnt vmcnt(0) | skip: | {USE}", "s_nop 0", "s_waitcnt vmcnt(0)"),
    ("gfx1100", f"again: | {USE} | {LOAD} | ? | s_cbranch_scc0 again", "s_nop 0", "s_waitcnt vmcnt(0)"),
]  # fmt: skip

HAZARD_CASES = {
    "LDSDIR after VALU": [
        ("gfx1100", f"{USE} | {UNRELATED_VALU} | lds_param_load v1, attr0.x ?", "wait_vdst:2", "wait_vdst:1"),
        ("gfx1200", f"{USE} | v_rcp_f32 v8, v8 | ds_param_load v1, attr0.x ?", "wait_va_vdst:1", "wait_va_vdst:0"),
        ("gfx1150", f"{USE} | {repeat_line(14, UNRELATED_VALU)} | ? | {PARAM_LOAD}", "s_nop 0", UNRELATED_VALU),
    ],
    "LDSDIR after VMEM": [
        ("gfx1100", f"global_store_b32 v0, v1, s[0:1] | ? | {PARAM_LOAD}", "s_waitcnt 0", "s_waitcnt_vscnt null, 0 | s_waitcnt 0"),
        ("gfx1100", f"global_store_b32 v0, v1, s[0:1] | ? | {PARAM_LOAD}", "s_nop 0", "s_waitcnt_depctr 0xffe3"),
        ("gfx1200", "ds_store_b32 v0, v1 | ds_param_load v1, attr0.x ?", "wait_vm_vsrc:1", "wait_vm_vsrc:0"),
    ],
    "TRANS use": [
        ("gfx1100", f"v_rcp_f32 v1, v0 | ? | {USE}", "s_delay_alu instid0(TRANS32_DEP_1)", WAIT_VALU),
        ("gfx1100", f"v_rcp_f32 v1, v0 | ? | {USE}", repeat_line(5, UNRELATED_VALU), repeat_line(6, UNRELATED_VALU)),
        ("gfx1100", "v_rcp_f16 v1.l, v0.l | v_mov_b16 v2.l, ?", "v1.l", "v1.h"),
    ],
    "partial forwarding": [
        ("gfx1100", "v_mov_b32 v0, 0 | s_mov_b64 exec, -1 | v_mov_b32 v1, 0 | ? | v_add_f32 v2, v0, v1", repeat_line(4, UNRELATED_VALU), repeat_line(5, UNRELATED_VALU)),
        ("gfx1150", "v_mov_b32 v0, 0 | ? | s_mov_b64 exec, -1 | v_mov_b32 v1, 0 | v_add_f32 v2, v0, v1", repeat_line(2, UNRELATED_VALU), repeat_line(3, UNRELATED_VALU)),
    ],
    "mask write": [
        ("gfx1100", "v_cndmask_b32 v0, 0, 1, s[2:3] | s_mov_b64 s[2:3], 0 | ? | s_mov_b32 s4, s2", "s_nop 7", "s_waitcnt_depctr depctr_sa_sdst(0)"),
        ("gfx1150", "v_cndmask_b32 v0, 0, v1, vcc | v_cmp_eq_u32 vcc, 0, v1 | ? | v_cndmask_b32 v2, 0, v1, vcc", "s_waitcnt_depctr depctr_va_sdst(0)", "s_waitcnt_depctr depctr_va_vcc(0)"),
    ],
    "SGPR rewrite": [
        ("gfx1200", "v_mov_b32 v0, s3 | s_mov_b32 s2, 0 | ? | s_mov_b32 s4, s2", "s_nop 7", "s_wait_alu 0xfffe"),
        ("gfx1200", "v_mov_b32 v0, s2 | v_readfirstlane_b32 s2, v1 | ? | v_mov_b32 v3, s2", "s_wait_alu depctr_sa_sdst(0)", "s_wait_alu depctr_va_sdst(0)"),
    ],
    "v_cmpx, then permlane": [
        (gpu, "v_cmpx_eq_u32 0, v0 | ? | v_permlane16_b32 v1, v1, 0, 0", "v_nop", "v_mov_b32 v1, v1") for gpu in ("gfx1010", "gfx1100", "gfx1200")
    ],
    "export priority": [
        ("gfx1150", f"s_setprio 2 | {EXPORT} done | s_setprio 0 | ?", "s_nop 0", "s_nop 0 | s_nop 0"),
        ("gfx1150", f"? | {EXPORT} done | s_setprio 0 | s_nop 0 | s_nop 0", "s_nop 0", "s_setprio 2"),
    ],
    "VGPR release": [("gfx1100", "? | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", UNRELATED_VALU, "s_nop 0")],
    "64-bit mad": [("gfx1100", "v_mad_u64_u32 v[0:1], null, v2, ?, 0", "v1", "v3")],
    "VINTERP forwarding": [("gfx1100", "v_mov_b32 v1, 0 | ? | v_interp_p2_f32 v2, v1, v0, v3", "s_nop 0", WAIT_VALU)],
    "reversed DPP": [
        ("gfx1030", "? v0, v1, v2 quad_perm:[0,0,0,0]", "v_subrev_nc_u32_dpp", "v_sub_nc_u32_dpp"),
        *[(gpu, "? v0, v1, v2 quad_perm:[0,0,0,0]", "v_lshlrev_b32_dpp", "v_or_b32_dpp") for gpu in ("gfx900", "gfx1100", "gfx1200")],
    ],
    "DPP op_sel": [
        ("gfx1100", "v_fma_f16_e64_dpp v0.l, v1.l, ? quad_perm:[0,0,0,0]", "v2.h, v2.l", "v2.l, v2.l"),
        ("gfx1200", "v_fma_f16_e64_dpp v0, v1, v2, v2 ? quad_perm:[0,0,0,0]", "op_sel:[0,0,0,1]", "op_sel:[1,1,1,1]"),
        ("gfx1100", "v_fma_mix_f32_e64_dpp v0, v1, v2, v3 ? op_sel_hi:[0,1,0] quad_perm:[0,0,0,0]", "op_sel:[0,1,0]", ""),
    ],
    "wave64 SGPR overlap": [
        ("gfx1030", "v_cmp_lt_f32 s[0:1], v0, ?", "s0", "s2"),
        ("gfx1100", "v_add_co_u32 v0, vcc, ?, v0", "vcc_lo", "s0"),
    ],
    "point sample order": [("gfx1150", f"{SAMPLE} | ? | {SAMPLE.replace('sample', 'sample_lz')}", "s_nop 0", "s_waitcnt vmcnt(0)")],
    "scratch store, then VGPR release": [
        ("gfx1100", f"again: | s_cbranch_scc0 end | scratch_store_b32 off, v1, s6 | s_branch again | end: | ? | {RELEASE}", "s_waitcnt vmcnt(0)", "s_waitcnt_vscnt null, 0"),
        ("gfx1200", f"scratch_store_b32 v0, v1, off | ? | {RELEASE}", "s_wait_storecnt 1", "s_wait_storecnt_dscnt 0"),
    ],
    "cache invalidation order": [
        (gpu, "buffer_gl0_inv | buffer_gl1_inv | ? | global_load_dword v1, v0, s[0:1]", "s_nop 0", "buffer_gl0_inv") for gpu in ("gfx1030", "gfx1100")
    ],
    "negative scalar offset": [
        ("gfx1200", "s_load_b32 s0, s[0:1], ?", "-0x30", "0x30"),
        ("gfx1030", "s_load_dword s0, s[0:1], ? offset:-4", "null", "s2"),
        ("gfx1200", "s_buffer_load_b32 s0, s[0:3], s4 offset:?", "-4", "4"),
    ],
    "v_writelane, then NSA": [("gfx1010", f"v_writelane_b32 v1, s0, 3 | ?{SHORT_NSA}", "", "s_nop 0 | ")],
    "EXEC write, then NSA": [
        ("gfx1010", f"s_mov_b64 exec, s[20:21] | ?{LONG_NSA}", "", "s_nop 0 | "),
        ("gfx1030", "s_or_b64 exec, exec, s[20:21] | ?", LONG_NSA, SHORT_NSA),
    ],
    "VMEM, then EXEC write": [("gfx1010", f"{BUFFER_LOAD} | ? | s_mov_b64 exec, 0", "s_nop 7", UNRELATED_VALU)],
    "instruction prefetch": [("gfx1010", "? 1", "s_inst_prefetch", "s_nop")],
    "branch offset 0x3f": [
        ("gfx1010", f"s_cbranch_scc0 end | {repeat_line(29, 'v_add_f32_e32 v0, 0x12345, v0')} | v_fma_f32 v0, 1.0, v0, v0 | s_movk_i32 s0, 0x1234 | s_mov_b32 s0, ? | end:", "0x12345", "64"),
    ],
    "late kill": [(gpu, "v_interp_p1_f32 ?, v0, attr0.x", "v0", "v1") for gpu in ("gfx702", "gfx703", "gfx705", "gfx810")],
    "16 LDS banks": [("gfx810", "?", "v_interp_p1ll_f16 v1, v0, attr0.x", "v_interp_p1lv_f16 v1, v0, attr0.x, v2")],
    "VMEM, then SGPR write": [
        ("gfx1010", f"{BUFFER_LOAD} | ? | s_mov_b32 s1, 0", "s_nop 7", "s_waitcnt_depctr depctr_vm_vsrc(0)"),
        ("gfx1010", f"{BUFFER_LOAD.replace('load', 'store')} | ? | s_mov_b32 s1, 0", "s_waitcnt 0", UNRELATED_VALU),
    ],
    "SMEM, then VALU write": [("gfx1010", "s_load_dword s4, s[0:1], 0 | ? | v_readfirstlane_b32 s1, v0", "s_nop 7", "s_mov_b32 null, 0")],
    "EXEC read, then v_cmpx": [("gfx1010", "s_mov_b64 s[0:1], exec | ? | v_cmpx_eq_u32 0, v0", UNRELATED_VALU, "s_waitcnt_depctr 0xfffe")],
    "DS and VMEM across a branch": [("gfx1010", f"ds_write_b32 v0, v0 | s_branch next | next: | ? | {BUFFER_LOAD}", "s_waitcnt lgkmcnt(0)", "s_waitcnt_vscnt null, 0")],
    "NSA, then buffer": [("gfx1010", f"{LONG_NSA} | ?buffer_store_byte v2, off, s[0:3], 0 offset:2", "", "s_nop 0 | ")],
    "NSA in a clause": [("gfx1010", f"? | {LONG_NSA} | {BUFFER_LOAD.replace('v1', 'v20')}", "s_clause 1", "s_nop 0")],
    "float atomic, then s_denorm_mode": [(gpu, "global_atomic_fmin v[0:1], v2, off | ? | s_denorm_mode 0", "s_nop 1", "s_nop 2") for gpu in ("gfx1010", "gfx1030")],
    "M0 write": [("gfx900", "s_mov_b32 m0, s0 | ?v_interp_mov_f32 v0, p0, attr0.x", "", "s_nop 0 | ")],
    "M0 write, then message": [(gpu, "s_mov_b32 m0, s0 | ?s_sendmsg sendmsg(MSG_INTERRUPT)", "", "s_nop 0 | ") for gpu in ("gfx700", "gfx803")],
    "SGPR write, then VMEM": [(gpu, f"v_readfirstlane_b32 s0, v0 | ? | {BUFFER_LOAD}", "s_nop 3", "s_nop 4") for gpu in ("gfx700", "gfx900")],
    "SGPR write, then SMEM": [("gfx600", "v_readfirstlane_b32 s0, v0 | ? | s_load_dword s4, s[0:1], 0", "s_nop 2", "s_nop 3")],
    "descriptor write": [("gfx600", "s_mov_b32 s3, 0 | ? | s_buffer_load_dword s4, s[0:3], 0", "s_nop 2", "s_nop 3")],
    "lane select": [("gfx700", "v_readfirstlane_b32 s0, v0 | ? | v_readlane_b32 s1, v0, s0", "s_nop 2", "s_nop 3")],
    "v_div_fmas": [("gfx900", "v_cmp_eq_u32 vcc, 0, v0 | ? | v_div_fmas_f32 v0, v1, v2, v3", repeat_line(3, UNRELATED_VALU), repeat_line(4, UNRELATED_VALU))],
    "VGPR write, then DPP": [("gfx900", f"v_mov_b32 v1, 0 | ? | {DPP}", "s_nop 0", "s_nop 1")],
    "EXEC write, then DPP": [("gfx803", f"v_cmpx_eq_u32 vcc, 0, v0 | ? | {DPP}", "s_nop 3", "s_nop 4")],
    "v_interp, then lane read": [("gfx600", "v_interp_mov_f32 v1, p0, attr0.x | ?v_readfirstlane_b32 s0, v1", "", "s_nop 0 | ")],
    "wide store": [("gfx803", "buffer_store_dwordx4 v[0:3], off, s[0:3], ? | v_mov_b32 v1, 0", "0", "s4")],
    "s_setreg": [("gfx900", "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 2), 3 | ? | s_getreg_b32 s0, hwreg(HW_REG_MODE)", "s_nop 0", "s_nop 1")],
    "VCCZ": [("gfx700", "s_load_dword s4, s[0:1], 0 | s_waitcnt lgkmcnt(0) | ? | s_cbranch_vccz next | next:", "s_nop 7", "s_mov_b64 vcc, vcc")],
    "soft clause": [
        ("gfx900", "s_load_dword s4, s[0:1], 0 | ?s_load_dword s0, s[0:1], 4", "", "s_nop 0 | "),
        ("gfx810", f"{BUFFER_LOAD} | ?buffer_store_dword v0, off, s[0:3], 0", "", "s_nop 0 | "),
    ],
}  # fmt: skip


@pytest.mark.parametrize(("gpu", "code", "insufficient", "workaround"), WAIT_CASES)
def test_missing_wait_is_detected_and_fix_accepted(gpu, code, insufficient, workaround):
    assert {violation.rule for violation in find_static_violations(code.replace("?", insufficient), gpu)} == {
        "missing wait"
    }
    assert find_static_violations(code.replace("?", workaround), gpu) == []


@pytest.mark.parametrize(
    ("rule", "gpu", "code", "insufficient", "workaround"),
    [(rule, *case) for rule, cases in HAZARD_CASES.items() for case in cases],
)
def test_hazard_is_detected_and_workaround_accepted(rule, gpu, code, insufficient, workaround):
    assert {violation.rule for violation in find_static_violations(code.replace("?", insufficient), gpu)} == {rule}
    assert find_static_violations(code.replace("?", workaround), gpu) == []


def test_every_hazard_has_test_case():
    """ "TRANS at return" requires a function that returns, so test_check.py covers it."""
    assert {hazard.rule for hazard in HAZARDS} - HAZARD_CASES.keys() == {"TRANS at return"}


def test_hazard_names_are_unique():
    assert {hazard.rule for hazard in HAZARDS} | HAZARD_CASES.keys() <= HAZARD_NAMES.keys()
    assert len(set(HAZARD_NAMES.values())) == len(HAZARD_NAMES)


@pytest.mark.parametrize(
    ("gpu", "x", "y", "expected_rule"),
    [
        ("gfx1100", "mul_f32 v0, v2, v4", "mul_f32 v1, v3, v5", None),
        ("gfx1100", "mul_f32 v0, v2, v4", "mul_f32 v1, v4, v5", "VOPD source parity"),
        ("gfx1150", "mul_f32 v0, s0, v5", "mul_f32 v1, s0, v7", "VOPD source parity"),
        ("gfx1100", "mov_b32 v0, v2", "mov_b32 v1, v4", "VOPD source parity"),
        ("gfx1200", "mul_f32 v0, v2, v5", "mul_f32 v1, v4, v7", None),
        ("gfx1200", "mul_f32 v0, v2, v4", "mul_f32 v1, v6, v5", "VOPD bank conflict"),
        ("gfx1100", "mul_f32 v0, v2, v4", "mul_f32 v1, v3, v4", "VOPD bank conflict"),
        ("gfx1200", "mul_f32 v0, v2, v4", "mul_f32 v1, v3, v4", None),
        ("gfx1200", "mov_b32 v0, v2", "mov_b32 v1, v6", None),
        ("gfx1100", "fmac_f32 v0, v2, v4", "fmamk_f32 v1, v3, 0x1234, v6", "VOPD bank conflict"),
        ("gfx1100", "mul_f32 v0, v2, v4", "fmamk_f32 v1, v3, 0x1234, v8", None),
        ("gfx1200", "mul_f32 v0, v2, v5", "mul_f32 v1, v3, v0", "VOPD source overwrite"),
        ("gfx1200", "mul_f32 v0, v1, v4", "mul_f32 v1, v2, v5", None),
        ("gfx1100", "mul_f32 v0, v2, v5", "mul_f32 v1, v3, v0", None),
        ("gfx1100", "mov_b32 v0, 0", "mov_b32 v2, 0", "VOPD operands"),
        ("gfx1100", "and_b32 v0, v2, v4", "mov_b32 v1, 0", "VOPD operands"),
        ("gfx1100", "mul_f32 v0, v2, s4", "mov_b32 v1, 0", "VOPD operands"),
        ("gfx1100", "mov_b32 v0, 0x1234", "mov_b32 v1, 0x1235", "VOPD operands"),
        ("gfx1100", "mov_b32 v0, 0x1234", "mov_b32 v1, 0x3f800000", None),
        ("gfx1100", "cndmask_b32 v0, s0, v2", "mov_b32 v1, s1", "VOPD operands"),
    ],
)
def test_vopd_register_rules(gpu, x, y, expected_rule):
    found = find_static_violations(f"v_dual_{x} :: v_dual_{y}", gpu, wave_size=32)
    assert [violation.rule for violation in found] == [expected_rule] * bool(expected_rule)


@pytest.mark.parametrize("rule", ["partial forwarding", "mask write"])
def test_wave64_hazards_are_not_reported_in_wave32(rule):
    gpu, code, insufficient, _ = HAZARD_CASES[rule][0]
    wave32_code = code.replace("?", insufficient).replace("s[2:3]", "s2").replace("b64", "b32")
    assert find_static_violations(wave32_code.replace("exec,", "exec_lo,"), gpu, wave_size=32) == []


@pytest.mark.parametrize(
    ("rule", "unaffected_gpu"),
    [("TRANS use", "gfx1150"), ("late kill", "gfx803"), ("M0 write", "gfx803"), ("VCCZ", "gfx803"),
     ("SMEM, then VALU write", "gfx1030"), ("export priority", "gfx1100"), ("soft clause", "gfx803"),
     ("point sample order", "gfx1100"), ("point sample order", "gfx1153"), ("wave64 SGPR overlap", "gfx900"),
     ("v_writelane, then NSA", "gfx1030"), ("branch offset 0x3f", "gfx1030"), ("EXEC write, then NSA", "gfx1100")],
)  # fmt: skip
def test_hazard_is_not_reported_on_unaffected_gpu(rule, unaffected_gpu):
    _, code, insufficient, _ = HAZARD_CASES[rule][0]
    assert find_static_violations(code.replace("?", insufficient), unaffected_gpu) == []


def test_hazard_across_back_edge_reports_both_lines():
    (violation,) = find_static_violations(f"again: | {USE} | v_rcp_f32 v1, v0 | s_cbranch_scc0 again", "gfx1100")
    assert (violation.rule, violation.lines) == ("TRANS use", (3, 2))
    assert "va_vdst(0)" in violation.fix


def test_same_type_loads_may_share_destination_before_gfx12():
    assert find_static_violations(f"{LOAD} | {LOAD}", "gfx1100") == []
