"""Data for the HTML report's diagrams. The browser computes the layout."""

from typing import Any

from irlower.emit import settings
from irlower.explain.explanation import Explanation
from irlower.explain.listings import format_block_title
from irlower.explain.names import format_count
from irlower.explain.rule_matches import iter_selections
from irlower.graph.nodes import Node
from irlower.graph.opcodes import OPERAND_GROUP
from irlower.isel.trace import NodeSelection
from irlower.mir.mc_lowering import format_label, get_instruction_size
from irlower.mir.operands import format_register
from irlower.target.instructions import BRANCH, NO_FALLTHROUGH


def build_tiles(explanation: Explanation) -> list[dict[str, Any]]:
    """Return one tile per graph node: the tree of operations that its rule covers."""
    trace = explanation.trace
    roots = [node for node in trace.args if not node.traits & OPERAND_GROUP]
    tile_indices = {node: tile_index for tile_index, node in enumerate(roots)}
    selections = {selection.node: selection for selection in trace.selection_trace.selections}
    # Nodes created by a rewrite belong to its tile.
    for selection in trace.selection_trace.selections:
        tile_indices |= {inner.node: tile_indices[selection.node] for inner, _ in iter_selections(selection.children)}
    return [_build_tile(explanation, node, selections.get(node), tile_indices) for node in roots]


