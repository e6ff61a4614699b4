"""The hardware rules that need the IR or a run: addresses, memory order and register settings."""

# ruff: noqa: E501

import re

import pytest
from click.testing import CliRunner
from paths import CORPUS
from sim_tools import check_assembly, load_pixel_shader

from irlower.cli.check import run_command
from irlower.errors import OptionError
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim import Verdict, check_source
from irlower.sim.emulator.hazard_names import HAZARD_NAMES

FAULTY = CORPUS / "faulty"
# The hazard's name, where it is not the name of the file.
FAULTY_NAMES = {
    "exact-region-empty-exec": "scalar-load-empty-exec",
    "scalar-load-unaligned-immediate": "scalar-load-unaligned-parts",
}


def get_hazard_names(report):
    return [HAZARD_NAMES.get(violation.rule, violation.rule) for violation in report.violations]


@pytest.mark.parametrize("path", sorted(FAULTY.glob("*.ll")), ids=lambda path: path.stem)
def test_faulty_listing_violates_only_expected_rule(path):
    text, name = path.read_text(), FAULTY_NAMES.get(path.stem, path.stem)
    options = Options(mcpu=re.match(r"; target: (\w+)", text)[1])
    arguments = load(text), options, path.with_suffix(".s").read_text()
    report = check_source(*arguments)
    assert report.verdict is Verdict.WRONG
    assert set(get_hazard_names(report.functions[0])) == {name}
    assert f"[{name}]" in report.message
    assert check_source(*arguments, ignored_hazards=[name]).verdict is Verdict.PASS


def test_hazards_are_ignored_from_the_command_line():
    stem = FAULTY / "vopd-source-parity"
    arguments = [f"{stem}.ll", f"--asm={stem}.s", "--trials=4", "--ignore-hazard=trans-use"]
    assert CliRunner().invoke(run_command, arguments).exit_code == 3
    arguments += ["--ignore-hazard", "vopd-source-parity"]
    assert CliRunner().invoke(run_command, arguments).exit_code == 0


def test_unknown_hazard_name_is_rejected_with_the_list_of_names():
    with pytest.raises(OptionError) as raised:
        check_assembly(load_pixel_shader("float %a", "ret float %a"), "s_nop 0", ignored_hazards=["trans-us"])
    assert "unknown hazard 'trans-us'" in str(raised.value)
    assert all(name in str(raised.value) for name in HAZARD_NAMES.values())


def test_manual_lists_every_hazard_name():
    page = (CORPUS.parents[1] / "docs" / "hazard-names.md").read_text()
    assert set(re.findall(r"^\| `([\w-]+)` \|", page, re.MULTILINE)) == set(HAZARD_NAMES.values())


def test_warning_is_an_error_in_strict_mode():
    source = load_pixel_shader("float %a", "ret float %a")
    assembly = "v_lshlrev_b32_dpp v1, v0, v0 quad_perm:[0,0,0,0]"
    lenient = check_assembly(source, assembly, "gfx1030", trials=2)
    assert lenient.verdict is Verdict.PASS and "[dpp-reversed-operands]" in lenient.warnings[0]
    strict = check_assembly(source, assembly, "gfx1030", trials=2, strict=True)
    assert get_hazard_names(strict) == ["dpp-reversed-operands"]


def make_shader(parameters, body, convention="amdgpu_cs", attributes=""):
    lines = body.replace(" | ", "\n")
    return f"define {convention} void @f({parameters}) {attributes} {{\n{lines}\nret void\n}}"


def make_config(*words):
    return f".section .AMDGPU.config | .long {', '.join(map(str, words))} | .text | f:"


def make_pal_metadata(entry):
    return f".amdgpu_pal_metadata | .hardware_stages: | .cs: | {entry} | .end_amdgpu_pal_metadata"


