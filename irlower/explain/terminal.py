"""Formatting of an explanation as plain or colored text."""

import click

from irlower.explain.explanation import Explanation
from irlower.explain.line_profile import compute_line_costs, format_line_costs
from irlower.explain.model import Attribution, IrEntry, RuleMatch

_MAX_SOURCE_WIDTH = 200  # a driver's function header can be thousands of columns wide
_MARGIN = 8
_MIN_PROFILED_ENTRY_COUNT = 50  # a smaller shader fits on a few screens
_PROFILE_LINE_COUNT = 15
_STYLES = {
    "source": click.style("{}", bold=True),
    "rule": click.style("{}", fg="cyan"),
    "code": click.style("{}", fg="green"),
    "reason": click.style("{}", fg="yellow"),
    "failure": click.style("{}", fg="red"),
    "muted": click.style("{}", dim=True),
}


def format_summary(explanations: list[Explanation], *, use_color: bool) -> str:
    """Format every IR instruction of `explanations`."""
    writer = _TerminalWriter(use_color=use_color, is_detailed=False)
    for explanation in explanations:
        writer.write_title(explanation)
        if len(explanation.entries) >= _MIN_PROFILED_ENTRY_COUNT:
            writer.write_profile(explanation)
        for entry in explanation.entries.values():
            writer.write_entry(explanation, entry)
    return writer.get_text()


def format_entries(selected_entries: list[tuple[Explanation, IrEntry]], *, use_color: bool, is_detailed: bool) -> str:
    """Format `selected_entries`; with `is_detailed`, including the attempted rules and the encodings."""
    writer = _TerminalWriter(use_color=use_color, is_detailed=is_detailed)
    for index, (explanation, entry) in enumerate(selected_entries):
        if not index or explanation is not selected_entries[index - 1][0]:
            writer.write_title(explanation)
        writer.write_entry(explanation, entry)
    return writer.get_text()


