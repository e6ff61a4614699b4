"""Data layout of the LDS parameter loads and direct loads."""

from collections.abc import Sequence

import numpy as np

from irlower.sim.runtime.memory import Memory
from irlower.sim.semantics.arrays import MASK_32, Array, sign_extend, truncate_bits

# Maps v_interp_mov's operand, in encoding order, to an index into (P0, P10, P20).
MOVE_SELECTORS = {"p10": 1, "p20": 2, "p0": 0}


def distribute_to_quad_lanes(parameters: Sequence[Array]) -> Array:
    """Return P0, P10, P20 and zero in lanes 0 to 3 of each quad, as a parameter load does."""
    loaded = np.zeros_like(parameters[0])
    for lane, parameter in enumerate(parameters):
        loaded[:, lane::4] = parameter[:, lane::4]
    return loaded


def load_lds_direct(memory: Memory, m0: Array) -> tuple[Array, Array]:
    """Return the bits and unknown bits of a direct load. `m0` holds the address and the data type."""
    (word,), (unknown,) = memory.load_bytes(memory.environment.get_lds_address(m0 & 0xFFFF), 4)
    kind = m0 >> 16 & 7
    by_kind = {0: word & 0xFF, 1: word & 0xFFFF, 2: word, 4: sign_extend(word, 8), 5: sign_extend(word, 16)}
    bits = truncate_bits(np.select([kind == code for code in by_kind], list(by_kind.values())), 32)
    is_defined = np.isin(kind, list(by_kind)) & (m0 & 3 == 0) & (unknown == 0)
    return bits, ~is_defined * np.uint32(MASK_32)
