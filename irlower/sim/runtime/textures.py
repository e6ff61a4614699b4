"""The model of image operations that the interpreter and the emulator share.

A texture is a continuous function of the float operands and derivatives, and a hash of the other
operands. Any wrong operand changes the result, but a 1 ULP error changes it only slightly.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, reduce

import numpy as np

from irlower.sim.runtime.value_pools import ValueDistribution
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array, make_constant
from irlower.target import processors
from irlower.target.subtarget import Target


@dataclass(frozen=True)
class ImageDimension:
    code: int  # the instruction's `dim` field
    coordinate_count: int
    gradient_count: int  # coordinates that have a derivative
    is_layered: bool  # the `da` bit, the only dimension field before gfx10

    def get_hash_key(self, target: Target, operation: str) -> int:
        """Return what an instruction shows of its dimension. Before gfx10, that is `da` and the coordinate count."""
        if target.generation >= processors.GFX10:
            return self.code
        return self.coordinate_count * 2 * (operation != "getresinfo") + self.is_layered


DIMENSIONS = {
    "1d": ImageDimension(0, 1, 1, False),
    "2d": ImageDimension(1, 2, 2, False),
    "3d": ImageDimension(2, 3, 3, False),
    "cube": ImageDimension(3, 3, 2, True),
    "1darray": ImageDimension(4, 2, 1, True),
    "2darray": ImageDimension(5, 3, 2, True),
    "2dmsaa": ImageDimension(6, 3, 2, False),
    "2darraymsaa": ImageDimension(7, 4, 2, True),
}
SAMPLER_OPERATIONS = ("sample", "gather4", "getlod")
# Each operand has a distinct slope, so that swapped operands change the result.
_SLOPES = {"coordinate": 0.83, "gradient": 0.47, "difference": 0.29, "bias": 0.37, "compare": 0.61,
           "lod": 0.53, "clamp": 0.23}  # fmt: skip
# By distribution: the scale, offset and bounds that map [0, 1] to a color. Some exceed [0, 1]. Others make most
# texels 0, so that equality tests can succeed.
_COLOR_MAPPINGS = np.tile(np.array([[1.5], [-0.25], [0], [1]], np.float32), len(ValueDistribution))
_COLOR_MAPPINGS.T[ValueDistribution.UNIT_INTERVAL] = 1, 0, 0, 1
_COLOR_MAPPINGS.T[[ValueDistribution.SIGNED, ValueDistribution.FULL_RANGE]] = 3, -1, -1, 2
_COLOR_MAPPINGS.T[[ValueDistribution.ZEROS, ValueDistribution.QUANTIZED]] = 3, -2, 0, 1
_CHANNEL_FREQUENCIES = np.array([1.0, 1.31, 0.77, 1.59])[:, None, None]


def get_address_roles(operation: str, variants: Sequence[str], dimension: ImageDimension) -> list[str]:
    """Return the role of each address operand; the intrinsic and the instruction use the same order."""
    if operation == "getresinfo":
        return ["mip"]
    leading = {"o": "offset", "b": "bias", "c": "compare"}
    trailing = {"l": "lod", "cl": "clamp", "mip": "mip"}
    has_gradients = "d" in variants or "cd" in variants
    return [
        *(role for variant, role in leading.items() if variant in variants),
        *["gradient"] * (2 * dimension.gradient_count * has_gradients),
        *["coordinate"] * dimension.coordinate_count,
        *(role for variant, role in trailing.items() if variant in variants),
    ]


def has_implicit_derivatives(operation: str, variants: Sequence[str]) -> bool:
    return operation in SAMPLER_OPERATIONS and not {"l", "lz", "d", "cd"} & set(variants)


def get_channels(operation: str, dmask: int) -> list[int]:
    """Return the component indices that `operation` returns or stores for `dmask`."""
    if operation in ("gather4", "msaa_load"):
        return [0, 1, 2, 3]
    return [channel for channel in range(4) if dmask >> channel & 1]


@dataclass
class ImageOperation:
    operation: str  # "sample", "gather4", "getlod", "getresinfo", "load", "msaa_load", "store"...
    variants: Sequence[str]  # "c", "lz", "mip"...
    dimension: ImageDimension
    target: Target
    dmask: int
    descriptor: list[Array]  # the image's eight dwords, then the sampler's four
    is_unnormalized: bool = False
    address: dict[str, list[Array]] = field(default_factory=dict)  # by role; 16 or 32 bits

    @property
    def channels(self) -> list[int]:
        return get_channels(self.operation, self.dmask)

    def get_texel_key(self, fragment: int = 0) -> list[Array]:
        """Return the values that, with the descriptor, identify the texel of a load, store or atomic."""
        *position, last = [part.astype(np.uint32) for part in self.address["coordinate"]]
        mip = self.address.get("mip", [make_constant(0)])[0]
        return [
            *position,
            last + fragment,
            mip,
            make_constant(self.dimension.get_hash_key(self.target, self.operation)),
        ]

    def get_loaded_texels(self) -> list[tuple[list[Array], list[int]]]:
        """Return (texel key, channels) pairs for a load. `msaa_load` reads one channel of four fragments."""
        if self.operation == "msaa_load":
            return [(self.get_texel_key(fragment), [max(self.dmask.bit_length() - 1, 0)]) for fragment in range(4)]
        return [(self.get_texel_key(), self.channels)]


def _sum_operands(values: list[Array], slopes: Array) -> Array:
    """Return the sum of `slopes` times `values`, each compressed to about its square root."""
    stacked = np.empty((len(values), *map(max, zip(*[value.shape for value in values], strict=True))))
    for index, value in enumerate(values):
        stacked[index] = value
    bounded = np.fmax(np.minimum(stacked, 1e9, out=stacked), -1.1e9, out=stacked)  # NaN maps to -1.1e9
    divisor = np.abs(bounded) + 1
    bounded /= np.sqrt(divisor, out=divisor)
    bounded *= slopes
    return np.asarray(reduce(np.add, bounded))


@cache
def _get_slopes(role: str, count: int) -> Array:
    return _SLOPES[role] * (1 + 0.41 * np.arange(count)[:, None, None])


def _compute_phase(image_op: ImageOperation) -> Array:
    """Combine the float operands and the derivatives. An absent operand is equivalent to 0."""
    values = {
        role: [floats.to_f64(floats.bitcast_to_float(part)) for part in parts]
        for role, parts in image_op.address.items()
        if role != "offset"
    }
    if "lod" in values:
        values["lod"] = [np.maximum(values["lod"][0], 0)]  # a negative LOD clamps to 0
    phase: Array = np.zeros((1, 1))
    for role in filter(values.__contains__, _SLOPES):
        phase = phase + _sum_operands(values[role], _get_slopes(role, len(values[role])))
    if not has_implicit_derivatives(image_op.operation, image_op.variants):
        return phase
    differences = [
        coordinate[:, corner % coordinate.shape[1] :: 4] - coordinate[:, ::4]
        for coordinate in values["coordinate"][: image_op.dimension.gradient_count]
        for corner in (1, 2, 3)
    ]
    by_quad = _sum_operands(differences, _get_slopes("difference", len(differences)))
    return np.asarray(phase + (by_quad if by_quad.shape[1] == 1 else by_quad.repeat(4, axis=1)))


def get_hashed_operands(image_op: ImageOperation) -> tuple[tuple[int, int], list[Array]]:
    """Return what selects the texture of `image_op`: two integers for its form, and its other operands."""
    hashed_variants = [variant for variant in ("c", "cl", "d", "cd") if variant in image_op.variants]
    form = " ".join([image_op.operation, *hashed_variants, str(image_op.is_unnormalized)])
    form += str(has_implicit_derivatives(image_op.operation, image_op.variants))
    form += str(image_op.dmask if image_op.operation == "gather4" else "")
    integer_operands = image_op.address.get("offset", image_op.address.get("mip", [make_constant(0)]))
    dimension_key = image_op.dimension.get_hash_key(image_op.target, image_op.operation)
    return (zlib.crc32(form.encode()), dimension_key), [*image_op.descriptor, *integer_operands]


def sample_texture(image_op: ImageOperation, seeds: Array, distribution: Array) -> list[Array]:
    """Return the components up to the last enabled one: f32 bits, or integers for `getresinfo`."""
    if image_op.operation == "getresinfo":
        return list((seeds % 24 + 1 << seeds // 24 % 6).astype(np.uint32))
    count = max(image_op.channels, default=0) + 1
    turns = _compute_phase(image_op) * _CHANNEL_FREQUENCIES[:count] + seeds[:count] / 2.0**64
    turns -= np.rint(turns)
    scale, offset, minimum, maximum = _COLOR_MAPPINGS.take(distribution, axis=1)
    color = np.abs(turns.astype(np.float32)) * (2 * scale) + offset  # a triangle wave
    return list(floats.bitcast_to_bits(np.minimum(np.maximum(color, minimum, out=color), maximum, out=color)))


def to_d16(word: Array) -> Array:
    """Convert `word` as a d16 load does: truncate an integer, or round a float to f16.

    A d16 store writes its 16 bits as an integer.
    """
    is_integer = (word >> 23 == 0) | (word >> 23 == 0x1FF)
    half = floats.bitcast_to_bits(floats.round_to_format(floats.quiet_nans(floats.bitcast_to_float(word)), floats.F16))
    return np.where(is_integer, word.astype(np.uint16), half)
