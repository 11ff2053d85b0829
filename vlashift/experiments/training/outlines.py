"""Labelled frames in YOLO's layout: data.yaml, images/NAME.png, and labels/NAME.txt with an outline on each line."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from PIL import Image, ImageDraw

from vlashift.core.errors import UsageError, require_extra
from vlashift.core.networks import Batch, resize_square, to_channels_first
from vlashift.core.storage.cache import atomic_write
from vlashift.core.storage.files import read_image, read_text, read_yaml
from vlashift.experiments.training import segmentation
from vlashift.experiments.training.restyling import augment_image
from vlashift.perception.grounders.yolo import FINGERTIP, INPUT_SIZE
from vlashift.perception.tracking import split_instances

with require_extra("yolo"):
    from ultralytics.utils.ops import masks2segments

MAX_FILE_BYTES = 10_000_000
UNIT_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
"""The corners of a square of side 1 about the origin."""
FINGERTIP_SIDE = 12
"""The side of the square that labels a fingertip, in pixels."""
MASK_STRIDE = 4
"""YOLO's masks are this many times smaller than its images."""


class Outline(NamedTuple):
    """One labelled instance.

    Attributes:
        class_index: The place of its class among the data set's names.
        polygon: Its corners, as rows of (x, y) from 0 to 1.
    """

    class_index: int
    polygon: np.ndarray


class Frame(NamedTuple):
    """One labelled image.

    Attributes:
        image: The uint8 pixels, of shape (SIDE, SIDE, 3).
        outlines: The instances in it.
    """

    image: np.ndarray
    outlines: list[Outline]


def export(data: dict[str, np.ndarray], folder: Path) -> Path:
    """Write a grounder's samples in YOLO's layout, and return the path of data.yaml.

    Args:
        data: The samples of `segmentation`, as one array for each of their keys.
        folder: Where the data set goes.
    """
    class_names = segmentation.list_classes(data)
    for subfolder in ("images", "labels"):
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for row, image in enumerate(data["image"]):
        labels = segmentation.label_map(data, row, class_names)
        outlines = _trace_outlines(labels, data["fingertips"][row], len(class_names))
        with atomic_write(folder / "images" / f"{row}.png") as scratch:
            Image.fromarray(image).save(scratch)
        with atomic_write(folder / "labels" / f"{row}.txt") as scratch:
            scratch.write_text("".join(map(_format_outline, outlines)))
    path = folder / "data.yaml"
    with atomic_write(path) as scratch:
        scratch.write_text(yaml.safe_dump({"train": "images", "val": "images", "names": [*class_names, FINGERTIP]}))
    return path


def read(path: Path) -> tuple[list[str], list[Frame]]:
    """Read the class names and the training frames that a data.yaml names. A frame with no label file shows nothing."""
    class_names, label_files = _read_index(path)
    frames = [
        Frame(resize_square(read_image(image_file), INPUT_SIZE), _read_outlines(label_file, len(class_names)))
        for image_file, label_file in label_files.items()
    ]
    if not any(frame.outlines for frame in frames):
        raise UsageError(f"every label file of {path} is empty")
    return class_names, frames


def list_files(path: Path) -> list[Path]:
    """Return a data.yaml, with the images and the label files that it stands for."""
    _, label_files = _read_index(path)
    return [path, *label_files, *(label_file for label_file in label_files.values() if label_file.exists())]


def _read_index(path: Path) -> tuple[list[str], dict[Path, Path]]:
    """Return the class names in a data.yaml, and each of its images with the path that its label file would have."""
    fields = read_yaml(path, MAX_FILE_BYTES)
    try:
        names = fields["names"]
        image_folder = path.parent / fields.get("path", "") / fields["train"]
        # The names are a list, or a mapping from their numbers.
        class_names = ["_".join(str(names[index]).lower().split()) for index in range(len(names))]
    except (LookupError, TypeError):
        raise UsageError(f"{path} must be YAML with `names`, numbered from 0, and `train`, a folder") from None

    # By YOLO's convention, the labels' path is that of the images with its last "images" replaced.
    before, _, after = image_folder.as_posix().rpartition("images")
    label_folder = f"{before}labels{after}"
    images = [file for file in sorted(image_folder.glob("[!.]*")) if file.suffix.lower() in (".png", ".jpg", ".jpeg")]
    label_files = {image: Path(label_folder, f"{image.stem}.txt") for image in images}
    if not any(map(Path.exists, label_files.values())):
        raise UsageError(f"{image_folder} holds no .png or .jpg image with a label file in {label_folder}")
    return class_names, label_files


