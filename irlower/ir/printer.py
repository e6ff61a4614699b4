"""Prints a module that `IrBuilder` made as LLVM IR text, which llc and our parser both accept."""

import re
import struct
from typing import Final, final

from irlower.ir import module, types
from irlower.ir.module import Function, GlobalVariable, Module, SourceLocation, Value
from irlower.ir.types import Type

_FLAG_KEYWORDS: Final = (
    (module.REASSOC, "reassoc"),
    (module.NNAN, "nnan"),
    (module.NINF, "ninf"),
    (module.NSZ, "nsz"),
    (module.ARCP, "arcp"),
    (module.CONTRACT, "contract"),
    (module.AFN, "afn"),
    (module.NUW, "nuw"),
    (module.NSW, "nsw"),
    (module.EXACT, "exact"),
    (module.DISJOINT, "disjoint"),
    (module.NNEG, "nneg"),
    (module.ATOMIC, "atomic"),
    (module.VOLATILE, "volatile"),
)
_FLAG_METADATA: Final = (
    (module.INVARIANT, "!invariant.load"),
    (module.COARSE_GRAINED, "!amdgpu.no.fine.grained.memory"),
    (module.IGNORES_DENORMALS, "!amdgpu.ignore.denormal.mode"),
)
_CASTS: Final = frozenset(
    "bitcast trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint inttoptr addrspacecast".split()
)
_FULLY_TYPED: Final = frozenset("select extractelement insertelement fneg freeze".split())
_MEMORY: Final = frozenset("load store atomicrmw cmpxchg fence alloca".split())
_PLAIN_NAME: Final = re.compile(r"[A-Za-z_.$][\w.$]*", re.ASCII)


def print_module(ir: Module) -> str:
    return _Printer().print_module(ir)


def _quote_string(text: str) -> str:
    escaped = [chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in text.encode()]
    return '"' + "".join(escaped) + '"'


def _format_float(type: Type, bits: int) -> str:
    """LLVM writes a float as the double of the same value, in decimal only if that is exact."""
    if type.bits == 16:
        return f"0xH{bits:04X}"
    if type.bits == 32 and bits >> 23 & 0xFF == 0xFF:  # a conversion would make a NaN quiet
        bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    elif type.bits == 32:
        (single,) = struct.unpack("<f", bits.to_bytes(4, "little"))
        bits = int.from_bytes(struct.pack("<d", single), "little")
    (number,) = struct.unpack("<d", bits.to_bytes(8, "little"))
    decimal = f"{number:e}"
    return decimal if "e" in decimal and float(decimal) == number else f"0x{bits:016X}"


def _format_operand(value: Value) -> str:
    type = value.type
    if value.op == "constant":
        if type.kind == types.FLOAT:
            return _format_float(type, value.bits)
        if type.kind == types.POINTER:
            return "null"
        if type.bits == 1:
            return "true" if value.bits else "false"
        return str(value.bits - (value.bits >> type.bits - 1 << type.bits))
    if value.op == "aggregate":
        elements = _format_typed(value.args)
        return f"[{elements}]" if type.kind == types.ARRAY else f"<{elements}>"
    if value.op == "metadata":
        return "!" + _quote_string(value.details.text)
    return value.name or value.op


def _format_typed(values: list[Value]) -> str:
    return ", ".join([f"{value.type.text} {_format_operand(value)}" for value in values])


def _format_argument(argument: Value) -> str:
    words = [argument.type.text]
    if argument.flags & module.INREG:
        words.append("inreg")
    if argument.flags & module.DEREFERENCEABLE:
        words.append(f"dereferenceable({module.MIN_DEREFERENCEABLE_BYTES})")
    return " ".join([*words, argument.name])


def _format_variable(variable: GlobalVariable) -> str:
    assert variable.initializer is not None
    kind = "constant" if variable.is_constant else "global"
    return (
        f"{variable.name} = internal addrspace({variable.address_space}) {kind} "
        f"{_format_typed([variable.initializer])}, align {variable.alignment}"
    )


def _format_memory_operands(value: Value) -> str:
    details = value.details
    if value.op == "alloca":
        space = value.type.address_space
        return f"{details.element_type.text}, align {details.alignment}, addrspace({space})"
    words = [f"{value.type.text},"] if value.op == "load" else []
    words.append(_format_typed(value.args))
    if details.scope:
        words.append(f"syncscope({_quote_string(details.scope)})")
    text = " ".join([word for word in [*words, details.ordering, details.failure_ordering] if word])
    return text if value.op == "fence" else f"{text}, align {details.alignment}"


