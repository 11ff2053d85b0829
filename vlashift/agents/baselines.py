"""Policies that set the floor for a score. Neither looks at an image, so none is rendered for them."""

import numpy as np

from vlashift.core.policy import ACTION_SIZE, HOLD_STILL, Observation


class Idle:
    """A policy that holds still."""

    cameras = ()

    def reset(self, seed: int) -> None:
        """Do nothing, because this policy keeps no state."""

    def act(self, obs: Observation) -> np.ndarray:
        """Return the action that leaves the hand where it is."""
        return HOLD_STILL


class Random:
    """A policy that moves at random."""

    cameras = ()

    def reset(self, seed: int) -> None:
        """Seed the episode's actions."""
        self._rng = np.random.default_rng(seed)

    def act(self, obs: Observation) -> np.ndarray:
        """Return one action, with each number drawn uniformly from -1 to 1."""
        return self._rng.uniform(-1, 1, ACTION_SIZE)
