"""`s_clause` and `s_delay_alu` insertion. The pass must insert each line that begins with `+`."""

from functools import partial

import pytest
from mir_tools import assert_pass_output

from irlower.passes.clauses import form_clauses
from irlower.passes.delay_alu import insert_delays

assert_clauses = partial(assert_pass_output, form_clauses)
assert_delays = partial(assert_pass_output, insert_delays)

LOAD = "v0 = buffer_load_b32 off, s[0:3], 0, off\n"
GLOBAL_LOAD = "v1 = global_load_b32 v[8:9], off, off\n"
SCALAR_LOAD = "s8 = s_load_b32 s[0:1], off\n"
SAMPLE = "v2 = image_sample s[0:7], s[8:11], off, v[8:9] dmask:1\n"
NSA_SAMPLE = "v2 = image_sample s[0:7], s[8:11], off, v8, v10 dmask:1\n"


def test_consecutive_loads_of_same_type_form_clause():
    runs = [(LOAD + GLOBAL_LOAD + LOAD, 2), (SAMPLE * 2, 1), (SCALAR_LOAD * 4, 3)]
    assert_clauses("gfx1100", "".join(f"+s_clause imm:{count}\n{run}" for run, count in runs))


@pytest.mark.parametrize(
    "intervening_code",
    [
        SAMPLE,
        "s_waitcnt vmcnt:0\n",
        "s_nop\n",
        "v3 = lds_param_load\n",
        "buffer_store_b32 off, s[0:3], 0, v0\n",
        "v1 = flat_load_b32 v[8:9], off, off\n",
        "bb.1:\n",
    ],
)
def test_intervening_instruction_or_label_prevents_clause(intervening_code):
    assert_clauses("gfx1100", LOAD + intervening_code + LOAD)


@pytest.mark.parametrize(("gpu", "max_length"), [("gfx1030", 63), ("gfx1100", 32), ("gfx1200", 32)])
def test_clause_is_split_at_max_length(gpu, max_length):
    assert_clauses(gpu, f"+s_clause imm:{max_length - 1}\n{LOAD * max_length}+s_clause imm:1\n{LOAD * 2}")


def test_gfx1010_excludes_nsa_from_clauses():
    assert_clauses("gfx1010", NSA_SAMPLE * 2)
    assert_clauses("gfx1010", "+s_clause imm:1\n" + SAMPLE * 2)
    assert_clauses("gfx1030", "+s_clause imm:1\n" + NSA_SAMPLE * 2)


def test_no_hints_on_unsupported_gpus():
    assert_clauses("gfx900", LOAD * 2)
    assert_delays("gfx1030", WRITE + READ)


WRITE = "v0 = v_mov_b32 0\n"
READ = "v1 = v_mov_b32 v0\n"
VALU = "v9 = v_mov_b32 0\n"
TRANS = "v8 = v_rcp_f32 v7\n"
SALU = "s9 = s_mov_b32 0\n"


@pytest.mark.parametrize(
    ("preceding_code", "delay"),
    [
        (WRITE, 1),
        (WRITE + VALU * 3, 4),
        (WRITE + VALU * 4, 0),
        (WRITE + TRANS + SALU, 1),
        (WRITE + SALU * 4, 0),
        ("v[0:1] = v_add_f64 v[4:5], v[4:5]\n" + VALU, 2),
        ("v0 = v_rcp_f32 v7\n" + VALU * 8, 5),
        ("v0 = v_rcp_f32 v7\n" + VALU * 9, 0),
        ("v0 = v_rcp_f32 v7\n" + TRANS * 2, 7),
        ("v0 = v_rcp_f32 v7\n" + TRANS * 3, 0),
        ("v2 = v_mov_b32 0 :: v3 = v_mov_b32 0\n" + WRITE + "v4 = v_mov_b32 0 :: " + VALU, 2),
        (WRITE + "s_waitcnt_depctr va_vdst:0\n", 0),
        (WRITE + "exp v0, off, off, off\n", 0),
        (WRITE + "bb.1:\n", 1),
        ("s_cbranch_scc1 bb.2\nbb.1:\n" + WRITE + "bb.2:\n", 1),
        ("s_cbranch_scc1 bb.2\nbb.1:\n" + WRITE + "s_branch bb.3\nbb.2:\ns_nop\nbb.3:\n", 0),
    ],
)
def test_delay_encodes_valu_dependency_distance(preceding_code, delay):
    assert_delays("gfx1100", preceding_code + (f"+s_delay_alu id0:{delay}\n" if delay else "") + READ)


def test_delay_encodes_salu_latency():
    assert_delays("gfx1100", SALU + "+s_delay_alu id0:9\nv0 = v_mov_b32 s9")
    assert_delays("gfx1100", SALU + VALU + "v0 = v_mov_b32 s9")
    assert_delays("gfx1200", "s9 = s_add_f32 s0, s1\n+s_delay_alu id0:11\ns8 = s_mov_b32 s9")


def test_resolved_dependency_needs_no_second_delay():
    assert_delays("gfx1100", VALU + WRITE + "+s_delay_alu id0:1\n" + READ + "v2 = v_add_f32 v0, v9")


def test_delay_encodes_two_dependencies():
    assert_delays("gfx1200", TRANS + WRITE + "+s_delay_alu id0:5 id1:1\nv1 = v_add_f32 v0, v8")
    assert_delays("gfx1200", WRITE + SALU + "+s_delay_alu id0:1 id1:9\nv1 = v_add_f32 v0, s9")
    assert_delays("gfx1200", TRANS + WRITE + SALU + "+s_delay_alu id0:5 id1:1\nv1 = v_fma_f32 v0, v8, s9")


@pytest.mark.parametrize("skip_count", range(1, 5))
def test_two_delays_are_packed(skip_count):
    intervening_code = "s_nop\n" * (skip_count - 1) + WRITE
    assert_delays(
        "gfx1100",
        f"{WRITE}+s_delay_alu id0:1 skip:{skip_count + 1} id1:1\n{READ}{intervening_code}{READ}",
    )


def test_delay_packing_limits():
    unpacked_delay = "+s_delay_alu id0:1\n"
    chain = "v0 = v_mov_b32 v0\n"
    assert_delays("gfx1100", f"{WRITE}+s_delay_alu id0:1 skip:1 id1:1\n{chain * 2}{unpacked_delay}{chain}")
    assert_delays("gfx1100", WRITE + unpacked_delay + READ + SALU * 4 + WRITE + unpacked_delay + READ)
    assert_delays("gfx1100", WRITE + unpacked_delay + chain + "bb.1:\n" + unpacked_delay + chain)


def test_existing_delay_is_replaced():
    assert_delays("gfx1100", WRITE + "s_delay_alu id0:3 => s_delay_alu id0:1\n" + READ)
