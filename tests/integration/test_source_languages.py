"""SPIR-V, GLSL and HLSL as the input of the commands and of the API. The shaders are model-written."""

import os
import re
import subprocess
import sys

import pytest
from llvm_tools import run_llc
from spirv_reader_tools import FEATURE_SHADERS, compile_feature_shader, compile_glsl, require_tool

import irlower
from irlower.ir import front_ends
from irlower.ir.front_ends import compile_to_spirv
from irlower.ir.source import load
from irlower.options import Options

GLSL = """#version 450
layout(constant_id = 7) const float GAIN = 2.0;
layout(location = 3) in vec2 uv;
layout(location = 2) out vec4 color;
layout(set = 1, binding = 4) uniform sampler2D albedo;
layout(push_constant) uniform Push { float unused, alpha; };
void main() {
    vec4 texel = texture(albedo, uv);
    color = vec4(texel.rgb * GAIN, alpha);
}
"""
HLSL = """cbuffer Material : register(b0) { float4 tint; };
Texture2D albedo : register(t0);
SamplerState bilinear : register(s0);
float4 shade(float2 uv : TEXCOORD0) : SV_Target { return albedo.Sample(bilinear, uv) * tint; }
"""
ASSEMBLY = """; #version 450 in a comment, and OpNop
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint Fragment %main "main" %color
OpExecutionMode %main OriginUpperLeft
OpName %color "two
OpLines"
OpDecorate %color Location 0
%void = OpTypeVoid  %float = OpTypeFloat 32
%signature = OpTypeFunction %void
%pointer = OpTypePointer Output %float
%color = OpVariable %pointer Output
%half = OpConstant %float 0.5
%main = OpFunction %void None %signature
%entry = OpLabel
OpStore %color %half
OpReturn
OpFunctionEnd
"""
INCLUDING_GLSL = """#version 450
#include "near.glsl"
#include "far.glsl"
layout(location = 0) in float x;
layout(location = 0) out float color;
void main() { color = scale(shift(x)); }
"""


@pytest.fixture(autouse=True)
def require_front_ends():
    require_tool("glslangValidator")
    require_tool("spirv-as")


@pytest.fixture
def including_shader(tmp_path):
    for name, text in {
        "my shaders/main.frag": "\ufeff" + INCLUDING_GLSL.replace("\n", "\r\n"),
        "my shaders/near.glsl": "float scale(float x) {\r\n    return x * FACTOR;\r\n}\r\n",
        "my library/far.glsl": "\nfloat shift(float x) { return x + 0.375; }\n",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    return "my shaders/main.frag"


def test_file_stdin_and_api_give_the_same_assembly(run_irlower, tmp_path):
    spirv, expected = compile_glsl(GLSL), irlower.compile(GLSL).assembly
    (tmp_path / "a.frag").write_text(GLSL)
    (tmp_path / "a.spv").write_bytes(spirv)
    results = [run_irlower("a.frag"), run_irlower("a.spv"), run_irlower(stdin=GLSL), run_irlower(stdin=spirv)]
    assert "image_sample" in expected
    assert [result.stdout for result in results] + [irlower.compile(spirv).assembly] == [expected] * 5


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["explain"], "image_sample"),
        (["check", "--trials=4"], "pass"),
        (["stats", "--against=llvm"], "Before: LLVM"),
        (["render", "--size=8", "-o", "-"], "PNG"),
    ],
)
def test_each_command_passes_the_front_end_options(run_irlower, tmp_path, arguments, expected_text):
    (tmp_path / "a.hlsl").write_text(HLSL.replace("* tint", "* SCALE"))
    result = run_irlower(*arguments, "a.hlsl", "-mcpu=gfx900", "--entry-point", "shade", "-DSCALE=tint")
    assert (result.exit_code, result.stderr) == (0, "")
    assert expected_text.encode() in result.stdout_bytes


def test_directory_selects_fragment_shaders(run_irlower, tmp_path):
    (tmp_path / "in").mkdir()
    files = {"a.frag": GLSL, "b.spvasm": ASSEMBLY, "c.frag": HLSL.replace("shade", "main"), "d.frag": "invalid"}
    for name, text in (files | {"header.glsl": "invalid", "a.vert.spv": "invalid"}).items():
        (tmp_path / "in" / name).write_text(text)
    (tmp_path / "in/d.spv").write_bytes(compile_glsl(GLSL))
    assert run_irlower("in", "-o", "out/").exit_code == 0
    assert sorted(os.listdir(tmp_path / "out")) == ["a.s", "b.s", "c.s", "d.s"]


def test_options_match_api_keywords(run_irlower):
    result = run_irlower("--spec-constant", "7=0.375", "--color-format=rgba8,rgba8,rg32f", "--samples=4", stdin=GLSL)
    keywords = {"spec_constants": {7: 0.375}, "color_formats": ["rgba8", "rgba8", "rg32f"], "samples": 4}
    assert result.stdout == irlower.compile(GLSL, **keywords).assembly
    assert all(text in result.stdout for text in ("0x3ec00000", "rg32f as 32_GR", "; Samples: 4"))


