"""Scalar replacement of aggregates: keeps an alloca in SSA values if every access has a constant offset.

An alloca is divided into slots. If its accesses are equal or disjoint, each is a slot. Otherwise the
slots are integers of one size, and an access is a vector of them. Phis are created on demand, as
by Braun et al., "Simple and Efficient Construction of Static Single Assignment Form".
"""

import math
from itertools import pairwise
from typing import Final, final

from irlower.ir import module, types
from irlower.ir.module import Block, Function, Value
from irlower.ir.types import Type
from irlower.lowering.ir_editing import (
    create_constant,
    create_instruction,
    replace_values,
    resolve_value,
)
from irlower.lowering.memory import get_store_size
from irlower.lowering.value_map import is_aggregate
from irlower.support import cfg
from irlower.support.integers import to_signed

_MAX_ROUNDS: Final = 8  # promoting an alloca that holds a pointer can make another promotable
_MAX_ACCESS_SIZE: Final = 1024  # bytes

type _Slot = tuple[Value, int]  # an alloca and a byte offset


def promote_allocas(function: Function) -> None:
    successors = [[target.index for target in block.successors] for block in function.blocks]
    order = [function.blocks[index] for index in cfg.compute_reverse_postorder(successors)]
    for _ in range(_MAX_ROUNDS):
        promoter = _Promoter(order)
        if promoter.addresses:
            promoter.split_accesses()
            promoter.divide_allocas()
            promoter.rewrite_accesses()
            replace_values(function, promoter.replacements)
        if not promoter.granules:
            return


def _compute_constant_offset(pointer: Value) -> int | None:
    """Return the number of bytes that the instruction `pointer` adds to its first operand."""
    if pointer.op == "addrspacecast" or pointer.op == "bitcast":
        return 0
    if pointer.op != "getelementptr" or any(index.op != "constant" for index in pointer.args[1:]):
        return None
    offset, type = 0, types.get_array_type(0, pointer.details.element_type)
    for operand in pointer.args[1:]:
        index = to_signed(operand.bits, operand.type.bits)
        offset, type = offset + type.get_member_offset(index), type.get_member_type(index)
    return offset


def _get_access_type(access: Value) -> Type:
    return access.type if access.op == "load" else access.args[0].type


