"""Hoists descriptor loads above branches and kills to the entry block, where they share one wait.

Only loads from a `dereferenceable` argument are safe to speculate. A buffer load through such a
descriptor moves too if it executes on every path.
"""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.nodes import Graph, Node
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.dce import eliminate_dead_nodes

_MAX_ENTRY_LOAD_DWORDS: Final = 48


def speculate_loads(context: LoweringContext) -> None:
    graph = context.graph
    entry = graph.blocks[0]
    first_kill = next((node for node in entry.nodes if node.traits & opcodes.KILLS_LANES), None)
    if first_kill is None and len(graph.blocks) == 1:
        return
    unconditional_loads = _find_unconditional_buffer_loads(graph)
    split_index = len(entry.nodes) if first_kill is None else entry.nodes.index(first_kill)
    prologue, entry.nodes = entry.nodes[:split_index], entry.nodes[split_index:]
    cse_map = {(node.op, *node.args): node for node in prologue if node.bits >= 64 or _is_safe_load(node)}
    dword_count = sum([node.bits // 32 for node in prologue if node.traits & opcodes.SCALAR_LOAD])
    prologue_set = set(prologue + entry.phis)

    def hoist_node(node: Node) -> Node:
        if node.replacement is not None:
            return node.replacement
        if node in prologue_set or not node.args:
            return node
        node.args = [hoist_node(arg) for arg in node.args]
        existing_node = cse_map.setdefault((node.op, *node.args), node)
        if existing_node is node:
            node.block = entry
            prologue.append(node)
            prologue_set.add(node)
        else:
            node.replacement = existing_node
            existing_node.flags &= node.flags
        return existing_node

    loads = [node for block in graph.blocks for node in block.nodes if _is_safe_load(node)]
    loads += unconditional_loads
    for node in loads:
        if dword_count + node.bits // 32 <= _MAX_ENTRY_LOAD_DWORDS and hoist_node(node) is node:
            dword_count += node.bits // 32
            graph.speculated_loads.append(node)
    for block in graph.blocks:
        block.nodes = [node for node in block.nodes if node not in prologue_set]
    entry.nodes[:0] = prologue
    if loads:
        eliminate_dead_nodes(graph)


def _find_unconditional_buffer_loads(graph: Graph) -> list[Node]:
    """Return the loads at a constant offset of a hoistable descriptor that every wave executes."""
    exits = [block for block in graph.blocks if not block.succs]
    loads: list[Node] = []
    for block in graph.blocks:
        is_unconditional = block.index > 0 and block.loop is None and len(exits) == 1 and block.dominates(exits[0])
        for node in block.nodes:
            if node.traits & opcodes.KILLS_LANES:
                return loads
            if is_unconditional and node.traits & opcodes.SCALAR_LOAD and not node.traits & opcodes.NOT_MOVABLE:
                if len(node.args) == 3 and node.args[1].op == "const" and _is_safe_load(node.args[0]):
                    loads.append(node)
    return loads


def _is_safe_load(node: Node) -> bool:
    if node.traits & (opcodes.MAY_FAULT | opcodes.NOT_MOVABLE) or node.divergent:
        return False
    return bool(node.traits & opcodes.SCALAR_LOAD)
