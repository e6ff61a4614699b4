"""Semantics of valid rule files: priority, syntax variants and generated code."""

import re
import subprocess
import sys

import pytest
from paths import ROOT

import irlower
from irlower.ir.source import load
from irlower.isel.rule_set import load_builtin_rules
from irlower.options import Options
from irlower.rule_check.coverage import count_fired_rules
from irlower.rules.codegen import generate_matcher_module
from irlower.rules.parser import parse_rules
from irlower.rules.rule_set import RuleSet
from irlower.sim import Verdict, check_source

MUL_BY_TWO_RULE = "# twice\nrule mine: fmul.f32(Mods x, 2.0) if vector\n  => v_add_f32 x, x  # sum\n"


def make_shader(*lines):
    return "define amdgpu_ps float @f(float %a, float %b) {\n" + "\n".join(lines) + "\nret float %r}"


MUL_BY_TWO_IR = make_shader("%n = fneg float %a", "%r = fmul float %n, 2.0")


def get_priority_order(*rules):
    ruleset = RuleSet([parse_rules("\n".join(f"rule {rule} => a" for rule in rules), "mine.rules")])
    (patterns,) = ruleset.by_root.values()
    return "".join(pattern.name for pattern in patterns)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["g: fadd.f32(a, b)", "s: fadd.f32(fneg(a), b)"], "sg"),
        (["g: fadd.f32(a, b) if once, scalar", "s: fadd.f32(fneg(a), b)"], "sg"),
        (["g: fadd.f32(a, const k)", "s: fadd.f32(a, 1.0)"], "sg"),
        (["g: fadd.f32(a, b)", "s: fadd.f32(a, a)"], "sg"),
        (["g: fadd.f32(a, b) if nsz", "s: fadd.f32(a, b) if nsz, once"], "sg"),
        (["g: fadd.f32(a, b)", "s: fadd.f32(a, b) if gfx9+"], "sg"),
        (["g: fadd.f32(a, b)", "s: fadd.f32(a, b) if lds_16_banks"], "sg"),
        (["g: fadd.f32(fneg(a), b)", "s: fadd.f32(fabs(b), fneg(a))"], "sg"),
        (["x: fadd.f32(a, b) if scalar", "y: fadd.f32(a, b) if vector"], "xy"),
        (["x: fadd.f32(a, b) if gfx6-gfx8", "y: fadd.f32(a, b) if gfx9+"], "xy"),
        (["x: fadd.f32(a, 1.0)", "y: fadd.f32(a, 2.0)"], "xy"),
        (["s: fadd.f32(fneg(a), b)", "g beats s: fadd.f32(a, b)"], "gs"),
        (["z: fneg.f32(a)", "y beats z: fneg.f32(a)", "x beats y: fneg.f32(a)"], "xyz"),
    ],
)  # fmt: skip
def test_rule_priority_order(rules, expected):
    assert get_priority_order(*rules) == expected


def test_relations_on_different_operands_overlap():
    with pytest.raises(irlower.Error, match="overlaps"):
        get_priority_order(
            "x: fshl.i32(a, b, c) if at_most(a, b), once",
            "y: fshl.i32(a, b, c) if not at_most(a, c)",
        )


def test_overlap_error_shows_common_instance():
    with pytest.raises(irlower.Error) as raised:
        get_priority_order("x: fsub.f32(once fneg(a), b)", "y: fsub.f32(a, fmul(b, 2.0))")
    assert [note.strip() for note in raised.value.notes[1:4]] == [
        "%1 = fneg.f32 %0  ; once",
        "%3 = fmul.f32 %2, 2.0",
        "%4 = fsub.f32 %1, %3",
    ]


def test_repeated_variable_excludes_overlap():
    assert get_priority_order("x: fsub.f32(a, a)", "y: fsub.f32(fneg(a), fabs(b))", "z: fsub.f32(a, fneg(a))") == "xyz"


def test_rule_count_per_root_is_limited(monkeypatch):
    monkeypatch.setattr("irlower.rules.overlap.MAX_RULES_PER_ROOT", 2)
    with pytest.raises(irlower.Error, match=r"add\.i32 has 3 rules; the limit is 2"):
        get_priority_order(*[f"r{value}: add.i32(a, {value})" for value in (1, 2, 3)])


def compile_with_rules(tmp_path, rules, ir=MUL_BY_TWO_IR, **options):
    path = tmp_path / "mine.rules"
    path.write_bytes(rules.encode() if isinstance(rules, str) else rules)
    return irlower.compile(ir, rules=[path], verify=True, **options).assembly


