"""A compiler back end for AMD GPU pixel shaders."""

from irlower.errors import Error
from irlower.version import VERSION as __version__

# Lazy, so that the build can run the rule compiler without llvmlite.
lazy from irlower.api import CompiledFunction, Result, compile
lazy from irlower.notebook import check_rules, explain_source

__all__ = ["CompiledFunction", "Error", "Result", "__version__", "check_rules", "compile", "explain_source"]
