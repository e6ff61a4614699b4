"""The numpy and SMT back ends of the algebra agree: on each of its operations, and on each definition."""

import operator
import re

import numpy as np
import pytest

from irlower.graph import opcodes
from irlower.rule_check.proof.solver import Status, solve_script
from irlower.rule_check.values import get_edge_values
from irlower.sim.semantics import SEMANTICS, ModeRegister, floats, smt
from irlower.sim.semantics.algebra import LANE, read_lane
from irlower.sim.semantics.graph import Context, GraphValue, evaluate_operation
from irlower.sim.semantics.graph.floating import APPROXIMATE_FAMILIES
from irlower.sim.semantics.graph.values import DEFINITIONS
from irlower.sim.semantics.terms import UnsupportedTermError, evaluate_terms, list_inputs, make_input, make_term
from irlower.sim.semantics.transcendental import approximate_function
from irlower.target.subtarget import make_target

INTEGER_DTYPES = [np.uint8, np.uint16, np.int16, np.uint32, np.int32, np.uint64, np.int64]
FLOAT_DTYPES = [np.float16, np.float32, np.float64]
KEEPING_MODE = ModeRegister(0x1F0, make_target("gfx1100"))
FLUSHING_MODE = ModeRegister(0x00D, make_target("gfx1100"))  # it also rounds upward, and f16 and f64 toward zero


def generate_column(random, dtype, row_count):
    """Return edge values mixed with small numbers and random bits."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random.random((row_count, 1)) < 0.5
    width = 8 * dtype.itemsize
    edges = np.array(get_edge_values(f"{'f' if dtype.kind == 'f' else 'i'}{width}"), np.uint64)
    candidates = [random.choice(edges, row_count), random.integers(0, 1 << width, row_count, np.uint64)]
    small = random.integers(0, 70, row_count)
    candidates.append((small / 4 - 8).astype(dtype).view(f"u{dtype.itemsize}") if dtype.kind == "f" else small)
    column = np.choose(random.choice(3, row_count, p=[0.5, 0.3, 0.2]), [x.astype(np.uint64) for x in candidates])
    return column.astype(f"u{dtype.itemsize}").view(dtype)[:, None]


def to_bits(value):
    return value if value.dtype.kind == "b" else value.view(f"u{value.itemsize}")


def make_operand(name, dtype):
    return make_input(name, to_bits(np.zeros(1, dtype)).dtype).view(dtype)


def solve_rows(compute_outputs, columns):
    """Return the solver's results of `compute_outputs` on each row, or None if it has an uninterpreted operator."""
    assertions, outputs = [], []
    for row in range(len(columns[0])):
        operands = [make_operand(f"operand {index} {row}", x.dtype) for index, x in enumerate(columns)]
        assertions += [to_bits(x) == make_term(to_bits(y)[row]) for x, y in zip(operands, columns, strict=True)]
        results = [to_bits(make_term(result)) for result in compute_outputs(*operands)]
        outputs.append([make_input(f"result {index} {row}", x.dtype) for index, x in enumerate(results)])
        assertions += map(operator.eq, outputs[-1], results, strict=True)
    script = smt.SmtScript(assertions)
    if script.uninterpreted:
        # Only the transcendental unit, and the scaled FMA of v_div_fmas, have no exact encoding.
        assert {term.operator for term in script.uninterpreted} <= {approximate_function, floats.compute_fma}
        return None
    solution = solve_script(script, [output for row in outputs for output in row], 60)
    assert solution.status is Status.SATISFIABLE
    return [
        np.array([[solution.values[x.serial]] for x in column], column[0].dtype)
        for column in zip(*outputs, strict=True)
    ]


def assert_same_results(expected_results, actual_results, columns, nan_widths):
    """`nan_widths` gives, for each result, the width of its floats, whose NaNs may differ; or 0."""
    for expected, actual, nan_width in zip(expected_results, actual_results, nan_widths, strict=True):
        expected, actual = [np.array(to_bits(x)) for x in np.broadcast_arrays(expected, actual)]
        is_same = expected == actual
        if nan_width:
            a, b = expected.view(f"f{nan_width // 8}"), actual.view(f"f{nan_width // 8}")
            is_same = ((to_bits(a) == to_bits(b)) | np.isnan(a) & np.isnan(b)).all(axis=1, keepdims=True)
        row = is_same.argmin()
        assert is_same.all(), f"on {[hex(to_bits(x)[row].item()) for x in columns]}: {expected[row]} != {actual[row]}"


