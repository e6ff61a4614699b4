"""The text and JSON output of `irlower rules check`."""

import json
from collections import Counter
from dataclasses import asdict

from irlower import api
from irlower.rule_check.check import RuleCheckResult
from irlower.rule_check.counterexample import describe_configuration
from irlower.rule_check.results import RuleResult, Verdict
from irlower.rule_check.runner import load_test_case
from irlower.rules.ast import format_count


def format_verdict(result: RuleResult, is_detailed: bool) -> list[str]:
    """Return the lines for a rule that is neither wrong nor invalid. Unless `is_detailed`, a routine one has none."""
    heading = f"{result.file}:{result.line}: rule {result.name}"
    if result.verdict is Verdict.NOT_EXERCISED:
        return [f"{heading}: not exercised: {result.detail}"]
    if result.diagnostic or not (is_detailed or result.is_shadowed):
        return []
    probes = f"{result.value_count} values in {format_count(result.probe_count, 'probe')}"
    if result.verdict is Verdict.PROVED:
        lines = [f"{heading}: {f'proved {result.detail}'.rstrip()} on {result.generations}"]
    else:
        reason = f"{result.reason}: {result.detail}" if result.detail else result.reason
        lines = [f"{heading}: only tested ({reason}), {probes} on {result.generations}"]
    if result.is_shadowed:
        lines.append("  it fired only with the rules that are tried before it disabled")
    return lines + [f"  no IR was found in which {text}" for text in result.missed_alternatives if is_detailed]


def format_trace(result: RuleCheckResult) -> str:
    """Return the failing shader of `result`, or else its first, with the rules that fired and the code."""
    case_result = result.failure or result.example
    if case_result is None:
        return ""
    lines = ["", f"; A probe of rule {result.lhs.name}, for {describe_configuration(case_result)}"]
    lines += [case_result.test_case.text, f"; The rules that fired: {', '.join(case_result.fired_rules)}"]
    if case_result.error is None:
        assembly = api.compile_source(load_test_case(case_result.test_case), case_result.options).assembly
        code = [line for line in assembly.split("\n") if line[:1] == "\t" and line[1].isalpha()]
        lines += ["; The code:", *[f";   {line.strip()}" for line in code], ""]
    return "\n".join(lines)


def format_summary(results: list[RuleResult]) -> str:
    """Only the verdicts that occur are named, so the word "proved" appears only if a rule is."""
    counts = Counter(result.verdict for result in results)
    reasons = Counter(result.reason for result in results if result.verdict is Verdict.TESTED)
    labels = {Verdict.TESTED: "only tested"}
    parts = [f"{counts[verdict]} {labels.get(verdict, verdict)}" for verdict in Verdict if counts[verdict]]
    lines = [f"{format_count(len(results), 'rule')}: {', '.join(parts)}"]
    passed = [result for result in results if result.verdict in (Verdict.PROVED, Verdict.TESTED)]
    if reasons.total() > 1:
        lines.append("only tested: " + ", ".join(f"{count} {reason}" for reason, count in reasons.most_common()))
    if len(passed) > 1:
        totals = f"{sum(result.probe_count for result in passed)} probes, "
        totals += f"{sum(result.value_count for result in passed)} simulated values compared"
        if alternative_count := sum(result.alternative_count for result in passed):
            reached_count = alternative_count - sum(len(result.missed_alternatives) for result in passed)
            totals += f", {reached_count} of {alternative_count} operand alternatives reached"
        lines.append(totals)
    return "\n".join(lines)


def format_json(results: list[RuleResult]) -> str:
    return json.dumps({"rules": [asdict(result) for result in results]}, indent=2)
