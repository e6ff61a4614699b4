"""Block execution order that reconverges lanes or waves as early as possible.

Blocks are ranked topologically, with each loop's blocks contiguous. A back edge is ranked after the
rest of the loop body.
"""

from irlower.sim.errors import NotModeledError
from irlower.sim.semantics.arrays import Array
from irlower.support import cfg

_MAX_LOOP_DEPTH = 100


class BlockOrder:
    """The execution order of a control-flow graph whose entry is block 0."""

    def __init__(self, successors: list[list[int]]) -> None:
        self.successors = successors
        self.predecessors = cfg.compute_predecessors(successors)
        self.order: list[int] = []  # a loop header is repeated after the loop's last block
        self.rank: dict[int, int] = {}
        self.back_edge_rank: dict[int, int] = {}
        self.loops: list[set[int]] = []
        self._rank_region(cfg.compute_reverse_postorder(successors))

    def _rank_region(self, visit_order: list[int], depth: int = 0) -> None:
        """Rank the strongly connected components of `visit_order`, a reverse postorder, by Kosaraju's algorithm."""
        unassigned = set(visit_order)
        for header in visit_order:
            if header not in unassigned:
                continue
            component = cfg.find_reachable(self.predecessors, [header], unassigned)
            unassigned.difference_update(component)
            self.rank[header] = len(self.order)
            self.order.append(header)
            if len(component) > 1 or header in self.successors[header]:
                if depth == _MAX_LOOP_DEPTH:
                    raise NotModeledError(f"loops are nested more than {_MAX_LOOP_DEPTH} deep, which is the limit")
                self.loops.append(component)
                self._rank_region(cfg.compute_reverse_postorder(self.successors, header, component)[1:], depth + 1)
                self.back_edge_rank[header] = len(self.order)
                self.order.append(header)


class BlockWorklist:
    """The pending blocks, each with a mask of the lanes or waves that will execute it."""

    def __init__(self, block_order: BlockOrder, entry_mask: Array) -> None:
        self._block_order = block_order
        self._pending_masks = {0: entry_mask}

    def __bool__(self) -> bool:
        return bool(self._pending_masks)

    def push_edge(self, source: int, target: int, mask: Array) -> None:
        block_order = self._block_order
        is_forward = block_order.rank[target] > block_order.rank[source]
        self._add_mask(block_order.rank[target] if is_forward else block_order.back_edge_rank[target], mask)

    def requeue_block(self, block: int, mask: Array) -> None:
        self._add_mask(self._block_order.rank[block], mask)

    def _add_mask(self, rank: int, mask: Array) -> None:
        if mask.any():
            self._pending_masks[rank] = mask | self._pending_masks[rank] if rank in self._pending_masks else mask

    def pop_block(self) -> tuple[int, Array]:
        rank = min(self._pending_masks)
        return self._block_order.order[rank], self._pending_masks.pop(rank)
