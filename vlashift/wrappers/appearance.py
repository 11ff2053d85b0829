"""Shifts of how the scene looks. They leave its physics and the instruction alone."""

import colorsys
import zlib
from typing import ClassVar

import gymnasium as gym
import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.condition import ShiftTraits
from vlashift.core.scene import BACKDROP, Scene
from vlashift.language.references import objects_named_by
from vlashift.language.vocabulary import find_mentions
from vlashift.wrappers.shift import SceneShift, round_for_record

BACKDROP_SATURATION = 0.45
OBJECT_SATURATION = 0.75
PATTERN_SIZE = 256
"""The side of a backdrop's pattern, in pixels."""
PATTERN_REDRAW_CHANCE = 1 / 8
"""New patterns take as long as fifty steps, so most calls of `redraw` keep the old."""


def _draw_colour(kind: str, rng: np.random.Generator) -> np.ndarray:
    """Draw a bright RGB colour of any hue."""
    saturation = BACKDROP_SATURATION if kind == BACKDROP else OBJECT_SATURATION
    return np.array(colorsys.hsv_to_rgb(rng.random(), saturation, 1))


def palette_colour(variant: str, kind: str) -> np.ndarray:
    """Return the RGB colour, from 0 to 1, that one of `Recolor`'s fixed palettes gives to a kind of object.

    Args:
        variant: The palette, "1" or "2".
        kind: The kind of object, or `BACKDROP`.
    """
    return _draw_colour(kind, np.random.default_rng([int(variant), zlib.crc32(kind.encode())]))


class AppearanceShift(SceneShift):
    """The base class of shifts that make one kind of edit to the scene's look.

    Attributes:
        look_edit: The method of `Look` that makes it.
    """

    look_edit: ClassVar[str]

    def redraw(self) -> None:
        """Replace the episode's draw by another, from the next step on."""
        scene = self.get_wrapper_attr("scene")
        scene.look.undo(self.look_edit)
        self._redraws += 1
        self.rng = self.generator()
        self.edit(scene)


class Recolor(AppearanceShift):
    """Give the objects and the background new colours, at random or from one of AbsVLA's two fixed palettes.

    Objects keep their textures, so labels stay legible. Whatever the instruction picks out by colour keeps it. The
    info holds the RGB colour of each name that was painted.

    Args:
        env: An environment that has a `Scene`.
        variant: "random" for new colours in each episode, or the palette "1" or "2".

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import Recolor
        >>> env = Recolor(gym.make("vlashift/Robosuite-v0", cameras=[]), variant="2")
        >>> obs, info = env.reset(seed=0)
        >>> list(info["shifts"]["color"])
        ['backdrop', 'cube']
    """

    name = "color"
    variants = ("random", "1", "2")
    traits = ShiftTraits(order=70)
    look_edit = "paint"

    def __init__(self, env: gym.Env, variant: str = "random") -> None:
        super().__init__(env, variant=variant)

    def edit(self, scene: Scene) -> None:
        """Paint the backdrop, and each object that the instruction does not name by its colour."""
        coloured_nouns = [mention.noun for mention in find_mentions(scene.instruction) if mention.colour]
        keep_colour = {name for noun in coloured_nouns for name in objects_named_by(noun, scene.things)}
        self._paint(scene, BACKDROP, BACKDROP, keep_texture=True)
        for name, scene_object in scene.things.items():
            if name not in keep_colour:
                # Furniture is mostly too dark to show a tint, so it loses its texture.
                self._paint(scene, name, scene_object.kind, keep_texture=scene_object.movable)

    def _paint(self, scene: Scene, name: str, kind: str, keep_texture: bool) -> None:
        """Give one object, or the backdrop, this episode's colour for its kind, and note it in `drawn`."""
        # Objects of one kind get one colour, or a spatial phrase would not be needed to tell them apart.
        if self.variant == "random":
            colour = _draw_colour(kind, self.generator(zlib.crc32(kind.encode())))
        else:
            colour = palette_colour(self.variant, kind)
        scene.look.paint(name, colour, keep_texture=keep_texture)
        self.drawn[name] = round_for_record(colour)


