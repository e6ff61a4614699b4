"""Constants, and the instructions that move bits without computing on them."""

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.sim.interpreter.floating import apply_flags
from irlower.sim.interpreter.inline_assembly import evaluate_inline_assembly
from irlower.sim.interpreter.registry import register_elementwise, register_operation
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime.values import (
    ScalarValue,
    ValueElements,
    bitcast_elements,
    get_scalar_types,
    make_undefined,
    select_by_lane,
    union_masks,
)


@register_operation("constant zero")
def _evaluate_constant(state: InterpreterState, value: Value) -> ValueElements:
    return [ScalarValue.from_constant(value.bits, scalar.bits) for scalar in get_scalar_types(value.type)]


@register_operation("undef poison")
def _evaluate_undefined(state: InterpreterState, value: Value) -> ValueElements:
    return make_undefined(value.type)


@register_operation("aggregate")
def _evaluate_aggregate(state: InterpreterState, value: Value) -> ValueElements:
    return [scalar for member in value.args for scalar in state.get_elements(member)]


# `freeze` of an undefined value is arbitrary and cannot be compared, so it stays unknown.
@register_operation(
    "freeze expect expect.with.probability ssa.copy arithmetic.fence launder.invariant.group "
    "strip.invariant.group amdgcn.wqm amdgcn.softwqm amdgcn.wwm amdgcn.strict.wwm amdgcn.strict.wqm"
)
def _evaluate_identity(state: InterpreterState, value: Value) -> ValueElements:
    return state.get_elements(value.args[0])


@register_operation(
    "lifetime.* dbg.* donothing sideeffect experimental.noalias.scope.decl prefetch invariant.* "
    "amdgcn.s.sleep amdgcn.s.nop amdgcn.s.setprio amdgcn.s.waitcnt amdgcn.s.wait.* amdgcn.sched.* "
    "amdgcn.s.dcache.* amdgcn.buffer.wbinvl1.* amdgcn.s.incperflevel amdgcn.s.decperflevel"
)
def _evaluate_hint(state: InterpreterState, value: Value) -> ValueElements:
    return make_undefined(value.type)


@register_operation("assume")
def _evaluate_assume(state: InterpreterState, value: Value) -> ValueElements:
    condition = state.get_scalar(value.args[0])
    state.mark_undefined_behavior(union_masks(condition.bits == 0, condition.poison))
    return []


@register_operation("asm")
def _evaluate_asm(state: InterpreterState, value: Value) -> ValueElements:
    """An optimization barrier contains only comments, and its output is tied to its input."""
    lines = [line.strip() for line in value.details.text.split("\n")]
    if all(not line or line.startswith((";", "//")) for line in lines):
        if value.type is types.VOID_TYPE:
            return []
        if value.details.constraints == "=v,0":
            return state.get_elements(value.args[0])
        if value.details.constraints == "=s,0":
            return [state.to_uniform(scalar, value) for scalar in state.get_elements(value.args[0])]
    return evaluate_inline_assembly(state, value)


@register_operation("bitcast")
def _evaluate_bitcast(state: InterpreterState, value: Value) -> ValueElements:
    elements = get_scalar_types(value.type)
    return bitcast_elements(state.get_elements(value.args[0]), elements[0].bits, len(elements))


@register_elementwise("select")
def _evaluate_select(
    state: InterpreterState, value: Value, condition: ScalarValue, a: ScalarValue, b: ScalarValue
) -> ScalarValue:
    result = select_by_lane(condition.bits != 0, a, b).add_poison(condition.poison)
    return apply_flags(state, value.flags, result) if value.type.scalar_type.kind == types.FLOAT else result


@register_operation("extractelement")
def _evaluate_extract_element(state: InterpreterState, value: Value) -> ValueElements:
    vector, index = state.get_elements(value.args[0]), value.args[1]
    if index.op == "constant" and index.bits < len(vector):
        return [vector[index.bits]]
    result, dynamic_index = make_undefined(value.type)[0], state.get_scalar(index)
    for element_index, element in enumerate(vector):
        result = select_by_lane(dynamic_index.bits == element_index, element, result)
    return [result.add_poison(dynamic_index.poison)]


@register_operation("insertelement")
def _evaluate_insert_element(state: InterpreterState, value: Value) -> ValueElements:
    vector, element, index = (state.get_elements(value.args[0]), state.get_scalar(value.args[1]), value.args[2])
    if index.op == "constant" and index.bits < len(vector):
        return [*vector[: index.bits], element, *vector[index.bits + 1 :]]
    dynamic_index = state.get_scalar(index)
    poison = union_masks(dynamic_index.poison, dynamic_index.bits >= len(vector))
    return [
        select_by_lane(dynamic_index.bits == element_index, element, old).add_poison(poison)
        for element_index, old in enumerate(vector)
    ]


@register_operation("shufflevector")
def _evaluate_shuffle(state: InterpreterState, value: Value) -> ValueElements:
    concatenated = state.get_elements(value.args[0]) + state.get_elements(value.args[1])
    return [
        concatenated[index.bits.item()]
        if index.unknown is None
        else ScalarValue.create_undefined(concatenated[0].width)
        for index in state.get_elements(value.args[2])
    ]


def _get_member_range(aggregate: Type, indices: list[int]) -> slice:
    start = 0
    for index in indices:
        start += sum(len(get_scalar_types(aggregate.get_member_type(earlier_index))) for earlier_index in range(index))
        aggregate = aggregate.get_member_type(index)
    return slice(start, start + len(get_scalar_types(aggregate)))


@register_operation("extractvalue")
def _evaluate_extract_value(state: InterpreterState, value: Value) -> ValueElements:
    return state.get_elements(value.args[0])[_get_member_range(value.args[0].type, value.details.indices)]


@register_operation("insertvalue")
def _evaluate_insert_value(state: InterpreterState, value: Value) -> ValueElements:
    aggregate = list(state.get_elements(value.args[0]))
    aggregate[_get_member_range(value.type, value.details.indices)] = state.get_elements(value.args[1])
    return aggregate
