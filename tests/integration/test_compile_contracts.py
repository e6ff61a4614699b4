"""Tests ABI, driver and memory-model requirements that simulating a single wave cannot verify."""

import re

import pytest
from shader_tools import assert_compiles_correctly, compile_ir, compile_to_instructions, filter_lines

import irlower

LOAD_AFTER_STORE = """define amdgpu_cs float @f(ptr addrspace(1) %p, ptr addrspace(1) %q) {
  store atomic float 1.0, ptr addrspace(1) %p syncscope("agent") seq_cst, align 4
  %r = load atomic float, ptr addrspace(1) %q syncscope("agent") seq_cst, align 4
  ret float %r
}"""
BARRIER_IR = """define amdgpu_cs void @f(ptr addrspace(3) %p, float %v) {
  store float %v, ptr addrspace(3) %p
  call void @llvm.amdgcn.s.barrier()
  ret void
}"""
GEOMETRY_TEMPLATE = """\
define amdgpu_gs void @f(<4 x i32> inreg %ring, i32 inreg %m0, i32 %at, float %v) {{
  call void @llvm.amdgcn.raw.buffer.store.f32(float %v, <4 x i32> %ring, i32 %at, i32 0, i32 3)
  call void @llvm.amdgcn.s.sendmsg(i32 {}, i32 %m0)
  ret void
}}"""
SCRATCH_TEMPLATE = """define amdgpu_cs float @f(i32 inreg %table, i32 %i, float %v) {} {{
  %a = alloca [8 x float], addrspace(5)
  %p = getelementptr float, ptr addrspace(5) %a, i32 %i
  store volatile float %v, ptr addrspace(5) %p
  ret float %v
}}"""


def get_text_between(lines, start_pattern, end_pattern):
    """Return the `lines` strictly between the matches of `start_pattern` and `end_pattern`."""
    start = next(index for index, line in enumerate(lines) if re.match(start_pattern, line)) + 1
    end = next(index for index in range(start, len(lines)) if re.match(end_pattern, lines[index]))
    return " ".join(lines[start:end])


@pytest.mark.parametrize(
    ("processor", "expected_wait"),
    [("gfx700", "vmcnt(0)"), ("gfx1100", "s_waitcnt_vscnt"), ("gfx1200", "storecnt")],
)
def test_seq_cst_load_waits_for_earlier_stores(processor, expected_wait):
    assert expected_wait in get_text_between(
        compile_to_instructions(LOAD_AFTER_STORE, processor), r"\w+_store", r"\w+_load_"
    )


@pytest.mark.parametrize(("processor", "expects_wait"), [("gfx900", True), ("gfx1030", False)])
def test_barrier_waits_for_lds_access_on_gfx9(processor, expects_wait):
    assert (
        "lgkmcnt(0)" in get_text_between(compile_to_instructions(BARRIER_IR, processor), "ds_", "s_barrier")
    ) == expects_wait


@pytest.mark.parametrize(("message", "expects_wait"), [(3, True), (0x22, False)])
def test_gs_done_message_waits_for_stores(message, expects_wait):
    lines = compile_to_instructions(GEOMETRY_TEMPLATE.format(message), "gfx900")
    assert ("vmcnt(0)" in get_text_between(lines, "buffer_store", "s_sendmsg")) == expects_wait


def test_wqm_outputs_are_copied_in_helper_lanes():
    ir = """define amdgpu_ps <2 x float> @f(ptr addrspace(1) inreg %p, <2 x float> %ij)
        "amdgpu-ps-wqm-outputs" {
      store i32 1, ptr addrspace(1) %p
      %r = shufflevector <2 x float> %ij, <2 x float> poison, <2 x i32> <i32 1, i32 1>
      ret <2 x float> %r
    }"""
    assert_compiles_correctly(ir)
    lines = compile_to_instructions(ir)
    assert "v_mov_b32_e32 v0, v1" in get_text_between(lines, "global_store", r"s_waitcnt_depctr")
    live_mask = re.fullmatch(r"s_mov_b32 (s\d+), exec_lo", lines[0])[1]
    assert lines[lines.index("v_mov_b32_e32 v0, v1") + 1] == f"s_mov_b32 exec_lo, {live_mask}"


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("signext i16", "s_sext_i32_i16"),
        ("zeroext i16", "s_and_b32"),
        ("signext i1", r"s_cselect_b32 s0, -1"),
    ],
)
def test_signext_and_zeroext_results_are_extended(result, expected):
    type = result.split()[1]
    ir = f"""define amdgpu_ps {result} @f(i32 inreg %a) {{
      %r = trunc i32 %a to {type}
      ret {type} %r
    }}"""
    assert_compiles_correctly(ir)
    assert any(re.match(expected, line) for line in compile_to_instructions(ir))


