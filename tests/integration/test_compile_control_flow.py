"""Verifies branches, loops, kills, calls, other shader stages and large shaders with `check`."""

import pytest
from shader_tools import (
    REPRESENTATIVE_PROCESSORS,
    ShaderCase,
    assert_compiles_correctly,
    compile_ir,
    parametrize_targets,
)

# These bodies are compiled twice: with divergent %a and %b, and with uniform ones.
CONTROL_FLOW_BODIES = {
    "nested if and else": """
        %c = icmp slt i32 %a, 0
        br i1 %c, label %then, label %else
      then:
        %d = icmp ugt i32 %b, 5
        %t = fmul float %x, 3.0
        br i1 %d, label %inner, label %join
      inner:
        %u = fadd float %t, %y
        br label %join
      else:
        %e = fsub float %y, %x
        br label %join
      join:
        %r = phi float [%t, %then], [%u, %inner], [%e, %else]
        ret float %r""",
    "switch with shared cases and fall-through": """
        %k = and i32 %a, 7
        switch i32 %k, label %other [i32 0, label %zero  i32 1, label %one  i32 5, label %one
                                     i32 2, label %join  i32 3, label %join]
      zero:
        %z = fmul float %x, %y
        br label %one
      one:
        %p = phi float [%z, %zero], [%x, %entry], [%x, %entry]
        %o = fadd float %p, 1.0
        br label %join
      other:
        br label %join
      join:
        %r = phi float [%o, %one], [%y, %other], [2.0, %entry], [2.0, %entry]
        ret float %r""",
    "switch in a loop, with continue and break": """
        br label %loop
      loop:
        %i = phi i32 [0, %entry], [%next, %latch], [%next, %loop]
        %v = phi float [%x, %entry], [%w, %latch], [%y, %loop]
        %next = add i32 %i, 1
        %s = add i32 %a, %i
        %k = and i32 %s, 3
        switch i32 %k, label %latch [i32 0, label %loop  i32 3, label %out]
      latch:
        %w = fadd float %v, %v
        br label %loop
      out:
        ret float %v""",
    "nested loops with three exits": """
        %n = and i32 %a, 3
        %m = and i32 %b, 3
        br label %outer
      outer:
        %i = phi i32 [0, %entry], [%i1, %next]
        %v = phi float [%x, %entry], [%w1, %next]
        br label %inner
      inner:
        %j = phi i32 [0, %outer], [%j1, %more]
        %w = phi float [%v, %outer], [%w1, %more]
        %w1 = fadd float %w, %y
        %sum = add i32 %i, %j
        %far = icmp eq i32 %sum, 4
        br i1 %far, label %early, label %more
      more:
        %j1 = add i32 %j, 1
        %again = icmp ule i32 %j1, %m
        br i1 %again, label %inner, label %next
      next:
        %i1 = add i32 %i, 1
        %go = icmp ule i32 %i1, %n
        br i1 %go, label %outer, label %late
      early:
        %f = uitofp i32 %j to float
        ret float %f
      late:
        ret float %w1""",
    "uniform values leave a loop at different times": """
        %n = and i32 %a, 7
        br label %loop
      loop:
        %i = phi i32 [0, %entry], [%i1, %loop]
        %i1 = add i32 %i, 1
        %square = mul i32 %i, %i
        %odd = trunc i32 %i to i1
        %again = icmp ult i32 %i, %n
        br i1 %again, label %loop, label %out
      out:
        %s = select i1 %odd, i32 %square, i32 %i1
        %r = uitofp i32 %s to float
        ret float %r""",
    "loop on one branch side, copy on the other": """
        %n = and i32 %a, 3
        %low = and i32 %b, 1
        %loops = icmp eq i32 %low, 0
        br i1 %loops, label %loop, label %join
      loop:
        %i = phi i32 [0, %entry], [%i1, %loop]
        %sum = phi float [%x, %entry], [%more, %loop]
        %more = fadd float %sum, %y
        %i1 = add i32 %i, 1
        %again = icmp ult i32 %i, %n
        br i1 %again, label %loop, label %join
      join:
        %r = phi float [%more, %loop], [1.0, %entry]
        ret float %r""",
    "lane-mask phis": """
        %n = and i32 %a, 3
        %first = fcmp olt float %x, %y
        br label %loop
      loop:
        %i = phi i32 [0, %entry], [%i1, %latch]
        %flag = phi i1 [%first, %entry], [%merged, %latch]
        %bit = lshr i32 %b, %i
        %flip = trunc i32 %bit to i1
        br i1 %flip, label %toggle, label %latch
      toggle:
        %not = xor i1 %flag, true
        br label %latch
      latch:
        %merged = phi i1 [%not, %toggle], [%flag, %loop]
        %i1 = add i32 %i, 1
        %again = icmp ult i32 %i, %n
        br i1 %again, label %loop, label %out
      out:
        %p = select i1 %merged, float %x, float 1.0
        %r = select i1 %flag, float %p, float %y
        ret float %r""",
    "phis that rotate, of every width": """
        %n = and i32 %a, 7
        %h = fptrunc float %x to half
        %d = fpext float %y to double
        br label %loop
      loop:
        %i = phi i32 [0, %entry], [%i1, %loop]
        %p = phi half [%h, %entry], [%q, %loop]
        %q = phi half [1.0, %entry], [%s, %loop]
        %s = phi half [3.0, %entry], [%p, %loop]
        %u = phi double [%d, %entry], [%v, %loop]
        %v = phi double [0.5, %entry], [%u, %loop]
        %i1 = add i32 %i, 1
        %again = icmp ult i32 %i, %n
        br i1 %again, label %loop, label %out
      out:
        %e = fsub half %p, %q
        %f = fpext half %e to float
        %g = fptrunc double %u to float
        %r = fadd float %f, %g
        ret float %r""",
    "unreachable": """
        %k = urem i32 %a, 3
        switch i32 %k, label %never [i32 0, label %zero  i32 1, label %one  i32 2, label %two]
      never:
        unreachable
      zero:
        ret float %x
      one:
        ret float %y
      two:
        ret float 2.0
      orphan:
        br label %zero""",
    "a loop with two entries": """
        %n = and i32 %b, 7
        %c = icmp slt i32 %a, 0
        br i1 %c, label %left, label %right
      left:
        %i = phi i32 [0, %entry], [%j1, %right]
        %v = phi float [%x, %entry], [%w1, %right]
        %i1 = add i32 %i, 1
        %v1 = fmul float %v, 0.75
        %stay = icmp ult i32 %i1, %n
        br i1 %stay, label %right, label %out
      right:
        %j = phi i32 [0, %entry], [%i1, %left]
        %w = phi float [%y, %entry], [%v1, %left]
        %j1 = add i32 %j, 1
        %w1 = fadd float %w, 1.0
        %again = icmp ult i32 %j1, %n
        br i1 %again, label %left, label %out
      out:
        %r = phi float [%v1, %left], [%w1, %right]
        ret float %r""",
    "irreducible loop of three blocks": """
        %k = urem i32 %a, 3
        %bits = and i32 %b, 63
        switch i32 %k, label %p [i32 1, label %q  i32 2, label %s]
      p:
        %pb = phi i32 [%bits, %entry], [%qn, %q], [%sn, %s]
        %pn = lshr i32 %pb, 2
        %pk = and i32 %pb, 3
        switch i32 %pk, label %q [i32 0, label %out  i32 1, label %s]
      q:
        %qb = phi i32 [%bits, %entry], [%pn, %p], [%sn, %s]
        %qn = lshr i32 %qb, 2
        %qk = and i32 %qb, 3
        switch i32 %qk, label %s [i32 0, label %out  i32 1, label %p]
      s:
        %sb = phi i32 [%bits, %entry], [%pn, %p], [%qn, %q]
        %sn = lshr i32 %sb, 2
        %sk = and i32 %sb, 3
        switch i32 %sk, label %p [i32 0, label %out  i32 1, label %q]
      out:
        %r = phi float [%x, %p], [%y, %q], [4.0, %s]
        ret float %r""",
    "kill in a loop": """
        %n = and i32 %a, 3
        br label %loop
      loop:
        %i = phi i32 [0, %entry], [%i1, %loop]
        %v = phi float [%x, %entry], [%w, %loop]
        %w = fadd float %v, 0.5
        %keep = fcmp ult float %w, %y
        call void @llvm.amdgcn.kill(i1 %keep)
        %i1 = add i32 %i, 1
        %again = icmp ult i32 %i, %n
        br i1 %again, label %loop, label %out
      out:
        ret float %w""",
    "kill of all lanes in a branch": """
        %c = icmp slt i32 %a, 0
        br i1 %c, label %discard, label %out
      discard:
        call void @llvm.amdgcn.kill(i1 false)
        br label %out
      out:
        ret float %x""",
    "demote in a branch, and a derivative after it": """
        %c = icmp slt i32 %a, 0
        br i1 %c, label %discard, label %out
      discard:
        %keep = fcmp olt float %x, 0.5
        call void @llvm.amdgcn.wqm.demote(i1 %keep)
        br label %out
      out:
        %u = fmul float %y, %y
        %bits = bitcast float %u to i32
        %other = call i32 @llvm.amdgcn.ds.swizzle(i32 %bits, i32 32945)
        %f = bitcast i32 %other to float
        %d = fsub float %f, %u
        %r = call float @llvm.amdgcn.wqm(float %d)
        ret float %r""",
    "ballot after an optimization barrier is not hoisted": """
        %true = icmp eq i32 %b, %b
        %all = call i64 @llvm.amdgcn.ballot(i1 %true)
        %c = icmp slt i32 %a, 0
        br i1 %c, label %then, label %out
      then:
        %one = call i32 asm sideeffect "; 1", "=v,0"(i32 1)
        %set = icmp ne i32 %one, 0
        %some = call i64 @llvm.amdgcn.ballot(i1 %set)
        br label %out
      out:
        %m = phi i64 [%some, %then], [0, %entry]
        %rest = xor i64 %m, %all
        %count = call i64 @llvm.ctpop(i64 %rest)
        %r = uitofp i64 %count to float
        ret float %r""",
    "whole-wave mode in a branch, while other lanes hold values": """
        %kept = fmul float %x, %y
        %c = icmp slt i32 %a, 0
        br i1 %c, label %then, label %out
      then:
        %v = bitcast float %x to i32
        %all = call i32 @llvm.amdgcn.set.inactive(i32 %v, i32 0)
        %other = call i32 @llvm.amdgcn.ds.swizzle(i32 %all, i32 1055)
        %sum = add i32 %all, %other
        %w = call i32 @llvm.amdgcn.strict.wwm(i32 %sum)
        %f = uitofp i32 %w to float
        br label %out
      out:
        %r = phi float [%f, %then], [%kept, %entry]
        ret float %r""",
    "a hand-written waterfall": """
        %k = and i32 %a, 3
        br label %loop
      loop:
        %turn = phi i32 [0, %entry], [%next, %loop]
        %next = add i32 %turn, 1
        %first = call i32 @llvm.amdgcn.readfirstlane(i32 %k)
        %mine = icmp eq i32 %first, %k
        br i1 %mine, label %out, label %loop
      out:
        %s = mul i32 %first, %next
        %r = uitofp i32 %s to float
        ret float %r""",
    "helpers that branch, call each other and write through a pointer": """
        %slot = alloca float, addrspace(5)
        call void @choose(ptr addrspace(5) %slot, i32 %a, float %x)
        %v = load float, ptr addrspace(5) %slot
        %r = call float @twice(float %v, float %y)
        ret float %r
      }
      define internal void @choose(ptr addrspace(5) %out, i32 %k, float %v) noinline {
        store float %v, ptr addrspace(5) %out
        %c = icmp slt i32 %k, 0
        br i1 %c, label %then, label %done
      then:
        %w = call float @twice(float %v, float 1.0)
        store float %w, ptr addrspace(5) %out
        ret void
      done:
        ret void
      }
      define float @twice(float %v, float %w) {
        %r = call float @llvm.fma(float %v, float 2.0, float %w)
        ret float %r""",
}


