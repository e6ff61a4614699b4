"""Sequentializes a parallel copy into moves.

A register is written once no pending move reads it. If every pending move is blocked, the moves
form a cycle, which a swap breaks.
"""

from typing import Final, final

from irlower.mir.function import Function, Inst
from irlower.mir.legality import classify_operand
from irlower.mir.operands import (
    CONSTANT,
    FIRST_VGPR,
    PHYSICAL,
    UNDEFINED,
    Operand,
    get_physical,
    get_physical_at_unit,
    make_constant,
)
from irlower.target import instructions as isa

_CONSTANT_FLAG: Final = 1 << 20  # marks a source as 16 constant bits, not a register unit
_UNDEFINED_SOURCE: Final = -1


def sequentialize_copies(
    function: Function, copy: Inst, pairs: list[tuple[Operand, Operand]], output: list[Inst]
) -> None:
    """Append moves for the physical (result, source) `pairs` to `output`, with the mode and origin of `copy`."""
    sources: dict[int, int] = {}
    for result, source in pairs:
        first = result.get_first_unit()
        for offset in range(result.size):
            source_unit = _encode_source_unit(source, offset)
            if source_unit != first + offset:
                sources[first + offset] = source_unit
    if sources:
        _CopySequentializer(function, copy, sources, output).run()


def _encode_source_unit(source: Operand, offset: int) -> int:
    if source.kind == UNDEFINED or offset >= source.size:
        return _UNDEFINED_SOURCE
    return (
        _CONSTANT_FLAG | source.value >> 16 * offset & 0xFFFF
        if source.kind == CONSTANT
        else source.get_first_unit() + offset
    )


def _is_register(source_unit: int) -> bool:
    return 0 <= source_unit < _CONSTANT_FLAG


