"""A shift and a policy from outside vlashift, on its public names alone."""

import numpy as np

import vlashift
from vlashift.wrappers import PixelShift


class Smudge(PixelShift):
    """A dark spot on the lens.

    Args:
        env: The environment to wrap.
        severity: The spot's diameter, as a share of the image's side.
    """

    name = "smudge"

    def __init__(self, env, severity=0.5):
        super().__init__(env, image_key=None, severity=severity)

    def begin(self, obs, info):
        """Draw the spot's centre for this episode."""
        self.drawn = {"centre": self.rng.uniform(0.3, 0.7, 2).tolist()}

    def change(self, image):
        """Return the image with the spot blacked out."""
        coordinates = np.indices(image.shape[:2]).transpose(1, 2, 0) / image.shape[:2]
        is_clear = np.linalg.norm(coordinates - self.drawn["centre"], axis=2) >= self.severity / 2
        return image * is_clear[..., None]


class Wary:
    """Holds still, and refuses if much of its view is black."""

    cameras = ("front",)

    def act(self, obs):
        """Return a refusal, or a chunk of 8 actions that do nothing."""
        is_blocked = (obs["image"] == 0).all(axis=2).mean() > 0.1
        return vlashift.Refuse("Please wipe my camera.") if is_blocked else np.zeros((8, 7))
