"""The hardware register values that a driver must set before it runs a shader."""

from typing import Final, final

from irlower.mir.function import Function
from irlower.target import processors
from irlower.target.subtarget import Target

# Byte addresses. The last two are pseudo registers, in which LLVM reports spill counts.
REGISTER_ADDRESSES: Final = {
    "SPI_SHADER_PGM_RSRC1_PS": 0xB028,
    "SPI_SHADER_PGM_RSRC2_PS": 0xB02C,
    "SPI_SHADER_PGM_RSRC1_VS": 0xB128,
    "SPI_SHADER_PGM_RSRC2_VS": 0xB12C,
    "SPI_SHADER_PGM_RSRC1_GS": 0xB228,
    "SPI_SHADER_PGM_RSRC2_GS": 0xB22C,
    "SPI_SHADER_PGM_RSRC1_ES": 0xB328,
    "SPI_SHADER_PGM_RSRC2_ES": 0xB32C,
    "SPI_SHADER_PGM_RSRC1_HS": 0xB428,
    "SPI_SHADER_PGM_RSRC2_HS": 0xB42C,
    "SPI_SHADER_PGM_RSRC1_LS": 0xB528,
    "SPI_SHADER_PGM_RSRC2_LS": 0xB52C,
    "COMPUTE_DISPATCH_INITIATOR": 0xB800,
    "COMPUTE_PGM_RSRC1": 0xB848,
    "COMPUTE_PGM_RSRC2": 0xB84C,
    "COMPUTE_TMPRING_SIZE": 0xB860,
    "SPI_PS_INPUT_ENA": 0x286CC,
    "SPI_PS_INPUT_ADDR": 0x286D0,
    "SPI_PS_IN_CONTROL": 0x286D8,
    "SPI_TMPRING_SIZE": 0x286E8,
    "VGT_SHADER_STAGES_EN": 0x28B54,
    "SPILLED_SGPRS": 4,
    "SPILLED_VGPRS": 8,
}


@final
class HardwareStage:
    """The register names of one hardware stage, and the bit positions of its flags.

    ES and LS have no flags: from gfx9 they are part of GS and HS.
    """

    def __init__(self, name: str, ordered_bit: int = 0, wave32_register: str = "", wave32_bit: int = 0) -> None:
        self.name = name
        self.is_compute = name == "cs"
        pattern = "COMPUTE_PGM_RSRC{}" if self.is_compute else "SPI_SHADER_PGM_RSRC{}_" + name.upper()
        self.rsrc1 = pattern.format(1)
        self.rsrc2 = pattern.format(2)
        self.ordered_bit = ordered_bit  # MEM_ORDERED, from gfx10: loads and samples return in order
        self.wave32_register = wave32_register
        self.wave32_bit = wave32_bit


STAGES: Final = {
    "amdgpu_ps": HardwareStage("ps", 25, "SPI_PS_IN_CONTROL", 15),
    "amdgpu_vs": HardwareStage("vs", 27, "VGT_SHADER_STAGES_EN", 23),
    "amdgpu_gs": HardwareStage("gs", 25, "VGT_SHADER_STAGES_EN", 22),
    "amdgpu_hs": HardwareStage("hs", 24, "VGT_SHADER_STAGES_EN", 21),
    "amdgpu_es": HardwareStage("es"),
    "amdgpu_ls": HardwareStage("ls"),
    "amdgpu_cs": HardwareStage("cs", 30, "COMPUTE_DISPATCH_INITIATOR", 15),
}
_SGPRS_WITH_INIT_BUG: Final = 96
_DX10_CLAMP: Final = 1 << 21  # the clamp modifier turns NaN into 0
_IEEE_MODE: Final = 1 << 23
# WGP_MODE: a workgroup may span both compute units of a workgroup processor.
_WGP_MODES: Final = {"gs": 1 << 27, "hs": 1 << 26, "cs": 1 << 29}
_FORWARD_PROGRESS: Final = 1 << 31
_WORKGROUP_IDS: Final = 0b111 << 7


def _count_granules(amount: int, granule: int) -> int:
    return (amount + granule - 1) // granule


def get_total_vgprs(function: Function) -> int:
    """Return the VGPR count, including the inputs, which the hardware writes even if they are unused."""
    return max(function.info.vgpr_count, function.info.input_vgprs)


def get_total_sgprs(function: Function) -> int:
    """Return the numbered SGPRs plus the special ones at the top of the wave's allocation.

    Those are VCC and, below it, XNACK_MASK. FLAT_SCRATCH is not counted, because the GPUs that
    allocate it there access scratch through a buffer descriptor.
    """
    target = function.target
    if target.has_feature("sgpr_init_bug"):
        return _SGPRS_WITH_INIT_BUG
    special_count = 2 if function.info.uses_vcc else 0
    if target.generation < processors.GFX10 and target.has_feature("xnack"):
        special_count = 4
    return max(function.info.sgpr_count, function.info.user_sgprs) + special_count


