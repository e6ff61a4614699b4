"""The hazard pass. The pass must insert each line that begins with `+`."""

import random
from functools import partial

import pytest
from mir_tools import assert_pass_output, format_instructions, generate_random_cfg, parse_mir, sample_execution_path

from irlower.mir.printer import print_inst
from irlower.passes.hazards import fix_hazards
from irlower.target.instructions import load_instruction_table

assert_hazard_fixes = partial(assert_pass_output, fix_hazards)
WAVE64 = "gfx1100 +wavefrontsize64"

VALU = "v60 = v_mov_b32 0\n"
SALU = "s60 = s_mov_b32 0\n"
LOAD = "v30 = buffer_load_b32 v31, s[0:3], 0, off offen"
LDS = "v32 = ds_load_b32 v33"
EXPORT = "exp v34, off, off, off"
SCALAR_LOAD = "s30 = s_load_b32 s[0:1], off"
WAIT_VALU = "s_waitcnt_depctr va_vdst:0"
WAIT_ALL = "s_waitcnt vmcnt:0 expcnt:0 lgkmcnt:0"
DPP = "v2 = v_add_f32 v0, v1 dpp([1,0,3,2]) short"
SHORT_NSA = "v20 = image_load s[0:7], off, off, v3, v1 dmask:1 dim:1"
LONG_NSA = "v20 = image_sample_d s[0:7], s[8:11], off, v5, v4, v3, v2, v1, v0 dmask:1 dim:1"
SETREG = "s_setreg_imm32_b32 3 imm:0x881"


def join_lines(*parts):
    return "\n".join(parts)


# Each case: an affected GPU, an unaffected GPU (or ""), two instructions, and the required wait states.
WAIT_STATES = [
    ("gfx900", "gfx803", "m0 = s_mov_b32 s0", "v0 = v_interp_p1_f32 v1", 1),
    ("gfx600", "gfx1010", "m0 = s_mov_b32 s0", "s_sendmsg imm:1", 1),
    ("gfx600", "gfx1030", "s3 = v_readfirstlane_b32 v0", LOAD, 5),
    ("gfx900", "", "exec = v_cmp_lt_f32 v0, v1", LOAD, 5),
    ("gfx600", "gfx700", "s1 = v_readfirstlane_b32 v0", SCALAR_LOAD, 4),
    ("gfx600", "gfx700", "s2 = s_mov_b32 0", "s9 = s_buffer_load_b32 s[0:3], off", 4),
    ("gfx803", "gfx1030", "s0 = v_readfirstlane_b32 v0", "s1 = v_readlane_b32 v0, s0", 4),
    ("gfx803", "", "s0 = v_readfirstlane_b32 v0", "v1 = v_writelane_b32 0, s0, v1", 4),
    (
        "gfx700",
        "",
        "v0, vcc = v_div_scale_f32 v1, v1, v2",
        "v3 = v_div_fmas_f32 v0, v1, v2, vcc",
        4,
    ),
    ("gfx803", "gfx1010", "v0 = v_mov_b32 0", DPP, 2),
    ("gfx900", "", "v1 = v_mov_b32 0", DPP, 2),
    ("gfx900", "", "exec = v_cmp_lt_f32 v0, v1", DPP, 5),
    ("gfx700", "gfx600", "buffer_store_b128 off, s[0:3], 0, v[0:3]", "v2 = v_mov_b32 0", 1),
    ("gfx900", "gfx1030", "global_store_b128 v[8:9], off, v[0:3]", "v0 = v_mov_b32 0", 1),
    ("gfx700", "", SETREG, SETREG, 1),
    ("gfx803", "gfx1010", SETREG, SETREG, 2),
    ("gfx600", "gfx700", "v0 = v_interp_mov_f32", "s0 = v_readfirstlane_b32 v0", 1),
    ("gfx1010", "gfx1100", "global_atomic_min_f32 v[0:1], off, v2", "s_denorm_mode imm:3", 3),
    ("gfx1030", "", "global_atomic_min_f32 v[0:1], off, v2", "s_denorm_mode imm:3", 3),
    ("gfx1010", "gfx1030", "v1 = v_writelane_b32 0, 0, v1", SHORT_NSA, 1),
    ("gfx1030", "", "exec_lo = s_mov_b32 s0", LONG_NSA, 1),
    ("gfx1030", "", "s20 = s_and_saveexec_b32 s21", LONG_NSA, 1),
]


