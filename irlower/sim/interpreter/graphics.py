"""Interpolation, exports and messages."""

from functools import partial

import numpy as np

from irlower.ir.module import Value
from irlower.sim.interpreter.instructions import execute_instruction
from irlower.sim.interpreter.lanes import map_bits
from irlower.sim.interpreter.registry import get_base_name, register_operation
from irlower.sim.interpreter.state import InterpreterState, reduce_to_uniform
from irlower.sim.runtime import execution_result
from irlower.sim.runtime.execution_result import OutputDword
from irlower.sim.runtime.parameters import MOVE_SELECTORS, distribute_to_quad_lanes, load_lds_direct
from irlower.sim.runtime.value_pools import InputKind
from irlower.sim.runtime.values import ScalarValue, ValueElements, bitcast_elements
from irlower.sim.semantics import ModeRegister, floats
from irlower.sim.semantics.arrays import broadcast_quad_lane, expand_to_quads, has_any_lane


def _get_m0(state: InterpreterState, value: Value) -> ScalarValue:
    m0 = state.get_scalar(value.args[-1])
    if m0.bits.shape[1] == 1:
        return m0
    return reduce_to_uniform(m0.add_poison(state.ub_lanes), expand_to_quads(state.get_enabled_lanes(value)[1]))


def _get_parameters(
    state: InterpreterState, value: Value, channel: Value, attribute: Value, input_kind: InputKind
) -> ValueElements:
    m0 = _get_m0(state, value)
    parameters = state.environment.get_interpolation_parameters(m0.bits, attribute.bits, channel.bits, input_kind)
    return [ScalarValue(parameter, 32).add_poison(m0.poison) for parameter in parameters]


def _extract_half(scalar: ScalarValue, is_high: Value) -> ScalarValue:
    return bitcast_elements([scalar], 16)[is_high.bits]


@register_operation("amdgcn.lds.param.load")
def _evaluate_param_load(state: InterpreterState, value: Value) -> ValueElements:
    parameters = _get_parameters(
        state, value, value.args[0], value.args[1], state.analysis.input_kinds.get_dword_kinds(value)[0]
    )
    return [
        ScalarValue(distribute_to_quad_lanes([parameter.bits for parameter in parameters]), 32, parameters[0].unknown)
    ]


@register_operation("amdgcn.lds.direct.load")
def _evaluate_direct_load(state: InterpreterState, value: Value) -> ValueElements:
    m0 = _get_m0(state, value)
    bits, unknown = load_lds_direct(state.memory, m0.bits)
    return bitcast_elements(
        [ScalarValue(bits, 32, unknown).add_poison(m0.poison)], value.type.scalar_type.bits, value.type.count
    )


_VINTERP_INSTRUCTIONS = {
    "inreg.p10": "v_interp_p10_f32",
    "inreg.p2": "v_interp_p2_f32",
    "inreg.p10.f16": "v_interp_p10_f16_f32",
    "inreg.p2.f16": "v_interp_p2_f16_f32",
    "p10.rtz.f16": "v_interp_p10_rtz_f16_f32",
    "p2.rtz.f16": "v_interp_p2_rtz_f16_f32",
}


@register_operation(" ".join(f"amdgcn.interp.{name}" for name in _VINTERP_INSTRUCTIONS))
def _evaluate_vinterp(state: InterpreterState, value: Value) -> ValueElements:
    instruction = _VINTERP_INSTRUCTIONS[get_base_name(value.op).removeprefix("amdgcn.interp.")]
    sources = [state.get_scalar(arg) for arg in value.args[:3]]
    for index, lane in ((0, 1), (2, 0)) if "p10" in instruction else ((0, 2),):
        operand = state.get_cross_lane_operand(value.args[index], value, is_within_quads=True)[0]
        operand = _extract_half(operand, value.args[3]) if "f16" in instruction else operand
        # The instruction's semantics select `lane` too; doing it here propagates its poison.
        if operand.arithmetic_poison is not None:
            operand = map_bits(operand, partial(broadcast_quad_lane, lane=lane))
        sources[index] = operand
    return execute_instruction(state, instruction, sources)


@register_operation("amdgcn.interp.mov")
def _evaluate_interp_mov(state: InterpreterState, value: Value) -> ValueElements:
    selector, channel, attribute, _ = value.args
    parameters = _get_parameters(state, value, channel, attribute, state.analysis.input_kinds.get_dword_kinds(value)[0])
    if selector.bits >= len(MOVE_SELECTORS):
        return [ScalarValue.create_undefined(32)]
    return [parameters[list(MOVE_SELECTORS.values())[selector.bits]]]


@register_operation("amdgcn.interp.p1 amdgcn.interp.p2")
def _evaluate_interp_f32(state: InterpreterState, value: Value) -> ValueElements:
    *partial_sum, weight, channel, attribute, _ = value.args
    p0, p10, p20 = _get_parameters(state, value, channel, attribute, InputKind.FLOAT)
    slope, base = (p20, state.get_scalar(partial_sum[0])) if partial_sum else (p10, p0)
    return execute_instruction(state, "vintrp_f32", [slope, state.get_scalar(weight), base])


@register_operation("amdgcn.interp.p1.f16 amdgcn.interp.p2.f16")
def _evaluate_interp_f16(state: InterpreterState, value: Value) -> ValueElements:
    *partial_sum, weight, channel, attribute, is_high, _ = value.args
    p0, p10, p20 = [
        _extract_half(parameter, is_high)
        for parameter in _get_parameters(state, value, channel, attribute, InputKind.PACKED_F16)
    ]
    if not partial_sum:
        return execute_instruction(state, "vintrp_p1_f16", [p10, state.get_scalar(weight), p0])
    rtz_mode = ModeRegister(state.analysis.mode.bits | floats.TOWARD_ZERO << 2, state.target)
    sources = [p20, state.get_scalar(weight), state.get_scalar(partial_sum[0])]
    return execute_instruction(state, "vintrp_p2_f16", sources, mode=rtz_mode)


@register_operation("amdgcn.exp amdgcn.exp.compr")
def _evaluate_export(state: InterpreterState, value: Value) -> ValueElements:
    target, enabled, *sources, done, valid_mask = value.args
    dwords = [bitcast_elements(state.get_elements(source), 32)[0] for source in sources]
    flags = execution_result.DONE * done.bits
    flags |= execution_result.VALID_MASK * (valid_mask.bits and state.target.has_feature("compressed_exports"))
    if len(dwords) == 2:  # each register holds two channels
        dwords, flags = list(np.repeat(np.array(dwords), 2)), flags | execution_result.COMPRESSED
    channels = [
        OutputDword(dword.bits, dword.unknown_bits, value.position) if enabled.bits >> index & 1 else None
        for index, dword in enumerate(dwords)
    ]
    state.result.record_export(target.bits, channels, flags, value.position, state.exact_lanes)
    state.result.track_export_order(target.bits, flags, value.position, has_any_lane(state.exact_lanes))
    return []


@register_operation("amdgcn.s.sendmsg amdgcn.s.sendmsghalt")
def _evaluate_sendmsg(state: InterpreterState, value: Value) -> ValueElements:
    code, halts = value.args[0].bits, value.op.endswith("halt")
    if execution_result.is_dealloc_vgprs(code, state.target) and not halts:
        return []
    m0 = state.to_uniform(state.get_scalar(value.args[1]), value)
    payload = OutputDword(m0.bits, m0.unknown_bits, value.position)
    state.result.record_message(code, halts, payload, has_any_lane(state.exact_lanes))
    return []
