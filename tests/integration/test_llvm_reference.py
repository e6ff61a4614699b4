"""Validate the interpreter and the emulator with LLVM's output, which must pass except for known LLVM bugs."""

import pytest
from hypothesis import HealthCheck, given, settings
from paths import CORPUS
from sim_tools import get_shared_reference, load_pixel_shader, make_shader_strategy

from irlower.ir.source import load
from irlower.options import Options
from irlower.reduce.reducer import reduce_shader
from irlower.reference import Reference, ReferenceCompileError
from irlower.sim import Verdict, check_source
from irlower.sim.emulator.hazard_names import LLVM_22_HAZARDS
from irlower.sim.generator import FEATURES, generate_shader
from irlower.sim.generator.sparse import generate_sparse_shader
from irlower.target.subtarget import make_target

GPUS = [
    "gfx600",
    "gfx703",
    "gfx810",
    "gfx900",
    "gfx1010",
    "gfx1030",
    "gfx1100",
    "gfx1150",
    "gfx1200",
]
CORPUS_DIRECTORY_BY_GPU = {"gfx1010": "gfx1030", "gfx1150": "gfx1100-w64", "gfx1200": "gfx1100-w32"}
# docs/miscompiles.md explains why each of these is an LLVM bug.
KNOWN_LLVM_BUGS = {
    ("gfx11", "f16-ui-blend-modes"): "LDSDIR after VALU",
    ("gfx12", "f16-ui-blend-modes"): "LDSDIR after VALU",
    ("gfx10", "f16-mobile-pbr"): "mrt0",
}
HYPOTHESIS_SETTINGS = settings(deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))


def check_llvm(source, gpu=""):
    options = Options(mcpu=gpu)
    assembly = get_shared_reference().compile(source, options)
    return check_source(source, options, assembly, ignored_hazards=LLVM_22_HAZARDS)


def generate_corpus_cases():
    """Yield every corpus shader for gfx1100, and every fifth shader for the other GPUs."""
    for gpu, directory, step in [
        *[("gfx1100", f"gfx1100-w{size}", 1) for size in (32, 64)],
        *[(gpu, CORPUS_DIRECTORY_BY_GPU.get(gpu, gpu), 5) for gpu in GPUS if gpu != "gfx1100"],
    ]:
        for path in sorted((CORPUS / "shaders" / directory).glob("*.ll"))[::step]:
            yield pytest.param(gpu, path, id=f"{gpu}-{directory[-3:]}-{path.stem}")


@pytest.mark.parametrize(("gpu", "path"), list(generate_corpus_cases()))
def test_llvm_output_for_corpus_shader(gpu, path):
    report = check_llvm(load(path.read_bytes(), path.name), gpu)
    known_bug = KNOWN_LLVM_BUGS.get((gpu[:5], path.stem)) if gpu != "gfx1010" else None
    assert report.verdict is (Verdict.WRONG if known_bug else Verdict.PASS), report.message
    assert (known_bug or "") in report.message and report.compared > 500


@pytest.mark.parametrize(
    ("name", "gpu", "expected_message"),
    [
        ("clamp-nan-order", "gfx1100", ""),
        ("dpp-reversed-opcodes", "gfx1030", ""),
        ("export-priority", "gfx1150", ""),
        ("flat-param-after-kill", "gfx1100", ""),
        ("fma-mix-negative-zero", "gfx1100", "mrt0.x is wrong"),
        ("interp-16-bank-lds", "gfx810", ""),
        ("interp-f16-rtz-both-halves", "gfx1100", ""),
        ("mode-restore-at-return", "gfx900", "MODE at return"),
        ("vinterp-operand-limits", "gfx1100", ""),
        ("vinterp-wait-exp-order", "gfx1100", ""),
        ("vopd-pair-dependence", "gfx1100", ""),
    ],
)
def test_llvm_fails_only_documented_regressions(name, gpu, expected_message):
    report = check_llvm(load((CORPUS / "regressions" / f"{name}.ll").read_bytes()), gpu)
    assert report.verdict is (Verdict.WRONG if expected_message else Verdict.PASS), report.message
    assert expected_message in report.message
    assert bool(report.functions[0].warnings) == (name == "dpp-reversed-opcodes")


