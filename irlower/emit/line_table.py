"""The .file and .loc directives, from which an assembler builds the DWARF line table."""

from typing import final

from irlower.ir import module
from irlower.ir.module import SourceLocation


@final
class LineTable:
    """Formats the directives for the debug locations in `ir_module`, in the order of the code."""

    def __init__(self, ir_module: module.Module) -> None:
        # By function and position. The function's own location is at position -1.
        self._function_locations = {
            function.name: {value.position: value.location for block in function.blocks for value in block.values}
            | {-1: function.location}
            for function in ir_module.functions
        }
        self._file_numbers: dict[tuple[str, str], int] = {}
        self._locations: dict[int, SourceLocation | None] = {}
        self._last_directive = ""

    def begin_module(self) -> None:
        self._file_numbers.clear()

    def begin_function(self, name: str) -> str:
        """Return the directives for the start of the function `name`, as `format_prefix` does."""
        self._locations = self._function_locations[name]
        self._last_directive = ""
        return self._format_location(self._locations[-1])

    def format_prefix(self, position: int) -> str:
        """Return the text to put before an instruction that comes from the IR instruction `position`."""
        return self._format_location(self._locations.get(position)) if position >= 0 else ""

    def _format_location(self, location: SourceLocation | None) -> str:
        if location is None:
            return ""
        text = ""
        key = (location.directory, location.file)
        if key not in self._file_numbers:
            self._file_numbers[key] = len(self._file_numbers) + 1
            text = f".file\t{self._file_numbers[key]} {_quote_path(key[0])} {_quote_path(key[1])}\n\t"
        directive = f".loc\t{self._file_numbers[key]} {location.line} {location.column}\n\t"
        if directive == self._last_directive:
            return ""
        self._last_directive = directive
        return text + directive


def _quote_path(path: str) -> str:
    data = path.encode(errors="replace")
    return (
        '"'
        + "".join([chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in data])
        + '"'
    )
