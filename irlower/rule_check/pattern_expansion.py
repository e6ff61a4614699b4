"""Expands a rule's pattern by choosing one alternative for each operand matcher.

A chain identifies nested choices. `p: VINTERPModsHi 0, x: VINTERPMods 1` means that variable `p`
takes alternative 0 of its matcher, whose own `x` takes alternative 1 of another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from irlower.isel.trace import OperandMatch
from irlower.rules.patterns import LeftSide, Pattern, PredicateTest, resolve_left_side
from irlower.rules.rule_set import RuleSet


class UnsatisfiablePatternError(Exception):
    """No IR matches the expanded pattern on the chosen GPU."""


class AlternativeChoice(NamedTuple):
    variable: str
    matcher: str
    alternative: int


type AlternativeChain = tuple[AlternativeChoice, ...]


@dataclass(eq=False)
class ExpandedPattern:
    """A `Pattern` without operand matchers. A repeated variable is one shared object."""

    type: str
    op: str = ""
    args: list[ExpandedPattern] = field(default_factory=list)
    value: int | None = None
    tests: list[PredicateTest] = field(default_factory=list)
    name: str = "x"


class MatcherAlternatives:
    """The resolved alternatives of a rule set's operand matchers, cached by operand type."""

    def __init__(self, rules: RuleSet) -> None:
        self.matchers = rules.matchers
        self._cache: dict[tuple[str, str], list[LeftSide]] = {}

    def get_alternatives(self, site: Pattern) -> list[LeftSide]:
        key = (site.matcher, site.type)
        if key not in self._cache:
            rules = self.matchers[site.matcher].alternatives
            self._cache[key] = [resolve_left_side(rule, site.type, self.matchers) for rule in rules]
        return self._cache[key]

    def list_chains(self, lhs: LeftSide, prefix: AlternativeChain = ()) -> list[AlternativeChain]:
        """Return all alternative chains of `lhs`. A recursive alternative is taken at most once."""
        result = []
        for site in _list_matcher_sites(lhs):
            for index, alternative in enumerate(self.get_alternatives(site)):
                if all((choice.matcher, choice.alternative) != (site.matcher, index) for choice in prefix):
                    chain = (*prefix, AlternativeChoice(site.variable, site.matcher, index))
                    result += self.list_chains(alternative, chain) or [chain]
        return result

    def is_default(self, chain: AlternativeChain) -> bool:
        """Whether `chain` always takes the last alternative, which matches anything."""
        return all(choice.alternative == len(self.matchers[choice.matcher].alternatives) - 1 for choice in chain)

    def get_matched_chains(self, lhs: LeftSide, matches: list[OperandMatch]) -> list[AlternativeChain]:
        """Reconstruct the chains from `matches`, which the trace records in postorder."""
        remaining = list(matches)

        def read_chains(user: LeftSide, prefix: AlternativeChain) -> Iterator[AlternativeChain]:
            for site in reversed(_list_matcher_sites(user)):
                index = remaining.pop().alternative
                chain = (*prefix, AlternativeChoice(site.variable, site.matcher, index))
                yield from list(read_chains(self.get_alternatives(site)[index], chain)) or [chain]

        return list(read_chains(lhs, ()))[::-1]


def _list_matcher_sites(lhs: LeftSide) -> list[Pattern]:
    return [pattern for pattern in lhs.variables.values() if pattern.matcher]


class RuleExpansion:
    """The expansion of one rule. Matchers that `chains` omits take their last alternative."""

    def __init__(self, lhs: LeftSide, chains: list[AlternativeChain], alternatives: MatcherAlternatives) -> None:
        self.alternatives = alternatives
        self.left_sides: list[LeftSide] = []  # the rule, and each alternative taken
        self.variables: dict[str, ExpandedPattern] = {}
        self.root = self._expand_left_side(lhs, chains, "", self.variables)

    def _expand_left_side(
        self,
        lhs: LeftSide,
        chains: list[AlternativeChain],
        outer_name: str,
        expanded_by_name: dict[str, ExpandedPattern],
    ) -> ExpandedPattern:
        self.left_sides.append(lhs)
        parts = [part for _, part in lhs.pattern.list_subpatterns()]

        def expand_pattern(pattern: Pattern, enclosing_names: tuple[str, ...]) -> ExpandedPattern:
            name = pattern.variable
            if name in enclosing_names:
                raise UnsatisfiablePatternError(f"{name} would be its own operand")
            if name in expanded_by_name:
                return expanded_by_name[name]
            occurrences = [part for part in parts if part.variable == name] if name else [pattern]
            definition = next((part for part in occurrences if part.op), pattern)
            args = [
                expand_pattern(arg, (*enclosing_names, name) if name else enclosing_names) for arg in definition.args
            ]
            is_named_outside = outer_name and (len(lhs.variables) == 1 or pattern is lhs.pattern)
            label = outer_name if is_named_outside else "_".join(filter(None, [outer_name, name]))
            expanded = ExpandedPattern(definition.type, definition.op, args, definition.value, name=label or "x")
            if occurrences[0].matcher:
                expanded = self._expand_matcher(occurrences[0], expanded, chains)
            expanded.tests += [test for part in occurrences for test in part.tests]
            return expanded_by_name.setdefault(name, expanded) if name else expanded

        return expand_pattern(lhs.pattern, ())

    def _expand_matcher(self, site: Pattern, outer: ExpandedPattern, chains: list[AlternativeChain]) -> ExpandedPattern:
        site_chains = [chain for chain in chains if chain and chain[0].variable == site.variable]
        alternative = self.alternatives.get_alternatives(site)[site_chains[0][0].alternative if site_chains else -1]
        inner = self._expand_left_side(alternative, [chain[1:] for chain in site_chains], outer.name, {})
        if inner.op and outer.op and inner.op != outer.op:
            raise UnsatisfiablePatternError(f"{site.variable} cannot be both {inner.op} and {outer.op}")
        if inner.op:
            return inner
        outer.tests += inner.tests
        return outer
