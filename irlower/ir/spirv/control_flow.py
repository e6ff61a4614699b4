"""Translates blocks in structured order, inlining calls and unrolling short counted loops.

A branch on a constant adds only one edge, and a block without edges is skipped. To unroll a loop,
its blocks are simply translated again for as long as the exit test is constant.
"""

from typing import Final, final

from irlower.ir.builder import find_common_dominator
from irlower.ir.module import UNROLL_DISABLE, InstructionAttributes, MetadataNode, Value
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.binary import SpirvBlock, SpirvFunction
from irlower.ir.spirv.context import Context
from irlower.ir.spirv.dispatch import FUNCTION_HANDLERS, lower_instruction, start_instruction
from irlower.ir.spirv.edges import Edge, connect_edge, enter_edges
from irlower.ir.spirv.errors import SpirvError
from irlower.ir.spirv.limits import MAX_NESTING_DEPTH
from irlower.ir.spirv.structure import analyze_functions, get_function, list_switch_cases
from irlower.ir.types import VOID_TYPE
from irlower.support.integers import to_signed

_MAX_UNROLLED_ITERATIONS: Final = 32
_MAX_UNROLLED_COST: Final = 1500  # of one loop, by `_get_cost`
_MAX_COST_FOR_UNROLLING: Final = 50_000  # of the shader so far
_RETURN_KEY: Final = 1 << 32  # plus a function's id: the key of its return edges


class _UnrollingError(Exception):
    """The loop's trip count is not constant, or its unrolled form is too long."""


@final
class _Unrolling:
    def __init__(self, merge_id: int, start_cost: int) -> None:
        self.merge_id = merge_id
        self.start_cost = start_cost
        self.exit_distances: list[int] = []  # between the operands of each exit test


@final
class _Frame:
    def __init__(self, function: SpirvFunction, caller_variable_count: int) -> None:
        self.function = function
        self.caller_variable_count = caller_variable_count


