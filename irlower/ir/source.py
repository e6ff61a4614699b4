"""Loads an input file into a `Module`: LLVM IR through llvmlite, anything else through the SPIR-V reader.

Each reader is imported on first use, so that neither adds to the other's start-up time.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Final, final

from irlower.errors import Error, OptionError, UnsupportedError
from irlower.ir import languages
from irlower.ir.module import Module
from irlower.options import Options
from irlower.support.file_io import check_size, decode_text
from irlower.target.subtarget import get_function_target
lazy from irlower.ir.front_ends import compile_to_spirv, locate_instructions, resolve_file_name
lazy from irlower.ir.llc_attributes import apply_llc_options
lazy from irlower.ir.llvm.binding import ParseResult, parse_and_verify
lazy from irlower.ir.llvm.limits import check_limits, check_module_size
lazy from irlower.ir.llvm.newer_syntax import downgrade_syntax, restore_source_line
lazy from irlower.ir.llvm.parse_diagnostics import diagnose_parse_failure
lazy from irlower.ir.llvm.parser import parse_canonical_text
lazy from irlower.ir.llvm.source_locations import SourceLocator
lazy from irlower.ir.printer import print_module
lazy from irlower.ir.spirv.embedded_sources import read_embedded_sources
lazy from irlower.ir.spirv.interface import PipelineOptions, ShaderInterface
lazy from irlower.ir.spirv.reader import TRIPLE, read_spirv

_DEFAULT_OPTIONS: Final = Options()
# llc supplies the target's layout to a module that has none. LLVM's verifier needs it for the width of a ptrmask.
_POINTER_LAYOUT: Final = (
    'target datalayout = "p2:32:32-p3:32:32-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48" '
)


class Source:
    """One input file: its name, its LLVM IR as text, and the module in it.

    For bitcode, `text` is the disassembly, and line numbers refer to that. A module that was
    built in memory has no `canonical` text, and its errors use each value's `location`.
    """

    interface: ShaderInterface | None = None  # the ABI that the SPIR-V reader chose

    def __init__(self, name: str, text: str, canonical: str, module: Module | None = None) -> None:
        self.name = name
        self._text = text
        self.canonical = canonical
        self.module: Module = parse_canonical_text(canonical) if module is None else module

    @property
    def text(self) -> str:
        return self._text

    @property
    def llvm_ir(self) -> str:
        """The module as LLVM prints it."""
        return self.canonical or self.text

    @property
    def source_files(self) -> dict[str, str]:
        """The high-level source text, by the `file` of each value's `location`, where it is known."""
        return {}

    def get_source_line(self, file: str, line: int) -> str:
        """Return the 1-based `line` of one of `source_files`, or "" if it is unknown."""
        lines = self._lines_by_file.get(file, [])
        return lines[line - 1] if 0 < line <= len(lines) else ""

    @cached_property
    def _lines_by_file(self) -> dict[str, list[str]]:
        return {file: text.split("\n") for file, text in self.source_files.items()}

    def make_function_error(self, function: str, position: int, message: str, notes: Sequence[str] = ()) -> Error:
        """Return an `Error` at instruction `position` of `function`, or at its header for -1."""
        return self._locator.make_error(message, function, position, notes)

    @cached_property
    def _locator(self) -> SourceLocator:
        """Shared by the errors of all functions, since it indexes the whole text."""
        return SourceLocator(self)

    def make_module_error(self, pattern: str, message: str) -> Error:
        """Return an `Error` at the first match of `pattern` outside a comment."""
        for line_number, line in enumerate(self._text.split("\n"), 1):
            if match := re.search(pattern, line.partition(";")[0]):
                return Error(message, self.name, line_number, match.start() + 1, line)
        return Error(message, self.name)


