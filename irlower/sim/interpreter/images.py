"""The image intrinsics."""

from collections.abc import Iterable

from irlower.ir import types
from irlower.ir.module import Value
from irlower.sim.errors import NotModeledError
from irlower.sim.interpreter.access import execute_atomic, get_tfe_status, load_components, store_components, to_element
from irlower.sim.interpreter.registry import get_base_name, register_operation
from irlower.sim.interpreter.state import InterpreterState
from irlower.sim.runtime import textures
from irlower.sim.runtime.textures import DIMENSIONS, SAMPLER_OPERATIONS, ImageDimension, ImageOperation
from irlower.sim.runtime.values import (
    LaneMask,
    ScalarValue,
    ValueElements,
    get_poison_lanes,
    get_scalar_types,
    make_undefined,
    union_masks,
)
from irlower.sim.semantics.arrays import expand_to_quads

_OPERATIONS = (*SAMPLER_OPERATIONS, "getresinfo", "load", "msaa_load", "store", "atomic")


def _parse_image_intrinsic(value: Value) -> tuple[str, list[str], ImageDimension] | None:
    """Return the operation, variants and dimension in the name of `value`, or None if it is no image intrinsic."""
    name = get_base_name(value.op).replace("msaa.load", "msaa_load")
    words = name.split(".")
    if words[:2] != ["amdgcn", "image"] or words[2] not in _OPERATIONS or words[-1] not in DIMENSIONS:
        return None
    return words[2], words[3:-1], DIMENSIONS[words[-1]]


def collect_image_dimensions(values: Iterable[Value]) -> dict[tuple[str, bool], set[ImageDimension]]:
    """Return the dimensions in `values`, keyed by (operation, whether the coordinates are 16-bit)."""
    used: dict[tuple[str, bool], set[ImageDimension]] = {}
    for value in values:
        if form := _parse_image_intrinsic(value):
            last_coordinate = value.args[-6 if form[0] in SAMPLER_OPERATIONS else -4]
            used.setdefault((form[0], last_coordinate.type.bits == 16), set()).add(form[2])
    return used


def _build_image_operation(state: InterpreterState, value: Value) -> tuple[ImageOperation, list[Value], LaneMask]:
    """Return the `ImageOperation` for `value`, its data operands, and the lanes with an unknown operand."""
    form = _parse_image_intrinsic(value)
    if form is None:
        raise NotModeledError(f"the interpreter does not know '{value.op}'")
    kind, variants, dimension = form
    roles = textures.get_address_roles(kind, variants, dimension)
    args = value.args[:-2]  # the texture-fail and cache controls come last
    is_unnormalized = kind in SAMPLER_OPERATIONS and bool(args.pop().bits)
    resources = [args.pop() for _ in range(2 if kind in SAMPLER_OPERATIONS else 1)]
    descriptor = [dword for resource in reversed(resources) for dword in state.get_elements(resource)]
    args, address = args[: -len(roles)], args[-len(roles) :]
    dmask = 1 if kind == "atomic" else args.pop().bits
    dwords = [dword.bits for dword in descriptor]
    image_op = ImageOperation(kind, variants, dimension, state.target, dmask, dwords, is_unnormalized)
    poison = get_poison_lanes(descriptor)
    for role, arg in zip(roles, address, strict=True):
        scalar = state.get_scalar(arg)
        image_op.address.setdefault(role, []).append(scalar.bits)
        poison = union_masks(poison, scalar.float_poison if arg.type.kind == types.FLOAT else scalar.poison)
    if textures.has_implicit_derivatives(kind, variants):
        first = roles.index("coordinate")
        for arg in address[first : first + dimension.gradient_count]:
            unknown_lanes = state.get_cross_lane_operand(arg, value)[0].float_poison
            poison = union_masks(
                poison, None if unknown_lanes is None else expand_to_quads(unknown_lanes | ~state.active)
            )
    return image_op, args, poison


@register_operation("amdgcn.image.*")
def _evaluate_image(state: InterpreterState, value: Value) -> ValueElements:
    image_op, data_operands, poison = _build_image_operation(state, value)
    if image_op.operation in ("store", "atomic"):
        state.mark_undefined_behavior(None if poison is None else poison & state.live)
        address = state.environment.get_texel_address(image_op.descriptor, image_op.get_texel_key())
        if image_op.operation == "atomic":
            return execute_atomic(
                state, value, address, image_op.variants[0], [state.get_elements(arg) for arg in data_operands]
            )
        store_components(state, value, address, image_op.channels)
        return []
    color = value.type.get_member_type(0) if value.type.kind == types.STRUCT else value.type
    elements = [
        to_element(component, color.scalar_type.bits) for component in _fetch_components(state, value, image_op)
    ]
    result = (elements + make_undefined(color))[: len(get_scalar_types(color))]
    if color is not value.type:
        result.append(get_tfe_status(state, image_op.descriptor))
    return [scalar.add_poison(poison) for scalar in result]


def _fetch_components(state: InterpreterState, value: Value, image_op: ImageOperation) -> ValueElements:
    if not image_op.dmask:
        return []
    if image_op.operation in ("load", "msaa_load"):
        return [
            component
            for texel, channels in image_op.get_loaded_texels()
            for component in load_components(
                state, value, state.environment.get_texel_address(image_op.descriptor, texel), channels
            )
        ]
    components = state.environment.sample_image(image_op)
    return [ScalarValue(components[channel], 32) for channel in image_op.channels]
