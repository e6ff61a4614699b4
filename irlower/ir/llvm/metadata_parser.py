"""Parsing the metadata nodes, debug locations and attribute groups of LLVM's canonical text.

A node is parsed when something first refers to it, so unused debug information costs nothing.
"""

import re
from typing import Final, final

from irlower.ir.llvm.lexer import TokenCursor, decode_string, decode_string_bytes, separate_tokens
from irlower.ir.module import MetadataNode, SourceLocation

_DEBUG_FIELD: Final = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_GROUP_ATTRIBUTE: Final = re.compile(r'("[^"]*"|\w+)(?:=("[^"]*"|\w+)|\(([^)]*)\))?')


@final
class MetadataReader:
    def __init__(self, struct_lines: dict[str, list[str]]) -> None:
        self.definitions: dict[str, str] = {}  # the text after `!7 = `, by `!7`
        self._cursor = TokenCursor()
        self._cursor.struct_lines = struct_lines
        self._nodes: dict[str, MetadataNode] = {}
        self._unparsed: list[str] = []
        self._locations: dict[str, SourceLocation] = {}
        self._files: dict[str, tuple[str, str]] = {}

    def get_node(self, name: str) -> MetadataNode:
        """Iterative, because chains of nodes can be long or cyclic."""
        node = self._reference_node(name)
        while self._unparsed:
            self._parse_operands(self._unparsed.pop())
        return node

    def _reference_node(self, name: str) -> MetadataNode:
        node = self._nodes.get(name)
        if node is None:
            node = MetadataNode([])
            self._nodes[name] = node
            self._unparsed.append(name)
        return node

    def _parse_operands(self, name: str) -> None:
        text = self.definitions[name].removeprefix("distinct ")
        if not text.startswith("!{"):  # a specialized node, such as !DICompileUnit(...)
            return
        cursor, operands = self._cursor, self._nodes[name].operands
        cursor.start_line(separate_tokens(text[2:-1]))
        while cursor.peek_token() != "\n":
            token = cursor.peek_token()
            if token in self.definitions:
                operands.append(self._reference_node(cursor.consume_token()))
            elif token.startswith('!"'):
                operands.append(decode_string_bytes(cursor.consume_token()))
            elif token == "null" or token.startswith("!"):  # or an inline !DIExpression(...)
                operands.append(None)
                cursor.skip_token()
            else:
                operands.append(cursor.parse_typed_operand())

    def get_location(self, name: str) -> SourceLocation:
        """The location of a !DILocation or !DISubprogram."""
        location = self._locations.get(name)
        if location is None:
            fields = self._parse_fields(name)
            file, directory = self._get_file(name if "file" in fields else fields.get("scope", ""))
            line, column = int(fields.get("line", "0")), int(fields.get("column", "0"))
            location = SourceLocation(file, line, column, directory)
            self._locations[name] = location
        return location

    def _get_file(self, scope: str) -> tuple[str, str]:
        if scope not in self._files:
            fields = self._parse_fields(self._parse_fields(scope).get("file", ""))
            file, directory = fields.get("filename", ""), fields.get("directory", "")
            self._files[scope] = decode_string(file), decode_string(directory)
        return self._files[scope]

    def _parse_fields(self, name: str) -> dict[str, str]:
        return dict(_DEBUG_FIELD.findall(self.definitions.get(name, "")))


def parse_attribute(cursor: TokenCursor, attributes: dict[str, str]) -> None:
    """Add a parameter's attribute: `name`, `name(value)`, `align value` or `"name"="value"`."""
    start = cursor.index
    cursor.skip_token()
    name, _, value = cursor.tokens[start].partition("=")
    if cursor.index > start + 1:
        value = " ".join(cursor.tokens[start + 2 : cursor.index - 1])
    elif name == "align" and not value:
        value = cursor.consume_token()
    attributes[decode_string(name)] = decode_string(value) if value.startswith('"') else value


def parse_attribute_group(text: str) -> dict[str, str]:
    """`text` is `{ ... }`."""
    attributes: dict[str, str] = {}
    for name, value, argument in _GROUP_ATTRIBUTE.findall(text):
        attributes[decode_string(name)] = decode_string(value or argument)
    return attributes
