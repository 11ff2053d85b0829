from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from vlashift.core.replies import Clarify, Refuse

Observation = dict[str, Any]

ACTION_SIZE = 7
HAND_MOTION, JOINT_VELOCITY = "hand", "joint-velocity"
ACTION_SIZES = {HAND_MOTION: ACTION_SIZE, JOINT_VELOCITY: 8}
"""For each control mode. The gripper comes last in both."""
TOP_SPEED = 2.0
"""Of a joint, in radians a second."""
STAY = np.array([0.0, 0, 0, 0, 0, 0, -1])
"""Hold still with the gripper open."""
STAY.flags.writeable = False

CONTROL_RATE = 20
"""Steps a second."""

IMAGE_KEYS = {"front": "image", "wrist": "wrist_image"}
PUBLISHED, STOCK = "published", "stock"
TEXTURES = (PUBLISHED, STOCK)
"""The colours of LIBERO's published demonstrations, or those of stock LIBERO on the pinned MuJoCo."""


def image_key(camera: str) -> str:
    """Return the observation's key for a camera's image."""
    return IMAGE_KEYS.get(camera, f"{camera}_image")


def change_images(obs: Observation, change: Callable[[np.ndarray], np.ndarray]) -> Observation:
    return {key: change(value) if key.endswith("image") else value for key, value in obs.items()}


class Policy(Protocol):
    """What `evaluate` runs. A plain callable from an observation to an action is accepted too."""

    def reset(self, seed: int) -> None: ...

    def act(self, obs: Observation) -> np.ndarray | Clarify | Refuse:
        """One action of shape (7,), a chunk of shape (H, 7), or a reply in place of acting."""
