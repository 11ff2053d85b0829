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
from vlashift.core.policy import IMAGE_KEYS
from vlashift.wrappers.shift import Info, Shift, round_for_record

FOG_GREY = np.float32(215)
MAX_NOISE_DEVIATION = 60
"""The standard deviation of sensor noise at severity 1, in levels out of 255."""


def _is_image(space: gym.Space | None) -> bool:
    """Say whether a space holds uint8 RGB images."""
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape[2:] == (3,)


class PixelShift(Shift):
    """The base class of shifts that change the images, in any environment. A subclass overrides `change`.

    Args:
        env: An environment that observes uint8 RGB images, of shape (H, W, 3).
        image_key: The observation's key, or keys, for the images to change. None changes all of them, or the
            observation itself if it is an image.
        **arguments: The subclass's own arguments, as for `Shift`.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import PixelShift
        >>> class Darken(PixelShift):
        ...     name = "darken"
        ...
        ...     def __init__(self, env, severity=0.5, image_key=None):
        ...         super().__init__(env, image_key, severity=severity)
        ...
        ...     def change(self, image):
        ...         return (image * (1 - self.severity)).astype("uint8")
        >>> env = Darken(gym.make("vlashift/Robosuite-v0"))
        >>> obs = env.observation(env.observation_space.sample())
        >>> int(obs["image"].max()), int(obs["wrist_image"].max())
        (127, 127)
    """

    def __init__(self, env: gym.Env, image_key: str | Sequence[str] | None, **arguments: Any) -> None:
        super().__init__(env, image_key=image_key, **arguments)
        space = env.observation_space
        subspaces = space.spaces if isinstance(space, spaces.Dict) else {}
        available_keys = [key for key, subspace in subspaces.items() if _is_image(subspace)]
        if image_key is None:
            self._image_keys = available_keys
        elif isinstance(image_key, str):
            self._image_keys = [image_key]
        else:
            self._image_keys = list(image_key)
        self._observes_bare_image = _is_image(space) and image_key is None
        self._changes_main_view = image_key is None or IMAGE_KEYS["front"] in self._image_keys
        self._shown: list[tuple[np.ndarray, np.ndarray]] = []
        for key in self._image_keys:
            if key not in available_keys:
                raise UsageError(
                    f"{self.name}: {key!r} is no uint8 RGB image; the observation's images are {available_keys}"
                )
        # Our own environments may run with no cameras, under any condition.
        if not (self._image_keys or self._observes_bare_image or self.known_task):
            raise UsageError(f"{self.name} needs a uint8 RGB image, and the observation has none")

    def observation(self, obs: Any) -> Any:
        """Apply `change` to the chosen images of one observation.

        Args:
            obs: The inner environment's observation.

        Returns:
            A copy that holds the changed images.
        """
        self._shown = []
        if self._observes_bare_image:
            return self._change_and_note(obs)
        return obs | {key: self._change_and_note(obs[key]) for key in self._image_keys}

    def render(self) -> Any:
        """Render the inner environment, and shift the frame as the policy sees it. The episode is not affected.

        Returns:
            The shifted frame. Whatever is not an RGB image is returned as it is.
        """
        frame: Any = self.env.render()
        if not isinstance(frame, np.ndarray) or frame.shape[2:] != (3,):
            return frame
        for original, changed in self._shown:
            if np.array_equal(frame, original):
                return changed.copy()
        if not self._changes_main_view:
            return frame
        # A frame that no observation holds must not use up the numbers of those to come.
        rng_state = self.rng.bit_generator.state
        changed = self.change(frame)
        self.rng.bit_generator.state = rng_state
        return changed

    def _change_and_note(self, image: np.ndarray) -> np.ndarray:
        """Change an image, and keep both forms of it if `render` may be asked for it."""
        changed = self.change(image)
        if self.render_mode:
            self._shown.append((image.copy(), changed.copy()))
        return changed

    def change(self, image: np.ndarray) -> np.ndarray:
        """Change one image. This hook runs at every step, so draw what lasts for an episode in `begin`.

        Args:
            image: A uint8 RGB image of shape (H, W, 3), which must not be changed in place.

        Returns:
            An image of the same shape and type.
        """
        raise NotImplementedError


