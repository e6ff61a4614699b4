"""Lowering of intrinsics that do not map directly to one graph operation."""

import re
from typing import Final

from irlower.graph import opcodes
from irlower.graph.nodes import Node
from irlower.graph.opcodes import find_operation
from irlower.ir import types
from irlower.ir.module import INREG, WITHIN_2_5_ULP, Value
from irlower.lowering import abi, arithmetic, buffers, images, memory_intrinsics, pointers
from irlower.lowering.value_map import LoweringContext, is_aggregate

_OVERLOAD_SUFFIX: Final = re.compile(r"(\.(v\d+)?(i\d+|b?f\d+|p\d+|sl_\w+|s_[\w.]+))+$")
_NO_OP_INTRINSICS: Final = frozenset(
    "assume donothing sideeffect lifetime.start lifetime.end invariant.end prefetch "
    "experimental.noalias.scope.decl amdgcn.sched.barrier amdgcn.sched.group.barrier "
    "amdgcn.iglp.opt amdgcn.unreachable fake.use".split()
)
_IDENTITY_INTRINSICS: Final = frozenset(
    "expect expect.with.probability ssa.copy arithmetic.fence launder.invariant.group strip.invariant.group".split()
)
_EXPANDED_ARITHMETIC: Final = frozenset(
    ["rint", "nearbyint", "powi", "scmp", "ucmp", "ushl.sat", "sshl.sat", *arithmetic.ROUND_TO_INTEGER_OPERATIONS]
)
_FLOAT_PREDICATES: Final = (
    "fcmp.false fcmp.oeq fcmp.ogt fcmp.oge fcmp.olt fcmp.ole fcmp.one fcmp.ord fcmp.uno fcmp.ueq "
    "fcmp.ugt fcmp.uge fcmp.ult fcmp.ule fcmp.une fcmp.true"
).split()
_INTEGER_PREDICATES: Final = "eq ne ugt uge ult ule sgt sge slt sle".split()  # numbered from 32
_ROUNDING_MODES: Final = ("round.tonearest", "round.upward", "round.downward", "round.towardzero")
_INTRINSIC_ALIASES: Final = {
    "amdgcn.mul": "amdgcn.mul.i24",  # `.i24` is stripped as an overload suffix
    "amdgcn.wwm": "amdgcn.strict.wwm",
    "amdgcn.ps.live": "amdgcn.live.mask",
}
_NULL_TARGET: Final = 9
_GS_DONE: Final = 3


def get_intrinsic_family(op: str) -> str:
    """Return the intrinsic name `op` without `llvm.` and its overload suffixes."""
    family = _OVERLOAD_SUFFIX.sub("", op[len("llvm.") :])
    return _INTRINSIC_ALIASES.get(family, family)


def lower_intrinsic(context: LoweringContext, value: Value, family: str) -> None:
    if family.startswith("amdgcn.") and not all(arg.type.bits for arg in value.args):
        raise context.make_unsupported_error(value.op, ["its operands must be scalars or vectors"])
    if is_aggregate(value.type) and ("buffer." in family or ".image." in family):
        fields = value.type.members
        if len(fields) != 2 or not fields[0].bits or fields[1] is not types.I32:
            raise context.make_unsupported_error(value.op, ["a struct that it returns must be the data and an i32"])
    if family == "amdgcn.s.buffer.load":
        buffers.lower_scalar_buffer_load(context, value)
    elif family.startswith("amdgcn.image."):
        images.lower_image_intrinsic(context, value, family)
    elif family == "amdgcn.exp" or family == "amdgcn.exp.compr":
        _lower_export(context, value, family == "amdgcn.exp.compr")
    elif "buffer." in family and family.startswith(("amdgcn.raw.", "amdgcn.struct.")):
        buffers.lower_buffer_intrinsic(context, value, family)
    elif family.endswith(".with.overflow"):
        arithmetic.lower_overflow_intrinsic(context, value, family[:4])
    elif family.startswith("vector.reduce."):
        arithmetic.lower_vector_reduction(context, value, family[len("vector.reduce.") :])
    elif family.startswith(("memcpy", "memmove", "memset")):
        memory_intrinsics.lower_memory_intrinsic(context, value, family)
    elif family in _IDENTITY_INTRINSICS:
        context.define_alias(value, value.args[0])
    elif family not in _NO_OP_INTRINSICS and not _try_lower_custom_intrinsic(context, value, family):
        lane_op = find_operation(family + ".i32")
        if lane_op is not None and lane_op.traits & (opcodes.CONVERGENT | opcodes.READS_MEMORY):
            _lower_cross_lane_operation(context, value, lane_op.name, lane_op.operand_types)
        elif _is_arithmetic(value, family):
            arithmetic.lower_elementwise(context, value, family)
        else:
            raise context.make_unsupported_error(f"the intrinsic {value.op}")


