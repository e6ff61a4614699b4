"""Hardware restrictions that the assembler does not enforce, checked on the compiled text."""

import re

import pytest
from mir_tools import parse_mir
from paths import CORPUS
from shader_tools import assert_compiles_correctly, compile_ir, compile_to_instructions, filter_lines, make_shader

from irlower.mir.operands import FIRST_VGPR
from irlower.passes.regalloc.registers import RegisterFile

SWAP_NEIGHBOURS = "call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %a, i32 177, i32 15, i32 15, i1 true)"


def get_pairs(target):
    """The VGPR number (or None) of each operand, for both halves of each pair in a sample."""
    pairs = []
    for path in sorted((CORPUS / "shaders/gfx1100-w32").glob("*.ll"))[::8]:
        for halves in re.findall(r"v_dual_\w+ (.*) :: v_dual_\w+ (.*)", compile_file(path, target)):
            pairs.append([[parse_vgpr(text) for text in half.split(", ")] for half in halves])
    assert len(pairs) > 20
    return pairs


def compile_file(path, target):
    return compile_ir(path.read_text(), target, verify=False).assembly


def parse_vgpr(text):
    return int(text[1:]) if re.fullmatch(r"v\d+", text) else None


@pytest.mark.parametrize("target", ["gfx1100", "gfx1150"])
def test_vopd_operands_differ_in_parity(target):
    for x, y in get_pairs(target):
        assert all(a is None or b is None or (a ^ b) & 1 for a, b in zip(x, y, strict=False))


def test_vopd_x_does_not_write_a_source_of_y():
    assert all(x[0] not in y[1:] for x, y in get_pairs("gfx1200"))


EXACT_REGION = """
define amdgpu_ps <4 x float> @main(<8 x i32> inreg %image, <4 x i32> inreg %sampler,
                                   ptr addrspace(4) inreg %table, float %u, float %v, i32 %index) {
entry:
  %taken = fcmp ogt float %u, 0.5
  br i1 %taken, label %then, label %join
then:
  BODY
  br label %join
join:
  %scaled = fmul float %v, 3.0
  %texel = call <4 x float> @llvm.amdgcn.image.sample.2d.v4f32.f32(i32 15, float %u, float %scaled,
      <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
  ret <4 x float> %texel
}
"""
WATERFALL_STORE = """
  %masked = and i32 %index, 7
  %address = getelementptr <4 x i32>, ptr addrspace(4) %table, i32 %masked
  %buffer = load <4 x i32>, ptr addrspace(4) %address, align 16
  %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  %offset = shl i32 %lane, 2
  call void @llvm.amdgcn.raw.buffer.store.f32(float %u, <4 x i32> %buffer, i32 %offset, i32 0,
                                              i32 0)
"""
EXPORT = """
  call void @llvm.amdgcn.exp.f32(i32 1, i32 1, float %u, float %u, float %u, float %u, i1 false,
                                 i1 false)
"""


@pytest.mark.parametrize("target", ["gfx1030", "gfx1100 -O0"])
@pytest.mark.parametrize(("body", "guarded"), [(WATERFALL_STORE, "v_readfirst"), (EXPORT, "exp ")])
def test_exact_region_is_skipped_when_exec_is_zero(target, body, guarded):
    shader = EXACT_REGION.replace("BODY", body)
    lines = compile_to_instructions(shader, target)
    before = lines[: lines.index(filter_lines(guarded, lines)[0])]
    switch = before.index(filter_lines("s_and_saveexec", before)[-1])
    assert before[switch + 1].startswith("s_cbranch_execz")
    if body is WATERFALL_STORE:
        assert_compiles_correctly(shader, target)


def test_gfx810_counts_one_vgpr_for_each_d16_buffer_component():
    shader = """
define amdgpu_ps void @main(<4 x i32> inreg %buffer, i32 %index, i32 %offset, <4 x half> %data) {
  call void @llvm.amdgcn.struct.buffer.store.format.v4f16(<4 x half> %data, <4 x i32> %buffer,
                                                          i32 %index, i32 %offset, i32 0, i32 0)
  ret void
}
"""
    assembly = compile_ir(shader, "gfx810").assembly
    first = int(re.search(r"d16_xyzw v\[(\d+)", assembly)[1])
    assert int(re.search(r"NumVgprs: (\d+)", assembly)[1]) >= first + 4