def test_settings_and_comments_report_the_abi():
    result = irlower.compile(GLSL, "gfx900")
    expected = {
        "DESCRIPTOR_SET_1_SGPR": 2,
        "PUSH_CONSTANT_4_SGPR": 3,
        "SET_1_BINDING_4_OFFSET": 0,
        "SET_1_BINDING_4_SAMPLER_OFFSET": 80,
        "LOCATION_3_ATTRIBUTE": 0,
        "LOCATION_2_EXPORT_TARGET": 0,
        "SPI_SHADER_COL_FORMAT": 4,
    }
    assert expected.items() <= result.functions[0].settings.items()
    for comment in (
        "UserSgpr: s3 = push constant at offset 4",
        "Descriptor: 1.4 (albedo) = combined_image_sampler at offset 0, sampler at 80",
        "Attribute: attr0 = location 3 (uv), interpolated",
        "Export: mrt0 = location 2, rgba8 as FP16_ABGR",
    ):
        assert f"\n; {comment}\n" in result.assembly


def test_newline_in_a_name_stays_in_its_comment():
    assembly = irlower.compile(compile_glsl(GLSL, "-Od").replace(b"albedo", b"al\nedo")).assembly
    assert "edo" in assembly and "\nedo" not in assembly


def test_hlsl_register_classes_get_distinct_descriptors():
    bindings = load(HLSL, "a.hlsl", Options(entry_point="shade")).interface.bindings
    assert [(each.binding, each.kind) for each in bindings] == [(0, "uniform_buffer"), (1, "combined_image_sampler")]


def test_hlsl_buffers_of_different_register_classes_do_not_alias():
    text = """StructuredBuffer<float> source : register(t0);
    RWStructuredBuffer<float> destination : register(u0);
    float main() : SV_Target { destination[0] = 1; return source[0]; }"""
    bindings = load(text, "a.hlsl").interface.bindings
    assert sorted(each.names for each in bindings) == [("destination",), ("source",)]


def test_binary_from_hlsl_separates_incompatible_bindings():
    binary = compile_to_spirv(HLSL, "a.hlsl", "HLSL", Options(entry_point="shade"))
    assert [each.kind for each in load(binary).interface.bindings] == ["uniform_buffer", "combined_image_sampler"]


def test_hlsl_descriptor_index_may_be_non_uniform():
    text = """Texture2D<float> images[4];
    float main(nointerpolation uint i : I) : SV_Target { return images[NonUniformResourceIndex(i)].Load(0); }"""
    assert "s_cbranch_execnz" in irlower.compile(text, filename="a.hlsl").assembly  # a waterfall loop


def test_direct3d_9_sampler_is_combined():
    text = "sampler2D image; float4 main(float2 uv : TEXCOORD0) : COLOR { return tex2D(image, uv); }"
    assert [each.kind for each in load(text, "a.hlsl").interface.bindings] == ["combined_image_sampler"]


def test_missing_version_directive_is_named():
    with pytest.raises(irlower.Error, match="no #version directive"):
        load("void main() {}", "a.frag")


def test_opengl_uniforms_form_a_block():
    text = """#version 330 core
    uniform float time; uniform sampler2D image; in vec2 uv; out vec4 color;
    void main() { color = texture(image, uv) * time; }"""
    bindings = load(text, "a.frag").interface.bindings
    assert sorted(each.kind for each in bindings) == ["combined_image_sampler", "uniform_buffer"]


def test_reduce_reads_the_ir_of_hlsl(run_irlower, tmp_path):
    (tmp_path / "a.hlsl").write_text(HLSL)
    assert "no failure to reduce" in run_irlower("reduce", "a.hlsl", "--entry-point=shade").stderr


