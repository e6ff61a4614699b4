"""Inferring from assembly text the GPU, operating system and wave size that it was written for."""

import re

from irlower.errors import OptionError
from irlower.mc.asm_parser import AssemblyListing, FunctionAssembly
from irlower.mc.code_object import ANY_OS
from irlower.mc.instruction_parser import Instruction
from irlower.options import Options
from irlower.target import processors
from irlower.target.subtarget import Target, get_function_target

# irlower writes this comment after each function.
_TARGET_COMMENT = re.compile(r"\s*;\s*Target:\s*(?P<gpu>[\w-]+),\s*wave(?P<wave_size>32|64)(?:,\s*(?P<os>\w+))?")
_VGPR_COUNT_COMMENT = re.compile(r"\s*;\s*NumVGPRsForWavesPerEU:\s*(\d{1,9})\s*$")
_VGPR_BLOCKS_COMMENT = re.compile(r"\s*;\s*VGPRBlocks:\s*(\d{1,9})\s*$")
_VGPRS_PER_BLOCK = {32: 8, 64: 4}  # by wave size

type _LineMatch = tuple[int, re.Match[str]]


def infer_options(listing: AssemblyListing, name: str, attributes: dict[str, str], options: Options) -> Options:
    """Fill in the `mcpu`, `mtriple` and wave size that `options` omits and the assembly shows."""
    code = listing.functions[name]
    line_numbers = range(code.line, code.end_line)  # with the comments after the function
    comment = _find_line(listing, line_numbers, _TARGET_COMMENT)
    declaration = comment or listing.target_directive
    # In llc, a function's "target-cpu" overrides the GPU that the directive names.
    attribute_gpu = attributes.get("target-cpu", "")
    if declaration:
        options = options._replace(mtriple=options.mtriple or _get_triple(declaration))
        if not options.mcpu and (comment or not attribute_gpu):
            options = options._replace(mcpu=_get_gpu(listing, declaration))
    if "wavefrontsize" in options.mattr:
        return options
    wave_size = (
        int(comment[1]["wave_size"])
        if comment
        else _infer_wave_size_from_masks(code) or _infer_wave_size_from_vgpr_blocks(listing, line_numbers)
    )
    gpu = options.mcpu or attribute_gpu or processors.DEFAULT_PROCESSOR
    if wave_size and "wave32" in processors.get_processor(gpu).features:
        return options._replace(mattr=f"{options.mattr},+wavefrontsize{wave_size}".lstrip(","))
    return options


def infer_target(listing: AssemblyListing, name: str, options: Options) -> Target:
    """Return the target of the function `name`, for which there is no IR."""
    options = infer_options(listing, name, {}, options)
    return get_function_target({}, "", options.mcpu, options.mtriple, options.mattr)


def _find_line(listing: AssemblyListing, line_numbers: range, pattern: re.Pattern[str]) -> _LineMatch | None:
    for number in line_numbers:
        if match := pattern.match(listing.lines[number - 1]):
            return number, match
    return None


def _get_triple(declaration: _LineMatch) -> str:
    os_name = declaration[1]["os"]
    if os_name == ANY_OS:
        return ""
    return f"amdgcn--{os_name}" if os_name else "amdgcn"


def _get_gpu(listing: AssemblyListing, declaration: _LineMatch) -> str:
    line_number, match = declaration
    try:
        return processors.get_processor(match["gpu"]).name
    except OptionError:
        message = f"the assembly is for {match['gpu']}, which the simulator does not model"
        raise listing.make_error(message, line_number) from None


def _get_lane_mask_size(instruction: Instruction) -> int:
    """The bits of the lane mask that a VALU instruction names, or 0 if it names none."""
    name, operands = instruction.mnemonic, instruction.operands
    if name.startswith("v_dual_"):
        return 32
    if name.startswith("v_cmp_") and len(operands) == 3:
        return 32 * len(operands[0].registers)
    if name.startswith("v_cndmask_") and len(operands) == 4:
        return 32 * len(operands[3].registers)
    if name.startswith("v_") and ("_co_" in name or "div_scale" in name) and len(operands) > 3:
        return 32 * len(operands[1].registers)
    return 0


def _infer_wave_size_from_masks(code: FunctionAssembly) -> int:
    """Return 0 if no instruction names a lane mask. Wave64 code may name a half of EXEC."""
    instructions = [instruction for statement in code.statements for instruction in statement.instructions]
    for size in map(_get_lane_mask_size, instructions):
        if size in _VGPRS_PER_BLOCK:
            return size
    names = {operand.text for instruction in instructions for operand in instruction.operands}
    return 64 if names & {"exec", "exec_hi"} else 32 if "exec_lo" in names else 0


def _infer_wave_size_from_vgpr_blocks(listing: AssemblyListing, line_numbers: range) -> int:
    """llc's comments give the VGPRs as a count and in blocks, whose size depends on the wave's."""
    count = _find_line(listing, line_numbers, _VGPR_COUNT_COMMENT)
    blocks = _find_line(listing, line_numbers, _VGPR_BLOCKS_COMMENT)
    if not count or not blocks:
        return 0
    sizes = [
        wave_size
        for wave_size, granule in _VGPRS_PER_BLOCK.items()
        if (int(count[1][1]) - 1) // granule == int(blocks[1][1])
    ]
    return sizes[0] if len(sizes) == 1 else 0
