"""The driver model for a SPIR-V shader: descriptor sets, buffers, user SGPRs and attributes from a scene."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from irlower.errors import format_suggestion
from irlower.ir.module import Value
from irlower.ir.spirv.interface import DESCRIPTOR_ADDRESS_HIGH_BITS, AttributeSlot, DescriptorBinding, ShaderInterface
from irlower.sim.draw.blocks import BlockContents, encode_dwords
from irlower.sim.draw.environment import NULL_TEXEL_KEY, SceneEnvironment
from irlower.sim.draw.image_view import ImageView, MipCache
from irlower.sim.draw.sampling import execute_image_operation
from irlower.sim.errors import NotModeledError
from irlower.sim.runtime.environment import Address
from irlower.sim.runtime.textures import ImageOperation
from irlower.sim.runtime.value_pools import InputKind
from irlower.sim.scene import MAX_BUFFER_SIZE, MAX_TOTAL_BUFFER_SIZE, BlockData, Scene
from irlower.sim.scene_textures import Sampler, Texture
from irlower.sim.scene_values import prefix_errors
from irlower.sim.semantics.arrays import Array, join_dwords, make_constant
from irlower.target import processors
from irlower.target.subtarget import Target

# The push constants, and then the descriptor sets, lie in the range that 32-bit pointers reach.
_POINTER_RANGE = DESCRIPTOR_ADDRESS_HIGH_BITS & 0x3FFFFFFF  # the high dword of its memory keys
_PUSH_CONSTANT_ADDRESS = 0
_RUNTIME_ARRAY_BYTES = 1 << 26
_FIRST_BUFFER_RANGE = 0x8000  # each buffer has its own high address dword
_TEXEL_SIZE = 16
_RESOURCE_KEY = re.compile(r"(.*?)(?:\[(\d{1,9})\])?", re.DOTALL)
_BUILT_IN_ATTRIBUTES = {"PointCoord": ((0, 1, 0, 0), (1, 1, 0, 0), (0.5, 0, 0, 0))}


@dataclass
class _DescriptorArray:
    """The descriptors of one binding, as dwords. The key None is for every element that the scene does not name."""

    binding: DescriptorBinding
    address: int
    elements: dict[int | None, list[int]] = field(default_factory=dict)


def _get_label(binding: DescriptorBinding) -> str:
    return f"{binding.set}.{binding.binding}"


class SpirvEnvironment(SceneEnvironment):
    def __init__(self, target: Target, scene: Scene, interface: ShaderInterface, arguments: list[Value]) -> None:
        super().__init__(target, scene)
        self.interface = interface
        self._buffers: list[Array] = []  # the dwords of each
        self._mip_cache: MipCache = {}
        self._samplers: list[Sampler] = []
        self._set_addresses: dict[int, int] = {}
        self._descriptor_arrays = self._lay_out_sets()
        self._image_descriptors: dict[tuple[object, ...], list[int]] = {}
        self._buffer_bytes = 0
        self._push_constants = np.zeros(1, np.uint32)
        for key, bind_setting in (
            ("buffers", self._bind_buffers),
            ("textures", self._bind_textures),
            ("push_constants", self._bind_push_constants),
        ):
            try:
                bind_setting()
            except ValueError as error:
                raise scene.create_error(key, error) from None
        user_data = [self._get_user_sgpr(sgpr.kind, sgpr.value) for sgpr in interface.user_sgprs]
        self._argument_dwords = dict(zip(arguments, [*user_data, 0], strict=False))  # then the primitive mask

    def _lay_out_sets(self) -> list[_DescriptorArray]:
        arrays, end = [], _PUSH_CONSTANT_ADDRESS + MAX_BUFFER_SIZE
        for binding in self.interface.bindings:  # ordered by set and offset
            address = self._set_addresses.setdefault(binding.set, end + -end % 32) + binding.offset
            arrays.append(_DescriptorArray(binding, address))
            end = address + (binding.element_count * binding.stride or _RUNTIME_ARRAY_BYTES)
        if end > 1 << 32:
            raise NotModeledError("the descriptor sets do not fit in 4 GB")
        return arrays

    def _find_elements(self, key: str, arrays: list[_DescriptorArray]) -> list[tuple[_DescriptorArray, int | None]]:
        """Return each of `arrays` that `key` names, with the index of the element or None for all."""
        match = _RESOURCE_KEY.fullmatch(key)
        assert match
        matches = [array for array in arrays if match[1] in (_get_label(array.binding), *array.binding.names)]
        if not matches:
            names = [name for array in arrays for name in (_get_label(array.binding), *array.binding.names)]
            listing = ", ".join(names) or "none"
            raise ValueError(f"no such binding{format_suggestion(key, names)} (the shader has {listing:.300})")
        index = None if match[2] is None else int(match[2])
        if index is not None and any(0 < array.binding.element_count <= index for array in matches):
            raise ValueError(f"index {index} is out of range")
        return [(array, index) for array in matches]

    def _bind_buffers(self) -> None:
        arrays = [array for array in self._descriptor_arrays if array.binding.block is not None]
        for key, data in self.scene.buffers.items():
            with prefix_errors(key):
                for array, index in self._find_elements(key, arrays):
                    array.elements[index] = self._create_buffer(array.binding, data, encode_dwords(()))

    def _create_buffer(self, binding: DescriptorBinding, data: BlockData, prefix: Array) -> list[int]:
        """Return the descriptor of a new buffer that holds `data`, overwritten by the dwords `prefix`."""
        assert binding.block is not None
        contents = BlockContents(binding.block, data, _get_label(binding))
        self._buffer_bytes += max(contents.dwords.nbytes, prefix.nbytes)
        if self._buffer_bytes > MAX_TOTAL_BUFFER_SIZE:
            raise ValueError(f"the buffers exceed the limit of {MAX_TOTAL_BUFFER_SIZE:,} bytes together")
        self._buffers.append(np.concatenate([prefix, contents.dwords[len(prefix) : -1], contents.dwords[-1:]]))
        return [0, _FIRST_BUFFER_RANGE + len(self._buffers) - 1, max(contents.size, 4 * len(prefix)), 0]

    def _bind_push_constants(self) -> None:
        block, data = self.interface.push_constants, self.scene.push_constants
        if block is not None:
            self._push_constants = BlockContents(block, {} if data is None else data, "push_constants").dwords
        elif data:
            raise ValueError("the shader declares no push constants")

    def _bind_textures(self) -> None:
        arrays = [array for array in self._descriptor_arrays if array.binding.block is None]
        for key, texture in self.scene.textures.items():
            with prefix_errors(key):
                for array, index in self._find_elements(key, arrays):
                    array.elements[index] = self._create_texture(array.binding, texture)

    def _create_texture(self, binding: DescriptorBinding, texture: Texture | None) -> list[int]:
        """Return the descriptors of one element. A null sampler defers to the image's, and FMASK is null."""
        dwords = [0] * (binding.stride // 4)
        if binding.image is not None:
            key = (texture, binding.image)
            if key not in self._image_descriptors:
                self._image_descriptors[key] = self._create_image(binding, texture or Texture())
            dwords[: len(self._image_descriptors[key])] = self._image_descriptors[key]
        elif texture is not None:
            if texture.levels:
                raise ValueError("a sampler takes only filter, wrap and compare")
            self._samplers.append(texture.sampler)
            dwords[0] = len(self._samplers)
        return dwords

    def _create_image(self, binding: DescriptorBinding, texture: Texture) -> list[int]:
        image = binding.image
        assert image is not None
        texture = replace(texture, levels=texture.levels or [self.scene.texture[None]])
        view = ImageView(texture, image.dimension, image.is_arrayed, image.scalar_kind, self._mip_cache)
        descriptor, generation = self.add_view(view), self.target.generation
        if image.dimension == "buffer":
            _, height, width = view.get_extent(0)
            record_count = height * width * (_TEXEL_SIZE if generation == processors.GFX8 else 1)
            return [view.id, _TEXEL_SIZE << 16, record_count, 0]
        if image.is_multisampled:  # LAST_LEVEL holds the logarithm of the sample count
            shift = 15 if generation >= processors.GFX12 else 16
            descriptor[3] = self.interface.sample_count.bit_length() - 1 << shift
        return descriptor

    def _get_user_sgpr(self, kind: str, value: int) -> int:
        if kind == "descriptor_set":
            return self._set_addresses[value]
        if kind == "push_constant":
            return self._read_pointer_range(_PUSH_CONSTANT_ADDRESS + value)
        return _PUSH_CONSTANT_ADDRESS

    def get_argument_dwords(self, argument: Value) -> list[int] | None:
        return [self._argument_dwords[argument]] if argument in self._argument_dwords else None

    def _read_pointer_range(self, address: int) -> int:
        """Return a dword of the push constants or of a descriptor. A default resource is created on first use."""
        position = bisect_right(self._descriptor_arrays, address, key=lambda array: array.address) - 1
        if position < 0:
            return int(self._push_constants.take((address - _PUSH_CONSTANT_ADDRESS) // 4, mode="clip"))
        array = self._descriptor_arrays[position]
        index, offset = divmod(address - array.address, array.binding.stride)
        if index not in array.elements and None not in array.elements:
            array.elements[None] = self._create_default_resource(array.binding)
        return (array.elements.get(index) or array.elements[None])[offset // 4]

    def _create_default_resource(self, binding: DescriptorBinding) -> list[int]:
        if binding.block is None:
            return self._create_texture(binding, None)
        try:
            return self._create_buffer(binding, {}, encode_dwords(self.scene.constants))
        except ValueError as error:
            raise NotModeledError(f"cannot fill buffer {_get_label(binding)}: {error}") from None

    def get_initial_dwords(self, keys: Array, input_kind: Array | InputKind) -> Array:
        ranges, offsets = keys >> 32, keys.astype(np.uint32)
        words, is_bound = np.zeros(keys.shape, np.uint32), np.zeros(keys.shape, bool)
        for high in np.unique(ranges).tolist():
            selected = ranges == high
            if high == _POINTER_RANGE:
                addresses, inverse = np.unique(offsets[selected], return_inverse=True)
                words[selected] = np.array(list(map(self._read_pointer_range, addresses.tolist())))[inverse]
            elif 0 <= high - _FIRST_BUFFER_RANGE < len(self._buffers):
                words[selected] = self._buffers[high - _FIRST_BUFFER_RANGE].take(offsets[selected] >> 2, mode="clip")
            else:
                continue
            is_bound |= selected
        return words if is_bound.all() else np.where(is_bound, words, super().get_initial_dwords(keys, input_kind))

    def get_buffer_address(self, descriptor: Sequence[Array], index: Array, offset: Array) -> Address:
        return Address(join_dwords(descriptor[0], descriptor[1] & 0xFFFF), offset)

    def is_resident(self, descriptor: Sequence[Array]) -> Array:
        return np.ones((1, 1), bool)

    def _list_views(self, descriptor: Sequence[Array]) -> list[ImageView]:
        """Each wave has its own descriptor, which is arbitrary if the wave is not running."""
        return [self.views[view_id] for view_id in np.unique(descriptor[0]).tolist() if view_id in self.views]

    def get_texel_address(self, descriptor: Sequence[Array], coordinates: Sequence[Array]) -> Address:
        """An image's `coordinates` are as `ImageOperation.get_texel_key` returns them."""
        zero = make_constant(0)
        keys = make_constant(NULL_TEXEL_KEY, 64)
        for view in self._list_views(descriptor):
            _, height, width = view.get_extent(0)
            column, row, layer, *_ = [*coordinates[:-2], zero, zero, zero]
            level = coordinates[-2]
            if view.dimension == "buffer":
                (row, column), layer, level = np.divmod(coordinates[0], width), zero, zero
            elif view.dimension == "subpass":  # an attachment smaller than the image repeats
                column, row, layer = column % width, row % height, zero
            elif view.dimension == "1d" and self.target.generation != processors.GFX9:
                row, layer = zero, row
            elif view.dimension == "2d" and not view.is_arrayed:  # all samples of a texel are equal
                layer = zero
            keys = np.where(descriptor[0] == view.id, self.locate_texel(view, column, row, layer, level).base, keys)
        return Address(keys, zero)

    def sample_image(self, image_op: ImageOperation) -> list[Array]:
        results = [make_constant(0)] * 4
        sampler_ids = image_op.descriptor[8] if len(image_op.descriptor) > 8 else make_constant(0)
        for view in self._list_views(image_op.descriptor):
            samplers = [view.sampler, *self._samplers]
            for sampler_id in np.unique(sampler_ids).tolist():
                selected = (image_op.descriptor[0] == view.id) & (sampler_ids == sampler_id)
                if sampler_id < len(samplers) and selected.any():
                    dwords = execute_image_operation(image_op, view, samplers[sampler_id])
                    if selected.all():
                        return dwords
                    results = [np.where(selected, new, old) for new, old in zip(dwords, results, strict=False)]
        return results

    def get_interpolation_parameters(
        self, m0: Array, attribute: int, channel: int, input_kind: InputKind
    ) -> list[Array]:
        if attribute >= len(self.interface.attributes):
            raise NotModeledError(f"the code reads attr{attribute}, which the shader's inputs do not define")
        slot = self.interface.attributes[attribute]
        return [np.full(self.shape, dword) for dword in _encode_attribute(slot, self._get_vertices(slot))[:, channel]]

    def _get_vertices(self, slot: AttributeSlot) -> Array:
        """Clip and cull distances are 1, and the primitive and viewport indices are 0."""
        if not slot.built_in:
            return self.scene.get_attribute(slot.location)
        return np.array(_BUILT_IN_ATTRIBUTES.get(slot.built_in, np.full((3, 4), "Distance" in slot.built_in)), float)


def _encode_attribute(slot: AttributeSlot, vertices: Array) -> Array:
    """Return the dwords of P0, P10 and P20, by parameter and channel."""
    parameters = vertices if slot.mode == "per_vertex" else vertices - vertices[0] * np.array([[0], [1], [1]])
    component_size = 2 if slot.is_packed else 4
    data = np.zeros((3, 24), np.uint8)  # with room for a 64-bit value in the last component
    for component, type_name in enumerate(slot.component_types):
        if not type_name:
            continue
        dtype = np.dtype(type_name)
        values = parameters[:, component // 2 if dtype.itemsize == 8 else component]
        stored_type = np.dtype(f"{dtype.kind}{max(dtype.itemsize, component_size)}")
        values = (values if dtype.kind == "f" else values.astype(np.int64)).astype(stored_type)
        start = component * component_size
        data[:, start : start + stored_type.itemsize] = values[:, None].view(np.uint8)
    return data.view(np.uint32)
