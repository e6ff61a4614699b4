"""Symbolic execution of one instruction of a rule.

The arithmetic comes from `sim/semantics`. This module reads the sources as the instruction's
encoding does: halves, modifiers, packed and mixed-precision forms, DPP and lane masks.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from irlower.rule_check.proof.environment import Environment, SymbolicMode, make_constant
from irlower.rule_check.proof.operands import (
    Operand,
    Source,
    apply_sign_modifiers,
    read_operand,
    require_half_register,
    resize_source,
)
from irlower.sim.semantics import SEMANTICS, InstructionSemantics, OperandType, wave
from irlower.sim.semantics.algebra import LANE, Value
from irlower.sim.semantics.definitions import find_packed_semantics, find_semantics
from irlower.sim.semantics.graph.values import extract_half, join_halves
from irlower.sim.semantics.scalar_instructions import BITWISE_OPERATIONS
from irlower.sim.semantics.terms import UnsupportedTermError, make_term
from irlower.target import instructions as isa
from irlower.target.subtarget import Target

# The instructions on lane masks in which each result bit depends only on the same source bits.
_LANEWISE_MASK_INSTRUCTIONS = frozenset(f"s_{name}_mask" for name in [*BITWISE_OPERATIONS, "not", "mov", "cselect"])
_PACKED_TYPES = {"pf16", "pi16"}
_OMOD_FACTORS = (1.0, 2.0, 4.0, 0.5)
_IGNORED_FIELDS = ("late_kill",)  # a constraint on register allocation


@dataclass
class Execution:
    """One instruction being executed. Each method that models a field removes it from `fields`."""

    environment: Environment
    name: str
    op: isa.OpcodeInfo
    operands: list[Operand]
    fields: dict[str, Value]  # 32-bit terms
    scc: Value | None  # updated by the instruction; None if it is not modelled
    reads_first_lane: bool  # the rule compiler has not shown that scalar sources are uniform
    mode: SymbolicMode = field(init=False)
    clamp: bool = False

    def take_field(self, name: str, default: int = 0) -> Value:
        return self.fields.pop(name) if name in self.fields else make_constant(default, 32)

    def make_unsupported_error(self, construct: str = "") -> UnsupportedTermError:
        return UnsupportedTermError(f"{construct}{self.name} has no symbolic semantics")

    def find_semantics(
        self, find: Callable[[str, int], InstructionSemantics | None] = find_semantics
    ) -> InstructionSemantics:
        """Look up the mnemonic that each target prints, as the emulator does."""

        def find_for_target(target: Target) -> InstructionSemantics | None:
            op = isa.get_instruction_set(target).find_op(self.name)
            return None if op is None else find(op.mnemonic, target.generation)

        semantics = self.environment.query_target(find_for_target)
        if semantics is None:
            raise self.make_unsupported_error()
        return semantics

    def read_source(self, index: int, width: int, has_sign_modifiers: bool = False) -> Value:
        return read_operand(partial(self.read_bits, index, width, has_sign_modifiers), self.operands[index])

    def read_bits(self, index: int, width: int, has_sign_modifiers: bool, source: Source) -> Value:
        has_modifiers = source.neg or source.abs
        if source.neg_high or source.swap or (has_modifiers and not has_sign_modifiers):
            raise self.make_unsupported_error("a source modifier of ")
        bits = resize_source(self.environment, source, width)
        is_scalar = not self.op.sources[index].allowed_kinds & isa.VGPR and width > 1
        if is_scalar and (self.reads_first_lane or self.op.unit != isa.SALU):
            bits = wave.read_first_lane(bits)
        return apply_sign_modifiers(bits, source.neg, source.abs)

    def read_element(self, index: int, is_high: bool) -> Value:
        """Read one element of a packed source. A 16-bit operand supplies both."""

        def read(source: Source) -> Value:
            require_half_register(self.environment, source)
            if source.abs:
                raise self.make_unsupported_error("abs on ")
            bits = source.bits
            bits = bits if source.width == 16 else extract_half(bits, is_high != source.swap)
            return apply_sign_modifiers(bits, source.neg_high if is_high else source.neg, False)

        return read_operand(read, self.operands[index])

    def compute_results(self, semantics: InstructionSemantics, sources: list[Value]) -> list[Value]:
        if [source.width for source in sources] != [each.width for each in semantics.sources]:
            raise self.make_unsupported_error("this form of ")
        omod = self.take_field("omod").constant
        if omod is None:
            raise self.make_unsupported_error("a variable omod of ")
        return list(map(make_term, semantics.compute_results(sources, self.mode, self.clamp, _OMOD_FACTORS[omod])))


type Executor = Callable[[Execution], list[Value]]


def _read_typed_source(execution: Execution, index: int, operand_type: OperandType) -> Value:
    if index >= len(execution.operands):
        raise execution.make_unsupported_error("this form of ")
    if execution.op.sources[index].is_packed:
        return join_halves(*[execution.read_element(index, is_high) for is_high in (False, True)])
    return execution.read_source(index, operand_type.width, operand_type.has_sign_modifiers)


def _run_with_scc(
    execution: Execution, semantics: InstructionSemantics, read: Callable[[int, OperandType], Value]
) -> list[Value]:
    """Run `semantics` with its implicit SCC operands, and return the explicit results."""
    indices = itertools.count()
    sources = []
    for operand_type in semantics.sources:
        if operand_type.name == "scc" and execution.scc is None:
            raise UnsupportedTermError(f"the SCC that {execution.name} reads is not modelled")
        is_scc = operand_type.name == "scc"
        sources.append(execution.scc if is_scc else read(next(indices), operand_type))
    if next(indices) != len(execution.operands):
        raise execution.make_unsupported_error("this form of ")
    if execution.op.traits & isa.WRITES_SCC:
        execution.scc = None
    results = []
    for result_type, result in zip(semantics.results, execution.compute_results(semantics, sources), strict=True):
        if result_type.name == "scc":
            execution.scc = result
        else:
            results.append(result)
    return results


def _execute_plain(execution: Execution) -> list[Value]:
    read = partial(_read_typed_source, execution)
    return _run_with_scc(execution, execution.find_semantics(), read)


def _execute_on_masks(execution: Execution) -> list[Value]:
    """Compute the root lane's bit of a mask, by running the instruction on copies of it."""
    if execution.name not in _LANEWISE_MASK_INSTRUCTIONS:
        raise execution.make_unsupported_error()
    semantics = SEMANTICS[isa.resolve_mask_opcode(execution.name, 32)]
    (result,) = _run_with_scc(execution, semantics, lambda index, _: execution.read_source(index, 1).astype(np.uint32))
    if execution.op.traits & isa.WRITES_SCC:
        execution.scc = None  # it depends on the bits of the other lanes
    return [result & 1 != 0]


