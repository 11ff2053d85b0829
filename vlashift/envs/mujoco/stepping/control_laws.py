"""The torques of robosuite's controllers and the commands of its grippers, compiled.

For the operational-space controller (OSC_POSE), let J be the hand's Jacobian, M the arm's mass matrix, and
L = (J M^-1 J^T)^-1 the task-space inertia. The torque is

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

import math
from typing import NamedTuple

import numpy as np

from vlashift.envs.mujoco.stepping.linalg import by_column, inverse, pseudo_inverse
from vlashift.envs.mujoco.stepping.native import subroutine

HAND_STIFFNESS = 150.0
"""The proportional gain on the hand's pose error, in 1/s^2."""
POSTURE_STIFFNESS = 10.0
"""The proportional gain on the joints' distance from their start, in 1/s^2."""
JOINT_STIFFNESS = 50.0
"""The proportional gain of robosuite's JOINT_POSITION controller, in 1/s^2."""
SERVO_STIFFNESS = 900.0
"""The proportional gain with which joints follow a commanded velocity, in 1/s^2."""
MAX_SERVO_ERROR = 0.05
"""A commanded velocity takes the goal no further ahead of a blocked joint than this, in radians."""


class ArmState(NamedTuple):
    """What a controller senses of an arm with n joints.

    Attributes:
        position: The hand's position in the world frame, with shape (3,).
        rotation: The hand's rotation matrix.
        velocity: The hand's linear and then angular velocity, with shape (6,).
        jacobian: The hand's Jacobian, with shape (6, n), laid out by column.
        mass_matrix: The joint-space inertia, with shape (n, n), laid out by column.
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


class Goals(NamedTuple):
    """What the controllers aim for.

    Attributes:
        position: The hand's position in the world frame.
        rotation: The hand's rotation matrix.
        posture: The joint angles that the null-space term pulls towards.
        joint_angles: The joints' positions, in the modes that control joints.
        fingers: Each finger's command, from -1 to 1.
    """

    position: np.ndarray
    rotation: np.ndarray
    posture: np.ndarray
    joint_angles: np.ndarray
    fingers: np.ndarray


@subroutine
def clip(value: float, low: float, high: float) -> float:
    """Return the number from `low` to `high` that is nearest to a value."""
    return min(max(value, low), high)


@subroutine
def rotation_matrix(axis_angle: np.ndarray) -> np.ndarray:
    """Convert an axis-angle as robosuite does, which is by way of a quaternion of float32."""
    angle = math.sqrt(axis_angle @ axis_angle)
    quaternion = np.zeros(4, np.float32)
    quaternion[0] = math.cos(angle / 2)
    if angle:
        for i in range(3):
            quaternion[1 + i] = axis_angle[i] / angle * math.sin(angle / 2)
    scale = math.sqrt(2.0 / (quaternion @ quaternion))
    for i in range(4):
        quaternion[i] *= scale
    w = quaternion[0]
    vector = quaternion[1:]
    matrix = np.empty((3, 3))
    for i in range(3):
        j = (i + 1) % 3
        k = (i + 2) % 3
        matrix[i, i] = 1.0 - vector[min(j, k)] * vector[min(j, k)] - vector[max(j, k)] * vector[max(j, k)]
        matrix[i, j] = vector[i] * vector[j] - vector[k] * w
        matrix[j, i] = vector[i] * vector[j] + vector[k] * w
    return matrix


@subroutine
def hand_torques(arm: ArmState, goals: Goals, bias: np.ndarray) -> np.ndarray:
    """Return the torques of the operational-space controller, by the law at the top of this module."""
    jacobian = arm.jacobian
    inverse_mass = inverse(arm.mass_matrix)
    acceleration = _pose_error(arm, goals)
    for i in range(6):
        acceleration[i] = _damped_pull(HAND_STIFFNESS, acceleration[i], arm.velocity[i])
    wrench = np.empty(6)
    for first in range(0, 6, 3):
        rows = slice(first, first + 3)
        np.dot(_task_space_inertia(by_column(jacobian[rows]), inverse_mass), acceleration[rows], wrench[rows])

    null_space = inverse_mass @ jacobian.T @ _task_space_inertia(jacobian, inverse_mass) @ jacobian
    for row in range(len(null_space)):
        for column in range(len(null_space)):
            null_space[row, column] = (row == column) - null_space[row, column]
    posture_torques = null_space.T @ _pull_joints(arm, goals.posture, POSTURE_STIFFNESS)

    torques = jacobian.T @ wrench
    for joint in range(len(torques)):
        torques[joint] = torques[joint] + bias[joint] + posture_torques[joint]
    return torques


@subroutine
def joint_position_torques(arm: ArmState, goals: Goals, bias: np.ndarray) -> np.ndarray:
    """Return the torques of robosuite's JOINT_POSITION controller: `M (k e - 2 sqrt(k) qvel) + bias` for an error e."""
    torques = _pull_joints(arm, goals.joint_angles, JOINT_STIFFNESS)
    for joint in range(len(torques)):
        torques[joint] += bias[joint]
    return torques


@subroutine
def servo_acceleration(arm: ArmState, goals: Goals, joint: int, velocity: float, timestep: float) -> float:
    """Return the acceleration with which a joint follows a commanded velocity, and move its goal on by one substep."""
    error = clip(goals.joint_angles[joint] - arm.joint_angles[joint], -MAX_SERVO_ERROR, MAX_SERVO_ERROR)
    goals.joint_angles[joint] = arm.joint_angles[joint] + error + velocity * timestep
    return _damped_pull(SERVO_STIFFNESS, error, arm.joint_velocities[joint] - velocity)


@subroutine
def finger_command(goals: Goals, finger: int, rate: float, low: float, high: float) -> float:
    """Add one substep's rate to a finger's command, and return it mapped from [-1, 1] to its actuator's range."""
    goals.fingers[finger] = clip(goals.fingers[finger] + rate, -1.0, 1.0)
    return 0.5 * (high + low) + 0.5 * (high - low) * goals.fingers[finger]


@subroutine
def _damped_pull(stiffness: float, error: float, velocity: float) -> float:
    """Return the acceleration of a critically damped PD term."""
    return stiffness * error - 2 * math.sqrt(stiffness) * velocity


@subroutine
def _pull_joints(arm: ArmState, angles: np.ndarray, stiffness: float) -> np.ndarray:
    """Return the torques of a critically damped PD term that pulls the joints to some angles."""
    acceleration = np.empty(len(angles))
    for joint in range(len(angles)):
        error = angles[joint] - arm.joint_angles[joint]
        acceleration[joint] = _damped_pull(stiffness, error, arm.joint_velocities[joint])
    return arm.mass_matrix @ acceleration


@subroutine
def _pose_error(arm: ArmState, goals: Goals) -> np.ndarray:
    """Return the position error, then the orientation error: half the sum of each axis crossed with the goal's."""
    error = np.empty(6)
    for i in range(3):
        j = (i + 1) % 3
        k = (i + 2) % 3
        error[i] = goals.position[i] - arm.position[i]
        error[3 + i] = 0
        for axis in range(3):
            cross = arm.rotation[j, axis] * goals.rotation[k, axis] - arm.rotation[k, axis] * goals.rotation[j, axis]
            error[3 + i] += cross / 2
    return error


@subroutine
def _task_space_inertia(jacobian: np.ndarray, inverse_mass: np.ndarray) -> np.ndarray:
    """Return the arm's inertia as it is felt at the hand, which is the pseudo-inverse of `J M^-1 J^T`."""
    return pseudo_inverse(jacobian @ inverse_mass @ jacobian.T)
