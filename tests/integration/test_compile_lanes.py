"""Verifies cross-lane operations and their EXEC modes with `check`."""

import mir_tools
import pytest
from shader_tools import assert_compiles_correctly, expand_template, make_shader, parametrize_targets

from irlower.passes.dpp import fold_dpp, fold_dpp_late

AMDGCN = "@llvm.amdgcn"
QUAD_SWAP, ROW_SHL_1, ROW_SHR_3, ROW_ROR_2, ROW_MIRROR, HALF_MIRROR = 177, 257, 275, 290, 320, 321
WAVE_SHR, ROW_BCAST_15, ROW_SHARE_5, ROW_XMASK_3 = 312, 322, 341, 355
POSITIVE = "%positive = icmp sgt i32 %a, 0;"


def format_dpp_move(value, control="$CONTROL"):
    return f"call i32 {AMDGCN}.update.dpp(i32 0, i32 {value}, i32 {control}, i32 15, i32 15, i1 true)"


UPDATE_DPP = f"$T($T, $T) call $T {AMDGCN}.update.dpp($T %a, $T %b, i32 $CONTROL, $MASKS)"
FULL_MASKS, PARTIAL_MASKS = "i32 15, i32 15, i1 true", "i32 5, i32 14, i1 false"
DPP_CASES = [
    *expand_template(
        UPDATE_DPP,
        "gfx8-gfx12",
        T="i32",
        CONTROL=[QUAD_SWAP, ROW_SHL_1, ROW_SHR_3, ROW_ROR_2, ROW_MIRROR, HALF_MIRROR],
        MASKS=[FULL_MASKS, PARTIAL_MASKS],
    ),
    *expand_template(UPDATE_DPP, "gfx8-gfx12", T="float i64", CONTROL=[ROW_SHR_3], MASKS=[PARTIAL_MASKS]),
    *expand_template(UPDATE_DPP, "gfx8-gfx9", T="i32", CONTROL=[WAVE_SHR, ROW_BCAST_15], MASKS=[PARTIAL_MASKS]),
    *expand_template(UPDATE_DPP, "gfx10-gfx12", T="i32", CONTROL=[ROW_SHARE_5, ROW_XMASK_3], MASKS=[FULL_MASKS]),
    *expand_template(f"i32(i32) call i32 {AMDGCN}.mov.dpp(i32 %a, i32 {ROW_SHL_1}, {FULL_MASKS})", "gfx8-gfx12"),
    *expand_template(
        f"i32(i32) %m = call i32 {AMDGCN}.mov.dpp8(i32 %a, i32 342391); sub i32 %a, %m",
        "gfx10-gfx12",
    ),
    *expand_template(f"i32() {format_dpp_move('%uniform', ROW_SHR_3)}", "gfx8-gfx12"),
    *expand_template(
        f"i32(i32, i32) %m = {format_dpp_move('%a', ROW_SHR_3)}; $OP i32 $OPERANDS",
        "gfx8-gfx12",
        OP="add sub and mul",
        OPERANDS=["%m, %b", "%b, %m"],
    ),
    # A lane with no source lane reads +0, regardless of the sign modifier.
    *expand_template(
        "float(float, float) %n = $CHANGE; %x = bitcast float %n to i32; %m = "
        f"{format_dpp_move('%x')};"
        "%f = bitcast i32 %m to float; $USE",
        "gfx8-gfx12",
        CHANGE=["fneg float %a", "call float @llvm.fabs(float %a)"],
        CONTROL=[ROW_SHR_3, QUAD_SWAP],
        USE=["fmul float %b, %f", "%s = add i32 %m, %x; bitcast i32 %s to float"],
    ),
    *expand_template(
        f"half(float, half) %n = fneg float %a; %x = bitcast float %n to i32;"
        f"%m = {format_dpp_move('%x', ROW_MIRROR)};"
        "%t = trunc i32 %m to i16; %h = bitcast i16 %t to half; fadd half %h, %b",
        "gfx8-gfx12",
    ),
    *expand_template(
        f"i32(i32, i32) %m = {format_dpp_move('%a', QUAD_SWAP)}; %c = icmp slt i32 %b, 7;select i1 %c, $ARMS",
        "gfx8-gfx12",
        ARMS=["i32 %m, i32 %b", "i32 %b, i32 %m"],
    ),
    *expand_template(f"i1(i32, i32) %m = {format_dpp_move('%a', QUAD_SWAP)}; icmp slt i32 %b, %m", "gfx8-gfx12"),
    # The kill changes which lanes the move can read.
    *expand_template(
        f"i32(i32, i32) %m = {format_dpp_move('%b', QUAD_SWAP)};"
        f"{POSITIVE} call void {AMDGCN}.kill(i1 %positive);"
        "add i32 %m, %b",
        "gfx8-gfx12",
    ),
]

