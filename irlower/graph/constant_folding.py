"""Constant folding."""

from typing import Final

from irlower.graph.opcodes import COMPARE, FOLDABLE, Operation, get_type_width
from irlower.support.floats import decode_float, encode_float, is_foldable
from irlower.support.integers import fold_constants, to_signed

_INVERSE_PREDICATE_PAIRS: Final = (
    "icmp.eq icmp.ne|icmp.ult icmp.uge|icmp.ule icmp.ugt|icmp.slt icmp.sge|icmp.sle icmp.sgt|"
    "fcmp.oeq fcmp.une|fcmp.one fcmp.ueq|fcmp.olt fcmp.uge|fcmp.ole fcmp.ugt|fcmp.ogt fcmp.ule|"
    "fcmp.oge fcmp.ult|fcmp.ord fcmp.uno"
)
_INVERSE_PREDICATES: Final = {
    pair.split()[side]: pair.split()[1 - side] for pair in _INVERSE_PREDICATE_PAIRS.split("|") for side in (0, 1)
}


def get_inverse_compare(op: str) -> str:
    """Return the compare with the inverse predicate of `op`, or "" if `op` is not a compare."""
    family, _, type = op.rpartition(".")
    return f"{_INVERSE_PREDICATES[family]}.{type}" if family in _INVERSE_PREDICATES else ""


def evaluate_operation(op: Operation, operands: list[int]) -> int | None:
    """Return the bits that `op` computes from constant `operands`, or None if it is not folded."""
    if op.family == "select":
        return operands[1 if operands[0] else 2]
    if not op.operand_types or op.variant.startswith("v2") or op.operand_types[0][0] not in "if":
        return None
    width = get_type_width(op.operand_types[0])
    if op.traits & FOLDABLE:
        return fold_constants(op.family, operands[0], operands[-1], width) & (1 << op.bits) - 1
    if op.operand_types[0][0] == "i":
        return _evaluate_integer_operation(op, operands[0], operands[-1], width)
    if op.operand_types[0] != op.operand_types[-1]:
        return None
    a, b = decode_float(operands[0], width), decode_float(operands[-1], width)
    return _evaluate_float_operation(op, a, b) if is_foldable(a, width) and is_foldable(b, width) else None


def _evaluate_integer_operation(op: Operation, a: int, b: int, width: int) -> int | None:
    match op.family:
        case "umin" | "umax":
            return a if (a < b) == (op.family == "umin") else b
        case "smin" | "smax":
            return a if (to_signed(a, width) < to_signed(b, width)) == (op.family == "smin") else b
        case "sitofp" | "uitofp" if width <= 32:  # exact as a double, so it is rounded once
            return _encode_result(float(to_signed(a, width) if op.family == "sitofp" else a), op.bits)
    return None


def _evaluate_float_operation(op: Operation, a: float, b: float) -> int | None:
    """A double has over twice the precision of an f32, so rounding twice equals rounding once."""
    if op.traits & COMPARE:
        relations = ("eq", "le", "ge") if a == b else ("ne", "lt", "le") if a < b else ("ne", "gt", "ge")
        return int(op.family == "fcmp.ord" or op.family[-2:] in relations)
    match op.family:
        case "fadd":
            return _encode_result(a + b, op.bits)
        case "fsub":
            return _encode_result(a - b, op.bits)
        case "fmul":
            return _encode_result(a * b, op.bits)
        case "fdiv" if b != 0.0:
            return _encode_result(a / b, op.bits)
        case "minnum" | "maxnum" if a != b:
            return _encode_result(a if (a < b) == (op.family == "minnum") else b, op.bits)
        case "fpext" | "fptrunc":
            return _encode_result(a, op.bits)
        case "fptosi" | "fptoui" if abs(a) < 1 << op.bits - 1 and (a >= 0 or op.family == "fptosi"):
            return int(a) & (1 << op.bits) - 1
    return None


def _encode_result(number: float, width: int) -> int | None:
    return encode_float(number, width) if is_foldable(number, width) else None
