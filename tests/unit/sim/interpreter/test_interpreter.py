"""The IR interpreter, with expected results derived from the LLVM LangRef."""

import math

import pytest
from paths import CORPUS
from sim_tools import FLUSH_DENORMALS_ATTRIBUTE, encode_float_bits, evaluate_v0, load_pixel_shader

from irlower.ir.source import load
from irlower.options import Options
from irlower.sim import evaluate_cases

ALL_ONES = 0xFFFFFFFF


def make_integer_shader(body, parameters="i32 %a, i32 %b"):
    """Return a shader whose result is the i32 %x that `body` defines."""
    return load_pixel_shader(parameters, f"{body} | %r = bitcast i32 %x to float")


@pytest.mark.parametrize(
    ("instruction", "a", "b", "expected"),
    [
        (
            "sdiv i32 %a, %b",
            [-7, 7, 1, 1 << 31],
            [2, -2, 0, -1],
            [-3 & ALL_ONES, -3 & ALL_ONES, None, None],
        ),
        ("srem i32 %a, %b", [-7, 7], [2, -2], [ALL_ONES, 1]),
        ("add nsw i32 %a, %b", [0x7FFFFFFF, -1], 1, [None, 0]),
        ("add nuw i32 %a, %b", [0x7FFFFFFF, -1], 1, [1 << 31, None]),
        ("shl i32 %a, %b", 1, [31, 32], [1 << 31, None]),
        ("ashr exact i32 %a, %b", [-8, -7], 1, [-4 & ALL_ONES, None]),
        ("or disjoint i32 %a, %b", [1, 3], 2, [3, None]),
        ("call i32 @llvm.fshl(i32 %a, i32 -1, i32 %b)", 2, [0, 4, 36], [2, 0x2F, 0x2F]),
        ("call i32 @llvm.fshr(i32 -1, i32 %a, i32 %b)", 32, [0, 4], [32, 0xF0000002]),
        (
            "call i32 @llvm.sadd.sat(i32 %a, i32 %b)",
            [0x7FFFFFFF, 1 << 31],
            [1, -1],
            [0x7FFFFFFF, 1 << 31],
        ),
        ("call i32 @llvm.ctlz(i32 %a, i1 true)", [0, 1], 0, [None, 31]),
        ("call i32 @llvm.scmp(i32 %a, i32 %b)", [-1, 0, 1], 0, [ALL_ONES, 0, 1]),
    ],
)
def test_integer_instructions(instruction, a, b, expected):
    assert evaluate_v0(make_integer_shader(f"%x = {instruction}"), a=a, b=b) == expected


def test_arbitrary_width_integers():
    source = make_integer_shader(
        "%n = trunc i32 %a to i5 | %s = sext i5 %n to i128 | %p = mul i128 %s, "
        "79228162514264337593543950337"
        " | %h = lshr i128 %p, 96 | %x = trunc i128 %h to i32"
    )
    assert evaluate_v0(source, a=[3, 30]) == [3, -3 & ALL_ONES]


def test_select_ignores_unselected_poison():
    source = make_integer_shader("%c = icmp eq i32 %a, 0 | %x = select i1 %c, i32 poison, i32 %b")
    assert evaluate_v0(source, a=[0, 1], b=5) == [None, 5]


def test_undef_is_tracked_per_packed_element():
    source = load_pixel_shader(
        "half %h",
        "%v = insertelement <2 x half> undef, half %h, i32 1 | %r = bitcast <2 x half> %v to float",
    )
    result = evaluate_cases(source, Options(), {"h": 1.0})["return v0"]
    assert (result.bits[0] >> 16, result.undefined[0]) == (0x3C00, 0xFFFF)


def test_arithmetic_nan_has_undefined_payload():
    product = "%p = fmul float %a, 0.0"
    nan = evaluate_cases(load_pixel_shader("float %a", f"{product} | ret float %p"), Options(), {"a": math.inf})
    assert nan["return v0"].undefined[0] == 0x803FFFFF
    maxnum_source = load_pixel_shader("float %a", f"{product} | %r = call float @llvm.maxnum(float %p, float 2.0)")
    assert evaluate_v0(maxnum_source, a=math.inf) == [encode_float_bits(2.0)]


