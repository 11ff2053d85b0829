"""A small U-Net that labels each pixel and finds both fingertips, hidden or not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from vlashift.core import checkpoints
from vlashift.core.networks import Batch, cell_centres, resize_square, single_thread_inference, to_channels_first
from vlashift.perception.detections import Detections

SIDE, STRIDE = 256, 4
CELLS = SIDE // STRIDE
WIDTHS = (32, 48, 80, 128)


def _layer(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(True))


class _Level(nn.Module):
    """Halves the size, goes on down, and adds what it finds there to its input."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        outer, inner, *deeper = widths
        self.down, self.refine = _layer(outer, inner, stride=2), _layer(inner, inner)
        self.below = _Level([inner, *deeper]) if deeper else _layer(inner, inner)
        self.narrow, self.merge = nn.Conv2d(inner, outer, 1), _layer(outer, outer)

    def forward(self, features: Tensor) -> Tensor:
        halved = self.down(features)
        context = self.narrow(self.below(halved + self.refine(halved)))
        return features + self.merge(features + F.interpolate(context, scale_factor=2))


class Segmenter(nn.Module):
    centres: Tensor

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.labels = list(labels)
        self.stem = nn.Sequential(
            nn.Conv2d(3, WIDTHS[0], STRIDE + 2, STRIDE, 1, bias=False), nn.BatchNorm2d(WIDTHS[0]), nn.ReLU(True)
        )
        self.levels = _Level(WIDTHS)
        # A cell scores its four quarters for each label and for none.
        self.scores = nn.Conv2d(WIDTHS[0], 4 * (1 + len(labels)), 1)
        # It also says how likely the hand's middle is in it, the way there, and the way from there to a fingertip.
        self.hand = nn.Conv2d(WIDTHS[0], 5, 1)
        self.register_buffer("centres", cell_centres(CELLS), persistent=False)

    @classmethod
    def load(cls, checkpoint: str) -> "Segmenter":
        model = cls(checkpoints.read_config(checkpoint, "grounder")["labels"])
        checkpoints.load_weights(checkpoint, model)
        return model.eval()

    @property
    def config(self) -> dict[str, Any]:
        return {"model": "grounder", "labels": self.labels}

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        # Much of a tint or a change of light goes with each channel's mean and spread.
        spread, mean = torch.std_mean(planes[..., ::STRIDE, ::STRIDE], dim=(2, 3), keepdim=True)
        features = self.levels(self.stem((planes - mean) / (spread + 0.02)))
        heat, offset, half = self.hand(features).float().flatten(2).transpose(1, 2).split([1, 2, 2], dim=2)
        return self.scores(features), heat[..., 0], self.centres + offset / 16, half / 16

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Labels are scored at `points` alone, which is many times quicker than at every pixel."""
        scores, heat, middles, halves = self(batch["planes"])
        at_points = F.grid_sample(
            F.pixel_shuffle(scores, 2).float(), batch["points"][:, None], padding_mode="border", align_corners=False
        )
        first, second = batch["fingertips"][:, None].unbind(2)
        middle, half = (first + second) / 2, (first - second) / 2
        near = (-((self.centres - middle) * CELLS / 2).square().sum(2)).softmax(1)
        # Nothing in an image tells one finger from the other.
        either = torch.stack([(near * (halves - sign * half).abs().sum(2)).sum(1) for sign in (1, -1)]).amin(0)
        return {
            "labels": F.cross_entropy(at_points[:, :, 0], batch["labels"]),
            "hand": 0.05 * F.cross_entropy(heat, near),
            "fingertips": 2 * ((near * (middles - middle).abs().sum(2)).sum(1) + either).mean(),
        }

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        height, width, _ = image.shape
        with single_thread_inference():
            scores, (heat,), (middles,), (halves,) = self(
                to_channels_first(torch.from_numpy(resize_square(image, SIDE))[None])
            )
            scores = F.pixel_shuffle(scores, 2).contiguous(memory_format=torch.channels_last)
            scores = F.interpolate(scores, (SIDE, SIDE), mode="bilinear")[0].permute(1, 2, 0).numpy()
            best = heat.argmax()
            weights = heat.masked_fill((middles - middles[best]).norm(dim=1) > 0.05, -torch.inf).softmax(0)
            tips = (weights @ middles + torch.tensor([[1], [-1]]) * halves[best]).numpy()
        numbers = Image.fromarray(scores.argmax(axis=2).astype(np.uint8))
        found = np.asarray(numbers.resize((width, height), Image.Resampling.NEAREST))
        masks = {label: found == number for number, label in enumerate(self.labels, 1)}
        return Detections(masks, (tips + 1) / 2 * (width, height))
