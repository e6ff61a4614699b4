"""The differential checker: verdicts and diagnostics."""

# ruff: noqa: E501

import pytest
from click.testing import CliRunner
from sim_tools import check_assembly, load_pixel_shader

from irlower.cli.check import run_command
from irlower.errors import Error
from irlower.ir.source import load
from irlower.sim import Verdict

PASS, WRONG, COULD_NOT_TELL = Verdict.PASS, Verdict.WRONG, Verdict.COULD_NOT_TELL
GPU = "gfx1030"  # no hazard affects these tests on this GPU
TWO_FLOATS = "float %a, float %b"


def test_mismatch_reports_lane_inputs_values_and_defining_line():
    source = load_pixel_shader("i32 %a, i32 %b", "%d = sub i32 %a, %b | %r = bitcast i32 %d to float")
    cases = {"a": [4, 4, 9], "b": [4, 4, 2]}
    report = check_assembly(source, "s_nop 0 | v_subrev_nc_u32 v0, v0, v1 | s_nop 0", GPU, arguments=cases)
    mismatch = report.mismatch
    assert (mismatch.output, mismatch.lane, mismatch.line) == ("return v0", 2, 2)
    assert (mismatch.arguments, mismatch.expected, mismatch.actual) == ({"%a": [9], "%b": [2]}, 7, 2**32 - 7)
    assert "2 | v_subrev_nc_u32 v0, v0, v1" in report.message and "%a = 9, %b = 2" in report.message


def test_unwritten_high_half_is_reported_as_undefined():
    source = load_pixel_shader("i16 %a", "%w = zext i16 %a to i32 | %r = bitcast i32 %w to float")
    report = check_assembly(source, "s_nop 0", GPU)
    assert report.mismatch.undefined_bits == 0xFFFF0000
    assert "bits 0xffff0000 are undefined" in report.message


SAMPLE_SHADER = load_pixel_shader(
    "<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %a",
    "%u = fmul float %a, 2.0 | %r = call float @llvm.amdgcn.image.sample.1d(i32 1, float %u,"
    " <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)",
)
WQM, EXACT = "s_mov_b32 s12, exec_lo | s_wqm_b32 exec_lo, exec_lo", "s_mov_b32 exec_lo, s12"
SAMPLE = "image_sample v0, v0, s[0:7], s[8:11] dmask:1 dim:1d | s_waitcnt vmcnt(0)"
DOUBLE = "v_add_f32 v0, v0, v0"


@pytest.mark.parametrize(
    ("assembly", "verdict"),
    [
        (f"{WQM} | {DOUBLE} | {EXACT} | {SAMPLE}", PASS),
        (f"{WQM} | {DOUBLE} | {SAMPLE} | {EXACT}", PASS),
        (f"{DOUBLE} | {SAMPLE}", WRONG),
        (f"{WQM} | {DOUBLE} | {SAMPLE}", WRONG),
        (f"{WQM} | {DOUBLE} | {EXACT} | {SAMPLE.replace('dmask:1', 'dmask:2')}", WRONG),
        (f"{WQM} | {DOUBLE} | {EXACT} | {SAMPLE.replace('s[8:11]', 's[4:7]')}", WRONG),
    ],
)
def test_helper_lanes_are_enabled_for_sample_and_disabled_at_return(assembly, verdict):
    assert check_assembly(SAMPLE_SHADER, assembly, GPU).verdict is verdict


STORE_SHADER = load_pixel_shader(
    "ptr addrspace(1) %p, i32 %a", "store i32 %a, ptr addrspace(1) %p | ret void", result="void"
)


@pytest.mark.parametrize(
    ("assembly", "verdict"),
    [
        ("global_store_dword v[0:1], v2, off", PASS),
        ("global_store_short v[0:1], v2, off | global_store_short_d16_hi v[0:1], v2, off offset:2", PASS),
        ("global_store_short v[0:1], v2, off", WRONG),
        ("global_store_dwordx2 v[0:1], v[2:3], off", WRONG),
        ("s_wqm_b32 exec_lo, exec_lo | global_store_dword v[0:1], v2, off", WRONG),
    ],
)
def test_stores_are_compared_by_final_memory(assembly, verdict):
    assert check_assembly(STORE_SHADER, f"{assembly} | s_endpgm", GPU).verdict is verdict


