"""The texture unit: level-of-detail selection, addressing, filtering, depth comparison and queries.

It takes the hardware's operands and follows Vulkan's equations, in double precision and without anisotropy.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np

from irlower.sim.draw import cube_faces
from irlower.sim.draw.image_view import CUBE_FACE_COUNT, ImageView
from irlower.sim.runtime.textures import ImageOperation, has_implicit_derivatives
from irlower.sim.scene_textures import COMPARE_FUNCTIONS, Sampler
from irlower.sim.semantics import floats
from irlower.sim.semantics.arrays import Array, broadcast_quad_lane, make_constant
from irlower.target import processors

_MAX_COORDINATE = 2.0**30
_MAX_LOD = 128.0
_CUBE_LAYER_STRIDE = 8  # the third coordinate of a cube is face + 8 * layer
_GATHER_CORNERS = (1, 3, 2, 0)  # the order of gather4's results, as indices 2 * dx + dy


def _wrap_indices(indices: Array, extent: int, mode: str) -> Array:
    if mode == "clamp":
        return indices.clip(0, extent - 1)
    if mode == "mirror":
        indices = indices % (2 * extent)
        return np.minimum(indices, 2 * extent - 1 - indices)
    return indices & extent - 1 if extent.bit_count() == 1 else indices % extent  # division is slow


class _SampleRequest:
    """The operands of one instruction, each with the shape (waves, lanes)."""

    def __init__(self, image_op: ImageOperation, view: ImageView, sampler: Sampler) -> None:
        self.image_op = image_op
        self.view = view
        self.sampler = sampler
        wave_count = max(len(part) for parts in image_op.address.values() for part in parts)
        self.shape = (wave_count, image_op.target.wave_size)
        self.channel_count = max(image_op.dmask.bit_length(), 1)
        coordinates = self._get_floats("coordinate")
        zeros = np.zeros(self.shape)
        self.position = [*coordinates, zeros, zeros][: view.axis_count]
        self.layers = self.faces = zeros.astype(np.intp)
        layer_count = view.get_extent(0)[0]
        if view.dimension == "cube":
            cubes, faces = np.divmod(coordinates[-1].astype(np.intp), _CUBE_LAYER_STRIDE)
            self.position = [(part - 1).clip(0, 1) for part in self.position]
            self.faces = faces.clip(0, CUBE_FACE_COUNT - 1)
            self.layers = CUBE_FACE_COUNT * cubes.clip(0, layer_count // CUBE_FACE_COUNT - 1)
        elif view.is_arrayed:
            self.layers = coordinates[-1].astype(np.intp).clip(0, layer_count - 1)
        packed = image_op.address.get("offset", [make_constant(0)])[0].astype(np.intp)
        offsets = [((packed >> 8 * axis & 63) ^ 32) - 32.0 for axis in range(view.axis_count)]
        self.offsets = [np.broadcast_to(offset, self.shape) for offset in offsets]
        self.references = self._get_floats("compare")

    def _get_floats(self, role: str) -> list[Array]:
        values = [floats.to_f64(floats.bitcast_to_float(part)) for part in self.image_op.address.get(role, [])]
        bounded = [np.where(np.isnan(value), 0, value).clip(-_MAX_COORDINATE, _MAX_COORDINATE) for value in values]
        return [np.broadcast_to(value, self.shape) for value in (values if role == "compare" else bounded)]

    def _get_gradients(self) -> list[list[Array]]:
        """Return the derivatives of `position` along x and along y. Implicit ones are shared by a quad."""
        if explicit := self._get_floats("gradient"):
            return [explicit[: len(explicit) // 2], explicit[len(explicit) // 2 :]]
        corners = [[broadcast_quad_lane(part, lane) for part in self.position] for lane in range(3)]
        if self.view.dimension == "cube":  # a quad can span faces
            corners = [
                cube_faces.project_directions(
                    cube_faces.get_directions(broadcast_quad_lane(self.faces, lane), s, t), self.faces
                )
                for lane, (s, t) in enumerate(corners)
            ]
        return [[end - start for start, end in zip(corners[0], corner, strict=True)] for corner in corners[1:]]

    def compute_lod(self) -> Array:
        """Return the level of detail, before it is clamped to the image's levels."""
        image_op = self.image_op
        if "gradient" not in image_op.address and not has_implicit_derivatives(image_op.operation, image_op.variants):
            return (self._get_floats("lod") or [np.zeros(self.shape)])[0]
        extents = self.view.get_extent(0)[::-1][: self.view.axis_count]
        squares = [
            sum(np.square(part * extent) for part, extent in zip(gradient, extents, strict=False))
            for gradient in self._get_gradients()
        ]
        lod = (0.5 * np.log2(np.maximum(*squares))).clip(-_MAX_LOD, _MAX_LOD) + sum(self._get_floats("bias"))
        for min_lod in self._get_floats("clamp"):
            lod = np.maximum(lod, min_lod)
        return np.asarray(lod)

    def select_levels(self, *, is_linear: bool) -> Array:
        """Return the fractional mip level of each lane."""
        if len(self.view.levels) == 1:
            return np.zeros(self.shape)
        levels = self.compute_lod().clip(0, len(self.view.levels) - 1)
        return levels if is_linear else np.ceil(levels - 0.5)

    def fetch_footprint(self, level: int, lanes: Array | slice, *, is_linear: bool) -> tuple[list[Array], list[Array]]:
        """Return the texels that `lanes` filter in `level`, with x varying slowest, and their weights.

        A texel has its channels along the first axis.
        """
        extents = self.view.get_extent(level)[::-1]
        axis_indices, axis_weights = [], []
        for part, extent, offset in zip(self.position, extents, self.offsets, strict=False):
            position = part[lanes] * (1 if self.image_op.is_unnormalized else extent) + offset[lanes] - 0.5 * is_linear
            start = np.floor(position)
            fraction, index = position - start, start.astype(np.intp)
            indices = [index, index + 1] if is_linear else [index]
            if self.view.dimension != "cube":
                indices = [_wrap_indices(each, extent, self.sampler.wrap) for each in indices]
            axis_indices.append(indices)
            axis_weights.append([1 - fraction, fraction] if is_linear else [np.ones_like(fraction)])
        corners = list(product(*axis_indices))
        texels = [self._fetch_texels(level, lanes, indices) for indices in corners]
        if self.view.dimension == "cube" and is_linear and not self.view.is_integer:
            texels = _fill_cube_corners(texels, corners, extents)
        return texels, [reduce(np.multiply, factors) for factors in product(*axis_weights)]

    def _fetch_texels(self, level: int, lanes: Array | slice, indices: Sequence[Array]) -> Array:
        view, layers = self.view, self.layers[lanes]
        if view.dimension == "cube":
            _, height, width = view.get_extent(level)
            faces, rows, columns = cube_faces.wrap_across_edges(
                self.faces[lanes], indices[1], indices[0], height, width
            )
            layers = layers + faces
        else:
            columns, rows = indices[0], indices[1] if view.axis_count > 1 else np.zeros_like(layers)
            layers = indices[2] if view.axis_count > 2 else layers
        channels_last = view.fetch_texels(level, layers, rows, columns)[..., : self.channel_count]
        texels = np.ascontiguousarray(np.moveaxis(channels_last, -1, 0), np.float64)
        for reference in self.references:
            texels = COMPARE_FUNCTIONS[self.sampler.compare](reference[lanes], texels.astype(np.float32)) * 1.0
        return texels

    def sample_texels(self) -> Array:
        is_linear = self.sampler.filter == "linear" and not self.view.is_integer
        if len(self.view.levels) == 1:
            return self._filter_level(0, slice(None), is_linear=is_linear)
        levels = self.select_levels(is_linear=is_linear)
        colors = np.zeros((self.channel_count, *self.shape))
        for level in range(int(levels.min()), int(np.ceil(levels.max())) + 1):
            level_weights = 1 - np.abs(levels - level)
            lanes = slice(None) if level_weights.min() > 0 else level_weights > 0
            colors[:, lanes] += level_weights[lanes] * self._filter_level(level, lanes, is_linear=is_linear)
        return colors

    def _filter_level(self, level: int, lanes: Array | slice, *, is_linear: bool) -> Array:
        texels, weights = self.fetch_footprint(level, lanes, is_linear=is_linear)
        color = np.zeros(texels[0].shape)
        for texel, weight in zip(texels, weights, strict=True):
            texel *= weight
            color += texel
        return color

    def gather_texels(self) -> Array:
        if self.view.is_integer and self.image_op.target.generation < processors.GFX9:
            extents = self.view.get_extent(0)[::-1]  # these GPUs omit the half-texel shift for integer formats
            self.position = [part + 0.5 / extent for part, extent in zip(self.position, extents, strict=False)]
        levels, colors = self.select_levels(is_linear=False), np.zeros((4, *self.shape))
        channel = self.image_op.dmask.bit_length() - 1
        for level in np.unique(levels).astype(int).tolist():
            texels, _ = self.fetch_footprint(level, levels == level, is_linear=True)
            corners = [texels[corner % len(texels)][channel] for corner in _GATHER_CORNERS]
            colors[:, levels == level] = corners
        return colors


