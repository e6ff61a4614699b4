#!/usr/bin/env python3
"""Mutate built-in rules, and count the verdicts of `rules check` on the mutants.

Each rule gets one mutant of each kind that applies to its right side. Surviving mutants are printed. Those that are
proved are equivalent to the original, such as a median with two operands swapped. If a probe finds that a proved
mutant changes a result, the exit code is 1.
"""

import argparse
import copy
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from random import Random

from irlower.errors import Error
from irlower.graph import opcodes
from irlower.isel.rule_set import load_builtin_rules
from irlower.options import RuleSource
from irlower.rule_check.api import attempt_proof
from irlower.rule_check.check import RuleChecker, RuleTester
from irlower.rules.ast import Rule, Statement, Term, Token
from irlower.target import instructions

Edit = Callable[[], None]
TEST_CASE_COUNT = 6  # the same as for the built-in rule set
PROVED_TEST_CASE_COUNT = 30
FALSE_PROOF = "falsely proved"
OUTCOMES = ("rejected", "refuted", "caught by probes", "not exercised", "only tested", "proved", FALSE_PROOF)


def copy_token_with_text(token: Token, text: str) -> Token:
    return Token(text, token.file, token.line, token.column, token.source_line)


def get_definition_fields(statement: Statement) -> list[str]:
    name = statement.instruction.text if statement.instruction else ""
    return instructions.load_instruction_table().get(instructions.resolve_mask_opcode(name, 64), "").split()


def find_term_operation(term: Term) -> opcodes.Operation | None:
    names = [term.head.text, *opcodes.list_variants(term.head.text)]
    return next(filter(None, map(opcodes.find_operation, names)), None) if term.args else None


def generate_operand_swaps(statement: Statement, random: Random) -> Iterator[Edit]:
    operand_lists = [(statement.operands, "commutes" in " ".join(get_definition_fields(statement)))]
    for term in statement.list_terms():
        op = find_term_operation(term)
        operand_lists.append((term.args or [], bool(op and op.traits & opcodes.COMMUTATIVE)))
    for terms, commutes in operand_lists:
        for index in range(commutes, len(terms) - 1):
            if str(terms[index]) != str(terms[index + 1]):
                yield lambda terms=terms, index=index: terms.insert(index, terms.pop(index + 1))


def generate_opcode_edits(statement: Statement, random: Random) -> Iterator[Edit]:
    """Yield edits to an opcode with the same signature, so that the rule compiler accepts them."""
    if statement.instruction and (definition := get_definition_fields(statement)):
        definitions = [text.split() for text in instructions.load_instruction_table().values()]
        compatible_names = [
            other[0] for other in definitions if other[1:4] == definition[1:4] and other[0] != definition[0]
        ]
        if compatible_names:
            token = copy_token_with_text(statement.instruction, random.choice(compatible_names))
            yield lambda: setattr(statement, "instruction", token)
    all_ops = [opcodes.get_operation(name) for name in opcodes.list_operations()]
    for term in statement.list_terms():
        if op := find_term_operation(term):
            kind = (op.variant, op.operand_types, op.result_type)
            candidates = [
                candidate
                for candidate in all_ops
                if (candidate.variant, candidate.operand_types, candidate.result_type) == kind
            ]
            if candidates := [other for other in candidates if other is not op]:
                other = random.choice(candidates)
                token = copy_token_with_text(term.head, other.name if term.head.text == op.name else other.family)
                yield lambda term=term, token=token: setattr(term, "head", token)


def generate_constant_edits(statement: Statement, random: Random) -> Iterator[Edit]:
    for term in statement.list_terms():
        text = term.head.text
        if term.is_number and not text[0].isalpha():
            new = f"{2 * float(text) or 1:.17e}" if "." in text else hex(int(text, 0) ^ 1)
            yield lambda term=term, new=new: setattr(term, "head", copy_token_with_text(term.head, new))


MUTATION_KINDS = {
    "swapped operands": generate_operand_swaps,
    "wrong opcode": generate_opcode_edits,
    "wrong number": generate_constant_edits,
}


def format_rule_file(rule: Rule, statements: list[Statement]) -> str:
    target = [str(condition) for condition in rule.conditions if condition.name.line < rule.name.line]
    left_side = rule.text.partition(":")[2].partition("=>")[0].strip()
    lines = [f"phase {rule.phase.value}", f"target {', '.join(target) or 'any'}", f"rule mutant: {left_side} =>"]
    for statement in statements:
        words = [", ".join(name.text for name in statement.results), "="] * bool(statement.results)
        words += [statement.instruction.text] if statement.instruction else []
        words += [", ".join(map(str, statement.operands))]
        words += [
            modifier.name.text + (f":{modifier.value}" if modifier.value else "") for modifier in statement.modifiers
        ]
        lines.append("  " + " ".join(words))
    return "\n".join(lines) + "\n"


def classify_mutant(text: str, timeout: float) -> str:
    """Run the prover and the probes separately, so that the probes can expose a false proof."""
    try:
        checker = RuleChecker([RuleSource("mutant.rules", text)])
    except Error:
        return "rejected"
    tester = RuleTester(checker, checker.rules.left_sides["mutant"])
    is_proved = attempt_proof(tester, timeout).obstacle is None
    if tester.result.failure:
        return "refuted"
    tester.test_rule(PROVED_TEST_CASE_COUNT if is_proved else TEST_CASE_COUNT)
    if tester.result.failure:
        return FALSE_PROOF if is_proved else "caught by probes"
    return "not exercised" if not tester.result.has_passed else "proved" if is_proved else "only tested"


def generate_mutants(rule: Rule, random: Random) -> Iterator[tuple[str, str]]:
    for kind, find_edits in MUTATION_KINDS.items():
        statements = copy.deepcopy(rule.statements)
        if edits := [edit for statement in statements for edit in find_edits(statement, random)]:
            random.choice(edits)()
            yield kind, format_rule_file(rule, statements)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, help="number of rules to sample; default: all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=2.0, help="the solver's CPU seconds per mutant")
    args = parser.parse_args()
    random, rules = Random(args.seed), list(load_builtin_rules().rules.values())
    counts_by_kind: dict[str, Counter[str]] = {kind: Counter() for kind in [*MUTATION_KINDS, "all"]}
    for rule in random.sample(rules, min(args.count or len(rules), len(rules))):
        for kind, text in generate_mutants(rule, random):
            outcome = classify_mutant(text, args.timeout)
            counts_by_kind[kind][outcome] += 1
            counts_by_kind["all"][outcome] += 1
            if outcome in ("proved", "only tested", FALSE_PROOF):
                print(f"{rule.name.text}, {kind}, {outcome}: {' '.join(text.partition('=>')[2].split())}")
    for kind, counts in counts_by_kind.items():
        print(f"{kind}: {counts.total()} mutants, {', '.join(f'{counts[outcome]} {outcome}' for outcome in OUTCOMES)}")
    sys.exit(1 if counts_by_kind["all"][FALSE_PROOF] else 0)


if __name__ == "__main__":
    main()