@pytest.mark.parametrize(("gpu", "unaffected_gpu", "first", "second", "wait_states"), WAIT_STATES)
def test_wait_states(gpu, unaffected_gpu, first, second, wait_states):
    assert_hazard_fixes(gpu, join_lines(first, f"+s_nop imm:{wait_states - 1}", second))
    assert_hazard_fixes(gpu, join_lines(first, SALU * (wait_states - 1), "+s_nop imm:0", second))
    assert_hazard_fixes(gpu, join_lines(first, SALU * wait_states, second))
    assert_hazard_fixes(gpu, join_lines(first, f"s_nop imm:{wait_states - 1}", second))
    if unaffected_gpu:
        assert_hazard_fixes(unaffected_gpu, join_lines(first, second))


@pytest.mark.parametrize(
    ("gpu", "first", "second"),
    [
        ("gfx900", "s4 = v_readfirstlane_b32 v0", LOAD),
        ("gfx900", "s3 = s_mov_b32 0", LOAD),
        ("gfx600", "s1 = s_mov_b32 0", SCALAR_LOAD),
        ("gfx900", "s0 = v_readfirstlane_b32 v0", "v1 = v_writelane_b32 s0, 0, v1"),
        ("gfx900", "v2 = v_mov_b32 0", DPP),
        ("gfx900", "buffer_store_b64 off, s[0:3], 0, v[0:1]", "v0 = v_mov_b32 0"),
        ("gfx900", "buffer_store_b128 off, s[0:3], s4, v[0:3]", "v0 = v_mov_b32 0"),
        ("gfx900", SETREG, "s_setreg_imm32_b32 3 imm:0x882"),
        ("gfx600", "v0 = v_mov_b32 0", "s0 = v_readfirstlane_b32 v0"),
        ("gfx1010", "global_atomic_add_u32 v[0:1], off, v2", "s_denorm_mode imm:3"),
    ],
)
def test_non_hazardous_pairs_need_no_nop(gpu, first, second):
    assert_hazard_fixes(gpu, join_lines(first, second))


def test_one_nop_resolves_two_hazards():
    assert_hazard_fixes("gfx900", join_lines("exec = v_cmp_lt_f32 v0, v1", "v0 = v_mov_b32 0", "+s_nop imm:3", DPP))


def test_existing_nop_is_extended():
    assert_hazard_fixes("gfx900", join_lines("s3 = v_readfirstlane_b32 v0", "s_nop imm:1 => s_nop imm:4", LOAD))


def test_wait_states_use_shortest_path():
    assert_hazard_fixes(
        "gfx900",
        f"""s3 = v_readfirstlane_b32 v0
        s_cbranch_scc1 bb.2
        bb.1:
        {SALU * 5}
        bb.2:
        +s_nop imm:3
        {LOAD}""",
    )


def test_hazard_is_detected_across_back_edge():
    assert_hazard_fixes("gfx900", join_lines("+s_nop imm:0", DPP, "v0 = v_mov_b32 0", "s_cbranch_scc1 bb.0"))


def test_opcodes_with_unmodeled_hazards_are_undefined():
    """The pass does not model the hazards of these opcodes, so the instruction tables must not define them."""
    unmodeled_prefixes = (
        "s_cbranch_vcc",
        "s_getreg",
        "s_setreg_b32",
        "s_movrel",
        "s_inst_prefetch",
        "ds_gws",
    )
    assert [name for name in load_instruction_table() if name.startswith(unmodeled_prefixes)] == []


LOAD_OVERWRITING_BASE = "s[4:5] = s_load_b64 s[4:5], off"


