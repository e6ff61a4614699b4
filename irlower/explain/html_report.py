"""The HTML report. Source text is embedded only as JSON strings, which the script inserts as text nodes."""

import base64
import html
import io
import json
from importlib.resources import files
from string import Template
from typing import Any

from irlower.errors import Error
from irlower.explain import diagrams
from irlower.explain.explanation import Explanation, explain_module
from irlower.explain.line_profile import compute_line_costs, get_file_lines
from irlower.explain.listings import format_block_title, serialize_pass_diffs
from irlower.explain.model import AssemblyLine, IrEntry, RuleMatch
from irlower.explain.names import sanitize_text
from irlower.ir.source import Source
from irlower.options import Options
from irlower.sim.render import render_source
from irlower.sim.scene import Scene

MAX_PREVIEW_COUNT = 8  # each compiles the module again
_NO_PREVIEW = {"renderError": f"only the first {MAX_PREVIEW_COUNT} shaders are drawn; --function selects another"}
_SCRIPTS = "dom highlight code source inspector passes layout graphs registers search address main".split()


def render_html_report(
    source: Source,
    options: Options,
    explanations: list[Explanation],
    initial_entry: tuple[Explanation, IrEntry] | None = None,
    scene: Scene | None = None,
) -> str:
    """Return the report for `explanations`, which must be built with `for_html`. `initial_entry` is
    selected on load.
    """
    other_options = options._replace(isel="greedy" if options.isel == "optimal" else "optimal")
    other_explanations = _explain_other_cover(
        source, other_options, explanations[0].function.name * (len(explanations) == 1)
    )
    data = {
        "file": sanitize_text(source.name),
        "initialSelection": [explanations.index(initial_entry[0]), initial_entry[1].position]
        if initial_entry
        else [0, None],
        "shaders": [
            _serialize_shader(source, explanation)
            | _serialize_covers(
                {options.isel: explanation, other_options.isel: other_explanations.get(explanation.function.name)}
            )
            | (_render_preview(source, options, explanation, scene) if index < MAX_PREVIEW_COUNT else _NO_PREVIEW)
            for index, explanation in enumerate(explanations)
        ],
    }
    assets = files("irlower.explain") / "assets"
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        title=html.escape(sanitize_text(source.name)),
        style=(assets / "page.css").read_text("utf-8"),
        # Escaping `<` prevents the data from closing its element or opening a comment.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join((assets / f"{name}.js").read_text("utf-8") for name in _SCRIPTS),
    )


def _explain_other_cover(source: Source, options: Options, function: str) -> dict[str, Explanation]:
    """Return the explanations by shader name, or none if the module does not compile with `options.isel`."""
    try:
        return {explanation.function.name: explanation for explanation in explain_module(source, options, function)}
    except Error:
        return {}


def _serialize_covers(explanations_by_isel: dict[str, Explanation | None]) -> dict[str, Any]:
    """The first of `explanations_by_isel` is the cover that the rest of the report describes."""
    explanations = {isel: explanation for isel, explanation in explanations_by_isel.items() if explanation}
    tiles = diagrams.build_tiles(next(iter(explanations.values())))
    covers = [diagrams.describe_cover(isel, explanation, tiles) for isel, explanation in explanations.items()]
    return {"tiles": tiles, "covers": covers}


def _serialize_shader(source: Source, explanation: Explanation) -> dict[str, Any]:
    rule_locations: dict[str, str] = {}
    return {
        "title": explanation.title,
        "statistics": explanation.statistics,
        "sourceLines": _serialize_source_lines(source, explanation),
        "irLines": _serialize_ir_lines(explanation),
        "selectedCode": _serialize_selected_code(explanation),
        "entries": [_serialize_entry(explanation, entry, rule_locations) for entry in explanation.entries.values()],
        "ruleLocations": rule_locations,
        "lines": [_serialize_line(explanation, line) for line in explanation.lines],
        "passes": serialize_pass_diffs(explanation),
        "logicalCfg": diagrams.build_logical_cfg(explanation),
        "linearCfg": diagrams.build_linear_cfg(explanation),
        "registers": diagrams.build_register_chart(explanation),
    }


