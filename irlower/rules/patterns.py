"""Name resolution and type inference for the left side of a rule."""

import itertools
from dataclasses import dataclass, field, replace

from irlower.errors import format_suggestion
from irlower.graph import opcodes
from irlower.graph.opcodes import get_type_width
from irlower.rules.ast import Condition, OperandMatcher, Phase, Rule, Term, Token
from irlower.rules.builtins import NAMED_OPERANDS, NEGATED_PREDICATES, PREDICATES, SELECTION_PREDICATES
from irlower.rules.parser import is_instruction_name
from irlower.rules.type_check import check_width, get_typed_operands, parse_literal_bits, resolve_operation
from irlower.target import instructions, processors

ALL_GENERATIONS = frozenset(range(len(processors.GENERATION_NAMES)))
_MAX_VARIANTS = 256
# Each subpattern and predicate adds a nested `if`, and Python allows 100 levels.
_MAX_PATTERN_SIZE = 40
_RESERVED_WORDS = frozenset([*NAMED_OPERANDS, *"undef true false if not rule operand target".split()])
# Predicates that apply only to certain widths or operations.
_FLOAT_WIDTHS = (16, 32, 64)
_PREDICATE_WIDTHS = {
    "canonical": _FLOAT_WIDTHS,
    "exact_reciprocal": _FLOAT_WIDTHS,
    "at_most_float": _FLOAT_WIDTHS,
    **dict.fromkeys(("exact_half", "splat", "fits_i24", "short_magic", "divisor"), (32,)),
}
_PREDICATE_OPERATIONS = {"no_wrap": "add.i32", "disjoint": "or.i32"}
_INSTRUCTION_PREDICATES = ("clampable", "vector_compare")  # invalid on the unselected root


@dataclass(frozen=True)
class PredicateTest:
    """A predicate on one or more named values."""

    predicate: str
    is_negated: bool
    other_variables: tuple[str, ...] = ()  # the variables after the first

    def to_negated(self) -> PredicateTest:
        return replace(self, is_negated=not self.is_negated)

    def __str__(self) -> str:
        return ("not " if self.is_negated else "") + self.predicate


@dataclass
class Pattern:
    """A resolved pattern. `op` is an operation, `const`, `undef`, or "" for a wildcard."""

    token: Token
    type: str
    op: str = ""
    args: list[Pattern] = field(default_factory=list)
    value: int | None = None  # of a literal
    variable: str = ""
    matcher: str = ""
    tests: list[PredicateTest] = field(default_factory=list)

    @property
    def is_operation(self) -> bool:
        return self.op not in ("", "const", "undef")

    @property
    def traits(self) -> int:
        return opcodes.get_operation(self.op).traits if self.is_operation else 0

    def has_predicate(self, predicate: str) -> bool:
        return PredicateTest(predicate, False) in self.tests

    def list_subpatterns(self, path: tuple[int, ...] = ()) -> list[tuple[tuple[int, ...], Pattern]]:
        """Return (operand index path, subpattern) for this pattern and its descendants, in preorder."""
        descendants = [pair for index, arg in enumerate(self.args) for pair in arg.list_subpatterns((*path, index))]
        return [(path, self), *descendants]


@dataclass
class LeftSide:
    rule: Rule
    pattern: Pattern
    variants: list[Pattern]  # the pattern with each order of commutative operands
    variables: dict[str, Pattern]
    generations: frozenset[int]
    features: frozenset[tuple[str, bool]]  # (feature, required rather than forbidden)
    is_alternative: bool  # of an operand matcher

    @property
    def name(self) -> str:
        return self.rule.name.text

    def supports_target(self, processor: processors.Processor) -> bool:
        """Whether `processor` meets the target conditions, with true16 either on or off."""
        return processor.generation in self.generations and all(
            feature == "real_true16" or (feature in processor.features) == is_required
            for feature, is_required in self.features
        )


