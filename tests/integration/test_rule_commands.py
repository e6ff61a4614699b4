"""`irlower rules list` and `irlower rules coverage`, and the reference page."""

import json
import re
import subprocess
import sys

import pytest
from paths import ROOT

from irlower.isel.rule_set import load_builtin_rules

REFERENCE_PAGE = ROOT / "docs" / "rule-language.md"
SHADER = """define amdgpu_ps float @f(float %a, float %b) {
  %x = fmul float %a, %b
  %y = fmul float %x, %b
  %r = call float @llvm.round.f32(float %y)
  ret float %r
}"""


@pytest.mark.parametrize(
    ("search_terms", "included_rule", "excluded_rule"),
    [
        (["p10_HIGH"], "p10_high", "p10_low"),
        (["llvm.amdgcn.interp.inreg.p10.f16"], "p10_low", "p10"),
        (["@llvm.amdgcn.interp.inreg.p10"], "p10_negated", "p10_low"),
        (["llvm.fma.f32"], "v_fma_f32", "v_fma_f16"),
        (["llvm.uadd.with.overflow.i32"], "uadd_overflow_32", "uadd_sat_32"),
        (["llvm.amdgcn.image.sample.l.2d.v4f32.f32"], "image_sample_l", "image_sample_lz"),
        (["llvm.amdgcn.raw.buffer.load.f32"], "buffer_load_b32", "buffer_store_b32"),
        (["llvm.amdgcn.s.buffer.load.i32"], "s_buffer_load_b32", "buffer_load_b32"),
        (["llvm.amdgcn.exp.f32"], "export", "exp"),
        (["v_interp_p2_f32_e32", "gfx900"], "legacy_p2", "p2"),
        (["global_load_dwordx2"], "global_load_b64", "global_load_b32"),
        (["s_and_b64"], "and_masks", "or_masks"),
        (["interp", "stoney"], "legacy_p1_f16_16_banks", "legacy_p1_f16"),
        (["interp", "-mcpu=gfx803"], "legacy_p1_f16", "legacy_p1_f16_16_banks"),
        (["vinterp.rules", "gfx12"], "param_load", "legacy_mov"),
    ],
)
def test_search_filters_rules(run_irlower, search_terms, included_rule, excluded_rule):
    names = run_irlower("rules", "list", "--names", *search_terms).stdout.split()
    assert included_rule in names
    assert excluded_rule in load_builtin_rules().rules and excluded_rule not in names


def test_empty_query_lists_all_rules(run_irlower):
    assert sorted(run_irlower("rules", "list", "--names").stdout.split()) == sorted(load_builtin_rules().rules)


def test_listing_shows_location_targets_and_text_in_priority_order(run_irlower, tmp_path):
    (tmp_path / "mine.rules").write_text("rule mine: floor.f64(a) if gfx9+ =>\x1c a # no\n")
    run = run_irlower("rules", "list", "floor.f64", "--rules=mine.rules", "--disable-rule=mine")
    assert "# mine.rules:1, gfx9 to gfx12, disabled\nrule mine: floor.f64(a) if gfx9+ =>" in run.stdout
    assert run.stdout.index("rule mine") < run.stdout.index("rule v_floor_f64") < run.stdout.index("rule floor_f64")
    assert "\x1c" not in run.stdout


def test_search_without_matches_fails(run_irlower):
    run = run_irlower("rules", "list", "p10_hihg")
    assert run.exit_code == 1
    assert "did you mean 'p10_high'" in run.stderr


def test_coverage_counts_direct_and_nested_matches(run_irlower, tmp_path):
    (tmp_path / "shaders" / "deeper").mkdir(parents=True)
    (tmp_path / "shaders" / "a.ll").write_text(SHADER)
    (tmp_path / "shaders" / "deeper" / "b.ll").write_text(SHADER)
    run = run_irlower("rules", "coverage", "shaders", "-mcpu=gfx1100")
    counts = {name: int(count) for count, name in re.findall(r"(\d+)  (\w+)  \(", run.stdout)}
    assert run.exit_code == 0
    assert (counts["v_mul_f32"], counts["round_f32"], counts["v_trunc_f32"]) == (4, 2, 2)
    assert re.search(rf"\n{len(counts)} of \d+ rules fired in 2 files\n$", run.stdout)

    unfired = run_irlower("rules", "coverage", "shaders", "-mcpu=gfx1100", "--unfired").stdout
    assert "  p10  " in unfired
    assert "  v_mul_f32  " not in unfired and "  legacy_p1  " not in unfired


def test_coverage_continues_after_invalid_file(run_irlower, tmp_path):
    (tmp_path / "a.ll").write_text("nonsense")
    (tmp_path / "b.ll").write_text(SHADER)
    run = run_irlower("rules", "coverage", ".")
    assert run.exit_code == 1
    assert "a.ll:1:1: error" in run.stderr
    assert "in 1 file; 1 more did not compile" in run.stdout


def test_reference_tables_are_up_to_date():
    script = ROOT / "scripts" / "update_rule_reference.py"
    process = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("rules", re.findall(r"```rules\n(.*?)```", REFERENCE_PAGE.read_text(), re.DOTALL))
def test_reference_example_rules_pass(run_irlower, tmp_path, rules):
    (tmp_path / "page.rules").write_text(rules)
    run = run_irlower("rules", "check", "page.rules", "--probes=6")
    assert run.exit_code == 0, run.stdout + run.stderr


def test_reference_counterexample_matches_output(run_irlower, monkeypatch):
    def strip_line_numbers(text):
        return re.sub(r"(patterns/[\w/]+\.rules):\d+", r"\1", text)

    command, expected = re.search(
        r"```console\n\$ irlower (rules check .*?)\n(.*?)```", REFERENCE_PAGE.read_text(), re.S
    ).groups()
    monkeypatch.chdir(ROOT)
    run = run_irlower(*command.split())
    assert strip_line_numbers(run.stderr + run.stdout) == strip_line_numbers(expected)


def test_each_file_is_graded_on_its_own(run_irlower, tmp_path):
    (tmp_path / "alice.rules").write_text("rule answer: and.i32(a, b) if vector => v_and_b32 a, b")
    (tmp_path / "bob.rules").write_text("rule answer: and.i32(a, b) if vector => v_or_b32 a, b")
    (tmp_path / "carol.rules").write_text("not a rule file")
    files = ["alice.rules", "bob.rules", "carol.rules"]
    run = run_irlower("rules", "check", *files, "--json", "--probes=2", "-mcpu=gfx1100")
    verdicts = {result["file"]: result["verdict"] for result in json.loads(run.stdout)["rules"]}
    assert verdicts == {"alice.rules": "proved", "bob.rules": "wrong", "carol.rules": "invalid"}
