"""Float bit patterns of 16, 32 and 64 bits, for constant folding in the IR builder and the graph."""

import struct
from typing import Final

_FORMATS: Final = {16: "<e", 32: "<f", 64: "<d"}
_SMALLEST_NORMAL: Final = {16: 2.0**-14, 32: 2.0**-126, 64: 2.0**-1022}
_LARGEST: Final = {16: 65504.0, 32: 3.4028234663852886e38, 64: 1.7976931348623157e308}


def decode_float(bits: int, width: int) -> float:
    number: float = struct.unpack(_FORMATS[width], bits.to_bytes(width // 8, "little"))[0]
    return number


def encode_float(number: float, width: int) -> int:
    return int.from_bytes(struct.pack(_FORMATS[width], number), "little")


def is_foldable(number: float, width: int) -> bool:
    """Denormals, infinities and NaNs are not folded, since the result depends on the hardware's mode."""
    return number == 0.0 or _SMALLEST_NORMAL[width] <= abs(number) <= _LARGEST[width]
