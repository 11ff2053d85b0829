"""Keeps a deterministic policy from making the same failed attempt until its episode ends."""

from itertools import cycle

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.perception.handling import is_gripping
from vlashift.perception.point_cloud import LINE_OF_SIGHT

STALL_QUERIES = 5
STALL_DISTANCE = 0.025
STALL_ANGLE = 0.3
"""The hand has stalled if it stays within these metres and radians for that many queries."""
RETREAT_DISTANCE = 0.06
"""It then backs off towards the last place on its way that lay this many metres off."""
RETREAT_RISE = 0.5
"""That direction is tilted upwards by this much."""
TWISTS = (0, 1, -1, -1, 1, 1)
"""How hard an empty hand turns about the vertical in each retreat. The policy then goes for another grasp."""
MISSES_BEFORE_RETREAT = 3
GUESSES = ((0.018, 0), (-0.015, 0.007), (0.035, -0.007), (0, -0.012), (0.008, 0.012), (-0.028, 0), (0, 0))
"""How far each further attempt takes the scene to lie from where it is seen: metres nearer the camera, and sideways."""


class Retries:
    """The attempts at one move.

    One image tells distance poorly, and a policy that misses a grasp by that error would miss it again. So after each
    missed grasp or stall, the scene is taken to lie a little elsewhere, mostly along the line of sight.

    Attributes:
        offset: What to add to the scene's points, in metres. It is zero at the first attempt.
    """

    def __init__(self) -> None:
        self.offset = np.zeros(3)
        self._guesses = cycle(GUESSES)
        self._twists = cycle(TWISTS)
        self._misses = 0
        self._states: list[np.ndarray] = []
        self._queries = 0
        self._is_closing = False

    def review(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Take in a query, and return its actions, or as many that back off if the hand has stalled.

        Args:
            state: The hand's position, rotation vector and two finger joints.
            actions: The actions that the policy would take.
        """
        self._states.append(np.array(state, float))
        self._queries += 1
        is_holding = self._is_closing and is_gripping(state)
        is_letting_go = self._is_closing and actions[-1, -1] < 0
        self._misses += is_letting_go and not is_holding
        if self._has_stalled() or self._misses == MISSES_BEFORE_RETREAT:
            turn_and_grip = [0, 0, 0, 1] if is_holding else [*self._turn_upright(), next(self._twists), -1]
            actions = np.tile([*self._way_back(), *turn_and_grip], (len(actions), 1))
            self._misses = 0
            self._guess_again()
        elif is_letting_go:
            self._guess_again()
        elif is_holding and state[2] > min(earlier[2] for earlier in self._states[-3:]) + RETREAT_DISTANCE:
            # The grasp has worked, and the guess says nothing of where the target lies.
            self.offset = np.zeros(3)
        self._is_closing = actions[-1, -1] > 0
        return actions.astype(np.float32)

    def _has_stalled(self) -> bool:
        """Say whether the hand has hardly moved or turned over the latest queries of this attempt."""
        if self._queries < STALL_QUERIES:
            return False
        states = np.array(self._states[-STALL_QUERIES:])
        distances = np.linalg.norm(states[:, :3] - states[-1, :3], axis=1)
        rotations = Rotation.from_rotvec(states[:, 3:6])
        return distances.max() < STALL_DISTANCE and (rotations * rotations[-1].inv()).magnitude().max() < STALL_ANGLE

    def _way_back(self) -> np.ndarray:
        """Return the unit vector along which to back off. The way that the hand came by is likely to be free."""
        ways = np.array(self._states)[:, :3] - self._states[-1][:3]
        distant = ways[np.linalg.norm(ways, axis=1) > RETREAT_DISTANCE]
        way = distant[-1] / np.linalg.norm(distant[-1]) if len(distant) else np.zeros(3)
        way[2] = max(way[2], 0) + RETREAT_RISE
        return way / np.linalg.norm(way)

    def _turn_upright(self) -> np.ndarray:
        """Return the turn about the two level axes that points the fingers more nearly down."""
        pointing = Rotation.from_rotvec(self._states[-1][3:6]).apply([0, 0, 1])
        return np.cross(pointing, [0, 0, -1])[:2]

    def _guess_again(self) -> None:
        """Begin another attempt, with the next guess."""
        nearer, sideways = next(self._guesses)
        self.offset = nearer * LINE_OF_SIGHT + [0, sideways, 0]
        self._queries = 0
