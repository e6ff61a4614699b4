"""The scheduling model, shared by the passes and the cycle estimate. All values are in cycles.

They are the estimates that LLVM and ACO use. The memory latencies are the least accurate.
"""

from enum import Enum, auto
from typing import Final

from irlower.target.processors import GFX10
from irlower.target.subtarget import Target

VMEM_LATENCY: Final = 320
SMEM_LATENCY: Final = 30  # on a cache hit
LDS_LATENCY: Final = 20
EXPORT_LATENCY: Final = 16
VALU_LATENCY: Final = 5
TRANS_LATENCY: Final = 10
SALU_LATENCY: Final = 2
TAKEN_BRANCH_LATENCY: Final = 32  # until the target issues
DPP_LATENCY: Final = 1  # in addition to that of the instruction
TRANS_ISSUE_INTERVAL: Final = 4  # in issue slots, which other instructions can use


class TimingClass(Enum):
    SALU = auto()
    SALU_FLOAT = auto()
    BRANCH = auto()
    VALU = auto()
    TRANS = auto()
    QUARTER_RATE = auto()


# Class: (issue cycles from gfx10, latency from gfx10, both before gfx10).
_TIMINGS: Final = {
    TimingClass.SALU: (1, SALU_LATENCY, 4),
    TimingClass.SALU_FLOAT: (1, 4, 4),
    TimingClass.BRANCH: (1, SALU_LATENCY, 8),
    TimingClass.VALU: (1, VALU_LATENCY, 4),
    TimingClass.TRANS: (1, TRANS_LATENCY, 16),
    TimingClass.QUARTER_RATE: (4, 8, 16),
}
_VECTOR_CLASSES: Final = (TimingClass.VALU, TimingClass.TRANS, TimingClass.QUARTER_RATE)


def get_timing(timing_class: TimingClass, target: Target) -> tuple[int, int]:
    """Return the cycles until the next instruction can issue, and until a dependent one can."""
    issue_cycles, latency, gcn_cycles = _TIMINGS[timing_class]
    if target.generation < GFX10:  # a wave issues every fourth cycle, and its instructions never overlap
        return gcn_cycles, gcn_cycles
    second_pass = issue_cycles if target.wave_size == 64 and timing_class in _VECTOR_CLASSES else 0
    return issue_cycles + second_pass, latency + second_pass