KILL_SHADER = load_pixel_shader(
    "float %a",
    "%keep = fcmp ogt float %a, 0.5 | call void @llvm.amdgcn.kill(i1 %keep) | call void"
    " @llvm.amdgcn.exp(i32 0, i32 1, float %a, float 0.0, float 0.0, float 0.0, i1 true, i1 true)"
    " | ret void",
    result="void",
)
KILL, EXPORT = "v_cmpx_lt_f32 0.5, v0", "exp mrt0 v0, off, off, off done vm"


@pytest.mark.parametrize(
    ("assembly", "expected_message"),
    [
        (f"{KILL} | {EXPORT} | s_endpgm", ""),
        (f"{EXPORT} | s_endpgm", "the IR gives     nothing"),
        (f"{KILL} | {EXPORT.replace(' done', '')} | s_endpgm", "the export to mrt0"),
        (f"{KILL} | s_cbranch_execz end | {EXPORT} | end: | s_endpgm", "last export"),
        (f"{KILL} | {EXPORT}", "runs off the end"),
    ],
)
def test_kill_and_termination_checks(assembly, expected_message):
    report = check_assembly(KILL_SHADER, assembly, GPU)
    assert report.verdict is (WRONG if expected_message else PASS) and expected_message in report.message


IDENTITY_SHADER = load_pixel_shader("float %a", "ret float %a")


def test_mode_must_be_restored_at_return():
    assert check_assembly(IDENTITY_SHADER, "s_round_mode 12", GPU).violations[0].rule == "MODE at return"
    assert check_assembly(IDENTITY_SHADER, "s_round_mode 12 | s_round_mode 0", GPU).verdict is PASS


def test_pending_hazard_at_return_is_warning():
    report = check_assembly(IDENTITY_SHADER, "v_rcp_f32 v1, v0")
    assert report.verdict is PASS and "warning: TRANS at return" in report.warnings[0]
    assert check_assembly(IDENTITY_SHADER, "v_rcp_f32 v1, v0 | s_waitcnt_depctr 0xfff").warnings == []


def test_missing_parameter_wait_fails_despite_matching_values():
    """`wait_exp:7` does not wait for the parameter load, so the verdict is WRONG without a value mismatch."""
    source = load_pixel_shader(
        "i32 inreg %prim, float %i",
        "%p = call float @llvm.amdgcn.lds.param.load(i32 1, i32 0, i32 %prim)"
        " | %r = call float @llvm.amdgcn.interp.inreg.p10(float %p, float %i, float %p)",
    )
    code = "s_mov_b32 m0, s0 | lds_param_load v1, attr0.y | v_interp_p10_f32 v0, v1, v0, v1 wait_exp:"
    report = check_assembly(source, code + "7")
    assert (report.verdict, report.mismatch, report.violations[0].lines) == (WRONG, None, (2, 3))
    assert check_assembly(source, code + "0").verdict is PASS


def add_config_section(settings, code):
    words = " | ".join(f".long {address} | .long {value}" for address, value in settings.items())
    return f".section .AMDGPU.config | {words} | .text | f: | {code}"


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ({}, PASS),
        ({0xB028: 0}, WRONG),  # too few VGPRs
        ({0x286E8: 0}, WRONG),  # no scratch memory
        ({0x286CC: 2}, WRONG),  # the input is not enabled
    ],
)
def test_register_settings_must_cover_resource_usage(settings, verdict):
    code = "scratch_store_b32 off, v0, off | scratch_load_b32 v8, off, off | s_waitcnt 0 | v_mov_b32 v0, v8"
    sufficient_settings = {0xB028: 1, 0x286E8: 1 << 12, 0x286CC: 1, 0x286D0: 1}
    assert check_assembly(IDENTITY_SHADER, add_config_section(sufficient_settings | settings, code)).verdict is verdict


