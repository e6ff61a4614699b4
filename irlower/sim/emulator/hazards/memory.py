"""The order of cache invalidations, and of scratch stores and the release of a wave's VGPRs."""

from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit
from irlower.sim.emulator.hazards.search import HazardMatches, SearchPoint, match_gfx_levels, register_hazard
from irlower.target.processors import GFX10, GFX11, GFX11_5, GFX12


def is_vector_load(inst: DecodedInstruction) -> bool:
    return inst.unit is ExecutionUnit.VMEM and bool(inst.writes)


def _invalidates_gl0(inst: DecodedInstruction) -> bool:
    return inst.name == "buffer_gl0_inv"


@register_hazard(
    "cache invalidation order",
    match_gfx_levels(GFX10, GFX11_5),
    ExecutionUnit.VMEM,
    "buffer_gl1_inv, then buffer_gl0_inv",
)
def _find_inner_cache_invalidated_first(site: SearchPoint) -> HazardMatches:
    """GL0 is invalidated before GL1 and not again, so it can refill from stale lines of GL1."""

    def uses_cache(inst: DecodedInstruction) -> bool:
        return is_vector_load(inst) or inst.name in ("s_endpgm", "return")

    if site.inst.name == "buffer_gl1_inv" and any(site.find_nearest(uses_cache, _invalidates_gl0, forward=True)):
        for earlier in site.find_nearest(_invalidates_gl0, is_vector_load):
            yield earlier.inst, site.inst


@register_hazard(
    "scratch store, then VGPR release",
    match_gfx_levels(GFX11, GFX12),
    ExecutionUnit.CONTROL,
    "wait until the store counter is 0, or leave the message out",
)
def _find_scratch_store_at_release(site: SearchPoint) -> HazardMatches:
    """MSG_DEALLOC_VGPRS also releases scratch memory, to which a store may still be pending."""
    if "releases VGPRs" in site.inst.traits:
        for earlier in site.find_nearest(
            lambda inst: {"scratch", "store"} <= inst.traits,
            lambda inst: 0 in (inst.waits.get("vscnt"), inst.waits.get("storecnt")),
        ):
            yield earlier.inst, site.inst
