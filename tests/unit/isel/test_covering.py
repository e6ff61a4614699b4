"""Selection by cost, and how a user's rules interact with it and with the combine pass."""

import re

import pytest
from paths import ROOT

import irlower
from irlower import api
from irlower.ir.source import load
from irlower.isel.trace import SelectionTrace
from irlower.options import Options

EXAMPLE_PATH = ROOT / "examples" / "greedy-or-optimal.ll"


def make_shader(*lines):
    body = "\n".join(lines)
    return f"define amdgpu_ps float @main(i32 %a, i32 %b) {{\n{body}\n%f = bitcast i32 %r to float\nret float %f\n}}"


def list_opcodes(text, tmp_path=None, rules="", **options):
    if rules:
        (tmp_path / "mine.rules").write_text(rules)
        options["rules"] = [tmp_path / "mine.rules"]
    assembly = irlower.compile(text, verify=True, **options).assembly
    return re.findall(r"\tv_(\w+?)(?:_e32|_e64)? ", assembly)


def test_invalid_selector_is_rejected():
    with pytest.raises(irlower.Error, match="isel is 'optimal' or 'greedy'"):
        irlower.compile(EXAMPLE_PATH.read_text(), isel="fast")


def test_covered_nodes_are_not_emitted():
    traces: dict[str, SelectionTrace] = {}
    source = load(EXAMPLE_PATH.read_text(), "in.ll")
    (function,) = api.compile_to_machine_ir(source, Options(), "select", traces=traces)
    assert [inst.rule for inst in function.blocks[0].insts if inst.rule] == ["v_add_lshl_u32", "v_add3_u32"]
    costs = {match.rule: match.cost for match in traces["main"].selections[3].matches}
    assert costs == {"v_lshl_add_u32": 16, "v_add3_u32": 12, "v_add_nc_u32": 16, "add_with_carry_out": 17}


def test_user_rule_is_selected_despite_higher_cost(tmp_path):
    rules = "rule slow: add.i32(shl(a, 2), b) => scaled = v_mul_lo_u32 a, 4; v_add_nc_u32 scaled, b"
    assert "mul_lo_u32" in list_opcodes(EXAMPLE_PATH.read_text(), tmp_path, rules)


def test_combine_leaves_user_pattern_intact(tmp_path):
    text = make_shader("%p = mul i32 %a, 8", "%r = add i32 %p, %b")
    rules = "rule mine: add.i32(mul(a, literal k), b) => v_mad_u32_u24 a, k, b"
    assert list_opcodes(text, tmp_path, rules.replace("literal ", "")) == ["mad_u32_u24"]
    assert list_opcodes(text, tmp_path, rules) == ["lshl_add_u32"]


def test_combine_applies_where_user_condition_fails(tmp_path):
    rules = "rule mine: mul.i32(a, b) if scalar => s_mul_i32 a, b"
    assert list_opcodes(make_shader("%r = mul i32 %a, 8"), tmp_path, rules) == ["lshlrev_b32"]


def test_user_rule_matches_canonical_form(tmp_path):
    rules = "rule mine: sub.i32(a, b) => v_mul_lo_u32 a, b"
    assert list_opcodes(make_shader("%r = sub i32 %a, 5"), tmp_path, rules) == ["add_nc_u32"]


def test_combine_reaches_fixed_point_after_use_count_drops(tmp_path):
    text = make_shader("%x = xor i32 %a, %b", "%y = ashr i32 %x, 1", "%z = and i32 %x, 0", "%r = or i32 %y, %z")
    assert list_opcodes(text, tmp_path, "phase combine\nrule mine: ashr.i32(once xor(_, b), 1) => b") == ["mov_b32"]


def test_combine_rule_can_be_disabled():
    text = make_shader("%r = mul i32 %a, 8")
    assert list_opcodes(text, disable_rules=["mul_by_power_of_two"]) == ["mul_lo_u32"]


def test_user_names_shadow_builtin_names(tmp_path):
    rules = "operand Count: x => 7\nrule v_lshlrev_b32: ashr.i32(a, Count n) => v_lshrrev_b32 n, a"
    (tmp_path / "mine.rules").write_text(rules)
    text = make_shader("%x = shl i32 %a, %b", "%r = ashr i32 %x, %b")
    assembly = irlower.compile(text, rules=[tmp_path / "mine.rules"]).assembly
    assert "v_lshlrev_b32_e32 v0, v1, v0" in assembly
    assert "v_lshrrev_b32_e32 v0, 7, v0" in assembly


def test_explain_lists_competing_tiles(run_irlower):
    output = run_irlower("explain", str(EXAMPLE_PATH), "--value", "%address").stdout
    assert "its tree costs 12; with rule v_lshl_add_u32, which has priority, it would cost 16" in output
    assert re.search(r"v_add3_u32: cost 12, covering .*%base.* \(chosen\)", output)
