"""Inserts the EXEC writes for exact mode, whole quad mode (WQM), strict modes, kills and waterfall loops."""

from typing import Final, final

from irlower.mir.function import Block, ExecMode, Function, Inst
from irlower.mir.operands import CONSTANT, EXEC, OFF, UNDEFINED, Operand, make_constant
from irlower.passes.initial_exec import build_initial_exec
from irlower.target import instructions as isa

_MRT0: Final = 0
_MRTZ: Final = 8
_NULL_TARGET: Final = 9
_SKIP_REASON: Final = "only helper lanes may have been active"


def insert_exec_mask(function: Function) -> None:
    """Run in WQM from entry to the last WQM instruction, with a separate region for each other mode.

    Requires: physical registers; `live_mask` and `saved_exec` reserved where they are used.
    Ensures:  no pseudo instruction except p_return; blocks are split at new branches.
    Cost:     two traversals.
    """
    inserter = _ExecMaskInserter(function)
    if inserter.needs_exec_writes:
        inserter.run()
    function.blocks[0].insts[:0] = build_initial_exec(function)


@final
class _ExecMaskInserter:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.exec = function.exec
        self.live_mask = function.live_mask or OFF
        self.saved_exec = function.saved_exec or OFF
        self.needs_exec_writes = False
        self.last_wqm: Inst | None = None
        self.last_live_mask_user: Inst | None = None
        for block in function.blocks:
            for inst in block.insts:
                if inst.mode is ExecMode.WQM:
                    self.last_wqm = inst
                elif inst.op.unit == isa.PSEUDO:
                    self.needs_exec_writes = self.needs_exec_writes or inst.op.name != "p_return"
                    if inst.op.name == "p_live_mask" or (inst.op.traits & isa.KILL and not block.is_top_level):
                        self.last_live_mask_user = inst
                elif inst.mode is ExecMode.STRICT_WQM or inst.mode is ExecMode.WHOLE_WAVE:
                    self.needs_exec_writes = True
        self.needs_exec_writes = self.needs_exec_writes or self.last_wqm is not None
        self.in_wqm = self.last_wqm is not None
        self.is_prologue_done = not self.in_wqm and self.last_live_mask_user is None
        self.has_kill = False
        self.is_exec_zero_at_exit = True  # on every branch to `early_exit`
        self.region_mode = ExecMode.ANY  # mode of the current region
        self.blocks: list[Block] = []
        self.output: list[Inst] = []
        self.origin = -1
        self.early_exit = Block("")
        # The current waterfall loop, which manages EXEC itself.
        self.waterfall_header: Block | None = None
        self.skip_target: Block | None = None  # of the open branch around an exact region

    def run(self) -> None:
        function = self.function
        for block in function.blocks:
            insts = block.insts
            self.output = block.insts = []
            self.blocks.append(block)
            for inst in insts:
                self._lower_instruction(inst, block)
            if not self.is_prologue_done:
                self._emit_prologue()
            self._end_skip()
            self._switch_region_mode(ExecMode.ANY)
            if self.in_wqm and self.last_wqm is None and block.is_top_level and block.logical_succs:
                self._exit_wqm()
        if self.has_kill:
            self._add_early_exit()
        function.blocks = self.blocks
        function.compute_linear_cfg()

    def _emit_inst(self, name: str, result: Operand, srcs: list[Operand], reason: str) -> Inst:
        inst = self.function.create_instruction(name, [] if result is OFF else [result], srcs, self.origin, reason)
        self.output.append(inst)
        return inst

    def _emit_expansion(self, pseudo: Inst, name: str, result: Operand, srcs: list[Operand]) -> None:
        self._emit_inst(name, result, srcs, pseudo.reason).rule = pseudo.rule

    def _emit_branch(self, name: str, target: Block, reason: str) -> None:
        self._emit_inst(name, OFF, [], reason).target = target
        self._start_block()

    def _start_block(self, block: Block | None = None) -> Block:
        block = block or Block("")
        block.loop_depth = self.blocks[-1].loop_depth
        self.blocks.append(block)
        self.output = block.insts
        return block

    def _lower_instruction(self, inst: Inst, block: Block) -> None:
        self.origin = inst.origin
        unit = inst.op.unit
        if self.waterfall_header is None and (unit != isa.EXPORT or inst.mode is not ExecMode.EXACT):
            self._end_skip()
        if self.waterfall_header is None and _is_exec_dependent(inst):
            # A parameter load writes whole quads in any mode, so it can issue before the prologue.
            is_early_load = unit == isa.LDSDIR and inst.mode <= ExecMode.WQM and self.last_wqm not in (None, inst)
            if not self.is_prologue_done and not is_early_load:
                self._emit_prologue()
            # Non-convergent arithmetic may run in helper lanes, so leaving WQM is deferred past it.
            is_mode_independent = (
                (unit == isa.VALU or unit == isa.LDSDIR) and not inst.is_convergent and not inst.is_terminator
            )
            if self.in_wqm and self.last_wqm is None and block.is_top_level and not is_mode_independent:
                if inst.op.name != "s_endpgm":
                    self._switch_region_mode(ExecMode.ANY)
                    self._exit_wqm()
            self._switch_region_mode(self._get_region_mode(inst, block))
            if self.region_mode is ExecMode.EXACT and block.is_divergent and _needs_active_lane(inst):
                self._begin_skip()
        if unit != isa.PSEUDO or inst.op.name == "p_return":
            self.output.append(inst)
        elif inst.op.traits & isa.KILL:
            self._lower_kill(inst, block)
        elif inst.op.name == "p_exact" and self.in_wqm:
            self._emit_expansion(inst, "s_and_mask", self.exec, [self.exec, self.live_mask])
            if inst.target is not None:
                self._emit_branch("s_cbranch_execz", inst.target, _SKIP_REASON)
        elif inst.op.name == "p_live_mask":
            self._emit_expansion(inst, "s_mov_mask", inst.result, [self.live_mask])
        elif inst.op.name == "p_waterfall_begin":
            self._begin_waterfall(inst)
        elif inst.op.name == "p_waterfall_end":
            self._end_waterfall(inst)
        if inst is self.last_wqm:
            self.last_wqm = None
        if inst is self.last_live_mask_user:
            self.last_live_mask_user = None

    def _begin_skip(self) -> None:
        """In a divergent block, the switch to exact mode can leave EXEC empty."""
        if self.skip_target is None:
            self.skip_target = Block("")
            self._emit_branch("s_cbranch_execz", self.skip_target, _SKIP_REASON)

    def _end_skip(self) -> None:
        if self.skip_target is not None:
            self._start_block(self.skip_target)
            self.skip_target = None

    def _emit_prologue(self) -> None:
        self.is_prologue_done = True
        self._emit_inst("s_mov_mask", self.live_mask, [self.exec], "these lanes are the covered pixels")
        if self.in_wqm:
            self._emit_inst("s_wqm_mask", self.exec, [self.exec], "derivatives need the helper lanes")

    def _exit_wqm(self) -> None:
        self.in_wqm = False
        self._emit_inst("s_mov_mask", self.exec, [self.live_mask], "the helper lanes are no longer needed")

    def _get_region_mode(self, inst: Inst, block: Block) -> ExecMode:
        if inst.mode is ExecMode.EXACT:
            return ExecMode.EXACT if self.in_wqm else ExecMode.ANY
        if inst.mode is ExecMode.STRICT_WQM and self.in_wqm and block.is_top_level and not self.has_kill:
            return ExecMode.ANY
        return ExecMode.ANY if inst.mode is ExecMode.WQM else inst.mode

    def _switch_region_mode(self, mode: ExecMode) -> None:
        if mode is self.region_mode:
            return
        if self.region_mode is not ExecMode.ANY:
            self._emit_inst("s_mov_mask", self.exec, [self.saved_exec], "restores the saved EXEC")
        self.region_mode = mode
        if mode is ExecMode.EXACT:
            reason = "helper lanes must not store or export"
            self._emit_inst("s_and_saveexec_mask", self.saved_exec, [self.live_mask], reason)
        elif mode is ExecMode.WHOLE_WAVE:
            all_lanes = make_constant(-1, self.exec.size)
            self._emit_inst("s_or_saveexec_mask", self.saved_exec, [all_lanes], "every lane must be active")
        elif mode is ExecMode.STRICT_WQM:
            reason = "other lanes of the quad will read this"
            self._emit_inst("s_mov_mask", self.saved_exec, [self.exec], reason)
            self._emit_inst("s_wqm_mask", self.exec, [self.exec], reason)

    def _lower_kill(self, inst: Inst, block: Block) -> None:
        condition = inst.srcs[0]
        is_inverted = bool(inst.get_field("inverted"))
        if condition.kind == UNDEFINED or (condition.kind == CONSTANT and bool(condition.value) != is_inverted):
            return
        self.has_kill = True
        keep_opcode, kill_opcode = (
            ("s_and_not1_mask", "s_and_mask") if is_inverted else ("s_and_mask", "s_and_not1_mask")
        )
        exit_reason = "all pixels of the wave may be killed"
        if not self.in_wqm and block.is_top_level and self.last_live_mask_user is None:
            self._emit_expansion(inst, keep_opcode, self.exec, [self.exec, condition])
            self._emit_branch("s_cbranch_scc0", self.early_exit, exit_reason)
            return
        self.is_exec_zero_at_exit = False
        killed_lanes = self.saved_exec
        self._emit_expansion(inst, kill_opcode, killed_lanes, [self.exec, condition])
        self._emit_expansion(inst, "s_and_not1_mask", self.live_mask, [self.live_mask, killed_lanes])
        self._emit_branch("s_cbranch_scc0", self.early_exit, exit_reason)
        if self.in_wqm and inst.op.name == "p_demote":  # demoted lanes are helpers until their entire quad is killed
            self._emit_expansion(inst, "s_wqm_mask", self.saved_exec, [self.live_mask])
            self._emit_expansion(inst, "s_and_mask", self.exec, [self.exec, self.saved_exec])
        else:
            self._emit_expansion(inst, "s_and_not1_mask", self.exec, [self.exec, killed_lanes])
        if inst.target is not None:
            self._emit_branch("s_cbranch_execz", inst.target, "the kill may have left no active lane")

    def _add_early_exit(self) -> None:
        """Emit the exit block for a fully killed wave, from which the hardware still expects a final export."""
        function = self.function
        target = function.target
        return_blocks: list[Block] = []
        self.origin = -1
        reason = "every pixel was killed"
        if self.output and self.output[-1].op.name == "p_return":  # the epilog must directly follow
            return_blocks = [Block("")]
            return_blocks[0].insts = [self.output.pop()]
            self._emit_inst("s_branch", OFF, [], "the epilog follows the last block").target = return_blocks[0]
        self.output = self.early_exit.insts
        self.blocks += [self.early_exit, *return_blocks]
        may_skip_export = (
            target.has_feature("optional_export")
            and not function.info.exports_color
            and not function.info.exports_depth
        )
        if function.convention == "amdgpu_ps" and not may_skip_export:
            if not self.is_exec_zero_at_exit:
                self._emit_inst("s_mov_mask", self.exec, [make_constant(0, self.exec.size)], reason)
            export = self._emit_inst("exp", OFF, [OFF] * 4, reason)
            has_null = target.has_feature("compressed_exports")
            export.set_field("target", _NULL_TARGET if has_null else _MRT0 if function.info.exports_color else _MRTZ)
            export.set_field("done", 1)
            export.set_field("vm", int(has_null))
        self._emit_inst("s_endpgm", OFF, [], reason)

    def _begin_waterfall(self, begin: Inst) -> None:
        """Emit the loop header: read the first active lane's value, and enable the lanes with an equal value."""
        saved_exec, matching_lanes, compare_mask, *scalars = begin.dsts
        self._emit_inst("s_mov_mask", saved_exec, [self.exec], begin.reason)
        self.waterfall_header = self._start_block()
        pairs: list[tuple[Operand, Operand]] = []
        for scalar, vector in zip(scalars, begin.srcs, strict=True):
            for index in range(0, vector.size, 2):
                scalar_dword = scalar.get_subregister(index, 2)
                self._emit_inst("v_readfirstlane_b32", scalar_dword, [vector.get_subregister(index, 2)], begin.reason)
            size = 2 if vector.size % 4 else 4
            offsets = range(0, vector.size, size)
            pairs += [(scalar.get_subregister(index, size), vector.get_subregister(index, size)) for index in offsets]
        for index, (scalar, vector) in enumerate(pairs):
            compare = "v_cmp_eq_u64" if vector.size == 4 else "v_cmp_eq_u32"
            self._emit_inst(compare, compare_mask if index else matching_lanes, [scalar, vector], begin.reason)
            if index:
                self._emit_inst("s_and_mask", matching_lanes, [matching_lanes, compare_mask], begin.reason)
        self._emit_inst("s_and_saveexec_mask", matching_lanes, [matching_lanes], begin.reason)

    def _end_waterfall(self, end: Inst) -> None:
        saved_exec, previous_exec = end.srcs[:2]
        self._emit_inst("s_xor_mask", self.exec, [self.exec, previous_exec], end.reason)
        assert self.waterfall_header is not None
        self._emit_branch("s_cbranch_execnz", self.waterfall_header, end.reason)
        self.waterfall_header = None
        self._emit_inst("s_mov_mask", self.exec, [saved_exec], end.reason)


def _needs_active_lane(inst: Inst) -> bool:
    """With EXEC = 0 an export can hang the GPU, and a waterfall loop would issue its scalar loads
    at whatever offset lane 0 holds.
    """
    return inst.op.unit == isa.EXPORT or inst.op.name == "p_waterfall_begin"


def _is_exec_dependent(inst: Inst) -> bool:
    unit = inst.op.unit
    if unit != isa.SALU and unit != isa.SMEM:
        return True
    return inst.is_terminator or any(source.register == EXEC for source in inst.srcs)
