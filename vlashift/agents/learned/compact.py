"""A chunking policy that trains on a CPU. It first says where the object and its target are, and then how to move."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional as F

from vlashift.agents.learned.model import CHUNK, Model, Prediction
from vlashift.core.networks import Batch, cell_centres, single_thread_inference, to_channels_first
from vlashift.core.policy import ACTION_SIZE
from vlashift.wrappers.encoding import encode_instruction

TEXT, MEANING, CHANNELS, KEYPOINTS, WIDTH = 256, 64, 48, 24, 256
BODY, MOMENTS, CELLS = 13, 18, 16
SCALES = (0.02, 0.06, 0.2)
"""Metres. The ways from hand to object to target are shown at each, so that small ones still count."""
EXPLORATION = torch.tensor([0.2, 0.2, 0.2, 0.07, 0.07, 0.07, 0.7])
"""The standard deviations of the offset that moves a whole chunk."""

_encoded = lru_cache(10_000)(encode_instruction)


class _Perceptron(nn.Module):
    def __init__(self, inputs: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, WIDTH)
        self.rest = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(depth))

    def forward(self, *parts: Tensor) -> Tensor:
        hidden = F.gelu(self.first(torch.cat(parts, dim=1)))
        for layer in self.rest:
            hidden = hidden + F.gelu(layer(hidden))
        return hidden


class Compact(Model):
    side = 128
    centres: Tensor
    powers: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(TEXT, MEANING), nn.GELU())
        self.see = nn.Sequential(
            nn.Conv2d(3, 24, 4, 4), nn.ReLU(True), nn.Conv2d(24, CHANNELS, 3, 2, 1), nn.ReLU(True)
        )  # fmt: skip
        self.attend = nn.Linear(MEANING, CHANNELS)
        self.near = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
        self.point = nn.Conv2d(CHANNELS, 3 * KEYPOINTS, 1)
        self.locate = _Perceptron(BODY + MOMENTS + 4 * KEYPOINTS + MEANING, depth=2)
        self.positions = nn.Linear(WIDTH, 6)
        self.move = _Perceptron(WIDTH + BODY + MEANING + 9 * len(SCALES), depth=4)
        self.actions = nn.Linear(WIDTH, CHUNK * ACTION_SIZE + 1)

        along = cell_centres(self.side)[: self.side, 0]
        self.register_buffer("powers", torch.stack([along**0, along, along**2]), persistent=False)
        self.register_buffer("centres", cell_centres(CELLS), persistent=False)
        self.register_buffer("mean", torch.zeros(BODY + MOMENTS))
        self.register_buffer("spread", torch.ones(BODY + MOMENTS))

    @property
    def config(self) -> dict[str, Any]:
        return {"model": "compact"}

    def inputs(self, images: np.ndarray, texts: Sequence[str], states: np.ndarray) -> Batch:
        turns = Rotation.from_rotvec(np.array(states[:, 3:6], float)).as_matrix().reshape(-1, 9)
        body = np.column_stack([states[:, :3], turns, states[:, 6] - states[:, 7]])
        return {
            "planes": to_channels_first(torch.from_numpy(images)),
            "text": torch.from_numpy(np.array([_encoded(text, TEXT) for text in texts])),
            "body": torch.from_numpy(body).float(),
        }

    def _measures(self, batch: Batch) -> Tensor:
        """The body, and each colour's amount, centre and shape."""
        down = (self.powers @ batch["planes"].permute(0, 2, 3, 1).flatten(2)).unflatten(2, (-1, 3))
        sums = (self.powers @ down)[:, [0, 0, 1, 0, 2, 1], [0, 1, 0, 2, 0, 1]]
        x, y, xx, yy, xy = (sums[:, 1:] / (sums[:, :1] + 1e-3)).unbind(1)
        sizes = [(it.clamp(min=0) + 1e-6).sqrt() for it in (sums[:, 0], xx - x * x, yy - y * y)]
        return torch.cat([batch["body"], x, y, *sizes, (xy - x * y) / (sizes[1] * sizes[2] + 1e-4)], dim=1)

    def calibrate(self, batch: Batch) -> None:
        spread, self.mean = torch.std_mean(self._measures(batch), dim=0)
        self.spread = spread + 1e-3

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        meaning = self.read(4 * batch["text"])
        seen = self.see(4 * batch["planes"] - 1)
        seen = seen + F.relu(self.near(seen) + self.attend(meaning)[..., None, None])
        maps = self.point(seen).flatten(2)
        # Millimetres count from here on, and half precision would lose them.
        with torch.autocast(maps.device.type, enabled=False):
            heat, *values = maps.float().contiguous().chunk(3, dim=1)
            weights, meaning = (4 * heat).softmax(2), meaning.float()
            keypoints = [3 * (weights @ self.centres).flatten(1), *((weights * it).sum(2) for it in values)]
            measures = (self._measures(batch) - self.mean) / self.spread
            scene = self.locate(measures, *keypoints, meaning)
            object, target = (self.mean[:3] + 0.1 * self.positions(scene).view(-1, 2, 3)).unbind(1)
            hand = batch["body"][:, :3]
            ways = torch.cat([object - hand, target - hand, target - object], dim=1).detach()
            hidden = self.move(scene, measures[:, :BODY], meaning, *((ways / scale).tanh() for scale in SCALES))
            actions, is_done = self.actions(hidden).split(CHUNK * ACTION_SIZE, dim=1)
        return actions.reshape(-1, CHUNK, ACTION_SIZE), is_done[:, 0], torch.stack([object, target], dim=1), hidden

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        actions, is_done, positions, _ = self(batch)
        errors = (actions - batch["actions"]).abs() @ actions.new_tensor([1, 1, 1, 1, 1, 1, 0.5])
        return {
            "actions": (errors * batch["known"]).sum() / batch["known"].sum(),
            "done": F.binary_cross_entropy_with_logits(is_done, batch["is_done"]),
            "positions": 5 * (positions - batch["positions"]).abs().sum(dim=(1, 2)).mean(),
        }

    def refinable(self) -> list[str]:
        return [
            name
            for name, layer in self.named_modules()
            if type(layer) is nn.Linear and name.startswith(("move", "actions"))
        ]

    def log_probabilities(self, batch: Batch) -> Tensor:
        return Normal(self(batch)[0].mean(1), EXPLORATION).log_prob(batch["drawn"]).sum(1, keepdim=True)

    def predict(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction:
        with single_thread_inference():
            (actions,), (is_done,), _, hidden = self(self.inputs(image[None], [text], state[None]))
        if self.experience.explores:
            actions = actions + EXPLORATION * torch.from_numpy(self.experience.noise(ACTION_SIZE)).float()
            self.experience.note(image=image, text=text, state=state, drawn=actions.mean(0).numpy())
        return Prediction(actions.clip(-1, 1).numpy(), bool(is_done > 0), hidden.numpy())
