"""Decoding of an instruction into a `DecodedInstruction`: its executor, and the operand information
for the counter and hazard checks.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache

import numpy as np

from irlower.mc.instruction_parser import AssemblySyntaxError, Instruction, Operand, parse_integer
from irlower.mc.operands import FIRST_VGPR
from irlower.sim.emulator.context import ProgramContext
from irlower.sim.emulator.waves import WaveState
from irlower.sim.errors import NotModeledError, Violation
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array, get_bit_mask, make_constant, to_lanes
from irlower.sim.semantics.definitions import OPERAND_TYPES, OperandType

type OperandReader = Callable[[WaveState], Array]
type RegisterReader = Callable[[WaveState, int], Array]
type Executor = Callable[[WaveState], None]
type ValueCheck = Callable[[WaveState, Array], Array]
_HALF_MASKS = {"l": 1, "h": 2, "": 3}
_INLINE_INTEGERS = range(-16, 65)
_INLINE_FLOATS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532)


class ExecutionUnit(Enum):
    VALU = auto()
    SALU = auto()
    SMEM = auto()
    VMEM = auto()
    DS = auto()
    LDSDIR = auto()
    EXPORT = auto()
    CONTROL = auto()  # branches, waits, messages and hints


class RegisterBank(Enum):
    SGPR = auto()
    VGPR = auto()


SGPR, VGPR = RegisterBank


def execute_no_op(waves: WaveState) -> None:
    pass


@dataclass(eq=False, slots=True)
class DecodedInstruction:
    line: int
    index: int  # in the program
    name: str = ""  # the mnemonic, without its encoding suffix
    unit: ExecutionUnit = ExecutionUnit.CONTROL
    execute: Executor = execute_no_op
    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)
    # Maps a register to its accessed 16-bit halves: 1 low, 2 high, 3 both.
    halves_read: dict[int, int] = field(default_factory=dict)
    halves_written: dict[int, int] = field(default_factory=dict)
    # Registers by the operand role that a hazard checks: mask, lane, dpp, data and so on.
    roles: dict[str, set[int]] = field(default_factory=dict)
    traits: set[str] = field(default_factory=set)  # "trans", "store", "nsa"...
    events: list[str] = field(default_factory=list)  # wait counter events
    waits: dict[str, int] = field(default_factory=dict)  # counter name to awaited count
    immediate: int = 0  # the operand of s_nop, s_setprio, s_setreg...
    target: int | None = None  # branch target, as an instruction index
    condition: OperandReader | None = None

    def get_role_registers(self, name: str) -> set[int]:
        return self.roles.get(name, set())

    def is_dependent_on(self, writer: DecodedInstruction, register: int) -> bool:
        return bool(self.halves_read.get(register, 0) & writer.halves_written.get(register, 0))


def _record_halves(halves: dict[int, int], operand: Operand) -> None:
    mask = _HALF_MASKS[operand.half]
    for register in operand.registers:
        halves[register] = halves.get(register, 0) | mask


type DecodeFunction = Callable[[InstructionDecoder], Executor]
_DECODERS: list[tuple[re.Pattern[str], ExecutionUnit, DecodeFunction]] = []


def register_decoder(pattern: str, unit: ExecutionUnit) -> Callable[[DecodeFunction], DecodeFunction]:
    """Register a decoder for the mnemonics that match `pattern`; the first registration has
    priority.

    A mnemonic with no decoder is looked up in `SEMANTICS`.
    """

    def add_decoder(decode: DecodeFunction) -> DecodeFunction:
        _DECODERS.append((re.compile(pattern), unit, decode))
        return decode

    return add_decoder


@cache
def find_decoder(name: str) -> tuple[ExecutionUnit, DecodeFunction] | None:
    return next(((unit, decode) for pattern, unit, decode in _DECODERS if pattern.fullmatch(name)), None)


class InstructionDecoder:
    """The decoding state of one instruction. A modifier left in `modifiers` is reported as not modeled."""

    def __init__(self, instruction: Instruction, inst: DecodedInstruction, program: ProgramContext) -> None:
        self.name = instruction.name
        self.is_vop3 = "_e64" in instruction.mnemonic
        self.operands = list(instruction.operands)
        self.modifiers = dict(instruction.modifiers)
        self.inst = inst
        self.program = program
        self.target = program.target

    def make_not_modeled_error(self, description: str = "") -> NotModeledError:
        return NotModeledError(f"the simulator does not know {description or repr(self.name)}", self.inst.line)

    def add_violation(self, rule: str, message: str, fix: str, *, is_warning: bool = False) -> None:
        self.program.add_violation(rule, message, (self.inst.line,), fix, is_warning=is_warning)

    def make_value_check(self, rule: str, message: str, fix: str) -> ValueCheck:
        """Return a check for a hardware rule that changes a result, and is reported only if an output then differs.

        The check records the lanes that violate `rule`, and returns those in which to emulate its effect: none if
        `rule` is ignored.
        """
        violation = Violation(rule, message, (self.inst.line,), fix)
        is_enabled = rule not in self.program.ignored_rules

        def record_violating_lanes(waves: WaveState, lanes: Array) -> Array:
            lanes = lanes & is_enabled
            waves.record_violation(waves.mismatch_causes, violation, lanes)
            return lanes

        return record_violating_lanes

    def expect_operands(self, count: int) -> list[Operand]:
        if len(self.operands) != count:
            raise AssemblySyntaxError(f"{self.name} takes {count} operands, not {len(self.operands)}")
        return self.operands

    def pop_flag(self, name: str) -> bool:
        """Remove the modifier `name` and return whether it is set. `:0` means unset, except that
        `bound_ctrl:0` is legacy syntax for `bound_ctrl:1`.
        """
        value = self.modifiers.pop(name, None)
        return value is not None and (value != "0" or name == "bound_ctrl")

    def pop_integer(self, name: str, default: int = 0) -> int:
        return parse_integer(self.modifiers.pop(name)) if name in self.modifiers else default

    def pop_integer_list(self, name: str, count: int = 0, default: int = 0) -> list[int]:
        """Remove the list modifier `name`, such as `op_sel:[0,1]`, and pad it to `count` with `default`."""
        if name not in self.modifiers:
            return [default] * count
        text = self.modifiers.pop(name).strip("[]")
        provided = [parse_integer(word) for word in text.split(",") if word]
        return provided + [default] * (count - len(provided))

    def ignore_modifiers(self, *names: str) -> None:
        for name in names:
            self.modifiers.pop(name, None)

    def parse_immediate(self, operand: Operand) -> int:
        return parse_integer(operand.text)

    def _validate_registers(self, operand: Operand, count: int, bank: RegisterBank | None) -> tuple[int, ...]:
        is_wrong_bank = bank is not None and operand.is_vector != (bank is VGPR)
        if not operand.registers or is_wrong_bank or count not in (0, len(operand.registers)):
            expected = f"{count or 'some'} {bank.name if bank else 'register'}{'s' * (count != 1)}"
            raise AssemblySyntaxError(f"{self.name} needs {expected} here, not '{operand.text}'")
        return operand.registers

    def record_read(self, operand: Operand, count: int, bank: RegisterBank | None, role: str = "") -> tuple[int, ...]:
        """Record and return the registers read through `operand`. A `count` of 0 accepts any number."""
        registers = self._validate_registers(operand, count, bank)
        self.inst.reads.update(registers)
        _record_halves(self.inst.halves_read, operand)
        if role:
            self.inst.roles.setdefault(role, set()).update(registers)
        return registers

    def record_write(self, operand: Operand, count: int, bank: RegisterBank) -> tuple[int, ...]:
        if operand.neg or operand.abs:
            raise AssemblySyntaxError("a destination takes neither neg nor abs")
        registers = self._validate_registers(operand, count, bank)
        self.inst.writes.update(registers)
        _record_halves(self.inst.halves_written, operand)
        return registers

    def make_implicit_reader(self, register: int) -> OperandReader:
        self.inst.reads.add(register)
        return lambda waves: waves.read_register(register)

    def make_reader(
        self,
        operand: Operand,
        operand_type: OperandType,
        role: str = "",
        bank: RegisterBank | None = None,
        read: RegisterReader = WaveState.read_register,
    ) -> OperandReader:
        """Return a reader of the full register, register pair or constant in `operand`. `read` reads one register."""
        is_pair = operand_type.width == 64
        if not operand.registers and bank is not VGPR:
            value = make_constant(self._encode_constant(operand, operand_type), 64 if is_pair else 32)
            if not self.is_inline_constant(operand, operand_type):
                self.inst.traits.add("literal")
            return lambda waves: value
        if self.inst.unit is not ExecutionUnit.VALU and bank is None:
            bank = SGPR
        first = self.record_read(operand, 1 + is_pair, bank, role)[0]
        return (lambda waves: waves.read_pair(first)) if is_pair else (lambda waves: read(waves, first))

    def make_sgpr_reader(self, operand: Operand, role: str = "") -> OperandReader:
        return self.make_reader(operand, OPERAND_TYPES["u32"], role, SGPR)

    def make_vgpr_reader(self, operand: Operand, role: str = "") -> OperandReader:
        return self.make_reader(operand, OPERAND_TYPES["u32"], role, VGPR)

    def make_mask_reader(self, operand: Operand) -> OperandReader:
        word = self.make_reader(operand, OPERAND_TYPES[f"u{self.target.wave_size}"], "mask", SGPR)
        return lambda waves: to_lanes(word(waves))

    def get_constant_bits(self, operand: Operand, operand_type: OperandType = OPERAND_TYPES["f32"]) -> int:
        return self._encode_constant(operand, operand_type) & get_bit_mask(max(operand_type.width, 32))

    def is_inline_constant(self, operand: Operand, operand_type: OperandType = OPERAND_TYPES["f32"]) -> bool:
        """Whether the source field itself encodes the operand, so that it needs no literal."""
        if operand.number is None:
            return operand.text.startswith(("null", "src_"))
        return self.get_constant_bits(operand, operand_type) in _get_inline_constants(operand_type)

    def _encode_constant(self, operand: Operand, operand_type: OperandType) -> int:
        number = operand.number
        if number is None:
            return self.program.resolve_symbol(operand.text, self.inst.index)
        if isinstance(number, float):
            return _encode_float(number, operand_type)
        if operand_type.width < 64 or number in _INLINE_INTEGERS or number - (1 << 64) in _INLINE_INTEGERS:
            return number
        # A literal has 32 bits: the high dword of an f64, or the low dword of an integer.
        if operand_type.has_sign_modifiers:
            return number if number >> 32 else number << 32
        # An inline float, written as its bit pattern.
        if number >> 32 not in (0, -1, get_bit_mask(32)):
            return number
        low = number & get_bit_mask(32)
        return low - (low >> 31 << 32) if operand_type.name == "i64" else low


def _encode_float(number: float, operand_type: OperandType) -> int:
    """A 16-bit integer gets the low half of the f32 encoding."""
    width = operand_type.width if operand_type.has_sign_modifiers else max(operand_type.width, 32)
    exact = 1 / (2 * np.pi) if width < 64 and abs(number - 0.15915494) < 1e-8 else number
    return int(floats.bitcast_to_bits(floats.round_to_format(np.array([exact]), floats.FORMATS[width]))[0])


@cache
def _get_inline_constants(operand_type: OperandType) -> frozenset[int]:
    widths = (operand_type.width, max(operand_type.width, 32))
    integers = {number & get_bit_mask(width) for number in _INLINE_INTEGERS for width in widths}
    return frozenset(integers | {_encode_float(number, operand_type) for number in _INLINE_FLOATS})


def filter_vgprs(registers: Sequence[int] | set[int]) -> set[int]:
    return {register for register in registers if register >= FIRST_VGPR}
