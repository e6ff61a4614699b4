"""Parses the RUN lines of a test, and executes the irlower commands in them.

No shell is used. A RUN line that needs any other program is skipped.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby

from irlower.errors import Error
from irlower.support.file_io import decode_text, read_input, write_output

MAX_RUN_COUNT = 256
RUN_LINE_PATTERN = re.compile(r"\s*(?:;|#|//)+\s*RUN:(.*)")
_SHELL_TOKEN_PATTERN = re.compile(r"""2>&1|2>|&&|\|\||[|<>;&]|(?:"[^"]*"|'[^']*'|[^\s|<>;&"'])+|\S""")
_PREFIX_OPTION_PATTERN = re.compile(r"--?check-prefix(?:es)?(?:=(.*))?")
_STRICT_OPTION_PATTERN = re.compile(r"--?(match-full-lines|strict-whitespace)")
_SUBSTITUTION_PATTERN = re.compile(r"%[%sSpt]?")


@dataclass
class FileCheckRun:
    """One FileCheck invocation, with either an `output` or a `skip_reason`."""

    line: int
    prefixes: list[str]
    output: str = ""
    is_failure: bool = False  # the command is negated with `not`
    skip_reason: str = ""


@dataclass
class _PipelineStage:
    argv: list[str] = field(default_factory=list)
    redirections: list[tuple[str, str]] = field(default_factory=list)
    is_negated: bool = False

    @property
    def program(self) -> str:
        name = os.path.basename(self.argv[0]).lstrip("%").lower()
        return "filecheck" if re.fullmatch(r"filecheck(-\d+)?", name) else name

    def get_option(self, *names: str) -> str:
        """Return the value of the option with one of `names`, given after `=` or as the next argument."""
        for token, next_token in zip(self.argv, [*self.argv[1:], ""], strict=True):
            name, equals, value = token.partition("=")
            if name.startswith("-") and name.lstrip("-") in names:
                return value if equals else next_token
        return ""

    def get_check_prefixes(self) -> list[str]:
        prefixes: list[str] = []
        for token, next_token in zip(self.argv, [*self.argv[1:], ""], strict=True):
            if option := _PREFIX_OPTION_PATTERN.fullmatch(token):
                prefixes += filter(None, (option[1] or next_token).split(","))
        return list(dict.fromkeys(prefixes)) or ["CHECK"]


class UnsupportedRunLineError(Exception):
    """Raised with the reason why checks cannot be generated for a RUN line."""


def execute_run_lines(path: str, lines: list[str], other_commands: Collection[str]) -> list[FileCheckRun]:
    """Execute the RUN lines in `lines`. `other_commands` are the irlower subcommands that do not compile."""
    runs = []
    with tempfile.TemporaryDirectory() as directory:
        runner = _PipelineRunner(path, os.path.join(directory, "test.tmp"), other_commands)
        for line_number, command in _collect_commands(path, lines):
            try:
                runs += [
                    run for pipeline in _parse_pipelines(command) for run in runner.run_pipeline(line_number, pipeline)
                ]
            except Error as error:
                raise Error(error.message, path, line_number, 0, lines[line_number - 1], error.notes) from None
    return runs


def _collect_commands(path: str, lines: list[str]) -> list[tuple[int, str]]:
    """Return (first line number, command) for each RUN command. A trailing backslash continues a command."""
    commands: list[tuple[int, str]] = []
    for line_number, line in enumerate(lines, 1):
        if match := RUN_LINE_PATTERN.match(line):
            if commands and commands[-1][1].endswith("\\"):
                commands[-1] = (commands[-1][0], f"{commands[-1][1][:-1]} {match[1].strip()}")
            else:
                commands.append((line_number, match[1].strip()))
    if sum(command.count("|") or 1 for _, command in commands) > MAX_RUN_COUNT:
        raise Error(f"the test has more than {MAX_RUN_COUNT} RUN lines or pipes, which is the limit", path)
    if commands and commands[-1][1].endswith("\\"):
        notes = ["begin the next line with RUN: too, or drop the backslash"]
        raise Error("no RUN line continues this one", path, commands[-1][0], notes=notes)
    return commands


def _parse_pipelines(command: str) -> list[list[_PipelineStage]]:
    runs = groupby(_SHELL_TOKEN_PATTERN.findall(command), lambda token: token in ("&&", "||", ";", "&"))
    return [_parse_stages(list(tokens)) for is_separator, tokens in runs if not is_separator]


def _parse_stages(tokens: list[str]) -> list[_PipelineStage]:
    stages = [_PipelineStage()]
    pending = iter(tokens)
    for token in pending:
        stage = stages[-1]
        if token == "|":
            stages.append(_PipelineStage())
        elif token == "2>&1":
            stage.redirections.append((token, ""))
        elif token in ("<", ">", "2>"):
            stage.redirections.append((token, _unquote_token(next(pending, ""))))
        elif token == "not" and not stage.argv:
            stage.is_negated = not stage.is_negated
        else:
            stage.argv.append(_unquote_token(token))
    if not all(stage.argv for stage in stages):
        raise Error("a command is missing here", notes=["write: irlower %s | FileCheck %s"])
    return stages


