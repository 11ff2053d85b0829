"""The abstract state in three dimensions: points of the object, its target and what stands near, each with its role.

A cloud has a row for each point. Its first four columns are the world's x, y and z and the height above the table, in
metres, and the rest are the point's features. Unlike an image, it stays the same when the camera moves.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import MARK
from vlashift.language.references import SIDE_DIRECTIONS
from vlashift.perception.detections import Detections, kind_of
from vlashift.perception.handling import HandledObject
from vlashift.perception.planning import Move
from vlashift.perception.relief import CameraPose, Relief, pixels_of, spread_over
from vlashift.perception.tracking import Track

COORDINATES = 4
ROLES = 3
"""An abstract cloud's features say whether a point is of the object, the target or the rest, in that order."""
POINTS_PER_ROLE = 64
LINE_OF_SIGHT = np.array([0.77, 0, 0.64])
"""The direction to the front camera. An error in a pixel's height moves its point along this."""

_OTHERS_CANDIDATES = 256
"""So many points are drawn on the other objects, of which those nearest the object, the target or the hand are kept."""
_WHOLE_SHARE = 0.85
"""A target shows nearly whole with this share of its area."""
_HAND_WEIGHT = 3
_HAND_REACH = 0.15
"""With no roles, a pixel at the hand has this much more weight, which fades over this share of the image's height."""
_PLACE_HALF_SIZE = 0.045
_PUT_OFFSET = 0.05
_PUSH_OFFSET = 0.115
"""A place beside a landmark has its middle this many metres from the edge. What is pushed is wide, and needs more."""


class Lifter:
    """Turns the moves of one episode into clouds. A target keeps its fullest view, because the arm soon hides it."""

    def __init__(self) -> None:
        self._objects: dict[Track, HandledObject] = {}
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
        handled = self._objects.setdefault(move.object, HandledObject(move.object, POINTS_PER_ROLE))
        object_points = handled.lift(detections.relief, camera, state, move.skill.startswith(("put", "lift")))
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
