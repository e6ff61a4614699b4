"""Makes the CFG reducible: a cycle with several entries gets one header, which branches to them."""

from irlower.graph import cfg
from irlower.graph.builder import GraphBuilder
from irlower.graph.nodes import Block, add_edge
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.cfg_utils import create_merge_block, replace_trivial_phi, split_critical_edges
from irlower.support.cfg import compute_predecessors, find_reachable


def fix_irreducible_loops(context: LoweringContext) -> None:
    graph = context.graph
    if not cfg.has_cycle(graph.blocks):
        return
    while True:
        split_critical_edges(graph)
        graph.blocks = cfg.compute_reverse_postorder(graph.blocks)
        cfg.compute_dominators(graph.blocks)
        edge = cfg.find_irreducible_edge(graph.blocks)
        if edge is None:
            return
        graph.has_stale_use_counts = True
        _create_dispatch_header(context.builder, _find_cycle_entries(graph.blocks, *edge))


def _find_cycle_entries(order: list[Block], source: Block, target: Block) -> list[Block]:
    """Return the entries of the largest cycle through `target` below its common dominator with `source`."""
    dominator = target
    while not dominator.dominates(source):
        assert dominator.dominator is not None
        dominator = dominator.dominator
    region = {block.index for block in order if block is not dominator and dominator.dominates(block)}
    successors = [[successor.index for successor in block.succs] for block in order]
    cycle = find_reachable(compute_predecessors(successors), [target.index], region)
    cycle &= find_reachable(successors, [target.index], region)
    return [order[index] for index in sorted(cycle) if any(pred.index not in cycle for pred in order[index].preds)]


def _create_dispatch_header(builder: GraphBuilder, entries: list[Block]) -> None:
    edges = [(pred, entry) for entry in entries for pred in entry.preds]
    header = create_merge_block(builder, edges)
    entry_selector = builder.create_phi(header, 32)
    entry_selector.args = [builder.get_constant(entries.index(entry)) for _, entry in edges]
    builder.clear_cse_map()
    branch_block = header
    for index, entry in enumerate(entries[:-1]):
        if index:
            builder.graph.blocks.append(Block(""))
            add_edge(branch_block, builder.graph.blocks[-1])
            branch_block = builder.graph.blocks[-1]
        builder.set_block(branch_block)
        branch_block.condition = builder.build_imm_op("icmp.eq", entry_selector, index)
        add_edge(branch_block, entry)
    add_edge(branch_block, entries[-1])
    for entry in entries:
        entry.phis = [phi for phi in entry.phis if not replace_trivial_phi(phi)]
