"""Compares argument registers, return registers and driver settings with llc's."""

import re

import llvm_tools
import pytest
from shader_tools import assert_compiles_correctly, compile_ir, make_options

from irlower.ir.source import load
from irlower.sim import Verdict, check_source
from irlower.sim.emulator.hazard_names import LLVM_22_HAZARDS

TRIPLES = ["amdgcn", "amdgcn-mesa-mesa3d", "amdgcn--amdpal"]
INPUT_ENA, INPUT_ADDR = 0x286CC, 0x286D0
FLOAT2_TYPE = "<2 x float>"
ALL_INPUTS = [FLOAT2_TYPE] * 3 + ["<3 x float>"] + [FLOAT2_TYPE] * 3 + ["float"] * 5 + ["i32"] * 4


def make_passthrough_function(types, returned_indices, attributes="", convention="amdgpu_ps"):
    """Return a function with parameters of `types` that returns those at `returned_indices`."""
    arguments = ", ".join(f"{type} %a{argument_index}" for argument_index, type in enumerate(types))
    members = [types[argument_index].removesuffix(" inreg") for argument_index in returned_indices]
    result = "{" + ", ".join(members) + "}"
    aggregates = ["zeroinitializer", *(f"%r{index}" for index in range(len(members)))]
    lines = [
        f"%r{index} = insertvalue {result} {aggregates[index]}, {type} %a{argument_index}, {index}"
        for index, (type, argument_index) in enumerate(zip(members, returned_indices, strict=True))
    ]
    body = "\n  ".join([*lines, f"ret {result} {aggregates[-1]}"])
    return f"define {convention} {result} @NAME({arguments}) {attributes} {{\n  {body}\n}}\n"


def add_inreg(*types):
    return [f"{type} inreg" for type in types]


FUNCTIONS = {
    "two_inputs": make_passthrough_function(ALL_INPUTS, [9, 1]),
    "all_allocated": make_passthrough_function(ALL_INPUTS, [9, 1], '"InitialPSInputAddr"="65535"'),
    "some_allocated": make_passthrough_function(ALL_INPUTS, [10], '"InitialPSInputAddr"="0x24"'),
    "no_barycentric": make_passthrough_function(ALL_INPUTS, [8]),
    "w_without_perspective": make_passthrough_function(ALL_INPUTS, [11, 5]),
    "past_sixteen": make_passthrough_function(["float"] * 20, [19, 2, 17]),
    "no_inputs": make_passthrough_function(add_inreg("float"), [0]),
    "unaligned_pointers": make_passthrough_function(
        add_inreg("i32", "ptr addrspace(4)", "ptr addrspace(6)", "<4 x i32>", "i64"),
        [4, 3, 1, 2, 0],
    ),
    "unused_uniforms": make_passthrough_function(
        [*add_inreg("<8 x i32>", "i32"), "float", *add_inreg("float")], [3, 1, 2]
    ),
    "narrow_uniforms": make_passthrough_function(add_inreg("i1", "i8", "i16", "half", "i32"), [4, 3, 2]),
    "narrow_inputs": make_passthrough_function(
        ["i1", "i16", "half", "<2 x half>", "<3 x half>", "float"], [5, 4, 3, 2]
    ),
    "narrow_vectors": make_passthrough_function(add_inreg("<3 x i16>", "<4 x i8>", "<2 x i16>", "i32"), [3, 2, 0]),
    "wide_values": make_passthrough_function([*add_inreg("double", "<2 x i64>"), "<5 x float>", "float"], [3, 2, 1, 0]),
    "aggregates": make_passthrough_function(
        [*add_inreg("[2 x i32]", "{i32, float}"), "{float, <2 x float>}", "[2 x float]"],
        [3, 1, 2, 0],
    ),
    "swapped_results": make_passthrough_function(["float"] * 3 + add_inreg("i32", "i32"), [1, 2, 0, 0, 4, 3, 3]),
    "many": make_passthrough_function(
        [*add_inreg("<16 x i32>", "<16 x i32>"), "<32 x float>", "<32 x float>"], [3, 2, 1, 0]
    ),
    "vertex": make_passthrough_function(["i32", "float", *add_inreg("i32"), "float"], [3, 2], convention="amdgpu_vs"),
    "compute": make_passthrough_function([*add_inreg("i32"), "<3 x float>", "half"], [2, 0], convention="amdgpu_cs"),
}


def make_module(names):
    return "".join(FUNCTIONS[name].replace("NAME", name) for name in names)


