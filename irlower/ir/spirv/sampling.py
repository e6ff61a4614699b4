"""The image instructions that take a sampler: samples, gathers and the level-of-detail query."""

from typing import Final, final

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.spirv import grammar as spv, images
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.cube_maps import CubeProjection
from irlower.ir.spirv.descriptors import BUFFER_DESCRIPTOR, load_descriptor
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.types import F32, I32, Type
from irlower.target import processors

_COMPARES: Final = 1
_PROJECTS: Final = 2
_GATHERS: Final = 4
_TRAITS: Final = {
    spv.OpImageSampleImplicitLod: 0,
    spv.OpImageSampleExplicitLod: 0,
    spv.OpImageSampleDrefImplicitLod: _COMPARES,
    spv.OpImageSampleDrefExplicitLod: _COMPARES,
    spv.OpImageSampleProjImplicitLod: _PROJECTS,
    spv.OpImageSampleProjExplicitLod: _PROJECTS,
    spv.OpImageSampleProjDrefImplicitLod: _PROJECTS | _COMPARES,
    spv.OpImageSampleProjDrefExplicitLod: _PROJECTS | _COMPARES,
    spv.OpImageSparseSampleImplicitLod: 0,
    spv.OpImageSparseSampleExplicitLod: 0,
    spv.OpImageSparseSampleDrefImplicitLod: _COMPARES,
    spv.OpImageSparseSampleDrefExplicitLod: _COMPARES,
    spv.OpImageGather: _GATHERS,
    spv.OpImageDrefGather: _GATHERS | _COMPARES,
    spv.OpImageSparseGather: _GATHERS,
    spv.OpImageSparseDrefGather: _GATHERS | _COMPARES,
}


@final
class _Sample:
    """The operands of one sampling intrinsic. Each list that is not empty selects a variant."""

    def __init__(self, context: Context, words: list[int], verb: str) -> None:
        self.context = context
        self.verb = verb  # sample, gather4 or getlod
        self.image = images.get_image(context, words[3])
        if self.image.info.dimension in ("buffer", "subpass") or self.image.info.is_multisampled:
            raise SpirvError("this kind of image cannot be sampled")
        self.sampler_address = context.get_scalars(words[3])[1]
        self.dimension = self.image.get_dimension(True)
        self.dmask = 0xF
        self.coordinates = self.get_f32s(words[4])
        self.bias: list[Value] = []
        self.reference: list[Value] = []
        self.gradients: list[list[Value]] = []  # along x, then along y
        self.level: list[Value] = []
        self.min_level: list[Value] = []

    def get_f32s(self, id: int) -> list[Value]:
        return [self.context.floats.convert(x, F32) for x in self.context.get_floats(id)]

    def read_operands(self, operands: dict[int, list[int]]) -> None:
        for bit, ids in operands.items():
            if bit == spv.ImageOperandsBias:
                self.bias = self.get_f32s(ids[0])[:1]
            elif bit == spv.ImageOperandsLod:
                self.level = self.get_f32s(ids[0])[:1]
            elif bit == spv.ImageOperandsMinLod:
                self.min_level = self.get_f32s(ids[0])[:1]
            elif bit == spv.ImageOperandsGrad:
                self.gradients = [self.get_f32s(id) for id in ids]
        conflicts = len(self.bias + self.level) + len(self.gradients) // 2 > 1
        if conflicts or (self.level and self.min_level) or (self.gradients and self.verb != "sample"):
            raise SpirvError("these level-of-detail operands cannot be combined")
        if any(len(gradient) != self.image.axis_count for gradient in self.gradients):
            raise SpirvError(f"each gradient must have {self.image.axis_count} components")

    def project_coordinates(self) -> None:
        floats, divisor = self.context.floats, self.coordinates[self.image.axis_count]
        self.coordinates = [floats.divide(x, divisor) for x in self.coordinates]
        self.reference = [floats.divide(x, divisor) for x in self.reference]

    def convert_coordinates(self) -> None:
        """From SPIR-V's coordinates to the hardware's, which truncates a layer."""
        floats, image = self.context.floats, self.image
        position = [self.coordinates[axis] for axis in range(image.axis_count)]
        layer = None
        if image.info.is_arrayed and self.verb != "getlod":
            layer = floats.apply_function("roundeven", self.coordinates[image.axis_count])
        if image.info.dimension == "cube":
            projection = CubeProjection(floats, position)
            position, layer = projection.get_face_coordinates(1.5), projection.get_slice(layer)
            self.gradients = [projection.project_gradient(gradient) for gradient in self.gradients]
        elif image.is_padded:
            position.append(floats.get_constant(F32, 0.5))
            self.gradients = [[*gradient, floats.get_constant(F32, 0.0)] for gradient in self.gradients]
        self.coordinates = position if layer is None or self.verb == "getlod" else [*position, layer]

    def correct_integer_gather(self) -> None:
        """Before gfx9, a gather of integers picks texels as if it did not filter, half a texel off."""
        context, floats = self.context, self.context.floats
        sizes = images.query_resource_info(context, self.image, context.builder.get_i32(0))
        for axis in (0, 1):
            size = floats.convert_from_integer(sizes[axis], F32, False)
            shift = floats.divide(floats.get_constant(F32, -0.5), size)
            self.coordinates[axis] = floats.add(self.coordinates[axis], shift)

    def create_call(self, type: Type, offsets: list[Value]) -> Value:
        context, builder = self.context, self.context.builder
        packed_offset = _pack_offsets(context, offsets)
        is_level_zero = self.verb == "gather4" and not self.bias and not self.level
        variants = (
            (".c" if self.reference else "")
            + (".b" if self.bias else ".d" if self.gradients else ".l" if self.level else "")
            + (".lz" if is_level_zero else ".cl" if self.min_level else "")
            + (".o" if packed_offset else "")
        )
        overloads = type.suffix + (".f32.f32" if self.bias or self.gradients else ".f32")
        name = f"llvm.amdgcn.image.{self.verb}{variants}.{self.dimension}.{overloads}.v8i32.v4i32"
        args = [builder.get_i32(self.dmask), *packed_offset, *self.bias, *self.reference]
        args += [component for gradient in self.gradients for component in gradient]
        args += self.coordinates + self.level + ([] if is_level_zero else self.min_level)
        args += [self.image.load_descriptor(), load_descriptor(context, self.sampler_address, BUFFER_DESCRIPTOR)]
        has_status = builder.get_i32(int(type.kind == types.STRUCT))
        return builder.append_value(name, type, [*args, builder.get_bool(False), has_status, builder.get_i32(0)])


