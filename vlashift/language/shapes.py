"""Reads words of shape against the objects' measured boxes. It is all geometry, and lists no kind of object."""

import re

from vlashift.core.box import Box
from vlashift.language.scene_description import SceneDescription

_FLAT_RATIO = 0.3
_TALL_RATIO = 1.3
"""An object is flat below the first ratio of its height to its length, and tall above the second."""
_LARGE_SIZE = 0.15
"""A large object is at least this many metres long or high."""
_BARE_BOX = re.compile(r"(?:(?:flat|tall|small|little|large|big),? )+(?:cuboid|rectangular prism)")
_MOVABLE_SCORE = 0.5
"""Where only a shape is named, a piece of furniture that has it stands out among the small things that do."""


def filter_by_shape(words: str, names: list[str], description: SceneDescription) -> list[str]:
    """Return the objects that are as flat or as tall as some words say, or all of them if none is.

    Args:
        words: A noun phrase, without its article.
        names: The candidate objects.
        description: The scene.
    """
    asked = {"flat", "tall"}.intersection(re.findall("[a-z]+", words))
    return [name for name in names if asked <= _adjectives_of(description.boxes[name])] or names


def link_bare_box(words: str, description: SceneDescription) -> dict[str, float]:
    """Score the objects that a phrase such as "tall cuboid" fits. A phrase that says more than that fits none.

    Args:
        words: A noun phrase, without its article.
        description: The scene.
    """
    if not _BARE_BOX.fullmatch(words):
        return {}
    asked = set(re.findall("flat|tall|small|little|large|big", words))
    names = [name for name in description.things if asked <= _adjectives_of(description.boxes[name])]
    return {name: _MOVABLE_SCORE if description.is_movable(name) else 1.0 for name in names}


def _adjectives_of(box: Box) -> set[str]:
    """Return the words that describe a box's proportions and its size."""
    *sides, height = 2 * box.half_size
    adjectives = {"large", "big"} if max(*sides, height) >= _LARGE_SIZE else {"small", "little"}
    if height < _FLAT_RATIO * max(sides):
        adjectives.add("flat")
    if height > _TALL_RATIO * max(sides):
        adjectives.add("tall")
    return adjectives
