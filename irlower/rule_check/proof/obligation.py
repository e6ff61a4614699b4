"""The proof obligation of a rule: a Boolean term that holds for exactly the inputs on which the rule fails."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from irlower.graph import opcodes
from irlower.rule_check.pattern_expansion import MatcherAlternatives
from irlower.rule_check.proof.environment import Environment
from irlower.rule_check.proof.left_side import MatchedSide
from irlower.rule_check.proof.right_side import RightSide
from irlower.rules.actions import find_inherited_flags
from irlower.rules.patterns import LeftSide
from irlower.sim.semantics import wave
from irlower.sim.semantics.algebra import Value, read_lane
from irlower.sim.semantics.terms import Term, list_inputs, make_input, make_term, substitute_terms
from irlower.target.subtarget import Target


@dataclass
class Obligation:
    """The rule is wrong on inputs where `precondition` holds, and `mismatch` does for every value of `choices`."""

    environment: Environment  # its `targets` are those that the obligation is valid for
    side: MatchedSide
    precondition: Value
    is_defined: Value  # the pattern's value is not wholly poison
    mismatch: Value
    choices: list[Term]


def iterate_obligations(
    lhs: LeftSide, matchers: MatcherAlternatives, targets: Sequence[Target]
) -> Iterator[Obligation]:
    """Yield one obligation for each group of `targets` on which the rule's semantics are the same.

    A combine rule passes on `nsz` whether it requires it or not, so it needs a proof with that flag too.
    """
    is_float = lhs.pattern.type in ("f16", "f32", "f64", "v2f16")
    may_inherit_nsz = is_float and not lhs.pattern.has_predicate("nsz") and find_inherited_flags(lhs)[0] is not None
    for root_flags in [frozenset[str](), frozenset(["nsz"])][: 1 + may_inherit_nsz]:
        remaining = targets
        while remaining:
            environment = Environment(remaining, root_flags)
            yield _build_obligation(environment, MatchedSide(environment, matchers, lhs, lhs.pattern.type))
            remaining = sorted(environment.deferred_targets, key=targets.index)


def _build_obligation(environment: Environment, side: MatchedSide) -> Obligation:
    expected = side.root.value
    actual = RightSide(environment, side, bool(side.lhs.pattern.traits & opcodes.CONVERGENT)).evaluate_rule()
    difference = (actual ^ expected.bits) & ~(expected.poison_mask | expected.unspecified_mask)
    mismatch = substitute_terms(difference != 0 if expected.width > 1 else difference, _mirror_choices(environment))
    is_defined = ~expected.poison_mask != 0 if expected.width > 1 else ~expected.poison_mask
    terms = [environment.generalize_choices(side.precondition), make_term(is_defined), mismatch]
    precondition, is_defined, mismatch = _drop_unused_indices([read_lane(term, wave.ROOT_LANE) for term in terms])
    choice_numbers = {choice.serial for choices in environment.pattern_choices.values() for choice in choices}
    choices = [term for term in list_inputs([mismatch]) if term.serial in choice_numbers]
    return Obligation(environment, side, precondition, is_defined, mismatch, choices)


def _mirror_choices(environment: Environment) -> list[tuple[Term, Value]]:
    """Redefine each choice in the pattern as the difference from the corresponding choice on the right side.

    Both values remain reachable, and with all choices False the pattern follows the code. That is usually the one
    instance that a proof needs.
    """
    replacements = []
    for kind, choices in environment.pattern_choices.items():
        mirrors = environment.code_choices.get(kind, [])
        for index, choice in enumerate(choices if mirrors else []):
            replacements.append((choice, choice ^ mirrors[index % len(mirrors)]))
    return replacements


def _drop_unused_indices(terms: list[Term]) -> list[Value]:
    """Replace each function that is applied only once by a variable. Most rules then mention no lane."""
    inputs = list_inputs(terms)
    counts = Counter(term.args[0] for term in inputs)
    replacements = [(x, make_input(x.args[0], x.dtype)) for x in inputs if x.operands and counts[x.args[0]] == 1]
    return [substitute_terms(term, replacements) for term in terms]
