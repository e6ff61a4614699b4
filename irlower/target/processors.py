"""The processors and their features. Passes test features, never processor names."""

from typing import Final, final

from irlower.errors import OptionError, format_suggestion

# GFX levels, oldest first. The instruction tables have one opcode column for each.
GFX6: Final = 0
GFX7: Final = 1
GFX8: Final = 2
GFX9: Final = 3
GFX10: Final = 4
GFX10_3: Final = 5
GFX11: Final = 6
GFX11_5: Final = 7
GFX12: Final = 8
GENERATION_NAMES: Final = (
    "gfx6", "gfx7", "gfx8", "gfx9", "gfx10", "gfx10.3", "gfx11", "gfx11.5", "gfx12",
)  # fmt: skip

# Feature: (first GFX level, last GFX level). A feature that no entire level has gets an empty range
# here, and is listed per processor in `PROCESSORS`.
_PER_PROCESSOR: Final = (1, 0)
FEATURES: Final[dict[str, tuple[int, int]]] = {
    # Interpolation.
    "vintrp": (GFX6, GFX10_3),  # v_interp_p1/p2 read LDS themselves
    "vinterp": (GFX11, GFX12),  # parameters are loaded into VGPRs first
    "lds_16_banks": _PER_PROCESSOR,
    # Arithmetic.
    "wave32": (GFX10, GFX12),
    "alu_16_bit": (GFX8, GFX12),
    "packed_math": (GFX9, GFX12),
    "keeps_other_half": (GFX10, GFX12),  # 16-bit ALU results preserve the other register half
    "real_true16": (GFX11, GFX11_5),  # the assembler takes v0.l and v0.h
    "inline_inv_2pi": (GFX8, GFX12),
    "vop3_literal": (GFX10, GFX12),  # and a constant bus limit of 2 instead of 1
    "vopd": (GFX11, GFX12),
    "vopd_moves_share_banks": (GFX12, GFX12),
    "scalar_float": (GFX11_5, GFX12),
    "fma_mix": (GFX10, GFX12),
    "fmac_f32": (GFX10, GFX12),
    "dot_products": (GFX10_3, GFX12),
    "fast_fma": (GFX9, GFX12),
    "minmax_flushes": (GFX9, GFX12),  # min and max obey the denormal mode
    "full_range_trig": (GFX10, GFX12),  # sin and cos need no v_fract first
    "mode_instructions": (GFX10, GFX12),  # s_round_mode and s_denorm_mode
    "ieee_mode_bit": (GFX6, GFX11_5),
    # Cross-lane operations.
    "dpp": (GFX8, GFX12),
    "dpp_broadcasts": (GFX8, GFX9),  # row_bcast and the wave shifts
    "dpp_fetch_inactive": (GFX10, GFX12),  # fi:1, DPP8, row_share and row_xmask
    "dpp_vop3": (GFX11, GFX12),
    "dpp_scalar_src1": (GFX11_5, GFX12),
    # Memory.
    "buffer_addr64": (GFX6, GFX7),
    "buffer_constant_soffset": (GFX6, GFX11_5),
    "flat_memory": (GFX7, GFX12),
    "global_memory": (GFX9, GFX12),
    "scratch_instructions": (GFX11, GFX12),  # scratch needs no descriptor
    "lds_limit_in_m0": (GFX6, GFX8),
    "aperture_registers": (GFX9, GFX12),
    "d16_memory": (GFX8, GFX12),
    "unpacked_d16": _PER_PROCESSOR,  # each 16-bit component of a d16 access occupies a VGPR
    # Packed image and buffer data is checked as if it were unpacked.
    "d16_count_bug": _PER_PROCESSOR,
    "d16_gather_bug": (GFX9, GFX9),  # likewise, but only that of an image gather
    "image_a16": (GFX9, GFX12),
    "image_g16": (GFX10, GFX12),
    "image_nsa": (GFX10, GFX12),  # address VGPRs need not be contiguous
    "clauses": (GFX10, GFX12),
    "xnack": _PER_PROCESSOR,  # memory instructions may be replayed after a page fault
    "sramecc": _PER_PROCESSOR,  # ECC-protected SRAM; recorded in the ELF flags
    # Exports and waits.
    "compressed_exports": (GFX6, GFX10_3),  # also the vm bit and the null target
    "optional_export": (GFX10, GFX12),
    "store_counter": (GFX10, GFX12),
    "split_counters": (GFX12, GFX12),
    "system_store_waits": (GFX12, GFX12),  # a system-scope store must wait for all earlier accesses
    "barrier_allows_accesses": (GFX10, GFX12),  # accesses may be outstanding during an s_barrier
    "geometry_rings": (GFX6, GFX10_3),  # a geometry shader can write its vertices to memory
    "delay_alu": (GFX11, GFX12),
    "late_store_data": (GFX6, GFX6),  # a store reads its data after issue, tracked by expcnt
    "point_sample_shortcut": (GFX11_5, GFX11_5),  # a sample may complete as a non-sampling load
    "export_priority": (GFX11_5, GFX11_5),  # exports must be followed by lowering the wave priority
    # Enabled only by -mattr.
    "cu_mode": _PER_PROCESSOR,  # a workgroup stays on one compute unit
    "flat_scratch": _PER_PROCESSOR,  # the driver sets up scratch for scratch instructions
    # Register files.
    "large_vgpr_file": _PER_PROCESSOR,
    "sgpr_init_bug": _PER_PROCESSOR,  # every wave must allocate the same SGPR count
    # Hazards that also affect passes other than hazard recognition.
    "branch_offset_bug": (GFX10, GFX10),  # a branch must not have the offset 0x3f
    "trans_use_hazard": (GFX11, GFX11),
    "mad_64_overlap_hazard": (GFX11, GFX11),
    "mask_write_hazard": (GFX11, GFX11_5),  # in wave64
    "sgpr_rewrite_hazard": (GFX12, GFX12),
    "vopd_interlock_hazard": (GFX11, GFX11_5),  # corresponding sources must differ in parity
    "vopd_overwrite_hazard": (GFX12, GFX12),  # the X half must not write a source of the Y half
}


