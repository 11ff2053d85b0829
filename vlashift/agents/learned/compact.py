"""A small action-chunking model that trains on a CPU."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional as F

from vlashift.agents.learned.model import CHUNK_LENGTH, Model, Prediction
from vlashift.core.networks import Batch, cell_centres, single_thread_inference, to_channels_first
from vlashift.core.policy import ACTION_SIZE
from vlashift.wrappers.encoding import encode_instruction

TEXT_ENCODING_SIZE = 256
TEXT_EMBEDDING_SIZE = 64
CHANNELS = 48
KEYPOINTS = 24
HIDDEN_SIZE = 256
FEATURE_MAP_SIDE = 16
PROPRIOCEPTION_SIZE = 13
"""The hand's position, its rotation matrix and the gripper's opening."""
MOMENTS_SIZE = 18
"""Six image moments for each of the three colour channels."""
DISPLACEMENT_SCALES = (0.02, 0.06, 0.2)
"""The displacements between hand, object and target are given at each scale, in metres, so that small ones count."""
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
        hidden: The last hidden layer, of shape (N, HIDDEN_SIZE).
    """

    actions: Tensor
    done_logits: Tensor
    positions: Tensor
    hidden: Tensor


class _ResidualMlp(nn.Module):
    """An MLP over the concatenation of its arguments, with `depth` residual layers after the first layer."""

    def __init__(self, input_size: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(input_size, HIDDEN_SIZE)
        self.rest = nn.ModuleList(nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE) for _ in range(depth))

    def forward(self, *parts: Tensor) -> Tensor:
        """Join the inputs, and pass them through the residual layers."""
        hidden = F.gelu(self.first(torch.cat(parts, dim=1)))
        for layer in self.rest:
            hidden = hidden + F.gelu(layer(hidden))
        return hidden


class Compact(Model):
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
        displacements_size = 9 * len(DISPLACEMENT_SCALES)
        self.locate = _ResidualMlp(measurements_size + 4 * KEYPOINTS + TEXT_EMBEDDING_SIZE, depth=2)
        self.positions = nn.Linear(HIDDEN_SIZE, 6)
        self.move = _ResidualMlp(HIDDEN_SIZE + PROPRIOCEPTION_SIZE + TEXT_EMBEDDING_SIZE + displacements_size, depth=4)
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
        rotations = Rotation.from_rotvec(np.array(states[:, 3:6], float)).as_matrix().reshape(-1, 9)
        gripper_openings = states[:, 6] - states[:, 7]
        proprioception = np.column_stack([states[:, :3], rotations, gripper_openings])
        return {
            "images": to_channels_first(torch.from_numpy(images)),
            "text": torch.from_numpy(np.array([_encode_cached(text, TEXT_ENCODING_SIZE) for text in texts])),
            "proprioception": torch.from_numpy(proprioception).float(),
        }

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

            displacements = _encode_displacements(batch["proprioception"][:, :3], positions.detach())
            hidden = self.move(scene_embedding, measurements[:, :PROPRIOCEPTION_SIZE], text_embedding, *displacements)
            actions, done_logits = self.actions(hidden).split(CHUNK_LENGTH * ACTION_SIZE, dim=1)
        return Outputs(actions.reshape(-1, CHUNK_LENGTH, ACTION_SIZE), done_logits[:, 0], positions, hidden)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the L1 losses of the actions and the positions, and the cross-entropy of the skill's end."""
        actions, done_logits, positions, _ = self(batch)
        action_errors = (actions - batch["actions"]).abs() @ actions.new_tensor(ACTION_LOSS_WEIGHTS)
        return {
            "actions": (action_errors * batch["known"]).sum() / batch["known"].sum(),
            "done": F.binary_cross_entropy_with_logits(done_logits, batch["is_done"]),
            "positions": 5 * (positions - batch["positions"]).abs().sum(dim=(1, 2)).mean(),
        }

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
            actions = actions + EXPLORATION_STD * torch.from_numpy(self.experience.draw_noise(ACTION_SIZE)).float()
            self.experience.record_decision(image=image, text=text, state=state, drawn=actions.mean(0).numpy())
        return Prediction(actions.clip(-1, 1).numpy(), bool(outputs.done_logits[0] > 0), outputs.hidden.numpy())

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


def _encode_displacements(hand_position: Tensor, positions: Tensor) -> list[Tensor]:
    """Return the vectors from hand to object, hand to target and object to target, squashed at each scale."""
    object_position, target_position = positions.unbind(1)
    displacements = torch.cat(
        [object_position - hand_position, target_position - hand_position, target_position - object_position], dim=1
    )
    return [(displacements / scale).tanh() for scale in DISPLACEMENT_SCALES]


def _safe_sqrt(values: Tensor) -> Tensor:
    """Take a square root whose gradient stays finite at zero."""
    return (values.clamp(min=0) + 1e-6).sqrt()
