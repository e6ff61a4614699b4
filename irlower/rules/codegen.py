"""Generates the Python functions of a rule set. Each root operation has up to five:

    combine_ROOT, match_ROOT    decision trees that report the matching rules, with no other effect
    reserve_ROOT                the same for a user's lowering rules, before register banks are known
    rewrite_ROOT, emit_ROOT     run the right side of the rule that was chosen

An operand matcher has two for each type: one collects the inputs of a tile, and one makes the
operand. In a decision tree, rules are tried in order, and adjacent rules share their common checks.
The tracing variant also records the outcome of each check.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, groupby

from irlower.errors import Error
from irlower.graph.opcodes import get_opcode
from irlower.rules.actions import RightSideGenerator
from irlower.rules.ast import OperandMatcher, Phase, RuleFile, Token
from irlower.rules.builtins import PREDICATES, SELECTION_PREDICATES
from irlower.rules.expressions import OPERAND, TypedExpression
from irlower.rules.patterns import (
    ALL_GENERATIONS,
    LeftSide,
    Pattern,
    PredicateTest,
    describe_generations,
    resolve_left_side,
)
from irlower.rules.recursion_check import MAX_RECURSION_DEPTH, is_recursive
from irlower.rules.rule_set import RuleSet

_TABLE_LINES_PER_FUNCTION = 64
_ADD_FUNCTIONS_SIGNATURE = "(tables: RuleTables, emit_functions: EmitFunctions) -> None"
_COMMON_TYPES = ("f32", "i32", "i64", "f16", "v2f16", "i1")
_ROOT_OPERAND = re.compile(r"\bn\.args\[(\d+)\]")
_HEADER = '''"""Generated from rule files. Do not edit."""

from irlower.graph import known_bits
from irlower.graph.nodes import Node
from irlower.isel import predicates, source_modifiers
from irlower.isel.emitter import make_number_modifier, make_operand_modifier
from irlower.isel.match import BUILDS_NODES, CANONICALIZES, FROM_USER, NO_NODES, RESULT_IN_SGPRS, RESULT_IN_VGPRS
from irlower.isel.match import RETURNS_INSTRUCTION, REWRITES, Match
from irlower.isel.rewriter import Rewriter, RuleTables
from irlower.isel.selector import EmitFunctions, Selector
from irlower.mir.operands import OFF, Operand
from irlower.support.integers import to_signed
'''


@dataclass(frozen=True)
class _MatchCheck:
    code: str
    subject: str  # the expression for the tested node
    requirement: str  # completes "this value must ..."
    needs_selection: bool = False


@dataclass
class _MatchCase:
    """One commuted variant of a rule: its `checks`, and the `lines` that run if they pass."""

    name: str
    checks: list[_MatchCheck]
    lines: list[str]


def build_user_rule_set(files: list[RuleFile], builtin_rules: RuleSet) -> RuleSet:
    """Put `files` before `builtin_rules`. Every rule and matcher is type-checked, even if it is disabled or unused."""
    rules = RuleSet(files, builtin_rules)
    _MatcherGenerator(rules, tracing=False).check_rules(rules.user_rule_names, rules.local_matchers)
    return rules


def generate_matcher_module(
    rules: RuleSet, roots: list[str], disabled: frozenset[str] = frozenset(), *, tracing: bool = False
) -> str:
    """Return the source of a module whose `add_functions` puts the functions of `roots` into the tables."""
    generator = _MatcherGenerator(rules, tracing=tracing)
    for root in roots:
        generator.generate_root(root, rules.by_root[root], disabled)
    header = _HEADER + "from irlower.isel.user_rule_validation import emit_user_rule\n" * bool(rules.user_rule_names)
    # mypyc's compile time is quadratic in the length of a function.
    calls = []
    for index, lines in enumerate(batched(generator.table_lines, _TABLE_LINES_PER_FUNCTION, strict=False)):
        generator.add_function(f"add_functions_{index}{_ADD_FUNCTIONS_SIGNATURE}", list(lines))
        calls.append(f"add_functions_{index}(tables, emit_functions)")
    generator.add_function(f"add_functions{_ADD_FUNCTIONS_SIGNATURE}", calls or ["pass"])
    return "\n\n".join([header, *generator.functions])


class _MatcherGenerator:
    def __init__(self, rules: RuleSet, *, tracing: bool) -> None:
        self.rules = rules
        self.tracing = tracing
        self.user_rule_names = set(rules.user_rule_names)
        self.functions: list[str] = []
        self.table_lines: list[str] = []
        self.matchers: dict[tuple[str, str], TypedExpression] = {}

    def check_rules(self, names: list[str], matchers: list[OperandMatcher]) -> None:
        """Generate the rules in `names` only to detect errors. An unused matcher has no type, so it
        need only be valid for one of `_COMMON_TYPES`.
        """
        for lhs in [self.rules.left_sides[name] for name in names]:
            with _attribute_errors_to(lhs.rule.name, f"{lhs.name} cannot use that operand matcher here"):
                self.generate_action(lhs, lhs.pattern)
        for matcher in matchers:
            name, errors = matcher.name.text, []
            for type in [] if any(used_name == name for used_name, _ in self.matchers) else _COMMON_TYPES:
                try:
                    _MatcherGenerator(self.rules, tracing=False).generate_matcher(name, type)
                except Error as error:
                    errors.append(error)
            if len(errors) == len(_COMMON_TYPES):
                raise errors[0]

    def generate_root(self, root: str, rules: list[LeftSide], disabled: frozenset[str]) -> None:
        combine_cases: list[_MatchCase] = []
        lowering_cases: list[_MatchCase] = []
        reserve_cases: list[_MatchCase] = []
        rewrite_bodies: list[list[str]] = []
        emit_bodies: list[list[str]] = []
        variants = [(lhs, variant) for lhs in rules if lhs.name not in disabled for variant in lhs.variants]
        for lhs, variant in variants:
            action = self.generate_action(lhs, variant)
            bodies = rewrite_bodies if action.scope.is_rewrite else emit_bodies
            case = _MatchCase(
                lhs.name, _build_checks(lhs, variant)[1:], self.generate_report(action, variant, len(bodies))
            )
            bodies.append(action.lines if action.scope.is_rewrite else self.generate_emit_body(action))
            (lowering_cases if lhs.rule.phase is Phase.LOWERING else combine_cases).append(case)
            if lhs.rule.phase is Phase.LOWERING and lhs.name in self.user_rule_names:
                lines = [f"s.reserved_nodes.update({_format_folded_nodes(variant)})", "return True"]
                reserve_cases.append(
                    _MatchCase("", [check for check in case.checks if not check.needs_selection], lines)
                )
        self.generate_match_function(
            "combine", "tables.combine_matchers", root, combine_cases, is_required=bool(disabled)
        )
        self.generate_match_function(
            "match", "tables.lowering_matchers", root, lowering_cases, is_required=bool(disabled)
        )
        self.generate_match_function("reserve", "tables.user_matchers", root, reserve_cases, is_required=False)
        self.generate_dispatch(
            "rewrite", "tables.rewriters", root, "(s: Rewriter, n: Node, case: int) -> Node", rewrite_bodies
        )
        self.generate_dispatch("emit", "emit_functions", root, "(s: Selector, n: Node, case: int) -> None", emit_bodies)

    def generate_action(self, lhs: LeftSide, variant: Pattern) -> RightSideGenerator:
        action = RightSideGenerator(lhs, _get_variable_paths(variant), self.generate_matcher_call, is_rule=True)
        action.generate_rule()
        return action

    def generate_report(self, action: RightSideGenerator, variant: Pattern, case: int) -> list[str]:
        """Generate the lines that report a match of `variant`, whose right side is number `case`."""
        lhs = action.lhs
        lines, inputs = [], "NO_NODES"
        if not action.scope.is_rewrite:
            direct_inputs, collect_calls = _list_inputs(lhs, variant)
            inputs = f"[{', '.join(direct_inputs)}]"
            if collect_calls:
                lines, inputs = [f"inputs = {inputs}", *collect_calls], "inputs"
        traits = " | ".join(action.list_match_traits() + ["FROM_USER"] * (lhs.name in self.user_rule_names)) or "0"
        arguments = f"{lhs.name!r}, {case}, {traits}, {' '.join(action.opcodes)!r}, {inputs}"
        arguments += f", {_format_folded_nodes(variant)}" * self.tracing
        return [*lines, f"if s.add_match(Match({arguments})):", "    return True"]

    def generate_emit_body(self, action: RightSideGenerator) -> list[str]:
        name = action.lhs.name
        lines = [f"s.emitter.set_reason({'rule ' + name!r}, rule={name!r})", *action.lines]
        if name not in self.user_rule_names:
            return lines
        function = f"emit_user_rule_{len(self.functions)}"
        self.add_function(f"{function}(s: Selector, n: Node) -> None", lines)
        return [f"emit_user_rule(s, n, {function}, {f'rule {name} ({action.lhs.rule.name.location})'!r})"]

    def generate_match_function(
        self, verb: str, table: str, root: str, cases: list[_MatchCase], *, is_required: bool
    ) -> None:
        """Generate a decision tree. If `is_required`, it replaces the built-in one even when it is empty."""
        if cases or is_required:
            lines = _hoist_operand_loads(self.generate_decision_tree(cases, 0))
            if any("inputs = " in line for line in lines):
                lines.insert(0, "inputs: list[Node]")
            self.add_root_function(verb, table, root, "(s: Rewriter, n: Node) -> bool", [*lines, "return False"])

    def generate_dispatch(self, verb: str, table: str, root: str, signature: str, bodies: list[list[str]]) -> None:
        lines = []
        for case, body in enumerate(bodies[:-1]):
            lines += [f"if case == {case}:", *[f"    {line}" for line in body], *["    return"] * (verb == "emit")]
        if bodies:
            self.add_root_function(verb, table, root, signature, lines + bodies[-1])

    def add_root_function(self, verb: str, table: str, root: str, signature: str, body: list[str]) -> None:
        name = f"{verb}_{root.replace('.', '_')}"
        self.add_function(name + signature, body)
        self.table_lines.append(f"{table}[{root!r}] = {name}")

    def generate_matcher_call(self, pattern: Pattern, node: str) -> TypedExpression:
        name, type = pattern.matcher, pattern.type
        message = f"{name} cannot match '{pattern.variable}', which is of type {type}"
        with _attribute_errors_to(pattern.token, message):
            function = self.generate_matcher(name, type)
        return replace(function, text=f"{function.text}(s, {node})")

    def generate_nested_call(self, caller: str, pattern: Pattern, node: str) -> TypedExpression:
        code = self.generate_matcher_call(pattern, node)
        if pattern.matcher != caller:
            return code
        return replace(code, text=code.text.removesuffix(")") + ", depth + 1)")

    def generate_matcher(self, name: str, type: str) -> TypedExpression:
        if (name, type) in self.matchers:
            return self.matchers[name, type]
        matcher = self.rules.matchers[name]
        left_sides = [resolve_left_side(alternative, type, self.rules.matchers) for alternative in matcher.alternatives]
        function = f"{name}_{type}"
        # For a recursive matcher, iterate its result type to a fixed point, starting from that of the last alternative.
        indices = range(len(left_sides))
        for alternatives in [indices[-1:], indices, indices] if is_recursive(matcher) else [indices]:
            generated = [pair for index in alternatives for pair in self.generate_alternative(left_sides[index], index)]
            result = _join_results([code for _, code in generated], matcher)
            self.matchers[name, type] = result = replace(result, text=function)
        cases = [case for case, _ in generated]
        _check_last_alternative(cases, matcher)
        depth = ", depth: int = 0" if is_recursive(matcher) else ""
        return_type = "Operand" if result.kind == OPERAND else "list[Operand]"
        self.add_function(
            f"{function}(s: Selector, n: Node{depth}) -> {return_type}", self.generate_decision_tree(cases, 0)
        )
        variants = [(lhs, variant) for lhs in left_sides for variant in lhs.variants]
        collect_cases = []
        for case, (lhs, variant) in zip(cases, variants, strict=True):
            direct_inputs, collect_calls = _list_inputs(lhs, variant)
            appends = [f"inputs.append({path})" for path in direct_inputs]
            collect_cases.append(replace(case, lines=[*appends, *collect_calls, "return"]))
        self.add_function(
            f"collect_{function}(s: Rewriter, n: Node, inputs: list[Node]{depth}) -> None",
            self.generate_decision_tree(collect_cases, 0),
        )
        return result

    def generate_alternative(self, lhs: LeftSide, index: int) -> list[tuple[_MatchCase, TypedExpression]]:
        generated = []
        for variant in lhs.variants:
            call = partial(self.generate_nested_call, lhs.name)
            action = RightSideGenerator(lhs, _get_variable_paths(variant), call, is_rule=False)
            code = action.generate_alternative()
            result = code.text
            if self.tracing:
                folded = _format_folded_nodes(variant, with_root=True)
                result = f"s.trace.record_operand({lhs.name!r}, {index}, n, {folded}, {result})"
            checks = _build_checks(lhs, variant)
            if any(part.matcher == lhs.name for _, part in variant.list_subpatterns()):
                checks.append(_MatchCheck(f"depth < {MAX_RECURSION_DEPTH}", "n", "be less deeply nested"))
            generated.append((_MatchCase("", checks, [*action.lines, f"return {result}"]), code))
        return generated

    def add_function(self, signature: str, body: list[str]) -> None:
        self.functions.append(f"def {signature}:\n" + "".join([f"    {line}\n" for line in body]))

    def generate_decision_tree(self, cases: list[_MatchCase], depth: int) -> list[str]:
        lines: list[str] = []
        for check, consecutive_cases in groupby(cases, lambda case: case.checks[depth : depth + 1]):
            group = list(consecutive_cases)
            if not check:
                lines += [line for case in group for line in case.lines]
                continue
            lines.append(f"if {check[0].code}:")
            lines += [f"    {line}" for line in self.generate_decision_tree(group, depth + 1)]
            if self.tracing and group[0].name:
                names = list(dict.fromkeys([case.name for case in group]))
                failure = f"{names}, {depth}, {check[0].subject}, {check[0].requirement!r}"
                lines += ["else:", f"    s.trace.record_failure({failure})"]
        return lines


@contextmanager
def _attribute_errors_to(user: Token, message: str) -> Iterator[None]:
    """Report an error from another file's matcher at `user`, where it may be misapplied."""
    try:
        yield
    except Error as error:
        if error.file == user.file:
            raise
        cause = f"{error.file}:{error.line}: {error.message}"
        raise user.make_error(message, cause, "drop the matcher, or write one that fits") from None


