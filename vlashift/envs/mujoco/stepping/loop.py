"""The substeps of a control step: MuJoCo's first half, the controller, and MuJoCo's second half."""

from typing import NamedTuple

import numpy as np
from numba import njit

from vlashift.core.policy import HAND_ABSOLUTE, HAND_MOTION, JOINT_POSITION, JOINT_VELOCITY, MAX_JOINT_SPEED
from vlashift.envs.mujoco.stepping import control_laws
from vlashift.envs.mujoco.stepping.collisions import PairSearch
from vlashift.envs.mujoco.stepping.control_laws import ArmState, Goals, clip
from vlashift.envs.mujoco.stepping.first_half import step1
from vlashift.envs.mujoco.stepping.native import mujoco_function, set_message_handlers, subroutine

SUBSTEPS = 25
"""The number of physics steps in one control step."""
TRANSLATION_SCALE = 0.05
"""How far from the hand an action of 1 puts the goal, in metres."""
ROTATION_SCALE = 0.5
"""How far from the hand an action of 1 turns the goal, in radians."""
MAX_GOAL = 1e6
"""An absolute goal is held within this, far beyond where every motor is at its limit, so that no torque overflows."""

MODES = (HAND_MOTION, HAND_ABSOLUTE, JOINT_POSITION, JOINT_VELOCITY)
"""Compiled code knows a control mode by its place here."""
_HAND_MOTION, _HAND_ABSOLUTE, _JOINT_POSITION, _JOINT_VELOCITY = range(len(MODES))

_mj_step1 = mujoco_function("mj_step1")
_mj_step2 = mujoco_function("mj_step2")
_mj_jac_site = mujoco_function("mj_jacSite")
_mj_mul_m = mujoco_function("mj_mulM")


class Physics(NamedTuple):
    """A MuJoCo scene as compiled code sees it. The arrays from `qpos` on are views of MuJoCo's own of that name.

    Attributes:
        model: The address of the `mjModel`.
        data: The address of the `mjData`.
        site: The id of the grip site.
        observed_substep: The substep, counted from 1, after which stock samples its observations.
        closing_rate: What one substep of closing adds to each finger's command.
        controls: Takes `ctrl` at each substep of the last control step.
    """

    model: int
    data: int
    site: int
    observed_substep: int
    closing_rate: np.ndarray
    controls: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray
    xquat: np.ndarray
    geom_xpos: np.ndarray
    site_xpos: np.ndarray
    site_xmat: np.ndarray
    qM: np.ndarray
    qfrc_bias: np.ndarray
    qfrc_passive: np.ndarray
    dof_Madr: np.ndarray
    actuator_ctrlrange: np.ndarray


class Moment(NamedTuple):
    """The scene at the substep that stock observes.

    Attributes:
        posed_qpos: `qpos` before the substep's integration. The images and the next three arrays belong to it.
        xquat: The bodies' orientations.
        geom_xpos: The geoms' positions.
        site_xpos: The sites' positions.
        qpos: `qpos` after the integration, which is where stock reads the joints.
    """

    posed_qpos: np.ndarray
    xquat: np.ndarray
    geom_xpos: np.ndarray
    site_xpos: np.ndarray
    qpos: np.ndarray


@njit(cache=True, nogil=True, error_model="numpy")
def run_steps(
    physics: Physics,
    search: PairSearch,
    uses_search: bool,
    arm: ArmState,
    goals: Goals,
    observed: Moment,
    action: np.ndarray,
    mode: int,
    steps: int,
    keep_arm_state: bool,
    timestep: float,
    message_handlers: tuple[int, int],
) -> None:
    """Run control steps.

    Args:
        physics: The scene.
        search: Our search for its contacts.
        uses_search: Whether that stands in for MuJoCo's own.
        arm: Takes what the controller senses.
        goals: The controller's goals, which the action updates.
        observed: Takes the moment that stock would observe.
        action: The action of each step.
        mode: The control mode's place in `MODES`.
        steps: The number of control steps.
        keep_arm_state: Whether the very first substep acts on `arm` as it is, and senses nothing.
        timestep: The length of a substep, in seconds.
        message_handlers: The addresses of the functions that take MuJoCo's errors and warnings.
    """
    set_message_handlers(*message_handlers)
    for count in range(steps * SUBSTEPS):
        substep = count % SUBSTEPS
        if uses_search:
            step1(physics.model, physics.data, search)
        else:
            _mj_step1(physics.model, physics.data)
        if count or not keep_arm_state:
            _sense(physics, arm)
        if not substep:
            _aim(arm, goals, action, mode)
        _drive(physics, arm, goals, action, mode, timestep)
        _copy(physics.ctrl, physics.controls[substep])
        is_observed = substep + 1 == physics.observed_substep
        if is_observed:
            _copy(physics.qpos, observed.posed_qpos)
            _copy(physics.xquat, observed.xquat)
            _copy(physics.geom_xpos, observed.geom_xpos)
            _copy(physics.site_xpos, observed.site_xpos)
        _mj_step2(physics.model, physics.data)
        if is_observed:
            _copy(physics.qpos, observed.qpos)
    set_message_handlers(0, 0)