@pytest.mark.parametrize(
    "rule_text",
    [
        MUL_BY_TWO_RULE,
        "\ufeff" + MUL_BY_TWO_RULE.replace("\n", "\r\n"),
        MUL_BY_TWO_RULE.replace("\n", "\r"),
        MUL_BY_TWO_RULE.replace(" ", "\t"),
        MUL_BY_TWO_RULE.replace(" ", "\xa0"),
        MUL_BY_TWO_RULE.replace("\n", "  \n\n   "),
        "rule mine:fmul.f32 ( Mods x,2.0e+0 )if vector=>v_add_f32 x,x",
        MUL_BY_TWO_RULE.encode().replace(b"twice", b"caf\xe9"),
        MUL_BY_TWO_RULE.replace("mine", "gfx11_mine"),
    ],
)
def test_formatting_does_not_affect_rule(tmp_path, rule_text):
    assert re.search(r"v_add_f32_e64 v\d+, -v0, -v0", compile_with_rules(tmp_path, rule_text))


def test_user_rule_precedes_builtin_rule_unless_disabled(tmp_path):
    general_rule = "rule mine: fmul.f32(a, b) => v_mul_dx9_zero_f32 a, b"
    assert "v_mul_dx9_zero_f32" in compile_with_rules(tmp_path, general_rule)
    assert "v_mul_dx9_zero_f32" not in compile_with_rules(tmp_path, general_rule, disable_rules=["mine"])


def test_target_directive_applies_until_next_directive(tmp_path):
    rules = f"target gfx6\n{MUL_BY_TWO_RULE}target any\nrule other: fneg.f32(x) => v_xor_b32 x, 0x80000000"
    assert "v_add_f32" in compile_with_rules(tmp_path, rules, mcpu="gfx600")
    assert "v_add_f32" not in compile_with_rules(tmp_path, rules, mcpu="gfx1100")
    assert not parse_rules(rules, "").rules[1].conditions


def test_python_keywords_are_valid_names(tmp_path):
    rules = "rule import: fmul.f32(Mods lambda, n @ 2.0) => s = v_add_f32 lambda, lambda; s"
    assert "v_add_f32" in compile_with_rules(tmp_path, rules)


def test_recursive_matcher_terminates_on_long_chain(tmp_path):
    path = tmp_path / "mine.rules"
    path.write_text("operand Floored: floor(Floored x) => x | x => x\nrule mine: floor.f32(Floored x) => v_floor_f32 x")
    chain = [f"%x{i + 1} = call float @llvm.floor.f32(float %x{i})" for i in range(1500)]
    source = load(make_shader("%x0 = fadd float %a, %b", *chain, "%r = fadd float %x1500, %b"))
    options = Options(rules=(str(path),))
    assert count_fired_rules(source, options)["mine"] == 1500
    assert check_source(source, options, trials=4).verdict is Verdict.PASS


def test_negative_offset_is_signed(tmp_path):
    rules = "rule mine: load.global.b32(add(p, -8), _) => global_load_b32 p, off, off offset:-8"
    ir = """define amdgpu_ps float @f(ptr addrspace(1) %p) {
      %q = getelementptr i8, ptr addrspace(1) %p, i64 -8
      %r = load volatile float, ptr addrspace(1) %q
      ret float %r }"""
    assert "offset:-8" in compile_with_rules(tmp_path, rules, ir)


def test_rule_text_excludes_comments():
    (rule,) = parse_rules(MUL_BY_TWO_RULE, "mine.rules").rules
    assert rule.text == "rule mine: fmul.f32(Mods x, 2.0) if vector\n  => v_add_f32 x, x"


def test_generated_matcher_passes_mypy(tmp_path):
    pytest.importorskip("mypy")
    rules = load_builtin_rules()
    source = generate_matcher_module(rules, list(rules.by_root))
    assert "run_user_rule" not in source  # built-in rules skip the validation of user rules
    (tmp_path / "matcher.py").write_text(source)
    command = ["mypy", "--strict", "--follow-imports=silent", f"--cache-dir={tmp_path / 'cache'}"]
    process = subprocess.run([sys.executable, "-m", *command, tmp_path / "matcher.py"], cwd=ROOT, capture_output=True)
    assert process.returncode == 0, process.stdout.decode()[:2000]


def test_generic_rule_has_one_instance_per_combination():
    text = "rule r_{OP}_{T} for OP in a.b, c\n for (T, K) in (f32, 1), (f16, 2): {OP}.{T}(x) => {K}"
    assert [rule.text for rule in parse_rules(text, "").rules] == [
        "rule r_a_b_f32: a.b.f32(x) => 1",
        "rule r_a_b_f16: a.b.f16(x) => 2",
        "rule r_c_f32: c.f32(x) => 1",
        "rule r_c_f16: c.f16(x) => 2",
    ]
