"""Machine operands: virtual registers, physical registers and constants.

Sizes and offsets are in 16-bit units, the granularity of register allocation.
"""

from typing import Final, final

# Machine IR shares its register numbers, operand kinds and modifiers with the MC layer.
from irlower.mc.operands import (
    ABS as ABS,
    ABSENT as ABSENT,
    CONSTANT as CONSTANT,
    EXEC as EXEC,
    FIRST_VGPR as FIRST_VGPR,
    HIGH as HIGH,
    M0 as M0,
    NEG as NEG,
    NEG_HIGH as NEG_HIGH,
    NULL as NULL,
    PHYSICAL as PHYSICAL,
    PRIVATE_BASE as PRIVATE_BASE,
    SHARED_BASE as SHARED_BASE,
    SWAP as SWAP,
    SYMBOL as SYMBOL,
    UNDEFINED as UNDEFINED,
    VCC as VCC,
    VIRTUAL as VIRTUAL,
    McOperand,
    OperandKind as OperandKind,
    format_register as format_register,
)

REGISTER_COUNT: Final = 512


@final
class Temp:
    """A virtual register."""

    def __init__(self, number: int, in_vgprs: bool, size: int) -> None:
        self.number = number
        self.in_vgprs = in_vgprs
        self.size = size
        # Liveness follows the linear CFG for SGPRs and for VGPRs that are accessed in inactive
        # lanes. For all other VGPRs it follows the logical CFG.
        self.whole_wave = not in_vgprs
        self.is_mask = False  # a lane mask; VCC is preferred
        self.is_non_ssa = False  # has several definitions, as control-flow masks do
        self.is_low_half_only = False  # a 16-bit value that must not be assigned a high half
        self.is_precolored = False  # `physical_register` is fixed before allocation
        self.physical_register = -1  # 2 * register number, plus 1 for a high half; -1 if unassigned
        self.use_count = 0
        # Set by `Liveness`.
        self.defining_block = -1  # index of the block of its first definition
        self.is_nonlocal = False  # live-out of some block
        # State of the running pass, about its current block. An attribute is much faster than a table.
        self.remaining_uses = 0
        self.last_use = -1
        self.user_number_sum = 0  # see `ScheduleDag.release_use`

    def __repr__(self) -> str:
        return f"%{self.number}"


NO_TEMP: Final = Temp(-1, False, 0)


@final
class Operand(McOperand):
    """An immutable operand that may also be a virtual register. Lowering to `McInst` need not copy it."""

    def __init__(self, kind: OperandKind, size: int, mods: int) -> None:
        super().__init__(kind, size, mods)
        self.temp = NO_TEMP
        self.offset = 0  # into `temp`, in 16-bit units

    def replace_mods(self, mods: int) -> Operand:
        if mods == self.mods:
            return self
        if self.kind == PHYSICAL:
            return get_physical(self.register, self.size, mods)
        assert self.kind == VIRTUAL, "the signs of a constant are folded into its value"
        return make_virtual(self.temp, self.offset, self.size, mods)

    def get_subregister(self, offset: int, size: int) -> Operand:
        """Return `size` 16-bit units at `offset` of an operand that has no modifiers."""
        if size == self.size and not offset:
            return self
        if self.kind == VIRTUAL:
            return make_virtual(self.temp, self.offset + offset, size, 0)
        if self.kind == PHYSICAL:
            return get_physical_at_unit(self.get_first_unit() + offset, size, 0)
        if self.kind == CONSTANT:
            return make_constant(self.value >> (16 * offset), size)
        return Operand(self.kind, size, 0)

    def get_first_unit(self) -> int:
        """Return the first 16-bit unit of a physical or assigned operand, numbered like `Temp.physical_register`."""
        if self.kind == VIRTUAL:
            return self.temp.physical_register + self.offset
        return 2 * self.register + (1 if self.mods & HIGH else 0)

    def to_physical(self) -> Operand:
        """Return this operand with its temp, if any, replaced by the assigned register."""
        if self.kind != VIRTUAL:
            return self
        return get_physical_at_unit(self.temp.physical_register + self.offset, self.size, self.mods)

    def has_overlap(self, other: Operand) -> bool:
        """Return True if this physical operand and `other` share a register, in either half."""
        return self.register < other.register + other.dwords and other.register < self.register + self.dwords

    def __repr__(self) -> str:
        return repr(self.temp) if self.kind == VIRTUAL else self.name or hex(self.value)


OFF: Final = Operand(ABSENT, 0, 0)


def make_virtual(temp: Temp, offset: int, size: int, mods: int) -> Operand:
    operand = Operand(VIRTUAL, size, mods)
    operand.temp = temp
    operand.offset = offset
    operand.in_vgprs = temp.in_vgprs
    return operand


def make_constant(value: int, size: int) -> Operand:
    operand = Operand(CONSTANT, size, 0)
    operand.value = value & (0xFFFFFFFF if size == 2 else (1 << (16 * size)) - 1)
    return operand


def make_symbol(expression: str) -> Operand:
    operand = Operand(SYMBOL, 2, 0)
    operand.name = expression
    return operand


def make_undefined(size: int) -> Operand:
    return Operand(UNDEFINED, size, 0)


_physical_operand_cache: Final[dict[int, Operand]] = {}
_dword_operands: Final[list[Operand | None]] = [None] * REGISTER_COUNT  # a faster cache for the common case


def get_physical(register: int, size: int, mods: int = 0) -> Operand:
    """Return the interned operand for `register`, so that physical operands compare with `is`."""
    is_plain_dword = size == 2 and not mods and 0 <= register < REGISTER_COUNT
    operand = _dword_operands[register] if is_plain_dword else None
    if operand is not None:
        return operand
    key = (register << 10 | size) << 5 | mods
    operand = _physical_operand_cache.get(key)
    if operand is None:
        operand = Operand(PHYSICAL, size, mods)
        operand.assign_register(register)
        operand = _physical_operand_cache.setdefault(key, operand)
        if is_plain_dword:
            _dword_operands[register] = operand
    return operand


def get_physical_at_unit(unit_index: int, size: int, mods: int) -> Operand:
    """Return the operand that starts at `unit_index`, which is numbered like `Temp.physical_register`."""
    return get_physical(unit_index >> 1, size, mods | HIGH if unit_index & 1 else mods)
