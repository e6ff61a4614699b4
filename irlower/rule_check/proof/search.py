"""Decides an obligation: finds inputs on which the rule fails, or shows that there are none.

The obligation quantifies over the choices that the IR leaves open, so the search is counterexample-guided. It
keeps a list of instances of the choices, and looks for inputs on which the code differs from all of them. If some
other instance explains those inputs, it joins the list; otherwise they are a counterexample.
"""

import enum
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from irlower.rule_check.proof import lemmas, sampling
from irlower.rule_check.proof.obligation import Obligation
from irlower.rule_check.proof.sampling import Assignment
from irlower.rule_check.proof.solver import Status, solve_script
from irlower.sim.semantics import floats
from irlower.sim.semantics.algebra import Value
from irlower.sim.semantics.graph.floating import FUSION_CHOICE
from irlower.sim.semantics.smt import SmtScript
from irlower.sim.semantics.terms import Operator, Term, convert_value, evaluate_terms, list_inputs, substitute_terms

MAX_ENUMERATED_BITS = 24  # of the inputs that are not Booleans
_MAX_ENUMERATED_TOTAL_BITS = 28
_MAX_INSTANCE_COUNT = 16
_MAX_CHOICE_BITS = 14  # with more choices, a random sample of their instances is tried

_EXPENSIVE_OPERATORS: set[Operator] = {np.multiply, np.divide, np.floor_divide, np.remainder, np.sqrt}
_EXPENSIVE_OPERATORS |= {floats.multiply_floats, floats.compute_fma}
_ADDITIVE_OPERATORS = {np.add, np.subtract, floats.add_floats, floats.compute_ldexp}
_CONVERSION_OPERATORS = {np.floor, np.ceil, np.trunc, np.rint, convert_value, floats.round_to_format}
_CONVERSION_OPERATORS |= {floats.to_integer, floats.get_frexp_mantissa, floats.get_frexp_exponent}


class ProofStatus(enum.Enum):
    PROVED = enum.auto()
    ENUMERATED = enum.auto()  # proved by evaluating every input
    REFUTED = enum.auto()
    TIMEOUT = enum.auto()
    # The solver's inputs need a result that the emulator's arithmetic does not give, such as another NaN.
    INCONCLUSIVE = enum.auto()


class Decision(NamedTuple):
    outcome: ProofStatus
    counterexample: Assignment | None = None


def _is_expensive(term: Term) -> bool:
    return term.operator in _EXPENSIVE_OPERATORS and (term.dtype.kind == "f" or term.operands[-1].constant is None)


def _is_arithmetic(term: Term) -> bool:
    return _is_expensive(term) or (term.operator in _ADDITIVE_OPERATORS and term.dtype.kind == "f")


def _is_arithmetic_or_conversion(term: Term) -> bool:
    is_float = any(each.dtype.kind == "f" for each in [term, *term.operands])
    return _is_arithmetic(term) or (is_float and term.operator in _CONVERSION_OPERATORS)


class _Encoding(NamedTuple):
    is_abstract: Callable[[Term], bool]
    has_symmetry_lemmas: bool


# From the cheapest to the exact one. An abstraction admits more results than IEEE arithmetic, so if it is
# unsatisfiable, so is the exact formula.
_ENCODINGS = [
    _Encoding(_is_arithmetic_or_conversion, False),
    _Encoding(_is_arithmetic, True),
    _Encoding(_is_expensive, False),
    _Encoding(lambda term: False, False),
]


