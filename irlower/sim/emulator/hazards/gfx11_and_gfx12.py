"""The hazards of gfx11, gfx11.5 and gfx12."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from irlower.mc.operands import EXEC, VCC
from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit, filter_vgprs
from irlower.sim.emulator.hazards.search import (
    HazardMatches,
    InstructionPredicate,
    SearchPoint,
    has_read_store_sources,
    is_full_waitcnt,
    is_salu,
    is_valu,
    match_gfx_levels,
    register_hazard,
)
from irlower.sim.emulator.program import DecodedProgram
from irlower.target.processors import GFX10, GFX11, GFX11_5, GFX12

_WAIT_FOR_VALU = "s_waitcnt_depctr depctr_va_vdst(0)"
_MAX_VALUS_IN_FLIGHT = 15


def _is_valu_drain(inst: DecodedInstruction) -> bool:
    return inst.unit in (ExecutionUnit.VMEM, ExecutionUnit.DS, ExecutionUnit.EXPORT) or inst.waits.get("va_vdst") == 0


@register_hazard(
    "LDSDIR after VALU",
    match_gfx_levels(GFX11, GFX12),
    ExecutionUnit.LDSDIR,
    "lower wait_vdst to the number of VALUs between them, or to 0 after a TRANS",
)
def _find_ldsdir_after_valu(site: SearchPoint) -> HazardMatches:
    """The load may write its register before an earlier VALU has finished with it."""
    load = site.inst
    if load.waits["va_vdst"] == 0:
        return

    def has_conflict(inst: DecodedInstruction) -> bool:
        return is_valu(inst) and bool(load.writes & (inst.reads | inst.writes))

    # The state is (VALU count, whether one was a TRANS, maximum VALUs still in flight).
    def advance_state(inst: DecodedInstruction, state: tuple[int, bool, int]) -> tuple[int, bool, int] | None:
        valu_count, has_trans, in_flight = state
        if _is_valu_drain(inst) or has_conflict(inst) or valu_count + is_valu(inst) >= _MAX_VALUS_IN_FLIGHT:
            return None
        in_flight = min(in_flight - is_valu(inst), inst.waits.get("va_vdst", _MAX_VALUS_IN_FLIGHT))
        return valu_count + is_valu(inst), has_trans or "trans" in inst.traits, max(in_flight, 0)

    for earlier, (_, has_trans, in_flight) in site.traverse_paths((0, False, load.waits["va_vdst"]), advance_state):
        is_unordered = has_trans or "trans" in earlier.inst.traits  # a TRANS finishes out of order
        if has_conflict(earlier.inst) and (in_flight or is_unordered):
            yield earlier.inst, load


@register_hazard(
    "LDSDIR after VMEM",
    match_gfx_levels(GFX11, GFX12),
    ExecutionUnit.LDSDIR,
    "depctr_vm_vsrc(0), or wait_vm_vsrc:0 on gfx12",
)
def _find_ldsdir_after_vmem(site: SearchPoint) -> HazardMatches:
    """The load may write its register before an earlier memory instruction has read it."""
    load = site.inst

    def is_expired(inst: DecodedInstruction) -> bool:
        return (
            inst.unit in (ExecutionUnit.VALU, ExecutionUnit.EXPORT)
            or inst.waits.get("vm_vsrc") == 0
            or is_full_waitcnt(inst)
        )

    if not is_expired(load):
        for earlier in site.find_nearest(
            lambda candidate: (
                candidate.unit in (ExecutionUnit.VMEM, ExecutionUnit.DS)
                and load.writes & (candidate.reads | candidate.writes)
            ),
            is_expired,
        ):
            yield earlier.inst, load


@register_hazard(
    "LDSDIR after VMEM", match_gfx_levels(GFX11, GFX11_5), ExecutionUnit.LDSDIR, "depctr_vm_vsrc(0)", is_warning=True
)
def _find_load_overtaking_store(site: SearchPoint) -> HazardMatches:
    """The load may write a register of an earlier store, which s_waitcnt does not wait for."""
    for earlier in site.find_nearest(
        lambda inst: "store" in inst.events and site.inst.writes & inst.reads,
        lambda inst: inst.unit in (ExecutionUnit.VALU, ExecutionUnit.EXPORT) or has_read_store_sources(inst),
    ):
        yield earlier.inst, site.inst


def _iter_trans_window(site: SearchPoint) -> Iterator[DecodedInstruction]:
    """Yield the instructions that may issue before the TRANS at `site` has written its result."""

    def advance_state(inst: DecodedInstruction, counts: tuple[int, int]) -> tuple[int, int] | None:
        valu_count, trans_count = counts[0] + is_valu(inst), counts[1] + ("trans" in inst.traits)
        return None if _is_valu_drain(inst) or valu_count >= 6 or trans_count >= 2 else (valu_count, trans_count)

    if "trans" in site.inst.traits:
        yield from (later.inst for later, _ in site.traverse_paths((0, 0), advance_state, forward=True))


@register_hazard("TRANS use", match_gfx_levels(GFX11), ExecutionUnit.VALU, _WAIT_FOR_VALU)
def _find_trans_use(site: SearchPoint) -> HazardMatches:
    """A VALU reads the result of a transcendental instruction too soon."""
    for later in _iter_trans_window(site):
        if is_valu(later) and any(later.is_dependent_on(site.inst, register) for register in site.inst.writes):
            yield site.inst, later


@register_hazard("TRANS at return", match_gfx_levels(GFX11), ExecutionUnit.VALU, _WAIT_FOR_VALU, is_warning=True)
def _find_trans_at_return(site: SearchPoint) -> HazardMatches:
    """The epilog could read the result of this transcendental instruction too soon."""
    return ((site.inst, inst) for inst in _iter_trans_window(site) if inst.name == "return")


@register_hazard(
    "VINTERP forwarding", match_gfx_levels(GFX11, GFX12), ExecutionUnit.VALU, _WAIT_FOR_VALU, is_warning=True
)
def _find_vinterp_forwarding(site: SearchPoint) -> HazardMatches:
    """A VALU result is not forwarded to a source that VINTERP reads across the quad."""
    sources = site.inst.get_role_registers("quad")

    def advance_state(inst: DecodedInstruction, valu_count: int) -> int | None:
        return None if _is_valu_drain(inst) or inst.writes >= sources or valu_count >= 4 else valu_count + is_valu(inst)

    for earlier, _ in site.traverse_paths(0, advance_state) if sources else ():
        if is_valu(earlier.inst) and earlier.inst.writes & sources:
            yield earlier.inst, site.inst


class _ForwardingState(NamedTuple):
    """The state of a backward search from a reader of A and B, through the writes of B, EXEC and A."""

    unwritten: frozenset[int]
    valu_count: int = 0
    valu_count_after_b: int | None = None
    crossed_exec: bool = False


@register_hazard(
    "partial forwarding", match_gfx_levels(GFX11, GFX11_5, wave_size=64), ExecutionUnit.VALU, _WAIT_FOR_VALU
)
def _find_partial_forwarding(site: SearchPoint) -> HazardMatches:
    """A VALU reads two recent results, and a scalar instruction wrote EXEC between them."""
    sources = frozenset(filter_vgprs(site.inst.reads))
    # A 64-bit pair is one operand.
    operands = [site.inst.get_role_registers(f"src{number}") for number in range(3)]

    def advance_state(inst: DecodedInstruction, state: _ForwardingState) -> _ForwardingState | None:
        unwritten, valu_count, after_b, crossed_exec = state
        if is_salu(inst) and EXEC in inst.writes and after_b is not None:
            return state._replace(crossed_exec=True)
        if not is_valu(inst):
            return None if _is_valu_drain(inst) else state
        after_b = valu_count if after_b is None and inst.writes & sources else after_b
        if valu_count >= (4 if after_b is None else after_b + 3):
            return None
        written = inst.writes.union(*[operand for operand in operands if operand & inst.writes])
        return _ForwardingState(unwritten - written, valu_count + 1, after_b, crossed_exec)

    for earlier, state in site.traverse_paths(_ForwardingState(sources), advance_state) if len(sources) > 1 else ():
        if state.crossed_exec and is_valu(earlier.inst) and earlier.inst.writes & state.unwritten:
            yield earlier.inst, site.inst


def _get_depctr_field(writer: DecodedInstruction, register: int) -> str:
    return "sa_sdst" if is_salu(writer) else "va_vcc" if register >= VCC else "va_sdst"


def _filter_general_sgprs(registers: set[int]) -> set[int]:
    return {register for register in registers if register <= VCC + 1}


def _find_unsynchronized_readers(
    site: SearchPoint, register: int, is_resolved: InstructionPredicate
) -> Iterator[DecodedInstruction]:
    """Yield the readers of `register` between its write at `site` and a wait or an `is_resolved`
    instruction.

    The hardware interlocks a scalar read after a VALU write.
    """
    field = _get_depctr_field(site.inst, register)

    def is_reader(inst: DecodedInstruction) -> bool:
        return register in inst.reads and (is_valu(inst) or (is_salu(inst) and is_salu(site.inst)))

    def is_expired(inst: DecodedInstruction) -> object:
        is_interlocked = is_valu(site.inst) and register in _get_salu_reads(inst)
        return inst.waits.get(field) == 0 or register in inst.writes or is_interlocked or is_resolved(inst)

    return (later.inst for later in site.find_nearest(is_reader, is_expired, forward=True))


def _get_salu_reads(inst: DecodedInstruction) -> set[int]:
    return _filter_general_sgprs(inst.reads) if inst.unit in (ExecutionUnit.SALU, ExecutionUnit.CONTROL) else set()


@register_hazard(
    "mask write",
    match_gfx_levels(GFX11, GFX11_5, wave_size=64),
    ExecutionUnit.VALU,
    "after the write, s_waitcnt_depctr with sa_sdst(0), va_sdst(0) or va_vcc(0)",
)
def _find_mask_write(site: SearchPoint) -> HazardMatches:
    """A lane mask that a VALU has read is rewritten, and read again before a wait."""
    for register in _filter_general_sgprs(site.inst.get_role_registers("mask")):
        for writer in _find_next_writers(site, register):
            for reader in _find_unsynchronized_readers(writer, register, lambda inst: False):
                yield site.inst, writer.inst, reader


def _find_next_writers(site: SearchPoint, mask: int) -> Iterator[SearchPoint]:
    """Yield the next writers of `mask`. The search stops at another VALU reader, which has its own search."""
    writers = site.find_nearest(
        lambda inst: mask in inst.writes, lambda inst: mask in inst.get_role_registers("mask"), forward=True
    )
    return (writer for writer in writers if writer.inst.unit in (ExecutionUnit.SALU, ExecutionUnit.VALU))


@lru_cache(maxsize=1)
def _compute_valu_read_sgprs(program: DecodedProgram) -> dict[DecodedInstruction, int]:
    """Map each instruction to a bit mask of the SGPR pairs that a VALU may have read by then."""
    read_masks = dict.fromkeys(program.insts, 0)
    pending = program.reachable[::-1]
    while pending:
        index = pending.pop()
        inst = program.insts[index]
        for register in _filter_general_sgprs(inst.reads) if is_valu(inst) else ():
            read_masks[inst] |= 3 << (register & ~1)
        for successor in program.successors[index]:
            if read_masks[inst] & ~read_masks[program.insts[successor]]:
                read_masks[program.insts[successor]] |= read_masks[inst]
                pending.append(successor)
    return read_masks


@register_hazard("SGPR rewrite", match_gfx_levels(GFX12), None, "s_wait_alu with sa_sdst(0), va_sdst(0) or va_vcc(0)")
def _find_sgpr_rewrite(site: SearchPoint) -> HazardMatches:
    """An SGPR whose pair a VALU has read is rewritten, and read again before a wait."""
    writer, read_masks = site.inst, _compute_valu_read_sgprs(site.program)

    def is_resolved(register: int, inst: DecodedInstruction) -> bool:
        if inst.unit is ExecutionUnit.SMEM or inst.name.startswith(("buffer_", "tbuffer_", "image_")):
            return True
        tracked_reads = [read for read in _get_salu_reads(inst) if read_masks[inst] >> read & 1]
        return is_valu(writer) and any((read >= VCC) == (register >= VCC) for read in tracked_reads)

    for register in _filter_general_sgprs(writer.writes) if is_salu(writer) or is_valu(writer) else ():
        if read_masks[writer] >> register & 1:
            for reader in _find_unsynchronized_readers(site, register, partial(is_resolved, register)):
                yield writer, reader


@register_hazard(
    "v_cmpx, then permlane",
    lambda target: match_gfx_levels(GFX10)(target) or match_gfx_levels(GFX11, GFX12)(target),
    ExecutionUnit.VALU,
    "v_mov_b32 vN, vN between them",
)
def _find_permlane_after_cmpx(site: SearchPoint) -> HazardMatches:
    """No other VALU lies between a write of EXEC by v_cmpx and a v_permlane."""
    if site.inst.name.startswith("v_permlane"):
        for earlier in site.find_nearest(
            lambda inst: is_valu(inst) and EXEC in inst.writes, lambda inst: is_valu(inst) and inst.name != "v_nop"
        ):
            yield earlier.inst, site.inst


@register_hazard(
    "VGPR release",
    lambda target: match_gfx_levels(GFX11)(target) or match_gfx_levels(GFX12)(target),
    ExecutionUnit.CONTROL,
    "s_nop 0 before it",
)
def _find_release_without_nop(site: SearchPoint) -> HazardMatches:
    """The message that releases the VGPRs does not follow an s_nop."""
    if "releases VGPRs" in site.inst.traits:
        yield from ((earlier, site.inst) for earlier in site.find_within(1, lambda inst: inst.name != "s_nop"))


@register_hazard(
    "export priority",
    match_gfx_levels(GFX11_5),
    ExecutionUnit.EXPORT,
    "s_setprio 2 at entry; after exports s_setprio 0, s_waitcnt_expcnt null, 0, two s_nop 0 and s_setprio 2",
)
def _find_export_priority(site: SearchPoint) -> HazardMatches:
    """The priority is not raised before this export, or not temporarily lowered after it."""
    next_insts = [inst for inst in site.get_next_instructions(8) if inst.name != "s_delay_alu"]
    if next_insts[0].unit is ExecutionUnit.EXPORT:
        return
    sequence = [(inst.name, inst.immediate) for inst in next_insts[:4]]
    lower_priority, nops = ("s_setprio", 0), [("s_nop", 0)] * 2
    valid_sequences = ([lower_priority, *nops, ("s_endpgm", 0)], [lower_priority, ("s_waitcnt_expcnt", 0), *nops])
    setprio_sites = site.find_nearest(lambda inst: inst.name == "s_setprio", lambda inst: False)
    if sequence not in valid_sequences or min((setprio.inst.immediate for setprio in setprio_sites), default=0) < 2:
        yield (site.inst,)
