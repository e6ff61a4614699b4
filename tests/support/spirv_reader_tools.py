"""Model-written shaders for the SPIR-V reader's tests, and helpers that simulate them on given inputs.

A test that needs a missing tool is skipped, or fails if the variable CI is set.
"""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from irlower.ir.source import Source
from irlower.ir.spirv.interface import PipelineOptions
from irlower.ir.spirv.reader import read_spirv
from irlower.options import Options
from irlower.sim import simulate_cases
from irlower.target.subtarget import make_target

SHADER_DIRECTORY = Path(__file__).resolve().parent.parent / "unit/ir/spirv/shaders"
FEATURE_SHADERS = sorted(path.stem for path in SHADER_DIRECTORY.glob("*.frag"))
GLSL_HEADER = """#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_integer_dot_product : enable
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_shuffle : require
"""


def require_tool(name):
    if shutil.which(name) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def _run_tool(command, filename, text):
    require_tool(command[0])
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, filename).write_text(text)
        argv = [*command, "--target-env", "vulkan1.2", filename, "-o", "output.spv"]
        process = subprocess.run(argv, cwd=directory, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return Path(directory, "output.spv").read_bytes()


@cache
def compile_glsl(text, debug_option="-g"):
    text = text if text.startswith("#version") else GLSL_HEADER + text
    return _run_tool(["glslangValidator", "-V", debug_option], "shader.frag", text)


def compile_feature_shader(name):
    return compile_glsl((SHADER_DIRECTORY / f"{name}.frag").read_text())


def assemble_spirv(text):
    return _run_tool(["spirv-as"], "shader.spvasm", text)


def assemble_function(body, declarations="", annotations="", modes="", functions=""):
    """A module whose `body` computes the uint %result from the uints %x and %y."""
    return assemble_spirv(f"""
        OpCapability Shader
        %glsl = OpExtInstImport "GLSL.std.450"
        OpMemoryModel Logical GLSL450
        OpEntryPoint Fragment %main "main" %output %position
        OpExecutionMode %main OriginUpperLeft
        {modes}
        OpDecorate %output Location 0
        OpDecorate %position BuiltIn FragCoord
        {annotations}
        %void = OpTypeVoid
        %signature = OpTypeFunction %void
        %bool = OpTypeBool
        %uint = OpTypeInt 32 0
        %float = OpTypeFloat 32
        %vec4 = OpTypeVector %float 4
        %zero = OpConstant %uint 0
        %one = OpConstant %uint 1
        %output_pointer = OpTypePointer Output %uint
        %input_pointer = OpTypePointer Input %vec4
        %output = OpVariable %output_pointer Output
        %position = OpVariable %input_pointer Input
        {declarations}
        %main = OpFunction %void None %signature
        %entry = OpLabel
        %coordinates = OpLoad %vec4 %position
        %fx = OpCompositeExtract %float %coordinates 0
        %fy = OpCompositeExtract %float %coordinates 1
        %x = OpBitcast %uint %fx
        %y = OpBitcast %uint %fy
        {body}
        OpStore %output %result
        OpReturn
        OpFunctionEnd
        {functions}
    """)


def read_shader(data, processor="gfx1100", mattr="", **options):
    return read_spirv(data, make_target(processor, mattr), PipelineOptions(**options), "shader.spv")


def list_operations(shader):
    return [value.op for block in shader.module.functions[0].blocks for value in block.values]


def simulate_shader(data, xs, ys, processor="gfx1100", mattr="", **options):
    """Run the machine code with these bit patterns in gl_FragCoord.xy, a lane for each pair."""
    source = Source("shader.spv", "", "", read_shader(data, processor, mattr, **options).module)
    return simulate_cases(source, Options(processor, mattr=mattr), {"position_x": list(xs), "position_y": list(ys)})


def simulate_integer_shader(data, xs, ys, **options):
    return [int(bits) for bits in simulate_shader(data, xs, ys, **options)["mrt0.x"].bits]
