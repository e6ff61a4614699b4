"""Symbolic values: expression DAGs over the operations of `algebra.py`.

A `Term` has a numpy dtype and follows numpy's dispatch protocols, so a definition that is written
for arrays builds a DAG when it is called with terms. Each node records the numpy function that
computes it, which makes constant folding and `evaluate_terms` agree with the emulator by
construction. Structurally equal terms are the same object.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

type Array = NDArray[Any]
type Operator = Callable[..., Any]

BOOL = np.dtype(np.bool_)
COMMUTATIVE_OPERATORS: set[Operator] = {np.add, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.equal}


class UnsupportedTermError(Exception):
    """A definition uses a construct that has no symbolic form."""


def convert_value(value: Array, dtype: np.dtype[Any]) -> Array:
    return value.astype(dtype)


def reinterpret_value(value: Array, dtype: np.dtype[Any]) -> Array:
    return value.view(dtype)


def decode_constant(bits: int, dtype: np.dtype[Any]) -> Array:
    """Return the (1, 1) array of `dtype` that has the bit pattern `bits`."""
    return np.array([[bits]], f"u{dtype.itemsize}").view(dtype)


def read_input(name: str, *indices: Array) -> NoReturn:
    """The operator of an input, whose value the caller of `evaluate_terms` supplies."""
    raise UnsupportedTermError(f"the input {name} has no value")


class Term(NDArrayOperatorsMixin):
    """The value of `operator(*args)`. An argument that is not a term is a static parameter."""

    _serial_numbers = itertools.count()

    def __init__(self, operator: Operator, args: tuple[Any, ...], dtype: np.dtype[Any]) -> None:
        self.operator = operator
        self.args = args
        self.dtype = dtype
        self.itemsize = dtype.itemsize
        self.width = 1 if dtype == BOOL else 8 * dtype.itemsize
        self.operands = [arg for arg in args if type(arg) is Term]
        self.constant: int | None = args[0] if operator is decode_constant else None
        # `==` builds a term, so dictionaries use this as the key. Operands have lower numbers.
        self.serial = next(Term._serial_numbers)

    def astype(self, dtype: Any, copy: bool = True) -> Term:
        return apply_operator(convert_value, self, np.dtype(dtype))

    def view(self, dtype: Any) -> Term:
        return apply_operator(reinterpret_value, self, np.dtype(dtype))

    def __bool__(self) -> bool:
        if self.constant is None:
            raise UnsupportedTermError("a definition branches on an operand's value")
        return bool(decode_constant(self.constant, self.dtype))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnsupportedTermError(f"the array attribute '{name}' is not part of the algebra")

    def __getitem__(self, index: object) -> NoReturn:
        raise UnsupportedTermError("a definition indexes an operand")

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise UnsupportedTermError("a definition converts an operand to a numpy array")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Term:
        options.pop("out", None)  # `a |= b` rebinds `a`
        if method != "__call__" or options or ufunc.nout != 1:
            raise UnsupportedTermError(f"numpy.{ufunc.__name__} is not part of the algebra")
        dtypes = _resolve_dtypes(ufunc, *map(_get_promotion_type, inputs))
        for value, dtype in zip(inputs, dtypes, strict=False):
            if type(value) is int and dtype.kind in "iu":
                if not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                    raise UnsupportedTermError(f"the constant {value} does not fit in {dtype}")
        return apply_operator(ufunc, *map(make_term, inputs, dtypes, strict=False))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Term:
        if function not in _ARRAY_FUNCTIONS or options:
            raise UnsupportedTermError(f"numpy.{function.__name__} is not part of the algebra")
        term: Term = _ARRAY_FUNCTIONS[function](*args)
        return term


def _get_promotion_type(value: Any) -> Any:
    """Python's numbers are weakly typed in numpy: they take the dtype of the other operand."""
    return type(value) if type(value) in (int, float) else getattr(value, "dtype", BOOL)


@cache
def _resolve_dtypes(ufunc: Any, *types: Any) -> Any:
    return ufunc.resolve_dtypes((*types, None))


def _select_value(condition: Any, if_true: Any, if_false: Any) -> Term:
    dtype = np.result_type(*[getattr(value, "dtype", value) for value in (if_true, if_false)])
    return apply_operator(np.where, make_term(condition, BOOL), make_term(if_true, dtype), make_term(if_false, dtype))


