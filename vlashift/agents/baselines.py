"""Policies that set the floor for a score. Neither looks at an image, so none is rendered for them."""

import numpy as np

from vlashift.core.actions import hold_still_action, make_action_space
from vlashift.core.policy import HAND_MOTION, Observation


class Baseline:
    """A policy that works under any control.

    Attributes:
        mode: The control that it answers in. Whoever runs it sets this.
    """

    cameras = ()
    mode = HAND_MOTION


class Idle(Baseline):
    """A policy that holds still."""

    def reset(self, seed: int) -> None:
        """Do nothing, because this policy keeps no state."""

    def act(self, obs: Observation) -> np.ndarray:
        """Return the action that leaves the hand where it is."""
        return hold_still_action(self.mode, obs)[0]


class Random(Baseline):
    """A policy that moves at random."""

    def reset(self, seed: int) -> None:
        """Seed the episode's actions."""
        self._rng = np.random.default_rng(seed)
        self._space = make_action_space(self.mode, 1)

    def act(self, obs: Observation) -> np.ndarray:
        """Return one action, with each number drawn uniformly from its range."""
        return self._rng.uniform(self._space.low, self._space.high)
