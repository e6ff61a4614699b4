"""The verifier accepts valid machine IR, and reports the invariant that invalid machine IR violates."""

import pytest
from mir_tools import parse_mir

from irlower.errors import InternalError
from irlower.mir.operands import Temp, make_virtual
from irlower.mir.verifier import verify
from irlower.mir.vopd import is_legal_vopd_pair


def assert_accepted(text, gpu="gfx1100"):
    verify(parse_mir(text, gpu, verified=False))


def assert_rejected(text, expected_message, gpu="gfx1100"):
    function = parse_mir(text, gpu, verified=False)
    with pytest.raises(InternalError, match=expected_message):
        verify(function)


SAMPLE = "image_sample s[0:7], s[8:11], off"
QUAD_PERM = "dpp([1,0,3,2])"
# Each case: the GPU, a valid instruction, an instruction with one violation, and the expected message.
INSTRUCTION_CASES = [
    ("gfx1100", "v0 = v_add_f32 v1, v2 omod:3", "v0 = v_add_nc_u32 v1, v2 omod:3", "no output modifier"),
    ("gfx1100", "v0 = v_add_f32 v1, v2 omod:1", "v0 = v_add_f32 v1, v2 omod:1 short", "32-bit encoding"),
    ("gfx1100", "v0 = v_add_f32 v1, v2", "v0 = v_add_f32 v1", "2 source"),
    ("gfx1100", "v0 = v_add_f32 v1, v2", "v0 = v_add_f32 v1, v2, v3", "2 source"),
    ("gfx1100", "v0 = v_mov_b32 v1", "v_mov_b32 v1", "1 result"),
    ("gfx1100", "global_atomic_add_u32 v[0:1], off, v2", "ds_add_rtn_u32 v0, v1", "1 result"),
    ("gfx1100", "v0 = lds_param_load", "v0 = lds_param_load s0", "0 source"),
    ("gfx1100", "v0 = v_mov_b32 s0", "s0 = v_mov_b32 s0", "result 0 must be a VGPR"),
    ("gfx1100", "s0 = s_mov_b32 s1", "s0 = s_mov_b32 v1", "source 0 must be an SGPR"),
    ("gfx1100", "v0 = v_mov_b32 0", "v0 = v_mov_b32 undef", "undef"),
    ("gfx1100", "v0 = v_mov_b32 0", "v0 = v_mov_b32 off", "source 0 must be"),
    ("gfx1100", "v0 = v_interp_p2_f32 v1, v2, v3", "v0 = v_interp_p2_f32 v1, 1.0, v3", "a VGPR"),
    ("gfx1100", "v0 = v_add_f16 v1, s0", "v0 = v_add_f32 v[0:1], s0", "64 bits, not 32"),
    ("gfx1100", "v0 = v_mov_b32 v1.l", "v0 = v_mov_b32 v1.h", "high half"),
    ("gfx1100", "v0.h = v_add_f16 v1.h, v2.l", "v0.h = v_add_f32 v1, v2", "high half"),
    ("gfx1200", "v0.l = v_fma_f16 v1.h, 0, 0", "v0.l = v_add_f16 v1.h, 0", "high half"),
    ("gfx1100", "ds_store_b16 v0, v1.l", "ds_store_b16 v0, v1.h", "high half"),
    ("gfx1100", "vcc_lo = v_cmp_eq_u32 v0, v1", "vcc = v_cmp_eq_u32 v0, v1", "64 bits"),
    ("gfx1100", "v0 = v_fma_f32 s0, s1, s0", "v0 = v_fma_f32 s0, s1, s2", "constant bus"),
    ("gfx900", "v0 = v_add_f32 s0, 1.0", "v0 = v_add_f32 s0, s1", "constant bus"),
    ("gfx900", "v0 = v_add_f32 1.5, v0", "v0 = v_fma_f32 1.5, v0, v0", "literal"),
    ("gfx1100", "v0 = v_add_f32 1.5, 1.5", "v0 = v_add_f32 1.5, 2.5", "literal"),
    ("gfx1100", "v[0:1] = v_add_f64 1.5, 0", "v[0:1] = v_add_f64 0.1, 0", "literal that fits"),
    ("gfx1100", "v0 = v_add_f32 -|v1|, v2", "v0 = v_add_nc_u32 -v1, v2", "modifiers"),
    ("gfx1100", "v0 = v_interp_p2_f32 -v1, v2, v3", "v0 = v_interp_p2_f32 |v1|, v2, v3", "modif"),
    ("gfx1100", "v0 = v_pk_add_f16 swap(v1), -v2", "v0 = v_pk_add_f16 |v1|, v2", "modifiers"),
    ("gfx1100", "v0 = v_pk_add_f16 neg_hi(v1), v2", "v0 = v_add_f32 swap(v1), v2", "modifiers"),
    ("gfx1200", "s0 = s_add_f32 s1, s2", "s0 = s_add_f32 -s1, s2", "modifiers"),
    ("gfx1100", "v0 = v_add_f32 v1, v2 clamp", "v0 = v_and_b32 v1, v2 clamp", "no clamp"),
    ("gfx1100", "v0 = v_add_f32 s1, v2 short", "v0 = v_add_f32 v2, s1 short", "32-bit encoding"),
    ("gfx1100", "v0 = v_fmaak_f32 v1, v2, 3", "v0 = v_fmaak_f32 -v1, v2, 3", "32-bit encoding"),
    (
        "gfx1100",
        f"v0 = v_add_f32 v1, v2 {QUAD_PERM}",
        f"v0 = v_add_f32 s1, v2 {QUAD_PERM}",
        "no DPP enc",
    ),
    ("gfx900", "v0 = v_mov_b32 v1 dpp(0x142)", "v0 = v_mov_b32 v1 dpp(0x150)", "no DPP control"),
    ("gfx900", "v0 = v_mov_b32 v1 dpp(0)", "v0 = v_mov_b32 v1 dpp(0 fetch_inactive)", "inactive"),
    ("gfx1100", "v0 = v_mov_b32 v1 dpp(0)", "v0 = v_mov_b32 v1 dpp(0 row_mask:16)", "four bits"),
    (
        "gfx1100",
        f"v0 = v_mov_b32 v1, v0 {QUAD_PERM} tied:1",
        f"v0 = v_mov_b32 v1, v0 {QUAD_PERM}",
        "1 sou",
    ),
    ("gfx1100", "v0 = v_fmac_f32 v1, v2, v0", "v0 = v_fmac_f32 v1, v2, v3", "tied"),
    ("gfx1100", "v0 = v_mov_b32 v0 tied:0", "v0 = v_mov_b32 v0 tied:1", "out of range"),
    (
        "gfx1100",
        "v0 = v_fmac_f32 v1, v2, v0",
        "v0 = v_fmac_f32 v1, v2, v0 tied:-1",
        "lacks a constraint",
    ),
    ("gfx810", "v0 = v_interp_p1_f32 v1", "v0 = v_interp_p1_f32 v0", "killed late"),
    ("gfx900", "v0 = v_interp_p1_f32 v0", "v0 = v_mov_b32 v0 late_kill:1", "killed late"),
    ("gfx1100", "v0 = v_div_fmas_f32 0, 0, 0, vcc_lo", "v0 = v_div_fmas_f32 0, 0, 0, s0", "VCC"),
    ("gfx1100", "s[2:3] = s_mov_b64 0", "s[1:2] = s_mov_b64 0", "misaligned"),
    ("gfx1100", "s[4:7] = s_load_b128 vcc, off", "s[2:5] = s_load_b128 vcc, off", "misaligned"),
    ("gfx900", "s101 = s_mov_b32 0", "s102 = s_mov_b32 0", "outside the register file"),
    ("gfx1100", "v0 = lds_param_load attr:32", "v0 = lds_param_load attr:33", "attr must be from"),
    ("gfx900", "s_waitcnt lgkmcnt:15", "s_waitcnt lgkmcnt:16", "lgkmcnt must be from"),
    ("gfx1200", "s_wait_kmcnt imm:31", "s_wait_kmcnt imm:32", "imm must be from"),
    ("gfx1100", "v0 = ds_load_b32 v0 offset:65535", "v0 = ds_load_b32 v0 offset:-4", "offset"),
    ("gfx803", "s0 = s_load_b32 vcc, s2", "s0 = s_load_b32 vcc, s2 offset:4", "from gfx9"),
    ("gfx1100", "s0 = s_load_b32 vcc, off", "s0 = s_load_b32 off, s2", "may not be off"),
    ("gfx1100", "scratch_store_b32 off, off, v0", "scratch_store_b32 v0, off, off", "be off"),
    ("gfx1100", "global_store_b8 v0, vcc, v0", "global_store_b8 v0, off, v0", "2 registers"),
    ("gfx1100", "flat_store_b8 v[0:1], off, v0", "flat_store_b8 v[0:1], vcc, v0", "SGPR base"),
    (
        "gfx1100",
        "buffer_store_b8 v0, s[0:3], 4, v0 offen",
        "buffer_store_b8 v0, s[0:3], 4, v0",
        "0 registers",
    ),
    ("gfx1200", "buffer_store_b8 off, s[0:3], 0, v0", "buffer_store_b8 off, s[0:3], 4, v0", "or 0"),
    (
        "gfx1100",
        "v0 = buffer_atomic_add_u32 off, s[0:3], 0, v0",
        "v0 = buffer_atomic_add_u32 off, s[0:3], 0, v1",
        "registers of its data",
    ),
    ("gfx900", f"v0 = {SAMPLE}, v[0:1] dmask:1", f"v0 = {SAMPLE}, v0, v1 dmask:1", "1 to 1"),
    ("gfx1100", f"v0 = {SAMPLE}, v0, v2 dmask:1", f"v0 = {SAMPLE}, v[0:1], v2 dmask:1", "range"),
    ("gfx1100", f"v0 = {SAMPLE}, v0 dmask:3 d16", f"v0 = {SAMPLE}, v0 dmask:3", "2 registers"),
    ("gfx1100", f"v0 = {SAMPLE}, v0 dmask:1", f"v0 = {SAMPLE}, s0 dmask:1", "whole VGPRs"),
    ("gfx1100", "s_branch bb.0", "s_branch", "must name a block"),
    ("gfx1100", "s_cbranch_execz bb.0", "s_nop bb.0", "only a branch"),
    ("gfx1100", "p_return s0, v0 sgprs:1", "p_return v0 sgprs:1", "returned in an SGPR"),
    (
        "gfx1100",
        "v0 = v_mov_b32 v1 :: v1 = v_mov_b32 v0",
        "v0 = v_mov_b32 v1 :: v2 = v_mov_b32 v0",
        "VOPD",
    ),
]


