"""Type checking and code generation for expressions on the right side of a rule."""

from dataclasses import dataclass, field, replace

from irlower.errors import format_suggestion
from irlower.graph import opcodes
from irlower.graph.opcodes import Operation, get_type_width
from irlower.mir.operands import ABS, NEG, NEG_HIGH, SWAP
from irlower.rules import builtins
from irlower.rules.ast import Term, Token, format_count
from irlower.rules.type_check import check_width, get_typed_operands, parse_literal_bits, resolve_operation

NODE, OPERAND, OPERAND_LIST = "an IR value", "a machine operand", "several operands"
MODIFIER_BITS = {"neg": NEG, "abs": ABS, "neg_both": NEG_HIGH, "swap": SWAP}
_MODIFIER_PRESERVING_FUNCTIONS = (*MODIFIER_BITS, "keep", "vgpr", "sgpr", "lo", "hi")
_ARGUMENT_WIDTHS = {
    **dict.fromkeys(("neg", "abs", "reciprocal"), (16, 32, 64)),
    **dict.fromkeys(("neg_both", "swap", "dword"), (16, 32)),
    **dict.fromkeys(("lo", "hi"), (32, 64, 128, 256, 512)),
}
_MASK_ACCEPTING_FUNCTIONS = ("keep", "redone", "wqm", "soft_wqm")
# These functions require the pattern to test one of the listed predicates on their argument.
_PRECONDITIONS = {
    "clamped": ("clampable",),
    "redone": ("vector_compare", "clampable"),
    "reciprocal": ("exact_reciprocal",),
    "as_half": ("exact_half",),
    **dict.fromkeys(("magic", "magic_shift", "signed_magic"), ("divisor",)),
}
UNIFORMITY_HINT = "add 'if scalar' to the rule, or 'scalar' in front of the variable"


@dataclass(frozen=True)
class ModifierField:
    """A `name:value` modifier of an instruction. `number` is its value, if that is a literal."""

    name: Token
    text: str
    number: int | None = None


@dataclass(frozen=True)
class TypedExpression:
    """Generated Python `text` and its static type, joined over a matcher's alternatives."""

    text: str
    kind: str
    widths: frozenset[int] = frozenset()  # empty if unknown
    is_constant: bool = False
    is_uniform: bool = False
    mods: int = 0
    named_operands: frozenset[str] = frozenset()  # `off` or `exec`
    predicates: frozenset[str] = frozenset()  # tested by the pattern
    is_operation: bool = False
    # For OPERAND_LIST: the operands, and the fields of each alternative.
    parts: list[TypedExpression] = field(default_factory=list)
    fields: list[list[ModifierField]] = field(default_factory=list)

    def join_with(self, other: TypedExpression) -> TypedExpression:
        """Return the join of the static types of `self` and `other`."""
        return TypedExpression(
            self.text,
            self.kind,
            self.widths | other.widths,
            self.is_constant and other.is_constant,
            self.is_uniform and other.is_uniform,
            self.mods | other.mods,
            self.named_operands | other.named_operands,
            parts=[a.join_with(b) for a, b in zip(self.parts, other.parts, strict=True)],
            fields=self.fields + other.fields,
        )


def make_width_set(bits: int) -> frozenset[int]:
    return frozenset([bits] if bits else [])


def check_widths(token: Token, code: TypedExpression, expected_bits: int) -> None:
    for bits in sorted(code.widths):
        check_width(token, bits, expected_bits)


def check_plain_value(token: Token, code: TypedExpression, user: str) -> None:
    """Reject source modifiers, `off` and `exec` in `code`; only instructions accept them."""
    if code.mods:
        raise token.make_error(
            f"'{token.text}' may carry a modifier, which {user} would lose",
            "give it to an instruction, or use the operations fneg and fabs instead",
        )
    check_no_named_operand(token, code, user)


def check_no_named_operand(token: Token, code: TypedExpression, user: str) -> None:
    if "off" in code.named_operands:
        raise token.make_error(
            f"{user} needs a value, and '{token.text}' may be off",
            "off stands for an operand that a memory instruction or an export leaves out",
        )
    if code.named_operands:
        raise token.make_error(
            f"{user} cannot take EXEC, which changes as the shader runs", "copy it first: lanes = s_mov_mask exec"
        )