def _pack_offsets(context: Context, offsets: list[Value]) -> list[Value]:
    """One dword with six bits of each offset in a byte, or nothing if all are zero."""
    builder = context.builder
    packed = builder.get_i32(0)
    for axis, offset in enumerate(offsets[:3]):
        field = builder.create_immediate("and", builder.resize_integer(offset, I32, True), 63)
        packed = builder.create_binary("or", builder.create_immediate("shl", field, 8 * axis), packed)
    return [] if packed is builder.get_i32(0) else [packed]


def _gather_with_four_offsets(context: Context, words: list[int], sample: _Sample, id: int) -> None:
    """Each offset selects one texel, which is the last of the four that its gather returns."""
    offsets = context.get_scalars(id)
    type = images.get_call_type(context, words, images.TEXEL_TYPE)
    status: list[Value] = []
    texels = []
    for index in range(0, 8, 2):
        own_status, dwords = images.split_result(context, sample.create_call(type, offsets[index : index + 2]))
        status = [context.builder.create_binary("or", status[0], own_status[0])] if status else own_status
        texels.append(dwords[3])
    images.define_texel(context, words, status, texels)


def _lower_sample(context: Context, words: list[int]) -> None:
    traits = _TRAITS[words[0]]
    sample = _Sample(context, words, "gather4" if traits & _GATHERS else "sample")
    operands = images.parse_image_operands(words, 6 if traits & (_COMPARES | _GATHERS) else 5)
    sample.read_operands(operands)
    if traits & _COMPARES:
        sample.reference, sample.dmask = sample.get_f32s(words[5])[:1], 1
    elif traits & _GATHERS:
        sample.dmask = 1 << (context.get_constant_bits(words[5]) & 3)
    if traits & _PROJECTS:
        sample.project_coordinates()
    sample.convert_coordinates()
    if traits & _GATHERS:
        if sample.image.info.dimension not in ("2d", "cube"):
            raise SpirvError("a gather needs a 2D or cube image")
        if sample.image.info.scalar_kind != "float" and context.target.generation < processors.GFX9:
            sample.correct_integer_gather()
        four_offsets = operands.get(spv.ImageOperandsConstOffsets) or operands.get(spv.ImageOperandsOffsets)
        if four_offsets:
            _gather_with_four_offsets(context, words, sample, four_offsets[0])
            return
    offset_ids = operands.get(spv.ImageOperandsConstOffset) or operands.get(spv.ImageOperandsOffset)
    is_scalar = traits & (_COMPARES | _GATHERS) == _COMPARES
    type = images.get_call_type(context, words, F32 if is_scalar else images.TEXEL_TYPE)
    call = sample.create_call(type, context.get_integers(offset_ids[0]) if offset_ids else [])
    status, dwords = images.split_result(context, call)
    images.define_texel(context, words, status, dwords)


def _lower_query_lod(context: Context, words: list[int]) -> None:
    sample = _Sample(context, words, "getlod")
    sample.convert_coordinates()
    sample.dmask, sample.dimension = 3, f"{len(sample.coordinates)}d"
    call = sample.create_call(types.get_vector_type(2, F32), [])
    images.define_texel(context, words, [], context.builder.split_vector(call))


HANDLERS: Final[dict[int, Handler]] = {**dict.fromkeys(_TRAITS, _lower_sample), spv.OpImageQueryLod: _lower_query_lod}
