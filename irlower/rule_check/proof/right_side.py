"""Symbolic evaluation of a rule's statements. It types each term as `rules/expressions.py` does."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from irlower.graph import opcodes
from irlower.graph.opcodes import get_type_width
from irlower.ir import module
from irlower.rule_check.proof import operands
from irlower.rule_check.proof.environment import Environment, make_constant
from irlower.rule_check.proof.instructions import Execution, execute_instruction, get_form_executor
from irlower.rule_check.proof.lane_instructions import LANE_EXECUTORS
from irlower.rule_check.proof.left_side import MatchedSide, MatchedValue, get_required_flags
from irlower.rule_check.proof.operands import Alternatives, Operand, Source, map_sources, read_operand
from irlower.rule_check.proof.predicates import CONSTANT_FUNCTION_MODELS
from irlower.rules import ast, builtins
from irlower.rules.actions import find_inherited_flags
from irlower.rules.signatures import InstructionSignature
from irlower.rules.type_check import get_typed_operands, parse_integer, parse_literal_bits, resolve_operation
from irlower.sim.semantics import floats, wave
from irlower.sim.semantics.algebra import LANE, Value
from irlower.sim.semantics.graph import Context, GraphValue, evaluate_operation
from irlower.sim.semantics.graph.values import extract_half, join_halves, move_bits
from irlower.sim.semantics.terms import UnsupportedTermError, make_term

_MODELLED_FLAGS = {"nuw": module.NUW, "nsz": module.NSZ, "contract": module.CONTRACT}


class GraphNode(NamedTuple):
    """An IR value on the right side."""

    value: GraphValue
    is_constant: Value


class RightSide:
    """Evaluates the statements of `side`, with the variables that its pattern binds."""

    def __init__(self, environment: Environment, side: MatchedSide, is_convergent: bool) -> None:
        self._environment = environment
        self._side = side
        self._is_convergent = is_convergent
        self._scc: Value | None = None
        self._names: dict[str, GraphNode | Operand] = {}

    def evaluate_rule(self) -> Value:
        """Return the bits that the rule's result has in a register."""
        root = self._side.lhs.pattern
        *steps, last = self._side.lhs.rule.statements
        for statement in steps:
            results = self._evaluate_statement(statement, "")
            self._names |= zip([name.text for name in statement.results], results, strict=False)
        result = self._to_operand(self._evaluate_statement(last, root.type)[0])
        return read_operand(lambda source: self._read_result(source, get_type_width(root.type)), result)

    def _read_result(self, source: Source, width: int) -> Value:
        if width == 1 and source.width > 1:
            return source.bits >> LANE & 1 != 0
        return operands.resize_source(self._environment, source, width)

    def _evaluate_statement(self, statement: ast.Statement, type: str) -> list[GraphNode | Operand]:
        if statement.instruction is None:
            if len(statement.operands) > 1 or statement.modifiers:
                raise UnsupportedTermError("an operand matcher that gives several operands or a field is not modelled")
            return [self._evaluate_term(statement.operands[0], type)]
        signature = InstructionSignature(statement.instruction, self._side.lhs)
        sources = [
            self._to_operand(self._evaluate_term(term, signature.get_source_type(index)))
            for index, term in enumerate(statement.operands)
        ]
        if signature.name == "test":
            self._scc = None if self._is_convergent else operands.read_plain_bits(sources[0])
            return []
        fields = {modifier.name.text: self._evaluate_field(modifier.value) for modifier in statement.modifiers}
        execution = Execution(
            self._environment, signature.name, signature.op, sources, fields, self._scc, self._is_convergent
        )
        results = execute_instruction(execution, LANE_EXECUTORS.get(signature.name) or get_form_executor(execution))
        self._scc = execution.scc
        return [self._make_result(signature, index, bits) for index, bits in enumerate(results)]

    def _make_result(self, signature: InstructionSignature, index: int, bits: Value) -> Source:
        """A vector instruction writes 0 to a mask's bits for disabled lanes."""
        bits = operands.resize_source(self._environment, Source(bits), signature.get_result_bits(index))
        is_vector_mask = signature.op.results[index].type == "mask"
        return Source(bits, is_result=True, clears_disabled_lanes=is_vector_mask)

    def _evaluate_field(self, term: ast.Term | None) -> Value:
        if term is None or term.is_number:
            return make_constant(1 if term is None else parse_integer(term.head), 32)
        return operands.read_plain_bits(self._to_operand(self._evaluate_term(term, "i32"))).astype(np.uint32)

    def _evaluate_term(self, term: ast.Term, type: str) -> GraphNode | Operand:
        name = term.head.text
        if term.is_number:
            bits = make_constant(parse_literal_bits(term.head, type), get_type_width(type))
            return GraphNode(GraphValue.from_bits(bits), make_term(True))
        if term.args is not None:
            return self._evaluate_call(term, term.args, type)
        if name not in self._names and name in self._side.variables:
            self._names[name] = self._bind_variable(self._side.variables[name])
        if name in self._names:
            return self._names[name]
        if name == "exec":
            return Source(wave.is_lane_enabled(LANE), clears_disabled_lanes=True)
        if name == "undef":
            return GraphNode(GraphValue.make_undef(make_constant(0, get_type_width(type))), make_term(False))
        raise UnsupportedTermError(f"the operand '{name}' is not modelled")

    def _bind_variable(self, matched: MatchedValue) -> GraphNode | Operand:
        if not matched.alternatives:
            return GraphNode(move_bits(self._environment.generalize_choices, matched.value), matched.is_constant)
        operand = None
        for alternative in reversed(matched.alternatives):
            nested = RightSide(self._environment, alternative.side, self._is_convergent)
            (result,) = nested._evaluate_statement(alternative.side.lhs.rule.statements[0], matched.pattern.type)
            taken = nested._to_operand(result)
            operand = taken if operand is None else Alternatives(alternative.condition, taken, operand)
        assert operand is not None
        return operand

    def _to_operand(self, value: GraphNode | Operand) -> Operand:
        """A register holds some bits even where the IR value is poison."""
        if not isinstance(value, GraphNode):
            return value
        bits = self._randomize_bits(value.value.bits, value.value.poison_mask | value.value.unspecified_mask)
        return self._make_operand(bits, value.is_constant)

    def _make_operand(self, bits: Value, is_constant: Value) -> Operand:
        if is_constant.constant is not None:
            return Source(bits, bool(is_constant))
        return Alternatives(is_constant, Source(bits, is_constant=True), Source(bits))

    def _randomize_bits(self, bits: Value, mask: Value) -> Value:
        return bits & ~mask | self._environment.make_unspecified(bits.width) & mask

    def _evaluate_node(self, term: ast.Term, type: str) -> GraphValue:
        node = self._evaluate_term(term, type)
        assert isinstance(node, GraphNode)
        value = node.value
        bits = self._randomize_bits(value.bits, value.unspecified_mask)
        return GraphValue(bits, value.poison_mask, np.zeros_like(bits))

    def _evaluate_call(self, term: ast.Term, args: list[ast.Term], type: str) -> GraphNode | Operand:
        name, environment = term.head.text, self._environment
        if name in CONSTANT_FUNCTION_MODELS:
            bits = CONSTANT_FUNCTION_MODELS[name](*[self._evaluate_node(arg, "") for arg in args])
            return GraphNode(GraphValue.from_bits(bits), make_term(True))
        if name == "pair":
            return self._evaluate_pair(args, type)
        if name in builtins.OPERAND_FUNCTIONS or name in builtins.CONSTANT_FUNCTIONS:
            function = operands.SOURCE_FUNCTIONS.get(name) or self._get_contextual_functions().get(name)
            if function is None:
                raise UnsupportedTermError(f"the function '{name}' is not modelled")
            return map_sources(function, self._to_operand(self._evaluate_term(args[0], type)))
        op = resolve_operation(term.head, type)
        if op.traits & (opcodes.READS_MEMORY | opcodes.SIDE_EFFECTS):
            raise UnsupportedTermError(f"{op.name} accesses memory")
        sources = [self._evaluate_node(arg, arg_type) for arg, arg_type in get_typed_operands(term, op)]
        context = Context(op, environment.mode, self._get_inherited_flags(term), environment.make_code_choice)
        return GraphNode(evaluate_operation(context, sources), environment.make_flag("is folded"))

    def _get_inherited_flags(self, term: ast.Term) -> frozenset[str]:
        lhs = self._side.lhs
        receiver, mask = (None, 0) if lhs.is_alternative else find_inherited_flags(lhs)
        root_flags = get_required_flags(lhs.pattern) | self._environment.root_flags
        return frozenset(name for name in root_flags if term is receiver and mask & _MODELLED_FLAGS.get(name, 0))

    def _evaluate_pair(self, args: list[ast.Term], type: str) -> Operand:
        def read_part(source: Source) -> Value:
            operands.require_half_register(self._environment, source)
            return source.bits

        parts: dict[int, Value] = {}
        part_type = f"i{get_type_width(type) // 2}" if type else ""
        for index in (1, 0) if args[0].is_number else (0, 1):
            parts[index] = read_operand(read_part, self._to_operand(self._evaluate_term(args[index], part_type)))
            part_type = f"i{parts[index].width}"
        if parts[0].width > 32:
            raise UnsupportedTermError("values of more than 64 bits are not modelled")
        return self._make_operand(join_halves(parts[0], parts[1]), self._environment.make_flag("is folded"))

    def _get_contextual_functions(self) -> dict[str, operands.SourceFunction]:
        return {"dword": self._extend_to_dword, "sgpr": self._move_to_sgprs, "clamped": self._clamp_source}

    def _extend_to_dword(self, source: Source) -> Source:
        return replace(source, bits=operands.resize_source(self._environment, source, 32))

    def _move_to_sgprs(self, source: Source) -> Source:
        bits = wave.read_first_lane(source.bits) if self._is_convergent else source.bits
        return replace(source, bits=bits, is_constant=False)

    def _clamp_source(self, source: Source) -> Source:
        """`clampable` holds only if the source's instruction gives the type of the root."""

        def clamp_bits(bits: Value) -> Value:
            return floats.bitcast_to_bits(self._environment.mode.apply_clamp(floats.bitcast_to_float(bits)))

        if self._side.root_type == "v2f16" and source.width == 32:
            return Source(join_halves(*[clamp_bits(extract_half(source.bits, is_high)) for is_high in (False, True)]))
        if self._side.root_type != f"f{source.width}":
            raise UnsupportedTermError("'clamped' is modelled only where the root is a float")
        return Source(clamp_bits(source.bits), is_result=True)
