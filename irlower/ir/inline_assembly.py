"""Parses inline assembly of ALU instructions into SSA form, for the compiler and the interpreter."""

import re
from typing import NamedTuple

from irlower.ir import types
from irlower.ir.module import Value
from irlower.mc.instruction_parser import AssemblySyntaxError, Instruction, Operand, parse_instruction, parse_operand
from irlower.support.floats import encode_float
from irlower.target import instructions as isa
from irlower.target.instructions import OpcodeInfo, OperandSlot
from irlower.target.subtarget import Target

_CONSTRAINT = re.compile(r"(=&?|~)?(?:\{([sv]\d{1,3}|m0|scc)\}|([vsin])|(\d{1,2}))")
_PLACEHOLDER = re.compile(r"\$(\d{1,2})\b|\$\{(\d{1,2})\}")
_NOP = re.compile(r"s_nop\s+([0-7])")
_SUPPORTED_TRAITS = (
    isa.COMMUTATIVE | isa.CLAMPS | isa.SATURATES | isa.TRANS | isa.QUARTER_RATE | isa.NO_DPP | isa.WRITES_SCC
    | isa.READS_MODE_F32 | isa.READS_MODE_F16_F64 | isa.MOVE | isa.PERMUTES_SOURCE_1 | isa.OP_SEL | isa.TRUE16
    | isa.ONE_SCALAR
)  # fmt: skip
_SLOT_WIDTHS = {"i16": 16, "f16": 16, "i32": 32, "f32": 32, "bits": 32, "pi16": 32, "pf16": 32, "i64": 64, "f64": 64}


class Constant(NamedTuple):
    bits: int


class Register(NamedTuple):
    # A physical register such as `v7`, or a constraint letter and an operand index such as `s:1`.
    name: str
    width: int


class AssemblyOperand(NamedTuple):
    """An `int` is a value number: the call's arguments come first, and then the result of each operation."""

    value: int | Constant
    register: Register  # named "i" for a constant
    neg: bool = False
    abs: bool = False


class AssemblyOperation(NamedTuple):
    op: OpcodeInfo
    result: Register
    sources: list[AssemblyOperand]
    clamp: bool


class InlineAssembly(NamedTuple):
    inputs: list[Register]
    operations: list[AssemblyOperation]
    outputs: list[int]  # value numbers
    nop_operands: list[int]  # of each s_nop


def parse_inline_assembly(call: Value, target: Target) -> InlineAssembly:
    """Parse the `asm` instruction `call`. Raises `AssemblySyntaxError` with the reason if it is unsupported."""
    parser = _InlineAssemblyParser(call, target)
    text = _PLACEHOLDER.sub(lambda match: f"operand{int(match[1] or match[2])}", call.details.text)
    nop_operands = []
    for line in text.split("\n"):
        statement = re.split(";|//", line)[0].strip()
        if match := _NOP.fullmatch(statement):
            nop_operands.append(int(match[1]))
        elif statement:
            parser.add_instruction(parse_instruction(statement))
    if not {*parser.outputs, *parser.clobbers} <= parser.values.keys():
        raise AssemblySyntaxError("it must write each output and each clobbered register")
    return InlineAssembly(parser.inputs, parser.operations, [parser.values[x] for x in parser.outputs], nop_operands)


