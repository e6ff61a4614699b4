"""Symbolic models of the rule language's predicates and constant functions.

A predicate's model is a fact that holds whenever the matcher's test passes. A proof assumes it.
A predicate without a model contributes no assumption, which can only make a proof fail.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlower.rule_check.proof.environment import DISABLES_OPTIMIZATION, ENABLES_IEEE_MODE, Environment
from irlower.sim.semantics import arrays, floats, wave
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.floats import FORMATS
from irlower.sim.semantics.graph import GraphValue
from irlower.sim.semantics.graph.floating import APPROXIMATION_FLAGS
from irlower.sim.semantics.graph.values import get_half
from irlower.sim.semantics.wave import ExecMode


class Subject(NamedTuple):
    """The value that a predicate is applied to."""

    environment: Environment
    value: GraphValue
    is_root: bool
    root_type: str

    @property
    def number(self) -> Value:
        return self.value.bits.astype(np.uint64)


class PredicateModel(NamedTuple):
    # Takes a `Subject`, and for a relation the `GraphValue` of its second operand.
    get_fact: Callable[..., Value]
    # Whether the fact is also sufficient, so that `not` assumes its negation.
    is_exact: bool = False


# The predicates that test a flag of an operation, with the flag that its semantics then get.
FLAG_PREDICATES = {
    **{name: name for name in "nnan ninf nsz nuw nsw contract disjoint".split()},
    **{name: name for name in APPROXIMATION_FLAGS},
    "no_wrap": "nuw",
}
# These are about the graph's shape, register banks or encodings, and say nothing of a value.
STRUCTURAL_PREDICATES = frozenset(
    """constant plain packed scalar uniform may_fuse clampable invertible vector_compare
    after_vote literal smem_offset mubuf_offset global_offset flat_offset scratch_offset
    ds_offset mixable rounds_f16_to_zero""".split()
)


def _is_optimizing(subject: Subject) -> Value:
    return ~DISABLES_OPTIMIZATION


def _is_flushing_f32(subject: Subject) -> Value:
    mode = subject.environment.mode
    return mode.is_flushing_inputs(32) & mode.is_flushing_results(32)


def _is_keeping_f16(subject: Subject) -> Value:
    mode = subject.environment.mode
    return ~mode.is_flushing_inputs(16) & ~mode.is_flushing_results(16)


def _is_flushing_only_inputs(subject: Subject) -> Value:
    mode, width = subject.environment.mode, subject.value.width
    return mode.is_flushing_inputs(width) & ~mode.is_flushing_results(width)


def _is_canonical(subject: Subject) -> Value:
    """The matcher reads the value as the type of the rule's root."""
    value, mode = subject.value, subject.environment.mode
    if subject.root_type not in (f"f{value.width}", "v2f16"):
        return True
    is_pair = subject.root_type == "v2f16" and value.width == 32
    fact: Value = True
    for element in [get_half(value, False), get_half(value, True)] if is_pair else [value]:
        flushes = mode.is_flushing_inputs(element.width) | mode.is_flushing_results(element.width)
        must_flush = flushes & floats.is_denormal(element.as_float)
        fact = fact & ~must_flush & ~floats.is_signaling_nan(element.as_float)
    return fact


def _has_whole_quads(subject: Subject) -> Value:
    """The subject is computed in WQM, and there its quad is whole. Only the root runs in the mode
    that the rule's code does."""
    fact: Value = True
    for index in range(4):
        is_enabled = wave.is_lane_enabled(wave.ROOT_LANE & 0xFC | index)
        fact = fact & wave.compute_in_mode(is_enabled, ExecMode.WQM)
        fact = fact & is_enabled if subject.is_root else fact
    return fact


def _has_whole_wave(subject: Subject) -> Value:
    return int(ExecMode.WHOLE_WAVE) == wave.EXEC_MODE if subject.is_root else True


def _is_in_range(number: Value, start: int, stop: int) -> Value:
    return (number >= start) & (number < stop)


def _fits_signed(subject: Subject, width: int) -> Value:
    number = arrays.sign_extend(subject.value.bits, subject.value.width)
    return _is_in_range(number, -(1 << width - 1), 1 << width - 1)


def _is_dpp_control(subject: Subject) -> Value:
    control = subject.number
    has_dpp, has_broadcasts, has_row_share = subject.environment.query_target(
        lambda target: [target.has_feature(feature) for feature in ("dpp", "dpp_broadcasts", "dpp_fetch_inactive")]
    )
    is_row_shift = _is_in_range(control, 0x100, 0x130) & (control & 0xF != 0)
    is_wave_shift = _is_in_range(control, 0x130, 0x140) & (control & 3 == 0)
    return (
        ((control < 0x100) | is_row_shift | _is_in_range(control, 0x140, 0x142)) & has_dpp
        | (is_wave_shift | _is_in_range(control, 0x142, 0x144)) & has_broadcasts
        | _is_in_range(control, 0x150, 0x170) & has_row_share
    )


def _is_total_permutation(subject: Subject) -> Value:
    control = subject.number
    is_shift = _is_in_range(control, 0x100, 0x120) | _is_in_range(control, 0x130, 0x140)
    return ~is_shift & ~_is_in_range(control, 0x142, 0x144)


def _get_exponent_field(value: GraphValue) -> Value:
    float_format = FORMATS[value.width]
    return (value.bits & float_format.infinity_bits) >> float_format.mantissa_bits


def _has_exact_reciprocal(subject: Subject) -> Value:
    float_format = FORMATS[subject.value.width]
    is_power = subject.value.bits & arrays.get_bit_mask(float_format.mantissa_bits) == 0
    return is_power & _is_in_range(_get_exponent_field(subject.value), 1, 2 * float_format.bias)


