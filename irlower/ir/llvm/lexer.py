"""Tokenizes LLVM's canonical text, and parses its types and operands.

LLVM has already parsed, verified and printed this text, so its formatting is fixed, and
`str.replace` and `str.split` are a sufficient lexer.
"""

import re
import struct
from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.ir import module, types
from irlower.ir.llvm import limits
from irlower.ir.module import InstructionAttributes, Value
from irlower.ir.types import Type

FLAG_KEYWORDS: Final = {
    "nnan": module.NNAN,
    "ninf": module.NINF,
    "nsz": module.NSZ,
    "arcp": module.ARCP,
    "contract": module.CONTRACT,
    "afn": module.AFN,
    "reassoc": module.REASSOC,
    "fast": module.FAST,
    "nuw": module.NUW,
    "nsw": module.NSW,
    "nusw": module.NSW,
    "inbounds": module.NSW,
    "exact": module.EXACT,
    "disjoint": module.DISJOINT,
    "nneg": module.NNEG,
    "samesign": module.SAMESIGN,
    "volatile": module.VOLATILE,
    "atomic": module.ATOMIC,
    "weak": 0,
    "inalloca": 0,
    "swifterror": 0,
}
_KEYWORD_CONSTANTS: Final = {"true": 1, "false": 0, "null": 0, "none": 0}
_CLOSING_BRACKETS: Final = {"(": ")", "<": ">", "[": "]", "{": "}"}
_PADDED_BRACKETS: Final = [(bracket, f" {bracket} ") for bracket in "()<>[]{}"]
_TYPE_KEYWORDS: Final = frozenset(
    "void half bfloat float double fp128 x86_fp80 ppc_fp128 ptr label metadata token target".split()
)
_CONSTANT_KEYWORDS: Final = frozenset(
    "true false null none undef poison zeroinitializer splat getelementptr ptrtoint inttoptr "
    "bitcast addrspacecast ptrtoaddr trunc add sub xor extractelement insertelement shufflevector "
    "blockaddress dso_local_equivalent no_cfi ptrauth".split()
)
_QUOTED: Final = re.compile(r'"[^"]*"')
_PUNCTUATION: Final = re.compile(r"[ ,()<>\[\]{};:=]")
_ESCAPE: Final = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")


def separate_tokens(text: str) -> str:
    """Remove commas from `text` and pad brackets, so that `str.split` yields its tokens."""
    if '"' in text:
        text = _QUOTED.sub(lambda quoted: _PUNCTUATION.sub(_escape_character, quoted[0]), text)
    text = text.replace(",", " ")
    for bracket, padded_bracket in _PADDED_BRACKETS:
        if bracket in text:
            text = text.replace(bracket, padded_bracket)
    return text


def _escape_character(match: re.Match[str]) -> str:
    return f"\\{ord(match[0]):02X}"


def decode_string_bytes(token: str) -> bytes:
    """Return the bytes of the name or string `token`, without sigil, quotes and escapes."""
    inner = token[token.index('"') + 1 : -1] if token.endswith('"') else token.lstrip("%@")
    return _ESCAPE.sub(lambda match: b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)]), inner.encode())


def decode_string(token: str) -> str:
    if not token.endswith('"'):
        return token.removeprefix("%").removeprefix("@")
    if "\\" not in token:
        return token[token.index('"') + 1 : -1]
    return decode_string_bytes(token).decode(errors="replace")


