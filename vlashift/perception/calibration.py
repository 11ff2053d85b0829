"""Finds a still camera's pose from a grounder's estimates, and from where the robot's own hand shows."""

from collections import deque
from statistics import mode

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.perception.detections import Detections
from vlashift.perception.relief import CameraPose

_FRAMES = 30
"""The latest frames that count."""
_POSE_ERRORS = np.array([0.025, 0.015, 0.04, 0.04, 0.025, 0.015])
"""How far off a grounder usually is in each field of the pose but the surface."""
_HAND_ERROR = 2.5 / 256
"""How far off it usually is in placing the hand, as a share of the image's height."""
_PAD_DEPTH = -0.004
"""How many metres beyond the grip point the fingers' pads lie."""
_REWEIGHTINGS = 3


class Calibration:
    """The camera's pose in one episode.

    The robot knows where its hand is, so each frame gives a point in the world with its pixel. The pose that fits these
    is most exact about the hand, and so wherever the hand is at work.
    """

    def __init__(self) -> None:
        self._poses: deque[CameraPose] = deque(maxlen=_FRAMES)
        self._points: deque[np.ndarray] = deque(maxlen=_FRAMES)
        self._pixels: deque[np.ndarray] = deque(maxlen=_FRAMES)

    def update(self, detections: Detections, state: np.ndarray) -> CameraPose:
        """Take in a frame, and return the likeliest pose.

        Args:
            detections: What a grounder found in the frame, with its relief.
            state: The hand's position, rotation vector and two finger joints.
        """
        assert detections.relief
        shape = next(iter(detections.masks.values())).shape
        self._poses.append(detections.relief.camera)
        self._points.append(state[:3] + Rotation.from_rotvec(np.array(state[3:6], float)).apply([0, 0, _PAD_DEPTH]))
        self._pixels.append(detections.fingertips.mean(axis=0))

        estimate = np.median(self._poses, axis=0)[:-1]
        surface = mode(pose.surface for pose in self._poses)
        points = np.array(self._points)

        def pose_at(deviations: np.ndarray) -> CameraPose:
            return CameraPose._make([*(estimate + _POSE_ERRORS * deviations), surface])

        def misfit(deviations: np.ndarray) -> np.ndarray:
            return (pose_at(deviations).project(points, shape) - self._pixels).ravel() / (_HAND_ERROR * shape[0])

        identity = np.eye(len(estimate))
        deviations = np.zeros(len(estimate))
        errors = misfit(deviations)
        slopes = np.column_stack([misfit(step) - errors for step in identity])
        # The projection is nearly linear over such small changes. Cauchy's weights pass over a misplaced hand.
        for _ in range(_REWEIGHTINGS):
            weighted = slopes.T / (1 + ((errors + slopes @ deviations) / 2) ** 2)
            deviations = -np.linalg.solve(weighted @ slopes + identity, weighted @ errors)
        return pose_at(deviations)
