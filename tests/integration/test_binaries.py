"""Objects, raw code and listings as input to disassemble, check, render and stats."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from llvm_tools import assemble_object, assemble_text_section, run_tool
from paths import ROOT

import irlower
from irlower.emit.machine_code import encode_function
from irlower.mc.code_object import MAX_CODE_SIZE
from irlower.mc.decoder import get_decoder
from irlower.mc.disassembler import decode_code
from irlower.mc.symbols import format_relocation

LOAD_SHADER = """define amdgpu_ps float @f(ptr addrspace(4) inreg %pointer, float %x) {
entry:
  %is_negative = fcmp olt float %x, 0.0
  br i1 %is_negative, label %load, label %exit
load:
  %element = load volatile float, ptr addrspace(4) %pointer
  %difference = fsub float %x, %element
  br label %exit
exit:
  %result = phi float [%x, %entry], [%difference, %load]
  ret float %result
}"""
TABLE_SHADER = """@first = LINKAGE addrspace(4) constant [2 x float] [float 7.0, float 8.0]
@second = LINKAGE addrspace(4) constant [2 x float] [float 1.5, float 2.5]
define amdgpu_ps float @f(i32 %x) {
  %index = and i32 %x, 1
  %first = getelementptr float, ptr addrspace(4) @first, i32 %index
  %second = getelementptr float, ptr addrspace(4) @second, i32 %index
  %a = load float, ptr addrspace(4) %first
  %b = load float, ptr addrspace(4) %second
  %result = fsub float %a, %b
  ret float %result
}"""
SAMPLE = """%{0} = call float @llvm.amdgcn.image.sample.lz.{0}.f32.f32(
    i32 1, {1}, <8 x i32> %image, <4 x i32> %sampler, i1 0, i32 0, i32 0)"""
RADV_LISTING = """Pixel Shader:
s_endpgm

disasm:
BB0:
\ts_load_b32 s0, s[2:3], null                                 ; f4000001 f8000000
\ts_nop 0                                                     ; bf800000
\t(then repeated 2 times)
\tv_mov_b32_e32 v0, s0                                        ; 7e000200
\ts_endpgm                                                    ; bfb00000

