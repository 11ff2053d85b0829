"""Tells an object that is hidden from one that has gone."""

from typing import NamedTuple

import numpy as np

from vlashift.perception.detections import Detections, kind_of
from vlashift.perception.tracking import centroid, split_instances

_MIN_AREA = 40 / 256**2
"""A mask that covers a smaller share of the image is noise."""
_ARM_HALF_WIDTH = 0.2
"""How far the arm reaches to either side of the line from the hand to the image's top, as a share of the height."""
_GRACE_STEPS = 12
"""An object may go unseen for this many steps with nothing to hide it."""
_MAX_STEPS_BEHIND_ARM = 80
"""The arm accounts for an unseen object for this many steps."""


class _LastSeen(NamedTuple):
    """An object's latest mask, the step at which it showed, and the last step at which it still counts as there."""

    mask: np.ndarray
    step: int
    present_until: int


class PresenceTracker:
    """Keeps the kinds of object that are in the scene, seen or hidden. Ask it with `kind in tracker`."""

    def __init__(self) -> None:
        self._last_seen: dict[str, _LastSeen] = {}
        self._masks: dict[str, np.ndarray] = {}
        self._step = 0

    def update(self, detections: Detections, step: int) -> None:
        """Take in a new frame.

        Args:
            detections: What the grounder found in the frame.
            step: How many steps have been taken in the episode.
        """
        self._step = step
        self._masks = {}
        for kind in set(map(kind_of, detections.masks)):
            whole = detections.mask_of_kind(kind)
            largest = next(iter(split_instances(whole)), whole)
            self._masks[kind] = largest
            if largest.mean() >= _MIN_AREA:
                self._last_seen[kind] = _LastSeen(largest, step, step + _GRACE_STEPS)
        for kind, last_seen in self._last_seen.items():
            if last_seen.step != step and self._is_hidden(kind, detections.fingertips):
                self._last_seen[kind] = last_seen._replace(present_until=step + _GRACE_STEPS)

    def __contains__(self, kind: str) -> bool:
        return kind in self._last_seen and self._step <= self._last_seen[kind].present_until

    def mask_of(self, kind: str) -> np.ndarray:
        """Return the mask with which a kind was last seen, or an empty one if it is not there."""
        return self._last_seen[kind].mask if kind in self else np.zeros_like(self._masks[kind])

    def _is_hidden(self, kind: str, fingertips: np.ndarray) -> bool:
        """Return whether other objects, or the arm, cover the place where a kind was last seen."""
        mask, seen_at, _ = self._last_seen[kind]
        covered_area = sum((mask & other_mask).sum() for other, other_mask in self._masks.items() if other != kind)
        if covered_area > mask.sum() / 2:
            return True
        return self._step - seen_at < _MAX_STEPS_BEHIND_ARM and _is_behind_arm(mask, fingertips)


def _is_behind_arm(mask: np.ndarray, fingertips: np.ndarray) -> bool:
    """Return whether the arm may hide a mask. With no fingertips to go by, it may hide any."""
    if not np.isfinite(fingertips).all():
        return True
    top_middle = (mask.shape[1] / 2, 0)
    arm_points = np.linspace(fingertips.mean(axis=0), top_middle, 10)
    return bool(np.linalg.norm(arm_points - centroid(mask), axis=1).min() < _ARM_HALF_WIDTH * len(mask))
