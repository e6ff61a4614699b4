"""Lowering of IR instructions to graph nodes."""

from typing import Final, final

from irlower.graph import opcodes
from irlower.graph.nodes import Node
from irlower.graph.opcodes import Operation
from irlower.ir import module, types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.lowering import arithmetic, atomics, intrinsics, memory, pointers
from irlower.lowering.value_map import LoweringContext, get_packed_width
from irlower.lowering.wide_integers import select_dwords
from irlower.target import processors
from irlower.target.subtarget import Target

_ARITHMETIC_OPCODES: Final = frozenset(
    "fadd fsub fmul fdiv frem fneg add sub mul udiv sdiv urem srem and or xor shl lshr ashr".split()
)
_CAST_OPCODES: Final = frozenset(
    "zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr".split()
)
# These have a graph operation of the same name, but their operands or results need adjusting.
_CUSTOM_LOWERED_FAMILIES: Final = (
    "fptrunc.round",
    "amdgcn.ballot",
    "amdgcn.ds.swizzle",
    "amdgcn.s.barrier",
    "amdgcn.s.sendmsg",
)
_BARRIER_CONSTRAINTS: Final = ("=v,0", "=s,0")

# The index of each interpolation intrinsic's channel operand; the attribute operand follows it.
_CHANNEL_OPERAND: Final = {
    "amdgcn.lds.param.load": 0,
    "amdgcn.interp.mov": 1,
    "amdgcn.interp.p1": 1,
    "amdgcn.interp.p1.f16": 1,
    "amdgcn.interp.p2": 2,
    "amdgcn.interp.p2.f16": 2,
}
_MAX_ATTRIBUTE_INDEX: Final = 32


@final
class _DirectOperation:
    """The single graph operation, if any, for the instructions that are like `value`."""

    def __init__(self, operation: Operation | None, value: Value) -> None:
        self.operation = operation
        self.result_type = value.type
        self.operand_type = value.args[0].type if _is_elementwise(value.op) else None  # None if types do not matter

    def applies_to(self, value: Value) -> bool:
        return self.operand_type is None or (value.args[0].type is self.operand_type and value.type is self.result_type)


type DirectOperationCache = dict[str, _DirectOperation]  # by IR opcode, for the types that it last had

_direct_operation_caches: Final[dict[Target, DirectOperationCache]] = {}
_intrinsic_family_cache: Final[dict[str, str]] = {}


def get_direct_operation_cache(target: Target) -> DirectOperationCache:
    return _direct_operation_caches.setdefault(target, {})


def try_lower_directly(context: LoweringContext, value: Value, operation_cache: DirectOperationCache) -> bool:
    """The fast path: lower `value` to one node if possible, and return whether it was."""
    entry = operation_cache.get(value.op)
    if entry is None or not entry.applies_to(value):
        entry = operation_cache[value.op] = _DirectOperation(_find_direct_operation(context, value), value)
    op = entry.operation
    if op is None:
        return False
    if op.traits & opcodes.DIVERGENT and op.name in _CHANNEL_OPERAND:
        _check_attribute(context, value, _CHANNEL_OPERAND[op.name])
    context.define_value(
        value, context.builder.build_operation(op, [context.get_packed_value(arg) for arg in value.args], value.flags)
    )
    return True


def _is_elementwise(op: str) -> bool:
    return op in _ARITHMETIC_OPCODES or op in _CAST_OPCODES or op.startswith(("icmp.", "fcmp."))


def _find_direct_operation(context: LoweringContext, value: Value) -> Operation | None:
    name = value.op
    if name in _ARITHMETIC_OPCODES:
        name = f"{name}.{value.type.suffix}"
    elif name in _CAST_OPCODES:
        name = f"{name}.{value.type.suffix}.{value.args[0].type.suffix}"
    elif name.startswith(("icmp.", "fcmp.")):
        name = f"{name}.{value.args[0].type.suffix}"
    elif not name.startswith("llvm."):
        return None
    op = arithmetic.find_legal_operation(name.removeprefix("llvm."), context.target)
    if op is None or op.family in _CUSTOM_LOWERED_FAMILIES:
        return None
    if op.name.startswith(("amdgcn.interp.", "amdgcn.lds.")):
        _check_interpolation_family(context, op.name)
    return op


