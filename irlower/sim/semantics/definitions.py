"""Instruction definitions: mnemonics, operand types, and a function over the algebra of `algebra.py`.

    define_instruction("v_xnor_b32", "u32 <- u32 u32", lambda a, b: ~(a ^ b))

The types are `u`, `i` and `f` with a width; `b` with a width for float bits, which accept neg and
abs but are never flushed; `mask` for a lane mask; and `scc`. A definition does not handle
modifiers, 16-bit selection, DPP or the denormal mode. An integer result may be wider than its type.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from irlower.ir.module import Function
from irlower.sim.semantics import floats
from irlower.sim.semantics.algebra import Value, apply_if
from irlower.sim.semantics.arrays import Array, get_lane_ids, get_storage_dtype
from irlower.target import processors
from irlower.target.attributes import F16_ROUND_TO_ZERO
from irlower.target.subtarget import Target

_DX10_CLAMP_BIT = 1 << 8
_IEEE_BIT = 1 << 9
_CARRY_MNEMONIC = re.compile(r"v_(add|sub|subrev)_([ui]32)")


class ModeRegister:
    """The value of the MODE register, interpreted for `target`."""

    def __init__(self, bits: int, target: Target) -> None:
        self.bits = bits
        self.target = target

    @staticmethod
    def from_function(function: Function, target: Target) -> ModeRegister:
        bits = 0 if function.attributes.get("amdgpu-dx10-clamp") == "false" else _DX10_CLAMP_BIT
        bits |= _IEEE_BIT if function.attributes.get("amdgpu-ieee") == "true" else 0
        bits |= floats.TOWARD_ZERO << 2 if function.attributes.get(F16_ROUND_TO_ZERO) == "true" else 0
        for width, shift in ((32, 4), (64, 6)):
            flushes_results, flushes_inputs = function.get_denormal_mode(width)
            bits |= ((not flushes_results) << 1 | (not flushes_inputs)) << shift
        return ModeRegister(bits, target)

    def query_target[Answer](self, query: Callable[[Target], Answer]) -> Answer:
        """Definitions read the target through this, so that one proof can serve all targets that answer alike."""
        return query(self.target)

    def has_feature(self, feature: str) -> bool:
        return self.query_target(lambda target: feature in target.features)

    def is_at_least(self, generation: int) -> bool:
        return self.query_target(lambda target: target.generation >= generation)

    def get_wave_size(self) -> int:
        return self.query_target(lambda target: target.wave_size)

    def get_lane_ids(self) -> Value:
        return get_lane_ids(self.get_wave_size())

    def get_rounding_mode(self, width: int) -> int:
        return self.bits >> (0 if width == 32 else 2) & 3

    # The prover's subclass returns terms from the next three methods.

    def is_flushing_inputs(self, width: int) -> Value:
        return not self.bits >> (4 if width == 32 else 6) & 1

    def is_flushing_results(self, width: int) -> Value:
        return not self.bits >> (5 if width == 32 else 7) & 1

    def is_dx10_clamp_disabled(self) -> Value:
        return not self.bits & _DX10_CLAMP_BIT

    def is_omod_enabled(self, width: int) -> Value:
        return self.is_at_least(processors.GFX12) or (self.is_flushing_results(width) and not self.bits & _IEEE_BIT)

    def is_clamp_keeping_nan(self) -> Value:
        return self.is_dx10_clamp_disabled() & (not self.is_at_least(processors.GFX12))

    def apply_clamp(self, value: Value) -> Value:
        return apply_if(
            self.is_clamp_keeping_nan(),
            lambda clamped: np.where(np.isnan(value), value, clamped),
            floats.clamp_to_unit(value),
        )


class OperandType:
    """The type of one operand."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_boolean = name in ("mask", "scc")
        self.width = 1 if self.is_boolean else int(name[1:])
        self.is_float = name[0] == "f"
        self.has_sign_modifiers = name[0] in "fb"
        self.bits_dtype: Any = np.bool_ if self.is_boolean else get_storage_dtype(self.width)
        self.dtype: Any = np.dtype(f"{name[0]}{self.width // 8}" if name[0] in "fi" else self.bits_dtype)


OPERAND_TYPES = {
    name: OperandType(name)
    for name in ["mask", "scc", *(f"{sort}{width}" for sort in "uifb" for width in (16, 32, 64))]
}


