"""robosuite's operational-space controller (OSC_POSE) and gripper, with the work of each substep compiled.

Let J be the hand's Jacobian, M the arm's mass matrix, and L = (J M^-1 J^T)^-1 the task-space inertia. The torque is

    J^T [L_pos a_pos; L_ori a_ori] + bias + N^T M a_posture

where

- `a_pos` and `a_ori` are the hand's desired accelerations, from critically damped PD terms on its pose error;
- `L_pos` and `L_ori` are the task-space inertias of J's position rows and orientation rows, each taken alone;
- `bias` cancels gravity and the Coriolis and centrifugal forces;
- `a_posture` is a PD term that pulls the joints towards their start;
- `N = I - M^-1 J^T L J` projects that pull into the null space, where it does not move the hand.

Sliding contact turns a difference in the last bit into centimetres within a second. So the sums run in stock's order,
through the same LAPACK and BLAS routines, on matrices that are laid out as stock's are: by column.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numba import njit

from vlashift.envs.mujoco.stock import import_robosuite

STIFFNESS = 150.0
"""The proportional gain on the hand's pose error, in 1/s^2."""
POSTURE_STIFFNESS = 10.0
"""The proportional gain on the joints' distance from their start, in 1/s^2."""
ACTION_SCALE = np.array([0.05, 0.05, 0.05, 0.5, 0.5, 0.5])
"""How far from the hand an action of 1 puts the goal, in metres and then radians."""


class ArmState(NamedTuple):
    """What the controller senses of an arm with n joints, in the order in which the compiled functions take it.

    Attributes:
        position: The hand's position in the world frame, with shape (3,).
        rotation: The hand's rotation matrix.
        velocity: The hand's linear and then angular velocity, with shape (6,).
        jacobian: The hand's Jacobian, with shape (6, n).
        mass_matrix: The joint-space inertia, with shape (n, n).
        joint_angles: The joints' positions, with shape (n,).
        joint_velocities: The joints' velocities, with shape (n,).
    """

    position: np.ndarray
    rotation: np.ndarray
    velocity: np.ndarray
    jacobian: np.ndarray
    mass_matrix: np.ndarray
    joint_angles: np.ndarray
    joint_velocities: np.ndarray


