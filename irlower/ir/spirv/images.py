"""Common image operands, and the instructions that need no sampler: reads, writes and queries."""

from typing import Final, final

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.spirv import arguments, descriptors, grammar as spv
from irlower.ir.spirv.buffers import get_cache_policy
from irlower.ir.spirv.built_ins import get_layer
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.data_types import SpirvType
from irlower.ir.spirv.descriptors import BUFFER_DESCRIPTOR, FMASK_OFFSET, IMAGE_DESCRIPTOR
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.integer_ops import create_shift, extract_bits
from irlower.ir.spirv.layout import Layout
from irlower.ir.spirv.pointers import COHERENT, DESCRIPTOR, TEXEL, VOLATILE, Pointer
from irlower.ir.types import F32, I32, VOID_TYPE, Type
from irlower.target import processors

TEXEL_TYPE: Final = types.get_vector_type(4, F32)
_AXIS_COUNTS: Final = {"1d": 1, "2d": 2, "3d": 3, "cube": 3, "buffer": 1, "subpass": 2}
_OPERANDS_WITHOUT_ID: Final = (
    spv.ImageOperandsNonPrivateTexel
    | spv.ImageOperandsVolatileTexel
    | spv.ImageOperandsSignExtend
    | spv.ImageOperandsZeroExtend
    | spv.ImageOperandsNontemporal
)
_IDENTITY_FMASK: Final = 0x76543210  # sample n is in fragment n


def parse_image_operands(words: list[int], start: int) -> dict[int, list[int]]:
    """From each bit of the mask at `words[start]` to the ids that follow for it."""
    operands = {}
    mask = words[start] if start < len(words) else 0
    index = start + 1
    while mask:
        bit = mask & -mask
        count = 0 if bit & _OPERANDS_WITHOUT_ID else 2 if bit == spv.ImageOperandsGrad else 1
        operands[bit] = [words[index + offset] for offset in range(count)]
        index += count
        mask ^= bit
    return operands


@final
class Image:
    def __init__(self, context: Context, type: SpirvType, address: Value) -> None:
        self.context = context
        self.info = descriptors.get_image_info(type)
        self.address = address  # of its descriptor
        self.is_storage = descriptors.is_storage_image(type)
        self.axis_count = _AXIS_COUNTS[self.info.dimension]
        self.is_buffer = self.info.dimension == "buffer"
        # gfx9 lays out a 1D image as a 2D image of one row.
        self.is_padded = self.info.dimension == "1d" and context.target.generation == processors.GFX9

    def load_descriptor(self) -> Value:
        type = BUFFER_DESCRIPTOR if self.is_buffer else IMAGE_DESCRIPTOR
        return descriptors.load_descriptor(self.context, self.address, type)

    def get_dimension(self, is_sampled: bool) -> str:
        """The intrinsics' name for it. Without a sampler, a cube is an array of faces."""
        dimension, is_arrayed = self.info.dimension, self.info.is_arrayed
        if dimension == "cube" and is_sampled:
            return dimension
        if dimension == "cube" or dimension == "subpass":
            dimension, is_arrayed = "2d", True
        dimension = "2d" if self.is_padded else dimension
        return dimension + ("array" if is_arrayed else "") + ("msaa" if self.info.is_multisampled else "")

    def get_texel_coordinates(self, coordinate_id: int, operands: dict[int, list[int]]) -> list[Value]:
        """The integer address of a texel, without the sample and the mip level."""
        context, builder = self.context, self.context.builder
        given = [builder.resize_integer(c, I32, True) for c in context.get_integers(coordinate_id)]
        has_layer = self.info.is_arrayed and self.info.dimension not in ("cube", "subpass")
        coordinates = [given[index] for index in range(self.axis_count + int(has_layer))]
        offset_ids = operands.get(spv.ImageOperandsConstOffset) or operands.get(spv.ImageOperandsOffset)
        offsets = context.get_integers(offset_ids[0]) if offset_ids else []
        if self.info.dimension == "subpass":
            position = context.arguments.input_slots[arguments.FIXED_POSITION]
            offsets = [extract_bits(builder, position, shift, 16) for shift in (0, 16)]
            coordinates.append(get_layer(context))
        for index, offset in enumerate(offsets):
            offset = builder.resize_integer(offset, I32, True)
            coordinates[index] = builder.create_binary("add", coordinates[index], offset)
        if self.is_padded:
            coordinates.insert(1, builder.get_i32(0))
        return coordinates

    def get_address_operands(self, coordinates: list[Value]) -> list[Value]:
        """The operands of a load, store or atomic from the address to before the cache policy."""
        zero = self.context.builder.get_i32(0)
        if self.is_buffer:
            return [self.load_descriptor(), coordinates[0], zero, zero]
        return [*coordinates, self.load_descriptor(), zero]


