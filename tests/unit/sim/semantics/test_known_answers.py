"""Known answers for the intrinsics whose semantics the interpreter and the emulator share.

`check` compares such an intrinsic with itself, so only these cases can show that its definition is
wrong. They are derived from the pseudocode in AMD's ISA manuals (CDNA4, RDNA3 and RDNA3.5), and
for the instructions that only GCN has, from the GCN3 opcode notes and CLRX's documentation.
"""

# ruff: noqa: E501

import inspect
import struct
from math import inf, nan

import numpy as np
import pytest
from sim_tools import encode_float_bits, load_pixel_shader

from irlower.options import Options
from irlower.sim import evaluate_cases, simulate_cases
from irlower.sim.interpreter.registry import HANDLERS
from irlower.sim.runtime.environment import ShaderEnvironment

F, I, H2, S2 = "float", "i32", "<2 x half>", "<2 x i16>"  # noqa: E741
ULP = 2.0**-23  # of 1.0
# One direction towards each face: +x, -x, +y, -y, +z, -z. Then two ties, which resolve to z and y.
DIRECTIONS = [(4.0, 1.0, 2.0), (-4.0, 1.0, 2.0), (1.0, 4.0, 2.0), (1.0, -4.0, 2.0), (1.0, 2.0, 4.0), (1.0, 2.0, -4.0), (3.0, 3.0, -3.0), (3.0, -3.0, 1.0)]  # fmt: skip


def pack_halves(low, high=0.0):
    return struct.unpack("<I", struct.pack("<ee", low, high))[0]


def make_cube_cases(*expected):
    return [(*inputs, float(value)) for inputs, value in zip(DIRECTIONS, expected, strict=True)]


