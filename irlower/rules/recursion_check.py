"""Checks that nested and recursive operand matchers terminate."""

from graphlib import CycleError, TopologicalSorter

from irlower.rules.ast import OperandMatcher, Rule, Token

MAX_RECURSION_DEPTH = 4  # of a matcher that calls itself
_MAX_MATCHER_CALLS = 40  # of matchers, for one operand


def _list_matcher_uses(alternative: Rule) -> list[Token]:
    return [term.matcher for term in alternative.pattern.list_subterms() if term.matcher is not None]


def _get_callee_names(matcher: OperandMatcher) -> set[str]:
    return {use.text for alternative in matcher.alternatives for use in _list_matcher_uses(alternative)}


def is_recursive(matcher: OperandMatcher) -> bool:
    return matcher.name.text in _get_callee_names(matcher)


def check_termination(new_matchers: list[OperandMatcher], matchers: dict[str, OperandMatcher]) -> None:
    """Reject cycles and excessive nesting in `matchers`, of which `new_matchers` are unchecked."""
    for matcher in new_matchers:
        _check_self_recursion(matcher)
    graph = {name: sorted(_get_callee_names(caller) - {name}) for name, caller in matchers.items()}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][1:]
        raise matchers[cycle[0]].name.make_error(
            f"these operand matchers use each other in a cycle: {', '.join(sorted(cycle))}",
            "merge them; a matcher may use itself",
        ) from None
    call_counts: dict[str, int] = {}
    for matcher in [matchers[name] for name in order if name in matchers]:
        max_calls = max(
            [
                sum([call_counts.get(use.text, 0) for use in _list_matcher_uses(alternative)])
                for alternative in matcher.alternatives
            ]
        )
        count = call_counts[matcher.name.text] = (1 + max_calls) * (1 + MAX_RECURSION_DEPTH * is_recursive(matcher))
        if count > _MAX_MATCHER_CALLS:
            raise matcher.name.make_error(
                f"{matcher.name.text} may run more than {_MAX_MATCHER_CALLS} matchers for one operand",
                "nest fewer of them",
            )


def _check_self_recursion(matcher: OperandMatcher) -> None:
    name = matcher.name.text
    for alternative in matcher.alternatives:
        recursive_uses = [use for use in _list_matcher_uses(alternative) if use.text == name]
        is_last = alternative is matcher.alternatives[-1]
        if recursive_uses and (is_last or recursive_uses[0] is alternative.pattern.matcher):
            raise recursive_uses[0].make_error(
                f"{name} would recurse infinitely",
                f"use it on an operand, and not in its last alternative: fneg({name} x) => ...",
            )
        if len(recursive_uses) > 1:
            raise recursive_uses[1].make_error(
                f"an alternative may use {name} itself only once", "match this with a variable"
            )
