#!/usr/bin/env python3
"""Prove every built-in rule with a long timeout, and list those without a proof by reason.

The exit code is 1 if the emulator confirms a counterexample. No random shader runs; `irlower rules check` does that.
"""

import argparse
import re
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from irlower.cli.parallel import get_cpu_count, map_with_progress
from irlower.rule_check.api import attempt_proof
from irlower.rule_check.check import RuleChecker, RuleTester
from irlower.rule_check.counterexample import describe_failure
from irlower.rule_check.results import Obstacle

DOCUMENT = Path(__file__).resolve().parent.parent / "docs" / "proving.md"
TABLE = re.compile(r"(?<=<!-- table: unproved -->\n).*?(?=<!-- end -->)", re.DOTALL)


def prove_named_rule(timeout: float, name: str) -> tuple[str, str, float]:
    """Return the outcome, the diagnostic if the rule is wrong, and the CPU seconds."""
    checker = RuleChecker()
    tester, start_time = RuleTester(checker, checker.rules.left_sides[name]), time.process_time()
    obstacle = attempt_proof(tester, timeout).obstacle
    seconds = time.process_time() - start_time
    if tester.result.failure:
        return "wrong", str(describe_failure(tester.result, checker.rules, 0)[0]), seconds
    return obstacle or "proved", "", seconds


def format_table(names_by_outcome: dict[str, list[str]]) -> str:
    rows = ["| Outcome | Rules | Names |", "|---|---|---|"]
    for outcome, names in sorted(names_by_outcome.items(), key=lambda item: -len(item[1])):
        listed = "" if outcome in ("proved", Obstacle.MEMORY_EFFECT) else ", ".join(f"`{name}`" for name in names)
        rows.append(f"| {outcome} | {len(names)} | {listed} |")
    return "\n".join(rows) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=10.0, help="the solver's CPU seconds per rule")
    parser.add_argument("--jobs", type=int, default=get_cpu_count(), help="the number of processes")
    parser.add_argument("--update-docs", action="store_true", help=f"write the table into docs/{DOCUMENT.name}")
    args = parser.parse_args()
    names = list(RuleChecker().rules.rules)
    names_by_outcome: dict[str, list[str]] = defaultdict(list)
    seconds_by_outcome: dict[str, float] = defaultdict(float)
    outcomes = map_with_progress(partial(prove_named_rule, args.timeout), names, args.jobs)
    for name, (outcome, diagnostic, seconds) in zip(names, outcomes, strict=True):
        names_by_outcome[outcome].append(name)
        seconds_by_outcome[outcome] += seconds
        if diagnostic:
            print(diagnostic, file=sys.stderr)
    table = format_table(names_by_outcome)
    print(table)
    print("CPU seconds:", ", ".join(f"{seconds:.0f} {outcome}" for outcome, seconds in seconds_by_outcome.items()))
    if args.update_docs:
        DOCUMENT.write_text(TABLE.sub(lambda match: table, DOCUMENT.read_text()))
    sys.exit(1 if "wrong" in names_by_outcome else 0)


if __name__ == "__main__":
    main()
