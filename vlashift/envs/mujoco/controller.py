"""robosuite's operational-space controller (OSC_POSE) and gripper, with the work of each substep compiled.

With J the hand's Jacobian, M the arm's inertia and A = J M^-1 J^T, the torque is

    J^T [A_pos^-1 f; A_ori^-1 t] + bias + (M - J^T A^-1 J) a

where f and t are PD terms on the hand's position and orientation, and a pulls the joints towards their start.

Sliding contact turns a difference in the last bit into centimetres within a second. So the sums run in stock's order,
through the same LAPACK and BLAS routines, on matrices that are laid out as stock's are: by column.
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
        self._model, self._data = model, data
        self._site = robot.eef_site_id
        self._ranges = model.actuator_ctrlrange
        self._inertia_rows = model.dof_Madr
        self._jacobians = np.zeros((3, model.nv)), np.zeros((3, model.nv))
        self.posture = np.array(stock.initial_joint)
        self.goal_position, self.goal_rotation = np.array(stock.goal_pos), np.array(stock.goal_ori)

        # Stock's first substep acts on what it sensed at reset, before the start state was set. So does ours.
        velocity = np.concatenate([stock.ee_pos_vel, stock.ee_ori_vel])
        hand = stock.ee_pos, stock.ee_ori_mat, velocity
        sensed = *hand, stock.J_full, stock.mass_matrix, stock.joint_pos, stock.joint_vel
        self._sensed = tuple(np.array(values, order="F") for values in sensed)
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
        d, site = self._data, self._site
        mujoco.mj_jacSite(self._model, d, *self._jacobians, site)
        _sense(
            site, d.site_xpos, d.site_xmat, *self._jacobians, d.qM, self._inertia_rows, d.qpos, d.qvel, *self._sensed
        )

    def aim(self, action: np.ndarray) -> None:
        position, rotation = self._sensed[:2]
        change = action[:6].clip(-1, 1) * ACTION_SCALE
        self.goal_position = position + change[:3]
        if change[3:].any():
            # robosuite's own function, because it rounds through float32.
            self.goal_rotation = self._turned(change[3:], np.ascontiguousarray(rotation))
        self._finger_rate = self._closing_rate * np.sign(action[6])

    def drive(self) -> None:
        _drive(
            *self._sensed, self.goal_position, self.goal_rotation, self.posture, self._data.qfrc_bias,
            self._fingers, self._finger_rate, self._ranges, self._data.ctrl,
        )  # fmt: skip


Array = np.ndarray


@njit(cache=True)
def _sense(
    site: int, site_xpos: Array, site_xmat: Array, linear: Array, angular: Array, sparse_inertia: Array, rows: Array,
    qpos: Array, qvel: Array,
    position: Array, rotation: Array, velocity: Array, jacobian: Array, inertia: Array, angles: Array, speeds: Array,
) -> None:  # fmt: skip
    sliding, turning = linear @ qvel, angular @ qvel
    for i in range(3):
        position[i], velocity[i], velocity[3 + i] = site_xpos[site, i], sliding[i], turning[i]
        for j in range(3):
            rotation[i, j] = site_xmat[site, 3 * i + j]
    for joint in range(len(angles)):
        angles[joint], speeds[joint] = qpos[joint], qvel[joint]
        for i in range(3):
            jacobian[i, joint], jacobian[3 + i, joint] = linear[i, joint], angular[i, joint]
        # A row of MuJoCo's sparse inertia runs from the diagonal up the chain of parents.
        for parent in range(joint + 1):
            inertia[joint, parent] = inertia[parent, joint] = sparse_inertia[rows[joint] + joint - parent]


@njit(cache=True)
def _drive(
    position: Array, rotation: Array, velocity: Array, jacobian: Array, inertia: Array, angles: Array, speeds: Array,
    goal_position: Array, goal_rotation: Array, posture: Array, bias: Array,
    fingers: Array, finger_rate: Array, ranges: Array, ctrl: Array,
) -> None:  # fmt: skip
    joints, error = len(angles), np.zeros(6)
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        error[i] = goal_position[i] - position[i]
        for axis in range(3):
            twist = rotation[j, axis] * goal_rotation[k, axis] - rotation[k, axis] * goal_rotation[j, axis]
            error[3 + i] += twist / 2
    wrench = STIFFNESS * error - 2 * np.sqrt(STIFFNESS) * velocity
    pull = POSTURE_STIFFNESS * (posture - angles) - 2 * np.sqrt(POSTURE_STIFFNESS) * speeds

    mobility = np.linalg.inv(inertia)
    for part in (slice(0, 3), slice(3, 6)):
        wrench[part] = _felt(np.asfortranarray(jacobian[part]), mobility) @ wrench[part]
    nullspace = np.eye(joints) - mobility @ jacobian.T @ _felt(jacobian, mobility) @ jacobian
    torques = jacobian.T @ wrench + bias[:joints] + nullspace.T @ (inertia @ pull)

    for joint in range(joints):
        ctrl[joint] = min(max(torques[joint], ranges[joint, 0]), ranges[joint, 1])
    for finger in range(len(fingers)):
        fingers[finger] = min(max(fingers[finger] + finger_rate[finger], -1.0), 1.0)
        low, high = ranges[joints + finger, 0], ranges[joints + finger, 1]
        ctrl[joints + finger] = 0.5 * (high + low) + 0.5 * (high - low) * fingers[finger]


@njit(cache=True)
def _felt(jacobian: Array, mobility: Array) -> Array:
    """The arm's inertia as it is felt at the hand."""
    return np.linalg.pinv(jacobian @ mobility @ jacobian.T)
