"""Graph operations that read other lanes or interpolation parameters. They need terms."""

from dataclasses import replace
from functools import partial

import numpy as np

from irlower.sim.semantics import arrays, floats, wave
from irlower.sim.semantics.algebra import LANE, Value
from irlower.sim.semantics.floats import F16, NEAREST, TOWARD_ZERO
from irlower.sim.semantics.graph.floating import apply_flags, make_float_result, read_float
from irlower.sim.semantics.graph.values import (
    DEFINITIONS,
    Context,
    GraphValue,
    define_operation,
    get_half,
    move_bits,
    select_value,
)
from irlower.sim.semantics.wave import ExecMode, Permutation

_P0, _P10, _P20 = range(3)
_MAX_ATTRIBUTE = 32

# Interpolation: an attribute channel is P0 + i * P10 + j * P20.


def _interpolate_step(
    context: Context, *sources: GraphValue, rounding: int = NEAREST, f16_rounding: int = NEAREST
) -> GraphValue:
    """Return `slope * weight + base` for `sources`, fused in f32. An f16 result rounds again."""
    slope, weight, base = [read_float(context, x).astype(np.float32) for x in sources]
    result = floats.compute_fma(slope, weight, base, rounding)
    if context.op.bits == 16:
        result = floats.round_to_format(result, F16, f16_rounding)
    result = floats.flush_if(context.mode.is_flushing_results(context.op.bits), result)
    return apply_flags(context, make_float_result(result, *sources))


def _select_half(pair: GraphValue, is_high: tuple[GraphValue, ...]) -> GraphValue:
    """Return the half of `pair` that the operand in `is_high` names, or `pair` if there is none."""
    if not is_high:
        return pair
    return select_value(is_high[0].bits, get_half(pair, True), get_half(pair, False))


def _read_quad_lane(register: GraphValue, index: int) -> GraphValue:
    return move_bits(lambda bits: arrays.broadcast_quad_lane(bits, index), register)


def _evaluate_p10(
    rounding: int, context: Context, p: GraphValue, i: GraphValue, p0: GraphValue, *high: GraphValue
) -> GraphValue:
    slope = _read_quad_lane(_select_half(p, high), _P10)
    base = _read_quad_lane(_select_half(p0, high), _P0)
    return _interpolate_step(context, slope, i, base, rounding=rounding)


def _evaluate_p2(
    rounding: int, context: Context, p: GraphValue, j: GraphValue, p1: GraphValue, *high: GraphValue
) -> GraphValue:
    slope = _read_quad_lane(_select_half(p, high), _P20)
    return _interpolate_step(context, slope, j, p1, rounding=rounding, f16_rounding=rounding)


for _step, _evaluate in (("p10", _evaluate_p10), ("p2", _evaluate_p2)):
    DEFINITIONS[f"amdgcn.interp.inreg.{_step}"] = partial(_evaluate, NEAREST)
    DEFINITIONS[f"amdgcn.interp.inreg.{_step}.f16"] = partial(_evaluate, NEAREST)
    DEFINITIONS[f"amdgcn.interp.{_step}.rtz.f16"] = partial(_evaluate, TOWARD_ZERO)


def _read_parameter(index: Value, *address: GraphValue) -> GraphValue:
    """`address` is the channel, the attribute, for f16 the half, and M0."""
    channel, attribute, *high, m0 = address
    bits = wave.read_parameter(m0.bits, attribute.bits, channel.bits, index)
    is_invalid = (channel.bits > 3) | (attribute.bits > _MAX_ATTRIBUTE)
    parameter = GraphValue.from_bits(bits).add_poison(is_invalid, m0.is_poison)
    return _select_half(parameter, tuple(high))


@define_operation("amdgcn.lds.param.load")
def _evaluate_parameter_load(context: Context, *address: GraphValue) -> GraphValue:
    parameter = _read_parameter(LANE & 3, *address)
    return select_value(LANE & 3 <= _P20, parameter, GraphValue.from_bits(parameter.bits & 0))


@define_operation("amdgcn.interp.mov")
def _evaluate_parameter_move(context: Context, selector: GraphValue, *address: GraphValue) -> GraphValue:
    index = np.select([selector.bits == 0, selector.bits == 1], [_P10, _P20], _P0)
    return _read_parameter(index, *address).add_poison(selector.bits > 2)


@define_operation("amdgcn.interp.p1 amdgcn.interp.p1.f16")
def _evaluate_legacy_p1(context: Context, i: GraphValue, *address: GraphValue) -> GraphValue:
    return _interpolate_step(context, _read_parameter(_P10, *address), i, _read_parameter(_P0, *address))


@define_operation("amdgcn.interp.p2 amdgcn.interp.p2.f16")
def _evaluate_legacy_p2(context: Context, p1: GraphValue, j: GraphValue, *address: GraphValue) -> GraphValue:
    slope = _read_parameter(_P20, *address)
    return _interpolate_step(context, slope, j, p1, f16_rounding=floats.TOWARD_ZERO)


