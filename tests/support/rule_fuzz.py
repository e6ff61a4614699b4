"""Hypothesis strategies for rule files, and the properties checked on each file.

test_rule_fuzz.py runs a few hundred files; scripts/fuzz_rules.py runs for a given duration.
"""

import ast
import re
import signal
from contextlib import contextmanager
from functools import cache
from random import Random

from hypothesis import strategies as st

from irlower import api
from irlower.errors import Error
from irlower.graph import opcodes
from irlower.isel.rule_set import load_builtin_rules, load_rule_set
from irlower.rule_check.api import CheckSettings, check_rules
from irlower.rule_check.builder import RandomChooser
from irlower.rule_check.pattern_expansion import MatcherAlternatives, RuleExpansion, UnsatisfiablePatternError
from irlower.rule_check.runner import load_test_case
from irlower.rule_check.test_case import make_test_case
from irlower.rules import builtins
from irlower.rules.codegen import generate_matcher_module
from irlower.sim import check_source
from irlower.target import instructions, processors

TOKEN_PATTERN = re.compile(r"[\w.+]+|-[\w.]+|=>|\n|\S")
BOUNDARY_VALUES = "0 1 -1 2 3 15 33 255 4096 -4096 0x10000 0xffffffff 0x100000000 1.0 -0.0 0.3 1.0e40 true"
SYNTAX_TOKENS = "( ) , : ; = => | @ \n if not beats rule phase combine operand target _ undef off exec test"
FUNCTIONS = [*builtins.OPERAND_FUNCTIONS, *builtins.CONSTANT_FUNCTIONS, "addresses"]
PREDICATES = [*builtins.PREDICATES, *builtins.NEGATED_PREDICATES]
CONDITIONS = [*PREDICATES, *processors.FEATURES, "gfx6", "gfx9+", "gfx8-gfx10", "gfx11-gfx9", "gfx12"]
MODIFIERS = sorted(
    {*builtins.NUMBER_MODIFIERS, *builtins.OPERAND_MODIFIERS, "inverted"}
    | {name for _, names in instructions.FORMATS.values() for name in names}
)
# The only names that generated code may use, besides the functions and variables that it defines.
ALLOWED_NAMES = set(
    "s n depth case inputs tables emit_functions known_bits predicates source_modifiers to_signed"
    " make_number_modifier make_operand_modifier emit_user_rule OFF NO_NODES Match Rewriter RuleTables EmitFunctions"
    " Selector Node Operand bool int list BUILDS_NODES CANONICALIZES FROM_USER RESULT_IN_SGPRS RESULT_IN_VGPRS"
    " RETURNS_INSTRUCTION REWRITES".split()
)


@cache
def load_seeds():
    """Return the built-in rules, renamed and with their matchers, grouped by file so that large
    files of similar rules do not dominate the sample.
    """
    rules, by_file = load_builtin_rules(), {}
    for rule in rules.rules.values():
        text = re.sub(r"^rule [^:]*:", "rule mine:", rule.text)
        matcher_names = [term.matcher.text for term in rule.pattern.list_subterms() if term.matcher][:1]
        by_file.setdefault(rule.name.file, []).append(text)
        for name in matcher_names:
            cases = "\n | ".join(alternative.text for alternative in rules.matchers[name].alternatives)
            combined_text = f"operand {name}: {cases}\n{text}"
            by_file[rule.name.file].append(re.sub(rf"\b{name}\b", "Own", combined_text))
    return list(by_file.values())


def _make_similar_token_strategy(token, tokens):
    """Prefer a token of the same class as `token`: a syntax error exercises only the parser."""
    definitions = instructions.load_instruction_table()
    if token in definitions:
        fields = definitions[token].split()[1:4]
        same_format = [name for name, definition in definitions.items() if definition.split()[1] == fields[0]]
        same_arity = [name for name in same_format if definitions[name].split()[3].count(",") == fields[2].count(",")]
        return st.one_of(map(st.sampled_from, [same_arity, same_arity, same_format, sorted(definitions)]))
    if op := opcodes.find_operation(token):
        operation_names = opcodes.list_operations()
        count = len(op.operand_types)
        same_arity = [name for name in operation_names if len(opcodes.get_operation(name).operand_types) == count]
        return st.sampled_from(opcodes.list_variants(op.family)) | st.sampled_from(same_arity)
    for kind in (FUNCTIONS, CONDITIONS, MODIFIERS, sorted(load_builtin_rules().matchers)):
        if token in kind:
            return st.sampled_from(kind)
    return _make_value_strategy(tokens)


