"""Runs one test case: checks that the rule fires, and that the code matches the IR."""

import itertools
import math
from dataclasses import dataclass, field
from random import Random

from irlower import api
from irlower.errors import Error, InternalError
from irlower.graph import opcodes
from irlower.ir.source import Source, load
from irlower.isel.trace import MatchFailure, NodeSelection, SelectionTrace
from irlower.mir.function import Function
from irlower.mir.verifier import verify
from irlower.options import Options
from irlower.pipeline import SELECT
from irlower.rule_check.coverage import iterate_selections
from irlower.rule_check.shader import FUNCTION_NAME
from irlower.rule_check.test_case import RuleTestCase
from irlower.rule_check.values import get_edge_values
from irlower.sim import Mismatch, Verdict, check_source

_RANDOM_WAVE_COUNT = 48
_MAX_EDGE_CASES = 2048
_MAX_UNIFORM_EDGE_CASES = 192  # each needs its own wave

type ArgumentValues = dict[str, list[int]]  # by argument name


@dataclass
class TestCaseResult:
    """The result of `test_case`. `options` includes the enabled and disabled rules."""

    test_case: RuleTestCase
    options: Options
    machine_function: Function | None = None
    selection: NodeSelection | None = None  # where the rule fired and was not folded
    fired_rules: list[str] = field(default_factory=list)
    # Where the rule failed to match.
    match_failures: list[MatchFailure] = field(default_factory=list)
    error: Error | InternalError | None = None  # the compilation error
    failure_message: str = ""  # from the simulator
    mismatch: Mismatch | None = None
    inconclusive_reason: str = ""
    compared_count: int = 0

    @property
    def error_message(self) -> str:
        return self.error.message if isinstance(self.error, Error) else str(self.error)


def load_test_case(test_case: RuleTestCase) -> Source:
    return load(test_case.text, f"{FUNCTION_NAME}.ll", is_trusted=True)


def run_selection(rule: str, test_case: RuleTestCase, options: Options) -> TestCaseResult:
    options = options._replace(isel="greedy")  # so that no cheaper tile replaces the rule
    result = TestCaseResult(test_case, options)
    traces: dict[str, SelectionTrace] = {}
    try:
        (result.machine_function,) = api.compile_to_machine_ir(
            load_test_case(test_case), options, SELECT, traces=traces
        )
    except Error as error:
        result.error = error
    top_level_selections = traces[FUNCTION_NAME].combines + traces[FUNCTION_NAME].selections if traces else []
    selections = list(iterate_selections(top_level_selections))
    result.fired_rules = list(dict.fromkeys(selection.rule for selection in selections if selection.rule))
    result.match_failures = [
        failure for selection in selections for failure in selection.failures if failure.rule == rule
    ]
    # A folded node has a tile too, but no code.
    folded_nodes = {node for selection in selections for node in selection.folded}
    folded_nodes |= {node for selection in selections for match in selection.operands for node in match.folded}
    for selection in iterate_selections(traces[FUNCTION_NAME].stack[:1]) if traces and result.error else selections:
        is_root = selection.node.origin in test_case.root_positions and selection.node not in folded_nodes
        if selection.rule == rule and is_root:
            result.selection = selection
            break
    return result


def run_simulation(
    result: TestCaseResult, seed: int, cases: ArgumentValues | None = None, *, with_edge_values: bool = True
) -> TestCaseResult:
    """Simulate `cases`, or else random waves and then edge values, and update `result`."""
    source = load_test_case(result.test_case)
    edge_cases = None if cases or not with_edge_values else _generate_edge_cases(result.test_case, seed)
    for arguments in [cases, edge_cases] if edge_cases else [cases]:
        try:
            if result.machine_function is not None and arguments is cases:
                verify(result.machine_function)
            report = check_source(
                source, result.options, seed=seed, trials=_RANDOM_WAVE_COUNT, arguments=arguments
            ).functions[0]
        except (Error, InternalError) as error:
            result.error = error
            break
        result.compared_count += report.compared
        if report.verdict is Verdict.WRONG:
            result.failure_message, result.mismatch = report.message, report.mismatch
            break
        if report.verdict is Verdict.COULD_NOT_TELL:
            result.inconclusive_reason = report.inconclusive_reason
    return result


def _generate_edge_cases(test_case: RuleTestCase, seed: int) -> ArgumentValues:
    """Return the product of the arguments' edge values, or a random sample if it is too large."""
    arguments = [argument for argument in test_case.builder.shader.arguments if argument.is_unconstrained]
    traits = opcodes.get_operation(test_case.expansion.root.op).traits
    if not arguments or traits & (opcodes.READS_MEMORY | opcodes.SIDE_EFFECTS):
        return {}
    columns = [get_edge_values(argument.type) for argument in arguments]
    max_cases = _MAX_UNIFORM_EDGE_CASES if any(argument.is_uniform for argument in arguments) else _MAX_EDGE_CASES
    if math.prod(map(len, columns)) <= max_cases:
        columns = [list(column) for column in zip(*itertools.product(*columns), strict=True)]
    else:
        random = Random(seed)
        columns = [random.choices(column, k=max_cases) for column in columns]
    return {argument.name: column for argument, column in zip(arguments, columns, strict=True)}
