"""Size limits of the text formats that are parsed line by line. docs/limits.md lists them."""

from typing import Final, NamedTuple

from irlower.errors import Error


class TextLimits(NamedTuple):
    megabytes: int
    line_count: int
    line_length: int


# Each keeps its parser under 1 GB. A phi with thousands of operands is one line of machine IR.
RULE_LIMITS: Final = TextLimits(1, 100_000, 10_000)
MACHINE_IR_LIMITS: Final = TextLimits(8, 200_000, 1_000_000)  # and of graph text
ASSEMBLY_LIMITS: Final = TextLimits(32, 2_000_000, 100_000)  # and of listings
LIT_TEST_LIMITS: Final = TextLimits(32, 1_000_000, 1_000_000)


def split_lines(text: str, name: str, limits: TextLimits) -> list[str]:
    """Return the lines of `text`, the contents of the file `name`. Raises `Error` if it exceeds `limits`."""
    if len(text) > limits.megabytes << 20:
        raise Error(f"the input is larger than {limits.megabytes} MB, which is the limit", name)
    if text.count("\n") > limits.line_count:
        raise Error(f"the input has more than {limits.line_count:,} lines, which is the limit", name)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > limits.line_length:
            raise Error(f"the line is longer than {limits.line_length:,} characters, which is the limit", name, number)
    return lines
