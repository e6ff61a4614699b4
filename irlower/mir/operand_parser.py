"""Parses the operands and attributes of machine IR, and tracks the temps of one function."""

import re
import struct
from typing import Final, final

from irlower.errors import format_suggestion
from irlower.mir import operands, syntax
from irlower.mir.function import Function
from irlower.mir.lexer import LineLexer
from irlower.mir.operands import ABS, FIRST_VGPR, HIGH, NEG, Operand, Temp
from irlower.mir.syntax import AttributeSyntax
from irlower.target.constants import INLINE_FLOATS
from irlower.target.instructions import VGPR, OperandSlot

_MAX_TEMP_COUNT: Final = 1_000_000
_MAX_SIZE_IN_UNITS: Final = 512
_FLOAT_FORMATS: Final = {1: "<e", 2: "<f", 4: "<d"}
_NAMED_REGISTERS: Final = {
    operands.format_register(register, dwords): (register, dwords)
    for dwords in (2, 1)
    for register in range(operands.VCC, FIRST_VGPR)
    if not re.match(r"s[0-9\[]", operands.format_register(register, dwords))
}
_REGISTER_PATTERN: Final = re.compile(r"([vs])([0-9]{0,9})")
_REGISTER_CLASS_PATTERN: Final = re.compile(r"mask|([vs])([0-9]{1,9})")
_WIDTH_PATTERN: Final = re.compile(r"b([0-9]{1,9})")
_FLOAT_PATTERN: Final = re.compile(r"[0-9]+[.eE].*")
_OPERAND_KEYWORDS: Final = ("off", "undef", "symbol", *syntax.MODIFIER_KEYWORDS, *_NAMED_REGISTERS)


def is_at_operand(lexer: LineLexer) -> bool:
    token = lexer.peek_token()
    if lexer.is_at_identifier():
        return token in _OPERAND_KEYWORDS or _REGISTER_PATTERN.fullmatch(token) is not None
    return token not in ("", "::")


