"""Narrows the objects that a phrase may name by where they stand. It is all geometry, and nothing is learned."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from vlashift.language.references import MAX_NEIGHBOUR_GAP, SIDE_DIRECTIONS, TABLE_CENTRE, filter_by_position
from vlashift.language.requests import AWAY_FROM
from vlashift.language.scene_description import SceneDescription

_READINGS = {"on": ("on", "in"), "in": ("in", "on")}
"""The spatial relations that a spoken one may stand for, with the likelier first."""
_DETOUR = 1.15
"""The way between two landmarks through what stands between them is at most this many times the straight one."""
_HEIGHT_WEIGHT = 0.5
"""Heights count for less than places, because a drawer or a knob makes them unclear."""


def filter_by_side(side: str, names: list[str], description: SceneDescription) -> list[str]:
    """Return those of some like objects that stand furthest to a side, or all of them if it tells none apart.

    Args:
        side: A phrase's side, which may be "".
        names: The candidate objects.
        description: The scene.
    """
    if side not in (*SIDE_DIRECTIONS, "middle", TABLE_CENTRE):
        return names
    if description.slack and side == TABLE_CENTRE and names:
        return [min(names, key=lambda name: np.linalg.norm(description.boxes[name].centre[:2]))]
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
    if description.slack and position in (*_READINGS, "next to", "between"):
        misfits = {
            name: min(_misfit(name, position, others, description) for others in product(*landmarks)) for name in names
        }
        return _best(misfits, description)
    for relation in _READINGS.get(position, (position,)):
        if found := filter_by_position(names, relation, landmarks, description):
            return found
    return []


def _best(misfits: Mapping[str, float], description: SceneDescription) -> list[str]:
    """Return the name with the least misfit, or none unless that is within the description's slack."""
    best = min(misfits, key=misfits.__getitem__, default=None)
    return [best] if best and misfits[best] < description.slack else []


def _misfit(name: str, position: str, landmarks: Sequence[str], description: SceneDescription) -> float:
    """Return about how many metres an object is from standing in a position. Below 0, it stands well within it."""
    box = description.boxes[name]
    first, last = (description.boxes[landmarks[index]] for index in (0, -1))
    if position == "next to":
        return box.gap(first) - MAX_NEIGHBOUR_GAP
    if position == "between":
        ends = np.array([first.centre[:2], last.centre[:2]])
        return float(np.linalg.norm(ends - box.centre[:2], axis=1).sum() - _DETOUR * np.linalg.norm(ends[0] - ends[1]))
    beside = first.distance(np.append(box.centre[:2], first.centre[2]))
    is_shallow = first.half_size[2] < box.half_size[2]
    if position == "on" or is_shallow:
        return beside + _HEIGHT_WEIGHT * float(abs(box.low[2] - first.high[2]))
    return beside + _HEIGHT_WEIGHT * max(float(box.centre[2] - first.high[2]), 0)
