"""Tests what LLVM's own tests and LLVM 23's IR need: llc's options, newer syntax, targets and stages."""

import pickle
import re
from pathlib import Path

import llvm_tools
import pytest
from shader_tools import assert_compiles_correctly, compile_ir, make_options, make_shader

import irlower
from irlower.cli.llc_options import INTERNAL_SWITCHES
from irlower.ir.llc_attributes import OPTION_VALUES
from irlower.ir.source import load
from irlower.sim import Verdict, check_source

DEPENDENT_IR = """define amdgpu_ps <2 x float> @main(float %a, float %b, float %c, float %d) {
  %x = fmul float %a, %b
  %y = fmul float %c, %d
  %z = fadd float %x, %y
  %v = insertelement <2 x float> poison, float %z, i32 0
  %w = insertelement <2 x float> %v, float %y, i32 1
  ret <2 x float> %w
}
"""
SAMPLE_IR = """define amdgpu_ps float @main(<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %t, float %s) {
  %r = call float @llvm.amdgcn.image.sample.lz.2d.f32.f32(i32 1, float %s, float %t, <8 x i32> %image,
      <4 x i32> %sampler, i1 0, i32 0, i32 0)
  ret float %r
}
"""
PARTLY_SUPPORTED_IR = """define amdgpu_ps float @first(float %a) {
  %r = call float @llvm.tan.f32(float %a)
  ret float %r
}
define amdgpu_ps float @good(float %a) {
  %r = fadd float %a, 1.0
  ret float %r
}
define amdgpu_kernel void @last() {
  ret void
}
"""


@pytest.fixture
def run_on_ir(run_irlower, tmp_path):
    def run_command(ir, *arguments):
        (tmp_path / "test.ll").write_text(ir)
        return run_irlower(*arguments, str(tmp_path / "test.ll"))

    return run_command


@pytest.mark.parametrize(
    ("ir", "arguments", "removed"),
    [
        (DEPENDENT_IR, "-amdgpu-enable-delay-alu=0", "s_delay_alu"),
        (DEPENDENT_IR, "--amdgpu-enable-vopd=false", "v_dual"),
        (DEPENDENT_IR, "-denormal-fp-math-f32=preserve-sign", "FloatMode: 240"),
        (DEPENDENT_IR, "-denormal-fp-math preserve-sign", "FloatMode: 240"),
        (SAMPLE_IR, "-amdgpu-nsa-threshold=3", "[v1, v0]"),
        (SAMPLE_IR, "-mattr=-nsa-encoding", "[v1, v0]"),
    ],
    ids=lambda value: value if value.startswith("-") else "",
)
def test_option_changes_the_code(run_on_ir, ir, arguments, removed):
    assert removed in run_on_ir(ir).stdout
    result = run_on_ir(ir, "-verify-machineinstrs", *arguments.split())
    assert result.exit_code == 0 and removed not in result.stdout
    assert run_on_ir(ir, "check", "--trials=4", *arguments.split()).exit_code == 0


def test_denormal_attribute_overrides_option(run_on_ir):
    ir = DEPENDENT_IR.replace(") {", ') "denormal-fp-math"="ieee" {')
    assert "FloatMode: 240" in run_on_ir(ir, "-denormal-fp-math=preserve-sign").stdout


def test_only_listed_switches_are_ignored(run_on_ir):
    result = run_on_ir(DEPENDENT_IR, "-new-reg-bank-select", "-simplifycfg-require-and-preserve-domtree=1")
    assert result.stdout == run_on_ir(DEPENDENT_IR).stdout != ""
    for argument in ("-amdgpu-unknown=1", "-amdgpu-enable-vopd=2", "-denormal-fp-math=x", "--llc-option=x"):
        assert run_on_ir(DEPENDENT_IR, argument).exit_code == 2


def test_documentation_lists_every_option_and_switch():
    text = (Path(__file__).parents[2] / "docs" / "llvm.md").read_text()
    options, switches = text.partition("## Files")[0].split("| Area |")
    assert sorted(re.findall("`(.*?)`", switches)) == sorted(INTERNAL_SWITCHES)
    assert set(re.findall(r"`-([\w-]+)", options)) == set(OPTION_VALUES)


def test_compiling_reports_every_unsupported_function():
    with pytest.raises(irlower.Error, match=r"(?s):2:3: error.*llvm\.tan.*:9:1: error.*@last") as caught:
        compile_ir(PARTLY_SUPPORTED_IR)
    assert caught.value.line == 2 and str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("command", "exit_code", "expected"),
    [
        ("explain --function good", 0, "v_add_f32"),
        ("explain --function first", 1, ""),
        ("check --trials=2", 1, "@good: pass"),
        ("stats --json", 1, '"good"'),
    ],
)
def test_unsupported_function_does_not_block_the_others(run_on_ir, command, exit_code, expected):
    result = run_on_ir(PARTLY_SUPPORTED_IR, *command.split())
    assert result.exit_code == exit_code and expected in result.stdout
    assert ("llvm.tan" in result.stderr) == bool(exit_code)