# For each intrinsic: the result type, the operands, and cases of (inputs..., expected). An operand
# with a value is an immediate. Python floats are f32 values, and integers are bit patterns.
ARITHMETIC = {
    "rcp": (F, [F], [(-2.0, -0.5), (-inf, -0.0), (0.0, inf), (1e-40, inf)]),
    "rsq": (F, [F], [(4.0, 0.5), (-0.0, -inf), (inf, 0.0)]),
    "sqrt": (F, [F], [(4.0, 2.0), (-0.0, -0.0), (inf, inf), (1e-40, 0.0)]),
    "log": (F, [F], [(8.0, 3.0), (1.0, 0.0), (-0.0, -inf), (inf, inf)]),
    "exp2": (F, [F], [(3.0, 8.0), (-0.0, 1.0), (-inf, 0.0), (-130.0, 0.0)]),
    "sin": (F, [F], [(0.25, 1.0), (0.75, -1.0), (-0.0, -0.0), (0xFF7FFFFF, 0.0)]),
    "cos": (F, [F], [(0.5, -1.0), (-0.0, 1.0), (0.25, 0.0), (0xFF7FFFFF, 1.0)]),
    "rcp.legacy": (F, [F], [(4.0, 0.25), (0.0, 0.0), (-0.0, -0.0)]),
    "rsq.legacy": (F, [F], [(4.0, 0.5), (0.0, 0.0)]),
    "rsq.clamp": (F, [F], [(4.0, 0.5), (0.0, 0x7F7FFFFF)]),
    "fract": (F, [F], [(2.75, 0.75), (-1.25, 0.75), (-1e-30, 0x3F7FFFFF)]),
    "frexp.mant": (F, [F], [(12.0, 0.75), (-1.0, -0.5), (-inf, -inf)]),
    "frexp.exp": (I, [F], [(12.0, 4), (0.125, -2), (inf, 0), (nan, 0)]),
    "cubeid": (F, [F] * 3, make_cube_cases(0, 1, 2, 3, 4, 5, 5, 3)),
    "cubesc": (F, [F] * 3, make_cube_cases(-2, 2, 1, 1, 1, -1, -3, 3)),
    "cubetc": (F, [F] * 3, make_cube_cases(-1, -1, 2, -2, -2, -2, -3, -1)),
    "cubema": (F, [F] * 3, make_cube_cases(8, -8, 8, -8, 8, -8, -6, -6)),
    "fmed3": (F, [F] * 3, [(1.0, 3.0, 2.0, 2.0), (5.0, -1.0, -2.0, -1.0), (nan, 3.0, 2.0, 2.0)]),
    "fmul.legacy": (F, [F] * 2, [(3.0, -2.0, -6.0), (-0.0, inf, 0.0), (nan, 0.0, 0.0), (-1.0, 0.0, 0.0)]),
    "fma.legacy": (F, [F] * 3, [(0.0, inf, 5.0, 5.0), (1 + ULP, 1 - ULP, -1.0, -(ULP**2))]),
    "fmad.ftz": (F, [F] * 3, [(2.0, 3.0, 1.0, 7.0), (1 + ULP, 1 - ULP, -1.0, 0.0), (1e-40, 1.0, 0.0, 0.0)]),
    # The operands are the quotient, the denominator and the numerator.
    "div.fixup": (F, [F] * 3, [(1.5, -2.0, 3.0, -1.5), (1.0, 0.0, -3.0, -inf), (1.0, -inf, 3.0, -0.0), (1.0, 2.0**100, 2.0**-100, 0.0)]),
    "div.fmas": (F, [F, F, F, "i1 false"], [(2.0, 3.0, 1.0, 7.0), (1 + ULP, 1 - ULP, -1.0, -(ULP**2))]),
    # The numerator and the denominator; `false` selects the denominator.
    "div.scale": ("{ float, i1 }", [F, F, "i1 false"], [(3.0, 2.0, 2.0), (2.0**100, 2.0, 2.0**65), (2.0**-110, 1.0, 2.0**64), (2.0**10, 2.0**127, 2.0**63)]),
    "sad.u8": (I, [I] * 3, [(0x01FF0510, 0x0300050A, 100, 2 + 255 + 0 + 6 + 100)]),
    "sad.hi.u8": (I, [I] * 3, [(0x01FF0510, 0x0300050A, 100, (263 << 16) + 100)]),
    "sad.u16": (I, [I] * 3, [(0x0001FFFF, 0x01000002, 7, 255 + 65533 + 7)]),
    "msad.u8": (I, [I] * 3, [(0x01FF0010, 0x0300050A, 100, 2 + 0 + 5 + 6 + 100)]),
    "lerp": (I, [I] * 3, [(0xFF010110, 0xFE020220, 0x01010200, 0xFF020118)]),
    "cvt.pk.u8.f32": (I, [F, I, I], [(200.0, 1, 0x11223344, 0x1122C844), (7.0, 7, 0x11223344, 0x07223344)]),
    "cvt.off.f32.i4": (F, [I], [(8, -0.5), (15, -0.0625), (0x17, 0.4375)]),
    "cvt.pkrtz": (H2, [F] * 2, [(1.0009, -1.9999, 0xBFFF3C00), (1e6, inf, 0x7C007BFF)]),
    "cvt.pknorm.i16": (S2, [F] * 2, [(1.0, -2.0, 0x80017FFF), (0.25, 0.0, 0x2000)]),
    "cvt.pknorm.u16": (S2, [F] * 2, [(2.0, -1.0, 0xFFFF), (0.0, 0.25, 0x40000000)]),
    "cvt.pk.i16": (S2, [I] * 2, [(-2, 3, 0x0003FFFE), (70000, -70000, 0x80007FFF)]),
    "cvt.pk.u16": (S2, [I] * 2, [(2, 70000, 0xFFFF0002)]),
    "mulhi.u24": (I, [I] * 2, [(0xAB800000, 0x800000, 0x4000), (0xFFFFFF, 0x200, 1)]),
    "mulhi.i24": (I, [I] * 2, [(0xAB800000, 0x400000, -0x2000), (0xFFFFFF, 0x200, -1)]),
    "ubfe": (I, [I] * 3, [(0xABCD, 4, 8, 0xBC), (0xABCD, 36, 40, 0xBC), (0xABCD, 4, 32, 0), (0x80000000, 28, 8, 8)]),
    "sbfe": (I, [I] * 3, [(0xABCD, 4, 8, -0x44), (0xABCD, 4, 7, 0x3C), (0x80000000, 28, 8, -8)]),
    "sffbh": (I, [I], [(0, -1), (-1, -1), (0x40000000, 1), (0x0FFFFFFF, 4), (0xFFFF0000, 16), (-2, 31)]),
    "perm": (I, [I] * 3, [(0x88776655, 0x44339211, 0x07040300, 0x88554411), (0x88776655, 0x44339211, 0x0B0A0908, 0xFF0000FF), (1, 1, 0xFF0D0C0C, 0xFFFF0000)]),
    "alignbyte": (I, [I] * 3, [(0x88776655, 0x44332211, 1, 0x55443322), (0x88776655, 0x44332211, 7, 0x77665544)]),
    # Case n runs in lane n.
    "mbcnt.lo": (I, [I] * 2, [(0x8000000D, 10, 10 + count) for count in [0, 1, 1, 2] + [3] * 28 + [4] * 32]),
    "mbcnt.hi": (I, [I] * 2, [(0x8000000D, 10, 10 + count) for count in [0] * 33 + [1, 1, 2] + [3] * 28]),
    "fdot2": (F, [H2, H2, F, "i1 false"], [(pack_halves(2, 3), pack_halves(5, -7), 0.5, -10.5)]),
    "fdot2.f16.f16": ("half", [H2, H2, "half"], [(pack_halves(2, 3), pack_halves(5, -7), pack_halves(0.5), pack_halves(-10.5))]),
    "sdot2": (I, [S2, S2, I, "i1 false"], [(0xFFFE0003, 0x00050007, 100, 111)]),
    "udot2": (I, [S2, S2, I, "i1 false"], [(0xFFFE0003, 0x00050007, 100, 65534 * 5 + 121)]),
    "sdot4": (I, [I, I, I, "i1 false"], [(0xFF020304, 0x05FE0708, 100, -5 - 4 + 21 + 32 + 100)]),
    "udot4": (I, [I, I, I, "i1 false"], [(0xFF020304, 0x05FE0708, 100, 1275 + 508 + 21 + 32 + 100)]),
    "sudot4": (I, ["i1 true", I, "i1 false", I, I, "i1 false"], [(0xFF020304, 0x05FE0708, 100, -5 + 508 + 21 + 32 + 100)]),
    "sdot8": (I, [I, I, I, "i1 false"], [(0xF2000013, 0x5E000047, 100, -5 - 4 + 4 + 21 + 100)]),
    "udot8": (I, [I, I, I, "i1 false"], [(0xF2000013, 0x5E000047, 100, 75 + 28 + 4 + 21 + 100)]),
    "sudot8": (I, ["i1 false", I, "i1 true", I, I, "i1 false"], [(0xF2000013, 0x5E000047, 100, 75 - 4 + 4 + 21 + 100)]),
    "s.wqm": (I, [I], [(0x80100200, 0xF0F00F00)]),
    "s.quadmask": (I, [I], [(0x80100200, 0b10100100)]),
    "s.bitreplicate": ("i64", [I], [(0x8005, 0xC0000033)]),
}  # fmt: skip

