"""Labelled frames in YOLO's layout: data.yaml, images/NAME.png, and labels/NAME.txt with an outline on each line."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import yaml
from PIL import Image, ImageDraw

from vlashift.core.errors import UsageError, require_extra
from vlashift.core.files import read_text
from vlashift.core.networks import Batch, resize_square, to_channels_first
from vlashift.experiments.training import segmentation
from vlashift.perception.grounders.yolo import FINGERTIP, SIDE
from vlashift.perception.tracking import instances

with require_extra("yolo"):
    from ultralytics.utils.ops import masks2segments

MAX_BYTES = 10_000_000
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
FINGERTIP_SIDE = 12


class Frame(NamedTuple):
    image: np.ndarray
    outlines: list[tuple[int, np.ndarray]]
    """A class, and rows of (x, y) from 0 to 1."""


def export(data: dict[str, np.ndarray], folder: Path) -> Path:
    names = segmentation.names_in(data)
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for row, image in enumerate(data["image"]):
        labels = segmentation.numbered(data, row, names)
        things = [(number, it) for number in range(len(names)) for it in instances(labels == 1 + number)]
        outlines = [(number, masks2segments(it[None], "largest")[0] + 0.5) for number, it in things]
        outlines += [(len(names), tip + FINGERTIP_SIDE * SQUARE) for tip in data["fingertips"][row]]
        lines = [
            [number, *(it / SIDE).clip(0, 1).astype(float).round(4).flat] for number, it in outlines if len(it) > 2
        ]
        Image.fromarray(image).save(folder / "images" / f"{row}.png")
        (folder / "labels" / f"{row}.txt").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    (folder / "data.yaml").write_text(
        yaml.safe_dump({"train": "images", "val": "images", "names": [*names, FINGERTIP]})
    )
    return folder / "data.yaml"


def read(path: Path) -> tuple[list[str], list[Frame]]:
    """The classes and the training frames. A frame with no label file shows nothing."""
    text = read_text(path, MAX_BYTES)
    try:
        fields: Any = yaml.safe_load(text)
        names, images = fields["names"], path.parent / fields.get("path", "") / fields["train"]
        classes = ["_".join(str(names[number]).lower().split()) for number in range(len(names))]
    except (yaml.YAMLError, LookupError, TypeError):
        raise UsageError(f"{path} must be YAML with `names`, numbered from 0, and `train`, a folder") from None
    before, _, after = images.as_posix().rpartition("images")
    frames = [
        Frame(
            resize_square(np.asarray(Image.open(file).convert("RGB")), SIDE),
            list(_outlines(Path(f"{before}labels{after}", f"{file.stem}.txt"), len(classes))),
        )
        for file in sorted(images.glob("[!.]*"))
        if file.suffix.lower() in (".png", ".jpg", ".jpeg")
    ]
    if not any(frame.outlines for frame in frames):
        raise UsageError(f"{images} holds no .png or .jpg image with a label file in {before}labels{after}")
    return classes, frames


def _outlines(path: Path, classes: int) -> Iterator[tuple[int, np.ndarray]]:
    for number, line in enumerate(read_text(path, MAX_BYTES).splitlines() if path.exists() else (), 1):
        if not line.strip():
            continue
        try:
            kind, points = int(line.split()[0]), np.array(line.split()[1:], float).reshape(-1, 2)
            if not (0 <= kind < classes and len(points) > 1 and ((points >= 0) & (points <= 1)).all()):
                raise ValueError
        except ValueError:
            expected = f"a class below {classes}, then a box or an outline, from 0 to 1 and parted by spaces"
            raise UsageError(f"{path}, line {number} must hold {expected}") from None
        yield kind, points[0] + points[1] * SQUARE if len(points) == 2 else points


def batch_of(frames: list[Frame], size: int, rng: np.random.Generator) -> Batch:
    chosen = [frames[index] for index in rng.integers(len(frames), size=size)]
    planes = to_channels_first(torch.from_numpy(np.array([frame.image for frame in chosen])))
    for plane in planes:
        segmentation.augment_image(plane, rng)
    found = [(index, kind, it) for index, frame in enumerate(chosen) for kind, it in frame.outlines]

    def column(values: Iterable[Any], *shape: int) -> torch.Tensor:
        return torch.from_numpy(np.array(list(values), np.float32).reshape(-1, *shape))

    return {
        "img": planes,
        "batch_idx": column(index for index, _, _ in found),
        "cls": column((kind for _, kind, _ in found), 1),
        "bboxes": column((((it.min(0) + it.max(0)) / 2, np.ptp(it, axis=0)) for _, _, it in found), 4),
        "masks": column((_filled(it) for _, _, it in found), SIDE // 4, SIDE // 4),
    }


def _filled(outline: np.ndarray) -> np.ndarray:
    drawn = Image.new("L", (SIDE, SIDE))
    ImageDraw.Draw(drawn).polygon((SIDE * outline).ravel().tolist(), fill=255)
    return np.asarray(drawn.reduce(4)) > 127
