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
"""An exploring episode is cut after this many steps with no new milestone, or a quarter of its limit if that is more.

After half as many, exploration begins even if its milestone has not been reached.
"""


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """An episode to play with given adapter weights.

    Attributes:
        job: The episode.
        weights: The adapter's weights.
        explores_from: The milestone score at which exploration begins, or None for no exploration.
        seed: The seed of the exploration noise.
        is_sparse: Whether only success is rewarded, and not the milestones.
        is_corrected: Whether the expert takes turns with the policy.
    """

    job: Job
    weights: dict[str, np.ndarray]
    explores_from: float | None
    seed: int
    is_sparse: bool
    is_corrected: bool = False

    @property
    def task(self) -> str:
        """The id of the episode's task."""
        return self.job.task


class CollectExperience(gym.Wrapper):
    """Credits each step's reward to an `Experience`, and decides when the policy explores.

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
        self._last_progress = 0
        self._patience = max(PATIENCE, env.get_wrapper_attr("max_steps") // 4)
        experience.explores = job.explores_from == 0

    def step(self, action: Any) -> Any:
        """Take a step, and truncate the episode if exploration has stalled."""
        obs, milestone_gain, terminated, truncated, info = self.env.step(action)
        experience = self._experience
        reward = float(info["is_success"] if self._job.is_sparse else milestone_gain)
        experience.add_reward(reward + self._reply_reward(isinstance(action, Reply), info))

        if milestone_gain:
            self._last_progress = info["steps"]
        stalled_for = info["steps"] - self._last_progress
        explores_from = self._job.explores_from
        if experience.explores:
            truncated |= stalled_for >= self._patience and not terminated
        elif explores_from is not None and (info["milestone"] >= explores_from or stalled_for >= self._patience / 2):
            experience.explores = True
            self._last_progress = info["steps"]
        experience.is_truncated = truncated
        return obs, reward, terminated, truncated, info
