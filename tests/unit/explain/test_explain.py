"""The output of `irlower explain`, and its coverage of every IR and machine instruction."""

import os
import pty
import re
import shutil
import subprocess
import sys

import pytest
from paths import ROOT

import irlower
from irlower.emit.asm_printer import format_module
from irlower.explain.explanation import explain_module
from irlower.explain.terminal import format_entries, format_summary
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim.generator import generate_shader
from irlower.target.subtarget import make_target

CORPUS = ROOT / "tests" / "corpus"
CORPUS_DIRECTORIES = sorted(directory.name for directory in (CORPUS / "shaders").glob("gfx*"))

HIGH_HALF_IR = """\
define amdgpu_ps float @high_half(float %p, float %i) {
  %n = fneg float %p
  %r = call float @llvm.amdgcn.interp.inreg.p10.f16(float %n, float %i, float %p, i1 true)
  ret float %r
}
"""


def make_shader(body, arguments="float %x, float %y, i32 inreg %u"):
    return f"define amdgpu_ps float @main({arguments}) {{\n{body}\n}}\n"


def explain_by_label(ir, gpu="gfx1100", **options):
    """Map each IR instruction's label to its paragraph of the summary."""
    (explanation,) = explain_module(load(ir), Options(gpu, **options))
    paragraphs = format_summary([explanation], use_color=False).strip().split("\n\n")[1:]
    labels = [entry.label for entry in explanation.entries.values()]
    return dict(zip(labels, paragraphs, strict=True))


def extract_function_body(text):
    return text.partition("; @")[2].partition(".Lfunc_end")[0]


def assert_explanation_is_complete(ir, options):
    (explanation,) = explain_module(load(ir), options)
    body = extract_function_body(format_module([explanation.function], []))
    if len(ir) < 20_000:  # tracing must not change the code; skipped on large shaders to save time
        untraced_result = irlower.compile(ir, options.mcpu, mattr=options.mattr, opt_level=options.opt_level)
        assert extract_function_body(untraced_result.assembly) == body
    instructions = [line.strip() for line in body.split("\n") if line.startswith("\t")]
    text = format_summary([explanation], use_color=False)
    printed = {int(position): code for position, code in re.findall(r"^ +\[(\d+)\] (.*?)(?:  ;.*)?$", text, re.M)}
    assert printed == dict(enumerate(instructions, 1))
    rules = explanation.rule_matches.rule_set.rules.rules
    for line in explanation.lines:
        assert len(line.attributions) == line.text.count("::") + 1
        for attribution in line.attributions:
            assert attribution.rule in rules or re.match(r"\w.*\w", attribution.reason.partition(" (added")[0])
            if attribution.rule:
                assert attribution.rule in [
                    rule_match.rule for rule_match in attribution.entry.rule_matches if not rule_match.drop_reason
                ]
    for entry in list(explanation.entries.values())[1:]:
        assert entry.notes or entry.rule_matches or entry.attributions, entry.text


@pytest.mark.parametrize("directory", CORPUS_DIRECTORIES)
def test_explanation_is_complete_for_corpus(directory):
    gpu, _, wave_size = directory.partition("-w")
    paths = sorted((CORPUS / "shaders" / directory).glob("*.ll"))
    assert len(paths) > 40
    for path in paths:
        options = Options(gpu, mattr=f"+wavefrontsize{wave_size}" if wave_size else "")
        assert_explanation_is_complete(path.read_text(), options)


def test_explanation_is_complete_for_regressions():
    for path in sorted((CORPUS / "regressions").glob("*.ll")):
        ir = path.read_text()
        assert_explanation_is_complete(ir, Options(re.search(r"target: (gfx\w+)", ir)[1]))


@pytest.mark.parametrize("gpu", ["gfx600", "gfx900", "gfx1010", "gfx1150", "gfx1200"])
def test_explanation_is_complete_for_random_shaders(gpu):
    for seed in range(4):
        seed += int(gpu[3:])
        ir = generate_shader(seed, make_target(gpu, "", "amdgcn"))
        assert_explanation_is_complete(ir, Options(gpu, opt_level=seed % 3))


