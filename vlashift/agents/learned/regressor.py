"""What the small models share. Each regresses a chunk of actions, and explores by adding noise to it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional as F

from vlashift.agents.learned.model import Model, Prediction
from vlashift.core.networks import Batch, single_thread_inference
from vlashift.core.policy import ACTION_SIZE
from vlashift.wrappers.encoding import encode_instruction

TEXT_ENCODING_SIZE = 256
PROPRIOCEPTION_SIZE = 13
"""The hand's position, its rotation matrix and the gripper's opening."""
DISPLACEMENT_SCALES = (0.02, 0.06, 0.2)
"""The displacements between hand, object and target are given at each scale, in metres, so that small ones count."""
DISPLACEMENTS_SIZE = 9 * len(DISPLACEMENT_SCALES)
ACTION_LOSS_WEIGHTS = (1, 1, 1, 1, 1, 1, 0.5)
EXPLORATION_STD = torch.tensor([0.2, 0.2, 0.2, 0.07, 0.07, 0.07, 0.7])
"""The standard deviations of the exploration noise, which is one offset for a whole chunk."""

_encode_cached = lru_cache(10_000)(encode_instruction)


class Outputs(NamedTuple):
    """The network's outputs for a batch of N observations.

    Attributes:
        actions: The unclipped actions, of shape (N, CHUNK_LENGTH, 7).
        done_logits: The logit that the skill is over, of shape (N,).
        positions: The object's and the target's, in metres in the world frame, of shape (N, 2, 3).
        hidden: The last hidden layer, with a row for each.
    """

    actions: Tensor
    done_logits: Tensor
    positions: Tensor
    hidden: Tensor


class ResidualMlp(nn.Module):
    """An MLP over the concatenation of its arguments, with `depth` residual layers after the first layer."""

    def __init__(self, input_size: int, size: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(input_size, size)
        self.rest = nn.ModuleList(nn.Linear(size, size) for _ in range(depth))

    def forward(self, *parts: Tensor) -> Tensor:
        """Join the inputs, and pass them through the residual layers."""
        hidden = F.gelu(self.first(torch.cat(parts, dim=1)))
        for layer in self.rest:
            hidden = hidden + F.gelu(layer(hidden))
        return hidden


class Regressor(Model):
    """A model whose `forward` gives `Outputs`. The layers that plan the motion are named `move` and `actions`."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the L1 losses of the actions and the positions, and the cross-entropy of the skill's end."""
        actions, done_logits, positions, _ = self(batch)
        action_errors = (actions - batch["actions"]).abs() @ actions.new_tensor(ACTION_LOSS_WEIGHTS)
        return {
            "actions": (action_errors * batch["known"]).sum() / batch["known"].sum(),
            "done": F.binary_cross_entropy_with_logits(done_logits, batch["is_done"]),
            "positions": 5 * (positions - batch["positions"]).abs().sum(dim=(1, 2)).mean(),
        }

    def adaptable_layers(self) -> list[str]:
        """Return the names of all linear and convolutional layers, but for those of a frozen encoder."""
        layers = [name for name, layer in self.named_modules() if type(layer) in (nn.Linear, nn.Conv2d)]
        return [name for name in layers if not name.startswith("encoder")]

    def refinable_layers(self) -> list[str]:
        """Return the names of the linear layers that plan the motion."""
        return [
            name
            for name, layer in self.named_modules()
            if type(layer) is nn.Linear and name.startswith(("move", "actions"))
        ]

    def log_probabilities(self, batch: Batch) -> Tensor:
        """Return the log-density of each sampled chunk's mean action, as one column."""
        mean_actions = self(batch).actions.mean(1)
        return Normal(mean_actions, EXPLORATION_STD).log_prob(batch["drawn"]).sum(1, keepdim=True)

    def predict(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction:
        """Predict the next actions, with one offset of noise added to them all while exploring."""
        with single_thread_inference():
            outputs = self(self.inputs(image[None], [text], state[None]))
        actions = outputs.actions[0]
        if self.experience.explores:
            noise = self.experience.rng.standard_normal(ACTION_SIZE, np.float32)
            actions = actions + EXPLORATION_STD * torch.from_numpy(noise)
            drawn = actions.mean(0).numpy()
            self.experience.record_decision(sampled={"image": image, "text": text, "state": state, "drawn": drawn})
        return Prediction(actions.clip(-1, 1).numpy(), bool(outputs.done_logits[0] > 0), outputs.hidden.numpy())


def encode_text_and_hand(texts: Sequence[str], states: np.ndarray) -> Batch:
    """Convert instructions or skills to the tensor `text`, and states to the tensor `proprioception`."""
    return {
        "text": torch.from_numpy(np.array([_encode_cached(text, TEXT_ENCODING_SIZE) for text in texts])),
        "proprioception": encode_hand(states),
    }


def encode_hand(states: np.ndarray) -> Tensor:
    """Convert states of shape (N, 8) to the hand's position, its rotation matrix and the gripper's opening."""
    rotations = Rotation.from_rotvec(np.array(states[:, 3:6], float)).as_matrix().reshape(-1, 9)
    gripper_openings = states[:, 6] - states[:, 7]
    return torch.from_numpy(np.column_stack([states[:, :3], rotations, gripper_openings])).float()


def encode_displacements(hand_position: Tensor, positions: Tensor) -> list[Tensor]:
    """Return the vectors from hand to object, hand to target and object to target, squashed at each scale."""
    object_position, target_position = positions.unbind(1)
    displacements = torch.cat(
        [object_position - hand_position, target_position - hand_position, target_position - object_position], dim=1
    )
    return [(displacements / scale).tanh() for scale in DISPLACEMENT_SCALES]
