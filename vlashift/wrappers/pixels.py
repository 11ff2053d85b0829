"""Shifts of the image alone. They wrap any environment that observes uint8 RGB."""

import io
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageFilter

from vlashift.core.condition import ShiftTraits
from vlashift.core.errors import UsageError
from vlashift.wrappers.shift import Info, Shift, round_for_record


def _is_image(space: gym.Space | None) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape[2:] == (3,)


class PixelShift(Shift):
    """Changes the images under `image_key`: by default all of them, or the observation itself if it is one."""

    def __init__(self, env: gym.Env, image_key: str | Sequence[str] | None, **arguments: Any) -> None:
        super().__init__(env, image_key=image_key, **arguments)
        space = env.observation_space
        entries = space.spaces if isinstance(space, spaces.Dict) else {}
        images = [key for key, entry in entries.items() if _is_image(entry)]
        self._keys = images if image_key is None else [image_key] if isinstance(image_key, str) else list(image_key)
        self._whole = _is_image(space) and image_key is None
        if missing := [key for key in self._keys if key not in images]:
            raise UsageError(
                f"{self.name}: {missing[0]!r} is no uint8 RGB image; the observation's images are {images}"
            )
        if not (self._keys or self._whole or self.known_task):
            raise UsageError(f"{self.name} needs a uint8 RGB image, and the observation has none")

    def observation(self, obs: Any) -> Any:
        return self.change(obs) if self._whole else obs | {key: self.change(obs[key]) for key in self._keys}

    def change(self, image: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class TintBackground(PixelShift):
    """AbsVLA's glow: a warm, cool or green light that washes in from the far side of the scene."""

    name = "background"
    variants = ("warm", "cool", "green")
    traits = ShiftTraits(order=130)
    TINTS = ((255, 140, 30), (40, 120, 255), (50, 230, 70))

    def __init__(
        self, env: gym.Env, variant: str = "warm", severity: float = 0.5, image_key: str | Sequence[str] | None = None
    ) -> None:
        super().__init__(env, image_key, variant=variant, severity=severity)

    def begin(self, obs: Any, info: Info) -> None:
        self.drawn = {"tint": self.variant, "centre": round_for_record(self.rng.uniform((0.1, -0.1), (0.9, 0.2)))}
        self._layers: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}

    def change(self, image: np.ndarray) -> np.ndarray:
        if image.shape not in self._layers:
            (x, y), (height, width, _) = self.drawn["centre"], image.shape
            distance = np.hypot(np.linspace(0, 1, width) - x, np.linspace(0, 1, height)[:, None] - y)
            glow = np.round(256 * self.severity * (0.3 + 0.65 * np.exp(-((distance / 0.6) ** 2))))
            glow = np.repeat(glow[..., None], 3, axis=2).astype(np.uint16)
            tint = np.array(self.TINTS[self.variants.index(self.variant)], np.uint16)
            self._layers[image.shape] = 256 - glow, glow * tint
        kept, added = self._layers[image.shape]
        return ((image * kept + added) >> 8).astype(np.uint8)


class AddNoise(PixelShift):
    """Blur, sensor noise, fog or JPEG artefacts; `random` draws one for each episode."""

    name = "noise"
    variants = ("random", "blur", "sensor", "fog", "jpeg")
    traits = ShiftTraits(order=140)

    def __init__(
        self, env: gym.Env, variant: str = "random", severity: float = 0.5, image_key: str | Sequence[str] | None = None
    ) -> None:
        super().__init__(env, image_key, variant=variant, severity=severity)

    def begin(self, obs: Any, info: Info) -> None:
        self.drawn = {"kind": self.pick(self.variants[1:]) if self.variant == "random" else self.variant}
        self._clouds = Image.fromarray(self.rng.uniform(0.6, 1, (5, 5)).astype(np.float32))

    def change(self, image: np.ndarray) -> np.ndarray:
        return getattr(self, f"_{self.drawn['kind']}")(image) if self.severity else image

    def _blur(self, image: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(image).filter(ImageFilter.GaussianBlur(self.severity * len(image) / 50)))

    def _sensor(self, image: np.ndarray) -> np.ndarray:
        noise = 60 * self.severity * self.rng.standard_normal(image.shape, np.float32)
        return (image + noise).round().clip(0, 255).astype(np.uint8)

    def _fog(self, image: np.ndarray) -> np.ndarray:
        density = np.asarray(self._clouds.resize(image.shape[1::-1], Image.Resampling.BICUBIC)).clip(0, 1)
        return (image + self.severity * density[..., None] * (np.float32(215) - image)).round().astype(np.uint8)

    def _jpeg(self, image: np.ndarray) -> np.ndarray:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=round(90 ** (1 - self.severity)))
        return np.array(Image.open(file))


class BlankImages(PixelShift):
    """A control: black images. A policy that still succeeds does not use its cameras."""

    name = "blind"
    traits = ShiftTraits(order=150, control_for="its cameras")

    def __init__(self, env: gym.Env, image_key: str | Sequence[str] | None = None) -> None:
        super().__init__(env, image_key)

    def change(self, image: np.ndarray) -> np.ndarray:
        return np.zeros_like(image)
