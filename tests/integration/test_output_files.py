"""Output destinations: existing files, links, descriptors, and streams that are full or closed."""

import os
import shlex
import stat
import subprocess
import sys

import pytest

from irlower import Error
from irlower.support.file_io import write_output

SHADER = "define amdgpu_ps float @f(float %a) {\n  ret float %a\n}\n"
LIT_TEST = f"; RUN: irlower %s | FileCheck %s\n{SHADER}"


@pytest.fixture
def run_shell(tmp_path):
    (tmp_path / "a.ll").write_text(SHADER)
    (tmp_path / "test.ll").write_text(LIT_TEST)
    definition = f'irlower() {{ {shlex.quote(sys.executable)} -Pm irlower "$@"; }}'
    return lambda script: subprocess.run(
        f"{definition}; {script}", shell=True, cwd=tmp_path, capture_output=True, text=True
    )


@pytest.mark.parametrize("command", ["-o", "explain --html", "render -o"])
def test_file_on_standard_input_is_not_overwritten(run_shell, tmp_path, command):
    result = run_shell(f"irlower {command} a.ll < a.ll")
    assert result.returncode == 2 and "would overwrite an input" in result.stderr
    assert (tmp_path / "a.ll").read_text() == SHADER


def test_dev_stdout_continues_a_redirected_file(run_shell, tmp_path):
    run_shell("{ echo before; irlower a.ll -o /dev/stdout; echo after; } > log")
    text = (tmp_path / "log").read_text()
    assert text.startswith("before\n") and "\nf:" in text and text.endswith("\nafter\n")


def test_link_to_a_descriptor_appends(tmp_path):
    (tmp_path / "log").write_text("old ")
    with open(tmp_path / "log", "a") as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        write_output(str(tmp_path / "link"), b"new")
    assert (tmp_path / "log").read_text() == "old new"


def test_symbolic_link_and_the_mode_of_its_target_are_kept(tmp_path):
    (tmp_path / "target").touch(0o600)
    (tmp_path / "link").symlink_to("target")
    write_output(str(tmp_path / "link"), b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "target").stat().st_mode) == 0o600
    assert sorted(os.listdir(tmp_path)) == ["link", "target"]


def test_symlink_cycle_is_an_error(tmp_path):
    (tmp_path / "link").symlink_to("link")
    with pytest.raises(Error, match="symbolic links"):
        write_output(str(tmp_path / "link"), b"new")


def test_update_checks_keeps_the_mode(run_irlower, tmp_path):
    path = tmp_path / "test.ll"
    path.write_text(LIT_TEST)
    path.chmod(0o750)
    assert "updated" in run_irlower("update-checks", "test.ll").stdout
    assert stat.S_IMODE(path.stat().st_mode) == 0o750


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("a.ll > /dev/full", "No space left"),
        ("a.ll >&-", "Bad file descriptor"),
        ("--help > /dev/full", "No space left"),
        ("check a.ll > /dev/full", "No space left"),
        ("explain a.ll >&-", "Bad file descriptor"),
        ("stats a.ll >&-", "Bad file descriptor"),
        ("rules list > /dev/full", "No space left"),
        ("update-checks test.ll > /dev/full", "No space left"),
    ],
)
def test_full_or_closed_standard_output_is_an_error(run_shell, command, reason):
    result = run_shell(f"irlower {command}")
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: cannot write the output: {reason}")


def test_unused_closed_streams_are_ignored(run_shell, tmp_path):
    assert run_shell("irlower a.ll -time-passes -o a.s <&- >&- 2>&-").returncode == 0
    assert "\nf:" in (tmp_path / "a.s").read_text()


def test_closed_standard_input_is_an_error(run_shell):
    result = run_shell("irlower <&-")
    assert result.returncode == 1 and "<stdin>: error: cannot read" in result.stderr
