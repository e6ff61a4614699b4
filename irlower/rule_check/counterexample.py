"""Describes a rule's counterexample in the rule's variables, with minimized input values."""

import math
from dataclasses import replace

from irlower.errors import Error
from irlower.graph.opcodes import get_operation, get_type_width
from irlower.options import Options
from irlower.rule_check import runner
from irlower.rule_check.check import RuleCheckResult
from irlower.rule_check.pattern_expansion import AlternativeChain, ExpandedPattern
from irlower.rule_check.results import Counterexample
from irlower.rule_check.runner import ArgumentValues, TestCaseResult
from irlower.rule_check.values import from_float_bits, get_edge_values, to_float_bits
from irlower.rules.ast import Token
from irlower.rules.rule_set import RuleSet
from irlower.sim import Mismatch

_SIMPLE_VALUE_COUNT = 6  # how many of each type's edge values to try
_RETURNED_DWORDS = {f"return v{index}": index for index in range(32)}  # by `Mismatch.output`


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def describe_chain(chain: AlternativeChain, rules: RuleSet) -> str:
    alternatives = [rules.matchers[choice.matcher].alternatives[choice.alternative] for choice in chain]
    texts = [f"`{collapse_whitespace(alternative.text)}` ({alternative.name.location})" for alternative in alternatives]
    return f"{chain[0].matcher} {chain[0].variable} takes " + ", then ".join(texts)


def describe_failure(result: RuleCheckResult, rules: RuleSet, seed: int) -> tuple[Error, Counterexample]:
    """Return the diagnostic for `result.failure`, and the same as data."""
    case_result, lhs = result.failure, result.lhs
    assert case_result is not None
    alternative = describe_chain(result.failing_alternative, rules) if result.failing_alternative else ""
    counterexample = Counterexample(describe_configuration(case_result), case_result.test_case.text, alternative)
    notes = [alternative] if alternative else []
    if case_result.error is not None or case_result.mismatch is None:
        summary = "violates a hardware constraint" if case_result.error is None else "gives no valid code"
        message = case_result.failure_message if case_result.error is None else case_result.error_message
        notes += [f"on {counterexample.configuration}:", *[f"  {line}" for line in message.split("\n")]]
    else:
        summary = "changes the result"
        counterexample = _add_mismatch(counterexample, case_result, case_result.mismatch, seed)
        notes += _format_mismatch(counterexample)
    if result.fails_without_rule:
        other_rules = ", ".join(name for name in case_result.fired_rules if name != lhs.name) or "none"
        notes.append(f"it is wrong without this rule too, so see the others that fired: {other_rules}")
    return _get_error_token(result).make_error(f"rule {lhs.name} {summary}", *notes), counterexample


def _get_error_token(result: RuleCheckResult) -> Token:
    for term in result.lhs.rule.pattern.list_subterms() if result.failing_alternative else []:
        if term.matcher is not None and term.head.text == result.failing_alternative[0].variable:
            return term.matcher
    return result.lhs.rule.name


def describe_configuration(case_result: TestCaseResult) -> str:
    attributes, options = case_result.test_case.builder.shader.attributes, case_result.options
    words = [attributes["target-cpu"], attributes.get("target-features", "")]
    words += ["-O0"] * (options.opt_level == 0)
    words += [f"-fp-contract={options.fp_contract}"] * (options.fp_contract != Options().fp_contract)
    words += [f"{name}={value}" for name, value in attributes.items() if "target-" not in name]
    return " ".join(filter(None, words))


def _add_mismatch(
    counterexample: Counterexample, case_result: TestCaseResult, mismatch: Mismatch, seed: int
) -> Counterexample:
    reduced = _minimize_inputs(case_result, mismatch, seed)
    lane = None if reduced or not mismatch.arguments else mismatch.lane
    mismatch = reduced or mismatch
    inputs = {
        name: text
        for name, operand in case_result.test_case.expansion.variables.items()
        if (text := _describe_operand(operand, case_result, mismatch))
    }
    output, expected, actual = _describe_results(case_result, mismatch)
    return replace(counterexample, inputs=inputs, lane=lane, output=output, expected=expected, actual=actual)


def _format_mismatch(counterexample: Counterexample) -> list[str]:
    inputs = ", ".join(f"{name} = {text}" for name, text in counterexample.inputs.items())
    lanes = "every lane" if counterexample.lane is None else f"lane {counterexample.lane}, and other values elsewhere"
    prefix = f"for {counterexample.output}, " if counterexample.output else ""
    return [
        f"on {counterexample.configuration}{f', with {inputs} in {lanes}' if inputs else ''}:",
        f"{prefix}the IR gives {counterexample.expected}, the code {counterexample.actual}",
    ]


