"""Each input of each command has a limit, which the error message names. docs/limits.md lists them."""

import subprocess
import sys

import pytest
from spirv_reader_tools import require_tool

from irlower.graph import nodes

SHADER = "define amdgpu_ps float @main(float %x) {\n  %y = fmul float %x, %x\n  ret float %y\n}\n"
RULE = "rule r{0}: add.i32(x, {0}) => add({0}, x)\n"
STATS = ["stats", "in.s", "-mcpu=gfx1100"]
USER_RULES = ["shader.ll", "--rules", "in.rules"]

# The arguments, a function that returns the contents of the file named in.*, and the limit in the message.
OVERSIZED_INPUTS = {
    "rule file size": (USER_RULES, lambda: "# a comment\n" * 90_000, "1 MB"),
    "rule file lines": (["rules", "check", "in.rules"], lambda: "\n" * 100_001, "100,000 lines"),
    "rule line length": (["rules", "list", "--rules", "in.rules"], lambda: "x " * 5001, "10,000 characters"),
    "machine IR size": (["in.mir", "-run-pass=waits"], lambda: " " * (9 << 20), "8 MB"),
    "machine IR lines": (["in.mir", "-run-pass=waits"], lambda: "s_nop\n" * 200_001, "200,000 lines"),
    "graph lines": (["in.graph", "-run-pass=dce"], lambda: "\n" * 200_001, "200,000 lines"),
    "assembly lines": (STATS, lambda: "s_endpgm" + "\n" * 2_000_001, "2,000,000 lines"),
    "assembly line length": (STATS, lambda: "s_endpgm\n" + "a:" * 50_001, "100,000 characters"),
    "listing lines": (["disassemble", "in.s"], lambda: "\n" * 2_000_001, "2,000,000 lines"),
    "assembly data": (
        ["check", "shader.ll", "--asm", "in.s"],
        lambda: "s_endpgm\n.section .rodata\n" + "".join(f"d{index}: .zero 9000000\n" for index in range(999)),
        "64 MB",
    ),
    "raw code": (["disassemble", "in.bin", "-mcpu=gfx1100"], lambda: "\0" * (2 << 20), "1 MB"),
    "GLSL": (["in.frag"], lambda: "#version 450\n" + " " * (4 << 20), "4 MB"),
    "RUN lines": (["update-checks", "in.ll"], lambda: "; RUN: irlower %s | FileCheck %s\n" * 257, "256 RUN lines"),
    "lit test lines": (["update-checks", "in.ll"], lambda: "\n" * 1_000_001, "1,000,000 lines"),
}


@pytest.mark.parametrize("case", OVERSIZED_INPUTS)
def test_oversized_input_is_refused(run_irlower, tmp_path, case):
    arguments, generate_text, limit = OVERSIZED_INPUTS[case]
    (name,) = [argument for argument in arguments if argument.startswith("in.")]
    (tmp_path / name).write_text(generate_text())
    (tmp_path / "shader.ll").write_text(SHADER)
    result = run_irlower(*arguments)
    assert result.exit_code == 1 and result.stderr.startswith(name)
    assert limit in result.stderr and "which is the limit" in result.stderr


@pytest.mark.parametrize(
    ("constant", "arguments", "text"),
    [
        ("rules.parser.MAX_RULE_COUNT", ["rules", "check", "input"], "".join(map(RULE.format, range(3)))),
        ("mc.asm_parser.MAX_INSTRUCTION_COUNT", ["stats", "input"], "s_endpgm\n" * 3),
        (
            "mc.asm_parser.MAX_FUNCTION_COUNT",
            ["stats", "input"],
            "".join(f".type f{index},@function\nf{index}:\ns_endpgm\n" for index in range(3)),
        ),
        ("api.MAX_MODULE_INSTRUCTIONS", ["input"], "".join(SHADER.replace("main", name) for name in "abcd")),
        ("support.file_io.MAX_DIRECTORY_FILE_COUNT", [".", "-filetype=null"], ""),
    ],
)
def test_count_above_lowered_limit_is_refused(run_irlower, tmp_path, monkeypatch, constant, arguments, text):
    for name in ("input", "a.ll", "b.ll", "c.ll"):
        (tmp_path / name).write_text(text)
    assert run_irlower("rules", "list", "fabs").exit_code == 0  # caches the built-in rules
    monkeypatch.setattr(f"irlower.{constant}", 2)
    result = run_irlower(*arguments)
    assert result.exit_code == 1 and "more than 2 " in result.stderr and "which is the limit" in result.stderr


def test_module_instruction_limit_counts_instructions_without_a_result(run_irlower):
    result = run_irlower(stdin=SHADER.replace("  ret", "  fence seq_cst\n" * 500_000 + "  ret"))
    assert result.exit_code == 1 and "more than 500,000 instructions" in result.stderr


def test_function_count_is_limited(run_irlower):
    result = run_irlower(stdin="".join(f"define void @f{index}() {{ ret void }}\n" for index in range(65_537)))
    assert result.exit_code == 1 and "more than 65,536 functions" in result.stderr


def test_expansion_of_long_vectors_is_limited(run_irlower):
    count = nodes.MAX_NODE_COUNT // 2048 + 1
    chain = "".join(f"%v{index + 1} = fmul <2048 x float> %v{index}, %v{index}\n" for index in range(count))
    result = run_irlower(
        stdin="define amdgpu_ps void @main(ptr addrspace(1) %p) {\n%v0 = load <2048 x float>, ptr addrspace(1) %p\n"
        f"{chain}store <2048 x float> %v{count}, ptr addrspace(1) %p\nret void\n}}"
    )
    assert result.exit_code == 1 and "more than 400,000 operations" in result.stderr and "fmul" in result.stderr


def test_error_in_macro_option_names_the_shader(run_irlower):
    require_tool("glslangValidator")
    result = run_irlower("-DA=" + "9" * 2000, stdin="#version 450\nvoid main() {}\n")
    assert result.stderr.startswith("<stdin>: error: numeric literal too")


def test_job_count_is_limited(run_irlower):
    result = run_irlower(".", "-j257")
    assert result.exit_code == 2 and "256" in result.stderr


def test_front_end_memory_is_limited():
    require_tool("glslangValidator")
    macros = "".join(f"#define M{index + 1} M{index}, M{index}\n" for index in range(30))
    shader = f"#version 450\n#define M0 mat4(1.0)\n{macros}const mat4 a[] = {{M30}};\nvoid main() {{}}\n"
    script = (
        "from irlower import cli; from irlower.ir import front_ends; front_ends.MAX_TOOL_MEGABYTES = 100; cli.main()"
    )
    process = subprocess.run([sys.executable, "-Pc", script], input=shader, capture_output=True, text=True)
    assert process.returncode == 1 and "exceeded the memory limit of 100 MB" in process.stderr
