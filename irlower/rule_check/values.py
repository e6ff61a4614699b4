"""Test values for rules, and evaluation of predicates on them.

Predicates are evaluated with the matcher's own code, so a new predicate on constants or flags needs
no change here.
"""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cache

from irlower.errors import UnsupportedError
from irlower.graph import known_bits
from irlower.graph.nodes import Graph, Node
from irlower.graph.opcodes import CONST, get_type_width
from irlower.ir import module
from irlower.isel import predicates
from irlower.isel.rewriter import Rewriter, RuleTables
from irlower.lowering.function_lowering import create_context_for_graph
from irlower.options import Options
from irlower.rules.builtins import PREDICATES
from irlower.rules.patterns import PredicateTest
from irlower.rules.type_check import FLOAT_FORMATS
from irlower.target.subtarget import Target, make_target

_FRACTION_BITS = {16: 10, 32: 23, 64: 52}
# IR flags and metadata, the least permissive first.
_FLAGS = {
    **{keyword: getattr(module, keyword.upper()) for keyword in "nuw nsw exact disjoint".split()},
    **{keyword: getattr(module, keyword.upper()) for keyword in "nnan ninf nsz arcp contract".split()},
    "!fpmath !{float 1.0}": module.WITHIN_1_ULP,
    "!fpmath !{float 2.5}": module.WITHIN_1_ULP | module.WITHIN_2_5_ULP,
    "afn": module.AFN,
    "reassoc": module.REASSOC,
}


def to_float_bits(number: float, bits: int) -> int:
    return int.from_bytes(struct.pack(FLOAT_FORMATS[bits], number), "little")


def from_float_bits(pattern: int, bits: int) -> float:
    return float(struct.unpack(FLOAT_FORMATS[bits], pattern.to_bytes(bits // 8, "little"))[0])


def _list_float_edge_values(bits: int) -> list[int]:
    one, infinity = to_float_bits(1.0, bits), to_float_bits(math.inf, bits)
    min_normal = 1 << _FRACTION_BITS[bits]
    common_values = [0.0, 1.0, 2.0, 0.5, 1.5, 2.5, 3.0, 0.1, 200.0, 2.0 ** _FRACTION_BITS[bits]]
    integer_limits = [2.0**power for power in (15, 16, 31, 32, 63, 64) if power < 2 * bits - 16]
    positive = [to_float_bits(number, bits) for number in common_values + integer_limits]
    positive += [one - 1, one + 1, 1, min_normal - 1, min_normal, infinity - 1, infinity]
    positive += [infinity | min_normal >> 1]
    return positive + [pattern | 1 << bits - 1 for pattern in positive]


def _list_integer_edge_values(bits: int) -> list[int]:
    powers = [1 << power for power in (4, 5, 8, 15, 16, 23, 24, 31, 32, 63) if power < bits]
    numbers = [0, 1, 2, 3, -1, -2, 7, *[power + delta for power in powers for delta in (0, -1)]]
    numbers += [-powers[-2], powers[-1] + 1, 0x5A5A5A5A5A5A5A5A, 0x0123456789ABCDEF, -1000003]
    return list(dict.fromkeys(number & (1 << bits) - 1 for number in numbers))


@cache
def get_edge_values(type: str) -> list[int]:
    """Return the boundary bit patterns of `type`, the simplest first."""
    bits = get_type_width(type)
    if bits == 1:
        return [0, 1]
    if type.startswith("v2"):
        halves = get_edge_values(type[2:])
        return [0] + [low | halves[(7 * index + 2) % len(halves)] << 16 for index, low in enumerate(halves)]
    if type == "f32":  # an interpolation parameter may hold two halves
        return [*_list_float_edge_values(32)[:3], 0x3C00, 0x3C000000, 0x4200BC00, *_list_float_edge_values(32)[3:]]
    return _list_float_edge_values(bits) if type[0] == "f" else _list_integer_edge_values(bits)


@cache
def get_constant_candidates(type: str) -> Sequence[int]:
    """Return the edge values of `type`, plus constants that predicates commonly test for."""
    bits = get_type_width(type)
    numbers = get_edge_values(type) * 2
    if type.startswith("v2"):
        numbers += [half * 0x10001 for half in get_edge_values(type[2:])]
    elif type[0] != "f" and bits > 1:
        numbers += [*range(65), *[(1 << power) - delta for power in range(bits) for delta in (0, 1)]]
        numbers += [number & (1 << bits) - 1 for number in (100, 641, 1000, 65537, -7, -16, -4096)]
        numbers += _list_float_edge_values(bits) if bits in _FRACTION_BITS else []
    return tuple(numbers)


@cache
def _compile_predicate(name: str) -> Callable[[Rewriter, Node], object]:
    code = "lambda s, n: " + PREDICATES[name].code.format("n")
    function: Callable[[Rewriter, Node], object] = eval(code, {"predicates": predicates, "known_bits": known_bits})
    return function


@cache
def _get_dummy_rewriter(target: Target) -> Rewriter:
    graph = Graph("")
    graph.node_count = 1
    return Rewriter(create_context_for_graph(graph, target), Options(), RuleTables(), None)


@cache
def filter_constants(
    candidates: Sequence[int], bits: int, tests: tuple[PredicateTest, ...], target: Target
) -> list[int]:
    """Return the `candidates` that satisfy the constant predicates among `tests`."""
    constant_tests = [test for test in tests if PREDICATES[test.predicate].needs_constant]
    rewriter, node = _get_dummy_rewriter(target), Node("const", [], bits, 0, CONST)
    valid_constants = []
    for number in candidates:
        node.value = number & (1 << bits) - 1
        if all(bool(_compile_predicate(test.predicate)(rewriter, node)) != test.is_negated for test in constant_tests):
            valid_constants.append(node.value)
    return valid_constants


@cache
def find_satisfying_flag(test: PredicateTest, op: str, bits: int) -> str:
    """Return the IR flag with which `op` satisfies `test`, or "" if there is none."""
    if test.is_negated or test.other_variables:
        return ""
    rewriter = _get_dummy_rewriter(make_target("gfx1100"))
    node = rewriter.root = Node(op, [Node("argument", [], bits, 0)] * 2, bits, 0)
    for keyword, flags in {"": 0, **_FLAGS}.items():
        node.flags = flags
        try:
            if _compile_predicate(test.predicate)(rewriter, node):
                return keyword
        except UnsupportedError:  # the predicate needs a selected instruction
            break
    return ""
