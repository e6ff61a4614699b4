"""The semantics of the selection graph's operations, against which rules are proved.

They follow LLVM's LangRef, with the tolerances that docs/checking.md lists, and are separate from
the instructions' semantics. The exception is `intrinsics.py`.
"""

from irlower.sim.semantics.graph import floating, integer, intrinsics, lanes
from irlower.sim.semantics.graph.values import Context, GraphValue, evaluate_operation

__all__ = ["Context", "GraphValue", "evaluate_operation", "floating", "integer", "intrinsics", "lanes"]
