"""The semantics of the arithmetic instructions, one definition per instruction.

The emulator executes these definitions. The IR interpreter uses them only for the `llvm.amdgcn`
intrinsics that are defined as one instruction.
"""

from irlower.sim.semantics import float_instructions, integer_instructions, scalar_instructions
from irlower.sim.semantics.definitions import SEMANTICS, InstructionSemantics, ModeRegister, OperandType

__all__ = [
    "SEMANTICS",
    "InstructionSemantics",
    "ModeRegister",
    "OperandType",
    "float_instructions",
    "integer_instructions",
    "scalar_instructions",
]