def _unquote_token(token: str) -> str:
    try:
        return "".join(shlex.split(token))
    except ValueError:
        raise Error("a quotation is not closed", notes=["close it on this line"]) from None


class _PipelineRunner:
    def __init__(self, path: str, temporary_path: str, other_commands: Collection[str]) -> None:
        self.path = os.path.abspath(path)
        self.temporary_path = temporary_path
        self.other_commands = other_commands
        self.is_temporary_valid = True  # False once a skipped command may have written %t
        self.has_failed = False  # the last irlower command failed, as `not` expected

    def run_pipeline(self, line: int, stages: list[_PipelineStage]) -> list[FileCheckRun]:
        """Run `stages`. A pipeline without FileCheck runs only if it uses temporary files."""
        checks = [stage for stage in stages if stage.program == "filecheck" and stage.argv[1:].count("%s")]
        texts = [token for stage in stages for token in stage.argv + [name for _, name in stage.redirections]]
        uses_temporary = any("%t" in text for text in texts)
        runs = [FileCheckRun(line, check.get_check_prefixes()) for check in checks]
        try:
            if uses_temporary and not self.is_temporary_valid:
                raise UnsupportedRunLineError("it uses a file that another program makes")
            output = self._capture_output(stages) if checks or uses_temporary else b""
            for run in runs:
                run.output, run.is_failure = decode_text(output), self.has_failed
        except UnsupportedRunLineError as error:
            self.is_temporary_valid &= not uses_temporary or bool(checks)
            for run in runs:
                run.skip_reason = str(error)
        return runs

    def _capture_output(self, stages: list[_PipelineStage]) -> bytes:
        for stage in stages:
            self._check_supported(stage, stage is stages[-1])
        data = b""
        for stage in stages:
            source = dict(stage.redirections).get("<") or stage.get_option("input-file")
            data = read_input(self._apply_substitutions(source)) if source else data
            data = self._run_irlower(stage, data) if stage.program == "irlower" else data
        return data

    def _check_supported(self, stage: _PipelineStage, is_last: bool) -> None:
        if stage.program == "filecheck" and is_last:
            unsupported_options = ["not"] * stage.is_negated + list(filter(_STRICT_OPTION_PATTERN.match, stage.argv))
            if unsupported_options:
                raise UnsupportedRunLineError(f"it runs FileCheck with {unsupported_options[0]}")
        elif stage.program != "irlower":
            raise UnsupportedRunLineError(f"it runs {stage.argv[0]}")
        elif stage.argv[1:] and stage.argv[1] in self.other_commands:
            raise UnsupportedRunLineError(f"it runs irlower {stage.argv[1]}")
        output_paths = [name for kind, name in stage.redirections if kind != "<"] + [stage.get_option("o")]
        for name in output_paths:
            if name not in ("", "-", os.devnull) and not re.fullmatch(r"%t[\w.-]*", name):
                raise UnsupportedRunLineError(f"it writes to {name}, and not to %t")

    def _apply_substitutions(self, token: str) -> str:
        directory = os.path.dirname(self.path)
        substitutions = {"%s": self.path, "%S": directory, "%p": directory, "%t": self.temporary_path, "%%": "%"}
        if "%" in _SUBSTITUTION_PATTERN.findall(token):
            raise UnsupportedRunLineError(f"only lit can substitute {token}")
        return _SUBSTITUTION_PATTERN.sub(lambda match: substitutions[match[0]], token)

    def _run_irlower(self, stage: _PipelineStage, data: bytes) -> bytes:
        """Run `stage` with `data` as standard input, and return what it writes to the pipe."""
        command = [sys.executable, "-m", "irlower", *map(self._apply_substitutions, stage.argv[1:])]
        if any("\0" in token for token in command):
            raise Error("the command holds a NUL byte", notes=["save the test as UTF-8"])
        process = subprocess.run(command, input=data, capture_output=True, check=False)
        self.has_failed = stage.is_negated
        if process.returncode not in ((1, 2) if stage.is_negated else (0,)):
            description = "failed" if process.returncode else "succeeded, though it is negated with 'not'"
            raise Error(f"this command {description}", notes=decode_text(process.stderr).splitlines())
        stdout_path = stderr_path = ""  # an empty path is the pipe
        for kind, name in stage.redirections:
            stdout_path = name if kind == ">" else stdout_path
            stderr_path = {"2>&1": stdout_path, "2>": name}.get(kind, stderr_path)
        if not any(kind.startswith("2>") for kind, _ in stage.redirections):
            stderr_path = os.devnull
        if stderr_path != os.devnull and process.stderr and not stage.is_negated:
            raise UnsupportedRunLineError("it checks what irlower prints on standard error")
        streams = {"": b"", stdout_path: process.stdout}
        streams[stderr_path] = streams.get(stderr_path, b"") + process.stderr
        for name in streams.keys() - {"", "-", os.devnull}:
            write_output(self._apply_substitutions(name), streams[name])
        return streams[""]
