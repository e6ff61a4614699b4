"""Node construction, with constant folding and common subexpression elimination (CSE)."""

from typing import Final, final

from irlower.graph import opcodes
from irlower.graph.constant_folding import evaluate_operation
from irlower.graph.nodes import Block, Graph, Node
from irlower.graph.opcodes import CONST, Operation, get_operation
from irlower.support.integers import combine_hash, fold_constants

_PACKS: Final = ("pack.i32.i16", "pack.i64.i32")
_LOW_HALVES: Final = ("low.i16.i32", "low.i32.i64")
_HIGH_HALVES: Final = ("high.i16.i32", "high.i32.i64")
_EXTENSIONS: Final = ("zext.i32.i16", "sext.i32.i16", "sext.i64.i32")


@final
class GraphBuilder:
    """Appends nodes to `block`, and sets their `origin` to its own."""

    def __init__(self, graph: Graph, block: Block, enable_cse: bool) -> None:
        self.graph = graph
        self.block = block
        self.origin = -1
        self.enable_cse = enable_cse
        self._cse_map: dict[int, Node] = {}
        self._epoch = 0  # loads and convergent operations are CSE'd only within one epoch

    def set_block(self, block: Block) -> None:
        self.block = block
        self._epoch = self.graph.node_count

    def clear_cse_map(self) -> None:
        """Exclude all existing nodes from CSE."""
        if self._cse_map:
            self._cse_map = {}

    def create_leaf(self, op: str, bits: int) -> Node:
        """Create a node that has no operands and belongs to no block."""
        node = Node(op, [], bits, self.graph.node_count, opcodes.LEAF_OPCODES[op])
        self.graph.node_count += 1
        return node

    def get_constant(self, value: int, bits: int = 32) -> Node:
        value &= 0xFFFFFFFF if bits == 32 else (1 << bits) - 1
        key = value << 7 | bits
        node = self.graph.constants.get(key)
        if node is None:
            node = self.graph.constants[key] = self.create_leaf("const", bits)
            node.value = value
        return node

    def create_undef(self, bits: int) -> Node:
        return self.create_leaf("undef", bits)

    def build_op(self, name: str, args: list[Node], flags: int = 0) -> Node:
        return self.build_operation(get_operation(name), args, flags)

    def build_int_op(self, family: str, a: Node, b: Node, flags: int = 0) -> Node:
        """Build the integer operation `family` at the width of `a`."""
        return self.build_op(f"{family}.i{a.bits}", [a, b], flags)

    def build_imm_op(self, family: str, a: Node, value: int, flags: int = 0) -> Node:
        return self.build_int_op(family, a, self.get_constant(value, a.bits), flags)

    def build_select(self, condition: Node, if_true: Node, if_false: Node) -> Node:
        return self.build_op(f"select.i{if_true.bits}", [condition, if_true, if_false])

    def build_not(self, condition: Node) -> Node:
        return self.build_imm_op("xor", condition, 1)

    def build_operation(self, op: Operation, args: list[Node], flags: int) -> Node:
        traits = op.traits
        if traits & opcodes.COMMUTATIVE and args[0].opcode == CONST:
            args[0], args[1] = args[1], args[0]  # canonical form: constant on the right
        if traits & opcodes.FOLDABLE:
            simplified = self.fold_operation(op, args)
            if simplified is not None:
                return simplified
        elif args and args[0].opcode == CONST and self.enable_cse and all(arg.op == "const" for arg in args):
            result = evaluate_operation(op, [arg.value for arg in args])
            if result is not None:
                return self.get_constant(result, op.bits)
        return self._get_or_create_node(op, args, op.bits, 0, flags)

    def create_with_width(self, name: str, args: list[Node], bits: int, value: int = 0) -> Node:
        """Build the operation `name`, whose result width is given by `bits`."""
        return self._get_or_create_node(get_operation(name), args, bits, value, 0)

    def append_node(self, op: Operation, args: list[Node], bits: int) -> Node:
        node = self.create_uninserted(op, args, bits)
        self.block.nodes.append(node)
        return node

    def create_phi(self, block: Block, bits: int) -> Node:
        node = self.create_uninserted(get_operation("phi"), [], bits)
        node.block = block
        block.phis.append(node)
        self.graph.has_stale_divergence = True
        return node

    def create_uninserted(self, op: Operation, args: list[Node], bits: int) -> Node:
        """Create a node for the current block. The caller must insert it."""
        node = Node(op.name, args, bits, self.graph.node_count, op.opcode)
        self.graph.node_count += 1
        traits = op.traits
        node.traits = traits
        node.origin = self.origin
        node.block = self.block
        if traits & opcodes.DIVERGENT:
            node.divergent = True
        elif not traits & opcodes.UNIFORM:
            for arg in args:
                if arg.divergent:
                    node.divergent = True
                    break
        if traits & opcodes.SIDE_EFFECTS:
            self._epoch = node.number
        return node

    def _get_or_create_node(self, op: Operation, args: list[Node], bits: int, value: int, flags: int) -> Node:
        enable_cse = self.enable_cse and not op.traits & opcodes.SIDE_EFFECTS
        key = 0
        if enable_cse:
            key = combine_hash(op.opcode, value)
            for arg in args:
                key = combine_hash(key, arg.number)
            existing_node = self._cse_map.get(key)
            if existing_node is not None and self._can_reuse(existing_node, op, args, bits, value):
                existing_node.flags &= flags
                return existing_node
        node = self.append_node(op, args, bits)
        node.value = value
        node.flags = flags
        if enable_cse:
            self._cse_map[key] = node
        return node

    def _can_reuse(self, existing_node: Node, op: Operation, args: list[Node], bits: int, value: int) -> bool:
        if (
            existing_node.opcode != op.opcode
            or existing_node.bits != bits
            or existing_node.value != value
            or existing_node.args != args
        ):
            return False
        if existing_node.traits & opcodes.NOT_MOVABLE:
            return existing_node.number >= self._epoch and not existing_node.traits & opcodes.SIDE_EFFECTS
        return existing_node.block.dominates(self.block)

    def build_tuple(self, dwords: list[Node]) -> Node:
        if len(dwords) <= 2:
            return dwords[0] if len(dwords) == 1 else self.build_op("pack.i64.i32", dwords)
        if dwords[0].op == "extract" and dwords[0].args[0].bits == 32 * len(dwords):
            vector = dwords[0].args[0]
            if all(
                part.op == "extract" and part.args[0] is vector and part.value == index
                for index, part in enumerate(dwords)
            ):
                return vector
        return self.create_with_width("tuple", dwords, 32 * len(dwords))

    def extract_dword(self, vector: Node, index: int) -> Node:
        if vector.bits <= 32:
            return self.build_op("widen.i32.i16", [vector]) if vector.bits == 16 else vector
        if vector.bits == 64:
            return self.build_op("high.i32.i64" if index else "low.i32.i64", [vector])
        if vector.op == "tuple":
            return vector.args[index]
        return self.create_undef(32) if vector.op == "undef" else self.create_with_width("extract", [vector], 32, index)

    def split_dwords(self, vector: Node) -> list[Node]:
        return [self.extract_dword(vector, index) for index in range((vector.bits + 31) // 32)]

    def fold_operation(self, op: Operation, args: list[Node]) -> Node | None:
        """Fold constants, and look through the moves that legalization makes. Algebra is in patterns/combine/."""
        first, last = args[0], args[-1]
        if first.opcode == CONST and last.opcode == CONST and op.family != "select":
            return self.get_constant(fold_constants(op.family, first.value, last.value, first.bits), op.bits)
        return self._fold_move(op, first, last) if op.traits & opcodes.ZERO_COST else None

    def _fold_move(self, op: Operation, first: Node, last: Node) -> Node | None:
        family = op.family
        if first.op == "undef" and last.op == "undef":
            return self.create_undef(op.bits)
        if family == "fneg" or family == "fabs":
            return None
        if family == "low" or family == "high":
            if first.op in _PACKS or (first.op == "widen.i32.i16" and family == "low"):
                return first.args[0 if family == "low" else 1]
            if family == "low" and first.op in _EXTENSIONS:
                return first.args[0]
            return self.create_undef(16) if first.op == "widen.i32.i16" else None
        # pack(low(x), high(x)) and widen(low(x)) fold to x.
        if first.op not in _LOW_HALVES or first.args[0].bits != op.bits:
            return None
        vector = first.args[0]
        is_repack = last.op in _HIGH_HALVES and last.args[0] is vector
        return vector if is_repack or family == "widen" or last.op == "undef" else None
