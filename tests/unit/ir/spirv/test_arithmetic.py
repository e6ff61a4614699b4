"""The simulated results of ALU instructions against the specification's definitions."""

import math
import struct

import pytest
from spirv_reader_tools import (
    assemble_function,
    compile_glsl,
    list_operations,
    read_shader,
    simulate_integer_shader,
    simulate_shader,
)

from irlower.ir.module import CONTRACT, NSW, NUW

MASK = 0xFFFFFFFF
XS = [7, 0xFFFFFFF9, 0x80000000, 0x12345678, 0, MASK, 0xFF00FF7F]
YS = [3, 3, 0x7FFFFFFF, 0xFFFFFFFB, 32, MASK - 1, 0x80017F20]
TYPES = """
    %u8 = OpTypeInt 8 0
    %u16 = OpTypeInt 16 0
    %u64 = OpTypeInt 64 0
    %half = OpTypeFloat 16
    %double = OpTypeFloat 64
    %u8x4 = OpTypeVector %u8 4
    %uvec2 = OpTypeVector %uint 2
    %pair = OpTypeStruct %uint %uint
    %wide_pair = OpTypeStruct %u64 %u64
    %c31 = OpConstant %uint 31
    %c33 = OpConstant %uint 33
"""
WIDE_OPERANDS = """
    %xy = OpCompositeConstruct %uvec2 %x %y
    %yx = OpCompositeConstruct %uvec2 %y %x
    %a = OpBitcast %u64 %xy
    %b = OpBitcast %u64 %yx
"""
HIGH_PRODUCT = "%p = {} %wide_pair %a %b\n%h = OpCompositeExtract %u64 %p 1\n%result = OpUConvert %uint %h"


def to_signed(value, width=32):
    value &= (1 << width) - 1
    return value - (value >> width - 1 << width)


def encode_float(number):
    return struct.unpack("<I", struct.pack("<f", number))[0]


def compute_dot(x, y):
    return sum(to_signed(x >> shift, 8) * (y >> shift & 255) for shift in (0, 8, 16, 24))


INTEGER_CASES = {
    "modulo": ("%result = OpSMod %uint %x %y", lambda x, y: to_signed(x) % to_signed(y)),
    "remainder": ("%result = OpSRem %uint %x %y", lambda x, y: int(math.fmod(to_signed(x), to_signed(y)))),
    "wide shift count": (
        "%n = OpBitwiseAnd %uint %y %c31\n%w = OpUConvert %u64 %n\n%result = OpShiftRightArithmetic %uint %x %w",
        lambda x, y: to_signed(x) >> (y & 31),
    ),
    "field of 0 to 32 bits": (
        "%n = OpUMod %uint %y %c33\n%w = OpUConvert %u8 %n\n%result = OpBitFieldUExtract %uint %x %zero %w",
        lambda x, y: x & (1 << y % 33) - 1,
    ),
    "field insertion": (
        "%n = OpUMod %uint %y %c33\n%result = OpBitFieldInsert %uint %x %y %zero %n",
        lambda x, y: x >> y % 33 << y % 33 | y & (1 << y % 33) - 1,
    ),
    "borrow": ("%p = OpISubBorrow %pair %x %y\n%result = OpCompositeExtract %uint %p 1", lambda x, y: x < y),
    "signed high product": (
        "%p = OpSMulExtended %pair %x %y\n%result = OpCompositeExtract %uint %p 1",
        lambda x, y: to_signed(x) * to_signed(y) >> 32,
    ),
    "unsigned 64-bit high product": (
        WIDE_OPERANDS + HIGH_PRODUCT.format("OpUMulExtended"),
        lambda x, y: (y << 32 | x) * (x << 32 | y) >> 64,
    ),
    "signed 64-bit high product": (
        WIDE_OPERANDS + HIGH_PRODUCT.format("OpSMulExtended"),
        lambda x, y: to_signed(y << 32 | x, 64) * to_signed(x << 32 | y, 64) >> 64,
    ),
    "bitcast through bytes": (
        "%v = OpBitcast %u8x4 %x\n%r = OpVectorShuffle %u8x4 %v %v 3 2 1 0\n%result = OpBitcast %uint %r",
        lambda x, y: int.from_bytes(x.to_bytes(4, "little"), "big"),
    ),
    "signed most significant bit": (
        "%result = OpExtInst %uint %glsl FindSMsb %x",
        lambda x, y: max(to_signed(x), ~to_signed(x)).bit_length() - 1,
    ),
    "mixed-sign dot product": ("%result = OpSUDot %uint %x %y PackedVectorFormat4x8Bit", compute_dot),
    "saturating dot product": (
        "%result = OpSUDotAccSat %uint %x %y %y PackedVectorFormat4x8Bit",
        lambda x, y: max(-(1 << 31), min(compute_dot(x, y) + to_signed(y), (1 << 31) - 1)),
    ),
}


