"""Combinations of operands that assemble, but that the hardware does not execute as written."""

from irlower.sim.emulator.decoder import ExecutionUnit
from irlower.sim.emulator.hazards.search import (
    HazardMatches,
    SearchPoint,
    filter_sgprs,
    match_gfx_levels,
    register_hazard,
)
from irlower.target.processors import GFX10, GFX12


@register_hazard(
    "wave64 SGPR overlap",
    match_gfx_levels(GFX10, GFX12, wave_size=64),
    ExecutionUnit.VALU,
    "give the result other SGPRs",
    is_warning=True,
)
def _find_source_overwritten_between_passes(site: SearchPoint) -> HazardMatches:
    """A wave64 instruction runs in two passes, so an SGPR that it writes must not be one of its data sources."""
    inst = site.inst
    sources = inst.get_role_registers("src0") | inst.get_role_registers("src1") | inst.get_role_registers("src2")
    if filter_sgprs(inst.get_role_registers("mask result") & sources):
        yield (inst,)
