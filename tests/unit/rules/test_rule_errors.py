"""Diagnostics for invalid rule files. In each case, ‸ marks the expected error location."""

import pytest

from irlower.errors import Error
from irlower.isel.rule_set import load_builtin_rules
from irlower.rules.codegen import build_user_rule_set
from irlower.rules.parser import parse_rules

ADD = "rule r: add.i32(a, b)"
FADD = "rule r: fadd.f32(a, b)"
LOAD = "rule r: load.global.b32(at, policy) =>"
SAMPLE = "rule r: image.sample(image, sampler, at) =>"
P1 = "rule r: amdgcn.interp.p1(i, c, n, m) => v_interp_p1_f32 i"

SYNTAX_ERRORS = [
    ("‸rul r: fadd.f32(a, b) => a", "expected 'rule', 'operand' or 'target'"),
    ("‸// mine", "a comment begins with #"),
    (f"{FADD} => a\n‸rul s: fsub.f32(a, b) => a", "a new declaration begins with"),
    ("rule‸: fadd.f32(a, b) => a", "expected the rule's name"),
    ("rule r ‸fadd.f32(a, b) => a", "expected ':'"),
    (f"{FADD} ‸-> a", "the arrow is =>"),
    (f"{FADD} =>‸", "expected a value, but found the end"),
    ("rule r: fadd.f32(a, b ‸=> a", "expected ',' or ')'"),
    ("rule r: fadd.f32(‸%a, b) => a", "without % or $"),
    (f"{FADD} => v_add_f32 ‸-a, b", "neg(x) for the modifier"),
    (f"{FADD} => v_add_f32 a, ‸é", "found 'é'"),
    (f"{FADD} => v_add_f32 a, ‸٣", "expected a value"),
    (f"{FADD} => ‸fadd a, b", "an operation is written fadd(a, b)"),
    (f"{FADD} => ‸v_add_f32(a, b)", "is an instruction, not an operation"),
    ("rule r: fadd.f32(x @ ‸y @ fneg(a), b) => a", "one label"),
    ("rule r: fadd.f32(Mods ‸Mods a, b) => b", "one operand matcher"),
    ("operand ‸mods: x => x", "capital letter"),
    ("operand ‸A.b: x => x", "not a valid operand matcher name"),
    (f"{FADD} => " + "fneg(" * 25 + "‸a" + ")" * 25, "nest at most 24"),
    (f"{FADD} => ‸__import__(a)", "no operation is named '__import__'"),
    (f"{FADD} => ‸s.out.function", "is not defined"),
]
PATTERN_ERRORS = [
    ("rule r: ‸fad.f32(a, b) => a", "did you mean 'fadd.f32'"),
    ("rule r: ‸llvm.sqrt.f32(a) => a", "did you mean 'sqrt.f32'"),
    ("rule r: ‸fadd(a, b) => a", "write one of fadd.f16, fadd.f32"),
    ("rule r: ‸fadd.f32(a) => a", "takes 2 operands, not 1"),
    ("rule r: ‸x => x", "begins with an operation"),
    ("rule r: ‸buffer.swizzled(x) => x", "no rule is tried on it"),
    ("rule r: ‸phi() => 0", "cannot look inside phi"),
    ("rule r: add.i32(‸load.lds.b32(p), b) => b", "cannot be reordered"),
    ("rule r: fadd.f32(‸fneg.f16(a), b) => b", "has 16 bits, but this operand takes 32"),
    ("rule r: select.i32(c, ‸c, b) => b", "has 1 bit"),
    ("rule r: fadd.f32(‸a b, c) => c", "is a comma missing?"),
    ("rule r: fadd.f32(‸Mod a, b) => b", "did you mean 'Mods'"),
    ("rule r: fadd.f32(‸Mods fneg(a), b) => b", "must precede a variable"),
    ("rule r: fadd.f32(a, Mods ‸a) => a", "where the variable first appears"),
    ("rule r: and.i1(Mods ‸a, b) => b", "Mods cannot match 'a', which is of type i1"),
    ("rule r: fadd.f32(‸x @ a, b) => b", "needs no label"),
    ("rule r: fadd.f32(‸x @ fneg(x), b) => b", "its own operand"),
    ("rule r: fadd.f32(‸off, b) => b", "is a keyword"),
    ("rule r: fadd.f32(‸v_x, b) => b", "the form of an instruction name"),
    ("rule r: fadd.f32(‸fneg.f32, b) => b", "needs its operands in ( )"),
    ("rule r: fadd.f32(‸1.0, b) => b", "always its second operand"),
    ("rule r: is.fpclass.f32(x, ‸add(a, b)) => true", "always a constant"),
    ("rule r: fmul.f32(a, ‸2) => a", "write 2.0 for that value, or 0x2"),
    ("rule r: add.i16(a, ‸65536) => a", "does not fit in 16 bits"),
    ("rule r: fmul.f16(a, ‸1.0e9) => a", "not a number of type f16"),
    ("rule r: fmul.f64(a, ‸1.0e999) => a", "not a number of type f64"),
    ("rule r: add.i32(a, ‸12x) => a", "not an integer"),
    ("rule r: add.i32(a, ‸true) => a", "has 1 bit"),
    ("rule r: ‸fneg.f32(" + "once " * 40 + "a) => a", "more than 40 parts"),
]
CONDITION_ERRORS = [
    (f"{ADD} if ‸scaler => a", "did you mean 'scalar'"),
    (f"{ADD} if scalar, ‸vector => a", "contradicts"),
    (f"{ADD} if once(‸c) => a", "its variables are: a, b"),
    (f"{ADD} if at_most(a, ‸c) => a", "no variable 'c'"),
    (f"{ADD} if ‸at_most(a) => a", "about two values"),
    (f"{ADD} if ‸power_of_two => a", "is about a constant"),
    (f"{ADD} if not ‸const(b) => a", "write 'not constant'"),
    (f"{ADD} if ‸clampable => a", "the root has none yet"),
    (f"{ADD} if ‸fast_fma(a) => a", "is a target condition"),
    (f"{ADD} if ‸gfx1100 => a", "names no generations"),
    (f"{ADD} if ‸gfx11-gfx9 => a", "names no generations"),
    (f"{ADD} if gfx6, ‸packed_math => a", "no GPU satisfies"),
    (f"{ADD} if lds_16_banks, not ‸lds_16_banks => a", "no GPU satisfies"),
    (f"target gfx6\n{ADD} => ‸v_add3_u32 a, b, 0", "the rest is for gfx6, and this for gfx9 to"),
    ("rule r: add.i32(‸dpp a, b) => a", "behind 'if'"),
    ("rule r: and.i1(a, ‸exact_reciprocal b) => a", "cannot be about a value of type i1"),
    ("rule r: add.i32(‸no_wrap a, b) => a", "about an add.i32"),
]
VALUE_ERRORS = [
    (f"{ADD} => ‸c", "the names in scope are: a, b"),
    ("rule r: whole @ add.i32(a, b) => ‸whole", "not defined here"),
    (f"{ADD} => ‸x = v_mov_b32 a", "takes no name"),
    (f"{ADD} => ‸a = v_mov_b32 b; a", "is already defined"),
    (f"{ADD} => ‸v_mov_b32 a; v_mov_b32 b", "names 0"),
    (f"{ADD} => x, y = ‸v_mov_b32 a; x", "has 1 result"),
    (f"{ADD} => ‸sub.i32(a, b); a", "names 0"),
    (f"{ADD} => x = ‸5; x", "has no width"),
    (f"{ADD} => x = v_mov_b32 a; sub(‸x, b)", "is a machine operand"),
    (f"{ADD} => ‸low.i16.i32(a)", "has 16 bits"),
    (f"{ADD} => ‸lo(a)", "has 16 bits"),
    (f"{ADD} => ‸pair(a, b)", "has 64 bits"),
    (f"{ADD} => pair(lo(a), ‸b)", "has 32 bits, but this operand takes 16"),
    (f"{ADD} => pair(lo(‸lo(a)), 0)", "cannot take a value of 16 bits"),
    (f"{ADD} => ‸lo(a, b)", "takes 1 operand"),
    (f"{ADD} => ‸off", "may be off"),
    (f"{ADD} => vgpr(‸exec)", "cannot take EXEC"),
    (f"{ADD} => sgpr(‸a)", "may differ between lanes"),
    (f"{ADD} => ‸tuple()", "cannot make tuple"),
    (f"{ADD} => ‸store.lds.b32(a, b); a", "has an effect"),
    (f"{ADD} => log2_ceil(‸b)", "needs a constant"),
    ("rule r: add.i32(a, const k) => magic(‸k)", "write 'divisor' in front"),
    ("rule r: fneg.f32(a) => ‸neg(a)", "may carry a modifier"),
    ("rule r: clamp.f32(a) => clamped(‸a)", "write 'clampable'"),
    ("rule r: fadd.f64(a, b) => pair(‸neg(lo(a)), lo(b))", "may carry a modifier"),
    ("rule r: and.i1(a, b) => vgpr(‸a)", "cannot take a value of 1 bit"),
    ("rule r: amdgcn.class.f32(a, b) => is.fpclass.f32(a, ‸b)", "needs a constant"),
    ("rule r: amdgcn.kill(a) => ‸a", "cannot replace"),
    ("rule r: ‸store.lds.b32(a, b) => test true", "the right side has none"),
]
INSTRUCTION_ERRORS = [
    (f"{FADD} => ‸v_add_f32_e32 a, b", "did you mean 'v_add_f32'"),
    (f"{FADD} => ‸v_add_f32 a", "takes 2 sources, not 1"),
    (f"{FADD} => v_add_f16 ‸a, b", "has 32 bits, but this operand takes 16"),
    (f"{FADD} => ‸v_cmp_lt_f32 a, b", "select(c, 1, 0)"),
    (f"{FADD} => ‸v_cvt_f64_f32 a", "has 64 bits"),
    ("rule r: fadd.f16(a, b) => v_add_f32 ‸a, b", "has 16 bits"),
    ("rule r: fadd.f16(a, b) => ‸v_cvt_f32_f16 a", "has 32 bits"),
    ("rule r: select.i32(c, a, b) => v_add_nc_u32 ‸c, a", "has 1 bit"),
    (f"{ADD} => v_cndmask_b32 a, b, ‸a", "through a compare"),
    (f"{ADD} => s_add_i32 ‸a, b", "add 'if scalar'"),
    ("rule r: select.i32(c, scalar a, scalar b) => test ‸c; s_cselect_b32 a, b", "may differ"),
    (f"{LOAD} s_load_b32 ‸at, off", "may differ between lanes"),
    (f"{ADD} if scalar => ‸s_addc_u32 a, b", "reads SCC"),
    (f"{ADD} if scalar => ‸s_cmp_eq_u32 a, b", "gives none"),
    (f"{ADD} => v_add_nc_u32 a, ‸off", "may be off"),
    (f"{ADD} => v_add_nc_u32 a, ‸exec", "cannot take EXEC"),
    ("rule r: export(t, r, g, b, a, _, _) => exp fneg.f32(‸r), g, b, a target:t", "may be off"),
    (f"{LOAD} global_load_b32 at, off, ‸at", "write off there"),
    (f"{LOAD} ‸global_load_b64 at, off, off", "has 64 bits"),
    ("rule r: load.buffer.b32(d, x, s, _) => ‸buffer_load_b64 x, d, s, off offen:1", "64 bits"),
    (f"{SAMPLE} image_sample image, ‸off, off, addresses(at)", "may be off"),
    (f"{SAMPLE} ‸image_sample_l image, sampler, off, addresses(at)", "other addresses"),
    (f"{SAMPLE} ‸image_sample image, sampler, off, at", "must be addresses(at)"),
    (f"{ADD} => ‸s_endpgm; a", "left to the passes"),
    (f"{ADD} => x = ‸p_copy a; x", "left to the passes"),
    (f"{ADD} => ‸p_kill true; a", "has an effect"),
    (f"{FADD} => v_fmaak_f32 a, b, ‸b", "must be a constant"),
]
MODIFIER_ERRORS = [
    ("rule r: add.i32(Mods a, b) => v_add_nc_u32 ‸a, b", "takes no modifier"),
    ("rule r: amdgcn.interp.inreg.p2(Mods a, b, c) => v_interp_p2_f32 ‸a, b, c", "may carry abs"),
    ("rule r: fsub.v2f16(a, b) => v_pk_add_f16 a, ‸neg(b)", "takes neg_both and swap"),
    (f"{FADD} => v_add_f32 a, b ‸clmp", "did you mean 'clamp'"),
    (f"{ADD} => v_and_b32 a, b ‸clamp", "not a modifier of v_and_b32"),
    (f"{FADD} => v_add_f32 a, b ‸offset:4", "not a modifier of v_add_f32"),
    (f"{FADD} => v_add_f32 a, b ‸m0:a", "not a modifier of v_add_f32"),
    (f"{FADD} => v_add_f32 a, b clamp ‸clamp", "twice"),
    (f"{FADD} => v_add_f32 a, b ‸round32:4", "ranges from 0 to 3"),
    (f"{FADD} => v_add_f32 a, b ‸round32", "needs a value"),
    (f"{FADD} => v_add_f32 a, b ‸keep_denormals:1", "takes no value"),
    (f"{FADD} => v_add_f32 a, b round32:‸b", "needs a constant"),
    (f"{FADD} => v_add_f32 a, b ‸row_mask:1", "without dpp"),
    (f"{FADD} => ‸v_add_f32 a, b in_all_lanes", "outer_exec"),
    (f"{P1} m0:m ‸attr:33", "must be from 0 to 32"),
    (f"{P1} m0:m ‸chan:-1", "must be from 0 to 3"),
    (f"{P1.replace('=> ', '=> ‸')} attr:n", "reads M0"),
    (f"{LOAD} global_load_b32 at, off, off ‸offset:0x1000000", "out of range"),
    ("rule ‸r: add.i32(LdsAddress a, b) => v_add_nc_u32 a, b", "'offset' is not a modifier"),
]
MATCHER_ERRORS = [
    ("operand M: ‸fneg(x) => neg(x)", "must match anything"),
    ("operand ‸M: x => x | fneg(x) => neg(x) | x => x", "hides those after it"),
    ("operand ‸M: fneg(x) => x, x | x => x", "differ in their number of operands"),
    ("operand M: x => ‸y", "not defined"),
    ("operand M: ‸M x => x", "recurse infinitely"),
    ("operand M: fadd(M x, ‸M y) => x | x => x", "only once"),
    ("operand A: fneg(B x) => x | x => x\noperand ‸B: fabs(A x) => x | x => x", "in a cycle"),
    ("operand M: x => x\noperand ‸M: x => x", "already used at mine.rules:1"),
    ("phase ‸late", "expected the name of a phase"),
    ("phase combine\nrule ‸r: fadd.f32(a, b) => v_add_f32 a, b", "must be IR values alone"),
    ("phase combine\nrule ‸r: fadd.f32(a, b) if scalar => a", "known only during selection"),
    (
        "operand A: x => x\n"
        + "".join(
            f"operand {name}: fma({inner} x, {inner} y, {inner} z) => x | x => x\n"
            for inner, name in zip("ABCD", ["B", "C", "D", "‸E"], strict=True)
        ),
        "more than 40 matchers",
    ),
]
PRIORITY_ERRORS = [
    (f"{ADD} => a\nrule ‸r: sub.i32(a, b) => a", "already used at mine.rules:1"),
    (f"{ADD} => a\nrule ‸s: add.i32(x, y) => y", "write 'rule s beats r:'"),
    (
        "rule r: fsub.f32(fneg(a), b) => a\nrule ‸s: fsub.f32(a, fneg(b)) => a",
        "overlaps rule r (mine.rules:1)",
    ),
    ("rule r beats ‸v_addd_f32: fadd.f32(a, b) => a", "did you mean 'v_add_f32'"),
    ("rule r beats ‸v_mul_f32: fadd.f32(a, b) => a", "never compete"),
    ("rule ‸r beats r: fadd.f32(a, b) => a", "in a cycle: r"),
    ("rule ‸r beats s: fneg.f32(a) => a\nrule s beats r: fneg.f32(a) => a", "in a cycle: r, s"),
]
TEN_VALUES = "0, 1, 2, 3, 4, 5, 6, 7, 8, 9"
GENERICS = [
    ("rule r: ‸fneg.{T}(a) => a", "no parameter is named 'T'"),
    ("rule ‸r for T in f32, f16: fneg.{T}(a) => a", "two instances of 'r' have the same name"),
    ("rule r_{T} for ‸T in f32 for T in f16: fneg.{T}(a) => a", "declared twice"),
    ("rule r_{T} for (T, U) in ‸f32: fneg.{T}(a) => a", "expected 2 values, but found 1"),
    ("rule r_{T} for T ‸f32: fneg.{T}(a) => a", "expected 'in'"),
    ("rule r_{T} for T in f32, f99: ‸fneg.{T}(a) => a", "f99"),
    ("rule r_{T} for T in f32, f16 beats ‸v_mul_{T}: fneg.{T}(a) => a", "never compete"),
    (
        f"rule ‸r for A in {TEN_VALUES} for B in {TEN_VALUES} for C in 0, 1, 2: fneg.f32(a) => a",
        "300 instances",
    ),
]
ALL_ERRORS = (
    SYNTAX_ERRORS
    + PATTERN_ERRORS
    + CONDITION_ERRORS
    + VALUE_ERRORS
    + INSTRUCTION_ERRORS
    + MODIFIER_ERRORS
    + MATCHER_ERRORS
    + PRIORITY_ERRORS
)
ALL_ERRORS += GENERICS


@pytest.mark.parametrize(("marked_text", "expected"), ALL_ERRORS, ids=[text[:70] for text, _ in ALL_ERRORS])
def test_error_has_location_message_and_notes(marked_text, expected):
    text = marked_text.replace("‸", "")
    with pytest.raises(Error) as raised:
        build_user_rule_set([parse_rules(text, "mine.rules")], load_builtin_rules())
    error = raised.value
    assert expected in str(error)
    preceding_lines = marked_text.partition("‸")[0].split("\n")
    assert (error.file, error.line, error.column) == (
        "mine.rules",
        len(preceding_lines),
        len(preceding_lines[-1]) + 1,
    )
    assert error.source_line == text.split("\n")[error.line - 1]
    assert error.notes


def test_invalid_rule_is_rejected_even_if_disabled(run_irlower, tmp_path):
    (tmp_path / "mine.rules").write_text(f"{FADD} => v_add_f32 a\n")
    run = run_irlower("--rules", "mine.rules", "--disable-rule", "r", stdin="")
    assert run.exit_code == 1
    assert run.stderr.startswith("mine.rules:1:27: error: v_add_f32 takes 2 sources")
