"""The assembly parser: functions, their register settings, and data."""

import codecs
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from irlower.errors import Error
from irlower.mc.instruction_parser import AssemblySyntaxError, Statement, parse_integer, parse_statement
from irlower.mc.symbols import split_expression
from irlower.support.file_io import decode_text
from irlower.support.text_limits import ASSEMBLY_LIMITS, split_lines

DISASSEMBLY_HEADER = "; Disassembled by irlower"
_CODE_BEFORE_COMMENT = re.compile(r'(?:"(?:[^"\\]|\\.)*"|(?!//)[^;])*')
_LABEL = re.compile(r'("(?:[^"\\]|\\.)*"|[\w.$]+)\s*:(?!:)\s*')
_ARGUMENT = re.compile(r'(?:^|,)((?:"(?:[^"\\]|\\.)*"|[^,])*)')
_TARGET_DIRECTIVE = re.compile(r'\s*\.(?:amdgcn_target|amd_amdgpu_isa)\s+"[\w.]+-\w*-(?P<os>\w*)-\w*-(?P<gpu>[\w-]+)')
_DATA_SIZES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}
_PAL_REGISTER = re.compile(r"'?(0x[0-9a-fA-F]+) \(\w+\)'?:\s*(\w+)")
_PAL_STAGE = re.compile(r"(\.[cpvghel]s):")
_PAL_STAGE_ENTRY = re.compile(r"(\.[sv]gpr_count|\.float_mode|\.ieee_mode):\s*(0x[0-9a-fA-F]+|\d+|true|false)")
MAX_INSTRUCTION_COUNT = 300_000  # of all functions
MAX_FUNCTION_COUNT = 65_536
_MAX_DATA_BYTES = 1 << 24
_MAX_TOTAL_DATA_BYTES = 1 << 26
_CONFIG_SECTION = ".AMDGPU.config"
_DATA_SECTIONS = (".rodata", ".data", ".bss")
_METADATA_DIRECTIVES = (".amdgpu_metadata", ".amdgpu_pal_metadata", ".amd_amdgpu_pal_metadata")
_ALIGN_DIRECTIVE = re.compile(r"\.(p2align[wl]?|balign[wl]?|align|prefalign)")
_DATA_DIRECTIVES = (*_DATA_SIZES, *".zero .space .fill .ascii .asciz .uleb128 .sleb128 .reloc".split())
# These describe symbols, the target or the source, and emit no bytes in a function. Any unlisted
# directive is rejected, because it may repeat, skip or add code.
_IGNORED_DIRECTIVE = re.compile(
    r"\.(globa?l|local|weak|hidden|protected|internal|type|l?comm|amdgpu_lds|addrsig(_sym)?|ident"
    r"|file|loc|cfi_\w+|amdgcn_target|amd_amdgpu_isa|amdhsa_\w+|end_amdhsa_kernel)"
)


@dataclass
class FunctionAssembly:
    name: str
    line: int
    settings: dict[int, int]  # hardware register values, by byte address
    statements: list[Statement] = field(default_factory=list)
    end_line: int = 0  # the next function's `line`, or one past the last line
    labels: dict[str, int] = field(default_factory=dict)  # index of the following statement
    aligned: list[int] = field(default_factory=list)  # the statements that follow an alignment
    has_pal_metadata: bool = False
    pal_stages: dict[str, dict[str, int]] = field(default_factory=dict)  # ".ps": {key: value}

    def format_lines(self) -> list[str]:
        """Return the statements, and the labels between them."""
        lines = [(index, 0, f"{label}:") for label, index in self.labels.items() if not label.startswith(".Lfunc_")]
        lines += [(index, 1, "  " + statement.text) for index, statement in enumerate(self.statements)]
        return [text for _, _, text in sorted(lines, key=lambda line: line[:2])]


@dataclass
class AssemblyListing:
    name: str
    lines: list[str]
    functions: dict[str, FunctionAssembly] = field(default_factory=dict)
    data: dict[str, bytearray] = field(default_factory=dict)
    assigned_symbols: set[str] = field(default_factory=set)  # symbols defined by `.set`

    @property
    def is_disassembly(self) -> bool:
        return self.lines[0] == DISASSEMBLY_HEADER

    @cached_property
    def target_directive(self) -> tuple[int, re.Match[str]] | None:
        """The line number and the match of llc's directive that names the module's `os` and `gpu`."""
        matches = enumerate(map(_TARGET_DIRECTIVE.match, self.lines), 1)
        return next(((number, match) for number, match in matches if match), None)

    def make_error(self, message: str, line: int) -> Error:
        return Error(message, self.name, line, 0, self.lines[line - 1] if line else "")


