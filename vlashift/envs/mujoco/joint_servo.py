"""IVA's action mode: seven joint velocities and the gripper."""

import mujoco
import numpy as np

from vlashift.core.policy import TOP_SPEED
from vlashift.envs.mujoco.controller import Controller

STIFFNESS = 900.0
LEASH = 0.05
"""Radians. The goal runs no further ahead of a blocked joint."""


class JointServo:
    """Takes the arm over from the hand's controller, and leaves it the fingers."""

    def __init__(self, controller: Controller, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model, self._data, self._fingers = model, data, controller
        self._count = len(controller.posture)
        self._goal = data.qpos[: self._count].copy()
        self.sense = controller.sense

    def aim(self, action: np.ndarray) -> None:
        self._speeds = action[:-1].clip(-TOP_SPEED, TOP_SPEED)
        self._fingers.aim(np.append(np.zeros(6), action[-1]))

    def drive(self) -> None:
        self._fingers.drive()
        model, data, arm = self._model, self._data, slice(self._count)
        lead = (self._goal - data.qpos[arm]).clip(-LEASH, LEASH)
        self._goal = data.qpos[arm] + lead + self._speeds * model.opt.timestep
        wanted, torques = np.zeros((2, model.nv))
        wanted[arm] = STIFFNESS * lead + 2 * STIFFNESS**0.5 * (self._speeds - data.qvel[arm])
        mujoco.mj_mulM(model, data, torques, wanted)
        data.ctrl[arm] = (torques + data.qfrc_bias - data.qfrc_passive)[arm]
