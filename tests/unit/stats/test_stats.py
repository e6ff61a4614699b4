"""`irlower stats`: metrics, the cycle model, the JSON format and comparisons."""

import json
import subprocess
import sys
from pathlib import Path

import llvm_tools
import pytest
from paths import CORPUS, ROOT
from shader_tools import CORPUS_DIRECTORIES, REPRESENTATIVE_PROCESSORS, make_shader

import irlower
from irlower.emit.metrics import METRICS, compute_metrics
from irlower.mc.asm_parser import parse_assembly
from irlower.stats.compare import ReportComparison
from irlower.stats.formatting import format_comparison, format_side_by_side
from irlower.stats.report import ShaderStats, StatsReport, parse_report
from irlower.target.subtarget import make_target

# A report in format version 1. Do not edit it: users' stored reports must stay readable.
VERSION_1_REPORT = Path(__file__).parent / "data" / "stats-version-1.json"
SCRIPT = ROOT / "scripts" / "code_quality.py"
SQUARE = make_shader("float(float) fmul float %a, %a")
QUOTIENT = make_shader("float(float, float) fdiv float %a, %b")


def compute_stats(text, target="gfx1100"):
    """Return the metrics of the `;`-separated instructions in `text`."""
    gpu, _, mattr = target.partition(" ")
    (code,) = parse_assembly(".type f,@function\nf:\n" + text.replace(";", "\n")).functions.values()
    return compute_metrics(code, make_target(gpu, mattr))


def test_vopd_counts_once_and_hints_count_separately():
    stats = compute_stats(
        "s_clause 0x1; v_dual_mul_f32 v0, v1, v2 :: v_dual_mov_b32 v3, 0x1234; .LBB0_1:;"
        "s_delay_alu instid0(VALU_DEP_1); s_endpgm"
    )
    assert (stats["instructions"], stats["hints"], stats["code_size"]) == (2, 2, 24)


@pytest.mark.parametrize(
    ("line", "is_overhead"),
    [
        ("s_waitcnt vmcnt(0)", True),
        ("s_nop 1", True),
        ("s_mov_b32 m0, 0", True),
        ("s_mov_b64 s[0:1], exec", True),
        ("s_wqm_b32 exec_lo, exec_lo", True),
        ("s_and_b32 exec_lo, exec_lo, s1", True),
        ("v_mov_b16_e32 v0.h, v1.l", True),
        ("v_dual_mov_b32 v0, s1 :: v_dual_mov_b32 v1, v2", True),
        ("v_dual_mov_b32 v0, s1 :: v_dual_add_f32 v1, v2, v3", False),
        ("v_mov_b32_e32 v0, 1.0", False),
        ("v_mov_b32_dpp v0, v1 row_mirror", False),
        ("s_wqm_b32 s0, vcc_lo", False),
        ("s_and_b32 s0, s0, s1", False),
    ],
)
def test_overhead_classification(line, is_overhead):
    assert compute_stats(line)["overhead"] == is_overhead


@pytest.mark.parametrize(
    ("target", "text", "vgprs", "sgprs", "waves"),
    [
        ("gfx1100", "image_load v[93:96], [v1, v[2:3]], s[8:15]", 97, 16, 12),
        ("gfx1100", "v_cndmask_b32_e64 v95, -|v0|, s3, vcc_lo", 96, 6, 16),
        ("gfx1100 +wavefrontsize64", "v_add_f16_e32 v48.h, 0, v1.l", 49, 0, 12),
        ("gfx1100", 's_add_u32 s0, s0, "v200, s9"@rel32@lo+4', 0, 1, 16),
        ("gfx900", "s_mov_b32 s76, 0", 0, 81, 9),
    ],
)
def test_register_counts_and_occupancy(target, text, vgprs, sgprs, waves):
    stats = compute_stats(text, target)
    assert (stats["vgprs"], stats["sgprs"], stats["waves"]) == (vgprs, sgprs, waves)


ADD = "v_add_f32_e32 v0, v1, v2"
LOAD = "global_load_b32 v4, v0, s[0:1]"
PARAM_LOADS = "lds_param_load v2, attr0.x wait_vdst:15; lds_param_load v3, attr0.y wait_vdst:15"