def _is_arithmetic(value: Value, family: str) -> bool:
    is_known = family in _EXPANDED_ARITHMETIC or opcodes.list_variants(family)
    return bool(is_known and value.args and value.type.bits)


def _try_lower_custom_intrinsic(context: LoweringContext, value: Value, family: str) -> bool:
    builder = context.builder
    args = value.args
    match family:
        case "amdgcn.icmp" | "amdgcn.fcmp":
            context.define_value(value, _build_ballot(context, _lower_wave_compare(context, value), value.type.bits))
        case "amdgcn.ballot":
            context.define_value(value, _build_ballot(context, context.get_packed_value(args[0]), value.type.bits))
        case "amdgcn.live.mask":
            context.define_value(value, builder.build_op(family, []))
        case "amdgcn.wavefrontsize":
            context.define_value(value, builder.get_constant(context.target.wave_size))
        case "amdgcn.mov.dpp":
            source, *controls = (context.get_packed_value(arg) for arg in args)
            moved_dwords = [
                builder.build_op("amdgcn.update.dpp.i32", [builder.create_undef(32), dword, *controls])
                for dword in builder.split_dwords(source)
            ]
            context.define_value(value, context.truncate_integer(builder.build_tuple(moved_dwords), value.type.bits))
        case "amdgcn.wave.barrier" | "amdgcn.s.waitcnt":
            builder.create_with_width("fence", [], 0, 0)  # a full wait covers any requested counts
        case "amdgcn.s.barrier" | "amdgcn.s.sendmsg":
            if _needs_memory_wait(context, value):
                builder.create_with_width("fence", [], 0, 0)
            builder.build_op(family, [context.get_packed_value(arg) for arg in args])
        case "amdgcn.groupstaticsize":
            context.define_value(value, builder.get_constant(context.graph.lds_size))
        case "amdgcn.is.shared" | "amdgcn.is.private":
            aperture = pointers.get_aperture(
                context, types.LDS if "shared" in family else types.SCRATCH, is_accessed=False
            )
            context.define_value(
                value,
                builder.build_int_op("icmp.eq", builder.extract_dword(context.get_packed_value(args[0]), 1), aperture),
            )
        case "amdgcn.implicit.buffer.ptr" if context.target.os == "mesa3d":
            context.define_value(
                value,
                builder.build_tuple(
                    [get_argument_node(context, 0, in_sgprs=True), get_argument_node(context, 1, in_sgprs=True)]
                ),
            )
        case "amdgcn.make.buffer.rsrc":
            buffers.lower_make_buffer_rsrc(context, value)
        case "amdgcn.div.scale" if value.type.members[0].bits > 16:
            operands = [context.get_packed_value(arg) for arg in args]
            names = [f"{family}.{part}.{args[0].type.suffix}" for part in ("value", "flag")]
            context.define_parts(value, [builder.build_op(name, operands.copy()) for name in names])
        case "amdgcn.mul.u24" | "amdgcn.mul.i24" if value.type.bits == 64:
            factors = [context.get_packed_value(arg) for arg in args]
            low = builder.build_op(f"{family}.i32", factors.copy())
            context.define_value(
                value, builder.build_tuple([low, builder.build_op(family.replace("mul", "mulhi"), factors)])
            )
        case "amdgcn.fdiv.fast":
            context.define_value(
                value, builder.build_op("fdiv.f32", [context.get_packed_value(arg) for arg in args], WITHIN_2_5_ULP)
            )
        case "amdgcn.init.exec" | "amdgcn.init.exec.from.input":
            _check_init_exec(context, value)
        case "amdgcn.s.getpc":
            context.define_value(value, builder.build_op("program.counter", []))
        case "amdgcn.ds.swizzle":  # a 16-bit pattern field
            context.define_value(
                value,
                builder.build_op(
                    family, [context.get_packed_value(args[0]), builder.get_constant(args[1].bits & 0xFFFF)]
                ),
            )
        case "is.constant":
            context.define_value(value, builder.get_constant(args[0].op == "constant", 1))
        case "frexp":
            arithmetic.lower_frexp(context, value)
        case "ptrmask" if value.type.count == 1 and value.type.bits <= 64:
            context.define_value(
                value, builder.build_int_op("and", context.get_packed_value(args[0]), context.get_packed_value(args[1]))
            )
        case _ if family.startswith("experimental.constrained."):
            raise context.make_unsupported_error(value.op, ["its rounding mode must be tonearest or dynamic"])
        case "fptrunc.round":
            _lower_fptrunc_round(context, value)
        case _:
            return False
    return True


