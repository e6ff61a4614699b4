"""Puts a reducible CFG into the form that the later passes and the selector require.

Each loop has one entering edge and one latch. There are no critical edges, so every edge has an
insertion point for its phi copies. The blocks are in execution order, with dominators and loops
computed, and a branch's true successor is the next block.
"""

from typing import Final

from irlower.errors import UnsupportedError
from irlower.graph import cfg
from irlower.graph.builder import GraphBuilder
from irlower.graph.nodes import Block, add_edge, resolve_replacement
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.cfg_utils import create_merge_block, split_critical_edges

_LARGE_REGION_SIZE: Final = 16  # blocks


def canonicalize_cfg(context: LoweringContext) -> None:
    graph, builder = context.graph, context.builder
    graph.has_canonical_cfg = True
    if len(graph.blocks) == 1:
        graph.blocks[0].loop = None
        return
    graph.has_stale_use_counts = True
    split_critical_edges(graph)
    order = cfg.compute_reverse_postorder(graph.blocks)
    cfg.compute_dominators(order)
    if cfg.find_irreducible_edge(order) is not None:
        raise UnsupportedError(f"the CFG of {graph.name} is irreducible; run fix-irreducible first")
    for header in order:
        entries = [pred for pred in header.preds if pred.index < header.index]
        latches = [pred for pred in header.preds if pred.index >= header.index]
        for group in (entries, latches) if latches else ():
            if len(group) > 1:
                add_edge(create_merge_block(builder, [(pred, header) for pred in group]), header)
    for block in order:
        if block.condition is not None and _should_execute_first(block.succs[1], block.succs[0]):
            _swap_successors(builder, block)
    cfg.analyze_cfg(graph)
    for block in graph.blocks:
        if block.condition is not None and block.succs[0].index != block.index + 1:
            _swap_successors(builder, block)


def _should_execute_first(side: Block, other: Block) -> bool:
    """Whether `side` should precede `other`. An empty side goes second, where it can be removed. A
    large one also goes second, or a chain of early exits would keep many lane masks live.
    """
    size, other_size = side.dfs_out - side.dfs_in, other.dfs_out - other.dfs_in
    if max(size, other_size) > _LARGE_REGION_SIZE:
        return size < other_size
    return bool(side.nodes) and not other.nodes


def _swap_successors(builder: GraphBuilder, block: Block) -> None:
    assert block.condition is not None
    builder.clear_cse_map()
    builder.set_block(block)
    builder.origin = block.condition.origin if block.condition.origin >= 0 else block.branch_origin
    block.condition = builder.build_not(resolve_replacement(block.condition))
    block.succs.reverse()
