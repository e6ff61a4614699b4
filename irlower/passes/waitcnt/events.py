"""The event types that the wait counters track, and their completion order."""

from typing import Final, final

from irlower.mir.function import Inst

# `WaitEventType.stream`. On one counter, the events of a stream complete in issue order.
UNORDERED: Final = 0
_MAIN_STREAM: Final = 1


@final
class WaitEventType:
    """An event reads its source registers after issue if `is_source_read` is set, and otherwise writes its results."""

    def __init__(self, description: str, stream: int = _MAIN_STREAM, is_source_read: bool = False) -> None:
        self.stream = stream
        self.is_source_read = is_source_read
        self.read_reason = f"{description} may not have written a register that is read next"
        self.write_reason = (
            f"{description} may not yet have read a register that is written next"
            if is_source_read
            else f"{description} could later overwrite a register that is written next"
        )


LOAD: Final = WaitEventType("a load")
SAMPLE: Final = WaitEventType("a sample")
STORE: Final = WaitEventType("a store")
LDS: Final = WaitEventType("an LDS instruction")
FLAT: Final = WaitEventType("a flat load")
# Before gfx10, the VMEM and LDS counts of a flat access complete out of order.
UNORDERED_FLAT: Final = WaitEventType("a flat load", UNORDERED)
SCALAR_LOAD: Final = WaitEventType("a scalar load", UNORDERED)
MESSAGE: Final = WaitEventType("a message", UNORDERED)
PARAMETER_LOAD: Final = WaitEventType("a parameter load")
STORE_DATA: Final = WaitEventType("a store", 2, is_source_read=True)
_COLOR_EXPORT: Final = WaitEventType("an export", 3, is_source_read=True)
_DEPTH_EXPORT: Final = WaitEventType("an export", 4, is_source_read=True)
_POSITION_EXPORT: Final = WaitEventType("an export", 5, is_source_read=True)
_PARAMETER_EXPORT: Final = WaitEventType("an export", 6, is_source_read=True)
_PRIMITIVE_EXPORT: Final = WaitEventType("an export", 7, is_source_read=True)
_DUAL_SOURCE_EXPORT: Final = WaitEventType("an export", 8, is_source_read=True)
# The join of different event types on one register.
MIXED: Final = WaitEventType("a memory instruction")

_MRTZ: Final = 8
_FIRST_POSITION: Final = 12
_PRIMITIVE: Final = 20
_FIRST_PARAMETER: Final = 32


def get_export_event_type(target: int) -> WaitEventType:
    if target >= _FIRST_PARAMETER:
        return _PARAMETER_EXPORT
    if target > _PRIMITIVE:
        return _DUAL_SOURCE_EXPORT
    if target >= _FIRST_POSITION:
        return _PRIMITIVE_EXPORT if target == _PRIMITIVE else _POSITION_EXPORT
    return _DEPTH_EXPORT if target == _MRTZ else _COLOR_EXPORT


@final
class WaitEvent:
    """One outstanding operation of `inst` on one counter."""

    def __init__(
        self, inst: Inst, event_type: WaitEventType, sequence_number: int, ready_cycle: int, block_index: int
    ) -> None:
        self.inst = inst
        self.event_type = event_type
        self.sequence_number = sequence_number  # among the events of its counter
        self.ready_cycle = ready_cycle  # estimated completion cycle
        self.block_index = block_index
