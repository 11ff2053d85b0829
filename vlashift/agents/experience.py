"""What a policy did in one episode of RL, and what that earned."""

from typing import Any

import numpy as np

PERSISTENCE = 0.8
"""The correlation of one draw of noise with the next."""


class Experience:
    """Until it `explores`, the policy takes its likeliest actions, and only the return is kept."""

    def __init__(self, seed: int = 0) -> None:
        self.explores, self.rng = False, np.random.default_rng(seed)
        self.decisions: list[dict[str, Any]] = []
        self.rewards: list[float] = []
        """One for each decision."""
        self.total, self.is_truncated = 0.0, False
        self._noise: np.ndarray | None = None

    def noise(self, size: int) -> np.ndarray:
        """Standard normal, but slow to change, because a policy undoes a brief push at its next look."""
        new = self.rng.standard_normal(size)
        self._noise = new if self._noise is None else PERSISTENCE * self._noise + np.sqrt(1 - PERSISTENCE**2) * new
        return self._noise

    def note(self, **decision: Any) -> None:
        self.decisions.append(decision | {"earned": self.total})
        self.rewards.append(0.0)

    def credit(self, reward: float) -> None:
        self.total += reward
        if self.rewards:
            self.rewards[-1] += reward

    def column(self, key: str) -> np.ndarray:
        return np.array([decision[key] for decision in self.decisions])
