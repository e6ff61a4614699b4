"""Fixtures and settings for the whole suite."""

import io
import sys
from typing import NamedTuple

import pytest

pytest.register_assert_rewrite("shader_tools")


import shader_tools  # noqa: E402

from irlower.cli import main  # noqa: E402


@pytest.fixture(autouse=True, scope="module")
def assemble_after_each_module():
    yield
    shader_tools.assert_encodings_match_llvm()


def pytest_collection_modifyitems(items):
    """Run the slowest test first, so that the other workers run the remaining tests in parallel."""
    items.sort(key=lambda item: item.name != "test_builtin_rules")


def pytest_terminal_summary(terminalreporter):
    if any("lavapipe" in report.nodeid for report in terminalreporter.stats.get("skipped", [])):
        terminalreporter.write_line("lavapipe or its tools are not installed: SPIR-V shaders were not compared with it")
    if not shader_tools.HAS_ASSEMBLER:
        terminalreporter.write_line("llvm-mc-22 is not installed: compiled code was simulated, but not assembled")


class CommandResult(NamedTuple):
    exit_code: int
    stdout_bytes: bytes
    stderr: str

    @property
    def stdout(self):
        return self.stdout_bytes.decode()


@pytest.fixture
def run_irlower(monkeypatch, capsysbinary, tmp_path):
    """Return a function that runs the CLI in this process, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, stdin=b""):
        stdin_bytes = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin_bytes)))
        monkeypatch.setattr(sys, "argv", ["irlower", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        stdout, stderr = capsysbinary.readouterr()
        return CommandResult(raised.value.code, stdout, stderr.decode())

    return run_command
