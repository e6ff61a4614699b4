"""Maps positions, values, nodes and temps to their names in the source."""

import re
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from irlower.explain.compilation_trace import CompilationTrace
from irlower.graph.nodes import Node, resolve_replacement
from irlower.graph.printer import format_operand
from irlower.ir.llvm.source_locations import SourceLocator
from irlower.ir.module import Function, Value
from irlower.mc.symbols import escape_unprintable
from irlower.mir.operands import VIRTUAL

_MAX_LIST_ITEMS = 6
_NUMBERED_PARAMETER = re.compile(r'"[^"]*"|;.*|(%\d+)(?=\s*[,)])')
_NODE = re.compile(r"\bt(\d+)\b")
_TEMP = re.compile(r'"(?:[^"\\]|\\.)*"|%(\d+)')


def format_list(words: Iterable[str]) -> str:
    """Format `words` as `a, b and c`, without duplicates."""
    unique = list(dict.fromkeys(words))
    if len(unique) > _MAX_LIST_ITEMS:
        unique[_MAX_LIST_ITEMS - 1 :] = [f"{len(unique) - _MAX_LIST_ITEMS + 1} more"]
    return " and ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def sanitize_text(text: str) -> str:
    """Return `text` with tabs expanded and terminal control characters made printable."""
    return escape_unprintable(text.expandtabs(4).rstrip())