def _needs_memory_wait(context: LoweringContext, value: Value) -> bool:
    """Whether memory accesses must complete before `value`: a barrier before gfx10, or a GS_DONE
    message, which must follow the vertex writes to the ring buffer.
    """
    if not value.args:
        return not context.target.has_feature("barrier_allows_accesses")
    return context.target.has_feature("geometry_rings") and value.args[0].bits & 0xF == _GS_DONE


def get_argument_node(context: LoweringContext, register: int, bits: int = 32, *, in_sgprs: bool) -> Node:
    """Return the node for the entry value of `register`. Its `value` numbers VGPRs from 256."""
    entry = context.graph.blocks[0]
    number = register if in_sgprs else 256 + register
    for node in entry.phis:
        if node.value == number:
            return node
    node = context.builder.create_uninserted(opcodes.get_operation("argument"), [], bits)
    node.value, node.divergent, node.block, node.origin = number, not in_sgprs, entry, -1
    entry.phis.append(node)  # like phis, arguments are defined in parallel
    return node


def _lower_wave_compare(context: LoweringContext, value: Value) -> Node:
    predicate = context.get_immediate(value.args[2])
    type = value.args[0].type
    if type.kind == types.FLOAT and predicate < len(_FLOAT_PREDICATES):
        family = _FLOAT_PREDICATES[predicate]
    elif type.kind == types.INTEGER and 0 <= predicate - 32 < len(_INTEGER_PREDICATES):
        family = "icmp." + _INTEGER_PREDICATES[predicate - 32]
    else:
        raise context.make_unsupported_error(f"{value.op} with the predicate {predicate}")
    operands = [context.get_packed_value(value.args[0]), context.get_packed_value(value.args[1])]
    return arithmetic.lower_scalar_operation(context, family, types.I1, [type, type], operands, 0)


def _build_ballot(context: LoweringContext, condition: Node, bits: int) -> Node:
    wave_size = context.target.wave_size
    return context.resize_integer(
        context.builder.build_op(f"amdgcn.ballot.i{wave_size}", [condition]), wave_size, bits, is_signed=False
    )


