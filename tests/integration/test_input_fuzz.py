"""A short, deterministic run of the input fuzzer. Use scripts/fuzz_input.py for long runs."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from input_fuzz import FUZZ_TARGETS, make_input_strategy, run_fuzz_input


@pytest.mark.parametrize("kind", [kind for kind in FUZZ_TARGETS if kind != "bitcode"])
def test_mutated_input_is_accepted_or_rejected(kind):
    outcome_counts = Counter()

    @settings(
        max_examples=150,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(make_input_strategy(kind))
    def run_case(case):
        outcome_counts[run_fuzz_input(kind, case)] += 1

    run_case()
    assert outcome_counts["accepted"] and outcome_counts["rejected"]