@pytest.mark.parametrize(("addend", "verdict"), [("", PASS), (" | s_add_u32 s0, s0, 4", WRONG)])
def test_long_branch_must_target_label(addend, verdict):
    code = (
        "s_getpc_b64 s[0:1] | .Lhere: | s_add_u32 s0, s0, (.Lfar-.Lhere)&4294967295"
        f" | s_addc_u32 s1, s1, (.Lfar-.Lhere)>>32{addend} | s_setpc_b64 s[0:1] | v_mov_b32 "
        "v0, 0 | .Lfar:"
    )
    assert check_assembly(IDENTITY_SHADER, code, GPU).verdict is verdict


def test_executed_instructions_are_counted_per_wave():
    source = load_pixel_shader("i32 inreg %n, float %a", "ret float %a")
    code = "again: | s_sub_u32 s0, s0, 1 | s_cbranch_scc0 again | s_nop 0"
    assert check_assembly(source, code, GPU, arguments={"n": [0, 3]}).executed == [3, 9]


@pytest.mark.parametrize(
    ("source", "assembly", "reason"),
    [
        (load_pixel_shader("", "ret float poison"), "s_nop 0", "nothing was compared"),
        (IDENTITY_SHADER, "again: | s_branch again", "machine code hit the limit"),
        (load_pixel_shader("", "br label %l | l: | br label %l | x: | ret float 0.0"), "s_nop 0", "IR hit the limit"),
        (load_pixel_shader("", "%r = call float @llvm.tanh(float 1.0)"), "s_nop 0", "does not know 'llvm.tanh"),
    ],
)
def test_inconclusive_check_does_not_pass(source, assembly, reason):
    report = check_assembly(source, assembly, GPU, step_limit=500, trials=4)
    assert report.verdict is COULD_NOT_TELL and reason in report.message


@pytest.mark.parametrize(
    ("assembly", "exit_code", "expected_output"),
    [
        (None, 0, "@f: pass, "),
        ("s_nop 0", 0, " values in 152 trials"),
        ("v_mov_b32 v0, 0", 3, "to repeat: irlower check "),
        ("v_unheard_of v0", 4, "could not tell"),
        ("v_mov_b32 v0", 1, "other.s:1: error: "),
    ],
)
def test_exit_codes(tmp_path, assembly, exit_code, expected_output):
    (tmp_path / "f.ll").write_text(IDENTITY_SHADER.text)
    (tmp_path / "other.s").write_text(assembly or "")
    arguments = [str(tmp_path / "f.ll"), *["--asm", str(tmp_path / "other.s")] * bool(assembly)]
    result = CliRunner().invoke(run_command, arguments)
    assert result.exit_code == exit_code and expected_output in result.output


def test_invalid_file_does_not_abort_batch(tmp_path):
    (tmp_path / "bad.ll").write_text("define")
    (tmp_path / "good.ll").write_text(IDENTITY_SHADER.text)
    result = CliRunner().invoke(run_command, [str(tmp_path)])
    assert result.exit_code == 1 and "1 not checked, 1 pass" in result.output


ADD_SHADER, ADD = load_pixel_shader(TWO_FLOATS, "%r = fadd float %a, %b"), "v_add_f32 v0, v0, v1"


@pytest.mark.parametrize(
    "assembly",
    [
        f".rept 2 | {ADD} | .endr",
        f".if 0 | {ADD} | .endif",
        f".macro unused | {ADD} | .endm",
        f".end | {ADD}",
        f"{ADD} | .fill 1, 4, 0x7e000280",
        f".long 0x7e000280 | {ADD}",
        f"f: | {ADD} | .size other, 4 | .zero 4",
        f"{ADD} | .p2align 8, 0xff",
        f"{ADD} | .set ., .+4",
        f".section .data | {ADD}",
        f"f: | .section .text.cold | {ADD}",
        f"f: | .text 1 | {ADD}",
        f"{ADD} | .data | table: | .byte 1 | .p2align 2 | .long 2",
        f"{ADD} | .data | table: | .fill 2, 4, 1",
    ],
)
def test_code_altering_directive_is_rejected(assembly):
    with pytest.raises(Error):
        check_assembly(ADD_SHADER, assembly, GPU)


