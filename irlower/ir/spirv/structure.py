"""Function analyses that precede translation: block order, call graph and stores."""

from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.binary import SpirvBlock, SpirvFunction, SpirvModule
from irlower.ir.spirv.context import Context
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.limits import MAX_INLINED_INSTRUCTIONS, MAX_NESTING_DEPTH
from irlower.ir.spirv.variables import is_private_storage


def list_switch_cases(context: Context, words: list[int]) -> list[tuple[int, int]]:
    """Each literal of an OpSwitch with its label."""
    selector_type = context.get_type(context.module.result_types.get(words[1], words[1]))
    if selector_type.scalar.bits == 64:
        return [(words[i] | words[i + 1] << 32, words[i + 2]) for i in range(3, len(words), 3)]
    return [(words[index], words[index + 1]) for index in range(3, len(words), 2)]


def _list_structured_successors(context: Context, block: SpirvBlock) -> list[int]:
    """The merge block and the continue target come first, so that they are ordered last."""
    context.module.current_instruction = block.terminator
    labels = []
    if block.merge is not None:
        labels = block.merge.words[1 : 3 if block.merge.words[0] == spv.OpLoopMerge else 2]
    words = block.terminator.words
    if words[0] == spv.OpBranch:
        return [*labels, words[1]]
    if words[0] == spv.OpBranchConditional:
        return [*labels, words[3], words[2]]
    if words[0] == spv.OpSwitch:
        return [*labels, words[2], *[label for _, label in reversed(list_switch_cases(context, words))]]
    return labels


def _order_blocks(context: Context, function: SpirvFunction) -> None:
    """Reverse postorder, in which a construct's blocks lie between its header and merge block."""
    if not function.blocks:
        raise SpirvError(f"function %{function.id} has no body")
    entry = next(iter(function.blocks.values()))
    visited = {entry.id}
    stack = [(entry, _list_structured_successors(context, entry)[::-1])]
    postorder = []
    while stack:
        block, labels = stack[-1]
        if not labels:
            postorder.append(stack.pop()[0])
            continue
        label = labels.pop()
        if label not in function.blocks:
            context.module.current_instruction = block.terminator
            raise SpirvError(f"%{label} is not a block of this function")
        if label not in visited:
            visited.add(label)
            successor = function.blocks[label]
            stack.append((successor, _list_structured_successors(context, successor)[::-1]))
    function.structured_order = postorder[::-1]
    for index, block in enumerate(function.structured_order):
        block.index = index


def get_function(module: SpirvModule, id: int) -> SpirvFunction:
    if id not in module.functions:
        raise SpirvError(f"%{id} is not a function")
    return module.functions[id]


def _measure_inlined_size(context: Context, id: int, sizes: dict[int, int], depth: int) -> int:
    if sizes.get(id, 0) < 0:
        raise SpirvError(f"function %{id} is recursive")
    if depth > MAX_NESTING_DEPTH:
        raise SpirvError(f"calls nest more than {MAX_NESTING_DEPTH} deep, which is the limit")
    if id not in sizes:
        function = get_function(context.module, id)
        sizes[id] = -1
        size = function.instruction_count
        for callee_id in function.callee_ids:
            context.module.current_instruction = function.header
            size += _measure_inlined_size(context, callee_id, sizes, depth + 1)
        context.module.current_instruction = function.header
        if size > MAX_INLINED_INSTRUCTIONS:
            raise SpirvError(
                f"with its calls inlined, the function has more than {MAX_INLINED_INSTRUCTIONS:,} "
                "instructions, which is the limit"
            )
        _order_blocks(context, function)
        sizes[id] = size
    return sizes[id]


def analyze_functions(context: Context, entry_id: int) -> set[int]:
    """Order the reachable functions' blocks. Returns the ids that callees may store through."""
    module = context.module
    sizes: dict[int, int] = {}
    _measure_inlined_size(context, entry_id, sizes, 0)
    written_by_callees: set[int] = set()
    context.writes_memory = module.writes_images
    for function_id in sizes:
        for block in module.functions[function_id].structured_order:
            if function_id != entry_id:
                written_by_callees.update(block.written_ids)
            for id in block.written_ids:
                type = context.types.get(module.result_types.get(id, 0))
                if type is not None and _is_shared_memory(type.storage_class):
                    context.writes_memory = True
    return written_by_callees


def _is_shared_memory(storage_class: int) -> bool:
    is_constant = storage_class in (-1, spv.StorageClassUniformConstant, spv.StorageClassInput)
    return not is_constant and not is_private_storage(storage_class)
