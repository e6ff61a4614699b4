"""The differential harness: runs a function's IR and its machine code on the same inputs."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from irlower.errors import Error, UnsupportedError
from irlower.ir.llvm.source_locations import SourceLocator
from irlower.ir.module import Function
from irlower.ir.source import Source
from irlower.lowering import abi
from irlower.mc.target_inference import infer_options
from irlower.options import Options
from irlower.sim.check.launch import WaveLauncher
from irlower.sim.check.test_inputs import InputBatch
from irlower.sim.emulator import AssemblyListing, DecodedProgram, emulate_program
from irlower.sim.emulator.context import MAX_INSTRUCTION_COUNT
from irlower.sim.emulator.waves import WaveState
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter import FunctionAnalysis, NondeterministicChoices, interpret_function
from irlower.sim.interpreter.images import collect_image_dimensions
from irlower.sim.runtime.execution_result import ExecutionResult
from irlower.sim.semantics.arrays import Array

DEFAULT_STEP_LIMIT = 50_000
MAX_RECORDED_DWORDS = 1_500_000  # that one batch stores, exports or logs
# If most trials reach the step limit, this many of them run again with the limit multiplied by the factor.
_RETRY_TRIAL_COUNT = 8
RETRY_LIMIT_FACTOR = 12
# Machine steps allowed per IR step. A waterfall loop can iterate once per lane.
_MACHINE_STEP_FACTOR = 40
_MACHINE_STEP_MARGIN = 20_000


def get_shaders(source: Source) -> list[Function]:
    shaders = [function for function in source.module.functions if function.convention in abi.SHADER_CONVENTIONS]
    if not shaders:
        raise Error(f"there is no shader here: no function is {' or '.join(abi.SHADER_CONVENTIONS)}", source.name)
    for shader in shaders:
        if (count := sum(len(block.values) for block in shader.blocks)) > MAX_INSTRUCTION_COUNT:
            message = f"@{shader.name} has {count} instructions; the simulator's limit is {MAX_INSTRUCTION_COUNT}"
            raise Error(message, source.name)
    return shaders


def find_shader(source: Source, name: str | None) -> Function:
    """Return the shader called `name`, or the first shader if `name` is None."""
    shaders = get_shaders(source)
    selected = next((shader for shader in shaders if name in (None, shader.name)), None)
    if selected is None:
        raise Error(
            f"there is no shader '{name}'; there are: {', '.join(candidate.name for candidate in shaders)}", source.name
        )
    return selected


@contextmanager
def enter_execution_context(source: Source, function: Function) -> Iterator[None]:
    """Suppress numpy floating-point warnings, and convert `Unsupported` to an `Error` located in `function`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except UnsupportedError as error:
        locator = SourceLocator(source)
        raise locator.make_error(error.message, function.name, error.position, error.notes) from None


def locate_error(error: NotModeledError, source: Source, function: Function, listing: AssemblyListing | None) -> Error:
    if error.line and listing:
        return listing.make_error(error.message, error.line)
    return SourceLocator(source).make_error(error.message, function.name, error.position)


@contextmanager
def raise_if_not_modeled(source: Source, function: Function, listing: AssemblyListing | None = None) -> Iterator[None]:
    """Convert `NotModeledError` to a located `Error`, for callers that report no verdict."""
    try:
        with enter_execution_context(source, function):
            yield
    except NotModeledError as error:
        raise locate_error(error, source, function, listing) from None


class DifferentialHarness:
    def __init__(
        self,
        source: Source,
        function: Function,
        options: Options,
        listing: AssemblyListing,
        *,
        strict: bool = False,
        ignored_rules: frozenset[str] = frozenset(),
    ) -> None:
        """With `strict`, the code must be in exact mode after the last need for WQM."""
        if function.name not in listing.functions:
            raise Error(f"there is no label '{function.name}:' for the function of that name", listing.name)
        self.source = source
        self.strict = strict
        options = infer_options(listing, function.name, function.attributes, options)
        self.analysis = analysis = FunctionAnalysis(source, function, options, strict=strict)
        dimensions = collect_image_dimensions(analysis.block_index_by_value)
        addresses, _ = abi.allocate_lds(source.module, [variable.name for variable in analysis.lds_variables])
        lds = {name[1:]: address for name, address in addresses.items()}
        self.program = DecodedProgram(listing, function.name, analysis.target, dimensions, lds, ignored_rules).decode()
        self.launcher = WaveLauncher(analysis, self.program)

    def interpret_ir(
        self, batch: InputBatch, step_limit: int, choices: NondeterministicChoices | None = None
    ) -> ExecutionResult:
        return interpret_function(self.analysis, batch.environment, batch.live, batch.arguments, step_limit, choices)

    def select_trials_to_retry(self, batch: InputBatch, result: ExecutionResult) -> InputBatch | None:
        """If most trials of `batch` hit the step limit, return a few of them to run with a higher one."""
        unfinished = np.flatnonzero(result.hit_step_limit)
        return batch.select_waves(unfinished[:_RETRY_TRIAL_COUNT]) if 2 * len(unfinished) > len(batch.live) else None

    def get_machine_step_limits(self, expected: ExecutionResult) -> Array:
        """Return each wave's limit. Undefined behavior can cause an infinite loop, so it lowers the limit."""
        step_counts = expected.step_counts * ~expected.ub_lanes.all(axis=1)
        limit = _MACHINE_STEP_FACTOR * int(step_counts.max()) + _MACHINE_STEP_MARGIN
        return np.where(expected.ub_lanes.any(axis=1), 4 * step_counts + _MACHINE_STEP_MARGIN // 10, limit)

    def emulate_assembly(
        self, batch: InputBatch, step_limit: int | Array, *, traces_writers: bool = False, traces_blocks: bool = False
    ) -> WaveState:
        """If `traces_writers`, each output records the line that wrote it."""
        waves = WaveState(
            batch.environment, self.analysis.mode, traces_writers=traces_writers, traces_blocks=traces_blocks
        )
        self.launcher.initialize_waves(waves, batch.live, batch.arguments)
        emulate_program(self.program, waves, step_limit, self.launcher.record_result)
        return waves
