"""Keeps a residual from harm, by drawing its offsets towards zero where the base needs no help."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

WEIGHT = 0.5
"""The weight of the squared offsets in the actor's loss."""
BATCH_SIZE = 64


class Anchor:
    """Adds a term to an actor's loss. SB3 has no place for one, so its gradient is added before each step.

    Args:
        optimizer: The actor's optimiser.
        offsets: Gives the actor's mean outputs for a batch of observations.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, offsets: Callable[[Tensor], Tensor]) -> None:
        self._offsets = offsets
        self._observations = torch.empty(0)
        optimizer.register_step_pre_hook(self._add_gradient)

    def add(self, observations: np.ndarray) -> None:
        """Keep the observations of an episode in which the base needs no help."""
        self._observations = torch.cat([self._observations, torch.from_numpy(observations)])

    def state_dict(self) -> dict[str, Tensor]:
        """Return the observations."""
        return {"observations": self._observations}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Take up the observations that `state_dict` returned."""
        self._observations = state["observations"]

    def _add_gradient(self, *_: Any) -> None:
        """Add the gradient of the squared offsets, on a batch of the observations."""
        if len(self._observations):
            batch = self._observations[torch.randint(len(self._observations), (BATCH_SIZE,))]
            (WEIGHT * self._offsets(batch).square().sum(1).mean()).backward()