@pytest.mark.parametrize("gpu", ["gfx703", "gfx900", "gfx1100"])
@pytest.mark.parametrize("type", ["float", "double"])
@pytest.mark.parametrize("operation", ["fdiv {0} %a, %b", "call {0} @llvm.sqrt({0} %a)"])
def test_correctly_rounded_sequences_need_no_tolerance(gpu, type, operation):
    result = "float" if type == "float" else "<2 x float>"
    body = f"%q = {operation.format(type)} | %r = bitcast {type} %q to {result}"
    report = check_llvm(load_pixel_shader(f"{type} %a, {type} %b", body, result), gpu)
    assert report.verdict is Verdict.PASS, report.message
    assert report.functions[0].within_tolerance == 0


def test_reference_recovers_from_crash_and_timeout():
    valid_source = load_pixel_shader("float %a", "ret float %a")
    crashing_source = load_pixel_shader(
        "i32 inreg %m", "%r = call float @llvm.amdgcn.interp.mov(i32 2, i32 0, i32 0, i32 %m)"
    )
    with Reference() as compiler:
        with pytest.raises(ReferenceCompileError, match="failed"):
            compiler.compile(crashing_source, Options(mcpu="gfx1100"))
        compiler.timeout, saved_timeout = 0, compiler.timeout
        with pytest.raises(ReferenceCompileError, match="took more than"):
            compiler.compile(valid_source, Options())
        compiler.timeout = saved_timeout
        assert "f:" in compiler.compile(valid_source, Options())


def assert_no_failure(report):
    """Returns whether anything was compared: some shaders kill all of their pixels."""
    assert report.verdict is Verdict.PASS or "nothing was compared" in report.message, report.message
    return report.verdict is Verdict.PASS


def assert_random_shaders_pass(check, strategy, count):
    were_compared = []

    @settings(HYPOTHESIS_SETTINGS, max_examples=count)
    @given(text=strategy)
    def check_shader(text):
        were_compared.append(assert_no_failure(check(load(text))))

    check_shader()
    assert sum(were_compared) >= 0.9 * count


# With the other features, a few percent of the shaders trigger a known LLVM bug.
LLVM_SAFE_FEATURES = set(
    "branches switches loops irreducible returns memory lds allocas atomics images descriptors wide calls".split()
)


def test_llvm_output_for_random_shaders():
    assert_random_shaders_pass(check_llvm, make_shader_strategy(GPUS, LLVM_SAFE_FEATURES), 40)


def test_irlower_output_for_random_shaders():
    def check(source):
        return check_source(source, Options(verify=True), trials=40)

    assert_random_shaders_pass(check, make_shader_strategy(GPUS), 80)


@pytest.mark.parametrize("gpu", ["gfx900", "gfx1100"])
def test_irlower_output_for_sparse_control_flow(gpu):
    compared_count = 0
    for seed in range(150):
        source = load(generate_sparse_shader(seed, make_target(gpu)), f"{seed}.ll")
        compared_count += assert_no_failure(check_source(source, Options(verify=True), trials=12))
    assert compared_count >= 135


@pytest.mark.parametrize("feature", FEATURES)
def test_every_feature_affects_generated_ir(feature):
    target, base_features = make_target("gfx1100"), {"floats", "memory", "images"} - {feature}
    without_feature, with_feature = [
        [generate_shader(seed, target, 30, features) for seed in range(5)]
        for features in (base_features, base_features | {feature})
    ]
    assert without_feature != with_feature and all(load(text).module.functions for text in with_feature)


def test_reduction_preserves_failure_and_shrinks_ir():
    text = generate_shader(3, make_target("gfx1100"), 25, {"floats", "branches", "loops"})
    reduced = reduce_shader(text, lambda candidate: " fmul " in candidate)
    instructions = [value for block in load(reduced).module.functions[0].blocks for value in block.values]
    assert " fmul " in reduced and len(instructions) < text.count("\n") / 5