def _fill_cube_corners(texels: list[Array], indices: list[tuple[Array, ...]], extents: tuple[int, ...]) -> list[Array]:
    """Three faces meet at a corner, so the fourth texel there is the mean of the other three."""
    masks = [((x < 0) | (x >= extents[0])) & ((y < 0) | (y >= extents[1])) for x, y in indices]
    if not any(mask.any() for mask in masks):
        return texels
    total = sum(texels)
    return [np.where(mask, (total - texel) / 3, texel) for texel, mask in zip(texels, masks, strict=True)]


def _query_resource_info(image_op: ImageOperation, view: ImageView) -> list[Array]:
    """Return the width, height, depth or layer count, and level count. gfx9 stores 1D images as 2D."""
    extents = np.array([(0, 0, 0), *map(view.get_extent, range(len(view.levels)))], np.uint32)
    level = image_op.address["mip"][0].astype(np.intp)
    layer_count, height, width = np.moveaxis(extents[np.where(level < len(view.levels), level + 1, 0)], -1, 0)
    if view.dimension == "1d" and image_op.target.generation != processors.GFX9:
        height = layer_count
    return [width, height, layer_count, make_constant(len(view.levels))]


def execute_image_operation(image_op: ImageOperation, view: ImageView, sampler: Sampler) -> list[Array]:
    """Return the result dwords of a sample, gather4, getlod or getresinfo, at least up to the last enabled one."""
    if image_op.operation == "getresinfo":
        return _query_resource_info(image_op, view)
    request = _SampleRequest(image_op, view, sampler)
    if image_op.operation == "getlod":
        lods = [request.select_levels(is_linear=sampler.filter == "linear"), request.compute_lod()]
        return [floats.bitcast_to_bits(lod.astype(np.float32)) for lod in lods] + [make_constant(0)] * 2
    colors = request.gather_texels() if image_op.operation == "gather4" else request.sample_texels()
    return list(view.encode_values(colors))
