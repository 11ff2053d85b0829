"""Turns an instruction into primitive skills on the objects in an image, with nothing from the simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vlashift.core.replies import Reply
from vlashift.core.scene import MARK
from vlashift.language.reader import read_instruction
from vlashift.language.references import SIDE_DIRECTIONS
from vlashift.language.scene_description import SceneDescription
from vlashift.language.skills import Step, primitive_for
from vlashift.perception.description import (
    INNER_PLACES,
    describe_detections,
    drop_doubtful,
    likest_scene,
    number_objects,
)
from vlashift.perception.detections import CONTROL_PART, Detections
from vlashift.perception.tracking import Track


@dataclass(frozen=True)
class Move:
    """One step of a plan, on objects that are tracked in the image.

    Attributes:
        skill: One of AbsVLA's primitives where one fits, and else the plain verb.
        object: The object or part that is handled.
        target: Where it goes, or None.
        side: The side of the target that it goes to, such as "front", or None unless it goes beside the target.
        place: The one of the target's `INNER_PLACES` that it goes to, or "".
    """

    skill: str
    object: Track
    target: Track | None
    side: str | None
    place: str = ""


def plan_from_detections(instruction: str, detections: Detections, scenes: Sequence[frozenset[str]] = ()) -> list[Move]:
    """Plan with a grounder whose labels are kinds of object.

    Args:
        instruction: Any English text.
        detections: What the grounder found in the current frame.
        scenes: The kinds in each scene that the grounder knows.

    Returns:
        The moves in order, or none if the instruction cannot be read.
    """
    objects = detections.objects()
    empty_mask = np.zeros_like(next(iter(detections.masks.values())))
    usual_kinds = likest_scene(objects, detections, scenes)
    # The second reading also assumes what belongs in such a scene, so that a hidden object stops nothing.
    unseen = dict.fromkeys(sorted(usual_kinds - objects.keys()), empty_mask)
    for masks in (number_objects(objects), number_objects(drop_doubtful(objects, usual_kinds)) | unseen):
        description = replace(describe_detections(masks, detections.masks, detections.relief), slack=np.inf)
        steps = read_instruction(instruction, description)
        if not isinstance(steps, Reply):
            return _make_moves(steps, description, masks | {MARK: empty_mask}, detections)
    return []


def _make_moves(
    steps: list[Step], description: SceneDescription, masks: Mapping[str, np.ndarray], detections: Detections
) -> list[Move]:
    """Build each step's move. An object or a part has one track, however many moves name it."""
    tracks: dict[tuple[str, str], Track] = {}

    def track_of(owner: str, part: str) -> Track:
        kind = owner.split()[0]
        label = f"{kind}/{part}" if f"{kind}/{part}" in detections.masks else kind
        return tracks.setdefault((owner, label), Track(label, masks[owner] & detections.masks[label]))

    moves = []
    for step in steps:
        owner, _, drawer = step.object.partition("/")
        holder, _, place = (step.target or "").partition("/")
        skill = primitive_for(step.skill, description.things[owner].kind) or step.skill.replace("_", " ")
        target = track_of(holder, place) if holder else None
        inner_place = place if target and target.label in INNER_PLACES else ""
        moves.append(Move(skill, track_of(owner, drawer or CONTROL_PART), target, side_in(step.relation), inner_place))
    return moves


def side_in(relation: str | None) -> str | None:
    """Return the side that a relation names, such as "front" for "to the front of", or None."""
    return next((word for word in (relation or "").split() if word in SIDE_DIRECTIONS), None)