@pytest.mark.parametrize(("gpu", "valid", "invalid", "expected_message"), INSTRUCTION_CASES)
def test_single_instruction_constraints(gpu, valid, invalid, expected_message):
    assert_accepted(valid, gpu)
    assert_rejected(invalid, expected_message, gpu)


def test_error_reports_location_instruction_and_reason():
    function = parse_mir("s_nop\nbb.1:\nv0 = v_and_b32 v1, v2 clamp", verified=False)
    function.blocks[1].insts[0].reason = "rule and_clamp"
    with pytest.raises(InternalError) as raised:
        verify(function)
    assert str(raised.value).split("\n") == [
        "bad machine IR in main, bb.1: v_and_b32 has no clamp",
        "  v0 = v_and_b32 v1, v2 clamp",
        "  made by: rule and_clamp",
    ]


def is_legal_pair(text, gpu="gfx1100"):
    function = parse_mir(text, gpu, verified=False)
    x, y = function.blocks[0].insts[0].components
    return is_legal_vopd_pair(x, y, function.target)


@pytest.mark.parametrize(
    ("x", "y", "is_legal"),
    [
        ("v_add_f32 v0, v1", "v_mul_f32 v1, v0", True),
        ("v_add_f32 v0, v1", "v_mul_f32 v4, v0", False),
        ("v_add_f32 v0, v1", "v_mul_f32 v1, v1", False),
        ("v_add_f32 v0, v1", "v_and_b32 v1, v0", True),
        ("v_and_b32 v0, v1", "v_add_f32 v1, v0", False),
        ("v_add_f32 v0, v1", "v_or_b32 v1, v0", False),
        ("v_add_f32 v0, v1", "v_mul_f32 v1, v0 short:0", False),
        ("v_add_f32 v0, v1", f"v_mul_f32 v1, v0 {QUAD_PERM}", False),
        ("v_fmac_f32 v0, v1, v8", "v_fmac_f32 v1, v0, v9", True),
        ("v_fmac_f32 v0, v1, v8", "v_fmamk_f32 v1, 1.5, v5", True),
        ("v_fmac_f32 v0, v1, v8", "v_fmamk_f32 v1, 1.5, v2", False),
        ("v_add_f32 1.5, v1", "v_fmaak_f32 s0, v0, 1.5", True),
        ("v_add_f32 2.5, v1", "v_fmaak_f32 v1, v0, 1.5", False),
        ("v_add_f32 s1, v1", "v_fmaak_f32 s0, v0, 1.5", False),
        ("v_add_f32 s0, v1", "v_fmaak_f32 s0, v0, 1.5", True),
        ("v_cndmask_b32 0, v1, vcc_lo", "v_cndmask_b32 v1, v0, vcc_lo", True),
        ("v_cndmask_b32 s0, v1, vcc_lo", "v_cndmask_b32 v1, v0, vcc_lo", False),
    ],
)
def test_vopd_pair_legality(x, y, is_legal):
    assert is_legal_pair(f"v8 = {x} :: v9 = {y}") == is_legal