def test_single_bfloat_is_returned_in_vgpr():
    ir = "define amdgpu_ps bfloat @f(bfloat inreg %a) { ret bfloat %a }"
    assert compile_to_instructions(ir)[0] == "v_mov_b32_e32 v0, s0"


@pytest.mark.parametrize(
    ("attribute", "target", "max_vgprs"),
    [
        ("", "gfx900", 64),  # a compute shader's workgroup may have 1,024 invocations
        ('"amdgpu-flat-work-group-size"="1,512"', "gfx900", 128),
        ("", "gfx1100 +cumode", 96),
    ],
)
def test_workgroup_size_limits_vgpr_count(attribute, target, max_vgprs):
    loads = [f"%v{index} = load volatile <4 x i32>, ptr addrspace(1) %p" for index in range(34)]
    stores = [f"store volatile <4 x i32> %v{index}, ptr addrspace(1) %p" for index in range(34)]
    body = "\n".join([*loads, *stores, "ret void"])
    ir = f"define amdgpu_cs void @f(ptr addrspace(1) %p) {attribute} {{\n{body}\n}}"
    assert max_vgprs - 16 < compile_ir(ir, target).functions[0].settings["VGPRS"] <= max_vgprs


def test_cumode_clears_wgp_mode_bit():
    rsrc1_values = [
        compile_ir(BARRIER_IR, target).functions[0].settings["COMPUTE_PGM_RSRC1"]
        for target in ("gfx1100", "gfx1100 +cumode")
    ]
    assert rsrc1_values[0] - rsrc1_values[1] == 1 << 29


def test_git_ptr_high_attribute_replaces_getpc():
    ir = SCRATCH_TEMPLATE.format('"amdgpu-git-ptr-high"="4660"')
    lines = compile_to_instructions(ir, "gfx1030", mtriple="amdgcn--amdpal")
    assert "0x1234" in lines[1] and not any("s_getpc" in line for line in lines)


def test_flat_scratch_is_rejected_only_if_it_affects_code():
    with pytest.raises(irlower.Error, match="enable-flat-scratch for gfx1030"):
        compile_ir(SCRATCH_TEMPLATE.format(""), "gfx1030 +enable-flat-scratch")
    for ir, processor in [(BARRIER_IR, "gfx1030"), (SCRATCH_TEMPLATE.format(""), "gfx1100")]:
        assert compile_to_instructions(ir, f"{processor} +enable-flat-scratch") == compile_to_instructions(
            ir, processor
        )


@pytest.mark.parametrize("processor", ["gfx810", "gfx900"])
def test_d16_gather_reserves_unpacked_register_count(processor):
    ir = """define amdgpu_ps <4 x half> @f(<8 x i32> inreg %image, <4 x i32> inreg %s,
        <2 x float> %p) {
      %u = extractelement <2 x float> %p, i32 0
      %v = extractelement <2 x float> %p, i32 1
      %r = call <4 x half> @llvm.amdgcn.image.gather4.lz.2d(i32 1, float %u, float %v,
          <8 x i32> %image, <4 x i32> %s, i1 false, i32 0, i32 0)
      ret <4 x half> %r
    }"""
    first_register = int(re.search(r"image_gather4_lz v\[(\d+)", " ".join(compile_to_instructions(ir, processor)))[1])
    assert compile_ir(ir, processor).functions[0].settings["VGPRS"] >= first_register + 4


VOLATILE_TEMPLATE = """\
define amdgpu_ps float @f(ptr addrspace(8) inreg %buffer, <8 x i32> inreg %image,
    ptr addrspace(1) %p, i32 %at, float %v) {{
  {}
  ret float %v
}}"""


@pytest.mark.parametrize(
    "access",
    [
        "load volatile float, ptr addrspace(1) %p",
        "call float @llvm.amdgcn.raw.ptr.buffer.load(ptr addrspace(8) %buffer, i32 %at, i32 0, {})",
        "call float @llvm.amdgcn.image.load.1d(i32 1, i32 %at, <8 x i32> %image, i32 0, {})",
    ],
)
@pytest.mark.parametrize(
    ("processor", "bits"),
    [("gfx900", "glc"), ("gfx1030", "glc dlc"), ("gfx1100", "glc dlc"), ("gfx1200", "SCOPE_SYS")],
)
def test_volatile_load_bypasses_caches(access, processor, bits):
    ir = VOLATILE_TEMPLATE.format(access.format("i32 2147483648"))
    assert_compiles_correctly(ir, processor)
    assert filter_lines(rf"\w+_load.*{bits}$", compile_to_instructions(ir, processor))