def _join_results(results: list[TypedExpression], matcher: OperandMatcher) -> TypedExpression:
    merged = results[0]
    for result in results[1:]:
        if result.kind != merged.kind or len(result.parts) != len(merged.parts):
            raise matcher.name.make_error(
                f"the alternatives of {matcher.name.text} differ in their number of operands",
                "give each the same number; if some set a field, so must all that give one operand",
            )
        merged = merged.join_with(result)
    return replace(merged, predicates=frozenset())


def _check_last_alternative(cases: list[_MatchCase], matcher: OperandMatcher) -> None:
    if cases[-1].checks:
        raise matcher.alternatives[-1].name.make_error(
            f"the last alternative of {matcher.name.text} must match anything",
            "an operand matcher never fails; end it with: | x => x",
        )
    if not all(case.checks for case in cases[:-1]):
        raise matcher.name.make_error(
            f"an alternative of {matcher.name.text} matches anything, and hides those after it",
            "alternatives are tried in order; move that one to the end",
        )


def _hoist_operand_loads(body: list[str]) -> list[str]:
    """Load each operand of the root once, into a local. An operation has the same operands in every pattern."""
    text = "\n".join(body)
    loads = [f"arg{index} = n.args[{index}]" for index in sorted(set(_ROOT_OPERAND.findall(text)))]
    return loads + _ROOT_OPERAND.sub(r"arg\1", text).splitlines()


