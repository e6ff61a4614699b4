"""The base class of the hazard recognizers: tracking windows and workaround insertion."""

from typing import Final

from irlower.mir.function import Function, Inst
from irlower.mir.operands import FIRST_VGPR, NULL, Operand, get_physical, make_constant
from irlower.passes.hazards.table import NOP_WORKAROUND, HazardInfo
from irlower.passes.hazards.window import DISABLED_WINDOW, NO_KEY, HazardClock, HazardWindow
from irlower.passes.instruction_queries import is_depctr
from irlower.target import instructions as isa

GLOBAL_KEY: Final = 0  # the only key of a window that tracks no register
_DEPCTR: Final = "s_waitcnt_depctr"
_RETURN_REASON: Final = "the epilog does not know which hazards are still pending"


class HazardRecognizer:
    """The pending hazards at one program point. Each GPU family has a subclass.

    A workaround passes through `process_inst` like any other instruction, so the same code accounts
    for existing and inserted waits.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self.windows: list[HazardWindow] = []
        self.wait_state_clock = HazardClock()
        self.output: list[Inst] = []

    def process_inst(self, inst: Inst) -> None:
        """Insert the workarounds that `inst` needs, append it to `output`, and record the hazards that it starts."""
        raise NotImplementedError

    def flush_pending_updates(self) -> None:
        """Update every window, in a recognizer that defers some updates."""

    def create_hazard_window(self, hazard: HazardInfo, clock: HazardClock) -> HazardWindow:
        if not hazard.is_applicable(self.function.target):
            return DISABLED_WINDOW
        window = HazardWindow(hazard, hazard.length, clock)
        self.windows.append(window)
        return window

    def create_tracking_window(self, length: int, clock: HazardClock) -> HazardWindow:
        window = HazardWindow(None, length, clock)
        self.windows.append(window)
        return window

    def join_state(self, other: HazardRecognizer) -> bool:
        changed = False
        for index, window in enumerate(other.windows):
            if window.timestamps and self.windows[index].join_window(window):
                changed = True
        return changed

    def check_key(self, window: HazardWindow, key: int, inst: Inst) -> None:
        if window.is_active(key):
            self.insert_workaround(window, key, inst)

    def check_operands(self, window: HazardWindow, operands: list[Operand], inst: Inst) -> None:
        if window.may_be_active():
            for operand in operands:
                key = window.find_active_register(operand)
                if key != NO_KEY:
                    self.insert_workaround(window, key, inst)

    def resolve_pending_hazards(self, inst: Inst) -> None:
        self.flush_pending_updates()
        for window in self.windows:
            key = NO_KEY if window.hazard is None else window.find_newest_key()
            if key != NO_KEY:
                self.insert_workaround(window, key, inst)

    def insert_workaround(self, window: HazardWindow, key: int, inst: Inst) -> None:
        hazard = window.hazard
        assert hazard is not None, "a tracking window has no workaround"
        self.emit_workaround(hazard, window.length - window.get_age(key), window.causes[key], inst)

    def emit_workaround(self, hazard: HazardInfo, missing_wait_states: int, cause: Inst | None, consumer: Inst) -> None:
        workaround = self._build_workaround(hazard.workaround, missing_wait_states, consumer)
        if workaround.cause is None:
            workaround.origin = consumer.origin
            workaround.reason = _RETURN_REASON if consumer.op.unit == isa.PSEUDO else hazard.reason
            workaround.cause = cause
        self.process_inst(workaround)

    def _build_workaround(self, name: str, missing_wait_states: int, consumer: Inst) -> Inst:
        """Create the workaround `name`, or pop the last instruction of `output` and extend it."""
        function = self.function
        if name == NOP_WORKAROUND:
            if self.output and self.output[-1].op.name == NOP_WORKAROUND:
                self.wait_state_clock.now -= count_wait_states(self.output[-1])
                workaround = self.output.pop()
                workaround.fields = [workaround.fields[0] + missing_wait_states]
                return workaround
            workaround = function.create_instruction(NOP_WORKAROUND, [], [], -1, "")
            workaround.fields = [missing_wait_states - 1]
            return workaround
        if name == "s_mov_b32":
            return function.create_instruction(name, [get_physical(NULL, 2)], [make_constant(0, 2)], -1, "")
        if name == "v_mov_b32":  # any VGPR that no load or export is accessing
            register = get_physical(consumer.dsts[0].register if consumer.dsts else FIRST_VGPR, 2)
            workaround = function.create_instruction(name, [register], [register], -1, "")
            workaround.is_e32 = True
            return workaround
        if name == "s_waitcnt_vscnt":
            return function.create_instruction(name, [], [], -1, "")
        follows_depctr = bool(self.output) and is_depctr(self.output[-1].op)
        workaround = self.output.pop() if follows_depctr else function.create_instruction(_DEPCTR, [], [], -1, "")
        workaround.set_field(name, 0)
        return workaround


def count_wait_states(inst: Inst) -> int:
    return inst.fields[0] + 1 if inst.op.name == NOP_WORKAROUND else 1


def is_memory_source_wait(inst: Inst) -> bool:
    """Whether this wait lasts until every VMEM and DS instruction has read its registers.

    An all-zero s_waitcnt does not, because stores have a counter of their own.
    """
    return is_depctr(inst.op) and inst.get_field("vm_vsrc") == 0
