"""Assigns each instruction its execution mode. The `exec-modes` pass later switches EXEC.

A shader stays in whole quad mode (WQM) from its entry to the last instruction that needs it, so
marking that instruction also covers all its dependencies.
"""

from typing import Final, final

from irlower.mir.function import Block, ExecMode, Function, Inst
from irlower.mir.operands import VIRTUAL, Operand
from irlower.support.cfg import find_reachable
from irlower.target import instructions as isa

_COPY_OPCODES: Final = ("p_collect", "p_copy", "p_split")
_STRICT_OPERAND_REASON: Final = "the operands of a strict-mode value need WQM"
_END_OF_WQM_REASON: Final = "on this path, the helper lanes are no longer needed"


@final
class InsertionPoint:
    """A position after the current last instruction of `insts`, stable under later appends."""

    def __init__(self, insts: list[Inst]) -> None:
        self.insts = insts
        self.last = insts[-1] if insts else None

    def insert_instruction(self, inst: Inst) -> None:
        index = len(self.insts)
        while index and self.insts[index - 1] is not self.last:
            index -= 1
        self.insts.insert(index, inst)


@final
class WqmAnalysis:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.insts: list[Inst] = []  # the block being selected
        self.needs_wqm = False
        self.loop_exit_copies: set[Inst] = set()  # copies that preserve values for exiting lanes
        self._visited_scalar_modes: dict[Inst, int] = {}  # strict mode propagated through each SALU
        self._soft_wqm_values: list[tuple[Operand, InsertionPoint]] = []
        # Where each instruction's WQM was requested.
        self._request_points: dict[Inst, InsertionPoint] = {}

    def require_wqm(self, value: Operand) -> Operand:
        self._require_wqm(value, InsertionPoint(self.insts))
        return value

    def _require_wqm(self, value: Operand, insertion_point: InsertionPoint) -> None:
        definition = self.function.definitions.get(value.temp)
        if definition is not None and definition.mode > ExecMode.EXACT:
            self._insert_wqm_marker(definition, insertion_point, _STRICT_OPERAND_REASON)
        if definition is None or definition.op.unit == isa.LDSDIR or definition.mode != ExecMode.ANY:
            return
        name = definition.op.name
        if name == "p_start" or name == "p_undef":  # inputs are valid in helper lanes already
            return
        self.needs_wqm = True
        definition.mode = ExecMode.WQM
        self._request_points[definition] = insertion_point
        if name in _COPY_OPCODES:  # the copy may be coalesced, losing its mode
            for source in definition.srcs:
                self._require_wqm(source, insertion_point)
        elif name == "p_phi":
            self._insert_wqm_marker(definition, insertion_point, "a phi needs WQM")

    def _insert_wqm_marker(self, definition: Inst, insertion_point: InsertionPoint, reason: str) -> None:
        """Insert a WQM `p_use` for `definition`, which cannot have that mode itself."""
        self.needs_wqm = True
        # Orders the marker after it.
        sources = [] if definition.op.name == "p_phi" else definition.dsts[:1]
        marker = self.function.create_instruction("p_use", [], sources, definition.origin, reason)
        marker.mode = ExecMode.WQM
        insertion_point.insert_instruction(marker)

    def prefer_wqm(self, value: Operand) -> Operand:
        self._soft_wqm_values.append((value, InsertionPoint(self.insts)))
        return value

    def require_quads(self, value: Operand) -> None:
        """Require `value` in all lanes of each quad, including inactive ones."""
        definition = self.function.definitions.get(value.temp)
        if definition is None or definition.op.unit != isa.LDSDIR:
            self._propagate_strict_mode(value, ExecMode.STRICT_WQM, is_implied=True)

    def require_strict(self, value: Operand, is_whole_wave: bool) -> Operand:
        """Compute `value` in a strict mode. Return a normal copy, which exited lanes preserve."""
        self._propagate_strict_mode(
            value, ExecMode.WHOLE_WAVE if is_whole_wave else ExecMode.STRICT_WQM, is_implied=False
        )
        if not value.in_vgprs:
            return value
        copy = self.function.create_temp(value.size, in_vgprs=True)
        definition = self.function.definitions.get(value.temp)
        origin = -1 if definition is None else definition.origin
        inst = self.function.create_instruction("p_copy", [copy], [value], origin, "the value leaves strict mode")
        self.function.definitions[copy.temp] = inst
        self.insts.append(inst)
        return copy

    def set_whole_wave_mode(self, inst: Inst) -> None:
        inst.mode = ExecMode.WHOLE_WAVE
        inst.result.temp.whole_wave = True
        self._propagate_strict_mode(inst.srcs[0], ExecMode.WHOLE_WAVE, is_implied=False)

    def _propagate_strict_mode(self, value: Operand, mode: ExecMode, is_implied: bool) -> None:
        """Assign the strict `mode` to the transitive operands of `value`.

        If `is_implied`, an instruction requires the mode rather than the IR, and it is minimized.
        Loads get only WQM, since addresses in inactive lanes may be invalid, and uniform values are
        left unchanged.
        """
        worklist = [value]
        while worklist:
            operand = worklist.pop()
            temp = operand.temp
            definition = self.function.definitions.get(temp)
            if operand.kind != VIRTUAL or definition is None or definition.mode >= mode:
                continue
            op = definition.op
            is_uniform = not temp.in_vgprs and not temp.is_mask
            if is_uniform and is_implied:
                continue
            # Depends on per-lane control flow.
            if op.name == "p_phi" or definition in self.loop_exit_copies:
                if mode == ExecMode.STRICT_WQM and not is_uniform:
                    self.require_wqm(operand)
                continue
            temp.whole_wave = True
            if is_implied and op.unit in (isa.VMEM, isa.DS):
                self.require_wqm(operand)
            elif op.unit == isa.LDSDIR and mode == ExecMode.STRICT_WQM:
                pass  # it always writes whole quads
            elif op.traits & isa.SIDE_EFFECTS or temp.is_non_ssa:
                pass
            elif _is_exec_independent(definition):
                if self._visited_scalar_modes.get(definition, ExecMode.ANY) < mode:
                    self._visited_scalar_modes[definition] = mode
                    worklist += definition.srcs
            else:
                self.reserve_saved_exec()
                if definition.mode == ExecMode.WQM:
                    self._insert_wqm_marker(definition, self._request_points[definition], _STRICT_OPERAND_REASON)
                definition.mode = mode
                for dst in definition.dsts:
                    dst.temp.whole_wave = True
                worklist += definition.srcs
                if definition.is_glued and definition.cause is not None:  # it reads VCC
                    worklist += definition.cause.srcs

    def reserve_saved_exec(self) -> Operand:
        """Reserve and return the SGPRs that save EXEC around a strict or exact instruction."""
        function = self.function
        if function.saved_exec is None:
            function.saved_exec = function.reserve_sgprs(function.mask_size)
        return function.saved_exec

    def _reserve_live_mask(self) -> None:
        if self.function.live_mask is None:
            self.function.live_mask = self.function.reserve_sgprs(self.function.mask_size)

    def record_pseudo(self, inst: Inst) -> None:
        """Reserve the masks that a kill, demote or `p_live_mask` instruction needs."""
        self._reserve_live_mask()
        self.reserve_saved_exec()
        if inst.op.name == "p_live_mask":
            inst.dsts = [self.function.create_mask()]
            self.function.definitions[inst.result.temp] = inst

    def resolve_soft_wqm(self) -> None:
        for value, insertion_point in self._soft_wqm_values if self.needs_wqm else []:
            self._require_wqm(value, insertion_point)

    def finalize_modes(self, skip_targets: dict[Block, Block]) -> None:
        """Assign modes to cross-lane and side-effecting instructions. Helper lanes are active for
        them only if a later instruction needs WQM.

        `skip_targets` maps a block to its branch target when EXEC is zero.
        """
        if not self.needs_wqm:
            return
        self._reserve_live_mask()
        self.reserve_saved_exec()
        wqm_blocks = _find_blocks_reaching_wqm(self.function)
        exact_exit_blocks: set[Block] = set()  # blocks that end in exact mode
        has_stale_helpers = False  # disabled and invalid, but a flow block may re-enable them
        for block in self.function.blocks:
            is_wqm_live_out = any(successor in wqm_blocks for successor in block.logical_succs)
            wqm_end = len(block.insts) if is_wqm_live_out else _find_wqm_end(block)
            for inst in block.insts[:wqm_end]:
                if inst.mode == ExecMode.ANY and _observes_helper_lanes(inst):
                    inst.mode = ExecMode.WQM
            if block.is_top_level:  # there, `exec-modes` leaves WQM permanently
                has_stale_helpers = False
            elif block.logical_preds and not is_wqm_live_out:
                has_flow_block = not self.function.blocks[block.index - 1].logical_preds and block.index > 1
                is_exact = not has_flow_block and all(pred in exact_exit_blocks for pred in block.logical_preds)
                must_switch_now = has_stale_helpers and block not in wqm_blocks
                if self._disable_helper_lanes(block, wqm_end, is_exact, must_switch_now, skip_targets.get(block)):
                    exact_exit_blocks.add(block)
                    has_stale_helpers = True

    def _disable_helper_lanes(
        self, block: Block, start: int, is_exact: bool, must_switch_now: bool, skip_target: Block | None
    ) -> bool:
        """Insert `p_exact` before helper lanes are observable from `start` on. Return True if `block` ends exact."""
        insts = block.insts[:start]
        for inst in [*block.insts[start:], None]:
            is_sensitive = inst is not None and (inst.mode == ExecMode.EXACT or _observes_helper_lanes(inst))
            may_precede = inst is None or not (inst.is_glued or inst.op.name == "p_phi")
            if not is_exact and (must_switch_now or is_sensitive) and may_precede:
                origin = -1 if inst is None else inst.origin
                insts.append(self.function.create_instruction("p_exact", [], [], origin, _END_OF_WQM_REASON))
                insts[-1].target = skip_target
                is_exact = True
            if inst is not None:
                inst.mode = ExecMode.ANY if is_exact and inst.mode == ExecMode.EXACT else inst.mode
                insts.append(inst)
                if inst.op.name == "p_demote":  # it creates new helper lanes
                    is_exact, must_switch_now = False, True
        block.insts = insts
        return is_exact


def _is_exec_independent(inst: Inst) -> bool:
    """Whether `inst` is independent of EXEC. That includes v_readfirstlane of a uniform value."""
    is_scalar = inst.op.unit in (isa.SALU, isa.SMEM) or inst.op.name == "v_readfirstlane_b32"
    return is_scalar and not inst.is_convergent


def _observes_helper_lanes(inst: Inst) -> bool:
    """Whether `inst` depends on helper lanes being active. A sample reads its quad regardless."""
    return inst.is_convergent and inst.op.unit != isa.VMEM


def _find_wqm_end(block: Block) -> int:
    """Return the index after the last WQM instruction of `block`, or 0."""
    end = len(block.insts)
    while end and block.insts[end - 1].mode != ExecMode.WQM:
        end -= 1
    return end


def _find_blocks_reaching_wqm(function: Function) -> set[Block]:
    """Return the blocks from which a WQM instruction is reachable in the logical CFG."""
    blocks = function.blocks
    predecessors = [[pred.index for pred in block.logical_preds] for block in blocks]
    starts = [block.index for block in blocks if _find_wqm_end(block)]
    return {blocks[index] for index in find_reachable(predecessors, starts)}