class TintBackground(PixelShift):
    """Add AbsVLA's glow: a warm, cool or green light that washes in from the far side of the scene.

    The info holds the "tint", and the glow's "centre" as shares of the image's width and height.

    Args:
        env: An environment that observes uint8 RGB images.
        variant: The colour: "warm", "cool" or "green".
        severity: The strength, from 0 to 1. At 1 the tint's opacity falls from 95% at its centre towards 30%.
        image_key: The observation's key, or keys, for the images to change. The default is all of them.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import TintBackground
        >>> env = gym.make("vlashift/Robosuite-v0", renderer="fast", image_size=64)
        >>> obs, info = TintBackground(env, "cool", severity=0.8).reset(seed=0)
        >>> red, green, blue = obs["image"].mean(axis=(0, 1))
        >>> bool(blue > green > red)
        True
    """

    name = "background"
    variants = ("warm", "cool", "green")
    traits = ShiftTraits(order=130)
    TINTS = ((255, 140, 30), (40, 120, 255), (50, 230, 70))
    """The RGB colour of each variant, in the order of `variants`."""

    def __init__(
        self, env: gym.Env, variant: str = "warm", severity: float = 0.5, image_key: str | Sequence[str] | None = None
    ) -> None:
        super().__init__(env, image_key, variant=variant, severity=severity)

    def begin(self, obs: Any, info: Info) -> None:
        """Draw the glow's centre, near the top of the image."""
        centre = self.rng.uniform((0.1, -0.1), (0.9, 0.2))
        self.drawn = {"tint": self.variant, "centre": round_for_record(centre)}
        self._blends: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}

    def redraw(self) -> None:
        """Replace the episode's draw by another, from the next step on."""
        self.begin(None, {})

    def change(self, image: np.ndarray) -> np.ndarray:
        """Blend the glow over the image."""
        if image.shape not in self._blends:
            self._blends[image.shape] = self._make_blend(*image.shape[:2])
        image_weight, weighted_tint = self._blends[image.shape]
        return ((image * image_weight + weighted_tint) >> 8).astype(np.uint8)

    def _make_blend(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's weight and the tint to add to it, in 256ths, so that a frame needs only integers."""
        x, y = self.drawn["centre"]
        distance = np.hypot(np.linspace(0, 1, width) - x, np.linspace(0, 1, height)[:, None] - y)
        falloff = 0.3 + 0.65 * np.exp(-((distance / 0.6) ** 2))
        opacity = np.round(256 * self.severity * falloff)
        opacity = np.repeat(opacity[..., None], 3, axis=2).astype(np.uint16)
        tint = np.array(self.TINTS[self.variants.index(self.variant)], np.uint16)
        return 256 - opacity, opacity * tint


class AddNoise(PixelShift):
    """Corrupt the images with blur, sensor noise, fog or JPEG artefacts.

    The info holds the "kind" that applies in the episode.

    Args:
        env: An environment that observes uint8 RGB images.
        variant: "blur", "sensor", "fog" or "jpeg", or "random" to draw one of them for each episode.
        severity: The strength, from 0 to 1. At 1 the blur's standard deviation is 2% of the image's height, the
            noise's is 60 levels out of 255, the fog's opacity is 60% or more, and the JPEG quality is 1.
        image_key: The observation's key, or keys, for the images to change. The default is all of them.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import AddNoise
        >>> env = gym.make("vlashift/Robosuite-v0", renderer="fast", image_size=64)
        >>> obs, info = AddNoise(env, severity=0.3, image_key="wrist_image").reset(seed=0)
        >>> info["shifts"]
        {'noise': {'kind': 'fog'}}
    """

    name = "noise"
    variants = ("random", "blur", "sensor", "fog", "jpeg")
    traits = ShiftTraits(order=140)

    def __init__(
        self, env: gym.Env, variant: str = "random", severity: float = 0.5, image_key: str | Sequence[str] | None = None
    ) -> None:
        super().__init__(env, image_key, variant=variant, severity=severity)

    def begin(self, obs: Any, info: Info) -> None:
        """Draw this episode's kind of noise, and the pattern of its fog."""
        kind = self.variant
        if kind == "random":
            kind = self.pick([variant for variant in self.variants if variant != "random"])
        self.drawn = {"kind": kind}
        self._fog_density = Image.fromarray(self.rng.uniform(0.6, 1, (5, 5)).astype(np.float32))

    def redraw(self) -> None:
        """Replace the episode's draw by another, from the next step on."""
        self.begin(None, {})

    def change(self, image: np.ndarray) -> np.ndarray:
        """Apply this episode's kind of noise."""
        if not self.severity:
            return image
        corruptions = {"blur": self._blur, "sensor": self._add_noise, "fog": self._add_fog, "jpeg": self._compress}
        return corruptions[self.drawn["kind"]](image)

    def _blur(self, image: np.ndarray) -> np.ndarray:
        """Apply a Gaussian blur, whose radius grows with the severity and the image's height."""
        radius = self.severity * len(image) / 50
        return np.array(Image.fromarray(image).filter(ImageFilter.GaussianBlur(radius)))

    def _add_noise(self, image: np.ndarray) -> np.ndarray:
        """Add Gaussian sensor noise, drawn anew for each frame."""
        noise = MAX_NOISE_DEVIATION * self.severity * self.rng.standard_normal(image.shape, np.float32)
        return (image + noise).round().clip(0, 255).astype(np.uint8)

    def _add_fog(self, image: np.ndarray) -> np.ndarray:
        """Blend an image towards grey, through this episode's patchy fog."""
        height, width = image.shape[:2]
        density = np.asarray(self._fog_density.resize((width, height), Image.Resampling.BICUBIC)).clip(0, 1)
        return (image + self.severity * density[..., None] * (FOG_GREY - image)).round().astype(np.uint8)

    def _compress(self, image: np.ndarray) -> np.ndarray:
        """Pass an image through JPEG, at a quality that falls with the severity."""
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=round(90 ** (1 - self.severity)))
        return np.array(Image.open(file))


