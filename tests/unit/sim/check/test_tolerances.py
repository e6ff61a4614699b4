"""Floating-point tolerance: the checker accepts exactly the results that the IR permits."""

import numpy as np
import pytest
from sim_tools import FLUSH_DENORMALS_ATTRIBUTE, check_assembly, load_pixel_shader

from irlower.options import Options
from irlower.sim import Verdict
from irlower.sim.check.harness import DifferentialHarness
from irlower.sim.check.listing import load_listing
from irlower.sim.check.test_inputs import generate_random_batch

PASS, WRONG = Verdict.PASS, Verdict.WRONG
GPU = "gfx1030"  # no hazard affects these tests on this GPU
TWO_FLOATS, THREE_FLOATS = "float %a, float %b", "float %a, float %b, float %c"
MAD = "%p = fmul {0} float %a, %b | %r = fadd {0} float %p, %c"
DIVISION = (
    "v_div_scale_f32 v2, null, v1, v1, v0 | v_div_scale_f32 v5, vcc_lo, v0, v1, v0 | "
    "v_rcp_f32 v3, v2"
    " | v_fma_f32 v4, -v2, v3, 1.0 | v_fmac_f32 v3, v4, v3 | v_mul_f32 v4, v5, v3"
    " | v_fma_f32 v6, -v2, v4, v5 | v_fmac_f32 v4, v6, v3 | v_fma_f32 v2, -v2, v4, v5"
    " | v_div_fmas_f32 v2, v2, v3, v4 | v_div_fixup_f32 v0, v2, v1, v0"
)
RECIPROCAL_DIVISION = "v_rcp_f32 v1, v1 | v_mul_f32 v0, v0, v1"
NEGATED_DIFFERENCE = "%d = fsub {0} float %a, %b | %r = fneg {0} float %d"


@pytest.mark.parametrize(
    ("parameters", "body", "assembly", "verdict"),
    [
        (THREE_FLOATS, MAD.format(""), "v_fma_f32 v0, v0, v1, v2", WRONG),
        (THREE_FLOATS, MAD.format("contract"), "v_fma_f32 v0, v0, v1, v2", PASS),
        (THREE_FLOATS, MAD.format("contract"), "v_mul_f32 v0, v0, v1 | v_add_f32 v0, v0, v2", PASS),
        (THREE_FLOATS, MAD.format("contract"), "v_fma_f32 v0, v0, v2, v1", WRONG),
        (TWO_FLOATS, "%r = fdiv float %a, %b", DIVISION, PASS),
        (TWO_FLOATS, "%r = fdiv float %a, %b", RECIPROCAL_DIVISION, WRONG),
        (TWO_FLOATS, "%r = fdiv afn float %a, %b", RECIPROCAL_DIVISION, PASS),
        (TWO_FLOATS, "%r = fdiv afn float %a, %b", DIVISION, PASS),
        ("float %a", "%r = call afn float @llvm.sqrt(float %a)", "v_sqrt_f32 v0, v0", PASS),
        ("float %a", "%r = call float @llvm.amdgcn.sqrt(float %a)", "v_sqrt_f32 v0, v0", PASS),
        ("float %a", "%r = call float @llvm.exp2(float %a)", "v_exp_f32 v0, v0", WRONG),
        (TWO_FLOATS, NEGATED_DIFFERENCE.format(""), "v_sub_f32 v0, v1, v0", WRONG),
        (TWO_FLOATS, NEGATED_DIFFERENCE.format("nsz"), "v_sub_f32 v0, v1, v0", PASS),
        (
            TWO_FLOATS,
            "%r = call float @llvm.minimum(float %a, float %b)",
            "v_min_f32 v0, v0, v1",
            WRONG,
        ),
        (
            TWO_FLOATS,
            "%r = call nnan float @llvm.minimum(float %a, float %b)",
            "v_min_f32 v0, v0, v1",
            PASS,
        ),
        ("float %a", "%r = fadd float %a, 0.0", "s_nop 0", WRONG),
    ],
)
def test_only_permitted_results_pass(parameters, body, assembly, verdict):
    assert check_assembly(load_pixel_shader(parameters, body), assembly, GPU).verdict is verdict


@pytest.mark.parametrize(
    ("body", "assembly", "verdict"),
    [
        ("%r = call float @llvm.sqrt(float %a)", "v_sqrt_f32 v0, v0", WRONG),
        ("%r = call float @llvm.exp2(float %a)", "v_exp_f32 v0, v0", PASS),
        ("%r = fmul float %a, 1.0", "s_nop 0", PASS),
        ("%r = call float @llvm.canonicalize(float %a)", "s_nop 0", WRONG),
        ("%r = fneg float %a", "v_mul_f32 v0, -1.0, v0", WRONG),
    ],
)
def test_permitted_results_with_flushed_denormals(body, assembly, verdict):
    assert (
        check_assembly(load_pixel_shader("float %a", body, attributes=FLUSH_DENORMALS_ATTRIBUTE), assembly, GPU).verdict
        is verdict
    )


