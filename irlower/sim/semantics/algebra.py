"""The algebra of bit vectors and IEEE floats in which all semantics are written.

A value is a numpy array (the concrete back end) or a `Term` (the symbolic one, which `smt.py` encodes for the
solver). Its dtype gives its sort and width, with numpy's promotion rules. The operations are:

- the operators `+ - * / // % << >> & | ^ ~` and the comparisons; `astype` and `view`;
- `np.where`, `select`, `clip`, `minimum`, `maximum`, `abs`, `bitwise_count`, `zeros_like` and `ones_like`;
- `np.isnan`, `isinf`, `isfinite`, `signbit`, `copysign`, `floor`, `ceil`, `trunc`, `rint` and `sqrt`;
- the functions of `floats.py` that are marked `@define_primitive`, and `arrays.broadcast_quad_lane`.

A definition must not branch on a value, index it or pass it to `np.asarray`; on a term, that raises
`UnsupportedTermError`. Any other ufunc or primitive is an uninterpreted function for the solver.
"""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import numpy as np

from irlower.sim.semantics.terms import Term, apply_operator, make_input, make_term, substitute_terms

type Value = Any  # an array or a term

# A term is the value in one lane, whose index is this variable.
LANE: Value = make_input("lane", np.uint8)


def define_primitive[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make the numpy `function` an operation of the algebra: with a term among its arguments, it is one node."""

    @wraps(function)
    def dispatch_call(*args: Any, **options: Any) -> Any:
        if Term not in map(type, args):
            return function(*args, **options)
        positional = signature(function).bind(*args, **options).args if options else args
        return apply_operator(dispatch_call, *[make_term(x) if type(x) is np.ndarray else x for x in positional])

    return dispatch_call


def apply_if(condition: Value, compute: Callable[[Value], Value], value: Value) -> Value:
    """Return `compute(value)` under `condition`, which is a `bool` or a term, and otherwise `value`."""
    if type(condition) is Term:
        return np.where(condition, compute(value), value)
    return compute(value) if condition else value


def read_lane(value: Value, lane: Value) -> Value:
    """Return what the term `value` is in the lane with index `lane`."""
    return substitute_terms(make_term(value), [(LANE, lane)])
