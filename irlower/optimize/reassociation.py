"""Reassociates float products with a common factor, so that it is multiplied only once.

A vector times a scalar, `v[i] * s`, takes a multiplication for each component. If these products
are only multiplied again, `s` can be applied elsewhere:

    (v[i] * s) * t      becomes    v[i] * (s * t)
    dot(v * s, w)       becomes    dot(v, w) * s

The pass does so where that takes fewer multiplications, and every node involved has `reassoc`.
"""

from typing import Final, final

from irlower.graph.builder import GraphBuilder
from irlower.graph.nodes import Block, Node
from irlower.graph.opcodes import get_operation
from irlower.ir.module import NINF, NNAN, NSZ, REASSOC
from irlower.lowering.value_map import LoweringContext
from irlower.optimize.dce import eliminate_dead_nodes
from irlower.optimize.node_inserter import mutate_node

_MULTIPLY: Final = "fmul.f32"
_MULTIPLY_ADD: Final = "fmuladd.f32"
_NEGATE: Final = "fneg.f32"
_REQUIRED_FLAGS: Final = REASSOC | NSZ
_MAX_USE_COUNT: Final = 32  # of a shared factor; keeps the pass linear


def reassociate_products(context: LoweringContext) -> None:
    reassociator = _Reassociator(context.builder)
    for block in context.graph.blocks:
        for node in block.nodes:
            is_permitted = node.flags & _REQUIRED_FLAGS == _REQUIRED_FLAGS
            if (is_permitted and node.op in (_MULTIPLY, _MULTIPLY_ADD)) or node.op == _NEGATE:
                for arg in node.args:
                    reassociator.users.setdefault(arg, []).append(node)
    reassociator.factors = [node for node, users in reassociator.users.items() if len(users) > 1]
    for factor in reassociator.factors:
        reassociator.try_moving_factor(factor)
    if reassociator.new_nodes:
        for block in context.graph.blocks:
            _insert_new_nodes(block, reassociator.new_nodes)
        eliminate_dead_nodes(context.graph)


def _insert_new_nodes(block: Block, new_nodes: set[Node]) -> None:
    """Insert each of `new_nodes` that `block` uses before its first user, and remove it from the set."""
    stack, block.nodes = block.nodes[::-1], []
    while stack:
        for arg in stack[-1].args:
            if arg in new_nodes:
                new_nodes.remove(arg)
                stack.append(arg)
                break
        else:
            block.nodes.append(stack.pop())


def _strip_negation(node: Node) -> Node:
    return node.args[0] if node.op == _NEGATE else node


def _get_other_factor(user: Node, factor: Node) -> Node:
    return user.args[1 if user.args[0] is factor else 0]


@final
class _Reassociator:
    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self.users: dict[Node, list[Node]] = {}  # only those that this pass may rewrite
        self.factors: list[Node] = []  # the worklist
        self.new_nodes: set[Node] = set()

    def try_moving_factor(self, factor: Node) -> None:
        if factor.use_count > _MAX_USE_COUNT:
            return
        candidates = [user for user in self.users[factor] if user.op == _MULTIPLY]
        if len(candidates) < 2:
            return
        products: list[Node] = []
        other_factors: dict[Node, Node] = {}  # for each user of a product
        for product in candidates:
            unscaled = _get_other_factor(product, factor)
            uses: dict[Node, Node] = {}
            if unscaled is factor or _strip_negation(unscaled) in candidates:
                continue
            if self._collect_uses(product, factor, candidates, uses):
                products.append(product)
                other_factors.update(uses)
        if not products:
            return
        sums = self._take_dot_products(other_factors)
        merged_factors = {(other, user.block) for user, other in other_factors.items()}
        if len(sums) + len(merged_factors) < len(products):
            self._move_factor(factor, products, other_factors, sums)

    def _collect_uses(self, product: Node, factor: Node, candidates: list[Node], uses: dict[Node, Node]) -> bool:
        """Add the users of `product` to `uses`. Return whether all of them use it as a factor, once."""
        users = self.users.get(product)
        if users is None or len(users) != product.use_count:
            return False
        for user in users:
            if user.block.loop is not product.block.loop:
                return False
            if user.op == _NEGATE:
                if product.op == _NEGATE or not self._collect_uses(user, factor, candidates, uses):
                    return False
                continue
            other = uses[user] = _get_other_factor(user, product)
            if user.op == _MULTIPLY_ADD and user.args[2] is product:
                return False
            if _strip_negation(other) in candidates or other.op == "const" == factor.op:
                return False
        return True

    def _take_dot_products(self, uses: dict[Node, Node]) -> list[Node]:
        """Remove from `uses` each chain in which every term is scaled. Return the last node of each."""
        sums = []
        for first in [user for user in uses if user.op == _MULTIPLY]:
            last = first
            while last.use_count == 1 and self.users.get(last):
                user = self.users[last][0]
                if user not in uses or user.op != _MULTIPLY_ADD or user.args[2] is not last:
                    break
                del uses[last]
                last = user
            if last is not first:
                del uses[last]
                sums.append(last)
        return sums

    def _move_factor(self, factor: Node, products: list[Node], uses: dict[Node, Node], sums: list[Node]) -> None:
        merged_factors: dict[tuple[Node, Block], Node] = {}
        for user, other in uses.items():
            if (other, user.block) not in merged_factors:
                merged_factors[other, user.block] = self._create_node(_MULTIPLY, [other, factor], user)
            self._replace_operand(user, other, merged_factors[other, user.block])
        for product in products:
            for user in self.users[product].copy():
                self._replace_operand(user, product, _get_other_factor(product, factor))
            self._remove_uses(product)
        for total in sums:
            self._remove_uses(total)
            mutate_node(total, _MULTIPLY, [self._create_node(total.op, total.args, total), factor], 0)
            self._add_uses(total)
        self.factors += merged_factors.values()

    def _create_node(self, op: str, args: list[Node], user: Node) -> Node:
        self.builder.block, self.builder.origin = user.block, user.origin
        node = self.builder.create_uninserted(get_operation(op), args, 32)
        node.flags = user.flags & ~(NNAN | NINF)  # the new intermediate result may overflow
        self.new_nodes.add(node)
        self._add_uses(node)
        return node

    def _replace_operand(self, user: Node, old: Node, new: Node) -> None:
        self._remove_uses(user)
        user.args[user.args.index(old)] = new
        self._add_uses(user)

    def _add_uses(self, user: Node) -> None:
        for arg in user.args:
            self.users.setdefault(arg, []).append(user)
            arg.use_count += 1

    def _remove_uses(self, user: Node) -> None:
        for arg in user.args:
            self.users[arg].remove(user)
            arg.use_count -= 1
