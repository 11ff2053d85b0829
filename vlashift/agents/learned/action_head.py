"""The head that turns a VLM's hidden states and the hand's state into a whole chunk of discretised actions."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vlashift.agents.learned.model import CHUNK_LENGTH
from vlashift.agents.learned.regressor import DISPLACEMENTS_SIZE, PROPRIOCEPTION_SIZE, ResidualMlp, encode_displacements
from vlashift.core.networks import Batch, masked_mean
from vlashift.core.policy import ACTION_SIZE

BINS = 33
"""The number of levels from -1 to 1. It is odd, so that one level is 0."""
BIN_WIDTH = 2 / (BINS - 1)
SCENE_SIZE = 512
"""The number of features that all the image's tokens are reduced to."""
TEXT_SIZE = 64
HIDDEN_SIZE = 256
MIN_SPREAD = 0.02


class HeadOutputs(NamedTuple):
    """The head's outputs for N states of the hand.

    Attributes:
        logits: Those of each value's bins, of shape (N, CHUNK_LENGTH, 7, BINS).
        done_logits: The logit that the skill is over, of shape (N,).
        positions: The object's and the target's, in metres in the world frame, of shape (N, 2, 3).
    """

    logits: Tensor
    done_logits: Tensor
    positions: Tensor


class Standardise(nn.Module):
    """Takes a mean away and divides by a standard deviation, both of which are set once before training."""

    mean: Tensor
    spread: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape))

    def calibrate(self, values: Tensor) -> None:
        """Take the mean and the standard deviation from a batch."""
        std, self.mean = torch.std_mean(values, dim=0, correction=0)
        self.spread = std + MIN_SPREAD

    def forward(self, values: Tensor) -> Tensor:
        """Standardise a batch."""
        return (values - self.mean) / self.spread


class ActionHead(nn.Module):
    """Gives the logits of all of a chunk's bins at once. It also says where the object and its target are.

    Args:
        cells: The number of hidden states that stand for the image. One more stands for the text.
        width: The size of a hidden state.
    """

    def __init__(self, cells: int, width: int) -> None:
        super().__init__()
        self.scale_hidden = Standardise(cells + 1, width)
        self.scale_hand = Standardise(PROPRIOCEPTION_SIZE)
        self.see = nn.Linear(width, SCENE_SIZE // cells)
        self.read = nn.Linear(width, TEXT_SIZE)
        self.locate = ResidualMlp(SCENE_SIZE + TEXT_SIZE, HIDDEN_SIZE, depth=1)
        self.positions = nn.Linear(HIDDEN_SIZE, 6)
        self.move = ResidualMlp(HIDDEN_SIZE + PROPRIOCEPTION_SIZE + DISPLACEMENTS_SIZE, HIDDEN_SIZE, depth=4)
        self.actions = nn.Linear(HIDDEN_SIZE, CHUNK_LENGTH * ACTION_SIZE * BINS + 1)

    @property
    def config(self) -> dict[str, Any]:
        """The settings that its own checkpoint stores, which is no policy."""
        return {"model": "action-head"}

    def calibrate(self, hidden: Tensor, proprioception: Tensor) -> None:
        """Set the scales of the inputs from a batch."""
        self.scale_hidden.calibrate(hidden)
        self.scale_hand.calibrate(proprioception)

    def forward(self, hidden: Tensor, proprioception: Tensor) -> HeadOutputs:
        """Run the head.

        Args:
            hidden: The VLM's hidden states for M images, of shape (M, cells + 1, width).
            proprioception: The N states of the hand, with the same number in a row for each image.
        """
        # Millimetres count here, and half precision would lose them.
        with torch.autocast(hidden.device.type, enabled=False):
            hidden = self.scale_hidden(hidden.float())
            scene = self.locate(self.see(hidden[:, :-1]).flatten(1), self.read(hidden[:, -1]))
            scene = scene.repeat_interleave(len(proprioception) // len(scene), dim=0)
            positions = self.scale_hand.mean[:3] + 0.1 * self.positions(scene).view(-1, 2, 3)
            displacements = encode_displacements(proprioception[:, :3], positions.detach())
            plan = self.move(scene, self.scale_hand(proprioception), *displacements)
        outputs = self.actions(plan).float()
        return HeadOutputs(outputs[:, :-1].reshape(-1, CHUNK_LENGTH, ACTION_SIZE, BINS), outputs[:, -1], positions)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the cross-entropies of the bins and of the skill's end, and the L1 loss of the positions.

        Args:
            batch: `hidden`, `proprioception` and the labels that `Model.losses` describes.
        """
        logits, done_logits, positions = self(batch["hidden"], batch["proprioception"])
        known = batch["known"]
        # A label spreads over its neighbours, so that near bins share what they learn.
        distances = (batch["actions"][..., None] - torch.linspace(-1, 1, BINS, device=known.device)) / BIN_WIDTH
        targets = (-(distances**2)).softmax(-1)
        cross_entropies = -(targets * logits.log_softmax(-1)).sum(-1).mean(-1)
        return {
            "actions": masked_mean(cross_entropies, known),
            "done": F.binary_cross_entropy_with_logits(done_logits, batch["is_done"]),
            "positions": 5 * (positions - batch["positions"]).abs().sum(dim=(1, 2)).mean(),
        }


def to_actions(bins: np.ndarray) -> np.ndarray:
    """Return the values from -1 to 1 that some bins stand for."""
    return BIN_WIDTH * bins - 1


def sample_bins(logits: Tensor, rng: np.random.Generator) -> np.ndarray:
    """Draw a bin from each value's distribution, by adding Gumbel noise to the logits."""
    return (logits.cpu().numpy() + rng.gumbel(size=logits.shape)).argmax(-1)


def median_actions(logits: Tensor) -> np.ndarray:
    """Return the median of each value's distribution, taking a bin's probability as spread evenly across the bin."""
    probabilities = logits.softmax(-1)
    before = probabilities.cumsum(-1) - probabilities
    shares_below = ((0.5 - before) / probabilities.clamp(min=1e-9)).clamp(0, 1)
    return to_actions(shares_below.sum(-1).cpu().numpy() - 0.5).clip(-1, 1)