@pytest.mark.parametrize("name", INTEGER_CASES)
def test_integer_instruction(name):
    body, reference = INTEGER_CASES[name]
    data = assemble_function(body, TYPES)
    expected = [reference(x, y) & MASK for x, y in zip(XS, YS, strict=True)]
    for processor in ("gfx900", "gfx1100"):
        assert simulate_integer_shader(data, XS, YS, processor=processor) == expected


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("OpFOrdNotEqual %bool %fx %fy", [0, 1, 0, 1]),
        ("OpFUnordNotEqual %bool %fx %fy", [0, 1, 1, 1]),
        ("OpFOrdLessThan %bool %fx %fy", [0, 1, 0, 0]),
        ("OpFUnordGreaterThanEqual %bool %fx %fy", [1, 0, 1, 1]),
        ("OpIsNan %bool %fx", [0, 0, 1, 0]),
        ("OpIsInf %bool %wide", [0, 0, 0, 1]),
    ],
)
def test_float_predicate(instruction, expected):
    body = f"%wide = OpFConvert %double %fx\n%c = {instruction}\n%result = OpSelect %uint %c %one %zero"
    xs = [encode_float(x) for x in (2.0, 1.0, math.nan, math.inf)]
    assert simulate_integer_shader(assemble_function(body, TYPES), xs, [encode_float(2.0)] * 4) == expected


@pytest.mark.parametrize(
    ("mode", "expected"), [("RTE", [0x3C01, 0xBC01]), ("RTZ", [0x3C00, 0xBC00]), ("RTN", [0x3C00, 0xBC01])]
)
def test_rounding_mode(mode, expected):
    body = "%h = OpFConvert %half %fx\n%bits = OpBitcast %u16 %h\n%result = OpUConvert %uint %bits"
    data = assemble_function(body, TYPES, f"OpDecorate %h FPRoundingMode {mode}")
    assert simulate_integer_shader(data, [encode_float(1.0009), encode_float(-1.0009)], [0, 0]) == expected


def find_value(shader, op):
    (value,) = [value for block in shader.module.functions[0].blocks for value in block.values if value.op == op]
    return value


def test_decorations_become_flags():
    body = (
        "%p = OpFMul %float %fx %fy\n%s = OpFAdd %float %p %fx\n%i = OpBitcast %uint %s\n%result = OpIAdd %uint %i %y"
    )
    annotations = "OpDecorate %s NoContraction\nOpDecorate %result NoUnsignedWrap"
    shader = read_shader(assemble_function(body, annotations=annotations))
    assert find_value(shader, "fmul").flags & CONTRACT
    assert find_value(shader, "fadd").flags == 0
    assert find_value(shader, "add").flags & (NUW | NSW) == NUW


@pytest.mark.parametrize(
    ("modes", "is_kept"), [("", False), ("OpExecutionMode %main SignedZeroInfNanPreserve 32", True)]
)
def test_product_with_zero_is_kept_only_if_special_values_are_preserved(modes, is_kept):
    body = "%p = OpFMul %float %fx %null\n%result = OpBitcast %uint %p"
    shader = read_shader(assemble_function(body, "%null = OpConstant %float 0", modes=modes))
    assert ("fmul" in list_operations(shader)) == is_kept


def test_dot_product_with_a_position_fuses_every_product():
    text = """layout(location = 0) in vec4 a; layout(location = 1) in vec3 b; layout(location = 0) out float result;
              void main() { result = dot(a, vec4(b, 1.0)); }"""
    operations = list_operations(read_shader(compile_glsl(text)))
    assert operations.count("llvm.fmuladd.f32") == 3
    assert "fmul" not in operations


FLOAT_CASES = {
    "asin(x)": lambda x, y: math.asin(x),
    "acos(x)": lambda x, y: math.acos(x),
    "atan(x, y)": math.atan2,
    "atanh(x)": lambda x, y: math.atanh(x),
    "tanh(y)": lambda x, y: math.tanh(y),
    "pow(abs(y), 6.0)": lambda x, y: y**6,
    "mod(y, x)": lambda x, y: y % x,
    "float(inverse(dmat2(x, 1, y, 2) * 2.0lf)[1][0])": lambda x, y: -y / (2 * x - y) / 2,
}


def test_float_functions_meet_vulkans_precision():
    stores = [f"results[{index}] = {expression};" for index, expression in enumerate(FLOAT_CASES)]
    text = f"""layout(location = 0) out float results[8];
               void main() {{ float x = gl_FragCoord.x, y = gl_FragCoord.y; {" ".join(stores)} }}"""
    pairs = [(0.75, 2.5), (-0.375, -1.625), (0.96875, -0.25), (-0.0625, 60.03125)]
    xs, ys = zip(*[(encode_float(x), encode_float(y)) for x, y in pairs], strict=True)
    results = simulate_shader(compile_glsl(text), xs, ys, color_formats=("r32f",))
    for index, reference in enumerate(FLOAT_CASES.values()):
        expected = [reference(x, y) for x, y in pairs]
        assert list(results[f"mrt{index}.x"].floats) == pytest.approx(expected, rel=2**-12)