@pytest.mark.parametrize(
    ("gpu", "first", "needs_workaround", "second"),
    [
        ("gfx900", SCALAR_LOAD, True, "s1 = s_load_b32 s[2:3], off"),
        ("gfx900", SCALAR_LOAD, False, "s2 = s_load_b32 s[0:1], off"),
        ("gfx900", SCALAR_LOAD, True, LOAD_OVERWRITING_BASE),
        ("gfx900", LOAD_OVERWRITING_BASE, True, SCALAR_LOAD),
        ("gfx900", LOAD_OVERWRITING_BASE, False, LOAD),
        ("gfx900", f"{LOAD_OVERWRITING_BASE}\n{VALU}", False, SCALAR_LOAD),
        ("gfx810", LOAD, True, "v31 = buffer_load_b32 off, s[0:3], 0, off"),
        ("gfx810", LOAD, True, "buffer_store_b32 off, s[0:3], 0, v0"),
        ("gfx810", "buffer_store_b32 off, s[0:3], 0, v0", False, LOAD),
        ("gfx803", LOAD_OVERWRITING_BASE, False, SCALAR_LOAD),
        ("gfx900 -xnack", LOAD_OVERWRITING_BASE, False, SCALAR_LOAD),
        ("gfx1010", LOAD_OVERWRITING_BASE, True, SCALAR_LOAD),
        ("gfx1010", LOAD, False, "buffer_store_b32 off, s[0:3], 0, v0"),
    ],
)
def test_soft_clauses(gpu, first, needs_workaround, second):
    assert_hazard_fixes(gpu, join_lines(first, "+s_nop imm:0" if needs_workaround else "", second))


CMPX = "exec_lo = v_cmp_lt_f32 v0, v1"
WAIT_VM_VSRC = "s_waitcnt_depctr vm_vsrc:0"
WAIT_STORES = "s_waitcnt_vscnt imm:0"
BRANCH = "s_cbranch_scc1 bb.1\nbb.1:"
# Each case: two instructions, the workaround, code that does not resolve the hazard, and code that does.
GFX1010_CASES = [
    (LOAD, "s2 = s_mov_b32 0", WAIT_VM_VSRC, WAIT_ALL, [VALU]),
    (LOAD, "s2 = s_load_b32 s[8:9], off", WAIT_VM_VSRC, SALU, [VALU]),
    (LDS, "s8 = s_and_saveexec_b32 s9", WAIT_VM_VSRC, SALU, [VALU]),
    (LDS, "m0 = s_mov_b32 0", WAIT_VM_VSRC, SALU, [VALU]),
    (
        SCALAR_LOAD,
        "s1 = v_readfirstlane_b32 v0",
        "null = s_mov_b32 0",
        join_lines(VALU, "s_nop", WAIT_STORES),
        [SALU, "s_waitcnt lgkmcnt:0"],
    ),
    (
        "s0 = s_mov_b32 exec_lo",
        CMPX,
        "s_waitcnt_depctr sa_sdst:0",
        VALU,
        ["vcc_lo = v_cmp_lt_f32 v0, v1"],
    ),
    (join_lines(LDS, BRANCH), LOAD, WAIT_STORES, WAIT_ALL, []),
    (join_lines(LOAD, BRANCH), LDS, WAIT_STORES, VALU, []),
]


@pytest.mark.parametrize(("first", "second", "workaround", "non_resolving_inst", "resolving_insts"), GFX1010_CASES)
def test_gfx1010_hazard_workarounds(first, second, workaround, non_resolving_inst, resolving_insts):
    assert_hazard_fixes("gfx1010", join_lines(first, non_resolving_inst, f"+{workaround}", second))
    for resolving_inst in [*resolving_insts, workaround]:
        assert_hazard_fixes("gfx1010", join_lines(first, resolving_inst, second))
    assert_hazard_fixes("gfx1030", join_lines(first, second))


def test_gfx1010_non_hazardous_sequences():
    assert_hazard_fixes("gfx1010", join_lines(LOAD, "s4 = s_mov_b32 0"))
    assert_hazard_fixes("gfx1010", join_lines(LDS, LOAD, BRANCH, LOAD))
    assert_hazard_fixes("gfx1010", join_lines(SCALAR_LOAD, "s2 = v_readfirstlane_b32 v0"))


@pytest.mark.parametrize("gpu", ["gfx1010", "gfx1100", "gfx1150", "gfx1200"])
def test_cmpx_then_permlane(gpu):
    permlane = "v2 = v_permlane16_b32 v3, 0, 0, v2"
    assert_hazard_fixes(gpu, join_lines(CMPX, SALU, "+v2 = v_mov_b32 v2 short", permlane))
    assert_hazard_fixes(gpu, join_lines(CMPX, VALU, permlane))
    assert_hazard_fixes(gpu, join_lines("vcc_lo = v_cmp_lt_f32 v0, v1", permlane))


PARAM_LOAD = "v0 = lds_param_load"
READ = "v1 = v_mov_b32 v0\n"
TRANS = "v9 = v_rcp_f32 v8\n"


