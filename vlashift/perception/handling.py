"""Places a handled object in the world, from frame to frame.

One image tells the height of what rests on something, but hardly of what the hand covers or carries. So an object keeps
its height while the hand is near, and takes the hand's once it is carried. If it is lost from sight between the
fingers, it goes where they go.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.perception.relief import CameraPose, Relief, interpolate, spread_over
from vlashift.perception.tracking import Track

_NEAR_HAND = 0.1
_IN_HAND = 0.06
_OUT_OF_HAND = 0.15
_MIN_MOVE = 0.02
"""An object is near the hand, comes into it, has left it, or has moved, by these shares of the image's height."""
_REACH = 0.04
"""What lies between the fingers has a point within this many metres of the grip point."""
_SEEN_SHARE = 0.4
"""An object is in sight while this share of its first area shows."""
_EMPTY_GAP = 0.0018
_OPEN_GAP = 0.074
"""Fingers hold nothing unless their gap lies between these, in metres."""
_HANG = 0.015
"""What is carried is taken to hang this many metres below the hand."""


def is_gripping(state: np.ndarray) -> bool:
    """Say whether the fingers are neither open nor shut, as when they hold something."""
    return bool(_EMPTY_GAP < state[6] - state[7] < _OPEN_GAP)


class _Place(NamedTuple):
    """Where an object was seen: the middle of its mask as shares of the image's height, and its mean height."""

    centre: np.ndarray
    height: float

    def is_at(self, other: "_Place") -> bool:
        """Say whether two places show at the same spot of the image."""
        return bool(np.linalg.norm(self.centre - other.centre) < _MIN_MOVE)


class HandledObject:
    """What is remembered of one object that the hand works on.

    Args:
        track: Its track, which the caller keeps up to date.
        count: The number of points to give it.
    """

    def __init__(self, track: Track, count: int) -> None:
        self._track = track
        self._count = count
        self._resting: _Place | None = None
        self._latest: _Place | None = None
        self._is_carried = False
        self._points_in_hand: np.ndarray | None = None

    def lift(self, relief: Relief, camera: CameraPose, state: np.ndarray, may_be_carried: bool) -> np.ndarray:
        """Return the object's points in the world, or none if it has not been seen.

        Args:
            relief: That of the latest frame.
            camera: The camera's pose.
            state: The hand's position, rotation vector and two finger joints.
            may_be_carried: Whether the move is one that picks the object up.
        """
        track = self._track
        if not track.mask.any():
            return np.empty((0, 3))
        hand = state[:3]
        rotation = Rotation.from_rotvec(np.array(state[3:6], float))
        is_gripped = may_be_carried and is_gripping(state)
        is_fresh = track.relief is None or track.relief is relief
        is_in_sight = is_fresh and np.count_nonzero(track.mask) > _SEEN_SHARE * track.first_area
        if is_gripped and self._points_in_hand is not None and not is_in_sight:
            return hand + rotation.apply(self._points_in_hand)

        shape = track.mask.shape
        pixels = spread_over(track.mask, self._count)
        heights = interpolate((track.relief or relief).heights, pixels, shape)
        seen = _Place(pixels.mean(axis=0) / shape[0], heights.mean())
        self._resting = self._resting or seen
        self._latest = self._latest or seen

        distance = np.linalg.norm(pixels - camera.project(hand[None], shape)[0, ::-1], axis=1).min() / shape[0]
        is_resting = seen.is_at(self._resting)
        max_distance = _OUT_OF_HAND if self._is_carried else _IN_HAND
        self._is_carried = is_gripped and not is_resting and distance < max_distance
        if self._is_carried:
            self._latest = seen._replace(height=hand[2] - camera.surface - _HANG)
        elif distance > _NEAR_HAND or (is_in_sight and not is_resting and not seen.is_at(self._latest)):
            self._latest = self._resting = seen
        elif is_resting:
            self._latest = self._resting

        points = camera.unproject(pixels, heights - seen.height + self._latest.height, shape)
        is_in_hand = self._is_carried or (is_gripped and np.linalg.norm(points - hand, axis=1).min() < _REACH)
        self._points_in_hand = rotation.inv().apply(points - hand) if is_in_hand else None
        return points
