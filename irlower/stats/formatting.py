"""Formats reports, comparisons and listings for a terminal."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from textwrap import wrap

from irlower.emit.metrics import METRICS, Stats
from irlower.mc.symbols import escape_unprintable
from irlower.stats.compare import MetricChange, MetricSummary, ReportComparison
from irlower.stats.report import ShaderStats, StatsReport
from irlower.support.text_table import format_table

MODEL_NOTE = "Cycles come from a model of one wave; nothing ran on a GPU."
_MAX_LISTED_NAMES = 5
_MIN_COLUMN_WIDTH = 40
# The diff takes quadratic time, so longer listings use `autojunk` to ignore frequent mnemonics.
_MAX_EXACT_DIFF_LINES = 3000


def format_report(report: StatsReport) -> list[str]:
    is_executed = any("executed_cycles" in shader.stats for shader in report.shaders)
    metrics = [metric for metric in METRICS if is_executed or metric.key != "executed_cycles"]

    def format_row(name: str, stats: Stats) -> list[str]:
        return [name, *(str(stats.get(metric.key, "-")) for metric in metrics)]

    rows = [["Shader", *(metric.title for metric in metrics)]]
    rows += [format_row(format_shader_name(shader), shader.stats) for shader in report.shaders]
    if len(report.shaders) > 1:
        rows.append(format_row(f"Total of {len(report.shaders)}", report.compute_totals()))
    limits = [_format_occupancy_limit(shader) for shader in report.shaders]
    if len(limits) > 1:  # most shaders reach the hardware's limit, so list only the others
        limits = [
            f"{format_shader_name(shader)}: {limit}"
            for shader, limit in zip(report.shaders, limits, strict=True)
            if shader.excess_registers
        ]
    return [*format_table(rows), "", *limits, f"For {_format_targets(report.shaders)}.", MODEL_NOTE]


def _format_occupancy_limit(shader: ShaderStats) -> str:
    if not shader.excess_registers:
        return "Occupancy is at the hardware's limit."
    registers = shader.occupancy_limiter.removesuffix("s").upper()
    return f"Occupancy is limited by {registers}s; {shader.excess_registers} fewer would gain a wave."


def format_shader_name(shader: ShaderStats) -> str:
    """Return `file:function`, omitting `main`, which drivers use as the name of every shader."""
    name = shader.file if shader.function == "main" else f"{shader.file}:{shader.function}"
    return escape_unprintable(name)


def _format_targets(shaders: Sequence[ShaderStats]) -> str:
    return escape_unprintable(", ".join(sorted({f"{entry.chip} wave{entry.wave_size}" for entry in shaders})))


def format_comparison(comparison: ReportComparison, max_regressions: int) -> list[str]:
    old_shaders, new_shaders = zip(*comparison.pairs, strict=True)
    lines = [
        f"Before: {escape_unprintable(comparison.old.compiler)}, {_format_targets(old_shaders)}",
        f"After:  {comparison.new.compiler}, {_format_targets(new_shaders)}",
        *_format_unmatched("only before", comparison.only_old),
        *_format_unmatched("only after", comparison.only_new),
        "",
    ]
    compared, affected = len(comparison.pairs), len(comparison.affected)
    if not affected:
        return [*lines, f"No shader is affected, of {compared}."]
    lines.append(f"Totals from {affected} ({affected / compared:.2%} of {compared}) affected shaders:")
    lines += [_format_summary(entry) for entry in comparison.summaries if entry.helped or entry.hurt]
    regressions = [
        f"{summary.metric.title}: {format_shader_name(change.shader)}: {_format_change(change)}"
        for summary in comparison.summaries
        for change in summary.hurt[:max_regressions]
    ]
    if regressions:
        lines += ["", "Worst regressions:", *regressions]
    return [*lines, "", MODEL_NOTE]


def _format_unmatched(reason: str, shaders: list[ShaderStats]) -> list[str]:
    names = ", ".join(map(format_shader_name, shaders[:_MAX_LISTED_NAMES]))
    more = f" and {len(shaders) - _MAX_LISTED_NAMES} more" if len(shaders) > _MAX_LISTED_NAMES else ""
    return [f"Left out, as measured {reason}: {names}{more}"] if shaders else []


def _format_percent(difference: int, total: int) -> str:
    return f"{difference / total:+.2%}" if total else "from none"


def _format_change(change: MetricChange | MetricSummary) -> str:
    percent = _format_percent(change.after - change.before, change.before)
    return f"{change.before} -> {change.after} ({percent})"


def _format_summary(summary: MetricSummary) -> str:
    line = f"{summary.metric.title}: {_format_change(summary)}"
    if summary.helped and summary.hurt and summary.before:
        parts = [sum(change.after - change.before for change in part) for part in (summary.helped, summary.hurt)]
        line += "; split: " + ", ".join(_format_percent(part, summary.before) for part in parts)
    return f"{line}; {len(summary.helped)} helped, {len(summary.hurt)} hurt"


def format_side_by_side(left: list[str], right: list[str], width: int) -> list[str]:
    """Format the listings `left` and `right` in two columns, aligned by mnemonic, with `|` marking
    differences. Registers are not compared, since two allocators rarely agree.
    """
    column_width = min(max(map(len, left + right)), max((width - 3) // 2, _MIN_COLUMN_WIDTH))
    is_long = len(right) > _MAX_EXACT_DIFF_LINES
    matcher = SequenceMatcher(None, _get_mnemonics(left), _get_mnemonics(right), autojunk=is_long)
    lines = []
    for kind, left_start, left_end, right_start, right_end in matcher.get_opcodes():
        marker = " " if kind == "equal" else "|"
        for pair in zip_longest(left[left_start:left_end], right[right_start:right_end]):
            cells = [wrap(escape_unprintable(line or ""), column_width, subsequent_indent=" " * 6) for line in pair]
            for left_text, right_text in zip_longest(*cells, fillvalue=""):
                lines.append(f"{left_text:{column_width}} {marker} {right_text}".rstrip())
    return lines


def _get_mnemonics(lines: list[str]) -> list[str]:
    return [line.split()[0] for line in lines]
