"""Rendering and scene file parsing."""

import numpy as np
import pytest
from click.testing import CliRunner
from paths import CORPUS, ROOT
from PIL import Image
from sim_tools import load_pixel_shader

from irlower import Error
from irlower.cli.render import run_command
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim.render import render_source
from irlower.sim.scene import Scene, load_scene

# This triangle covers the viewport, across which the barycentrics i and j range from 0 to 1/2.
FULLSCREEN_TRIANGLE = ((-1, -1, 0, 1), (3, -1, 0, 1), (-1, 3, 0, 1))


def render_pixels(source, scene, gpu="", assembly=None):
    return np.asarray(render_source(source, Options(mcpu=gpu), scene, assembly)).astype(int)


@pytest.mark.parametrize("directory", ["gfx600", "gfx900", "gfx1100-w32", "gfx1100-w64"])
def test_vertex_colors_render_on_each_target(directory):
    source = load((CORPUS / "shaders" / directory / "gouraud.ll").read_bytes())
    image = render_pixels(source, Scene(size=(15, 9), positions=FULLSCREEN_TRIANGLE), directory.partition("-")[0])
    j, i = np.meshgrid((8.5 - np.arange(9)) / 18, (np.arange(15) + 0.5) / 30, indexing="ij")
    assert np.abs(image - 255 * np.stack([1 - i - j, i, j], axis=-1)).max() <= 1


def test_image_is_rendered_from_machine_code():
    source = load_pixel_shader("<2 x float> %ij", "%r = extractelement <2 x float> %ij, i32 0")
    scene = Scene(size=(4, 4), positions=FULLSCREEN_TRIANGLE)
    assert (render_pixels(source, scene, assembly="v_mov_b32 v0, 1.0") == (255, 0, 0)).all()


def test_interpolation_is_perspective_correct():
    source = load_pixel_shader("<2 x float> %ij", "%r = extractelement <2 x float> %ij, i32 0")
    positions = (FULLSCREEN_TRIANGLE[0], (9, -3, 0, 3), FULLSCREEN_TRIANGLE[2])
    # At the center, vertex 1 has screen-space weight 1/4; with w = 3, its perspective-correct weight is 1/10.
    assert abs(render_pixels(source, Scene(size=(1, 1), positions=positions))[0, 0, 0] - 25.5) <= 0.5


def test_example_matches_documentation_image(tmp_path):
    example, output = ROOT / "examples" / "triangle", tmp_path / "out.png"
    result = CliRunner().invoke(run_command, [f"{example}.ll", "--scene", f"{example}.toml", "-o", str(output)])
    actual, expected = [np.asarray(Image.open(path)).astype(int) for path in (output, ROOT / "docs/triangle.png")]
    assert result.exit_code == 0 and np.abs(actual - expected).max() <= 1
    assert (actual[178, 192] == actual[0, 0]).all()  # a killed pixel keeps the background


def test_scene_supplies_texture_constants_and_arguments(tmp_path):
    Image.new("RGB", (2, 2), (200, 0, 0)).save(tmp_path / "red.png")
    text = '{"size": [8, 8], "texture": "red.png", "constants": [0, 0.5], "arguments": {"k": 0.5}}'
    source = load_pixel_shader(
        "<8 x i32> inreg %t, <4 x i32> inreg %d, float inreg %k, float %u",
        "%x = call float @llvm.amdgcn.image.sample.1d(i32 1, float %u, <8 x i32> %t, <4 x i32> %d,"
        " i1 false, i32 0, i32 0) | %c = call float @llvm.amdgcn.s.buffer.load(<4 x i32> %d, "
        "i32 4, i32 0)"
        " | %y = fmul float %x, %c | %r = fmul float %y, %k",
    )
    assert render_pixels(source, load_scene(text, str(tmp_path / "scene.json")))[5, 4, 0] == 50


