"""The SMT back end: encodes terms as SMT-LIB text, with no dependence on a solver.

Every term is a Boolean or a bit vector; a float is its bit pattern. SMT-LIB has a single NaN, so a
rounded result is a fresh bit vector that is constrained to denote the IEEE result. A NaN result is
therefore quiet, with an unspecified sign and payload.

An operator without an encoding is an uninterpreted function. That only adds behaviours, so an
unsatisfiable formula stays a proof. Callers use the same mechanism to abstract expensive operators.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irlower.sim.semantics import arrays, floats
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.floats import FORMATS, FloatFormat
from irlower.sim.semantics.terms import (
    BOOL,
    COMMUTATIVE_OPERATORS,
    Operator,
    Term,
    convert_value,
    decode_constant,
    have_distinct_operands,
    list_subterms,
    read_input,
    reinterpret_value,
)

_ROUNDING_MODES = {floats.NEAREST: "RNE", floats.UPWARD: "RTP", floats.DOWNWARD: "RTN", floats.TOWARD_ZERO: "RTZ"}
_LDEXP_EXTRA_EXPONENT_BITS = 3  # enough to make any clipped scaling exact

# In a template, {0} and {1} are the operands; {zero} and {sign} are constants of their width.
_BOOLEAN_TEMPLATES: dict[Operator, str] = {
    np.bitwise_and: "(and {0} {1})",
    np.bitwise_or: "(or {0} {1})",
    np.bitwise_xor: "(xor {0} {1})",
    np.invert: "(not {0})",
    np.equal: "(= {0} {1})",
}
_INTEGER_TEMPLATES: dict[Operator, str] = {
    np.add: "(bvadd {0} {1})",
    np.subtract: "(bvsub {0} {1})",
    np.multiply: "(bvmul {0} {1})",
    np.negative: "(bvneg {0})",
    np.bitwise_and: "(bvand {0} {1})",
    np.bitwise_or: "(bvor {0} {1})",
    np.bitwise_xor: "(bvxor {0} {1})",
    np.invert: "(bvnot {0})",
    np.left_shift: "(bvshl {0} {1})",
    np.equal: "(= {0} {1})",
}
_UNSIGNED_TEMPLATES: dict[Operator, str] = {
    np.right_shift: "(bvlshr {0} {1})",
    np.floor_divide: "(ite (= {1} {zero}) {zero} (bvudiv {0} {1}))",
    np.remainder: "(ite (= {1} {zero}) {zero} (bvurem {0} {1}))",
    np.absolute: "{0}",
    np.less: "(bvult {0} {1})",
    np.less_equal: "(bvule {0} {1})",
    np.greater: "(bvugt {0} {1})",
    np.greater_equal: "(bvuge {0} {1})",
    np.minimum: "(ite (bvult {0} {1}) {0} {1})",
    np.maximum: "(ite (bvult {0} {1}) {1} {0})",
}
_SIGNED_TEMPLATES: dict[Operator, str] = {
    np.right_shift: "(bvashr {0} {1})",
    np.absolute: "(ite (bvslt {0} {zero}) (bvneg {0}) {0})",
    np.less: "(bvslt {0} {1})",
    np.less_equal: "(bvsle {0} {1})",
    np.greater: "(bvsgt {0} {1})",
    np.greater_equal: "(bvsge {0} {1})",
    np.minimum: "(ite (bvslt {0} {1}) {0} {1})",
    np.maximum: "(ite (bvslt {0} {1}) {1} {0})",
}
# {a} and {b} are the operands as floats.
_FLOAT_TEMPLATES: dict[Operator, str] = {
    np.negative: "(bvxor {0} {sign})",
    np.absolute: "(bvand {0} (bvnot {sign}))",
    np.copysign: "(bvor (bvand {0} (bvnot {sign})) (bvand {1} {sign}))",
    np.signbit: "(bvslt {0} {zero})",
    np.isnan: "(fp.isNaN {a})",
    np.isinf: "(fp.isInfinite {a})",
    np.isfinite: "(not (or (fp.isNaN {a}) (fp.isInfinite {a})))",
    np.equal: "(fp.eq {a} {b})",
    np.less: "(fp.lt {a} {b})",
    np.less_equal: "(fp.leq {a} {b})",
    np.greater: "(fp.gt {a} {b})",
    np.greater_equal: "(fp.geq {a} {b})",
    np.minimum: "(ite (or (fp.isNaN {a}) (fp.lt {a} {b})) {0} {1})",
    np.maximum: "(ite (or (fp.isNaN {a}) (fp.gt {a} {b})) {0} {1})",
    floats.flush_denormals: "(ite (fp.isSubnormal {a}) (bvand {0} {sign}) (ite (fp.isNaN {a}) (bvor {0} {quiet}) {0}))",
}
_TEMPLATES_BY_KIND = {
    "b": _BOOLEAN_TEMPLATES,
    "u": _INTEGER_TEMPLATES | _UNSIGNED_TEMPLATES,
    "i": _INTEGER_TEMPLATES | _SIGNED_TEMPLATES,
    "f": _FLOAT_TEMPLATES,
}
# These give a value of the float sort.
_ROUNDING_TEMPLATES: dict[Operator, str] = {
    np.add: "(fp.add RNE {a} {b})",
    np.subtract: "(fp.sub RNE {a} {b})",
    np.multiply: "(fp.mul RNE {a} {b})",
    np.divide: "(fp.div RNE {a} {b})",
    np.sqrt: "(fp.sqrt RNE {a})",
    np.floor: "(fp.roundToIntegral RTN {a})",
    np.ceil: "(fp.roundToIntegral RTP {a})",
    np.trunc: "(fp.roundToIntegral RTZ {a})",
    np.rint: "(fp.roundToIntegral RNE {a})",
    floats.add_floats: "(fp.add {rounding} {a} {b})",
    floats.multiply_floats: "(fp.mul {rounding} {a} {b})",
    floats.compute_fma: "(fp.fma {rounding} {a} {b} {c})",
}


def _split_float(value: Value) -> tuple[Value, Value]:
    """Return the mantissa and exponent of `frexp`, with integer operations."""
    float_format = floats.get_float_format(value)
    bits, fraction_width = floats.bitcast_to_bits(value), float_format.mantissa_bits
    magnitude = bits & float_format.sign_mask - 1
    leading_zeros = arrays.count_leading_zeros(magnitude, float_format.bits)
    shift = np.maximum(leading_zeros - (float_format.bits - 1 - fraction_width), 0)
    normalized = magnitude << shift.astype(bits.dtype)
    exponent = (normalized >> fraction_width).astype(np.int64) - shift - (float_format.bias - 1)
    fraction = normalized & arrays.get_bit_mask(fraction_width)
    mantissa = bits & float_format.sign_mask | float_format.bias - 1 << fraction_width | fraction
    is_special = ~np.isfinite(value) | (value == 0)
    return (
        np.where(is_special, floats.flush_denormals(value), floats.bitcast_to_float(mantissa)),
        np.where(is_special, 0, exponent).astype(np.int32),
    )


def _count_set_bits(value: Value) -> Value:
    bits = np.abs(value).view(f"u{value.itemsize}")
    counts = [(bits >> index & 1).astype(np.uint8) for index in range(value.width)]
    while len(counts) > 1:
        counts = [a + b for a, b in zip(counts[::2], counts[1::2], strict=True)]
    return counts[0]


# Operators that are encoded through simpler ones.
_EXPANSIONS: dict[Operator, Callable[[Term], Term]] = {
    floats.get_frexp_mantissa: lambda value: _split_float(value)[0],
    floats.get_frexp_exponent: lambda value: _split_float(value)[1],
    np.bitwise_count: _count_set_bits,
}


def _format_number(value: int, width: int) -> str:
    return f"(_ bv{value & (1 << width) - 1} {width})"


def _format_sort(term: Term) -> str:
    return "Bool" if term.dtype == BOOL else f"(_ BitVec {term.width})"


def _format_float_sort(float_format: FloatFormat, extra_exponent_bits: int = 0) -> str:
    significand_bits = float_format.mantissa_bits + 1
    return f"{float_format.bits - significand_bits + extra_exponent_bits} {significand_bits}"


def _get_rounding_mode(term: Term) -> str:
    last = term.args[-1]
    return _ROUNDING_MODES[last if type(last) is int else floats.NEAREST]


def _resize_bits(text: str, width: int, new_width: int, is_signed: bool) -> str:
    if new_width <= width:
        return f"((_ extract {new_width - 1} 0) {text})"
    return f"((_ {'sign' if is_signed else 'zero'}_extend {new_width - width}) {text})"


class SmtScript:
    """The declarations and assertions for a conjunction of Boolean terms.

    `text` is the SMT-LIB script, and `get_name` gives the symbol of a term in it. Terms for which
    `is_abstract` holds are uninterpreted; `uninterpreted` lists all such terms, inputs excepted.
    """

    def __init__(self, assertions: Sequence[Term], is_abstract: Callable[[Term], bool] = lambda term: False) -> None:
        self.uninterpreted: list[Term] = []
        self._is_abstract = is_abstract
        self._names: dict[int, str] = {}
        self._lines: list[str] = []
        self._applications: dict[tuple[Any, ...], list[Term]] = {}
        self._encode_terms(assertions)
        self._lines += [f"(assert {self.get_name(term)})" for term in assertions]
        self.text = "\n".join(self._lines)

    def get_name(self, term: Term) -> str:
        return self._names[term.serial]

    def _encode_terms(self, roots: Sequence[Term]) -> None:
        for term in list_subterms(roots):
            if term.serial not in self._names:
                self._names[term.serial] = self._encode_term(term)

    def _encode_term(self, term: Term) -> str:
        operator = term.operator
        if operator is decode_constant:
            bits = term.args[0]
            return str(bool(bits)).lower() if term.width == 1 else _format_number(bits, term.width)
        if operator is reinterpret_value:
            return self.get_name(term.operands[0])
        if operator is read_input or self._is_abstract(term):
            return self._declare_application(term)
        if operator in _EXPANSIONS:
            expansion = _EXPANSIONS[operator](*term.args)
            self._encode_terms([expansion])
            return self.get_name(expansion)
        if expression := self._encode_exact_operation(term):
            name = f"t{len(self._lines)}"
            self._lines.append(f"(define-fun {name} () {_format_sort(term)} {expression})")
            return name
        if expression := self._encode_rounded_operation(term):
            name = self._declare_result(term)
            self._lines.append(f"(assert (= {self._format_float(name, term)} {expression}))")
            return name
        return self._declare_application(term)

    def _declare_result(self, term: Term) -> str:
        name = f"t{len(self._lines)}"
        self._lines.append(f"(declare-const {name} {_format_sort(term)})")
        if term.dtype.kind == "f" and term.operator in _QUIETING_OPERATORS:
            quiet = _format_number(FORMATS[term.width].quiet_bit, term.width)
            is_nan = f"(fp.isNaN {self._format_float(name, term)})"
            self._lines.append(f"(assert (=> {is_nan} (= (bvand {name} {quiet}) {quiet})))")
        return name

    def _declare_application(self, term: Term) -> str:
        """Encode an uninterpreted function by Ackermann's reduction: equal operands imply equal
        results. That keeps the script within the theories that solvers bit-blast."""
        name = self._declare_result(term)
        if term.operator is not read_input:
            self.uninterpreted.append(term)
        key = (term.operator, *[(arg.dtype,) if type(arg) is Term else arg for arg in term.args])
        commutes = term.operator in COMMUTATIVE_OPERATORS
        operands = [self.get_name(operand) for operand in term.operands]
        for other in self._applications.setdefault(key, []):
            if commutes or not have_distinct_operands(term, other):
                for order in [operands, operands[1::-1] + operands[2:]][: 1 + commutes]:
                    pairs = zip(order, map(self.get_name, other.operands), strict=True)
                    premise = " ".join(f"(= {a} {b})" for a, b in pairs)
                    conclusion = f"(= {name} {self.get_name(other)})"
                    self._lines.append(f"(assert (=> (and true {premise}) {conclusion}))")
        self._applications[key].append(term)
        return name

    @staticmethod
    def _format_float(name: str, term: Term) -> str:
        return f"((_ to_fp {_format_float_sort(FORMATS[term.width])}) {name})"

    def _fill_template(self, template: str, term: Term) -> str:
        first = term.operands[0]
        names = [self.get_name(operand) for operand in term.operands]
        fields = {"zero": _format_number(0, first.width), "sign": _format_number(1 << first.width - 1, first.width)}
        if first.dtype.kind == "f":
            fields["quiet"] = _format_number(FORMATS[first.width].quiet_bit, first.width)
            fields["rounding"] = _get_rounding_mode(term)
            fields |= zip("abc", map(self._format_float, names, term.operands, strict=True), strict=False)
        return template.format(*names, **fields)

    def _encode_exact_operation(self, term: Term) -> str:
        """Return the expression for an operation that gives bits or a Boolean, or ""."""
        first = term.operands[0]
        name, kind = self.get_name(first), first.dtype.kind
        if term.operator is np.where:
            return f"(ite {' '.join(map(self.get_name, term.operands))})"
        if term.operator is floats.to_integer:
            return self._encode_saturating_conversion(term, *term.args)
        if term.operator is convert_value and kind == "b":
            one = np.ones(1, term.dtype).view(f"u{term.itemsize}").item()
            return f"(ite {name} {_format_number(one, term.width)} {_format_number(0, term.width)})"
        if term.operator is convert_value and kind in "iu" and term.dtype.kind != "f":
            if term.dtype == BOOL:
                return f"(distinct {name} {_format_number(0, first.width)})"
            return _resize_bits(name, first.width, term.width, kind == "i")
        template = _TEMPLATES_BY_KIND[kind].get(term.operator, "")
        is_homogeneous = all(operand.dtype == first.dtype for operand in term.operands)
        return self._fill_template(template, term) if template and is_homogeneous else ""

    def _encode_saturating_conversion(self, term: Term, value: Term, width: int, is_signed: bool) -> str:
        source = self._format_float(self.get_name(value), value)
        limit = 1 << width - is_signed
        low, high = _format_number(-limit * is_signed, width), _format_number(limit - 1, width)
        # A limit beyond the source format's range rounds to infinity, which still saturates.
        bound = f"((_ to_fp {_format_float_sort(FORMATS[value.width])}) RNE {limit}.0)"
        is_below = f"(fp.leq {source} (fp.neg {bound}))"
        result = (
            f"(ite (fp.isNaN {source}) {_format_number(0, width)}"
            f" (ite (fp.geq {source} {bound}) {high}"
            f" (ite {is_below if is_signed else f'(fp.isNegative {source})'} {low}"
            f" ((_ fp.to_{'s' if is_signed else 'u'}bv {width}) RTZ {source}))))"
        )
        return _resize_bits(result, width, term.width, is_signed)

    def _encode_rounded_operation(self, term: Term) -> str:
        """Return the expression, of a float sort, for an operation that rounds, or ""."""
        if term.dtype.kind != "f":
            return ""
        first = term.operands[0]
        if term.operator in (convert_value, floats.round_to_format):
            name, kind = self.get_name(first), first.dtype.kind
            source = self._format_float(name, first) if kind == "f" else name
            function = "to_fp_unsigned" if kind == "u" else "to_fp"
            sort = _format_float_sort(FORMATS[term.width])
            return f"((_ {function} {sort}) {_get_rounding_mode(term)} {source})"
        if term.operator is floats.compute_ldexp:
            return self._encode_ldexp(term, *term.operands)
        template = _ROUNDING_TEMPLATES.get(term.operator, "")
        is_homogeneous = all(operand.dtype == term.dtype for operand in term.operands)
        return self._fill_template(template, term) if template and is_homogeneous else ""

    def _encode_ldexp(self, term: Term, value: Term, exponent: Term) -> str:
        """Multiply exactly in a format with a wider exponent, and round once."""
        float_format = FORMATS[term.width]
        field_width = term.width - 1 - float_format.mantissa_bits + _LDEXP_EXTRA_EXPONENT_BITS
        limit = 3 * float_format.bias
        field: Value = np.clip(exponent.astype(np.int64), -limit, limit)
        field = field + (1 << field_width - 1) - 1
        self._encode_terms([field])
        power = (
            f"(fp #b0 {_resize_bits(self.get_name(field), 64, field_width, False)}"
            f" {_format_number(0, float_format.mantissa_bits)})"
        )
        wide_sort = _format_float_sort(float_format, _LDEXP_EXTRA_EXPONENT_BITS)
        wide = f"((_ to_fp {wide_sort}) RNE {self._format_float(self.get_name(value), value)})"
        sort, rounding = _format_float_sort(float_format), _get_rounding_mode(term)
        return f"((_ to_fp {sort}) {rounding} (fp.mul RNE {wide} {power}))"


_QUIETING_OPERATORS = {*_ROUNDING_TEMPLATES, convert_value, floats.round_to_format, floats.compute_ldexp}
