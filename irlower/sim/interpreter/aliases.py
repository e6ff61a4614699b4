"""Finds arguments that may alias, so that some trials can give them equal values."""

from irlower.ir import types
from irlower.ir.module import INREG, Module, Value
from irlower.lowering import abi
from irlower.sim.interpreter.function_body import FunctionBody
from irlower.sim.interpreter.input_types import InputKindAnalysis
from irlower.sim.runtime.value_pools import InputKind


def find_aliasing_arguments(module: Module, body: FunctionBody, input_kinds: InputKindAnalysis) -> list[list[Value]]:
    """Return groups of pointers or descriptors that may alias. Uniform arguments come first,
    because any argument can take a uniform value.
    """
    if not body.writes_shared_memory or _has_alias_annotations(module, body):
        return []
    groups: dict[str, list[Value]] = {}
    for argument in sorted(body.function.arguments, key=lambda parameter: not parameter.flags & INREG):
        if argument in body.live_values and "noalias" not in argument.attributes:
            groups.setdefault(_get_alias_class(argument, input_kinds), []).append(argument)
    return [group for alias_class, group in groups.items() if alias_class and len(group) > 1]


def _has_alias_annotations(module: Module, body: FunctionBody) -> bool:
    """Return True for alias metadata or a callee's `noalias`, whose violation the interpreter does not detect."""
    kinds = {kind.partition(".")[0] for value in body.block_index_by_value for kind in value.metadata}
    return bool(kinds & {"noalias", "tbaa"}) or any(
        "noalias" in parameter.attributes
        for callee in module.functions
        if callee.convention not in abi.SHADER_CONVENTIONS
        for parameter in callee.arguments
    )


def _get_alias_class(argument: Value, input_kinds: InputKindAnalysis) -> str:
    """Return a key for the memory that `argument` can write, or an empty string if there is none."""
    kind, space = argument.type.kind, argument.type.address_space
    if kind == types.POINTER and space not in (types.CONSTANT, types.CONSTANT_32BIT):
        return "global" if space in (types.FLAT, types.GLOBAL) else argument.type.text
    is_descriptor = kind == types.VECTOR and set(input_kinds.get_dword_kinds(argument)) == {InputKind.DESCRIPTOR}
    return argument.type.text if is_descriptor else ""
