"""The learned grounder: a small U-Net that labels each pixel and finds both fingertips, hidden or not.

It also estimates the scene's relief, unless release 0.1.0 trained it.

Inside the network, a position is an (x, y) from -1 to 1 across the image.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from vlashift.core.networks import (
    Batch,
    cell_centres,
    masked_mean,
    resize_square,
    single_thread_inference,
    to_channels_first,
)
from vlashift.core.storage import checkpoints
from vlashift.perception.detections import Detections, is_movable
from vlashift.perception.relief import CameraPose, Relief
from vlashift.perception.votes import agree_on_classes

INPUT_SIZE = 256
"""The height and width of the network's input, in pixels."""

_STRIDE = 4
"""The side of one cell of the feature map, in pixels."""
_GRID_SIZE = INPUT_SIZE // _STRIDE
_WIDTH_RATIOS = (1, 1.5, 2.5, 4)
"""The channels at each level of the U-Net, from the finest on, over those of the finest."""
_DEFAULT_WIDTH = 32
_STD_FLOOR = 0.02
"""This is added to a channel's standard deviation, so that a flat image is not amplified without bound."""
_OFFSET_SCALE = 16
"""The hand's offsets are predicted at this many times their size."""
_VOTE_RADIUS = 0.05
"""Cells that place the hand further than this from where the likeliest cell does have no vote."""
_CONTENDER_MARGIN = 1
"""A class contends for pixels if its logit is somewhere within this much of the highest."""
_HAND_LOSS_WEIGHT = 0.05
_FINGERTIP_LOSS_WEIGHT = 2
_CAMERA_LOSS_WEIGHT = 0.7
_SURFACE_LOSS_WEIGHT = 0.05
_HEIGHT_LOSS_WEIGHT = 1.5
_OFFSET_LOSS_WEIGHT = 0.4
_HEIGHT_SCALE = 0.1
_CENTRE_SCALE = 16
"""Heights are predicted in units of this many metres, and the offsets to an object's centre in this many pixels."""
_USUAL_CAMERA = (-0.15, 0, 1.1, 0, -0.65, 0)
_CAMERA_SCALES = (0.1, 0.1, 0.2, 0.25, 0.15, 0.1)
"""The fields of a `CameraPose` but its surface are predicted as offsets from the usual ones, in these units."""


def _conv_block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Module:
    """Build a 3 by 3 convolution, followed by batch normalisation and a ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size=3, stride=stride, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class _UNetLevel(nn.Module):
    """Halves the resolution, runs the levels below, and adds their upsampled result to its input."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        outer, inner, *deeper = widths
        self.down = _conv_block(outer, inner, stride=2)
        self.refine = _conv_block(inner, inner)
        self.below = _UNetLevel([inner, *deeper]) if deeper else _conv_block(inner, inner)
        self.narrow = nn.Conv2d(inner, outer, kernel_size=1)
        self.merge = _conv_block(outer, outer)

    def forward(self, features: Tensor) -> Tensor:
        """Return features of the same shape, with wider context added."""
        halved = self.down(features)
        context = self.narrow(self.below(halved + self.refine(halved)))
        return features + self.merge(features + F.interpolate(context, scale_factor=2))


