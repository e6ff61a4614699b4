"""Generates IR for an expanded pattern, choosing its wildcards at random. check.py keeps the test
cases in which the rule fires.
"""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from irlower.graph.opcodes import get_operation, get_type_width
from irlower.rule_check import values
from irlower.rule_check.pattern_expansion import ExpandedPattern, UnsatisfiablePatternError
from irlower.rule_check.shader import IrValue, ShaderWriter, make_constant, to_llvm_type
from irlower.rules.patterns import PredicateTest
from irlower.target.subtarget import Target

_UNIFORM_TESTS = (PredicateTest("scalar", False), PredicateTest("uniform", False))
# By width, (operation, constant operand) pairs that give a wildcard known properties.
_DEFINING_OPERATIONS: dict[int, list[tuple[str, int | None]]] = {
    1: [("icmp.ult.i32", None), ("fcmp.olt.f32", None), ("xor.i1", None)],
    16: [("high.i16.i32", None), ("add.i16", None)],
    32: [
        *[("and.i32", mask) for mask in (0xFF, 0xFFFFFF, 0x7FFFFFFF)],
        *[("lshr.i32", 8), ("lshr.i32", 24), ("ashr.i32", 8), ("shl.i32", 8)],
        ("pack.i32.i16", None),
    ],
    64: [("pack.i64.i32", None), ("pack.i64.i32", 0), ("sext.i64.i32", None)],
}
_FLOAT_DEFINING_OPERATIONS = ("fmul", "fmul", "fadd", "minnum", "fneg")
# These return their operand, and only enable more lanes while it is computed.
_MODE_INTRINSICS = ("amdgcn.wqm.i32", "amdgcn.softwqm.i32", "amdgcn.strict.wqm.i32", "amdgcn.strict.wwm.i32")
REVERSE_QUAD_SWIZZLE, _SWAP_ROWS_SWIZZLE = 0x801B, 0x401F  # ds_swizzle: on every GPU


class RandomChooser:
    """Random choices. If `is_minimal`, always the first option, which gives the simplest IR."""

    def __init__(self, random: Random, is_minimal: bool) -> None:
        self.random = random
        self.is_minimal = is_minimal

    def choose_option[Option](self, options: Sequence[Option]) -> Option:
        return options[0] if self.is_minimal else self.random.choice(options)

    def sample_bool(self, probability: float) -> bool:
        return not self.is_minimal and self.random.random() < probability


class OperandDomain(NamedTuple):
    """The IR's constraints on an operand, which also apply to the leaves it is computed from."""

    constants: Sequence[int] = ()  # allowed values; empty for any
    is_constant: bool = False
    is_uniform: bool = False
    # For an address: ANDed with each leaf to keep it aligned and in range.
    masks: Sequence[int] = ()


UNCONSTRAINED = OperandDomain()
UNIFORM = OperandDomain(is_uniform=True)


def make_constant_domain(numbers: Sequence[int]) -> OperandDomain:
    return OperandDomain(tuple(numbers), True)


def _make_swizzled_lane_id(swizzle: int) -> ExpandedPattern:
    """Return a pattern for another lane's ID, which is correct only if that lane is active."""
    mask, start, swizzle_pattern = [
        ExpandedPattern("i32", "const", value=number) for number in (0xFFFFFFFF, 1, swizzle)
    ]
    lane_id = ExpandedPattern("i32", "amdgcn.mbcnt.lo", [mask, start])
    return ExpandedPattern("i32", "amdgcn.ds.swizzle", [lane_id, swizzle_pattern])


