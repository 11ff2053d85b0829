"""Narrows the objects that a phrase may name by where they stand. It is all geometry, and nothing is learned."""

import numpy as np

from vlashift.language.references import SIDE_DIRECTIONS, TABLE_CENTRE, filter_by_position
from vlashift.language.requests import AWAY_FROM
from vlashift.language.scene_description import SceneDescription

_READINGS = {"on": ("on", "in"), "in": ("in", "on")}
"""The spatial relations that a spoken one may stand for, with the likelier first."""
_ROUGH_GAP = 0.05
"""With rough boxes, an object may rest on another whose footprint is this many metres away."""


def filter_by_side(side: str, names: list[str], description: SceneDescription) -> list[str]:
    """Return those of some like objects that stand furthest to a side, or all of them if it tells none apart.

    Args:
        side: A phrase's side, which may be "".
        names: The candidate objects.
        description: The scene.
    """
    if side not in (*SIDE_DIRECTIONS, "middle", TABLE_CENTRE):
        return names
    found = filter_by_position(names, side, [], description) or names
    # Neither of two objects is between the others, so "in the middle" then speaks of the table.
    if side == "middle" and len(found) > 1:
        return filter_by_side(TABLE_CENTRE, found, description)
    return found


def filter_by_landmarks(
    position: str, names: list[str], landmarks: list[list[str]], description: SceneDescription
) -> list[str]:
    """Return the objects that stand in a position to some landmarks.

    Args:
        position: A phrase's position, such as "on" or "between".
        names: The candidate objects.
        landmarks: For each landmark, the objects that it may be.
        description: The scene.
    """
    landmarks = [[name for name in candidates if name not in names] for candidates in landmarks]
    if not all(landmarks):
        return []
    if position == AWAY_FROM:
        near = filter_by_position(names, "next to", landmarks, description)
        return [name for name in names if name not in near]
    for relation in _READINGS.get(position, (position,)):
        if found := filter_by_position(names, relation, landmarks, description):
            return found
    if description.is_rough and position in _READINGS:
        return _over(names, landmarks[0], description)
    return []


def _over(names: list[str], supports: list[str], description: SceneDescription) -> list[str]:
    """Return the object that is most nearly over a support, for boxes that tell nothing of heights."""
    boxes = description.boxes
    distances = [
        (float(np.linalg.norm((boxes[name].centre - boxes[support].centre)[:2])), name)
        for name in names
        for support in supports
        if boxes[name].gap(boxes[support]) < _ROUGH_GAP
    ]
    return [min(distances)[1]] if distances else []
