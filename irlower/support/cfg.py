"""Control-flow graph algorithms on block indices, for the selection graph, machine IR and simulator.

A graph is a list of adjacency lists, and block 0 is its entry. NO_INDEX stands for no block.
"""

from typing import Final, final

NO_INDEX: Final = -1


def compute_predecessors(successors: list[list[int]]) -> list[list[int]]:
    predecessors: list[list[int]] = [[] for _ in successors]
    for block, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(block)
    return predecessors


def find_reachable(neighbors: list[list[int]], starts: list[int], region: set[int] | None = None) -> set[int]:
    """Return `starts` and the blocks reachable from them, entering only blocks of `region` if it is given."""
    visited = set(starts)
    worklist = starts.copy()
    while worklist:
        for neighbor in neighbors[worklist.pop()]:
            if neighbor not in visited and (region is None or neighbor in region):
                visited.add(neighbor)
                worklist.append(neighbor)
    return visited


def compute_reverse_postorder(successors: list[list[int]], entry: int = 0, region: set[int] | None = None) -> list[int]:
    """Return the blocks of `find_reachable` in reverse postorder, with first successors first."""
    order: list[int] = []
    unvisited_counts = {entry: len(successors[entry])}  # of the successors of each visited block
    stack = [entry]
    while stack:
        block = stack[-1]
        count = unvisited_counts[block]
        if not count:
            order.append(stack.pop())
            continue
        unvisited_counts[block] = count - 1
        successor = successors[block][count - 1]
        if successor not in unvisited_counts and (region is None or successor in region):
            unvisited_counts[successor] = len(successors[successor])
            stack.append(successor)
    order.reverse()
    return order


def _compute_ranks(order: list[int], block_count: int) -> list[int]:
    ranks = [NO_INDEX] * block_count
    for rank, block in enumerate(order):
        ranks[block] = rank
    return ranks


@final
class DominatorTree:
    """The algorithm of Cooper, Harvey and Kennedy. `order` is a reverse postorder of the reachable blocks."""

    def __init__(self, predecessors: list[list[int]], order: list[int]) -> None:
        count = len(predecessors)
        self.parents = [NO_INDEX] * count  # immediate dominators
        # A block dominates those whose depth-first interval lies within its own.
        self.dfs_in = [NO_INDEX] * count
        self.dfs_out = [NO_INDEX] * count
        self._compute_parents(predecessors, order)
        self._compute_intervals(order)

    def is_reachable(self, block: int) -> bool:
        return self.dfs_in[block] != NO_INDEX

    def dominates(self, dominator: int, block: int) -> bool:
        """Whether every path to `block` contains `dominator`. False if either is unreachable."""
        return self.dfs_in[dominator] <= self.dfs_in[block] < self.dfs_out[dominator]

    def _compute_parents(self, predecessors: list[list[int]], order: list[int]) -> None:
        parents, ranks = self.parents, _compute_ranks(order, len(predecessors))
        entry, others = order[0], order[1:]
        # Jump pointers to ancestors, at distances such that any ancestor is reached in logarithmic time.
        jumps, depths = [entry] * len(parents), [0] * len(parents)
        changed = True
        while changed:
            changed = False
            for block in others:
                parent = NO_INDEX
                for other in reversed(predecessors[block]):
                    if other != entry and parents[other] == NO_INDEX:
                        continue
                    while parent != NO_INDEX and parent != other:  # find their common dominator
                        if ranks[parent] > ranks[other]:
                            parent, other = other, parent
                        # From `block` on, jump pointers are from the previous iteration and valid only among those.
                        min_rank = max(ranks[parent], ranks[block] if ranks[other] >= ranks[block] else 0)
                        other = jumps[other] if ranks[jumps[other]] >= min_rank else parents[other]
                    parent = other
                changed = changed or parent != parents[block]
                parents[block], depths[block] = parent, depths[parent] + 1
                ancestor = jumps[parent]
                is_balanced = depths[parent] - depths[ancestor] == depths[ancestor] - depths[jumps[ancestor]]
                jumps[block] = jumps[ancestor] if is_balanced else parent

    def _compute_intervals(self, order: list[int]) -> None:
        sizes = [1] * len(self.parents)
        for block in reversed(order[1:]):
            sizes[self.parents[block]] += sizes[block]
        next_numbers = [0] * len(self.parents)
        for block in order:
            parent, number = self.parents[block], 0
            if parent != NO_INDEX:
                number = next_numbers[parent]
                next_numbers[parent] += sizes[block]
            self.dfs_in[block], self.dfs_out[block] = number, number + sizes[block]
            next_numbers[block] = number + 1


@final
class LoopForest:
    """The natural loops of a reducible graph, each identified by its header.

    `order` lists the reachable blocks so that only back edges lead to an earlier block or the same one.
    """

    def __init__(self, predecessors: list[list[int]], order: list[int]) -> None:
        count = len(predecessors)
        self.headers = [NO_INDEX] * count  # per block: its innermost loop
        self.parents = [NO_INDEX] * count  # per header: the enclosing loop
        self.depths = [0] * count  # per block: the number of loops that contain it
        ranks = _compute_ranks(order, count)
        for header in reversed(order):  # inner loops first
            latches = [block for block in predecessors[header] if ranks[block] >= ranks[header]]
            if latches:
                self._add_loop(header, latches, predecessors, ranks)
        for block in order:
            header = self.headers[block]
            if header == block:
                parent = self.parents[block]
                self.depths[block] = 1 if parent == NO_INDEX else self.depths[parent] + 1
            elif header != NO_INDEX:
                self.depths[block] = self.depths[header]

    def _add_loop(self, header: int, worklist: list[int], predecessors: list[list[int]], ranks: list[int]) -> None:
        self.headers[header] = header
        while worklist:
            block = worklist.pop()
            if ranks[block] == NO_INDEX:
                continue
            inner_header = self.headers[block]
            if inner_header == NO_INDEX:
                self.headers[block] = header
                worklist += predecessors[block]
                continue
            while self.parents[inner_header] != NO_INDEX:
                inner_header = self.parents[inner_header]
            if inner_header != header:
                self.parents[inner_header] = header
                worklist += predecessors[inner_header]
