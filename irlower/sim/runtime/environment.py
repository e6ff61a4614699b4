"""A shader's external inputs for a batch of trials: coverage, memory, attributes and textures.

Each is a function of the seed, the trial index and the address, so a shader needs no setup, and the
interpreter and the emulator read the same values.
"""

import copy
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from irlower.ir import types
from irlower.ir.module import Function
from irlower.sim.runtime import textures
from irlower.sim.runtime.uniform_cache import UniformCache
from irlower.sim.runtime.value_pools import POOL_SIZE, InputKind, ValueDistribution
from irlower.sim.semantics import arrays, floats
from irlower.sim.semantics.arrays import MASK_32, Array, get_bit_mask, get_lane_ids, hash_integers, make_constant
from irlower.target import buffer_formats
from irlower.target.subtarget import Target

# A key identifies one byte in any address space. A global address is its own key; a buffer or image
# starts at a hash of its descriptor.
_HASHED_KEY_BIT = 1 << 62
PRIVATE_KEY_BIT = 1 << 63  # memory that starts undefined and is not compared
_LDS_KEY_BASE = _HASHED_KEY_BIT | 1 << 61
_KIND_TABLE_SIZE = 1 << 22

# The high dwords of reserved address ranges.
SHARED_APERTURE = 0x3A5B0000
PRIVATE_APERTURE = 0x3C7D0000
_SYMBOL_APERTURE = 0x10000000
SYMBOL_SPACING = 1 << 40
DRIVER_TABLE = 0x40000 << 32
SCRATCH_BASE = 0x5000 << 32
CODE_BASE = 0x6000 << 32
_ADDR64_FORMAT = 0xF000  # dword 3 of the addr64 descriptor for global memory on gfx6 and gfx7

_KINDS_OF_64_BITS = (InputKind.DOUBLE, InputKind.POINTER)
# By kind, where an odd dword finds its pool index in the hash of its pair. The halves of a 64-bit value share one.
_ODD_INDEX_SHIFTS = np.where(np.isin(range(len(InputKind) + 1), _KINDS_OF_64_BITS), 0, POOL_SIZE.bit_length())
# By trial, the AND and OR masks that turn noise into uninitialized bits: noise, zeros, ones or a typical float.
_NOISE = (MASK_32, 0)
_UNINITIALIZED_MASKS = np.array(
    [_NOISE, _NOISE, (0, 0), _NOISE, (0, MASK_32), _NOISE, (0x80FFFFFF, 0x3F000000)], np.uint32
).T

IMAGE_DESCRIPTOR = types.get_vector_type(8, types.I32)

# The length is prime, so that each distribution is combined with every coverage pattern and every
# uninitialized-value pattern.
_DISTRIBUTION_NAMES = (
    "UNIT_INTERVAL SIGNED QUANTIZED LARGE ZEROS UNIT_INTERVAL FULL_RANGE INFINITIES SIGNED LARGE "
    "QUANTIZED NANS SIGNED DENORMALS UNIT_INTERVAL EDGE_CASES LARGE FULL_RANGE SIGNED"
)
_DISTRIBUTION_CYCLE = np.array([ValueDistribution[name] for name in _DISTRIBUTION_NAMES.split()])


@dataclass(frozen=True)
class Address:
    """The per-lane start address of an access. `offset` wraps at 32 bits; `base` does not."""

    base: Array
    offset: Array

    @property
    def start(self) -> Array:
        return np.asarray(self.base + self.offset)

    def get_access_unit(self, size: int, lanes: Array) -> int:
        """Return 4 if an access of `size` bytes in `lanes` consists of aligned dwords, otherwise 1."""
        return 1 if size % 4 or ((self.start & 3 != 0) & lanes).any() else 4

    def add_offset(self, offset: int) -> Address:
        return Address(self.base, self.offset + offset)

    def get_keys(self, count: int, stride: int) -> Array:
        """Return `count` keys, `stride` bytes apart, along a new first axis."""
        offsets = np.arange(0, count * stride, stride, dtype=np.uint32)[:, None, None]
        return np.asarray(self.base + (self.offset + offsets))


def get_symbol_address(name: str) -> int:
    """Return the address of global variable `name`. Its GOT entry is the preceding eight bytes."""
    return (_SYMBOL_APERTURE << 32) + (zlib.crc32(name.encode()) >> 12) * SYMBOL_SPACING + 0x1000


def get_implicit_buffer_pointer(function: Function) -> int:
    """Return s[0:1] under mesa3d: the address of a table that starts with the scratch address, or
    for a compute shader the scratch address itself.
    """
    return SCRATCH_BASE if function.convention == "amdgpu_cs" else DRIVER_TABLE