@pytest.mark.parametrize(
    ("constant", "bits"),
    [
        ("float 3.000000e-01", 0x3E99999A),
        ("float 1.00000005960464477539062500001", 0x3F800001),  # rounding through a double gives 1.0
        ("float -1.0e-45", 0x80000001),
        ("float f0x3EA2F983", 0x3EA2F983),
        ("float 0x1.8p1", 0x40400000),
        ("float -inf", 0xFF800000),
        ("float +qnan", 0x7FC00000),
        ("float +snan(0x1)", 0x7F800001),
        ("half 0.1", 0x2E66),
        ("half -nan(0x3)", 0xFE03),
        ("bfloat f0x3F81", 0x3F81),
        ("double f0x400921FB54442D18", 0x400921FB54442D18),
    ],
)
def test_llvm_23_float_literals(constant, bits):
    type_name = constant.split()[0]
    source = load(f"define amdgpu_ps {type_name} @f0x0() {{ ; half 0.1\n ret {constant} }}")
    assert source.module.functions[0].blocks[0].values[0].args[0].bits == bits


@pytest.mark.parametrize("constant", ["float f0x3C00", "half 1.0e10", "float +snan(0x0)", "b32 0"])
def test_unreadable_newer_syntax_is_reported_on_the_original_line(constant):
    line = f"  call void @g(float 0.3, {constant})"
    with pytest.raises(irlower.Error, match="newer than LLVM 22") as caught:
        load(f"define amdgpu_ps void @f() {{\n{line}\n ret void }}")
    assert (caught.value.line, caught.value.source_line) == (2, line)


@pytest.mark.parametrize(
    ("modes", "float_mode"), [("float: preservesign", 192), ("preservesign", 0), ("preservesign|ieee, float:ieee", 112)]
)
def test_denormal_fpenv(modes, float_mode):
    result = compile_ir(DEPENDENT_IR.replace(") {", f") denormal_fpenv({modes}) {{"))
    assert result.functions[0].settings["FLOAT_MODE"] == float_mode


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"mtriple": "amdgpu10.30-amd-amdpal"}, "gfx1030, wave32, amdpal"),
        ({"mtriple": "amdgpu9.0c--"}, "gfx90c"),
        ({"mtriple": "amdgpu10.3"}, "gfx10-3-generic"),
        ({"mtriple": "amdgpu7--"}, "gfx700"),
        ({"mtriple": "amdgpu11--", "mcpu": "gfx1154"}, "gfx1154"),
        ({"mcpu": "navi21"}, "gfx1030"),
    ],
)
def test_target_names(options, expected):
    assert f"; Target: {expected}" in irlower.compile(DEPENDENT_IR, **options).assembly


def test_gfx11_generic_has_the_export_workaround_of_gfx1150():
    ir = """define amdgpu_ps void @main(float %a) {
      call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %a, float %a, float %a, float %a, i1 true, i1 true)
      ret void
    }"""
    assert "s_setprio" in assert_compiles_correctly(ir, "gfx11-generic").assembly


def test_pointer_scalar_buffer_load():
    ir = """define amdgpu_ps float @main(ptr addrspace(8) inreg %buffer) {
      %r = call float @llvm.amdgcn.ptr.s.buffer.load.f32(ptr addrspace(8) %buffer, i32 20, i32 0)
      ret float %r
    }
    declare float @llvm.amdgcn.ptr.s.buffer.load.f32(ptr addrspace(8), i32, i32)"""
    assert re.search("s_buffer_load_b32 .*0x14", assert_compiles_correctly(ir).assembly)


@pytest.mark.parametrize("stage", ["hs", "es", "ls"])
@pytest.mark.parametrize("gpu", ["gfx803", "gfx1030"])
def test_tessellation_stage_registers_match_llc(stage, gpu):
    ir = f"define amdgpu_{stage} float @main(float %a) {{ ret float %a }}"
    assert_compiles_correctly(ir, gpu)
    expected = llvm_tools.run_tool("llc", "-mtriple=amdgcn--amdpal", f"-mcpu={gpu}", input=ir).decode()
    actual = compile_ir(ir, gpu, mtriple="amdgcn--amdpal").assembly
    assert actual.partition(".registers:")[2] == expected.partition(".registers:")[2] != ""


