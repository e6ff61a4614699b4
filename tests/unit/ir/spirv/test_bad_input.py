"""Invalid, unsupported and oversized modules. IRLOWER_SPIRV_MUTATIONS lengthens the fuzz run."""

import os
import random
import struct

import pytest
from spirv_reader_tools import (
    FEATURE_SHADERS,
    assemble_function,
    assemble_spirv,
    compile_feature_shader,
    compile_glsl,
    read_shader,
)

from irlower.api import compile_source
from irlower.errors import Error
from irlower.ir.printer import print_module
from irlower.ir.source import Source, load
from irlower.options import Options

COPY = "%result = OpCopyObject %uint %x"


def unpack_words(data):
    return list(struct.unpack(f"<{len(data) // 4}I", data))


def pack_words(words, byte_order="<"):
    return struct.pack(f"{byte_order}{len(words)}I", *words)


def test_both_byte_orders_give_the_same_ir():
    data = compile_feature_shader("interpolation")
    swapped = pack_words(unpack_words(data), ">")
    assert print_module(read_shader(swapped).module) == print_module(read_shader(data).module)


def test_every_truncation_is_an_error():
    data = assemble_function(COPY)
    for size in range(len(data)):
        with pytest.raises(Error):
            read_shader(data[:size])


def define_call_tree(depth):
    """Each function calls the next one twice."""
    call = "%r{0}_{1} = OpFunctionCall %void %f{2}\n"
    return "".join(
        f"%f{n} = OpFunction %void None %signature\n%l{n} = OpLabel\n"
        + (call.format(n, 0, n + 1) + call.format(n, 1, n + 1)) * (n < depth)
        + "OpReturn\nOpFunctionEnd\n"
        for n in range(depth + 1)
    )


NESTED_TYPES = "%t0 = OpTypeStruct %uint\n" + "".join(f"%t{n + 1} = OpTypeStruct %t{n}\n" for n in range(70))
HUGE_ARRAY = "%count = OpConstant %uint 1000000\n%array = OpTypeArray %uint %count\n%null = OpConstantNull %array"
CALL = "%unused = OpFunctionCall %void %{}\n" + COPY


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"body": "%result = OpIAdd %uint %x %fx"}, r"OpIAdd %\d+ at word \d+: %\d+ is not of integer type"),
        ({"body": "%result = OpIAdd %uint %x %result"}, "not a value whose definition dominates this use"),
        ({"body": "%result = OpExtInst %uint %glsl Sqrt %fx"}, r"\(Sqrt\) at word \d+: .* holds i32, not float"),
        ({"body": "%result = OpSizeOf %uint %output"}, r"OpSizeOf at word \d+: the instruction is not supported"),
        ({"body": CALL.format("main")}, "is recursive"),
        ({"body": CALL.format("f0"), "functions": define_call_tree(40)}, "more than 200,000 instructions"),
        ({"body": COPY, "declarations": NESTED_TYPES}, "types nest more than 64 deep"),
        ({"body": COPY, "declarations": HUGE_ARRAY}, "more than 65,536 scalars"),
        ({"body": COPY, "modes": "OpCapability RayQueryKHR"}, "the capability RayQueryKHR is not supported"),
        ({"body": COPY, "modes": "OpExecutionMode %main RoundingModeRTZ 32"}, "execution mode RoundingModeRTZ"),
    ],
)
def test_error_message(parts, message):
    with pytest.raises(Error, match=message):
        read_shader(assemble_function(**parts))


def test_id_bound_limit():
    words = unpack_words(assemble_function(COPY))
    words[3] = 0xFFFFFFFF
    with pytest.raises(Error, match="word 3 gives the id bound 4,294,967,295; the limit is 4,194,303"):
        read_shader(pack_words(words))


def test_other_stages_are_named():
    with pytest.raises(Error, match=r"no fragment shader; its entry points are: 'run' \(Vertex\)"):
        read_shader(assemble_spirv('OpEntryPoint Vertex %main "run"'))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entry_point": "other"}, "no fragment shader named 'other'"),
        ({"sample_count": 3}, "it must be 1, 2, 4 or 8"),
        ({"color_formats": ("rgb9",)}, "unknown color format 'rgb9'"),
        ({"color_formats": ("r32ui",)}, "r32ui does not suit the float output at location 0"),
        ({"spec_constants": ((0, "1.5"),)}, "'1.5' is not a valid int32 for specialization constant 0"),
    ],
)
def test_invalid_option(options, message):
    text = "layout(constant_id = 0) const int n = 1; layout(location = 0) out float f; void main() { f = n; }"
    with pytest.raises(Error, match=message):
        read_shader(compile_glsl(text), **options)


def test_error_has_the_source_line():
    text = """#version 460
              layout(location = 0) out float result;
              float count(float n) { return n; }
              void main() {
                  result = sqrt(count(gl_FragCoord.x));
              }"""
    words = unpack_words(compile_glsl(text))
    words[words.index(6 << 16 | 12) + 4] = 999  # the number of the extended instruction
    with pytest.raises(Error, match="instruction 999 of the set") as raised:
        read_shader(pack_words(words))
    assert (raised.value.file, raised.value.line) == ("shader.frag", 5)


def mutate_words(words, generator):
    """Mostly replace operands by nearby ids, since such modules get furthest into the reader."""
    words = words.copy()
    for _ in range(generator.choice([1, 1, 2, 4])):
        index = generator.randrange(generator.choice([5, len(words) // 2]), len(words))
        nearby = words[index] + generator.randint(-3, 3)
        choices = [nearby, nearby, generator.randrange(words[3]), generator.choice(words), generator.getrandbits(32)]
        words[index] = generator.choice(choices) & 0xFFFFFFFF
    return words


@pytest.mark.parametrize("name", FEATURE_SHADERS)
def test_mutated_module_gives_valid_ir_or_an_error(name):
    words, generator = unpack_words(compile_feature_shader(name)), random.Random(name)
    rejected_count = 0
    for _ in range(int(os.environ.get("IRLOWER_SPIRV_MUTATIONS", "40"))):
        processor = generator.choice(["gfx600", "gfx900", "gfx1100"])
        try:
            module = read_shader(pack_words(mutate_words(words, generator)), processor).module
        except Error:
            rejected_count += 1
            continue
        load(print_module(module))  # LLVM's verifier
        compile_source(Source(name, "", "", module), Options(processor))
    assert rejected_count > 0
