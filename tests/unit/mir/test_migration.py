"""Instructions that release 0.1.0 wrote, but that are unsafe on the hardware, are rewritten on reading."""

import pytest
from mir_tools import parse_mir

from irlower.errors import InternalError
from irlower.mir.printer import print_inst
from irlower.mir.verifier import verify

DPP = "dpp([1,0,3,2] bound_ctrl)"
WAVE64 = 'function main mattr:"+wavefrontsize64"'
ALL_SGPRS = "\n".join(f"s{register} = s_mov_b32 0" for register in range(106))
# Each case: the GPU, the stored text, and the instructions that its last one becomes.
CASES = {
    "overlap": (
        "gfx1100",
        f"{WAVE64}\ns[0:1] = v_cmp_lt_f32 -s0, v0",
        ["s2 = s_mov_b32 s0", "s[0:1] = v_cmp_lt_f32 -s2, v0"],
    ),
    "overlap-of-a-pair": (
        "gfx1030",
        f"{WAVE64}\ns2 = s_mov_b32 0\ns[0:1] = v_cmp_eq_u64 s[0:1], v[0:1]",
        ["s[4:5] = s_mov_b64 s[0:1]", "s[0:1] = v_cmp_eq_u64 s[4:5], v[0:1]"],
    ),
    "overlap-with-rewrite-hazard": (
        "gfx1200",
        f"{WAVE64}\ns[0:1] = v_cmp_eq_u32 s1, v0",
        ["s2 = s_mov_b32 s1", "s_waitcnt_depctr sa_sdst:0", "s[0:1] = v_cmp_eq_u32 s2, v0"],
    ),
    "overlap-assigned": (
        "gfx1100",
        f"{WAVE64}\n%0@s0(fixed), %1@v0(fixed) = p_start\n%2@s[0:1] = v_cmp_eq_u32 %0, %1",
        ["%3:s32@s2 = s_mov_b32 %0@s0", "%2:s64@s[0:1] = v_cmp_eq_u32 %3@s2, %1@v0"],
    ),
    "shift": (
        "gfx1100",
        f"v2 = v_lshlrev_b32 v0, v1 {DPP} short",
        [f"v2 = v_mov_b32 v0 {DPP} short", "v2 = v_lshlrev_b32 v2, v1 short"],
    ),
    "shift-in-place": (
        "gfx1100",
        f"v1 = v_lshrrev_b32 v0, v1 {DPP}",
        [f"v2 = v_mov_b32 v0 {DPP}", "v1 = v_lshrrev_b32 v2, v1"],
    ),
    "shift-virtual": (
        "gfx1200",
        f"%0@v0(fixed) = p_start\n%1 = v_ashrrev_i32 %0, %0 {DPP} mode:wqm",
        [f"%2:v32 = v_mov_b32 %0@v0 {DPP} mode:wqm", "%1:v32 = v_ashrrev_i32 %2, %0@v0 mode:wqm"],
    ),
    "mixed-halves": (
        "gfx1100",
        f"v1.h = v_add_f16 -v0.l, v1.l {DPP}",
        [f"v2 = v_mov_b32 v0 {DPP}", "v1.h = v_add_f16 -v2.l, v1.l"],
    ),
    "mixed-halves-assigned": (
        "gfx1100",
        f"%0@v0(fixed) = p_start\n%1:v16@v1.h = v_add_f16 %0.l, %0.l {DPP}",
        [f"%2:v32@v2 = v_mov_b32 %0@v0 {DPP}", "%1:v16@v1.h = v_add_f16 %2.l@v2.l, %0.l@v0.l"],
    ),
}


@pytest.mark.parametrize(("gpu", "text", "expected"), CASES.values(), ids=CASES)
def test_unsafe_instruction_is_rewritten(gpu, text, expected):
    with pytest.raises(InternalError):
        verify(parse_mir(text, gpu, verified=False))
    insts = parse_mir(text, gpu).blocks[0].insts
    assert [print_inst(inst) for inst in insts[-len(expected) :]] == expected


def test_overlap_uses_a_dead_sgpr_if_none_is_unused():
    function = parse_mir(f"{WAVE64}\n{ALL_SGPRS}\ns[0:1] = v_cmp_eq_u32 s0, v0\ns8 = s_not_b32 s8\ns9 = s_mov_b32 0")
    assert print_inst(function.blocks[0].insts[106]) == "s9 = s_mov_b32 s0"


def test_virtual_dpp_operands_are_allocated_to_low_halves(run_irlower, tmp_path):
    path = tmp_path / "dpp.mir"
    path.write_text(
        f"%0@v0(fixed) = p_start\n%1 = v_add_f16 -%0.l, %0.l clamp {DPP}\n%2 = p_collect %0.l, %1\np_use %2"
    )
    run = run_irlower(path, "-run-pass=allocate,rewrite,polish", "-verify-machineinstrs")
    assert run.exit_code == 0, run.stderr
    assert ".l = v_add_f16" in run.stdout