class _TerminalWriter:
    def __init__(self, *, use_color: bool, is_detailed: bool) -> None:
        self.original_lines: dict[int, str] = {}  # of the current shader, by IR position
        self.use_color = use_color
        self.is_detailed = is_detailed
        self.lines: list[str] = []

    def get_text(self) -> str:
        return "\n".join(self.lines)

    def apply_style(self, style: str, text: str) -> str:
        return _STYLES[style].format(text) if self.use_color else text

    def write_lines(self, depth: int, *lines: str) -> None:
        self.lines += [" " * (_MARGIN + 2 * depth) + line for line in lines]

    def write_title(self, explanation: Explanation) -> None:
        self.original_lines = explanation.names.find_original_lines()
        statistics = ", ".join(explanation.statistics)
        self.lines += [f"{self.apply_style('source', explanation.title)}: {statistics}", ""]

    def write_profile(self, explanation: Explanation) -> None:
        self.lines.append(self.apply_style("muted", "The costliest lines, in modelled cycles:"))
        costs = compute_line_costs(explanation)
        self.lines += format_line_costs(costs, explanation.source, max_line_count=_PROFILE_LINE_COUNT)

    def write_entry(self, explanation: Explanation, entry: IrEntry) -> None:
        if original_line := self.original_lines.get(entry.position):
            self.lines += [self.apply_style("muted", f"; {original_line}"), ""]
        source = entry.text
        if len(source) > _MAX_SOURCE_WIDTH and not self.is_detailed:
            source = source[: _MAX_SOURCE_WIDTH - 3] + "..."
        margin = self.apply_style("muted", f"{entry.line:{_MARGIN - 3}} |")
        self.lines.append(f"{margin} {self.apply_style('source', source)}")
        self.write_lines(0, *[f"{entry.label}: {note}" for note in entry.notes])
        if self.is_detailed:
            self.write_match_details(explanation, entry)
        else:
            self.write_match_summary(entry)
        has_several_rules = len({attribution.rule for attribution in entry.attributions} - {""}) > 1
        for attribution in entry.attributions:
            self.write_attribution(attribution, has_several_rules)
            if self.is_detailed:
                self.write_encoding(*explanation.describe_encoding(attribution.line))
        self.lines.append("")

    def write_match_summary(self, entry: IrEntry) -> None:
        """Write each distinct match of `entry` once, since a vector repeats it per element."""
        visited: set[tuple[str, ...]] = set()
        for rule_match in entry.get_primary_matches():
            key = (rule_match.drop_reason,) if rule_match.drop_reason else (rule_match.rule, *rule_match.notes)
            if key not in visited and rule_match.drop_reason:
                self.write_lines(rule_match.depth, f"{entry.label}: {rule_match.drop_reason}")
            elif key not in visited:
                self.write_rule_match(entry, rule_match)
            visited.add(key)

    def write_match_details(self, explanation: Explanation, entry: IrEntry) -> None:
        for rule_match in entry.rule_matches:
            depth = rule_match.depth + 1
            self.write_rule_match(entry, rule_match)
            if rule_match.drop_reason:
                self.write_lines(depth, f"it has no code: {rule_match.drop_reason}")
            alternatives = explanation.rule_matches.describe_alternatives(rule_match.selection)
            self.write_section(depth, "operand matcher alternatives:", alternatives)
            self.write_attempts(explanation, rule_match)
            tiles = explanation.rule_matches.list_competing_tiles(rule_match.selection)
            self.write_section(depth, "competing tiles:", [str(tile) for tile in tiles])
        selected = [self.apply_style("code", text) for text in explanation.get_selected_instructions(entry)]
        self.write_section(0, "selected:", selected)
        if entry.attributions:
            self.write_lines(0, self.apply_style("muted", "in the output:"))

    def write_section(self, depth: int, heading: str, lines: list[str]) -> None:
        if lines:
            self.write_lines(depth, self.apply_style("muted", heading))
            self.write_lines(depth + 1, *lines)

    def write_rule_match(self, entry: IrEntry, rule_match: RuleMatch) -> None:
        rule, location = (self.apply_style("rule", f"rule {rule_match.rule}"), f"({rule_match.location})")
        self.write_lines(rule_match.depth, f"{entry.label}: {rule} {self.apply_style('muted', location)}")
        self.write_lines(
            rule_match.depth + 1, *[self.apply_style("rule", line) for line in rule_match.text.split("\n")]
        )
        self.write_lines(rule_match.depth + 1, *rule_match.notes)

    def write_attempts(self, explanation: Explanation, rule_match: RuleMatch) -> None:
        attempts, untried = explanation.rule_matches.get_attempts(rule_match.selection)
        lines = []
        for rule, location, failure_reason in attempts:
            verdict = self.apply_style("failure" if failure_reason else "code", failure_reason or "matched")
            lines.append(f"{rule} {self.apply_style('muted', f'({location})')}: {verdict}")
        if untried:
            lines.append(self.apply_style("muted", f"of lower priority: {untried}"))
        self.write_section(rule_match.depth + 1, f"rules tried for {rule_match.selection.node.op}, in order:", lines)

    def write_attribution(self, attribution: Attribution, has_several_rules: bool) -> None:
        number = self.apply_style("muted", f"[{attribution.line.number}]")
        rule_comment = f"  ; rule {attribution.rule}" if attribution.rule and has_several_rules else ""
        self.write_lines(
            0, f"{number} {self.apply_style('code', attribution.line.text)}{self.apply_style('muted', rule_comment)}"
        )
        reasons = filter(None, [attribution.reason, *attribution.notes])
        self.write_lines(2, *[self.apply_style("reason", reason) for reason in reasons])

    def write_encoding(self, summary: str, fields: list[tuple[str, str, int]]) -> None:
        rows = [f"{name:12} {bits:>11}  {_format_number(value)}" for name, bits, value in fields]
        self.write_section(2, f"encoded as {summary}", rows)


def _format_number(value: int) -> str:
    return str(value) if value < 10 else f"{value} ({value:#x})"