class Scope:
    """The names visible on a right side. `root_traits` are those of the matched operation."""

    def __init__(self, root_traits: int, *, is_rewrite: bool) -> None:
        self.is_rewrite = is_rewrite
        self.builds_nodes = False  # other than constants
        self.root_traits = root_traits
        self.names: dict[str, TypedExpression] = {}
        self.has_effects = False

    def generate_node(self, term: Term, type: str) -> TypedExpression:
        code = self.generate_value(term, type)
        if code.kind != NODE:
            raise term.head.make_error(
                f"'{term.head.text}' is {code.kind}, but {NODE} is expected here",
                "what an instruction, an operand matcher or a function such as neg gives can go only to instructions",
            )
        check_widths(term.head, code, get_type_width(type) if type else 0)
        return code

    def generate_constant(self, term: Term, type: str, user: str) -> TypedExpression:
        code = self.generate_node(term, type)
        if not code.is_constant:
            raise term.head.make_error(
                f"{user} needs a constant, and '{term.head.text}' may not be one",
                "write 'const' in front of the variable in the pattern",
            )
        return code

    def generate_operand(self, term: Term, type: str) -> TypedExpression:
        return to_operand(term.head, self.generate_value(term, type))

    def generate_value(self, term: Term, type: str) -> TypedExpression:
        """Generate `term`. `type` types literals and untyped operations; the caller checks the width."""
        name = term.head.text
        bits = get_type_width(type) if type else 0
        if term.is_number:
            text = f"s.get_constant({parse_literal_bits(term.head, type)}, {bits})"
            return TypedExpression(text, NODE, make_width_set(bits), True, True)
        if term.args is not None:
            return self._generate_call(term, term.args, type)
        if name in self.names:
            return self.names[name]
        if name in builtins.NAMED_OPERANDS:
            text = builtins.NAMED_OPERANDS[name]
            return TypedExpression(text, OPERAND, is_uniform=True, named_operands=frozenset([name]))
        if name == "undef" and bits:
            return TypedExpression(f"s.builder.create_undef({bits})", NODE, make_width_set(bits), is_uniform=True)
        raise term.head.make_error(
            f"'{name}' is not defined here{format_suggestion(name, self.names)}",
            "the names in scope are: " + (", ".join(self.names) or "none"),
        )

    def record_side_effect(self, token: Token, is_kill: bool) -> None:
        self.has_effects = True
        if not self.root_traits & (opcodes.KILLS_LANES if is_kill else opcodes.SIDE_EFFECTS):
            raise token.make_error(
                f"{token.text} has an effect that the pattern's operation lacks",
                "use it only in a rule for an operation that has that effect",
            )

    def _generate_call(self, term: Term, args: list[Term], type: str) -> TypedExpression:
        name = term.head.text
        function = builtins.OPERAND_FUNCTIONS.get(name) or builtins.CONSTANT_FUNCTIONS.get(name)
        if name == "addresses":
            raise term.head.make_error("'addresses' gives the last operands of an image instruction", "move it there")
        if function is None:
            return self._generate_operation(term, resolve_operation(term.head, type))
        if len(args) != function.arity:
            raise term.head.make_error(
                f"'{name}' takes {format_count(function.arity, 'operand')}, not {len(args)}",
                f"it gives: {function.description}",
            )
        if name in builtins.CONSTANT_FUNCTIONS:
            parts = [self.generate_constant(args[0], "", f"'{name}'")]
        else:
            parts = self._generate_pair(args, type) if name == "pair" else [self.generate_operand(args[0], type)]
        for arg, part in zip(args, parts, strict=True):
            self._check_argument(name, arg.head, part)
        return _apply_function(name, function, parts)

    def _generate_pair(self, args: list[Term], type: str) -> list[TypedExpression]:
        """Generate the operands of `pair`. A literal gets the other's width, or half of `type`."""
        half_type = f"i{get_type_width(type) // 2}" if type else ""
        typed_index = int(args[0].is_number)
        first = self.generate_operand(args[typed_index], half_type)
        bits = max(first.widths, default=0)
        second = self.generate_operand(args[1 - typed_index], f"i{bits}" if bits else half_type)
        check_widths(args[typed_index].head, first, bits)
        check_widths(args[1 - typed_index].head, second, bits)
        return [second, first] if typed_index else [first, second]

    def _check_argument(self, name: str, token: Token, code: TypedExpression) -> None:
        takes_modifiers = name in _MODIFIER_PRESERVING_FUNCTIONS
        (check_no_named_operand if takes_modifiers else check_plain_value)(token, code, f"'{name}'")
        for bits in sorted(code.widths):
            is_misplaced_condition = bits == 1 and name not in _MASK_ACCEPTING_FUNCTIONS
            if is_misplaced_condition or bits not in _ARGUMENT_WIDTHS.get(name, (bits,)):
                widths = " or ".join([str(width_bits) for width_bits in _ARGUMENT_WIDTHS.get(name, ())]) or "16 or more"
                raise token.make_error(
                    f"'{name}' cannot take a value of {format_count(bits, 'bit')}", f"it takes {widths} bits"
                )
        if name in ("lo", "hi") and code.mods & (NEG_HIGH | SWAP):
            check_plain_value(token, code, f"'{name}'")
        required_predicates = _PRECONDITIONS.get(name, ())
        if required_predicates and not code.predicates.intersection(required_predicates):
            raise token.make_error(
                f"'{name}' works only on a variable that is {' or '.join(required_predicates)}",
                f"write '{required_predicates[0]}' in front of the variable in the pattern",
            )
        if name == "sgpr":
            self.check_uniform(token, code, "an SGPR")

    def check_uniform(self, token: Token, code: TypedExpression, destination: str) -> None:
        """Reject a possibly divergent `code`, unless the root is convergent and may read one lane."""
        if not code.is_uniform and not self.root_traits & opcodes.CONVERGENT:
            raise token.make_error(
                f"'{token.text}' may differ between lanes, but {destination} has one value for all", UNIFORMITY_HINT
            )

    def _generate_operation(self, term: Term, op: Operation) -> TypedExpression:
        is_unsized = "any" in (op.result_type, *op.operand_types)
        if op.traits & (opcodes.BUILTIN | opcodes.OPERAND_GROUP) or is_unsized:
            raise term.head.make_error(f"a rule cannot make {op.name}", "write its instructions instead")
        if op.traits & opcodes.SIDE_EFFECTS:
            self.record_side_effect(term.head, bool(op.traits & opcodes.KILLS_LANES))
        parts = []
        for arg, type in get_typed_operands(term, op):
            parts.append(self.generate_constant(arg, type, op.name) if type == "imm" else self.generate_node(arg, type))
            if not op.family.startswith("export"):
                check_no_named_operand(arg.head, parts[-1], op.name)
            if not parts[-1].widths:
                raise arg.head.make_error(
                    f"'{arg.head.text}' has no width that {op.name} could rely on", "give it to an instruction instead"
                )
        is_uniform = all(part.is_uniform for part in parts) and not op.traits & opcodes.DIVERGENT
        is_constant = bool(op.traits & opcodes.FOLDABLE) and all(part.is_constant for part in parts)
        self.builds_nodes |= not is_constant
        method = "build_node" if self.is_rewrite else "select_new_node"
        return TypedExpression(
            f"s.{method}({op.name!r}, [{', '.join([part.text for part in parts])}])",
            NODE,
            make_width_set(op.bits),
            is_constant,
            is_uniform or bool(op.traits & opcodes.UNIFORM),
            is_operation=True,
        )


def to_operand(token: Token, code: TypedExpression) -> TypedExpression:
    if code.kind == OPERAND_LIST:
        raise token.make_error(
            f"'{token.text}' is {OPERAND_LIST}, but one is expected here", "give it to an instruction as it is"
        )
    if code.kind == NODE and not code.widths and code.is_operation:
        raise token.make_error(f"{token.text} has no result", "make it a statement of its own")
    return replace(code, text=f"s.get_operand({code.text})", kind=OPERAND) if code.kind == NODE else code


def _apply_function(name: str, function: builtins.BuiltinFunction, parts: list[TypedExpression]) -> TypedExpression:
    first = parts[0]
    widths = [{0: bits, -1: bits // 2, -2: bits * 2}.get(function.bits, function.bits) for bits in first.widths]
    text = function.code.format(*[part.text for part in parts])
    if name in builtins.CONSTANT_FUNCTIONS:
        return TypedExpression(text, NODE, frozenset([32] if name == "log2_ceil" else widths), True, True)
    is_uniform = name == "sgpr" or all(part.is_uniform for part in parts)
    mods = first.mods | MODIFIER_BITS.get(name, 0)
    return TypedExpression(text, OPERAND, frozenset(widths), is_uniform=is_uniform, mods=mods)
