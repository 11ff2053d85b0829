"""How well a noun phrase names each thing of a scene: by its words where they are known, and else by its meaning."""

import re
from collections.abc import Mapping

from vlashift.core.task import SceneObject
from vlashift.language.similarity import phrase_similarity
from vlashift.language.thesaurus import LOOSE_NAMES
from vlashift.language.vocabulary import COLOURS, KINDS, PLAIN_COLOURS, SYNONYMS

# A score is a likeness of meaning, up to 1, plus a bonus where the phrase ends in a known word for the thing.
OWN_NOUN_BONUS, LOOSE_NAME_BONUS = 0.5, 0.35
PLAUSIBLE, SURE, EXACT = 0.55, 0.75, 2.0
TOSS_UP = 0.1
"""Where two scores are this close, the sentence decides."""

_COLOUR_WORDS = {word for colour in COLOURS for word in colour.split()}
_PACKAGING = re.compile(r" (container|package|packet|pack|block|tub|jar)$")
_BASIC_COLOURS = {*PLAIN_COLOURS, "black", "white"}


def _names_of(kind: str) -> tuple[str, ...]:
    nouns = KINDS[kind].nouns
    return *nouns, *SYNONYMS.get(nouns[0], ((), ()))[0]


def _noun_in(words: str) -> str:
    return " ".join(word for word in words.split() if word not in _COLOUR_WORDS or word == "orange") or words


def fits(words: str, things: Mapping[str, SceneObject]) -> dict[str, float]:
    """A score for each thing that the words could name, whatever colour they give it."""
    noun = _noun_in(words)
    forms = {words, noun, noun.removesuffix("s"), _PACKAGING.sub("", noun)}
    kinds = {name: thing.kind for name, thing in things.items()}
    if exact := [name for name, kind in kinds.items() if forms & {*_names_of(kind), KINDS[kind].shape}]:
        return dict.fromkeys(exact, EXACT)
    if is_another_things_name(words, things):
        # A tray may stand for a plate, but a mug is no bowl, however alike the two words are.
        kinds = {name: kind for name, kind in kinds.items() if forms & {*LOOSE_NAMES.get(KINDS[kind].nouns[0], ())}}
    return {name: score for name, kind in kinds.items() if (score := _score(words, kind)) > PLAUSIBLE}


def is_another_things_name(words: str, things: Mapping[str, SceneObject]) -> bool:
    """Whether the words are the usual name of something known, and of nothing here."""
    noun = _noun_in(words).removesuffix("s")
    is_known = any(noun == kind.nouns[0] for kind in KINDS.values())
    return is_known and not any(noun in _names_of(thing.kind) for thing in things.values())


def substitute(words: str, things: Mapping[str, SceneObject]) -> str | None:
    """The thing here that is most like an absent one, unless that is like nothing in any scene."""
    if not things or max(_score(words, kind) for kind in KINDS) < SURE:
        return None
    return max(things, key=lambda name: _score(words, things[name].kind))


def _score(words: str, kind: str) -> float:
    known, names = KINDS[kind], _names_of(kind)
    loose = LOOSE_NAMES.get(known.nouns[0], ())
    if {"object", "thing", "item"} & {*words.split()}:
        return phrase_similarity(words, tuple(f"{colour} {known.shape}" for colour in ("", *known.colours)))
    head = " " + words.partition(" of ")[0]
    if " " in words and words in loose:
        return EXACT
    bonus = OWN_NOUN_BONUS if head.endswith(tuple(f" {it}" for it in names)) else 0
    bonus = bonus or LOOSE_NAME_BONUS * head.endswith(tuple(f" {it}" for it in loose))
    return bonus + max(phrase_similarity(words, (*names, *loose)), phrase_similarity(words, names[:1]))


def of_colour(words: str, names: list[str], things: Mapping[str, SceneObject]) -> list[str]:
    """Those that have just the colours named; failing that, those that have them among others."""
    named = _BASIC_COLOURS.intersection(words.replace("red wine", "").replace("white wine", "").split())
    colours = {name: {word for it in KINDS[things[name].kind].colours for word in it.split()} for name in names}
    # Packaging has many colours, and none is listed for it.
    possible = [name for name in names if named <= (colours[name] or _BASIC_COLOURS - {"purple", "pink"})]
    return [name for name in possible if named and colours[name] & _BASIC_COLOURS == named] or possible
