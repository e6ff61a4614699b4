"""Tests that formatting does not affect the output, and that invalid input gives one diagnostic."""

import re
import subprocess
import sys

import pytest

import irlower
from irlower.ir.llvm import limits
from irlower.support.file_io import MAX_FILE_SIZE

BASELINE_IR = """\
; a comment
define amdgpu_ps float @main(float %p, float %i) {
entry:
  %n = fneg float %i
  %r = call float @llvm.amdgcn.interp.inreg.p10(float %p, float %n, float %p)
  ret float %r
}
"""
DEBUG_INFO = """
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "a (b.frag", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "main", scope: !1, file: !1, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DILocation(line: 3, scope: !3)
!5 = !DILocalVariable(name: "n", scope: !3)
"""


def make_ir_with_debug_info(record):
    text = BASELINE_IR.replace(") {", ") !dbg !3 {").replace("%i\n", f"%i, !dbg !4\n  {record}\n")
    return text + DEBUG_INFO


EQUIVALENT_INPUTS = {
    "byte-order mark": b"\xef\xbb\xbf" + BASELINE_IR.encode(),
    "CRLF": BASELINE_IR.replace("\n", "\r\n"),
    "CR": BASELINE_IR.replace("\n", "\r"),
    "no final newline": BASELINE_IR.rstrip(),
    "tabs and blank lines": BASELINE_IR.replace(" ", " \t").replace("\n", " \n\n"),
    "one line": BASELINE_IR.partition("\n")[2].replace("\n", " "),
    "Latin-1 in a comment": BASELINE_IR.replace("comment", "caf\xe9").encode("latin-1"),
    "a lone surrogate in a comment": BASELINE_IR.replace("comment", "\udcff"),
    "brackets in a comment": BASELINE_IR.replace("comment", '(" <1000000 x' * 200),
    "non-ASCII names": BASELINE_IR.replace("%n", '%"größe 色"').replace("comment", "комментарий"),
    "punctuation in names": BASELINE_IR.replace("%n", '%"a, b; (c) = }"'),
    "numbered values": BASELINE_IR.replace("%n", "%0").replace("%r", "%7"),
    "debug records": make_ir_with_debug_info("#dbg_value(float %n, !5, !DIExpression(), !4)"),
    "debug intrinsics": make_ir_with_debug_info(
        "call void @llvm.dbg.value(metadata float %n, metadata !5, metadata !DIExpression()), !dbg !4"
    ),
    "a long comment": BASELINE_IR + "; more\n" * 50_000,
}


@pytest.mark.parametrize("name", EQUIVALENT_INPUTS)
def test_equivalent_input_produces_same_assembly(name):
    assembly = irlower.compile(EQUIVALENT_INPUTS[name]).assembly
    assert re.sub(r"\t\.(file|loc)\t.*\n", "", assembly) == irlower.compile(BASELINE_IR).assembly


def test_path_with_spaces_is_accepted(run_irlower, tmp_path):
    (tmp_path / "my shaders").mkdir()
    (tmp_path / "my shaders/größe 1.ll").write_text(BASELINE_IR)
    assert run_irlower("my shaders", "-o", "the output/").exit_code == 0
    assert (tmp_path / "the output/größe 1.s").read_text() == irlower.compile(BASELINE_IR).assembly


@pytest.mark.parametrize("text", ["", "; nothing\n", "declare void @f()\n"])
def test_module_without_functions_is_valid(text):
    assert irlower.compile(text).functions == []


def make_type_chain(first, template, length):
    return first + "".join(template.format(index + 1, index) for index in range(length))


def make_store_shader(type):
    return f"define amdgpu_ps void @f(ptr %p) {{\n store {type} undef, ptr %p\n ret void\n}}\n"


