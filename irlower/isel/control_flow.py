"""Lowers blocks, phis and branches to EXEC updates and scalar branches, per `BlockExecInfo`.

A block with deferred lanes is preceded by a flow block, which enables those lanes, and branches to
the next flow block if there are none.
"""

from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.graph import cfg
from irlower.graph.exec_info import NO_BLOCK_INDEX, BlockExecInfo, ExecSource
from irlower.graph.nodes import Block, Node, resolve_replacement
from irlower.isel.emitter import CopyCache
from irlower.isel.predicates import STRICT_BOUNDARY_OPS, is_transitive_operand
from irlower.isel.selector import Selector
from irlower.isel.temporal_divergence import copy_strict_values, merge_lanes
from irlower.lowering.loop_expansion import ARITHMETIC_LOOP
from irlower.mir import function as mir
from irlower.mir.function import Inst
from irlower.mir.operands import OFF, UNDEFINED, Operand, make_constant

_FLOW_BLOCK_SOURCES: Final = (ExecSource.ELSE, ExecSource.RESTORED, ExecSource.MERGED)
_STRICT_MODE_OPS: Final = ("amdgcn.strict.wqm.i32", "amdgcn.strict.wwm.i32")


@final
class ControlFlowLowering:
    def __init__(self, selector: Selector, exec_infos: list[BlockExecInfo]) -> None:
        self.selector = selector
        self.emitter = selector.emitter
        self.function = selector.emitter.function
        self.exec_infos = exec_infos
        blocks = selector.graph.blocks
        self.machine_blocks = [mir.Block(block.name) for block in blocks]
        self.flow_blocks = [
            mir.Block("") if exec_info.exec_source in _FLOW_BLOCK_SOURCES else machine_block
            for exec_info, machine_block in zip(exec_infos, self.machine_blocks, strict=True)
        ]
        # Stored separately, so that instructions can still be appended to the block.
        self.terminators: list[list[Inst]] = [[] for _ in blocks]
        self.entry_masks = [OFF] * len(blocks)  # the mask from which each flow block computes EXEC
        self.dominated_flow_blocks: list[list[int]] = [[] for _ in blocks]
        for index, exec_info in enumerate(exec_infos):
            if exec_info.exec_source in _FLOW_BLOCK_SOURCES:
                self.dominated_flow_blocks[exec_info.loop_local_dominator].append(index)
        self.skip_targets = {
            machine_block: self.flow_blocks[exec_info.skip_target]
            for exec_info, machine_block in zip(exec_infos, self.machine_blocks, strict=True)
            if exec_info.skip_target != NO_BLOCK_INDEX
        }
        self.loop_copies: list[CopyCache] = []

    def emit_blocks(self) -> None:
        selector = self.selector
        for block in selector.graph.blocks:
            self._begin_block(block)
            selector.emit_block(block)
            self._set_kill_targets(block)
            self._emit_terminator(block)
        self.emitter.wqm.resolve_soft_wqm()
        copy_strict_values(self.emitter, selector.graph, self.machine_blocks)
        for block in selector.graph.blocks:
            machine_block = self.machine_blocks[block.index]
            for inst in self.terminators[block.index]:
                inst.is_terminator = True
            machine_block.insts += self.terminators[block.index]
            machine_block.logical_preds = [self.machine_blocks[pred.index] for pred in block.preds]
            machine_block.logical_succs = [self.machine_blocks[successor.index] for successor in block.succs]
            flow_block = self.flow_blocks[block.index]
            self.function.blocks += [machine_block] if flow_block is machine_block else [flow_block, machine_block]
        self.function.compute_linear_cfg()

    def _begin_block(self, block: Block) -> None:
        emitter = self.emitter
        exec_info = self.exec_infos[block.index]
        machine_block, flow_block = self.machine_blocks[block.index], self.flow_blocks[block.index]
        machine_block.loop_depth = flow_block.loop_depth = cfg.get_loop_depth(block)
        machine_block.is_divergent = exec_info.skip_target != NO_BLOCK_INDEX
        machine_block.is_top_level = exec_info.is_top_level
        emitter.origin = block.preds[0].branch_origin if block.preds else -1
        if flow_block is not machine_block:
            flow_block.is_divergent, flow_block.is_top_level = True, False
            self._emit_flow_block(block, exec_info)
        del self.loop_copies[machine_block.loop_depth :]
        if block.loop is not None and block.loop.header is block:
            assert block.dominator is not None
            preheader = emitter.preheaders[block.index] = self.machine_blocks[block.dominator.index].insts
            del self.loop_copies[machine_block.loop_depth - 1 :]
            self.loop_copies.append(CopyCache(preheader, len(self.function.temps)))
        emitter.preheader_cache = None
        for phi in block.phis if block.preds else []:
            self._select_phi(block, phi)
        emitter.preheader_cache = self.loop_copies[-1] if self.loop_copies and self.selector.optimize else None
        emitter.set_insertion_point(machine_block.insts)

    def _emit_flow_block(self, block: Block, exec_info: BlockExecInfo) -> None:
        emitter = self.emitter
        exec_mask = self.function.exec
        mask = self.entry_masks[block.index]
        emitter.set_insertion_point(self.flow_blocks[block.index].insts)
        if exec_info.exec_source is ExecSource.RESTORED:
            emitter.append_instruction("s_or_mask", [exec_mask], [exec_mask, mask], "all lanes reconverge here")
        elif exec_info.can_invert_exec:
            reason = "enable the lanes of the else side"
            emitter.append_instruction("s_and_not1_mask", [exec_mask], [mask, exec_mask], reason)
        else:
            emitter.append_instruction("s_mov_mask", [exec_mask], [mask], "enable the lanes deferred to this block")
        if exec_info.exec_source is not ExecSource.RESTORED:
            self._emit_execz_branch(exec_info)
        for inst in emitter.insts:
            inst.is_terminator = True

    def _emit_execz_branch(self, exec_info: BlockExecInfo) -> None:
        if exec_info.skip_target != NO_BLOCK_INDEX:
            self._emit_branch("s_cbranch_execz", exec_info.skip_target, "skip the block if no lane is active")

    def _emit_branch(self, name: str, index: int, reason: str) -> Inst:
        branch = self.emitter.append_instruction(name, [], [], reason)
        branch.target = self.flow_blocks[index]
        return branch

    def _set_kill_targets(self, block: Block) -> None:
        """Set the branch target that each kill in `block` takes if no lane survives."""
        for inst in self.emitter.insts if self.exec_infos[block.index].has_kill else ():
            if inst.op.name == "p_kill" or inst.op.name == "p_demote":
                inst.target = self.skip_targets.get(self.machine_blocks[block.index])

    def _select_phi(self, block: Block, phi: Node) -> None:
        emitter = self.emitter
        function = self.function
        emitter.origin = phi.origin
        if phi.value == ARITHMETIC_LOOP and is_transitive_operand(
            self.selector, phi, _STRICT_MODE_OPS, STRICT_BOUNDARY_OPS
        ):
            message = f"cannot compile this in a strict mode for {function.target.processor.name}"
            notes = ["it requires a loop, and disabled lanes cannot follow a branch"]
            raise UnsupportedError(message, phi.origin, notes)
        if phi.bits == 1 and self.exec_infos[block.index].exec_source in _FLOW_BLOCK_SOURCES:
            self.selector.bind_operand(phi, self._lower_mask_phi(block, phi))
            return
        if phi.bits == 1:
            result = function.create_mask()
        elif phi in self.selector.vector_nodes:
            result = function.create_temp(
                phi.bits // 16 if emitter.has_16_bit_registers else max(2, phi.bits // 16), in_vgprs=True
            )
        else:
            result = function.create_temp(max(2, phi.bits // 16), in_vgprs=False)
        emitter.set_insertion_point(self.machine_blocks[block.index].insts)
        inst = emitter.append_instruction("p_phi", [result], [OFF] * len(phi.args), "a phi")
        self.selector.bind_operand(phi, result.get_subregister(0, 1) if phi.bits == 16 else result)
        for pred_index, pred in enumerate(block.preds):
            if pred.index < block.index:
                emitter.set_insertion_point(self.machine_blocks[pred.index].insts)
                self._set_phi_operand(inst, pred_index, phi)
                if self.selector.optimize and not emitter.insts and _is_empty_branch_side(pred, block):
                    self._hoist_phi_copy(inst, pred_index, pred.preds[0])

    def _hoist_phi_copy(self, phi: Inst, pred_index: int, branch_block: Block) -> None:
        """Move the phi's copy into `branch_block`, so that the otherwise empty side can be removed."""
        source = phi.srcs[pred_index]
        if phi.result.in_vgprs and not source.in_vgprs and source.kind != UNDEFINED:
            self.emitter.set_insertion_point(self.machine_blocks[branch_block.index].insts)
            default = self.function.create_temp(source.size, in_vgprs=True)
            reason = "a phi's value for the lanes that skip the next block"
            phi.srcs[pred_index] = self.emitter.append_instruction("p_copy", [default], [source], reason).result

    def _set_phi_operand(self, inst: Inst, pred_index: int, phi: Node) -> None:
        emitter = self.emitter
        emitter.origin = phi.origin
        value = self.selector.get_operand(resolve_replacement(phi.args[pred_index]))
        if inst.result.size > 1:
            value = emitter.widen_to_dword(value)
        inst.srcs[pred_index] = emitter.ensure_sgprs(value) if value.in_vgprs and not inst.result.in_vgprs else value

    def _lower_mask_phi(self, block: Block, phi: Node) -> Operand:
        """Lower a lane-mask `phi`: each predecessor merges in its active lanes; the first overwrites."""
        emitter = self.emitter
        mask = self.function.create_mask()
        mask.temp.is_non_ssa = True
        emitter.set_reason("a phi of masks is merged lane by lane")
        emitter.set_insertion_point(self.machine_blocks[self.exec_infos[block.index].loop_local_dominator].insts)
        emitter.append_instruction("p_undef", [mask], [], emitter.reason)
        incoming = sorted(zip(block.preds, phi.args, strict=True), key=lambda pair: pair[0].index)
        for pred, arg in incoming:
            emitter.set_insertion_point(self.machine_blocks[pred.index].insts)
            value = self.selector.get_operand(resolve_replacement(arg))
            if pred is not incoming[0][0]:
                merge_lanes(emitter, mask, value)
            elif value.kind != UNDEFINED:
                emitter.append_instruction("s_mov_mask", [mask], [value], emitter.reason)
        return mask

    def _emit_terminator(self, block: Block) -> None:
        emitter = self.emitter
        if not block.succs:
            return
        last_successor = block.succs[-1]
        if last_successor.index <= block.index:
            pred_index = last_successor.preds.index(block)
            phis = [inst for inst in self.machine_blocks[last_successor.index].insts if inst.op.name == "p_phi"]
            for inst, phi in zip(phis, last_successor.phis, strict=True):
                self._set_phi_operand(inst, pred_index, phi)
        emitter.origin = block.branch_origin
        emitter.set_insertion_point(self.terminators[block.index])
        saved_exec = self._initialize_entry_masks(block)
        exec_info = self.exec_infos[block.index]
        if block.condition is not None and exec_info.has_divergent_branch:
            self._emit_divergent_branch(block, resolve_replacement(block.condition), saved_exec)
            return
        if saved_exec is not OFF:
            emitter.append_instruction("s_mov_mask", [saved_exec], [self.function.exec], "save EXEC for reconvergence")
        if block.condition is not None:
            emitter.set_reason("the condition is uniform, so the whole wave branches")
            scc_writer = emitter.copy_to_scc(self.selector.get_operand(resolve_replacement(block.condition)))
            emitter.glue_scc_writer(
                scc_writer, self._emit_branch("s_cbranch_scc0", last_successor.index, emitter.reason)
            )
            return
        self._accumulate_lanes(last_successor, self.function.exec)
        has_earlier_target = exec_info.skip_target != NO_BLOCK_INDEX and exec_info.skip_target < last_successor.index
        destination = exec_info.skip_target if has_earlier_target else last_successor.index
        if destination != block.index + 1:
            self._emit_branch("s_branch", destination, "the successor is not the next block in layout")

    def _initialize_entry_masks(self, block: Block) -> Operand:
        """Allocate masks for the flow blocks that `block` dominates. Return the EXEC save mask, or OFF."""
        saved_exec = OFF
        for index in self.dominated_flow_blocks[block.index]:
            exec_info = self.exec_infos[index]
            if exec_info.exec_source is ExecSource.RESTORED or exec_info.can_invert_exec:
                saved_exec = (
                    self.function.create_temp(self.function.mask_size, in_vgprs=False)
                    if saved_exec is OFF
                    else saved_exec
                )
                self.entry_masks[index] = saved_exec
                continue
            mask = self.entry_masks[index] = self.function.create_temp(self.function.mask_size, in_vgprs=False)
            if exec_info.exec_source is ExecSource.MERGED:
                mask.temp.is_non_ssa = True
                empty_mask = make_constant(0, mask.size)
                self.emitter.append_instruction("s_mov_mask", [mask], [empty_mask], "clear the mask of deferred lanes")
        return saved_exec

    def _accumulate_lanes(self, target: Block, lanes: Operand) -> None:
        if self.exec_infos[target.index].exec_source is ExecSource.MERGED:
            mask = self.entry_masks[target.index]
            self.emitter.append_instruction("s_or_mask", [mask], [mask, lanes], "defer these lanes to a later block")

    def _emit_divergent_branch(self, block: Block, node: Node, saved_exec: Operand) -> None:
        emitter = self.emitter
        exec_mask = self.function.exec
        else_block = block.succs[1]
        exec_info = self.exec_infos[else_block.index]
        then_opcode, else_opcode = "s_and_mask", "s_and_not1_mask"
        if saved_exec is OFF and node.op == "xor.i1" and node.args[1].op == "const":
            node, then_opcode, else_opcode = (resolve_replacement(node.args[0]), else_opcode, then_opcode)
        condition = self.selector.get_operand(node)
        condition = make_constant(0, condition.size) if condition.kind == UNDEFINED else condition
        if exec_info.exec_source is not ExecSource.RESTORED and not exec_info.can_invert_exec:
            else_mask = (
                self.entry_masks[else_block.index]
                if exec_info.exec_source is ExecSource.ELSE
                else self.function.create_mask()
            )
            reason = "the lanes whose condition is false"
            emitter.append_instruction(else_opcode, [else_mask], [exec_mask, condition], reason)
            self._accumulate_lanes(else_block, else_mask)
        reason = "the condition is divergent: only lanes where it is true stay active"
        if saved_exec is OFF:
            emitter.append_instruction(then_opcode, [exec_mask], [exec_mask, condition], reason)
        else:
            emitter.append_instruction("s_and_saveexec_mask", [saved_exec], [condition], reason)
        self._emit_execz_branch(self.exec_infos[block.index + 1])


def _is_empty_branch_side(side: Block, join: Block) -> bool:
    """Whether `side` is the empty side of a simple if. In larger joins the phi's register is rarely free that early."""
    if side.nodes or side.phis or len(join.preds) != 2 or side.preds != [join.dominator]:
        return False
    return side.preds[0].condition is not None and side.preds[0].loop is side.loop
