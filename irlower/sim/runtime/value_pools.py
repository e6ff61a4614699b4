"""Pools of test dwords, by input kind and value distribution.

Uniformly random bits are poor inputs: as floats they overflow, and as trip counts they exceed the
step limit.
"""

from collections.abc import Sequence
from enum import IntEnum, auto
from functools import lru_cache

import numpy as np

from irlower.sim.semantics.arrays import Array, get_bit_mask
from irlower.sim.semantics.floats import F16, F32, F64, FloatFormat, bitcast_to_bits

POOL_SIZE = 2048


class InputKind(IntEnum):
    """How a shader uses a dword. If it has several uses, the highest value takes priority."""

    DESCRIPTOR = 1
    INTEGER = 2
    PACKED_F16 = 3
    DOUBLE = 4
    FLOAT = 5
    FLOAT_BOUND = 6  # the first or last value of a float loop counter: at most 8 in magnitude, or NaN
    FLOAT_STEP = 7  # its increment: at least 0.25, or NaN
    FINITE_STEP = 8  # either of those where a NaN would not end the loop, or a factor of one: 0.25 to 8
    INDEX = 9
    OFFSET = 10  # in bytes
    POINTER_32 = 11
    POINTER = 12
    TRIP_COUNT = 13  # controls a loop exit
    LINK = 14  # the index of the next node of a linked list, or a terminator
    POINTER_LINK = 15  # the same as a pointer, or null
    PRIMITIVE_MASK = 16


FLOAT_LOOP_KINDS = (InputKind.FLOAT_BOUND, InputKind.FLOAT_STEP, InputKind.FINITE_STEP)
_MAX_FLOAT_BOUND, _MIN_FLOAT_STEP = 8, 0.25


class ValueDistribution(IntEnum):
    UNIT_INTERVAL = 0  # floats in [0, 1)
    LARGE = auto()  # positive, up to 1024
    SIGNED = auto()
    QUANTIZED = auto()  # few distinct values, to produce equalities and ties
    FULL_RANGE = auto()  # every exponent, and integers of every size
    ZEROS = auto()  # this and the following: signed floats mixed with special values
    INFINITIES = auto()
    NANS = auto()
    DENORMALS = auto()
    EDGE_CASES = auto()


_EDGE_INTEGERS = sorted(
    {(sign * (1 << bit) + delta) & get_bit_mask(32)
     for bit in (0, 3, 4, 5, 6, 7, 8, 15, 16, 23, 24, 31)
     for sign in (1, -1) for delta in (-1, 0, 1)} | {0x80008000, 0x7FFF7FFF, 0x7FFF8000, 0xFF00FF}
)  # fmt: skip

# Values at which conversions saturate or tie, or exponentials overflow or become denormal.
_THRESHOLDS = [0.5, 1.5, 20.3, 95.2, 128.0, 135.7, 65520.0, 2.0**24, 2.0**31, 2.0**32, 2.0**63]


def _mix_pools(random: np.random.Generator, common_values: Array, rare_values: Array, rare_fraction: float) -> Array:
    return np.where(random.random(POOL_SIZE) < rare_fraction, rare_values, common_values)


def _generate_floats(random: np.random.Generator, distribution: ValueDistribution, float_format: FloatFormat) -> Array:
    unit = random.random(POOL_SIZE)
    sign = random.choice([-1.0, 1.0], POOL_SIZE)
    if distribution == ValueDistribution.UNIT_INTERVAL:
        return unit.astype(float_format.float_dtype)
    if distribution == ValueDistribution.LARGE:
        return np.asarray(np.ldexp(unit, random.integers(0, 11, POOL_SIZE)), float_format.float_dtype)
    if distribution == ValueDistribution.QUANTIZED:
        quarters = random.integers(-6, 13, POOL_SIZE) / random.choice([1, 2, 4], POOL_SIZE)
        return np.asarray(quarters, float_format.float_dtype)
    exponent = random.choice([-3, -1, 0, 0, 0, 1, 1, 2, 3, 5], POOL_SIZE)
    common_values = np.ldexp(unit * np.where(random.random(POOL_SIZE) < 0.6, sign, 1), exponent)
    any_exponent = np.ldexp(sign * (1 + unit), random.integers(-float_format.bias, float_format.bias, POOL_SIZE))
    denormals = np.ldexp(
        sign * unit * float_format.smallest_normal, random.integers(-float_format.mantissa_bits, 3, POOL_SIZE)
    )
    edges = [
        0.0,
        np.inf,
        np.nan,
        1.0,
        float_format.max_finite,
        float_format.smallest_normal,
        float_format.smallest_normal / 2,
    ]
    thresholds = sign * random.choice(_THRESHOLDS, POOL_SIZE)
    extreme_values = _mix_pools(random, any_exponent, np.ldexp(common_values, exponent * 6), 0.5)
    rare_values, rare_fraction = {
        ValueDistribution.SIGNED: (common_values, 0.0),
        ValueDistribution.FULL_RANGE: (_mix_pools(random, extreme_values, thresholds, 0.35), 0.75),
        ValueDistribution.ZEROS: (sign * 0.0, 0.35),
        ValueDistribution.INFINITIES: (sign * random.choice([np.inf, np.inf, 0.0], POOL_SIZE), 0.2),
        ValueDistribution.NANS: (np.copysign(np.nan, sign), 0.12),
        ValueDistribution.DENORMALS: (denormals, 0.5),
        ValueDistribution.EDGE_CASES: (np.copysign(random.choice(edges, POOL_SIZE), sign), 0.6),
    }[distribution]
    return _mix_pools(random, common_values, rare_values, rare_fraction).astype(float_format.float_dtype)


