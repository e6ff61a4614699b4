"""Reads the fields of one encoded instruction, and turns them into operands: the inverse of `fields.py`."""

from typing import Final, final

from irlower.mc.fields import LITERAL_CODE
from irlower.mc.layouts import BitField, FormatLayout, get_format_layout
from irlower.mc.operands import (
    ABSENT,
    FIRST_TTMP,
    FIRST_VGPR,
    M0,
    NULL,
    PHYSICAL,
    SPECIAL_REGISTER_NAMES,
    VCC,
    McOperand,
    make_expression,
    make_register,
)
from irlower.mc.syntax_alu import INLINE_TEXTS, format_inline_constant
from irlower.target import instructions as isa, processors
from irlower.target.constants import NOT_INLINE, encode_inline_constant
from irlower.target.instructions import OperandSlot
from irlower.target.subtarget import Target

OFF: Final = McOperand(ABSENT, 0, 0)
_FIRST_CONSTANT: Final = 128
_INVERSE_TWO_PI_CODE: Final = 248
_GFX6_FIRST_TTMP: Final = 112
# The register pairs that take the encodings of the highest SGPRs, by GFX level.
_SGPR_ALIASES: Final = {
    processors.GFX7: {104: "flat_scratch"},
    processors.GFX8: {102: "flat_scratch", 104: "xnack_mask"},
    processors.GFX9: {102: "flat_scratch", 104: "xnack_mask"},
}


class DecodeError(Exception):
    """The bytes are not an instruction that irlower knows for this GPU."""


@final
class FieldReader:
    """The fields of the fragments read so far. `unused_mask` has the bits of those that nothing has read."""

    def __init__(self, code: bytes, target: Target) -> None:
        self.bits = int.from_bytes(code, "little")
        self.available_size = len(code)
        self.target = target
        self.size = 0
        self.unused_mask = 0
        self._fragments: list[tuple[FormatLayout, int]] = []  # each with its first bit, the latest first
        self._literal: int | None = None

    def add_fragment(self, layout_name: str) -> None:
        layout = get_format_layout(layout_name, self.target.generation)
        start = 8 * self.size
        self.size += layout.size
        if self.size > self.available_size:
            raise DecodeError
        self._fragments.insert(0, (layout, start))
        self.unused_mask |= layout.field_mask << start

    def replace_fragment(self, layout_name: str) -> None:
        """Read the first fragment again, with the layout that its opcode selects."""
        self.size, self.unused_mask, self._fragments = 0, 0, []
        self.add_fragment(layout_name)

    def read_field(self, name: str) -> int:
        """Return the field `name`, or 0 if this GPU lacks it."""
        field, start = self._find_field(name)
        if field is None:
            return 0
        self.unused_mask &= ~(field.mask << start)
        return field.unpack_value(self.bits >> start)

    def _find_field(self, name: str) -> tuple[BitField | None, int]:
        """Return the field `name`, and the first bit of its fragment."""
        for layout, start in self._fragments:
            field = layout.fields.get(name)
            if field is not None:
                return field, start
        return None, 0

    def ignore_bits(self, name: str, bits: int) -> None:
        """Mark `bits` of the field `name`, which was read, as unused."""
        field, start = self._find_field(name)
        assert field is not None
        self.unused_mask |= field.pack_value(bits) << start

    def read_literal(self) -> int:
        if self._literal is None:
            self.add_fragment("LITERAL")
            self._literal = self.read_field("literal")
        return self._literal

    def read_vgprs(self, name: str, dwords: int) -> McOperand:
        return self.decode_register(FIRST_VGPR + self.read_field(name), 2 * dwords) if dwords else OFF

    def read_sgprs(self, name: str, dwords: int, alignment: int = 1) -> McOperand:
        return self.decode_register(self.read_field(name) * alignment, 2 * dwords)

    def decode_register(self, code: int, size: int, mods: int = 0) -> McOperand:
        generation = self.target.generation
        if code in (M0, NULL) and generation >= processors.GFX11:
            code = M0 + NULL - code
        operand = make_register(code, size, mods)
        end = code + operand.dwords
        if code >= FIRST_VGPR:
            is_valid = end <= FIRST_VGPR + 256
        elif code < VCC:
            is_valid = end <= VCC
            if alias := _SGPR_ALIASES.get(generation, {}).get(code & ~1):
                operand.name = alias + ("" if operand.dwords == 2 else "_hi" if code & 1 else "_lo")
        elif FIRST_TTMP <= code < M0:
            first = FIRST_TTMP if generation >= processors.GFX9 else _GFX6_FIRST_TTMP
            is_valid = first <= code and end <= M0
            operand.name = make_register(FIRST_TTMP + code - first, size).name
        else:
            is_valid = operand.dwords <= 2 and (code < _FIRST_CONSTANT or code in SPECIAL_REGISTER_NAMES)
            is_valid &= code not in INLINE_TEXTS
        if not is_valid:
            raise DecodeError
        return operand

    def decode_source(self, code: int, slot: OperandSlot, mods: int = 0, size: int = 0) -> McOperand:
        """Decode a source field. An inline constant stays its `code`, so that encoding it gives the same bits."""
        size = size or slot.size
        if code == LITERAL_CODE:
            bits = self.read_literal()
            is_inline = encode_inline_constant(bits, min(slot.size, 2), slot, self.target) != NOT_INLINE
            operand = make_expression(
                f"lit({bits:#x})" if is_inline and slot.allowed_kinds != isa.LITERAL else hex(bits), bits
            )
        elif code == _INVERSE_TWO_PI_CODE and not self.target.has_feature("inline_inv_2pi"):
            raise DecodeError
        elif code in INLINE_TEXTS:
            operand = McOperand(PHYSICAL, size, mods)
            operand.register, operand.name = code, format_inline_constant(code, slot)
        else:
            return self.decode_register(code, size, mods)
        operand.size, operand.mods = size, mods
        return operand
