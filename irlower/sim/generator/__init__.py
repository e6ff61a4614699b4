"""Generation of random shaders with mostly defined results."""

# Importing these modules registers their statement generators.
from irlower.sim.generator import arithmetic, control, graphics, memory
from irlower.sim.generator.builder import FEATURES
from irlower.sim.generator.shader import generate_shader

__all__ = ["FEATURES", "arithmetic", "control", "generate_shader", "graphics", "memory"]
