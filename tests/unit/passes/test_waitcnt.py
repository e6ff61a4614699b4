"""Wait insertion. The pass must insert each line that begins with `+`."""

import random
from functools import partial

import pytest
from mir_tools import assert_pass_output, format_instructions, generate_random_cfg, parse_mir, sample_execution_path

from irlower.mir.printer import print_inst
from irlower.mir.waits import build_memory_waits
from irlower.passes.waitcnt import insert_waits

assert_waits = partial(assert_pass_output, insert_waits)


def make_load(register):
    return f"v{register} = buffer_load_b32 off, s[0:3], 0, off"


def make_sample(register):
    return f"v{register} = image_sample s[0:7], s[8:11], off, v40 dmask:1"


def make_use(register):
    return f"v50 = v_mov_b32 v{register}"


def make_export(register, target=0):
    return f"exp v{register}, off, off, off target:{target}"


def make_param_load(register):
    return f"v{register} = lds_param_load"


def make_interp(register):
    return f"v51 = v_interp_p10_f32 v{register}, v52, v{register}"


STORE = "buffer_store_b32 off, s[0:3], 0, v41"
SCALAR_LOAD = "s20 = s_load_b32 s[0:1], off"
SCALAR_USE = "s21 = s_mov_b32 s20"
# Separates two loads by enough cycles that the pass does not merge their waits.
VALU_PADDING = "v60 = v_mov_b32 0\n" * 4


def join_lines(*parts):
    return "\n".join(parts)


@pytest.mark.parametrize("gpu", ["gfx600", "gfx900", "gfx1030", "gfx1100"])
def test_vmcnt_decreases_with_each_load(gpu):
    first = join_lines("+s_waitcnt vmcnt:1", make_use(0), make_use(0))
    assert_waits(
        gpu,
        join_lines(make_load(0), VALU_PADDING, make_sample(1), first, "+s_waitcnt vmcnt:0", make_use(1)),
    )


def test_wait_for_later_load_covers_earlier_load():
    assert_waits(
        "gfx1100",
        join_lines(make_load(0), VALU_PADDING, make_load(1), "+s_waitcnt vmcnt:0", make_use(1), make_use(0)),
    )


def test_consecutive_loads_share_one_wait():
    assert_waits(
        "gfx1100",
        join_lines(
            make_load(0),
            make_load(1),
            make_load(2),
            VALU_PADDING,
            make_load(3),
            "+s_waitcnt vmcnt:1",
            make_use(0),
            make_use(1),
            make_use(2),
        ),
    )


def test_low_latency_load_is_merged_into_earlier_wait():
    assert_waits(
        "gfx1100",
        join_lines(SCALAR_LOAD, make_load(0), "+s_waitcnt vmcnt:0 lgkmcnt:0", make_use(0), SCALAR_USE),
    )


def test_high_latency_load_is_not_merged_into_earlier_wait():
    assert_waits(
        "gfx1100",
        join_lines(
            SCALAR_LOAD,
            make_load(0),
            "+s_waitcnt lgkmcnt:0",
            SCALAR_USE,
            "+s_waitcnt vmcnt:0",
            make_use(0),
        ),
    )


def test_subregister_access_requires_wait():
    assert_waits(
        "gfx1100",
        """v[0:3] = buffer_load_b128 off, s[0:3], 0, off
        v4 = v_mov_b32 v5
        +s_waitcnt vmcnt:0
        v3.h = v_add_f16 v4.l, v4.l""",
    )


def test_both_vopd_components_are_checked():
    assert_waits(
        "gfx1100",
        join_lines(make_load(1), "+s_waitcnt vmcnt:0", "v2 = v_mov_b32 v0 :: v3 = v_mov_b32 v1"),
    )


@pytest.mark.parametrize(("gpu", "count"), [("gfx803", 14), ("gfx900", 62), ("gfx1100", 62)])
def test_wait_count_stays_below_counter_maximum(gpu, count):
    assert_waits(
        gpu,
        join_lines(make_load(0), *[make_load(1)] * 70, f"+s_waitcnt vmcnt:{count}", make_use(0)),
    )


