"""Detects the language of an input from its content and file name."""

import re
from typing import Final

LLVM_IR: Final = "LLVM IR"
SPIRV: Final = "SPIR-V"
SPIRV_ASSEMBLY: Final = "SPIR-V assembly"
GLSL: Final = "GLSL"
HLSL: Final = "HLSL"

SPIRV_MAGIC: Final = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")  # little and big endian
_BITCODE_MAGIC: Final = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_SUFFIXES: Final = {".spv": SPIRV, ".spvasm": SPIRV_ASSEMBLY, ".hlsl": HLSL, ".glsl": GLSL, ".frag": GLSL}
# In order of precedence: assembly can quote GLSL in OpSource, and any language can in a comment.
_SIGNATURES: Final = (
    (r"^[ \t]*define [^\n@]*@", LLVM_IR),
    (r"^[ \t]*Op(?:Capability|MemoryModel)\b", SPIRV_ASSEMBLY),
    (r"^[ \t]*#[ \t]*version[ \t]+\d", GLSL),
    (r"(?i::\s{0,99}SV_(?:Target|Position|Depth))", HLSL),
    (r"^[ \t]*void\s{1,99}main\s{0,99}\(", GLSL),
)


def is_bitcode(data: str | bytes) -> bool:
    return isinstance(data, bytes) and data.startswith(_BITCODE_MAGIC)


def is_spirv_binary(data: str | bytes) -> bool:
    return isinstance(data, bytes) and data.startswith(SPIRV_MAGIC)


def detect_text_language(text: str, name: str) -> str:
    """The content takes precedence over the suffix, since .frag is in use for both GLSL and HLSL."""
    suffix = name[name.rfind(".") :].lower()
    if suffix == ".hlsl":
        return HLSL
    for signature, language in _SIGNATURES:
        if re.search(signature, text, re.MULTILINE) and (language != GLSL or suffix != ".spvasm"):
            return language
    return _SUFFIXES.get(suffix, LLVM_IR)
