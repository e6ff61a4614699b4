"""Facts about IEEE arithmetic, which let a proof treat the arithmetic itself as uninterpreted.

A solver cannot compare two 32-bit multipliers bit by bit in reasonable time, and most rules do not need it to.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from irlower.sim.semantics import floats
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.terms import Term, convert_value, list_subterms, make_term

_MAX_PAIRED_OPERATIONS = 8  # the number of symmetry lemmas grows with its square
_NAN_PROPAGATING_OPERATORS = {
    *(np.add, np.subtract, np.multiply, np.divide, np.sqrt, np.floor, np.ceil, np.trunc, np.rint),
    *(floats.add_floats, floats.multiply_floats, floats.compute_fma, floats.compute_ldexp),
    *(floats.round_to_format, convert_value),
}


class _FusedForm(NamedTuple):
    """`result` is `a * b + c`, rounded once."""

    result: Value
    a: Value
    b: Value
    c: Value
    rounding: int


def list_nan_lemmas(roots: Sequence[Term]) -> list[Term]:
    """An operation on a NaN gives a NaN."""
    return [
        ~np.isnan(operand) | np.isnan(term)
        for term in _list_float_terms(roots)
        if term.operator in _NAN_PROPAGATING_OPERATORS
        for operand in term.operands
        if operand.dtype.kind == "f"
    ]


def list_symmetry_lemmas(roots: Sequence[Term]) -> list[Term]:
    """Relate the sums, products and FMAs whose operands differ only in their order and signs."""
    terms = [forms for term in _list_float_terms(roots) if (forms := _list_fused_forms(term))]
    return [
        _relate_forms(first, second)
        for first_forms, second_forms in (combinations(terms, 2) if len(terms) <= _MAX_PAIRED_OPERATIONS else ())
        for first in first_forms
        for second in second_forms
        if (first.result.dtype, first.rounding) == (second.result.dtype, second.rounding)
    ]


def _list_float_terms(roots: Sequence[Term]) -> list[Value]:
    return [term for term in list_subterms(roots) if term.dtype.kind == "f"]


def _list_fused_forms(term: Term) -> list[_FusedForm]:
    """Only rounding to nearest and toward zero are symmetric in the sign."""
    rounding = term.args[-1] if type(term.args[-1]) is int else floats.NEAREST
    if rounding not in (floats.NEAREST, floats.TOWARD_ZERO):
        return []
    if term.operator is floats.compute_fma and len(term.operands) == 3:
        a, b, c = term.operands
        return [_FusedForm(term, a, b, c, rounding)]
    if term.operator is floats.multiply_floats:
        a, b = term.operands
        return [_FusedForm(term, a, b, make_term(-0.0, term.dtype), rounding)]
    if term.operator is floats.add_floats:
        a, b = term.operands
        return [_FusedForm(term, x, make_term(1, term.dtype), y, rounding) for x, y in ((a, b), (b, a))]
    return []


def _is_identical(a: Value, b: Value) -> Value:
    return floats.bitcast_to_bits(a) == floats.bitcast_to_bits(b)


def _relate_forms(first: _FusedForm, second: _FusedForm) -> Value:
    a, b, other_a, other_b = map(np.abs, (first.a, first.b, second.a, second.b))
    has_same_factors = _is_identical(a, other_a) & _is_identical(b, other_b)
    has_same_factors |= _is_identical(a, other_b) & _is_identical(b, other_a)
    is_opposite = np.signbit(first.a) ^ np.signbit(first.b) ^ np.signbit(second.a) ^ np.signbit(second.b)
    are_nans = np.isnan(first.result) & np.isnan(second.result)
    has_same_addend = _is_identical(first.c, np.where(is_opposite, -second.c, second.c))
    # An exact zero is +0 for both signs, so opposite results are equal only as numbers.
    agrees = np.where(is_opposite, first.result == -second.result, _is_identical(first.result, second.result))
    lemma = ~(has_same_factors & has_same_addend) | agrees | are_nans
    if first.result.operator is second.result.operator is floats.multiply_floats:
        is_negation = _is_identical(first.result, -second.result) | are_nans
        lemma &= ~(has_same_factors & is_opposite) | is_negation
    return lemma
