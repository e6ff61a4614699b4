"""Writes one small function as LLVM IR text."""

from dataclasses import dataclass

from irlower.graph.opcodes import get_type_width
from irlower.ir.llvm.text_builder import TextBuilder, format_intrinsic_call

FUNCTION_NAME = "probe"
_LLVM_TYPES = {"f16": "half", "f32": "float", "f64": "double", "v2f16": "<2 x half>", "v2i16": "<2 x i16>", "-": "void"}


def to_llvm_type(type: str) -> str:
    """Return the LLVM syntax for `type`, a type name of opcodes.txt."""
    if type in _LLVM_TYPES:
        return _LLVM_TYPES[type]
    bits = get_type_width(type)
    return f"i{bits}" if bits <= 64 else format_vector_type(bits // 32, "i32")


def format_vector_type(count: int, element: str) -> str:
    return element if count == 1 else f"<{count} x {element}>"


@dataclass(frozen=True)
class IrValue:
    type: str  # in LLVM syntax
    text: str
    bits: int = 0  # 0 for a pointer, a struct or no value at all

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def make_constant(number: int, bits: int = 32) -> IrValue:
    number &= (1 << bits) - 1
    if bits == 1:
        return IrValue("i1", "true" if number else "false", 1)
    return IrValue(f"i{bits}", str(number) if number < 0x10000 else f"u{number:#x}", bits)


@dataclass(frozen=True)
class ShaderArgument:
    name: str
    type: str  # of opcodes.txt
    value: IrValue
    is_uniform: bool
    is_unconstrained: bool  # false for an address or a descriptor


class ShaderWriter(TextBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.arguments: list[ShaderArgument] = []

    def add_argument(
        self, name: str, type: str, is_uniform: bool, is_unconstrained: bool, llvm_type: str = ""
    ) -> IrValue:
        while any(argument.name == name for argument in self.arguments):
            name += "_"
        value = IrValue(llvm_type or to_llvm_type(type), f"%{name}", get_type_width(type))
        self.add_parameter(value.type, value.text, is_uniform=is_uniform)
        self.arguments.append(ShaderArgument(name, type, value, is_uniform, is_unconstrained))
        return value

    def emit_instruction(self, type: str, text: str, bits: int = 0) -> IrValue:
        name = f"%t.{len(self.lines)}"  # cannot collide: rule variables have no dot
        self.append_instruction(text, "" if type == "void" else name)
        return IrValue(type, name, bits)

    def emit_conversion(self, opcode: str, value: IrValue, type: str, bits: int = 0) -> IrValue:
        return self.emit_instruction(type, f"{opcode} {value} to {type}", bits)

    def emit_bitcast(self, value: IrValue, type: str) -> IrValue:
        """Return `value` bitcast to `type`."""
        if value.type == type:
            return value
        if value.text == "undef":
            return IrValue(type, "undef", value.bits)
        if not value.text.startswith("%"):
            return IrValue(type, f"bitcast ({value} to {type})", value.bits)
        return self.emit_conversion("bitcast", value, type, value.bits)

    def emit_call(self, type: str, family: str, args: list[IrValue], bits: int = 0, flags: str = "") -> IrValue:
        return self.emit_instruction(type, format_intrinsic_call(type, family, args, flags), bits)

    def format_function(self, result: IrValue | None) -> str:
        self.append_instruction(f"ret {result or 'void'}")
        return self.format_definition(result.type if result else "void", FUNCTION_NAME) + self.format_attribute_group()
