"""The `llvm.amdgcn` intrinsics that are defined as one instruction, evaluated with its semantics."""

from collections.abc import Sequence

import numpy as np

from irlower.ir import types
from irlower.ir.module import Value
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter.floating import apply_flags, evaluate_arithmetic
from irlower.sim.interpreter.registry import get_base_name, register_elementwise, register_operation
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime.values import (
    FloatResult,
    ScalarValue,
    ValueElements,
    bitcast_elements,
    make_integer_result,
    resize_integer,
    union_masks,
)
from irlower.sim.semantics import SEMANTICS, ModeRegister, floats
from irlower.sim.semantics.arrays import Array, get_bit_mask, sign_extend
from irlower.sim.semantics.intrinsics import INTRINSIC_INSTRUCTIONS
from irlower.sim.semantics.transcendental import EXACT_FUNCTIONS

_MAX_FOLDABLE_VALUES = 4


def execute_instruction(
    state: InterpreterState,
    name: str,
    sources: Sequence[ScalarValue],
    clamp: bool = False,
    mode: ModeRegister | None = None,
) -> ValueElements:
    semantics = SEMANTICS.get(name)
    if semantics is None or [operand_type.width for operand_type in semantics.sources] != [
        operand.width for operand in sources
    ]:
        raise NotModeledError("no instruction does this to operands of these types")
    words: list[Array] = []
    poison, flushed_mask, mode = None, 0, mode or state.analysis.ir_mode
    for operand_type, source in zip(semantics.sources, sources, strict=True):
        if operand_type.is_float and not semantics.selects and mode.is_flushing_inputs(source.width):
            flushed_mask |= 1 << len(words)
            words.append(source.flushed_value)
        else:
            words.append(source.bits.astype(operand_type.bits_dtype, copy=False))
        poison = union_masks(poison, source.arithmetic_poison if operand_type.is_float else source.poison)
    results = semantics.compute_results(words, mode, clamp, flushed_mask=flushed_mask)
    return [
        FloatResult(floats.bitcast_to_float(bits), poison, semantics.is_f32_result_flushed(mode))
        if operand_type.is_float
        else make_integer_result(bits, operand_type.width, [], poison)
        for operand_type, bits in zip(semantics.results, results, strict=True)
    ]


def _choose_constant_folding(
    state: InterpreterState, name: str, source: ScalarValue, result: ScalarValue
) -> ScalarValue:
    """Also permit the exact result if `source` may be constant, since folding avoids the hardware's error."""
    assert state.choices
    if source.bits.shape[1] not in (1, state.target.wave_size):  # a single quad has few values even if they vary
        return result
    operands = np.broadcast_to(source.bits, state.active.shape)[state.active]
    if len(np.unique(operands)) > _MAX_FOLDABLE_VALUES:
        return result
    exact = floats.round_to_format(
        EXACT_FUNCTIONS[name](floats.to_f64(source.float_value)), floats.FORMATS[result.width]
    )
    return FloatResult(state.choices.choose_result(result.float_value, exact), result.float_poison)


@register_operation(" ".join(f"amdgcn.{name}" for name in INTRINSIC_INSTRUCTIONS))
def _evaluate_instruction_intrinsic(state: InterpreterState, value: Value) -> ValueElements:
    name = get_base_name(value.op).removeprefix("amdgcn.")
    sources = [bitcast_elements(state.get_elements(arg), arg.type.bits)[0] for arg in value.args]
    for index, arg in enumerate(value.args):
        if arg.type.kind == types.FLOAT:
            sources[index] = apply_flags(state, value.flags, sources[index])
    clamp = "dot" in name and value.args[-1].type is types.I1 and bool(sources.pop().bits.item())
    instruction = INTRINSIC_INSTRUCTIONS[name].format(f=value.args[0].type.suffix)
    result = execute_instruction(state, instruction, sources, clamp)[0]
    if state.choices and name.removesuffix("2") in EXACT_FUNCTIONS:
        result = _choose_constant_folding(state, name.removesuffix("2"), sources[0], result)
    if value.type.kind == types.FLOAT:
        return [apply_flags(state, value.flags, result)]
    if name == "cvt.pkrtz":
        halves = bitcast_elements([ScalarValue(result.bits, 32)], 16)
        return [
            FloatResult(half.float_value, source.arithmetic_poison)
            for half, source in zip(halves, sources, strict=True)
        ]
    return bitcast_elements([result], value.type.scalar_type.bits)


@register_operation("amdgcn.sudot4 amdgcn.sudot8")
def _evaluate_mixed_dot(state: InterpreterState, value: Value) -> ValueElements:
    a_is_signed, a, b_is_signed, b, addend, clamp = value.args
    count = int(get_base_name(value.op)[-1])
    name = f"v_dot{count}_i32_iu{32 // count}:{a_is_signed.bits}{b_is_signed.bits}"
    return execute_instruction(state, name, [state.get_scalar(arg) for arg in (a, b, addend)], bool(clamp.bits))


@register_elementwise("amdgcn.div.scale")
def _evaluate_div_scale(
    state: InterpreterState,
    value: Value,
    numerator: ScalarValue,
    denominator: ScalarValue,
    selects_numerator: ScalarValue,
) -> tuple[ScalarValue, ...]:
    sources = [numerator if selects_numerator.bits.item() else denominator, denominator, numerator]
    return tuple(execute_instruction(state, f"v_div_scale_f{numerator.width}", sources))


@register_elementwise("amdgcn.fdiv.fast")
def _evaluate_fdiv_fast(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    """Accurate to 2.5 ULP; undefined if an operand, the quotient or `1 / b` is denormal."""

    def compute_quotient(x: Array, y: Array) -> Array:
        error = 2.5 * floats.get_ulp(x / y, floats.F32)
        return state.choices.add_rounding_error(x / y, error) if state.choices else x / y

    denormal = union_masks(
        *map(floats.is_denormal, (a.float_value, b.float_value, a.float_value / b.float_value, 1 / b.float_value))
    )
    return evaluate_arithmetic(state, value, compute_quotient, a, b, poison=denormal)


@register_elementwise("amdgcn.frexp.exp")
def _evaluate_frexp_exp(state: InterpreterState, value: Value, a: ScalarValue) -> ScalarValue:
    name = f"v_frexp_exp_i{16 if a.width == 16 else 32}_f{a.width}"
    return resize_integer(execute_instruction(state, name, [a])[0], value.type.bits, is_signed=True)


@register_elementwise("amdgcn.mul.u24 amdgcn.mul.i24")
def _evaluate_mul24(state: InterpreterState, value: Value, a: ScalarValue, b: ScalarValue) -> ScalarValue:
    is_signed = get_base_name(value.op).endswith("i24")
    x, y = [sign_extend(factor.bits, 24) & (-1 if is_signed else get_bit_mask(24)) for factor in (a, b)]
    return make_integer_result(x * y, value.type.bits, (a, b))
