"""The hazards of gfx10.1. gfx10.3 keeps two of them."""

from irlower.mc.operands import EXEC
from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit
from irlower.sim.emulator.hazards.search import (
    HazardMatches,
    SearchPoint,
    filter_sgprs,
    has_read_store_sources,
    is_full_waitcnt,
    is_salu,
    is_valu,
    match_gfx_levels,
    register_hazard,
)
from irlower.target.processors import GFX10, GFX10_3

_BAD_OFFSET = 0x3F  # in dwords
_MAX_SHORT_NSA_ADDRESSES = 5  # addresses that fit in 12 bytes


@register_hazard("VMEM, then SGPR write", match_gfx_levels(GFX10), None, "s_waitcnt_depctr depctr_vm_vsrc(0)")
def _find_vmem_to_scalar_write(site: SearchPoint) -> HazardMatches:
    """A scalar instruction overwrites an SGPR that a memory instruction may still be reading."""
    sources = filter_sgprs(site.inst.reads) if site.inst.unit in (ExecutionUnit.VMEM, ExecutionUnit.DS) else None
    if sources:
        for later in site.find_nearest(
            lambda inst: inst.unit in (ExecutionUnit.SALU, ExecutionUnit.SMEM) and inst.writes & sources,
            lambda inst: is_valu(inst) or is_full_waitcnt(inst) or inst.waits.get("vm_vsrc") == 0,
            forward=True,
        ):
            yield site.inst, later.inst


@register_hazard(
    "VMEM, then SGPR write",
    match_gfx_levels(GFX10),
    ExecutionUnit.VMEM,
    "s_waitcnt_depctr depctr_vm_vsrc(0)",
    is_warning=True,
)
def _find_sgpr_write_after_store(site: SearchPoint) -> HazardMatches:
    """A scalar instruction overwrites an SGPR of a store, which s_waitcnt does not wait for."""
    sources = filter_sgprs(site.inst.reads)
    if "store" in site.inst.events:
        for later in site.find_nearest(
            lambda inst: inst.unit in (ExecutionUnit.SALU, ExecutionUnit.SMEM) and inst.writes & sources,
            lambda inst: is_valu(inst) or has_read_store_sources(inst),
            forward=True,
        ):
            yield site.inst, later.inst


@register_hazard(
    "VMEM, then EXEC write", match_gfx_levels(GFX10), None, "s_waitcnt_depctr depctr_vm_vsrc(0)", is_warning=True
)
def _find_exec_write_after_memory_access(site: SearchPoint) -> HazardMatches:
    """A scalar instruction overwrites EXEC while a memory instruction may still be reading it."""
    inst = site.inst
    if inst.unit not in (ExecutionUnit.VMEM, ExecutionUnit.DS) or not inst.events:
        return
    counter = "lgkmcnt" if inst.unit is ExecutionUnit.DS else "vmcnt" if inst.writes else "vscnt"
    for later in site.find_nearest(
        lambda each: each.unit in (ExecutionUnit.SALU, ExecutionUnit.SMEM) and each.writes & {EXEC, EXEC + 1},
        lambda each: is_valu(each) or 0 in (each.waits.get("vm_vsrc"), each.waits.get(counter)),
        forward=True,
    ):
        yield inst, later.inst


@register_hazard("SMEM, then VALU write", match_gfx_levels(GFX10), ExecutionUnit.SMEM, "s_mov_b32 null, 0")
def _find_smem_to_vector_write(site: SearchPoint) -> HazardMatches:
    """A VALU overwrites an SGPR that a scalar load may still be reading."""
    for later in site.find_nearest(
        lambda inst: is_valu(inst) and inst.writes & site.inst.reads,
        lambda inst: is_salu(inst) or inst.waits.get("lgkmcnt") == 0,
        forward=True,
    ):
        yield site.inst, later.inst


@register_hazard(
    "EXEC read, then v_cmpx", match_gfx_levels(GFX10), ExecutionUnit.VALU, "s_waitcnt_depctr depctr_sa_sdst(0)"
)
def _find_exec_write_after_read(site: SearchPoint) -> HazardMatches:
    """A VALU writes EXEC while an earlier instruction may still be reading it."""
    if EXEC in site.inst.writes:
        for earlier in site.find_nearest(
            lambda inst: not is_valu(inst) and EXEC in inst.reads,
            lambda inst: (is_valu(inst) and filter_sgprs(inst.writes)) or inst.waits.get("sa_sdst") == 0,
        ):
            yield earlier.inst, site.inst


def _get_memory_unit(inst: DecodedInstruction) -> ExecutionUnit | None:
    is_generic = inst.name.startswith("flat_")
    return inst.unit if inst.unit in (ExecutionUnit.DS, ExecutionUnit.VMEM) and inst.events and not is_generic else None