def test_code_preserving_directives_are_accepted():
    assembly = (
        f".globl f | .p2align 8 | f: | .loc 1 2 3 | .p2align 6 | .data | .text | {ADD} | .size f, 4"
        " | .set f.num_vgpr, 2 | .p2alignl 6, 0xbf9f0000 | .fill 48, 4, 0xbf9f0000"
        " | .section .debug_info | .long .Lend-.Lstart | .uleb128 3"
    )
    assert check_assembly(ADD_SHADER, assembly, GPU).verdict is PASS


def test_assigned_symbol_is_not_treated_as_relocation():
    assembly = ".set SCRATCH_RSRC_DWORD0, 4 | s_mov_b32 s0, SCRATCH_RSRC_DWORD0"
    assert check_assembly(IDENTITY_SHADER, assembly, GPU).verdict is COULD_NOT_TELL


def test_leading_zero_denotes_octal():
    source = load_pixel_shader("", "ret i32 10", result="i32")
    assert check_assembly(source, "s_mov_b32 s0, 010", GPU).verdict is WRONG
    assert check_assembly(source, "s_mov_b32 s0, 012", GPU).verdict is PASS


def make_export_shader(*exports, prologue=""):
    """Each of `exports` is a (target, channel mask, `done` flag) tuple."""
    calls = [
        f"call void @llvm.amdgcn.exp(i32 {target}, i32 {mask}, float %a, float %a, float %a, "
        f"float %a, i1 {done}, i1 false)"
        for target, mask, done in exports
    ]
    return load_pixel_shader("float %a", " | ".join([prologue, *calls, "ret void"]), result="void")


DEPTH_EXPORT, COLOR_EXPORT = "exp mrtz v0, off, off, off", "exp mrt0 v0, off, off, off done"
ZERO_EXEC_EXPORT = "s_waitcnt 0 | s_mov_b32 s0, exec_lo | s_mov_b32 exec_lo, 0 | exp null off, off, off, off done | s_waitcnt 0 | s_mov_b32 exec_lo, s0"


@pytest.mark.parametrize(
    ("assembly", "rules"),
    [
        (f"{DEPTH_EXPORT} | {COLOR_EXPORT}", []),
        (f"{COLOR_EXPORT} | {DEPTH_EXPORT}", ["export order"]),
        (f"{DEPTH_EXPORT} | {ZERO_EXEC_EXPORT} | {COLOR_EXPORT}", ["export order"]),
    ],
)
def test_export_after_done_is_violation(assembly, rules):
    report = check_assembly(make_export_shader((8, 1, "false"), (0, 1, "true")), f"{assembly} | s_endpgm", GPU)
    assert ([violation.rule for violation in report.violations], report.mismatch) == (rules, None)


def test_export_after_done_is_allowed_if_in_ir():
    source = make_export_shader((0, 1, "true"), (8, 1, "false"))
    assert check_assembly(source, f"{COLOR_EXPORT} | {DEPTH_EXPORT} | s_endpgm", GPU).verdict is PASS


def test_kill_only_shader_is_checked_with_or_without_export():
    kill = "%keep = fcmp ogt float %a, 0.5 | call void @llvm.amdgcn.kill(i1 %keep)"
    source, epilogue = (
        make_export_shader((9, 0, "true"), prologue=kill),
        "exp null off, off, off, off done | s_endpgm",
    )
    assert check_assembly(source, f"{KILL} | {epilogue}", GPU).verdict is PASS
    assert check_assembly(source, epilogue, GPU).verdict is WRONG
    assert check_assembly(make_export_shader(prologue=kill), f"{KILL} | s_endpgm", GPU).verdict is PASS


