"""A whole random shader: its stage, arguments, attributes and results."""

from collections.abc import Collection
from functools import partial
from random import Random

from irlower.ir import types
from irlower.ir.types import F32, I32, VOID_TYPE
from irlower.sim.generator import memory
from irlower.sim.generator.builder import FEATURES, GeneratedValue, ShaderBuilder, make_literal
from irlower.sim.generator.control import initialize_variables
from irlower.sim.generator.results import FIRST_VARIABLE, accumulate_value, split_into_dwords
from irlower.target.subtarget import Target

DEFAULT_SIZE = 40
_RESULT_DWORD_COUNT = 24
_POSITION_TARGET = 12
_UNIFORM_ARGUMENTS = {
    "table": types.get_pointer_type(types.CONSTANT),
    "in": types.get_pointer_type(types.GLOBAL),
    "out": types.get_pointer_type(types.GLOBAL),
    "prim": I32,
    "seed": I32,
    "u": I32,
    "scale": F32,
}
_DIVERGENT_ARGUMENTS = {"ij": types.get_vector_type(2, F32), "x": F32, "y": F32, "m": I32, "n": I32}
_RETURN_TYPE = types.get_struct_type([I32, *[F32] * _RESULT_DWORD_COUNT])


def generate_shader(seed: int, target: Target, size: int = DEFAULT_SIZE, features: Collection[str] = FEATURES) -> str:
    """Return the IR of a shader of about `size` statements. It uses a random subset of `features`,
    so that rare combinations occur.
    """
    random = Random(seed)
    feature_probability = random.choice([0.25, 0.5, 0.8]) if len(features) > 4 else 1.0
    enabled_features = {
        feature for feature in FEATURES if feature in features and random.random() < feature_probability
    }
    builder = ShaderBuilder(random, target, enabled_features, size)
    builder.stage = builder.choose_word("ps ps vs gs cs") if "stages" in enabled_features else "ps"
    form = "stores" if builder.stage in ("gs", "cs") else builder.choose_item("exports", "exports", "returns")
    builder.emit_epilogue = partial(_emit_epilogue, builder, form)
    _declare_arguments(builder)
    memory.initialize_lane_memory(builder)
    initialize_variables(builder)
    initial_values = list(builder.pool)
    builder.generate_statements(size)
    unused = [value for value in builder.pool if not value.is_used and value not in initial_values]
    _emit_epilogue(builder, form, unused)

    builder.attributes = {
        "target-cpu": target.processor.name,
        "target-features": f"+wavefrontsize{target.wave_size}",
        "denormal-fp-math-f32": builder.choose_word("ieee preserve-sign"),
        "denormal-fp-math": builder.choose_word("ieee ieee ieee preserve-sign"),
    }
    lines = [
        f"; A random shader for {target.processor.name}, wave{target.wave_size}, from seed {seed}.",
        f'target triple = "amdgcn{builder.choose_item("", "-mesa-mesa3d", "--amdpal")}"',
        *builder.preamble,
        builder.format_definition(
            _RETURN_TYPE.text if form == "returns" else "void", "main", f"amdgpu_{builder.stage}"
        ),
        builder.format_attribute_group(),
    ]
    return "\n".join(lines)


def _declare_arguments(builder: ShaderBuilder) -> None:
    for name, type in (_UNIFORM_ARGUMENTS | _DIVERGENT_ARGUMENTS).items():
        is_uniform = name in _UNIFORM_ARGUMENTS
        builder.named_values[name] = GeneratedValue(f"%{name}", type, is_uniform)
        allows_speculation = name == "table" and builder.draw_boolean(0.5)  # as drivers do
        attributes = f"dereferenceable({2**64 - 1})" * allows_speculation
        builder.add_parameter(type.text, f"%{name}", is_uniform=is_uniform, attributes=attributes)
    builder.pool = [builder.named_values[name] for name in "seed u scale x y m n".split()]
    lane = builder.emit_intrinsic("amdgcn.mbcnt.lo", I32, -1, 0)
    builder.named_values["lane"] = (
        builder.emit_intrinsic("amdgcn.mbcnt.hi", I32, -1, lane) if builder.target.wave_size == 64 else lane
    )
    builder.named_values["lane"].is_uniform = False


def _collect_results(builder: ShaderBuilder, extras: list[GeneratedValue]) -> list[GeneratedValue]:
    """Return `builder.variables` and `extras` as f32 outputs. Values that do not fit go into the checksums."""
    checksums = slice(0, FIRST_VARIABLE)
    outputs: list[GeneratedValue] = []
    for value in [*builder.variables[checksums.stop :], *extras]:
        if (
            len(outputs) + value.type.count * (1 + (value.type.scalar_type.bits > 32))
            > _RESULT_DWORD_COUNT - checksums.stop
        ):
            accumulate_value(builder, value)
        else:
            outputs += [value] if value.type is F32 else split_into_dwords(builder, value, replace_nans=False)
    return [builder.emit_cast("bitcast", value, F32) for value in [*builder.variables[checksums], *outputs]]


def _emit_epilogue(builder: ShaderBuilder, form: str, extras: Collection[GeneratedValue] = ()) -> None:
    results = _collect_results(builder, list(extras))
    if form == "returns":
        aggregate = GeneratedValue("poison", _RETURN_TYPE)
        for index, value in enumerate(
            [builder.emit_binary("xor", builder.named_values["u"], builder.named_values["seed"]), *results]
        ):
            aggregate = builder.emit_instruction(_RETURN_TYPE, f"insertvalue {aggregate}, {value}, {index}", value)
        builder.emit_instruction(VOID_TYPE, f"ret {aggregate}")
        return
    if form == "exports":
        results += [make_literal(1.0, F32)] * (-len(results) % 4)
        count = len(results) // 4 if builder.stage == "ps" else 1
        for position in range(count):
            target = position if builder.stage == "ps" else _POSITION_TARGET
            is_done = position == count - 1
            builder.emit_intrinsic(
                "amdgcn.exp",
                VOID_TYPE,
                target,
                15,
                *results[4 * position : 4 * position + 4],
                is_done,
                is_done and builder.stage == "ps",
            )
        results = results[4 * count :]
    lane_offset = (
        builder.emit_binary(
            "mul", builder.emit_binary("add", builder.named_values["lane"], 1 << 12), 4 * _RESULT_DWORD_COUNT
        )
        if results
        else make_literal(0)
    )
    for index, value in enumerate(results):
        memory.emit_store(
            builder,
            value,
            memory.emit_getelementptr(
                builder, builder.named_values["out"], builder.emit_binary("add", lane_offset, 4 * index)
            ),
            4,
        )
    builder.emit_instruction(VOID_TYPE, "ret void")
