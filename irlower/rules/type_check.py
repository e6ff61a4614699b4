"""Type checking of rules: operation overloads, literals and operand widths."""

import math
import struct

from irlower.errors import format_suggestion
from irlower.graph import opcodes
from irlower.graph.opcodes import Operation, find_operation, get_type_width
from irlower.rules.ast import Term, Token, format_count
from irlower.target import instructions

FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def resolve_operation(token: Token, type: str) -> Operation:
    """Resolve `token` as a full operation name, or as a family with one variant of result `type`."""
    named_op = find_operation(token.text)
    if named_op is not None:
        return named_op
    family = [opcodes.get_operation(name) for name in opcodes.list_variants(token.text)]
    if token.text in instructions.load_instruction_table() and not family:
        raise token.make_error(
            f"{token.text} is an instruction, not an operation",
            f"it is a statement of its own, after the =>, without ( ): r = {token.text} a, b",
        )
    if not family:
        hint = format_suggestion(token.text.removeprefix("llvm."), opcodes.list_operations())
        raise token.make_error(
            f"no operation is named '{token.text}'{hint}",
            "an operation has LLVM's name without 'llvm.', and then its type: fadd.f32",
        )
    same_type = [op for op in family if op.result_type == type]
    same_width = [op for op in family if type and op.bits == get_type_width(type) and op.variant[0] != "v"]
    for candidates in (same_type, same_width):
        if len(candidates) == 1:
            return candidates[0]
    choices = "write one of " + ", ".join([op.name for op in family])
    if type and get_type_width(type) and all(op.bits != get_type_width(type) for op in family):
        raise token.make_error(f"no form of '{token.text}' gives {format_count(get_type_width(type), 'bit')}", choices)
    raise token.make_error(f"'{token.text}' needs a type here", choices)


def get_typed_operands(term: Term, op: Operation) -> list[tuple[Term, str]]:
    """Return (operand, expected type) for each operand of the call `term`."""
    args = term.args or []
    if len(args) != len(op.operand_types):
        raise term.head.make_error(
            f"{op.name} takes {format_count(len(op.operand_types), 'operand')}, not {len(args)}",
            f"it is {op.name}({', '.join(op.operand_types)})",
        )
    return list(zip(args, op.operand_types, strict=True))


def check_width(token: Token, bits: int, expected_bits: int) -> None:
    """Raise an error at `token` unless `bits` equals `expected_bits`. 0 matches any width."""
    if not bits or not expected_bits or bits == expected_bits:
        return
    if bits == 1:
        hint = "a condition becomes a number through select(c, 1, 0)"
    elif expected_bits == 1:
        hint = "a number becomes a condition through a compare, such as icmp.ne.i32(x, 0)"
    elif bits > expected_bits:
        hint = "take a half with low or high (of an operand: lo or hi), or use the wider form"
    else:
        hint = "widen it with zext, sext, fpext or pack, or use the narrower form"
    message = f"'{token.text}' has {format_count(bits, 'bit')}, but this operand takes {expected_bits}"
    raise token.make_error(message, hint)


def parse_integer(token: Token) -> int:
    if token.text in ("true", "false"):
        return int(token.text == "true")
    try:
        return int(token.text, 0)
    except ValueError:
        raise token.make_error(
            f"'{token.text}' is not an integer",
            "numbers are written as 12, -1 or 0x1f; a float has a point, as in 0.5 or 1.0e-3",
        ) from None


def parse_literal_bits(token: Token, type: str) -> int:
    """Return the bit pattern of `token` as `type`. A point makes it a float; 0x gives raw bits."""
    text = token.text
    bits = get_type_width(type) if type else 0
    if not 0 < bits <= 64:
        message = f"a number cannot have {bits} bits" if bits else "this number has no width here"
        raise token.make_error(message, "use it as an operand of an operation of 64 bits or fewer")
    if "." in text:
        return _parse_float_bits(token, type)
    value = parse_integer(token)
    if text[0].isalpha() and bits != 1:
        check_width(token, 1, bits)
    if not -(1 << bits - 1) <= value < 1 << bits:
        range_hint = f"the valid range is from {-(1 << bits - 1)} to {(1 << bits) - 1}"
        raise token.make_error(f"{text} does not fit in {format_count(bits, 'bit')}", range_hint)
    if value and "f" in type and "0x" not in text.lower():
        raise token.make_error(
            f"{text} is an integer, but a float is expected here",
            f"write {value}.0 for that value, or {value:#x} for those bits",
        )
    return value & (1 << bits) - 1


def _parse_float_bits(token: Token, type: str) -> int:
    """Return the bit pattern of the float `token`, splatted if `type` is v2f16."""
    element_bits = 16 if type == "v2f16" else get_type_width(type)
    try:
        value = float(token.text)
        packed = int.from_bytes(struct.pack(FLOAT_FORMATS[element_bits], value), "little")
    except ValueError, KeyError, OverflowError:
        value, packed = math.inf, 0
    if math.isinf(value) or type == "imm":
        raise token.make_error(
            f"'{token.text}' is not a number of type {type}",
            "write a float that is in range, such as 0.5, or its bits, such as 0x7c00",
        )
    return packed * 0x10001 if type == "v2f16" else packed
