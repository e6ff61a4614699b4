"""The cost of each source line: instructions, modelled cycles and live VGPRs."""

from dataclasses import dataclass

from irlower.emit.metrics import build_asm_function
from irlower.explain.explanation import Explanation
from irlower.explain.model import AssemblyLine
from irlower.explain.names import sanitize_text
from irlower.ir.source import Source
from irlower.mc.cycle_model import estimate_statement_cycles
from irlower.mir.mc_lowering import get_instruction_size
from irlower.support.text_table import format_table

_COSTLIEST_LINE_COUNT = 3
_MAX_TEXT_WIDTH = 120
_HEADER = ["", "Instrs", "Cycles", "VGPRs", "Line", ""]


@dataclass
class LineCost:
    file: str
    line: int  # 0 for code that belongs to no line
    instructions: int = 0  # without hints; a VOPD pair counts for its first component
    cycles: int = 0  # a wait counts for the instruction that it waits for
    live_vgprs: int = 0  # the maximum after any of the line's instructions


def _get_charged_position(line: AssemblyLine) -> int:
    """Return the IR position to which the cycles of `line` are attributed."""
    attribution = line.attributions[0]
    is_wait = attribution.causes and not attribution.rule
    return (attribution.causes[0].attributions[0] if is_wait else attribution).entry.position


def compute_line_costs(explanation: Explanation) -> list[LineCost]:
    """Return the cost of each source line that has code, in source order."""
    costs: dict[tuple[str, int], LineCost] = {}

    def get_cost(position: int) -> LineCost:
        key = explanation.get_source_line(position)
        return costs.setdefault(key, LineCost(*key))

    function, ranges = explanation.function, explanation.trace.ranges
    statements = build_asm_function(function).statements
    lines = [line for line in explanation.lines if get_instruction_size(line.inst, function)]
    cycle_counts = estimate_statement_cycles(statements, function.target)
    # Padding follows the last line. A long branch is one line and several statements, which is rare enough to ignore.
    for line, statement, cycle_count in zip(lines, statements, cycle_counts, strict=False):
        get_cost(line.attributions[0].entry.position).instructions += not statement.is_hint
        get_cost(_get_charged_position(line)).cycles += cycle_count
    for inst, vgpr_count in zip(ranges.insts, ranges.vgpr_pressure, strict=True):
        if cost := costs.get(explanation.get_source_line(inst.origin)):
            cost.live_vgprs = max(cost.live_vgprs, vgpr_count)
    return [cost for _, cost in sorted(costs.items()) if cost.instructions or cost.cycles]


def get_file_lines(source: Source, file: str) -> list[str]:
    """Return the printable lines of `file`, or none if its text is unknown."""
    text = source.source_files.get(file) or (source.text if file == source.name and source.canonical else "")
    return [sanitize_text(line) for line in text.removesuffix("\n").split("\n")] if text else []


def format_line_costs(costs: list[LineCost], source: Source, *, max_line_count: int | None = None) -> list[str]:
    """Format the source beside `costs`: every line, or only the `max_line_count` costliest. `*` marks the top few."""
    ranked = sorted(costs, key=lambda cost: -cost.cycles)
    costliest = [cost for cost in ranked[:_COSTLIEST_LINE_COUNT] if cost.line]
    output = []
    for file in dict.fromkeys(cost.file for cost in costs):
        texts = dict(enumerate(get_file_lines(source, file), 1))
        by_line = {cost.line: cost for cost in ranked[:max_line_count] if cost.file == file}
        # LLVM IR has declarations and metadata around the function, which a profile leaves out.
        shows_all = max_line_count is None and file in source.source_files
        rows = [_HEADER]
        for number in sorted({*by_line, *(texts if shows_all else ())}):
            cost = by_line.get(number)
            cost_cells = [str(cost.instructions), str(cost.cycles), str(cost.live_vgprs)] if cost else ["", "", ""]
            text = texts.get(number, "")[:_MAX_TEXT_WIDTH] if number else "(code that belongs to no line)"
            rows.append(["*" * (cost in costliest), *cost_cells, str(number or "-"), f"| {text}"])
        output += [sanitize_text(file), *format_table(rows, ">>>>><"), ""] if by_line else []
    return output