@pytest.mark.parametrize(
    ("target", "text", "cycles"),
    [
        ("gfx1100", f"{ADD}; v_add_f32_e32 v3, v1, v2", 2),
        ("gfx1100", f"{ADD}; s_delay_alu instid0(VALU_DEP_1); v_add_f32_e32 v3, v0, v2", 5 + 1),
        ("gfx1100", f"{ADD}; v_fmac_f32_e32 v0, v3, v3", 5 + 1),
        ("gfx1100", f"{ADD}; global_store_b32 v0, v1, s[0:1]", 5 + 1),
        ("gfx1100", f"{ADD}; v_dual_mov_b32 v4, v1 :: v_dual_mov_b32 v5, v0", 5 + 1),
        ("gfx1100 +wavefrontsize64", f"{ADD}; v_add_f32_e32 v3, v0, v2", 6 + 2),
        ("gfx1100", "v_mov_b32_dpp v0, v1 row_mirror; v_mov_b32_e32 v2, v0", 6 + 1),
        ("gfx1100", "v_rcp_f32_e32 v0, v1; v_rcp_f32_e32 v2, v1", 4 + 1),
        ("gfx1100", "v_rcp_f32_e32 v0, v1; s_waitcnt_depctr depctr_va_vdst(0)", 10 + 1),
        ("gfx1100", "v_mul_lo_u32 v0, v1, v1; s_endpgm", 4 + 1),
        ("gfx1100", "s_add_i32 s0, s1, s2; s_add_i32 s0, s0, 1", 2 + 1),
        ("gfx1100", f"{LOAD}; s_endpgm", 2),
        ("gfx1100", f"{LOAD}; {LOAD}; s_waitcnt vmcnt(1)", 320 + 1),
        ("gfx1100", f"{LOAD}; s_waitcnt vmcnt(0); {LOAD}; s_waitcnt vmcnt(0)", 2 * 321),
        ("gfx1100", f"{LOAD}; s_load_b32 s4, s[0:1], 0x0; s_waitcnt lgkmcnt(0)", 1 + 30 + 1),
        ("gfx1100", f"{PARAM_LOADS}; v_interp_p10_f32 v4, v2, v0, v2 wait_exp:1", 20 + 1),
        ("gfx1100", f"{PARAM_LOADS}; v_interp_p10_f32 v4, v3, v0, v3 wait_exp:0", 21 + 1),
        ("gfx1100", f"{ADD}; lds_param_load v1, attr0.x wait_vdst:0", 5 + 1),
        ("gfx1100", "global_store_b32 v0, v1, s[0:1]; s_waitcnt vmcnt(0)", 2),
        ("gfx900", "global_store_dword v0, v1, s[0:1]; s_waitcnt vmcnt(0)", 320 + 4),
        ("gfx1200", "image_sample v0, v0, s[0:7], s[8:11]; s_wait_loadcnt 0x0", 2),
        ("gfx1200", "image_sample v0, v0, s[0:7], s[8:11]; s_wait_samplecnt 0x0", 320 + 1),
        ("gfx1200", f"{LOAD}; ds_load_b32 v5, v0; s_wait_loadcnt_dscnt 0x100", 1 + 20 + 1),
        ("gfx900", f"{ADD}; v_rcp_f32_e32 v0, v0; s_nop 2", 4 + 16 + 3 * 4),
    ],
)
def test_cycle_estimate(target, text, cycles):
    assert compute_stats(text, target)["cycles"] == cycles


def read_corpus_shaders(gpu):
    directory = next(name for name, gpus in CORPUS_DIRECTORIES.items() if gpu in gpus)
    names = ("virtual-texture-grad", "oit-sort-local-array", "subgroup-wave-heatmap", "uber-material")
    return [(CORPUS / "shaders" / directory / f"{name}.ll").read_text() for name in names]


@pytest.mark.parametrize("gpu", REPRESENTATIVE_PROCESSORS)
def test_code_size_matches_encoded_length(gpu):
    for ir in read_corpus_shaders(gpu):
        (function,) = irlower.compile(ir, gpu).functions
        assert function.stats["code_size"] == len(function.code)
        assert 0 < function.stats["vgprs"] <= function.settings["VGPRS"]


