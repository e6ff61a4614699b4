"""Emits LLVM IR for the loads, stores, atomics, image operations and exports of opcodes.txt."""

from irlower.graph.opcodes import OPERAND_GROUP, Operation, get_type_width
from irlower.rule_check.builder import UNIFORM, OperandDomain, PatternIrBuilder, make_constant_domain
from irlower.rule_check.pattern_expansion import ExpandedPattern, UnsatisfiablePatternError
from irlower.rule_check.shader import IrValue, format_vector_type, make_constant, to_llvm_type
from irlower.sim.runtime.textures import DIMENSIONS, SAMPLER_OPERATIONS, get_address_roles

# Multiples of 16, aligned for every access, on both sides of each offset field's limits.
_OFFSETS = (16, 0, 48, 1008, 1024, 2032, 2048, 4080, 4096, 0xFFF0, 0x10000, 0xFFFF0, 0x100000,
            0x7FFFF0, 0x800000, -16, -2048, -2064, -4096, -4112)  # fmt: skip
_ADDRESS = OperandDomain(_OFFSETS, masks=(0x7F0, 0xFFFFFFF0, 0xFF000000))
_LDS_ADDRESS = OperandDomain(_OFFSETS, masks=(0x7F0, 0x7FF0, 0x7000))
# Every sum of these lies within the alloca.
_SCRATCH_ADDRESS = OperandDomain((16, 0, 32), masks=(0x10,))
_SCRATCH_DWORDS = 16
_ACCESS_KINDS = ("load", "store", "atomic", "image", "export")  # the first word of a family
_ADDRESS_SPACES = {"flat": 0, "global": 1, "lds": 3, "constant": 4, "scratch": 5}
_ATOMICRMW_NAMES = {"swap": "xchg", "smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap"}
_ORDERING = 'syncscope("agent") monotonic'
_FLOAT_ATOMIC_METADATA = ", !amdgpu.no.fine.grained.memory !{}, !amdgpu.ignore.denormal.mode !{}"
_COMPONENTS = ("x", "xy", "xyz", "xyzw")
_CACHE_POLICIES = (0, 1, 2)
_ELEMENT_FORMATS = (1, 22, 40, 60)


def is_memory_operation(op: Operation) -> bool:
    return _get_access_kind(op) in _ACCESS_KINDS and not op.traits & OPERAND_GROUP


def _get_access_kind(op: Operation) -> str:
    return op.family.partition(".")[0]


def emit_memory_operation(builder: PatternIrBuilder, pattern: ExpandedPattern, op: Operation) -> IrValue:
    access_kind, _, rest = op.family.partition(".")
    kind = rest.partition(".")[0]
    if access_kind == "export":
        return _emit_export(builder, pattern, bool(rest))
    if access_kind == "image":
        return _emit_image_operation(builder, pattern, rest.replace("msaa.load", "msaa_load").split("."))
    if rest == "constant.buffer":
        args = [
            _emit_descriptor(builder, pattern.args[0]),
            _emit_uniform_address(builder, pattern.args[1]),
            make_constant(0),
        ]
        return builder.shader.emit_call(to_llvm_type(op.result_type), "amdgcn.s.buffer.load", args, op.bits)
    if kind != "buffer":
        return _emit_pointer_access(builder, op, kind, pattern.args[0], pattern.args[1:])
    address = pattern.args[1]
    if address.op not in ("buffer.pointer", "buffer.swizzled"):
        return _emit_buffer_access(builder, pattern, op)
    # Older GPUs access global memory and scratch with buffer instructions.
    is_global = address.op == "buffer.pointer"
    has_native_instruction = builder.target.has_feature("flat_memory" if is_global else "scratch_instructions")
    is_plain_access = rest == "buffer" and (is_global or get_type_width(op.variant) == 32)
    if has_native_instruction or not (is_plain_access or (access_kind == "atomic" and is_global)):
        raise UnsatisfiablePatternError(f"no IR gives {op.name} with {address.op} here")
    space = "global" if is_global else "scratch"
    return _emit_pointer_access(builder, op, space, address.args[0], pattern.args[3:])


def _emit_descriptor(builder: PatternIrBuilder, pattern: ExpandedPattern) -> IrValue:
    """Emit a uniform descriptor; a divergent one needs a waterfall loop, which is slow to simulate."""
    return builder.emit_operand(pattern, to_llvm_type(pattern.type), UNIFORM)


def _emit_uniform_address(builder: PatternIrBuilder, pattern: ExpandedPattern) -> IrValue:
    return builder.emit_operand(pattern, to_llvm_type(pattern.type), _ADDRESS._replace(is_uniform=True))


