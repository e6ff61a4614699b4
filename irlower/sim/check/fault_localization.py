"""Fault localization: the first machine instruction whose result is incorrect in a failing trial.

Foreign assembly does not say which IR value a register holds, so the two are matched by their bits
in all lanes. The search starts at the wrong output and follows the machine's data dependences
backward, stopping at results that equal an IR value. The remainder contains the bug, its
consequences, and intermediate results that have no IR value. The first of these that should have
been an IR value is reported. This is a heuristic, and it may find nothing.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from irlower.ir.module import Value
from irlower.mc.operands import FIRST_VGPR
from irlower.sim.check.harness import DifferentialHarness
from irlower.sim.check.report import FirstWrongResult
from irlower.sim.check.test_inputs import InputBatch
from irlower.sim.emulator import emulate_program
from irlower.sim.emulator.decoder import DecodedInstruction, ExecutionUnit
from irlower.sim.emulator.waves import WaveState
from irlower.sim.interpreter import NondeterministicChoices, interpret_function
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime.values import ValueElements
from irlower.sim.semantics.arrays import Array, truncate_bits

MAX_TRACE_LENGTH = 20_000  # executed instructions; a longer trial is not localized
_ALTERNATIVE_COUNT = 8  # interpretations that measure each value's permitted deviation
_ROUNDING_ERROR_ULPS = 4
_MIN_CLOSE_LANE_SHARE = 0.75
_WIDE_FLOAT_RESULT = re.compile(r"[sv](_[a-z]+3?)+_f(32|64)")  # the first type in a mnemonic is the result's
_MAX_FOLD_DEPTH = 2  # levels of IR operands that one instruction may have folded


@dataclass(eq=False)
class _IrPiece:
    """Up to 32 bits of one execution of `value`, by lane."""

    value: Value
    width: int
    bits: Array
    tolerance: Array  # the deviation of `bits` under permitted choices
    known_lanes: Array


@dataclass(eq=False)
class _MachineResult:
    """One execution of `inst`. `parts` has the width and per-lane bits of each way to read its results."""

    inst: DecodedInstruction
    inputs: list[_MachineResult]
    lanes: Array
    parts: list[tuple[int, Array]] = field(default_factory=list)
    values: set[Value] = field(default_factory=set)  # the IR values that it equals


def _trace_ir(harness: DifferentialHarness, trial: InputBatch, lane: int, step_limit: int) -> list[_IrPiece]:
    """Return the pieces of the arguments and instructions that are defined in `lane`."""
    shape = (1, harness.analysis.target.wave_size)
    pieces: list[_IrPiece] = []
    alternatives: dict[Value, list[ValueElements]] = defaultdict(list)

    def record_alternative(value: Value, elements: ValueElements, _: InterpreterState) -> None:
        alternatives[value].append(elements)

    def record_pieces(value: Value, elements: ValueElements, lanes: Array) -> None:
        others = alternatives[value].pop(0) if alternatives[value] else elements
        for scalar, other in zip(elements, others, strict=True):
            known_lanes = np.broadcast_to(lanes & (scalar.unknown_bits == 0), shape)[0]
            for shift in range(0, min(scalar.width, 64), 32) if known_lanes[lane] else ():
                bits, other_bits = (truncate_bits(each.bits >> shift, 32).astype(np.int64) for each in (scalar, other))
                tolerance = 2 * np.broadcast_to(np.abs(other_bits - bits).max(axis=0), shape)[0]
                width = min(scalar.width, 32)
                pieces.append(_IrPiece(value, width, np.broadcast_to(bits, shape)[0], tolerance, known_lanes))

    def record_value(value: Value, elements: ValueElements, state: InterpreterState) -> None:
        record_pieces(value, elements, state.active)

    copies = trial.select_waves(np.zeros(_ALTERNATIVE_COUNT, int))
    choices = NondeterministicChoices(0, _ALTERNATIVE_COUNT // 2)
    analysis = harness.analysis
    interpret_function(
        analysis, copies.environment, copies.live, copies.arguments, step_limit, choices, record_alternative
    )
    for argument, elements in zip(analysis.function.arguments, trial.arguments, strict=True):
        record_pieces(argument, elements, np.ones(shape, bool))
    interpret_function(analysis, trial.environment, trial.live, trial.arguments, step_limit, None, record_value)
    return pieces


def _trace_machine(harness: DifferentialHarness, trial: InputBatch, lane: int, step_limit: int) -> list[_MachineResult]:
    """Return the executed instructions that affect `lane`, linked by their register dependences."""
    shape = (1, harness.analysis.target.wave_size)
    results: list[_MachineResult] = []
    writers: dict[tuple[int, int], _MachineResult] = {}  # by register and half mask

    def record_result(inst: DecodedInstruction, waves: WaveState) -> None:
        is_scalar = inst.unit in (ExecutionUnit.SALU, ExecutionUnit.SMEM)
        lanes = np.ones(shape[1], bool) if is_scalar else np.broadcast_to(waves.exec, shape)[0]
        if not lanes[lane] or inst.unit is ExecutionUnit.CONTROL:
            return
        sources = [(register, half) for register in sorted(inst.reads) for half in (1, 2)]
        inputs = [writers[key] for key in sources if key in writers and inst.halves_read.get(key[0], 3) & key[1]]
        results.append(result := _MachineResult(inst, inputs, lanes))
        for register in sorted(inst.writes):
            bits = np.broadcast_to(waves.read_register(register), shape)[0].astype(np.int64)
            halves = inst.halves_written.get(register, 3)
            result.parts += [(32, bits)] * (halves == 3)
            if inst.name == "v_cvt_f32_f16":  # a compiler may keep a half as an f32
                narrowed = bits.astype(np.uint32).view(np.float32).astype(np.float16)
                result.parts.append((16, narrowed.view(np.uint16).astype(np.int64)))
            for half, shift in ((1, 0), (2, 16)):
                if halves & half:
                    writers[register, half] = result
                    result.parts += [(16, bits >> shift & 0xFFFF)] * (not _WIDE_FLOAT_RESULT.match(inst.name))
            if register < FIRST_VGPR and (shape[1] == 32 or register + 1 in inst.writes):
                result.parts.append((1, np.broadcast_to(waves.read_mask(register), shape)[0].astype(np.int64)))

    waves = WaveState(trial.environment, harness.analysis.mode, traces_writers=False, traces_blocks=False)
    harness.launcher.initialize_waves(waves, trial.live, trial.arguments)
    emulate_program(harness.program, waves, step_limit, harness.launcher.record_result, record_result)
    return results


def _may_have_no_writer(value: Value) -> bool:
    """Return True for a constant or an argument, and for a phi that may be one, as in a loop's first iteration."""
    return any(
        source.number < 0 or source.op == "argument" for source in (value.args if value.op == "phi" else [value])
    )


