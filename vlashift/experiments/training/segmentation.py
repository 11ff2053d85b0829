"""The data that a grounder learns from: repainted frames that the simulator labels."""

import colorsys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from vlashift.core.box import Box
from vlashift.core.networks import Batch, to_channels_first
from vlashift.core.scene import BACKDROP, HAND, MARK, Scene
from vlashift.experiments.datasets import viewing
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import stage_demonstrations
from vlashift.perception.detections import kind_of
from vlashift.perception.grounders.learned import INPUT_SIZE
from vlashift.perception.grounders.oracle import OracleGrounder
from vlashift.wrappers.appearance import palette_colour
from vlashift.wrappers.pixels import TintBackground

HUE_MARGIN = 15 / 360
"""No paint or haze comes this close in hue, in turns of the colour wheel, to one of the evaluation's own."""
POINTS_PER_FRAME = 2048
"""The number of pixels at which a frame's labels are scored."""

# These chances are drawn for each demonstration.
KEEP_TEXTURE_CHANCE = 0.6
REMOVAL_CHANCE = 0.04
MARK_CHANCE = 0.4

# These chances are drawn for each image of a batch.
HAZE_CHANCE = 0.6
GRAIN_CHANCE = 0.2


def render_samples(recipe: Recipe, assets: str | None) -> Iterator[dict[str, Any]]:
    """Render the recipe's demonstrations in random colours, and label their pixels.

    Args:
        recipe: The settings that name the demonstrations.
        assets: The folder of LIBERO's assets, or None for the default.

    Yields:
        The `image`; the `names` of its classes, parted by spaces; `labels`, which numbers each pixel by its place in
        `names`, from 1; and both `fingertips` as (column, row). The background and any distractor have the label 0.
    """
    for env, demonstration, steps, rng in stage_demonstrations(
        recipe, assets, cameras=["front"], image_size=INPUT_SIZE
    ):
        scene = env.unwrapped.scene
        kinds = {BACKDROP: BACKDROP, HAND: HAND}
        kinds |= {name: scene_object.kind for name, scene_object in scene.things.items()}
        painted = _choose_painted(kinds, rng)
        # Seeing scenes without an object teaches that it may be absent.
        removed_names = [name for name in scene.task.things if rng.random() < REMOVAL_CHANCE]
        for name in removed_names:
            scene.remove(name)
        is_marked = rng.random() < MARK_CHANCE

        for step in steps:
            scene.show(demonstration.states[step], {})
            for name, keep_texture in painted.items():
                held_out = [palette_colour(variant, kinds[name]) for variant in ("1", "2")]
                scene.look.paint(name, _random_colour_unlike(held_out, rng), keep_texture)
            if is_marked:
                _mark_random_region(scene, rng)
            yield _label_frame(env)


def list_classes(data: dict[str, np.ndarray]) -> list[str]:
    """Return the sorted names of all the classes in the samples, which are given as one array for each key."""
    return sorted({name for frame_names in np.unique(data["names"]) for name in frame_names.split()})


def label_map(data: dict[str, np.ndarray], row: int, class_names: list[str]) -> np.ndarray:
    """Return one frame's labels, numbered from 1 by their place among the classes of the whole data set.

    Args:
        data: The samples, as one array for each of their keys.
        row: The index of the frame.
        class_names: The classes of the whole data set.
    """
    renumbering = [0, *(1 + class_names.index(name) for name in data["names"][row].split())]
    return np.array(renumbering, np.uint8).take(data["labels"][row])


def sample_batch(data: dict[str, np.ndarray], class_names: list[str], size: int, rng: np.random.Generator) -> Batch:
    """Draw a random, augmented batch for the learned grounder.

    Args:
        data: The samples, as one array for each of their keys.
        class_names: The classes of the whole data set.
        size: The number of frames to draw.
        rng: The source of all randomness.

    Returns:
        `planes`, the NCHW images from 0 to 1; sampled `points` and their `labels`; and the `fingertips`. Points and
        fingertips are (x, y) from -1 to 1.
    """
    rows = rng.integers(len(data["image"]), size=size)
    images = to_channels_first(torch.from_numpy(data["image"][rows]))
    label_maps = [label_map(data, row, class_names) for row in rows]
    points = np.array([_sample_points(labels, rng) for labels in label_maps])
    point_labels = np.array([labels[*pixels.T] for labels, pixels in zip(label_maps, points, strict=True)])
    for image in images:
        augment_image(image, rng)
    return {
        "planes": images,
        "points": torch.from_numpy((2 * points[..., ::-1] + 1) / INPUT_SIZE - 1).float(),
        "labels": torch.from_numpy(point_labels).long(),
        "fingertips": torch.from_numpy(2 * data["fingertips"][rows] / INPUT_SIZE - 1),
    }


