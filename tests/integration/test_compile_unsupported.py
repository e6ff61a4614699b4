"""Tests that an unsupported construct raises an error with its name and source line."""

import pytest
from shader_tools import compile_ir, make_shader

import irlower

AMDGCN = "@llvm.amdgcn"
CALL_TEMPLATE = """define amdgpu_ps float @main(float %a{}) {{
  %r = call float {}(float %a)
  ret float %r
}}
"""
WMMA_SNIPPET = (
    f"<8 x float>(<16 x half>, <8 x float>) call <8 x float> {AMDGCN}.wmma.f32.16x16x16.f16("
    "<16 x half> %a, <16 x half> %a, <8 x float> %b)"
)
BVH_SNIPPET = (
    f"<4 x i32>(i32, float, <3 x float>) call <4 x i32> {AMDGCN}.image.bvh.intersect.ray("
    "i32 %a, float %b, <3 x float> %c, <3 x float> %c, <3 x float> %c, <4 x i32> %buffer)"
)
PARAMETER_PHI = f"""define amdgpu_ps float @f(i32 inreg %m, i1 inreg %back, float %i, i32 %n) {{
entry:
  %is_lit = icmp ne i32 %n, 0
  br i1 %is_lit, label %lit, label %end
lit:
  %front = call float {AMDGCN}.lds.param.load(i32 0, i32 0, i32 %m)
  br i1 %back, label %behind, label %both
behind:
  store i32 1, ptr addrspace(1) null
  %other = call float {AMDGCN}.lds.param.load(i32 0, i32 1, i32 %m)
  br label %both
both:
  %p = phi float [%front, %lit], [%other, %behind]
  %v = call float {AMDGCN}.interp.inreg.p10(float %p, float %i, float %p)
  br label %end
end:
  %r = phi float [0.0, %entry], [%v, %both]
  ret float %r
}}"""
PARAMETER_LOOP = f"""define amdgpu_ps float @f(i32 inreg %m, float %i, i32 %n) {{
entry:
  br label %loop
loop:
  %at = phi i32 [%m, %entry], [%next, %loop]
  %p = call float {AMDGCN}.lds.param.load(i32 0, i32 0, i32 %at)
  %next = add i32 %at, 128
  %more = icmp ult i32 %at, %n
  br i1 %more, label %loop, label %end
end:
  %v = call float {AMDGCN}.interp.inreg.p10(float %p, float %i, float %p)
  ret float %v
}}"""
WHOLE_WAVE_PHI = f"""define amdgpu_ps i32 @f(i32 %x, i1 inreg %again) {{
entry:
  %all = call i32 {AMDGCN}.set.inactive(i32 %x, i32 0)
  br label %loop
loop:
  %p = phi i32 [%all, %entry], [%other, %loop]
  %other = call i32 {AMDGCN}.ds.swizzle(i32 %p, i32 1055)
  br i1 %again, label %loop, label %end
end:
  %r = call i32 {AMDGCN}.strict.wwm(i32 %other)
  ret i32 %r
}}"""
# Each case is (IR, GPU, substring of the message, substring of the reported source line).
UNSUPPORTED_CASES = {
    "kernel": ("define amdgpu_kernel void @k() {\n  ret void\n}", "gfx1100", "amdgpu_kernel", "@k"),
    "plain function": ("define void @f() {\n  ret void\n}", "gfx1100", "no shader", "@f"),
    "external call": (
        CALL_TEMPLATE.format("", "@other") + "declare float @other(float)",
        "gfx1100",
        "@other",
        "call",
    ),
    "indirect call": (CALL_TEMPLATE.format(", ptr inreg %f", "%f"), "gfx1100", "call", "call"),
    "recursion": (
        CALL_TEMPLATE.format("", "@again") + "define float @again(float %a) {\n  %r = call float @again(float %a)\n"
        "  %s = fadd float %r, %r\n  ret float %s\n}",
        "gfx1100",
        "@again",
        "call",
    ),
    "inline asm": (
        make_shader('i32(i32) call i32 asm "ds_load_b32 $0, $1", "=v,v"(i32 %a)'),
        "gfx1100",
        "ds_load_b32",
        "asm",
    ),
    "code after a comment": (
        make_shader(r'i32(i32) call i32 asm "\3B hi\0As_sleep 0", "=v,0"(i32 %a)'),
        "gfx1100",
        "inline assembly",
        "asm",
    ),
    "matrix": (make_shader(WMMA_SNIPPET), "gfx1100", "llvm.amdgcn.wmma.f32.16x16x16.f16", "wmma"),
    "ray tracing": (
        make_shader(BVH_SNIPPET),
        "gfx1100",
        "llvm.amdgcn.image.bvh.intersect.ray",
        "bvh",
    ),
    "wide arithmetic": (make_shader("i256(i256) sdiv i256 %a, 7"), "gfx1100", "i256", "sdiv"),
    "a field too narrow": (
        "define amdgpu_ps void @f() {\n  call void @llvm.amdgcn.s.sleep(i32 70000)\n  ret void\n}",
        "gfx1100",
        "cannot select amdgcn.s.sleep",
        "sleep",
    ),
    "a fifth channel": (
        make_shader("float(i32) call float @llvm.amdgcn.image.load.1d(i32 32, i32 %a, <8 x i32> %image, i32 0, i32 0)"),
        "gfx1100",
        "dmask 32",
        "image.load",
    ),
    "struct load without a status member": (
        "define amdgpu_ps {float} @f(<4 x i32> inreg %d) {\n"
        "  %r = call {float} @llvm.amdgcn.raw.buffer.load(<4 x i32> %d, i32 0, i32 0, i32 0)\n"
        "  ret {float} %r\n}",
        "gfx1100",
        "buffer.load",
        "buffer.load",
    ),
    "format 128": (
        make_shader(f"float() call float {AMDGCN}.raw.tbuffer.load(<4 x i32> %buffer, i32 0, i32 0, i32 128, i32 0)"),
        "gfx1100",
        "tbuffer.load",
        "tbuffer.load",
    ),
    "attribute 33": (
        make_shader(f"float() call float {AMDGCN}.lds.param.load(i32 0, i32 33, i32 %prim)"),
        "gfx1100",
        "33",
        "load",
    ),
    "channel 4": (
        make_shader(f"float(float) call float {AMDGCN}.interp.p1(float %a, i32 4, i32 0, i32 %prim)"),
        "gfx900",
        "channel 4",
        "p1",
    ),
    "DPP before gfx8": (
        make_shader(f"i32(i32) call i32 {AMDGCN}.mov.dpp(i32 %a, i32 1, i32 15, i32 15, i1 true)"),
        "gfx700",
        "dpp",
        "dpp",
    ),
    "a loop in a strict mode": (
        make_shader(f"float(float) %x = frem float %a, 0.125; call float {AMDGCN}.strict.wwm(float %x)"),
        "gfx1100",
        "strict mode",
        "frem",
    ),
    "a phi of parameters": (PARAMETER_PHI, "gfx1100", "phi of parameters", "%p = phi"),
    "a parameter from a loop": (PARAMETER_LOOP, "gfx1200", "divergent loop", "param.load"),
    "a whole-wave phi": (WHOLE_WAVE_PHI, "gfx900", "set.inactive", "%p = phi"),
    "a fat pointer as a pixel input": (
        "define amdgpu_ps void @f(ptr addrspace(7) %p) {\n  ret void\n}",
        "gfx1100",
        "ptr addrspace(7)",
        "@f",
    ),
    "module assembly": ('module asm "s_nop 0"\n', "gfx1100", "assembly", "module"),
    "initialized LDS": (
        "@two = addrspace(3) global float 2.0\ndefine amdgpu_cs float @f() {\n"
        "  %r = load float, ptr addrspace(3) @two\n  ret float %r\n}",
        "gfx1100",
        "initializer of @two",
        "load",
    ),
    "a table of LDS addresses": (
        "@a = addrspace(3) global i32 poison\n@table = addrspace(4) constant ptr addrspace(3) @a\n",
        "gfx1100",
        "address of @a",
        "@table =",
    ),
    "bfloat argument": (
        "define amdgpu_cs void @f(bfloat %a) {\n  ret void\n}",
        "gfx600",
        "bfloat",
        "@f",
    ),
    "odd vector argument": (
        "define amdgpu_cs void @f(<2 x i48> %a) {\n  ret void\n}",
        "gfx900",
        "<2 x i48>",
        "@f",
    ),
    "flat scratch before gfx11": (
        make_shader(
            "i32(i32) %p = alloca i32, addrspace(5); %g = addrspacecast ptr addrspace(5) %p to ptr;"
            "store volatile i32 %a, ptr %g; load volatile i32, ptr %g"
        ),
        "gfx1030",
        "generic pointer to scratch",
        "%p",
    ),
}


