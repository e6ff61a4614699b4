"""Cross-lane operations, kill and demote."""

from collections.abc import Callable, Sequence

import numpy as np

from irlower.ir.module import Value
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter.floating import compare_floats
from irlower.sim.interpreter.function_analysis import FunctionAnalysis
from irlower.sim.interpreter.instructions import execute_instruction
from irlower.sim.interpreter.integer import compare_integers
from irlower.sim.interpreter.registry import get_base_name, register_operation
from irlower.sim.interpreter.state import InterpreterState, reduce_to_uniform
from irlower.sim.runtime.values import (
    LaneMask,
    ScalarValue,
    ValueElements,
    make_integer_result,
    make_undefined,
    merge_known_bits,
    resize_integer,
    select_by_lane,
    union_masks,
)
from irlower.sim.semantics import lane_permutations
from irlower.sim.semantics.arrays import Array, expand_to_quads, gather_lanes, get_lane_ids, to_mask, truncate_bits
from irlower.sim.semantics.lane_permutations import LanePermutation

_INTEGER_PREDICATES = dict(enumerate("eq ne ugt uge ult ule sgt sge slt sle".split(), 32))


def map_bits(scalar: ScalarValue, transform: Callable[[Array], Array]) -> ScalarValue:
    return ScalarValue(
        transform(scalar.bits), scalar.width, None if scalar.unknown is None else transform(scalar.unknown)
    )


def _apply_permutation(
    state: InterpreterState,
    value: Value,
    permutation: LanePermutation,
    source: Value,
    old: Value | None = None,
    poison: LaneMask = None,
) -> ValueElements:
    """Permute `source`. Result bits that depend on whether a lane is enabled become unknown."""
    definite_lanes, possible_lanes = state.get_enabled_lanes(value)
    # A compiler may fetch a parameter with fi:1.
    if state.analysis.modes.is_valid_in_whole_quads(source):
        possible_lanes = expand_to_quads(possible_lanes)

    def compute_with_exec(enabled: Array, incoming: ScalarValue, old_value: ScalarValue) -> ScalarValue:
        valid_lanes = permutation.get_valid_lanes(enabled)
        return select_by_lane(
            permutation.get_written_lanes(valid_lanes),
            select_by_lane(valid_lanes, incoming, ScalarValue.from_constant(0, old_value.width)),
            old_value,
        )

    incoming_values = [
        map_bits(scalar, permutation.gather_values) for scalar in state.get_cross_lane_operand(source, value)
    ]
    old_values = make_undefined(value.type) if old is None else state.get_cross_lane_operand(old, value)
    return [
        merge_known_bits(
            compute_with_exec(definite_lanes, incoming, old_value),
            compute_with_exec(possible_lanes, incoming, old_value),
        ).add_poison(poison)
        for incoming, old_value in zip(incoming_values, old_values, strict=True)
    ]


@register_operation("amdgcn.update.dpp amdgcn.mov.dpp")
def _evaluate_dpp(state: InterpreterState, value: Value) -> ValueElements:
    *old, source, control, row_mask, bank_mask, bound_ctrl = value.args
    permutation = lane_permutations.build_dpp(
        state.target, control.bits, row_mask.bits, bank_mask.bits, bool(bound_ctrl.bits)
    )
    return _apply_permutation(state, value, permutation, source, old[0] if old else None)


@register_operation("amdgcn.mov.dpp8")
def _evaluate_dpp8(state: InterpreterState, value: Value) -> ValueElements:
    return _apply_permutation(
        state, value, lane_permutations.build_dpp8(state.target, value.args[1].bits), value.args[0]
    )


@register_operation("amdgcn.permlane16 amdgcn.permlanex16")
def _evaluate_permlane16(state: InterpreterState, value: Value) -> ValueElements:
    old, source, *selectors, fi, bound_ctrl = value.args
    low, high = [state.to_uniform(state.get_scalar(selector), value) for selector in selectors]
    crosses_rows = get_base_name(value.op).endswith("x16")
    permutation = lane_permutations.build_permlane16(
        state.target, low.bits, high.bits, crosses_rows, bool(fi.bits), bool(bound_ctrl.bits)
    )
    return _apply_permutation(state, value, permutation, source, old, union_masks(low.poison, high.poison))


@register_operation("amdgcn.permlane64")
def _evaluate_permlane64(state: InterpreterState, value: Value) -> ValueElements:
    return _apply_permutation(state, value, lane_permutations.build_permlane64(state.target), value.args[0])


@register_operation("amdgcn.ds.swizzle")
def _evaluate_swizzle(state: InterpreterState, value: Value) -> ValueElements:
    return _apply_permutation(
        state, value, lane_permutations.build_swizzle(state.target, value.args[1].bits), value.args[0]
    )


