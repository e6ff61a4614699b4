"""Inlining of all calls into a copy of a function, so that analyses see one CFG."""

from collections.abc import Generator, Iterator

from irlower.ir import types
from irlower.ir.module import Block, Function, InstructionAttributes, Module, Value
from irlower.ir.types import VOID_TYPE, Type
from irlower.sim.errors import NotModeledError

_MAX_VALUE_COUNT = 200_000

# The cloning of one function. It pauses at each call, and yields the cloning of the callee.
type _Cloning = Iterator[_Cloning]


def inline_calls(module: Module, function: Function) -> list[Block]:
    if not any(value.op == "call" for block in function.blocks for value in block.values):
        return function.blocks
    inliner = _Inliner(module)
    stack = [inliner.clone_body(function, function.arguments, None)]
    while stack:  # calls may nest deeper than Python's recursion limit
        if (callee := next(stack[-1], None)) is None:
            stack.pop()
        else:
            stack.append(callee)
    return inliner.blocks


def _create_branch(target: Block) -> Value:
    branch = Value("br", VOID_TYPE, [])
    branch.details = InstructionAttributes()
    branch.details.blocks.append(target)
    return branch


def _copy_byval_argument(pointer: Value, byval_type: Type, call: Value, block: Block) -> Value:
    if pointer.type.address_space != types.SCRATCH:
        raise NotModeledError("byval is modelled only in address space 5", position=call.position)
    copy, size = Value("alloca", pointer.type, []), Value("constant", types.I32, [])
    copy.details = InstructionAttributes()
    copy.details.element_type, size.bits = byval_type, byval_type.size
    memcpy = Value("llvm.memcpy.p5.p5.i32", VOID_TYPE, [copy, pointer, size])
    copy.position = memcpy.position = call.position
    block.values += [copy, memcpy]
    return copy


class _Inliner:
    def __init__(self, module: Module) -> None:
        self.functions = {function.name: function for function in module.functions}
        self.blocks: list[Block] = []
        self._callers: set[Function] = set()
        self._value_count = 0

    def _create_block(self, name: str) -> Block:
        block = Block(name)
        block.index = len(self.blocks)
        self.blocks.append(block)
        return block

    def clone_body(self, function: Function, arguments: list[Value], call: tuple[Value, Block] | None) -> _Cloning:
        """Append a clone of `function` to `blocks`. `call` is the result phi and the continuation block."""
        self._callers.add(function)
        values = dict(zip(function.arguments, arguments, strict=False))
        values |= {value: value.clone() for block in function.blocks for value in block.values}
        self._value_count += len(values)
        heads = {block: self._create_block(block.name) for block in function.blocks}
        tails = dict(heads)  # a call splits its block
        for block in function.blocks:
            for original in block.values:
                value = values[original]
                value.args = [values.get(arg, arg) for arg in original.args]
                value.position = call[0].position if call else original.position
                if value.op == "call":
                    tails[block] = yield from self._inline_call(value, tails[block])
                elif value.op == "ret" and call:
                    call[0].args += value.args
                    call[0].details.blocks += [tails[block]] * len(value.args)
                    tails[block].values.append(_create_branch(call[1]))
                else:
                    tails[block].values.append(value)
        for original, value in values.items():
            if original.details.blocks and original.op != "argument":
                block_map = tails if original.op == "phi" else heads
                value.details.blocks = [block_map[block] for block in original.details.blocks]
        self._callers.remove(function)

    def _inline_call(self, call: Value, call_block: Block) -> Generator[_Cloning, None, Block]:
        """Return the block that continues after `call`."""
        callee = self.functions.get(call.details.text)
        if callee is None or callee in self._callers:
            raise NotModeledError("this call cannot be inlined", position=call.position)
        if self._value_count > _MAX_VALUE_COUNT:
            raise NotModeledError(f"inlining exceeds the limit of {_MAX_VALUE_COUNT} values", position=call.position)
        continuation = self._create_block(call_block.name)
        arguments, call.op, call.args, call.details = call.args, "phi", [], InstructionAttributes()
        for index, parameter in enumerate(callee.arguments[: len(arguments)]):
            if "byval" in parameter.attributes:
                arguments[index] = _copy_byval_argument(
                    arguments[index], parameter.details.element_type, call, call_block
                )
        if call.type is not VOID_TYPE:
            continuation.values.append(call)
        entry_index = len(self.blocks)
        yield self.clone_body(callee, arguments, (call, continuation))
        call_block.values.append(_create_branch(self.blocks[entry_index]))
        return continuation
