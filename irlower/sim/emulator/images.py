"""Image instructions: address operand decoding and result packing."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from irlower.mc.instruction_parser import AssemblySyntaxError, Operand
from irlower.sim.emulator import memory
from irlower.sim.emulator.decoder import SGPR, VGPR, ExecutionUnit, Executor, InstructionDecoder, register_decoder
from irlower.sim.emulator.waves import WaveState
from irlower.sim.runtime import textures
from irlower.sim.runtime.environment import Address
from irlower.sim.runtime.textures import DIMENSIONS, SAMPLER_OPERATIONS, ImageDimension, ImageOperation
from irlower.sim.semantics.arrays import Array
from irlower.target import processors

_IMAGE_MNEMONIC = re.compile(r"image_(sample|gather4|get_lod|get_resinfo|load|msaa_load|store|atomic)(?:_(\w+))?")
_VARIANTS = {"c", "d", "cd", "b", "l", "lz", "cl", "o", "mip", "g16"}
# With a sampler that does not filter, these may take the path of a plain load.
_POINT_SAMPLES = ("image_sample", "image_sample_l", "image_sample_lz")
_POINT_SAMPLE_GPUS = ("gfx1150", "gfx1151", "gfx1152", "gfx11-generic")
_DIMENSION_ALIASES = {"2dmsaaarray": "2darraymsaa"}
type AddressSlot = tuple[str, int, int | None]  # (role, dword index, first bit of a 16-bit operand)


def _lay_out_address(roles: list[str], dimension: ImageDimension, a16: bool, g16: bool) -> list[AddressSlot]:
    """Assign `roles` to dwords. 16-bit operands pack in pairs within each group: horizontal
    gradients, vertical gradients and coordinates.
    """
    slots: list[AddressSlot] = []
    dword, gradients, open_group = -1, 0, ""
    for role in roles:
        group = {"lod": "coordinate", "clamp": "coordinate", "mip": "coordinate"}.get(role, role)
        if role == "gradient":
            group, gradients = f"gradient {gradients // dimension.gradient_count}", gradients + 1
        is_half = g16 if role == "gradient" else a16 and role not in ("offset", "compare")
        if is_half and group == open_group:
            slots.append((role, dword, 16))
            open_group = ""
        else:
            dword += 1
            slots.append((role, dword, 0 if is_half else None))
            open_group = group if is_half else ""
    return slots


def _get_possible_dimensions(decoder: InstructionDecoder, operation: str, a16: bool) -> list[ImageDimension]:
    """Before gfx10 the dimension is in the descriptor, so use the dimensions of the IR's calls."""
    if decoder.target.generation < processors.GFX10:
        is_layered = decoder.pop_flag("da")
        candidates = [dimension for dimension in DIMENSIONS.values() if dimension.is_layered == is_layered]
        used = (decoder.program.image_dimensions or {}).get((operation, a16), ())
        return [dimension for dimension in candidates if dimension in used] or candidates
    name = decoder.modifiers.pop("dim", "").lower().removeprefix("sq_rsrc_img_").replace("_", "")
    name = _DIMENSION_ALIASES.get(name, name)
    if name not in DIMENSIONS:
        raise AssemblySyntaxError(f"{decoder.name} needs a dimension, such as dim:SQ_RSRC_IMG_2D")
    return [DIMENSIONS[name]]


def _select_address_layout(
    decoder: InstructionDecoder, operation: str, variants: list[str], register_count: int
) -> tuple[list[AddressSlot], ImageDimension]:
    """Return the layout that fits `register_count` registers with the least padding.

    A disassembly cannot give that count before gfx10, so there the IR's dimensions must all agree.
    """
    a16 = decoder.pop_flag("a16")
    g16 = "g16" in variants or (a16 and not decoder.target.has_feature("image_g16"))
    by_size: dict[int, list[tuple[list[AddressSlot], ImageDimension]]] = {}
    for dimension in _get_possible_dimensions(decoder, operation, a16):
        roles = textures.get_address_roles(operation, variants, dimension)
        slots = _lay_out_address(roles, dimension, a16, g16)
        by_size.setdefault(slots[-1][1] + 1, []).append((slots, dimension))
    has_ir = decoder.program.image_dimensions is not None
    if has_ir and decoder.program.listing.is_disassembly:
        best = [layout for layouts in by_size.values() for layout in layouts]
    elif min(by_size) > register_count:
        raise AssemblySyntaxError(f"{decoder.name} needs {min(by_size)} address registers, not {register_count}")
    else:
        best = by_size[max(size for size in by_size if size <= register_count)]
    if (
        has_ir
        and len({(slots[-1][1], dimension.get_hash_key(decoder.target, operation)) for slots, dimension in best}) > 1
    ):
        raise decoder.make_not_modeled_error("which of the shader's image dimensions this instruction has")
    return best[0]


