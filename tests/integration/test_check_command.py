"""The driver of `irlower check`: its target, its strictness and its handling of many files."""

import pytest
from click.testing import CliRunner
from sim_tools import check_assembly, get_shared_reference, load_pixel_shader

import irlower
from irlower.cli import check
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim import Verdict, check_source

SELECT = """define amdgpu_ps float @f(float %a, float %b) {
  %c = fcmp olt float %a, %b
  %r = select i1 %c, float %a, float 2.0
  ret float %r
}"""
NO_LANE_MASK = """define amdgpu_ps float @f(<5 x float> %v) {
  %r = extractelement <5 x float> %v, i32 4
  ret float %r
}"""


def run_check(*arguments):
    return CliRunner().invoke(check.run_command, ["--trials=4", *map(str, arguments)])


@pytest.mark.parametrize(
    ("compiler", "ir"), [("irlower", NO_LANE_MASK), ("llvm", SELECT)], ids=["comment", "directive"]
)
@pytest.mark.parametrize(
    ("gpu", "wave_size", "triple"),
    [("gfx900", 64, "amdgcn"), ("gfx1030", 64, "amdgcn--amdpal"), ("gfx1200", 32, "amdgcn")],
)
def test_target_is_taken_from_the_assembly(tmp_path, compiler, ir, gpu, wave_size, triple):
    options = Options(mcpu=gpu, mtriple=triple, mattr=f"+wavefrontsize{wave_size}")
    if compiler == "llvm":
        assembly = get_shared_reference().compile(load(ir), options)
    else:
        assembly = irlower.compile(ir, gpu, mtriple=triple, mattr=options.mattr).assembly
    (tmp_path / "a.ll").write_text(ir)
    (tmp_path / "a.s").write_text(assembly)
    result = run_check(tmp_path / "a.ll", "--asm", tmp_path / "a.s")
    assert f"@f for {gpu} wave{wave_size}: pass" in result.output


@pytest.mark.parametrize(
    ("assembly", "wave_size"),
    [
        ("; VGPRBlocks: 1\n; NumVGPRsForWavesPerEU: 5", 64),
        ("; VGPRBlocks: 0\n; NumVGPRsForWavesPerEU: 5", 32),
        ("s_mov_b64 s[0:1], exec\ns_mov_b32 s2, exec_lo", 64),
        ("s_mov_b32 s2, exec_lo", 32),
    ],
)
def test_wave_size_is_inferred_from_registers(assembly, wave_size):
    assembly = f"v_mov_b32 v0, v4\n{assembly}"
    report = check_source(load(NO_LANE_MASK), Options(), assembly, trials=2).functions[0]
    assert report.wave_size == wave_size


def test_options_override_the_assembly():
    assembly = irlower.compile(NO_LANE_MASK, "gfx1030").assembly
    options = Options(mcpu="gfx1010", mattr="+wavefrontsize64")
    report = check_source(load(NO_LANE_MASK), options, assembly, trials=2).functions[0]
    assert (report.gpu, report.wave_size) == ("gfx1010", 64)


def test_unknown_gpu_in_the_assembly_is_an_error_at_its_line():
    with pytest.raises(irlower.Error, match=r"a\.s:2: error: the assembly is for gfx9999"):
        assembly = 's_nop 0\n.amd_amdgpu_isa "amdgcn----gfx9999"'
        check_source(load(SELECT), Options(), assembly, assembly_name="a.s")


def test_strictness_is_a_parameter_and_not_a_file_name():
    source = load_pixel_shader(
        "float %a",
        "%w = call float @llvm.amdgcn.wqm(float %a) | %b = call i32 @llvm.amdgcn.ballot(i1 true)"
        " | %v = bitcast i32 %b to float | %r = insertelement <2 x float> poison, float %w, i32 0"
        " | %s = insertelement <2 x float> %r, float %v, i32 1 | ret <2 x float> %s",
        "<2 x float>",
    )
    ballot_in_wqm = "s_mov_b32 s0, exec_lo\ns_wqm_b32 exec_lo, exec_lo\nv_mov_b32 v1, exec_lo\ns_mov_b32 exec_lo, s0"
    options = Options(mcpu="gfx1030")
    lenient = check_source(source, options, ballot_in_wqm, assembly_name="<compiled>", trials=8)
    strict = check_source(source, options, ballot_in_wqm, strict=True, trials=8)
    assert (lenient.verdict, strict.verdict) == (Verdict.PASS, Verdict.WRONG)


def test_crash_does_not_abort_a_directory(tmp_path, monkeypatch):
    def crash_on_first_file(source, **settings):
        if source.name.endswith("a.ll"):
            raise IndexError("injected")
        return check_source(source, **settings)

    monkeypatch.setattr(check, "check_source", crash_on_first_file)
    monkeypatch.delenv("IRLOWER_TRACEBACK", raising=False)
    for name in ("a.ll", "b.ll"):
        (tmp_path / name).write_text(SELECT)
    result = run_check(tmp_path)
    assert result.exit_code == 70 and "a.ll: internal error: IndexError" in result.output
    assert "b.ll: @f: pass" in result.output and "1 crashed, 1 pass" in result.output


