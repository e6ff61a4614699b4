"""CFG edits that keep phi operands parallel to predecessors."""

from irlower.graph.builder import GraphBuilder
from irlower.graph.nodes import Block, Graph, Node, add_edge, resolve_replacement


def remove_edge(source: Block, target: Block) -> None:
    index = target.preds.index(source)
    del target.preds[index]
    for phi in target.phis:
        del phi.args[index]
    source.succs.remove(target)


def replace_trivial_phi(phi: Node) -> bool:
    unique_value: Node | None = None
    for arg in phi.args:
        arg = resolve_replacement(arg)
        if arg is not phi and arg is not unique_value:
            if unique_value is not None:
                return False
            unique_value = arg
    phi.replacement = unique_value
    return unique_value is not None


def merge_with_successor(block: Block) -> None:
    """Merge the single successor of `block`, which must have no other predecessor, into it."""
    successor = block.succs[0]
    for phi in successor.phis:
        phi.replacement = phi.args[0]
    for node in successor.nodes:
        node.block = block
    block.nodes += successor.nodes
    block.succs, block.condition = successor.succs, successor.condition
    block.branch_origin = successor.branch_origin
    for next_block in block.succs:
        next_block.preds[next_block.preds.index(successor)] = block
    successor.preds, successor.succs, successor.nodes, successor.phis = [], [], [], []
    successor.condition = None


def split_critical_edges(graph: Graph) -> None:
    for target in graph.blocks.copy():
        for index, source in enumerate(target.preds if len(target.preds) > 1 else []):
            if len(source.succs) > 1:
                edge_block = Block("")
                edge_block.preds, edge_block.succs = [source], [target]
                edge_block.branch_origin = source.branch_origin
                source.succs[source.succs.index(target)] = target.preds[index] = edge_block
                graph.blocks.append(edge_block)


def create_merge_block(builder: GraphBuilder, edges: list[tuple[Block, Block]]) -> Block:
    """Redirect `edges` to a new block, whose phis merge their operands in the targets' phis.

    The caller must then add an edge from it to each target, as its last predecessor.
    """
    merge_block = Block("")
    builder.graph.blocks.append(merge_block)
    for target in dict.fromkeys([target for _, target in edges]):
        redirected_preds = {pred for pred, destination in edges if destination is target}
        for phi in target.phis:
            incoming = dict(zip(target.preds, phi.args, strict=True))
            builder.origin = phi.origin
            merged_phi = builder.create_phi(merge_block, phi.bits)
            merged_phi.args = [
                incoming[pred] if destination is target else builder.create_undef(phi.bits)
                for pred, destination in edges
            ]
            phi.args = [incoming[pred] for pred in target.preds if pred not in redirected_preds] + [merged_phi]
        target.preds = [pred for pred in target.preds if pred not in redirected_preds]
    for pred, _ in edges:
        pred.succs = []
        add_edge(pred, merge_block)
    return merge_block