class BlankImages(PixelShift):
    """A control: make the images black. A policy that still succeeds does not use its cameras.

    The same cameras' depth and segmentation are set to 0, or the policy could still see.

    Args:
        env: An environment that observes uint8 RGB images.
        image_key: The observation's key, or keys, for the images to blank. The default is all of them.

    Example:
        >>> import gymnasium as gym
        >>> from vlashift.wrappers import BlankImages
        >>> env = BlankImages(gym.make("vlashift/Robosuite-v0"), image_key="wrist_image")
        >>> obs = env.observation(env.observation_space.sample())
        >>> int(obs["image"].max()), int(obs["wrist_image"].max())
        (255, 0)
    """

    name = "blind"
    traits = ShiftTraits(order=150, control_for="its cameras")

    def __init__(self, env: gym.Env, image_key: str | Sequence[str] | None = None) -> None:
        super().__init__(env, image_key)
        keys = getattr(env.observation_space, "spaces", {}) if self.known_task else {}
        prefixes = [key.removesuffix("image") for key in self._image_keys]
        self._label_keys = [
            key
            for key in keys
            for modality in ("depth", "segmentation")
            if key.endswith(modality) and (image_key is None or key.removesuffix(modality) in prefixes)
        ]

    def observation(self, obs: Any) -> Any:
        """Blank the chosen images of one observation, with their depth and segmentation.

        Args:
            obs: The inner environment's observation.

        Returns:
            A copy in which they are 0.
        """
        blanked = super().observation(obs)
        for key in self._label_keys:
            blanked[key] = np.zeros_like(obs[key])
        return blanked

    def change(self, image: np.ndarray) -> np.ndarray:
        """Return a black image of the same shape."""
        return np.zeros_like(image)
