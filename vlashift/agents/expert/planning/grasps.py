"""Finds where the fingers can pinch a set of boxes, whatever object they make up."""

from typing import NamedTuple

import numpy as np
from numba import njit

from vlashift.agents.expert.planning.collision import Body, Vector, dot, minus, row
from vlashift.agents.expert.planning.poses import UP, make_pose, shifted, tilt, turn_matrix, unit
from vlashift.agents.expert.planning.search import crowding
from vlashift.core.geometry import AXES, CENTRE, HALF_SIZE, Gripper, Shapes

EDGE_INSET = 0.008
SEED_SPACING = 0.022
MAX_SEEDS_A_SIDE = 5
FINGER_ROOM = 0.018
"""A finger does not fit into a hollow that is narrower than this."""
DEPTHS = np.array([-0.004, 0.003, 0.011])
"""How far past a seed the pads may go."""
EASY_PITCHES = np.array([0.0, -0.4, 0.4])
ALL_PITCHES = np.linspace(-np.pi / 2, np.pi / 2, 9)
"""The turns about the closing axis, from the approach that points most nearly down."""
MAX_TILT = 1.65
NARROW_ROOM = 0.026
"""In a tight place the fingers open only this much wider than what they grasp."""
NARROW_COST = 8.0
OWN_MARGIN = 0.008
MARGIN = 0.018
"""The clearances that the hand would like from the object itself, and from everything else."""
RAYS = np.array([(y, z) for z in (0.0, 0.006, -0.007, -0.014) for y in (0.0, -0.007, 0.007)])
"""Where lines from pad to pad probe the object, as offsets from the pads' centres. The first must meet it."""
HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])


class Grasps(NamedTuple):
    """Ways for the hand to take hold, one in each row.

    Attributes:
        poses: The hand's poses in the world frame.
        widths: The gap between the fingers once they hold. It is 0 for closed fingers that push.
        openings: The gap between the fingers as they come in.
        costs: How insecure and how cramped each is.
        drags: Whether closed fingers press down and drag by friction, rather than push from behind.
    """

    poses: np.ndarray
    widths: np.ndarray
    openings: np.ndarray
    costs: np.ndarray
    drags: np.ndarray

    @classmethod
    def taken(cls, pose: np.ndarray, gap: float) -> "Grasps":
        """Return the one pinch that the hand already has."""
        return cls(pose[None], np.array([gap]), np.array([gap]), np.zeros(1), np.zeros(1, bool))

    def take(self, chosen: np.ndarray) -> "Grasps":
        """Select rows by a mask or by their indices."""
        return Grasps(*(column[chosen] for column in self))

    def joined(self, other: "Grasps") -> "Grasps":
        """Append another's rows."""
        return Grasps(*map(np.concatenate, zip(self, other, strict=True)))

    def either_way_round(self) -> "Grasps":
        """Add each grasp with its fingers swapped, which is the same to the object but not to the arm."""
        return self.joined(self._replace(poses=self.poses @ HALF_TURN))


def find_pinches(shapes: Shapes, obstacles: Shapes, gripper: Gripper, is_thorough: bool) -> Grasps:
    """Find antipodal grasps: across a whole object, or across a wall, a rim or a handle.

    Args:
        shapes: The object.
        obstacles: Everything else.
        gripper: The gripper.
        is_thorough: Whether to try approaches from the side, and pads that lie askew, as well as grasps from above.
    """
    hand = Body(gripper.shapes, gripper.sides)
    poses, widths = _approaches(*_seeds(shapes, gripper.max_gap), is_thorough)
    poses = shifted(poses[:, None], (DEPTHS[:, None] - gripper.pad_depth) * poses[:, None, :3, 2]).reshape(-1, 4, 4)
    widths = widths.repeat(len(DEPTHS))
    palm = Body.rigid(gripper.shapes[gripper.sides == 0])
    fits = palm.clearance(poses, np.concatenate([obstacles, shapes]), 0.0) > -0.002
    poses = poses[fits]
    middles, widths, costs = _probe(shapes, poses, widths[fits] / 2 + 0.01, gripper.pad_depth).T
    poses = shifted(poses, middles[:, None] * poses[:, :3, 0])
    grasps = Grasps(poses, widths, widths + NARROW_ROOM, costs, np.zeros(len(poses), bool))
    grasps = grasps.take(np.isfinite(costs) & (widths < gripper.max_gap - 0.004))

    wide = grasps._replace(openings=np.full_like(grasps.widths, gripper.max_gap))
    narrow = grasps._replace(costs=grasps.costs + NARROW_COST).take(grasps.openings < gripper.max_gap - 0.01)
    grasps = wide.joined(narrow)
    own = hand.clearance(grasps.poses, shapes, OWN_MARGIN, gripper.max_gap - grasps.openings)
    grasps = grasps._replace(costs=grasps.costs + 14 * crowding(own, OWN_MARGIN)).take(own > -0.001)
    # The fingers must also catch nothing else as they close.
    gaps = np.linspace(grasps.openings, grasps.widths, 3)
    others = np.min([hand.clearance(grasps.poses, obstacles, MARGIN, gripper.max_gap - gap) for gap in gaps], axis=0)
    return grasps._replace(costs=grasps.costs + 8 * crowding(others, MARGIN)).take(others > -0.004)


