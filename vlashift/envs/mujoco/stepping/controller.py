"""Takes over from robosuite's controllers and gripper, and runs control steps through the compiled loop."""

import logging
import math
from copy import deepcopy
from typing import Any, NamedTuple

import mujoco
import numpy as np

from vlashift.core.errors import SimulationError, UsageError
from vlashift.core.policy import ACTION_SIZES, HAND_MOTION, JOINT_CONTROLS
from vlashift.envs.mujoco.stepping.control_laws import ArmState, Goals
from vlashift.envs.mujoco.stepping.loop import MODES, SUBSTEPS, Moment, Physics, run_steps
from vlashift.envs.mujoco.stepping.native import MESSAGE_HANDLERS, messages
from vlashift.envs.mujoco.stepping.pair_table import PairTable


class ControllerState(NamedTuple):
    """All of a `Controller` that changes during an episode, by the names of its attributes."""

    control: str
    goals: Goals
    arm: ArmState
    keeps_arm_state: bool


class Controller:
    """Turns actions into the arm's torques and the fingers' commands for one episode, and steps the physics with them.

    Args:
        robot: A freshly reset robosuite robot to take over from. Its joints must be the model's first.
        model: The compiled scene.
        data: Its state.
        pair_table: Its search for contacts, which outlasts an episode.
        observed_substep: The substep, counted from 1, after which stock samples its observations.

    Attributes:
        control: The control mode.
        goals: What the controller aims for.
        arm: What it last sensed.
        keeps_arm_state: Whether the next substep acts on `arm` as it is.
        substep_controls: `data.ctrl` at each substep of the last control step.
    """

    def __init__(
        self, robot: Any, model: mujoco.MjModel, data: mujoco.MjData, pair_table: PairTable, observed_substep: int
    ) -> None:
        self._model = model
        self._data = data
        self._pair_table = pair_table
        pair_table.restart()
        self.control = HAND_MOTION

        # A stock gripper adds each action to its command, so one closing action from zero gives its rate.
        gripper = robot.gripper
        gripper.current_action = np.zeros(gripper.dof)
        closing_rate = np.ones(len(gripper.actuators)) * gripper.format_action(np.ones(1))

        stock = robot.controller
        self.goals = Goals(
            position=np.array(stock.goal_pos),
            rotation=np.array(stock.goal_ori, order="C"),
            posture=np.array(stock.initial_joint),
            joint_angles=np.array(stock.initial_joint),
            fingers=np.zeros_like(closing_rate),
        )
        # Stock's first substep acts on what it sensed at reset, before the start state was set. So does ours.
        self.arm = _copy_arm_state(stock)
        self.keeps_arm_state = True

        self.substep_controls = np.zeros((SUBSTEPS, model.nu))
        own = (model._address, data._address, robot.eef_site_id, observed_substep, closing_rate, self.substep_controls)
        views = [getattr(data if hasattr(data, name) else model, name) for name in Physics._fields[len(own) :]]
        self._physics = Physics(*own, *views)

    def set_control(self, control: str) -> None:
        """Choose the control mode of the following steps."""
        joint_count = len(self.goals.joint_angles)
        if control in JOINT_CONTROLS and joint_count != ACTION_SIZES[control] - 1:
            raise UsageError(f"{control} control is for arms of 7 joints, and this arm has {joint_count}")
        self.control = control
        self.goals.joint_angles[:] = self._data.qpos[:joint_count]

    def hold_present_pose(self) -> None:
        """Take the arm's present pose as its posture and goal orientation, after its joints were set directly."""
        self.goals.posture[:] = self._data.qpos[: len(self.goals.posture)]
        self.goals.joint_angles[:] = self.goals.posture
        self.goals.rotation[:] = self._data.site_xmat[self._physics.site].reshape(3, 3)
        self.keeps_arm_state = False

    def run(self, action: np.ndarray, observed: Moment, steps: int = 1) -> None:
        """Run control steps, during which other threads may run.

        Args:
            action: The action of each step, in the present control mode.
            observed: Takes the moment that stock would observe.
            steps: The number of steps.

        Raises:
            SimulationError: The physics diverged.
        """
        # Compiled code checks no index, and is compiled anew for each type of array.
        action = np.array(action, float).reshape(ACTION_SIZES[self.control])
        timestep = self._model.opt.timestep
        start_time = self._data.time
        mode = MODES.index(self.control)
        state = (self._physics, *self._pair_table.current(), self.arm, self.goals, observed)
        run_steps(*state, action, mode, steps, self.keeps_arm_state, timestep, MESSAGE_HANDLERS)
        self.keeps_arm_state = False

        errors, warnings = messages.take()
        if errors:
            raise SimulationError(f"the physics failed: {errors[0]}")
        if not math.isclose(self._data.time - start_time, steps * SUBSTEPS * timestep, rel_tol=1e-5):
            raise SimulationError("the physics diverged, and MuJoCo reset its state")
        for warning in warnings:
            logging.getLogger(__name__).warning("MuJoCo: %s", warning)

    def save(self) -> ControllerState:
        """Return a copy of all that changes during an episode."""
        return deepcopy(ControllerState(self.control, self.goals, self.arm, self.keeps_arm_state))

    def load(self, state: ControllerState) -> None:
        """Take up what `save` returned."""
        self.control = state.control
        self.keeps_arm_state = state.keeps_arm_state
        for own, saved in zip((*self.goals, *self.arm), (*state.goals, *state.arm), strict=True):
            own[:] = saved


def _copy_arm_state(stock_controller: Any) -> ArmState:
    """Copy what robosuite's controller last sensed."""
    return ArmState(
        position=np.array(stock_controller.ee_pos),
        rotation=np.array(stock_controller.ee_ori_mat, order="C"),
        velocity=np.concatenate([stock_controller.ee_pos_vel, stock_controller.ee_ori_vel]),
        jacobian=np.array(stock_controller.J_full, order="F"),
        mass_matrix=np.array(stock_controller.mass_matrix, order="F"),
        joint_angles=np.array(stock_controller.joint_pos),
        joint_velocities=np.array(stock_controller.joint_vel),
    )
