"""The reader's internal exception, and the names of SPIR-V's constants for its messages."""

import os
from functools import cache


class SpirvError(Exception):
    """An invalid or unsupported construct. `read_spirv` adds the instruction and source line."""


@cache
def _load_names() -> dict[tuple[str, int], str]:
    # Not importlib.resources, whose import takes a tenth of the start-up time.
    with open(os.path.join(os.path.dirname(__file__), "grammar_names.txt"), encoding="utf-8") as file:
        text = file.read()
    names = {}
    for line in text.splitlines():
        if not line.startswith("#"):
            kind, *entries = line.split()
            for entry in entries:
                number, _, name = entry.partition("=")
                names[kind, int(number)] = name
    return names


def get_name(kind: str, number: int) -> str:
    """The grammar's name of an opcode (`kind` is "Op") or of an enumerant such as a BuiltIn."""
    return _load_names().get((kind, number), f"{kind} {number}")
