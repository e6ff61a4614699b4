"""Bit fields in `Node.value`, which lowering writes and selection reads."""

from typing import Final

# Bit fields in the `value` of an image.address node: (name, first bit, width).
ADDRESS_FIELDS: Final = (
    ("dmask", 0, 4),
    ("dim", 4, 3),
    ("unorm", 7, 1),
    ("tfe", 8, 1),
    ("lwe", 9, 1),
    ("a16", 10, 1),
    ("d16", 11, 1),
    ("cache", 12, 5),
)
DMASK: Final = 0xF
HAS_STATUS: Final = 3 << 8
A16: Final = 1 << 10
D16: Final = 1 << 11

# A fence node's `value` is its sync scope combined with these flags.
FENCE_RELEASE: Final = 1 << 2
FENCE_ACQUIRE: Final = 1 << 3

# The constraint on an operand of inline assembly is a register number or one of these.
ANY_SGPR: Final = 512
ANY_VGPR: Final = 513
IMMEDIATE: Final = 514
CONSTRAINT_MASK: Final = 0x3FF
MODIFIER_SHIFT: Final = 10  # above a constraint are a source's neg and abs bits, or the result's clamp bit
_INLINE_FIELD_BITS: Final = 12


def encode_inline_instruction(opcode_index: int, operand_fields: list[int]) -> int:
    """Return the `value` of an inline.* node. `operand_fields` has the result and then the sources."""
    return sum([field << index * _INLINE_FIELD_BITS for index, field in enumerate([opcode_index, *operand_fields])])


def decode_inline_instruction(value: int, source_count: int) -> tuple[int, list[int]]:
    fields = [value >> index * _INLINE_FIELD_BITS & (1 << _INLINE_FIELD_BITS) - 1 for index in range(source_count + 2)]
    return fields[0], fields[1:]
