"""Shifts of how the scene looks. They leave its physics and the instruction alone."""

import colorsys
import zlib

import gymnasium as gym
import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.condition import ShiftTraits
from vlashift.core.scene import BACKDROP, Scene
from vlashift.language.references import named_by
from vlashift.language.vocabulary import find_mentions
from vlashift.wrappers.shift import SceneShift, round_for_record


def _colour(kind: str, rng: np.random.Generator) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(rng.random(), 0.45 if kind == BACKDROP else 0.75, 1))


def palette_colour(variant: str, kind: str) -> np.ndarray:
    return _colour(kind, np.random.default_rng([int(variant), zlib.crc32(kind.encode())]))


class Recolor(SceneShift):
    """New colours for the objects and the background: AbsVLA's two fixed palettes, or a random one each episode.

    Objects keep their textures, so labels stay legible. Whatever the instruction picks out by colour keeps it.
    """

    name = "color"
    variants = ("random", "1", "2")
    traits = ShiftTraits(order=70)

    def __init__(self, env: gym.Env, variant: str = "random") -> None:
        super().__init__(env, variant=variant)

    def edit(self, scene: Scene) -> None:
        named = [mention.noun for mention in find_mentions(scene.instruction) if mention.colour]
        kept = {name for noun in named for name in named_by(noun, scene.things)}
        for name, kind in [(BACKDROP, BACKDROP), *((name, thing.kind) for name, thing in scene.things.items())]:
            if name not in kept:
                # Like things get one colour, or a spatial phrase would no longer be needed to tell them apart.
                if self.variant == "random":
                    colour = _colour(kind, self.generator(zlib.crc32(kind.encode())))
                else:
                    colour = palette_colour(self.variant, kind)
                # Furniture is mostly too dark to show a tint.
                scene.look.paint(name, colour, keep_texture=name == BACKDROP or scene.things[name].movable)
                self.drawn[name] = round_for_record(colour)


class RetextureBackground(SceneShift):
    """Checks, stripes, dots or blotches over the table, floor and walls. From 0.5 up they hide the old surface."""

    name = "background:texture"
    traits = ShiftTraits(order=80)

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> None:
        self.drawn = {"patterns": []}
        if self.severity:
            scene.look.cover_backdrop(self._pattern, opacity=min(1.0, 2 * self.severity))

    def _pattern(self) -> np.ndarray:
        repeats = int(self.rng.integers(4, 13))
        phase = np.linspace(0, 2 * np.pi * repeats, 256, endpoint=False)
        x, y = np.meshgrid(phase, phase)
        waves = self.rng.integers(-repeats, repeats + 1, (6, 2)) / repeats
        fields = {
            "checks": np.sin(x) * np.sin(y),
            "stripes": np.sin(x + y),
            "dots": np.sin(x) + np.sin(y) - 1,
            "blotches": sum(np.sin(a * x + b * y + index) for index, (a, b) in enumerate(waves)),
        }
        kind = self.pick(list(fields))
        self.drawn["patterns"].append(kind)
        base, hue = self.rng.uniform(0.25, 0.8, 3), self.rng.uniform(0.2, 1, 3)
        contrast = 0.4 * self.severity * hue * np.where(fields[kind] > 0, 1, -1)[..., None]
        return (255 * (base + contrast).clip(0, 1)).astype(np.uint8)


class Relight(SceneShift):
    """Dimmer or brighter light, of another colour, from another direction."""

    name = "light"
    traits = ShiftTraits(order=90)

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> None:
        stops = self.pick((-2.5, 1.5)) * self.rng.uniform(0.6, 1) + self.rng.uniform(-0.7, 0.7, 3)
        gain = 2 ** (self.severity * stops)
        heading, swing = self.rng.uniform(0, 2 * np.pi), 60 * self.severity
        turn = Rotation.from_rotvec(swing * np.array([np.cos(heading), np.sin(heading), 0]), degrees=True)
        scene.look.relight(gain, turn.as_matrix())
        self.drawn = {
            "gain": round_for_record(gain),
            "swing": round_for_record(swing),
            "heading": round_for_record(np.degrees(heading)),
        }


class MoveCamera(SceneShift):
    """The front camera circles the workspace by up to 45 degrees, rises or sinks, backs off and turns a little."""

    name = "camera"
    traits = ShiftTraits(order=100)

    def __init__(self, env: gym.Env, severity: float = 0.5) -> None:
        super().__init__(env, severity=severity)

    def edit(self, scene: Scene) -> None:
        azimuth = self.severity * self.pick((-45, 45)) * self.rng.uniform(0.5, 1)
        elevation = self.severity * self.rng.uniform(-10, 20)
        zoom = 1 + self.severity * self.rng.uniform(0, 0.4)
        aim = self.severity * self.rng.uniform(-5, 5, 3)
        if self.severity:
            orbit = Rotation.from_euler("yz", [-elevation, azimuth], degrees=True).as_matrix()
            scene.look.move_camera(orbit, zoom, Rotation.from_euler("xyz", aim, degrees=True).as_matrix())
        values = {"azimuth": azimuth, "elevation": elevation, "zoom": zoom, "aim": aim}
        self.drawn = {key: round_for_record(value) for key, value in values.items()}
