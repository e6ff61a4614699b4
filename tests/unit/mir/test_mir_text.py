"""The machine IR text format: round trips, defaults and parse errors."""

import random
import re

import pytest
from mir_tools import format_instructions, parse_mir
from paths import ROOT

from irlower.errors import Error, OptionError
from irlower.mir import function as mir, operands, syntax
from irlower.mir.parser import parse_functions
from irlower.mir.printer import print_function
from irlower.options import Options

VIRTUAL_MIR = """\
function "two words" mcpu:gfx1100 mattr:"+wavefrontsize64,-real-true16" \
mtriple:"amdgcn-mesa-mesa3d" stage:virtual float_mode:0xc0 exports_color:0 live_mask:%9
bb.0: name:"entry; really" lane_succs:[bb.2,bb.1]
  %0:v64@v[0:1](fixed), %1:s128, %9:mask(variable) = p_start
  %2:v32(whole_wave) = lds_param_load attr:3 chan:1 mode:strict_wqm
  %3:v16(low_only) = v_interp_p2_f16_f32 -%2.h, %0[1]@v1, %2 wait_exp:0 clamp float_mode:0xc0c
  %4:v32 = v_fma_f32 -|%0[0]@v0|, -4.0, 0x3fc00000
  %5:v32 = v_pk_add_f16 -neg_hi(swap(%4)), %0[1].l@v1.l
  %6:v32 = v_mov_b32 %5, %4 dpp([1,0,3,2] row_mask:0xa bound_ctrl) tied:1 late_kill:0x1
  s_cmp_eq_u32 %1[0], symbol("table@rel32@lo")
  s_cbranch_scc1 bb.2 glued
bb.1: loop_depth:1 divergent top_level:0 lane_preds:[bb.0]
  %7:v48 = p_collect -1:b16, undef
  %10:v32 = v_mov_b32 %6 dpp([7,6,5,4,3,2,1,0] fetch_inactive)
bb.2: lane_preds:[bb.1,bb.0]
  %8:v32 = p_phi %7[0:1].h:b32, -16
  p_return %1[0:1], %8, undef:b64 sgprs:1
"""
ASSIGNED_MIR = """\
function main mcpu:gfx900 mattr:"-xnack" stage:assigned optimize:0
bb.0:
  %0:v16@v3.h, %1:s64@s[2:3](fixed) = p_start
  %2:mask@vcc = v_cmp_eq_u32 %1[1]@s3, 0
  exec = s_and_b64 exec, %2@vcc
  p_use %0@v3.h
"""
PHYSICAL_MIR = """\
function main mcpu:gfx1200 stage:physical vgpr_count:8 uses_vcc
bb.0:
  m0 = s_mov_b32 src_shared_base
  v0 = v_mul_f32 0.15915494, v2 :: v1 = v_mov_b32 vcc_hi :: mode:exact
  v[4:5]:b48 = image_sample s[0:7], s[8:11], off, v0, v2 dmask:7 dim:1 d16:1
  s_wait_samplecnt imm:0
  v4.h = v_fma_f16 v4.l, -v5.l, 1.0
  v[6:7] = v_add_f64 -2.0, 0x4008000000000000
  v1 = v_mov_b32 v1 dpp(0x111) short
  global_store_b32 v[6:7], off, v1 offset:-8
bb.1: lane_preds:[bb.0]
  exp v4, off, off, off done:1
  s_endpgm
"""
NO_LOGICAL_CFG_MIR = "function main mcpu:gfx1100 stage:physical\nbb.0: lane_preds:[]\nbb.1:\n"


@pytest.mark.parametrize("text", [VIRTUAL_MIR, ASSIGNED_MIR, PHYSICAL_MIR, NO_LOGICAL_CFG_MIR])
def test_round_trip(text):
    assert print_function(parse_mir(text, "gfx600")) == text


def test_parsed_function_matches_text():
    function = parse_mir(VIRTUAL_MIR)
    _, _, interpolation, fma, packed, move, *_ = function.blocks[0].insts
    assert (function.name, function.target.wave_size) == ("two words", 64)
    parameter = interpolation.srcs[0]
    assert (parameter.offset, parameter.size, parameter.mods) == (1, 1, operands.NEG)
    assert [source.value for source in fma.srcs[1:]] == [0xC0800000, 0x3FC00000]
    assert packed.srcs[0].mods == operands.NEG | operands.NEG_HIGH | operands.SWAP
    assert move.dpp.control == 0b10_11_00_01
    assert function.temps[0].physical_register == 2 * operands.FIRST_VGPR
    assert function.definitions.get(function.temps[4]) is fma
    assert function.temps[4].use_count == 2
    assert function.live_mask.temp is function.temps[9]
    assert function.live_mask.size == 4
    assert function.blocks[2].linear_preds == function.blocks[:2]