@register_hazard("DS and VMEM across a branch", match_gfx_levels(GFX10), None, "s_waitcnt_vscnt null, 0")
def _find_lds_branch_vmem(site: SearchPoint) -> HazardMatches:
    """Only a branch lies between an LDS access and a vector memory access."""
    memory_unit = _get_memory_unit(site.inst)

    def is_expired(inst: DecodedInstruction) -> bool:
        return inst.waits.get("vscnt") == 0 or (
            inst.unit in (ExecutionUnit.DS, ExecutionUnit.VMEM) and bool(inst.events)
        )

    for branch in site.find_nearest(lambda inst: inst.target is not None, is_expired) if memory_unit else ():
        for earlier in branch.find_nearest(lambda inst: _get_memory_unit(inst) not in (None, memory_unit), is_expired):
            yield earlier.inst, site.inst


@register_hazard("NSA, then buffer", match_gfx_levels(GFX10), ExecutionUnit.VMEM, "s_nop 0 between them")
def _find_nsa_to_buffer(site: SearchPoint) -> HazardMatches:
    """A buffer access with bit 1 or 2 of its offset set directly follows a long NSA image."""
    if site.inst.name.startswith(("buffer_", "tbuffer_")) and site.inst.immediate & 6:
        for earlier in site.find_within(
            1, lambda inst: "nsa" in inst.traits and inst.immediate > _MAX_SHORT_NSA_ADDRESSES
        ):
            yield earlier, site.inst


@register_hazard(
    "v_writelane, then NSA", match_gfx_levels(GFX10), ExecutionUnit.VMEM, "s_nop 0 between them", is_warning=True
)
def _find_nsa_after_writelane(site: SearchPoint) -> HazardMatches:
    """An image instruction with separate address registers directly follows v_writelane_b32."""
    if "nsa" in site.inst.traits:
        for earlier in site.find_within(1, lambda inst: inst.name == "v_writelane_b32"):
            yield earlier, site.inst


@register_hazard(
    "EXEC write, then NSA",
    match_gfx_levels(GFX10, GFX10_3),
    ExecutionUnit.VMEM,
    "s_nop 0 between them",
    is_warning=True,
)
def _find_nsa_after_exec_write(site: SearchPoint) -> HazardMatches:
    """An NSA image instruction of 4 or more dwords directly follows a scalar write of EXEC."""
    if "nsa" in site.inst.traits and site.inst.immediate > _MAX_SHORT_NSA_ADDRESSES:
        for earlier in site.find_within(1, lambda inst: is_salu(inst) and inst.writes & {EXEC, EXEC + 1}):
            yield earlier, site.inst


@register_hazard("instruction prefetch", match_gfx_levels(GFX10), ExecutionUnit.CONTROL, "leave it out")
def _find_instruction_prefetch(site: SearchPoint) -> HazardMatches:
    """s_inst_prefetch can hang gfx10.1."""
    if site.inst.name == "s_inst_prefetch":
        yield (site.inst,)


@register_hazard("branch offset 0x3f", match_gfx_levels(GFX10), ExecutionUnit.CONTROL, "s_nop 0 after the branch")
def _find_branch_offset_3f(site: SearchPoint) -> HazardMatches:
    """gfx10.1 does not execute a branch correctly whose offset field is 0x3f."""
    inst, addresses, code = site.inst, site.program.addresses, site.program.code
    if inst.target is None or "branch" not in inst.name:
        return
    # Where the assembler pads for an alignment, the text alone does not give the distance.
    distance = addresses[inst.target] - addresses[site.index + 1]
    if distance == 4 * _BAD_OFFSET and not any(site.index < index <= inst.target for index in code.aligned):
        yield (inst,)


@register_hazard(
    "NSA in a clause", match_gfx_levels(GFX10), ExecutionUnit.CONTROL, "keep the image instruction out of the clause"
)
def _find_nsa_in_clause(site: SearchPoint) -> HazardMatches:
    """An image instruction with separate address registers lies inside a clause."""
    if site.inst.name == "s_clause":
        yield from (
            (site.inst, inst)
            for inst in site.get_next_instructions((site.inst.immediate & 63) + 1)
            if "nsa" in inst.traits
        )


@register_hazard(
    "float atomic, then s_denorm_mode", match_gfx_levels(GFX10), ExecutionUnit.CONTROL, "s_nop 2 between them"
)
@register_hazard(
    "float atomic, then s_denorm_mode",
    match_gfx_levels(GFX10_3),
    ExecutionUnit.CONTROL,
    "s_nop 2 between them",
    is_warning=True,
)
def _find_atomic_to_denorm_mode(site: SearchPoint) -> HazardMatches:
    """s_denorm_mode follows a float atomic by fewer than 3 wait states."""

    def is_float_atomic(inst: DecodedInstruction) -> bool:
        return inst.unit is ExecutionUnit.VMEM and "_atomic_f" in inst.name

    if site.inst.name == "s_denorm_mode":
        recent_atomics = set(site.find_within(3, is_float_atomic))
        for earlier in (
            site.find_nearest(recent_atomics.__contains__, lambda inst: is_valu(inst) or inst.waits)
            if recent_atomics
            else ()
        ):
            yield earlier.inst, site.inst
