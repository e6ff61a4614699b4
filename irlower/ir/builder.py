"""Builds one function of `ir.Module` in memory, with constant folding and value numbering.

Blocks are created in an order in which each block's forward predecessors already exist, so the
dominator tree grows with them. An instruction is reused only where it dominates the new use.
"""

from typing import Final, final

from irlower.ir import types
from irlower.ir.module import NSW, NUW, Block, Function, InstructionAttributes, SourceLocation, Value
from irlower.ir.types import I1, I32, VOID_TYPE, Type
from irlower.support.integers import fold_constants, to_signed

_LIVE: Final = -2  # Value.position between `mark_live_values` and `finish_function`
_MAX_PHI_PASSES: Final = 8
_COMMUTATIVE: Final = frozenset(["add", "mul", "and", "or", "xor"])
_BYTE_OFFSET: Final = InstructionAttributes()
_BYTE_OFFSET.element_type = types.I8


class OperandTypeError(Exception):
    """An operand has a type that the instruction does not accept."""


def check_same_type(a: Value, b: Value, kind: int) -> None:
    if a.type is not b.type or a.type.kind != kind:
        expected = "float" if kind == types.FLOAT else "integer"
        raise OperandTypeError(f"expected operands of one {expected} type, found {a.type.text} and {b.type.text}")


@final
class BlockState:
    """A block under construction. Instructions can be appended after the terminator is set."""

    def __init__(self, dominator: BlockState | None) -> None:
        self.block = Block("")
        self.terminator: Value | None = None
        self.dominator = dominator
        self.depth: int = 0 if dominator is None else dominator.depth + 1
        self.dominates_current = False


def find_common_dominator(a: BlockState, b: BlockState) -> BlockState:
    while a is not b:
        if a.depth < b.depth:
            a, b = b, a
        assert a.dominator is not None
        a = a.dominator
    return a


@final
class Checkpoint:
    def __init__(self, block: BlockState, block_count: int, effect_count: int) -> None:
        self.block = block
        self.block_count = block_count
        self.effect_count = effect_count


