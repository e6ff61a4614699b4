"""The IR interpreter: executes unoptimized IR on all lanes of a batch of waves."""

# Importing these modules registers their handlers.
from irlower.sim.interpreter import access, floating, graphics, images, instructions, integer, lanes, moves  # noqa: F401
from irlower.sim.interpreter.function_analysis import FunctionAnalysis
from irlower.sim.interpreter.nondeterminism import NondeterministicChoices
from irlower.sim.interpreter.run import interpret_function

__all__ = ["FunctionAnalysis", "NondeterministicChoices", "interpret_function"]
