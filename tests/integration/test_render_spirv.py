"""Scenes for SPIR-V shaders: buffers, push constants, textures and their limits. The shaders are model-written."""

import struct
import zlib
from functools import partial

import numpy as np
import pytest
from PIL import Image
from spirv_reader_tools import compile_glsl

from irlower import Error
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim import render
from irlower.sim.draw import spirv_environment
from irlower.sim.render import render_source, shade_pixels
from irlower.sim.scene import load_scene

OUTPUT = "layout(location = 0) out vec4 color;"
BLOCK = """
struct Light { vec3 direction; float weight; };
layout(set = 1, binding = 2) uniform Material {
    float scale; int count; bool is_lit; layout(row_major) mat2 skew; Light lights[2];
} material;
"""
SAMPLER = "layout(binding = 0) uniform sampler2D albedo;"


@pytest.fixture
def shade(tmp_path):
    """Return a function that gives the colors of a 4x4 image by row and column, for a GLSL expression."""

    def shade_expression(declarations, expression, scene_text="", processor="gfx1100", **settings):
        options = Options(mcpu=processor, **{"color_formats": ("rgba32f",)} | settings)
        output = "" if " color;" in declarations else OUTPUT
        spirv = compile_glsl(f"{declarations}\n{output}\nvoid main() {{ color = {expression}; }}")
        scene = load_scene(f"size = [4, 4]\nfullscreen = true\n{scene_text}", str(tmp_path / "scene.toml"))
        image = np.full((4, 4, 4), np.nan)
        for pixels in shade_pixels(load(spirv, "a.spv", options), options, scene):
            image[pixels.rows, pixels.columns] = pixels.colors
        return image

    return shade_expression


def assert_color(image, expected):
    np.testing.assert_allclose(image, np.broadcast_to(expected, image.shape), atol=2e-3)


def test_fullscreen_attributes_are_texture_coordinates(shade):
    image = shade("layout(location = 5) in vec2 uv;", "vec4(uv * 4 - gl_FragCoord.xy, gl_FrontFacing, 1)")
    assert_color(image, (0, 0, 1, 1))


@pytest.mark.parametrize("key", ['"1.2"', "1.2", "Material", "material"])
def test_buffer_is_selected_by_binding_or_name(shade, key):
    image = shade(BLOCK, "vec4(material.scale, material.count, material.is_lit, 1)", f"buffers.{key} = [0.5, -3]")
    assert_color(image, (0.5, -3, 0, 1))


def test_members_take_their_declared_types_and_layout(shade):
    scene = """[buffers.material]
        scale = 2
        count = 3.0
        skew = [[1, 2], [3, 4]]
        lights = [{weight = 5}]
        "lights[1].direction" = [6, 7, 8]"""
    members = (
        "material.scale * material.count, material.skew[1].x, material.lights[0].weight, material.lights[1].direction.y"
    )
    assert_color(shade(BLOCK, f"vec4({members})", scene), (6, 3, 5, 7))


def test_defaults_match_declared_types(shade):
    members = "material.count, material.is_lit, determinant(material.skew), abs(material.scale - 0.5) <= 0.4"
    assert_color(shade(BLOCK, f"vec4({members})"), 1)


def test_constants_fill_unnamed_buffers(shade):
    assert_color(shade(BLOCK, "vec4(material.scale)", "constants = [0.25]"), 0.25)


@pytest.mark.parametrize("value", ["[0.0, 2.0, 4.0]", "{table = [0, 2, 4]}"])
def test_push_constants_reach_sgprs_and_memory(shade, value):
    declaration = "layout(push_constant) uniform Push { float table[4]; };"
    image = shade(declaration, "vec4(table[1], table[int(gl_FragCoord.x)], 0, 0)", f"push_constants = {value}")
    assert_color(image[:, 2], (2, 4, 0, 0))


def test_runtime_array_has_the_given_length(shade):
    declaration = "layout(binding = 0) buffer Data { int header; f16vec2 values[]; };"
    scene = "buffers.Data.values = [[1, 2], [3, 4], [5, 6]]"
    assert_color(shade(declaration, "vec4(values.length(), values[2], 0)", scene), (3, 5, 6, 0))


@pytest.mark.parametrize("processor", ["gfx600", "gfx810", "gfx1100"])
def test_attributes_are_numbered_by_location(shade, processor):
    declarations = "layout(location = 1) flat in i16vec2 ids; layout(location = 2) in f16vec2 halves;"
    scene = "attributes = [[[9], [9], [9]], [[-7, 3], [1], [1]], [[0.5, 0], [0.5, 8], [0.5, 0]]]"
    image = shade(declarations, "vec4(ids, halves.x, halves.y - gl_FragCoord.y)", scene, processor)
    assert_color(image, (-7, 3, 0.5, 0))