@register_operation("amdgcn.ds.bpermute")
def _evaluate_bpermute(state: InterpreterState, value: Value) -> ValueElements:
    address = state.get_cross_lane_operand(value.args[0], value)[0]
    permutation = lane_permutations.build_backward_permute(state.target, address.bits)
    (result,) = _apply_permutation(state, value, permutation, value.args[1], poison=address.poison)
    # For a uniform address or value, a compiler may use readlane, which also reads inactive lanes.
    return [result.add_poison(~permutation.get_valid_lanes(state.get_enabled_lanes(value)[0]))]


@register_operation("amdgcn.ds.permute")
def _evaluate_permute(state: InterpreterState, value: Value) -> ValueElements:
    definite_lanes, possible_lanes = state.get_enabled_lanes(value)
    address = state.get_cross_lane_operand(value.args[0], value)[0]
    permutation = lane_permutations.build_forward_permute(state.target, address.bits, definite_lanes)
    return _apply_permutation(
        state,
        value,
        permutation,
        value.args[1],
        poison=reduce_to_uniform(ScalarValue(address.bits & 0, 32, address.unknown), possible_lanes).poison,
    )


def compute_initial_lanes(analysis: FunctionAnalysis, live: Array, arguments: Sequence[ValueElements]) -> Array:
    """Return the lanes that run: `live`, unless an init.exec or init.exec.from.input replaces them."""
    call, lane_indices = analysis.init_exec, np.arange(live.shape[1], dtype=np.uint64)
    if call is None:
        return live
    if len(call.args) == 1:
        is_enabled = np.uint64(call.args[0].bits) >> lane_indices & 1 != 0
    elif call.args[0].op == "argument":
        is_enabled = lane_indices < arguments[call.args[0].number][0].bits >> (call.args[1].bits & 31) & 0x7F
    else:
        raise NotModeledError("the input of init.exec.from.input must be an argument")
    return np.broadcast_to(is_enabled, live.shape).copy()


@register_operation("amdgcn.init.exec amdgcn.init.exec.from.input")
def _evaluate_init_exec(state: InterpreterState, value: Value) -> ValueElements:
    if value is not state.analysis.init_exec:
        raise NotModeledError("only one init.exec, in the first block, is modelled")
    if len(value.args) == 2:
        lane_count = state.get_scalar(value.args[0]).bits >> (value.args[1].bits & 31) & 0x7F
        state.mark_undefined_behavior(lane_count > state.target.wave_size)
    return []


@register_operation("amdgcn.readfirstlane")
def _evaluate_read_first_lane(state: InterpreterState, value: Value) -> ValueElements:
    definite_lanes, possible_lanes = state.get_enabled_lanes(value)
    could_be_first = possible_lanes & (np.cumsum(definite_lanes, axis=1) <= definite_lanes)
    return [reduce_to_uniform(scalar, could_be_first) for scalar in state.get_cross_lane_operand(value.args[0], value)]


def _get_selected_lane(state: InterpreterState, value: Value) -> tuple[Array, LaneMask]:
    lane = state.to_uniform(state.get_scalar(value.args[1]), value)
    return lane.bits % state.target.wave_size, union_masks(lane.poison, lane.bits >= state.target.wave_size)


@register_operation("amdgcn.readlane")
def _evaluate_read_lane(state: InterpreterState, value: Value) -> ValueElements:
    lane, poison = _get_selected_lane(state, value)
    sources = state.get_cross_lane_operand(value.args[0], value)
    return [map_bits(scalar, lambda bits: gather_lanes(bits, lane)).add_poison(poison) for scalar in sources]


@register_operation("amdgcn.writelane")
def _evaluate_write_lane(state: InterpreterState, value: Value) -> ValueElements:
    lane, poison = _get_selected_lane(state, value)
    is_selected = get_lane_ids(state.target.wave_size) == lane
    pairs = zip(state.get_elements(value.args[0]), state.get_elements(value.args[2]), strict=True)
    return [select_by_lane(is_selected, state.to_uniform(new, value), old).add_poison(poison) for new, old in pairs]


@register_operation("amdgcn.set.inactive")
def _evaluate_set_inactive(state: InterpreterState, value: Value) -> ValueElements:
    definite_lanes, possible_lanes = state.get_non_strict_lanes(value)
    is_valid_in_all_lanes = state.analysis.modes.is_valid_in_strict_lanes(value.args[1])
    inactive_values = state.get_elements(value.args[1]) if is_valid_in_all_lanes else make_undefined(value.type)
    return [
        select_by_lane(definite_lanes, active_value, inactive_value).add_poison(possible_lanes & ~definite_lanes)
        for active_value, inactive_value in zip(state.get_elements(value.args[0]), inactive_values, strict=True)
    ]


