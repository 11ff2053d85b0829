"""Turns an instruction into primitive skills on the objects in an image, with nothing from the simulator."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vlashift.core.box import Box
from vlashift.core.replies import Reply
from vlashift.core.scene import MARK
from vlashift.core.task import SceneObject
from vlashift.language.reader import read_instruction
from vlashift.language.references import SIDE_DIRECTIONS
from vlashift.language.scene_description import DRAWER_LEVELS, SceneDescription
from vlashift.language.skills import Step, primitive_for
from vlashift.language.vocabulary import FURNITURE
from vlashift.perception.detections import CONTROL_PART, Detections, kind_of
from vlashift.perception.table_view import estimate_box
from vlashift.perception.tracking import Track, split_instances

_UNSEEN_HALF_SIZE = 0.05
"""An object with an empty mask gets a box of this half size, in metres, in the middle of the table."""


@dataclass(frozen=True)
class Move:
    """One step of a plan, on objects that are tracked in the image.

    Attributes:
        skill: One of AbsVLA's primitives where one fits, and else the plain verb.
        object: The object or part that is handled.
        target: Where it goes, or None.
        side: The side of the target that it goes to, such as "front", or None unless it goes beside the target.
    """

    skill: str
    object: Track
    target: Track | None
    side: str | None


def plan_from_detections(instruction: str, detections: Detections) -> list[Move]:
    """Plan with a grounder whose labels are kinds of object.

    Args:
        instruction: Any English text.
        detections: What the grounder found in the current frame.

    Returns:
        The moves in order, or none if the instruction cannot be read.
    """
    kinds = sorted({kind_of(label) for label in detections.masks} - {MARK})
    empty_mask = np.zeros_like(next(iter(detections.masks.values())))
    seen = {
        f"{kind} {number}": mask
        for kind in kinds
        for number, mask in enumerate(split_instances(detections.mask_of_kind(kind)))
    }
    # The second reading assumes one object of each kind, so that a hidden object or a misjudged place stops nothing.
    one_of_each = dict.fromkeys(kinds, empty_mask)
    for masks in (seen, one_of_each):
        description = describe_detections(masks, detections.masks)
        steps = read_instruction(instruction, description)
        if not isinstance(steps, Reply):
            return [_make_move(step, description, masks | {MARK: empty_mask}, detections) for step in steps]
    return []


def describe_detections(masks: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray]) -> SceneDescription:
    """Describe a scene from its masks alone. Every drawer is taken to be shut, and every stove off.

    Args:
        masks: Each object's mask. A key is a kind, with or without a number after it, such as "plate 0".
        labels: The grounder's masks by label, which tell what has drawers, and where a mark may be.
    """
    objects = {}
    boxes = {}
    places = {}
    for name, mask in masks.items():
        kind = name.split()[0]
        objects[name] = SceneObject(kind, movable=kind not in FURNITURE)
        boxes[name] = _box_of(mask)
        if drawers := {level: f"{name}/{level}" for level in DRAWER_LEVELS if f"{kind}/{level}" in labels}:
            places[name] = {"top of": name} | drawers
    if MARK in labels:
        boxes[MARK] = _box_of(labels[MARK])
    mark = MARK if MARK in labels else None
    return SceneDescription(objects, boxes, places, active=frozenset(), mark=mark, is_rough=True)


def _box_of(mask: np.ndarray) -> Box:
    """Estimate the box of whatever a mask shows, even if it shows nothing."""
    return estimate_box(mask) if mask.any() else Box.around((0, 0, 0), _UNSEEN_HALF_SIZE)


def _make_move(
    step: Step, description: SceneDescription, masks: Mapping[str, np.ndarray], detections: Detections
) -> Move:
    """Build a step's move, with a track for its object and one for its target."""

    def start_track(name: str, default_part: str = "") -> Track:
        owner, _, drawer = name.partition("/")
        kind = owner.split()[0]
        part_label = f"{kind}/{drawer or default_part}"
        label = part_label if part_label in detections.masks else kind
        return Track(label, masks[owner] & detections.masks[label])

    kind = description.things[description.owner(step.object)].kind
    skill = primitive_for(step.skill, kind) or step.skill.replace("_", " ")
    handled = start_track(step.object, CONTROL_PART)
    target = start_track(step.target) if step.target else None
    return Move(skill, handled, target, side_in(step.relation))


def side_in(relation: str | None) -> str | None:
    """Return the side that a relation names, such as "front" for "to the front of", or None."""
    return next((word for word in (relation or "").split() if word in SIDE_DIRECTIONS), None)
