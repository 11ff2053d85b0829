"""Converts states and actions between a robot's own coordinate frame and the one that a policy was trained in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.actions import check_actions
from vlashift.core.errors import UsageError
from vlashift.core.policy import HAND_ABSOLUTE, HAND_MOTION, JOINT_CONTROLS, Observation


class RobotFrame:
    """The rigid transform from a robot's own frame to the policy's.

    Args:
        pose: Where the robot's frame lies in the policy's: x, y and z in metres, then roll, pitch and yaw in degrees.

    >>> RobotFrame([0, 0, 0, 0, 0, 90]).actions_for_robot([0, 1, 0, 0, 0, 0, -1]).round()[0, :2].tolist()
    [1.0, 0.0]
    """

    def __init__(self, pose: Sequence[float]) -> None:
        if len(pose) != 6 or not np.isfinite(pose).all():
            raise UsageError(f"a frame is six finite numbers, X Y Z ROLL PITCH YAW, not {pose}")
        self._origin = np.array(pose[:3])
        self._rotation = Rotation.from_euler("xyz", pose[3:], degrees=True)

    def observation_for_policy(self, obs: Observation) -> Observation:
        """Return the observation with its `state` in the policy's frame.

        Args:
            obs: Its `state` holds the hand's position and axis-angle in the robot's frame, and then the two fingers.
        """
        if np.shape(obs.get("state", ())) != (8,):
            raise UsageError("with a frame, a request needs a state of 8 numbers")
        position, axis_angle, fingers = np.split(np.array(obs["state"], float), [3, 6])
        position = self._origin + self._rotation.apply(position)
        axis_angle = (self._rotation * Rotation.from_rotvec(axis_angle)).as_rotvec()
        # LIBERO's axis points to the front, and its angle runs past pi.
        if axis_angle[0] < 0:
            axis_angle *= 1 - 2 * np.pi / np.linalg.norm(axis_angle)
        return obs | {"state": np.concatenate([position, axis_angle, fingers], dtype=np.float32)}

    def actions_for_robot(self, actions: Any, control: str = HAND_MOTION) -> np.ndarray:
        """Return the policy's action or chunk in the robot's frame, with a row for each step.

        Args:
            actions: What the policy gave.
            control: The control that they are for. Those for the joints are the same in every frame.
        """
        actions = check_actions(actions, None, control)
        if control in JOINT_CONTROLS:
            return actions
        if control == HAND_ABSOLUTE:
            actions[:, :3] = self._rotation.apply(actions[:, :3] - self._origin, inverse=True)
            actions[:, 3:6] = (self._rotation.inv() * Rotation.from_rotvec(actions[:, 3:6])).as_rotvec()
            return actions
        # An action's translation and its axis-angle are both vectors, and rotate alike.
        vectors = actions[:, :6].reshape(-1, 3)
        actions[:, :6] = self._rotation.apply(vectors, inverse=True).reshape(-1, 6)
        return actions
