"""Proof coverage: each rule is correct, or has one narrow bug that the prover must find without random tests."""

import itertools

import numpy as np
import pytest

from irlower.options import RuleSource
from irlower.rule_check import values
from irlower.rule_check.api import CheckSettings, attempt_proof, check_rules
from irlower.rule_check.check import RuleChecker, RuleTester
from irlower.rule_check.counterexample import describe_failure
from irlower.rule_check.proof import lemmas, predicates, search
from irlower.rule_check.proof.environment import DISABLES_OPTIMIZATION, Environment
from irlower.rule_check.proof.solver import Solution, Status
from irlower.rule_check.results import Obstacle, Verdict
from irlower.rules import builtins
from irlower.rules.patterns import PredicateTest
from irlower.sim.semantics import SEMANTICS, floats
from irlower.sim.semantics.graph import GraphValue
from irlower.sim.semantics.terms import evaluate_terms, make_input, make_term
from irlower.target.subtarget import make_target


def run_prover(text):
    """Return the attempt, and the diagnostic of a replayed counterexample or "". No random shader runs."""
    checker = RuleChecker([RuleSource("mine.rules", text if "rule mine" in text else f"rule mine: {text}")])
    tester = RuleTester(checker, checker.rules.left_sides["mine"])
    attempt = attempt_proof(tester, 20)
    return attempt, str(describe_failure(tester.result, checker.rules, 0)[0]) if tester.result.failure else ""


@pytest.mark.parametrize(
    ("rule", "expected_text"),
    [
        # A single failing input value.
        (
            "icmp.ult.i32(add(x, -12345), 1000) if vector => y = v_add_nc_u32 x, -12345; v_cmp_le_u32 y, 1000",
            "x = 0x00003421",
        ),
        (
            "icmp.ult.i16(add(x, -20000), 10000) if vector => y = v_add_nc_u16 x, -20000; v_cmp_le_u16 y, 10000",
            "x = 0x7530",
        ),
        (
            "fcmp.olt.f32(fmul(x, 3.0), 2331.75) if vector => y = v_mul_f32 x, 3.0; v_cmp_le_f32 y, 2331.75",
            "x = 777.25",
        ),
        (
            "icmp.ult.i64(add(x, -0x123456789000), 1000) => icmp.ule.i64(add(x, -0x123456789000), 1000)",
            "x = 0x00001234567893e8",
        ),
        # One constant that the predicates admit.
        ("mul.i32(x, power_of_two k) => select(icmp.eq.i32(k, 0x20000), 0, shl(x, cttz(k, true)))", "k = 0x00020000"),
        ("udiv.i32(n, divisor d) => lshr(umulh(n, magic(d)), magic_shift(d))", "d = "),
        # One alternative of a matcher, and an operand that is a constant.
        (
            "operand M: fneg(fabs(x)) => abs(neg(x)) | x => x\nrule mine: floor.f32(M a) => v_floor_f32 a",
            "M a takes `fneg(fabs",
        ),
        ("amdgcn.sudot4(true, a, false, b, c, false) => v_dot4_i32_iu8 neg(a), b, c", "changes the result"),
        # One generation, wave size or mode.
        ("canonicalize.f32(x) => v_max_f32 x, x", "on gfx600"),
        ("canonicalize.f32(x) => x", "preserve-sign"),
        ("fmul.f32(x, 0.5) => y = v_mul_f32 x, 0.5; v_mul_f32 y, 1.0", "denormal-fp-math-f32=ieee,preserve-sign"),
        ("fadd.f32(once fmul(a, b), c) => v_mad_f32 a, b, c", "changes the result"),
        ("minnum.f32(maxnum(x, 0.0), 1.0) => v_max_f32 x, x clamp", "amdgpu-dx10-clamp=false"),
        ("amdgcn.permlane64.i32(x) if gfx11+ => x", "+wavefrontsize64"),
        ("fptrunc.round.f16.f32(x, mode) => v_cvt_f16_f32 x", "mode = "),
        # A missing flag, a NaN's sign, and a shift that is poison in the IR but not in the code.
        ("fsub.f32(0.0, x) => fneg(x)", "the code -0.0"),
        ("fcmp.ult.f32(a, b) => fcmp.olt.f32(a, b)", "NaN"),
        ("fadd.f32(once contract fmul(a, b), c) if gfx9+ => fma(a, b, c)", "changes the result"),
        ("icmp.ult.i32(add(x, 5), 5) => false", "the IR gives true"),
        # The upper half of a 16-bit value's register, and a predicate that analyses the graph.
        ("zext.i32.i16(low(x)) => keep(x)", "changes the result"),
        ("mul.i32(fits_u24 a, fits_u24 b) if vector => v_mul_i32_i24 a, b", "and("),
        # Lanes of a quad.
        (
            "amdgcn.interp.inreg.p10(p, i, p0) if gfx11+ => v_interp_p2_f32 vgpr(p), vgpr(i), vgpr(p0)",
            "changes the result",
        ),
        (
            "amdgcn.update.dpp.i32(_, x, 0x1b, 15, 15, true) => v_mov_b32 x dpp:0x1a bound_ctrl:1",
            "other values elsewhere",
        ),
        ("amdgcn.interp.p1(i, channel, attribute, m) => v_interp_p1_f32 i attr:attribute chan:0 m0:m", "channel = 1"),
    ],
)
def test_solver_counterexample_is_replayed(rule, expected_text):
    attempt, diagnostic = run_prover(rule)
    assert attempt.obstacle is not None
    assert expected_text in diagnostic


