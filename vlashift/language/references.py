"""Finds the objects that a plain noun phrase refers to, by their names and by where they stand.

Sides are those of LIBERO's own instructions, and of the upright front image: left is -y, and the front is +x.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Scene
from vlashift.core.task import SceneObject
from vlashift.language.vocabulary import PART_NOUNS, TRAINING_MATCHER, NounMatcher, kinds_of

SIDE_DIRECTIONS = {"left": (0, -1, 0), "right": (0, 1, 0), "front": (1, 0, 0), "back": (-1, 0, 0)}
"""The unit vector towards each side, in the world frame."""
MAX_NEIGHBOUR_GAP = 0.1
"""The widest gap between objects that are next to each other, in metres."""
TABLE_CENTRE = "table centre"
"""The relation of an object that stands in the middle of the table."""

_TIE_DISTANCE = 0.04
"""Distances that differ by fewer metres than this are too close to call."""
_TABLE_CENTRE_RADIUS = 0.12
"""How far from the origin the middle of the table reaches, in metres."""
_MIN_RAISE = 0.002
"""How far an object's base is above the base of what it rests on, at least, in metres."""
_MIN_DEPTH_INSIDE = 0.03
"""How many metres below another's top an object must be to be in it. The stove's knob is 2.5 cm above its burner."""
_OPPOSITE_COSINE = -0.5
"""Directions with a lower cosine than this, which are over 120 degrees apart, are roughly opposite."""

_SIDE = "|".join([*SIDE_DIRECTIONS, "middle"])
"""Matches the name of a side, such as "left" or "middle"."""
_SIDE_BEFORE_NOUN = re.compile(rf"\b({_SIDE}) $")
"""Matches the side in "the left bowl", given the text before the noun."""
_SIDE_AFTER_NOUN = re.compile(rf"(?:on|at|in) the ({_SIDE})")
"""Matches what follows the noun in "the bowl on the left"."""
_TWO_LANDMARKS = re.compile(r"(between) (.+) and (.+)")
"""Matches what follows the noun in "the bowl between the plate and the ramekin"."""
_ONE_LANDMARK = re.compile(r"(next to|on|in) (.+)")
"""Matches what follows the noun in "the bowl next to the plate"."""


@dataclass(frozen=True)
class Arrangement:
    """The objects of a scene and where they stand.

    Attributes:
        things: The objects by name, as in `Scene.things`.
        boxes: Each object's bounding box in the world frame.
    """

    things: Mapping[str, SceneObject]
    boxes: Mapping[str, Box]

    @classmethod
    def of(cls, scene: Scene) -> "Arrangement":
        """Take a snapshot of a scene's current arrangement."""
        return cls(dict(scene.things), {name: scene.box(name) for name in scene.things})


def objects_named_by(
    phrase: str, objects: Mapping[str, SceneObject], matcher: NounMatcher = TRAINING_MATCHER
) -> list[str]:
    """Return the names of the objects that fit a phrase's first noun and its colour, wherever they stand.

    Args:
        phrase: A noun phrase, such as "the black bowl".
        objects: The scene's objects, by name.
        matcher: Decides which nouns and synonyms are known.
    """
    mentions = matcher.find_mentions(phrase, kinds_of(objects))
    if not mentions:
        return []
    return [name for name, scene_object in objects.items() if mentions[0].fits(scene_object.kind)]


def resolve_reference(phrase: str, arrangement: Arrangement, matcher: NounMatcher = TRAINING_MATCHER) -> list[str]:
    """Return the names of the objects that fit a whole phrase: none if it is false, and several if it is ambiguous.

    Args:
        phrase: A noun phrase, such as "the black bowl next to the plate".
        arrangement: The scene's objects and where they stand.
        matcher: Decides which nouns and synonyms are known.
    """
    names = objects_named_by(phrase, arrangement.things, matcher)
    if not names:
        return []
    head = matcher.find_mentions(phrase, kinds_of(arrangement.things))[0]
    if head.noun in PART_NOUNS:
        return names

    before = phrase[: head.start]
    after = phrase[head.end :].strip().removeprefix("that is ")
    if match := _SIDE_BEFORE_NOUN.search(before) or _SIDE_AFTER_NOUN.fullmatch(after):
        return filter_by_position(names, match[1], [], arrangement)
    if after == "from table center":
        return filter_by_position(names, TABLE_CENTRE, [], arrangement)
    if match := _TWO_LANDMARKS.fullmatch(after) or _ONE_LANDMARK.fullmatch(after):
        relation, *landmark_phrases = match.groups()
        landmarks = [objects_named_by(words, arrangement.things, matcher) for words in landmark_phrases]
        return filter_by_position(names, relation, landmarks, arrangement)
    return names


