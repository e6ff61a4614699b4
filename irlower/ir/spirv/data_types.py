"""SPIR-V's types. A value of any type is a flat list of IR scalars, in declaration order."""

from typing import Final, final

from irlower.ir import types
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.binary import NO_DECORATIONS, Decorations, SpirvModule
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.limits import MAX_NESTING_DEPTH, MAX_SCALAR_COUNT
from irlower.ir.types import Type

# An image or a sampler is represented by the address of its descriptor.
DESCRIPTOR_POINTER: Final = types.get_pointer_type(types.CONSTANT_32BIT)
_FLOAT_TYPES: Final = {16: types.F16, 32: types.F32, 64: types.F64}


@final
class SpirvType:
    """`opcode` is the instruction that declares it, such as OpTypeVector.

    `members` holds a struct's members, or else the one type that this one is made from: an
    element, a column, a pointee, an image's sampled type, or a sampled image's image.
    """

    def __init__(self, module: SpirvModule, words: list[int]) -> None:
        self.module = module
        self.words = words
        self.opcode = words[0]
        self.id = words[1]
        self.members: list[SpirvType] = []
        self.count = 0  # of members, elements or columns; 0 for a scalar or a runtime array
        self.scalar = types.VOID_TYPE  # of a scalar, vector or matrix
        self.is_signed = False
        self.storage_class = -1  # of a pointer
        self.scalar_count = 0
        self.member_starts: list[int] = []  # the index of each struct member's first scalar
        self.depth = 0
        self._scalar_types: list[Type] = []

    @property
    def element(self) -> SpirvType:
        return self.members[0]

    @property
    def is_array(self) -> bool:
        return self.opcode == spv.OpTypeArray or self.opcode == spv.OpTypeRuntimeArray

    def set_scalar_types(self, scalar_types: list[Type]) -> None:
        self._scalar_types = scalar_types
        self.scalar_count = len(scalar_types)

    def set_members(self, members: list[SpirvType], count: int) -> None:
        self.members = members
        self.count = count
        self.depth = 1 + max([member.depth for member in members], default=0)
        if self.depth > MAX_NESTING_DEPTH:
            raise SpirvError(f"types nest more than {MAX_NESTING_DEPTH} deep, which is the limit")
        if any(member.opcode in (spv.OpTypeVoid, spv.OpTypeFunction) for member in members):
            raise SpirvError("a composite cannot contain a void or function type")
        if self.opcode != spv.OpTypeStruct:
            self.scalar_count = count * members[0].scalar_count
            return
        for member in members:
            self.member_starts.append(self.scalar_count)
            self.scalar_count += member.scalar_count

    def get_scalar_types(self) -> list[Type]:
        """Computed on demand, because a buffer's type may be too large for any value."""
        if len(self._scalar_types) != self.scalar_count:
            if self.scalar_count > MAX_SCALAR_COUNT:
                raise SpirvError(
                    f"type %{self.id} has more than {MAX_SCALAR_COUNT:,} scalars, which is the limit for a value"
                )
            scalars = [scalar for member in self.members for scalar in member.get_scalar_types()]
            self._scalar_types = scalars * (1 if self.opcode == spv.OpTypeStruct else self.count)
        return self._scalar_types

    def get_member(self, index: int) -> SpirvType:
        if index >= self.count:
            raise SpirvError(f"index {index} is out of range for type %{self.id}")
        return self.members[index if self.opcode == spv.OpTypeStruct else 0]

    def get_member_start(self, index: int) -> int:
        if self.opcode == spv.OpTypeStruct:
            return self.member_starts[index]
        return index * self.members[0].scalar_count

    def get_decorations(self) -> Decorations:
        return self.module.get_decorations(self.id)

    def get_member_decorations(self, index: int) -> Decorations:
        if self.opcode != spv.OpTypeStruct:
            return NO_DECORATIONS
        return self.module.get_member_decorations(self.id, index)

    def strip_arrays(self) -> SpirvType:
        type = self
        while type.is_array:
            type = type.members[0]
        return type

    def set_scalar(self) -> None:
        """Complete an OpTypeBool, OpTypeInt or OpTypeFloat."""
        words = self.words
        if self.opcode == spv.OpTypeBool:
            self.scalar = types.I1
        elif self.opcode == spv.OpTypeInt and words[2] in (8, 16, 32, 64):
            self.scalar, self.is_signed = types.get_integer_type(words[2]), words[3] != 0
        elif self.opcode == spv.OpTypeFloat and words[2] in _FLOAT_TYPES and len(words) == 3:
            self.scalar = _FLOAT_TYPES[words[2]]
        else:
            raise SpirvError(f"the width {words[2]} or its encoding is not supported")
        self.set_scalar_types([self.scalar])

    def set_storage_class(self, storage_class: int) -> None:
        """Complete a pointer type. Only these two kinds of pointer can be selected or stored."""
        self.storage_class = storage_class
        if storage_class == spv.StorageClassPhysicalStorageBuffer:
            self.set_scalar_types([types.I64])
        elif storage_class == spv.StorageClassStorageBuffer:
            self.set_scalar_types([DESCRIPTOR_POINTER, types.I32])


def get_literal(decorations: Decorations, decoration: int, default: int) -> int:
    operands = decorations.get(decoration)
    return default if operands is None else operands[0]