def _make_value_strategy(tokens):
    variables = [token for token in tokens if re.fullmatch(r"[a-z]\w{0,3}", token)] or ["x"]
    simple = st.sampled_from(variables) | st.sampled_from(BOUNDARY_VALUES.split())
    named = st.sampled_from([*builtins.NAMED_OPERANDS, "undef"])
    return st.one_of(st.sampled_from(variables), simple, named)


@st.composite
def generate_mutated_rule(draw):
    tokens = TOKEN_PATTERN.findall(draw(st.sampled_from(load_seeds()).flatmap(st.sampled_from)))
    for _ in range(draw(st.sampled_from([1, 1, 1, 2, 2, 4]))):
        indices = [index for index, token in enumerate(tokens) if index > 2 and token[-1:].isalnum()] or [0]
        index = draw(st.sampled_from(indices[::-1]))
        token = tokens[index]
        edits = [
            _make_similar_token_strategy(token, tokens),
            _make_similar_token_strategy(token, tokens),
            st.sampled_from(FUNCTIONS).map(lambda name, token=token: f"{name}({token})"),
            st.sampled_from(PREDICATES).map(lambda name, token=token: f"{name} {token}"),
            st.sampled_from(sorted(load_builtin_rules().matchers)).map(lambda name, token=token: f"{name} {token}"),
            st.tuples(st.sampled_from(MODIFIERS), _make_value_strategy(tokens)).map(
                lambda pair, token=token: f"{token} {pair[0]}:{pair[1]}"
            ),
            st.sampled_from(list(builtins.FLAG_MODIFIERS)).map(lambda name, token=token: f"{token} {name}"),
            st.sampled_from(["", *SYNTAX_TOKENS.split(" ")]),
        ]
        tokens[index] = draw(st.one_of(edits))
    return " ".join(tokens)


@st.composite
def generate_instruction_rule(draw):
    """Draw a rule for any instruction, with a pattern of the operand widths that it requires."""
    name = draw(st.sampled_from(sorted(instructions.load_instruction_table())))
    _, _, results, sources = instructions.load_instruction_table()[name].split()[:4]
    bits = re.search(r"\d+|mask", results)
    type = "i32" if bits is None or bits[0] not in ("16", "64") else f"i{bits[0]}"
    root = f"icmp.ult.{type}" if results == "mask" else f"sub.{type}"
    operands = []
    for slot in sources.split(",") if sources != "-" else []:
        valid_operand = f"icmp.eq.{type}(a, b)" if slot == "mask" else draw(st.sampled_from("ab"))
        operands.append(draw(st.just(valid_operand) | st.just(valid_operand) | _make_value_strategy(["a", "b"])))
    condition = draw(st.sampled_from(["", "if scalar", "if vector", "if uniform", "if const(b)"]))
    prefix = draw(st.sampled_from(["", "", f"test icmp.eq.{type}(a, b);", "c = s_add_u32 1, 2;"]))
    suffix = draw(st.sampled_from(["", "", "m0:a", "clamp", "dpp:0x1b", "dpp8:9", "dpp:1 old:b"]))
    return f"rule mine: {root}(a, b) {condition} => {prefix} {name} {', '.join(operands)} {suffix}"


@st.composite
def generate_rewrite_rules(draw):
    """Draw rewrite rules, which may form cycles with each other or with built-in rules."""
    type, families = draw(st.sampled_from([("f32", ["fadd", "fsub", "fmul"]), ("i32", ["add", "sub", "xor", "mul"])]))
    leaves = st.sampled_from(["a", "b", "a", "b", "2.0" if type == "f32" else "1", "undef"])
    wrapper = "fneg({})" if type == "f32" else "keep({})"

    def make_call_strategy(inner):
        binary = st.builds("{}({}, {})".format, st.sampled_from(families), inner, inner)
        return binary | inner.map(wrapper.format)

    values = st.recursive(leaves, make_call_strategy, max_leaves=5)
    roots = draw(st.lists(st.sampled_from(families), min_size=1, max_size=2, unique=True))
    second_operand = draw(st.sampled_from(["b", "const b"]))
    return "\n".join(f"rule my_{op}: {op}.{type}(a, {second_operand}) => {draw(values)}" for op in roots)


