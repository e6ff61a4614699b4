"""`irlower rules check` on correct, incorrect and invalid rules."""

import json
import re
import subprocess
import sys

import pytest
from paths import ROOT


@pytest.fixture
def check_rules(run_irlower, tmp_path):
    def run_check(rules, *options):
        (tmp_path / "mine.rules").write_text(rules + "\n")
        return run_irlower("rules", "check", "mine.rules", *options)

    return run_check


def test_incorrect_fold_fails_and_fixed_fold_passes(check_rules):
    text = (ROOT / "examples" / "wrong-fold.rules").read_text()
    run = check_rules(text)
    assert run.exit_code == 3
    assert re.match(r"mine.rules:\d+:42: error: rule my_low changes the result\n", run.stderr)
    assert "VINTERPMods p takes `fneg(x) => neg(vgpr(x))` (patterns/lowering/vinterp.rules:" in run.stderr
    assert "p = fneg(0x00003c00), i = 1.0, p0 = 0.0 in every lane" in run.stderr
    assert "the IR gives 1.0, the code -1.0" in run.stderr

    trace_hint = re.search(r"to step through it: irlower rules check mine.rules (.*)", run.stderr)
    traced = check_rules(text, *trace_hint[1].split())
    assert traced.exit_code == 3
    assert "fneg float %p" in traced.stdout
    assert re.search(r"v_interp_p10_f16_f32 v\d+, -v0", traced.stdout)

    fixed_text = text.replace("(VINTERPMods p", "(VINTERPModsLo p").replace("lo(p)", "p")
    assert check_rules(fixed_text, "--probes", "10").exit_code == 0


def test_correct_example_rules_pass(run_irlower):
    run = run_irlower("rules", "check", ROOT / "examples" / "mine.rules", "--probes", "10")
    assert (run.exit_code, run.stderr) == (0, "")
    assert "3 rules: 3 proved" in run.stdout


@pytest.mark.parametrize(
    ("rule", "expected_message"),
    [
        ("fsub.f32(a, b) => v_sub_f32 b, a", r"a = 0.0, b = 1.0 .*\n.* gives -1.0, the code 1.0"),
        ("fadd.f32(a, 0.0) => a", r"a = -0.0 .*\n  the IR gives 0.0, the code -0.0"),
        ("fmul.f16(a, 0.0) => 0.0", r"the code 0.0"),
        ("fsub.f32(a, a) => 0.0", r"NaN"),
        ("fadd.f32(once fmul(a, b), c) if gfx9+ => fma(a, b, c)", r"a = .*, b = .*, c = "),
        ("sdiv.i32(a, 2) => ashr(a, 1)", r"the IR gives \w+, the code \w+"),
        ("icmp.slt.i32(a, b) => icmp.ult.i32(a, b)", r"gives (true|false), the code (t|f)"),
        ("add.i64(a, b) => pack(add(low(a), low(b)), add(high(a), high(b)))", "dword 1 of the"),
        ("lshr.i32(shl(a, const n), n) => and(a, sub(shl(1, n), 1))", r"n = \d+"),
        ("mul.i32(a, fits_u24 b) if vector => v_mul_u32_u24 a, b", r"b = \w+\("),
        ("abs.i32(a, false) if scalar => s_mov_b32 a", r"a = 0xffffffff"),
        ("log2.f32(a) => v_log_f32 a", r"the code"),
        ("sin.f32(a) => amdgcn.sin(fmul(a, 0x3e22f983))", r"on gfx[6-9]"),
        ("store.lds.b32(at, x) => ds_store_b32 at, x offset:4", "for a stored dword"),
        ("load.lds.u8(at) => ds_load_i8 at", r"the code 0xffffff"),
        ("amdgcn.kill(c) => p_kill c inverted:1", r"the IR gives nothing, the code 1"),
        ("amdgcn.wqm.demote(c) => p_kill c", r"dword 0 of the result"),
        ("amdgcn.wqm.i32(x) => x", r"x = amdgcn.ds.swizzle"),
        ("amdgcn.softwqm.i32(x) => x", r"x = amdgcn.ds.swizzle"),
        ("amdgcn.strict.wqm.i32(x) => x", r"x = amdgcn.ds.swizzle"),
        ("amdgcn.strict.wwm.i32(x) => wqm(x)", r"x = amdgcn.ds.swizzle"),
        ("amdgcn.set.inactive.i32(x, other) => x", r"dword 0 of the result"),
        ("amdgcn.live.mask() => true", r"dword 0 of the result"),
        ("amdgcn.readfirstlane.i32(x) => x", r"in lane \d+, and other values elsewhere"),
    ],
)  # fmt: skip
def test_incorrect_rule_reports_counterexample(check_rules, rule, expected_message):
    run = check_rules(f"rule mine: {rule}")
    assert run.exit_code == 3
    assert run.stderr.startswith("mine.rules:1:6: error: rule mine changes the result")
    assert re.search(expected_message, run.stderr), run.stderr


@pytest.mark.parametrize(
    ("rule", "expected_message"),
    [
        ("fadd.f32(a, b) => fadd(b, a)", "without end"),
        ("load.lds.b32(add(at, const k)) => ds_load_b32 at offset:k", "gives no valid code"),
        ("zext.i32.i16(a) => and(add.v2i16(widen(a), 0), 0xffff)", "cannot select add.v2i16"),
    ],
)
def test_rule_that_fails_to_compile_is_reported(check_rules, rule, expected_message):
    run = check_rules(f"rule mine: {rule}")
    assert run.exit_code == 3
    assert expected_message in run.stderr