def test_vopd_legality_depends_on_target():
    moves = "v0 = v_mov_b32 v2 :: v1 = v_mov_b32 v6"
    assert is_legal_pair(moves, "gfx1200")
    assert not is_legal_pair(moves, "gfx1100")
    assert not is_legal_pair(moves, "gfx1200 +wavefrontsize64")
    assert not is_legal_pair("v0 = v_mov_b32 0 :: v1 = v_mov_b32 0", "gfx1030")


@pytest.mark.parametrize(
    ("pair", "legal_gpus"),
    [
        ("v8 = v_add_f32 v0, v1 :: v9 = v_mul_f32 v2, v4", "gfx1200"),
        ("v8 = v_add_f32 v0, v1 :: v9 = v_mul_f32 v1, v3", "gfx1200"),
        ("v8 = v_mov_b32 v1 :: v9 = v_mov_b32 v3", "gfx1200"),
        ("v8 = v_add_f32 v0, v1 :: v9 = v_mul_f32 v1, v8", "gfx1100 gfx1150"),
        ("v8 = v_add_f32 v9, v1 :: v9 = v_mul_f32 v0, v2", "gfx1100 gfx1150 gfx1200"),
    ],
)
def test_vopd_hazards(pair, legal_gpus):
    gpus = ["gfx1100", "gfx1150", "gfx1200"]
    assert [gpu for gpu in gpus if is_legal_pair(pair, gpu)] == legal_gpus.split()