def parse_assembly(
    text: str | bytes, name: str = "<assembly>", function_names: Collection[str] = (), *, skips_data: bool = False
) -> AssemblyListing:
    """Parse `text`. If `function_names` has one entry, that function needs no label.

    With `skips_data`, the contents of the data sections are not read, and so may be any expression.
    """
    parser = _AssemblyParser(
        AssemblyListing(name, split_lines(decode_text(text), name, ASSEMBLY_LIMITS)), function_names
    )
    parser.skips_data = skips_data
    for line_number, line in enumerate(parser.listing.lines, 1):
        try:
            parser.parse_line(line, line_number)
        except AssemblySyntaxError as error:
            raise parser.listing.make_error(str(error), line_number) from None
    end_line = len(parser.listing.lines) + 1
    for code in reversed(parser.listing.functions.values()):
        code.end_line, end_line = end_line, code.line
    if len(parser.listing.functions) == 1:  # PAL metadata describes a stage, not a function
        (code,) = parser.listing.functions.values()
        code.settings |= parser.pal_settings
        code.has_pal_metadata, code.pal_stages = bool(parser.pal_settings), parser.pal_stages
    return parser.listing


class _AssemblyParser:
    def __init__(self, listing: AssemblyListing, function_names: Collection[str]) -> None:
        self.listing = listing
        self.function_names = set(function_names)
        self.section = ".text"
        self.code: FunctionAssembly | None = None
        self.code_name = ""
        self.code_section = ""
        self.data: bytearray | None = None  # of the last label, while data may still be appended
        self.data_size = 0  # bytes, of all labels
        self.config: list[int] = []  # for the next function
        self.pal_settings: dict[int, int] = {}
        self.pal_stages: dict[str, dict[str, int]] = {}
        self.pal_stage: dict[str, int] = {}  # the one being read
        self.in_metadata = False
        self.skips_data = False
        self.instruction_count = 0

    def parse_line(self, line: str, line_number: int) -> None:
        match = _CODE_BEFORE_COMMENT.match(line)
        rest = match[0].strip() if match else ""
        if self.in_metadata:
            self.in_metadata = not rest.startswith(".end_")
            return self._parse_metadata_line(rest)
        while label := _LABEL.match(rest):
            self._parse_label(_unquote_symbol(label[1]), line_number)
            rest = rest[label.end() :]
        if rest.startswith("."):
            directive, *arguments = rest.split(None, 1)
            self._parse_directive(directive, "".join(arguments))
        elif rest and not rest.startswith("#"):
            self.instruction_count += 1
            if self.instruction_count > MAX_INSTRUCTION_COUNT:
                raise AssemblySyntaxError(
                    f"there are more than {MAX_INSTRUCTION_COUNT:,} instructions, which is the limit"
                )
            statement = parse_statement(rest, line_number)
            self._get_current_function(line_number).statements.append(statement)

    def _parse_metadata_line(self, text: str) -> None:
        if register := _PAL_REGISTER.fullmatch(text):
            self.pal_settings[4 * parse_integer(register[1])] = parse_integer(register[2])
        elif stage := _PAL_STAGE.fullmatch(text):
            self.pal_stage = self.pal_stages.setdefault(stage[1], {})
        elif entry := _PAL_STAGE_ENTRY.fullmatch(text):
            self.pal_stage[entry[1]] = parse_integer({"false": "0", "true": "1"}.get(entry[2], entry[2]))

    def _begin_function(self, name: str, line_number: int) -> FunctionAssembly:
        if name in self.listing.functions:
            raise AssemblySyntaxError(f"the function '{name}' is defined twice")
        if len(self.listing.functions) == MAX_FUNCTION_COUNT:
            raise AssemblySyntaxError(f"there are more than {MAX_FUNCTION_COUNT:,} functions, which is the limit")
        settings = dict(zip(self.config[::2], self.config[1::2], strict=False))
        self.code = self.listing.functions[name] = FunctionAssembly(name, line_number, settings)
        self.code_name, self.code_section, self.config = name, self.section, []
        return self.code

    def _get_current_function(self, line_number: int) -> FunctionAssembly:
        if not self.section.startswith(".text") or (self.code is not None and self.section != self.code_section):
            raise AssemblySyntaxError(f"this line is in section {self.section}, outside the function's section")
        if self.code is not None:
            return self.code
        if self.listing.functions or len(self.function_names) != 1:
            raise AssemblySyntaxError("this line is outside any function; start one with its name as a label")
        return self._begin_function(next(iter(self.function_names)), line_number)

    def _is_in_function(self) -> bool:
        """If the module has one function, it needs no label and starts with the text section."""
        if self.code is not None:
            return self.section == self.code_section
        return not self.listing.functions and len(self.function_names) == 1

    def _parse_label(self, name: str, line_number: int) -> None:
        if not self.section.startswith(".text"):
            self.data = self.listing.data[name] = bytearray()
        elif name in self.function_names:
            self._begin_function(name, line_number)
        elif self._is_in_function():
            code = self._get_current_function(line_number)
            if name in code.labels:
                raise AssemblySyntaxError(f"the label '{name}' is defined twice")
            code.labels[name] = len(code.statements)

    def _parse_directive(self, directive: str, arguments: str) -> None:
        words = [word.strip() for word in _ARGUMENT.findall(arguments)]
        first_argument = _unquote_symbol(words[0])
        if directive == ".section" or (directive in (".text", *_DATA_SECTIONS) and not arguments):
            self.section, self.data = first_argument or directive, None
        elif directive == ".type" and words[-1] == "@function":
            self.function_names.add(first_argument)
        elif directive == ".size":
            self.code = None if first_argument == self.code_name else self.code
        elif directive in (".set", ".equ") and first_argument != ".":
            self.listing.assigned_symbols.add(first_argument)
        elif directive in _METADATA_DIRECTIVES:
            self.in_metadata = not arguments
        elif _ALIGN_DIRECTIVE.fullmatch(directive):
            self.data = None
            if self.code is not None and self.section == self.code_section:
                self.code.aligned.append(len(self.code.statements))
            if any(words[1:2]):  # without an explicit fill value, code is padded with s_nop
                self._reject_data_in_function()
        elif directive in _DATA_DIRECTIVES:
            self._emit_data(directive, arguments, words)
        elif not _IGNORED_DIRECTIVE.fullmatch(directive):
            directive_text = f"{directive} {arguments}".strip()
            raise AssemblySyntaxError(f"irlower does not support the directive '{directive_text}'")

    def _reject_data_in_function(self) -> None:
        if self.section.startswith(".text") and self._is_in_function():
            raise AssemblySyntaxError("irlower reads instructions as text, not as data")

    def _emit_data(self, directive: str, arguments: str, words: list[str]) -> None:
        self._reject_data_in_function()
        if self.section == _CONFIG_SECTION:
            if directive != ".long":
                raise AssemblySyntaxError(f"irlower reads only .long in {_CONFIG_SECTION}")
            self.config += map(self._parse_config_value, words)
        elif self.section.startswith(_DATA_SECTIONS) and not self.skips_data:
            content = _encode_data(directive, arguments, words)
            if self.data is None:
                raise AssemblySyntaxError("data must follow its label, with no alignment in between")
            self.data += content
            self.data_size += len(content)
            if self.data_size > _MAX_TOTAL_DATA_BYTES:
                raise AssemblySyntaxError(
                    f"the data is larger than {_MAX_TOTAL_DATA_BYTES >> 20} MB, which is the limit"
                )

    @staticmethod
    def _parse_config_value(word: str) -> int:
        """Parse `word`. Return -1 (absent) for an expression, which LLVM emits if the value depends on a callee."""
        return -1 if "(" in word else parse_integer(word)


def _unquote_symbol(text: str) -> str:
    return split_expression(text)[0] if text.startswith('"') else text


def _encode_data(directive: str, arguments: str, words: list[str]) -> bytes:
    if directive in _DATA_SIZES:
        size = _DATA_SIZES[directive]
        return b"".join((parse_integer(word) % (1 << 8 * size)).to_bytes(size, "little") for word in words)
    if directive in (".zero", ".space"):
        count, fill_value = parse_integer(words[0]), parse_integer(words[1]) if words[1:] else 0
        if not 0 <= count <= _MAX_DATA_BYTES:
            raise AssemblySyntaxError(f"the size must be between 0 and {_MAX_DATA_BYTES}")
        return bytes([fill_value & 0xFF]) * count
    if directive in (".ascii", ".asciz"):
        try:
            content = codecs.decode(arguments.strip()[1:-1], "unicode_escape").encode("latin-1")
        except UnicodeError:
            raise AssemblySyntaxError("cannot read the string") from None
        return content + bytes(directive == ".asciz")
    raise AssemblySyntaxError(f"irlower does not read {directive} in data")
