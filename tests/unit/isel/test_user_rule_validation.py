"""Errors in user rules that are detected only during instruction selection."""

import pytest

import irlower

INTEGER_SHADER_TEMPLATE = """\
define amdgpu_ps float @f(i32 %a, i32 %b, i32 inreg %s, i32 inreg %t) {{
  %r = {}
  %f = bitcast i32 %r to float
  ret float %f
}}"""


@pytest.mark.parametrize(
    ("rule", "instruction", "expected"),
    [
        ("xor.i32(a, b) => xor(a, b)", "xor i32 %a, %b", "without end"),
        ("xor.i32(a, b) => keep(xor(b, a))", "xor i32 %a, %b", "without end"),
        ("xor.i32(a, b) => xor(xor(a, a), xor(b, b))", "xor i32 %a, %b", "without end"),
        # These two rules recurse through built-in rules.
        ("shl.i32(a, 1) => mul(a, 2)", "shl i32 %a, 1", "without end"),
        ("sdiv.i32(a, b) => srem(a, b)", "sdiv i32 %a, %b", "without end"),
        # This rule would terminate only after 2**40 steps.
        (
            "udiv.i32(a, const k) => or(udiv(add(a, a), sub(k, 1)), udiv(mul(a, a), sub(k, 1)))",
            "udiv i32 %a, 41",
            "without end",
        ),
        ("xor.i32(a, const k) => ds_swizzle_b32 a offset:k", "xor i32 %a, 70000", "0 to 65535"),
        ("xor.i32(a, const k) => v_mov_b32 a dpp:k", "xor i32 %a, 256", "no DPP control 0x100"),
        ("xor.i32(a, b) => scratch_load_b32 a, off, off cache:31", "xor i32 %a, %b", "policy"),
        ("xor.i32(a, b) => global_load_b32 a, off, off", "xor i32 %a, %b", "takes 2 registers"),
        (
            "xor.i32(a, b) if scalar => x = s_add_u32 a, b; y = s_mov_b32 x; s_addc_u32 y, b",
            "xor i32 %s, %t",
            "sets SCC",
        ),
    ],
)
def test_error_reports_instruction_and_rule(tmp_path, rule, instruction, expected):
    path = tmp_path / "mine.rules"
    path.write_text(f"\nrule mine: {rule}\n")
    with pytest.raises(irlower.Error) as raised:
        irlower.compile(INTEGER_SHADER_TEMPLATE.format(instruction), filename="f.ll", rules=[path])
    message = str(raised.value)
    assert message.startswith("f.ll:2:3: error: ")
    assert expected in message
    assert f"rule mine ({path}:2)" in message


def test_unselectable_rewrite_lists_candidate_rules(tmp_path):
    path = tmp_path / "mine.rules"
    path.write_text("rule mine: xor.i32(a, b) => add.v2i16(a, b)")
    with pytest.raises(irlower.Error, match=r"cannot select add.v2i16(.|\n)*v_pk_add_u16"):
        irlower.compile(INTEGER_SHADER_TEMPLATE.format("xor i32 %a, %b"), "gfx803", rules=[path])