@pytest.mark.parametrize(
    "snippet",
    [
        'float(float, float) call float @CONSTRAINED.fsub.f32(float %a, float %b, metadata !"round.dynamic", STRICT)',
        'half(half) call half @CONSTRAINED.fma.f16(half %a, half %a, half 1.0, metadata !"round.tonearest", STRICT)',
        "i32(float) call i32 @CONSTRAINED.fptosi.i32.f32(float %a, STRICT)",
        "float(float) call float @CONSTRAINED.trunc.f32(float %a, STRICT)",
        'i1(float, float) call i1 @CONSTRAINED.fcmps.f32(float %a, float %b, metadata !"ult", STRICT)',
    ],
)
def test_constrained_intrinsic_compiles_as_the_ordinary_operation(snippet):
    ordinary = {"fsub": "v_sub_f32", "fma": "v_fma\\w*_f16", "fptosi": "v_cvt_i32_f32", "trunc": "v_trunc_f32"}
    expected = ordinary.get(re.search(r"CONSTRAINED\.(\w+)", snippet)[1], "v_cmp_nge_f32")
    snippet = snippet.replace("CONSTRAINED", "llvm.experimental.constrained")
    ir = make_shader(snippet.replace("STRICT", 'metadata !"fpexcept.strict"'))
    assert re.search(expected, assert_compiles_correctly(ir).assembly)


@pytest.mark.parametrize(
    "snippet",
    [
        *(
            f"{type}({type}, {type}) %n = and {type} %b, {mask}; {op} {type} %a, %n"
            for op in ("shl", "lshr", "ashr")
            for type, mask in (("i65", 127), ("i128", 127), ("i160", 255))
        ),
        *(f"i128(i128, i128, i128) call i128 @llvm.{op}.i128(i128 %a, i128 %b, i128 %c)" for op in ("fshl", "fshr")),
        *(
            f"{type}({type}, {type}) call {type} @llvm.{op}.{type}({type} %a, {type} %b)"
            for op in ("uadd.sat", "usub.sat", "sadd.sat", "ssub.sat", "smin", "umax")
            for type in ("i72", "i128")
        ),
    ],
)
def test_wide_integer_operations(snippet):
    assert_compiles_correctly(make_shader(snippet, also_uniform=True))


@pytest.mark.parametrize("gpu", ["gfx803", "gfx810", "gfx900", "gfx1030", "gfx1100", "gfx1200"])
def test_d16_buffer_load_with_status(gpu):
    ir = """define amdgpu_ps { <3 x half>, float } @main(<4 x i32> inreg %buffer, i32 %offset) {
      %pair = call { <3 x half>, i32 } @llvm.amdgcn.raw.buffer.load.format(<4 x i32> %buffer, i32 %offset, i32 0, i32 0)
      %texel = extractvalue { <3 x half>, i32 } %pair, 0
      %status = extractvalue { <3 x half>, i32 } %pair, 1
      %bits = bitcast i32 %status to float
      %first = insertvalue { <3 x half>, float } poison, <3 x half> %texel, 0
      %result = insertvalue { <3 x half>, float } %first, float %bits, 1
      ret { <3 x half>, float } %result
    }"""
    assert re.search("buffer_load_.*d16.* tfe", assert_compiles_correctly(ir, gpu).assembly)


@pytest.mark.parametrize("call", ["init.exec(i64 u0x1200000F07)", "init.exec.from.input(i32 %count, i32 8)"])
@pytest.mark.parametrize(("stage", "gpu"), [("ps", "gfx900"), ("gs", "gfx1030"), ("hs", "gfx1100 +wavefrontsize64")])
def test_init_exec_selects_the_lanes_that_store(call, stage, gpu):
    ir = f"""define amdgpu_{stage} void @main(ptr addrspace(1) inreg %p, i32 inreg %count) {{
      call void @llvm.amdgcn.{call}
      %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
      %lane = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
      %address = getelementptr i32, ptr addrspace(1) %p, i32 %lane
      store i32 %count, ptr addrspace(1) %address
      ret void
    }}"""
    assembly = assert_compiles_correctly(ir, gpu).assembly
    without_exec_writes = re.sub(r"\ts_\w+ exec_lo, .*", "", assembly)
    assert check_source(load(ir), make_options(gpu), without_exec_writes).verdict is Verdict.WRONG