class Search:
    """`timeout` is the CPU time for all solver calls. With `is_approximate`, only the cheapest encoding is tried."""

    def __init__(self, obligation: Obligation, timeout: float, is_approximate: bool) -> None:
        self._obligation = obligation
        self._deadline = time.process_time() + timeout
        self._is_approximate = is_approximate
        self._input_types = obligation.environment.input_types
        self._samples = sampling.generate_samples(
            [obligation.precondition, obligation.is_defined, obligation.mismatch], self._input_types
        )
        self._instance_count = 0
        self._violation: Value = obligation.precondition
        self._add_instance({})
        # Samples rarely distinguish fused from unfused results, so that instance would be found late.
        if fusion_choices := obligation.environment.pattern_choices.get(FUSION_CHOICE):
            self._add_instance({choice.serial: 1 for choice in fusion_choices})

    def can_match(self) -> bool | None:
        """Return whether the pattern matches any inputs and has a value on them, or None after a timeout."""
        condition = self._obligation.precondition & self._obligation.is_defined
        if sampling.find_true_row(condition, self._samples) is not None:
            return True
        status = solve_script(SmtScript([condition]), [], self._get_remaining_time()).status
        return None if status is Status.TIMEOUT else status is Status.SATISFIABLE

    def decide_obligation(self) -> Decision:
        while self._instance_count <= _MAX_INSTANCE_COUNT:
            decision = self._find_violation()
            if decision.counterexample is None:
                return decision
            instance = self._find_explanation(decision.counterexample)
            if instance is None:
                simpler = sampling.simplify_assignment(self._violation, decision.counterexample, self._input_types)
                return decision if self._find_explanation(simpler) else Decision(ProofStatus.REFUTED, simpler)
            self._add_instance(instance)
        return Decision(ProofStatus.TIMEOUT)

    def exclude_constants(self, assignment: Assignment) -> None:
        """Narrow the search to other constants than those of `assignment`, with all other values in registers.

        The graph builder folds some constants away, so that no shader reproduces a counterexample with them.
        """
        environment = self._obligation.environment
        for term in list_inputs([self._violation]):
            if term.args[0] in environment.constant_names and term.width > 1:
                self._violation = self._violation & (term != assignment.get(term.serial, 0))
            elif term.args[0] in environment.constant_flag_names:
                self._violation = self._violation & ~term

    def _get_remaining_time(self) -> float:
        return self._deadline - time.process_time()

    def _add_instance(self, instance: Assignment) -> None:
        replacements = [(choice, bool(instance.get(choice.serial))) for choice in self._obligation.choices]
        self._violation = self._violation & substitute_terms(self._obligation.mismatch, replacements)
        self._instance_count += 1

    def _find_explanation(self, assignment: Assignment) -> Assignment | None:
        """Return the instance with the fewest True choices under which the code is correct on `assignment`."""
        choices, mismatch = self._obligation.choices, self._obligation.mismatch
        numbers = np.arange(1 << min(len(choices), _MAX_CHOICE_BITS))
        table = numbers[:, None] >> np.arange(len(choices)) & 1 != 0
        if len(choices) > _MAX_CHOICE_BITS:
            table = np.random.default_rng(0).random(table.shape) < 0.2
        table = table[np.argsort(table.sum(axis=1), kind="stable")]
        columns = sampling.to_columns(list_inputs([mismatch]), assignment)
        columns |= {choice.serial: table[:, index, None] for index, choice in enumerate(choices)}
        return sampling.find_true_row(~mismatch, columns)

    def _find_violation(self) -> Decision:
        if self._violation.constant == 0:
            return Decision(ProofStatus.PROVED)
        inputs = list_inputs([self._violation])
        missing = sampling.to_columns([term for term in inputs if term.serial not in self._samples], {})
        if (sample := sampling.find_true_row(self._violation, self._samples | missing)) is not None:
            return Decision(ProofStatus.REFUTED, sample)
        decision = self._solve_encodings(inputs)
        is_small = sum(term.width for term in inputs if term.width > 1) <= MAX_ENUMERATED_BITS
        is_small = is_small and sum(term.width for term in inputs) <= _MAX_ENUMERATED_TOTAL_BITS
        if decision.outcome is not ProofStatus.TIMEOUT or not is_small or self._is_approximate:
            return decision
        for columns in sampling.enumerate_inputs(inputs):
            if (sample := sampling.find_true_row(self._violation, columns)) is not None:
                return Decision(ProofStatus.REFUTED, sample)
        return Decision(ProofStatus.ENUMERATED)

    def _solve_encodings(self, inputs: list[Term]) -> Decision:
        roots, scripts = [self._violation], set()
        outcome = ProofStatus.TIMEOUT
        for encoding in _ENCODINGS[:1] if self._is_approximate else _ENCODINGS:
            facts = lemmas.list_nan_lemmas(roots)
            facts += lemmas.list_symmetry_lemmas(roots) if encoding.has_symmetry_lemmas else []
            script = SmtScript([*roots, *facts], encoding.is_abstract)
            if script.text in scripts:
                continue
            if self._get_remaining_time() <= 0:
                return Decision(ProofStatus.TIMEOUT)
            scripts.add(script.text)
            solution = solve_script(script, inputs, self._get_remaining_time())
            if solution.status is not Status.SATISFIABLE:
                return Decision(ProofStatus.PROVED if solution.status is Status.UNSATISFIABLE else ProofStatus.TIMEOUT)
            if evaluate_terms(roots, sampling.to_columns(inputs, solution.values))[0].all():
                return Decision(ProofStatus.REFUTED, solution.values)
            outcome = ProofStatus.INCONCLUSIVE
        return Decision(outcome)
