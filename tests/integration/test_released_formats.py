"""Files that release 0.1.0 wrote or documented must work in every later release. Never edit `released/`.

The stats report of that release is tested in tests/unit/stats.
"""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from irlower.isel.rule_set import load_builtin_rules
from irlower.mir.parser import parse_functions
from irlower.mir.printer import print_function
from irlower.mir.verifier import verify
from irlower.options import Options
from irlower.rules import builtins

RELEASED = Path(__file__).parent / "released"
NAMES = {kind: text.split() for kind, text in tomllib.loads((RELEASED / "names.toml").read_text()).items()}
LATE_PASSES = "rewrite,exec-modes,float-modes,polish,count-registers,waits,hazards"


def get_tokens(mir_text):
    return re.sub(r"(?m);.*", "", mir_text).split()


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.mir")), ids=lambda path: path.stem)
def test_machine_ir_is_read_without_loss(path):
    (function,) = parse_functions(path.read_text(), path.name, Options())
    verify(function)
    # A VOPD pair that is hazardous on gfx11 is read as two instructions, so compare sets of tokens.
    assert set(get_tokens(path.read_text())) - {"::"} <= set(get_tokens(print_function(function)))


@pytest.mark.parametrize(
    ("name", "passes"),
    [
        ("gfx1100-after-select", f"dead-code,schedule,allocate,{LATE_PASSES}"),
        ("gfx1100-after-allocate", LATE_PASSES),
        ("gfx900-after-dead-code", f"allocate,{LATE_PASSES}"),
    ],
)
def test_machine_ir_runs_through_later_passes(run_irlower, name, passes):
    run = run_irlower(RELEASED / f"{name}.mir", f"-run-pass={passes}", "-verify-machineinstrs")
    assert run.exit_code == 0, run.stderr
    assert "stage:physical" in run.stdout and "p_collect" not in run.stdout


def test_documented_rules_load_and_fire(run_irlower):
    shader = "define amdgpu_ps float @f(float %x) { %r = call float @llvm.floor.f32(float %x)\n ret float %r }"
    run = run_irlower("explain", "--rules", RELEASED / "documented.rules", "-", stdin=shader)
    assert run.exit_code == 0, run.stderr
    assert "rule my_floor" in run.stdout


def test_rule_language_names_exist():
    rule_set = load_builtin_rules()
    assert set(NAMES["rules"]) <= rule_set.rules.keys()
    assert set(NAMES["matchers"]) <= rule_set.matchers.keys()
    assert set(NAMES["predicates"]) <= builtins.PREDICATES.keys()
    assert set(NAMES["functions"]) <= {*builtins.OPERAND_FUNCTIONS, *builtins.CONSTANT_FUNCTIONS}


@pytest.mark.parametrize("name", NAMES["passes"])
def test_pass_name_exists(run_irlower, name):
    run = run_irlower(RELEASED / "shader.ll", f"-stop-after={name}")
    assert run.exit_code == 0 and run.stdout, run.stderr


def test_scene_renders_the_same_image(run_irlower, tmp_path):
    run = run_irlower("render", RELEASED / "shader.ll", "--scene", RELEASED / "scene.toml", "--size=48", "-o", "a.png")
    assert run.exit_code == 0, run.stderr
    actual, expected = (np.asarray(Image.open(path), int) for path in (tmp_path / "a.png", RELEASED / "scene.png"))
    assert np.abs(actual - expected).max() <= 1


def test_documented_python_runs(tmp_path):
    shutil.copy(RELEASED / "shader.ll", tmp_path)
    script = (RELEASED / "documented-api.py.txt").read_text()
    process = subprocess.run([sys.executable, "-Pc", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "v_interp_p10_f32" in process.stdout
