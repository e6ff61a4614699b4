"""The errors that a check reports, other than value mismatches."""

from dataclasses import dataclass


class NotModeledError(Exception):
    """The interpreter or the emulator reached a construct that it does not model.

    `line` is an assembly line number, and `position` an instruction index in the IR function.
    """

    def __init__(self, message: str, line: int = 0, position: int = -1) -> None:
        super().__init__(message)
        self.message = message
        self.line = line
        self.position = position


class MemoryLimitError(NotModeledError):
    """A batch exceeded the memory limit of its environment. A smaller batch may fit."""


@dataclass(frozen=True)
class Violation:
    """A violation of an ISA or ABI rule, independent of the computed values."""

    rule: str  # a short name, such as "TRANS use"
    message: str
    lines: tuple[int, ...]  # assembly line numbers; the last one is the violation
    fix: str = ""
    is_warning: bool = False  # references disagree on whether the hardware requires the rule
