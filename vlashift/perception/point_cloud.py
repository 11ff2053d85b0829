"""The abstract state in three dimensions: points of the object, its target and what stands near, each with its role.

A cloud has a row for each point. Its first four columns are the world's x, y and z and the height above the table, in
metres, and the rest are the point's features. Unlike an image, it stays the same when the camera moves.
"""

from collections.abc import Sequence

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import MARK
from vlashift.language.references import SIDE_DIRECTIONS
from vlashift.perception.detections import Detections
from vlashift.perception.planning import Move
from vlashift.perception.relief import CameraPose, Relief, interpolate, pixels_of, spread_over
from vlashift.perception.tracking import Track

COORDINATES = 4
ROLES = 3
"""An abstract cloud's features say whether a point is of the object, the target or the rest, in that order."""
POINTS_PER_ROLE = 64

_OTHERS_CANDIDATES = 256
"""So many points are drawn on the other objects, of which those nearest the object, the target or the hand are kept."""
_NEAR_HAND = 0.1
_MIN_MOVE = 0.02
"""An object is near the hand, or has moved, by these shares of the image's height."""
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


class Lifter:
    """Turns the moves of one episode into clouds.

    One image tells the height of what rests on something, but hardly of what the hand covers or carries. So an object
    keeps its height while the hand is near, and takes the hand's once it is carried.
    """

    def __init__(self) -> None:
        self._first_pixels: dict[Track, np.ndarray] = {}
        self._heights: dict[Track, float] = {}

    def lift(self, move: Move, detections: Detections, camera: CameraPose, state: np.ndarray) -> np.ndarray:
        """Return a move's cloud, with `POINTS_PER_ROLE` rows for each role. What is not seen has rows with no role.

        Args:
            move: The move, whose tracks are up to date.
            detections: What was found in the latest frame, with its relief.
            camera: The camera's pose.
            state: The hand's position, rotation vector and two finger joints.
        """
        assert detections.relief
        return _join_roles(
            self._lift_object(move, detections.relief, camera, state), move, detections, camera, state[:3]
        )

    def _lift_object(self, move: Move, relief: Relief, camera: CameraPose, state: np.ndarray) -> np.ndarray:
        """Return points of the handled object, or none if it has not been seen."""
        track = move.object
        if not track.mask.any():
            return np.empty((0, 3))
        shape = track.mask.shape
        pixels = spread_over(track.mask, POINTS_PER_ROLE)
        heights = interpolate((track.relief or relief).heights, pixels, shape)
        centre = pixels.mean(axis=0)
        has_moved = np.linalg.norm(centre - self._first_pixels.setdefault(track, centre)) > _MIN_MOVE * shape[0]
        hand_pixel = camera.project(state[None, :3], shape)[0, ::-1]
        is_near = np.linalg.norm(pixels - hand_pixel, axis=1).min() < _NEAR_HAND * shape[0]
        is_gripped = move.skill.startswith(("put", "lift")) and _EMPTY_GAP < state[6] - state[7] < _OPEN_GAP
        if not is_near or track not in self._heights:
            self._heights[track] = heights.mean()
        elif has_moved and is_gripped:
            self._heights[track] = state[2] - camera.surface - _HANG
        return camera.unproject(pixels, heights - heights.mean() + self._heights[track], shape)


def _join_roles(
    object_points: np.ndarray, move: Move, detections: Detections, camera: CameraPose, hand: np.ndarray
) -> np.ndarray:
    """Return the cloud of an object's points with those of its target, and of what stands near either or the hand."""
    relief = detections.relief
    assert relief
    target_points = _lift_track(move.target, relief, camera)
    has_role = move.object.mask
    if move.side and len(target_points):
        offset = _PUSH_OFFSET if move.skill == "push" else _PUT_OFFSET
        target_points = _place_beside(target_points, move.side, offset, camera.surface)
    elif move.target:
        has_role = has_role | move.target.mask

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