@final
class ControlFlowTranslator:
    def __init__(self, context: Context, entry_id: int) -> None:
        self.context = context
        self.written_by_callees = analyze_functions(context, entry_id)
        self.entry_frame = _Frame(get_function(context.module, entry_id), len(context.variables))
        self.pending: dict[int, list[Edge]] = {}  # by the label of their target
        self.nesting_depth = 0
        self.loop_depth = 0  # of loops that are not unrolled
        self.has_terminated_lanes = False
        self.instruction_count = 0
        self.unrolling: _Unrolling | None = None
        self.rolled_loop_ids: set[int] = set()  # not tried again when an outer loop is retried

    def translate_entry_point(self) -> bool:
        """Returns whether the end of the shader is reachable; if so, it is the current block."""
        return self._inline_function(self.entry_frame) is not None

    def _get_cost(self) -> int:
        return len(self.context.builder.defining_blocks) + self.instruction_count // 4

    def _increase_depth(self) -> None:
        self.nesting_depth += 1
        if self.nesting_depth > MAX_NESTING_DEPTH:
            raise SpirvError(f"loops and calls nest more than {MAX_NESTING_DEPTH} deep, which is the limit")

    def _enter_pending(self, key: int) -> list[list[Value]]:
        context = self.context
        operands = enter_edges(context, self.pending.pop(key))
        if not self.pending and not self.loop_depth and not self.has_terminated_lanes:
            context.uniform_block = context.builder.current
        return operands

    def _add_edge(self, key: int, variable_count: int, operands: list[list[Value]]) -> Edge:
        context = self.context
        context.count_copies(variable_count // 8)  # only references are copied and compared
        edge = Edge(context.builder.current, context.variable_values[:variable_count], operands)
        self.pending.setdefault(key, []).append(edge)
        return edge

    # Functions and blocks

    def _inline_function(self, frame: _Frame) -> list[list[Value]] | None:
        """Returns the function's result, if any, or None if no path returns."""
        context, order = self.context, frame.function.structured_order
        self._increase_depth()
        self._add_edge(order[0].id, len(context.variables), [])
        self._translate_range(frame, 0, len(order))
        self.nesting_depth -= 1
        del context.variables[frame.caller_variable_count :]
        context.count_copies(len(self.pending))
        for label in self.pending:
            if label in frame.function.blocks:
                raise SpirvError(f"the branch to %{label} is not structured control flow")
        key = _RETURN_KEY + frame.function.id
        return self._enter_pending(key) if key in self.pending else None

    def _translate_call(self, words: list[int]) -> bool:
        context = self.context
        callee = get_function(context.module, words[3])
        arguments = [context.get_definition(id) for id in words[4:]]
        for parameter, argument in zip(callee.parameters, arguments, strict=True):
            context.definitions[parameter.words[2]] = argument
        call = context.module.current_instruction
        assert call is not None
        results = self._inline_function(_Frame(callee, len(context.variables)))
        start_instruction(context, call)
        if results is not None:
            context.define_result(words, results[0])
        return results is not None

    def _translate_range(self, frame: _Frame, index: int, end: int) -> None:
        order = frame.function.structured_order
        while index < end:
            block = order[index]
            index += 1
            if block.id not in self.pending:
                continue
            operands = self._enter_pending(block.id)
            if block.merge is not None and block.merge.words[0] == spv.OpLoopMerge:
                start_instruction(self.context, block.merge)
                index = frame.function.blocks[block.merge.words[1]].index
                if not block.index < index <= end:
                    raise SpirvError("the loop's merge block is not structured control flow")
                self._translate_loop(frame, block, index, operands)
            else:
                self._translate_block(frame, block, operands)

    def _translate_block(self, frame: _Frame, block: SpirvBlock, operands: list[list[Value]]) -> None:
        context = self.context
        self.instruction_count += len(block.body) + 1
        if self.unrolling is not None and self._get_cost() - self.unrolling.start_cost > _MAX_UNROLLED_COST:
            raise _UnrollingError
        for index, phi in enumerate(block.phis):
            start_instruction(context, phi)
            context.define_result(phi.words, operands[index])
        for instruction in block.body:
            opcode = instruction.words[0]
            if opcode == spv.OpFunctionCall:
                start_instruction(context, instruction)
                if not self._translate_call(instruction.words):
                    return
            elif opcode == spv.OpDemoteToHelperInvocation:
                start_instruction(context, instruction)
                self._emit_discard(opcode, context.builder.get_bool(False))
            else:
                lower_instruction(context, instruction, FUNCTION_HANDLERS)
                if opcode == spv.OpVariable and (block.index or instruction.words[3] != spv.StorageClassFunction):
                    raise SpirvError("a local variable must be of class Function, in the first block")
        start_instruction(context, block.terminator)
        self._translate_terminator(frame, block)

    # Branches

    def _translate_terminator(self, frame: _Frame, block: SpirvBlock) -> None:
        context, words = self.context, block.terminator.words
        opcode = words[0]
        if opcode == spv.OpBranch:
            self._add_branch_edge(frame, block, words[1])
        elif opcode == spv.OpBranchConditional:
            self._translate_conditional(frame, block, context.get_condition(words[1]))
        elif opcode == spv.OpSwitch:
            self._translate_switch(frame, block)
        elif opcode == spv.OpReturn or opcode == spv.OpReturnValue:
            result = context.get_scalars(words[1]) if opcode == spv.OpReturnValue else []
            context.check_scalars(context.get_type(frame.function.header.words[1]), result)
            self._add_edge(_RETURN_KEY + frame.function.id, frame.caller_variable_count, [result])
        else:  # the lanes rejoin the others, so that the exports come after every kill
            if opcode != spv.OpUnreachable:
                self._emit_discard(spv.OpTerminateInvocation, context.builder.get_bool(False))
            entry = self.entry_frame
            result = context.create_zeros(context.get_type(entry.function.header.words[1]))
            self._add_edge(_RETURN_KEY + entry.function.id, entry.caller_variable_count, [result])

    def _add_branch_edge(self, frame: _Frame, block: SpirvBlock, label: int) -> Edge:
        context = self.context
        operands = []
        for phi in frame.function.blocks[label].phis:
            parents = phi.words[4::2]
            context.count_copies(len(parents))
            if block.id not in parents:
                raise SpirvError(f"OpPhi %{phi.words[2]} has no operand for block %{block.id}")
            operands.append(context.get_scalars(phi.words[3 + 2 * parents.index(block.id)]))
            context.check_scalars(context.get_type(phi.words[1]), operands[-1])
        return self._add_edge(label, len(context.variables), operands)

    def _add_conditional_edges(self, frame: _Frame, block: SpirvBlock, condition: Value, labels: list[int]) -> Value:
        """`labels` has the target for true, and that for false unless the caller sets it."""
        builder = self.context.builder
        branch = builder.terminate_block(builder.current, "br", [condition], [builder.current.block] * 2)
        for index, label in enumerate(labels):
            edge = self._add_branch_edge(frame, block, label)
            edge.branch, edge.target_index = branch, index
        return branch

    def _translate_conditional(self, frame: _Frame, block: SpirvBlock, condition: Value) -> None:
        labels = block.terminator.words[2:4]
        unrolling = self.unrolling
        if unrolling is not None and unrolling.merge_id in labels:
            if condition.op != "constant":
                raise _UnrollingError
            compared = self.context.last_integer_comparison
            numbers = [to_signed(value.bits, value.type.bits) for value in compared]
            unrolling.exit_distances.append(numbers[1] - numbers[0] if numbers else 0)
        if condition.op == "constant" or labels[0] == labels[1]:
            self._add_branch_edge(frame, block, labels[0] if condition.bits else labels[1])
        elif not self._translate_conditional_discard(frame, block, condition):
            self._add_conditional_edges(frame, block, condition, labels)

    def _translate_conditional_discard(self, frame: _Frame, block: SpirvBlock, condition: Value) -> bool:
        """`if (condition) discard;` needs no branch."""
        labels = block.terminator.words[2:4]
        for side in (0, 1):
            target, other = (frame.function.blocks[labels[side]], frame.function.blocks[labels[1 - side]])
            discard = target.body[0] if target.body else target.terminator
            if discard.words[0] == spv.OpDemoteToHelperInvocation:
                rejoins = target.terminator.words == [spv.OpBranch, other.id] and not other.phis
                if len(target.body) > 1 or not rejoins:
                    continue
            elif discard.words[0] != spv.OpKill and discard.words[0] != spv.OpTerminateInvocation:
                continue
            survives = condition if side else self.context.builder.create_not(condition)
            start_instruction(self.context, discard)
            self._emit_discard(discard.words[0], survives)
            self._add_branch_edge(frame, block, other.id)
            return True
        return False

    def _emit_discard(self, opcode: int, survives: Value) -> None:
        """OpKill demotes, as in RADV, so that later derivatives stay defined. In a loop it
        terminates, because it may be the only loop exit."""
        builder = self.context.builder
        if opcode == spv.OpDemoteToHelperInvocation or (opcode == spv.OpKill and not self.loop_depth):
            builder.append_effect("llvm.amdgcn.wqm.demote", VOID_TYPE, [survives])
            return
        self.has_terminated_lanes = True
        if builder.current is self.context.uniform_block:  # inputs must be read before the kill
            previous = builder.current
            builder.terminate_block(previous, "br", [], [builder.create_block(previous).block])
        builder.append_effect("llvm.amdgcn.kill", VOID_TYPE, [survives])

    def _translate_switch(self, frame: _Frame, block: SpirvBlock) -> None:
        context, builder, words = self.context, self.context.builder, block.terminator.words
        selector = context.get_integers(words[1])[0]
        conditions: dict[int, Value] = {}
        for literal, label in list_switch_cases(context, words):
            if label != words[2]:
                earlier = conditions.get(label, builder.get_bool(False))
                conditions[label] = builder.create_binary("or", earlier, builder.create_equals(selector, literal))
        for label, condition in conditions.items():
            if condition.op != "constant":
                branch = self._add_conditional_edges(frame, block, condition, [label])
                branch.details.blocks[1] = builder.create_block(builder.current).block
            elif condition.bits:
                self._add_branch_edge(frame, block, label)
                return
        self._add_branch_edge(frame, block, words[2])

    # Loops

    def _translate_loop(self, frame: _Frame, header: SpirvBlock, end: int, operands: list[list[Value]]) -> None:
        assert header.merge is not None
        self._increase_depth()
        may_unroll = not header.merge.words[3] & spv.LoopControlDontUnroll
        may_unroll = may_unroll and self._get_cost() < _MAX_COST_FOR_UNROLLING
        if header.id in self.rolled_loop_ids or not may_unroll or not self._try_unrolling(frame, header, end, operands):
            self.rolled_loop_ids.add(header.id)
            self._translate_rolled_loop(frame, header, end, operands)
        self.nesting_depth -= 1
        if self.unrolling is None and not self.loop_depth:
            self.rolled_loop_ids.clear()

    def _try_unrolling(self, frame: _Frame, header: SpirvBlock, end: int, operands: list[list[Value]]) -> bool:
        context, outer_unrolling = self.context, self.unrolling
        checkpoint, uniform_block = context.builder.create_checkpoint(), context.uniform_block
        variables, variable_values = context.variables.copy(), context.variable_values.copy()
        pending = {key: edges.copy() for key, edges in self.pending.items()}
        context.count_copies(sum([len(edges) for edges in pending.values()]))
        depths = (self.nesting_depth, self.loop_depth)
        try:
            self._unroll_loop(frame, header, end, operands)
        except _UnrollingError:
            context.builder.roll_back(checkpoint)
            context.uniform_block, self.pending = uniform_block, pending
            context.variables, context.variable_values = variables, variable_values
            self.nesting_depth, self.loop_depth = depths
            self.unrolling = outer_unrolling
            return False
        self.unrolling = outer_unrolling
        return True

    def _unroll_loop(self, frame: _Frame, header: SpirvBlock, end: int, operands: list[list[Value]]) -> None:
        merge_id = frame.function.structured_order[end].id
        unrolling = self.unrolling = _Unrolling(merge_id, self._get_cost())
        exit_count = len(self.pending.get(merge_id, []))
        for iteration in range(_MAX_UNROLLED_ITERATIONS + 1):
            iteration_start_cost = self._get_cost()
            self._translate_block(frame, header, operands)
            self._translate_range(frame, header.index + 1, end)
            if header.id not in self.pending:
                return
            if len(self.pending.get(merge_id, [])) > exit_count:
                break
            distances = unrolling.exit_distances
            if iteration == 1 and len(distances) == 2 and distances[0] != distances[1]:
                trip_count = distances[0] // (distances[0] - distances[1])
                cost = trip_count * (self._get_cost() - iteration_start_cost)
                if trip_count > _MAX_UNROLLED_ITERATIONS or cost > _MAX_UNROLLED_COST:
                    break
            operands = self._enter_pending(header.id)
        raise _UnrollingError

    def _list_written_variables(self, blocks: list[SpirvBlock]) -> list[int]:
        context = self.context
        ids = {id for block in blocks for id in block.written_ids}
        if any(block.has_call for block in blocks):
            global_variables = context.variables[: self.entry_frame.caller_variable_count]
            ids.update([variable.id for variable in global_variables if variable.id in self.written_by_callees])
        context.count_copies(len(blocks) + len(ids))
        indices = set()
        for id in ids:
            definition = context.definitions.get(id)
            pointer = None if definition is None else definition.pointer
            variable = None if pointer is None else pointer.variable
            if variable is not None and 0 <= variable.index < len(context.variables):
                indices.add(variable.index)
        return sorted(indices)

    def _create_loop_phis(self, scalars: list[Value], sources: InstructionAttributes) -> list[Value]:
        builder = self.context.builder
        self.context.count_copies(len(scalars))
        phis = [builder.create_phi([scalar], sources) for scalar in scalars]
        builder.loop_phis += phis
        return phis

    def _translate_rolled_loop(self, frame: _Frame, header: SpirvBlock, end: int, operands: list[list[Value]]) -> None:
        context, builder = self.context, self.context.builder
        preheader = builder.current
        state = builder.create_block(preheader)
        builder.terminate_block(preheader, "br", [], [state.block])
        sources = InstructionAttributes()
        sources.blocks = [preheader.block]
        indices = self._list_written_variables(frame.function.structured_order[header.index : end])
        for index in indices:
            context.variable_values[index] = self._create_loop_phis(context.variable_values[index], sources)
            start_instruction(context, header.terminator)
        operands = [self._create_loop_phis(scalars, sources) for scalars in operands]
        phis = [context.variable_values[index] for index in indices] + operands
        self.loop_depth += 1
        self._translate_block(frame, header, operands)
        self._translate_range(frame, header.index + 1, end)
        self.loop_depth -= 1
        for edge in self.pending.pop(header.id, []):
            if find_common_dominator(state, edge.source) is not state:
                raise SpirvError(f"the loop at %{header.id} has a second entry")
            connect_edge(context, edge, state)
            sources.blocks.append(edge.source.block)
            if edge.source.terminator and header.merge and header.merge.words[3] & spv.LoopControlDontUnroll:
                edge.source.terminator.metadata = {"llvm.loop": MetadataNode([MetadataNode([UNROLL_DISABLE])])}
            incoming = [edge.variable_values[index] for index in indices] + edge.operands
            for targets, scalars in zip(phis, incoming, strict=True):
                for phi, scalar in zip(targets, scalars, strict=True):
                    phi.args.append(scalar)
