"""Checking rules from Python: `check_rules` proves each rule and tests it in generated shaders."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from irlower.errors import Error, OptionError, format_suggestion
from irlower.isel.rule_set import load_rule_set
from irlower.options import RuleSource
from irlower.rule_check.check import RuleChecker, RuleCheckResult, RuleTester
from irlower.rule_check.counterexample import describe_chain, describe_failure
from irlower.rule_check.loading import remove_invalid_declarations
from irlower.rule_check.proof.obligation import Obligation
from irlower.rule_check.proof.prover import ProofAttempt, prove_rule
from irlower.rule_check.proof.sampling import Assignment
from irlower.rule_check.replay import CounterexampleReader
from irlower.rule_check.report import format_trace
from irlower.rule_check.results import Obstacle, RuleResult, Verdict
from irlower.rule_check.search import search_rules
from irlower.rules.patterns import describe_generations


class CheckSettings(NamedTuple):
    mcpu: str = ""  # empty for all GPUs
    timeout: float = 10.0  # CPU seconds that the solver may spend on one rule
    probes: int = 100  # the minimum number of shaders for each rule
    seed: int = 0
    trace: bool = False  # fill in `RuleResult.trace`


def check_rules(
    text: str | None = None,
    *,
    file: str = "<rules>",
    names: Sequence[str] = (),
    settings: CheckSettings = CheckSettings(),  # noqa: B008 (immutable)
) -> list[RuleResult]:
    """Check the rules in `text`, or the built-in rules if it is None; with `names`, only those.

    `file` is the name that results and diagnostics show.
    """
    sources, invalid_results, selected = select_rules([] if text is None else [RuleSource(file, text)], names, settings)
    return invalid_results + [check_rule(sources, settings, name) for name in selected]


def select_rules(
    sources: Sequence[RuleSource], names: Sequence[str], settings: CheckSettings
) -> tuple[tuple[RuleSource, ...], list[RuleResult], list[str]]:
    """Return the valid part of `sources`, the results for the invalid part, and the names left to check."""
    valid_sources, invalid_results = remove_invalid_declarations(sources)
    rules = load_rule_set((), (), valid_sources).rules
    applicable_names = {lhs.name for lhs in search_rules(rules, [], settings.mcpu)}
    if sources and not rules.user_rule_names and not invalid_results:
        raise Error("there is no rule here to check", sources[0].name)
    if not names:
        builtin_names = [name for name in rules.rules if name in applicable_names]
        return valid_sources, invalid_results, rules.user_rule_names if sources else builtin_names
    missing_names = [name for name in names if name not in rules.rules]
    for name in missing_names if not invalid_results else ():
        raise OptionError(f"no rule is named '{name}'{format_suggestion(name, rules.rules)}")
    selected = [name for name in dict.fromkeys(names) if name in rules.rules]
    return valid_sources, invalid_results if missing_names else [], selected


def check_rule(sources: tuple[RuleSource, ...], settings: CheckSettings, name: str) -> RuleResult:
    """Prove the rule `name`, and unless that finds it wrong, test it in shaders."""
    checker = RuleChecker(sources, settings.mcpu, settings.seed)
    tester = RuleTester(checker, checker.rules.left_sides[name])
    start_time = time.process_time()
    attempt = attempt_proof(tester, settings.timeout)
    if tester.result.failure is None:
        tester.test_rule(settings.probes, is_proved=attempt.obstacle is None)
    result = _build_result(checker, tester.result, attempt, settings)
    result.seconds = time.process_time() - start_time
    return result


def attempt_proof(tester: RuleTester, timeout: float) -> ProofAttempt:
    """A counterexample that the emulator confirms becomes `tester.result.failure`."""
    checker = tester.checker

    def replay_counterexample(obligation: Obligation, assignment: Assignment) -> bool:
        test_cases = CounterexampleReader(obligation, assignment).iterate_test_cases(checker.alternatives)
        return any(tester.replay_test_case(test_case, arguments) for test_case, arguments in test_cases)

    return prove_rule(tester.lhs, checker.alternatives, checker.mcpu, timeout, replay_counterexample)


def _build_result(
    checker: RuleChecker, tested: RuleCheckResult, attempt: ProofAttempt, settings: CheckSettings
) -> RuleResult:
    token = tested.lhs.rule.name
    result = RuleResult(token.text, token.file, token.line, Verdict.TESTED, attempt.obstacle, attempt.detail)
    result.probe_count, result.value_count = tested.passed_case_count, tested.compared_value_count
    result.alternative_count, result.is_shadowed = len(tested.alternatives), tested.is_shadowed
    result.trace = format_trace(tested) if settings.trace else ""
    if tested.failure is not None:
        error, result.counterexample = describe_failure(tested, checker.rules, checker.seed)
        result.verdict, result.reason, result.detail, result.diagnostic = Verdict.WRONG, None, error.message, str(error)
    elif not tested.has_passed:
        result.verdict, result.detail = Verdict.NOT_EXERCISED, tested.skip_reason
        if attempt.obstacle is Obstacle.UNSATISFIABLE_CONDITIONS and any(
            map(tested.lhs.supports_target, checker.processors)
        ):
            result.detail = "its conditions can never hold, or its pattern is poison whenever they do"
    else:
        result.generations = describe_generations(
            frozenset(tested.generations) if attempt.obstacle else attempt.generations
        )
        result.missed_alternatives = [describe_chain(chain, checker.rules) for chain in tested.uncovered_alternatives]
        if attempt.obstacle is None:
            result.verdict, result.detail = Verdict.PROVED, "by enumeration" * attempt.is_enumerated
    return result
