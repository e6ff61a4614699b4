"""Lowering of image intrinsics: packs addresses into dwords, and unpacks texels."""

from typing import Final

from irlower.graph import opcodes
from irlower.graph.encodings import A16, D16, DMASK, HAS_STATUS
from irlower.graph.nodes import Node
from irlower.graph.opcodes import find_operation
from irlower.ir import types
from irlower.ir.module import Value
from irlower.lowering.buffers import count_texel_dwords, pack_texel, unpack_texel
from irlower.lowering.memory import insert_volatile_wait
from irlower.lowering.value_map import LoweringContext
from irlower.target import memory_model, processors
from irlower.target.instructions import IMAGE_DIMENSIONS

_GRADIENT_COUNTS: Final = {"1d": 1, "1darray": 1, "3d": 3}  # per direction; default 2


def lower_image_intrinsic(context: LoweringContext, value: Value, family: str) -> None:
    """Lower an image intrinsic; `family` is, for example, `amdgcn.image.sample.c.lz.2darray`.

    The operands are: data, dmask, addresses, descriptor, sampler, unorm, texfail, cache policy.
    Atomics have no dmask, and only samples and gathers have a sampler and unorm.
    """
    builder = context.builder
    *name_parts, dimension = family.split(".")[2:]
    if dimension not in IMAGE_DIMENSIONS or not name_parts:
        raise context.make_unsupported_error(value.op)
    access_kind = name_parts[0]
    has_sampler = access_kind in ("sample", "gather4", "getlod")
    data_count = 2 if name_parts[-1] == "cmpswap" else 1 if access_kind in ("store", "atomic") else 0
    first_address = data_count + (access_kind != "atomic")
    descriptor_index = len(value.args) - (5 if has_sampler else 3)
    addresses = value.args[first_address:descriptor_index]
    if any(coordinate.type.count > 1 or coordinate.type.bits not in (16, 32) for coordinate in addresses):
        raise context.make_unsupported_error(value.op, ["each coordinate must be a scalar of 16 or 32 bits"])
    addresses, name_parts = _fold_zero_lod(addresses, name_parts)
    dwords, name_parts = _pack_addresses(context, addresses, name_parts, dimension)
    name = "image." + ".".join(name_parts)
    if find_operation(name) is None or value.args[descriptor_index].type.bits != 256:
        raise context.make_unsupported_error(value.op)
    if has_sampler and value.args[descriptor_index + 1].type.bits != 128:
        raise context.make_unsupported_error(value.op, ["the sampler must have 128 bits"])
    has_lwe = has_sampler or access_kind == "msaa" or context.target.generation < processors.GFX12
    if context.get_immediate(value.args[-2]) & 2 and access_kind != "store" and not has_lwe:
        raise context.make_unsupported_error(
            f"{value.op} with the LOD warning enabled", ["on this GPU only samples support it"]
        )
    status = context.get_immediate(value.args[-2]) & 3
    status |= status >> 1  # the assembler counts the status dword only with tfe
    fields = IMAGE_DIMENSIONS.index(dimension) << 4 | status << 8
    policy = context.get_immediate(value.args[-1])
    fields |= memory_model.get_intrinsic_policy(context.target, policy, access_kind) << 12
    fields |= (context.get_immediate(value.args[-3]) if has_sampler else 1) << 7
    fields |= A16 if addresses and addresses[-1].type.bits == 16 else 0
    operands = [context.get_packed_value(value.args[descriptor_index])]
    if has_sampler:
        operands.append(context.get_packed_value(value.args[descriptor_index + 1]))
    if access_kind == "atomic":
        data = builder.build_tuple(
            [dword for arg in value.args[:data_count] for dword in builder.split_dwords(context.get_packed_value(arg))]
        )
        address = builder.create_with_width("image.address", dwords, 0, fields | (1 << data.bits // 32) - 1)
        old_value = builder.create_with_width(name, [*operands, data, address], data.bits)
        context.define_value(value, context.truncate_integer(old_value, value.type.bits))
    elif access_kind == "store":
        _lower_store(context, value, name, operands[0], dwords, fields)
    else:
        _lower_load(context, value, name, operands, dwords, fields)
    if policy & memory_model.VOLATILE:
        insert_volatile_wait(context)


def _fold_zero_lod(addresses: list[Value], name_parts: list[str]) -> tuple[list[Value], list[str]]:
    """Remove a constant zero LOD or mip level from `addresses`, and use the opcode without it."""
    if addresses and addresses[-1].op == "constant" and not addresses[-1].bits:
        if "mip" in name_parts:
            return addresses[:-1], name_parts[:-1]
        if "l" in name_parts:
            return addresses[:-1], ["lz" if part == "l" else part for part in name_parts]
    return addresses, name_parts


def _pack_addresses(
    context: LoweringContext, addresses: list[Value], name_parts: list[str], dimension: str
) -> tuple[list[Node], list[str]]:
    """Pack `addresses` into dwords. Offset, bias and depth reference take one each. 16-bit values
    are paired within each direction's gradients, and within the coordinates.
    """
    extra_operand_count = sum([part in ("o", "b", "c") for part in name_parts])
    gradient_count = _GRADIENT_COUNTS.get(dimension, 2) if "d" in name_parts or "cd" in name_parts else 0
    groups = [addresses[index : index + 1] for index in range(extra_operand_count)]
    if gradient_count:
        groups += [
            addresses[extra_operand_count + direction * gradient_count :][:gradient_count] for direction in (0, 1)
        ]
    groups.append(addresses[extra_operand_count + 2 * gradient_count :])
    has_a16 = bool(groups[-1]) and groups[-1][0].type.bits == 16
    has_g16 = bool(gradient_count) and addresses[extra_operand_count].type.bits == 16
    if has_a16 and not context.target.has_feature("image_a16"):
        raise context.make_unsupported_error("16-bit image coordinates", ["they require gfx9 or later"])
    if context.target.has_feature("image_g16"):
        name_parts = [*name_parts, "g16"] if has_g16 else name_parts
    elif gradient_count and has_g16 != has_a16:
        raise context.make_unsupported_error(
            "gradients and coordinates of different widths", ["that requires gfx10 or later"]
        )
    dwords: list[Node] = []
    for group in groups:
        if group:
            dwords += context.builder.split_dwords(
                context.concatenate_bits(
                    [context.get_packed_value(component) for component in group], group[0].type.bits
                )
            )
    return dwords, name_parts


def _keep_lowest_set_bits(mask: int, count: int) -> int:
    while mask.bit_count() > count:
        mask &= ~(1 << (mask.bit_length() - 1))
    return mask


def _lower_store(
    context: LoweringContext, value: Value, name: str, descriptor: Node, dwords: list[Node], fields: int
) -> None:
    builder = context.builder
    texel_type = value.args[0].type
    dmask = _get_dmask(context, value, 1)
    if not dmask:
        raise context.make_unsupported_error(f"{value.op} with an empty dmask")
    dword_count = count_texel_dwords(context, texel_type.scalar_type, dmask.bit_count())
    data = builder.split_dwords(pack_texel(context, value.args[0])) + [builder.create_undef(32)] * dword_count
    fields = fields & ~HAS_STATUS | dmask | (D16 if texel_type.scalar_type.bits == 16 else 0)
    builder.build_op(
        name,
        [
            descriptor,
            builder.build_tuple(data[:dword_count]),
            builder.create_with_width("image.address", dwords, 0, fields),
        ],
    )


def _lower_load(
    context: LoweringContext, value: Value, name: str, operands: list[Node], dwords: list[Node], fields: int
) -> None:
    builder = context.builder
    has_status = value.type.kind == types.STRUCT
    texel_type = value.type.members[0] if has_status else value.type
    if has_status != bool(fields & HAS_STATUS) or texel_type.scalar_type.bits not in (16, 32):
        raise context.make_unsupported_error(f"{value.op} with this result type and texfail operand")
    dmask = _get_dmask(context, value, 0)
    if not dmask and not has_status:
        context.define_value(
            value, builder.create_undef(32 * ((texel_type.bits + 31) // 32) if texel_type.bits > 16 else 16)
        )
        return
    if opcodes.get_operation(name).traits & opcodes.GATHER:
        component_count = 4
        if dmask.bit_count() != 1:
            raise context.make_unsupported_error(f"{value.op} with a dmask that is not a single bit")
    else:
        dmask = _keep_lowest_set_bits(dmask, texel_type.count) or 1
        component_count = dmask.bit_count()
    dword_count = count_texel_dwords(context, texel_type.scalar_type, component_count)
    fields |= dmask | (D16 if texel_type.scalar_type.bits == 16 else 0)
    address = builder.create_with_width("image.address", dwords, 0, fields)
    result = builder.create_with_width(name, [*operands, address], 32 * (dword_count + has_status))
    result.traits |= opcodes.SIDE_EFFECTS if context.get_immediate(value.args[-1]) & memory_model.VOLATILE else 0
    unpacked = unpack_texel(context, result, texel_type, component_count)
    context.define_leaves(value, [unpacked, builder.extract_dword(result, dword_count)] if has_status else [unpacked])


def _get_dmask(context: LoweringContext, value: Value, index: int) -> int:
    dmask = context.get_immediate(value.args[index])
    if dmask & ~DMASK:
        raise context.make_unsupported_error(f"{value.op} with the dmask {dmask}", ["a texel has four channels"])
    return dmask
