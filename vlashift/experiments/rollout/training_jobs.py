"""An episode of RL, as a worker plays it."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from vlashift.agents.experience import Experience
from vlashift.core.replies import Reply
from vlashift.experiments.rollout.settings import Job
from vlashift.rewards.replies import ReplyReward

PATIENCE = 75
"""Steps with no new milestone, or a quarter of the step limit if that is more, after which exploration is cut.
After half as many, it begins even short of its milestone."""


@dataclass(frozen=True, eq=False)
class TrainingJob:
    job: Job
    weights: dict[str, np.ndarray]
    """The adapter's."""
    explores_from: float | None
    """The milestone at which exploration begins, if it does."""
    seed: int
    """Of the exploration."""
    is_sparse: bool

    @property
    def task(self) -> str:
        return self.job.task


class CollectExperience(gym.Wrapper):
    """Pays each step's reward into an `Experience`, and decides when that explores."""

    def __init__(self, env: gym.Env, practice: TrainingJob, experience: Experience) -> None:
        super().__init__(env)
        self._practice, self._experience, self._replies, self._since = practice, experience, ReplyReward(), 0
        self._patience = max(PATIENCE, env.get_wrapper_attr("max_steps") // 4)
        experience.explores = practice.explores_from == 0

    def step(self, action: Any) -> Any:
        obs, rise, terminated, truncated, info = self.env.step(action)
        experience, start = self._experience, self._practice.explores_from
        reward = float(info["is_success"] if self._practice.is_sparse else rise)
        experience.credit(reward + self._replies(isinstance(action, Reply), info))
        self._since = info["steps"] if rise else self._since
        waited = info["steps"] - self._since
        if experience.explores:
            truncated |= waited >= self._patience and not terminated
        elif start is not None and (info["milestone"] >= start or waited >= self._patience / 2):
            experience.explores, self._since = True, info["steps"]
        experience.is_truncated = truncated
        return obs, reward, terminated, truncated, info
