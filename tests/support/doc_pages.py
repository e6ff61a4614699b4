"""Parses and runs the code blocks of a Markdown page.


| Opening fence | Action |
|---|---|
| ```LANGUAGE file=NAME | Save the block as NAME |
| ```console | Run each command after `$ ` and compare its output; `...` matches any lines |
| ```sh or ```python | Run the block, which must succeed |
| ```sh long | Check only the name and options of a slow script |
| ```sh elsewhere | Skip: installation, which .ci/run tests, or another project's programs |
"""

import os
import re
import subprocess
import sys
import sysconfig
from typing import NamedTuple

from paths import ROOT

_CODE_BLOCK_PATTERN = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class CodeBlock(NamedTuple):
    language: str
    annotation: str
    text: str


def parse_code_blocks(page):
    return [CodeBlock(*groups) for groups in _CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8"))]


def parse_transcript(block):
    """Return the (command, expected output) pairs of the console block `block`."""
    return [tuple(part.split("\n", 1)) for part in re.split(r"(?m)^\$ ", block.text)[1:]]


def run_shell(commands, directory):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", commands],
        cwd=directory,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def is_matching_output(output, expected):
    def normalize_lines(text):
        text = re.sub(r"\d+ values", "N values", text)  # the count depends on numpy's RNG
        text = re.sub(r"(patterns/[\w/-]+\.rules):\d+", r"\1", text)  # these move with every rule
        return [" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip()]

    parts = [r"(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in normalize_lines(expected)]
    return re.fullmatch("".join(parts), "".join(normalize_lines(output))) is not None


def run_code_block(block, directory):
    if block.annotation.startswith("file="):
        path = directory / block.annotation.removeprefix("file=")
        path.parent.mkdir(exist_ok=True)
        path.write_text(block.text)
    elif block.language == "console":
        for command, expected in parse_transcript(block):
            process = run_shell(command, directory)
            assert is_matching_output(process.stdout, expected), f"$ {command}\n{process.stdout}"
            assert (process.returncode != 0) == ("error:" in expected), command
    elif block.language == "python":
        subprocess.run([sys.executable, "-Pc", block.text], cwd=directory, check=True)
    elif block[:2] == ("sh", "long"):
        for line in block.text.splitlines():
            _, script, *arguments = line.partition("#")[0].split()
            usage = run_shell(f"python {script} --help", ROOT)
            assert usage.returncode == 0, usage.stdout
            assert all(argument in usage.stdout for argument in arguments if argument.startswith("-")), line
    elif block[:2] == ("sh", ""):
        process = run_shell(block.text, directory)
        assert process.returncode == 0, block.text + process.stdout
