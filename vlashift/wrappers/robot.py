"""Shifts of the robot itself."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vlashift.core.condition import ShiftTraits
from vlashift.core.policy import JOINT_VELOCITY
from vlashift.core.scene import ARM_JOINTS, HAND, Build, Scene
from vlashift.wrappers.shift import SceneShift, round_for_record


class SwapRobot(SceneShift):
    """Another arm with its own gripper. Its hand starts where the Panda's does, and takes the same actions.

    An arm has no degrees: severity 0 keeps the Panda, and any other swaps it.
    """

    name = "robot"
    variants = (*(arm for arm in ARM_JOINTS if arm != "panda"), "panda")
    traits = ShiftTraits(order=10, changes_physics=True, variant_is_arm=True)

    def __init__(self, env: gym.Env, variant: str = "ur5e", severity: float = 1.0) -> None:
        super().__init__(env, variant=variant, severity=severity)
        self._arm = self.variant if self.severity else "panda"
        if ARM_JOINTS[self._arm] != 7 and self.get_wrapper_attr("control") == JOINT_VELOCITY:
            raise self.unsupported(f"{JOINT_VELOCITY} control is for arms of 7 joints")
        assert isinstance(env.observation_space, spaces.Dict)
        joints = spaces.Box(-100, 100, (ARM_JOINTS[self._arm],))
        self.observation_space = spaces.Dict(env.observation_space.spaces | {"joints": joints})

    def build(self, build: Build) -> Build:
        self.drawn = {"arm": self._arm}
        return replace(build, robot=self._arm)


class BendArm(SceneShift):
    """The arm starts up to 0.6 radians from its usual joint angles, clear of everything and above the objects."""

    name = "robot-pose"
    traits = ShiftTraits(order=50, changes_physics=True, is_stored_in_state=True)

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> str | None:
        if not self.severity:
            return None
        lowest = scene.position(HAND)[2] - 0.08
        for _ in range(200):
            direction = self.rng.standard_normal(len(scene.joints()))
            offsets = 0.6 * self.severity * direction / np.linalg.norm(direction)
            start = scene.joints()
            if scene.set_joints(start + offsets) and scene.position(HAND)[2] > lowest:
                scene.settle()
                self.drawn = {"offsets": round_for_record(offsets)}
                return None
            scene.set_joints(start)
        return "no other start pose is free of collisions"
