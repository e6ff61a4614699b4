"""Model-written shaders, drawn by lavapipe and by irlower's simulated machine code.

`check` compares the code with the IR, so it cannot detect that the reader misread the SPIR-V. These tests can.
One draw evaluates many GLSL expressions: each gets two rows of pixels, so that its quads have derivatives.
"""

import re
import subprocess
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from lavapipe_tools import compile_stage, draw_with_irlower, draw_with_lavapipe

from irlower.ir.front_ends import compile_to_spirv
from irlower.ir.languages import SPIRV_ASSEMBLY
from irlower.options import Options
from irlower.sim.scene import Scene
from irlower.sim.scene_textures import Sampler, Texture

WIDTH = 32
# The vertices differ in w. The triangle covers only the top left quarter of the image completely, which is
# the part that is compared: lavapipe 22.3 gives NaN for the noperspective inputs of a clipped triangle.
POSITIONS = ((-1, 1, 0.2, 1), (-2, -2, 1.2, 2), (1.5, 1.5, 0.6, 1.5))
GLSL_STD_450_FUNCTION_COUNT = 80  # numbers 1 to 81, without the reserved IMix

# In every expression: p in [0.1, 0.9], a, b and c in [-2, 2], and the arbitrary bits u and i differ by pixel.
SHADER_TEMPLATE = """#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
struct Operands {{ vec4 p, a, b, c; uvec4 u; }};
layout(binding = 0) readonly buffer OperandBuffer {{ Operands operands[]; }} operand_buffer;
layout(location = 0) out vec4 color;
vec4 split_bits(uvec2 x) {{ return vec4(x & 0xffffu, x >> 16); }}
{declarations}
void main() {{
    Operands operands = operand_buffer.operands[int(gl_FragCoord.x) % {width} * 2 + int(gl_FragCoord.y) % 2];
    vec4 p = operands.p, a = operands.a, b = operands.b, c = operands.c, whole;
    uvec4 u = operands.u, carry, low;
    ivec4 i = ivec4(u), exponent;
    switch (int(gl_FragCoord.y) / 2) {{
{cases}
    }}
}}
"""


class Suite(NamedTuple):
    expressions: list[str]
    spirv: bytes
    scene: Scene
    expected: np.ndarray
    tolerance: float  # relative above 1, absolute below


def generate_operands():
    generator, dwords = np.random.default_rng(15), []
    for _ in range(2 * WIDTH):
        dwords += generator.uniform(0.1, 0.9, 4).tolist() + generator.uniform(-2, 2, 12).tolist()
        dwords += (generator.integers(0, 1 << 32, 4) >> generator.choice([0, 0, 9, 28], 4)).tolist()
    return dwords


