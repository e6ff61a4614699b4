"""Checking a shader whose only effect is to kill pixels."""

from irlower.mc.operands import EXEC
from irlower.sim.check.harness import DifferentialHarness
from irlower.sim.emulator.waves import WaveState
from irlower.sim.runtime.execution_result import ExecutionResult
from irlower.sim.semantics.arrays import has_any_lane


def check_live_mask(harness: DifferentialHarness, expected: ExecutionResult, waves: WaveState) -> int:
    """Check whether each wave has a live pixel at its end. Return the count of waves compared.

    A compiler may keep the live mask in any SGPR, and need not restore EXEC before the end. Only an empty mask is
    observable: EXEC is 0, and a null export may follow. Trials that cover one pixel test the condition per lane.
    """
    if any(value.op.startswith("llvm.amdgcn.exp.") for value in harness.analysis.block_index_by_value):
        return 0
    is_defined = ~has_any_lane(expected.ub_lanes) & ~waves.result.hit_step_limit[:, None]
    is_dead = ~has_any_lane(expected.live)[is_defined]
    ends_empty = (is_defined & ~has_any_lane(waves.read_mask(EXEC)))[is_defined]
    has_exported = (waves.done_export_counts != 0)[is_defined]
    program = harness.program
    end = (program.insts[-1].line,)
    if (is_dead & ~ends_empty).any():
        message = "a wave whose pixels have all been killed ends with lanes enabled"
        program.add_violation("live mask", message, end, "clear each killed lane in EXEC")
    elif (~is_dead & has_exported).any():
        message = "a wave with a live pixel ends with the export of a wave that has none"
        program.add_violation("live mask", message, end, "exit early only if the live mask is empty")
    elif not is_dead.any() or not any((is_dead == signal).all() for signal in (ends_empty, has_exported)):
        return 0
    return len(is_dead)