@pytest.mark.parametrize("gpu", REPRESENTATIVE_PROCESSORS)
def test_llc_instruction_sizes_match_llvm_mc(gpu):
    wave_size = irlower.compile(read_corpus_shaders(gpu)[0], gpu).functions[0].settings["WAVE_SIZE"]
    listings = [
        parse_assembly(llvm_tools.run_llc(ir, gpu, triple="amdgcn-mesa-mesa3d")) for ir in read_corpus_shaders(gpu)
    ]
    statements = [each for listing in listings for code in listing.functions.values() for each in code.statements]
    statements = [statement for statement in statements if ".LBB" not in statement.text]
    encoded = llvm_tools.assemble_with_encodings("\n".join(statement.text for statement in statements), gpu, wave_size)
    target = make_target(gpu)
    for statement, (_, code) in zip(statements, encoded, strict=True):
        assert statement.compute_size(target) == len(code), statement.text


@pytest.mark.parametrize("triple", ["amdgcn", "amdgcn--amdpal"])
def test_spills_are_counted(triple):
    loads = [f"%v{i} = load volatile <16 x i32>, ptr addrspace(1) %a" for i in range(17)]
    stores = [f"store volatile <16 x i32> %v{i}, ptr addrspace(1) %a" for i in range(17)]
    ir = make_shader("i32(ptr addrspace(1))" + ";".join([*loads, *stores, "freeze i32 0"]))
    (function,) = irlower.compile(ir, mtriple=triple).functions
    assert function.stats["spills"] == function.settings["SPILLED_VGPRS"] >= 16


@pytest.fixture
def shader_directory(tmp_path):
    directory = tmp_path / "shaders"
    (directory / "deep").mkdir(parents=True)
    (directory / "square.ll").write_text(SQUARE)
    (directory / "deep" / "quotient.ll").write_text(QUOTIENT)
    return directory


def test_table_and_json_match_api_stats(run_irlower, shader_directory):
    table, stored = (run_irlower("stats", "shaders"), json.loads(run_irlower("stats", "shaders", "--json").stdout))
    quotient, square = [irlower.compile(ir).functions[0].stats for ir in (QUOTIENT, SQUARE)]
    total = {key: quotient[key] + square[key] for key in square}
    assert [(entry["file"], entry["stats"]) for entry in stored["shaders"]] == [
        ("deep/quotient.ll", quotient),
        ("square.ll", square),
    ]
    assert (stored["format"], stored["version"], stored["totals"]) == ("irlower-stats", 1, total)
    rows = [line.split()[1 - len(METRICS) :] for line in table.stdout.splitlines()[1:4]]
    assert rows == [[str(stats[metric.key]) for metric in METRICS[:-1]] for stats in (quotient, square, total)]
    assert table.exit_code == 0 and "model" in table.stdout


def test_invalid_files_do_not_abort_batch(run_irlower, shader_directory):
    (shader_directory / "bad.ll").write_text("oops")
    (shader_directory / "empty.ll").write_text("")
    run = run_irlower("stats", "shaders", "missing.ll", "--json")
    stored = json.loads(run.stdout)
    assert run.exit_code == 1 and len(stored["shaders"]) == 2
    assert [failure["file"] for failure in stored["failures"]] == ["bad.ll", "empty.ll", "missing.ll"]
    assert "bad.ll:1:1: error" in run.stderr and "3 of 5 files failed" in run.stderr


def test_files_with_same_basename_are_distinguished(run_irlower, shader_directory):
    (shader_directory / "deep" / "square.ll").write_text(QUOTIENT)
    run = run_irlower("stats", "--json", "shaders/square.ll", "shaders/deep/square.ll", "./shaders/square.ll")
    assert [entry["file"] for entry in json.loads(run.stdout)["shaders"]] == [
        "shaders/square.ll",
        "shaders/deep/square.ll",
    ]


