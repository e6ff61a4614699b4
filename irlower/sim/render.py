"""Runs a pixel shader's machine code over a triangle."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from irlower.errors import Error, format_suggestion
from irlower.ir import types
from irlower.ir.module import INREG, Value
from irlower.ir.source import Source
from irlower.options import Options
from irlower.sim.check.harness import (
    DEFAULT_STEP_LIMIT,
    MAX_RECORDED_DWORDS,
    DifferentialHarness,
    find_shader,
    raise_if_not_modeled,
)
from irlower.sim.check.launch import get_input_slots
from irlower.sim.check.listing import load_listing
from irlower.sim.check.test_inputs import InputBatch, generate_argument
from irlower.sim.draw.color_export import get_color_exports, get_export_color_format, infer_color_format, read_colors
from irlower.sim.draw.environment import SceneEnvironment
from irlower.sim.draw.llvm_environment import LlvmEnvironment
from irlower.sim.draw.raster import Fragments, rasterize_triangle
from irlower.sim.draw.spirv_environment import SpirvEnvironment
from irlower.sim.errors import MemoryLimitError, NotModeledError
from irlower.sim.interpreter import FunctionAnalysis
from irlower.sim.runtime.values import ScalarValue, ValueElements, get_scalar_types
from irlower.sim.scene import Scene
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array, truncate_bits

_LANES_PER_BATCH = 1 << 14
_SAMPLE_WAVE_COUNT = 24
_STEP_LIMIT = 2 * DEFAULT_STEP_LIMIT


class ShadedPixels(NamedTuple):
    rows: Array
    columns: Array
    colors: Array  # unclamped RGBA


def _to_scalar(numbers: Array, scalar: types.Type) -> ScalarValue:
    """Convert `numbers` to type `scalar`. Floats stay floats in an integer argument, since drivers
    pass barycentrics that way.
    """
    if scalar.kind == types.FLOAT or (numbers.dtype.kind == "f" and scalar.bits in floats.FORMATS):
        return ScalarValue(floats.bitcast_to_bits(numbers.astype(floats.FORMATS[scalar.bits].float_dtype)), scalar.bits)
    return ScalarValue(truncate_bits(numbers.astype(np.int64), scalar.bits), scalar.bits)


def _build_argument(
    analysis: FunctionAnalysis, environment: SceneEnvironment, fragments: Fragments, argument: Value
) -> ValueElements:
    elements, provided = (get_scalar_types(argument.type), fragments.scene.arguments.get(argument.name[1:]))
    if provided is not None:
        return [_to_scalar(np.array([[provided]]), scalar) for scalar in elements]
    if dwords := environment.get_argument_dwords(argument):
        return [ScalarValue.from_constant(dword, 32) for dword in dwords]
    slots = get_input_slots(analysis.function).get(argument)
    if not slots or argument not in analysis.live_values:
        return generate_argument(analysis, environment, argument)
    values = fragments.get_input_slot(slots[0])
    if len(elements) == 1 < len(values):  # scalar arguments alternate between i and j
        values = [fragments.get_input_slot(0)[slots[0] % 2]]
    return [_to_scalar(values[index % len(values)], scalar) for index, scalar in enumerate(elements)]


def _build_input_batch(analysis: FunctionAnalysis, environment: SceneEnvironment, fragments: Fragments) -> InputBatch:
    waves = environment.select_waves(np.zeros(len(fragments.live), np.intp))
    waves.dword_limit = MAX_RECORDED_DWORDS
    return InputBatch(
        waves,
        fragments.live,
        [_build_argument(analysis, waves, fragments, argument) for argument in analysis.function.arguments],
    )


def _get_color_format(source: Source, analysis: FunctionAnalysis, scene: Scene) -> str:
    if source.interface is not None:
        if not source.interface.color_exports:
            raise NotModeledError("the shader writes no color output, so there is nothing to draw")
        return get_export_color_format(source.interface.color_exports[0])
    returns_color = analysis.function.return_type is not types.VOID_TYPE
    if not analysis.is_pixel_shader or not (returns_color or get_color_exports(analysis)):
        raise NotModeledError("only a pixel shader that exports mrt0, or returns a color, can be drawn")
    return scene.color_format or infer_color_format(analysis)


def _create_environment(source: Source, analysis: FunctionAnalysis, scene: Scene) -> SceneEnvironment:
    function = analysis.function
    names = [argument.name[1:] for argument in function.arguments if argument.flags & INREG]
    for name in sorted(scene.arguments.keys() - names):
        message = f"the scene sets '{name}', which is not an inreg argument of @{function.name}"
        raise Error(message + format_suggestion(name, names), source.name)
    if source.interface is not None:
        return SpirvEnvironment(analysis.target, scene, source.interface, function.arguments)
    for key in ("buffers", "push_constants", "textures"):
        if getattr(scene, key):
            raise scene.create_error(key, ValueError("LLVM IR has no bindings; use constants, arguments and texture"))
    return LlvmEnvironment(analysis.target, scene)


def _shade_batches(
    harness: DifferentialHarness, environment: SceneEnvironment, color_format: str
) -> Iterator[ShadedPixels]:
    analysis = harness.analysis
    fragments = rasterize_triangle(environment.scene, analysis.target.wave_size)
    indices, batch_size = np.arange(len(fragments.live)), _LANES_PER_BATCH // analysis.target.wave_size
    is_sampled = indices % (len(indices) // _SAMPLE_WAVE_COUNT + 1) == 0
    if len(indices) and isinstance(environment, LlvmEnvironment):  # the IR's loads fix the kind of generated memory
        sample = _build_input_batch(analysis, environment, fragments.select_waves(is_sampled))
        with suppress(MemoryLimitError):
            harness.interpret_ir(sample, DEFAULT_STEP_LIMIT)
    # A sample from the whole image runs first, so that an endless loop reaches the step limit in a small batch.
    for pending in (indices[is_sampled], indices[~is_sampled]) if harness.program.block_order.loops else (indices,):
        while len(pending):
            try:
                yield _shade_batch(harness, environment, fragments.select_waves(pending[:batch_size]), color_format)
                pending = pending[batch_size:]
            except MemoryLimitError:
                if len(pending[:batch_size]) == 1:
                    raise
                batch_size = max(1, len(pending[:batch_size]) // 4)


def _shade_batch(
    harness: DifferentialHarness, environment: SceneEnvironment, fragments: Fragments, color_format: str
) -> ShadedPixels:
    result = harness.emulate_assembly(_build_input_batch(harness.analysis, environment, fragments), _STEP_LIMIT).result
    if result.hit_step_limit.any():
        raise NotModeledError(f"a wave was still running after {_STEP_LIMIT} instructions")
    colors, is_drawn = read_colors(result, color_format)
    is_drawn = is_drawn & fragments.live
    return ShadedPixels(fragments.y[is_drawn], fragments.x[is_drawn], colors[is_drawn])


def shade_pixels(
    source: Source,
    options: Options,
    scene: Scene,
    assembly: str | bytes | None = None,
    *,
    assembly_name: str = "",
    function: str | None = None,
) -> Iterator[ShadedPixels]:
    """Yield the covered pixels that are not killed, in batches. Raises `Error`."""
    shader, listing = find_shader(source, function), load_listing(source, options, assembly, assembly_name)
    with raise_if_not_modeled(source, shader, listing):
        harness = DifferentialHarness(source, shader, options, listing, strict=assembly is None)
        color_format = _get_color_format(source, harness.analysis, scene)
        yield from _shade_batches(harness, _create_environment(source, harness.analysis, scene), color_format)


def render_source(
    source: Source,
    options: Options,
    scene: Scene | None = None,
    assembly: str | bytes | None = None,
    *,
    assembly_name: str = "",
    function: str | None = None,
) -> Image.Image:
    """Render `scene` with `assembly` (default: irlower's output). Raises `Error`."""
    scene = scene or Scene()
    background = np.clip(scene.background, 0, 1).astype(np.float32)
    framebuffer = np.full((scene.size[1], scene.size[0], 3), np.rint(background * 255), np.uint8)
    for pixels in shade_pixels(source, options, scene, assembly, assembly_name=assembly_name, function=function):
        colors = floats.clamp_to_unit(pixels.colors)
        blended = background + (colors[:, :3] - background) * (colors[:, 3:] if scene.blend else 1)
        framebuffer[pixels.rows, pixels.columns] = np.rint(blended * 255)
    return Image.fromarray(framebuffer)
