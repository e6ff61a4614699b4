"""Reads the functions, register settings and data of an AMDGPU ELF object, with pyelftools."""

import io
import struct
import zlib
from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from irlower.errors import Error
from irlower.mc.code_object import CodeObject, FunctionCode, check_code_size
from irlower.mc.symbols import RELOCATION_NUMBERS, format_relocation, mangle_name
from irlower.target.processors import ALL_PROCESSORS

_MAX_SECTIONS = 1024
_MAX_ENTRIES = 1 << 16  # symbols and relocations together
_MAX_DATA_SIZE = 1 << 20  # bytes
_OS_NAMES = {64: "amdhsa", 65: "amdpal", 66: "mesa3d"}
_OS_ABI_OFFSET = 7
_SHF_EXECINSTR = 4
_LAST_CONFIG_REGISTER = 8  # SPILLED_VGPRS ends the settings of each function
_RELOCATION_NAMES = {number: name for name, number in RELOCATION_NUMBERS.items()}
# A PC-relative addend includes the distance from the end of s_getpc_b64 to the literal.
_LITERAL_DISTANCES = {"R_AMDGPU_REL32_LO": 4, "R_AMDGPU_REL32_HI": 12}
# The exceptions that pyelftools raises for a corrupt file.
_MALFORMED_FILE_ERRORS = (
    *(ELFError, ConstructError, struct.error, zlib.error, RecursionError, MemoryError, OverflowError),
    *(AssertionError, AttributeError, LookupError, TypeError, ValueError, ZeroDivisionError),
)


class _Symbol(NamedTuple):
    section: int  # -1 if the symbol is undefined
    offset: int  # within the section
    size: int
    type: str
    name: str


class _Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int | None  # None if the relocated dword holds it


def read_elf(data: bytes, name: str) -> CodeObject:
    try:
        reader = _ElfReader(data, name)
    except _MALFORMED_FILE_ERRORS as error:
        raise Error(f"the ELF object is malformed: {error}", name) from None
    return reader.build_code_object()