CROSS_LANE_CASES = [
    *expand_template(f"i32(i32) call i32 {AMDGCN}.ds.swizzle(i32 %a, i32 $PATTERN)", PATTERN="32795 1055"),
    *expand_template(
        f"i32(i32, i32) %i = and i32 %b, 124; call i32 {AMDGCN}.ds.bpermute(i32 %i, i32 %a)",
        "gfx8-gfx12",
    ),
    *expand_template(
        f"i32(i32) %x = xor i32 %lane, 5; %i = shl i32 %x, 2;call i32 {AMDGCN}.ds.permute(i32 %i, i32 %a)",
        "gfx8-gfx12",
    ),
    *expand_template(
        f"i32(i32, i32) call i32 {AMDGCN}.$OP(i32 %a, i32 %b, i32 %uniform, i32 1985229328, $FLAGS)",
        "gfx10-gfx12",
        OP="permlane16 permlanex16",
        FLAGS=["i1 false, i1 false", "i1 false, i1 true"],
    ),
    *expand_template(f"i32(i32) call i32 {AMDGCN}.permlane64(i32 %a)", "gfx11-gfx12"),
    *expand_template(f"$T($T) call $T {AMDGCN}.readfirstlane($T %a)", T=["i1", "half", "i64", "<3 x float>"]),
    *expand_template(
        f"$T($T) %i = and i32 %uniform, 31; call $T {AMDGCN}.readlane($T %a, i32 %i)",
        T="i32 double",
    ),
    *expand_template(f"i32(i32) %i = and i32 %prim, 31;call i32 {AMDGCN}.writelane(i32 %uniform, i32 %i, i32 %a)"),
    *expand_template(f"i64(i32) {POSITIVE} call i64 {AMDGCN}.ballot(i1 $WHAT)", WHAT="%positive true"),
    *expand_template(f"i64() %c = icmp sgt i32 %uniform, 0; call i64 {AMDGCN}.ballot(i1 %c)"),
    *expand_template(f"i64(float) call i64 {AMDGCN}.fcmp(float %a, float 0.0, i32 4)"),
    # Each lane counts the lower lanes in which the condition is true.
    *expand_template(
        f"i32(i32) {POSITIVE} %m = call i64 {AMDGCN}.ballot(i1 %positive);"
        f"%lo = trunc i64 %m to i32;"
        f"%s = lshr i64 %m, 32; %hi = trunc i64 %s to i32;"
        f"%n = call i32 {AMDGCN}.mbcnt.lo(i32 %lo, i32 0);"
        f"call i32 {AMDGCN}.mbcnt.hi(i32 %hi, i32 %n)"
    ),
    *expand_template(r'i32(i32) %x = add i32 %a, 1; call i32 asm sideeffect "\3B 7", "=v,0"(i32 %x)'),
    *expand_template('i32() %x = add i32 %uniform, 1; call i32 asm sideeffect "", "=s,0"(i32 %x)'),
]

SWIZZLE = f"call i32 {AMDGCN}.ds.swizzle(i32 %x, i32 32795)"  # each quad in reverse
EXEC_MODE_CASES = [
    *expand_template(
        f"i32(i32) %x = mul i32 %a, 3; %m = {SWIZZLE}; %d = sub i32 %m, %x;call i32 {AMDGCN}.$MODE(i32 %d)",
        MODE="wqm softwqm strict.wqm",
    ),
    *expand_template(
        f"i32(i32, i32) {POSITIVE} call void {AMDGCN}.wqm.demote(i1 %positive); %x = mul i32 %b, 3;"
        f"%m = {SWIZZLE}; call i32 {AMDGCN}.wqm(i32 %m)"
    ),
    *expand_template(
        f"i32(i32, i32) {POSITIVE} call void {AMDGCN}.wqm.demote(i1 %positive);"
        f"%l = call i1 {AMDGCN}.live.mask(); %x = zext i1 %l to i32; %m = {SWIZZLE};"
        f"call i32 {AMDGCN}.wqm(i32 %m)",
    ),
    *expand_template(
        f"i32() %l = call i1 {AMDGCN}.ps.live(); %x = zext i1 %l to i32; %m = {SWIZZLE};call i32 {AMDGCN}.wqm(i32 %m)"
    ),
    *expand_template(f"i1(i32) {POSITIVE} call i1 {AMDGCN}.wqm.vote(i1 %positive)"),
    *expand_template(
        f"i32(i32) {POSITIVE} %v = call i1 {AMDGCN}.wqm.vote(i1 %positive);call void {AMDGCN}.kill(i1 %v);freeze i32 %a"
    ),
    *expand_template(
        f"i32(i32, i32) {POSITIVE} call void {AMDGCN}.kill(i1 %positive);"
        f"%x = call i32 {AMDGCN}.set.inactive(i32 %b, i32 $IDLE); %m = {SWIZZLE};"
        f"%s = add i32 %x, %m;"
        f"%w = call i32 {AMDGCN}.strict.wwm(i32 %s); xor i32 %w, %b",
        IDLE="0 1234567",
    ),
    *expand_template(
        f"i64(i64) %x = call i64 {AMDGCN}.set.inactive(i64 %a, i64 -1);"
        f"%r = call i64 {AMDGCN}.readlane(i64 %x, i32 9); %s = and i64 %x, %r;"
        f"call i64 {AMDGCN}.strict.wwm(i64 %s)"
    ),
    # Helper lanes compute the sample's coordinates, but must not store.
    *expand_template(
        "float(float) %p = getelementptr float, ptr addrspace(1) %global, i32 %lane;"
        "store float %a, ptr addrspace(1) %p; %u = fmul float %a, %a;"
        f"%v = call float {AMDGCN}.image.sample.1d(i32 1, float %u, <8 x i32> %image, "
        f"<4 x i32> %sampler, i1 false, i32 0, i32 0);"
        "store float %v, ptr addrspace(1) %p;"
        f"call float {AMDGCN}.image.sample.1d(i32 1, float %v, <8 x i32> %image, "
        f"<4 x i32> %sampler, i1 false, i32 0, i32 0)"
    ),
]


