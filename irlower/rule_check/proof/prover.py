"""Proves one rule on all the targets that it applies to."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from irlower.graph import opcodes
from irlower.rule_check.pattern_expansion import MatcherAlternatives
from irlower.rule_check.proof.environment import is_target_supported, list_targets
from irlower.rule_check.proof.obligation import Obligation, iterate_obligations
from irlower.rule_check.proof.sampling import Assignment
from irlower.rule_check.proof.search import ProofStatus, Search
from irlower.rule_check.results import Obstacle
from irlower.rules.patterns import LeftSide
from irlower.sim.semantics.graph.floating import APPROXIMATE_FAMILIES, APPROXIMATION_FLAGS
from irlower.sim.semantics.terms import UnsupportedTermError, list_subterms
from irlower.sim.semantics.transcendental import approximate_function

_MAX_REPLAY_COUNT = 4


@dataclass
class ProofAttempt:
    """The rule is proved if there is no `obstacle`."""

    obstacle: Obstacle | None = None
    detail: str = ""
    is_enumerated: bool = False  # the solver timed out, and every input was evaluated instead
    generations: frozenset[int] = frozenset()  # on which the rule's conditions can hold


# Returns whether the emulator confirms a counterexample.
type Replay = Callable[[Obligation, Assignment], bool]


def prove_rule(lhs: LeftSide, matchers: MatcherAlternatives, mcpu: str, timeout: float, replay: Replay) -> ProofAttempt:
    """Try to prove the rule on `mcpu`, or on all GPUs if that is empty, within `timeout` CPU seconds of solving.

    The attempt ends at the first counterexample that `replay` confirms.
    """
    operations = [opcodes.get_operation(part.op) for _, part in lhs.pattern.list_subpatterns() if part.is_operation]
    for op in operations:
        if op.traits & (opcodes.READS_MEMORY | opcodes.SIDE_EFFECTS | opcodes.MAY_FAULT):
            return ProofAttempt(Obstacle.MEMORY_EFFECT, op.name)
        if op.family in APPROXIMATE_FAMILIES:
            return ProofAttempt(Obstacle.APPROXIMATE_OPERATION, op.name)
    targets = [target for target in list_targets(mcpu) if is_target_supported(lhs, target)]
    groups: dict[tuple[int, int], list[Obligation]] = {}
    try:
        for obligation in iterate_obligations(lhs, matchers, targets):
            groups.setdefault((obligation.precondition.serial, obligation.mismatch.serial), []).append(obligation)
    except (UnsupportedTermError, TypeError) as error:  # numpy raises the latter for an operator on unsuitable dtypes
        return ProofAttempt(Obstacle.NOT_MODELLED, str(error))
    deadline = time.process_time() + timeout
    attempts, generations = [], set[int]()
    for group in groups.values():
        attempt, is_confirmed = _decide_obligation(group[0], deadline, replay)
        if is_confirmed:
            return attempt
        if attempt.obstacle is not Obstacle.UNSATISFIABLE_CONDITIONS:
            attempts.append(attempt)
            generations |= {target.generation for obligation in group for target in obligation.environment.targets}
    if not attempts:
        return ProofAttempt(Obstacle.UNSATISFIABLE_CONDITIONS)
    weakest = max(attempts, key=lambda attempt: (attempt.obstacle is not None, attempt.is_enumerated))
    return replace(weakest, generations=frozenset(generations))


def _decide_obligation(obligation: Obligation, deadline: float, replay: Replay) -> tuple[ProofAttempt, bool]:
    """Return the attempt, and whether `replay` confirmed a counterexample."""
    approximation = _find_approximation(obligation)
    search = Search(obligation, deadline - time.process_time(), bool(approximation))
    can_match = search.can_match()
    if can_match is False:
        return ProofAttempt(Obstacle.UNSATISFIABLE_CONDITIONS), False
    outcome, assignment = search.decide_obligation()
    if outcome in (ProofStatus.PROVED, ProofStatus.ENUMERATED) and can_match:
        return ProofAttempt(is_enumerated=outcome is ProofStatus.ENUMERATED), False
    attempt = _explain_outcome(obligation, outcome, approximation)
    for _ in range(_MAX_REPLAY_COUNT):
        if assignment is None or replay(obligation, assignment):
            return attempt, assignment is not None
        search.exclude_constants(assignment)
        assignment = None if approximation else search.decide_obligation().counterexample
    return attempt, False


def _find_approximation(obligation: Obligation) -> str:
    """Return the flag or the instruction that makes the rule's result inexact, or ""."""
    for flag in sorted(obligation.environment.flags & APPROXIMATION_FLAGS):
        return f"the flag {flag}"
    terms = [term for term in list_subterms([obligation.mismatch]) if term.operator is approximate_function]
    return f"the hardware's {terms[0].args[0]}" if terms else ""


def _explain_outcome(obligation: Obligation, outcome: ProofStatus, approximation: str) -> ProofAttempt:
    if approximation:
        return ProofAttempt(Obstacle.APPROXIMATE_OPERATION, approximation)
    for name in obligation.environment.unknown_predicates:
        return ProofAttempt(Obstacle.NOT_MODELLED, f"the predicate '{name}' has no symbolic semantics")
    is_refuted = outcome in (ProofStatus.REFUTED, ProofStatus.INCONCLUSIVE)
    return ProofAttempt(Obstacle.UNCONFIRMED_COUNTEREXAMPLE if is_refuted else Obstacle.TIMEOUT)