def get_compile_error(ir, processor):
    with pytest.raises(irlower.Error) as raised:
        compile_ir(ir, processor)
    return raised.value


@pytest.mark.parametrize(
    ("ir", "processor", "expected_message", "expected_source"),
    UNSUPPORTED_CASES.values(),
    ids=UNSUPPORTED_CASES,
)
def test_unsupported_construct_reports_name_and_line(ir, processor, expected_message, expected_source):
    error = get_compile_error(ir, processor)
    assert expected_message in error.message and processor in error.message
    assert expected_source in ir.split("\n")[error.line - 1]
    assert str(error).startswith(f"test.ll:{error.line}:")


THREE_FLOAT_OPERANDS = "float %a, float %a, float %a"
VINTERP = {
    "lds.param.load": "float(i32 0, i32 0, i32 %prim)",
    "lds.direct.load": "float(i32 %prim)",
    "interp.inreg.p10": f"float({THREE_FLOAT_OPERANDS})",
    "interp.inreg.p2": f"float({THREE_FLOAT_OPERANDS})",
    "interp.inreg.p10.f16": f"float({THREE_FLOAT_OPERANDS}, i1 true)",
    "interp.inreg.p2.f16": f"half({THREE_FLOAT_OPERANDS}, i1 false)",
    "interp.p10.rtz.f16": f"float({THREE_FLOAT_OPERANDS}, i1 false)",
    "interp.p2.rtz.f16": f"half({THREE_FLOAT_OPERANDS}, i1 true)",
}
LEGACY = {
    "interp.mov": "float(i32 2, i32 0, i32 0, i32 %prim)",
    "interp.p1": "float(float %a, i32 0, i32 0, i32 %prim)",
    "interp.p2": "float(float %a, float %a, i32 0, i32 0, i32 %prim)",
}
LEGACY_F16 = {
    "interp.p1.f16": "float(float %a, i32 0, i32 0, i1 true, i32 %prim)",
    "interp.p2.f16": "half(float %a, float %a, i32 0, i32 0, i1 true, i32 %prim)",
}


