"""An instruction as primitive skills on things in a frame, with nothing from the simulator."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vlashift.core.box import Box
from vlashift.core.replies import Reply
from vlashift.core.scene import MARK
from vlashift.core.task import SceneObject
from vlashift.language.clauses import parse_clauses
from vlashift.language.reader import read_instruction
from vlashift.language.references import SIDES
from vlashift.language.scene_description import LEVELS, SceneDescription
from vlashift.language.skills import Step, primitive
from vlashift.language.vocabulary import FURNITURE, KINDS, find_mentions
from vlashift.perception.detections import CONTROL, Detections, kind_of
from vlashift.perception.table_view import box_under
from vlashift.perception.tracking import Track, instances


@dataclass(frozen=True)
class Move:
    skill: str
    """One of AbsVLA's primitives where one fits, and else the plain verb."""
    object: Track
    target: Track | None
    side: str | None
    """Set if the object goes beside the target."""


def plan(instruction: str, sighting: Detections) -> list[Move]:
    """From a grounder that knows the vocabulary's kinds. Empty if the instruction cannot be read."""
    kinds = sorted({kind_of(label) for label in sighting.masks} & KINDS.keys())
    nothing = np.zeros_like(next(iter(sighting.masks.values())))
    seen = {f"{kind} {n}": mask for kind in kinds for n, mask in enumerate(instances(sighting.whole(kind)))}
    # Failing that, one of each kind stands everywhere, so that a hidden thing or a misjudged place stops nothing.
    for masks in (seen, dict.fromkeys(kinds, nothing)):
        survey = describe_detections(masks, sighting.masks)
        if not isinstance(steps := read_instruction(instruction, survey), Reply):
            return [_move(step, survey, masks | {MARK: nothing}, sighting) for step in steps]
    return []


def describe_detections(masks: Mapping[str, np.ndarray], labels: Iterable[str]) -> SceneDescription:
    things = {name: SceneObject(kind := name.split()[0], movable=kind not in FURNITURE) for name in masks}
    boxes = {name: box_under(mask) if mask.any() else Box.around((0, 0, 0), 0.05) for name, mask in masks.items()}
    places = {
        name: {"top of": name} | drawers
        for name, thing in things.items()
        if (drawers := {level: f"{name}/{level}" for level in LEVELS if f"{thing.kind}/{level}" in labels})
    }
    return SceneDescription(things, boxes, places, frozenset(), MARK if MARK in labels else None)


def _move(step: Step, survey: SceneDescription, masks: Mapping[str, np.ndarray], sighting: Detections) -> Move:
    def track(name: str, part: str = "") -> Track:
        thing, _, drawer = name.partition("/")
        kind = thing.split()[0]
        label = label if (label := f"{kind}/{drawer or part}") in sighting.masks else kind
        return Track(label, masks[thing] & sighting.masks[label])

    skill = primitive(step.skill, survey.things[survey.owner(step.object)].kind) or step.skill.replace("_", " ")
    return Move(skill, track(step.object, CONTROL), track(step.target) if step.target else None, _side(step.relation))


def plan_by_phrases(instruction: str, shape: Sequence[int]) -> list[Move]:
    """For a grounder that takes any phrase. It reads plain imperatives only."""
    moves, nothing = [], np.zeros(shape, bool)
    for clause in parse_clauses(instruction):
        kind = next(
            (kind for named in find_mentions(clause.object)[:1] for kind in KINDS if named.fits(kind)), "butter"
        )
        skill = primitive("put", kind) if clause.verb == "put" else "open drawer" if clause.verb == "open" else None
        target = Track(clause.target, nothing) if clause.target else None
        moves.append(Move(skill or clause.verb, Track(clause.object, nothing), target, _side(clause.relation)))
    return moves


def _side(relation: str | None) -> str | None:
    return next((word for word in (relation or "").split() if word in SIDES), None)
