"""The abstract state in three dimensions: points of the object, its target and what stands near, each with its role.

A cloud has a row for each point. Its first four columns are the world's x, y and z and the height above the table, in
metres, and the rest are the point's features. Unlike an image, it stays the same when the camera moves.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from vlashift.core.box import Box
from vlashift.core.scene import MARK
from vlashift.language.references import SIDE_DIRECTIONS
from vlashift.perception.detections import Detections, kind_of
from vlashift.perception.planning import Move
from vlashift.perception.relief import CameraPose, Relief, interpolate, pixels_of, spread_over
from vlashift.perception.tracking import Track

COORDINATES = 4
ROLES = 3
"""An abstract cloud's features say whether a point is of the object, the target or the rest, in that order."""
POINTS_PER_ROLE = 64
LINE_OF_SIGHT = np.array([0.77, 0, 0.64])
"""The direction to the front camera. An error in a pixel's height moves its point along this."""

_OTHERS_CANDIDATES = 256
"""So many points are drawn on the other objects, of which those nearest the object, the target or the hand are kept."""
_NEAR_HAND = 0.1
_IN_HAND = 0.06
_OUT_OF_HAND = 0.15
_MIN_MOVE = 0.02
"""An object is near the hand, comes into it, has left it, or has moved, by these shares of the image's height."""
_REACH = 0.04
"""What lies between the fingers has a point within this many metres of the grip point."""
_SEEN_SHARE = 0.4
_WHOLE_SHARE = 0.85
"""An object is in sight, or shows nearly whole, with these shares of its first area."""
_EMPTY_GAP = 0.0018
_OPEN_GAP = 0.074
"""Fingers hold nothing unless their gap lies between these, in metres."""
_HANG = 0.015
"""What is carried is taken to hang this many metres below the hand."""
_HAND_WEIGHT = 3
_HAND_REACH = 0.15
"""With no roles, a pixel at the hand has this much more weight, which fades over this share of the image's height."""
_PLACE_HALF_SIZE = 0.045
_PUT_OFFSET = 0.05
_PUSH_OFFSET = 0.115
"""A place beside a landmark has its middle this many metres from the edge. What is pushed is wide, and needs more."""


class _Place(NamedTuple):
    """Where an object was seen: the middle of its mask as shares of the image's height, and its mean height."""

    centre: np.ndarray
    height: float

    def is_at(self, other: "_Place") -> bool:
        """Say whether two places show at the same spot of the image."""
        return bool(np.linalg.norm(self.centre - other.centre) < _MIN_MOVE)


@dataclass
class _Sighting:
    """What is remembered of a handled object.

    Attributes:
        resting: Where it last rested.
        latest: Where it was in the latest frame that showed it.
        is_carried: Whether it went with the hand then.
        in_hand: Its points in the hand's frame, if it lay between gripping fingers.
    """

    resting: _Place
    latest: _Place
    is_carried: bool = False
    in_hand: np.ndarray | None = None


class Lifter:
    """Turns the moves of one episode into clouds.

    One image tells the height of what rests on something, but hardly of what the hand covers or carries. So an object
    keeps its height while the hand is near, and takes the hand's once it is carried. If it is lost from sight between
    the fingers, it goes where they go. A target keeps its fullest view, because the arm soon hides it.
    """

    def __init__(self) -> None:
        self._sightings: dict[Track, _Sighting] = {}
        self._targets: dict[int, Track] = {}

    def lift(self, move: Move, detections: Detections, camera: CameraPose, state: np.ndarray) -> np.ndarray:
        """Return a move's cloud, with `POINTS_PER_ROLE` rows for each role. What is not seen has rows with no role.

        Args:
            move: The move, whose tracks are up to date.
            detections: What was found in the latest frame, with its relief.
            camera: The camera's pose.
            state: The hand's position, rotation vector and two finger joints.
        """
        assert detections.relief
        object_points = self._lift_object(move, detections.relief, camera, state)
        return _join_roles(object_points, self._view_target(move), move, detections, camera, state[:3])

    def _view_target(self, move: Move) -> Track | None:
        """Return the target's track as it was in the latest frame that showed it nearly whole, and near its place."""
        # A drawer that is pushed in shows less of itself.
        if move.target is None or kind_of(move.target.label) != move.target.label:
            return move.target
        kept = self._targets.setdefault(id(move), copy(move.target))
        area = np.count_nonzero(kept.mask)
        is_whole = np.count_nonzero(move.target.mask) >= _WHOLE_SHARE * max(area, kept.first_area)
        if not area or (is_whole and move.target.mask[kept.mask].any()):
            kept.mask = move.target.mask
            kept.relief = move.target.relief
        return kept

    def _lift_object(self, move: Move, relief: Relief, camera: CameraPose, state: np.ndarray) -> np.ndarray:
        """Return points of the handled object, or none if it has not been seen."""
        track = move.object
        if not track.mask.any():
            return np.empty((0, 3))
        shape = track.mask.shape
        pixels = spread_over(track.mask, POINTS_PER_ROLE)
        heights = interpolate((track.relief or relief).heights, pixels, shape)
        seen = _Place(pixels.mean(axis=0) / shape[0], heights.mean())
        sighting = self._sightings.setdefault(track, _Sighting(seen, seen))

        hand = state[:3]
        rotation = Rotation.from_rotvec(np.array(state[3:6], float))
        is_gripped = move.skill.startswith(("put", "lift")) and is_gripping(state)
        is_fresh = track.relief is None or track.relief is relief
        is_in_sight = is_fresh and np.count_nonzero(track.mask) > _SEEN_SHARE * track.first_area
        if is_gripped and sighting.in_hand is not None and not is_in_sight:
            return hand + rotation.apply(sighting.in_hand)

        distance = np.linalg.norm(pixels - camera.project(hand[None], shape)[0, ::-1], axis=1).min() / shape[0]
        is_resting = seen.is_at(sighting.resting)
        max_distance = _OUT_OF_HAND if sighting.is_carried else _IN_HAND
        sighting.is_carried = is_gripped and not is_resting and distance < max_distance
        if sighting.is_carried:
            sighting.latest = seen._replace(height=hand[2] - camera.surface - _HANG)
        elif distance > _NEAR_HAND or (is_in_sight and not is_resting and not seen.is_at(sighting.latest)):
            sighting.latest = sighting.resting = seen
        elif is_resting:
            sighting.latest = sighting.resting
        points = camera.unproject(pixels, heights - seen.height + sighting.latest.height, shape)
        is_in_hand = sighting.is_carried or (is_gripped and np.linalg.norm(points - hand, axis=1).min() < _REACH)
        sighting.in_hand = rotation.inv().apply(points - hand) if is_in_hand else None
        return points


