"""Invariants across instructions: block structure, CFG edges, SCC and dominance of uses."""

from typing import final

from irlower.mir.function import Block, Function, Inst, Stage
from irlower.mir.operands import VIRTUAL, Operand, Temp
from irlower.mir.verifier.errors import VerifierError
from irlower.support import cfg
from irlower.target.instructions import BRANCH, NO_FALLTHROUGH, READS_SCC, WRITES_SCC


def check_blocks(function: Function) -> None:
    blocks = set(function.blocks)
    if not blocks or len(blocks) != len(function.blocks):
        raise VerifierError("a function lists one or more blocks, each of them once")
    visited: set[Inst] = set()
    for block in function.blocks:
        _check_logical_edges(block, blocks)
        _check_instruction_order(block, function)
        for inst in block.insts:
            if inst in visited:
                raise VerifierError("the same instruction object occurs twice", inst)
            visited.add(inst)
            if inst.target is not None and inst.target not in blocks:
                raise VerifierError("the branch leads to a block that is not in the function", inst)
        if function.stage == Stage.VIRTUAL:
            _check_scc(block)
    if function.stage != Stage.VIRTUAL:
        _check_linear_edges(function)


def _check_logical_edges(block: Block, blocks: set[Block]) -> None:
    for other in block.logical_preds + block.logical_succs:
        if other not in blocks:
            raise VerifierError("a logical edge leads to a block that is not in the function", None, block)
    if any(block not in other.logical_succs for other in block.logical_preds) or any(
        block not in other.logical_preds for other in block.logical_succs
    ):
        raise VerifierError("a logical edge is listed at only one of its ends", None, block)


def _check_instruction_order(block: Block, function: Function) -> None:
    previous: Inst | None = None
    for inst in block.insts:
        name = inst.op.name
        if previous is None and inst.is_glued:
            raise VerifierError("it is glued, but no instruction comes before it", inst)
        if name == "p_start" and (previous is not None or block is not function.blocks[0]):
            raise VerifierError("p_start must be the function's first instruction", inst)
        if name == "p_phi" and previous is not None and previous.op.name != "p_phi":
            raise VerifierError("phis come first in their block", inst)
        if name == "p_phi" and (len(inst.srcs) != len(block.logical_preds) or not inst.srcs):
            count = len(block.logical_preds)
            raise VerifierError(f"a phi needs one source for each of its {count} logical predecessors", inst)
        if previous is not None and previous.op.traits & NO_FALLTHROUGH:
            raise VerifierError(f"nothing may follow {previous.op.name} in its block", inst)
        if previous is not None and previous.op.traits & BRANCH and not inst.op.traits & BRANCH:
            raise VerifierError("only another branch may follow a branch in its block", inst)
        previous = inst


def _check_scc(block: Block) -> None:
    """SCC is an implicit operand, so only glue prevents a clobber between its definition and use."""
    is_scc_defined = False
    for inst in block.insts:
        is_scc_defined = is_scc_defined and inst.is_glued
        if inst.op.traits & READS_SCC and not is_scc_defined:
            raise VerifierError("it reads SCC, but is not glued to an instruction that writes SCC", inst)
        is_scc_defined = is_scc_defined or bool(inst.op.traits & WRITES_SCC)


def _check_linear_edges(function: Function) -> None:
    old_edges = [(block.index, block.linear_preds, block.linear_succs) for block in function.blocks]
    function.compute_linear_cfg()  # changes nothing unless the edges are stale
    for block, (index, preds, succs) in zip(function.blocks, old_edges, strict=True):
        is_same = set(preds) == set(block.linear_preds) and set(succs) == set(block.linear_succs)
        if index != block.index or not is_same:
            raise VerifierError("its index or linear edges are stale; call compute_linear_cfg", None, block)


def check_definitions(function: Function) -> None:
    """Check that each unit of an SSA temp has one definition, which dominates every use."""
    checker = _DominanceChecker(function)
    for block in function.blocks:
        for inst_index, inst in enumerate(block.insts):
            for index, source in enumerate(inst.srcs):
                if source.kind == VIRTUAL and inst.op.name == "p_phi":
                    predecessor = block.logical_preds[index]
                    checker.check_use(source, inst, predecessor, len(predecessor.insts))
                elif source.kind == VIRTUAL:
                    checker.check_use(source, inst, block, inst_index)


@final
class _DominanceChecker:
    def __init__(self, function: Function) -> None:
        self.block_indices = {block: block_index for block_index, block in enumerate(function.blocks)}
        self.logical_dominators = self._compute_dominators([block.logical_preds for block in function.blocks])
        self.linear_dominators = self._compute_dominators([block.linear_preds for block in function.blocks])
        self.definition_points: dict[Temp, list[tuple[Block, int] | None]] = {}  # per 16-bit unit
        for block in function.blocks:
            for inst_index, inst in enumerate(block.insts):
                for result in inst.dsts:
                    if result.kind == VIRTUAL:
                        self._record_definition(result, inst, block, inst_index)

    def _compute_dominators(self, block_preds: list[list[Block]]) -> cfg.DominatorTree:
        predecessors = [[self.block_indices.get(block, 0) for block in preds] for preds in block_preds]
        successors = cfg.compute_predecessors(predecessors)
        return cfg.DominatorTree(predecessors, cfg.compute_reverse_postorder(successors))

    def _record_definition(self, result: Operand, inst: Inst, block: Block, inst_index: int) -> None:
        temp = result.temp
        self._check_reachable(temp, inst, block)
        points = self.definition_points.setdefault(temp, [None] * temp.size)
        for unit in range(result.offset, result.offset + result.size):
            if points[unit] is not None and not temp.is_non_ssa:
                raise VerifierError(f"{temp} is defined twice, but is not marked variable", inst)
            points[unit] = (block, inst_index)

    def _check_reachable(self, temp: Temp, inst: Inst, block: Block) -> None:
        if not temp.whole_wave and not self.logical_dominators.is_reachable(self.block_indices[block]):
            raise VerifierError(f"{temp} is used in a block that is unreachable in the logical CFG", inst)

    def check_use(self, source: Operand, inst: Inst, block: Block, inst_index: int) -> None:
        temp = source.temp
        self._check_reachable(temp, inst, block)
        points = self.definition_points.get(temp) or [None] * temp.size
        for point in points[source.offset : source.offset + source.size]:
            if point is None:
                raise VerifierError(f"nothing defines {temp}", inst)
            dominates_use = (
                point[1] < inst_index if point[0] is block else self._is_dominating_definition(temp, point[0], block)
            )
            if not dominates_use and not temp.is_non_ssa:
                raise VerifierError(f"the definition of {temp} does not dominate this use", inst)

    def _is_dominating_definition(self, temp: Temp, definition_block: Block, use_block: Block) -> bool:
        definition_index, use_index = self.block_indices[definition_block], self.block_indices[use_block]
        logical = self.logical_dominators
        if not temp.whole_wave or logical.dominates(definition_index, use_index):
            return logical.dominates(definition_index, use_index)
        # The wave may skip `definition_block`, but then no lane is active in `use_block` either.
        if not logical.is_reachable(definition_index) or not logical.is_reachable(use_index):
            return definition_index < use_index
        return self.linear_dominators.dominates(definition_index, use_index)
