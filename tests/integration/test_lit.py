"""Runs tests/lit under lit, with both the PyPI and the LLVM implementation of FileCheck."""

import subprocess
import sys

import llvm_tools
import pytest
from paths import ROOT

SUITE_DIRECTORY = ROOT / "tests" / "lit"
TEST_FILES = [
    path
    for path in SUITE_DIRECTORY.rglob("*")
    if path.suffix in (".ll", ".mir", ".graph") and "Output" not in path.parts
]


@pytest.mark.parametrize("checker", ["PyPI", "LLVM"])
def test_lit_suite_passes(checker, tmp_path):
    program = "filecheck" if checker == "PyPI" else llvm_tools.find_tool("FileCheck")
    lit = [sys.executable, "-c", "from lit.main import main; main()"]
    options = ["-v", "-j1", f"-Dfilecheck={program}", f"-Doutput={tmp_path}"]
    process = subprocess.run([*lit, *options, SUITE_DIRECTORY], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count("PASS: irlower ::") == len(TEST_FILES)


def test_every_run_line_enables_verifier():
    for path in TEST_FILES:
        run_lines = [line for line in path.read_text().splitlines() if line.startswith("; RUN:")]
        assert run_lines and all("-verify-machineinstrs" in line for line in run_lines), path