def _lower_cross_lane_operation(context: LoweringContext, value: Value, name: str, operand_types: list[str]) -> None:
    """Split the cross-lane operation `name` into dwords. It only moves bits, so any type works."""
    builder = context.builder
    if value.type.kind == types.STRUCT or value.type.kind == types.ARRAY:
        raise context.make_unsupported_error(f"{value.op} on {value.type.text}")
    is_data = [arg.type is value.type and kind == "i32" for arg, kind in zip(value.args, operand_types, strict=True)]
    if name == "amdgcn.lds.direct.load.i32":
        is_data = [False]
    operands = [context.get_packed_value(arg) for arg in value.args]
    if value.type.bits == 1:
        operands = [
            context.extend_integer(operand, 1, 32, is_signed=False) if is_data_operand else operand
            for operand, is_data_operand in zip(operands, is_data, strict=True)
        ]
    results = [
        builder.build_op(
            name,
            [
                builder.extract_dword(operand, index) if is_data_operand else operand
                for operand, is_data_operand in zip(operands, is_data, strict=True)
            ],
        )
        for index in range((value.type.bits + 31) // 32)
    ]
    context.define_value(value, context.truncate_integer(builder.build_tuple(results), value.type.bits))


def _lower_fptrunc_round(context: LoweringContext, value: Value) -> None:
    rounding = value.args[1].details.text
    name = f"fptrunc.round.{value.type.scalar_type.suffix}.{value.args[0].type.scalar_type.suffix}"
    if rounding not in _ROUNDING_MODES or find_operation(name) is None:
        raise context.make_unsupported_error(f'{value.op} with "{rounding}"')
    mode = context.builder.get_constant(_ROUNDING_MODES.index(rounding))
    context.define_parts(
        value, [context.builder.build_op(name, [x, mode]) for x in context.get_elements(value.args[0])]
    )


def _check_init_exec(context: LoweringContext, value: Value) -> None:
    """Check llvm.amdgcn.init.exec or init.exec.from.input. As in llc, it takes effect at the start of its block."""
    note = ""
    if value is not abi.find_init_exec(context.function):
        note = "a function can have one, in its first block"
    elif len(value.args) == 2 and (value.args[0].op != "argument" or not value.args[0].flags & INREG):
        note = "its input must be an inreg argument"
    if note:
        raise context.make_unsupported_error(f"this use of {value.op}", [note])
    context.graph.initializes_exec = True


def _lower_export(context: LoweringContext, value: Value, is_compressed: bool) -> None:
    builder = context.builder
    target, enable_mask = context.get_immediate(value.args[0]), context.get_immediate(value.args[1])
    has_compressed_exports = context.target.has_feature("compressed_exports")
    if not _is_export_target(target, has_compressed_exports, context.target.has_feature("wave32")):
        raise context.make_unsupported_error(f"an export to target {target}")
    if is_compressed and not has_compressed_exports:
        raise context.make_unsupported_error(
            value.op, ["from gfx11, bitcast each packed pair to float and use exp.f32"]
        )
    if value.args[2].type.bits != 32:
        raise context.make_unsupported_error(f"an export of {value.args[2].type.text}", ["each source is 32 bits"])
    data = [context.get_packed_value(arg) for arg in value.args[2:-2]]
    if is_compressed:  # each register is enabled by a pair of bits
        enable_mask = (3 if enable_mask & 3 else 0) | (12 if enable_mask & 12 else 0)
        # Each is duplicated.
        data = [builder.get_constant(0) if pair.op == "undef" else pair for pair in data]
        data = [data[0], data[0], data[1], data[1]]
    off = builder.create_leaf("off", 32)
    sources = [builder.extract_dword(data[channel], 0) if enable_mask >> channel & 1 else off for channel in range(4)]
    done, valid_mask = (context.get_packed_value(value.args[-2]), context.get_packed_value(value.args[-1]))
    operands = [
        builder.get_constant(target),
        *sources,
        done,
        valid_mask if has_compressed_exports else builder.get_constant(0, 1),
    ]
    builder.build_op("export.compressed" if is_compressed else "export", operands)


def _is_export_target(target: int, is_before_gfx11: bool, is_gfx10_plus: bool) -> bool:
    """Whether `target` is a valid color, depth, position, primitive, dual-source or parameter."""
    if target <= 8 or 12 <= target <= 15:
        return True
    if target == 16 or target == 20:
        return is_gfx10_plus
    if target == _NULL_TARGET or 32 <= target <= 63:
        return is_before_gfx11
    return not is_before_gfx11 and (target == 21 or target == 22)