# Lanes 0, 1 and 2 of the first operand hold P0, P10 and P20. In the packed forms they are the
# high halves, beside a low half of 99.
PARAMETERS = [10.0, 2.0, 3.0, 0.0]
PACKED = [pack_halves(99, value) for value in PARAMETERS]


def make_quad_cases(parameters, weight, bases, expected):
    return [(p, weight, base, expected) for p, base in zip(parameters, bases, strict=True)]


# 2 * JUST_BELOW_HALF + 10 = 11 - ULP / 2, and 3 * 0.333 + 1 = 1.999; neither is representable.
JUST_BELOW_HALF = 0.5 - ULP / 4
INTERPOLATION = {
    "interp.inreg.p10": (F, [F] * 3, make_quad_cases(PARAMETERS, 0.25, [20.0, 1.0, 1.0, 1.0], 20.5)),
    "interp.inreg.p2": (F, [F] * 3, [(p, 0.5, base, base + 1.5) for p, base in zip(PARAMETERS, [1.0, 2.0, 3.0, 4.0], strict=True)]),
    "interp.inreg.p10.f16": (F, [F, F, F, "i1 true"], make_quad_cases(PACKED, JUST_BELOW_HALF, PACKED, 11.0)),
    "interp.p10.rtz.f16": (F, [F, F, F, "i1 true"], make_quad_cases(PACKED, JUST_BELOW_HALF, PACKED, 11 - 8 * ULP)),
    "interp.inreg.p2.f16": ("half", [F, F, F, "i1 true"], make_quad_cases(PACKED, 0.333, [1.0] * 4, 0x3FFF)),
    "interp.p2.rtz.f16": ("half", [F, F, F, "i1 true"], make_quad_cases(PACKED, 0.333, [1.0] * 4, 0x3FFE)),
    # These read the same three parameters from LDS. The last operand is M0.
    "lds.param.load": (F, ["i32 0"] * 3, [(value,) for value in PARAMETERS]),
    "interp.mov": (F, ["i32 1", *["i32 0"] * 3], [(3.0,)]),
    "interp.p1": (F, [F, *["i32 0"] * 3], [(0.25, 10.5)]),
    "interp.p2": (F, [F, F, *["i32 0"] * 3], [(10.5, 0.5, 12.0)]),
    "interp.p1.f16": (F, [F, "i32 0", "i32 0", "i1 true", "i32 0"], [(0.25, 10.5)]),
    "interp.p2.f16": ("half", [F, F, "i32 0", "i32 0", "i1 true", "i32 0"], [(10.5, 0.5, pack_halves(12))]),
}  # fmt: skip


