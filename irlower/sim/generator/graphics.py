"""Interpolation, sampling and cross-lane statements."""

from irlower.ir import types
from irlower.ir.types import F16, F32, I1, I32, Type
from irlower.sim.generator.arithmetic import add_random_modifiers
from irlower.sim.generator.builder import GeneratedValue, ShaderBuilder, make_literal, register_statement
from irlower.sim.generator.memory import (
    add_components_to_pool,
    choose_a16,
    choose_color_type,
    load_image_descriptor,
    load_sampler_descriptor,
)
from irlower.sim.runtime.textures import DIMENSIONS, get_address_roles, has_implicit_derivatives
from irlower.sim.semantics import lane_permutations
from irlower.target import processors


def _generate_barycentrics(builder: ShaderBuilder) -> list[GeneratedValue]:
    return [
        add_random_modifiers(
            builder,
            builder.emit_extract(builder.named_values["ij"], index)
            if builder.draw_boolean(0.8)
            else builder.generate_operand(F32),
        )
        for index in (0, 1)
    ]


def _emit_vinterp(
    builder: ShaderBuilder, channel_and_attribute: list[GeneratedValue | int], kind: str
) -> GeneratedValue:
    loaded = builder.emit_intrinsic("amdgcn.lds.param.load", F32, *channel_and_attribute, builder.named_values["prim"])
    if kind == "flat":
        moved = builder.emit_intrinsic(
            "amdgcn.mov.dpp",
            I32,
            builder.emit_cast("bitcast", loaded, I32),
            builder.choose_item(0, 0, 0x55),
            15,
            15,
            True,
        )
        return builder.emit_intrinsic("amdgcn.strict.wqm", F32, builder.emit_cast("bitcast", moved, F32))
    (i, j), is_negated = _generate_barycentrics(builder), builder.draw_boolean(0.1)
    parameter = builder.emit_instruction(F32, f"fneg {loaded}", loaded) if is_negated else loaded
    # Fneg may not execute in an inactive lane.
    loaded.is_inexact = parameter.is_inexact = is_negated
    if kind == "f32":
        return builder.emit_intrinsic(
            "amdgcn.interp.inreg.p2",
            F32,
            parameter,
            j,
            add_random_modifiers(
                builder, builder.emit_intrinsic("amdgcn.interp.inreg.p10", F32, parameter, i, parameter)
            ),
        )
    is_high, form = builder.draw_boolean(0.5), builder.choose_item("inreg.{}.f16", "{}.rtz.f16")
    partial_sum = builder.emit_intrinsic("amdgcn.interp." + form.format("p10"), F32, parameter, i, parameter, is_high)
    return builder.emit_intrinsic("amdgcn.interp." + form.format("p2"), F16, parameter, j, partial_sum, is_high)


def _emit_vintrp(
    builder: ShaderBuilder, channel_and_attribute: list[GeneratedValue | int], kind: str
) -> GeneratedValue:
    if kind == "flat":
        return builder.emit_intrinsic(
            "amdgcn.interp.mov",
            F32,
            builder.choose_item(0, 1, 2, 2),
            *channel_and_attribute,
            builder.named_values["prim"],
        )
    i, j = _generate_barycentrics(builder)
    suffix, result = (".f16", F16) if kind == "f16" else ("", F32)
    rest = [*channel_and_attribute, *[builder.draw_boolean(0.5)] * (kind == "f16"), builder.named_values["prim"]]
    return builder.emit_intrinsic(
        f"amdgcn.interp.p2{suffix}",
        result,
        add_random_modifiers(builder, builder.emit_intrinsic(f"amdgcn.interp.p1{suffix}", F32, i, *rest)),
        j,
        *rest,
    )


@register_statement("interpolation", 5)
def _generate_interpolation(builder: ShaderBuilder) -> None:
    if builder.stage != "ps":
        return
    has_halves = "halves" in builder.features and builder.target.has_feature("alu_16_bit")
    kind = builder.choose_item("f32", "f32", "flat", "f16" if has_halves else "f32")
    channel_and_attribute: list[GeneratedValue | int] = [
        builder.random.randrange(4),
        builder.random.randrange(4) + 29 * (kind == "f16"),
    ]
    interpolate = _emit_vinterp if builder.target.has_feature("vinterp") else _emit_vintrp
    builder.add_to_pool(interpolate(builder, channel_and_attribute, kind), is_uniform=False)


