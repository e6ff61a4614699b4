"""`irlower update-checks`. The generated checks run under lit with both FileCheck implementations."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import llvm_tools
import pytest
from paths import ROOT

from irlower.update_checks.patterns import build_checks_by_function, escape_pattern

SCRIPTS = sysconfig.get_path("scripts")
MULTIPLY_SHADER = """define amdgpu_ps float @same(float %a, float %b) {
  ; a comment in the body
  %r = fmul float %a, %b
  ret float %r
}
"""
LOAD_SHADER = """define amdgpu_ps float @"s"(ptr addrspace(4) inreg %p,
                            float %x) {
  %v = load <4 x float>, ptr addrspace(4) %p
  %e = extractelement <4 x float> %v, i32 1
  %f = extractelement <4 x float> %v, i32 3
  %m = fmul float %e, %e
  %r = call float @llvm.fma.f32(float %m, float %f, float %x)
  ret float %r
}
"""
SPECIAL_NAME_SHADER = 'define amdgpu_ps void @"a {{b}} [[c]]; v1"() { ret void }\n'
TWO_GPU_RUN_LINES = """; RUN: irlower -mcpu=gfx1100 < %s | FileCheck %s --check-prefixes=ALL,NEW
; RUN: irlower -mcpu=gfx1030 %s | FileCheck --check-prefixes=ALL,OLD %s
"""
LIT_TESTS = {
    "prefixes.ll": TWO_GPU_RUN_LINES + MULTIPLY_SHADER + LOAD_SHADER + SPECIAL_NAME_SHADER,
    "spellings.ll": """; RUN: irlower -mcpu=gfx900 \\
; RUN:   -show-encoding '%s' -o - \\
; RUN:   | FileCheck -check-prefix ENCODED %s
;RUN: irlower %s -o %t.s && filecheck %s --input-file=%t.s
; RUN: irlower compile -O0 %s > %t
; RUN: FileCheck %s -check-prefix=O0 < %t
; RUN: irlower -stop-after=allocate %s | irlower -run-pass=rewrite | FileCheck %s -check-prefix=MIR
; RUN: not irlower -mcpu=gfx99 %s 2>&1 >/dev/null | FileCheck %s --check-prefix=ERR
; RUN: irlower -verify-machineinstrs %s
"""
    + LOAD_SHADER
    + MULTIPLY_SHADER,
    "error.ll": """; RUN: not irlower -mcpu=gfx900 %s 2>&1 | FileCheck %s
define amdgpu_ps float @f(float %a) {
  %r = call float @llvm.amdgcn.interp.inreg.p2(float %a, float %a, float %a)
  ret float %r
}""",
    "windows.ll": "\ufeff" + (TWO_GPU_RUN_LINES + LOAD_SHADER + MULTIPLY_SHADER).replace("\n", "\r\n"),
    "at-the-end.ll": MULTIPLY_SHADER + LOAD_SHADER + "; RUN: irlower %s | FileCheck %s",
    "bare.mir": """; RUN: irlower -run-pass=waits %s | FileCheck %s
v0 = lds_param_load
v1 = v_interp_p10_f32 v0, v2, v0
s_endpgm
""",
    "two.mir": """; RUN: irlower -run-pass=dead-code %s | FileCheck %s
function first
  %a@v0(fixed) = p_start
  %b = v_add_f32 %a, %a
  p_use %a
function first_too
  %a@v0(fixed) = p_start
  %b = v_add_f32 %a, %a
  p_use %b
