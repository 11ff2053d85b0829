"""The steps that an instruction asks for, and AbsVLA's primitive skills."""

from dataclasses import dataclass

from vlashift.core.task import Skill
from vlashift.language.vocabulary import KINDS

_BY_SKILL = {"open": "open drawer", "push": "push", "turn_on": "turn on"}
_BY_SHAPE = {
    "thin rectangular object": "put thin-rect",
    "round hollow object": "put bowl",
    "cup-shaped object": "put bowl",
    "bottle-shaped object": "put can/bottle",
    "cylinder": "put can/bottle",
    "tall carton-shaped object": "put can/bottle",
    "small cuboid": "put small-box",
}


@dataclass(frozen=True)
class Step:
    """One thing to do, in the scene's own names."""

    skill: Skill
    object: str
    target: str | None = None
    relation: str | None = None
    """on, in, under, next to, or a side such as "front of"."""


def primitive(skill: Skill, kind: str) -> str | None:
    """The primitive that does this to a kind of thing, if one does. Things are put by their shape.

    >>> primitive("put", "wine_bottle"), primitive("turn_off", "flat_stove")
    ('put can/bottle', None)
    """
    if skill == "open" and "drawer" not in KINDS[kind].nouns:
        return None
    return _BY_SHAPE.get(KINDS[kind].shape) if skill == "put" else _BY_SKILL.get(skill)