def describe_cover(isel: str, explanation: Explanation, base_tiles: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the cover that `explanation` was compiled with, as the tiles that differ from `base_tiles`."""
    tile_pairs = enumerate(zip(build_tiles(explanation), base_tiles, strict=True))
    return {
        "name": isel,
        "instructionCount": sum(
            get_instruction_size(line.inst, explanation.function) > 0 for line in explanation.lines
        ),
        "replacedTiles": {index: tile for index, (tile, base_tile) in tile_pairs if tile != base_tile},
    }


def _build_tile(
    explanation: Explanation, root: Node, selection: NodeSelection | None, tile_indices: dict[Node, int]
) -> dict[str, Any]:
    names, trace = explanation.names, explanation.trace
    selections = [inner for inner, _ in iter_selections([selection] if selection else [])]
    covered = {node for inner in selections for node in explanation.rule_matches.get_folded_nodes(inner)}

    def build_tree(node: Node) -> dict[str, Any]:
        args = [
            build_tree(arg)
            if arg in covered or arg.traits & OPERAND_GROUP
            else {"leaf": names.format_node(arg, 0), "tile": tile_indices.get(arg, -1)}
            for arg in node.args
        ]
        name = names.format_node(node) if names.has_name(node) else ""
        return {"name": name, "op": node.op, "position": node.origin, "args": args}

    live_insts = [inst for inst in (selection.insts if selection else []) if not trace.is_dead(inst)]
    return {
        "rule": selection.rule if selection else "",
        "isDropped": selection is not None and explanation.rule_matches.is_dropped(selection),
        "code": [trace.histories[inst].initial.op.name for inst in live_insts],
        "root": build_tree(root),
    }


def build_logical_cfg(explanation: Explanation) -> list[dict[str, Any]]:
    """Return the blocks of the logical CFG: the paths that one lane can take."""
    lowered = explanation.trace.lowered
    blocks = []
    for block, exec_info in zip(lowered.graph.blocks, lowered.graph.exec_infos, strict=True):
        nodes = block.phis + block.nodes
        terminator = ""
        if block.condition is not None:
            kind = "divergent" if exec_info.has_divergent_branch else "uniform"
            terminator = f"{kind}: if {explanation.names.format_node(block.condition, 1)}"
        positions = [node.origin for node in nodes] + [block.branch_origin]
        blocks.append(
            {
                "title": format_block_title(repr(block), block.name, "  "),
                "lines": [format_count(len(nodes), "node"), *filter(None, [terminator])],
                "positions": [index for index in dict.fromkeys(positions) if index >= 0],
                "edges": [
                    [successor.index, ("true", "false")[index] if terminator else ""]
                    for index, successor in enumerate(block.succs)
                ],
            }
        )
    _sort_block_positions(explanation, blocks)
    return blocks


def _sort_block_positions(explanation: Explanation, blocks: list[dict[str, Any]]) -> None:
    """Clicking a block selects its first position, so move to the end those of earlier blocks and those of
    phis, whose copies are in the predecessors.
    """
    graph = explanation.trace.lowered.graph
    visited = {phi.origin for block in graph.blocks for phi in block.phis}
    for block in blocks:
        block["positions"].sort(key=visited.__contains__)
        visited.update(block["positions"])


def build_linear_cfg(explanation: Explanation) -> list[dict[str, Any]]:
    """Return the blocks of the final code's linear CFG: the paths that the wave can take."""
    lines = iter(explanation.lines)
    first_lines: list[dict[int, int]] = []  # by block and position
    blocks: list[dict[str, Any]] = []
    for block in explanation.function.blocks:
        block_lines = [next(lines) for _ in block.insts]
        first_lines.append(
            {link.entry.position: line.number for line in block_lines[::-1] for link in line.attributions}
        )
        branches = [line for line in block_lines if line.inst.op.traits & (BRANCH | NO_FALLTHROUGH)]
        targets = {line.inst.target for line in branches}
        positions = [attribution.entry.position for line in block_lines for attribution in line.attributions]
        blocks.append(
            {
                "heading": format_block_title(format_label(block, explanation.function_index), block.name),
                "title": format_block_title(format_label(block, explanation.function_index), block.name, "  "),
                "lineNumbers": [line.number for line in block_lines],
                "lines": [format_count(len(block_lines), "instruction"), *[line.text for line in branches]],
                "positions": list(dict.fromkeys(positions)),
                "edges": [
                    [successor.index, "taken" if successor in targets and len(block.linear_succs) > 1 else ""]
                    for successor in block.linear_succs
                ],
            }
        )
    _sort_block_positions(explanation, blocks)
    for block_data, line_numbers in zip(blocks, first_lines, strict=True):
        block_data["line"] = line_numbers[block_data["positions"][0]] if line_numbers else 0
    return blocks


def build_register_chart(explanation: Explanation) -> dict[str, Any]:
    """Return the VGPR and SGPR live ranges. A segment's `half` is its offset in 16-bit units from
    the first chart row.
    """
    trace = explanation.trace
    ranges = trace.ranges
    banks = []
    for name, pressure, allocated_count in (
        ("VGPRs", ranges.vgpr_pressure, settings.get_total_vgprs(explanation.function)),
        ("SGPRs", ranges.sgpr_pressure, settings.get_total_sgprs(explanation.function)),
    ):
        segments = [segment for segment in ranges.segments if segment.temp.in_vgprs == (name == "VGPRs")]
        used_registers = {
            (live_segment.temp.physical_register + unit) // 2
            for live_segment in segments
            for unit in range(live_segment.temp.size)
        }
        rows = {register: row for row, register in enumerate(sorted(used_registers))}
        definitions = explanation.function.definitions
        segment_data = [
            {
                "name": explanation.names.get_temp_name(temp.number),
                "half": 2 * rows[temp.physical_register // 2] + temp.physical_register % 2,
                "halves": temp.size,
                "register": format_register(temp.physical_register // 2, (temp.size + 1) // 2),
                "start": start,
                "end": end,
                "position": definitions[temp].origin if temp in definitions else -1,
            }
            for temp, start, end in segments
        ]
        labels = [format_register(register, 1) for register in rows]
        banks.append(
            {
                "name": name,
                "rows": labels,
                "pressure": pressure,
                "allocatedCount": allocated_count,
                "segments": segment_data,
            }
        )
    insts = [[inst.origin, trace.histories[inst].initial.op.name] for inst in ranges.insts]
    return {"banks": banks, "insts": insts}
