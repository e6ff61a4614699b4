"""The emulator's main loop. Waves branch independently, and a block executes once for all its pending waves."""

from collections.abc import Callable

import numpy as np

from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit
from irlower.sim.emulator.program import DecodedProgram
from irlower.sim.emulator.waves import WaveState
from irlower.sim.runtime.block_order import BlockWorklist
from irlower.sim.semantics import ModeRegister
from irlower.sim.semantics.arrays import Array, has_any_lane

type InstructionObserver = Callable[[DecodedInstruction, WaveState], None]  # called after each instruction


def emulate_program(
    program: DecodedProgram,
    waves: WaveState,
    step_limit: int | Array,
    on_return: Callable[[WaveState], None],
    observer: InstructionObserver | None = None,
) -> None:
    """Execute the initialized `waves`. `on_return` is called for those that run past the last instruction."""
    modes = np.full(waves.running.shape, waves.mode.bits)
    worklist, result = BlockWorklist(program.block_order, waves.running), waves.result
    while worklist:
        block, pending_waves = worklist.pop_block()
        waves.mode = ModeRegister(int(modes[pending_waves][0]), program.target)
        waves.set_running(pending_waves & (modes == waves.mode.bits))
        worklist.requeue_block(block, pending_waves & ~waves.running)
        if waves.traces_blocks:
            waves.block_trace.append((block, waves.running))
        terminator = _run_block(program, waves, block, observer)
        if terminator.name == "return":
            on_return(waves)
            waves.mode_at_return[has_any_lane(waves.exec)] = waves.mode.bits
        modes[waves.running] = waves.mode.bits
        result.hit_step_limit = result.step_counts > step_limit
        continuing = waves.running & ~result.hit_step_limit[:, None]
        successors = program.block_order.successors[block]
        if terminator.condition is not None:
            taken = terminator.condition(waves)
            worklist.push_edge(block, successors[1], continuing & taken)
            continuing = continuing & ~taken
        if successors:
            worklist.push_edge(block, successors[0], continuing)


def _update_scalar_monitor(inst: DecodedInstruction, waves: WaveState) -> None:
    monitor = waves.scalar_loads
    if inst.name == "v_readfirstlane_b32":
        monitor.set_taint(inst.writes, ~has_any_lane(waves.exec) * inst.line, waves.running)
    elif inst.waits and 0 in (inst.waits.get("lgkmcnt"), inst.waits.get("kmcnt")):
        monitor.record_wait(waves.running)
    elif monitor.taint and not monitor.taint.keys().isdisjoint(inst.reads | inst.writes):
        sources = inst.reads if inst.unit in (ExecutionUnit.SALU, ExecutionUnit.SMEM) else set()
        monitor.set_taint(inst.writes, monitor.get_taint(sources), waves.running)


def _run_block(
    program: DecodedProgram, waves: WaveState, block: int, observer: InstructionObserver | None
) -> DecodedInstruction:
    """Execute `block` in the running waves, and return its last instruction."""
    indices = program.blocks[block]
    insts = program.insts[indices.start : indices.stop]
    for inst in insts:
        waves.line = inst.line
        inst.execute(waves)
        _update_scalar_monitor(inst, waves)
        if observer:
            observer(inst, waves)
    waves.result.step_counts += waves.running[:, 0] * (len(insts) - (insts[-1].name == "return"))
    return insts[-1]
