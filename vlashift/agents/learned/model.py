from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from vlashift.agents.experience import Experience
from vlashift.core.networks import Batch

CHUNK = 8


class Prediction(NamedTuple):
    actions: np.ndarray
    is_done: bool
    """Whether the skill is over, so that the next should begin."""
    tokens: np.ndarray
    """Hidden states, a row for each token."""


class Model(nn.Module, ABC):
    """From an image, a text and the hand's state to a chunk of actions. The two are raw, or an abstract state."""

    side: int
    experience = Experience()
    """While this explores, `predict` draws its answers, and notes each one there."""

    @property
    @abstractmethod
    def config(self) -> dict[str, Any]: ...

    @abstractmethod
    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch: ...

    def calibrate(self, batch: Batch) -> None:
        """Take the data's scales from a large batch, before training."""

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """`batch` has the `inputs`; `actions`, and which of them are `known`; `is_done`; and `positions`."""

    @abstractmethod
    def refinable(self) -> list[str]:
        """The layers that RL puts LoRA weights on."""

    @abstractmethod
    def log_probabilities(self, batch: Batch) -> Tensor:
        """Of what was `drawn` for the `inputs`: a row for each answer, and a column for each of its tokens."""

    @abstractmethod
    def predict(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction: ...
