"""Inputs for a batch of trials, one wave per trial: generated from a seed, or explicit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from irlower.errors import Error
from irlower.ir.module import INREG, Value
from irlower.ir.types import Type
from irlower.sim.interpreter import FunctionAnalysis
from irlower.sim.runtime.environment import ShaderEnvironment
from irlower.sim.runtime.value_pools import make_pools
from irlower.sim.runtime.values import ScalarValue, ValueElements, bitcast_elements, get_scalar_types, select_by_lane
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import MASK_32, Array, truncate_bits

DEFAULT_TRIALS = 152
_MIN_TRIALS = 5  # one for each pattern of coverage
_ELEMENT_BUDGET = 64 * DEFAULT_TRIALS

# A number, or one for each case. Integers are bit patterns, even for a float argument.
type CaseValues = int | float | list[int] | list[float] | Array
# Values for some arguments, by position or by name (without the %). A vector takes a list of its
# elements, a list of such lists with one for each case, or a tuple with the cases of each element.
type ArgumentCases = Mapping[Any, CaseValues | tuple[CaseValues, ...] | Sequence[Sequence[int | float]]]


@dataclass(frozen=True)
class InputBatch:
    environment: ShaderEnvironment
    live: Array
    arguments: Sequence[ValueElements]

    def select_waves(self, waves: Array) -> InputBatch:
        def select_scalar(scalar: ScalarValue) -> ScalarValue:
            return scalar if len(scalar.bits) == 1 else ScalarValue(scalar.bits[waves], scalar.width)

        arguments = [[select_scalar(scalar) for scalar in data] for data in self.arguments]
        return InputBatch(self.environment.select_waves(waves), self.live[waves], arguments)

    def select_quads(self, waves: Array, lanes: Array) -> InputBatch:
        """Return a batch in which each wave is one quad: `lanes[n]` of `waves[n]`."""

        def select_scalar(scalar: ScalarValue) -> ScalarValue:
            row_count, column_count = scalar.bits.shape
            cells = waves[:, None] % row_count, lanes if column_count > 1 else 0
            return scalar if scalar.bits.size == 1 else ScalarValue(scalar.bits[cells], scalar.width)

        arguments = [[select_scalar(scalar) for scalar in data] for data in self.arguments]
        return InputBatch(self.environment.select_quads(waves, lanes), self.live[waves[:, None], lanes], arguments)

    def invert_uninitialized(self) -> InputBatch:
        inverted = self.select_waves(np.arange(len(self.live)))
        inverted.environment.uninitialized_xor_mask ^= MASK_32
        return inverted


def create_environment(analysis: FunctionAnalysis, seed: int, trials: range) -> ShaderEnvironment:
    pools = make_pools(
        seed, analysis.get_compared_constants(("icmp", "switch")), analysis.get_compared_constants(("fcmp",))
    )
    environment = ShaderEnvironment(analysis.target, seed, np.array(trials), pools)
    environment.link_terminators = sorted(analysis.input_kinds.link_terminators)
    environment.lds_is_private = bool(analysis.lds_variables)
    return environment


def generate_argument(analysis: FunctionAnalysis, environment: ShaderEnvironment, argument: Value) -> ValueElements:
    elements = get_scalar_types(argument.type)
    if argument not in analysis.live_values:
        return [ScalarValue.from_constant(0, scalar.bits) for scalar in elements]
    is_uniform = bool(argument.flags & INREG)
    dwords = [
        ScalarValue(environment.generate_argument_dword(argument.number, index, input_kind, is_uniform), 32)
        for index, input_kind in enumerate(analysis.input_kinds.get_dword_kinds(argument))
    ]
    data, start = [], 0
    for scalar in elements:
        window = bitcast_elements(dwords[start // 32 :], start % 32 + scalar.bits, 1)[0]
        data.append(ScalarValue(truncate_bits(window.bits >> start % 32, scalar.bits), scalar.bits))
        start += scalar.bits
    return data


def get_default_trial_count(analysis: FunctionAnalysis) -> int:
    """Time and memory grow with the width of values, so a shader with wide ones gets fewer."""
    return min(DEFAULT_TRIALS, max(_MIN_TRIALS, _ELEMENT_BUDGET // analysis.max_element_count))


def generate_random_batch(analysis: FunctionAnalysis, seed: int, trials: range) -> InputBatch:
    environment = create_environment(analysis, seed, trials)
    arguments = {
        argument: generate_argument(analysis, environment, argument) for argument in analysis.function.arguments
    }
    is_aliased = environment.trial_indices % 11 >= 9  # 11 is coprime to the other input periods
    for first, *aliases in analysis.aliasing_arguments:
        for other in aliases:
            pairs = zip(arguments[first], arguments[other], strict=True)
            arguments[other] = [select_by_lane(is_aliased, shared, distinct) for shared, distinct in pairs]
    return InputBatch(environment, environment.generate_coverage(), list(arguments.values()))


def _to_bits(cases: CaseValues, scalar: Type) -> Array:
    if isinstance(cases, np.ndarray) and cases.dtype.kind not in "fO":
        return truncate_bits(cases.ravel(), scalar.bits)
    numbers = np.array(cases, object).ravel()
    if not any(isinstance(number, float | np.floating) for number in numbers):
        return truncate_bits(np.array([int(number) for number in numbers], object), scalar.bits)
    if scalar.bits not in floats.FORMATS:
        raise Error(f"a value of type {scalar.text} cannot be given as a float")
    return floats.bitcast_to_bits(numbers.astype(floats.FORMATS[scalar.bits].float_dtype))


def _split_into_elements(key: object, cases: Any, element_count: int) -> Sequence[CaseValues]:
    """The cases of each element of an argument."""
    if not isinstance(cases, tuple):
        table = cases if isinstance(cases, np.ndarray) else np.array(cases, object)
        if not table.size or any(isinstance(item, Sequence) for item in table.flat):
            raise Error(f"the argument '{key}' needs one or more cases, all of one length")
        if table.ndim == 0 or (element_count == 1 and table.ndim == 1):
            return [table] * element_count
        cases = tuple(np.atleast_2d(table).T)
    if len(cases) != element_count:
        raise Error(f"the argument '{key}' has {element_count} elements, not {len(cases)}")
    return list(cases)


def _encode_arguments(analysis: FunctionAnalysis, argument_cases: ArgumentCases) -> dict[Value, list[Array]]:
    columns = {}
    for key, cases in argument_cases.items():
        argument = next(
            (candidate for candidate in analysis.function.arguments if key in (candidate.number, candidate.name[1:])),
            None,
        )
        if argument is None:
            raise Error(f"the function '{analysis.function.name}' has no argument '{key}'")
        elements = get_scalar_types(argument.type)
        parts = _split_into_elements(key, cases, len(elements))
        columns[argument] = list(map(_to_bits, parts, elements, strict=True))
    return columns


def _count_cases(columns: dict[Value, list[Array]]) -> int:
    """A single value serves every case."""
    names = {len(part): a.name[1:] for a, parts in columns.items() for part in parts}
    counts = sorted(names.keys() - {1})
    if len(counts) > 1 or 0 in counts:
        listed = ", ".join(f"{count} for '{names[count]}'" for count in counts)
        raise Error(f"the arguments need the same number of cases, but there are {listed}")
    return counts[0] if counts else 1


def build_case_batch(analysis: FunctionAnalysis, seed: int, argument_cases: ArgumentCases) -> tuple[InputBatch, Array]:
    """Trials that hold the given cases, and the index of each case in a flattened output.

    Cases fill the lanes in order, unless an `inreg` argument varies: then each takes a wave.
    Arguments that are not given are generated. All lanes are live, unless the shader writes memory:
    then only those with a case are, so that no store or atomic is repeated.
    """
    columns = _encode_arguments(analysis, argument_cases)
    wave_size = analysis.target.wave_size
    case_count = _count_cases(columns)
    has_varying_uniform = any(
        parameter.flags & INREG and len(part) > 1 for parameter, parts in columns.items() for part in parts
    )
    shape = (case_count, 1) if has_varying_uniform else (-(-case_count // wave_size), wave_size)
    environment = create_environment(analysis, seed, range(shape[0]))
    arguments = []
    for argument in analysis.function.arguments:
        if argument not in columns:
            arguments.append(generate_argument(analysis, environment, argument))
            continue
        parts = [np.resize(part, shape if len(part) > 1 else (1, 1)) for part in columns[argument]]
        arguments.append(
            [
                ScalarValue(element_bits, element_type.bits)
                for element_bits, element_type in zip(parts, get_scalar_types(argument.type), strict=True)
            ]
        )
    indices = np.arange(case_count) * (wave_size if has_varying_uniform else 1)
    live = np.full(environment.shape, not analysis.writes_shared_memory)
    live.flat[indices] = True
    return InputBatch(environment, live, arguments), indices
