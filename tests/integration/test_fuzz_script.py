"""Failure classification in scripts/fuzz_shaders.py, which test case reduction depends on."""

import argparse
import runpy

from paths import ROOT

SCRIPT = ROOT / "scripts" / "fuzz_shaders.py"
ARGUMENTS = argparse.Namespace(
    isel=None, step_limit=500, opt_level=2, fp_contract="on", verify=False, compiler="irlower", trials=2
)


def classify_result(body: str) -> str:
    text = f'define amdgpu_ps float @f(float %x) #0 {{\n{body}\n}}\nattributes #0 = {{ "target-cpu"="gfx1100" }}'
    return runpy.run_path(str(SCRIPT))["check_shader"](text, 0, ARGUMENTS).kind


def test_inconclusive_result_is_classified_by_reason():
    kind = classify_result("br label %again\nagain:\nbr label %again")
    assert kind == "could not tell: the IR hit the limit of _ steps in _ trials"


def test_non_failure_classifications():
    assert classify_result("ret float %x") == "pass"
    assert classify_result("ret float poison") == "nothing compared"
