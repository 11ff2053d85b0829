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
from vlashift.core.policy import STOCK, Observation, change_images

SIDE = 224
CROP_AREA = 0.9


def mirror_image(image: np.ndarray) -> np.ndarray:
    """Stock's array turned by 180 degrees is our upright image, mirrored."""
    return np.ascontiguousarray(image[:, ::-1])


def _openvla_image(image: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(mirror_image(image)).save(file, "JPEG", quality=95)
    # TensorFlow decodes with libjpeg's fast transform, which Pillow does not offer.
    decoded = Image.fromarray(decode_jpeg(file.getvalue(), fastdct=True))
    resized = np.asarray(decoded.resize((SIDE, SIDE), Image.Resampling.LANCZOS), np.float32)
    # TensorFlow's crop_and_resize runs from the centre of the first pixel to that of the last.
    positions = (SIDE - 1) * (0.5 + np.sqrt(CROP_AREA) * np.linspace(-0.5, 0.5, SIDE, dtype=np.float32))
    before, share = positions.astype(int), (positions % 1)[:, None, None]
    for _ in range(2):
        resized = ((1 - share) * resized[before] + share * resized[before + 1]).swapaxes(0, 1)
    return np.ascontiguousarray(resized * (255.5 / 255), np.uint8)


def _openpi_image(image: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(mirror_image(image)).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class Preset:
    image: Callable[[np.ndarray], np.ndarray] = np.asarray
    actions_per_query: int | None = None
    opens_at_one: bool = False
    """Whether the model's gripper is 0 for closed and 1 for open."""
    seed: int = 0
    step_limits: Mapping[str, int] = field(default_factory=dict)
    """By family of tasks, where they differ from the tasks' own."""
    image_size: int = 256
    """The size at which frames are rendered, unless the policy has one of its own."""

    def observation(self, obs: Observation) -> Observation:
        return change_images(obs, self.image)

    def actions(self, given: np.ndarray) -> np.ndarray:
        actions = given[: self.actions_per_query].copy()
        if self.opens_at_one:
            actions[:, -1] = -np.sign(2 * actions[:, -1] - 1)
        return actions


NO_PRESET = Preset()
PRESETS = {
    "openvla": Preset(_openvla_image, 1, opens_at_one=True),
    "oft": Preset(_openvla_image, 8, opens_at_one=True),
    "openpi": Preset(_openpi_image, 5, seed=7),
    "lerobot": Preset(mirror_image, seed=1000, step_limits={"libero_spatial": 280}, image_size=360),
}
_FIRST_ACTIONS_PER_QUERY = {"openvla": 1, "oft": 8, "openpi": 5, "lerobot": 10}


def migrate_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Add to a stored run's, recipe's or checkpoint's settings those that 0.1.0 had fixed, and so left out."""
    return {"textures": STOCK, "actions_per_query": _FIRST_ACTIONS_PER_QUERY.get(stored.get("preset", ""))} | stored


def choose_preset(name: str | None, policy: str) -> str | None:
    chosen = check_choice("preset", name or "none", ["none", *PRESETS])
    if chosen != "none" and policy.startswith("vla-eval://"):
        raise UsageError("a vla-eval server applies its model's conventions itself; leave out the preset")
    return None if chosen == "none" else chosen


def preset_for(name: str | None, policy: str, actions_per_query: int | None = None) -> Preset:
    preset = PRESETS[name] if name else NO_PRESET
    preset = replace(preset, actions_per_query=actions_per_query or preset.actions_per_query)
    # Our own policies give the environment's gripper sign, whatever they are shown.
    return replace(preset, opens_at_one=False) if policy.lower() in SCRIPTED else preset