def _execute_packed(execution: Execution) -> list[Value]:
    semantics = execution.find_semantics(lambda name, generation: find_packed_semantics(name))
    indices = range(len(execution.operands))
    low, high = [
        execution.compute_results(semantics, [execution.read_element(n, is_high) for n in indices])
        for is_high in (False, True)
    ]
    return [join_halves(low[0], high[0])]


def _execute_mixed_precision(execution: Execution) -> list[Value]:
    def read(index: int, source: Source) -> Value:
        require_half_register(execution.environment, source)
        bits = execution.read_bits(index, source.width, True, source)
        if source.width == 32:
            return bits
        return SEMANTICS["v_cvt_f32_f16"].compute_results([bits], execution.mode)[0]

    sources = [read_operand(partial(read, n), x) for n, x in enumerate(execution.operands[:3])]
    results = execution.compute_results(SEMANTICS[execution.name[:6] + "f32"], sources)
    if execution.name.endswith("f32"):
        return results
    half, old = SEMANTICS["v_cvt_f16_f32"].compute_results(results, execution.mode)[0], execution.read_source(3, 32)
    if execution.name == "v_fma_mixhi_f16":
        return [join_halves(extract_half(old, False), half)]
    return [join_halves(half, extract_half(old, True))]


def _execute_mixed_dot(execution: Execution) -> list[Value]:
    """The neg bit of each factor says that its elements are signed."""
    a, b, _ = execution.operands
    factors = [read_operand(lambda x: resize_source(execution.environment, x, 32), y) for y in (a, b)]
    a_is_signed, b_is_signed = [read_operand(lambda x: make_term(x.neg), y) for y in (a, b)]
    sources = [*factors, execution.read_source(2, 32)]
    both, first, second, neither = [
        execution.compute_results(SEMANTICS[f"{execution.name}:{signs}"], sources)[0]
        for signs in ("11", "10", "01", "00")
    ]
    conditions = [a_is_signed & b_is_signed, a_is_signed, b_is_signed]
    return [np.select(conditions, [both, first, second], neither)]