def test_debug_locations_become_a_line_table():
    ir = r"""define amdgpu_ps float @main(float %a) !dbg !3 {
      %square = fmul float %a, %a, !dbg !4
      %r = call float @llvm.floor.f32(float %square), !dbg !5
      ret float %r
    }
    !llvm.dbg.cu = !{!0}
    !llvm.module.flags = !{!2}
    !0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: LineTablesOnly)
    !1 = !DIFile(filename: "li\22ght.frag", directory: "/src")
    !2 = !{i32 2, !"Debug Info Version", i32 3}
    !3 = distinct !DISubprogram(name: "main", file: !1, line: 40, unit: !0, spFlags: DISPFlagDefinition)
    !4 = !DILocation(line: 41, column: 3, scope: !3)
    !5 = !DILocation(line: 42, column: 7, scope: !3)"""
    result = assert_compiles_correctly(ir, "gfx900")
    for assembly in (result.assembly, result.assembly_with_encodings()):
        assert '.file\t1 "/src" "li\\042ght.frag"\n\t.loc\t1 40 0\n' in assembly
        assert re.search(r"\.loc\t1 41 3\n\tv_mul_f32.*\n\t\.loc\t1 42 7\n\tv_floor_f32", assembly)


@pytest.mark.parametrize("gpu", ["gfx600", "gfx900", "gfx1100"])
@pytest.mark.parametrize(
    ("snippet", "expected"),
    [
        ('float(float) call float asm "v_max_f32 $0, $1, 0.3 ; comment", "=v,v"(float %a)', "max_f32"),
        (
            r'i32(i32) call i32 asm "v_not_b32 v9, $0\0Av_and_b32 $0, $2, v9", "=v,0,s,~{v9}"(i32 %a, i32 %uniform)',
            "not",
        ),
        (
            'i32(i32) %m = call i32 asm "s_lshl_b32 m0, $1, $2", "={m0},s,i"(i32 %uniform, i32 3); xor i32 %m, %a',
            "s_lshl",
        ),
        (
            r'i32(i32) %r = call {i32, i32} asm "v_bfrev_b32 $0, $2\0Av_mov_b32_e64 v7, -1", "=&v,={v7},v"(i32 %a);'
            "%x = extractvalue {i32, i32} %r, 0; %y = extractvalue {i32, i32} %r, 1; xor i32 %x, %y",
            "v_bfrev_b32",
        ),
    ],
)
def test_inline_assembly(snippet, expected, gpu):
    assert expected in assert_compiles_correctly(make_shader(snippet.replace(" ; ", r" \3B ")), gpu).assembly


@pytest.mark.parametrize("gpu", ["gfx600", "gfx1030", "gfx1200"])
@pytest.mark.parametrize(
    ("snippet", "pattern"),
    [
        (
            'i32(i32) %x = call i32 asm "v_not_b32 v7, $1", "={v7},v"(i32 %a);'
            '%y = call i32 asm "v_bfrev_b32 $0, $1", "={v7},{v9}"(i32 %a); sub i32 %x, %y',
            r"(?s)(?=.*v_not_b32\S* v7, v).*v_bfrev_b32\S* v7, v9",
        ),
        ('i32(i32) call i32 asm "v_mul_lo_u32 $0, $1, $1", "={v8},0"(i32 %a)', "v_mul_lo_u32 v8, v8, v8"),
        ('i32(i32) call i32 asm "v_not_b32 $0, $1", "=v,v"(i32 %uniform)', r"v_not_b32\S* v\d+, v"),
        ('i32(i32) call i32 asm "v_not_b32 $0, $1", "=v,s"(i32 5)', r"v_not_b32\S* v\d+, s"),
        ('i32(i32) call i32 asm "s_not_b32 $0, $1", "={s40},{s41}"(i32 %uniform)', "s_not_b32 s40, s41"),
        ('i32(i32) call i32 asm sideeffect "v_bfrev_b32 $0, $1", "=v,v"(i32 %a); add i32 %a, 1', "v_bfrev_b32"),
        (
            r'i32(i32) %x = mul i32 %a, 77; call void asm sideeffect "\3B use $0", "{v9}"(i32 %x); add i32 %a, 1',
            "v_mul_lo_u32(?s:.*)mov_b32.* v9, v",
        ),
    ],
)
def test_inline_assembly_obeys_constraints(snippet, pattern, gpu):
    assert re.search(pattern, assert_compiles_correctly(make_shader(snippet), gpu).assembly)


