"""The environment that a scene provides to an LLVM IR shader. The IR does not say which descriptor is which resource,
so every buffer holds the scene's `constants` and every image is its `texture`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from irlower.ir.module import INREG, Value
from irlower.sim.draw.blocks import encode_dwords
from irlower.sim.draw.environment import SceneEnvironment
from irlower.sim.draw.image_view import ImageView
from irlower.sim.draw.sampling import execute_image_operation
from irlower.sim.runtime.environment import IMAGE_DESCRIPTOR, Address
from irlower.sim.runtime.textures import ImageOperation
from irlower.sim.runtime.value_pools import FLOAT_LOOP_KINDS, InputKind
from irlower.sim.scene import Scene
from irlower.sim.scene_textures import Sampler, Texture
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array, hash_integers, make_constant, truncate_bits
from irlower.sim.semantics.float_instructions import pack_halves
from irlower.target.subtarget import Target

_CONSTANTS_ADDRESS = 0x7000 << 32


def _encode_numbers(numbers: Array, input_kind: int) -> Array:
    """Encode `numbers` as dwords of the type that `input_kind` implies."""
    if input_kind == InputKind.PACKED_F16:
        half = floats.bitcast_to_bits(numbers.astype(np.float16))
        return pack_halves(half, half)
    is_float = input_kind in (InputKind.FLOAT, InputKind.DESCRIPTOR, *FLOAT_LOOP_KINDS)
    return (
        floats.bitcast_to_bits(numbers.astype(np.float32)) if is_float else truncate_bits(numbers.astype(np.int64), 32)
    )


class LlvmEnvironment(SceneEnvironment):
    """Inputs that the scene does not give are generated to suit their first use in the IR."""

    def __init__(self, target: Target, scene: Scene) -> None:
        super().__init__(target, scene)
        self.view = ImageView(Texture([scene.texture[None]]), "2d")
        self.image_descriptor = self.add_view(self.view)
        self._descriptor_addresses: set[int] = set()
        self.contents.append((_CONSTANTS_ADDRESS, encode_dwords(scene.constants)))

    def get_argument_dwords(self, argument: Value) -> list[int] | None:
        return self.image_descriptor if argument.type is IMAGE_DESCRIPTOR and argument.flags & INREG else None

    def record_image_descriptor(self, address: Address, lanes: Array) -> None:
        self._descriptor_addresses.update(np.broadcast_to(address.start, lanes.shape)[lanes].tolist())

    def get_initial_dwords(self, keys: Array, input_kind: Array | InputKind) -> Array:
        words = super().get_initial_dwords(keys, input_kind)
        starts = np.array(sorted(self._descriptor_addresses), np.uint64)
        if not len(starts):
            return words
        indices = (keys - starts[np.searchsorted(starts, keys, "right") - 1]) >> 2
        descriptor = np.array(self.image_descriptor, np.uint32)
        return np.where(indices < len(descriptor), descriptor[indices % len(descriptor)], words)

    def get_interpolation_parameters(
        self, m0: Array, attribute: int, channel: int, input_kind: InputKind
    ) -> list[Array]:
        pinned_kind = self.pin_input_kind(hash_integers(attribute, channel), input_kind).flat[0]
        first, *other_vertices = self.scene.get_attribute(attribute)[:, channel]
        values = _encode_numbers(np.array([first, *[other - first for other in other_vertices]]), pinned_kind)
        return [np.full(self.shape, value) for value in values]

    def get_buffer_address(self, descriptor: Sequence[Array], index: Array, offset: Array) -> Address:
        return Address(make_constant(_CONSTANTS_ADDRESS, 64), offset + 16 * index)

    def get_texel_address(self, descriptor: Sequence[Array], coordinates: Sequence[Array]) -> Address:
        _, height, width = self.view.get_extent(0)
        column, row = [coordinate.astype(np.int64) for coordinate in coordinates[:2]]
        return self.locate_texel(self.view, column % width, row % height)

    def sample_image(self, image_op: ImageOperation) -> list[Array]:
        """The texture is 2D with one level, so only s, t and the depth reference count."""
        if image_op.operation == "getlod":
            return [make_constant(0)] * 4
        address = {"coordinate": [*image_op.address.get("coordinate", []), make_constant(0)][:2]}
        address |= {"mip": [make_constant(0)], "compare": image_op.address.get("compare", [])}
        return execute_image_operation(replace(image_op, address=address, is_unnormalized=False), self.view, Sampler())
