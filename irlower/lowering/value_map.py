"""The map from IR values to graph nodes.

A vector has two forms: packed (its bits as registers hold them) and one node per element. Each is
built from the other on demand, and the builder folds round trips, so a vector that is only unpacked
is never materialized.

An integer of an illegal width occupies the next multiple of 32 bits; its upper bits are undefined.
"""

from collections.abc import Callable
from typing import Final, final

from irlower.errors import UnsupportedError
from irlower.graph.builder import GraphBuilder
from irlower.graph.nodes import Block, Graph, Node
from irlower.ir import module, types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.target.subtarget import Target

MAX_VALUE_BITS: Final = 1 << 16  # bits; eight times the register file


def get_register_width(bits: int) -> int:
    """Return the width of the node that holds a `bits`-wide value."""
    return bits if bits == 1 or bits == 16 else (bits + 31) // 32 * 32


def get_packed_width(type: Type) -> int:
    return get_register_width(type.bits)


def is_aggregate(type: Type) -> bool:
    return type.kind == types.STRUCT or type.kind == types.ARRAY


def _is_contiguous_extract(parts: list[Node], width: int) -> bool:
    """Whether `parts` are consecutive `width`-bit fields of one dword, so `parts[0]` holds all."""
    first_part = parts[0]
    is_shifted = first_part.op == "lshr.i32" and first_part.args[1].op == "const"
    dword, start = (first_part.args[0], first_part.args[1].value) if is_shifted else (first_part, 0)
    return first_part.op != "undef" and all(
        part.op == "undef"
        or (
            (part.op == "lshr.i32" and part.args[0] is dword and part.args[1].op == "const")
            and part.args[1].value == start + index * width
        )
        for index, part in enumerate(parts[1:], 1)
    )


