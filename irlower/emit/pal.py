"""The metadata that AMD's PAL drivers read in place of `.AMDGPU.config`.

It is one tree for the whole module: YAML in assembly text, and MessagePack in an object file.
The compiler's entries are merged into those that the driver passed in the module.
"""

from typing import Final

from irlower.emit import pal_document, settings
from irlower.emit.pal_document import DriverMetadata, Tree, get_map
from irlower.emit.settings import REGISTER_ADDRESSES, STAGES
from irlower.mc.symbols import mangle_name
from irlower.mir.function import Function
from irlower.target import processors
from irlower.target.subtarget import Target

S_CODE_END: Final = 0xBF9F0000
_NT_AMD_PAL_METADATA: Final = 12
_NT_AMDGPU_METADATA: Final = 32
# The fields of SPI_PS_INPUT_ENA and SPI_PS_INPUT_ADDR, from bit 0.
_PS_INPUTS: Final = (
    "persp_sample persp_center persp_centroid persp_pull_model linear_sample linear_center "
    "linear_centroid line_stipple_tex pos_x_float pos_y_float pos_z_float pos_w_float front_face "
    "ancillary sample_coverage pos_fixed_pt"
).split()
# The legacy form has a pseudo register for each metric of each stage, in this order.
_LEGACY_STAGES: Final = ("ls", "hs", "es", "gs", "vs", "ps", "cs")
_LEGACY_KEYS: Final = {".vgpr_count": 0x10000021, ".sgpr_count": 0x10000028, ".scratch_memory_size": 0x10000044}


def get_code_end_padding(target: Target) -> tuple[int, int]:
    """Return the cache line size in bytes, and the number of s_code_end dwords that follow the
    code.

    From gfx10 the GPU prefetches up to three cache lines, which must not contain stale code.
    """
    if target.generation < processors.GFX10:
        return 0, 0
    cache_line_size = 128 if target.generation >= processors.GFX11 else 64
    return cache_line_size, 3 * cache_line_size // 4


def _get_pal_registers(function: Function) -> dict[str, int]:
    stage = STAGES[function.convention]
    registers = {stage.rsrc1: settings.encode_rsrc1(function, stage)}
    uses_scratch = 1 if function.frame.scratch_size else 0
    if stage.is_compute:
        registers[stage.rsrc2] = settings.encode_compute_rsrc2(function)
    elif stage.name == "ps":
        registers[stage.rsrc2] = settings.encode_pixel_rsrc2(function) | uses_scratch
        registers["SPI_PS_INPUT_ENA"] = function.info.input_ena
        registers["SPI_PS_INPUT_ADDR"] = function.info.input_addr
    else:
        registers[stage.rsrc2] = uses_scratch
    if function.target.wave_size == 32 and stage.wave32_register:
        registers[stage.wave32_register] = 1 << stage.wave32_bit
    return registers


def _get_registers_by_key(function: Function) -> dict[int, int]:
    return {REGISTER_ADDRESSES[name] // 4: bits for name, bits in _get_pal_registers(function).items()}


def _get_resource_usage(function: Function) -> dict[str, int]:
    return {
        ".scratch_memory_size": function.frame.scratch_size + -function.frame.scratch_size % 16,
        ".sgpr_count": max(settings.get_total_sgprs(function), 1),
        ".vgpr_count": max(settings.get_total_vgprs(function), 1),
    }


def _get_stage_fields(function: Function) -> Tree:
    """Version 3 has these in place of the PGM_RSRC registers."""
    target = function.target
    is_rdna = target.generation >= processors.GFX10
    fields: Tree = {
        ".debug_mode": False,
        ".forward_progress": is_rdna,
        ".lds_size": settings.get_allocated_lds_size(function),
        ".mem_ordered": is_rdna,
        ".scratch_en": function.frame.scratch_size > 0,
        ".wgp_mode": is_rdna and not target.has_feature("cu_mode"),
    }
    if target.has_feature("ieee_mode_bit"):
        fields[".ieee_mode"] = function.info.ieee_mode
    if STAGES[function.convention].is_compute:
        fields |= {".excp_en": 0, ".trap_present": False}
    return fields


def _add_pixel_fields(registers: Tree, function: Function) -> None:
    unit = 1024 if function.target.generation >= processors.GFX11 else 512
    registers[".ps_extra_lds_size"] = (settings.encode_pixel_rsrc2(function) >> 8) * unit
    masks = {".spi_ps_input_ena": function.info.input_ena, ".spi_ps_input_addr": function.info.input_addr}
    for key, mask in masks.items():
        for bit, name in enumerate(_PS_INPUTS):
            get_map(registers, key)[f".{name}_ena"] = bool(mask >> bit & 1)


def _build_tree(functions: list[Function], driver: DriverMetadata) -> Tree:
    """Return the metadata of each hardware stage. If several `functions` have the same stage, the last is used."""
    tree = driver.unpack()
    version, pipeline = pal_document.get_version(tree), pal_document.get_pipeline(tree)
    registers = get_map(pipeline, ".registers")
    for function in functions:
        name = STAGES[function.convention].name
        stage = get_map(get_map(pipeline, ".hardware_stages"), "." + name)
        stage.update(_get_resource_usage(function))
        stage[".entry_point_symbol"] = mangle_name(function.name)
        if version < [3, 6]:
            stage[".entry_point"] = f"_amdgpu_{name}_main"
        if version[0] < 3:
            pal_document.merge_registers(registers, _get_registers_by_key(function))
        else:
            stage.update(_get_stage_fields(function))
            if name == "ps":
                _add_pixel_fields(get_map(pipeline, ".graphics_registers"), function)
    return tree


def _build_legacy_registers(functions: list[Function], driver: dict[int, int]) -> dict[int, int]:
    registers = driver.copy()
    for function in functions:
        index = _LEGACY_STAGES.index(STAGES[function.convention].name)
        usage = {_LEGACY_KEYS[key] + index: n for key, n in _get_resource_usage(function).items()}
        pal_document.merge_registers(registers, _get_registers_by_key(function) | usage)
    return registers


def format_metadata(functions: list[Function], driver: DriverMetadata) -> str:
    """Raises `UnsupportedError` if the driver's metadata is malformed."""
    if driver.legacy_registers is not None:
        registers = _build_legacy_registers(functions, driver.legacy_registers)
        pairs = [f"{key:#x},{registers[key]:#x}" for key in sorted(registers)]
        return f"\t.amd_amdgpu_pal_metadata {','.join(pairs)}\n"
    names = {address // 4: name for name, address in REGISTER_ADDRESSES.items() if address > 8}
    lines = pal_document.format_tree(_build_tree(functions, driver), names)
    return "\n".join(["\t.amdgpu_pal_metadata", "---", *lines, "...", "\t.end_amdgpu_pal_metadata\n"])


def build_note(functions: list[Function], driver: DriverMetadata) -> tuple[bytes, int, bytes]:
    """The name, type and descriptor of the ELF note."""
    if driver.legacy_registers is not None:
        registers = _build_legacy_registers(functions, driver.legacy_registers)
        return b"AMD\0", _NT_AMD_PAL_METADATA, pal_document.pack_legacy_registers(registers)
    return b"AMDGPU\0", _NT_AMDGPU_METADATA, pal_document.pack_tree(_build_tree(functions, driver))
