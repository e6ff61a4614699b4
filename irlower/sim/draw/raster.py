"""Rasterization of one triangle into pixel quads, packed into waves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irlower.sim.scene import Scene
from irlower.sim.semantics.arrays import Array

_LINEAR_SLOTS = (4, 5, 6)
_PULL_MODEL_SLOT = 3
_FRONT_FACE_SLOT = 12
_ROWS_PER_STRIP = 16  # bounds the temporary arrays


def _compute_barycentrics(scene: Scene, x: Array, y: Array) -> tuple[Array, bool]:
    """Return the screen-space barycentrics at the centers of pixels (`x`, `y`), and whether the
    triangle is front-facing (counter-clockwise).
    """
    clip = scene.get_positions()
    vertex_x = (1 + clip[:, 0] / clip[:, 3]) * scene.size[0] / 2
    vertex_y = (1 - clip[:, 1] / clip[:, 3]) * scene.size[1] / 2
    delta_x, delta_y = vertex_x[:, None, None] - (x + 0.5), vertex_y[:, None, None] - (y + 0.5)
    areas = np.stack([delta_x[a] * delta_y[b] - delta_x[b] * delta_y[a] for a, b in ((1, 2), (2, 0), (0, 1))])
    total_area = areas.sum(axis=0)
    return areas / total_area, bool((total_area < 0).all())


@dataclass(frozen=True)
class Fragments:
    """The pixel coordinates of each lane. Lanes outside `live` are helper lanes or padding."""

    scene: Scene
    x: Array
    y: Array
    live: Array

    def select_waves(self, waves: Array | slice) -> Fragments:
        return Fragments(self.scene, self.x[waves].astype(np.int32), self.y[waves].astype(np.int32), self.live[waves])

    @cached_property
    def _barycentrics(self) -> tuple[Array, bool]:
        return _compute_barycentrics(self.scene, self.x, self.y)

    def get_input_slot(self, slot: int) -> list[Array]:
        """Return the hardware's values for pixel shader input `slot` (0 to 15)."""
        linear, is_front = self._barycentrics
        clip = self.scene.get_positions()[..., None, None]
        over_w = linear / clip[:, 3]
        w = 1 / over_w.sum(axis=0)
        if slot == _PULL_MODEL_SLOT:
            return [over_w[1], over_w[2], 1 / w]
        if slot < 7:
            return list((linear if slot in _LINEAR_SLOTS else over_w * w)[1:])
        depth = (over_w * clip[:, 2]).sum(axis=0)
        fixed_position = self.x | self.y << 16
        system_values = {8: self.x + 0.5, 9: self.y + 0.5, 10: depth, 11: w, 14: self.live, 15: fixed_position}
        return [system_values.get(slot, np.array([[slot == _FRONT_FACE_SLOT and is_front]]))]


def rasterize_triangle(scene: Scene, wave_size: int) -> Fragments:
    """Return the quads that `scene` covers. A pixel is covered if its center is inside the triangle or on an edge."""
    width, height = scene.size
    strips = []
    x = np.arange(width + width % 2)[None, :]
    for top in range(0, height, _ROWS_PER_STRIP):
        y = np.arange(top, min(top + _ROWS_PER_STRIP, height + height % 2))[:, None]
        covered = (_compute_barycentrics(scene, x, y)[0] >= 0).all(axis=0) & (x < width) & (y < height)
        planes = np.stack(np.broadcast_arrays(x, y, covered), dtype=np.int16)
        quads = planes.reshape(3, len(y) // 2, 2, -1, 2).swapaxes(2, 3).reshape(3, -1, 4)
        strips.append(quads.compress(quads[2].view(np.int64)[:, 0] != 0, axis=1))
    lanes = np.concatenate(strips, axis=1).reshape(3, -1)
    pixel_x, pixel_y, live = np.pad(lanes, ((0, 0), (0, -lanes.shape[1] % wave_size))).reshape(3, -1, wave_size)
    return Fragments(scene, pixel_x, pixel_y, live != 0)
