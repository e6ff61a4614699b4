"""From an instruction to its handler, for everything but control flow."""

from typing import Final

from irlower.ir.spirv import (
    amd_extensions,
    atomics,
    composites,
    declarations,
    float_ops,
    glsl_std,
    grammar as spv,
    images,
    integer_ops,
    memory,
    sampling,
    subgroups,
)
from irlower.ir.spirv.binary import NO_DECORATIONS, Instruction
from irlower.ir.spirv.context import Context, Handler
from irlower.ir.spirv.descriptors import mark_non_uniform
from irlower.ir.spirv.errors import SpirvError, get_name
from irlower.ir.spirv.float_controls import restrict_permissions
from irlower.ir.spirv.limits import MAX_IR_INSTRUCTIONS

_INSTRUCTION_SETS: Final = {"GLSL.std.450": glsl_std.HANDLERS} | amd_extensions.INSTRUCTION_SETS
_PURE_HANDLERS: Final = composites.HANDLERS | integer_ops.HANDLERS | float_ops.HANDLERS


def _lower_extended_instruction(context: Context, words: list[int]) -> None:
    set_name = context.module.instruction_sets.get(words[3], f"%{words[3]}")
    handlers = _INSTRUCTION_SETS.get(set_name)
    if handlers is None or words[4] not in handlers:
        raise SpirvError(f"instruction {words[4]} of the set {set_name!r} is not supported")
    handlers[words[4]](context, words)


def _lower_spec_constant_op(context: Context, words: list[int]) -> None:
    """Its operands are constants by now, so the builder folds the ordinary instruction."""
    if words[3] not in _PURE_HANDLERS:
        raise SpirvError(f"{get_name('Op', words[3])} is not supported in a constant")
    _PURE_HANDLERS[words[3]](context, [words[3], words[1], words[2], *words[4:]])


GLOBAL_HANDLERS: Final[dict[int, Handler]] = {
    **declarations.HANDLERS,
    **composites.CONSTANT_HANDLERS,
    spv.OpSpecConstantOp: _lower_spec_constant_op,
    spv.OpVariable: memory.HANDLERS[spv.OpVariable],
}
FUNCTION_HANDLERS: Final[dict[int, Handler]] = {
    **_PURE_HANDLERS,
    **memory.HANDLERS,
    **images.HANDLERS,
    **sampling.HANDLERS,
    **atomics.HANDLERS,
    **subgroups.HANDLERS,
    spv.OpUndef: declarations.HANDLERS[spv.OpUndef],
    spv.OpPoisonKHR: declarations.HANDLERS[spv.OpPoisonKHR],
    spv.OpExtInst: _lower_extended_instruction,
    spv.OpReadClockKHR: amd_extensions.lower_clock,
}


def start_instruction(context: Context, instruction: Instruction) -> None:
    """Make it the location of errors and of new IR. Without a line, it keeps the previous one."""
    context.module.current_instruction = instruction
    if instruction.location is not None:
        context.builder.location = instruction.location
    if len(context.builder.defining_blocks) > MAX_IR_INSTRUCTIONS:
        raise SpirvError(f"the shader needs more than {MAX_IR_INSTRUCTIONS:,} IR instructions, which is the limit")


def lower_instruction(context: Context, instruction: Instruction, handlers: dict[int, Handler]) -> None:
    start_instruction(context, instruction)
    words = instruction.words
    handler = handlers.get(words[0])
    if handler is None:
        is_misplaced = words[0] in GLOBAL_HANDLERS or words[0] in FUNCTION_HANDLERS
        raise SpirvError(f"the instruction is not {'allowed here' if is_misplaced else 'supported'}")
    has_result = words[0] in spv.OPCODES_WITH_RESULT_TYPE
    decorations = context.module.decorations.get(words[2]) if has_result else None
    if decorations is None:
        handler(context, words)
        return
    permissions = context.floats.permissions
    context.decorations = decorations
    context.floats.permissions = restrict_permissions(permissions, decorations)
    handler(context, words)
    context.decorations, context.floats.permissions = NO_DECORATIONS, permissions
    if spv.DecorationNonUniform in decorations and words[2] in context.definitions:
        mark_non_uniform(context, context.definitions[words[2]])
