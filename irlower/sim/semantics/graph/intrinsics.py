"""The `llvm.amdgcn` intrinsics that are defined as one instruction.

They share that instruction's semantics, so a proof about one covers the operands, their modifiers
and the choice of the instruction. Known-answer tests cover the definition itself.
"""

import numpy as np

from irlower.sim.semantics import SEMANTICS, arrays, floats
from irlower.sim.semantics.graph.floating import apply_flags, make_float_result
from irlower.sim.semantics.graph.integer import define_integer
from irlower.sim.semantics.graph.values import (
    Context,
    GraphValue,
    define_operation,
    get_half,
    join_halves,
    move_bits,
    select_value,
)
from irlower.sim.semantics.intrinsics import INTRINSIC_INSTRUCTIONS


def run_instruction(context: Context, name: str, *sources: GraphValue, clamp: bool = False) -> list[GraphValue]:
    semantics = SEMANTICS[name]
    pairs = list(zip(semantics.sources, sources, strict=True))
    float_sources = [source for operand_type, source in pairs if operand_type.is_float]
    poison = [source.is_poison for source in sources]
    poison += [floats.is_signaling_nan(source.as_float) for source in float_sources]
    results = semantics.compute_results([source.bits for source in sources], context.mode, clamp)
    return [
        apply_flags(context, make_float_result(floats.bitcast_to_float(bits))).add_poison(*poison)
        if operand_type.is_float
        else GraphValue.from_bits(bits).add_poison(*poison)
        for operand_type, bits in zip(semantics.results, results, strict=True)
    ]


def _run_with_clamp_flag(context: Context, name: str, *sources: GraphValue) -> GraphValue:
    *operands, flag = sources
    clamped, plain = [run_instruction(context, name, *operands, clamp=on)[0] for on in (True, False)]
    return select_value(flag.bits, clamped, plain)


@define_operation(" ".join(f"amdgcn.{name}" for name in INTRINSIC_INSTRUCTIONS if name != "fmed3"))
def _evaluate_intrinsic(context: Context, *sources: GraphValue) -> GraphValue:
    template = INTRINSIC_INSTRUCTIONS[context.op.family.removeprefix("amdgcn.")]
    name = template.format(f=context.op.operand_types[0])
    if len(sources) > len(SEMANTICS[name].sources):
        return _run_with_clamp_flag(context, name, *sources)
    return run_instruction(context, name, *sources)[0]


@define_operation("amdgcn.cvt.pkrtz")
def _evaluate_pkrtz(context: Context, a: GraphValue, b: GraphValue) -> GraphValue:
    """Each half is a float result of its own operand."""
    (pair,) = run_instruction(context, INTRINSIC_INSTRUCTIONS["cvt.pkrtz"], a, b)
    low = make_float_result(get_half(pair, False).as_float, a)
    return move_bits(join_halves, low, make_float_result(get_half(pair, True).as_float, b))


@define_operation("amdgcn.sudot4")
def _evaluate_mixed_dot(context: Context, *sources: GraphValue) -> GraphValue:
    a_is_signed, a, b_is_signed, b, addend, clamp = sources
    results = [
        _run_with_clamp_flag(context, f"v_dot4_i32_iu8:{signs}", a, b, addend, clamp)
        for signs in ("11", "10", "01", "00")
    ]
    return select_value(
        a_is_signed.bits, select_value(b_is_signed.bits, *results[:2]), select_value(b_is_signed.bits, *results[2:])
    )


@define_operation("amdgcn.div.scale.value amdgcn.div.scale.flag")
def _evaluate_div_scale(
    context: Context, numerator: GraphValue, denominator: GraphValue, is_numerator: GraphValue
) -> GraphValue:
    scaled = select_value(is_numerator.bits, numerator, denominator)
    name = f"v_div_scale_{context.op.variant}"
    value, flag = run_instruction(context, name, scaled, denominator, numerator)
    return flag if context.op.bits == 1 else value


@define_operation("amdgcn.frexp.exp")
def _evaluate_frexp_exponent(context: Context, source: GraphValue) -> GraphValue:
    name = f"v_frexp_exp_{context.op.result_type}_f{source.width}"
    return run_instruction(context, name, source)[0]


define_integer("amdgcn.mul.u24", lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF))
define_integer("amdgcn.mul.i24", lambda a, b: (arrays.sign_extend(a, 24) * arrays.sign_extend(b, 24)).astype(np.uint32))
