"""The initializers of global variables."""

from typing import Final, final

from irlower.ir import types
from irlower.ir.llvm.lexer import decode_string
from irlower.ir.module import GlobalVariable, Value
from irlower.mc.symbols import format_symbol, mangle_name

_DIRECTIVES: Final = {1: ".byte", 2: ".short", 4: ".long", 8: ".quad"}
_SECTION_DIRECTIVES: Final = {
    ".rodata": '.section\t.rodata,"a",@progbits',
    ".data": ".data",
    ".bss": '.section\t.bss,"aw",@nobits',
}
_CASTS: Final = ("inttoptr", "ptrtoint", "ptrtoaddr", "bitcast", "addrspacecast")
_ZERO_FILLED_OPS: Final = ("zero", "undef", "poison")


class UnsupportedInitializerError(Exception):
    def __init__(self, variable: str, reason: str) -> None:
        super().__init__(f"the initializer of {variable}, which {reason}")
        self.variable = variable


@final
class DataFragment:
    """A `value` of 1, 2, 4 or 8 bytes. If `symbol` is set, the linker adds that symbol's address."""

    def __init__(self, offset: int, size: int, value: int, symbol: str) -> None:
        self.offset = offset
        self.size = size
        self.value = value
        self.symbol = symbol


@final
class GlobalInitializer:
    """The initial contents of a global variable. Bytes outside `fragments` are zero."""

    def __init__(self, variable: GlobalVariable, initializer: Value) -> None:
        self.ir_name = variable.name
        self.name = mangle_name(decode_string(variable.name))
        self.size = variable.type.size
        # LLVM aligns variables larger than 16 bytes to 16, and its optimizer may rely on that.
        self.alignment = max(variable.alignment, 16 if self.size > 16 else 1)
        self.fragments: list[DataFragment] = []
        self._add_constant(initializer, 0)
        is_relocated = any(fragment.symbol for fragment in self.fragments)
        if variable.is_constant and not is_relocated:
            self.section = ".rodata"
        elif is_relocated or any(fragment.value for fragment in self.fragments):
            self.section = ".data"
        else:
            self.section = ".bss"
            self.fragments = []

    def _add_constant(self, value: Value, offset: int) -> None:
        type = value.type
        if value.op in _ZERO_FILLED_OPS:
            return
        if value.op != "aggregate":
            symbol, number = self._evaluate_constant(value)
            self._add_bits(offset, type.bits, number, symbol)
        elif type.kind == types.VECTOR and type.scalar_type.bits != 8 * type.scalar_type.size:
            bits = 0  # vector elements are bit-packed, without padding
            for index, element in enumerate(value.args):
                bits |= self._evaluate_integer(element) << (index * element.type.bits)
            self._add_bits(offset, type.bits, bits, "")
        else:
            for index, member in enumerate(value.args):
                self._add_constant(member, offset + type.get_member_offset(index))

    def _add_bits(self, offset: int, width: int, number: int, symbol: str) -> None:
        size = (width + 7) // 8
        if symbol and size != 8:
            raise UnsupportedInitializerError(self.ir_name, f"truncates an address to {width} bits")
        if size in _DIRECTIVES:
            self.fragments.append(DataFragment(offset, size, number, symbol))
        else:
            self.fragments += [
                DataFragment(offset + index, 1, number >> (8 * index) & 0xFF, "") for index in range(size)
            ]

    def _evaluate_integer(self, value: Value) -> int:
        symbol, number = self._evaluate_constant(value)
        if symbol:
            raise UnsupportedInitializerError(self.ir_name, "computes with an address")
        return number

    def _evaluate_constant(self, value: Value) -> tuple[str, int]:
        """Evaluate the scalar constant `value` as (symbol or empty string, addend)."""
        if value.op == "constant" or value.op in _ZERO_FILLED_OPS:
            return "", value.bits
        symbol, number = "", 0
        if value.op == "global" and value.type.bits == 64:
            symbol = mangle_name(decode_string(value.name))
        elif value.op in _CASTS and _is_noop_cast(value):
            symbol, number = self._evaluate_constant(value.args[0])
        elif value.op == "getelementptr" and value.type.kind == types.POINTER:
            symbol, number = self._evaluate_constant(value.args[0])
            number += self._compute_gep_offset(value)
        else:
            description = f"the 32-bit address of {value.name}" if value.name else f"a '{value.op}'"
            raise UnsupportedInitializerError(self.ir_name, f"holds {description}")
        return symbol, number % (1 << value.type.bits)

    def _compute_gep_offset(self, address: Value) -> int:
        type = types.get_array_type(0, address.details.element_type)
        offset = 0
        for operand in address.args[1:]:
            sign = 1 << (operand.type.bits - 1)
            index = (self._evaluate_integer(operand) ^ sign) - sign
            offset += type.get_member_offset(index)
            type = type.get_member_type(index)
        return offset


def _is_noop_cast(cast: Value) -> bool:
    """A cast between 32-bit and 64-bit address spaces needs the aperture base, known only at run time."""
    if cast.type.kind == types.VECTOR:
        return False
    return cast.op != "addrspacecast" or cast.type.bits == cast.args[0].type.bits


def build_initializers(variables: list[GlobalVariable]) -> list[GlobalInitializer]:
    """Return the initializers of `variables`. Those without one are external and are skipped."""
    return [
        GlobalInitializer(variable, variable.initializer) for variable in variables if variable.initializer is not None
    ]


def format_initializer(initializer: GlobalInitializer) -> str:
    """The symbol has protected visibility: it is exported, and still allows PC-relative addressing."""
    name = format_symbol(initializer.name)
    lines = [
        f"\t.type\t{name},@object",
        f"\t{_SECTION_DIRECTIVES[initializer.section]}",
        f"\t.globl\t{name}",
        f"\t.protected\t{name}",
        f"\t.p2align\t{initializer.alignment.bit_length() - 1}, 0x0",
        f"{name}:",
    ]
    end = 0
    for fragment in initializer.fragments:
        if fragment.offset > end:
            lines.append(f"\t.zero\t{fragment.offset - end}")
        lines.append(f"\t{_DIRECTIVES[fragment.size]}\t{_format_fragment(fragment)}")
        end = fragment.offset + fragment.size
    if initializer.size > end:
        lines.append(f"\t.zero\t{initializer.size - end}")
    return "\n".join([*lines, f"\t.size\t{name}, {initializer.size}\n"])


def _format_fragment(fragment: DataFragment) -> str:
    if not fragment.symbol:
        return str(fragment.value)
    addend = fragment.value - (fragment.value >> 63 << 64)
    return format_symbol(fragment.symbol) + (f"{addend:+}" if addend else "")