def test_hazardous_pair_fails_verification_and_is_split_on_parse():
    text = "v2 = v_sub_f32 1.0, v0 :: v1 = v_mul_f32 3.0, v2"
    with pytest.raises(InternalError, match="cannot be a VOPD pair"):
        verify(parse_mir(text, verified=False))
    assert [inst.op.name for inst in parse_mir(text).blocks[0].insts] == ["v_mul_f32", "v_sub_f32"]


@pytest.mark.parametrize(
    ("target", "legal", "illegal", "message"),
    [
        (
            "gfx1030 +wavefrontsize64",
            "s[2:3] = v_cmp_lt_f32 s0, v0",
            "s[0:1] = v_cmp_lt_f32 s0, v0",
            "must not overlap source 0",
        ),
        (
            "gfx1100",
            f"v0.l = v_fma_f16 v0.l, v1.l, v2.l {QUAD_PERM}",
            f"v0.h = v_fma_f16 v0.l, v1.l, v2.l {QUAD_PERM}",
            "must not mix",
        ),
    ],
)
def test_operand_hazards(target, legal, illegal, message):
    verify(parse_mir(legal, target))
    with pytest.raises(InternalError, match=message):
        verify(parse_mir(illegal, target, verified=False))


def test_vopd_operands_must_match_components():
    function = parse_mir("v0 = v_mov_b32 v1 :: v1 = v_mov_b32 v0")
    function.blocks[0].insts[0].srcs.pop()
    with pytest.raises(InternalError, match="repeats the operands"):
        verify(function)


START = "%a:v32, %s:s32, %t:v64 = p_start\n"
DIAMOND = START + "s_cbranch_execz bb.2\nbb.1:\n%b = v_mov_b32 0\nbb.2:\n"
COMPARE = "s_cmp_eq_u32 %s, 0\n"
SELECT = "%c = s_cselect_b32 1, 0"


