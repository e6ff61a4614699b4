"""Compiles GLSL, HLSL and SPIR-V assembly to a SPIR-V binary, with glslang and spirv-as from PATH."""

import os
import re
import resource
import shutil
import subprocess
import tempfile
from contextlib import suppress
from typing import Final, NamedTuple

from irlower.errors import Error, OptionError
from irlower.ir.languages import HLSL, SPIRV_ASSEMBLY
from irlower.ir.module import SourceLocation
from irlower.options import Options
from irlower.support.file_io import decode_text, get_other_stage

TIMEOUT: Final = 60.0  # seconds
MAX_SOURCE_MEGABYTES: Final = 4  # of GLSL or HLSL, without its includes
MAX_TOOL_MEGABYTES: Final = 1024
_MAX_NOTE_COUNT: Final = 10
_MAX_MESSAGE_LENGTH: Final = 300
_GLSLANG_INPUT_NAME: Final = "stdin"
_GLSLANG_PREAMBLE_NAME: Final = "-1"  # the macros of -D
_GLSLANG_ERROR: Final = re.compile(r"ERROR: (?:(?P<file>.+?):(?P<line>\d+): )?(?:'' : )?(?P<message>.*\S)")
_GLSLANG_SUMMARY: Final = re.compile(r"compilation terminated|\d+ compilation errors|^Linking .* Missing entry point")
_ASSEMBLER_ERROR: Final = re.compile(r"error: (\d+): (\d+): (.*)")
_ASSEMBLY_TOKEN: Final = re.compile(r'"(?:[^"\\]|\\.)*+"|;[^\n]*|(?<!\S)(?P<opcode>Op[A-Z])', re.DOTALL)
_VERSION_DIRECTIVE: Final = re.compile(r"^[ \t]*#[ \t]*version\b.*\n", re.MULTILINE)
_INCLUDE_DIRECTIVE: Final = re.compile(r"^[ \t]*#[ \t]*include\b", re.MULTILINE)
_DX9_SAMPLING: Final = re.compile(r"^(?:(?!//).)*?\btex(?:[123]D|CUBE)(?:lod|bias|grad|proj)?[ \t]*\(", re.MULTILINE)
_DEFINE: Final = re.compile(r"[A-Za-z_]\w*(\([\w, ]*\))?(=[^\r\n\0]*)?", re.ASCII)


class _Tool(NamedTuple):
    programs: tuple[str, ...]
    packages: str


_GLSLANG: Final = _Tool(("glslang", "glslangValidator"), "glslang-tools on Debian and Ubuntu, glslang elsewhere")
_ASSEMBLER: Final = _Tool(("spirv-as",), "spirv-tools")


class _ToolResult(NamedTuple):
    binary: bytes  # empty if the tool failed
    log: str


def compile_to_spirv(text: str, name: str, language: str, options: Options) -> bytes:
    """Return the binary for `text`. `name` is its path, which relative includes start from."""
    if "\0" in text:
        raise Error("the input contains a NUL byte; save it as UTF-8", name, text.count("\n", 0, text.index("\0")) + 1)
    if language == SPIRV_ASSEMBLY:
        return _run_assembler(text, name)
    if len(text) > MAX_SOURCE_MEGABYTES << 20:
        raise Error(f"the {language} is larger than {MAX_SOURCE_MEGABYTES} MB, which is the limit", name)
    return _run_glslang(text, name, language, options)


def resolve_file_name(reported_name: str, name: str) -> str:
    """Return the user's path of a file that glslang reported while it compiled `name`."""
    if reported_name in (_GLSLANG_INPUT_NAME, "0", _GLSLANG_PREAMBLE_NAME):
        return name
    return os.path.normpath(os.path.join(os.path.dirname(name), reported_name))


def locate_instructions(assembly: str, name: str) -> list[SourceLocation]:
    """Return the location of each instruction of SPIR-V `assembly`, in order."""
    locations, line, position = [], 1, 0
    for match in _ASSEMBLY_TOKEN.finditer(assembly):
        if match["opcode"]:
            line, position = line + assembly.count("\n", position, match.start()), match.start()
            locations.append(SourceLocation(name, line, 0))
    return locations


def _limit_memory() -> None:
    """A few lines of macros or nested initializers can expand to gigabytes."""
    with suppress(ValueError):  # the inherited hard limit is lower
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_TOOL_MEGABYTES << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _run_tool(tool: _Tool, arguments: list[str], text: str, name: str, language: str) -> _ToolResult:
    program = next(filter(None, map(shutil.which, tool.programs)), None)
    if program is None:
        message = f"compiling {language} requires {' or '.join(tool.programs)}, which is not on PATH"
        raise Error(message, name, notes=[f"install the package {tool.packages}"])
    source_directory = os.path.dirname(name)
    with tempfile.TemporaryDirectory(prefix="irlower-") as output_directory:
        output_path = os.path.join(output_directory, "shader.spv")
        try:
            process = subprocess.run(
                [os.path.abspath(program), *arguments, "-o", output_path],
                input=text.encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=source_directory if os.path.isdir(source_directory) else None,
                timeout=TIMEOUT,
                preexec_fn=_limit_memory,
            )
        except subprocess.TimeoutExpired:
            raise Error(f"{os.path.basename(program)} exceeded the timeout of {TIMEOUT:g} s", name) from None
        except OSError as error:
            raise Error(f"cannot run {program}: {error.strerror}", name) from None
        log = decode_text(process.stdout)
        if process.returncode < 0 and "std::bad_alloc" in log:
            raise Error(f"{os.path.basename(program)} exceeded the memory limit of {MAX_TOOL_MEGABYTES:,} MB", name)
        if process.returncode or not os.path.exists(output_path):
            return _ToolResult(b"", f"{log}\n{os.path.basename(program)} exited with status {process.returncode}")
        with open(output_path, "rb") as file:
            return _ToolResult(file.read(), log)


