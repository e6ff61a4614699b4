"""Lowering of pointers to integers: globals, allocas, getelementptr and addrspacecast."""

from irlower.graph.known_bits import compute_active_bits, is_no_unsigned_wrap
from irlower.graph.nodes import Node
from irlower.ir import types
from irlower.ir.module import NSW, NUW, Value
from irlower.ir.types import Type
from irlower.lowering.abi import get_integer_attribute
from irlower.lowering.value_map import LoweringContext
from irlower.support.integers import to_signed

_APERTURE_ADDRESS_SPACES = (types.LDS, types.SCRATCH)  # flat pointers use an aperture
_MAX_SCRATCH_SIZE = 1 << 17  # bytes per lane; fits the WAVESIZE field on every GPU


def lower_global_address(context: LoweringContext, value: Value) -> None:
    variable = context.module.variables.get(value.name)
    if variable is None:
        raise context.make_unsupported_error(f"the address of {value.name}", ["it is a function or an alias"])
    if variable.address_space == types.LDS:
        if variable.initializer is not None and variable.initializer.op not in ("undef", "poison"):
            raise context.make_unsupported_error(
                f"the initializer of {value.name}", ["LDS is not initialized at launch"]
            )
        context.define_value(value, context.builder.get_constant(context.lds_addresses[value.name]))
        return
    if variable.address_space not in (types.FLAT, types.GLOBAL, types.CONSTANT, types.CONSTANT_32BIT):
        raise context.make_unsupported_error(f"the variable {value.name} in address space {variable.address_space}")
    if variable.is_thread_local or variable.section:
        placement = f'in the section "{variable.section}"' if variable.section else "thread_local"
        raise context.make_unsupported_error(f"the variable {value.name}, which is {placement},")
    symbol_index = context.graph.symbols.setdefault(value.name, len(context.graph.symbols))
    address = context.builder.create_with_width("symbol", [], 64, symbol_index)
    context.define_value(value, context.truncate_integer(address, value.type.bits))


def lower_alloca(context: LoweringContext, value: Value) -> None:
    if value.type.address_space != types.SCRATCH:
        raise context.make_unsupported_error("an alloca outside addrspace(5)", ["add `, addrspace(5)` to it"])
    if value.args and value.args[0].op != "constant":
        raise context.make_unsupported_error("an alloca whose size is not a constant")
    graph = context.graph
    graph.scratch_size += -graph.scratch_size % max(value.details.alignment, 4)
    context.define_value(value, context.builder.get_constant(graph.scratch_size))
    graph.scratch_size += value.details.element_type.size * (value.args[0].bits if value.args else 1)
    if graph.scratch_size > _MAX_SCRATCH_SIZE:
        raise context.make_unsupported_error(f"more than {_MAX_SCRATCH_SIZE} bytes of allocas per lane")


def lower_getelementptr(context: LoweringContext, value: Value) -> None:
    results = []
    for element_index in range(value.type.count):
        operands = [context.get_element(arg, element_index if arg.type.count > 1 else 0) for arg in value.args]
        base = operands[0]
        if value.type.scalar_type.address_space == types.BUFFER_POINTER:  # (offset, descriptor)
            offset, *descriptor = context.builder.split_dwords(base)
            results.append(
                context.builder.build_tuple([_accumulate_gep_offsets(context, value, offset, operands), *descriptor])
            )
        elif base.bits > 64:
            raise context.make_unsupported_error(f"getelementptr on {value.type.text}")
        else:
            results.append(_accumulate_gep_offsets(context, value, base, operands))
    context.define_parts(value, results)


def _accumulate_gep_offsets(context: LoweringContext, value: Value, address: Node, operands: list[Node]) -> Node:
    """Add the scaled indices to `address`, constants last so that they fold into an offset field."""
    builder = context.builder
    constant = 0
    is_no_wrap = bool(value.flags & (NUW | NSW))
    if address.op.startswith("add.i") and address.args[1].op == "const":
        is_no_wrap = is_no_wrap and bool(address.flags & NUW)
        address, constant = address.args[0], address.args[1].value
    type = types.get_array_type(0, value.details.element_type)
    for operand_index in range(1, len(operands)):
        index = context.resize_integer(
            operands[operand_index], value.args[operand_index].type.scalar_type.bits, address.bits, is_signed=True
        )
        if index.op == "const":
            constant_index = to_signed(index.value, index.bits)
            constant += type.get_member_offset(constant_index)
            is_no_wrap = is_no_wrap and constant_index >= 0
            type = type.get_member_type(constant_index)
            continue
        type = type.get_member_type(0)
        index, constant_term = _split_constant_offset(context, index)
        constant += constant_term * type.size
        is_no_wrap = is_no_wrap and bool(value.flags & NUW) and not constant_term
        address = builder.build_int_op("add", address, _scale_index(context, index, type), NUW if is_no_wrap else 0)
    return builder.build_imm_op("add", address, constant, NUW if is_no_wrap else 0)


