"""The element formats of typed buffer instructions, which override the descriptor's format."""

from functools import cache
from typing import Final, NamedTuple

from irlower.target import processors

DEFAULT_FORMAT: Final = 1  # omitted in assembly
MAX_FORMAT: Final = 127

_INTEGER_NUM_FORMATS: Final = "UNORM SNORM USCALED SSCALED UINT SINT"
_ALL_NUM_FORMATS: Final = _INTEGER_NUM_FORMATS + " FLOAT"
_DWORD_NUM_FORMATS: Final = "UINT SINT FLOAT"
# (data format, its numeric formats on gfx10, those on gfx11 if they are a subset).
_DATA_FORMATS: Final = (
    ("8", _INTEGER_NUM_FORMATS, ""),
    ("16", _ALL_NUM_FORMATS, ""),
    ("8_8", _INTEGER_NUM_FORMATS, ""),
    ("32", _DWORD_NUM_FORMATS, ""),
    ("16_16", _ALL_NUM_FORMATS, ""),
    ("10_11_11", _ALL_NUM_FORMATS, "FLOAT"),
    ("11_11_10", _ALL_NUM_FORMATS, "FLOAT"),
    ("10_10_10_2", _INTEGER_NUM_FORMATS, "UNORM SNORM UINT SINT"),
    ("2_10_10_10", _INTEGER_NUM_FORMATS, ""),
    ("8_8_8_8", _INTEGER_NUM_FORMATS, ""),
    ("32_32", _DWORD_NUM_FORMATS, ""),
    ("16_16_16_16", _ALL_NUM_FORMATS, ""),
    ("32_32_32", _DWORD_NUM_FORMATS, ""),
    ("32_32_32_32", _DWORD_NUM_FORMATS, ""),
)


class BufferFormat(NamedTuple):
    data_format: str  # such as `16_16`
    num_format: str  # such as `UNORM`
    text: str  # the value of `format:` in assembly


@cache
def get_buffer_formats(generation: int) -> list[BufferFormat]:
    """Return the formats indexed by encoding. From gfx10 the encoding enumerates the valid pairs."""
    if generation < processors.GFX10:
        return _build_legacy_formats(generation)
    formats = [BufferFormat("", "", "[BUF_FMT_INVALID]")]
    for data_format, num_formats, gfx11_num_formats in _DATA_FORMATS:
        for num_format in (
            gfx11_num_formats if gfx11_num_formats and generation >= processors.GFX11 else num_formats
        ).split():
            formats.append(BufferFormat(data_format, num_format, f"[BUF_FMT_{data_format}_{num_format}]"))
    return formats + [BufferFormat("", "", str(encoding)) for encoding in range(len(formats), MAX_FORMAT + 1)]


def _build_legacy_formats(generation: int) -> list[BufferFormat]:
    """Bits 3:0 are the data format and 6:4 the numeric format. Assembly omits `8` and `UNORM`."""
    num_format_6 = "SNORM_OGL" if generation < processors.GFX8 else "RESERVED_6"
    formats = []
    for num_format in [*_INTEGER_NUM_FORMATS.split(), num_format_6, "FLOAT"]:
        for data_format in ["INVALID", *[entry[0] for entry in _DATA_FORMATS], "RESERVED_15"]:
            symbols = [f"BUF_DATA_FORMAT_{data_format}"] * (data_format != "8")
            symbols += [f"BUF_NUM_FORMAT_{num_format}"] * (num_format != "UNORM")
            formats.append(BufferFormat(data_format, num_format, f"[{','.join(symbols)}]"))
    return formats
