"""`irlower render`: rasterizes a triangle with the compiled pixel shader."""

import io
import re

import click

from irlower.cli.common import LlcStyleCommand, add_target_options
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim.render import render_source
from irlower.sim.scene import MAX_IMAGE_SIZE, Scene, load_scene
from irlower.support import file_io


def _parse_size(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})(?:x(\d{1,9}))?", text)
    dimensions = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not all(1 <= dimension <= MAX_IMAGE_SIZE for dimension in dimensions):
        raise click.BadParameter(f"expected N or WxH, from 1 to {MAX_IMAGE_SIZE}")
    return dimensions


@click.command("render", cls=LlcStyleCommand, short_help="Draw a triangle with a pixel shader.")
@click.argument("path", metavar="FILE", default=file_io.STANDARD_STREAM)
@click.option("-o", "output", metavar="FILE", required=True, help="The PNG to write; - is stdout.")
@click.option("--scene", metavar="FILE", help="TOML or JSON: vertices, buffers and textures.")
@click.option("--size", metavar="WxH", callback=_parse_size, help="Overrides the scene. Default: 256x256.")
@click.option("--fullscreen", is_flag=True, help="Cover the image, with texture coordinates as attributes.")
@click.option("--asm", metavar="FILE", help="Run this assembly, object, raw code or listing instead of compiling.")
@click.option("--function", metavar="NAME", help="The shader to draw. Default: the first.")
@add_target_options
def run_command(
    path: str,
    output: str,
    scene: str | None,
    size: tuple[int, int] | None,
    fullscreen: bool,
    asm: str | None,
    function: str | None,
    options: Options,
) -> None:
    """Draw a triangle with a pixel shader, by running its machine code in the simulator."""
    source = load(file_io.read_input(path), file_io.get_display_name(path), options)
    loaded_scene = load_scene(file_io.read_input(scene), file_io.get_display_name(scene)) if scene else Scene()
    inputs = [path, *options.rules, *filter(None, [scene, asm]), *loaded_scene.texture_paths]
    file_io.check_outputs(inputs, [output])
    loaded_scene.size = size or loaded_scene.size
    loaded_scene.fullscreen |= fullscreen
    assembly = file_io.read_input(asm) if asm else None
    image = render_source(source, options, loaded_scene, assembly, assembly_name=asm or "", function=function)
    png_buffer = io.BytesIO()
    image.save(png_buffer, "PNG")
    file_io.write_output(output, png_buffer.getvalue())