def _select_first(conditions: Sequence[Any], values: Sequence[Any], default: Any = 0) -> Any:
    cases = reversed(list(zip(conditions, values, strict=True)))
    return reduce(lambda other, case: _select_value(case[0], case[1], other), cases, default)


_ARRAY_FUNCTIONS: dict[Operator, Operator] = {
    np.where: _select_value,
    np.select: _select_first,
    np.clip: lambda value, low, high: np.minimum(np.maximum(value, low), high),
    np.zeros_like: lambda value: make_term(0, value.dtype),
    np.ones_like: lambda value: make_term(1, value.dtype),
}
_interned_terms: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()


def _intern_term(operator: Operator, args: tuple[Any, ...], dtype: np.dtype[Any]) -> Term:
    key = (operator, dtype, *[(arg.serial,) if type(arg) is Term else arg for arg in args])
    term = _interned_terms.get(key)
    if term is None:
        term = _interned_terms[key] = Term(operator, args, dtype)
    return term


def make_term(value: Any, dtype: Any = None) -> Term:
    """Convert a term, a number or a one-element array to a term of `dtype`."""
    if type(value) is Term:
        return value if dtype is None or value.dtype == dtype else value.astype(dtype)
    array = np.asarray(value) if dtype is None else np.asarray(value).astype(dtype)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise UnsupportedTermError("a definition uses an array of several lanes as a constant")
    bits = array.view(f"u{array.itemsize}").item()
    return _intern_term(decode_constant, (bits, array.dtype), array.dtype)


def make_input(name: str, dtype: Any, *indices: Term) -> Term:
    """Return a free variable, or with `indices` the application of an uninterpreted function."""
    return _intern_term(read_input, (name, *indices), np.dtype(dtype))


def apply_operator(operator: Operator, *args: Any) -> Term:
    """Return the term for `operator(*args)`, after constant folding and local simplification."""
    operands = [arg for arg in args if type(arg) is Term]
    if all(operand.constant is not None for operand in operands):
        with np.errstate(all="ignore"):
            values = [decode_constant(*arg.args) if type(arg) is Term else arg for arg in args]
            result = operator(*values)
        # The payload of a NaN result is unspecified, so it must stay symbolic.
        if result.dtype.kind != "f" or operator is reinterpret_value or not np.isnan(result):
            return make_term(result)
    if operator in COMMUTATIVE_OPERATORS:
        pair = sorted(args[:2], key=lambda term: (term.constant is not None, term.serial))
        args = (*pair, *args[2:])
    if operator in _SIMPLIFIERS and (simpler := _SIMPLIFIERS[operator](*args)) is not None:
        return simpler
    signature = tuple([(arg.dtype,) if type(arg) is Term else arg for arg in args])
    return _intern_term(operator, args, _get_result_dtype(operator, signature))


@cache
def _get_result_dtype(operator: Operator, signature: tuple[Any, ...]) -> Any:
    with np.errstate(all="ignore"):
        args = [np.ones((1, 1), arg[0]) if type(arg) is tuple else arg for arg in signature]
        return operator(*args).dtype


def _simplify_conversion(value: Term, dtype: np.dtype[Any]) -> Term | None:
    if value.dtype == dtype:
        return value
    if value.dtype.kind not in "iu" or dtype.kind not in "iu" or dtype.itemsize > value.itemsize:
        return None
    if dtype.itemsize == value.itemsize:
        return value.view(dtype)
    # A truncation moves towards the inputs, so that equal products have equal terms.
    is_integer = all(operand.dtype.kind in "iu" for operand in value.operands)
    if is_integer and value.operator in (convert_value, reinterpret_value):
        return value.operands[0].astype(dtype)
    if value.operator in (np.add, np.subtract, np.multiply):
        return apply_operator(value.operator, *[term.astype(dtype) for term in value.operands])
    return None


def _simplify_reinterpretation(value: Term, dtype: np.dtype[Any]) -> Term | None:
    if value.dtype == dtype:
        return value
    if value.itemsize != dtype.itemsize or BOOL in (dtype, value.dtype):
        raise UnsupportedTermError(f"a definition views {value.dtype} as {dtype}")
    return value.operands[0].view(dtype) if value.operator is reinterpret_value else None


