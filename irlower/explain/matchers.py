"""Describes what a rule's operand matchers folded and which modifiers they set."""

from typing import NamedTuple

from irlower.explain.compilation_trace import CompilationTrace, InstructionSnapshot
from irlower.explain.names import SourceNames, format_list
from irlower.isel.trace import NodeSelection, OperandMatch
from irlower.mir.operands import ABS, CONSTANT, NEG, NEG_HIGH, SWAP, VIRTUAL, Operand
from irlower.rules.ast import Rule, Term
from irlower.rules.rule_set import RuleSet

_MODIFIER_FIELDS = {NEG: "neg", NEG_HIGH: "neg_hi", ABS: "abs"}


class MatcherCall(NamedTuple):
    """One operand matcher in a rule's pattern, with the matchers that it called."""

    variable: str
    matches: list[OperandMatch]  # the outermost match is first


def _get_matcher_variables(term: Term) -> list[str]:
    direct = [term.head.text] if term.matcher is not None else []
    inner = [name for arg in term.args or [] for name in _get_matcher_variables(arg)]
    return list(dict.fromkeys(direct + inner))


def get_matcher_calls(selection: NodeSelection, rules: RuleSet) -> list[MatcherCall]:
    """Group the operand matches of `selection` by variable. They are traced in postorder."""
    stack: list[list[OperandMatch]] = []
    for match in selection.operands:
        alternative = rules.matchers[match.matcher].alternatives[match.alternative]
        first = len(stack) - len(_get_matcher_variables(alternative.pattern))
        stack[first:] = [[match, *(inner for group in stack[first:] for inner in group)]]
    variables = _get_matcher_variables(rules.rules[selection.rule].pattern)
    return [MatcherCall(*pair) for pair in zip(variables, stack, strict=True)] if stack else []  # none if not emitted


def build_matcher_notes(
    selection: NodeSelection, rules: RuleSet, trace: CompilationTrace, names: SourceNames
) -> list[str]:
    notes = []
    unfolded_operands: dict[str, list[str]] = {}
    for variable, matches in get_matcher_calls(selection, rules):
        outer_match = matches[0]
        name = names.format_operand(outer_match.node, selection.node.origin)
        folded = [node for match in matches for node in match.folded]
        actions = [f"folded {format_list(map(names.format_operation, folded))}"] if folded else []
        effects = _describe_modifiers(
            outer_match, _find_source_operand(variable, selection, rules.rules[selection.rule], trace)
        )
        if effects:
            actions = [*(actions or [f"matched {name}"]), effects]
        if actions:
            notes.append(f"{outer_match.matcher} {' and '.join(actions)}")
        else:
            unfolded_operands.setdefault(outer_match.matcher, []).append(name)
    return notes + [
        f"{matcher} found nothing to fold in {format_list(operand_names)}"
        for matcher, operand_names in unfolded_operands.items()
    ]


def _find_source_operand(
    variable: str, selection: NodeSelection, rule: Rule, trace: CompilationTrace
) -> tuple[InstructionSnapshot, int] | None:
    """Return the instruction and source index that use `variable` directly, or None."""
    states = [trace.histories[inst].initial for inst in selection.insts if inst.rule == selection.rule]
    for statement in rule.statements:
        for state in states:
            if statement.instruction is not None and statement.instruction.text == state.op.name:
                states.remove(state)
                for index, term in enumerate(statement.operands):
                    if term.args is None and term.head.text == variable:
                        return state, index
                break
    return None


def _describe_modifiers(match: OperandMatch, source: tuple[InstructionSnapshot, int] | None) -> str:
    result = match.result
    if isinstance(result, list):  # an address; its modifiers are named operands
        fields = [f"{part.name}:{part.value}" for part in result if not part.size and part.value]
        return f"set {format_list(fields)}" if fields else ""
    assert isinstance(result, Operand)
    index = ""
    if source is not None:  # use the emitted operand, which may be a copy
        result, index = source[0].srcs[source[1]], f"[{source[1]}]"
    is_half = result.kind == VIRTUAL and result.size == 1 and match.node.bits == 32
    fields = ["op_sel"] if (is_half and result.offset & 1) or result.mods & SWAP else []
    fields += [name for bit, name in _MODIFIER_FIELDS.items() if result.mods & bit]
    if fields:
        return f"set {format_list([name + index for name in fields])}"
    if result.kind == CONSTANT and result.value != match.node.value:
        return f"produced the constant {result.value:#x}"
    return "read a low half" if is_half else ""
