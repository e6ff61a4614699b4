"""Verifies spilling with `check`, for each kind of value that needs special handling."""

import pytest
from mir_tools import parse_mir
from shader_tools import ShaderCase, assert_compiles_correctly, make_shader, parametrize_targets

from irlower.errors import UnsupportedError
from irlower.passes.regalloc.allocator import allocate_registers

AMDGCN = "@llvm.amdgcn"


def make_high_pressure_shader(count, definition, use, middle="%next = add i32 %x, 1", round_count=1):
    """Return a shader that defines `count` values before using any. `#` is the value's index.

    Each step reads %x, the %next of the previous step, and the uses are in reverse order, so no
    schedule can shorten the live ranges.
    """
    steps = []
    for first in range(0, round_count * count, count):
        numbers = [str(number) for number in range(first, first + count)]
        steps += [definition.replace("#", number) for number in numbers]
        steps += [middle, *(use.replace("#", number) for number in reversed(numbers))]
    chain = [step.replace("%x", f"%x{index}").replace("%next", f"%x{index + 1}") for index, step in enumerate(steps)]
    start, end = "i32(i32, float) %x0 = add i32 %a, 1", f"freeze i32 %x{len(steps)}"
    return make_shader("; ".join([start, *chain, end]))


LANE_MASK_SHADER = make_high_pressure_shader(
    120,
    "%v# = icmp slt i32 %x, #; %m# = mul i32 %x, 1664525; %next = select i1 %v#, i32 %m#, i32 %a",
    "%n# = add i32 %x, #; %s# = shl i32 %x, 1; %next = select i1 %v#, i32 %n#, i32 %s#",
)
INT16_SHADER = make_high_pressure_shader(
    540,
    "%t# = trunc i32 %x to i16; %v# = mul i16 %t#, 31; %z# = zext i16 %v# to i32;%next = add i32 %z#, %x",
    "%r# = trunc i32 %x to i16; %w# = sub i16 %v#, %r#; %next = zext i16 %w# to i32",
)
SAMPLE_SHADER = make_high_pressure_shader(
    90,
    f"%c# = uitofp i32 %x to float; %v# = call <4 x float> {AMDGCN}.image.sample.1d(i32 15,"
    " float %c#, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0);"
    "%i# = bitcast <4 x float> %v# to <4 x i32>; %e# = extractelement <4 x i32> %i#, i32 1;"
    "%next = and i32 %e#, 255",
    "%j# = insertelement <4 x i32> poison, i32 %x, i32 0;"
    "%s# = shufflevector <4 x i32> %j#, <4 x i32> poison, <4 x i32> zeroinitializer;"
    "%k# = add <4 x i32> %s#, %i#; %next = call i32 @llvm.vector.reduce.xor(<4 x i32> %k#)",
    f"%keep = fcmp ogt float %b, 0.0; call void {AMDGCN}.wqm.demote(i1 %keep);%next = add i32 %x, 1",
)
BUFFER_LOAD = f"%next = call i32 {AMDGCN}.raw.buffer.load(<4 x i32> %v#, i32 %OFFSET, i32 0, i32 0)"
DESCRIPTOR_SHADER = make_high_pressure_shader(
    30,
    "%p# = getelementptr <4 x i32>, ptr addrspace(4) %constant, i32 #;"
    "%v# = load <4 x i32>, ptr addrspace(4) %p#; %o# = and i32 %x, 252;" + BUFFER_LOAD.replace("OFFSET", "o#"),
    "%q# = and i32 %x, 252;" + BUFFER_LOAD.replace("OFFSET", "q#"),
)
WWM_SHADER = make_high_pressure_shader(
    270,
    "%v# = mul i32 %x, %a; %next = add i32 %v#, #",
    "%next = sub i32 %v#, %x",
    f"%all = call i32 {AMDGCN}.set.inactive(i32 %x, i32 7);"
    f"%other = call i32 {AMDGCN}.ds.swizzle(i32 %all, i32 1055); %sum = add i32 %all, %other;"
    f"%next = call i32 {AMDGCN}.strict.wwm(i32 %sum)",
)


@parametrize_targets(
    [
        ShaderCase("lane masks", LANE_MASK_SHADER),
        ShaderCase("halves", INT16_SHADER),
        ShaderCase("samples, across a demote", SAMPLE_SHADER),
        ShaderCase("descriptors", DESCRIPTOR_SHADER),
        ShaderCase("values across whole-wave mode", WWM_SHADER),
    ],
    extra_target_count=0,
)
def test_high_register_pressure_spills_correctly(text, target):
    assert assert_compiles_correctly(text, target).functions[0].stats["spills"]


