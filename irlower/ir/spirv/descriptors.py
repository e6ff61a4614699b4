"""The layout of descriptor sets, by RADV's sizes, and the loads of descriptors from them."""

from typing import Final

from irlower.ir import types
from irlower.ir.module import INVARIANT, InstructionAttributes, Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.binary import Decorations
from irlower.ir.spirv.context import Context, Definition
from irlower.ir.spirv.data_types import SpirvType, get_literal
from irlower.ir.spirv.errors import SpirvError, get_name
from irlower.ir.spirv.interface import DescriptorBinding, ImageInfo, get_scalar_kind
from irlower.ir.spirv.layout import Layout
from irlower.ir.spirv.pointers import ALIASED, BUFFER, COHERENT, DESCRIPTOR, READ_ONLY, VOLATILE, Pointer, Variable
from irlower.ir.types import I32, Type
from irlower.target import processors

BUFFER_DESCRIPTOR: Final = types.get_vector_type(4, I32)  # a sampler's too
IMAGE_DESCRIPTOR: Final = types.get_vector_type(8, I32)
FMASK_OFFSET: Final = 32  # before gfx11, a sampled image's descriptor is followed by its FMASK's
_RESERVED_RUNTIME_ELEMENTS: Final = 1024  # matters only if another binding follows the array
_MAX_SET_BYTES: Final = 1 << 31
_DESCRIPTOR_LOAD: Final = InstructionAttributes()
_DESCRIPTOR_LOAD.alignment = 16
_DIMENSIONS: Final = {
    spv.Dim1D: "1d",
    spv.Dim2D: "2d",
    spv.Dim3D: "3d",
    spv.DimCube: "cube",
    spv.DimBuffer: "buffer",
    spv.DimSubpassData: "subpass",
}
_ACCESS_FLAGS: Final = {
    spv.DecorationNonWritable: READ_ONLY,
    spv.DecorationCoherent: COHERENT,
    spv.DecorationVolatile: VOLATILE,
    spv.DecorationAliased: ALIASED,
}


def get_access_flags(decorations: Decorations) -> int:
    flags = 0
    for decoration in decorations:
        flags |= _ACCESS_FLAGS.get(decoration, 0)
    return flags


def has_fmask(context: Context) -> bool:
    return context.target.generation < processors.GFX11


def get_image_info(type: SpirvType) -> ImageInfo:
    """`type` is an image or a sampled image."""
    image = type.element if type.opcode == spv.OpTypeSampledImage else type
    if image.opcode != spv.OpTypeImage:
        raise SpirvError(f"type %{type.id} is not an image")
    words = image.words
    if words[3] not in _DIMENSIONS:
        raise SpirvError(f"the image dimension {get_name('Dim', words[3])} is not supported")
    dimension = _DIMENSIONS[words[3]]
    if (words[6] and dimension not in ("2d", "subpass")) or (words[5] and dimension in ("3d", "buffer")):
        raise SpirvError(f"a {dimension} image cannot be arrayed or multisampled in this way")
    return ImageInfo(dimension, words[5] != 0, words[6] != 0, get_scalar_kind(image.element))


def is_storage_image(type: SpirvType) -> bool:
    return type.opcode == spv.OpTypeImage and type.words[7] == 2 and type.words[3] != spv.DimSubpassData


def _get_descriptor_kind(variable: Variable) -> str:
    type = variable.type.strip_arrays()
    if type.opcode == spv.OpTypeStruct and variable.storage_class != spv.StorageClassUniformConstant:
        is_uniform = variable.storage_class == spv.StorageClassUniform
        is_uniform = is_uniform and spv.DecorationBufferBlock not in type.get_decorations()
        return "uniform_buffer" if is_uniform else "storage_buffer"
    if type.opcode == spv.OpTypeSampler:
        return "sampler"
    dimension = get_image_info(type).dimension
    if dimension == "buffer":
        return "storage_texel_buffer" if is_storage_image(type) else "uniform_texel_buffer"
    if dimension == "subpass":
        return "input_attachment"
    if type.opcode == spv.OpTypeSampledImage:
        return "combined_image_sampler"
    return "storage_image" if is_storage_image(type) else "sampled_image"


