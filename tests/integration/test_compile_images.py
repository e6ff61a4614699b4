"""Verifies image accesses, samples and their descriptors with `check`."""

import pytest
from shader_tools import (
    assert_compiles_correctly,
    compile_to_instructions,
    expand_template,
    filter_lines,
    make_shader,
    parametrize_targets,
)

PER_LANE_OFFSET = "%offset = shl i32 %lane, 6;"
COORDINATE_COUNTS = {"1d": 1, "2d": 2, "3d": 3, "cube": 3, "1darray": 2, "2darray": 3}
GRADIENT_COUNTS = {"1d": 2, "2d": 4, "3d": 6, "cube": 4, "1darray": 2, "2darray": 4}
TEXEL_COORDINATE_COUNTS = COORDINATE_COUNTS | {"2dmsaa": 3, "2darraymsaa": 4}


def make_sample_snippet(name, dimension, result="<4 x float>", mask=15, address="float", gradient=None, suffix=""):
    """Return the snippet for `llvm.amdgcn.image.NAME.DIMENSION`, with the operands that `name` implies."""
    parts = name.split(".")
    types = ["i32"] * ("o" in parts) + [address] * ("b" in parts) + ["float"] * ("c" in parts)
    types += [gradient or address] * GRADIENT_COUNTS[dimension] * ("d" in parts or "cd" in parts)
    types += [address] * (COORDINATE_COUNTS[dimension] + ("l" in parts or "cl" in parts))
    operands = ", ".join(f"{type} %{argument}" for type, argument in zip(types, "abcdefghijkl", strict=False))
    call = (
        f"call {result} @llvm.amdgcn.image.{name}.{dimension}(i32 {mask}, {operands},"
        f" <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 {int('{' in result)}, i32 0)"
    )
    if suffix:
        return f"{suffix.split()[-1]}({', '.join(types)}) %t = {call}; {suffix.rsplit(None, 1)[0]}"
    return f"{result}({', '.join(types)}) {call}"


def format_texel_operands(dimension, type="i32", extra_count=0):
    """Return operands that address a distinct texel in each lane."""
    first = "i32 %lane" if type == "i32" else "i16 %narrow"
    rest = [f"{type} %a"] * (TEXEL_COORDINATE_COUNTS[dimension] - 1 + extra_count)
    return ", ".join([first, *rest, "<8 x i32> %image, i32 0, i32 0"])


def make_cases(texts, generations="gfx6-gfx12"):
    return [case for text in texts for case in expand_template(text, generations)]


