"""Inlining and SROA. The checker's interpreter does neither, so it is an independent reference."""

import pytest
from shader_tools import assert_compiles_correctly, compile_ir

PRIVATE = "ptr addrspace(5)"
HELPERS = f"""
define i32 @read(ptr %p) {{
  %v = load i32, ptr %p
  ret i32 %v
}}
define i32 @clobber({PRIVATE} byval([4 x i32]) align 4 %p, i32 %x) {{
  %old = load i32, {PRIVATE} %p
  store i32 %x, {PRIVATE} %p
  %c = icmp ult i32 %old, %x
  br i1 %c, label %first, label %second
first:
  ret i32 %old
second:
  ret i32 7
}}
"""
PROMOTED_BODIES = {
    "bytes of a dword": f"""
        %q = getelementptr i8, {PRIVATE} %a, i32 5
        store i8 3, {PRIVATE} %q
        %u = getelementptr i8, {PRIVATE} %a, i32 3
        %r = load i32, {PRIVATE} %u, align 1""",
    "another type": f"""
        %d = load <2 x half>, {PRIVATE} %a
        %r = bitcast <2 x half> %d to i32""",
    "aggregate": f"""
        %s = load {{ i32, [2 x i16], i64 }}, {PRIVATE} %a
        %t = insertvalue {{ i32, [2 x i16], i64 }} %s, i16 9, 1, 1
        store {{ i32, [2 x i16], i64 }} %t, {PRIVATE} %a
        %q = getelementptr i32, {PRIVATE} %a, i32 1
        %r = load i32, {PRIVATE} %q""",
    "memset and overlapping memmove": f"""
        %byte = trunc i32 %y to i8
        call void @llvm.memset.p5.i32({PRIVATE} %a, i8 %byte, i32 2, i1 false)
        %q = getelementptr i32, {PRIVATE} %a, i32 1
        call void @llvm.memmove.p5.p5.i32({PRIVATE} %q, {PRIVATE} %a, i32 12, i1 false)
        %u = getelementptr i16, {PRIVATE} %a, i32 3
        %w = load i32, {PRIVATE} %u, align 2
        %v = load i32, {PRIVATE} %q
        %r = xor i32 %v, %w""",
    "pointer held in an alloca": f"""
        %holder = alloca ptr, addrspace(5)
        %generic = addrspacecast {PRIVATE} %a to ptr
        store ptr %generic, {PRIVATE} %holder
        br label %loop
      loop:
        %p = load ptr, {PRIVATE} %holder
        %v = call i32 @read(ptr %p)
        %r = lshr i32 %v, 3
        store i32 %r, ptr %p
        %c = icmp ugt i32 %r, 100
        br i1 %c, label %loop, label %exit
      exit:""",
    "byval copy": f"""
        %v = call i32 @clobber({PRIVATE} byval([4 x i32]) align 4 %a, i32 %y)
        %w = load i32, {PRIVATE} %a
        %r = add i32 %v, %w""",
}
ESCAPING_BODIES = {
    "variable index": f"""
        %i = and i32 %y, 3
        %q = getelementptr i32, {PRIVATE} %a, i32 %i
        %r = load i32, {PRIVATE} %q""",
    "volatile": f"%r = load volatile i32, {PRIVATE} %a",
}


def make_shader(body):
    return f"""{HELPERS}
    define amdgpu_ps float @main(i32 %x, i32 %y) {{
      %a = alloca [4 x i32], align 16, addrspace(5)
      %pair = insertelement <4 x i32> <i32 1, i32 -2, i32 3, i32 4>, i32 %x, i32 0
      %vector = insertelement <4 x i32> %pair, i32 %y, i32 1
      store <4 x i32> %vector, {PRIVATE} %a
      {body}
      %f = bitcast i32 %r to float
      ret float %f
    }}"""


@pytest.mark.parametrize("name", PROMOTED_BODIES)
def test_alloca_with_constant_offsets_is_promoted(name):
    assert "scratch_" not in assert_compiles_correctly(make_shader(PROMOTED_BODIES[name])).assembly


@pytest.mark.parametrize("name", ESCAPING_BODIES)
def test_other_allocas_stay_in_scratch(name):
    assert "scratch_load" in assert_compiles_correctly(make_shader(ESCAPING_BODIES[name])).assembly


def test_call_chain_deeper_than_the_recursion_limit_is_inlined():
    depth = 1200
    helpers = "".join(
        f"define i32 @f{index}(i32 %x) {{\n%y = call i32 @f{index + 1}(i32 %x)\nret i32 %y\n}}\n"
        for index in range(depth)
    )
    leaf = f"define i32 @f{depth}(i32 %x) {{\n%y = xor i32 %x, 12345\nret i32 %y\n}}\n"
    assert "0x3039" in compile_ir(helpers + leaf + make_shader("%r = call i32 @f0(i32 %x)")).assembly