def test_bom_and_crlf_are_accepted():
    scene = load_scene("\ufeffsize = [ 3,5 ]\r\n\r\nblend=true\r\n".encode())
    assert (scene.size, scene.blend) == ((3, 5), True)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("\nsize = [0, 4]", "from 1 to 4096"),
        ("\nsise = [4, 4]", "did you mean 'size'"),
        ("\nsize = [4, 4", "Unclosed array"),
        ("\npositions = [[0, 0], [1, 1]]", "a list of 3 vertices"),
        ("\npositions = [[0, 0], [1, 1], [0, 1, 0, -1]]", "w must be positive"),
        ("\nbackground = [0, nan, 0]", "finite"),
        ('\nconstants = ["one"]', "not a number"),
        ('\ntexture = "absent.png"', "cannot read the file"),
        ('{\n"size": [4, 4],}', "trailing comma"),
        ('{\n"blend": 1}', "true or false"),
    ],
)
def test_invalid_scene_reports_line(text, expected_message):
    with pytest.raises(Error, match=expected_message) as raised:
        load_scene(text, "bad.scene")
    assert (raised.value.file, raised.value.line) == ("bad.scene", 2)


def test_shader_without_color_output_is_rejected():
    with pytest.raises(Error, match="exports mrt0, or returns a color"):
        render_source(load_pixel_shader("", "ret void", "void"), Options())


def test_degenerate_triangle_renders_only_background():
    degenerate_scene = Scene(size=(4, 4), background=(0, 1, 0), positions=((0, 0, 0, 1),) * 3)
    assert (render_pixels(load_pixel_shader("float %i", "ret float %i"), degenerate_scene) == (0, 255, 0)).all()


def export_two_dwords(setup, first, second, mask=3):
    export = (
        f"call void @llvm.amdgcn.exp(i32 0, i32 {mask}, float {first}, float {second}, float "
        "poison, float poison, i1 true, i1 true)"
    )
    return load_pixel_shader("float inreg %a", f"{setup} | {export} | ret void", "void")


def pack_with(intrinsic, vector):
    return f"%p = call {vector} @llvm.amdgcn.cvt.{intrinsic}(float %a, float 1.0) | %d = bitcast {vector} %p to float"


@pytest.mark.parametrize(
    ("arguments", "color_format", "expected"),
    [
        (("", "0x3F80078000000000", "0x3F80078000000000"), "", (255, 255, 255)),
        (("", "0x377E000000000000", "7.8125e-03"), "", (255, 0, 0)),
        (("", "1.0", "0.25"), "", (255, 64, 0)),
        (("", "%a", "0.0"), "", (64, 0, 0)),
        ((pack_with("pkrtz", "<2 x half>"), "%d", "%d"), "", (64, 255, 64)),
        ((pack_with("pkrtz", "<2 x half>"), "%d", "poison", 1), "", (64, 255, 0)),
        ((pack_with("pknorm.u16", "<2 x i16>"), "%d", "%d"), "", (64, 255, 64)),
        ((pack_with("pknorm.i16", "<2 x i16>"), "%d", "%d"), "", (64, 255, 64)),
        (("", "2.0", "0.0"), "f16", (0, 255, 0)),
    ],
)
def test_color_export_format_is_decoded(arguments, color_format, expected):
    scene = load_scene(f"color_format = '{color_format}'") if color_format else Scene()
    scene.size, scene.positions, scene.arguments = (2, 2), FULLSCREEN_TRIANGLE, {"a": 0.25}
    assert (render_pixels(export_two_dwords(*arguments), scene) == expected).all()


@pytest.mark.parametrize(("gpu", "dword_2"), [("gfx900", 8 << 14 | 21), ("gfx1100", 8 << 14 | 5)])
def test_image_descriptor_encodes_texture_size(gpu, dword_2):
    source = load_pixel_shader(
        "ptr addrspace(4) inreg %table",
        "%image = load <8 x i32>, ptr addrspace(4) %table | %size = extractelement <8 x i32> "
        "%image, i32 2"
        f" | %equal = icmp eq i32 %size, {dword_2} | %r = uitofp i1 %equal to float",
    )
    scene = Scene(size=(2, 2), positions=FULLSCREEN_TRIANGLE, texture=np.ones((9, 22, 4), np.float32))
    assert (render_pixels(source, scene, gpu) == (255, 0, 0)).all()
