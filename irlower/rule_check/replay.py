"""Turns a solver's counterexample into a shader and arguments, so that the emulator can confirm it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from irlower.graph.opcodes import get_type_width
from irlower.options import Options
from irlower.rule_check.builder import RandomChooser
from irlower.rule_check.pattern_expansion import (
    AlternativeChain,
    AlternativeChoice,
    ExpandedPattern,
    MatcherAlternatives,
    RuleExpansion,
    UnsatisfiablePatternError,
)
from irlower.rule_check.proof import environment
from irlower.rule_check.proof.left_side import MatchedAlternative, MatchedSide, MatchedValue
from irlower.rule_check.proof.obligation import Obligation
from irlower.rule_check.proof.sampling import Assignment, to_columns
from irlower.rule_check.runner import ArgumentValues
from irlower.rule_check.shader import IrValue
from irlower.rule_check.test_case import RuleTestCase, make_test_case
from irlower.rule_check.values import to_float_bits
from irlower.sim.semantics.terms import Term, evaluate_terms, list_inputs

_DENORMAL_ATTRIBUTES = {64: "denormal-fp-math", 32: "denormal-fp-math-f32"}


def _make_operation(op: str, source: ExpandedPattern, constant: int) -> tuple[str, list[ExpandedPattern]]:
    return op, [source, ExpandedPattern(source.type, "const", value=constant)]


def _make_mask(source: ExpandedPattern, bits: int) -> tuple[str, list[ExpandedPattern]]:
    return _make_operation(f"and.i{get_type_width(source.type)}", source, (1 << bits.bit_length()) - 1 | 1)


def _make_sign_extension(source: ExpandedPattern, bits: int) -> tuple[str, list[ExpandedPattern]]:
    return _make_operation("ashr.i32", ExpandedPattern("i32", *_make_operation("shl.i32", source, 8)), 8)


def _make_product(source: ExpandedPattern, bits: int) -> tuple[str, list[ExpandedPattern]]:
    if source.type not in ("f16", "f32", "f64"):
        raise UnsatisfiablePatternError("only a float has a product with 1.0")
    return _make_operation(f"fmul.{source.type}", source, to_float_bits(1.0, get_type_width(source.type)))


def _make_comparison(source: ExpandedPattern, bits: int) -> tuple[str, list[ExpandedPattern]]:
    source.type = "i32"
    return _make_operation("icmp.ne.i32", source, 0)


# A predicate that analyses the graph holds of no argument. These operations make it hold and keep the value.
_WRAPPERS: dict[str, Callable[[ExpandedPattern, int], tuple[str, list[ExpandedPattern]]]] = {
    **dict.fromkeys(("fits_u8", "fits_u16", "fits_u24", "fits_u31", "within_mask"), _make_mask),
    "fits_i24": _make_sign_extension,
    **dict.fromkeys(("canonical", "clampable"), _make_product),
    **dict.fromkeys(("invertible", "vector_compare"), _make_comparison),
}


class CounterexampleReader:
    """Reads `assignment` in terms of the pattern of `obligation`."""

    def __init__(self, obligation: Obligation, assignment: Assignment) -> None:
        self._obligation = obligation
        self._target = obligation.environment.targets[0]
        self._inputs = list_inputs([obligation.precondition, obligation.mismatch])
        values = evaluate_terms(self._inputs, to_columns(self._inputs, assignment))
        self._assignment = {term.serial: int(value.item()) for term, value in zip(self._inputs, values, strict=True)}

    def iterate_test_cases(self, matchers: MatcherAlternatives) -> Iterator[tuple[RuleTestCase, ArgumentValues]]:
        """Yield shaders that may fire the rule on the counterexample's values."""
        side, attributes = self._obligation.side, self._get_attributes()
        options = Options(opt_level=0 if self._get_value(environment.DISABLES_OPTIMIZATION) else 2)
        for prefers_constants in (False, True):
            leaves: dict[ExpandedPattern, list[int]] = {}
            try:
                expansion = RuleExpansion(side.lhs, self._list_chains(side), matchers)
                self._bind_values(expansion.root, side.root, leaves, prefers_constants)
                test_case = make_test_case(
                    expansion, [self._target.processor], RandomChooser(Random(0), True), attributes
                )
            except UnsatisfiablePatternError:
                continue
            arguments = {argument.value: argument for argument in test_case.builder.shader.arguments}
            values = {}
            for leaf, lane_values in leaves.items():
                if isinstance(value := test_case.builder.leaves.get(leaf), IrValue):
                    values[arguments[value].name] = lane_values[:1] if arguments[value].is_uniform else lane_values
            yield replace(test_case, options=options), values

    def _get_value(self, term: Term) -> int:
        """An input that the obligation does not depend on is 0."""
        return int(evaluate_terms([term], to_columns(list_inputs([term]), self._assignment))[0].item())

    def _get_attributes(self) -> dict[str, str]:
        modes = {
            name: ",".join(
                "preserve-sign" if self._get_value(flags[width]) else "ieee"
                for flags in (environment.FLUSHES_RESULTS, environment.FLUSHES_INPUTS)
            )
            for width, name in _DENORMAL_ATTRIBUTES.items()
        }
        is_default = set(modes.values()) == {"ieee,ieee"}
        if modes[_DENORMAL_ATTRIBUTES[64]] == "ieee,ieee":
            del modes[_DENORMAL_ATTRIBUTES[64]]
        return {
            "target-features": environment.list_targets(self._target.processor.name)[self._target],
            **({} if is_default else modes),
            "amdgpu-ieee": "true" * self._get_value(environment.ENABLES_IEEE_MODE),
            "amdgpu-dx10-clamp": "false" * self._get_value(environment.DISABLES_DX10_CLAMP),
        }

    def _get_alternative(self, matched: MatchedValue) -> MatchedAlternative:
        return next(each for each in matched.alternatives if self._get_value(each.condition))

    def _list_chains(self, side: MatchedSide) -> list[AlternativeChain]:
        chains: list[AlternativeChain] = []
        for name, matched in side.variables.items():
            if matched.alternatives:
                alternative = self._get_alternative(matched)
                choice = AlternativeChoice(name, matched.pattern.matcher, alternative.index)
                chains += [(choice, *chain) for chain in self._list_chains(alternative.side) or [()]]
        return chains

    def _get_lane_values(self, leaf: Term) -> list[int]:
        """Return the value of the input `leaf` in each lane, or one value if all lanes can share it."""
        applications = [term for term in self._inputs if term.args[0] == leaf.args[0]]
        values = [self._get_value(term) for term in applications]
        if len(set(values)) <= 1 or len(leaf.operands) < 2:
            return values[:1] or [0]
        lanes = values[:1] * self._target.wave_size
        for term, value in zip(applications, values, strict=True):
            lanes[self._get_value(term.operands[0]) % len(lanes)] = value
        return lanes

    def _bind_values(
        self,
        expanded: ExpandedPattern,
        matched: MatchedValue,
        leaves: dict[ExpandedPattern, list[int]],
        prefers_constants: bool,
    ) -> None:
        """Set the constants of `expanded`, and record in `leaves` the values of its arguments."""
        while matched.alternatives:
            matched = self._get_alternative(matched).side.root
        if matched.pattern.is_operation:
            for pair in zip(expanded.args, matched.args, strict=False):
                self._bind_values(*pair, leaves, prefers_constants)
            return
        if expanded.op not in ("", "const") or expanded.value is not None or matched.value.bits.constant is not None:
            return
        values = self._get_lane_values(matched.value.bits)
        tests = [test.predicate for test in expanded.tests if not test.is_negated]
        wrapper = next((_WRAPPERS[name] for name in tests if name in _WRAPPERS), None)
        is_flag = expanded.type == "i1" or bool(tests)
        if expanded.op or self._get_value(matched.is_constant) or (prefers_constants and is_flag):
            expanded.op, expanded.value = "const", values[0]
        elif wrapper is not None:
            source = ExpandedPattern(expanded.type, name=expanded.name)
            expanded.op, expanded.args = wrapper(source, max(values))
            leaves[source] = values
        else:
            leaves[expanded] = values
