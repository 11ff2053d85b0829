"""The controller for IVA's action mode, in which an action is seven joint velocities and the gripper."""

import mujoco
import numpy as np

from vlashift.core.policy import MAX_JOINT_SPEED
from vlashift.envs.mujoco.controller import Controller

STIFFNESS = 900.0
"""The proportional gain on each joint's position error, in 1/s^2."""
MAX_POSITION_ERROR = 0.05
"""The goal runs no further ahead of a blocked joint than this, in radians, which prevents wind-up."""


class JointServo:
    """Tracks joint velocities by computed-torque control. It is stepped as a `Controller` is.

    The commanded velocity v is integrated into a goal position. With e the error from that goal, M the mass matrix and
    k the stiffness, the torque is

        M (k e + 2 sqrt(k) (v - qvel)) + bias - passive

    Args:
        controller: The episode's operational-space controller, which goes on driving the fingers.
        model: The compiled scene.
        data: Its state, whose `ctrl` the servo writes.
    """

    def __init__(self, controller: Controller, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._controller = controller
        self._model = model
        self._data = data
        self._arm_joints = slice(len(controller.posture))
        self._goal_angles = data.qpos[self._arm_joints].copy()
        self.sense = controller.sense

    def save(self) -> np.ndarray:
        """Return a copy of the goal."""
        return self._goal_angles.copy()

    def load(self, saved: np.ndarray) -> None:
        """Take up what `save` returned."""
        self._goal_angles = saved.copy()

    def set_goal(self, action: np.ndarray) -> None:
        """Take an action: each joint's velocity in radians a second, and then the gripper."""
        self._goal_velocities = action[:-1].clip(-MAX_JOINT_SPEED, MAX_JOINT_SPEED)
        self._controller.set_goal(np.append(np.zeros(6), action[-1]))

    def drive(self) -> None:
        """Write one substep's arm torques and finger commands into `data.ctrl`."""
        # This sets the fingers. The arm torques that it also writes are replaced below.
        self._controller.drive()
        model = self._model
        data = self._data
        arm = self._arm_joints
        position_error = (self._goal_angles - data.qpos[arm]).clip(-MAX_POSITION_ERROR, MAX_POSITION_ERROR)
        velocity_error = self._goal_velocities - data.qvel[arm]
        self._goal_angles = data.qpos[arm] + position_error + self._goal_velocities * model.opt.timestep

        acceleration = np.zeros(model.nv)
        acceleration[arm] = STIFFNESS * position_error + 2 * STIFFNESS**0.5 * velocity_error
        torques = np.zeros(model.nv)
        mujoco.mj_mulM(model, data, torques, acceleration)
        data.ctrl[arm] = (torques + data.qfrc_bias - data.qfrc_passive)[arm]
