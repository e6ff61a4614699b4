"""Reads machine code from a file: an ELF object, raw code, or the encodings in an llvm-objdump or RADV listing."""

import re
from dataclasses import dataclass, field

from irlower.errors import Error
from irlower.support.file_io import decode_text
from irlower.support.text_limits import ASSEMBLY_LIMITS, split_lines

MAX_CODE_SIZE = 1 << 20  # bytes, over all functions
ANY_OS = "any"
ELF_MAGIC = b"\x7fELF"
_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_PADDING = (0xBF9F0000).to_bytes(4, "little"), (0xBF800000).to_bytes(4, "little")  # s_code_end and s_nop 0

_ALU_LINE = re.compile(r"[ \t]*[sv]_\w")
# llvm-objdump ends a line with `// address: dwords <label>`, and RADV with `; dwords`.
_ENCODING = re.compile(r"(?:// *([0-9a-fA-F]{8,16}):|;)((?: [0-9a-fA-F]{8}){1,8})(?: <[^<]*>)?[ \t]*$")
_OBJDUMP_SYMBOL = re.compile(r"(?:[0-9a-f]{8,16} )?<(?!\.L|L\d+>|BB\d)(.+)>:\s*")
_RADV_HEADER = "disasm:"
_RADV_REPEAT = re.compile(r"\s*\(then repeated (\d{1,9}) times\)")


@dataclass
class FunctionCode:
    name: str  # empty if the file has no symbols
    code: bytes
    symbols: dict[int, str] = field(default_factory=dict)  # the expression of each relocated dword, by offset
    config: list[int] = field(default_factory=list)  # its dwords of .AMDGPU.config
    mnemonics: dict[int, str] = field(default_factory=dict)  # those that a listing shows, by offset


@dataclass
class CodeObject:
    functions: list[FunctionCode]
    gpu: str = ""  # only an ELF object names its GPU and operating system
    os: str = ANY_OS
    data: dict[str, bytes | None] = field(default_factory=dict)  # by symbol; None if it needs relocation


def check_code_size(size: int, name: str) -> None:
    if size > MAX_CODE_SIZE:
        raise Error(f"the machine code is larger than {MAX_CODE_SIZE >> 20} MB, which is the limit", name)


def is_binary(data: bytes) -> bool:
    """Text has no control characters, unless it is UTF-16."""
    return bool(_CONTROL_CHARACTER.search(data)) and not (data.startswith(_BYTE_ORDER_MARKS) and data[3:4] == b"\0")


def read_raw_code(data: bytes, name: str) -> CodeObject:
    check_code_size(len(data), name)
    if len(data) % 4:
        raise Error(f"this is neither text nor machine code: its {len(data)} bytes are not whole dwords", name)
    return CodeObject([FunctionCode("", _strip_padding(data, _PADDING[:1]))])


def _strip_padding(code: bytes, dwords: tuple[bytes, ...]) -> bytes:
    end = len(code)
    while code.endswith(dwords, 0, end):
        end -= 4
    return code[:end]


def _select_code_lines(text: str, name: str) -> list[tuple[int, str]]:
    """Return the numbered lines that may hold code. RADV prints its IR too, so only its `disasm:` sections count."""
    lines = list(enumerate(split_lines(text, name, ASSEMBLY_LIMITS), 1))
    if not any(line.strip() == _RADV_HEADER for _, line in lines):
        return lines
    selected, is_in_section = [], False
    for number, line in lines:
        is_in_section = line.strip() == _RADV_HEADER or (is_in_section and bool(line.strip()))
        selected += [(number, line)] * is_in_section
    return selected


def read_listing(data: str | bytes, name: str) -> CodeObject | None:
    """Return None unless every ALU instruction of `data` has its encoding in a comment."""
    lines = _select_code_lines(decode_text(data), name)
    alu_lines = [line for _, line in lines if _ALU_LINE.match(line)]
    if not alu_lines or not all(map(_ENCODING.search, alu_lines)):
        return None
    functions, buffers = [FunctionCode("", b"")], [bytearray()]
    encoding, next_address, total_size = b"", None, 0
    for number, line in lines:
        count = 0
        if (symbol := _OBJDUMP_SYMBOL.fullmatch(line)) or line.strip() == _RADV_HEADER:
            functions.append(FunctionCode(symbol[1] if symbol else "", b""))
            buffers.append(bytearray())
            next_address = None
        elif repeat := _RADV_REPEAT.match(line):
            count = int(repeat[1])
        elif match := _ENCODING.search(line):
            encoding, count = b"".join(bytes.fromhex(dword)[::-1] for dword in match[2].split()), 1
            functions[-1].mnemonics[len(buffers[-1])] = line.split()[0]
            if match[1] and next_address not in (None, int(match[1], 16)):
                raise Error(f"the listing omits the code at address {next_address:#x}", name, number)
            next_address = int(match[1], 16) + len(encoding) if match[1] else None
        total_size += len(encoding) * count
        check_code_size(total_size, name)
        buffers[-1] += encoding * count
    for function, buffer in zip(functions, buffers, strict=True):
        function.code = _strip_padding(bytes(buffer), _PADDING)
    return CodeObject([function for function in functions if function.code])
