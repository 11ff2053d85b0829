"""Turns the geom at each pixel into the object at each pixel."""

from collections.abc import Mapping

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import BACKDROP, HAND, MARK

ROBOT = "robot"
"""The name of the arm and its mount."""
COMMON_NAMES = (BACKDROP, ROBOT, HAND, MARK)
"""The names of the first ids, which are the same in every scene."""


class Segmenter:
    """The ids of one scene's objects.

    Args:
        geom_masks: The geoms of `ROBOT`, of `HAND` and of each object, in that order, as masks over the model's.

    Attributes:
        names: The name of each id.
    """

    def __init__(self, geom_masks: Mapping[str, np.ndarray]) -> None:
        self.names = list(dict.fromkeys([*COMMON_NAMES, *geom_masks]))
        # An empty pixel has the geom -1, and so reads the extra entry, which stays the backdrop's.
        self._ids = np.zeros(len(geom_masks[ROBOT]) + 1, np.int32)
        for name, mask in geom_masks.items():
            self._ids[:-1][mask] = self.names.index(name)

    def segment(self, geom_ids: np.ndarray) -> np.ndarray:
        """Return each pixel's index in `names`, given the id of its geom."""
        return self._ids.take(geom_ids)


def add_rectangle(
    segmentation: np.ndarray, area: Box, depth: np.ndarray, intrinsics: np.ndarray, camera_to_world: np.ndarray
) -> None:
    """Give the id of `MARK`, which is no geom, to the backdrop's pixels that lie in its area.

    Args:
        segmentation: The ids, which are changed in place.
        area: The rectangle's area.
        depth: Each pixel's depth along the optical axis.
        intrinsics: The camera's intrinsics.
        camera_to_world: Its pose.
    """
    pixel_to_ray = (camera_to_world[:3, :3] @ np.linalg.inv(intrinsics)).astype(np.float32)
    rows = np.arange(depth.shape[0], dtype=np.float32)[:, None]
    columns = np.arange(depth.shape[1], dtype=np.float32)
    is_inside = segmentation == COMMON_NAMES.index(BACKDROP)
    for axis in (0, 1):
        per_column, per_row, constant = pixel_to_ray[axis]
        offset = depth * (per_column * columns + (per_row * rows + constant))
        eye = camera_to_world[axis, 3]
        is_inside &= (offset >= float(area.low[axis] - eye)) & (offset <= float(area.high[axis] - eye))
    segmentation[is_inside] = COMMON_NAMES.index(MARK)
