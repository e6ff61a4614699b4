"""Lowering of inline assembly: each instruction becomes one node, which no rule rewrites."""

from irlower.graph.encodings import ANY_SGPR, ANY_VGPR, IMMEDIATE, MODIFIER_SHIFT, encode_inline_instruction
from irlower.graph.nodes import Node
from irlower.ir.inline_assembly import AssemblyOperation, Constant, Register, parse_inline_assembly
from irlower.ir.module import VOLATILE, Value
from irlower.lowering.value_map import LoweringContext
from irlower.mc.instruction_parser import AssemblySyntaxError, parse_operand
from irlower.mc.operands import ABS, NEG
from irlower.target import instructions as isa

_CLASS_CONSTRAINTS = {"v": ANY_VGPR, "s": ANY_SGPR, "i": IMMEDIATE, "n": IMMEDIATE}


def lower_inline_assembly(context: LoweringContext, call: Value) -> None:
    try:
        assembly = parse_inline_assembly(call, context.target)
        nodes = [_lower_input(context, *pair) for pair in zip(call.args, assembly.inputs, strict=True)]
    except AssemblySyntaxError as error:
        construct = f'the inline assembly {call.details.text[:60]!r} ("{call.details.constraints}")'
        raise context.make_unsupported_error(construct, [str(error)]) from None
    if not assembly.operations:  # a comment, such as "; use $0"
        for node, register in zip(nodes, assembly.inputs, strict=True):
            _keep_live(context, node, _encode_constraint(register))
    for operation in assembly.operations:
        nodes.append(_lower_operation(context, operation, nodes))
        if call.flags & VOLATILE:
            _keep_live(context, nodes[-1], IMMEDIATE)
    for nop_operand in assembly.nop_operands:
        context.builder.create_with_width("inline.nop", [], 0, nop_operand)
    if assembly.outputs:
        context.define_leaves(call, [nodes[number] for number in assembly.outputs])


def _lower_input(context: LoweringContext, arg: Value, register: Register) -> Node:
    node, letter = context.get_packed_value(arg), register.name[0]
    if node.op == "const" or letter == "v":
        return node
    if letter in "in":
        raise AssemblySyntaxError(f"the constraint '{letter}' needs a constant")
    return context.builder.build_op("amdgcn.readfirstlane.i32", [node])


def _lower_operation(context: LoweringContext, operation: AssemblyOperation, nodes: list[Node]) -> Node:
    builder, op = context.builder, operation.op
    args, fields = [], [_encode_constraint(operation.result) | operation.clamp << MODIFIER_SHIFT]
    for value, register, neg, absolute in operation.sources:
        args.append(builder.get_constant(value.bits, register.width) if isinstance(value, Constant) else nodes[value])
        fields.append(_encode_constraint(register) | (NEG * neg | ABS * absolute) << MODIFIER_SHIFT)
    encoding = encode_inline_instruction(list(isa.load_instruction_table()).index(op.name), fields)
    name = "inline.valu" if op.unit == isa.VALU else "inline.salu"
    return builder.create_with_width(name, args, operation.result.width, encoding)


def _keep_live(context: LoweringContext, node: Node, constraint: int) -> None:
    context.builder.create_with_width("inline.use", [node], 0, encode_inline_instruction(0, [IMMEDIATE, constraint]))


def _encode_constraint(register: Register) -> int:
    return _CLASS_CONSTRAINTS.get(register.name.partition(":")[0]) or parse_operand(register.name).registers[0]
