"""Tests the llc-compatible command line and the Python API."""

import os
import re
import subprocess
import sys

import llvm_tools
import llvmlite.binding as llvm
import pytest
from paths import CORPUS
from PIL import Image
from shader_tools import REPRESENTATIVE_PROCESSORS, assert_compiles_correctly, make_shader

import irlower
from irlower.pipeline import GRAPH_PASSES, PASSES
from irlower.target.processors import PROCESSORS

SIMPLE_IR = """define amdgpu_ps float @main(float %a, float %b) #0 {
  %c = fcmp olt float %a, %b
  %r = select i1 %c, float %a, float 3.0
  ret float %r
}
attributes #0 = { nounwind }
"""
INVALID_IR = "define amdgpu_ps void @broken() {\n  oops\n}\n"
DRIVER_SHADERS = CORPUS / "shaders" / "gfx1100-w32"


def make_ir_with_attributes(text):
    return SIMPLE_IR.replace("nounwind", text)


def compile_to_assembly(text=SIMPLE_IR, mcpu="", **options):
    return irlower.compile(text, mcpu, verify=True, **options).assembly


def convert_to_bitcode(text):
    return llvm.parse_assembly(text).as_bitcode()


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("", {"mcpu": "gfx1100"}),
        ("- -o -", {}),
        ("-march=amdgcn -mcpu=gfx900 -verify-machineinstrs", {"mcpu": "gfx900"}),
        ("--mcpu=gfx900", {"mcpu": "gfx900"}),
        ("-mcpu gfx900 -mtriple amdgcn--", {"mcpu": "gfx900"}),
        ("-mcpu=tahiti", {"mcpu": "gfx600"}),
        ("-mtriple=amdgcn-amd-amdpal", {"mtriple": "amdgcn--amdpal"}),
        ("-mattr=+wavefrontsize64", {"mattr": "+wavefrontsize64"}),
        ("-mattr=-wavefrontsize32,+wavefrontsize64 -mattr=+cumode", {"mattr": "+wavefrontsize64"}),
        ("-O0", {"opt_level": 0}),
        ("-O1", {}),
        ("-O3", {}),
        ("-global-isel", {}),
        ("-global-isel=0 -filetype=asm", {}),
        ("compile -fp-contract=fast", {"fp_contract": "fast"}),
    ],
)
def test_llc_option_syntax_is_accepted(run_irlower, arguments, options):
    result = run_irlower(*arguments.split(), stdin=SIMPLE_IR)
    assert (result.exit_code, result.stderr, result.stdout) == (
        0,
        "",
        compile_to_assembly(**options),
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("-mcpu=gxf1100", "did you mean 'gfx1100'?"),
        ("-mcpu=stony", "did you mean 'stoney'?"),
        ("-mcup=gfx1100", "did you mean '-mcpu'?"),
        ("--verify-machineinstr", "did you mean '--verify-machineinstrs'?"),
        ("-mattr=+wavefront64", "did you mean 'wavefrontsize64'?"),
        ("-stop-after=alocate", "did you mean 'allocate'?"),
        ("-run-pass=wait", "did you mean 'waits'?"),
        ("-mcpu=gfx900 -mattr=+wavefrontsize32", "no wave32"),
        ("-mtriple=x86_64", "amdgcn"),
        ("-march=r600", "amdgcn"),
        ("-O4", "-O"),
        ("a.ll b.ll", "-o DIRECTORY"),
    ],
)
def test_usage_error_exits_with_2(run_irlower, tmp_path, arguments, expected_message):
    for name in ("a.ll", "b.ll"):
        (tmp_path / name).write_text(SIMPLE_IR)
    result = run_irlower(*arguments.split(), stdin=SIMPLE_IR)
    assert (result.exit_code, result.stdout) == (2, "") and expected_message in result.stderr


