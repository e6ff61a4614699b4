"""atomicrmw and cmpxchg: a native instruction if there is one, or a compare-and-swap loop."""

from typing import Final

from irlower.graph.nodes import Node
from irlower.graph.opcodes import find_operation
from irlower.ir import module, types
from irlower.ir.module import Value
from irlower.ir.types import Type
from irlower.lowering import arithmetic, memory
from irlower.lowering.loop_expansion import LoopBuilder
from irlower.lowering.memory import AddressMode
from irlower.lowering.value_map import LoweringContext
from irlower.target import memory_model
from irlower.target.instructions import get_instruction_set

_HARDWARE_NAMES: Final = {"xchg": "swap", "min": "smin", "max": "smax", "uinc_wrap": "inc", "udec_wrap": "dec"}
_ARITHMETIC_NAMES: Final = {
    "min": "smin",
    "max": "smax",
    "fmin": "minnum",
    "fmax": "maxnum",
    "fminimum": "minimum",
    "fmaximum": "maximum",
    "usub_sat": "usub.sat",
}


def lower_atomic(context: LoweringContext, value: Value) -> None:
    atomic_op = "cmpxchg" if value.op == "cmpxchg" else value.op.partition(".")[2]
    pointer, type = value.args[0], value.args[1].type
    if type.bits > 64:
        raise context.make_unsupported_error(f"an atomic operation on {type.text}")
    operands = [context.get_packed_value(arg) for arg in value.args[1:]]

    # Private to the lane, so no atomicity is needed.
    def lower_scratch_atomic(address_mode: AddressMode) -> list[Node]:
        size = memory.get_store_size(type)
        old_value = context.truncate_integer(memory.build_load(context, address_mode, 0, size, size), type.bits)
        memory.build_direct_store(
            context, address_mode, 0, size, size, _build_updated_value(context, atomic_op, type, old_value, operands)
        )
        return [old_value]

    def lower_any_atomic(address_mode: AddressMode) -> list[Node]:
        if address_mode.kind == "scratch":
            return lower_scratch_atomic(address_mode)
        address_mode.cache_policy = memory_model.get_cache_policy(
            context.target, memory_model.parse_sync_scope(value.details.scope), False
        )
        native_result = _try_native_atomic(context, value, address_mode, atomic_op, operands)
        return [native_result or _expand_to_cmpxchg_loop(context, address_mode, atomic_op, type, operands)]

    if pointer.type.address_space == types.SCRATCH:
        (old_value,) = lower_scratch_atomic(memory.get_address_mode(context, pointer))
    else:
        memory.insert_leading_fence(context, value)
        (old_value,) = memory.dispatch_on_aperture(context, memory.get_address_mode(context, pointer), lower_any_atomic)
        memory.insert_trailing_fence(context, value)
    if atomic_op == "cmpxchg":
        context.define_parts(value, [old_value, _build_compare(context, "icmp.eq", type, old_value, operands[0])])
    else:
        context.define_value(value, old_value)


def _try_native_atomic(
    context: LoweringContext, value: Value, address_mode: AddressMode, atomic_op: str, operands: list[Node]
) -> Node | None:
    type = value.args[1].type
    atomic_op = "cmpswap" if atomic_op == "cmpxchg" else _HARDWARE_NAMES.get(atomic_op, atomic_op)
    is_float = atomic_op.startswith("f")
    name = f"atomic.{address_mode.kind}.{atomic_op}.{type.suffix if is_float else f'i{type.bits}'}"
    if find_operation(name) is None or (is_float and not _has_float_atomic(context, value, address_mode, atomic_op)):
        return None
    return context.builder.build_op(
        name,
        address_mode.build_address_operands(context, 0) + operands[::-1] + address_mode.build_policy_operands(context),
    )


def _has_float_atomic(context: LoweringContext, value: Value, address_mode: AddressMode, atomic_op: str) -> bool:
    suffix = value.type.suffix
    if address_mode.kind == "lds":
        return get_instruction_set(context.target).find_op(f"ds_{atomic_op[1:]}_rtn_{suffix}") is not None
    # Outside LDS, float atomics fail on fine-grained host memory, and fadd flushes denormals.
    may_flush = bool(value.flags & module.IGNORES_DENORMALS) or context.function.get_denormal_mode(32)[0]
    if not value.flags & module.COARSE_GRAINED or (atomic_op == "fadd" and not may_flush):
        return False
    return (
        get_instruction_set(context.target).find_op(f"{address_mode.kind}_atomic_{atomic_op[1:]}_{suffix}") is not None
    )