DEALLOC_VGPRS, STORE = ("s_nop 0 | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", "global_store_b32 v[0:1], v2, off")


@pytest.mark.parametrize(
    ("source", "assembly", "rules"),
    [
        (STORE_SHADER, f"{STORE} | {DEALLOC_VGPRS} | s_endpgm | s_code_end", []),
        (STORE_SHADER, f"{DEALLOC_VGPRS} | s_branch on | on: | {STORE} | s_endpgm", ["released VGPRs"]),
        (IDENTITY_SHADER, DEALLOC_VGPRS, ["released VGPRs"]),
        (IDENTITY_SHADER, "s_code_end", ["padding"]),
    ],
)
def test_execution_after_vgpr_release_or_in_padding_is_violation(source, assembly, rules):
    assert [violation.rule for violation in check_assembly(source, assembly).violations] == rules


@pytest.mark.parametrize(
    ("gpu", "message", "verdict"),
    [
        ("gfx1100", "s_nop 0 | s_sendmsg 3", PASS),
        ("gfx1100", "", PASS),
        ("gfx1030", "s_sendmsg 3", PASS),
        ("gfx1030", "s_sendmsghalt 3", WRONG),
        ("gfx1030", "", WRONG),
    ],
)
def test_message_3_is_required_only_as_gs_done(gpu, message, verdict):
    body = "store i32 %a, ptr addrspace(1) %p | call void @llvm.amdgcn.s.sendmsg(i32 3, i32 0) | ret void"
    source = load_pixel_shader("ptr addrspace(1) %p, i32 %a", body, result="void")
    assembly = f"s_mov_b32 m0, 0 | {STORE} | {message} | s_endpgm"
    assert check_assembly(source, assembly, gpu).verdict is verdict


@pytest.mark.parametrize(
    ("result", "assembly", "verdict"),
    [
        ("i16", "s_nop 0", PASS),
        ("signext i16", "s_nop 0", WRONG),
        ("signext i16", "s_sext_i32_i16 s0, s0", PASS),
        ("zeroext i16", "s_sext_i32_i16 s0, s0", WRONG),
        ("zeroext i16", "s_and_b32 s0, s0, 0xffff", PASS),
    ],
)
def test_extended_result_must_fill_register(result, assembly, verdict):
    source = load_pixel_shader("i16 inreg %a", "ret i16 %a", result=result)
    assert check_assembly(source, assembly, GPU).verdict is verdict


@pytest.mark.parametrize(("extension", "verdict"), [("signext", PASS), ("zeroext", WRONG), ("", WRONG)])
def test_extended_argument_fills_register(extension, verdict):
    source = load_pixel_shader(f"i8 inreg {extension} %a", "%r = sext i8 %a to i32", result="i32")
    assert check_assembly(source, "s_nop 0", GPU).verdict is verdict


def test_prolog_results_include_helper_lanes():
    source = load_pixel_shader(TWO_FLOATS, "%r = fadd float %a, %b", attributes='"amdgpu-ps-wqm-outputs"')
    assert check_assembly(source, f"{WQM} | {ADD} | {EXACT}", GPU).verdict is PASS
    assert check_assembly(source, ADD, GPU).mismatch.output == "return v0 of a helper"


STORE_THEN_LOAD = "store float %a, ptr addrspace(1) %p | %r = load float, ptr addrspace(1) %q"
EARLY_LOAD = "global_load_dword v5, v[2:3], off | s_waitcnt 0 | global_store_dword v[0:1], v4, off | v_mov_b32 v0, v5"


@pytest.mark.parametrize(("alias_attribute", "verdict"), [("", WRONG), ("noalias", PASS)])
def test_load_store_reordering_requires_noalias(alias_attribute, verdict):
    parameters = f"ptr addrspace(1) %p, ptr addrspace(1) {alias_attribute} %q, float %a"
    assert check_assembly(load_pixel_shader(parameters, STORE_THEN_LOAD), EARLY_LOAD, GPU).verdict is verdict


