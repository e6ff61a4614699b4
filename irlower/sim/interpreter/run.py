"""Control flow. Each lane follows its own path, and a block executes once for all its pending lanes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np

from irlower.ir.module import MetadataNode, Value
from irlower.lowering import abi
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter import access, lanes
from irlower.sim.interpreter.function_analysis import FunctionAnalysis
from irlower.sim.interpreter.nondeterminism import NondeterministicChoices
from irlower.sim.interpreter.races import find_racing_waves
from irlower.sim.interpreter.state import InterpreterState, reduce_to_uniform
from irlower.sim.runtime.block_order import BlockWorklist
from irlower.sim.runtime.environment import ShaderEnvironment
from irlower.sim.runtime.execution_result import HELPER_LANE_SUFFIX, ExecutionResult, OutputDword
from irlower.sim.runtime.values import ScalarValue, ValueElements, assign_to_registers, select_by_lane
from irlower.sim.semantics.arrays import Array, expand_to_quads, has_any_lane

# Called with each executed instruction, its result and the state after it.
type ValueObserver = Callable[[Value, ValueElements, InterpreterState], None]


def interpret_function(
    analysis: FunctionAnalysis,
    environment: ShaderEnvironment,
    live: Array,
    arguments: Sequence[ValueElements],
    step_limit: int,
    choices: NondeterministicChoices | None = None,
    observer: ValueObserver | None = None,
) -> ExecutionResult:
    """Interpret the function in every wave of `environment`, stopping a wave after `step_limit` steps."""
    analysis.check_is_modeled()
    state = InterpreterState(analysis, environment, lanes.compute_initial_lanes(analysis, live, arguments), choices)
    state.values.update(zip(analysis.function.arguments, arguments, strict=True))
    access.load_initializers(state)
    _Interpreter(state, step_limit, observer).run()
    result = state.result
    result.live, result.live_at_entry = state.live, state.live_at_entry
    result.ub_lanes = state.ub_lanes & state.live
    result.ub_lanes[result.hit_step_limit] = True
    if analysis.writes_shared_memory:  # a lane with undefined behavior could store to any address
        result.ub_lanes |= has_any_lane(result.ub_lanes)
        if state.accesses:
            accesses = [
                replace(memory_access, lanes=memory_access.lanes & ~result.ub_lanes) for memory_access in state.accesses
            ]
            result.ub_lanes[find_racing_waves(accesses, state.memory)] = True
    return result


def _merge_lanes(lanes: Array, new: ValueElements, old: ValueElements | None) -> ValueElements:
    return new if old is None else [select_by_lane(lanes, a, b) for a, b in zip(new, old, strict=True)]


def _poison_out_of_range(scalar: ScalarValue, ranges: MetadataNode) -> ScalarValue:
    """`ranges` is `!range` metadata: half-open intervals, which may wrap around."""
    size = 1 << scalar.width
    is_outside = np.ones((1, 1), bool)
    for first, end in batched(ranges.get_integers(), 2, strict=True):
        is_outside = is_outside & ((scalar.bits.astype(object) - first) % size >= (end - first) % size)
    return scalar.add_poison(is_outside)


class _Interpreter:
    def __init__(self, state: InterpreterState, step_limit: int, observer: ValueObserver | None) -> None:
        self.state = state
        self.observer = observer
        self.analysis = state.analysis
        self.step_limit = step_limit
        self.pending_phi_values: dict[Value, ValueElements] = {}  # read when the phi's block runs
        self.returning_lanes = np.zeros(state.environment.shape, bool)
        self.returning_helper_lanes = np.zeros(state.environment.shape, bool)
        self.return_value: ValueElements | None = None

    def run(self) -> None:
        state, analysis = self.state, self.analysis
        worklist = BlockWorklist(analysis.block_order, expand_to_quads(state.live))
        while worklist:
            block, lanes = worklist.pop_block()
            self._enter_block(block, lanes)
            *body, terminator = analysis.blocks[block]
            for value in body:
                self._execute_instruction(value)
                self._free_dead_operands(value)
            for target, edge_lanes in self._evaluate_terminator(terminator):
                if edge_lanes.any():
                    self._set_phi_values(block, target, edge_lanes)
                    worklist.push_edge(block, target, edge_lanes)
            self._free_dead_operands(terminator)
        if self.return_value is not None:
            self._record_result(self.return_value)

    def _free_dead_operands(self, user: Value) -> None:
        for operand in self.analysis.dead_operands.get(user, ()):
            self.state.values.pop(operand, None)

    def _enter_block(self, block: int, lanes: Array) -> None:
        state, result = self.state, self.state.result
        if block in self.analysis.modes.blocks_with_helpers:
            state.active = lanes
            # Helper lanes of fully killed quads.
            state.mark_undefined_behavior(~expand_to_quads(state.live))
        else:
            state.active = lanes & state.live
        result.step_counts += has_any_lane(state.active)[:, 0] * self.analysis.block_costs[block]
        result.hit_step_limit = result.step_counts > self.step_limit
        if result.hit_step_limit.any():
            state.active = state.active & ~result.hit_step_limit[:, None]

    def _execute_instruction(self, value: Value) -> None:
        state = self.state
        try:
            data = self.pending_phi_values.pop(value) if value.op == "phi" else state.evaluate_value(value)
        except NotModeledError as error:
            error.position = value.position
            raise
        if "range" in value.metadata:
            data = [_poison_out_of_range(scalar, value.metadata["range"]) for scalar in data]
        if value in self.analysis.loop_live_outs:
            data = _merge_lanes(state.active, data, state.values.get(value))
        state.values[value] = data
        if self.observer:
            self.observer(value, data, state)

    def _evaluate_terminator(self, terminator: Value) -> Iterator[tuple[int, Array]]:
        state = self.state
        targets = [block.index for block in terminator.details.blocks]
        if terminator.op == "ret":
            if terminator.args:
                self.return_value = _merge_lanes(
                    state.active, state.get_elements(terminator.args[0]), self.return_value
                )
                self.returning_lanes |= state.exact_lanes
                self.returning_helper_lanes |= state.active & ~state.live
        elif terminator.op == "unreachable":
            state.mark_undefined_behavior(state.active)
        elif terminator.op not in ("br", "switch"):
            raise NotModeledError(f"the interpreter does not know '{terminator.op}'", position=terminator.position)
        elif not terminator.args:
            yield targets[0], state.active
        else:
            condition = state.get_scalar(terminator.args[0])
            state.mark_undefined_behavior(condition.poison)
            # A conditional branch is a switch whose one case is `false`.
            cases = [case.bits for case in terminator.args[1:]] if terminator.op == "switch" else [0]
            remaining = state.active
            for case, target in zip(cases, targets[1:], strict=True):
                yield target, remaining & (condition.bits == case)
                remaining = remaining & (condition.bits != case)
            yield targets[0], remaining

    def _set_phi_values(self, source: int, target: int, lanes: Array) -> None:
        for phi in self.analysis.blocks[target]:
            if phi.op != "phi":
                break
            index = next(index for index, block in enumerate(phi.details.blocks) if block.index == source)
            self.pending_phi_values[phi] = _merge_lanes(
                lanes, self.state.get_elements(phi.args[index]), self.pending_phi_values.get(phi)
            )

    def _record_result(self, return_value: ValueElements) -> None:
        state = self.state
        pieces = abi.assign_return_registers(self.analysis.function, self.analysis.target)
        helpers = self.returning_helper_lanes & expand_to_quads(self.returning_lanes) & ~state.ub_lanes
        # Lanes an SGPR result may read.
        may_be_read = self.returning_lanes | (state.ub_lanes & state.live)
        if self.analysis.has_wqm_outputs:
            may_be_read |= self.returning_helper_lanes | state.ub_lanes
        for in_sgpr, number, dword in assign_to_registers(
            pieces, return_value, [self.analysis.function.result_extension]
        ):
            if in_sgpr:
                dword = reduce_to_uniform(dword.add_poison(state.ub_lanes), may_be_read)
            name = f"return {'s' if in_sgpr else 'v'}{number}"
            state.result.record_output(name, OutputDword(dword.bits, dword.unknown_bits, -1), self.returning_lanes)
            if self.analysis.has_wqm_outputs and not in_sgpr:
                helper_output = OutputDword(dword.bits, dword.add_poison(~helpers).unknown_bits, -1)
                state.result.record_output(name + HELPER_LANE_SUFFIX, helper_output, np.ones_like(helpers))
