"""Inserts nodes into the middle of blocks in linear time, for passes that preserve use counts."""

from typing import final

from irlower.graph.builder import GraphBuilder
from irlower.graph.nodes import Block, Node
from irlower.graph.opcodes import get_operation


@final
class NodeInserter:
    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self._insertions: dict[Node, list[Node]] = {}  # new nodes to insert before each key
        self._insertion_point: Node | None = None

    def begin_insertion(self, insertion_point: Node) -> None:
        """Redirect the builder to a staging block, whose nodes will precede `insertion_point`."""
        self._insertion_point = insertion_point
        self.builder.enable_cse = False
        self.builder.set_block(Block(""))

    def finish_insertion(self) -> list[Node]:
        """Return the nodes built since `begin_insertion`."""
        assert self._insertion_point is not None
        new_nodes = self.builder.block.nodes
        for node in new_nodes:
            node.block = self._insertion_point.block
            node.use_count = 2  # uses are not counted; disable single-use rules
        self._insertions.setdefault(self._insertion_point, []).extend(new_nodes)
        return new_nodes

    def apply_insertions(self) -> None:
        for block in dict.fromkeys([node.block for node in self._insertions]):
            nodes: list[Node] = []
            for node in block.nodes:
                if node in self._insertions:
                    nodes += self._insertions[node]
                nodes.append(node)
            block.nodes = nodes


def mutate_node(node: Node, op: str, args: list[Node], value: int) -> None:
    node.op, node.args, node.value = op, args, value
    operation = get_operation(op)
    node.opcode, node.traits = operation.opcode, operation.traits