STORE_PARAMETERS, STORE_BODY = ("ptr addrspace(1) %p, float %a", "store float %a, ptr addrspace(1) %p")
STORE = make_shader(STORE_PARAMETERS, STORE_BODY)
STORE_CODE = "global_store_dword v[0:1], v2, off | s_endpgm"
COMPUTE_RSRC1, COMPUTE_RSRC2, PIXEL_RSRC1, DEFAULT_MODES = 0xB848, 0xB84C, 0xB028, 0x2F0000
WITH_RSRC1 = f"{make_config(COMPUTE_RSRC1, '?')} | {STORE_CODE}"
D16_STORE = make_shader(
    "<4 x i32> inreg %buffer, i32 %index, i32 %offset, <4 x half> %data",
    "call void @llvm.amdgcn.struct.buffer.store.format.v4f16(<4 x half> %data, <4 x i32> "
    "%buffer, i32 %index, i32 %offset, i32 0, i32 0)",
    "amdgpu_ps",
)
FLAT_STORE = make_shader("ptr %p, i64 %a", "store i64 %a, ptr %p, align 4")
LDS_COPY = make_shader(
    "ptr addrspace(1) %p",
    "%v = load i64, ptr addrspace(3) inttoptr (i32 4 to ptr addrspace(3)), align 4 | store i64 %v, ptr addrspace(1) %p",
)
ACQUIRE = make_shader(
    "ptr addrspace(1) %p, i32 %a, i32 %b",
    '%x = cmpxchg ptr addrspace(1) %p, i32 %b, i32 %a syncscope("agent") monotonic acquire',
)
PERMLANE = make_shader(
    "ptr addrspace(1) %p, i32 %a", "%x = call i32 @llvm.amdgcn.permlane64(i32 %a) | store i32 %x, ptr addrspace(1) %p"
)
EXPORT = make_shader(
    "float %a",
    "call void @llvm.amdgcn.exp(i32 0, i32 1, float %a, float %a, float %a, float %a, i1 true, i1 true)",
    "amdgpu_ps",
)
NOCLOBBER = make_shader(
    "ptr addrspace(1) inreg %p, i32 %a",
    "%old = load i32, ptr addrspace(1) %p, !amdgpu.noclobber !{} | %q = getelementptr i32, "
    "ptr addrspace(1) %p, i32 1 | store i32 %a, ptr addrspace(1) %q",
)


