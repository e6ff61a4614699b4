"""The base of the LLVM IR and SPIR-V environments: image descriptors, and texels as memory."""

import numpy as np

from irlower.ir.module import Value
from irlower.sim.draw.image_view import ImageView
from irlower.sim.errors import NotModeledError
from irlower.sim.runtime.environment import Address, ShaderEnvironment
from irlower.sim.runtime.value_pools import InputKind, make_pools
from irlower.sim.scene import Scene
from irlower.sim.semantics.arrays import Array, make_constant
from irlower.target import processors
from irlower.target.subtarget import Target

# Image loads, stores and atomics go through the simulated memory. Below `_TEXEL_KEY_TAG`, a texel's key
# is a flat index into this shape: view id, level, layer, row, column and byte.
_TEXEL_KEY_SHAPE = (1 << 13, 1 << 4, 1 << 11, 1 << 14, 1 << 14, 1 << 4)
_TEXEL_KEY_BITS = 60
_TEXEL_KEY_TAG = 2
NULL_TEXEL_KEY = _TEXEL_KEY_TAG << _TEXEL_KEY_BITS
_ZERO = make_constant(0)


class SceneEnvironment(ShaderEnvironment):
    def __init__(self, target: Target, scene: Scene) -> None:
        super().__init__(target, 0, np.zeros(1, np.int64), make_pools(0, [], []))
        self.scene = scene
        self.views: dict[int, ImageView] = {}  # by id

    def get_argument_dwords(self, argument: Value) -> list[int] | None:
        """Return the value that the driver passes in `argument`, or None if it passes none."""
        raise NotImplementedError

    def add_view(self, view: ImageView) -> list[int]:
        """Register `view`, and return its descriptor.

        Mesa reads an image's size from its descriptor, and takes 0 in dword 1 for a null one.
        Sizes are stored less 1. The fields that are 0 give one level, one layer and one sample.
        """
        view.id = len(self.views) + 1
        if view.id >= _TEXEL_KEY_SHAPE[0]:
            raise NotModeledError(f"a scene can bind at most {_TEXEL_KEY_SHAPE[0] - 1} images")
        self.views[view.id] = view
        _, height, width = [extent - 1 for extent in view.get_extent(0)]
        if self.target.generation < processors.GFX10:
            return [view.id, 1, height << 14 | width, 0, 0, 0, 0, 0]
        return [view.id, (width & 3) << 30 | 1, height << 14 | width >> 2, 0, 0, 0, 0, 0]

    def locate_texel(
        self, view: ImageView, column: Array, row: Array, layer: Array = _ZERO, level: Array = _ZERO
    ) -> Address:
        """Return the address of a texel. One that is out of range belongs to the null view, which reads as zero."""
        level, *indices = np.broadcast_arrays(*[part.astype(np.intp) for part in (level, layer, row, column)])
        extents = np.array([*map(view.get_extent, range(len(view.levels))), (0, 0, 0)])
        is_in_range = (np.stack(indices, axis=-1) < extents[np.minimum(level, len(view.levels))]).all(axis=-1)
        fields = [part * is_in_range for part in (view.id, level, *indices, 0)]
        keys = np.ravel_multi_index(fields, _TEXEL_KEY_SHAPE) | NULL_TEXEL_KEY
        return Address(np.asarray(keys).astype(np.uint64), make_constant(0))

    def get_initial_dwords(self, keys: Array, input_kind: Array | InputKind) -> Array:
        is_texel = keys >> _TEXEL_KEY_BITS == _TEXEL_KEY_TAG
        if is_texel.all():
            return self._read_texel_dwords(keys)
        words = super().get_initial_dwords(keys, input_kind)
        return np.where(is_texel, self._read_texel_dwords(keys * is_texel), words) if is_texel.any() else words

    def _read_texel_dwords(self, keys: Array) -> Array:
        flat_indices = (keys % (1 << _TEXEL_KEY_BITS)).astype(np.intp).ravel()
        ids, levels, layers, rows, columns, offsets = np.unravel_index(flat_indices, _TEXEL_KEY_SHAPE)
        words = np.zeros(len(flat_indices), np.uint32)
        for view_id in self.views.keys() & set(np.unique(ids).tolist()):
            view = self.views[view_id]
            for level in range(len(view.levels)):
                depth, height, width = view.get_extent(level)
                selected = (ids == view_id) & (levels == level) & (layers < depth) & (rows < height) & (columns < width)
                texels = view.fetch_texels(level, layers[selected], rows[selected], columns[selected])
                words[selected] = view.encode_values(texels[np.arange(len(texels)), offsets[selected] // 4])
        return words.reshape(keys.shape)
