"""Accepts the LLVM 23 syntax that shaders use. Delete this module when llvmlite reads LLVM 23.

It is imported only for text that LLVM 22 rejects, or that declares an intrinsic unknown to LLVM 22.
"""

import math
import re
import struct
from fractions import Fraction

from irlower.errors import Error
from irlower.ir import types
from irlower.ir.module import NO_DETAILS, Module

# The exponent and fraction widths of each float type.
_FORMATS = {"half": (5, 10), "bfloat": (8, 7), "float": (8, 23), "double": (11, 52)}
_TOKEN = re.compile(
    r"""
      ;[^\n]* | "[^"]*"
    | denormal_fpenv\s*\((?P<modes>[\w\s|,:]{1,200})\)
    | f0x(?P<bits>[0-9A-Fa-f]{1,16})\b
    | (?P<sign>[-+])(?:(?P<special>inf|qnan)\b|(?P<nan>s?nan)\(0x(?P<payload>[0-9A-Fa-f]{1,13})\))
    | (?P<number>[-+]?(?:0x[0-9A-Fa-f]\.[0-9A-Fa-f]{0,13}[pP][-+]?\d{1,3}
        | \d{1,400}\.\d{0,400}(?:[eE][-+]?\d{1,3})?))(?![\w.:])
    | [%@!\#$]?[-\w$.]+
    """,
    re.VERBOSE | re.ASCII,
)
_DENORMAL_MODE = r"(?:ieee|preservesign|positivezero|dynamic)"
_DENORMAL_ENTRY = re.compile(rf"(float:)?({_DENORMAL_MODE}(?:\|{_DENORMAL_MODE})?)")
_NEWER_KEYWORD = re.compile(r"\b(?:b(?:8|16|32|64|128)|nooutline|flatten|noipa|elementwise)\b|dead_on_return\(")
_NEWER_SYNTAX_NOTE = (
    "this may be syntax newer than LLVM 22; of LLVM 23's, irlower reads float literals, denormal_fpenv, "
    "the amdgpu triple and ptr.s.buffer.load"
)


def downgrade_syntax(text: str) -> str:
    """Rewrite float literals and denormal_fpenv as LLVM 22 spells them. Line numbers do not change."""
    type_name = ""  # a literal has the last float type before it, as in `fadd float %a, 0.1`

    def rewrite_token(match: re.Match[str]) -> str:
        nonlocal type_name
        if match[0] in _FORMATS or match[0] in ("fp128", "x86_fp80", "ppc_fp128"):
            type_name = match[0]
        elif match["modes"]:
            return _rewrite_denormal_modes(match["modes"]) or match[0]
        elif match.lastgroup and type_name in _FORMATS:
            literal = _round_number(match["number"], type_name) if match["number"] else _rewrite_bits(match, type_name)
            return literal or match[0]
        return match[0]

    return _TOKEN.sub(rewrite_token, text)


def _rewrite_denormal_modes(modes: str) -> str:
    """Rewrite `OUTPUT|INPUT, float: OUTPUT|INPUT`, whose parts are optional. Return "" if it is malformed."""
    attributes = []
    for entry in "".join(modes.split()).split(","):
        match = _DENORMAL_ENTRY.fullmatch(entry)
        if match is None:
            return ""
        value = match[2].replace("|", ",").replace("sign", "-sign").replace("zero", "-zero")
        attributes.append(f'"denormal-fp-math{"-f32" if match[1] else ""}"="{value}"')
    return " ".join(attributes) + "\n" * modes.count("\n")


def _format_double(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex().upper()


def _round_number(literal: str, type_name: str) -> str:
    """Round `literal` to `type_name` in one step. Return "" if LLVM 22 reads it as it is, or if it overflows."""
    exponent_width, fraction_width = _FORMATS[type_name]
    is_hexadecimal = "x" in literal
    nearest_double = float.fromhex(literal) if is_hexadecimal else float(literal)
    if math.isinf(nearest_double):
        return ""
    bias = (1 << exponent_width - 1) - 1
    ulp = Fraction(2) ** (max(math.frexp(nearest_double)[1] - 1, 1 - bias) - fraction_width)
    rounded = round(Fraction(nearest_double if is_hexadecimal else literal) / ulp) * ulp
    if abs(rounded) >= 2 ** (bias + 1) or (not is_hexadecimal and (type_name == "double" or rounded == nearest_double)):
        return ""
    return _format_double(math.copysign(rounded, nearest_double))


def _rewrite_bits(match: re.Match[str], type_name: str) -> str:
    """Rewrite a bit pattern, an infinity or a NaN. Return "" if it does not fit `type_name`."""
    exponent_width, fraction_width = _FORMATS[type_name]
    quiet_bit, payload = 1 << fraction_width - 1, int(match["payload"] or "0", 16)
    if match["bits"]:
        bits = int(match["bits"], 16)
        if 4 * len(match["bits"]) != 1 + exponent_width + fraction_width:
            return ""
    elif payload >= quiet_bit or (match["nan"] == "snan" and not payload):
        return ""
    else:
        bits = ((match["sign"] == "-") << exponent_width | (1 << exponent_width) - 1) << fraction_width | payload
        bits |= quiet_bit if match["special"] == "qnan" or match["nan"] == "nan" else 0
    if type_name != "float":
        return {"half": f"0xH{bits:04X}", "bfloat": f"0xR{bits:04X}", "double": f"0x{bits:016X}"}[type_name]
    if bits >> 23 & 0xFF == 0xFF:  # a conversion would quiet a signaling NaN
        return f"0x{bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29:016X}"
    return _format_double(struct.unpack(">f", bits.to_bytes(4))[0])


def restore_source_line(error: Error, text: str, downgraded_text: str) -> Error:
    """Return `error`, which is about `downgraded_text`, with its line from `text` and a note if that may be too new."""
    line = text.split("\n")[error.line - 1] if error.source_line else ""
    is_newer = text != downgraded_text or 'triple = "amdgpu' in text or _NEWER_KEYWORD.search(line.partition(";")[0])
    notes = (
        [*error.notes, _NEWER_SYNTAX_NOTE] if is_newer and not error.message.startswith("invalid IR") else error.notes
    )
    column = error.column if line[: error.column] == error.source_line[: error.column] else 0
    return Error(error.message, error.file, error.line, column, line, notes)


def resolve_newer_intrinsics(module: Module) -> None:
    """Turn each well-typed ptr.s.buffer.load into s.buffer.load, whose descriptor may then be a pointer."""
    operand_types = [types.get_pointer_type(8), types.I32, types.I32]
    for value in [value for function in module.functions for block in function.blocks for value in block.values]:
        is_load = value.op == "call" and value.details.text.startswith("llvm.amdgcn.ptr.s.buffer.load.")
        is_well_typed = is_load and value.type.bits and [arg.type for arg in value.args] == operand_types
        if is_well_typed and value.args[2].op == "constant":
            value.op, value.details = f"llvm.amdgcn.s.buffer.load.{value.type.suffix}", NO_DETAILS