@pytest.mark.parametrize("gpu", ["gfx1100", "gfx1200"])
@pytest.mark.parametrize(
    ("preceding_code", "count"),
    [
        (READ, 0),
        ("v0 = v_mov_b32 0\n" + SALU + VALU * 3, 3),
        ("v[2:3] = v_add_f64 v[4:5], v[0:1]\n" + VALU, 1),
        (READ + VALU * 14, 14),
        (READ + VALU * 15, 15),
        (READ + VALU + TRANS + VALU, 0),
        ("v9 = v_rcp_f32 v0\n" + VALU * 8, 0),
        (TRANS + READ + VALU * 2, 2),
        (TRANS, 15),
        (READ + LOAD, 15),
        (READ + LDS, 15),
        (READ + EXPORT, 15),
        (READ + WAIT_VALU, 15),
        (READ + "v5 = lds_param_load wait_vdst:0", 15),
        (READ + "s_cbranch_scc1 bb.2\nbb.1:\n" + VALU * 4 + "bb.2:\n" + VALU, 1),
        (READ + "bb.1:\n" + TRANS + "bb.2:\n" + VALU, 0),
    ],
)
def test_wait_vdst(gpu, preceding_code, count):
    assert_hazard_fixes(gpu, join_lines(preceding_code, f"{PARAM_LOAD} => {PARAM_LOAD} wait_vdst:{count}"))


def test_wait_vdst_across_back_edge():
    function = assert_hazard_fixes(
        "gfx1100",
        join_lines(VALU, f"{PARAM_LOAD} => {PARAM_LOAD} wait_vdst:3", READ, VALU * 2, "s_cbranch_scc1 bb.0"),
    )
    _, load, reader, *_ = function.blocks[0].insts
    assert load.cause is reader


@pytest.mark.parametrize(("first", "register"), [(LOAD, 31), (LOAD, 30), (LDS, 33)])
def test_parameter_load_after_memory(first, register):
    second = f"v{register} = lds_param_load"
    assert_hazard_fixes("gfx1100", join_lines(first, SALU, "s_waitcnt vmcnt:0", f"+{WAIT_VM_VSRC}", second))
    assert_hazard_fixes("gfx1200", join_lines(first, f"{second} => {second} wait_vm_vsrc:0"))
    for resolving_inst in (VALU, EXPORT, WAIT_VM_VSRC):
        assert_hazard_fixes("gfx1100", join_lines(first, resolving_inst, second))
    assert_hazard_fixes("gfx1100", join_lines(first, PARAM_LOAD))


@pytest.mark.parametrize(
    ("intervening_code", "interpolation", "needs_workaround"),
    [
        ("", "v_interp_p10_f32 v0, v2, v3", True),
        ("", "v_interp_p10_f32 v3, v2, v0", True),
        ("", "v_interp_p10_f32 v3, v0, v3", False),
        ("", "v_interp_p2_f32 v0, v2, v3", True),
        ("", "v_interp_p2_f32 v3, v2, v0", False),
        (VALU * 14, "v_interp_p2_f32 v0, v2, v3", True),
        (VALU * 15, "v_interp_p2_f32 v0, v2, v3", False),
        (f"{VALU}{PARAM_LOAD} wait_vdst:1", "v_interp_p2_f32 v0, v2, v3", False),
    ],
)
def test_cross_lane_sources_are_not_forwarded(intervening_code, interpolation, needs_workaround):
    second = f"v4 = {interpolation}"
    assert_hazard_fixes(
        "gfx1200",
        join_lines(
            "v0 = v_mov_b32 0",
            intervening_code,
            f"+{WAIT_VALU}" if needs_workaround else "",
            second,
        ),
    )


@pytest.mark.parametrize(
    ("intervening_code", "needs_workaround"),
    [
        ("", True),
        (VALU * 5 + SALU * 9, True),
        (VALU * 6, False),
        ("v7 = v_exp_f32 v8", True),
        ("v7 = v_exp_f32 v8\n" * 2, False),
        (WAIT_VALU, False),
        (LOAD, False),
        ("s_cbranch_scc1 bb.2\nbb.1:\n" + "v7 = v_exp_f32 v8\n" * 2 + "bb.2:", True),
    ],
)
def test_trans_use(intervening_code, needs_workaround):
    use = "v1 = v_add_f32 v2, v9"
    assert_hazard_fixes(
        "gfx1100",
        join_lines(TRANS, intervening_code, f"+{WAIT_VALU}" if needs_workaround else "", use, use),
    )
    assert_hazard_fixes("gfx1150", join_lines(TRANS, intervening_code, use))