@pytest.mark.parametrize(
    ("valid", "invalid", "expected_message"),
    [
        (START + "%b = v_mov_b32 %a", START + "%b = v_mov_b32 %b", "does not dominate"),
        (START + "p_use %a", START + "p_use %b:v32", "nothing defines"),
        (START + "%a(variable) = v_mov_b32 0", START + "%a = v_mov_b32 0", "defined twice"),
        (DIAMOND + "%c = p_phi %a, %b", DIAMOND + "p_use %b", "does not dominate"),
        (DIAMOND + "%c = p_phi undef, %b", DIAMOND + "%c = p_phi %b, %a", "does not dominate"),
        (DIAMOND + "%c = p_phi 0, %s", DIAMOND + "%c = p_phi %a", "2 logical predecessors"),
        (DIAMOND + "%c = p_phi 0, %s", DIAMOND + "%c = p_phi %a, %t", "size of its result"),
        (DIAMOND + "%c:s32 = p_phi 0, %s", DIAMOND + "%c:s32 = p_phi 0, %a", "VGPR to an SGPR"),
        (DIAMOND + "%c = p_phi 0, 1\ns_nop", DIAMOND + "s_nop\n%c = p_phi 0, 1", "come first"),
        (START + "%b, %c = p_split %t", START + "%b = p_split %t", "add up"),
        (START + "%b:v64 = p_collect %a, 0", START + "%b, %c = p_collect %t", "wrong number"),
        (START + "%b = p_copy %a", START + "%b = p_copy -%a", "no modifiers"),
        (DIAMOND + "p_kill %s, bb.1", DIAMOND + "p_use %s, bb.1", "only a branch"),
        ("%a@s3 = p_start", "function f saved_exec:s3\n%a@s3 = p_start", "reserved register"),
        (START + COMPARE + SELECT + " glued", START + COMPARE + SELECT, "reads SCC"),
        (
            START + COMPARE + "s_nop glued\n" + SELECT + " glued",
            START + COMPARE + "s_nop\n" + SELECT + " glued",
            "reads SCC",
        ),
        (DIAMOND + "s_nop", DIAMOND + "s_nop glued", "no instruction comes before"),
        (START, "s_nop\n" + START, "first instruction"),
        ("s_nop\ns_endpgm", "s_endpgm\ns_nop", "nothing may follow"),
        ("s_cbranch_execz bb.0\ns_branch bb.0", "s_cbranch_execz bb.0\ns_nop", "another branch"),
        ("bb.0:\nbb.1: lane_preds:[bb.0]", "bb.0: lane_succs:[]\nbb.1:", "one of its ends"),
        (
            START + "bb.1: lane_preds:[]\np_use %s",
            START + "bb.1: lane_preds:[]\np_use %a",
            "unreachable in the logical CFG",
        ),
        ("%a@v0(fixed) = p_start", "%a(fixed) = p_start", "has no assigned register"),
        ("%a@v0 = p_start", "function f stage:assigned\n%a = p_start", "has no assigned register"),
        ("%a@v0.l(low_only) = p_start", "%a@v0.h(low_only) = p_start", "high half"),
        ("%a:s32@vcc_lo = p_start", "%a:s32@v0 = p_start", "wrong register file"),
        ("%a:v64@v254 = p_start", "%a:v64@v255 = p_start", "outside the register file"),
        ("%a@s[1:2] = p_start", "%a@s[1:2] = s_mov_b64 0", "misaligned"),
        (START, "function f stage:physical\n" + START, "is left"),
        ("v0 = p_copy v1", "function f stage:physical\nv0 = p_copy v1", "cannot be on physical"),
    ],
)
def test_cross_instruction_invariants(valid, invalid, expected_message):
    assert_accepted(valid)
    assert_rejected(invalid, expected_message)


def test_in_memory_corruption_is_detected():
    def assert_mutation_rejected(mutate, expected_message):
        function = parse_mir("%a = v_mov_b32 0\n%b = v_mov_b32 %a@v0\n%c@v1 = p_copy %b@v1\nbb.1:")
        mutate(function, function.blocks[0].insts)
        with pytest.raises(InternalError, match=expected_message):
            verify(function)

    foreign_temp = Temp(0, True, 2)
    assert_mutation_rejected(lambda _, insts: insts.append(insts[0]), "occurs twice")
    assert_mutation_rejected(
        lambda _, insts: insts[1].srcs.insert(0, make_virtual(foreign_temp, 0, 2, 0)), "not one of"
    )
    assert_mutation_rejected(
        lambda function, insts: insts[1].srcs.insert(0, make_virtual(function.temps[0], 1, 2, 0)),
        "out of the bounds",
    )
    assert_mutation_rejected(lambda function, _: function.blocks[1].linear_preds.clear(), "stale")
    assert_mutation_rejected(lambda function, _: function.blocks.pop(), "not in the function")
    assert_mutation_rejected(lambda _, insts: insts[0].__setattr__("fields", [0]), "0 fields")