def make_control_flow_shader(body, parameter_attribute):
    arguments = f"i32 {parameter_attribute} %a, i32 {parameter_attribute} %b, float %x, float %y"
    return f"define amdgpu_ps float @main({arguments}) {{\nentry:{body}\n}}\n"


@parametrize_targets(
    [
        ShaderCase(f"{name}, {kind}", make_control_flow_shader(body, parameter_attribute))
        for name, body in CONTROL_FLOW_BODIES.items()
        for kind, parameter_attribute in [("divergent", ""), ("uniform", "inreg")]
    ],
    extra_target_count=3,
)
def test_control_flow_compiles_correctly(text, target):
    assert_compiles_correctly(text, target)


STAGE_SHADERS = {
    "vertex shader": """
      define amdgpu_vs void @main(<4 x i32> inreg %vertices, i32 inreg %base, i32 %id) {
        %index = add i32 %id, %base
        %v = call <4 x float> @llvm.amdgcn.struct.buffer.load.format(
                 <4 x i32> %vertices, i32 %index, i32 0, i32 0, i32 0)
        %x = extractelement <4 x float> %v, i32 0
        %w = extractelement <4 x float> %v, i32 3
        %y = fdiv float %x, %w
        call void @llvm.amdgcn.exp(i32 12, i32 15, float %x, float %y, float 0.0, float %w,
                                   i1 true, i1 false)
        ret void
      }""",
    "geometry shader that returns": """
      define amdgpu_gs {i32, float} @main(i32 inreg %count, i32 %unused, i32 %id, float %v) {
        %c = icmp ult i32 %id, %count
        br i1 %c, label %active, label %out
      active:
        %w = fmul float %v, %v
        br label %out
      out:
        %r = phi float [%w, %active], [0.0, %0]
        %s = insertvalue {i32, float} poison, i32 %count, 0
        %t = insertvalue {i32, float} %s, float %r, 1
        ret {i32, float} %t
      }""",
    "compute shader with LDS and a barrier": """
      @tile = internal addrspace(3) global [64 x float] poison
      define amdgpu_cs void @main(ptr addrspace(1) inreg %data) {
        %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
        %id = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
        %p = getelementptr float, ptr addrspace(1) %data, i32 %id
        %v = load float, ptr addrspace(1) %p
        %mine = getelementptr float, ptr addrspace(3) @tile, i32 %id
        store float %v, ptr addrspace(3) %mine
        fence syncscope("workgroup") release
        call void @llvm.amdgcn.s.barrier()
        fence syncscope("workgroup") acquire
        %w = load float, ptr addrspace(3) %mine
        %square = fmul float %w, %w
        store float %square, ptr addrspace(1) %p
        ret void
      }""",
    "vertex shader that enables its own lanes": """
      define amdgpu_gs void @main(i32 inreg %count, float %x) {
        call void @llvm.amdgcn.init.exec(i64 -1)
        %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
        %has_vertex = icmp ule i32 %lane, %count
        br i1 %has_vertex, label %vertex, label %end
      vertex:
        call void @llvm.amdgcn.exp.f32(i32 12, i32 15, float %x, float %x, float %x, float 1.0,
                                       i1 true, i1 false)
        br label %end
      end:
        ret void
      }""",
    # Compute shaders run in IEEE mode, which changes how min and max handle signalling NaNs.
    "compute shader with min and max": """
      define amdgpu_cs float @main(float %a, float %b, float %c) {
        %low = call float @llvm.minimumnum(float %a, float %b)
        %r = call float @llvm.maxnum(float %low, float %c)
        ret float %r
      }""",
}