def _minimize_inputs(case_result: TestCaseResult, mismatch: Mismatch, seed: int) -> Mismatch | None:
    """Reproduce `mismatch` with the simplest arguments that are equal in all lanes, or return None."""

    def simulate_inputs(cases: ArgumentValues) -> Mismatch | None:
        return runner.run_simulation(replace(case_result, mismatch=None), seed, cases).mismatch

    arguments = [
        argument
        for argument in case_result.test_case.builder.shader.arguments
        if argument.is_unconstrained and argument.value.text in mismatch.arguments
    ]
    if not arguments or len(arguments) != len(mismatch.arguments):
        return None
    cases = {argument.name: mismatch.arguments[argument.value.text] for argument in arguments}
    best_mismatch = simulate_inputs(cases)
    for value_index in range(_SIMPLE_VALUE_COUNT) if best_mismatch is None else ():
        cases = {argument.name: get_edge_values(argument.type)[value_index:][:1] or [1] for argument in arguments}
        if best_mismatch := simulate_inputs(cases):
            break
    for argument in arguments if best_mismatch else []:
        for number in get_edge_values(argument.type)[:_SIMPLE_VALUE_COUNT]:
            if reduced := simulate_inputs(cases | {argument.name: [number]}):
                best_mismatch, cases[argument.name] = reduced, [number]
                break
    return best_mismatch


def _describe_operand(operand: ExpandedPattern, case_result: TestCaseResult, mismatch: Mismatch) -> str:
    """Format the value of `operand` in `mismatch`, or return "" if the IR does not contain it."""
    if operand.value is not None:
        return _format_number(operand.value, operand.type)
    if operand.op:
        args = ", ".join(_describe_operand(arg, case_result, mismatch) or "_" for arg in operand.args)
        return operand.op if operand.op == "undef" else f"{get_operation(operand.op).family}({args})"
    leaf = case_result.test_case.builder.leaves.get(operand)
    if isinstance(leaf, ExpandedPattern):
        return _describe_operand(leaf, case_result, mismatch)
    elements = mismatch.arguments.get(leaf.text, []) if leaf else []
    if len(elements) == 1 and get_type_width(operand.type):
        return _format_number(elements[0], operand.type)
    return f"<{', '.join(map(hex, elements))}>" if elements else ""


def _format_number(bit_pattern: int, type: str) -> str:
    """Format `bit_pattern` in rule syntax. A float is in hex unless a short decimal is exact."""
    bits = get_type_width(type) or 32
    bit_pattern &= (1 << bits) - 1
    if bits == 1:
        return "true" if bit_pattern else "false"
    if type[0] == "f":
        value = from_float_bits(bit_pattern, bits)
        rounded = float(f"{value:.5g}")
        if math.isinf(value):
            return str(value)
        if (not value or 1e-4 < abs(value) < 65000) and to_float_bits(rounded, bits) == bit_pattern:
            return str(rounded)
        approximation = f" (about {rounded})" if 1e-30 < abs(value) or bit_pattern >> 16 & 0x7FFF else ""
        return f"{bit_pattern:#0{bits // 4 + 2}x}{' (NaN)' if math.isnan(value) else approximation}"
    if bit_pattern < 256 and type[0] != "v":
        return str(bit_pattern)
    return f"{bit_pattern:#0{min(bits, 64) // 4 + 2}x}"


def _describe_results(case_result: TestCaseResult, mismatch: Mismatch) -> tuple[str, str, str]:
    """Return the output that differs ("" for the whole result), the IR's value and the code's."""
    bits, type = case_result.test_case.result_bits, case_result.test_case.expansion.root.type
    output = ""
    if mismatch.output not in _RETURNED_DWORDS:
        output, type = ("a stored dword" if mismatch.output == "memory" else mismatch.output), "i32"
    elif not 0 < bits <= 32:
        output, type = f"dword {_RETURNED_DWORDS[mismatch.output]} of the result", "i32"
    expected, actual = [
        "nothing" if dword is None else _format_number(dword, type) for dword in (mismatch.expected, mismatch.actual)
    ]
    return output, expected, "uninitialized bits" if mismatch.undefined_bits else actual
