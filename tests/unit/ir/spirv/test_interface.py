"""The ABI that the reader reports, and the source locations that it keeps."""

import pytest
from spirv_reader_tools import compile_feature_shader, compile_glsl, list_operations, read_shader

from irlower.ir.spirv.interface import list_block_members


def test_attributes_are_numbered_by_the_locations_that_are_read():
    text = """layout(location = 1) in vec4 unused; layout(location = 9) flat in int high;
              layout(location = 4) in vec4 low; layout(location = 2) out float result;
              void main() { vec4 dead = unused; result = low.y + high; }"""
    shader = read_shader(compile_glsl(text))
    slots = [(slot.number, slot.location, slot.mode, slot.component_types) for slot in shader.interface.attributes]
    assert slots == [(0, 4, "interpolated", ("", "float32", "", "")), (1, 9, "flat", ("int32", "", "", ""))]
    assert list_operations(shader).count("llvm.amdgcn.lds.param.load") == 2
    assert [(export.location, export.target) for export in shader.interface.color_exports] == [(2, 0)]


@pytest.mark.parametrize(
    ("processor", "op", "high_index"),
    [("gfx900", "llvm.amdgcn.interp.p2.f16", 4), ("gfx1100", "llvm.amdgcn.interp.inreg.p2.f16", 3)],
)
def test_16_bit_inputs_use_both_halves(processor, op, high_index):
    text = "layout(location = 0) in f16vec3 a; layout(location = 0) out f16vec3 b; void main() { b = a; }"
    values = read_shader(compile_glsl(text), processor).module.functions[0].blocks[0].values
    assert [value.args[high_index].bits for value in values if value.op == op] == [0, 1, 0]


@pytest.mark.parametrize(
    ("processor", "expected"),
    [("gfx1100", [(0, 16, -1), (32, 64, 48), (160, 16, 0)]), ("gfx900", [(0, 16, -1), (32, 96, 80), (224, 16, 0)])],
)
def test_descriptor_layout(processor, expected):
    text = """layout(set = 1, binding = 0) uniform Block { vec4 a; }; layout(set = 1, binding = 5) uniform sampler s;
              layout(set = 1, binding = 2) uniform sampler2D images[2]; layout(set = 0, binding = 0) uniform sampler t;
              layout(location = 0) out vec4 color; void main() { color = texture(images[1], a.xy); }"""
    interface = read_shader(compile_glsl(text), processor).interface
    assert [(b.offset, b.stride, b.sampler_offset) for b in interface.bindings if b.set == 1] == expected
    assert interface.user_sgprs == ((2, "descriptor_set", 1),)


def test_block_members_and_loaded_offsets_agree():
    text = "struct Light { mat2 m; float f; };"
    text += """layout(binding = 0, row_major) uniform Block { vec3 v; Light lights[2]; };
               layout(location = 0) out vec2 color; void main() { color = lights[1].m[1]; }"""
    shader = read_shader(compile_glsl(text))
    members = {member.name: member.offsets for member in list_block_members(shader.interface.bindings[0].block)}
    assert list(members) == ["v", "lights[0].m", "lights[0].f", "lights[1].m", "lights[1].f"]
    assert members["lights[1].m"] == (64, 80, 68, 84)
    values = shader.module.functions[0].blocks[0].values
    assert [value.args[1].bits for value in values if "s.buffer.load" in value.op] == [68, 84]


@pytest.mark.parametrize(("processor", "inline_count"), [("gfx810", 13), ("gfx1100", 16)])
def test_push_constants_use_available_user_sgprs(processor, inline_count):
    text = """layout(push_constant) uniform Push { mat4 m; }; layout(location = 0) out vec4 color;
              void main() { color = m * gl_FragCoord; }"""
    kinds = [sgpr.kind for sgpr in read_shader(compile_glsl(text), processor).interface.user_sgprs]
    assert kinds.count("push_constant") == inline_count
    assert ("push_constant_pointer" in kinds) == (inline_count < 16)


@pytest.mark.parametrize(("index", "is_uniform"), [("n", True), ("nonuniformEXT(n)", False)])
def test_descriptor_index_is_divergent_only_if_non_uniform(index, is_uniform):
    text = f"""#version 460
               #extension GL_EXT_nonuniform_qualifier : require
               layout(binding = 0) uniform sampler2D images[]; layout(location = 0) flat in int n;
               layout(location = 0) out vec4 color; void main() {{ color = texture(images[{index}], vec2(0)); }}"""
    assert ("llvm.amdgcn.readfirstlane.i32" in list_operations(read_shader(compile_glsl(text)))) == is_uniform


@pytest.mark.parametrize(
    ("formats", "expected"),
    [
        ((), ["FP16_ABGR", "32_ABGR", "32_ABGR"]),
        (("rg32f",), ["32_GR", "32_ABGR", "32_ABGR"]),
        (("rgba16", "rgba8ui"), ["UNORM16_ABGR", "UINT16_ABGR", "UINT16_ABGR"]),
    ],
)
def test_color_formats(formats, expected):
    interface = read_shader(compile_feature_shader("subgroups"), color_formats=formats).interface
    assert [export.export_format for export in interface.color_exports] == expected


@pytest.mark.parametrize("debug_option", ["-g", "-gV"])
def test_instructions_keep_their_source_lines(debug_option):
    text = """#version 460
              layout(location = 0) out float result;
              void main() {
                  float root = sqrt(gl_FragCoord.x);
                  result = floor(root);
              }"""
    values = read_shader(compile_glsl(text, debug_option)).module.functions[0].blocks[0].values
    locations = [(value.location.file, value.location.line) for value in values[:2]]
    assert locations == [("shader.frag", 4), ("shader.frag", 5)]
