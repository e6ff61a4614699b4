"""The execution modes and decorations that restrict float arithmetic."""

from typing import Final

from irlower.ir import module, types
from irlower.ir.spirv import grammar as spv
from irlower.ir.spirv.binary import Decorations, Instruction
from irlower.ir.spirv.context import Context
from irlower.ir.spirv.errors import SpirvError, get_name
from irlower.ir.spirv.float_builder import IGNORES_SPECIAL_VALUES

_FAST_MATH_FLAGS: Final = {
    spv.FPFastMathModeNotNaN: module.NNAN,
    spv.FPFastMathModeNotInf: module.NINF,
    spv.FPFastMathModeNSZ: module.NSZ,
    spv.FPFastMathModeAllowRecip: module.ARCP,
    spv.FPFastMathModeFast: module.FAST,
    spv.FPFastMathModeAllowContract: module.CONTRACT,
    spv.FPFastMathModeAllowReassoc: module.REASSOC,
    spv.FPFastMathModeAllowTransform: module.AFN,
}
# These set state outside the shader, or ask for what the generated code always does.
_MODES_WITHOUT_CODE: Final = frozenset(
    [
        spv.ExecutionModeOriginUpperLeft,
        spv.ExecutionModeEarlyFragmentTests,
        spv.ExecutionModeEarlyAndLateFragmentTestsAMD,
        spv.ExecutionModeEarlyAndLateFragmentTestsEXT,
        spv.ExecutionModePostDepthCoverage,
        spv.ExecutionModeDepthReplacing,
        spv.ExecutionModeDepthGreater,
        spv.ExecutionModeDepthLess,
        spv.ExecutionModeDepthUnchanged,
        spv.ExecutionModeStencilRefReplacingEXT,
        *range(spv.ExecutionModeStencilRefUnchangedFrontAMD, spv.ExecutionModeStencilRefLessBackAMD + 1),
        spv.ExecutionModeRoundingModeRTE,
        spv.ExecutionModeSubgroupUniformControlFlowKHR,
        spv.ExecutionModeMaximallyReconvergesKHR,
        spv.ExecutionModeQuadDerivativesKHR,
        spv.ExecutionModeRequireFullQuadsKHR,
        spv.ExecutionModeArithmeticPoisonKHR,
    ]
)
_PRESERVED: Final = "ieee,ieee"
_FLUSHED: Final = "preserve-sign,preserve-sign"


def _convert_fast_math_mask(mask: int) -> int:
    flags = 0
    for bit, flag in _FAST_MATH_FLAGS.items():
        flags |= flag if mask & bit else 0
    return flags


def restrict_permissions(permissions: list[int], decorations: Decorations) -> list[int]:
    """`FloatBuilder.permissions` for an instruction with these decorations."""
    if spv.DecorationNoContraction in decorations:
        return [0, 0, 0]
    if spv.DecorationFPFastMathMode in decorations:
        return [_convert_fast_math_mask(decorations[spv.DecorationFPFastMathMode][0])] * 3
    return permissions


def apply_execution_modes(context: Context, modes: list[Instruction]) -> dict[str, str]:
    """Set the default permissions, and return the function attributes for denormals."""
    permissions = context.floats.permissions
    denormals: dict[str, str] = {}
    for instruction in modes:
        context.module.current_instruction = instruction
        words, mode = instruction.words, instruction.words[2]
        if mode == spv.ExecutionModeSignedZeroInfNanPreserve:
            permissions[words[3] >> 5] &= ~IGNORES_SPECIAL_VALUES
        elif mode == spv.ExecutionModeFPFastMathDefault:
            scalar = context.get_type(words[3]).scalar
            if scalar.kind == types.FLOAT:
                permissions[scalar.bits >> 5] = _convert_fast_math_mask(context.get_constant_bits(words[4]))
        elif mode == spv.ExecutionModeDenormPreserve or mode == spv.ExecutionModeDenormFlushToZero:
            key = "denormal-fp-math-f32" if words[3] == 32 else "denormal-fp-math"
            setting = _PRESERVED if mode == spv.ExecutionModeDenormPreserve else _FLUSHED
            if denormals.setdefault(key, setting) != setting:
                raise SpirvError("16-bit and 64-bit floats must have the same denormal mode")
            if setting == _FLUSHED:  # x * 1.0 must then flush x
                permissions[words[3] >> 5] &= ~module.NNAN
        elif mode not in _MODES_WITHOUT_CODE:
            raise SpirvError(f"the execution mode {get_name('ExecutionMode', mode)} is not supported")
    attributes = {"denormal-fp-math": _PRESERVED, "denormal-fp-math-f32": _FLUSHED} | denormals
    context.floats.preserves_f32_denormals = attributes["denormal-fp-math-f32"] == _PRESERVED
    return attributes