INVALID_INPUTS = {
    "assembly": (irlower.compile(BASELINE_IR).assembly, "this is assembly", 0),
    "an object": (irlower.compile(BASELINE_IR).object_file(), "this is an ELF object", 0),
    "UTF-16": (BASELINE_IR.encode("utf-16"), "this is UTF-16", 0),
    "UTF-16 with no mark": (BASELINE_IR.encode("utf-16-be"), "this is UTF-16", 0),
    "NUL": (BASELINE_IR.replace("entry:", "\0"), "NUL byte", 3),
    "colour codes": (BASELINE_IR.replace("fneg", "\x1b[32mfneg\x1b[0m"), "ANSI escape codes", 4),
    "a typing mistake": (BASELINE_IR.replace("fneg", "fnge"), "expected instruction opcode", 4),
    "another target": ('\ntarget triple = "x86_64-linux"\n' + BASELINE_IR, "'x86_64-linux'", 2),
    "use before definition": (BASELINE_IR.replace("fneg float %i", "fneg float %r"), "dominate", 4),
    "invalid, with debug info": (
        make_ir_with_debug_info("").replace("fneg float %i", "fneg float %r"),
        "dominate",
        4,
    ),
    "an unknown intrinsic": (
        BASELINE_IR.replace("amdgcn.interp.inreg.p10", "clamp.f32")
        + "declare float @llvm.clamp.f32(float, float, float)",
        "no intrinsic of this name",
        5,
    ),
    "an intrinsic that LLVM aborts on": (
        "declare token @llvm.amdgcn.raw.buffer.load.f32(<4 x i32>, i32, i32, i32)",
        "reader crashed",
        0,
    ),
    "an upgrade that LLVM aborts on": (
        "declare void @llvm.amdgcn.alignbit()\n"
        "define amdgpu_ps void @f() {\n  call void @llvm.amdgcn.alignbit()\n  ret void\n}\n",
        "reader crashed",
        0,
    ),
    "a number that LLVM crashes on": (BASELINE_IR.replace("%i\n", "%4294967295\n"), "error", None),
    "cut bitcode": (b"BC\xc0\xde\x35\x14\x00\x00", "cannot read the bitcode", 0),
    "deep brackets": ("\n@g = global " + "{" * 200_000, "nested more than 100 deep", 2),
    "deep named types": (
        make_type_chain("%0 = type {i8}\n", "%{} = type {{%{}}}\n", 300) + make_store_shader("%300"),
        "nested more than 100 deep",
        0,
    ),
    "very deep named types": (
        make_type_chain("%0 = type {i8}\n", "%{} = type {{%{}}}\n", 150_000) + make_store_shader("%150000"),
        "more than 2,000 named types",
        2001,
    ),
    "a type that doubles": (
        make_type_chain("%0 = type {i8}\n", "%{0} = type {{%{1}, %{1}}}\n", 20) + make_store_shader("%20"),
        "100,000 characters",
        0,
    ),
    "a huge vector": (make_store_shader("<4000000000 x i8>"), "99,999 elements", 2),
    "a huge integer": (make_store_shader("i8000000"), "wider than i8192", 0),
    "a huge array": (make_store_shader("[4000000000 x i8]"), "cannot compile a value of type", 2),
    "a huge array of nothing": (
        make_store_shader("[4000000000 x {}]"),
        "cannot compile a value of type",
        2,
    ),
    "a long function": (
        BASELINE_IR.replace("entry:", "%x = fneg float %p\n" * (limits.MAX_FUNCTION_VALUES + 1)),
        "more than 200,000 values",
        2,
    ),
    "a large file": (bytes(MAX_FILE_SIZE + 1), "larger than 32 MB", 0),
}


@pytest.mark.parametrize("name", INVALID_INPUTS)
def test_invalid_input_reports_cause(run_irlower, tmp_path, name):
    data, expected_message, line = INVALID_INPUTS[name]
    (tmp_path / "in.ll").write_bytes(data if isinstance(data, bytes) else data.encode())
    result = run_irlower("in.ll", "-o", "out.s")
    assert (result.exit_code, result.stderr.count("error:")) == (1, 1)
    assert expected_message in result.stderr
    assert result.stderr.startswith("in.ll:" + ("" if line is None else f"{line}:" if line else " error"))
    if line and name != "NUL" and "limit" not in result.stderr:
        assert "^" in result.stderr
    assert not (tmp_path / "out.s").exists()


def test_error_column_counts_characters_not_bytes():
    with pytest.raises(irlower.Error) as raised:
        irlower.compile(BASELINE_IR.replace("%n = fneg", '%"色色" = fnge'))
    error = raised.value
    assert error.source_line[error.column - 1 :].startswith("fnge")


def test_missing_file_is_reported(run_irlower):
    result = run_irlower("absent.ll")
    assert (result.exit_code, result.stderr) == (
        1,
        "absent.ll: error: cannot read the file: No such file or directory\n",
    )


def test_unbounded_stdin_is_rejected():
    with open("/dev/zero") as zeros:
        process = subprocess.run([sys.executable, "-Pm", "irlower"], stdin=zeros, capture_output=True)
    assert process.returncode == 1 and b"<stdin>: error: the input is larger" in process.stderr