@pytest.mark.parametrize(("attributes", "expected"), [("", 0x80000002), (FLUSH_DENORMALS_ATTRIBUTE, 0x80000000)])
def test_denormal_mode(attributes, expected):
    source = load_pixel_shader("float %a", "%r = fadd float %a, %a", attributes=attributes)
    assert evaluate_v0(source, a=0x80000001) == [expected]


def test_out_of_range_conversion_is_poison_unless_saturating():
    cases = [-0.9, -1.0, 4294967040.0, 4294967296.0, math.nan]
    non_saturating = make_integer_shader("%x = fptoui float %a to i32", "float %a")
    saturating = make_integer_shader("%x = call i32 @llvm.fptoui.sat(float %a)", "float %a")
    assert evaluate_v0(non_saturating, a=cases) == [0, None, 0xFFFFFF00, None, None]
    assert evaluate_v0(saturating, a=cases) == [0, 0, 0xFFFFFF00, ALL_ONES, 0]


def test_loop_exit_values_are_per_lane():
    source = make_integer_shader(
        "entry: | br label %loop | loop: | %i = phi i32 [ 0, %entry ], [ %next, %loop ]"
        " | %square = mul i32 %i, %i | %next = add i32 %i, 1 | %more = icmp ult i32 %i, %a"
        " | br i1 %more, label %loop, label %out | out: | %x = add i32 %square, %b"
    )
    assert evaluate_v0(source, a=[0, 5, 2], b=100) == [100, 125, 104]


def test_irreducible_loop():
    source = make_integer_shader(
        "entry: | %odd = trunc i32 %a to i1 | br i1 %odd, label %p, label %q"
        " | p: | %u = phi i32 [ %a, %entry ], [ %w, %q ] | %t = add i32 %u, 10 | br label %q"
        " | q: | %v = phi i32 [ %a, %entry ], [ %t, %p ] | %w = mul i32 %v, 2"
        " | %small = icmp ult i32 %w, 50 | br i1 %small, label %p, label %out | out: | %x = "
        "add i32 %w, 0"
    )
    assert evaluate_v0(source, a=[1, 2]) == [64, 76]


def test_ballot_counts_active_lanes_before_and_after_reconvergence():
    source = make_integer_shader(
        "entry: | %c = icmp ult i32 %a, 2 | br i1 %c, label %few, label %all"
        " | few: | %inner = call i32 @llvm.amdgcn.ballot(i1 true) | br label %all"
        " | all: | %seen = phi i32 [ 0, %entry ], [ %inner, %few ]"
        " | %outer = call i32 @llvm.amdgcn.ballot(i1 true) | %x = xor i32 %seen, %outer"
    )
    assert evaluate_v0(source, a=list(range(32)))[1:3] == [ALL_ONES ^ 3, ALL_ONES]


@pytest.mark.parametrize(("intrinsic", "expected_neighbor"), [("wqm.demote", 0), ("kill", None)])
def test_demote_keeps_helper_lane_and_kill_does_not(intrinsic, expected_neighbor):
    source = make_integer_shader(
        f"%keep = icmp ne i32 %a, 0 | call void @llvm.amdgcn.{intrinsic}(i1 %keep)"
        " | %first = call i32 @llvm.amdgcn.update.dpp(i32 7, i32 %a, i32 0, i32 15, i32 15, "
        "i1 false)"
        " | %x = call i32 @llvm.amdgcn.wqm(i32 %first)"
    )
    assert evaluate_v0(source, a=list(range(32)))[:6] == [
        None,
        expected_neighbor,
        expected_neighbor,
        expected_neighbor,
        4,
        4,
    ]


def test_whole_wave_mode_reads_set_inactive_value():
    source = make_integer_shader(
        "entry: | %c = icmp eq i32 %a, 1 | br i1 %c, label %one, label %out"
        " | one: | %all = call i32 @llvm.amdgcn.set.inactive(i32 %a, i32 9)"
        " | %far = call i32 @llvm.amdgcn.readlane(i32 %all, i32 20)"
        " | %w = call i32 @llvm.amdgcn.strict.wwm(i32 %far) | br label %out"
        " | out: | %x = phi i32 [ 0, %entry ], [ %w, %one ]"
    )
    assert evaluate_v0(source, a=list(range(32)))[:3] == [0, 9, 0]


