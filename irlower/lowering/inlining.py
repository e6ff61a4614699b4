"""Inlines all calls of a shader into a copy of it. Inlined instructions take the position of their call.

Calls are expanded from the shader down, so the time is linear in the size of the result.
"""

from graphlib import TopologicalSorter
from typing import final

from irlower.errors import UnsupportedError
from irlower.ir import types
from irlower.ir.llvm.limits import MAX_FUNCTION_VALUES, MAX_INLINED_INSTRUCTIONS
from irlower.ir.module import NO_DETAILS, Block, Function, Module, Value
from irlower.lowering.abi import SHADER_CONVENTIONS
from irlower.lowering.ir_editing import create_constant, create_instruction, list_instructions, replace_values
from irlower.support import cfg


@final
class Inliner:
    def __init__(self, ir_module: Module) -> None:
        helpers = [function for function in ir_module.functions if function.convention not in SHADER_CONVENTIONS]
        recursive_names = _find_recursive_functions(helpers)
        self._helpers = {helper.name: helper for helper in helpers if helper.name not in recursive_names}
        self._added_count = 0  # of instructions, in all shaders
        self._sizes: dict[Function, int] = {}  # after inlining; saturates above the limit
        callees = {helper: self._list_callees(helper) for helper in self._helpers.values()}
        for helper in TopologicalSorter(callees).static_order():
            size = len(list_instructions(helper)) + sum([self._sizes[callee] for callee in callees[helper]])
            self._sizes[helper] = min(size, MAX_FUNCTION_VALUES + 1)

    def inline_calls(self, shader: Function) -> Function:
        self._check_size(shader)
        result = Function(shader.name, shader.convention, shader.return_type)
        result.arguments, result.attributes = shader.arguments, shader.attributes
        result.result_extension = shader.result_extension
        last_parts: dict[Block, Block] = {}  # a call splits its block
        worklist = _clone_blocks(shader, shader.arguments, -1)[::-1]
        while worklist:
            block = part = worklist.pop()
            values, block.values = block.values, []
            result.blocks.append(block)
            for value in values:
                callee = self._get_callee(value)
                if callee is None:
                    part.values.append(value)
                    continue
                continuation = Block(block.name)
                worklist += _expand_call(value, callee, part, continuation)[::-1]
                part = last_parts[block] = continuation
                result.blocks.append(continuation)
        replacements: dict[Value, Value] = {}
        for phi in list_instructions(result):
            if phi.op == "phi":
                phi.details.blocks = [last_parts.get(source, source) for source in phi.details.blocks]
                if phi.details.text and len(phi.args) == 1:  # a former call, with one return
                    replacements[phi] = phi.args[0]
        replace_values(result, replacements)
        return result

    def _get_callee(self, call: Value) -> Function | None:
        callee = self._helpers.get(call.details.text) if call.op == "call" else None
        if callee is None or callee.return_type is not call.type:
            return None
        return callee if [arg.type for arg in call.args] == [arg.type for arg in callee.arguments] else None

    def _list_callees(self, function: Function) -> list[Function]:
        return [callee for value in list_instructions(function) if (callee := self._get_callee(value))]

    def _check_size(self, shader: Function) -> None:
        added_count = sum([self._sizes[callee] for callee in self._list_callees(shader)])
        self._added_count += added_count
        if added_count > MAX_FUNCTION_VALUES or self._added_count > MAX_INLINED_INSTRUCTIONS:
            limit = MAX_FUNCTION_VALUES if added_count > MAX_FUNCTION_VALUES else MAX_INLINED_INSTRUCTIONS
            raise UnsupportedError(f"inlining would add more than {limit:,} instructions, which is the limit")


def _clone_blocks(function: Function, arguments: list[Value], call_position: int) -> list[Block]:
    values = dict(zip(function.arguments, arguments, strict=True))
    blocks = [Block(block.name) for block in function.blocks]
    instructions = list_instructions(function)
    for value in instructions:
        values[value] = value.clone()
    for value in instructions:
        copy = values[value]
        copy.args = [values.get(arg, arg) for arg in value.args]
        copy.position = value.position if call_position < 0 else call_position
        copy.details.blocks = [blocks[block.index] for block in value.details.blocks]
        copy.details = NO_DETAILS if value.details is NO_DETAILS else copy.details
    for block, copied_block in zip(function.blocks, blocks, strict=True):
        copied_block.values = [values[value] for value in block.values]
    return blocks


def _expand_call(call: Value, callee: Function, block: Block, continuation: Block) -> list[Block]:
    """End `block` with a branch to a copy of `callee`, and return that. `call` becomes the phi of its results."""
    arguments = [
        _copy_byval_argument(parameter, arg, block, call.position) if "byval" in parameter.attributes else arg
        for parameter, arg in zip(callee.arguments, call.args, strict=True)
    ]
    blocks = _clone_blocks(callee, arguments, call.position)
    block.values.append(_create_branch(blocks[0], call.position))
    call.op, call.args, call.flags = "phi", [], 0
    for callee_block in blocks:
        if callee_block.values[-1].op == "ret":
            call.args += callee_block.values[-1].args
            call.details.blocks.append(callee_block)
            callee_block.values[-1] = _create_branch(continuation, call.position)
    if call.type is not types.VOID_TYPE:
        continuation.values.append(call)
    return blocks


def _create_branch(target: Block, position: int) -> Value:
    branch = create_instruction("br", types.VOID_TYPE, [], position)
    branch.details.blocks.append(target)
    return branch


def _copy_byval_argument(parameter: Value, pointer: Value, block: Block, position: int) -> Value:
    type = parameter.details.element_type
    copy = create_instruction("alloca", pointer.type, [], position)
    operands = [copy, pointer, create_constant(types.I32, type.size), create_constant(types.I1, 0)]
    memcpy = create_instruction("llvm.memcpy", types.VOID_TYPE, operands, position)
    copy.details.element_type = type
    memcpy.details.alignment = int(parameter.attributes.get("align", "1"))
    copy.details.alignment = max(memcpy.details.alignment, type.alignment)
    block.values += [copy, memcpy]
    return copy


def _find_recursive_functions(functions: list[Function]) -> set[str]:
    """Return the names in the cyclic strongly connected components of the call graph (Kosaraju's algorithm)."""
    indices = {function.name: index for index, function in enumerate(functions)}
    callees = [
        [indices[call.details.text] for call in calls if call.op == "call" and call.details.text in indices]
        for calls in map(list_instructions, functions)
    ]
    callers = cfg.compute_predecessors(callees)
    unassigned = set(indices.values())
    names: set[str] = set()
    for index in cfg.compute_reverse_postorder([*callees, list(indices.values())], len(functions)):
        if index in unassigned:
            component = cfg.find_reachable(callers, [index], unassigned)
            unassigned -= component
            if len(component) > 1 or index in callees[index]:
                names.update(functions[member].name for member in component)
    return names