def _format_path(indices: tuple[int, ...]) -> str:
    return "n" + "".join(f".args[{index}]" for index in indices)


def _get_variable_paths(pattern: Pattern) -> dict[str, str]:
    return {part.variable: _format_path(path) for path, part in reversed(pattern.list_subpatterns()) if part.variable}


def _list_inputs(lhs: LeftSide, variant: Pattern) -> tuple[list[str], list[str]]:
    """Return the paths of the nodes that the right side reads, and the calls that collect those of its matchers."""
    paths = _get_variable_paths(variant)
    terms = [term for statement in lhs.rule.statements for term in statement.list_terms()]
    used_names = {term.head.text for term in terms if term.args is None}
    direct_inputs, collect_calls = [], []
    for name, pattern in lhs.variables.items():
        if pattern.matcher:
            depth = ", depth + 1" * (pattern.matcher == lhs.name and lhs.is_alternative)
            collect_calls.append(f"collect_{pattern.matcher}_{pattern.type}(s, {paths[name]}, inputs{depth})")
        elif name in used_names and pattern.type != "imm":
            direct_inputs.append(paths[name])
    return direct_inputs, collect_calls


def _format_folded_nodes(pattern: Pattern, *, with_root: bool = False) -> str:
    """Return a list expression of the nodes that `pattern` folds."""
    paths = [path for path, part in pattern.list_subpatterns() if part.args and (path or with_root)]
    return f"[{', '.join(_format_path(path) for path in paths)}]"


