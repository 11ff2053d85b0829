"""Provides `--env.type=vlashift`, for `lerobot-eval` and for evaluation inside `lerobot-train`.

LeRobot calls `env_fns` and `canonical_observation` on a module that it names after the environment's type.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from lerobot import policies
from lerobot.envs import EnvConfig

from vlashift import registry
from vlashift.agents.presets import PRESETS
from vlashift.core.condition import BASELINE
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.policy import (
    CONTROL_RATE,
    HAND_ABSOLUTE,
    HAND_MOTION,
    JOINT_POSITION,
    PUBLISHED_TEXTURES,
    Observation,
)
from vlashift.envs import catalog
from vlashift.experiments.datasets.lerobot_export import ACTION_NAMES, STATE_NAMES, lerobot_observation

PRESET = PRESETS["lerobot"]
CONTROL_MODES = {
    "relative": (HAND_MOTION, "delta", ACTION_NAMES),
    "absolute": (HAND_ABSOLUTE, "eef_pose", (*STATE_NAMES[:6], ACTION_NAMES[-1])),
    JOINT_POSITION: (JOINT_POSITION, "position", (*(f"joint_{joint}.pos" for joint in range(1, 8)), ACTION_NAMES[-1])),
}
"""For each value of `control_mode`: our name for it, LeRobot's, and the name of each number in an action."""
sys.modules["lerobot.sim.integrations.vlashift"] = sys.modules[__name__]


@EnvConfig.register_subclass("vlashift")
@dataclass
class VlashiftEnvConfig(EnvConfig):
    """The options of `--env.type=vlashift`. Those that `--env.type=libero` also has keep its names and defaults."""

    # Tasks or families, separated by commas, such as libero_goal/8,libero_object.
    task: str = "libero_goal"
    # The numbers of the tasks to keep from each family.
    task_ids: list[int] | None = None
    # One condition, such as light+paraphrase.
    shifts: str = BASELINE
    # The renderer: auto, mujoco or fast.
    renderer: str = "auto"
    # The textures: published or stock.
    textures: str = PUBLISHED_TEXTURES
    # Cameras, separated by commas.
    cameras: str = "front,wrist"
    observation_height: int = PRESET.image_size
    observation_width: int = PRESET.image_size
    episode_length: int | None = None
    # A folder that holds LIBERO's assets.
    assets: str | None = None
    fps: int = CONTROL_RATE
    # What an action is: relative, absolute or joint-position.
    control_mode: str = "relative"
    # xvla or cosmos3, for the processors that LeRobot gives those policies on its own LIBERO.
    processors: str | None = None

    def __post_init__(self) -> None:
        self.control_mode = check_choice("control_mode", self.control_mode, CONTROL_MODES)
        if self.processors:
            self.processors = check_choice("processors", self.processors, ("xvla", "cosmos3"))
        if self.fps != CONTROL_RATE:
            raise UsageError(f"vlashift's environments take {CONTROL_RATE} steps a second, not {self.fps}")

    def get_env_processors(self) -> Any:
        """Return the processors that go between the environment and the policy's own."""
        if self.processors:
            return getattr(policies, f"make_{self.processors}_libero_pre_post_processors")()
        return super().get_env_processors()

    def sim_settings(self) -> dict[str, Any]:
        """Describe the simulator to LeRobot, which passes the `kwargs` on to `env_fns`."""
        options = {name: getattr(self, name) for name in ("task_ids", "shifts", "renderer", "textures", "assets")}
        options["cameras"] = [camera.strip() for camera in self.cameras.split(",")]
        options["image_size"] = [self.observation_height, self.observation_width]
        options["max_steps"] = self.episode_length
        options["control"], control_mode, action_names = CONTROL_MODES[self.control_mode]
        return {
            "type": self.type,
            "task": self.task,
            "fps": self.fps,
            "control_mode": control_mode,
            "state_names": STATE_NAMES,
            "action_names": action_names,
            "robot_type": "panda",
            "kwargs": options,
        }


class LeRobotEnv(gym.Wrapper):
    """One of our environments, with the attributes, reward and metrics that LeRobot reads.

    LeRobot takes the instruction from `task_description`, so the observations leave it out.

    Args:
        task: The task's id.
        max_steps: The step limit. With None, it is the `lerobot` preset's, or else the task's own.
        **options: Further arguments of `registry.make`.
    """

    def __init__(self, task: str, max_steps: int | None, **options: Any) -> None:
        max_steps = max_steps or PRESET.step_limits.get(task.split("/")[0])
        super().__init__(registry.make(task, max_steps=max_steps, reward="sparse", **options))
        self._max_episode_steps = self.env.get_wrapper_attr("max_steps")
        self.task_description = catalog.instruction_of(task)
        subspaces: Any = self.env.observation_space
        self.observation_space = spaces.Dict({key: subspaces[key] for key in subspaces if key != "instruction"})

    def reset(self, **arguments: Any) -> tuple[Observation, dict[str, Any]]:
        """Start an episode."""
        obs, info = self.env.reset(**arguments)
        return self._take_instruction(obs), info

    def step(self, action: np.ndarray) -> tuple[Observation, Any, bool, bool, dict[str, Any]]:
        """Take a step, and add to the info the `metrics` that LeRobot reports."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        metrics = {"milestone": info["milestone"], "invalid": bool(info["invalid"])}
        return self._take_instruction(obs), reward, terminated, truncated, info | {"metrics": metrics}

    def _take_instruction(self, obs: Observation) -> Observation:
        """Move the instruction to `task_description`, and return the rest of the observation."""
        self.task_description = obs["instruction"]
        return {key: value for key, value in obs.items() if key != "instruction"}


def canonical_observation(obs: Observation) -> dict[str, np.ndarray]:
    """Return the observation as LeRobot's LIBERO environment gives it."""
    return lerobot_observation(obs)


def env_fns(
    task: str, n_envs: int, task_ids: list[int] | None, **options: Any
) -> dict[str, dict[int, list[Callable[[], gym.Env]]]]:
    """Return the functions that build LeRobot's environments.

    Args:
        task: Tasks or families, separated by commas.
        n_envs: How many environments of each task run side by side.
        task_ids: The numbers of the tasks to keep from each family, or None for all.
        **options: Further arguments of `LeRobotEnv`.

    Returns:
        `n_envs` factories for each task, by the name that the user gave and then the task's number in its family.
    """
    factories: dict[str, dict[int, list[Callable[[], gym.Env]]]] = {}
    for name in map(str.strip, task.split(",")):
        selected = catalog.resolve_task_ids([name])
        if task_ids is not None and len(selected) > 1:
            selected = catalog.resolve_task_ids(f"{name}/{number}" for number in task_ids)
        family = catalog.task_families()[name.lower().split("/")[0]]
        factories[name] = {
            family.index(task_id): [partial(LeRobotEnv, task_id, **options)] * n_envs for task_id in selected
        }
    return factories