@pytest.mark.parametrize(
    ("intrinsics", "processor", "supported_levels", "alternative"),
    [
        (VINTERP, "gfx1030", "gfx11 to gfx12", "llvm.amdgcn.interp.p1"),
        (VINTERP, "gfx600", "gfx11 to gfx12", "llvm.amdgcn.interp.p1"),
        (LEGACY, "gfx1100", "gfx6 to gfx10.3", "llvm.amdgcn.lds.param.load"),
        (LEGACY_F16, "gfx1200", "gfx8 to gfx10.3", "llvm.amdgcn.lds.param.load"),
        (LEGACY_F16, "gfx700", "gfx8 to gfx10.3", "llvm.amdgcn.interp.p1"),
    ],
)
def test_unavailable_intrinsic_reports_gfx_levels_and_alternative(intrinsics, processor, supported_levels, alternative):
    for name, signature in intrinsics.items():
        result, _, arguments = signature.partition("(")
        error = get_compile_error(make_shader(f"{result}(float) call {result} {AMDGCN}.{name}({arguments}"), processor)
        assert f"amdgcn.{name}" in error.message and processor in error.message
        assert supported_levels in str(error), str(error)
        assert alternative in str(error) or name == "lds.direct.load", str(error)


@pytest.mark.parametrize(
    ("data", "expected_message", "line"),
    [
        ("define amdgpu_ps void @f() {\n  ret i32\n}", "expected", 3),
        (
            "define amdgpu_ps float @f() {\n  %a = fneg float %b\n  %b = fneg float %a\n  ret float %a\n}",
            "dominate",
            2,
        ),
        ("; one\n\0define", "NUL", 2),
        ('target triple = "x86_64-linux-gnu"', "x86_64", 1),
        (b"BC\xc0\xde garbage", "bitcode", 0),
        (b"\x89PNG\xff\xfe", "expected", 1),
    ],
)
def test_invalid_ir_reports_message_and_line(data, expected_message, line):
    error = get_compile_error(data, "gfx1100")
    assert expected_message in error.message and error.line == line


def test_size_limits_are_checked_before_inlining_and_sroa():
    callees = "define void @h0() {\n  ret void\n}\n" + "".join(
        f"define void @h{index + 1}() {{\n  call void @h{index}()\n  call void @h{index}()\n  ret void\n}}\n"
        for index in range(40)
    )
    shader = "define amdgpu_ps void @f() {{\n  {}\n  ret void\n}}"
    assert "inlining" in get_compile_error(callees + shader.format("call void @h40()"), "gfx1100").message
    array = "[100000000 x float]"
    fill = f"%a = alloca {array}, addrspace(5)\n  store {array} zeroinitializer, ptr addrspace(5) %a"
    error = get_compile_error(shader.format(fill), "gfx1100")
    assert "131072 bytes of allocas" in error.message and error.line == 2
