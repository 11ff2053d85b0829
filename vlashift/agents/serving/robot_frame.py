from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.actions import check_actions
from vlashift.core.errors import UsageError
from vlashift.core.policy import Observation


class RobotFrame:
    """Where a robot's own frame lies in the policy's: x, y and z in metres, then roll, pitch and yaw in degrees.

    >>> RobotFrame([0, 0, 0, 0, 0, 90]).actions_for_robot([0, 1, 0, 0, 0, 0, -1]).round()[0, :2].tolist()
    [1.0, 0.0]
    """

    def __init__(self, pose: Sequence[float]) -> None:
        if len(pose) != 6 or not np.isfinite(pose).all():
            raise UsageError(f"a frame is six finite numbers, X Y Z ROLL PITCH YAW, not {pose}")
        self._origin, self._turn = np.array(pose[:3]), Rotation.from_euler("xyz", pose[3:], degrees=True)

    def observation_for_policy(self, obs: Observation) -> Observation:
        if np.shape(obs.get("state", ())) != (8,):
            raise UsageError("with a frame, a request needs a state of 8 numbers")
        position, turn, fingers = np.split(np.array(obs["state"], float), [3, 6])
        turn = (self._turn * Rotation.from_rotvec(turn)).as_rotvec()
        # LIBERO's axis points to the front, and its angle runs past pi.
        if turn[0] < 0:
            turn *= 1 - 2 * np.pi / np.linalg.norm(turn)
        return obs | {"state": np.concatenate([self._origin + self._turn.apply(position), turn, fingers], dtype="f4")}

    def actions_for_robot(self, actions: Any) -> np.ndarray:
        actions = check_actions(actions, None)
        actions[:, :6] = self._turn.apply(actions[:, :6].reshape(-1, 3), inverse=True).reshape(-1, 6)
        return actions
