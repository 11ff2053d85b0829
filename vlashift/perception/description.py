"""Describes a scene from a grounder's masks alone, so that an instruction can be read against it."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import MARK
from vlashift.core.task import SceneObject
from vlashift.language.scene_description import DRAWER_LEVELS, SceneDescription
from vlashift.language.vocabulary import FURNITURE, usual_noun
from vlashift.perception.detections import Detections, kind_of
from vlashift.perception.relief import Relief
from vlashift.perception.table_view import estimate_box

INNER_PLACES = {
    "desk_caddy": ("left", "right", "front", "back"),
    "microwave": ("in",),
    "wooden_two_layer_shelf": ("on", "under"),
}
"""The places of each kind that have no mask of their own, and that are not on its top."""

_UNSEEN_HALF_SIZE = 0.05
"""An object with an empty mask gets a box of this half size, in metres, in the middle of the table."""
_SLACK = 0.07
"""An estimated box may be this many metres off."""
_TWIN_SHARE = 0.5
"""A mask with less than this share of the area of its kind's largest may be a mere piece of something."""

Objects = Mapping[str, list[np.ndarray]]
"""The masks of each kind's objects, largest first."""


def describe_detections(
    masks: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray], relief: Relief | None = None
) -> SceneDescription:
    """Describe a scene from its masks. Every drawer is taken to be shut, and every stove off.

    Args:
        masks: Each object's mask. A key is a kind, with or without a number after it, such as "plate 0".
        labels: The grounder's masks by label, which tell what has drawers, and where a mark may be.
        relief: The scene's shape. Without it, the camera is taken to stand where it does in `libero_goal`.
    """
    objects = {}
    boxes = {}
    places = {}
    for name, mask in masks.items():
        kind = name.split()[0]
        objects[name] = SceneObject(kind, movable=kind not in FURNITURE)
        boxes[name] = _box_of(mask, relief)
        drawers = [level for level in DRAWER_LEVELS if f"{kind}/{level}" in labels]
        if keys := INNER_PLACES.get(kind, drawers):
            places[name] = {"top of": name} | {key: f"{name}/{key}" for key in keys}
    if MARK in labels:
        boxes[MARK] = _box_of(labels[MARK], relief)
    mark = MARK if MARK in labels else None
    return SceneDescription(objects, boxes, places, active=frozenset(), mark=mark, slack=_SLACK)


def number_objects(objects: Objects) -> dict[str, np.ndarray]:
    """Name each mask but the mark's by its kind and its place among those of that kind, such as "plate 0"."""
    return {f"{kind} {number}": mask for kind in objects if kind != MARK for number, mask in enumerate(objects[kind])}


def likest_scene(seen: Collection[str], detections: Detections, scenes: Sequence[frozenset[str]]) -> frozenset[str]:
    """Return the kinds of the known scene that is most like this one.

    Args:
        seen: The kinds that show.
        detections: What the grounder found. If its scenes are not known, all its kinds are taken to make one.
        scenes: The kinds in each scene that it knows.
    """
    scenes = scenes or [frozenset(map(kind_of, detections.masks))]
    return max(scenes, key=lambda kinds: len(kinds.intersection(seen)) / len(kinds.union(seen))) - {MARK}


def drop_doubtful(objects: Objects, usual_kinds: frozenset[str]) -> Objects:
    """Leave out what may be a grounder's error: a small twin, or a stranger with the noun of what belongs here."""
    usual_nouns = {usual_noun(kind) for kind in usual_kinds if kind in objects}
    return {
        kind: [mask for mask in masks if np.count_nonzero(mask) >= _TWIN_SHARE * np.count_nonzero(masks[0])]
        for kind, masks in objects.items()
        if kind in usual_kinds or usual_noun(kind) not in usual_nouns
    }


def _box_of(mask: np.ndarray, relief: Relief | None) -> Box:
    """Estimate the box of whatever a mask shows, even if it shows nothing."""
    if not mask.any():
        return Box.around((0, 0, 0), _UNSEEN_HALF_SIZE)
    return relief.box_of(mask) if relief else estimate_box(mask)
