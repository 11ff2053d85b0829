"""A small action-chunking model that sees a point cloud, and so does not depend on where the camera stands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vlashift.agents.learned.model import CHUNK_LENGTH
from vlashift.agents.learned.regressor import (
    DISPLACEMENTS_SIZE,
    TEXT_ENCODING_SIZE,
    Outputs,
    Regressor,
    ResidualMlp,
    encode_displacements,
    encode_text_and_hand,
)
from vlashift.core.networks import Batch
from vlashift.core.policy import ACTION_SIZE
from vlashift.core.scene import Scene
from vlashift.perception.grounders.learned import INPUT_SIZE, Segmenter
from vlashift.perception.point_cloud import COORDINATES, ROLES

CHANNELS = 64
HIDDEN_SIZE = 384
KEYPOINTS = 16
VALUES_PER_KEYPOINT = 8
KEYPOINT_SCALES = (0.03, 0.15)
"""The way from the hand to each keypoint is given at each scale, in metres, so that a small one counts."""
SHARPNESS = 3
"""The factor on every attention logit."""

_HAND_SIZE = 15
_GEOMETRY_SIZE = 10


class Points(Regressor):
    """A model that finds the object and its target among the points, then keypoints about them, and then how to move.

    Args:
        encoder: For a model of raw pixels, the grounder whose features its points have in place of roles. It is frozen.

    Attributes:
        read: The encoder of the text and the hand's state.
        see: The encoder of each point as the hand sees it.
        find: The attention logits with which the points are pooled for the object and for its target.
        locate: The MLP that encodes those two pools.
        offsets: The head for the offsets from the pools' centres to the two positions.
        look: The encoder of each point as the object and its target see it.
        point: The attention logits with which the points are pooled for each keypoint.
        values: The layer that takes a keypoint's pool to a few values of its own.
        move: The MLP that plans the motion.
        actions: The head for the chunk of actions and for whether the skill is over.
    """

    side = INPUT_SIZE

    def __init__(self, encoder: Segmenter | None = None) -> None:
        super().__init__()
        self.encoder = encoder and encoder.requires_grad_(False)
        self.read = ResidualMlp(TEXT_ENCODING_SIZE + _HAND_SIZE, 2 * CHANNELS, depth=1)
        self.see = _PointMlp(_GEOMETRY_SIZE + (encoder.width if encoder else ROLES), 2 * CHANNELS)
        self.find = nn.Linear(CHANNELS, 2, bias=False)
        self.locate = ResidualMlp(4 * CHANNELS, 2 * CHANNELS, depth=1)
        self.offsets = nn.Linear(2 * CHANNELS, 6)
        self.look = _PointMlp(CHANNELS + 6, 2 * CHANNELS)
        self.point = nn.Linear(CHANNELS, KEYPOINTS, bias=False)
        self.values = nn.Linear(CHANNELS, KEYPOINTS * VALUES_PER_KEYPOINT)
        keypoints_size = KEYPOINTS * (3 * len(KEYPOINT_SCALES) + VALUES_PER_KEYPOINT)
        self.move = ResidualMlp(keypoints_size + DISPLACEMENTS_SIZE + _HAND_SIZE + 2 * CHANNELS, HIDDEN_SIZE, depth=5)
        self.actions = nn.Linear(HIDDEN_SIZE, CHUNK_LENGTH * ACTION_SIZE + 1)

    @property
    def config(self) -> dict[str, Any]:
        """The settings that a checkpoint stores."""
        return {"model": "points", "encoder": self.encoder and self.encoder.config}

    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        """Convert observations, whose images are clouds, to the tensors `clouds`, `text` and `proprioception`."""
        return {"clouds": torch.from_numpy(images).float(), **encode_text_and_hand(texts, states)}

    def locate_roles(self, scene: Scene, names: Sequence[str]) -> np.ndarray:
        """Return the centres of some objects or areas, which their points show better than their origins."""
        return np.array([scene.box(name).centre for name in names], np.float32)

    def forward(self, batch: Batch) -> Outputs:
        """Run the network on the tensors of `inputs`."""
        points, heights, features = batch["clouds"].tensor_split([3, COORDINATES], dim=2)
        position, rotation, opening = batch["proprioception"].split([3, 9, 1], dim=1)
        surface = points[:, 0, 2:] - heights[:, 0]
        place = torch.cat([position[:, :2], position[:, 2:] - surface - 0.15], dim=1) / 0.15
        hand = torch.cat([place, surface, rotation, opening / 0.02 - 2, (opening / 0.01).tanh()], dim=1)
        context = self.read(4 * batch["text"], hand)

        points = points - position[:, None]
        with _full_precision(points):
            in_hand = points @ rotation.view(-1, 3, 3)
        geometry = [points / 0.2, (points / 0.06).tanh(), (in_hand / 0.04).tanh(), heights / 0.1]
        seen = self.see(torch.cat([*geometry, features / 2 if self.encoder else 2 * features], dim=2), context)
        centres, pools = _attend(self.find(seen), points, seen)
        located = self.locate(pools.flatten(1), context)
        roles = centres + 0.05 * self.offsets(located).float().view(-1, 2, 3)

        from_roles = ((points[:, :, None] - roles.detach()[:, None]) / 0.08).tanh().flatten(2)
        seen = seen + self.look(torch.cat([seen, 2 * from_roles.to(seen.dtype)], dim=2), located)
        keypoints, pools = _attend(self.point(seen), points, seen)
        own_values = self.values(pools).unflatten(2, (KEYPOINTS, -1)).diagonal(dim1=1, dim2=2).flatten(1)

        positions = position[:, None] + roles
        displacements = encode_displacements(position, positions.detach())
        ways = [(keypoints / scale).tanh().flatten(1) for scale in KEYPOINT_SCALES]
        hidden = self.move(own_values, *ways, *displacements, hand, context + located)
        actions, done_logits = self.actions(hidden).float().split(CHUNK_LENGTH * ACTION_SIZE, dim=1)
        return Outputs(actions.reshape(-1, CHUNK_LENGTH, ACTION_SIZE), done_logits[:, 0], positions, hidden)


class _PointMlp(nn.Module):
    """Encodes each point by itself, given a vector that all points of its cloud share."""

    def __init__(self, input_size: int, context_size: int) -> None:
        super().__init__()
        self.first = nn.Linear(input_size, CHANNELS, bias=False)
        self.context = nn.Linear(context_size, CHANNELS)
        self.second = nn.Linear(CHANNELS, CHANNELS)

    def forward(self, points: Tensor, context: Tensor) -> Tensor:
        """Take inputs of shape (batch, points, size) and a context of shape (batch, size)."""
        hidden = F.relu(self.first(points).add_(self.context(context)[:, None]), inplace=True)
        return F.relu(self.second(hidden), inplace=True)


def _attend(logits: Tensor, points: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean point and the mean values under each column of attention logits."""
    attention = (SHARPNESS * logits.transpose(1, 2).float()).softmax(2)
    with _full_precision(points):
        centres = attention @ points
    return centres, attention.to(values.dtype) @ values


def _full_precision(tensor: Tensor) -> torch.autocast:
    """Return a context that keeps the millimetres which half precision would lose."""
    return torch.autocast(tensor.device.type, enabled=False)
