"""Tests one rule in isolation, in generated shaders.

Random test cases are generated until the selection trace shows the rule firing with each operand
matcher alternative and on each GFX level. Each case that fires it is simulated.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from random import Random

from irlower.graph.opcodes import list_variants
from irlower.isel.rule_set import load_rule_set
from irlower.options import Options, RuleSource
from irlower.rule_check import runner
from irlower.rule_check.builder import RandomChooser
from irlower.rule_check.pattern_expansion import (
    AlternativeChain,
    MatcherAlternatives,
    RuleExpansion,
    UnsatisfiablePatternError,
)
from irlower.rule_check.runner import TestCaseResult
from irlower.rule_check.test_case import RuleTestCase, make_test_case
from irlower.rules.patterns import LeftSide
from irlower.rules.rule_set import RuleSet
from irlower.target import processors

# How many test cases to compile for a first match, for an alternative, and for a further match. In
# the second half of the first two, higher-priority rules are disabled.
_MAX_FIRST_ATTEMPTS, _MAX_ALTERNATIVE_ATTEMPTS, _MAX_FURTHER_ATTEMPTS = 1200, 80, 16
_SAMPLES_PER_ATTEMPT = 10  # an unsatisfiable sample is rejected cheaply
_MAX_CONSECUTIVE_REJECTIONS = 50
_MAX_INCONCLUSIVE_COUNT = 12
_MIN_COMPARED_VALUES = 16
_FIRED_PROGRESS = 1000  # greater than any count of passed checks


@dataclass
class RuleCheckResult:
    """The result of checking one rule."""

    lhs: LeftSide
    alternatives: list[AlternativeChain]
    covered_alternatives: set[AlternativeChain] = field(default_factory=set)
    generations: set[int] = field(default_factory=set)
    passed_case_count: int = 0  # cases that fired the rule and were correct
    compared_value_count: int = 0
    has_fired: bool = False
    is_shadowed: bool = False  # fired only with higher-priority rules disabled
    skip_reason: str = "the selector never tried it; `prepare` may simplify its pattern away"
    example: TestCaseResult | None = None
    failure: TestCaseResult | None = None
    failing_alternative: AlternativeChain = ()  # an alternative that the failure depends on
    fails_without_rule: bool = False

    @property
    def has_passed(self) -> bool:
        return self.passed_case_count > 0 and self.failure is None

    @property
    def uncovered_alternatives(self) -> list[AlternativeChain]:
        return [chain for chain in self.alternatives if chain not in self.covered_alternatives]


class RuleChecker:
    """The rules in `sources` and the built-in ones, and the GPUs to check them on: `mcpu`, or else all."""

    def __init__(self, sources: Sequence[RuleSource] = (), mcpu: str = "", seed: int = 0) -> None:
        self.sources = tuple(sources)
        self.mcpu = mcpu
        self.rules: RuleSet = load_rule_set((), (), self.sources).rules
        self.alternatives = MatcherAlternatives(self.rules)
        self.processors = [processors.get_processor(mcpu)] if mcpu else list(processors.PROCESSORS)
        self.seed = seed


class RuleTester:
    """Compiles and simulates shaders that fire one rule, and accumulates `result`."""

    def __init__(self, checker: RuleChecker, lhs: LeftSide) -> None:
        self.checker = checker
        self.lhs = lhs
        self.result = RuleCheckResult(lhs, checker.alternatives.list_chains(lhs))
        self.random = Random(zlib.crc32(lhs.name.encode()) + checker.seed)
        self.processors = [processor for processor in checker.processors if lhs.supports_target(processor)]
        root_rule_names = [other_rule.name for other_rule in checker.rules.by_root[lhs.pattern.op]]
        self.higher_priority_rules = root_rule_names[: root_rule_names.index(lhs.name)]
        self.other_user_rules = [name for name in checker.rules.user_rule_names if name != lhs.name]
        self.max_progress = -1
        self.is_proved = False

    def test_rule(self, case_count: int, *, is_proved: bool = False) -> None:
        """The test cases depend only on the rule's name and the seed; a larger `case_count` adds more."""
        self.is_proved = is_proved
        self.run_test_cases(case_count)
        if self.result.failure is not None:
            self.minimize_failure(self.result.failure)

    def run_test_cases(self, case_count: int) -> None:
        result = self.result
        if not self.processors:
            result.skip_reason = "it does not apply to this GPU"
            return
        default_processors = [
            processor for processor in self.processors if processor.name == processors.DEFAULT_PROCESSOR
        ] or self.processors
        self.search_for_match([], default_processors, 1, is_minimal=True)
        if not result.passed_case_count and not self.search_for_match([], self.processors, _MAX_FIRST_ATTEMPTS // 2):
            result.is_shadowed = bool(self.higher_priority_rules) and not result.has_fired
            if not self.search_for_match([], self.processors, _MAX_FIRST_ATTEMPTS // 2):
                return
        for chain in result.alternatives:
            for disable_higher_priority in (False, True):
                if chain not in result.covered_alternatives:
                    self.search_for_match(
                        [chain],
                        self.processors,
                        _MAX_ALTERNATIVE_ATTEMPTS // 2,
                        disable_higher_priority=disable_higher_priority,
                    )
        for generation in sorted({processor.generation for processor in self.processors} - result.generations):
            generation_processors = [processor for processor in self.processors if processor.generation == generation]
            self.search_for_match([], generation_processors, _MAX_FURTHER_ATTEMPTS)
        # Each test case covers only one value of a constant.
        has_constants = any(
            subpattern.op == "const" and subpattern.value is None
            for _, subpattern in self.lhs.pattern.list_subpatterns()
        )
        for _ in range(case_count * (1 + 2 * has_constants) - result.passed_case_count):
            self.search_for_match([], self.processors, _MAX_FURTHER_ATTEMPTS)

    def replay_test_case(self, test_case: RuleTestCase, arguments: runner.ArgumentValues) -> bool:
        """Record `test_case` as the failure if the rule fires in it and the code is wrong on `arguments`."""
        for disable_higher_priority in (False, True):
            case_result = self.select_test_case(test_case, disable_higher_priority)
            if case_result.selection is not None:
                break
        else:
            return False
        if not _simulate_and_detect_failure(case_result, self.checker.seed, arguments):
            return False
        self.result.has_fired, self.result.failure = True, case_result
        self.result.failing_alternative = _get_sole_chain(self.list_non_default_chains(case_result))
        self.record_failure_without_rule(arguments)
        return True

    def list_non_default_chains(self, case_result: TestCaseResult) -> list[AlternativeChain]:
        assert case_result.selection is not None
        chains = self.checker.alternatives.get_matched_chains(self.lhs, case_result.selection.operands)
        return [chain for chain in chains if not self.checker.alternatives.is_default(chain)]

    def record_failure_without_rule(self, arguments: runner.ArgumentValues | None = None) -> None:
        assert self.result.failure is not None
        other = self.select_without_rule(self.result.failure)
        self.result.fails_without_rule = other.error is None and _simulate_and_detect_failure(
            other, self.checker.seed, arguments
        )

    def search_for_match(
        self,
        required_chains: list[AlternativeChain],
        candidates: list[processors.Processor],
        attempt_count: int,
        is_minimal: bool = False,
        disable_higher_priority: bool = False,
    ) -> bool:
        """Generate test cases until one fires the rule with `required_chains` and passes."""
        result, inconclusive_count, rejected_count = self.result, 0, 0
        max_rejected_count = max(attempt_count, _MAX_CONSECUTIVE_REJECTIONS)
        for _ in range(attempt_count * (1 if is_minimal else _SAMPLES_PER_ATTEMPT)):
            if result.failure is not None or not attempt_count or inconclusive_count > _MAX_INCONCLUSIVE_COUNT:
                break
            chains = required_chains if is_minimal else self.add_random_alternatives(required_chains)
            test_case = self.generate_test_case(chains, candidates, is_minimal)
            rejected_count = rejected_count + 1 if test_case is None else 0
            if rejected_count > max_rejected_count:
                break
            if test_case is None:
                continue
            attempt_count -= 1
            case_result = self.select_test_case(test_case, disable_higher_priority or result.is_shadowed)
            if case_result.selection is None:
                continue
            matched_chains = self.checker.alternatives.get_matched_chains(self.lhs, case_result.selection.operands)
            if case_result.error is not None or set(required_chains) <= set(matched_chains):
                if self.verify_and_record(case_result, matched_chains):
                    return True
                inconclusive_count += 1
        return False

    def add_random_alternatives(self, required_chains: list[AlternativeChain]) -> list[AlternativeChain]:
        result, chains = self.result, list(required_chains)
        for chain in self.random.sample(result.alternatives, len(result.alternatives)):
            is_unassigned = all(other[0].variable != chain[0].variable for other in chains)
            if is_unassigned and self.random.random() < (0.2 if chain in result.covered_alternatives else 0.4):
                chains.append(chain)
        return chains

    def generate_test_case(
        self, chains: list[AlternativeChain], candidates: list[processors.Processor], is_minimal: bool
    ) -> RuleTestCase | None:
        try:
            expansion = RuleExpansion(self.lhs, chains, self.checker.alternatives)
            return make_test_case(expansion, candidates, RandomChooser(self.random, is_minimal))
        except UnsatisfiablePatternError as error:
            self.record_skip_reason(0, str(error))
            return None

    def build_options(self, test_case: RuleTestCase, disabled: list[str]) -> Options:
        """Return options that turn off `disabled` and the rules that would preempt a required rewrite."""
        competing_rules = [
            lhs.name
            for source_op, target_op in test_case.builder.required_rewrites
            for lhs in self.checker.rules.by_root.get(source_op, [])
            if not _can_produce(lhs, target_op)
        ]
        names = {*disabled, *competing_rules} - {self.lhs.name}
        return test_case.options._replace(rule_sources=self.checker.sources, disable_rules=tuple(sorted(names)))

    def select_test_case(self, test_case: RuleTestCase, disable_higher_priority: bool) -> TestCaseResult:
        """Select `test_case`, with the user's other rules disabled unless selection then fails."""
        higher_priority_rules = self.higher_priority_rules if disable_higher_priority else []
        case_result = runner.run_selection(
            self.lhs.name, test_case, self.build_options(test_case, higher_priority_rules + self.other_user_rules)
        )
        if case_result.error is not None and self.other_user_rules:
            case_result = runner.run_selection(
                self.lhs.name, test_case, self.build_options(test_case, higher_priority_rules)
            )
        if (
            case_result.selection is not None
            and case_result.error is not None
            and "cannot select" in str(case_result.error)
        ):
            if disable_higher_priority or self.select_without_rule(case_result).error is not None:
                case_result.selection = None  # this IR is unsupported on the GPU anyway
        if case_result.selection is None:
            self.record_match_failure(case_result)
        return case_result

    def select_without_rule(self, case_result: TestCaseResult) -> TestCaseResult:
        disabled = (*case_result.options.disable_rules, self.lhs.name)
        return runner.run_selection(
            self.lhs.name, case_result.test_case, case_result.options._replace(disable_rules=disabled)
        )

    def verify_and_record(self, case_result: TestCaseResult, matched_chains: list[AlternativeChain]) -> bool:
        result = self.result
        result.has_fired = True
        # A proof covers the edge values. One shader still runs them, as a check of the proof's model.
        with_edge_values = not (self.is_proved and result.passed_case_count)
        if _simulate_and_detect_failure(case_result, self.checker.seed, with_edge_values=with_edge_values):
            result.failure = case_result
            return False
        if case_result.compared_count < _MIN_COMPARED_VALUES:
            reason = case_result.inconclusive_reason or "the IR leaves nearly all of its results undefined"
            self.record_skip_reason(_FIRED_PROGRESS, f"it fires, but {reason}")
            return False
        result.passed_case_count += 1
        result.compared_value_count += case_result.compared_count
        result.covered_alternatives.update(matched_chains)
        result.generations.add(case_result.test_case.target.generation)
        result.example = result.example or case_result
        return True

    def record_match_failure(self, case_result: TestCaseResult) -> None:
        if case_result.error is not None:
            self.record_skip_reason(0, case_result.error_message)
        elif self.lhs.name in case_result.fired_rules:
            self.record_skip_reason(_FIRED_PROGRESS - 1, "its result is always folded into another rule")
        for match_failure in case_result.match_failures:
            self.record_skip_reason(
                1 + match_failure.passed_check_count, f"no operand was found to {match_failure.requirement}"
            )

    def record_skip_reason(self, progress: int, text: str) -> None:
        """Keep `text` as the skip reason if its `progress` is the highest so far."""
        if progress > self.max_progress:
            self.max_progress, self.result.skip_reason = progress, text

    def minimize_failure(self, failure: TestCaseResult) -> None:
        """Search for a minimal test case that also fails, with at most one non-default alternative."""
        result, non_default_chains = self.result, self.list_non_default_chains(failure)
        result.failing_alternative = _get_sole_chain(non_default_chains)
        processor = failure.test_case.target.processor
        default_processors = [
            processor_option
            for processor_option in self.processors
            if processor_option.name == processors.DEFAULT_PROCESSOR
        ]
        for chains, candidate in product(
            [[], *[[chain] for chain in non_default_chains]], [*default_processors, processor]
        ):
            test_case = self.generate_test_case(chains, [candidate], True)
            case_result = None if test_case is None else self.select_test_case(test_case, result.is_shadowed)
            if (
                case_result is not None
                and case_result.selection is not None
                and _simulate_and_detect_failure(case_result, self.checker.seed)
            ):
                result.failure, result.failing_alternative = (case_result, chains[0] if chains else ())
                break
        self.record_failure_without_rule()


def _get_sole_chain(chains: list[AlternativeChain]) -> AlternativeChain:
    return chains[0] if len(chains) == 1 else ()


def _can_produce(lhs: LeftSide, family: str) -> bool:
    names = {family, *list_variants(family)}
    return any(term.head.text in names for statement in lhs.rule.statements for term in statement.list_terms())


def _simulate_and_detect_failure(
    case_result: TestCaseResult,
    seed: int,
    arguments: runner.ArgumentValues | None = None,
    *,
    with_edge_values: bool = True,
) -> bool:
    if case_result.error is None:
        runner.run_simulation(case_result, seed, arguments, with_edge_values=with_edge_values)
    return case_result.error is not None or bool(case_result.failure_message)
