"""Costs by source line, the occupancy limiter, and the Python API for notebooks."""

import json
import re

import pytest
from paths import CORPUS

import irlower
from irlower.stats.collect import find_occupancy_limiter
from irlower.target.subtarget import make_target

SHADER = """#version 450
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;
layout(binding = 0) uniform sampler2D image;
void main() {
    vec4 texel = texture(image, uv);
    float scale = sqrt(uv.x);
    color = texel * scale;
}
"""
DOUBLE = "define amdgpu_ps float @f(float %x) {\n %r = fmul float %x, 2.0\n ret float %r\n}"
RULE = "rule double: fmul.f32(Mods x, 2.0) => v_add_f32 x, x"


@pytest.fixture
def shader_path(tmp_path):
    (path := tmp_path / "shader.frag").write_text(SHADER)
    return path


@pytest.mark.parametrize("name", ["glsl/pbr-ibl.frag", "gfx1100-w32/mandelbrot.ll"])
def test_line_costs_sum_to_the_shader_totals(run_irlower, name):
    report = json.loads(run_irlower("stats", CORPUS / "shaders" / name, "--lines", "--json").stdout)
    costs, stats = report["lines"]["main"], report["shaders"][0]["stats"]
    assert sum(cost["instructions"] for cost in costs) == stats["instructions"]
    assert sum(cost["cycles"] for cost in costs) == stats["cycles"]
    assert 0 < max(cost["live_vgprs"] for cost in costs) <= stats["vgprs"]


def test_sample_latency_is_charged_to_the_sampling_line(run_irlower, shader_path):
    output = run_irlower("stats", shader_path, "--lines").stdout
    cycles = {text: int(count) for count, text in re.findall(r"(?m)^\*? +\d+ +(\d+) +\d+ +\d+ +\| +(\S.*)", output)}
    assert max(cycles, key=cycles.get) == "vec4 texel = texture(image, uv);"
    assert re.search(r"(?m)^\* .*texture\(", output) and re.search(r"(?m)^ +1 +\| #version 450", output)


def test_large_explanation_starts_with_the_costliest_lines(run_irlower):
    lines = run_irlower("explain", CORPUS / "shaders" / "glsl" / "pbr-ibl.frag").stdout.split("\n")
    assert lines[2].startswith("The costliest lines")
    assert any(line.startswith("*") and "texture" in line for line in lines[:22])


def test_explain_narrows_to_one_source_line(run_irlower, shader_path):
    output = run_irlower("explain", shader_path, "--source-line", 7).stdout
    assert "shader.frag:7: float scale = sqrt(uv.x);" in output and "v_sqrt_f32" in output
    assert "image_sample" not in output
    assert run_irlower("explain", shader_path, "--source-line", 99).exit_code == 2


@pytest.mark.parametrize(
    ("gpu", "vgprs", "sgprs", "expected"),
    [("gfx1100", 96, 100, ("hardware", 0)), ("gfx1100", 99, 20, ("vgprs", 3)), ("gfx900", 8, 84, ("sgprs", 4))],
)
def test_occupancy_limiter(gpu, vgprs, sgprs, expected):
    target = make_target(gpu)
    stats = {"vgprs": vgprs, "sgprs": sgprs, "waves": target.get_occupancy(vgprs, sgprs)}
    assert find_occupancy_limiter(stats, target) == expected


def test_stats_reports_the_occupancy_limiter(run_irlower):
    path = CORPUS / "shaders" / "gfx900" / "uber-material.ll"
    assert "fewer would gain a wave" in run_irlower("stats", path, "-mcpu=gfx900").stdout
    (shader,) = json.loads(run_irlower("stats", path, "-mcpu=gfx900", "--json").stdout)["shaders"]
    assert shader["occupancy_limiter"] in ("vgprs", "sgprs") and shader["excess_registers"] > 0


def test_path_text_and_bytes_give_the_same_code(shader_path):
    expected = irlower.compile(shader_path).functions[0].code
    assert irlower.compile(SHADER).functions[0].code == expected
    assert irlower.compile(SHADER.encode()).functions[0].code == expected


def test_explanation_accepts_rule_text_and_renders_html():
    explanation = irlower.explain_source(DOUBLE.replace("@f", '@"<b>"'), "gfx900", rules=RULE)
    assert explanation.rules == ["double"] and "rule double" in str(explanation)
    assert "gfx900" in repr(explanation)
    assert explanation._repr_html_().count("<") == 2  # only the frame's own tags


def test_rule_results_have_html_representation():
    results = irlower.check_rules(RULE + "\nrule wrong: and.i32(a, b) if vector => v_or_b32 a, b", "gfx1100")
    assert [result.verdict for result in results] == ["proved", "wrong"]
    assert repr(results).endswith("1 proved, 1 wrong") and "=&gt; v_or_b32" in results._repr_html_()
    assert repr(results[0]).endswith(": proved") and "=&gt; v_or_b32" in results[1]._repr_html_()


def test_rule_without_proof_shows_the_reason():
    results = irlower.check_rules("rule mine: exp2.f16(x) if gfx11 => v_exp_f16 x", "gfx1100")
    assert "approximate operation" in repr(results) and "approximate operation" in results._repr_html_()


def test_paths_are_accepted_for_filename_and_rules(tmp_path):
    (tmp_path / "mine.rules").write_text("rule mine: bogus")
    with pytest.raises(irlower.Error) as error:
        irlower.compile(DOUBLE, filename=tmp_path / "a.ll", rules=tmp_path / "mine.rules")
    assert error.value.file == str(tmp_path / "mine.rules")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: irlower.compile(3), "text, bytes or a Path, not int"),
        (lambda: irlower.compile(DOUBLE, 1100), "mcpu must be of type str"),
        (lambda: irlower.compile(DOUBLE, optlevel=0), "did you mean 'opt_level'"),
        (lambda: irlower.explain_source(DOUBLE, rules="mine.rules"), "rules is a list"),
        (lambda: irlower.check_rules(None), "not NoneType"),
        (lambda: irlower.check_rules(RULE, 1100), "mcpu must be of type str"),
        (lambda: irlower.check_rules(RULE, timeout="1"), "timeout must be"),
        (lambda: irlower.compile(DOUBLE, filename=3), "filename must be"),
    ],
)
def test_invalid_argument_is_diagnosed(call, message):
    with pytest.raises(irlower.Error, match=message):
        call()
