"""Draws a scene with lavapipe, Mesa's software Vulkan driver, and with irlower's machine code.

A test that needs lavapipe is skipped without it, or fails if IRLOWER_REQUIRE_LAVAPIPE is set.
"""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from irlower.ir.source import load
from irlower.options import Options
from irlower.sim.draw.blocks import encode_dwords
from irlower.sim.render import shade_pixels

TIMEOUT = 120
_ICD_DIRECTORY = Path("/usr/share/vulkan/icd.d")
_PACKAGES = "mesa-vulkan-drivers, libvulkan-dev, glslang-tools, spirv-tools and gcc"
# By default lavapipe approximates the level of detail and the filter between mip levels.
_EXACT_SAMPLING = "no_aos_sampling,no_rho_approx"

# Vulkan's enumerants.
_DESCRIPTOR_TYPES = {
    "combined_image_sampler": 1,
    "storage_image": 3,
    "uniform_texel_buffer": 4,
    "uniform_buffer": 6,
    "storage_buffer": 7,
}
_VIEW_TYPES = {"1d": 0, "2d": 1, "3d": 2, "cube": 3, "1d array": 4, "2d array": 5, "cube array": 6, "buffer": 0}
_FORMATS = {"uint": 107, "int": 108, "float": 109, "depth": 126}  # RGBA32, and D32
_FILTERS = {"nearest": 0, "linear": 1}
_ADDRESS_MODES = {"repeat": 0, "mirror": 1, "clamp": 2}
_COMPARE_OPS = {"less": 1, "equal": 2, "less_equal": 3, "greater": 4, "not_equal": 5, "greater_equal": 6}


def _report_missing(what):
    message = f"{what}; the comparison with lavapipe needs {_PACKAGES}"
    (pytest.fail if os.environ.get("IRLOWER_REQUIRE_LAVAPIPE") else pytest.skip)(message)


@cache
def _get_work_directory():
    return tempfile.TemporaryDirectory(prefix="irlower-lavapipe-")


@cache
def _build_harness():
    """Return the harness's path and its environment."""
    manifests = sorted(_ICD_DIRECTORY.glob("lvp_icd*.json"))
    if not manifests or not Path("/usr/include/vulkan/vulkan.h").exists():
        _report_missing("lavapipe or the Vulkan headers are not installed")
    for program in ("gcc", "glslangValidator", "spirv-as", "spirv-dis"):
        if shutil.which(program) is None:
            _report_missing(f"{program} is not installed")
    harness = Path(_get_work_directory().name, "lavapipe_draw")
    subprocess.run(["gcc", Path(__file__).with_name("lavapipe_draw.c"), "-o", harness, "-lvulkan"], check=True)
    return harness, {
        "VK_ICD_FILENAMES": os.pathsep.join(map(str, manifests)),
        "GALLIVM_PERF": _EXACT_SAMPLING,
        "MESA_SHADER_CACHE_DISABLE": "true",
    }


def compile_stage(text, stage):
    """Return the SPIR-V of the GLSL `text` for `stage`, which is vert or frag."""
    _build_harness()
    with tempfile.TemporaryDirectory() as directory:
        argv = ["glslangValidator", "--stdin", "-S", stage, "-V", "--target-env", "vulkan1.2", "-o", "output.spv"]
        process = subprocess.run(argv, input=text, cwd=directory, capture_output=True, text=True, timeout=TIMEOUT)
        assert process.returncode == 0, process.stdout
        return Path(directory, "output.spv").read_bytes()


def _compile_vertex_shader(scene, outputs):
    """`outputs` holds (location, type, qualifiers). Vulkan's y axis points down, and a scene's points up."""

    def select_vertex(vertices):
        values = ", ".join(f"vec4({', '.join(map(str, vertex))})" for vertex in vertices.tolist())
        return f"vec4[]({values})[gl_VertexIndex]"

    declarations, statements = [], [f"gl_Position = {select_vertex(scene.get_positions() * [1, -1, 1, 1])};"]
    for location, type_name, qualifiers in outputs:
        declarations.append(f"layout(location = {location}) {qualifiers} out {type_name} output{location};")
        statements.append(f"output{location} = {type_name}({select_vertex(scene.get_attribute(location))});")
    return compile_stage("\n".join(["#version 460", *declarations, "void main() {", *statements, "}"]), "vert")


def _describe_resource(binding, scene):
    """Return the harness's `Resource` fields and data. The scene names a resource by its first name."""
    name, descriptor_type, image = binding.names[0], _DESCRIPTOR_TYPES[binding.kind], binding.image
    if image is None:
        return [descriptor_type] + [0] * 10, encode_dwords(scene.buffers[name]).tobytes()
    texture, is_depth = scene.textures[name], name.startswith("shadow")
    layer_count, height, width, _ = texture.levels[0].shape
    extent = [width, height, layer_count, 1] if image.dimension == "3d" else [width, height, 1, layer_count]
    fields = [descriptor_type, _VIEW_TYPES[image.dimension + " array" * image.is_arrayed]]
    fields += [_FORMATS["depth" if is_depth else image.scalar_kind], *extent, len(texture.levels)]
    sampler = texture.sampler
    fields += [_FILTERS[sampler.filter], _ADDRESS_MODES[sampler.wrap], _COMPARE_OPS[sampler.compare]]
    dtype = f"{image.scalar_kind}32"
    return fields, b"".join(level[..., : 1 if is_depth else 4].astype(dtype).tobytes() for level in texture.levels)


def draw_with_lavapipe(spirv, scene, vertex_outputs=()):
    """Return RGBA pixels by row and column. A texture whose name starts with `shadow` gets a depth format."""
    harness, environment = _build_harness()
    files = {"vertex.spv": _compile_vertex_shader(scene, vertex_outputs), "fragment.spv": spirv}
    files["push.bin"] = encode_dwords(scene.push_constants or []).tobytes()
    argv = [harness, "vertex.spv", "fragment.spv", *map(str, scene.size), "push.bin"]
    for index, binding in enumerate(load(spirv).interface.bindings):
        assert (binding.set, binding.binding) == (0, index)
        fields, files[f"{index}.bin"] = _describe_resource(binding, scene)
        argv.append(" ".join([*map(str, fields), f"{index}.bin"]))
    with tempfile.TemporaryDirectory() as directory:
        for name, data in files.items():
            Path(directory, name).write_bytes(data)
        process = subprocess.run(argv, cwd=directory, env=environment, capture_output=True, timeout=TIMEOUT)
    assert process.returncode == 0, process.stderr.decode(errors="replace")
    return np.frombuffer(process.stdout, np.float32).reshape(*scene.size[::-1], 4)


def draw_with_irlower(spirv, scene, processor):
    options = Options(mcpu=processor, color_formats=("rgba32f",))
    image = np.full((*scene.size[::-1], 4), np.nan, np.float32)
    for pixels in shade_pixels(load(spirv, "shader.spv", options), options, scene):
        image[pixels.rows, pixels.columns] = pixels.colors
    return image
