"""Parses the text of one instruction into a mnemonic, operands and modifiers.

The result keeps the syntax, since text does not name its GPU. The methods that take a target look up the rest.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from irlower.mc.encoding_info import get_encoding_info
from irlower.mc.opcodes import index_by_mnemonic
from irlower.mc.operands import FIRST_TTMP, FIRST_VGPR, M0, REGISTER_PAIR_NAMES, SCC, VCC
from irlower.target import instructions as isa
from irlower.target.constants import INLINE_FLOATS, NOT_INLINE, encode_inline_constant
from irlower.target.instructions import OpcodeInfo, OperandSlot
from irlower.target.subtarget import Target

HINT_MNEMONICS = ("s_delay_alu", "s_clause")
_ENCODING_SUFFIX = re.compile(r"(_e32|_e64)?(_dpp|_sdwa)?$")
_DPP_OR_SDWA_MODIFIERS = frozenset(["row_mask", "dpp8", "src0_sel"])  # a compare has no suffix for them
_INVERSE_TWO_PI_VALUES = (0.15915494, 0.15915494309189532)  # as f32 and as f64
_INLINE_FLOAT_VALUES = frozenset([0.0, *[float(entry[0]) for entry in INLINE_FLOATS.values()]])
_REGISTER_FILES = {"s": (0, VCC), "ttmp": (FIRST_TTMP, 16), "v": (FIRST_VGPR, 256)}
_NAMED_REGISTERS: dict[str, tuple[int, ...]] = {"m0": (M0,), "scc": (SCC,), "src_scc": (SCC,)}
for _first, _name in REGISTER_PAIR_NAMES.items():
    _NAMED_REGISTERS |= {_name: (_first, _first + 1), f"{_name}_lo": (_first,), f"{_name}_hi": (_first + 1,)}

_NAMED_SOURCE = re.compile(r"null|src_\w+|xnack_mask(_lo|_hi)?")  # these have a source code, unlike a symbol
_REGISTER = re.compile(r"([sv]|ttmp)(?:(\d{1,9})|\[(\d{1,9})(?::(\d{1,9}))?\])(?:\.([lh]))?")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0b[01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})")
_FLOAT = re.compile(r"[-+]?\d+(\.\d*([eE][-+]?\d+)?|[eE][-+]?\d+)")
_OPERAND_MODIFIER = re.compile(r"(neg|abs|sext|lit)\((.*)\)")
_MODIFIER = re.compile(r"(\w+)(?::(.+)|\((.*)\))")
_NAME = re.compile(r'(?:[A-Za-z_.$][\w.$]*|"(?:[^"\\]|\\.)*")(?:@\w+)*(?:[-+]\d+)?|\(.*\)(?:&|>>)\w+')
_OPTIONAL_WHITESPACE = re.compile(r"\s+(?=[:(\[\])+@])(?!\(\.|\[v)|(?<=[:(\[+@-])\s+|\|\s*([\w.\[\]:-]+)\s*\|")
_TOKEN = re.compile(r'(,)|((?:"(?:[^"\\]|\\.)*"|\[(?:[^\[\]]|\[[^\]]*\])*\]|\((?:[^()]|\([^)]*\))*\)|[^\s,])+)')


class AssemblySyntaxError(Exception):
    """An assembly syntax error. The caller adds the file name and line number."""


@dataclass(frozen=True)
class Operand:
    """Registers, a number, or a name such as a label, a symbol, `off` or `attr0.x`."""

    text: str
    registers: tuple[int, ...] = ()
    half: str = ""  # "l" or "h"
    number: int | float | None = None
    neg: bool = False
    abs: bool = False
    sext: bool = False
    is_forced_literal: bool = False  # written as lit(...)

    @property
    def is_name(self) -> bool:
        return not self.registers and self.number is None

    @property
    def is_vector(self) -> bool:
        return bool(self.registers) and self.registers[0] >= FIRST_VGPR

    def is_literal(self, slot: OperandSlot, target: Target) -> bool:
        """Return True if this source needs a literal dword in `slot`."""
        if self.number is None:
            return not self.registers and not _NAMED_SOURCE.fullmatch(self.text)
        if self.is_forced_literal or slot.allowed_kinds == isa.LITERAL:
            return True
        if self.number in _INVERSE_TWO_PI_VALUES:
            return not target.has_feature("inline_inv_2pi")
        if isinstance(self.number, float):
            return self.number not in _INLINE_FLOAT_VALUES
        return encode_inline_constant(self.number % (1 << 16 * slot.size), slot.size, slot, target) == NOT_INLINE


def parse_integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise AssemblySyntaxError(f"expected an integer, not '{text}'")
    digits = text.lstrip("-+")
    return int(text, 8 if digits.isdigit() and digits.startswith("0") else 0)


def _parse_registers(text: str, match: re.Match[str]) -> Operand:
    base, size = _REGISTER_FILES[match[1]]
    first = int(match[2] or match[3])
    last = int(match[4] or first)
    if not first <= last < size:
        raise AssemblySyntaxError(f"there is no register {text}")
    return Operand(text, tuple(range(base + first, base + last + 1)), match[5] or "")


@lru_cache(maxsize=4096)
def parse_operand(text: str, depth: int = 0) -> Operand:
    if match := _REGISTER.fullmatch(text):
        return _parse_registers(text, match)
    if text in _NAMED_REGISTERS:
        return Operand(text, _NAMED_REGISTERS[text])
    if _INTEGER.fullmatch(text) or _FLOAT.fullmatch(text):
        return Operand(text, number=float(text) if _FLOAT.fullmatch(text) else parse_integer(text))
    if depth < 3 and text.startswith("-"):
        return replace(parse_operand(text[1:], depth + 1), neg=True)
    if depth < 3 and len(text) > 2 and text[0] == text[-1] == "|":
        return replace(parse_operand(text[1:-1], depth + 1), abs=True)
    if depth < 3 and (match := _OPERAND_MODIFIER.fullmatch(text)):
        attribute = "is_forced_literal" if match[1] == "lit" else match[1]
        return replace(parse_operand(match[2], depth + 1), **{attribute: True})  # type: ignore[arg-type]
    if not depth and text.startswith("[") and text.endswith("]"):
        parts = [parse_operand(part, 1) for part in text[1:-1].split(",")]
        if all(part.registers for part in parts):
            return Operand(text, tuple(register for part in parts for register in part.registers))
    if not _NAME.fullmatch(text):
        raise AssemblySyntaxError(f"cannot read the operand '{text}'")
    return Operand(text)


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: tuple[Operand, ...]
    modifiers: tuple[tuple[str, str], ...]  # `offset:4`, `vmcnt(0)`, or `done` with no value

    @cached_property
    def name(self) -> str:
        """The mnemonic without its encoding suffix."""
        return _ENCODING_SUFFIX.sub("", self.mnemonic, count=1)

    def find_op(self, target: Target) -> OpcodeInfo | None:
        return index_by_mnemonic(target).get(self.name.replace("v_dual_", "v_"))

    def get_op(self, target: Target) -> OpcodeInfo:
        op = self.find_op(target)
        if op is None:
            raise AssemblySyntaxError(f"irlower knows no instruction {self.mnemonic} for {target.processor.name}")
        return op

    def get_immediate(self) -> int:
        return parse_integer(self.operands[-1].text if self.operands else "")

    def has_literal(self, op: OpcodeInfo, target: Target) -> bool:
        info = get_encoding_info(op, target)
        if op.unit == isa.SMEM:  # only the 32-bit encoding limits the offset to 8 bits
            return info.base_size == 4 and any((operand.number or 0) > 0xFF for operand in self.operands)
        sources = zip(self.operands[len(op.results) :], op.sources[: info.explicit_source_count], strict=False)
        return info.allows_literal and any(operand.is_literal(slot, target) for operand, slot in sources)


@dataclass(frozen=True)
class Statement:
    """One issue slot: an instruction, or the two components of a VOPD pair."""

    line: int
    text: str
    instructions: tuple[Instruction, ...]

    @property
    def is_hint(self) -> bool:
        """True for a scheduling hint, which changes no result and may issue in zero cycles."""
        return self.instructions[0].mnemonic in HINT_MNEMONICS

    def compute_size(self, target: Target) -> int:
        """Return the size in bytes, or 4 for an unknown mnemonic. Without `_e32`, a VALU instruction is VOP3."""
        first = self.instructions[0]
        op = first.find_op(target)
        if op is None:
            return 4
        has_literal = any(each.has_literal(each.find_op(target) or op, target) for each in self.instructions)
        if len(self.instructions) == 2:
            return 12 if has_literal else 8
        has_suffix = first.mnemonic.endswith(("_dpp", "_sdwa"))
        has_control_dword = has_suffix or any(name in _DPP_OR_SDWA_MODIFIERS for name, _ in first.modifiers)
        implies_e32 = has_control_dword or (bool(op.e32_format) and not first.operands)  # the latter is v_nop
        is_e32 = "_e32" in first.mnemonic or (implies_e32 and "_e64" not in first.mnemonic)
        return get_encoding_info(op, target).compute_size(
            is_e32=is_e32,
            has_extra_dword=has_literal or has_control_dword,
            address_count=1 + sum(operand.text.count(",") for operand in first.operands),
        )


@lru_cache(maxsize=4096)
def parse_instruction(text: str) -> Instruction:
    mnemonic, *rest = text.split(None, 1)
    if not re.fullmatch(r"[A-Za-z]\w*", mnemonic):
        raise AssemblySyntaxError(f"expected an instruction, not '{mnemonic}'")
    operands: list[Operand] = []
    modifiers = []
    follows_comma = True
    normalized = _OPTIONAL_WHITESPACE.sub(lambda match: f"|{match[1]}|" if match[1] else "", "".join(rest))
    for comma, raw_token in _TOKEN.findall(normalized):
        token = raw_token if '"' in raw_token else "".join(raw_token.split())
        match = _MODIFIER.fullmatch(token)
        if match and not _OPERAND_MODIFIER.fullmatch(token):
            modifiers.append((match[1], match[2] or match[3]))
        elif token not in ("", "&", "|"):
            operand = parse_operand(token)
            if follows_comma or not operand.is_name or token == "off":
                operands.append(operand)
            else:
                modifiers.append((token, ""))
        follows_comma = bool(comma)
    return Instruction(mnemonic.lower(), tuple(operands), tuple(modifiers))


def parse_statement(text: str, line: int) -> Statement:
    components = text.split(" :: " if '"' in text else "::")  # a quoted symbol may contain colons
    if not all(component.strip() for component in components) or len(components) > 2:
        raise AssemblySyntaxError("'::' must appear between two instructions")
    return Statement(line, text.replace("\t", " "), tuple(map(parse_instruction, components)))