@pytest.mark.parametrize(
    ("table", "find_owner"),
    [
        (syntax.FUNCTION_ATTRIBUTES, lambda function: function),
        (syntax.BLOCK_ATTRIBUTES, lambda function: function.blocks[0]),
        (syntax.INST_ATTRIBUTES, lambda function: function.blocks[0].insts[0]),
        (syntax.DPP_ATTRIBUTES, lambda function: function.blocks[0].insts[0].dpp),
        (syntax.TEMP_ATTRIBUTES, lambda function: function.temps[0]),
    ],
)
def test_every_attribute_round_trips(table, find_owner):
    values = {
        syntax.TEXT: 'a "b";\n',
        syntax.OPERAND: operands.get_physical(4, 2),
    }
    for attribute in table:
        function = parse_mir("%0 = v_mov_b32 v0 dpp(0)")
        owner = find_owner(function)
        value = values.get(attribute.notation, 11)
        if attribute.notation == syntax.FLAG:
            value = not attribute.get_value(owner)
        if attribute.notation == syntax.CHOICE:
            value = list(attribute.choices.values())[2]
        attribute.set_value(owner, value)
        reparsed = parse_mir(print_function(function), verified=False)
        assert attribute.get_value(find_owner(reparsed)) == value, attribute.keyword


def test_omitted_attributes_use_defaults():
    function = parse_mir("%x, %n@s0(fixed) = p_start\n%c = v_cmp_lt_f16 %x.l, 1.5\n%0 = s_not_mask %c")
    assert (function.name, function.stage) == ("main", mir.Stage.VIRTUAL)
    assert print_function(function).split("\n")[2:5] == [
        "  %1:v32, %2:s32@s0(fixed) = p_start",
        "  %3:mask = v_cmp_lt_f16 %1.l, 0x3e00",
        "  %0:s32 = s_not_b32 %3",
    ]


def test_stage_is_inferred():
    assert parse_mir("%a@v0 = p_start").stage == mir.Stage.ASSIGNED
    assert parse_mir("%a@v0, %b = p_start").stage == mir.Stage.VIRTUAL
    assert parse_mir("v0 = v_mov_b32 0\np_return v0").stage == mir.Stage.PHYSICAL


def test_header_overrides_options():
    text = "function a mcpu:gfx900\nfunction b\n"
    first, second = parse_functions(text, "x.mir", Options(mcpu="gfx1030", opt_level=0))
    assert [first.target.processor.name, second.target.processor.name] == ["gfx900", "gfx1030"]
    assert not second.optimize
    with pytest.raises(OptionError):
        parse_functions(text, "x.mir", Options(mcpu="gfx1"))


def test_comments_line_endings_and_spacing():
    text = "\ufeff; RUN: x\r\n\r\nbb.top :\r\n\tv0=v_add_f32 - | v1 | ,v2  clamp;why\r\n"
    (function,) = parse_functions(text.encode() + b"s_branch bb.top", "x.mir", Options())
    assert format_instructions(function) == ["v0 = v_add_f32 -|v1|, v2 clamp", "s_branch bb.0"]


def test_origin_and_reason_are_printed_as_comments():
    function = parse_mir("s_endpgm")
    function.blocks[0].insts[0].origin = 4
    function.blocks[0].insts[0].reason = "the\nend"
    text = print_function(function)
    assert re.search(r"s_endpgm +; the end \(IR 4\)\n$", text)
    assert format_instructions(parse_mir(text)) == ["s_endpgm"]