def _get_memory_type(op: Operation) -> str:
    return f"i{op.variant[1:]}" if op.variant[0] == "u" else to_llvm_type(op.variant)


def _emit_store_data(builder: PatternIrBuilder, op: Operation, pattern: ExpandedPattern) -> IrValue:
    value = builder.emit_operand(pattern, to_llvm_type(op.variant))
    return builder.shader.emit_conversion("trunc", value, _get_memory_type(op)) if op.variant[0] == "u" else value


def _extend_loaded_value(builder: PatternIrBuilder, op: Operation, value: IrValue) -> IrValue:
    return builder.shader.emit_conversion("zext", value, "i32", 32) if op.variant[0] == "u" else value


def _emit_pointer_access(
    builder: PatternIrBuilder, op: Operation, kind: str, address: ExpandedPattern, data: list[ExpandedPattern]
) -> IrValue:
    shader, type = builder.shader, _get_memory_type(op)
    pointer_type = f"ptr addrspace({_ADDRESS_SPACES[kind]})"
    if kind == "scratch":
        base = _emit_initialized_alloca(builder)
        offset = builder.emit_operand(address, "i32", _SCRATCH_ADDRESS)
        pointer = shader.emit_instruction(pointer_type, f"getelementptr i8, {base}, {offset}")
    elif kind == "constant":
        pointer = shader.emit_conversion("inttoptr", _emit_uniform_address(builder, address), pointer_type)
    else:
        domain = _LDS_ADDRESS if kind == "lds" else _ADDRESS
        integer_address = builder.emit_operand(address, to_llvm_type(address.type), domain)
        pointer = shader.emit_conversion("inttoptr", integer_address, pointer_type)
    if _get_access_kind(op) == "atomic":
        return _emit_atomic(builder, op, pointer, data)
    # `volatile` stops alloca promotion, and keeps a uniform global load off the scalar unit.
    is_volatile = kind == "scratch" or (kind == "global" and not builder.chooser.sample_bool(0.3))
    volatile = "volatile " * is_volatile
    if _get_access_kind(op) == "load":
        value = shader.emit_instruction(type, f"load {volatile}{type}, {pointer}, align 16", op.bits)
        return _extend_loaded_value(builder, op, value)
    store = shader.emit_instruction(
        "void", f"store {volatile}{_emit_store_data(builder, op, data[0])}, {pointer}, align 16"
    )
    if kind == "scratch":
        builder.assign_line_owners()
        alloca_type = format_vector_type(_SCRATCH_DWORDS, "i32")
        text = f"load volatile {alloca_type}, {base}, align 16"
        builder.observed_value = shader.emit_instruction(alloca_type, text, 32 * _SCRATCH_DWORDS)
        builder.assign_line_owners(is_support_code=True)
    return store


def _emit_initialized_alloca(builder: PatternIrBuilder) -> IrValue:
    """Emit an initialized alloca. A load at a variable offset prevents SROA from splitting it."""
    alloca_type = format_vector_type(_SCRATCH_DWORDS, "i32")
    base = builder.shader.emit_instruction("ptr addrspace(5)", f"alloca {alloca_type}, align 16, addrspace(5)")
    dwords = [str(make_constant(0x84C3A281 + 0x01010101 * index)) for index in range(_SCRATCH_DWORDS)]
    builder.shader.emit_instruction("void", f"store volatile {alloca_type} <{', '.join(dwords)}>, {base}, align 16")
    offset = builder.shader.emit_instruction(
        "i32", f"and {builder.shader.add_argument('anywhere', 'i32', False, False)}, 4"
    )
    pointer = builder.shader.emit_instruction(base.type, f"getelementptr i8, {base}, {offset}")
    builder.shader.emit_instruction("i32", f"load volatile i32, {pointer}")
    builder.assign_line_owners(is_support_code=True)
    return base


def _emit_atomic(builder: PatternIrBuilder, op: Operation, pointer: IrValue, data: list[ExpandedPattern]) -> IrValue:
    atomic_op, type = op.family.rpartition(".")[2], to_llvm_type(op.variant)
    value = builder.emit_operand(data[0], type)
    if atomic_op == "cmpswap":
        text = f"cmpxchg {pointer}, {builder.emit_operand(data[1], type)}, {value} {_ORDERING} monotonic"
        result_pair = builder.shader.emit_instruction(f"{{ {type}, i1 }}", text)
        return builder.shader.emit_instruction(type, f"extractvalue {result_pair}, 0", op.bits)
    text = f"atomicrmw {_ATOMICRMW_NAMES.get(atomic_op, atomic_op)} {pointer}, {value} {_ORDERING}"
    return builder.shader.emit_instruction(type, text + _FLOAT_ATOMIC_METADATA * (atomic_op[0] == "f"), op.bits)


