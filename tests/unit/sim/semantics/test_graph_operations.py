"""The semantics of graph operations agree with the IR interpreter, which defines the same operations separately."""

from random import Random

import numpy as np

from irlower.graph import constant_folding, opcodes
from irlower.isel.rule_set import load_builtin_rules
from irlower.rule_check.builder import RandomChooser
from irlower.rule_check.pattern_expansion import ExpandedPattern, MatcherAlternatives, RuleExpansion
from irlower.rule_check.runner import load_test_case
from irlower.rule_check.test_case import make_test_case
from irlower.rule_check.values import get_edge_values
from irlower.rules.parser import parse_rules
from irlower.rules.patterns import resolve_left_side
from irlower.sim import evaluate_cases
from irlower.sim.semantics import ModeRegister
from irlower.sim.semantics.graph import Context, GraphValue, evaluate_operation
from irlower.sim.semantics.graph.values import DEFINITIONS
from irlower.target import processors
from irlower.target.subtarget import make_target

CASE_COUNT = 512
# No single IR instruction gives these.
INTERNAL_OPERATIONS = {"sqrt.normal", "umulh.i64", "smulh.i64"}


def build_test_case(op, is_flushing):
    operands = ", ".join("abcdef"[: len(op.operand_types)])
    (rule,) = parse_rules(f"rule mine: {op.name}({operands}) => a", "mine.rules").rules
    expansion = RuleExpansion(resolve_left_side(rule, "", {}), [], MatcherAlternatives(load_builtin_rules()))
    attributes = dict.fromkeys(
        ["denormal-fp-math", "denormal-fp-math-f32"], "preserve-sign,preserve-sign" * is_flushing
    )
    return make_test_case(expansion, [processors.get_processor("gfx1100")], RandomChooser(Random(0), True), attributes)


def generate_operand(random, pattern):
    width = opcodes.get_type_width(pattern.type)
    edge_values = random.choice(np.array(get_edge_values(pattern.type), np.uint64), CASE_COUNT)
    bits = np.where(random.random(CASE_COUNT) < 0.7, edge_values, random.integers(0, 1 << width, CASE_COUNT, np.uint64))
    return (bits if pattern.value is None else np.full(CASE_COUNT, pattern.value)).astype(
        f"u{width // 8}" if width > 1 else bool
    )


def assert_operation_matches(op, is_flushing):
    test_case, random = build_test_case(op, is_flushing), np.random.default_rng(0)
    variables = test_case.expansion.variables
    operands = {name: generate_operand(random, pattern) for name, pattern in variables.items()}
    context = Context(op, ModeRegister(0x100 if is_flushing else 0x1F0, test_case.target))
    with np.errstate(all="ignore"):
        actual = evaluate_operation(context, [GraphValue.from_bits(x[:, None]) for x in operands.values()])
    cases = {name: [int(x) for x in bits] for name, bits in operands.items() if variables[name].value is None}
    outputs = evaluate_cases(load_test_case(test_case), test_case.options, cases).outputs
    dwords = [outputs[f"return v{index}"] for index in range((op.bits + 31) // 32)]
    expected, undefined = [
        sum(getattr(dword, field).astype(np.uint64) << 32 * index for index, dword in enumerate(dwords))
        for field in ("bits", "undefined")
    ]
    bits, poison, unspecified = [
        x[:, 0].astype(np.uint64) for x in (actual.bits, actual.poison_mask, actual.unspecified_mask)
    ]
    # A proof accepts any value in these bits, so the interpreter must not define them.
    is_wrong = ((poison | unspecified) | (bits ^ expected)) & ~undefined != 0
    row = is_wrong.argmax()
    assert not is_wrong.any(), (op.name, {k: hex(v[row]) for k, v in cases.items()}, hex(expected[row]), hex(bits[row]))


def list_lane_independent_operations():
    operations = [opcodes.get_operation(name) for name in opcodes.list_operations() if name not in INTERNAL_OPERATIONS]
    lane_traits = opcodes.CONVERGENT | opcodes.DIVERGENT
    operations = [op for op in operations if op.family in DEFINITIONS and not op.traits & lane_traits]
    assert len(operations) > 300
    return operations


def test_graph_operations_match_the_interpreter():
    for op in list_lane_independent_operations():
        has_floats = any("f" in type for type in [op.result_type, *op.operand_types])
        for is_flushing in (False, True)[: 1 + has_floats]:
            assert_operation_matches(op, is_flushing)


def test_constant_folding_matches_the_semantics():
    """A proof assumes that an operation on a rule's right side keeps its meaning when it is folded."""
    random, mode = np.random.default_rng(0), ModeRegister(0x1F0, make_target("gfx1100"))
    folded_count = 0
    for op in list_lane_independent_operations():
        operands = [generate_operand(random, ExpandedPattern(type))[:64, None] for type in op.operand_types]
        with np.errstate(all="ignore"):
            expected = evaluate_operation(Context(op, mode), list(map(GraphValue.from_bits, operands)))
        for row in range(64):
            constants = [int(operand[row, 0]) for operand in operands]
            if (folded := constant_folding.evaluate_operation(op, constants)) is not None:
                folded_count += 1
                open_bits = int((expected.poison_mask | expected.unspecified_mask)[row, 0])
                assert (folded ^ int(expected.bits[row, 0])) & ~open_bits == 0, (op.name, constants)
    assert folded_count > 5000
