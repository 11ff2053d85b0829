"""Draws the learned grounder's batches, in which objects from other frames clutter each image."""

import numpy as np
import torch
from torch.nn import functional as F

from vlashift.core.networks import Batch, to_channels_first
from vlashift.core.scene import MARK
from vlashift.experiments.training.segmentation import HEIGHT_STEP, label_map, list_classes, random_colour_unlike
from vlashift.language.vocabulary import FURNITURE
from vlashift.perception.detections import kind_of
from vlashift.perception.grounders.learned import INPUT_SIZE
from vlashift.wrappers.pixels import TintBackground

POINTS_PER_GROUP = 512
"""A frame's labels are scored at three groups of pixels: anywhere, about the edges, and on each class alike."""
MAX_PASTED = 9
MIN_PASTED_AREA = 60
"""Fewer pixels than this are too little of an object to tell its kind."""
MAX_PASTE_SHIFT = np.array([25, 80])
"""The rows and columns by which a pasted object may move. Its row says how far off it is, and so changes less."""

# These chances are drawn for each image of a batch.
HAZE_CHANCE = 0.3
GRAIN_CHANCE = 0.15


class GrounderBatches:
    """A source of random, augmented batches.

    Without the pasted objects, a network would tell a small box's kind by the room that it stands in, and so take any
    such box for one that has been removed.

    Args:
        data: The samples, as one array for each of their keys.

    Attributes:
        class_names: The classes of the whole data set.
        has_relief: Whether the samples have heights and cameras. Those that release 0.1.0 drew do not.
    """

    def __init__(self, data: dict[str, np.ndarray]) -> None:
        self.has_relief = "heights" in data
        count = len(data["image"])
        no_heights = np.broadcast_to(np.uint8(0), data["labels"].shape)
        self._data: dict[str, np.ndarray] = {"heights": no_heights, "camera": np.zeros((count, 0)), **data}
        self.class_names = list_classes(data)
        frame_names = [names.split() for names in data["names"]]
        self._rows_by_movable = {
            name: [row for row, names in enumerate(frame_names) if name in names]
            for name in self.class_names
            if name != MARK and name == kind_of(name) and name not in FURNITURE
        }

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """Draw a batch.

        Args:
            size: The number of frames.
            rng: The source of all randomness.

        Returns:
            `planes`, the NCHW images from 0 to 1; sampled `points` as (row, column), with their `labels` and `heights`;
            the `fingertips` as (x, y) from -1 to 1; and each `camera`.
        """
        rows = rng.integers(len(self._data["image"]), size=size)
        frames = self._data["image"][rows]
        height_maps = self._data["heights"][rows]
        label_maps = np.array([label_map(self._data, row, self.class_names) for row in rows])
        for frame, labels, heights in zip(frames, label_maps, height_maps, strict=True):
            for _ in range(rng.integers(MAX_PASTED + 1) if self._rows_by_movable else 0):
                self._paste_object(frame, labels, heights, rng)
        images = to_channels_first(torch.from_numpy(frames))
        for image in images:
            augment_image(image, rng)
        points = np.array([_sample_points(labels, rng) for labels in label_maps])
        at_points = (np.arange(size)[:, None], points[..., 0], points[..., 1])
        return {
            "planes": images,
            "points": torch.from_numpy(points),
            "labels": torch.from_numpy(label_maps[at_points]).long(),
            "heights": HEIGHT_STEP * torch.from_numpy(height_maps[at_points]),
            "camera": torch.from_numpy(self._data["camera"][rows]),
            "fingertips": torch.from_numpy(2 * self._data["fingertips"][rows] / INPUT_SIZE - 1),
        }

    def _paste_object(
        self, frame: np.ndarray, labels: np.ndarray, heights: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Copy a random kind of object from another frame, in front of the others or behind them."""
        name = list(self._rows_by_movable)[rng.integers(len(self._rows_by_movable))]
        rows = self._rows_by_movable[name]
        row = rows[rng.integers(len(rows))]
        number = 1 + self._data["names"][row].split().index(name)
        source = np.column_stack(np.divmod(np.flatnonzero(self._data["labels"][row] == number), INPUT_SIZE))
        place = source + rng.integers(-MAX_PASTE_SHIFT, MAX_PASTE_SHIFT + 1)
        is_kept = ((place >= 0) & (place < INPUT_SIZE)).all(axis=1)
        if rng.random() < 0.5:
            is_kept[is_kept] = labels[*place[is_kept].T] == 0
        if is_kept.sum() >= MIN_PASTED_AREA:
            frame[*place[is_kept].T] = self._data["image"][row][*source[is_kept].T]
            heights[*place[is_kept].T] = self._data["heights"][row][*source[is_kept].T]
            labels[*place[is_kept].T] = 1 + self.class_names.index(name)


def augment_image(image: torch.Tensor, rng: np.random.Generator) -> None:
    """Add uneven haze, a change of brightness and grain to an image, in place.

    Args:
        image: An image of shape (3, SIDE, SIDE), from 0 to 1.
        rng: The source of all randomness.
    """
    if rng.random() < HAZE_CHANCE:
        corner_opacities = torch.from_numpy(rng.uniform(0, 1, (1, 1, 2, 2)) * rng.uniform(0.2, 0.8)).float()
        opacity = F.interpolate(corner_opacities, INPUT_SIZE, mode="bilinear", align_corners=True)[0]
        haze_colour = torch.from_numpy(random_colour_unlike(TintBackground.TINTS, rng)).float()
        image.lerp_(haze_colour[:, None, None], opacity)
    image.mul_(rng.uniform(0.7, 1.2)).clamp_(max=1)
    if rng.random() < GRAIN_CHANCE:
        grain = torch.from_numpy(rng.standard_normal((INPUT_SIZE, INPUT_SIZE, 3), np.float32)).permute(2, 0, 1)
        image.add_(grain, alpha=rng.uniform(0, 0.06))


def _sample_points(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw pixels as (row, column). Masks are won or lost at their edges, and a small object counts as a large one."""
    is_edge = (labels != np.roll(labels, 1, axis=0)) | (labels != np.roll(labels, 1, axis=1))
    # The first pixel is added so that a frame with no object has one to draw.
    on_edges = rng.choice(np.append(np.flatnonzero(is_edge), 0), POINTS_PER_GROUP)
    object_indices = np.append(np.flatnonzero(labels), 0)
    object_labels = labels.take(object_indices)
    weights = 1 / np.maximum(np.bincount(object_labels), MIN_PASTED_AREA)[object_labels]
    on_objects = rng.choice(object_indices, POINTS_PER_GROUP, p=weights / weights.sum())
    anywhere = rng.integers(labels.size, size=POINTS_PER_GROUP)
    points = np.column_stack(np.divmod(np.concatenate([on_edges, on_objects, anywhere]), INPUT_SIZE))
    points[:POINTS_PER_GROUP] += rng.normal(0, 2.5, (POINTS_PER_GROUP, 2)).round().astype(int)
    return points.clip(0, INPUT_SIZE - 1)