def sample_batch(frames: list[Frame], size: int, rng: np.random.Generator) -> Batch:
    """Draw a random, augmented batch, with the keys that Ultralytics' own loader gives.

    Args:
        frames: The data set.
        size: The number of frames to draw.
        rng: The source of all randomness.
    """
    chosen = [frames[index] for index in rng.integers(len(frames), size=size)]
    images = to_channels_first(torch.from_numpy(np.array([frame.image for frame in chosen])))
    for image in images:
        augment_image(image, rng)
    outlines = [outline for frame in chosen for outline in frame.outlines]
    mask_side = INPUT_SIZE // MASK_STRIDE
    return {
        "img": images,
        "batch_idx": _stack(index for index, frame in enumerate(chosen) for _ in frame.outlines),
        "cls": _stack((outline.class_index for outline in outlines), 1),
        "bboxes": _stack((_bounding_box(outline.polygon) for outline in outlines), 4),
        "masks": _stack((_rasterise(outline.polygon) for outline in outlines), mask_side, mask_side),
    }


def _trace_outlines(labels: np.ndarray, fingertips: np.ndarray, class_count: int) -> list[Outline]:
    """Outline each instance in a label map, and each fingertip as a class after all the others."""
    outlines = []
    for class_index in range(class_count):
        for mask in split_instances(labels == 1 + class_index):
            pixel_centres = masks2segments(mask[None], "largest")[0] + 0.5
            outlines.append(Outline(class_index, pixel_centres / INPUT_SIZE))
    for fingertip in fingertips:
        outlines.append(Outline(class_count, (fingertip + FINGERTIP_SIDE * UNIT_SQUARE) / INPUT_SIZE))
    return [outline for outline in outlines if len(outline.polygon) > 2]


def _format_outline(outline: Outline) -> str:
    """Write an outline as a line of a YOLO label file."""
    coordinates = outline.polygon.clip(0, 1).astype(float).round(4)
    return " ".join(map(str, [outline.class_index, *coordinates.flat])) + "\n"


def _read_outlines(path: Path, class_count: int) -> list[Outline]:
    """Read a YOLO label file. An image that has none shows no object."""
    if not path.exists():
        return []
    outlines = []
    for line_number, line in enumerate(read_text(path, MAX_FILE_BYTES).splitlines(), 1):
        if not line.strip():
            continue
        try:
            outlines.append(_parse_outline(line, class_count))
        except ValueError:
            expected = f"a class below {class_count}, then a box or an outline, from 0 to 1 and parted by spaces"
            raise UsageError(f"{path}, line {line_number} must hold {expected}") from None
    return outlines


def _parse_outline(line: str, class_count: int) -> Outline:
    """Parse a class and then a polygon, or a box's centre and size. Raise a ValueError for anything else."""
    first_field, *coordinates = line.split()
    class_index = int(first_field)
    points = np.array(coordinates, float).reshape(-1, 2)
    is_in_image = ((points >= 0) & (points <= 1)).all()
    if not (0 <= class_index < class_count and len(points) > 1 and is_in_image):
        raise ValueError(line)
    if len(points) == 2:
        centre, size = points
        return Outline(class_index, centre + size * UNIT_SQUARE)
    return Outline(class_index, points)


def _stack(values: Iterable[Any], *shape: int) -> torch.Tensor:
    """Return the values as a float tensor of shape (N, *shape), even if there are none."""
    return torch.from_numpy(np.array(list(values), np.float32).reshape(-1, *shape))


def _bounding_box(polygon: np.ndarray) -> np.ndarray:
    """Return the centre's x and y, the width and the height."""
    centre = (polygon.min(axis=0) + polygon.max(axis=0)) / 2
    return np.append(centre, np.ptp(polygon, axis=0))


def _rasterise(polygon: np.ndarray) -> np.ndarray:
    """Return a polygon's boolean mask, at the size of YOLO's masks."""
    canvas = Image.new("L", (INPUT_SIZE, INPUT_SIZE))
    ImageDraw.Draw(canvas).polygon((INPUT_SIZE * polygon).ravel().tolist(), fill=255)
    return np.asarray(canvas.reduce(MASK_STRIDE)) > 127