@pytest.mark.parametrize("target", ["gfx1100", "gfx1200"])
def test_dpp_is_not_folded_into_a_reader_of_high_halves(target):
    shader = make_shader(
        f"half(i32, <2 x half>) %moved = {SWAP_NEIGHBOURS};"
        "%pair = bitcast i32 %moved to <2 x half>;"
        "%low = extractelement <2 x half> %pair, i32 0;"
        "%high = extractelement <2 x half> %b, i32 1;"
        "call half @llvm.fma.f16(half %low, half %high, half %high)"
    )
    assert filter_lines("v_mov_b32_dpp", compile_to_instructions(shader, target))
    assert_compiles_correctly(shader, target)


@pytest.mark.parametrize("target", ["gfx900", "gfx1100", "gfx1200"])
@pytest.mark.parametrize("shift", ["shl", "lshr", "ashr"])
def test_dpp_is_not_folded_into_a_reversed_shift(target, shift):
    shader = make_shader(f"i32(i32, i32) %count = {SWAP_NEIGHBOURS}; {shift} i32 %b, %count")
    assert filter_lines("v_mov_b32_dpp", compile_to_instructions(shader, target))


def test_permlane64_is_a_copy_in_wave32():
    shader = make_shader("i32(i32) call i32 @llvm.amdgcn.permlane64.i32(i32 %a)")
    assert not filter_lines("v_permlane64", compile_to_instructions(shader, "gfx1100"))
    assert filter_lines("v_permlane64", compile_to_instructions(shader, "gfx1100 +wavefrontsize64"))
    assert_compiles_correctly(shader, "gfx1100")


@pytest.mark.parametrize("target", ["gfx1030 +wavefrontsize64", "gfx1200 -O0 +wavefrontsize64"])
def test_wave64_compare_does_not_overwrite_source(target):
    shader = """
define amdgpu_ps float @main(float inreg %high, float %x, float %y) {
  %is_above = fcmp ogt float %x, 0.0
  %is_below = fcmp olt float %y, %high
  %is_inside = and i1 %is_above, %is_below
  %result = select i1 %is_inside, float %x, float %y
  ret float %result
}
"""
    (compare,) = filter_lines(r"v_cmp.*\bs0\b", compile_to_instructions(shader, target))
    assert "s[0:1]" not in compare


@pytest.mark.parametrize(
    ("target", "snippet", "pattern"),
    [
        pytest.param(
            "gfx1030",
            "float() %sum = add i32 %uniform, 64;"
            "call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %buffer, i32 %sum, i32 0)",
            r"s_buffer_load_dword .* offset:0x0$",
            id="an addition that may wrap",
        ),
        pytest.param(
            "gfx1200",
            "float() %address = getelementptr i8, ptr addrspace(4) %constant, i64 -48;"
            "load float, ptr addrspace(4) %address, align 4",
            r"s_load_b32 .*, 0x0$",
            id="a negative offset",
        ),
        pytest.param(
            "gfx1100",
            "float() %address = getelementptr i8, ptr addrspace(4) %constant, i64 6;"
            "load float, ptr addrspace(4) %address, align 4",
            r"s_load_b32 .*, 0x0$",
            id="an unaligned offset",
        ),
    ],
)
def test_unsafe_scalar_load_offset_is_not_folded(target, snippet, pattern):
    assert filter_lines(pattern, compile_to_instructions(make_shader(snippet), target))


def test_gl1_is_invalidated_before_gl0():
    snippet = 'i32() load atomic i32, ptr addrspace(1) %global syncscope("agent") acquire, align 4'
    lines = compile_to_instructions(make_shader(snippet), "gfx1030")
    assert filter_lines("buffer_gl", lines) == ["buffer_gl1_inv", "buffer_gl0_inv"]


def test_unpacked_d16_range_stays_within_vgpr_limit():
    text = "%data:v64 = buffer_load_d16_format_xyzw off, s[0:3], 0, off"
    assert RegisterFile(parse_mir(text, "gfx810")).vgpr_end == FIRST_VGPR + 254
    assert RegisterFile(parse_mir(text, "gfx900")).vgpr_end == FIRST_VGPR + 256


def test_wave64_add_with_carry_may_swap_sources():
    assert_compiles_correctly(make_shader("i64(i64) add i64 %a, 5"), "gfx1010 +wavefrontsize64")


def test_noclobber_load_before_store_is_not_scalar():
    shader = """
define amdgpu_ps float @main(ptr addrspace(1) inreg %address, i32 inreg %bits) {
  %old = load float, ptr addrspace(1) %address, align 4, !amdgpu.noclobber !0
  store i32 %bits, ptr addrspace(1) %address, align 4
  ret float %old
}
!0 = !{}
"""
    lines = compile_to_instructions(shader, "gfx1030")
    assert filter_lines("global_load", lines) and not filter_lines("s_load", lines)
