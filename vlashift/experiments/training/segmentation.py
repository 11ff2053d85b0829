"""The data that a grounder learns from: frames of randomly restyled scenes, which the simulator labels."""

import colorsys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.box import Box
from vlashift.core.scene import BACKDROP, HAND, Scene
from vlashift.experiments.datasets import viewing
from vlashift.experiments.training.recipe import Recipe
from vlashift.experiments.training.scenes import stage_demonstrations
from vlashift.perception.grounders.learned import INPUT_SIZE
from vlashift.perception.grounders.oracle import OracleGrounder
from vlashift.perception.relief import CameraPose
from vlashift.wrappers.appearance import palette_colour

HUE_MARGIN = 15 / 360
"""No paint or haze comes this close in hue, in turns of the colour wheel, to one of the evaluation's fixed ones."""
HEIGHT_STEP = 0.002
"""Heights above the table are stored as bytes, in steps of this many metres."""

# These chances are drawn for each frame, or for each object in it.
REMOVAL_CHANCE = 0.06
SCATTER_CHANCE = 0.3
MARK_CHANCE = 0.25
CAMERA_CHANCE = 0.7
LIGHT_CHANCE = 0.5
PLAIN_FURNITURE_CHANCE = 0.5
PLAIN_OBJECT_CHANCE = 0.08
"""Packages differ in little but their print, so paint seldom hides it."""


def render_samples(recipe: Recipe, assets: str | None) -> Iterator[dict[str, Any]]:
    """Render the recipe's demonstrations in random colours and light, from random places, and label their pixels.

    Args:
        recipe: The settings that name the demonstrations.
        assets: The folder of LIBERO's assets, or None for the default.

    Yields:
        The `image`; the `names` of its classes, parted by spaces; `labels`, which numbers each pixel by its place in
        `names`, from 1; both `fingertips` as (column, row); each pixel's `heights`, in steps of `HEIGHT_STEP`; and the
        pose of the `camera`. The background has the label 0.
    """
    for env, demonstration, steps, rng in stage_demonstrations(
        recipe, assets, cameras=["front"], image_size=INPUT_SIZE
    ):
        base = env.unwrapped
        unstyled = base.get_state()
        for step in steps:
            base.set_state(unstyled)
            base.scene.show(demonstration.states[step], {})
            _rearrange(base.scene, rng)
            _repaint(base.scene, rng)
            if rng.random() < CAMERA_CHANCE:
                _move_camera(base.scene, rng)
            if rng.random() < LIGHT_CHANCE:
                _relight(base.scene, rng)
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


def random_colour_unlike(held_out: Sequence[Any], rng: np.random.Generator) -> np.ndarray:
    """Draw an RGB colour whose hue is at least `HUE_MARGIN` from that of each held-out colour."""
    held_out_hues = np.array([colorsys.rgb_to_hsv(*colour)[0] for colour in held_out])
    while True:
        hue = rng.random()
        hue_distances = np.abs((hue - held_out_hues + 0.5) % 1 - 0.5)
        if (hue_distances >= HUE_MARGIN).all():
            return np.array(colorsys.hsv_to_rgb(hue, rng.uniform(0.1, 1), rng.uniform(0.6, 1)))


def _rearrange(scene: Scene, rng: np.random.Generator) -> None:
    """Remove, shift and turn some objects, so that none can be told by its place, and perhaps mark a region."""
    for name, scene_object in list(scene.things.items()):
        if rng.random() < REMOVAL_CHANCE:
            scene.remove(name)
        elif scene_object.movable and rng.random() < SCATTER_CHANCE:
            scene.move(name, np.append(rng.normal(0, 0.05, 2), 0), rng.uniform(-np.pi, np.pi))
    if rng.random() < MARK_CHANCE:
        workspace = scene.workspace
        centre = (*rng.uniform(workspace.low[:2], workspace.high[:2]), workspace.low[2])
        scene.mark(Box.around(centre, (*rng.uniform(0.035, 0.07, 2), 0)))


def _repaint(scene: Scene, rng: np.random.Generator) -> None:
    """Paint none, about half or all of the scene's parts."""
    painted_share = rng.choice([0, 0.5, 1], p=[0.45, 0.2, 0.35])
    for name in (BACKDROP, HAND, *scene.things):
        scene_object = scene.things.get(name)
        if rng.random() < (0.3 * painted_share if name == HAND else painted_share):
            held_out = [palette_colour(variant, scene_object.kind if scene_object else name) for variant in ("1", "2")]
            plain_chance = PLAIN_OBJECT_CHANCE if scene_object and scene_object.movable else PLAIN_FURNITURE_CHANCE
            scene.look.paint(name, random_colour_unlike(held_out, rng), keep_texture=rng.random() >= plain_chance)


def _move_camera(scene: Scene, rng: np.random.Generator) -> None:
    """Swing the front camera by up to 40 degrees about the workspace, and change its height, distance and aim."""
    orbit = Rotation.from_euler("yz", [rng.triangular(-20, 0, 10), rng.triangular(-40, 0, 40)], degrees=True)
    aim = Rotation.from_euler("xyz", rng.triangular(-5, 0, 5, 3), degrees=True)
    scene.look.move_camera(orbit.as_matrix(), rng.triangular(0.9, 1.05, 1.4), aim.as_matrix())


def _relight(scene: Scene, rng: np.random.Generator) -> None:
    """Change the strength, colour and direction of the lights."""
    stops = rng.uniform(-1.6, 1) + rng.uniform(-0.4, 0.4, 3)
    swing = Rotation.from_rotvec(np.append(rng.uniform(-35, 35, 2), 0), degrees=True)
    scene.look.relight(2**stops, swing.as_matrix())


def _label_frame(env: Any) -> dict[str, Any]:
    """Render the scene as it stands, and label each kind of object, each moving part and the mark."""
    scene = env.unwrapped.scene
    detections = OracleGrounder(scene).find()
    intrinsics, camera_to_world = env.unwrapped.camera_matrices("front")
    surface = scene.workspace.low[2]
    per_column, per_row, constant = camera_to_world[2, :3] @ np.linalg.inv(intrinsics)
    rows, columns = np.ogrid[:INPUT_SIZE, :INPUT_SIZE]
    heights = camera_to_world[2, 3] - surface + scene.depth() * (per_column * columns + (per_row * rows + constant))
    labels = np.zeros((INPUT_SIZE, INPUT_SIZE), np.uint8)
    for number, mask in enumerate(detections.masks.values(), 1):
        labels[mask] = number
    return {
        "image": viewing.observe_through_wrappers(env)["image"],
        "labels": labels,
        "names": " ".join(detections.masks),
        "fingertips": detections.fingertips.astype(np.float32),
        "heights": (heights / HEIGHT_STEP + 0.5).clip(0, 255).astype(np.uint8),
        "camera": np.array(CameraPose.from_matrix(camera_to_world, surface), np.float32),
    }
