"""The parser for rule files."""

import re
from dataclasses import replace

from irlower.errors import Error
from irlower.rules import generics
from irlower.rules.ast import (
    Condition,
    Modifier,
    OperandMatcher,
    Phase,
    Rule,
    RuleFile,
    Statement,
    Term,
    Token,
    format_count,
)
from irlower.support.text_limits import RULE_LIMITS, split_lines

_TOKEN = re.compile(
    r"""gfx[0-9.]+(?:\+|-gfx[0-9.]+)          # a span of generations
      | (?:[A-Za-z_]|\{\w+\})(?:[A-Za-z0-9_.]|\{\w+\})*
      | -?[0-9][A-Za-z0-9.]*(?:(?<=[eE])[-+][0-9]+)?
      | =>
      | \S""",
    re.VERBOSE,
)
_DECLARATION_SYNTAX = {
    "rule": "rule NAME: PATTERN [if CONDITIONS] => RESULT",
    "operand": "operand Name: PATTERN => OPERAND | PATTERN => OPERAND",
    "target": "target CONDITIONS",
    "phase": "phase canonicalize, phase combine or phase lowering",
}
_INSTRUCTION_PREFIXES = frozenset("s v p ds lds buffer tbuffer global flat scratch image".split())
_END = "the end of the declaration"
_MAX_NESTING_DEPTH = 24
MAX_RULE_COUNT = 10_000
# Hints for syntax from assembly, LLVM IR or other languages, by the unexpected character.
_HINTS = {
    "/": "a comment begins with #",
    ";": "a comment begins with #",
    "%": "a variable is a bare name, without % or $",
    "$": "a variable is a bare name, without % or $",
    "-": "the arrow is =>; to negate, write fneg(x) for the operation or neg(x) for the modifier",
}


def parse_rules(text: str, file: str) -> RuleFile:
    result = RuleFile()
    target: list[Condition] = []
    phase = Phase.LOWERING
    for tokens in _split_declarations(text, file):
        if tokens[0].text == "rule":
            result.rules += [replace(rule, phase=phase) for rule in _parse_rule_instances(tokens, target)]
            if len(result.rules) > MAX_RULE_COUNT:
                message = f"the file has more than {MAX_RULE_COUNT:,} rules, counting each instance, which is the limit"
                raise Error(message, file)
            continue
        parser = _Parser(tokens)
        keyword = parser.consume_token().text
        if keyword == "target":
            target = [] if parser.accept_token("any") else parser.parse_conditions()
        elif keyword == "phase":
            phase = parser.parse_phase()
        else:
            result.matchers.append(parser.parse_matcher())
        parser.expect_token(_END)
    return result


def _parse_rule_instances(tokens: list[Token], target: list[Condition]) -> list[Rule]:
    """Parse one `rule` declaration. A rule without `for` clauses has a single instance."""
    header_parser = _Parser(tokens)
    clauses = header_parser.parse_parameter_clauses()
    body = tokens[header_parser.index :]
    rule_tokens = tokens[:2] + body
    text = _get_source_text(tokens)
    if clauses and body:
        separator = "" if body[0].text == ":" else " "
        text = _get_source_text(tokens[:2]) + separator + _get_source_text(body)
    rules = []
    for bindings in generics.enumerate_bindings(clauses, rule_tokens):
        parser = _Parser(generics.substitute_tokens(rule_tokens, bindings))
        parser.expect_token("rule")
        rules.append(parser.parse_rule(target, generics.substitute_text(text, bindings)))
        parser.expect_token(_END)
    return rules


def _get_source_text(tokens: list[Token]) -> str:
    """Return the source from the first of `tokens` to the last, without comments."""
    first, last = tokens[0], tokens[-1]
    lines = {token.line: _strip_comment(token.source_line) for token in tokens}
    lines[last.line] = lines[last.line][: last.column - 1 + len(last.text)]
    lines[first.line] = lines[first.line][first.column - 1 :]
    return "\n".join(lines.values())


def _split_declarations(text: str, file: str) -> list[list[Token]]:
    """Tokenize `text` and split it at each declaration keyword that starts a line."""
    declarations: list[list[Token]] = []
    for line_number, line in enumerate(split_lines(re.sub(r"\r\n?", "\n", text), file, RULE_LIMITS), 1):
        matches = _TOKEN.finditer(_strip_comment(line))
        tokens = [Token(match[0], file, line_number, match.start() + 1, line) for match in matches]
        if not tokens:
            continue
        is_export_field = [token.text for token in tokens[:2]] == ["target", ":"]
        is_variable = tokens[0].text == "phase" and not (len(tokens) == 2 and tokens[1].is_name)
        if tokens[0].text in _DECLARATION_SYNTAX and not ((is_export_field or is_variable) and declarations):
            declarations.append([])
        elif not declarations:
            hint = _HINTS.get(tokens[0].text, f"a rule file is UTF-8 text such as: {_DECLARATION_SYNTAX['rule']}")
            raise tokens[0].make_error(f"expected 'rule', 'operand' or 'target', but found {tokens[0].text!r}", hint)
        declarations[-1] += tokens
    return declarations


