"""Scores how well a noun phrase names each object of a scene: by its words if they are known, and else by meaning.

A score is a similarity of meaning, up to 1, plus a bonus where the phrase ends in a known word for the object.
"""

import re
from collections.abc import Iterable, Mapping

from vlashift.core.task import SceneObject
from vlashift.language.grammar import plural
from vlashift.language.similarity import phrase_similarity
from vlashift.language.thesaurus import LOOSE_NAMES
from vlashift.language.vocabulary import (
    COLOURS,
    KINDS,
    PLAIN_COLOURS,
    RARE_COLOURS,
    TRAINING_SYNONYMS,
    usual_noun,
    words_of,
)

PLAUSIBLE_SCORE = 0.55
"""A phrase must score above this to be a possible name for an object."""
SURE_SCORE = 0.75
"""A phrase that scores this much is a likely synonym."""
EXACT_SCORE = 2.0
"""The score of a phrase that is one of the object's known names."""
TIE_MARGIN = 0.1
"""Where two scores are this close, the rest of the sentence decides."""

_OWN_NAME_BONUS = 0.5
_LOOSE_NAME_BONUS = 0.35

_COLOUR_WORDS = {word for colour in COLOURS for word in colour.split()}
_BASIC_COLOURS = {*PLAIN_COLOURS, "black", "white"}
_PACKAGING_COLOURS = _BASIC_COLOURS - set(RARE_COLOURS)
"""The colours that packaging may show. It has many, so the vocabulary lists none for it."""
_GENERIC_NOUNS = {"object", "thing", "item"}
"""A phrase with one of these, such as "flat round thing", describes a shape."""
_PACKAGING_SUFFIX = re.compile(r" (container|package|packet|pack|block|tub|jar)$")
"""Matches a last word that only says how something is packed, as in "butter packet"."""


def score_objects(words: str, objects: Mapping[str, SceneObject]) -> dict[str, float]:
    """Return a score for each object that a phrase could name, whatever colour the phrase gives it.

    Args:
        words: A noun phrase in lower case, without its article.
        objects: The scene's objects, by name.
    """
    noun = _strip_colours(words)
    forms = {words, noun, noun.removesuffix("s"), _PACKAGING_SUFFIX.sub("", noun)}
    kinds = {name: scene_object.kind for name, scene_object in objects.items()}
    if exact := [name for name, kind in kinds.items() if forms & {*_exact_names(kind), words_of(kind).shape}]:
        return dict.fromkeys(exact, EXACT_SCORE)
    if names_absent_object(words, objects):
        # A tray may stand for a plate, but a mug is no bowl, however alike the two words are.
        kinds = {name: kind for name, kind in kinds.items() if forms.intersection(_loose_names(kind))}
    scores = {name: _score_kind(words, kind) for name, kind in kinds.items()}
    return {name: score for name, score in scores.items() if score > PLAUSIBLE_SCORE}


def names_absent_object(words: str, objects: Mapping[str, SceneObject]) -> bool:
    """Return whether a phrase is the usual name of a known kind, and the name of no object in the scene.

    Args:
        words: A noun phrase in lower case, without its article.
        objects: The scene's objects, by name.
    """
    noun = _strip_colours(words)
    is_known = any(noun in (usual_noun(kind), plural(usual_noun(kind))) for kind in KINDS)
    return is_known and not any(noun in _exact_names(scene_object.kind) for scene_object in objects.values())


def find_substitute(words: str, objects: Mapping[str, SceneObject]) -> str | None:
    """Return the name of the object that is most like an absent one, or None if that is like no known kind.

    Args:
        words: The noun phrase for the absent object, in lower case and without its article.
        objects: The scene's objects, by name.
    """
    if not objects or max(_score_kind(words, kind) for kind in KINDS) < SURE_SCORE:
        return None
    return max(objects, key=lambda name: _score_kind(words, objects[name].kind))


def filter_by_colour(words: str, names: list[str], objects: Mapping[str, SceneObject]) -> list[str]:
    """Return the candidates that have just the colours in a phrase, or else those that have them among others.

    Args:
        words: A noun phrase in lower case. If it has no colour, every candidate is kept.
        names: The candidate objects.
        objects: The scene's objects, by name.
    """
    # These name a wine, and not the colour of its bottle.
    words = words.replace("red wine", "").replace("white wine", "")
    wanted = _BASIC_COLOURS.intersection(words.split())
    colours = {name: set(" ".join(words_of(objects[name].kind).colours).split()) for name in names}
    possible = [name for name in names if wanted <= (colours[name] or _PACKAGING_COLOURS)]
    exact = [name for name in possible if wanted and colours[name] & _BASIC_COLOURS == wanted]
    return exact or possible


def _own_names(kind: str) -> tuple[str, ...]:
    """Return a kind's nouns, with the usual one first, and then its training synonyms."""
    return *words_of(kind).nouns, *TRAINING_SYNONYMS.get(usual_noun(kind), ())


def _exact_names(kind: str) -> set[str]:
    """Return a kind's own names, in the singular and in the plural."""
    return {form for name in _own_names(kind) for form in (name, plural(name))}


def _loose_names(kind: str) -> tuple[str, ...]:
    """Return the broader and neighbouring words that people use for a kind of object."""
    return LOOSE_NAMES.get(usual_noun(kind), ())


def _strip_colours(words: str) -> str:
    """Return a phrase without its colours, unless it has nothing else. The "orange" of "orange juice" stays."""
    return " ".join(word for word in words.split() if word not in _COLOUR_WORDS or word == "orange") or words


def _score_kind(words: str, kind: str) -> float:
    """Score a phrase as a name, or as a description of the shape, of one kind of object."""
    if _GENERIC_NOUNS.intersection(words.split()):
        shape = words_of(kind).shape
        descriptions = tuple(f"{colour} {shape}" for colour in ("", *words_of(kind).colours))
        return phrase_similarity(words, descriptions)

    own_names = _own_names(kind)
    loose_names = _loose_names(kind)
    if " " in words and words in loose_names:
        return EXACT_SCORE
    if _has_head_among(words, own_names):
        bonus = _OWN_NAME_BONUS
    elif _has_head_among(words, loose_names):
        bonus = _LOOSE_NAME_BONUS
    else:
        bonus = 0.0
    return bonus + max(phrase_similarity(words, (*own_names, *loose_names)), phrase_similarity(words, own_names[:1]))


def _has_head_among(words: str, nouns: Iterable[str]) -> bool:
    """Return whether a phrase's head is one of the nouns. The head of "big bowl of soup" is "bowl"."""
    head = " " + words.partition(" of ")[0]
    return any(head.endswith(f" {noun}") for noun in nouns)
