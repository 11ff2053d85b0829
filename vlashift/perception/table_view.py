"""Maps between pixels and the table, for a pinhole camera that stands about where LIBERO's front one does.

Points are in metres from the middle of the table's top: +x is the front, +y the right and +z up.
"""

import numpy as np
from PIL import Image, ImageDraw

from vlashift.core.box import Box
from vlashift.language.references import SIDE_DIRECTIONS
from vlashift.perception.relief import focal_length

_CAMERA_POSITION = np.array([0.66, 0.0, 0.71])
_PITCH = np.radians(38.9)
_CAMERA_AXES = np.array([[0, 1, 0], [np.sin(_PITCH), 0, -np.cos(_PITCH)], [-np.cos(_PITCH), 0, -np.sin(_PITCH)]])
"""The camera's rightward, downward and forward directions, as rows."""

_MAX_FOOTPRINT_DEPTH = 0.15
"""What seems to lie further than this behind an object's front edge is in fact its height."""
_ASSUMED_HEIGHT = 0.05
_PLACE_OFFSET = 0.12
"""The distance from a landmark's edge to the middle of the place beside it."""
_PLACE_HALF_SIZE = 0.06


def estimate_box(mask: np.ndarray) -> Box:
    """Estimate an object's box on the table from its mask, which must not be empty.

    The object is taken to be as deep as it is wide.
    """
    offsets = (np.argwhere(mask) + 0.5 - np.array(mask.shape) / 2)[:, ::-1] / focal_length(mask.shape)
    rays = np.column_stack([offsets, np.ones(len(offsets))]) @ _CAMERA_AXES
    on_table = _CAMERA_POSITION - _CAMERA_POSITION[2] * rays / rays[:, 2:]
    front = on_table[:, 0].max()
    base_y = on_table[on_table[:, 0] > front - _MAX_FOOTPRINT_DEPTH, 1]
    low = np.array([front - np.ptp(base_y), base_y.min(), 0])
    high = np.array([front, base_y.max(), _ASSUMED_HEIGHT])
    return Box(low, high)


def mask_beside(mask: np.ndarray, side: str) -> np.ndarray:
    """Return the mask of a square of table on one side of an object.

    Args:
        mask: The object's mask, which must not be empty.
        side: One of left, right, front and back.
    """
    box = estimate_box(mask)
    middle = box.centre * (1, 1, 0) + np.array(SIDE_DIRECTIONS[side]) * (box.half_size + _PLACE_OFFSET)
    square = Box.around(middle, (_PLACE_HALF_SIZE, _PLACE_HALF_SIZE, 0))
    in_camera = (square.footprint - _CAMERA_POSITION) @ _CAMERA_AXES.T

    canvas = Image.new("1", mask.shape[::-1])
    corners = np.array(canvas.size) / 2 + focal_length(mask.shape) * in_camera[:, :2] / in_camera[:, 2:]
    ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=1)
    return np.asarray(canvas)