def _get_vote_masks(state: InterpreterState, value: Value, vote: ScalarValue) -> tuple[Array, Array]:
    """Return the lanes where `vote` is definitely true, and those where it may be."""
    definite_lanes, possible_lanes = state.get_enabled_lanes(value)
    unknown_lanes = np.zeros_like(definite_lanes) if vote.poison is None else vote.poison
    is_true = vote.bits != 0
    return definite_lanes & is_true & ~unknown_lanes, possible_lanes & (is_true | unknown_lanes)


@register_operation("amdgcn.ballot amdgcn.icmp amdgcn.fcmp")
def _evaluate_ballot(state: InterpreterState, value: Value) -> ValueElements:
    name = get_base_name(value.op)
    operands = [state.get_cross_lane_operand(arg, value)[0] for arg in value.args[:2]]
    if name == "amdgcn.ballot":
        vote = operands[0]
    elif name == "amdgcn.icmp" and value.args[2].bits in _INTEGER_PREDICATES:
        vote = compare_integers(_INTEGER_PREDICATES[value.args[2].bits], operands[0], operands[1])
    elif name == "amdgcn.fcmp" and value.args[2].bits < 16:
        vote = compare_floats(state, value, value.args[2].bits, *operands)
    else:
        return make_undefined(value.type)
    definite_lanes, possible_lanes = [
        truncate_bits(to_mask(lanes), value.type.bits) for lanes in _get_vote_masks(state, value, vote)
    ]
    return [ScalarValue(definite_lanes, value.type.bits, definite_lanes ^ possible_lanes)]


@register_operation("amdgcn.wqm.vote")
def _evaluate_quad_vote(state: InterpreterState, value: Value) -> ValueElements:
    """An inactive lane's vote is unknown, unless a comparison in the same block cleared its bit."""
    source = value.args[0]
    definite_lanes, possible_lanes = _get_vote_masks(state, value, state.get_cross_lane_operand(source, value)[0])
    if (
        "cmp." not in source.op
        or state.analysis.block_index_by_value[source] != state.analysis.block_index_by_value[value]
    ):
        possible_lanes = possible_lanes | ~state.get_enabled_lanes(value)[0]
    return [
        make_integer_result(
            expand_to_quads(definite_lanes), 1, [], expand_to_quads(possible_lanes) & ~expand_to_quads(definite_lanes)
        )
    ]


@register_operation("amdgcn.inverse.ballot")
def _evaluate_inverse_ballot(state: InterpreterState, value: Value) -> ValueElements:
    mask = state.to_uniform(state.get_scalar(value.args[0]), value)
    lane = get_lane_ids(state.target.wave_size)
    return [resize_integer(map_bits(mask, lambda bits: bits >> lane), 1)]


@register_operation("amdgcn.s.wqm amdgcn.s.quadmask amdgcn.s.bitreplicate")
def _evaluate_scalar_mask_instruction(state: InterpreterState, value: Value) -> ValueElements:
    mask = state.to_uniform(state.get_scalar(value.args[0]), value)
    name = get_base_name(value.op).removeprefix("amdgcn.s.")
    return execute_instruction(state, f"s_{name}_b{'64_b32' if name == 'bitreplicate' else mask.width}", [mask])[:1]


@register_operation("amdgcn.wavefrontsize")
def _evaluate_wavefrontsize(state: InterpreterState, value: Value) -> ValueElements:
    return [ScalarValue.from_constant(state.target.wave_size, 32)]


@register_operation("amdgcn.live.mask amdgcn.ps.live")
def _evaluate_live_mask(state: InterpreterState, value: Value) -> ValueElements:
    """`ps.live` is not ordered with demotes, so it is unknown in demoted lanes."""
    demoted = state.live != state.live_at_entry if get_base_name(value.op) == "amdgcn.ps.live" else None
    return [make_integer_result(state.live, 1, [], demoted)]


@register_operation("amdgcn.kill amdgcn.wqm.demote")
def _evaluate_kill(state: InterpreterState, value: Value) -> ValueElements:
    if not state.analysis.is_pixel_shader:
        raise NotModeledError("kill and demote are modelled only in pixel shaders")
    keep = state.get_scalar(value.args[0])
    is_kill = get_base_name(value.op) == "amdgcn.kill"
    if keep.poison is not None:
        state.mark_undefined_behavior(keep.poison if is_kill else keep.poison & state.live)
    killed_lanes = state.active & (keep.bits == 0)
    state.live = state.live & ~killed_lanes
    # A later switch to WQM may re-enable a killed lane, with stale registers.
    state.mark_undefined_behavior(killed_lanes if is_kill else None)
    state.mark_undefined_behavior(~expand_to_quads(state.live))
    return []
