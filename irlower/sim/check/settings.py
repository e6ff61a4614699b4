"""The register settings that the assembly declares for the driver, against what the code needs."""

from collections.abc import Sequence

from irlower.mc.operands import FIRST_VGPR, VCC, format_register
from irlower.sim.emulator.decoder import DecodedInstruction
from irlower.sim.emulator.program import DecodedProgram
from irlower.sim.interpreter import FunctionAnalysis
from irlower.target import processors

# The byte address of each stage's PGM_RSRC1.
_RSRC1 = {"ps": 0xB028, "vs": 0xB128, "gs": 0xB228, "es": 0xB328, "hs": 0xB428, "ls": 0xB528, "cs": 0xB848}
_COMPUTE_RSRC2 = 0xB84C
# The fields of MODE that a wave takes from PGM_RSRC1: the key in PAL's metadata version 3, the
# first bit in MODE, the first bit in PGM_RSRC1, and the mask.
_MODE_FIELDS = {
    "FLOAT_MODE": (".float_mode", 0, 12, 0xFF),
    "DX10_CLAMP": ("", 8, 21, 1),
    "IEEE_MODE": (".ieee_mode", 9, 23, 1),
}
_SGPRS_WITH_INIT_BUG = 96


def get_setting(program: DecodedProgram, addresses: Sequence[int]) -> int | None:
    values = [program.code.settings.get(address, -1) for address in addresses]
    return next((value for value in values if value >= 0), None)


def check_settings(analysis: FunctionAnalysis, program: DecodedProgram) -> None:
    """Settings that the assembly does not declare are not checked."""
    stage = analysis.function.convention.removeprefix("amdgpu_")
    rsrc1 = get_setting(program, [_RSRC1[stage]] if stage in _RSRC1 else [])
    metadata = program.code.pal_stages.get(f".{stage}", {})
    vgpr_granule = 8 if program.target.wave_size == 32 else 4
    if rsrc1 is not None:
        _check_vgpr_count(program, ((rsrc1 & 63) + 1) * vgpr_granule)
        _check_sgpr_count(program, ((rsrc1 >> 6 & 15) + 1) * 8)
    else:
        if ".vgpr_count" in metadata:
            _check_vgpr_count(program, _round_up(metadata[".vgpr_count"], vgpr_granule))
        if ".sgpr_count" in metadata:
            _check_sgpr_count(program, _round_up(metadata[".sgpr_count"], 8))
    # In `.AMDGPU.config` a graphics stage has only the counts, and the driver adds the mode bits.
    has_mode_bits = stage == "cs" or program.code.has_pal_metadata or bool((rsrc1 or 0) >> 12)
    _check_float_mode(analysis, program, rsrc1 if has_mode_bits else None, metadata)
    _check_lds_size(analysis, program)


def _round_up(count: int, granule: int) -> int:
    return max(count + -count % granule, granule)


def _check_vgpr_count(program: DecodedProgram, allocated_count: int) -> None:
    message = f"the register settings ask for only {allocated_count} VGPRs"
    for inst in program.insts:
        if max(inst.reads | inst.writes, default=0) - FIRST_VGPR >= allocated_count:
            return program.add_violation("VGPR count", message, (inst.line,))
        if max(inst.get_role_registers("range checked"), default=0) - FIRST_VGPR >= allocated_count:
            _report_d16_count(program, inst, message)


def _report_d16_count(program: DecodedProgram, inst: DecodedInstruction, message: str) -> None:
    last = max(inst.get_role_registers("range checked"))
    program.add_violation(
        "d16 VGPR count",
        f"{message}, but this GPU counts one for each d16 component, up to {format_register(last)}, "
        "and skips the instruction",
        (inst.line,),
        f"declare {last - FIRST_VGPR + 1} VGPRs",
        is_warning=not inst.name.startswith(("image_store", "image_gather4")),
    )


def _check_sgpr_count(program: DecodedProgram, allocated_count: int) -> None:
    """Before gfx10, VCC and XNACK_MASK lie at the top of a wave's SGPRs. Later waves get all."""
    target = program.target
    if target.generation >= processors.GFX10:
        return
    if target.has_feature("sgpr_init_bug") and allocated_count != _SGPRS_WITH_INIT_BUG:
        message = f"this GPU needs every wave to ask for {_SGPRS_WITH_INIT_BUG} SGPRs, not {allocated_count}"
        return program.add_violation("SGPR count", message, (program.code.line,))
    if target.generation == processors.GFX9:
        allocated_count = _round_up(allocated_count, 16)
    uses_vcc = any({VCC, VCC + 1} & (inst.reads | inst.writes) for inst in program.insts)
    reserved = 4 if target.has_feature("xnack") else 2 * uses_vcc
    for inst in program.insts:
        highest = max((register for register in inst.reads | inst.writes if register < VCC), default=-1)
        if highest + reserved >= allocated_count:
            message = f"s{highest} is used, but the register settings ask for only {allocated_count} SGPRs"
            message += f", of which the last {reserved} are reserved" if reserved else ""
            return program.add_violation("SGPR count", message, (inst.line,))


def _check_float_mode(
    analysis: FunctionAnalysis, program: DecodedProgram, rsrc1: int | None, metadata: dict[str, int]
) -> None:
    for name, (key, mode_shift, rsrc1_shift, mask) in _MODE_FIELDS.items():
        if name != "FLOAT_MODE" and program.target.generation >= processors.GFX12:
            continue
        declared = metadata.get(key) if rsrc1 is None else rsrc1 >> rsrc1_shift & mask
        expected = analysis.mode.bits >> mode_shift & mask
        if declared is not None and declared != expected:
            message = (
                f"the register settings have {name} = {declared:#x}, "
                f"but the function's attributes ask for {expected:#x}"
            )
            program.add_violation("float mode", message, (program.code.line,))


def _check_lds_size(analysis: FunctionAnalysis, program: DecodedProgram) -> None:
    rsrc2 = get_setting(program, [_COMPUTE_RSRC2])
    if rsrc2 is None or analysis.function.convention != "amdgpu_cs":
        return
    allocated_count = (rsrc2 >> 15 & 0x1FF) * (256 if program.target.generation == processors.GFX6 else 512)
    minimum = analysis.function.attributes.get("amdgpu-lds-size", "").partition(",")[0].strip()
    if minimum.isdecimal() and allocated_count < int(minimum):
        message = f'the register settings ask for {allocated_count} bytes; "amdgpu-lds-size" is {minimum}'
        program.add_violation("LDS size", message, (program.code.line,))