@pytest.mark.parametrize(("gpu", "count"), [("gfx900", 1), ("gfx1030", 0)])
def test_stores_do_not_increment_vmcnt_from_gfx10(gpu, count):
    assert_waits(gpu, join_lines(make_load(0), STORE, f"+s_waitcnt vmcnt:{count}", make_use(0)))


@pytest.mark.parametrize(("result", "count"), [("", 0), ("v1 =", 1)])
def test_atomic_counts_as_load_only_with_result(result, count):
    atomic = f"{result} buffer_atomic_add_u32 off, s[0:3], 0, v1"
    assert_waits("gfx1100", join_lines(make_load(0), atomic, f"+s_waitcnt vmcnt:{count}", make_use(0)))


@pytest.mark.parametrize(
    ("intervening_code", "count"),
    [("", 1), (SCALAR_LOAD, 0), ("s_sendmsg imm:1", 0), (make_load(9), 1)],
)
def test_lds_is_in_order_unless_counter_is_shared(intervening_code, count):
    first, second = "v0 = ds_load_b32 v8", "v1 = ds_swizzle_b32 v8"
    assert_waits(
        "gfx1100",
        join_lines(first, intervening_code, second, f"+s_waitcnt lgkmcnt:{count}", make_use(0)),
    )


def test_nonzero_wait_does_not_cover_scalar_load():
    second = "s22 = s_load_b32 s[0:1], off"
    nonzero_wait = "s_waitcnt lgkmcnt:1"
    assert_waits(
        "gfx1100",
        join_lines(SCALAR_LOAD, second, nonzero_wait, VALU_PADDING, "+s_waitcnt lgkmcnt:0", SCALAR_USE),
    )


@pytest.mark.parametrize(("gpu", "count"), [("gfx803", 0), ("gfx1030", 1)])
def test_flat_loads_increment_two_counters(gpu, count):
    first, second = "v0 = flat_load_b32 v[8:9], off, off", "v1 = flat_load_b32 v[8:9], off, off"
    assert_waits(gpu, join_lines(first, second, f"+s_waitcnt vmcnt:{count} lgkmcnt:{count}", make_use(0)))


@pytest.mark.parametrize(
    ("gpu", "first", "second", "wait"),
    [
        ("gfx1100", make_load(0), "v0 = v_mov_b32 0", "+s_waitcnt vmcnt:0"),
        ("gfx1100", make_load(0), make_load(0), ""),
        ("gfx1100", make_sample(0), make_sample(0), ""),
        ("gfx1100", make_sample(0), make_load(0), "+s_waitcnt vmcnt:0"),
        ("gfx1100", make_load(0), make_sample(0), "+s_waitcnt vmcnt:0"),
        ("gfx1100", make_load(0), "v0 = flat_load_b32 v[8:9], off, off", "+s_waitcnt vmcnt:0"),
        ("gfx1150", make_load(0), make_load(0), ""),
        ("gfx1150", make_sample(0), make_sample(0), "+s_waitcnt vmcnt:0"),
        ("gfx1200", make_load(0), make_load(0), "+s_wait_loadcnt imm:0"),
        ("gfx1100", make_param_load(0), make_param_load(0), "+s_waitcnt expcnt:0"),
        ("gfx1100", SCALAR_LOAD, SCALAR_LOAD, "+s_waitcnt lgkmcnt:0"),
    ],
)
def test_write_after_pending_write(gpu, first, second, wait):
    assert_waits(gpu, join_lines(first, wait, second))


def test_gfx12_uses_separate_counters():
    assert_waits(
        "gfx1200",
        f"""{make_sample(0)}
        {make_load(1)}
        v2 = ds_load_b32 v8
        {SCALAR_LOAD}
        {make_param_load(3)}
        +s_wait_loadcnt_dscnt imm:0
        +s_wait_expcnt imm:0
        +s_wait_samplecnt imm:0
        +s_wait_kmcnt imm:0
        p_return s20, v0, v1, v2, v3 sgprs:1""",
    )