@final
class SpirvSource(Source):
    """A SPIR-V module, or a file that was compiled to one. `text` is the IR that the reader built."""

    def __init__(self, name: str, language: str, source_text: str, binary: bytes, options: Options) -> None:
        super().__init__(name, "", "", Module())
        self.language = language
        self.binary = binary
        self._source_text = source_text
        self._printed_text = ""
        self._source_files: dict[str, str] | None = None
        target = get_function_target({}, TRIPLE, options.mcpu, options.mtriple, options.mattr)
        pipeline = PipelineOptions(
            options.entry_point,
            options.spec_constants,
            options.color_formats,
            options.samples,
            language == languages.HLSL,
        )
        locations = locate_instructions(source_text, name) if language == languages.SPIRV_ASSEMBLY else []
        try:
            self.module, self.interface = read_spirv(binary, target, pipeline, name, locations)
        except OptionError:
            raise
        except Error as error:
            file = self._resolve_file_name(error.file) if error.line else name
            source_line = self.get_source_line(file, error.line) if error.line else ""
            raise Error(error.message, file, error.line, error.column, source_line, error.notes) from None
        known_ids = [constant.id for constant in self.interface.spec_constants]
        for constant_id, _ in options.spec_constants:
            if constant_id not in known_ids:
                notes = [f"its ids are: {', '.join(map(str, sorted(known_ids))) or 'none'}"]
                raise Error(f"the shader has no specialization constant with id {constant_id}", name, notes=notes)
        if language in (languages.GLSL, languages.HLSL):
            self._rename_location_files()

    @property
    def text(self) -> str:
        self._printed_text = self._printed_text or print_module(self.module)
        return self._printed_text

    @property
    def source_files(self) -> dict[str, str]:
        if self._source_files is None:
            embedded_sources = read_embedded_sources(self.binary)
            self._source_files = {self._resolve_file_name(file): text for file, text in embedded_sources.items()}
            if self._source_text:
                self._source_files[self.name] = self._source_text
        return self._source_files

    def _resolve_file_name(self, file: str) -> str:
        return resolve_file_name(file, self.name) if self.language in (languages.GLSL, languages.HLSL) else file

    def _rename_location_files(self) -> None:
        """glslang reads standard input, so it does not know the user's path. Values share locations."""
        function = self.module.functions[0]
        locations = {function.location, *(value.location for block in function.blocks for value in block.values)}
        for location in filter(None, locations):
            location.file = self._resolve_file_name(location.file)


def load(
    data: str | bytes, name: str = "<input>", options: Options = _DEFAULT_OPTIONS, *, is_trusted: bool = False
) -> Source:
    """Read LLVM IR, SPIR-V, GLSL or HLSL. Raises `Error` if it is not a valid shader for AMD GPUs.

    The IR of a SPIR-V shader depends on the target, so compile the result with the same `options`.
    """
    source = _load_by_language(data, name, options, is_trusted)
    if options.llc_options:
        apply_llc_options(source.module, options.llc_options)
    return source


def _load_by_language(data: str | bytes, name: str, options: Options, is_trusted: bool) -> Source:
    check_size(len(data), name)
    if isinstance(data, bytes) and languages.is_spirv_binary(data):
        return SpirvSource(name, languages.SPIRV, "", data, options)
    if languages.is_bitcode(data):
        return _load_llvm_ir(data, "", name, is_trusted)
    text = decode_text(data)
    language = languages.detect_text_language(text, name)
    if language == languages.LLVM_IR:
        return _load_llvm_ir(data, text, name, is_trusted)
    if language == languages.SPIRV:  # by its suffix alone; the reader reports the wrong magic number
        return SpirvSource(name, language, "", text.encode(), options)
    return SpirvSource(name, language, text, compile_to_spirv(text, name, language, options), options)


def _load_llvm_ir(data: str | bytes, text: str, name: str, is_trusted: bool) -> Source:
    if languages.is_bitcode(data):
        parse_result = parse_and_verify(data)
        check_limits(parse_result.canonical.encode(), name)
    elif "\0" in text:  # llvmlite would silently truncate the text there
        parse_result = ParseResult("", "a NUL byte")
    else:
        check_limits(text.encode(), name)
        parse_result = parse_and_verify(text, is_trusted)
        if "ptrmask" in parse_result.error_message and "target datalayout" not in text:
            retry_result = parse_and_verify(_POINTER_LAYOUT + text)
            parse_result = parse_result if retry_result.error_message else retry_result
        if parse_result.error_message and not parse_result.canonical:
            parse_result = _parse_newer_syntax(data, text, name, parse_result)
    if parse_result.error_message:
        raise diagnose_parse_failure(data, text, name, parse_result)
    check_module_size(parse_result.canonical, name)
    try:
        source = Source(name, text or parse_result.canonical, parse_result.canonical)
    except UnsupportedError as error:
        raise Error(error.message, name) from None
    _check_triple(source)
    return source


def _parse_newer_syntax(data: str | bytes, text: str, name: str, parse_result: ParseResult) -> ParseResult:
    downgraded_text = downgrade_syntax(text)
    if downgraded_text != text:
        parse_result = parse_and_verify(downgraded_text)
    if parse_result.error_message:
        error = diagnose_parse_failure(data, downgraded_text, name, parse_result)
        raise restore_source_line(error, text, downgraded_text)
    return parse_result


def _check_triple(source: Source) -> None:
    triple = source.module.triple
    if triple and not triple.startswith(("amdgcn", "amdgpu")):
        message = f"this IR is for the target '{triple}'; irlower compiles for 'amdgcn'"
        raise source.make_module_error(re.escape(f'"{triple}"'), message)
