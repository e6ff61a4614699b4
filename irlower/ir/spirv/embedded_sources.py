"""Extracts the source text that a front end embedded in a SPIR-V module."""

from typing import Final

from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.binary import decode_string, unpack_words
from irlower.support.file_io import decode_text

_DEBUG_SOURCE_CONTINUED: Final = 102
# Before SPIR-V 1.1, glslang lists its options in comments ahead of the text, and then this directive.
_GLSLANG_HEADER_START: Final = "// OpModuleProcessed"
_GLSLANG_HEADER_END: Final = "#line 1\n"


def _list_instructions(data: bytes) -> list[list[int]]:
    """Return the complete instructions of a possibly invalid module, with the opcode alone in word 0."""
    word_count = len(data) // 4
    words = unpack_words(data)
    instructions, offset = [], 5
    while offset < word_count and 0 < words[offset] >> 16 <= word_count - offset:
        end = offset + (words[offset] >> 16)
        instructions.append([words[offset] & 0xFFFF, *words[offset + 1 : end]])
        offset = end
    return instructions


def read_embedded_sources(data: bytes) -> dict[str, str]:
    """Return the text of each OpSource and DebugSource, by file name."""
    strings: dict[int, str] = {}
    debug_sets: set[int] = set()
    files: dict[str, list[str]] = {}
    parts: list[str] = []
    for words in _list_instructions(data):
        opcode = words[0]
        if opcode == spv.OpString and len(words) > 2:
            strings[words[1]] = decode_string(words, 2)
        elif opcode == spv.OpExtInstImport and len(words) > 2 and ".DebugInfo." in decode_string(words, 2):
            debug_sets.add(words[1])
        elif opcode == spv.OpSource and len(words) > 4:
            parts = files[strings.get(words[3], "")] = [decode_string(words, 4)]
        elif opcode == spv.OpSourceContinued:
            parts.append(decode_string(words, 1))
        elif opcode == spv.OpExtInst and len(words) > 5 and words[3] in debug_sets:
            if words[4] == spv.DebugInfoDebugSource and len(words) > 6:
                parts = files[strings.get(words[5], "")] = [strings.get(words[6], "")]
            elif words[4] == _DEBUG_SOURCE_CONTINUED:
                parts.append(strings.pop(words[5], ""))
    return {name: _remove_glslang_header(decode_text("".join(texts))) for name, texts in files.items()}


def _remove_glslang_header(text: str) -> str:
    return text.partition(_GLSLANG_HEADER_END)[2] if text.startswith(_GLSLANG_HEADER_START) else text