@final
class OperandParser:
    """Phis contain forward references, so operands are incomplete until `resolve_references` runs."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.temps: dict[str, Temp] = {}
        self.references: list[tuple[Operand, LineLexer, int]] = []

    def parse_result(self, lexer: LineLexer) -> Operand:
        if not lexer.peek_token().startswith("%") and not _is_at_register(lexer):
            raise lexer.make_expected_error("a temp or a register")
        return self._parse_base_operand(lexer, 2, 0)

    def complete_result(self, result: Operand, slot: OperandSlot | None) -> Operand:
        """Return `result`, with the size and register class of `slot` if its text implies none."""
        temp = result.temp
        if result.kind != operands.VIRTUAL:
            return result if slot is None else _fit_to_slot(result, slot.size)
        if not temp.size and slot is not None and slot.type == "mask":
            _set_register_class(temp, False, slot.size)
            temp.is_mask = True
        elif not temp.size:
            in_vgprs = slot is None or bool(slot.allowed_kinds & VGPR)
            _set_register_class(temp, in_vgprs, 2 if slot is None else slot.size or 2)
        result.size = result.size or temp.size
        return result

    def parse_source(self, lexer: LineLexer, implied_size: int) -> Operand:
        mods = 0
        closing_tokens = []
        if lexer.peek_token() == "-" and not lexer.peek_token(1)[:1].isdigit():
            lexer.consume_token()
            mods = NEG
        if lexer.accept_token("|"):
            mods |= ABS
            closing_tokens.append("|")
        while lexer.peek_token() in syntax.MODIFIER_KEYWORDS:
            mods |= syntax.MODIFIER_KEYWORDS[lexer.consume_token()]
            lexer.expect_token("(")
            closing_tokens.append(")")
        operand = self._parse_base_operand(lexer, implied_size, mods)
        for closing_token in reversed(closing_tokens):
            lexer.expect_token(closing_token)
        return operand

    def parse_attribute(
        self, lexer: LineLexer, owner: object, table: tuple[AttributeSyntax, ...], extra_keywords: tuple[str, ...]
    ) -> None:
        """Parse one `keyword:value` into `owner`. `extra_keywords` are the caller's, used for suggestions."""
        keyword = lexer.parse_identifier("an attribute")
        for attribute in table:
            if attribute.keyword == keyword:
                attribute.set_value(owner, self._parse_attribute_value(lexer, attribute))
                return
        known_keywords = [attribute.keyword for attribute in table] + list(extra_keywords)
        raise lexer.make_error(
            f"unknown attribute '{keyword}'{format_suggestion(keyword, known_keywords)}", lexer.token_index - 1
        )

    def resolve_references(self) -> None:
        """Copy each temp's size and register class to its operands, and number the named temps."""
        for operand, lexer, token_index in self.references:
            temp = operand.temp
            if not temp.size:
                raise lexer.make_error(f"nothing defines {lexer.tokens[token_index]}", token_index)
            operand.in_vgprs = temp.in_vgprs
            operand.size = operand.size or temp.size
            if operand.offset + operand.size > temp.size:
                raise lexer.make_error(f"{lexer.tokens[token_index]} has only {16 * temp.size} bits", token_index)
        temps_by_number = {temp.number: temp for temp in self.temps.values()}
        function_temps = self.function.temps
        for number in range(max(temps_by_number, default=-1) + 1):
            function_temps.append(temps_by_number.get(number) or Temp(number, True, 2))
        for temp in self.temps.values():
            if temp.number < 0:
                temp.number = len(function_temps)
                function_temps.append(temp)

    def _parse_attribute_value(self, lexer: LineLexer, attribute: AttributeSyntax) -> object:
        if attribute.notation == syntax.FLAG:
            return bool(lexer.parse_integer_in_range(0, 1)) if lexer.accept_token(":") else True
        lexer.expect_token(":")
        if attribute.notation == syntax.TEXT:
            return lexer.parse_string("a word or a string")
        if attribute.notation == syntax.OPERAND:
            return self.parse_source(lexer, 2)
        if attribute.notation != syntax.CHOICE:
            return lexer.parse_integer_in_range(-1, 0xFFFFFFFF)
        if lexer.peek_token() not in attribute.choices:
            raise lexer.make_expected_error(f"one of {', '.join(attribute.choices)}")
        return attribute.choices[lexer.consume_token()]

    def _parse_base_operand(self, lexer: LineLexer, implied_size: int, mods: int) -> Operand:
        if lexer.peek_token().startswith("%") and lexer.peek_token() != "%":
            return self._parse_virtual_register(lexer, mods)
        if _is_at_register(lexer):
            register = _parse_register(lexer)
            return _fit_to_slot(register, implied_size).replace_mods(register.mods | mods)
        if mods:
            raise lexer.make_error("only a temp or a register takes modifiers", lexer.token_index)
        if lexer.accept_token("off"):
            return operands.OFF
        if lexer.accept_token("undef"):
            return operands.make_undefined(_parse_optional_width(lexer) or implied_size)
        if lexer.accept_token("symbol"):
            lexer.expect_token("(")
            name = lexer.parse_string("the symbol's name")
            lexer.expect_token(")")
            return operands.make_symbol(name)
        return _parse_constant(lexer, implied_size)

    def _parse_virtual_register(self, lexer: LineLexer, mods: int) -> Operand:
        start = lexer.token_index
        temp = self._parse_temp(lexer)
        if lexer.peek_token() == ":" and _REGISTER_CLASS_PATTERN.fullmatch(lexer.peek_token(1)):
            self._parse_register_class(lexer, temp)
        first, dwords = _parse_dword_range(lexer, _MAX_SIZE_IN_UNITS // 2) if lexer.peek_token() == "[" else (0, 0)
        is_high, size = _parse_subregister_suffix(lexer, 2 * dwords)
        operand = operands.make_virtual(temp, 2 * first + is_high, size, mods)
        self.references.append((operand, lexer, start))
        if lexer.accept_token("@"):
            _parse_assignment(lexer, operand)
        if lexer.accept_token("("):
            while not lexer.accept_token(")"):
                self.parse_attribute(lexer, temp, syntax.TEMP_ATTRIBUTES, ())
                lexer.accept_token(",")
        return operand

    def _parse_temp(self, lexer: LineLexer) -> Temp:
        name = lexer.consume_token()[1:]
        number = -1
        if name.isdigit():
            number = int(name[:20])
            if number >= _MAX_TEMP_COUNT or len(name) > 20:
                raise lexer.make_error(f"temps are numbered below {_MAX_TEMP_COUNT}", lexer.token_index - 1)
            name = str(number)
        return self.temps.get(name) or self.temps.setdefault(name, Temp(number, True, 0))

    def _parse_register_class(self, lexer: LineLexer, temp: Temp) -> None:
        lexer.expect_token(":")
        keyword = lexer.peek_token()
        is_mask = lexer.accept_token("mask")
        in_vgprs, size = keyword[0] == "v", self.function.mask_size if is_mask else _parse_bit_size(lexer)
        if not temp.size:
            _set_register_class(temp, in_vgprs, size)
        elif temp.in_vgprs != in_vgprs or temp.size != size:
            raise lexer.make_error("this temp already has another class", lexer.token_index - 1)
        temp.is_mask = temp.is_mask or is_mask


def _fit_to_slot(register: Operand, slot_size: int) -> Operand:
    """`null` and the aperture registers have one name for both 32 and 64 bits."""
    has_any_width = register.register in (operands.NULL, operands.SHARED_BASE, operands.PRIVATE_BASE)
    return operands.get_physical(register.register, 4) if has_any_width and slot_size == 4 else register


def _set_register_class(temp: Temp, in_vgprs: bool, size: int) -> None:
    temp.in_vgprs = in_vgprs
    temp.size = size
    temp.whole_wave = temp.whole_wave or not in_vgprs


def _parse_assignment(lexer: LineLexer, operand: Operand) -> None:
    """Parse the register after `@`, and derive from it the `physical_register` of the temp of `operand`."""
    start = lexer.token_index
    if not _is_at_register(lexer):
        raise lexer.make_expected_error("a register")
    register = _parse_register(lexer)
    temp = operand.temp
    physical_register = 2 * register.register + bool(register.mods & HIGH) - operand.offset
    if physical_register < 0 or temp.physical_register not in (-1, physical_register):
        raise lexer.make_error("this register conflicts with the temp's assigned register", start)
    temp.physical_register = physical_register
    if not temp.size and not operand.size:
        _set_register_class(temp, register.in_vgprs, register.size)


def _is_at_register(lexer: LineLexer) -> bool:
    return lexer.peek_token() in _NAMED_REGISTERS or _REGISTER_PATTERN.fullmatch(lexer.peek_token()) is not None


def _parse_register(lexer: LineLexer) -> Operand:
    start = lexer.token_index
    name = lexer.consume_token()
    if name in _NAMED_REGISTERS:
        first, dwords = _NAMED_REGISTERS[name]
    else:
        count = operands.REGISTER_COUNT - FIRST_VGPR if name[0] == "v" else operands.VCC
        first, dwords = (int(name[1:]), 1) if name[1:] else _parse_dword_range(lexer, count)
        if first >= count:
            raise lexer.make_error(f"the last of these registers is {name[0]}{count - 1}", start)
        first += FIRST_VGPR if name[0] == "v" else 0
    is_high, size = _parse_subregister_suffix(lexer, 2 * dwords)
    return operands.get_physical(first, size, HIGH if is_high else 0)


def _parse_dword_range(lexer: LineLexer, count: int) -> tuple[int, int]:
    """Parse `[2]` or `[2:3]`. Return (first dword, dword count)."""
    lexer.expect_token("[")
    first = lexer.parse_integer_in_range(0, count - 1)
    last = lexer.parse_integer_in_range(first, count - 1) if lexer.accept_token(":") else first
    lexer.expect_token("]")
    return first, last - first + 1


def _parse_subregister_suffix(lexer: LineLexer, full_size: int) -> tuple[bool, int]:
    """Parse `.l`, `.h` or `:b48`. Return (starts in a high half, size in 16-bit units)."""
    is_high = lexer.accept_token(".h")
    size = 1 if is_high or lexer.accept_token(".l") else full_size
    return is_high, _parse_optional_width(lexer) or size


def _parse_optional_width(lexer: LineLexer) -> int:
    if lexer.peek_token() != ":" or not _WIDTH_PATTERN.fullmatch(lexer.peek_token(1)):
        return 0
    lexer.consume_token()
    return _parse_bit_size(lexer)


def _parse_bit_size(lexer: LineLexer) -> int:
    """Parse `v32`, `s64` or `b16`. Return the size in 16-bit units."""
    bits = int(lexer.consume_token()[1:])
    if bits % 16 or not 0 < bits <= 16 * _MAX_SIZE_IN_UNITS:
        raise lexer.make_error(
            f"a size is a multiple of 16 bits, up to {16 * _MAX_SIZE_IN_UNITS}", lexer.token_index - 1
        )
    return bits // 16


def _parse_constant(lexer: LineLexer, implied_size: int) -> Operand:
    start = lexer.token_index
    digits = lexer.peek_token(1 if lexer.peek_token() == "-" else 0)
    if not digits[:1].isdigit():
        raise lexer.make_expected_error("an operand")
    if _FLOAT_PATTERN.fullmatch(digits):
        text = ("-" if lexer.accept_token("-") else "") + lexer.consume_token()
        size = _parse_optional_width(lexer) or implied_size
        value = _encode_float(text, size)
    else:
        value = lexer.parse_integer()
        size = _parse_optional_width(lexer) or implied_size
    if value is None or not -(1 << 16 * size - 1) <= value < 1 << 16 * size:
        raise lexer.make_error(f"this constant does not fit in {16 * size} bits", start)
    return operands.make_constant(value, size)


def _encode_float(text: str, size: int) -> int | None:
    if size not in _FLOAT_FORMATS:
        return None
    for entry in INLINE_FLOATS.values():
        if entry[0] == text:
            return int(entry[syntax.FLOAT_COLUMNS[size]])
    try:
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[size], float(text)), "little")
    except OverflowError:
        return None
