"""The values of graph operations, and the table of the operations' definitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from irlower.graph.opcodes import Operation
from irlower.sim.semantics import floats
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.definitions import ModeRegister
from irlower.sim.semantics.terms import UnsupportedTermError


@dataclass(frozen=True)
class GraphValue:
    """`bits` is unsigned, or Boolean for an i1. The masks have the same dtype."""

    bits: Value
    poison_mask: Value  # the bits that are poison, which makes any result computed from them poison
    unspecified_mask: Value  # the bits that may be 0 or 1: undef, and the sign and payload of a NaN result
    # For a product that may be contracted: the factors of each of its vector elements.
    factors: tuple[tuple[GraphValue, GraphValue], ...] = ()

    @staticmethod
    def from_bits(bits: Value) -> GraphValue:
        """Return a fully defined value with the bit pattern of `bits`."""
        if bits.dtype.kind in "if":
            bits = bits.view(f"u{bits.itemsize}")
        return GraphValue(bits, np.zeros_like(bits), np.zeros_like(bits))

    @staticmethod
    def make_undef(like: Value) -> GraphValue:
        zero = np.zeros_like(like)
        return GraphValue(zero, zero, ~zero)

    @property
    def width(self) -> int:
        return 1 if self.bits.dtype == np.bool_ else int(self.bits.itemsize) * 8

    @property
    def signed(self) -> Value:
        return self.bits.view(f"i{self.bits.itemsize}")

    @property
    def as_float(self) -> Value:
        return floats.bitcast_to_float(self.bits)

    @property
    def is_poison(self) -> Value:
        return self.poison_mask if self.width == 1 else self.poison_mask != 0

    def add_poison(self, *conditions: Value) -> GraphValue:
        """Return this value, but poison where any of `conditions` holds."""
        if not conditions:
            return self
        all_bits = ~np.zeros_like(self.bits)
        mask = np.where(reduce(np.bitwise_or, conditions), all_bits, self.poison_mask)
        return replace(self, poison_mask=mask)


def move_bits(function: Callable[..., Value], *sources: GraphValue) -> GraphValue:
    """Apply `function`, which only rearranges bits, to the bits and to both masks of `sources`."""
    return GraphValue(
        function(*[source.bits for source in sources]),
        function(*[source.poison_mask for source in sources]),
        function(*[source.unspecified_mask for source in sources]),
    )


def select_value(condition: Value, if_true: GraphValue, if_false: GraphValue) -> GraphValue:
    return move_bits(lambda a, b: np.where(condition, a, b), if_true, if_false)


def extract_half(bits: Value, is_high: bool) -> Value:
    return (bits >> 4 * bits.itemsize if is_high else bits).astype(f"u{bits.itemsize // 2}")


def join_halves(low: Value, high: Value) -> Value:
    dtype = f"u{2 * low.itemsize}"
    return low.astype(dtype) | high.astype(dtype) << 8 * low.itemsize


def get_half(value: GraphValue, is_high: bool) -> GraphValue:
    return move_bits(lambda bits: extract_half(bits, is_high), value)


@dataclass(frozen=True)
class Context:
    """The parameters of a definition other than its operands."""

    op: Operation
    mode: ModeRegister
    flags: frozenset[str] = frozenset()  # by their names in the IR, such as `nsz`
    # Returns a new Boolean for a choice of the given kind that the IR leaves to the compiler.
    # False selects what the plain instruction does.
    choose: Callable[[str], Value] = lambda kind: np.zeros((1, 1), np.bool_)


type Definition = Callable[..., GraphValue]

# By family. A definition takes a `Context` and the operands, and serves every scalar variant.
DEFINITIONS: dict[str, Definition] = {}


def define_operation(families: str) -> Callable[[Definition], Definition]:
    def register_definition(definition: Definition) -> Definition:
        DEFINITIONS.update(dict.fromkeys(families.split(), definition))
        return definition

    return register_definition


def evaluate_operation(context: Context, operands: list[GraphValue]) -> GraphValue:
    definition = DEFINITIONS.get(context.op.family)
    if definition is None:
        raise UnsupportedTermError(f"the operation {context.op.name} has no semantics")
    if context.op.variant not in ("v2f16", "v2i16"):
        # Read as a scalar, a vector of products is no product.
        sources = [replace(x, factors=()) if len(x.factors) == 2 else x for x in operands]
        return definition(context, *sources)
    elements = []
    for index in range(2):
        sources = [_extract_element(operand, index) for operand in operands]
        elements.append(definition(context, *sources))
    low, high = elements
    return replace(move_bits(join_halves, low, high), factors=low.factors + high.factors)


def _extract_element(vector: GraphValue, index: int) -> GraphValue:
    factors = vector.factors[index : index + 1] if len(vector.factors) == 2 else ()
    return replace(get_half(vector, bool(index)), factors=factors)
