"""The hazards that software must avoid, by GFX level. All CFG paths are checked."""

from irlower.sim.emulator.hazards import gfx6_to_gfx9, gfx10, gfx11_and_gfx12, memory, operands  # noqa: F401
from irlower.sim.emulator.hazards.search import check_hazards

__all__ = ["check_hazards"]
