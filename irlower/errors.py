"""Exception types and the diagnostic format: location, message, source excerpt, notes."""

from collections.abc import Iterable, Sequence
lazy from difflib import get_close_matches  # imported only on an error

_MAX_EXCERPT_WIDTH = 160


class Error(Exception):
    """Invalid or unsupported input. `str()` returns the complete diagnostic.

    `line` and `column` are 1-based, or 0 if unknown.
    """

    def __init__(
        self,
        message: str,
        file: str = "",
        line: int = 0,
        column: int = 0,
        source_line: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(message, file, line, column, source_line, tuple(notes))
        self.message = message
        self.file = file
        self.line = line
        self.column = column
        self.source_line = source_line
        self.notes = tuple(notes)

    def __str__(self) -> str:
        return self.format_diagnostic("error")

    def format_diagnostic(self, severity: str) -> str:
        location = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        lines = [f"{location}: {severity}: {self.message}" if location else f"{severity}: {self.message}"]
        if self.source_line:
            lines += format_source_excerpt(self.source_line, self.line, self.column)
        if "\x1b[" in self.source_line:
            lines.append("  this line contains ANSI escape codes; save the text without them")
        return "\n".join(lines + [f"  {note}" for note in self.notes])


class ErrorGroup(Error):
    """The errors of several functions in one file. The attributes are those of the first."""

    def __init__(self, errors: Sequence[Error]) -> None:
        first = errors[0]
        super().__init__(first.message, first.file, first.line, first.column, first.source_line, first.notes)
        self.errors = tuple(errors)
        self.args = (self.errors,)  # for pickle

    def format_diagnostic(self, severity: str) -> str:
        return "\n".join(error.format_diagnostic(severity) for error in self.errors)


class OptionError(Error):
    """An invalid option, such as an unknown GPU, feature, pass or rule name."""


class InternalError(Exception):
    """A bug in irlower, such as a pass that produced invalid machine IR."""


class EncodingError(InternalError):
    """The GPU has no encoding for `instruction`."""

    def __init__(self, instruction: str, reason: str) -> None:
        super().__init__(f"cannot emit {instruction}: {reason}")
        self.reason = reason


class UnsupportedError(Exception):
    """An unsupported construct, raised by a pass, which has no access to the source file.

    The API converts it to an `Error`. `position` is the index of the IR instruction in its
    function, or -1 for the whole function.
    """

    def __init__(self, message: str, position: int = -1, notes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.position = position
        self.notes = tuple(notes)


def format_source_excerpt(text: str, line: int, column: int) -> list[str]:
    """Format `text` with its `line` number, and a caret under `column` unless that is 0."""
    start = max(0, column - _MAX_EXCERPT_WIDTH // 2) if len(text) > _MAX_EXCERPT_WIDTH else 0
    excerpt = "".join(char if char.isprintable() else " " for char in text[start : start + _MAX_EXCERPT_WIDTH])
    margin = str(line)
    lines = [f"  {margin} | {excerpt.rstrip()}"]
    if column:
        lines.append(f"  {' ' * len(margin)} | {' ' * (column - start - 1)}^")
    return lines


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a message suffix naming the entry of `choices` closest to `word`, or ""."""
    matches = get_close_matches(word, sorted(choices), n=1, cutoff=0.5)
    return f"; did you mean '{matches[0]}'?" if matches else ""