def _simplify_selection(condition: Term, if_true: Term, if_false: Term) -> Term | None:
    if condition.constant is not None:
        return if_true if condition.constant else if_false
    return if_true if if_true is if_false else None


def _simplify_and(a: Term, b: Term) -> Term | None:
    return a if a is b or b.constant == (1 << b.width) - 1 else b if b.constant == 0 else None


def _simplify_or(a: Term, b: Term) -> Term | None:
    return a if a is b or b.constant == 0 else b if b.constant == (1 << b.width) - 1 else None


def _simplify_xor(a: Term, b: Term) -> Term | None:
    return make_term(0, a.dtype) if a is b else a if b.constant == 0 else None


def _simplify_product(a: Term, b: Term) -> Term | None:
    if a.dtype.kind != "i":
        return None
    unsigned = f"u{a.itemsize}"
    return apply_operator(np.multiply, a.view(unsigned), b.view(unsigned)).view(a.dtype)


_SIMPLIFIERS: dict[Operator, Callable[..., Term | None]] = {
    convert_value: _simplify_conversion,
    reinterpret_value: _simplify_reinterpretation,
    np.where: _simplify_selection,
    np.bitwise_and: _simplify_and,
    np.bitwise_or: _simplify_or,
    np.bitwise_xor: _simplify_xor,
    np.multiply: _simplify_product,
    np.invert: lambda a: a.operands[0] if a.operator is np.invert else None,
    np.equal: lambda a, b: make_term(True) if a is b and a.dtype.kind != "f" else None,
    np.not_equal: lambda a, b: apply_operator(np.invert, apply_operator(np.equal, a, b)),
}


def list_subterms(roots: Iterable[Term]) -> list[Term]:
    """Return `roots` and all the terms below them, each after its operands."""
    visited: dict[int, Term] = {}
    pending = list(roots)
    while pending:
        term = pending.pop()
        if term.serial not in visited:
            visited[term.serial] = term
            pending += term.operands
    return [visited[serial] for serial in sorted(visited)]


def list_inputs(roots: Iterable[Term]) -> list[Term]:
    return [term for term in list_subterms(roots) if term.operator is read_input]


def substitute_terms(root: Term, replacements: Iterable[tuple[Term, Any]]) -> Term:
    """Return `root` with the first term of each pair replaced by the second, simultaneously."""
    replaced = {old.serial: make_term(new, old.dtype) for old, new in replacements}
    for term in list_subterms([root]) if replaced else []:
        if term.serial not in replaced and any(arg.serial in replaced for arg in term.operands):
            args = [replaced.get(arg.serial, arg) if type(arg) is Term else arg for arg in term.args]
            replaced[term.serial] = (
                make_input(term.args[0], term.dtype, *args[1:])
                if term.operator is read_input
                else apply_operator(term.operator, *args)
            )
    return replaced.get(root.serial, root)


def evaluate_terms(roots: Sequence[Term], inputs: Mapping[int, Array]) -> list[Array]:
    """Compute `roots` with numpy. `inputs` has a column of values per input, by `serial`.

    Where two applications of one function have equal indices, the earlier one gives the value.
    """
    values: dict[int, Array] = {}
    applications: dict[str, list[Term]] = {}
    with np.errstate(all="ignore"):
        for term in list_subterms(roots):
            if term.operator is not read_input:
                args = [values[arg.serial] if type(arg) is Term else arg for arg in term.args]
                values[term.serial] = term.operator(*args)
                continue
            value = inputs[term.serial]
            for other in applications.setdefault(term.args[0], []):
                if not have_distinct_operands(term, other):
                    pairs = zip(term.operands, other.operands, strict=True)
                    tests = [values[a.serial] == values[b.serial] for a, b in pairs]
                    value = np.where(reduce(np.logical_and, tests), values[other.serial], value)
            applications[term.args[0]].append(term)
            values[term.serial] = value
    return [values[root.serial] for root in roots]


def have_distinct_operands(first: Term, second: Term) -> bool:
    """Return whether two applications have different constants at some operand index."""
    pairs = zip(first.operands, second.operands, strict=True)
    return any(a is not b and None not in (a.constant, b.constant) for a, b in pairs)
