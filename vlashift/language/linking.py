"""Finds the objects of a scene that a noun phrase may name: by their own nouns, and else by what the phrase means."""

import re
from collections.abc import Mapping

from vlashift.language.grammar import plural
from vlashift.language.requests import ABSURD, EVERYDAY, TABLE, WHITE_AREA, Phrase
from vlashift.language.scene_description import SceneDescription
from vlashift.language.shapes import link_bare_box
from vlashift.language.templates import MARK_NAME, split_name
from vlashift.language.vocabulary import KINDS, PLAIN_COLOURS, RARE_COLOURS, usual_noun, words_of

_LOOSE_NOUNS = ("tray", "bin", "shelf", "bottle", "can", "door")
"""The usual nouns that people also use for other kinds. Any other, such as "mug", names its own kind alone."""
_STRICT_MEANINGS = {
    form: noun for noun in map(usual_noun, KINDS) if noun not in _LOOSE_NOUNS for form in (noun, plural(noun))
} | {MARK_NAME: WHITE_AREA}

_MIN_SHARE = 0.1
"""A meaning is possible if it has this share of the chance of the likeliest one."""
_MIN_SIMILARITY = 0.65
"""A phrase may name a user's own object if its cosine to one of that object's names is above this."""
_AFTER_HEAD = re.compile(r" (?:of|for|with|that|which|from|in|on|we|you|i) .*")
_PACKAGES = {"can", "bottle", "carton", "box"}

_PLAIN_HUES = {*PLAIN_COLOURS, "black", "white", "yellow and white"}
_LIKE_COLOURS = {
    "black": ("black", "dark"),
    "dark": ("black", "dark", "brown", "wooden"),
    "white": ("white", "gray", "silver"),
    "gray": ("gray", "silver"),
    "brown": ("brown", "wooden"),
}
"""The vocabulary's colour words that a loosely described colour may stand for."""


def link_phrase(phrase: Phrase, description: SceneDescription, by_meaning: bool = False) -> dict[str, float]:
    """Return how likely a phrase is to name each object that it may, whatever its colour and its position.

    Args:
        phrase: The phrase.
        description: The scene, whose mark counts as an object.
        by_meaning: Whether to go by the phrase's meaning even where it is the very noun of some objects.
    """
    kinds = {name: scene_object.kind for name, scene_object in description.things.items()}
    if not by_meaning and (named := [name for name, kind in kinds.items() if _is_called(phrase, kind)]):
        return dict.fromkeys(named, 1.0)
    if boxes := link_bare_box(phrase.words, description):
        return boxes

    meanings = meanings_of(phrase)
    least = max(meanings.get(EVERYDAY, 0) + meanings.get(ABSURD, 0), _MIN_SHARE * max(meanings.values()))
    chances = {name: meanings.get(_meaning_of(kind, meanings), 0) for name, kind in kinds.items()}
    if description.mark:
        chances[description.mark] = meanings.get(WHITE_AREA, 0)
    scores = {name: chance for name, chance in chances.items() if chance > least}
    if len(meanings) > 1:
        own = {name: _score_own_kind(phrase.words, kind) for name, kind in kinds.items() if kind not in KINDS}
        scores |= {name: score for name, score in own.items() if score > scores.get(name, 0)}
    return scores


def meanings_of(phrase: Phrase) -> Mapping[str, float]:
    """Return the chance of each meaning of a phrase, from its words alone and from their context alike."""
    for noun in (phrase.words, split_name(phrase.words)[1]):
        if noun in _STRICT_MEANINGS:
            return {_STRICT_MEANINGS[noun]: 1.0}
    # Only its context tells what "the white one" is.
    if phrase.meanings and re.fullmatch(r"(?:.* )?one|one .*", phrase.words):
        return phrase.meanings

    from vlashift.language.model.inference import name_alone

    alone = name_alone(phrase.words)
    return {meaning: (chance + phrase.meanings.get(meaning, chance)) / 2 for meaning, chance in alone.items()}


def likeliest_meaning(phrase: Phrase) -> str:
    """Return a usual noun, or `EVERYDAY`, `ABSURD`, `TABLE` or `WHITE_AREA`: whichever a phrase most likely means."""
    meanings = meanings_of(phrase)
    return max(meanings, key=meanings.__getitem__)


def names_table(phrase: Phrase) -> bool:
    """Say whether a phrase names the surface on which everything stands."""
    return likeliest_meaning(phrase) == TABLE


def _is_called(phrase: Phrase, kind: str) -> bool:
    """Say whether a phrase is one of a kind's own nouns, with at most a side and a colour."""
    forms = {form for noun in words_of(kind).nouns for form in (noun, plural(noun))}
    return phrase.words in forms or split_name(phrase.words)[1] in forms


def _meaning_of(kind: str, meanings: Mapping[str, float]) -> str:
    """Return the meaning that stands for a kind. A user's "travel mug" is a mug, and a "rubber duck" has none."""
    nouns = words_of(kind).nouns if kind not in KINDS else words_of(kind).nouns[:1]
    return next((noun for noun in nouns if noun in meanings and noun not in (EVERYDAY, ABSURD, TABLE)), "")


def _score_own_kind(words: str, kind: str) -> float:
    """Score a phrase as a name for a kind that the vocabulary lacks, from 0 to 1."""
    from vlashift.language.model.inference import similarity

    nouns = words_of(kind).nouns
    names = "|".join(re.escape(form) for noun in nouns for form in (noun, plural(noun)))
    if re.search(rf"\b(?:{names})$", _AFTER_HEAD.sub("", words)):
        return 1.0
    # A "duck feeder" is no duck, however alike the two are.
    if re.search(rf"\b(?:{names}) ", words):
        return 0.0
    cosine = similarity(words, nouns)
    return cosine if cosine > _MIN_SIMILARITY else 0.0


def filter_by_colour(phrase: Phrase, names: list[str], description: SceneDescription) -> list[str]:
    """Return the objects that have a phrase's colour, or else those that are not surely without it.

    Args:
        phrase: The phrase. With no colour, it keeps every object.
        names: The candidate objects.
        description: The scene.
    """
    if not phrase.colour or description.mark in names:
        return names
    kinds = {name: description.things[name].kind for name in names}
    colours = {name: words_of(kind).colours for name, kind in kinds.items()}
    like = _LIKE_COLOURS.get(phrase.colour, (phrase.colour,))
    exact = [name for name in names if phrase.colour in colours[name]]
    partial = [name for name in names if any(f" {phrase.colour} " in f" {colour} " for colour in colours[name])]
    similar = [name for name in names if any(word in colour for word in like for colour in colours[name])]
    unlisted = [name for name in names if not colours[name] and phrase.colour not in RARE_COLOURS]
    if exact or partial:
        return (exact or partial) + unlisted
    if phrase.colour in _PLAIN_HUES and any(_is_called(phrase, kind) for kind in kinds.values()):
        # Beside an object's own noun, a plain hue is a plain claim.
        return unlisted or [name for name in similar if phrase.meanings and "black" not in colours[name]]
    # A description's colour may be that of a label or of the contents, as in "red wine".
    packaged = [name for name, kind in kinds.items() if _PACKAGES.intersection(words_of(kind).nouns)]
    if phrase.colour not in _PLAIN_HUES:
        return similar + unlisted or names
    return [name for name in similar if "black" not in colours[name]] + unlisted or packaged
