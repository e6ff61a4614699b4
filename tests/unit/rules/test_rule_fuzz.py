"""A short run of the rule fuzzer. Use scripts/fuzz_rules.py for long runs."""

from collections import Counter

from hypothesis import HealthCheck, given, settings
from rule_fuzz import check_rule_file, make_rule_file_strategy


def test_random_rule_files_cause_no_crash_hang_or_invalid_code(tmp_path):
    outcomes = Counter()

    @settings(
        max_examples=400,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(make_rule_file_strategy())
    def check_example(text):
        outcomes[check_rule_file(text, tmp_path / "fuzz.rules")] += 1

    check_example()
    assert outcomes["rejected"] > 100 and outcomes["fired"] > 20
