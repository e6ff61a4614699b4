"""Regression shaders. Each test asserts the expected result stated in its shader's header comment."""

import math
import re
import struct

import pytest
from paths import CORPUS
from shader_tools import assert_compiles_correctly, compile_to_instructions, filter_lines, make_options, simulate_ir

from irlower.ir.source import load
from irlower.sim import evaluate_cases

REGRESSIONS = {path.stem: path.read_text() for path in sorted((CORPUS / "regressions").glob("*.ll"))}
LANES = range(32)
NEGATIVE_ZERO_BITS = 0x8000_0000


def get_processor(name):
    return re.match(r"; target: (\w+)", REGRESSIONS[name])[1]


def compile_regression(name):
    return compile_to_instructions(REGRESSIONS[name], get_processor(name))


def simulate_regression(name, **arguments):
    return simulate_ir(REGRESSIONS[name], get_processor(name), **arguments)


def get_export_floats(results, target="mrt0", channels="xyzw"):
    return [results[f"{target}.{channel}"].floats.tolist() for channel in channels]


def round_to_f32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def broadcast_right_column(values):
    """Return, for each lane, the element of `values` in the right column of its quad."""
    return [values[lane | 1] for lane in LANES]


def broadcast_bottom_row(values):
    return [values[lane | 2] for lane in LANES]


@pytest.mark.parametrize("options", ["", "-O0", "+wavefrontsize64"])
@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression_compiles_correctly(name, options):
    assert_compiles_correctly(REGRESSIONS[name], f"{get_processor(name)} {options}")


def test_each_regression_has_dedicated_test():
    assert {f"test_{name.replace('-', '_')}" for name in REGRESSIONS} <= set(globals())


def test_clamp_nan_order():
    assert get_export_floats(simulate_regression("clamp-nan-order", a=math.inf, b=0.0)) == [
        [0],
        [1],
        [1],
        [1],
    ]


def test_dpp_reversed_opcodes():
    a, b = [1000 + 7 * lane for lane in LANES], [5 * lane + 1 for lane in LANES]
    results = simulate_regression("dpp-reversed-opcodes", a=a, b=b)
    x, y, z = [results[f"mrt0.{channel}"].bits.tolist() for channel in "xyz"]
    assert x == [a[lane] - broadcast_right_column(b)[lane] for lane in LANES]
    assert y == [a[lane] << (broadcast_right_column(b)[lane] & 15) for lane in LANES]
    assert z == [(broadcast_bottom_row(b)[lane] - a[lane]) % 2**32 for lane in LANES]
    dpp_mnemonics = [line.split()[0] for line in compile_regression("dpp-reversed-opcodes") if "quad_perm" in line]
    assert sorted(dpp_mnemonics) == ["v_mov_b32_dpp", "v_mov_b32_dpp", "v_sub_nc_u32_dpp"]


def test_dpp_src1_not_vgpr():
    u = [1.0 + 181 * lane * 2.0**-22 for lane in LANES]
    x, y = get_export_floats(simulate_regression("dpp-src1-not-vgpr", gain=2.0, u=u), channels="xy")
    assert x == [round_to_f32(2 * broadcast_right_column(u)[lane] + u[lane]) for lane in LANES]
    low_bits = [2 * 181 * lane % 4096 for lane in LANES]
    assert y == [bits - 4096 * (bits >= 2048) for bits in broadcast_bottom_row(low_bits)]
    for line in filter_lines(r"(?!v_mov)\w+_dpp", compile_regression("dpp-src1-not-vgpr")):
        assert re.match(r"[-|]*v\d", line.split(", ")[2]), line


def test_export_priority():
    lines = compile_regression("export-priority")
    assert lines[0] == "s_setprio 2"
    assert lines[lines.index(filter_lines("exp ", lines)[-1]) + 1] == "s_setprio 0"
    assert ["done" in line for line in filter_lines("exp ", lines)] == [False, True]
    assert not filter_lines("s_setprio", compile_to_instructions(REGRESSIONS["export-priority"], "gfx1100"))
    results = simulate_regression("export-priority", r=1.0, g=2.0, b=3.0, a=0.5)
    assert get_export_floats(results) == [[1], [2], [3], [0.5]]
    assert get_export_floats(results, "mrt1", "xyz") == [[0.5], [1], [1.5]]


def test_flat_param_after_kill():
    """Lane 0 of each quad holds P0. It is killed in quad 0 and skips the branch in quad 1."""
    name = "flat-param-after-kill"
    i, j = [0.0, 1, 1, 1, 1, 1, 1, 1], [1.0, 1, 0, 1, 0, 1, 1, 0]
    whole_quads = evaluate_cases(load(REGRESSIONS[name]), make_options("gfx1100"), {"prim": 0, "i": 1.0, "j": 1.0})
    (p0,) = whole_quads["mrt0.x"].floats.tolist()
    x = simulate_regression(name, prim=0, i=i, j=j)["mrt0.x"]
    assert x.present.tolist() == [False] + [True] * 7
    assert x.floats.tolist()[1:] == [p0, -1, p0, -1, p0, p0, -1]
    assert p0 != -1 and not x.undefined[1:].any()