class _Matcher:
    """Compares machine results with all IR pieces of their width at once."""

    def __init__(self, pieces: list[_IrPiece], lane: int) -> None:
        self.lane = lane
        self.pieces = {width: [piece for piece in pieces if piece.width == width] for width in (1, 16, 32)}
        self.tables = {
            width: np.array([(piece.bits, piece.tolerance, piece.known_lanes) for piece in group]).transpose(1, 0, 2)
            for width, group in self.pieces.items()
            if group
        }

    def find_equal_values(self, result: _MachineResult) -> set[Value]:
        values = set()
        for width, part in result.parts:
            if width in self.tables:
                bits, tolerance, known = self.tables[width]
                rows = np.flatnonzero(np.abs(bits[:, self.lane] - part[self.lane]) <= tolerance[:, self.lane])
                differs = (np.abs(bits[rows] - part) > tolerance[rows]) & (known[rows] > 0) & result.lanes
                values |= {self.pieces[width][row].value for row in rows[~differs.any(axis=1)]}
        return values

    def find_close_piece(self, result: _MachineResult, missing: set[Value]) -> tuple[_IrPiece, Array] | None:
        """Return a piece of a `missing` value that a part of `result` almost equals, and that part."""
        for width, part in result.parts:
            if width > 1 and width in self.tables:
                bits, tolerance, known = self.tables[width]
                lanes = (known > 0) & result.lanes
                is_close = (np.abs(bits - part) <= tolerance + _ROUNDING_ERROR_ULPS) & lanes
                # Small integers are all close to each other, so an approximate match is not significant.
                is_evidence = is_close & (np.minimum(bits, part) > 0xFF)
                for row in np.flatnonzero(is_evidence.sum(axis=1) >= _MIN_CLOSE_LANE_SHARE * lanes.sum(axis=1)):
                    if self.pieces[width][row].value in missing and bits[row, self.lane] != part[self.lane]:
                        return self.pieces[width][row], part
        return None

    def find_piece_by_operands(self, result: _MachineResult, missing: set[Value]) -> tuple[_IrPiece, Array] | None:
        """Return a piece of a `missing` value whose operands are the inputs of `result`, and the part to compare."""
        input_values = {value for source in result.inputs for value in source.values}

        def is_computable(value: Value, depth: int) -> bool:
            operands = [arg for arg in value.args if not _may_have_no_writer(arg)]
            return all(
                arg in input_values or (arg in missing and depth and is_computable(arg, depth - 1)) for arg in operands
            )

        def is_used_by(value: Value, source: _MachineResult, depth: int) -> bool:
            return any(arg in source.values or (depth and is_used_by(arg, source, depth - 1)) for arg in value.args)

        sources = [source for source in result.inputs if source.values]
        candidates = [
            (piece, part)
            for depth in range(_MAX_FOLD_DEPTH + 1)
            for width, part in result.parts
            for piece in self.pieces[width]
            if piece.value in missing and is_computable(piece.value, depth)
            if all(is_used_by(piece.value, source, depth) for source in sources)
        ]
        # Prefer the candidate with the most matching lanes, and then the one with the least folding.
        return max(candidates, key=lambda pair: int((pair[0].bits == pair[1]).sum()), default=None)