def resolve_left_side(rule: Rule, type: str, matchers: dict[str, OperandMatcher]) -> LeftSide:
    """Resolve the left side of `rule`. `type` is a matcher's operand type, or "" for a rule."""
    if not type:
        _check_root(rule.pattern)
    resolver = _PatternResolver(matchers, rule.pattern if not type else None)
    pattern = resolver.resolve_pattern(rule.pattern, type)
    lhs = LeftSide(rule, pattern, [], resolver.variables, ALL_GENERATIONS, frozenset(), is_alternative=bool(type))
    for condition in rule.conditions:
        _add_condition(lhs, condition, not type)
    for statement in rule.statements:
        if statement.instruction is not None and statement.instruction.text != "test":
            _require_instruction(lhs, statement.instruction)
    parts = [part for _, part in pattern.list_subpatterns()]
    if len(parts) + sum([len(part.tests) for part in parts]) > _MAX_PATTERN_SIZE:
        raise pattern.token.make_error(
            f"this pattern has more than {_MAX_PATTERN_SIZE} parts and predicates",
            "split it into rules that each rewrite a piece",
        )
    for test in [test for part in parts for test in part.tests if rule.phase is not Phase.LOWERING]:
        if test.predicate in SELECTION_PREDICATES:
            raise rule.name.make_error(
                f"'{test.predicate}' is known only during selection, and {lhs.name} is of phase {rule.phase.value}",
                "drop the predicate, or put the rule after 'phase lowering'",
            )
    names = [part.variable for part in parts if part.variable]
    lhs.variants = _generate_commuted_variants(pattern, {name for name in names if names.count(name) > 1})
    return lhs


def check_variable_name(name: Token) -> None:
    if "." in name.text:
        raise name.make_error(f"'{name.text}' is not a valid variable name", "an operation needs its operands in ( )")
    if name.text in _RESERVED_WORDS or is_instruction_name(name.text):
        raise name.make_error(
            f"'{name.text}' is a keyword, or has the form of an instruction name", "give the variable another name"
        )


def _check_root(root: Term) -> None:
    if root.args is None:
        raise root.head.make_error("a rule's pattern begins with an operation", "such as: fadd.f32(a, b)")
    op = resolve_operation(root.head, "")
    if op.traits & opcodes.OPERAND_GROUP:
        raise root.head.make_error(
            f"{op.name} only groups the operands of its user, so no rule is tried on it",
            "match it inside the operation that uses it",
        )


class _PatternResolver:
    def __init__(self, matchers: dict[str, OperandMatcher], root: Term | None) -> None:
        self.matchers = matchers
        self.root = root
        self.variables: dict[str, Pattern] = {}

    def resolve_pattern(self, term: Term, type: str) -> Pattern:
        pattern = Pattern(term.head, type)
        name = term.label
        if type == "imm" and (term.args is not None or term.head.text == "undef"):
            raise term.head.make_error("this operand is always a constant", "write a number, a variable or _")
        if term.args is not None:
            self._resolve_call(term, pattern)
        elif term.is_number:
            pattern.op, pattern.value = "const", parse_literal_bits(term.head, type)
        elif term.head.text == "undef":
            pattern.op = "undef"
        elif term.head.text != "_":
            if name is not None:
                raise name.make_error("a variable needs no label", f"drop '{name.text} @'")
            name = term.head
        if term.matcher is not None:
            pattern.matcher = self._resolve_matcher(term.matcher, name is term.head)
        if name is not None:
            self._bind_variable(name, pattern)
        for condition in term.conditions:
            _add_test(pattern, condition, term is self.root)
        return pattern

    def _resolve_call(self, term: Term, pattern: Pattern) -> None:
        op = resolve_operation(term.head, pattern.type)
        is_ordered = op.traits & (opcodes.READS_MEMORY | opcodes.SIDE_EFFECTS)
        if op.traits & opcodes.BUILTIN or (is_ordered and term is not self.root):
            reason = "it cannot be reordered" if is_ordered else "the selector handles it itself"
            raise term.head.make_error(f"a pattern cannot look inside {op.name}", f"{reason}; match it with a variable")
        check_width(term.head, op.bits, get_type_width(pattern.type) if pattern.type else 0)
        pattern.op, pattern.type = op.name, op.result_type
        pattern.args = [self.resolve_pattern(arg, type) for arg, type in get_typed_operands(term, op)]

    def _resolve_matcher(self, name: Token, has_variable: bool) -> str:
        if name.text not in self.matchers:
            hint = format_suggestion(name.text, self.matchers)
            raise name.make_error(
                f"no operand matcher is named '{name.text}'{hint}", f"declare it with 'operand {name.text}: ...'"
            )
        if not has_variable:
            raise name.make_error("an operand matcher must precede a variable", f"such as: {name.text} x")
        return name.text

    def _bind_variable(self, name: Token, pattern: Pattern) -> None:
        check_variable_name(name)
        pattern.variable = name.text
        first = self.variables.setdefault(name.text, pattern)
        check_width(name, get_type_width(first.type), get_type_width(pattern.type))
        if first is not pattern and pattern.matcher not in ("", first.matcher):
            raise name.make_error(
                f"'{name.text}' already has a meaning, so {pattern.matcher} would not apply",
                "put the matcher where the variable first appears",
            )
        if any(part is first for _, part in pattern.list_subpatterns()[1:]):
            raise name.make_error(f"'{name.text}' cannot be both a value and its own operand", "use two names")


