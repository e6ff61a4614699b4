"""The explicit layout of data in buffers: byte offsets from the Offset and stride decorations."""

from typing import final

from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.data_types import SpirvType, get_literal
from irlower.ir.spirv.errors import SpirvError


@final
class Layout:
    """A type with the matrix layout that it inherits from the enclosing struct member."""

    def __init__(self, type: SpirvType, matrix_stride: int = 0, is_row_major: bool = False) -> None:
        self.type = type
        self.matrix_stride = matrix_stride
        self.is_row_major = is_row_major

    def get_member(self, index: int) -> Layout:
        type = self.type
        if type.opcode != spv.OpTypeStruct:
            return Layout(type.element, self.matrix_stride, self.is_row_major)
        member, decorations = type.get_member(index), type.get_member_decorations(index)
        if member.strip_arrays().opcode != spv.OpTypeMatrix:
            return Layout(member)
        matrix_stride = get_literal(decorations, spv.DecorationMatrixStride, 0)
        return Layout(member, matrix_stride, spv.DecorationRowMajor in decorations)

    def get_stride(self) -> int:
        """The distance in bytes between elements, columns or components."""
        type = self.type
        if type.is_array:
            stride = get_literal(type.get_decorations(), spv.DecorationArrayStride, 0)
        elif type.opcode != spv.OpTypeMatrix and type.opcode != spv.OpTypeVector:
            raise SpirvError(f"type %{type.id} cannot be indexed")
        elif self.is_row_major == (type.opcode == spv.OpTypeVector):
            stride = self.matrix_stride
        else:
            stride = type.scalar.bits // 8
        if not stride:
            raise SpirvError(f"type %{type.id} is in a buffer but has no stride")
        return stride

    def get_member_offset(self, index: int) -> int:
        if self.type.opcode != spv.OpTypeStruct:
            return index * self.get_stride()
        offset = get_literal(self.type.get_member_decorations(index), spv.DecorationOffset, -1)
        if offset < 0:
            raise SpirvError(f"member {index} of type %{self.type.id} has no Offset")
        return offset

    def get_scalar_offsets(self, start: int) -> list[int]:
        """The byte offset of each scalar of a value at `start`."""
        type = self.type
        if type.count == 0 or type.scalar_count == 0:
            return [start] * type.scalar_count
        if type.opcode == spv.OpTypeStruct:
            offsets: list[int] = []
            for index in range(type.count):
                member_start = start + self.get_member_offset(index)
                offsets += self.get_member(index).get_scalar_offsets(member_start)
            return offsets
        stride = self.get_stride()
        first_element = self.get_member(0).get_scalar_offsets(start)
        return [offset + index * stride for index in range(type.count) for offset in first_element]