@final
class LoweringContext:
    """The state of one function that lowering and the graph passes share."""

    def __init__(
        self,
        ir_module: module.Module,
        function: module.Function,
        graph: Graph,
        target: Target,
        lower_instruction: Callable[[LoweringContext, Value], None],
        *,
        optimize: bool,
    ) -> None:
        self.module = ir_module
        self.function = function
        self.target = target
        self.optimize = optimize
        self.graph = graph
        self.builder = GraphBuilder(self.graph, Block(""), enable_cse=optimize)
        self.may_clobber_global_memory = True
        self.has_flat_scratch_pointer = False  # a flat pointer may point to an alloca
        self.dereferenceable_pointers: list[Node] = []  # loads through these cannot fault
        self.rolled_branches: set[int] = set()  # positions of the back edges that forbid unrolling
        self.lds_addresses: dict[str, int] = {}
        self._lower_instruction = lower_instruction
        self._packed_values: list[Node | None] = [None] * (function.value_count + 1)
        # A vector's elements, or an aggregate's packed leaves.
        self._parts: list[list[Node] | None] = [None] * (function.value_count + 1)

    def make_unsupported_error(self, construct: str, notes: list[str] | None = None) -> UnsupportedError:
        message = f"cannot compile {construct} for {self.target.processor.name}"
        return UnsupportedError(message, self.builder.origin, notes or [])

    def define_value(self, value: Value, packed_value: Node) -> None:
        self._packed_values[value.number] = packed_value

    def define_parts(self, value: Value, parts: list[Node]) -> None:
        if value.type.kind == types.VECTOR or is_aggregate(value.type):
            self._parts[value.number] = parts
        else:
            self._packed_values[value.number] = parts[0]

    def define_alias(self, value: Value, other: Value) -> None:
        """Map `value` to the nodes of `other`, whose type has the same width."""
        if is_aggregate(value.type):
            self.define_parts(value, self.get_leaves(other))
        elif value.type.count == other.type.count and value.type.count > 1:
            self._materialize_constant(other)
            self._packed_values[value.number] = self._packed_values[other.number]
            self._parts[value.number] = self._parts[other.number]
        else:
            self.define_value(value, self.get_packed_value(other))

    def lookup_nodes(self, value: Value) -> tuple[Node | None, list[Node]]:
        """Return the recorded (packed node, parts) of `value`, without creating nodes."""
        return self._packed_values[value.number], self._parts[value.number] or []

    def get_packed_value(self, value: Value) -> Node:
        if value.number < 0:
            if value.op == "constant" and value.type.bits <= 64:
                return self.builder.get_constant(value.bits, get_register_width(value.type.bits))
            self._materialize_constant(value)
        node = self._packed_values[value.number]
        return node if node is not None else self.pack_elements(self._get_parts(value), value.type)

    def get_elements(self, value: Value) -> list[Node]:
        self._materialize_constant(value)
        node = self._packed_values[value.number]
        return self._get_parts(value) if node is None else self.unpack_elements(node, value.type)

    def get_element(self, value: Value, index: int) -> Node:
        self._materialize_constant(value)
        node = self._packed_values[value.number]
        if node is None:
            return self._get_parts(value)[index]
        return self._extract_element(node, value.type, index)

    def get_leaves(self, value: Value) -> list[Node]:
        """Return the packed node of each scalar or vector in `value`."""
        if not is_aggregate(value.type):
            return [self.get_packed_value(value)]
        self._materialize_constant(value)
        return self._get_parts(value)

    def define_leaves(self, value: Value, leaves: list[Node]) -> None:
        if is_aggregate(value.type):
            self._parts[value.number] = leaves
        else:
            self._packed_values[value.number] = leaves[0]

    def _get_parts(self, value: Value) -> list[Node]:
        parts = self._parts[value.number]
        assert parts is not None, f"{value} is used before it is defined"
        return parts

    def _materialize_constant(self, value: Value) -> None:
        """If `value` is a constant, lower it into the last slot, which its number (-1) indexes."""
        if value.number >= 0:
            return
        self.check_type(value.type)
        if value.op == "aggregate" and is_aggregate(value.type):
            self._set_constant(None, [leaf for arg in value.args for leaf in self.get_leaves(arg)])
        elif value.op == "aggregate":
            self._set_constant(None, [self.get_packed_value(arg) for arg in value.args])
        elif value.op in ("constant", "zero", "undef", "poison"):
            packed_values = [
                self._build_constant(value, get_packed_width(leaf)) for leaf in types.get_leaf_types(value.type)
            ]
            self._set_constant(None if is_aggregate(value.type) else packed_values[0], packed_values)
        else:  # a global's address or a constant expression: lower it as an instruction
            expression = Value(value.op, value.type, value.args)
            expression.name, expression.details = value.name, value.details
            expression.number = len(self._packed_values) - 1
            self._packed_values.insert(-1, None)
            self._parts.insert(-1, None)
            self._lower_instruction(self, expression)
            self._set_constant(self._packed_values[expression.number], self._parts[expression.number])

    def _set_constant(self, packed_value: Node | None, parts: list[Node] | None) -> None:
        self._packed_values[-1] = packed_value
        self._parts[-1] = parts

    def _build_constant(self, value: Value, bits: int) -> Node:
        if value.op == "undef" or value.op == "poison":
            return self.builder.create_undef(bits)
        if bits <= 64:
            return self.builder.get_constant(value.bits, bits)
        return self.builder.build_tuple(
            [self.builder.get_constant(value.bits >> offset) for offset in range(0, bits, 32)]
        )

    def check_type(self, type: Type) -> None:
        if type.kind == types.OPAQUE or max(type.size * 8, type.leaf_count) > MAX_VALUE_BITS:
            raise self.make_unsupported_error(f"a value of type {type.text[:80]}")

    def unpack_elements(self, packed_value: Node, type: Type) -> list[Node]:
        return [self._extract_element(packed_value, type, index) for index in range(type.count)]

    def _extract_element(self, packed_value: Node, type: Type, index: int) -> Node:
        width = type.scalar_type.bits
        return packed_value if type.count == 1 else self.extract_bits(packed_value, index * width, width)

    def extract_bits(self, packed_value: Node, start: int, width: int) -> Node:
        """Extract `width` bits of `packed_value`, starting at bit `start`."""
        builder = self.builder
        if packed_value.op == "undef":
            return builder.create_undef(get_register_width(width))
        dword_index, shift = start // 32, start % 32
        if width > 32:
            offsets = range(0, width, 32)
            return builder.build_tuple(
                [self._extract_dword(packed_value, start + offset, min(32, width - offset)) for offset in offsets]
            )
        if width == 16 and not shift % 16:
            return builder.build_op(
                "high.i16.i32" if shift else "low.i16.i32", [builder.extract_dword(packed_value, dword_index)]
            )
        if width == 1:
            bit = builder.build_imm_op("and", builder.extract_dword(packed_value, dword_index), 1 << shift)
            return builder.build_imm_op("icmp.ne", bit, 0)
        dword = self._extract_dword(packed_value, start, width)
        return builder.build_op("low.i16.i32", [dword]) if width == 16 else dword

    def _extract_dword(self, packed_value: Node, start: int, width: int) -> Node:
        builder = self.builder
        dword_index, shift = start // 32, start % 32
        low = builder.extract_dword(packed_value, dword_index)
        if shift + width > 32:
            return builder.build_op(
                "fshr.i32", [builder.extract_dword(packed_value, dword_index + 1), low, builder.get_constant(shift)]
            )
        return builder.build_imm_op("lshr", low, shift) if shift else low

    def pack_elements(self, elements: list[Node], type: Type) -> Node:
        width = type.scalar_type.bits
        return elements[0] if len(elements) == 1 else self.concatenate_bits(elements, width)

    def concatenate_bits(self, parts: list[Node], width: int) -> Node:
        """Concatenate `parts`, each `width` bits wide, starting at bit 0."""
        builder = self.builder
        if width % 32 == 0:
            return builder.build_tuple([dword for part in parts for dword in builder.split_dwords(part)])
        if width == 16:
            padded = [*parts, builder.create_undef(16)]
            pairs = range(0, len(parts), 2)
            return builder.build_tuple([builder.build_op("pack.i32.i16", padded[i : i + 2]) for i in pairs])
        total_bits = width * len(parts)
        if 32 % width == 0 and total_bits > 32:
            offsets = range(0, len(parts), 32 // width)
            chunks = [self.concatenate_bits(parts[i : i + 32 // width], width) for i in offsets]
            return builder.build_tuple([builder.extract_dword(chunk, 0) for chunk in chunks])
        if width > 1 and total_bits <= 32 and _is_contiguous_extract(parts, width):
            return self.truncate_integer(parts[0], total_bits) if total_bits == 16 else parts[0]
        dwords = [builder.get_constant(0)] * ((total_bits + 31) // 32)
        for index, part in enumerate(parts):
            if part.op != "undef":
                zero_extended = self.extend_integer(part, width, get_register_width(max(width, 32)), is_signed=False)
                for i, dword in enumerate(builder.split_dwords(zero_extended)):
                    self._insert_bits(dwords, dword, index * width + 32 * i, min(32, width - 32 * i))
        return builder.build_op("low.i16.i32", dwords) if total_bits == 16 else builder.build_tuple(dwords)

    def _insert_bits(self, dwords: list[Node], field: Node, start: int, width: int) -> None:
        builder = self.builder
        dword_index, shift = start // 32, start % 32
        dwords[dword_index] = builder.build_int_op("or", builder.build_imm_op("shl", field, shift), dwords[dword_index])
        if shift + width > 32:
            overflow_bits = builder.build_imm_op("lshr", field, 32 - shift)
            dwords[dword_index + 1] = builder.build_int_op("or", overflow_bits, dwords[dword_index + 1])

    def extend_integer(self, node: Node, width: int, bits: int, *, is_signed: bool) -> Node:
        """Zero- or sign-extend `node` from `width` to `bits`, a multiple of 32."""
        builder = self.builder
        if width == bits:
            return node
        if width == 1:
            dwords = [builder.build_select(node, builder.get_constant(-1 if is_signed else 1), builder.get_constant(0))]
        elif width == 16:
            dwords = [builder.build_op("sext.i32.i16" if is_signed else "zext.i32.i16", [node])]
        else:
            dwords = builder.split_dwords(node)
            if width % 32 and is_signed:
                dwords[-1] = builder.build_imm_op(
                    "ashr", builder.build_imm_op("shl", dwords[-1], -width % 32), -width % 32
                )
            elif width % 32:
                dwords[-1] = builder.build_imm_op("and", dwords[-1], (1 << width % 32) - 1)
        if is_signed and bits == 64 and len(dwords) == 1:
            return builder.build_op("sext.i64.i32", dwords)
        if 32 * len(dwords) < bits:
            fill = builder.build_imm_op("ashr", dwords[-1], 31) if is_signed else builder.get_constant(0)
            dwords += [fill] * (bits // 32 - len(dwords))
        return builder.build_tuple(dwords)

    def truncate_integer(self, node: Node, width: int) -> Node:
        """Return the low `width` bits of `node`, which is at least that wide."""
        return node if node.bits == get_register_width(width) else self.extract_bits(node, 0, width)

    def resize_integer(self, node: Node, width: int, new_width: int, *, is_signed: bool) -> Node:
        if new_width > width:
            node = self.extend_integer(node, width, get_register_width(max(new_width, 32)), is_signed=is_signed)
        return self.truncate_integer(node, new_width)

    def get_register_parts(self, value: Value) -> list[Node]:
        """Split `value` into parts that are legal for a phi or select: masks, or at most 64 bits."""
        type = value.type
        if type.kind == types.VECTOR and type.scalar_type.bits in (1, 32, 64):
            return self.get_elements(value)
        return [
            part
            for packed_value in self.get_leaves(value)
            for part in ([packed_value] if packed_value.bits <= 64 else self.builder.split_dwords(packed_value))
        ]

    def get_register_part_widths(self, type: Type) -> list[int]:
        if type.kind == types.VECTOR and type.scalar_type.bits in (1, 32, 64):
            return [type.scalar_type.bits] * type.count
        widths = [get_packed_width(leaf) for leaf in types.get_leaf_types(type)]
        return [part_width for bits in widths for part_width in ([bits] if bits <= 64 else [32] * (bits // 32))]

    def define_register_parts(self, value: Value, parts: list[Node]) -> None:
        type = value.type
        if type.kind == types.VECTOR and type.scalar_type.bits in (1, 32, 64):
            self.define_parts(value, parts)
            return
        leaves = []
        index = 0
        for leaf in types.get_leaf_types(type):
            count = 1 if leaf.bits <= 64 else get_packed_width(leaf) // 32
            leaves.append(parts[index] if count == 1 else self.builder.build_tuple(parts[index : index + count]))
            index += count
        self.define_leaves(value, leaves)

    def get_immediate(self, value: Value) -> int:
        """Return the bits of `value`, an operand that must be a constant (`immarg`)."""
        if value.op != "constant":
            raise self.make_unsupported_error("an immediate operand that is not a plain constant")
        return value.bits
