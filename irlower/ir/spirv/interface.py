"""The reader's pipeline options, and the shader interface that it reports to a driver."""

from typing import Final, NamedTuple

from irlower.errors import Error
from irlower.ir import types
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.data_types import SpirvType
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.layout import Layout

DESCRIPTOR_ADDRESS_HIGH_BITS: Final = 0xFFFF8000  # of the 32-bit pointers in user SGPRs


class PipelineOptions(NamedTuple):
    entry_point: str = ""  # "" selects the only fragment shader
    spec_constants: tuple[tuple[int, str], ...] = ()  # each SpecId with its value as text
    color_formats: tuple[str, ...] = ()  # by location; the last one serves the remaining locations
    sample_count: int = 1
    # Compiled from HLSL by glslang, which gives b0, t0 and u0 all binding 0, and never decorates with NonUniform.
    is_hlsl: bool = False


class UserSgpr(NamedTuple):
    register: int
    kind: str  # descriptor_set, push_constant_pointer or push_constant
    value: int  # the number of the set, or the byte offset of the push constant


class ImageInfo(NamedTuple):
    dimension: str  # 1d, 2d, 3d, cube, buffer or subpass
    is_arrayed: bool
    is_multisampled: bool
    scalar_kind: str  # float, int or uint


class DescriptorBinding(NamedTuple):
    """Element n of the binding is at `offset + n * stride` bytes in its set."""

    set: int
    binding: int
    # uniform_buffer, storage_buffer, sampler, sampled_image, combined_image_sampler,
    # storage_image, input_attachment, uniform_texel_buffer or storage_texel_buffer
    kind: str
    names: tuple[str, ...]  # of its variables and of their block types
    offset: int
    stride: int
    element_count: int  # 0 for a runtime array
    sampler_offset: int  # within an element; -1 if it has no sampler
    image: ImageInfo | None
    block: SpirvType | None  # for `list_block_members`


class AttributeSlot(NamedTuple):
    """One attribute of the interpolation instructions. Component n is in channel n, or, if
    `is_packed`, in half n % 2 of channel n // 2. A 64-bit value takes two components."""

    number: int
    location: int  # -1 for a built-in
    built_in: str  # such as PointCoord; "" for a location. ClipDistance1 holds distances 4 to 7
    names: tuple[str, ...]
    mode: str  # interpolated, flat, or per_vertex: P0, P10 and P20 hold the three vertices' values
    component_types: tuple[str, ...]  # four of float32, int16, uint64 and so on; "" if unread
    is_packed: bool


class ColorExport(NamedTuple):
    location: int
    blend_index: int  # 1 for the second source of dual-source blending
    target: int  # of the export instruction
    color_format: str
    export_format: str  # SPI_SHADER_COL_FORMAT's name, such as FP16_ABGR
    component_mask: int  # the components that the shader writes


class SpecConstant(NamedTuple):
    id: int
    name: str
    type: str  # such as bool, uint32 or float32
    value: int | float


class ShaderInterface(NamedTuple):
    entry_point: str
    user_sgprs: tuple[UserSgpr, ...]  # the primitive mask follows the last one
    bindings: tuple[DescriptorBinding, ...]
    push_constants: SpirvType | None  # for `list_block_members`
    attributes: tuple[AttributeSlot, ...]
    color_exports: tuple[ColorExport, ...]
    depth_export_format: str  # SPI_SHADER_Z_FORMAT's name; ZERO if nothing is exported
    depth_outputs: tuple[str, ...]  # those of depth, stencil and sample_mask that are exported
    spec_constants: tuple[SpecConstant, ...]
    execution_modes: tuple[int, ...]
    sample_count: int
    uses_sample_shading: bool


class BlockMember(NamedTuple):
    """A scalar, vector or matrix in a block."""

    name: str  # such as lights[2].color
    scalar_type: str  # such as float32; `address` for a pointer
    offsets: tuple[int, ...]  # of each scalar in bytes, column by column
    column_count: int


def get_scalar_kind(type: SpirvType) -> str:
    if type.scalar.kind == types.FLOAT:
        return "float"
    return "int" if type.is_signed else "uint"


def get_scalar_type_name(type: SpirvType) -> str:
    if type.opcode == spv.OpTypePointer:
        return "address"
    return "bool" if type.scalar is types.I1 else f"{get_scalar_kind(type)}{type.scalar.bits}"


def list_block_members(
    block: SpirvType, runtime_array_length: int = 1, max_member_count: int = 65_536
) -> list[BlockMember]:
    """The first `max_member_count` members of a block, with arrays and structs expanded.

    Raises `Error` if a member has no Offset or stride, which matters only now if it is never accessed.
    """
    members: list[BlockMember] = []
    try:
        _append_members(members, "", Layout(block), 0, runtime_array_length, max_member_count)
    except (SpirvError, IndexError) as error:
        raise Error(f"the layout of block %{block.id} is invalid: {error}") from None
    return members


def _append_members(
    members: list[BlockMember], name: str, layout: Layout, offset: int, runtime_array_length: int, max_count: int
) -> None:
    type = layout.type
    if type.opcode != spv.OpTypeStruct and not type.is_array:
        column_count = type.count if type.opcode == spv.OpTypeMatrix else 1
        offsets = tuple(layout.get_scalar_offsets(offset))
        members.append(BlockMember(name, get_scalar_type_name(type), offsets, column_count))
        return
    for index in range(runtime_array_length if type.opcode == spv.OpTypeRuntimeArray else type.count):
        member = layout.get_member(index)
        if len(members) >= max_count or (type.is_array and not member.type.scalar_count):
            return
        if type.is_array:
            path = f"{name}[{index}]"
        else:
            path = (f"{name}." if name else "") + (type.module.get_member_name(type.id, index) or str(index))
        if member.type.scalar_count or member.type.opcode == spv.OpTypeRuntimeArray:
            start = offset + layout.get_member_offset(index)
            _append_members(members, path, member, start, runtime_array_length, max_count)
