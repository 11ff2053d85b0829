"""Tests whether the front camera sees an object.

It casts rays and draws nothing, so that the answer is the same with any renderer and image size.
"""

from collections.abc import Iterator
from itertools import product

import mujoco
import numpy as np

from vlashift.core.box import Box
from vlashift.envs.mujoco.cameras import Cameras
from vlashift.envs.mujoco.simulator import VISUAL_GROUP

GRID_SIZE = 128
"""Rays go through the pixel centres of a square image with this side."""
MIN_PIXELS = 10
"""An object is in sight if it shows in this many of those pixels."""

_VISUAL_GROUPS = (np.arange(mujoco.mjNGROUP) == VISUAL_GROUP).astype(np.uint8)


def is_in_sight(
    model: mujoco.MjModel, data: mujoco.MjData, cameras: Cameras, box: Box, geoms: np.ndarray, is_flat: bool = False
) -> bool:
    """Say whether enough of an object shows in the front camera.

    Args:
        model: The model.
        data: Its state, with the poses of its geoms computed.
        cameras: Its cameras.
        box: The object's bounding box.
        geoms: The object's geoms, as a mask over those of the model.
        is_flat: Whether the object is only a patch that is drawn on those geoms, inside the box's footprint.
    """
    intrinsics, camera_to_world = cameras.matrices("front", (GRID_SIZE, GRID_SIZE))
    eye = camera_to_world[:3, 3].copy()
    hit = np.zeros(1, np.int32)
    pixels_seen = 0
    for direction in _rays_towards(box, intrinsics, camera_to_world):
        distance = mujoco.mj_ray(model, data, eye, direction, _VISUAL_GROUPS, 1, -1, hit)
        if distance >= 0 and geoms[hit[0]] and (not is_flat or box.covers(eye + distance * direction)):
            pixels_seen += 1
            if pixels_seen == MIN_PIXELS:
                return True
    return False


def _rays_towards(box: Box, intrinsics: np.ndarray, camera_to_world: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the world direction of each pixel in the rectangle that a box projects to, from its middle outwards."""
    rotation = camera_to_world[:3, :3]
    corners = np.array(list(product(*zip(box.low, box.high, strict=True))))
    projected = (corners - camera_to_world[:3, 3]) @ rotation @ intrinsics.T
    # A corner behind the camera stretches the rectangle to the image's edge.
    corner_pixels = projected[:, :2] / np.maximum(projected[:, 2:], 1e-6)
    low = np.floor(corner_pixels.min(axis=0)).clip(0, GRID_SIZE)
    high = np.ceil(corner_pixels.max(axis=0) + 1).clip(0, GRID_SIZE)
    pixels = np.mgrid[low[0] : high[0], low[1] : high[1], 1:2].reshape(3, -1).T
    order = np.abs(pixels[:, :2] - (low + high) / 2).sum(axis=1).argsort(kind="stable")
    yield from pixels[order] @ (rotation @ np.linalg.inv(intrinsics)).T
