"""A table-top scene in three dimensions, from one image: the camera's pose, and how high each pixel lies.

A ray through a pixel meets the pixel's height at one point, so the two together stand in for a depth camera. A height
is much easier to learn than a depth, because it belongs to the object and does not change with the view.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from vlashift.core.box import Box

VERTICAL_FIELD_OF_VIEW = np.radians(45)
"""That of the front camera in every LIBERO scene."""

_LEVEL_AXES = np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])
"""The rightward, downward and forward directions, as columns, of a level camera that faces the robot."""
_MIN_DESCENT = 0.1
"""A ray that is flatter than this slope would meet a height too far off, so it is taken to have this one."""
_OUTLIER_PERCENT = 3
"""A box leaves out this share of an object's points on each side."""
_POINTS_PER_BOX = 200
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class CameraPose(NamedTuple):
    """Where a camera stands, told by what it looks at, so that an error in one number hardly moves the others.

    Attributes:
        x: The world x of the point of the table at the image's centre, in metres.
        y: Its world y.
        distance: How far the camera is from that point.
        azimuth: Its turn about the vertical, in radians. At 0 it faces the robot.
        pitch: Its turn about its rightward axis, which is negative as it looks down.
        roll: Its turn about its line of sight.
        surface: The world z of the table or the floor.
    """

    x: float
    y: float
    distance: float
    azimuth: float
    pitch: float
    roll: float
    surface: float

    @classmethod
    def from_matrix(cls, camera_to_world: np.ndarray, surface: float) -> "CameraPose":
        """Convert a transform in OpenCV's convention, given the world z of the table."""
        position = camera_to_world[:3, 3]
        forward = camera_to_world[:3, 2]
        distance = (surface - position[2]) / min(forward[2], -_MIN_DESCENT)
        x, y, _ = position + distance * forward
        angles = Rotation.from_matrix(camera_to_world[:3, :3] @ _LEVEL_AXES.T).as_euler("ZYX")
        return cls._make([x, y, distance, *angles, surface])

    def unproject(self, pixels: np.ndarray, heights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return the world points that some pixels show.

        Args:
            pixels: Their (row, column), of shape (N, 2).
            heights: How far each lies above the table, in metres.
            shape: The image's height and width.
        """
        axes, position = self._frame()
        offsets = (pixels + 0.5 - np.array(shape) / 2)[:, ::-1] / focal_length(shape)
        rays = np.column_stack([offsets, np.ones(len(offsets))]) @ axes.T
        lengths = (self.surface + heights - position[2]) / np.minimum(rays[:, 2], -_MIN_DESCENT)
        return position + lengths[:, None] * rays

    def project(self, points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return the (column, row) at which each of some world points shows, in an image of this height and width."""
        axes, position = self._frame()
        in_camera = (points - position) @ axes
        return np.array(shape[::-1]) / 2 + focal_length(shape) * in_camera[:, :2] / in_camera[:, 2:]

    def _frame(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the camera's rightward, downward and forward directions, as columns, and its position."""
        axes = Rotation.from_euler("ZYX", [self.azimuth, self.pitch, self.roll]).as_matrix() @ _LEVEL_AXES
        return axes, np.array([self.x, self.y, self.surface]) - self.distance * axes[:, 2]


@dataclass(frozen=True)
class Relief:
    """What a grounder estimates of a scene's shape.

    Attributes:
        camera: The camera's pose.
        heights: The height above the table in metres, on a grid that covers the image. It holds only on objects.
        offsets: Two such grids, of the rows and the columns to the centre of the movable object that shows there, as
            shares of the image's side. They are None if the grounder tells like objects apart by itself.
    """

    camera: CameraPose
    heights: np.ndarray
    offsets: np.ndarray | None = None

    def box_of(self, mask: np.ndarray) -> Box:
        """Bound what a mask shows, in the world frame. The mask must not be empty."""
        points = self.lift(mask, _POINTS_PER_BOX, self.camera)
        return Box(*np.percentile(points, [_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT], axis=0))

    def lift(self, mask: np.ndarray, count: int, camera: CameraPose) -> np.ndarray:
        """Return world points that are spread evenly over a mask, of shape (count, 3).

        Args:
            mask: The mask, which must not be empty.
            count: The number of points.
            camera: The best estimate of the camera's pose, which may rest on more frames than this one.
        """
        return self.lift_pixels(spread_over(mask, count), mask.shape, camera)

    def lift_pixels(self, pixels: np.ndarray, shape: tuple[int, ...], camera: CameraPose) -> np.ndarray:
        """Return the world points at some (row, column) of an image of this height and width."""
        return camera.unproject(pixels, interpolate(self.heights, pixels, shape), shape)


def pixels_of(mask: np.ndarray) -> np.ndarray:
    """Return the (row, column) of each pixel of a mask, several times faster than `np.argwhere` does."""
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))


def spread_over(weights: np.ndarray, count: int) -> np.ndarray:
    """Return the (row, column) of some pixels that are spread over a mask or an image of weights, not all of them 0."""
    indices = np.flatnonzero(weights)
    totals = weights.take(indices).cumsum()
    # Equal steps could fall in one column, and steps of the golden ratio cannot.
    chosen = totals.searchsorted(np.arange(count) * _GOLDEN_RATIO % 1 * totals[-1], side="right")
    return np.column_stack(np.divmod(indices[chosen], weights.shape[1]))


def interpolate(grid: np.ndarray, pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the values at some (row, column) of a grid that covers an image of this height and width."""
    cells = (pixels + 0.5) * np.divide(grid.shape, shape) - 0.5
    return ndimage.map_coordinates(grid, cells.T, order=1, mode="nearest")


def focal_length(shape: tuple[int, ...]) -> float:
    """Return the front camera's focal length in pixels, for an image of this height and width."""
    return shape[0] / 2 / np.tan(VERTICAL_FIELD_OF_VIEW / 2)
