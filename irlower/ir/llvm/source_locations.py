"""Maps IR instructions to source locations in the input text.

LLVM's canonical text renumbers values and drops comments, so an instruction is identified by its
position in its function. Locations are computed only for diagnostics and traces.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Protocol

from irlower.errors import Error
from irlower.ir.llvm.lexer import decode_string
from irlower.ir.module import Module, SourceLocation

_NAME = r'(?:"[^"]*"|[-\w$.]+)'
_STATEMENT_PATTERN = re.compile(
    rf"""
      ;[^\n]*
    | \bdefine\b(?:"[^"]*"|[^@"])*(?P<function>@{_NAME})
    | (?P<result>%{_NAME})\s*=\s*(?:(?:must|no)?tail\s+)?(?P<opcode>\w+)
    | [%@!\#]{_NAME} | {_NAME}: | "[^"]*"
    | \bcall\s+void\s+@llvm\.dbg\.
    | \b(?P<statement>store|ret|br|switch|unreachable|fence|call|load|atomicrmw|cmpxchg)\b
    """,
    re.VERBOSE,
)


class Source(Protocol):
    """What the locator uses of `ir.source.Source`, which imports this module."""

    name: str
    canonical: str
    module: Module

    @property
    def text(self) -> str: ...

    def get_source_line(self, file: str, line: int) -> str: ...


@dataclass(frozen=True)
class TextPosition:
    line: int  # 1-based; 0 if unknown
    column: int
    name: str  # the result's name in the source; "" if it has none
    text: str  # the whole line


UNKNOWN_LOCATION = TextPosition(0, 0, "", "")


class _StatementIndex:
    """The source locations of each function's header and statements."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.headers: dict[str, TextPosition] = {}
        self.statements: dict[str, list[tuple[str, TextPosition]]] = {}
        statements: list[tuple[str, TextPosition]] = []
        for match in _STATEMENT_PATTERN.finditer(text):
            if match["function"]:
                name = decode_string(match["function"])
                self.headers[name] = self._make_location(match.start(), "")
                statements = self.statements[name] = []
            elif opcode := match["opcode"] or match["statement"]:
                statements.append((opcode, self._make_location(match.start(), match["result"] or "")))

    def _make_location(self, offset: int, name: str) -> TextPosition:
        line = bisect_right(self._line_starts, offset)
        return TextPosition(line, offset - self._line_starts[line - 1] + 1, name, self._lines[line - 1])

    def align_statements(self, function: str, parsed_opcodes: list[str]) -> list[TextPosition]:
        """Return a location for each of `parsed_opcodes`, which auto-upgrade may have changed."""
        statements = self.statements.get(function, [])
        source_opcodes = [opcode for opcode, _ in statements]
        if len(source_opcodes) == len(parsed_opcodes):
            return [location for _, location in statements]
        if not statements:
            return [self.headers.get(function, UNKNOWN_LOCATION)] * len(parsed_opcodes)
        locations = []
        for _, first, last, start, end in SequenceMatcher(None, source_opcodes, parsed_opcodes).get_opcodes():
            for offset in range(end - start):
                nearest = min(first + offset, max(last - 1, first), len(statements) - 1)
                locations.append(statements[nearest][1])
        return locations


class SourceLocator:
    """Looks up the locations of the functions and instructions of `source`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._statement_index = _StatementIndex(source.text)
        self._location_cache: dict[str, list[TextPosition]] = {}
        self._locations: dict[str, dict[int, SourceLocation | None]] = {}

    def get_location(self, function: str, position: int) -> TextPosition:
        """Return the location of instruction `position` in `function`, or of its header for -1."""
        if not self.source.text:
            location = self._find_location(function, position)
            return TextPosition(location.line, location.column, "", "") if location else UNKNOWN_LOCATION
        if position < 0:
            return self._statement_index.headers.get(function, UNKNOWN_LOCATION)
        if function not in self._location_cache:
            ir_function = next(candidate for candidate in self.source.module.functions if candidate.name == function)
            parsed_opcodes = [_get_opcode_keyword(value.op) for block in ir_function.blocks for value in block.values]
            self._location_cache[function] = self._statement_index.align_statements(function, parsed_opcodes)
        return self._location_cache[function][position]

    def make_error(self, message: str, function: str, position: int, notes: Sequence[str] = ()) -> Error:
        """Return an `Error` in the user's file, which is not the IR if the module was built in memory."""
        source, location = self.source, self._find_location(function, position)
        text_position = self.get_location(function, position)
        if source.canonical:
            if location and location.line:
                notes = [*notes, f"its debug location is {location}"]
            return Error(message, source.name, text_position.line, text_position.column, text_position.text, notes)
        if source.text and position >= 0:
            notes = [*notes, f"line {text_position.line} of -emit-llvm: {text_position.text.strip()[:200]}"]
        if location is None or not location.line:
            return Error(message, source.name, notes=notes)
        source_line = source.get_source_line(location.file, location.line)
        return Error(message, location.file or source.name, location.line, location.column, source_line, notes)

    def format_location(self, function: str, position: int) -> str:
        """Return FILE:LINE of instruction `position` in the user's file, or FILE if the line is unknown."""
        error = self.make_error("", function, position)
        return f"{error.file}:{error.line}" if error.line else error.file

    def _find_location(self, function: str, position: int) -> SourceLocation | None:
        if function not in self._locations:
            self._locations[function] = {}
            for written in self.source.module.functions:
                if written.name == function:
                    match = {v.position: v.location for b in written.blocks for v in b.values}
                    self._locations[function] = match | {-1: written.location}
        return self._locations[function].get(position)


def locate_verifier_error(text: str, canonical: str, quoted_lines: list[str]) -> TextPosition:
    """Locate in `text` the last of `quoted_lines` found in `canonical`, or a function they name."""
    source_index, canonical_index = _StatementIndex(text), _StatementIndex(canonical)
    for quoted_line in reversed(quoted_lines[:8]):
        for function, statements in canonical_index.statements.items():
            lines = [location.text.strip() for _, location in statements]
            if quoted_line.strip() in lines:
                locations = source_index.align_statements(function, [opcode for opcode, _ in statements])
                return locations[lines.index(quoted_line.strip())]
    function_names = [
        decode_string(name) for quoted_line in quoted_lines[:8] for name in re.findall(f"@{_NAME}", quoted_line)
    ]
    return next(
        (source_index.headers[name] for name in function_names if name in source_index.headers), UNKNOWN_LOCATION
    )


def _get_opcode_keyword(op: str) -> str:
    return "call" if op.startswith("llvm.") or op == "asm" else op.partition(".")[0]
