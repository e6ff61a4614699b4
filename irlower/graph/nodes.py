"""The selection graph: SSA form over register-sized values.

A node has a width but no type. Its operation determines how the bits are interpreted (`fadd.f32`,
`add.i32`), so a bitcast needs no node and never blocks a pattern match. Widths are 1 (a lane mask),
16, 32 and 64, and multiples of 32 for tuples such as descriptors.
"""

from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.graph.exec_info import BlockExecInfo

ALL_DWORDS: Final = -1  # Node.used_dwords if a user reads the entire value
MAX_NODE_COUNT: Final = 400_000  # one IR instruction on a long vector becomes thousands of nodes


@final
class Node:
    """An SSA value. `op` is an operation name, or `const`, `undef` or `off`, which have no block."""

    def __init__(self, op: str, args: list[Node], bits: int, number: int, opcode: int = 0) -> None:
        self.op = op
        self.opcode = opcode  # `op` as an integer, which is faster to compare
        self.args = args
        self.bits = bits
        self.number = number
        self.value = 0  # a constant's unsigned bits, or a builtin's index
        self.flags = 0  # as in Value.flags
        self.traits = 0
        self.origin = -1  # position of the source IR instruction
        self.block = NO_BLOCK
        self.divergent = False  # may differ between the lanes of a wave
        self.use_count = 0
        self.used_dwords = 0  # mask of the dwords extracted from this node
        self.replacement: Node | None = None  # pending replacement for all uses

    def __repr__(self) -> str:
        return hex(self.value) if self.op == "const" else f"t{self.number}"


@final
class Loop:
    def __init__(self, header: Block, parent: Loop | None) -> None:
        self.header = header
        self.parent = parent
        self.depth: int = 1 if parent is None else parent.depth + 1
        self.latch_index = -1  # the loop spans block indices header..latch_index
        self.divergent_exit_mask = 0  # exits at which lanes are inactive while others iterate

    def contains(self, block: Block) -> bool:
        return self.header.index <= block.index <= self.latch_index


@final
class Block:
    """A basic block. A true `condition` selects `succs[0]`. Phi operands parallel `preds`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.index = -1
        self.phis: list[Node] = []
        self.nodes: list[Node] = []
        self.preds: list[Block] = []
        self.succs: list[Block] = []
        self.condition: Node | None = None
        self.branch_origin = -1
        # Computed by cfg.py.
        self.dominator: Block | None = None
        self.dfs_in = 0  # DFS interval in the dominator tree
        self.dfs_out = 0
        self.loop: Loop | None = None

    def dominates(self, other: Block) -> bool:
        return self.dfs_in <= other.dfs_in and other.dfs_out <= self.dfs_out

    def __repr__(self) -> str:
        return f"block {self.index}"


NO_BLOCK: Final = Block("")


@final
class Graph:
    def __init__(self, name: str) -> None:
        self.name = name
        self.blocks: list[Block] = []
        self.node_count = 0
        self.constants: dict[int, Node] = {}
        self.symbols: dict[str, int] = {}  # the `value` of each global variable's `symbol` nodes, counting from 0
        self.hoisted_nodes: list[Node] = []  # hoisted out of loops; for `explain`
        self.speculated_loads: list[Node] = []  # hoisted to the entry block; for `explain`
        self.unrolled_origins: dict[int, int] = {}  # the trip count of each origin's loop; for `explain`
        self.branch_notes: dict[int, str] = {}  # by origin, why a branch was removed; for `explain`
        self.initializes_exec = False  # the function has init.exec or init.exec.from.input
        self.lds_size = 0
        self.scratch_size = 0
        self.exec_infos = [BlockExecInfo()]  # by block index
        # Which invariants hold. A pass that breaks one sets its flag.
        self.has_canonical_cfg = False  # see optimize/canonicalize_cfg.py
        self.is_combined = False  # no node has changed since the combine pass
        self.combined_node_count = 0  # that pass has seen the nodes with lower numbers
        self.has_stale_use_counts = True  # and there may be dead nodes or pending replacements
        self.has_new_constants = False  # a node may have become foldable since it was built
        self.has_moved_nodes = False  # a node may have become redundant since it was built
        self.has_stale_divergence = False  # the builder takes a phi to be uniform

    def check_node_count(self, origin: int) -> None:
        if self.node_count > MAX_NODE_COUNT:
            message = f"the function expands to more than {MAX_NODE_COUNT:,} operations, which is the limit"
            raise UnsupportedError(message, origin)


def break_reference_cycles(graph: Graph) -> None:
    """Clear cyclic references so that reference counting frees `graph`. The cycle collector is
    several times slower, and superlinear once the graph exceeds the CPU cache.
    """
    for block in graph.blocks:
        for phi in block.phis:
            phi.args = []
        block.phis, block.nodes, block.preds, block.succs = [], [], [], []
        block.condition = block.dominator = block.loop = None


def resolve_replacement(node: Node) -> Node:
    while node.replacement is not None:
        node = node.replacement
    return node


def add_edge(source: Block, target: Block) -> None:
    source.succs.append(target)
    target.preds.append(source)