def test_only_incorrect_rule_is_reported(check_rules):
    rules = "rule right: mul.i32(x, 3) => add(shl(x, 1), x)\nrule wrong: shl.i32(x, 1) => x"
    run = check_rules(rules, "--probes", "5")
    assert run.exit_code == 3
    assert "rule right: proved" in run.stdout
    assert "rule wrong changes" in run.stderr
    assert check_rules(rules, "--rule", "right", "--probes", "5").exit_code == 0


@pytest.mark.parametrize(
    ("rule", "options", "reason"),
    [
        ("add.i32(a, 0) => 5", [], "may simplify its pattern away"),
        ("fneg.f32(fneg(a)) => 0.0", [], "no operand was found to be fneg.f32"),
        ("add.i32(a, from_32 below_32 k) => a", [], "its conditions can never hold"),
        ("amdgcn.s.sleep(time) => s_sleep imm:0", [], "nothing was compared"),
        ("add.i32(a, b) if gfx6 => a", ["-mcpu=gfx900"], "does not apply to this GPU"),
    ],
)
def test_unexercised_rule_does_not_pass(check_rules, rule, options, reason):
    run = check_rules(f"rule mine: {rule}", *options)
    assert run.exit_code == 4
    assert "mine.rules:1: rule mine: not exercised: " in run.stdout
    assert reason in run.stdout
    assert "proved" not in run.stdout


def test_shadowed_rule_is_checked(check_rules):
    rules = "rule first beats mine: fneg.f32(a) => v_xor_b32 a, 0x80000000\n"
    assert check_rules(rules + "rule mine: fneg.f32(a) => a", "--rule", "mine").exit_code == 3


def test_unreachable_alternative_is_reported(check_rules):
    matcher = "operand Twice: fneg(fneg(x)) => neg(x) | x => x\n"
    run = check_rules(matcher + "rule mine: floor.f32(Twice a) => v_floor_f32 a", "--probes", "3")
    assert "no IR was found in which Twice a takes `fneg(fneg(x)) => neg(x)`" in run.stdout


def test_builtin_rule_is_selectable_by_name(run_irlower):
    run = run_irlower("rules", "check", "--rule", "p10_high", "-mcpu=gfx1200", "--probes=4")
    assert run.exit_code == 0
    assert re.search(r"rule p10_high: proved on gfx12\n", run.stdout)


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        (["--rule", "p10_hihg"], 2, "did you mean 'p10_high'"),
        (["-mcpu=gfx110"], 2, "unknown GPU"),
        (["absent.rules"], 1, "cannot read"),
        (["empty.rules"], 1, "no rule here"),
        (["-"], 2, "not from standard input"),
    ],
)
def test_invalid_usage_is_rejected(run_irlower, tmp_path, arguments, exit_code, message):
    (tmp_path / "empty.rules").write_text("# nothing\n")
    run = run_irlower("rules", "check", *arguments)
    assert run.exit_code == exit_code
    assert message in run.stderr


def test_invalid_rule_does_not_hide_the_others(check_rules):
    rules = """rule syntax: add.i32(a, => a
        rule right: mul.i32(x, 3) => add(shl(x, 1), x)
        rule narrow: add.i64(a, b) =>
          v_add_nc_u32 a, b
        rule wrong: shl.i32(x, 1) => x
        rule overlapping: mul.i32(y, 3) => y"""
    run = check_rules(rules, "--probes=1")
    assert run.exit_code == 1
    assert re.findall(r"mine.rules:(\d):\d+: error", run.stderr) == ["1", "6", "4", "5"]
    assert "mine.rules:2: rule right: proved" in run.stdout
    assert "5 rules: 1 proved, 1 wrong, 3 invalid" in run.stdout
    assert check_rules(rules, "--probes=1", "--rule=right").exit_code == 0


def test_json_has_verdict_counterexample_and_time(check_rules):
    rules = "rule right: mul.i32(x, 3) => add(shl(x, 1), x)\nrule wrong: shl.i32(x, 1) => x\n"
    run = check_rules(rules + "rule load: load.lds.b32(at) => ds_load_b32 at", "--json", "--probes=1")
    assert (run.exit_code, run.stderr) == (3, "")
    right, wrong, load = json.loads(run.stdout)["rules"]
    assert (right["verdict"], right["reason"], right["counterexample"]) == ("proved", None, None)
    assert (load["verdict"], load["reason"], load["line"]) == ("tested", "memory effect", 3)
    counterexample = wrong["counterexample"]
    assert (counterexample["inputs"], counterexample["expected"], counterexample["actual"]) == ({"x": "1"}, "2", "1")
    assert "shl i32" in counterexample["ir"]
    assert right["seconds"] > 0


def test_no_mutant_that_changes_a_result_is_proved():
    script = [sys.executable, ROOT / "scripts" / "mutate_rules.py", "--count", "25", "--timeout", "0.5"]
    output = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    counts = {name: int(count) for count, name in re.findall(r"(\d+) ([a-z ]+)", output.rpartition("all: ")[2])}
    assert counts["falsely proved"] == 0
    assert counts["refuted"] >= 8 and counts["refuted"] + counts["caught by probes"] >= 3 * counts["only tested"], (
        output
    )
