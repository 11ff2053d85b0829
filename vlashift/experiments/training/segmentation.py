"""What a grounder learns from: repainted frames that the simulator labels."""

import colorsys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from vlashift.core.box import Box
from vlashift.core.networks import Batch, to_channels_first
from vlashift.core.scene import BACKDROP, HAND, MARK, Scene
from vlashift.experiments.datasets import viewing
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import staged_demonstrations
from vlashift.perception.detections import kind_of
from vlashift.perception.grounders.learned import SIDE
from vlashift.perception.grounders.oracle import Oracle
from vlashift.wrappers.appearance import palette_colour
from vlashift.wrappers.pixels import TintBackground

HELD_OUT = 15 / 360
"""No paint or haze comes this close in hue to one of the evaluation's own."""
POINTS = 2048


def colour_unlike(held_out: Sequence[Any], rng: np.random.Generator) -> np.ndarray:
    hues = np.array([colorsys.rgb_to_hsv(*colour)[0] for colour in held_out])
    while (np.abs(((hue := rng.random()) - hues + 0.5) % 1 - 0.5) < HELD_OUT).any():
        pass
    return np.array(colorsys.hsv_to_rgb(hue, rng.uniform(0.1, 1), rng.uniform(0.6, 1)))


def samples(recipe: Recipe, assets: str | None) -> Iterator[dict[str, Any]]:
    """`labels` numbers each pixel by its place in `names`, from 1. Distractors count as background."""
    for env, demonstration, steps, rng in staged_demonstrations(recipe, assets, cameras=["front"], image_size=SIDE):
        next(viewing.replay_observations(env, demonstration, steps))
        scene, share = env.unwrapped.scene, rng.choice([0, 0.5, 1], p=[0.25, 0.25, 0.5])
        kinds = {BACKDROP: BACKDROP, HAND: HAND} | {name: thing.kind for name, thing in scene.things.items()}
        painted = {name: rng.random() < 0.6 for name in kinds if rng.random() < share * (0.3 if name == HAND else 1)}
        # Seeing scenes without a thing teaches that it may be absent.
        for name in [name for name in scene.task.things if rng.random() < 0.04]:
            scene.remove(name)
        is_marked = rng.random() < 0.4
        for step in steps:
            scene.show(demonstration.states[step], {})
            for name, keep_texture in painted.items():
                held_out = [palette_colour(variant, kinds[name]) for variant in ("1", "2")]
                scene.look.paint(name, colour_unlike(held_out, rng), keep_texture)
            if is_marked:
                _mark_somewhere(scene, rng)
            found = Oracle(scene).find()
            names = [
                it for it in found.masks if it == MARK or kind_of(it) in {t.kind for t in scene.task.things.values()}
            ]
            labels = sum(found.masks[name] * np.uint8(number) for number, name in enumerate(names, 1))
            image, tips = viewing.observe_through_wrappers(env)["image"], found.fingertips.astype(np.float32)
            yield {"image": image, "labels": labels, "names": " ".join(names), "fingertips": tips}


def _mark_somewhere(scene: Scene, rng: np.random.Generator) -> None:
    low, high = scene.workspace.low, scene.workspace.high
    scene.mark(Box.around((*rng.uniform(low[:2], high[:2]), low[2]), (*rng.uniform(0.035, 0.07, 2), 0)))


def names_in(data: dict[str, np.ndarray]) -> list[str]:
    return sorted({name for names in np.unique(data["names"]) for name in names.split()})


def numbered(data: dict[str, np.ndarray], row: int, names: list[str]) -> np.ndarray:
    """One frame's labels, by their place in the whole set's names."""
    numbers = [0, *(1 + names.index(name) for name in data["names"][row].split())]
    return np.array(numbers, np.uint8).take(data["labels"][row])


def batch_of(data: dict[str, np.ndarray], names: list[str], size: int, rng: np.random.Generator) -> Batch:
    rows = rng.integers(len(data["image"]), size=size)
    planes, labels = (
        to_channels_first(torch.from_numpy(data["image"][rows])),
        [numbered(data, row, names) for row in rows],
    )
    points = np.array([_points(it, rng) for it in labels])
    for plane in planes:
        augment_image(plane, rng)
    return {
        "planes": planes,
        "points": torch.from_numpy((2 * points[..., ::-1] + 1) / SIDE - 1).float(),
        "labels": torch.from_numpy(np.array([it[*where.T] for it, where in zip(labels, points, strict=True)])).long(),
        "fingertips": torch.from_numpy(2 * data["fingertips"][rows] / SIDE - 1),
    }


def _points(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Half anywhere, and half about the edges, where masks are won or lost."""
    edges = np.flatnonzero((labels != np.roll(labels, 1, 0)) | (labels != np.roll(labels, 1, 1)))
    anywhere, on_edges = rng.integers(labels.size, size=POINTS // 2), rng.choice(np.append(edges, 0), POINTS // 2)
    points = np.column_stack(np.divmod(np.append(anywhere, on_edges), SIDE))
    return (points + rng.normal(0, 2.5, points.shape).round().astype(int)).clip(0, SIDE - 1)


def augment_image(planes: torch.Tensor, rng: np.random.Generator) -> None:
    """Uneven light and haze, and grain."""
    if rng.random() < 0.6:
        shares = torch.from_numpy(rng.uniform(0, 1, (1, 1, 2, 2)) * rng.uniform(0.2, 0.8)).float()
        haze = torch.from_numpy(colour_unlike(TintBackground.TINTS, rng)).float()[:, None, None]
        planes.lerp_(haze, F.interpolate(shares, SIDE, mode="bilinear", align_corners=True)[0])
    planes.mul_(rng.uniform(0.6, 1.3)).clamp_(max=1)
    if rng.random() < 0.2:
        grain = torch.from_numpy(rng.standard_normal((SIDE, SIDE, 3), np.float32)).permute(2, 0, 1)
        planes.add_(grain, alpha=rng.uniform(0, 0.06))