def test_control_characters_in_names_are_escaped(run_irlower):
    ir = SQUARE.replace("@main", r'@"\1B[2J; x"')
    for arguments in ([], ["--diff"]):
        run = run_irlower("stats", *arguments, stdin=ir)
        assert "\x1b" not in run.stdout + run.stderr and r"\1B[2J; x" in run.stdout


def test_baseline_comparison_after_directory_rename(run_irlower, shader_directory, tmp_path):
    stored = run_irlower("stats", "shaders", "--json").stdout
    (tmp_path / "old.json").write_bytes(b"\xef\xbb\xbf" + stored.replace("\n", "\r\n").encode())
    moved = shader_directory.rename(tmp_path / "moved")
    assert "No shader is affected, of 2." in run_irlower("stats", moved, "--against", "old.json").stdout
    (moved / "square.ll").write_text(QUOTIENT)
    (moved / "new.ll").write_text(SQUARE)
    run = run_irlower("stats", moved, "--against=old.json")
    assert run.exit_code == 0 and "Totals from 1 (50.00% of 2) affected shaders:" in run.stdout
    assert "Instrs: square.ll: " in run.stdout and "only after: new.ll" in run.stdout


def test_comparison_reports_split_percentages_and_worst_regressions():
    def make_report(*metrics):
        stats = [{"instructions": count, "waves": waves} for count, waves in metrics]
        return StatsReport("c", [ShaderStats(f"{i}.ll", "main", "gfx1100", 32, entry) for i, entry in enumerate(stats)])

    old = make_report((100, 16), (10, 12), (90, 16), (500, 16))
    new = make_report((80, 12), (15, 16), (99, 16), (500, 16))
    assert format_comparison(ReportComparison(old, new), max_regressions=1)[3:-2] == [
        "Totals from 3 (75.00% of 4) affected shaders:",
        "Instrs: 200 -> 194 (-3.00%); split: -10.00%, +7.00%; 1 helped, 2 hurt",
        "Waves: 44 -> 44 (+0.00%); split: +9.09%, -9.09%; 1 helped, 1 hurt",
        "",
        "Worst regressions:",
        "Instrs: 1.ll: 10 -> 15 (+50.00%)",
        "Waves: 0.ll: 16 -> 12 (-25.00%)",
    ]


def test_version_1_report_is_readable(run_irlower):
    stored = json.loads(VERSION_1_REPORT.read_text())
    report = parse_report(VERSION_1_REPORT.read_bytes(), "old.json")
    assert [shader.stats for shader in report.shaders] == [entry["stats"] for entry in stored["shaders"]]
    assert report.compute_totals() == stored["totals"] and len(report.failures) == 1
    run = run_irlower("stats", CORPUS / "regressions" / "clamp-nan-order.ll", "--against", VERSION_1_REPORT, "--json")
    assert (run.exit_code, json.loads(run.stdout)["comparison"]["compared"]) == (0, 1)