@parametrize_targets([ShaderCase(name, text) for name, text in STAGE_SHADERS.items()], extra_target_count=3)
def test_non_pixel_stages_compile_correctly(text, target):
    assert_compiles_correctly(text, target)


def make_high_pressure_shader(count, parameter_attribute="", in_loop=False):
    """Return a shader with `count` simultaneously live values: a chain that is read in reverse."""
    lines = ["%v0 = add i32 %a, %b"]
    lines += [
        f"%v{index} = mul i32 %v{index - 1}, %v{max(index - 2, 0)}"
        if index % 8 == 0
        else f"%v{index} = sub i32 {index}, %v{index - 1}"
        for index in range(1, count)
    ]
    lines += ["%n = and i32 %b, 1", "br label %body", "body:"]
    if in_loop:
        lines += ["%i = phi i32 [0, %entry], [%i1, %body]"]
        lines += [f"%s{count} = phi i32 [%a, %entry], [%s0, %body]"]
    else:
        lines += [f"%s{count} = mul i32 %v{count - 1}, %a"]
    for index in reversed(range(count)):
        lines.append(f"%s{index} = {'xor' if index % 2 else 'sub'} i32 %v{index}, %s{index + 1}")
    if in_loop:
        lines += ["%i1 = add i32 %i, 1", "%c = icmp ult i32 %i, %n"]
        lines += ["br i1 %c, label %body, label %out", "out:"]
    lines += ["%r = bitcast i32 %s0 to float", "ret float %r"]
    return make_control_flow_shader("\n" + "\n".join(lines), parameter_attribute)


