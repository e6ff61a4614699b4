"""Separates mismatches from the differences that another interpretation of the IR permits."""

import math
from dataclasses import dataclass
from itertools import batched

import numpy as np

from irlower.sim.check.compare import OutputDifference, ResultComparison, is_per_wave_output
from irlower.sim.check.harness import DifferentialHarness
from irlower.sim.check.test_inputs import DEFAULT_TRIALS, InputBatch
from irlower.sim.interpreter import NondeterministicChoices
from irlower.sim.semantics.arrays import Array

# Pairs of random interpretations: first for every differing trial, then before reporting a mismatch.
_INITIAL_CHOICE_PAIRS = 6
_RETRY_CHOICE_PAIRS = 96


@dataclass
class ToleranceFilter:
    harness: DifferentialHarness
    comparison: ResultComparison
    batch: InputBatch
    step_limit: int
    seed: int
    permitted_count: int = 0  # of the differences removed from `comparison`

    def find_first_mismatch(self, batch_size: int) -> OutputDifference | None:
        """`batch_size` is the wave count that fits the memory limit; one interpretation takes up to three times it."""
        comparison, group_size = self.comparison, batch_size // 4 + 1
        if not any(lanes.any() for lanes in comparison.difference_masks.values()):
            return None
        if self.harness.analysis.has_independent_quads and not any(map(is_per_wave_output, comparison.names)):
            self._filter_quads(group_size * self.harness.analysis.target.wave_size // 4)
        # A helper lane's store is reported first, since other differences may follow from it.
        helper_waves = set(np.nonzero(comparison.helper_stores)[0].tolist())
        differing = sorted(comparison.get_differing_waves(), key=lambda wave: wave not in helper_waves)
        retry_pair_count = max(_INITIAL_CHOICE_PAIRS, _RETRY_CHOICE_PAIRS * batch_size // DEFAULT_TRIALS)
        for waves in batched(differing, group_size, strict=False):
            self._filter_differences(np.array(waves), _INITIAL_CHOICE_PAIRS, self.seed)
            for wave in waves:
                for retry in range(math.ceil(_RETRY_CHOICE_PAIRS / retry_pair_count)):
                    if next(comparison.iter_differences(wave), None):
                        self._filter_differences(np.array([wave]), retry_pair_count, self.seed + retry)
                if difference := next(comparison.iter_differences(wave), None):
                    return difference
        return None

    def _filter_quads(self, max_quad_count: int) -> None:
        """Interpret only the quads that differ, if they are few. Otherwise whole waves are faster."""
        waves, lanes = self.comparison.get_differing_quads()
        if len(waves) <= max_quad_count:
            self._filter_differences(waves, _INITIAL_CHOICE_PAIRS, self.seed, lanes)

    def _filter_differences(self, waves: Array, pair_count: int, seed: int, lanes: Array | None = None) -> None:
        repeats = np.tile(np.arange(len(waves)), 2 * pair_count)
        if lanes is None:
            inputs = self.batch.select_waves(waves[repeats])
        else:
            inputs = self.batch.select_quads(waves[repeats], lanes[repeats])
        choices = NondeterministicChoices(seed, len(repeats) // 2)
        alternatives = self.harness.interpret_ir(inputs, self.step_limit, choices)
        self.permitted_count += self.comparison.filter_permitted_differences(waves, alternatives, lanes)