def _add_test(pattern: Pattern, condition: Condition, is_root: bool) -> None:
    token = condition.name
    name = NEGATED_PREDICATES.get(token.text, token.text)
    _check_predicate(name, condition)
    _check_subject(name, token, pattern, is_root)
    other_variables = tuple([subject.text for subject in condition.subjects[1:]])
    test = PredicateTest(name, condition.is_negated != (token.text in NEGATED_PREDICATES), other_variables)
    if test.to_negated() in pattern.tests:
        raise token.make_error(
            f"'{condition}' contradicts '{test.to_negated()}'", "drop one, or the rule never applies"
        )
    if PREDICATES[name].needs_constant:
        if pattern.op not in ("", "const"):
            raise token.make_error(
                f"'{token.text}' is about a constant, and {pattern.op} is none",
                f"put it in front of a variable: {token.text} k",
            )
        if name == "const" and test.is_negated:
            raise token.make_error("'const' cannot be negated", "write 'not constant'")
        pattern.op = "const"
    if name != "const":
        pattern.tests.append(test)


def _check_predicate(name: str, condition: Condition) -> None:
    token = condition.name
    if name in processors.FEATURES or name in processors.GENERATION_NAMES:
        raise token.make_error(f"'{name}' is a target condition", "write it after the pattern, behind 'if'")
    if name not in PREDICATES:
        hint = format_suggestion(name, [*PREDICATES, *NEGATED_PREDICATES, *processors.FEATURES])
        raise token.make_error(
            f"no predicate or feature is named '{name}'{hint}",
            "a word in front of a pattern is read as a predicate; is a comma missing?",
        )
    is_relation = "{1}" in PREDICATES[name].code
    if max(len(condition.subjects), 1) != 1 + is_relation:
        description, form = ("two values", "(a, b)") if is_relation else ("one value", "(a)")
        raise token.make_error(f"'{token.text}' is about {description}", f"write: if {token.text}{form}")


def _check_subject(name: str, token: Token, pattern: Pattern, is_root: bool) -> None:
    if pattern.op != _PREDICATE_OPERATIONS.get(name, pattern.op):
        op = _PREDICATE_OPERATIONS[name]
        raise token.make_error(f"'{name}' is about an {op}", f"write: {name} {op}(a, b)")
    if name in _PREDICATE_WIDTHS and get_type_width(pattern.type) not in _PREDICATE_WIDTHS[name]:
        widths = " or ".join([str(bits) for bits in _PREDICATE_WIDTHS[name]])
        raise token.make_error(f"'{name}' cannot be about a value of type {pattern.type}", f"it takes {widths} bits")
    if is_root and name in _INSTRUCTION_PREDICATES:
        raise token.make_error(
            f"'{name}' tests an instruction, and the root has none yet", "put it in front of an operand"
        )


def _add_condition(lhs: LeftSide, condition: Condition, is_rule: bool) -> None:
    token = condition.name
    if token.text.startswith("gfx") or token.text in processors.FEATURES:
        if condition.subjects:
            raise token.make_error(f"'{token.text}' is a target condition", "drop the ( ) after it")
        if token.text in processors.FEATURES:
            _require_feature(lhs, token, token.text, not condition.is_negated)
        else:
            gfx_range = _parse_gfx_range(token)
            _restrict_generations(lhs, token, ALL_GENERATIONS - gfx_range if condition.is_negated else gfx_range)
        return
    subjects = [_lookup_variable(lhs, name) for name in condition.subjects] or [lhs.pattern]
    for name, other in zip(condition.subjects[1:], subjects[1:], strict=True):
        check_width(name, get_type_width(other.type), get_type_width(subjects[0].type))
    _add_test(subjects[0], condition, is_rule and subjects[0] is lhs.pattern)


def _lookup_variable(lhs: LeftSide, name: Token) -> Pattern:
    if name.text not in lhs.variables:
        raise name.make_error(
            f"the pattern has no variable '{name.text}'", "its variables are: " + (", ".join(lhs.variables) or "none")
        )
    return lhs.variables[name.text]


