"""Module emission: register settings compared with llc, and object files with llvm-mc."""

import io
import re
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile
from llvm_tools import assemble_object, parse_elf_sections, run_llc, run_tool
from mc_tools import encode_function

import irlower
from irlower.emit.asm_printer import format_module, iterate_instruction_lines
from irlower.emit.elf import build_object_file
from irlower.emit.settings import register_settings
from irlower.errors import Error
from irlower.ir.llvm.lexer import decode_string
from irlower.ir.source import load
from irlower.mc.symbols import format_symbol, mangle_name
from irlower.mir.function import Block, Function
from irlower.mir.operands import FIRST_VGPR, get_physical, make_constant, make_symbol
from irlower.target.processors import ALL_PROCESSORS
from irlower.target.subtarget import make_target

GENERIC_TRIPLE, MESA_TRIPLE, PAL_TRIPLE = "amdgcn", "amdgcn-mesa-mesa3d", "amdgcn--amdpal"
SUBTARGETS = [
    *[(gpu, 64) for gpu in ("gfx600", "gfx700", "gfx801", "gfx802", "gfx803", "gfx900")],
    *[(gpu, size) for gpu in ("gfx1010", "gfx1030", "gfx1100", "gfx1200") for size in (32, 64)],
]


def make_test_target(gpu, wave_size=None, triple=GENERIC_TRIPLE):
    return make_target(gpu, f"+wavefrontsize{wave_size}" if wave_size else "", triple)


def add_block(function, name, *instructions):
    """Append a block of `instructions`, each an (opcode, results, sources) tuple."""
    block = Block(name)
    block.insts = [function.create_instruction(op, dsts, srcs, -1, "") for op, dsts, srcs in instructions]
    function.blocks.append(block)
    function.compute_linear_cfg()
    return block


def make_empty_shader(name, target, convention="amdgpu_ps"):
    function = Function(name, target, convention)
    add_block(function, "", ("s_endpgm", [], []))
    return function


# Each case: clobbered registers, SGPR and VGPR argument counts, scratch and LDS sizes in dwords,
# and whether f32 denormals are flushed.
RESOURCE_USAGES = [
    ("", 0, 0, 0, 0, False),
    ("v8 s16 vcc", 3, 2, 0, 0, True),
    ("v2 s1", 20, 9, 0, 0, False),
    ("v130 s78 vcc", 0, 2, 700, 0, False),
    ("v41 s30", 1, 2, 0, 100, False),
]


def make_shader_ir(name, convention, usage):
    registers, sgprs, vgprs, scratch, lds, flushes_denormals = usage
    arguments = ["i32 inreg"] * sgprs + [f"i32 %v{i}" for i in range(vgprs)]
    clobbers = ",".join(["v"] * vgprs + [f"~{{{register}}}" for register in registers.split()])
    inputs = ", ".join(arguments[sgprs:])
    body = [f'call void asm sideeffect "", "{clobbers}"({inputs})']
    if scratch:
        body += [
            f"%array = alloca [{scratch} x i32], addrspace(5)",
            "%at = getelementptr i32, ptr addrspace(5) %array, i32 %v0",
            "store volatile i32 1, ptr addrspace(5) %at",
        ]
    if lds:
        body.append(f"store volatile i32 1, ptr addrspace(3) @{name}.lds")
    mode = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"' if flushes_denormals else ""
    return (
        (f"@{name}.lds = internal addrspace(3) global [{lds} x i32] poison\n" if lds else "")
        + f"define {convention} void @{name}({', '.join(arguments)}) {mode} {{\n"
        + "\n".join([*body, "ret void\n}\n"])
    )


def make_function_matching_llc(reference, name, target, convention, usage):
    """Return a function with the resource usage that llc reports in `reference` for `name`."""
    _, sgprs, vgprs, _, lds, flushes_denormals = usage
    resource_counts = dict(re.findall(rf"\.set {name}\.(\w+), (\d+)", reference))
    function = make_empty_shader(name, target, convention)
    function.info.vgpr_count = int(resource_counts["num_vgpr"])
    function.info.sgpr_count = int(resource_counts["numbered_sgpr"])
    function.info.uses_vcc = resource_counts["uses_vcc"] == "1"
    function.frame.scratch_size = int(resource_counts["private_seg_size"])
    function.info.lds_size = 4 * lds
    function.info.float_mode = 0xC0 if flushes_denormals else 0xF0
    function.info.user_sgprs = sgprs + (2 if target.os == "mesa3d" else 0)
    function.info.input_vgprs = vgprs
    if convention == "amdgpu_ps":
        function.info.input_ena = function.info.input_addr = (1 << vgprs) - 1 or 1
        function.info.input_vgprs = vgprs or 2
    return function