def make_texture_shader(texture_count, round_count):
    """Return a shader that samples each texture once a round, at coordinates from the previous round."""
    lines = ["define amdgpu_ps float @f(ptr addrspace(4) inreg %table, float %sum0) {"]
    for step in range(texture_count * round_count):
        texture = 7 * step % texture_count
        lines += [
            f"%p{step} = getelementptr [12 x i32], ptr addrspace(4) %table, i32 {texture}",
            f"%q{step} = getelementptr i32, ptr addrspace(4) %p{step}, i32 8",
            f"%image{step} = load <8 x i32>, ptr addrspace(4) %p{step}, align 16",
            f"%sampler{step} = load <4 x i32>, ptr addrspace(4) %q{step}",
            f"%c{step} = fadd float %sum{step - step % texture_count}, {step}.0",
            f"%v{step} = call float {AMDGCN}.image.sample.lz.1d(i32 1, float %c{step}, <8 x i32> %image{step},"
            f" <4 x i32> %sampler{step}, i1 false, i32 0, i32 0)",
            f"%sum{step + 1} = fadd float %sum{step}, %v{step}",
        ]
    return "\n".join([*lines, f"ret float %sum{texture_count * round_count} }}"])


@pytest.mark.parametrize("target", ["gfx900", "gfx1010"])
@pytest.mark.parametrize(("round_count", "has_spills"), [(1, False), (2, True)])
def test_descriptors_spill_only_if_reused(target, round_count, has_spills):
    function = assert_compiles_correctly(make_texture_shader(16, round_count), target).functions[0]
    assert bool(function.stats["spills"]) == has_spills


def test_dead_spill_slots_are_reused():
    definition, use = "%v# = mul i32 %x, %a; %next = add i32 %v#, #", "%next = sub i32 %v#, %x"
    function = assert_compiles_correctly(make_high_pressure_shader(300, definition, use, round_count=3)).functions[0]
    assert 4 * function.stats["spills"] > 2 * function.settings["SCRATCH_BYTES"] > 0


def make_live_across_branch_shader(count, seed):
    """Return a shader with `count` values that derive from `seed` and are live across a divergent branch in a loop."""
    lines = [
        "define amdgpu_ps float @f(i32 inreg %uniform, i32 %divergent) {",
        f"entry: %v0 = add i32 {seed}, 1",
        *[f"%v{index + 1} = mul i32 %v{index}, {2 * index + 67}" for index in range(count)],
        "br label %loop",
        f"loop: %x = phi i32 [%v{count}, %entry], [%s0, %join]",
        "%count = phi i32 [0, %entry], [%next, %join]",
        "%is_less = icmp slt i32 %x, %divergent",
        "br i1 %is_less, label %then, label %join",
        "then: %divisor = or i32 %divergent, 1",
        "%quotient = udiv i32 %x, %divisor",
        "br label %join",
        f"join: %s{count} = phi i32 [%x, %loop], [%quotient, %then]",
    ]
    for index in reversed(range(count)):
        lines += [f"%r{index} = mul i32 %s{index + 1}, 5", f"%s{index} = xor i32 %r{index}, %v{index}"]
    lines += ["%next = add i32 %count, 1", "%repeats = icmp ult i32 %count, 9"]
    lines += ["br i1 %repeats, label %loop, label %end", "end: %result = bitcast i32 %s0 to float"]
    return "\n".join([*lines, "ret float %result }"])


@pytest.mark.parametrize(("count", "seed"), [(400, "%divergent"), (200, "%uniform")])
def test_values_beyond_liveness_bound_are_spilled(count, seed):
    stats = assert_compiles_correctly(make_live_across_branch_shader(count, seed)).functions[0].stats
    assert 0.3 * count < stats["spills"] < 0.7 * count


def test_too_many_spilled_sgprs_are_rejected():
    count = 470  # descriptors of 16 dwords, all live in the second block
    lines = [f"%v{index}:s512 = s_load_b512 s[0:1], off" for index in range(count)]
    lines += ["bb.1:", *[f"p_use %v{index}" for index in range(count)], "s_endpgm"]
    with pytest.raises(UnsupportedError, match="cannot spill more than 7,168 SGPRs"):
        allocate_registers(parse_mir("\n".join(lines)))
