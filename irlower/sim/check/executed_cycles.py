"""The cycles of the paths that waves execute on random inputs, by the model of `mc/cycle_model.py`."""

from collections import Counter
from contextlib import suppress

import numpy as np

from irlower.errors import Error
from irlower.ir.source import Source
from irlower.mc.cycle_model import estimate_path_cycles
from irlower.options import Options
from irlower.sim.check.harness import (
    DEFAULT_STEP_LIMIT,
    RETRY_LIMIT_FACTOR,
    DifferentialHarness,
    enter_execution_context,
    get_shaders,
)
from irlower.sim.check.listing import load_listing
from irlower.sim.check.test_inputs import generate_random_batch
from irlower.sim.errors import NotModeledError

WAVE_COUNT = 38  # two for each entry of the cycle of value distributions


def measure_executed_cycles(source: Source, options: Options, assembly: str | None = None) -> dict[str, int]:
    """Return the mean cycles per wave of each shader in `assembly` (default: irlower's output), by name.

    The inputs depend only on the IR, so two compilers' results are comparable. A shader is omitted if it cannot be
    emulated, or if the IR has undefined behavior or does not terminate in every wave.
    """
    errors: dict[str, Error] = {}
    listing, cycles = load_listing(source, options, assembly, errors=errors), {}
    for function in [shader for shader in get_shaders(source) if shader.name not in errors]:
        with suppress(NotModeledError), enter_execution_context(source, function):
            cycles[function.name] = _measure_function(DifferentialHarness(source, function, options, listing))
    return cycles


def _measure_function(harness: DifferentialHarness) -> int:
    program, batch = harness.program, generate_random_batch(harness.analysis, 0, range(WAVE_COUNT))
    expected = harness.interpret_ir(batch, DEFAULT_STEP_LIMIT)
    if retried_batch := harness.select_trials_to_retry(batch, expected):
        batch, expected = retried_batch, harness.interpret_ir(retried_batch, RETRY_LIMIT_FACTOR * DEFAULT_STEP_LIMIT)
    defined_waves = np.flatnonzero(~expected.ub_lanes.any(axis=1))
    if not len(defined_waves):
        raise NotModeledError("every wave has undefined behavior")
    step_limits = harness.get_machine_step_limits(expected)[defined_waves]
    waves = harness.emulate_assembly(batch.select_waves(defined_waves), step_limits, traces_blocks=True)
    if waves.result.hit_step_limit.any():
        raise NotModeledError("the machine code does not terminate")
    blocks = np.array([block for block, _ in waves.block_trace])
    is_executed = np.hstack([running for _, running in waves.block_trace])  # by wave and trace entry
    wave_counts = Counter(tuple(blocks[row].tolist()) for row in is_executed)
    total = sum(
        count * estimate_path_cycles(program.code.statements, [program.blocks[block] for block in path], program.target)
        for path, count in wave_counts.items()
    )
    return round(total / wave_counts.total())