# Execution modes and permutations.


def _evaluate_mode_marker(exec_mode: ExecMode, context: Context, source: GraphValue) -> GraphValue:
    return move_bits(lambda bits: wave.compute_in_mode(bits, exec_mode), source)


for _name, _mode in {
    "wqm": ExecMode.WQM,
    "softwqm": ExecMode.SOFT_WQM,
    "strict.wqm": ExecMode.STRICT_WQM,
    "strict.wwm": ExecMode.WHOLE_WAVE,
}.items():
    DEFINITIONS[f"amdgcn.{_name}"] = partial(_evaluate_mode_marker, _mode)


def _permute_lanes(permutation: Permutation, source: GraphValue, old: GraphValue) -> GraphValue:
    """A disabled lane's register need not hold `source`, so fetching it gives poison."""
    is_stale = permutation.is_delivered & ~permutation.is_source_enabled
    moved = move_bits(permutation.fetch_value, source).add_poison(is_stale)
    return select_value(permutation.is_written, moved, old)


@define_operation("amdgcn.update.dpp")
def _evaluate_dpp(context: Context, old: GraphValue, source: GraphValue, *options: GraphValue) -> GraphValue:
    wave_size = context.mode.get_wave_size()
    return _permute_lanes(wave.make_dpp_permutation(wave_size, *[x.bits for x in options]), source, old)


@define_operation("amdgcn.mov.dpp8 amdgcn.ds.swizzle")
def _evaluate_swizzle(context: Context, source: GraphValue, pattern: GraphValue) -> GraphValue:
    name = context.op.family.rpartition(".")[2]
    return _permute_lanes(Permutation(wave.get_opaque_source(name, pattern.bits)), source, source)


@define_operation("amdgcn.ds.bpermute")
def _evaluate_bpermute(context: Context, address: GraphValue, source: GraphValue) -> GraphValue:
    permutation = Permutation(wave.get_opaque_source("bpermute", address.bits))
    return _permute_lanes(permutation, source, source).add_poison(address.is_poison)


@define_operation("amdgcn.permlane16 amdgcn.permlanex16")
def _evaluate_permlane16(context: Context, old: GraphValue, source: GraphValue, *options: GraphValue) -> GraphValue:
    low, high, fi, bound_ctrl = options
    selectors = [wave.read_first_lane(selector.bits) for selector in (low, high)]
    lane = wave.get_opaque_source(context.op.family.removeprefix("amdgcn."), *selectors)
    permutation = Permutation(lane, fi.bits, bound_ctrl.bits)
    # With `fi` the IR asks for disabled lanes, so a rule must fetch them.
    moved = replace(move_bits(permutation.fetch_value, source), bits=permutation.fetch_register(source.bits))
    return select_value(permutation.is_written, moved, old).add_poison(low.is_poison, high.is_poison)


@define_operation("amdgcn.permlane64")
def _evaluate_permlane64(context: Context, source: GraphValue) -> GraphValue:
    if context.mode.get_wave_size() == 32:
        return source
    return _permute_lanes(Permutation(LANE ^ 32, fetches_inactive=True), source, source)


@define_operation("amdgcn.readfirstlane")
def _evaluate_first_lane_read(context: Context, source: GraphValue) -> GraphValue:
    return move_bits(wave.read_first_lane, source)


def _read_lane_index(context: Context, lane: GraphValue) -> tuple[Value, Value]:
    """Return the index that the operand `lane` gives, and whether that is invalid."""
    index = wave.read_first_lane(lane.bits)
    return index.astype(np.uint8), lane.is_poison | (index >= context.mode.get_wave_size())


@define_operation("amdgcn.readlane")
def _evaluate_lane_read(context: Context, source: GraphValue, lane: GraphValue) -> GraphValue:
    index, is_invalid = _read_lane_index(context, lane)
    permutation = Permutation(index, fetches_inactive=True)
    return _permute_lanes(permutation, source, source).add_poison(is_invalid)


@define_operation("amdgcn.writelane")
def _evaluate_lane_write(context: Context, source: GraphValue, lane: GraphValue, old: GraphValue) -> GraphValue:
    index, is_invalid = _read_lane_index(context, lane)
    result = select_value(index == LANE, move_bits(wave.read_first_lane, source), old)
    return result.add_poison(is_invalid)


@define_operation("amdgcn.ballot")
def _evaluate_ballot(context: Context, vote: GraphValue) -> GraphValue:
    """The lowering gives `ballot` and `inverse.ballot` the width of the wave."""
    is_enabled = wave.is_lane_enabled(LANE)
    mask = move_bits(lambda bit: wave.pack_lane_mask(bit & is_enabled, context.op.bits), vote)
    return mask.add_poison(context.mode.get_wave_size() != context.op.bits)


@define_operation("amdgcn.inverse.ballot")
def _evaluate_inverse_ballot(context: Context, mask: GraphValue) -> GraphValue:
    return move_bits(lambda bits: wave.read_first_lane(bits) >> LANE & 1 != 0, mask)