def _generate_integers(random: np.random.Generator, distribution: ValueDistribution, random_bits: Array) -> Array:
    small = random.integers(0, 9, POOL_SIZE)
    if distribution == ValueDistribution.QUANTIZED:
        return _mix_pools(random, small // 3, small - 4, 0.4)
    if distribution == ValueDistribution.ZEROS:
        return _mix_pools(random, small, small * 0, 0.6)
    if distribution in (ValueDistribution.FULL_RANGE, ValueDistribution.LARGE):
        return random_bits
    any_magnitude = random_bits >> random.integers(0, 32, POOL_SIZE)
    if distribution == ValueDistribution.UNIT_INTERVAL:
        return _mix_pools(random, _mix_pools(random, small, any_magnitude, 0.5), random_bits, 0.3)
    if distribution == ValueDistribution.SIGNED:
        return _mix_pools(random, _mix_pools(random, any_magnitude, -any_magnitude, 0.4), random_bits, 0.4)
    return _mix_pools(random, random_bits, random.choice(_EDGE_INTEGERS, POOL_SIZE), 0.7)


def _generate_primitive_masks(random: np.random.Generator, random_bits: Array) -> Array:
    """Generate M0 values for interpolation: an LDS offset, and one bit per quad that starts a primitive."""
    starts = _mix_pools(random, random_bits & random.permutation(random_bits), random_bits * 0, 0.25)
    return np.asarray(starts & 0x7FFF0000 | random.permutation(random_bits) & 0x3F80)


def _generate_distribution_pools(random: np.random.Generator, distribution: ValueDistribution) -> Array:
    pools = np.zeros((len(InputKind) + 1, 2, POOL_SIZE), np.uint32)
    random_bits = random.integers(0, 1 << 32, POOL_SIZE)
    small = random.integers(0, 8, POOL_SIZE)
    doubles = bitcast_to_bits(_generate_floats(random, distribution, F64))
    halves = bitcast_to_bits(_generate_floats(random, distribution, F16)).astype(np.uint32)
    integers = _generate_integers(random, distribution, random_bits)
    is_unbounded = distribution in (ValueDistribution.FULL_RANGE, ValueDistribution.EDGE_CASES, ValueDistribution.LARGE)
    pools[InputKind.DESCRIPTOR] = random_bits
    pools[InputKind.INTEGER] = integers
    pools[InputKind.PACKED_F16] = halves | random.permutation(halves) << 16
    pools[InputKind.DOUBLE] = doubles, doubles >> 32
    singles = _generate_floats(random, distribution, F32)
    bounds = np.where(np.abs(singles) > _MAX_FLOAT_BOUND, np.copysign(small + 1, singles).astype(np.float32), singles)
    pools[InputKind.FLOAT] = bitcast_to_bits(singles)
    pools[InputKind.FLOAT_BOUND] = bitcast_to_bits(bounds)
    pools[InputKind.FLOAT_STEP] = bitcast_to_bits(np.abs(singles) + _MIN_FLOAT_STEP)
    pools[InputKind.FINITE_STEP] = bitcast_to_bits(np.fmin(np.abs(bounds) + _MIN_FLOAT_STEP, _MAX_FLOAT_BOUND))
    pools[InputKind.INDEX] = integers if is_unbounded else _mix_pools(random, small, random_bits & 63, 0.2)
    pools[InputKind.OFFSET] = integers & ~15 if is_unbounded else random_bits & 0x7FF0
    pools[InputKind.POINTER_32] = random_bits & 0x7FFFFF00
    pools[InputKind.POINTER] = (_mix_pools(random, random_bits, random_bits | 0xFFFFF000, 0.2) & ~0xFF, small + 0x7F00)
    pools[InputKind.TRIP_COUNT] = _mix_pools(random, small, small * 2 + 1, 0.2)
    pools[InputKind.LINK], pools[InputKind.POINTER_LINK] = small, pools[InputKind.POINTER]  # a list's head argument
    pools[InputKind.PRIMITIVE_MASK] = _generate_primitive_masks(random, random_bits)
    return pools


@lru_cache(maxsize=4)
def _generate_base_pools(seed: int) -> Array:
    random = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        return np.stack([_generate_distribution_pools(random, distribution) for distribution in ValueDistribution])


def make_pools(seed: int, integers: Sequence[int], floats: Sequence[int]) -> Array:
    """Return dwords indexed by [distribution, input kind, dword parity, pool index]. Parity selects
    the low or high dword of a 64-bit value.

    `integers` and `floats` are the bit patterns of the shader's comparison constants. They and
    their neighbors are added, because random values rarely equal them.
    """
    pools = _generate_base_pools(seed)
    if not integers and not floats:
        return pools
    pools = pools.copy()
    for bits, distributions, input_kind in (
        (integers, slice(None), InputKind.INTEGER),
        (floats, ValueDistribution.QUANTIZED, InputKind.FLOAT),
    ):
        neighbors = [(value + delta) & get_bit_mask(32) for value in bits for delta in (0, 0, 1, -1 if value else 0)]
        if neighbors:
            pools[distributions, input_kind, :, : POOL_SIZE // 4] = np.resize(neighbors, POOL_SIZE // 4)
    return pools
