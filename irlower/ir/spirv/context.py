"""The state that the instruction handlers share while one entry point is translated."""

from collections.abc import Callable
from typing import Final, final

from irlower.ir import types
from irlower.ir.builder import BlockState, IrBuilder
from irlower.ir.module import GlobalVariable, Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.arguments import Arguments
from irlower.ir.spirv.binary import NO_DECORATIONS, Decorations, SpirvModule
from irlower.ir.spirv.data_types import SpirvType
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.float_builder import FloatBuilder
from irlower.ir.spirv.interface import PipelineOptions, SpecConstant
from irlower.ir.spirv.layout import Layout
from irlower.ir.spirv.limits import MAX_COPIED_SCALARS
from irlower.ir.spirv.pointers import BUFFER, GLOBAL, AttributeUse, Pointer, Variable
from irlower.ir.types import Type
from irlower.target.subtarget import Target

_NO_SCALARS: Final[list[Value]] = []


@final
class Definition:
    """The definition of a result id: scalars, or a pointer. The lists are never modified."""

    def __init__(self, type: SpirvType, scalars: list[Value], block: BlockState) -> None:
        self.type = type
        self.scalars = scalars
        self.pointer: Pointer | None = None
        self.block = block


@final
class Placement:
    """Storage decisions that depend on a complete translation. A change forces a retranslation."""

    def __init__(self) -> None:
        self.scratch_variable_ids: set[int] = set()
        self.max_inline_push_offset = 1 << 32  # push constants from this byte offset are loaded
        self.has_changed = False