def _execute_with_dpp(execution: Execution) -> list[Value]:
    environment, fi = execution.environment, execution.take_field("fi") != 0
    if "dpp8" in execution.fields:
        source_lane = wave.get_opaque_source("dpp8", execution.take_field("dpp8"))
        permutation = wave.Permutation(source_lane, fi)
    else:
        permutation = wave.make_dpp_permutation(
            execution.mode.get_wave_size(),
            execution.take_field("dpp"),
            execution.take_field("row_mask", 15),
            execution.take_field("bank_mask", 15),
            execution.take_field("bound_ctrl") != 0,
            fi,
        )
    # For `fi`, the selector has the source computed in whole quads, but no further.
    is_stale = permutation.is_delivered & ~permutation.is_source_enabled
    is_stale = is_stale & ~wave.is_in_same_quad(permutation.source, LANE)
    stale_bits = environment.make_unspecified(32)

    def read_permuted(operand_type: OperandType, source: Source) -> Value:
        takes_modifiers = operand_type.has_sign_modifiers or execution.name == "v_mov_b32"
        if source.width != 32 or ((source.neg or source.abs) and not takes_modifiers):
            raise execution.make_unsupported_error("this DPP form of ")
        bits = np.where(is_stale, stale_bits, permutation.fetch_value(source.bits))
        return apply_sign_modifiers(bits, source.neg, source.abs)

    def read(index: int, operand_type: OperandType) -> Value:
        if index:
            return _read_typed_source(execution, index, operand_type)
        return read_operand(partial(read_permuted, operand_type), execution.operands[0])

    results = _run_with_scc(execution, execution.find_semantics(), read)
    if [result.width for result in results] != [32]:
        raise execution.make_unsupported_error("this DPP form of ")
    old = execution.fields.pop("old", environment.make_unspecified(32))
    has_modifiers = read_operand(lambda x: make_term(x.neg or x.abs), execution.operands[0])
    if execution.name == "v_mov_b32":  # a separate instruction applies them, to `old` as well
        old = np.where(has_modifiers, environment.make_unspecified(32), old)
    return [np.where(permutation.is_written, results[0], old)]


def get_form_executor(execution: Execution) -> Executor:
    """Return the function that executes the ALU instruction of `execution`."""
    slot_types = {slot.type for slot in execution.op.sources}
    if "dpp" in execution.fields or "dpp8" in execution.fields:
        return _execute_with_dpp
    if isa.resolve_mask_opcode(execution.name, 64) != execution.name:
        return _execute_on_masks
    if "mix" in slot_types:
        return _execute_mixed_precision
    if f"{execution.name}:00" in SEMANTICS:
        return _execute_mixed_dot
    if execution.op.results and execution.op.results[0].is_packed and slot_types <= _PACKED_TYPES:
        return _execute_packed
    return _execute_plain


def execute_instruction(execution: Execution, executor: Executor) -> list[Value]:
    """Return the explicit results, after setting up the mode and the clamp bit.

    The semantics take those as Python values, so a field that is a constant of the pattern is
    expanded into a case for each of its values.
    """
    keeps_denormals = execution.take_field("keep_denormals").constant == 1
    settings = [execution.take_field(name) & 3 for name in ("round32", "round16")]
    settings.append((execution.take_field("clamp") != 0).astype(np.uint32))
    fields = {name: x for name, x in execution.fields.items() if name not in _IGNORED_FIELDS}
    ranges = [
        range(limit) if setting.constant is None else [setting.constant]
        for setting, limit in zip(settings, (4, 4, 2), strict=True)
    ]
    merged: list[Value] = []
    for round32, round16, clamp in itertools.product(*ranges):
        if settings[0] is settings[1] and round32 != round16:
            continue
        execution.mode = SymbolicMode(execution.environment, round32, round16, keeps_denormals)
        execution.clamp, execution.fields = bool(clamp), dict(fields)
        results = executor(execution)
        for name in execution.fields:
            raise execution.make_unsupported_error(f"the modifier '{name}' of ")
        applies = (settings[0] == round32) & (settings[1] == round16) & (settings[2] == clamp)
        pairs = zip(results, merged or results, strict=True)
        merged = [np.where(applies, result, other) for result, other in pairs]
    return merged