def _split_constant_offset(context: LoweringContext, index: Node) -> tuple[Node, int]:
    """Split `index` into (variable, constant), through an extension if the add cannot wrap."""
    builder = context.builder
    inner = index.args[0] if index.op == "sext.i64.i32" or _is_zero_extended(index) else index
    if not inner.op.startswith("add.i") or inner.args[1].op != "const":
        return index, 0
    variable_term, constant = inner.args[0], inner.args[1].value
    if inner is index:
        return variable_term, constant
    if index.op == "sext.i64.i32" and inner.flags & NSW:
        return builder.build_op("sext.i64.i32", [variable_term]), to_signed(constant, 32)
    if index.op != "sext.i64.i32" and is_no_unsigned_wrap(inner):
        return context.extend_integer(variable_term, 32, 64, is_signed=False), constant
    return index, 0


def _is_zero_extended(node: Node) -> bool:
    return node.op == "pack.i64.i32" and node.args[1].op == "const" and not node.args[1].value


def _scale_index(context: LoweringContext, index: Node, element: Type) -> Node:
    """Multiply `index` by the size of `element`, in 32 bits if it fits, for use as a VGPR offset."""
    if index.op == "sext.i64.i32" or _is_zero_extended(index):
        narrow_index = index.args[0]
        max_bits = 31 if index.op == "sext.i64.i32" else 32
        if compute_active_bits(narrow_index) + (element.size - 1).bit_length() <= max_bits:
            return context.extend_integer(
                context.builder.build_imm_op("mul", narrow_index, element.size), 32, 64, is_signed=False
            )
    return context.builder.build_imm_op("mul", index, element.size)


def get_high_address_bits(context: LoweringContext) -> Node:
    return context.builder.get_constant(get_integer_attribute(context.function, "amdgpu-32bit-address-high-bits"))


def widen_32_bit_pointer(context: LoweringContext, pointer: Node) -> Node:
    builder = context.builder
    high = get_high_address_bits(context)
    if pointer.op == "add.i32" and pointer.args[1].op == "const" and is_no_unsigned_wrap(pointer):
        return builder.build_imm_op("add", builder.build_tuple([pointer.args[0], high]), pointer.args[1].value)
    return builder.build_tuple([pointer, high])


def get_aperture(context: LoweringContext, address_space: int, *, is_accessed: bool) -> Node:
    """Return the high 32 bits of a flat pointer into `address_space` (LDS or scratch)."""
    needs_flat_scratch = is_accessed and address_space == types.SCRATCH
    required_feature = "scratch_instructions" if needs_flat_scratch else "aperture_registers"
    if not context.target.has_feature(required_feature):
        space_name = "scratch" if address_space == types.SCRATCH else "LDS"
        raise context.make_unsupported_error(
            f"a generic pointer to {space_name}",
            ["on this GPU, shaders lack the registers that a flat access to it requires"],
        )
    return context.builder.create_with_width("aperture", [], 32, address_space)


def lower_addrspacecast(context: LoweringContext, value: Value) -> None:
    source = value.args[0].type.scalar_type.address_space
    target = value.type.scalar_type.address_space
    context.define_parts(
        value, [_cast_address_space(context, node, source, target) for node in context.get_elements(value.args[0])]
    )


def _cast_address_space(context: LoweringContext, pointer: Node, source: int, target: int) -> Node:
    """Cast `pointer` from `source` to `target`. In LDS and scratch, 0 is valid and null is -1."""
    builder = context.builder
    if source in _APERTURE_ADDRESS_SPACES and target == types.FLAT:
        flat_pointer = builder.build_tuple([pointer, get_aperture(context, source, is_accessed=True)])
        return builder.build_select(
            builder.build_imm_op("icmp.ne", pointer, -1), flat_pointer, builder.get_constant(0, 64)
        )
    if source == types.FLAT and target in _APERTURE_ADDRESS_SPACES:
        return builder.build_select(
            builder.build_imm_op("icmp.ne", pointer, 0), builder.extract_dword(pointer, 0), builder.get_constant(-1)
        )
    if source == types.BUFFER_RESOURCE and target == types.BUFFER_POINTER:
        return builder.build_tuple([builder.get_constant(0), *builder.split_dwords(pointer)])
    global_spaces = (types.FLAT, types.GLOBAL, types.CONSTANT, types.CONSTANT_32BIT)
    if source not in global_spaces or target not in global_spaces:
        raise context.make_unsupported_error(f"an addrspacecast from addrspace({source}) to addrspace({target})")
    if source == types.CONSTANT_32BIT:
        return widen_32_bit_pointer(context, pointer)
    return builder.extract_dword(pointer, 0) if target == types.CONSTANT_32BIT else pointer