def _expand_to_cmpxchg_loop(
    context: LoweringContext, address_mode: AddressMode, atomic_op: str, type: Type, operands: list[Node]
) -> Node:
    """Expand `atomic_op` to a compare-and-swap loop, and return the old value."""
    builder = context.builder
    size = max(4, memory.get_store_size(type))
    shift = builder.get_constant(0)
    if type.bits < 32:  # operate on the containing dword
        shift = builder.build_imm_op(
            "shl", builder.build_imm_op("and", builder.extract_dword(address_mode.address, 0), 3), 3
        )
        address_mode.address = builder.build_imm_op("and", address_mode.address, -4)
    address_mode.is_ordered = True
    loop = LoopBuilder(context, [memory.build_load(context, address_mode, 0, size, size)])
    expected = loop.variables[0]
    old_value = (
        context.truncate_integer(builder.build_int_op("lshr", expected, shift), type.bits)
        if type.bits < 32
        else expected
    )
    new_value = _build_updated_value(context, atomic_op, type, old_value, operands)
    if type.bits < 32:
        changed_bits = context.extend_integer(
            builder.build_int_op("xor", old_value, new_value), type.bits, 32, is_signed=False
        )
        new_value = builder.build_int_op("xor", expected, builder.build_int_op("shl", changed_bits, shift))
    name = f"atomic.{address_mode.kind}.cmpswap.i{8 * size}"
    actual = builder.build_op(
        name,
        [
            *address_mode.build_address_operands(context, 0),
            new_value,
            expected,
            *address_mode.build_policy_operands(context),
        ],
    )
    must_retry = builder.build_int_op("icmp.ne", actual, expected)
    if context.function.convention == "amdgpu_ps":  # helper lanes skip atomics and must not retry
        must_retry = builder.build_int_op("and", must_retry, builder.build_op("amdgcn.live.mask", []))
    loop.continue_if(must_retry)
    loop.add_back_edge([actual])
    return old_value


def _build_compare(context: LoweringContext, family: str, type: Type, x: Node, y: Node) -> Node:
    return arithmetic.lower_scalar_operation(context, family, types.I1, [type, type], [x, y], 0)


def _build_updated_value(
    context: LoweringContext, atomic_op: str, type: Type, old_value: Node, operands: list[Node]
) -> Node:
    """Return the value that `atomic_op` stores, given `old_value` and `operands`."""
    builder = context.builder
    operand = operands[0]
    element = type.scalar_type

    def build_op(family: str, x: Node, y: Node) -> Node:
        return arithmetic.lower_scalar_operation(context, family, element, [element, element], [x, y], 0)

    zero, one = builder.get_constant(0, old_value.bits), builder.get_constant(1, old_value.bits)
    match atomic_op:
        case "xchg":
            return operand
        case "cmpxchg":
            return builder.build_select(
                _build_compare(context, "icmp.eq", type, old_value, operand), operands[1], old_value
            )
        case "nand":
            return builder.build_imm_op("xor", builder.build_int_op("and", old_value, operand), -1)
        case "uinc_wrap":
            is_wrapping = _build_compare(context, "icmp.uge", type, old_value, operand)
            return builder.build_select(is_wrapping, zero, build_op("add", old_value, one))
        case "udec_wrap":
            decremented = build_op("sub", old_value, one)
            return builder.build_select(
                _build_compare(context, "icmp.uge", type, decremented, operand), operand, decremented
            )
        case "usub_cond":
            can_subtract = _build_compare(context, "icmp.uge", type, old_value, operand)
            return builder.build_select(can_subtract, build_op("sub", old_value, operand), old_value)
    family = _ARITHMETIC_NAMES.get(atomic_op, atomic_op)
    pairs = zip(context.unpack_elements(old_value, type), context.unpack_elements(operand, type), strict=True)
    return context.pack_elements([build_op(family, x, y) for x, y in pairs], type)
