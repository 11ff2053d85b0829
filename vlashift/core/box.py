"""Axis-aligned bounding boxes, in which scenes report where their objects are."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Box:
    """An axis-aligned box in the world frame, in metres: +x is the front, +y the right and +z up.

    The front is the side of the front camera, and the right is that of its upright image.

    Attributes:
        low: The corner with the smallest x, y and z, of shape (3,).
        high: The corner with the largest x, y and z, of shape (3,).

    Example:
        >>> from vlashift import Box
        >>> plate = Box.around(centre=[0, 0, 0.9], half_size=[0.1, 0.1, 0.01])
        >>> bowl = Box.around(centre=[0, 0.25, 0.9], half_size=[0.05, 0.05, 0.03])
        >>> round(plate.gap(bowl), 3)
        0.1
        >>> plate.covers(bowl.centre)
        False
    """

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, centre: ArrayLike, half_size: ArrayLike) -> "Box":
        """Build a box from its centre and its size.

        Args:
            centre: The centre's (x, y, z), in metres.
            half_size: Half of the length along each axis, in metres. One number gives a cube.

        Returns:
            The box.
        """
        return cls(np.subtract(centre, half_size), np.add(centre, half_size))

    @property
    def centre(self) -> np.ndarray:
        """The centre's (x, y, z), in metres."""
        return (self.low + self.high) / 2

    @property
    def half_size(self) -> np.ndarray:
        """Half of the length along x, y and z, in metres."""
        return (self.high - self.low) / 2

    @property
    def footprint(self) -> np.ndarray:
        """The four corners of the base, anticlockwise from `low` as seen from above, of shape (4, 3)."""
        return np.where([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], self.high, self.low)

    def moved(self, offset: np.ndarray) -> "Box":
        """Translate the box.

        Args:
            offset: The (x, y, z) to add, in metres.

        Returns:
            A new box of the same size.
        """
        return Box(self.low + offset, self.high + offset)

    def joined(self, other: "Box") -> "Box":
        """Join two boxes.

        Args:
            other: The other box.

        Returns:
            The smallest box that holds both.
        """
        return Box(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def distance(self, point: np.ndarray) -> float:
        """Measure how far a point is from the box.

        Args:
            point: An (x, y, z) in the world frame.

        Returns:
            The distance to the nearest point of the box, in metres. It is 0 inside the box.
        """
        # Milestones ask at every step, and plain floats are several times quicker than arrays of three.
        sides = zip(self.low.tolist(), point.tolist(), self.high.tolist(), strict=True)
        return math.hypot(*[max(low - value, value - high, 0.0) for low, value, high in sides])

    def gap(self, other: "Box") -> float:
        """Measure the clearance between two footprints, as seen from above.

        Args:
            other: The other box.

        Returns:
            The larger of the gaps along x and along y, in metres. It is negative where the footprints overlap.
        """
        gap_below = self.low - other.high
        gap_above = other.low - self.high
        return float(max(gap_below[0], gap_below[1], gap_above[0], gap_above[1]))

    def covers(self, point: np.ndarray) -> bool:
        """Test whether a point lies over or under the footprint.

        Args:
            point: A point in the world frame. Its height is ignored.

        Returns:
            True if its x and y are within the box.
        """
        return bool(self.low[0] <= point[0] <= self.high[0] and self.low[1] <= point[1] <= self.high[1])
