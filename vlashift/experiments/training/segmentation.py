"""The data that a grounder learns from: frames of randomly restyled scenes, which the simulator labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Scene
from vlashift.experiments.datasets import viewing
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.restyling import restyle
from vlashift.experiments.training.scenes import stage_demonstrations
from vlashift.perception.grounders.learned import INPUT_SIZE
from vlashift.perception.grounders.oracle import OracleGrounder, true_relief

HEIGHT_STEP = 0.002
"""Heights above the table are stored as bytes, in steps of this many metres."""

# These chances are drawn for each frame, or for each object in it.
REMOVAL_CHANCE = 0.06
SCATTER_CHANCE = 0.3
MARK_CHANCE = 0.25


def render_samples(recipe: Recipe, assets: str | None) -> Iterator[dict[str, Any]]:
    """Render the recipe's demonstrations in random colours and light, from random places, and label their pixels.

    Args:
        recipe: The settings that name the demonstrations.
        assets: The folder of LIBERO's assets, or None for the default.

    Yields:
        The `image`; the `names` of its classes, parted by spaces; `labels`, which numbers each pixel by its place in
        `names`, from 1; both `fingertips` as (column, row); each pixel's `heights`, in steps of `HEIGHT_STEP`; its
        `offsets` to the centre of the movable object that it shows, as (rows, columns); and the pose of the `camera`.
        The background has the label 0.
    """
    for env, demonstration, steps, rng in stage_demonstrations(
        recipe, assets, cameras=["front"], image_size=INPUT_SIZE
    ):
        base = env.unwrapped
        unstyled = base.get_state()
        # The workspace stands on the lowest object, which is sure to be on the table only at the start.
        surface = base.scene.workspace.low[2]
        for step in steps:
            base.set_state(unstyled)
            base.scene.show(demonstration.states[step], {})
            _rearrange(base.scene, surface, rng)
            restyle(base.scene, rng)
            yield _label_frame(env, surface)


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


def _rearrange(scene: Scene, surface: float, rng: np.random.Generator) -> None:
    """Remove, shift and turn some objects, so that none can be told by its place, and perhaps mark a region."""
    for name, scene_object in list(scene.things.items()):
        if rng.random() < REMOVAL_CHANCE:
            scene.remove(name)
        elif scene_object.movable and rng.random() < SCATTER_CHANCE:
            scene.move(name, np.append(rng.normal(0, 0.05, 2), 0), rng.uniform(-np.pi, np.pi))
    # The cameras draw the last observed state, so a move shows only once it has been loaded.
    scene.show(scene.state(), {})
    if rng.random() < MARK_CHANCE:
        workspace = scene.workspace
        centre = (*rng.uniform(workspace.low[:2], workspace.high[:2]), surface)
        scene.mark(Box.around(centre, (*rng.uniform(0.035, 0.07, 2), 0)))


def _label_frame(env: Any, surface: float) -> dict[str, Any]:
    """Render the scene as it stands, and label each kind of object, each moving part and the mark."""
    scene = env.unwrapped.scene
    detections = OracleGrounder(scene).find()
    relief = true_relief(scene, surface)
    labels = np.zeros((INPUT_SIZE, INPUT_SIZE), np.uint8)
    for number, mask in enumerate(detections.masks.values(), 1):
        labels[mask] = number
    return {
        "image": viewing.observe_through_wrappers(env)["image"],
        "labels": labels,
        "names": " ".join(detections.masks),
        "fingertips": detections.fingertips.astype(np.float32),
        "heights": (relief.heights / HEIGHT_STEP + 0.5).clip(0, 255).astype(np.uint8),
        "offsets": _offsets_to_centres(scene),
        "camera": np.array(relief.camera, np.float32),
    }


def _offsets_to_centres(scene: Scene) -> np.ndarray:
    """Return the (rows, columns) from each pixel of a movable object to its centre, and zeros for other pixels."""
    offsets = np.zeros((INPUT_SIZE, INPUT_SIZE, 2), np.int8)
    movable = [name for name, scene_object in scene.things.items() if scene_object.movable]
    for name, mask in scene.masks("front", movable).items():
        pixels = np.column_stack(np.divmod(np.flatnonzero(mask), INPUT_SIZE))
        centre = scene.project(scene.box(name).centre)[::-1]
        offsets[*pixels.T] = (centre - pixels - 0.5).round().clip(-127, 127)
    return offsets
