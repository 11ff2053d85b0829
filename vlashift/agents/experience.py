"""The record of what a policy did in one episode of RL, and of what that earned."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class SavedState(NamedTuple):
    """A moment of an episode from which others can go on: the environment's state, and what its last step gave."""

    state: Any
    obs: dict[str, Any]
    info: dict[str, Any]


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
        explores: Whether the policy samples its actions. If not, it takes its likeliest ones.
        rng: The generator that all exploration draws from.
        decisions: What the policy saw and chose, for each decision that it recorded.
        rewards: For each decision, the reward that came between it and the next.
        total: The return so far, which includes any reward from before the first decision.
        is_truncated: Whether the episode was cut short, and did not come to an end of its own.
        needs_no_help: Whether it is an unshifted success, of a base that is to stay as it is there.
        corrections: The expert's turns, in DAgger.
        last_progress: For a scout, the state just before its last milestone, if it reached any.
    """

    def __init__(self, seed: int = 0, job: tuple[str, str, int] = ("", "", 0)) -> None:
        self.seed = seed
        self.job = job
        self.explores = False
        self.rng = np.random.default_rng(seed)
        self.decisions: list[dict[str, Any]] = []
        self.rewards: list[float] = []
        self.total = 0.0
        self.is_truncated = False
        self.needs_no_help = False
        self.corrections: list[Correction] = []
        self.last_progress: SavedState | None = None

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
