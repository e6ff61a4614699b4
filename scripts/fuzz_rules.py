#!/usr/bin/env python3
"""Fuzz the rule compiler with Hypothesis, and compile shaders with every rule that it accepts.

No file may crash or hang the compiler, or produce invalid code. The shortest file for each kind of
failure is printed, and the exit code is then 1.
"""

import argparse
import itertools
import re
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, seed, settings

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))
from rule_fuzz import check_rule_file, make_rule_file_strategy

BATCH_SETTINGS = settings(
    max_examples=500, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="CPU time to run for")
    parser.add_argument("--seed", type=int, default=0, help="of the first batch")
    args = parser.parse_args()
    outcome_counts: Counter[str] = Counter()
    failures: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as directory:

        def run_case(text: str) -> None:
            try:
                outcome_counts[check_rule_file(text, Path(directory, "fuzz.rules"))] += 1
            except Exception as error:
                outcome_counts["FAILURE"] += 1
                frame = traceback.extract_tb(error.__traceback__)[-1]
                kind = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
                message = re.sub(r"\S*[\d_]\S*", "", str(error).partition("\n")[0])
                report = f"{kind}: {error}\n{text}\n"
                failures[kind + message] = min(failures.get(kind + message, report), report, key=len)

        for batch in itertools.count(args.seed):
            if time.process_time() > 60 * args.minutes:
                break
            seed(batch)(BATCH_SETTINGS(given(make_rule_file_strategy())(lambda text: run_case(text))))()
    print(*failures.values(), f"{outcome_counts.total()} files: {dict(outcome_counts)}", sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