class Controller:
    """Turns actions into the arm's torques and the fingers' commands for one episode.

    Each substep calls `sense` and then `drive`. The first substep of a control step calls `set_goal` between the two.

    Args:
        robot: A freshly reset robosuite robot to take over from. Its joints must be the model's first.
        model: The compiled scene.
        data: Its state, whose `ctrl` the controller writes.

    Attributes:
        posture: The joint angles that the null-space term pulls towards.
        goal_position: The hand's goal position in the world frame.
        goal_rotation: The hand's goal rotation matrix.
    """

    def __init__(self, robot: Any, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        stock = robot.controller
        self._rotate_goal = import_robosuite().utils.control_utils.set_goal_orientation
        self._model = model
        self._data = data
        self._site = robot.eef_site_id
        self._ctrl_ranges = model.actuator_ctrlrange
        self._mass_row_starts = model.dof_Madr
        self._linear_jacobian = np.zeros((3, model.nv))
        self._angular_jacobian = np.zeros((3, model.nv))
        self.posture = np.array(stock.initial_joint)
        self.goal_position = np.array(stock.goal_pos)
        self.goal_rotation = np.array(stock.goal_ori)

        # Stock's first substep acts on what it sensed at reset, before the start state was set. So does ours.
        self._arm = _copy_arm_state(stock)
        self._skip_next_sense = True

        # A stock gripper adds each action to its command, so one closing action from zero gives its rate.
        gripper = robot.gripper
        gripper.current_action = np.zeros(gripper.dof)
        self._closing_rate = np.ones(len(gripper.actuators)) * gripper.format_action(np.ones(1))
        self._finger_commands = np.zeros_like(self._closing_rate)
        self._finger_rate = np.zeros_like(self._closing_rate)

    def hold_present_pose(self) -> None:
        """Take the arm's present pose as its posture and goal orientation, after its joints were set directly."""
        self.posture = self._data.qpos[: len(self.posture)].copy()
        self.goal_rotation = self._data.site_xmat[self._site].reshape(3, 3).copy()
        self._skip_next_sense = False

    def save(self) -> dict[str, Any]:
        """Return a copy of all that changes during an episode."""
        names = ("posture", "goal_position", "goal_rotation", "_arm", "_skip_next_sense", "_finger_commands")
        return deepcopy({name: getattr(self, name) for name in names})

    def load(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned."""
        vars(self).update(deepcopy(saved))

    def sense(self) -> None:
        """Read the arm's kinematics and inertia. Call this after `mj_step1`."""
        if self._skip_next_sense:
            self._skip_next_sense = False
            return
        data = self._data
        mujoco.mj_jacSite(self._model, data, self._linear_jacobian, self._angular_jacobian, self._site)
        _read_arm_state(
            self._site,
            data.site_xpos,
            data.site_xmat,
            self._linear_jacobian,
            self._angular_jacobian,
            data.qM,
            self._mass_row_starts,
            data.qpos,
            data.qvel,
            *self._arm,
        )

    def set_goal(self, action: np.ndarray) -> None:
        """Set the goal relative to the hand's present pose. An action with no rotation keeps the goal orientation.

        Args:
            action: The change in position (3) and orientation (3), each clipped to [-1, 1], and the gripper, of which
                only the sign counts: a positive number closes it.
        """
        delta = action[:6].clip(-1, 1) * ACTION_SCALE
        self.goal_position = self._arm.position + delta[:3]
        if delta[3:].any():
            # This is robosuite's own function, because that rounds through float32.
            self.goal_rotation = self._rotate_goal(delta[3:], np.ascontiguousarray(self._arm.rotation))
        self._finger_rate = self._closing_rate * np.sign(action[6])

    def drive(self) -> None:
        """Write one substep's arm torques and finger commands into `data.ctrl`. Call this before `mj_step2`."""
        _write_controls(
            *self._arm,
            self.goal_position,
            self.goal_rotation,
            self.posture,
            self._data.qfrc_bias,
            self._finger_commands,
            self._finger_rate,
            self._ctrl_ranges,
            self._data.ctrl,
        )


def _copy_arm_state(stock_controller: Any) -> ArmState:
    """Copy what robosuite's controller last sensed into arrays that are laid out by column."""
    sensed = ArmState(
        position=stock_controller.ee_pos,
        rotation=stock_controller.ee_ori_mat,
        velocity=np.concatenate([stock_controller.ee_pos_vel, stock_controller.ee_ori_vel]),
        jacobian=stock_controller.J_full,
        mass_matrix=stock_controller.mass_matrix,
        joint_angles=stock_controller.joint_pos,
        joint_velocities=stock_controller.joint_vel,
    )
    return ArmState._make(np.array(values, order="F") for values in sensed)


@njit(cache=True)
def _read_arm_state(
    site: int,
    site_xpos: np.ndarray,
    site_xmat: np.ndarray,
    linear_jacobian: np.ndarray,
    angular_jacobian: np.ndarray,
    sparse_mass_matrix: np.ndarray,
    mass_row_starts: np.ndarray,
    qpos: np.ndarray,
    qvel: np.ndarray,
    position: np.ndarray,
    rotation: np.ndarray,
    velocity: np.ndarray,
    jacobian: np.ndarray,
    mass_matrix: np.ndarray,
    joint_angles: np.ndarray,
    joint_velocities: np.ndarray,
) -> None:
    """Fill the arrays of an `ArmState`, which are the arguments from `position` on, from MuJoCo's arrays."""
    linear_velocity = linear_jacobian @ qvel
    angular_velocity = angular_jacobian @ qvel
    for i in range(3):
        position[i] = site_xpos[site, i]
        velocity[i] = linear_velocity[i]
        velocity[3 + i] = angular_velocity[i]
        for j in range(3):
            rotation[i, j] = site_xmat[site, 3 * i + j]
    for joint in range(len(joint_angles)):
        joint_angles[joint] = qpos[joint]
        joint_velocities[joint] = qvel[joint]
        for i in range(3):
            jacobian[i, joint] = linear_jacobian[i, joint]
            jacobian[3 + i, joint] = angular_jacobian[i, joint]
        # A row of MuJoCo's sparse mass matrix runs from the diagonal up the chain of parents.
        for parent in range(joint + 1):
            entry = sparse_mass_matrix[mass_row_starts[joint] + joint - parent]
            mass_matrix[joint, parent] = entry
            mass_matrix[parent, joint] = entry


@njit(cache=True)
def _write_controls(
    position: np.ndarray,
    rotation: np.ndarray,
    velocity: np.ndarray,
    jacobian: np.ndarray,
    mass_matrix: np.ndarray,
    joint_angles: np.ndarray,
    joint_velocities: np.ndarray,
    goal_position: np.ndarray,
    goal_rotation: np.ndarray,
    posture: np.ndarray,
    bias: np.ndarray,
    finger_commands: np.ndarray,
    finger_rate: np.ndarray,
    ctrl_ranges: np.ndarray,
    ctrl: np.ndarray,
) -> None:
    """Write the torques of the module's control law into `ctrl`, clipped to their limits, and then the fingers."""
    joint_count = len(joint_angles)
    error = _pose_error(position, rotation, goal_position, goal_rotation)
    acceleration = STIFFNESS * error - 2 * np.sqrt(STIFFNESS) * velocity
    posture_error = posture - joint_angles
    posture_acceleration = POSTURE_STIFFNESS * posture_error - 2 * np.sqrt(POSTURE_STIFFNESS) * joint_velocities

    inverse_mass = np.linalg.inv(mass_matrix)
    wrench = np.empty(6)
    for rows in (slice(0, 3), slice(3, 6)):
        wrench[rows] = _task_space_inertia(np.asfortranarray(jacobian[rows]), inverse_mass) @ acceleration[rows]
    consistent_inverse = inverse_mass @ jacobian.T @ _task_space_inertia(jacobian, inverse_mass)
    null_space = np.eye(joint_count) - consistent_inverse @ jacobian
    posture_torques = null_space.T @ (mass_matrix @ posture_acceleration)
    torques = jacobian.T @ wrench + bias[:joint_count] + posture_torques

    for joint in range(joint_count):
        ctrl[joint] = min(max(torques[joint], ctrl_ranges[joint, 0]), ctrl_ranges[joint, 1])
    _advance_fingers(finger_commands, finger_rate, ctrl_ranges[joint_count:], ctrl[joint_count:])


@njit(cache=True)
def _pose_error(
    position: np.ndarray, rotation: np.ndarray, goal_position: np.ndarray, goal_rotation: np.ndarray
) -> np.ndarray:
    """Return the position error, then the orientation error: half the sum of each axis crossed with the goal's."""
    error = np.zeros(6)
    for i in range(3):
        j = (i + 1) % 3
        k = (i + 2) % 3
        error[i] = goal_position[i] - position[i]
        for axis in range(3):
            cross = rotation[j, axis] * goal_rotation[k, axis] - rotation[k, axis] * goal_rotation[j, axis]
            error[3 + i] += cross / 2
    return error


@njit(cache=True)
def _task_space_inertia(jacobian: np.ndarray, inverse_mass: np.ndarray) -> np.ndarray:
    """Return the arm's inertia as it is felt at the hand, which is the pseudo-inverse of `J M^-1 J^T`."""
    return np.linalg.pinv(jacobian @ inverse_mass @ jacobian.T)


@njit(cache=True)
def _advance_fingers(commands: np.ndarray, rate: np.ndarray, ctrl_ranges: np.ndarray, ctrl: np.ndarray) -> None:
    """Add one substep's rate to each finger's command, and map the command from [-1, 1] to its actuator's range."""
    for finger in range(len(commands)):
        commands[finger] = min(max(commands[finger] + rate[finger], -1.0), 1.0)
        low = ctrl_ranges[finger, 0]
        high = ctrl_ranges[finger, 1]
        ctrl[finger] = 0.5 * (high + low) + 0.5 * (high - low) * commands[finger]
