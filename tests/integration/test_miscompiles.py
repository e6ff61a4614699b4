"""Locating and reducing wrong code: the first wrong result, `--contract` and `irlower reduce`."""

import re
import shlex
import subprocess
import sys
from functools import partial

import llvm_tools
import pytest
from paths import CORPUS

import irlower
from irlower.ir.source import load
from irlower.options import Options
from irlower.reduce.failures import classify_outcome, run_external_compiler
from irlower.reduce.reducer import count_instructions
from irlower.sim import Verdict, check_source

CHAIN = """define amdgpu_ps float @f(float %a, float %b, float %c) {
  %sum = fadd float %a, %b
  %product = fmul float %sum, %c
  %floor = call float @llvm.floor.f32(float %product)
  %root = call float @llvm.amdgcn.sqrt.f32(float %b)
  %result = fsub float %floor, %root
  ret float %result
}
"""
# A mock compiler with one bug: irlower's code, with every v_floor_f32 replaced.
BUGGY_COMPILER = "import irlower, sys; print(irlower.compile(sys.stdin.read()).assembly.replace('v_floor', 'v_ceil'))"


def get_llc_compiler(gpu):
    command = [llvm_tools.find_tool("llc"), "-mtriple=amdgcn", f"-mcpu={gpu}", "-amdgpu-enable-vopd=0"]
    return partial(run_external_compiler, command)


@pytest.mark.parametrize(
    ("old", "new", "value_name"),
    [("v_add_f32", "v_sub_f32", "%sum"), ("v_mul_f32", "v_max_f32", "%product"), ("v_floor", "v_ceil", "%floor")],
)
def test_first_wrong_result_is_the_mutated_instruction(old, new, value_name):
    assembly = irlower.compile(CHAIN, "gfx1030").assembly.replace(old, new, 1)
    (report,) = check_source(load(CHAIN), Options(), assembly).functions
    first_wrong = report.mismatch.first_wrong_result
    assert new in assembly.split("\n")[first_wrong.line - 1]
    assert first_wrong.value_name == value_name and first_wrong.expected != first_wrong.actual
    assert f"it should hold {value_name}" in report.message


def test_first_wrong_result_in_a_loop_that_starts_from_an_argument():
    ir = """define amdgpu_ps float @f(float %start, float %step) {
    entry:
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %old = phi float [%start, %entry], [%sum, %loop]
      %sum = fadd float %old, %step
      %next = add i32 %i, 1
      %done = icmp eq i32 %next, 3
      br i1 %done, label %exit, label %loop
    exit:
      ret float %sum
    }"""
    (report,) = check_source(load(ir), Options(), "v_sub_f32 v0, v0, v1\n" * 3).functions
    assert (report.mismatch.first_wrong_result.line, report.mismatch.first_wrong_result.value_name) == (1, "%sum")


def test_half_that_is_kept_as_f32_is_not_the_first_wrong_result():
    ir = """define amdgpu_ps float @f(float %x) {
      %half = fptrunc float %x to half
      %square = fmul half %half, %half
      %wide = fpext half %square to float
      ret float %wide
    }"""
    assembly = "v_cvt_f16_f32 v0, v0\nv_cvt_f32_f16 v0, v0\nv_mul_f32 v0, v0, v0"  # the product is not rounded
    (report,) = check_source(load(ir), Options(mcpu="gfx600"), assembly).functions
    assert report.mismatch.first_wrong_result.line == 3


def test_rounding_error_is_located_before_the_final_conversion():
    source = load((CORPUS / "shaders" / "gfx1030" / "f16-mobile-pbr.ll").read_text())
    assembly = get_llc_compiler("gfx1030")(source).decode()
    (report,) = check_source(source, Options(mcpu="gfx1030"), assembly, trials=8).functions
    assert "v_fmac_f16" in assembly.split("\n")[report.mismatch.first_wrong_result.line - 1]
    assert not report.violations


@pytest.mark.parametrize("path", sorted((CORPUS / "llvm-bugs").glob("*.ll")), ids=lambda path: path.stem)
def test_llvm_bug_is_detected_and_absent_from_irlower(path):
    source = load(path.read_text(), path.name)
    options = Options(mcpu=re.search(r"; GPU: (\w+)", source.text)[1])
    assert classify_outcome(source, options, None).kind == "pass"
    assert classify_outcome(source, options, get_llc_compiler(options.mcpu), contract="llvm").kind.startswith("wrong")


def test_llvm_contract_allows_stores_by_helper_lanes():
    source = load("""
    define amdgpu_ps float @f(<8 x i32> inreg %image, <4 x i32> inreg %sampler, ptr addrspace(1) inreg %p, float %x) {
      %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
      %address = getelementptr float, ptr addrspace(1) %p, i32 %lane
      %square = fmul float %x, %x
      store float %square, ptr addrspace(1) %address
      %texel = call float @llvm.amdgcn.image.sample.1d.f32.f32(i32 1, float %square, <8 x i32> %image,
                                                               <4 x i32> %sampler, i1 false, i32 0, i32 0)
      %result = call float @llvm.amdgcn.wqm.f32(float %texel)
      ret float %result
    }""")
    check = partial(classify_outcome, source, Options(mcpu="gfx1030"), get_llc_compiler("gfx1030"))
    assert check().kind == "wrong: store by a helper lane"
    assert check(contract="llvm").kind == "pass"


def test_llvm_contract_allows_a_changed_mode_at_the_return():
    source = load("""define amdgpu_ps half @f(float %x) {
      %result = call half @llvm.fptrunc.round.f16.f32(float %x, metadata !"round.upward")
      ret half %result }""")
    assembly = get_llc_compiler("gfx1030")(source)
    assert check_source(source, Options(), assembly).verdict is Verdict.WRONG
    assert check_source(source, Options(), assembly, contract="llvm").verdict is Verdict.PASS


def test_reduce_writes_a_small_lit_test_that_fails(run_irlower, tmp_path):
    (tmp_path / "a.ll").write_text(CHAIN)
    run = run_irlower("reduce", "a.ll", "--compiler", shlex.join([sys.executable, "-Pc", BUGGY_COMPILER]), "-o", "b.ll")
    assert run.exit_code == 0, run.stderr
    text = (tmp_path / "b.ll").read_text()
    assert "llvm.floor" in text and count_instructions(text) == 2
    compile_line, check_line = (
        line.replace("%s", "b.ll").replace("%t", "b") for line in re.findall(r"; RUN: (.*)", text)
    )
    subprocess.run(compile_line, shell=True, check=True)
    assert run_irlower(*shlex.split(check_line)[1:]).exit_code == 3


def test_reduce_preserves_compile_error(run_irlower):
    shader = CHAIN.replace("  ret", '  call void asm sideeffect "not_an_instruction", ""()\n  ret')
    run = run_irlower("reduce", "-", stdin=shader)
    assert run.exit_code == 0, run.stderr
    assert "not_an_instruction" in run.stdout and count_instructions(run.stdout) == 2


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ([], 1, "there is no failure to reduce"),
        (["--compiler", "./missing-compiler"], 1, "cannot run ./missing-compiler"),
        (["--compiler", "llc 'unclosed"], 2, "cannot split"),
    ],
)
def test_reduce_reports_unmet_precondition(run_irlower, tmp_path, arguments, exit_code, message):
    run = run_irlower("reduce", "-", "-o", "out.ll", *arguments, stdin=CHAIN)
    assert run.exit_code == exit_code and message in run.stderr
    assert not (tmp_path / "out.ll").exists()
