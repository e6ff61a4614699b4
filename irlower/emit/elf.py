"""Writes a module as a relocatable AMDGPU ELF object."""

import struct
from typing import Final, final

from irlower.emit import pal
from irlower.emit.global_data import GlobalInitializer, build_initializers
from irlower.emit.machine_code import encode_function
from irlower.emit.pal_document import DriverMetadata
from irlower.emit.settings import REGISTER_ADDRESSES, get_config_registers
from irlower.errors import Error
from irlower.ir.module import GlobalVariable
from irlower.mc import symbols
from irlower.mir.function import Function
from irlower.target.attributes import FUNCTION_ALIGNMENT
from irlower.target.processors import DEFAULT_PROCESSOR
from irlower.target.subtarget import Target, make_target

_ET_REL: Final = 1
_EM_AMDGPU: Final = 224
_OS_ABIS: Final = {"": 0, "amdpal": 65, "mesa3d": 66}
_FEATURE_FLAGS: Final = {"xnack": 0x100, "sramecc": 0x200}
_ELF_HEADER: Final = struct.Struct("<4sBBBB8xHHIQQQIHHHHHH")
_SECTION_HEADER: Final = struct.Struct("<IIQQQQIIQQ")
_SYMBOL_ENTRY: Final = struct.Struct("<IBBHQQ")
_RELOCATION_ENTRY: Final = struct.Struct("<QII")  # REL: the addend is stored in the relocated bytes

# Section types and flags.
_SHT_PROGBITS: Final = 1
_SHT_SYMTAB: Final = 2
_SHT_STRTAB: Final = 3
_SHT_NOTE: Final = 7
_SHT_NOBITS: Final = 8
_SHT_REL: Final = 9
_SHF_WRITE: Final = 1
_SHF_ALLOC: Final = 2
_SHF_EXECINSTR: Final = 4
_SHF_INFO_LINK: Final = 0x40
_SECTION_KINDS: Final = {
    ".strtab": (_SHT_STRTAB, 0),
    ".symtab": (_SHT_SYMTAB, 0),
    ".text": (_SHT_PROGBITS, _SHF_ALLOC | _SHF_EXECINSTR),
    ".AMDGPU.config": (_SHT_PROGBITS, 0),
    ".note": (_SHT_NOTE, 0),
    ".rodata": (_SHT_PROGBITS, _SHF_ALLOC),
    ".data": (_SHT_PROGBITS, _SHF_ALLOC | _SHF_WRITE),
    ".bss": (_SHT_NOBITS, _SHF_ALLOC | _SHF_WRITE),
    ".rel.text": (_SHT_REL, _SHF_INFO_LINK),
    ".rel.data": (_SHT_REL, _SHF_INFO_LINK),
}

# Symbol types, binding and visibility.
_STT_OBJECT: Final = 1
_STT_FUNC: Final = 2
_GLOBAL_BINDING: Final = 1 << 4
_STV_PROTECTED: Final = 3

_R_AMDGPU_ABS64: Final = 3
_S_NOP: Final = 0xBF800000
_MAX_SECTION_SIZE: Final = 1 << 30