@parametrize_targets(DPP_CASES + CROSS_LANE_CASES + EXEC_MODE_CASES)
def test_cross_lane_operation_compiles_correctly(text, target):
    assert_compiles_correctly(make_shader(text), target)


DPP16_MIRROR, DPP8_REVERSE = "dpp(0x140 bound_ctrl)", "dpp([7,6,5,4,3,2,1,0])"
# The move's source, its DPP control, its user, and the folded user (None if it must not fold).
DPP_FOLD_CASES = [
    ("A", DPP16_MIRROR, "v_add_f32 M, B", "v_add_f32 A, B"),
    ("A", DPP16_MIRROR, "v_add_f32 B, M", "v_add_f32 A, B"),
    ("A", DPP16_MIRROR, "v_sub_f32 B, M", "v_subrev_f32 A, B"),
    ("A", DPP16_MIRROR, "v_sub_f32 -B, |M|", "v_subrev_f32 |A|, -B"),
    ("A", DPP16_MIRROR, "v_add_nc_u32 B, M", "v_add_nc_u32 A, B"),
    ("A", DPP8_REVERSE, "v_sub_f32 B, M", "v_subrev_f32 A, B"),
    ("-A", DPP16_MIRROR, "v_add_f32 M, B", "v_add_f32 -A, B"),
    ("-A", DPP16_MIRROR, "v_add_f32 -M, B", "v_add_f32 A, B"),
    ("-A", DPP16_MIRROR, "v_add_f32 |M|, B", "v_add_f32 |A|, B"),
    ("|A|", DPP16_MIRROR, "v_add_f32 -M, B", "v_add_f32 -|A|, B"),
    ("-|A|", DPP16_MIRROR, "v_mul_f32 B, -M", "v_mul_f32 |A|, B"),
    ("-A", DPP16_MIRROR, "v_add_nc_u32 M, B", None),
    ("|A|", DPP16_MIRROR, "v_add_nc_u32 B, M", None),
    ("-A", DPP16_MIRROR, "v_add_f16 M, B", None),
    ("|A|", DPP16_MIRROR, "v_add_f16 B, M", None),
    # Subrev is reported to permute its other source.
    ("A", DPP16_MIRROR, "v_sub_nc_u32 B, M", None),
    ("A", DPP16_MIRROR, "v_mul_lo_u32 M, B", None),
    ("A", DPP16_MIRROR, "v_add_f32 M, 0x41200000", None),
    ("A", DPP16_MIRROR, "v_add_f32 M, M", None),
    ("A", DPP16_MIRROR, "v_ldexp_f32 B, M", None),
]
VIRTUAL = {"A": "%0", "B": "%1", "M": "%2", "R": "%3"}
PHYSICAL = {"A": "v0", "B": "v1", "M": "v2", "R": "v3"}
STAGES = {
    "before allocation": (fold_dpp, VIRTUAL, "A@v0(fixed), B@v1(fixed) = p_start", "p_use R"),
    "after allocation": (fold_dpp_late, PHYSICAL, "", "exp R, off, off, off done\ns_endpgm"),
}