def extract_settings(text, with_occupancy):
    keys = "TotalNumSgprs|NumVgprs|ScratchSize|FloatMode|IeeeMode|LDSByteSize|[SV]GPRBlocks"
    keys += "|Occupancy" * with_occupancy
    return re.findall(rf"^\t\.long.*|^; (?:{keys}):.*", text, re.MULTILINE)


@pytest.mark.parametrize("triple", [GENERIC_TRIPLE, MESA_TRIPLE])
@pytest.mark.parametrize(("gpu", "wave_size"), SUBTARGETS)
def test_config_and_comments_match_llc(gpu, wave_size, triple):
    stages = ("amdgpu_ps", "amdgpu_vs", "amdgpu_gs", "amdgpu_cs")
    cases = [(f"{stage}{i}", stage, usage) for stage in stages for i, usage in enumerate(RESOURCE_USAGES)]
    reference = run_llc("".join(make_shader_ir(*case) for case in cases), gpu, wave_size, triple)
    config_sections = reference.split("\t.section\t.AMDGPU.config")[1:]
    for (name, stage, usage), config_section in zip(cases, config_sections, strict=True):
        function = make_function_matching_llc(reference, name, make_test_target(gpu, wave_size, triple), stage, usage)
        actual = format_module([function], [])
        has_no_lds = not function.info.lds_size  # irlower computes occupancy from registers only
        assert extract_settings(actual, has_no_lds) == extract_settings(config_section, has_no_lds), name


def extract_pal_metadata(text):
    return text[text.index(".amdgpu_pal_metadata") :]


@pytest.mark.parametrize(("gpu", "wave_size"), SUBTARGETS)
def test_pal_metadata_matches_llc(gpu, wave_size):
    stages = ("amdgpu_ps", "amdgpu_vs", "amdgpu_gs", "amdgpu_cs")
    for shift in (0, 2, 4):
        cases = [
            (stage[-2:], stage, RESOURCE_USAGES[(key + shift) % len(RESOURCE_USAGES)])
            for key, stage in enumerate(stages)
        ]
        reference = run_llc("".join(make_shader_ir(*case) for case in cases), gpu, wave_size, PAL_TRIPLE)
        target = make_test_target(gpu, wave_size, PAL_TRIPLE)
        actual = format_module(
            [make_function_matching_llc(reference, key, target, stage, usage) for key, stage, usage in cases],
            [],
        )
        assert extract_pal_metadata(actual) == extract_pal_metadata(reference)
        padding = r"\.p2alignl.*|\.fill.*"
        assert re.findall(padding, actual) == re.findall(padding, reference)


def test_register_settings_keys_and_values():
    function = make_empty_shader("main", make_test_target("gfx900"))
    function.info.vgpr_count, function.info.sgpr_count, function.frame.spilled_vgprs = 9, 13, 2
    function.info.input_ena, function.info.input_addr, function.frame.scratch_size = 2, 3, 20
    assert register_settings(function) == {
        "SPI_SHADER_PGM_RSRC1_PS": 2 | 2 << 6,
        "SPI_TMPRING_SIZE": 2 << 12,
        "SPI_SHADER_PGM_RSRC2_PS": 0,
        "SPI_PS_INPUT_ENA": 2,
        "SPI_PS_INPUT_ADDR": 3,
        "SPILLED_SGPRS": 0,
        "SPILLED_VGPRS": 2,
        "WAVE_SIZE": 64,
        "VGPRS": 9,
        "SGPRS": 17,
        "FLOAT_MODE": 240,
        "IEEE_MODE": 0,
        "SCRATCH_BYTES": 20,
        "LDS_BYTES": 0,
    }


GLOBALS_IR = """
@table = addrspace(4) constant [3 x float] [float 1.0, float -2.5, float 0.0]
@v0 = addrspace(4) constant { i8, <3 x half>, i64, i24, [2 x i8] }
    { i8 -1, <3 x half> splat (half 1.0), i64 -2, i24 66051, [2 x i8] c"hi" }, align 64
@.bits = addrspace(4) constant <12 x i1> splat (i1 true)
@"my \\22state\\22" = addrspace(1) global { i16, [5 x i32], ptr addrspace(4), ptr addrspace(1) }
    { i16 7, [5 x i32] zeroinitializer,
      ptr addrspace(4) getelementptr ([3 x float], ptr addrspace(4) @table, i64 -1, i64 1),
      ptr addrspace(1) @outside }
@blank = addrspace(1) global [1000000000 x i32] zeroinitializer
@outside = external addrspace(1) global i32
"""


