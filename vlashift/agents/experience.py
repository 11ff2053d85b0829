"""The record of what a policy did in one episode of RL, and of what that earned."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

PERSISTENCE = 0.8
"""The correlation between one draw of exploration noise and the next."""


@dataclass
class Correction:
    """What the expert did in one turn of an episode of DAgger.

    Attributes:
        seed: The seed of the episode's reset.
        fixtures: Where the furniture stands.
        states: The simulator's state before each action.
        observations: The observation before each action, without its images.
        actions: The expert's actions.
        examples: The policy's packed training examples, by the index of the action that follows each.
    """

    seed: int
    fixtures: dict[str, list[float]]
    states: list[np.ndarray] = field(default_factory=list)
    observations: list[dict[str, Any]] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)
    examples: dict[int, bytes] = field(default_factory=dict)


class Experience:
    """The decisions and rewards of one episode, and the source of its exploration noise.

    Args:
        seed: The seed of the exploration noise.
        job: The episode's task, condition and number.

    Attributes:
        explores: Whether the policy samples its actions. Until it does, it takes its likeliest ones.
        rng: The generator that all exploration draws from.
        decisions: What the policy saw and chose, for each decision that it recorded.
        rewards: For each decision, the reward that came between it and the next.
        total: The return so far, which includes any reward from before the first decision.
        is_truncated: Whether the episode was cut short, and did not come to an end of its own.
        corrections: The expert's turns, in DAgger.
    """

    def __init__(self, seed: int = 0, job: tuple[str, str, int] = ("", "", 0)) -> None:
        self.job = job
        self.explores = False
        self.rng = np.random.default_rng(seed)
        self.decisions: list[dict[str, Any]] = []
        self.rewards: list[float] = []
        self.total = 0.0
        self.is_truncated = False
        self.corrections: list[Correction] = []
        self._noise: np.ndarray | None = None

    def draw_noise(self, size: int) -> np.ndarray:
        """Draw `size` standard normal values that are correlated with those of the previous draw.

        The noise must change slowly, because a policy undoes a brief push at its next observation.
        """
        white_noise = self.rng.standard_normal(size)
        if self._noise is None:
            self._noise = white_noise
        else:
            self._noise = PERSISTENCE * self._noise + np.sqrt(1 - PERSISTENCE**2) * white_noise
        return self._noise

    def record_decision(self, **decision: Any) -> None:
        """Record one decision's fields, and add the return so far to them as `earned`."""
        self.decisions.append(decision | {"earned": self.total})
        self.rewards.append(0.0)

    def add_reward(self, reward: float) -> None:
        """Add a reward to the return, and to the latest decision if there is one."""
        self.total += reward
        if self.rewards:
            self.rewards[-1] += reward

    def column(self, key: str) -> np.ndarray:
        """Return one field of every decision, stacked along the first axis."""
        return np.array([decision[key] for decision in self.decisions])
