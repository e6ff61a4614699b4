"""Memory statements. Each lane writes only its own region, so no trial has a data race."""

from irlower.ir import types
from irlower.ir.types import F16, F32, I1, I8, I16, I32, I64, VOID_TYPE, Type
from irlower.sim.generator.builder import GeneratedValue, ShaderBuilder, make_literal, register_statement
from irlower.sim.generator.results import split_into_dwords
from irlower.target import buffer_formats, processors

BYTES_PER_LANE = 32
_INPUT_OFFSET, _OUTPUT_OFFSET, _SAMPLER_OFFSET = 0, 64, 128  # byte offsets in the descriptor table
_ATOMICS = "add sub and or xor min max umin umax xchg uinc_wrap udec_wrap"


def emit_load(
    builder: ShaderBuilder, type: Type, pointer: GeneratedValue, alignment: int, keyword: str = ""
) -> GeneratedValue:
    return builder.emit_instruction(type, f"load {keyword}{type.text}, {pointer}, align {alignment}", pointer)


def emit_store(builder: ShaderBuilder, value: GeneratedValue, pointer: GeneratedValue, alignment: int) -> None:
    builder.emit_instruction(VOID_TYPE, f"store {value}, {pointer}, align {alignment}", value, pointer)


def emit_getelementptr(
    builder: ShaderBuilder, pointer: GeneratedValue, offset: GeneratedValue, element: Type = I8
) -> GeneratedValue:
    return builder.emit_instruction(
        pointer.type,
        f"getelementptr {builder.choose_item('', 'inbounds ')}{element.text}, {pointer}, {offset}",
        pointer,
        offset,
    )


def load_descriptor(builder: ShaderBuilder, count: int, start: int) -> GeneratedValue:
    """Load `count` dwords at table offset `start`. The `descriptors` feature may make the offset divergent."""
    offset = make_literal(start)
    if "descriptors" in builder.features and builder.draw_boolean(0.4):
        offset = builder.emit_binary(
            "add",
            builder.emit_binary("shl", builder.generate_bounded_index(4, builder.draw_boolean(0.2)), 10),
            start + 1024,
        )
    return emit_load(
        builder,
        types.get_vector_type(count, I32),
        emit_getelementptr(builder, builder.named_values["table"], offset),
        16,
    )


def load_image_descriptor(builder: ShaderBuilder, is_written: bool = False) -> GeneratedValue:
    return load_descriptor(builder, 8, 256 + (_OUTPUT_OFFSET if is_written else _INPUT_OFFSET))


def load_sampler_descriptor(builder: ShaderBuilder) -> GeneratedValue:
    return load_descriptor(builder, 4, _SAMPLER_OFFSET)


def _choose_memory_type(builder: ShaderBuilder) -> Type:
    """Choose an integer type, because arbitrary bits loaded as a float could be a signaling NaN."""
    element = builder.choose_item(
        I32, I32, I32, *[I8, I16] * ("narrow" in builder.features), *[I64] * ("wide" in builder.features)
    )
    return (
        types.get_vector_type(builder.choose_item(2, 4, 4 if element.bits < 32 else 3), element)
        if element is not I64 and builder.draw_boolean(0.3)
        else element
    )


def _generate_region_offset(builder: ShaderBuilder, size: int) -> GeneratedValue:
    element_count = BYTES_PER_LANE // size
    return (
        builder.emit_binary("mul", builder.generate_bounded_index(element_count), size)
        if builder.draw_boolean(0.4)
        else make_literal(builder.random.randrange(element_count) * size)
    )


def _emit_lane_offset(builder: ShaderBuilder) -> GeneratedValue:
    return builder.emit_binary("mul nuw nsw", builder.named_values["lane"], BYTES_PER_LANE)