def test_per_vertex_input_holds_each_vertex(shade):
    declarations = (
        "#extension GL_EXT_fragment_shader_barycentric : require\nlayout(location = 0) pervertexEXT in float x[];"
    )
    assert_color(shade(declarations, "vec4(x[0], x[1], x[2], 0)", "attributes = [[[1], [2], [4]]]"), (1, 2, 4, 0))


def test_textures_are_selected_by_binding_name_and_element(shade, tmp_path):
    Image.new("RGB", (3, 5), (51, 0, 0)).save(tmp_path / "dark.png")
    Image.new("RGB", (2, 2), (255, 0, 0)).save(tmp_path / "red.png")
    declarations = (
        f"#extension GL_EXT_nonuniform_qualifier : require\n{SAMPLER} layout(binding = 1) uniform sampler2D maps[];"
    )
    expression = "vec4(textureSize(albedo, 0), texture(maps[nonuniformEXT(int(gl_FragCoord.x))], vec2(0)).r, 0)"
    scene = 'texture = "red.png"\ntextures = {"0.0" = "dark.png", "maps[1]" = "dark.png", "0.1[3]".texels = [[[7]]]}'
    assert_color(shade(declarations, expression, scene), [(3, 5, value, 0) for value in (1, 0.2, 1, 7)])


def test_mip_levels_are_generated_or_given(shade):
    expression = "vec4(textureLod(albedo, vec2(0), 1).r, textureQueryLevels(albedo), 0, 0)"
    scene = "[textures.albedo]\ntexels = [[[1], [2]], [[3], [6]]]\n"
    assert_color(shade(SAMPLER, expression, scene + "mipmaps = true"), (3, 2, 0, 0))
    assert_color(shade(SAMPLER, expression, scene + "levels = [[[[9]]]]"), (9, 2, 0, 0))


def test_list_of_files_gives_the_faces_of_a_cube(shade, tmp_path):
    for face in range(6):
        Image.new("L", (2, 2), 51 * face).save(tmp_path / f"{face}.png")
    samples = ", ".join(
        f"texture(sky, vec3({direction})).r" for direction in ("-1, 0, 0", "0, 1, 0", "0, 0, -1", "1, 0, 1")
    )
    scene = f"textures.sky = {[f'{face}.png' for face in range(6)]}"
    assert_color(shade("layout(binding = 0) uniform samplerCube sky;", f"vec4({samples})", scene), (0.2, 0.4, 1, 0.4))


def test_separate_sampler_overrides_the_texture_settings(shade):
    declarations = "layout(binding = 0) uniform texture2D image; layout(binding = 1) uniform sampler samplers[2];"
    samples = ", ".join(f"texture(sampler2D(image, samplers[{index}]), vec2(1.25, 0)).r" for index in (0, 1))
    scene = 'textures = {image.texels = [[[1], [2]]], "samplers[1]".wrap = "clamp"}'
    assert_color(shade(declarations, f"vec4({samples}, 0, 0)", scene), (1, 2, 0, 0))


@pytest.mark.parametrize("processor", ["gfx900", "gfx1100", "gfx1200"])
def test_multisampled_image_and_input_attachment(shade, processor):
    declarations = """layout(binding = 0) uniform sampler2DMS samples;
        layout(binding = 1, input_attachment_index = 0) uniform subpassInput attachment;"""
    expression = "vec4(textureSamples(samples), texelFetch(samples, ivec2(1, 0), 3).r, subpassLoad(attachment).r, 0)"
    scene = "textures = {samples.texels = [[[1], [2]]], attachment.texels = [[[5], [6], [7], [8]]]}"
    assert_color(shade(declarations, expression, scene, processor, samples=4), [(4, 2, x, 0) for x in (5, 6, 7, 8)])


def test_gather_with_four_offsets(shade):
    """lavapipe 22.3 ignores these offsets, so the comparison with it cannot cover them."""
    expression = "textureGatherOffsets(albedo, vec2(0.25), ivec2[](ivec2(1, 0), ivec2(0, 1), ivec2(1), ivec2(0)))"
    assert_color(shade(SAMPLER, expression, "textures.albedo.texels = [[[1], [2]], [[3], [4]]]"), (2, 3, 4, 1))


def test_interpolation_at_an_offset_is_perspective_correct():
    shader = f"layout(location = 0) in vec4 x; {OUTPUT} void main() {{ color = interpolateAtOffset(x, vec2(-0.25)); }}"
    scene, options = load_scene("size = [1, 1]\npositions = [[-1, 1], [-3, -9, 0, 3], [3, 1]]"), Options()
    (pixels,) = shade_pixels(load(compile_glsl(shader)), options, scene)
    # At (0.25, 0.25) the screen-space weights are 3/4, 1/8 and 1/8, and the second vertex has w = 3.
    assert_color(pixels.colors, np.array([18, 1, 3, 22]) / 22)


