"""Symbolic evaluation of a rule's pattern.

All alternatives of an operand matcher are evaluated, and a Boolean input selects among them. The order of the
alternatives is ignored, so each is covered on every value that its own pattern matches.
"""

from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from irlower.graph.opcodes import get_operation, get_type_width
from irlower.rule_check.pattern_expansion import MatcherAlternatives
from irlower.rule_check.proof.environment import Environment, get_dtype, is_target_supported, make_constant
from irlower.rule_check.proof.predicates import FLAG_PREDICATES, PREDICATE_MODELS, STRUCTURAL_PREDICATES, Subject
from irlower.rules.patterns import LeftSide, Pattern, PredicateTest
from irlower.rules.recursion_check import MAX_RECURSION_DEPTH
from irlower.sim.semantics import wave
from irlower.sim.semantics.algebra import LANE, Value
from irlower.sim.semantics.graph import Context, GraphValue, evaluate_operation
from irlower.sim.semantics.graph.values import select_value
from irlower.sim.semantics.terms import UnsupportedTermError, make_input, make_term


def get_required_flags(pattern: Pattern) -> frozenset[str]:
    return frozenset(flag for name, flag in FLAG_PREDICATES.items() if pattern.has_predicate(name))


@dataclass(eq=False)
class MatchedValue:
    """The value that one part of a pattern matches."""

    pattern: Pattern
    value: GraphValue
    is_constant: Value  # whether the selector has it as a constant, not in a register
    args: list[MatchedValue] = field(default_factory=list)
    alternatives: list[MatchedAlternative] = field(default_factory=list)  # if an operand matcher takes it


@dataclass
class MatchedAlternative:
    index: int
    condition: Value  # it is taken if this holds and no earlier alternative's does; the last is always True
    side: MatchedSide