def test_callee_with_multiple_returns():
    source = load("""
        define i32 @limit(i32 %v) {
          %big = icmp ugt i32 %v, 9
          br i1 %big, label %cut, label %keep
        cut:
          ret i32 9
        keep:
          ret i32 %v
        }
        define amdgpu_ps float @f(i32 %a) {
          %once = call i32 @limit(i32 %a)
          %doubled = shl i32 %once, 1
          %x = call i32 @limit(i32 %doubled)
          %r = bitcast i32 %x to float
          ret float %r
        }""")
    assert evaluate_v0(source, a=[2, 6, 50]) == [4, 9, 9]


def test_alloca_is_private_byte_addressed_and_bounded():
    source = make_integer_shader(
        "%m = alloca [3 x i32], addrspace(5) | store i32 %a, ptr addrspace(5) %m"
        " | %p = getelementptr i8, ptr addrspace(5) %m, i32 %b"
        " | %byte = load i8, ptr addrspace(5) %p | %x = zext i8 %byte to i32"
    )
    assert evaluate_v0(source, a=[0x1234, 0x5678, 1, 1], b=[0, 1, 4, 12]) == [
        0x34,
        0x56,
        None,
        None,
    ]


@pytest.mark.parametrize(("stride", "expected"), [(4, [0, 1]), (0, [None, None])])
def test_data_race_between_lanes_is_undefined(stride, expected):
    source = make_integer_shader(
        f"%at = mul i32 %a, {stride} | %p = getelementptr i8, ptr addrspace(1) %base, i32 %at"
        " | store i32 %a, ptr addrspace(1) %p | %x = load i32, ptr addrspace(1) %p",
        "ptr addrspace(1) inreg %base, i32 %a",
    )
    assert evaluate_v0(source, a=list(range(32)))[:2] == expected


def test_atomic_executes_in_lane_order():
    source = make_integer_shader(
        "%old = atomicrmw add ptr addrspace(1) %p, i32 %a monotonic"
        " | %first = call i32 @llvm.amdgcn.readfirstlane(i32 %old) | %x = sub i32 %old, %first",
        "ptr addrspace(1) inreg %p, i32 %a",
    )
    assert evaluate_v0(source, a=list(range(1, 33)))[:4] == [0, 1, 3, 6]


def evaluate_regression_colors(name, **arguments):
    source = load((CORPUS / "regressions" / f"{name}.ll").read_bytes())
    results = evaluate_cases(source, Options(), arguments)
    return [int(results[f"mrt0.{channel}"].bits[0]) for channel in "xyzw"]


def test_regression_shaders_evaluate_to_documented_results():
    nan_order = evaluate_regression_colors("clamp-nan-order", a=math.inf, b=0.0)
    negative_zero = evaluate_regression_colors("fma-mix-negative-zero", a=-2.0, b=0.0, packed=0)
    assert nan_order == [encode_float_bits(number) for number in (0.0, 1.0, 1.0, 1.0)]
    assert negative_zero == [encode_float_bits(number) for number in (-0.0, -0.0, -2.0, 1.0)]


def test_byval_argument_is_copied():
    source = load("""
        %pair = type { i32, i32 }
        define internal i32 @change(ptr addrspace(5) byval(%pair) align 4 %p) {
          %second = getelementptr %pair, ptr addrspace(5) %p, i32 0, i32 1
          %old = load i32, ptr addrspace(5) %second
          store i32 100, ptr addrspace(5) %second
          ret i32 %old }
        define amdgpu_ps float @f(i32 %a) {
          %p = alloca %pair, addrspace(5)
          %second = getelementptr %pair, ptr addrspace(5) %p, i32 0, i32 1
          store i32 %a, ptr addrspace(5) %second
          %seen = call i32 @change(ptr addrspace(5) byval(%pair) align 4 %p)
          %kept = load i32, ptr addrspace(5) %second
          %sum = add i32 %seen, %kept
          %r = bitcast i32 %sum to float
          ret float %r }""")
    assert evaluate_v0(source, a=[3]) == [6]
