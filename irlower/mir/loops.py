"""The loops of a machine function."""

from typing import final

from irlower.mir.function import Block, Function


@final
class Loop:
    """The blocks in layout order from `header` to the last latch.

    Unlike a natural loop, this range includes the exit blocks and flow blocks in between, which the
    wave may execute in any iteration.
    """

    def __init__(self, header: Block, last_index: int, parent: Loop | None) -> None:
        self.header = header
        self.last_index = last_index
        self.parent = parent

    def find_preheader(self) -> Block | None:
        """Return the only block that enters the loop in the linear CFG, unless it is another loop's latch."""
        entries = [block for block in self.header.linear_preds if block.index < self.header.index]
        if len(entries) != 1 or any(successor.index <= entries[0].index for successor in entries[0].linear_succs):
            return None
        return entries[0]


@final
class LoopInfo:
    def __init__(self, function: Function) -> None:
        self.innermost_loops: list[Loop | None] = []  # by block index
        loop: Loop | None = None
        for block in function.blocks:
            while loop is not None and loop.last_index < block.index:
                loop = loop.parent
            last_index = -1
            for predecessor in block.logical_preds + block.linear_preds:
                last_index = max(last_index, predecessor.index)
            if last_index >= block.index:
                loop = Loop(block, last_index, loop)
            self.innermost_loops.append(loop)

    def get_enclosing_loops(self, block_index: int, min_header_index: int = 0) -> list[Loop]:
        """Return the loops that contain the block and begin at or after `min_header_index`, outermost first."""
        loops = []
        loop = self.innermost_loops[block_index]
        while loop is not None and loop.header.index >= min_header_index:
            if block_index <= loop.last_index:
                loops.append(loop)
            loop = loop.parent
        return loops[::-1]
