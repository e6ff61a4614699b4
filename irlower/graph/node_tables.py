"""Side tables for nodes. They are lists indexed by `Node.number`, which is several times faster than hashing."""

from typing import Final, final

from irlower.graph.nodes import Node

_SPARE_CAPACITY: Final = 64  # for the nodes that a pass creates


@final
class NodeSet:
    def __init__(self, node_count: int) -> None:
        self._members = [False] * (node_count + _SPARE_CAPACITY)

    def __contains__(self, node: Node) -> bool:
        return node.number < len(self._members) and self._members[node.number]

    def add(self, node: Node) -> None:
        if node.number >= len(self._members):
            self._members += [False] * node.number
        self._members[node.number] = True

    def discard(self, node: Node) -> None:
        if node.number < len(self._members):
            self._members[node.number] = False


@final
class NodeMap[T]:
    def __init__(self, node_count: int) -> None:
        self._values: list[T | None] = [None] * (node_count + _SPARE_CAPACITY)

    def get(self, node: Node) -> T | None:
        return self._values[node.number] if node.number < len(self._values) else None

    def __getitem__(self, node: Node) -> T:
        value = self._values[node.number]
        assert value is not None
        return value

    def __setitem__(self, node: Node, value: T | None) -> None:
        if node.number >= len(self._values):
            self._values += [None] * node.number
        self._values[node.number] = value