def _parse_gfx_range(token: Token) -> frozenset[int]:
    names = processors.GENERATION_NAMES
    first, _, last = token.text.removesuffix("+").partition("-")
    last = names[-1] if token.text.endswith("+") else last or first
    if first not in names or last not in names[names.index(first) :]:
        raise token.make_error(
            f"'{token.text}' names no generations",
            "write one, as gfx9, or a span, as gfx9+ or gfx6-gfx8; they are " + ", ".join(names),
        )
    return frozenset(range(names.index(first), names.index(last) + 1))


def describe_generations(generations: frozenset[int]) -> str:
    ranges = []
    runs = itertools.groupby(enumerate(sorted(generations)), lambda pair: pair[1] - pair[0])
    for _, run in runs:
        names = [processors.GENERATION_NAMES[generation] for _, generation in run]
        ranges.append(names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}")
    return " or ".join(ranges)


def _restrict_generations(lhs: LeftSide, cause: Token, generations: frozenset[int]) -> None:
    previous_generations = lhs.generations
    lhs.generations &= generations
    is_contradictory = any((name, not is_required) in lhs.features for name, is_required in lhs.features)
    if is_contradictory or not any(lhs.supports_target(processor) for processor in processors.PROCESSORS):
        raise cause.make_error(
            f"no GPU satisfies both '{cause.text}' and the rest of {lhs.name}",
            f"the rest is for {describe_generations(previous_generations)}, "
            f"and this for {describe_generations(generations) or 'no GPU'}",
            "change the conditions or the 'target' line, or use another instruction",
        )


def _require_feature(lhs: LeftSide, cause: Token, feature: str, is_required: bool) -> None:
    """Require or forbid `feature`, as a set of GFX levels where those alone determine it."""
    included_generations = frozenset(
        [processor.generation for processor in processors.PROCESSORS if feature in processor.features]
    )
    excluded_generations = frozenset(
        [processor.generation for processor in processors.PROCESSORS if feature not in processor.features]
    )
    if feature == "real_true16":  # -mattr can enable or disable it
        included_generations = frozenset(
            [generation for generation in ALL_GENERATIONS if generation >= processors.GFX11]
        )
        excluded_generations = ALL_GENERATIONS
    if included_generations & excluded_generations:
        lhs.features |= {(feature, is_required)}
    _restrict_generations(lhs, cause, included_generations if is_required else excluded_generations)


def _require_instruction(lhs: LeftSide, token: Token) -> None:
    name = instructions.resolve_mask_opcode(token.text, 64)
    definitions = instructions.load_instruction_table()
    if name not in definitions:
        raise token.make_error(
            f"no instruction is named '{token.text}'{format_suggestion(name, definitions)}",
            "rules use gfx11's names on every GPU, without _e32 or _e64",
        )
    if not name.startswith("p_") and name != "v_dual":
        generations, feature = instructions.get_supported_generations(name)
        _restrict_generations(lhs, token, frozenset(generations))
        if feature:
            _require_feature(lhs, token, feature, True)


def _generate_commuted_variants(pattern: Pattern, repeated_variables: set[str]) -> list[Pattern]:
    operand_variants = [_generate_commuted_variants(arg, repeated_variables) for arg in pattern.args]
    may_swap = _may_swap(pattern, repeated_variables)
    variants = []
    for args in itertools.islice(itertools.product(*operand_variants), _MAX_VARIANTS + 1):
        variants.append(replace(pattern, args=list(args)))
        if may_swap:
            variants.append(replace(pattern, args=[args[1], args[0], *args[2:]]))
    if len(variants) > _MAX_VARIANTS:
        raise pattern.token.make_error(
            f"this pattern can be commuted in more than {_MAX_VARIANTS} ways",
            "split it into rules that each rewrite a piece",
        )
    return variants


def _may_swap(pattern: Pattern, repeated_variables: set[str]) -> bool:
    if not pattern.traits & opcodes.COMMUTATIVE:
        return False
    first, second = pattern.args[:2]
    if first.op == "const":
        raise first.token.make_error(
            f"{pattern.op} commutes, so a constant is always its second operand", "swap the first two operands"
        )
    is_symmetric = not first.op and not second.op and first.tests == second.tests
    return second.op != "const" and not (is_symmetric and not repeated_variables & {first.variable, second.variable})