@subroutine
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy an array into another of its shape. Assigning to a slice would take seconds to compile."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@subroutine
def _sense(physics: Physics, arm: ArmState) -> None:
    """Read the arm's kinematics and inertia, which `mj_step1` has just computed."""
    jacobian = np.empty((6, len(physics.qvel)))
    _mj_jac_site(physics.model, physics.data, jacobian[:3], jacobian[3:], physics.site)
    np.dot(jacobian[:3], physics.qvel, arm.velocity[:3])
    np.dot(jacobian[3:], physics.qvel, arm.velocity[3:])
    _copy(physics.site_xpos[physics.site], arm.position)
    _copy(physics.site_xmat[physics.site], arm.rotation)
    for joint in range(len(arm.joint_angles)):
        arm.joint_angles[joint] = physics.qpos[joint]
        arm.joint_velocities[joint] = physics.qvel[joint]
        for row in range(6):
            arm.jacobian[row, joint] = jacobian[row, joint]
        # A row of MuJoCo's sparse mass matrix runs from the diagonal up the chain of parents.
        for parent in range(joint + 1):
            entry = physics.qM[physics.dof_Madr[joint] + joint - parent]
            arm.mass_matrix[joint, parent] = entry
            arm.mass_matrix[parent, joint] = entry


@subroutine
def _aim(arm: ArmState, goals: Goals, action: np.ndarray, mode: int) -> None:
    """Set the goals of a control step from its action."""
    turn = np.empty(3)
    if mode == _HAND_MOTION:
        for i in range(3):
            goals.position[i] = arm.position[i] + clip(action[i], -1.0, 1.0) * TRANSLATION_SCALE
            turn[i] = clip(action[3 + i], -1.0, 1.0) * ROTATION_SCALE
        # An action with no rotation keeps the goal orientation, wherever the hand has turned.
        if turn[0] or turn[1] or turn[2]:
            np.dot(control_laws.rotation_matrix(turn), arm.rotation, goals.rotation)
    elif mode == _HAND_ABSOLUTE:
        for i in range(3):
            goals.position[i] = clip(action[i], -MAX_GOAL, MAX_GOAL)
            turn[i] = clip(action[3 + i], -MAX_GOAL, MAX_GOAL)
        _copy(control_laws.rotation_matrix(turn), goals.rotation)
    elif mode == _JOINT_POSITION:
        for joint in range(len(goals.joint_angles)):
            goals.joint_angles[joint] = clip(action[joint], -MAX_GOAL, MAX_GOAL)


@subroutine
def _drive(physics: Physics, arm: ArmState, goals: Goals, action: np.ndarray, mode: int, timestep: float) -> None:
    """Write one substep's torques and finger commands into `ctrl`. Of the gripper's action, only the sign counts."""
    if mode == _JOINT_VELOCITY:
        torques = _joint_velocity_torques(physics, arm, goals, action, timestep)
    elif mode == _JOINT_POSITION:
        torques = control_laws.joint_position_torques(arm, goals, physics.qfrc_bias)
    else:
        torques = control_laws.hand_torques(arm, goals, physics.qfrc_bias)
    for actuator in range(len(physics.ctrl)):
        low = physics.actuator_ctrlrange[actuator, 0]
        high = physics.actuator_ctrlrange[actuator, 1]
        finger = actuator - len(arm.joint_angles)
        if finger < 0:
            physics.ctrl[actuator] = clip(torques[actuator], low, high)
        else:
            rate = physics.closing_rate[finger] * np.sign(action[-1])
            physics.ctrl[actuator] = control_laws.finger_command(goals, finger, rate, low, high)


@subroutine
def _joint_velocity_torques(
    physics: Physics, arm: ArmState, goals: Goals, action: np.ndarray, timestep: float
) -> np.ndarray:
    """Return the computed torques that track joint velocities: `M a + bias - passive`, with the servo's `a`."""
    acceleration = np.zeros(len(physics.qvel))
    for joint in range(len(arm.joint_angles)):
        velocity = clip(action[joint], -MAX_JOINT_SPEED, MAX_JOINT_SPEED)
        acceleration[joint] = control_laws.servo_acceleration(arm, goals, joint, velocity, timestep)
    torques = np.empty(len(acceleration))
    _mj_mul_m(physics.model, physics.data, torques, acceleration)
    for joint in range(len(arm.joint_angles)):
        torques[joint] = torques[joint] + physics.qfrc_bias[joint] - physics.qfrc_passive[joint]
    return torques
