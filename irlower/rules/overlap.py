"""Overlap checking and priority order of rules.

The more specific rule has priority: by pattern structure, then by a superset of predicates, then by
a subset of GPUs. Any other overlap is an error unless one rule `beats` the other, directly or
transitively.
"""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from irlower.errors import format_suggestion
from irlower.rules.patterns import LeftSide, Pattern
from irlower.rules.unification import find_common_instance

MAX_RULES_PER_ROOT = 4096

type _Position = tuple[int, ...]


def check_beats(rules: list[LeftSide], roots: dict[str, str]) -> None:
    """Validate the `beats` clauses of `rules`. `roots` maps each rule name to its root operation."""
    # A name after `beats` in a generic rule needs to compete with only one of its instances.
    competing_positions = {
        (lower_rule.file, lower_rule.line, lower_rule.column)
        for rule in rules
        for lower_rule in rule.rule.beats
        if roots.get(lower_rule.text) == rule.pattern.op
    }
    for rule in rules:
        for lower_rule in rule.rule.beats:
            if (lower_rule.file, lower_rule.line, lower_rule.column) in competing_positions:
                continue
            if lower_rule.text not in roots:
                raise lower_rule.make_error(
                    f"no rule is named '{lower_rule.text}'{format_suggestion(lower_rule.text, roots)}",
                    f"'irlower rules list {rule.pattern.op}' shows the rules for this operation",
                )
            raise lower_rule.make_error(
                f"{rule.name} is for {rule.pattern.op} and {lower_rule.text} for "
                f"{roots[lower_rule.text]}, so they never compete",
                f"take {lower_rule.text} out of 'beats'",
            )


def sort_by_priority(rules: list[LeftSide]) -> list[LeftSide]:
    """Topologically sort the `rules` of one root operation, keeping source order for ties."""
    if len(rules) > MAX_RULES_PER_ROOT:
        raise rules[MAX_RULES_PER_ROOT].rule.name.make_error(
            f"{rules[0].pattern.op} has {len(rules)} rules; the limit is {MAX_RULES_PER_ROOT}",
            "match constants with a variable and a predicate",
        )
    indices = {rule.name: index for index, rule in enumerate(rules)}
    lower_rules = [[indices[name.text] for name in rule.rule.beats if name.text in indices] for rule in rules]
    beaten_sets = [0] * len(rules)  # for each rule, the bit set of those that it beats transitively
    declared_order = _sort_topologically(rules, lower_rules)
    for index in reversed(declared_order):
        for lower_index in lower_rules[index]:
            beaten_sets[index] |= beaten_sets[lower_index] | 1 << lower_index
    beating_sets = [0] * len(rules)
    for index in declared_order:
        for lower_index in lower_rules[index]:
            beating_sets[lower_index] |= beating_sets[index] | 1 << index
    pattern_index = _PatternIndex(rules)
    for index, rule in enumerate(rules):
        candidates = pattern_index.find_candidates(rule) & ~beaten_sets[index] & ~beating_sets[index] & (1 << index) - 1
        while candidates:
            earlier = (candidates & -candidates).bit_length() - 1
            candidates &= candidates - 1
            if preferred := _choose_more_specific(rules[earlier], rule):
                lower_rules[indices[preferred.name]].append(earlier if preferred is rule else index)
    return [rules[index] for index in _sort_topologically(rules, lower_rules)]


def _sort_topologically(rules: list[LeftSide], lower_rules: list[list[int]]) -> list[int]:
    sorter = TopologicalSorter[int](dict.fromkeys(range(len(rules)), ()))
    for index, lower_indices in enumerate(lower_rules):
        for lower_index in lower_indices:
            sorter.add(lower_index, index)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = [rules[index] for index in sorted(set(error.args[1]))]
        raise cycle[0].rule.name.make_error(
            f"these rules beat each other in a cycle: {', '.join(rule.name for rule in cycle)}",
            "a more specific rule beats a more general one implicitly",
            "take out a 'beats'",
        ) from None
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heappush(ready, index)
        order.append(heappop(ready))
        sorter.done(order[-1])
    return order


class _PatternIndex:
    """Path indexing: finds the rules that may overlap a rule without comparing it with each.

    A position is a path of operand indices. Each set of rules is a bit set.
    """

    def __init__(self, rules: list[LeftSide]) -> None:
        self.constrained: defaultdict[_Position, int] = defaultdict(int)  # every variant has a symbol there
        self.by_symbol: defaultdict[tuple[_Position, str | int], int] = defaultdict(int)
        for index, rule in enumerate(rules):
            symbols = [dict(_list_symbols(variant)) for variant in rule.variants]
            for position in set(symbols[0]).intersection(*symbols):
                self.constrained[position] |= 1 << index
                for variant_symbols in symbols:
                    self.by_symbol[position, variant_symbols[position]] |= 1 << index

    def find_candidates(self, rule: LeftSide) -> int:
        candidates = 0
        for variant in rule.variants:
            conflicting = 0
            for position, symbol in _list_symbols(variant):
                conflicting |= self.constrained[position] & ~self.by_symbol[position, symbol]
            candidates |= ~conflicting
        return candidates


def _list_symbols(pattern: Pattern) -> list[tuple[_Position, str | int]]:
    """Return the operation at each position of `pattern`. A literal's value is its child."""
    parts = pattern.list_subpatterns()
    values = [((*path, -1), part.value) for path, part in parts if part.value is not None]
    return [*[(path, part.op) for path, part in parts if part.op], *values]


def _choose_more_specific(first: LeftSide, second: LeftSide) -> LeftSide | None:
    """Return the rule that has priority, or None if no IR matches both."""
    example = find_common_instance(first, second)
    if not example:
        return None
    is_first_preferred = _is_more_specific(first, second)
    if is_first_preferred == _is_more_specific(second, first):
        raise second.rule.name.make_error(
            f"rule {second.name} overlaps rule {first.name} ({first.rule.name.location})",
            "neither is the more specific, and both match this IR:",
            *[f"  {line}" for line in example],
            f"write 'rule {second.name} beats {first.name}:', or the reverse, or add a condition",
        )
    return first if is_first_preferred else second


def _is_more_specific(first: LeftSide, second: LeftSide) -> bool:
    for with_tests in (False, True):
        if not _is_generalization(second, first, with_tests):
            return False
        if not _is_generalization(first, second, with_tests):
            return True
    return first.generations <= second.generations and first.features >= second.features


def _is_generalization(general: LeftSide, specific: LeftSide, with_tests: bool) -> bool:
    """Whether `general` matches everything that `specific` matches."""
    return any(
        _can_subsume(first_pattern, specific.pattern, with_tests, {}) for first_pattern in general.variants
    ) or any(_can_subsume(general.pattern, second_pattern, with_tests, {}) for second_pattern in specific.variants)


def _can_subsume(general: Pattern, specific: Pattern, with_tests: bool, bindings: dict[str, Pattern]) -> bool:
    if general.variable:
        earlier = bindings.setdefault(general.variable, specific)
        if earlier is not specific and (not specific.variable or earlier.variable != specific.variable):
            return False
    if with_tests:
        required = {(test.predicate, test.is_negated) for test in general.tests}
        if not required <= {(test.predicate, test.is_negated) for test in specific.tests}:
            return False
    if not general.op:
        return True
    if general.op != specific.op or general.value not in (None, specific.value):
        return False
    pairs = zip(general.args, specific.args, strict=True)
    return all(_can_subsume(first_arg, second_arg, with_tests, bindings) for first_arg, second_arg in pairs)
