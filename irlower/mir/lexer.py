"""The lexer for one line of machine IR, with source locations for diagnostics."""

import json
import re
from typing import Final, final

from irlower.errors import Error
from irlower.mir.syntax import IDENTIFIER_REGEX

_TOKEN_PATTERN: Final = re.compile(
    r'"(?:[^"\\]|\\.)*"|;.*|bb\.[A-Za-z0-9_.]+|%[A-Za-z0-9_]+'
    rf"|0[xX][0-9A-Fa-f]+|[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|\.?{IDENTIFIER_REGEX}|::|\S"
)
_INTEGER_PATTERN: Final = re.compile(r"0[xX][0-9A-Fa-f]{1,256}|[0-9]{1,40}")
_IDENTIFIER_PATTERN: Final = re.compile(IDENTIFIER_REGEX)


@final
class LineLexer:
    """A token cursor over one line. After the last token, `peek_token` returns an empty string."""

    def __init__(self, filename: str, line_number: int, line: str) -> None:
        self.filename = filename
        self.line_number = line_number
        self.line = line
        matches = [match for match in _TOKEN_PATTERN.finditer(line) if match[0][0] != ";"]
        self.tokens = [match[0] for match in matches]
        self.columns = [match.start() + 1 for match in matches]
        self.columns.append(matches[-1].end() + 1 if matches else 1)
        self.token_index = 0

    def peek_token(self, lookahead: int = 0) -> str:
        return self.tokens[self.token_index + lookahead] if self.token_index + lookahead < len(self.tokens) else ""

    def consume_token(self) -> str:
        token = self.peek_token()
        self.token_index += 1
        return token

    def accept_token(self, token: str) -> bool:
        is_match = self.peek_token() == token
        if is_match:
            self.token_index += 1
        return is_match

    def expect_token(self, token: str) -> None:
        if not self.accept_token(token):
            raise self.make_expected_error(f"'{token}'" if token else "the end of the line")

    def is_at_identifier(self) -> bool:
        return _IDENTIFIER_PATTERN.fullmatch(self.peek_token()) is not None

    def parse_identifier(self, description: str) -> str:
        if not self.is_at_identifier():
            raise self.make_expected_error(description)
        return self.consume_token()

    def parse_integer(self) -> int:
        sign = -1 if self.accept_token("-") else 1
        if not _INTEGER_PATTERN.fullmatch(self.peek_token()):
            raise self.make_expected_error("an integer")
        digits = self.consume_token()
        return sign * int(digits, 16 if digits[1:2] in ("x", "X") else 10)

    def parse_integer_in_range(self, minimum: int, maximum: int) -> int:
        start = self.token_index
        value = self.parse_integer()
        if not minimum <= value <= maximum:
            raise self.make_error(f"expected a number from {minimum} to {maximum}, not {value}", start)
        return value

    def parse_string(self, description: str) -> str:
        """Parse an identifier or a quoted string. `description` names it in the error message."""
        if not self.peek_token().startswith('"'):
            return self.parse_identifier(description)
        try:
            return str(json.loads(self.consume_token()))
        except ValueError:
            raise self.make_error("unterminated string or invalid escape sequence", self.token_index - 1) from None

    def make_expected_error(self, description: str) -> Error:
        actual = f"'{self.peek_token()}'" if self.peek_token() else "the end of the line"
        return self.make_error(f"expected {description}, not {actual}", self.token_index)

    def make_error(self, message: str, token_index: int) -> Error:
        column = self.columns[min(token_index, len(self.tokens))]
        return Error(message, self.filename, self.line_number, column, self.line)
