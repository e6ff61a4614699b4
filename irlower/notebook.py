"""`explain` and `rules check` as Python functions, whose results display themselves in a notebook."""

import html
import os
from collections import Counter
from collections.abc import Collection
from typing import Unpack

from irlower import api
from irlower.errors import OptionError
from irlower.explain import terminal
from irlower.explain.explanation import explain_module
from irlower.explain.line_profile import LineCost, compute_line_costs
from irlower.ir.source import Source, load
from irlower.options import Options
from irlower.support.file_io import decode_text
lazy from irlower.explain.html_report import render_html_report
lazy from irlower.rule_check import api as rule_check
lazy from irlower.rule_check.results import RuleResult

_PAGE_HEIGHT = 700  # pixels


class ShaderExplanation:
    """`str()` gives the text of `irlower explain`; a notebook shows the page of `--html`."""

    def __init__(self, source: Source, options: Options, function: str) -> None:
        self._source = source
        self._options = options
        self._explanations = explain_module(source, options, function, for_html=True)

    @property
    def rules(self) -> list[str]:
        """The names of the rules that emitted the final instructions, in output order."""
        lines = [line for explanation in self._explanations for line in explanation.lines]
        return [attribution.rule for line in lines for attribution in line.attributions if attribution.rule]

    @property
    def line_costs(self) -> list[LineCost]:
        return [cost for explanation in self._explanations for cost in compute_line_costs(explanation)]

    def to_html(self) -> str:
        return render_html_report(self._source, self._options, self._explanations)

    def __str__(self) -> str:
        return terminal.format_summary(self._explanations, use_color=False)

    def __repr__(self) -> str:
        titles = [f"{explanation.title}: {', '.join(explanation.statistics)}" for explanation in self._explanations]
        return f"<ShaderExplanation of {'; '.join(titles)}>"

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        attributes = f'sandbox="allow-scripts" width="100%" height="{_PAGE_HEIGHT}" title="irlower explain"'
        return f'<iframe {attributes} srcdoc="{html.escape(self.to_html())}"></iframe>'


class RuleResults(list["RuleResult"]):
    """One `RuleResult` per rule."""

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{count} {verdict}" for verdict, count in Counter(result.verdict for result in self).items()
        )
        return "\n".join([*map(repr, self), counts])

    def _repr_html_(self) -> str:
        rows = [
            f"<tr><td>{html.escape(result.name)}</td><td>{result.verdict}</td><td>{result.seconds:.2f}</td>"
            f'<td style="text-align: left"><pre>{html.escape(result.description)}</pre></td></tr>'
            for result in self
        ]
        return f"<table><tr><th>Rule</th><th>Verdict</th><th>Seconds</th><th>Details</th></tr>{''.join(rows)}</table>"


def explain_source(
    text: api.Input,
    mcpu: str = "",
    *,
    filename: str | os.PathLike[str] = "",
    function: str = "",
    **keywords: Unpack[api.CompileKeywords],
) -> ShaderExplanation:
    """Compile the shader `text` and explain each choice. `keywords` are the options of `compile`."""
    options = api.build_options(mcpu, keywords)
    return ShaderExplanation(load(*api.read_argument(text, filename, "<input>"), options), options, function)


def check_rules(
    rules: str | bytes | os.PathLike[str], mcpu: str = "", *, names: Collection[str] = (), timeout: float = 10.0
) -> RuleResults:
    """Prove each rule in `rules`, or only those in `names`. The solver gets `timeout` seconds per rule."""
    data, name = api.read_argument(rules, "", "<rules>")
    if isinstance(names, str) or not isinstance(names, Collection):
        raise OptionError("names is a list, even for one rule")
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise OptionError(f"timeout must be a positive number of seconds, not {timeout!r}")
    settings = rule_check.CheckSettings(api.build_options(mcpu, {}).mcpu, timeout)
    return RuleResults(rule_check.check_rules(decode_text(data), file=name, names=list(names), settings=settings))
