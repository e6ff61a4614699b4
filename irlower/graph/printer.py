"""The text form of the selection graph, which parser.py reads back. docs/graph.md describes it."""

from irlower.graph import opcodes
from irlower.graph.nodes import Graph, Node, resolve_replacement
from irlower.ir import module

FIRST_VGPR_ARGUMENT = 256  # in the `value` of an argument node
FLAG_KEYWORDS = {
    "fast": module.FAST,
    "nnan": module.NNAN,
    "ninf": module.NINF,
    "nsz": module.NSZ,
    "arcp": module.ARCP,
    "contract": module.CONTRACT,
    "afn": module.AFN,
    "reassoc": module.REASSOC,
    "nuw": module.NUW,
    "nsw": module.NSW,
    "exact": module.EXACT,
    "disjoint": module.DISJOINT,
    "nneg": module.NNEG,
    "samesign": module.SAMESIGN,
    "invariant": module.INVARIANT,
    "1ulp": module.WITHIN_1_ULP,
    "2.5ulp": module.WITHIN_2_5_ULP,
}
# Each keyword says that the node's trait is the opposite of its operation's.
TRAIT_KEYWORDS = {"volatile": opcodes.SIDE_EFFECTS, "dereferenceable": opcodes.MAY_FAULT}


def format_graph(graph: Graph) -> str:
    indices = {block: index for index, block in enumerate(graph.blocks)}
    lines = [f"graph {graph.name!r}"]
    for block in graph.blocks:
        preds = ", ".join(str(indices[pred]) for pred in block.preds)
        lines.append(f"block {indices[block]}" + (f" from {preds}:" if preds else ":"))
        lines += [f"  {format_node(node)}" for node in block.phis + block.nodes if node.replacement is None]
        targets = " else ".join(f"block {indices[successor]}" for successor in block.succs)
        if block.condition is not None:
            lines.append(f"  if {format_operand(block.condition)} goto {targets}")
        elif targets:
            lines.append(f"  goto {targets}")
    return "\n".join(lines) + "\n"


def format_node(node: Node) -> str:
    if node.op == "argument":
        is_vgpr, index = divmod(node.value, FIRST_VGPR_ARGUMENT)
        words = [f"argument({'v' if is_vgpr else 's'}{index})"]
    else:
        words = [f"{node.op}({', '.join(format_operand(arg) for arg in node.args)})"]
        words += [f"#{node.value}"] if node.value else []
    flags = node.flags
    for keyword, mask in FLAG_KEYWORDS.items():
        if flags & mask == mask:
            words.append(keyword)
            flags &= ~mask
    changed_traits = node.traits ^ opcodes.get_operation(node.op).traits
    words += [keyword for keyword, trait in TRAIT_KEYWORDS.items() if changed_traits & trait]
    if not node.bits:
        return f"t{node.number} = {' '.join(words)}"
    return f"t{node.number}:{node.bits} = {' '.join(words)}" + ("" if node.divergent else "  ; uniform")


def format_operand(node: Node) -> str:
    node = resolve_replacement(node)
    width = "" if node.bits == 32 else f":{node.bits}"
    if node.op != "const":
        return node.op + width if node.op in ("undef", "off") else f"t{node.number}"
    if node.bits == 1:
        return "true" if node.value else "false"
    return (str(node.value) if node.value < 256 else hex(node.value)) + width
