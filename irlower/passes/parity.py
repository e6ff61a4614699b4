"""Which virtual VGPRs must have equal parity, and which opposite, for VOPD pairs to be legal.

The constraints form a 2-coloring problem, solved by union-find with one parity bit per edge. The
scheduler plans only pairs that keep it solvable, and the allocator then follows the solution.
"""

from typing import Final, final

from irlower.mir.function import Function, Inst
from irlower.mir.operands import VIRTUAL, Operand, Temp
from irlower.target import instructions as isa

UNKNOWN: Final = -1


@final
class _ParityNode:
    """The union-find node of one temp. `size`, `parity` and `is_paired` are valid at a root."""

    def __init__(self) -> None:
        self.parent: _ParityNode | None = None
        self.flip = 0  # 1 if the parity is the opposite of the parent's
        self.size = 1
        self.parity = UNKNOWN
        self.is_paired = False  # a VOPD pair depends on this class

    def find_root(self) -> tuple[_ParityNode, int]:
        """Return the root, and 1 if the parity is the opposite of the root's."""
        node, flip = self, 0
        while node.parent is not None:
            flip ^= node.flip
            node = node.parent
        return node, flip


@final
class _UndoRecord:
    """The state of `root` before `child` was merged into it."""

    def __init__(self, root: _ParityNode, child: _ParityNode) -> None:
        self.root = root
        self.child = child
        self.parity = UNKNOWN
        self.is_paired = False


@final
class ParityClasses:
    """Sets of temps in which the parity of one member determines that of all the others."""

    def __init__(self, function: Function) -> None:
        self._nodes: list[_ParityNode | None] = [None] * len(function.temps)  # created on first use
        self._undo_log: list[_UndoRecord] = []  # the records are reused, so only `_undo_count` of them are valid
        self._undo_count = 0
        for block in function.blocks:
            for inst in block.insts:
                if inst.op.unit == isa.PSEUDO:
                    self._add_pseudo(inst)
                elif inst.tied >= 0 and inst.dsts:
                    self._add_reuse(inst.result, inst.srcs[inst.tied])

    def _add_pseudo(self, inst: Inst) -> None:
        """Assume that the allocator will coalesce each copy."""
        name = inst.op.name
        if name == "p_start":
            for argument in inst.dsts:
                self._precolor(argument.temp, argument.temp.physical_register)
        elif name == "p_return":
            for index, source in enumerate(inst.srcs[inst.get_field("sgprs") :]):
                self._precolor(source.temp, 2 * index - source.offset)
        elif name == "p_phi":
            for source in inst.srcs:
                self.add_constraint(inst.result, source, 0)
        elif name == "p_copy":
            for index, source in enumerate(inst.srcs):
                self._add_reuse(inst.dsts[index], source)
        elif name == "p_collect":
            self._add_tuple(inst.result, inst.srcs)
        elif name == "p_split":
            self._add_tuple(inst.srcs[0], inst.dsts)

    def _precolor(self, temp: Temp, first_unit: int) -> None:
        if temp.in_vgprs:
            self._get_node(temp)
            self.assign(temp, first_unit)

    def _add_reuse(self, result: Operand, source: Operand) -> None:
        if source.temp.use_count == 1:
            self.add_constraint(result, source, 0)

    def _add_tuple(self, whole: Operand, parts: list[Operand]) -> None:
        offset = 0
        for part in parts:
            self.add_constraint(whole, part, offset >> 1 & 1)
            offset += part.size

    def _get_node(self, temp: Temp) -> _ParityNode:
        node = self._nodes[temp.number]
        if node is None:
            node = self._nodes[temp.number] = _ParityNode()
        return node

    def add_constraint(self, a: Operand, b: Operand, difference: int, *, is_for_pair: bool = False) -> bool:
        """Require that the parities of `a` and `b` differ by `difference`, which is 0 or 1.

        Returns False, and changes nothing, if that contradicts earlier constraints.
        """
        if not (a.in_vgprs and b.in_vgprs and a.kind == VIRTUAL and b.kind == VIRTUAL):
            return True
        return self.merge_classes(a.temp, b.temp, a.offset >> 1 ^ b.offset >> 1 ^ difference, is_for_pair=is_for_pair)

    def merge_classes(self, a: Temp, b: Temp, difference: int, *, is_for_pair: bool) -> bool:
        root, first_flip = self._get_node(a).find_root()
        child, second_flip = self._get_node(b).find_root()
        flip = (first_flip ^ second_flip ^ difference) & 1
        if root.size < child.size:
            root, child = child, root
        if root is child and flip:
            return False
        if root.parity != UNKNOWN and child.parity != UNKNOWN and root.parity ^ child.parity != flip:
            return False
        if is_for_pair:
            self._log_merge(root, child)
        root.is_paired = root.is_paired or child.is_paired or is_for_pair
        if root is not child:
            child.parent, child.flip = root, flip
            root.size += child.size
            root.parity = root.parity if child.parity == UNKNOWN else child.parity ^ flip
        return True

    def _log_merge(self, root: _ParityNode, child: _ParityNode) -> None:
        if self._undo_count == len(self._undo_log):
            self._undo_log.append(_UndoRecord(root, child))
        record = self._undo_log[self._undo_count]
        record.root, record.child, record.parity, record.is_paired = root, child, root.parity, root.is_paired
        self._undo_count += 1

    def commit(self) -> None:
        self._undo_count = 0

    def roll_back(self) -> None:
        """Undo every constraint that was added for a pair since the last `commit`."""
        while self._undo_count:
            self._undo_count -= 1
            record = self._undo_log[self._undo_count]
            root, child = record.root, record.child
            root.parity, root.is_paired = record.parity, record.is_paired
            if root is not child:
                child.parent = None
                root.size -= child.size

    def assign(self, temp: Temp, first_unit: int) -> None:
        """The first member to get a register determines the parities of its class."""
        node = self._nodes[temp.number] if temp.number < len(self._nodes) else None
        if node is not None:
            root, flip = node.find_root()
            if root.parity == UNKNOWN:
                root.parity = (first_unit >> 1 ^ flip) & 1

    def get_required_parity(self, temp: Temp) -> int:
        """Return the parity that planned pairs require of the first register of `temp`, or `UNKNOWN`."""
        node = self._nodes[temp.number]
        if node is None:
            return UNKNOWN
        root, flip = node.find_root()
        return root.parity ^ flip if root.is_paired and root.parity != UNKNOWN else UNKNOWN
