"""Type checking and code generation for the right side of a rule."""

from collections.abc import Callable
from dataclasses import replace

from irlower.errors import format_suggestion
from irlower.graph import opcodes
from irlower.graph.opcodes import get_type_width
from irlower.ir import module
from irlower.rules import builtins
from irlower.rules.ast import Modifier, Phase, Statement, Term, Token, format_count
from irlower.rules.expressions import (
    NODE,
    OPERAND,
    OPERAND_LIST,
    ModifierField,
    Scope,
    TypedExpression,
    check_plain_value,
    check_widths,
    make_width_set,
    to_operand,
)
from irlower.rules.patterns import LeftSide, Pattern, check_variable_name
from irlower.rules.signatures import InstructionSignature
from irlower.rules.type_check import check_width, parse_integer, resolve_operation
from irlower.target import instructions as isa

# Generates the call of a variable's operand matcher on the node at a path.
type MatcherCall = Callable[[Pattern, str], TypedExpression]

# Rules share a function, and mypyc needs one type per local variable.
_LOCAL_PREFIXES = {NODE: "node_", OPERAND: "operand_", OPERAND_LIST: "operands_"}
# nnan and ninf also constrain an operation's operands, which a rule may change.
_INHERITED_FLAGS = module.FAST & ~(module.NNAN | module.NINF)
_KILL_OPCODES = ("p_kill", "p_demote")


def is_rewrite_rule(lhs: LeftSide) -> bool:
    """Whether the right side of `lhs` consists of IR values alone."""
    matcher_variables = {name for name, pattern in lhs.variables.items() if pattern.matcher}
    return not any(
        statement.instruction is not None
        or any(
            term.head.text
            in (
                builtins.OPERAND_FUNCTIONS
                if term.args is not None
                else matcher_variables | builtins.NAMED_OPERANDS.keys()
            )
            for term in statement.list_terms()
        )
        for statement in lhs.rule.statements
    )