@st.composite
def generate_truncated_rule(draw):
    """Draw a rule with 1 to 8 consecutive tokens deleted."""
    tokens = TOKEN_PATTERN.findall(draw(st.sampled_from(load_seeds()).flatmap(st.sampled_from)))
    start = draw(st.integers(0, len(tokens)))
    return " ".join(tokens[:start] + tokens[start + draw(st.integers(1, 8)) :])


def make_rule_file_strategy():
    random_tokens = st.lists(
        st.sampled_from([*SYNTAX_TOKENS.split(" "), *BOUNDARY_VALUES.split(), "fadd.f32", "M", "a"])
    )
    random_text = st.text(max_size=20)
    spliced = st.tuples(generate_mutated_rule(), random_text, st.integers(0, 90)).map(
        lambda parts: parts[0][: parts[2]] + parts[1] + parts[0][parts[2] :]
    )
    malformed = st.one_of(
        generate_truncated_rule(), random_tokens.map(lambda tokens: "rule r: " + " ".join(tokens)), random_text, spliced
    )
    kinds = (
        [generate_mutated_rule()] * 5
        + [generate_instruction_rule()] * 3
        + [generate_rewrite_rules(), malformed, malformed]
    )
    return st.sampled_from(kinds).flatmap(lambda kind: kind)


@contextmanager
def enforce_timeout():
    def raise_timeout(*_):
        raise TimeoutError("timeout: exceeded 10 s of CPU time")

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, 10)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)


def check_rule_file(text, path):
    """Compile `text` and return the stage reached: "rejected", "accepted" or "fired"."""
    path.write_bytes(text.encode(errors="replace"))
    with enforce_timeout():
        try:
            rules = load_rule_set((str(path),), ()).rules
        except Error as error:
            assert error.file == str(path) and error.line and error.column, error
            assert error.notes, f"the error has no suggested fix: {error}"
            return "rejected"
        _assert_only_allowed_names(generate_matcher_module(rules, rules.local_roots))
        fired = [name for name in rules.user_rule_names if _compile_test_cases(rules, name, path)]
    for name in fired:
        with enforce_timeout():
            (result,) = check_rules(
                path.read_text("utf-8-sig"), names=[name], settings=CheckSettings(timeout=0.5, probes=1)
            )
            assert bool(result.diagnostic) == (result.verdict == "wrong")
    return "fired" if fired else "accepted"


def _assert_only_allowed_names(source):
    nodes = list(ast.walk(ast.parse(source)))
    defined_names = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    defined_names |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    assert {node.id for node in names} <= defined_names | ALLOWED_NAMES
    assert not any(node.attr.startswith("_") for node in nodes if isinstance(node, ast.Attribute))


def _compile_test_cases(rules, name, path):
    """Return True if rule `name` fires. The code must be valid; `rules check` tests its semantics."""
    left_side, alternatives, random = rules.left_sides[name], MatcherAlternatives(rules), Random(0)
    has_fired = False
    chains = alternatives.list_chains(left_side)
    for _ in range(8):
        try:
            expansion = RuleExpansion(left_side, random.sample(chains, len(chains)), alternatives)
            test_case = make_test_case(expansion, processors.PROCESSORS, RandomChooser(random, False))
            options = test_case.options._replace(rules=(str(path),), verify=True)
            source, traces = load_test_case(test_case), {}
            api.compile_to_machine_ir(source, options, "select", traces=traces)
            result = api.compile_source(source, options)
        except UnsatisfiablePatternError, Error:
            continue
        result.object_file()
        if not has_fired and any(step.rule == name for step in traces["probe"].selections):
            has_fired = True
            check_source(source, options, result.assembly, trials=2)  # raises on invalid assembly
    return has_fired
