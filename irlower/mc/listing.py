"""Loads machine code in any supported form as an assembly listing. A binary is disassembled first."""

import itertools
from collections.abc import Mapping

from irlower.errors import Error
from irlower.mc.asm_parser import DISASSEMBLY_HEADER, AssemblyListing, parse_assembly
from irlower.mc.code_object import ELF_MAGIC, CodeObject, FunctionCode, is_binary, read_listing, read_raw_code
from irlower.mc.decoder import get_decoder
from irlower.mc.disassembler import DecodedItem, Symbolizer, decode_code, infer_wave_size
from irlower.mc.instruction_parser import Instruction
from irlower.mc.symbols import format_symbol
from irlower.options import Options
from irlower.target.processors import get_processor
from irlower.target.subtarget import Target, get_function_target
lazy from irlower.mc.elf_reader import read_elf

DEFAULT_FUNCTION_NAME = "main"
_BYTES_PER_LINE = 16

# The attributes of each IR function by name. They give the target where the machine code does not.
type FunctionAttributes = Mapping[str, dict[str, str]]


def read_code_object(data: str | bytes, name: str) -> CodeObject | None:
    """Return None if `data` is assembly text."""
    if isinstance(data, str) or not is_binary(data):
        return read_listing(data, name)
    return read_elf(data, name) if data.startswith(ELF_MAGIC) else read_raw_code(data, name)


def load_machine_code(
    data: str | bytes, name: str, options: Options, functions: FunctionAttributes | None = None
) -> AssemblyListing:
    """Parse `data`. Without `functions`, there is no IR to run it against, and its data sections are skipped."""
    code_object = read_code_object(data, name)
    if code_object is not None:
        data = Disassembly(code_object, name, options, functions, must_be_complete=True).format_text()
        name += " (disassembled)"
    return parse_assembly(data, name, functions or [DEFAULT_FUNCTION_NAME], skips_data=functions is None)


class Disassembly:
    """The assembly text of `code_object`. Unless it `must_be_complete`, an unknown dword becomes a `.long`."""

    def __init__(
        self,
        code_object: CodeObject,
        name: str,
        options: Options,
        functions: FunctionAttributes | None = None,
        *,
        must_be_complete: bool = False,
        shows_encoding: bool = False,
    ) -> None:
        self.code_object = code_object
        self.name = name
        self.options = options
        self.functions = functions
        self.must_be_complete = must_be_complete
        self.shows_encoding = shows_encoding
        self.unknown_count = 0  # dwords
        if not code_object.functions:
            raise Error("the file contains no machine code", name)
        if not (options.mcpu or code_object.gpu or functions):
            raise Error("this machine code does not name its GPU", name, notes=["name it with -mcpu"])
        if options.mcpu and code_object.gpu not in ("", get_processor(options.mcpu).name):
            raise Error(f"the ELF object is for {code_object.gpu}, not for -mcpu={options.mcpu}", name)

    def format_text(self) -> str:
        lines = [DISASSEMBLY_HEADER]
        default_name = next(iter(self.functions)) if self.functions and len(self.functions) == 1 else None
        for index, function in enumerate(self.code_object.functions):
            name = function.name or (default_name or DEFAULT_FUNCTION_NAME) + (f".{index}" if index else "")
            lines += self._format_function(function, name, index)
        for name, content in self.code_object.data.items():
            lines += ["\t.section\t.rodata", format_symbol(name) + ":"]
            lines += ["\t.reloc"] if content is None else []
            rows = itertools.batched(content or b"", _BYTES_PER_LINE, strict=False)
            lines += ["\t.byte\t" + ",".join(map(str, row)) for row in rows]
        return "\n".join(lines) + "\n"

    def _decode_function(self, function: FunctionCode, name: str) -> tuple[Target, list[DecodedItem]]:
        attributes = (self.functions or {}).get(name, {})
        gpu, mattr = self.code_object.gpu or self.options.mcpu, self.options.mattr
        target = get_function_target(attributes, "", gpu, "", mattr)
        if "wavefrontsize" not in mattr and target.has_feature("wave32"):
            items = decode_code(function.code, get_decoder(target.processor.name, 32))
            wave_size = infer_wave_size(items) or target.wave_size
            target = get_function_target(attributes, "", gpu, "", f"+wavefrontsize{wave_size}")
            if wave_size == 32:
                return target, items
        return target, decode_code(function.code, get_decoder(target.processor.name, target.wave_size))

    def _format_function(self, function: FunctionCode, name: str, index: int) -> list[str]:
        target, items = self._decode_function(function, name)
        symbol, os = format_symbol(name), self.code_object.os
        symbolizer = Symbolizer(items, f".L{index}_", {})
        symbolizer.apply_symbols(function.symbols)
        if symbolizer.unresolved and self.functions:
            message = (
                f"the code at offset {symbolizer.unresolved[0].offset:#x} of {name} addresses data without a relocation"
            )
            raise Error(message, self.name, notes=["use the assembly text or a relocatable object, which has the data"])
        lines = ['\t.section\t.AMDGPU.config,"",@progbits'] * bool(function.config)
        lines += [f"\t.long\t{value}" for value in function.config]
        lines += ["\t.text", f"\t.globl\t{symbol}", "\t.p2align\t8", f"\t.type\t{symbol},@function", symbol + ":"]
        for item in items:
            self._check_item(item, function, name, target)
            lines += [symbolizer.labels[item.offset] + ":"] if item.offset in symbolizer.labels else []
            lines.append("\t" + self._format_item(item))
        lines += [symbolizer.labels[len(function.code)] + ":"] if len(function.code) in symbolizer.labels else []
        lines += [f".Lfunc_end{index}:", f"\t.size\t{symbol}, .Lfunc_end{index}-{symbol}"]
        return [*lines, f"; Target: {target.processor.name}, wave{target.wave_size}{os and ', '}{os}"]

    def _format_item(self, item: DecodedItem) -> str:
        if not self.shows_encoding:
            return item.text
        return f"{item.text:<59} ; {item.offset:#06x}: [{','.join(f'{byte:#04x}' for byte in item.code)}]"

    def _check_item(self, item: DecodedItem, function: FunctionCode, name: str, target: Target) -> None:
        """A listing whose mnemonics disagree with its encodings is for another GPU, or was edited."""
        location = f"at offset {item.offset:#x} of {name}"
        if item.inst is None:
            self.unknown_count += 1
            if self.must_be_complete:
                message = f"cannot decode {item.text.split()[1]} {location} for {target.processor.name}"
                raise Error(message, self.name, notes=["check -mcpu; irlower disassemble shows the code around it"])
        elif item.offset in function.mnemonics:
            shown, decoded = function.mnemonics[item.offset], (item.inst.components or [item.inst])[0].op
            op = Instruction(shown, (), ()).find_op(item.inst.target)
            if op is not decoded and (op is not None or shown[:2] in ("s_", "v_")):
                message = f"the listing has {shown} {location}, but for {target.processor.name} its encoding is"
                raise Error(f"{message} {decoded.mnemonic}", self.name, notes=["check -mcpu"])
