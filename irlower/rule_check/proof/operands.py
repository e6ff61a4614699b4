"""Symbolic machine operands, and the rule language's functions on them.

These mirror `isel/source_modifiers.py`: a modifier on a constant is applied to its bits at once,
while a modifier on a register takes effect in the instruction that reads it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from irlower.rule_check.proof.environment import Environment
from irlower.sim.semantics import wave
from irlower.sim.semantics.algebra import LANE, Value
from irlower.sim.semantics.graph.values import extract_half, join_halves
from irlower.sim.semantics.terms import UnsupportedTermError
from irlower.sim.semantics.wave import ExecMode


@dataclass(frozen=True)
class Source:
    bits: Value
    is_constant: bool = False
    neg: bool = False  # of the low element, in a packed instruction
    neg_high: bool = False
    abs: bool = False
    swap: bool = False
    is_result: bool = False  # of one of the rule's instructions
    clears_disabled_lanes: bool = False  # a lane mask whose bits for disabled lanes are 0

    @property
    def width(self) -> int:
        return int(self.bits.width)


@dataclass(frozen=True)
class Alternatives:
    """An operand whose form depends on what the rule matched."""

    condition: Value
    if_true: Operand
    if_false: Operand


type Operand = Source | Alternatives
type SourceFunction = Callable[[Source], Source]


def map_sources(function: SourceFunction, operand: Operand) -> Operand:
    if isinstance(operand, Source):
        return function(operand)
    branches = [map_sources(function, branch) for branch in (operand.if_true, operand.if_false)]
    return Alternatives(operand.condition, *branches)


def read_operand(read: Callable[[Source], Value], operand: Operand) -> Value:
    """Return the term that is `read(source)` for the selected alternative of `operand`."""
    if isinstance(operand, Source):
        return read(operand)
    branches = [read_operand(read, branch) for branch in (operand.if_true, operand.if_false)]
    if branches[0].dtype != branches[1].dtype:
        raise UnsupportedTermError("the alternatives of an operand matcher differ in width")
    return np.where(operand.condition, *branches)


def read_plain_bits(operand: Operand) -> Value:
    """The rule compiler has checked that `operand` carries no modifier."""
    return read_operand(lambda source: source.bits, operand)


def apply_sign_modifiers(bits: Value, neg: bool, absolute: bool) -> Value:
    sign_mask = 1 << bits.width - 1
    bits = bits & sign_mask - 1 if absolute else bits
    return bits ^ sign_mask if neg else bits


def resize_source(environment: Environment, source: Source, width: int) -> Value:
    """Return the `width` bits that an instruction finds in the register of `source`."""
    if source.width == width:
        return source.bits
    if source.width == 1:
        return _read_lane_mask(environment, source, width)
    if (source.width, width) == (32, 16):
        return extract_half(source.bits, False)
    if (source.width, width) == (16, 32):
        return join_halves(source.bits, environment.make_unspecified(16))
    raise UnsupportedTermError(f"a {source.width}-bit operand is read as {width} bits")


def _read_lane_mask(environment: Environment, source: Source, width: int) -> Value:
    stale = False if source.clears_disabled_lanes else environment.make_unspecified(1)
    bit = np.where(wave.is_lane_enabled(LANE), source.bits, stale)
    if width > environment.mode.get_wave_size():
        return environment.make_unspecified(width)
    return wave.pack_lane_mask(bit, width)


def require_half_register(environment: Environment, source: Source) -> None:
    """Where a 16-bit result clobbers the other half, the selector gives it a whole dword."""
    if source.is_result and source.width == 16:
        if not environment.mode.has_feature("keeps_other_half"):
            raise UnsupportedTermError("a 16-bit result that occupies a dword is used as a half")


def _negate_source(source: Source) -> Source:
    if source.is_constant:
        return replace(source, bits=apply_sign_modifiers(source.bits, True, False))
    return replace(source, neg=not source.neg)


def _negate_both(source: Source) -> Source:
    if source.is_constant:
        return replace(source, bits=source.bits ^ 0x80008000 & (1 << source.width) - 1)
    return replace(source, neg=not source.neg, neg_high=not source.neg_high)


def _take_absolute(source: Source) -> Source:
    if source.is_constant:
        return replace(source, bits=apply_sign_modifiers(source.bits, False, True))
    return replace(source, neg=False, abs=True)


def _swap_halves(source: Source) -> Source:
    if source.width != 32:
        raise UnsupportedTermError("swap of a 16-bit operand is not modelled")
    if source.is_constant:
        return replace(source, bits=source.bits >> 16 | source.bits << 16)
    return replace(source, swap=not source.swap)


def _take_half(source: Source, is_high: bool) -> Source:
    return replace(source, bits=extract_half(source.bits, is_high), is_result=False)


def _move_to_mode(exec_mode: ExecMode) -> SourceFunction:
    return lambda source: Source(wave.compute_in_mode(source.bits, exec_mode), source.is_constant)


# The operand functions that need only the operand. `right_side.py` has the others.
SOURCE_FUNCTIONS: dict[str, SourceFunction] = {
    "keep": lambda source: source,
    "neg": _negate_source,
    "neg_both": _negate_both,
    "abs": _take_absolute,
    "swap": _swap_halves,
    "lo": lambda source: _take_half(source, False),
    "hi": lambda source: _take_half(source, True),
    "vgpr": lambda source: replace(source, is_constant=False),
    "redone": lambda source: replace(source, clears_disabled_lanes=True),
    "wqm": _move_to_mode(ExecMode.WQM),
    "soft_wqm": _move_to_mode(ExecMode.SOFT_WQM),
    "strict_wqm": _move_to_mode(ExecMode.STRICT_WQM),
    "whole_wave": _move_to_mode(ExecMode.WHOLE_WAVE),
}
