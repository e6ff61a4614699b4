"""Plain-text tables."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]], alignments: str = "<>") -> list[str]:
    """Return one line per row. `alignments` has `<` or `>` for each column; its last character repeats."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{alignments[min(index, len(alignments) - 1)]}{width}" for index, width in enumerate(widths)]
    return ["  ".join(map(format, row, specs, strict=True)).rstrip() for row in rows]
