"""Diagnostics for input that LLVM failed to parse or verify."""

import re

from irlower.errors import Error
from irlower.ir.llvm.binding import ParseResult
from irlower.ir.llvm.source_locations import locate_verifier_error

_PARSE_ERROR = re.compile(r"<string>:(\d+):(\d+): error: (.*)")
_SIGNATURE_LENGTH = 1 << 16

# Formats commonly passed instead of LLVM IR: (signature regex, format name, hint).
_OTHER_FORMATS = (
    (rb"\A\x7fELF", "an ELF object", "give the .ll or .bc file that it was made from"),
    (
        rb"\A(\xff\xfe|\xfe\xff|\0?([^\0]\0){4})",
        "UTF-16 or UTF-32 text",
        "save it as UTF-8 (PowerShell's > writes UTF-16)",
    ),
    (rb"(?m)^graph ['\"]", "a selection graph", "to run a pass on it, add -run-pass=PASS"),
    (rb"(?m)^function @|^bb\.\d+.*:", "machine IR", "to run a pass on it, add -run-pass=PASS"),
    (
        rb"(?m)^\s*(\.text|\.amdgcn_target|s_endpgm|[sv]_[a-z]+_[a-z0-9_]+\s+[sv][\d\[])",
        "assembly",
        "to verify it against its IR, run: irlower check shader.ll --asm shader.s",
    ),
)


def diagnose_parse_failure(data: str | bytes, text: str, filename: str, parse_result: ParseResult) -> Error:
    if not parse_result.canonical and not re.search(r"(?m)^\s*define\s", text):
        prefix = data[:_SIGNATURE_LENGTH]
        prefix = prefix if isinstance(prefix, bytes) else prefix.encode(errors="replace")
        for signature, format_name, hint in _OTHER_FORMATS:
            if re.search(signature, prefix):
                return Error(f"this is {format_name}, not LLVM IR", filename, notes=[hint])
    if "\0" in text:
        return Error("the input contains a NUL byte", filename, text.count("\n", 0, text.index("\0")) + 1)
    match = _PARSE_ERROR.search(parse_result.error_message)
    if match and not parse_result.canonical:
        line = int(match[1])
        source_line = text.split("\n")[line - 1]
        line_prefix = source_line.encode()[: int(match[2]) - 1]  # LLVM counts bytes
        return Error(match[3], filename, line, len(line_prefix.decode(errors="ignore")) + 1, source_line)
    message, *detail_lines = [line for line in parse_result.error_message.split("\n") if line.strip()]
    notes = [line.strip()[:200] for line in detail_lines[:4]]
    if not parse_result.canonical:
        return Error(f"cannot read the {'IR' if text else 'bitcode'}: {message}", filename, notes=notes)
    location = locate_verifier_error(text or parse_result.canonical, parse_result.canonical, detail_lines)
    return Error(f"invalid IR: {message}", filename, location.line, location.column, location.text, notes)
