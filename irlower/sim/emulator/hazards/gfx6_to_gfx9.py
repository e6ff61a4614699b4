"""The hazards of gfx6 to gfx9, most of which require a number of wait states."""

from collections.abc import Callable

from irlower.mc.operands import EXEC, M0, VCC
from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit, filter_vgprs
from irlower.sim.emulator.hazards.search import (
    HazardMatches,
    InstructionPredicate,
    SearchPoint,
    filter_sgprs,
    is_salu,
    is_valu,
    match_gfx_levels,
    register_hazard,
)
from irlower.target.processors import GFX6, GFX7, GFX8, GFX9, GFX10
from irlower.target.subtarget import Target

_CLAUSE_WINDOW = 5  # llc's look-back limit


def _register_wait_state_hazard(
    rule: str,
    applies: Callable[[Target], bool],
    wait_states: int,
    is_writer: InstructionPredicate,
    get_read_registers: Callable[[DecodedInstruction], set[int]],
    is_warning: bool = False,
) -> None:
    """Register a hazard: `get_read_registers` must not be read within `wait_states` of an `is_writer` write."""

    def find_hazards(site: SearchPoint) -> HazardMatches:
        registers = get_read_registers(site.inst)
        if registers:
            for writer in site.find_within(wait_states, lambda inst: is_writer(inst) and inst.writes & registers):
                yield writer, site.inst

    find_hazards.__doc__ = f"These two need {wait_states} wait state{'s' * (wait_states > 1)} between them."
    register_hazard(rule, applies, None, f"up to s_nop {wait_states - 1} before the second", is_warning=is_warning)(
        find_hazards
    )


def _select_by_mnemonic(*prefixes: str, registers: set[int] | None = None) -> Callable[[DecodedInstruction], set[int]]:
    return lambda inst: (registers or inst.reads) if inst.name.startswith(prefixes) else set()


def _select_sgpr_reads(unit: ExecutionUnit) -> Callable[[DecodedInstruction], set[int]]:
    return lambda inst: filter_sgprs(inst.reads) if inst.unit is unit else set()


def _get_dpp_vgprs(inst: DecodedInstruction) -> set[int]:
    return filter_vgprs(inst.reads) if "dpp" in inst.traits else set()


def _get_dpp_exec(inst: DecodedInstruction) -> set[int]:
    return {EXEC} if "dpp" in inst.traits else set()


def _is_interpolation(inst: DecodedInstruction) -> bool:
    return inst.name.startswith("v_interp")


_GFX6_TO_GFX9, _GFX6_TO_GFX7, _GFX8_TO_GFX9 = (
    match_gfx_levels(GFX6, GFX9),
    match_gfx_levels(GFX6, GFX7),
    match_gfx_levels(GFX8, GFX9),
)
_M0_READERS = _select_by_mnemonic("v_interp_p1_", "v_interp_p2_f32", "v_interp_mov", "s_movrel", registers={M0})
_F16_M0_READERS = _select_by_mnemonic("v_interp_p1l", "v_interp_p2_f16", "v_interp_p2_leg", registers={M0})
_MESSAGES = _select_by_mnemonic("s_sendmsg", registers={M0})
_LANE_READS = _select_by_mnemonic("v_readlane", "v_readfirstlane")
_DIV_FMAS = _select_by_mnemonic("v_div_fmas", registers={VCC})
_register_wait_state_hazard("M0 write", match_gfx_levels(GFX9), 1, is_salu, _M0_READERS)
_register_wait_state_hazard("M0 write", match_gfx_levels(GFX9), 1, is_salu, _F16_M0_READERS, is_warning=True)
_register_wait_state_hazard("M0 write, then message", _GFX8_TO_GFX9, 1, is_salu, _MESSAGES)
_register_wait_state_hazard("M0 write, then message", _GFX6_TO_GFX7, 1, is_salu, _MESSAGES, is_warning=True)
_register_wait_state_hazard("SGPR write, then VMEM", _GFX8_TO_GFX9, 5, is_valu, _select_sgpr_reads(ExecutionUnit.VMEM))
_register_wait_state_hazard(
    "SGPR write, then VMEM", _GFX6_TO_GFX7, 5, is_valu, _select_sgpr_reads(ExecutionUnit.VMEM), is_warning=True
)
_register_wait_state_hazard(
    "SGPR write, then SMEM", match_gfx_levels(GFX6), 4, is_valu, _select_sgpr_reads(ExecutionUnit.SMEM)
)
_register_wait_state_hazard(
    "descriptor write", match_gfx_levels(GFX6), 4, is_salu, lambda inst: inst.get_role_registers("descriptor")
)
_register_wait_state_hazard("lane select", _GFX6_TO_GFX9, 4, is_valu, lambda inst: inst.get_role_registers("lane"))
_register_wait_state_hazard("v_div_fmas", _GFX6_TO_GFX9, 4, is_valu, _DIV_FMAS)
_register_wait_state_hazard("VGPR write, then DPP", _GFX8_TO_GFX9, 2, is_valu, _get_dpp_vgprs)
_register_wait_state_hazard("EXEC write, then DPP", _GFX8_TO_GFX9, 5, is_valu, _get_dpp_exec)
_register_wait_state_hazard(
    "v_interp, then lane read", match_gfx_levels(GFX6), 1, _is_interpolation, _LANE_READS, is_warning=True
)