def test_workaround_records_origin_and_cause():
    function = parse_mir(join_lines(TRANS, "v1 = v_mov_b32 v9"))
    first, second = function.blocks[0].insts
    second.origin = 12
    fix_hazards(function)
    workaround = function.blocks[0].insts[1]
    assert (workaround.origin, workaround.cause) == (12, first)
    assert "transcendental" in workaround.reason


WRITE_V0 = "v0 = v_mov_b32 0\n"
WRITE_V1 = "v1 = v_mov_b32 0\n"
EXEC_WRITE = "exec = s_mov_b64 -1\n"


@pytest.mark.parametrize(
    ("preceding_code", "needs_workaround"),
    [
        (WRITE_V0 + EXEC_WRITE + WRITE_V1, True),
        (WRITE_V0 + "s[0:1] = s_and_saveexec_b64 vcc\nbb.1:\n" + WRITE_V1, True),
        (WRITE_V0 + VALU + EXEC_WRITE + VALU + WRITE_V1 + VALU * 4, True),
        (WRITE_V0 + VALU * 2 + EXEC_WRITE + VALU + WRITE_V1, False),
        (WRITE_V0 + EXEC_WRITE + WRITE_V1 + VALU * 5, False),
        (WRITE_V0 + WRITE_V1 + EXEC_WRITE, False),
        (EXEC_WRITE + WRITE_V0 + WRITE_V1, False),
        (WRITE_V0 + EXEC_WRITE + WRITE_V1 + WRITE_V0, False),
        (WRITE_V0 + EXEC_WRITE + WAIT_VALU + "\n" + WRITE_V1, False),
    ],
)
def test_partial_forwarding(preceding_code, needs_workaround):
    use = "v2 = v_add_f32 v1, v0"
    assert_hazard_fixes(WAVE64, join_lines(preceding_code, f"+{WAIT_VALU}" if needs_workaround else "", use))
    assert_hazard_fixes("gfx1200 +wavefrontsize64", join_lines(preceding_code, use))


def test_partial_forwarding_requires_wave64():
    assert_hazard_fixes("gfx1100", join_lines(WRITE_V0, "exec_lo = s_mov_b32 -1", WRITE_V1, "v2 = v_add_f32 v1, v0"))


@pytest.mark.parametrize(
    ("mask", "write", "field"),
    [
        ("s[2:3]", "s3 = s_mov_b32 0", "sa_sdst"),
        ("vcc", "vcc = s_mov_b64 0", "sa_sdst"),
        ("s[2:3]", "s[2:3] = v_cmp_lt_f32 v0, v1", "va_sdst"),
        ("vcc", "vcc = v_cmp_lt_f32 v0, v1", "va_vcc"),
    ],
)
def test_mask_write(mask, write, field):
    select, read = f"v0 = v_cndmask_b32 v1, v2, {mask}", f"s[8:9] = s_mov_b64 {mask}"
    workaround = f"+s_waitcnt_depctr {field}:0"
    assert_hazard_fixes(WAVE64, join_lines(select, VALU * 20, write, SALU, workaround, read, write, read))
    assert_hazard_fixes(WAVE64, join_lines(f"v[4:5] = v_add_f64 v[4:5], {mask}", write, read))


def test_mask_write_hazard_requires_wave64():
    select = "v0 = v_cndmask_b32 v1, v2, s2"
    assert_hazard_fixes("gfx1100", join_lines(select, "s2 = s_mov_b32 0", select))


INITIAL_VALU_READ = "v0 = v_add_f32 s3, vcc_lo"
SALU_WRITE = "s2 = s_mov_b32 0"
VALU_WRITE = "s2 = v_readfirstlane_b32 v0"
VALU_READ = "v1 = v_mov_b32 s2"
SALU_READ = "s9 = s_mov_b32 s2"


