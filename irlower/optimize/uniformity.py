"""Divergence analysis and partial linearization (Moll and Hack), which depend on each other.

A wave executes the blocks in order. At a divergent branch, the lanes that target a later block are
deferred: they are inactive until that block, and the wave must not skip it. A phi is divergent
where deferred lanes rejoin. A value is divergent outside a loop if lanes may be deferred at an exit
while others iterate.

Block sets are bit masks, indexed by `Block.index`.
"""

from typing import Final, final

from irlower.graph import opcodes
from irlower.graph.cfg import find_exited_divergent_loop
from irlower.graph.exec_info import NO_BLOCK_INDEX, BlockExecInfo, ExecSource
from irlower.graph.nodes import Block, Graph, Node
from irlower.lowering.value_map import LoweringContext

_MIXED_LANE_SETS: Final = -2


def analyze_divergence(context: LoweringContext) -> None:
    """Mark divergent nodes and compute `Graph.exec_infos`, iterating to a fixed point."""
    graph = context.graph
    if len(graph.blocks) == 1 and not graph.has_stale_divergence:
        return
    graph.has_stale_divergence = False
    divergent_branches = [False] * len(graph.blocks)
    while True:
        linearizer = _PartialLinearizer(graph, divergent_branches)
        for block in graph.blocks:
            linearizer.visit_block(block)
        if not linearizer.changed:
            _restrict_exec_inversion(graph, linearizer.exec_infos)
            graph.exec_infos = linearizer.exec_infos
            return


def _restrict_exec_inversion(graph: Graph, exec_infos: list[BlockExecInfo]) -> None:
    """Clear `can_invert_exec` before convergent operations. The then-side may disable its helper
    lanes, and inverting EXEC would enable those on the else-side.
    """
    precedes_convergent_op = False
    for block in reversed(graph.blocks):
        exec_info = exec_infos[block.index]
        has_convergent_op = any(node.traits & opcodes.CONVERGENT for node in block.nodes)
        precedes_convergent_op = not exec_info.is_top_level and (precedes_convergent_op or has_convergent_op)
        exec_info.can_invert_exec = exec_info.can_invert_exec and not precedes_convergent_op


def _get_first_block_index(block_set: int) -> int:
    return (block_set & -block_set).bit_length() - 1


