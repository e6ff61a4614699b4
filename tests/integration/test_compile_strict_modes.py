"""Tests inactive-lane values in combination with loops, scalar code and other EXEC modes."""

import re

import pytest
from shader_tools import assert_compiles_correctly, compile_to_instructions, filter_lines, make_shader

AMDGCN = "@llvm.amdgcn"
parametrize_strict_targets = pytest.mark.parametrize("target", ["gfx1100", "gfx1100 -O0", "gfx1200 +wavefrontsize64"])
DUAL_SOURCE_EXPORTS = (
    f"call void {AMDGCN}.exp(i32 21, i32 1, float %r, float poison, float poison, float poison,"
    f" i1 false, i1 true); call void {AMDGCN}.exp(i32 22, i32 1, float %x, float poison,"
    " float poison, float poison, i1 true, i1 true)"
)
# Lanes exit after one to four iterations. %t varies by lane and iteration, %step by iteration only.
LOOP_TEMPLATE = """\
define amdgpu_ps float @f(i32 inreg %prim, <4 x i32> inreg %buffer, float %x, i32 %n,
    ptr addrspace(1) %out) {{
entry:
  %last = and i32 %n, 3
  br label %loop
loop:
  %k = phi i32 [0, %entry], [%next, %latch]
  %step = shl i32 %k, 7
  %t = add i32 %n, %k
  {}
  %more = icmp ult i32 %k, %last
  br i1 %more, label %latch, label %done
latch:
  {}
  %next = add i32 %k, 1
  br label %loop
done:
  {}
}}"""
RETURN = "%r = bitcast i32 %v to float; ret float %r"
STORE_WWM_VALUE = f"%w = call i32 {AMDGCN}.strict.wwm(i32 %u); store i32 %w, ptr addrspace(1) %out"
# The IR before the loop's exit test, after the exit test, and after the loop.
LOOP_CASES = {
    "a direct load": (
        f"%m = or i32 %step, 131072; %v = call i32 {AMDGCN}.lds.direct.load(i32 %m)",
        "",
        RETURN,
    ),
    "a parameter": (
        f"%m = add i32 %step, %prim; %v = call float {AMDGCN}.lds.param.load(i32 0, i32 0, i32 %m)",
        "",
        "ret float %v",
    ),
    "a whole-wave value": ("%u = mul i32 %t, 8", STORE_WWM_VALUE, RETURN.replace("%v", "%u")),
    "a part of one": (
        f"%u = xor i32 %t, 5; %h = trunc i32 %u to i16; {STORE_WWM_VALUE}",
        "",
        f"%v = zext i16 %h to i32; {RETURN}",
    ),
    "set.inactive": (f"%v = call i32 {AMDGCN}.set.inactive(i32 %t, i32 0)", "", RETURN),
    "a mark after the loop": (
        "",
        "",
        f"%d = call i32 {AMDGCN}.mov.dpp(i32 %t, i32 177, i32 15, i32 15, i1 true);"
        f"%v = call i32 {AMDGCN}.strict.wqm(i32 %d); {RETURN}",
    ),
    "a scalar, marked after the loop": (
        "",
        "",
        f"%v = call i32 {AMDGCN}.strict.wwm(i32 %step); {RETURN}",
    ),
    "dual-source blending": (
        "%r = uitofp i32 %t to float",
        "",
        f"{DUAL_SOURCE_EXPORTS}; ret float %x",
    ),
    "an offset that was uniform": (
        "%f = uitofp i32 %k to float; %g = fmul float %f, 16.0; %o = fptoui float %g to i32",
        "",
        f"%v = call i32 {AMDGCN}.raw.buffer.load(<4 x i32> %buffer, i32 0, i32 %o, i32 0);" + RETURN,
    ),
}


@parametrize_strict_targets
@pytest.mark.parametrize("name", LOOP_CASES)
def test_divergent_loop_exit_preserves_per_lane_value(name, target):
    assert_compiles_correctly(LOOP_TEMPLATE.format(*LOOP_CASES[name]).replace(";", "\n"), target)


@pytest.mark.parametrize("target", ["gfx900", "gfx1030", "gfx1100 -O0", "gfx1200"])
@pytest.mark.parametrize(
    "combine",
    [
        "%both = add i32 %low, %high",
        "%f = uitofp i32 %low to float; %g = uitofp i32 %high to float; %h = fadd float %f, %g;"
        "%i = fptoui float %h to i32; %j = and i32 %i, 31;"
        f"%both = call i32 {AMDGCN}.readlane(i32 %all, i32 %j)",
    ],
)
def test_wwm_propagates_through_scalar_operands(combine, target):
    snippet = (
        f"i32(i32) %x = and i32 %a, 255; %all = call i32 {AMDGCN}.set.inactive(i32 %x, i32 3);"
        f"%d = call i32 {AMDGCN}.update.dpp(i32 0, i32 %all, i32 177, i32 15, i32 15, i1 true);"
        f"%sum = add i32 %all, %d; %low = call i32 {AMDGCN}.readlane(i32 %sum, i32 0);"
        f"%high = call i32 {AMDGCN}.readlane(i32 %sum, i32 30); {combine};"
        f"call i32 {AMDGCN}.strict.wwm(i32 %both)"
    )
    assert_compiles_correctly(make_shader(snippet), target)