def _hash_to_key(*hash_inputs: Array | int) -> Array:
    return hash_integers(*hash_inputs) & get_bit_mask(61) - get_bit_mask(8) | _HASHED_KEY_BIT


@lru_cache(maxsize=2)
def _get_hash_cache(seed: int, trials: bytes, wave_size: int) -> UniformCache:
    """Return the cache for values that do not depend on the shader, which every shader's batch of `trials` shares."""
    return UniformCache()


class ShaderEnvironment:
    def __init__(self, target: Target, seed: int, trials: Array, pools: Array) -> None:
        self.target = target
        self.trial_indices = trials[:, None]
        self.lane_ids = get_lane_ids(target.wave_size)
        self.salt = hash_integers(seed, self.trial_indices.astype(np.uint64))
        self.distribution = _DISTRIBUTION_CYCLE[self.trial_indices % len(_DISTRIBUTION_CYCLE)]
        self.pools = pools
        self.lds_is_private = False  # True if the compiler lays out LDS variables
        self.uninitialized_xor_mask = 0
        self.dword_limit = math.inf  # for `Memory.record_usage`
        self.link_terminators: list[int] = []  # the values that end a linked list
        # (address, dwords) pairs that override generated memory.
        self.contents = [(DRIVER_TABLE, np.array([0, SCRATCH_BASE >> 32], np.uint32))]
        self._kind_table = np.zeros(_KIND_TABLE_SIZE, np.uint8)
        self.value_cache = UniformCache()
        self._hash_cache = _get_hash_cache(seed, trials.tobytes(), target.wave_size)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.trial_indices), self.lane_ids.shape[1]

    def select_waves(self, waves: Array) -> Self:
        """Return a copy restricted to the indices `waves`, which may repeat."""
        subset = copy.copy(self)
        subset.trial_indices, subset.salt = self.trial_indices[waves], self.salt[waves]
        subset.distribution = self.distribution[waves]
        subset.value_cache, subset._hash_cache = UniformCache(), UniformCache()
        return subset

    def select_quads(self, waves: Array, lanes: Array) -> Self:
        """Return a copy in which each wave is one quad: `lanes[n]` of `waves[n]`. Only the interpreter can use it."""
        subset = self.select_waves(waves)
        subset.lane_ids = lanes.astype(np.uint32)
        return subset

    def generate_coverage(self) -> Array:
        """Return the live lanes. Trials cycle through all, most, all, a few, and one."""
        return self._hash_cache.get_result("coverage", [], self._compute_coverage).copy()

    def _compute_coverage(self) -> Array:
        lane = self.lane_ids
        noise = hash_integers(self.salt, lane)
        single_lane = lane == self.salt % self.target.wave_size
        some_quads = hash_integers(self.salt, 1, lane >> 2) % 4 != 0
        pattern_index = self.trial_indices % 5
        patterns = [some_quads & (noise % 4 != 0), some_quads & (noise % 4 == 0), False]
        return np.asarray(
            np.select([pattern_index == 1, pattern_index == 3, pattern_index == 4], patterns, True) | single_lane
        )

    def generate_argument_dword(self, number: int, dword: int, input_kind: InputKind, is_uniform: bool) -> Array:
        """Generate dword `dword` of argument `number`. Some trials correlate it across a quad or the wave."""
        indices, jitter = self._hash_cache.get_result(
            ("argument", number, dword, input_kind, is_uniform),
            [],
            lambda: self._hash_argument(number, dword, input_kind, is_uniform),
        )
        return np.asarray(self.pools.take(indices) ^ jitter)

    def _hash_argument(self, number: int, dword: int, input_kind: InputKind, is_uniform: bool) -> tuple[Array, Array]:
        """Return the indices of an argument's dword in `pools`, and the low bits to invert in it."""
        lane, salt, jitter = self.lane_ids, self.salt, make_constant(0)
        if not is_uniform:
            pattern_index = self.trial_indices % 6
            group = np.select([pattern_index % 3 == 1, pattern_index == 2], [lane >> 2, lane * 0], lane)
            salt = hash_integers(self.salt, group)
        if not is_uniform and input_kind == InputKind.FLOAT:
            jitter = hash_integers(self.salt, number, dword, lane).astype(np.uint32) >> 14
            jitter *= self.distribution <= ValueDistribution.SIGNED
        hashes = hash_integers(salt, number << 16, dword >> (input_kind in _KINDS_OF_64_BITS)).view(np.int64)
        return self._get_pool_starts(input_kind) + dword % 2 * POOL_SIZE + (hashes & POOL_SIZE - 1), jitter

    def _get_pool_starts(self, input_kind: Array | InputKind) -> Array:
        return np.asarray((self.distribution * self.pools.shape[1] + input_kind) * (2 * POOL_SIZE))

    def pin_input_kind(self, keys: Array, input_kind: Array | InputKind) -> Array:
        """Return the input kind of `keys`: that of their first load, or `input_kind` if this is the first."""
        return self._pin_slots(self._get_kind_slots(keys), input_kind)

    def _get_kind_slots(self, keys: Array) -> Array:
        return hash_integers(self.salt, keys).view(np.int64) & _KIND_TABLE_SIZE - 1

    def _pin_slots(self, slots: Array, input_kind: Array | InputKind) -> Array:
        pinned_kind = self._kind_table.take(slots)
        if np.count_nonzero(pinned_kind) == pinned_kind.size:
            return pinned_kind
        self._kind_table[slots] = np.where(pinned_kind, pinned_kind, input_kind)
        return self._kind_table.take(slots)

    @property
    def default_input_kind(self) -> InputKind:
        """The kind of memory that the IR has not loaded. A lane with undefined behavior may follow a list there."""
        return InputKind.LINK if self.link_terminators else InputKind.FLOAT

    def record_image_descriptor(self, address: Address, lanes: Array) -> None:
        """Called before the IR loads an image descriptor from `address`. Only the renderer overrides this."""

    def get_initial_dwords(self, keys: Array, input_kind: Array | InputKind) -> Array:
        """Return the dwords at `keys` before the shader runs."""
        is_private = keys >= PRIVATE_KEY_BIT
        if (private_count := np.count_nonzero(is_private)) == keys.size:
            return self.generate_uninitialized(keys)
        # One hash serves a pair of dwords: its high half selects slots of the kind table, its low half pool entries.
        hashes, is_odd = hash_integers(self.salt + (keys >> 3)).view(np.int64), keys.view(np.int64) >> 2 & 1
        pinned_kind = self._pin_slots(hashes >> 32 & _KIND_TABLE_SIZE - 1 ^ is_odd, input_kind)
        indices = hashes >> _ODD_INDEX_SHIFTS.take(pinned_kind) * is_odd & POOL_SIZE - 1
        words: Array = self.pools.take(self._get_pool_starts(pinned_kind) + is_odd * POOL_SIZE + indices)
        if self.link_terminators and pinned_kind.max() >= InputKind.LINK:
            words = self._generate_links(keys, pinned_kind, words)
        return np.where(is_private, self.generate_uninitialized(keys), words) if private_count else words

    def _generate_links(self, keys: Array, input_kind: Array, words: Array) -> Array:
        """Replace the links among `words`. Five in eight end their list; the others vary enough to avoid cycles."""
        is_pointer = input_kind == InputKind.POINTER_LINK
        noise = hash_integers(self.salt, keys >> 2 >> is_pointer, 1)
        pointer_words = np.where(keys & 4, 0x7F00, noise >> 32 & 0xFFFFFF00)
        terminators = np.array(self.link_terminators, np.uint64)[(noise >> 8) % len(self.link_terminators)]
        links = np.where(
            noise % 8 < 5, terminators * ~is_pointer, np.where(is_pointer, pointer_words, noise >> 46 << 4)
        )
        return np.where(is_pointer | (input_kind == InputKind.LINK), links.astype(np.uint32), words)

    def generate_uninitialized(self, *hash_inputs: Array | int) -> Array:
        and_mask, or_mask = _UNINITIALIZED_MASKS.take(self.trial_indices % 7, axis=1)
        noise = hash_integers(self.salt, *hash_inputs).astype(np.uint32)
        return np.asarray((noise & and_mask | or_mask) ^ self.uninitialized_xor_mask)

    def generate_uninitialized_vgpr(self, register: int) -> Array:
        tag = "VGPR", register, self.uninitialized_xor_mask
        return self._hash_cache.get_result(tag, [], lambda: self.generate_uninitialized(register, self.lane_ids))

    def get_interpolation_parameters(
        self, m0: Array, attribute: int, channel: int, input_kind: InputKind
    ) -> list[Array]:
        """Return P0, P10 and P20 of each lane's primitive."""
        m0 = m0[:, :1]
        return self.value_cache.get_result(
            ("parameters", attribute, channel),
            [m0],
            lambda: self._generate_parameters(m0, attribute, channel, input_kind),
        )

    def _hash_attribute(self, m0: Array, attribute: int) -> tuple[Array, Array]:
        """Return, by channel, the slots of `attribute` in the kind table and the pool indices of its vertices."""
        quad = self.lane_ids[:, ::4] >> 2
        starts = m0 >> 16 & get_bit_mask(self.target.wave_size // 4 - 1)
        primitive = np.bitwise_count(starts & (1 << quad) - 1)
        keys = hash_integers(m0 & 0xFFFF, np.bitwise_count(starts), attribute * 4 + _CHANNEL_INDICES)
        hashes = hash_integers(self.salt, keys[:, None], primitive * 4 + _VERTEX_INDICES, 0)
        return self._get_kind_slots(keys), hashes.view(np.int64) & POOL_SIZE - 1

    def _generate_parameters(self, m0: Array, attribute: int, channel: int, input_kind: InputKind) -> list[Array]:
        slots, indices = self._hash_cache.get_result(
            ("attribute", attribute), [m0], lambda: self._hash_attribute(m0, attribute)
        )
        pinned_kind = self._pin_slots(slots[channel % 4], input_kind)
        vertices = self.pools.take(self._get_pool_starts(pinned_kind) + indices[channel % 4])
        values = floats.bitcast_to_float(vertices)
        np.subtract(values[1:], values[0], out=values[1:], where=pinned_kind == InputKind.FLOAT)
        return list(vertices.repeat(4, axis=2))

    def sample_image(self, image_op: textures.ImageOperation) -> list[Array]:
        form, operands = textures.get_hashed_operands(image_op)
        seeds = self._hash_cache.get_result(
            ("image", form),
            operands,
            lambda: hash_integers(hash_integers(self.salt, *form, *operands), _CHANNEL_INDICES),
        )
        return textures.sample_texture(image_op, seeds, self.distribution)

    def is_resident(self, descriptor: Sequence[Array]) -> Array:
        """Model residency for `tfe`: a resource is non-resident in one trial of four."""
        return np.asarray(hash_integers(self.salt, *descriptor) % 4 != 0)

    def get_global_address(self, address: Array) -> Address:
        return Address(address & get_bit_mask(62), make_constant(0))

    def get_lds_address(self, address: Array) -> Address:
        return Address(make_constant(_LDS_KEY_BASE | PRIVATE_KEY_BIT * self.lds_is_private, 64), address)

    def get_scratch_address(self, address: Array) -> Address:
        return Address(self.lane_ids.astype(np.uint64) << 33 | PRIVATE_KEY_BIT, address)

    def is_scratch(self, address: Address) -> Array:
        return np.asarray(address.base >> 62 == PRIVATE_KEY_BIT >> 62)

    def get_flat_address(self, address: Array) -> Address:
        low, high = arrays.repack_bits([address], 64, 32, 2)
        addresses = [self.get_lds_address(low), self.get_scratch_address(low), self.get_global_address(address)]
        in_lds, in_scratch, in_global = [location.start for location in addresses]
        apertures = [high == SHARED_APERTURE, high == PRIVATE_APERTURE]
        return Address(np.select(apertures, [in_lds, in_scratch], in_global), make_constant(0))

    def get_buffer_address(self, descriptor: Sequence[Array], index: Array, offset: Array) -> Address:
        """Each (`descriptor`, `index`) pair has a separate 4 GiB range, so no access is out of bounds."""
        base = self._hash_cache.get_result("buffer", [*descriptor, index], lambda: _hash_to_key(*descriptor, index))
        if self.target.has_feature("buffer_addr64"):
            pointer = arrays.join_dwords(descriptor[0], descriptor[1])
            base = np.where(descriptor[3] == _ADDR64_FORMAT, pointer & get_bit_mask(62), base)
        return Address(base, offset)

    def get_typed_buffer_address(
        self, descriptor: Sequence[Array], index: Array, offset: Array, format: int, count: int
    ) -> Address:
        """Return the address of `count` components, one dword each. Components of equal size are
        addressed individually, so that two narrow accesses equal one wide access.
        """
        layout, number_format, _ = buffer_formats.get_buffer_formats(self.target.generation)[format]
        sizes = layout.split("_")
        if count > len(sizes) or set(sizes) not in ({"8"}, {"16"}, {"32"}):
            return self.get_texel_address(descriptor, [index, offset, make_constant(format)])
        bits = int(sizes[0])
        if bits == 32 and number_format in ("UINT", "SINT", "FLOAT"):  # no format conversion
            return self.get_buffer_address(descriptor, index, offset)
        conversion = make_constant(zlib.crc32(f"{bits} {number_format}".encode()))
        return self.get_buffer_address([*descriptor, conversion], index, offset * np.uint32(32 // bits))

    def get_texel_address(self, descriptor: Sequence[Array], coordinates: Sequence[Array]) -> Address:
        """Return the address of the four dwords of an image texel or a formatted buffer element."""
        return Address(_hash_to_key(*descriptor, *coordinates, 1), make_constant(0))


_VERTEX_INDICES = np.arange(3, dtype=np.uint32)[:, None, None]
_CHANNEL_INDICES = np.arange(4, dtype=np.uint64)[:, None, None]
