from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Box:
    """An axis-aligned box in the world frame: +x is the front, +y the right and +z up, in metres."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def around(cls, centre: ArrayLike, half_size: ArrayLike) -> "Box":
        return cls(np.subtract(centre, half_size), np.add(centre, half_size))

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def half_size(self) -> np.ndarray:
        return (self.high - self.low) / 2

    @property
    def footprint(self) -> np.ndarray:
        """The four corners of its base, in turn."""
        return np.where([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], self.high, self.low)

    def moved(self, offset: np.ndarray) -> "Box":
        return Box(self.low + offset, self.high + offset)

    def joined(self, other: "Box") -> "Box":
        return Box(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def distance(self, point: np.ndarray) -> float:
        return float(np.linalg.norm(point - point.clip(self.low, self.high)))

    def gap(self, other: "Box") -> float:
        """The clearance between two footprints seen from above; negative where they overlap."""
        low, high = self.low - other.high, other.low - self.high
        return float(max(low[0], low[1], high[0], high[1]))

    def covers(self, point: np.ndarray) -> bool:
        """Whether the footprint holds the point, at any height."""
        return bool(self.low[0] <= point[0] <= self.high[0] and self.low[1] <= point[1] <= self.high[1])