def _is_moderate(subject: Subject) -> Value:
    low, high = (0.5, 8.0) if subject.value.width == 16 else (2.0**-90, 2.0**90)
    magnitude = np.abs(subject.value.as_float)
    return (magnitude >= low) & (magnitude <= high)


def _is_exact_half(subject: Subject) -> Value:
    bits = subject.value.bits
    is_normal = _is_in_range(_get_exponent_field(subject.value), 113, 143) & (bits & 0x1FFF == 0)
    return is_normal | (bits & 0x7FFFFFFF == 0)


def _compute_log2_ceil(number: Value) -> Value:
    """Return `(number - 1).bit_length()`, which is 1 for 0 as in Python."""
    length = 64 - arrays.count_leading_zeros(number - 1, 64)
    return np.where(number == 0, 1, length).astype(np.uint64)


def _compute_multiplier(divisor: Value, shift: Value) -> Value:
    return ((1 << 32 + shift) + divisor - 1) // divisor


def _has_short_magic(divisor: Value) -> Value:
    shift = _compute_log2_ceil(divisor) - 1
    error = _compute_multiplier(divisor, shift) * divisor - (1 << 32 + shift)
    return (divisor >= 2) & (error <= 1 << shift)


def _make_exact(get_fact: Callable[..., Value]) -> PredicateModel:
    return PredicateModel(get_fact, is_exact=True)


def _make_width_bound(width: int) -> PredicateModel:
    return PredicateModel(lambda x: x.number >> width == 0)


PREDICATE_MODELS = {
    "optimizing": _make_exact(_is_optimizing),
    "once": PredicateModel(_is_optimizing),
    "flushes_f32": _make_exact(_is_flushing_f32),
    "flushes_only_inputs": _make_exact(_is_flushing_only_inputs),
    "has_omod": _make_exact(lambda x: _is_flushing_f32(x) & ~ENABLES_IEEE_MODE),
    "keeps_f16": _make_exact(_is_keeping_f16),
    "clamp_drops_nan": _make_exact(lambda x: ~x.environment.mode.is_clamp_keeping_nan()),
    "wave64": _make_exact(lambda x: np.bool_(x.environment.mode.get_wave_size() == 64)),
    "canonical": PredicateModel(_is_canonical),
    "whole_quads": PredicateModel(_has_whole_quads),
    "whole_wave": PredicateModel(_has_whole_wave),
    **{f"fits_u{width}": _make_width_bound(width) for width in (8, 16, 24, 31)},
    "dword_aligned": PredicateModel(lambda x: x.number & 3 == 0),
    "fits_u32": _make_exact(lambda x: x.number >> 32 == 0),
    "fits_i24": PredicateModel(lambda x: _fits_signed(x, 24)),
    "fits_i32": _make_exact(lambda x: x.number + (1 << 31) < 1 << 32),
    "within_mask": PredicateModel(lambda x, mask: x.value.bits & ~mask.bits == 0),
    "at_most": PredicateModel(lambda x, y: x.value.bits <= y.bits),
    "at_most_signed": PredicateModel(lambda x, y: x.value.signed <= y.signed),
    "at_most_float": PredicateModel(lambda x, y: x.value.as_float < y.as_float),
    "power_of_two": _make_exact(lambda x: (x.number != 0) & (x.number & x.number - 1 == 0)),
    "low_mask": _make_exact(lambda x: _is_in_range(x.number, 1, arrays.MASK_32) & (x.number & x.number + 1 == 0)),
    "nonzero": _make_exact(lambda x: x.number != 0),
    "splat": _make_exact(lambda x: x.number >> 16 == x.number & 0xFFFF),
    "from_32": _make_exact(lambda x: _is_in_range(x.number, 32, 64)),
    "below_32": _make_exact(lambda x: x.number < 32),
    "divisor": _make_exact(lambda x: _is_optimizing(x) & _is_in_range(x.number, 2, 1 << 31)),
    "short_magic": _make_exact(lambda x: _has_short_magic(x.number)),
    "exact_reciprocal": _make_exact(_has_exact_reciprocal),
    "moderate": _make_exact(_is_moderate),
    "exact_half": _make_exact(_is_exact_half),
    "quad_perm": _make_exact(lambda x: x.number < 0x100),
    "total": _make_exact(_is_total_permutation),
    "dpp_control": _make_exact(_is_dpp_control),
}


def _compute_magic(value: GraphValue) -> Value:
    divisor = value.bits.astype(np.uint64)
    shift = _compute_log2_ceil(divisor) - _has_short_magic(divisor)
    return _compute_multiplier(divisor, shift).astype(np.uint32)


def _compute_signed_magic(value: GraphValue) -> Value:
    divisor = value.bits.astype(np.uint64)
    return ((1 << 31 + _compute_log2_ceil(divisor)) // divisor + 1).astype(np.uint32)


def _compute_reciprocal(value: GraphValue) -> Value:
    float_format = FORMATS[value.width]
    exponent = 2 * float_format.bias - _get_exponent_field(value)
    return value.bits & float_format.sign_mask | exponent << float_format.mantissa_bits


def _get_log2_ceil(value: GraphValue) -> Value:
    return _compute_log2_ceil(value.bits.astype(np.uint64)).astype(np.uint32)


# Each need only be correct under the predicate that the rule compiler requires for it.
CONSTANT_FUNCTION_MODELS: dict[str, Callable[..., Value]] = {
    "magic": _compute_magic,
    "magic_shift": lambda value: _get_log2_ceil(value) - 1,
    "signed_magic": _compute_signed_magic,
    "log2_ceil": _get_log2_ceil,
    "reciprocal": _compute_reciprocal,
    "as_half": lambda value: value.as_float.astype(np.float16),
}