def test_gfx12_packs_two_counts_into_one_wait():
    assert_waits(
        "gfx1200",
        f"""{make_load(0)}
        {make_load(1)}
        {make_load(2)}
        v3 = ds_load_b32 v8
        v4 = ds_load_b32 v8
        {SCALAR_LOAD}
        +s_wait_loadcnt_dscnt imm:0x201
        v5 = v_add_f32 v0, v3""",
    )


def test_interpolation_uses_wait_exp_field():
    interpolations = [f"{make_interp(i)} => {make_interp(i)} wait_exp:{2 - i}" for i in range(3)]
    function = assert_waits("gfx1100", join_lines(*map(make_param_load, range(3)), *interpolations, make_interp(0)))
    insts = function.blocks[0].insts
    assert [inst.cause for inst in insts[3:]] == [*insts[:3], None]
    assert not any(inst.reason for inst in insts)


def test_expcnt_saturates():
    first = f"{make_interp(0)} => {make_interp(0)} wait_exp:6"
    assert_waits("gfx1100", join_lines(*map(make_param_load, range(12)), first, make_interp(5), make_use(5)))


def test_flat_input_wait_is_merged_into_earlier_interpolation():
    first = f"{make_interp(0)} => {make_interp(0)} wait_exp:0"
    assert_waits("gfx1100", join_lines(make_param_load(0), make_param_load(1), first, make_use(1)))


def test_only_expcnt_folds_into_interpolation():
    interpolation = f"{make_interp(0)} => {make_interp(0)} wait_exp:0"
    assert_waits(
        "gfx1100",
        join_lines(make_load(52), make_param_load(0), "+s_waitcnt vmcnt:0", interpolation),
    )


def test_export_between_parameter_loads_forces_zero_count():
    interpolation = f"{make_interp(0)} => {make_interp(0)} wait_exp:0"
    assert_waits("gfx1100", join_lines(make_param_load(0), make_export(9), make_param_load(1), interpolation))


def test_export_source_requires_wait_only_before_write():
    assert_waits(
        "gfx1030",
        join_lines(make_export(0), make_export(1, 1), make_use(0), "+s_waitcnt expcnt:1", make_load(0)),
    )


def test_color_and_depth_exports_complete_out_of_order():
    assert_waits(
        "gfx1030",
        join_lines(make_export(0, 8), make_export(1), "+s_waitcnt expcnt:0", make_load(0)),
    )


@pytest.mark.parametrize("write", ["exec_lo = s_mov_b32 -1", "s0 = s_and_saveexec_b32 s1", "exec_hi = s_mov_b32 0"])
def test_exec_write_waits_for_exports(write):
    assert_waits("gfx1100", join_lines(make_export(0), make_export(1, 1), "+s_waitcnt expcnt:0", write))


def test_exec_and_m0_writes_do_not_wait_for_parameter_load():
    assert_waits("gfx1100", join_lines(make_param_load(0), "exec_lo = s_mov_b32 -1", "m0 = s_mov_b32 s0"))


def test_export_priority_workaround_makes_wait_redundant():
    assert_waits("gfx1150", join_lines(make_export(0), "v0 = v_mov_b32 0"))


def test_wait_is_hoisted_above_consecutive_exports():
    assert_waits(
        "gfx1100",
        join_lines(make_load(1), "+s_waitcnt vmcnt:0", make_export(0, 21), make_export(1, 22)),
    )


@pytest.mark.parametrize(("gpu", "wait"), [("gfx600", "+s_waitcnt expcnt:0"), ("gfx700", "")])
def test_gfx6_store_data_overwrite_requires_wait(gpu, wait):
    assert_waits(gpu, join_lines(STORE, make_use(41), wait, "v41 = v_mov_b32 0"))


