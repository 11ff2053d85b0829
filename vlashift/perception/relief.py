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


class CameraPose(NamedTuple):
    """Where a camera stands, told by what it looks at, so that an error in one number hardly moves the others.

    Attributes:
        x: The world x of the point of the table at the image's centre, in metres.
        y: Its world y.
        surface: Its world z, which is the height of the table or the floor.
        distance: How far the camera is from that point.
        azimuth: Its turn about the vertical, in radians. At 0 it faces the robot.
        pitch: Its turn about its rightward axis, which is negative as it looks down.
        roll: Its turn about its line of sight.
    """

    x: float
    y: float
    surface: float
    distance: float
    azimuth: float
    pitch: float
    roll: float

    @classmethod
    def from_matrix(cls, camera_to_world: np.ndarray, surface: float) -> "CameraPose":
        """Convert a transform in OpenCV's convention, given the world z of the table."""
        position = camera_to_world[:3, 3]
        forward = camera_to_world[:3, 2]
        distance = (surface - position[2]) / min(forward[2], -_MIN_DESCENT)
        x, y, _ = position + distance * forward
        angles = Rotation.from_matrix(camera_to_world[:3, :3] @ _LEVEL_AXES.T).as_euler("ZYX")
        return cls(x, y, surface, distance, *angles)

    def unproject(self, pixels: np.ndarray, heights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return the world points that some pixels show.

        Args:
            pixels: Their (row, column), of shape (N, 2).
            heights: How far each lies above the table, in metres.
            shape: The image's height and width.
        """
        axes = Rotation.from_euler("ZYX", [self.azimuth, self.pitch, self.roll]).as_matrix() @ _LEVEL_AXES
        position = np.array([self.x, self.y, self.surface]) - self.distance * axes[:, 2]
        offsets = (pixels + 0.5 - np.array(shape) / 2)[:, ::-1] / focal_length(shape)
        rays = np.column_stack([offsets, np.ones(len(offsets))]) @ axes.T
        lengths = (self.surface + heights - position[2]) / np.minimum(rays[:, 2], -_MIN_DESCENT)
        return position + lengths[:, None] * rays


@dataclass(frozen=True)
class Relief:
    """What a grounder estimates of a scene's shape.

    Attributes:
        camera: The camera's pose.
        heights: The height above the table in metres, on a grid that covers the image. It holds only on objects.
    """

    camera: CameraPose
    heights: np.ndarray

    def box_of(self, mask: np.ndarray) -> Box:
        """Bound what a mask shows, in the world frame. The mask must not be empty."""
        pixels = np.argwhere(mask)
        cells = (pixels + 0.5) * np.divide(self.heights.shape, mask.shape) - 0.5
        heights = ndimage.map_coordinates(self.heights, cells.T, order=1, mode="nearest")
        points = self.camera.unproject(pixels, heights, mask.shape)
        return Box(*np.percentile(points, [_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT], axis=0))


def focal_length(shape: tuple[int, ...]) -> float:
    """Return the front camera's focal length in pixels, for an image of this height and width."""
    return shape[0] / 2 / np.tan(VERTICAL_FIELD_OF_VIEW / 2)
