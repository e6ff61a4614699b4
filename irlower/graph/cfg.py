"""Control-flow analysis of the graph: block order, dominators and loops, stored on its blocks."""

from itertools import pairwise

from irlower.graph.nodes import Block, Graph, Loop, Node
from irlower.support import cfg


def number_blocks(blocks: list[Block]) -> None:
    for index, block in enumerate(blocks):
        block.index = index


def compute_reverse_postorder(blocks: list[Block]) -> list[Block]:
    """Number and return the `blocks` that are reachable from the first, first successors first."""
    number_blocks(blocks)
    successors = [[successor.index for successor in block.succs] for block in blocks]
    order = [blocks[index] for index in cfg.compute_reverse_postorder(successors)]
    number_blocks(order)
    return order


def _list_predecessors(order: list[Block]) -> list[list[int]]:
    return [[pred.index for pred in block.preds] for block in order]


def compute_dominators(order: list[Block]) -> None:
    """Set each block's immediate dominator. `order` is a numbered reverse postorder of all blocks."""
    tree = cfg.DominatorTree(_list_predecessors(order), list(range(len(order))))
    for index, block in enumerate(order):
        block.dominator = order[tree.parents[index]] if index else None
        block.dfs_in, block.dfs_out = tree.dfs_in[index], tree.dfs_out[index]


def has_cycle(order: list[Block]) -> bool:
    for block in order:
        for successor in block.succs:
            if successor.index <= block.index:
                return True
    return False


def find_irreducible_edge(order: list[Block]) -> tuple[Block, Block] | None:
    """Return a retreating edge whose target does not dominate its source. Requires dominators."""
    for source in order:
        for target in source.succs:
            if target.index <= source.index and not target.dominates(source):
                return source, target
    return None


def _find_loops(order: list[Block]) -> None:
    for block in order:
        block.loop = None
    if not has_cycle(order):
        return
    forest = cfg.LoopForest(_list_predecessors(order), list(range(len(order))))
    for index, block in enumerate(order):
        header, parent = forest.headers[index], forest.parents[index]
        if header == index:
            block.loop = Loop(block, None if parent == cfg.NO_INDEX else order[parent].loop)
        elif header != cfg.NO_INDEX:
            block.loop = order[header].loop


def find_innermost_loops(graph: Graph) -> list[list[Block]]:
    """Sort `graph` into reverse postorder, and return the blocks of each innermost loop if it is reducible."""
    order = graph.blocks = compute_reverse_postorder(graph.blocks)
    compute_dominators(order)
    if find_irreducible_edge(order) is not None:
        return []
    forest = cfg.LoopForest(_list_predecessors(order), list(range(len(order))))
    outer_headers = {cfg.NO_INDEX, *forest.parents}
    loops: dict[int, list[Block]] = {}
    for block, header in zip(order, forest.headers, strict=True):
        if header not in outer_headers:
            loops.setdefault(header, []).append(block)
    return list(loops.values())


def get_loop_depth(block: Block) -> int:
    return 0 if block.loop is None else block.loop.depth


def analyze_cfg(graph: Graph) -> None:
    """Compute dominators and loops of the reducible `graph`, and sort it into execution order.

    The order is topological if back edges are ignored. Each loop is contiguous, and so are the
    blocks within it that one block dominates.
    """
    order = compute_reverse_postorder(graph.blocks)
    compute_dominators(order)
    _find_loops(order)
    children: list[list[Block]] = [[] for _ in order]
    exit_children: list[list[Block]] = [[] for _ in order]
    for block in order[1:]:
        assert block.dominator is not None
        exited_loop = find_outermost_exited_loop(block.dominator, block)
        if exited_loop is None:
            children[block.dominator.index].append(block)
        else:
            exit_children[exited_loop.header.index].append(block)
    graph.blocks = []
    worklist = [order[0]]
    while worklist:
        block = worklist.pop()
        graph.blocks.append(block)
        worklist += reversed(children[block.index] + exit_children[block.index])
    number_blocks(graph.blocks)
    _find_latches(graph.blocks)


def analyze_sorted_cfg(blocks: list[Block]) -> bool:
    """Like `analyze_cfg`, but keep the topological order of `blocks`. Return whether each loop is contiguous."""
    number_blocks(blocks)
    compute_dominators(blocks)
    _find_loops(blocks)
    _find_latches(blocks)
    for previous, block in pairwise(blocks):
        loop = previous.loop
        while loop is not None and not loop.contains(block):
            loop = loop.parent
        if loop is not (block.loop.parent if block.loop is not None and block.loop.header is block else block.loop):
            return False
    return True


def _find_latches(blocks: list[Block]) -> None:
    for block in reversed(blocks):
        loop = block.loop
        while loop is not None and loop.latch_index < 0:
            loop.latch_index = block.index
            loop = loop.parent


def find_outermost_exited_loop(source: Block, target: Block) -> Loop | None:
    """Return the outermost loop exited between `source` and `target`, which it dominates."""
    depth = get_loop_depth(target)
    if target.loop is not None and target.loop.header is target:
        depth -= 1
    exited_loop = None
    loop = source.loop
    while loop is not None and loop.depth > depth:
        exited_loop, loop = loop, loop.parent
    return exited_loop


def find_exited_divergent_loop(value: Node, user: Block) -> Loop | None:
    """Return the outermost loop with divergent exits that contains `value` but not `user`."""
    outermost = None
    loop = value.block.loop
    while loop is not None and not loop.contains(user):
        outermost = loop if loop.divergent_exit_mask else outermost
        loop = loop.parent
    return outermost
