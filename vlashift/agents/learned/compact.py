"""A small action-chunking model that trains on a CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vlashift.agents.learned.model import CHUNK_LENGTH
from vlashift.agents.learned.regressor import (
    DISPLACEMENTS_SIZE,
    PROPRIOCEPTION_SIZE,
    TEXT_ENCODING_SIZE,
    Outputs,
    Regressor,
    ResidualMlp,
    encode_displacements,
    encode_text_and_hand,
)
from vlashift.core.networks import Batch, cell_centres, to_channels_first
from vlashift.core.policy import ACTION_SIZE

TEXT_EMBEDDING_SIZE = 64
CHANNELS = 48
KEYPOINTS = 24
HIDDEN_SIZE = 256
FEATURE_MAP_SIDE = 16
MOMENTS_SIZE = 18
"""Six image moments for each of the three colour channels."""


class Compact(Regressor):
    """A model that first estimates where the object and its target are, and then how to move.

    The attributes' names are the keys of its checkpoints.

    Attributes:
        read: The text encoder.
        see: The convolutional image encoder.
        attend: The projection of the text embedding that conditions the image features.
        near: The convolution that the projection is added to.
        point: The convolution that gives each keypoint a heat map and two maps of values.
        locate: The MLP that encodes the scene.
        positions: The head for the positions of the object and its target.
        move: The MLP that plans the motion.
        actions: The head for the chunk of actions and for whether the skill is over.
        powers: The pixel coordinates to the powers 0, 1 and 2, for the image moments.
        centres: The (x, y) of each cell of the feature map, from -1 to 1.
        mean: The means of the proprioception and the image moments in the training data.
        spread: Their standard deviations.
    """

    side = 128
    centres: Tensor
    powers: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(TEXT_ENCODING_SIZE, TEXT_EMBEDDING_SIZE), nn.GELU())
        self.see = nn.Sequential(
            nn.Conv2d(3, 24, kernel_size=4, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(24, CHANNELS, kernel_size=3, stride=2, padding=1),
            nn.ReLU(inplace=True),
        )
        self.attend = nn.Linear(TEXT_EMBEDDING_SIZE, CHANNELS)
        self.near = nn.Conv2d(CHANNELS, CHANNELS, kernel_size=3, padding=1)
        self.point = nn.Conv2d(CHANNELS, 3 * KEYPOINTS, kernel_size=1)

        measurements_size = PROPRIOCEPTION_SIZE + MOMENTS_SIZE
        self.locate = ResidualMlp(measurements_size + 4 * KEYPOINTS + TEXT_EMBEDDING_SIZE, HIDDEN_SIZE, depth=2)
        self.positions = nn.Linear(HIDDEN_SIZE, 6)
        move_inputs_size = HIDDEN_SIZE + PROPRIOCEPTION_SIZE + TEXT_EMBEDDING_SIZE + DISPLACEMENTS_SIZE
        self.move = ResidualMlp(move_inputs_size, HIDDEN_SIZE, depth=4)
        self.actions = nn.Linear(HIDDEN_SIZE, CHUNK_LENGTH * ACTION_SIZE + 1)

        coordinates = cell_centres(self.side)[: self.side, 0]
        self.register_buffer("powers", torch.stack([coordinates**0, coordinates, coordinates**2]), persistent=False)
        self.register_buffer("centres", cell_centres(FEATURE_MAP_SIDE), persistent=False)
        self.register_buffer("mean", torch.zeros(measurements_size))
        self.register_buffer("spread", torch.ones(measurements_size))

    @property
    def config(self) -> dict[str, Any]:
        """The settings that a checkpoint stores."""
        return {"model": "compact"}

    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        """Convert observations to the tensors `images`, `text` and `proprioception`."""
        return {"images": to_channels_first(torch.from_numpy(images)), **encode_text_and_hand(texts, states)}

    def calibrate(self, batch: Batch) -> None:
        """Take the means and standard deviations of the proprioception and the image moments from a batch."""
        std, mean = torch.std_mean(self._measurements(batch), dim=0)
        self.mean = mean
        self.spread = std + 1e-3

    def forward(self, batch: Batch) -> Outputs:
        """Run the network on the tensors of `inputs`."""
        text_embedding = self.read(4 * batch["text"])
        features = self.see(4 * batch["images"] - 1)
        features = features + F.relu(self.near(features) + self.attend(text_embedding)[..., None, None])
        keypoint_maps = self.point(features).flatten(2)

        # Millimetres count from here on, and half precision would lose them.
        with torch.autocast(keypoint_maps.device.type, enabled=False):
            keypoints = self._keypoints(keypoint_maps.float())
            text_embedding = text_embedding.float()
            measurements = (self._measurements(batch) - self.mean) / self.spread
            scene_embedding = self.locate(measurements, *keypoints, text_embedding)
            mean_hand_position = self.mean[:3]
            positions = mean_hand_position + 0.1 * self.positions(scene_embedding).view(-1, 2, 3)

            displacements = encode_displacements(batch["proprioception"][:, :3], positions.detach())
            hidden = self.move(scene_embedding, measurements[:, :PROPRIOCEPTION_SIZE], text_embedding, *displacements)
            actions, done_logits = self.actions(hidden).split(CHUNK_LENGTH * ACTION_SIZE, dim=1)
        return Outputs(actions.reshape(-1, CHUNK_LENGTH, ACTION_SIZE), done_logits[:, 0], positions, hidden)

    def _keypoints(self, maps: Tensor) -> list[Tensor]:
        """Return each keypoint's (x, y) by spatial softmax, and the two values that its maps hold there."""
        heat_maps, *value_maps = maps.contiguous().chunk(3, dim=1)
        attention = (4 * heat_maps).softmax(2)
        coordinates = 3 * (attention @ self.centres).flatten(1)
        return [coordinates, *((attention * values).sum(2) for values in value_maps)]

    def _measurements(self, batch: Batch) -> Tensor:
        """Return the proprioception, and each colour channel's centroid, mass, extent and slant."""
        rows = batch["images"].permute(0, 2, 3, 1).flatten(2)
        column_sums = (self.powers @ rows).unflatten(2, (-1, 3))
        # These are the raw moments of 1, x, y, xx, yy and xy, for each channel.
        y_powers = [0, 0, 1, 0, 2, 1]
        x_powers = [0, 1, 0, 2, 0, 1]
        moments = (self.powers @ column_sums)[:, y_powers, x_powers]

        x, y, xx, yy, xy = (moments[:, 1:] / (moments[:, :1] + 1e-3)).unbind(1)
        root_mass = _safe_sqrt(moments[:, 0])
        x_std = _safe_sqrt(xx - x * x)
        y_std = _safe_sqrt(yy - y * y)
        correlation = (xy - x * y) / (x_std * y_std + 1e-4)
        return torch.cat([batch["proprioception"], x, y, root_mass, x_std, y_std, correlation], dim=1)


def _safe_sqrt(values: Tensor) -> Tensor:
    """Take a square root whose gradient stays finite at zero."""
    return (values.clamp(min=0) + 1e-6).sqrt()