def parse_input_masks(assembly):
    """Return each pixel shader's ENA and ADDR masks, from .AMDGPU.config or PAL metadata."""
    return [
        re.findall(rf"(?:\.long\t{address}\n\t\.long\t|{address // 4:#x} \(\w+\)': )(\w+)", assembly)
        for address in (INPUT_ENA, INPUT_ADDR)
    ]


def assert_abi_matches_llc(ir, processor, triple):
    """`check` assigns registers by irlower's ABI, so llc's code passes only if the two ABIs match."""
    irlower_assembly = assert_compiles_correctly(ir, processor, mtriple=triple).assembly
    llc_assembly = llvm_tools.run_llc(ir, processor, triple=triple)
    report = check_source(
        load(ir),
        make_options(processor, mtriple=triple),
        llc_assembly,
        trials=4,
        ignored_hazards=LLVM_22_HAZARDS,
    )
    assert report.verdict is Verdict.PASS, report.message
    assert parse_input_masks(irlower_assembly) == parse_input_masks(llc_assembly)
    return parse_input_masks(irlower_assembly)


@pytest.mark.parametrize("triple", TRIPLES[:2])
@pytest.mark.parametrize("processor", ["gfx600", "gfx810", "gfx900", "gfx1100", "gfx1200"])
def test_argument_layout_matches_llc(processor, triple):
    enabled, _ = assert_abi_matches_llc(make_module(FUNCTIONS), processor, triple)
    assert len(enabled) == len(FUNCTIONS) - 2


@pytest.mark.parametrize("name", list(FUNCTIONS)[:8])
def test_argument_layout_matches_llc_on_pal(name):
    enabled, allocated = assert_abi_matches_llc(make_module([name]), "gfx1100", "amdgcn--amdpal")
    assert len(enabled) == len(allocated) == 1


@pytest.mark.parametrize(
    ("name", "enabled", "allocated"),
    [
        ("two_inputs", 0x202, 0x202),
        ("all_allocated", 0x202, 0xFFFF),
        ("no_barycentric", 0x101, 0x101),
        ("w_without_perspective", 0x821, 0x821),
        ("no_inputs", 1, 1),
    ],
)
def test_ps_input_masks_reflect_used_inputs(name, enabled, allocated):
    settings = assert_compiles_correctly(make_module([name])).functions[0].settings
    assert (settings["SPI_PS_INPUT_ENA"], settings["SPI_PS_INPUT_ADDR"]) == (enabled, allocated)


@pytest.mark.parametrize(
    ("attributes", "mode"),
    [
        ("", 240),
        ('"denormal-fp-math-f32"="preserve-sign,preserve-sign"', 192),
        ('"denormal-fp-math"="preserve-sign,preserve-sign"', 0),
        ('"denormal-fp-math"="preserve-sign" "denormal-fp-math-f32"="ieee,ieee"', 48),
        ('"denormal-fp-math-f32"="preserve-sign,ieee"', 208),
        ('"denormal-fp-math-f32"="ieee,preserve-sign"', 224),
    ],
)
def test_float_mode_follows_denormal_attributes(attributes, mode):
    ir = (
        f"define amdgpu_ps half @main(float %a, half %b) {attributes} {{\n"
        "%x = fmul float %a, %a\n%h = fptrunc float %x to half\n%r = fadd half %h, %b\n"
        "ret half %r }"
    )
    assert assert_compiles_correctly(ir).functions[0].settings["FLOAT_MODE"] == mode
    assert f"; FloatMode: {mode}\n" in llvm_tools.run_llc(ir, "gfx1100")


@pytest.mark.parametrize("high_bits", ["0", "0xffff8000", "1234"])
def test_32_bit_pointer_high_bits_come_from_attribute(high_bits):
    ir = f"""define amdgpu_ps i32 @main(ptr addrspace(6) inreg %p)
        "amdgpu-32bit-address-high-bits"="{high_bits}" {{
      %v = load i32, ptr addrspace(6) %p
      ret i32 %v
    }}"""
    assert_abi_matches_llc(ir, "gfx1100", "amdgcn")


def test_divergent_integer_return_uses_readfirstlane():
    ir = "define amdgpu_ps i32 @main(i32 %a) {\n  %r = add i32 %a, 1\n  ret i32 %r\n}"
    assembly = compile_ir(ir).assembly
    assert "v_readfirstlane_b32 s0" in assembly
    assert "s_endpgm" not in assembly and "; return to shader part epilog" in assembly
