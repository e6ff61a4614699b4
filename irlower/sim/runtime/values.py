"""Per-lane IR values, with a mask of the bits that the IR leaves undefined.

Moves preserve the mask bit for bit. Arithmetic on any unknown bit gives a fully unknown result,
like poison. A vector, array or struct is a flat list of scalars.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property

import numpy as np

from irlower.ir import types
from irlower.ir.types import Type
from irlower.lowering import abi
from irlower.sim.errors import NotModeledError
from irlower.sim.semantics import arrays, floats
from irlower.sim.semantics.arrays import Array, make_constant

type LaneMask = Array | None  # None is the empty mask


def union_masks(*masks: LaneMask) -> LaneMask:
    result = None
    for lanes in masks:
        if lanes is not None and lanes is not result:
            result = lanes if result is None else result | lanes
    return result


def _normalize_mask(lanes: LaneMask) -> LaneMask:
    return lanes if lanes is not None and np.count_nonzero(lanes) else None


class ScalarValue:
    is_flushed = False  # True if the value is a float that cannot be denormal

    def __init__(self, bits: Array, width: int, unknown: Array | None = None) -> None:
        self.bits = bits
        self.width = width
        self.unknown = None if unknown is None else _normalize_mask(unknown)

    @staticmethod
    def from_constant(bits: int, width: int) -> ScalarValue:
        return ScalarValue(make_constant(bits, width), width)

    @staticmethod
    def create_undefined(width: int) -> ScalarValue:
        return ScalarValue(make_constant(0, width), width, make_constant(-1, width))

    @property
    def unknown_bits(self) -> Array:
        return make_constant(0, self.width) if self.unknown is None else self.unknown

    @property
    def signed_value(self) -> Array:
        return arrays.sign_extend(self.bits, self.width)

    @cached_property
    def float_value(self) -> Array:
        return floats.bitcast_to_float(self.bits)

    @cached_property
    def flushed_value(self) -> Array:
        return floats.flush_denormals(self.float_value)

    @cached_property
    def has_denormals(self) -> bool:
        return not self.is_flushed and floats.has_denormals(self.float_value)

    @cached_property
    def poison(self) -> LaneMask:
        """The lanes in which any bit is unknown."""
        return None if self.unknown is None else np.asarray(self.unknown != 0)

    @cached_property
    def float_poison(self) -> LaneMask:
        """Like `poison`, but excluding known quiet NaNs, whose payload float operations ignore."""
        if self.unknown is None:
            return None
        float_format = floats.FORMATS[self.width]
        quiet_nan = float_format.infinity_bits | float_format.quiet_bit
        return _normalize_mask((self.unknown != 0) & (self.bits & ~self.unknown & quiet_nan != quiet_nan))

    @cached_property
    def signaling_nans(self) -> LaneMask:
        return _normalize_mask(floats.is_signaling_nan(self.float_value))

    @cached_property
    def arithmetic_poison(self) -> LaneMask:
        """Like `float_poison`, but including signaling NaNs, because quieting them is optional."""
        return union_masks(self.float_poison, self.signaling_nans)

    def add_poison(self, lanes: LaneMask) -> ScalarValue:
        if lanes is None or not np.count_nonzero(lanes):
            return self
        unknown = lanes * make_constant(-1, self.width)
        return ScalarValue(self.bits, self.width, unknown if self.unknown is None else unknown | self.unknown)


class FloatResult(ScalarValue):
    """The result of float arithmetic. If it is a NaN, it is quiet, with any sign and payload."""

    def __init__(self, float_value: Array, poison: LaneMask, is_flushed: bool = False) -> None:
        self.float_value = float_value
        self.width = float_value.itemsize * 8
        self.float_poison = self.arithmetic_poison = poison
        self.signaling_nans = None
        self.is_flushed = is_flushed
        if is_flushed:
            self.flushed_value = float_value
        self.factors: tuple[Array, Array] | None = None  # operands of a product that may be fused

    @cached_property
    def bits(self) -> Array:  # type: ignore[override]
        return floats.bitcast_to_bits(self.float_value)

    @cached_property
    def unknown(self) -> Array | None:  # type: ignore[override]
        float_format = floats.FORMATS[self.width]
        is_nan = self.bits & float_format.sign_mask - 1 > float_format.infinity_bits  # `np.isnan` is slow for f16
        payload = is_nan * make_constant(float_format.payload_mask, self.width)
        return ScalarValue(self.bits, self.width, payload).add_poison(self.float_poison).unknown

    def add_poison(self, lanes: LaneMask) -> ScalarValue:
        if lanes is None or not np.count_nonzero(lanes):
            return self
        return FloatResult(self.float_value, union_masks(self.float_poison, lanes), self.is_flushed)


type ValueElements = list[ScalarValue]


def get_poison_lanes(scalars: Iterable[ScalarValue]) -> LaneMask:
    return union_masks(*[scalar.poison for scalar in scalars])


def make_integer_result(value: Array, width: int, sources: Iterable[ScalarValue], *poison: LaneMask) -> ScalarValue:
    return ScalarValue(arrays.truncate_bits(value, width), width).add_poison(
        union_masks(get_poison_lanes(sources), *poison)
    )


def resize_integer(a: ScalarValue, width: int, *, is_signed: bool = False) -> ScalarValue:
    if width > a.width:
        return make_integer_result(a.signed_value if is_signed else a.bits, width, [a])
    unknown = None if a.unknown is None else arrays.truncate_bits(a.unknown, width)
    return ScalarValue(arrays.truncate_bits(a.bits, width), width, unknown)


def select_by_lane(lanes: Array, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    """Return `a` in `lanes`, and `b` in the other lanes."""
    if a is b:
        return a
    bits = arrays.select_lanes(lanes, a.bits, b.bits)
    if isinstance(a, FloatResult) and isinstance(b, FloatResult):
        from_a = None if a.float_poison is None else a.float_poison & lanes
        from_b = None if b.float_poison is None else b.float_poison & ~lanes
        poison = _normalize_mask(union_masks(from_a, from_b))
        return FloatResult(floats.bitcast_to_float(bits), poison, a.is_flushed and b.is_flushed)
    if a.unknown is None and b.unknown is None:
        return ScalarValue(bits, a.width)
    return ScalarValue(bits, a.width, arrays.select_lanes(lanes, a.unknown_bits, b.unknown_bits))


def merge_known_bits(a: ScalarValue, b: ScalarValue) -> ScalarValue:
    """Return a value that may be `a` or `b`: only the bits on which they agree are known."""
    return ScalarValue(a.bits, a.width, a.bits ^ b.bits | a.unknown_bits | b.unknown_bits)


def bitcast_elements(data: Sequence[ScalarValue], width: int, count: int = 0) -> ValueElements:
    """Bitcast `data` to `count` scalars of `width` bits. Bits past its end are unknown."""
    old_width = data[0].width
    count = count or -(-len(data) * old_width // width)
    if width == old_width and count == len(data):
        return list(data)
    padded = [*data, *[ScalarValue.create_undefined(old_width)] * (-(-count * width // old_width) - len(data))]
    if width == old_width:
        return padded[:count]
    bits = arrays.repack_bits([scalar.bits for scalar in padded], old_width, width, count)
    if all(scalar.unknown is None for scalar in padded):
        return [ScalarValue(piece, width) for piece in bits]
    unknown = arrays.repack_bits([scalar.unknown_bits for scalar in padded], old_width, width, count)
    return [ScalarValue(piece, width, mask) for piece, mask in zip(bits, unknown, strict=True)]


@cache
def get_scalar_types(value_type: Type) -> list[Type]:
    element_types = [leaf.scalar_type for leaf in types.get_leaf_types(value_type) for _ in range(leaf.count)]
    for scalar in element_types:
        is_unsupported_float = scalar.kind == types.FLOAT and scalar not in (types.F16, types.F32, types.F64)
        if is_unsupported_float or scalar.kind == types.OPAQUE:
            raise NotModeledError(f"the type {scalar.text} is not modelled")
    return element_types


def make_undefined(value_type: Type) -> ValueElements:
    return [ScalarValue.create_undefined(scalar.bits) for scalar in get_scalar_types(value_type)]


def assign_to_registers(
    pieces: Sequence[abi.ValueAssignment], data: ValueElements, attributes: Collection[str]
) -> list[tuple[bool, int, ScalarValue]]:
    """Split `data` according to `pieces` into (is SGPR, register number, dword) tuples.

    If `attributes` has `signext` or `zeroext`, each element is first extended to whole dwords.
    """
    if "signext" in attributes or "zeroext" in attributes:
        data = [resize_integer(part, part.width + -part.width % 32, is_signed="signext" in attributes) for part in data]
    assignments = []
    remaining = iter(data)
    for piece in pieces:
        elements = [next(remaining) for _ in range(piece.type.count)]
        if piece.packing == abi.PACK_BITS:
            dwords = bitcast_elements(elements, 32)
        elif piece.packing == abi.PACK_ELEMENTS:
            dwords = [bitcast_elements([element], 32)[0] for element in elements]
        else:
            dwords = [FloatResult(half.float_value.astype(np.float32), half.arithmetic_poison) for half in elements]
        assignments += [(piece.in_sgprs, piece.registers[index], dword) for index, dword in enumerate(dwords)]
    return assignments
