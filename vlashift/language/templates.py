"""Reads the benchmarks' own wordings with no model. A sentence matches only if every word is accounted for."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import cast

from vlashift.core.task import Skill
from vlashift.language.clauses import Clause, parse_clauses
from vlashift.language.grammar import plural
from vlashift.language.references import TABLE_CENTRE
from vlashift.language.requests import PART, Phrase, Request
from vlashift.language.vocabulary import COLOURS, KINDS, PART_NOUNS

MARK_NAME = "white rectangular area"
"""What instructions call the rectangle that is drawn on the table."""

_NOUNS = frozenset(noun for kind in KINDS.values() for noun in kind.nouns)
_SIDE = "top|middle|bottom|left|right|front|back"
_NAME = re.compile(
    rf"(?:(?P<side>{_SIDE}) )?(?:(?P<part>{'|'.join(PART_NOUNS)}) of the )?"
    rf"(?:(?P<colour>{'|'.join(sorted(COLOURS, key=lambda colour: (-len(colour), colour)))}) )?(?P<noun>.*)"
)
"""Matches any name, such as "left plate" or "top drawer of the wooden cabinet"."""
_PHRASE = re.compile(
    r"(?P<article>the|both) (?P<name>.+?)(?:"
    r" (?:on|at|in) the (?P<side>left|right|front|back|middle)"
    r"| (?P<centre>from table center)"
    r"| (?:that is )?(?P<position>next to|on|in|between) (?P<landmarks>the .+)"
    r")?"
)
"""Matches a name with its article, and with any words that say where its object stands."""
_UNCLEAR_PRONOUN = re.compile(r"\b(?:lift|push|stack|pick up|turn on|turn off) it\b")
"""Matches an "it" that may stand for the last object or for its target."""
_RELATIONS = {"on top of": "top of", "inside": "in", "into": "in", "onto": "on"}


class _Mismatch(Exception):
    """Stops the matching of a sentence that fits no template."""


def split_name(words: str) -> tuple[str, str]:
    """Return the colour and the noun of a name, which leaves out its side and its part.

    >>> split_name("top drawer of the wooden cabinet")
    ('wooden', 'cabinet')
    """
    match = _NAME.match(words)
    assert match
    return match["colour"] or "", match["noun"]


@lru_cache(4096)
def match_templates(sentence: str, own_nouns: frozenset[str] = frozenset()) -> tuple[Request, ...]:
    """Return the requests of a sentence that fits a template, and none for any other.

    >>> (request,) = match_templates("put the black bowl on top of the cabinet")
    >>> request.skill, request.object.words, request.relation, request.target.words
    ('put', 'black bowl', 'top of', 'cabinet')
    >>> match_templates("put the bottle opener on the plate")
    ()

    Args:
        sentence: Any text in lower case.
        own_nouns: The nouns of a scene's kinds that the vocabulary lacks.
    """
    if _UNCLEAR_PRONOUN.search(sentence):
        return ()
    nouns = _NOUNS | own_nouns | {MARK_NAME}
    try:
        return tuple(request for clause in parse_clauses(sentence) for request in _match_clause(clause, nouns))
    except _Mismatch:
        return ()


def _match_clause(clause: Clause, nouns: Collection[str]) -> list[Request]:
    """Return a request for each object of a clause."""
    pair = re.fullmatch(r"both (the .+) and (the .+)", clause.object)
    objects = [_match_phrase(text, nouns) for text in (pair.groups() if pair else [clause.object])]
    skill = cast(Skill, clause.verb.replace(" ", "_"))
    if not clause.relation:
        return [Request(skill, phrase) for phrase in objects]
    target = _match_phrase(clause.target, nouns)
    # In "put the bowl on the stove on the plate", the stove may be a landmark.
    if target.position or target.number != "one":
        raise _Mismatch
    relation = _RELATIONS.get(clause.relation, clause.relation.removeprefix("to the "))
    return [Request(skill, phrase, target, relation) for phrase in objects]


def _match_phrase(text: str, nouns: Collection[str]) -> Phrase:
    """Build the phrase for a known noun with its article, its colour, its side and its position."""
    phrase = _PHRASE.fullmatch(text)
    name = phrase and _NAME.fullmatch(phrase["name"])
    if not phrase or not name:
        raise _Mismatch
    is_plural = phrase["article"] == "both"
    forms = set(map(plural, nouns)) if is_plural else nouns
    number = "both" if is_plural else "one"
    # A name of its own may begin with a colour or a side, as "white rectangular area" does.
    if name[0] in forms:
        side = colour = ""
    elif name["noun"] in forms:
        side = name["side"] or ""
        colour = name["colour"] or ""
    else:
        raise _Mismatch
    side_after = TABLE_CENTRE if phrase["centre"] else phrase["side"]
    texts = re.split(" and (?=the )", phrase["landmarks"]) if phrase["position"] else []
    landmarks = tuple(_match_phrase(landmark, nouns) for landmark in texts)
    if (side and side_after) or (landmarks and len(landmarks) != 1 + (phrase["position"] == "between")):
        raise _Mismatch
    is_part = name["part"] or name["noun"] in PART_NOUNS
    side = side or side_after or (PART if is_part else "")
    return Phrase(name[0], colour, side, number, phrase["position"] or "", landmarks)