@final
class _ElfSection:
    def __init__(self, name: str, index: int) -> None:
        self.name = name
        self.index = index
        self.type, self.flags = _SECTION_KINDS[name]
        self.data = bytearray()
        self.nobits_size = 0  # the size of .bss, which has no data
        self.alignment = 1
        self.link = 0
        self.info = 0
        self.entry_size = 0

    def pad_code(self, alignment: int, fill_dword: int) -> None:
        """Pad to a multiple of `alignment` bytes with the instruction `fill_dword`."""
        self.alignment = max(self.alignment, alignment)
        self.data += struct.pack("<I", fill_dword) * (-len(self.data) % alignment // 4)


@final
class _ElfWriter:
    """The sections and symbols of an object file, each created on first reference."""

    def __init__(self) -> None:
        self.sections: dict[str, _ElfSection] = {}
        self.string_table = self.get_section(".strtab")  # holds both symbol and section names
        self.string_table.data += b"\0"
        self.symbol_table = self.get_section(".symtab")
        self.symbol_table.data += bytes(_SYMBOL_ENTRY.size)
        self.symbol_table.alignment, self.symbol_table.entry_size = 8, _SYMBOL_ENTRY.size
        self.symbol_table.link = self.string_table.index
        self.symbol_table.info = 1  # index of the first global symbol; there are no local ones
        self.symbol_indices: dict[str, int] = {}

    def get_section(self, name: str) -> _ElfSection:
        if name not in self.sections:
            self.sections[name] = _ElfSection(name, len(self.sections) + 1)
        return self.sections[name]

    def add_string(self, text: str) -> int:
        offset = len(self.string_table.data)
        self.string_table.data += text.encode() + b"\0"
        return offset

    def get_symbol_index(self, name: str) -> int:
        """Return the index of symbol `name`, which is undefined until `define_symbol` is called."""
        if name not in self.symbol_indices:
            self.symbol_indices[name] = len(self.symbol_indices) + 1
            self.symbol_table.data += _SYMBOL_ENTRY.pack(self.add_string(name), _GLOBAL_BINDING, 0, 0, 0, 0)
        return self.symbol_indices[name]

    def define_symbol(self, name: str, type: int, section: _ElfSection, offset: int, size: int) -> None:
        byte_offset = self.get_symbol_index(name) * _SYMBOL_ENTRY.size
        name_offset, _, _, existing_section, _, _ = _SYMBOL_ENTRY.unpack_from(self.symbol_table.data, byte_offset)
        if existing_section:
            raise Error(f"two definitions would have the symbol {symbols.format_symbol(name)}")
        visibility = _STV_PROTECTED if type == _STT_OBJECT else 0
        entry = (name_offset, _GLOBAL_BINDING | type, visibility, section.index, offset, size)
        _SYMBOL_ENTRY.pack_into(self.symbol_table.data, byte_offset, *entry)

    def add_relocation(self, section: _ElfSection, offset: int, type: int, name: str) -> None:
        table = self.get_section(".rel" + section.name)
        table.alignment, table.entry_size = 8, _RELOCATION_ENTRY.size
        table.link, table.info = self.symbol_table.index, section.index
        table.data += _RELOCATION_ENTRY.pack(offset, type, self.get_symbol_index(name))

    def serialize(self, targets: list[Target]) -> bytes:
        target = targets[0]
        sections = list(self.sections.values())
        names = [self.add_string(section.name) for section in sections]
        image = bytearray(_ELF_HEADER.size)
        headers = bytes(_SECTION_HEADER.size)
        for section, name in zip(sections, names, strict=True):
            if section.data:
                image += bytes(-len(image) % section.alignment)
            headers += _SECTION_HEADER.pack(
                name, section.type, section.flags, 0, len(image),
                len(section.data) + section.nobits_size,
                section.link, section.info, section.alignment, section.entry_size,
            )  # fmt: skip
            image += section.data
        image += bytes(-len(image) % 8)
        flags = target.processor.elf_machine
        for feature, flag in _FEATURE_FLAGS.items():  # the flag must hold for every function
            flags |= flag if all(each.has_feature(feature) for each in targets) else 0
        _ELF_HEADER.pack_into(
            image, 0,
            b"\x7fELF", 2, 1, 1, _OS_ABIS[target.os],  # 64 bits, little-endian, version 1
            _ET_REL, _EM_AMDGPU, 1, 0, 0, len(image), flags, _ELF_HEADER.size, 0, 0,
            _SECTION_HEADER.size, len(sections) + 1, self.string_table.index,
        )  # fmt: skip
        return bytes(image) + headers


def build_object_file(
    functions: list[Function],
    variables: list[GlobalVariable],
    target: Target | None = None,
    pal_metadata: DriverMetadata | None = None,
) -> bytes:
    """Return the ELF object for `functions` and `variables`. `target` is used only if there are no functions."""
    target = functions[0].target if functions else target or make_target(DEFAULT_PROCESSOR)
    _check_targets(functions, target)
    writer = _ElfWriter()
    writer.get_section(".text").alignment = 4
    for function in functions:
        _add_function(writer, function)
        if target.os != "amdpal":
            config = writer.get_section(".AMDGPU.config")
            for name, value in get_config_registers(function).items():
                config.data += struct.pack("<II", REGISTER_ADDRESSES[name], value)
    for initializer in build_initializers(variables):
        _add_variable(writer, initializer)
    if functions and target.os == "amdpal":
        _add_pal_sections(writer, functions, target, pal_metadata or DriverMetadata())
    return writer.serialize([function.target for function in functions] or [target])


def _check_targets(functions: list[Function], target: Target) -> None:
    if target.os not in _OS_ABIS:
        raise Error(
            f"irlower writes no object files for {target.os}, which loads kernels and not shaders",
            notes=["use -mtriple=amdgcn, amdgcn-mesa-mesa3d or amdgcn--amdpal"],
        )
    for function in functions:
        if function.target.processor is not target.processor:
            names = f"{target.processor.name} and {function.target.processor.name}"
            raise Error(
                f"an object file is for one GPU, but this module has functions for {names}",
                notes=["-mcpu chooses one for all of them"],
            )


def _add_function(writer: _ElfWriter, function: Function) -> None:
    text = writer.get_section(".text")
    text.pad_code(FUNCTION_ALIGNMENT, _S_NOP)
    start = len(text.data)
    code, relocations = encode_function(function)
    text.data += code
    for relocation in relocations:
        number = symbols.RELOCATION_NUMBERS[relocation.type]
        writer.add_relocation(text, start + relocation.offset, number, relocation.symbol)
    writer.define_symbol(symbols.mangle_name(function.name), _STT_FUNC, text, start, len(code))


def _add_variable(writer: _ElfWriter, initializer: GlobalInitializer) -> None:
    section = writer.get_section(initializer.section)
    section.alignment = max(section.alignment, initializer.alignment)
    start = len(section.data) + section.nobits_size
    start += -start % initializer.alignment
    end = start + initializer.size
    writer.define_symbol(initializer.name, _STT_OBJECT, section, start, initializer.size)
    if section.type == _SHT_NOBITS:
        section.nobits_size = end
        return
    if end > _MAX_SECTION_SIZE:
        raise Error(f"{initializer.ir_name} takes the object file's {section.name} beyond 1 GiB")
    section.data += bytes(end - len(section.data))
    for fragment in initializer.fragments:
        byte_offset = start + fragment.offset
        section.data[byte_offset : byte_offset + fragment.size] = fragment.value.to_bytes(fragment.size, "little")
        if fragment.symbol:
            writer.add_relocation(section, byte_offset, _R_AMDGPU_ABS64, fragment.symbol)


def _add_pal_sections(writer: _ElfWriter, functions: list[Function], target: Target, driver: DriverMetadata) -> None:
    cache_line_size, padding_dwords = pal.get_code_end_padding(target)
    if padding_dwords:
        text = writer.get_section(".text")
        text.pad_code(cache_line_size, pal.S_CODE_END)
        text.data += struct.pack("<I", pal.S_CODE_END) * padding_dwords
    name, type, descriptor = pal.build_note(functions, driver)
    note = writer.get_section(".note")
    note.alignment = 4
    note.data += struct.pack("<III", len(name), len(descriptor), type)
    for field in (name, descriptor):
        note.data += field + bytes(-len(field) % 4)