@final
class _PartialLinearizer:
    def __init__(self, graph: Graph, divergent_branches: list[bool]) -> None:
        self.divergent_branches = divergent_branches
        self.exec_infos = [BlockExecInfo() for _ in graph.blocks]
        self.changed = False  # already visited blocks need another iteration
        self.pending_edge_count = 0  # deferred edges to later blocks, plus kills
        self.max_edge_target = 0

    def visit_block(self, block: Block) -> None:
        exec_info = self.exec_infos[block.index]
        block_bit = 1 << block.index
        has_deferred_lanes = bool(exec_info.deferred_blocks & block_bit)
        deferred_blocks = exec_info.deferred_blocks & ~block_bit
        exec_info.deferred_blocks = 0  # keeping a bit set for each block would take quadratic memory
        is_header = block.loop is not None and block.loop.header is block
        if block.loop is not None and is_header:
            deferred_blocks |= block.loop.divergent_exit_mask
        self.pending_edge_count -= exec_info.deferred_edge_count
        exec_info.skip_target = _get_first_block_index(deferred_blocks)
        exec_info.is_top_level = block.loop is None and not deferred_blocks and self.max_edge_target <= block.index
        if has_deferred_lanes:
            self._choose_exec_source(block, exec_info)
        if exec_info.exec_source is ExecSource.RESTORED:
            exec_info.lane_set = self.exec_infos[exec_info.loop_local_dominator].lane_set
        elif exec_info.exec_source is ExecSource.INHERITED and exec_info.incoming_lane_set >= 0 and not is_header:
            exec_info.lane_set = exec_info.incoming_lane_set
        else:
            exec_info.lane_set = block.index
            # Skipped if EXEC is zero.
            if deferred_blocks and exec_info.exec_source is not ExecSource.INHERITED:
                self._add_linear_edge(exec_info, exec_info.skip_target, deferred_blocks)
        exec_info.has_kill = self._propagate_divergence(block, has_deferred_lanes)
        if exec_info.has_kill:
            exec_info.lane_set = _MIXED_LANE_SETS
            self.pending_edge_count += 1
            if deferred_blocks:
                self._add_linear_edge(exec_info, exec_info.skip_target, deferred_blocks)
        exec_info.pending_edge_count = self.pending_edge_count
        self._visit_terminator(block, exec_info, deferred_blocks)

    def _choose_exec_source(self, block: Block, exec_info: BlockExecInfo) -> None:
        dominator = block.dominator
        assert dominator is not None
        while dominator.loop is not block.loop:
            assert dominator.loop is not None and dominator.loop.header.dominator is not None
            dominator = dominator.loop.header.dominator
        exec_info.loop_local_dominator = dominator.index
        if len(block.preds) == 1 and block.preds[0] is dominator:
            exec_info.exec_source = ExecSource.ELSE
            exec_info.can_invert_exec = exec_info.incoming_lane_set == dominator.index + 1
        else:
            is_reconverged = self.pending_edge_count == self.exec_infos[dominator.index].pending_edge_count
            exec_info.exec_source = ExecSource.RESTORED if is_reconverged else ExecSource.MERGED

    def _propagate_divergence(self, block: Block, has_deferred_lanes: bool) -> bool:
        """Propagate divergence through `block`. Return True if it contains a kill."""
        has_kill = False
        for phi in block.phis:
            if phi.op == "phi" and not phi.divergent:
                phi.divergent = has_deferred_lanes or any(
                    _is_divergent_use(arg, pred) for arg, pred in zip(phi.args, block.preds, strict=True)
                )
        for node in block.nodes:
            has_kill = has_kill or bool(node.traits & opcodes.KILLS_LANES)
            if not node.divergent and not node.traits & opcodes.UNIFORM:
                for arg in node.args:
                    if _is_divergent_use(arg, block):
                        node.divergent = True
                        break
        return has_kill

    def _visit_terminator(self, block: Block, exec_info: BlockExecInfo, deferred_blocks: int) -> None:
        if not block.succs:
            return
        last_successor = block.succs[-1]
        if last_successor.index <= block.index:
            self._visit_back_edge(block, last_successor)
            return
        must_defer = bool(deferred_blocks) and exec_info.skip_target <= last_successor.index
        if block.condition is not None and (must_defer or _is_divergent_use(block.condition, block)):
            self.divergent_branches[block.index] = True
        if self.divergent_branches[block.index]:
            exec_info.has_divergent_branch = True
            self._defer_edge(block, last_successor)
            self.exec_infos[block.index + 1].exec_source = ExecSource.THEN
            self._add_linear_edge(exec_info, block.index + 1, deferred_blocks | 1 << last_successor.index)
        elif must_defer:
            self._defer_edge(block, last_successor)
            self._add_linear_edge(exec_info, exec_info.skip_target, deferred_blocks | 1 << last_successor.index)
        else:
            for successor in block.succs:
                self._add_linear_edge(exec_info, successor.index, deferred_blocks)

    def _visit_back_edge(self, latch: Block, header: Block) -> None:
        latch_operand_index = header.preds.index(latch)
        for phi in header.phis:
            if not phi.divergent and _is_divergent_use(phi.args[latch_operand_index], latch):
                phi.divergent = self.changed = True

    def _add_linear_edge(self, source: BlockExecInfo, index: int, deferred_blocks: int) -> None:
        """Record a linear CFG edge from `source` to block `index`."""
        target = self.exec_infos[index]
        target.deferred_blocks |= deferred_blocks
        is_first = target.incoming_lane_set == NO_BLOCK_INDEX
        target.incoming_lane_set = (
            source.lane_set if is_first or target.incoming_lane_set == source.lane_set else _MIXED_LANE_SETS
        )
        self.max_edge_target = max(self.max_edge_target, index)

    def _defer_edge(self, source: Block, target: Block) -> None:
        self.pending_edge_count += 1
        self.exec_infos[target.index].deferred_edge_count += 1
        loop = source.loop
        while loop is not None and not loop.contains(target):
            if not loop.divergent_exit_mask >> target.index & 1:
                loop.divergent_exit_mask |= 1 << target.index
                self.changed = True
            loop = loop.parent


def _is_divergent_use(value: Node, user: Block) -> bool:
    return value.divergent or find_exited_divergent_loop(value, user) is not None