@final
class _CopySequentializer:
    def __init__(self, function: Function, copy: Inst, sources: dict[int, int], output: list[Inst]) -> None:
        self.function = function
        self.copy = copy
        self.sources = sources  # pending destination unit: source unit
        self.output = output
        self.read_counts: dict[int, int] = {}
        for source_unit in sources.values():
            self.read_counts[source_unit] = self.read_counts.get(source_unit, 0) + 1

    def run(self) -> None:
        sources = self.sources
        while sources:
            pending_count = len(sources)
            for register in dict.fromkeys([unit >> 1 for unit in sources]):
                if self._is_writable(register):
                    self._write_register(register)
            if len(sources) == pending_count:
                self._break_cycle()

    def _is_writable(self, register: int) -> bool:
        """Return True if `register` has a pending move, and only its own moves, which are emitted together, read it."""
        low, high = 2 * register, 2 * register + 1
        low_source, high_source = self.sources.get(low), self.sources.get(high)
        if low_source is not None and self.read_counts.get(low, 0) != int(high_source == low):
            return False
        if high_source is not None and self.read_counts.get(high, 0) != int(low_source == high):
            return False
        return low_source is not None or high_source is not None

    def _pop_source(self, unit: int) -> int:
        source_unit = self.sources.pop(unit)
        self.read_counts[source_unit] -= 1
        return source_unit

    def _write_register(self, register: int) -> None:
        low, high = 2 * register, 2 * register + 1
        if low not in self.sources or high not in self.sources:
            unit = low if low in self.sources else high
            self._emit_16_bit_move(unit, self._pop_source(unit))
            return
        low_source, high_source = self._pop_source(low), self._pop_source(high)
        result = get_physical(register, 2)
        if low_source == _UNDEFINED_SOURCE and high_source == _UNDEFINED_SOURCE:
            return
        if not _is_register(low_source) and not _is_register(high_source):
            self._emit_dword_move(
                result, make_constant(max(low_source, 0) & 0xFFFF | (max(high_source, 0) & 0xFFFF) << 16, 2)
            )
        elif _is_register(low_source) and not low_source & 1 and high_source in (low_source + 1, _UNDEFINED_SOURCE):
            self._emit_dword_move(result, get_physical(low_source >> 1, 2))
        elif low_source == _UNDEFINED_SOURCE or high_source == _UNDEFINED_SOURCE:
            self._emit_16_bit_move(low if high_source == _UNDEFINED_SOURCE else high, max(low_source, high_source))
        elif _is_register(low_source) and _is_register(high_source):
            # Each byte of `selector` selects one of the eight bytes of the two sources.
            selector = (0x0100 + 0x0202 * (low_source & 1)) | (0x0504 + 0x0202 * (high_source & 1)) << 16
            # Two SGPRs and `selector` exceed the constant bus.
            if max(low_source, high_source) < 2 * FIRST_VGPR:
                self._emit_16_bit_move(low, low_source)
                self._emit_16_bit_move(high, high_source)
            else:
                self._emit_inst(
                    "v_perm_b32",
                    result,
                    get_physical(high_source >> 1, 2),
                    get_physical(low_source >> 1, 2),
                    make_constant(selector, 2),
                )
        else:  # write the constant last, since the other half may be read from this register
            register_half = low if _is_register(low_source) else high
            self._emit_16_bit_move(register_half, min(low_source, high_source))
            self._emit_16_bit_move(register_half ^ 1, max(low_source, high_source))

    def _emit_dword_move(self, result: Operand, source: Operand) -> None:
        if result.in_vgprs:
            self._emit_inst("v_mov_b32", result, source)
        elif not self._try_widen_last_move(result, source):
            self._emit_inst("s_mov_b32", result, source)

    def _try_widen_last_move(self, result: Operand, source: Operand) -> bool:
        """Merge this move with the previous s_mov_b32 into an s_mov_b64, if they form an aligned pair."""
        last = self.output[-1] if self.output else self.copy
        if last.op.name != "s_mov_b32" or last.cause is not self.copy or not result.register & 1:
            return False
        low_source = last.srcs[0]
        if last.result.register != result.register - 1 or low_source.kind != source.kind:
            return False
        mov_b64 = self.function.ops.get_op("s_mov_b64")
        if source.kind == PHYSICAL and source.register & 1 and low_source.register == source.register - 1:
            pair = get_physical(low_source.register, 4)
        else:
            pair = make_constant(low_source.value | source.value << 32, 4)
            if (
                source.kind != CONSTANT
                or classify_operand(pair, mov_b64.sources[0], self.function.target) != isa.INLINE
            ):
                return False
        last.op, last.dsts, last.srcs = mov_b64, [get_physical(result.register - 1, 4)], [pair]
        return True

    def _emit_16_bit_move(self, unit: int, source_unit: int) -> None:
        if source_unit == _UNDEFINED_SOURCE:
            return
        result = get_physical_at_unit(unit, 1, 0)
        source = get_physical_at_unit(source_unit, 1, 0) if _is_register(source_unit) else make_constant(source_unit, 1)
        if self.function.target.has_feature("real_true16"):
            self._emit_inst("v_mov_b16", result, source)
        else:
            self._emit_inst("v_add_nc_u16", result, source, make_constant(0, 1))

    def _break_cycle(self) -> None:
        sources = self.sources
        for unit in list(sources):
            if not self.read_counts.get(unit, 0):  # blocked only by the other half
                self._emit_16_bit_move(unit, self._pop_source(unit))
                return
        unit = next(iter(sources))
        source_unit = sources[unit]
        is_full_register = not (unit ^ source_unit) & 1 and sources.get(unit ^ 1) == source_unit ^ 1
        if is_full_register:
            self._emit_swap(get_physical(unit >> 1, 2), get_physical(source_unit >> 1, 2))
        else:
            self._emit_swap(get_physical_at_unit(unit, 1, 0), get_physical_at_unit(source_unit, 1, 0))
        swapped_units = {unit: source_unit, source_unit: unit}
        if is_full_register:
            swapped_units |= {unit ^ 1: source_unit ^ 1, source_unit ^ 1: unit ^ 1}
        self.read_counts = {}
        for pending_unit, pending_source in list(sources.items()):
            pending_source = sources[pending_unit] = swapped_units.get(pending_source, pending_source)
            if pending_source == pending_unit:
                del sources[pending_unit]
            else:
                self.read_counts[pending_source] = self.read_counts.get(pending_source, 0) + 1

    def _emit_swap(self, a: Operand, b: Operand) -> None:
        function = self.function
        if a.size == 1 and not function.target.has_feature("real_true16"):
            self._emit_inst("v_add_nc_u16", a, a, b)
            self._emit_inst("v_sub_nc_u16", b, a, b)
            self._emit_inst("v_sub_nc_u16", a, a, b)
        elif a.size == 2 and a.in_vgprs and function.ops.find_op("v_swap_b32") is not None:
            self._emit_inst("v_swap_b32", a, b, a).dsts.append(b)
        else:
            name = "v_xor_b16" if a.size == 1 else "v_xor_b32" if a.in_vgprs else "s_xor_b32"
            for result in (a, b, a):
                self._emit_inst(name, result, a, b)

    def _emit_inst(self, name: str, result: Operand, *srcs: Operand) -> Inst:
        copy = self.copy
        inst = self.function.create_instruction(name, [result], list(srcs), copy.origin, copy.reason)
        inst.mode, inst.cause = copy.mode, copy
        self.output.append(inst)
        return inst