def face_points(shapes: Shapes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a grid of points midway between each pair of opposite faces, with their normal and half their distance."""
    extents = (shapes[:, HALF_SIZE] - EDGE_INSET).clip(0)
    # An odd count keeps a point in the middle of each face.
    counts = (1 + 2 * np.ceil(extents / SEED_SPACING - 0.2)).clip(1, MAX_SEEDS_A_SIDE)
    steps = np.arange(MAX_SEEDS_A_SIDE) - MAX_SEEDS_A_SIDE // 2
    grid = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    is_on_grid = (2 * np.abs(grid) < counts[:, None]).all(axis=-1)
    box, point, axis = np.nonzero(is_on_grid[..., None] & (grid == 0))
    offsets = grid[point] * (2 * extents / np.maximum(counts - 1, 1))[box]
    points = shapes[box, CENTRE] + np.einsum("ni,nij->nj", offsets, shapes[box, AXES])
    return points, shapes[box, 1 + axis], shapes[box, HALF_SIZE, axis]


def _seeds(shapes: Shapes, max_gap: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return distinct places that are thin enough to pinch, each with its closing axis and its width."""
    points, axes, _ = face_points(shapes)
    low, high = _spans(shapes, np.ascontiguousarray(points), np.ascontiguousarray(axes)).reshape(-1, 2).T
    axes = axes.repeat(2, axis=0)
    points = points.repeat(2, axis=0) + (low + high)[:, None] / 2 * axes
    fits = np.flatnonzero(high - low < max_gap)
    # An axis and its opposite are the same, as are their outer products.
    directions = (axes[fits, :, None] * axes[fits, None]).reshape(-1, 9)
    keys = np.hstack([(points[fits] - shapes[0, CENTRE]) / 0.012, directions / 0.25]).round().astype(int)
    chosen = fits[np.unique(keys, axis=0, return_index=True)[1]]
    return points[chosen], axes[chosen], (high - low)[chosen]


def _approaches(
    points: np.ndarray, axes: np.ndarray, widths: np.ndarray, is_thorough: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return poses that close along or near each seed's axis from several directions, and the width of each's seed."""
    is_vertical = np.abs(axes[:, 2:]) > 0.98
    preferred = np.where(is_vertical, [1.0, 0.0, 0.0], -UP)
    down = unit(preferred - (preferred * axes).sum(axis=1, keepdims=True) * axes)
    frames = np.stack([axes, np.cross(down, axes), down], axis=-1)
    pitches = ALL_PITCHES if is_thorough else EASY_PITCHES
    frames = frames[:, None] @ turn_matrix(pitches[:, None] * [1, 0, 0])
    # Leaning about y by this angle makes the closing axis level.
    level = np.arctan2(-frames[..., 2, 0], -frames[..., 2, 2])
    limits = (0.35, 0.7, 1.05) if is_thorough else (0.5,)
    leans = np.stack([0 * level, *(level.clip(-limit, limit) for limit in limits)], axis=-1)
    is_new = np.abs(np.diff(leans, prepend=1)) > 0.1
    seed, pitch, _ = np.nonzero(is_new)
    poses = make_pose(frames[seed, pitch] @ turn_matrix(leans[is_new][:, None] * [0, 1, 0]), points[seed])
    is_allowed = tilt(poses) < (MAX_TILT if is_thorough else 0.7)
    return poses[is_allowed], widths[seed[is_allowed]]


@njit(cache=True)
def _pierce(shapes: Shapes, box: int, point: Vector, direction: Vector) -> tuple[float, float, float, float]:
    """Return where a line enters and leaves a box, in reverse if it misses, and the cosine at each of those faces."""
    offset = minus(row(shapes, box, CENTRE), point)
    entry = -np.inf
    leave = np.inf
    entry_cosine = 0.0
    leave_cosine = 0.0
    for side in range(3):
        axis = row(shapes, box, 1 + side)
        rate = dot(axis, direction)
        if abs(rate) < 1e-9:
            rate = 1e-9
        middle = dot(axis, offset) / rate
        spread = shapes[box, HALF_SIZE, side] / abs(rate)
        if middle - spread > entry:
            entry = middle - spread
            entry_cosine = abs(rate)
        if middle + spread < leave:
            leave = middle + spread
            leave_cosine = abs(rate)
        if entry > leave:
            break
    return entry, leave, entry_cosine, leave_cosine


@njit(cache=True)
def _spans(shapes: Shapes, points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return, along a line through each point, the ends of the wall that holds the point and of the whole object."""
    spans = np.zeros((len(points), 2, 2))
    ranges = np.empty((len(shapes), 2))
    for index in range(len(points)):
        point = (points[index, 0], points[index, 1], points[index, 2])
        axis = (axes[index, 0], axes[index, 1], axes[index, 2])
        count = 0
        for box in range(len(shapes)):
            ranges[count, 0], ranges[count, 1], _, _ = _pierce(shapes, box, point, axis)
            count += ranges[count, 0] < ranges[count, 1]
        for kind, room in enumerate((FINGER_ROOM, np.inf)):
            low = 0.0
            high = 0.0
            for _ in range(count):
                for number in range(count):
                    if ranges[number, 0] < high + room and ranges[number, 1] > low - room:
                        low = min(low, ranges[number, 0])
                        high = max(high, ranges[number, 1])
            spans[index, kind, 0] = low
            spans[index, kind, 1] = high
    return spans


@njit(cache=True)
def _probe(shapes: Shapes, poses: np.ndarray, reaches: np.ndarray, pad_depth: float) -> np.ndarray:
    """Return the middle and the width of what lies between the pads at each pose, and the cost of a poor hold on it.

    A hold is poor if little of the object lies between the pads, if little of that touches them, or if they meet its
    surface at a slant. Only what comes within `reaches` of the hand's middle counts.
    """
    results = np.zeros((len(poses), 3))
    ends = np.empty((len(RAYS), 2))
    for index in range(len(poses)):
        pose = poses[index]
        axis = (pose[0, 0], pose[1, 0], pose[2, 0])
        low = np.inf
        high = -np.inf
        low_cosine = 0.0
        high_cosine = 0.0
        for ray in range(len(RAYS)):
            local = (RAYS[ray, 0], RAYS[ray, 1] + pad_depth, 1.0)
            point = (
                dot((pose[0, 1], pose[0, 2], pose[0, 3]), local),
                dot((pose[1, 1], pose[1, 2], pose[1, 3]), local),
                dot((pose[2, 1], pose[2, 2], pose[2, 3]), local),
            )
            ends[ray, 0] = np.inf
            ends[ray, 1] = -np.inf
            for box in range(len(shapes)):
                entry, leave, entry_cosine, leave_cosine = _pierce(shapes, box, point, axis)
                if entry < leave and entry < reaches[index] and leave > -reaches[index]:
                    if ray == 0 and entry < ends[0, 0]:
                        low_cosine = entry_cosine
                    if ray == 0 and leave > ends[0, 1]:
                        high_cosine = leave_cosine
                    ends[ray, 0] = min(ends[ray, 0], entry)
                    ends[ray, 1] = max(ends[ray, 1], leave)
            low = min(low, ends[ray, 0])
            high = max(high, ends[ray, 1])
            if low > high:
                break
        if low > high:
            results[index, 2] = np.inf
            continue
        cost = 30 * (1 - min(low_cosine, high_cosine))
        for ray in range(len(RAYS)):
            cost += 14 / len(RAYS) * (ends[ray, 0] > ends[ray, 1])
            cost += 3 / len(RAYS) * (int(ends[ray, 0] > low + 0.003) + int(ends[ray, 1] < high - 0.003))
        results[index, 0] = (low + high) / 2
        results[index, 1] = high - low
        results[index, 2] = cost + 1000 * max(ends[0, 0] - low + high - ends[0, 1] - 0.008, 0.0)
    return results