@final
class _Promoter:
    def __init__(self, order: list[Block]) -> None:
        self.order = order
        self.addresses: dict[Value, _Slot] = {}  # the pointers at a constant offset from an alloca
        self.granules: dict[Value, int] = {}  # per promoted alloca: the slot size, or 0 if each access is a slot
        self.slot_types: dict[_Slot, Type] = {}
        self.replacements: dict[Value, Value] = {}
        self.preds: dict[Block, list[Block]] = {block: [] for block in order}
        self.definitions: dict[Block, dict[_Slot, Value]] = {block: {} for block in order}  # at each block's end
        self.alloca_blocks: dict[Value, Block] = {}
        self.phis: list[tuple[Value, Block, _Slot]] = []
        self.block = order[0]  # where `append_value` inserts
        self.position = -1
        for block in order:
            for successor in block.successors:
                self.preds[successor].append(block)
            for value in block.values:
                if value.op == "alloca" and all(count.op == "constant" for count in value.args):
                    self.addresses[value], self.alloca_blocks[value] = (value, 0), block
                elif value.args and value.args[0] in self.addresses and value.type.kind == types.POINTER:
                    offset = _compute_constant_offset(value)
                    if offset is not None:
                        alloca, base_offset = self.addresses[value.args[0]]
                        self.addresses[value] = (alloca, base_offset + offset)

    def append_value(self, op: str, type: Type, args: list[Value]) -> Value:
        self.block.values.append(create_instruction(op, type, args, self.position))
        return self.block.values[-1]

    def cast_value(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.append_value("bitcast", type, [value])

    def is_simple_access(self, value: Value) -> bool:
        if value.op != "load" and value.op != "store":
            return False
        type = _get_access_type(value)
        is_small = 0 < type.size <= _MAX_ACCESS_SIZE and type.leaf_count <= _MAX_ACCESS_SIZE
        return is_small and value.args[-1] in self.addresses and not value.flags & (module.VOLATILE | module.ATOMIC)

    def split_accesses(self) -> None:
        """Replace aggregate accesses, memcpy and memset on allocas with loads and stores of their parts."""
        for block in self.order:
            values, block.values, self.block = block.values, [], block
            for value in values:
                self.position = value.position
                if self.is_simple_access(value) and is_aggregate(_get_access_type(value)):
                    pointer, alignment = value.args[-1], value.details.alignment
                    if value.op == "load":
                        self.replacements[value] = self._load_parts(value.type, pointer, 0, alignment)
                    else:
                        self._store_parts(value.args[0], pointer, 0, alignment)
                elif not self._try_splitting_memory_intrinsic(value):
                    block.values.append(value)

    def _try_splitting_memory_intrinsic(self, call: Value) -> bool:
        if not call.op.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")) or len(call.args) != 4:
            return False
        destination, source, length, is_volatile = call.args
        offsets = [self.addresses[pointer][1] for pointer in (destination, source) if pointer in self.addresses]
        if not offsets or length.op != "constant" or length.bits > _MAX_ACCESS_SIZE or is_volatile.bits:
            return False
        size = math.gcd(4, length.bits, *offsets)
        type, alignment = types.get_integer_type(8 * size), call.details.alignment
        part_offsets = range(0, length.bits, size)
        if source.type.kind == types.POINTER:
            parts = [self._load_parts(type, source, offset, alignment) for offset in part_offsets]
        else:
            byte = source if size == 1 else self.append_value("zext", type, [source])
            splat = self.append_value("mul", type, [byte, create_constant(type, (1 << 8 * size) // 255)])
            parts = [splat] * len(part_offsets)
        for offset, part in zip(part_offsets, parts, strict=True):
            self._store_parts(part, destination, offset, alignment)
        return True

    def _append_access(self, type: Type, data: list[Value], base: Value, offset: int, alignment: int) -> Value:
        pointer = self.append_value("getelementptr", base.type, [base, create_constant(types.I32, offset)])
        pointer.details.element_type, pointer.flags = types.I8, module.NUW | module.NSW
        if base in self.addresses:
            self.addresses[pointer] = (self.addresses[base][0], self.addresses[base][1] + offset)
        access = self.append_value("store" if data else "load", type, [*data, pointer])
        access.details.alignment = math.gcd(alignment, offset)
        return access

    def _load_parts(self, type: Type, base: Value, offset: int, alignment: int) -> Value:
        if not is_aggregate(type):
            return self._append_access(type, [], base, offset, alignment)
        aggregate = Value("undef", type, [])
        for index in range(type.count):
            part = self._load_parts(
                type.get_member_type(index), base, offset + type.get_member_offset(index), alignment
            )
            aggregate = self.append_value("insertvalue", type, [aggregate, part])
            aggregate.details.indices.append(index)
        return aggregate

    def _store_parts(self, data: Value, base: Value, offset: int, alignment: int) -> None:
        if not is_aggregate(data.type):
            self._append_access(types.VOID_TYPE, [data], base, offset, alignment)
            return
        for index in range(data.type.count):
            part = self.append_value("extractvalue", data.type.get_member_type(index), [data])
            part.details.indices.append(index)
            self._store_parts(part, base, offset + data.type.get_member_offset(index), alignment)

    def divide_allocas(self) -> None:
        """Choose the slots of each alloca whose address does not escape."""
        accesses: dict[Value, list[tuple[int, Type]]] = {alloca: [] for alloca in self.alloca_blocks}
        for block in self.order:
            for value in block.values:
                if value in self.addresses or value.op.startswith("llvm.lifetime."):
                    continue
                operands = value.args
                if self.is_simple_access(value):
                    operands, (alloca, offset) = value.args[:-1], self.addresses[value.args[-1]]
                    if alloca in accesses:
                        accesses[alloca].append((offset, _get_access_type(value)))
                for operand in operands:
                    if operand in self.addresses:
                        accesses.pop(self.addresses[operand][0], None)
        for alloca, alloca_accesses in accesses.items():
            self._divide_alloca(alloca, alloca_accesses)

    def _divide_alloca(self, alloca: Value, accesses: list[tuple[int, Type]]) -> None:
        ranges = sorted({(offset, type.bits) for offset, type in accesses})
        if all(8 * start + bits <= 8 * end for (start, bits), (end, _) in pairwise(ranges)):
            self.granules[alloca] = 0
            self.slot_types.update({(alloca, offset): type for offset, type in accesses})
        elif not any(bits % 8 for _, bits in ranges):
            self.granules[alloca] = math.gcd(4, *[math.gcd(offset, bits // 8) for offset, bits in ranges])

    def rewrite_accesses(self) -> None:
        for block in self.order:
            values, block.values, self.block = block.values, [], block
            for value in values:
                self.position = value.position
                is_access = self.is_simple_access(value) or value.op.startswith("llvm.lifetime.")
                slot = self.addresses.get(value.args[-1] if is_access else value)
                if slot is None or slot[0] not in self.granules:
                    block.values.append(value)
                elif value.op == "load":
                    self.replacements[value] = self._read_value(slot, value.type)
                elif value.op == "store":
                    self._write_value(slot, value.args[0])
                elif not is_access:  # unreachable code may still use the pointer
                    self.replacements[value] = Value("undef", value.type, [])
        for phi, block, slot in self.phis:  # the list grows
            phi.args = [self._read_slot(slot, pred) for pred in self.preds[block]]
        self._insert_phis()

    def _read_value(self, slot: _Slot, type: Type) -> Value:
        alloca, offset = slot
        size = self.granules[alloca]
        if not size or size == get_store_size(type):
            return self.cast_value(self._read_slot(slot, self.block), type)
        vector = Value("undef", types.get_vector_type(get_store_size(type) // size, self._get_slot_type(slot)), [])
        for index in range(vector.type.count):
            element = self._read_slot((alloca, offset + index * size), self.block)
            vector = self.append_value(
                "insertelement", vector.type, [vector, element, create_constant(types.I32, index)]
            )
        return self.cast_value(vector, type)

    def _write_value(self, slot: _Slot, data: Value) -> None:
        alloca, offset = slot
        size, slot_type, definitions = self.granules[alloca], self._get_slot_type(slot), self.definitions[self.block]
        if not size or size == get_store_size(data.type):
            definitions[slot] = self.cast_value(data, slot_type)
            return
        vector = self.cast_value(data, types.get_vector_type(get_store_size(data.type) // size, slot_type))
        for index in range(vector.type.count):
            element = self.append_value("extractelement", slot_type, [vector, create_constant(types.I32, index)])
            definitions[alloca, offset + index * size] = element

    def _get_slot_type(self, slot: _Slot) -> Type:
        size = self.granules[slot[0]]
        return types.get_integer_type(8 * size) if size else self.slot_types[slot]

    def _read_slot(self, slot: _Slot, block: Block) -> Value:
        """Return the latest value of `slot` in `block`. The single predecessor of a block is rewritten before it."""
        path = [block]
        while slot not in self.definitions[block]:
            if block is self.alloca_blocks[slot[0]]:
                self.definitions[block][slot] = Value("undef", self._get_slot_type(slot), [])
            elif len(self.preds[block]) == 1:
                block = self.preds[block][0]
                path.append(block)
            else:
                phi = self.definitions[block][slot] = create_instruction("phi", self._get_slot_type(slot), [], -1)
                self.phis.append((phi, block, slot))
        for visited in path:
            self.definitions[visited][slot] = self.definitions[block][slot]
        return self.definitions[block][slot]

    def _insert_phis(self) -> None:
        """Insert the phis that merge different values, and replace the others."""
        users: dict[Value, list[Value]] = {}
        worklist = [phi for phi, _, _ in self.phis]
        while worklist:
            phi = worklist.pop()
            if phi in self.replacements:
                continue
            values = dict.fromkeys([resolve_value(arg, self.replacements) for arg in phi.args])
            operands = [value for value in values if value is not phi]
            if len(operands) == 1:
                self.replacements[phi] = operands[0]
                worklist += users.pop(phi, [])
            for operand in operands[:2] if len(operands) > 1 else []:  # it stays until one of these is replaced
                users.setdefault(operand, []).append(phi)
        phis_by_block: dict[Block, list[Value]] = {}
        for phi, block, _ in self.phis:
            phi.position, phi.details.blocks = block.values[-1].position, self.preds[block]
            phis_by_block.setdefault(block, []).append(phi)
        for block, phis in phis_by_block.items():
            block.values[:0] = phis