def assert_allocation_error(text, valid, invalid, expected_message="is no longer in", gpu="gfx1100"):
    """Assert that `text` verifies with `valid` substituted for each `?`, and fails with `invalid`."""
    assert_accepted(text.replace("?", valid), gpu)
    assert_rejected(text.replace("?", invalid), expected_message, gpu)


def test_clobbered_live_value_is_rejected():
    text = "%a@v0 = p_start\n%b@? = v_mov_b32 0\np_use %a"
    assert_allocation_error(text, "v1", "v0", r"%0 is no longer in v0\.l: `%1:v32@v0 = v_mov_b32 0` overwrote")


def test_result_may_reuse_killed_source_register():
    assert_allocation_error("%a@v0 = p_start\n%b@v0 = v_mov_b32 %a\np_use ?", "%b", "%a")


def test_tuple_liveness_is_tracked_per_element():
    assert_allocation_error("%t@v[0:1] = p_start\n%b@v0 = v_mov_b32 0\np_use %t[?]", "1", "0")


def test_physical_result_clobbers_temp():
    assert_allocation_error("%m@vcc_lo = p_start\n? = s_mov_b32 0\np_use %m", "vcc_hi", "vcc_lo")


def test_results_must_not_share_register():
    assert_allocation_error("%a@v0, %b@? = p_copy 1, 2", "v1", "v0", "two results share v0.l")


def test_16_bit_values_may_share_register():
    text = "%a@v0.h = p_start\n%b@? = v_add_f16 0, 0\np_use %a"
    assert_allocation_error(text, "v0.l", "v0.h")
    assert_allocation_error(text, "v0.l", "v0")
    assert_allocation_error(text, "v1.l", "v0.l", gpu="gfx900")
    assert_allocation_error(text.replace("v_add_f16 0, 0", "v_mov_b32 0"), "v1.l", "v0.l")


def test_tied_and_late_killed_sources():
    tied = "%a@v0, %b@v1 = p_start\n%c@? = v_fmac_f32 %a, %a, %b"
    assert_allocation_error(tied, "v1", "v0", "tied")
    assert_allocation_error(tied.replace("?", "v1") + "\np_use ?", "%a", "%b")
    assert_allocation_error("%a@v0 = p_start\n%b@? = v_interp_p1_f32 %a", "v1", "v0", "late", "gfx810")


def test_copy_has_parallel_semantics():
    assert_allocation_error("%a@v0, %b@v1 = p_start\n%c@v1, %d@v0 = p_copy %a, %b\np_use ?", "%c, %d", "%a")


def test_equal_values_may_share_register():
    text = """%a@v0, %x@v5 = p_start
        %b@v1 = p_copy %a
        %t@v[0:1] = p_collect %b, ?
        %c@v0, %d@v1 = p_split %t
        p_use %a, %b, %c, %d, %t"""
    assert_allocation_error(text, "%a", "%x")
    assert_allocation_error(text, "undef", "0")


def test_split_results_must_not_overlap():
    text = "%t@v[0:1] = p_start\n%a@?, %b@v1 = p_split %t\np_use %a, %b"
    assert_allocation_error(text, "v2", "v1", "two results share v1")


def test_non_ssa_redefinition_clobbers_coalesced_copy():
    text = "%v@s0(variable) = s_mov_b32 0\n%c@? = p_copy %v\n%v = s_mov_b32 1\np_use %c, %v"
    assert_allocation_error(text, "s1", "s0")


IF_ELSE = """
    bb.0:
      %live@{0}, %m@s8 = p_start
      %saved@s9 = s_and_saveexec_b32 %m
      s_cbranch_execz bb.2
    bb.1: divergent lane_preds:[bb.0]
      %scratch@?{1} = {2} 0
    bb.2: divergent
      exec_lo = s_xor_b32 exec_lo, %saved
      s_cbranch_execz bb.4
    bb.3: divergent lane_preds:[bb.0]
      p_use %live
    bb.4: lane_preds:[bb.1,bb.3]
      exec_lo = s_mov_b32 %saved"""


