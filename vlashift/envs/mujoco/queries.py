"""Compiled tests of boxes and contacts. Milestones ask at every step, where NumPy's overhead would dominate."""

import mujoco
import numpy as np
from numba import njit

from vlashift.core.box import Box

BOUNDS_GEOM = "upright-bounds"
"""The name of a box that neither shows nor collides, and that fits one of the user's objects as it stands."""


def bounding_geoms(model: mujoco.MjModel) -> np.ndarray:
    """Return a mask of the geoms whose boxes bound their objects: those that collide, or else a `BOUNDS_GEOM`.

    MuJoCo turns a mesh's box to the mesh's axes of inertia, so that it can reach centimetres into the table.
    """
    is_bounds = np.array([model.geom(geom).name.endswith(BOUNDS_GEOM) for geom in range(model.ngeom)])
    collides = (model.geom_contype | model.geom_conaffinity) > 0
    return is_bounds | (collides & ~np.isin(model.geom_bodyid, model.geom_bodyid[is_bounds]))


def bounding_box(ids: np.ndarray, local_boxes: np.ndarray, positions: np.ndarray, rotations: np.ndarray) -> Box:
    """Return the upright box around some of a model's geoms, or sites.

    Args:
        ids: The rows to use, of each of the other arrays.
        local_boxes: Each one's box in its own frame, as a centre and then half sizes, like MuJoCo's `geom_aabb`.
        positions: Each one's position in the world.
        rotations: Each one's rotation matrix, as a row of nine.
    """
    low = np.empty(3)
    high = np.empty(3)
    _bound(ids, local_boxes, positions, rotations, low, high)
    return Box(low, high)


@njit(cache=True)
def _bound(
    ids: np.ndarray, boxes: np.ndarray, positions: np.ndarray, rotations: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    """Write the corners of the box that `bounding_box` returns."""
    for axis in range(3):
        low[axis] = np.inf
        high[axis] = -np.inf
        for row in ids:
            offset = 0.0
            half_size = 0.0
            for column in range(3):
                entry = rotations[row, 3 * axis + column]
                offset += entry * boxes[row, column]
                half_size += abs(entry) * boxes[row, 3 + column]
            centre = positions[row, axis] + offset
            low[axis] = min(low[axis], centre - half_size)
            high[axis] = max(high[axis], centre + half_size)


@njit(cache=True)
def any_contact(pairs: np.ndarray, mask: np.ndarray, other_mask: np.ndarray) -> bool:
    """Return whether any of the pairs of geoms, as in `data.contact.geom`, has one geom in each of two masks."""
    for index in range(len(pairs)):
        first = pairs[index, 0]
        second = pairs[index, 1]
        if (mask[first] and other_mask[second]) or (mask[second] and other_mask[first]):
            return True
    return False
