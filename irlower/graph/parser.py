"""Parses the text that printer.py writes, for `-run-pass`."""

import ast
import re

from irlower.errors import Error, format_suggestion
from irlower.graph import cfg, opcodes
from irlower.graph.builder import GraphBuilder
from irlower.graph.nodes import Block, Graph, Node
from irlower.graph.printer import FIRST_VGPR_ARGUMENT, FLAG_KEYWORDS, TRAIT_KEYWORDS
from irlower.graph.verifier import GraphError, find_noncanonical_block, verify_graph
from irlower.support.text_limits import MACHINE_IR_LIMITS, split_lines

_NUMBER = r"\d{1,6}"
_HEADER = re.compile(r"""graph\s+('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*(?:;.*)?""")
_BLOCK = re.compile(rf"block\s+({_NUMBER})(?:\s+from\s+({_NUMBER}(?:\s*,\s*{_NUMBER})*))?\s*:")
_BRANCH = re.compile(rf"(?:if\s+(\S+)\s+)?goto\s+block\s+({_NUMBER})(?:\s+else\s+block\s+({_NUMBER}))?")
_NODE = re.compile(rf"t({_NUMBER})(?::({_NUMBER}))?\s*=\s*([\w.]+)\s*\(([^()]*)\)\s*(?:#([0-9]{{1,19}}))?(.*)")
_LEAF = re.compile(r"(undef|off|-?(?:0x[0-9a-fA-F]{1,16}|0|[1-9]\d{0,19}))(?::([1-9]\d{0,4}))?")
_REGISTER = re.compile(r"([sv])(1?\d?\d|2[0-4]\d|25[0-5])")

type _Line = tuple[int, str]  # its number and its text


def parse_graphs(text: str, filename: str) -> list[Graph]:
    """Return the verified graphs in `text`, with their blocks sorted and their CFGs analyzed."""
    sections: list[list[_Line]] = []
    for number, line in enumerate(split_lines(text, filename, MACHINE_IR_LIMITS), 1):
        if _HEADER.fullmatch(line.strip()):
            sections.append([(number, line)])
        elif line.partition(";")[0].strip():
            if not sections:
                note = "a graph pass reads the text that -stop-after=lower prints"
                raise Error("expected graph 'NAME'", filename, number, 1, line, [note])
            sections[-1].append((number, line))
    if not sections:
        raise Error("the input contains no graph", filename)
    return [_GraphParser(filename, lines[0]).parse_graph(lines[1:]) for lines in sections]


