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
        is_small: Whether a step of training is cheap, as it is for a residual and for a small model.
    """

    adapter: nn.Module
    is_inside_model = False
    is_small = True

    def __init__(self, base: LoadedPolicy) -> None:
        self.base = base
        self._experience = Experience()

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self), base=self.base.copy())
        return copied

    def weights(self) -> dict[str, np.ndarray]:
        """Return a copy of the adapter's weights, which can be sent to a worker."""
        return {name: weight.cpu().numpy().copy() for name, weight in self.adapter.state_dict().items()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        """Take up weights that `weights` returned."""
        self.adapter.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})

    def attach(self, experience: Experience) -> None:
        """Note the next episode's decisions in `experience`, which also says whether to explore."""
        self._experience = experience

    @property
    def asks_base_plainly(self) -> bool:
        """Whether `act` is `finish` on the base's plain answer to `for_base`, which may then come from a batch."""
        return True

    def reset(self, seed: int) -> None:
        """Start an episode."""
        self.base.reset(seed)

    def act(self, obs: Observation) -> Any:
        """Return the reply or the actions of the refined policy."""
        return self.finish(obs, self.base.act(self.for_base(obs)))

    def for_base(self, obs: Observation) -> Observation:
        """Return an observation as the base asked for it."""
        return obs

    def finish(self, obs: Observation, answer: Any) -> Any:
        """Turn the base's answer to an observation into the refined policy's."""
        return answer