class _ReliefHead(nn.Module):
    """Estimates each cell's height and its object's centre from its features, and the camera's pose from them all.

    The table's height must be right to a few millimetres, so it is chosen from those that training saw.
    """

    usual_camera: Tensor
    camera_scales: Tensor
    surfaces: Tensor

    def __init__(self, width: int, surfaces: Sequence[float]) -> None:
        super().__init__()
        self.cells = nn.Conv2d(width, 3, kernel_size=1)
        self.camera = nn.Sequential(
            nn.AvgPool2d(4),
            _conv_block(width, width, stride=2),
            _conv_block(width, 16),
            nn.Flatten(),
            nn.Linear(16 * (_GRID_SIZE // 8) ** 2, 256),
            nn.GELU(),
            nn.Linear(256, len(_USUAL_CAMERA) + len(surfaces)),
        )
        self.register_buffer("usual_camera", torch.tensor(_USUAL_CAMERA), persistent=False)
        self.register_buffer("camera_scales", torch.tensor(_CAMERA_SCALES), persistent=False)
        self.register_buffer("surfaces", torch.tensor(surfaces), persistent=False)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the scaled heights and offsets, of shape (batch, 3, 64, 64), the poses and the surfaces' logits."""
        deviations, surface_logits = self.camera(features).float().tensor_split([len(_USUAL_CAMERA)], dim=1)
        return self.cells(features).float(), self.usual_camera + self.camera_scales * deviations, surface_logits

    def losses(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Return the errors of the heights and offsets at the sampled pixels of objects, and of the poses."""
        cells, cameras, surface_logits = self(features)
        positions = (2 * batch["points"].flip(2) + 1) / INPUT_SIZE - 1
        sampled = F.grid_sample(cells, positions[:, None], padding_mode="border", align_corners=False)[:, :, 0]
        height_errors = (sampled[:, 0] - batch["heights"] / _HEIGHT_SCALE).abs()
        offset_errors = (sampled[:, 1:].transpose(1, 2) - batch["offsets"] / _CENTRE_SCALE).abs().mean(2)
        camera_error = ((cameras - batch["camera"][:, :-1]).abs() / self.camera_scales).mean()
        surface_classes = (batch["camera"][:, -1:] - self.surfaces).abs().argmin(1)
        return {
            "heights": _HEIGHT_LOSS_WEIGHT * masked_mean(height_errors, batch["labels"] > 0),
            "offsets": _OFFSET_LOSS_WEIGHT * masked_mean(offset_errors, batch["offsets"].any(2)),
            "camera": _CAMERA_LOSS_WEIGHT * camera_error,
            "surface": _SURFACE_LOSS_WEIGHT * F.cross_entropy(surface_logits, surface_classes),
        }

    def estimate(self, features: Tensor) -> Relief:
        """Return the relief of a batch of one image."""
        cells, cameras, surface_logits = self(features)
        camera = CameraPose._make([*cameras[0].tolist(), self.surfaces[surface_logits.argmax()].item()])
        return Relief(camera, _HEIGHT_SCALE * cells[0, 0].numpy(), _CENTRE_SCALE / INPUT_SIZE * cells[0, 1:].numpy())


class Segmenter(nn.Module):
    """A grounder with a fixed set of labels, which is trained on the simulator's masks.

    Args:
        labels: The kinds and parts that it tells apart. Class 0 is the background, and class 1 is the first label.
        width: The number of channels at the finest level. The default is 32.
        surfaces: The world z of each table or floor that it knows, in metres. With none, it estimates no relief.
    """

    centres: Tensor

    def __init__(self, labels: Sequence[str], width: int | None = None, surfaces: Sequence[float] = ()) -> None:
        super().__init__()
        self.labels = list(labels)
        width = width or _DEFAULT_WIDTH
        self.width = width
        self.surfaces = list(surfaces)
        self.stem = nn.Sequential(
            nn.Conv2d(3, width, kernel_size=_STRIDE + 2, stride=_STRIDE, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        )
        self.levels = _UNetLevel([round(ratio * width) for ratio in _WIDTH_RATIOS])
        # A cell scores each of its four quarters for each class.
        self.scores = nn.Conv2d(width, 4 * (1 + len(labels)), kernel_size=1)
        # It also gives a logit for holding the hand's midpoint, the offset to that, and the offset on to a fingertip.
        self.hand = nn.Conv2d(width, 5, kernel_size=1)
        self.relief = _ReliefHead(width, surfaces) if surfaces else None
        self.register_buffer("centres", cell_centres(_GRID_SIZE), persistent=False)

    @classmethod
    def load(cls, checkpoint: str) -> "Segmenter":
        """Load a model for inference from a checkpoint folder, or by the name of a shipped one."""
        model = cls.from_config(checkpoints.read_config(checkpoint, "grounder"))
        checkpoints.load_weights(checkpoint, model)
        return model.eval()

    def fused(self) -> "Segmenter":
        """Return a faster copy for inference alone, whose batch normalisations are folded into its convolutions."""
        model = deepcopy(self).eval()
        for block in list(model.modules()):
            if isinstance(block, nn.Sequential) and isinstance(block[1], nn.BatchNorm2d):
                block[0] = fuse_conv_bn_eval(cast(nn.Conv2d, block[0]), block[1])
                block[1] = nn.Identity()
        return model.to(memory_format=torch.channels_last)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Segmenter":
        """Build an untrained model from what `config` gave."""
        return cls(config["labels"], config.get("width"), config.get("surfaces", ()))

    @property
    def config(self) -> dict[str, Any]:
        """What a checkpoint must store for `load` to rebuild the model."""
        return {"model": "grounder", "labels": self.labels, "width": self.width, "surfaces": self.surfaces}

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Compute the features and predict the hand for each cell of a batch of images.

        Args:
            images: Values from 0 to 1, of shape (batch, 3, 256, 256).

        Returns:
            The features that `scores` classifies, of shape (batch, width, 64, 64); the logit that each cell holds the
            midpoint of the fingertips, of shape (batch, cells); and each cell's estimates of that midpoint and of the
            offset from it to one fingertip, both of shape (batch, cells, 2).
        """
        # Standardising each channel removes much of a tint or a change of light.
        std, mean = torch.std_mean(images[..., ::_STRIDE, ::_STRIDE], dim=(2, 3), keepdim=True)
        features = self.levels(self.stem((images - mean) / (std + _STD_FLOOR)))
        hand = self.hand(features).float().flatten(2).transpose(1, 2)
        hand_logits, to_midpoint, to_tip = hand.split([1, 2, 2], dim=2)
        return features, hand_logits[..., 0], self.centres + to_midpoint / _OFFSET_SCALE, to_tip / _OFFSET_SCALE

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the weighted training losses, by name.

        Args:
            batch: The images under "planes"; the (row, column) of sampled pixels, of shape (batch, points, 2), under
                "points", and their classes under "labels"; and positions of shape (batch, 2, 2) under "fingertips".
                Scoring the classes at sampled points is many times quicker than at every pixel. For the
                relief, it also has each point's "heights" and "offsets", and the poses under "camera".
        """
        features, hand_logits, midpoints, tip_offsets = self(batch["planes"])
        point_logits = self._score_pixels(features, batch["points"])

        first_tip, second_tip = batch["fingertips"][:, None].unbind(2)
        true_midpoint = (first_tip + second_tip) / 2
        true_offset = (first_tip - second_tip) / 2
        heatmap = (-((self.centres - true_midpoint) * _GRID_SIZE / 2).square().sum(2)).softmax(1)

        def weighted_error(estimates: Tensor, truth: Tensor) -> Tensor:
            return (heatmap * (estimates - truth).abs().sum(2)).sum(1)

        # Nothing in an image tells one finger from the other, so the offset may point to either.
        offset_error = torch.stack([weighted_error(tip_offsets, sign * true_offset) for sign in (1, -1)]).amin(0)
        losses = {
            "labels": F.cross_entropy(point_logits, batch["labels"].flatten()),
            "hand": _HAND_LOSS_WEIGHT * F.cross_entropy(hand_logits, heatmap),
            "fingertips": _FINGERTIP_LOSS_WEIGHT * (weighted_error(midpoints, true_midpoint) + offset_error).mean(),
        }
        return losses | self.relief.losses(features, batch) if self.relief else losses

    def _score_pixels(self, features: Tensor, points: Tensor) -> Tensor:
        """Return a row of class logits for each sampled pixel of a batch, from the quarter cell that holds it."""
        rows, columns = points.unbind(2)
        first_cells = _GRID_SIZE**2 * torch.arange(len(points), device=points.device)[:, None]
        cells = first_cells + _GRID_SIZE * (rows // _STRIDE) + columns // _STRIDE
        quarters = 2 * (2 * rows // _STRIDE % 2) + 2 * columns // _STRIDE % 2
        sampled = features.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, cells.flatten())
        logits = F.linear(sampled, self.scores.weight.flatten(1), self.scores.bias).unflatten(1, (-1, 4))
        return logits.gather(2, quarters.view(-1, 1, 1).expand(-1, logits.shape[1], 1))[..., 0].float()

    def _score_cells(self, features: Tensor) -> Tensor:
        """Return the logits of one image's quarter cells. Unlike the convolution's, each class's lie together."""
        assert self.scores.bias is not None
        logits = torch.addmm(self.scores.bias[:, None], self.scores.weight.flatten(1), features.flatten(1))
        return logits.view(-1, 4, _GRID_SIZE, _GRID_SIZE)

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        """Return a mask for every label, and the fingertips, at the image's own size."""
        return self.describe(image)[0]

    def describe(self, image: np.ndarray) -> tuple[Detections, np.ndarray]:
        """Return what `find` does, and the features that it comes from, of shape (64, 64, width)."""
        height, width, _ = image.shape
        with single_thread_inference():
            images = to_channels_first(torch.from_numpy(resize_square(image, INPUT_SIZE))[None])
            features, hand_logits, midpoints, tip_offsets = self(images)
            classes = _classify_pixels(self._score_cells(features[0]))
            tips = _vote_on_fingertips(hand_logits[0], midpoints[0], tip_offsets[0])
            relief = self.relief.estimate(features) if self.relief else None
        if relief and relief.offsets is not None:
            classes = agree_on_classes(classes, np.array([False, *map(is_movable, self.labels)]), relief.offsets)
        classes = np.asarray(Image.fromarray(classes).resize((width, height), Image.Resampling.NEAREST))
        masks = {label: classes == number for number, label in enumerate(self.labels, 1)}
        return Detections(masks, (tips + 1) / 2 * (width, height), relief), features[0].permute(1, 2, 0).numpy()


def _classify_pixels(class_logits: Tensor) -> np.ndarray:
    """Return the likeliest class of each input pixel, given logits of shape (classes, quarters, rows, columns)."""
    # Most classes come nowhere near winning, and leaving them out saves most of the time.
    (contenders,) = torch.where((class_logits - class_logits.amax(0)).amax((1, 2, 3)) > -_CONTENDER_MARGIN)
    logits = F.pixel_shuffle(class_logits[contenders], 2).transpose(0, 1).contiguous(memory_format=torch.channels_last)
    logits = F.interpolate(logits, (INPUT_SIZE, INPUT_SIZE), mode="bilinear")
    return contenders.numpy().astype(np.uint8).take(logits[0].permute(1, 2, 0).numpy().argmax(axis=2))


def _vote_on_fingertips(hand_logits: Tensor, midpoints: Tensor, tip_offsets: Tensor) -> np.ndarray:
    """Return both fingertips in one image, from the cells that agree with the likeliest on where the hand is."""
    best = hand_logits.argmax()
    disagrees = (midpoints - midpoints[best]).norm(dim=1) > _VOTE_RADIUS
    weights = hand_logits.masked_fill(disagrees, -torch.inf).softmax(0)
    return (weights @ midpoints + torch.tensor([[1], [-1]]) * tip_offsets[best]).numpy()
