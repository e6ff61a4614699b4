"""The view of a texture through one binding: its dimension, its texel type and its chain of mip levels."""

import numpy as np

from irlower.sim.scene_textures import Texture
from irlower.sim.semantics.arrays import Array

CUBE_FACE_COUNT = 6
_ROWS_PER_STRIP = 128  # bounds the temporary arrays of mip generation

# Generated levels by the address and shape of their source, so that bindings of one file share them.
type MipCache = dict[tuple[int, tuple[int, ...], bool], Array]


def _downsample_level(level: Array, *, is_3d: bool) -> Array:
    """Return the next mip level, by a box filter. An odd extent drops its last texel."""
    factors = [2 if extent > 1 else 1 for extent in level.shape[:3]]
    factors[0] = factors[0] if is_3d else 1
    depth, height, width = [extent // factor for extent, factor in zip(level.shape, factors, strict=False)]
    result = np.empty((depth, height, width, 4), level.dtype)
    for layer in range(depth):
        for top in range(0, height, _ROWS_PER_STRIP):
            bottom = min(top + _ROWS_PER_STRIP, height)
            total = np.zeros((bottom - top, width, 4), np.promote_types(level.dtype, np.float32))
            for z, y, x in np.ndindex(*factors):
                rows = slice(top * factors[1] + y, bottom * factors[1], factors[1])
                total += level[layer * factors[0] + z, rows, x : width * factors[2] : factors[2]]
            total /= np.prod(factors)
            result[layer, top:bottom] = np.rint(total) if level.dtype == np.uint8 else total
    return result


class ImageView:
    """`dimension` and `scalar_kind` are as in `ImageInfo`. Raises ValueError if `texture` does not fit them."""

    def __init__(
        self,
        texture: Texture,
        dimension: str,
        is_arrayed: bool = False,
        scalar_kind: str = "float",
        mip_cache: MipCache | None = None,
    ) -> None:
        self.dimension = dimension
        self.is_arrayed = is_arrayed
        self.is_integer = scalar_kind != "float"
        self.sampler = texture.sampler
        self.id = 0  # dword 0 of its descriptor; 0 is the null descriptor
        self.levels = [np.ascontiguousarray(self._select_texels(level)) for level in texture.levels]
        for index, level in enumerate(self.levels):
            layer_count = max(len(self.levels[0]) >> (index if dimension == "3d" else 0), 1)
            if len(level) != layer_count:
                raise ValueError(f"level {index} has {len(level)} layers, but must have {layer_count}")
        if texture.mipmaps:
            self._generate_levels({} if mip_cache is None else mip_cache)
        if dimension == "cube" and len(self.levels[0]) == 1:  # one image serves as every face
            self.levels = [np.broadcast_to(level, (CUBE_FACE_COUNT, *level.shape[1:])) for level in self.levels]

    def _generate_levels(self, mip_cache: MipCache) -> None:
        is_3d = self.dimension == "3d"
        while max((level := self.levels[-1]).shape[0 if is_3d else 1 : 3]) > 1:
            key = (level.ctypes.data, level.shape, is_3d and len(level) > 1)
            if key not in mip_cache:
                mip_cache[key] = _downsample_level(level, is_3d=is_3d)
            self.levels.append(mip_cache[key])

    def _select_texels(self, level: Array) -> Array:
        """Return the part of `level` that the dimension uses."""
        if self.dimension == "cube":
            if len(level) > 1 and len(level) % CUBE_FACE_COUNT:
                raise ValueError(f"a cube map needs 6 layers for each cube, not {len(level)}")
            return level if self.is_arrayed else level[:CUBE_FACE_COUNT]
        level = level if self.is_arrayed or self.dimension == "3d" else level[:1]
        return level[:, :1] if self.dimension == "1d" else level

    @property
    def axis_count(self) -> int:
        """The number of coordinates that are filtered. A cube's are those within a face."""
        return {"1d": 1, "3d": 3}.get(self.dimension, 2)

    def get_extent(self, level: int) -> tuple[int, int, int]:
        """Return the layer count, height and width of `level`."""
        layer_count, height, width, _ = self.levels[level].shape
        return layer_count, height, width

    def fetch_texels(self, level: int, layers: Array, rows: Array, columns: Array) -> Array:
        """Return the texels at in-range indices, with the channels along a new last axis."""
        image = self.levels[level]
        _, height, width, _ = image.shape
        if image.strides[0]:
            rows = rows + layers * height
        else:  # one image serves as every layer
            image = image[:1]
        texels = image.reshape(-1, 4).take(rows * width + columns, axis=0)
        if texels.dtype == np.uint8:
            return texels.astype(np.float64) if self.is_integer else texels / np.float32(255)
        # The default texture is a float image, which an integer binding reads as 8-bit values.
        return np.rint(texels * 255) if self.is_integer and texels.dtype == np.float32 else texels

    def encode_values(self, values: Array) -> Array:
        """Return `values` as the dwords that the shader receives."""
        if self.is_integer:
            return values.astype(np.int64).astype(np.uint32)
        return values.astype(np.float32).view(np.uint32)