def test_divergent_branch_sides_may_share_vgprs():
    assert_accepted(IF_ELSE.format("v0", "", "v_mov_b32").replace("?", "v0"))


def test_divergent_branch_sides_cannot_share_sgprs_or_whole_wave_vgprs():
    assert_allocation_error(IF_ELSE.format("s0", "", "s_mov_b32"), "s1", "s0")
    assert_allocation_error(IF_ELSE.format("v0(whole_wave)", "", "v_mov_b32"), "v1", "v0")


def test_whole_wave_write_clobbers_inactive_lanes():
    text = IF_ELSE.format("v0", "(whole_wave)", "v_mov_b32")
    assert_allocation_error(text, "v1", "v0", "while lanes were inactive until bb.3")


def test_uniform_branch_leaves_no_inactive_lanes():
    assert_accepted(
        """%a@v0 = p_start
        s_cbranch_scc0 bb.2
        bb.1: divergent
        %p@v0(whole_wave) = lds_param_load
        s_endpgm
        bb.2: divergent
        p_use %a"""
    )


def test_skipped_block_does_not_clobber_inactive_lanes():
    text = """s_cbranch_scc0 bb.2
        bb.1: divergent lane_preds:[bb.0]
        ?
        bb.2: divergent lane_preds:[bb.0]
        %p@v0(whole_wave) = lds_param_load
        bb.3: divergent
        bb.4: lane_preds:[bb.1,bb.2]
        %r@v0 = p_phi 0, %p"""
    assert_allocation_error(text, "s_branch bb.3", "s_nop", "while lanes were inactive until bb.4")


def test_whole_wave_write_clobbers_lanes_that_exited_loop():
    text = """%m@s0 = p_start
        bb.1: divergent
        %p@?(whole_wave) = lds_param_load
        %r@v0 = v_mov_b32 %p
        exec_lo = s_and_not1_b32 exec_lo, %m
        s_cbranch_execnz bb.1
        bb.2:
        p_use %r"""
    assert_allocation_error(text, "v1", "v0", "while lanes were inactive until bb.2")


def test_value_used_in_loop_is_live_across_back_edge():
    text = "%a@s0 = p_start\nbb.1:\np_use %a\nbb.2:\n%b@? = s_mov_b32 0\ns_cbranch_scc0 bb.1"
    assert_allocation_error(text, "s1", "s0")


def test_phi_is_copied_at_end_of_predecessor():
    text = """%a@v0 = p_start
        bb.1:
        %i@v1 = p_phi %a, %next
        %next@v2 = v_add_nc_u32 1, %i
        s_cbranch_scc0 bb.1
        bb.2:
        p_use ?"""
    assert_allocation_error(text, "%next", "%i")
    assert_allocation_error(text.replace("@v2", "@v1"), "%a", "%i")


def test_phis_may_swap_values():
    text = """%a@v0, %b@v1 = p_start
        bb.1:
        %x@v0 = p_phi %a, %y
        %y@v1 = p_phi %b, %x
        %z@? = v_mov_b32 0
        s_branch bb.1"""
    assert_allocation_error(text, "v2", "v1")


def test_scalar_phi_is_live_on_linear_cfg():
    text = """%a@s0 = p_start
        bb.1: lane_preds:[]
        %scratch@? = s_mov_b32 0
        bb.2: lane_preds:[bb.0]
        %p@s1 = p_phi %a"""
    assert_allocation_error(text, "s0", "s1")


def test_definition_may_be_skipped_in_any_iteration():
    text = """bb.0:
        bb.1: lane_preds:[bb.0,bb.5]
          s_cbranch_execz bb.3
        bb.2: divergent lane_preds:[bb.1]
          %a@s0 = s_mov_b32 1
        bb.3: divergent
          %between@? = s_mov_b32 2
          s_cbranch_execz bb.5
        bb.4: divergent lane_preds:[bb.2]
          p_use %a
        bb.5: lane_preds:[bb.1,bb.4]
          %later@s0 = s_mov_b32 3
          s_cbranch_execnz bb.1"""
    assert_allocation_error(text, "s1", "s0")
