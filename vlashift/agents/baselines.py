"""Policies that set the floor. Neither looks at an image, so none is rendered for them."""

import numpy as np

from vlashift.core.policy import ACTION_SIZE, STAY, Observation


class Idle:
    cameras = ()

    def reset(self, seed: int) -> None:
        pass

    def act(self, obs: Observation) -> np.ndarray:
        return STAY


class Random:
    cameras = ()

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, obs: Observation) -> np.ndarray:
        return self._rng.uniform(-1, 1, ACTION_SIZE)