def _check_interpolation_family(context: LoweringContext, name: str) -> None:
    is_legacy = name in _CHANNEL_OPERAND and name != "amdgcn.lds.param.load"
    if is_legacy and not context.target.has_feature("vintrp"):
        alternative = (
            "llvm.amdgcn.lds.param.load and then "
            + ("llvm.amdgcn.update.dpp" if name.endswith("mov") else "llvm.amdgcn.interp.inreg.p10 and .p2")
            + (" (their .f16 forms)" if name.endswith("f16") else "")
        )
        raise _make_interpolation_error(context, name, "vintrp", alternative)
    if not is_legacy and not context.target.has_feature("vinterp"):
        alternative = "llvm.amdgcn.interp.p1 and .p2" + (" (their .f16 forms)" if "f16" in name else "")
        alternative += ", or llvm.amdgcn.interp.mov for a flat input"
        raise _make_interpolation_error(context, name, "vinterp", "an LDS load" if "direct" in name else alternative)
    if name.endswith("f16") and not context.target.has_feature("alu_16_bit"):
        notes = ["it exists on gfx8 to gfx10.3", "on this GPU, use llvm.amdgcn.interp.p1 and .p2"]
        raise context.make_unsupported_error(f"llvm.{name}", notes)


def _make_interpolation_error(context: LoweringContext, name: str, feature: str, alternative: str) -> Exception:
    first, last = (processors.GENERATION_NAMES[generation] for generation in processors.FEATURES[feature])
    first = "gfx8" if feature == "vintrp" and name.endswith("f16") else first
    return context.make_unsupported_error(
        f"llvm.{name}", [f"it exists on {first} to {last}", f"on this GPU, use {alternative}"]
    )


def _check_attribute(context: LoweringContext, value: Value, channel_operand_index: int) -> None:
    channel, attribute = (
        context.get_immediate(value.args[channel_operand_index]),
        context.get_immediate(value.args[channel_operand_index + 1]),
    )
    if channel > 3:
        raise context.make_unsupported_error(f"{value.op} of channel {channel}", ["channels range from 0 (x) to 3 (w)"])
    if attribute > _MAX_ATTRIBUTE_INDEX:
        notes = [f"attributes range from 0 to {_MAX_ATTRIBUTE_INDEX}"]
        raise context.make_unsupported_error(f"{value.op} of attribute {attribute}", notes)
    if value.op.endswith("mov") and context.get_immediate(value.args[0]) > 2:
        notes = ["the parameters are 0 (P10), 1 (P20) and 2 (P0)"]
        raise context.make_unsupported_error(f"{value.op} of parameter {value.args[0].bits}", notes)


def lower_instruction(context: LoweringContext, value: Value) -> None:
    """Lower `value`: a constant expression, or any instruction except a phi or terminator."""
    op = value.op
    if value.type.size > 16:
        context.check_type(value.type)
    if op == "bitcast":
        context.define_alias(value, value.args[0])
    elif op == "extractelement":
        _lower_extractelement(context, value)
    elif op.startswith("llvm."):
        family = _intrinsic_family_cache.get(op) or _intrinsic_family_cache.setdefault(
            op, intrinsics.get_intrinsic_family(op)
        )
        intrinsics.lower_intrinsic(context, value, family)
    elif op == "select":
        _lower_select(context, value)
    elif _is_elementwise(op):
        arithmetic.lower_elementwise(context, value, op)
    elif op == "cmpxchg" or op.startswith("atomicrmw."):
        atomics.lower_atomic(context, value)
    else:
        _lower_other_instruction(context, value)


def _lower_other_instruction(context: LoweringContext, value: Value) -> None:
    match value.op:
        case "load":
            memory.lower_load(context, value)
        case "getelementptr":
            pointers.lower_getelementptr(context, value)
        case "insertelement":
            _lower_insertelement(context, value)
        case "shufflevector":
            _lower_shufflevector(context, value)
        case "trunc":
            arithmetic.lower_elementwise(context, value, "int.trunc")
        case "store":
            memory.lower_store(context, value)
        case "extractvalue" | "insertvalue":
            _lower_aggregate_access(context, value)
        case "freeze":
            frozen = [
                context.builder.get_constant(0, part.bits) if part.op == "undef" else part
                for part in context.get_register_parts(value.args[0])
            ]
            context.define_register_parts(value, frozen)
        case "global":
            pointers.lower_global_address(context, value)
        case "alloca":
            pointers.lower_alloca(context, value)
        case "addrspacecast":
            pointers.lower_addrspacecast(context, value)
        case "fence":
            memory.lower_fence(context, value)
        case "asm":
            _lower_inline_asm(context, value)
        case "call" if value.details.text.startswith("llvm."):
            raise context.make_unsupported_error(value.details.text, ["LLVM 22 has no intrinsic of this name"])
        case "call":
            callee = f"@{value.details.text}" if value.details.text else "a function pointer"
            notes = ["only functions that are defined in the module, and not recursive, are inlined"]
            raise context.make_unsupported_error(f"a call to {callee}", notes)
        case _:
            raise context.make_unsupported_error(f"the instruction '{value.op}'")


