"""Replaces constrained float intrinsics by the ordinary operations, where the two cannot differ.

A shader starts in round-to-nearest with no trap enabled, and everything that reads or changes the float
environment is rejected. So exceptions are unobservable, and the dynamic rounding mode is round-to-nearest.
"""

from typing import Final

from irlower.ir.module import Module, Value

PREFIX: Final = "llvm.experimental.constrained."
_INSTRUCTIONS: Final = "fadd fsub fmul fdiv frem fptosi fptoui sitofp uitofp fptrunc fpext".split()
_DIRECTED_ROUNDING_MODES: Final = ("round.upward", "round.downward", "round.towardzero", "round.tonearestaway")


def replace_constrained_intrinsics(module: Module) -> None:
    for function in module.functions:
        for block in function.blocks:
            for value in block.values:
                if value.op.startswith(PREFIX):
                    _replace_intrinsic(value)


def _replace_intrinsic(value: Value) -> None:
    strings = [arg.details.text for arg in value.args if arg.op == "metadata"]
    if any(text in _DIRECTED_ROUNDING_MODES for text in strings):
        return  # lowering reports it
    overloaded_name = value.op.removeprefix(PREFIX)
    name = overloaded_name.partition(".")[0]
    if name == "fcmp" or name == "fcmps":  # they differ only in which NaNs raise an exception
        value.op = "fcmp." + strings[0]
    else:
        value.op = name if name in _INSTRUCTIONS else "llvm." + overloaded_name
    value.args = [arg for arg in value.args if arg.op != "metadata"]