@final
class TokenCursor:
    """An index into the tokens of one line. The last token is always a newline."""

    def __init__(self) -> None:
        self.tokens: list[str] = []
        self.index = 0
        # Named struct definitions, parsed on first use.
        self.struct_lines: dict[str, list[str]] = {}
        self.type_cache: dict[str, Type] = {}
        self.values: dict[str, Value] = {}  # by token: the function's locals, and each constant as last used
        self.constants: dict[str, Value] = {}
        self._depth = 0  # of the type being read

    def start_line(self, line: str) -> None:
        self.tokens = line.split()
        self.tokens.append("\n")
        self.index = 0

    def peek_token(self) -> str:
        return self.tokens[self.index]

    def consume_token(self) -> str:
        self.index += 1
        return self.tokens[self.index - 1]

    def accept_token(self, token: str) -> bool:
        if self.tokens[self.index] == token:
            self.index += 1
            return True
        return False

    def skip_token(self) -> None:
        """Skip one token, and the parenthesized group that follows it, if any."""
        self.index += 1
        if self.peek_token() == "(":
            self.skip_group()

    def skip_group(self) -> None:
        open_bracket = self.consume_token()
        depth = 1
        while depth:
            token = self.consume_token()
            depth += (token == open_bracket) - (token == _CLOSING_BRACKETS[open_bracket])

    def parse_parenthesized_token(self) -> str:
        """Consume `( token )` and return the token."""
        self.index += 3
        return self.tokens[self.index - 2]

    def parse_flags(self) -> int:
        flags = 0
        while self.tokens[self.index] in FLAG_KEYWORDS:
            flags |= FLAG_KEYWORDS[self.tokens[self.index]]
            self.index += 1
        return flags

    def is_at_type(self) -> bool:
        token = self.tokens[self.index]
        if token in self.type_cache or token in _TYPE_KEYWORDS:
            return True
        return token[0] in "<[{%" or (token[0] == "i" and token[1:].isdigit())

    def parse_type(self) -> Type:
        token = self.tokens[self.index]
        self.index += 1
        cached_type = self.type_cache.get(token)
        if cached_type is not None:
            return cached_type
        if token == "ptr":
            return types.get_pointer_type(
                int(self.parse_parenthesized_token()) if self.accept_token("addrspace") else 0
            )
        self._depth += 1
        if self._depth > limits.MAX_NESTING_DEPTH:
            raise UnsupportedError(limits.NESTING_ERROR_MESSAGE)
        parsed_type = self._parse_uncached_type(token)
        self._depth -= 1
        limits.check_type(parsed_type)
        return parsed_type

    def _parse_uncached_type(self, token: str) -> Type:
        if token == "{":
            return types.get_struct_type(self._parse_fields())
        if token == "<" and self.accept_token("{"):
            packed = types.get_struct_type(self._parse_fields(), packed=True)
            self.index += 1
            return packed
        if token == "<" and self.peek_token() == "vscale":
            self.index -= 1
            self.skip_group()
            return types.get_named_type("a scalable vector")
        if token == "<" or token == "[":
            count = int(self.consume_token())
            self.index += 1
            element = self.parse_type()
            self.index += 1
            return types.get_vector_type(count, element) if token == "<" else types.get_array_type(count, element)
        if token == "target":
            self.skip_group()
            return types.get_named_type("a target type")
        named_type = self._parse_named_struct(token) if token[0] == "%" else types.get_named_type(token)
        self.type_cache[token] = named_type
        return named_type

    def _parse_fields(self) -> list[Type]:
        fields = []
        while not self.accept_token("}"):
            fields.append(self.parse_type())
        return fields

    def _parse_named_struct(self, name: str) -> Type:
        tokens, saved_index = self.tokens, self.index
        self.tokens, self.index = self.struct_lines[name], 3  # after `%name = type`
        body = self.parse_type()
        self.tokens, self.index = tokens, saved_index
        return body

    def parse_typed_operand(self) -> Value:
        return self.parse_operand(self.parse_type())

    def parse_operand(self, type: Type) -> Value:
        token = self.tokens[self.index]
        self.index += 1
        value = self.values.get(token)
        return value if value is not None and value.type is type else self._parse_new_operand(token, type)

    def _parse_new_operand(self, token: str, type: Type) -> Value:
        first = token[0]
        if first == "%":  # a forward reference, completed by its definition
            return self.values.setdefault(token, Value("", type, []))
        if first in "-0123456789" or token in _KEYWORD_CONSTANTS:
            key = type.text + token
            constant = self.constants.get(key)
            if constant is None:
                constant = _create_constant(type, _parse_scalar_bits(token, type))
                self.constants[key] = constant
            self.values[token] = constant
            return constant
        if token == "undef" or token == "poison":
            return Value(token, type, [])
        if token == "zeroinitializer":
            return Value("zero", type, [])
        if first == "@":
            symbol = Value("global", type, [])
            symbol.name = token
            return symbol
        if token == "splat":
            self.index += 1
            element = self.parse_typed_operand()
            self.index += 1
            return Value("aggregate", type, [element] * type.count)
        if token in _CLOSING_BRACKETS:
            return self._parse_aggregate(token, type)
        if token.startswith('c"'):
            return Value("aggregate", type, [_create_constant(types.I8, byte) for byte in decode_string_bytes(token)])
        if token in _CONSTANT_KEYWORDS:
            return self._parse_constant_expression(token, type)
        if type.kind == types.OPAQUE:
            return self._parse_metadata(token, type)
        # Anything else is a parameter attribute, such as `noundef` or `align 4`.
        if token == "align":
            self.index += 1
        elif self.peek_token() == "(":
            self.skip_group()
        return self.parse_operand(type)

    def _parse_aggregate(self, open_bracket: str, type: Type) -> Value:
        packed = open_bracket == "<" and self.accept_token("{")
        members = [self.parse_typed_operand() for _ in range(type.count)]
        self.index += 2 if packed else 1
        return Value("aggregate", type, members)

    def _parse_constant_expression(self, op: str, type: Type) -> Value:
        expression = Value(op, type, [])
        expression.flags = self.parse_flags()
        if self.peek_token() == "inrange":
            self.skip_token()
        if op in ("blockaddress", "ptrauth", "dso_local_equivalent", "no_cfi"):
            self.skip_group() if self.peek_token() == "(" else self.skip_token()
            return expression
        self.index += 1
        if op == "getelementptr":
            expression.details = InstructionAttributes()
            expression.details.element_type = self.parse_type()
        while not self.accept_token(")"):
            if self.accept_token("to"):
                self.parse_type()
            else:
                expression.args.append(self.parse_typed_operand())
        return expression

    def _parse_metadata(self, token: str, type: Type) -> Value:
        metadata = Value("metadata", type, [])
        metadata.details = InstructionAttributes()
        if token.startswith('!"'):
            metadata.details.text = decode_string(token)
        elif token[0] != "!":  # a value wrapped as metadata
            self.index -= 1
            self.parse_typed_operand()
        elif self.peek_token() in ("(", "{"):
            self.skip_group()
        return metadata


def _create_constant(type: Type, bits: int) -> Value:
    constant = Value("constant", type, [])
    constant.bits = bits
    return constant


def _parse_scalar_bits(token: str, type: Type) -> int:
    if token in _KEYWORD_CONSTANTS:
        return _KEYWORD_CONSTANTS[token]
    if type.kind != types.FLOAT:
        return int(token) & ((1 << type.bits) - 1)
    # Raw bits of a half or another non-double format.
    if token.startswith("0x") and token[2] in "HRKLM":
        return int(token[3:], 16)
    # LLVM writes floats as doubles.
    is_hexadecimal = token.startswith("0x")
    packed = bytes.fromhex(token[2:].zfill(16)) if is_hexadecimal else struct.pack(">d", float(token))
    double = int.from_bytes(packed, "big")
    if type.bits == 64:
        return double
    if packed[0] & 0x7F == 0x7F:  # converting a NaN through C would make it quiet
        return (double >> 63) << 31 | 0x7F800000 | (double >> 29) & 0x7FFFFF
    return int.from_bytes(struct.pack(">f", struct.unpack(">d", packed)[0]), "big")
