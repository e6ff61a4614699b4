"""Infers how each argument and loaded dword is used, so that trials can generate suitable values.

A wrong inference reduces coverage, but does not affect correctness.
"""

from collections.abc import Iterator

from irlower.ir import types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.sim.interpreter.float_loops import infer_float_loop_kinds
from irlower.sim.interpreter.function_body import FunctionBody, find_transitive_operands
from irlower.sim.interpreter.registry import get_base_name
from irlower.sim.runtime.value_pools import FLOAT_LOOP_KINDS, InputKind
from irlower.sim.runtime.values import get_scalar_types
from irlower.sim.semantics.arrays import MASK_32

_FLOAT_INPUT_KINDS = {16: InputKind.PACKED_F16, 32: InputKind.FLOAT, 64: InputKind.DOUBLE}
# Maps each operation that only copies operands to the slice of those operands.
_PASS_THROUGH_OPERANDS = {
    **dict.fromkeys(("phi", "freeze", "asm"), slice(None)),
    "select": slice(1, 3),
    "amdgcn.update.dpp": slice(0, 2),
    "amdgcn.set.inactive": slice(0, 2),
    **{
        f"amdgcn.{name}": slice(0, 1)
        for name in "wqm softwqm wwm strict.wwm strict.wqm readfirstlane readlane mov.dpp mov.dpp8 ds.swizzle".split()
    },
}
_LINK_KINDS = (InputKind.LINK, InputKind.POINTER_LINK)
_RESHAPING_OPS = ("bitcast", "extractelement", "insertelement", "shufflevector", "extractvalue")
_ADDITIVE_OPS = ("add", "sub", "or", "zext", "sext", "trunc", "ptrtoint", "inttoptr")
_SCALING_OPS = ("mul", "shl")
_LOOP_BOUND_OPS = ("icmp", "smin", "smax", "umin", "umax", "xor", "and", "abs")
# The kind of the operands of an operation whose result is a float loop's bound or step.
_FLOAT_OPERAND_KINDS = {
    **dict.fromkeys(("fmul", "fdiv", "fneg", "amdgcn.rcp"), InputKind.FINITE_STEP),
    **dict.fromkeys(("sitofp", "uitofp"), InputKind.TRIP_COUNT),
}


def _get_kind_from_type(scalar: Type) -> InputKind:
    if scalar.kind == types.FLOAT:
        return _FLOAT_INPUT_KINDS.get(scalar.bits, InputKind.FLOAT)
    if scalar.kind != types.POINTER:
        return InputKind.INTEGER
    if scalar.address_space in (types.LDS, types.SCRATCH):
        return InputKind.OFFSET
    return {32: InputKind.POINTER_32, 64: InputKind.POINTER}.get(scalar.bits, InputKind.DESCRIPTOR)


def _is_copy(value: Value) -> bool:
    name = get_base_name(value.op)
    return name in _RESHAPING_OPS or name in _PASS_THROUGH_OPERANDS


def _infer_operand_kinds(value: Value) -> Iterator[tuple[Value, InputKind]]:
    name, args = get_base_name(value.op), value.args
    if (name.startswith("amdgcn.interp") and args[-1].type is types.I32) or name == "amdgcn.lds.param.load":
        yield args[-1], InputKind.PRIMITIVE_MASK
    elif name == "getelementptr":
        is_in_bytes = value.details.element_type.size == 1
        yield from ((index, InputKind.OFFSET if is_in_bytes else InputKind.INDEX) for index in args[1:])
    elif name in ("extractelement", "insertelement", "shl", "lshr", "ashr", "amdgcn.readlane"):
        yield args[-1], InputKind.INDEX
    elif name == "amdgcn.s.buffer.load":
        yield args[1], InputKind.OFFSET
    elif "buffer." in name and name.startswith(("amdgcn.raw", "amdgcn.struct")):
        offsets = args[-4:-2] if ".tbuffer." in name else args[-3:-1]
        yield from ((offset, InputKind.OFFSET) for offset in offsets)
    elif name.startswith(("memcpy", "memmove", "memset")):
        yield args[2], InputKind.TRIP_COUNT