def test_mcpu_overrides_attribute_and_defaults_to_gfx1100():
    gfx900_ir = make_ir_with_attributes('"target-cpu"="gfx900"')
    assert compile_to_assembly(gfx900_ir) == compile_to_assembly(mcpu="gfx900") != compile_to_assembly()
    assert compile_to_assembly(gfx900_ir, "gfx1100") == compile_to_assembly()


def test_wave_size_option_overrides_attribute():
    wave64_ir = make_ir_with_attributes('"target-features"="+dl-insts,+wavefrontsize64"')
    assert compile_to_assembly(wave64_ir) == compile_to_assembly(mattr="+wavefrontsize64") != compile_to_assembly()
    assert compile_to_assembly(wave64_ir, mattr="+wavefrontsize32") == compile_to_assembly()


def test_mcpu_help_lists_processors_and_interpolation_types(run_irlower):
    result = run_irlower("-mcpu=help")
    lines = {line.split()[0]: line for line in result.stdout.splitlines()}
    assert result.exit_code == 0 and {processor.name for processor in PROCESSORS} <= set(lines)
    assert re.search("VINTRP.*16 banks.*stoney", lines["gfx810"]) and "VINTERP" in lines["gfx1201"]


def test_all_llc_graphics_processors_are_supported():
    help_text = subprocess.run(
        [llvm_tools.find_tool("llc"), "-mtriple=amdgcn", "-mcpu=help"],
        capture_output=True,
        input=b"",
    ).stderr.decode()
    names = re.findall(r"^  (\S+) +- Select the \S+ processor", help_text, re.MULTILINE)
    compute_only = r"gfx90[8a]|gfx9[45]\d|gfx125\d|.*generic.*"
    graphics = [name for name in names if not re.fullmatch(compute_only, name)]
    assert len(graphics) > 50
    for name in graphics:
        assert "v_cndmask_b32" in compile_to_assembly(mcpu=name), name


@pytest.mark.parametrize("from_stdin", [False, True], ids=["file", "stdin"])
@pytest.mark.parametrize(
    "data",
    [
        convert_to_bitcode(SIMPLE_IR),
        b"\xef\xbb\xbf" + SIMPLE_IR.replace("\n", "\r\n").encode(),
        SIMPLE_IR.replace(" ", "\t ").encode(),
    ],
    ids=["bitcode", "BOM and CRLF", "odd spacing"],
)
def test_input_formats_produce_same_assembly(run_irlower, tmp_path, data, from_stdin):
    (tmp_path / "input").write_bytes(data)
    result = run_irlower(stdin=data) if from_stdin else run_irlower("input")
    assert (result.exit_code, result.stdout) == (0, compile_to_assembly())


def test_llvm_as_bitcode_is_accepted():
    text = (DRIVER_SHADERS / "uber-material.ll").read_text()
    assert compile_to_assembly(llvm_tools.run_tool("llvm-as", input=text)) == compile_to_assembly(text)


def test_typed_pointers_are_parsed_as_opaque():
    text = """define amdgpu_ps float @main([4 x float] addrspace(4)* inreg %table) {
      %p = getelementptr [4 x float], [4 x float] addrspace(4)* %table, i32 1, i32 2
      %r = load float, float addrspace(4)* %p
      ret float %r
    }"""
    opaque = re.sub(r"(\[4 x float\]|float) (addrspace\(4\))\*", r"ptr \2", text)
    assert "*" not in opaque and assert_compiles_correctly(text).assembly == compile_to_assembly(opaque)


