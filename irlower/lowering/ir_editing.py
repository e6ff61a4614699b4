"""Edits to the private copy of a function that inlining makes and SROA rewrites."""

from irlower.ir.module import Function, InstructionAttributes, Value
from irlower.ir.types import Type


def list_instructions(function: Function) -> list[Value]:
    return [value for block in function.blocks for value in block.values]


def create_instruction(op: str, type: Type, args: list[Value], position: int) -> Value:
    value = Value(op, type, args)
    value.position, value.details = position, InstructionAttributes()
    return value


def create_constant(type: Type, bits: int) -> Value:
    constant = Value("constant", type, [])
    constant.bits = bits
    return constant


def resolve_value(value: Value, replacements: dict[Value, Value]) -> Value:
    """Follow `replacements` from `value`, with path compression. A cycle, in unreachable code, is undefined."""
    path: list[Value] = []
    while value in replacements:
        path.append(value)
        value = replacements[value] if len(path) <= len(replacements) else Value("undef", value.type, [])
    for replaced in path:
        replacements[replaced] = value
    return value


def replace_values(function: Function, replacements: dict[Value, Value]) -> None:
    """Remove the keys of `replacements`, redirect their uses, and renumber the blocks and values."""
    function.value_count = len(function.arguments)
    for index, block in enumerate(function.blocks):
        block.index = index
        block.values = [value for value in block.values if value not in replacements]
        for value in block.values:
            value.args = [resolve_value(arg, replacements) if arg in replacements else arg for arg in value.args]
            value.number = function.value_count
            function.value_count += 1