def test_rule_and_operand_matchers_are_reported():
    explained = explain_by_label(HIGH_HALF_IR)
    line = int(re.search(r"%r: rule p10_high \(patterns/lowering/vinterp.rules:(\d+)\)", explained["%r"])[1])
    rules = (ROOT / "patterns" / "lowering" / "vinterp.rules").read_text().split("\n")
    assert rules[line - 1].startswith("rule p10_high:")
    assert "=> v_interp_p10_f16_f32 p, i, p0" in explained["%r"]
    assert "VINTERPModsHi folded the fneg of %n and set op_sel[0] and neg[0]" in explained["%r"]
    assert "VINTERPModsHi matched %p and set op_sel[2]" in explained["%r"]
    assert "VINTERPMods found nothing to fold in %i" in explained["%r"]
    assert explained["%n"].endswith("%n: the fneg is folded into %r (rule p10_high)")
    assert "%p is passed in v0" in explained["@high_half"]


def test_low_half_does_not_set_neg_bit():
    explained = explain_by_label(HIGH_HALF_IR.replace("true", "false"))["%r"]
    assert "VINTERPModsLo folded the fneg of %n and read a low half" in explained
    assert "neg[" not in explained


def test_folded_value_with_other_uses_is_reported():
    epilogue = "%s = call float @llvm.amdgcn.wqm.f32(float %n)\n%t = fadd float %r, %s\nret float %t"
    explained = explain_by_label(HIGH_HALF_IR.replace("ret float %r", epilogue))["%n"]
    assert "also folded into %r (rule p10_high), but others still read it" in explained
    assert "v_xor_b32" in explained


# Each case: a body that defines %v and %r, and the expected explanation of %v.
ELIMINATED_VALUE_CASES = [
    ("%v = fadd float %x, %y; %r = fmul float %x, %x", "dead: it has no uses"),
    ("%v = fadd float %x, %y; %w = fneg float %v; %r = fmul float %x, %x", "dead: only dead code uses it (%w)"),
    ("%v = bitcast i32 %u to float; %r = fadd float %v, %x", "the same bits as %u"),
    ("%v = add i32 2, 3; %r = sitofp i32 %v to float", "it is the constant 5"),
    ("%v = add i32 %u, 0; %r = sitofp i32 %v to float", "rewritten as %u"),
    (
        "%w = fadd float %x, %y; %v = fadd float %x, %y; %r = fmul float %v, %w",
        "the same value as %w, which is computed once",
    ),
    (
        "%v = add i32 %u, 1; %w = add i32 %v, 2; %r = sitofp i32 %w to float",
        "it has no uses after its users (%w) are simplified",
    ),
    (
        "%v = insertelement <2 x float> poison, float %x, i32 0;%r = extractelement <2 x float> %v, i32 0",
        "the elements stay in their registers",
    ),
    ("%v = fmul contract float %x, %y; %r = fadd contract float %v, %x", "the fmul is folded into %r"),
    (
        "%v = fadd float %x, %y;%r = call float @llvm.amdgcn.fmed3.f32(float 0.0, float 1.0, float %v)",
        "the fadd is folded into %r (rule clamp_folded_f32)",
    ),
    ("%r = fneg float %x; br label %end; lost: %v = fadd float %x, %y; ret float %v; end:", "its block is unreachable"),
    (
        "%v = alloca float, addrspace(5); store float %x, ptr addrspace(5) %v;%r = load float, ptr addrspace(5) %v",
        "SROA keeps this private variable in registers",
    ),
]


@pytest.mark.parametrize(("body", "expected"), ELIMINATED_VALUE_CASES)
def test_elimination_reason_is_reported(body, expected):
    explained = explain_by_label(make_shader(body.replace(";", "\n") + "\nret float %r"))["%v"]
    assert expected in explained
    assert not re.search(r"\[\d+\]", explained)


def test_inlined_code_is_attributed_to_call():
    helper = "define float @square(float %a) {\n%s = fmul float %a, %a\nret float %s\n}\n"
    body = "%h = call float @square(float %x)\n%r = fadd float %h, %y\nret float %r"
    explained = explain_by_label(helper + make_shader(body))
    assert "%h: inlined" in explained["%h"] and "%h: rule v_mul_f32" in explained["%h"]
    assert "found nothing to fold in %h and %y" in explained["%r"]