@pytest.mark.parametrize(
    "rule",
    [
        "fsub.f32(0.0, x) if nsz => fneg(x)",
        "fcmp.ult.f32(a, b) if nnan => fcmp.olt.f32(a, b)",
        "fadd.f32(once contract fmul(a, b), c) if contract, gfx9+ => fma(a, b, c)",
        "icmp.ult.i32(nuw add(x, 5), 5) => false",
        "phase combine\nrule mine: nuw add.i32(nuw add(x, 7), 5) => add(x, 12)",
        "canonicalize.f32(x) if gfx9+ => v_max_f32 x, x",
        "fadd.f32(once fmul(a, b), c) if flushes_f32 => v_mad_f32 a, b, c",
        "fneg.f32(once fmul(a, b)) => v_mul_f32 neg(a), b",
        "shl.i32(x, n) if vector => v_lshlrev_b32 n, x",
        "amdgcn.update.dpp.i32(_, x, 0xe4, 15, 15, true) => x",
    ],
)
def test_correct_rule_is_proved(rule):
    attempt, diagnostic = run_prover(rule)
    assert (attempt.obstacle, diagnostic) == (None, "")


@pytest.mark.parametrize(
    "rule",
    [
        "zext.i32.i16(x) => dword(x)",  # the upper half is unspecified
        "icmp.eq.i16(a, b) if vector => v_cmp_eq_u32 a, b",
        "shl.i32(widen(x), 16) => 0",  # undef is not poison
        "fabs.f32(fmul(x, x)) => v_mul_f32 x, x",  # the hardware's NaN may be negative
        "fshl.i32(x, x, n) => or(shl(x, and(n, 31)), lshr(x, sub(32, and(n, 31))))",  # a shift by 32 is poison
        "fsub.f32(p @ fmuladd(a, b, c), fma(a, b, c)) => fsub(fma(a, b, c), p)",
        # The result inherits nuw although the inner sum may wrap, or nsz, which frees the sign of a zero operand.
        "phase combine\nrule mine: nuw add.i32(add(x, 7), 5) => add(x, 12)",
        "phase combine\nrule mine: fadd.f16(fdiv(1.0, x), -0.0) => fdiv(1.0, x)",
        "amdgcn.wqm.i32(x) => keep(x)",
        "amdgcn.permlane16.i32(_, x, low, high, true, const _) => v_permlane16_b32 x, low, high, undef",
        "amdgcn.ballot.i32(c) => s_mov_b32 c",  # the bits of disabled lanes are unspecified
        "amdgcn.readfirstlane.i32(x) => v_readlane_b32 x, 0",
        # A disabled source lane reads as 0, and neg then makes that -0.0.
        "amdgcn.update.dpp.i32(_, Mods x, quad_perm control, 15, 15, true) => v_mov_b32 x dpp:control bound_ctrl:1",
        "amdgcn.strict.wqm.i32(amdgcn.update.dpp(_, p @ amdgcn.lds.param.load(_, _, _), 0, 15, 15, _))"
        " => v_mov_b32 p dpp:0 bound_ctrl:1",
    ],
)
def test_rule_that_needs_an_unstated_assumption_is_not_proved(rule):
    assert run_prover(rule)[0].obstacle is Obstacle.UNCONFIRMED_COUNTEREXAMPLE


@pytest.mark.parametrize(
    "rule",
    [
        "add.i32(a, from_32 below_32 k) => a",
        "add.i32(once mul(a, b), c) if not optimizing => a",
        "shl.i32(a, from_32 k) => a",
    ],
)
def test_vacuous_rule_is_not_proved(rule):
    assert run_prover(rule)[0].obstacle is Obstacle.UNSATISFIABLE_CONDITIONS


def check_one_rule(rule, **settings):
    (result,) = check_rules(f"rule mine: {rule}", settings=CheckSettings(probes=1, **settings))
    return result


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("load.lds.b32(at) => ds_load_b32 at", Obstacle.MEMORY_EFFECT),
        ("exp2.f16(x) => amdgcn.exp2(x)", Obstacle.APPROXIMATE_OPERATION),
        ("fdiv.f32(1.0, x) if afn => amdgcn.rcp(x)", Obstacle.APPROXIMATE_OPERATION),
        ("mul.i32(add(a, b), c) => add(mul(a, c), mul(b, c))", Obstacle.TIMEOUT),
    ],
)
def test_unproved_rule_reports_reason(rule, reason):
    result = check_one_rule(rule, timeout=0.2)
    assert (result.verdict, result.reason) == (Verdict.TESTED, reason)


