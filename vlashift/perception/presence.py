"""Tells an object that is hidden from one that has gone."""

from typing import NamedTuple

import numpy as np

from vlashift.perception.detections import Detections
from vlashift.perception.tracking import centroid

_ARM_HALF_WIDTH = 0.2
"""How far the arm reaches to either side of the line from the hand to the image's top, as a share of the height."""
_HAND_RADIUS = 0.12
"""An object this near the fingertips, as a share of the image's height, may be in the hand."""
_MIN_CARRY = 0.06
"""It has been carried once it is also this far from where it was first seen."""
_SPECK_SHARE = 0.15
"""A patch in a new place with less than this share of an object's area is a grounder's error."""
_GRACE_STEPS = 12
"""An object may go unseen for this many steps with nothing to hide it."""
_MAX_STEPS_BEHIND_ARM = 80
"""The arm accounts for an unseen object for this many steps."""


class _LastSeen(NamedTuple):
    """A kind's latest masks, the step at which they showed, and the last step at which it still counts as there."""

    masks: list[np.ndarray]
    step: int
    present_until: float


class PresenceTracker:
    """Keeps the kinds of object that are in the scene, seen or hidden. Ask it with `kind in tracker`."""

    def __init__(self) -> None:
        self._first_places: dict[str, np.ndarray] = {}
        self._last_seen: dict[str, _LastSeen] = {}
        self._step = 0

    def update(self, detections: Detections, step: int) -> None:
        """Take in a new frame.

        Args:
            detections: What the grounder found in the frame.
            step: How many steps have been taken in the episode.
        """
        previous_step = self._step
        self._step = step
        seen = {kind: masks for kind, masks in detections.objects().items() if not self._is_speck(kind, masks)}
        for kind, masks in seen.items():
            # What the robot carries out of sight, such as into a basket, it has put there itself.
            is_carried = self._is_carried(kind, masks[0], detections.fingertips)
            self._last_seen[kind] = _LastSeen(masks, step, np.inf if is_carried else step + _GRACE_STEPS)
        for kind, last_seen in self._last_seen.items():
            # What had vanished in the open is not brought back by something that covers its place later.
            has_gone = last_seen.present_until < min(step, previous_step + _GRACE_STEPS)
            if kind not in seen and not has_gone and self._is_hidden(last_seen, seen, detections.fingertips):
                until = max(last_seen.present_until, step + _GRACE_STEPS)
                self._last_seen[kind] = last_seen._replace(present_until=until)

    def __contains__(self, kind: str) -> bool:
        return kind in self._last_seen and self._step <= self._last_seen[kind].present_until

    def objects(self) -> dict[str, list[np.ndarray]]:
        """Return the masks with which each kind was last seen, even one that has gone since."""
        return {kind: last_seen.masks for kind, last_seen in self._last_seen.items()}

    def _is_speck(self, kind: str, masks: list[np.ndarray]) -> bool:
        """Say whether all that shows of a kind is far smaller than what last did, and lies elsewhere."""
        if kind not in self._last_seen:
            return False
        before = np.logical_or.reduce(self._last_seen[kind].masks)
        now = np.logical_or.reduce(masks)
        return bool(now.sum() < _SPECK_SHARE * before.sum() and not (now & before).any())

    def _is_carried(self, kind: str, mask: np.ndarray, fingertips: np.ndarray) -> bool:
        """Say whether an object has left its first place, and is at the hand."""
        place = centroid(mask)
        has_moved = np.linalg.norm(place - self._first_places.setdefault(kind, place)) > _MIN_CARRY * len(mask)
        return bool(has_moved and np.linalg.norm(place - fingertips.mean(axis=0)) < _HAND_RADIUS * len(mask))

    def _is_hidden(self, last_seen: _LastSeen, seen: dict[str, list[np.ndarray]], fingertips: np.ndarray) -> bool:
        """Say whether other objects, or the arm, cover the place where a kind was last seen."""
        mask = last_seen.masks[0]
        covered_area = sum(np.count_nonzero(mask & other) for others in seen.values() for other in others)
        if covered_area > np.count_nonzero(mask) / 2:
            return True
        return self._step - last_seen.step < _MAX_STEPS_BEHIND_ARM and _is_behind_arm(mask, fingertips)


def _is_behind_arm(mask: np.ndarray, fingertips: np.ndarray) -> bool:
    """Return whether the arm may hide a mask. With no fingertips to go by, it may hide any."""
    if not np.isfinite(fingertips).all():
        return True
    top_middle = (mask.shape[1] / 2, 0)
    arm_points = np.linspace(fingertips.mean(axis=0), top_middle, 10)
    return bool(np.linalg.norm(arm_points - centroid(mask), axis=1).min() < _ARM_HALF_WIDTH * len(mask))