def test_invalid_function_is_printable():
    function = parse_mir("%0 = v_mov_b32 0\n%1 = v_mov_b32 %0\ns_branch bb.1\nbb.1:")
    del function.blocks[0].insts[0], function.blocks[1]
    assert "v_mov_b32 %0:v32\n  s_branch bb.removed" in print_function(function)


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("v0 = v_ad_f32 v1, v2", 6, "did you mean 'v_add_f32'"),
        ("v0 = v_interp_p1_f32 v1", 6, "gfx1100 has no v_interp_p1_f32"),
        ("v0 v_mov_b32 v1", 4, "expected '='"),
        ("v0 = v_add_f32 v1 v2", 19, "expected ','"),
        ("v0 = v_add_f32 v1,", 19, "expected an operand"),
        ("v0 = v_mov_b32 v1 clmp", 19, "did you mean 'clamp'"),
        ("v0 = v_mov_b32 v1 mode:fast", 24, "one of any, wqm"),
        ("v0 = v_mov_b32 v256", 16, "v255"),
        ("v0 = v_mov_b32 v[3:2]", 20, "from 3 to 255"),
        ("v0 = v_mov_b32 0x100000000", 16, "does not fit in 32 bits"),
        ("v0 = v_add_f16 1e9, v0", 16, "does not fit in 16 bits"),
        ("v0 = v_add_f32 |1.0|, v0", 17, "takes modifiers"),
        ("v0 = v_mov_b32 v1 dpp([0,1,2,4])", 23, "four lanes"),
        ("v0 = v_mov_b32 %a", 16, "nothing defines %a"),
        ("%a = v_mov_b32 %a[1]", 16, "only 32 bits"),
        ("%a:v24 = p_start", 4, "multiple of 16"),
        ("%a:v32 = v_mov_b32 %a:s32", 23, "another class"),
        ("%a@v0 = v_mov_b32 %a@v1", 22, "assigned register"),
        ("%99999999 = p_start", 1, "numbered below"),
        ("0 = s_mov_b32 0", 1, "a temp or a register"),
        ("s_branch bb.7", 10, "no block bb.7"),
        ("bb.0:", 1, "already a block"),
        ('bb.1: name:"open', 12, "unterminated string"),
        ("function f mcpu:gfx1111", 12, "unknown GPU"),
        ("  v0 = v_add_f32 v1", 3, "2 source"),
    ],
)
def test_parse_error_has_source_location(line, column, message):
    with pytest.raises(Error, match=message) as raised:
        parse_mir(f"s_nop\n; a comment\n{line}")
    error = raised.value
    assert (error.file, error.line, error.column) == ("test.mir", 3, column)
    assert error.source_line == line


def test_empty_file_is_rejected():
    with pytest.raises(Error, match="no machine IR"):
        parse_mir("; nothing\n")


def mutate_text(text, rng):
    tokens = re.findall(r"\w+|.|\n", text)
    unusual_tokens = [
        "",
        "\0",
        "²",
        "9" * 5000,
        '"',
        "-",
        "::",
        "off",
        "undef",
        "%",
        "1e999",
        "\udc80",
    ]
    for _ in range(rng.randint(1, 2)):
        tokens[rng.randrange(len(tokens))] = rng.choice(unusual_tokens if rng.random() < 0.3 else tokens)
    return "".join(tokens)


def test_mutated_text_is_rejected_or_round_trips():
    rng = random.Random(2)
    rejected_count = 0
    for _ in range(1200):
        try:
            text = mutate_text(rng.choice([VIRTUAL_MIR, ASSIGNED_MIR, PHYSICAL_MIR]), rng)
            functions = parse_functions(text, "x.mir", Options())
        except Error as error:
            assert error.line and error.column, text
            rejected_count += 1
        else:
            printed = print_function(functions[0])
            assert print_function(parse_mir(printed)) == printed
    assert 600 < rejected_count < 1200


def test_documentation_examples_parse():
    page = (ROOT / "docs" / "machine-ir.md").read_text(encoding="utf-8")
    examples = re.findall(r"```mir\n(.*?)```", page, re.DOTALL)
    assert len(examples) >= 3
    for example in examples:
        assert format_instructions(parse_mir(example))


@pytest.mark.parametrize("text", ["v0, null = v_div_scale_f32 v1, v1, v2", "s[0:1] = s_mov_b64 src_shared_base"])
def test_null_and_apertures_take_the_width_of_their_slot(text):
    (inst,) = parse_mir(f'function main mattr:"+wavefrontsize64"\n{text}').blocks[0].insts
    assert [operand.size for operand in inst.dsts + inst.srcs if operand.name == "null" or "src_" in operand.name] == [
        4
    ]