@parametrize_strict_targets
def test_dual_source_blend_keeps_readfirstlane_in_exact_mode(target):
    ir = f"""define amdgpu_ps void @f(<4 x i32> inreg %buffer, float %x) {{
      %keep = fcmp olt float %x, 0.5
      call void {AMDGCN}.kill(i1 %keep)
      %loaded = call float {AMDGCN}.raw.buffer.load(<4 x i32> %buffer, i32 0, i32 0, i32 0)
      %first = call float {AMDGCN}.readfirstlane(float %loaded)
      %r = fadd float %first, %x
      {DUAL_SOURCE_EXPORTS}
      ret void
    }}"""
    assert_compiles_correctly(ir.replace(";", "\n"), target)


def test_dpp_fold_does_not_extend_wqm_over_ballot():
    snippet = (
        f"i32(i32) %d = call i32 {AMDGCN}.mov.dpp(i32 %a, i32 177, i32 15, i32 15, i1 true);"
        f"%w = call i32 {AMDGCN}.wqm(i32 %d); %on = call i32 {AMDGCN}.ballot(i1 true);"
        f"%n = call i32 {AMDGCN}.mbcnt.lo(i32 %on, i32 0); add i32 %w, %n"
    )
    assert_compiles_correctly(make_shader(snippet))


def test_soft_wqm_inside_wwm_is_resolved_before_return():
    snippet = (
        f"i32(i32, i32) %s = call i32 {AMDGCN}.softwqm(i32 %a); %t = add i32 %s, 1;"
        f"%u = call i32 {AMDGCN}.softwqm(i32 %t); %w = call i32 {AMDGCN}.strict.wwm(i32 %u);"
        f"%c = mul i32 %b, 3; %q = call i32 {AMDGCN}.wqm(i32 %c); add i32 %w, %q"
    )
    assert_compiles_correctly(make_shader(snippet))
    assert any(line.startswith("s_wqm") for line in compile_to_instructions(make_shader(snippet)))


def make_high_pressure_sample_shader(prefix, suffix, image_index, template):
    """Return a shader whose sample coordinates are spilled across 270 loads and a store."""
    load = f"call float {AMDGCN}.raw.buffer.load(<4 x i32> %s, i32 %n, i32 {{}}, i32 2147483648)"
    lines = [
        prefix,
        *(f"%p{index} = {load.format(4 * index)}" for index in range(270)),
        "%s0 = fneg float %x",
    ]
    lines += [f"%s{index + 1} = fadd float %s{index}, %p{269 - index}" for index in range(270)]
    lines += [
        "store float %s270, ptr addrspace(1) %out",
        suffix,
        f"%at = getelementptr <8 x i32>, ptr addrspace(4) %table, i32 {image_index}",
        "%image = load <8 x i32>, ptr addrspace(4) %at",
        f"%r = call float {AMDGCN}.image.sample.2d(i32 1, float %u, float %v, <8 x i32> %image,"
        " <4 x i32> %s, i1 false, i32 0, i32 0)",
    ]
    return (
        "define amdgpu_ps float @f(<4 x i32> inreg %s, ptr addrspace(4) inreg %table,"
        " i1 inreg %c, ptr addrspace(1) %out, float %x, float %y, i32 %n) {\n"
        + template.format("; ".join(lines)).replace(";", "\n")
        + "\n}"
    )


@pytest.mark.parametrize("coordinates", ["fmul float %y, 3.0", "freeze float %y"])
def test_spilled_coordinate_is_reloaded_in_helper_lanes(coordinates):
    template = (
        "entry:; br i1 %c, label %arm, label %end; arm:; {}; br label %end; end:;"
        "%z = phi float [0.0, %entry], [%r, %arm]; ret float %z"
    )
    ir = make_high_pressure_sample_shader(f"%u = fadd float %x, 1.0; %v = {coordinates}", "", "0", template)
    assert assert_compiles_correctly(ir).functions[0].machine_function.frame.spilled_vgprs


@parametrize_strict_targets
def test_waterfall_does_not_clobber_spilled_coordinates(target):
    prefix = (
        f"%i = and i32 %n, 248; %uv = call <2 x float> {AMDGCN}.raw.buffer.load(<4 x i32> %s,"
        " i32 %i, i32 0, i32 0); %u = extractelement <2 x float> %uv, i32 0;"
        "%v = extractelement <2 x float> %uv, i32 1"
    )
    suffix = "%far = getelementptr i8, ptr addrspace(1) %out, i32 8;"
    suffix += "store <2 x float> %uv, ptr addrspace(1) %far; %which = and i32 %n, 3"
    ir = make_high_pressure_sample_shader(prefix, suffix, "%which", "{}; ret float %r")
    assert assert_compiles_correctly(ir, target).functions[0].machine_function.frame.spilled_vgprs
    (sample,) = filter_lines("image_sample", compile_to_instructions(ir, target))
    result, *coordinates = re.findall(r"\d+", sample.partition(", s[")[0])
    assert result not in coordinates


def test_operands_of_strict_value_still_require_wqm():
    ir = f"""define amdgpu_ps void @f(float %x) {{
      %first = call float {AMDGCN}.readfirstlane(float %x)
      %sum = fadd float %first, %x
      %r = call float {AMDGCN}.wqm(float %sum)
      {DUAL_SOURCE_EXPORTS}
      ret void
    }}"""
    assert_compiles_correctly(ir.replace(";", "\n"))