@pytest.fixture
def source_directory(tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    (tmp_path / "in" / "a.ll").write_text(SIMPLE_IR)
    (tmp_path / "in" / "deep" / "b.bc").write_bytes(convert_to_bitcode(SIMPLE_IR))
    (tmp_path / "in" / "notes.txt").write_text("no IR")
    (tmp_path / "c.ll").write_text(SIMPLE_IR)
    return tmp_path


def read_directory_tree(directory):
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*.*")}


@pytest.mark.parametrize(("filetype", "suffix"), [("asm", "s"), ("obj", "o")])
def test_output_directory_mirrors_input_tree(run_irlower, source_directory, filetype, suffix):
    result = run_irlower("in", "c.ll", "-o", "out", f"-filetype={filetype}")
    expected = run_irlower("c.ll", f"-filetype={filetype}").stdout_bytes
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "")
    assert read_directory_tree(source_directory / "out") == {
        f"{name}.{suffix}": expected for name in ("a", "deep/b", "c")
    }


def test_batch_continues_after_invalid_file(run_irlower, source_directory):
    (source_directory / "in" / "0.ll").write_text(INVALID_IR)
    result = run_irlower("in", "missing.ll", "-o", "out")
    assert result.exit_code == 1 and set(read_directory_tree(source_directory / "out")) == {
        "a.s",
        "deep/b.s",
    }
    assert all(part in result.stderr for part in ("0.ll:2:3: error", "missing.ll: error", "2 of 4"))


@pytest.mark.parametrize("arguments", ["c.ll -o c.ll", "c.ll -o in/../c.ll", "in/a.ll a.ll -o out"])
def test_output_path_collision_is_rejected(run_irlower, source_directory, arguments):
    (source_directory / "a.ll").write_text(SIMPLE_IR)
    before = read_directory_tree(source_directory)
    assert run_irlower(*arguments.split()).exit_code == 2
    assert read_directory_tree(source_directory) == before


def test_failure_preserves_existing_output(run_irlower, tmp_path):
    (tmp_path / "old.s").write_text("old")
    result = run_irlower("-o", "old.s", stdin=INVALID_IR)
    assert result.exit_code == 1 and result.stderr.startswith("<stdin>:2:3: error: ")
    assert read_directory_tree(tmp_path) == {"old.s": b"old"}


def test_output_is_independent_of_hash_seed_order_and_job_count(tmp_path):
    paths = sorted(DRIVER_SHADERS.glob("*.ll"))[::2]
    command = [sys.executable, "-m", "irlower", "-o", str(tmp_path), "-j2", *map(str, paths)]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    for path in reversed(paths):
        assert (tmp_path / f"{path.stem}.s").read_text() == irlower.compile(path.read_text()).assembly


def test_compile_does_not_import_numpy_or_tool_packages():
    program = (
        "import sys, irlower\n"
        "(function,) = irlower.compile(sys.stdin.read()).functions\n"
        "function.code, function.settings\n"
        "print(*sys.modules)\n"
        "function.stats\n"
        "print(*sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", program], input=SIMPLE_IR, capture_output=True, text=True)
    compile_modules, stats_modules = [set(line.split()) for line in process.stdout.splitlines()]
    tools = {"numpy", "click", "irlower.sim", "irlower.explain", "irlower.cli", "irlower.stats"}
    assert compile_modules & tools == set() and stats_modules & tools == set()


@pytest.mark.parametrize(
    "options",
    [{"mcpu": "gfx1l00"}, {"opt_level": 4}, {"fp_contract": "maybe"}, {"mattr": "+nothing"}],
)
def test_api_rejects_invalid_options(options):
    with pytest.raises(irlower.Error):
        irlower.compile(SIMPLE_IR, **options)


def strip_comments(machine_ir):
    return re.sub(r" *;.*", "", machine_ir)