def filter_by_position(
    names: list[str], relation: str, landmarks: list[list[str]], arrangement: Arrangement
) -> list[str]:
    """Return those of the named objects that stand on a side, or in a relation to landmarks.

    Args:
        names: The candidate objects.
        relation: A side such as "left" or "middle", or `TABLE_CENTRE`, which take no landmark; "between", which takes
            two; or "on", "in" or a side such as "left of", which take one. Any other is read as "next to".
        landmarks: For each landmark, the names of the objects that it may be.
        arrangement: The scene's objects and where they stand.
    """
    boxes = {name: arrangement.boxes[name] for name in names}
    landmark_boxes = [[arrangement.boxes[name] for name in candidates] for candidates in landmarks]
    if not boxes:
        return []
    if relation in SIDE_DIRECTIONS:
        return _nearest({name: -float(box.centre @ SIDE_DIRECTIONS[relation]) for name, box in boxes.items()})
    if relation == "middle":
        return _in_the_middle(boxes)
    if relation == TABLE_CENTRE:
        distances = {name: float(np.linalg.norm(box.centre[:2])) for name, box in boxes.items()}
        return _nearest(distances, limit=_TABLE_CENTRE_RADIUS)

    first = landmark_boxes[0] if landmark_boxes else []
    if relation == "between":
        second = landmark_boxes[1] if len(landmark_boxes) > 1 else []
        return [name for name, box in boxes.items() if any(_is_between(box, a, b) for a in first for b in second)]
    if relation in ("on", "in"):
        return [name for name, box in boxes.items() if any(_rests(box, relation, support) for support in first)]
    if direction := SIDE_DIRECTIONS.get(relation.removesuffix(" of")):
        return [
            name
            for name, box in boxes.items()
            if any((box.centre - landmark.centre) @ direction > 0 for landmark in first)
        ]
    gaps = {name: min(map(box.gap, first), default=np.inf) for name, box in boxes.items()}
    return _nearest(gaps, limit=MAX_NEIGHBOUR_GAP)


def _nearest(distances: Mapping[str, float], limit: float = np.inf) -> list[str]:
    """Return the name with the least distance and any that tie with it, or none unless that is within the limit."""
    least = min(distances.values())
    return [name for name, distance in distances.items() if least < limit and distance < least + _TIE_DISTANCE]


def _in_the_middle(boxes: Mapping[str, Box]) -> list[str]:
    """Return the names nearest the median, on the horizontal axis along which the boxes spread most."""
    centres = np.array([box.centre[:2] for box in boxes.values()])
    positions = centres[:, np.ptp(centres, axis=0).argmax()]
    return _nearest(dict(zip(boxes, np.abs(positions - np.median(positions)), strict=True)))


def _is_between(box: Box, first: Box, second: Box) -> bool:
    """Return whether two landmarks lie on roughly opposite sides of a box, seen from above."""
    to_first = first.centre[:2] - box.centre[:2]
    to_second = second.centre[:2] - box.centre[:2]
    return bool(to_first @ to_second < _OPPOSITE_COSINE * np.linalg.norm(to_first) * np.linalg.norm(to_second))


def _rests(box: Box, relation: str, support: Box) -> bool:
    """Return whether a box rests "on" or "in" another, as `relation` says."""
    is_raised = box.low[2] > support.low[2] + _MIN_RAISE
    is_inside = box.low[2] < support.high[2] - _MIN_DEPTH_INSIDE
    return bool(support.covers(box.centre) and is_raised and is_inside == (relation == "in"))