def test_unrolled_loop_keeps_its_body_reachable():
    body = """entry:
        br label %header
        header:
        %i = phi i32 [ 0, %entry ], [ %next, %body ]
        %power = phi float [ %x, %entry ], [ %square, %body ]
        %continues = icmp slt i32 %i, 3
        br i1 %continues, label %body, label %exit
        body:
        %square = fmul float %power, %power
        %next = add i32 %i, 1
        br label %header
        exit:
        ret float %power"""
    explained = explain_by_label(make_shader(body))
    assert "unrolled" in explained["%i"] and "unrolled" in explained["%continues"]
    assert explained["%square"].count("rule v_mul_f32") == 3 and "unreachable" not in explained["%square"]


def test_merged_loads_are_cross_referenced():
    body = """%a = load float, ptr addrspace(4) %p
        %q = getelementptr i8, ptr addrspace(4) %p, i64 4
        %b = load float, ptr addrspace(4) %q
        %r = fadd float %a, %b
        ret float %r"""
    explained = explain_by_label(make_shader(body, "ptr addrspace(4) inreg %p"))
    assert "one load of 8 bytes also covers %b" in explained["%a"]
    assert "merged into the load of %a, at byte 4 of it" in explained["%b"]
    load_line = re.search(r"(\[\d+\]) s_load_b64", explained["%a"])[1]
    assert re.search(rf"s_waitcnt.*\n.*scalar load.*\n.*{re.escape(load_line)}, .* of %a", explained["%r"])


DIAMOND = """entry:
%c = {test}
br i1 %c, label %then, label %join
then:
%t = {work}
br label %join
join:
%r = phi float [%t, %then], [%y, %entry]
ret float %r"""
SPECULATABLE_INST = "fmul float %x, %x"
VOLATILE_LOAD = "load volatile float, ptr addrspace(3) null"


@pytest.mark.parametrize(
    ("condition", "then_inst", "expected_branch_note", "expected_phi_note"),
    [
        ("fcmp olt float %x, %y", SPECULATABLE_INST, "if-converted", "the phi became a select"),
        ("fcmp olt float %x, %y", VOLATILE_LOAD, "a divergent branch", "each predecessor leaves its value in v"),
        ("icmp eq i32 %u, 0", VOLATILE_LOAD, "a uniform branch", "each predecessor leaves its value in v"),
        ("icmp eq i32 1, 1", SPECULATABLE_INST, "the condition is a constant", "simplifies to %t"),
    ],
)
def test_branch_and_phi_lowering_is_reported(condition, then_inst, expected_branch_note, expected_phi_note):
    explained = explain_by_label(make_shader(DIAMOND.format(test=condition, work=then_inst)))
    assert expected_branch_note in explained["line 4"]
    assert expected_phi_note in explained["%r"]
    if "uniform" in expected_branch_note:
        assert "the compare is done for line 4" in explained["%c"]


def test_loop_invariant_and_phi_copies_are_reported():
    body = """entry:
        br label %loop
      loop:
        %a = phi float [7.0, %entry], [%s, %loop]
        %n = phi i32 [33, %entry], [%m, %loop]
        %k = fmul float %x, %y
        %s = fadd float %a, %k
        %m = add i32 %n, 1
        %c = icmp slt i32 %m, %u
        br i1 %c, label %loop, label %end
      end:
        ret float %s"""
    explained = explain_by_label(make_shader(body))
    assert "the fmul is loop-invariant, so it is hoisted to the preheader" in explained["%k"]
    assert re.search(r"mov_b32\S* v\d+, 0x40e00000", explained["%a"]) and ", 33" not in explained["%a"]
    assert re.search(r"s_mov_b32 s\d+, 33", explained["%n"])


def test_wait_field_copy_and_hazard_are_reported():
    body = """%p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %u)
        %r = call float @llvm.amdgcn.interp.inreg.p10(float %p, float 2.0, float %p)
        ret float %r"""
    explained = explain_by_label(make_shader(body))
    assert "lds_param_load reads M0" in explained["%p"]
    assert re.search(r"set wait_exp:0: .* the lds_param_load of %p", explained["%r"])
    assert re.search(r"v_mov_b32.* 2\.0\n.*needs it in a VGPR", explained["%r"])
    body = """%a = add i32 %i, 1
        %d = call i32 @llvm.amdgcn.update.dpp.i32(i32 %a, i32 %a, i32 1, i32 1, i32 1, i1 false)
        %r = bitcast i32 %d to float
        ret float %r"""
    explained = explain_by_label(make_shader(body, "i32 %i"), "gfx900")
    assert re.search(r"s_nop.*\n.*added by the hazards pass.*\n.*because of \[\d+\]", explained["%d"])


