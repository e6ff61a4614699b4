"""The emulator: executes assembly text on a model of a wave, and checks it against the ISA's rules."""

# Importing these modules registers their decoders.
from irlower.mc.asm_parser import AssemblyListing, parse_assembly
from irlower.sim.emulator import arithmetic, control, graphics, images, lanes, memory, scalar_loads  # noqa: F401
from irlower.sim.emulator.program import DecodedProgram
from irlower.sim.emulator.run import emulate_program

__all__ = ["AssemblyListing", "DecodedProgram", "emulate_program", "parse_assembly"]