def test_warning_is_an_error_when_strict():
    source = load_pixel_shader("float %a", "%r = call float @llvm.amdgcn.rcp(float %a)")
    lenient, strict = [check_assembly(source, "v_rcp_f32 v0, v0", trials=4, strict=strict) for strict in (False, True)]
    assert lenient.verdict is Verdict.PASS and lenient.warnings
    assert strict.verdict is Verdict.WRONG and not strict.warnings


@pytest.mark.parametrize(
    "body",
    [
        "%h = fptrunc float %a to bfloat | %i = bitcast bfloat %h to i16",
        "%h = sitofp i32 %n to bfloat | %i = bitcast bfloat %h to i16",
        "%h = fptrunc <2 x float> %v to <2 x bfloat> | %i = fptoui <2 x bfloat> %h to <2 x i8>"
        " | %j = bitcast <2 x i8> %i to i16",
        "%h = fpext float %a to fp128 | %i = fptoui fp128 %h to i16",
    ],
)
def test_unmodeled_float_format_is_inconclusive(body):
    result = "%j" if "%j" in body else "%i"
    ending = f"%w = zext i16 {result} to i32 | %r = bitcast i32 %w to float"
    source = load_pixel_shader("float %a, i32 %n, <2 x float> %v", f"{body} | {ending}")
    report = check_assembly(source, "v_mov_b32 v0, 0", trials=4)
    assert report.verdict is Verdict.COULD_NOT_TELL and "is not modelled" in report.message


@pytest.mark.parametrize(("element_count", "trial_count"), [(64, 152), (1024, 9), (4097, 0)])
def test_wide_vectors_get_fewer_trials_up_to_a_limit(element_count, trial_count):
    vector = f"<{element_count} x float>"
    source = load_pixel_shader(
        "float %a",
        f"%v = insertelement {vector} zeroinitializer, float %a, i32 1 | %r = extractelement {vector} %v, i32 1",
    )
    report = check_assembly(source, "s_nop 0")
    assert report.trials == trial_count
    assert ("the limit is 4096" in report.message) == (trial_count == 0)


@pytest.mark.parametrize(
    ("operation", "instruction"),
    [
        ("store i32 %a, ptr addrspace(1) %p", "global_store_dword v[0:1], v2, off"),
        (
            "%o = atomicrmw add ptr addrspace(1) null, i32 1 monotonic",
            "v_mov_b32 v0, 0 | v_mov_b32 v1, 0 | v_mov_b32 v2, 1 | global_atomic_add v[0:1], v2, off",
        ),
    ],
)
def test_helper_lane_store_has_specific_diagnostic(operation, instruction):
    source = load_pixel_shader("ptr addrspace(1) %p, i32 %a", f"{operation} | ret void", "void")
    report = check_assembly(source, f"s_wqm_b32 exec_lo, exec_lo | {instruction} | s_endpgm", "gfx1030")
    assert report.mismatch.is_helper_store and "a helper lane writes memory" in report.message
    report = check_assembly(source, f"{instruction} offset:4 | s_endpgm", "gfx1030")
    assert report.verdict is Verdict.WRONG and "helper" not in report.message


KILL_CONDITION = "%keep = fcmp ogt float %a, 0.5"


@pytest.mark.parametrize("gpu", ["gfx900", "gfx1100"])
@pytest.mark.parametrize("intrinsic", ["kill", "wqm.demote"])
@pytest.mark.parametrize(
    "body",
    [
        "call void @llvm.amdgcn.{}(i1 %keep) | ret void",
        "br i1 %keep, label %end, label %discard | discard: | call void @llvm.amdgcn.{}(i1 false)"
        " | br label %end | end: | ret void",
    ],
    ids=["straight", "branch"],
)
def test_kill_only_shader_has_conclusive_verdict(gpu, intrinsic, body):
    source, inverted = [
        load_pixel_shader("float %a", f"{condition} | {body.format(intrinsic)}", "void")
        for condition in (KILL_CONDITION, KILL_CONDITION.replace("ogt", "ule"))
    ]
    options = Options(mcpu=gpu)
    for assembly in (irlower.compile(source.text, gpu).assembly, get_shared_reference().compile(source, options)):
        assert check_source(source, options, assembly, trials=40).verdict is Verdict.PASS
        assert check_source(inverted, options, assembly, trials=40).verdict is Verdict.WRONG
    assert "live mask" in check_source(source, options, "s_endpgm", trials=40).message
    assert check_source(source, options, "s_mov_b64 exec, 0\ns_endpgm").verdict is not Verdict.PASS


def test_parallel_output_equals_serial_output(tmp_path):
    for name, text in {"a": SELECT, "b": "define", "c": NO_LANE_MASK, "d": SELECT}.items():
        (tmp_path / f"{name}.ll").write_text(text)
    serial, parallel = [run_check(tmp_path, "-j", count) for count in (1, 2)]
    assert (parallel.exit_code, parallel.output) == (1, serial.output)
    assert "3 pass, 1 not checked" in parallel.output