IMAGE = "@llvm.amdgcn.image"
SAMPLE_VARIANTS = "cl b b.cl l lz d d.cl c c.b c.l c.lz c.d o b.o l.o d.o c.o c.lz.o c.b.cl.o c.d.cl.o"
GATHER_VARIANTS = "gather4 gather4.b gather4.l gather4.c.lz gather4.o gather4.c.b.cl gather4.c.lz.o"
EXTRACT_STATUS = (
    "%s = extractvalue {<4 x float>, i32} %t, 1; %v = extractvalue {<4 x float>, i32} %t, 0;"
    "%w = extractelement <4 x float> %v, i32 2; %x = bitcast float %w to i32; xor i32 %s, %x i32"
)
IMAGE_CASES = [
    *make_cases(
        make_sample_snippet(name, dimension) for name in ("sample", "sample.d") for dimension in COORDINATE_COUNTS
    ),
    *make_cases(make_sample_snippet(f"sample.{variant}", "2d") for variant in SAMPLE_VARIANTS.split()),
    *make_cases(
        [make_sample_snippet("sample.cd", "2d"), make_sample_snippet("sample.c.cd.cl.o", "3d")],
        "gfx6-gfx10.3",
    ),
    *make_cases([make_sample_snippet("sample.cd", "2d", gradient="half")], "gfx10-gfx10.3"),
    *make_cases(
        [
            make_sample_snippet("sample.c.d.cl.o", "3d"),
            make_sample_snippet("sample", "2d", "<2 x float>", mask=10),
        ]
    ),
    *make_cases([make_sample_snippet("sample", "2d", suffix="extractelement <4 x float> %t, i32 2 float")]),
    *make_cases([make_sample_snippet("sample", "2d", "{<4 x float>, i32}", suffix=EXTRACT_STATUS)]),
    *make_cases(make_sample_snippet(name, "2d", mask=2) for name in GATHER_VARIANTS.split()),
    *make_cases(
        [
            make_sample_snippet("gather4", "cube", mask=8),
            make_sample_snippet("getlod", "2d", "<2 x float>", mask=3),
        ]
    ),
    *make_cases(
        [
            make_sample_snippet("sample", "2d", "half", mask=4),
            make_sample_snippet("sample", "2d", "<3 x half>", mask=7),
            make_sample_snippet("gather4", "2d", "<4 x half>", mask=1),
            f"<4 x half>(<4 x half>) %v = call <4 x half> {IMAGE}.load.1d(i32 15, "
            f"{format_texel_operands('1d')});"
            f"call void {IMAGE}.store.1d(<4 x half> %a, i32 15, {format_texel_operands('1d')});"
            f"freeze <4 x half> %v",
        ],
        "gfx8-gfx12",
    ),
    *make_cases(
        [
            make_sample_snippet("sample", "3d", address="half"),
            make_sample_snippet("sample.c.b.cl", "2d", address="half"),
            make_sample_snippet("sample.d", "3d", address="half"),
            "<4 x float>(i16) %narrow = trunc i32 %lane to i16;"
            f"call <4 x float> {IMAGE}.load.mip.2d(i32 15, "
            f"{format_texel_operands('2d', 'i16', 1)})",
        ],
        "gfx9-gfx12",
    ),
    *make_cases([make_sample_snippet("sample.d", d, gradient="half") for d in ("1d", "3d")], "gfx10-gfx12"),
    *make_cases(
        f"<4 x float>(i32, <4 x float>) %v = call <4 x float> {IMAGE}.load.{d}(i32 15, "
        f"{format_texel_operands(d)});"
        f"call void {IMAGE}.store.{d}(<4 x float> %b, i32 15, {format_texel_operands(d)}); "
        "freeze <4 x float> %v"
        for d in TEXEL_COORDINATE_COUNTS
    ),
    *make_cases(
        [
            f"float(i32, float) %v = call float {IMAGE}.load.mip.2d(i32 2, "
            f"{format_texel_operands('2d', extra_count=1)});"
            f"call void {IMAGE}.store.mip.2d(float %b, i32 1, "
            f"{format_texel_operands('2d', extra_count=1)});"
            f"freeze float %v",
            f"<4 x float>(i32) call <4 x float> {IMAGE}.getresinfo.2d(i32 15, i32 %a, <8 x i32> %image, i32 0, i32 0)",
            f"i32(i32, i32, i32) call i32 {IMAGE}.atomic.cmpswap.2d(i32 %b, i32 %c, {format_texel_operands('2d')})",
        ]
    ),
    *expand_template(
        f"$T(i32, $T) call $T {IMAGE}.atomic.$OP.2d($T %b, {format_texel_operands('2d')})",
        T="i32 i64",
        OP="swap add umax",
    ),
]

# Each lane loads one of four descriptors from a table.
LOAD_DIVERGENT_DESCRIPTORS = (
    "%i = and i32 %a, 3; %p = getelementptr <8 x i32>, ptr addrspace(4) %constant, i32 %i;"
    "%d8 = load <8 x i32>, ptr addrspace(4) %p; %d4 = load <4 x i32>, ptr addrspace(4) %p;"
)
WATERFALL_CASES = [
    *expand_template(
        f"float(i32) {LOAD_DIVERGENT_DESCRIPTORS} {PER_LANE_OFFSET} call float "
        "@llvm.amdgcn.raw.buffer.load($WHERE, i32 0)",
        WHERE=["<4 x i32> %d4, i32 %offset, i32 0"],
    ),
    *expand_template(
        f"float(i32) {PER_LANE_OFFSET} %s = and i32 %a, 12;"
        "call float @llvm.amdgcn.raw.buffer.load(<4 x i32> %buffer, i32 %offset, i32 %s, i32 0)"
    ),
    *expand_template(
        f"i32(i32) {LOAD_DIVERGENT_DESCRIPTORS} {PER_LANE_OFFSET}"
        "call i32 @llvm.amdgcn.raw.buffer.atomic.add(i32 %a, <4 x i32> %d4, i32 %offset, i32 0, "
        "i32 0)"
    ),
    *expand_template(
        f"float(i32) {LOAD_DIVERGENT_DESCRIPTORS} call float @llvm.amdgcn.s.buffer.load(<4 x i32> %d4, i32 8, i32 0)"
    ),
    *expand_template(
        f"<4 x float>(i32, float, float) {LOAD_DIVERGENT_DESCRIPTORS} %u = fmul float %b, %c;"
        f"call <4 x float> {IMAGE}.sample$LOD.2d(i32 15, float %u, float %c, $PAIR, i1 false, "
        f"i32 0, i32 0)",
        LOD=["", ".lz"],
        PAIR=["<8 x i32> %d8, <4 x i32> %sampler", "<8 x i32> %d8, <4 x i32> %d4"],
    ),
]


@parametrize_targets(IMAGE_CASES)
def test_image_access_compiles_correctly(text, target):
    assert_compiles_correctly(make_shader(text), target)


