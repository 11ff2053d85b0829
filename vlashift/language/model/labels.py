"""The classes among which the network chooses. A checkpoint's outputs are in these orders."""

from typing import get_args

from vlashift.core.task import Skill
from vlashift.language.references import TABLE_CENTRE
from vlashift.language.requests import AWAY_FROM, PART

OUTSIDE, BEGINS, CONTINUES = range(3)
"""The tags of a token: it is in no noun phrase, it begins one, or it continues one."""

NOTHING, UNABLE, FOREIGN = REFUSALS = ("nothing", "unable", "foreign")
"""A sentence asks for nothing, or for what no skill does, or it is not English."""
VERDICTS = (*REFUSALS, "1", "2", "3")
"""What a whole sentence is. A number counts its steps, and the last stands for any more too."""

SKILLS: tuple[Skill, ...] = get_args(Skill)

ATTRIBUTES = {
    "side": ("", PART, "top", "middle", "bottom", "left", "right", "front", "back", TABLE_CENTRE),
    "number": ("one", "both", "all"),
    "colour": (
        "", "black", "dark", "white", "gray", "red", "green", "blue", "yellow", "yellow and white", "brown", "orange",
        "purple", "pink",
    ),
}  # fmt: skip
"""The values of each of a phrase's attributes."""

GOES, STANDS = "goes", "stands"
_BESIDE = ("next to", "left of", "right of", "front of", "back of")
LINKS = (
    ("", ""),
    *((GOES, relation) for relation in ("on", "top of", "in", "to", "under", *_BESIDE)),
    *((STANDS, position) for position in ("on", "in", "between", AWAY_FROM, *_BESIDE)),
)
"""What one phrase is to another: nothing, or its object goes there, or its object stands there now."""

UNSURE, TOO_LONG = "unsure", "too long"
"""Beside `REFUSALS`, the reasons that a sentence gives no requests."""
MAX_TOKENS = 160
"""The most tokens in a sentence that the network reads, which is about 130 words."""
