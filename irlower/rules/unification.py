"""Unification of two patterns, which gives the most general IR that both match."""

from dataclasses import dataclass, field
from itertools import product

from irlower.rules.patterns import LeftSide, Pattern, PredicateTest


@dataclass(eq=False)
class _Value:
    """An equivalence class of subpatterns, in a union-find forest. `pattern` is the most specific."""

    pattern: Pattern
    args: list[_Value]
    tests: list[PredicateTest] = field(default_factory=list)
    parent: _Value | None = None

    def find_root(self) -> _Value:
        return self if self.parent is None else self.parent.find_root()


def find_common_instance(first: LeftSide, second: LeftSide) -> list[str]:
    """Return the lines of IR that both rules match on some GPU, or [] if there is none."""
    if not first.generations & second.generations:
        return []
    if any((feature, not is_required) in second.features for feature, is_required in first.features):
        return []
    for patterns in product(first.variants, second.variants):
        values: list[list[_Value]] = [[], []]
        roots = [_create_value(pattern, values[side]) for side, pattern in enumerate(patterns)]
        pairs = [(roots[0], roots[1]), *_pair_repeated_variables(values[0]), *_pair_repeated_variables(values[1])]
        if all(_unify_values(a, b) for a, b in pairs) and not _has_cycle(roots[0].find_root(), []):
            lines: list[str] = []
            _format_value(roots[0].find_root(), {}, lines)
            return lines
    return []


def _create_value(pattern: Pattern, values: list[_Value]) -> _Value:
    # A binary predicate names its second variable per rule, so it is not comparable.
    tests = [test for test in pattern.tests if not test.other_variables]
    values.append(_Value(pattern, [_create_value(arg, values) for arg in pattern.args], tests))
    return values[-1]


def _pair_repeated_variables(values: list[_Value]) -> list[tuple[_Value, _Value]]:
    by_variable = {value.pattern.variable: value for value in values}
    return [(value, by_variable[value.pattern.variable]) for value in values if value.pattern.variable]


def _unify_values(a: _Value, b: _Value) -> bool:
    a, b = a.find_root(), b.find_root()
    if a is b:
        return True
    if not a.pattern.op or b.pattern.value is not None:
        a, b = b, a
    if b.pattern.op not in ("", a.pattern.op) or b.pattern.value not in (None, a.pattern.value):
        return False
    b.parent = a
    a.tests = list(dict.fromkeys(a.tests + b.tests))
    if any(test.to_negated() in a.tests for test in a.tests):
        return False
    return all(_unify_values(a_arg, b_arg) for a_arg, b_arg in zip(a.args, b.args, strict=False))


def _has_cycle(value: _Value, ancestors: list[_Value]) -> bool:
    return value in ancestors or any(_has_cycle(arg.find_root(), [*ancestors, value]) for arg in value.args)


def _format_value(value: _Value, names: dict[_Value, str], lines: list[str]) -> str:
    """Append the definition of `value` to `lines`, unless it is a leaf with no predicate. Return its name."""
    pattern = value.pattern
    if pattern.value is not None or pattern.op == "undef":
        return pattern.token.text
    if value not in names:
        args = [_format_value(arg.find_root(), names, lines) for arg in value.args]
        name = names[value] = f"%{len(names)}"
        properties = ", ".join(["const"] * (pattern.op == "const") + [str(test) for test in value.tests])
        if pattern.is_operation:
            lines.append(f"{name} = {pattern.op} {', '.join(args)}" + (f"  ; {properties}" if properties else ""))
        elif properties:
            lines.append(f"; {name} is {properties}")
    return names[value]