def test_endpgm_needs_no_wait():
    assert_waits("gfx1100", join_lines(make_load(0), make_export(1), STORE, "s_endpgm"))


@pytest.mark.parametrize(("gpu", "fields"), [("gfx900", "vmcnt:0"), ("gfx1100", "")])
def test_return_waits_for_all_counters_except_store_counter(gpu, fields):
    assert_waits(
        gpu,
        join_lines(STORE, make_export(1), SCALAR_LOAD, f"+s_waitcnt {fields} expcnt:0 lgkmcnt:0\np_return"),
    )


def test_existing_wait_is_taken_into_account():
    assert_waits(
        "gfx1100",
        join_lines(make_load(0), make_load(1), "s_waitcnt vmcnt:1", VALU_PADDING, make_use(0)),
    )
    assert_waits("gfx1100", join_lines(make_param_load(0), f"{make_interp(1)} wait_exp:0", make_use(0)))
    assert_waits("gfx1200", join_lines(make_load(0), "s_wait_loadcnt_dscnt imm:3", make_use(0)))


def test_existing_wait_is_tightened_in_place():
    assert_waits(
        "gfx1100",
        join_lines(make_load(0), "s_waitcnt lgkmcnt:0 => s_waitcnt vmcnt:0 lgkmcnt:0", make_use(0)),
    )


@pytest.mark.parametrize(
    ("gpu", "expected"),
    [
        ("gfx900", ["s_waitcnt vmcnt:0 lgkmcnt:0"]),
        ("gfx1100", ["s_waitcnt vmcnt:0 lgkmcnt:0", "s_waitcnt_vscnt imm:0"]),
        (
            "gfx1200",
            [f"s_wait_{name} imm:0" for name in ("loadcnt_dscnt", "storecnt", "samplecnt", "kmcnt")],
        ),
    ],
)
def test_wait_for_memory(gpu, expected):
    wait_insts = build_memory_waits(parse_mir("s_endpgm", gpu), 7, "a fence")
    assert [print_inst(inst) for inst in wait_insts] == expected
    assert {(inst.origin, inst.reason) for inst in wait_insts} == {(7, "a fence")}


def test_wait_records_origin_and_cause():
    function = parse_mir(join_lines(make_sample(0), make_use(0)))
    first, second = function.blocks[0].insts
    second.origin = 12
    insert_waits(function)
    wait = function.blocks[0].insts[1]
    assert (wait.origin, wait.cause) == (12, first)
    assert wait.reason.startswith("a sample")


def test_join_uses_minimum_count():
    assert_waits(
        "gfx1100",
        f"""{make_load(0)}
        {make_load(1)}
        s_cbranch_execz bb.2
        bb.1:
        {make_load(2)}
        bb.2:
        +s_waitcnt vmcnt:1
        {make_use(0)}""",
    )


def test_skippable_wait_does_not_cover_later_use():
    assert_waits(
        "gfx1100",
        f"""{make_load(0)}
        s_cbranch_execz bb.2
        bb.1:
        +s_waitcnt vmcnt:0
        {make_use(0)}
        bb.2:
        +s_waitcnt vmcnt:0
        {make_use(0)}""",
    )


def test_pending_load_propagates_across_back_edge():
    assert_waits(
        "gfx1100",
        f"""s_nop
        bb.1:
        +s_waitcnt vmcnt:1
        {make_use(0)}
        {make_load(0)}
        {make_load(1)}
        s_cbranch_scc1 bb.1""",
    )


def test_wait_is_hoisted_out_of_nested_loops():
    assert_waits(
        "gfx1100",
        f"""{make_load(0)}
        {SCALAR_LOAD}
        {VALU_PADDING}
        {make_load(1)}
        +s_waitcnt vmcnt:1 lgkmcnt:0
        s_cbranch_execz bb.4
        bb.1:
        {VALU_PADDING}
        bb.2:
        {make_use(0)}
        {SCALAR_USE}
        s_cbranch_scc1 bb.2
        bb.3:
        s_cbranch_scc1 bb.1
        bb.4:
        {make_use(0)}
        +s_waitcnt vmcnt:0
        {make_use(1)}""",
    )


