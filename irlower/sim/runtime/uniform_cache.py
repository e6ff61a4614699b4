"""A cache for functions of uniform values. Both sides read the same descriptors and attributes, and a loop reads
them in each iteration.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from irlower.sim.semantics.arrays import Array

_MAX_ENTRY_COUNT = 256


class UniformCache:
    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get_result[Result](self, tag: Hashable, arrays: Sequence[Array], compute: Callable[[], Result]) -> Result:
        """Return `compute()`, which must depend only on `tag` and `arrays`. It is cached if `arrays` are uniform,
        so the caller must not modify it.
        """
        if any(array.shape[-1] != 1 for array in arrays):
            return compute()
        key = tag, *[(len(array), array.tobytes()) for array in arrays]
        result: Result | None = self._results.get(key)
        if result is None:
            if len(self._results) >= _MAX_ENTRY_COUNT:
                self._results.clear()
            result = self._results[key] = compute()
        return result