@final
class Context:
    def __init__(self, module: SpirvModule, target: Target, options: PipelineOptions, placement: Placement) -> None:
        self.module = module
        self.target = target
        self.options = options
        self.placement = placement
        self.builder = IrBuilder()
        self.floats = FloatBuilder(self.builder, target.has_feature("alu_16_bit"))
        self.arguments = Arguments(self.builder)
        self.types: dict[int, SpirvType] = {}
        self.definitions: dict[int, Definition] = {}
        self.decorations: Decorations = NO_DECORATIONS  # of the current instruction's result
        # The current scalars of each variable that is kept in SSA form, by Variable.index.
        self.variable_values: list[list[Value]] = []
        self.variables: list[Variable] = []
        self.scratch_addresses: dict[int, Value] = {}  # by variable id, for every inlined copy
        self.outputs: list[Variable] = []
        self.resources: list[Variable] = []
        self.attribute_numbers: dict[int, Value] = {}  # by location
        self.push_constant_type: SpirvType | None = None
        self.spec_constants: list[SpecConstant] = []
        self.attribute_uses: list[AttributeUse] = []
        # By input slot: each coordinate's value at the pixel's center and its two derivatives.
        self.barycentric_planes: dict[int, list[list[Value]]] = {}
        self.constant_tables: dict[tuple[int, ...], GlobalVariable] = {}
        self.image_access: dict[Value, int] = {}  # Pointer.access, by descriptor address
        self.non_uniform_values: set[Value] = set()
        # The latest block in which every lane of every quad is still active.
        self.uniform_block = self.builder.current
        self.uses_sample_shading = False
        self.writes_memory = False
        self.last_integer_comparison: list[Value] = _NO_SCALARS  # predicts a loop's trip count
        self._copied_scalar_count = 0

    def count_copies(self, scalar_count: int) -> None:
        self._copied_scalar_count += scalar_count
        if self._copied_scalar_count > MAX_COPIED_SCALARS:
            raise SpirvError(f"the shader copies more than {MAX_COPIED_SCALARS:,} scalars, which is the limit")

    def get_type(self, id: int) -> SpirvType:
        type = self.types.get(id)
        if type is None:
            raise SpirvError(f"%{id} is not a type")
        return type

    def get_definition(self, id: int) -> Definition:
        definition = self.definitions.get(id)
        if definition is None or not definition.block.dominates_current:
            raise SpirvError(f"%{id} is not a value whose definition dominates this use")
        return definition

    def get_scalars(self, id: int) -> list[Value]:
        definition = self.get_definition(id)
        pointer = definition.pointer
        if pointer is None:
            return definition.scalars
        if pointer.address is None or not definition.type.scalar_count:
            raise SpirvError(f"the logical pointer %{id} cannot be used as a value")
        if pointer.space == GLOBAL:
            offset = pointer.create_offset(self.builder, types.I64)
            return [self.builder.create_binary("add", pointer.address, offset)]
        return [pointer.address, pointer.create_offset(self.builder, types.I32)]

    def get_components(self, id: int, kind: int) -> list[Value]:
        """The scalars of a scalar, vector or matrix of `types.INTEGER` or `types.FLOAT`."""
        definition = self.get_definition(id)
        if definition.type.scalar.kind != kind:
            raise SpirvError(f"%{id} is not of {'float' if kind == types.FLOAT else 'integer'} type")
        return definition.scalars

    def get_floats(self, id: int) -> list[Value]:
        return self.get_components(id, types.FLOAT)

    def get_integers(self, id: int) -> list[Value]:
        return self.get_components(id, types.INTEGER)

    def get_i32(self, id: int, is_signed: bool = False) -> Value:
        """An integer scalar of any width, as an i32."""
        return self.builder.resize_integer(self.get_integers(id)[0], types.I32, is_signed)

    def get_condition(self, id: int) -> Value:
        definition = self.get_definition(id)
        if definition.type.opcode != spv.OpTypeBool:
            raise SpirvError(f"%{id} is not a Boolean scalar")
        return definition.scalars[0]

    def get_constant_bits(self, id: int) -> int:
        value = self.get_integers(id)[0]
        if value.op != "constant":
            raise SpirvError(f"%{id} is not a constant")
        return value.bits

    def get_pointer(self, id: int) -> Pointer:
        definition = self.get_definition(id)
        if definition.pointer is not None:
            return definition.pointer
        type, scalars = definition.type, definition.scalars
        if type.opcode != spv.OpTypePointer or not scalars or not type.members:
            raise SpirvError(f"%{id} is not a pointer")
        pointer = Pointer(GLOBAL if len(scalars) == 1 else BUFFER, Layout(type.element))
        pointer.address = scalars[0]
        if len(scalars) == 2:
            pointer.dynamic_offset = scalars[1]
            pointer.dynamic_alignment = 1
        return pointer

    def get_result_scalar(self, words: list[int]) -> Type:
        """The IR type of the components of an instruction's result."""
        scalar = self.get_type(words[1]).scalar
        if scalar is types.VOID_TYPE:
            raise SpirvError("the result type is not a scalar, vector or matrix")
        return scalar

    def create_zeros(self, type: SpirvType) -> list[Value]:
        self.count_copies(len(type.get_scalar_types()))
        return [self.builder.get_constant(scalar, 0) for scalar in type.get_scalar_types()]

    def check_scalars(self, type: SpirvType, scalars: list[Value]) -> None:
        expected = type.get_scalar_types()
        self.count_copies(len(expected))
        if len(scalars) != len(expected):
            raise SpirvError(f"type %{type.id} has {len(expected)} scalars, not {len(scalars)}")
        for index in range(len(expected)):
            if scalars[index].type is not expected[index]:
                found = scalars[index].type.text
                raise SpirvError(f"type %{type.id} holds {expected[index].text}, not {found}")

    def define_result(self, words: list[int], scalars: list[Value]) -> None:
        type = self.get_type(words[1])
        self.check_scalars(type, scalars)
        self.definitions[words[2]] = Definition(type, scalars, self.builder.current)

    def define_pointer(self, words: list[int], pointer: Pointer) -> None:
        type = self.get_type(words[1])
        if type.opcode != spv.OpTypePointer:
            raise SpirvError("the result type is not a pointer")
        definition = Definition(type, _NO_SCALARS, self.builder.current)
        definition.pointer = pointer
        self.definitions[words[2]] = definition


type Handler = Callable[[Context, list[int]], None]