class _GraphParser:
    def __init__(self, filename: str, header: _Line) -> None:
        self.filename = filename
        self.line = header
        quoted_name = _HEADER.findall(header[1])[0]
        try:
            self.graph = Graph(ast.literal_eval(quoted_name))
        except SyntaxError, ValueError:
            raise self.make_error(f"{quoted_name} is not a valid string") from None
        self.builder = GraphBuilder(self.graph, Block(""), enable_cse=False)
        self.blocks: dict[int, Block] = {}
        self.nodes: dict[int, Node] = {}
        self.lines: dict[Node | Block, _Line] = {}

    def make_error(self, message: str) -> Error:
        number, text = self.line
        return Error(message, self.filename, number, len(text) - len(text.lstrip()) + 1, text)

    def parse_graph(self, lines: list[_Line]) -> Graph:
        """Define all blocks and nodes first, since branches and phis refer to later ones."""
        statements = [(line, *self._parse_definition(line)) for line in lines]
        if not self.blocks:
            raise self.make_error("the graph has no block")
        self.graph.node_count = max(self.nodes, default=0) + 1
        for self.line, block, match in statements:
            self._parse_references(block, match)
        try:
            verify_graph(self.graph)
        except GraphError as error:
            self.line = self.lines[error.subject]
            raise self.make_error(error.message) from None
        self._analyze_graph()
        return self.graph

    def _parse_definition(self, line: _Line) -> tuple[Block, re.Match[str]]:
        self.line = line
        text = line[1].partition(";")[0].strip()
        match = _BLOCK.fullmatch(text) or _NODE.fullmatch(text) or _BRANCH.fullmatch(text)
        if match is None or (match.re is not _BLOCK and not self.blocks):
            raise self.make_error("expected a block, a node or a branch" if self.blocks else "expected 'block 0:'")
        if match.re is _BLOCK:
            if int(match[1]) in self.blocks:
                raise self.make_error(f"block {match[1]} is defined twice")
            self.builder.block = self.blocks[int(match[1])] = Block("")
            self.graph.blocks.append(self.builder.block)
            self.lines[self.builder.block] = line
        elif match.re is _NODE:
            self._define_node(match)
        return self.builder.block, match

    def _define_node(self, match: re.Match[str]) -> None:
        number, bits, name, _, value, keywords = match.groups()
        op = opcodes.find_operation(name)
        if op is None:
            raise self.make_error(f"no operation is named '{name}'{format_suggestion(name, opcodes.list_operations())}")
        if int(number) in self.nodes:
            raise self.make_error(f"t{number} is defined twice")
        node = self.nodes[int(number)] = self.builder.create_uninserted(op, [], int(bits or 0))
        node.number, node.value = int(number), int(value or 0)
        (node.block.phis if name in ("phi", "argument") else node.block.nodes).append(node)
        self.lines[node] = self.line
        for keyword in keywords.split():
            if keyword not in FLAG_KEYWORDS and keyword not in TRAIT_KEYWORDS:
                raise self.make_error(f"no flag is named '{keyword}'")
            node.flags |= FLAG_KEYWORDS.get(keyword, 0)
            node.traits ^= TRAIT_KEYWORDS.get(keyword, 0)

    def _parse_references(self, block: Block, match: re.Match[str]) -> None:
        if match.re is _BLOCK:
            block.preds = [self._get_block(number) for number in match[2].split(",")] if match[2] else []
        elif match.re is _BRANCH:
            if block.succs:
                raise self.make_error("the block already has a branch")
            block.condition = self._parse_operand(match[1]) if match[1] else None
            block.succs = [self._get_block(number) for number in (match[2], match[3]) if number]
        elif match[3] != "argument":
            operands = match[4].split(",") if match[4].strip() else []
            self.nodes[int(match[1])].args = [self._parse_operand(operand.strip()) for operand in operands]
        elif register := _REGISTER.fullmatch(match[4].strip()):
            node = self.nodes[int(match[1])]
            node.divergent = register[1] == "v"
            node.value = int(register[2]) + FIRST_VGPR_ARGUMENT * node.divergent
        else:
            raise self.make_error("expected a register, as in argument(v0)")

    def _get_block(self, number: str) -> Block:
        if int(number) not in self.blocks:
            raise self.make_error(f"block {int(number)} is not defined")
        return self.blocks[int(number)]

    def _parse_operand(self, text: str) -> Node:
        if text in ("true", "false"):
            return self.builder.get_constant(text == "true", 1)
        if leaf := _LEAF.fullmatch(text):
            bits = int(leaf[2] or 32)
            if leaf[1] in ("undef", "off"):
                return self.builder.create_leaf(leaf[1], bits)
            if bits in (16, 32, 64) and -(1 << bits - 1) <= int(leaf[1], 0) < 1 << bits:
                return self.builder.get_constant(int(leaf[1], 0), bits)
        if not re.fullmatch(f"t{_NUMBER}", text) or int(text[1:]) not in self.nodes:
            raise self.make_error(f"'{text}' is neither a defined node nor a valid constant")
        return self.nodes[int(text[1:])]

    def _analyze_graph(self) -> None:
        """Compute what the text does not state. As in the builder, a phi counts as uniform."""
        graph = self.graph
        graph.has_stale_divergence = graph.has_new_constants = graph.has_moved_nodes = True
        graph.has_canonical_cfg = find_noncanonical_block(graph) is None and cfg.analyze_sorted_cfg(graph.blocks)
        if not graph.has_canonical_cfg:
            graph.blocks = cfg.compute_reverse_postorder(graph.blocks)
        for block in graph.blocks:
            for node in block.nodes:
                if not node.traits & opcodes.UNIFORM:
                    node.divergent = node.divergent or any(arg.divergent for arg in node.args)
