"""How each block gets its EXEC mask: the result of the `uniformity` pass, and input to selection."""

from enum import Enum
from typing import Final, final

NO_BLOCK_INDEX: Final = -1


class ExecSource(Enum):
    INHERITED = 0  # EXEC is already correct
    THEN = 1  # the preceding branch disabled the other lanes
    ELSE = 2  # the lanes that its single predecessor deferred
    RESTORED = 3  # all lanes of `loop_local_dominator` reconverge here
    MERGED = 4  # predecessors OR their lanes into a mask that the dominator cleared


@final
class BlockExecInfo:
    """The EXEC state and linear control flow of one block. Blocks are referred to by index."""

    def __init__(self) -> None:
        self.exec_source = ExecSource.INHERITED
        self.loop_local_dominator = NO_BLOCK_INDEX  # nearest dominator in the same loop
        self.skip_target = NO_BLOCK_INDEX  # branch target if EXEC is zero
        self.has_divergent_branch = False
        self.has_kill = False
        self.is_top_level = True  # executes exactly once, with all surviving lanes
        self.can_invert_exec = False  # ExecSource.ELSE entered with exactly the then-side's lanes
        self.deferred_blocks = 0  # blocks that may have deferred lanes on entry
        self.lane_set = NO_BLOCK_INDEX  # the earliest block with the same active lanes
        self.incoming_lane_set = NO_BLOCK_INDEX  # of the linear predecessors, if equal
        self.pending_edge_count = 0  # deferred edges and kills at the block's end
        self.deferred_edge_count = 0  # deferred edges that target this block
