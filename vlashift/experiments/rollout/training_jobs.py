"""An episode of RL, as a worker plays it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import gymnasium as gym
import numpy as np

from vlashift.agents.experience import Experience, SavedState
from vlashift.core.replies import Reply
from vlashift.core.state import Restorable
from vlashift.experiments.rollout.settings import Job
from vlashift.rewards.replies import ReplyReward

PATIENCE = 75
"""An episode of RL is cut after this many steps with no new milestone, or a quarter of its limit if that is more."""


class Mode(Enum):
    """How an episode is played.

    Attributes:
        VALIDATE: As `eval` would play it.
        EXPLORE: With noise, until it stalls.
        SCOUT: Without noise, until it stalls, to find where the policy fails.
        CORRECT: In turns with the expert.
    """

    VALIDATE = auto()
    EXPLORE = auto()
    SCOUT = auto()
    CORRECT = auto()


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """An episode to play with given adapter weights.

    Attributes:
        job: The episode.
        weights: The adapter's weights.
        mode: How it is played.
        seed: The seed of the exploration noise, or of the turns.
        is_sparse: Whether only success is rewarded, and not the milestones.
        start: A state of the same episode to go on from.
    """

    job: Job
    weights: dict[str, np.ndarray]
    mode: Mode
    seed: int = 0
    is_sparse: bool = False
    start: SavedState | None = None

    @property
    def task(self) -> str:
        """The id of the episode's task."""
        return self.job.task


class CollectExperience(gym.Wrapper):
    """Credits each step's reward to an `Experience`, and cuts an episode of RL that has stalled.

    Args:
        env: The environment, under the episode's shifts.
        job: The episode of RL.
        experience: The object in which the policy notes its decisions.
    """

    def __init__(self, env: gym.Env, job: TrainingJob, experience: Experience) -> None:
        super().__init__(env)
        self._job = job
        self._experience = experience
        self._reply_reward = ReplyReward()
        self._patience = max(PATIENCE, env.get_wrapper_attr("max_steps") // 4)
        experience.explores = job.mode is Mode.EXPLORE

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start the episode, and move on to the job's saved state if it has one."""
        obs, info = self.env.reset(seed=seed, options=options)
        if self._job.start:
            state, obs, saved_info = self._job.start
            self.get_wrapper_attr("set_state")(state)
            info |= saved_info
        self._last_progress = info["steps"]
        return obs, info

    def step(self, action: Any) -> Any:
        """Take a step, and truncate the episode if it has stalled."""
        obs, milestone_gain, terminated, truncated, info = self.env.step(action)
        reward = float(info["is_success"] if self._job.is_sparse else milestone_gain)
        self._experience.add_reward(reward + self._reply_reward(isinstance(action, Reply), info))

        if milestone_gain:
            self._last_progress = info["steps"]
        if self._job.mode in (Mode.EXPLORE, Mode.SCOUT):
            truncated |= info["steps"] - self._last_progress >= self._patience and not terminated
        self._experience.is_truncated = truncated
        return obs, reward, terminated, truncated, info


class SaveLastProgress(gym.Wrapper):
    """Keeps the state from before the last actions that were rewarded. After them, it may be too late to succeed.

    Args:
        env: The environment, with its rewards.
        experience: Where the state is kept.
    """

    def __init__(self, env: gym.Env, experience: Experience) -> None:
        super().__init__(env)
        self._experience = experience
        self._latest: SavedState | None = None

    def step(self, action: Any) -> Any:
        """Take a step, and save the state after it if the environment can."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        if float(reward) > 0:
            self._experience.last_progress = self._latest
        if isinstance(self.unwrapped, Restorable):
            self._latest = SavedState(self.get_wrapper_attr("get_state")(), obs, info)
        return obs, reward, terminated, truncated, info