def test_unknown_predicate_or_instruction_gives_tested(monkeypatch):
    rule = "mul.i32(x, power_of_two k) if vector => v_lshlrev_b32 cttz(k, true), x"
    assert check_one_rule(rule).verdict is Verdict.PROVED
    with monkeypatch.context() as patch:
        patch.delitem(predicates.PREDICATE_MODELS, "power_of_two")
        result = check_one_rule(rule)
        assert (result.verdict, result.reason) == (Verdict.TESTED, Obstacle.NOT_MODELLED)
        assert "'power_of_two'" in result.detail
    concrete = SEMANTICS["v_lshlrev_b32"]
    numpy_only = type(concrete)(concrete.results, concrete.sources, lambda *x: np.asarray(concrete.function(*x)))
    monkeypatch.setitem(SEMANTICS, "v_lshlrev_b32", numpy_only)
    result = check_one_rule(rule)
    assert (result.verdict, result.reason) == (Verdict.TESTED, Obstacle.NOT_MODELLED)


def test_small_inputs_are_enumerated_after_a_timeout(monkeypatch):
    monkeypatch.setattr(search, "solve_script", lambda *args: Solution(Status.TIMEOUT, {}))
    result = check_one_rule("fmul.f16(x, 2.0) if gfx9+ => v_add_f16 x, x")
    assert (result.verdict, result.detail) == (Verdict.PROVED, "by enumeration")
    wrong = "icmp.ult.i16(mul(x, 12345), 1) => icmp.ule.i16(mul(x, 12345), 1)"
    assert "x = 0x" in run_prover(wrong)[1]
    assert check_one_rule("fmul.f32(x, 2.0) => v_add_f32 x, x").reason is Obstacle.TIMEOUT


ONLY_32_BITS = ("exact_half", "splat", "short_magic", "divisor")


@pytest.mark.parametrize(
    "name",
    [name for name, x in builtins.PREDICATES.items() if x.needs_constant and name in predicates.PREDICATE_MODELS],
)
def test_constant_predicate_model_matches_the_matcher(name):
    types = ["i32", "f32"] + ["i16", "f16", "i64", "f64"] * (name not in ONLY_32_BITS)
    for type, mcpu in itertools.product(types, ("gfx700", "gfx900", "gfx1100") if "dpp" in name else ("gfx1100",)):
        width, target = int(type[1:]), make_target(mcpu)
        candidates = tuple(sorted({*values.get_constant_candidates(type), *range(0x200), 0x3C003C00 % (1 << width)}))
        expected = values.filter_constants(candidates, width, (PredicateTest(name, False),), target)
        constant = make_input("k", f"u{width // 8}")
        subject = predicates.Subject(Environment([target]), GraphValue.from_bits(constant), False, type)
        model = predicates.PREDICATE_MODELS[name]
        inputs = {
            constant.serial: np.array(candidates, constant.dtype),
            DISABLES_OPTIMIZATION.serial: np.zeros(1, bool),
        }
        holds = np.broadcast_to(evaluate_terms([model.get_fact(subject)], inputs)[0], (1, len(candidates)))[0]
        actual = {candidate for candidate, is_true in zip(candidates, holds, strict=True) if is_true}
        assert actual == set(expected) if model.is_exact else actual >= set(expected), (type, actual ^ set(expected))


@pytest.mark.parametrize("rounding", range(4))
def test_lemmas_are_valid_in_ieee_arithmetic(rounding):
    inputs = [make_input(name, np.uint16) for name in "abcxyz"]
    a, b, c, x, y, z = [term.view(np.float16) for term in inputs]
    roots = [floats.compute_fma(*operands, rounding) for operands in ((a, b, c), (x, y, z))]
    roots += [
        function(*pair, rounding)
        for function in (floats.add_floats, floats.multiply_floats)
        for pair in ((a, b), (x, y))
    ]
    roots += [np.floor(a), floats.compute_ldexp(a, make_term(3, np.int32), rounding), a.astype(np.float32)]
    facts = lemmas.list_nan_lemmas(roots) + lemmas.list_symmetry_lemmas(roots)
    # Few magnitudes, so that the premises often hold: zero, two denormals, 1, 1.33, the maximum, infinity, NaN.
    random = np.random.default_rng(rounding)
    magnitudes = [0, 1, 0x3FF, 0x3C00, 0x3D55, 0x7BFF, 0x7C00, 0x7E00]
    columns = {
        term.serial: (random.choice(magnitudes, (1 << 15, 1)) | random.choice([0, 0x8000], (1 << 15, 1))).astype(
            np.uint16
        )
        for term in inputs
    }
    assert len(facts) > 10
    assert all(holds.all() for holds in evaluate_terms(facts, columns))