@pytest.mark.parametrize("target", [*REPRESENTATIVE_PROCESSORS, "gfx1100 +wavefrontsize64 -O0"])
def test_400_live_values_spill(target):
    (function,) = assert_compiles_correctly(make_high_pressure_shader(400), target).functions
    assert function.settings["SPILLED_VGPRS"] >= 400 - 256
    assert function.settings["SCRATCH_BYTES"] >= 4 * (400 - 256)


@pytest.mark.parametrize("target", ["gfx900", "gfx1100"])
def test_values_spill_around_a_divergent_loop(target):
    assert (
        assert_compiles_correctly(make_high_pressure_shader(280, in_loop=True), target)
        .functions[0]
        .settings["SPILLED_VGPRS"]
    )


@pytest.mark.parametrize("target", ["gfx600", "gfx802", "gfx1100"])
def test_uniform_values_respect_sgpr_limit(target):
    (function,) = assert_compiles_correctly(make_high_pressure_shader(150, "inreg", in_loop=True), target).functions
    assert function.settings["SGPRS"] <= 108


@pytest.mark.parametrize("target", ["gfx810", "gfx900", "gfx1030", "gfx1100"])
@pytest.mark.parametrize("use", ["freeze half %high", "call half @llvm.amdgcn.strict.wwm(half %high)"])
def test_high_16_bits_are_live_out_of_divergent_loop(target, use):
    ir = f"""define amdgpu_ps half @f(<8 x i32> inreg %image, i32 inreg %x, i32 %n) {{
    entry:
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%next, %loop]
      %texel = call <4 x half> @llvm.amdgcn.image.load.1d(i32 15, i32 %i, <8 x i32> %image,
          i32 0, i32 0)
      %high = extractelement <4 x half> %texel, i32 1
      %r = {use}
      %next = add i32 %i, 1
      %limit = and i32 %n, 3
      %again = icmp ult i32 %i, %limit
      br i1 %again, label %loop, label %end
    end:
      ret half %r
    }}"""
    assert_compiles_correctly(ir, target)