def test_fmin_reduction_may_preserve_denormal_that_fadd_flushes():
    """Before gfx9, v_min_f32 ignores the denormal mode."""
    body = (
        "%v = insertelement <8 x float> splat (float 1.0), float %a, i32 0"
        " | %least = call float @llvm.vector.reduce.fmin(<8 x float> %v) | %sum = fadd float "
        "%a, 0.0"
        " | %x = bitcast float %least to i32 | %y = bitcast float %sum to i32"
        " | %d = sub i32 %x, %y | %r = bitcast i32 %d to float"
    )
    assembly = "v_min_f32 v1, 1.0, v0 | v_add_f32 v0, 0, v0 | v_sub_u32 v0, vcc, v1, v0"
    source = load_pixel_shader("float %a", body, attributes=FLUSH_DENORMALS_ATTRIBUTE)
    assert check_assembly(source, assembly, "gfx810").verdict is PASS


def test_fp_contract_fast_allows_fusing_without_flags():
    report = check_assembly(
        load_pixel_shader(THREE_FLOATS, MAD.format("")),
        "v_fma_f32 v0, v0, v1, v2",
        GPU,
        fp_contract="fast",
    )
    assert report.verdict is PASS


@pytest.mark.parametrize(("constant", "verdict"), [(0x3F317217, PASS), (0x3F317300, WRONG)])
def test_tolerance_stays_tight_after_approximation(constant, verdict):
    """`constant` is ln 2 with an error of 1 ULP or of about 200 ULP."""
    body = "%l = call float @llvm.log(float %a) | %r = fmul float %l, %b"
    assembly = f"v_log_f32 v0, v0 | v_mul_f32 v0, {constant:#x}, v0 | v_mul_f32 v0, v0, v1"
    report = check_assembly(load_pixel_shader(TWO_FLOATS, body, attributes=FLUSH_DENORMALS_ATTRIBUTE), assembly, GPU)
    assert report.verdict is verdict
    assert report.within_tolerance > 0 or verdict is WRONG


def test_chained_approximations_may_all_be_exact():
    """The reciprocal of this f16 denormal overflows, so only the exact quotient is finite."""
    quotients = "".join(f"%q{i} = fdiv afn half %h, %h | %s{i + 1} = fadd half %s{i}, %q{i} | " for i in range(8))
    body = (
        "%low = and i16 %a, 7 | %tiny = or i16 %low, 1 | %h = bitcast i16 %tiny to half"
        f" | %s0 = freeze half 0.0 | {quotients}%r = fpext half %s8 to float"
    )
    assert check_assembly(load_pixel_shader("i16 %a", body), "v_mov_b32 v0, 0x41000000", GPU).verdict is PASS


def test_sine_of_near_zero_angle_may_be_zero():
    body = (
        "%low = and i32 %a, 255 | %tiny = or i32 %low, 8388608 | %x = bitcast i32 %tiny to float"
        " | %sine = call float @llvm.sin(float %x) | %is_zero = fcmp oeq float %sine, 0.0"
        " | %r = select i1 %is_zero, float 1.0, float 2.0"
    )
    assert check_assembly(load_pixel_shader("i32 %a", body), "v_mov_b32 v0, 1.0", GPU).verdict is PASS


def test_chained_pow_may_flush_base_but_not_exponent():
    powers = "".join(
        f"%p{i} = call float @llvm.pow(float %x, float %x) | %s{i + 1} = fadd float %s{i}, %p{i} | " for i in range(8)
    )
    body = (
        "%low = and i32 %a, 255 | %tiny = or i32 %low, 1 | %x = bitcast i32 %tiny to float"
        f" | %s0 = freeze float 0.0 | {powers}%is_zero = fcmp oeq float %s8, 0.0"
        " | %r = select i1 %is_zero, float 0.0, float 2.0"
    )
    assert check_assembly(load_pixel_shader("i32 %a", body), "v_mov_b32 v0, 0", GPU).verdict is PASS


@pytest.mark.parametrize("wave_size", [32, 64])
def test_single_quads_match_their_waves(wave_size):
    body = (
        "%p = call float @llvm.amdgcn.interp.p1(float %i, i32 1, i32 2, i32 %m0) | "
        "%r = call float @llvm.amdgcn.image.sample.1d.f32.f32"
        "(i32 1, float %p, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)"
    )
    source = load_pixel_shader("<8 x i32> inreg %image, <4 x i32> inreg %sampler, i32 inreg %m0, float %i", body)
    options = Options(mcpu=GPU, mattr=f"+wavefrontsize{wave_size}")
    harness = DifferentialHarness(source, source.module.functions[0], options, load_listing(source, options, None))
    assert harness.analysis.has_independent_quads
    waves = np.arange(20)
    lanes = 4 * (waves[:, None] % (wave_size // 4)) + np.arange(4)
    with np.errstate(all="ignore"):
        batch = generate_random_batch(harness.analysis, 0, range(20))
        expected, actual = [
            harness.interpret_ir(inputs, 100).outputs["return v0"]
            for inputs in (batch, batch.select_quads(waves, lanes))
        ]
    assert actual.present.any()
    for whole, part in zip(expected.get_arrays(), actual.get_arrays(), strict=True):
        assert (whole[waves[:, None], lanes] == part).all()
