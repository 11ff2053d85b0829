"""Changes how a training frame looks, at random: its paint, its light, its camera and its haze."""

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from vlashift.core.scene import BACKDROP, HAND, Scene
from vlashift.perception.grounders.learned import INPUT_SIZE
from vlashift.wrappers.appearance import palette_colour
from vlashift.wrappers.pixels import TintBackground

HUE_MARGIN = 15 / 360
"""No paint or haze comes this close in hue, in turns of the colour wheel, to one of the evaluation's fixed ones."""

# These chances are drawn for each frame, or for each object in it.
HAZE_CHANCE = 0.3
GRAIN_CHANCE = 0.15
CAMERA_CHANCE = 0.7
LIGHT_CHANCE = 0.5
PLAIN_FURNITURE_CHANCE = 0.5
PLAIN_OBJECT_CHANCE = 0.08
"""Packages differ in little but their print, so paint seldom hides it."""


def restyle(scene: Scene, rng: np.random.Generator) -> None:
    """Repaint a scene, and perhaps move its camera and change its light. Nothing in it moves."""
    _repaint(scene, rng)
    if rng.random() < CAMERA_CHANCE:
        _move_camera(scene, rng)
    if rng.random() < LIGHT_CHANCE:
        _relight(scene, rng)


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


def random_colour_unlike(held_out: Sequence[Any], rng: np.random.Generator) -> np.ndarray:
    """Draw an RGB colour whose hue is at least `HUE_MARGIN` from that of each held-out colour."""
    held_out_hues = np.array([colorsys.rgb_to_hsv(*colour)[0] for colour in held_out])
    while True:
        hue = rng.random()
        hue_distances = np.abs((hue - held_out_hues + 0.5) % 1 - 0.5)
        if (hue_distances >= HUE_MARGIN).all():
            return np.array(colorsys.hsv_to_rgb(hue, rng.uniform(0.1, 1), rng.uniform(0.6, 1)))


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
