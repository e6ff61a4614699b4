"""Selects the instructions of one function, in three steps.

1. `match_nodes` visits operands before their users. It applies the rewrite rules that expand a node
   with no instruction, collects the tiles of every other node, and assigns its register bank.
2. `cover_graph` chooses one tile for each node, and finds the nodes that no other tile covers.
3. `emit_block` emits the instructions of those tiles in program order.
"""

from collections.abc import Callable
from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.graph import opcodes
from irlower.graph.encodings import ADDRESS_FIELDS
from irlower.graph.exec_info import NO_BLOCK_INDEX
from irlower.graph.node_tables import NodeMap, NodeSet
from irlower.graph.nodes import Block, Node, resolve_replacement
from irlower.ir import module
from irlower.isel import custom_selection, register_banks
from irlower.isel.covering import CostModel, can_compete, find_needed_nodes, find_single_use_operands
from irlower.isel.emitter import Emitter, make_number_modifier
from irlower.isel.match import FROM_USER, REWRITES, Match
from irlower.isel.predicates import LOAD_TRAITS
from irlower.isel.rewriter import Rewriter, RuleTables, add_uses
from irlower.isel.trace import SelectionTrace
from irlower.lowering.value_map import LoweringContext
from irlower.mir.function import Function
from irlower.mir.operands import OFF, Operand, make_constant, make_undefined
from irlower.options import Options
from irlower.target import processors

# The maximum number of address operands of an image sample, by GFX level.
_MAX_ADDRESS_OPERANDS: Final = (1, 1, 1, 1, 5, 13, 5, 5, 4)

type EmitFunctions = dict[str, Callable[[Selector, Node, int], None]]


class CannotSelectError(Exception):
    """No rule matches `node`. It is unmodified, so the tracing matcher can report why."""

    def __init__(self, node: Node, creating_rule: str) -> None:
        super().__init__(node.op)
        self.node = node
        self.creating_rule = creating_rule  # the rule whose right side created `node`, if any


