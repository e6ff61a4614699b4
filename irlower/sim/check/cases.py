"""Running a function on explicit argument values and returning its outputs."""

from dataclasses import dataclass, replace

import numpy as np

from irlower.ir import types
from irlower.ir.source import Source
from irlower.lowering import abi
from irlower.options import Options
from irlower.sim.check.harness import DEFAULT_STEP_LIMIT, DifferentialHarness, find_shader, raise_if_not_modeled
from irlower.sim.check.listing import load_listing
from irlower.sim.check.test_inputs import ArgumentCases, build_case_batch
from irlower.sim.interpreter import FunctionAnalysis, interpret_function
from irlower.sim.runtime.execution_result import COMPRESSED, FLAGS_CHANNEL, ExecutionResult
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import MASK_32, Array


@dataclass(frozen=True)
class OutputValues:
    """The values of one output, indexed by case."""

    bits: Array
    undefined: Array  # mask of undefined bits
    present: Array  # False if the lane was killed or did not write this output
    half_indices: tuple[int, ...] = ()  # the halves of the dword that hold f16 values

    @property
    def halves(self) -> Array:
        """The low and the high half as f16, in a row for each case."""
        return self.bits.astype("<u4").view("<f2").reshape(-1, 2)

    @property
    def floats(self) -> Array:
        """In the output's own format. Two packed halves give a row for each case."""
        if not self.half_indices:
            return floats.bitcast_to_float(self.bits)
        return self.halves if len(self.half_indices) == 2 else self.halves[:, self.half_indices[0]]


@dataclass(frozen=True)
class Store:
    """The final contents of a dword that the shader wrote, outside scratch and LDS variables."""

    case: int  # the last one that wrote it
    address: int  # in a buffer or an image: the offset, plus a hash of the descriptor and index
    bits: int
    undefined: int  # a mask of bits


@dataclass(frozen=True)
class CaseResults:
    outputs: dict[str, OutputValues]  # "mrt0.x", "return v0", "return s0"...
    stores: list[Store]  # by case and address
    executed: list[int]  # executed instruction count per wave

    def __getitem__(self, name: str) -> OutputValues:
        return self.outputs[name]


def _find_half_outputs(analysis: FunctionAnalysis, result: ExecutionResult) -> dict[str, tuple[int, ...]]:
    """The `half_indices` of each result register and compressed export channel that has any."""
    half_indices: dict[str, tuple[int, ...]] = {}
    for piece in abi.assign_return_registers(analysis.function, analysis.target):
        if piece.type.scalar_type is types.F16 and piece.packing == abi.PACK_BITS:
            for index, register in enumerate(piece.registers):
                half_indices[f"return v{register}"] = (0, 1)[: piece.type.count - 2 * index]
    for name, output in result.outputs.items():
        if name.endswith(FLAGS_CHANNEL) and (output.bits & COMPRESSED).any():
            half_indices |= {
                name.removesuffix(FLAGS_CHANNEL) + channel: (index % 2,) for index, channel in enumerate("xyzw")
            }
    return half_indices


def _collect_stores(result: ExecutionResult, cases: Array, undefined: Array) -> list[Store]:
    written, wave_size = result.memory.get_visible_stores(), result.ub_lanes.shape[1]
    case_numbers = np.searchsorted(cases, written["wave"] * wave_size + written["lane"], "right")
    masks = written["unknown"] | np.bitwise_or.reduce(undefined, axis=1)[written["wave"]]
    fields = (case_numbers - 1, written["key"], written["bits"], masks)
    return [Store(*row) for row in sorted(zip(*[f.tolist() for f in fields], strict=True))]


def _collect_results(analysis: FunctionAnalysis, result: ExecutionResult, cases: Array) -> CaseResults:
    undefined = (result.ub_lanes | result.hit_step_limit[:, None]) * np.uint32(MASK_32)
    half_outputs = _find_half_outputs(analysis, result)
    columns = {}
    for name, output in result.outputs.items():
        parts = (output.bits, output.unknown | undefined, output.present)
        bits, unknown, present = [part.ravel()[cases] for part in parts]
        columns[name] = OutputValues(bits, unknown, present, half_outputs.get(name, ()))
    return CaseResults(columns, _collect_stores(result, cases, undefined), result.step_counts.tolist())


def evaluate_cases(
    source: Source, options: Options, arguments: ArgumentCases, *, function: str | None = None, seed: int = 0
) -> CaseResults:
    """Interpret the IR of `function` (default: the first shader) on `arguments`, with the default
    nondeterministic choices.
    """
    shader = find_shader(source, function)
    with raise_if_not_modeled(source, shader):
        analysis = FunctionAnalysis(source, shader, options, strict=True)
        trials, cases = build_case_batch(analysis, seed, arguments)
        result = interpret_function(analysis, trials.environment, trials.live, trials.arguments, DEFAULT_STEP_LIMIT)
        return _collect_results(analysis, result, cases)


def simulate_cases(
    source: Source,
    options: Options,
    arguments: ArgumentCases,
    assembly: str | bytes | None = None,
    *,
    function: str | None = None,
    seed: int = 0,
) -> CaseResults:
    """Emulate `assembly` (default: irlower's output) on `arguments`. Only `check_source` checks waits and hazards."""
    shader, listing = find_shader(source, function), load_listing(source, options, assembly)
    with raise_if_not_modeled(source, shader, listing):
        harness = DifferentialHarness(source, shader, options, listing, strict=assembly is None)
        trials, cases = build_case_batch(harness.analysis, seed, arguments)
        harness.interpret_ir(trials, DEFAULT_STEP_LIMIT)  # its loads fix each dword's input kind
        results, inverted_results = [
            _collect_results(harness.analysis, harness.emulate_assembly(batch, 10 * DEFAULT_STEP_LIMIT).result, cases)
            for batch in (trials, trials.invert_uninitialized())
        ]
    for name, column in results.outputs.items():
        differing = column.bits ^ inverted_results[name].bits if name in inverted_results.outputs else MASK_32
        results.outputs[name] = replace(column, undefined=column.undefined | differing)
    inverted_bits = {(store.case, store.address): store.bits for store in inverted_results.stores}
    for index, store in enumerate(results.stores):
        mask = store.bits ^ inverted_bits.get((store.case, store.address), store.bits ^ MASK_32)
        results.stores[index] = replace(store, undefined=store.undefined | mask)
    return results