def _get_descriptor_size(context: Context, kind: str) -> int:
    sampled_image_size = 64 if has_fmask(context) else 32
    if kind == "combined_image_sampler":
        return sampled_image_size + 32  # the sampler is in the last 16 bytes
    if kind == "sampled_image" or kind == "input_attachment":
        return sampled_image_size
    return 32 if kind == "storage_image" else 16


def count_descriptors(type: SpirvType) -> int:
    """The number of elements in an array of arrays; 0 for a runtime array."""
    return type.count * count_descriptors(type.element) if type.is_array else 1


def _describe_binding(context: Context, key: tuple[int, int], variables: list[Variable], end: int) -> DescriptorBinding:
    """An image and a sampler that share a binding form a combined image sampler."""
    kinds = [_get_descriptor_kind(variable) for variable in variables]
    sizes = [_get_descriptor_size(context, kind) for kind in kinds]
    main_index = sizes.index(max(sizes))
    kind, type = kinds[main_index], variables[main_index].type.strip_arrays()
    if kind == "sampled_image" and "sampler" in kinds:
        kind = "combined_image_sampler"
    stride = _get_descriptor_size(context, kind)
    counts = [count_descriptors(variable.type) for variable in variables]
    ids = [id for variable in variables for id in (variable.id, variable.type.strip_arrays().id)]
    is_block = type.opcode == spv.OpTypeStruct
    names = [context.module.get_debug_name(id) for id in (ids if is_block else ids[::2])]
    return DescriptorBinding(
        set=key[0],
        binding=key[1],
        kind=kind,
        names=tuple(dict.fromkeys([name for name in names if name])),
        offset=end + -end % min(stride, 32),
        stride=stride,
        element_count=0 if 0 in counts else max(counts),
        sampler_offset=stride - 16 if kind.endswith("sampler") else -1,
        image=None if is_block or kind == "sampler" else get_image_info(type),
        block=type if is_block else None,
    )


def _has_incompatible_kinds(variables: list[Variable]) -> bool:
    """Whether no descriptor type suits all of `variables`. Runtime arrays may be a heap of mutable descriptors."""
    kinds = {_get_descriptor_kind(variable) for variable in variables}
    is_combined = kinds <= {"sampler", "sampled_image", "combined_image_sampler"}
    return len(kinds) > 1 and not is_combined and all(count_descriptors(variable.type) for variable in variables)


def _separate_register_classes(by_binding: dict[tuple[int, int], list[Variable]], is_binary: bool) -> None:
    """Of the resources that share a binding, all but the first move to new bindings at the end of the set.

    Only a texture and a sampler stay together. Equal kinds need not alias: t0 and u0 can both be storage buffers.
    If `is_binary`, the module's author chose the bindings, so only those that no pipeline could have are split.
    """
    last_bindings = dict(sorted(by_binding))
    for key in sorted(by_binding):
        if is_binary and not _has_incompatible_kinds(by_binding[key]):
            continue
        variables = sorted(by_binding[key], key=lambda each: _get_descriptor_kind(each) != "uniform_buffer")
        kinds = [_get_descriptor_kind(variable) for variable in variables]
        groups = [[variable] for variable in variables]
        if "sampled_image" in kinds and "sampler" in kinds:
            groups[kinds.index("sampled_image")].append(variables[kinds.index("sampler")])
            del groups[kinds.index("sampler")]
        by_binding[key] = groups[0]
        for group in groups[1:]:
            last_bindings[key[0]] += 1
            by_binding[key[0], last_bindings[key[0]]] = group


def define_resources(context: Context) -> list[DescriptorBinding]:
    """Lay out each set in the order of its declared bindings, and define their variables."""
    by_binding: dict[tuple[int, int], list[Variable]] = {}
    for variable in context.resources:
        decorations = context.module.get_decorations(variable.id)
        set_number = get_literal(decorations, spv.DecorationDescriptorSet, 0)
        key = (set_number, get_literal(decorations, spv.DecorationBinding, 0))
        by_binding.setdefault(key, []).append(variable)
    if context.options.is_hlsl or context.module.is_from_hlsl:
        _separate_register_classes(by_binding, not context.options.is_hlsl)
    bindings = []
    set_sizes: dict[int, int] = {}
    for key in sorted(by_binding):
        binding = _describe_binding(context, key, by_binding[key], set_sizes.get(key[0], 0))
        element_count = binding.element_count or _RESERVED_RUNTIME_ELEMENTS
        set_sizes[key[0]] = binding.offset + binding.stride * element_count
        if set_sizes[key[0]] > _MAX_SET_BYTES:
            raise SpirvError(f"descriptor set {key[0]} has more than {_MAX_SET_BYTES:,} bytes")
        bindings.append(binding)
        for variable in by_binding[key]:
            context.define_pointer(variable.words, _create_pointer(context, variable, binding))
    return bindings


