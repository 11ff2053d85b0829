"""Between pixels and the table, for a camera that stands about where LIBERO's front one does."""

import numpy as np
from PIL import Image, ImageDraw

from vlashift.core.box import Box
from vlashift.language.references import SIDES

EYE = np.array([0.66, 0.0, 0.71])
"""From the middle of the table's top."""
PITCH, FIELD_OF_VIEW = np.radians([38.9, 45])
_AXES = np.array([[0, 1, 0], [np.sin(PITCH), 0, -np.cos(PITCH)], [-np.cos(PITCH), 0, -np.sin(PITCH)]])
"""Rightwards, downwards and forwards."""
BESIDE, PLACE_SIZE = 0.12, 0.06
"""From a landmark's edge to the middle of the place beside it, and half of that place's side."""


def _focal_length(shape: tuple[int, ...]) -> float:
    return shape[0] / 2 / np.tan(FIELD_OF_VIEW / 2)


def box_under(mask: np.ndarray) -> Box:
    """A thing's footprint, taken to be as deep as it is wide."""
    pixels = (np.argwhere(mask) + 0.5 - np.array(mask.shape) / 2)[:, ::-1] / _focal_length(mask.shape)
    rays = np.column_stack([pixels, np.ones(len(pixels))]) @ _AXES
    points = EYE - EYE[2] * rays / rays[:, 2:]
    front = points[:, 0].max()
    # What seems to lie further back is the thing's height.
    across = points[points[:, 0] > front - 0.15, 1]
    return Box(np.array([front - np.ptp(across), across.min(), 0]), np.array([front, across.max(), 0.05]))


def place_beside(mask: np.ndarray, side: str) -> np.ndarray:
    """The mask of a square of table on one side of a thing."""
    box, drawn = box_under(mask), Image.new("1", mask.shape[::-1])
    middle = box.centre * (1, 1, 0) + np.array(SIDES[side]) * (box.half_size + BESIDE)
    seen = (Box.around(middle, (PLACE_SIZE, PLACE_SIZE, 0)).footprint - EYE) @ _AXES.T
    corners = np.array(drawn.size) / 2 + _focal_length(mask.shape) * seen[:, :2] / seen[:, 2:]
    ImageDraw.Draw(drawn).polygon(corners.ravel().tolist(), fill=1)
    return np.asarray(drawn)