class RetextureBackground(AppearanceShift):
    """Cover the table, floor and walls with checks, stripes, dots or blotches.

    Each texture gets a pattern of its own, and the info lists them as "patterns".

    Args:
        env: An environment that has a `Scene`.
        severity: The patterns' contrast and opacity, from 0 to 1. From 0.5 up they hide the old surface.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import RetextureBackground
        >>> env = RetextureBackground(gym.make("vlashift/Robosuite-v0", cameras=[]), severity=0.25)
        >>> obs, info = env.reset(seed=0)
        >>> info["shifts"]["background:texture"]["patterns"]
        ['checks', 'blotches', 'checks', 'dots']
    """

    name = "background:texture"
    traits = ShiftTraits(order=80)
    look_edit = "cover_backdrop"

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> None:
        """Blend a new pattern over each texture of the backdrop."""
        self.drawn = {"patterns": []}
        if self.severity:
            scene.look.cover_backdrop(self._draw_pattern, opacity=min(1.0, 2 * self.severity))

    def redraw(self) -> None:
        """Now and then, replace the episode's patterns by others."""
        if self.rng.random() < PATTERN_REDRAW_CHANCE:
            super().redraw()

    def _draw_pattern(self) -> np.ndarray:
        """Draw a two-colour uint8 RGB image that tiles without seams."""
        repeats = int(self.rng.integers(4, 13))
        phase = np.linspace(0, 2 * np.pi * repeats, PATTERN_SIZE, endpoint=False)
        x, y = np.meshgrid(phase, phase)
        frequencies = self.rng.integers(-repeats, repeats + 1, (6, 2)) / repeats
        # The sign of a field says which colour each pixel has.
        fields = {
            "checks": np.sin(x) * np.sin(y),
            "stripes": np.sin(x + y),
            "dots": np.sin(x) + np.sin(y) - 1,
            "blotches": sum(np.sin(fx * x + fy * y + index) for index, (fx, fy) in enumerate(frequencies)),
        }
        kind = self.pick(list(fields))
        self.drawn["patterns"].append(kind)
        mean_colour = self.rng.uniform(0.25, 0.8, 3)
        channel_weights = self.rng.uniform(0.2, 1, 3)
        sign = np.where(fields[kind] > 0, 1, -1)[..., None]
        contrast = 0.4 * self.severity * channel_weights * sign
        return (255 * (mean_colour + contrast).clip(0, 1)).astype(np.uint8)


class Relight(AppearanceShift):
    """Make the light dimmer or brighter, of another colour and from another direction.

    The info holds the RGB "gain", the "swing" in degrees, and the "heading" of the swing's axis in degrees.

    Args:
        env: An environment that has a `Scene`.
        severity: The strength, from 0 to 1. At 1 the light is up to 2.5 stops darker or 1.5 brighter, each colour
            differs by up to 0.7 stops more, and the lights swing by 60 degrees.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import Relight
        >>> env = Relight(gym.make("vlashift/Robosuite-v0", cameras=[]), severity=0.5)
        >>> obs, info = env.reset(seed=0)
        >>> info["shifts"]["light"]["swing"]
        30.0
    """

    name = "light"
    traits = ShiftTraits(order=90)
    look_edit = "relight"

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> None:
        """Scale the lights' colours, and swing them about a horizontal axis."""
        exposure_stops = self.pick((-2.5, 1.5)) * self.rng.uniform(0.6, 1)
        colour_stops = self.rng.uniform(-0.7, 0.7, 3)
        gain = 2 ** (self.severity * (exposure_stops + colour_stops))
        heading = self.rng.uniform(0, 2 * np.pi)
        axis = np.array([np.cos(heading), np.sin(heading), 0])
        swing = 60 * self.severity
        scene.look.relight(gain, Rotation.from_rotvec(swing * axis, degrees=True).as_matrix())
        self.drawn = {
            "gain": round_for_record(gain),
            "swing": round_for_record(swing),
            "heading": round_for_record(np.degrees(heading)),
        }


class MoveCamera(AppearanceShift):
    """Move the front camera: it circles the workspace by up to 45 degrees, rises or sinks, backs off and turns.

    The info holds the "azimuth", "elevation" and "aim" in degrees, and the "zoom" as a factor of the distance.

    Args:
        env: An environment that has a `Scene`.
        severity: The strength, from 0 to 1. At 1 the camera circles by 22.5 to 45 degrees, sinks by up to 10 or
            rises by up to 20, backs off by up to 40%, and turns by up to 5 degrees about each of its axes.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import MoveCamera
        >>> env = MoveCamera(gym.make("vlashift/Robosuite-v0", cameras=[]), severity=1)
        >>> obs, info = env.reset(seed=0)
        >>> round(info["shifts"]["camera"]["azimuth"])
        38
    """

    name = "camera"
    traits = ShiftTraits(order=100)
    look_edit = "move_camera"

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> None:
        """Draw a new pose for the front camera."""
        azimuth = self.severity * self.pick((-45, 45)) * self.rng.uniform(0.5, 1)
        elevation = self.severity * self.rng.uniform(-10, 20)
        zoom = 1 + self.severity * self.rng.uniform(0, 0.4)
        aim = self.severity * self.rng.uniform(-5, 5, 3)
        if self.severity:
            orbit_matrix = Rotation.from_euler("yz", [-elevation, azimuth], degrees=True).as_matrix()
            aim_matrix = Rotation.from_euler("xyz", aim, degrees=True).as_matrix()
            scene.look.move_camera(orbit_matrix, zoom, aim_matrix)
        values = {"azimuth": azimuth, "elevation": elevation, "zoom": zoom, "aim": aim}
        self.drawn = {key: round_for_record(value) for key, value in values.items()}
