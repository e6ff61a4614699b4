"""Unsigned range analysis of loop counters and the values computed from them.

Known bits (graph/known_bits.py) stop at a phi. This pass bounds a counter by the loop's exit test.
It removes clamps and masks that cannot change a value, and marks additions and multiplications that
cannot wrap as `nuw`, which lets the selector fold them into addresses.
"""

from typing import Final, final

from irlower.graph.known_bits import compute_active_bits
from irlower.graph.nodes import Block, Loop, Node
from irlower.ir.module import NUW
from irlower.lowering.value_map import LoweringContext

_MAX_SIGNED: Final = (1 << 31) - 1
_MAX_UNSIGNED: Final = (1 << 32) - 1
_BELOW_PREDICATES: Final = ("icmp.slt.i32", "icmp.ult.i32")
_NOT_BELOW_PREDICATES: Final = ("icmp.sge.i32", "icmp.uge.i32")


def propagate_ranges(context: LoweringContext) -> None:
    graph = context.graph
    ranges = _RangeAnalysis()
    for block in graph.blocks:
        if block.loop is None:
            continue
        if block.loop.header is block:
            ranges.bound_counters(block.loop, graph.blocks[block.loop.latch_index])
        for node in block.nodes if ranges.maxima else []:
            if len(node.args) == 2 and node.args[1].op == "const" and node.args[0] in ranges.maxima:
                ranges.visit_node(node)
                graph.has_stale_use_counts = graph.has_stale_use_counts or node.replacement is not None


@final
class _RangeAnalysis:
    def __init__(self) -> None:
        self.maxima: dict[Node, int] = {}
        # A counter's lower maximum in the blocks that follow a successful test of it.
        self.tested_maxima: dict[Node, tuple[Block, int]] = {}

    def get_maximum(self, node: Node, block: Block) -> int:
        if node in self.tested_maxima and self.tested_maxima[node][0].dominates(block):
            return self.tested_maxima[node][1]
        if node in self.maxima:
            return self.maxima[node]
        return node.value if node.op == "const" else (1 << compute_active_bits(node)) - 1

    def bound_counters(self, loop: Loop, latch: Block) -> None:
        """Use a test `x < limit` that every iteration passes: the header's, or the last before `latch`."""
        for block in (loop.header, latch.dominator):
            if block is None or block.condition is None or not loop.contains(block):
                continue
            test = block.condition
            if test.op in _BELOW_PREDICATES or test.op in _NOT_BELOW_PREDICATES:
                body = block.succs[0 if test.op in _BELOW_PREDICATES else 1]
                if body.dominates(latch):
                    self._bound_counter(loop.header, loop.header.preds.index(latch), test, body)

    def _bound_counter(self, header: Block, latch_index: int, test: Node, body: Block) -> None:
        tested = test.args[0]
        counter = tested.args[0] if tested.op == "add.i32" else tested
        if counter.op != "phi" or counter.block is not header:
            return
        increment = counter.args[latch_index]
        if increment.op != "add.i32" or increment.args[0] is not counter or increment.args[1].op != "const":
            return
        start = self.get_maximum(counter.args[1 - latch_index], header)
        below_limit, step = max(self.get_maximum(test.args[1], header) - 1, 0), increment.args[1].value
        if max(start, below_limit) + step > _MAX_SIGNED:  # below this, signed and unsigned tests agree
            return
        if tested is counter:
            self.maxima[counter] = max(start, below_limit + step)
            self.tested_maxima[counter] = (body, below_limit)
        elif tested is increment:
            self.maxima[counter] = max(start, below_limit)

    def visit_node(self, node: Node) -> None:
        """Bound and simplify `node`, whose operands are a bounded value and a constant."""
        maximum, constant = self.get_maximum(node.args[0], node.block), node.args[1].value
        if node.op == "add.i32" or node.op == "mul.i32" or node.op == "shl.i32":
            factor = 1 << constant % 32 if node.op == "shl.i32" else constant
            maximum = maximum + constant if node.op == "add.i32" else maximum * factor
            if maximum <= _MAX_UNSIGNED:
                node.flags |= NUW
                self.maxima[node] = maximum
        elif node.op == "umin.i32" or (node.op == "and.i32" and not constant & constant + 1):
            self.maxima[node] = min(maximum, constant)
            if maximum <= constant:
                node.replacement = node.args[0]
