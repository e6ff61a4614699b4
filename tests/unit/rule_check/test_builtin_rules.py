"""Every built-in rule is proved where that is possible within half a second, and tested in shaders."""

from irlower.rule_check.api import CheckSettings, check_rules
from irlower.rule_check.check import RuleChecker
from irlower.rule_check.counterexample import describe_chain
from irlower.rule_check.results import Obstacle, Verdict

# The simulator runs one wave and models no timing, so these rules have no observable effect.
UNOBSERVABLE_RULES = {"s_barrier", "split_barrier", "s_sleep", "s_setprio"}
INTERPOLATION_FILES = ("vinterp.rules", "vintrp.rules")


def list_reached_alternatives(results):
    checker = RuleChecker()
    return {
        (choice.matcher, choice.alternative)
        for result in results
        for chain in checker.alternatives.list_chains(checker.rules.left_sides[result.name])
        if describe_chain(chain, checker.rules) not in result.missed_alternatives
        for choice in chain
    }


def test_builtin_rules():
    """A single test, so that a parallel run checks the rule set only once."""
    results = check_rules(settings=CheckSettings(timeout=0.5, probes=1))
    assert "\n".join(filter(None, [result.diagnostic for result in results])) == ""
    unexercised = {result.name: result.detail for result in results if result.verdict is Verdict.NOT_EXERCISED}
    assert unexercised.keys() == UNOBSERVABLE_RULES, unexercised
    assert all(detail.startswith("it fires") for detail in unexercised.values())
    assert [result.name for result in results if result.is_shadowed] == []

    provable = [x for x in results if x.reason not in (Obstacle.MEMORY_EFFECT, Obstacle.APPROXIMATE_OPERATION)]
    unproved = {result.name: result.reason for result in provable if result.verdict is not Verdict.PROVED}
    assert len(unproved) <= len(provable) // 10, unproved

    interpolation = [result for result in results if result.file.endswith(INTERPOLATION_FILES)]
    assert len(interpolation) > 20
    assert [result.name for result in interpolation if result.verdict is not Verdict.PROVED] == ["direct_load"]
    assert [result.name for result in interpolation if result.missed_alternatives] == []

    matchers = RuleChecker().rules.matchers.items()
    all_alternatives = {(name, index) for name, matcher in matchers for index in range(len(matcher.alternatives))}
    assert all_alternatives - list_reached_alternatives(results) == set()