@pytest.mark.parametrize(
    ("preceding_code", "field", "read"),
    [
        (SALU_WRITE, "sa_sdst", VALU_READ),
        (SALU_WRITE + "\n" + SALU * 20, "sa_sdst", SALU_READ),
        (SALU_WRITE, "", "v1 = global_load_b32 v0, s[2:3], off"),
        (VALU_WRITE, "va_sdst", VALU_READ),
        (VALU_WRITE, "", SALU_READ),
        ("vcc_lo = v_cmp_lt_f32 v0, v1", "va_vcc", "v1 = v_cndmask_b32 v1, v2, vcc_lo"),
        ("s4 = s_mov_b32 0", "", "v1 = v_mov_b32 s4"),
        ("v1 = v_mov_b32 m0\nm0 = s_mov_b32 0", "", "v1 = v_mov_b32 m0"),
        (join_lines(SALU_WRITE, SCALAR_LOAD), "", VALU_READ),
        (join_lines(VALU_WRITE, LOAD), "", VALU_READ),
        (join_lines(LOAD, SALU_WRITE), "sa_sdst", VALU_READ),
        (join_lines(SALU_WRITE, "v1 = global_load_b32 v[4:5], off, off"), "sa_sdst", VALU_READ),
        (join_lines(VALU_WRITE, "s9 = s_mov_b32 s3"), "", VALU_READ),
        (join_lines(VALU_WRITE, "s9 = s_mov_b32 vcc_lo"), "va_sdst", VALU_READ),
        (join_lines(SALU_WRITE, "s_waitcnt_depctr sa_sdst:0", VALU), "", VALU_READ),
    ],
)
def test_gfx12_sgpr_rewrite(preceding_code, field, read):
    assert_hazard_fixes(
        "gfx1200",
        join_lines(INITIAL_VALU_READ, preceding_code, f"+s_waitcnt_depctr {field}:0" if field else "", read),
    )
    assert_hazard_fixes("gfx1100", join_lines(INITIAL_VALU_READ, preceding_code, read))


def test_gfx12_sgpr_reads_propagate_across_back_edge():
    workaround = "+s_waitcnt_depctr sa_sdst:0"
    assert_hazard_fixes("gfx1200", join_lines(SALU_WRITE, workaround, VALU_READ, "s_cbranch_scc1 bb.0"))


def test_one_depctr_covers_multiple_reads():
    writes = join_lines(SALU_WRITE, "vcc_lo = v_cmp_lt_f32 v0, v1")
    workaround = "+s_waitcnt_depctr sa_sdst:0 va_vcc:0"
    assert_hazard_fixes(
        "gfx1200",
        join_lines(INITIAL_VALU_READ, writes, workaround, VALU_READ, "v1 = v_mov_b32 vcc_lo"),
    )


def test_depctr_does_not_cover_later_write():
    first = join_lines(SALU_WRITE, "+s_waitcnt_depctr sa_sdst:0", VALU_READ)
    assert_hazard_fixes(
        "gfx1200",
        join_lines(INITIAL_VALU_READ, first, VALU_WRITE, "+s_waitcnt_depctr va_sdst:0", VALU_READ),
    )


def test_export_priority():
    lower_priority = join_lines("+s_setprio imm:0", "+s_waitcnt_expcnt imm:0", "+s_nop", "+s_nop")
    first = join_lines("+s_setprio imm:2", EXPORT, EXPORT, lower_priority, "+s_setprio imm:2")
    last = join_lines(EXPORT, "+s_setprio imm:0", "+s_nop", "+s_nop", "s_endpgm")
    assert_hazard_fixes("gfx1150", join_lines(first, "s_setprio imm:0 => s_setprio imm:2", last))
    assert_hazard_fixes("gfx1150", join_lines(VALU, "s_endpgm"))
    assert_hazard_fixes("gfx1100", join_lines(EXPORT, "s_endpgm"))


def test_vgpr_release():
    assert_hazard_fixes("gfx1100", join_lines(EXPORT, "+s_nop", "s_sendmsg imm:3", "s_endpgm"))
    assert_hazard_fixes("gfx1100", join_lines(EXPORT, "s_sendmsg imm:1", "s_endpgm"))