@pytest.mark.parametrize("name", ["foliage-alpha-test", "forward-light-loop", "f16-sharpen"])
def test_run_pass_on_printed_mir_matches_pipeline(run_irlower, name):
    path = DRIVER_SHADERS / f"{name}.ll"
    pass_names = [step.name for step in PASSES]
    after_allocation = pass_names[pass_names.index("allocate") + 1 :]
    allocated = run_irlower(path, "-stop-after=allocate").stdout
    resumed = run_irlower("-run-pass=" + ",".join(after_allocation), "-verify-machineinstrs", stdin=allocated)
    full_run = run_irlower(path, f"-stop-after={pass_names[-1]}")
    assert (resumed.exit_code, resumed.stderr) == (0, "")
    assert strip_comments(resumed.stdout) == strip_comments(full_run.stdout)
    selected = run_irlower(path, "-stop-after=select").stdout
    rerun = run_irlower("-run-pass=" + ",".join(pass_names), "-verify-machineinstrs", stdin=selected)
    assert (rerun.exit_code, rerun.stderr) == (0, "")


def test_print_after_all_dumps_each_pass_and_preserves_output(run_irlower):
    result = run_irlower("-print-after-all", stdin=SIMPLE_IR)
    actual = re.findall(r"\*\*\* after (\S+) \*\*\*", result.stderr)
    assert actual == [
        "lower",
        *(step.name for step in GRAPH_PASSES),
        "prepare",
        "select",
        *(step.name for step in PASSES),
    ]
    assert result.stdout == compile_to_assembly()


def test_show_encoding_matches_function_code(run_irlower):
    encodings = re.findall(r"; encoding: \[(.*)\]", run_irlower("-show-encoding", stdin=SIMPLE_IR).stdout)
    actual = bytes(int(byte, 16) for encoding in encodings for byte in encoding.split(","))
    assert actual == irlower.compile(SIMPLE_IR).functions[0].code != b""


@pytest.mark.parametrize("processor", REPRESENTATIVE_PROCESSORS)
def test_object_file_is_readable_by_llvm_tools(run_irlower, tmp_path, processor):
    text = SIMPLE_IR + make_shader("i32(i32) mul i32 %a, 12345").replace("@main", "@second")
    assert run_irlower(f"-mcpu={processor}", "-filetype=obj", "-o", "a.o", stdin=text).exit_code == 0
    path = tmp_path / "a.o"
    summary = llvm_tools.run_tool("llvm-readelf", "-h", "-s", str(path)).decode()
    assert re.search(rf"Flags: .*\b{processor}\b", summary) and "EM_AMDGPU" in summary
    assert re.findall(r"FUNC +GLOBAL .* (\w+)", summary) == ["main", "second"]
    assembled = llvm_tools.parse_elf_sections(
        llvm_tools.assemble_object(compile_to_assembly(text, processor), processor)
    )
    for section in (".text", ".AMDGPU.config"):
        assert llvm_tools.parse_elf_sections(path.read_bytes())[section].data == assembled[section].data
    if processor not in ("gfx600", "gfx703"):  # LLVM has no disassembler for these
        disassembly = llvm_tools.run_tool("llvm-objdump", "-d", str(path)).decode()
        assert re.search(r"(?s)<main>:.*v_cndmask_b32.*<second>:.*v_mul_lo_u32", disassembly)


@pytest.mark.parametrize("command", ["render -o", "explain --html"])
@pytest.mark.parametrize("output", ["c.ll", "scene.toml", "texture.png", "mine.rules"])
def test_render_and_explain_do_not_overwrite_inputs(run_irlower, source_directory, command, output):
    Image.new("RGB", (2, 2)).save(source_directory / "texture.png")
    (source_directory / "scene.toml").write_text('texture = "texture.png"')
    (source_directory / "mine.rules").write_text("")
    inputs = ["c.ll", "--scene", "scene.toml", "--rules", "mine.rules"]
    before = (source_directory / output).read_bytes()
    result = run_irlower(*command.split(), output, *inputs)
    assert result.exit_code == 2 and "would overwrite an input" in result.stderr
    assert (source_directory / output).read_bytes() == before


def test_subcommand_after_option_is_diagnosed(run_irlower, source_directory):
    result = run_irlower("-mcpu=gfx1100", "check", "c.ll")
    assert result.exit_code == 2 and "the command comes first" in result.stderr
