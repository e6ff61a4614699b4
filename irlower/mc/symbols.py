"""The symbol names of functions and variables, in object files and assembly text."""

import re
from typing import Final

# The relocation for each specifier of a symbolic literal, and the ELF number of each relocation.
RELOCATION_TYPES: Final = {
    "@abs32@lo": "R_AMDGPU_ABS32_LO",
    "@abs32@hi": "R_AMDGPU_ABS32_HI",
    "": "R_AMDGPU_ABS32",
    "@gotpcrel32@lo": "R_AMDGPU_GOTPCREL32_LO",
    "@gotpcrel32@hi": "R_AMDGPU_GOTPCREL32_HI",
    "@rel32@lo": "R_AMDGPU_REL32_LO",
    "@rel32@hi": "R_AMDGPU_REL32_HI",
}
RELOCATION_NUMBERS: Final = dict(zip(RELOCATION_TYPES.values(), (1, 2, 6, 8, 9, 10, 11), strict=True))
# The driver's loader resolves these symbols, each to a 32-bit value.
SCRATCH_SYMBOLS: Final = ("SCRATCH_RSRC_DWORD0", "SCRATCH_RSRC_DWORD1")
# A symbol with one of these suffixes is relative to the preceding s_getpc_b64.
_PC_RELATIVE_SUFFIXES: Final = ("@rel32@lo", "@rel32@hi", "@gotpcrel32@lo", "@gotpcrel32@hi")

_IDENTIFIER_PATTERN: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_.$]*")
# Names that the assembler parses as a register or keyword unless they are quoted.
_RESERVED_NAME_PATTERN: Final = re.compile(
    r"(?:[vsa]|acc|ttmp)\d*(?:\.[lh])?|m0|null|off|abs|neg|sext|lit|lit64|pc"
    r"|(?:vcc|exec|scc|src_|tba|tma|flat_scratch|xnack_|shared_|private_|pops_|lds_direct).*"
)


def escape_unprintable(text: str) -> str:
    """Return `text` with each unprintable character replaced by LLVM's hexadecimal escapes."""
    if text.isprintable():
        return text
    return "".join([character if character.isprintable() else _escape_character(character) for character in text])


def _escape_character(character: str) -> str:
    return "".join([f"\\{byte:02X}" for byte in character.encode(errors="replace")])


def mangle_name(name: str) -> str:
    """Return the object file symbol for the function or variable `name`.

    Assembly cannot express a control character in a symbol, and reserves names that begin with a
    dot for directives, sections and local labels.
    """
    if name.isascii() and name.isdigit():  # an unnamed global, named as by llc
        return f"__unnamed_{int(name) + 1}"
    name = escape_unprintable(name.removeprefix("\x01"))  # LLVM's prefix that disables mangling
    return "_" + name if not name or name[0] == "." else name


def format_symbol(name: str) -> str:
    """Return the symbol `name` in assembly syntax, quoted if necessary."""
    if _IDENTIFIER_PATTERN.fullmatch(name) and not _RESERVED_NAME_PATTERN.fullmatch(name):
        return name
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def format_relocation(type: str, symbol: str, addend: int) -> str:
    """Return the operand text that the assembler turns into the relocation `type`."""
    specifier = next(specifier for specifier, name in RELOCATION_TYPES.items() if name == type)
    expression = format_symbol(symbol) + ("" if symbol in SCRATCH_SYMBOLS else specifier)
    # The printer takes a PC-relative expression without an addend for one that is not yet resolved.
    return expression + (f"{addend:+}" if addend or is_pc_relative(expression) else "")


def is_pc_relative(expression: str) -> bool:
    return expression.endswith(_PC_RELATIVE_SUFFIXES)


def split_expression(expression: str) -> tuple[str, str]:
    """Split the `expression` of a SYMBOL operand into its symbol and a specifier such as `@rel32@lo`."""
    if expression[0] == '"':
        end = expression.rindex('"')
        return re.sub(r"\\(.)", r"\1", expression[1:end]), expression[end + 1 :]
    name, separator, specifier = expression.partition("@")
    return name, separator + specifier
