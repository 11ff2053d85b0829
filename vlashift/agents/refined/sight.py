"""What a residual sees through a frozen grounder: the way from the hand to each thing that the instruction names."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image

from vlashift.agents.loaded import PolicyDefaults
from vlashift.agents.presets import mirror_image
from vlashift.core.errors import UsageError
from vlashift.core.networks import centre_crop
from vlashift.core.policy import Observation, map_images
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.calibration import Calibration
from vlashift.perception.grounders import ORACLE, NamedGrounder
from vlashift.perception.point_cloud import COORDINATES, POINTS_PER_ROLE, ROLES, Lifter

MOVES = 2
"""The object and the target of this many moves are shown."""
SCALES = (0.04, 0.2)
"""Each way is given at these scales, in metres, so that a small one counts."""
MIN_IMAGE_SIZE = 224
"""A grounder cannot work on smaller frames than this."""


def add_own_needs(defaults: PolicyDefaults) -> PolicyDefaults:
    """Return what a base asks for, with the front camera and with frames that are large enough for a grounder."""
    size = defaults.image_size
    if size and np.min(size) < MIN_IMAGE_SIZE:
        size = (np.array(size) * math.ceil(MIN_IMAGE_SIZE / np.min(size))).tolist()
    return replace(defaults, cameras=tuple(dict.fromkeys([*defaults.cameras, "front"])), image_size=size)


def shrink_frames(obs: Observation, size: int | list[int] | None) -> Observation:
    """Return an observation whose frames have a base's own size again, if `add_own_needs` made them larger."""
    if not size or np.min(size) >= MIN_IMAGE_SIZE:
        return obs
    height, width = np.broadcast_to(size, 2).tolist()
    return map_images(obs, lambda image: np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BOX)))


class Sight:
    """Turns the frames of one episode into a few numbers, from which RL can learn in minutes.

    Args:
        grounder: The name or the checkpoint of the model that finds objects in the image.
        is_mirrored: Whether a preset mirrors the frames.
    """

    size = MOVES * 2 * (3 * len(SCALES) + 1)
    """The number of features."""

    def __init__(self, grounder: str, is_mirrored: bool) -> None:
        if grounder == ORACLE:
            raise UsageError("a residual sees only pixels, so it takes no oracle; use learned, or another grounder")
        self._grounder = NamedGrounder(grounder)
        self._is_mirrored = is_mirrored
        self.reset()

    def reset(self) -> None:
        """Forget what was seen in the last episode."""
        self._abstractor: Abstractor | None = None
        self._calibration = Calibration()
        self._lifter = Lifter()

    def look(self, obs: Observation) -> np.ndarray:
        """Return the features of a new frame. Those of a thing that is not found, or not named, are zero."""
        if "image" not in obs:
            raise UsageError("a residual that sees needs `image`, from the front camera")
        if not self._abstractor or self._abstractor.instruction != obs["instruction"]:
            self.reset()
            self._abstractor = Abstractor(self._grounder, obs["instruction"], has_relief=True)
        self._abstractor.update(centre_crop(mirror_image(obs["image"]) if self._is_mirrored else obs["image"]))
        detections = self._abstractor.detections
        assert detections.relief
        state = obs["state"]
        has_hand = np.isfinite(detections.fingertips).all()
        camera = self._calibration.update(detections, state) if has_hand else detections.relief.camera

        features = np.zeros((MOVES, self.size // MOVES))
        for row, move in zip(features, self._abstractor.moves, strict=False):
            roles = self._lifter.lift(move, detections, camera, state).reshape(ROLES, POINTS_PER_ROLE, -1)[:2]
            ways = roles[..., :3].mean(axis=1) - state[:3]
            is_found = roles[..., COORDINATES:].any(axis=(1, 2))
            row[:] = np.column_stack([*(np.tanh(ways / scale) for scale in SCALES), is_found]).ravel()
        return features.ravel()
