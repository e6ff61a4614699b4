"""Generates the benchmark's inputs other than LLVM IR: GLSL, rule files, scenes and lit tests."""

from math import isqrt

from large_shaders import generate_functions
from PIL import Image

_GLSL_HEADER = """#version 450
layout(location = 0) in vec4 position;
layout(location = 0) out vec4 color;
layout(binding = 0) uniform sampler2D image;
"""
TEXTURE_SHADER = _GLSL_HEADER + "void main() { color = texture(image, position.xy); }\n"
# A wrong rule, so that `reduce` has a failure to preserve.
FAULTY_RULE = "rule add_for_multiply: fmul.f32(x, y) if vector => v_add_f32 x, y\n"


def generate_glsl_statements(size):
    """Generate `size` statements on eight vectors, with a sample or a branch in every tenth."""
    statements = [f"vec4 v{index} = position * {index + 2}.0;" for index in range(8)]
    for index in range(size):
        a, b, c = (f"v{(index * stride + stride) % 8}" for stride in (1, 3, 5))
        if index % 20 == 0:
            statements.append(f"{a} += texture(image, {b}.xy);")
        elif index % 20 == 10:
            statements.append(f"if ({b}.x > {index}.5) {a} = textureLod(image, {c}.zw, 0.0);")
        else:
            statements.append(f"{a} = {b} * {index}.25 + {c}.yzwx * {a};")
    statements.append("color = " + " + ".join(f"v{index}" for index in range(8)) + ";")
    return _GLSL_HEADER + "void main() {\n" + "\n".join(statements) + "\n}\n"


def generate_counted_loop(iteration_count):
    return f"""{_GLSL_HEADER}void main() {{
    color = vec4(0.0);
    for (int i = 0; i < {iteration_count}; i++) {{
        vec2 offset = vec2(cos(float(i)), sin(float(i))) * position.z;
        color += textureLod(image, position.xy + offset, 0.0) * max(dot(offset, position.zw), 0.0);
    }}
}}
"""


def generate_linked_list_traversal(statement_count):
    """Generate a traversal of a list in a buffer, with `statement_count` statements for each node."""
    statements = "\n".join(f"color = color.yzwx * {i}.5 + nodes[next].color;" for i in range(statement_count))
    return f"""{_GLSL_HEADER}struct Node {{ vec4 color; uint next; }};
layout(binding = 1) readonly buffer List {{ Node nodes[]; }};
void main() {{
    color = vec4(0.0);
    for (uint next = uint(position.x); next != 0xffffffffu; next = nodes[next].next) {{
        {statements}
    }}
}}
"""


def generate_rules(size):
    """Generate `size` correct rules with the same root operation."""
    return "target gfx10+\n" + "".join(
        f"rule add_{index}: add.i32(x, {index + 100}) if vector => v_add_nc_u32 {index + 100}, x\n"
        for index in range(size)
    )


def generate_lit_test(function_count):
    return "; RUN: irlower -mcpu=gfx1100 %s | FileCheck %s\n" + generate_functions(function_count)


def write_texture_scene(directory, texel_count):
    """Write a scene with one square texture of about `texel_count` texels, and return its path."""
    side = isqrt(texel_count)
    Image.radial_gradient("L").resize((side, side), Image.Resampling.NEAREST).save(directory / "texture.png")
    path = directory / "scene.toml"
    path.write_text('fullscreen = true\ntexture = "texture.png"\n')
    return path