def _create_tool_error(log: str, name: str, language: str) -> Error:
    """For a failure that has no diagnostic in the expected format, such as a crash."""
    lines = [line[:_MAX_MESSAGE_LENGTH] for line in log.split("\n") if line.strip()]
    return Error(f"cannot compile the {language}", name, notes=lines[-_MAX_NOTE_COUNT:])


def _get_line(text: str, line: int) -> str:
    lines = text.split("\n")
    return lines[line - 1] if 0 < line <= len(lines) else ""


def _move_newlines_out_of_string(token: re.Match[str]) -> str:
    """spirv-as does not count the lines in a string. `decode_text` turns each CR back into a newline."""
    return token[0].replace("\n", "\r") + "\n" * token[0].count("\n")


def _run_assembler(text: str, name: str) -> bytes:
    assembly = _ASSEMBLY_TOKEN.sub(_move_newlines_out_of_string, text)
    result = _run_tool(_ASSEMBLER, ["--preserve-numeric-ids", "-"], assembly, name, SPIRV_ASSEMBLY)
    if result.binary:
        return result.binary
    if match := _ASSEMBLER_ERROR.search(result.log):
        line = int(match[1])
        raise Error(match[3][:_MAX_MESSAGE_LENGTH], name, line, int(match[2]), _get_line(text, line))
    raise _create_tool_error(result.log, name, SPIRV_ASSEMBLY)


def _enable_includes(text: str) -> str:
    """glslang accepts #include in GLSL only with an extension, which glslc enables implicitly."""
    version = _VERSION_DIRECTIVE.search(text)
    if version is None or not _INCLUDE_DIRECTIVE.search(text):
        return text
    header, body = text[: version.end()], text[version.end() :]
    return f"{header}#extension GL_GOOGLE_include_directive : enable\n#line {header.count('\n') + 1}\n{body}"


def _build_glslang_arguments(text: str, language: str, options: Options) -> list[str]:
    arguments = ["--stdin", "-S", "frag", "-V", "--target-env", "vulkan1.3", "-g"]
    arguments += ["--auto-map-bindings", "--auto-map-locations"]
    if language == HLSL:
        # glslang lacks this function, so the reader lets every descriptor index in HLSL be non-uniform.
        arguments += ["-D", "-e", options.entry_point or "main", "-DNonUniformResourceIndex(index)=(index)"]
        if _DX9_SAMPLING.search(text):  # the option changes the meaning of `sampler`
            arguments.append("--hlsl-dx9-compatible")
    else:
        arguments.append("-R")  # gathers OpenGL's uniforms outside a block into one
    for define in options.defines:
        if not _DEFINE.fullmatch(define):
            raise OptionError(f"the macro definition {define!r} is not NAME or NAME=VALUE")
        arguments.append(f"-D{define}" if "=" in define else f"-D{define}=1")
    return arguments + [f"-I{os.path.abspath(directory)}" for directory in options.include_directories]


def _run_glslang(text: str, name: str, language: str, options: Options) -> bytes:
    if stage := get_other_stage(name):
        raise Error(f"the file name says that this is a {stage} shader; irlower compiles only fragment shaders", name)
    arguments = _build_glslang_arguments(text, language, options)
    result = _run_tool(_GLSLANG, arguments, text if language == HLSL else _enable_includes(text), name, language)
    if "Entry point not found" in result.log:  # only a warning, whose result may be an empty shader
        message = f"no function is named '{options.entry_point or 'main'}'"
        raise Error(message, name, notes=["select the pixel shader with --entry-point NAME"])
    if result.binary:
        return result.binary
    if language != HLSL and "#version: ES shaders" in result.log and not _VERSION_DIRECTIVE.search(text + "\n"):
        raise Error("the shader has no #version directive", name, 1, notes=["begin it with '#version 450'"])
    raise _create_glslang_error(result.log, text, name) or _create_tool_error(result.log, name, language)


def _read_included_file(path: str) -> bytes:
    if not os.path.isfile(path):  # #line can name anything
        return b""
    with open(path, "rb") as file:
        return file.read()


def _create_glslang_error(log: str, text: str, name: str) -> Error | None:
    """Return the first diagnostic of `log`, with the later ones as notes."""
    matches = [match for match in map(_GLSLANG_ERROR.match, log.split("\n")) if match]
    matches = [match for match in matches if not _GLSLANG_SUMMARY.search(match["message"])] or matches
    errors = [
        Error(
            " ".join(match["message"][:_MAX_MESSAGE_LENGTH].split()),
            resolve_file_name(match["file"] or _GLSLANG_INPUT_NAME, name),
            0 if match["file"] == _GLSLANG_PREAMBLE_NAME else int(match["line"] or 0),
        )
        for match in matches[: _MAX_NOTE_COUNT + 1]
    ]
    if not errors:
        return None
    first, notes = errors[0], [str(error) for error in errors[1:]]
    if first.file != name:
        data = _read_included_file(first.file)
        text = decode_text(data)
        if data.startswith(b"\xef\xbb\xbf") and first.line <= 1:
            notes.insert(0, "this included file begins with a byte-order mark; save it without one")
    return Error(first.message, first.file, first.line, 0, _get_line(text, first.line), notes)