@register_statement("samples", 3)
def _generate_sample(builder: ShaderBuilder) -> None:
    operation = builder.choose_item("sample", "sample", "sample", "gather4", "getlod")
    forms = {"sample": ". . b l l lz d c c.lz o c.b.o cl", "gather4": ". l lz c.lz o", "getlod": "."}
    variants = [variant for variant in builder.choose_word(forms[operation]).split(".") if variant]
    has_derivatives = has_implicit_derivatives(operation, variants)
    if has_derivatives and (builder.stage != "ps" or not builder.is_converged):
        return
    name = builder.choose_word("2d 2d 2darray cube" + " 1d 3d" * (operation != "gather4"))
    is_a16 = builder.target.has_feature("image_a16") and "halves" in builder.features and choose_a16(builder, name)
    address = []
    for role in get_address_roles(operation, variants, DIMENSIONS[name]):
        type = I32 if role == "offset" else F16 if is_a16 and role != "compare" else F32
        address.append(
            make_literal(0, type)
            if role in ("lod", "bias", "offset") and builder.draw_boolean(0.3)
            else builder.generate_exact_value(type)
        )
    dmask = (
        builder.choose_item(1, 2, 8)
        if operation == "gather4"
        else 3
        if operation == "getlod"
        else builder.choose_item(15, 15, 1, 6, 11)
    )
    resources = [load_image_descriptor(builder), load_sampler_descriptor(builder)]
    intrinsic = ".".join(["amdgcn.image", operation, *variants, name])
    result = choose_color_type(builder) if operation == "sample" else types.get_vector_type(4, F32)
    color = builder.emit_intrinsic(intrinsic, result, dmask, *address, *resources, False, 0, 0)
    add_components_to_pool(
        builder, color, 15 if operation == "gather4" else dmask, has_derivatives and _may_split_quads(builder)
    )


def _may_split_quads(builder: ShaderBuilder) -> bool:
    return builder.depth > 0 or bool({"kills", "returns", "atomics", "lds"} & builder.features)


def _emit_quad_permute(builder: ShaderBuilder, value: GeneratedValue, selectors: int) -> GeneratedValue:
    bits = builder.emit_cast("bitcast", value, I32)
    if builder.target.has_feature("dpp"):
        return builder.emit_cast(
            "bitcast",
            builder.emit_intrinsic("amdgcn.update.dpp", I32, bits, bits, selectors, 15, 15, builder.draw_boolean(0.5)),
            value.type,
        )
    return builder.emit_cast(
        "bitcast", builder.emit_intrinsic("amdgcn.ds.swizzle", I32, bits, 0x8000 | selectors), value.type
    )


@register_statement("derivatives", 2.5)
def _generate_derivative(builder: ShaderBuilder) -> None:
    if builder.stage == "ps" and builder.is_converged:
        value = builder.generate_exact_value(F32)
        first, second = [
            _emit_quad_permute(builder, value, selectors)
            for selectors in builder.choose_item((0xA0, 0xF5), (0x44, 0xEE), (0, 0x55))
        ]
        builder.add_to_pool(
            builder.emit_intrinsic("amdgcn.wqm", F32, builder.emit_binary("fsub", second, first)),
            _may_split_quads(builder),
            False,
        )


def _choose_dpp_control(builder: ShaderBuilder) -> int:
    codes = lane_permutations.DPP_CODES
    choices = [builder.random.getrandbits(8), codes["row_mirror"], codes["row_half_mirror"]]
    choices += [codes[name] + builder.random.randint(1, 15) for name in ("row_shl", "row_shr", "row_ror")]
    if builder.target.has_feature("dpp_broadcasts"):
        return builder.choose_item(*choices, *lane_permutations.ROW_BROADCAST_CODES.values(), codes["wave_shr"] + 1)
    return builder.choose_item(*choices, codes["row_share"] + 3, codes["row_xmask"] + 5)


def _emit_lane_permutation(builder: ShaderBuilder, value: GeneratedValue) -> GeneratedValue:
    """Permute `value` across lanes with a random operation that the target supports."""
    kinds = "swizzle" + " dpp dpp dpp bpermute" * builder.target.has_feature("dpp")
    kind = builder.choose_word(kinds + " dpp8 permlane" * (builder.target.generation >= processors.GFX10))
    bits = builder.random.getrandbits
    if kind == "dpp":
        old, masks = (
            builder.choose_item(make_literal(0), value),
            (15, 15) if builder.draw_boolean(0.7) else (bits(4), bits(4)),
        )
        return builder.emit_intrinsic(
            "amdgcn.update.dpp", I32, old, value, _choose_dpp_control(builder), *masks, builder.draw_boolean(0.6)
        )
    if kind == "dpp8":
        return builder.emit_intrinsic("amdgcn.mov.dpp8", I32, value, bits(24))
    if kind == "permlane":
        name = builder.choose_word("amdgcn.permlane16 amdgcn.permlanex16")
        selectors = [builder.choose_item(make_literal(bits(31)), builder.named_values["seed"]) for _ in range(2)]
        return builder.emit_intrinsic(name, I32, value, value, *selectors, False, builder.draw_boolean(0.5))
    if kind == "bpermute":
        other = builder.emit_binary("xor", builder.named_values["lane"], builder.choose_item(1, 5, 17))
        return builder.emit_intrinsic("amdgcn.ds.bpermute", I32, builder.emit_binary("shl", other, 2), value)
    return builder.emit_intrinsic("amdgcn.ds.swizzle", I32, value, builder.choose_item(0x8000 | bits(8), bits(15)))


