"""Plans for a grounder that has no fixed labels. It is asked for each noun, and geometry tells like objects apart."""

from dataclasses import replace

import numpy as np

from vlashift.core.replies import Reply
from vlashift.language.linking import names_table
from vlashift.language.positions import filter_by_landmarks, filter_by_side
from vlashift.language.reader import read_requests
from vlashift.language.requests import Phrase, Request
from vlashift.language.skills import primitive_for
from vlashift.language.vocabulary import KINDS, find_mentions
from vlashift.perception.description import describe_detections
from vlashift.perception.detections import Detections
from vlashift.perception.planning import Move, side_in
from vlashift.perception.tracking import Track, split_instances

_FALLBACK_KIND = "butter"
"""An object whose name is unknown is put as this kind is, which is a small box."""


def phrases_to_find(instruction: str) -> list[str]:
    """Return the words for each object, target and landmark of an instruction, or none if it asks for no step.

    >>> phrases_to_find("pick up the black bowl next to the ramekin and place it on the plate")
    ['black bowl', 'ramekin', 'plate']
    """
    phrases = [phrase for request in _read(instruction) for phrase in request.phrases]
    return list(dict.fromkeys(each.words for phrase in phrases for each in (phrase, *phrase.landmarks)))


def plan_from_phrases(instruction: str, detections: Detections) -> list[Move]:
    """Return an instruction's moves. There are none if it asks for no step, or if anything that it names is not seen.

    Args:
        instruction: Any text.
        detections: A mask for each of `phrases_to_find`.
    """
    if not all(mask.any() for mask in detections.masks.values()):
        return []
    moves = []
    for request in _read(instruction):
        target = Track(request.target.words, _locate(request.target, detections)[0]) if request.target else None
        masks = _locate(request.object, detections)
        for mask in masks[:1] if request.object.number == "one" else masks:
            moves.append(Move(_skill_of(request), Track(request.object.words, mask), target, side_in(request.relation)))
    return moves


def _read(instruction: str) -> list[Request]:
    """Return an instruction's requests without any landmark that is the table, which tells nothing apart."""
    requests = read_requests(instruction)
    if isinstance(requests, Reply):
        return []
    return [
        replace(request, object=_off_table(request.object), target=request.target and _off_table(request.target))
        for request in requests
    ]


def _off_table(phrase: Phrase) -> Phrase:
    """Return a phrase with no landmarks if one of them is the table."""
    return replace(phrase, position="", landmarks=()) if any(map(names_table, phrase.landmarks)) else phrase


def _locate(phrase: Phrase, detections: Detections) -> list[np.ndarray]:
    """Return the masks of a phrase's objects that stand where it says, or all of them if that tells none apart."""
    groups = [split_instances(detections.masks[each.words]) for each in (phrase, *phrase.landmarks)]
    masks = {f"thing {role} {number}": mask for role, group in enumerate(groups) for number, mask in enumerate(group)}
    names, *landmarks = ([name for name in masks if name.startswith(f"thing {role} ")] for role in range(len(groups)))
    description = describe_detections(masks, labels={}, relief=detections.relief)
    if landmarks:
        names = filter_by_landmarks(phrase.position, names, landmarks, description) or names
    return [masks[name] for name in filter_by_side(phrase.side, names, description)]


def _skill_of(request: Request) -> str:
    """Return the primitive that a request asks for, or else its verb."""
    if request.skill == "open":
        return "open drawer"
    if request.skill != "put":
        return request.skill.replace("_", " ")
    mentions = find_mentions(request.object.words)
    kind = next((kind for kind in KINDS if mentions and mentions[0].fits(kind)), _FALLBACK_KIND)
    return primitive_for("put", kind) or request.skill