*** SHADER STATS ***
"""


def write_llc_object(ir, gpu="gfx1100", *options):
    Path("f.ll").write_text(ir)
    Path("f.o").write_bytes(run_tool("llc", "-mtriple=amdgcn", f"-mcpu={gpu}", "-filetype=obj", *options, input=ir))


@pytest.mark.parametrize("name", ["f.o", "f.bin", "f.txt"])
@pytest.mark.parametrize(("gpu", "wave_size"), [("gfx900", 64), ("gfx1100", 32), ("gfx1100", 64)])
def test_each_binary_format_is_checked_and_measured(run_irlower, name, gpu, wave_size):
    write_llc_object(LOAD_SHADER, gpu, f"-mattr=+wavefrontsize{wave_size}")
    run_tool("llvm-objcopy", "-O", "binary", "-j", ".text", "f.o", "f.bin")
    Path("f.txt").write_bytes(b"\xef\xbb\xbf" + run_tool("llvm-objdump", "-d", "f.o").replace(b"\n", b"\r\n"))
    options = [] if name == "f.o" else [f"-mcpu={gpu}"]
    assert f"@f for {gpu} wave{wave_size}: pass, " in run_irlower("check", "f.ll", "--asm", name, *options).stdout
    report = json.loads(run_irlower("stats", "--json", name, *options).stdout)
    assert report["totals"]["code_size"] == Path("f.bin").stat().st_size
    Path("f.ll").write_text(LOAD_SHADER.replace("fsub", "fadd"))
    assert run_irlower("check", "f.ll", "--asm", name, *options).exit_code == 3


def test_listing_without_addresses_names_its_functions(run_irlower):
    write_llc_object(LOAD_SHADER, "gfx900")
    Path("f.txt").write_bytes(run_tool("llvm-objdump", "-d", "--no-leading-addr", "f.o"))
    assert "@f for gfx900" in run_irlower("check", "--asm", "f.txt", "-mcpu=gfx900").stdout


@pytest.mark.parametrize("linkage", ["private", "internal", "protected"])
def test_object_data_is_loaded(run_irlower, linkage):
    write_llc_object(TABLE_SHADER.replace("LINKAGE", linkage))
    assert run_irlower("check", "f.ll", "--asm", "f.o").exit_code == 0
    run_tool("llvm-objcopy", "-O", "binary", "-j", ".text", "f.o", "f.bin")
    assert "addresses data without a relocation" in run_irlower("check", "f.ll", "--asm", "f.bin").stderr


def test_image_dimension_before_gfx10_comes_from_ir(run_irlower):
    header = "define amdgpu_ps float @f(<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %u, float %v) {\n"
    samples = [SAMPLE.format("2d", "float %u, float %v"), SAMPLE.format("3d", "float %v, float %u, float %u")]
    samples = [re.sub(r"^%", "%s", sample) + "\n" for sample in samples]
    write_llc_object(header + samples[1] + "ret float %s3d }", "gfx900")
    assert run_irlower("check", "f.ll", "--asm", "f.o").exit_code == 0
    write_llc_object(header + "".join(samples) + "%sum = fadd float %s2d, %s3d\nret float %sum }", "gfx900")
    assert run_irlower("check", "f.ll", "--asm", "f.o").exit_code == 4
    assert run_irlower("check", "f.ll", "-mcpu=gfx900").exit_code == 0


def test_plain_check_runs_encoded_bytes(run_irlower, monkeypatch):
    """A wrong opcode in the encoder alone leaves the assembly text correct."""

    def encode_sub_as_add(function):
        code, relocations = encode_function(function)
        offset = 0
        for item in decode_code(code, get_decoder("gfx1100", 32)):
            if item.text.startswith(("v_sub_f32", "v_subrev_f32")):
                code = code[: offset + 3] + b"\x06" + code[offset + 4 :]
            offset += len(item.code)
        return code, relocations

    # The caller is interpreted in both builds; a call between compiled modules cannot be patched.
    monkeypatch.setattr("irlower.sim.check.listing.encode_function", encode_sub_as_add)
    result = run_irlower("check", stdin=TABLE_SHADER.replace("LINKAGE", "internal"))
    assert result.exit_code == 3 and "| v_add_f32_e32 v0" in result.stderr


def test_long_branch_gets_labels(run_irlower):
    text = """s_getpc_b64 s[0:1]
    .Lpc: s_add_u32 s0, s0, (.Lend-.Lpc)&4294967295
    s_addc_u32 s1, s1, (.Lend-.Lpc)>>32
    s_setpc_b64 s[0:1]
    s_nop 0
    .Lend: s_endpgm"""
    Path("f.o").write_bytes(assemble_object(text, "gfx900"))
    assert "s_add_u32 s0, s0, (.L0_1c-.L0_4)&4294967295" in run_irlower("disassemble", "f.o").stdout
    assert run_irlower("check", "--asm", "f.o").exit_code == 0


def test_static_checks_need_no_ir(run_irlower):
    Path("radv.txt").write_text(RADV_LISTING)
    result = run_irlower("check", "--asm", "radv.txt", "-mcpu=gfx1100")
    assert result.exit_code == 3 and "missing wait: s0" in result.stderr
    assert run_irlower("disassemble", "radv.txt", "-mcpu=gfx1100").stdout.count("s_nop 0") == 3
    text = "s_load_b32 s0, s[2:3], null\ns_cbranch_scc0 {}\ns_waitcnt lgkmcnt(0)\nv_mov_b32 v0, s0\ns_endpgm"
    assert [run_irlower("check", "--asm", "-", stdin=text.format(offset)).exit_code for offset in (0, 1, 9)] == [
        0,
        3,
        1,
    ]


def test_object_and_ir_render_same_image(run_irlower):
    shader = ROOT / "examples/triangle.ll"
    run_irlower(shader, "-filetype=obj", "-o", "f.o")
    run_irlower("render", shader, "-o", "expected.png")
    run_irlower("render", shader, "--asm", "f.o", "-o", "actual.png")
    assert Path("actual.png").read_bytes() == Path("expected.png").read_bytes()


def test_unknown_dword_is_printed_as_data(run_irlower):
    code = b"\xff\xff\xff\xff" + assemble_text_section("s_endpgm", "gfx1100")
    result = run_irlower("disassemble", "-mcpu=gfx1100", stdin=code)
    assert ".long 0xffffffff\n\ts_endpgm" in result.stdout and "not known instructions: 1" in result.stderr
    assert "cannot decode 0xffffffff at offset 0x0" in run_irlower("stats", "-mcpu=gfx1100", stdin=code).stderr


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"\0\0\xb0\xbf", [], "does not name its GPU"),
        (b"\0\0\xb0", ["-mcpu=gfx1100"], "not whole dwords"),
        (bytes(MAX_CODE_SIZE + 4), ["-mcpu=gfx1100"], "larger than 1 MB"),
        (RADV_LISTING.replace("2 times", "999999999 times"), ["-mcpu=gfx1100"], "larger than 1 MB"),
        ("s_endpgm ; bfb00000\ns_nop 0 ; bf810000", ["-mcpu=gfx900"], "has s_nop"),
        (b"\x7fELF\x02\x01\x01\0", [], "the ELF object is malformed"),
        (irlower.compile(LOAD_SHADER, "gfx900").object_file(), ["-mcpu=gfx1100"], "is for gfx900"),
        ("s_endpgm", [], "text without encodings"),
    ],
    ids=["no GPU", "odd size", "large code", "large repeat", "wrong mnemonic", "truncated", "other GPU", "text"],
)
def test_invalid_input_is_rejected(run_irlower, data, options, message):
    result = run_irlower("disassemble", *options, stdin=data)
    assert result.exit_code == 1 and message in result.stderr


def test_diff_compares_two_gpus_or_two_files(run_irlower):
    write_llc_object(LOAD_SHADER)
    output = run_irlower("stats", "--diff", "f.ll", "--against", "gfx900").stdout
    assert re.match("@f: gfx900 +@f: gfx1100", output) and "saveexec_b64" in output
    output = run_irlower("stats", "--diff", "f.o", "f.ll").stdout
    assert re.match("@f: f.o +@f: f.ll", output) and "Before: machine code, gfx1100" in output


def test_relocations_locate_their_literals():
    (function,) = irlower.compile(TABLE_SHADER.replace("LINKAGE", "internal")).functions
    expected = [(symbol, f"R_AMDGPU_REL32_{half}") for symbol in ("first", "second") for half in ("HI", "LO")]
    assert sorted((each.symbol, each.type) for each in function.relocations) == expected
    assert all(function.code[each.offset] == each.addend > 0 for each in function.relocations)


def test_fuzzer_finds_no_failure(tmp_path):
    command = [sys.executable, ROOT / "scripts/fuzz_binaries.py", "--cases=300", f"--output-directory={tmp_path}"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert int(re.search(r"(\d+) accepted", process.stdout)[1]) > 30


def test_pc_relative_relocation_keeps_a_zero_addend():
    assert format_relocation("R_AMDGPU_REL32_LO", "table", 0) == "table@rel32@lo+0"