def assert_back_ends_agree(compute_outputs, dtypes, nan_widths=None, solved_row_count=24, seed=0):
    """Compare `compute_outputs` on arrays with its traced terms on many rows, and with the solver on the first few."""
    random = np.random.default_rng(seed)
    columns = [generate_column(random, dtype, 256) for dtype in dtypes]
    with np.errstate(all="ignore"):
        expected = [np.broadcast_to(result, (256, 1)) for result in compute_outputs(*columns)]
    nan_widths = nan_widths or [8 * result.itemsize * (result.dtype.kind == "f") for result in expected]
    inputs = [make_input(f"operand {index}", to_bits(x).dtype) for index, x in enumerate(columns)]
    terms = [make_term(x) for x in compute_outputs(*[x.view(dtype) for x, dtype in zip(inputs, dtypes, strict=True)])]
    evaluated = evaluate_terms(terms, {x.serial: to_bits(y) for x, y in zip(inputs, columns, strict=True)})
    assert_same_results(expected, evaluated, columns, nan_widths)
    if solved := solve_rows(compute_outputs, [column[:solved_row_count] for column in columns]):
        assert_same_results([result[:solved_row_count] for result in expected], solved, columns, nan_widths)


COMPARISONS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_integer_operations_agree(dtype):
    binary = [np.add, np.subtract, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift]
    binary += [np.right_shift, np.minimum, np.maximum, *COMPARISONS]
    binary += [np.floor_divide, np.remainder] if np.dtype(dtype).kind == "u" else []
    unary = [np.negative, np.invert, np.abs, np.bitwise_count]
    conversions = [np.bool_, *INTEGER_DTYPES, *FLOAT_DTYPES]

    def compute_outputs(a, b):
        results = [function(a, b) for function in binary] + [function(a) for function in unary]
        return results + [a.astype(other) for other in conversions] + [(a * b).astype(np.uint8)]

    assert_back_ends_agree(compute_outputs, [dtype] * 2)


def test_boolean_operations_agree():
    def compute_outputs(a, b):
        conversions = [a.astype(dtype) for dtype in INTEGER_DTYPES + FLOAT_DTYPES]
        return [a & b, a | b, a ^ b, ~a, a == b, a != b, np.where(a, b, ~b), *conversions]

    assert_back_ends_agree(compute_outputs, [np.bool_] * 2)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_float_operations_agree(dtype):
    binary = [np.add, np.subtract, np.multiply, np.divide, np.copysign, *COMPARISONS]
    unary = [np.negative, np.abs, np.signbit, np.isnan, np.isinf, np.isfinite, np.sqrt, np.floor, np.ceil, np.trunc]
    unary += [np.rint, floats.flush_denormals, floats.get_frexp_mantissa, floats.get_frexp_exponent]

    def compute_outputs(a, b):
        results = [function(a, b) for function in binary] + [function(a) for function in unary]
        results += [np.minimum(a, 1), np.maximum(a, 1), *[a.astype(other) for other in FLOAT_DTYPES]]
        return results + [floats.to_integer(a, width, sign) for width in (8, 16, 32, 64) for sign in (False, True)]

    assert_back_ends_agree(compute_outputs, [dtype] * 2, solved_row_count=48)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("rounding", range(4))
def test_rounded_operations_agree(dtype, rounding):
    def compute_outputs(a, b, c, number):
        results = [floats.add_floats(a, b, rounding), floats.multiply_floats(a, b, rounding)]
        results += [floats.compute_fma(a, b, c, rounding)]
        results += [floats.round_to_format(x, to, rounding) for x in (a, number) for to in floats.FORMATS.values()]
        if dtype is not np.float64 or rounding == floats.NEAREST:  # numpy's ldexp of an f64 rounds to nearest
            results += [floats.compute_ldexp(a, exponent, rounding) for exponent in (number, -number)]
        return results

    assert_back_ends_agree(compute_outputs, [dtype] * 3 + [np.int32], seed=rounding)


def assert_instruction_agrees(name, seed=0, solved_row_count=1):
    semantics = SEMANTICS[name]
    # Some instructions pack two f16 results into an integer.
    packs_floats = any(word in name for word in ("pkrtz", "pk_rtz", "pack_b32"))
    nan_widths = [16 if packs_floats else result.width * result.is_float for result in semantics.results]
    mode, clamp = (FLUSHING_MODE, True) if seed % 2 else (KEEPING_MODE, False)
    can_clamp = semantics.results[0].is_float or re.match(r"v_(add|sub|mad|dot|sad)(?!.*(lshl|_co))", name) is not None
    if "ldexp_f64" in name:
        mode = KEEPING_MODE

    def compute_outputs(*words):
        return semantics.compute_results(list(words), mode, clamp and can_clamp)

    assert_back_ends_agree(
        compute_outputs, [source.bits_dtype for source in semantics.sources], nan_widths, solved_row_count, seed
    )