@dataclass(frozen=True, eq=False)
class InstructionSemantics:
    results: tuple[OperandType, ...]
    sources: tuple[OperandType, ...]
    function: Callable[..., Any]
    rounds: bool = False  # `function` takes the rounding mode last
    takes_mode: bool = False  # `function` takes the `ModeRegister` last
    accumulates: bool = False  # the last source is the destination, and is implicit in assembly
    transcendental: bool = False
    selects: bool = False  # min, max and med3, which ignore the denormal mode before gfx9
    keeps_half_on_gfx9: bool = False  # other 16-bit results clear the high half until gfx10

    @cached_property
    def _rounding_width(self) -> int:
        widths = {operand_type.width for operand_type in self.results + self.sources if operand_type.is_float}
        return 32 if widths == {32} else 64

    def is_f32_result_flushed(self, mode: ModeRegister) -> bool:
        """Return True if the first result is an f32 that cannot be denormal under `mode`."""
        flushes = not self.selects or mode.has_feature("minmax_flushes")
        return self.results[0].name == "f32" and flushes and mode.is_flushing_results(32)

    def compute_results(
        self, words: list[Array], mode: ModeRegister, clamp: bool = False, omod: float = 1.0, flushed_mask: int = 0
    ) -> list[Array]:
        """Return the result bits for the source bits `words`, applying `mode`, `clamp` and `omod`.

        Bit n of `flushed_mask` states that `words[n]` holds no denormal, which saves flushing it.
        """
        flushes = not self.selects or mode.has_feature("minmax_flushes")
        saturates = clamp and not self.results[0].is_float
        values: list[Any] = []
        for operand_type, word in zip(self.sources, words, strict=True):
            value = word.view(operand_type.dtype)
            if operand_type.is_float:
                if not flushed_mask >> len(values) & 1:
                    value = floats.flush_if(flushes and mode.is_flushing_inputs(operand_type.width), value)
            elif saturates and operand_type.width in (16, 32):
                value = value.astype(np.int64)
            values.append(value)
        if self.rounds:
            values.append(mode.get_rounding_mode(self._rounding_width))
        elif self.takes_mode:
            values.append(mode)
        computed = self.function(*values)
        first, *flags = computed if isinstance(computed, tuple) else (computed,)
        operand_type = self.results[0]
        if operand_type.is_float:
            first = _apply_output_modifiers(first.astype(operand_type.dtype, copy=False), mode, flushes, clamp, omod)
            return [first.view(operand_type.bits_dtype), *flags]
        if saturates and not operand_type.is_boolean:
            limits = np.iinfo(operand_type.dtype)
            first = np.clip(first, limits.min, limits.max)
        return [first.astype(operand_type.bits_dtype, copy=False), *flags]


def _apply_output_modifiers(value: Array, mode: ModeRegister, flushes: bool, clamp: bool, omod: float) -> Value:
    width = value.itemsize * 8
    value = floats.flush_if(flushes and mode.is_flushing_results(width), value)
    if omod != 1.0:  # adding zero turns -0 into +0
        value = apply_if(mode.is_omod_enabled(width), lambda x: floats.flush_denormals(x * omod) + 0.0, value)
    return mode.apply_clamp(value) if clamp else value


SEMANTICS: dict[str, InstructionSemantics] = {}
_TYPE_PLACEHOLDERS = {
    "{f}": ("f16", "f32", "f64"),
    "{i}": ("i16", "u16", "i32", "u32", "i64", "u64"),
    "{w}": ("32", "64"),
}


def define_instruction(names: str, signature: str, function: Callable[..., Any], **traits: bool) -> None:
    """Define an instruction under each of `names`.

    `{f}` expands to every float type, `{i}` to every integer type and `{w}` to 32 and 64. Whether a
    GPU supports each expansion is not checked.
    """
    for placeholder, choices in _TYPE_PLACEHOLDERS.items():
        if placeholder in names:
            for choice in choices:
                expanded = [text.replace(placeholder, choice) for text in (names, signature)]
                define_instruction(expanded[0], expanded[1], function, **traits)
            return
    results, sources = [tuple(OPERAND_TYPES[type_name] for type_name in side.split()) for side in signature.split("<-")]
    for name in names.split():
        SEMANTICS[name] = InstructionSemantics(results, sources, function, **traits)


def find_semantics(mnemonic: str, generation: int) -> InstructionSemantics | None:
    """Look up an assembly mnemonic. `v_add_u32` and `v_add_i32` write a carry up to gfx8, but not on gfx9."""
    if match := _CARRY_MNEMONIC.fullmatch(mnemonic):
        return SEMANTICS.get(f"v_{match[1]}_co_u32" if generation < processors.GFX9 else f"v_{match[1]}_nc_{match[2]}")
    return SEMANTICS.get(mnemonic.replace("v_dual_", "v_").replace("v_cmpx_", "v_cmp_"))


def find_packed_semantics(mnemonic: str) -> InstructionSemantics | None:
    """Return the 16-bit instruction that the `v_pk` instruction `mnemonic` applies to each half."""
    semantics = SEMANTICS.get(re.sub(r"^v_(add|sub)_(?=[ui])", r"v_\1_nc_", mnemonic.replace("v_pk_", "v_")))
    return semantics if semantics and all(source.width == 16 for source in semantics.sources) else None