@final
class Processor:
    def __init__(
        self, name: str, generation: int, elf_machine: int, aliases: str = "", extra_features: str = ""
    ) -> None:
        self.name = name
        self.generation = generation
        self.elf_machine = elf_machine  # EF_AMDGPU_MACH in an object file's flags
        self.aliases = aliases.split()
        self._extra_features = extra_features

    @property
    def features(self) -> frozenset[str]:
        generation_features = [name for name, (first, last) in FEATURES.items() if first <= self.generation <= last]
        return frozenset(generation_features + self._extra_features.split())


PROCESSORS: Final = (
    Processor("gfx600", GFX6, 0x20, "tahiti", "fast_fma"),
    Processor("gfx601", GFX6, 0x21, "pitcairn verde"),
    Processor("gfx602", GFX6, 0x3A, "hainan oland"),
    Processor("gfx700", GFX7, 0x22, "kaveri"),
    Processor("gfx701", GFX7, 0x23, "hawaii", "fast_fma"),
    Processor("gfx702", GFX7, 0x24, "", "lds_16_banks fast_fma"),
    Processor("gfx703", GFX7, 0x25, "kabini mullins", "lds_16_banks"),
    Processor("gfx704", GFX7, 0x26, "bonaire"),
    Processor("gfx705", GFX7, 0x3B, "", "lds_16_banks"),
    Processor("gfx801", GFX8, 0x28, "carrizo", "unpacked_d16 xnack fast_fma"),
    Processor("gfx802", GFX8, 0x29, "iceland tonga", "unpacked_d16 sgpr_init_bug"),
    Processor("gfx803", GFX8, 0x2A, "fiji polaris10 polaris11 polaris12 vegam", "unpacked_d16"),
    Processor("gfx805", GFX8, 0x3C, "tongapro", "unpacked_d16 sgpr_init_bug"),
    Processor("gfx810", GFX8, 0x2B, "stoney", "lds_16_banks xnack d16_count_bug"),
    Processor("gfx900", GFX9, 0x2C, "vega10", "xnack"),
    Processor("gfx902", GFX9, 0x2D, "raven", "xnack"),
    Processor("gfx904", GFX9, 0x2E, "vega12", "xnack fma_mix"),
    Processor("gfx906", GFX9, 0x2F, "vega20", "xnack sramecc fma_mix fmac_f32 dot_products"),
    Processor("gfx909", GFX9, 0x31, "raven2", "xnack"),
    Processor("gfx90c", GFX9, 0x32, "renoir", "xnack"),
    Processor("gfx1010", GFX10, 0x33, "navi10", "xnack"),
    Processor("gfx1011", GFX10, 0x34, "navi12", "xnack dot_products"),
    Processor("gfx1012", GFX10, 0x35, "navi14", "xnack dot_products"),
    Processor("gfx1013", GFX10, 0x42, "", "xnack"),
    Processor("gfx1030", GFX10_3, 0x36, "navi21"),
    Processor("gfx1031", GFX10_3, 0x37, "navi22"),
    Processor("gfx1032", GFX10_3, 0x38, "navi23"),
    Processor("gfx1033", GFX10_3, 0x39, "vangogh"),
    Processor("gfx1034", GFX10_3, 0x3E, "navi24"),
    Processor("gfx1035", GFX10_3, 0x3D, "rembrandt"),
    Processor("gfx1036", GFX10_3, 0x45, "raphael_mendocino"),
    Processor("gfx1100", GFX11, 0x41, "navi31", "large_vgpr_file"),
    Processor("gfx1101", GFX11, 0x46, "navi32", "large_vgpr_file"),
    Processor("gfx1102", GFX11, 0x47, "navi33"),
    Processor("gfx1103", GFX11, 0x44, "phoenix phoenix2"),
    Processor("gfx1150", GFX11_5, 0x43, "strix1"),
    Processor("gfx1151", GFX11_5, 0x4A, "strix_halo", "large_vgpr_file"),
    Processor("gfx1152", GFX11_5, 0x55, "krackan1"),
    Processor("gfx1153", GFX11_5, 0x58),
    Processor("gfx1154", GFX11_5, 0x57),
    Processor("gfx1200", GFX12, 0x48, "", "large_vgpr_file"),
    Processor("gfx1201", GFX12, 0x4E, "", "large_vgpr_file"),
)
# Code for one of these runs on a whole family, so it has the family's common features and all of its hazards.
_GENERIC_PROCESSORS: Final = (
    Processor("gfx9-generic", GFX9, 0x51, "", "xnack"),
    Processor("gfx10-1-generic", GFX10, 0x52, "", "xnack"),
    Processor("gfx10-3-generic", GFX10_3, 0x53),
    Processor("gfx11-generic", GFX11, 0x54, "", "export_priority point_sample_shortcut"),
    Processor("gfx12-generic", GFX12, 0x59, "", "large_vgpr_file"),
)
ALL_PROCESSORS: Final = PROCESSORS + _GENERIC_PROCESSORS
DEFAULT_PROCESSOR: Final = "gfx1100"
_PROCESSORS_BY_NAME: Final = {
    name: processor for processor in ALL_PROCESSORS for name in [processor.name, *processor.aliases]
}


