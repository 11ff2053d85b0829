"""Which things a noun phrase points to.

Sides are those of LIBERO's own instructions, and of the upright front image: left is -y, and the front is +x.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vlashift.core.box import Box
from vlashift.core.scene import Scene
from vlashift.core.task import SceneObject
from vlashift.language.vocabulary import PARTS, find_mentions

SIDES = {"left": (0, -1, 0), "right": (0, 1, 0), "front": (1, 0, 0), "back": (-1, 0, 0)}
NEXT_TO = 0.1
"""The widest gap between neighbours, in metres."""
TOO_CLOSE_TO_CALL = 0.04
TABLE_CENTRE = "table centre"

_SIDE = "|".join([*SIDES, "middle"])


@dataclass(frozen=True)
class Arrangement:
    """The things of a scene and where they stand."""

    things: Mapping[str, SceneObject]
    boxes: Mapping[str, Box]

    @classmethod
    def of(cls, scene: Scene) -> "Arrangement":
        return cls(dict(scene.things), {name: scene.box(name) for name in scene.things})


def named_by(phrase: str, things: Mapping[str, SceneObject]) -> list[str]:
    """The things that fit a phrase's first noun and its colour, wherever they are."""
    return [name for head in find_mentions(phrase)[:1] for name, thing in things.items() if head.fits(thing.kind)]


def resolve(phrase: str, arrangement: Arrangement) -> list[str]:
    """The things that fit the whole phrase: none if it is false of the scene, several if it is ambiguous."""
    names = named_by(phrase, arrangement.things)
    if not names or (head := find_mentions(phrase)[0]).noun in PARTS:
        return names
    before, after = phrase[: head.start], phrase[head.end :].strip().removeprefix("that is ")
    if side := re.search(rf"\b({_SIDE}) $", before) or re.fullmatch(rf"(?:on|at|in) the ({_SIDE})", after):
        return standing(names, side[1], [], arrangement)
    if after == "from table center":
        return standing(names, TABLE_CENTRE, [], arrangement)
    if where := re.fullmatch(r"(between) (.+) and (.+)", after) or re.fullmatch(r"(next to|on|in) (.+)", after):
        relation, *landmarks = where.groups()
        return standing(names, relation, [named_by(words, arrangement.things) for words in landmarks], arrangement)
    return names


def standing(names: list[str], relation: str, landmarks: list[list[str]], arrangement: Arrangement) -> list[str]:
    """Those that stand on a side, or in a relation to landmarks, each of which may be any of several things."""
    boxes = {name: arrangement.boxes[name] for name in names}
    first, second, *_ = [[arrangement.boxes[name] for name in its] for its in (*landmarks, [], [])]
    if not boxes or relation in (*SIDES, "middle"):
        return _on_side(relation, boxes) if boxes else []
    if relation == TABLE_CENTRE:
        return _least({name: float(np.linalg.norm(box.centre[:2])) for name, box in boxes.items()}, limit=0.12)
    if relation == "between":
        pairs = [(a.centre[:2], b.centre[:2]) for a in first for b in second]
        return [name for name, box in boxes.items() if any(_between(box.centre[:2], *pair) for pair in pairs)]
    if relation in ("on", "in"):
        return [name for name, box in boxes.items() if any(_rests(box, below, relation) for below in first)]
    if (side := relation.removesuffix(" of")) in SIDES:
        return [name for name, box in boxes.items() if any((box.centre - it.centre) @ SIDES[side] > 0 for it in first)]
    return _least({name: min(map(box.gap, first), default=np.inf) for name, box in boxes.items()}, limit=NEXT_TO)


def _least(costs: Mapping[str, float], limit: float = np.inf) -> list[str]:
    best = min(costs.values())
    return [name for name, cost in costs.items() if best < limit and cost < best + TOO_CLOSE_TO_CALL]


def _on_side(side: str, boxes: Mapping[str, Box]) -> list[str]:
    if side != "middle":
        return _least({name: -float(box.centre @ SIDES[side]) for name, box in boxes.items()})
    centres = np.array([box.centre[:2] for box in boxes.values()])
    along = centres[:, np.ptp(centres, axis=0).argmax()]
    return _least(dict(zip(boxes, np.abs(along - np.median(along)), strict=True)))


def _between(point: np.ndarray, a: np.ndarray, b: np.ndarray) -> bool:
    """Whether the two ends lie on roughly opposite sides of the point."""
    return bool((a - point) @ (b - point) < -0.5 * np.linalg.norm(a - point) * np.linalg.norm(b - point))


def _rests(box: Box, below: Box, relation: str) -> bool:
    raised = box.low[2] > below.low[2] + 0.002
    # The stove's knob stands 2.5 cm above its burner.
    inside = box.low[2] < below.high[2] - 0.03
    return bool(below.covers(box.centre) and raised and inside == (relation == "in"))
