"""The synonyms that are held out for evaluation, and look-ups that know them.

Each function here is its namesake in `vlashift.language`, with these synonyms added. A shift needs them to reword an
instruction that is already a paraphrase, and to score a suggestion such as "deep dish". The reader must not see them.
"""

import re
from collections.abc import Mapping

from vlashift.core.task import SceneObject
from vlashift.language import clauses, references
from vlashift.language.vocabulary import TRAINING_SYNONYMS, Mention, NounMatcher, kinds_of

EVALUATION_SYNONYMS = {
    "bowl": ("deep dish", "serving bowl"),
    "plate": ("flat dish", "dinner plate"),
    "ramekin": ("custard dish",),
    "mug": ("coffee cup",),
    "frying pan": ("skillet",),
    "moka pot": ("espresso maker",),
    "wine bottle": ("wine",),
    "book": ("hardback",),
    "basket": ("wicker container",),
    "tray": ("shallow crate",),
    "alphabet soup": ("tinned soup",),
    "tomato sauce": ("tinned tomato sauce",),
    "bbq sauce": ("grilling sauce",),
    "ketchup": ("catsup",),
    "salad dressing": ("bottle of dressing",),
    "milk": ("carton of milk",),
    "orange juice": ("carton of juice",),
    "butter": ("pack of butter",),
    "cream cheese": ("cheese spread",),
    "chocolate pudding": ("chocolate dessert",),
    "cookie box": ("biscuit box",),
    "cabinet": ("storage unit",),
    "microwave": ("countertop oven",),
    "stove": ("hob", "cooker"),
    "rack": ("bottle holder",),
    "caddy": ("desk organizer",),
    "compartment": ("slot",),
    "cube": ("brick",),
    "can": ("canister",),
    "bin": ("tub",),
}
"""The synonyms that only evaluation may use for each noun. They are model-labelled."""

_MATCHER = NounMatcher(TRAINING_SYNONYMS, EVALUATION_SYNONYMS)
_MORE_THAN_A_PHRASE = re.compile(
    r"[,.;:!?]|^(?:away|down|up|back|out)\b(?= the)|\band \w+ (?:the|an?)\b"
    r"|\b(?:then|while|after|before|but|so|because|without|please|it|them)\b"
)
"""Matches what shows that a clause's object or target has swallowed more of the sentence, as "the bowl, then go"."""


def find_mentions(text: str, objects: Mapping[str, SceneObject] | None = None) -> list[Mention]:
    """Return the known nouns and the synonyms of either split in a text, from left to right.

    >>> [mention.noun for mention in find_mentions("put the basin on the hob")]
    ['bowl', 'stove']

    Args:
        text: Any text.
        objects: The scene's objects, whose own nouns are found too.
    """
    return _MATCHER.find_mentions(text, kinds_of(objects))


def parse_clauses(instruction: str) -> list[clauses.Clause]:
    """Return the clauses of a plain imperative, with pronouns spelled out. Any other sentence gives none."""
    parsed = clauses.parse_clauses(instruction, _MATCHER)
    phrases = [phrase for clause in parsed for phrase in (clause.object, clause.target)]
    return [] if any(map(_MORE_THAN_A_PHRASE.search, phrases)) else parsed


def subject_noun(clause: clauses.Clause) -> str:
    """Return the known noun of a clause's object, or else that object's last word."""
    return clauses.subject_noun(clause, _MATCHER)


def objects_named_by(phrase: str, objects: Mapping[str, SceneObject]) -> list[str]:
    """Return the names of the objects that fit a phrase's first noun and its colour, wherever they stand.

    Args:
        phrase: A noun phrase, such as "the black deep dish".
        objects: The scene's objects, by name.
    """
    return references.objects_named_by(phrase, objects, _MATCHER)


def resolve_reference(phrase: str, arrangement: references.Arrangement) -> list[str]:
    """Return the names of the objects that fit a whole phrase: none if it is false, and several if it is ambiguous.

    Args:
        phrase: A noun phrase, such as "the deep dish on the hob".
        arrangement: The scene's objects and where they stand.
    """
    return references.resolve_reference(phrase, arrangement, _MATCHER)
