"""Conversions between directions and cube faces, by the face selection table of the Vulkan specification."""

import numpy as np

from irlower.sim.semantics.arrays import Array

# For +X, -X, +Y, -Y, +Z and -Z: the directions of s, of t and of the major axis.
_FACE_BASES = np.array(
    [
        [[0, 0, -1], [0, -1, 0], [1, 0, 0]],
        [[0, 0, 1], [0, -1, 0], [-1, 0, 0]],
        [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
        [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
        [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
        [[-1, 0, 0], [0, -1, 0], [0, 0, -1]],
    ],
    np.float64,
)


def get_directions(faces: Array, s: Array, t: Array) -> Array:
    """Return the directions, along a new last axis, of the points (`s`, `t`). A face spans [0, 1]."""
    bases = _FACE_BASES.take(faces, axis=0)
    return np.asarray(
        (2 * s - 1)[..., None] * bases[..., 0, :] + (2 * t - 1)[..., None] * bases[..., 1, :] + bases[..., 2, :]
    )


def select_faces(directions: Array) -> Array:
    return np.asarray((directions @ _FACE_BASES[:, 2].T).argmax(axis=-1))


def project_directions(directions: Array, faces: Array) -> list[Array]:
    """Return s and t where `directions` meet the planes of `faces`."""
    sc, tc, major = np.einsum("...ij,...j->i...", _FACE_BASES.take(faces, axis=0), directions)
    return [0.5 * part / np.maximum(np.abs(major), 1e-9) + 0.5 for part in (sc, tc)]


def wrap_across_edges(faces: Array, rows: Array, columns: Array, height: int, width: int) -> tuple[Array, Array, Array]:
    """Return the face, row and column of texels that may lie one step outside their face."""
    is_outside = (rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)
    faces, rows, columns = faces.copy(), rows.copy(), columns.copy()
    directions = get_directions(
        faces[is_outside], (columns[is_outside] + 0.5) / width, (rows[is_outside] + 0.5) / height
    )
    faces[is_outside] = neighbors = select_faces(directions)
    s, t = project_directions(directions, neighbors)
    rows[is_outside], columns[is_outside] = (t * height).clip(0, height - 1), (s * width).clip(0, width - 1)
    return faces, rows, columns
