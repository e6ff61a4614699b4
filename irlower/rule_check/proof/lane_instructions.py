"""Symbolic execution of the instructions that read other lanes or interpolation parameters."""

from functools import partial

import numpy as np

from irlower.rule_check.proof.instructions import Execution, Executor
from irlower.sim.runtime.parameters import MOVE_SELECTORS
from irlower.sim.semantics import SEMANTICS, wave
from irlower.sim.semantics.algebra import LANE, Value
from irlower.sim.semantics.graph.values import extract_half


def _read_parameters(execution: Execution, *indices: Value) -> list[Value]:
    m0, attribute, channel = [execution.take_field(name) for name in ("m0", "attr", "chan")]
    return [wave.read_parameter(m0, attribute, channel, index) for index in indices]


def _execute_parameter_load(execution: Execution) -> list[Value]:
    (parameter,) = _read_parameters(execution, LANE & 3)
    return [np.where(LANE & 3 == 3, 0, parameter)]


def _execute_parameter_move(execution: Execution) -> list[Value]:
    selector = execution.take_field("param")
    conditions = [selector == code for code in range(len(MOVE_SELECTORS))]
    return _read_parameters(execution, np.select(conditions, list(MOVE_SELECTORS.values()), 3))


def _execute_legacy_interpolation(name: str, slope: str, execution: Execution) -> list[Value]:
    """The addend is the second source if there is one, and otherwise P0."""
    semantics = SEMANTICS[name]
    is_high = execution.take_field("high") != 0
    parameter, addend = _read_parameters(execution, MOVE_SELECTORS[slope], MOVE_SELECTORS["p0"])
    if len(execution.operands) == 2:
        addend = execution.read_source(1, 32, semantics.sources[2].width == 32)
    sources = [parameter, execution.read_source(0, 32, True), addend]
    for index, operand_type in enumerate(semantics.sources):
        if operand_type.width == 16:
            halves = [extract_half(sources[index], is_high) for is_high in (True, False)]
            sources[index] = np.where(is_high, *halves)
    return execution.compute_results(semantics, sources)


def _fetch_permuted(execution: Execution, permutation: wave.Permutation, index: int) -> Value:
    return permutation.fetch_register(execution.read_source(index, 32))


def _execute_swizzle(execution: Execution) -> list[Value]:
    source_lane = wave.get_opaque_source("swizzle", execution.take_field("offset"))
    return [_fetch_permuted(execution, wave.Permutation(source_lane), 0)]


def _execute_bpermute(execution: Execution) -> list[Value]:
    address = execution.read_source(0, 32) + execution.take_field("offset")
    permutation = wave.Permutation(wave.get_opaque_source("bpermute", address))
    return [_fetch_permuted(execution, permutation, 1)]


def _execute_permlane16(name: str, execution: Execution) -> list[Value]:
    selectors = [execution.read_source(index, 32) for index in (1, 2)]
    fi, bound_ctrl = [execution.take_field(field) != 0 for field in ("fi", "bound_ctrl")]
    permutation = wave.Permutation(wave.get_opaque_source(name, *selectors), fi, bound_ctrl)
    fetched = _fetch_permuted(execution, permutation, 0)
    return [np.where(permutation.is_written, fetched, execution.read_source(3, 32))]


def _execute_permlane64(execution: Execution) -> list[Value]:
    if execution.mode.get_wave_size() == 32:  # it writes nothing
        return [execution.environment.make_unspecified(32)]
    return [_fetch_permuted(execution, wave.Permutation(LANE ^ 32, fetches_inactive=True), 0)]


def _read_lane_index(execution: Execution) -> Value:
    return execution.read_source(1, 32).astype(np.uint8) & execution.mode.get_wave_size() - 1


def _execute_lane_read(execution: Execution) -> list[Value]:
    permutation = wave.Permutation(_read_lane_index(execution), fetches_inactive=True)
    return [_fetch_permuted(execution, permutation, 0)]


def _execute_lane_write(execution: Execution) -> list[Value]:
    is_selected = _read_lane_index(execution) == LANE
    return [np.where(is_selected, execution.read_source(0, 32), execution.read_source(2, 32))]


LANE_EXECUTORS: dict[str, Executor] = {
    "lds_param_load": _execute_parameter_load,
    "v_interp_mov_f32": _execute_parameter_move,
    "v_interp_p1_f32": partial(_execute_legacy_interpolation, "vintrp_f32", "p10"),
    "v_interp_p2_lds_f32": partial(_execute_legacy_interpolation, "vintrp_f32", "p20"),
    "v_interp_p1ll_f16": partial(_execute_legacy_interpolation, "vintrp_p1_f16", "p10"),
    "v_interp_p1lv_f16": partial(_execute_legacy_interpolation, "vintrp_p1_f16", "p10"),
    "v_interp_p2_f16": partial(_execute_legacy_interpolation, "vintrp_p2_f16", "p20"),
    "ds_swizzle_b32": _execute_swizzle,
    "ds_bpermute_b32": _execute_bpermute,
    "v_permlane16_b32": partial(_execute_permlane16, "permlane16"),
    "v_permlanex16_b32": partial(_execute_permlane16, "permlanex16"),
    "v_permlane64_b32": _execute_permlane64,
    "v_readfirstlane_b32": lambda execution: [wave.read_first_lane(execution.read_source(0, 32))],
    "v_readlane_b32": _execute_lane_read,
    "v_writelane_b32": _execute_lane_write,
}