@pytest.mark.parametrize(
    ("gpu", "preceding_code", "workaround"),
    [
        ("gfx1100", TRANS, f"+{WAIT_VALU}"),
        ("gfx1100", LOAD, f"+{WAIT_VM_VSRC}"),
        ("gfx1100", join_lines(TRANS, EXPORT), ""),
        (
            "gfx1200",
            join_lines(INITIAL_VALU_READ, SALU_WRITE),
            "+s_waitcnt_depctr va_vdst:0 sa_sdst:0",
        ),
        ("gfx900", VALU_WRITE, "+s_nop imm:4"),
        ("gfx900", VALU, "+s_nop imm:1"),
        ("gfx700", VALU, ""),
        ("gfx1010", SCALAR_LOAD + "\ns_nop", "+null = s_mov_b32 0"),
    ],
)
def test_pending_hazards_are_resolved_before_return(gpu, preceding_code, workaround):
    assert_hazard_fixes(gpu, join_lines(preceding_code, workaround, "p_return"))
    assert_hazard_fixes(gpu, join_lines(preceding_code, "s_endpgm"))


COMMON_TEMPLATES = [
    "v{a} = v_add_f32 v{b}, v{c}",
    "v{a} = v_add_f32 s{b}, v{c}",
    "v{a} = v_rcp_f32 v{b}",
    "v{a} = v_cndmask_b32 v{b}, v{c}, {mask}",
    "{mask} = v_cmp_lt_f32 v{a}, v{b}",
    "s{a} = v_readlane_b32 v{b}, s{c}",
    "s{a} = s_mov_b32 s{b}",
    "{exec} = s_and_mask {exec}, {mask}",
    "s{a} = s_load_b32 s[0:1], off",
    "v{a} = buffer_load_b32 v{b}, s[0:3], 0, off offen",
    "v{a} = ds_load_b32 v{b}",
    "v{a} = v_mov_b32 v{b} dpp(0)",
]
GFX11_TEMPLATES = ["v{a} = lds_param_load", "v{a} = v_interp_p10_f32 v{b}, v{c}, v{b}"]


@pytest.mark.parametrize("gpu", ["gfx900", "gfx1010", "gfx1100", WAVE64, "gfx1200"])
def test_no_hazard_remains_on_random_paths(gpu):
    rng = random.Random(3)
    target = parse_mir("s_nop", gpu).target
    templates = COMMON_TEMPLATES + (GFX11_TEMPLATES * 2 if target.has_feature("vinterp") else [])
    suffix = "_lo" if target.wave_size == 32 else ""

    def generate_instruction():
        register_indices = {name: rng.randrange(4) for name in "abc"}
        return rng.choice(templates).format(mask=f"vcc{suffix}", exec=f"exec{suffix}", **register_indices)

    for _ in range(100):
        function = parse_mir(generate_random_cfg(rng, generate_instruction), gpu, verified=False)
        fix_hazards(function)
        path = [
            f"s_cbranch_scc1 bb.at{index}\nbb.at{index}:" if inst.target else print_inst(inst)
            for index, inst in enumerate(sample_execution_path(function, rng))
        ]
        straight_line_function = parse_mir(join_lines("bb.0:", *path), gpu, verified=False)
        expected = format_instructions(straight_line_function)
        fix_hazards(straight_line_function)
        assert format_instructions(straight_line_function) == expected, format_instructions(function)


@pytest.mark.parametrize("gpu", ["gfx1010", "gfx1030"])
@pytest.mark.parametrize("resolving_inst", [VALU, WAIT_ALL])
def test_valu_or_wait_resolves_float_atomic_hazard(gpu, resolving_inst):
    assert_hazard_fixes(gpu, join_lines("global_atomic_max_f32 v[0:1], off, v2", resolving_inst, "s_denorm_mode"))


def test_nop_after_exec_write_is_required_only_for_long_nsa():
    assert_hazard_fixes("gfx1030", join_lines("exec_lo = s_mov_b32 s0", SHORT_NSA, LONG_NSA))
    assert_hazard_fixes("gfx1030", join_lines("exec_lo = s_mov_b32 s0", "bb.1:", "+s_nop imm:0", LONG_NSA))


def test_exec_write_is_assumed_at_function_entry():
    assert_hazard_fixes("gfx1030", join_lines("+s_nop imm:0", LONG_NSA))


def test_s_waitcnt_does_not_resolve_store_source_hazard():
    store = "buffer_store_b32 v1, s[0:3], 0, v2 offen"
    assert_hazard_fixes("gfx1010", join_lines(store, WAIT_ALL, "+" + WAIT_VM_VSRC, "s2 = s_mov_b32 0"))
    assert_hazard_fixes("gfx1100", join_lines(store, WAIT_ALL, "+" + WAIT_VM_VSRC, "v2 = lds_param_load"))