# These read other lanes or the lane's index, so a column of independent rows does not exercise them.
LANE_DEPENDENT_WORDS = ("v_interp_", "mbcnt", "s_wqm", "s_quadmask", "s_bitreplicate")


def test_every_instruction_agrees():
    distinct = {semantics: name for name, semantics in SEMANTICS.items()}
    names = [name for name in distinct.values() if not any(word in name for word in LANE_DEPENDENT_WORDS)]
    assert len(names) > 500
    for seed, name in enumerate(names):
        try:
            assert_instruction_agrees(name, seed)
        except (AssertionError, UnsupportedTermError) as error:
            pytest.fail(f"{name}: {error}")


@pytest.mark.parametrize("name", [name for name in SEMANTICS if name.startswith("v_interp_")])
def test_interpolation_instruction_agrees(name):
    semantics, random = SEMANTICS[name], np.random.default_rng(0)
    quads = [
        generate_column(random, source.dtype, 256).view(source.bits_dtype).reshape(-1, 4)
        for source in semantics.sources
    ]
    registers = [make_input(str(index), quad.dtype, LANE) for index, quad in enumerate(quads)]
    with np.errstate(all="ignore"):
        (expected,) = semantics.compute_results(quads, KEEPING_MODE)
    (term,) = semantics.compute_results(registers, KEEPING_MODE)
    for lane in range(4):
        result = read_lane(term, lane)
        inputs = {x.serial: quads[int(x.args[0])][:, x.operands[0].constant, None] for x in list_inputs([result])}
        assert_same_results(
            [expected[:, lane, None]], evaluate_terms([result], inputs), [], [semantics.results[0].width]
        )


def test_every_graph_operation_agrees():
    operations = [opcodes.get_operation(name) for name in opcodes.list_operations()]
    lane_traits = opcodes.CONVERGENT | opcodes.DIVERGENT
    operations = [op for op in operations if op.family in DEFINITIONS and not op.traits & lane_traits]
    assert len(operations) > 300
    assert not APPROXIMATE_FAMILIES & DEFINITIONS.keys()
    for seed, op in enumerate(operations):
        context = Context(op, ModeRegister(0x100 if seed % 2 else 0x1F0, KEEPING_MODE.target))
        widths = map(opcodes.get_type_width, op.operand_types)
        nan_width = {"f16": 16, "v2f16": 16, "f32": 32, "f64": 64}.get(op.result_type, 0)

        def compute_outputs(*operands, context=context):
            result = evaluate_operation(context, list(map(GraphValue.from_bits, operands)))
            return [result.bits, result.poison_mask]

        try:
            assert_back_ends_agree(
                compute_outputs, [f"u{n // 8}" if n > 1 else np.bool_ for n in widths], [nan_width, 0], 1, seed
            )
        except (AssertionError, UnsupportedTermError) as error:
            pytest.fail(f"{op.name}: {error}")


@pytest.mark.parametrize(
    ("table", "function", "broken_template", "instruction"),
    [
        (smt._TEMPLATES_BY_KIND["i"], np.right_shift, "(bvlshr {0} {1})", "v_ashrrev_i32"),
        (smt._TEMPLATES_BY_KIND["f"], np.less_equal, "(fp.gt {b} {a})", "v_cmp_le_f16"),
        (smt._ROUNDING_TEMPLATES, np.rint, "(fp.roundToIntegral RNA {a})", "v_rndne_f32"),
    ],
)
def test_broken_encoding_is_detected(monkeypatch, table, function, broken_template, instruction):
    assert_instruction_agrees(instruction, solved_row_count=128)
    monkeypatch.setitem(table, function, broken_template)
    with pytest.raises(AssertionError, match="!="):
        assert_instruction_agrees(instruction, solved_row_count=128)


@pytest.mark.parametrize(
    "compute_outputs", [np.asarray, bool, lambda x: x[0], lambda x: x.shape, np.sort, np.frexp, lambda x: x < 1 << 40]
)
def test_construct_outside_the_algebra_is_rejected(compute_outputs):
    with pytest.raises(UnsupportedTermError):
        compute_outputs(make_input("x", np.uint32))
