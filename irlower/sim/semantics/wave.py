"""The symbolic wave: EXEC, interpolation parameters and data movement between lanes.

A term is the value in lane `LANE`, computed under the execution mode `EXEC_MODE`. Reading another
lane, or computing a value in another mode, substitutes that variable. A proof is about `ROOT_LANE`,
which is any enabled lane.
"""

import enum

import numpy as np

from irlower.sim.semantics.algebra import LANE, Value, read_lane
from irlower.sim.semantics.lane_permutations import get_dpp_source
from irlower.sim.semantics.terms import make_input, make_term, substitute_terms

ROOT_LANE: Value = make_input("root lane", np.uint8) & 63
EXEC_MODE: Value = make_input("exec mode", np.uint8)
FIRST_LANE: Value = make_input("first lane", np.uint8, EXEC_MODE) & 63


class ExecMode(enum.IntEnum):
    EXACT = 0
    WQM = 1
    SOFT_WQM = 2
    STRICT_WQM = 3
    WHOLE_WAVE = 4


def compute_in_mode(value: Value, exec_mode: ExecMode) -> Value:
    return substitute_terms(make_term(value), [(EXEC_MODE, int(exec_mode))])


def read_first_lane(value: Value) -> Value:
    return read_lane(value, FIRST_LANE)


def is_in_same_quad(lane: Value, other: Value) -> Value:
    return lane >> 2 == other >> 2


def is_lane_enabled(lane: Value) -> Value:
    lane = make_term(lane, np.uint8)
    is_filled = (EXEC_MODE == int(ExecMode.STRICT_WQM)) & is_in_same_quad(lane, ROOT_LANE)
    is_forced = (lane == ROOT_LANE) | is_filled | (EXEC_MODE == int(ExecMode.WHOLE_WAVE))
    return is_forced | make_input("exec", np.bool_, lane, EXEC_MODE)


def read_parameter(m0: Value, attribute: Value, channel: Value, index: Value) -> Value:
    """Return P0, P10 or P20, for an `index` of 0, 1 or 2, of the primitive of the lane's quad."""
    address = compute_in_mode(read_first_lane(m0), ExecMode.EXACT)
    indices = [make_term(value, np.uint32) for value in (address, attribute, channel, index)]
    return make_input("parameter", np.uint32, *indices, make_term(LANE >> 2))


def pack_lane_mask(condition: Value, wave_size: int) -> Value:
    """Return the integer whose bit n is `condition` in lane n."""
    mask: Value = make_term(0, f"u{wave_size // 8}")
    for lane in range(wave_size):
        mask = mask | read_lane(condition, lane).astype(mask.dtype) << lane
    return mask


class Permutation:
    """Each lane reads lane `source`, which is negative where there is none.

    Without `fetches_inactive`, a disabled source lane counts as none. A lane without a source
    reads 0 if `fills_zero`, and otherwise is not written. Only lanes in `writable` are written.
    """

    def __init__(
        self, source: Value, fetches_inactive: Value = False, fills_zero: Value = True, writable: Value = True
    ) -> None:
        self.source = source.astype(np.uint8)
        self.is_source_enabled = is_lane_enabled(self.source)
        self.is_delivered = (source >= 0) & (self.is_source_enabled | fetches_inactive)
        self.is_written = (self.is_delivered | fills_zero) & writable

    def fetch_value(self, value: Value) -> Value:
        return np.where(self.is_delivered, read_lane(value, self.source), np.zeros_like(value))

    def fetch_register(self, value: Value) -> Value:
        """A disabled lane's register need not hold `value`, but fetching it twice gives the same bits."""
        fetched = self.fetch_value(value)
        stale = make_input("stale register", np.uint32, make_term(fetched), self.source)
        return np.where(self.is_delivered & ~self.is_source_enabled, stale, fetched)


def make_dpp_permutation(
    wave_size: int, control: Value, rows: Value, banks: Value, bound_ctrl: Value, fi: Value = False
) -> Permutation:
    lane: Value = LANE.astype(np.int32)
    writable = rows.astype(np.int32) >> (lane >> 4) & banks.astype(np.int32) >> (lane >> 2 & 3) & 1
    source = get_dpp_source(control.astype(np.int32), lane, wave_size)
    return Permutation(source, fi, bound_ctrl, writable != 0)


def get_opaque_source(name: str, *selectors: Value) -> Value:
    """Return the source lane of the permutation `name`, as an uninterpreted function of
    `selectors` and the lane. That suffices to prove that a rule passes the selectors on."""
    indices = [make_term(selector, np.uint32) for selector in selectors]
    return make_input(f"{name} source", np.uint8, LANE, *indices) & 63
