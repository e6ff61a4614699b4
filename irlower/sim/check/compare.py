"""Comparison of the emulator's outputs with the interpreter's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from irlower.sim.runtime.execution_result import FLAGS_CHANNEL, ExecutionResult, ShaderOutput
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import MASK_32, Array, expand_to_quads

MEMORY_OUTPUT = "memory"


@dataclass(frozen=True)
class OutputDifference:
    name: str  # output name, or `MEMORY_OUTPUT`
    wave: int
    column: int  # lane, or index into the wave's stored dwords


class ResultComparison:
    """The `expected` and `actual` outputs as arrays of equal shape. Stored memory is one more output."""

    def __init__(self, expected: ExecutionResult, actual: ExecutionResult) -> None:
        self.names = sorted(expected.outputs.keys() | actual.outputs.keys())
        self.stores = np.concatenate([actual.memory.get_visible_stores(), expected.memory.get_visible_stores()])
        self.stores["writer"][len(actual.memory.get_visible_stores()) :] = 0
        if len(self.stores):
            self.names.append(MEMORY_OUTPUT)
            self._tabulate_stores(len(expected.ub_lanes))
        self.expected = {name: self.get_output(expected, name) for name in self.names}
        self.actual = {name: self.get_output(actual, name) for name in self.names}
        self.compared_count = 0
        self.exporting_lane_count = 0
        self.difference_masks: dict[str, Array] = {}
        for name in self.names:
            comparable = ~self.get_ub_lanes(expected, name) & ~actual.hit_step_limit[:, None]
            self.difference_masks[name] = comparable & ~compare_outputs(self.expected[name], self.actual[name])
            output = self.expected[name]
            if name.endswith(FLAGS_CHANNEL):
                self.exporting_lane_count += int((comparable & output.present).sum())
            else:
                self.compared_count += int((comparable & output.present & (output.unknown != MASK_32)).sum())
        self.helper_stores = self._find_helper_stores(expected)

    def _find_helper_stores(self, expected: ExecutionResult) -> Array:
        """The stored dwords that differ, and that the code wrote last from a lane that is not live.

        A lane that is killed later may store before that, so then the IR must store nothing there.
        """
        if MEMORY_OUTPUT not in self.difference_masks or not self.difference_masks[MEMORY_OUTPUT].any():
            return np.zeros((len(expected.ub_lanes), 0), bool)
        lanes = self.stores["lane"].astype(np.intp)
        is_covered = np.take_along_axis(expected.live_at_entry, lanes, axis=1)
        is_live = np.take_along_axis(expected.live, lanes, axis=1)
        is_stored_by_ir = np.isin(self.stores["key"], expected.memory.get_visible_stores()["key"])
        is_helper = ~is_covered | (~is_live & ~is_stored_by_ir)
        return np.asarray(self.difference_masks[MEMORY_OUTPUT] & (self.stores["writer"] != 0) & is_helper)

    def is_helper_store(self, difference: OutputDifference) -> bool:
        cell = difference.wave, difference.column
        return difference.name == MEMORY_OUTPUT and bool(self.helper_stores[cell])

    def _tabulate_stores(self, waves: int) -> None:
        """Arrange the dwords that either side stored into one zero-padded array row per wave."""
        stores = self.stores[np.lexsort((self.stores["key"], self.stores["wave"]))]
        is_new = np.r_[True, (np.diff(stores["key"]) != 0) | (np.diff(stores["wave"]) != 0)]
        stores = stores[is_new]
        column = np.arange(len(stores)) - np.searchsorted(stores["wave"], stores["wave"])
        self.stores = np.zeros((waves, column.max() + 1), stores.dtype)
        self._is_stored = np.zeros(self.stores.shape, bool)
        self.stores[stores["wave"], column] = stores
        self._is_stored[stores["wave"], column] = True

    def get_output(self, result: ExecutionResult, name: str, waves: Array | slice = slice(None)) -> ShaderOutput:
        """Return output `name` of `result`, whose array rows correspond to `waves`."""
        if name != MEMORY_OUTPUT:
            return result.get_output(name)
        bits, unknown = result.memory.read_dwords(self.stores["key"][waves])
        return ShaderOutput(bits, unknown, self._is_stored[waves], self.stores["writer"][waves])

    @staticmethod
    def get_ub_lanes(result: ExecutionResult, name: str) -> Array:
        return np.asarray(result.ub_lanes.any(axis=1, keepdims=True) if is_per_wave_output(name) else result.ub_lanes)

    def get_differing_waves(self) -> list[int]:
        return sorted({int(wave) for lanes in self.difference_masks.values() for wave in np.nonzero(lanes)[0]})

    def get_differing_quads(self) -> tuple[Array, Array]:
        """Return the wave and the four lanes of each quad in which an export or a result differs."""
        differs = np.logical_or.reduce(list(self.difference_masks.values()))
        waves, quads = np.nonzero(expand_to_quads(differs)[:, ::4])
        return waves, 4 * quads[:, None] + np.arange(4)

    def iter_differences(self, wave: int) -> Iterator[OutputDifference]:
        """Yield the helper-lane stores of `wave` first, then all its differences."""
        for column in np.flatnonzero(self.helper_stores[wave]).tolist():
            if self.difference_masks[MEMORY_OUTPUT][wave, column]:
                yield OutputDifference(MEMORY_OUTPUT, wave, column)
        for name, lanes in self.difference_masks.items():
            yield from (OutputDifference(name, wave, int(column)) for column in np.flatnonzero(lanes[wave]))

    def filter_permitted_differences(
        self, waves: Array, alternative_results: ExecutionResult, lanes: Array | None = None
    ) -> int:
        """Remove the differences that the IR's nondeterminism permits, and return their count.

        `alternative_results` holds repetitions of `waves`, interpreted with pairs of `NondeterministicChoices`.
        If `lanes` is given, it holds only those lanes of each.
        """
        cells = waves if lanes is None else (waves[:, None], lanes)
        count = len(alternative_results.ub_lanes) // (2 * len(waves))
        wave_indices = np.tile(waves, 2 * count)
        permitted_count = 0
        for name, differing in self.difference_masks.items():
            if not differing[cells].any():
                continue
            alternatives = self.get_output(alternative_results, name, wave_indices)
            allowed = ShaderOutput(*[part.reshape(2, count, len(waves), -1) for part in alternatives.get_arrays()])
            actual = ShaderOutput(*[part[cells] for part in self.actual[name].get_arrays()])
            is_undefined = self.get_ub_lanes(alternative_results, name).reshape(2, count, len(waves), -1)
            is_permitted = (compare_outputs(allowed, actual) | is_undefined).any(axis=(0, 1)) | _is_within_tolerance(
                allowed, actual
            )
            permitted_count += int((differing[cells] & is_permitted).sum())
            differing[cells] &= ~is_permitted
        return permitted_count


def is_per_wave_output(name: str) -> bool:
    return name == MEMORY_OUTPUT or name.startswith("message")


def compare_outputs(expected: ShaderOutput, actual: ShaderOutput) -> Array:
    """Return the lanes where `actual` matches `expected`. A fully undefined output may be absent."""
    same_bits = (expected.bits ^ actual.bits) & ~expected.unknown == 0
    is_undefined = expected.unknown == MASK_32
    return np.where(expected.present, (actual.present & same_bits) | is_undefined, ~actual.present)


def _split_halves(bits: Array) -> list[Array]:
    return [bits.astype(np.uint16), (bits >> 16).astype(np.uint16)]


# Numeric interpretations of a dword: f32, i32, two f16, two u16.
_DWORD_DECODERS: tuple[Callable[[Array], list[Array]], ...] = (
    lambda bits: [floats.bitcast_to_float(bits)],
    lambda bits: [bits.view(np.int32)],
    lambda bits: list(map(floats.bitcast_to_float, _split_halves(bits))),
    _split_halves,
)


def _is_within_tolerance(allowed: ShaderOutput, actual: ShaderOutput) -> Array:
    """Return the lanes where rounding error perturbs `allowed` and `actual` lies in its range,
    extended on each side by the range's width.
    """
    is_perturbed = ((allowed.bits[0] != allowed.bits[1]) & allowed.present[0] & allowed.present[1]).any(axis=0)
    is_permitted = np.zeros_like(is_perturbed)
    for decode_dword in _DWORD_DECODERS:
        in_range = actual.present & is_perturbed
        for samples, value in zip(decode_dword(allowed.bits), decode_dword(actual.bits), strict=True):
            points = np.where(allowed.present, floats.to_f64(samples), np.nan)
            low, high = np.fmin.reduce(points, axis=(0, 1)), np.fmax.reduce(points, axis=(0, 1))
            spread = np.where(low == high, 0, high - low)
            both_nan = np.isnan(value) & (np.isnan(samples) & allowed.present).any(axis=(0, 1))
            in_range &= ((value >= low - spread) & (value <= high + spread)) | both_nan
        is_permitted |= in_range
    return np.asarray(is_permitted)
