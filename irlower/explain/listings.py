"""Per-pass diffs of the function, for the HTML report."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from irlower import pipeline
from irlower.explain.compilation_trace import PassListing
from irlower.explain.explanation import Explanation
from irlower.explain.names import sanitize_text
from irlower.mir.function import Inst


class DiffLine(NamedTuple):
    change_kind: str  # "label", "added", "removed", "changed", "moved", or "" for no change
    text: str
    positions: list[int]
    old_text: str = ""  # set if the text changed


def format_block_title(label: str, name: str, separator: str = ":  ; ") -> str:
    """Return `label`, followed by the IR block's `name` if there is one."""
    return sanitize_text(f"{label}{separator}%{name}" if name else label + separator[0])


def iterate_pass_diffs(explanation: Explanation) -> Iterator[tuple[str, list[DiffLine]]]:
    """Yield the name and the diff of each pass that ran."""
    listings = explanation.trace.listings
    yield pipeline.PREPARE, _build_graph_lines(explanation)
    for before, after in zip([listings[0], *listings], listings, strict=False):
        is_same = before is not after and before.blocks == after.blocks
        yield after.pass_name, [] if is_same else _diff_listings(explanation, before, after)


def serialize_pass_diffs(explanation: Explanation) -> dict[str, Any]:
    """Return the diffs as JSON data. Most lines repeat between passes, so each is stored once and indexed."""
    line_indices: dict[tuple[str, str, tuple[int, ...], str], int] = {}
    pass_diffs = []
    for name, diff_lines in iterate_pass_diffs(explanation):
        keys = [
            (change_kind, text, tuple(positions), old_text) for change_kind, text, positions, old_text in diff_lines
        ]
        pass_diffs.append(
            {
                "name": name,
                "summary": pipeline.PASS_SUMMARIES[name],
                "counts": Counter(
                    diff_line.change_kind for diff_line in diff_lines if diff_line.change_kind not in ("", "label")
                ),
                "lineIndices": [line_indices.setdefault(key, len(line_indices)) for key in keys],
            }
        )
    return {"diffs": pass_diffs, "lines": list(line_indices)}


def _build_graph_lines(explanation: Explanation) -> list[DiffLine]:
    trace, names = explanation.trace, explanation.names
    diff_lines = []
    for block in trace.lowered.graph.blocks:
        diff_lines.append(DiffLine("label", format_block_title(repr(block), block.name), []))
        for node in block.phis + block.nodes:
            diff_lines.append(DiffLine("", names.rename_nodes(trace.node_texts[node]), [node.origin]))
        if block.succs:
            condition = "" if block.condition is None else f"if {names.format_node(block.condition)} "
            targets = " else ".join(map(repr, block.succs))
            diff_lines.append(DiffLine("", f"{condition}goto {targets}", [block.branch_origin]))
    return diff_lines


def _diff_listings(explanation: Explanation, before: PassListing, after: PassListing) -> list[DiffLine]:
    def make_line(change_kind: str, inst: Inst, text: str, old_text: str = "") -> DiffLine:
        positions = [explanation.trace.histories[component].origin for component in inst.components or [inst]]
        rename_temps = explanation.names.rename_temps
        return DiffLine(change_kind, rename_temps(text), positions, old_text and rename_temps(old_text))

    old_texts = {inst: text for _, _, insts in before.blocks for inst, text in insts}
    new_texts = {inst: text for _, _, insts in after.blocks for inst, text in insts}
    unmoved = _find_unmoved_instructions(list(old_texts), list(new_texts))
    removed_before: dict[Inst | None, list[DiffLine]] = {}
    pending: list[DiffLine] = []
    for inst, text in old_texts.items():
        if inst not in new_texts:
            pending.append(make_line("removed", inst, text))
        elif inst in unmoved:
            removed_before[inst], pending = pending, []
    diff_lines = []
    for label, name, insts in after.blocks:
        diff_lines.append(DiffLine("label", format_block_title(label, name), []))
        for inst, text in insts:
            diff_lines += removed_before.get(inst, [])
            old_text = old_texts.get(inst, text)
            change_kind = "" if inst in unmoved else "moved" if inst in old_texts else "added"
            if old_text != text:
                diff_lines.append(make_line(change_kind or "changed", inst, text, old_text))
            else:
                diff_lines.append(make_line(change_kind, inst, text))
    return diff_lines + pending


def _find_unmoved_instructions(old: list[Inst], new: list[Inst]) -> set[Inst]:
    """Return the largest set of instructions in the same order in `old` and `new`: a longest increasing subsequence."""
    ranks = {inst: rank for rank, inst in enumerate(old)}
    tails: list[int] = []
    previous: dict[int, int] = {}
    for rank in [ranks[inst] for inst in new if inst in ranks]:
        length = bisect_left(tails, rank)
        previous[rank] = tails[length - 1] if length else -1
        tails[length : length + 1] = [rank]
    unmoved = set()
    rank = tails[-1] if tails else -1
    while rank >= 0:
        unmoved.add(old[rank])
        rank = previous[rank]
    return unmoved
