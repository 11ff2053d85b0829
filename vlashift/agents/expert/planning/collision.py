"""Compiled tests between sets of oriented boxes, by the separating axis theorem.

Two boxes are apart if their projections are apart on one of 15 axes: the three of each, and their cross products. The
widest such gap is a lower bound on their distance, and when they overlap it is minus the depth of the overlap.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from vlashift.core.geometry import CENTRE, HALF_SIZE, Shapes

Vector = tuple[float, float, float]


class Body(NamedTuple):
    """Boxes that move as one, such as the hand with what it holds.

    Attributes:
        shapes: The boxes in the body's own frame.
        sides: For each box, -1 or 1 if it is part of a finger that closes along x from that side, and otherwise 0.
    """

    shapes: Shapes
    sides: np.ndarray

    @classmethod
    def rigid(cls, shapes: Shapes) -> "Body":
        """Make a body that has no fingers."""
        return cls(shapes, np.zeros(len(shapes)))

    def holding(self, shapes: Shapes) -> "Body":
        """Add boxes, which are given in the body's frame."""
        return Body(np.concatenate([self.shapes, shapes]), np.append(self.sides, np.zeros(len(shapes))))

    def clearance(
        self, poses: np.ndarray, obstacles: Shapes, limit: float, closed_by: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Measure how far the body is from the nearest obstacle at each pose.

        Args:
            poses: An array of poses, of any shape.
            obstacles: Boxes in the world frame.
            limit: The greatest clearance to report. A smaller limit is quicker.
            closed_by: How much narrower than their widest the fingers are, for all poses or for each.
        """
        return _clearances(*self, *_flatten(poses, closed_by), obstacles, limit).reshape(poses.shape[:-2])

    def free_range(
        self, poses: np.ndarray, obstacles: Shapes, sweep: np.ndarray, margin: float, closed_by: np.ndarray | float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slide the body from each pose, and return the distances at which it is first free and next blocked.

        Args:
            poses: The poses to start from, of shape (N, 4, 4).
            obstacles: Boxes in the world frame.
            sweep: The direction and the length of the slide, for all poses or for each.
            margin: The clearance that counts as free.
            closed_by: How much narrower than their widest the fingers are, for all poses or for each.
        """
        sweeps = np.array(np.broadcast_to(sweep, (len(poses), 3)), order="C")
        return _free_ranges(*self, *_flatten(poses, closed_by), obstacles, sweeps, margin)


def _flatten(poses: np.ndarray, closed_by: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Give poses and their closures the one layout for which the functions are compiled."""
    closures = np.zeros(poses.shape[:-2]) + closed_by
    return np.ascontiguousarray(poses.reshape(-1, 4, 4)), np.ravel(closures)


@njit(cache=True)
def row(shapes: Shapes, index: int, number: int) -> Vector:
    """Return one row of one box. A tuple costs no allocation, as a view would."""
    return shapes[index, number, 0], shapes[index, number, 1], shapes[index, number, 2]


@njit(cache=True)
def dot(first: Vector, second: Vector) -> float:
    """Return the dot product."""
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@njit(cache=True)
def cross(first: Vector, second: Vector) -> Vector:
    """Return the cross product."""
    return (
        first[1] * second[2] - first[2] * second[1],
        first[2] * second[0] - first[0] * second[2],
        first[0] * second[1] - first[1] * second[0],
    )


@njit(cache=True)
def minus(first: Vector, second: Vector) -> Vector:
    """Return the difference."""
    return first[0] - second[0], first[1] - second[1], first[2] - second[2]


@njit(cache=True)
def _place(shapes: Shapes, sides: np.ndarray, pose: np.ndarray, closed_by: float, placed: Shapes) -> None:
    """Write a body's boxes into `placed`, in the world frame."""
    for box in range(len(shapes)):
        for axis in range(3):
            direction = (pose[axis, 0], pose[axis, 1], pose[axis, 2])
            for number in range(HALF_SIZE):
                placed[box, number, axis] = dot(direction, row(shapes, box, number))
            placed[box, CENTRE, axis] += pose[axis, 3] - direction[0] * sides[box] * closed_by / 2


@njit(cache=True)
def bound(shapes: Shapes) -> np.ndarray:
    """Return the low and high corners of each box along the world's axes, and last those of all the boxes."""
    bounds = np.empty((len(shapes) + 1, 2, 3))
    for axis in range(3):
        low = np.inf
        high = -np.inf
        for box in range(len(shapes)):
            radius = 0.0
            for side in range(3):
                radius += abs(shapes[box, 1 + side, axis]) * shapes[box, HALF_SIZE, side]
            bounds[box, 0, axis] = shapes[box, CENTRE, axis] - radius
            bounds[box, 1, axis] = shapes[box, CENTRE, axis] + radius
            low = min(low, bounds[box, 0, axis])
            high = max(high, bounds[box, 1, axis])
        bounds[-1, 0, axis] = low
        bounds[-1, 1, axis] = high
    return bounds


@njit(cache=True, inline="always")
def _are_apart(bounds: np.ndarray, box: int, other_bounds: np.ndarray, other: int, margin: float) -> bool:
    """Say whether two bounds are further apart than a margin along one of the world's axes."""
    return (
        bounds[box, 0, 0] - margin > other_bounds[other, 1, 0]
        or bounds[box, 1, 0] + margin < other_bounds[other, 0, 0]
        or bounds[box, 0, 1] - margin > other_bounds[other, 1, 1]
        or bounds[box, 1, 1] + margin < other_bounds[other, 0, 1]
        or bounds[box, 0, 2] - margin > other_bounds[other, 1, 2]
        or bounds[box, 1, 2] + margin < other_bounds[other, 0, 2]
    )


@njit(cache=True)
def _unpack(shapes: Shapes, box: int) -> tuple[Vector, ...]:
    """Return the five rows of one box."""
    return row(shapes, box, 0), row(shapes, box, 1), row(shapes, box, 2), row(shapes, box, 3), row(shapes, box, 4)


@njit(cache=True)
def _project(box: tuple[Vector, ...], other: tuple[Vector, ...], number: int) -> tuple[Vector, float, float]:
    """Return one of the 15 axes, the offset between the centres along it, and the offset at which the boxes touch."""
    if number < 3:
        axis = other[1 + number]
    elif number < 6:
        axis = box[number - 2]
    else:
        axis = cross(box[number // 3 - 1], other[1 + number % 3])
        length = np.sqrt(dot(axis, axis))
        if length < 1e-4:
            return axis, 0.0, np.inf
        axis = (axis[0] / length, axis[1] / length, axis[2] / length)
    reach = 0.0
    for side in range(3):
        reach += abs(dot(axis, box[1 + side])) * box[HALF_SIZE][side]
        reach += abs(dot(axis, other[1 + side])) * other[HALF_SIZE][side]
    return axis, dot(axis, minus(box[CENTRE], other[CENTRE])), reach


@njit(cache=True)
def nearest_gap(shapes: Shapes, obstacles: Shapes, obstacle_bounds: np.ndarray, limit: float) -> float:
    """Return the least gap between any box and any obstacle, or `limit` if that is less."""
    bounds = bound(shapes)
    least = limit
    for other in range(len(obstacles)):
        if _are_apart(bounds, len(shapes), obstacle_bounds, other, max(least, 0.0)):
            continue
        obstacle = _unpack(obstacles, other)
        for index in range(len(shapes)):
            if _are_apart(bounds, index, obstacle_bounds, other, max(least, 0.0)):
                continue
            box = _unpack(shapes, index)
            gap = -np.inf
            for number in range(15):
                _, offset, reach = _project(box, obstacle, number)
                gap = max(gap, abs(offset) - reach)
                if gap >= least:
                    break
            least = min(least, gap)
    return least


@njit(cache=True)
def _clearances(
    shapes: Shapes, sides: np.ndarray, poses: np.ndarray, closures: np.ndarray, obstacles: Shapes, limit: float
) -> np.ndarray:
    """Compute `Body.clearance`."""
    obstacle_bounds = bound(obstacles)
    placed = shapes.copy()
    clearances = np.empty(len(poses))
    for index in range(len(poses)):
        _place(shapes, sides, poses[index], closures[index], placed)
        clearances[index] = nearest_gap(placed, obstacles, obstacle_bounds, limit)
    return clearances


@njit(cache=True)
def _blocked_range(
    box: tuple[Vector, ...], obstacle: tuple[Vector, ...], sweep: Vector, margin: float
) -> tuple[float, float]:
    """Return the shares of a sweep between which a box is within a margin of an obstacle. They may be in reverse."""
    start = -np.inf
    end = np.inf
    for number in range(15):
        axis, offset, reach = _project(box, obstacle, number)
        rate = dot(axis, sweep)
        if abs(rate) < 1e-9:
            rate = 1e-9
        middle = -offset / rate
        spread = (reach + margin) / abs(rate)
        start = max(start, middle - spread)
        end = min(end, middle + spread)
        if start > end or end < 0:
            return 1.0, 0.0
    return start, end


@njit(cache=True)
def _free_ranges(
    shapes: Shapes,
    sides: np.ndarray,
    poses: np.ndarray,
    closures: np.ndarray,
    obstacles: Shapes,
    sweeps: np.ndarray,
    margin: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute `Body.free_range`."""
    obstacle_bounds = bound(obstacles)
    placed = shapes.copy()
    ranges = np.empty((len(shapes) * len(obstacles), 2))
    firsts = np.empty(len(poses))
    lasts = np.empty(len(poses))
    for index in range(len(poses)):
        sweep = (sweeps[index, 0], sweeps[index, 1], sweeps[index, 2])
        _place(shapes, sides, poses[index], closures[index], placed)
        bounds = bound(placed)
        for box in range(len(bounds)):
            for axis in range(3):
                bounds[box, int(sweep[axis] > 0), axis] += sweep[axis]
        count = 0
        free = 0.0
        for other in range(len(obstacles)):
            if _are_apart(bounds, len(shapes), obstacle_bounds, other, margin):
                continue
            obstacle = _unpack(obstacles, other)
            for box in range(len(shapes)):
                if not _are_apart(bounds, box, obstacle_bounds, other, margin):
                    start, end = _blocked_range(_unpack(placed, box), obstacle, sweep, margin)
                    if start < end:
                        ranges[count, 0] = start
                        ranges[count, 1] = end
                        count += 1
        previous = -1.0
        blocked = 1.0
        while free > previous:
            previous = free
            blocked = 1.0
            for number in range(count):
                if ranges[number, 0] <= free:
                    free = max(free, ranges[number, 1])
                else:
                    blocked = min(blocked, ranges[number, 0])
        length = np.sqrt(dot(sweep, sweep))
        firsts[index] = free * length
        lasts[index] = blocked * length
    return firsts, lasts
