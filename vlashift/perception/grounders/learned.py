"""The learned grounder: a small U-Net that labels each pixel and finds both fingertips, hidden or not.

It also estimates the scene's relief, unless release 0.1.0 trained it.

Inside the network, a position is an (x, y) from -1 to 1 across the image.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from vlashift.core.networks import Batch, cell_centres, resize_square, single_thread_inference, to_channels_first
from vlashift.core.storage import checkpoints
from vlashift.perception.detections import Detections
from vlashift.perception.relief import CameraPose, Relief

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
_HAND_LOSS_WEIGHT = 0.05
_FINGERTIP_LOSS_WEIGHT = 2
_CAMERA_LOSS_WEIGHT = 0.7
_HEIGHT_SCALE = 0.1
"""Heights are predicted in units of this many metres."""
_USUAL_CAMERA = CameraPose(x=-0.15, y=0, surface=0.6, distance=1.1, azimuth=0, pitch=-0.65, roll=0)
_CAMERA_SCALES = CameraPose(x=0.1, y=0.1, surface=0.5, distance=0.2, azimuth=0.25, pitch=0.15, roll=0.1)
"""A camera's pose is predicted as its offset from the usual one, in these units."""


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
    """Estimates each cell's height from its own features, and the camera's pose from those of the whole image."""

    usual_camera: Tensor
    camera_scales: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heights = nn.Conv2d(width, 1, kernel_size=1)
        self.camera = nn.Sequential(
            nn.AvgPool2d(4),
            _conv_block(width, width, stride=2),
            _conv_block(width, 16),
            nn.Flatten(),
            nn.Linear(16 * (_GRID_SIZE // 8) ** 2, 256),
            nn.GELU(),
            nn.Linear(256, len(CameraPose._fields)),
        )
        self.register_buffer("usual_camera", torch.tensor(_USUAL_CAMERA), persistent=False)
        self.register_buffer("camera_scales", torch.tensor(_CAMERA_SCALES), persistent=False)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the heights, of shape (batch, 1, 64, 64), and the cameras' poses, of shape (batch, 7)."""
        cameras = self.usual_camera + self.camera_scales * self.camera(features).float()
        return _HEIGHT_SCALE * self.heights(features).float(), cameras

    def losses(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Return the errors of the heights at the sampled pixels that show objects, and of the cameras' poses."""
        heights, cameras = self(features)
        positions = (2 * batch["points"].flip(2) + 1) / INPUT_SIZE - 1
        sampled = F.grid_sample(heights, positions[:, None], padding_mode="border", align_corners=False)[:, 0, 0]
        is_object = batch["labels"] > 0
        height_error = ((sampled - batch["heights"]).abs() * is_object).sum() / is_object.sum().clamp(min=1)
        camera_error = ((cameras - batch["camera"]).abs() / self.camera_scales).mean()
        return {"heights": height_error / _HEIGHT_SCALE, "camera": _CAMERA_LOSS_WEIGHT * camera_error}

    def estimate(self, features: Tensor) -> Relief:
        """Return the relief of a batch of one image."""
        heights, cameras = self(features)
        return Relief(CameraPose(*cameras[0].tolist()), heights[0, 0].numpy())


class Segmenter(nn.Module):
    """A grounder with a fixed set of labels, which is trained on the simulator's masks.

    Args:
        labels: The kinds and parts that it tells apart. Class 0 is the background, and class 1 is the first label.
        width: The number of channels at the finest level. The default is 32.
        has_relief: Whether it estimates the camera's pose and each pixel's height.
    """

    centres: Tensor

    def __init__(self, labels: Sequence[str], width: int | None = None, has_relief: bool = True) -> None:
        super().__init__()
        self.labels = list(labels)
        width = width or _DEFAULT_WIDTH
        self.width = width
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
        self.relief = _ReliefHead(width) if has_relief else None
        self.register_buffer("centres", cell_centres(_GRID_SIZE), persistent=False)

    @classmethod
    def load(cls, checkpoint: str) -> "Segmenter":
        """Load a model for inference from a checkpoint folder, or by the name of a shipped one."""
        config = checkpoints.read_config(checkpoint, "grounder")
        model = cls(config["labels"], config.get("width"), config.get("has_relief", False))
        checkpoints.load_weights(checkpoint, model)
        return model.eval()

    @property
    def config(self) -> dict[str, Any]:
        """What a checkpoint must store for `load` to rebuild the model."""
        return {"model": "grounder", "labels": self.labels, "width": self.width, "has_relief": self.relief is not None}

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
                relief, it also has each point's height under "heights", and the poses under "camera".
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

    def find(self, image: np.ndarray, phrases: Sequence[str] = ()) -> Detections:
        """Return a mask for every label, and the fingertips, at the image's own size."""
        height, width, _ = image.shape
        with single_thread_inference():
            images = to_channels_first(torch.from_numpy(resize_square(image, INPUT_SIZE))[None])
            features, hand_logits, midpoints, tip_offsets = self(images)
            classes = _classify_pixels(self.scores(features))
            tips = _vote_on_fingertips(hand_logits[0], midpoints[0], tip_offsets[0])
            relief = self.relief.estimate(features) if self.relief else None
        classes = np.asarray(Image.fromarray(classes).resize((width, height), Image.Resampling.NEAREST))
        masks = {label: classes == number for number, label in enumerate(self.labels, 1)}
        return Detections(masks, (tips + 1) / 2 * (width, height), relief)


def _classify_pixels(class_logits: Tensor) -> np.ndarray:
    """Return the likeliest class of each input pixel, for a batch of one image."""
    logits = F.pixel_shuffle(class_logits, 2).contiguous(memory_format=torch.channels_last)
    logits = F.interpolate(logits, (INPUT_SIZE, INPUT_SIZE), mode="bilinear")
    return logits[0].permute(1, 2, 0).numpy().argmax(axis=2).astype(np.uint8)


def _vote_on_fingertips(hand_logits: Tensor, midpoints: Tensor, tip_offsets: Tensor) -> np.ndarray:
    """Return both fingertips in one image, from the cells that agree with the likeliest on where the hand is."""
    best = hand_logits.argmax()
    disagrees = (midpoints - midpoints[best]).norm(dim=1) > _VOTE_RADIUS
    weights = hand_logits.masked_fill(disagrees, -torch.inf).softmax(0)
    return (weights @ midpoints + torch.tensor([[1], [-1]]) * tip_offsets[best]).numpy()
