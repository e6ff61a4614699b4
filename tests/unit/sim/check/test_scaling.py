"""`check` on many trials, long functions, long loops and linked lists."""

import tracemalloc

import numpy as np
import pytest
from sim_tools import check_assembly, load_pixel_shader

import irlower
from irlower.ir.source import load
from irlower.options import Options
from irlower.sim import Verdict, check_source
from irlower.sim.check import driver, harness
from irlower.sim.emulator import context
from irlower.sim.runtime.key_table import KeyTable

OPTIONS = Options("gfx1100", opt_level=0)
LOOP_IR = """define amdgpu_ps float @f(float %x) {
entry:
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %sum = phi float [0.0, %entry], [%new, %loop]
  %new = fadd float %sum, %x
  %next = add i32 %i, 1
  %done = icmp eq i32 %next, 100
  br i1 %done, label %exit, label %loop
exit:
  ret float %new
}"""
LIST_IR = """define amdgpu_ps float @f(ptr addrspace(1) inreg %nodes, ptr addrspace(1) %root) {{
entry:
  %head = load {type}, ptr addrspace(1) %root
  br label %loop
loop:
  %link = phi {type} [%head, %entry], [%next, %body]
  %sum = phi float [0.0, %entry], [%new, %body]
  %done = icmp eq {type} %link, {terminator}
  br i1 %done, label %exit, label %body
body:
  %node = getelementptr [16 x i8], ptr addrspace(1) {address}
  %next = load {type}, ptr addrspace(1) %node
  %field = getelementptr i8, ptr addrspace(1) %node, i32 8
  %value = load float, ptr addrspace(1) %field
  %new = fadd float %sum, %value
  br label %loop
exit:
  ret float %sum
}}"""
FLOAT_LOOP_IR = """define amdgpu_ps float @f(float inreg %far, float inreg %scale, float %x) {{
entry:
  %step = {step}
  br label %loop
loop:
  %t = phi float [0.0, %entry], [%next, %loop]
  %sum = phi float [0.0, %entry], [%new, %loop]
  %new = fadd float %sum, %x
  %next = fadd float %t, %step
  %done = fcmp {predicate} float %next, %far
  br i1 %done, label %exit, label %loop
exit:
  ret float %new
}}"""
STORE_IR = """define amdgpu_cs void @f(ptr addrspace(1) inreg %base, <4 x float> %value) {
  %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  %address = getelementptr <4 x float>, ptr addrspace(1) %base, i32 %lane
  store <4 x float> %value, ptr addrspace(1) %address
  ret void
}"""


def make_chain(length):
    body = "".join(f"%v{index + 1} = fadd float %v{index}, %y\n" for index in range(length))
    return load(f"define amdgpu_ps float @f(float %v0, float %y) {{\n{body}ret float %v{length}\n}}")


def check_with_mutation(ir, **settings):
    """Return the report for irlower's code, after asserting that a subtraction in place of its addition fails."""
    assembly = irlower.compile(ir, "gfx1100", opt_level=0).assembly
    assert (
        check_source(load(ir), OPTIONS, assembly.replace("v_add_f32", "v_sub_f32"), **settings).verdict is Verdict.WRONG
    )
    return check_source(load(ir), OPTIONS, assembly, **settings).functions[0]


def test_long_loop_is_retried_with_higher_step_limit():
    report = check_with_mutation(LOOP_IR, step_limit=100, trials=20)
    assert (report.verdict, report.trials, report.trials_abandoned) == (Verdict.PASS, 8, 12)
    assert check_source(load(LOOP_IR), OPTIONS, step_limit=10, trials=20).verdict is Verdict.COULD_NOT_TELL


@pytest.mark.parametrize(
    ("type", "terminator", "address"),
    [("i32", "-1", "%nodes, i32 %link"), ("ptr addrspace(1)", "null", "%link, i32 0")],
)
def test_linked_list_terminates(type, terminator, address):
    report = check_with_mutation(LIST_IR.format(type=type, terminator=terminator, address=address), trials=20)
    assert (report.verdict, report.trials) == (Verdict.PASS, 20)
    assert max(report.executed) > 3 * min(report.executed)


@pytest.mark.parametrize("predicate", ["uge", "oge"])
@pytest.mark.parametrize("step", ["freeze float %scale", "fmul float %scale, 0.5"])
def test_float_loop_terminates(step, predicate):
    ir = FLOAT_LOOP_IR.format(step=step, predicate=predicate)
    wrong_assembly = irlower.compile(ir.replace("%new = fadd", "%new = fsub"), "gfx1100").assembly
    assert check_source(load(ir), OPTIONS, wrong_assembly).verdict is Verdict.WRONG
    report = check_source(load(ir), OPTIONS, step_limit=1000).functions[0]
    assert (report.verdict, report.trials) == (Verdict.PASS, 152)
    assert max(report.executed) > 3 * min(report.executed)