class _InlineAssemblyParser:
    def __init__(self, call: Value, target: Target) -> None:
        self.target = target
        self.registers: dict[str, Register] = {}  # by each spelling of an operand
        self.values: dict[Register, int] = {}  # the current value numbers
        self.inputs: list[Register] = []
        self.outputs: list[Register] = []
        self.clobbers: set[Register] = set()
        self.operations: list[AssemblyOperation] = []
        output_types = [] if call.type is types.VOID_TYPE else types.get_leaf_types(call.type)
        widths = [type.bits for type in [*output_types, *(arg.type for arg in call.args)]]
        for index, constraint in enumerate(filter(None, call.details.constraints.split(","))):
            self._add_constraint(index, constraint, widths[index] if index < len(widths) else 32)

    def _add_constraint(self, index: int, constraint: str, width: int) -> None:
        match = _CONSTRAINT.fullmatch(constraint)
        if match is None or (match[2] == "scc") != (constraint == "~{scc}"):
            raise AssemblySyntaxError(f"the constraint '{constraint}' is not supported")
        prefix, physical_name, register_class, tied_index = match.groups()
        tied = self.registers.get(f"operand{tied_index}")
        name = physical_name or (f"{register_class}:{index}" if register_class else tied and tied.name)
        if not name or (prefix and (tied_index or name[0] in "in")) or (tied and tied.width != width):
            raise AssemblySyntaxError(f"the constraint '{constraint}' is not valid here")
        if physical_name == "scc":
            return
        vgpr_widths = (16, 32, 64) if self.target.has_feature("alu_16_bit") else (32, 64)
        if width not in (vgpr_widths if name.startswith("v:") else (32,)):
            raise AssemblySyntaxError(f"the constraint '{constraint}' is not supported for {width} bits")
        if physical_name:
            parse_operand(physical_name)  # checks the number
        register = self.registers[f"operand{index}"] = self.registers[name] = Register(name, width)
        if prefix == "~":
            self.clobbers.add(register)
        elif prefix:
            self.outputs.append(register)
        else:
            self.values[register] = len(self.inputs)
            self.inputs.append(register)

    def add_instruction(self, instruction: Instruction) -> None:
        op = self._get_supported_op(instruction)
        clamp = instruction.modifiers == (("clamp", ""),) and op.traits & (isa.CLAMPS | isa.SATURATES) != 0
        if (instruction.modifiers and not clamp) or instruction.mnemonic.endswith(("_dpp", "_sdwa")):
            raise AssemblySyntaxError(f"the modifiers of {instruction.mnemonic} are not supported")
        if len(instruction.operands) != 1 + len(op.sources):
            raise AssemblySyntaxError(f"{instruction.mnemonic} takes {1 + len(op.sources)} operands")
        destination, *operands = instruction.operands
        result = self.registers.get(destination.text)
        is_writable = (result in self.outputs or result in self.clobbers) and not (destination.neg or destination.abs)
        if result is None or not is_writable or (result.name[0] == "v") != (op.unit == isa.VALU):
            raise AssemblySyntaxError(f"{instruction.mnemonic} must write an output or clobber of its register class")
        sources = [self._resolve_source(op, *pair) for pair in zip(operands, op.sources, strict=True)]
        for register, slot in zip([result, *(x.register for x in sources)], [*op.results, *op.sources], strict=True):
            if register.width != _SLOT_WIDTHS[slot.type]:
                raise AssemblySyntaxError(f"{op.mnemonic} needs {_SLOT_WIDTHS[slot.type]} bits, not {register.width}")
        self.values[result] = len(self.inputs) + len(self.operations)
        self.operations.append(AssemblyOperation(op, result, sources, clamp))

    def _get_supported_op(self, instruction: Instruction) -> OpcodeInfo:
        op = instruction.get_op(self.target)
        is_plain = op.format in ("VALU", "VOP3P", "SOP1", "SOP2") and not op.traits & ~_SUPPORTED_TRAITS and op.tied < 0
        has_plain_operands = all(slot.type in _SLOT_WIDTHS for slot in op.results + op.sources)
        is_selectable = isa.get_instruction_set(self.target).find_op(op.name) is not None
        if not (is_plain and has_plain_operands and is_selectable and len(op.results) == 1) or "lane" in op.name:
            raise AssemblySyntaxError(f"{instruction.mnemonic} is not a supported ALU instruction")
        return op

    def _resolve_source(self, op: OpcodeInfo, operand: Operand, slot: OperandSlot) -> AssemblyOperand:
        register = self.registers.get(operand.text)
        is_register = register is not None and register.name[0] not in "in"
        takes_modifiers = is_register and op.unit == isa.VALU and slot.has_modifiers and not slot.is_packed
        if operand.sext or ((operand.neg or operand.abs) and not takes_modifiers):
            raise AssemblySyntaxError(f"the modifiers of {op.mnemonic} are not supported")
        if (bits := _encode_constant(operand.number, slot)) is not None:
            return AssemblyOperand(Constant(bits), Register("i", _SLOT_WIDTHS[slot.type]))
        is_readable = register in self.values and (is_register or not slot.is_packed)
        if register is None or not is_readable or (register.name[0] == "v" and op.unit == isa.SALU):
            raise AssemblySyntaxError(f"{op.mnemonic} cannot read {operand.text.replace('operand', '$')}")
        return AssemblyOperand(self.values[register], register, operand.neg, operand.abs)


def _encode_constant(number: int | float | None, slot: OperandSlot) -> int | None:
    """Return None for a constant whose meaning depends on its encoding, as that of a packed or 64-bit literal does."""
    width = _SLOT_WIDTHS[slot.type]
    if number is None or slot.is_packed:
        return None
    if isinstance(number, int):
        is_in_range = -16 <= number <= 64 if width == 64 else -(1 << width - 1) <= number < 1 << width
        return number % (1 << width) if is_in_range else None
    if width == 32:
        return encode_float(number, 32) if abs(number) < 3.4e38 else None
    bits = encode_float(number, width) if slot.type[0] == "f" and abs(number) <= 65504 else None
    return None if bits is None or (width == 64 and bits & 0xFFFFFFFF) else bits
