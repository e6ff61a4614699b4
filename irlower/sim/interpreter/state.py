"""The interpreter's state: computed values and lane masks."""

import numpy as np

from irlower.ir.module import Value
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter.function_analysis import FunctionAnalysis
from irlower.sim.interpreter.modes import HelperLaneState
from irlower.sim.interpreter.nondeterminism import NondeterministicChoices
from irlower.sim.interpreter.races import MemoryAccess
from irlower.sim.interpreter.registry import find_handler
from irlower.sim.runtime import values
from irlower.sim.runtime.environment import ShaderEnvironment
from irlower.sim.runtime.execution_result import ExecutionResult
from irlower.sim.runtime.memory import Memory
from irlower.sim.runtime.values import LaneMask, ScalarValue, ValueElements
from irlower.sim.semantics import arrays
from irlower.sim.semantics.arrays import Array, expand_to_quads


class InterpreterState:
    def __init__(
        self,
        analysis: FunctionAnalysis,
        environment: ShaderEnvironment,
        live: Array,
        choices: NondeterministicChoices | None,
    ) -> None:
        self.analysis = analysis
        self.target = analysis.target
        self.environment = environment
        self.choices = choices
        self.memory = Memory(environment)
        self.result = ExecutionResult(self.memory)
        self.values: dict[Value, ValueElements] = {}
        self.live = live  # the pixels that are covered, and neither killed nor demoted
        self.live_at_entry = live
        self.active = live  # the lanes in the current block, helpers included
        self.ub_lanes = np.zeros(environment.shape, bool)  # lanes that reached undefined behavior
        self.accesses: list[MemoryAccess] = []
        self.epoch = np.zeros((environment.shape[0], 1), np.int64)

    def get_elements(self, value: Value) -> ValueElements:
        data = self.values.get(value)
        if data is None:  # a constant, or a constant expression
            data = self.values[value] = self.evaluate_value(value)
        return data

    def get_scalar(self, value: Value) -> ScalarValue:
        return self.get_elements(value)[0]

    def evaluate_value(self, value: Value) -> ValueElements:
        handler = find_handler(value.op)
        if handler is None:
            raise NotModeledError(f"the interpreter does not know '{value.op}'")
        return handler(self, value)

    @property
    def exact_lanes(self) -> Array:
        """The active lanes that are not helpers; only their stores and exports take effect."""
        return np.asarray(self.active & self.live)

    def mark_undefined_behavior(self, lanes: LaneMask) -> None:
        """Move the active lanes among `lanes` to `ub_lanes`."""
        if lanes is not None:
            self.ub_lanes = self.ub_lanes | (lanes & self.active)
            self.active = self.active & ~lanes

    def get_non_strict_lanes(self, value: Value) -> tuple[Array, Array]:
        """Return the lanes that are definitely enabled at `value`, and those that may be, ignoring strict modes."""
        helper_state = self.analysis.modes.get_helper_state(value)
        active_or_ub = self.active | self.ub_lanes
        definite_lanes = self.active if helper_state is HelperLaneState.ON else self.exact_lanes
        return (definite_lanes, active_or_ub & self.live if helper_state is HelperLaneState.OFF else active_or_ub)

    def get_enabled_lanes(self, value: Value) -> tuple[Array, Array]:
        """Like `get_non_strict_lanes`, but including the lanes that a strict mode enables."""
        modes = self.analysis.modes
        if value in modes.in_wwm:
            return np.ones_like(self.active), np.ones_like(self.active)
        definite_lanes, possible_lanes = self.get_non_strict_lanes(value)
        if value in modes.in_strict_wqm:
            definite_lanes = expand_to_quads(definite_lanes)
        if value in modes.maybe_in_wwm:
            return definite_lanes, np.ones_like(self.active)
        return definite_lanes, expand_to_quads(possible_lanes) if value in modes.maybe_in_strict_wqm else possible_lanes

    def get_cross_lane_operand(self, source: Value, user: Value, *, is_within_quads: bool = False) -> ValueElements:
        """Return `source` as `user` reads it: unknown in lanes whose registers need not hold it.

        If `user` reads only within quads, its result in a quad with no active lane is observable only in WWM.
        """
        modes = self.analysis.modes
        valid_lanes = self.active if source in modes.in_wqm or user in modes.in_wqm else self.exact_lanes
        if modes.is_valid_in_whole_quads(source):
            valid_lanes = expand_to_quads(valid_lanes)
        if modes.is_valid_in_strict_lanes(source):
            valid_lanes = valid_lanes | self.get_enabled_lanes(user)[0]
        invalid_lanes = ~valid_lanes
        if is_within_quads and not modes.maybe_in_wwm:
            invalid_lanes &= expand_to_quads(self.active)
        return [scalar.add_poison(invalid_lanes) for scalar in self.get_elements(source)]

    def to_uniform(self, scalar: ScalarValue, user: Value) -> ScalarValue:
        """Return `scalar` as an SGPR operand of `user`. Bits that differ between enabled lanes are unknown."""
        if scalar.bits.shape[1] == 1 and scalar.unknown is None:
            return scalar
        return reduce_to_uniform(scalar.add_poison(self.ub_lanes), self.get_enabled_lanes(user)[1])


def reduce_to_uniform(scalar: ScalarValue, lanes: Array) -> ScalarValue:
    """Return one value of `scalar` per wave. Bits that differ between `lanes` are unknown."""
    first = arrays.gather_lanes(scalar.bits, arrays.find_first_lane(lanes))
    unknown_bits = values.merge_known_bits(scalar, ScalarValue(first, scalar.width)).unknown_bits
    return ScalarValue(first, scalar.width, np.bitwise_or.reduce(unknown_bits * lanes, axis=1, keepdims=True))