class _ElfReader:
    def __init__(self, data: bytes, name: str) -> None:
        """Copy the tables out of the file. No other method calls pyelftools."""
        self.data, self.name = data, name
        elf: Any = ELFFile(io.BytesIO(data))
        if elf["e_machine"] != "EM_AMDGPU":
            raise Error(f"the ELF object is for {elf['e_machine']}, not for an AMD GPU", name)
        if elf.num_sections() > _MAX_SECTIONS:
            raise Error(f"the ELF object has more than {_MAX_SECTIONS} sections, which is the limit", name)
        self.machine = elf["e_flags"] & 0xFF
        sections = list(elf.iter_sections())
        self.headers: list[Any] = [section.header for section in sections]
        self.section_names: list[str] = [section.name for section in sections]
        tables = [section for section in sections if section["sh_type"] in ("SHT_REL", "SHT_RELA")]
        symbol_tables = list(elf.iter_sections("SHT_SYMTAB")) or list(elf.iter_sections("SHT_DYNSYM"))
        entry_count = sum(table.num_relocations() for table in tables) + sum(t.num_symbols() for t in symbol_tables)
        if entry_count > _MAX_ENTRIES:
            raise Error(
                f"the ELF object has more than {_MAX_ENTRIES} symbols and relocations, which is the limit", name
            )
        self.symbols = [self._convert_symbol(each) for table in symbol_tables[:1] for each in table.iter_symbols()]
        self.variables = sorted(symbol for symbol in self.symbols if symbol.type == "STT_OBJECT")
        self.relocations: dict[int, list[_Relocation]] = {}  # by section, in offset order
        for table in tables:
            entries = [each.entry for each in table.iter_relocations()]
            relocations = [_Relocation(e.r_offset, e.r_info_type, e.r_info_sym, e.get("r_addend")) for e in entries]
            self.relocations[table["sh_info"]] = sorted(relocations, key=lambda relocation: relocation.offset)
        self.referenced_data: dict[str, _Symbol] = {}

    def _convert_symbol(self, symbol: Any) -> _Symbol:
        index, type = symbol["st_shndx"], str(symbol["st_info"]["type"])
        if not isinstance(index, int) or index >= len(self.headers):
            return _Symbol(-1, 0, 0, type, mangle_name(symbol.name))
        header = self.headers[index]
        if type == "STT_SECTION":
            return _Symbol(index, 0, header["sh_size"], type, mangle_name(self.section_names[index]))
        return _Symbol(index, symbol["st_value"] - header["sh_addr"], symbol["st_size"], type, mangle_name(symbol.name))

    def _read_bytes(self, symbol: _Symbol) -> bytes:
        header = self.headers[symbol.section]
        start = header["sh_offset"] + symbol.offset
        is_zero = header["sh_type"] == "SHT_NOBITS"
        content = bytes(symbol.size) if is_zero else self.data[start : start + symbol.size]
        if not 0 <= symbol.offset <= header["sh_size"] - symbol.size or len(content) != symbol.size:
            raise Error(f"the ELF object is malformed: {symbol.name} lies outside its section or the file", self.name)
        return content

    def _find_relocations(self, symbol: _Symbol) -> list[_Relocation]:
        relocations = self.relocations.get(symbol.section, [])
        start, end = (
            bisect_left(relocations, offset, key=lambda relocation: relocation.offset)
            for offset in (symbol.offset, symbol.offset + symbol.size)
        )
        return relocations[start:end]

    def build_code_object(self) -> CodeObject:
        gpu = next((processor.name for processor in ALL_PROCESSORS if processor.elf_machine == self.machine), "")
        if not gpu and self.machine:
            raise Error(f"the ELF object is for a GPU that irlower does not know: machine {self.machine:#x}", self.name)
        symbols = self._find_functions()
        check_code_size(sum(symbol.size for symbol in symbols), self.name)
        functions = list(map(self._read_function, symbols))
        configs = self._read_configs()
        for function, config in zip(functions, configs if len(configs) == len(functions) else [], strict=False):
            function.config = config
        if sum(symbol.size for symbol in self.referenced_data.values()) > _MAX_DATA_SIZE:
            raise Error(
                f"the code refers to more than {_MAX_DATA_SIZE >> 20} MB of data, which is the limit", self.name
            )
        data = {
            name: None if self._find_relocations(symbol) else self._read_bytes(symbol)
            for name, symbol in self.referenced_data.items()
        }
        return CodeObject(functions, gpu, _OS_NAMES.get(self.data[_OS_ABI_OFFSET], ""), data)

    def _find_functions(self) -> list[_Symbol]:
        """Return the function symbols, or else one unnamed function for each code section."""
        functions = {s[:2]: s for s in self.symbols if s.type == "STT_FUNC" and s.section >= 0 and s.size}
        return sorted(functions.values()) or [
            _Symbol(index, 0, header["sh_size"], "STT_FUNC", "")
            for index, header in enumerate(self.headers)
            if header["sh_flags"] & _SHF_EXECINSTR and header["sh_size"]
        ]

    def _read_function(self, symbol: _Symbol) -> FunctionCode:
        function = FunctionCode(symbol.name, self._read_bytes(symbol))
        if symbol.size % 4:
            raise Error(f"the {symbol.size} bytes of the function {symbol.name} are not whole dwords", self.name)
        for relocation in self._find_relocations(symbol):
            offset = relocation.offset - symbol.offset
            stored_addend = int.from_bytes(function.code[offset : offset + 4], "little", signed=True)
            addend = stored_addend if relocation.addend is None else relocation.addend
            function.symbols[offset] = self._format_relocation(relocation, addend)
        return function

    def _format_relocation(self, relocation: _Relocation, addend: int) -> str:
        if relocation.type not in _RELOCATION_NAMES or relocation.symbol >= len(self.symbols):
            raise Error(
                f"irlower cannot read the relocation at {relocation.offset:#x}, of type {relocation.type}", self.name
            )
        symbol, type = self.symbols[relocation.symbol], _RELOCATION_NAMES[relocation.type]
        if symbol.type == "STT_SECTION":  # the assembler's form for a local variable
            address = addend - _LITERAL_DISTANCES.get(type, 0)
            index = bisect_right(self.variables, (symbol.section, address), key=lambda variable: variable[:2]) - 1
            variable = self.variables[index] if index >= 0 else symbol
            if variable.section == symbol.section and address < variable.offset + variable.size:
                symbol, addend = variable, addend - variable.offset
        if symbol.section >= 0 and symbol.type != "STT_FUNC":
            self.referenced_data[symbol.name] = symbol
        return format_relocation(type, symbol.name, addend)

    def _read_configs(self) -> list[list[int]]:
        configs: list[list[int]] = [[]]
        if ".AMDGPU.config" in self.section_names:
            index = self.section_names.index(".AMDGPU.config")
            size = min(self.headers[index]["sh_size"], _MAX_DATA_SIZE) & ~7
            for register, value in struct.iter_unpack("<II", self._read_bytes(_Symbol(index, 0, size, "", "config"))):
                configs[-1] += [register, value]
                configs += [[]] * (register == _LAST_CONFIG_REGISTER)
        return configs[:-1]