class SourceNames:
    def __init__(
        self, locator: SourceLocator, lines: list[str], source_function: Function, trace: CompilationTrace
    ) -> None:
        name = source_function.name
        self.source_values = [value for block in source_function.blocks for value in block.values]
        self.locations = {
            position: locator.get_location(name, position) for position in range(-1, len(self.source_values))
        }
        self._source = locator.source
        self.has_debug_locations = any(value.location and value.location.line for value in self.source_values)
        self.function = "@" + escape_unprintable(name)
        # Inlining maps several values to one position. Only the original value gets its name.
        self.value_by_position: dict[int, Value] = {}
        for value in trace.nodes_by_value:
            if value.position >= 0 and value.op == self.source_values[value.position].op:
                self.value_by_position.setdefault(value.position, value)
        self.source_lines = lines[self.locations[-1].line - 1 : self.locations[len(self.source_values) - 1].line]
        parameters = self._get_parameter_names(source_function.arguments)
        self._values = dict(zip(trace.ir.arguments, parameters, strict=True))
        self._values |= {
            ir_value: escape_unprintable(self.locations[position].name)
            for position, ir_value in self.value_by_position.items()
        }
        self._assign_replacement_names()
        self._trace = trace
        self._nodes: dict[Node, str] = {}
        self._temps: dict[int, str] = {}
        self._assign_node_names(trace)
        self._assign_temp_names(trace)
        self._name_by_node_number = {node.number: name for node, name in self._nodes.items()}

    def get_source_line(self, position: int) -> tuple[str, int]:
        if not self.has_debug_locations:
            return self._source.name, self.locations[position].line if self._source.canonical else 0
        location = self.source_values[position].location if position >= 0 else None
        return (location.file, location.line) if location and location.line else (self._source.name, 0)

    def _get_parameter_names(self, arguments: list[Value]) -> list[str]:
        """Return the names of `arguments`. LLVM renumbers unnamed values, so numbers come from the source header."""
        header = "\n".join(self.source_lines[: max(self.locations[0].line - self.locations[-1].line, 1)])
        numbers = [number for number in _NUMBERED_PARAMETER.findall(header) if number]
        names = [escape_unprintable(argument.name) for argument in arguments]
        numbered = [index for index, name in enumerate(names) if name[1:].isdigit()]
        if len(numbers) == len(numbered):
            for index, number in zip(numbered, numbers, strict=True):
                names[index] = number
        return names

    def _assign_replacement_names(self) -> None:
        """Name the replacement of an inlined call or a promoted load by matching its users' operands."""
        for position, user in self.value_by_position.items():
            for source_arg, current_arg in zip(self.source_values[position].args, user.args, strict=False):
                if source_arg.position >= 0 and current_arg.position >= 0 and user.op != "phi":
                    self._values.setdefault(current_arg, escape_unprintable(self.locations[source_arg.position].name))

    def _assign_node_names(self, trace: CompilationTrace) -> None:
        """Name each node after the first value that equals it, or else after one that contains it."""
        named = [(self._values.get(ir_value, ""), nodes) for ir_value, nodes in trace.nodes_by_value.items()]
        for name, nodes in sorted(named, key=lambda pair: len(pair[1]) > 1):
            for index, node in enumerate(nodes if name else []):
                self._nodes.setdefault(node, name if len(nodes) == 1 else f"{name}[{index}]")
        for node, name in list(self._nodes.items()):
            self._nodes.setdefault(resolve_replacement(node), name)

    def _assign_temp_names(self, trace: CompilationTrace) -> None:
        results = trace.selection_trace.results
        for node in sorted(self._nodes, key=lambda node: node.number):
            operand = results.get(node)
            if operand is not None and operand.kind == VIRTUAL and not operand.offset:
                if max(operand.size, 2) >= operand.temp.size:
                    self._temps.setdefault(operand.temp.number, self._nodes[node])

    def _format_original_line(self, position: int) -> str:
        """Return `FILE:LINE: TEXT` for the GLSL or HLSL line that produced the instruction, or "" if it is unknown."""
        location = self.source_values[position].location if position >= 0 else None
        text = self._source.get_source_line(location.file, location.line).strip() if location else ""
        return sanitize_text(f"{location.file}:{location.line}: {text}") if location and text else ""

    def find_original_lines(self) -> dict[int, str]:
        """Map the position of the first instruction of each run from one GLSL or HLSL line to that line."""
        lines = [(position, text) for position in self.locations if (text := self._format_original_line(position))]
        return {next(run)[0]: text for text, run in groupby(lines, itemgetter(1))}

    def get_label(self, position: int) -> str:
        if position < 0:
            return self.function
        location = self.locations[position]
        return escape_unprintable(location.name) or f"line {location.line}"

    def format_labels(self, positions: Iterable[int]) -> str:
        return format_list(map(self.get_label, positions))

    def get_value_name(self, value: Value) -> str:
        """Return the name of `value`; empty for a constant or a value created by inlining or SROA."""
        return self._values.get(value, "")

    def format_users(self, value: Value) -> str:
        return self.format_labels(user.position for user in self._trace.users.get(value, []))

    def has_name(self, node: Node) -> bool:
        return node in self._nodes and node.op not in ("const", "undef")

    def format_node(self, node: Node, depth: int = 2) -> str:
        """Return the name of `node`, or an expression up to `depth` levels deep, such as `pack(%a, %b)`."""
        if node.op == "const":
            return ("false", "true")[node.value] if node.bits == 1 else format_operand(node)
        if self.has_name(node):
            return self._nodes[node]
        if node.op == "leave.loop":  # the same value, used after its loop
            return self.format_node(node.args[0], depth)
        if not node.args:
            return "an argument" if node.op == "argument" else node.op
        args = ", ".join(self.format_node(arg, depth - 1) for arg in node.args) if depth else "..."
        return f"{get_base_opcode(node)}({args})"

    def format_operand(self, node: Node, position: int) -> str:
        """Return the name by which the instruction at `position` refers to `node`."""
        user = self.value_by_position.get(position)
        for arg in user.args if user is not None and self.has_name(node) else []:
            if self.get_value_name(arg) and self._trace.nodes_by_value[arg] == [node]:
                return self.get_value_name(arg)
        return self.format_node(node)

    def format_operation(self, node: Node) -> str:
        """Describe `node` with its operation, such as `the fneg of %n`."""
        return (
            f"the {get_base_opcode(node)} of {self.format_node(node)}"
            if self.has_name(node)
            else self.format_node(node)
        )

    def get_temp_name(self, number: int) -> str:
        """Return the name of temp `number`. An unnamed temp is `$7`, because `%7` could be a source value."""
        return self._temps.get(number, f"${number}")

    def rename_temps(self, text: str) -> str:
        return _TEMP.sub(lambda match: self.get_temp_name(int(match[1])) if match[1] else match[0], text)

    def rename_nodes(self, text: str) -> str:
        return _NODE.sub(lambda match: self._name_by_node_number.get(int(match[1]), match[0]), text)


def get_base_opcode(node: Node) -> str:
    """Return the operation of `node` without type suffixes."""
    return re.sub(r"(\.(v2)?[ifub]\d+)+$", "", node.op).removeprefix("amdgcn.")