def get_image(context: Context, id: int) -> Image:
    definition = context.get_definition(id)
    return Image(context, definition.type, definition.scalars[0])


def get_call_type(context: Context, words: list[int], texel_type: Type) -> Type:
    """A sparse instruction, whose result is a struct, also returns a status dword."""
    is_sparse = context.get_type(words[1]).opcode == spv.OpTypeStruct
    return types.get_struct_type([texel_type, I32]) if is_sparse else texel_type


def split_result(context: Context, call: Value) -> tuple[list[Value], list[Value]]:
    """The status dword, if any, and the components of the texel."""
    builder = context.builder
    if call.type.kind != types.STRUCT:
        return [], builder.split_vector(call)
    return [builder.extract_member(call, 1)], builder.split_vector(builder.extract_member(call, 0))


def define_texel(context: Context, words: list[int], status: list[Value], dwords: list[Value]) -> None:
    builder, type = context.builder, context.get_type(words[1])
    type = type.get_member(1) if status else type
    scalar = type.scalar
    if scalar.kind == types.FLOAT:
        components = [context.floats.convert(dword, scalar) for dword in dwords]
    elif scalar.bits == 64:  # the descriptor's swizzle puts red and alpha in two dwords each
        red, alpha = builder.reinterpret_scalars(dwords, scalar)
        components = [red, builder.get_constant(scalar, 0), builder.get_constant(scalar, 0), alpha]
    else:
        components = [builder.resize_integer(builder.create_bitcast(d, I32), scalar) for d in dwords]
    context.define_result(words, status + components[: type.scalar_count])


def _load_fragment_mask(context: Context, image: Image, coordinates: list[Value]) -> Value:
    """Before gfx11, FMASK tells which fragment holds each sample, in a nibble for each."""
    builder = context.builder
    if not descriptors.has_fmask(context) or image.is_storage:
        return builder.get_i32(_IDENTITY_FMASK)
    if not image.info.is_multisampled:
        raise SpirvError("the image is not multisampled")
    descriptor = descriptors.load_descriptor(context, image.address, IMAGE_DESCRIPTOR, FMASK_OFFSET)
    name = f"llvm.amdgcn.image.load.{image.get_dimension(False).removesuffix('msaa')}.f32.i32.v8i32"
    zero = builder.get_i32(0)
    mask = builder.append_value(name, F32, [builder.get_i32(1), *coordinates, descriptor, zero, zero])
    is_absent = builder.create_equals(builder.extract_element(descriptor, 1), 0)
    return builder.create_select(is_absent, builder.get_i32(_IDENTITY_FMASK), builder.create_bitcast(mask, I32))


def _complete_address(context: Context, image: Image, coordinates: list[Value], operands: dict[int, list[int]]) -> str:
    """Append the sample or the mip level. Returns the intrinsic's variant and dimension."""
    builder = context.builder
    if image.info.is_multisampled:
        if spv.ImageOperandsSample not in operands:
            raise SpirvError("a multisampled image needs the Sample operand")
        sample = context.get_i32(operands[spv.ImageOperandsSample][0])
        mask = _load_fragment_mask(context, image, coordinates)
        if mask.op != "constant":
            nibble = create_shift(builder, "lshr", mask, builder.create_immediate("shl", sample, 2))
            sample = builder.create_immediate("and", nibble, 7)
        coordinates.append(sample)
    elif spv.ImageOperandsLod in operands and not image.is_buffer:
        coordinates.append(context.get_i32(operands[spv.ImageOperandsLod][0]))
        return "mip." + image.get_dimension(False)
    return image.get_dimension(False)