def is_generation_in_range(generation: int, range_text: str) -> bool:
    """Return True if `generation` is in `range_text`, such as `gfx9` or `gfx10-gfx11.5`."""
    first, _, last = range_text.partition("-")
    return GENERATION_NAMES.index(first) <= generation <= GENERATION_NAMES.index(last or first)


def get_triple_processor_name(triple: str) -> str:
    """Return the GPU that `triple` names, as amdgpu10.30 and amdgpu11 do, or else the default GPU."""
    architecture = triple.partition("-")[0]
    if not architecture.startswith("amdgpu") or architecture == "amdgpu":
        return DEFAULT_PROCESSOR
    major, _, minor = architecture.removeprefix("amdgpu").partition(".")
    if len(minor) == 2:
        return f"gfx{major}{minor}"
    family = f"gfx{major}-{minor}-generic" if minor else f"gfx{major}-generic"
    members = [processor.name for processor in PROCESSORS if processor.name[3:-2] == major and not minor]
    return family if family in _PROCESSORS_BY_NAME or not members else members[0]


def get_processor(name: str) -> Processor:
    processor = _PROCESSORS_BY_NAME.get(name)
    if processor is None:
        raise OptionError(
            f"unknown GPU '{name}'{format_suggestion(name, _PROCESSORS_BY_NAME)}", notes=["-mcpu=help lists the GPUs"]
        )
    return processor