def parse_global_variables(ir):
    return list(load(ir).module.variables.values())


def make_address_sequence(name, kind, intervening_insts=()):
    pair, low, high = get_physical(4, 4), get_physical(4, 2), get_physical(5, 2)
    return [
        ("s_getpc_b64", [pair], []),
        *intervening_insts,
        ("s_add_u32", [low], [low, make_symbol(f"{format_symbol(mangle_name(decode_string(name)))}@{kind}@lo")]),
        ("s_addc_u32", [high], [high, make_symbol(f"{format_symbol(mangle_name(decode_string(name)))}@{kind}@hi")]),
    ]


def make_loop_shader(name, target, convention="amdgpu_ps"):
    function = Function(name, target, convention)
    function.info.sgpr_count, function.info.vgpr_count = 6, 1
    add_block(
        function,
        "entry",
        ("s_mov_b32", [get_physical(0, 2)], [make_symbol("SCRATCH_RSRC_DWORD0")]),
        ("s_mov_b32", [get_physical(1, 2)], [make_symbol("SCRATCH_RSRC_DWORD1")]),
        *make_address_sequence("@table", "rel32"),
        *make_address_sequence("@v0", "rel32", [("s_nop", [], [])]),
        *make_address_sequence("@.bits", "rel32"),
        *make_address_sequence('@"my \\22state\\22"', "gotpcrel32"),
        *make_address_sequence("@outside", "gotpcrel32"),
        ("s_cbranch_execz", [], []),
    )
    move = ("v_mov_b32", [get_physical(FIRST_VGPR, 2)], [make_constant(1000, 2)])
    loop = add_block(function, "loop", move, ("s_cbranch_scc1", [], []))
    end = add_block(function, "", ("p_return", [], []))
    loop.insts[0].is_e32 = True
    loop.insts[-1].target = loop
    function.blocks[0].insts[-1].target = end
    return function


def read_symbols_and_relocations(object_bytes):
    """Return the symbols and relocations, with order-dependent indices replaced by names."""
    elf = ELFFile(io.BytesIO(object_bytes))
    symbols = [
        (symbol.name, str(symbol["st_info"]), str(symbol["st_other"]), symbol["st_value"], symbol["st_size"], section)
        for symbol in elf.get_section_by_name(".symtab").iter_symbols()
        for section in ["" if symbol["st_shndx"] == "SHN_UNDEF" else elf.get_section(symbol["st_shndx"]).name]
    ]
    relocations = {
        (table.name, entry["r_offset"], entry["r_info_type"], symbols[entry["r_info_sym"]][0])
        for table in elf.iter_sections("SHT_REL")
        for entry in table.iter_relocations()
    }
    return sorted(symbols), relocations


def assert_same_object(functions, variables):
    target = functions[0].target
    text = format_module(functions, variables)
    expected = assemble_object(text, target.processor.name, target.wave_size, target.triple)
    actual = build_object_file(functions, variables)
    # The ELF header, except section table fields.
    assert (actual[:40], actual[48:60]) == (expected[:40], expected[48:60])
    actual_sections, expected_sections = parse_elf_sections(actual), parse_elf_sections(expected)
    assert actual_sections.keys() == expected_sections.keys()
    for name, section in actual_sections.items():
        is_table = name in (".strtab", ".symtab") or name.startswith(".rel")
        assert section[: 3 if is_table else 5] == expected_sections[name][: 3 if is_table else 5], name
    assert read_symbols_and_relocations(actual) == read_symbols_and_relocations(expected)


@pytest.mark.parametrize("triple", [GENERIC_TRIPLE, MESA_TRIPLE, PAL_TRIPLE])
@pytest.mark.parametrize("gpu", ["gfx600", "gfx900", "gfx1010", "gfx1100", "gfx1200"])
def test_object_file_matches_llvm_mc(gpu, triple):
    target = make_test_target(gpu, None, triple)
    functions = [make_loop_shader("first", target), make_loop_shader("second", target, "amdgpu_cs")]
    assert_same_object(functions, parse_global_variables(GLOBALS_IR))


@pytest.mark.parametrize("gpu", [gpu.name for gpu in ALL_PROCESSORS if gpu.name != "gfx1154"])  # new in LLVM 23
def test_elf_machine_flags_for_every_gpu(gpu):
    assert_same_object([make_empty_shader("main", make_test_target(gpu))], [])