def test_unknown_keys_and_missing_metrics_are_ignored():
    stored = json.loads(VERSION_1_REPORT.read_text()) | {"later": 1}
    stored["shaders"][0]["stats"] = {"instructions": 5, "later": "x"}
    assert parse_report(json.dumps(stored).encode(), "").shaders[0].stats == {"instructions": 5}


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"version": 1', '"version": 2', "version 2"),
        ('"version": 1', '"version": 1,,', "not JSON"),
        ('"irlower-stats"', '"other"', "not a report"),
        ('"shaders": [', '"shaders": [3, ', "'stats' must be an object"),
        ('"wave_size": 32', '"wave_size": true', "'wave_size' must be a non-negative integer"),
        ('"hints": ', '"hints": -1', "'hints' must be a non-negative integer"),
        ('"version": 1', '"version": ' + "[" * 100_000, "nested"),
        ("clamp-nan-order.ll", "other.ll", "nothing to compare"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_baseline_is_rejected(run_irlower, tmp_path, old, new, expected_message):
    (tmp_path / "old.json").write_text(VERSION_1_REPORT.read_text().replace(old, new))
    run = run_irlower("stats", CORPUS / "regressions" / "clamp-nan-order.ll", "--against", "old.json")
    assert (run.exit_code, run.stdout) == (1, "") and expected_message in run.stderr


def test_llvm_comparison_reports_baseline_failures(run_irlower, shader_directory):
    (shader_directory / "calls.ll").write_text(
        make_shader("float(float) call amdgpu_gfx float @helper(float %a)")
        + "define amdgpu_gfx float @helper(float %a) noinline {\n"
        "  %r = fmul float %a, %a\n  ret float %r\n}"
    )
    # LLVM's back end aborts because it cannot select @unused, which irlower does not compile.
    (shader_directory / "aborts.ll").write_text(
        SQUARE + "define double @unused(double %a) {\n  %r = call double @llvm.tan(double %a)\n  ret double %r\n}"
    )
    run = run_irlower("stats", "shaders", "--against", "llvm", "--json")
    comparison = json.loads(run.stdout)["comparison"]
    assert (run.exit_code, comparison["compared"]) == (0, 2)
    assert [failure["file"] for failure in comparison["baseline"]["failures"]] == ["aborts.ll", "calls.ll"]
    assert "aborts.ll: not compared: LLVM's back end failed" in run.stderr
    llvm_stats = {entry["file"]: entry["stats"] for entry in comparison["baseline"]["shaders"]}
    assert (llvm_stats["square.ll"]["instructions"], llvm_stats["square.ll"]["code_size"]) == (1, 4)


def test_diff_shows_both_listings_and_metrics(run_irlower):
    run = run_irlower("stats", "--diff", CORPUS / "shaders" / "gfx1100-w32" / "gouraud.ll")
    lines = run.stdout.splitlines()
    assert run.exit_code == 0 and "irlower" in lines[0] and "LLVM" in lines[0]
    assert any(line.count("s_endpgm") == 2 for line in lines) and "Instrs: " in run.stdout


def test_listings_are_aligned_by_mnemonic_without_truncation():
    left, right = ["a 1", "b " + "x" * 30 + " " + "y" * 30], ["c", "a 2", "b z"]
    assert [line.split() for line in format_side_by_side(left, right, 80)] == [
        ["|", "c"],
        ["a", "1", "a", "2"],
        ["b", "x" * 30, "b", "z"],
        ["y" * 30],
    ]


@pytest.mark.parametrize("arguments", ["shaders --diff", "--diff --json", "--diff --against x", "-mcpu=gfx0"])
def test_invalid_usage_is_rejected(run_irlower, shader_directory, arguments):
    run = run_irlower("stats", *arguments.split(), stdin=SQUARE)
    assert (run.exit_code, run.stdout) == (2, "")


def test_code_quality_script_reports_every_shader():
    command = [sys.executable, SCRIPT, "--target", "gfx1100-w32"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "| gfx1100-w32 | 48 |" in process.stdout and "| mandelbrot |" in process.stdout


def test_executed_cycles_follow_loop_iterations(run_irlower):
    def measure_loop(trip_count):
        ir = f"""define amdgpu_ps float @f(float %x) {{
        entry:
          br label %loop
        loop:
          %i = phi i32 [0, %entry], [%next, %loop]
          %v = phi float [%x, %entry], [%square, %loop]
          %square = fmul float %v, %v
          %next = add i32 %i, 1
          %done = icmp eq i32 %next, {trip_count}
          br i1 %done, label %exit, label %loop
        exit:
          ret float %square
        }}"""
        report = json.loads(run_irlower("stats", "-O0", "--executed", "--json", "--against=llvm", stdin=ir).stdout)
        assert report["comparison"]["baseline"]["totals"]["executed_cycles"] > trip_count
        return report["totals"]

    short, long = measure_loop(50), measure_loop(60)
    assert short["cycles"] == long["cycles"]
    assert 10 * 32 < long["executed_cycles"] - short["executed_cycles"] < 10 * (32 + short["cycles"])


def test_executed_cycles_equal_static_cycles_without_branches(run_irlower):
    ir = "define amdgpu_ps float @f(float %x) { %r = fdiv float 3.0, %x\n ret float %r }"
    totals = json.loads(run_irlower("stats", "--executed", "--json", stdin=ir).stdout)["totals"]
    assert totals["executed_cycles"] == totals["cycles"]