@final
class IrBuilder:
    """Appends to `current`. A caller may point `current` at a dominator to hoist instructions."""

    def __init__(self) -> None:
        self.current = BlockState(None)
        self.current.dominates_current = True
        self.blocks = [self.current]
        self.location: SourceLocation | None = None
        self.defining_blocks: list[BlockState] = []  # by Value.number, until the function is done
        self.loop_phis: list[Value] = []
        self._dominator_path = [self.current]
        self._effects: list[Value] = []
        self._constants: dict[Type, dict[int, Value]] = {}
        self._numbered_values: dict[object, Value] = {}

    # Blocks

    def create_block(self, dominator: BlockState) -> BlockState:
        """Add a block and make it the insertion point."""
        state = BlockState(dominator)
        self.blocks.append(state)
        self.enter_block(state)
        return state

    def enter_block(self, state: BlockState) -> None:
        missing = []
        ancestor = state
        while not ancestor.dominates_current:
            missing.append(ancestor)
            assert ancestor.dominator is not None
            ancestor = ancestor.dominator
        while self._dominator_path[-1] is not ancestor:
            self._dominator_path.pop().dominates_current = False
        for entered in reversed(missing):
            entered.dominates_current = True
            self._dominator_path.append(entered)
        self.current = state

    def terminate_block(self, state: BlockState, op: str, args: list[Value], targets: list[Block]) -> Value:
        terminator = state.terminator = self._register_value(op, VOID_TYPE, args)
        terminator.details = InstructionAttributes()
        terminator.details.blocks = targets
        self._effects.append(terminator)
        return terminator

    def create_checkpoint(self) -> Checkpoint:
        return Checkpoint(self.current, len(self.blocks), len(self._effects))

    def roll_back(self, checkpoint: Checkpoint) -> None:
        """Drop the blocks and side effects since `checkpoint`. Other new values become dead."""
        del self.blocks[checkpoint.block_count :]
        del self._effects[checkpoint.effect_count :]
        checkpoint.block.terminator = None
        self.enter_block(checkpoint.block)

    def is_available(self, value: Value) -> bool:
        """Whether the definition of `value` dominates the insertion point."""
        if value.number < 0:
            return True
        state = self.defining_blocks[value.number]
        return state.dominates_current and state.depth <= self.current.depth

    # Constants and arguments

    def get_constant(self, type: Type, bits: int) -> Value:
        by_bits = self._constants.get(type)
        if by_bits is None:
            by_bits = self._constants[type] = {}
        bits &= 0xFFFFFFFF if type.bits == 32 else (1 << type.bits) - 1
        constant = by_bits.get(bits)
        if constant is None:
            constant = by_bits[bits] = Value("constant", type, [])
            constant.bits = bits
        return constant

    def get_i32(self, bits: int) -> Value:
        return self.get_constant(I32, bits)

    def get_bool(self, is_true: bool) -> Value:
        return self.get_constant(I1, 1 if is_true else 0)

    def create_argument(self, type: Type, flags: int) -> Value:
        argument = self._register_value("argument", type, [])
        argument.flags = flags
        argument.location = None
        self.defining_blocks[-1] = self.blocks[0]
        return argument

    # Instructions

    def _register_value(self, op: str, type: Type, args: list[Value]) -> Value:
        value = Value(op, type, args)
        value.number = len(self.defining_blocks)
        value.location = self.location
        self.defining_blocks.append(self.current)
        return value

    def append_value(self, op: str, type: Type, args: list[Value]) -> Value:
        """An instruction that is never reused, such as a load, and is dropped if it is unused."""
        value = self._register_value(op, type, args)
        self.current.block.values.append(value)
        return value

    def append_effect(self, op: str, type: Type, args: list[Value]) -> Value:
        value = self.append_value(op, type, args)
        self._effects.append(value)
        return value

    def create_value(self, op: str, type: Type, args: list[Value], flags: int = 0) -> Value:
        """An instruction whose result depends only on `args`."""
        key: object = (op, args[0], args[1]) if len(args) == 2 else (op, type, *args)
        value = self._numbered_values.get(key)
        if value is not None and value.flags == flags and self.is_available(value):
            return value
        value = self._numbered_values[key] = self.append_value(op, type, args)
        value.flags = flags
        return value

    def create_phi(self, args: list[Value], sources: InstructionAttributes) -> Value:
        """`sources.blocks` lists the predecessors; the phis of a block may share it."""
        phi = self.append_value("phi", args[0].type, args)
        phi.details = sources
        return phi

    def create_binary(self, op: str, a: Value, b: Value, flags: int = 0) -> Value:
        """An integer instruction with two operands."""
        check_same_type(a, b, types.INTEGER)
        if a.op == "constant":
            if b.op == "constant":
                return self.get_constant(a.type, _fold_binary(op, a.bits, b.bits, a.type.bits))
            if op in _COMMUTATIVE:
                a, b = b, a
        if b.op == "constant":
            is_all_ones = b.bits + 1 == 1 << b.type.bits
            if b.bits == 0 and op in ("add", "sub", "or", "xor", "shl", "lshr", "ashr"):
                return a
            if (b.bits == 1 and op == "mul") or (is_all_ones and op == "and"):
                return a
            if (b.bits == 0 and op in ("mul", "and")) or (is_all_ones and op == "or"):
                return b
            if op == "xor" and a.op == "xor" and a.args[1] is b:
                return a.args[0]
        return self.create_value(op, a.type, [a, b], flags)

    def create_immediate(self, op: str, a: Value, bits: int, flags: int = 0) -> Value:
        """An integer instruction whose second operand is the constant `bits`."""
        return self.create_binary(op, a, self.get_constant(a.type, bits), flags)

    def create_not(self, a: Value) -> Value:
        return self.create_immediate("xor", a, -1)

    def create_icmp(self, op: str, a: Value, b: Value) -> Value:
        """`op` includes the predicate: `icmp.slt`."""
        check_same_type(a, b, types.INTEGER)
        if a.op == "constant" and b.op == "constant":
            return self.get_constant(I1, fold_constants(op, a.bits, b.bits, a.type.bits))
        return self.create_value(op, I1, [a, b])

    def create_equals(self, a: Value, bits: int) -> Value:
        return self.create_icmp("icmp.eq", a, self.get_constant(a.type, bits))

    def create_min_max(self, name: str, a: Value, b: Value) -> Value:
        """`name` is smin, smax, umin or umax."""
        check_same_type(a, b, types.INTEGER)
        if a.op == "constant" and b.op == "constant":
            is_less = fold_constants(f"icmp.{name[0]}lt", a.bits, b.bits, a.type.bits) == 1
            return a if is_less == name.endswith("min") else b
        return self.create_value(f"llvm.{name}.{a.type.suffix}", a.type, [a, b])

    def create_select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        if condition.type is not I1 or if_true.type is not if_false.type:
            raise OperandTypeError("a select needs a Boolean condition and operands of one type")
        if condition.op == "constant":
            return if_true if condition.bits else if_false
        if if_true is if_false:
            return if_true
        if if_true.type is I1 and if_true.op == "constant" and if_false.op == "constant":
            return condition if if_true.bits else self.create_not(condition)
        return self.create_value("select", if_true.type, [condition, if_true, if_false])

    def resize_integer(self, a: Value, type: Type, is_signed: bool = False) -> Value:
        if a.type.kind != types.INTEGER or type.kind != types.INTEGER:
            raise OperandTypeError(f"expected integers, found {a.type.text} and {type.text}")
        if a.type is type:
            return a
        if a.op == "constant":
            return self.get_constant(type, to_signed(a.bits, a.type.bits) if is_signed else a.bits)
        if type.bits < a.type.bits:
            return self.create_value("trunc", type, [a])
        return self.create_value("sext" if is_signed else "zext", type, [a])

    def create_bitcast(self, a: Value, type: Type) -> Value:
        if a.op == "bitcast":
            a = a.args[0]
        if a.type is type:
            return a
        if a.type.bits != type.bits or types.POINTER in (a.type.kind, type.kind):
            raise OperandTypeError(f"cannot bitcast {a.type.text} to {type.text}")
        if a.op == "constant" and type.kind != types.VECTOR:
            return self.get_constant(type, a.bits)
        return self.create_value("bitcast", type, [a])

    def create_vector(self, elements: list[Value]) -> Value:
        """A vector of `elements`, or the element itself if there is only one."""
        if len(elements) == 1:
            return elements[0]
        type = types.get_vector_type(len(elements), elements[0].type)
        vector = Value("poison", type, [])
        for index, element in enumerate(elements):
            if element.type is not elements[0].type:
                raise OperandTypeError("the elements of a vector must have one type")
            vector = self.append_value("insertelement", type, [vector, element, self.get_i32(index)])
        return vector

    def extract_element(self, vector: Value, index: int) -> Value:
        if vector.op == "insertelement":
            is_inserted = vector.args[2].bits == index
            return vector.args[1] if is_inserted else self.extract_element(vector.args[0], index)
        return self.create_value("extractelement", vector.type.scalar_type, [vector, self.get_i32(index)])

    def split_vector(self, vector: Value) -> list[Value]:
        if vector.type.kind != types.VECTOR:
            return [vector]
        return [self.extract_element(vector, index) for index in range(vector.type.count)]

    def extract_member(self, struct: Value, index: int) -> Value:
        member = self.append_value("extractvalue", struct.type.members[index], [struct])
        member.details = InstructionAttributes()
        member.details.indices = [index]
        return member

    def reinterpret_scalars(self, scalars: list[Value], type: Type) -> list[Value]:
        """The bits of `scalars`, lowest first, as scalars of `type`."""
        width = scalars[0].type.bits
        if width == type.bits:
            return [self.create_bitcast(scalar, type) for scalar in scalars]
        if min(width, type.bits) < 8 or len(scalars) * width % type.bits:
            raise OperandTypeError(f"cannot bitcast {len(scalars) * width} bits to {type.text}")
        if all(scalar.op == "constant" for scalar in scalars):
            bits = sum([scalar.bits << index * width for index, scalar in enumerate(scalars)])
            shifts = range(0, len(scalars) * width, type.bits)
            return [self.get_constant(type, bits >> shift) for shift in shifts]
        if width > type.bits:
            vector_type = types.get_vector_type(width // type.bits, type)
            vectors = [self.create_bitcast(scalar, vector_type) for scalar in scalars]
            return [part for vector in vectors for part in self.split_vector(vector)]
        count = type.bits // width
        return [
            self.create_bitcast(self.create_vector(scalars[start : start + count]), type)
            for start in range(0, len(scalars), count)
        ]

    def offset_pointer(self, pointer: Value, offset: Value) -> Value:
        """Add a byte offset that is not negative and does not wrap."""
        if offset.op == "constant" and not offset.bits:
            return pointer
        address = self.create_value("getelementptr", pointer.type, [pointer, offset], NUW | NSW)
        address.details = _BYTE_OFFSET
        return address

    # Completion

    def _find_trivial_phis(self) -> dict[Value, Value]:
        """Loop phis that merge one value with themselves, each with that value."""
        replacements: dict[Value, Value] = {}
        phis = self.loop_phis
        for _ in range(_MAX_PHI_PASSES):
            remaining_phis = []
            for phi in phis:
                source = _find_only_source(phi, replacements)
                if source is None:
                    remaining_phis.append(phi)
                else:
                    replacements[phi] = source
            if len(remaining_phis) == len(phis):
                break
            phis = remaining_phis
        return replacements

    def mark_live_values(self) -> None:
        """Find what the side effects depend on. No instruction may be added afterwards."""
        replacements = self._find_trivial_phis()
        pending = self._effects.copy()
        for value in pending:
            value.position = _LIVE
        while pending:
            value = pending.pop()
            if replacements and any(arg.op == "phi" for arg in value.args):
                value.args = [_resolve_replacement(arg, replacements) for arg in value.args]
            for arg in value.args:
                if arg.number >= 0 and arg.position != _LIVE:
                    arg.position = _LIVE
                    pending.append(arg)

    def is_live(self, value: Value) -> bool:
        return value.position == _LIVE

    def finish_function(self, function: Function) -> None:
        """Move the live instructions into `function`, whose arguments are already set."""
        for phi in self.loop_phis:
            if phi.position != _LIVE:
                phi.args = []  # breaks the reference cycle
        for index, state in enumerate(self.blocks):
            assert state.terminator is not None
            block = state.block
            block.name = f"bb{index}"
            block.values = [value for value in block.values if value.position == _LIVE]
            block.values.append(state.terminator)
            function.blocks.append(block)
        for argument in function.arguments:
            argument.position = -1
        function.assign_numbers()
        for block in function.blocks:
            for value in block.values:
                if value.type is not VOID_TYPE:
                    value.name = "%v" + str(value.position)


def _resolve_replacement(value: Value, replacements: dict[Value, Value]) -> Value:
    while value.op == "phi" and value in replacements:
        value = replacements[value]
    return value


def _find_only_source(phi: Value, replacements: dict[Value, Value]) -> Value | None:
    source = None
    for arg in phi.args:
        resolved = _resolve_replacement(arg, replacements)
        if resolved is not phi and resolved is not source:
            if source is not None:
                return None
            source = resolved
    return source


def _fold_binary(op: str, a: int, b: int, width: int) -> int:
    if op != "sdiv" and op != "srem":
        return fold_constants(op, a, b, width)
    dividend, divisor = to_signed(a, width), to_signed(b, width) or 1
    quotient = abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)
    return quotient if op == "sdiv" else dividend - quotient * divisor
