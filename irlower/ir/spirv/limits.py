"""The limits that keep the reader's time and memory bounded. docs/spirv.md lists them."""

from typing import Final

MAX_MODULE_BYTES: Final = 16 << 20
MAX_ID_BOUND: Final = 4_194_303  # the specification's universal limit
MAX_NESTING_DEPTH: Final = 64  # of types, and of loops and calls together
MAX_SCALAR_COUNT: Final = 65_536  # in one value or variable
MAX_INLINED_INSTRUCTIONS: Final = 200_000  # SPIR-V instructions
MAX_IR_INSTRUCTIONS: Final = 300_000
MAX_COPIED_SCALARS: Final = 10_000_000  # by composite operations, stores and branches together
