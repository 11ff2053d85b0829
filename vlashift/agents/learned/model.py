"""The interface of a model that predicts chunks of actions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from vlashift.agents.experience import Experience
from vlashift.core.networks import Batch
from vlashift.core.scene import Scene

CHUNK_LENGTH = 8
"""The number of actions in one prediction."""


class Prediction(NamedTuple):
    """A model's answer to one observation.

    Attributes:
        actions: The next actions, of shape (CHUNK_LENGTH, 7), from -1 to 1.
        is_done: Whether the skill is over, so that the next should begin.
        hidden_states: The last hidden states, with a row for each token of the input.
    """

    actions: np.ndarray
    is_done: bool
    hidden_states: np.ndarray


class Model(nn.Module, ABC):
    """A network that maps an image, a text and the hand's state to a chunk of actions.

    The image and the text are either a camera's frame and the instruction, or an abstract state and its skill.

    Attributes:
        side: The width and height of the images that it takes, in pixels.
        experience: While this explores, `predict` samples its answers and records each one here.
    """

    side: int
    experience = Experience()

    @property
    @abstractmethod
    def config(self) -> dict[str, Any]:
        """The settings that a checkpoint stores, from which `build_model` makes this model again."""

    @abstractmethod
    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        """Convert N observations to the network's tensors, in which `images` is NCHW from 0 to 1.

        Args:
            images: The uint8 images, of shape (N, side, side, 3).
            texts: An instruction or a skill for each image.
            states: The hand's position, rotation vector and two finger joints, of shape (N, 8).
        """

    def calibrate(self, batch: Batch) -> None:
        """Set the scales of the inputs from a large batch, before training."""

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the terms of the imitation loss, by name.

        Args:
            batch: The tensors of `inputs`, and these labels: `actions` (N, CHUNK_LENGTH, 7); `known`
                (N, CHUNK_LENGTH), which is 1 for the actions that count; `is_done` (N,); and `positions` (N, 2, 3),
                of the object and its target, in metres in the world frame.
        """

    def locate_roles(self, scene: Scene, names: Sequence[str]) -> np.ndarray:
        """Return the label `positions` of some objects or areas, which is privileged."""
        return np.array([scene.position(name) for name in names], np.float32)

    def adaptable_layers(self) -> list[str]:
        """Return the names of the layers that DAgger puts LoRA weights on."""
        return self.refinable_layers()

    @abstractmethod
    def refinable_layers(self) -> list[str]:
        """Return the names of the layers that RL puts LoRA weights on."""

    @abstractmethod
    def log_probabilities(self, batch: Batch) -> Tensor:
        """Return the log-probabilities of sampled answers, with a row for each and a column for each of its tokens.

        Args:
            batch: The tensors of `inputs`, and `drawn`, the answers as `predict` recorded them.
        """

    @abstractmethod
    def predict(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction:
        """Predict the next actions for one observation.

        Args:
            image: A uint8 image, of shape (side, side, 3).
            text: The instruction or the skill.
            state: The hand's position, rotation vector and two finger joints, of shape (8,).
        """