def test_dpp_folding_shrinking_and_vopd_are_reported():
    body = """%i = bitcast float %x to i32
        %d = call i32 @llvm.amdgcn.update.dpp.i32(i32 undef, i32 %i, i32 1, i32 15, i32 15, i1 true)
        %f = bitcast i32 %d to float
        %r = fadd float %f, %y
        ret float %r"""
    explained = explain_by_label(make_shader(body))
    assert "pass folded its DPP move into %r" in explained["%d"]
    assert "folded in the DPP move of %d" in explained["%r"]
    body = "%r = call float @llvm.fma.f32(float %y, float %y, float %x)\nret float %r"
    assert "turned v_fma_f32 into v_fmac_f32: the addend is in" in explain_by_label(make_shader(body))["%r"]
    body = "%a = fadd float %x, %x\n%b = fmul float %y, %y\n%r = fsub float %a, %b\nret float %r"
    explained = explain_by_label(make_shader(body))
    assert "v_dual_" in explained["%a"] and "paired with %b" in explained["%a"]
    assert "paired with %a" in explained["%b"]


def test_source_names_and_line_numbers_are_preserved():
    ir = "\ufeff; one\r\n" + make_shader(
        "%20 = fneg float %5  %30 = fmul float %20, %9\r\n\tret float %30", "float %5, float %9"
    )
    explained = explain_by_label(ir)
    assert "Mods folded the fneg of %20" in explained["%30"]
    assert "found nothing to fold in %9" in explained["%30"]
    assert explained["%20"].startswith("    3 | %20 = fneg float %5\n")


def test_encoding_fields_match_machine_code():
    (explanation,) = explain_module(load(HIGH_HALF_IR), Options("gfx1100"))
    text = format_entries([(explanation, explanation.find_entry("%r"))], use_color=False, is_detailed=True)
    word = 0
    for low, value in re.findall(r"^ +\w+ +(?:\d+:)?(\d+)  (\d+)", text, re.M):
        word |= int(value) << int(low)
    code = irlower.compile(HIGH_HALF_IR, "gfx1100").functions[0].code[:8]
    assert word.to_bytes(8, "little") == code
    assert f"encoded as VINTERP: {code.hex(' ')}" in text


def test_value_option_lists_attempted_rules(run_irlower):
    for selection_arguments in (["--value", "%r"], ["-value=r"], ["--line", "3"]):
        out = run_irlower("explain", *selection_arguments, stdin=HIGH_HALF_IR).stdout
        assert re.search(r"p10_low \(.*\): operand 4, true, must be false\n.*p10_high .*matched", out)
        assert "%r:v32 = v_interp_p10_f16_f32 -%p.h" in out
        assert "ret float" not in out
    assert "%i is passed in v1" in run_irlower("explain", "--value", "i", stdin=HIGH_HALF_IR).stdout


def test_user_and_disabled_rules_are_reported(run_irlower, tmp_path):
    (tmp_path / "mine.rules").write_text(
        "rule unwanted: fadd.f32(a, b) => v_add_f32 a, b\nrule twice: fadd.f32(a, a) => v_mul_f32 2.0, a\n"
    )
    arguments = "explain --rules mine.rules --disable-rule twice --value r".split()
    out = run_irlower(*arguments, stdin=make_shader("%r = fadd float %x, %x\nret float %r")).stdout
    assert "%r: rule unwanted (mine.rules:1)" in out
    assert "twice (mine.rules:2): it is disabled" in out


def test_selection_error_shows_line_and_candidate_rules(run_irlower):
    status, data, err = run_irlower("explain", "--disable-rule", "p10_high", stdin=HIGH_HALF_IR)
    assert (status, data) == (1, b"")
    assert "<stdin>:3:3: error: cannot select amdgcn.interp.inreg.p10.f16 for gfx1100" in err
    assert "3 |   %r = call float" in err
    assert re.search(r"rule p10_low \(patterns/lowering/vinterp.rules:\d+\): .* must be false", err)
    assert re.search(r"rule p10_high .* is disabled", err)