def test_float_loop_bound_may_be_nan():
    source = load(FLOAT_LOOP_IR.format(step="freeze float %scale", predicate="uge"))
    assembly = irlower.compile(FLOAT_LOOP_IR.format(step="freeze float %scale", predicate="oge"), "gfx1100").assembly
    assert "machine code hit the limit" in check_source(source, OPTIONS, assembly).inconclusive_reason


def test_memory_does_not_grow_with_trial_count_or_length():
    def measure_peak_bytes(length, trial_count):
        source = make_chain(length)
        tracemalloc.start()
        assert (
            check_source(source, OPTIONS, "v_add_f32 v0, v0, v1\n" * length, trials=trial_count).functions[0].trials
            == trial_count
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    baseline = measure_peak_bytes(4, 152)
    assert measure_peak_bytes(4, 3000) < 3 * baseline
    assert measure_peak_bytes(500, 152) < baseline + 500 * 152 * 32 * 4 // 2


def test_batch_size_does_not_change_result(monkeypatch):
    def check_cases():
        mismatch = check_assembly(
            load_pixel_shader("float %a", "ret float %a"), "v_max_f32 v0, 0xff7fffff, v0"
        ).mismatch
        return check_source(load(STORE_IR), OPTIONS, trials=30), mismatch

    expected = check_cases()
    monkeypatch.setattr(driver, "MAX_RECORDED_DWORDS", 600)
    assert check_cases() == expected
    assert expected[0].verdict is Verdict.PASS and expected[1].trial > 2


def test_memory_limit_of_one_wave_is_inconclusive(monkeypatch):
    monkeypatch.setattr(driver, "MAX_RECORDED_DWORDS", 100)
    assert "limit of 100 dwords" in check_source(load(STORE_IR), OPTIONS).inconclusive_reason


def test_instruction_limit(monkeypatch):
    monkeypatch.setattr(harness, "MAX_INSTRUCTION_COUNT", 10)
    monkeypatch.setattr(context, "MAX_INSTRUCTION_COUNT", 10)
    with pytest.raises(irlower.Error, match="11 instructions"):
        check_source(make_chain(10), OPTIONS)
    assert "11 instructions" in check_source(make_chain(1), OPTIONS, "s_nop 0\n" * 11).inconclusive_reason


def test_calls_may_nest_deeper_than_the_recursion_limit():
    helpers = "".join(
        f"define internal float @h{index}(float %x) {{\n%r = call float @h{index + 1}(float %x)\nret float %r }}\n"
        for index in range(1100)
    )
    source = load(f"""{helpers}define internal float @h1100(float %x) {{ ret float %x }}
        define amdgpu_ps float @f(float %x) {{ %r = call float @h0(float %x) ret float %r }}""")
    assert check_source(source, OPTIONS, "f: s_nop 0", trials=5).verdict is Verdict.PASS


@pytest.mark.parametrize(("depth", "verdict"), [(100, Verdict.PASS), (101, Verdict.COULD_NOT_TELL)])
def test_loop_nesting_limit(depth, verdict):
    headers = "".join(f".L{index}: s_cmp_eq_u32 0, 1\n" for index in range(depth))
    latches = "".join(f"s_cbranch_scc1 .L{index}\n" for index in reversed(range(depth)))
    assert check_source(make_chain(0), OPTIONS, headers + latches, trials=5).verdict is verdict


def test_localization_is_optional():
    reports = [
        check_source(make_chain(2), OPTIONS, "v_sub_f32 v0, v0, v1\nv_add_f32 v0, v0, v1", localizes=localizes)
        for localizes in (True, False)
    ]
    assert [report.functions[0].mismatch.first_wrong_result is None for report in reports] == [False, True]


def test_key_table_matches_dict():
    random, table, expected = np.random.default_rng(0), KeyTable(), {}
    for size in (1, 62, 1, 500, 3000):
        keys = np.unique(random.integers(0, 20_000, size, np.uint64)) << 40
        assert table.find_indices(keys).tolist() == [expected.get(key, 0) for key in keys.tolist()]
        new_keys = keys[table.find_indices(keys) == 0]
        table.insert_keys(new_keys)
        expected |= {key: index for index, key in enumerate(new_keys.tolist(), len(expected) + 1)}
    assert table.find_indices(np.array(list(expected), np.uint64)).tolist() == list(expected.values())
