"""What all kinds of adapter share."""

from typing import Any, Self

import numpy as np
import torch
from torch import nn

from vlashift.agents.experience import Experience
from vlashift.agents.loaded import LoadedPolicy
from vlashift.core.policy import Observation


class Refined:
    """A base policy with an adapter, whose weights RL may replace between episodes.

    Args:
        base: The policy that stays frozen.

    Attributes:
        is_inside_model: Whether the adapter's weights are layers of the base's own model.
    """

    adapter: nn.Module
    is_inside_model = False

    def __init__(self, base: LoadedPolicy) -> None:
        self.base = base

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self), base=self.base.copy())
        return copied

    def weights(self) -> dict[str, np.ndarray]:
        """Return a copy of the adapter's weights, which can be sent to a worker."""
        return {name: weight.cpu().numpy().copy() for name, weight in self.adapter.state_dict().items()}

    def prepare_episode(self, weights: dict[str, np.ndarray], experience: Experience) -> None:
        """Set up the next episode of RL.

        Args:
            weights: The adapter's weights to play with.
            experience: Where the adapter's decisions are noted. It also says when to explore.
        """
        self.adapter.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})

    def reset(self, seed: int) -> None:
        """Start an episode."""
        self.base.reset(seed)

    def act(self, obs: Observation) -> Any:
        """Return the base's reply or actions."""
        return self.base.act(obs)
