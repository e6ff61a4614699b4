"""The contents of uniform, storage and push-constant blocks, from a scene's values and the declared types."""

import random
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from irlower.errors import format_suggestion
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.data_types import SpirvType
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.interface import get_scalar_type_name, list_block_members
from irlower.ir.spirv.layout import Layout
from irlower.sim.scene import MAX_BUFFER_SIZE, BlockData
from irlower.sim.scene_values import Number, parse_list, parse_number, prefix_errors, require_type
from irlower.sim.semantics.arrays import MASK_32, Array

GENERATED_MEMORY_ADDRESS = 0x7200 << 32  # the default of a buffer address
_DEFAULT_RUNTIME_ARRAY_LENGTH = 16
_MAX_DEFAULT_MEMBER_COUNT = 16_384
_MEMBER_KEY = re.compile(r"([^.\[]+)((?:\[\d{1,9}\])*)(?:\.(.+))?")  # such as lights[2].color
_STORAGE_TYPES = {"address": "uint64", "bool": "uint32"}


def encode_dwords(numbers: Sequence[Number]) -> Array:
    """Encode each int as an integer and each float as an f32."""
    is_integer = np.array([isinstance(number, int) for number in numbers], bool)
    integers = np.array([number & MASK_32 if isinstance(number, int) else 0 for number in numbers], np.uint32)
    return np.where(is_integer, integers, np.array(numbers, np.float64).astype(np.float32).view(np.uint32))


def _encode_scalar(value: Any, type_name: str) -> bytes:
    dtype = np.dtype(_STORAGE_TYPES.get(type_name, type_name))
    number = int(value) if isinstance(value, bool) else parse_number(value)
    if dtype.kind == "f":
        return np.array(float(number)).astype(dtype).tobytes()
    limits = np.iinfo(dtype)
    if not limits.min <= number <= limits.max or number != int(number):
        raise ValueError(f"{number} is not a value of type {type_name}")
    return np.array(int(number), dtype).tobytes()


def _get_size(layout: Layout) -> int:
    """Return the byte size of a type, without the elements of a runtime array."""
    type = layout.type
    if type.opcode == spv.OpTypeStruct and type.count:
        last_index = max(range(type.count), key=layout.get_member_offset)
        return layout.get_member_offset(last_index) + _get_size(layout.get_member(last_index))
    if type.is_array:
        return type.count * layout.get_stride()
    return max(layout.get_scalar_offsets(0), default=0) + type.scalar.bits // 8


class BlockContents:
    """One buffer. Raises ValueError if `data` does not fit `block`."""

    def __init__(self, block: SpirvType, data: BlockData, name: str) -> None:
        self._bytes = bytearray()
        try:
            self.size = _get_size(Layout(block))  # in bytes, as the descriptor holds it
            if isinstance(data, dict):
                self._write_members(block, data, name)
            else:
                self._write_bytes(0, encode_dwords(data).tobytes())
        except SpirvError as error:
            raise ValueError(str(error)) from None
        self.size = min(max(self.size, len(self._bytes)), MASK_32)
        # The last dword is zero, and is what every read past the data returns.
        self.dwords = np.frombuffer(self._bytes + bytes(-len(self._bytes) % 4 + 4), np.uint32)

    def _write_bytes(self, offset: int, data: bytes) -> None:
        end = offset + len(data)
        if end > MAX_BUFFER_SIZE:
            raise ValueError(f"the data ends at byte {end:,}; the limit is {MAX_BUFFER_SIZE:,}")
        self._bytes += bytes(max(end - len(self._bytes), 0))
        self._bytes[offset:end] = data

    def _write_members(self, block: SpirvType, members: dict[str, Any], name: str) -> None:
        length, layout = _DEFAULT_RUNTIME_ARRAY_LENGTH, Layout(block)
        last_index = block.count - 1
        if block.count and block.get_member(last_index).opcode == spv.OpTypeRuntimeArray:
            elements = members.get(_get_member_names(block)[last_index])
            length = len(elements) if isinstance(elements, list) else length
            self.size += length * layout.get_member(last_index).get_stride()
        self._write_defaults(block, length, random.Random(name))
        self._write_value(layout, 0, members)

    def _write_defaults(self, block: SpirvType, runtime_array_length: int, generator: random.Random) -> None:
        """Matrices are the identity, other floats lie in [0.1, 0.9], and integers and booleans are 1."""
        for member in list_block_members(block, runtime_array_length, _MAX_DEFAULT_MEMBER_COUNT):
            row_count = len(member.offsets) // member.column_count
            for index, offset in enumerate(member.offsets):
                value: Number = GENERATED_MEMORY_ADDRESS if member.scalar_type == "address" else 1
                if member.column_count > 1:
                    value = float(index // row_count == index % row_count)
                elif member.scalar_type.startswith("float"):
                    value = generator.uniform(0.1, 0.9)
                if offset + 8 <= MAX_BUFFER_SIZE:
                    self._write_bytes(offset, _encode_scalar(value, member.scalar_type))

    def _write_value(self, layout: Layout, offset: int, value: Any) -> None:
        type = layout.type
        if type.opcode == spv.OpTypeStruct:
            for key, item in require_type(dict, "a table of members", value).items():
                with prefix_errors(key):
                    self._write_member(layout, offset, key, item)
        elif type.is_array or (type.opcode == spv.OpTypeMatrix and _is_nested_list(value)):
            minimum, description = (0, "elements") if type.is_array else (type.count, "columns")
            for index, item in enumerate(parse_list(value, minimum, type.count or MAX_BUFFER_SIZE, description)):
                self._write_value(layout.get_member(index), offset + layout.get_member_offset(index), item)
        else:
            offsets = layout.get_scalar_offsets(offset)
            scalars = parse_list(value, len(offsets), len(offsets), "numbers") if len(offsets) > 1 else [value]
            for scalar_offset, scalar in zip(offsets, scalars, strict=True):
                self._write_bytes(scalar_offset, _encode_scalar(scalar, get_scalar_type_name(type)))

    def _write_member(self, layout: Layout, offset: int, key: str, value: Any) -> None:
        names, match = _get_member_names(layout.type), _MEMBER_KEY.fullmatch(key)
        if match is None or match[1] not in names:
            raise ValueError(f"no such member{format_suggestion(key, names)} (the members: {', '.join(names):.300})")
        indices = [names.index(match[1]), *map(int, re.findall(r"\d+", match[2]))]
        for depth, index in enumerate(indices):
            is_unbounded = layout.type.opcode == spv.OpTypeRuntimeArray
            if depth and (layout.type.opcode == spv.OpTypeStruct or not (is_unbounded or index < layout.type.count)):
                raise ValueError(f"index {index} is out of range")
            layout, offset = layout.get_member(index), offset + layout.get_member_offset(index)
        self._write_value(layout, offset, {match[3]: value} if match[3] else value)


def _is_nested_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, list) for item in value)


def _get_member_names(struct: SpirvType) -> list[str]:
    """A member of a module without debug names is named by its index."""
    return [struct.module.get_member_name(struct.id, index) or str(index) for index in range(struct.count)]