class PatternIrBuilder:
    """Builds the IR of one test case. `emit_operation` emits a single operation."""

    def __init__(
        self,
        target: Target,
        chooser: RandomChooser,
        emit_operation: Callable[[PatternIrBuilder, ExpandedPattern], IrValue],
    ) -> None:
        self.target = target
        self.chooser = chooser
        self.shader = ShaderWriter()
        # The pattern that each IR line belongs to.
        self.line_owners: list[ExpandedPattern | None] = []
        # The choice made for each wildcard.
        self.leaves: dict[ExpandedPattern, ExpandedPattern | IrValue] = {}
        self.observed_value: IrValue | None = None  # exposes a side effect that is not in memory
        self.required_rewrites: list[tuple[str, str]] = []  # (from, to) operations
        self._emit_operation = emit_operation
        self._value_cache: dict[ExpandedPattern, IrValue] = {}
        self._stack: list[tuple[ExpandedPattern, OperandDomain]] = []
        self._uniform_probability = chooser.choose_option([0.0, 0.0, 0.3, 0.5, 1.0])
        self._constant_probability = chooser.choose_option([0.0, 0.0, 0.3])

    def emit_operand(self, pattern: ExpandedPattern, type: str = "", domain: OperandDomain = UNCONSTRAINED) -> IrValue:
        """Emit `pattern` within `domain` and its user's domain, and cast it to the LLVM `type`."""
        user_domain = self._stack[-1][1] if self._stack else UNCONSTRAINED
        if domain is UNCONSTRAINED:
            domain = user_domain._replace(is_constant=False)
        if user_domain.is_uniform or any(test in _UNIFORM_TESTS for test in pattern.tests):
            domain = domain._replace(is_uniform=True)
        if pattern not in self._value_cache:
            self.assign_line_owners()
            self._stack.append((pattern, domain))
            self._value_cache[pattern] = self._emit_pattern(pattern, domain)
            self.assign_line_owners()
            self._stack.pop()
        return self.shader.emit_bitcast(self._value_cache[pattern], type) if type else self._value_cache[pattern]

    def assign_line_owners(self, is_support_code: bool = False) -> None:
        """Assign the lines emitted since the last call to the current pattern, unless support code."""
        owner = self._stack[-1][0] if self._stack and not is_support_code else None
        self.line_owners += [owner] * (len(self.shader.lines) - len(self.line_owners))

    def choose_immediate(self, pattern: ExpandedPattern, candidates: Sequence[int]) -> int:
        """Return the value of the immediate operand `pattern`, choosing from `candidates` if unset."""
        if pattern.op not in ("", "const"):
            raise UnsatisfiablePatternError(f"an operand must be a constant, not {pattern.op}")
        if pattern.value is None:
            bits, tests = get_type_width(pattern.type), tuple(pattern.tests)
            valid_constants = values.filter_constants(tuple(candidates), bits, tests, self.target)
            if not valid_constants:
                raise UnsatisfiablePatternError("no constant that was tried is " + " and ".join(map(str, tests)))
            pattern.op, pattern.value = "const", self.chooser.choose_option(valid_constants)
        return pattern.value

    def choose_flags(self, pattern: ExpandedPattern) -> tuple[str, str]:
        """Return the (keywords, metadata) that the predicates of `pattern` need. Extra flags would
        let incorrect code pass.
        """
        flags = [values.find_satisfying_flag(test, pattern.op, get_type_width(pattern.type)) for test in pattern.tests]
        flags = [flag for flag in dict.fromkeys(flags) if flag and not self.chooser.sample_bool(0.15)]
        metadata = max([flag for flag in flags if flag[0] == "!"], default="")
        keywords = "".join(f"{flag} " for flag in flags if flag[0] != "!")
        return keywords, f", {metadata}" if metadata else ""

    def _emit_pattern(self, pattern: ExpandedPattern, domain: OperandDomain) -> IrValue:
        bits = get_type_width(pattern.type)
        is_wildcard = not pattern.op and bits <= 64
        is_random_constant = is_wildcard and not pattern.tests and self.chooser.sample_bool(self._constant_probability)
        if pattern.op == "const" or domain.is_constant or is_random_constant:
            candidates = domain.constants or values.get_constant_candidates(pattern.type)
            return make_constant(self.choose_immediate(pattern, candidates), bits)
        if pattern.op == "undef":
            return IrValue(to_llvm_type(pattern.type), "undef", bits)
        if pattern.op:
            return self._emit_operation(self, pattern)
        is_in_mode = any(user.op in _MODE_INTRINSICS for user, _ in self._stack)
        if is_in_mode and bits == 32 and domain == UNCONSTRAINED and self.chooser.sample_bool(0.5):
            swizzle = self.chooser.choose_option([REVERSE_QUAD_SWIZZLE, _SWAP_ROWS_SWIZZLE])
            source = self.leaves[pattern] = _make_swizzled_lane_id(swizzle)
            return self.emit_operand(source)
        if is_wildcard and not domain.masks and self.chooser.sample_bool(0.7 if pattern.tests else 0.15):
            source = self.leaves[pattern] = self._choose_defining_operation(pattern)
            return self.emit_operand(source)
        return self._emit_argument(pattern, domain)

    def _choose_defining_operation(self, leaf: ExpandedPattern) -> ExpandedPattern:
        name, number = self.chooser.choose_option(_DEFINING_OPERATIONS[get_type_width(leaf.type)])
        if "f" in leaf.type and self.chooser.sample_bool(0.8):
            name, number = (f"{self.chooser.choose_option(_FLOAT_DEFINING_OPERATIONS)}.{leaf.type}", None)
        types = get_operation(name).operand_types
        args = [ExpandedPattern(type, name=f"{leaf.name}{index}") for index, type in enumerate(types, 1)]
        if number is not None:
            args[-1].op, args[-1].value = "const", number
        return ExpandedPattern(get_operation(name).result_type, name, args, tests=leaf.tests)

    def _emit_argument(self, pattern: ExpandedPattern, domain: OperandDomain) -> IrValue:
        shader, type, bits = self.shader, pattern.type, get_type_width(pattern.type)
        may_be_uniform = not any(test.to_negated() in _UNIFORM_TESTS for test in pattern.tests)
        is_uniform = domain.is_uniform or (may_be_uniform and self.chooser.sample_bool(self._uniform_probability))
        if domain.masks and bits == 64:
            pointer = shader.add_argument(pattern.name, type, is_uniform, False, "ptr addrspace(1)")
            self.leaves[pattern] = pointer
            return shader.emit_conversion("ptrtoint", pointer, "i64", 64)
        # Vectors and i1 are passed as integers, and so is f16 without a 16-bit ALU.
        is_integer = type[0] == "v" or (type == "f16" and not self.target.has_feature("alu_16_bit"))
        argument_type = "i32" if bits == 1 else f"i{bits}" if is_integer else ""
        value = shader.add_argument(pattern.name, type, is_uniform, bits <= 64 and not domain.masks, argument_type)
        self.leaves[pattern] = value
        if bits == 1:
            return shader.emit_conversion("trunc", value, "i1", 1)
        if domain.masks and bits == 32:
            mask, unmasked = self.chooser.choose_option(domain.masks), ExpandedPattern("i32")
            self.leaves[unmasked] = value
            self.leaves[pattern] = ExpandedPattern(
                "i32", "and.i32", [unmasked, ExpandedPattern("i32", "const", value=mask)]
            )
            return shader.emit_instruction(
                "i32", f"and {shader.emit_bitcast(value, 'i32')}, {make_constant(mask).text}", 32
            )
        return value