@register_hazard("wide store", match_gfx_levels(GFX7, GFX9), ExecutionUnit.VMEM, "s_nop 0 after the store")
def _find_store_data_overwrite(site: SearchPoint) -> HazardMatches:
    """A store of more than 64 bits is still reading the data that the next VALU overwrites."""
    data = site.inst.get_role_registers("data")
    if len(data) > 2 and not site.inst.get_role_registers("soffset") and not site.inst.name.startswith("image"):
        for later in site.find_nearest(
            lambda inst: is_valu(inst) and inst.writes & data, lambda inst: True, forward=True
        ):
            yield site.inst, later.inst


@register_hazard("s_setreg", _GFX6_TO_GFX9, ExecutionUnit.SALU, "s_nop 1 between them")
def _find_setreg_hazard(site: SearchPoint) -> HazardMatches:
    """A hardware register is used too soon after s_setreg has written it."""
    inst = site.inst
    if inst.name.startswith(("s_setreg", "s_getreg")):
        needs_one_wait_state = inst.name.startswith("s_setreg") and site.program.target.generation <= GFX7
        for earlier in site.find_within(
            1 if needs_one_wait_state else 2, lambda candidate: candidate.name.startswith("s_setreg")
        ):
            if earlier.immediate == inst.immediate:
                yield earlier, inst


@register_hazard(
    "VCCZ", match_gfx_levels(GFX6, GFX7), ExecutionUnit.CONTROL, "s_waitcnt lgkmcnt(0), then s_mov_b64 vcc, vcc"
)
def _find_vccz_corruption(site: SearchPoint) -> HazardMatches:
    """A scalar load may corrupt the VCCZ bit that this branch tests."""
    if not site.inst.name.startswith("s_cbranch_vcc"):
        return

    # The safe order is: load, wait, VCC write, branch.
    def advance_state(inst: DecodedInstruction, is_rewritten: bool) -> bool | None:
        if inst.unit is ExecutionUnit.SMEM or (is_rewritten and inst.waits.get("lgkmcnt") == 0):
            return None
        return is_rewritten or VCC in inst.writes

    for earlier, _ in site.traverse_paths(False, advance_state):
        if earlier.inst.unit is ExecutionUnit.SMEM:
            yield earlier.inst, site.inst


def _has_xnack_replay(target: Target) -> bool:
    return target.has_feature("xnack") and target.generation <= GFX10


@register_hazard("soft clause", _has_xnack_replay, None, "s_nop 0 between them")
def _find_soft_clause_hazard(site: SearchPoint) -> HazardMatches:
    """Adjacent memory instructions may be replayed together, so none may write what one of them
    reads, and a store may not follow a load."""
    inst, program = site.inst, site.program
    if inst.unit is not ExecutionUnit.SMEM and (
        inst.unit is not ExecutionUnit.VMEM or program.target.generation > GFX9
    ):
        return
    first = site.index
    while first and program.insts[first - 1].unit is inst.unit and program.predecessors[first] == [first - 1]:
        first -= 1
    earlier = program.insts[first : site.index][-_CLAUSE_WINDOW:]
    loads = [member for member in earlier if member.writes]
    reads = set().union(*[member.reads for member in [*earlier, inst]])
    if loads and ("store" in inst.traits or any(member.writes & reads for member in [*loads, inst])):
        yield loads[0], inst
