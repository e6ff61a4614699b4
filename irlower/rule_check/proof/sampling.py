"""Concrete inputs for an obligation, which numpy evaluates much faster than a solver searches."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from irlower.rule_check.values import get_constant_candidates, get_edge_values
from irlower.sim.semantics.arrays import Array, get_bit_mask
from irlower.sim.semantics.terms import Term, evaluate_terms, list_inputs, list_subterms

type Assignment = dict[int, int]  # the bits of each input, by `serial`; a missing input is 0
type Columns = dict[int, Array]  # likewise, with one row for each of several assignments

_SAMPLE_COUNT = 512
_SIMPLE_VALUE_COUNT = 6
_MAX_SIMPLIFIED_INPUTS = 64  # a ballot has more: a few for each lane
_ENUMERATION_CHUNK_BITS = 16


def to_columns(inputs: Sequence[Term], assignment: Assignment) -> Columns:
    return {term.serial: np.array([[assignment.get(term.serial, 0)]], np.uint64).astype(term.dtype) for term in inputs}


def get_row(columns: Columns, index: int) -> Assignment:
    return {serial: int(column[index % len(column), 0]) for serial, column in columns.items()}


def find_true_row(condition: Term, columns: Columns) -> Assignment | None:
    (holds,) = evaluate_terms([condition], columns)
    return get_row(columns, int(holds.argmax())) if holds.any() else None


def generate_samples(roots: Sequence[Term], input_types: Mapping[str, str]) -> Columns:
    """Mix edge values, the constants in `roots` and their neighbours, and random bits. The result is reproducible."""
    random = np.random.default_rng(0)
    constants = {term.constant for term in list_subterms(roots) if term.constant is not None}
    neighbours = sorted({constant + delta for constant in constants for delta in (-1, 0, 1)})
    columns = {}
    for term in list_inputs(roots):
        type, shape = input_types.get(term.args[0], f"i{term.width}"), (_SAMPLE_COUNT, 1)
        column = random.integers(0, 1 << term.width, shape, np.uint64)
        if term.width >= 16:
            pools = [neighbours or [0], get_constant_candidates(type), get_edge_values(type)]
            for share, pool in zip((0.5, 0.4, 0.5), pools, strict=True):
                values = np.array([value & get_bit_mask(term.width) for value in pool], np.uint64)
                column = np.where(random.random(shape) < share, random.choice(values, shape), column)
        columns[term.serial] = column.astype(term.dtype)
    return columns


def enumerate_inputs(inputs: Sequence[Term]) -> Iterator[Columns]:
    """Yield every assignment of `inputs`, in chunks."""
    total_bits = sum(term.width for term in inputs)
    chunk_size = 1 << min(total_bits, _ENUMERATION_CHUNK_BITS)
    for start in range(0, 1 << total_bits, chunk_size):
        numbers, columns = np.arange(start, start + chunk_size)[:, None], {}
        for term in inputs:
            columns[term.serial] = (numbers & get_bit_mask(term.width)).astype(term.dtype)
            numbers = numbers >> term.width
        yield columns


def simplify_assignment(condition: Term, assignment: Assignment, input_types: Mapping[str, str]) -> Assignment:
    """Give each input the simplest value that keeps `condition` true: default modes and alternatives, round numbers."""
    inputs = list_inputs([condition])
    for term in sorted(inputs, key=lambda term: term.width)[:_MAX_SIMPLIFIED_INPUTS] * 2:
        if not assignment.get(term.serial):
            continue
        simple_values = get_edge_values(input_types.get(term.args[0], "i1"))[:_SIMPLE_VALUE_COUNT]
        candidates = np.array([*simple_values, assignment.get(term.serial, 0)], np.uint64).astype(term.dtype)
        columns = to_columns(inputs, assignment) | {term.serial: candidates[:, None]}
        assignment = assignment | (find_true_row(condition, columns) or {})
    return assignment