@pytest.mark.parametrize(
    ("color_format", "type_name", "value"),
    [("rgba8", "vec4", 0.2), ("rgba16", "vec4", 0.2), ("rgba8ui", "uvec4", 51), ("rgba32i", "ivec4", 51)],
)
def test_export_format_comes_from_the_interface(shade, color_format, type_name, value):
    declaration = f"layout(location = 3) out {type_name} color;"
    assert_color(shade(declaration, f"{type_name}({value})", color_formats=(color_format,)), 0.2)


@pytest.mark.parametrize("processor", ["gfx900", "gfx1100"])
def test_dual_source_shader_draws_its_first_source(processor):
    shader = f"""{OUTPUT} layout(location = 0, index = 1) out vec4 factor; layout(location = 0) in vec4 x;
        void main() {{ color = x; factor = vec4(0.5); }}"""
    options, scene = Options(mcpu=processor), load_scene("size = [15, 15]")
    sources = [load(compile_glsl(text), "a.spv", options) for text in (shader, shader.replace(", index = 1", "+ 1"))]
    assert render_source(sources[0], options, scene) == render_source(sources[1], options, scene)


@pytest.mark.parametrize(
    ("scene_text", "expected_message"),
    [
        ("buffers.materal = [1]", "materal: no such binding; did you mean 'material'"),
        ('buffers."material[1]" = [1]', "index 1 is out of range"),
        ("buffers.material.scal = 1", "no such member; did you mean 'scale'"),
        ("buffers.material.count = 1.5", "count: 1.5 is not a value of type int32"),
        ("buffers.material.skew = [1, 2, 3]", "a list of 4 numbers"),
        ('buffers.material."lights[2].weight" = 1', "index 2 is out of range"),
        ("buffers.material.lights = [1]", "a table of members"),
        ("push_constants = [1]", "declares no push constants"),
        ("textures.sky.texels = [[[[1]]], [[[2]]]]", "6 layers for each cube, not 2"),
        ("textures.sky.texels = [[[1], [2]], [[3]]]", "differ in length"),
        ("textures.sky = {texels = [[[1], [2]]], levels = [[[[1], [2]]]]}", "level 1 must be 1x1"),
        ("textures.sky.wrap = 'border'", "one of repeat, clamp, mirror"),
        ("textures.sky.mipmap = true", "did you mean 'mipmaps'"),
        ("positions = [[0, 0], [0, 1], [1, 0]]", "fullscreen scene has no positions"),
    ],
)
def test_invalid_resource_reports_its_line(shade, scene_text, expected_message):
    with pytest.raises(Error, match=expected_message) as raised:
        shade(BLOCK + "layout(binding = 0) uniform samplerCube sky;", "vec4(1)", scene_text)
    assert raised.value.file.endswith("scene.toml") and raised.value.line == 3


def test_total_buffer_size_is_limited(shade, monkeypatch):
    monkeypatch.setattr(spirv_environment, "MAX_TOTAL_BUFFER_SIZE", 1000)
    scene = "".join(f'buffers."data[{index}]"."values[200]" = 1\n' for index in range(2))
    with pytest.raises(Error, match="1,000 bytes together"):
        shade("layout(binding = 0) buffer Data { float values[]; } data[2];", "vec4(data[1].values[0])", scene)


def test_batch_that_stores_too_much_is_split(monkeypatch):
    options = Options(mcpu="gfx1100")
    spirv = compile_glsl(f"""{OUTPUT} layout(binding = 0) buffer Data {{ vec4 values[]; }};
        void main() {{ values[int(gl_FragCoord.x + 16 * gl_FragCoord.y)] = color = gl_FragCoord / 16; }}""")
    draw = partial(
        render_source, load(spirv, "a.spv", options), options, load_scene("size = [16, 16]\nfullscreen = true")
    )
    expected = draw()
    monkeypatch.setattr(render, "MAX_RECORDED_DWORDS", 500)
    assert draw().tobytes() == expected.tobytes()
    monkeypatch.setattr(render, "MAX_RECORDED_DWORDS", 100)
    with pytest.raises(Error, match="limit of 100 dwords"):
        draw()


def test_oversized_scene_is_rejected():
    with pytest.raises(Error, match="larger than 8 MB"):
        load_scene(" " * (8 << 20) + "blend = true")


def test_bindings_are_rejected_for_llvm_ir():
    source = load("define amdgpu_ps float @red(float %i) { ret float %i }")
    with pytest.raises(Error, match="LLVM IR has no bindings"):
        render_source(source, Options(), load_scene('buffers."0.0" = [1]'))


@pytest.mark.parametrize("size", [(8193, 8192), (16385, 1), (100_000, 100_000)])
def test_oversized_texture_is_rejected_before_decoding(tmp_path, size):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    data = bytearray((tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(Error, match="too large; the limits are 16384 texels a side"):
        load_scene('texture = "huge.png"', str(tmp_path / "scene.toml"))
