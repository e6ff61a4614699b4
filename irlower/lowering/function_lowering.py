"""Lowering of a function's arguments, blocks, phis and return values."""

from typing import Final, final

from irlower.graph import cfg
from irlower.graph.nodes import Block, Graph, Node, add_edge
from irlower.graph.opcodes import get_operation
from irlower.ir import module, types
from irlower.ir.module import Value
from irlower.lowering import abi, arithmetic
from irlower.lowering.abi import ArgumentLayout, ValueAssignment
from irlower.lowering.instruction_lowering import (
    get_direct_operation_cache,
    has_side_effects,
    lower_instruction,
    try_lower_directly,
)
from irlower.lowering.intrinsics import get_argument_node
from irlower.lowering.value_map import LoweringContext
from irlower.target import processors
from irlower.target.attributes import check_attributes
from irlower.target.subtarget import Target

_NON_WRITING_PREFIXES: Final[tuple[str, ...]] = (
    "br", "ret", "switch", "unreachable", "asm", "llvm.amdgcn.exp", "llvm.amdgcn.kill", "llvm.amdgcn.wqm.demote",
    "llvm.lifetime.",
)  # fmt: skip


@final
class LoweredFunction:
    def __init__(self, context: LoweringContext, layout: ArgumentLayout) -> None:
        self.context = context
        self.graph = context.graph
        self.layout = layout


def lower_function(
    ir_module: module.Module, function: module.Function, target: Target, *, optimize: bool
) -> LoweredFunction:
    """Lower `function` to a graph with one return, two-way branches and no unreachable blocks."""
    check_attributes(function.attributes, target.processor.name)
    context = LoweringContext(ir_module, function, Graph(function.name), target, lower_instruction, optimize=optimize)
    return LoweredFunction(context, FunctionLowering(context).lower_function())


def create_context_for_graph(graph: Graph, target: Target) -> LoweringContext:
    """Return the context that the passes need for a parsed `graph`, which has no IR."""
    function = module.Function(graph.name, "amdgpu_ps", types.VOID_TYPE)
    return LoweringContext(module.Module(), function, graph, target, lower_instruction, optimize=True)