def test_out_of_range_branches_are_relaxed():
    """A funnel shift with a literal is 12 bytes, and the branch range is 128 KiB."""
    instruction_count = 11_000
    body = "\n".join(
        f"%d{index + 1} = call i32 @llvm.fshr(i32 %d{index}, i32 {1000 + index}, i32 %b)"
        for index in range(instruction_count)
    )
    ir = make_control_flow_shader(
        f"""
        %n = and i32 %a, 1
        %skip = icmp slt i32 %b, 0
        br i1 %skip, label %out, label %loop
      loop:
        %i = phi i32 [0, %entry], [%i1, %loop]
        %d0 = phi i32 [%a, %entry], [%d{instruction_count}, %loop]
        {body}
        %i1 = add i32 %i, 1
        %again = icmp ult i32 %i, %n
        br i1 %again, label %loop, label %out
      out:
        %d = phi i32 [1, %entry], [%d{instruction_count}, %loop]
        %r = bitcast i32 %d to float
        ret float %r""",
        "",
    )
    assert assert_compiles_correctly(ir, "gfx1100 -O0", verify=False).assembly.count("s_setpc_b64") >= 2


def test_inlined_functions_are_not_emitted():
    body_with_callees = next(body for name, body in CONTROL_FLOW_BODIES.items() if name.startswith("helpers"))
    assert [function.name for function in compile_ir(make_control_flow_shader(body_with_callees, "")).functions] == [
        "main"
    ]


def test_inlining_preserves_denormal_flushing():
    assert_compiles_correctly("""
    define float @helper(float %x) #0 {
      %r = call float @llvm.canonicalize.f32(float %x)
      ret float %r
    }
    define amdgpu_ps float @main() #0 {
      %r = call float @helper(float 0x36A0000000000000)
      ret float %r
    }
    attributes #0 = { "denormal-fp-math-f32"="preserve-sign,preserve-sign" }""")


@pytest.mark.parametrize("flag", ["true", "false"])
def test_constant_branch_after_if_conversion_compiles_correctly(flag):
    assert_compiles_correctly(f"""
    define amdgpu_ps float @f(float %a, float %b) {{
    entry:
      %c = fcmp olt float %a, %b
      br i1 %c, label %then, label %join
    then:
      %sum = fadd float %a, %b
      br label %join
    join:
      %r = phi float [ %sum, %then ], [ %a, %entry ]
      %flag = phi i1 [ {flag}, %then ], [ {flag}, %entry ]
      br i1 %flag, label %export, label %exit
    export:
      call void @llvm.amdgcn.exp.f32(i32 0, i32 1, float %r, float %r, float %r, float %r,
                                     i1 false, i1 true)
      br label %exit
    exit:
      ret float %r
    }}""")