def run_dpp_folding(stage, body):
    """Fold `body` at `stage`. Return its VALU instructions, and a function that formats expected text."""
    run_pass, names, start, end = STAGES[stage]

    def parse_body(text):
        return mir_tools.parse_mir(f"{start}\n{text}\n{end}".translate(str.maketrans(names)))

    def get_valu_instructions(function):
        return [line.partition(" = ")[2] for line in mir_tools.format_instructions(function) if " = v_" in line]

    function = parse_body(body)
    run_pass(function)
    mir_tools.verify(function)
    return get_valu_instructions(function), lambda text: get_valu_instructions(parse_body(text))


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("source", "control", "user", "folded"), DPP_FOLD_CASES)
def test_dpp_move_folds_only_if_semantics_are_preserved(stage, source, control, user, folded):
    actual, normalize_mir = run_dpp_folding(stage, f"M = v_mov_b32 {source} {control}\nR = {user}")
    if folded:
        assert actual == normalize_mir(f"R = {folded} {control}")
    else:
        assert actual[0].startswith("v_mov_b32") and "dpp" in actual[0]
        assert actual[-1].startswith(user.split()[0]) and "dpp" not in actual[-1]


@pytest.mark.parametrize(
    "intervening",
    ["A = v_mov_b32 0", "exec_lo = s_mov_b32 s0", "v4 = v_mov_b32 M"],
    ids=["the source changes", "EXEC changes", "another reader"],
)
def test_late_dpp_fold_is_blocked_by_intervening_instruction(intervening):
    body = f"M = v_mov_b32 A {DPP16_MIRROR}\n{intervening}\nR = v_add_f32 M, B\nexp v4, off, off, off target:1"
    actual, normalize_mir = run_dpp_folding("after allocation", body)
    assert actual == normalize_mir(body)


@pytest.mark.parametrize(
    ("source", "expected_instruction"),
    [
        ("-A", "v_xor_b32 0x80000000"),
        ("|A|", "v_and_b32 0x7fffffff"),
        ("-|A|", "v_or_b32 0x80000000"),
    ],
)
def test_unfolded_modifiers_are_materialized(source, expected_instruction):
    actual, normalize_mir = run_dpp_folding("after allocation", f"R = v_mov_b32 {source} {DPP16_MIRROR}")
    assert actual == normalize_mir(f"R = v_mov_b32 A {DPP16_MIRROR}\nR = {expected_instruction}, R")


@pytest.mark.parametrize("target", ["gfx1100", "gfx1200"])
def test_ballot_controlling_flat_input_includes_helper_lanes(target):
    assert_compiles_correctly(
        """define amdgpu_ps float @main(i32 inreg %prim) {
             %lanes = call i32 @llvm.amdgcn.ballot.i32(i1 true)
             %is_odd = trunc i32 %lanes to i1
             br i1 %is_odd, label %flat, label %end
           flat:
             %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
             %v = call float @llvm.amdgcn.update.dpp(float %p, float %p, i32 0, i32 15, i32 15,
                                                     i1 false)
             %w = call float @llvm.amdgcn.wqm(float %v)
             br label %end
           end:
             %r = phi float [%w, %flat], [2.0, %0]
             ret float %r
           }""",
        target,
    )


def test_flat_input_is_usable_with_and_without_wqm():
    assert_compiles_correctly("""define amdgpu_ps float @main(i32 inreg %prim) {
      %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
      %v = call float @llvm.amdgcn.update.dpp(float %p, float %p, i32 0, i32 15, i32 15, i1 false)
      %w = call float @llvm.amdgcn.wqm(float %v)
      %r = fadd float %v, %w
      ret float %r
    }""")


@pytest.mark.parametrize("modes", [("wwm", "wqm"), ("wqm", "wwm")])
def test_value_is_usable_in_both_wqm_and_wwm(modes):
    assert_compiles_correctly(f"""define amdgpu_ps <2 x float> @main(float %x) {{
      %all = call float @llvm.amdgcn.set.inactive(float %x, float 4.0)
      %v = call float @llvm.amdgcn.update.dpp(float %all, float %all, i32 177, i32 15, i32 15, i1 0)
      %a = call float @llvm.amdgcn.{modes[0]}(float %v)
      %b = call float @llvm.amdgcn.{modes[1]}(float %v)
      %first = insertelement <2 x float> poison, float %a, i32 0
      %both = insertelement <2 x float> %first, float %b, i32 1
      ret <2 x float> %both
    }}""")


def test_kill_only_shader_is_verified_by_live_mask():
    assert_compiles_correctly("""define amdgpu_ps void @main(float %alpha) {
      %is_opaque = fcmp ogt float %alpha, 0.5
      call void @llvm.amdgcn.kill(i1 %is_opaque)
      call void @llvm.amdgcn.exp.f32(i32 0, i32 0, float undef, float undef, float undef,
                                     float undef, i1 true, i1 true)
      ret void
    }""")
