"""robosuite's operational-space controller (OSC_POSE) and gripper, with the work of each substep compiled.

With J the hand's Jacobian, M the arm's inertia and A = J M^-1 J^T, the torque is

    J^T [A_pos^-1 f; A_ori^-1 t] + bias + (M - J^T A^-1 J) a

where f and t are PD terms on the hand's position and orientation, and a pulls the joints towards their start.
"""

from typing import Any

import mujoco
import numpy as np
from numba import njit

from vlashift.envs.upstream import import_robosuite

STIFFNESS = 150.0
POSTURE_STIFFNESS = 10.0
ACTION_SCALE = np.array([0.05, 0.05, 0.05, 0.5, 0.5, 0.5])


class Controller:
    """Takes over from a freshly reset robosuite robot, whose joints must be the model's first."""

    def __init__(self, robot: Any, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        stock, gripper = robot.controller, robot.gripper
        self._turned = import_robosuite().utils.control_utils.set_goal_orientation
        self._data = data
        self._site = robot.eef_site_id
        self._ranges = model.actuator_ctrlrange
        self._inertia_rows = model.dof_Madr
        self.posture = np.array(stock.initial_joint)
        self.goal_position, self.goal_rotation = np.array(stock.goal_pos), np.array(stock.goal_ori)

        # Stock's first substep acts on what it sensed at reset, before the start state was set. So does ours.
        self._sensed = tuple(
            np.array(values, order="C")
            for values in (
                stock.ee_pos,
                stock.ee_ori_mat,
                stock.J_full,
                stock.mass_matrix,
                stock.joint_pos,
                stock.joint_vel,
            )
        )
        self._sensed_at_reset = True

        gripper.current_action = np.zeros(gripper.dof)
        self._closing_rate = np.ones(len(gripper.actuators)) * gripper.format_action(np.ones(1))
        self._fingers = np.zeros_like(self._closing_rate)
        self._finger_rate = np.zeros_like(self._closing_rate)

    def hold_present_pose(self) -> None:
        self.posture = self._data.qpos[: len(self.posture)].copy()
        self.goal_rotation = self._data.site_xmat[self._site].reshape(3, 3).copy()
        self._sensed_at_reset = False

    def sense(self) -> None:
        if self._sensed_at_reset:
            self._sensed_at_reset = False
            return
        d = self._data
        _sense(
            self._site, d.site_xpos, d.site_xmat, d.xanchor, d.xaxis, d.qM, self._inertia_rows, d.qpos, d.qvel,
            *self._sensed,
        )  # fmt: skip

    def aim(self, action: np.ndarray) -> None:
        position, rotation = self._sensed[:2]
        change = action[:6].clip(-1, 1) * ACTION_SCALE
        self.goal_position = position + change[:3]
        if change[3:].any():
            # robosuite's own function, because it rounds through float32.
            self.goal_rotation = self._turned(change[3:], rotation)
        self._finger_rate = self._closing_rate * np.sign(action[6])

    def drive(self) -> None:
        _drive(
            *self._sensed, self.goal_position, self.goal_rotation, self.posture, self._data.qfrc_bias,
            self._fingers, self._finger_rate, self._ranges, self._data.ctrl,
        )  # fmt: skip


Array = np.ndarray


@njit(cache=True)
def _sense(
    site: int, site_xpos: Array, site_xmat: Array, anchors: Array, axes: Array, sparse_inertia: Array, rows: Array,
    qpos: Array, qvel: Array,
    position: Array, rotation: Array, jacobian: Array, inertia: Array, angles: Array, speeds: Array,
) -> None:  # fmt: skip
    for i in range(3):
        position[i] = site_xpos[site, i]
        for j in range(3):
            rotation[i, j] = site_xmat[site, 3 * i + j]
    for joint in range(len(angles)):
        angles[joint], speeds[joint] = qpos[joint], qvel[joint]
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            jacobian[i, joint] = axes[joint, j] * (position[k] - anchors[joint, k]) - axes[joint, k] * (
                position[j] - anchors[joint, j]
            )
            jacobian[3 + i, joint] = axes[joint, i]
        # A row of MuJoCo's sparse inertia runs from the diagonal up the chain of parents.
        for parent in range(joint + 1):
            inertia[joint, parent] = inertia[parent, joint] = sparse_inertia[rows[joint] + joint - parent]


@njit(cache=True, error_model="numpy")
def _drive(
    position: Array, rotation: Array, jacobian: Array, inertia: Array, angles: Array, speeds: Array,
    goal_position: Array, goal_rotation: Array, posture: Array, bias: Array,
    fingers: Array, finger_rate: Array, ranges: Array, ctrl: Array,
) -> None:  # fmt: skip
    joints = len(angles)
    pull = np.empty(joints)
    for joint in range(joints):
        pull[joint] = (
            POSTURE_STIFFNESS * (posture[joint] - angles[joint]) - 2 * np.sqrt(POSTURE_STIFFNESS) * speeds[joint]
        )

    wrench, spill, mobility = np.zeros(6), np.zeros(6), np.zeros((6, 6))
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        wrench[i] = STIFFNESS * (goal_position[i] - position[i])
        for axis in range(3):
            twist = rotation[j, axis] * goal_rotation[k, axis] - rotation[k, axis] * goal_rotation[j, axis]
            wrench[3 + i] += STIFFNESS * twist / 2
    factor, response = _cholesky(inertia), np.empty(joints)
    for i in range(6):
        for joint in range(joints):
            wrench[i] -= 2 * np.sqrt(STIFFNESS) * jacobian[i, joint] * speeds[joint]
            spill[i] += jacobian[i, joint] * pull[joint]
            response[joint] = jacobian[i, joint]
        _solve(factor, response)
        for j in range(6):
            for joint in range(joints):
                mobility[i, j] += jacobian[j, joint] * response[joint]
    _solve(_cholesky(mobility[:3, :3].copy()), wrench[:3])
    _solve(_cholesky(mobility[3:, 3:].copy()), wrench[3:])
    _solve(_cholesky(mobility), spill)

    for joint in range(joints):
        torque = bias[joint]
        for i in range(6):
            torque += jacobian[i, joint] * (wrench[i] - spill[i])
        for other in range(joints):
            torque += inertia[joint, other] * pull[other]
        ctrl[joint] = min(max(torque, ranges[joint, 0]), ranges[joint, 1])
    for finger in range(len(fingers)):
        fingers[finger] = min(max(fingers[finger] + finger_rate[finger], -1.0), 1.0)
        low, high = ranges[joints + finger, 0], ranges[joints + finger, 1]
        ctrl[joints + finger] = 0.5 * (high + low) + 0.5 * (high - low) * fingers[finger]


# At 7 x 7, a call into LAPACK costs more than the arithmetic.
@njit(cache=True, error_model="numpy")
def _cholesky(matrix: Array) -> Array:
    lower = matrix.copy()
    for i in range(len(lower)):
        for j in range(i + 1):
            for k in range(j):
                lower[i, j] -= lower[i, k] * lower[j, k]
            # The floor keeps a fully stretched arm, whose Jacobian is singular, finite.
            lower[i, j] = np.sqrt(max(lower[i, i], 1e-14)) if i == j else lower[i, j] / lower[j, j]
    return lower


@njit(cache=True, error_model="numpy")
def _solve(lower: Array, vector: Array) -> None:
    for i in range(len(vector)):
        for k in range(i):
            vector[i] -= lower[i, k] * vector[k]
        vector[i] /= lower[i, i]
    for i in range(len(vector) - 1, -1, -1):
        for k in range(i + 1, len(vector)):
            vector[i] -= lower[k, i] * vector[k]
        vector[i] /= lower[i, i]
