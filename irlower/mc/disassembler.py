"""Disassembles the code of one function: decodes it, and restores its labels and symbols."""

from collections.abc import Mapping
from typing import NamedTuple

from irlower.mc.decoder import Decoder
from irlower.mc.inst import McInst
from irlower.mc.operands import SYMBOL
from irlower.mc.printer import format_inst
from irlower.target import instructions as isa

_LONG_BRANCH_WINDOW = 8  # instructions: four, and the waits and the sign extension between them


class DecodedItem(NamedTuple):
    offset: int
    code: bytes
    inst: McInst | None  # None for a dword that is not a known instruction

    @property
    def end(self) -> int:
        return self.offset + len(self.code)

    @property
    def text(self) -> str:
        return format_inst(self.inst) if self.inst else f".long {int.from_bytes(self.code, 'little'):#010x}"


def decode_code(code: bytes, decoder: Decoder) -> list[DecodedItem]:
    items = []
    offset = 0
    while offset < len(code):
        inst, size = decoder.decode_inst(code, offset) or (None, 4)
        items.append(DecodedItem(offset, code[offset : offset + size], inst))
        offset += size
    return items


def infer_wave_size(items: list[DecodedItem]) -> int:
    """Return the wave size that the scalar uses of EXEC and VCC show, or 0. A lane mask's size is not encoded.

    `items` must have been decoded for wave32.
    """
    insts = [item.inst for item in items if item.inst]
    names = {operand.name for inst in insts if inst.op.unit == isa.SALU for operand in inst.dsts + inst.srcs}
    if any(inst.components for inst in insts):  # VOPD needs wave32
        return 32
    exec_writers = {
        inst.op.sources[0].size for inst in insts if inst.op.unit == isa.SALU and inst.op.traits & isa.WRITES_EXEC
    }
    evidence = {"exec": 64, "exec_hi": 64, "exec_lo": 32, "vcc": 64}
    return 16 * max(exec_writers, default=0) or next((size for name, size in evidence.items() if name in names), 0)


def _set_literal_text(item: DecodedItem, text: str) -> None:
    """Print the literal or branch offset of `item` as `text`."""
    insts = (item.inst.components or [item.inst]) if item.inst else []
    literals = [source for inst in insts for source in inst.srcs if source.kind == SYMBOL]
    for literal in literals:
        literal.name = text


class Symbolizer:
    """Replaces numbers in `items` by labels and symbols. `labels` may already name some offsets."""

    def __init__(self, items: list[DecodedItem], label_prefix: str, labels: dict[int, str]) -> None:
        self.items = items
        self.label_prefix = label_prefix
        self.labels = labels
        self.unresolved: list[DecodedItem] = []  # each s_getpc_b64 that starts the address of unknown data
        self._boundaries = {0, *[item.end for item in items]}

    def apply_symbols(self, symbols: Mapping[int, str]) -> None:
        """`symbols` holds the expression of each relocated dword, by offset."""
        for index, item in enumerate(self.items):
            if item.inst is None:
                continue
            op = item.inst.op
            if op.unit == isa.CONTROL and op.traits & isa.BRANCH:
                if label := self._get_label(item.end + 4 * item.inst.srcs[0].value):
                    _set_literal_text(item, label)
            elif item.end - 4 in symbols:
                _set_literal_text(item, symbols[item.end - 4])
            elif op.name == "s_getpc_b64":
                self._label_long_branch(item, self.items[index + 1 : index + _LONG_BRANCH_WINDOW], symbols)

    def _get_label(self, offset: int) -> str:
        """Return an empty string if no instruction starts at `offset`."""
        return self.labels.setdefault(offset, f"{self.label_prefix}{offset:x}") if offset in self._boundaries else ""

    def _label_long_branch(self, getpc: DecodedItem, window: list[DecodedItem], symbols: Mapping[int, str]) -> None:
        """A long branch adds a 64-bit distance to the result of s_getpc_b64, and jumps to the sum."""
        by_name = {item.inst.op.name: item for item in reversed(window) if item.inst}
        low, high = by_name.get("s_add_u32"), by_name.get("s_addc_u32")
        if low and low.end - 4 in symbols:
            return
        if not (low and high and len(low.code) == 8 and "s_setpc_b64" in by_name):
            self.unresolved.append(getpc)
            return
        distance = int.from_bytes(low.code[4:], "little", signed=True)
        if label := self._get_label(getpc.end + distance):
            expression = f"({label}-{self._get_label(getpc.end)})"
            _set_literal_text(low, expression + "&4294967295")
            if int.from_bytes(high.code[4:], "little", signed=True) == distance >> 32:
                _set_literal_text(high, expression + ">>32")
