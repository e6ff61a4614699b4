"""The guarantees that `check` demands of a compiler: irlower's own, or only those that LLVM gives."""

from enum import StrEnum

import numpy as np

from irlower.ir import types
from irlower.ir.module import Value
from irlower.sim.check.harness import DifferentialHarness
from irlower.sim.check.test_inputs import InputBatch
from irlower.sim.interpreter import interpret_function
from irlower.sim.interpreter.modes import has_implicit_derivatives
from irlower.sim.interpreter.registry import get_base_name
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime.values import ValueElements
from irlower.sim.semantics.arrays import Array, expand_to_quads

# LLVM may return to an epilog with the rounding mode of `fptrunc.round` or of f16 interpolation still set.
RULES_OUTSIDE_LLVM_CONTRACT = frozenset({"MODE at return"})
_POINTER_WRITES = ("store", "atomicrmw", "cmpxchg", "memcpy", "memmove", "memset")
_LANE_OPERATIONS = (
    *("ballot", "icmp", "fcmp", "readfirstlane", "readlane", "wqm.vote", "set.inactive"),
    *("update.dpp", "mov.dpp", "ds.swizzle", "ds.permute", "ds.bpermute", "permlane"),
)


class Contract(StrEnum):
    IRLOWER = "irlower"
    LLVM = "llvm"


def _is_shared_pointer_write(value: Value) -> bool:
    pointers = [arg.type for arg in value.args if arg.type.kind == types.POINTER]
    is_shared = any(pointer.address_space != types.SCRATCH for pointer in pointers)
    return is_shared and get_base_name(value.op).startswith(_POINTER_WRITES)


def find_trials_outside_llvm_contract(harness: DifferentialHarness, batch: InputBatch, step_limit: int) -> Array:
    """Return a mask of the trials whose results depend on a guarantee that only irlower gives."""
    is_excluded = np.zeros(len(batch.live), bool)
    has_run_lane_operation = np.zeros(len(batch.live), bool)
    needs_wqm = bool(harness.analysis.modes.in_wqm)

    def record_exclusions(value: Value, _: ValueElements, state: InterpreterState) -> None:
        name = get_base_name(value.op).removeprefix("amdgcn.")
        is_running = state.active.any(axis=1)
        if needs_wqm and _is_shared_pointer_write(value):
            # LLVM may leave helper lanes on for it, wherever their branches have taken them.
            is_excluded[:] |= (expand_to_quads(state.live_at_entry) & ~state.live).any(axis=1)
        elif name.startswith(_LANE_OPERATIONS):
            has_run_lane_operation[:] |= is_running
        elif name == "wqm.demote":
            # LLVM may sink an earlier lane operation below the demotion.
            is_excluded[:] |= has_run_lane_operation & (state.live != state.live_at_entry).any(axis=1)
        elif has_implicit_derivatives(value):
            # One iteration of LLVM's waterfall loop may overwrite coordinates that a later one reads.
            for descriptor in value.args[-5:-3]:
                for dword in state.get_elements(descriptor):
                    quads = np.broadcast_to(dword.bits, state.environment.shape).reshape(len(batch.live), -1, 4)
                    is_excluded[:] |= is_running & (quads != quads[..., :1]).any(axis=(1, 2))

    interpret_function(
        harness.analysis, batch.environment, batch.live, batch.arguments, step_limit, None, record_exclusions
    )
    return is_excluded
