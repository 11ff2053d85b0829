"""An instruction as primitive skills on things in a frame, with nothing from the simulator."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vlashift.core.box import Box
from vlashift.core.replies import Reply
from vlashift.core.scene import MARK
from vlashift.core.task import Thing
from vlashift.grounding.clauses import parse
from vlashift.grounding.reading import read
from vlashift.grounding.references import SIDES
from vlashift.grounding.sighting import CONTROL, Sighting, kind_of
from vlashift.grounding.skills import Step, primitive
from vlashift.grounding.survey import LEVELS, Survey
from vlashift.grounding.table_view import box_under
from vlashift.grounding.tracking import Track, instances
from vlashift.grounding.vocabulary import FURNITURE, KINDS, mentions


@dataclass(frozen=True)
class Move:
    skill: str
    """One of AbsVLA's primitives where one fits, and else the plain verb."""
    object: Track
    target: Track | None
    side: str | None
    """Set if the object goes beside the target."""


def plan(instruction: str, sighting: Sighting) -> list[Move]:
    """From a grounder that knows the vocabulary's kinds. Empty if the instruction cannot be read."""
    kinds = sorted({kind_of(label) for label in sighting.masks} & KINDS.keys())
    nothing = np.zeros_like(next(iter(sighting.masks.values())))
    seen = {f"{kind} {n}": mask for kind in kinds for n, mask in enumerate(instances(sighting.whole(kind)))}
    # Failing that, one of each kind stands everywhere, so that a hidden thing or a misjudged place stops nothing.
    for masks in (seen, dict.fromkeys(kinds, nothing)):
        survey = survey_of(masks, sighting.masks)
        if not isinstance(steps := read(instruction, survey), Reply):
            return [_move(step, survey, masks | {MARK: nothing}, sighting) for step in steps]
    return []


def survey_of(masks: Mapping[str, np.ndarray], labels: Iterable[str]) -> Survey:
    things = {name: Thing(kind := name.split()[0], movable=kind not in FURNITURE) for name in masks}
    boxes = {name: box_under(mask) if mask.any() else Box.around((0, 0, 0), 0.05) for name, mask in masks.items()}
    places = {
        name: {"top of": name} | drawers
        for name, thing in things.items()
        if (drawers := {level: f"{name}/{level}" for level in LEVELS if f"{thing.kind}/{level}" in labels})
    }
    return Survey(things, boxes, places, frozenset(), MARK if MARK in labels else None)


def _move(step: Step, survey: Survey, masks: Mapping[str, np.ndarray], sighting: Sighting) -> Move:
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
    for clause in parse(instruction):
        kind = next((kind for named in mentions(clause.object)[:1] for kind in KINDS if named.fits(kind)), "butter")
        skill = primitive("put", kind) if clause.verb == "put" else "open drawer" if clause.verb == "open" else None
        target = Track(clause.target, nothing) if clause.target else None
        moves.append(Move(skill or clause.verb, Track(clause.object, nothing), target, _side(clause.relation)))
    return moves


def _side(relation: str | None) -> str | None:
    return next((word for word in (relation or "").split() if word in SIDES), None)