@final
class Selector(Rewriter):
    def __init__(
        self,
        context: LoweringContext,
        options: Options,
        tables: RuleTables,
        trace: SelectionTrace | None,
        function: Function,
        emit_functions: EmitFunctions,
    ) -> None:
        super().__init__(context, options, tables, trace)
        self.emitter = Emitter(function)
        self.emit_functions = emit_functions
        self.finds_all_tiles = self.is_optimal or self.is_tracing
        self.cost_model = CostModel(self.target, self.tiles, self.vector_nodes)
        self.nsa_threshold = 0  # an image instruction with fewer address dwords takes them in consecutive VGPRs
        self.symbols: list[tuple[str, bool]] = []  # (name, is external)
        self._block_nodes: list[list[Node]] = []  # by block index, after the rewrites
        self._multi_tile_nodes: list[Node] = []  # those with competing tiles
        self._needed_nodes = NodeSet(0)
        self._operands: NodeMap[Operand] = NodeMap(self.graph.node_count)
        self.trace.results = self._operands
        self._emitted_at_user: dict[Node, Operand] = {}  # these are available only in the current block

    def match_nodes(self) -> None:
        self.reserve_user_patterns()
        exec_infos = self.graph.exec_infos
        has_kill = any(exec_info.has_kill for exec_info in exec_infos)
        is_after_kill = False
        for block in self.graph.blocks:
            may_follow_kill = is_after_kill or (has_kill and block.loop is not None)
            self.has_full_quads = exec_infos[block.index].skip_target == NO_BLOCK_INDEX and not may_follow_kill
            self.builder.clear_cse_map()
            for phi in block.phis:
                register_banks.assign_phi_bank(phi, self.vector_nodes)
            output: list[Node] = []
            for node in block.nodes:
                self.rewrite_node(node, output)
                self.graph.check_node_count(node.origin)
                if node.traits & opcodes.KILLS_LANES:
                    self.has_full_quads, is_after_kill = False, True
                    self.builder.clear_cse_map()
            self._block_nodes.append(output)
        self.has_full_quads = False

    def find_rewrite(self, node: Node, is_changed: bool) -> Match | None:
        """Return the rewrite to apply to `node`. If there is none, record its tiles and its bank."""
        register_banks.assign_bank_from_operands(node, self.vector_nodes)
        if node.traits & (opcodes.BUILTIN | opcodes.OPERAND_GROUP):
            self.tiles[node] = Match("", 0, 0, "", node.args)
            return None
        # The combine pass has seen every other node as it is.
        is_unseen = is_changed or node.number >= self.graph.combined_node_count
        if (is_unseen or self.tables.user_matchers) and node.op in self.tables.combine_matchers:
            match = super().find_rewrite(node, is_changed)
            if match is not None:
                return match
        match = self.find_match(self.tables.lowering_matchers, node)
        if match is None:
            raise CannotSelectError(node, self.rule if self.rewrite_depth else "")
        if match.traits & REWRITES:
            return match
        self.tiles[node] = match
        if not node.divergent:
            register_banks.assign_bank_from_tile(node, match, self.vector_nodes)
        for competitor in match.competitors:
            if can_compete(competitor, match):
                self._multi_tile_nodes.append(node)
                break
        if self.is_tracing:
            self.trace.record_match(match)
        return None

    def is_matched_by_user(self, node: Node) -> bool:
        match = self.find_match(self.tables.lowering_matchers, node) if node.op in self.tables.user_matchers else None
        return match is not None and bool(match.traits & FROM_USER)

    def cover_graph(self) -> None:
        relevant_nodes = find_single_use_operands(self._multi_tile_nodes)
        for nodes in self._block_nodes if relevant_nodes else []:
            for node in nodes:
                if node in relevant_nodes:
                    self.cost_model.compute_costs(node, chooses_cheapest=self.is_optimal)
        self._needed_nodes = find_needed_nodes(self.graph, self._block_nodes, self.tiles)
        if self.is_tracing:
            self.trace.record_cover(self.tiles)

    def emit_block(self, block: Block) -> None:
        self.builder.clear_cse_map()
        for node in self._block_nodes[block.index]:
            if node in self._needed_nodes and not node.traits & opcodes.OPERAND_GROUP:
                self._emit_node(node)
                if node.traits & opcodes.KILLS_LANES:
                    self.builder.clear_cse_map()
        self._emitted_at_user.clear()

    def _emit_node(self, node: Node) -> None:
        emitter = self.emitter
        tile = self.tiles[node]
        self._set_root(node)
        if self.is_tracing:
            self.trace.begin_emission(node, len(emitter.insts))
        if tile.rule:
            outer_user_rule = self.user_rule
            self.begin_rule(node, tile)
            self.emit_functions[node.op](self, node, tile.case)
            self.user_rule = outer_user_rule
        else:
            operands = [self.get_operand(arg) for arg in node.args]
            self.define_result(custom_selection.select_builtin(emitter, node, operands, self.symbols))
        if self.is_tracing:
            self.trace.end_emission(emitter.insts)

    def _set_root(self, node: Node) -> None:
        emitter = self.emitter
        self.root = node
        emitter.origin = node.origin
        emitter.result_bits = node.bits
        emitter.is_convergent = bool(node.traits & opcodes.CONVERGENT)
        emitter.has_side_effects = bool(node.traits & opcodes.SIDE_EFFECTS)
        emitter.is_result_used = node.use_count > 0

    def get_operand(self, node: Node) -> Operand:
        operand = self._operands.get(node)
        if operand is not None:
            return operand
        if node.opcode == opcodes.CONST:
            if node.bits == 1:
                return make_constant(-node.value, self.emitter.function.mask_size)
            return make_constant(node.value, node.bits >> 4)
        if node.op == "undef":
            return make_undefined(node.bits >> 4 or self.emitter.function.mask_size)
        return OFF if node.op == "off" else self._emit_at_user(node)

    def _emit_at_user(self, node: Node) -> Operand:
        """Emit a `node` that is not in the cover: one that the user's rule has just built, or its operand."""
        root, reason, rule = self.root, self.emitter.reason, self.rule
        if node.traits & opcodes.OPERAND_GROUP:
            raise UnsupportedError(f"{reason} uses {node.op} as a value", root.origin)
        if node not in self._emitted_at_user:
            self.rewrite_depth += 1
            self._emit_node(node)
            self.rewrite_depth -= 1
            self._emitted_at_user[node] = self._operands[node]
            self._operands[node] = None
            self.rule = rule
            self.emitter.set_reason(reason, rule=rule)
            self._set_root(root)
        return self._emitted_at_user[node]

    def select_new_node(self, name: str, args: list[Node]) -> Node:
        """Build and match the operation `name` for the right side of the tile being emitted."""
        root = self.root
        node = self.build_node(name, args)
        new_nodes = self.take_new_nodes()
        add_uses(node, 1, [])
        output: list[Node] = []
        self.rewrite_new_nodes(new_nodes, output)
        self.root = root
        for new_node in output:
            if new_node.traits & opcodes.NOT_MOVABLE:
                self._emit_at_user(new_node)
        return resolve_replacement(node)

    def bind_operand(self, node: Node, operand: Operand) -> None:
        self._operands[node] = operand
        if operand.in_vgprs and not node.divergent:
            self.emitter.uniform_vgprs.add(operand)

    def define_result(self, operand: Operand) -> None:
        """Complete a rule by binding the root to `operand`."""
        node = self.root
        size = node.bits >> 4
        if operand.mods or (operand.size < size and operand is not OFF):
            raise UnsupportedError(
                f"the result of {self.emitter.reason} is not a plain {node.bits}-bit value", node.origin
            )
        if size and operand.size > size:
            operand = operand.get_subregister(0, size)
        elif node.used_dwords > 0 and self.optimize and node.traits & LOAD_TRAITS:
            operand = custom_selection.split_tuple(self.emitter, operand)
        if size == 8 and node.flags & module.INVARIANT and self.optimize:
            load = self.emitter.function.definitions.get(operand.temp)
            if load is not None and load.op.name == "global_load_b128":
                self.emitter.table_loads.add(load)
        self.bind_operand(node, operand)

    def get_image_address_operands(self, address: Node) -> list[Operand]:
        """Return the address operands and then the modifiers for the image.address node `address`."""
        emitter = self.emitter
        dwords = [self.get_operand(arg) for arg in address.args]
        generation = self.target.generation
        max_operands = _MAX_ADDRESS_OPERANDS[generation]
        has_sampler = len(self.root.args) == 3 and self.root.traits & opcodes.READS_MEMORY
        if generation >= processors.GFX12 and not has_sampler and self.root.op != "image.msaa.load":
            max_operands += 1
        if generation < processors.GFX12 and (
            len(dwords) < self.nsa_threshold or not self.target.has_feature("image_nsa")
        ):
            max_operands = 1
        if len(dwords) > max_operands:  # from gfx11, the last operand can be a tuple of the rest
            separate_count = max_operands - 1 if generation >= processors.GFX11 else 0
            dwords[separate_count:] = [emitter.create_vector(dwords[separate_count:])]
        modifiers = [
            make_number_modifier(name, address.value >> first_bit & (1 << width) - 1)
            for name, first_bit, width in ADDRESS_FIELDS
        ]
        return dwords + modifiers
