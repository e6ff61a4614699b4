"""Forward dataflow on the linear CFG, including back edges, for the post-allocation passes."""

from typing import Final

from irlower.mir.function import Block, Function

_RELEASE_INTERVAL: Final = 32  # blocks


class ForwardDataflow[State]:
    """Visits blocks in layout order, and revisits a loop nest if a back edge changes a header's state.

    A revisit accounts for the instructions already inserted, so it only adds more. Completing the
    nest before revisiting lets all its loops converge together, at any depth.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self.exit_states: dict[Block, State] = {}
        # The join of all states that reached each header.
        self.header_states: dict[Block, State] = {}
        self.next_index = 0
        self.released_count = 0  # blocks whose entry states will not be computed again
        self.loop_nest_end = 0  # the last latch of any header visited so far

    def create_initial_state(self) -> State:
        """Return the state in which nothing is pending."""
        raise NotImplementedError

    def join_states(self, state: State, other: State) -> bool:
        """Join `other` into `state` in place. Return True if `state` changed."""
        raise NotImplementedError

    def transfer_block(self, block: Block, state: State) -> None:
        """Rewrite `block`, and update `state` from its entry to its exit."""
        raise NotImplementedError

    def run(self) -> None:
        blocks = self.function.blocks
        first_changed_header = len(blocks)
        while self.next_index < len(blocks):
            block = blocks[self.next_index]
            self.next_index += 1
            state = self._compute_entry_state(block)
            self.exit_states[block] = state
            self.transfer_block(block, state)
            if self.next_index <= block.index:  # `transfer_block` called `restart_loop`
                continue
            for successor in block.linear_succs:
                if successor.index <= block.index and self.join_states(self.header_states[successor], state):
                    first_changed_header = min(first_changed_header, successor.index)
            if block.index >= self.loop_nest_end and first_changed_header <= block.index:
                self.next_index = first_changed_header
                first_changed_header = len(blocks)
            elif block.index >= self.loop_nest_end and block.index >= self.released_count + _RELEASE_INTERVAL:
                self._release_states(block.index)

    def _release_states(self, last_index: int) -> None:
        """Free the states that only blocks up to `last_index` need. None of those will be revisited."""
        for block in self.function.blocks[self.released_count : last_index + 1]:
            self.header_states.pop(block, None)
            for predecessor in block.linear_preds:
                if all(successor.index <= last_index for successor in predecessor.linear_succs):
                    self.exit_states.pop(predecessor, None)
        self.released_count = last_index + 1

    def restart_loop(self, header: Block, current: Block) -> None:
        """Discard the header states from `header` to `current`, and resume the traversal at `header`."""
        for index in range(header.index, current.index + 1):
            self.header_states.pop(self.function.blocks[index], None)
        self.next_index = header.index

    def _compute_entry_state(self, block: Block) -> State:
        state = self.create_initial_state()
        is_header = False
        for predecessor in block.linear_preds:
            if predecessor.index < block.index:
                self.join_states(state, self.exit_states[predecessor])
            else:
                is_header = True
                self.loop_nest_end = max(self.loop_nest_end, predecessor.index)
        if is_header:
            if block not in self.header_states:
                self.header_states[block] = self.create_initial_state()
            self.join_states(self.header_states[block], state)
            self.join_states(state, self.header_states[block])
        return state