def _generate_lane_pointer(builder: ShaderBuilder, size: int, spaces: str) -> GeneratedValue:
    """Return a pointer to `size` bytes in this lane's region of one of `spaces`."""
    regions = [builder.named_values[name] for name in spaces.split() if name in builder.named_values]
    pointer = builder.choose_item(*regions)
    if "generic" in builder.features and builder.target.has_feature("aperture_registers") and builder.draw_boolean(0.5):
        reachable = [
            region
            for region in regions
            if region is not builder.named_values.get("scratch") or builder.target.has_feature("scratch_instructions")
        ]
        first, second = [
            builder.emit_cast(
                "addrspacecast",
                builder.choose_item(*reachable or [builder.named_values["global"]]),
                types.get_pointer_type(0),
            )
            for _ in range(2)
        ]
        pointer = builder.emit_select(builder.generate_condition(), first, second)
        if builder.draw_boolean(0.2):
            builder.add_to_pool(
                builder.emit_intrinsic(builder.choose_word("amdgcn.is.shared amdgcn.is.private"), I1, pointer)
            )
    return emit_getelementptr(builder, pointer, _generate_region_offset(builder, size))


def initialize_lane_memory(builder: ShaderBuilder) -> None:
    """Compute each lane's region pointers, and initialize LDS and scratch so that loads are defined."""
    builder.named_values["global"] = emit_getelementptr(
        builder, builder.named_values["out"], builder.emit_resize(_emit_lane_offset(builder), I64)
    )
    if "lds" in builder.features:
        builder.preamble.append(f"@shared = internal addrspace(3) global [{64 * BYTES_PER_LANE} x i8] poison, align 16")
        builder.named_values["lds"] = emit_getelementptr(
            builder, GeneratedValue("@shared", types.get_pointer_type(types.LDS)), _emit_lane_offset(builder)
        )
    if "allocas" in builder.features:
        builder.named_values["scratch"] = builder.emit_instruction(
            types.get_pointer_type(types.SCRATCH), f"alloca [{BYTES_PER_LANE // 4} x i32], align 16, addrspace(5)"
        )
    for name in ("lds", "scratch"):
        for index in range(BYTES_PER_LANE // 4) if name in builder.named_values else ():
            emit_store(
                builder,
                builder.generate_operand(I32),
                emit_getelementptr(builder, builder.named_values[name], make_literal(index), I32),
                4,
            )


def _generate_load_or_store(builder: ShaderBuilder, spaces: str) -> None:
    type = _choose_memory_type(builder)
    pointer = _generate_lane_pointer(builder, type.size, spaces)
    alignment = builder.choose_item(type.size, type.size, type.scalar_type.size)
    if builder.draw_boolean(0.5):
        emit_store(builder, builder.generate_exact_value(type), pointer, alignment)
    else:
        builder.add_to_pool(
            emit_load(builder, type, pointer, alignment, "volatile " * builder.draw_boolean(0.1)), is_uniform=False
        )


register_statement("memory", 3)(lambda builder: _generate_load_or_store(builder, "global global lds scratch"))
register_statement("lds", 3)(
    lambda builder: _generate_load_or_store(builder, "lds") if "lds" in builder.named_values else None
)
register_statement("allocas", 3)(
    lambda builder: _generate_load_or_store(builder, "scratch") if "scratch" in builder.named_values else None
)


def _generate_input_offset(builder: ShaderBuilder, size: int) -> GeneratedValue:
    constant_offset = builder.choose_item(0, 1, 2, 3, 5, 64, 255, 1023, 1024, 5000, 1 << 18) * max(size, 4)
    if builder.draw_boolean(0.4):
        return make_literal(constant_offset)
    return builder.emit_binary(
        builder.choose_item("add", "add nuw"),
        builder.emit_binary("mul", builder.generate_bounded_index(64), size),
        constant_offset,
    )


@register_statement("memory", 4)
def _generate_input_load(builder: ShaderBuilder) -> None:
    type = (
        builder.choose_item(_choose_memory_type(builder), F32, types.get_vector_type(builder.choose_item(2, 4), F32))
        if "floats" in builder.features
        else _choose_memory_type(builder)
    )
    kind, offset = (
        builder.choose_word("pointer scalar raw struct format typed"),
        _generate_input_offset(builder, type.size),
    )
    is_dwords = type.scalar_type.bits == 32
    if kind == "pointer" or (not is_dwords and type.count > 1):
        pointer = builder.choose_item(
            builder.named_values["in"],
            emit_getelementptr(builder, builder.named_values["table"], make_literal(1 << 16)),
        )
        builder.add_to_pool(
            emit_load(
                builder,
                type,
                emit_getelementptr(
                    builder, pointer, builder.emit_resize(offset, I64, builder.choose_word("zext sext"))
                ),
                type.scalar_type.size,
            )
        )
    elif kind == "scalar" and is_dwords:
        resource = emit_load(builder, types.get_vector_type(4, I32), builder.named_values["table"], 16)
        builder.add_to_pool(builder.emit_intrinsic("amdgcn.s.buffer.load", type, resource, offset, 0))
    elif kind == "format":
        builder.add_to_pool(
            builder.emit_intrinsic(
                "amdgcn.struct.buffer.load.format",
                types.get_vector_type(4, F32),
                load_descriptor(builder, 4, 16),
                builder.generate_exact_value(I32),
                0,
                0,
                0,
            )
        )
    else:
        index = [builder.generate_exact_value(I32)] * (kind == "struct")
        soffset = builder.choose_item(
            make_literal(0),
            make_literal(16),
            builder.emit_binary("shl", builder.generate_bounded_index(8, is_uniform=True), 4),
        )
        format = [builder.choose_item(*range(buffer_formats.MAX_FORMAT + 1))] * (kind == "typed" and is_dwords)
        name = f"amdgcn.{'struct' if index else 'raw'}.{'tbuffer' if format else 'buffer'}.load"
        builder.add_to_pool(
            builder.emit_intrinsic(
                name, type, load_descriptor(builder, 4, _INPUT_OFFSET), *index, offset, soffset, *format, 0
            )
        )


def _generate_lane_buffer_address(builder: ShaderBuilder, size: int) -> tuple[str, list[GeneratedValue]]:
    """Return the intrinsic name prefix and the address operands for this lane's buffer region."""
    resource, offset = (load_descriptor(builder, 4, _OUTPUT_OFFSET), _generate_region_offset(builder, size))
    form = ""
    if builder.draw_boolean(0.3):
        resource, form = (
            builder.emit_cast(
                "inttoptr",
                builder.emit_cast("bitcast", resource, types.get_integer_type(128)),
                types.get_pointer_type(8),
            ),
            ".ptr",
        )
    if builder.draw_boolean(0.3):
        return f"amdgcn.struct{form}.buffer", [
            resource,
            builder.emit_binary("add", builder.named_values["lane"], 1),
            offset,
            make_literal(0),
        ]
    return f"amdgcn.raw{form}.buffer", [
        resource,
        builder.emit_binary("add", _emit_lane_offset(builder), offset),
        make_literal(0),
    ]


@register_statement("memory", 3)
def _generate_buffer_load_or_store(builder: ShaderBuilder) -> None:
    type = _choose_memory_type(builder)
    type = type if type.scalar_type is I32 or type.count == 1 else I32
    name, address = _generate_lane_buffer_address(builder, type.size)
    if builder.draw_boolean(0.6):
        builder.emit_intrinsic(f"{name}.store", VOID_TYPE, builder.generate_exact_value(type), *address, 0)
    else:
        builder.add_to_pool(builder.emit_intrinsic(f"{name}.load", type, *address, 0), is_uniform=False)


@register_statement("memory", 0.5)
def _generate_memory_intrinsic(builder: ShaderBuilder) -> None:
    size = builder.choose_item(4, 8, 16)
    target = _generate_lane_pointer(builder, size, "global lds scratch")
    if builder.draw_boolean(0.5):
        builder.emit_intrinsic("memset", VOID_TYPE, target, builder.generate_exact_value(I8), size, False)
    else:
        builder.emit_intrinsic(
            "memcpy",
            VOID_TYPE,
            target,
            emit_getelementptr(builder, builder.named_values["in"], _generate_input_offset(builder, 4)),
            size,
            False,
        )


@register_statement("memory", 0.5)
def _generate_table_lookup(builder: ShaderBuilder) -> None:
    name, element = builder.create_name("@table"), builder.choose_item(I32, I16, I8, F32)
    entries = ", ".join(str(builder.generate_constant(element)) for _ in range(8))
    builder.preamble.append(f"{name} = internal addrspace(4) constant [8 x {element.text}] [{entries}]")
    pointer = emit_getelementptr(
        builder,
        GeneratedValue(name, types.get_pointer_type(types.CONSTANT)),
        builder.generate_bounded_index(8),
        element,
    )
    builder.add_to_pool(emit_load(builder, element, pointer, element.size))


@register_statement("atomics", 2.5)
def _generate_atomic(builder: ShaderBuilder) -> None:
    """Generate an atomic. Its result is undefined in helper lanes."""
    type = builder.choose_item(I32, I32, I64 if "wide" in builder.features else I32)
    data, kind = (builder.generate_exact_value(type), builder.choose_word("own own swap buffer shared"))
    ordering = builder.choose_item(
        'syncscope("agent") monotonic', 'syncscope("workgroup") monotonic', 'syncscope("agent") seq_cst'
    )
    if kind == "buffer":
        name, address = _generate_lane_buffer_address(builder, 4)
        op = builder.choose_word("add sub and or xor smin umax swap inc dec cmpswap")
        result = builder.emit_intrinsic(
            f"{name}.atomic.{op}",
            I32,
            *[builder.generate_exact_value(I32) for _ in range(1 + (op == "cmpswap"))],
            *address,
            0,
        )
    elif kind == "shared":  # a dedicated counter that all lanes update commutatively
        counter = emit_getelementptr(
            builder, builder.named_values["out"], make_literal(64 * BYTES_PER_LANE + 8 * len(builder.lines))
        )
        builder.emit_instruction(
            type, f"atomicrmw {builder.choose_word('add or umax')} {counter}, {data} {ordering}", data
        )
        return
    elif kind == "swap":
        pointer = _generate_lane_pointer(builder, type.size, "global lds")
        expected = builder.emit_select(builder.generate_condition(), emit_load(builder, type, pointer, type.size), data)
        pair = builder.emit_instruction(
            types.get_struct_type([type, I1]),
            f"cmpxchg {pointer}, {expected}, {builder.generate_exact_value(type)} {ordering} monotonic",
            data,
        )
        result = builder.emit_extract(pair, builder.choose_item(0, 1))
    else:
        pointer = _generate_lane_pointer(builder, type.size, "global lds")
        result = builder.emit_instruction(
            type, f"atomicrmw {builder.choose_word(_ATOMICS)} {pointer}, {data} {ordering}", data
        )
    if builder.draw_boolean(0.7):
        builder.add_to_pool(result, is_uniform=False)


@register_statement("images", 1.2)
def _generate_lane_texel_access(builder: ShaderBuilder) -> None:
    kind, color, coordinates = (
        builder.choose_word("load store atomic"),
        types.get_vector_type(4, F32),
        [builder.named_values["lane"], builder.generate_bounded_index(2)],
    )
    if kind == "atomic":
        name = f"amdgcn.image.atomic.{builder.choose_word('add umin xor swap')}.1d"
        old = builder.emit_intrinsic(
            name, I32, builder.generate_exact_value(I32), coordinates[0], load_descriptor(builder, 8, 512), 0, 0
        )
        builder.add_to_pool(old, is_uniform=False)
        return
    image = load_image_descriptor(builder, is_written=True)
    if kind == "store":
        builder.emit_intrinsic(
            "amdgcn.image.store.2d", VOID_TYPE, builder.generate_exact_value(color), 15, *coordinates, image, 0, 0
        )
    else:
        add_components_to_pool(
            builder, builder.emit_intrinsic("amdgcn.image.load.2d", color, 15, *coordinates, image, 0, 0), 15, False
        )


@register_statement("images", 1.3)
def _generate_image_load(builder: ShaderBuilder) -> None:
    image, dmask, has_mip = (
        load_image_descriptor(builder),
        builder.choose_item(15, 15, 1, 3, 7),
        builder.draw_boolean(0.3),
    )
    if builder.draw_boolean(0.2):
        sizes = builder.emit_intrinsic(
            "amdgcn.image.getresinfo.2d",
            types.get_vector_type(4, F32),
            3,
            builder.generate_bounded_index(4),
            image,
            0,
            0,
        )
        builder.add_to_pool(builder.emit_cast("bitcast", builder.emit_extract(sizes, builder.choose_item(0, 1)), I32))
        return
    dimension, count = builder.choose_item(("1d", 1), ("2d", 2), ("2d", 2), ("3d", 3), ("2darray", 3))
    is_a16 = builder.target.has_feature("image_a16") and "narrow" in builder.features and choose_a16(builder, dimension)
    address = [builder.generate_exact_value(I16 if is_a16 else I32) for _ in range(count)]
    address += [builder.choose_item(make_literal(0, address[0].type), address[0])] * has_mip
    name = f"amdgcn.image.load{'.mip' * has_mip}.{dimension}"
    add_components_to_pool(
        builder, builder.emit_intrinsic(name, choose_color_type(builder), dmask, *address, image, 0, 0), dmask, False
    )


def choose_a16(builder: ShaderBuilder, dimension: str) -> bool:
    """Randomly choose 16-bit coordinates. Before gfx10 only for 2d, since the instruction does not
    encode `dimension`.
    """
    return builder.draw_boolean(0.3) and (dimension == "2d" or builder.target.generation >= processors.GFX10)


def choose_color_type(builder: ShaderBuilder) -> Type:
    has_d16 = "halves" in builder.features and builder.target.generation >= processors.GFX8
    return types.get_vector_type(4, F16 if has_d16 and builder.draw_boolean(0.3) else F32)


def add_components_to_pool(builder: ShaderBuilder, color: GeneratedValue, dmask: int, is_inexact: bool) -> None:
    """Add a random subset of the components of `color`, so that a compiler may shrink `dmask`."""
    for index in builder.random.sample(range(dmask.bit_count()), builder.random.randint(1, dmask.bit_count())):
        builder.add_to_pool(builder.emit_extract(color, index), is_inexact, is_uniform=False)


@register_statement("pressure", 0.4)
def _generate_register_pressure(builder: ShaderBuilder) -> None:
    """Use each loaded value both before and after a sum, so that all are live simultaneously."""
    if builder.depth > 1:
        return
    builder.features = builder.features - {"pressure"}
    is_uniform = builder.draw_boolean(0.3)
    start = emit_getelementptr(
        builder,
        builder.named_values["table"],
        builder.emit_binary(
            "shl", builder.generate_bounded_index(64, True) if is_uniform else builder.named_values["lane"], 12
        ),
    )
    values = []
    for index in range(builder.choose_item(20, 32) if is_uniform else builder.choose_item(12, 30, 70)):
        loaded = emit_load(
            builder,
            types.get_vector_type(4, I32),
            emit_getelementptr(builder, start, make_literal((1 << 20) + 16 * index)),
            16,
        )
        values += [
            builder.emit_binary("xor", word, builder.named_values["seed"])
            for word in split_into_dwords(builder, loaded, False)
        ]
    total = values[0]
    for value in values:
        total = builder.emit_binary("add", builder.emit_binary("mul", total, 3), value)
    builder.depth += 1
    builder.generate_statements(2)
    builder.depth -= 1
    for value in reversed(values):
        total = builder.emit_binary("xor", builder.emit_binary("mul", total, 5), value)
    builder.add_to_pool(total)