def _generate_divergent_value(builder: ShaderBuilder) -> GeneratedValue:
    return builder.emit_binary("add", builder.generate_exact_value(I32), builder.named_values["lane"])


@register_statement("lanes", 2.5)
def _generate_cross_lane_move(builder: ShaderBuilder) -> None:
    """Generate a lane permutation with a user it could fold into, and modifiers that may prevent that."""
    if not builder.is_converged:
        return
    if "floats" in builder.features and builder.draw_boolean(0.4):
        source = builder.emit_binary(
            "fadd", builder.generate_exact_value(F32), builder.emit_extract(builder.named_values["ij"], 0)
        )
        moved = builder.emit_cast(
            "bitcast",
            _emit_lane_permutation(builder, builder.emit_cast("bitcast", add_random_modifiers(builder, source), I32)),
            F32,
        )
        result = builder.emit_binary(
            builder.choose_word("fadd fsub fmul"),
            *builder.random.sample([add_random_modifiers(builder, moved), builder.generate_operand(F32)], 2),
        )
    else:
        result = builder.emit_binary(
            builder.choose_word("add sub and xor"),
            *builder.random.sample(
                [_emit_lane_permutation(builder, _generate_divergent_value(builder)), builder.generate_operand(I32)], 2
            ),
        )
    builder.add_to_pool(result, is_inexact=True, is_uniform=False)


@register_statement("lanes", 2.5)
def _generate_wave_query(builder: ShaderBuilder) -> None:
    if not builder.is_converged:
        return
    mask: Type = types.get_integer_type(builder.target.wave_size)
    kind = builder.choose_word("first first ballot ballot lane inverse vote barrier")
    has_helpers = bool({"samples", "derivatives"} & builder.features)
    if kind == "first":
        builder.add_to_pool(
            builder.emit_intrinsic("amdgcn.readfirstlane", I32, builder.generate_exact_value(I32)),
            has_helpers,
            is_uniform=True,
        )
    elif kind == "ballot":
        ballot = builder.emit_intrinsic("amdgcn.ballot", mask, builder.generate_condition())
        builder.add_to_pool(
            builder.choose_item(
                ballot, builder.emit_binary("icmp eq", ballot, 0), builder.emit_intrinsic("ctpop", mask, ballot)
            ),
            has_helpers,
            True,
        )
    elif kind == "lane":
        builder.add_to_pool(
            builder.emit_intrinsic(
                "amdgcn.readlane",
                I32,
                builder.generate_exact_value(I32),
                builder.generate_bounded_index(32, is_uniform=True),
            ),
            True,
            True,
        )
    elif kind == "inverse":
        builder.add_to_pool(
            builder.emit_intrinsic(
                "amdgcn.inverse.ballot", I1, builder.emit_resize(builder.named_values["seed"], mask, "sext")
            ),
            is_uniform=False,
        )
    elif kind == "vote" and builder.stage == "ps":
        builder.add_to_pool(
            builder.emit_intrinsic(
                "amdgcn.wqm.vote", I1, builder.emit_binary("icmp slt", _generate_divergent_value(builder), 3)
            ),
            True,
            False,
        )
    elif kind == "barrier":
        value = builder.generate_exact_value(I32)
        builder.add_to_pool(
            builder.emit_instruction(I32, f'call i32 asm sideeffect "; {len(builder.lines)}", "=v,0"({value})', value),
            is_uniform=False,
        )


@register_statement("wwm", 1.5)
def _generate_wwm_reduction(builder: ShaderBuilder) -> None:
    if not builder.is_converged:
        return
    op, identity = builder.choose_item(("add", 0), ("and", -1), ("xor", 0))
    total = builder.emit_intrinsic("amdgcn.set.inactive", I32, _generate_divergent_value(builder), identity)
    for _ in range(builder.choose_item(1, 2, 3)):
        total = builder.emit_binary(op, total, _emit_lane_permutation(builder, total))
    if builder.draw_boolean(0.5):
        lanes = builder.random.sample([0, 15, builder.target.wave_size - 1], builder.choose_item(1, 2))
        total, *other_lanes = [builder.emit_intrinsic("amdgcn.readlane", I32, total, lane) for lane in lanes]
        total = builder.emit_binary(op, total, other_lanes[0]) if other_lanes else total
    builder.add_to_pool(
        builder.emit_intrinsic("amdgcn.strict.wwm", I32, total),
        bool({"samples", "derivatives", "lanes"} & builder.features),
        False,
    )
