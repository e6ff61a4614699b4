"""A set of rule files with names resolved, and the rules of each root operation in order of priority."""

from dataclasses import replace

from irlower.rules.ast import OperandMatcher, Phase, Rule, RuleFile, Token
from irlower.rules.overlap import check_beats, sort_by_priority
from irlower.rules.patterns import LeftSide, resolve_left_side
from irlower.rules.recursion_check import check_termination

BUILTIN_PREFIX = "builtin."  # of a built-in rule whose name a user's rule has taken


class RuleSet:
    """Rule files, checked for conflicts. The `fallback` rules are tried after these.

    A name in `files` hides the same name in `fallback`, so adding a built-in rule breaks no user's file.
    """

    def __init__(self, files: list[RuleFile], fallback: RuleSet | None = None) -> None:
        self.matchers: dict[str, OperandMatcher] = dict(fallback.matchers) if fallback else {}
        self.rules: dict[str, Rule] = dict(fallback.rules) if fallback else {}
        self.left_sides: dict[str, LeftSide] = dict(fallback.left_sides) if fallback else {}
        self.by_root: dict[str, list[LeftSide]] = dict(fallback.by_root) if fallback else {}
        self.local_matchers = [matcher for file in files for matcher in file.matchers]
        local_rules = [rule for file in files for rule in file.rules]
        _check_unique_names([matcher.name for matcher in self.local_matchers])
        _check_unique_names([rule.name for rule in local_rules])
        self._add_matchers(local_rules)
        self.local_roots = self._add_rules(local_rules)  # those whose rules differ from the fallback's
        self.user_rule_names = [rule.name.text for rule in local_rules] if fallback else []  # in source order

    def _add_matchers(self, local_rules: list[Rule]) -> None:
        """Built-in rules must keep their matchers, so a local matcher with the same name is renamed."""
        local_names = {matcher.name.text for matcher in self.local_matchers}
        new_names = {}
        for matcher in self.local_matchers:
            name = new_name = matcher.name.text
            while name in self.matchers and (new_name in self.matchers or new_name in local_names):
                new_name = new_names[name] = new_name + "_user"
            matcher.name = replace(matcher.name, text=new_name)
            for declaration in matcher.alternatives:
                declaration.name = replace(declaration.name, text=new_name)
            self.matchers[new_name] = matcher
        alternatives = [alternative for matcher in self.local_matchers for alternative in matcher.alternatives]
        for rule in local_rules + alternatives if new_names else []:
            for term in rule.pattern.list_subterms():
                if term.matcher is not None and term.matcher.text in new_names:
                    term.matcher = replace(term.matcher, text=new_names[term.matcher.text])
        check_termination(self.local_matchers, self.matchers)

    def _add_rules(self, local_rules: list[Rule]) -> list[str]:
        renamed_roots = [
            self._rename_fallback_rule(rule.name.text) for rule in local_rules if rule.name.text in self.rules
        ]
        grouped: dict[str, list[LeftSide]] = {root: [] for root in renamed_roots}
        for rule in local_rules:
            self.rules[rule.name.text] = rule
            lhs = self.left_sides[rule.name.text] = resolve_left_side(rule, "", self.matchers)
            grouped.setdefault(lhs.pattern.op, []).append(lhs)
        roots = {name: lhs.pattern.op for name, lhs in self.left_sides.items()}
        check_beats([self.left_sides[rule.name.text] for rule in local_rules], roots)
        for root, rules in grouped.items():
            by_phase = [sort_by_priority([lhs for lhs in rules if lhs.rule.phase is phase]) for phase in Phase]
            self.by_root[root] = [lhs for phase_rules in by_phase for lhs in phase_rules] + self.by_root.get(root, [])
        return list(grouped)

    def _rename_fallback_rule(self, name: str) -> str:
        """Return the rule's root operation."""
        old = self.left_sides[name]
        new = replace(old, rule=replace(old.rule, name=replace(old.rule.name, text=BUILTIN_PREFIX + name)))
        self.rules[new.name], self.left_sides[new.name] = new.rule, new
        root = old.pattern.op
        self.by_root[root] = [new if lhs is old else lhs for lhs in self.by_root[root]]
        return root


def _check_unique_names(names: list[Token]) -> None:
    first_by_text: dict[str, Token] = {}
    for name in names:
        first = first_by_text.setdefault(name.text, name)
        if first is not name:
            raise name.make_error(f"the name '{name.text}' is already used at {first.location}", "choose another name")