def _serialize_source_lines(source: Source, explanation: Explanation) -> list[dict[str, Any]]:
    """Return the rows of the source column, or none without debug locations. Line 0 is code with no location."""
    if not explanation.names.has_debug_locations:
        return []
    positions: dict[str, dict[int, list[int]]] = {}  # by file and line
    # A click selects a line's first position, so those that have machine code are first.
    for entry in sorted(explanation.entries.values(), key=lambda entry: not entry.attributions):
        file, line = explanation.get_source_line(entry.position)
        positions.setdefault(file, {}).setdefault(line, []).append(entry.position)
    costs = {
        (cost.file, cost.line): {"instructions": cost.instructions, "cycles": cost.cycles, "liveVgprs": cost.live_vgprs}
        for cost in compute_line_costs(explanation)
    }
    rows = []
    for file, positions_by_line in positions.items():
        texts = dict(enumerate(get_file_lines(source, file), 1)) if any(positions_by_line) else {}
        for line in sorted({*texts, *positions_by_line}):
            text = texts.get(line, "(the text is not in the input)" if line else "(code that belongs to no line)")
            row = {"file": sanitize_text(file), "line": line, "text": text}
            rows.append(row | {"positions": positions_by_line.get(line, [])} | costs.get((file, line), {}))
    return rows


def _serialize_ir_lines(explanation: Explanation) -> list[tuple[int, str, int | None]]:
    """Return (line number, text, position) per line of IR. Labels and comments have no position."""
    entries = explanation.entries
    rows: list[tuple[int, str, int | None]] = [(entry.line, entry.text, entry.position) for entry in entries.values()]
    entry_lines = {entry.line for entry in entries.values()}
    for number, text in enumerate(explanation.names.source_lines, entries[-1].line):
        if number not in entry_lines and text.strip():
            rows.append((number, sanitize_text(text), None))
    return sorted(rows, key=lambda row: row[0])


def _serialize_selected_code(explanation: Explanation) -> list[tuple[str, int | None, bool]]:
    """Return (text, position, whether dead-code removed it) per line of the selected machine IR."""
    trace = explanation.trace
    rows: list[tuple[str, int | None, bool]] = []
    for label, name, insts in trace.listings[0].blocks:
        rows.append((format_block_title(label, name), None, False))
        rows += [(explanation.names.rename_temps(text), inst.origin, trace.is_dead(inst)) for inst, text in insts]
    return rows


def _serialize_entry(explanation: Explanation, entry: IrEntry, rule_locations: dict[str, str]) -> dict[str, Any]:
    return {
        "label": entry.label,
        "line": entry.line,
        "text": entry.text,
        "notes": entry.notes,
        "matches": [
            _serialize_rule_match(explanation, rule_match, rule_locations) for rule_match in entry.get_primary_matches()
        ],
        "lines": list(dict.fromkeys(attribution.line.number for attribution in entry.attributions)),
        "relatedPositions": sorted(entry.related_positions),
    }


def _serialize_rule_match(
    explanation: Explanation, rule_match: RuleMatch, rule_locations: dict[str, str]
) -> dict[str, Any]:
    attempts, untried = explanation.rule_matches.get_attempts(rule_match.selection)
    rule_locations.update({attempt.rule: attempt.location for attempt in attempts})
    return {
        "rule": rule_match.rule,
        "op": rule_match.selection.node.op,
        "depth": rule_match.depth,
        "text": rule_match.text,
        "notes": rule_match.notes,
        "dropReason": rule_match.drop_reason,
        "alternatives": explanation.rule_matches.describe_alternatives(rule_match.selection),
        "attempts": [(attempt.rule, attempt.failure_reason) for attempt in attempts],
        "untried": untried,
        "competingTiles": [str(tile) for tile in explanation.rule_matches.list_competing_tiles(rule_match.selection)],
    }


def _serialize_line(explanation: Explanation, line: AssemblyLine) -> dict[str, Any]:
    encoding, fields = explanation.describe_encoding(line)
    attributions = [
        {
            "position": attribution.entry.position,
            "reason": attribution.reason or f"rule {attribution.rule}",
            "rule": attribution.rule,
            "notes": attribution.notes,
            "causes": [cause.number for cause in attribution.causes],
        }
        for attribution in line.attributions
    ]
    return {"text": line.text, "attributions": attributions, "encoding": encoding, "fields": fields}


def _render_preview(source: Source, options: Options, explanation: Explanation, scene: Scene | None) -> dict[str, str]:
    """Return the rendered image as a data URL, or the error message if the shader cannot be rendered."""
    try:
        image = render_source(source, options, scene, function=explanation.function.name)
    except Error as error:
        return {"renderError": sanitize_text(error.message)}
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    return {"imageUrl": "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()}
