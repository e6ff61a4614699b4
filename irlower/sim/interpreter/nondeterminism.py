"""The nondeterministic choices that the IR leaves to a compiler.

The default interpretation matches the hardware instructions. If the machine code differs from it,
the trial is interpreted repeatedly with random choices.
"""

import math
from collections.abc import Iterator

import numpy as np

from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array

# A call of the generator costs more than an instruction, so numbers are drawn in advance.
_CHOICES_PER_DRAW = 128
_ERROR_WINDOW_COUNT = 4096


class NondeterministicChoices:
    """Random choices, one set per wave. Waves `n` and `n + pair_count` make the same discrete
    choices, and only the second adds rounding error, which identifies the results that
    approximations affect.
    """

    def __init__(self, seed: int, pair_count: int) -> None:
        self._random = np.random.default_rng(seed)
        self._pair_count = pair_count
        # A compiler deviates from the default in either a few operations or nearly all.
        self._deviation_probability = self._random.choice([0.1, 0.25, 0.5, 0.5, 0.9], pair_count)
        # A compiler repeats one choice along a chain or loop, which independent draws rarely do.
        self._uses_fixed_choice = self._random.random(pair_count) < 0.1
        # A GPU handles all operations of one kind identically, but kinds may differ.
        self._chooses_per_kind = self._random.random(pair_count) < 0.5
        self._choice_streams: dict[tuple[int, str], Iterator[Array]] = {}
        self._error_fractions = np.zeros(0)

    def _generate_choices(self, alternative_count: int, kind: str) -> Iterator[Array]:
        """Yield arrays with the choice of each wave: 0 for the default, or the number of an alternative."""
        shape, first_choice = (_CHOICES_PER_DRAW, self._pair_count), None
        while True:
            deviates = self._random.random(shape) < self._deviation_probability
            choices = self._random.integers(1, alternative_count + 1, shape, np.uint8) * deviates
            if kind:
                first_choice = choices[0] if first_choice is None else first_choice
                choices = np.where(self._chooses_per_kind, first_choice, choices)
            choices[:, self._uses_fixed_choice] = alternative_count
            yield from np.tile(choices, 2)

    def _draw_choice(self, alternative_count: int, kind: str = "") -> Array:
        key = alternative_count, kind
        if key not in self._choice_streams:
            self._choice_streams[key] = self._generate_choices(*key)
        return next(self._choice_streams[key])

    def _copy_to_waves(self, value: Array, *others: Array) -> Array:
        """Return a copy of `value` with a row for each wave, and as many columns as the widest of all arguments."""
        copy = np.empty((2 * self._pair_count, max([each.shape[1] for each in (value, *others)])), value.dtype)
        copy[:] = value
        return copy

    def choose_result(self, default_result: Array, *alternatives: Array, kind: str = "") -> Array:
        """Choose `default_result` or one of `alternatives` per wave. Some waves choose once per `kind`."""
        choice, result = self._draw_choice(len(alternatives), kind), self._copy_to_waves(default_result, *alternatives)
        for number, alternative in enumerate(alternatives, 1):
            waves = (choice == number).nonzero()[0]
            result[waves] = alternative if len(alternative) == 1 else alternative.take(waves, axis=0)
        return result

    def choose_zero_signs(self, value: Array, is_zero: Array) -> Array:
        """Choose per wave whether to negate the elements `is_zero` of `value`."""
        float_format = floats.get_float_format(value)
        signs = self._draw_choice(1)[:, None] * float_format.bits_dtype(float_format.sign_mask)
        return floats.bitcast_to_float(floats.bitcast_to_bits(value) ^ signs * is_zero)

    def _draw_error_fractions(self, shape: tuple[int, ...]) -> Array:
        """Return numbers in [-1, 1], of which half are -1 or 1: a random window of one table."""
        size = math.prod(shape)
        if len(self._error_fractions) < size + _ERROR_WINDOW_COUNT:
            self._error_fractions = self._random.uniform(-2, 2, size + _ERROR_WINDOW_COUNT).clip(-1, 1)
        start = int(self._random.random() * _ERROR_WINDOW_COUNT)
        return self._error_fractions[start : start + size].reshape(shape)

    def add_rounding_error(self, value: Array, error: Array) -> Array:
        """Perturb finite `value` by up to `error`. Half of the samples use the maximum error."""
        result = self._copy_to_waves(value, error)
        second_waves, error = result[self._pair_count :], error[-self._pair_count :]
        perturbation = self._draw_error_fractions(second_waves.shape) * error
        np.copyto(second_waves, second_waves + perturbation, "same_kind", np.isfinite(error))
        return result