def _strip_comment(line: str) -> str:
    return line.partition("#")[0].rstrip()


class _Parser:
    """Parses one declaration."""

    def __init__(self, tokens: list[Token]) -> None:
        last = tokens[-1]
        end = replace(last, text=_END, column=last.column + len(last.text))
        self.tokens = [*tokens, end, end]
        self.index = 0

    def peek_token(self, lookahead: int = 0) -> Token:
        return self.tokens[self.index + lookahead]

    def consume_token(self) -> Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def accept_token(self, text: str) -> bool:
        is_match = self.peek_token().text == text
        self.index += is_match
        return is_match

    def is_at_line_start(self) -> bool:
        return self.peek_token().line != self.tokens[self.index - 1].line

    def make_syntax_error(self, expected: str) -> Error:
        actual = self.peek_token().text
        hint = _HINTS.get(actual) or f"the form is: {_DECLARATION_SYNTAX[self.tokens[0].text]}"
        actual_text = actual if actual == _END else repr(actual)
        return self.peek_token().make_error(f"expected {expected}, but found {actual_text}", hint)

    def expect_token(self, text: str) -> None:
        if not self.accept_token(text):
            raise self.make_syntax_error(text if text == _END else f"'{text}'")

    def parse_name(self, description: str) -> Token:
        if not self.peek_token().is_name:
            raise self.make_syntax_error(description)
        return self.consume_token()

    def parse_names(self, description: str) -> list[Token]:
        names = [self.parse_name(description)]
        while self.accept_token(","):
            names.append(self.parse_name(description))
        return names

    def parse_parameter_clauses(self) -> list[generics.ParameterClause]:
        """Skip `rule NAME`, and parse the `for` clauses that follow."""
        self.index = 2
        clauses = []
        while self.accept_token("for"):
            clause = generics.ParameterClause(self.parse_tuple("a parameter name"), [])
            self.expect_token("in")
            while not clause.values or self.accept_token(","):
                values = self.parse_tuple("a name or a number")
                if len(values) != len(clause.names):
                    raise values[0].make_error(
                        f"expected {format_count(len(clause.names), 'value')}, but found {len(values)}",
                        "the form is: for (A, B) in (a1, b1), (a2, b2)",
                    )
                clause.values.append(values)
            clauses.append(clause)
        return clauses

    def parse_tuple(self, description: str) -> list[Token]:
        """Parse one name or number, or several in parentheses."""
        is_parenthesized = self.accept_token("(")
        elements: list[Token] = []
        while not elements or (is_parenthesized and self.accept_token(",")):
            elements.append(self.consume_token() if self.peek_token().is_number else self.parse_name(description))
        if is_parenthesized:
            self.expect_token(")")
        return elements

    def parse_phase(self) -> Phase:
        if self.peek_token().text not in Phase:
            raise self.make_syntax_error("the name of a phase")
        return Phase(self.consume_token().text)

    def parse_rule(self, target: list[Condition], text: str) -> Rule:
        name = self.parse_name("the rule's name")
        beats = self.parse_names("a rule's name") if self.accept_token("beats") else []
        self.expect_token(":")
        pattern, conditions = self.parse_left_side()
        statements = [self.parse_statement()]
        while self.accept_token(";") or (self.peek_token().text != _END and self.is_at_line_start()):
            statements.append(self.parse_statement())
        return Rule(name, pattern, target + conditions, statements, beats, text)

    def parse_matcher(self) -> OperandMatcher:
        name = self.parse_name("the operand matcher's name")
        if not name.text[0].isupper() or "." in name.text:
            raise name.make_error(
                f"'{name.text}' is not a valid operand matcher name",
                "begin it with a capital letter, and use only letters, digits and _",
            )
        self.expect_token(":")
        self.accept_token("|")
        alternatives: list[Rule] = []
        while not alternatives or self.accept_token("|"):
            start = self.index
            pattern, conditions = self.parse_left_side()
            result = Statement([], None, self.parse_operands(), self.parse_modifiers())
            name_token = replace(self.tokens[start], text=name.text)
            text = _get_source_text(self.tokens[start : self.index])
            alternatives.append(Rule(name_token, pattern, conditions, [result], [], text))
        return OperandMatcher(name, alternatives)

    def parse_left_side(self) -> tuple[Term, list[Condition]]:
        pattern = self.parse_term(0, True)
        conditions = self.parse_conditions() if self.accept_token("if") else []
        self.expect_token("=>")
        return pattern, conditions

    def parse_conditions(self) -> list[Condition]:
        conditions: list[Condition] = []
        while not conditions or self.accept_token(","):
            is_negated = self.accept_token("not")
            is_gfx_range = self.peek_token().text.startswith("gfx")
            name = self.consume_token() if is_gfx_range else self.parse_name("a predicate, feature or generation")
            conditions.append(Condition(name, is_negated))
            if self.accept_token("("):
                conditions[-1].subjects = self.parse_names("a variable")
                self.expect_token(")")
        return conditions

    def parse_term(self, depth: int, is_pattern: bool) -> Term:
        if depth > _MAX_NESTING_DEPTH:
            raise self.peek_token().make_error(
                f"calls may nest at most {_MAX_NESTING_DEPTH} deep", "name some of the parts: part = ..."
            )
        term = Term(self.peek_token())
        while is_pattern and self.peek_token().is_name and self.try_parse_prefix(term):
            pass
        if not self.peek_token().is_name and not self.peek_token().is_number:
            raise self.make_syntax_error("a pattern" if is_pattern else "a value")
        term.head = self.consume_token()
        if not term.is_number and self.accept_token("("):
            term.args = []
            while not self.accept_token(")"):
                if term.args and not self.accept_token(","):
                    raise self.make_syntax_error("',' or ')'")
                term.args.append(self.parse_term(depth + 1, is_pattern))
        return term

    def try_parse_prefix(self, term: Term) -> bool:
        """Parse one label, predicate or operand matcher into `term`. Return False if there is none."""
        word, next_token = self.peek_token(), self.peek_token(1)
        if next_token.text == "@":
            if term.label is not None:
                raise word.make_error("a pattern takes one label", f"keep '{term.label.text} @' only")
            term.label = self.consume_token()
            self.index += 1
        elif not next_token.is_name or next_token.text == "if":
            return False
        elif word.text[0].isupper():
            if term.matcher is not None:
                raise word.make_error("a variable takes one operand matcher", "write a matcher that uses the other")
            term.matcher = self.consume_token()
        else:
            is_negated = self.accept_token("not")
            term.conditions.append(Condition(self.parse_name("a predicate"), is_negated))
        return True

    def parse_statement(self) -> Statement:
        results: list[Token] = []
        if self.peek_token(1).text in ("=", ","):
            results = self.parse_names("a name for the result")
            self.expect_token("=")
        head = self.peek_token()
        if self.peek_token(1).text == "(" or not is_instruction_name(head.text):
            return self.parse_value_statement(results)
        self.index += 1
        has_no_operands = (
            self.is_at_line_start() or self.peek_token().text in (";", _END) or self.peek_token(1).text == ":"
        )
        return Statement(results, head, [] if has_no_operands else self.parse_operands(), self.parse_modifiers())

    def parse_value_statement(self, results: list[Token]) -> Statement:
        term = self.parse_term(0, False)
        has_operands = self.peek_token().is_name or self.peek_token().is_number
        if term.args is None and has_operands and not self.is_at_line_start():
            raise term.head.make_error(
                f"'{term.head.text}' is neither an instruction nor a keyword",
                "an instruction has a name such as v_add_f32; an operation is written fadd(a, b)",
                "a new declaration begins with 'rule', 'operand' or 'target'",
            )
        return Statement(results, None, [term], [])

    def parse_operands(self) -> list[Term]:
        operands = [self.parse_term(0, False)]
        while self.accept_token(","):
            operands.append(self.parse_term(0, False))
        return operands

    def parse_modifiers(self) -> list[Modifier]:
        modifiers = []
        while self.peek_token().is_name and (not self.is_at_line_start() or self.peek_token(1).text == ":"):
            name = self.consume_token()
            modifiers.append(Modifier(name, self.parse_term(0, False) if self.accept_token(":") else None))
        return modifiers


def is_instruction_name(word: str) -> bool:
    """Whether a statement that begins with `word` is parsed as an instruction."""
    prefix, underscore, _ = word.partition("_")
    return word in ("exp", "test") or (bool(underscore) and prefix in _INSTRUCTION_PREFIXES)
