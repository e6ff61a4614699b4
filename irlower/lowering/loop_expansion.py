"""Expansion of operations into loops, and builders for control flow inside an IR block."""

from collections.abc import Callable
from typing import Final, final

from irlower.graph.nodes import Block, Node, add_edge
from irlower.lowering.value_map import LoweringContext

# A phi's `value` if its loop is pure arithmetic, which may have to run in inactive lanes.
ARITHMETIC_LOOP: Final = 1


def _create_successor(context: LoweringContext, block: Block) -> Block:
    successor = Block(block.name)
    successor.dfs_in, successor.dfs_out = block.dfs_in, block.dfs_out
    context.graph.blocks.append(successor)
    add_edge(block, successor)
    return successor


def build_if_else(
    context: LoweringContext, condition: Node, if_true: Callable[[], list[Node]], if_false: Callable[[], list[Node]]
) -> list[Node]:
    """Build a diamond on `condition`, and return phis of the `if_true` and `if_false` results."""
    builder = context.builder
    branch_block = builder.block
    branch_block.condition, branch_block.branch_origin = condition, builder.origin
    end_blocks, results = [], []
    for build_side in (if_true, if_false):
        builder.set_block(_create_successor(context, branch_block))
        results.append(build_side())
        end_blocks.append(builder.block)
        builder.clear_cse_map()  # neither side dominates the blocks after it
    join = _create_successor(context, end_blocks[0])
    add_edge(end_blocks[1], join)
    builder.set_block(join)
    phis = [builder.create_phi(join, result.bits) for result in results[0]]
    for phi, *incoming in zip(phis, *results, strict=True):
        phi.args = incoming
    return phis


@final
class LoopBuilder:
    """Builds a loop. `variables` are header phis of `initial_values` and the back edge's values."""

    def __init__(self, context: LoweringContext, initial_values: list[Node], kind: int = 0) -> None:
        self._context = context
        self._header = _create_successor(self._context, context.builder.block)
        self._exit = self._header
        context.builder.set_block(self._header)
        self.variables = [context.builder.create_phi(self._header, value.bits) for value in initial_values]
        for variable, value in zip(self.variables, initial_values, strict=True):
            variable.args.append(value)
            variable.value = kind

    def continue_if(self, condition: Node) -> None:
        """Add the loop's only exit, taken if `condition` is false."""
        branch_block = self._context.builder.block
        branch_block.condition = condition
        branch_block.branch_origin = self._context.builder.origin
        self._context.builder.set_block(_create_successor(self._context, branch_block))
        self._exit = _create_successor(self._context, branch_block)

    def add_back_edge(self, values: list[Node]) -> None:
        builder = self._context.builder
        add_edge(builder.block, self._header)
        for variable, value in zip(self.variables, values, strict=True):
            variable.args.append(value)
        builder.clear_cse_map()  # the body after the exit test does not dominate the exit
        builder.set_block(self._exit)


def expand_frem(context: LoweringContext, x: Node, y: Node, type: str) -> Node:
    """Compute `x` frem `y` exactly, by long division of the significands, 12 bits per iteration."""
    builder = context.builder

    def build_op(family: str, *args: Node) -> Node:
        return builder.build_op(f"{family}.{type}" + (".i32" if family == "ldexp" else ""), list(args))

    zero = builder.get_constant(0, x.bits)
    infinity = builder.get_constant(0x7F800000 if type == "f32" else 0x7FF << 52, x.bits)
    dividend, divisor = build_op("fabs", x), build_op("fabs", y)
    divisor_fraction, divisor_exponent = (build_op("frexp.fraction", divisor), build_op("frexp.exponent", divisor))
    reciprocal = build_op("amdgcn.rcp", divisor_fraction)
    exponent_difference = builder.build_imm_op(
        "smax", builder.build_int_op("sub", build_op("frexp.exponent", dividend), divisor_exponent), 0
    )
    loop = LoopBuilder(context, [build_op("frexp.fraction", dividend), exponent_difference], ARITHMETIC_LOOP)
    remainder, exponent_difference = loop.variables
    shift = builder.build_imm_op("smin", exponent_difference, 12)
    remainder = build_op("ldexp", remainder, shift)
    quotient = build_op("roundeven", build_op("fmul", remainder, reciprocal))
    remainder = build_op("fma", build_op("fneg", quotient), divisor_fraction, remainder)
    remainder = builder.build_select(
        build_op("fcmp.olt", remainder, zero), build_op("fadd", remainder, divisor_fraction), remainder
    )
    exponent_difference = builder.build_int_op("sub", exponent_difference, shift)
    loop.continue_if(builder.build_imm_op("icmp.sgt", exponent_difference, 0))
    loop.add_back_edge([remainder, exponent_difference])
    result = build_op("copysign", build_op("ldexp", remainder, divisor_exponent), x)
    result = builder.build_select(build_op("fcmp.olt", dividend, divisor), x, result)
    is_defined = builder.build_int_op("and", build_op("fcmp.olt", dividend, infinity), build_op("fcmp.one", y, zero))
    return builder.build_select(is_defined, result, builder.get_constant(infinity.value | infinity.value >> 1, x.bits))


def expand_powi(context: LoweringContext, x: Node, exponent: Node, type: str) -> Node:
    """Compute `x` to the integer `exponent` by repeated squaring."""
    builder = context.builder
    one = builder.get_constant(0x3F800000 if type == "f32" else 0x3FF << 52, x.bits)
    product = one
    if exponent.op == "const":
        magnitude = min(exponent.value, (1 << 32) - exponent.value)
        for index in range(magnitude.bit_length()):
            if magnitude >> index & 1:
                product = x if product is one else builder.build_op(f"fmul.{type}", [product, x])
            x = builder.build_op(f"fmul.{type}", [x, x])
    else:
        loop = LoopBuilder(
            context, [one, x, builder.build_op("abs.i32", [exponent, builder.get_constant(0, 1)])], ARITHMETIC_LOOP
        )
        product, square, remaining_bits = loop.variables
        loop.continue_if(builder.build_imm_op("icmp.ne", remaining_bits, 0))
        next_product = builder.build_select(
            context.truncate_integer(remaining_bits, 1), builder.build_op(f"fmul.{type}", [product, square]), product
        )
        loop.add_back_edge(
            [
                next_product,
                builder.build_op(f"fmul.{type}", [square, square]),
                builder.build_imm_op("lshr", remaining_bits, 1),
            ]
        )
    is_negative = builder.build_imm_op("icmp.slt", exponent, 0)
    return builder.build_select(is_negative, builder.build_op(f"fdiv.{type}", [one, product]), product)
