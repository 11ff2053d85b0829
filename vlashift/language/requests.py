"""What a sentence asks for in its own words, before any scene is looked at."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vlashift.core.task import Skill

PART = "part"
"""The side of a phrase that names a drawer or a compartment, and does not say which."""
AWAY_FROM = "away from"
"""The position of an object that is told by what it is not near."""

EVERYDAY = "everyday"
"""The meaning of a phrase for a household object that no benchmark has."""
ABSURD = "absurd"
"""The meaning of a phrase for what no table could hold."""
TABLE = "table"
"""The meaning of a phrase for the surface on which everything stands."""
WHITE_AREA = "white area"
"""The meaning of a phrase for the rectangle that is drawn on the table."""

_PREPOSITIONS = {
    "left of": "to the left of",
    "right of": "to the right of",
    "front of": "in front of",
    "back of": "behind",
}


@dataclass(frozen=True)
class Phrase:
    """A noun phrase, with what the sentence says about its object.

    Attributes:
        words: The phrase in lower case and without its article, such as "black bowl" or "top drawer of the cabinet".
        colour: The colour that it is given, or "".
        side: Which of several like objects or parts it means, such as "left" or "top", or `PART`, or "".
        number: "one", "both" or "all".
        position: How it stands to its landmarks, such as "on", "next to" or "between", or "".
        landmarks: The phrases for what it stands on, in or near.
        meanings: The chance, from its context, that it means each usual noun, `EVERYDAY`, `ABSURD`, `TABLE` or
            `WHITE_AREA`. It is empty where a template matched.
    """

    words: str
    colour: str = ""
    side: str = ""
    number: str = "one"
    position: str = ""
    landmarks: tuple["Phrase", ...] = ()
    meanings: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)

    @property
    def place(self) -> str:
        """Where its object stands, such as "behind the plate", or "" if it has no landmarks."""
        landmarks = " and ".join(f"the {landmark.words}" for landmark in self.landmarks)
        return f"{_PREPOSITIONS.get(self.position, self.position)} {landmarks}".strip()


@dataclass(frozen=True)
class Request:
    """One step that a sentence asks for, with phrases in place of a scene's names.

    Attributes:
        skill: What to do.
        object: What to do it to.
        target: Where it goes, for "put" and "push".
        relation: How it ends up there: "on", "top of", "in", "under", "next to", a side such as "front of", or "to"
            where the sentence does not say.
    """

    skill: Skill
    object: Phrase
    target: Phrase | None = None
    relation: str | None = None

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        """The object's phrase, and the target's if there is one."""
        return (self.object, self.target) if self.target else (self.object,)