def test_instructions_keep_the_lines_of_included_files(including_shader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = Options(defines=("FACTOR=3.0",), include_directories=("my library",))
    source = load((tmp_path / including_shader).read_bytes(), including_shader, options)
    locations = {value.op: value.location for value in source.module.functions[0].blocks[0].values}
    lines = {op: source.get_source_line(each.file, each.line).strip() for op, each in locations.items() if each}
    assert (locations["fmul"].file, lines["fmul"]) == ("my shaders/near.glsl", "return x * FACTOR;")
    assert lines["fadd"].startswith("float shift") and lines["llvm.amdgcn.lds.param.load"].startswith("void main")


@pytest.mark.parametrize("debug_option", ["-g", "-gVS"])
def test_binary_provides_its_embedded_source(debug_option):
    source = load(compile_glsl(GLSL, debug_option))
    (sample,) = [value for value in source.module.functions[0].blocks[0].values if "image.sample" in value.op]
    assert "texture(albedo, uv)" in source.get_source_line(sample.location.file, sample.location.line)


def test_error_in_included_file_has_its_path_and_line(run_irlower, including_shader):
    result = run_irlower(including_shader, "-I", "my library")
    assert result.stderr.startswith(
        "my shaders/near.glsl:2: error: 'FACTOR' : undeclared identifier\n  2 |     return x"
    )
    assert run_irlower(including_shader, "-Imy library", "-D", "FACTOR=2.0").exit_code == 0


def test_bom_in_included_file_is_accepted_or_named(run_irlower, including_shader, tmp_path):
    (tmp_path / "my shaders/near.glsl").write_text("\ufefffloat scale(float x) { return x; }\n")
    result = run_irlower(including_shader, "-I", "my library")
    assert result.exit_code == 0 or "byte-order mark" in result.stderr


@pytest.mark.parametrize(
    ("name", "text", "arguments", "expected_start"),
    [
        ("a b.frag", GLSL.replace("uv);", "st);"), [], "a b.frag:8: error: 'st' : undeclared identifier"),
        ("a.frag", INCLUDING_GLSL, [], "a.frag:2: error: '#include' : Could not process include directive"),
        ("a.hlsl", HLSL.replace("* tint", "* hue"), ["--entry-point=shade"], "a.hlsl:4: error: 'hue' : unknown"),
        ("a.hlsl", HLSL, [], "a.hlsl: error: no function is named 'main'"),
        ("a.spvasm", ASSEMBLY.replace("OpStore", "OpStor"), [], "a.spvasm:16:1: error: "),
        ("a.spvasm", ASSEMBLY.replace("%color %half", "%color %void"), [], "a.spvasm:16: error: OpStore at word"),
        ("a.vert", GLSL, [], "a.vert: error: the file name says that this is a vertex shader"),
        ("a.spv", "text", [], "a.spv: error: word 0 is not SPIR-V's magic number"),
        ("a.frag", "\0".join(GLSL), [], "a.frag:1: error: the input contains a NUL byte"),
        ("a.frag", GLSL, ["--spec-constant=8=1"], "a.frag: error: the shader has no specialization constant with id 8"),
    ],
    ids=range(10),
)
def test_invalid_source_reports_file_and_line(run_irlower, tmp_path, name, text, arguments, expected_start):
    (tmp_path / name).write_text(text)
    result = run_irlower(name, *arguments, "-o", "out.s")
    assert result.stderr.startswith(expected_start)
    assert result.exit_code == 1 and not (tmp_path / "out.s").exists()


@pytest.mark.parametrize("option", ["--spec-constant=GAIN", "--color-format=rgb9", "--samples=3", "-D=1"])
def test_invalid_option_is_a_usage_error(run_irlower, option):
    assert run_irlower(option, stdin=GLSL).exit_code == 2


@pytest.mark.parametrize(("text", "package"), [(GLSL, "glslang-tools"), (ASSEMBLY, "spirv-tools")], ids=["glsl", "asm"])
def test_missing_tool_names_its_package(monkeypatch, tmp_path, text, package):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(irlower.Error, match=f"install the package {package}"):
        irlower.compile(text)


@pytest.mark.parametrize(
    ("script", "expected_message"), [("exec sleep 60", "exceeded the timeout"), ("exit 9", "exited with status 9")]
)
def test_failing_tool_is_reported(monkeypatch, tmp_path, script, expected_message):
    (tmp_path / "glslang").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "glslang").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(front_ends, "TIMEOUT", 0.2 if "sleep" in script else 60)
    with pytest.raises(irlower.Error, match=expected_message):
        irlower.compile(GLSL)


def test_binary_needs_no_tool_and_neither_llvmlite_nor_numpy():
    script = "import sys, irlower; irlower.compile(sys.stdin.buffer.read()); print(*sys.modules)"
    environment = os.environ | {"PATH": ""}
    modules = subprocess.check_output(
        [sys.executable, "-Pc", script], input=compile_glsl(GLSL), env=environment
    ).split()
    assert b"irlower.ir.spirv.reader" in modules and not {b"llvmlite", b"numpy", b"tempfile"} & set(modules)


@pytest.mark.parametrize("processor", ["gfx900", "gfx1100"])
@pytest.mark.parametrize("name", FEATURE_SHADERS)
def test_emitted_ir_compiles_with_llc_and_to_the_same_code(run_irlower, name, processor):
    spirv = compile_feature_shader(name)
    result = irlower.compile(spirv, processor, emit_llvm=True)
    assert run_irlower("-emit-llvm", f"-mcpu={processor}", stdin=spirv).stdout == result.llvm_ir
    assert irlower.compile(result.llvm_ir).functions[0].code == result.functions[0].code
    assert re.search(r"\bexp ", run_llc(result.llvm_ir, processor, triple="amdgcn-mesa-mesa3d"))