class MatchedSide:
    """The left side of a rule, or of one alternative of an operand matcher.

    `precondition` holds whenever the left side matches. `prefix` starts the names of its inputs; the alternatives
    of one matcher share it, which is sound because only one of them is taken.
    """

    def __init__(
        self,
        environment: Environment,
        matchers: MatcherAlternatives,
        lhs: LeftSide,
        root_type: str,
        prefix: str = "",
        depth: int = 0,
    ) -> None:
        self.lhs = lhs
        self.variables: dict[str, MatchedValue] = {}
        self._environment = environment
        self._matchers = matchers
        self.root_type = root_type
        self._prefix = prefix
        self._depth = depth
        self._enclosing_names: list[str] = []
        self._subjects: list[tuple[Pattern, MatchedValue]] = []
        self._facts: list[Value] = [make_term(environment.query_target(partial(is_target_supported, lhs)))]
        self._parts = lhs.pattern.list_subpatterns()
        self.root = self._evaluate_pattern(lhs.pattern)
        for pattern, matched in self._subjects:
            self._facts += [self._get_fact(test, matched) for test in pattern.tests]
        self.precondition: Value = reduce(np.bitwise_and, self._facts)

    def _evaluate_pattern(self, pattern: Pattern) -> MatchedValue:
        name = pattern.variable
        occurrences = [part for _, part in self._parts if part.variable == name] if name else [pattern]
        # One occurrence defines the variable. Another that has a structure too only binds its own variables.
        definition = max(occurrences, key=lambda part: (bool(part.matcher), bool(part.op)))
        if name in self.variables:
            matched = self.variables[name]
        elif name in self._enclosing_names:
            raise UnsupportedTermError(f"{name} would be its own operand")
        else:
            self._enclosing_names.append(name or "_")
            matched = self._evaluate_definition(definition, occurrences)
            self._enclosing_names.pop()
            self.variables |= {name: matched} if name else {}
        if pattern is not definition:
            for arg in pattern.args:
                self._evaluate_pattern(arg)
        self._subjects.append((pattern, matched))
        return matched

    def _evaluate_definition(self, pattern: Pattern, occurrences: list[Pattern]) -> MatchedValue:
        if pattern.matcher:
            return self._evaluate_matcher(pattern)
        if not pattern.is_operation:
            return self._make_leaf(pattern, occurrences)
        args = [self._evaluate_pattern(arg) for arg in pattern.args]
        flags, environment = get_required_flags(pattern), self._environment
        if not self._prefix and pattern is self.lhs.pattern:
            flags |= environment.root_flags
        environment.flags |= flags
        context = Context(get_operation(pattern.op), environment.mode, flags, environment.make_pattern_choice)
        return MatchedValue(pattern, evaluate_operation(context, [arg.value for arg in args]), make_term(False), args)

    def _make_leaf(self, pattern: Pattern, occurrences: list[Pattern]) -> MatchedValue:
        width = get_type_width(pattern.type)
        if pattern.op == "undef":
            return MatchedValue(pattern, GraphValue.make_undef(make_constant(0, width)), make_term(False))
        if pattern.value is not None:
            return MatchedValue(pattern, GraphValue.from_bits(make_constant(pattern.value, width)), make_term(True))
        label = pattern.variable or next(str(path) for path, part in self._parts if part is pattern)
        name = f"{self._prefix}{label}: i{width}"
        if pattern.op == "const" or pattern.type == "imm":
            name, indices, is_constant = f"{name} constant", [], make_term(True)
            self._environment.constant_names.add(name)
        else:
            is_uniform = any(part.has_predicate(x) for part in occurrences for x in ("scalar", "uniform"))
            name += " uniform" * is_uniform
            indices = [wave.EXEC_MODE] if is_uniform else [LANE, wave.EXEC_MODE]
            is_constant = make_input(f"{name} is constant", np.bool_)
            self._environment.constant_flag_names.add(is_constant.args[0])
        self._environment.input_types[name] = pattern.type
        return MatchedValue(pattern, GraphValue.from_bits(make_input(name, get_dtype(width), *indices)), is_constant)

    def _evaluate_matcher(self, site: Pattern) -> MatchedValue:
        depth = self._depth + 1 if self._prefix and site.matcher == self.lhs.name else 0
        prefix = f"{self._prefix}{site.variable}."
        candidates = self._matchers.get_alternatives(site)
        alternatives = []
        for index, lhs in enumerate(candidates):
            is_recursive = any(part.matcher == site.matcher for _, part in lhs.pattern.list_subpatterns())
            if not is_recursive or depth < MAX_RECURSION_DEPTH:
                side = MatchedSide(self._environment, self._matchers, lhs, self.root_type, prefix, depth)
                is_last = lhs is candidates[-1]
                condition = make_term(True) if is_last else self._environment.make_flag("alternative")
                alternatives.append(MatchedAlternative(index, condition, side))
        value, fact = alternatives[-1].side.root.value, alternatives[-1].side.precondition
        for alternative in reversed(alternatives[:-1]):
            value = select_value(alternative.condition, alternative.side.root.value, value)
            fact = np.where(alternative.condition, alternative.side.precondition, fact)
        self._facts.append(fact)
        return MatchedValue(site, value, make_term(False), alternatives=alternatives)

    def _get_fact(self, test: PredicateTest, matched: MatchedValue) -> Value:
        model = PREDICATE_MODELS.get(test.predicate)
        if model is None and test.predicate not in (*STRUCTURAL_PREDICATES, *FLAG_PREDICATES):
            self._environment.unknown_predicates.append(test.predicate)
        if model is None or (test.is_negated and not model.is_exact):
            return make_term(True)
        is_root = not self._prefix and matched.pattern is self.lhs.pattern
        subject = Subject(self._environment, matched.value, is_root, self.root_type)
        fact = make_term(model.get_fact(subject, *[self.variables[name].value for name in test.other_variables]))
        return ~fact if test.is_negated else fact