def _emit_buffer_access(builder: PatternIrBuilder, pattern: ExpandedPattern, op: Operation) -> IrValue:
    access_kind, _, variant = op.family.replace(".buffer", "").partition(".")
    descriptor, address, scalar_offset, *rest = pattern.args
    is_indexed = address.op == "buffer.indexed"
    address_args = [_emit_descriptor(builder, descriptor)]
    address_args += [builder.emit_operand(address.args[0], "i32")] if is_indexed else []
    address_args += [builder.emit_operand(address.args[1] if is_indexed else address, "i32", _ADDRESS)]
    policy = next(arg for arg in rest if arg.type == "imm")
    policies = _CACHE_POLICIES[:: 2 if access_kind == "atomic" else 1]
    address_args += [
        _emit_uniform_address(builder, scalar_offset),
        make_constant(builder.choose_immediate(policy, policies)),
    ]
    family = f"amdgcn.{'struct' if is_indexed else 'raw'}.buffer.{access_kind}"
    if access_kind == "atomic":
        data = [builder.emit_operand(arg, to_llvm_type(op.variant)) for arg in rest[:-1]]
        return builder.shader.emit_call(data[0].type, f"{family}.{variant}", data + address_args, op.bits)
    if variant in ("typed", "typed.d16"):
        family = family.replace("buffer", "tbuffer")
        count, bits = _COMPONENTS.index(op.variant) + 1, 32 if variant == "typed" else 16
        address_args.insert(-1, make_constant(builder.choose_immediate(rest[-1], _ELEMENT_FORMATS)))
        if access_kind == "store":
            return builder.shader.emit_call(
                "void", family, [_emit_texel_argument(builder, rest[0], count, bits), *address_args]
            )
        return _emit_texel_load(builder, family, address_args, count, bits, False)
    if variant in ("format", "d16"):
        count, bits = _COMPONENTS.index(op.variant) + 1, 32 if variant == "format" else 16
        if access_kind == "store":
            data = [_emit_texel_argument(builder, rest[0], count, bits)]
            return builder.shader.emit_call("void", f"{family}.format", data + address_args)
        has_status = variant == "format" and bool(builder.choose_immediate(rest[1], (0, 1)))
        return _emit_texel_load(builder, f"{family}.format", address_args, count, bits, has_status)
    if variant == "d16.status":
        count = _COMPONENTS.index(op.variant) + 1
        return _emit_load_with_status(builder, f"{family}.format", address_args, _get_texel_type(count, 16), 16 * count)
    if variant == "status" and op.variant in ("u8", "u16"):
        return _emit_load_with_status(builder, family, address_args, f"i{op.variant[1:]}", int(op.variant[1:]))
    if variant == "status":
        return _emit_texel_load(builder, family, address_args, get_type_width(op.variant) // 32, 32, True)
    if access_kind == "store":
        return builder.shader.emit_call("void", family, [_emit_store_data(builder, op, rest[0]), *address_args])
    return _extend_loaded_value(
        builder, op, builder.shader.emit_call(_get_memory_type(op), family, address_args, op.bits)
    )


def _get_texel_type(count: int, bits: int) -> str:
    return format_vector_type(count, to_llvm_type(f"f{bits}"))


def _emit_texel_argument(builder: PatternIrBuilder, pattern: ExpandedPattern, count: int, bits: int) -> IrValue:
    if pattern.op:
        raise UnsatisfiablePatternError("a texel can be matched only by a variable")
    is_uniform = builder.chooser.sample_bool(0.4)
    value = builder.shader.add_argument(pattern.name, "any", is_uniform, False, _get_texel_type(count, bits))
    builder.leaves[pattern] = value
    return value


def _emit_load_with_status(
    builder: PatternIrBuilder, family: str, args: list[IrValue], type: str, bits: int
) -> IrValue:
    """Load a `bits`-wide `type`, padded to dwords, and the status. Combine them into one integer."""
    shader = builder.shader
    result = shader.emit_call(f"{{ {type}, i32 }}", family, args, bits)
    texel = shader.emit_instruction(type, f"extractvalue {result}, 0", bits)
    width = 32 * ((bits + 31) // 32 + 1)
    data, status = (
        shader.emit_instruction(f"i{width}", f"zext {part} to i{width}", width)
        for part in (
            shader.emit_bitcast(texel, f"i{bits}"),
            shader.emit_instruction("i32", f"extractvalue {result}, 1"),
        )
    )
    status = shader.emit_instruction(f"i{width}", f"shl {status}, {width - 32}", width)
    return shader.emit_instruction(f"i{width}", f"or {data}, {status.text}", width)


def _emit_texel_load(
    builder: PatternIrBuilder, family: str, args: list[IrValue], count: int, bits: int, has_status: bool
) -> IrValue:
    """Load a texel as whole dwords, followed by the status dword if `has_status`."""
    shader, type = builder.shader, _get_texel_type(count, bits)
    result = shader.emit_call(f"{{ {type}, i32 }}" if has_status else type, family, args, count * bits)
    if not has_status and count * bits != 48:
        return result
    texel = shader.emit_instruction(type, f"extractvalue {result}, 0") if has_status else result
    element, wider_type = to_llvm_type(f"f{bits}"), _get_texel_type(count + 1, bits)
    if count == 1:
        widened = shader.emit_instruction(wider_type, f"insertelement {wider_type} poison, {texel}, i32 0")
    else:
        shuffle_mask = ", ".join(f"i32 {index % count}" for index in range(count + 1))
        text = f"shufflevector {texel}, {type} poison, <{count + 1} x i32> <{shuffle_mask}>"
        widened = shader.emit_instruction(wider_type, text, (count + 1) * bits)
    if not has_status:
        return widened
    status = shader.emit_bitcast(shader.emit_instruction("i32", f"extractvalue {result}, 1"), element)
    return shader.emit_instruction(wider_type, f"insertelement {widened}, {status}, i32 {count}", (count + 1) * bits)


def _emit_image_operation(builder: PatternIrBuilder, pattern: ExpandedPattern, name_parts: list[str]) -> IrValue:
    access_kind, variants = name_parts[0], [part for part in name_parts[1:] if part != "g16"]
    dimension = builder.chooser.choose_option(_get_dimensions(access_kind))
    family = ".".join(["amdgcn.image", access_kind.replace("_", "."), *variants, dimension])
    address_args = []
    for role in get_address_roles(access_kind, variants, DIMENSIONS[dimension]):
        type = "f32" if access_kind in SAMPLER_OPERATIONS and role != "offset" else "i32"
        type = "f16" if role == "gradient" and "g16" in name_parts else type
        address_args.append(builder.shader.add_argument(role, type, False, False))
    address_args.append(_emit_descriptor(builder, pattern.args[0]))
    if access_kind in SAMPLER_OPERATIONS:
        address_args += [_emit_descriptor(builder, pattern.args[1]), make_constant(0, 1)]
    address_args += [make_constant(0), make_constant(0)]
    if access_kind == "atomic":
        type = "f32" if variants[0][0] == "f" else "i32"
        names = ("data", "expected")[: 1 + (variants[0] == "cmpswap")]
        data = [builder.shader.add_argument(name, type, False, False) for name in names]
        return builder.shader.emit_call(to_llvm_type(type), family, data + address_args, 32)
    is_one_channel = access_kind in ("gather4", "msaa_load")
    dmask = builder.chooser.choose_option(
        (1, 2, 8) if is_one_channel else (3, 1) if access_kind == "getlod" else (15, 2, 13)
    )
    count = 4 if is_one_channel else dmask.bit_count()
    if access_kind == "store":
        return builder.shader.emit_call(
            "void",
            family,
            [_emit_texel_argument(builder, pattern.args[1], count, 32), make_constant(dmask), *address_args],
        )
    return _emit_texel_load(builder, family, [make_constant(dmask), *address_args], count, 32, False)


def _get_dimensions(access_kind: str) -> tuple[str, ...]:
    if access_kind == "msaa_load":
        return ("2dmsaa", "2darraymsaa")
    if access_kind == "gather4":
        return ("2d", "cube", "2darray")
    return ("2d", "1d", "3d", "cube", "1darray", "2darray")


def _emit_export(builder: PatternIrBuilder, pattern: ExpandedPattern, is_compressed: bool) -> IrValue:
    target, *channels, done, valid = pattern.args
    enable_mask = builder.chooser.choose_option((15, 3, 12) if is_compressed else (15, 1, 6, 11))
    if is_compressed:
        data = [builder.emit_operand(channel, "<2 x half>") for channel in channels[::2]]
    else:
        data = [builder.emit_operand(channel, "float") for channel in channels]
    args = [make_constant(builder.choose_immediate(target, (0, 1, 7, 8))), make_constant(enable_mask), *data]
    args += [builder.emit_operand(flag, "i1", make_constant_domain([1, 0])) for flag in (done, valid)]
    return builder.shader.emit_call("void", "amdgcn.exp" + ".compr" * is_compressed, args)