@pytest.mark.parametrize("target", ["gfx900", "gfx1010", "gfx1100 +wavefrontsize64", "gfx1200"])
@pytest.mark.parametrize(("sampler_index", "readfirstlane_count"), [("%i", 1), ("%j", 2)])
def test_waterfall_compares_offsets_of_table_entries(target, sampler_index, readfirstlane_count):
    ir = f"""define amdgpu_ps float @f(ptr addrspace(4) inreg %table, i32 %a, i32 %b, float %u) {{
      %i = and i32 %a, 3
      %j = and i32 %b, 3
      %p = getelementptr [24 x i32], ptr addrspace(4) %table, i32 %i, i32 8
      %q = getelementptr [24 x i32], ptr addrspace(4) %table, i32 {sampler_index}, i32 20
      %image = load <8 x i32>, ptr addrspace(4) %p, align 16
      %sampler = load <4 x i32>, ptr addrspace(4) %q
      %x = fmul float %u, %u
      %r = call float {IMAGE}.sample.1d(i32 1, float %x, <8 x i32> %image, <4 x i32> %sampler,
          i1 false, i32 0, i32 0)
      ret float %r
    }}"""
    assert_compiles_correctly(ir, target)
    assert len(filter_lines("v_readfirstlane", compile_to_instructions(ir, target))) == readfirstlane_count


@pytest.mark.parametrize("target", ["gfx900", "gfx1010", "gfx1100 +wavefrontsize64", "gfx1200"])
@pytest.mark.parametrize(("alignment", "readfirstlane_count"), [(4, 2), (1, 8)])
def test_waterfall_compares_pointer_if_scalar_load_is_aligned(target, alignment, readfirstlane_count):
    ir = f"""define amdgpu_ps float @f(ptr addrspace(4) inreg %table, <4 x i32> inreg %sampler, i32 %a, float %u) {{
      %i = srem i32 %a, 4
      %p = getelementptr [16 x i32], ptr addrspace(4) %table, i32 %i, i32 64
      %image = load <8 x i32>, ptr addrspace(4) %p, align {alignment}
      %r = call float {IMAGE}.sample.1d(i32 1, float %u, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
      ret float %r
    }}"""
    assert_compiles_correctly(ir, target)
    assert len(filter_lines("v_readfirstlane", compile_to_instructions(ir, target))) == readfirstlane_count


@parametrize_targets(WATERFALL_CASES, extra_target_count=2)
def test_divergent_descriptor_emits_waterfall_loop(text, target):
    assembly = assert_compiles_correctly(make_shader(text), target).assembly
    assert "v_readfirstlane_b32" in assembly and "s_cbranch" in assembly


@pytest.mark.parametrize(("attribute", "is_hoisted"), [("dereferenceable(65536)", True), ("", False)])
@pytest.mark.parametrize(
    "control_flow",
    [
        "call void @llvm.amdgcn.kill(i1 %c)",
        "br i1 %c, label %on, label %off\noff:\n ret float 0.0\non:",
    ],
)
def test_descriptor_load_is_hoisted_only_if_dereferenceable(control_flow, attribute, is_hoisted):
    ir = f"""define amdgpu_ps float @f(ptr addrspace(4) inreg {attribute} %table, i32 %x) {{
      %c = icmp ugt i32 %x, 7
      {control_flow}
      %at = getelementptr i8, ptr addrspace(4) %table, i32 32
      %image = load <8 x i32>, ptr addrspace(4) %at
      %r = call float @llvm.amdgcn.image.load.1d(i32 1, i32 %x, <8 x i32> %image, i32 0, i32 0)
      ret float %r
    }}"""
    assert_compiles_correctly(ir)
    assert filter_lines("s_load|s_cbranch", compile_to_instructions(ir))[0].startswith("s_load") == is_hoisted


@pytest.mark.parametrize(("attribute", "load_count"), [("dereferenceable(65536)", 2), ("", 3)])
def test_loads_merge_across_gap_only_if_dereferenceable(attribute, load_count):
    ir = f"""define amdgpu_ps float @f(ptr addrspace(4) inreg {attribute} %table, float %u) {{
      %at16 = getelementptr i8, ptr addrspace(4) %table, i32 16
      %at96 = getelementptr i8, ptr addrspace(4) %table, i32 96
      %first = load <4 x i32>, ptr addrspace(4) %table
      %image = load <8 x i32>, ptr addrspace(4) %at16, align 16
      %last = load <4 x i32>, ptr addrspace(4) %at96
      %v = call float {IMAGE}.sample.lz.1d(i32 1, float %u, <8 x i32> %image, <4 x i32> %first,
          i1 false, i32 0, i32 0)
      %r = call float {IMAGE}.sample.lz.1d(i32 1, float %v, <8 x i32> %image, <4 x i32> %last,
          i1 false, i32 0, i32 0)
      ret float %r
    }}"""
    assert_compiles_correctly(ir)
    assert len(filter_lines("s_load", compile_to_instructions(ir))) == load_count
