"""The steps that an instruction asks for, and AbsVLA's primitive skills."""

from dataclasses import dataclass

from vlashift.core.task import Skill
from vlashift.language.vocabulary import words_of

_PRIMITIVE_BY_SKILL = {"open": "open drawer", "push": "push", "turn_on": "turn on"}
_PUT_PRIMITIVE_BY_SHAPE = {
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
    """One action that an instruction asks for, in the scene's own names.

    Attributes:
        skill: What to do.
        object: The object or part to do it to.
        target: The object or place that it goes to, for "put" and "push".
        relation: How it ends up there: "on", "in", "under", "next to", or a side such as "front of".
    """

    skill: Skill
    object: str
    target: str | None = None
    relation: str | None = None


def primitive_for(skill: Skill, kind: str) -> str | None:
    """Return the AbsVLA primitive that applies a skill to a kind of object, or None if there is none.

    >>> primitive_for("put", "wine_bottle"), primitive_for("turn_off", "flat_stove")
    ('put can/bottle', None)

    Args:
        skill: What to do.
        kind: The kind of object. Its shape picks among the primitives for "put".
    """
    if skill == "put":
        return _PUT_PRIMITIVE_BY_SHAPE.get(words_of(kind).shape)
    if skill == "open" and "drawer" not in words_of(kind).nouns:
        return None
    return _PRIMITIVE_BY_SKILL.get(skill)