def get_vgpr_blocks(function: Function) -> int:
    """Return the VGPR count field: the number of allocation granules minus 1."""
    granule = 8 if function.target.wave_size == 32 else 4
    return _count_granules(max(get_total_vgprs(function), 1), granule) - 1


def get_sgpr_blocks(function: Function) -> int:
    if function.target.generation >= processors.GFX10:  # every wave gets all the SGPRs
        return 0
    return _count_granules(max(get_total_sgprs(function), 1), 8) - 1


def get_occupancy(function: Function) -> int:
    """Return the number of waves per SIMD that the register usage of `function` allows."""
    return function.target.get_occupancy(get_total_vgprs(function), get_total_sgprs(function))


def _get_lds_granule(target: Target) -> int:
    return 256 if target.generation == processors.GFX6 else 512


def _get_lds_blocks(function: Function) -> int:
    return _count_granules(function.info.lds_size, _get_lds_granule(function.target))


def get_allocated_lds_size(function: Function) -> int:
    return _get_lds_blocks(function) * _get_lds_granule(function.target)


def _get_scratch_blocks(function: Function) -> int:
    target = function.target
    granule = 256 if target.generation >= processors.GFX11 else 1024
    return _count_granules(function.frame.scratch_size * target.wave_size, granule)


def _encode_register_counts(function: Function) -> int:
    return get_vgpr_blocks(function) | get_sgpr_blocks(function) << 6


def encode_rsrc1(function: Function, stage: HardwareStage) -> int:
    """Return PGM_RSRC1, including its mode bits."""
    target = function.target
    bits = _encode_register_counts(function) | function.info.float_mode << 12
    if target.has_feature("ieee_mode_bit"):
        bits |= 0 if function.info.clamp_preserves_nan else _DX10_CLAMP
        bits |= _IEEE_MODE if function.info.ieee_mode else 0
    if target.generation >= processors.GFX10:
        bits |= 1 << stage.ordered_bit if stage.ordered_bit else 0
        bits |= _FORWARD_PROGRESS if stage.is_compute else 0
        if stage.name in _WGP_MODES and not target.has_feature("cu_mode"):
            bits |= _WGP_MODES[stage.name]
    return bits


def encode_compute_rsrc2(function: Function) -> int:
    target = function.target
    bits = (1 if function.frame.scratch_size else 0) | _count_hidden_sgprs(target) << 1
    if target.generation >= processors.GFX12:  # workgroup ids are in trap registers and use no SGPR
        bits |= _WORKGROUP_IDS
    return bits | _get_lds_blocks(function) << 15


def _count_hidden_sgprs(target: Target) -> int:
    """USER_SGPR counts only the SGPRs that the compiler adds; the driver adds its own arguments."""
    return 2 if target.os == "mesa3d" else 0


def encode_pixel_rsrc2(function: Function) -> int:
    """Encode EXTRA_LDS_SIZE, the LDS used in addition to the parameters. gfx11 doubles the granule."""
    blocks = _get_lds_blocks(function)
    return (_count_granules(blocks, 2) if function.target.generation >= processors.GFX11 else blocks) << 8


def get_config_registers(function: Function) -> dict[str, int]:
    """Return the contents of `.AMDGPU.config`, in order. For graphics stages the driver adds the mode bits."""
    stage = STAGES[function.convention]
    scratch = _get_scratch_blocks(function) << 12
    if stage.is_compute:
        registers = {
            stage.rsrc1: encode_rsrc1(function, stage),
            stage.rsrc2: encode_compute_rsrc2(function),
            "COMPUTE_TMPRING_SIZE": scratch,
        }
    else:
        registers = {stage.rsrc1: _encode_register_counts(function), "SPI_TMPRING_SIZE": scratch}
    if stage.name == "ps":
        registers[stage.rsrc2] = encode_pixel_rsrc2(function)
        registers["SPI_PS_INPUT_ENA"] = function.info.input_ena
        registers["SPI_PS_INPUT_ADDR"] = function.info.input_addr
    registers["SPILLED_SGPRS"] = function.frame.spilled_sgprs
    registers["SPILLED_VGPRS"] = function.frame.spilled_vgprs
    return registers


def register_settings(function: Function) -> dict[str, int]:
    """Return the registers of `.AMDGPU.config`, plus unencoded values such as `VGPRS` and `WAVE_SIZE`."""
    return get_config_registers(function) | {
        "WAVE_SIZE": function.target.wave_size,
        "VGPRS": get_total_vgprs(function),
        "SGPRS": get_total_sgprs(function),
        "FLOAT_MODE": function.info.float_mode,
        "IEEE_MODE": int(function.info.ieee_mode),
        "SCRATCH_BYTES": function.frame.scratch_size,
        "LDS_BYTES": function.info.lds_size,
    }
