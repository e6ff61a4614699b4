"""Builds the IR text of one function, with a pool of the values available as operands."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random

from irlower.ir import types
from irlower.ir.llvm.text_builder import TextBuilder, format_intrinsic_call
from irlower.ir.types import F16, F32, F64, I1, I8, I16, I32, I64, Type
from irlower.target.subtarget import Target

FEATURES = (
    "floats halves doubles narrow wide vectors division approximate intrinsics interpolation "
    "branches switches loops irreducible returns kills samples derivatives lanes wwm "
    "memory lds allocas atomics images descriptors generic pressure calls stages"
).split()

_INTEGER_CONSTANTS = (
    0, 1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 24, 31, 32, 63, 64, 65, 100, 255, 256, 0xFF00, 0xFFFF,
    0x7FFF, 0x8000, 0xFFFFFF, 0xFFFF0000, 0x7FFFFFFF, 0x80000000, -1, -1, -2, -16, -17,
)  # fmt: skip
_FLOAT_CONSTANTS = (0.0, -0.0, 0.5, 1.0, 1.0, 2.0, 4.0, -0.5, -1.0, -2.0, 0.25, 3.0, 255.0, 0.15915494309189532)


@dataclass(eq=False)
class GeneratedValue:
    """An SSA value. If `is_inexact`, it may be approximate or undefined in some lanes, so it is not
    used for branches, addresses or exactly compared results.
    """

    name: str
    type: Type
    is_uniform: bool = True
    is_inexact: bool = False
    is_used: bool = False

    def __str__(self) -> str:
        return f"{self.type.text} {self.name}"


def make_literal(number: float, type: Type = I32) -> GeneratedValue:
    scalar = type.scalar_type
    if scalar is F16:
        text = f"0xH{struct.pack('>e', number).hex().upper()}"
    elif scalar.kind == types.FLOAT:
        rounded = struct.unpack("f", struct.pack("f", number))[0] if scalar is F32 else number
        text = f"0x{struct.pack('>d', rounded).hex().upper()}"
    else:
        sign_bit = 1 << scalar.bits - 1
        text = str(bool(number)).lower() if scalar is I1 else str((int(number) + sign_bit) % (2 * sign_bit) - sign_bit)
    return GeneratedValue(text if scalar is type else f"splat ({scalar.text} {text})", type)


def replace_element_type(shape: Type, element: Type) -> Type:
    return types.get_vector_type(shape.count, element) if shape.kind == types.VECTOR else element


@dataclass
class PendingBlock:
    """A block that has not been emitted yet, and its incoming edges."""

    name: str
    edges: list[tuple[str, list[GeneratedValue], list[GeneratedValue]]] = field(
        default_factory=list
    )  # (predecessor, variables, pool)
    phis: list[tuple[int, int]] = field(default_factory=list)  # (variable index, line index)


type StatementGenerator = Callable[[ShaderBuilder], object]
STATEMENTS: list[tuple[str, float, StatementGenerator]] = []


def register_statement(feature: str, weight: float) -> Callable[[StatementGenerator], StatementGenerator]:
    """Register a statement generator for `feature`. It emits nothing where it is not applicable."""

    def register_generator(generator: StatementGenerator) -> StatementGenerator:
        assert not feature or feature in FEATURES, feature
        STATEMENTS.append((feature, weight, generator))
        return generator

    return register_generator


class ShaderBuilder(TextBuilder):
    def __init__(self, random: Random, target: Target, features: set[str], statement_count: int) -> None:
        super().__init__()
        self.random = random
        self.target = target
        self.features = features
        self.remaining_statements = statement_count
        self.stage = "ps"
        self.lines.append("entry:")
        self.preamble: list[str] = []  # module-level variables and functions
        self.named_values: dict[str, GeneratedValue] = {}  # arguments and entry-block values
        self.pool: list[GeneratedValue] = []
        self.variables: list[GeneratedValue] = []  # mutable variables, which become phis at joins
        self.block = "entry"
        self.depth = 0
        self.loops: list[tuple[PendingBlock, PendingBlock]] = []  # (continue target, break target)
        self.is_converged = True  # the IR defines which lanes execute together
        self.emit_epilogue: Callable[[], None] = lambda: None  # emits the exports and the return
        self._name_counter = 0
        self._prefers_uniform = self._accepts_inexact = False

    def draw_boolean(self, probability: float) -> bool:
        return self.random.random() < probability

    def choose_item[Choice](self, *choices: Choice) -> Choice:
        return self.random.choice(choices)

    def choose_word(self, words: str) -> str:
        return self.random.choice(words.split())

    def generate_statements(self, count: int) -> None:
        enabled = [entry for entry in STATEMENTS if not entry[0] or entry[0] in self.features]
        for _ in range(count):
            if self.remaining_statements > 0:
                self.remaining_statements -= 1
                self._prefers_uniform, self._accepts_inexact = (self.draw_boolean(0.2), self.draw_boolean(0.25))
                self.random.choices(enabled, [weight for _, weight, _ in enabled])[0][2](self)

    # Instructions.

    def create_name(self, prefix: str) -> str:
        self._name_counter += 1
        return f"{prefix}{self._name_counter}"

    def emit_instruction(self, type: Type, text: str, *sources: GeneratedValue) -> GeneratedValue:
        for source in sources:
            source.is_used = True
        is_uniform, is_inexact = (
            all(operand.is_uniform for operand in sources),
            any(operand.is_inexact for operand in sources),
        )
        result = GeneratedValue(self.create_name("%v"), type, is_uniform, is_inexact)
        self.append_instruction(text, "" if type is types.VOID_TYPE else result.name)
        return result

    def add_to_pool(
        self, value: GeneratedValue, is_inexact: bool = False, is_uniform: bool | None = None
    ) -> GeneratedValue:
        """Make `value` available as an operand of later statements."""
        value.is_inexact |= is_inexact
        value.is_uniform = value.is_uniform if is_uniform is None else is_uniform
        self.pool.append(value)
        return value

    def emit_binary(self, op: str, a: GeneratedValue, b: GeneratedValue | float) -> GeneratedValue:
        b = b if isinstance(b, GeneratedValue) else make_literal(b, a.type)
        result = replace_element_type(a.type, I1) if op.startswith(("icmp", "fcmp")) else a.type
        return self.emit_instruction(result, f"{op} {a}, {b.name}", a, b)

    def emit_cast(self, op: str, value: GeneratedValue, result_type: Type) -> GeneratedValue:
        return (
            value
            if value.type is result_type
            else self.emit_instruction(result_type, f"{op} {value} to {result_type.text}", value)
        )

    def emit_resize(self, value: GeneratedValue, result_type: Type, extension: str = "zext") -> GeneratedValue:
        return self.emit_cast("trunc" if result_type.bits < value.type.bits else extension, value, result_type)

    def emit_select(self, condition: GeneratedValue, a: GeneratedValue, b: GeneratedValue) -> GeneratedValue:
        return self.emit_instruction(a.type, f"select {condition}, {a}, {b}", condition, a, b)

    def emit_intrinsic(self, name: str, type: Type, *args: GeneratedValue | int, flags: str = "") -> GeneratedValue:
        """Call the intrinsic `name`. A bool in `args` is an i1."""
        values = [
            arg if isinstance(arg, GeneratedValue) else make_literal(arg, I1 if isinstance(arg, bool) else I32)
            for arg in args
        ]
        return self.emit_instruction(type, format_intrinsic_call(type.text, name, values, flags), *values)

    def emit_extract(self, aggregate: GeneratedValue, index: int | GeneratedValue) -> GeneratedValue:
        if aggregate.type.kind == types.STRUCT and isinstance(index, int):
            return self.emit_instruction(
                aggregate.type.get_member_type(index), f"extractvalue {aggregate}, {index}", aggregate
            )
        position = index if isinstance(index, GeneratedValue) else make_literal(index)
        return self.emit_instruction(
            aggregate.type.scalar_type, f"extractelement {aggregate}, {position}", aggregate, position
        )

    def emit_insert(self, aggregate: GeneratedValue, element: GeneratedValue, index: GeneratedValue) -> GeneratedValue:
        return self.emit_instruction(
            aggregate.type, f"insertelement {aggregate}, {element}, {index}", aggregate, element, index
        )

    # Types and operands.

    def choose_integer_type(self) -> Type:
        narrow = [I8, I16, I16, types.get_integer_type(self.choose_item(3, 12, 24))] * ("narrow" in self.features)
        wide = [I64, I64, self.choose_item(I64, types.get_integer_type(48))] * ("wide" in self.features)
        return self.choose_item(*[I32] * 5, *narrow, *wide)

    def choose_float_type(self) -> Type:
        return self.choose_item(
            F32, F32, F32, *[F16] * 2 * ("halves" in self.features), *[F64] * ("doubles" in self.features)
        )

    def choose_scalar_or_vector(self, element: Type) -> Type:
        if (
            "vectors" not in self.features
            or element.bits % 8
            or not self.draw_boolean(0.35 if element.bits == 16 else 0.1)
        ):
            return element
        return types.get_vector_type(self.choose_item(2, 2, 2, 3, 4), element)

    def choose_any_type(self) -> Type:
        return self.choose_scalar_or_vector(
            self.choose_float_type()
            if "floats" in self.features and self.draw_boolean(0.5)
            else self.choose_integer_type()
        )

    def generate_constant(self, type: Type) -> GeneratedValue:
        if type.kind == types.VECTOR and self.draw_boolean(0.5):
            return GeneratedValue(
                "<" + ", ".join(str(self.generate_constant(type.scalar_type)) for _ in range(type.count)) + ">", type
            )
        if type.scalar_type.kind == types.FLOAT:
            return make_literal(
                self.choose_item(*_FLOAT_CONSTANTS) if self.draw_boolean(0.7) else self.random.uniform(-4, 4), type
            )
        return make_literal(
            self.choose_item(*_INTEGER_CONSTANTS)
            if self.draw_boolean(0.8)
            else self.random.getrandbits(type.scalar_type.bits),
            type,
        )

    def generate_operand(self, type: Type) -> GeneratedValue:
        return self.generate_constant(type) if self.draw_boolean(0.2) else self.generate_value(type)

    def generate_exact_value(self, type: Type, is_uniform: bool = False) -> GeneratedValue:
        """Return an exact value of `type`, usable in a branch condition or an address."""
        self._accepts_inexact, self._prefers_uniform = False, self._prefers_uniform or is_uniform
        return self.generate_value(type)

    def _get_candidates(self) -> list[GeneratedValue]:
        allowed = [var for var in self.pool if self._accepts_inexact or not var.is_inexact]
        return [var for var in allowed if var.is_uniform or not self._prefers_uniform]

    def _choose_recent(self, candidates: Sequence[GeneratedValue]) -> GeneratedValue:
        unused = [var for var in candidates if not var.is_used]
        return (
            self.choose_item(*unused[-3:])
            if unused and self.draw_boolean(0.5)
            else self.choose_item(*candidates[-12:], *candidates[:2])
        )

    def generate_value(self, type: Type) -> GeneratedValue:
        """Return a value of `type` from the pool, or convert one of another type."""
        matching = [var for var in self._get_candidates() if var.type is type]
        if matching and (type in (I32, F32) or self.draw_boolean(min(len(matching) * 0.3, 0.9))):
            return self._choose_recent(matching)
        if type.kind == types.VECTOR:
            aggregate = GeneratedValue("poison", type)
            for index in range(type.count):
                aggregate = self.emit_insert(aggregate, self.generate_operand(type.scalar_type), make_literal(index))
            return self.add_to_pool(aggregate)
        if type.kind == types.FLOAT:
            return self.add_to_pool(
                self.emit_cast("fptrunc" if type is F16 else "fpext", self.generate_value(F32), type)
            )
        if type is I1:
            return self.add_to_pool(
                self.emit_binary(
                    "icmp " + self.choose_word("slt ugt"), self.generate_value(I32), self.generate_value(I32)
                )
            )
        word = self.emit_resize(self.generate_value(I32), type, "sext")
        if type.bits > 32:
            word = self.emit_binary(
                "xor", word, self.emit_binary("shl", self.emit_resize(self.generate_value(I32), type), type.bits - 32)
            )
        return self.add_to_pool(word)

    def generate_bounded_index(self, limit: int, is_uniform: bool = False) -> GeneratedValue:
        """Return an exact i32 below `limit`, which must be a power of two."""
        return self.emit_binary("and", self.generate_exact_value(I32, is_uniform), limit - 1)

    def generate_condition(self) -> GeneratedValue:
        """Return an exact i1, which is uniform about one time in three."""
        self.generate_exact_value(I32, self.draw_boolean(0.2))
        if self.draw_boolean(0.4):
            return self.generate_value(I1)
        if "floats" in self.features and self.draw_boolean(0.4):
            return self.emit_binary(
                "fcmp " + self.choose_word("olt ugt oge"), self.generate_value(F32), self.generate_value(F32)
            )
        return self.emit_binary(
            "icmp " + self.choose_word("eq ne ne"),
            self.emit_binary("and", self.generate_value(I32), self.choose_item(1, 2, 3, 4, 6)),
            0,
        )

    # Blocks.

    def create_block(self) -> PendingBlock:
        return PendingBlock(self.create_name("b"))

    def emit_terminator(self, text: str, *targets: PendingBlock) -> None:
        self.append_instruction(text)
        for target in targets:
            target.edges.append((self.block, list(self.variables), list(self.pool)))

    def emit_branch(self, target: PendingBlock) -> None:
        self.emit_terminator(f"br label %{target.name}", target)

    def emit_conditional_branch(
        self, condition: GeneratedValue, true_block: PendingBlock, false_block: PendingBlock
    ) -> None:
        condition.is_used = True
        self.emit_terminator(
            f"br {condition}, label %{true_block.name}, label %{false_block.name}", true_block, false_block
        )

    def begin_block(self, label: PendingBlock, has_pending_edges: bool = False) -> None:
        """Begin the block `label`. If `has_pending_edges`, call `seal_block` after emitting its last incoming edge."""
        self.block = label.name
        self.lines.append(f"{label.name}:")
        _, first_variables, first_pool = label.edges[0]
        self.pool = [var for var in first_pool if all(var in pool for _, _, pool in label.edges)]
        self.variables = first_variables[: min(len(variables) for _, variables, _ in label.edges)]
        for index, var in enumerate(self.variables):
            if has_pending_edges or any(variables[index] is not var for _, variables, _ in label.edges):
                self.variables[index] = GeneratedValue(
                    self.create_name("%p"), var.type, False, var.is_inexact, is_used=True
                )
                label.phis.append((index, len(self.lines)))
                self.append_instruction(f"phi {var.type.text} ", self.variables[index].name)
                self.pool.append(self.variables[index])
        if not has_pending_edges:
            self.seal_block(label)

    def seal_block(self, label: PendingBlock) -> None:
        for index, line in label.phis:
            self.lines[line] += ", ".join(
                f"[ {variables[index].name}, %{block} ]" for block, variables, _ in label.edges
            )