def _get_access(context: Context, image: Image, operands: dict[int, list[int]]) -> int:
    access = context.image_access.get(image.address, 0)
    if spv.ImageOperandsMakeTexelAvailable in operands or spv.ImageOperandsMakeTexelVisible in operands:
        access |= COHERENT
    return access | (VOLATILE if spv.ImageOperandsVolatileTexel in operands else 0)


def load_texel(context: Context, image: Image, form: str, coordinates: list[Value], type: Type, access: int) -> Value:
    """`form` is the variant and dimension in the intrinsic's name."""
    builder = context.builder
    args = [*image.get_address_operands(coordinates), get_cache_policy(context, access, True)]
    if image.is_buffer:
        return builder.append_value("llvm.amdgcn.struct.buffer.load.format." + type.suffix, type, args)
    args[-2] = builder.get_i32(int(type.kind == types.STRUCT))
    name = f"llvm.amdgcn.image.load.{form}.{type.suffix}.i32.v8i32"
    return builder.append_value(name, type, [builder.get_i32(0xF), *args])


def store_texel(
    context: Context, image: Image, form: str, coordinates: list[Value], texel: list[Value], access: int
) -> None:
    builder, dwords = context.builder, []
    if texel[0].type.bits == 64:
        dwords = builder.reinterpret_scalars(texel[:1], F32)
    elif texel[0].type.kind == types.FLOAT:
        dwords = [context.floats.convert(component, F32) for component in texel[:4]]
    else:
        is_signed = image.info.scalar_kind == "int"
        dwords = [builder.create_bitcast(builder.resize_integer(c, I32, is_signed), F32) for c in texel[:4]]
    data = builder.create_vector(dwords)
    args = [*image.get_address_operands(coordinates), get_cache_policy(context, access, False)]
    if image.is_buffer:
        name = "llvm.amdgcn.struct.buffer.store.format." + data.type.suffix
    else:
        name = f"llvm.amdgcn.image.store.{form}.{data.type.suffix}.i32.v8i32"
        args.insert(0, builder.get_i32((1 << len(dwords)) - 1))
    builder.append_effect(name, VOID_TYPE, [data, *args])


def _lower_read(context: Context, words: list[int]) -> None:
    image, operands = get_image(context, words[3]), parse_image_operands(words, 5)
    coordinates = image.get_texel_coordinates(words[4], operands)
    form = _complete_address(context, image, coordinates, operands)
    type = get_call_type(context, words, TEXEL_TYPE)
    call = load_texel(context, image, form, coordinates, type, _get_access(context, image, operands))
    status, dwords = split_result(context, call)
    define_texel(context, words, status, dwords)


def _lower_write(context: Context, words: list[int]) -> None:
    image, operands = get_image(context, words[1]), parse_image_operands(words, 4)
    coordinates = image.get_texel_coordinates(words[2], operands)
    form = _complete_address(context, image, coordinates, operands)
    access = _get_access(context, image, operands)
    store_texel(context, image, form, coordinates, context.get_scalars(words[3]), access)


def _lower_fragment_fetch(context: Context, words: list[int]) -> None:
    image = get_image(context, words[3])
    if not image.info.is_multisampled:
        raise SpirvError("the image is not multisampled")
    coordinates = image.get_texel_coordinates(words[4], {})
    if words[0] == spv.OpFragmentMaskFetchAMD:
        context.define_result(words, [_load_fragment_mask(context, image, coordinates)])
        return
    coordinates.append(context.get_i32(words[5]))
    call = load_texel(context, image, image.get_dimension(False), coordinates, TEXEL_TYPE, 0)
    define_texel(context, words, [], context.builder.split_vector(call))


