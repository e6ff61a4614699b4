"""Finds the inputs that control a loop with a float counter, such as `for (t = 0; t < far; t += step)`.

With arbitrary floats there, most trials would exceed the step limit and compare nothing.
"""

from collections.abc import Iterator

from irlower.ir.module import Value
from irlower.sim.interpreter.function_body import FunctionBody, find_transitive_operands
from irlower.sim.runtime.value_pools import InputKind

_COUNTER_COPIES = ("phi", "bitcast", "freeze", "extractelement", "insertelement")
_COUNTER_STEPS = ("fadd", "fsub")
_INTEGER_COUNTERS = ("sitofp", "uitofp")


def infer_float_loop_kinds(body: FunctionBody, loop: set[int]) -> Iterator[tuple[Value, InputKind]]:
    """Yield the bound, the initial value and the step of each float counter that ends `loop`."""
    compares = list(_iter_exit_compares(body, loop))
    if not any(compare.op.startswith("fcmp") for compare, _ in compares):
        return
    variants = _find_variant_values(body, loop)
    if any(compare.op.startswith("icmp") and compare in variants for compare, _ in compares):
        return  # an integer counter bounds the loop

    def get_counter_operands(value: Value) -> list[Value]:
        return [] if value.op in _INTEGER_COUNTERS else [arg for arg in value.args if arg in variants]

    for compare, exit_condition in compares:
        counter = find_transitive_operands([compare], get_counter_operands) - {compare}
        if not counter or not all(
            value.op in _COUNTER_COPIES + _COUNTER_STEPS + _INTEGER_COUNTERS for value in counter
        ):
            continue
        exits_on_nan = compare.op.startswith("fcmp.u") == exit_condition
        for user in [compare, *counter]:
            input_kind = InputKind.FLOAT_STEP if user.op in _COUNTER_STEPS else InputKind.FLOAT_BOUND
            for operand in user.args[: 2 if user.op == "insertelement" else None]:
                if operand not in variants:
                    yield operand, input_kind if exits_on_nan else InputKind.FINITE_STEP


def _iter_exit_compares(body: FunctionBody, loop: set[int]) -> Iterator[tuple[Value, bool]]:
    """Yield each comparison that an exit of `loop` depends on, with the result that takes the exit."""
    worklist = [
        (branch.args[0], branch.details.blocks[0].index not in loop)
        for block in loop
        if (branch := body.blocks[block][-1]).op == "br" and not loop.issuperset(body.block_order.successors[block])
    ]
    visited = set(worklist)
    while worklist:
        condition, result = worklist.pop()
        if condition.op.startswith(("icmp", "fcmp")):
            yield condition, result
        elif condition.op in ("and", "or", "xor", "select", "phi", "freeze"):
            operands = {(arg, result != (condition.op == "xor")) for arg in condition.args} - visited
            visited |= operands
            worklist += operands


def _find_variant_values(body: FunctionBody, loop: set[int]) -> set[Value]:
    """Return the values of `loop` that depend on one of its phis."""
    variants: set[Value] = set()
    for block in sorted(loop, key=body.block_order.rank.__getitem__):
        for value in body.blocks[block]:
            if value.op == "phi" or not variants.isdisjoint(value.args):
                variants.add(value)
    return variants
