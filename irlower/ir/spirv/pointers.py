"""Variables, and pointers as the reader tracks them until a load or store needs an address."""

from typing import Final, final

from irlower.ir.builder import IrBuilder
from irlower.ir.module import NUW, Value
from irlower.ir.spirv.binary import Decorations
from irlower.ir.spirv.data_types import SpirvType
from irlower.ir.spirv.layout import Layout
from irlower.ir.types import Type

# Pointer.space. In the first two, offsets count scalars; in the others, bytes.
PRIVATE: Final = 0  # a Function, Private or Output variable
INPUT: Final = 1
DESCRIPTOR: Final = 2  # `address` points into a descriptor set
BUFFER: Final = 3  # `address` points to the buffer's descriptor
PUSH_CONSTANT: Final = 4
GLOBAL: Final = 5  # `address` is a buffer device address, as an i64
TEXEL: Final = 6  # `address` points to the image's descriptor

# Pointer.access
READ_ONLY: Final = 1
COHERENT: Final = 2
VOLATILE: Final = 4
ALIASED: Final = 8


@final
class Varying:
    """Where one scalar of an Input or Output variable is, and how it is interpolated."""

    def __init__(self, type: SpirvType, decorations: Decorations) -> None:
        self.type = type
        self.decorations = decorations  # of the variable and the enclosing members together
        self.built_in = -1
        self.location = -1
        self.component = 0  # for a built-in, the index among its scalars
        self.vertex = -1  # of a per-vertex input
        self.value: Value | None = None  # of an input, as last loaded
        self.is_written = False  # of an output


@final
class Variable:
    def __init__(self, words: list[int], type: SpirvType) -> None:
        self.words = words  # its OpVariable
        self.id = words[2]
        self.storage_class = words[3]
        self.type = type
        self.index = -1  # into Context.variable_values, if it is kept in SSA form
        self.scratch_address: Value | None = None
        self.varyings: list[Varying] = []


@final
class AttributeUse:
    """An instruction that reads an attribute, whose number is known once dead code is gone."""

    def __init__(self, variable: Variable, varying: Varying, value: Value) -> None:
        self.variable = variable
        self.varying = varying
        self.value = value


@final
class DynamicIndex:
    def __init__(self, value: Value, stride: int, count: int) -> None:
        self.value = value
        self.stride = stride  # in scalars
        self.count = count


_NO_INDICES: Final[list[DynamicIndex]] = []
_NO_COORDINATES: Final[list[Value]] = []


@final
class Pointer:
    def __init__(self, space: int, layout: Layout) -> None:
        self.space = space
        self.layout = layout  # of the pointee
        self.variable: Variable | None = None
        self.address: Value | None = None
        self.offset = 0
        self.indices = _NO_INDICES  # added to `offset` in PRIVATE and INPUT
        self.dynamic_offset: Value | None = None  # added to `offset` in the other spaces
        self.dynamic_alignment = 4  # of `dynamic_offset`, in bytes; at most 4
        self.access = 0
        self.descriptor_stride = 0  # in DESCRIPTOR, the size of one element of the binding
        self.coordinates = _NO_COORDINATES  # in TEXEL, where `layout` is the image's type

    def clone(self) -> Pointer:
        copy = Pointer(self.space, self.layout)
        copy.variable, copy.address, copy.offset = self.variable, self.address, self.offset
        copy.indices, copy.dynamic_offset = self.indices, self.dynamic_offset
        copy.dynamic_alignment, copy.access = self.dynamic_alignment, self.access
        copy.descriptor_stride, copy.coordinates = self.descriptor_stride, self.coordinates
        return copy

    def create_offset(self, builder: IrBuilder, type: Type, displacement: int = 0) -> Value:
        """The whole byte offset. `nuw` lets an instruction's offset field take the constant."""
        constant = builder.get_constant(type, self.offset + displacement)
        if self.dynamic_offset is None:
            return constant
        flags = NUW if self.space != GLOBAL else 0
        return builder.create_binary("add", self.dynamic_offset, constant, flags)
