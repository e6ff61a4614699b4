"""Decodes, creates and updates the wait instructions of every GFX level."""

from typing import Final

from irlower.mir.function import Function, Inst
from irlower.target import counters
from irlower.target.counters import EXPORT_COUNTER, LDS_COUNTER, LOAD_COUNTER, STORE_COUNTER
from irlower.target.instructions import NO_WAIT, VINTERP, WAIT

_COMBINED_WAIT: Final = "s_waitcnt"
_LOAD_AND_LDS_WAIT: Final = "s_wait_loadcnt_dscnt"
_DSCNT_MASK: Final = (1 << counters.LOADCNT_SHIFT) - 1
_SPLIT_WAITS: Final = {
    counter: name for name, counter in counters.COUNTER_BY_WAIT_OP.items() if name.startswith("s_wait_")
}


def get_wait_count(wait: Inst, counter: int) -> int:
    """Return how many events on `counter` the wait or VINTERP leaves outstanding, or `NO_WAIT`."""
    if wait.op.traits & VINTERP:
        return wait.fields[0] if counter == EXPORT_COUNTER else NO_WAIT
    name = wait.op.name
    if name == _COMBINED_WAIT:
        if counter >= STORE_COUNTER:
            return NO_WAIT
        return wait.fields[counters.WAITCNT_FIELDS.index(counter)]
    if name == _LOAD_AND_LDS_WAIT and counter == LOAD_COUNTER:
        return wait.fields[0] >> counters.LOADCNT_SHIFT
    if name == _LOAD_AND_LDS_WAIT:
        return wait.fields[0] & _DSCNT_MASK if counter == LDS_COUNTER else NO_WAIT
    return wait.fields[0] if counters.COUNTER_BY_WAIT_OP.get(name, EXPORT_COUNTER) == counter else NO_WAIT


def can_wait_on(wait: Inst, counter: int) -> bool:
    """Return True if `lower_wait_count` can make `wait` cover `counter`."""
    name = wait.op.name
    if name == _COMBINED_WAIT:
        return counter < STORE_COUNTER
    if name == _LOAD_AND_LDS_WAIT or name == "s_wait_loadcnt" or name == "s_wait_dscnt":
        return counter == LOAD_COUNTER or counter == LDS_COUNTER
    return counters.COUNTER_BY_WAIT_OP.get(name) == counter


def lower_wait_count(wait: Inst, counter: int, count: int, function: Function) -> None:
    old_count = get_wait_count(wait, counter)
    if old_count != NO_WAIT and old_count <= count:
        return
    fields = wait.fields.copy()
    if wait.op.name == _COMBINED_WAIT:
        fields[counters.WAITCNT_FIELDS.index(counter)] = count
    elif old_count == NO_WAIT or wait.op.name == _LOAD_AND_LDS_WAIT:
        load_count = count if counter == LOAD_COUNTER else get_wait_count(wait, LOAD_COUNTER)
        lds_count = count if counter == LDS_COUNTER else get_wait_count(wait, LDS_COUNTER)
        wait.op = function.ops.get_op(_LOAD_AND_LDS_WAIT)
        fields[0] = load_count << counters.LOADCNT_SHIFT | lds_count
    else:
        fields[0] = count
    wait.fields = fields


def append_wait(insts: list[Inst], counter: int, count: int, function: Function) -> Inst:
    """Append a wait for `count` on `counter` to `insts`, or merge it into a trailing wait. Return that wait."""
    index = len(insts) - 1
    while index >= 0 and insts[index].op.traits & WAIT:
        if can_wait_on(insts[index], counter):
            lower_wait_count(insts[index], counter, count, function)
            return insts[index]
        index -= 1
    name = "s_waitcnt_vscnt" if counter == STORE_COUNTER else _COMBINED_WAIT
    if function.target.has_feature("split_counters"):
        name = _SPLIT_WAITS[counter]
    wait = function.create_instruction(name, [], [], -1, "")
    if name == _COMBINED_WAIT:
        lower_wait_count(wait, counter, count, function)
    else:
        wait.fields = [count]
    insts.append(wait)
    return wait


def build_memory_waits(function: Function, origin: int, reason: str) -> list[Inst]:
    """Return waits for all earlier loads and stores, including LDS, as a fence or barrier requires."""
    waits: list[Inst] = []
    for counter, maximum in enumerate(counters.get_wait_counters(function.target).max_values):
        if maximum and counter != EXPORT_COUNTER:
            wait = append_wait(waits, counter, 0, function)
            wait.origin = origin
            wait.reason = reason
    return waits
