"""The legal range of the immediate offset in each memory instruction format."""

from typing import Final

from irlower.target.subtarget import Target

_NO_OFFSET: Final = (0, 0)

# (minimum, maximum) for gfx6, 7, 8, 9, 10, 10.3, 11, 11.5 and 12. The ranges exclude hardware bugs:
# some signed fields mishandle negative values, and gfx10.1 ignores the FLAT offset.
_OFFSET_RANGES: Final[dict[str, tuple[tuple[int, int], ...]]] = {
    "SMEM": ((0, 1020),) * 2 + ((0, 2**20 - 1),) * 6 + ((0, 2**23 - 1),),
    "MUBUF": ((0, 4095),) * 8 + ((0, 2**23 - 1),),
    "DS": ((0, 65535),) * 9,
    "SCRATCH": (_NO_OFFSET,) * 6 + ((0, 4095),) * 2 + ((0, 2**23 - 1),),
    "FLAT": (_NO_OFFSET,) * 3 + ((0, 4095), _NO_OFFSET, (0, 2047), (0, 4095), (0, 4095), (0, 2**23 - 1)),
    "GLOBAL": (
        (_NO_OFFSET,) * 3
        + ((-4096, 4095), (-2048, 2047), (-2048, 2047), (-4096, 4095), (-4096, 4095))
        + ((-(2**23), 2**23 - 1),)
    ),
}


def is_legal_offset(target: Target, format: str, offset: int) -> bool:
    minimum, maximum = _OFFSET_RANGES[format][target.generation]
    return minimum <= offset <= maximum and (format != "SMEM" or offset % 4 == 0)