@pytest.mark.parametrize("gpu", ["gfx900", "gfx1100", "gfx1200"])
@pytest.mark.parametrize(
    ("snippet", "pattern"),
    [
        ('float(float) call float asm "v_add_f32_e64 $0, -|$1|, 0.5 clamp", "=v,v"(float %a)', r"-\|v0\|, 0.5 clamp"),
        ('half(half) call half asm "v_max_f16 $0, -$1, 1.5", "=v,v"(half %a)', "max.*_f16"),
        ('double(double) call double asm "v_fma_f64 $0, $1, -$1, 3.0", "=v,v"(double %a)', "v_fma_f64"),
        ('i64(i64) call i64 asm "v_lshlrev_b64 $0, 3, $1", "=v,v"(i64 %a)', "v_lshlrev_b64"),
        ('<2 x half>(<2 x half>) call <2 x half> asm "v_pk_mul_f16 $0, $1, $1", "=v,v"(<2 x half> %a)', "v_pk_mul"),
        ('i32(i32) call void asm sideeffect "s_nop 5", ""(); add i32 %a, 1', "s_nop 5"),
    ],
)
def test_inline_assembly_with_modifiers_and_other_widths(snippet, pattern, gpu):
    assert re.search(pattern, assert_compiles_correctly(make_shader(snippet), gpu).assembly)


def test_m0_is_restored_after_inline_assembly():
    text = """define amdgpu_ps float @main(i32 inreg %mask, float %i) {
      %first = call float @llvm.amdgcn.interp.p1(float %i, i32 0, i32 0, i32 %mask)
      %bits = call i32 asm sideeffect "s_mov_b32 m0, 0", "={m0}"()
      %second = call float @llvm.amdgcn.interp.p2(float %first, float %i, i32 0, i32 0, i32 %mask)
      ret float %second
    }"""
    assert "s_mov_b32 m0, 0" in assert_compiles_correctly(text, "gfx900").assembly


@pytest.mark.parametrize(
    ("text", "constraints", "reason"),
    [
        ("v_not_b32 $0, $1", "={v0},v", "cannot give v0 .* holds an argument"),
        ("v_not_b32 $0, $1", "=v,i", "needs a constant"),
        ("v_mov_b32 $0, v3", "=v,v", "cannot read v3"),
        ("v_mov_b32 $1, 0", "=v,v", "must write an output"),
        ("s_mov_b32 exec_lo, $1", "=s,s", "must write an output"),
        ("s_mov_b32 $0, $1", "=s,v", r"cannot read \$1"),
        ("v_xor_b32 $0, -$1, $1", "=v,v", "modifiers"),
        ("v_add_f32 $0, $1, $1 mul:2", "=v,v", "modifiers"),
        ("v_add_f16 $0, $1, $1", "=v,v", "needs 16 bits, not 32"),
        ("v_add_f32 $0, $1", "=v,v", "takes 3 operands"),
        ("v_readfirstlane_b32 $0, $1", "=s,v", "not a supported"),
        ("v_mov_b32 $0, $1", "=v,v,~{memory}", "constraint"),
        ("", "=v,v", "must write each output"),
    ],
)
def test_unsupported_inline_assembly_reports_reason(text, constraints, reason):
    with pytest.raises(irlower.Error, match=reason):
        compile_ir(make_shader(f'i32(i32) call i32 asm "{text}", "{constraints}"(i32 %a)'))


@pytest.mark.parametrize("gpu", ["gfx600", "gfx900", "gfx1200"])
@pytest.mark.parametrize("type", ["i8", "i16"])
def test_narrow_buffer_load_with_status(type, gpu):
    pair = f"{{ {type}, i32 }}"
    snippet = f"""i32(i32) %r = call {pair} @llvm.amdgcn.raw.buffer.load(<4 x i32> %sampler, i32 %a, i32 0, i32 0);
        %x = extractvalue {pair} %r, 0; %y = extractvalue {pair} %r, 1; %z = sext {type} %x to i32; add i32 %z, %y"""
    assert " tfe" in assert_compiles_correctly(make_shader(" ".join(snippet.split())), gpu).assembly


def test_ptrmask_of_an_lds_pointer_needs_no_data_layout():
    ir = """define amdgpu_ps ptr addrspace(3) @main(ptr addrspace(3) inreg %p) {
      %r = call ptr addrspace(3) @llvm.ptrmask.p3.i32(ptr addrspace(3) %p, i32 -16)
      ret ptr addrspace(3) %r
    }"""
    assert re.search(r"s_and_b32 .*-16", compile_ir(ir).assembly)


def test_approximate_function_option_changes_the_code(run_irlower):
    ir = "define amdgpu_ps float @f(float %a, float %b) { %r = fdiv float %a, %b\n ret float %r }"
    assert "v_div_fixup_f32" in run_irlower(stdin=ir).stdout
    assert "v_div_fixup_f32" not in run_irlower("-enable-approx-func-fp-math", stdin=ir).stdout
    assert run_irlower("check", "-enable-approx-func-fp-math", stdin=ir).exit_code == 0
