"""The decoder: llvm-mc must assemble each disassembly to the bytes that it came from."""

import random

import pytest
from llvm_tools import assemble_object, assemble_with_encodings, parse_elf_sections, run_tool
from paths import CORPUS

import irlower
from irlower.mc.decoder import get_decoder
from irlower.mc.disassembler import decode_code
from irlower.mc.encoder import encode_inst
from irlower.mc.instruction_parser import parse_statement
from irlower.mc.listing import Disassembly, read_code_object
from irlower.options import Options

# GPU: (corpus directory, wave size).
TARGETS = {
    "gfx600": ("gfx600", 64),
    "gfx703": ("gfx703", 64),
    "gfx810": ("gfx810", 64),
    "gfx900": ("gfx900", 64),
    "gfx1010": ("gfx1030", None),
    "gfx1030": ("gfx1030", None),
    "gfx1100": ("gfx1100-w64", 64),
    "gfx1150": ("gfx1100-w32", 32),
    "gfx1200": ("gfx1100-w32", 32),
}
# Forms that irlower never emits.
NEVER_EMITTED_INSTRUCTIONS = {
    "gfx700": ["s_load_dword s0, s[2:3], 0x1234", "v_lshl_b32_e32 v0, v1, v2", "s_mov_b64 flat_scratch, s[0:1]"],
    "gfx803": [
        "v_add_f16_sdwa v0, -v1, |v2| dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:WORD_1 src1_sel:DWORD",
        "v_subbrev_u32_e64 v0, s[0:1], 0, v1, s[2:3]",
        "ds_read2_b32 v[0:1], v2 offset0:1 offset1:200",
    ],
    "gfx900": [
        "s_load_dword s0, s[2:3], s4",
        "s_load_dword s0, s[2:3], s4 offset:0x0",
        "v_cmp_lt_i32_sdwa s[2:3], sext(v1), s5 src0_sel:BYTE_0 src1_sel:DWORD",
        "v_mad_mixlo_f16 v0, v1, -v2, v3 op_sel_hi:[1,0,0]",
        "s_set_gpr_idx_on s1, gpr_idx(SRC0,DST)",
        "s_getreg_b32 s0, hwreg(HW_REG_MODE, 2, 2)",
    ],
    "gfx1030": [
        "v_cmpx_lt_f32_e64 -v0, neg(1.0)",
        "v_mul_f32_e64 v0, v1, v2 clamp div:2",
        "v_add_f32_e32 v0, lit(0x3f800000), v1",
        "s_waitcnt_depctr 0xffe3",
        "s_cmpk_eq_u32 s3, 0x1234",
        "s_cbranch_vccz -3",
        "v_nop",
    ],
    "gfx1200": [
        "s_fmamk_f32 s0, s1, 0x12345678, s2",
        "v_s_rcp_f32 s0, s1",
        "v_fma_mix_f32_e64_dpp v0, v1, v2, v3 op_sel_hi:[1,0,0] row_mirror row_mask:0xf bank_mask:0xf",
    ],
}


def assert_round_trip(object_bytes, gpu, wave_size):
    code_object = read_code_object(object_bytes, "test.o")
    options = Options(mattr=f"+wavefrontsize{wave_size}" if wave_size else "")
    text = Disassembly(code_object, "test.o", options, must_be_complete=True).format_text()
    wave_size = 64 if ", wave64" in text else 32
    (function,) = code_object.functions
    items = decode_code(function.code, get_decoder(gpu, wave_size))
    assert b"".join(encode_inst(item.inst) for item in items) == function.code
    reassembled = parse_elf_sections(assemble_object(text, gpu, wave_size))
    assert reassembled[".text"].data == function.code


@pytest.mark.parametrize("gpu", TARGETS)
def test_corpus_objects_round_trip(gpu):
    directory, wave_size = TARGETS[gpu]
    paths = sorted((CORPUS / "shaders" / directory).glob("*.ll"))
    for path in random.Random(gpu).sample(paths, 3):
        assert_round_trip(irlower.compile(path.read_text(), gpu).object_file(), gpu, wave_size)
        assert_round_trip(run_tool("llc", f"-mcpu={gpu}", "-filetype=obj", input=path.read_text()), gpu, wave_size)


@pytest.mark.parametrize("gpu", NEVER_EMITTED_INSTRUCTIONS)
def test_never_emitted_instruction_round_trips(gpu):
    lines, wave_size = NEVER_EMITTED_INSTRUCTIONS[gpu], 32 if len(gpu) == len("gfx1030") else 64
    decoder = get_decoder(gpu, wave_size)
    for line, (_, code) in zip(lines, assemble_with_encodings("\n".join(lines), gpu), strict=True):
        assert [item.text for item in decode_code(code, decoder)] == [line]
        assert parse_statement(line, 1).compute_size(decoder.target) == len(code), line


@pytest.mark.parametrize(
    "line",
    ["ds_write_b32 v0, v1 gds", "buffer_load_dword off, s[0:3], 0 lds", "image_load v0, v0, s[0:7] dmask:0x1 r128"],
)
def test_unknown_modifier_is_not_dropped(line):
    ((_, code),) = assemble_with_encodings(line, "gfx803")
    assert get_decoder("gfx803", 64).decode_inst(code) is None


@pytest.mark.parametrize(
    ("gpu", "dword"),
    [("gfx803", 0xBF11FFFC), ("gfx900", 0xBF112064), ("gfx600", 0x81DBF8C6)],
    ids=["literal as gpr_idx mode", "reserved gpr_idx mode", "1/(2*pi) before gfx8"],
)
def test_field_value_without_syntax_is_not_decoded(gpu, dword):
    assert get_decoder(gpu, 64).decode_inst(dword.to_bytes(8, "little")) is None


def test_inverse_two_pi_is_a_literal_before_gfx8():
    statement = parse_statement("v_mul_f32_e32 v0, 0.15915494, v1", 1)
    assert [statement.compute_size(get_decoder(gpu, 64).target) for gpu in ("gfx700", "gfx803")] == [8, 4]


def test_truncated_literal_is_not_decoded():
    ((_, code),) = assemble_with_encodings("s_mov_b32 s0, 0x12345678", "gfx1100")
    assert get_decoder("gfx1100", 32).decode_inst(code[:4]) is None
