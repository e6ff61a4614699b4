"""The wait counters, which track outstanding memory operations, and the events that each counts.

A counter is incremented when an event issues and decremented when it completes. A wait blocks until
the counter is at most N.
"""

from typing import Final, final

from irlower.target import processors
from irlower.target.subtarget import Target

# Counters. Before gfx12, samples share LOAD_COUNTER (vmcnt) and scalar loads share LDS_COUNTER
# (lgkmcnt). Before gfx10, stores share LOAD_COUNTER too.
LOAD_COUNTER: Final = 0
LDS_COUNTER: Final = 1
EXPORT_COUNTER: Final = 2
STORE_COUNTER: Final = 3
SAMPLE_COUNTER: Final = 4
SCALAR_COUNTER: Final = 5
COUNTER_COUNT: Final = 6

# The counter that each wait instruction's `imm` limits, and those of s_waitcnt's fields.
COUNTER_BY_WAIT_OP: Final = {
    "s_waitcnt_vscnt": STORE_COUNTER,
    "s_waitcnt_expcnt": EXPORT_COUNTER,
    "s_wait_loadcnt": LOAD_COUNTER,
    "s_wait_dscnt": LDS_COUNTER,
    "s_wait_expcnt": EXPORT_COUNTER,
    "s_wait_storecnt": STORE_COUNTER,
    "s_wait_samplecnt": SAMPLE_COUNTER,
    "s_wait_kmcnt": SCALAR_COUNTER,
}
WAITCNT_FIELDS: Final = [LOAD_COUNTER, EXPORT_COUNTER, LDS_COUNTER]
LOADCNT_SHIFT: Final = 8  # in the `imm` of s_wait_loadcnt_dscnt, with dscnt below it

# (first GFX level, maximum of each counter). A wait for the maximum never blocks.
_MAX_VALUES: Final = (
    (processors.GFX12, (63, 63, 7, 63, 63, 31)),
    (processors.GFX10, (63, 63, 7, 63, 0, 0)),
    (processors.GFX9, (63, 15, 7, 0, 0, 0)),
    (processors.GFX6, (15, 15, 7, 0, 0, 0)),
)


@final
class WaitCounterInfo:
    """The wait counters of a target: `max_values[counter]`, and the counter for stores, samples and SMEM."""

    def __init__(self, target: Target) -> None:
        self.max_values = next(
            list(values) for first_generation, values in _MAX_VALUES if target.generation >= first_generation
        )
        self.has_split_counters = target.has_feature("split_counters")
        self.store_counter = STORE_COUNTER if target.has_feature("store_counter") else LOAD_COUNTER
        self.sample_counter = SAMPLE_COUNTER if self.has_split_counters else LOAD_COUNTER
        self.smem_counter = SCALAR_COUNTER if self.has_split_counters else LDS_COUNTER


_counter_info_cache: Final[dict[Target, WaitCounterInfo]] = {}


def get_wait_counters(target: Target) -> WaitCounterInfo:
    return _counter_info_cache.get(target) or _counter_info_cache.setdefault(target, WaitCounterInfo(target))
