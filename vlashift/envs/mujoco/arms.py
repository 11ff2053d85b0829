"""Makes robosuite's other arms and grippers start, and report their state, as the Panda does.

Quaternions are in MuJoCo's order, (w, x, y, z).
"""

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
"""robosuite's name for each arm."""

POINTING_DOWN = np.array([0.0, np.sqrt(0.5), np.sqrt(0.5), 0.0])
"""The grip site's quaternion with the fingers down, one on each side of the x axis."""
SITE_TO_PANDA_HAND = np.array([np.sqrt(0.5), 0.0, 0.0, np.sqrt(0.5)])
"""The quarter turn about z from the grip site's frame to that of the Panda's hand."""

IK_ITERATIONS = 300
IK_STEP_SIZE = 0.1
IK_DAMPING = 1e-3


class Hand:
    """Reads any arm's end effector in the Panda's conventions.

    Args:
        robot: robosuite's robot, whose joints must be the model's first.
        model: The compiled scene.
        data: Its state.
        is_panda: Whether the arm is the Panda, which needs no conversion.

    Attributes:
        site: The id of the grip site, which lies between the fingers.
    """

    def __init__(self, robot: Any, model: mujoco.MjModel, data: mujoco.MjData, is_panda: bool) -> None:
        self._robot = robot
        self._model = model
        self._data = data
        self._is_panda = is_panda
        self.site = robot.eef_site_id
        self._body = model.body(robot.robot_model.eef_name).id if is_panda else model.site_bodyid[self.site]
        geom_names = robot.gripper.important_geoms
        self._pad_geoms = [
            [model.geom(name).id for name in geom_names[pad]] for pad in ("left_fingerpad", "right_fingerpad")
        ]
        self._finger_joints = np.array(robot._ref_gripper_joint_pos_indexes)
        self._to_panda_frame = SITE_TO_PANDA_HAND

    def pose(self, moment: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the grip site's position and the hand's quaternion in the world frame, now or at a `Moment`."""
        moment = moment or self._data
        quaternion = moment.xquat[self._body].copy()
        if not self._is_panda:
            mujoco.mju_mulQuat(quaternion, moment.xquat[self._body], self._to_panda_frame)
        return moment.site_xpos[self.site].copy(), quaternion

    def fingertips(self, moment: Any = None) -> np.ndarray:
        """Return the world positions of the left and right finger pads, with shape (2, 3), now or at a `Moment`."""
        geom_xpos = (moment or self._data).geom_xpos
        return np.array([geom_xpos[geoms].mean(axis=0) for geoms in self._pad_geoms])

    def finger_positions(self, moment: Any = None) -> np.ndarray:
        """Return the Panda's two finger joints, or plus and minus half the gap between another gripper's pads."""
        if self._is_panda:
            return (moment or self._data).qpos[self._finger_joints]
        left, right = self.fingertips(moment)
        return np.linalg.norm(left - right) * np.array([0.5, -0.5])

    def solve_start_pose(self, position: np.ndarray) -> np.ndarray:
        """Return joint angles near the arm's default that point the hand down at a world position.

        This is inverse kinematics by damped least squares. With J the hand's Jacobian and e its pose error, each
        iteration adds a share of `J^T (J J^T + damping I)^-1 e` to the joint angles. The arm is left at the solution,
        which also fixes the sign of the quaternions that `pose` returns.
        """
        model = self._model
        data = self._data
        joint_count = len(self._robot.init_qpos)
        data.qpos[:joint_count] = self._robot.init_qpos
        full_jacobian = np.zeros((6, model.nv))
        local_rotation_error = np.zeros(3)
        for _ in range(IK_ITERATIONS):
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, full_jacobian[:3], full_jacobian[3:], self.site)
            mujoco.mju_subQuat(local_rotation_error, POINTING_DOWN, data.xquat[self._body])
            rotation_error = data.xmat[self._body].reshape(3, 3) @ local_rotation_error
            error = np.concatenate([position - data.site_xpos[self.site], rotation_error])
            jacobian = full_jacobian[:, :joint_count]
            damped = jacobian @ jacobian.T + IK_DAMPING * np.eye(6)
            data.qpos[:joint_count] += IK_STEP_SIZE * jacobian.T @ np.linalg.solve(damped, error)
        # A quaternion and its negative give different axis-angles, and policies expect the Panda's: x above 0.
        _, quaternion = self.pose()
        self._to_panda_frame = self._to_panda_frame * np.sign(quaternion[1])
        return data.qpos[:joint_count].copy()


def quaternion_to_axis_angle(quaternion: np.ndarray) -> np.ndarray:
    """Convert as OpenVLA and openpi do. The quaternion's sign is left alone, so the angle runs from 0 to 2 pi."""
    cosine = min(max(quaternion[0], -1.0), 1.0)
    sine = np.sqrt(1 - cosine**2)
    if not sine:
        return np.zeros(3)
    return quaternion[1:] * 2 * np.arccos(cosine) / sine


def fix_mesh_inertia(assets: Element) -> None:
    """Give Sawyer's head meshes the inertia of a shell. Two of them are flat, so MuJoCo cannot take their volume.

    Args:
        assets: The `<asset>` element of the model's XML, which is edited in place.
    """
    for mesh in assets.iter("mesh"):
        if "sawyer" in mesh.get("file", "") and "head" in mesh.get("name", ""):
            mesh.set("inertia", "shell")
