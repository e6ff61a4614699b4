"""The instructions of a function that the interpreter executes, after inlining and dead code elimination."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter

from irlower.ir import types
from irlower.ir.module import Function, Module, Value
from irlower.ir.types import Type
from irlower.sim.interpreter.inline import inline_calls
from irlower.sim.interpreter.registry import find_handler, get_base_name
from irlower.sim.runtime.block_order import BlockOrder


def find_transitive_operands(
    roots: list[Value], get_operands: Callable[[Value], list[Value]] = attrgetter("args")
) -> set[Value]:
    """Return `roots` and the values that they depend on through `get_operands`."""
    visited, worklist = set(roots), roots.copy()
    while worklist:
        operands = set(get_operands(worklist.pop())) - visited
        visited |= operands
        worklist += operands
    return visited


@cache
def count_elements(value_type: Type) -> int:
    return sum(leaf.count for leaf in types.get_leaf_types(value_type))


@cache
def _may_write_memory(op: str) -> bool:
    words = set(get_base_name(op).split("."))
    return bool(words & {"store", "atomic", "atomicrmw", "cmpxchg", "memcpy", "memmove", "memset"})


def _has_side_effects(value: Value) -> bool:
    is_known = value.op == "phi" or find_handler(value.op) is not None
    return value.type is types.VOID_TYPE or _may_write_memory(value.op) or not is_known


def _is_scratch_access(value: Value) -> bool:
    pointers = [arg for arg in value.args if arg.type.kind == types.POINTER]
    destination = pointers[-1 if value.op == "store" else 0] if pointers else None
    return destination is not None and destination.type.address_space == types.SCRATCH


def _get_step_cost(value: Value) -> int:
    """Return the step cost of `value`. Stores are slow to interpret, so they reach the step limit sooner."""
    return 1 if not _may_write_memory(value.op) else 10 if _is_scratch_access(value) else 50


class FunctionBody:
    def __init__(self, module: Module, function: Function) -> None:
        self.function = function
        self.is_pixel_shader = function.convention == "amdgpu_ps"
        # A prolog's results are the next shader part's inputs, which helper lanes also need.
        self.has_wqm_outputs = self.is_pixel_shader and "amdgpu-ps-wqm-outputs" in function.attributes
        blocks = inline_calls(module, function)
        self.block_order = BlockOrder([[target.index for target in block.successors] for block in blocks])
        reachable_blocks = [block.values if block.index in self.block_order.rank else [] for block in blocks]
        effects = [value for values in reachable_blocks for value in values if _has_side_effects(value)]
        self.live_values = find_transitive_operands(effects)
        self.blocks = [[value for value in values if value in self.live_values] for values in reachable_blocks]
        self.block_index_by_value = {value: index for index, values in enumerate(self.blocks) for value in values}
        self.used_values = {arg for value in self.block_index_by_value for arg in value.args}
        self.loop_live_outs = self._find_loop_live_outs()
        self.dead_operands = self._find_last_uses()
        self.max_live_element_count = self._count_max_live_elements()
        self.writes_shared_memory = any(_may_write_memory(item.op) and not _is_scratch_access(item) for item in effects)
        self.block_costs = [sum(map(_get_step_cost, values)) for values in self.blocks]

    def _find_last_uses(self) -> dict[Value, list[Value]]:
        """Map each instruction to the operands that are dead after it, in the order in which blocks execute.

        A phi's operand is used by the predecessor's terminator. A value that a loop uses but does not define is
        never dead, because the next iteration needs it.
        """
        innermost = {block: loop for loop in self.block_order.loops for block in loop}
        phi_operands: dict[int, list[Value]] = {}
        for phi in self.block_index_by_value:
            for predecessor, operand in zip(phi.details.blocks, phi.args, strict=True) if phi.op == "phi" else ():
                phi_operands.setdefault(predecessor.index, []).append(operand)
        dead_operands: dict[Value, list[Value]] = {}
        visited: set[Value] = set()
        for block in reversed(self.block_order.rank):
            loop = innermost.get(block)
            operands = phi_operands.get(block, [])
            for user in reversed(self.blocks[block]):
                for operand in operands + ([] if user.op == "phi" else user.args):
                    if operand not in visited and (loop is None or self.block_index_by_value.get(operand) in loop):
                        dead_operands.setdefault(user, []).append(operand)
                    visited.add(operand)
                operands = []
        return dead_operands

    def _count_max_live_elements(self) -> int:
        count, maximum = 0, 1
        for block in self.block_order.rank:
            for value in self.blocks[block]:
                count += count_elements(value.type)
                maximum = max(maximum, count)
                dead_operands = self.dead_operands.get(value, ())
                count -= sum(count_elements(dead.type) for dead in dead_operands if dead in self.block_index_by_value)
        return maximum

    def _find_loop_live_outs(self) -> set[Value]:
        """Return the values used outside their loop. Exited lanes keep them while other lanes iterate."""
        innermost = {block: loop for loop in self.block_order.loops for block in loop}
        live_outs = set()
        for user, block in self.block_index_by_value.items() if innermost else ():
            for index, arg in enumerate(user.args):
                loop = innermost.get(self.block_index_by_value.get(arg, -1))
                use_block = user.details.blocks[index].index if user.op == "phi" else block
                if loop is not None and use_block not in loop:
                    live_outs.add(arg)
        return live_outs
