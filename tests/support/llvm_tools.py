"""LLVM 22's tools, as references for the tests.

A test that needs a missing tool is skipped, or fails if IRLOWER_REQUIRE_LLVM is set.
"""

import io
import os
import shutil
import subprocess
from typing import NamedTuple

import pytest
from elftools.elf.elffile import ELFFile


def find_tool(name):
    """Return the path of the LLVM tool `name`, such as `llc` or `llvm-mc`."""
    path = shutil.which(f"{name}-22")
    if path is None:
        if os.environ.get("IRLOWER_REQUIRE_LLVM"):
            pytest.fail(f"{name}-22 is not installed, and IRLOWER_REQUIRE_LLVM is set")
        pytest.skip(f"{name}-22 is not installed")
    return path


def run_tool(name, *arguments, input=b""):
    """Run the tool `name` and return its stdout as bytes. A nonzero exit code fails the test."""
    data = input.encode() if isinstance(input, str) else input
    process = subprocess.run([find_tool(name), *arguments], input=data, capture_output=True, timeout=300)
    if process.returncode:
        pytest.fail(f"{name} {' '.join(arguments)}:\n{process.stderr.decode(errors='replace')[:4000]}")
    return process.stdout


def _make_target_options(processor, wave_size, mattr):
    features = [f"+wavefrontsize{wave_size}"] if wave_size else []
    return [f"-mcpu={processor}", "-mattr=" + ",".join(filter(None, [*features, mattr]))]


def run_llc(ir, processor, wave_size=None, triple="amdgcn", mattr=""):
    """Return llc's assembly for `ir`. In this module, `wave_size=None` selects the GPU's default."""
    options = _make_target_options(processor, wave_size, mattr)
    return run_tool("llc", f"-mtriple={triple}", *options, input=ir).decode()


def assemble_object(text, processor, wave_size=None, triple="amdgcn", mattr=""):
    options = _make_target_options(processor, wave_size, mattr)
    return run_tool("llvm-mc", f"-triple={triple}", *options, "-filetype=obj", input=text)


def assemble_text_section(text, processor, wave_size=None, triple="amdgcn", mattr=""):
    """Assemble `text` and return the bytes of the `.text` section."""
    return parse_elf_sections(assemble_object(text, processor, wave_size, triple, mattr))[".text"].data


def assemble_with_encodings(text, processor, wave_size=None, mattr=""):
    """Return llvm-mc's (canonical text, encoding) per instruction. `text` must not use symbols."""
    options = _make_target_options(processor, wave_size, mattr)
    output = run_tool("llvm-mc", "-triple=amdgcn", *options, "-show-encoding", input=text).decode()
    line_parts = [line.split("; encoding: [") for line in output.split("\n") if "; encoding" in line]
    return [
        (instruction.strip(), bytes.fromhex(code[:-1].replace("0x", "").replace(",", "")))
        for instruction, code in line_parts
    ]


class ElfSection(NamedTuple):
    type: str
    flags: int
    alignment: int
    size: int
    data: bytes


def parse_elf_sections(elf_bytes):
    """Return the sections of a 64-bit ELF file by name, in order, excluding the null section."""
    sections = {}
    for section in list(ELFFile(io.BytesIO(elf_bytes)).iter_sections())[1:]:
        header = [section[key] for key in ("sh_type", "sh_flags", "sh_addralign", "sh_size")]
        sections[section.name] = ElfSection(*header, b"" if section["sh_type"] == "SHT_NOBITS" else section.data())
    return sections
