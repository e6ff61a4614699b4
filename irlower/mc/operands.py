"""The operands of an instruction: registers, constants and symbolic literals. Sizes are in 16-bit units."""

from typing import Final

# Register numbers follow the gfx10 source operand encoding. s0 is 0.
VCC: Final = 106
FIRST_TTMP: Final = 108
M0: Final = 124
NULL: Final = 125
EXEC: Final = 126
SHARED_BASE: Final = 235
PRIVATE_BASE: Final = 237
SCC: Final = 253
FIRST_VGPR: Final = 256
# Before gfx10, the hardware keeps FLAT_SCRATCH in SGPRs whose encoding depends on the GFX level.
FLAT_SCRATCH: Final = 130
REGISTER_PAIR_NAMES: Final = {VCC: "vcc", EXEC: "exec", FLAT_SCRATCH: "flat_scratch"}
SPECIAL_REGISTER_NAMES: Final = {
    VCC + 1: "vcc_hi",
    EXEC + 1: "exec_hi",
    FLAT_SCRATCH + 1: "flat_scratch_hi",
    M0: "m0",
    NULL: "null",
    SHARED_BASE: "src_shared_base",
    SHARED_BASE + 1: "src_shared_limit",
    PRIVATE_BASE: "src_private_base",
    PRIVATE_BASE + 1: "src_private_limit",
    SCC - 2: "src_vccz",
    SCC - 1: "src_execz",
    SCC: "scc",
}

# Not an `Enum` or a `NewType`: every pass compares it for every operand, and mypyc inlines only literals.
type OperandKind = int
VIRTUAL: Final = 0  # all or part of a virtual register; valid only in machine IR
PHYSICAL: Final = 1  # `dwords` registers starting at `register`
CONSTANT: Final = 2  # the unsigned bit pattern `value`, as an inline constant or a literal
SYMBOL: Final = 3  # a literal or branch offset: `name` in assembly, and `value` in the encoding
UNDEFINED: Final = 4  # an arbitrary value; valid only in pseudo instructions
ABSENT: Final = 5  # `off`

# `McOperand.mods`. The hardware applies ABS before NEG.
NEG: Final = 1  # for a packed operand, the low element only
ABS: Final = 2
NEG_HIGH: Final = 4  # negates the high element of a packed operand
SWAP: Final = 8  # swaps the elements of a packed operand
HIGH: Final = 16  # a physical operand of size 1 is the register's upper half
SEXT: Final = 32  # SDWA sign-extends the selected byte or word


class McOperand:
    """An immutable operand, which instructions may share.

    An operand of size 1 in a packed slot is broadcast to both elements. In a `mix` slot, size 1 is
    an f16 and size 2 an f32.
    """

    def __init__(self, kind: OperandKind, size: int, mods: int) -> None:
        self.kind = kind
        self.size = size
        self.mods = mods
        self.in_vgprs = False
        self.register = -1
        self.dwords = 0  # number of physical registers covered
        self.value = 0
        # A bit for each register, modulo a range per file. Operands that overlap have a bit in common.
        self.register_hash = 0
        self.name = ""  # of a symbol, or of a physical register without its modifiers

    def assign_register(self, register: int) -> None:
        """Complete the construction of a `PHYSICAL` operand."""
        self.register = register
        self.dwords = (self.size + 1) // 2
        self.in_vgprs = register >= FIRST_VGPR
        self.name = format_register(register, self.dwords)
        for number in range(register, register + self.dwords):
            self.register_hash |= 1 << (number % 40 if self.in_vgprs else 40 + number % 20)

    def __repr__(self) -> str:
        return self.name or hex(self.value)


def make_register(register: int, size: int, mods: int = 0) -> McOperand:
    operand = McOperand(PHYSICAL, size, mods)
    operand.assign_register(register)
    return operand


def make_expression(text: str, value: int) -> McOperand:
    operand = McOperand(SYMBOL, 2, 0)
    operand.name, operand.value = text, value
    return operand


def format_register(register: int, dwords: int = 1) -> str:
    if register >= FIRST_VGPR:
        bank, first = "v", register - FIRST_VGPR
    elif register in REGISTER_PAIR_NAMES:
        return REGISTER_PAIR_NAMES[register] + ("_lo" if dwords == 1 else "")
    elif register in SPECIAL_REGISTER_NAMES:
        return SPECIAL_REGISTER_NAMES[register]
    else:
        bank, first = ("s", register) if register < VCC else ("ttmp", register - FIRST_TTMP)
    return f"{bank}{first}" if dwords == 1 else f"{bank}[{first}:{first + dwords - 1}]"
