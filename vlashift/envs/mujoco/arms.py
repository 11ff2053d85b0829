"""Makes robosuite's other arms and grippers start, and report their state, as the Panda does."""

from typing import Any
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

ROBOSUITE_NAMES = {
    "panda": "Panda",
    "ur5e": "UR5e",
    "kinova3": "Kinova3",
    "iiwa": "IIWA",
    "jaco": "Jaco",
    "sawyer": "Sawyer",
}

POINTING_DOWN = np.array([0.0, np.sqrt(0.5), np.sqrt(0.5), 0.0])
"""The grip site's quaternion with the fingers down, one on each side of the x axis."""
SITE_TO_PANDA_HAND = np.array([np.sqrt(0.5), 0.0, 0.0, np.sqrt(0.5)])


class Hand:
    def __init__(self, robot: Any, model: mujoco.MjModel, data: mujoco.MjData, is_panda: bool) -> None:
        self._robot, self._model, self._data, self._is_panda = robot, model, data, is_panda
        self.site = robot.eef_site_id
        self._body = model.body(robot.robot_model.eef_name).id if is_panda else model.site_bodyid[self.site]
        pads = robot.gripper.important_geoms
        self._pads = [[model.geom(name).id for name in pads[f"{side}_fingerpad"]] for side in ("left", "right")]
        self._turn = SITE_TO_PANDA_HAND

    def pose(self) -> tuple[np.ndarray, np.ndarray]:
        quaternion = self._data.xquat[self._body].copy()
        if not self._is_panda:
            mujoco.mju_mulQuat(quaternion, self._data.xquat[self._body], self._turn)
        return self._data.site_xpos[self.site].copy(), quaternion

    def fingertips(self) -> np.ndarray:
        return np.array([self._data.geom_xpos[pads].mean(axis=0) for pads in self._pads])

    def fingers(self) -> np.ndarray:
        """The Panda's two finger joints; for another gripper, plus and minus half the gap between its pads."""
        if self._is_panda:
            return self._data.qpos[self._robot._ref_gripper_joint_pos_indexes]
        left, right = self.fingertips()
        return np.linalg.norm(left - right) * np.array([0.5, -0.5])

    def joints_for(self, position: np.ndarray) -> np.ndarray:
        """Joint angles near the arm's default that point the hand down at a position, by damped least squares."""
        model, data, count = self._model, self._data, len(self._robot.init_qpos)
        data.qpos[:count] = self._robot.init_qpos
        jacobian, turn = np.zeros((6, model.nv)), np.zeros(3)
        for _ in range(300):
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], self.site)
            mujoco.mju_subQuat(turn, POINTING_DOWN, data.xquat[self._body])
            error = np.concatenate([position - data.site_xpos[self.site], data.xmat[self._body].reshape(3, 3) @ turn])
            arm = jacobian[:, :count]
            data.qpos[:count] += 0.1 * arm.T @ np.linalg.solve(arm @ arm.T + 1e-3 * np.eye(6), error)
        # A quaternion and its negative give different axis-angles, and policies expect the Panda's.
        self._turn = self._turn * np.sign(self.pose()[1][1])
        return data.qpos[:count].copy()


def axis_angle(quaternion: np.ndarray) -> np.ndarray:
    """As OpenVLA and openpi build it. The sign is left alone, so the angle runs from 0 to 2 pi."""
    cosine = min(max(quaternion[0], -1.0), 1.0)
    sine = np.sqrt(1 - cosine**2)
    return quaternion[1:] * 2 * np.arccos(cosine) / sine if sine else np.zeros(3)


def fix_mesh_inertia(assets: Element) -> None:
    """Two of Sawyer's head meshes are flat, so MuJoCo cannot take their volume."""
    for mesh in assets.iter("mesh"):
        if "sawyer" in mesh.get("file", "") and "head" in mesh.get("name", ""):
            mesh.set("inertia", "shell")
