"""Waitcnt insertion: no instruction reads or clobbers a register with an outstanding memory access."""

from irlower.mir.function import Function
from irlower.passes.waitcnt.placement import WaitcntInserter


def insert_waits(function: Function) -> None:
    """Insert waits on the memory counters, as late as possible and with the largest safe counts.

    A required wait uses the first of these that applies: the `wait_exp` field of the VINTERP that needs it; the loop
    preheader, if the event precedes the loop; an earlier wait, if that adds few stall cycles; a new instruction.

    Requires: physical registers, no pseudo instruction except p_return, an up-to-date linear CFG.
    Ensures:  the same. Existing waits remain, possibly with lower counts. With `export_priority`,
              `fix_hazards` inserts the wait after a sequence of exports.
    Cost:     one traversal; a loop is revisited if an event is pending on its back edge, or if a
              wait is hoisted out of it.
    """
    WaitcntInserter(function).run()
