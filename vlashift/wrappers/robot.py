"""Shifts of the robot itself."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vlashift.core.actions import make_action_space
from vlashift.core.condition import ShiftTraits
from vlashift.core.policy import JOINT_CONTROLS, JOINT_POSITION
from vlashift.core.scene import ARM_JOINTS, HAND, Build, Scene
from vlashift.wrappers.shift import SceneShift, round_for_record

MAX_BEND = 0.6
"""The norm of the joints' offsets at severity 1, in radians."""
MAX_HAND_DROP = 0.08
"""A bent arm's hand starts at most this many metres lower than usual, which keeps it above the objects."""
POSE_ATTEMPTS = 200


class SwapRobot(SceneShift):
    """Use another arm, with its own gripper. Its hand starts where the Panda's does, and takes the same actions.

    The observation's `joints` has one angle for each of that arm's joints, and the info names the "arm".

    Args:
        env: An environment that has a `Scene`.
        variant: The arm: "ur5e", "kinova3", "iiwa", "jaco", "sawyer" or "panda". Control of the joints needs
            7 joints, which rules out "ur5e".
        severity: 0 keeps the Panda, and any other value up to 1 swaps it, because a swap has no degrees.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import SwapRobot
        >>> env = SwapRobot(gym.make("vlashift/Robosuite-v0"), "ur5e")
        >>> env.observation_space["joints"].shape, env.action_space.shape
        ((6,), (7,))
    """

    name = "robot"
    variants = (*(arm for arm in ARM_JOINTS if arm != "panda"), "panda")
    traits = ShiftTraits(order=10, has_severity_curve=False, changes_physics=True, variant_is_arm=True, category="Arm")

    def __init__(self, env: gym.Env, variant: str = "ur5e", severity: float = 1.0) -> None:
        super().__init__(env, variant=variant, severity=severity)
        self._arm = self.variant if self.severity else "panda"
        joint_count = ARM_JOINTS[self._arm]
        control = self.get_wrapper_attr("control")
        if joint_count != 7 and control in JOINT_CONTROLS:
            raise self.unsupported(f"{control} control is for arms of 7 joints")
        if control == JOINT_POSITION:
            shape = env.action_space.shape or ()
            self.action_space = make_action_space(control, shape[0] if len(shape) == 2 else 1, self._arm)
        assert isinstance(env.observation_space, spaces.Dict)
        joint_space = spaces.Box(-100, 100, (joint_count,))
        self.observation_space = spaces.Dict(env.observation_space.spaces | {"joints": joint_space})

    def build(self, build: Build) -> Build:
        """Ask for a model with the chosen arm."""
        self.drawn = {"arm": self._arm}
        return replace(build, robot=self._arm)


class BendArm(SceneShift):
    """Start the arm up to 0.6 radians from its usual joint angles, clear of everything and above the objects.

    The info holds the joints' "offsets", in radians.

    Args:
        env: An environment that has a `Scene`.
        severity: The norm of the offsets as a share of 0.6 radians, from 0 to 1. Their direction is random.

    Example:
        >>> import gymnasium as gym
        >>> import numpy as np
        >>> from vlashift.wrappers import BendArm
        >>> env = BendArm(gym.make("vlashift/Robosuite-v0", cameras=[]), severity=0.5)
        >>> obs, info = env.reset(seed=0)
        >>> round(float(np.linalg.norm(info["shifts"]["robot-pose"]["offsets"])), 2)
        0.3
    """

    name = "robot-pose"
    traits = ShiftTraits(order=50, changes_physics=True, is_stored_in_state=True, category="Robot")

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> str | None:
        """Try random poses until one is free. The episode is invalid if none is."""
        if not self.severity:
            return None
        min_hand_height = scene.position(HAND)[2] - MAX_HAND_DROP
        usual_angles = scene.joints()
        for _ in range(POSE_ATTEMPTS):
            direction = self.rng.standard_normal(len(usual_angles))
            offsets = MAX_BEND * self.severity * direction / np.linalg.norm(direction)
            is_free = scene.set_joints(usual_angles + offsets)
            if is_free and scene.position(HAND)[2] > min_hand_height:
                scene.settle()
                self.drawn = {"offsets": round_for_record(offsets)}
                return None
            scene.set_joints(usual_angles)
        return "no other start pose is free of collisions"