class InputKindAnalysis:
    def __init__(self, body: FunctionBody) -> None:
        self._kinds: dict[tuple[Value, int], InputKind] = {}
        self._dword_kinds: dict[Value, list[InputKind]] = {}
        self.link_terminators: set[int] = set()
        self._worklist: list[tuple[Value, int, InputKind]] = []
        self._stored_values: dict[Value, list[Value]] = {}  # by scratch pointer
        for value in body.block_index_by_value:
            if value.op == "store" and value.args[1].type.address_space == types.SCRATCH:
                self._stored_values.setdefault(value.args[1], []).append(value.args[0])
            for operand, input_kind in _infer_operand_kinds(value):
                self._enqueue_elements(operand, input_kind)
            self._enqueue_operands_by_type(value)
        for loop in body.block_order.loops:
            for operand, input_kind in infer_float_loop_kinds(body, loop):
                self._enqueue_elements(operand, input_kind)
            for block in loop:
                for value in body.blocks[block]:
                    self._enqueue_link(value, body, loop)
                if not loop.issuperset(body.block_order.successors[block]):
                    self._enqueue_elements(body.blocks[block][-1].args[0], InputKind.TRIP_COUNT)
        while self._worklist:
            value, element, input_kind = self._worklist.pop()
            if value.number >= 0 and self._kinds.get((value, element), 0) < input_kind:
                self._kinds[value, element] = input_kind
                self._propagate_backward(value, element, input_kind)

    def _enqueue_link(self, compare: Value, body: FunctionBody, loop: set[int]) -> None:
        """If `compare` tests for the end of a linked list that `loop` traverses, enqueue its operand as a link."""
        if compare.op not in ("icmp.eq", "icmp.ne"):
            return
        link, terminator = sorted(compare.args, key=lambda operand: operand.op in ("constant", "zero"))
        if terminator.op not in ("constant", "zero") or (
            link.type is not types.I32 and link.type.kind != types.POINTER
        ):
            return

        def get_loop_operands(value: Value) -> list[Value]:
            return value.args if body.block_index_by_value.get(value) in loop else []

        copies = find_transitive_operands(
            [link], lambda value: get_loop_operands(value) if _is_copy(value) else self._get_forwarded_values(value)
        )
        loads = [value for value in copies if "load" in value.op.split(".")]
        addresses = [operand for load in loads for operand in get_loop_operands(load)]
        if any(value.op == "phi" for value in copies & find_transitive_operands(addresses, get_loop_operands)):
            self.link_terminators.add(terminator.bits & MASK_32)
            self._enqueue_elements(link, InputKind.POINTER_LINK if link.type.bits == 64 else InputKind.LINK)

    def _get_forwarded_values(self, value: Value) -> list[Value]:
        """If `value` loads from scratch, return the values of its type that are stored through the same pointer."""
        stored_values = self._stored_values.get(value.args[0], []) if value.op == "load" else []
        return [stored for stored in stored_values if stored.type is value.type]

    def _enqueue_elements(self, value: Value, input_kind: InputKind) -> None:
        if value.number < 0 or (input_kind in FLOAT_LOOP_KINDS and value.type.scalar_type.bits != 32):
            return
        self._worklist += [(value, element, input_kind) for element in range(value.type.count)]

    def _enqueue_operands_by_type(self, value: Value) -> None:
        name = get_base_name(value.op)
        if _is_copy(value):
            return
        for index, arg in enumerate(value.args):
            input_kind = _get_kind_from_type(arg.type.scalar_type)
            if name.startswith("amdgcn.interp") and name.endswith("f16") and value.args[-1].type is types.I1:
                input_kind = InputKind.PACKED_F16 if index == 0 or (index == 2 and ".p10" in name) else input_kind
            elif name.startswith("amdgcn.") and input_kind == InputKind.INTEGER and arg.type.count >= 4:
                input_kind = InputKind.DESCRIPTOR
            self._enqueue_elements(arg, input_kind)

    def _propagate_backward(self, value: Value, element: int, input_kind: InputKind) -> None:
        name, args = get_base_name(value.op), value.args
        sources = [(stored, element) for stored in self._get_forwarded_values(value)]
        if name in _PASS_THROUGH_OPERANDS:
            sources = [(arg, element) for arg in args[_PASS_THROUGH_OPERANDS[name]]]
            sources += [(args[0], 0)] if name == "select" and input_kind == InputKind.TRIP_COUNT else []
        elif name in _RESHAPING_OPS:
            sources = _get_source_elements(value, element)
        elif input_kind in FLOAT_LOOP_KINDS and name in _FLOAT_OPERAND_KINDS:
            sources, input_kind = [(arg, element) for arg in args], _FLOAT_OPERAND_KINDS[name]
        elif input_kind >= InputKind.INDEX and input_kind not in _LINK_KINDS and name in _ADDITIVE_OPS + _SCALING_OPS:
            input_kind = InputKind.INDEX if name in _SCALING_OPS and input_kind != InputKind.TRIP_COUNT else input_kind
            sources = [(arg, element) for arg in args] if input_kind != InputKind.POINTER or len(args) == 1 else []
        elif input_kind == InputKind.TRIP_COUNT and name.startswith(_LOOP_BOUND_OPS):
            is_field = name == "and" and args[1].op == "constant" and args[1].type.bits > 1
            sources = [] if is_field else [(arg, element) for arg in args]
        self._worklist += [(source, index, input_kind) for source, index in sources]

    def get_dword_kinds(self, value: Value) -> list[InputKind]:
        """Return the input kind of each dword of `value`, with its elements packed contiguously."""
        if value not in self._dword_kinds:
            self._dword_kinds[value] = self._compute_dword_kinds(value)
        return self._dword_kinds[value]

    def _compute_dword_kinds(self, value: Value) -> list[InputKind]:
        input_kinds: dict[int, InputKind] = {}
        start = 0
        for element, scalar in enumerate(get_scalar_types(value.type)):
            input_kind = self._kinds.get((value, element), InputKind.DESCRIPTOR)
            if scalar.kind == types.POINTER and input_kind not in (InputKind.POINTER, *_LINK_KINDS):
                input_kind = _get_kind_from_type(scalar)
            for dword in range(start // 32, (start + scalar.bits + 31) // 32):
                input_kinds[dword] = max(input_kind, input_kinds.get(dword, input_kind))
            start += scalar.bits
        return list(input_kinds.values())


def _get_source_elements(value: Value, element: int) -> list[tuple[Value, int]]:
    """Return the (operand, element index) pairs that `element` of `value` comes from."""
    source, *rest = value.args
    if value.type.kind == types.VECTOR and element >= value.type.count:
        return []  # an extractelement past the end gives poison
    if value.op == "bitcast":
        width, source_width = value.type.scalar_type.bits, source.type.scalar_type.bits
        covered = range(element * width // source_width, -(-(element + 1) * width // source_width))
        return [(source, index) for index in covered]
    if value.op == "extractvalue":
        return [(source, element)] if value.details.indices == [0] else []
    if value.op == "shufflevector":
        mask_index = rest[1].args[element].bits if rest[1].args else 0
        return [(value.args[mask_index >= source.type.count], mask_index % source.type.count)]
    has_constant_index = rest[-1].op == "constant"
    if value.op == "extractelement":
        return [(source, position) for position in ([rest[0].bits] if has_constant_index else range(source.type.count))]
    if has_constant_index:
        return [(rest[0], 0)] if rest[1].bits == element else [(source, element)]
    return [(rest[0], 0), (source, element)]
