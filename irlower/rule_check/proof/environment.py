"""The evaluation environment of a rule's two sides: a set of targets, a MODE register, fresh inputs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from irlower.rules.patterns import LeftSide
from irlower.sim.semantics import ModeRegister, wave
from irlower.sim.semantics.algebra import LANE, Value
from irlower.sim.semantics.arrays import get_storage_dtype
from irlower.sim.semantics.terms import Term, UnsupportedTermError, make_input, make_term, substitute_terms
from irlower.target import processors
from irlower.target.subtarget import Target, make_target

# By width, with f16 sharing the fields of f64. All are False in the default mode.
FLUSHES_INPUTS = {width: make_input(f"flushes f{width} inputs", np.bool_) for width in (32, 64)}
FLUSHES_RESULTS = {width: make_input(f"flushes f{width} results", np.bool_) for width in (32, 64)}
ENABLES_IEEE_MODE = make_input("enables ieee mode", np.bool_)
DISABLES_DX10_CLAMP = make_input("disables dx10 clamp", np.bool_)
DISABLES_OPTIMIZATION = make_input("disables optimization", np.bool_)


@cache
def list_targets(mcpu: str) -> dict[Target, str]:
    """Return each distinct subtarget with its `-mattr` string, those of the default GPU first."""
    gpus = [processors.get_processor(mcpu)] if mcpu else list(processors.PROCESSORS)
    gpus.sort(key=lambda gpu: gpu.name != processors.DEFAULT_PROCESSOR)
    distinct: dict[tuple[Any, ...], tuple[Target, str]] = {}
    for gpu in gpus:
        wave_sizes = ["", "+wavefrontsize64"][: 1 + (gpu.generation >= processors.GFX10)]
        true16_modes = ["", "+real-true16", "-real-true16"]
        for wave_size in wave_sizes:
            for true16 in true16_modes if gpu.generation >= processors.GFX11 else [""]:
                attributes = ",".join(filter(None, [wave_size, true16]))
                target = make_target(gpu.name, attributes)
                key = (target.generation, target.wave_size, frozenset(target.features))
                distinct.setdefault(key, (target, attributes))
    return dict(distinct.values())


def is_target_supported(lhs: LeftSide, target: Target) -> bool:
    return target.generation in lhs.generations and all(
        (feature in target.features) == is_required for feature, is_required in lhs.features
    )


class Environment:
    """The state of one symbolic evaluation of a rule.

    The evaluation follows `targets[0]`. Each `query_target` moves the targets that would answer
    differently to `deferred_targets`, so the result is valid for all that remain in `targets`.
    """

    def __init__(self, targets: Sequence[Target], root_flags: frozenset[str] = frozenset()) -> None:
        self.root_flags = root_flags  # that the root has, beyond those that the pattern requires
        self.targets = list(targets)
        self.deferred_targets: list[Target] = []
        self.mode = SymbolicMode(self)
        self.input_types: dict[str, str] = {}  # of the pattern's variables, by the input's name
        self.constant_names: set[str] = set()  # of the inputs that the pattern requires to be constants
        self.constant_flag_names: set[str] = set()  # of the inputs that say whether another is a constant
        self.pattern_choices: dict[str, list[Term]] = {}  # by kind
        self.code_choices: dict[str, list[Term]] = {}
        self.flags: frozenset[str] = frozenset()  # that the pattern requires of any operation
        self.unknown_predicates: list[str] = []
        self._counts: Counter[str] = Counter()

    def query_target[Answer](self, query: Callable[[Target], Answer]) -> Answer:
        answers = [query(target) for target in self.targets]
        pairs = list(zip(self.targets, answers, strict=True))
        self.deferred_targets += [target for target, answer in pairs if answer != answers[0]]
        self.targets = [target for target, answer in pairs if answer == answers[0]]
        return answers[0]

    def make_name(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix} {self._counts[prefix]}"

    def make_flag(self, prefix: str) -> Value:
        """Return a new Boolean that is the same in all lanes."""
        return make_input(self.make_name(prefix), np.bool_)

    def make_unspecified(self, width: int) -> Value:
        """Return new bits about which nothing is known, in any lane."""
        name = self.make_name(f"unspecified i{width}")
        return make_input(name, get_dtype(width), LANE, wave.EXEC_MODE)

    def make_pattern_choice(self, kind: str) -> Value:
        """Return a choice in the pattern, for which the proof may pick either value."""
        choice = self.make_flag("choice")
        self.pattern_choices.setdefault(kind, []).append(choice)
        return choice

    def generalize_choices(self, value: Value) -> Value:
        """Return `value` as the code sees it. There, other rules have made the pattern's choices, in any way."""
        choices = [choice for choices in self.pattern_choices.values() for choice in choices]
        return substitute_terms(
            value, [(x, make_input(f"actual {x.args[0]}", np.bool_, LANE, wave.EXEC_MODE)) for x in choices]
        )

    def make_code_choice(self, kind: str) -> Value:
        """Return a choice on the right side, for which the proof must cover both values."""
        choice = self.make_unspecified(1)
        self.code_choices.setdefault(kind, []).append(choice)
        return choice


def get_dtype(width: int) -> Any:
    if not 0 < width <= 64:
        raise UnsupportedTermError("values of more than 64 bits are not modelled")
    return np.bool_ if width == 1 else get_storage_dtype(width)


def make_constant(bits: int, width: int) -> Value:
    return make_term(bits & (1 << width) - 1, get_dtype(width))


class SymbolicMode(ModeRegister):
    """Any denormal and clamp mode, with the overrides of one instruction's modifiers."""

    def __init__(
        self, environment: Environment, round32: int = 0, round16: int = 0, keeps_f32_denormals: bool = False
    ) -> None:
        self._environment = environment
        self._rounding_modes = round32, round16
        self._keeps_f32_denormals = keeps_f32_denormals

    def __getattr__(self, name: str) -> Any:
        if name == "target":
            return self._environment.query_target(lambda target: target)
        raise UnsupportedTermError(f"MODE has no symbolic '{name}'")

    def query_target[Answer](self, query: Callable[[Target], Answer]) -> Answer:
        return self._environment.query_target(query)

    def get_rounding_mode(self, width: int) -> int:
        return self._rounding_modes[width != 32]

    def is_flushing_inputs(self, width: int) -> Value:
        return self._get_denormal_field(FLUSHES_INPUTS, width)

    def is_flushing_results(self, width: int) -> Value:
        return self._get_denormal_field(FLUSHES_RESULTS, width)

    def _get_denormal_field(self, fields: dict[int, Term], width: int) -> Value:
        if width != 32:
            return fields[64]
        return make_term(False) if self._keeps_f32_denormals else fields[32]

    def is_omod_enabled(self, width: int) -> Value:
        return self.is_at_least(processors.GFX12) or self.is_flushing_results(width) & ~ENABLES_IEEE_MODE

    def is_dx10_clamp_disabled(self) -> Value:
        return DISABLES_DX10_CLAMP

    def get_lane_ids(self) -> Value:
        return LANE & self.get_wave_size() - 1
