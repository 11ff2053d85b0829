"""Draws the learned grounder's batches, in which objects from other frames clutter each image."""

import numpy as np
import torch

from vlashift.core.networks import Batch, to_channels_first
from vlashift.experiments.training.restyling import augment_image
from vlashift.experiments.training.segmentation import HEIGHT_STEP, label_map, list_classes
from vlashift.perception.detections import is_movable, kind_of
from vlashift.perception.grounders.learned import INPUT_SIZE

POINTS_PER_GROUP = 512
"""A frame's labels are scored at three groups of pixels: anywhere, about the edges, and on each class alike."""
MAX_PASTED = 9
MIN_PASTED_AREA = 60
"""Fewer pixels than this are too little of an object to tell its kind."""
MAX_PASTE_SHIFT = np.array([25, 80])
"""The rows and columns by which a pasted object may move. Its row says how far off it is, and so changes less."""
TWIN_CHANCE = 0.25
"""The chance that a pasted object is of a kind that the frame has, so that like objects must be told apart."""

_LAYERS = ("image", "heights", "offsets")


class GrounderBatches:
    """A source of random, augmented batches.

    Without the pasted objects, a network would tell a small box's kind by the room that it stands in, and so take any
    such box for one that has been removed.

    Args:
        data: The samples, as one array for each of their keys.

    Attributes:
        class_names: The classes of the whole data set.
        surfaces: The world z of each table or floor. Samples that release 0.1.0 drew have none, and no relief.
    """

    def __init__(self, data: dict[str, np.ndarray]) -> None:
        count = len(data["image"])
        self._data: dict[str, np.ndarray] = {
            "heights": np.broadcast_to(np.uint8(0), data["labels"].shape),
            "offsets": np.broadcast_to(np.int8(0), (*data["labels"].shape, 2)),
            "camera": np.zeros((count, 0)),
            **data,
        }
        self.class_names = list_classes(data)
        self.surfaces = np.unique(self._data["camera"][:, -1:].astype(float).round(3) + 0).tolist()
        frame_names = [names.split() for names in data["names"]]
        self._rows_by_movable = {
            name: [row for row, names in enumerate(frame_names) if name in names]
            for name in self.class_names
            if is_movable(name) and name == kind_of(name)
        }

    def sample(self, size: int, rng: np.random.Generator) -> Batch:
        """Draw a batch.

        Args:
            size: The number of frames.
            rng: The source of all randomness.

        Returns:
            `planes`, the NCHW images from 0 to 1; sampled `points` as (row, column), with their `labels`, `heights`
            and `offsets`; the `fingertips` as (x, y) from -1 to 1; and each `camera`.
        """
        rows = rng.integers(len(self._data["image"]), size=size)
        layers = {key: self._data[key][rows] for key in _LAYERS}
        label_maps = np.array([label_map(self._data, row, self.class_names) for row in rows])
        for index, row in enumerate(rows):
            own_kinds = [name for name in self._data["names"][row].split() if name in self._rows_by_movable]
            for _ in range(rng.integers(MAX_PASTED + 1) if self._rows_by_movable else 0):
                kinds = own_kinds if own_kinds and rng.random() < TWIN_CHANCE else list(self._rows_by_movable)
                frame = {key: layer[index] for key, layer in layers.items()}
                self._paste_object(kinds[rng.integers(len(kinds))], frame, label_maps[index], rng)
        images = to_channels_first(torch.from_numpy(layers["image"]))
        for image in images:
            augment_image(image, rng)
        points = np.array([_sample_points(labels, rng) for labels in label_maps])
        at_points = (np.arange(size)[:, None], points[..., 0], points[..., 1])
        return {
            "planes": images,
            "points": torch.from_numpy(points),
            "labels": torch.from_numpy(label_maps[at_points]).long(),
            "heights": HEIGHT_STEP * torch.from_numpy(layers["heights"][at_points]),
            "offsets": torch.from_numpy(layers["offsets"][at_points]).float(),
            "camera": torch.from_numpy(self._data["camera"][rows]),
            "fingertips": torch.from_numpy(2 * self._data["fingertips"][rows] / INPUT_SIZE - 1),
        }

    def _paste_object(
        self, name: str, frame: dict[str, np.ndarray], labels: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Copy a kind of object from another frame into each layer of this one, before the others or behind them."""
        rows = self._rows_by_movable[name]
        row = rows[rng.integers(len(rows))]
        number = 1 + self._data["names"][row].split().index(name)
        source = np.column_stack(np.divmod(np.flatnonzero(self._data["labels"][row] == number), INPUT_SIZE))
        place = source + rng.integers(-MAX_PASTE_SHIFT, MAX_PASTE_SHIFT + 1)
        is_kept = ((place >= 0) & (place < INPUT_SIZE)).all(axis=1)
        if rng.random() < 0.5:
            is_kept[is_kept] = labels[*place[is_kept].T] == 0
        if is_kept.sum() >= MIN_PASTED_AREA:
            for key, layer in frame.items():
                layer[*place[is_kept].T] = self._data[key][row][*source[is_kept].T]
            labels[*place[is_kept].T] = 1 + self.class_names.index(name)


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
