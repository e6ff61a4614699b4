"""Counterexamples: the inputs and the writing instruction of a mismatch, and its diagnostic."""

import numpy as np

from irlower.ir import types
from irlower.ir.llvm.source_locations import SourceLocator
from irlower.ir.types import Type
from irlower.sim.check.compare import MEMORY_OUTPUT, OutputDifference, ResultComparison
from irlower.sim.check.fault_localization import find_first_wrong_result
from irlower.sim.check.harness import DifferentialHarness
from irlower.sim.check.report import FirstWrongResult, Mismatch, quote_lines
from irlower.sim.check.test_inputs import InputBatch
from irlower.sim.runtime.execution_result import FLAGS_CHANNEL
from irlower.sim.runtime.values import get_scalar_types
from irlower.sim.semantics.arrays import MASK_32, Array, get_storage_dtype
from irlower.sim.semantics.floats import bitcast_to_float


def build_mismatch(
    harness: DifferentialHarness,
    batch: InputBatch,
    limits: Array,
    comparison: ResultComparison,
    difference: OutputDifference,
    *,
    localizes: bool,
) -> Mismatch:
    """Rerun the trial of `difference` with writer tracing, once with inverted uninitialized values,
    to find the writing line and the undefined bits.
    """
    wave, cell = np.array([difference.wave]), (difference.wave, difference.column)
    single_trial = batch.select_waves(wave)
    traced, inverted = [
        comparison.get_output(
            harness.emulate_assembly(trial, limits[wave], traces_writers=True).result, difference.name, wave
        )
        for trial in (single_trial, single_trial.invert_uninitialized())
    ]
    expected, actual = comparison.expected[difference.name], comparison.actual[difference.name]
    lane = int(comparison.stores["lane"][cell]) if difference.name == MEMORY_OUTPUT else difference.column
    arguments = {
        argument.name: [int(scalar.bits[0, lane % scalar.bits.shape[1]]) for scalar in data]
        for argument, data in zip(harness.analysis.function.arguments, single_trial.arguments, strict=True)
        if argument in harness.analysis.live_values
    }
    line = int(traced.writer[0, difference.column])
    return Mismatch(
        output=difference.name,
        trial=single_trial.environment.trial_indices.item(),
        lane=lane,
        live=sum(1 << lane_id for lane_id in np.flatnonzero(single_trial.live).tolist()),
        arguments=arguments,
        expected=int(expected.bits[cell]) if expected.present[cell] else None,
        actual=int(actual.bits[cell]) if actual.present[cell] else None,
        unspecified_bits=int(expected.unknown[cell]),
        undefined_bits=int((inverted.bits ^ traced.bits)[0, difference.column])
        * bool(inverted.present[0, difference.column]),
        position=int(expected.writer[cell]) if expected.present[cell] and difference.name != MEMORY_OUTPUT else -1,
        line=line,
        is_helper_store=comparison.is_helper_store(difference),
        first_wrong_result=find_first_wrong_result(harness, single_trial, lane, line, int(limits[difference.wave]))
        if localizes
        else None,
    )


def _format_float(bits: int, width: int) -> str:
    return str(bitcast_to_float(np.array([bits], get_storage_dtype(width)))[0])


def _format_scalar(bits: int, scalar: Type) -> str:
    if scalar.kind == types.FLOAT:
        return _format_float(bits, scalar.bits).replace("nan", f"nan({bits:#x})")
    return str(bits) if bits < 256 else f"{bits:#x}"


def _format_dword(bits: int | None, undefined_mask: int, undefined_label: str) -> str:
    if bits is None:
        return "nothing"
    if undefined_mask == MASK_32:
        return f"a value that is {undefined_label}"
    halves = f"{_format_float(bits & 0xFFFF, 16)}, {_format_float(bits >> 16, 16)}"
    text = f"{bits:#010x}  ({_format_float(bits, 32)}; as halves {halves})"
    return f"{text}; bits {undefined_mask:#x} are {undefined_label}" if undefined_mask else text


def _format_first_wrong_result(result: FirstWrongResult | None, harness: DifferentialHarness) -> list[str]:
    if result is None:
        return []
    listing = harness.program.listing
    location = SourceLocator(harness.source).format_location(harness.analysis.function.name, result.position)
    expected, actual = (
        f"{bits:#x} ({_format_float(bits, result.width)})" if result.width > 1 else str(bool(bits)).lower()
        for bits in (result.expected, result.actual)
    )
    return [
        f"  the first wrong result is at {listing.name}:{result.line}",
        *quote_lines(listing, [result.line]),
        f"  it should hold {result.value_name} ({location}), which is {expected}, but holds {actual}",
    ]


def format_mismatch(mismatch: Mismatch, harness: DifferentialHarness) -> str:
    source, function, listing = harness.source, harness.analysis.function, harness.program.listing
    description = mismatch.output.replace(MEMORY_OUTPUT, "a stored dword")
    if description.endswith(FLAGS_CHANNEL):
        description = f"the export to {description.partition('.')[0]} (done = 1, vm = 2, compr = 4)"
    inputs = [f"live lanes {mismatch.live:#x}"]
    for argument in function.arguments:
        if elements := mismatch.arguments.get(argument.name):
            text = ", ".join(map(_format_scalar, elements, get_scalar_types(argument.type), strict=True))
            inputs.append(f"{argument.name} = {text if len(elements) == 1 else f'<{text}>'}")
    location = SourceLocator(source).format_location(function.name, mismatch.position)
    lane_text = f"in lane {mismatch.lane} of trial {mismatch.trial}"
    problem = "a helper lane writes memory" if mismatch.is_helper_store else f"{description} is wrong"
    lines = [
        f"{location}: error: @{function.name}: {problem} {lane_text}",
        f"  the IR gives     {_format_dword(mismatch.expected, mismatch.unspecified_bits, 'left open')}",
        f"  the code gives   {_format_dword(mismatch.actual, mismatch.undefined_bits, 'undefined')}",
        *[f"  written at {listing.name}:{mismatch.line}"] * bool(mismatch.line),
        *quote_lines(listing, [mismatch.line]),
        *_format_first_wrong_result(mismatch.first_wrong_result, harness),
        f"  with {', '.join(inputs)}",
    ]
    return "\n".join(lines)
