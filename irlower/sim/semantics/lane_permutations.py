"""Source-lane computation for cross-lane operations."""

from dataclasses import dataclass

import numpy as np

from irlower.sim.errors import NotModeledError
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.arrays import Array, gather_lanes, join_dwords
from irlower.target import processors
from irlower.target.subtarget import Target

# DPP controls. Those that take a count add it to their code; codes below 0x100 are quad_perm.
DPP_CODES = {
    "row_shl": 0x100,
    "row_shr": 0x110,
    "row_ror": 0x120,
    "wave_shl": 0x12F,
    "wave_rol": 0x133,
    "wave_shr": 0x137,
    "wave_ror": 0x13B,
    "row_mirror": 0x140,
    "row_half_mirror": 0x141,
    "row_share": 0x150,
    "row_xmask": 0x160,
}
ROW_BROADCAST_CODES = {15: 0x142, 31: 0x143}
NO_SOURCE = -1


@dataclass(frozen=True)
class LanePermutation:
    source: Array  # source lane index; negative if there is none
    fetches_inactive: bool = False
    fills_zero: bool = True  # an invalid source reads as 0; if False, the write is disabled
    writable: Array | bool = True

    def gather_values(self, value: Array) -> Array:
        return gather_lanes(value, np.maximum(self.source, 0))

    def get_valid_lanes(self, enabled: Array) -> Array:
        """Return the lanes whose source exists and is in `enabled`, unless `fetches_inactive` is set."""
        exists = self.source >= 0
        return exists if self.fetches_inactive else exists & self.gather_values(enabled)

    def get_written_lanes(self, valid_lanes: Array) -> Array:
        return np.asarray((valid_lanes | self.fills_zero) & self.writable)


def _get_lane_indices(target: Target) -> Array:
    return np.arange(target.wave_size)[None, :]


def get_quad_permutation_source(lane: Value, selectors: Value) -> Value:
    return lane & ~3 | selectors >> 2 * (lane & 3) & 3


def get_dpp_source(control: Value, lane: Value, wave_size: int) -> Value:
    """Return the lane that `lane` reads under a DPP16 `control`, or a negative number if none."""
    row, column, count = lane & ~15, lane & 15, control & 15
    family = control & ~15
    cases = [
        (control < 0x100, get_quad_permutation_source(lane, control)),
        (family == 0x100, np.where(column + count < 16, lane + count, NO_SOURCE)),  # row_shl
        (family == 0x110, np.where(column >= count, lane - count, NO_SOURCE)),  # row_shr
        (family == 0x120, row | (column - count) & 15),  # row_ror
        (family == 0x150, row | count),  # row_share
        (family == 0x160, lane ^ count),  # row_xmask
        (control == 0x130, np.where(lane + 1 < wave_size, lane + 1, NO_SOURCE)),  # wave_shl
        (control == 0x134, lane + 1 & wave_size - 1),  # wave_rol
        (control == 0x138, lane - 1),  # wave_shr
        (control == 0x13C, lane - 1 & wave_size - 1),  # wave_ror
        (control == 0x140, lane ^ 15),  # row_mirror
        (control == 0x141, lane ^ 7),  # row_half_mirror
        (control == 0x142, row - 1),  # row_bcast:15
        (control == 0x143, np.where(lane >= 32, 31, NO_SOURCE)),  # row_bcast:31
    ]
    return np.select([case[0] for case in cases], [case[1] for case in cases], NO_SOURCE)


def build_dpp(
    target: Target, control: int, row_mask: int, bank_mask: int, bound_ctrl: bool, fi: bool = False
) -> LanePermutation:
    lane = _get_lane_indices(target)
    writable = (row_mask >> (lane >> 4) & bank_mask >> (lane >> 2 & 3) & 1) != 0
    source = get_dpp_source(control, lane, target.wave_size)
    if source.max() < 0:
        raise NotModeledError(f"{control:#x} is not a DPP control")
    return LanePermutation(source, fi, bound_ctrl, writable)


def build_dpp8(target: Target, selectors: int, fi: bool = False) -> LanePermutation:
    lane = _get_lane_indices(target)
    return LanePermutation(lane & ~7 | selectors >> 3 * (lane & 7) & 7, fi)


def build_permlane16(
    target: Target, low: Array, high: Array, crosses_rows: bool, fi: bool, bound_ctrl: bool
) -> LanePermutation:
    lane = _get_lane_indices(target)
    column = join_dwords(low, high).view(np.int64) >> 4 * (lane & 15) & 15
    return LanePermutation((lane & ~15 ^ 16 * crosses_rows) | column, fi, bound_ctrl)


def build_permlane64(target: Target) -> LanePermutation:
    return LanePermutation((_get_lane_indices(target) ^ 32) % target.wave_size, fetches_inactive=True)


def build_swizzle(target: Target, pattern: int) -> LanePermutation:
    lane = _get_lane_indices(target)
    if pattern >= 0xC000 and target.generation >= processors.GFX9:
        if pattern >= 0xE000:
            raise NotModeledError("the FFT mode of ds_swizzle is not modelled")
        fixed_bits, distance = (pattern & 31 | 32, (pattern >> 5 & 31) * (-1 if pattern & 0x400 else 1))
        return LanePermutation(lane & fixed_bits | (lane + distance) & 31 & ~fixed_bits)
    if pattern & 0x8000:
        return LanePermutation(get_quad_permutation_source(lane, pattern))
    return LanePermutation((lane & (pattern & 31 | 32) | pattern >> 5 & 31) ^ pattern >> 10 & 31)


def get_addressed_lane(target: Target, address: Array) -> Array:
    """Return the lane selected by the byte `address`. gfx10 and gfx11 permute within 32 lanes."""
    is_per_half_wave = processors.GFX10 <= target.generation < processors.GFX12
    index_mask = 31 if is_per_half_wave else target.wave_size - 1
    return np.asarray(_get_lane_indices(target) & ~index_mask | address >> 2 & index_mask)


def build_backward_permute(target: Target, address: Array) -> LanePermutation:
    return LanePermutation(get_addressed_lane(target, address))


def build_forward_permute(target: Target, address: Array, enabled: Array) -> LanePermutation:
    """Scatter from each `enabled` lane. If destinations collide, the highest source lane is used."""
    source = np.full(enabled.shape, -1)
    waves, lanes = np.nonzero(enabled)
    destination = np.broadcast_to(get_addressed_lane(target, address), enabled.shape)
    source[waves, destination[waves, lanes]] = lanes
    return LanePermutation(source)