@pytest.mark.parametrize(
    "call",
    [
        "raw.ptr.buffer.store(float %v, ptr addrspace(8) %buffer, i32 %at",
        "image.store.1d(float %v, i32 1, i32 %at, <8 x i32> %image",
    ],
)
def test_volatile_store_emits_wait(call):
    ir = VOLATILE_TEMPLATE.format(f"call void @llvm.amdgcn.{call}, i32 0, i32 2147483648)")
    lines = compile_to_instructions(ir)
    assert filter_lines(r"\w+_store.* dlc$", lines) and filter_lines("s_waitcnt_vscnt", lines)


@pytest.mark.parametrize(("policy", "expects_wait"), [(0x18, True), (0x10, False)])
def test_system_scope_store_waits_for_earlier_load(policy, expects_wait):
    ir = VOLATILE_TEMPLATE.replace("ret float %v", "ret float %old").format(
        "%old = load float, ptr addrspace(1) %p\n call void @llvm.amdgcn.raw.ptr.buffer.store("
        f"float %v, ptr addrspace(8) %buffer, i32 %at, i32 0, i32 {policy})"
    )
    assert_compiles_correctly(ir, "gfx1200")
    lines = compile_to_instructions(ir, "gfx1200")
    assert ("loadcnt" in get_text_between(lines, "global_load", "buffer_store")) == expects_wait


@pytest.mark.parametrize(("bank", "expected"), [("", "buffer_load.* glc"), ("inreg", "s_buffer.*s4$")])
def test_s_buffer_load_keeps_only_supported_cache_policy(bank, expected):
    ir = f"""define amdgpu_ps float @f(<4 x i32> inreg %buffer, i32 {bank} %at) {{
      %r = call float @llvm.amdgcn.s.buffer.load(<4 x i32> %buffer, i32 %at, i32 1)
      ret float %r
    }}"""
    assert_compiles_correctly(ir, "gfx600")
    assert filter_lines(expected, compile_to_instructions(ir, "gfx600"))


def test_faulting_load_is_not_hoisted_above_kill():
    ir = """define amdgpu_ps float @f(ptr addrspace(4) inreg %p, i1 %is_long) {
      %a = load float, ptr addrspace(4) %p
      call void @llvm.amdgcn.kill(i1 %is_long)
      %q = getelementptr float, ptr addrspace(4) %p, i32 1
      %b = load float, ptr addrspace(4) %q
      %r = fadd float %a, %b
      ret float %r
    }"""
    assert_compiles_correctly(ir)
    assert "s_cbranch_scc0" in get_text_between(compile_to_instructions(ir), "s_load_b32", "s_load_b32")


def test_fat_pointer_is_passed_as_descriptor_then_offset():
    ir = """define amdgpu_ps ptr addrspace(7) @f(<2 x ptr addrspace(7)> inreg %both) {
      %p = extractelement <2 x ptr addrspace(7)> %both, i32 0
      %q = getelementptr i8, ptr addrspace(7) %p, i32 4
      ret ptr addrspace(7) %q
    }"""
    assert_compiles_correctly(ir)
    assert filter_lines(r"s_add_\w+ s4, s8, 4", compile_to_instructions(ir))
    assert not filter_lines("s_mov", compile_to_instructions(ir))


def test_dx10_clamp_attribute_controls_rsrc1_bit():
    rsrc1_values = [
        compile_ir(SCRATCH_TEMPLATE.format(attribute)).functions[0].settings["COMPUTE_PGM_RSRC1"]
        for attribute in ("", '"amdgpu-dx10-clamp"="false"')
    ]
    assert rsrc1_values[0] - rsrc1_values[1] == 1 << 21


def test_pal_scratch_descriptor_may_overlap_git_pointer():
    ir = """define amdgpu_gs float @f(i32 %i, float %v) {
      %a = alloca [8 x float], addrspace(5)
      %p = getelementptr float, ptr addrspace(5) %a, i32 3
      store volatile float %v, ptr addrspace(5) %p
      %r = load volatile float, ptr addrspace(5) %p
      ret float %r
    }"""
    lines = compile_to_instructions(ir, "gfx1030", mtriple="amdgcn--amdpal")
    assert filter_lines(r"s_load_dwordx4 s\[8:11\]", lines)
    assert_compiles_correctly(ir, "gfx1030", mtriple="amdgcn--amdpal")