def augment_image(image: torch.Tensor, rng: np.random.Generator) -> None:
    """Add uneven haze, a change of brightness and grain to an image, in place.

    Args:
        image: An image of shape (3, SIDE, SIDE), from 0 to 1.
        rng: The source of all randomness.
    """
    if rng.random() < HAZE_CHANCE:
        corner_opacities = torch.from_numpy(rng.uniform(0, 1, (1, 1, 2, 2)) * rng.uniform(0.2, 0.8)).float()
        opacity = F.interpolate(corner_opacities, INPUT_SIZE, mode="bilinear", align_corners=True)[0]
        haze_colour = torch.from_numpy(_random_colour_unlike(TintBackground.TINTS, rng)).float()
        image.lerp_(haze_colour[:, None, None], opacity)
    image.mul_(rng.uniform(0.6, 1.3)).clamp_(max=1)
    if rng.random() < GRAIN_CHANCE:
        grain = torch.from_numpy(rng.standard_normal((INPUT_SIZE, INPUT_SIZE, 3), np.float32)).permute(2, 0, 1)
        image.add_(grain, alpha=rng.uniform(0, 0.06))


def _choose_painted(names: Iterable[str], rng: np.random.Generator) -> dict[str, bool]:
    """Choose none, about half or all of the parts to repaint, and return whether each keeps its texture."""
    painted_share = rng.choice([0, 0.5, 1], p=[0.25, 0.25, 0.5])
    painted = {}
    for name in names:
        chance = 0.3 * painted_share if name == HAND else painted_share
        if rng.random() < chance:
            painted[name] = rng.random() < KEEP_TEXTURE_CHANCE
    return painted


def _random_colour_unlike(held_out: Sequence[Any], rng: np.random.Generator) -> np.ndarray:
    """Draw an RGB colour whose hue is at least `HUE_MARGIN` from that of each held-out colour."""
    held_out_hues = np.array([colorsys.rgb_to_hsv(*colour)[0] for colour in held_out])
    while True:
        hue = rng.random()
        hue_distances = np.abs((hue - held_out_hues + 0.5) % 1 - 0.5)
        if (hue_distances >= HUE_MARGIN).all():
            return np.array(colorsys.hsv_to_rgb(hue, rng.uniform(0.1, 1), rng.uniform(0.6, 1)))


def _mark_random_region(scene: Scene, rng: np.random.Generator) -> None:
    """Mark a rectangle on the table, as a region goal does."""
    workspace = scene.workspace
    centre = (*rng.uniform(workspace.low[:2], workspace.high[:2]), workspace.low[2])
    half_size = (*rng.uniform(0.035, 0.07, 2), 0)
    scene.mark(Box.around(centre, half_size))


def _label_frame(env: Any) -> dict[str, Any]:
    """Render the scene as it stands, and label the mark and the task's own kinds of object."""
    scene = env.unwrapped.scene
    detections = OracleGrounder(scene).find()
    task_kinds = {scene_object.kind for scene_object in scene.task.things.values()}
    names = [name for name in detections.masks if name == MARK or kind_of(name) in task_kinds]
    labels = sum(detections.masks[name] * np.uint8(number) for number, name in enumerate(names, 1))
    return {
        "image": viewing.observe_through_wrappers(env)["image"],
        "labels": labels,
        "names": " ".join(names),
        "fingertips": detections.fingertips.astype(np.float32),
    }


def _sample_points(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw pixels as (row, column): half anywhere, and half about the edges, where masks are won or lost."""
    is_edge = (labels != np.roll(labels, 1, axis=0)) | (labels != np.roll(labels, 1, axis=1))
    # The first pixel is added so that a frame with no edge has one to draw.
    edge_indices = np.append(np.flatnonzero(is_edge), 0)
    anywhere = rng.integers(labels.size, size=POINTS_PER_FRAME // 2)
    on_edges = rng.choice(edge_indices, POINTS_PER_FRAME // 2)
    points = np.column_stack(np.divmod(np.append(anywhere, on_edges), INPUT_SIZE))
    jitter = rng.normal(0, 2.5, points.shape).round().astype(int)
    return (points + jitter).clip(0, INPUT_SIZE - 1)