def test_data_sections_match_llc():
    ir = GLOBALS_IR.replace("1000000000", "10")
    expected = parse_elf_sections(run_tool("llc", "-mtriple=amdgcn", "-mcpu=gfx1100", "-filetype=obj", input=ir))
    actual = parse_elf_sections(build_object_file([], parse_global_variables(ir)))
    for name in (".rodata", ".data", ".bss"):
        assert actual[name] == expected[name], name


def test_llvm_tools_read_object_file(tmp_path):
    path = tmp_path / "shader.o"
    function = make_loop_shader("main", make_test_target("gfx1100", None, PAL_TRIPLE))
    path.write_bytes(build_object_file([function], parse_global_variables(GLOBALS_IR)))
    disassembly = run_tool("llvm-objdump", "-d", str(path)).decode()
    assert "<main>:" in disassembly and "v_mov_b32_e32 v0, 0x3e8" in disassembly
    report = run_tool("llvm-readelf", "--all", str(path)).decode()
    for expected in ("gfx1100", "R_AMDGPU_REL32_LO", ".entry_point_symbol: main"):
        assert expected in report


UNUSUAL_SYMBOL_NAMES = [
    "two words", "0", "123", "v0", "s_nop", "vcc", "true", "1e5", ".text", ".LBB0_1", "", "\x01raw",
    'quo"te\\', "a;b#c@d", "naïve✓", "end\n\ts_endpgm", "x\r y\x85", ".end_amdgpu_pal_metadata",
    "long" * 100,
]  # fmt: skip


@pytest.mark.parametrize("name", UNUSUAL_SYMBOL_NAMES, ids=range(len(UNUSUAL_SYMBOL_NAMES)))
def test_symbol_names_are_escaped(name):
    function = make_empty_shader(name, make_test_target("gfx1100", None, PAL_TRIPLE))
    function.blocks[0].name = name
    assert_same_object([function], [])
    text = format_module([function], [])
    assert [line for line in text.splitlines() if line.startswith("\ts_")] == ["\ts_endpgm"]
    assert text.splitlines() == text.split("\n")[:-1]


def test_labels_comments_and_addends():
    target = make_test_target("gfx1100")
    functions = [make_empty_shader("first", target), make_loop_shader("second", target)]
    text = format_module(functions, [], show_encoding=True)
    lines = [" ".join(line.split()) for line in text.split("\n")]
    start = lines.index(".LBB1_1: ; %loop")
    assert lines[start - 1 : start + 6] == [
        "s_cbranch_execz .LBB1_2 ; encoding: [0x03,0x00,0xa5,0xbf]",
        ".LBB1_1: ; %loop",
        "v_mov_b32_e32 v0, 0x3e8 ; encoding: [0xff,0x02,0x00,0x7e,0xe8,0x03,0x00,0x00]",
        "s_cbranch_scc1 .LBB1_1 ; encoding: [0xfd,0xff,0xa2,0xbf]",
        ".LBB1_2:",
        "; return to shader part epilog",
        ".Lfunc_end1:",
    ]
    assert "; %bb.0: ; %entry" in lines
    assert f"; codeLenInByte = {len(encode_function(functions[1]))}" in lines
    for reference in (
        "table@rel32@lo+4",
        "table@rel32@hi+12",
        '"v0"@rel32@lo+8',
        '"v0"@rel32@hi+16',
    ):
        assert reference in text


def test_instruction_lines_match_assembly():
    function = make_loop_shader("main", make_test_target("gfx900"))
    pairs = list(iterate_instruction_lines(function))
    assert [inst for inst, _ in pairs] == [inst for block in function.blocks for inst in block.insts]
    printed = re.findall(r"^\t([^.].*)", format_module([function], []), re.MULTILINE)
    assert [line for _, line in pairs] == printed


def test_unrepresentable_object_is_rejected():
    mixed = [
        make_empty_shader("a", make_test_target("gfx900")),
        make_empty_shader("b", make_test_target("gfx1100")),
    ]
    with pytest.raises(Error, match="gfx900 and gfx1100"):
        build_object_file(mixed, [])
    with pytest.raises(Error, match="amdhsa"):
        build_object_file([make_empty_shader("a", make_test_target("gfx900", None, "amdgcn-amd-amdhsa"))], [])
    truncated_address_ir = "@x = addrspace(1) global i32 ptrtoint (ptr addrspace(1) @x to i32)"
    with pytest.raises(Error, match="@x, which truncates an address"):
        irlower.compile(truncated_address_ir)


def test_asm_printer_does_not_import_encoder():
    code = "import sys, irlower.emit.asm_printer; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "irlower.emit.asm_printer" in modules
    assert not re.findall(r"mc\.(?:encoder|layouts)|emit\.(?:elf|pal|global_data)", modules)