def _make_operation_reader(
    decoder: InstructionDecoder, operation: str, variants: list[str], dmask: int
) -> Callable[[WaveState], ImageOperation]:
    _, vaddr, image, *sampler = decoder.expect_operands(4 if operation in SAMPLER_OPERATIONS else 3)
    slots, dimension = _select_address_layout(decoder, operation, variants, len(vaddr.registers))
    if vaddr.registers and (missing_count := slots[-1][1] + 1 - len(vaddr.registers)) > 0:
        last = vaddr.registers[-1]
        vaddr = replace(vaddr, registers=(*vaddr.registers, *range(last + 1, last + 1 + missing_count)))
    address, descriptor = decoder.record_read(vaddr, 0, VGPR), decoder.record_read(image, 8, SGPR)
    descriptor += decoder.record_read(sampler[0], 4, SGPR) if sampler else ()
    _record_nsa(decoder, vaddr)
    is_unnormalized = decoder.pop_flag("unorm") and operation in SAMPLER_OPERATIONS

    def read_operation(waves: WaveState) -> ImageOperation:
        words = [waves.read_register(register) for register in descriptor]
        image_op = ImageOperation(operation, variants, dimension, waves.target, dmask, words, is_unnormalized)
        for role, dword, start in slots:
            word = waves.read_register(address[dword])
            image_op.address.setdefault(role, []).append(word if start is None else (word >> start).astype(np.uint16))
        return image_op

    return read_operation


def _record_nsa(decoder: InstructionDecoder, vaddr: Operand) -> None:
    if vaddr.text.startswith("["):
        decoder.inst.traits.add("nsa")
        decoder.inst.immediate = vaddr.text.count(",") + 1


def _get_data_operand(decoder: InstructionDecoder, count: int) -> Operand:
    """Return the first `count` data registers. Only the first is encoded, and llc may print too many."""
    return replace(decoder.operands[0], registers=decoder.operands[0].registers[:count])


def _fetch_components(waves: WaveState, image_op: ImageOperation) -> list[Array]:
    if image_op.operation not in ("load", "msaa_load"):
        components = waves.environment.sample_image(image_op)
        return [components[channel] for channel in image_op.channels]
    return [
        waves.memory.load_bytes(
            waves.environment.get_texel_address(image_op.descriptor, texel).add_offset(4 * channel), 4
        )[0][0]
        for texel, channels in image_op.get_loaded_texels()
        for channel in channels
    ]


@register_decoder(_IMAGE_MNEMONIC.pattern, ExecutionUnit.VMEM)
def _decode_image(decoder: InstructionDecoder) -> Executor:
    match = _IMAGE_MNEMONIC.fullmatch(decoder.name)
    assert match
    operation, suffix = match[1].replace("get_", "get"), match[2] or ""
    variants = suffix.split("_") if suffix and operation != "atomic" else []
    if not _VARIANTS.issuperset(variants):
        raise decoder.make_not_modeled_error()
    dmask, is_d16 = decoder.pop_integer("dmask") & 15, decoder.pop_flag("d16")
    read_operation, data = (_make_operation_reader(decoder, operation, variants, dmask), decoder.operands[0])
    channels = textures.get_channels(operation, dmask)

    def compute_address(waves: WaveState) -> Address:
        image_op = read_operation(waves)
        return waves.environment.get_texel_address(image_op.descriptor, image_op.get_texel_key())

    if operation == "atomic":
        name, _ = memory.parse_atomic_suffix(decoder, suffix)
        return memory.decode_tied_atomic(
            decoder, data, name, max(len(channels) >> (name == "cmpxchg"), 1), compute_address
        )
    memory.parse_cache_policy(decoder)
    size = memory.count_component_registers(decoder, len(channels), is_d16)
    if is_d16:
        memory.record_d16_range(decoder, data, len(channels))
    if decoder.name in _POINT_SAMPLES and decoder.target.processor.name in _POINT_SAMPLE_GPUS:
        decoder.inst.traits.add("point sample")
    if operation == "store":
        stored = memory.record_store_data(decoder, _get_data_operand(decoder, size), size)
        return lambda waves: memory.store_components(waves, stored, compute_address(waves), channels, is_d16)
    return _decode_image_read(decoder, operation, read_operation, max(size, 1), is_d16)


def _decode_image_read(
    decoder: InstructionDecoder,
    operation: str,
    read_operation: Callable[[WaveState], ImageOperation],
    size: int,
    is_d16: bool,
) -> Executor:
    reports_failure = bool(decoder.pop_flag("tfe") | decoder.pop_flag("lwe"))
    registers = decoder.record_write(_get_data_operand(decoder, size + reports_failure), size + reports_failure, VGPR)
    decoder.inst.events.append("sample" if operation in (*SAMPLER_OPERATIONS, "msaa_load") else "load")

    def execute_instruction(waves: WaveState) -> None:
        image_op = read_operation(waves)
        memory.write_components(waves, registers[:size], _fetch_components(waves, image_op), is_d16)
        if reports_failure:
            memory.write_tfe_status(waves, registers[-1], image_op.descriptor)

    return execute_instruction