def _lower_inline_asm(context: LoweringContext, value: Value) -> None:
    """Lower inline assembly. Mesa uses a comment-only form as a code motion barrier.

    irlower never moves convergent operations, so the result of that form is its operand.
    """
    attributes = value.details
    lines = [line.strip() for line in attributes.text.split("\n")]
    is_comment = all(not line or line.startswith(";") for line in lines)
    if not is_comment or (attributes.constraints and attributes.constraints not in _BARRIER_CONSTRAINTS):
        from irlower.lowering.inline_assembly import lower_inline_assembly  # loads the assembly parser

        lower_inline_assembly(context, value)
    elif attributes.constraints:
        context.define_alias(value, value.args[0])


def _lower_select(context: LoweringContext, value: Value) -> None:
    condition, if_true, if_false = value.args
    if condition.type.kind == types.VECTOR:
        element_triples = zip(
            context.get_elements(condition), context.get_elements(if_true), context.get_elements(if_false), strict=True
        )
        context.define_parts(
            value, [_build_wide_select(context, element_condition, x, y) for element_condition, x, y in element_triples]
        )
    elif value.type.kind <= types.POINTER:
        context.define_value(
            value,
            _build_wide_select(
                context,
                context.get_packed_value(condition),
                context.get_packed_value(if_true),
                context.get_packed_value(if_false),
            ),
        )
    else:
        pairs = zip(context.get_register_parts(if_true), context.get_register_parts(if_false), strict=True)
        context.define_register_parts(
            value, [context.builder.build_select(context.get_packed_value(condition), x, y) for x, y in pairs]
        )


def _build_wide_select(context: LoweringContext, condition: Node, if_true: Node, if_false: Node) -> Node:
    builder = context.builder
    if if_true.bits <= 64:
        return builder.build_select(condition, if_true, if_false)
    return select_dwords(context, condition, if_true, if_false)


def _lower_vector_index(context: LoweringContext, index: Value) -> Node:
    if index.op == "constant":
        return context.builder.get_constant(min(index.bits, 1 << 31))
    return context.resize_integer(context.get_packed_value(index), index.type.bits, 32, is_signed=False)


def _lower_extractelement(context: LoweringContext, value: Value) -> None:
    """Lower a variable index to a chain of selects, since registers cannot be indexed per lane."""
    vector, index = value.args[0], _lower_vector_index(context, value.args[1])
    if index.op == "const":
        is_in_bounds = index.value < vector.type.count
        context.define_value(
            value, context.get_element(vector, index.value) if is_in_bounds else _create_undef(context, value.type)
        )
        return
    result, *others = context.get_elements(vector)
    for element_index, element in enumerate(others, 1):
        result = _build_wide_select(
            context, context.builder.build_imm_op("icmp.eq", index, element_index), element, result
        )
    context.define_value(value, result)


def _lower_insertelement(context: LoweringContext, value: Value) -> None:
    elements = context.get_elements(value.args[0]).copy()
    new_element, index = (context.get_packed_value(value.args[1]), _lower_vector_index(context, value.args[2]))
    for element_index in range(len(elements)):
        if index.op != "const":
            elements[element_index] = _build_wide_select(
                context,
                context.builder.build_imm_op("icmp.eq", index, element_index),
                new_element,
                elements[element_index],
            )
        elif index.value == element_index:
            elements[element_index] = new_element
    context.define_parts(value, elements)


def _lower_shufflevector(context: LoweringContext, value: Value) -> None:
    first, second, mask = value.args
    count = first.type.count
    elements = []
    for mask_element in context.get_elements(mask):
        if mask_element.op == "undef":
            elements.append(_create_undef(context, value.type.scalar_type))
        else:
            elements.append(
                context.get_element(first if mask_element.value < count else second, mask_element.value % count)
            )
    context.define_parts(value, elements)


def _create_undef(context: LoweringContext, type: Type) -> Node:
    return context.builder.create_undef(get_packed_width(type))


def _lower_aggregate_access(context: LoweringContext, value: Value) -> None:
    """Lower extractvalue or insertvalue on the flattened leaves of the aggregate."""
    type = value.args[0].type
    start = 0
    for index in value.details.indices:
        start += sum([len(types.get_leaf_types(type.get_member_type(earlier_index))) for earlier_index in range(index)])
        type = type.get_member_type(index)
    leaves = context.get_leaves(value.args[0])
    end = start + len(types.get_leaf_types(type))
    if value.op == "extractvalue":
        context.define_leaves(value, leaves[start:end])
    else:
        context.define_leaves(value, leaves[:start] + context.get_leaves(value.args[1]) + leaves[end:])


def has_side_effects(value: Value) -> bool:
    op = value.op
    if value.type.kind == types.VOID or value.flags & (module.VOLATILE | module.ATOMIC):
        return True
    if value.details is not module.NO_DETAILS:
        return op in ("cmpxchg", "call", "asm") or op.startswith("atomicrmw.")
    if not op.startswith("llvm.amdgcn."):
        return False
    is_volatile = bool(value.args) and value.args[-1].bits >> 31 == 1 and ".load" in op
    return is_volatile or ".atomic" in op or op.startswith("llvm.amdgcn.s.send")