def test_alias_metadata_permits_reordering():
    source = load("""
        define amdgpu_ps float @f(ptr addrspace(1) %p, ptr addrspace(1) %q, float %a) {
          store float %a, ptr addrspace(1) %p, !alias.scope !0
          %r = load float, ptr addrspace(1) %q, !noalias !0
          ret float %r }
        !0 = !{!1}
        !1 = distinct !{!1, !2}
        !2 = distinct !{!2}""")
    assert check_assembly(source, EARLY_LOAD, GPU).verdict is PASS


def test_buffer_descriptors_may_alias():
    source = load_pixel_shader(
        "<4 x i32> inreg %p, <4 x i32> inreg %q, i32 %at, float %a",
        "call void @llvm.amdgcn.raw.buffer.store(float %a, <4 x i32> %p, i32 %at, i32 0, i32 0)"
        " | %r = call float @llvm.amdgcn.raw.buffer.load(<4 x i32> %q, i32 %at, i32 0, i32 0)",
    )
    store, buffer_load = ("buffer_store_dword v1, v0, s[0:3], 0 offen", "buffer_load_dword v2, v0, s[4:7], 0 offen")
    epilogue = "s_waitcnt 0 | v_mov_b32 v0, v2"
    assert check_assembly(source, f"{store} | {buffer_load} | {epilogue}", GPU).verdict is PASS
    assert check_assembly(source, f"{buffer_load} | {store} | {epilogue}", GPU).verdict is WRONG


@pytest.mark.parametrize(
    ("attribute", "high_half", "verdict"),
    [
        ("", "s_getpc_b64 s[4:5]", PASS),
        ('"amdgpu-git-ptr-high"="4660"', "s_movk_i32 s5, 4660", PASS),
        ('"amdgpu-git-ptr-high"="4660"', "s_getpc_b64 s[4:5]", WRONG),
    ],
)
def test_pal_scratch_descriptor_is_loaded_from_table(attribute, high_half, verdict):
    source = load(f"""target triple = "amdgcn--amdpal"
        define amdgpu_ps float @f(i32 inreg %table, float %a) {attribute} {{ ret float %a }}""")
    assembly = (
        f"{high_half} | s_mov_b32 s4, s0 | s_load_dwordx4 s[4:7], s[4:5], 0 | s_waitcnt 0"
        " | s_add_u32 s4, s4, s1 | s_addc_u32 s5, s5, 0 | buffer_store_dword v0, off, s[4:7], 0"
        " | buffer_load_dword v0, off, s[4:7], 0 | s_waitcnt 0"
    )
    assert check_assembly(source, assembly, GPU, wave_size=64).verdict is verdict


def test_prolog_scalar_result_may_come_from_helper_lane():
    body = "%s = insertvalue { i32, float } poison, i32 %n, 0 | %r = insertvalue { i32, float } %s, float %a, 1"
    source = load_pixel_shader("float %a, i32 %n", body, "{ i32, float }", '"amdgpu-ps-wqm-outputs"')
    assert check_assembly(source, f"{WQM} | v_readfirstlane_b32 s0, v1 | {EXACT}", GPU).verdict is PASS


@pytest.mark.parametrize(
    ("format", "verdict"), [("[BUF_FMT_16_UNORM]", PASS), ("7", PASS), ("[BUF_FMT_16_SNORM]", WRONG), ("1", WRONG)]
)
def test_typed_load_format_must_match_ir(format, verdict):
    body = "%r = call float @llvm.amdgcn.raw.tbuffer.load(<4 x i32> %d, i32 0, i32 0, i32 7, i32 0)"
    assembly = f"tbuffer_load_format_x v0, off, s[0:3], 0 format:{format} | s_waitcnt vmcnt(0)"
    assert check_assembly(load_pixel_shader("<4 x i32> inreg %d", body), assembly, GPU).verdict is verdict
