"""The registry that maps each opcode or intrinsic to its handler."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from irlower.ir.module import Value
from irlower.sim.runtime.values import ValueElements

type Handler = Callable[[Any, Value], ValueElements]  # the first parameter is the `InterpreterState`

HANDLERS: dict[str, Handler] = {}
_TYPE_SUFFIX = re.compile(r"\.((v\d+)?(i|f|bf|p)\d+|sl_.*)$")


@cache
def get_base_name(op: str) -> str:
    """Strip `llvm.` and type suffixes from `op`: `llvm.amdgcn.rcp.f32` becomes `amdgcn.rcp`."""
    is_ambiguous = op.startswith("llvm.trunc.")  # distinct from the `trunc` instruction
    name = op if is_ambiguous else op.removeprefix("llvm.")
    while name not in HANDLERS and (suffix := _TYPE_SUFFIX.search(name)):
        name = name[: suffix.start()]
    return name


@cache
def find_handler(op: str) -> Handler | None:
    """Return the handler for `op`, or None. A registered name ending in `.*` matches by prefix."""
    words = get_base_name(op).split(".")
    families = [".".join([*words[:count], "*"]) for count in range(len(words), 0, -1)]
    return next((HANDLERS[name] for name in [get_base_name(op), *families] if name in HANDLERS), None)


def register_operation(names: str) -> Callable[[Handler], Handler]:
    def register_handler(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register_handler


def register_elementwise[Function: Callable[..., Any]](names: str) -> Callable[[Function], Function]:
    """Register a function of (state, instruction, *scalars) that is applied to each vector element.

    It returns a scalar, or a tuple of scalars for a struct result.
    """

    def register_handler(function: Function) -> Function:
        def evaluate_elements(state: Any, value: Value) -> ValueElements:
            operands = [state.get_elements(arg) for arg in value.args if arg.op != "metadata"]
            if len(scalars := [scalar for data in operands for scalar in data]) == len(operands):
                results = [function(state, value, *scalars)]
            else:
                results = [
                    function(state, value, *[data[index % len(data)] for data in operands])
                    for index in range(max(map(len, operands)))
                ]
            if isinstance(results[0], tuple):
                return [scalar for field in zip(*results, strict=True) for scalar in field]
            return results

        register_operation(names)(evaluate_elements)
        return function

    return register_handler
