"""Runs Z3 on an SMT-LIB script. Only this module imports the solver."""

import enum
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import z3

from irlower.sim.semantics.smt import SmtScript
from irlower.sim.semantics.terms import Term

_TACTICS = "simplify solve-eqs simplify fpa2bv simplify propagate-values solve-eqs simplify bit-blast aig sat".split()
_POLL_SECONDS = 0.05
_MAX_MEMORY_MEGABYTES = 750


class Status(enum.Enum):
    UNSATISFIABLE = enum.auto()
    SATISFIABLE = enum.auto()
    TIMEOUT = enum.auto()


class Solution(NamedTuple):
    status: Status
    values: dict[int, int]  # if satisfiable, the bits of each requested term, by `serial`


def solve_script(script: SmtScript, requested: Sequence[Term], timeout: float) -> Solution:
    """Solve `script` within `timeout` seconds. They are CPU seconds, so that load does not change a verdict."""
    z3.set_param("memory_max_size", _MAX_MEMORY_MEGABYTES)
    # The scripts guard every conversion whose result SMT-LIB leaves open, so any fixed result will do.
    z3.set_param("rewriter.hi_fp_unspecified", True)
    solver = z3.Then(*_TACTICS).solver()
    solver.set("ctrl_c", False)
    solver.from_string(script.text)
    is_finished = threading.Event()
    watchdog = threading.Thread(target=_interrupt_at, args=(time.process_time() + timeout, is_finished))
    watchdog.start()
    try:
        answer = solver.check()
        if answer != z3.sat:
            return Solution(Status.UNSATISFIABLE if answer == z3.unsat else Status.TIMEOUT, {})
        model = solver.model()
        return Solution(Status.SATISFIABLE, {term.serial: _get_bits(model, script, term) for term in requested})
    except z3.Z3Exception:  # the memory limit, or an interrupt that arrives after the answer
        return Solution(Status.TIMEOUT, {})
    finally:
        is_finished.set()
        watchdog.join()


def _interrupt_at(deadline: float, is_finished: threading.Event) -> None:
    while not is_finished.wait(_POLL_SECONDS):
        if time.process_time() > deadline:
            z3.main_ctx().interrupt()


def _get_bits(model: z3.ModelRef, script: SmtScript, term: Term) -> int:
    name = script.get_name(term)
    if term.width == 1:
        return int(z3.is_true(model.eval(z3.Bool(name), model_completion=True)))
    return int(model.eval(z3.BitVec(name, term.width), model_completion=True).as_long())
