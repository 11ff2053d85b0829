from copy import copy
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from vlashift.agents.experience import Experience
from vlashift.agents.loading import twin_of


class Refined:
    """It shows its base's attributes. Each worker has a copy of its own, because each practises by itself."""

    adapter: nn.Module

    def __init__(self, base: Any, config: dict[str, Any]) -> None:
        self.base, self.control, self.preset = base, config["control"], config["preset"]
        self.image_size = getattr(base, "image_size", config["image_size"])
        self.actions_per_query = config["actions_per_query"]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("act_batch", "shares_model", "base"):
            raise AttributeError(name)
        return getattr(self.base, name)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), base=twin_of(self.base))
        return twin

    def weights(self) -> dict[str, np.ndarray]:
        return {name: copy(it.cpu().numpy()) for name, it in self.adapter.state_dict().items()}

    def practise(self, weights: dict[str, np.ndarray], experience: Experience) -> None:
        """Play the next episode with these weights, and note its decisions."""
        self.adapter.load_state_dict({name: torch.tensor(it) for name, it in weights.items()})