def test_wait_is_not_hoisted_out_of_loop_containing_load():
    assert_waits(
        "gfx1100",
        f"""s_nop
        bb.1:
        {make_load(0)}
        +s_waitcnt vmcnt:0
        bb.2:
        {make_use(0)}
        s_cbranch_scc1 bb.2
        bb.3:
        s_cbranch_scc1 bb.1""",
    )


def generate_instruction(rng):
    factories = [make_load, make_sample, make_param_load, make_interp, make_use, make_export]
    factories += [
        lambda register: f"v{register} = ds_load_b32 v1",
        lambda register: f"v{register} = v_mov_b32 s20",
    ]
    factories += [lambda register: make_export(register, 8), lambda _: SCALAR_LOAD]
    return rng.choice(factories)(rng.randrange(5))


COUNTER_BY_FORMAT = {"MUBUF": "vmcnt", "MIMG": "vmcnt", "LDSDIR": "expcnt", "EXP": "expcnt"}
COUNTER_BY_FORMAT |= {"DS": "lgkmcnt", "SMEM": "lgkmcnt"}


def is_safe(path):
    """Return whether `path` is race-free on gfx11 if every event completes as late as the waits allow."""
    pending = {"vmcnt": [], "lgkmcnt": [], "expcnt": []}
    for inst in path:
        for name, count in zip(inst.op.field_names, inst.fields, strict=True):
            events = pending.get("expcnt" if name == "wait_exp" and count < 7 else name, [])
            streams = {event.get_field("target") if event.op.name == "exp" else event.op.format for event in events}
            in_order = name == "vmcnt" or (len(streams) == 1 and "SMEM" not in streams)
            if count == 0 or (count > 0 and in_order):
                del events[: max(len(events) - count, 0)]
        reads, writes = ({operand.register for operand in operands} for operands in (inst.srcs, inst.dsts))
        for event in [event for events in pending.values() for event in events]:
            completes_in_order = event.op is inst.op and inst.op.format in ("MUBUF", "MIMG")
            pending_writes = {result.register for result in event.dsts}
            pending_reads = {source.register for source in event.srcs if event.op.name == "exp"}
            if pending_writes & (reads if completes_in_order else reads | writes) or pending_reads & writes:
                return False
        if inst.op.format in COUNTER_BY_FORMAT:
            pending[COUNTER_BY_FORMAT[inst.op.format]].append(inst)
    return True


def test_random_programs_are_safe_on_random_paths():
    rng = random.Random(1)
    initially_unsafe_count = 0
    for _ in range(500):
        function = parse_mir(generate_random_cfg(rng, lambda: generate_instruction(rng)), verified=False)
        initially_unsafe_count += not is_safe(sample_execution_path(function, rng))
        insert_waits(function)
        for _ in range(5):
            assert is_safe(sample_execution_path(function, rng)), format_instructions(function)
    assert initially_unsafe_count > 250


def test_vgpr_release_waits_for_scratch_stores():
    release = "s_sendmsg imm:3\ns_endpgm"
    assert_waits("gfx1100", f"scratch_store_b32 v0, off, v1\n+s_waitcnt_vscnt imm:0\n{release}")
    assert_waits("gfx1100", f"global_store_b32 v[2:3], off, v1\n{release}")


@pytest.mark.parametrize(("first", "second"), [(21, 0), (20, 12)])
def test_dual_source_and_primitive_exports_use_separate_streams(first, second):
    exports = f"{make_export(0, first)}\n{make_export(1, second)}"
    assert_waits("gfx1100", f"{exports}\n+s_waitcnt expcnt:0\nv0 = v_mov_b32 0")