""",
    "branches.ll": "; RUN: irlower -mcpu=gfx1030 %s | FileCheck %s\n"
    + (ROOT / "tests/corpus/shaders/gfx1030/forward-light-loop.ll").read_text(),
}


def run_lit(directory, checker):
    program = shutil.which(checker, path=SCRIPTS) or llvm_tools.find_tool("FileCheck")
    if checker == "filecheck":
        pytest.importorskip("filecheck")
    shutil.copy(ROOT / "tests" / "lit" / "lit.cfg.py", directory)
    command = [sys.executable, "-c", "import lit.main; lit.main.main()", "-j1", "-v"]
    options = [f"-Dfilecheck={program}", directory]
    return subprocess.run(command + options, capture_output=True, text=True)


@pytest.fixture
def update_test_file(run_irlower, tmp_path):
    def run_update(text, *options, name="t.ll"):
        (tmp_path / name).write_bytes(text.encode(errors="surrogateescape"))
        result = run_irlower("update-checks", name, *options)
        return result, (tmp_path / name).read_bytes().decode(errors="surrogateescape")

    return run_update


@pytest.fixture(scope="module")
def updated_directory(tmp_path_factory):
    """A directory with each of `LIT_TESTS`, updated with and without `--name-registers`."""
    directory = tmp_path_factory.mktemp("a directory")
    for style, options in (("plain", []), ("named", ["--name-registers"])):
        for name, text in LIT_TESTS.items():
            (directory / f"{style}-{name}").write_bytes(text.encode())
        paths = sorted(directory.glob(f"{style}-*"))
        command = [sys.executable, "-m", "irlower", "update-checks", *paths, *options]
        subprocess.run(command, check=True, capture_output=True)
    return directory


@pytest.mark.parametrize("checker", ["filecheck", "FileCheck-22"])
def test_generated_checks_pass_and_detect_changes(updated_directory, tmp_path, checker):
    directory = shutil.copytree(updated_directory, tmp_path / "tests")
    for style in ("plain", "named"):
        text = (directory / f"{style}-prefixes.ll").read_text()
        swapped = text.replace("float %m, float %f, float %x", "float %m, float %x, float %f")
        (directory / f"changed-{style}.ll").write_text(swapped)
    output = run_lit(directory, checker).stdout
    assert sorted(re.findall(r"^FAIL: irlower :: (\S+)", output, re.MULTILINE)) == [
        "changed-named.ll",
        "changed-plain.ll",
    ], output
    assert len(re.findall("^PASS:", output, re.MULTILINE)) == 2 * len(LIT_TESTS)


def test_update_is_idempotent_and_preserves_style(updated_directory, run_irlower):
    run = run_irlower("update-checks", "--check", updated_directory)
    assert run.exit_code == 0
    assert run.stdout.count(": up to date") == 2 * len(LIT_TESTS)


def test_only_check_lines_are_added(updated_directory):
    for name, text in LIT_TESTS.items():
        lines = (updated_directory / f"named-{name}").read_bytes().decode().removeprefix("\ufeff")
        check_line_pattern = re.compile(r"; (?!RUN)[A-Z0-9]+(-NEXT|-LABEL)?: ")
        remaining_text = "".join(line for line in lines.splitlines(True) if not check_line_pattern.match(line))
        assert remaining_text.rstrip("\n") == text.removeprefix("\ufeff").rstrip("\n")


def test_bom_and_line_endings_are_preserved(updated_directory):
    data = (updated_directory / "plain-windows.ll").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf; NOTE") and data.count(b"\xef\xbb\xbf") == 1
    assert data.count(b"\n") == data.count(b"\r\n")


def test_shared_prefix_is_used_for_identical_output(updated_directory):
    text = (updated_directory / "plain-prefixes.ll").read_text()
    labels = re.findall(r"; (\w+)-LABEL: \{\{\^\}\}(\S+)", text)
    assert labels[-3:] == [("NEW", '"s":'), ("OLD", '"s":'), ("ALL", '"a')]
    assert re.search(r"float %x\) \{\n; NEW-LABEL", text)


def test_stale_checks_are_removed_and_other_lines_preserved(update_test_file):
    text = (
        "; RUN: irlower %s | FileCheck %s\n"
        "; RUN: irlower explain %s | FileCheck %s --check-prefix=WHY\n"
        "; RUN: llc %s -o - | FileCheck %s --check-prefix=LLC\n"
        "; CHECK-NOT: stale\n  ;; CHECK-COUNT-2: stale\n"
        "; WHY: by hand\n; LLC: by hand\n; CHECKED: caf\udce9\n"
        + MULTIPLY_SHADER.replace("%r\n", "%r ; CHECK: stale\n")
    )
    run, updated_text = update_test_file(text)
    assert run.exit_code == 0
    assert "stale" not in updated_text and "  ret float %r\n" in updated_text
    assert "; WHY: by hand\n; LLC: by hand\n; CHECKED: caf\udce9\n" in updated_text
    assert "t.ll:2: note: left WHY alone, since it runs irlower explain" in run.stderr
    assert "t.ll:3: note: left LLC alone, since it runs llc" in run.stderr


def test_each_run_line_uses_one_prefix(update_test_file):
    run_lines = [
        f"; RUN: irlower %s | FileCheck %s --check-prefixes={prefixes}\n" for prefixes in ("X,Y", "Y,Z", "Z,W")
    ]
    _, updated_text = update_test_file("".join(run_lines) + MULTIPLY_SHADER)
    assert re.findall(r"; (\w+)-LABEL", updated_text) == ["Y", "W"]


def test_check_option_reports_without_writing(update_test_file):
    text = "; RUN: irlower %s | FileCheck %s\n" + MULTIPLY_SHADER
    run, updated_text = update_test_file(text, "--check")
    assert (run.exit_code, run.stdout, updated_text) == (1, "t.ll: out of date\n", text)


@pytest.mark.parametrize(
    ("run_lines", "message"),
    [
        ([], "no RUN line compiles and checks"),
        (["irlower %s | FileCheck %s \\"], "t.ll:1: error: no RUN line continues"),
        (["irlower '%s | FileCheck %s"], "t.ll:1: error: a quotation is not closed"),
        (["irlower %s | | FileCheck %s"], "a command is missing"),
        (["irlower -mcpu=gfx99 %s | FileCheck %s"], "unknown GPU"),
        (["not irlower %s 2>&1 | FileCheck %s"], "succeeded"),
        (["not irlower -mcpu=gfx99 %s | FileCheck %s"], "needs 2>&1"),
        (["irlower -filetype=null %s | FileCheck %s"], "prints nothing to check"),
        (["irlower %s | FileCheck %s --match-full-lines"], "with --match-full-lines"),
        (["irlower %{flags} %s | FileCheck %s"], "only lit can substitute"),
        (["irlower < %s -o %s | FileCheck %s"], "it writes to %s"),
        (["irlower %s > %t/../made.s | FileCheck %s"], "and not to %t"),
        (["touch made.s | irlower %s | FileCheck %s"], "it runs touch"),
        (["cp %s %t", "irlower %t | FileCheck %s"], "a file that another program makes"),
        (["irlower %s | FileCheck %s", "irlower -O0 -mcpu=gfx900 %s -show-encoding | FileCheck %s"],
         "same differs between the RUN lines that share CHECK"),
    ],
)  # fmt: skip
def test_file_is_unchanged_on_error(update_test_file, tmp_path, run_lines, message):
    text = "".join(f"; RUN: {run}\n" for run in run_lines) + MULTIPLY_SHADER
    run, updated_text = update_test_file(text)
    assert (run.exit_code, updated_text) == (1, text)
    assert message in run.stderr
    assert os.listdir(tmp_path) == ["t.ll"]


def test_directory_of_handwritten_tests_is_rejected(run_irlower, tmp_path):
    (tmp_path / "t.ll").write_text("; RUN: irlower %s | FileCheck %s\n" + MULTIPLY_SHADER)
    run = run_irlower("update-checks", ".")
    assert run.exit_code == 1
    assert "has written no test in this directory" in run.stderr


def generate_named_register_checks(*lines):
    assembly = "\t.type\tf,@function\nf:\n" + "".join(f"\t{line}\n" for line in lines) + ".Lfunc_end0:"
    return [pattern for _, pattern in build_checks_by_function(assembly, False, True)["f"][1:]]


def test_named_registers_are_independent_of_allocation():
    def generate_checks(first_vgpr, second_vgpr, sgpr_base):
        return generate_named_register_checks(
            f"v_mul_f32_e32 v{first_vgpr}, v0, v1",
            f"v_dual_add_f32 v{second_vgpr}, v{first_vgpr}, v0 :: v_dual_mov_b32 v{first_vgpr}, 0",
            f"v_add_co_u32 v{first_vgpr}, s{sgpr_base}, v{first_vgpr}, v{second_vgpr}",
            f"s_load_b64 s[{sgpr_base}:{sgpr_base + 1}], s[0:1], s{sgpr_base}",
            f"global_store_b32 v{first_vgpr}, v{second_vgpr}, s[{sgpr_base}:{sgpr_base + 1}]",
        )

    assert generate_checks(2, 3, 4) == generate_checks(17, 1, 10)
    assert generate_checks(2, 3, 4) == [
        "v_mul_f32_e32 v[[V_1:[0-9]+]], v0, v1",
        "v_dual_add_f32 v[[V_2:[0-9]+]], v[[V_1]], v0 :: v_dual_mov_b32 v[[V_3:[0-9]+]], 0",
        "v_add_co_u32 v[[V_4:[0-9]+]], s[[S_1:[0-9]+]], v[[V_3]], v[[V_2]]",
        "s_load_b64 s{{.}}[[S_2:[0-9]+]]:[[S_3:[0-9]+]]], s[0:1], s[[S_1]]",
        "global_store_b32 v[[V_4]], v[[V_2]], s{{.}}[[S_2]]:[[S_3]]]",
    ]


def test_filecheck_metacharacters_are_escaped():
    assert escape_pattern("a {{b}} [[c]] [d]") == r"a {{\{}}{b}} {{\[}}[c]] [d]"


def test_llvm_banner_is_replaced(update_test_file):
    banner = "; NOTE: Assertions have been autogenerated by utils/update_llc_test_checks.py UTC_ARGS: --version 5\n"
    test = "; RUN: irlower %s | FileCheck %s\n" + MULTIPLY_SHADER
    assert update_test_file(banner + test)[1] == update_test_file(test)[1]
