"""Loop unrolling from IR."""

import pytest
from shader_tools import assert_compiles_correctly

import irlower

LOOP = """define amdgpu_ps float @main(float %x) {{
entry:
  br label %header
header:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %sum = phi float [ %x, %entry ], [ %product, %body ]
  %continues = icmp slt i32 %i, 3
  br i1 %continues, label %body, label %exit
body:
  %product = fmul float %sum, %sum
  %next = add i32 %i, 1
  br label %header{hint}
exit:
  ret float %sum
}}
!0 = distinct !{{!0, !1}}
!1 = !{{!"llvm.loop.unroll.disable"}}
"""


@pytest.mark.parametrize(("hint", "multiplication_count"), [("", 3), (", !llvm.loop !0", 1)])
def test_loop_is_unrolled_unless_metadata_forbids_it(hint, multiplication_count):
    assert assert_compiles_correctly(LOOP.format(hint=hint)).assembly.count("v_mul_f32") == multiplication_count


@pytest.mark.parametrize(("hint", "multiplication_count"), [("", 3), ("[[dont_unroll]]", 1)])
def test_spirv_loop_control_reaches_the_graph(hint, multiplication_count):
    source = f"""#version 450
    #extension GL_EXT_control_flow_attributes : require
    layout(location = 0) in float x;
    layout(location = 0) out float color;
    void main() {{ color = x; {hint} for (int i = 0; i < 3; i++) color *= color; color = floor(color); }}"""
    assert irlower.compile(source, "gfx1100", filename="a.frag").assembly.count("v_mul_f32") == multiplication_count
