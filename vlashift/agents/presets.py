"""The conventions that published LIBERO checkpoints were trained and evaluated with."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image
from simplejpeg import decode_jpeg

from vlashift.agents.names import SCRIPTED
from vlashift.core.errors import UsageError, check_choice
from vlashift.core.policy import STOCK_TEXTURES, Observation, map_images

MODEL_IMAGE_SIZE = 224
"""The side of the images that OpenVLA and openpi take, in pixels."""
CROP_AREA = 0.9
"""The share of an image's area that OpenVLA's centre crop keeps."""


def mirror_image(image: np.ndarray) -> np.ndarray:
    """Flip an image of shape (height, width, 3) from left to right.

    Published evaluations turn stock LIBERO's array by 180 degrees, which gives our upright image, mirrored.
    """
    return np.ascontiguousarray(image[:, ::-1])


def _preprocess_openvla(image: np.ndarray) -> np.ndarray:
    """Mirror, compress, resize and crop an image, as OpenVLA's LIBERO evaluation does in TensorFlow."""
    jpeg = io.BytesIO()
    Image.fromarray(mirror_image(image)).save(jpeg, "JPEG", quality=95)
    # TensorFlow decodes with libjpeg's fast transform, which Pillow does not offer.
    decoded = Image.fromarray(decode_jpeg(jpeg.getvalue(), fastdct=True))
    resized = decoded.resize((MODEL_IMAGE_SIZE, MODEL_IMAGE_SIZE), Image.Resampling.LANCZOS)
    cropped = _crop_centre(np.asarray(resized, np.float32))
    # TensorFlow scales by 255.5 before it truncates floats to bytes.
    return np.ascontiguousarray(cropped * (255.5 / 255), np.uint8)


def _crop_centre(image: np.ndarray) -> np.ndarray:
    """Enlarge the central `CROP_AREA` of a float image to the full size, by bilinear interpolation."""
    # TensorFlow's crop_and_resize runs from the centre of the first pixel to that of the last.
    from_centre = np.linspace(-0.5, 0.5, MODEL_IMAGE_SIZE, dtype=np.float32)
    positions = (MODEL_IMAGE_SIZE - 1) * (0.5 + np.sqrt(CROP_AREA) * from_centre)
    lower = positions.astype(int)
    fraction = (positions % 1)[:, None, None]
    # The first pass interpolates the rows, and the second the columns.
    for _ in range(2):
        image = ((1 - fraction) * image[lower] + fraction * image[lower + 1]).swapaxes(0, 1)
    return image


def _preprocess_openpi(image: np.ndarray) -> np.ndarray:
    """Mirror and resize an image, as openpi's LIBERO evaluation does."""
    mirrored = Image.fromarray(mirror_image(image))
    return np.array(mirrored.resize((MODEL_IMAGE_SIZE, MODEL_IMAGE_SIZE), Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class Preset:
    """How one family of checkpoints expects to be run. The defaults change nothing.

    Attributes:
        preprocess_image: Turns an upright uint8 frame into the image that the model takes.
        actions_per_query: How many actions of a chunk are run before the policy is asked again. None runs them all.
        opens_at_one: Whether the model's gripper is 0 for closed and 1 for open.
        seed: The default seed of a run.
        step_limits: The step limit for each family of tasks, where it differs from the tasks' own.
        image_size: The side at which frames are rendered, in pixels, unless the policy has one of its own.
    """

    preprocess_image: Callable[[np.ndarray], np.ndarray] = np.asarray
    actions_per_query: int | None = None
    opens_at_one: bool = False
    seed: int = 0
    step_limits: Mapping[str, int] = field(default_factory=dict)
    image_size: int = 256

    def convert_observation(self, obs: Observation) -> Observation:
        """Return the environment's observation, with its images as the model takes them."""
        return map_images(obs, self.preprocess_image)

    def convert_actions(self, chunk: np.ndarray) -> np.ndarray:
        """Return a copy of the actions to run, with the environment's gripper sign: -1 opens and 1 closes.

        Args:
            chunk: The model's actions, of shape (steps, action size).
        """
        actions = chunk[: self.actions_per_query].copy()
        if self.opens_at_one:
            actions[:, -1] = -np.sign(2 * actions[:, -1] - 1)
        return actions

    def restore_gripper(self, actions: np.ndarray) -> np.ndarray:
        """Return a copy of the environment's actions, of any shape, with the gripper as the model gives it."""
        actions = actions.copy()
        if self.opens_at_one:
            actions[..., -1] = (1 - actions[..., -1]) / 2
        return actions


NO_PRESET = Preset()
PRESETS = {
    "openvla": Preset(_preprocess_openvla, actions_per_query=1, opens_at_one=True),
    "oft": Preset(_preprocess_openvla, actions_per_query=8, opens_at_one=True),
    "openpi": Preset(_preprocess_openpi, actions_per_query=5, seed=7),
    "lerobot": Preset(mirror_image, seed=1000, step_limits={"libero_spatial": 280}, image_size=360),
}
_ACTIONS_PER_QUERY_IN_0_1_0 = {"openvla": 1, "oft": 8, "openpi": 5, "lerobot": 10}


def migrate_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Add to a stored run's, recipe's or checkpoint's settings those that 0.1.0 had fixed, and so left out."""
    actions_per_query = _ACTIONS_PER_QUERY_IN_0_1_0.get(stored.get("preset", ""))
    return {"textures": STOCK_TEXTURES, "actions_per_query": actions_per_query} | stored


def choose_preset(name: str | None, policy: str) -> str | None:
    """Check that a preset exists and suits the policy, and return its name, or None for no preset.

    Args:
        name: A key of `PRESETS`, "none" or None.
        policy: The policy's name.
    """
    chosen = check_choice("preset", name or "none", ["none", *PRESETS])
    if chosen == "none":
        return None
    if policy.startswith("vla-eval://"):
        raise UsageError("a vla-eval server applies its model's conventions itself; leave out the preset")
    return chosen


def resolve_preset(name: str | None, policy: str, actions_per_query: int | None = None) -> Preset:
    """Return a preset, adjusted for one policy.

    Args:
        name: A key of `PRESETS`, or None for no preset.
        policy: The policy's name.
        actions_per_query: A number that replaces the preset's own.
    """
    preset = PRESETS[name] if name else NO_PRESET
    preset = replace(preset, actions_per_query=actions_per_query or preset.actions_per_query)
    # Our own policies give the environment's gripper sign, whatever they are shown.
    return replace(preset, opens_at_one=False) if policy.lower() in SCRIPTED else preset