def find_first_wrong_result(
    harness: DifferentialHarness, trial: InputBatch, lane: int, output_line: int, step_limit: int
) -> FirstWrongResult | None:
    """Locate the cause of the wrong value that `output_line` wrote in `lane` of the single wave of `trial`."""
    pieces = _trace_ir(harness, trial, lane, MAX_TRACE_LENGTH)
    results = _trace_machine(harness, trial, lane, min(step_limit, MAX_TRACE_LENGTH))
    matcher = _Matcher(pieces, lane)
    for result in results:
        result.values = matcher.find_equal_values(result)
    missing = {piece.value for piece in pieces if piece.value.op not in ("argument", "phi")}
    missing -= {value for result in results for value in result.values}
    suspects = set([result for result in results if result.inst.line == output_line][-1:])
    for result in reversed(results):
        if result in suspects:
            suspects.update(source for source in result.inputs if not source.values)
    ordered = [result for result in results if result in suspects]
    # A rounding error has priority, since an earlier candidate may be only an intermediate result.
    for result in ordered:
        if match := matcher.find_close_piece(result, missing):
            return _build_report(result, *match, lane, is_rounding_error=True)
    for result in ordered:
        has_correct_inputs = all(source.values or not source.inputs for source in result.inputs)
        if has_correct_inputs and (match := matcher.find_piece_by_operands(result, missing)):
            return _build_report(result, *match, lane, is_rounding_error=False)
    return None


def _build_report(
    result: _MachineResult, piece: _IrPiece, part: Array, lane: int, *, is_rounding_error: bool
) -> FirstWrongResult:
    expected, actual = int(piece.bits[lane]), int(part[lane])
    value = piece.value
    return FirstWrongResult(
        result.inst.line, value.name, value.position, piece.width, expected, actual, is_rounding_error
    )