def is_gripping(state: np.ndarray) -> bool:
    """Say whether the fingers are neither open nor shut, as when they hold something."""
    return bool(_EMPTY_GAP < state[6] - state[7] < _OPEN_GAP)


def _join_roles(
    object_points: np.ndarray,
    target: Track | None,
    move: Move,
    detections: Detections,
    camera: CameraPose,
    hand: np.ndarray,
) -> np.ndarray:
    """Return the cloud of an object's points with those of its target, and of what stands near either or the hand."""
    relief = detections.relief
    assert relief
    target_points = _lift_track(target, relief, camera)
    has_role = move.object.mask
    if move.side and len(target_points):
        offset = _PUSH_OFFSET if move.skill == "push" else _PUT_OFFSET
        target_points = _place_beside(target_points, move.side, offset, camera.surface)
    elif target:
        has_role = has_role | target.mask

    others_mask = np.logical_or.reduce([has_role, *(mask for label, mask in detections.masks.items() if label != MARK)])
    others_mask &= ~has_role
    others = relief.lift(others_mask, _OTHERS_CANDIDATES, camera) if others_mask.any() else np.empty((0, 3))
    centres = np.array([hand, *(points.mean(axis=0) for points in (object_points, target_points) if len(points))])
    distances = np.linalg.norm(others[:, None] - centres, axis=2).min(axis=1)
    others = others[np.sort(distances.argsort()[:POINTS_PER_ROLE])]

    cloud = np.zeros((ROLES, POINTS_PER_ROLE, COORDINATES + ROLES), np.float32)
    for role, points in enumerate((object_points, target_points, others)):
        cloud[role, :, :3] = points if len(points) else hand
        cloud[role, :, COORDINATES + role] = len(points) > 0
    cloud[..., 3] = cloud[..., 2] - camera.surface
    return cloud.reshape(ROLES * POINTS_PER_ROLE, -1)


def lift_features(detections: Detections, features: np.ndarray, camera: CameraPose) -> np.ndarray:
    """Return the cloud with no abstraction: as many points, on all objects, each with what the network sees there.

    Small objects get more than their share of points, and so does what is near the hand.

    Args:
        detections: What a grounder found in a frame, with its relief.
        features: The grounder's features, on a grid that covers the frame, of shape (rows, columns, width).
        camera: The camera's pose.
    """
    assert detections.relief
    shape = next(iter(detections.masks.values())).shape
    weights = np.zeros(shape, np.float32)
    for mask in filter(np.any, detections.masks.values()):
        pixels = pixels_of(mask)
        distances = np.linalg.norm(pixels[:, ::-1] - detections.fingertips.mean(axis=0), axis=1) / shape[0]
        weights[mask] = (1 + _HAND_WEIGHT * np.exp(-distances / _HAND_REACH)) / np.sqrt(len(pixels))
    pixels = spread_over(weights if weights.any() else weights + 1, ROLES * POINTS_PER_ROLE)
    points = detections.relief.lift_pixels(pixels, shape, camera)
    cells = pixels * features.shape[:2] // shape
    return np.column_stack([points, points[:, 2] - camera.surface, features[*cells.T]]).astype(np.float32)


def shift_cloud(cloud: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Return a cloud whose points have moved by some metres, above a table that has not."""
    shifted = cloud.copy()
    shifted[:, :COORDINATES] += [*offset, offset[2]]
    return shifted


def describe_move(moves: Sequence[Move], index: int) -> str:
    """Return the words that go with a move's cloud: its skill, and what the points cannot show of where it ends."""
    move = moves[index]
    goals = [(each.target, each.side, each.place) for each in moves[index:]]
    is_shared = move.target is not None and goals[0] in goals[1:]
    return " ".join(filter(None, [move.skill, move.place, "sharing" if is_shared else ""]))


def _lift_track(track: Track | None, relief: Relief, camera: CameraPose) -> np.ndarray:
    """Return points of an object as it was last seen, or none if it has not been."""
    if track is None or not track.mask.any():
        return np.empty((0, 3))
    return (track.relief or relief).lift(track.mask, POINTS_PER_ROLE, camera)


def _place_beside(landmark: np.ndarray, side: str, offset: float, surface: float) -> np.ndarray:
    """Return points of a square of table on one side of a landmark's points."""
    box = Box(*np.percentile(landmark, [2, 98], axis=0))
    middle = box.centre + np.array(SIDE_DIRECTIONS[side]) * (box.half_size + offset)
    cells = 20
    spread = (spread_over(np.ones((cells, cells), bool), POINTS_PER_ROLE) + 0.5) / cells
    return np.column_stack([middle[:2] + _PLACE_HALF_SIZE * (2 * spread - 1), np.full(POINTS_PER_ROLE, surface)])
