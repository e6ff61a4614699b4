"""The textures of a scene: their texels from image files or inline lists, and their sampler state."""

import io
import os
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from irlower.errors import Error, format_suggestion
from irlower.sim.scene_values import parse_boolean, parse_choice, parse_list, parse_vector, prefix_errors, require_type
from irlower.sim.semantics.arrays import Array
from irlower.support.file_io import read_input

MAX_TEXTURE_SIZE = 16384  # the hardware's limit for a width or height
MAX_LAYER_COUNT = 2048
MAX_TEXEL_COUNT = 8192 * 8192  # in all of a scene's files together
_TEXELS_PER_STRIP = 1 << 20
_MAX_LEVEL_COUNT = MAX_TEXTURE_SIZE.bit_length()

COMPARE_FUNCTIONS: dict[str, np.ufunc] = {
    "less": np.less,
    "less_equal": np.less_equal,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "greater_equal": np.greater_equal,
    "greater": np.greater,
}
_SAMPLER_CHOICES = {
    "filter": ("linear", "nearest"),
    "wrap": ("repeat", "clamp", "mirror"),
    "compare": tuple(COMPARE_FUNCTIONS),
}
_TEXTURE_KEYS = ("file", "texels", "levels", "mipmaps", *_SAMPLER_CHOICES)


@dataclass(frozen=True)
class Sampler:
    filter: str = "linear"  # also between mip levels
    wrap: str = "repeat"
    compare: str = "less_equal"  # of the reference value with the texel


@dataclass(eq=False)
class Texture:
    """Each level is indexed by layer, row, column and channel. A uint8 level is normalized to [0, 1].

    The layers are an array's elements, a cube's faces or a 3D image's slices, as the shader declares.
    """

    levels: list[Array] = field(default_factory=list)  # empty selects the scene's `texture`
    mipmaps: bool = False  # whether the levels after the last given one are generated
    sampler: Sampler = field(default_factory=Sampler)


class TextureLoader:
    """Reads one scene's image files, and enforces the limit on their total size before it decodes each."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.paths: list[str] = []
        self._texel_count = 0
        self._levels_by_paths: dict[tuple[str, ...], Array] = {}

    def load_layers(self, value: Any) -> Array:
        """Return the texels of one path, or of a list with one path for each layer."""
        names = parse_list(value, 1, MAX_LAYER_COUNT, "paths") if isinstance(value, list) else [value]
        paths = tuple(os.path.join(self.directory, require_type(str, "a path", name)) for name in names)
        if paths not in self._levels_by_paths:
            self.paths += paths
            self._levels_by_paths[paths] = self._decode_layers(paths)
        return self._levels_by_paths[paths]

    def _decode_layers(self, paths: tuple[str, ...]) -> Array:
        texels = None
        for layer, path in enumerate(paths):
            try:
                with (
                    warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
                    Image.open(io.BytesIO(read_input(path))) as image,
                ):
                    texels = self._allocate_texels(image.size, len(paths), path) if texels is None else texels
                    if texels.shape[1:3] != (image.height, image.width):
                        raise ValueError(f"{path} and {paths[0]} differ in size")
                    _copy_pixels(image, texels[layer])
            except Error as error:
                raise ValueError(f"{path}: {error.message}") from None
            except Image.DecompressionBombError:
                raise _create_limit_error(path) from None
            except OSError, SyntaxError:
                raise ValueError(f"{path} is not an image that Pillow can read") from None
        assert texels is not None
        return texels

    def _allocate_texels(self, size: tuple[int, int], layer_count: int, path: str) -> Array:
        width, height = size
        self._texel_count += width * height * layer_count
        if max(size) > MAX_TEXTURE_SIZE or self._texel_count > MAX_TEXEL_COUNT:
            raise _create_limit_error(path)
        return np.empty((layer_count, height, width, 4), np.uint8)

    def parse_texture(self, value: Any) -> Texture:
        """Parse a path, a list of paths, or a table of `_TEXTURE_KEYS`."""
        table = value if isinstance(value, dict) else {"file": value}
        if "file" in table and "texels" in table:
            raise ValueError("give either file or texels")
        texture, sampler_settings = Texture(), {}
        for key in sorted(table, key=lambda key: key == "levels"):
            with prefix_errors(key):
                if key in _SAMPLER_CHOICES:
                    sampler_settings[key] = parse_choice(table[key], _SAMPLER_CHOICES[key])
                elif key == "mipmaps":
                    texture.mipmaps = parse_boolean(table[key])
                elif key in ("file", "texels"):
                    texture.levels = [(self.load_layers if key == "file" else _parse_texels)(table[key])]
                elif key == "levels":
                    self._append_levels(texture.levels, table[key], is_inline="texels" in table)
                else:
                    raise ValueError(f"a texture has no such setting{format_suggestion(key, _TEXTURE_KEYS)}")
        texture.sampler = Sampler(**sampler_settings)
        return texture

    def _append_levels(self, levels: list[Array], value: Any, *, is_inline: bool) -> None:
        if not levels:
            raise ValueError("level 0 is missing; give it as file or texels")
        for item in parse_list(value, 0, _MAX_LEVEL_COUNT - 1, "mip levels"):
            level = _parse_texels(item) if is_inline else self.load_layers(item)
            height, width = [max(extent // 2, 1) for extent in levels[-1].shape[1:3]]
            if level.shape[1:3] != (height, width):
                raise ValueError(f"level {len(levels)} must be {width}x{height}")
            levels.append(level)


def _create_limit_error(path: str) -> ValueError:
    limits = f"{MAX_TEXTURE_SIZE} texels a side, and {MAX_TEXEL_COUNT:,} texels in a scene"
    return ValueError(f"{path} is too large; the limits are {limits}")


def _copy_pixels(image: Image.Image, texels: Array) -> None:
    """Convert in strips, because each step from Pillow to numpy copies its input."""
    row_count = _TEXELS_PER_STRIP // image.width
    for top in range(0, image.height, row_count):
        strip = image.crop((0, top, image.width, min(top + row_count, image.height)))
        texels[top : top + row_count] = np.asarray(strip.convert("RGBA"))


def _get_nesting_depth(value: Any) -> int:
    depth = 0
    while isinstance(value, list) and value:
        value, depth = value[0], depth + 1
    return depth


def _parse_texels(value: Any) -> Array:
    """Parse rows of texels, or layers of such rows. A texel is a list of one to four numbers."""
    layers = parse_list(value if _get_nesting_depth(value) > 3 else [value], 1, MAX_LAYER_COUNT, "layers")
    texels = [
        [
            [parse_vector(texel, 1, (0, 0, 0, 1)) for texel in parse_list(row, 1, MAX_TEXTURE_SIZE, "texels")]
            for row in parse_list(layer, 1, MAX_TEXTURE_SIZE, "rows")
        ]
        for layer in layers
    ]
    if len({(len(layer), len(row)) for layer in texels for row in layer}) > 1:
        raise ValueError("the rows or the layers differ in length")
    return np.array(texels, np.float64)