class RightSideGenerator:
    """Generates `lines`, which run after a match. `paths` maps each variable to its expression."""

    def __init__(self, lhs: LeftSide, paths: dict[str, str], call_matcher: MatcherCall, *, is_rule: bool) -> None:
        self.lhs = lhs
        self.lines: list[str] = []
        self.scope = Scope(lhs.pattern.traits if is_rule else 0, is_rewrite=is_rule and is_rewrite_rule(lhs))
        self.opcodes: list[str] = []  # the instructions, in order
        self._result_bank: list[str] = []  # that of the last instruction with a result
        self._returns_instruction = False
        self._scc_writer = ""  # the local of the last instruction that set SCC
        self._is_scc_uniform = False
        properties = _infer_variable_properties(lhs.pattern, False, False)
        for name, pattern in lhs.variables.items():
            code = replace(properties[name], text=paths[name])
            if pattern.matcher:
                check_plain_value(pattern.token, code, pattern.matcher)
                result = call_matcher(pattern, code.text)
                if not self.scope.is_rewrite:
                    self._assign_local(name, _mark_uniform(result) if code.is_uniform else result)
            elif not is_rule or pattern is not lhs.pattern:  # the root has no value yet
                self.scope.names[name] = code

    def generate_rule(self) -> None:
        if self.lhs.rule.phase is not Phase.LOWERING and not self.scope.is_rewrite:
            raise self.lhs.rule.name.make_error(
                f"{self.lhs.name} is of phase {self.lhs.rule.phase.value}, so its right side must be IR values alone",
                "put a rule with instructions or operands after 'phase lowering'",
            )
        *leading_statements, last = self.lhs.rule.statements
        for statement in leading_statements:
            if statement.instruction is None:
                self._generate_value_statement(statement.operands[0], statement.results)
            else:
                self._generate_instruction_statement(InstructionSignature(statement.instruction, self.lhs), statement)
        if last.results:
            raise last.results[0].make_error(
                "the last statement is the rule's result, so it takes no name",
                f"drop '{last.results[0].text} =', or add a last line that says what the result is",
            )
        if last.instruction is None:
            self._generate_final_value(last.operands[0])
        else:
            self._generate_final_instruction(InstructionSignature(last.instruction, self.lhs), last)
        root = self.lhs.pattern
        if root.traits & opcodes.SIDE_EFFECTS and not self.scope.has_effects:
            raise root.token.make_error(
                f"{root.op} has an effect, and the right side has none",
                "end the rule with an instruction that does what the operation does",
            )

    def list_match_traits(self) -> list[str]:
        """Return the names of the rule's `Match.traits`, once `generate_rule` has run."""
        if self.scope.is_rewrite:
            return ["REWRITES"] + ["CANONICALIZES"] * (self.lhs.rule.phase is Phase.CANONICALIZE)
        return (
            self._result_bank
            + ["BUILDS_NODES"] * self.scope.builds_nodes
            + ["RETURNS_INSTRUCTION"] * self._returns_instruction
        )

    def generate_alternative(self) -> TypedExpression:
        """Generate the result expression of an operand matcher's alternative."""
        statement = self.lhs.rule.statements[0]
        if len(statement.operands) == 1 and not statement.modifiers:
            return self.scope.generate_operand(statement.operands[0], self.lhs.pattern.type)
        parts = [self.scope.generate_operand(term, "i32") for term in statement.operands]
        fields = [self._generate_modifier(modifier, None) for modifier in statement.modifiers]
        text = ", ".join([part.text for part in parts] + [field.text for field in fields])
        return TypedExpression(f"[{text}]", OPERAND_LIST, parts=parts, fields=[fields])

    def _assign_local(self, name: str, code: TypedExpression) -> None:
        local = _LOCAL_PREFIXES[code.kind] + name
        self.lines.append(f"{local} = {code.text}")
        self.scope.names[name] = replace(code, text=local)

    def _bind_name(self, name: Token, code: TypedExpression) -> None:
        check_variable_name(name)
        if name.text in self.scope.names or name.text in self.lhs.variables:
            raise name.make_error(f"the name '{name.text}' is already defined", "each value needs a unique name")
        self._assign_local(name.text, code)

    def _generate_value_statement(self, term: Term, results: list[Token]) -> None:
        code = self.scope.generate_value(term, "")
        is_effect = code.kind == NODE and term.args is not None and not code.widths
        if len(results) != (not is_effect):
            raise term.head.make_error(
                f"'{term.head.text}' gives {'no' if is_effect else 'one'} value, "
                f"and this statement names {len(results)}",
                "every statement but the last names its result: name = ...",
            )
        if is_effect:
            self.lines.append(code.text)
        else:
            self._bind_name(results[0], code)

    def _generate_instruction_statement(self, signature: InstructionSignature, statement: Statement) -> None:
        op, names = signature.op, statement.results
        has_other_use = op.traits & (isa.SIDE_EFFECTS | isa.WRITES_SCC)
        if len(names) > len(signature.results) or not (names or has_other_use):
            raise signature.token.make_error(
                f"{signature.name} has {format_count(len(signature.results), 'result')}, "
                f"and this statement names {len(names)}",
                "every statement but the last names its result: name = ...",
            )
        if signature.results and signature.results[0].type == "any":
            raise signature.token.make_error(
                f"{signature.name} takes the size of its result from the pattern", "make it the rule's last statement"
            )
        call = self._generate_emit_call(signature, statement)
        variable = f"inst_{len(self.lines)}"
        self.lines.append(f"{variable} = {call.text}")
        if op.traits & (isa.WRITES_SCC | isa.READS_SCC):
            self._scc_writer, self._is_scc_uniform = variable, call.is_uniform
        for index, name in enumerate(names):
            text = f"{variable}.dsts[{index}]" if index else f"{variable}.result"
            self._bind_name(name, replace(call, text=text, widths=make_width_set(signature.get_result_bits(index))))

    def _generate_final_value(self, term: Term) -> None:
        root = self.lhs.pattern
        code = self.scope.generate_value(term, root.type)
        check_plain_value(term.head, code, "a rule's result")
        if (root.type == "-") != (code.kind == NODE and not code.widths) or root.type == "any":
            raise term.head.make_error(
                f"'{term.head.text}' cannot replace {root.op}", "end the rule with an instruction"
            )
        if code.kind == NODE:
            check_widths(term.head, code, get_type_width(root.type))
        if self.scope.is_rewrite:
            self.lines.append(f"return {self._propagate_flags(term, code.text)}")
            return
        if code.kind == NODE:
            self.lines.append(f"s.define_result(s.get_operand({code.text}))")
            return
        operand = to_operand(term.head, code)
        for bits in sorted(code.widths):
            self._check_result(term.head, bits, False)
        self.lines.append(f"s.define_result({operand.text})")

    def _propagate_flags(self, term: Term, text: str) -> str:
        """Add the mask of inherited flags to `text`, the code for the rule's last `term`."""
        receiver, flags = find_inherited_flags(self.lhs)
        if receiver is None:
            return text
        suffix = ")" if receiver is term else ")])"
        return f"{text.removesuffix(suffix)}, {flags}{suffix}"

    def _generate_final_instruction(self, signature: InstructionSignature, statement: Statement) -> None:
        root, token = self.lhs.pattern, signature.token
        call = self._generate_emit_call(signature, statement)
        if (root.type == "-") != (not signature.results):
            producer, other = (token.text, root.op) if signature.results else (root.op, token.text)
            raise token.make_error(
                f"{producer} gives a value, and {other} gives none",
                "the last statement is the rule's result; end with another",
            )
        if signature.results:
            self._check_result_slot(signature)
        self._returns_instruction = not any(modifier.name.text in ("dpp", "dpp8") for modifier in statement.modifiers)
        self.lines.append(f"s.define_result({call.text}.result)")

    def _check_result_slot(self, signature: InstructionSignature) -> None:
        root, token, slot = self.lhs.pattern, signature.token, signature.results[0]
        if signature.op.format == "MUBUF" and slot.type == "any":
            variant = opcodes.get_operation(root.op).variant
            is_formatted = "format" in token.text
            if not token.text.endswith(variant) and (is_formatted or root.type == "any"):
                raise token.make_error(
                    f"{token.text} does not load as much as {root.op}",
                    f"use an instruction whose name ends with {variant or 'the same size'}",
                )
        # A buffer compare-and-swap returns the old value in the low half of its result.
        is_swap = "cmpswap" in token.text and signature.op.format == "MUBUF"
        self._check_result(token, signature.get_result_bits(0) // (1 + is_swap), slot.type[0] == "f")

    def _check_result(self, token: Token, bits: int, is_float: bool) -> None:
        root = self.lhs.pattern
        expected = get_type_width(root.type)
        is_padded = bits == 32 and expected == 16 and not is_float
        converts_masks = "ballot" in root.op and 1 in (bits, expected)
        if not is_padded and not converts_masks:
            check_width(token, bits, expected)

    def _generate_emit_call(self, signature: InstructionSignature, statement: Statement) -> TypedExpression:
        """Generate the call that emits the instruction of `statement`."""
        op, token = signature.op, signature.token
        operands, sources = self._generate_sources(signature, statement.operands)
        fields = [self._generate_modifier(modifier, signature) for modifier in statement.modifiers]
        matcher_fields = [alternative_fields for code in operands for alternative_fields in code.fields]
        for alternative_fields in matcher_fields or [[]]:
            signature.check_fields(alternative_fields + fields)
        _check_special_forms(signature, statement, [field.name.text for field in fields])
        if op.traits & isa.SIDE_EFFECTS and op.name != "p_live_mask":
            self.scope.record_side_effect(token, op.name in _KILL_OPCODES)
        texts = [f"*{code.text}" if code.kind == OPERAND_LIST else code.text for code in operands]
        texts += [field.text for field in fields]
        is_plain = signature.is_alu and not fields and not any(matcher_fields)
        call = f"s.emitter.{'emit_alu' if is_plain else 'emit_instruction'}({token.text!r}, [{', '.join(texts)}])"
        if token.text == "test":
            call = f"s.emitter.copy_to_scc({sources[0].text})"
        is_uniform = all(source.is_uniform for source in sources)
        if op.traits & isa.READS_SCC:
            if not self._scc_writer:
                raise token.make_error(
                    f"{token.text} reads SCC, which no earlier statement sets",
                    "put 'test condition' or a scalar compare before it",
                )
            call = f"s.emitter.glue_scc_writer({self._scc_writer}, {call})"
            is_uniform = is_uniform and self._is_scc_uniform
        self.opcodes.append(op.name if token.text == "test" else token.text)
        if op.results:
            is_vector = op.results[0].allowed_kinds == isa.VGPR or (
                op.unit == isa.VALU and op.results[0].type == "mask"
            )
            self._result_bank = ["RESULT_IN_VGPRS" if is_vector else "RESULT_IN_SGPRS"]
        is_scalar = any(slot.allowed_kinds == isa.SGPR and slot.type != "mask" for slot in op.results)
        return TypedExpression(call, OPERAND, is_uniform=is_uniform or (is_scalar and op.unit == isa.VALU))

    def _generate_sources(
        self, signature: InstructionSignature, terms: list[Term]
    ) -> tuple[list[TypedExpression], list[TypedExpression]]:
        """Return (the operands as written, the flattened instruction sources) for `terms`."""
        is_image = signature.op.format == "MIMG"
        operands: list[TypedExpression] = []
        sources: list[tuple[Token, TypedExpression]] = []
        for term in terms[:-1] if is_image else terms:
            code = self.scope.generate_value(term, signature.get_source_type(len(sources)))
            operands.append(code if code.kind == OPERAND_LIST else to_operand(term.head, code))
            sources += [(term.head, part) for part in code.parts or operands[-1:]]
        if is_image:
            operands.append(self._generate_image_addresses(signature.token, terms))
        signature.check_source_count(len(sources))
        for index, (token, code) in enumerate(sources):
            signature.check_source(token, code, index)
            is_lane_mask = signature.sources[index].type == "mask" and signature.name != "test"
            if signature.op.unit in (isa.SALU, isa.SMEM) and not is_lane_mask:
                self.scope.check_uniform(token, code, "the scalar unit")
        return operands, [code for _, code in sources]

    def _generate_image_addresses(self, instruction: Token, terms: list[Term]) -> TypedExpression:
        root = self.lhs.pattern
        address = root.args[-1] if root.traits & opcodes.IMAGE else None
        if address is None or address.matcher or not address.variable:
            raise instruction.make_error(
                f"{instruction.text} needs the address of an image operation",
                "match one, with a plain variable as its last operand",
            )
        expected = f"addresses({address.variable})"
        if not terms or str(terms[-1]) != expected:
            raise instruction.make_error(
                f"{instruction.text} lacks its addresses", f"its last operand must be {expected}"
            )
        if _get_address_layout(instruction.text.split("_")) != _get_address_layout(root.op.split(".")):
            raise instruction.make_error(
                f"{instruction.text} takes other addresses than {root.op} has",
                "use an instruction with the same suffixes",
            )
        return TypedExpression(f"s.get_image_address_operands({self.scope.names[address.variable].text})", OPERAND_LIST)

    def _generate_modifier(self, modifier: Modifier, signature: InstructionSignature | None) -> ModifierField:
        """Generate `modifier`. Without a `signature`, it is checked later, at each use of the matcher."""
        token, value, name = modifier.name, modifier.value, modifier.name.text
        if signature is not None and name not in signature.list_modifier_names():
            signature.check_fields([ModifierField(token, "")])
        if value is None:
            if name not in builtins.FLAG_MODIFIERS:
                hint = "" if signature else format_suggestion(name, builtins.FLAG_MODIFIERS)
                raise token.make_error(f"'{name}' needs a value{hint}", f"write {name}:value")
            return ModifierField(token, f"make_number_modifier({name!r}, 1)")
        if name in builtins.FLAG_MODIFIERS and name not in builtins.NUMBER_MODIFIERS:
            raise token.make_error(f"'{name}' takes no value", f"write just {name}")
        if name in builtins.OPERAND_MODIFIERS:
            operand = self.scope.generate_operand(value, "i32")
            check_plain_value(value.head, operand, name)
            check_widths(value.head, operand, 32)
            return ModifierField(token, f"make_operand_modifier({name!r}), {operand.text}")
        if value.is_number:
            number = parse_integer(value.head)
            return ModifierField(token, f"make_number_modifier({name!r}, {number})", number)
        code = self.scope.generate_constant(value, "", f"'{name}'")
        text = f"{code.text}.value"
        if name == "offset":
            text = f"to_signed({text}, {max(code.widths, default=32)})"
        return ModifierField(token, f"make_number_modifier({name!r}, {text})")


def _check_special_forms(signature: InstructionSignature, statement: Statement, fields: list[str]) -> None:
    token, op = signature.token, signature.op
    if op.format == "MIMG" and fields:
        raise statement.modifiers[0].name.make_error(
            "'addresses' sets the modifiers of an image instruction", f"drop '{fields[0]}'"
        )
    if "old" in fields and signature.get_result_bits(0) != 32:
        raise token.make_error("'old' needs an instruction whose result has 32 bits", "drop 'old'")
    if "in_all_lanes" in fields and "outer_exec" not in map(str, statement.operands):
        raise token.make_error(
            "'in_all_lanes' is for an instruction that distinguishes lanes by outer_exec",
            "to compute a value in every lane, use whole_wave(x)",
        )


def _get_address_layout(name_parts: list[str]) -> list[str]:
    """What the name of an image instruction or operation says about its addresses."""
    layout = [part for part in name_parts if part in ("o", "b", "c", "d", "cd", "l", "cl", "mip", "g16")]
    return layout + ["level only"] * name_parts[-1].endswith("resinfo")


def _mark_uniform(code: TypedExpression) -> TypedExpression:
    return replace(code, is_uniform=True, parts=[_mark_uniform(part) for part in code.parts])


def _infer_variable_properties(pattern: Pattern, is_uniform: bool, may_be_off: bool) -> dict[str, TypedExpression]:
    """Infer each variable's width, constness and uniformity. Uniformity propagates to operands."""
    is_constant = pattern.op == "const" or pattern.type == "imm"
    is_uniform = is_uniform or is_constant or bool(pattern.traits & opcodes.SCALAR_LOAD)
    is_uniform = is_uniform or pattern.has_predicate("scalar") or pattern.has_predicate("uniform")
    hides_divergence = pattern.traits & opcodes.UNIFORM and not pattern.has_predicate("scalar")
    properties: dict[str, TypedExpression] = {}
    for arg in reversed(pattern.args):
        is_channel = pattern.op.startswith("export") and arg.type == "f32"
        properties |= _infer_variable_properties(arg, is_uniform and not hides_divergence, is_channel)
    if pattern.variable:
        properties[pattern.variable] = TypedExpression(
            "",
            NODE,
            make_width_set(get_type_width(pattern.type)),
            is_constant,
            is_uniform,
            named_operands=frozenset(["off"] if may_be_off and not pattern.op else []),
            predicates=frozenset([test.predicate for test in pattern.tests if not test.is_negated]),
        )
    return properties


def find_inherited_flags(lhs: LeftSide) -> tuple[Term | None, int]:
    """Return the operation of a combine rule's result that gets flags from the root, and the mask of those flags.

    Fast-math flags still describe the same value, or its negation. `nuw` describes the operation, so it is kept
    only if the rule requires it and builds the same operation again.
    """
    root = lhs.pattern
    if lhs.rule.phase is Phase.LOWERING:
        return None, 0
    term = lhs.rule.statements[-1].operands[0]
    if term.args is None or term.head.text in builtins.CONSTANT_FUNCTIONS:
        return None, 0
    op = resolve_operation(term.head, root.type)
    if op.family == "fneg" and term.args[0].args and term.args[0].head.text not in builtins.CONSTANT_FUNCTIONS:
        return term.args[0], _INHERITED_FLAGS
    return term, _INHERITED_FLAGS | module.NUW * (root.has_predicate("nuw") and op.name == root.op)