def _lower_texel_pointer(context: Context, words: list[int]) -> None:
    source = context.get_pointer(words[3])
    if source.space != DESCRIPTOR:
        raise SpirvError(f"%{words[3]} does not point to an image variable")
    pointer = Pointer(TEXEL, Layout(source.layout.type))
    pointer.address = descriptors.create_descriptor_address(context, source)
    image = Image(context, source.layout.type, pointer.address)
    pointer.coordinates = image.get_texel_coordinates(words[4], {})
    if image.info.is_multisampled:
        pointer.coordinates.append(context.get_i32(words[5]))
    context.define_pointer(words, pointer)


def query_resource_info(context: Context, image: Image, level: Value) -> list[Value]:
    """The width, height, depth or layer count, and number of levels."""
    builder = context.builder
    name = f"llvm.amdgcn.image.getresinfo.{image.get_dimension(not image.is_storage)}.v4f32.i32.v8i32"
    zero = builder.get_i32(0)
    args = [builder.get_i32(0xF), level, image.load_descriptor(), zero, zero]
    return builder.reinterpret_scalars(builder.split_vector(builder.create_value(name, TEXEL_TYPE, args)), I32)


def _query_size(context: Context, image: Image, level: Value) -> list[Value]:
    builder = context.builder
    if image.is_buffer:
        descriptor = image.load_descriptor()
        size = builder.extract_element(descriptor, 2)
        if context.target.generation == processors.GFX8:  # which counts bytes, not elements
            stride = extract_bits(builder, builder.extract_element(descriptor, 1), 16, 14)
            size = builder.create_binary("udiv", size, builder.create_min_max("umax", stride, builder.get_i32(1)))
        return [size]
    sizes = query_resource_info(context, image, level)
    if image.is_padded:
        del sizes[1]
    if image.info.dimension == "cube":
        sizes[2] = builder.create_immediate("udiv", sizes[2], 6)
    return sizes


def _lower_query(context: Context, words: list[int]) -> None:
    builder, image, opcode = context.builder, get_image(context, words[3]), words[0]
    if opcode == spv.OpImageQuerySize or opcode == spv.OpImageQuerySizeLod:
        level = context.get_i32(words[4]) if len(words) > 4 else builder.get_i32(0)
        results = _query_size(context, image, level)[: context.get_type(words[1]).scalar_count]
    elif image.is_buffer:
        raise SpirvError("a texel buffer has no levels or samples")
    elif opcode == spv.OpImageQueryLevels:
        results = query_resource_info(context, image, builder.get_i32(0))[3:]
    else:  # the LAST_LEVEL field of a multisampled image holds the logarithm of the sample count
        offset, count = (15, 5) if context.target.generation >= processors.GFX12 else (16, 4)
        field = extract_bits(builder, builder.extract_element(image.load_descriptor(), 3), offset, count)
        results = [builder.create_binary("shl", builder.get_i32(1), field)]
    type = context.get_result_scalar(words)
    context.define_result(words, [builder.resize_integer(result, type) for result in results])


def _lower_sampled_image(context: Context, words: list[int]) -> None:
    context.define_result(words, context.get_scalars(words[3])[:1] + context.get_scalars(words[4]))


def _lower_image(context: Context, words: list[int]) -> None:
    context.define_result(words, context.get_scalars(words[3])[:1])


def _lower_texels_resident(context: Context, words: list[int]) -> None:
    context.define_result(words, [context.builder.create_equals(context.get_i32(words[3]), 0)])


HANDLERS: Final[dict[int, Handler]] = {
    spv.OpSampledImage: _lower_sampled_image,
    spv.OpImage: _lower_image,
    spv.OpImageFetch: _lower_read,
    spv.OpImageRead: _lower_read,
    spv.OpImageSparseFetch: _lower_read,
    spv.OpImageSparseRead: _lower_read,
    spv.OpImageWrite: _lower_write,
    spv.OpFragmentFetchAMD: _lower_fragment_fetch,
    spv.OpFragmentMaskFetchAMD: _lower_fragment_fetch,
    spv.OpImageTexelPointer: _lower_texel_pointer,
    spv.OpImageQuerySize: _lower_query,
    spv.OpImageQuerySizeLod: _lower_query,
    spv.OpImageQueryLevels: _lower_query,
    spv.OpImageQuerySamples: _lower_query,
    spv.OpImageSparseTexelsResident: _lower_texels_resident,
}