def _create_pointer(context: Context, variable: Variable, binding: DescriptorBinding) -> Pointer:
    pointer = Pointer(DESCRIPTOR, Layout(variable.type))
    pointer.address = context.arguments.get_descriptor_set(binding.set)
    pointer.offset, pointer.descriptor_stride = binding.offset, binding.stride
    if variable.type.strip_arrays().opcode == spv.OpTypeSampler:
        pointer.offset += max(binding.sampler_offset, 0)
    pointer.access = get_access_flags(context.module.get_decorations(variable.id))
    pointer.access |= READ_ONLY if _get_descriptor_kind(variable) == "uniform_buffer" else 0
    enter_buffer(context, pointer)
    return pointer


def create_descriptor_address(context: Context, pointer: Pointer, displacement: int = 0) -> Value:
    builder, address = context.builder, pointer.address
    assert address is not None
    if pointer.dynamic_offset is not None:
        address = builder.offset_pointer(address, pointer.dynamic_offset)
    return builder.offset_pointer(address, builder.get_i32(pointer.offset + displacement))


def enter_buffer(context: Context, pointer: Pointer) -> None:
    """Once `pointer` selects one buffer's descriptor, it becomes a pointer into that buffer."""
    if pointer.layout.type.opcode == spv.OpTypeStruct:
        pointer.address = create_descriptor_address(context, pointer)
        pointer.space, pointer.offset, pointer.dynamic_offset = BUFFER, 0, None


def load_handles(context: Context, pointer: Pointer) -> list[Value]:
    """The addresses of an image's or sampler's descriptors. A use loads those that it needs."""
    type = pointer.layout.type
    offsets = [0, pointer.descriptor_stride - 16] if type.strip_arrays().scalar_count == 2 else [0]
    handles = [
        create_descriptor_address(context, pointer, element * pointer.descriptor_stride + offset)
        for element in range(len(type.get_scalar_types()) // len(offsets))
        for offset in offsets
    ]
    if pointer.access:
        context.image_access.update(dict.fromkeys(handles, pointer.access))
    return handles


def _split_constant_offset(address: Value) -> tuple[Value, int]:
    if address.op == "getelementptr" and address.args[1].op == "constant":
        return address.args[0], address.args[1].bits
    return address, 0


def mark_non_uniform(context: Context, definition: Definition) -> None:
    """Record an index, or the dynamic offset of a descriptor, that has the NonUniform decoration."""
    values, pointer = definition.scalars, definition.pointer
    if pointer is not None:
        source = pointer.dynamic_offset if pointer.space == DESCRIPTOR else pointer.address
        values = [] if source is None else [source]
    for value in values:
        base = _split_constant_offset(value)[0]
        context.non_uniform_values.add(base.args[1] if base.op == "getelementptr" else base)


def load_descriptor(context: Context, address: Value, type: Type, displacement: int = 0) -> Value:
    """An index without NonUniform is read from one lane, which saves the waterfall loop."""
    builder = context.builder
    base, offset = _split_constant_offset(address)
    if base.op == "getelementptr" and base.args[1] not in context.non_uniform_values and not context.options.is_hlsl:
        uniform = builder.create_value("llvm.amdgcn.readfirstlane.i32", I32, [base.args[1]])
        base = builder.offset_pointer(base.args[0], uniform)
    address = builder.offset_pointer(base, builder.get_i32(offset + displacement))
    descriptor = builder.create_value("load", type, [address], INVARIANT)
    descriptor.details = _DESCRIPTOR_LOAD
    return descriptor
