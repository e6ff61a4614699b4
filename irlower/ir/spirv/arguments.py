"""The shader's arguments in RADV's order: user SGPRs, the primitive mask, and the input VGPRs."""

from typing import Final, final

from irlower.ir import types
from irlower.ir.builder import IrBuilder
from irlower.ir.module import DEREFERENCEABLE, INREG, Value
from irlower.ir.spirv.data_types import DESCRIPTOR_POINTER
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.interface import UserSgpr
from irlower.ir.types import F32, I32

# The pixel shader input slots. Each group of barycentrics is ordered sample, center, centroid.
PERSPECTIVE_SAMPLE: Final = 0
PERSPECTIVE_CENTER: Final = 1
PERSPECTIVE_CENTROID: Final = 2
PULL_MODEL: Final = 3
LINEAR_SAMPLE: Final = 4
LINEAR_CENTER: Final = 5
LINEAR_CENTROID: Final = 6
POSITION_X: Final = 8
FRONT_FACE: Final = 12
ANCILLARY: Final = 13
SAMPLE_COVERAGE: Final = 14
FIXED_POSITION: Final = 15

_PAIR: Final = types.get_vector_type(2, F32)
_INPUT_SLOTS: Final = (
    ("%persp_sample", _PAIR),
    ("%persp_center", _PAIR),
    ("%persp_centroid", _PAIR),
    ("%pull_model", types.get_vector_type(3, F32)),
    ("%linear_sample", _PAIR),
    ("%linear_center", _PAIR),
    ("%linear_centroid", _PAIR),
    ("%line_stipple", F32),
    ("%position_x", F32),
    ("%position_y", F32),
    ("%position_z", F32),
    ("%position_w", F32),
    ("%front_face", I32),
    ("%ancillary", I32),
    ("%sample_coverage", I32),
    ("%fixed_position", I32),
)
_FIRST_USER_SGPR: Final = 2  # s[0:1] points to the driver's table of scratch descriptors


@final
class Arguments:
    """User SGPRs are created on demand, and only those that stay live become arguments."""

    def __init__(self, builder: IrBuilder) -> None:
        self._builder = builder
        self._descriptor_sets: dict[int, Value] = {}
        self._push_constants: dict[int, Value] = {}  # by byte offset
        self.push_constant_pointer = self._create_pointer("%push_constants")
        self.primitive_mask = self._create_argument("%prim_mask", I32, INREG)
        self.input_slots = [self._create_argument(name, type, 0) for name, type in _INPUT_SLOTS]

    def _create_argument(self, name: str, type: types.Type, flags: int) -> Value:
        argument = self._builder.create_argument(type, flags)
        argument.name = name
        return argument

    def _create_pointer(self, name: str) -> Value:
        return self._create_argument(name, DESCRIPTOR_POINTER, INREG | DEREFERENCEABLE)

    def get_descriptor_set(self, number: int) -> Value:
        if number not in self._descriptor_sets:
            self._descriptor_sets[number] = self._create_pointer(f"%set{number}")
        return self._descriptor_sets[number]

    def get_push_constant(self, offset: int) -> Value:
        if offset not in self._push_constants:
            self._push_constants[offset] = self._create_argument(f"%push{offset}", I32, INREG)
        return self._push_constants[offset]

    def _list_live_keys(self, arguments: dict[int, Value]) -> list[int]:
        return sorted([key for key, value in arguments.items() if self._builder.is_live(value)])

    def find_push_constant_overflow(self, user_sgpr_count: int) -> int:
        """The byte offset of the first push constant that gets no SGPR, or -1 if all get one."""
        set_count = len(self._list_live_keys(self._descriptor_sets))
        offsets = self._list_live_keys(self._push_constants)
        has_pointer = self._builder.is_live(self.push_constant_pointer)
        free_count = user_sgpr_count - _FIRST_USER_SGPR - set_count
        if len(offsets) + int(has_pointer) <= free_count:
            return -1
        if free_count < 1:
            raise SpirvError(f"{set_count} descriptor sets need too many user SGPRs")
        return offsets[free_count - 1]

    def list_user_sgprs(self) -> list[tuple[UserSgpr, Value]]:
        entries = [
            ("descriptor_set", number, self._descriptor_sets[number])
            for number in self._list_live_keys(self._descriptor_sets)
        ]
        if self._builder.is_live(self.push_constant_pointer):
            entries.append(("push_constant_pointer", 0, self.push_constant_pointer))
        for offset in self._list_live_keys(self._push_constants):
            entries.append(("push_constant", offset, self._push_constants[offset]))
        return [
            (UserSgpr(_FIRST_USER_SGPR + index, kind, number), value)
            for index, (kind, number, value) in enumerate(entries)
        ]
