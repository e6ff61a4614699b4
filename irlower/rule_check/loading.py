"""Loads rule files so that an invalid declaration does not prevent checking the others."""

import re
from collections.abc import Sequence

from irlower.errors import Error
from irlower.isel.rule_set import load_rule_set
from irlower.options import RuleSource
from irlower.rule_check.results import RuleResult, Verdict

# At the start of a line, `target:` is a field of an export, and `phase =` names a result.
_DECLARATION = re.compile(r"\s*(rule|operand|target|phase)\b(?!\s*[:=,])\s*([^\s:#]*)")
_MAX_INVALID_COUNT = 50


def remove_invalid_declarations(sources: Sequence[RuleSource]) -> tuple[tuple[RuleSource, ...], list[RuleResult]]:
    """Return `sources` with each declaration that the rule compiler rejects blanked out, and a result for each.

    An error outside a rule or an operand matcher is raised, since the declarations after it depend on it.
    """
    remaining, results = list(sources), list[RuleResult]()
    while True:
        try:
            _ = load_rule_set((), (), tuple(remaining)).rules
        except Error as error:
            indices = [index for index, source in enumerate(remaining) if source.name == error.file]
            if not indices or len(results) == _MAX_INVALID_COUNT:
                raise
            remaining[indices[-1]], result = _remove_declaration(remaining[indices[-1]], error)
            results.append(result)
        else:
            return tuple(remaining), results


def _remove_declaration(source: RuleSource, error: Error) -> tuple[RuleSource, RuleResult]:
    lines = re.split(r"\r\n?|\n", source.text)
    headers = {index: match for index, line in enumerate(lines) if (match := _DECLARATION.match(line))}
    start = max((index for index in headers if index < error.line), default=None)
    if start is None or headers[start][1] not in ("rule", "operand"):
        raise error
    end = min((index for index in headers if index > start), default=len(lines))
    lines[start:end] = [""] * (end - start)
    result = RuleResult(
        headers[start][2], source.name, start + 1, Verdict.INVALID, detail=error.message, diagnostic=str(error)
    )
    return RuleSource(source.name, "\n".join(lines)), result