# Each case has a `?` in its assembly, with one text that breaks the rule and one that does not.
@pytest.mark.parametrize(
    ("name", "gpu", "ir", "assembly", "faulty", "correct"),
    [
        ("float-mode", "gfx900", STORE, WITH_RSRC1, 0x20F000, DEFAULT_MODES),
        ("float-mode", "gfx900", STORE, WITH_RSRC1, DEFAULT_MODES | 1 << 23, DEFAULT_MODES),
        ("float-mode", "gfx900", STORE, WITH_RSRC1, 0xF0000, DEFAULT_MODES),
        ("float-mode", "gfx1030", STORE, f"{STORE_CODE} | {make_pal_metadata('.float_mode: ?')}", "0xc0", "0xf0"),
        ("sgpr-count", "gfx900", STORE, f"{make_config(COMPUTE_RSRC1, DEFAULT_MODES)} | s_mov_b32 ?, 1 | {STORE_CODE}", "s12", "s11"),
        ("sgpr-count", "gfx803", STORE, f"{make_config(COMPUTE_RSRC1, DEFAULT_MODES)} | s_mov_b32 ?, s7 | flat_store_dword v[0:1], v2 | s_endpgm", "vcc_lo", "s0"),
        ("sgpr-count", "gfx802", STORE, f"{make_config(COMPUTE_RSRC1, '?')} | flat_store_dword v[0:1], v2 | s_endpgm", DEFAULT_MODES, DEFAULT_MODES | 11 << 6),
        ("vgpr-count", "gfx1030", STORE, f"v_mov_b32 v8, 0 | {STORE_CODE} | {make_pal_metadata('.vgpr_count: ?')}", 8, 9),
        ("lds-size", "gfx1030", make_shader(STORE_PARAMETERS, STORE_BODY, attributes='"amdgpu-lds-size"="4096"'), f"{make_config(COMPUTE_RSRC2, '?')} | {STORE_CODE}", 7 << 15, 8 << 15),
        ("d16-vgpr-count", "gfx810", D16_STORE, f"{make_config(PIXEL_RSRC1, '?')} | buffer_store_format_d16_xyzw v[2:3], v[0:1], s[0:3], 0 idxen offen | s_endpgm", 0, 1),
        ("lds-misaligned", "gfx1010", FLAT_STORE, "? | s_endpgm", "flat_store_dwordx2 v[0:1], v[2:3]", "flat_store_dword v[0:1], v2 | v_add_co_u32 v0, vcc_lo, v0, 4 | v_add_co_ci_u32 v1, vcc_lo, 0, v1, vcc_lo | flat_store_dword v[0:1], v3"),
        ("lds-misaligned", "gfx1010", LDS_COPY, "v_mov_b32 v2, 4 | ? | s_waitcnt lgkmcnt(0) | global_store_dwordx2 v[0:1], v[2:3], off | s_endpgm", "ds_read_b64 v[2:3], v2", "ds_read2_b32 v[2:3], v2 offset1:1"),
        ("acquire-without-invalidate", "gfx1100", ACQUIRE, "global_atomic_cmpswap_b32 v[0:1], v[2:3], off | s_waitcnt_vscnt null, 0 | ? | s_endpgm", "s_nop 0", "buffer_gl1_inv | buffer_gl0_inv"),
        ("export-empty-exec", "gfx1030", EXPORT, "s_mov_b32 s0, exec_lo | s_mov_b32 exec_lo, 0 | ? | exp mrt1 v0, off, off, off | s_waitcnt 0 | skip: | s_mov_b32 exec_lo, s0 | exp mrt0 v0, off, off, off done vm | s_endpgm", "s_nop 0", "s_cbranch_execz skip"),
        ("permlane64-wave32", "gfx1100", PERMLANE, "? v3, v2 | global_store_b32 v[0:1], v3, off | s_endpgm", "v_permlane64_b32", "v_mov_b32"),
        ("scalar-load-then-store", "gfx1030", NOCLOBBER, "? | v_mov_b32 v1, 0 | global_store_dword v1, v0, s[0:1] offset:4 | s_endpgm", "s_load_dword s2, s[0:1], 4", "s_load_dword s2, s[0:1], 0"),
    ],
    ids=lambda value: value if value in HAZARD_NAMES.values() else "",
)  # fmt: skip
def test_violation_is_reported_only_on_affected_code(name, gpu, ir, assembly, faulty, correct):
    reports = [
        check_assembly(load(ir), assembly.replace("?", str(text)), gpu, trials=10, strict=True)
        for text in (faulty, correct)
    ]
    assert get_hazard_names(reports[0]) == [name]
    assert reports[1].verdict is Verdict.PASS, reports[1].message


def test_graphics_stage_may_omit_mode_bits():
    source = load(make_shader(STORE_PARAMETERS, STORE_BODY, "amdgpu_ps"))
    report = check_assembly(source, f"{make_config(PIXEL_RSRC1, 0)} | {STORE_CODE}", "gfx900", trials=2)
    assert report.verdict is Verdict.PASS, report.message


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("exact-region-empty-exec", "s_and_saveexec_b32 s16, s15", "s_and_saveexec_b32 s16, s15\ns_cbranch_execz .LBB0_3"),
        ("scalar-load-then-store", "global_store_dword", "s_waitcnt lgkmcnt(0)\nglobal_store_dword"),
    ],
)  # fmt: skip
def test_workaround_for_run_time_violation_is_accepted(name, old, new):
    assembly = (FAULTY / f"{name}.s").read_text().replace(old, new)
    assembly = assembly.replace("s_mov_b32 exec_lo, s17", ".LBB0_3:")
    report = check_source(load((FAULTY / f"{name}.ll").read_text()), Options(mcpu="gfx1030"), assembly)
    assert report.verdict is Verdict.PASS, report.message
