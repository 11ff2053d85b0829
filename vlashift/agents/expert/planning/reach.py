"""Predicts how the arm follows its hand, in order to avoid poses that it cannot reach.

This is inverse kinematics by damped least squares. Like the arm's own controller, it moves in small steps from where
the arm is, spends the spare joint on keeping its posture, and knows nothing of the joints' limits.
"""

import numpy as np
from numba import njit

from vlashift.agents.expert.planning.collision import Vector, bound, cross, dot, minus, nearest_gap, row
from vlashift.agents.expert.planning.search import crowding
from vlashift.core.geometry import HALF_SIZE, Arm, Shapes

MAX_ITERATIONS = 30
MAX_SHIFT = 0.08
MAX_TURN = 0.3
"""One iteration moves and turns the hand by no more than this."""
DAMPING = 3e-3
POSTURE_GAIN = 0.3
LIMIT_MARGIN = 0.35
LINK_MARGIN = 0.015
EASY_STRETCH = 0.85
"""The controller grows unsteady once the wrist is further out than this share of the arm's length."""


def strain(arm: Arm, routes: np.ndarray, obstacles: Shapes) -> np.ndarray:
    """Return the cost of falling short of a pose, of nearing the arm's limits, and of brushing against an obstacle.

    Args:
        arm: The arm as it stands.
        routes: For each candidate, the poses that the hand visits in turn, of shape (N, poses, 4, 4).
        obstacles: What the links should keep clear of.
    """
    miss, slack, clearance, stretch = _follow(*arm, np.ascontiguousarray(routes), obstacles).T
    # The boxes around the links are a little larger than the links.
    brushing = crowding((clearance + 0.005) / 2, LINK_MARGIN / 2)
    cramping = (1 - slack / LIMIT_MARGIN).clip(0) ** 2
    stretching = ((stretch - EASY_STRETCH) / (1 - EASY_STRETCH)).clip(0) ** 2
    return 3000 * (miss - 0.003).clip(0) + 40 * cramping + 8 * brushing + 80 * stretching


@njit(cache=True)
def _turn(frames: np.ndarray, first: int, anchor: Vector, axis: Vector, angle: float) -> None:
    """Turn the frames or boxes from `first` on about an axis, by Rodrigues' formula. Their first row is a point."""
    cos = np.cos(angle)
    sin = np.sin(angle)
    for index in range(first, len(frames)):
        for number in range(HALF_SIZE):
            origin = anchor if number == 0 else (0.0, 0.0, 0.0)
            vector = minus(row(frames, index, number), origin)
            across = cross(axis, vector)
            along = dot(axis, vector) * (1 - cos)
            for k in range(3):
                frames[index, number, k] = origin[k] + vector[k] * cos + across[k] * sin + axis[k] * along


@njit(cache=True)
def _measure_error(frames: np.ndarray, pose: np.ndarray, error: np.ndarray) -> tuple[float, float]:
    """Write the hand's next shift and turn into `error`, and return its whole distance and angle from a pose."""
    hand = len(frames) - 1
    offset = minus((pose[0, 3], pose[1, 3], pose[2, 3]), row(frames, hand, 0))
    turn = (0.0, 0.0, 0.0)
    trace = 0.0
    for axis in range(3):
        wanted = (pose[0, axis], pose[1, axis], pose[2, axis])
        turn = minus(turn, cross(wanted, row(frames, hand, 1 + axis)))
        trace += dot(wanted, row(frames, hand, 1 + axis))
    distance = np.sqrt(dot(offset, offset))
    twice_sine = np.sqrt(dot(turn, turn))
    angle = np.arctan2(twice_sine, trace - 1)
    # Both errors shrink by the same share, so that the hand keeps to a straight line.
    share = 1 / max(1.0, distance / MAX_SHIFT, angle / MAX_TURN)
    for k in range(3):
        error[k] = share * offset[k]
        error[3 + k] = share * angle * turn[k] / max(twice_sine, 1e-9)
    return distance, angle


@njit(cache=True)
def _joint_steps(frames: np.ndarray, pull: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Return the change of angles that makes up an error and is nearest to `pull`. Outer joints move most freely."""
    count = len(pull)
    jacobian = np.empty((6, count))
    normal = np.zeros((6, 6))
    for joint in range(count):
        axis = row(frames, joint, 1)
        column = cross(axis, minus(row(frames, count, 0), row(frames, joint, 0))) + axis
        for i in range(6):
            jacobian[i, joint] = column[i]
            error[i] -= column[i] * pull[joint]
            for j in range(6):
                normal[i, j] += column[i] * column[j] * (joint + 1)
    for i in range(6):
        normal[i, i] += DAMPING
    wrench = np.linalg.solve(normal, error)
    steps = pull.copy()
    for joint in range(count):
        for i in range(6):
            steps[joint] += jacobian[i, joint] * wrench[i] * (joint + 1)
    return steps


@njit(cache=True)
def _measure_stretch(frames: np.ndarray) -> float:
    """Return the distance from the shoulder to the wrist, as a share of the distance by way of the elbow."""
    count = len(frames) - 1
    elbow = row(frames, (count - 1) // 2, 0)
    upper = minus(row(frames, 1, 0), elbow)
    lower = minus(row(frames, count // 2 + count % 2 * 2, 0), elbow)
    span = minus(upper, lower)
    return np.sqrt(dot(span, span)) / (np.sqrt(dot(upper, upper)) + np.sqrt(dot(lower, lower)))


@njit(cache=True)
def _follow(
    start_frames: np.ndarray,
    start_angles: np.ndarray,
    limits: np.ndarray,
    posture: np.ndarray,
    start_shapes: Shapes,
    first_shapes: np.ndarray,
    routes: np.ndarray,
    obstacles: Shapes,
) -> np.ndarray:
    """Return each route's worst miss, least angle left to a joint's limit, least clearance and greatest stretch."""
    obstacle_bounds = bound(obstacles)
    count = len(start_angles)
    results = np.empty((len(routes), 4))
    error = np.empty(6)
    pull = np.empty(count)
    for route in range(len(routes)):
        frames = start_frames.copy()
        angles = start_angles.copy()
        miss = 0.0
        stretch = 0.0
        slack = np.inf
        clearance = LINK_MARGIN
        for stop in range(routes.shape[1]):
            residual = 0.0
            for iteration in range(MAX_ITERATIONS):
                distance, angle = _measure_error(frames, routes[route, stop], error)
                residual = distance + 0.1 * angle
                if residual < 0.002 and iteration > 1:
                    break
                for joint in range(count):
                    pull[joint] = POSTURE_GAIN * (posture[joint] - angles[joint])
                steps = _joint_steps(frames, pull, error)
                for joint in range(count):
                    step = min(max(steps[joint], -0.4), 0.4)
                    angles[joint] += step
                    _turn(frames, joint + 1, row(frames, joint, 0), row(frames, joint, 1), step)
            shapes = start_shapes.copy()
            for joint in range(count - 1, -1, -1):
                change = angles[joint] - start_angles[joint]
                _turn(shapes, first_shapes[joint], row(start_frames, joint, 0), row(start_frames, joint, 1), change)
                slack = min(slack, angles[joint] - limits[joint, 0], limits[joint, 1] - angles[joint])
            miss = max(miss, residual)
            stretch = max(stretch, _measure_stretch(frames))
            clearance = nearest_gap(shapes, obstacles, obstacle_bounds, clearance)
        results[route, 0] = miss
        results[route, 1] = slack
        results[route, 2] = clearance
        results[route, 3] = stretch
    return results
