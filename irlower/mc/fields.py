"""Packs the field values of instructions into dwords."""

import struct
from typing import Final, final

from irlower.mc.inst import McInst
from irlower.mc.layouts import BitField, FormatLayout, get_format_layout, split_first_dword
from irlower.mc.operand_encoding import encode_literal
from irlower.mc.operands import ABSENT, CONSTANT, FIRST_VGPR, M0, NULL, PHYSICAL, SYMBOL, McOperand
from irlower.target import processors
from irlower.target.constants import NOT_INLINE, encode_inline_constant
from irlower.target.instructions import LITERAL, OperandSlot
from irlower.target.subtarget import Target

LITERAL_CODE: Final = 255  # the source field value that selects the literal dword


@final
class FieldBuilder:
    """Encodes operands, and appends the fragments of each instruction to `dwords`.

    A fragment has one layout. A literal, a DPP dword and NSA dwords are separate fragments.
    """

    inst: McInst  # set by `begin_inst`
    layout: FormatLayout  # set by `begin_fragment`

    def __init__(self, target: Target) -> None:
        self.target = target
        self.dwords: list[int] = []
        self.layouts: list[FormatLayout] = []  # of all fragments so far
        self.literal: McOperand | None = None
        self.literal_bits = 0
        # The open fragment, in two parts because mypyc allocates an integer of more than 62 bits.
        self._low_bits = 0  # its first dword
        self._high_bits = 0
        self._open_size = 0  # in bytes, or 0 if no fragment is open

    def begin_inst(self, inst: McInst) -> None:
        self.inst = inst
        self.literal = None

    def end_inst(self) -> None:
        if self.literal is not None:
            self.add_literal(self.literal_bits)
        self._end_fragment()

    def add_literal(self, bits: int) -> None:
        self.begin_fragment("LITERAL")
        self.set_field("literal", bits)

    def begin_fragment(self, layout_name: str) -> None:
        """Open a fragment in which each field has its default."""
        self._end_fragment()
        self.layout = layout = get_format_layout(layout_name, self.target.generation)
        self.layouts.append(layout)
        self._low_bits = layout.default_low_bits
        self._high_bits = layout.default_high_bits
        self._open_size = layout.size

    def _end_fragment(self) -> None:
        if self._open_size:
            self.dwords.append(self._low_bits)
        while self._open_size > 4:
            self.dwords.append(self._high_bits & 0xFFFFFFFF)
            self._high_bits >>= 32
            self._open_size -= 4
        self._open_size = 0

    def set_field(self, name: str, value: int) -> None:
        """Set the field `name`, which is 0 so far. If the layout lacks it, `value` must be 0."""
        if not value:
            return
        field = self.layout.fields.get(name)
        if field is None:
            self.inst.raise_error(f"{self.layout.name} has no {name} field on this GPU")
        self.pack_field(field, value)

    def pack_field(self, field: BitField | None, value: int) -> None:
        """Set `field` of the open fragment, which is 0 so far."""
        if not value:
            return
        if field is None:
            self.inst.raise_error(f"it has more operands than {self.layout.name} has fields")
        if value < field.minimum or value > field.maximum:
            self.inst.raise_error(f"{value} does not fit the {field.width} bits of {field.name}")
        if field.shift >= 32:
            self._high_bits |= value << field.shift - 32
        elif field.shift >= 0:
            self._low_bits |= value << field.shift
        else:
            low_bits, high_bits = split_first_dword(field.pack_value(value))
            self._low_bits |= low_bits
            self._high_bits |= high_bits

    def clear_field(self, name: str) -> None:
        """Set the field `name` to 0, whatever its default, if the layout has it."""
        field = self.layout.fields.get(name)
        if field is not None:
            low_mask, high_mask = split_first_dword(field.mask)
            self._low_bits &= ~low_mask
            self._high_bits &= ~high_mask

    def to_bytes(self) -> bytes:
        return struct.pack(f"<{len(self.dwords)}I", *self.dwords)

    def encode_register(self, operand: McOperand) -> int:
        """Encode `operand` for a field that accepts any register. gfx11 swaps the encodings of M0 and null."""
        if operand.kind != PHYSICAL:
            self.inst.raise_error(f"{operand!r} must be a register")
        number = operand.register
        if number == NULL and self.target.generation < processors.GFX10:
            self.inst.raise_error("the null register requires gfx10 or later")
        if (number == M0 or number == NULL) and self.target.generation >= processors.GFX11:
            return M0 + NULL - number
        return number

    def encode_null(self) -> int:
        return M0 if self.target.generation >= processors.GFX11 else NULL

    def encode_vgpr(self, operand: McOperand) -> int:
        """Encode `operand` for a VGPR-only field."""
        if operand.kind == ABSENT:
            return 0
        if operand.kind != PHYSICAL or not operand.in_vgprs:
            self.inst.raise_error(f"{operand!r} must be a VGPR")
        return operand.register - FIRST_VGPR

    def encode_aligned_sgprs(self, operand: McOperand, alignment: int) -> int:
        """Encode a pointer or descriptor as its SGPR number divided by `alignment`."""
        if operand.kind == ABSENT:
            return 0
        if operand.in_vgprs or self.encode_register(operand) % alignment:
            self.inst.raise_error(f"{operand!r} must be SGPRs that begin at a multiple of {alignment}")
        return operand.register // alignment

    def encode_source(self, operand: McOperand, slot: OperandSlot) -> int:
        if operand.kind == PHYSICAL:
            return self.encode_register(operand)
        if operand.kind != CONSTANT and operand.kind != SYMBOL:
            self.inst.raise_error(f"{operand!r} is neither a register nor a constant")
        if operand.kind == CONSTANT and slot.allowed_kinds != LITERAL:
            code = encode_inline_constant(operand.value, operand.size, slot, self.target)
            if code != NOT_INLINE:
                return code
        bits = operand.value if operand.kind == SYMBOL else encode_literal(self.inst, operand, slot)
        existing_literal = self.literal
        if existing_literal is not None and (
            self.literal_bits != bits or (existing_literal.name != operand.name and not self.inst.is_decoded)
        ):
            self.inst.raise_error("it has two different literals")
        self.literal = operand
        self.literal_bits = bits
        return LITERAL_CODE