def test_fma_mix_negative_zero():
    results = simulate_regression("fma-mix-negative-zero", a=-2.0, b=0.0, packed=0)
    assert [results[f"mrt0.{channel}"].bits.tolist() for channel in "xy"] == [[NEGATIVE_ZERO_BITS]] * 2
    assert get_export_floats(results, channels="z") == [[-2.0]]


def test_interp_16_bank_lds():
    lines = compile_regression("interp-16-bank-lds")
    (parameter_move,) = filter_lines(r"v_interp_mov_f32\w* v\d+, p0, attr3.y", lines)
    (p1_line,) = filter_lines("v_interp_p1l", lines)
    assert re.fullmatch(rf"v_interp_p1lv_f16 v\d+, v0, attr3.y, {parameter_move.split()[1][:-1]} high", p1_line)
    (p1,) = filter_lines("v_interp_p1_f32", lines)
    assert len(set(re.findall(r"\bv\d+", p1))) == 2


def test_interp_f16_rtz_both_halves():
    lines = compile_regression("interp-f16-rtz-both-halves")
    variants = []
    for line in filter_lines("v_interp", lines):
        sources = re.search(r"op_sel:\[(\d,\d,\d)", line)
        variants.append((line.split()[0], sources[1] if sources else "0,0,0"))
    assert sorted(variants) == [
        ("v_interp_p10_f16_f32", "1,0,1"),
        ("v_interp_p10_rtz_f16_f32", "0,0,0"),
        ("v_interp_p10_rtz_f16_f32", "1,0,1"),
        ("v_interp_p2_f16_f32", "1,0,0"),
        ("v_interp_p2_rtz_f16_f32", "0,0,0"),
        ("v_interp_p2_rtz_f16_f32", "1,0,0"),
    ]
    assert not filter_lines("s_setreg|s_round_mode", lines)
    coordinates = [lane / 97 for lane in LANES]
    y, z = get_export_floats(simulate_regression("interp-f16-rtz-both-halves", i=coordinates, j=0.3), channels="yz")
    assert y != z
    assert all(
        abs(truncated) <= abs(nearest) <= abs(truncated) * (1 + 2**-10) for truncated, nearest in zip(y, z, strict=True)
    )


def test_mode_restore_at_return():
    rounding = 0  # MODE's f16 field: to nearest even, up, down, toward zero
    rounding_by_mnemonic = {}
    for line in compile_regression("mode-restore-at-return"):
        if match := re.fullmatch(r"s_setreg_imm32_b32 hwreg\(HW_REG_MODE, (\d), \d\), (\w+)", line):
            rounding = int(match[2], 0) << int(match[1]) >> 2 & 3
        rounding_by_mnemonic[re.sub(r"(_legacy|_e32|_e64)?( .*)?", "", line)] = rounding
    assert rounding_by_mnemonic["v_interp_p1ll_f16"] == rounding_by_mnemonic["v_interp_p2_f16"] == 3
    assert (rounding_by_mnemonic["v_add_f16"], rounding_by_mnemonic["v_cvt_f16_f32"], rounding) == (
        0,
        1,
        0,
    )


def test_vinterp_operand_limits():
    lines = compile_regression("vinterp-operand-limits")
    interpolations = filter_lines("v_interp", lines)
    assert len(filter_lines(r"\w+ v\d+, v\d+, -?v\d+, v\d+ wait_exp", interpolations)) == 4
    assert len(filter_lines(r"v_interp_p10_f32 v\d+, v\d+, -v0,", interpolations)) == 1
    for copy_pattern in (
        r"v_mov_b32\w* v\d+, 0.5",
        r"v_mov_b32\w* v\d+, s1",
        r"v_and_b32.*0x7fffffff, v1",
    ):
        assert filter_lines(copy_pattern, lines)
    assert not filter_lines("v_xor", lines)


def test_vinterp_wait_exp_order():
    in_flight = []
    interpolations = 0
    for line in compile_regression("vinterp-wait-exp-order"):
        if line.startswith("lds_param_load"):
            assert re.search(r"wait_vdst:\d+$", line)
            in_flight.append(line.split()[1].rstrip(","))
        elif line.startswith("v_interp"):
            wait_exp = int(re.search(r"wait_exp:(\d)$", line)[1])
            if wait_exp < 7:
                in_flight = in_flight[max(len(in_flight) - wait_exp, 0) :]
            assert line.split(", ")[1] not in in_flight, line
            interpolations += 1
        else:
            assert "expcnt" not in line
    assert interpolations == 9


def test_vopd_pair_dependence():
    results = simulate_regression("vopd-pair-dependence", a=2.0, b=3.0, c=5.0, d=4.0, e=8.0)
    assert get_export_floats(results) == [[11], [4 * 3.5 - 8 * 7.25], [6], [24]]