def test_multiple_shaders_and_function_filter(run_irlower):
    two_shader_ir = HIGH_HALF_IR + make_shader(DIAMOND.format(test="icmp eq i32 %u, 0", work=VOLATILE_LOAD))
    assert re.findall("^@(.*) for", run_irlower("explain", stdin=two_shader_ir).stdout, re.M) == ["high_half", "main"]
    out = run_irlower("explain", "--function", "@main", stdin=two_shader_ir).stdout
    assert "high_half" not in out and ".LBB1_" in out


@pytest.mark.parametrize(
    ("arguments", "ir", "expected_status", "message"),
    [
        (["--value", "%rr"], HIGH_HALF_IR, 2, "no value is named '%rr'; did you mean '%r'?"),
        (["--value", ""], HIGH_HALF_IR, 2, "no value is named '%'"),
        (["--line", "99"], HIGH_HALF_IR, 2, "no instruction of a shader begins on line 99"),
        (["--function", "high"], HIGH_HALF_IR, 2, "did you mean 'high_half'?"),
        (["--html", "in.ll"], HIGH_HALF_IR, 2, "would overwrite an input"),
        (["--html", "no/such/page.html"], HIGH_HALF_IR, 1, "cannot write the file"),
        (["--scene", "scene.toml"], HIGH_HALF_IR, 2, "needs --html"),
        ([], "", 1, "there is no shader to explain"),
        ([], "define", 1, "in.ll:1:"),
    ],
)
def test_invalid_input_is_rejected(run_irlower, tmp_path, arguments, ir, expected_status, message):
    (tmp_path / "in.ll").write_text(ir)
    status, _, err = run_irlower("explain", "in.ll", *arguments)
    assert status == expected_status and message in err
    assert (tmp_path / "in.ll").read_text() == ir


def test_control_characters_are_escaped(run_irlower):
    ir = HIGH_HALF_IR.replace("%n", '%"n\x1b[2J{0}"').replace("true)", "true) ; \x1b]0;x\x07\u202e")
    for arguments in ([], ["--value", "r"], ["--value", '%"n\x1b[2J{0}"']):
        out = run_irlower("explain", *arguments, stdin=ir).stdout
        assert '%"n\\1B[2J{0}"' in out
        assert out.replace("\n", "").isprintable()


def test_color_depends_on_tty_and_options(run_irlower, tmp_path):
    (tmp_path / "in.ll").write_text(HIGH_HALF_IR)
    uncolored = run_irlower("explain", "in.ll").stdout
    colored = run_irlower("explain", "in.ll", "--color", "always").stdout
    assert "\x1b" not in uncolored and re.sub(r"\x1b\[\d+m", "", colored) == uncolored != colored
    for no_color, expected in (("", colored), ("1", uncolored)):
        reader, writer = pty.openpty()
        command = [sys.executable, "-m", "irlower", "explain", "in.ll"]
        subprocess.run(command, stdout=writer, env=os.environ | {"NO_COLOR": no_color}, check=True)
        assert os.read(reader, 200).decode().replace("\r", "")[:150] == expected[:150]
        os.close(reader)
        os.close(writer)


@pytest.mark.skipif(not shutil.which("glslangValidator"), reason="glslang is not installed")
def test_glsl_line_precedes_its_instructions(run_irlower, tmp_path):
    (tmp_path / "a.frag").write_text(
        "#version 450\nlayout(location = 0) out float color;\nvoid main() {\n  color = gl_FragCoord.x * 3.0 + 5.0;\n}\n"
    )
    before, after = run_irlower("explain", "a.frag").stdout.split("; a.frag:4: color = gl_FragCoord.x * 3.0")
    assert "= fmul" in after and "= fmul" not in before


@pytest.mark.parametrize("instruction", ["add i32 %x, %x", "udiv i32 %x, %y"], ids=["IR", "machine code"])
def test_instruction_limit_counts_only_the_selected_shaders(monkeypatch, instruction):
    monkeypatch.setattr("irlower.explain.compilation_trace.MAX_INSTRUCTION_COUNT", 40)
    body = f"%r = {instruction}\n%f = bitcast i32 %r to float\nret float %f"
    shader = make_shader(body, "i32 %x, i32 %y")
    source = load("".join(shader.replace("@main", f"@f{index}") for index in range(20 if "add" in body else 2)))
    with pytest.raises(irlower.Error, match=r"(?s)more than 40 IR or machine instructions.*--function"):
        explain_module(source, Options())
    assert [each.function_index for each in explain_module(source, Options(), "f1")] == [1]