def make_lane_cases(get_source_lane, *, has_address=False):
    """Lane n holds 100 + n."""
    return [(*[4 * ((lane + 3) % 64)] * has_address, 100 + lane, 100 + get_source_lane(lane)) for lane in range(64)]


REVERSED_ROW = ["i32 u0x89ABCDEF", "i32 u0x01234567", "i1 false", "i1 false"]
LANE_MOVES = {
    # 0x1B is quad_perm:[3,2,1,0], and 0x123 is row_ror:3.
    "mov.dpp": (I, [I, "i32 u0x1B", "i32 15", "i32 15", "i1 true"], make_lane_cases(lambda n: n // 4 * 4 + 3 - n % 4)),
    "update.dpp": (I, ["i32 0", I, "i32 u0x123", "i32 15", "i32 15", "i1 true"], make_lane_cases(lambda n: n - 3 if n % 16 >= 3 else n + 13)),
    "mov.dpp8": (I, [I, f"i32 {0o07654321}"], make_lane_cases(lambda n: n // 8 * 8 + (n + 1) % 8)),
    "permlane16": (I, ["i32 0", I, *REVERSED_ROW], make_lane_cases(lambda n: n // 16 * 16 + 15 - n % 16)),
    "permlanex16": (I, ["i32 0", I, *REVERSED_ROW], make_lane_cases(lambda n: [16, 0, 48, 32][n // 16] + 15 - n % 16)),
    "permlane64": (I, [I], make_lane_cases(lambda n: (n + 32) % 64)),
    # and_mask = 0x1E, or_mask = 4, xor_mask = 9
    "ds.swizzle": (I, [I, f"i32 {0x1E | 4 << 5 | 9 << 10}"], make_lane_cases(lambda n: n // 32 * 32 + ((n & 0x1E | 4) ^ 9))),
    "ds.bpermute": (I, [I, I], make_lane_cases(lambda n: (n + 3) % 64, has_address=True)),
    "ds.permute": (I, [I, I], make_lane_cases(lambda n: (n - 3) % 64, has_address=True)),
}  # fmt: skip

KNOWN_ANSWERS = ARITHMETIC | INTERPOLATION | LANE_MOVES
GPUS = {
    **dict.fromkeys(["rcp.legacy", "rsq.legacy", "rsq.clamp"], "gfx700"),
    **dict.fromkeys(["fmad.ftz", "sdot2", "udot2", "ds.permute", "ds.bpermute"], "gfx906"),
    **dict.fromkeys(["interp.mov", "interp.p1", "interp.p2"], "gfx1030"),
    **dict.fromkeys(["interp.p1.f16", "interp.p2.f16"], "gfx1030"),
}
# irlower does not compile these, so the simulator gets their instructions.
ASSEMBLY = {
    "rcp.legacy": "v_rcp_legacy_f32 v0, v0",
    "rsq.legacy": "v_rsq_legacy_f32 v0, v0",
    "rsq.clamp": "v_rsq_clamp_f32 v0, v0",
    "fmad.ftz": "v_mad_f32 v0, v0, v1, v2",
    "fdot2.f16.f16": "v_dot2_f16_f16 v0.l, v0, v1, v2.l\nv_and_b32 v0, 0xffff, v0",
    "sudot8": "v_dot8_i32_iu4 v0, v0, v1, v2 neg_lo:[0,1,0]",
    "s.wqm": "s_wqm_b32 s0, s0\nv_mov_b32 v0, s0",
    "s.quadmask": "s_quadmask_b32 s0, s0\nv_mov_b32 v0, s0",
    "s.bitreplicate": "s_bitreplicate_b64_b32 s[0:1], s0\nv_mov_b32 v0, s0",
}


def make_source(name, result_type, operands):
    """A shader with an i32 argument for each operand that is not an immediate."""
    parameters, lines, arguments = [], [], []
    for operand in operands:
        if operand in (F, I, H2, S2, "half"):
            index = len(parameters)
            parameters.append(f"i32 {'inreg ' * name.startswith('s.')}%a{index}")
            if operand == "half":
                lines.append(f"%t{index} = trunc i32 %a{index} to i16")
            source = f"i16 %t{index}" if operand == "half" else f"i32 %a{index}"
            lines.append(f"%b{index} = bitcast {source} to {operand}")
            operand = f"{operand} %b{index}"
        arguments.append(operand)
    lines.append(f"%c = call {result_type} @llvm.amdgcn.{name}({', '.join(arguments)})")
    conversions = {
        "half": "%h = bitcast half %c to i16 | %w = zext i16 %h to i32 | %r = bitcast i32 %w to float",
        "i64": "%w = trunc i64 %c to i32 | %r = bitcast i32 %w to float",
        "{ float, i1 }": "%r = extractvalue { float, i1 } %c, 0",
    }
    lines.append(conversions.get(result_type, f"%r = bitcast {result_type} %c to float"))
    return load_pixel_shader(", ".join(parameters), " | ".join(lines))


def to_bits(value):
    return encode_float_bits(value) if isinstance(value, float) else value & 0xFFFFFFFF


@pytest.mark.parametrize("run", [evaluate_cases, simulate_cases], ids=["evaluator", "simulator"])
@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_intrinsic_matches_known_answers(name, run, monkeypatch):
    result_type, operands, cases = KNOWN_ANSWERS[name]
    parameters = PACKED if name.endswith("f16") else PARAMETERS
    monkeypatch.setattr(
        ShaderEnvironment,
        "get_interpolation_parameters",
        lambda environment, *_: [np.full(environment.shape, to_bits(p), np.uint32) for p in parameters[:3]],
    )
    *inputs, expected = [list(map(to_bits, column)) for column in zip(*cases, strict=True)]
    arguments = {f"a{index}": column for index, column in enumerate(inputs)}
    options = Options(mcpu=GPUS.get(name, "gfx1100"), mattr="+wavefrontsize64")
    if not inputs:  # an unused argument sets the number of lanes
        source = load_pixel_shader("i32 %lane", f"%r = call float @llvm.amdgcn.{name}({', '.join(operands)})")
        arguments = {"lane": list(range(len(cases)))}
    else:
        source = make_source(name, result_type, operands)
    assembly = [ASSEMBLY.get(name)] if run is simulate_cases else []
    column = run(source, options, arguments, *assembly)["return v0"]
    assert list(map(hex, column.bits.tolist())) == list(map(hex, expected))
    assert not column.undefined.any()


@pytest.mark.parametrize("run", [evaluate_cases, simulate_cases], ids=["evaluator", "simulator"])
def test_direct_load_extends_type_selected_by_m0(run, monkeypatch):
    """M0[18:16] is 0 for u8, 1 for u16, 2 for a dword, 4 for i8 and 5 for i16."""
    monkeypatch.setattr(ShaderEnvironment, "get_initial_dwords", lambda environment, keys, use: np.full(keys.shape, 0x123480F0, np.uint32))  # fmt: skip
    source = load_pixel_shader("i32 inreg %m0", "%r = call float @llvm.amdgcn.lds.direct.load(i32 %m0)")
    results = run(source, Options(), {"m0": [kind << 16 | 8 for kind in (0, 1, 2, 4, 5)]})
    assert results["return v0"].bits.tolist() == [0xF0, 0x80F0, 0x123480F0, 0xFFFFFFF0, 0xFFFF80F0]


def test_every_shared_intrinsic_has_known_answers():
    """A handler shares its semantics if it runs an instruction's definition, lane permutation or LDS access."""
    shared_code = {
        "execute_instruction",
        "lane_permutations",
        "distribute_to_quad_lanes",
        "load_lds_direct",
        "MOVE_SELECTORS",
    }
    shared = set()
    for name, handler in HANDLERS.items():
        definition = inspect.getclosurevars(handler).nonlocals.get("function", handler)
        if inspect.isfunction(definition) and shared_code & set(definition.__code__.co_names):
            shared.add(name.removeprefix("amdgcn."))
    assert shared == KNOWN_ANSWERS.keys() | {"lds.direct.load"}


@pytest.mark.parametrize(
    ("instruction", "a", "b", "expected_scc"),
    [
        ("s_max_i32", 5, 5, 1), ("s_max_u32", 5, 5, 1), ("s_max_i32", -1, 5, 0), ("s_max_u32", -1, 5, 1),
        ("s_min_i32", 5, 5, 0), ("s_min_u32", 5, 5, 0), ("s_min_i32", -1, 5, 1), ("s_min_u32", -1, 5, 0),
        ("s_add_u32", -1, 1, 1), ("s_add_u32", -2, 1, 0), ("s_sub_u32", 5, 5, 0), ("s_sub_u32", 5, 6, 1),
        ("s_add_i32", 0x7FFFFFFF, 1, 1), ("s_add_i32", -1, 1, 0), ("s_sub_i32", 0, 0x80000000, 1),
        ("s_lshl1_add_u32", 0x80000000, 0, 1), ("s_lshl4_add_u32", 0x0FFFFFFF, 15, 0),
        ("s_absdiff_i32", 0x80000000, 0, 1), ("s_absdiff_i32", 5, 5, 0), ("s_lshl_b32", 2, 31, 0),
        ("s_bfe_u32", 0xF0, 4 << 16, 0), ("s_bfe_i32", 0xF0, 4 << 16 | 4, 1), ("s_xnor_b32", 0, -1, 0),
    ],
)  # fmt: skip
def test_scc_for_boundary_values(instruction, a, b, expected_scc):
    source = load_pixel_shader("i32 inreg %a, i32 inreg %b", "ret float 0.0")
    assembly = f"{instruction} s0, s0, s1\ns_cselect_b32 s0, 1, 0\nv_mov_b32 v0, s0"
    results = simulate_cases(source, Options(), {"a": to_bits(a), "b": to_bits(b)}, assembly)
    assert results["return v0"].bits.tolist() == [expected_scc]