def _format_operands(value: Value, opcode: str) -> str:
    args, details = value.args, value.details
    if opcode in _CASTS:
        return f"{_format_typed(args)} to {value.type.text}"
    if opcode in _FULLY_TYPED:
        return _format_typed(args)
    if opcode in _MEMORY:
        return _format_memory_operands(value)
    if opcode == "phi":
        pairs = zip(args, details.blocks, strict=True)
        incoming = [f"[ {_format_operand(arg)}, %{block.name} ]" for arg, block in pairs]
        return f"{value.type.text} {', '.join(incoming)}"
    if opcode == "br":
        labels = [f"label %{block.name}" for block in details.blocks]
        return ", ".join([_format_typed(args), *labels] if args else labels)
    if opcode == "ret":
        return _format_typed(args) or "void"
    if opcode == "getelementptr":
        return f"{details.element_type.text}, {_format_typed(args)}"
    if opcode == "extractvalue":
        return ", ".join([_format_typed(args), *[str(index) for index in details.indices]])
    return f"{_format_typed(args[:1])}, {_format_operand(args[1])}"


@final
class _Printer:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.metadata: dict[str, str] = {}  # from a node's text to its name
        self.subprogram = ""
        self.compile_unit = ""

    def print_module(self, ir: Module) -> str:
        sections = [f"target triple = {_quote_string(ir.triple)}"]
        sections.append("\n".join([_format_variable(v) for v in ir.variables.values()]))
        sections += [self._format_function(function) for function in ir.functions]
        sections.append("\n".join(self.declarations.values()))
        if self.compile_unit:
            version = self._add_metadata('!{i32 2, !"Debug Info Version", i32 3}')
            sections.append(f"!llvm.dbg.cu = !{{{self.compile_unit}}}\n!llvm.module.flags = !{{{version}}}")
        sections.append("\n".join([f"{name} = {node}" for node, name in self.metadata.items()]))
        return "\n\n".join([section for section in sections if section]) + "\n"

    def _add_metadata(self, node: str) -> str:
        return self.metadata.setdefault(node, f"!{len(self.metadata)}")

    def _add_file(self, location: SourceLocation) -> str:
        file, directory = _quote_string(location.file or "<unknown>"), _quote_string(location.directory)
        return self._add_metadata(f"!DIFile(filename: {file}, directory: {directory})")

    def _add_subprogram(self, function: Function, location: SourceLocation) -> str:
        file = self._add_file(location)
        self.compile_unit = self.compile_unit or self._add_metadata(
            f"distinct !DICompileUnit(language: DW_LANG_C, file: {file}, emissionKind: NoDebug)"
        )
        signature = self._add_metadata("!DISubroutineType(types: !{})")
        return self._add_metadata(
            f"distinct !DISubprogram(name: {_quote_string(function.name)}, file: {file}, "
            f"line: {location.line}, type: {signature}, spFlags: DISPFlagDefinition, "
            f"unit: {self.compile_unit})"
        )

    def _add_location(self, location: SourceLocation) -> str:
        scope = self._add_metadata(
            f"!DILexicalBlockFile(scope: {self.subprogram}, file: {self._add_file(location)}, discriminator: 0)"
        )
        column = location.column if location.column < 1 << 16 else 0  # LLVM's limit
        return self._add_metadata(f"!DILocation(line: {location.line}, column: {column}, scope: {scope})")

    def _format_function(self, function: Function) -> str:
        name = function.name
        name = name if _PLAIN_NAME.fullmatch(name) else _quote_string(name)
        arguments = ", ".join([_format_argument(argument) for argument in function.arguments])
        header = [f"define {function.convention} {function.return_type.text} @{name}({arguments})"]
        header += [f'"{key}"={_quote_string(text)}' for key, text in function.attributes.items()]
        locations = [v.location for block in function.blocks for v in block.values if v.location]
        if locations:
            self.subprogram = self._add_subprogram(function, function.location or locations[0])
            header.append(f"!dbg {self.subprogram}")
        lines = [" ".join(header) + " {"]
        for block in function.blocks:
            lines.append(f"\n{block.name}:" if block.index else f"{block.name}:")
            lines += ["  " + self._format_instruction(value) for value in block.values]
        return "\n".join([*lines, "}"])

    def _format_instruction(self, value: Value) -> str:
        words = [value.name, "="] if value.name else []
        flags = [keyword for flag, keyword in _FLAG_KEYWORDS if value.flags & flag]
        opcode, _, predicate = value.op.partition(".")
        if opcode == "llvm":
            parameters = ", ".join([arg.type.text for arg in value.args])
            self.declarations[value.op] = f"declare {value.type.text} @{value.op}({parameters})"
            words += ["call", *flags, f"{value.type.text} @{value.op}({_format_typed(value.args)})"]
        else:
            if opcode == "getelementptr":
                flags = ["nusw" if flag == "nsw" else flag for flag in flags]
            words += [opcode, *flags, predicate, _format_operands(value, opcode)]
        parts = [" ".join([word for word in words if word])]
        for flag, kind in _FLAG_METADATA:
            if value.flags & flag:
                parts.append(f"{kind} {self._add_metadata('!{}')}")
        if value.location is not None:
            parts.append(f"!dbg {self._add_location(value.location)}")
        return ", ".join(parts)
