"""Inline constants, which the operand field encodes, and literals, which need an extra dword."""

from typing import Final

from irlower.target.instructions import OperandSlot
from irlower.target.subtarget import Target

NOT_INLINE: Final = -1
_INVERSE_TWO_PI: Final = 248

# Operand encoding: (assembly text, f16 bits, f32 bits, f64 bits).
INLINE_FLOATS: Final = {
    240: ("0.5", 0x3800, 0x3F000000, 0x3FE0000000000000),
    241: ("-0.5", 0xB800, 0xBF000000, 0xBFE0000000000000),
    242: ("1.0", 0x3C00, 0x3F800000, 0x3FF0000000000000),
    243: ("-1.0", 0xBC00, 0xBF800000, 0xBFF0000000000000),
    244: ("2.0", 0x4000, 0x40000000, 0x4000000000000000),
    245: ("-2.0", 0xC000, 0xC0000000, 0xC000000000000000),
    246: ("4.0", 0x4400, 0x40800000, 0x4010000000000000),
    247: ("-4.0", 0xC400, 0xC0800000, 0xC010000000000000),
    _INVERSE_TWO_PI: ("0.15915494", 0x3118, 0x3E22F983, 0x3FC45F306DC9C882),
}
_F16_CODES: Final = {entry[1]: code for code, entry in INLINE_FLOATS.items()}
_F32_CODES: Final = {entry[2]: code for code, entry in INLINE_FLOATS.items()}
_F64_CODES: Final = {entry[3]: code for code, entry in INLINE_FLOATS.items()}


def encode_inline_constant(value: int, size: int, slot: OperandSlot, target: Target) -> int:
    """Return the inline encoding in `slot` of `value`, which is `size` 16-bit units wide, or `NOT_INLINE`."""
    if value <= 64:
        return 128 + value
    if slot.size == 1 and value <= 0xFFFF:
        size = 1
    negated = (0x10000 if size == 1 else 0x100000000 if size == 2 else 1 << 64) - value
    if negated <= 16:
        return 192 + negated
    if size == 1 or slot.size == 1:  # a non-f16 slot would receive the f32 bit pattern
        is_f16 = slot.type == "f16" or slot.type == "pf16" or slot.type == "mix"
        code = _F16_CODES.get(value, NOT_INLINE) if is_f16 else NOT_INLINE
    else:
        code = (_F32_CODES if size == 2 else _F64_CODES).get(value, NOT_INLINE)
    return NOT_INLINE if code == _INVERSE_TWO_PI and not target.has_feature("inline_inv_2pi") else code


def can_encode_literal(value: int, size: int, slot: OperandSlot) -> bool:
    """Return True if a 32-bit literal can supply `value`. An f64 operand uses it as the high dword."""
    if size <= 2:
        return slot.size != 1 or value <= 0xFFFF
    # The assembler would parse a high dword of 1 to 64 as an inline integer.
    return slot.type == "f64" and not value & 0xFFFFFFFF and value >> 32 > 64