def _build_checks(lhs: LeftSide, variant: Pattern) -> list[_MatchCheck]:
    """Return the checks of `variant`: structure (cheapest, most shared), target, then predicates."""
    paths = _get_variable_paths(variant)
    structure_checks, tests = [], []
    for path, part in variant.list_subpatterns():
        node = _format_path(path)
        if part.op and part.type != "imm":
            description = {"const": "a constant", "undef": "undefined"}.get(part.op, part.op)
            structure_checks.append(_MatchCheck(f"{node}.opcode == {get_opcode(part.op)}", node, f"be {description}"))
        if part.value is not None:
            structure_checks.append(_MatchCheck(f"{node}.value == {part.value}", node, f"be {part.token.text}"))
        if part.variable and paths[part.variable] != node:
            requirement = f"be the same value as the other {part.variable}"
            tests.append(_MatchCheck(f"{node} is {paths[part.variable]}", node, requirement))
        tests += [_build_predicate_check(test, node, paths) for test in part.tests]
    return structure_checks + _build_target_checks(lhs) + tests


def _build_predicate_check(test: PredicateTest, node: str, paths: dict[str, str]) -> _MatchCheck:
    predicate = PREDICATES[test.predicate]
    code = predicate.code.format(node, *[paths[other] for other in test.other_variables])
    requirement = f"be `{test.predicate}`: one that {predicate.description}"
    if test.is_negated:
        code, requirement = f"not ({code})", "not " + requirement
    return _MatchCheck(code, node, requirement, test.predicate in SELECTION_PREDICATES)


def _build_target_checks(lhs: LeftSide) -> list[_MatchCheck]:
    checks = []
    if lhs.generations != ALL_GENERATIONS:
        mask = sum([1 << generation for generation in lhs.generations])
        requirement = f"be compiled for {describe_generations(lhs.generations)}"
        checks.append(_MatchCheck(f"s.generation_bit & {mask}", "n", requirement))
    for feature, is_required in sorted(lhs.features):
        code = f"{feature!r} {'in' if is_required else 'not in'} s.target.features"
        requirement = f"be compiled for a GPU {'with' if is_required else 'without'} {feature}"
        checks.append(_MatchCheck(code, "n", requirement))
    return checks
