"""Input size limits. Each is far above real use, and is checked in linear time.

Beyond them, LLVM's recursive parser would overflow its stack or exhaust memory.
"""

import re
from itertools import islice
from typing import Final

from irlower.errors import Error, UnsupportedError
from irlower.ir.types import INTEGER, Type

MAX_NESTING_DEPTH: Final = 100  # of brackets, and of named types
MAX_FUNCTION_VALUES: Final = 200_000  # values that one function defines
MAX_MODULE_INSTRUCTIONS: Final = 500_000  # in the IR, and in the machine code
MAX_METADATA_NODES: Final = 500_000
MAX_FUNCTIONS: Final = 65_536
MAX_INLINED_INSTRUCTIONS: Final = 1_000_000  # instructions that inlining adds to a module
MAX_NAMED_TYPES: Final = 2000  # LLVM is quadratic in the length of a chain of them
MAX_VECTOR_LENGTH: Final = 99_999
MAX_INTEGER_BITS: Final = 8192
MAX_TYPE_TEXT_LENGTH: Final = 100_000  # characters, with named structs expanded

NESTING_ERROR_MESSAGE: Final = f"types or brackets are nested more than {MAX_NESTING_DEPTH} deep, which is the limit"

_OPEN_BRACKETS: Final = b"([{<"
_CLOSE_BRACKETS: Final = b")]}>"
_NON_STRUCTURAL_BYTES: Final = bytes([b for b in range(256) if b not in _OPEN_BRACKETS + _CLOSE_BRACKETS + b'";\n'])
# The change in nesting depth for each byte, plus 1, since `bytes` cannot hold -1.
_DEPTH_DELTAS: Final = bytes([1 + (b in _OPEN_BRACKETS) - (b in _CLOSE_BRACKETS) for b in range(256)])
_STRING_OR_COMMENT: Final = re.compile(rb'"[^"]*"|;[^\n]*')
_NAMED_TYPE: Final = re.compile(rb"=\s*type\b")
_OVERLONG_VECTOR: Final = re.compile(rb"<\s*(?:vscale\s*x\s*)?0*[1-9]\d{5}")


def check_limits(text: bytes, filename: str) -> None:
    structure = _strip_strings_and_comments(text.translate(None, _NON_STRUCTURAL_BYTES))
    depth = 0
    for offset in range(len(structure)):
        depth += _DEPTH_DELTAS[structure[offset]] - 1
        if depth > MAX_NESTING_DEPTH:
            raise Error(NESTING_ERROR_MESSAGE, filename, _get_line_number(structure, offset))
    may_exceed_limits = _occurs_more_than(text, b"=", MAX_FUNCTION_VALUES) or _occurs_more_than(
        text, b"type", MAX_NAMED_TYPES
    )
    if may_exceed_limits or _OVERLONG_VECTOR.search(text):
        _check_lengths(_strip_strings_and_comments(text), filename)


def _occurs_more_than(text: bytes, word: bytes, limit: int) -> bool:
    """Each occurrence that counts is in a definition of at least 8 bytes, so short text needs no search."""
    return len(text) > 8 * limit and text.count(word) > limit


def check_module_size(canonical: str, filename: str) -> None:
    """In `canonical`, which LLVM printed, the start of a line tells what it defines."""
    for line_start, limit, noun in (
        ("\n  ", MAX_MODULE_INSTRUCTIONS, "instructions"),
        ("\n!", MAX_METADATA_NODES, "metadata nodes"),
        ("\ndefine ", MAX_FUNCTIONS, "functions"),
    ):
        if len(canonical) > limit and canonical.count(line_start) > limit:
            raise Error(f"the module has more than {limit:,} {noun}, which is the limit", filename)


def check_type(type: Type) -> None:
    """Check the limits on the expanded `type`; named types can exceed them in short text."""
    if type.depth > MAX_NESTING_DEPTH:
        raise UnsupportedError(NESTING_ERROR_MESSAGE)
    if len(type.text) > MAX_TYPE_TEXT_LENGTH:
        raise UnsupportedError(f"a type is longer than {MAX_TYPE_TEXT_LENGTH:,} characters, which is the limit")
    if type.kind == INTEGER and type.bits > MAX_INTEGER_BITS:
        raise UnsupportedError(f"{type.text} is wider than i{MAX_INTEGER_BITS}, which is the limit")


def _check_lengths(code: bytes, filename: str) -> None:
    vector = _OVERLONG_VECTOR.search(code)
    if vector:
        message = f"a vector has more than {MAX_VECTOR_LENGTH:,} elements, which is the limit"
        raise Error(message, filename, _get_line_number(code, vector.start()))
    for excess_match in islice(_NAMED_TYPE.finditer(code), MAX_NAMED_TYPES, None):
        message = f"there are more than {MAX_NAMED_TYPES:,} named types, which is the limit"
        raise Error(message, filename, _get_line_number(code, excess_match.start()))
    starts = [match.start() for match in re.finditer(rb"define\s", code)]
    for start, end in zip(starts, [*starts[1:], len(code)], strict=False):
        body_end = code.find(b"\n}", start, end)
        if code.count(b"=", start, end if body_end < 0 else body_end) > MAX_FUNCTION_VALUES:
            message = f"a function defines more than {MAX_FUNCTION_VALUES:,} values, which is the limit"
            raise Error(message, filename, _get_line_number(code, start))


def _strip_strings_and_comments(text: bytes) -> bytes:
    return _STRING_OR_COMMENT.sub(b"", text)


def _get_line_number(text: bytes, offset: int) -> int:
    return text.count(b"\n", 0, offset) + 1