@final
class FunctionLowering:
    def __init__(self, context: LoweringContext) -> None:
        self.context = context
        self.blocks = [Block(block.name) for block in context.function.blocks]
        self.phis: list[tuple[Value, Block, list[Node]]] = []
        # Maps each branching block to (its IR block, the block that gets its phi operands' nodes).
        self.edge_sources: dict[Block, tuple[module.Block, Block]] = {}
        self.returns: list[tuple[Block, list[Node]]] = []
        self.result_layout = abi.assign_return_registers(context.function, context.target)

    def lower_function(self) -> ArgumentLayout:
        context = self.context
        order = self._order_blocks()
        effects = [value for block in order for value in block.values if has_side_effects(value)]
        context.may_clobber_global_memory = any(_may_change_global_memory(value) for value in effects)
        context.has_flat_scratch_pointer = any(_has_flat_pointer_operand(effect) for effect in effects) and any(
            value.op == "addrspacecast" and value.args[0].type.scalar_type.address_space == types.SCRATCH
            for block in order
            for value in block.values
        )
        is_live = _find_live_values(context.function, effects)
        layout = abi.assign_argument_registers(context.function, context.target, is_live)
        self._allocate_lds(order)
        context.builder.set_block(self.blocks[0])
        for value, pieces in zip(context.function.arguments, layout.arguments, strict=True):
            if is_live[value.number]:
                context.check_type(value.type)
                context.define_leaves(value, [self._lower_argument(piece) for piece in pieces])
                if value.flags & module.DEREFERENCEABLE:
                    context.dereferenceable_pointers.append(context.get_packed_value(value))
        for block in order:
            self._lower_block(block, is_live)
        self._add_phi_operands()
        self._unify_returns()
        return layout

    def _order_blocks(self) -> list[module.Block]:
        """Return the IR blocks in reverse postorder, and compute the dominators that CSE needs."""
        ir_blocks = self.context.function.blocks
        self.context.graph.blocks = self.blocks[:1]
        if len(ir_blocks) == 1:
            self.blocks[0].index = 0
            return ir_blocks
        ir_block_by_block = dict(zip(self.blocks, ir_blocks, strict=True))
        for block, ir_block in ir_block_by_block.items():
            block.succs = [self.blocks[successor.index] for successor in ir_block.successors]
        order = self.context.graph.blocks = cfg.compute_reverse_postorder(self.blocks)
        for block in order:
            for successor in block.succs:
                successor.preds.append(block)
        cfg.compute_dominators(order)
        for block in order:
            block.preds, block.succs = [], []
        return [ir_block_by_block[block] for block in order]

    def _allocate_lds(self, order: list[module.Block]) -> None:
        context = self.context
        variables = context.module.variables
        has_variables = any(variable.address_space == types.LDS for variable in variables.values())
        if not has_variables and "amdgpu-lds-size" not in context.function.attributes:
            return
        referenced_names = set()
        worklist = [value for block in order for value in block.values]
        while worklist:
            value = worklist.pop()
            referenced_names.add(value.name)
            worklist += [arg for arg in value.args if arg.number < 0]
        used_names = [
            variable.name
            for variable in variables.values()
            if variable.address_space == types.LDS and variable.name in referenced_names
        ]
        context.lds_addresses, context.graph.lds_size = abi.allocate_lds(context.module, used_names, context.function)
        max_lds_size = 32768 if context.target.generation == processors.GFX6 else 65536
        if context.graph.lds_size > max_lds_size:
            raise context.make_unsupported_error(
                f"{context.graph.lds_size} bytes of LDS", [f"the limit is {max_lds_size}"]
            )

    def _lower_argument(self, piece: ValueAssignment) -> Node:
        context = self.context
        type = piece.type
        is_tuple = piece.packing == abi.PACK_BITS and piece.register_count in (2, 4, 8)
        if is_tuple and piece.in_sgprs and piece.first_register % min(piece.register_count, 4) == 0:
            return get_argument_node(context, piece.first_register, 32 * piece.register_count, in_sgprs=True)
        dwords = [get_argument_node(context, register, in_sgprs=piece.in_sgprs) for register in piece.registers]
        if piece.packing == abi.PACK_BITS:
            return context.truncate_integer(context.builder.build_tuple(dwords), type.bits)
        if piece.packing == abi.PACK_F16_AS_F32:
            return context.pack_elements(
                [context.builder.build_op("fptrunc.f16.f32", [dword]) for dword in dwords], type
            )
        return context.pack_elements([context.truncate_integer(dword, type.scalar_type.bits) for dword in dwords], type)

    def _lower_return_value(self, piece: ValueAssignment, packed_value: Node) -> list[Node]:
        context = self.context
        extension = context.function.result_extension
        if extension and piece.type.kind == types.INTEGER:
            return context.builder.split_dwords(
                context.extend_integer(
                    packed_value, piece.type.bits, 32 * piece.register_count, is_signed=extension == "signext"
                )
            )
        if piece.packing == abi.PACK_BITS:
            by_register = dict(zip(piece.registers, context.builder.split_dwords(packed_value), strict=True))
            return [by_register[register] for register in sorted(by_register)]
        elements = context.unpack_elements(packed_value, piece.type)
        if piece.packing == abi.PACK_F16_AS_F32:
            return [context.builder.build_op("fpext.f32.f16", [element]) for element in elements]
        return [
            context.extend_integer(element, 1, 32, is_signed=False)
            if element.bits == 1
            else context.builder.extract_dword(element, 0)
            for element in elements
        ]

    def _lower_block(self, ir_block: module.Block, is_live: list[bool]) -> None:
        context = self.context
        builder = context.builder
        block = self.blocks[ir_block.index]
        builder.set_block(block)
        operation_cache = get_direct_operation_cache(context.target)
        terminator = ir_block.values[-1]
        for value in ir_block.values:
            if not is_live[value.number] or value is terminator:
                continue
            builder.origin = value.position
            if value.op == "phi":
                context.check_type(value.type)
                phis = [builder.create_phi(block, bits) for bits in context.get_register_part_widths(value.type)]
                self.phis.append((value, block, phis))
                context.define_register_parts(value, phis)
            elif not try_lower_directly(context, value, operation_cache):
                lower_instruction(context, value)
                context.graph.check_node_count(value.position)
        builder.origin = terminator.position
        self._lower_terminator(ir_block, terminator)

    def _lower_terminator(self, ir_block: module.Block, value: Value) -> None:
        context = self.context
        block = context.builder.block
        if value.op == "ret" or value.op == "unreachable":
            self.returns.append((block, self._lower_return_operands(value)))
            return
        if value.op != "br" and value.op != "switch":
            raise context.make_unsupported_error(f"the instruction '{value.op}'")
        if _forbids_unrolling(value.metadata.get("llvm.loop")):
            context.rolled_branches.add(value.position)
        targets, builder = value.details.blocks, context.builder
        default_target = targets[0] if value.op == "switch" else targets[-1]
        cases_by_target: dict[module.Block, list[Value]] = {}
        for case, target in zip(value.args, targets, strict=False):
            if target is not default_target:
                cases_by_target.setdefault(target, []).append(case)
        insertion_block, enable_cse = block, builder.enable_cse
        selector = context.get_packed_value(value.args[0]) if cases_by_target else None
        for index, (target, cases) in enumerate(cases_by_target.items()):
            if index:
                # Each test of a switch gets its own block, so that only one condition is live at a time.
                context.graph.blocks.append(Block(ir_block.name))
                add_edge(block, context.graph.blocks[-1])
                block = context.graph.blocks[-1]
                builder.set_block(block)
                builder.enable_cse = False  # the dominator tree does not contain this block
            assert selector is not None
            block.condition = selector if value.op == "br" else self._build_case_condition(selector, cases)
            block.branch_origin = value.position
            add_edge(block, self.blocks[target.index])
            self.edge_sources[block] = (ir_block, insertion_block)
        builder.enable_cse = enable_cse
        block.branch_origin = value.position
        add_edge(block, self.blocks[default_target.index])
        self.edge_sources[block] = (ir_block, insertion_block)

    def _build_case_condition(self, selector: Node, cases: list[Value]) -> Node:
        """Return the condition that `selector` equals one of `cases`."""
        context = self.context
        condition: Node | None = None
        for case in cases:
            operands = [selector, context.get_packed_value(case)]
            is_equal = arithmetic.lower_scalar_operation(context, "icmp.eq", types.I1, [case.type] * 2, operands, 0)
            condition = is_equal if condition is None else context.builder.build_int_op("or", condition, is_equal)
        assert condition is not None
        return condition

    def _lower_return_operands(self, terminator: Value) -> list[Node]:
        """Return the dwords that `terminator` passes to the epilog, SGPRs first."""
        if not terminator.args:
            return [
                self.context.builder.create_undef(32)
                for piece in self.result_layout
                for _ in range(piece.register_count)
            ]
        sgprs: list[Node] = []
        vgprs: list[Node] = []
        for piece, packed_value in zip(self.result_layout, self.context.get_leaves(terminator.args[0]), strict=True):
            (sgprs if piece.in_sgprs else vgprs).extend(self._lower_return_value(piece, packed_value))
        return sgprs + vgprs

    def _add_phi_operands(self) -> None:
        context = self.context
        for value, block, phis in self.phis:
            incoming = dict(zip(value.details.blocks, value.args, strict=True))
            context.builder.origin = value.position
            for pred in block.preds:
                ir_block, insertion_block = self.edge_sources[pred]
                context.builder.set_block(insertion_block)
                for phi, part in zip(phis, context.get_register_parts(incoming[ir_block]), strict=True):
                    phi.args.append(part)

    def _add_infinite_loop_exits(self) -> None:
        """Add a never-taken exit to each infinite loop, which lanes leave only by being killed.
        That orders the loop before the return block, so that the wave executes it.
        """
        context = self.context
        reaches_return = {block for block, _ in self.returns}
        worklist = list(reaches_return)
        while worklist:
            new_preds = [pred for pred in worklist.pop().preds if pred not in reaches_return]
            reaches_return.update(new_preds)
            worklist += new_preds
        if len(reaches_return) == len(context.graph.blocks):
            return
        for block in cfg.compute_reverse_postorder(context.graph.blocks):
            for index, target in enumerate(block.succs if block not in reaches_return else []):
                if 0 <= target.index <= block.index:
                    exiting_block, exit_block = Block(""), Block("")
                    context.graph.blocks += [exiting_block, exit_block]
                    block.succs[index] = target.preds[target.preds.index(block)] = exiting_block
                    exiting_block.preds, exiting_block.succs = [block], [target]
                    add_edge(exiting_block, exit_block)
                    exiting_block.condition = context.builder.create_uninserted(get_operation("always"), [], 1)
                    exiting_block.condition.block = exiting_block
                    exiting_block.nodes.append(exiting_block.condition)
                    self.returns.append((exit_block, [context.builder.create_undef(32) for _ in self.returns[0][1]]))

    def _unify_returns(self) -> None:
        """Merge all `ret` and `unreachable` blocks into a single return block."""
        context = self.context
        if not self.returns:
            return
        self._add_infinite_loop_exits()
        return_block, values = self.returns[0]
        if len(self.returns) > 1:
            return_block = Block("")
            context.graph.blocks.append(return_block)
            values = [context.builder.create_phi(return_block, 32) for _ in values]
            for block, return_values in self.returns:
                add_edge(block, return_block)
                for phi, dword in zip(values, return_values, strict=True):
                    phi.args.append(dword)
        context.builder.set_block(return_block)
        context.builder.origin = max(
            [ir_block.values[-1].position for ir_block in context.function.blocks if not ir_block.successors]
        )
        context.builder.create_with_width(
            "return", values, 0, sum([piece.register_count for piece in self.result_layout if piece.in_sgprs])
        )


def _forbids_unrolling(loop_id: module.MetadataNode | None) -> bool:
    return loop_id is not None and any(
        isinstance(hint, module.MetadataNode) and hint.operands == [module.UNROLL_DISABLE] for hint in loop_id.operands
    )


def _has_flat_pointer_operand(effect: Value) -> bool:
    return any(arg.type.kind == types.POINTER and not arg.type.address_space for arg in effect.args)


def _may_change_global_memory(effect: Value) -> bool:
    """Whether `effect` may change global memory. Fences and barriers expose other waves' stores."""
    if effect.op == "store":
        return effect.args[1].type.address_space not in (types.LDS, types.SCRATCH)
    return not effect.op.startswith(_NON_WRITING_PREFIXES)


def _find_live_values(function: module.Function, effects: list[Value]) -> list[bool]:
    """Mark, by value number, what `effects` depend on. Dead arguments get no registers."""
    is_live = [False] * (function.value_count + 1)
    worklist = effects.copy()
    for value in worklist:
        is_live[value.number] = True
    while worklist:
        for arg in worklist.pop().args:
            if not is_live[arg.number] and arg.number >= 0:
                is_live[arg.number] = True
                worklist.append(arg)
    return is_live