def crop_image(image):
    return image[: len(image) // 2, :WIDTH]


def build_suite(expression_lines, declarations, tolerance, vertex_outputs=(), edit_spirv=bytes, **scene_settings):
    expressions = [part.strip() for line in expression_lines.split("\n") for part in line.split(";") if part.strip()]
    cases = "\n".join(f"case {index}: color = vec4({text}); break;" for index, text in enumerate(expressions))
    spirv = edit_spirv(
        compile_stage(SHADER_TEMPLATE.format(width=WIDTH, declarations=declarations, cases=cases), "frag")
    )
    scene = Scene(size=(2 * WIDTH, 4 * len(expressions)), positions=POSITIONS, **scene_settings)
    scene.buffers["operand_buffer"] = generate_operands()
    return Suite(expressions, spirv, scene, crop_image(draw_with_lavapipe(spirv, scene, vertex_outputs)), tolerance)


def disassemble_spirv(spirv):
    return subprocess.run(["spirv-dis", "-"], input=spirv, capture_output=True, check=True).stdout.decode()


FUNCTIONS = """
round(a * 3); roundEven(floor(a * 4) / 2); trunc(a); abs(a); abs(i >> 8); sign(trunc(a)); sign(i >> 2); floor(a)
ceil(a); fract(a); radians(a); degrees(a); sin(a); cos(a); tan(p); asin(a / 2); acos(a / 2); atan(a * b * 3)
sinh(a); cosh(a); tanh(a * b); asinh(a * b); acosh(1 + p * 4); atanh(p - 0.5); atan(a, b); pow(p * 3, a); exp(a)
log(p); exp2(a); log2(p); sqrt(p); inversesqrt(p); mod(a, p); mod(a, -p.x)
determinant(mat2(a)); determinant(mat3(a, b, c.x)); determinant(mat4(a, b, c, p))
inverse(mat2(a) + mat2(5)) * p.xy, 0, 0; inverse(mat3(a, b, c.x) + mat3(7)) * p.xyz, 0
inverse(mat4(a, b, c, p) + mat4(9)) * p; modf(a, whole) + 4 * whole; modf(b, whole) + 4 * whole
min(a, b); min(u >> 24, u.yzwx >> 24); min(i >> 24, i.yzwx >> 24); max(a, b); max(u, u.yzwx) >> 24
max(i, i.yzwx) >> 24; clamp(a, -p, p); clamp(u, 5u << 24, 200u << 24) >> 24; clamp(i >> 24, -30, 40)
min(b, c); max(b, c); clamp(b, -p, p); mix(a, b, p); mix(a, b, lessThan(b, c)); step(a, b); smoothstep(-p, p, a)
fma(a, b, c); frexp(a * 9, exponent) + 4 * exponent; frexp(b * 9, exponent) + 4 * exponent; ldexp(a, i >> 29)
unpackUnorm4x8(packSnorm4x8(a)) * 255; unpackSnorm4x8(packUnorm4x8(a)) * 127
split_bits(uvec2(packSnorm2x16(a.xy), packUnorm2x16(a.zw))); unpackSnorm2x16(u.x), unpackUnorm2x16(u.y)
split_bits(uvec2(packHalf2x16(floor(a.xy * 64) / 64), 0)); unpackHalf2x16(u.x & 0xbfffbfffu), 0, 0
packDouble2x32(u.xy & 0x800fffffu | 0x40000000u); split_bits(unpackDouble2x32(double(a.x)))
length(a); length(a.x); distance(a, b); cross(a.xyz, b.xyz), 0; normalize(a); faceforward(a, b, c); reflect(a, b)
refract(normalize(a), normalize(b), p.x * 2); findLSB(u); findMSB(i); findMSB(u)
"""
# The core instructions whose operand order or edge cases a reader can mistake.
CORE_INSTRUCTIONS = """
bitCount(u); split_bits(bitfieldReverse(u.xy)); bitfieldExtract(i, int(u.x % 24), int(u.y % 9))
bitfieldExtract(u, int(u.x % 24), int(u.y % 9)); split_bits(bitfieldInsert(u.xy, u.zw, int(u.x % 16), int(u.y % 17)))
split_bits(u.xy / (u.zw | 1u)); split_bits(u.xy % (u.zw | 1u)); (i >> 24) / (i.yzwx >> 28 | 1); abs(i >> 24) % 7
split_bits(uaddCarry(u, u.yzwx, carry).xy) + carry; split_bits(usubBorrow(u, u.yzwx, carry).xy) + carry
(umulExtended(u, u.yzwx, carry, low), split_bits(uvec2(carry.x, low.y))); ivec4(a * 3); uvec4(p * 9)
split_bits(unpack32(pack64(u.xy) * pack64(u.zw) >> u.x % 64)); unpack8(u.x); ivec4(i16vec4(i) >> int16_t(8))
mat4(a, b, c, p) * a; a * mat4(a, b, c, p); (mat2x4(a, b) * mat2(c))[1]; transpose(mat4(a, b, c, p))[u.x % 4]
outerProduct(a, b.xy)[1]; dot(a, b); a[u.x % 4]; isnan(uintBitsToFloat(u | 0x7f000000u)); f16vec4(a) + f16vec4(p)
sqrt(dvec4(p)) / dvec4(p.yzwx); fract(dvec4(a)); roundEven(dvec4(a)); any(lessThan(a, b)), all(lessThan(a, p)), 0, 0
"""


def substitute_unreachable_functions(spirv):
    """glslang never emits NMin, NMax, NClamp, Frexp or ModfStruct, so patch them into its output."""
    text = disassemble_spirv(spirv)
    for name in ("Min", "Max", "Clamp"):
        text = f" N{name} ".join(text.rsplit(f" F{name} ", 1))
    pointer_type = re.search(r"%exponent\S* = OpVariable (\S+)", text)[1]
    frexp = list(re.finditer(r"(\S+) = OpExtInst (\S+) (\S+) FrexpStruct (\S+)", text))[-1]
    assert pointer_type.endswith("v4int")
    text = text.replace(
        frexp[0],
        f"%mantissa = OpExtInst %v4float {frexp[3]} Frexp {frexp[4]} %exponent\n%power = OpLoad %v4int %exponent\n"
        f"{frexp[1]} = OpCompositeConstruct {frexp[2]} %mantissa %power",
    )
    if modf := re.search(r"(\S+) = OpExtInst %v4float (\S+) Modf (\S+) (\S+)", text):  # newer versions use ModfStruct
        text = text.replace("%main = OpFunction", "%ModfResult = OpTypeStruct %v4float %v4float\n%main = OpFunction")
        text = text.replace(
            modf[0],
            f"%parts = OpExtInst %ModfResult {modf[2]} ModfStruct {modf[3]}\n"
            f"%integral = OpCompositeExtract %v4float %parts 1\nOpStore {modf[4]} %integral\n"
            f"{modf[1]} = OpCompositeExtract %v4float %parts 0",
        )
    return compile_to_spirv(text, "shader.spvasm", SPIRV_ASSEMBLY, Options())


@cache
def build_function_suite():
    return build_suite(FUNCTIONS, "", 1e-3, edit_spirv=substitute_unreachable_functions)


@cache
def build_core_suite():
    return build_suite(CORE_INSTRUCTIONS, "", 1e-3)


INPUTS = [
    ("smooth_input", "vec4", ""),
    ("linear_input", "vec4", "noperspective"),
    ("flat_input", "vec4", "flat"),
    ("centroid_input", "vec4", "centroid"),
    ("sample_input", "vec4", "sample"),
    ("linear_centroid_input", "vec4", "noperspective centroid"),
    ("linear_sample_input", "vec4", "noperspective sample"),
    ("integer_input", "ivec4", "flat"),
    ("double_input", "dvec2", "flat"),
]
# The vertex shader writes these locations as vec4.
PACKED_INPUTS = """
layout(location = 10, component = 1) in vec2 middle_components;
layout(location = 10, component = 3) in float last_component;
layout(location = 11) in vec4 input_array[2];
"""
# At an offset, lavapipe 22.3 divides by the w of the pixel's center; `normalize` cancels that factor.
INTERPOLATION = """
smooth_input; linear_input; flat_input; centroid_input; sample_input; linear_centroid_input; linear_sample_input
integer_input; double_input, 0, 0; middle_components, last_component, 0; input_array[u.x % 2]
interpolateAtCentroid(smooth_input); interpolateAtCentroid(linear_input); interpolateAtSample(smooth_input, 0)
normalize(interpolateAtOffset(smooth_input, floor(a.xy * 4) / 16))
interpolateAtOffset(linear_input, floor(a.xy * 4) / 16)
normalize(interpolateAtOffset(input_array[1], vec2(0.25, -0.375))); interpolateAtOffset(flat_input, vec2(0.25))
gl_FragCoord; gl_FrontFacing; gl_SampleID, gl_SamplePosition, gl_SampleMaskIn[0]
dFdxFine(smooth_input) * 30; dFdyFine(smooth_input) * 30; dFdxCoarse(linear_input) * 30; dFdyCoarse(linear_input) * 30
fwidthFine(smooth_input) * 30; fwidth(linear_input) * 30
"""


@cache
def build_interpolation_suite():
    outputs = [(location, type_name, qualifiers) for location, (_, type_name, qualifiers) in enumerate(INPUTS)]
    declarations = [
        f"layout(location = {location}) {qualifiers} in {type_name} {name};"
        for location, (name, type_name, qualifiers) in enumerate(INPUTS)
    ]
    outputs += [(location, "vec4", "") for location in (10, 11, 12)]
    attributes = np.random.default_rng(15).uniform(-4, 4, (13, 3, 4)).round(3).tolist()
    return build_suite(INTERPOLATION, "\n".join(declarations) + PACKED_INPUTS, 1e-4, outputs, attributes=attributes)


# Each name, GLSL type, (layers, height, width), level count and sampler.
TEXTURES = [
    ("line", "sampler1D", (1, 1, 16), 5, Sampler()),
    ("lines", "sampler1DArray", (3, 1, 8), 4, Sampler(wrap="mirror")),
    ("plane", "sampler2D", (1, 16, 32), 6, Sampler()),
    ("clamped", "sampler2D", (1, 5, 7), 1, Sampler(wrap="clamp")),
    ("nearest", "sampler2D", (1, 8, 8), 4, Sampler("nearest", "mirror")),
    ("planes", "sampler2DArray", (3, 8, 4), 3, Sampler()),
    ("volume", "sampler3D", (4, 8, 16), 4, Sampler()),
    ("cube", "samplerCube", (6, 8, 8), 4, Sampler()),
    ("cubes", "samplerCubeArray", (12, 4, 4), 2, Sampler()),
    ("shadow_line", "sampler1DShadow", (1, 1, 8), 1, Sampler(compare="greater")),
    ("shadow_plane", "sampler2DShadow", (1, 8, 8), 2, Sampler()),
    ("shadow_planes", "sampler2DArrayShadow", (2, 4, 4), 1, Sampler(compare="greater_equal")),
    ("shadow_cube", "samplerCubeShadow", (6, 4, 4), 1, Sampler(compare="less")),
    ("shadow_cubes", "samplerCubeArrayShadow", (12, 4, 4), 1, Sampler()),
    ("integers", "isampler2D", (1, 4, 8), 1, Sampler("nearest")),
    ("texel_buffer", "samplerBuffer", (1, 1, 12), 1, Sampler()),
    ("stored_plane", "image2D", (1, 4, 8), 1, Sampler()),
    ("stored_volume", "image3D", (4, 4, 4), 1, Sampler()),
    ("stored_cube", "imageCube", (6, 4, 4), 1, Sampler()),
]
# The derivatives of `ramp` are powers of two, where lavapipe's approximate logarithm is exact.
IMAGE_DECLARATIONS = """
#define ramp (vec3(gl_FragCoord.xy, 0) * vec3(0.125, 0.0625, 0) + vec3(0.03, 0.07, 0.3))
#define index ivec4(u % 4u)
"""
IMAGES = """
textureLod(line, a.x, p.x * 5); texture(line, ramp.x); textureLodOffset(line, a.x, 0, -3); texelFetch(line, index.x, 1)
textureLod(lines, a.xy * 2, p.x * 3); textureGrad(lines, a.xy, 0.25, 0.5); texelFetch(lines, index.xy / ivec2(1, 2), 1)
texture(plane, ramp.xy); texture(plane, ramp.xy, 1.5); textureLod(plane, a.xy, b.x * 3)
textureGrad(plane, a.xy, vec2(0.125, 0), vec2(0, 0.5)); textureOffset(plane, ramp.xy, ivec2(-8, 7))
textureProj(plane, vec3(ramp.xy, 2)); textureProjLod(plane, vec4(a.xyz, p.x), 1); textureGather(plane, a.xy, 2)
textureGatherOffset(plane, a.xy, index.xy - 2, 1); texelFetch(plane, index.xy, index.z % 3)
texelFetchOffset(plane, index.xy, 1, ivec2(2, 1)); textureQueryLod(plane, ramp.xy), 0, 0
texture(clamped, a.xy); textureLod(nearest, a.xy, p.x * 4)
texture(planes, vec3(ramp.xy * 4, b.x * 2)); textureLod(planes, a.xyz * 2, p.x); textureGather(planes, a.xyz, 3)
texelFetch(planes, index.xyz / 2, 1); texture(volume, ramp.xyz); textureLodOffset(volume, a.xyz, p.x, ivec3(1, -2, 3))
textureGrad(volume, a.xyz, vec3(0, 0, 0.5), vec3(0, 0.125, 0)); texelFetch(volume, index.xyz, 0)
textureLod(cube, a.xyz, p.x * 3); textureGather(cube, vec3(a.xy * 0.3, sign(b.x)), 1); textureLod(cubes, a, p.x)
texture(cube, vec3(1, fract(ramp.xy * 0.01) * 0.01 + 0.3))
textureGrad(cube, vec3(0, 0, -1), vec3(1, 0, 0), vec3(0, 1, 0))
texture(shadow_line, vec3(a.xy, p.x)); textureLod(shadow_plane, vec3(a.xy, p.x), p.y)
textureProjLod(shadow_plane, vec4(a.xy, p.x * 2, 2), 0); textureGather(shadow_plane, a.xy, p.x)
texture(shadow_planes, vec4(a.xyz, p.x)); texture(shadow_cube, vec4(a.xyz, p.x)); texture(shadow_cubes, a, p.x)
texture(integers, a.xy); textureGather(integers, a.xy); texelFetch(integers, index.xy, 0)
texelFetch(texel_buffer, index.x * 3); imageLoad(stored_plane, index.xy); imageLoad(stored_volume, index.xyz)
imageLoad(stored_cube, index.xyz + ivec3(0, 0, 2))
textureSize(line, 1), textureSize(lines, 2), textureSize(texel_buffer); textureSize(plane, 2), textureSize(cube, 1)
textureSize(planes, 1), textureQueryLevels(planes); textureSize(volume, 1), textureQueryLevels(line)
textureSize(cubes, 1), textureQueryLevels(cubes); imageSize(stored_plane), imageSize(stored_cube)
"""


@cache
def build_image_suite():
    generator, textures, declarations = np.random.default_rng(15), {}, [IMAGE_DECLARATIONS]
    for binding, (name, type_name, (layer_count, height, width), level_count, sampler) in enumerate(TEXTURES, 1):
        shapes = [
            (max(layer_count >> level * ("3D" in type_name), 1), max(height >> level, 1), max(width >> level, 1), 4)
            for level in range(level_count)
        ]
        levels = [generator.random(shape) for shape in shapes]
        if type_name.startswith("isampler"):
            levels = [np.rint(level * 200 - 100) for level in levels]
        textures[name] = Texture(levels, sampler=sampler)
        image_format = ", rgba32f" * type_name.startswith("image")
        declarations.append(f"layout(binding = {binding}{image_format}) uniform {type_name} {name};")
    return build_suite(IMAGES, "\n".join(declarations), 0.01, textures=textures)


BLOCKS = """
struct Light { vec3 direction; float weights[2]; mat2 rotation; };
layout(binding = 1) uniform Material {
    float scale; vec2 shift; mat3 basis; layout(row_major) mat4x3 transform; Light lights[3];
} material;
layout(binding = 2) readonly buffer Samples { float header; vec2 values[]; } samples;
layout(push_constant) uniform PushConstants { vec4 tint; float table[8]; layout(row_major) mat2 skew; } push;
vec4 iterate(vec4 x, uint count) {
    for (uint n = 0; n < count; n++) {
        if (n == 2) continue;
        if (x.x > 3) return -x;
        switch (n % 3) { case 0: x += 0.5; case 1: x = x.yzwx; break; default: x *= 1.5; }
    }
    return x;
}
float read_local_array(float x, uint index) {
    float values[80];
    for (int n = 0; n < 80; n++) values[n] = x * n;
    values[index % 7] = -1;
    return values[index % 80];
}
vec4 discard_if(bool condition, vec4 x) { if (condition) discard; return x; }
"""
MEMORY_AND_CONTROL_FLOW = """
material.scale, material.shift, 0; material.basis * a.xyz, 0; material.transform * a, 0; material.transform[u.x % 4], 0
material.lights[u.x % 3].direction, material.lights[u.y % 3].weights[u.z % 2]; material.lights[1].rotation * a.xy, 0, 0
samples.values[u.x % 9], samples.header, samples.values.length(); push.tint; push.table[u.x % 8]; push.skew[1], 0, 0
iterate(a, u.x % 9); read_local_array(a.x, u.x); discard_if(a.x < 0, b)
"""


@cache
def build_memory_suite():
    floats = np.random.default_rng(15).uniform(-2, 2, 128).tolist()
    buffers = {"material": floats, "samples": floats[:20]}
    return build_suite(MEMORY_AND_CONTROL_FLOW, BLOCKS, 1e-5, buffers=buffers, push_constants=floats[32:64])


def find_differences(suite, actual):
    """Return the largest error of each expression that exceeds the tolerance. Unwritten pixels are NaN."""
    errors = np.abs(actual - suite.expected) / np.maximum(np.abs(suite.expected), 1)
    errors = np.where(np.isnan(actual) & np.isnan(suite.expected), 0, np.nan_to_num(errors, nan=np.inf))
    largest = errors.reshape(len(suite.expressions), -1).max(axis=1).tolist()
    return {text: error for text, error in zip(suite.expressions, largest, strict=True) if error > suite.tolerance}


@pytest.mark.parametrize("processor", ["gfx600", "gfx810", "gfx900", "gfx1030", "gfx1100", "gfx1200"])
@pytest.mark.parametrize(
    "get_suite",
    [build_function_suite, build_core_suite, build_interpolation_suite, build_image_suite, build_memory_suite],
    ids=["functions", "core", "interpolation", "images", "memory"],
)
def test_machine_code_matches_lavapipe(get_suite, processor):
    suite = get_suite()
    is_written = ~np.isnan(suite.expected).reshape(len(suite.expressions), -1)
    for text, row in zip(suite.expressions, is_written, strict=True):
        assert row.any() and row.all() != text.startswith("discard_if"), text
    assert find_differences(suite, crop_image(draw_with_irlower(suite.spirv, suite.scene, processor))) == {}


def test_suites_use_every_glsl_std_450_function():
    text = disassemble_spirv(build_function_suite().spirv) + disassemble_spirv(build_interpolation_suite().spirv)
    assert len(set(re.findall(r"OpExtInst \S+ \S+ (\w+)", text))) == GLSL_STD_450_FUNCTION_COUNT


def test_one_wrong_component_is_detected():
    suite = build_function_suite()
    actual = suite.expected.copy()
    actual[2 * suite.expressions.index("sin(a)"), 5, 2] += 0.01
    assert list(find_differences(suite, actual)) == ["sin(a)"]
