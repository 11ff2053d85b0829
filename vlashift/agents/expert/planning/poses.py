"""Rigid poses as 4 x 4 matrices. The functions take one pose or an array of them, unless they say otherwise."""

from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.geometry import AXES, CENTRE, HALF_SIZE, Shapes

UP = np.array([0.0, 0.0, 1.0])
HORIZONTAL = np.array([1.0, 1.0, 0.0])
"""Multiplying a vector by this drops its vertical part."""
METRES_PER_STEP = 0.012
RADIANS_PER_STEP = 0.07
"""The hand moves and turns about this fast."""

_CORNERS = np.array(list(product((-1, 1), repeat=3)))


def make_pose(rotation: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Join rotation matrices and positions, which are broadcast against each other."""
    pose = np.zeros((*np.broadcast_shapes(rotation.shape[:-2], position.shape[:-1]), 4, 4))
    pose[..., :3, :3] = rotation
    pose[..., :3, 3] = position
    pose[..., 3, 3] = 1
    return pose


def shifted(pose: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Translate poses by offsets in the world frame."""
    return make_pose(pose[..., :3, :3], pose[..., :3, 3] + offset)


def turn_matrix(rotation_vector: np.ndarray) -> np.ndarray:
    """Return the rotation matrices of rotation vectors."""
    flat = rotation_vector.reshape(-1, 3)
    return Rotation.from_rotvec(flat).as_matrix().reshape(*rotation_vector.shape, 3)


def turn_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the rotation vector, in the world frame, from one pose's orientation to another's."""
    return Rotation.from_matrix(end[:3, :3] @ start[:3, :3].T).as_rotvec()


def distance(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return how far apart the positions of poses are."""
    return np.linalg.norm(end[..., :3, 3] - start[..., :3, 3], axis=-1)


def angle(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the angles between the orientations of poses."""
    trace = (start[..., :3, :3] * end[..., :3, :3]).sum(axis=(-1, -2))
    return np.arccos(np.clip((trace - 1) / 2, -1, 1))


def is_near(start: np.ndarray, end: np.ndarray, metres: float, radians: float) -> bool:
    """Say whether two poses are within a distance and an angle of each other."""
    return bool(distance(start, end) < metres and angle(start, end) < radians)


def duration(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the number of steps that the hand needs to go straight between poses."""
    return np.maximum(distance(start, end) / METRES_PER_STEP, angle(start, end) / RADIANS_PER_STEP)


def tilt(pose: np.ndarray) -> np.ndarray:
    """Return the angle by which the hand's fingers point away from straight down."""
    return np.arccos(np.clip(-pose[..., 2, 2], -1, 1))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to a length of 1. A vector of zeros stays as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def moved(shapes: Shapes, pose: np.ndarray) -> Shapes:
    """Apply one pose to some boxes."""
    result = shapes.copy()
    result[:, :HALF_SIZE] = shapes[:, :HALF_SIZE] @ pose[:3, :3].T
    result[:, CENTRE] += pose[:3, 3]
    return result


def corners(shapes: Shapes) -> np.ndarray:
    """Return every corner of some boxes, one in each row."""
    return (shapes[:, None, CENTRE] + _CORNERS * shapes[:, None, HALF_SIZE] @ shapes[:, AXES]).reshape(-1, 3)
