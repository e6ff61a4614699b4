"""Checks the invariants of a selection graph, without modifying it."""

from irlower.errors import InternalError
from irlower.graph import opcodes
from irlower.graph.nodes import Block, Graph, Node, resolve_replacement
from irlower.graph.printer import format_node, format_operand
from irlower.support import cfg

_LEAF_OPS = ("const", "undef", "off")


class GraphError(InternalError):
    def __init__(self, message: str, subject: Node | Block) -> None:
        super().__init__(f"{message}: {format_node(subject) if isinstance(subject, Node) else subject}")
        self.message = message
        self.subject = subject


def verify_graph(graph: Graph) -> None:
    indices = {block: index for index, block in enumerate(graph.blocks)}
    for block in graph.blocks:
        _verify_edges(block, indices)
    dominators = _compute_dominators(graph, indices)
    positions = {node: index for block in graph.blocks for index, node in enumerate(block.phis + block.nodes)}

    def verify_use(user: Node | Block, operand: Node, block: Block, position: int) -> None:
        operand = resolve_replacement(operand)
        if operand.op in _LEAF_OPS:
            return
        if operand not in positions or not dominators.dominates(indices[operand.block], indices[block]):
            raise GraphError(f"the definition of {operand} does not dominate this use", user)
        if operand.block is block and positions[operand] >= position:
            raise GraphError(f"{operand} is used before its definition", user)

    for block in graph.blocks:
        if not dominators.is_reachable(indices[block]):
            raise GraphError("the block is unreachable", block)
        for node in block.phis + block.nodes:
            if node.replacement is not None:
                continue
            _verify_node(node, block, graph)
            for index, operand in enumerate(node.args):
                if node.op == "phi":
                    verify_use(node, operand, block.preds[index], len(positions))
                else:
                    verify_use(node, operand, block, positions[node])
        if block.condition is not None:
            verify_use(block, block.condition, block, len(positions))
    if graph.has_canonical_cfg and (noncanonical_block := find_noncanonical_block(graph)):
        raise GraphError("the CFG is not canonical", noncanonical_block)


def _compute_dominators(graph: Graph, indices: dict[Block, int]) -> cfg.DominatorTree:
    successors = [[indices[successor] for successor in block.succs] for block in graph.blocks]
    return cfg.DominatorTree(cfg.compute_predecessors(successors), cfg.compute_reverse_postorder(successors))


def _verify_edges(block: Block, indices: dict[Block, int]) -> None:
    if any(pred not in indices or block not in pred.succs for pred in block.preds):
        raise GraphError("a predecessor does not branch to the block", block)
    if any(successor not in indices or block not in successor.preds for successor in block.succs):
        raise GraphError("a successor does not list the block as a predecessor", block)
    if len(set(block.preds)) < len(block.preds) or len(set(block.succs)) < len(block.succs):
        raise GraphError("two edges connect the same blocks", block)
    if block.preds and not indices[block]:
        raise GraphError("the entry block has a predecessor", block)
    if (block.condition is not None) != (len(block.succs) == 2):
        raise GraphError("a branch has two successors if and only if it has a condition", block)
    if block.condition is not None and block.condition.bits != 1:
        raise GraphError("the branch condition is not 1 bit wide", block)


def _verify_node(node: Node, block: Block, graph: Graph) -> None:
    if node.block is not block:
        raise GraphError("the node records another block than the one that contains it", node)
    op = opcodes.get_operation(node.op)
    if op.result_type != "any" and node.bits != op.bits:
        raise GraphError(f"the result of {node.op} must be {op.bits} bits wide", node)
    if node.op == "argument" and block is not graph.blocks[0]:
        raise GraphError("an argument is outside the entry block", node)
    if node.op == "extract" and node.args and 32 * node.value + node.bits > node.args[0].bits:
        raise GraphError("the extracted dwords lie outside the operand", node)
    if node.traits & opcodes.IMAGE and node.args and resolve_replacement(node.args[-1]).op != "image.address":
        raise GraphError("the last operand must be an image.address", node)
    types = _get_operand_types(node, op)
    if len(types) != len(node.args):
        raise GraphError(f"this {node.op} must have {len(types)} operands", node)
    for operand, type in zip(node.args, types, strict=True):
        if type == "imm" and resolve_replacement(operand).op != "const":
            raise GraphError(f"the operand {format_operand(operand)} must be a constant", node)
        if type != "any" and operand.bits != opcodes.get_type_width(type):
            width = opcodes.get_type_width(type)
            raise GraphError(f"the operand {format_operand(operand)} must be {width} bits wide", node)


def _get_operand_types(node: Node, op: opcodes.Operation) -> list[str]:
    match node.op:
        case "phi":
            return [f"b{node.bits}"] * max(len(node.block.preds), 1)
        case "inline.valu" | "inline.salu" | "inline.use":
            return ["any"] * len(node.args)
        case "tuple":
            return ["b32"] * (node.bits // 32)
        case "return" | "image.address":
            return ["b32"] * len(node.args)
        case "extract" | "leave.loop":
            return ["any"]
    return op.operand_types


def find_noncanonical_block(graph: Graph) -> Block | None:
    """Return a block that violates the form that `canonicalize-cfg` establishes, if there is one."""
    indices = {block: index for index, block in enumerate(graph.blocks)}
    dominators = _compute_dominators(graph, indices)
    for index, block in enumerate(graph.blocks):
        latches = [indices[pred] for pred in block.preds if indices[pred] >= index]
        if latches and (len(latches) != 1 or len(block.preds) != 2 or not dominators.dominates(index, latches[0])):
            return block
        if block.condition is not None:
            has_critical_edge = any(len(successor.preds) > 1 for successor in block.succs)
            if has_critical_edge or indices[block.succs[0]] != index + 1:
                return block
    return None
